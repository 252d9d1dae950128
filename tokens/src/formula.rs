//! A network's times from a few of its tokens.
//!
//! A token is read after it is written, and written after the one a depth before it is read. The times are the
//! longest paths through these constraints, and only those of marked tokens are kept: the corners of each
//! rhythm, and the last reads that each marked write depends on. So a deadlock that is found is a real one.
//!
//! That misses a stall that comes back in every burst. For each FIFO it is measured over a few bursts, with
//! its two tasks alone, and the slower of them is stretched by that much.

use std::collections::VecDeque;

use crate::{
    Deadlock, Fifo, Network, Span,
    network::{Blocked, HANDOVER},
    rhythm::thinned,
};

/// A FIFO with no more tokens has them all marked.
const MAX_MARKS: usize = 256;
/// Evenly spread marks, for where two rhythms cross.
const SPREAD: u64 = 16;
/// The tokens that stand for the bursts in which stalls are measured.
const STALL_SAMPLES: u64 = 1024;
/// The bursts whose stalls the corners account for.
const MARKED_BURSTS: u64 = 3;
/// So many tokens are simulated in a few milliseconds.
const FEW_TOKENS: u64 = 1 << 17;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Read,
    /// The write that takes the place of the marked token.
    Refill,
    Write,
}

#[derive(Clone, Copy)]
struct Event {
    due: f64,
    step: Step,
    fifo: usize,
    mark: usize,
}

impl Network {
    /// When each task runs. Stalls that feed each other are beyond the formula, so a network that may have
    /// them is simulated if it is small.
    pub fn times(&self) -> Result<Vec<Span>, Deadlock> {
        let may_stall = self.fifos.iter().any(|fifo| fifo.depth < fifo.burst());
        if may_stall && self.tokens() <= FEW_TOKENS { self.simulate() } else { self.estimate() }
    }

    /// When each task runs, by the formula.
    pub fn estimate(&self) -> Result<Vec<Span>, Deadlock> {
        let marks = self.marks();
        let stretches = self.stretches();
        let mut events = self.events(&marks);
        let mut times: Vec<Vec<[Option<f64>; 2]>> =
            marks.iter().map(|marks| vec![[None; 2]; marks.len()]).collect();
        let tasks = self.durations.len();
        let (mut starts, mut finishes) = (vec![None; tasks], vec![None; tasks]);
        let (mut delays, mut blocked) = (vec![0.0; tasks], vec![None; tasks]);
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for task in 0..tasks {
                let mut advance = || {
                    if starts[task].is_none() {
                        delays[task] = self.start_of(task, &finishes).map_err(Blocked::On)?;
                        starts[task] = Some(delays[task]);
                    }
                    while let Some(&event) = events[task].last() {
                        let event = Event { due: event.due * stretches[task], ..event };
                        self.pass(event, &mut times[event.fifo][event.mark], &mut delays[task])?;
                        events[task].pop();
                        has_moved = true;
                    }
                    Ok(delays[task] + self.durations[task] * stretches[task])
                };
                let outcome = advance();
                has_moved |= outcome.is_ok() && finishes[task].is_none();
                (finishes[task], blocked[task]) = (outcome.ok(), outcome.err());
            }
        }
        let span = |task: usize| Some(Span { start: starts[task]?, finish: finishes[task]? });
        (0..tasks).map(span).collect::<Option<_>>().ok_or_else(|| self.deadlock(&blocked))
    }

    /// `times` are those of the marked token's write and read.
    fn pass(
        &self,
        event: Event,
        times: &mut [Option<f64>; 2],
        delay: &mut f64,
    ) -> Result<(), Blocked> {
        let [written, read] = times;
        let mut wait_for = |time: f64| *delay = delay.max(time + HANDOVER - event.due);
        match event.step {
            Step::Write => *written = Some(event.due + *delay),
            Step::Refill => wait_for(read.ok_or(Blocked::Full(event.fifo))?),
            Step::Read => {
                wait_for(written.ok_or(Blocked::On(self.fifos[event.fifo].from))?);
                *read = Some(event.due + *delay);
            }
        }
        Ok(())
    }

    /// For each FIFO, in rising order.
    fn marks(&self) -> Vec<Vec<u64>> {
        let mut marks: Vec<Vec<u64>> = self.fifos.iter().map(own_marks).collect();
        let mut order: Vec<usize> = (0..self.fifos.len()).collect();
        order.sort_by_key(|&at| std::cmp::Reverse(self.fifos[at].to));
        for at in order {
            let fifo = &self.fifos[at];
            let mut needed = Vec::new();
            for (output, theirs) in self.fifos.iter().zip(&marks) {
                let writes = theirs.iter().filter(|_| output.from == fifo.to);
                let reads = writes.map(|&token| fifo.reads.tokens_by(output.write_time(token)));
                needed.extend(reads.filter_map(|count| count.min(fifo.tokens()).checked_sub(1)));
            }
            needed.sort_unstable();
            needed.dedup();
            marks[at].extend(thinned(needed, MAX_MARKS));
            marks[at].sort_unstable();
            marks[at].dedup();
        }
        marks
    }

    /// For each task, last first.
    fn events(&self, marks: &[Vec<u64>]) -> Vec<Vec<Event>> {
        let mut events = vec![Vec::new(); self.durations.len()];
        for (at, (fifo, marks)) in self.fifos.iter().zip(marks).enumerate() {
            for (mark, &token) in marks.iter().enumerate() {
                let event = |step, due| Event { due, step, fifo: at, mark };
                events[fifo.to].push((token, event(Step::Read, fifo.reads.time_of(token))));
                events[fifo.from].push((token, event(Step::Write, fifo.write_time(token))));
                let next = token.saturating_add(fifo.depth);
                if next < fifo.tokens() {
                    events[fifo.from].push((next, event(Step::Refill, fifo.write_time(next))));
                }
            }
        }
        let sorted = |mut events: Vec<(u64, Event)>| {
            let rank = |&(token, Event { step, fifo, .. }): &(u64, Event)| {
                (step != Step::Read, fifo, token, step)
            };
            events.sort_by(|one, other| {
                other.1.due.total_cmp(&one.1.due).then_with(|| rank(other).cmp(&rank(one)))
            });
            events.into_iter().map(|(_, event)| event).collect()
        };
        events.into_iter().map(sorted).collect()
    }

    /// For each task, how many times longer it takes for the stalls that come in every burst.
    fn stretches(&self) -> Vec<f64> {
        let mut stalls = vec![[0.0_f64; 2]; self.durations.len()];
        for fifo in self.fifos.iter().filter(|fifo| fifo.tokens() > MAX_MARKS as u64) {
            let last = fifo.tokens() - 1;
            let writing = fifo.writes.time_of(last) - fifo.writes.time_of(0);
            let is_writer_slower = writing > fifo.reads.time_of(last) - fifo.reads.time_of(0);
            let task = if is_writer_slower { fifo.from } else { fifo.to };
            let stall = &mut stalls[task][usize::from(is_writer_slower)];
            *stall = stall.max(recurring_stall(fifo));
        }
        let stretch = |([reading, writing], duration): ([f64; 2], &f64)| {
            1.0 + (reading + writing) / duration.max(1.0)
        };
        stalls.into_iter().zip(&self.durations).map(stretch).collect()
    }
}

fn own_marks(fifo: &Fifo) -> Vec<u64> {
    let tokens = fifo.tokens();
    if tokens <= MAX_MARKS as u64 {
        return (0..tokens).collect();
    }
    let writes = fifo.writes.corners();
    let replaced: Vec<u64> =
        writes.iter().filter_map(|token| token.checked_sub(fifo.depth)).collect();
    let spread = (0..SPREAD).map(|at| tokens / SPREAD * at).chain([tokens - 1]);
    let all = spread.chain(writes).chain(replaced).chain(fifo.reads.corners());
    all.filter(|&token| token < tokens).collect()
}

/// The cycles that the slower end of a FIFO loses to its depth, over all the bursts that have no marks.
fn recurring_stall(fifo: &Fifo) -> f64 {
    let burst = fifo.burst();
    let window = fifo.depth.saturating_mul(2).div_ceil(burst).max(2).saturating_mul(burst);
    if fifo.depth >= burst || window > fifo.tokens() / 3 {
        return 0.0;
    }
    let [bounded, free] = [fifo.depth, u64::MAX].map(|depth| {
        let [warm, end] = [window, 2 * window].map(|token| read_time(fifo, depth, token));
        end - warm
    });
    let unmarked = fifo.tokens().saturating_sub(MARKED_BURSTS * burst);
    (bounded - free).max(0.0) * unmarked as f64 / window as f64
}

/// When `last` is read, if the FIFO has `depth` and nothing else holds up its tasks.
fn read_time(fifo: &Fifo, depth: u64, last: u64) -> f64 {
    let (mut writer, mut reader) = (0.0_f64, 0.0_f64);
    // The writer's least delay from each token on.
    let mut refills: VecDeque<(u64, f64)> = VecDeque::new();
    for token in (0..last).step_by(last.div_ceil(STALL_SAMPLES) as usize).chain([last]) {
        while let Some((_, delay)) = refills.pop_front_if(|(next, _)| *next <= token) {
            writer = writer.max(delay);
        }
        let due = fifo.reads.time_of(token);
        reader = reader.max(fifo.writes.time_of(token) + writer + HANDOVER - due);
        let next = token.saturating_add(depth);
        if next <= last {
            refills.push_back((next, due + reader + HANDOVER - fifo.writes.time_of(next)));
        }
    }
    fifo.reads.time_of(last) + reader
}
