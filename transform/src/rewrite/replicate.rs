//! More read ports for a temporary: each store goes to every copy of it, and each load to a copy of its own.
//!
//! ```text
//! store %x, %t[%i, %j]                 store %x, %t[%i, %j]; store %x, %copy[%i, %j]
//! load %t[%i, %j]              =>      load %t[%i, %j]
//! load %t[%i - 1, %k]                  load %copy[%i - 1, %k]
//! ```

use nestfuse_program::{Access, Kind, Node, ValueId, walk, walk_mut};

use super::Rewriter;

const MAX_COPIES: usize = 3;
const MAX_BYTES: f64 = 262_144.0;

/// The loads of `array` in a loop that stores to it once: only then does a copy's second port suffice.
fn crowded_loads(node: &Node, array: ValueId) -> usize {
    let mut loads = 0;
    let mut stores = 0;
    if let Some(affine) = node.as_loop().filter(|affine| affine.is_innermost()) {
        walk(&affine.body, &mut |inner| {
            if inner.access().is_some_and(|access| access.array == array) {
                *if matches!(inner.kind, Kind::Load { .. }) { &mut loads } else { &mut stores } +=
                    1;
            }
        });
    }
    if stores == 1 { loads } else { 0 }
}

fn repeat_stores(nodes: &mut Vec<Node>, array: ValueId, copies: &[ValueId]) {
    for mut node in std::mem::take(nodes) {
        node.bodies_mut().into_iter().for_each(|body| repeat_stores(body, array, copies));
        if let Kind::Store { value, access } = &node.kind
            && access.array == array
        {
            nodes.extend(copies.iter().map(|&array| {
                Node::store(node.origin, *value, Access { array, ..access.clone() })
            }));
        }
        nodes.push(node);
    }
}

impl Rewriter<'_> {
    /// Gives the number of new copies of `array`, which only `nodes` may access.
    pub(crate) fn replicate(&mut self, nodes: &mut Vec<Node>, array: ValueId) -> usize {
        let mut most = 0;
        walk(nodes, &mut |node| most = crowded_loads(node, array).max(most));
        let is_small = self.values[array]
            .as_memref()
            .and_then(|memref| memref.bytes())
            .is_some_and(|bytes| bytes <= MAX_BYTES);
        // A copy would lack them.
        let has_attributes = self.values.foreign_attributes.contains_key(&array)
            || !self.values.build(array).is_cyclic();
        if !is_small || has_attributes || !(2..=MAX_COPIES + 1).contains(&most) {
            return 0;
        }
        let copies: Vec<ValueId> =
            (1..most).map(|_| self.array(self.values[array].clone())).collect();
        copies.iter().for_each(|&copy| self.values.name_after(copy, array, "_copy"));
        self.entry.extend(copies.iter().map(|&copy| Node::alloca(nodes[0].origin, copy)));
        walk_mut(nodes, &mut |node| {
            let mut sources = [array].into_iter().chain(copies.iter().copied());
            if crowded_loads(node, array) > 1 {
                walk_mut(node.bodies_mut()[0], &mut |inner| match &mut inner.kind {
                    Kind::Load { access, .. } if access.array == array => {
                        access.array = sources.next().unwrap_or(array)
                    }
                    _ => {}
                });
            }
        });
        repeat_stores(nodes, array, &copies);
        copies.len()
    }
}
