//! What the shape of some code shows of the contents of its arrays, for [sharper ranges](crate::ValueRanges::sharp).

use rustc_hash::FxHashSet;

use crate::{
    Access, Distance, Expr, Indices, Kind, Loop, Node, Opcode, ValueId, Values, defined_values,
    tally, walk,
};

/// The values that are computed from constants and constant tables alone. With them, those of `temporaries` whose
/// one store is of such a value, and stands before all their loads.
pub(crate) fn tabulated(
    nodes: &[Node],
    temporaries: &FxHashSet<ValueId>,
    values: &Values,
) -> FxHashSet<ValueId> {
    let mut found: FxHashSet<ValueId> = values.tables.keys().copied().collect();
    let (mut accessed, mut copies) = (FxHashSet::default(), temporaries.clone());
    walk(nodes, &mut |node| {
        let is_later = node.access().is_some_and(|access| !accessed.insert(access.array));
        if let (true, Kind::Store { access, .. }) = (is_later, &node.kind) {
            copies.remove(&access.array);
        }
    });
    walk(nodes, &mut |node| {
        let made = match &node.kind {
            Kind::Load { result, access } => found.contains(&access.array).then_some(*result),
            Kind::Store { value, access } => {
                (found.contains(value) && copies.contains(&access.array)).then_some(access.array)
            }
            Kind::Operation(operation) => match operation.opcode {
                Opcode::Constant(_) | Opcode::Integer(_) | Opcode::Cast(_) => {
                    let is_known = operation.operands.iter().all(|operand| found.contains(operand));
                    operation.results.first().copied().filter(|_| is_known)
                }
                _ => None,
            },
            _ => None,
        };
        found.extend(made);
    });
    found
}

/// Whether the body of `affine` is straight, and no iteration takes anything from an earlier one.
pub(crate) fn carries_nothing(affine: &Loop, indices: &Indices) -> bool {
    let Some((_, trips)) = affine.constant_range() else { return false };
    if !affine.carried.is_empty() || affine.body.iter().any(|node| !node.bodies().is_empty()) {
        return false;
    }
    let accesses = |is_store: bool| -> Vec<Access> {
        let nodes = affine.body.iter().filter(|node| node.results().is_empty() == is_store);
        nodes.filter_map(Node::access).map(|access| indices.resolve_access(access)).collect()
    };
    let (loads, varying) = (accesses(false), defined_values(&affine.body));
    let span = i128::from(trips) * i128::from(affine.step);
    accesses(true).iter().all(|store| {
        loads.iter().filter(|load| load.array == store.array).all(|load| {
            match store.distance(load, Some(affine.counter), |value| varying.contains(&value)) {
                Distance::Exactly(distance) => !(1..span).contains(&distance.into()),
                distance => distance == Distance::Never,
            }
        })
    })
}

/// Each array of one dimension of which a perfect nest stores every cell, and does nothing else; with the value
/// that it stores.
pub(crate) fn overwritten(nest: &Loop, values: &Values) -> Vec<(ValueId, ValueId)> {
    let (mut innermost, mut position, mut cells) = (nest, Expr::default(), 1_i64);
    loop {
        let (Some((0, trips @ 1..)), 1) = (innermost.constant_range(), innermost.step) else {
            return Vec::new();
        };
        let trips = i64::try_from(trips).unwrap_or(i64::MAX);
        (position, cells) = (position * trips + innermost.counter, cells.saturating_mul(trips));
        let [Node { kind: Kind::For(inner), .. }] = &innermost.body[..] else { break };
        innermost = inner;
    }
    let counts = tally(&innermost.body);
    let covering = |node: &Node| {
        let Kind::Store { value, access } = &node.kind else { return None };
        let is_whole = values[access.array].as_memref()?.shape == [Some(cells)]
            && access.subscripts[0] == position;
        (is_whole && counts[&access.array] == 1).then_some((access.array, *value))
    };
    innermost.body.iter().filter_map(covering).collect()
}
