//! Which flat arrays may be given rows, and how many cells each is known to have.

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{
    Access, Atom, Condition, Expr, Function, Indices, Kind, Layout, Loop, Node, Temporaries,
    ValueId,
};
use rustc_hash::FxHashMap;

use crate::bounds::{Bounds, MAX_MAGNITUDE};

/// The sizes of the arrays of one dimension that have no use but affine accesses, and that may gain from rows.
pub fn flat_arrays(function: &mut Function, bounds: &mut Bounds) -> BTreeMap<ValueId, i64> {
    let (entry, values) = (&function.blocks[0], &function.values);
    let is_flat = |array: &ValueId| {
        values.build(*array).partitions.is_empty()
            && !values.channels.contains_key(array)
            && values[*array].as_memref().is_some_and(|array| {
                array.shape.len() == 1 && array.layout == Layout::RowMajor && array.space.is_empty()
            })
    };
    let allocated = entry.nodes.iter().filter_map(Node::allocation).filter(is_flat);
    let temporaries = Temporaries::among(allocated, &entry.nodes, &[], values).0.into_keys();
    let size = |array: ValueId| Some((array, values[array].as_memref()?.shape[0]?));
    let mut sizes: BTreeMap<ValueId, i64> = temporaries.filter_map(size).collect();
    let arguments: Vec<ValueId> = entry.arguments.iter().copied().filter(is_flat).collect();
    if !arguments.is_empty() {
        sizes.extend(stencil_arguments(function, arguments, bounds));
    }
    sizes
}

/// Those of `arguments` that are accessed through a window, and the outputs beside them, with their sizes. Any
/// other is better left as it is, since a view cannot be partitioned.
fn stencil_arguments(
    function: &mut Function,
    mut arguments: Vec<ValueId>,
    bounds: &mut Bounds,
) -> BTreeMap<ValueId, i64> {
    let indices = Indices::of(function);
    let mut offsets: FxHashMap<(ValueId, Expr), i64> = FxHashMap::default();
    let mut stencils = BTreeSet::new();
    let mut ends: FxHashMap<ValueId, i128> = FxHashMap::default();
    each_access(&mut function.blocks[0].nodes, &indices, bounds, &mut |access, bounds| {
        if arguments.contains(&access.array) {
            let subscript = indices.resolve(&access.subscripts[0]);
            let factors = subscript.terms().iter().map(|(_, factor)| factor.unsigned_abs());
            let slides = factors.collect::<BTreeSet<_>>().len() < subscript.terms().len();
            let key = (access.array, subscript.clone() - subscript.constant);
            let is_shifted =
                *offsets.entry(key).or_insert(subscript.constant) != subscript.constant;
            stencils.extend((slides || is_shifted).then_some(access.array));
            let end = ends.entry(access.array).or_default();
            *end = (bounds.interval(&subscript).greatest + 1).max(*end);
        }
    });
    if stencils.is_empty() {
        return BTreeMap::new();
    }
    let mut read = BTreeSet::new();
    function.walk(&mut |node| {
        if let Kind::Load { access, .. } = &node.kind {
            read.insert(access.array);
        }
    });
    arguments.retain(|array| stencils.contains(array) || !read.contains(array));
    strike_other_uses(&function.blocks[0].nodes, false, &mut arguments);
    let mut reached = FxHashMap::default();
    note_reach(&function.blocks[0].nodes, &indices, &mut FxHashMap::default(), &mut reached);
    // An array of any size has at least the cells that every run reaches.
    let size = |array: ValueId| {
        let sure = reached.get(&array).copied().filter(|&end| i128::from(end) == ends[&array]);
        Some((array, function.values[array].as_memref()?.shape[0].or(sure)?))
    };
    arguments.into_iter().filter_map(size).collect()
}

/// Drops the arrays that have a use other than an affine access, or one in a loop that is kept out.
fn strike_other_uses(nodes: &[Node], is_kept: bool, arrays: &mut Vec<ValueId>) {
    for node in nodes {
        let is_kept = is_kept || node.as_loop().is_some_and(|affine| affine.directives.keep);
        let accessed = node.access().filter(|_| !is_kept).map(|access| access.array);
        arrays.retain(|array| accessed == Some(*array) || !node.operands().contains(&array));
        node.bodies().into_iter().for_each(|body| strike_other_uses(body, is_kept, arrays));
    }
}

/// For each flat array, notes the end of the cells that `nodes` are sure to access. `ranges` has the first and
/// the last value of the counters around them.
fn note_reach(
    nodes: &[Node],
    indices: &Indices,
    ranges: &mut FxHashMap<ValueId, [i64; 2]>,
    reached: &mut FxHashMap<ValueId, i64>,
) {
    for node in nodes {
        if let Some(affine) = node.as_loop()
            && let Some((first, trips @ 1..MAX_MAGNITUDE)) = affine.constant_range()
            && let Some(last) =
                affine.step.checked_mul(trips as i64 - 1).and_then(|span| first.checked_add(span))
        {
            ranges.insert(affine.counter, [first, last]);
            note_reach(&affine.body, indices, ranges, reached);
        } else if let Some(Access { array, subscripts }) = node.access()
            && let [subscript] = &subscripts[..]
        {
            let subscript = indices.resolve(subscript);
            let end =
                subscript.terms().iter().try_fold(subscript.constant, |sum, (atom, factor)| {
                    let Atom::Value(counter) = atom else { return None };
                    sum.checked_add(
                        ranges.get(counter)?[usize::from(*factor > 0)].checked_mul(*factor)?,
                    )
                });
            if let Some(end) = end.and_then(|last| last.checked_add(1)) {
                let known = reached.entry(*array).or_insert(end);
                *known = end.max(*known);
            }
        }
    }
}

/// Calls `visit` on each access, with what is known there.
pub fn each_access(
    nodes: &mut [Node],
    indices: &Indices,
    bounds: &mut Bounds,
    visit: &mut impl FnMut(&mut Access, &Bounds),
) {
    let resolved =
        |exprs: &[Expr]| exprs.iter().map(|expr| indices.resolve(expr)).collect::<Vec<_>>();
    for node in nodes {
        let mut conditions = Vec::new();
        let outside = bounds.mark();
        match &mut node.kind {
            Kind::Load { access, .. } | Kind::Store { access, .. } => visit(access, bounds),
            Kind::For(Loop { counter, lower, upper, step, .. }) => {
                bounds.enter(*counter, &resolved(lower), &resolved(upper), *step)
            }
            Kind::If(branch) => conditions.extend(branch.conditions.iter().map(|condition| {
                Condition { expr: indices.resolve(&condition.expr), ..*condition }
            })),
            _ => {}
        }
        for (side, body) in node.bodies_mut().into_iter().enumerate() {
            let within = bounds.mark();
            bounds.assume(&conditions, side == 0);
            each_access(body, indices, bounds, visit);
            bounds.rewind(within);
        }
        bounds.rewind(outside);
    }
}
