//! Lets temporaries share a buffer when one is dead before the next is first accessed.
//!
//! They keep their subscripts, so the buffer is as long, in each dimension, as the longest of them.

use nestfuse_program::{
    Function, Node, Opcode, Temporaries, Type, ValueId, Values, tally, walk_mut,
};
use rustc_hash::FxHashMap;

use crate::{Cause, Refusal, common_banks};

/// A buffer may grow by this share of a temporary to take it in.
const GROWTH: f64 = 0.5;
/// It takes the banks of all its temporaries, up to this many.
const MAX_BANKS: i64 = 64;

/// One or more temporaries, and the positions in their list of nodes at which they are allocated, last
/// accessed and freed.
struct Buffer {
    arrays: Vec<ValueId>,
    shape: Vec<i64>,
    element: Type,
    on_heap: bool,
    /// Its alignment, and what other passes have said of it.
    attributes: Option<String>,
    banks: Vec<i64>,
    allocated: usize,
    last: usize,
    freed: Option<usize>,
}

fn cells(shape: impl Iterator<Item = i64>) -> f64 {
    shape.map(|size| size as f64).product()
}

impl Buffer {
    fn widened(&self, other: &Self) -> impl Iterator<Item = i64> {
        self.shape.iter().zip(&other.shape).map(|(ours, theirs)| *ours.max(theirs))
    }

    /// The cells that taking in `other` adds, if it can be taken in.
    fn growth(&self, other: &Self) -> Option<f64> {
        let is_alike = (self.shape.len(), &self.element, self.on_heap, &self.attributes)
            == (other.shape.len(), &other.element, other.on_heap, &other.attributes);
        let growth = cells(self.widened(other)) - cells(self.shape.iter().copied());
        let fits = || {
            growth <= GROWTH * cells(other.shape.iter().copied())
                && common_banks(&self.banks, &other.banks).iter().product::<i64>() <= MAX_BANKS
        };
        (is_alike && fits()).then_some(growth)
    }
}

/// Each temporary that is accessed as a buffer of its own, with where it is first accessed, in that order.
fn lives(nodes: &[Node], temporaries: &Temporaries, values: &Values) -> Vec<(usize, Buffer)> {
    let mut lives: FxHashMap<ValueId, (Option<usize>, Buffer)> = FxHashMap::default();
    for (at, node) in nodes.iter().enumerate() {
        let opcode = node.as_operation().map(|operation| &operation.opcode);
        if let Some(array) = node.allocation().filter(|array| temporaries.0.contains_key(array))
            && values.build(array).is_cyclic()
            && let Some((shape, element)) = values[array]
                .as_memref()
                .and_then(|memref| Some((memref.static_shape()?, memref.element.clone())))
        {
            let on_heap = opcode == Some(&Opcode::Alloc);
            let banks = values.banks(array);
            lives.insert(
                array,
                (
                    None,
                    Buffer {
                        arrays: vec![array],
                        shape,
                        element,
                        on_heap,
                        attributes: values.foreign_attributes.get(&array).cloned(),
                        banks,
                        allocated: at,
                        last: at,
                        freed: None,
                    },
                ),
            );
        } else if opcode == Some(&Opcode::Dealloc) {
            lives.entry(*node.operands()[0]).and_modify(|(_, buffer)| buffer.freed = Some(at));
        }
        for array in tally(std::slice::from_ref(node)).into_keys() {
            lives
                .entry(array)
                .and_modify(|(first, buffer)| (*first, buffer.last) = (first.or(Some(at)), at));
        }
    }
    let mut lives: Vec<_> =
        lives.into_values().filter_map(|(first, buffer)| Some((first?, buffer))).collect();
    lives.sort_by_key(|(first, buffer)| (*first, buffer.allocated));
    lives
}

pub fn share_buffers(function: &mut Function) -> Result<(), Refusal> {
    let temporaries = &Temporaries::outermost(function, &function.values);
    let Function { blocks, values, origin, .. } = function;
    let nodes = &mut blocks[0].nodes;
    let mut buffers = Vec::<Buffer>::new();
    let mut dropped = vec![false; nodes.len()];
    for (first, own) in lives(nodes, temporaries, values) {
        let free = buffers
            .iter_mut()
            .filter(|buffer| buffer.last < first)
            .filter_map(|buffer| Some((buffer.growth(&own)?, buffer)));
        let Some((_, buffer)) = free.min_by(|one, other| one.0.total_cmp(&other.0)) else {
            buffers.push(own);
            continue;
        };
        // The buffer is freed where the later of the two was, or never if either never was.
        let freed = buffer.freed.zip(own.freed).map(|(one, other)| one.max(other));
        let surplus =
            [buffer.freed, own.freed].into_iter().flatten().filter(|&at| Some(at) != freed);
        surplus.chain([own.allocated]).for_each(|at| dropped[at] = true);
        (buffer.shape, buffer.last, buffer.freed) =
            (buffer.widened(&own).collect(), own.last, freed);
        buffer.banks = common_banks(&buffer.banks, &own.banks);
        buffer.arrays.extend(own.arrays);
    }
    let mut renames = FxHashMap::default();
    for Buffer { arrays, shape, element, banks, allocated, .. } in
        buffers.into_iter().filter(|buffer| buffer.arrays.len() > 1)
    {
        let shared = values.fresh(Type::array(&shape, element));
        values.allocations.insert(shared);
        values.inherit_attributes(shared, arrays[0]);
        if banks.iter().any(|&count| count > 1) {
            values.set_cyclic(shared, &banks);
        }
        let last =
            arrays.last().and_then(|&last| values.name(last)).map(|name| format!("_or_{name}"));
        values.name_after(shared, arrays[0], &last.unwrap_or_default());
        *nodes[allocated].results_mut()[0] = shared;
        renames.extend(arrays.into_iter().map(|array| (array, shared)));
    }
    let mut dropped = dropped.into_iter();
    nodes.retain(|_| dropped.next() == Some(false));
    walk_mut(nodes, &mut |node| node.rename(&renames));
    if renames.is_empty() { Err(Cause::NothingToShare.at(*origin)) } else { Ok(()) }
}
