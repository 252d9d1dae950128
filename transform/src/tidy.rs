//! Drops the temporaries that the rewrites of single nests have left without a use.

use std::slice::from_ref;

use nestfuse_program::{Node, Temporaries, ValueId, count, remove_dead, remove_unread};
use rustc_hash::FxHashSet;

use crate::{
    Rewriter,
    sites::{is_nest, is_open},
};

impl Rewriter<'_> {
    /// Removes the temporaries that nothing reads, and keeps in registers those of one cell, across nests.
    pub(crate) fn tidy(&mut self, nodes: &mut Vec<Node>, temporaries: Temporaries) {
        let slots = self.promotable(nodes, temporaries.0.keys().copied());
        self.promote(nodes, &slots);
        let arrays: FxHashSet<ValueId> = temporaries.0.into_keys().collect();
        while self.prunes && prune(nodes, &arrays) {}
        for node in nodes.iter_mut().filter(|node| is_open(node)) {
            let yielded: Vec<ValueId> = node.operands().into_iter().copied().collect();
            for body in node.bodies_mut() {
                let temporaries = Temporaries::of(body, &yielded, &self.values);
                if temporaries.0.is_empty() || yielded.is_empty() {
                    self.tidy(body, temporaries);
                }
            }
        }
    }
}

/// Drops those of `arrays` that are never read, and what each nest computed only for them. Tells whether it did.
pub(crate) fn prune(nodes: &mut Vec<Node>, arrays: &FxHashSet<ValueId>) -> bool {
    let size = |nest: &Node| count(from_ref(nest));
    let nests = nodes.iter().filter(|node| !arrays.is_empty() && is_nest(node));
    let mut sizes = nests.map(size).collect::<Vec<_>>().into_iter();
    if !remove_unread(nodes, arrays) {
        return false;
    }
    for node in std::mem::take(nodes) {
        let results: Vec<ValueId> = node.results().into_iter().copied().collect();
        let has_lost_stores = is_nest(&node) && sizes.next() != Some(size(&node));
        let mut own = vec![node];
        if has_lost_stores {
            remove_dead(&mut own, &results);
        }
        nodes.append(&mut own);
    }
    true
}
