//! Holds a search to the full estimate, and spends a larger budget.
//!
//! The quick price leaves out some of what the estimate sees, such as the registers that delay operands. So the best
//! state is made into code, and where the two differ in a resource that binds, the ceiling is scaled by their ratio and
//! the search goes on.
//!
//! A larger budget first does all that the default one does, and then doubles it, again and again. The best design of
//! any round is kept, so more budget never gives a slower one.

use nestfuse_target::Resources;
use nestfuse_transform::Refusal;

use super::{Effort, Plan, Space, State, WideSearch};

/// How many designs are made for one budget: at most, and at most if none has fitted.
const ROUNDS: [usize; 2] = [4, 7];
/// A search that only corrects the last has this share of its budget.
const CORRECTING: usize = 3;
/// The quick price is near enough if it is within this share of the estimate.
const AGREEMENT: f64 = 0.04;
/// A round that ends over the ceiling lowers it by this share more than the error calls for, and each later one by
/// twice as much.
const CAUTION: f64 = 0.004;
/// A design that fits is not the last if the ceiling then rises so many times.
const ROOM: f64 = 1.1;
/// A state is made only if its price promises to save this share over one that fitted.
const LEAST_PROMISE: f64 = 0.002;

/// A design, by the full estimate.
pub struct Measured<Design> {
    pub design: Design,
    pub cycles: f64,
    pub taken: Resources,
}

struct Rounds<'a, Design> {
    space: &'a mut Space,
    limit: Resources,
    known: Vec<State>,
    tried: Vec<Plan>,
    /// The least score of a state that fitted, and was as fast as its price.
    kept_score: f64,
    best: Option<Measured<Design>>,
    is_optimal: bool,
}

impl WideSearch<'_> {
    /// The fastest design that fits, or else the nearest to that; and whether no state has a lower price. `make` may
    /// pass over a state.
    pub(crate) fn best<Design>(
        &self,
        space: &mut Space,
        mut make: impl FnMut(&Space, &State) -> Result<Option<Measured<Design>>, Refusal>,
    ) -> Result<(Option<Design>, bool), Refusal> {
        let (limit, kept_score) = (space.ceiling, f64::INFINITY);
        let (known, tried, best, is_optimal) = Default::default();
        let mut rounds = Rounds { space, limit, known, tried, kept_score, best, is_optimal };
        let (mut budget, mut left) = (self.budget.min(self.method.default_budget()), self.budget);
        let mut seed = self.seed.wrapping_mul(1 << 16);
        while budget <= left && !rounds.is_optimal {
            for round in 1..=ROUNDS[1] {
                seed = seed.wrapping_add(1);
                let share = if round == 1 { budget } else { budget.div_ceil(CORRECTING) };
                let found =
                    self.method.search(rounds.space, &rounds.known, Effort { budget: share, seed });
                (rounds.known, rounds.is_optimal) = (found.states, found.is_optimal);
                if rounds.is_settled(round, &mut make)? {
                    break;
                }
            }
            left -= budget;
            budget = self.budget - left;
        }
        Ok((rounds.best.map(|best| best.design), rounds.is_optimal))
    }
}

impl<Design> Rounds<'_, Design> {
    /// Makes the best state that has not been made, and corrects the ceiling by it.
    fn is_settled(
        &mut self,
        round: usize,
        make: &mut impl FnMut(&Space, &State) -> Result<Option<Measured<Design>>, Refusal>,
    ) -> Result<bool, Refusal> {
        let new = self.known.iter().find(|state| !self.tried.contains(&state.plan()));
        let Some(state) =
            new.filter(|state| state.price.cost() < self.kept_score * (1.0 - LEAST_PROMISE))
        else {
            return Ok(true);
        };
        self.tried.push(state.plan());
        let (quick, Some(mut made)) = (state.price, make(self.space, state)?) else {
            return Ok(true);
        };
        // A band that beats its priced interval takes more units than were counted.
        let is_hasty = made.taken.dsp > quick.resources.dsp * (1.0 + AGREEMENT);
        if is_hasty && quick.fits() && !made.taken.is_within(self.limit) {
            let paced = self.space.paced(state).map(|state| make(self.space, &state));
            made = paced.transpose()?.flatten().unwrap_or(made);
        }
        let fits = made.taken.is_within(self.limit);
        let is_as_fast = made.cycles <= quick.cycles * (1.0 + 2.0 * AGREEMENT);
        if fits && is_as_fast {
            self.kept_score = quick.cost();
        }
        let (last, caution) = (self.space.ceiling, CAUTION * f64::from(1 << (round - 1)));
        self.space.ceiling = corrected(last, self.limit, quick.resources, made.taken, caution);
        let has_room = self.space.ceiling.share_of(last) > ROOM;
        let is_settled = self.space.ceiling == last || fits && round > 1 && !has_room;
        let is_beaten = |best: &Measured<Design>| {
            best.taken.is_within(self.limit) && best.cycles <= made.cycles
        };
        // Further rounds would follow a price that has just misled.
        let is_misled = fits && !is_as_fast && self.best.as_ref().is_some_and(is_beaten);
        let has_fitted = self.keep(made);
        Ok(is_settled && is_as_fast
            || is_misled
            || !fits && !quick.fits()
            || has_fitted && round >= ROUNDS[0])
    }

    /// Keeps `made` if it is the best so far. Says whether the best fits.
    fn keep(&mut self, made: Measured<Design>) -> bool {
        let merit = |own: &Measured<Design>| {
            let excess = own.taken.share_of(self.limit).max(1.0);
            (!own.taken.is_within(self.limit), own.cycles * excess.powi(4))
        };
        let best = self.best.take().filter(|best| merit(best) <= merit(&made)).unwrap_or(made);
        self.best.insert(best).taken.is_within(self.limit)
    }
}

/// The ceiling for the next search, after one under `last` found a state priced at `quick` that takes `full`.
fn corrected(
    last: Resources,
    ceiling: Resources,
    quick: Resources,
    full: Resources,
    caution: f64,
) -> Resources {
    let each = |of: fn(&Resources) -> f64| {
        let [last, ceiling, quick, full] = [&last, &ceiling, &quick, &full].map(of);
        let is_held_back = quick > 0.85 * last && full < (1.0 - AGREEMENT) * quick * ceiling / last;
        if full > ceiling {
            (ceiling * quick / full * (1.0 - caution)).min(quick - 0.5).max(0.0)
        } else if is_held_back && full > 0.0 {
            ceiling * quick / full * (1.0 - caution)
        } else {
            last
        }
    };
    Resources {
        logic: each(|own| own.logic),
        ff: each(|own| own.ff),
        dsp: each(|own| own.dsp),
        bram: each(|own| own.bram),
        uram: each(|own| own.uram),
    }
}
