//! Vitis HLS, with every innermost loop pipelined unless it is told not to be.
//!
//! Code becomes a [`script`], which is [expanded](expand) into the [`graph`] of one iteration, which gets a
//! [`schedule`]. T iterations at interval II and depth D take `II * T` cycles, plus `D - 1 - II` to drain.
//! `docs/estimate.md` gives the rules, and the reports that they come from.

mod bus;
mod defaults;
mod distance;
mod expand;
mod forecast;
pub(crate) mod graph;
mod guards;
pub(crate) mod index;
pub(crate) mod memory;
mod nest;
mod operators;
mod overlap;
mod ports;
mod recurrence;
pub(crate) mod schedule;
mod script;
mod timing;

pub use defaults::{unroll_loops, with_inferred_banks};
pub use forecast::Forecast;
pub use operators::Operators;

use std::{collections::BTreeMap, slice::from_ref};

use nestfuse_program::{BodyRuns, Node, Opcode, Values};

use crate::{
    Analysis, Body, FloatUnits, Limit, Pipeline, Term, Terms, flow::dimension_counter,
    hardware::count_datapath, model::Reader, unit::Unit,
};
use nest::{Builder, Nest};
use overlap::{Slot, States, end_of_call};
use schedule::{Request, Schedule};

/// The terms that count cycles.
const TIME: [Term; 5] = [Term::Initiations, Term::Drain, Term::States, Term::Entries, Term::Jumps];

/// `runs` are those of [`Profile::of_remaining_loops`](nestfuse_program::Profile::of_remaining_loops).
pub fn analyse(reader: Reader, nodes: &[Node], runs: &BodyRuns) -> Analysis {
    let builder = Builder::new(reader, nodes);
    let mut walker = Walker {
        reader,
        builder,
        analysis: Analysis::default(),
        sequences: 0,
        slots: BTreeMap::new(),
    };
    walker.sequence(nodes, runs.times, &runs.below, reader.model.as_written);
    walker.analysis
}

fn run(terms: &mut Terms, entries: f64, iterations: f64, interval: u32, depth: u32) {
    terms[Term::Initiations] += iterations * f64::from(interval);
    terms[Term::Drain] += entries * f64::from(depth.saturating_sub(1 + interval));
    terms[Term::Entries] += entries;
}

/// The cells that a `memref.copy` moves.
fn copied_cells(node: &Node, values: &Values) -> Option<f64> {
    let copy = node.as_operation().filter(|operation| operation.opcode == Opcode::Copy)?;
    let shape = values[copy.operands[0]].as_memref().and_then(|memref| memref.static_shape());
    Some(shape.unwrap_or_default().iter().map(|&size| size as f64).product())
}

struct Walker<'a> {
    reader: Reader<'a>,
    builder: Builder<'a>,
    analysis: Analysis,
    /// The lists of nodes that have been begun.
    sequences: usize,
    /// The float units of the pipelines of each.
    slots: BTreeMap<Slot, FloatUnits>,
}

impl Walker<'_> {
    /// `nodes` run so many `times`, and their bodies as `below` says. With `has_calls`, the loops that came from
    /// one call are a module.
    fn sequence(&mut self, nodes: &[Node], times: f64, below: &[Vec<BodyRuns>], has_calls: bool) {
        let values = self.reader.values;
        self.sequences += 1;
        let mut states = States::of_sequence(self.sequences);
        let mut plain = Vec::new();
        let mut at = 0;
        while let Some(node) = nodes.get(at) {
            let nest = self.builder.nest(node, &below[at]);
            let end = end_of_call(nodes, at, values).filter(|&end| {
                has_calls && (end > at + 1 || nest.is_none() && node.stays_a_loop())
            });
            if let Some(end) = end {
                let nodes = &nodes[at..end];
                self.call(nodes, times, &below[at..end], |cycles| {
                    states.call(nodes, cycles, values)
                });
            } else if !node.is_or_holds_remaining_loop() {
                plain.push(node);
                states.pass(node, values);
                if let Some(cells) = copied_cells(node, values) {
                    run(&mut self.analysis.terms, times, times * cells, 1, 2);
                }
            } else if let Some(nest) = nest {
                self.pipeline(&nest, times, |cycles| states.call(from_ref(node), cycles, values));
            } else {
                states.close();
                self.control(node, &below[at]);
            }
            at = end.unwrap_or(at + 1);
        }
        self.plain(&plain, times);
    }

    /// The nodes of one call. `place` is as for [`Self::overlap`].
    fn call(
        &mut self,
        nodes: &[Node],
        times: f64,
        below: &[Vec<BodyRuns>],
        place: impl FnOnce(f64) -> (Slot, f64),
    ) {
        let before = self.time();
        let others = std::mem::take(&mut self.analysis.units);
        self.sequence(nodes, times, below, false);
        let slot = self.overlap(before, place);
        let needed = std::mem::replace(&mut self.analysis.units, others);
        self.share(needed, Some(slot));
    }

    /// A loop that is not pipelined, or a branch that holds a loop.
    fn control(&mut self, node: &Node, below: &[BodyRuns]) {
        if let (false, Some(runs)) = (node.holds_remaining_loop(), below.first()) {
            let graph = self.builder.iteration(node);
            let schedule = Schedule::of(&graph, self.reader.model, Request::PLAIN);
            let last = schedule.last().map_or(node.origin, |op| op.origin);
            self.analysis.terms[Term::States] += runs.times * f64::from(schedule.depth);
            self.analysis.bodies.push(Body {
                origin: node.origin,
                iterations: runs.times,
                states: schedule.depth.into(),
                limit: Limit::Latency(last),
            });
            return self.build(&schedule, None);
        }
        let depth = self.builder.enter(node);
        for (body, runs) in node.bodies().into_iter().zip(below) {
            self.analysis.terms[Term::Jumps] += runs.times;
            self.sequence(body, runs.times, &runs.below, self.reader.model.as_written);
        }
        self.builder.leave(depth);
    }

    fn plain(&mut self, nodes: &[&Node], times: f64) {
        let graph = self.builder.plain(nodes);
        if graph.live().any(|(_, op)| op.unit != Unit::Wire) {
            let schedule = Schedule::of(&graph, self.reader.model, Request::PLAIN);
            self.analysis.terms[Term::States] += times * f64::from(schedule.depth);
            self.build(&schedule, None);
        }
    }

    /// The counts of [`TIME`] so far.
    fn time(&self) -> [f64; TIME.len()] {
        TIME.map(|term| self.analysis.terms[term])
    }

    /// Takes back, of the time that a module has added since `before`, the share that others hide. `place` gives
    /// the slot of a module of so many cycles, and those of them that are hidden.
    fn overlap(
        &mut self,
        before: [f64; TIME.len()],
        place: impl FnOnce(f64) -> (Slot, f64),
    ) -> Slot {
        let cycles = self.time().iter().sum::<f64>() - before.iter().sum::<f64>();
        let (slot, hidden) = place(cycles);
        for (term, before) in TIME.into_iter().zip(before) {
            let count = &mut self.analysis.terms[term];
            *count -= (*count - before) * hidden / cycles.max(1.0);
        }
        slot
    }

    fn pipeline(&mut self, nest: &Nest, entries: f64, place: impl FnOnce(f64) -> (Slot, f64)) {
        let reader = self.reader;
        let asked = reader.values.directives_of(nest.innermost()).pipeline;
        let request = Request {
            interval: asked.unwrap_or(1),
            is_explicit: asked.is_some() || !reader.model.as_written,
            claimed: &|memory| nest.claimed_distance(memory, reader),
        };
        let graph = self.builder.graph(nest);
        let schedule = Schedule::of(&graph, reader.model, request);
        let Schedule { interval, depth, limit, .. } = schedule;
        if limit.is_some() {
            self.analysis.wanted_banks.extend(schedule.wanted_banks());
        }
        let initiations = nest.iterations * f64::from(interval);
        let before = self.time();
        run(&mut self.analysis.terms, entries, nest.iterations, interval, depth);
        self.analysis.terms[Term::States] += entries * f64::from(schedule.prelude);
        let slot = self.overlap(before, place);
        self.build(&schedule, Some(slot));
        let counter = nest.innermost().arguments().first().map(|counter| **counter);
        self.analysis.pipelines.push(Pipeline {
            origin: nest.origin(),
            trips: nest.iterations / entries.max(1.0),
            interval,
            depth,
            initiations,
            counter: counter.unwrap_or(dimension_counter(0)),
            limit,
        });
    }

    /// Counts the hardware of a pipeline, or of code that has no slot and runs by itself.
    fn build(&mut self, schedule: &Schedule, slot: Option<Slot>) {
        self.analysis.assumed |= schedule.graph.is_cut_short;
        self.analysis.terms[Term::Stages] += f64::from(schedule.depth);
        let needed = count_datapath(self.reader, schedule, &mut self.analysis);
        self.share(needed, slot);
    }

    /// Float units serve any code that does not run at the same time.
    fn share(&mut self, mut needed: FloatUnits, slot: Option<Slot>) {
        if let Some(slot) = slot {
            let together = self.slots.entry(slot).or_default();
            *together = std::mem::take(together).beside(&needed);
            needed = together.clone();
        }
        self.analysis.units = needed.with(&self.analysis.units);
    }
}
