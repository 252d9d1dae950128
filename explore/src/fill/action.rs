//! The moves between states. Each is legal by the band's dependences; the order of the loops, the way that sums
//! are added, the buffers and the banks then follow from the factors.

use nestfuse_transform::Axis;

use super::{
    Space, State,
    factors::{is_sensible, useful_factors},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// A band, by its place in the state, takes other factors.
    Retile { band: usize, factors: Vec<i64> },
    /// A band is joined with the next. The result keeps the factors of the deeper one if it can.
    Join { band: usize },
    /// A band is cut in two before one of its pieces. The deeper part keeps the factors if it can.
    Cut { band: usize, piece: usize },
}

impl Action {
    pub fn band(&self) -> usize {
        let (Self::Retile { band, .. } | Self::Join { band } | Self::Cut { band, .. }) = self;
        *band
    }
}

impl Space<'_> {
    /// The joins and the cuts.
    pub fn regroupings(&mut self, state: &State) -> Vec<Action> {
        let mut actions = Vec::new();
        for (band, quote) in state.quotes.iter().enumerate() {
            let [first, last] = quote.tiling.pieces;
            for piece in first + 1..=last {
                let parts = [[first, piece - 1], [piece, last]];
                if parts.into_iter().all(|pieces| self.plain_quote(pieces).is_some()) {
                    actions.push(Action::Cut { band, piece });
                }
            }
            if state.quotes.get(band + 1).is_some_and(|next| self.joined(quote, next).is_some()) {
                actions.push(Action::Join { band });
            }
        }
        actions
    }

    /// The priced state that `action` leads to; `None` if it is not legal, or no banks then serve all the bands.
    pub fn after(&mut self, state: &State, action: &Action) -> Option<State> {
        let band = action.band();
        let own = state.quotes.get(band)?;
        let [first, last] = own.tiling.pieces;
        let (parts, replaced) = match action {
            Action::Retile { factors, .. } => {
                let axes = &own.band().axes;
                let fits = |(axis, &factor): (&Axis, &i64)| (1..=axis.trips).contains(&factor);
                if factors.len() != axes.len() || !axes.iter().zip(factors).all(fits) {
                    return None;
                }
                let quote = self.best_quote(&own.rated, factors)?;
                return self.with(state, band, &quote, true);
            }
            Action::Join { .. } => {
                (vec![[first, state.quotes.get(band + 1)?.tiling.pieces[1]]], band..band + 2)
            }
            Action::Cut { piece, .. } => {
                (vec![[first, piece.checked_sub(1)?], [*piece, last]], band..band + 1)
            }
        };
        let mut quotes = Vec::new();
        for pieces in parts {
            let rated = self.rated(pieces)?;
            let mut former = state.quotes[replaced.clone()].iter();
            let kept = former.find(|quote| {
                quote.band().origin == rated.band.origin
                    && quote.band().axes.len() == rated.band.axes.len()
            });
            let fits = |factors: &&Vec<i64>| {
                rated.band.axes.iter().zip(*factors).all(|(axis, &factor)| factor <= axis.trips)
            };
            let kept = kept
                .map(|quote| &quote.tiling.factors)
                .filter(fits)
                .and_then(|factors| self.best_quote(&rated, factors));
            quotes.push(kept.or_else(|| self.plain_quote(pieces))?);
        }
        let mut all = state.quotes.clone();
        all.splice(replaced, quotes);
        self.state(all)
    }
}

/// The factors that differ from a band's in one axis, or in two with about as many copies.
pub(super) fn neighbours(state: &State, band: usize) -> Vec<Vec<i64>> {
    let quote = &state.quotes[band];
    let (axes, now) = (&quote.band().axes, &quote.tiling.factors);
    let useful: Vec<Vec<i64>> = axes.iter().map(useful_factors).collect();
    let mut all = Vec::new();
    for (axis, own) in useful.iter().enumerate() {
        for &factor in own.iter().filter(|&&factor| factor != now[axis]) {
            let mut factors = now.clone();
            factors[axis] = factor;
            for other in (0..axes.len()).filter(|&other| other != axis) {
                let room = now[axis] * now[other] / factor;
                let largest = useful[other]
                    .iter()
                    .rfind(|&&factor| factor <= room)
                    .filter(|&&own| own != now[other]);
                all.extend(
                    largest.map(|&own| [&factors[..other], &[own], &factors[other + 1..]].concat()),
                );
            }
            all.push(factors);
        }
    }
    all.retain(|factors| is_sensible(axes, factors));
    all
}
