//! A band with the rates of its code, and the cycles that a tiling of it takes at some interval.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use nestfuse_transform::{Band, Sums, Tiling};

use super::{sight::Gauge, tariff::Rates};

/// The cycles from a store to a load that can see it, and those that entering and leaving a loop take.
pub const TURNAROUND: f64 = 3.0;
const ENTRY: f64 = 2.0;
/// The cycles that a loop which copies takes to drain.
const COPY_DEPTH: f64 = 6.0;

/// A band, with what its prices are made from.
pub struct Rated {
    /// Its place among the space's bands.
    pub id: usize,
    pub task: usize,
    /// Its first and its last piece, among those of all tasks.
    pub span: [usize; 2],
    pub band: Arc<Band>,
    pub rates: Rates,
    /// For each of the band's arrays, its place among the space's.
    pub arrays: Vec<usize>,
    /// The orders that are tried, the plainest first.
    pub orders: Vec<Vec<usize>>,
    pub gauge: OnceLock<Gauge>,
}

impl Rated {
    pub fn has_units(&self) -> bool {
        self.rates.parts.iter().any(|part| part.units.iter().any(|&count| count > 0.0))
    }

    /// Whether a search may choose such `sums`. It regroups no product of integers, since the checker cannot follow a
    /// constant factor from one group to another.
    pub fn admits(&self, sums: Sums, factors: &[i64]) -> bool {
        let is_open = sums == Sums::InOrder || !self.band.multiplies_integers();
        is_open && self.band.admits(sums, factors)
    }

    /// Whether a join may cost more than it saves. Arithmetic in a start or a finish has a unit in each lane, and seldom
    /// uses it; and a piece that shares the steps of a sum must keep to that sum's order.
    pub fn is_doubtful(&self) -> bool {
        let shares_steps = self.band.stepping > 1 && !self.band.sums.is_empty();
        let mut ends = self.rates.parts.iter().filter(|part| !part.is_stepped);
        shares_steps
            || ends.any(|part| part.own.dsp > 0.0 || part.units.iter().any(|&count| count > 0.0))
    }

    /// Each order of the lanes that has one of them moved to an end, with the summed loops at each place in it.
    pub fn orders_of(band: &Band) -> Vec<Vec<usize>> {
        let all = 0..band.axes.len();
        let (summed, lanes): (Vec<usize>, Vec<usize>) =
            all.clone().partition(|&axis| band.axes[axis].is_summed);
        let moved = |(lane, is_inner): (usize, bool)| {
            let mut others: Vec<usize> =
                lanes.iter().copied().filter(|&other| other != lane).collect();
            others.insert(if is_inner { others.len() } else { 0 }, lane);
            others
        };
        let ends = [true, false]
            .into_iter()
            .flat_map(|is_inner| lanes.iter().map(move |&lane| (lane, is_inner)));
        let mut orders = vec![all.collect::<Vec<usize>>()];
        for lanes in [lanes.clone()].into_iter().chain(ends.map(moved)) {
            for place in (0..=lanes.len()).rev() {
                let order = [&lanes[..place], &summed, &lanes[place..]].concat();
                orders.extend((!orders.contains(&order)).then_some(order));
            }
        }
        orders
    }

    /// The steps that a sum passes in one iteration, and the depth of the pipeline.
    fn lengths(&self, tiling: &Tiling) -> (f64, f64) {
        let steps = self.band.copies(&tiling.factors)[1] as f64;
        let (chain, further) = match tiling.sums {
            Sums::InOrder => (steps, steps - 1.0),
            Sums::Tree | Sums::Partial(_) => (1.0, steps.log2().ceil()),
        };
        (chain, self.rates.depth + (further * self.rates.step).ceil())
    }

    pub fn recurrence(&self, tiling: &Tiling) -> i64 {
        let (chain, depth) = self.lengths(tiling);
        let latency = (chain * self.rates.step).ceil();
        let of_sums = self.band.sum_distance(tiling).map_or(1.0, |distance| {
            let sums = &self.band.sums;
            let is_apart = tiling.local_sums || matches!(tiling.sums, Sums::Partial(_));
            // The tool does not see that the array's load and its store are in different steps.
            let is_reloaded = tiling.local_sums && sums.iter().any(|sum| !sum.is_started);
            let is_in_register = sums.iter().all(|sum| sum.cell.subscripts.is_empty())
                || is_apart && !is_reloaded && self.band.interleaved(tiling).count() == 0;
            // A multiplexer restarts a register, and a float adder leaves no time for it.
            let closing = if distance == 1 && is_in_register {
                f64::from(self.rates.step > 1.0)
            } else {
                TURNAROUND
            };
            let finish = if is_reloaded || !is_apart { self.rates.finish } else { 0.0 };
            (latency + closing + finish) / distance as f64
        });
        let of_others =
            self.band.flow_distance(tiling).map_or(1.0, |distance| depth / distance as f64);
        of_sums.max(of_others).ceil().max(1.0) as i64
    }

    /// The iterations of the first `loops` of the order.
    fn iterations(&self, tiling: &Tiling, loops: usize) -> f64 {
        let tiles = |&axis: &usize| self.band.axes[axis].tiles(tiling.factors[axis]) as f64;
        tiling.order[..loops].iter().map(tiles).product()
    }

    /// The cycles of one run's copies. Those that stand together share no array, and so run at once.
    pub fn copying(&self, tiling: &Tiling) -> f64 {
        let mut longest: BTreeMap<(usize, usize), i64> = BTreeMap::new();
        for traffic in &self.band.traffic {
            let Some(&outside) = traffic.argument.and_then(|id| tiling.buffers.get(&id)) else {
                continue;
            };
            for (way, cycles) in
                traffic.copying(&self.band, tiling, outside).into_iter().enumerate()
            {
                longest
                    .entry((outside, way))
                    .and_modify(|own| *own = cycles.max(*own))
                    .or_insert(cycles);
            }
        }
        let copies = longest.into_iter().filter(|(_, cycles)| *cycles > 0);
        copies
            .map(|((outside, _), cycles)| {
                self.iterations(tiling, outside) * (cycles as f64 + COPY_DEPTH)
            })
            .sum()
    }

    /// Of one run, without its copies.
    pub fn cycles(&self, tiling: &Tiling, interval: i64) -> f64 {
        let depth = self.lengths(tiling).1;
        let mut iterations = self.iterations(tiling, tiling.order.len());
        let mut closing = 0.0;
        if let Sums::Partial(count) = tiling.sums {
            let last = self.band.tile_loops(tiling).next_back().unwrap_or_default();
            let tiles = self.band.axes[last].tiles(tiling.factors[last]) as f64;
            let count = count as f64;
            iterations *= (tiles / count).ceil() * count / tiles;
            closing = count / 2.0 + (count.log2().ceil() + 1.0) * self.rates.step + TURNAROUND;
        }
        let entries = self.iterations(tiling, self.band.unflattened(tiling));
        iterations * interval as f64 + entries * (depth + ENTRY - 1.0) + closing
    }
}
