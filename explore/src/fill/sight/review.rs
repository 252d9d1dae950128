//! The estimate's account of a whole state, band by band, and the question of which bands to open.

use nestfuse_target::Resources;

use super::{Head, Question, closely, flag, ratio, size};
use crate::fill::{Bound, Quote, Space, State};

pub const WHOLE: usize = 8;
pub const BAND: usize = 20;
/// What the bands that are open so far add to the context, and to a row.
pub const OPEN: usize = 4;
pub const RELATION: usize = 8;

pub struct Review<'a> {
    pub(super) space: &'a Space,
    pub state: State,
    slots: Vec<usize>,
    pub(super) whole: [f32; WHOLE],
    pub(super) bands: Vec<[f32; BAND]>,
}

impl<'a> Review<'a> {
    pub fn of(space: &'a Space, state: State) -> Self {
        let (price, ceiling) = (&state.price, space.ceiling);
        let whole = [
            closely(price.resources.dsp, ceiling.dsp),
            closely(price.resources.logic, ceiling.logic),
            closely(price.unspilled.bram, ceiling.bram),
            closely(price.outside_banks, space.outside_banks),
            ratio(price.excess.powi(4), 1.0),
            price.area.min(8.0) as f32 / 4.0,
            size(state.quotes.len() as f64),
            flag(space.has_tasks()),
        ];
        let mut review =
            Self { space, slots: space.slots(&state.quotes), state, whole, bands: Vec::new() };
        // For each task: its cycles, and the most that one band's units take.
        let mut tasks = vec![(0.0, 0.0_f64); space.tasks.len()];
        for quote in &review.state.quotes {
            let (cycles, units) = &mut tasks[quote.rated.task];
            (*cycles, *units) = (*cycles + space.weight(quote), units.max(review.units(quote)));
        }
        review.bands = (0..review.slots.len()).map(|band| review.account(band, &tasks)).collect();
        review
    }

    fn units(&self, quote: &Quote) -> f64 {
        self.space.tariff.of_units(&quote.units).share_of(self.space.scale)
    }

    fn account(&self, band: usize, tasks: &[(f64, f64)]) -> [f32; BAND] {
        let (Self { space, state, slots, .. }, quote) = (self, &self.state.quotes[band]);
        let (rated, scale) = (&quote.rated, space.scale);
        let ((task_cycles, task_units), gauge) = (tasks[rated.task], space.gauge(rated));
        let built = || rated.arrays.iter().map(|&array| &state.built[array]);
        let steering: Resources = built().map(|own| own.steering).sum();
        let memory: Resources = built().map(|own| own.holding.cost()).sum();
        let (asked, copies) = (quote.choice().interval as f64, quote.copies() as f64);
        let ideal = rated.band.runs * gauge.points * asked / copies;
        let beside = (0..slots.len()).filter(|&other| slots[other] == slots[band]);
        let slowest = beside.map(|other| state.quotes[other].cycles).fold(0.0, f64::max);
        let share = space.weight(quote) / state.price.cycles;
        [
            ratio(10.0 * share, 1.0),
            share.min(1.0) as f32,
            closely(task_cycles, tasks.iter().map(|own| own.0).fold(0.0, f64::max)),
            closely(quote.cycles, slowest),
            closely(quote.cycles, ideal),
            ratio(quote.cycles, ideal),
            flag(matches!(quote.bound, Some(Bound::Ports(_)))),
            flag(quote.bound == Some(Bound::Recurrence)),
            flag(!quote.tiling.buffers.is_empty()),
            size(asked),
            size(copies),
            ratio(gauge.most as f64, copies),
            flag(rated.has_units()),
            closely(self.units(quote), task_units),
            ratio(10.0 * quote.own.share_of(scale), 1.0),
            ratio(share, quote.own.share_of(scale) + self.units(quote) * share),
            ratio(30.0 * steering.logic, scale.logic),
            ratio(30.0 * steering.dsp, scale.dsp),
            ratio(10.0 * memory.share_of(scale), 1.0),
            flag(rated.is_doubtful()),
        ]
    }

    /// Between each of `options`, and then, if any band is `opened`, opening no more.
    pub fn question(&self, opened: &[usize], options: &[usize]) -> Question {
        let quotes = &self.state.quotes;
        let cycles: f64 = opened.iter().map(|&band| self.space.weight(&quotes[band])).sum();
        let so_far: [f32; OPEN] = [
            flag(opened.is_empty()),
            size(opened.len().pow(2) as f64),
            ratio(10.0 * cycles, self.state.price.cycles),
            flag(opened.iter().any(|&band| quotes[band].rated.has_units())),
        ];
        let first = opened.first().map_or([0.0; BAND], |&band| self.bands[band]);
        let mut rows = Vec::with_capacity((options.len() + 1) * (BAND + RELATION));
        for &band in options {
            rows.extend(self.bands[band].into_iter().chain(self.relation(band, opened)));
        }
        if !opened.is_empty() {
            rows.extend([0.0; BAND + RELATION - 1].into_iter().chain([1.0]));
        }
        Question { head: Head::Opening, context: [&self.whole[..], &so_far, &first].concat(), rows }
    }

    /// The last figure marks the option that is no band.
    fn relation(&self, band: usize, opened: &[usize]) -> [f32; RELATION] {
        let (own, quotes) = (&self.state.quotes[band].rated, &self.state.quotes);
        let any = |holds: &dyn Fn(usize) -> bool| flag(opened.iter().any(|&other| holds(other)));
        let shares = |other: usize| {
            quotes[other].rated.arrays.iter().any(|array| own.arrays.contains(array))
        };
        let joins = |[first, second]: [usize; 2]| {
            second == first + 1
                && self
                    .space
                    .band([quotes[first].rated.span[0], quotes[second].rated.span[1]])
                    .is_some()
        };
        [
            any(&shares),
            flag(opened.first().is_some_and(|&first| shares(first))),
            any(&|other| joins([other.min(band), other.max(band)])),
            any(&|other| self.slots[other] == self.slots[band]),
            any(&|other| quotes[other].rated.task == own.task),
            flag(
                joins([band, (band + 1).min(quotes.len() - 1)])
                    || joins([band.saturating_sub(1), band]),
            ),
            flag(own.span[0] < own.span[1]),
            0.0,
        ]
    }

    /// The place of the band that has the loops of `quote`'s, if one has.
    pub(super) fn like(&self, quote: &Quote) -> Option<usize> {
        let [first, last] = quote.rated.span;
        self.state.quotes.iter().position(|own| {
            let [ours, theirs] =
                [own.band(), quote.band()].map(|band| band.axes.iter().map(|axis| axis.origin));
            own.rated.span[0] <= last && first <= own.rated.span[1] && ours.eq(theirs)
        })
    }
}
