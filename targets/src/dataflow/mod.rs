//! Vitis HLS on code with tasks.
//!
//! Each task is estimated as a function of its own. Its loops' paces give its rhythm on each FIFO, and the
//! network of these gives the times of the region. In a loop marked `dataflow`, iterations overlap: one starts
//! whenever the slowest task is free again.

mod account;
mod cut;
mod pace;

pub use account::{Edge, Passage, Region, TaskTimes};

use std::slice::from_ref;

use nestfuse_program::{Node, Opcode, Profile, Sizes, ValueId, Values, free_values, walk};
use nestfuse_tokens::{Network, Pace, Span, Tempo, Tracer, fifo_lanes};
use rustc_hash::FxHashMap;

use crate::{Analysis, Figure, Term, model::Reader, vitis};
use cut::Cut;
use pace::record_paces;

/// The cycles between the runs of one task in a loop of tasks.
const RESTART: f64 = 1.0;

pub(crate) fn has_tasks(nodes: &[Node], values: &Values) -> bool {
    let mut found = false;
    walk(nodes, &mut |node| {
        let directives = values.directives_of(node);
        found |= directives.task.is_some() || directives.dataflow;
    });
    found
}

pub(crate) fn analyse(reader: Reader, nodes: &[Node], sizes: &Sizes, effort: u32) -> Analysis {
    let nodes = without_counts(nodes, reader.values);
    let mut constants = FxHashMap::default();
    walk(&nodes, &mut |node| {
        if let (Some(Opcode::Constant(_)), &[&value]) = (node.opcode(), &node.results()[..]) {
            constants.insert(value, node);
        }
    });
    Estimator { reader, effort, constants, tempo: Tempo::default() }
        .body(&nodes, sizes, false)
        .analysis
}

/// Without the loops that only reset the counts of streams.
pub(crate) fn without_counts(nodes: &[Node], values: &Values) -> Vec<Node> {
    let is_reset = |node: &Node| {
        let (mut counts, mut others) = (false, false);
        walk(from_ref(node), &mut |inner| {
            inner.for_each_use(&mut |value| {
                let is_cursor = values.cursors.contains(&value);
                counts |= is_cursor;
                others |= !is_cursor && values[value].as_memref().is_some();
            });
        });
        node.is_loop() && counts && !others
    };
    nodes.iter().filter(|node| values.cursors.is_empty() || !is_reset(node)).cloned().collect()
}

struct Estimator<'a> {
    reader: Reader<'a>,
    effort: u32,
    /// Each task has a copy of those that it uses.
    constants: FxHashMap<ValueId, &'a Node>,
    /// Of all the loops so far.
    tempo: Tempo,
}

/// One run of a list of nodes.
struct Run {
    analysis: Analysis,
    /// After how many cycles the next could start.
    interval: f64,
}

impl Estimator<'_> {
    fn cycles(&self, analysis: &Analysis) -> f64 {
        self.reader.model.calibration.cycles(&analysis.terms)
    }

    /// Scales the terms that count time alike, so that a calibration is still linear in them.
    fn set_cycles(&self, analysis: &mut Analysis, cycles: f64) {
        let factor = cycles / self.cycles(analysis).max(1.0);
        let weights = self.reader.model.calibration.coefficients.get(&Figure::Cycles);
        for (&term, _) in weights.into_iter().flatten().filter(|(term, _)| **term != Term::Design) {
            analysis.terms[term] *= factor;
        }
    }

    fn body(&mut self, nodes: &[Node], sizes: &Sizes, is_region: bool) -> Run {
        let Reader { values, indices, .. } = self.reader;
        let cut = Cut::of(nodes, values, is_region);
        if cut.tasks.len() < 2 {
            let analysis = self.task(nodes, sizes);
            return Run { interval: self.cycles(&analysis), analysis };
        }
        let tasks: Vec<Analysis> = cut.tasks.iter().map(|task| self.task(task, sizes)).collect();
        let durations = tasks.iter().map(|task| self.cycles(task)).collect();
        let tracer = Tracer { values, indices, sizes, tempo: &self.tempo };
        let mut network = Network::of(tracer, &cut.tasks, Some(durations));
        network.waits.clone_from(&cut.waits);
        let region = account_of(&cut, network, values);
        for (nodes, times) in cut.tasks.iter().zip(&region.tasks) {
            if let Some(first) = nodes.iter().find_map(Node::as_loop) {
                self.tempo.paces.entry(first.counter).or_default().start = Some(times.start);
            }
        }
        let (mut analysis, mut tasks) = (Analysis::default(), tasks.into_iter());
        for stage in &cut.stages {
            let mut together = Analysis::default();
            tasks.by_ref().take(stage.len()).for_each(|task| together.absorb_concurrent(task));
            analysis.absorb_sequential(together);
        }
        self.set_cycles(&mut analysis, region.cycles());
        let interval = interval_of(&cut, &region.network.durations);
        analysis.regions.insert(0, region);
        Run { analysis, interval }
    }

    /// Nodes that run in turn, though some may hold regions.
    fn task(&mut self, nodes: &[Node], sizes: &Sizes) -> Analysis {
        let values = self.reader.values;
        let holds_region = |node: &Node| {
            values.directives_of(node).dataflow
                || node.bodies().into_iter().any(|body| has_tasks(body, values))
        };
        let mut analysis = Analysis::default();
        for run in nodes.chunk_by(|one, other| !holds_region(one) && !holds_region(other)) {
            let part = match run {
                [node] if holds_region(node) => self.around_regions(node, sizes),
                _ => self.plain(run, sizes),
            };
            record_paces(&mut self.tempo, run, &part);
            analysis.absorb_sequential(part);
        }
        analysis
    }

    fn plain(&self, nodes: &[Node], sizes: &Sizes) -> Analysis {
        let Reader { values, indices, .. } = self.reader;
        let used = free_values(nodes);
        let constants = used.iter().filter_map(|value| self.constants.get(value).copied());
        let nodes: &[Node] = &constants.chain(nodes).cloned().collect::<Vec<_>>();
        let profile = Profile::of_remaining_loops(nodes, values, indices, sizes, self.effort);
        vitis::analyse(self.reader, nodes, &profile.runs)
    }

    /// A loop, or a branch, of which the slower arm counts.
    fn around_regions(&mut self, node: &Node, sizes: &Sizes) -> Analysis {
        let Reader { values, indices, .. } = self.reader;
        let overlaps = values.directives_of(node).dataflow;
        let profile = Profile::of(from_ref(node), indices, sizes, 1);
        let mut within = sizes.clone();
        node.as_loop().inspect(|affine| within.enter(affine, indices));
        let (mut analysis, mut cycles) = (Analysis::default(), 0.0_f64);
        for (body, runs) in node.bodies().into_iter().zip(&profile.runs.below[0]) {
            let mut run = self.body(&without_counts(body, values), &within, overlaps);
            let latency = self.cycles(&run.analysis);
            let iteration = RESTART + if overlaps { run.interval } else { latency };
            let last = (latency - iteration).max(0.0);
            cycles = cycles.max(runs.times * iteration + runs.times.min(1.0) * last);
            if let Some(affine) = node.as_loop() {
                let pace = Pace { iteration, run: last, overlaps: true, ..Pace::default() };
                self.tempo.paces.insert(affine.counter, pace);
            }
            run.analysis.pipelines.iter_mut().for_each(|own| own.initiations *= runs.times);
            run.analysis.bodies.iter_mut().for_each(|own| own.iterations *= runs.times);
            analysis.absorb_sequential(run.analysis);
        }
        analysis.assumed |= profile.assumed;
        self.set_cycles(&mut analysis, cycles);
        analysis
    }
}

/// Tasks that write one array cannot each have a copy of it, so they take turns.
fn interval_of(cut: &Cut, durations: &[f64]) -> f64 {
    let in_turn = |tasks: &Vec<usize>| tasks.iter().map(|&task| durations[task]).sum();
    cut.writers.values().map(in_turn).chain(durations.iter().copied()).fold(0.0, f64::max)
}

fn account_of(cut: &Cut, network: Network, values: &Values) -> Region {
    let outcome = network.times();
    let is_certain = network.fifos.iter().all(|fifo| !fifo.is_assumed);
    let full = outcome
        .as_ref()
        .err()
        .filter(|_| is_certain)
        .into_iter()
        .flat_map(|deadlock| &deadlock.full);
    let mut deadlock: Vec<_> = full.map(|&fifo| network.fifos[fifo].array).collect();
    deadlock.dedup();
    let spans = outcome.or_else(|_| network.unbounded().estimate()).unwrap_or_default();
    let of_task = |(at, Span { start, finish }): (usize, Span)| {
        let nodes = cut.tasks[at];
        let first = nodes.iter().find(|node| node.is_loop()).unwrap_or(&nodes[0]);
        let name = values.task_of(first).map(|name| name.path().trim_start_matches(';'));
        let name = name.map_or_else(|| format!("loop.{at}"), str::to_owned);
        TaskTimes { name, origin: first.origin, start, finish, busy: network.durations[at] }
    };
    let fifos = network.fifos.iter().map(|fifo| {
        let followed = network.fifos.iter().filter(|other| other.array == fifo.array).count();
        let all = fifo_lanes(values, fifo.array).iter().product::<i64>() as u64;
        let passage = Passage::Fifo { lanes: all / followed as u64, depth: fifo.depth };
        Edge { from: fifo.from, to: fifo.to, array: fifo.array, passage }
    });
    let buffers = (cut.buffers.iter()).map(|&(array, from, to)| Edge {
        from,
        to,
        array,
        passage: Passage::PingPong,
    });
    let tasks = spans.into_iter().enumerate().map(of_task).collect();
    Region { tasks, edges: fifos.chain(buffers).collect(), deadlock, network }
}
