//! Tells whether two pieces of code are alike, as the repeated layers of a network are.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use crate::{Kind, Node, ValueId, Values, walk};

/// A hash of `nodes` that ignores the numbers of their values, and those values in the order in which it
/// met them. Unlike code may collide, so it may guide a choice, but never decide what is legal.
pub fn likeness(nodes: &[Node], values: &Values) -> (u64, Vec<ValueId>) {
    let mut hasher = FxHasher::default();
    let mut met = Vec::new();
    let mut numbers = FxHashMap::default();
    walk(nodes, &mut |node| {
        let mut named: Vec<ValueId> =
            node.results().into_iter().chain(node.arguments()).copied().collect();
        node.for_each_use(&mut |value| named.push(value));
        for value in named {
            let number = *numbers.entry(value).or_insert_with(|| {
                met.push(value);
                ValueId(met.len() as u32)
            });
            (number, &values[value], values.allocations.contains(&value)).hash(&mut hasher);
            values.foreign_attributes.get(&value).hash(&mut hasher);
            values.builds.get(&value).filter(|build| !build.is_cyclic()).hash(&mut hasher);
        }
        node.exprs().iter().for_each(|expr| {
            expr.substitute(&|value| Some(numbers[&value].into())).hash(&mut hasher)
        });
        node.bodies().iter().for_each(|body| body.len().hash(&mut hasher));
        match &node.kind {
            Kind::For(affine) => affine.step.hash(&mut hasher),
            Kind::If(branch) => {
                branch.conditions.iter().for_each(|condition| condition.equality.hash(&mut hasher))
            }
            Kind::Operation(operation) => operation.name.hash(&mut hasher),
            other => std::mem::discriminant(other).hash(&mut hasher),
        }
    });
    (hasher.finish(), met)
}
