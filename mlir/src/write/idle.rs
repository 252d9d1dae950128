//! The operands that an affine operation lists, and that its map does not need.
//!
//! The tree does not hold them, so a rewrite may drop what defines one. An operation that has such an operand
//! can be cloned only where that is still in scope.

use std::slice::from_ref;

use melior::ir::{OperationRef, Value, ValueLike, operation::OperationLike};
use nestfuse_program::{Node, Origin, ValueId, defined_values};
use rustc_hash::FxHashMap;

use super::Reading;

pub type Idle = FxHashMap<Origin, Vec<ValueId>>;

struct Finder<'a, 'c> {
    origins: &'a [OperationRef<'c, 'c>],
    ids: FxHashMap<usize, ValueId>,
    idle: Idle,
}

fn address(value: Value) -> usize {
    value.to_raw().ptr.addr()
}

/// For each node that has any, at any depth, those that are defined outside it.
pub fn idle_operands<'c>(read: Reading<'_, 'c>, origins: &[OperationRef<'c, 'c>]) -> Idle {
    let ids = read.sources.iter().zip(0..).map(|(&value, id)| (address(value), ValueId(id)));
    let mut finder = Finder { origins, ids: ids.collect(), idle: Idle::default() };
    read.function.blocks.iter().flat_map(|block| &block.nodes).for_each(|node| _ = finder.of(node));
    finder.idle
}

impl Finder<'_, '_> {
    fn of(&mut self, node: &Node) -> Vec<ValueId> {
        let source = self.origins[node.origin.0 as usize];
        let listed = source.operands().filter_map(|operand| self.ids.get(&address(operand)));
        let mut idle: Vec<ValueId> = listed.copied().collect();
        node.for_each_use(&mut |used| idle.retain(|&own| own != used));
        idle.extend(node.bodies().into_iter().flatten().flat_map(|inner| self.of(inner)));
        if !idle.is_empty() {
            let defined = defined_values(from_ref(node));
            idle.retain(|own| !defined.contains(own));
            self.idle.entry(node.origin).or_default().extend(&idle);
        }
        idle
    }
}
