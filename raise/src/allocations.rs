//! Allocates a small array once, before the nest that allocated it in each iteration.
//!
//! ```text
//! for %i {                              %w = memref.alloca() : memref<9xf32>
//!   %w = memref.alloca() ..      =>     for %i {
//! ```
//!
//! No name of the array outlives an iteration, and a new array may hold anything, such as what the last
//! iteration left. A large array stays: the nests that use it are then a region of their own, where it shrinks.

use nestfuse_program::{Function, Node, Temporaries, ValueId, Values};

use crate::{
    Annotations,
    regions::{freed_by, is_concurrent, is_open},
};

const MAX_CELLS: i64 = 64;

pub fn hoist(function: &mut Function, annotations: Annotations) -> bool {
    let mut changed = false;
    let nodes = &mut function.blocks[0].nodes;
    for mut node in std::mem::take(nodes) {
        let mut taken = Vec::new();
        take_from(&mut node, false, &function.values, annotations, &mut taken);
        changed |= !taken.is_empty();
        nodes.extend(taken.extract_if(.., |node| node.allocation().is_some()));
        nodes.push(node);
        nodes.append(&mut taken);
    }
    changed
}

/// Moves the allocations and deallocations below `node` to `taken`.
fn take_from(
    node: &mut Node,
    is_in_loop: bool,
    values: &Values,
    annotations: Annotations,
    taken: &mut Vec<Node>,
) {
    // What passes between the tasks of an iteration must be that iteration's own.
    if !is_open(node, annotations) || is_concurrent(node) || values.directives_of(node).dataflow {
        return;
    }
    let is_in_loop = is_in_loop || node.is_loop();
    let yielded: Vec<ValueId> = node.operands().into_iter().copied().collect();
    let is_small = |array: &ValueId| {
        let shape = values[*array].as_memref().and_then(|array| array.static_shape());
        shape.is_some_and(|shape| shape.into_iter().fold(1, i64::saturating_mul) <= MAX_CELLS)
    };
    for body in node.bodies_mut() {
        if is_in_loop {
            let small = body.iter().filter_map(Node::allocation).filter(is_small);
            let arrays = Temporaries::among(small, body, &yielded, values).0;
            taken.extend(body.extract_if(.., |inner| {
                inner
                    .allocation()
                    .or(freed_by(inner))
                    .is_some_and(|array| arrays.contains_key(&array))
            }));
        }
        body.iter_mut().for_each(|inner| take_from(inner, is_in_loop, values, annotations, taken));
    }
}
