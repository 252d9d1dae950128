//! The questions about one band, with a row of figures for each option.

use super::{
    Head, Outlook, Question, closely, flag,
    outlook::{Banked, Ties},
    ratio, size,
};
use crate::fill::{
    Choice,
    factors::{MOST_COPIES, copies_along, gcd},
    memory::Home,
    rated::TURNAROUND,
};

/// The widths of the rows, and of what the earlier answers add to the context.
pub const SHARE: usize = 30;
pub const BANKING: usize = 19;
pub const FACTOR: usize = 38;
pub const WIDTH: usize = 6;
pub const AXIS: usize = 19;

/// About the LUTs with which one access chooses between one bank more.
const STEERING_LUTS: f64 = 12.0;

/// The answers so far, at the question of a factor.
struct Progress<'p> {
    interval: i64,
    given: &'p [i64],
    axis: usize,
    /// The copies that are left, and those below which the next width would have held the choice.
    room: i64,
    floor: f64,
    /// The fewest iterations that this axis and the later ones can leave.
    least: f64,
}

impl Outlook<'_> {
    /// Between `options`, which follow `path`.
    pub fn question(&self, path: &[i64], options: &[i64]) -> Question {
        let (mut context, options) = (self.context.to_vec(), options.iter().copied());
        context.extend(path.first().into_iter().flat_map(|&width| self.width_context(width)));
        let (head, rows) = match *path {
            [] => (Head::Share, options.flat_map(|width| self.share_row(width)).collect()),
            [width] => {
                (Head::Banking, options.flat_map(|own| self.banking_row(width, own)).collect())
            }
            [width, interval, ref given @ ..] => {
                let copies: i64 = given.iter().product();
                let room = (width * interval).min(MOST_COPIES) / copies;
                let progress = Progress {
                    interval,
                    given,
                    axis: self.gauge.sequence[given.len()],
                    room,
                    floor: (self.narrower(width) * interval) as f64 / copies as f64,
                    least: self.gauge.least(given.len(), room)[0],
                };
                context.extend(self.axis_context(&progress));
                (Head::Factor, options.flat_map(|own| self.factor_row(&progress, own)).collect())
            }
        };
        Question { head, context, rows }
    }

    fn share_row(&self, width: i64) -> [f32; SHARE] {
        let (rivalry, copies) = (&self.rivalry, width as f64);
        let (cycles, narrower) = (self.cycles(copies), self.narrower(width));
        let factors = self.spread(&[], copies);
        let taken = self.demand.at(&factors, 1.0);
        let [outside, local, fixed] = self.banks(&factors, 1.0);
        let holds = |own: f64| flag(own > narrower as f64 && own <= copies);
        let [least, tidy] = self.gauge.least(0, width);
        let [folds, folded_dsps, folded_luts] = self.if_folded(&[], copies);
        [
            size(copies),
            ratio(copies, self.anchor),
            closely(copies, self.anchor),
            ratio(copies, narrower as f64),
            closely(self.gauge.iterations(width) * copies, self.gauge.points),
            closely(tidy, least),
            closely(self.cycles(narrower as f64), cycles),
            ratio(cycles, rivalry.total),
            if rivalry.pace > 0.0 { ratio(cycles + rivalry.before, rivalry.pace) } else { 0.0 },
            if rivalry.pace > 0.0 { closely(cycles + rivalry.before, rivalry.pace) } else { 0.0 },
            ratio(copies, rivalry.in_turn[0]),
            ratio(copies, rivalry.in_turn[1]),
            ratio(copies, rivalry.abreast[0]),
            ratio(copies, rivalry.abreast[1]),
            ratio(copies, rivalry.sated),
            closely(copies, self.demand.free_width()),
            ratio(copies, self.banked_width()),
            holds(self.banked_width()),
            holds(self.former_width()),
            self.against_former(|_| ratio(copies, self.former_width())),
            self.against_former(|_| closely(copies, self.former_width())),
            holds(f64::from(1 << width.ilog2())),
            ratio(taken[0], self.left[0]),
            ratio(taken[1], self.left[1]),
            ratio(outside, self.left_banks[1]),
            ratio(local, self.left_banks[0]),
            size(fixed),
            folds,
            folded_dsps,
            folded_luts,
        ]
    }

    /// Whether its constant table can still be built in, and the DSPs and the LUTs that it then takes.
    fn if_folded(&self, given: &[i64], copies: f64) -> [f32; 3] {
        self.folded(given, copies).map_or([0.0; 3], |taken| {
            [1.0, closely(taken[0], self.left[0]), ratio(taken[1], self.left[1])]
        })
    }

    /// 0 if the band had no choice before.
    fn against_former(&self, figure: impl FnOnce(&Choice) -> f32) -> f32 {
        self.former.as_ref().map_or(0.0, figure)
    }

    fn width_context(&self, width: i64) -> [f32; WIDTH] {
        let copies = width as f64;
        [
            size(copies),
            ratio(copies, self.anchor),
            ratio(self.cycles(copies), self.rivalry.total),
            ratio(copies, self.banked_width()),
            flag((self.narrower(width) as f64..=copies).contains(&(self.former_width() - 1e-9))),
            self.against_former(|_| ratio(copies, self.former_width())),
        ]
    }

    fn banking_row(&self, width: i64, interval: i64) -> [f32; BANKING] {
        let (copies, cycles) = ((width * interval).min(MOST_COPIES), interval as f64);
        let best = self.gauge.least(0, width)[0];
        let [least, tidy] = self.gauge.least(0, copies).map(|iterations| iterations * cycles);
        let factors = self.spread(&[], copies as f64);
        let taken = self.demand.at(&factors, cycles);
        let [outside, local, fixed] = self.banks(&factors, cycles);
        [
            self.against_former(|former| flag(former.interval == interval)),
            self.against_former(|former| {
                flag((self.narrower(width) * interval + 1..=copies).contains(&former.copies()))
            }),
            flag(interval == 1),
            flag(interval == 2),
            flag(interval.count_ones() == 1),
            size(cycles),
            size(copies as f64),
            closely(least, best),
            closely(tidy, best),
            ratio(least, best),
            ratio(copies as f64, self.banked_width()),
            flag(copies % self.banked_width() as i64 == 0),
            closely(taken[0], self.left[0]),
            self.spare_dsps(taken[0]),
            ratio(taken[1] + STEERING_LUTS * 4.0 * (copies - width) as f64, self.left[1]),
            ratio(outside, self.left_banks[1]),
            ratio(local, self.left_banks[0]),
            size(fixed),
            self.recurrence(&factors, cycles),
        ]
    }

    fn axis_context(&self, progress: &Progress) -> [f32; AXIS] {
        let &Progress { interval, given, axis, room, .. } = progress;
        let (own, ties) = (&self.rated.band.axes[axis], &self.ties[axis]);
        let traffic = &self.rated.band.traffic;
        let moving = || traffic.iter().filter(|traffic| traffic.moves_along(axis));
        let is_last = |(dimension, _): (usize, i64), rank: usize| dimension + 1 == rank;
        let innermost =
            moving().filter(|own| own.strides(axis).any(|at| is_last(at, own.shape.len())));
        let [growth, by_ports, by_recurrence] = self.gauge.probes[axis];
        [
            size(interval as f64),
            size(room as f64),
            (self.gauge.sequence.len() - given.len() - 1) as f32 / 2.0,
            flag(given.len() + 1 == self.gauge.sequence.len()),
            size(own.trips as f64),
            flag(own.is_summed),
            flag(own.trips.count_ones() == 1),
            moving().count() as f32 / traffic.len().max(1) as f32,
            innermost.count() as f32 / traffic.len().max(1) as f32,
            flag(moving().any(|traffic| traffic.is_written())),
            flag(moving().any(|traffic| traffic.strides(axis).any(|(_, stride)| stride > 1))),
            size(1.0 + 3.0 * ties.banks.len() as f64),
            ratio(ties.open_work, self.space.work(self.rated)),
            self.against_former(|former| {
                flag(self.former_factors(former).zip(given).all(|(was, is)| was == *is))
            }),
            self.against_former(|former| {
                let rest: i64 = self.former_factors(former).skip(given.len()).product();
                closely(room as f64, rest as f64)
            }),
            self.against_former(|former| size(former.factors[axis] as f64)),
            growth,
            by_ports,
            by_recurrence,
        ]
    }

    /// In the order of the answers.
    fn former_factors(&self, former: &Choice) -> impl Iterator<Item = i64> {
        self.gauge.sequence.iter().map(|&axis| former.factors[axis])
    }

    fn factor_row(&self, progress: &Progress, factor: i64) -> [f32; FACTOR] {
        let &Progress { interval, given, axis, room, floor, least } = progress;
        let own = &self.rated.band.axes[axis];
        let (tiles, rest) = (own.tiles(factor), room / factor);
        let [any, tidy] = self.gauge.least(given.len() + 1, rest).map(|later| later * tiles as f64);
        let so_far = [given, &[factor]].concat();
        let factors = self.spread(&so_far, rest as f64);
        let [folds, folded_dsps, folded_luts] = self.if_folded(&so_far, rest as f64);
        let taken = self.demand.at(&factors, interval as f64);
        let [outside, local, fixed] = self.banks(&factors, interval as f64);
        let [reach, their_reach, steering, as_period, as_banks, growth] =
            self.ties[axis].met_by(factor, own.trips);
        let later = self.gauge.sequence.len() - given.len() - 1;
        [
            size(factor as f64),
            self.against_former(|former| flag(former.factors[axis] == factor)),
            self.against_former(|former| ratio(factor as f64, former.factors[axis] as f64)),
            self.against_former(|former| {
                let rest: i64 = self.former_factors(former).skip(given.len() + 1).product();
                closely((factor * rest) as f64, room as f64)
            }),
            flag(factor == 1),
            flag(factor == 2),
            flag(tiles == 1),
            flag(factor.count_ones() == 1),
            flag(factor % 2 == 0),
            flag(factor % interval == 0),
            flag(is_smooth(factor)),
            flag(own.trips % factor == 0),
            flag(factor == 1 || own.tiles(factor - 1) > tiles),
            flag(tiles.count_ones() <= 2 || (tiles + (tiles & -tiles)).count_ones() == 1),
            closely((tiles * factor) as f64, own.trips as f64),
            closely(any, least),
            ratio(any, least),
            closely(tidy, least),
            size(factor as f64) * (later + 1) as f32 - size(room as f64),
            flag(later == 0 && factor as f64 > floor),
            closely(taken[0], self.left[0]),
            self.spare_dsps(taken[0]),
            closely(taken[1], self.left[1]),
            ratio(taken[1], self.left[1]),
            ratio(outside, self.left_banks[1]),
            ratio(local, self.left_banks[0]),
            size(fixed),
            self.recurrence(&factors, interval as f64),
            size(reach),
            size(their_reach),
            flag(reach * their_reach == 1.0),
            ratio(10.0 * STEERING_LUTS * steering, self.left[1]),
            as_period as f32,
            as_banks as f32,
            size(growth),
            folds,
            folded_dsps,
            folded_luts,
        ]
    }

    /// Addresses take DSPs too, so the last few count.
    fn spare_dsps(&self, taken: f64) -> f32 {
        if taken > self.left[0] { -1.0 } else { size(1.0 + self.left[0] - taken) }
    }

    /// About the cells that a cycle touches: of the arguments that may be banked, of local arrays, and of the
    /// busiest array that may not be.
    fn banks(&self, factors: &[f64], interval: f64) -> [f64; 3] {
        let (mut outside, mut local, mut fixed) = (0.0, 0.0, 0.0_f64);
        for (&array, &axes) in self.rated.arrays.iter().zip(&self.gauge.moves) {
            let (array, cells) =
                (&self.space.arrays[array], copies_along(factors, axes) / interval);
            match array.home {
                _ if !array.is_free => fixed = fixed.max(cells),
                Home::Outside => outside += cells,
                Home::Local | Home::Table => local += cells,
            }
        }
        [outside, local, fixed]
    }

    /// The cycles of a chain of steps, over those that the other lanes' turns could hide.
    fn recurrence(&self, factors: &[f64], interval: f64) -> f32 {
        let (mut steps, mut turns) = (1.0, interval);
        for (axis, factor) in self.rated.band.axes.iter().zip(factors) {
            if axis.is_summed {
                steps *= factor;
            } else {
                turns *= (axis.trips as f64 / factor).ceil();
            }
        }
        if self.rated.band.sums.is_empty() {
            -2.0
        } else {
            ratio(steps * self.rated.rates.step + TURNAROUND, turns)
        }
    }
}

impl Ties {
    /// If an axis of `trips` takes `factor`: the banks that each of its accesses then reaches, and each of the closed
    /// bands'; the inputs of all their multiplexers; the share of its arrays in which it equals their period, and their
    /// banks or twice those; and how many times the banks grow.
    fn met_by(&self, factor: i64, trips: i64) -> [f64; 6] {
        let mut met = [1.0, 1.0, 0.0, 0.0, 0.0, 1.0];
        let each = 1.0 / self.banks.len().max(1) as f64;
        for &Banked { stride, banks, period, accesses } in &self.banks {
            let own = factor.saturating_mul(stride);
            let growth = factor / gcd(factor, banks);
            // A bank has two ports.
            let grown = banks * if growth % 2 == 0 { growth / 2 } else { growth };
            let ours = if factor >= trips { 1 } else { grown / gcd(grown, own) } as f64;
            let theirs = (grown / gcd(grown, period)) as f64;
            met[0] *= ours;
            met[1] *= theirs;
            met[2] += accesses * (theirs - 1.0) + (ours - 1.0) * accesses.max(factor as f64);
            met[3] += each * f64::from(own == period);
            met[4] += each * f64::from(own == banks || own == 2 * banks);
            met[5] *= growth as f64;
        }
        met
    }
}

/// Whether it has no prime factor above 7, so that it has much in common with other bands' factors.
fn is_smooth(mut number: i64) -> bool {
    for prime in [2, 3, 5, 7] {
        while number % prime == 0 {
            number /= prime;
        }
    }
    number == 1
}
