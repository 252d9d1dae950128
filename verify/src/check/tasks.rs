//! Whether tasks that run side by side do what they do in sequence.
//!
//! A task waits for the earlier writer of each array that it reads, by a FIFO or by a ping-pong buffer, and
//! for nothing else. So an array that two tasks use must be written by the first of them alone.

use std::collections::BTreeMap;

use nestfuse_program::{Function, Kind, Node, Opcode, ValueId, walk};

use super::programs::Programs;

/// Why the second program's own tasks may not be run side by side.
pub fn conflict(programs: &Programs) -> Option<String> {
    let [before, after] = &programs.sides;
    let function = after.function;
    if !function.dataflow || before.function.dataflow {
        return None;
    }
    let nodes = &function.blocks[0].nodes;
    let bases = bases(function);
    let mut first_user = BTreeMap::new();
    let mut conflict = None;
    for (number, task) in function.values.tasks(nodes, 0).into_iter().enumerate() {
        walk(&nodes[task.nodes], &mut |node| {
            for (array, writes) in touches(node) {
                let base = bases.get(&array).copied().unwrap_or(array);
                if *first_user.entry(base).or_insert(number) != number && writes {
                    conflict.get_or_insert(node.origin);
                }
            }
        });
    }
    let location = after.module.location(conflict?);
    Some(format!(
        "at {location} a task writes an array that an earlier one uses, and may run beside it"
    ))
}

/// For each view, and each further name of a global, the array that it is of.
fn bases(function: &Function) -> BTreeMap<ValueId, ValueId> {
    let mut bases = BTreeMap::new();
    let mut globals = BTreeMap::new();
    function.walk(&mut |node| {
        let Some(operation) = node.as_operation() else { return };
        let source = match &operation.opcode {
            Opcode::View(_) => operation.operands[0],
            Opcode::GetGlobal(name) => *globals.entry(name).or_insert(operation.results[0]),
            _ => return,
        };
        bases.insert(operation.results[0], bases.get(&source).copied().unwrap_or(source));
    });
    bases
}

/// Each array that `node` itself uses, and whether it may write it.
fn touches(node: &Node) -> Vec<(ValueId, bool)> {
    match &node.kind {
        Kind::Load { access, .. } => vec![(access.array, false)],
        Kind::Store { access, .. } => vec![(access.array, true)],
        Kind::Operation(operation) if operation.opcode != Opcode::Dealloc => {
            let effects = &operation.effects;
            let reads = effects.reads.iter().map(|&at| (operation.operands[at], false));
            reads.chain(effects.writes.iter().map(|&at| (operation.operands[at], true))).collect()
        }
        _ => Vec::new(),
    }
}
