//! A task's rhythm on a FIFO, in time that does not grow with its loops' bounds.
//!
//! Each loop is cut into stretches over which no condition or bound within it changes, by interval arithmetic
//! and bisection. One iteration then stands for its stretch, or one period of them where a remainder decides
//! something. A loop with too many stretches, as around a triangle, is sampled, and the trace is not exact.

use std::ops::Range;

use nestfuse_program::{Atom, Condition, Expr, Indices, Node, Operator, Sizes, ValueId, Values};

use crate::{
    Rhythm, Tempo,
    skeleton::{Item, Port, Repeat, Skeleton},
};

/// The stretches that are tried for one run of a loop.
const MAX_BISECTIONS: u32 = 256;
/// The iterations that stand for a loop that is sampled.
const SAMPLES: i64 = 8;
const MAX_PERIOD: i64 = 4096;
/// After so many iterations, one stands for each loop that is left.
const MAX_ITERATIONS: u32 = 200_000;

/// What tasks are read with.
#[derive(Clone, Copy)]
pub struct Tracer<'a> {
    pub values: &'a Values,
    pub indices: &'a Indices,
    pub sizes: &'a Sizes,
    pub tempo: &'a Tempo,
}

/// Some code, as one port sees it.
#[derive(Default)]
pub(crate) struct Trace {
    pub rhythm: Rhythm,
    pub duration: f64,
    /// From the time of a write in the rhythm to the write itself.
    pub latency: f64,
    pub is_assumed: bool,
}

impl Trace {
    fn append(&mut self, start: f64, later: Self) {
        if later.rhythm.tokens() > 0 {
            self.latency = self.latency.max(later.latency);
        }
        self.rhythm.append(start, later.rhythm);
        self.duration = self.duration.max(start + later.duration);
        self.is_assumed |= later.is_assumed;
    }

    fn then(mut self, later: Self) -> Self {
        self.append(self.duration, later);
        self
    }

    fn repeated(self, repeats: i64) -> Self {
        let rhythm = self.rhythm.repeated(self.duration, repeats as u64);
        Self { rhythm, duration: self.duration * repeats as f64, ..self }
    }
}

impl Tracer<'_> {
    pub(crate) fn trace(self, nodes: &[Node], port: Port) -> Trace {
        let Skeleton { items, slots, is_exact } = Skeleton::of(self, nodes, port);
        let mut walker = Walker { slots: vec![(0, 0); slots], iterations: 0 };
        let trace = walker.items(&items);
        Trace { is_assumed: trace.is_assumed || !is_exact, ..trace }
    }
}

/// The least and the greatest value.
type Interval = (i64, i64);

struct Walker {
    slots: Vec<Interval>,
    iterations: u32,
}

impl Walker {
    fn items(&mut self, items: &[Item]) -> Trace {
        let mut all = Trace::default();
        for item in items {
            let (start, trace) = match item {
                Item::Token => {
                    let rhythm = Rhythm::steady(0.0, 1);
                    (None, Trace { rhythm, duration: 1.0, ..Trace::default() })
                }
                &Item::Pause(duration) => (None, Trace { duration, ..Trace::default() }),
                Item::Branch { conditions, arms } => {
                    let holds = conditions.iter().all(|one| self.truth(one) != Some(false));
                    (None, self.items(&arms[usize::from(!holds)]))
                }
                Item::Repeat(repeat) => (repeat.pace.start, self.repeat(repeat)),
            };
            all.append(start.unwrap_or(all.duration), trace);
        }
        all
    }

    fn repeat(&mut self, repeat: &Repeat) -> Trace {
        let trips = self.trips(repeat).1;
        let period = period_of(&repeat.body, repeat.slot);
        let exact = period.filter(|_| self.iterations < MAX_ITERATIONS);
        let mut all = match exact.and_then(|period| Some((period, self.stretches(repeat, trips)?)))
        {
            Some((period, stretches)) => stretches
                .into_iter()
                .fold(Trace::default(), |all, own| all.then(self.stretch(repeat, own, period))),
            None => self.sampled(repeat, trips),
        };
        all.duration += repeat.pace.run;
        all.latency = all.latency.max(repeat.pace.latency);
        all
    }

    fn iteration(&mut self, repeat: &Repeat, trip: i64) -> Trace {
        self.iterations = self.iterations.saturating_add(1);
        self.slots[repeat.slot.0 as usize] = (trip, trip);
        let body = self.items(&repeat.body);
        let within = if repeat.pace.overlaps { 0.0 } else { body.duration };
        Trace { duration: repeat.pace.iteration + within, ..body }
    }

    fn one_by_one(&mut self, repeat: &Repeat, trips: Range<i64>) -> Trace {
        trips.fold(Trace::default(), |all, trip| all.then(self.iteration(repeat, trip)))
    }

    fn stretch(&mut self, repeat: &Repeat, Range { start, end }: Range<i64>, period: i64) -> Trace {
        let periods = (end - start) / period;
        let whole = self.one_by_one(repeat, start..start + period * periods.min(1));
        whole.repeated(periods).then(self.one_by_one(repeat, start + period * periods..end))
    }

    fn sampled(&mut self, repeat: &Repeat, trips: i64) -> Trace {
        let count = trips.min(if self.iterations < MAX_ITERATIONS { SAMPLES } else { 1 });
        let bound = |at: i64| (i128::from(trips) * i128::from(at) / i128::from(count)) as i64;
        let assumed = Trace { is_assumed: count < trips, ..Trace::default() };
        (0..count).fold(assumed, |all, at| {
            let (start, end) = (bound(at), bound(at + 1));
            all.then(self.iteration(repeat, start.midpoint(end - 1)).repeated(end - start))
        })
    }

    /// `None` if there are too many.
    fn stretches(&mut self, repeat: &Repeat, trips: i64) -> Option<Vec<Range<i64>>> {
        let mut found: Vec<(Range<i64>, Option<Vec<i64>>)> = Vec::new();
        let mut waiting = Vec::from_iter((trips > 0).then_some(0..trips));
        for _ in 0..MAX_BISECTIONS {
            let Some(Range { start, end }) = waiting.pop() else {
                return Some(found.into_iter().map(|(stretch, _)| stretch).collect());
            };
            self.slots[repeat.slot.0 as usize] = (start, end - 1);
            let mut outcomes = Vec::new();
            let outcomes = self.settle(&repeat.body, repeat.slot, &mut outcomes).map(|()| outcomes);
            match found.last_mut() {
                _ if outcomes.is_none() && end - start > 1 => {
                    waiting.extend([start.midpoint(end)..end, start..start.midpoint(end)]);
                }
                Some((last, theirs)) if outcomes.is_some() && *theirs == outcomes => last.end = end,
                _ => found.push((start..end, outcomes)),
            }
        }
        None
    }

    /// Lists the outcome of all that `slot` steers within `items`, if each is the same all over its interval.
    fn settle(&mut self, items: &[Item], slot: ValueId, outcomes: &mut Vec<i64>) -> Option<()> {
        items.iter().try_for_each(|item| match item {
            Item::Token | Item::Pause(_) => Some(()),
            Item::Branch { conditions, arms } => {
                let fails = conditions.iter().any(|one| self.truth(one) == Some(false));
                outcomes.push(fails.into());
                if !fails {
                    let mut steered = conditions.iter().filter(|one| drifts(&one.expr, slot));
                    steered.try_for_each(|one| self.truth(one).map(drop))?;
                    self.settle(&arms[0], slot, outcomes)?;
                }
                self.settle(&arms[1], slot, outcomes)
            }
            Item::Repeat(inner) => {
                let (least, most) = self.trips(inner);
                if inner.trips.iter().any(|trips| drifts(trips, slot)) {
                    outcomes.push((least == most).then_some(most)?);
                }
                self.slots[inner.slot.0 as usize] = (0, (most - 1).max(0));
                self.settle(&inner.body, slot, outcomes)
            }
        })
    }

    fn trips(&self, repeat: &Repeat) -> Interval {
        let each = repeat.trips.iter().map(|trips| self.interval(trips));
        let (least, most) =
            each.reduce(|one, other| (one.0.min(other.0), one.1.min(other.1))).unwrap_or((0, 0));
        (least.max(0), most.max(0))
    }

    /// `None` if it holds at some points of the slots' intervals, and may not at others.
    fn truth(&self, condition: &Condition) -> Option<bool> {
        match self.interval(&condition.expr) {
            (_, ..0) => Some(false),
            (0, 0) => Some(true),
            (1.., _) => Some(!condition.equality),
            (0, _) if !condition.equality => Some(true),
            _ => None,
        }
    }

    fn interval(&self, expr: &Expr) -> Interval {
        expr.terms().iter().fold((expr.constant, expr.constant), |(low, high), (atom, factor)| {
            let (least, most) = product(self.interval_of_atom(atom), (*factor, *factor));
            (low.saturating_add(least), high.saturating_add(most))
        })
    }

    fn interval_of_atom(&self, atom: &Atom) -> Interval {
        let (operator, (low, high), right) = match atom {
            Atom::Value(slot) => return self.slots[slot.0 as usize],
            Atom::Binary(operator, left, right) => {
                (operator, self.interval(left), self.interval(right))
            }
        };
        let by = right.0.max(1);
        match operator {
            Operator::Mul => product((low, high), right),
            Operator::FloorDiv => (low.div_euclid(by), high.div_euclid(by)),
            Operator::Mod if low.div_euclid(by) != high.div_euclid(by) => (0, by - 1),
            Operator::Mod => (low.rem_euclid(by), high.rem_euclid(by)),
        }
    }
}

fn product((low, high): Interval, (least, most): Interval) -> Interval {
    let ends = [(low, least), (low, most), (high, least), (high, most)];
    let ends = ends.map(|(one, other)| one.saturating_mul(other));
    (ends.into_iter().fold(i64::MAX, i64::min), ends.into_iter().fold(i64::MIN, i64::max))
}

/// Whether `slot` stands in `expr` other than within a remainder.
fn drifts(expr: &Expr, slot: ValueId) -> bool {
    expr.terms().iter().any(|(atom, _)| match atom {
        Atom::Value(value) => *value == slot,
        Atom::Binary(Operator::Mod, ..) => false,
        Atom::Binary(_, left, right) => drifts(left, slot) || drifts(right, slot),
    })
}

/// After how many values of `slot` every remainder within `items` repeats; `None` if that is too many.
fn period_of(items: &[Item], slot: ValueId) -> Option<i64> {
    items.iter().try_fold(1, |period, item| {
        let (exprs, bodies): (Vec<&Expr>, &[Vec<Item>]) = match item {
            Item::Token | Item::Pause(_) => return Some(period),
            Item::Branch { conditions, arms } => {
                (conditions.iter().map(|condition| &condition.expr).collect(), arms)
            }
            Item::Repeat(inner) => {
                (inner.trips.iter().collect(), std::slice::from_ref(&inner.body))
            }
        };
        let own = exprs.into_iter().map(|expr| period_in(expr, slot, false));
        let within = bodies.iter().map(|body| period_of(body, slot));
        own.chain(within).try_fold(period, |period, own| common_multiple(period, own?))
    })
}

fn period_in(expr: &Expr, slot: ValueId, is_in_remainder: bool) -> Option<i64> {
    expr.terms().iter().try_fold(1, |period, (atom, _)| match atom {
        Atom::Binary(operator, left, right) if left.mentions(|value| value == slot) => {
            let counts = is_in_remainder || *operator == Operator::Mod;
            let own = if counts { right.as_constant().filter(|&by| by > 0)? } else { 1 };
            common_multiple(period, own.checked_mul(period_in(left, slot, counts)?)?)
        }
        _ => Some(period),
    })
}

fn common_multiple(one: i64, other: i64) -> Option<i64> {
    let mut multiples = (1..=MAX_PERIOD / other).map(|times| times * other);
    multiples.find(|multiple| multiple % one == 0)
}
