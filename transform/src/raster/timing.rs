//! Places the stages on one raster: along each axis, instance `i` of a stage runs at `period * i + lag`.
//!
//! Periods follow from the strides of the reads. Lags are such that along every axis, no instance runs before
//! one that it reads. A stage that stores runs as early as that allows, and any other as late, unless running
//! early leaves fewer bits to keep.

use nestfuse_program::{Expr, Origin, Values};

use super::{
    Obstacle,
    axes::{Axes, quotient, remainder, slope},
    bounds::gcd,
    feeds::{Feed, MAX_ARMS, Signal, Tap},
    region::{Region, equal},
    stage::Stage,
};
use crate::Refusal;

const MAX_PERIOD: i64 = 1 << 10;
/// One read may find its cell at this many distances along an axis.
const MAX_SPREAD: i64 = 64;

/// When a stage runs, along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    pub period: i64,
    pub lag: i64,
}

impl Clock {
    pub fn time(self, instance: Expr) -> Expr {
        instance * self.period + self.lag
    }

    /// The last instance to run by `time`.
    pub fn instance(self, time: &Expr) -> Expr {
        quotient(&(time.clone() - self.lag), self.period)
    }

    /// The first instance that has not run before `time`.
    pub fn next(self, time: &Expr) -> Expr {
        self.instance(&(time.clone() + (self.period - 1)))
    }

    /// It is zero at the times of instances.
    pub fn phase(self, time: &Expr) -> Expr {
        remainder(&(time.clone() - self.lag), self.period)
    }
}

/// That some instances of one stage must follow those of another.
pub struct Link<'a> {
    pub origin: Origin,
    pub producer: usize,
    pub reader: usize,
    /// What is handed on, if anything.
    pub signal: Option<Signal>,
    /// The producer's, for each of the reader's in `region`.
    pub instance: &'a [Expr],
    pub region: &'a Region,
}

/// A signal as it was some instances before the next one. At no distance at all, it is being made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Delayed {
    pub signal: Signal,
    pub distance: Vec<i64>,
}

/// For each stage, a clock for each axis.
pub struct Timing(pub Vec<Vec<Clock>>);

/// The lags along one axis.
struct Lags<'a> {
    links: &'a [Link<'a>],
    periods: Vec<i64>,
    /// For each link, the least and the most by which the producer would be late, were there no lags.
    leads: Vec<(i64, i64)>,
    lags: Vec<i64>,
}

impl Timing {
    /// No link may lead to an earlier stage. `rate` cells of a stream go in one beat.
    pub fn of(
        stages: &[Stage],
        links: &[Link],
        rate: i64,
        axes: &Axes,
        values: &Values,
    ) -> Result<Self, Refusal> {
        let mut clocks = vec![Vec::new(); stages.len()];
        for axis in 0..axes.count() {
            let periods = periods(stages.len(), links, axis, axes);
            let lead = |link: &Link| {
                let lead = link.instance[axis].clone() * periods[link.producer]
                    - Expr::from(axes.0[axis]) * periods[link.reader];
                let range = link.region.range(&lead);
                range
                    .filter(|&(_, most)| link.producer != link.reader || most <= 0)
                    .ok_or(Obstacle::Far.at(link.origin))
            };
            let leads = links.iter().map(lead).collect::<Result<_, _>>()?;
            let mut lags = Lags { links, periods, leads, lags: vec![0; stages.len()] };
            lags.choose(stages, axis, if axis + 1 == axes.count() { rate } else { 1 }, values);
            for (own, (period, lag)) in
                clocks.iter_mut().zip(lags.periods.into_iter().zip(lags.lags))
            {
                own.push(Clock { period, lag });
            }
        }
        Ok(Self(clocks))
    }

    /// `feed`, of a read by the stage `reader`, with each tap at its distances.
    pub fn delayed(
        &self,
        feed: &Feed<Tap>,
        reader: usize,
        axes: &Axes,
    ) -> Result<Feed<Delayed>, Refusal> {
        match feed {
            Feed::Choice(arms) => {
                let arms = arms.iter().map(|(conditions, arm)| {
                    Ok((conditions.clone(), self.delayed(arm, reader, axes)?))
                });
                Ok(Feed::Choice(arms.collect::<Result<_, Refusal>>()?))
            }
            Feed::Fixed(value) => Ok(Feed::Fixed(*value)),
            Feed::Tap(tap) => {
                let distance = |axis: usize| {
                    let now = self.0[reader][axis].time(axes.0[axis].into());
                    self.0[tap.signal.stage][axis].next(&now) - tap.instance[axis].clone()
                };
                let distances: Vec<Expr> = (0..axes.count()).map(distance).collect();
                let chosen = Delayed { signal: tap.signal, distance: Vec::new() };
                by_distance(&distances, chosen, &tap.region, &mut 0, tap.origin)
            }
        }
    }
}

/// One arm for each value that `distances` take, after those that are `chosen`.
fn by_distance(
    distances: &[Expr],
    chosen: Delayed,
    region: &Region,
    arms: &mut usize,
    origin: Origin,
) -> Result<Feed<Delayed>, Refusal> {
    let far = || Obstacle::Far.at(origin);
    let Some(distance) = distances.get(chosen.distance.len()) else {
        *arms += 1;
        return if *arms <= MAX_ARMS { Ok(Feed::Tap(chosen)) } else { Err(far()) };
    };
    let (least, most) =
        region.range(distance).filter(|(least, most)| most - least < MAX_SPREAD).ok_or_else(far)?;
    let option =
        |own: i64| (Vec::from_iter((least < most).then(|| equal(distance.clone(), own))), own);
    let shares = region.share((least.max(0)..=most).map(option));
    Feed::choice(shares.map_err(|obstacle| obstacle.at(origin))?, |own, region| {
        let distance = [&chosen.distance[..], &[own]].concat();
        by_distance(distances, Delayed { distance, ..chosen }, &region, arms, origin)
    })
}

/// The least periods at which the links keep pace. Where they disagree, those that span the most are heeded.
fn periods(count: usize, links: &[Link], axis: usize, axes: &Axes) -> Vec<i64> {
    let counter = axes.0[axis];
    let paced = |link: &Link| {
        let (rise, run) = slope(&link.instance[axis], counter)?;
        let (first, last) = link.region.range(&counter.into())?;
        let is_modest = |number| (1..=MAX_PERIOD).contains(&number);
        (is_modest(rise) && is_modest(run)).then_some((
            first - last,
            [link.producer, link.reader],
            [run, rise],
        ))
    };
    let mut paces: Vec<_> = links.iter().filter_map(paced).collect();
    paces.sort_unstable();
    let mut periods = vec![1; count];
    let mut groups: Vec<usize> = (0..count).collect();
    for (_, [producer, reader], [run, rise]) in paces {
        let joined = [groups[producer], groups[reader]];
        let factors = [periods[reader] * run, periods[producer] * rise];
        let scaled = |stage: usize| match joined.iter().position(|&group| group == groups[stage]) {
            Some(side) => periods[stage] * factors[side] / gcd(factors[0], factors[1]),
            None => periods[stage],
        };
        let scaled: Vec<i64> = (0..count).map(scaled).collect();
        if joined[0] != joined[1] && scaled.iter().all(|&period| period <= MAX_PERIOD) {
            periods = scaled;
            groups
                .iter_mut()
                .filter(|group| **group == joined[1])
                .for_each(|group| *group = joined[0]);
        }
    }
    periods
}

impl Lags<'_> {
    fn choose(&mut self, stages: &[Stage], axis: usize, rate: i64, values: &Values) {
        let starts: Vec<i64> = (stages.iter().zip(&self.periods))
            .map(|(stage, period)| stage.spans.get(axis).map_or(0, |span| span.least * period))
            .collect();
        for (stage, start) in starts.iter().enumerate() {
            self.lags[stage] = self.earliest(stage).unwrap_or(i64::MIN).max(-start);
        }
        for stage in (0..stages.len()).rev() {
            self.lags[stage] = self.latest(stage).unwrap_or(self.lags[stage]);
        }
        for (stage, Stage { is_stream, reads, .. }) in stages.iter().enumerate() {
            let (late, cost) = (self.lags[stage], self.kept_bits(values));
            self.lags[stage] = self.earliest(stage).unwrap_or(late);
            // A struct is read with its earliest member, and written with its latest.
            let stays_late =
                if *is_stream { !reads.is_empty() } else { self.kept_bits(values) >= cost };
            if stays_late {
                self.lags[stage] = late;
            }
        }
        let running = || (0..stages.len()).filter(|&stage| !stages[stage].spans.is_empty());
        let first = running().map(|stage| starts[stage] + self.lags[stage]).min().unwrap_or(0);
        self.lags.iter_mut().for_each(|lag| *lag -= first);
        for stage in running().filter(|&stage| stages[stage].is_stream) {
            // A source may run earlier, and a sink later.
            let into_beat = (starts[stage] + self.lags[stage]).rem_euclid(rate);
            if into_beat >= self.periods[stage] {
                self.lags[stage] +=
                    if stages[stage].reads.is_empty() { 0 } else { rate } - into_beat;
            }
        }
    }

    fn crossing(&self) -> impl Iterator<Item = (&Link<'_>, (i64, i64))> {
        let links = self.links.iter().zip(self.leads.iter().copied());
        links.filter(|(link, _)| link.producer != link.reader)
    }

    fn earliest(&self, stage: usize) -> Option<i64> {
        let incoming = self.crossing().filter(|(link, _)| link.reader == stage);
        incoming.map(|(link, (_, most))| self.lags[link.producer] + most).max()
    }

    fn latest(&self, stage: usize) -> Option<i64> {
        let outgoing = self.crossing().filter(|(link, _)| link.producer == stage);
        outgoing.map(|(link, (_, most))| self.lags[link.reader] - most).min()
    }

    /// For each signal, its width times how many instances back it is read.
    fn kept_bits(&self, values: &Values) -> i64 {
        let kept = |(link, (least, _)): (&Link, (i64, i64))| {
            let wait = self.lags[link.reader] - self.lags[link.producer] - least;
            let bits = i64::from(values[link.signal?.value].bits()?);
            Some((link.signal, -bits * wait / self.periods[link.producer]))
        };
        let mut all: Vec<_> = self.crossing().filter_map(kept).collect();
        all.sort_unstable();
        all.dedup_by_key(|(signal, _)| *signal);
        -all.iter().map(|(_, bits)| bits).sum::<i64>()
    }
}
