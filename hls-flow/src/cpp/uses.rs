//! Which values are used just once, in the block that defines them.

use nestfuse_program::{Kind, Node, Opcode, ValueId, walk};
use rustc_hash::{FxHashMap, FxHashSet};

use super::numbers::repeats_operands;

pub fn count_uses(nodes: &[Node]) -> FxHashMap<ValueId, usize> {
    let mut uses = FxHashMap::default();
    walk(nodes, &mut |node| node.for_each_use(&mut |value| *uses.entry(value).or_default() += 1));
    uses
}

/// The values that have one use, which runs at most once for each time that they are defined.
pub fn foldable_values(nodes: &[Node], uses: &FxHashMap<ValueId, usize>) -> FxHashSet<ValueId> {
    let mut foldable = FxHashSet::default();
    find_near_uses(nodes, Vec::new(), Vec::new(), &mut foldable);
    foldable.retain(|value| uses.get(value) == Some(&1));
    foldable
}

/// Finds the values of each block that it uses itself, or yields.
fn find_near_uses(
    nodes: &[Node],
    arguments: Vec<&ValueId>,
    yielded: Vec<ValueId>,
    found: &mut FxHashSet<ValueId>,
) {
    let used: FxHashSet<ValueId> = nodes.iter().flat_map(evaluated_once).chain(yielded).collect();
    found.extend(arguments.into_iter().filter(|argument| used.contains(argument)));
    for node in nodes {
        found.extend(node.results().into_iter().filter(|result| used.contains(result)));
        for (side, body) in node.bodies().into_iter().enumerate() {
            let yielded = match &node.kind {
                Kind::For(affine) => affine.carried.iter().map(|carried| carried.next).collect(),
                Kind::If(branch) => {
                    branch.merges.iter().map(|merge| [merge.then, merge.otherwise][side]).collect()
                }
                _ => Vec::new(),
            };
            find_near_uses(body, node.arguments().into_vec(), yielded, found);
        }
    }
}

/// The operands that the C++ for `node` evaluates just once, before it does anything else.
pub fn evaluated_once(node: &Node) -> Vec<ValueId> {
    let mut values = Vec::new();
    match &node.kind {
        Kind::For(affine) => values.extend(affine.carried.iter().map(|carried| carried.initial)),
        Kind::If(branch) => (branch.conditions.iter().take(1))
            .for_each(|first| first.expr.for_each_value(&mut |value| values.push(value))),
        Kind::Operation(operation) if operation.opcode == Opcode::Select => {
            values.push(operation.operands[0]);
        }
        Kind::Operation(operation) if repeats_operands(&operation.opcode) => {}
        _ => node.for_each_use(&mut |value| values.push(value)),
    }
    values
}
