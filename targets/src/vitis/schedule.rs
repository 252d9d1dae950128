//! The initiation interval and the depth of a graph under Vitis HLS.
//!
//! The interval is the largest of what was asked for, what the ports of each array need, and what the recurrences
//! need. Units are never the limit: the tool makes as many as the interval calls for.

use nestfuse_program::ValueId;
use rustc_hash::FxHashMap;

use super::{
    graph::{Array, Graph, Op, OpId, Sum},
    memory::{Kind, Memory},
    ports::Demand,
    recurrence::Recurrences,
    timing::Timing,
};
use crate::{Limit, Model, Unit};

/// A flattened nest multiplies by the length of a row in a DSP, unless that is a power of two.
const ADDRESS_STAGES: f64 = 3.0;

/// What the tool is told of a pipeline.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub interval: u32,
    /// It has a pragma, so the tool tries faster adders to reach the interval.
    pub is_explicit: bool,
    /// The least distance of a dependence through an array; infinite if there is said to be none.
    pub claimed: &'a dyn Fn(&Memory) -> f64,
}

pub struct Schedule<'a> {
    pub graph: &'a Graph,
    pub demands: Vec<Demand<'a>>,
    /// For plain code, its depth.
    pub interval: u32,
    pub depth: u32,
    /// The cycles in front of each run of a pipeline, for what is hoisted out of it.
    pub prelude: u32,
    pub limit: Option<Limit>,
    /// When each operation starts and ends within an iteration.
    pub times: Vec<(f64, f64)>,
    /// For each operation, whether it is a float adder of LUTs.
    pub fabric: Vec<bool>,
}

impl Request<'_> {
    pub const PLAIN: Self = Self { interval: 1, is_explicit: true, claimed: &|_| 1.0 };
}

/// The cycles of the busiest array or bundle, and one of its accesses.
fn port_bound(demands: &[Demand], cycles: &[u32]) -> Option<(u32, Limit)> {
    let mut bundles: FxHashMap<ValueId, [f64; 2]> = FxHashMap::default();
    let bounds = demands.iter().zip(cycles).filter_map(|(demand, &cycles)| {
        let origin = demand.graph.ops[*demand.accesses.first()?].origin;
        Some(match demand.array.memory.kind {
            Kind::Bus(bus) => {
                let (all, own) = (bundles.entry(bus.bundle).or_default(), bus.channels(demand));
                *all = [all[0] + own[0], all[1] + own[1]];
                (all[0].max(all[1]).ceil() as u32, Limit::Bus(origin))
            }
            Kind::Fifo { .. } => (cycles, Limit::Stream(origin)),
            _ => (cycles, Limit::Ports(origin)),
        })
    });
    bounds.max_by_key(|&(cycles, _)| cycles)
}

impl<'a> Schedule<'a> {
    /// Of a pipeline if the graph has levels, and else of code that runs once.
    pub fn of(graph: &'a Graph, model: &Model, request: Request) -> Self {
        let timing = Timing::new(graph, model);
        let demands = graph.arrays.iter().map(|array| Demand::of(graph, array, model.anticipation));
        let demands: Vec<Demand> = demands.collect();
        let cycles: Vec<u32> = demands.iter().map(Demand::cycles).collect();
        let ports = port_bound(&demands, &cycles).filter(|&(cycles, _)| cycles > 1);
        let (least, limit) = ports.map_or((1, None), |(cycles, limit)| (cycles, Some(limit)));
        let mut schedule = Self {
            graph,
            demands,
            interval: least.max(request.interval),
            depth: least,
            prelude: 0,
            limit: limit.filter(|_| least >= request.interval),
            times: Vec::with_capacity(graph.ops.len()),
            fabric: vec![false; graph.ops.len()],
        };
        if !graph.levels.is_empty() {
            let Recurrences { bound, fabric } =
                Recurrences::of(&timing, schedule.interval, request.is_explicit, request.claimed);
            fabric.into_iter().for_each(|at| schedule.fabric[at] = true);
            if let Some((interval, at)) = bound {
                schedule.interval = interval;
                schedule.limit = Some(Limit::Recurrence(graph.ops[at].origin));
            }
        }
        schedule.place(&timing, &cycles);
        if graph.levels.is_empty() {
            schedule.interval = schedule.depth;
        }
        schedule
    }

    /// Starts each operation as soon as it can. The accesses of an array are spread over the `cycles` that they need.
    fn place(&mut self, timing: &Timing, cycles: &[u32]) {
        let graph = self.graph;
        let mut turns = vec![0; graph.arrays.len()];
        // For each sum, its adders of LUTs so far.
        let mut fabric = vec![0; graph.ops.len()];
        // Of the iteration, and of what is hoisted.
        let mut longest = [1f64, 0.0];
        for (at, op) in graph.ops.iter().enumerate() {
            if !op.is_live {
                self.times.push((0.0, 0.0));
                continue;
            }
            let is_hoisted = graph.is_hoisted(op);
            let inputs =
                op.inputs.iter().filter(|&&own| graph.is_hoisted(&graph.ops[own]) == is_hoisted);
            let mut start = inputs.map(|&own| self.ready(own, op)).fold(0.0, f64::max);
            let mut fetched = 0.0;
            if let Some(array) =
                op.cell.map(|cell| graph.cells[cell].array).filter(|_| graph.takes_port(op))
            {
                let count = self.demands[array].accesses.len().max(1) as u64;
                let turn = turns[array].min(count - 1) * u64::from(cycles[array]) / count;
                turns[array] += 1;
                start = start.max(turn as f64 + self.address_stages(op));
                fetched =
                    if op.unit == Unit::Load { timing.operators.loaded(start, 1) } else { 0.0 };
            }
            let inner = op.inputs.iter().filter(|&&own| graph.ops[own].sum == Sum::Inner);
            fabric[at] = u32::from(self.fabric[at]) + inner.map(|&own| fabric[own]).sum::<u32>();
            let levels = match op.sum {
                Sum::Alone => 1,
                Sum::Inner => 0,
                Sum::Root { terms } => terms.next_power_of_two().ilog2(),
            };
            let end = timing.end(at, start, levels, fabric[at]).max(fetched);
            longest[usize::from(is_hoisted)] = longest[usize::from(is_hoisted)].max(end);
            self.times.push((start, end));
        }
        self.depth = self.depth.max(longest[0].ceil() as u32) + u32::from(graph.is_flattened());
        self.prelude = self.register_transfers().max(longest[1].floor() as u32);
        self.delay_loads();
    }

    /// When `user` can start for all that its input `at` does. A load comes in the cycle after a store.
    fn ready(&self, at: OpId, user: &Op) -> f64 {
        let end = self.times[at].1;
        if self.graph.ops[at].unit == Unit::Store && self.graph.takes_port(user) {
            end.ceil()
        } else {
            end
        }
    }

    fn address_stages(&self, op: &Op) -> f64 {
        let graph = self.graph;
        let (Some(cell), Some(array)) = (op.cell, graph.array_of(op)) else { return 0.0 };
        let mut moves = false;
        let mut dimensions = graph.cells[cell].subscripts.iter().zip(&array.memory.dimensions);
        let is_multiplied = dimensions.any(|(&subscript, dimension)| {
            let length = dimension.partition.depth(dimension.extent);
            let steps_over_rows = moves && length.count_ones() > 1;
            moves |= length > 1 && graph.varies(subscript) != 0;
            steps_over_rows
        });
        let has_address = !matches!(array.memory.kind, Kind::Fifo { .. });
        if is_multiplied && has_address && graph.is_flattened() { ADDRESS_STAGES } else { 0.0 }
    }

    /// The cycles to load the cells that are in registers while the loop runs, and to store them after it.
    fn register_transfers(&self) -> u32 {
        let graph = self.graph;
        let of_array = |array: &Array| {
            let mut accesses = array.accesses.clone();
            accesses.retain(|&at| !graph.takes_port(&graph.ops[at]));
            let cycles = Demand { graph, array, accesses }.cycles();
            match array.memory.kind {
                Kind::Bus(bus) if cycles > 0 => cycles + bus.latency,
                _ => cycles,
            }
        };
        graph.arrays.iter().map(of_array).max().unwrap_or(0)
    }

    /// The tool makes a load no sooner than its value is needed, so that the value need not wait in registers.
    fn delay_loads(&mut self) {
        let mut needed = vec![f64::INFINITY; self.times.len()];
        for (at, op) in self.graph.live() {
            op.inputs.iter().for_each(|&own| needed[own] = needed[own].min(self.times[at].0));
        }
        for (at, op) in self.graph.live().filter(|(at, _)| needed[*at].is_finite()) {
            if op.unit == Unit::Load && !self.graph.is_hoisted(op) {
                let (start, end) = self.times[at];
                let slack = (needed[at] - end).floor().max(0.0);
                self.times[at] = (start + slack, end + slack);
            }
        }
    }

    /// The operation that ends last.
    pub fn last(&self) -> Option<&'a Op> {
        let by_end = |one: &(OpId, &Op), other: &(OpId, &Op)| {
            self.times[one.0].1.total_cmp(&self.times[other.0].1)
        };
        self.graph.live().max_by(by_end).map(|(_, op)| op)
    }

    pub fn wanted_banks(&self) -> impl Iterator<Item = (ValueId, Vec<i64>)> {
        self.demands.iter().filter_map(|own| Some((own.array.memory.array, own.wanted_banks()?)))
    }
}
