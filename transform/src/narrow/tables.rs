//! Folds the cells of constant tables into the code, and with them the arithmetic that they make trivial.
//!
//! ```text
//! for %k = 0 to 3 {unroll = 3} {                      // @taps = [1, 0, 5]
//!   %sum += %x[%i + %k] * @taps[%k] }       =>        %sum + %x[%i] + %x[%i + 2] * 5
//! ```
//!
//! A loop that the tool would unroll wholly is written out, if that makes a table's subscripts constants.

use std::slice::{from_mut, from_ref};

use nestfuse_program::{
    Function, Indices, IntegerOp, Kind, Literal, Loop, Node, Opcode, Operation, ValueId, Values,
    copy, count, walk, walk_mut,
};
use rustc_hash::FxHashMap;

use super::edit::{Edit, map_nodes, open_bodies};
use crate::sites::is_open;

/// The most nodes that a loop is written out to.
const MAX_NODES: u64 = 2000;

/// Gives how many loads it folded.
pub fn fold(function: &mut Function) -> usize {
    if function.values.tables.is_empty() {
        return 0;
    }
    let mut edit = Edit::of(function);
    let mut nodes = function.blocks[0].nodes.clone();
    write_out(&mut nodes, &mut edit);
    let indices = Indices::default().with(&nodes, &edit.values);
    let mut known = FxHashMap::default();
    let mut folded = 0;
    map_nodes(&mut nodes, &mut |node, nodes| {
        if let Kind::Load { result, access } = &node.kind
            && let Some(cell) = edit.values.table_cell(&indices.resolve_access(access))
        {
            let constant = edit.constant(node.origin, cell, edit.values[*result].clone());
            edit.replace(*result, constant);
            known.extend(matches!(cell, Literal::Integer(_)).then_some((constant, cell.bits())));
            folded += 1;
            return;
        }
        let number = |value| {
            let value = edit.resolve(value);
            known.get(&value).copied().or_else(|| indices.get(value)?.as_constant())
        };
        match node.as_operation().and_then(|operation| operand_for_result(operation, number)) {
            Some(operand) => edit.replace(*node.results()[0], operand),
            None => nodes.push(node),
        }
    });
    if folded > 0 {
        edit.commit(nodes, function);
    }
    folded
}

/// The operand that a sum with zero, or a product with zero or one, comes to.
fn operand_for_result(
    operation: &Operation,
    number: impl Fn(ValueId) -> Option<i64>,
) -> Option<ValueId> {
    use IntegerOp::{AddI, MulI, SubI};
    let (Opcode::Integer(operator), &[left, right]) = (&operation.opcode, &operation.operands[..])
    else {
        return None;
    };
    match (operator, number(left), number(right)) {
        (AddI | SubI, _, Some(0)) | (MulI, _, Some(1)) | (MulI, Some(0), _) => Some(left),
        (AddI, Some(0), _) | (MulI, Some(1), _) | (MulI, _, Some(0)) => Some(right),
        _ => None,
    }
}

fn write_out(nodes: &mut Vec<Node>, edit: &mut Edit) {
    for mut node in std::mem::take(nodes) {
        if !is_worth_writing_out(&node, &edit.values) {
            open_bodies(&mut node).for_each(|body| write_out(body, edit));
            nodes.push(node);
            continue;
        }
        let mut copies = iterations(&node, edit);
        write_out(&mut copies, edit);
        nodes.append(&mut copies);
    }
}

/// The iterations of a loop that the tool unrolls wholly.
fn copies(node: &Node) -> Option<u64> {
    let affine = node.as_loop().filter(|_| is_open(node))?;
    let (_, trips) = affine.constant_range()?;
    (u64::from(affine.directives.unroll?) >= trips).then_some(trips)
}

fn is_worth_writing_out(node: &Node, values: &Values) -> bool {
    fn size(nodes: &[Node]) -> u64 {
        let of_node = |node: &Node| match (copies(node), node.as_loop()) {
            (Some(trips), Some(affine)) => trips.saturating_mul(size(&affine.body)),
            _ => count(from_ref(node)) as u64,
        };
        nodes.iter().map(of_node).fold(0, u64::saturating_add)
    }
    let Some(affine) = node.as_loop().filter(|_| copies(node).is_some()) else { return false };
    let mut counters = Vec::new();
    let mut folds = false;
    walk(from_ref(node), &mut |inner| {
        counters.extend(inner.as_loop().filter(|_| copies(inner).is_some()).map(|own| own.counter));
        let Some(access) = inner.access().filter(|own| values.tables.contains_key(&own.array))
        else {
            return;
        };
        let mentions = |wanted: &dyn Fn(ValueId) -> bool| {
            access.subscripts.iter().any(|subscript| subscript.mentions(wanted))
        };
        folds |= mentions(&|value| value == affine.counter)
            && !mentions(&|value| !counters.contains(&value));
    });
    folds && size(from_ref(node)) <= MAX_NODES
}

/// The body of a loop of constant bounds, once for each iteration.
fn iterations(node: &Node, edit: &mut Edit) -> Vec<Node> {
    let Some(affine) = node.as_loop() else { return vec![node.clone()] };
    let (first, trips) = affine.constant_range().unwrap_or_default();
    let mut handed: Vec<ValueId> = affine.carried.iter().map(|own| own.initial).collect();
    let mut nodes = Vec::new();
    for iteration in 0..trips as i64 {
        let mut own = copy(from_ref(node), &mut edit.values).remove(0);
        let counter = *own.arguments()[0];
        let arguments = own.arguments().into_iter().skip(1).copied();
        let renames: FxHashMap<ValueId, ValueId> = arguments.zip(handed).collect();
        let index = first + iteration * affine.step;
        walk_mut(from_mut(&mut own), &mut |inner| {
            inner.rename(&renames);
            inner.substitute(&|value| (value == counter).then(|| index.into()));
        });
        let Kind::For(Loop { carried, body, .. }) = own.kind else { unreachable!("it is a loop") };
        handed = carried.iter().map(|own| own.next).collect();
        nodes.push(Node::apply(node.origin, counter, index.into()));
        nodes.extend(body);
    }
    affine.carried.iter().zip(handed).for_each(|(own, last)| edit.replace(own.result, last));
    nodes
}
