//! The moves between states, which every search shares. Each is legal by the band's dependences, or leads nowhere.

use std::{ops::Range, sync::Arc};

use super::{Choice, Quote, Space, State, factors::banked_factors, rated::Rated};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// A band, by its place in the state, takes other factors or another interval.
    Retile { band: usize, choice: Choice },
    /// A band is joined with the next. The result keeps the choice of the deeper one if it can.
    Join { band: usize },
    /// A band is cut in two before one of its pieces. The deeper part keeps the choice if it can.
    Cut { band: usize, piece: usize },
}

impl Action {
    pub fn band(&self) -> usize {
        let (Self::Retile { band, .. } | Self::Join { band } | Self::Cut { band, .. }) = self;
        *band
    }
}

impl Space {
    /// The joins and the cuts.
    pub fn regroupings(&self, state: &State) -> Vec<Action> {
        let of_band = |(band, quote): (usize, &Arc<Quote>)| {
            let [first, last] = quote.rated.span;
            let cuts = (first + 1..=last).map(move |piece| Action::Cut { band, piece });
            cuts.chain([Action::Join { band }])
        };
        let all = state.quotes.iter().enumerate().flat_map(of_band);
        all.filter(|action| self.regrouping(state, action).is_some()).collect()
    }

    /// The bands that a join or a cut replaces, and those that it makes.
    fn regrouping(
        &self,
        state: &State,
        action: &Action,
    ) -> Option<(Range<usize>, Vec<&Arc<Rated>>)> {
        let [first, last] = state.quotes.get(action.band())?.rated.span;
        match *action {
            Action::Retile { .. } => None,
            Action::Join { band } => {
                let last = state.quotes.get(band + 1)?.rated.span[1];
                Some((band..band + 2, vec![self.band([first, last])?]))
            }
            Action::Cut { band, piece } => {
                let parts = [self.band([first, piece.checked_sub(1)?])?, self.band([piece, last])?];
                Some((band..band + 1, parts.to_vec()))
            }
        }
    }

    /// The priced state that `action` leads to; `None` if it is not legal, or no banks then serve all the bands.
    pub fn after(&self, state: &State, action: &Action) -> Option<State> {
        if let Action::Retile { band, choice } = action {
            return self.retiled(state, *band, choice);
        }
        let (replaced, made) = self.regrouping(state, action)?;
        let quote = |rated: &Arc<Rated>| {
            let former = state.quotes[replaced.clone()].iter();
            let mut choices =
                former.filter(|own| own.band().origin == rated.band.origin).map(|own| own.choice());
            let kept = choices.find(|choice| choice.suits(&rated.band.axes));
            kept.and_then(|choice| self.best_quote(rated, &choice))
                .or_else(|| self.plain_quote(rated))
        };
        let quotes: Vec<Arc<Quote>> = made.into_iter().map(quote).collect::<Option<_>>()?;
        let mut all = state.quotes.clone();
        all.splice(replaced, quotes);
        self.state(all)
    }

    pub(super) fn retiled(&self, state: &State, band: usize, choice: &Choice) -> Option<State> {
        let rated = &state.quotes.get(band)?.rated;
        let quote = choice.suits(&rated.band.axes).then(|| self.best_quote(rated, choice))??;
        self.with(state, band, &quote)
    }

    /// The factors for an axis of a band that suit the banks that its arrays have in `state`.
    pub(super) fn banked_factors(&self, state: &State, rated: &Rated, axis: usize) -> Vec<i64> {
        let mut factors = Vec::new();
        for (traffic, &array) in rated.band.traffic.iter().zip(&rated.arrays) {
            for (dimension, stride) in traffic.strides(axis) {
                let partition = state.built[array].partitions.get(dimension);
                factors.extend(banked_factors(partition.map_or(1, |own| own.banks()), stride));
            }
        }
        factors.retain(|&factor| factor <= rated.band.axes[axis].trips);
        factors.sort_unstable();
        factors.dedup();
        factors
    }
}
