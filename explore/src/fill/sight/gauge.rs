//! What holds of a band in any state: the factors that its loops may take, and the fewest iterations that they can leave.

use std::sync::Arc;

use nestfuse_transform::{Axis, Sums};

use super::{flag, ratio};
use crate::fill::{
    Bound, Choice, Space,
    factors::{MOST_COPIES, useful_factors},
    rated::Rated,
};

/// Up to this, a factor that wastes lanes is an option too: another band may want its banks.
const ANY_FACTOR: i64 = 20;
/// The factor with which each loop is tried, to see what would limit it.
const PROBE: i64 = 4;

pub struct Gauge {
    /// For each axis, in rising order.
    pub factors: Vec<Vec<i64>>,
    /// The axes that have a choice, in the order in which they get their factors: the last has most to fill a gap with.
    pub sequence: Vec<usize>,
    /// For the axes from each place in the sequence on: with any factors, and with powers of two.
    fronts: Vec<[Front; 2]>,
    /// The iterations of one run, with nothing unrolled, and those of the axes that have no choice.
    pub points: f64,
    pub fixed_points: f64,
    /// The most copies that it can have.
    pub most: i64,
    /// For each of its arrays, a bit for each axis along which it moves.
    pub moves: Vec<u32>,
    /// For each axis, by the estimate: how its interval grows if that alone is unrolled, and whether ports or a
    /// recurrence are then the cause.
    pub probes: Vec<[f32; 3]>,
}

/// Rising copies, each with fewer iterations than the last.
struct Front(Vec<(i64, f64)>);

impl Front {
    fn least(&self, copies: i64) -> f64 {
        self.0[self.0.partition_point(|&(own, _)| own <= copies).max(1) - 1].1
    }

    /// With `axis` too, which takes one of `factors`.
    fn widened(&self, axis: &Axis, factors: impl Iterator<Item = i64> + Clone) -> Self {
        let widest = self.0[self.0.len() - 1].0 * factors.clone().max().unwrap_or(1);
        let mut least = vec![f64::INFINITY; widest.min(MOST_COPIES) as usize + 1];
        for factor in factors {
            let tiles = axis.tiles(factor) as f64;
            for &(copies, iterations) in &self.0 {
                let Some(known) = least.get_mut((copies * factor) as usize) else { break };
                *known = known.min(tiles * iterations);
            }
        }
        let mut front: Vec<(i64, f64)> = Vec::new();
        for (copies, iterations) in (0..).zip(least) {
            if iterations < front.last().map_or(f64::INFINITY, |last| last.1) {
                front.push((copies, iterations));
            }
        }
        Self(front)
    }
}

impl Gauge {
    /// The fewest iterations of the axes from `place` in the sequence on, with at most `copies`: with any factors, and
    /// with powers of two.
    pub fn least(&self, place: usize, copies: i64) -> [f64; 2] {
        self.fronts[place].each_ref().map(|front| front.least(copies))
    }

    /// The same of the whole band, with any factors.
    pub fn iterations(&self, copies: i64) -> f64 {
        self.fixed_points * self.fronts[0][0].least(copies)
    }

    /// Gives the axes from `place` on the factors that leave the fewest iterations, with at most `copies`.
    pub fn complete(&self, axes: &[Axis], place: usize, mut copies: i64, factors: &mut [i64]) {
        for (place, &axis) in self.sequence.iter().enumerate().skip(place) {
            let iterations = |factor: i64| {
                axes[axis].tiles(factor) as f64 * self.fronts[place + 1][0].least(copies / factor)
            };
            let fitting = self.factors[axis].iter().copied().filter(|&factor| factor <= copies);
            let best = fitting.min_by(|&one, &other| iterations(one).total_cmp(&iterations(other)));
            factors[axis] = best.unwrap_or(1);
            copies /= factors[axis];
        }
    }
}

impl Space {
    pub(in crate::fill) fn gauge<'r>(&self, rated: &'r Arc<Rated>) -> &'r Gauge {
        rated.gauge.get_or_init(|| self.gauged(rated))
    }

    fn gauged(&self, rated: &Arc<Rated>) -> Gauge {
        let (band, axes) = (&rated.band, &rated.band.axes);
        let factors: Vec<Vec<i64>> = (0..axes.len()).map(|axis| factors_of(rated, axis)).collect();
        let (mut sequence, fixed): (Vec<usize>, Vec<usize>) =
            (0..axes.len()).partition(|&axis| factors[axis].len() > 1);
        sequence.sort_by_key(|&axis| factors[axis].len());
        let mut fronts = vec![[0; 2].map(|_| Front(vec![(1, 1.0)]))];
        for &axis in sequence.iter().rev() {
            let all = factors[axis].iter().copied();
            let powers = all.clone().filter(|factor| factor.count_ones() == 1);
            let [any, tidy] = &fronts[0];
            fronts.insert(0, [any.widened(&axes[axis], all), tidy.widened(&axes[axis], powers)]);
        }
        let points = |axis: usize| axes[axis].tiles(1) as f64;
        let moves = band.traffic.iter().map(|traffic| {
            (0..axes.len()).filter(|&axis| traffic.moves_along(axis)).map(|axis| 1 << axis).sum()
        });
        Gauge {
            points: (0..axes.len()).map(points).product(),
            fixed_points: fixed.into_iter().map(points).product(),
            most: fronts[0][0].0.last().map_or(1, |last| last.0),
            moves: moves.collect(),
            probes: (0..axes.len()).map(|axis| self.probe(rated, axis)).collect(),
            factors,
            sequence,
            fronts,
        }
    }

    fn probe(&self, rated: &Arc<Rated>, axis: usize) -> [f32; 3] {
        let mut choice = Choice::plain(rated.band.axes.len());
        choice.factors[axis] = PROBE.min(rated.band.axes[axis].trips);
        let quotes = self.plain_quote(rated).zip(self.best_quote(rated, &choice));
        quotes.map_or([2.0, 0.0, 1.0], |(plain, wide)| {
            let is_recurrence = wide.bound.map(|bound| bound == Bound::Recurrence);
            [
                ratio(wide.cycles * choice.copies() as f64, plain.cycles),
                flag(is_recurrence == Some(false)),
                flag(is_recurrence == Some(true)),
            ]
        })
    }
}

fn factors_of(rated: &Rated, axis: usize) -> Vec<i64> {
    if !may_unroll(rated, axis) {
        return vec![1];
    }
    let own = &rated.band.axes[axis];
    let mut factors = useful_factors(own);
    if own.is_constant() {
        let powers = (0..=MOST_COPIES.ilog2()).map(|power| 1 << power);
        factors.extend((1..=ANY_FACTOR).chain(powers).filter(|&factor| factor <= own.trips));
    }
    factors.sort_unstable();
    factors.dedup();
    factors
}

/// Whether some order lets two iterations of `axis` run at once, if need be with the summed loops within it whole.
fn may_unroll(rated: &Rated, axis: usize) -> bool {
    let band = &rated.band;
    let is_legal = |is_whole: bool| {
        let factor = |(at, own): (usize, &Axis)| match at {
            _ if at == axis => own.trips.min(2),
            _ if is_whole && at > axis && own.is_summed && own.is_constant() => own.trips,
            _ => 1,
        };
        let factors: Vec<i64> = band.axes.iter().enumerate().map(factor).collect();
        let sums = if rated.admits(Sums::Tree, &factors) { Sums::Tree } else { Sums::InOrder };
        rated.orders.iter().any(|order| band.broken(order, &factors, sums).is_none())
    };
    is_legal(false) || is_legal(true)
}
