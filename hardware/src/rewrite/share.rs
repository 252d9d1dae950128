//! Lets temporaries of one type share a buffer when one is dead before the next is first accessed.

use nestfuse_program::{Node, Opcode, Type, ValueId, Values, walk_mut};
use rustc_hash::FxHashMap;

use super::{Temporaries, tally};

/// The positions, in one list of nodes, at which a temporary is allocated, accessed and freed.
#[derive(Clone, Copy, Default)]
struct Life {
    allocated: usize,
    first: usize,
    last: usize,
    freed: Option<usize>,
}

/// `temporaries` are those of `nodes`. Gives the arrays that are gone.
pub fn share_buffers(
    nodes: &mut Vec<Node>,
    temporaries: &Temporaries,
    values: &Values,
) -> Vec<ValueId> {
    let (mut lives, mut order) = (FxHashMap::<ValueId, Life>::default(), Vec::new());
    for (at, node) in nodes.iter().enumerate() {
        if let Some(array) = node.allocation().filter(|it| temporaries.0.contains_key(it)) {
            lives.insert(array, Life { allocated: at, ..Life::default() });
        }
        if let Some(life) = node
            .as_operation()
            .filter(|it| it.opcode == Opcode::Dealloc)
            .and_then(|it| lives.get_mut(&it.operands[0]))
        {
            life.freed = Some(at);
        }
        for array in tally(std::slice::from_ref(node)).into_keys() {
            let Some(life) = lives.get_mut(&array) else { continue };
            if life.first == 0 {
                life.first = at;
                order.push(array);
            }
            life.last = at;
        }
    }
    let (mut owners, mut renames, mut dropped) = (
        FxHashMap::<(&Type, _), Vec<ValueId>>::default(),
        FxHashMap::default(),
        vec![false; nodes.len()],
    );
    for array in order {
        let (life, banks) = (lives[&array], values.banks.get(&array));
        let on_heap =
            nodes[life.allocated].as_operation().is_some_and(|it| it.opcode == Opcode::Alloc);
        let alike = owners.entry((&values[array], (on_heap, banks))).or_default();
        let Some(&owner) = alike.iter().find(|owner| lives[*owner].last < life.first) else {
            alike.push(array);
            continue;
        };
        // The buffer is freed where the later of the two was, or never if either never was.
        let theirs = lives[&owner];
        let freed = theirs.freed.zip(life.freed).map(|(one, other)| one.max(other));
        let surplus =
            [theirs.freed, life.freed].into_iter().flatten().filter(|&at| Some(at) != freed);
        surplus.chain([life.allocated]).for_each(|at| dropped[at] = true);
        lives.insert(owner, Life { last: life.last, freed, ..theirs });
        renames.insert(array, owner);
    }
    let mut dropped = dropped.into_iter();
    nodes.retain(|_| dropped.next() == Some(false));
    walk_mut(nodes, &mut |node| node.rename(&renames));
    renames.into_keys().collect()
}
