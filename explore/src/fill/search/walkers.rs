//! Runs many walks through a space at once. After each leg, the best walker takes over what the others have
//! improved, and the better take the places of the worse.
//!
//! The budget alone sets how many walkers there are, and each leg has random numbers of its own. So the cores change
//! only how soon it ends.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::{Effort, differences::merged, rank};
use crate::fill::{Space, State};

const LEGS: usize = 6;
/// The pairs of walkers are the root of the prices for each piece over this, up to a limit.
const PRICES_A_PAIR: usize = 14;
const MOST_PAIRS: usize = 256;

pub trait Walk: Sync {
    fn space(&self) -> &Space;

    /// A state of the walker's own making.
    fn first(&self, walker: &mut Walker) -> Option<State>;

    /// Goes on until the walker's prices are spent. Gives where it ends, and the best state that it passed.
    fn leg(&self, from: State, walker: &mut Walker) -> [State; 2];
}

pub struct Walker {
    pub number: usize,
    pub random: ChaCha8Rng,
    leg: usize,
    prices: usize,
    spent: usize,
}

impl Walker {
    pub fn new(seed: u64, number: usize, leg: usize, prices: usize) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream((leg as u64) << 24 | number as u64);
        Self { number, random, leg, prices, spent: 0 }
    }

    pub fn spend(&mut self) {
        self.spent += 1;
    }

    pub fn has_prices(&self) -> bool {
        self.spent < self.prices
    }

    /// From 0 to 1, over all legs.
    pub fn progress(&self) -> f64 {
        (self.leg as f64 + (self.spent as f64 / self.prices as f64).min(1.0)) / LEGS as f64
    }
}

pub fn run(walk: &impl Walk, known: &[State], effort: Effort) -> Vec<State> {
    let count = 2 * (effort.prices_a_piece() / PRICES_A_PAIR).isqrt().clamp(1, MOST_PAIRS);
    let prices = (effort.prices(walk.space()) / (count * LEGS)).max(1);
    let mut places: Vec<Option<State>> = (0..count)
        .map(|number| known.get(number / 2).filter(|_| number % 2 == 1).cloned())
        .collect();
    let mut passed = Vec::new();
    for leg in 0..LEGS {
        let go = |(number, place): (usize, Option<State>)| {
            let mut walker = Walker::new(effort.seed, number, leg, prices);
            let from = place.or_else(|| walk.first(&mut walker))?;
            Some(walk.leg(from, &mut walker))
        };
        let ends: Vec<[State; 2]> = places.into_par_iter().enumerate().filter_map(go).collect();
        let (mut ends, best): (Vec<State>, Vec<State>) =
            ends.into_iter().map(|[end, best]| (end, best)).unzip();
        passed.extend(best);
        rank(&mut ends);
        if let Some((best, others)) = ends.split_first_mut() {
            *best =
                others.iter().fold(best.clone(), |best, other| merged(walk.space(), best, other));
            passed.push(best.clone());
        }
        // Ever fewer go on, and the last leg starts from the best alone.
        let left = (count as f64).powf(1.0 - (leg + 1) as f64 / (LEGS - 1) as f64).round().max(1.0);
        places = (0..count).map(|number| ends.get(number % left as usize).cloned()).collect();
    }
    passed
}

/// A place, with a chance like its weight; `None` if none has any.
pub fn draw(weights: impl Iterator<Item = f64> + Clone, random: &mut impl Rng) -> Option<usize> {
    let mut left = weights.clone().sum::<f64>() * random.random::<f64>();
    let mut last = None;
    for (at, weight) in weights.enumerate().filter(|&(_, weight)| weight > 0.0) {
        (last, left) = (Some(at), left - weight);
        if left < 0.0 {
            break;
        }
    }
    last
}
