//! Branch and bound over every grouping, every listed factor and every interval. Annealing gives the first bound.
//!
//! Bands get their choices in order. One that has none yet is taken to be as fast as any of its choices that fit by
//! themselves, and to take no area. Bands that share an array run in turn, and any others are taken to overlap. So no
//! state is below its bound, and a search that ends within its budget has the least quick price. A choice is left out if
//! its units would not fit at the interval that it asks for.

use std::{slice::from_ref, sync::Arc};

use nestfuse_target::Resources;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Effort, Method};
use crate::fill::{
    Quote, Space, State,
    factors::{LONGEST_INTERVAL, shapes},
    memory::shares,
    rated::Rated,
    sight::marginal,
    space::AREA_WORTH,
};

/// A band with more is past any budget.
const MOST_SHAPES: usize = 200_000;
/// Testing a bound counts as one price in so many.
const BOUNDS_A_PRICE: usize = 16;

/// The quotes of a band that may be part of a better state, the fewest cycles first.
type List = Arc<[Arc<Quote>]>;

struct Solver<'a> {
    space: &'a Space,
    lists: FxHashMap<usize, List>,
    best: State,
    /// In bounds.
    left: usize,
}

/// With whether the first is the best of all.
pub fn search(space: &Space, known: &[State], effort: Effort) -> (Vec<State>, bool) {
    let budget = effort.budget.min(Method::Anneal.default_budget());
    let mut found = Method::Anneal.search(space, known, Effort { budget, ..effort }).states;
    let Some(best) = found.first().filter(|best| best.price.fits()).cloned() else {
        return (found, false);
    };
    let left = effort.prices(space).saturating_mul(BOUNDS_A_PRICE);
    let mut solver = Solver { space, lists: FxHashMap::default(), best, left };
    let is_optimal = solver.group(&mut Vec::new()).is_some();
    found.push(solver.best);
    (found, is_optimal)
}

impl Solver<'_> {
    /// `None` once the budget is spent, here and below.
    fn spend(&mut self, bounds: usize) -> Option<()> {
        self.left = self.left.checked_sub(bounds)?;
        Some(())
    }

    fn group(&mut self, bands: &mut Vec<Arc<Rated>>) -> Option<()> {
        self.spend(BOUNDS_A_PRICE)?;
        let piece = bands.last().map_or(0, |last| last.span[1] + 1);
        let Some(runs) = self.space.runs.get(piece) else {
            let lists = bands.iter().map(|rated| self.listed(rated)).collect::<Option<Vec<_>>>()?;
            let cycles: Option<Vec<f64>> =
                lists.iter().map(|list| Some(list.first()?.cycles)).collect();
            return cycles.map_or(Some(()), |mut cycles| {
                self.choose(bands, &lists, &mut cycles, &mut Vec::new())
            });
        };
        for rated in runs.iter().rev() {
            bands.push(rated.clone());
            self.group(bands)?;
            bands.pop();
        }
        Some(())
    }

    fn listed(&mut self, rated: &Arc<Rated>) -> Option<List> {
        if let Some(known) = self.lists.get(&rated.id) {
            return Some(known.clone());
        }
        let (space, factors) = (self.space, &self.space.gauge(rated).factors);
        let count = factors.iter().map(Vec::len).fold(1, usize::saturating_mul);
        self.spend(if count > MOST_SHAPES { usize::MAX } else { count })?;
        let longest = if rated.has_units() { LONGEST_INTERVAL } else { 1 };
        let plain = shapes(&rated.band.axes, factors);
        let mut all: Vec<_> = (1..=longest)
            .flat_map(|interval| plain.iter().map(move |own| own.at_interval(interval)))
            .collect();
        let [_, [dsps, _]] = marginal(space, rated);
        let may_win =
            |cycles: f64, taken: Resources| self.may_win(from_ref(rated), &[cycles], taken);
        all.retain(|shape| {
            may_win(
                rated.band.runs * shape.cycles,
                Resources { dsp: dsps * shape.width, ..Resources::default() },
            )
        });
        self.spend(all.len() * BOUNDS_A_PRICE)?;
        let priced = all.par_iter().filter_map(|shape| space.best_quote(rated, &shape.choice));
        let mut quotes: Vec<Arc<Quote>> = priced.collect();
        quotes.retain(|quote| {
            self.may_win(from_ref(rated), &[quote.cycles], self.taken(from_ref(quote)))
        });
        quotes.sort_by(|one, other| one.cycles.total_cmp(&other.cycles));
        Some(self.lists.entry(rated.id).or_insert(quotes.into()).clone())
    }

    /// `cycles` has a bound for each band that `quotes` do not cover.
    fn choose(
        &mut self,
        bands: &[Arc<Rated>],
        lists: &[List],
        cycles: &mut [f64],
        quotes: &mut Vec<Arc<Quote>>,
    ) -> Option<()> {
        let at = quotes.len();
        let Some(list) = lists.get(at) else {
            self.spend(BOUNDS_A_PRICE)?;
            self.best = self
                .space
                .state(quotes.clone())
                .into_iter()
                .fold(self.best.clone(), State::or_better);
            return Some(());
        };
        let (least, before) = (cycles[at], self.taken(quotes));
        for quote in list.iter() {
            self.spend(1)?;
            cycles[at] = quote.cycles;
            if !self.may_win(bands, cycles, before) {
                break;
            }
            quotes.push(quote.clone());
            if self.may_win(bands, cycles, self.taken(quotes)) {
                self.choose(bands, lists, cycles, quotes)?;
            }
            quotes.pop();
        }
        cycles[at] = least;
        Some(())
    }

    /// At least, without memories.
    fn taken(&self, quotes: &[Arc<Quote>]) -> Resources {
        let units = quotes.iter().map(|quote| self.space.tariff.of_units(&quote.units));
        units.fold(Resources::default(), Resources::max)
            + quotes.iter().map(|quote| quote.own).sum()
    }

    fn may_win(&self, bands: &[Arc<Rated>], cycles: &[f64], taken: Resources) -> bool {
        let mut free_from = vec![0.0; self.space.arrays.len()];
        let mut ends = vec![0.0_f64; self.space.tasks.len()];
        for (rated, own) in bands.iter().zip(cycles) {
            let end = own + rated.arrays.iter().map(|&array| free_from[array]).fold(0.0, f64::max);
            rated.arrays.iter().for_each(|&array| free_from[array] = end);
            ends[rated.task] = ends[rated.task].max(end);
        }
        ends.iter_mut().zip(&self.space.tasks).for_each(|(end, task)| *end += task.cycles);
        let score =
            (self.space.timing)(&ends) * (1.0 + AREA_WORTH * shares(taken, self.space.scale));
        taken.is_within(self.space.ceiling) && score < self.best.price.score
    }
}
