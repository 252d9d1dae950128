//! What Vitis does by itself to a design as written, spelled out as the directives that would ask for it.
//!
//! It unrolls all loops within one that is pipelined, drops loops of one iteration, and unrolls short loops into
//! the loop around them, which it then pipelines, unless the two are a perfect nest.
//! It splits a tiny local array into registers, and any other into
//! the banks that a pipeline needs. nestfuse's own scripts turn all that off.

use nestfuse_program::{
    BodyRuns, Indices, Kind, Loop, Node, Profile, Sizes, ValueId, Values, walk, walk_mut,
};

use super::{nest::Builder, ports::Demand};
use crate::{Anticipation, Model, model::Reader};

/// `config_compile -pipeline_loops`: the most iterations that are unrolled for the sake of an outer pipeline.
const AUTOMATIC_TRIPS: u64 = 64;
/// `config_array_partition -complete_threshold`.
const AUTOMATIC_REGISTERS: i64 = 4;

fn unroll(affine: &mut Loop) {
    let trips = affine.constant_range().and_then(|(_, trips)| u32::try_from(trips).ok());
    affine.directives.unroll = trips.map(|trips| trips.max(1)).or(affine.directives.unroll);
}

fn unroll_all(nodes: &mut [Node]) {
    walk_mut(nodes, &mut |node| {
        if let Kind::For(affine) = &mut node.kind {
            unroll(affine);
        }
    });
}

/// Settles which loops of `nodes` are unrolled. Gives the iterations of the longest nest among them, if the
/// loop around them could take them all in.
pub fn unroll_loops(nodes: &mut [Node], indices: &Indices) -> Option<u64> {
    let mut longest = Some(1);
    for node in nodes {
        let bodies: Vec<_> =
            node.bodies_mut().into_iter().map(|body| unroll_loops(body, indices)).collect();
        let within = bodies.into_iter().try_fold(1, |most, trips| Some(trips?.max(most)));
        let is_loop = node.is_loop();
        let own = match &mut node.kind {
            Kind::For(affine) => settle(affine, within, indices),
            _ => within.filter(|_| !is_loop),
        };
        longest = longest.zip(own).map(|(one, other)| one.max(other));
    }
    longest
}

/// Whether the body is one loop, out of which no access can be hoisted. The two are then flattened, however short.
fn is_perfect(outer: &Loop, indices: &Indices) -> bool {
    let mut nodes = outer.body.iter().filter(|node| !node.is_pure());
    let (Some(inner), None) = (nodes.next().and_then(Node::as_loop), nodes.next()) else {
        return false;
    };
    let moves = |subscript| indices.resolve(subscript).mentions(|value| value == inner.counter);
    let mut all_move = inner.carried.is_empty();
    walk(&inner.body, &mut |node| {
        all_move &= node.access().is_none_or(|access| access.subscripts.iter().any(moves));
    });
    all_move
}

/// `within` is what [`unroll_loops`] gave for the body.
fn settle(affine: &mut Loop, within: Option<u64>, indices: &Indices) -> Option<u64> {
    let trips = affine.constant_range().map(|(_, trips)| trips);
    let directives = affine.directives;
    if trips == Some(1) && !directives.dataflow {
        unroll(affine);
    }
    if affine.is_unrolled() {
        return within;
    }
    let is_free = !directives.no_pipeline && !directives.dataflow;
    if directives.pipeline.is_some() || is_free && within.is_some() && !is_perfect(affine, indices)
    {
        unroll_all(&mut affine.body);
    }
    let all = trips?.saturating_mul(within?);
    (is_free && directives.pipeline.is_none() && all <= AUTOMATIC_TRIPS).then_some(all)
}

/// `values` with the banks that the tool gives the local arrays of `nodes` that have none.
pub fn with_inferred_banks(
    nodes: &[Node],
    values: &Values,
    indices: &Indices,
    model: &Model,
) -> Values {
    let mut values = values.clone();
    let is_free = |values: &Values, array: &ValueId| {
        values.build(*array).partitions.is_empty() && !values.channels.contains_key(array)
    };
    let free: Vec<ValueId> =
        values.allocations.iter().copied().filter(|own| is_free(&values, own)).collect();
    for &array in &free {
        let shape = values[array].as_memref().and_then(|memref| memref.static_shape());
        if let Some(shape) =
            shape.filter(|shape| shape.iter().product::<i64>() <= AUTOMATIC_REGISTERS)
        {
            values.set_cyclic(array, &shape);
        }
    }
    if free.is_empty() {
        return values;
    }
    let profile = Profile::of_remaining_loops(nodes, &values, indices, &Sizes::default(), 1);
    let mut inferred = Vec::new();
    let mut builder = Builder::new(Reader { model, values: &values, indices }, nodes);
    infer(&mut builder, nodes, &profile.runs, &free, &mut inferred);
    for (array, banks) in inferred {
        let most = values.banks(array).into_iter().zip(banks).map(|(one, other)| one.max(other));
        values.set_cyclic(array, &most.collect::<Vec<_>>());
    }
    values
}

fn infer(
    builder: &mut Builder,
    nodes: &[Node],
    runs: &BodyRuns,
    free: &[ValueId],
    inferred: &mut Vec<(ValueId, Vec<i64>)>,
) {
    for (node, below) in nodes.iter().zip(&runs.below) {
        let Some(nest) = builder.nest(node, below) else {
            let depth = builder.enter(node);
            let bodies = node.bodies().into_iter().zip(below);
            bodies.for_each(|(body, runs)| infer(builder, body, runs, free, inferred));
            builder.leave(depth);
            continue;
        };
        let graph = builder.graph(&nest);
        let interval = builder.reader.values.directives_of(nest.innermost()).pipeline.unwrap_or(1);
        for array in graph.arrays.iter().filter(|array| free.contains(&array.memory.array)) {
            let banks = Demand::of(&graph, array, Anticipation::default()).inferred_banks(interval);
            inferred.extend(banks.map(|banks| (array.memory.array, banks)));
        }
    }
}
