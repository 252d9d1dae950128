//! Drops the temporaries that the rewrites of single nests have left without a use.

use std::slice::from_ref;

use nestfuse_program::{Node, ValueId, count};
use nestfuse_schedule::remark::RemarkKind;
use rustc_hash::FxHashSet;

use super::{Work, sites::is_open, storage::is_nest};
use crate::rewrite::{Temporaries, remove_dead, remove_unread};

impl Work<'_> {
    /// Removes the temporaries that nothing reads, and keeps in registers those of one cell, across nests.
    pub(super) fn tidy(&mut self, nodes: &mut Vec<Node>, temporaries: Temporaries) {
        let rewrites = self.planner.rewrites;
        let slots = if rewrites.forward {
            self.rewriter.promotable(nodes, temporaries.0.keys().copied())
        } else {
            Vec::new()
        };
        let allocations: Vec<Node> =
            nodes.iter().filter(|it| it.allocation().is_some()).cloned().collect();
        self.rewriter.promote(nodes, &slots);
        let arrays: FxHashSet<ValueId> = temporaries.0.keys().copied().collect();
        loop {
            let sizes: Vec<_> =
                nodes.iter().filter(|it| is_nest(it)).map(|it| count(from_ref(it))).collect();
            if !(rewrites.forward || rewrites.shrink) || !remove_unread(nodes, &arrays) {
                break;
            }
            let mut sizes = sizes.into_iter();
            for node in std::mem::take(nodes) {
                let (results, lost_stores): (Vec<_>, _) = (
                    node.results().into_iter().copied().collect(),
                    is_nest(&node) && sizes.next() != Some(count(from_ref(&node))),
                );
                let mut own = vec![node];
                if lost_stores {
                    remove_dead(&mut own, &results);
                }
                nodes.append(&mut own);
            }
        }
        let left: FxHashSet<ValueId> = nodes.iter().filter_map(Node::allocation).collect();
        let gone = allocations
            .iter()
            .filter(|node| node.allocation().is_some_and(|it| !left.contains(&it)));
        self.remarks.extend(
            gone.map(|node| {
                RemarkKind::Shrunk.at(node.origin, "the temporary is no longer needed")
            }),
        );
        for node in nodes.iter_mut().filter(|node| is_open(node)) {
            let yielded: Vec<ValueId> = node.operands().into_iter().copied().collect();
            for body in node.bodies_mut().into_iter().filter(|body| {
                body.iter().any(|it| it.allocation().is_some() || it.holds_loop() || it.is_loop())
            }) {
                let temporaries = Temporaries::of(body, &yielded, self.rewriter.values);
                if temporaries.0.is_empty() || yielded.is_empty() {
                    self.tidy(body, temporaries);
                }
            }
        }
    }
}
