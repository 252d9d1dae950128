//! The price of one tiling of one band, in closed form, and the best tiling that has some factors.
//!
//! The interval is the larger of what the busiest bank needs, under the best banks that its array may have, and what
//! the shortest recurrence needs, unless a longer one is asked for. At a longer interval, float operations share
//! units, and accesses share banks.

use std::sync::{Arc, PoisonError};

use nestfuse_program::Partition;
use nestfuse_target::Resources;
use nestfuse_transform::{Band, Footprint, MAX_PARTIAL_SUMS, Sums, Tiling, Traffic};
use smallvec::SmallVec;

use super::{
    Choice, Space,
    factors::copies_along,
    memory::{Array, Holding, Home},
    rated::{Rated, TURNAROUND},
    tariff::Units,
};

/// A float sum is regrouped only if that saves this share of a band's cycles.
const REGROUPING: f64 = 0.005;
/// Nor is a longer interval asked for, unless that saves this share.
const SLOWING: f64 = 0.01;
/// The quotes that are kept for one band.
const KEPT_QUOTES: usize = 20_000;
/// How many orders are priced where they decide what is copied.
const BUFFERED_ORDERS: usize = 6;

/// What keeps an interval above the one that is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// The array at this place in the band's traffic.
    Ports(usize),
    Recurrence,
}

pub struct Quote {
    pub(super) rated: Arc<Rated>,
    pub tiling: Tiling,
    /// Over all its runs.
    pub cycles: f64,
    pub interval: i64,
    pub bound: Option<Bound>,
    /// Without its float units and its memories.
    pub own: Resources,
    pub(super) units: Units,
    /// In cycles: what counts against it apart from them.
    pub(super) handicap: f64,
    /// For each of the band's arrays that it accesses in place.
    pub(super) footprints: Vec<Option<Footprint>>,
    /// Its own buffers.
    pub(super) holdings: Vec<Holding>,
}

impl Quote {
    pub fn band(&self) -> &Band {
        &self.rated.band
    }

    pub fn copies(&self) -> i64 {
        self.tiling.factors.iter().product()
    }

    pub fn choice(&self) -> Choice {
        Choice { factors: self.tiling.factors.clone(), interval: asked_interval(&self.tiling) }
    }

    /// Of one of the space's arrays, if it accesses that in place.
    pub(super) fn footprint(&self, array: usize) -> Option<&Footprint> {
        self.footprints[self.rated.arrays.iter().position(|&own| own == array)?].as_ref()
    }

    /// Whether the tool runs it as one pipeline, beside those that share no array with it.
    pub(super) fn is_one_pipeline(&self) -> bool {
        let band = self.band();
        self.tiling.buffers.is_empty()
            && !matches!(self.tiling.sums, Sums::Partial(_))
            && band.tile_loops(&self.tiling).skip(1).all(|axis| band.axes[axis].is_constant())
    }
}

fn asked_interval(tiling: &Tiling) -> i64 {
    tiling.interval.map_or(1, i64::from)
}

impl Space {
    /// The best order, sums and buffers for `choice`; `None` if no order that is tried is legal.
    pub(super) fn best_quote(&self, rated: &Arc<Rated>, choice: &Choice) -> Option<Arc<Quote>> {
        let kept = || self.quotes[rated.id].lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = kept().get(choice) {
            return known.clone();
        }
        let quote = self.cheapest(rated, choice).map(Arc::new);
        let mut kept = kept();
        if kept.len() >= KEPT_QUOTES {
            kept.clear();
        }
        kept.insert(choice.clone(), quote.clone());
        quote
    }

    /// With nothing unrolled.
    pub(super) fn plain_quote(&self, rated: &Arc<Rated>) -> Option<Arc<Quote>> {
        self.best_quote(rated, &Choice::plain(rated.band.axes.len()))
    }

    fn cheapest(&self, rated: &Arc<Rated>, choice: &Choice) -> Option<Quote> {
        let ways = [Sums::InOrder, Sums::Tree].into_iter();
        let quotes = (ways.filter(|&sums| rated.admits(sums, &choice.factors)))
            .flat_map(|sums| self.tilings(rated, choice, sums))
            .map(|tiling| self.quote(rated, tiling));
        let merit = |quote: &Quote| {
            let buffers: Resources = quote.holdings.iter().map(Holding::cost).sum();
            let share = buffers.share_of(self.scale);
            (quote.cycles + quote.handicap) * (1.0 + 0.1 * share) * share.max(1.0).powi(4)
        };
        quotes.reduce(|best, next| if merit(&next) < merit(&best) { next } else { best })
    }

    /// The tilings with these factors and sums that are worth a whole quote.
    fn tilings(&self, rated: &Rated, choice: &Choice, sums: Sums) -> Vec<Tiling> {
        let (band, factors) = (&rated.band, &choice.factors);
        let interval = (choice.interval > 1).then_some(choice.interval as u32);
        let plain = Tiling { factors: factors.clone(), interval, sums, ..band.as_written() };
        let is_cramped = |&(traffic, &array): &(&Traffic, &usize)| {
            let array = &self.arrays[array];
            !array.is_free
                && traffic.is_bufferable
                && traffic.footprint(band, &plain, None).interval(&array.partitions)
                    > choice.interval
        };
        let cramped: Vec<&Traffic> =
            band.traffic.iter().zip(&rated.arrays).filter(is_cramped).map(|(own, _)| own).collect();
        let mut ranked: Vec<(f64, Tiling)> = Vec::new();
        for order in rated.orders.iter().filter(|order| band.broken(order, factors, sums).is_none())
        {
            let mut tiling = Tiling { order: order.clone(), ..plain.clone() };
            tiling.local_sums = band.can_keep_sums(&tiling) && keeps_sums_apart(rated, &tiling);
            let interval = rated.recurrence(&tiling).max(choice.interval);
            let is_best =
                interval == choice.interval && band.unflattened(&tiling) == 0 && cramped.is_empty();
            ranked.push((rated.cycles(&tiling, interval), tiling));
            if is_best {
                break;
            }
        }
        ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
        let mut tilings = Vec::from_iter(ranked.first().map(|(_, tiling)| tiling.clone()));
        tilings.extend(tilings.first().and_then(|tiling| in_turns(rated, tiling)));
        for (_, mut tiling) in
            ranked.into_iter().take(if cramped.is_empty() { 0 } else { BUFFERED_ORDERS })
        {
            // A copy stands just outside the first loop that uses it again.
            let reuse = |traffic: &&Traffic| {
                let axis = band.tile_loops(&tiling).find(|&axis| !traffic.moves_along(axis))?;
                Some((traffic.argument?, tiling.order.iter().position(|&own| own == axis)?))
            };
            tiling.buffers = cramped.iter().filter_map(reuse).collect();
            tilings.extend((!tiling.buffers.is_empty()).then_some(tiling));
        }
        tilings
    }

    /// `tiling` must be one that the band accepts.
    pub(super) fn quote(&self, rated: &Arc<Rated>, tiling: Tiling) -> Quote {
        let Rated { band, rates, .. } = &**rated;
        let asked = asked_interval(&tiling);
        let interval = rated.recurrence(&tiling).max(asked);
        let mut quote = Quote {
            rated: rated.clone(),
            cycles: 0.0,
            interval,
            bound: (interval > asked).then_some(Bound::Recurrence),
            own: rates.pipeline,
            units: Units::default(),
            handicap: 0.0,
            footprints: Vec::new(),
            holdings: self.sum_buffers(rated, &tiling),
            tiling,
        };
        (0..band.traffic.len()).for_each(|at| self.add_traffic(&mut quote, at));
        let factors: SmallVec<[f64; 8]> =
            quote.tiling.factors.iter().map(|&own| own as f64).collect();
        for folding in rates.foldings.iter().filter(|own| own.holds(&band.axes, |at| factors[at])) {
            quote.own = quote.own + folding.change * copies_along(&factors, folding.product);
        }
        for part in &rates.parts {
            let copies = copies_along(&factors, part.axes);
            quote.own = quote.own + part.own * copies;
            quote.units.iter_mut().zip(part.units).for_each(|(all, each)| *all += each * copies);
        }
        for count in quote.units.iter_mut().filter(|count| quote.interval > 1 && **count > 0.0) {
            let operations = std::mem::replace(count, (*count / quote.interval as f64).ceil());
            quote.own = quote.own + self.tariff.of_sharing(operations, *count);
        }
        quote.cycles = band.runs
            * (rated.copying(&quote.tiling) + rated.cycles(&quote.tiling, quote.interval));
        let regrouping = band.regrouping(&quote.tiling).map_or(0.0, |_| REGROUPING);
        quote.handicap = quote.cycles * (regrouping + if asked > 1 { SLOWING } else { 0.0 });
        quote
    }

    /// Takes in the ports, and any buffer, of the band's array `at`.
    fn add_traffic(&self, quote: &mut Quote, at: usize) {
        let Rated { band, rates, arrays, .. } = &*quote.rated;
        let (traffic, array, tiling) = (&band.traffic[at], &self.arrays[arrays[at]], &quote.tiling);
        let outside = traffic.argument.and_then(|id| tiling.buffers.get(&id).copied());
        let footprint = traffic.footprint(band, tiling, outside);
        let [loads, stores] = footprint.accesses();
        quote.own = quote.own + rates.access * (loads + stores) as f64;
        let interval = match outside {
            None if array.is_free => footprint.plain_interval(&footprint.widest(&array.partitions)),
            None => footprint.interval(&array.partitions),
            Some(_) => {
                let partitions = footprint.fewest_banks();
                let buffer = Array::buffer(array, footprint.shape());
                quote.holdings.push(Holding::of(
                    &buffer,
                    &partitions,
                    true,
                    &self.tariff,
                    self.scale,
                ));
                quote.own = quote.own + self.tariff.of_steering(&footprint, &partitions);
                let banks = footprint.reached(&partitions) as f64;
                let copy = rates.pipeline + self.tariff.bank_user * banks;
                quote.own = quote.own + copy * (1.0 + f64::from(traffic.is_written()));
                footprint.interval(&partitions)
            }
        };
        if interval > quote.interval {
            (quote.interval, quote.bound) = (interval, Some(Bound::Ports(at)));
        }
        let is_in_place = outside.is_none() && (loads + stores > 0 || traffic.shape.is_empty());
        quote.footprints.push(is_in_place.then_some(footprint));
    }

    fn sum_buffers(&self, rated: &Rated, tiling: &Tiling) -> Vec<Holding> {
        let band = &rated.band;
        let turns = match tiling.sums {
            Sums::Partial(count) => count,
            _ if !tiling.local_sums => return Vec::new(),
            _ => band
                .interleaved(tiling)
                .map(|axis| band.axes[axis].tiles(tiling.factors[axis]))
                .product(),
        };
        let lanes = band.copies(&tiling.factors)[0];
        let held = band.traffic.iter().zip(&rated.arrays);
        let held =
            held.filter(|(traffic, _)| band.sums.iter().any(|sum| sum.cell.array == traffic.array));
        let partitions = [Partition::Cyclic(lanes), Partition::WHOLE];
        held.map(|(_, &array)| {
            let buffer = Array::buffer(&self.arrays[array], &[lanes, turns]);
            Holding::of(&buffer, &partitions, true, &self.tariff, self.scale)
        })
        .collect()
    }
}

impl Array {
    fn buffer(source: &Self, shape: &[i64]) -> Self {
        let (shape, element) = (shape.to_vec(), source.element.clone());
        Self {
            shape,
            element,
            partitions: Vec::new(),
            medium: None,
            home: Home::Local,
            is_free: true,
            ..*source
        }
    }
}

/// Whether sums are better off in a buffer of their own: it spares their array, or is a register, or keeps the
/// finish off their recurrence.
fn keeps_sums_apart(rated: &Rated, tiling: &Tiling) -> bool {
    let band = &rated.band;
    let is_register = band.interleaved(tiling).count() == 0;
    band.sums.iter().all(|sum| sum.is_started) && (is_register || !band.code[2].is_empty())
        || band.sums.iter().any(|sum| sum.is_private)
}

/// `tiling` with as many partial sums as hide its adder's latency, if it waits for that and may have them.
fn in_turns(rated: &Rated, tiling: &Tiling) -> Option<Tiling> {
    let latency = (rated.rates.step + TURNAROUND).ceil() as u64;
    let sums = Sums::Partial((latency as i64).min(MAX_PARTIAL_SUMS));
    (tiling.sums == Sums::Tree
        && rated.recurrence(tiling) > asked_interval(tiling)
        && rated.admits(sums, &tiling.factors))
    .then(|| Tiling { sums, local_sums: false, ..tiling.clone() })
}
