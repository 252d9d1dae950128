//! The least interval at which every value that goes round a cycle of iterations is ready in time.
//!
//! Registers and memory carry values to later iterations. Each strongly connected part of the graph with those
//! edges is scheduled by itself, again and again, with each carried value as late as the last round made it.
//! An interval is feasible if that settles. A sum makes a part of a few operations, so a tile takes linear time.

use smallvec::SmallVec;

use super::{
    graph::{Array, Graph, OpId, Sum},
    index::{Index, gcd},
    memory::{Kind, Memory},
    timing::Timing,
};
use crate::Unit;

/// With more pairs of a store and a load that may meet, all are taken to meet in the next iteration.
const MAX_PAIRS: usize = 1 << 14;
/// A part that has not settled after so many rounds is taken never to.
const MAX_ROUNDS: usize = 32;
const MAX_INTERVAL: u32 = 1 << 24;
/// A load and a store of one cell take at least these cycles.
const MEMORY_ROUND_TRIP: f64 = 2.0;

/// The value of `from` is that of `to`, so many iterations later.
#[derive(Clone, Copy)]
struct Carry {
    from: OpId,
    to: OpId,
    distance: f64,
    through_memory: bool,
}

/// A strongly connected part.
struct Part {
    /// In order, each with the positions here of its inputs, and the adders of its sum that a carried value passes.
    ops: Vec<(OpId, SmallVec<[usize; 2]>, u32)>,
    /// Their ends are positions in `ops`.
    carries: Vec<Carry>,
}

#[derive(Default)]
pub struct Recurrences {
    /// The least interval, and the operation whose value is awaited, if that is above the one that was aimed at.
    pub bound: Option<(u32, OpId)>,
    /// The float adders that are made of LUTs, because those of DSPs would have been too slow.
    pub fabric: Vec<OpId>,
}

/// The adders that a carried value passes in a balanced sum of so many other `terms`. The tool does not give it
/// the shortest way: these are the counts in reports for 1, 2, 4, 8, 10, 15 and 16 floats.
fn adders_passed(terms: u32) -> u32 {
    match terms {
        ..=2 => 1,
        3 => 2,
        _ => terms.next_power_of_two().ilog2().max(3),
    }
}

impl Recurrences {
    /// `claimed` is the least distance through an array that the tool has been told. If it `may_use_fabric`,
    /// it changes the adders of each part that misses the interval `aim`.
    pub fn of(
        timing: &Timing,
        aim: u32,
        may_use_fabric: bool,
        claimed: &dyn Fn(&Memory) -> f64,
    ) -> Self {
        let graph = timing.graph;
        let in_registers = graph.carried.iter().map(|&(to, from)| Carry {
            from,
            to,
            distance: 1.0,
            through_memory: false,
        });
        let mut carries: Vec<Carry> = in_registers.collect();
        for array in graph.arrays.iter().filter(|array| array.is_written) {
            carries_through(graph, array, claimed(&array.memory), &mut carries);
        }
        let mut found = Self::default();
        for part in parts(graph, &carries) {
            let mut interval = part.interval(timing, aim, false);
            if interval > aim && may_use_fabric && part.fabric_adders(timing).next().is_some() {
                interval = part.interval(timing, aim, true);
                found.fabric.extend(part.fabric_adders(timing));
            }
            let nearest =
                part.carries.iter().min_by(|one, other| one.distance.total_cmp(&other.distance));
            if interval > found.bound.map_or(aim, |(bound, _)| bound) {
                found.bound = nearest.map(|carry| (interval, part.ops[carry.from].0));
            }
        }
        found
    }
}

/// Only accesses whose constants are congruent, modulo the strides of the counters, are tried as pairs.
fn carries_through(graph: &Graph, array: &Array, claimed: f64, carries: &mut Vec<Carry>) {
    let is_registers = array.memory.kind == Kind::Registers;
    if matches!(array.memory.kind, Kind::Fifo { .. }) || claimed.is_infinite() && !is_registers {
        return;
    }
    let accesses = || array.accesses.iter().copied();
    let Some(first) = accesses().next().map(|at| graph.cell_of(at)) else { return };
    let stride = |(dimension, &subscript): (usize, &Index)| {
        let is_same = |at: OpId| graph.cell_of(at).forms().nth(dimension) == Some(subscript.form);
        let factors = graph.levels.iter().map(|level| graph.factor(subscript.form, level.counter));
        if graph.is_linear([subscript]) && accesses().all(is_same) {
            factors.fold(0, gcd)
        } else {
            1
        }
    };
    let strides: SmallVec<[i64; 3]> = first.subscripts.iter().enumerate().map(stride).collect();
    let key = |at: OpId| {
        let subscripts = graph.cell_of(at).subscripts.iter().zip(&strides);
        let residues = subscripts
            .map(|(own, &stride)| own.offset.checked_rem_euclid(stride).unwrap_or(own.offset));
        (residues.collect::<SmallVec<[i64; 3]>>(), graph.ops[at].unit == Unit::Store, at)
    };
    let mut keys: Vec<_> = accesses().map(key).collect();
    keys.sort_unstable();
    for class in keys.chunk_by(|one, other| one.0 == other.0) {
        let (loads, stores) = class.split_at(class.partition_point(|key| !key.1));
        let mut add = |from: OpId, to: OpId, distance: f64| {
            let is_held = [from, to].iter().all(|&at| graph.is_held(&graph.ops[at]));
            let distance = if is_registers { distance } else { distance.max(claimed) };
            carries.push(Carry { from, to, distance, through_memory: !is_registers && !is_held });
        };
        if loads.len() * stores.len() > MAX_PAIRS {
            loads.iter().for_each(|load| add(stores[stores.len() - 1].2, load.2, 1.0));
            stores.iter().for_each(|store| add(store.2, loads[0].2, 1.0));
            continue;
        }
        for &(.., store) in stores {
            for &(.., load) in loads {
                if let Some(distance) = graph.distance(store, load) {
                    add(store, load, distance);
                }
            }
        }
    }
}

/// For each operation, the number of its strongly connected part, by Tarjan's algorithm without recursion.
/// One that leads to no carry has none.
fn components(graph: &Graph, carries: &[Carry]) -> Vec<Option<usize>> {
    let mut sources: Vec<(OpId, OpId)> = carries.iter().map(|own| (own.to, own.from)).collect();
    sources.sort_unstable();
    let predecessor = |at: OpId, nth: usize| {
        let inputs = &graph.ops[at].inputs;
        inputs.get(nth).copied().or_else(|| {
            let first = sources.partition_point(|&(to, _)| to < at);
            sources.get(first + nth - inputs.len()).filter(|own| own.0 == at).map(|own| own.1)
        })
    };
    let mut component = vec![None; graph.ops.len()];
    // When each was reached, from 1, and the earliest open one that it leads to.
    let mut marks = vec![(0, 0); graph.ops.len()];
    let (mut open, mut path, mut clock) = (Vec::new(), Vec::new(), 0);
    for carry in carries {
        path.extend((marks[carry.to].0 == 0).then_some((carry.to, 0)));
        while let Some((at, nth)) = path.pop() {
            if nth == 0 {
                clock += 1;
                marks[at] = (clock, clock);
                open.push(at);
            } else if let Some(last) =
                predecessor(at, nth - 1).filter(|&own| component[own].is_none())
            {
                marks[at].1 = marks[at].1.min(marks[last].1);
            }
            if let Some(next) = predecessor(at, nth) {
                path.push((at, nth + 1));
                path.extend((marks[next].0 == 0).then_some((next, 0)));
            } else if marks[at].0 == marks[at].1 {
                let first = open.iter().rposition(|&own| own == at).unwrap_or(0);
                open.drain(first..).for_each(|own| component[own] = Some(at));
            }
        }
    }
    component
}

fn parts(graph: &Graph, carries: &[Carry]) -> Vec<Part> {
    if carries.is_empty() {
        return Vec::new();
    }
    let component = components(graph, carries);
    let cyclic = || carries.iter().filter(|own| component[own.from] == component[own.to]);
    let mut parts: Vec<Part> = Vec::new();
    let mut numbers = vec![None; graph.ops.len()];
    for root in cyclic().filter_map(|carry| component[carry.to]) {
        numbers[root].get_or_insert_with(|| {
            parts.push(Part { ops: Vec::new(), carries: Vec::new() });
            parts.len() - 1
        });
    }
    let part_of = |at: OpId| numbers[component[at]?];
    let mut positions = vec![0; graph.ops.len()];
    for (at, op) in graph.ops.iter().enumerate() {
        let Some(part) = part_of(at).map(|number| &mut parts[number]) else { continue };
        let inputs = op.inputs.iter().filter(|&&input| component[input] == component[at]);
        let inputs: SmallVec<[usize; 2]> = inputs.map(|&input| positions[input]).collect();
        let below = inputs.iter().map(|&input| &part.ops[input]);
        let below = below.filter(|(input, ..)| graph.ops[*input].sum == Sum::Inner);
        let adders = 1 + below.map(|&(.., adders)| adders).max().unwrap_or(0);
        positions[at] = part.ops.len();
        part.ops.push((at, inputs, adders));
    }
    for &carry in cyclic() {
        let [from, to] = [carry.from, carry.to].map(|at| positions[at]);
        part_of(carry.to)
            .into_iter()
            .for_each(|own| parts[own].carries.push(Carry { from, to, ..carry }));
    }
    parts
}

impl Part {
    /// The adders of its sum that a carried value passes at an operation, once the tool has balanced it.
    fn levels(graph: &Graph, at: OpId, written: u32) -> u32 {
        match graph.ops[at].sum {
            Sum::Inner => 0,
            Sum::Root { terms } => written.min(adders_passed(terms - 1)),
            Sum::Alone => 1,
        }
    }

    fn fabric_adders(&self, timing: &Timing) -> impl Iterator<Item = OpId> {
        let graph = timing.graph;
        let mut left = 0;
        let on_the_way = self.ops.iter().rev().filter(move |&&(at, _, written)| {
            if graph.ops[at].sum != Sum::Inner {
                left += Self::levels(graph, at, written) * u32::from(timing.has_fabric_form(at));
            }
            let is_taken = left > 0 && timing.has_fabric_form(at);
            left -= u32::from(is_taken);
            is_taken
        });
        on_the_way.map(|&(at, ..)| at)
    }

    /// The least feasible interval from `aim` up.
    fn interval(&self, timing: &Timing, aim: u32, fabric: bool) -> u32 {
        let through_memory = self.carries.iter().filter(|carry| carry.through_memory);
        let floors = through_memory.map(|carry| (MEMORY_ROUND_TRIP / carry.distance).ceil() as u32);
        let mut least = floors.fold(aim, u32::max);
        let mut most = least;
        while most < MAX_INTERVAL && !self.is_feasible(timing, most, fabric) {
            (least, most) = (most + 1, 2 * most);
        }
        while least < most {
            let middle = least.midpoint(most);
            if self.is_feasible(timing, middle, fabric) {
                most = middle
            } else {
                least = middle + 1
            }
        }
        most
    }

    fn is_feasible(&self, timing: &Timing, interval: u32, fabric: bool) -> bool {
        let graph = timing.graph;
        // In a flattened nest, a multiplexer restarts each float accumulator.
        let is_restarted =
            graph.is_flattened() && self.ops.iter().any(|(at, ..)| graph.ops[*at].unit.is_float());
        let restart = timing.operators.multiplexed(0.0, 1 + u32::from(is_restarted));
        let mut times: SmallVec<[(f64, f64); 8]> = SmallVec::from_elem((0.0, 0.0), self.ops.len());
        let registers = self.carries.iter().filter(|carry| !carry.through_memory);
        registers.for_each(|carry| times[carry.to].0 = restart);
        for _ in 0..=self.carries.len().min(MAX_ROUNDS) {
            for (position, (at, inputs, written)) in self.ops.iter().enumerate() {
                let start =
                    inputs.iter().map(|&own| times[own].1).fold(times[position].0, f64::max);
                let levels = Self::levels(graph, *at, *written);
                times[position].1 = timing.end(*at, start, levels, if fabric { levels } else { 0 });
            }
            let mut is_settled = true;
            for carry in &self.carries {
                let end = times[carry.from].1;
                let ready = match carry.through_memory {
                    // A store is forwarded to the load in its own cycle.
                    true => end.ceil() - 1.0,
                    false => timing.registered(end, fabric) + restart,
                };
                let start = ready - f64::from(interval) * carry.distance;
                is_settled &= start <= times[carry.to].0 + 1e-6;
                times[carry.to].0 = times[carry.to].0.max(start);
            }
            if is_settled {
                return true;
            }
        }
        false
    }
}
