//! Shares the budget among the bands, then matches their banks.
//!
//! 1. Each band is sampled at every scale, which gives its front of cycles against area.
//! 2. The step along a front that saves most for its area is taken, again and again, while the state fits. Banks
//!    are priced as if each band had its arrays to itself.
//! 3. The factors around each band's share are priced closely, and the budget is shared again.
//! 4. A beam takes the bands, slowest first, and gives each the factors that suit the banks so far.
//! 5. Each band in turn takes its best factors given all the others, and joins and cuts are tried.

use std::{collections::BinaryHeap, rc::Rc};

use nestfuse_transform::{Axis, Sums};
use rustc_hash::FxHashMap;

use super::{
    Action, Quote, Space, State,
    action::neighbours,
    factors::{MOST_COPIES, Shape, shapes, useful_factors},
    quote::Rated,
};

/// The most shapes that are listed for a band, and the most that are made from its arrays' banks.
const LISTED_SHAPES: usize = 30_000;
const SUGGESTED_SHAPES: usize = 2_000;
/// The ratio of the copies of one scale to the last, and how many shapes of a scale are tried to find a good one.
const SCALE: f64 = 1.3;
const TRIES: usize = 24;
/// How many points of a front one step may pass.
const LOOKAHEAD: usize = 6;
const BEAM: usize = 4;
/// The shapes that are priced around the share of a band that takes all the cycles, and of one that takes none.
const EFFORT: [f64; 2] = [600.0, 24.0];
/// A band is not cut or joined unless it, or the next, takes this share of the cycles.
const NOTABLE: f64 = 0.005;

/// What is known of one band's tilings.
struct Pool {
    /// The fewest iterations first.
    shapes: Rc<[Shape]>,
    quotes: Vec<Rc<Quote>>,
}

/// The length of each axis, and the factors that it may take.
type AxisChoices = Vec<(i64, Vec<i64>)>;

struct Searcher<'s, 'a> {
    space: &'s mut Space<'a>,
    pools: FxHashMap<[usize; 2], Pool>,
    /// The layers of a network repeat.
    shapes: FxHashMap<AxisChoices, Rc<[Shape]>>,
}

/// The best states that are found, the best first.
pub fn search(space: &mut Space) -> Vec<State> {
    let mut searcher =
        Searcher { space, pools: FxHashMap::default(), shapes: FxHashMap::default() };
    let joined = searcher.space.start(|_| true);
    let parted = searcher.space.start(|quote| !is_doubtful(quote));
    let mut starts = Vec::from_iter(joined);
    starts.extend(
        parted.filter(|own| starts.iter().all(|other| other.quotes.len() != own.quotes.len())),
    );
    let mut found: Vec<State> =
        starts.into_iter().flat_map(|start| searcher.settle(start)).collect();
    rank(&mut found);
    if let Some(best) = found.first().cloned() {
        found.insert(0, searcher.regroup(best));
    }
    found.dedup_by(|one, other| one.tilings() == other.tilings());
    found
}

fn rank(states: &mut [State]) {
    states.sort_by(|one, other| {
        let [one, other] = [one, other].map(|state| state.price.rank());
        one.0.cmp(&other.0).then(one.1.total_cmp(&other.1))
    });
}

/// Whether a join may cost more than it saves. Arithmetic in a start or a finish has a unit in each lane, and seldom
/// uses it; and a piece that shares the steps of a sum must keep to that sum's order.
fn is_doubtful(quote: &Quote) -> bool {
    let shares_steps = quote.band().stepping > 1 && !quote.band().sums.is_empty();
    let mut ends = quote.rated.rates.parts.iter().filter(|part| !part.is_stepped);
    shares_steps
        || ends.any(|part| part.own.dsp > 0.0 || part.units.iter().any(|&count| count > 0.0))
}

/// A step of the bands of one slot along their fronts.
struct Step {
    worth: f64,
    slot: usize,
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Step {}

impl Ord for Step {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.worth.total_cmp(&other.worth).then(other.slot.cmp(&self.slot))
    }
}

impl PartialOrd for Step {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Searcher<'_, '_> {
    fn settle(&mut self, start: State) -> Vec<State> {
        let rough = self.share(&start);
        (0..rough.quotes.len()).for_each(|band| self.price_closely(&rough, band));
        let shared = self.share(&start);
        let mut beam = self.match_banks(shared);
        beam.push(start);
        rank(&mut beam);
        let bands: Vec<usize> = (0..beam[0].quotes.len()).collect();
        beam[0] = self.polish(beam[0].clone(), &bands);
        beam
    }

    fn pool(&mut self, rated: &Rc<Rated>) -> &mut Pool {
        if !self.pools.contains_key(&rated.band.pieces) {
            let pool = self.sample(rated);
            self.pools.insert(rated.band.pieces, pool);
        }
        self.pools.get_mut(&rated.band.pieces).expect("it has been sampled")
    }

    fn sample(&mut self, rated: &Rc<Rated>) -> Pool {
        let axes = &rated.band.axes;
        let choices: Vec<Vec<i64>> = (0..axes.len())
            .map(|axis| if may_unroll(rated, axis) { useful_factors(&axes[axis]) } else { vec![1] })
            .collect();
        let key = axes.iter().map(|axis| axis.trips).zip(choices.clone()).collect();
        let listed = self.shapes.entry(key).or_insert_with(|| {
            let mut all = shapes(axes, choices, MOST_COPIES, LISTED_SHAPES);
            all.sort_by(|one, other| {
                one.iterations.total_cmp(&other.iterations).then(one.copies.cmp(&other.copies))
            });
            all.into()
        });
        let listed = listed.clone();
        let scale = |shape: &Shape| (shape.copies as f64).log(SCALE) as usize;
        let mut scales: Vec<Vec<&Shape>> =
            vec![Vec::new(); (MOST_COPIES as f64).log(SCALE) as usize + 1];
        listed.iter().for_each(|shape| scales[scale(shape)].push(shape));
        let mut quotes: Vec<Rc<Quote>> = Vec::new();
        for mut shapes in scales.into_iter().filter(|shapes| !shapes.is_empty()) {
            // A cube reads fewest cells for its copies.
            let girth = |shape: &Shape| shape.factors.iter().sum::<i64>();
            shapes.sort_by(|one, other| {
                one.work().total_cmp(&other.work()).then(girth(one).cmp(&girth(other)))
            });
            let (before, mut good) = (quotes.len(), 0);
            let spread = shapes.iter().skip(TRIES / 2).step_by(1 + shapes.len() / TRIES);
            for shape in shapes.iter().take(TRIES / 2).chain(spread) {
                let Some(quote) = self.space.best_quote(rated, &shape.factors) else { continue };
                good += usize::from(quote.interval == 1);
                quotes.push(quote);
                if good == 3 {
                    break;
                }
            }
            let fits = |quote: &Rc<Quote>| {
                (quote.own + self.space.tariff.of_units(&quote.units))
                    .is_within(self.space.ceiling * 1.5)
            };
            if quotes.len() > before && !quotes[before..].iter().any(fits) {
                break;
            }
        }
        Pool { shapes: listed, quotes }
    }

    /// The band's tilings that nothing faster is smaller than, the slowest first.
    fn front(&mut self, rated: &Rc<Rated>) -> Vec<Rc<Quote>> {
        let mut quotes = self.pool(rated).quotes.clone();
        quotes.sort_by(|one, other| one.area.total_cmp(&other.area));
        let mut fastest = f64::INFINITY;
        quotes.retain(|quote| {
            let is_faster = quote.cycles + quote.handicap < fastest;
            fastest = fastest.min(quote.cycles + quote.handicap);
            is_faster
        });
        quotes
    }

    fn share(&mut self, start: &State) -> State {
        let fronts: Vec<Vec<Rc<Quote>>> =
            start.quotes.iter().map(|quote| self.front(&quote.rated)).collect();
        let unmatched = State { matched: vec![false; fronts.len()], ..start.clone() };
        let arrays = 0..self.space.arrays.len();
        let mut state = self.space.rebuilt(unmatched, arrays).unwrap_or_else(|| start.clone());
        let slots = self.space.slots(&start.quotes);
        let mut queue: BinaryHeap<Step> = (0..slots.iter().max().map_or(0, |last| last + 1))
            .map(|slot| Step { worth: f64::INFINITY, slot })
            .collect();
        while let Some(Step { slot, .. }) = queue.pop() {
            let bands: Vec<usize> = (0..slots.len()).filter(|&band| slots[band] == slot).collect();
            let Some((worth, next)) = self.best_step(&state, &bands, &fronts) else { continue };
            // Other steps may have changed its worth since it was queued.
            if queue.peek().is_none_or(|rival| worth >= rival.worth) {
                state = next;
            }
            queue.push(Step { worth, slot });
        }
        state
    }

    /// The step that saves most for its area: the slowest of `bands` moves on, and so do those that then hold it back.
    fn best_step(
        &mut self,
        state: &State,
        bands: &[usize],
        fronts: &[Vec<Rc<Quote>>],
    ) -> Option<(f64, State)> {
        let cycles = |band: usize| state.quotes[band].cycles;
        let slowest =
            bands.iter().copied().max_by(|&one, &other| cycles(one).total_cmp(&cycles(other)))?;
        let mut best: Option<(f64, State)> = None;
        for goal in
            fronts[slowest].iter().filter(|quote| quote.cycles < cycles(slowest)).take(LOOKAHEAD)
        {
            let mut next = state.clone();
            for &band in bands.iter().filter(|&&band| cycles(band) > goal.cycles) {
                let quote = fronts[band]
                    .iter()
                    .find(|quote| quote.cycles <= goal.cycles)
                    .or(fronts[band].last());
                next.quotes[band] = quote?.clone();
            }
            let next = self.space.rebuilt(next, 0..0)?;
            let worth = (state.price.score - next.price.score)
                / (next.price.area - state.price.area).max(1e-9);
            let is_allowed =
                next.price.excess <= state.price.excess && next.price.is_better_than(&state.price);
            if is_allowed && best.as_ref().is_none_or(|(most, _)| worth > *most) {
                best = Some((worth, next));
            }
        }
        best
    }

    /// How many shapes a band deserves to have priced.
    fn effort(state: &State, band: usize) -> usize {
        let share = state.quotes[band].cycles / state.price.cycles.max(1.0);
        (EFFORT[0] * share).max(EFFORT[1]) as usize
    }

    /// The most copies that a band could have, if it took what is left.
    fn room(&self, state: &State, band: usize) -> f64 {
        let quote = &state.quotes[band];
        let own = quote.own + self.space.tariff.of_units(&quote.units);
        let left = self.space.ceiling - state.price.resources;
        let growth = [left.dsp / own.dsp.max(1e-9), left.logic / own.logic.max(1e-9)];
        quote.copies() as f64 * (1.0 + growth.into_iter().fold(0.6, f64::min).max(0.0))
    }

    /// Adds to a band's pool the shapes with the fewest iterations that its share has room for.
    fn price_closely(&mut self, state: &State, band: usize) {
        let quote = &state.quotes[band];
        let listed = self.pool(&quote.rated).shapes.clone();
        let room = self.room(state, band);
        let mut rooms = vec![room * 1.15, room, room / quote.interval as f64];
        rooms.dedup();
        for room in rooms {
            let fitting = listed.iter().filter(|shape| shape.copies as f64 <= room.ceil());
            for shape in fitting.take(Self::effort(state, band) / 2) {
                let priced = self.space.best_quote(&quote.rated, &shape.factors);
                self.pool(&quote.rated).quotes.extend(priced);
            }
        }
        let quotes = &mut self.pool(&quote.rated).quotes;
        quotes.sort_by(|one, other| one.tiling.factors.cmp(&other.tiling.factors));
        quotes.dedup_by(|one, other| Rc::ptr_eq(one, other));
    }

    /// Shapes whose factors divide, or are small multiples of, the banks that other bands have given its arrays.
    fn suggestions(&mut self, state: &State, band: usize) -> Vec<Rc<Quote>> {
        let quote = &state.quotes[band];
        let Rated { band: own, arrays, .. } = &*quote.rated;
        let of_axis = |axis: usize| {
            let mut factors = vec![1, quote.tiling.factors[axis], own.axes[axis].trips];
            for (traffic, &array) in own.traffic.iter().zip(arrays) {
                let partitions = state.built.get(array).map_or(&[][..], |built| &built.partitions);
                for (dimension, stride) in traffic.strides(axis) {
                    let banks = partitions.get(dimension).map_or(1, |partition| partition.banks());
                    let whole = if banks % stride == 0 { banks / stride } else { banks };
                    factors.extend((2..whole).filter(|divisor| whole % divisor == 0));
                    factors.extend((1..=4).map(|times| times * whole));
                }
            }
            factors.retain(|&factor| factor <= own.axes[axis].trips);
            factors.sort_unstable();
            factors.dedup();
            factors
        };
        let choices = (0..own.axes.len()).map(of_axis).collect();
        let mut all =
            shapes(&own.axes, choices, self.room(state, band).ceil() as i64, SUGGESTED_SHAPES);
        all.sort_by(|one, other| one.iterations.total_cmp(&other.iterations));
        let first = all.iter().take(Self::effort(state, band).min(96));
        first.filter_map(|shape| self.space.best_quote(&quote.rated, &shape.factors)).collect()
    }

    /// `state` with each tiling of `band` that has a chance, its banks matched with the others'.
    fn responses(&mut self, state: &State, band: usize) -> Vec<State> {
        let own = &state.quotes[band];
        let room = self.room(state, band) * 1.05;
        let mut near = self.pool(&own.rated).quotes.clone();
        near.retain(|quote| (quote.copies() / quote.interval) as f64 <= room.ceil());
        near.sort_by(|one, other| {
            (one.cycles * (1.0 + 0.05 * one.area))
                .total_cmp(&(other.cycles * (1.0 + 0.05 * other.area)))
        });
        near.truncate(Self::effort(state, band).min(160));
        near.extend(
            self.front(&own.rated)
                .into_iter()
                .rev()
                .filter(|quote| quote.cycles >= own.cycles)
                .step_by(2),
        );
        near.extend(self.suggestions(state, band));
        near.push(own.clone());
        near.sort_by(|one, other| one.tiling.factors.cmp(&other.tiling.factors));
        near.dedup_by(|one, other| Rc::ptr_eq(one, other));
        near.iter().filter_map(|quote| self.space.with(state, band, quote, true)).collect()
    }

    fn match_banks(&mut self, shared: State) -> Vec<State> {
        let mut bands: Vec<usize> = (0..shared.quotes.len()).collect();
        bands.sort_by(|&one, &other| {
            shared.quotes[other].cycles.total_cmp(&shared.quotes[one].cycles)
        });
        let width = if bands.len() > 8 * BEAM { 1 } else { BEAM };
        let mut beam = vec![shared];
        for band in bands {
            beam = beam.iter().flat_map(|state| self.responses(state, band)).collect();
            rank(&mut beam);
            beam.truncate(width);
        }
        beam
    }

    /// Gives each of `bands` its best tiling, given all the others, until none has a better.
    fn polish(&mut self, mut state: State, bands: &[usize]) -> State {
        for _ in 0..3 {
            let before = state.price;
            for &band in bands {
                let mut rivals = self.responses(&state, band);
                let near = neighbours(&state, band);
                let room = self.room(&state, band) * 1.05;
                let near = near
                    .into_iter()
                    .filter(|factors| factors.iter().product::<i64>() as f64 <= room.ceil());
                let actions = near
                    .take(Self::effort(&state, band))
                    .map(|factors| Action::Retile { band, factors });
                rivals.extend(actions.filter_map(|action| self.space.after(&state, &action)));
                state = rivals.into_iter().fold(state, |best, next| {
                    if next.price.is_better_than(&best.price) { next } else { best }
                });
            }
            if state.price.rank().1 > 0.998 * before.rank().1 {
                break;
            }
        }
        state
    }

    /// Tries each join and each cut once, from the last band to the first.
    fn regroup(&mut self, mut state: State) -> State {
        let mut changed = usize::MAX;
        for action in self.space.regroupings(&state).into_iter().rev() {
            let band = action.band();
            let is_join = matches!(action, Action::Join { .. });
            let last = band + usize::from(is_join);
            let is_notable = |quote: &Rc<Quote>| quote.cycles > NOTABLE * state.price.cycles;
            if last >= changed || !state.quotes[band..=last].iter().any(is_notable) {
                continue;
            }
            let Some(mut next) = self.space.after(&state, &action) else { continue };
            let bands = if is_join { vec![band] } else { vec![band, band + 1] };
            for &band in &bands {
                let front = self.front(&next.quotes[band].rated);
                let rivals: Vec<State> = front
                    .iter()
                    .filter_map(|quote| self.space.with(&next, band, quote, true))
                    .collect();
                next = rivals.into_iter().fold(next, |best, own| {
                    if own.price.is_better_than(&best.price) { own } else { best }
                });
            }
            if next.price.rank().1 < 1.25 * state.price.rank().1 {
                bands.iter().for_each(|&band| self.price_closely(&next, band));
                next = self.polish(next, &bands);
            }
            if next.price.is_better_than(&state.price) {
                (state, changed) = (next, band);
            }
        }
        state
    }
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
        let sums = if band.admits(Sums::Tree, &factors) { Sums::Tree } else { Sums::InOrder };
        rated.orders.iter().any(|order| band.broken(order, &factors, sums).is_none())
    };
    is_legal(false) || is_legal(true)
}
