//! Tasks, the FIFOs between them, and which of them wait for others to finish.

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{Node, ValueId, Values, walk};

use crate::{
    Rhythm, Tracer,
    skeleton::{Port, access_of},
    trace::Trace,
};

/// The cycles from a write to its read, from a read to the write that takes its place, and from the end of a
/// task to the start of one that waits for it.
pub(crate) const HANDOVER: f64 = 1.0;
/// Vitis's depth for a FIFO that is given none.
const DEFAULT_DEPTH: u64 = 2;
/// Of a channel whose lanes join different tasks, so many are followed.
const MAX_LANES: usize = 1024;

/// Tasks are numbered in the order of the program, so each FIFO and each wait leads to a later one.
#[derive(Clone, Debug, Default)]
pub struct Network {
    /// The cycles of each task when nothing holds it up.
    pub durations: Vec<f64>,
    pub fifos: Vec<Fifo>,
    /// The second of each pair starts once the first has finished.
    pub waits: Vec<(usize, usize)>,
}

/// One FIFO, or the first of several lanes that move together.
#[derive(Clone, Debug)]
pub struct Fifo {
    pub array: ValueId,
    pub from: usize,
    pub to: usize,
    pub writes: Rhythm,
    pub reads: Rhythm,
    /// Each write comes so much later than its rhythm says, since it lies at the end of a pipeline.
    pub latency: f64,
    pub depth: u64,
    /// Its rhythms are not known exactly.
    pub is_assumed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start: f64,
    pub finish: f64,
}

/// Tasks wait for each other in a circle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deadlock {
    /// The positions of the full FIFOs of that circle. There is at least one.
    pub full: Vec<usize>,
}

/// Why a task cannot go on.
#[derive(Clone, Copy)]
pub(crate) enum Blocked {
    Full(usize),
    /// It needs a token from this task, or its end.
    On(usize),
}

pub fn is_fifo(values: &Values, array: ValueId) -> bool {
    values.channels.get(&array).is_some_and(|channel| !channel.is_ping_pong)
}

/// How many FIFOs lie along each dimension of a channel.
pub fn fifo_lanes(values: &Values, array: ValueId) -> Vec<i64> {
    let mut lanes = values.banks(array);
    let shape = values[array].as_memref().into_iter().flat_map(|memref| &memref.shape);
    for (own, extent) in lanes.iter_mut().zip(shape).take(values.channels[&array].lanes) {
        *own = extent.unwrap_or(1);
    }
    lanes
}

impl Fifo {
    pub fn tokens(&self) -> u64 {
        self.writes.tokens().min(self.reads.tokens())
    }

    pub(crate) fn burst(&self) -> u64 {
        self.writes.burst().max(self.reads.burst())
    }

    pub(crate) fn write_time(&self, token: u64) -> f64 {
        self.writes.time_of(token) + self.latency
    }
}

impl Network {
    /// The FIFOs between `tasks`, and no waits. Each rhythm is stretched to its task's duration, if that is given.
    pub fn of(tracer: Tracer, tasks: &[&[Node]], durations: Option<Vec<f64>>) -> Self {
        let mut network = Self { durations: vec![0.0; tasks.len()], ..Self::default() };
        for (array, [readers, writers]) in ends_of_channels(tracer.values, tasks) {
            let lanes = fifo_lanes(tracer.values, array);
            let followed = if readers.len() == 1 && writers.len() == 1 { 1 } else { MAX_LANES };
            for lane in (0..lanes.iter().product()).take(followed) {
                let lane = subscripts_of(lane, &lanes);
                let mut end = |among: &BTreeSet<usize>, is_write: bool| {
                    let port = Port { array, is_write, lane: &lane };
                    let mut traces = among.iter().map(|&at| (at, tracer.trace(tasks[at], port)));
                    let (task, mut trace) = traces.find(|(_, own)| own.rhythm.tokens() > 0)?;
                    network.durations[task] = trace.duration;
                    if let Some(durations) = &durations {
                        let factor = durations[task] / trace.duration.max(1.0);
                        trace.rhythm = trace.rhythm.stretched(factor);
                    }
                    Some((task, trace))
                };
                let ends = end(&writers, true).zip(end(&readers, false));
                network.fifos.extend(ends.and_then(|ends| joined(tracer.values, array, ends)));
            }
        }
        Self { durations: durations.unwrap_or(network.durations), ..network }
    }

    /// With FIFOs that never fill.
    pub fn unbounded(&self) -> Self {
        let mut network = self.clone();
        network.fifos.iter_mut().for_each(|fifo| fifo.depth = fifo.tokens());
        network
    }

    /// When `task` may start, given the ends of the tasks so far; else the one that it still waits for.
    pub(crate) fn start_of(&self, task: usize, finishes: &[Option<f64>]) -> Result<f64, usize> {
        let mut before = self.waits.iter().filter(|wait| wait.1 == task);
        before.try_fold(0.0, |start: f64, &(earlier, _)| {
            Ok(start.max(finishes[earlier].ok_or(earlier)? + HANDOVER))
        })
    }

    /// The circle that the blocked tasks lead to. There must be one of them.
    pub(crate) fn deadlock(&self, blocked: &[Option<Blocked>]) -> Deadlock {
        let mut path = Vec::new();
        let mut next = blocked.iter().position(Option::is_some);
        while let Some(task) = next.filter(|task| !path.contains(task)) {
            path.push(task);
            next = blocked[task].map(|why| match why {
                Blocked::Full(fifo) => self.fifos[fifo].to,
                Blocked::On(other) => other,
            });
        }
        let circle = path.into_iter().skip_while(|&task| Some(task) != next);
        let full = circle.filter_map(|task| match blocked[task]? {
            Blocked::Full(fifo) => Some(fifo),
            Blocked::On(_) => None,
        });
        Deadlock { full: full.collect() }
    }
}

/// For each channel that is both read and written, the tasks that do the one and the other.
fn ends_of_channels(values: &Values, tasks: &[&[Node]]) -> BTreeMap<ValueId, [BTreeSet<usize>; 2]> {
    let mut ends: BTreeMap<ValueId, [BTreeSet<usize>; 2]> = BTreeMap::new();
    for (task, nodes) in tasks.iter().enumerate() {
        walk(nodes, &mut |node| {
            if let Some((access, is_write)) = access_of(node)
                && is_fifo(values, access.array)
            {
                ends.entry(access.array).or_default()[usize::from(is_write)].insert(task);
            }
        });
    }
    ends.retain(|_, sides| sides.iter().all(|side| !side.is_empty()));
    ends
}

fn subscripts_of(lane: i64, lanes: &[i64]) -> Vec<i64> {
    let subscript = |at: usize| lane / lanes[at + 1..].iter().product::<i64>() % lanes[at];
    (0..lanes.len()).map(subscript).collect()
}

/// `None` for a FIFO within one task.
fn joined(
    values: &Values,
    array: ValueId,
    ((from, writes), (to, reads)): ((usize, Trace), (usize, Trace)),
) -> Option<Fifo> {
    (from < to).then(|| Fifo {
        array,
        from,
        to,
        latency: writes.latency,
        depth: values.channels[&array].depth.unwrap_or(DEFAULT_DEPTH),
        is_assumed: writes.is_assumed || reads.is_assumed,
        writes: writes.rhythm,
        reads: reads.rhythm,
    })
}
