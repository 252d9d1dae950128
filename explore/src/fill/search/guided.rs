//! The policy's search. A step opens some bands of a state, which forget their choices, and closes them one by one
//! with the guide's answers. The result is kept if its price is better, or early on nearly as good. A walk starts with
//! all bands open.

use std::sync::Arc;

use rand::Rng;
use rustc_hash::FxHashMap;

use super::{
    DesignGuide,
    draws::{Draws, probabilities},
    walkers::{Walk, Walker, draw},
};
use crate::fill::{
    Space, State,
    rated::Rated,
    sight::{Outlook, Review},
};

/// The choices that are priced for a band while others are still open, and for the last.
const TRIES: [usize; 2] = [2, 9];
/// The further ones that are, while none fits.
const RETRIES: usize = 7;
/// At the start of a search, a state that is worse by up to this share is taken too.
const LEEWAY: f64 = 0.03;
/// The designs of which a walker starts from the best.
const STARTS: usize = 2;
/// How far apart the bands of one step may lie.
const REACH: usize = 16;

pub struct Guided<'a> {
    pub space: &'a Space,
    pub guide: &'a dyn DesignGuide,
}

/// A state with one band open, and the choices that are left for that.
struct Opened<'a> {
    state: State,
    band: usize,
    draws: Draws<'a>,
}

/// The bands that may be opened next: all that are not, or in a large design, those that are near the first.
pub fn openable(count: usize, opened: &[usize]) -> Vec<usize> {
    let is_near = |band: usize| opened.first().is_none_or(|first| first.abs_diff(band) <= REACH);
    (0..count).filter(|&band| is_near(band) && !opened.contains(&band)).collect()
}

/// The open bands, about the one with most work first.
pub fn closing_order(space: &Space, state: &State, random: &mut impl Rng) -> Vec<usize> {
    let open = (0..state.quotes.len()).filter(|&band| !state.closed[band]);
    let mut keyed: Vec<(f64, usize)> = open
        .map(|band| (space.work(&state.quotes[band].rated) * random.random_range(1.0..3.0), band))
        .collect();
    keyed.sort_by(|one, other| other.0.total_cmp(&one.0));
    keyed.into_iter().map(|(_, band)| band).collect()
}

impl Space {
    /// `state` with `opened` bands, whose pieces are grouped anew. `group` picks among the bands that could come next.
    pub(super) fn opened(
        &self,
        state: &State,
        opened: &[usize],
        mut group: impl FnMut(&[Arc<Rated>]) -> Option<usize>,
    ) -> Option<State> {
        let mut next = State { quotes: Vec::new(), closed: Vec::new(), ..state.clone() };
        let mut arrays = Vec::new();
        let mut bands: Vec<_> = state.quotes.iter().map(|quote| (quote, false)).collect();
        opened.iter().for_each(|&band| bands[band].1 = true);
        for run in bands.chunk_by(|one, other| one.1 && other.1) {
            let (mut piece, last) = (run[0].0.rated.span[0], run[run.len() - 1].0.rated.span[1]);
            if !run[0].1 {
                next.quotes.push(run[0].0.clone());
                next.closed.push(true);
                continue;
            }
            arrays.extend(run.iter().flat_map(|(quote, _)| &quote.rated.arrays));
            while piece <= last {
                let all = &self.runs[piece];
                let rated = &all[group(&all[..all.partition_point(|own| own.span[1] <= last)])?];
                arrays.extend(&rated.arrays);
                next.quotes.push(self.plain_quote(rated)?);
                next.closed.push(false);
                piece = rated.span[1] + 1;
            }
        }
        arrays.sort_unstable();
        arrays.dedup();
        self.rebuilt(next, arrays.into_iter())
    }

    /// What a guide sees of an open band.
    pub(super) fn outlook(
        &self,
        state: &State,
        band: usize,
        review: Option<&Review>,
    ) -> Outlook<'_> {
        let rated =
            self.band(state.quotes[band].rated.span).expect("a state is of its space's bands");
        Outlook::of(self, state, band, rated, review)
    }
}

impl<'a> Guided<'a> {
    fn at(&self, state: State, band: usize, review: Option<&Review>) -> Opened<'a> {
        Opened {
            draws: Draws::new(self.space.outlook(&state, band, review), self.guide),
            state,
            band,
        }
    }

    fn bands_to_open(&self, review: &Review, walker: &mut Walker) -> Vec<usize> {
        let mut opened = Vec::new();
        loop {
            let options = openable(review.state.quotes.len(), &opened);
            let count = options.len() + usize::from(!opened.is_empty());
            let all = probabilities(self.guide, count, || review.question(&opened, &options));
            match draw(all.into_iter(), &mut walker.random).and_then(|at| options.get(at)) {
                Some(&band) => opened.push(band),
                None => return opened,
            }
        }
    }

    /// The best of so many `tries`, or of more if none of them fits.
    fn close(&self, opened: &mut Opened, tries: usize, walker: &mut Walker) -> Option<State> {
        let mut best: Option<State> = None;
        for tried in 1..=tries + RETRIES {
            walker.spend();
            let Some(choice) = opened.draws.next(&mut walker.random) else { break };
            let next = self.space.retiled(&opened.state, opened.band, &choice);
            best = best.into_iter().chain(next).reduce(State::or_better);
            let excess = opened.state.price.excess;
            if tried >= tries && best.as_ref().is_some_and(|best| best.price.excess <= excess) {
                break;
            }
        }
        best
    }

    fn regrouped(
        &self,
        state: &State,
        opened: &[usize],
        review: Option<&Review>,
        walker: &mut Walker,
    ) -> Option<State> {
        walker.spend();
        self.space.opened(state, opened, |bands| {
            let question = || self.space.grouping(bands, review.map(|review| &review.state));
            draw(probabilities(self.guide, bands.len(), question).into_iter(), &mut walker.random)
        })
    }

    /// Closes each open band of `state`. One for which nothing fits may stay as it is.
    fn close_all(
        &self,
        mut state: State,
        review: Option<&Review>,
        walker: &mut Walker,
    ) -> Option<State> {
        let order = closing_order(self.space, &state, &mut walker.random);
        for (closed, &band) in (1..).zip(&order) {
            let tries = TRIES[usize::from(closed == order.len())];
            let mut opened = self.at(state, band, review);
            state = match self.close(&mut opened, tries, walker) {
                Some(drawn) if drawn.price.fits() => drawn,
                drawn => {
                    let plain = self.space.with(&opened.state, band, &opened.state.quotes[band]);
                    drawn.into_iter().chain(plain).reduce(State::or_better)?
                }
            };
        }
        Some(state)
    }

    /// One step from the state of `review`. While that stays, the draws of a band that is opened `alone` go on
    /// where they stopped.
    fn step(
        &self,
        review: &Review,
        alone: &mut FxHashMap<usize, Opened<'a>>,
        walker: &mut Walker,
    ) -> Option<State> {
        let bands = self.bands_to_open(review, walker);
        let state = self.regrouped(&review.state, &bands, Some(review), walker)?;
        match bands[..] {
            [band] if state.quotes.len() == review.state.quotes.len() => {
                let opened =
                    alone.entry(band).or_insert_with(|| self.at(state, band, Some(review)));
                self.close(opened, TRIES[1], walker)
            }
            _ => self.close_all(state, Some(review), walker),
        }
    }
}

impl Walk for Guided<'_> {
    fn space(&self) -> &Space {
        self.space
    }

    fn first(&self, walker: &mut Walker) -> Option<State> {
        let plain = self.space.start(true).or_else(|| self.space.start(false))?;
        let all: Vec<usize> = (0..plain.quotes.len()).collect();
        let made = |_| self.close_all(self.regrouped(&plain, &all, None, walker)?, None, walker);
        let best = (0..STARTS).filter_map(made).reduce(State::or_better);
        best.into_iter().chain([plain]).reduce(State::or_better)
    }

    fn leg(&self, state: State, walker: &mut Walker) -> [State; 2] {
        let (mut best, mut review) = (state.clone(), Review::of(self.space, state));
        let mut alone = FxHashMap::default();
        while walker.has_prices() {
            let Some(rival) = self.step(&review, &mut alone, walker) else { continue };
            let (theirs, ours) = (rival.price, review.state.price);
            let leeway = LEEWAY * (1.0 - walker.progress()).powi(2) * walker.random.random::<f64>();
            let is_near = theirs.score != ours.score && theirs.score < ours.score * (1.0 + leeway);
            if theirs.fits() && is_near || theirs.is_better_than(&ours) {
                best = best.or_better(rival.clone());
                review = Review::of(self.space, rival);
                alone.clear();
            }
        }
        [best.clone(), best]
    }
}
