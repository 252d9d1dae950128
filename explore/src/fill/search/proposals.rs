//! What the searches that have no network try: a first state, and random actions from any state.
//!
//! These are made by hand from what a guide sees too. An action keeps about a band's width, since most others would not
//! fit, and often takes factors that suit the banks so far or that waste no lanes. The shares of the kinds of action
//! were tuned on generated programs.

use rand::{
    Rng,
    seq::{IndexedRandom, IteratorRandom},
};

use super::{
    guided::closing_order,
    walkers::{Walker, draw},
};
use crate::fill::{
    Choice, Space, State,
    factors::{LONGEST_INTERVAL, MOST_COPIES},
};

/// A first width that does not fit is scaled by this, again and again.
const RETREAT: f64 = 0.9;
/// The shapes that fit, of which a band first takes the best.
const FIRST_SHAPES: usize = 5;
/// How often a band is picked for its cycles, for its area, and for being there.
const REASONS: [f64; 3] = [1.4, 0.6, 0.6];
/// How often one band changes; one gives up width and another takes it; and bands are joined or cut.
const ACTIONS: [f64; 3] = [1.0, 0.15, 0.05];
/// How often a band changes by a near factor, any factor, one that suits its banks, its interval, a new shape, and
/// building in its constant table.
const CHANGES: [f64; 6] = [3.5, 1.0, 3.0, 1.0, 2.0, 1.0];
/// With its table built in, a band is tried at up to so many times its width.
const FOLDED_GROWTH: f64 = 4.0;

pub struct Proposer<'a> {
    pub space: &'a Space,
}

impl Proposer<'_> {
    /// With at most `copies`: the first axes of the sequence get `random` factors, and the rest those that then waste least.
    fn filled(
        &self,
        state: &State,
        band: usize,
        copies: f64,
        interval: i64,
        walker: &mut Walker,
    ) -> Choice {
        let rated = &state.quotes[band].rated;
        let (gauge, axes) = (self.space.gauge(rated), &rated.band.axes);
        let mut choice = Choice { interval, ..Choice::plain(axes.len()) };
        let mut room = (copies as i64).clamp(1, MOST_COPIES);
        let drawn = walker.random.random_range(0..gauge.sequence.len().max(1));
        for &axis in &gauge.sequence[..drawn] {
            let mut factors = self.space.banked_factors(state, rated, axis);
            if walker.random.random_bool(0.5) {
                factors = gauge.factors[axis].clone();
                factors.retain(|factor| {
                    (axes[axis].tiles(*factor) * factor) as f64 <= 1.03 * axes[axis].trips as f64
                });
            }
            factors.retain(|&factor| factor <= room);
            choice.factors[axis] = *factors.choose(&mut walker.random).unwrap_or(&1);
            room /= choice.factors[axis];
        }
        gauge.complete(axes, drawn, room, &mut choice.factors);
        choice
    }

    /// Gives one axis the greatest factor with which `choice` has at most `copies`.
    fn make_up(&self, state: &State, band: usize, choice: &mut Choice, copies: f64, axis: usize) {
        let factors = &self.space.gauge(&state.quotes[band].rated).factors[axis];
        let room = copies * choice.factors[axis] as f64 / choice.copies() as f64;
        choice.factors[axis] =
            *factors.iter().rfind(|&&factor| factor as f64 <= room).unwrap_or(&1);
    }

    /// With the loops over its constant table whole, and one other to make up a greater `width`.
    fn folded(&self, state: &State, band: usize, width: f64, random: &mut impl Rng) -> Choice {
        let rated = &state.quotes[band].rated;
        let (axes, folding) = (&rated.band.axes, &rated.rates.foldings[0]);
        let factor = |at: usize| if folding.has_axis(at) { axes[at].trips } else { 1 };
        let mut choice = Choice { factors: (0..axes.len()).map(factor).collect(), interval: 1 };
        let others = self.space.gauge(rated).sequence.iter().filter(|&&own| !folding.has_axis(own));
        if let Some(&axis) = others.choose(random) {
            let copies = width * FOLDED_GROWTH.powf(random.random());
            self.make_up(state, band, &mut choice, copies, axis);
        }
        choice
    }

    /// A choice near the band's, with about `growth` times its width.
    fn near(&self, state: &State, band: usize, growth: f64, walker: &mut Walker) -> Choice {
        let quote = &state.quotes[band];
        let (gauge, mut choice) = (self.space.gauge(&quote.rated), quote.choice());
        let random = &mut walker.random;
        let mut axes = gauge.sequence.choose_multiple(random, 2).copied();
        let (Some(axis), other) = (axes.next(), axes.next()) else { return choice };
        let (factors, width) =
            (&gauge.factors[axis], choice.copies() as f64 / choice.interval as f64 * growth);
        let longest = if quote.rated.has_units() { LONGEST_INTERVAL } else { 1 };
        let mut kinds = CHANGES;
        kinds[3] *= f64::from(longest > 1);
        kinds[5] *= f64::from(!quote.rated.rates.foldings.is_empty());
        let mut is_new_shape = false;
        match draw(kinds.into_iter(), random) {
            Some(0) => {
                let at = factors.partition_point(|&factor| factor < choice.factors[axis]);
                let near = &factors[at.saturating_sub(2)..factors.len().min(at + 3)];
                choice.factors[axis] = *near.choose(random).unwrap_or(&1);
                if random.random_bool(0.5) {
                    return choice;
                }
            }
            Some(1) => choice.factors[axis] = *factors.choose(random).unwrap_or(&1),
            Some(2) => {
                let banked = self.space.banked_factors(state, &quote.rated, axis);
                choice.factors[axis] = *banked.choose(random).unwrap_or(&1);
            }
            Some(3) => {
                choice.interval = random.random_range(1..=longest);
                is_new_shape = random.random_bool(0.5);
            }
            Some(5) => return self.folded(state, band, width, random),
            _ => is_new_shape = true,
        }
        let copies = width * choice.interval as f64;
        if is_new_shape {
            return self.filled(state, band, copies, choice.interval, walker);
        }
        self.make_up(state, band, &mut choice, copies, other.unwrap_or(axis));
        choice
    }

    fn changed(
        &self,
        state: &State,
        band: usize,
        growth: f64,
        walker: &mut Walker,
    ) -> Option<State> {
        walker.spend();
        self.space.retiled(state, band, &self.near(state, band, growth, walker))
    }

    pub fn proposal(&self, state: &State, walker: &mut Walker) -> Option<State> {
        let band = pick_band(self.space, state, &mut walker.random);
        let growth = walker.random.random_range(-1.0..1.0_f64).powi(3).exp();
        match draw(ACTIONS.into_iter(), &mut walker.random) {
            Some(0) => self.changed(state, band, growth * 1.02, walker),
            Some(1) => {
                let other = pick_band(self.space, state, &mut walker.random);
                let next = self.changed(state, band, growth, walker)?;
                self.changed(&next, other, growth.recip(), walker)
            }
            _ => {
                walker.spend();
                self.space.after(state, self.space.regroupings(state).choose(&mut walker.random)?)
            }
        }
    }

    /// Each band takes the best of a few shapes at the width that arithmetic gives it.
    pub fn first(&self, walker: &mut Walker) -> Option<State> {
        let plain = self.space.start(walker.number % 4 < 2)?;
        let open = State { closed: vec![false; plain.quotes.len()], ..plain.clone() };
        let mut state = self.space.rebuilt(open, 0..self.space.arrays.len())?;
        for band in closing_order(self.space, &state, &mut walker.random) {
            let mut width = self.space.outlook(&state, band, None).fair_width();
            let mut best = self.space.with(&state, band, &state.quotes[band]);
            let mut fitting = 0;
            while width >= 2.0 && fitting < FIRST_SHAPES {
                walker.spend();
                let next =
                    self.space.retiled(&state, band, &self.filled(&state, band, width, 1, walker));
                match next.as_ref().is_some_and(|next| next.price.excess <= state.price.excess) {
                    true => fitting += 1,
                    false => width *= RETREAT,
                }
                best = best.into_iter().chain(next).reduce(State::or_better);
            }
            let Some(best) = best else { return Some(plain) };
            state = best;
        }
        Some(state)
    }
}

/// A band, more often one that takes many cycles or much area.
fn pick_band(space: &Space, state: &State, random: &mut impl Rng) -> usize {
    let reason = draw(REASONS.into_iter(), random);
    let weights = state.quotes.iter().map(|quote| match reason {
        Some(0) => space.weight(quote),
        Some(1) => quote.own.share_of(space.scale),
        _ => 1.0,
    });
    draw(weights, random).unwrap_or(0)
}
