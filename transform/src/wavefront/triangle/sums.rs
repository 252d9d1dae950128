//! Gives each value in `iter_args` a cell for each point of the loops around it, so that its loop can move out.
//!
//! The cell is the one that the result is stored to, if nothing touches that in between. Else it is in a new array.

use nestfuse_program::{
    Access, Carried, Expr, Kind, Node, Ranges, Type, ValueId, defined_values, remove_dead,
};

use crate::Rewriter;

/// The cells of the largest new array.
const MAX_CELLS: i64 = 1 << 16;

/// `counters` are those of the nest's loops around `nodes`. `arrays` takes the new ones.
pub fn put_in_memory(
    nodes: &mut Vec<Node>,
    known: &Ranges,
    counters: &[ValueId],
    rewriter: &mut Rewriter,
    arrays: &mut Vec<ValueId>,
) -> Option<()> {
    let mut position = 0;
    while let Some(node) = nodes.get(position) {
        match node.as_loop().and_then(|affine| affine.carried.last().copied()) {
            Some(carried) => {
                let home = home(carried, &nodes[position..], known, rewriter);
                let cell = home.or_else(|| new_cell(carried, known, counters, rewriter, arrays))?;
                keep_in(cell, position, nodes);
            }
            None => position += 1,
        }
    }
    for node in nodes.iter_mut() {
        if let Kind::For(affine) = &mut node.kind {
            let (within, counters) = (known.within(affine), [counters, &[affine.counter]].concat());
            put_in_memory(&mut affine.body, &within, &counters, rewriter, arrays)?;
        }
    }
    remove_dead(nodes, &[]);
    Some(())
}

/// The cell of the first store after the loop that `nodes` begin with, if that can hold `carried` until then.
fn home(carried: Carried, nodes: &[Node], known: &Ranges, rewriter: &Rewriter) -> Option<Access> {
    let position = nodes.iter().position(|node| matches!(node.kind, Kind::Store { .. }))?;
    let cell = nodes[position].access()?;
    let defined = defined_values(&nodes[..position]);
    let fits = rewriter.element(cell.array).as_ref() == Some(&rewriter.values[carried.result])
        && cell
            .subscripts
            .iter()
            .all(|subscript| !subscript.mentions(|value| defined.contains(&value)));
    (fits && is_untouched(cell, &nodes[..position], known, rewriter)).then(|| cell.clone())
}

fn is_untouched(cell: &Access, nodes: &[Node], known: &Ranges, rewriter: &Rewriter) -> bool {
    nodes.iter().all(|node| match (node.access(), node.as_loop()) {
        (Some(other), _) => rewriter.are_apart(cell, other, known),
        (_, Some(affine)) => is_untouched(cell, &affine.body, &known.within(affine), rewriter),
        _ => {
            let touches = rewriter.memory.own_touches(node).unwrap_or_default();
            !touches.iter().any(|touch| rewriter.meets(touch, cell.array))
                && node.bodies().into_iter().all(|body| is_untouched(cell, body, known, rewriter))
        }
    })
}

fn new_cell(
    carried: Carried,
    known: &Ranges,
    counters: &[ValueId],
    rewriter: &mut Rewriter,
    arrays: &mut Vec<ValueId>,
) -> Option<Access> {
    let dimension = |&counter: &ValueId| {
        let subscript = Expr::from(counter) - known.least(&counter.into())?;
        Some((known.greatest(&subscript)?.max(0) + 1, subscript))
    };
    let (shape, subscripts): (Vec<i64>, _) =
        counters.iter().map(dimension).collect::<Option<_>>()?;
    let element = rewriter.values[carried.result].clone();
    if element.bits().is_none() || shape.iter().copied().fold(1, i64::saturating_mul) > MAX_CELLS {
        return None;
    }
    let array = rewriter.array(Type::array(&shape, element));
    rewriter.values.name_after(array, carried.result, "");
    arrays.push(array);
    Some(Access { array, subscripts })
}

/// Keeps in `cell` the last of the `iter_args` of the loop at `position`.
fn keep_in(cell: Access, position: usize, nodes: &mut Vec<Node>) {
    let origin = nodes[position].origin;
    let Kind::For(affine) = &mut nodes[position].kind else { return };
    let Some(Carried { initial, argument, next, result }) = affine.carried.pop() else { return };
    affine.body.insert(0, Node::load(origin, argument, cell.clone()));
    affine.body.push(Node::store(origin, next, cell.clone()));
    if nodes
        .get(position + 1)
        .is_some_and(|next| next.access() == Some(&cell) && next.operands().contains(&&result))
    {
        nodes.remove(position + 1);
    }
    nodes.insert(position + 1, Node::load(origin, result, cell.clone()));
    let is_reading = |node: &&Node| node.is_pure() || matches!(node.kind, Kind::Load { .. });
    let mut recent = nodes[..position].iter().rev().take_while(is_reading);
    if !recent.any(|node| node.access() == Some(&cell) && node.results()[..] == [&initial]) {
        nodes.insert(position, Node::store(origin, initial, cell));
    }
}
