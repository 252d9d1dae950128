//! Drops a copy of one temporary to another, where one array can serve as both.
//!
//! ```text
//! write %a
//! memref.copy %a, %b    =>    write %a
//! read %b                     read %a
//! ```
//!
//! The target must have no use before the copy. After it, either the source has none, or neither is
//! written. Each read then finds the value that it found before.

use std::slice::from_ref;

use nestfuse_program::{Function, Kind, Node, Opcode, ValueId, Values, walk, walk_mut};
use rustc_hash::FxHashMap;

use crate::regions::freed_by;

/// Each takes a walk of the function.
const MAX_COPIES: usize = 64;

/// The positions of the nodes that use a temporary, but for the one that frees it.
#[derive(Default)]
struct Life {
    uses: Vec<usize>,
    writes: Vec<usize>,
}

pub fn elide(function: &mut Function) -> bool {
    let nodes = &mut function.blocks[0].nodes;
    for elided in 0..MAX_COPIES {
        let Some((position, [source, target])) = needless_copy(nodes, &function.values) else {
            return elided > 0;
        };
        nodes.remove(position);
        nodes.retain(|node| node.allocation().or(freed_by(node)) != Some(target));
        let renames = FxHashMap::from_iter([(target, source)]);
        walk_mut(nodes, &mut |node| node.rename(&renames));
        if let Some(position) = nodes.iter().position(|node| freed_by(node) == Some(source)) {
            let freeing = nodes.remove(position);
            nodes.insert(nodes.len() - 1, freeing);
        }
    }
    true
}

fn needless_copy(nodes: &[Node], values: &Values) -> Option<(usize, [ValueId; 2])> {
    let copied = |(position, node): (usize, &Node)| {
        let copy = node.as_operation().filter(|operation| operation.opcode == Opcode::Copy)?;
        Some((position, [copy.operands[0], copy.operands[1]]))
    };
    let mut copies = nodes.iter().enumerate().filter_map(copied).peekable();
    copies.peek()?;
    let lives = lives(nodes);
    copies.find(|&(position, [source, target])| {
        let Some((from, to)) = lives.get(&source).zip(lives.get(&target)) else { return false };
        let ends_here = |positions: &[usize]| positions.last() <= Some(&position);
        source != target
            && values[source] == values[target]
            && values[source].as_memref().is_some_and(|array| array.static_shape().is_some())
            && values.builds.get(&source) == values.builds.get(&target)
            && values.foreign_attributes.get(&source) == values.foreign_attributes.get(&target)
            && to.uses.first() == Some(&position)
            && (ends_here(&from.uses) || ends_here(&from.writes) && ends_here(&to.writes))
    })
}

/// Of each array that `nodes` allocate, and then only read, write and free.
fn lives(nodes: &[Node]) -> FxHashMap<ValueId, Life> {
    let mut lives: FxHashMap<ValueId, Life> =
        nodes.iter().filter_map(Node::allocation).map(|array| (array, Life::default())).collect();
    for (position, outer) in nodes.iter().enumerate().filter(|(_, node)| freed_by(node).is_none()) {
        walk(from_ref(outer), &mut |node| {
            for (place, operand) in node.operands().into_iter().enumerate() {
                let Some(life) = lives.get_mut(operand) else { continue };
                life.uses.push(position);
                match (&node.kind, node.opcode(), place) {
                    (Kind::Load { .. }, ..) | (_, Some(Opcode::Load | Opcode::Copy), 0) => {}
                    (Kind::Store { .. }, _, 1)
                    | (_, Some(Opcode::Store | Opcode::Copy | Opcode::Fill), 1) => {
                        life.writes.push(position)
                    }
                    _ => _ = lives.remove(operand),
                }
            }
        });
    }
    lives
}
