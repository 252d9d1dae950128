//! The local arrays whose every use can be seen, and so may change shape or go.

use std::collections::BTreeMap;

use crate::{Function, Kind, Layout, Node, Opcode, Parts, ValueId, Values, walk};

/// Each row-major allocation of static shape in one list of nodes that is only loaded, stored and
/// freed there, outside any loop that the user keeps out. With it, the number of its accesses.
pub struct Temporaries(pub BTreeMap<ValueId, usize>);

/// How many affine accesses each array has in `nodes`.
pub fn tally(nodes: &[Node]) -> BTreeMap<ValueId, usize> {
    let mut counts = BTreeMap::new();
    walk(nodes, &mut |node| {
        node.access().into_iter().for_each(|access| *counts.entry(access.array).or_default() += 1)
    });
    counts
}

impl Temporaries {
    /// Those of a function's entry block. With more blocks, it has none.
    pub fn outermost(function: &Function, values: &Values) -> Self {
        let nodes = if let [only] = &function.blocks[..] { &only.nodes[..] } else { &[] };
        Self::of(nodes, &[], values)
    }

    /// No value of `nodes` may be used outside them but for `yielded`.
    pub fn of(nodes: &[Node], yielded: &[ValueId], values: &Values) -> Self {
        Self::among(nodes.iter().filter_map(Node::allocation), nodes, yielded, values)
    }

    /// Those of `arrays` that `nodes` use as they would a temporary.
    pub fn among(
        arrays: impl Iterator<Item = ValueId>,
        nodes: &[Node],
        yielded: &[ValueId],
        values: &Values,
    ) -> Self {
        let is_simple = |array: &ValueId| {
            values[*array].as_memref().is_some_and(|memref| {
                memref.layout == Layout::RowMajor
                    && !values.channels.contains_key(array)
                    && memref.space.is_empty()
                    && memref.static_shape().is_some()
            })
        };
        let mut found = Self(arrays.filter(is_simple).map(|array| (array, 0)).collect());
        if found.0.is_empty() {
            return found;
        }
        tally(nodes).into_iter().for_each(|(array, count)| {
            _ = found.0.entry(array).and_modify(|accesses| *accesses = count)
        });
        yielded.iter().for_each(|value| _ = found.0.remove(value));
        for node in nodes.iter().filter(|node| {
            node.as_operation().is_none_or(|operation| operation.opcode != Opcode::Dealloc)
        }) {
            found.strike(node, false);
        }
        found
    }

    fn strike(&mut self, node: &Node, kept: bool) {
        let kept = kept || node.as_loop().is_some_and(|affine| affine.directives.keep);
        let leaked = match &node.kind {
            Kind::Load { .. } if !kept => Parts::new(),
            Kind::Store { value, .. } if !kept => Parts::from_slice(&[value]),
            _ => node.operands(),
        };
        leaked.into_iter().for_each(|value| _ = self.0.remove(value));
        node.bodies().into_iter().flatten().for_each(|inner| self.strike(inner, kept));
    }

    /// Those that only `nodes` access.
    pub fn private_to(&self, nodes: &[Node]) -> Vec<ValueId> {
        tally(nodes)
            .into_iter()
            .filter(|(array, count)| self.0.get(array) == Some(count))
            .map(|(array, _)| array)
            .collect()
    }
}
