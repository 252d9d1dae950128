//! One open band in a state: what is left for it, who else wants that, and the banks that its arrays have.
//!
//! Its choice is a path of answers: a width, an interval, and a factor for each axis of its gauge's sequence.

use std::sync::Arc;

use nestfuse_transform::Sums;

use super::{
    Gauge, Review, closely,
    demand::{Demand, Pair, marginal, pair},
    flag, ratio, review, size,
};
use crate::fill::{
    Bound, Choice, Space, State,
    factors::{LONGEST_INTERVAL, MOST_COPIES, copies_along, gcd},
    folding::points,
    memory::Home,
    rated::Rated,
    space::AREA_WORTH,
};

pub const CONTEXT: usize = 34;
pub const FORMER: usize = 8;

/// The widths that are offered, over the greatest for which DSPs and LUTs seem to be left.
const WIDTHS: [f64; 30] = [
    6.0, 3.0, 1.8, 1.25, 1.08, 1.0, 0.975, 0.94, 0.9, 0.84, 0.77, 0.69, 0.6, 0.51, 0.43, 0.35,
    0.28, 0.22, 0.17, 0.13, 0.1, 0.07, 0.05, 0.033, 0.022, 0.014, 0.008, 0.004, 0.002, 0.001,
];

/// Further ones, over the greatest for which they are left once a constant table is built in.
const FOLDED_WIDTHS: [f64; 5] = [1.15, 1.0, 0.87, 0.72, 0.55];

/// A choice has at least this share of the next width below its own, if it can.
const SHORTFALL: f64 = 0.7;

pub struct Outlook<'a> {
    pub(super) space: &'a Space,
    pub(super) rated: &'a Rated,
    pub(super) gauge: &'a Gauge,
    pub(super) demand: Demand,
    /// What is left for it: DSPs and LUTs, block RAMs, and banks of arguments.
    pub(super) left: Pair,
    pub(super) left_banks: Pair,
    /// The greatest width for which DSPs and LUTs seem to be left.
    pub(super) anchor: f64,
    /// Those that are offered, the greatest first.
    pub(super) widths: Vec<i64>,
    pub(super) rivalry: Rivalry,
    /// For each axis.
    pub(super) ties: Vec<Ties>,
    /// What it had before it was opened.
    pub(super) former: Option<Choice>,
    pub(super) context: Vec<f32>,
}

/// The other bands, as they bear on this one's share. Cycles are of all runs.
#[derive(Default)]
pub struct Rivalry {
    /// Its best width by DSPs, and by LUTs, if the open bands run in turn, and if they run side by side.
    pub in_turn: Pair,
    pub abreast: Pair,
    /// The width past which it saves less than its area is worth.
    pub sated: f64,
    /// What all bands should come to.
    pub total: f64,
    /// The cycles of the slowest closed task or band that runs beside it, and of its own task's closed bands.
    pub pace: f64,
    pub before: f64,
    open: usize,
    open_work: f64,
    open_beside: usize,
}

/// What ties an axis to other bands.
#[derive(Default)]
pub struct Ties {
    pub banks: Vec<Banked>,
    /// The factors that it may take.
    pub factors: Vec<i64>,
    /// Of the open bands that share an array which moves along it.
    pub open_work: f64,
}

/// A dimension that moves along an axis, and that closed bands access.
pub struct Banked {
    pub stride: i64,
    pub banks: i64,
    /// What all their cells move by multiples of, and their accesses in an iteration.
    pub period: i64,
    pub accesses: f64,
}

impl<'a> Outlook<'a> {
    /// `rated` is the band at `band`, which must be open in `state`. `review` is of the state before that.
    pub fn of(
        space: &'a Space,
        state: &State,
        band: usize,
        rated: &'a Arc<Rated>,
        review: Option<&Review>,
    ) -> Self {
        let slots = space.slots(&state.quotes);
        let demand = Demand::of(space, state, &slots, band);
        let room = space.ceiling - state.price.resources;
        let plain = demand.at(&vec![1.0; rated.band.axes.len()], 1.0);
        let left = [0, 1].map(|at| (pair(room)[at] + plain[at]).max(0.5));
        let mut outlook = Self {
            space,
            rated,
            gauge: space.gauge(rated),
            demand,
            left,
            left_banks: [room.bram, space.outside_banks - state.price.outside_banks],
            anchor: 1.0,
            widths: Vec::new(),
            rivalry: Rivalry::of(space, state, &slots, band, left),
            ties: (0..rated.band.axes.len())
                .map(|axis| Ties::of(space, state, band, axis))
                .collect(),
            former: None,
            context: Vec::new(),
        };
        outlook.anchor = outlook.greatest_width();
        let most = outlook.gauge.most;
        let widths = WIDTHS.iter().map(|share| ((outlook.anchor * share) as i64).clamp(1, most));
        let folded = outlook.greatest_folded_width().into_iter();
        let folded =
            folded.flat_map(|own| FOLDED_WIDTHS.map(|share| ((own * share) as i64).clamp(1, most)));
        outlook.widths = widths.chain(folded).chain([1]).collect();
        outlook.widths.sort_unstable_by(|one, other| other.cmp(one));
        outlook.widths.dedup();
        outlook.context = outlook.described(state, band).into();
        let former = review.and_then(|review| Some((review, review.like(&state.quotes[band])?)));
        outlook.former = former.map(|(review, at)| review.state.quotes[at].choice());
        outlook.context.extend(
            former.map_or([0.0; FORMER], |(review, at)| outlook.changes(state, review, at)),
        );
        outlook.context.extend(review.map_or([0.0; review::WHOLE], |review| review.whole));
        outlook.context.extend(former.map_or([0.0; review::BAND], |(review, at)| review.bands[at]));
        outlook
    }

    /// The copies that it started in a cycle, or 0.
    pub(super) fn former_width(&self) -> f64 {
        self.former.as_ref().map_or(0.0, |former| former.copies() as f64 / former.interval as f64)
    }

    /// How its former choice, which is at `at` in `review`, stands now, and how the bands closed so far have changed.
    fn changes(&self, state: &State, review: &Review, at: usize) -> [f32; FORMER] {
        let (mut changed, mut cycles, mut is_tied) = (0.0, 0.0, false);
        for (quote, _) in
            state.quotes.iter().zip(&state.closed).filter(|&(_, &is_closed)| is_closed)
        {
            if !review
                .state
                .quotes
                .iter()
                .any(|own| own.rated.id == quote.rated.id && own.tiling == quote.tiling)
            {
                let former = review
                    .like(quote)
                    .map_or(0.0, |at| self.space.weight(&review.state.quotes[at]));
                changed += 1.0;
                cycles += self.space.weight(quote) - former;
                is_tied |= quote.rated.arrays.iter().any(|array| self.rated.arrays.contains(array));
            }
        }
        let (former, all) = (&review.state.quotes[at], review.state.price.cycles);
        [
            1.0,
            flag(former.rated.id == self.rated.id),
            ratio(self.former_width(), self.anchor),
            closely(self.former_width(), self.anchor),
            ratio(self.former_width(), self.fair_width()),
            size(1.0 + 3.0 * changed),
            closely(all + cycles, all),
            flag(is_tied),
        ]
    }

    /// The factors of `path`, with `copies` more spread evenly over the axes that have none yet.
    pub(super) fn spread(&self, given: &[i64], copies: f64) -> Vec<f64> {
        let mut factors = vec![1.0; self.rated.band.axes.len()];
        let (done, rest) = self.gauge.sequence.split_at(given.len());
        done.iter().zip(given).for_each(|(&axis, &factor)| factors[axis] = factor as f64);
        let mut left = copies.max(1.0);
        for (place, &axis) in rest.iter().enumerate() {
            let even = match rest.len() - place {
                1 => left,
                2 => left.sqrt(),
                axes => left.powf(1.0 / axes as f64),
            };
            factors[axis] = even.min(self.rated.band.axes[axis].trips as f64);
            left /= factors[axis];
        }
        factors
    }

    /// What it takes if the loops over its constant table are whole, and the others have the rest of `copies` more than are
    /// `given`. `None` if it has no such table, or that can no longer be.
    pub(super) fn folded(&self, given: &[i64], copies: f64) -> Option<Pair> {
        let (folding, axes) = (self.rated.rates.foldings.first()?, &self.rated.band.axes);
        let mut factors = self.spread(given, 1.0);
        let open = self.gauge.sequence[given.len()..].iter().copied();
        let (whole, free): (Vec<usize>, Vec<usize>) =
            open.partition(|&axis| folding.has_axis(axis));
        whole.iter().for_each(|&axis| factors[axis] = axes[axis].trips as f64);
        let spare = copies / whole.iter().map(|&axis| factors[axis]).product::<f64>();
        free.iter().for_each(|&axis| factors[axis] = spare.powf(1.0 / free.len() as f64));
        (spare >= 1.0 && folding.holds(axes, |at| factors[at])).then(|| {
            let (taken, change) = (self.demand.at(&factors, 1.0), pair(folding.change));
            [0, 1].map(|at| taken[at] + change[at] * copies_along(&factors, folding.product))
        })
    }

    /// The greatest width from `least` up that takes no more than is left.
    fn greatest(&self, least: i64, taken: impl Fn(f64) -> Option<Pair>) -> f64 {
        let fits = |taken: Pair| taken[0] <= self.left[0] && taken[1] <= self.left[1];
        let (mut fitting, mut over) = (least, self.gauge.most + 1);
        while over - fitting > 1 {
            let middle = (fitting + over) / 2;
            *(if taken(middle as f64).is_some_and(fits) { &mut fitting } else { &mut over }) =
                middle;
        }
        fitting as f64
    }

    fn greatest_width(&self) -> f64 {
        self.greatest(1, |width| Some(self.demand.at(&self.spread(&[], width), 1.0)))
    }

    fn greatest_folded_width(&self) -> Option<f64> {
        let least = points(&self.rated.band.axes, self.rated.rates.foldings.first()?.table);
        Some(self.greatest(least as i64, |width| self.folded(&[], width)))
    }

    /// Over all runs, if `width` copies start in each cycle.
    pub(super) fn cycles(&self, width: f64) -> f64 {
        let runs = self.rated.band.runs * self.space.tasks[self.rated.task].times;
        runs * (self.gauge.iterations(width as i64) + self.rated.rates.depth)
    }

    /// The copies that the banks so far would serve.
    pub(super) fn banked_width(&self) -> f64 {
        let of_axis =
            |ties: &Ties| ties.banks.iter().map(|own| own.banks).max().unwrap_or(1) as f64;
        self.ties.iter().map(of_axis).product()
    }

    /// The width that arithmetic alone would give it.
    pub fn fair_width(&self) -> f64 {
        let Rivalry { in_turn, abreast, sated, .. } = self.rivalry;
        let [by_dsps, by_luts] = if self.space.has_tasks() { abreast } else { in_turn };
        by_dsps.max(self.demand.free_width()).min(by_luts).min(sated).clamp(1.0, self.anchor)
    }

    /// The answers that may follow `path`; none once it is whole.
    pub fn options(&self, path: &[i64]) -> Vec<i64> {
        match *path {
            [] => self.widths.clone(),
            [width] => {
                let longest = if self.rated.has_units() { LONGEST_INTERVAL } else { 1 };
                let is_met = |interval: &i64| {
                    (self.narrower(width) * interval).max(*interval - 1) < self.gauge.most
                };
                (1..=longest).filter(|interval| *interval == 1 || is_met(interval)).collect()
            }
            [width, interval, ref given @ ..] => {
                let Some(&axis) = self.gauge.sequence.get(given.len()) else { return Vec::new() };
                let room = (width * interval).min(MOST_COPIES) / given.iter().product::<i64>();
                let axes = &self.rated.band.axes;
                let mut done = self.gauge.sequence.iter().zip(given);
                let has_loop = self.gauge.fixed_points > 1.0
                    || given.len() + 1 < self.gauge.sequence.len()
                    || done.any(|(&axis, &factor)| axes[axis].tiles(factor) > 1);
                let fitting = self.ties[axis].factors.iter().copied().filter(|&own| own <= room);
                let mut options: Vec<i64> =
                    fitting.filter(|&factor| has_loop || axes[axis].tiles(factor) > 1).collect();
                if given.len() + 1 == self.gauge.sequence.len() {
                    // The width that was chosen is to be used.
                    let least =
                        room as f64 * self.narrower(width) as f64 / width as f64 * SHORTFALL;
                    let short = options.partition_point(|&factor| (factor as f64) < least);
                    options.drain(..short.min(options.len() - 1));
                }
                options
            }
        }
    }

    /// The next width that is offered below `width`, or 0.
    pub(super) fn narrower(&self, width: i64) -> i64 {
        self.widths.iter().copied().find(|&own| own < width).unwrap_or(0)
    }

    pub fn choice(&self, path: &[i64]) -> Choice {
        let mut choice = Choice { interval: path[1], ..Choice::plain(self.rated.band.axes.len()) };
        for (&axis, &factor) in self.gauge.sequence.iter().zip(&path[2..]) {
            choice.factors[axis] = factor;
        }
        choice
    }

    /// The path to `choice` through the least width that holds it, if one does.
    pub fn path(&self, choice: &Choice) -> Option<Vec<i64>> {
        let width =
            self.widths.iter().rfind(|&&width| width * choice.interval >= choice.copies())?;
        let factors = self.gauge.sequence.iter().map(|&axis| choice.factors[axis]);
        Some([*width, choice.interval].into_iter().chain(factors).collect())
    }

    fn described(&self, state: &State, band: usize) -> [f32; CONTEXT] {
        let Self { space, rated, gauge, rivalry, anchor, .. } = self;
        let (plain, work) = (&state.quotes[band], space.work(rated));
        let count = |is_counted: &dyn Fn(usize) -> bool| {
            size(1.0 + 3.0 * rated.arrays.iter().filter(|&&array| is_counted(array)).count() as f64)
        };
        let is_at = |array: usize, home: Home| {
            space.arrays[array].is_free && space.arrays[array].home == home
        };
        let tied = self.ties.iter().filter(|ties| !ties.banks.is_empty()).count();
        let axes = &rated.band.axes;
        [
            size(work) / 4.0,
            gauge.sequence.len() as f32 / 4.0,
            axes.iter().filter(|axis| axis.is_summed).count() as f32 / 2.0,
            flag(rated.has_units()),
            size(rated.rates.step),
            flag(rated.admits(Sums::Tree, &plain.tiling.factors)),
            flag(rated.is_doubtful()),
            size(plain.interval as f64),
            flag(plain.bound == Some(Bound::Recurrence)),
            flag(matches!(plain.bound, Some(Bound::Ports(_)))),
            size(*anchor),
            ratio(gauge.most as f64, *anchor),
            ratio(gauge.points, *anchor * rated.rates.depth),
            ratio(self.fair_width(), *anchor),
            ratio(self.cycles(*anchor), rivalry.total),
            flag(space.has_tasks()),
            size(rivalry.open as f64),
            size(1.0 + 3.0 * rivalry.open_beside as f64),
            ratio(rivalry.open_work - work, work),
            ratio(self.ties.iter().map(|ties| ties.open_work).fold(0.0, f64::max), work),
            tied as f32 / axes.len().max(1) as f32,
            count(&|array| !space.arrays[array].is_free),
            count(&|array| is_at(array, Home::Outside)),
            count(&|array| is_at(array, Home::Local)),
            count(&|array| is_at(array, Home::Table)),
            ratio(self.left[0], space.scale.dsp),
            ratio(self.left[1], space.scale.logic),
            ratio(self.left_banks[0], space.scale.bram),
            ratio(self.left_banks[1], *anchor),
            size(space.scale.dsp),
            ratio(space.scale.logic, 250.0 * space.scale.dsp),
            ratio(space.scale.bram, *anchor),
            ratio(state.price.excess.powi(4), 1.0),
            flag(axes.iter().all(|axis| axis.is_constant())),
        ]
    }
}

impl Rivalry {
    /// A band with a share `x` of a resource takes `need / x` cycles. Bands in turn then want shares like the roots of their
    /// needs, and bands side by side like their needs. Those of one task split the cost of its units by their work.
    fn of(space: &Space, state: &State, slots: &[usize], band: usize, left: Pair) -> Self {
        let own = &state.quotes[band].rated;
        let mut rivalry = Self::default();
        let (mut closed, mut floating) =
            (vec![0.0; space.tasks.len()], vec![0.0; space.tasks.len()]);
        for (other, quote) in state.quotes.iter().enumerate() {
            let (task, is_beside) =
                (quote.rated.task, slots[other] == slots[band] && other != band);
            if state.closed[other] && is_beside {
                rivalry.pace = rivalry.pace.max(space.weight(quote));
            } else if state.closed[other] {
                closed[task] += space.weight(quote);
            } else {
                floating[task] += f64::from(quote.rated.has_units()) * space.work(&quote.rated);
                rivalry.open += 1;
                rivalry.open_work += space.work(&quote.rated);
                rivalry.open_beside += usize::from(is_beside);
            }
        }
        let cost = |rated: &Rated| {
            let [own, shared] = marginal(space, rated);
            let split = space.work(rated) / floating[rated.task].max(1.0);
            [0, 1].map(|at| (own[at] + shared[at] * split).max(1e-3) / left[at])
        };
        let (mut roots, mut needs, mut least) = (Pair::default(), Pair::default(), 0.0);
        for (quote, _) in state.quotes.iter().zip(&state.closed).filter(|&(_, &closed)| !closed) {
            let (work, cost) = (space.work(&quote.rated), cost(&quote.rated));
            roots = [0, 1].map(|at| roots[at] + (work * cost[at]).sqrt());
            needs = [0, 1].map(|at| needs[at] + work * cost[at]);
            least += work / space.gauge(&quote.rated).most as f64;
        }
        let (work, each) = (space.work(own), cost(own));
        rivalry.in_turn = [0, 1].map(|at| (work / each[at]).sqrt() / roots[at]);
        rivalry.abreast = [0, 1].map(|at| work / needs[at]);
        rivalry.before = std::mem::take(&mut closed[own.task]);
        rivalry.pace = closed.into_iter().fold(rivalry.pace, f64::max);
        let open = if space.has_tasks() { needs } else { roots.map(|root| root * root) };
        rivalry.total = (rivalry.before + open[0].max(open[1]).max(least)).max(rivalry.pace);
        let area = each[0] * left[0] / space.scale.dsp.max(1.0)
            + each[1] * left[1] / space.scale.logic.max(1.0);
        rivalry.sated = (work / (AREA_WORTH * area * rivalry.total)).sqrt();
        rivalry
    }
}

impl Ties {
    fn of(space: &Space, state: &State, band: usize, axis: usize) -> Self {
        let rated = &state.quotes[band].rated;
        let mut ties =
            Self { factors: space.gauge(rated).factors[axis].clone(), ..Self::default() };
        let others = state
            .quotes
            .iter()
            .zip(&state.closed)
            .filter(|(quote, _)| quote.rated.task == rated.task && quote.rated.id != rated.id);
        for (traffic, &array) in rated.band.traffic.iter().zip(&rated.arrays) {
            let Some((dimension, stride)) = traffic.strides(axis).next() else { continue };
            let banks = state.built[array].partitions.get(dimension).map_or(1, |own| own.banks());
            let mut banked = Banked { stride, banks, period: 0, accesses: 0.0 };
            for (quote, &is_closed) in others.clone() {
                match quote.footprint(array) {
                    Some(footprint) if is_closed => {
                        banked.period = gcd(banked.period, footprint.period(dimension));
                        banked.accesses += footprint.accesses().iter().sum::<i64>() as f64;
                    }
                    Some(_) => ties.open_work += space.work(&quote.rated),
                    None => {}
                }
            }
            ties.banks.extend((banked.accesses > 0.0 || banks > 1).then_some(banked));
        }
        if ties.factors.len() > 1 && !ties.banks.is_empty() {
            let periods = ties.banks.iter().map(|own| own.period / own.stride);
            let within =
                periods.filter(|factor| (1..=rated.band.axes[axis].trips).contains(factor));
            ties.factors.extend(space.banked_factors(state, rated, axis).into_iter().chain(within));
            ties.factors.sort_unstable();
            ties.factors.dedup();
        }
        ties
    }
}
