//! The searches of a [`Space`]. All take the same actions at the same prices, and none depends on the number of cores.
//!
//! | File | Job |
//! |---|---|
//! | `guided`, `draws` | Opens some bands, and closes them with a guide's answers |
//! | `proposals` | The actions that are tried with no network |
//! | `anneal`, `beam` | Take those under a falling temperature; keep the best that they lead to |
//! | `walkers` | Runs many guided or annealing walks at once, and lets the better take the places of the worse |
//! | `differences` | Takes over what another state does better |
//! | `exact` | Branch and bound |
//! | `lessons` | A good design as the answers that lead to it |

mod anneal;
mod beam;
mod differences;
mod draws;
mod exact;
mod guided;
mod lessons;
mod proposals;
mod walkers;

pub use lessons::{Lesson, lessons};

use super::{Question, Space, State};

/// The prices that each unit of `budget` buys, for each piece.
const PRICES: usize = 8;
/// Past so many pieces, their prices grow only with the root of their number, since each takes longer.
const FULLY_PRICED: usize = 64;
/// The states that a search hands on.
const KEPT: usize = 12;

pub trait DesignGuide: Sync {
    /// The probability that each option leads to the best design.
    fn answer(&self, question: &Question) -> Vec<f32>;
}

#[derive(Clone, Copy)]
pub enum Method<'a> {
    Guided(&'a dyn DesignGuide),
    Greedy,
    Beam,
    Anneal,
    Exact,
}

/// How wide designs are searched for.
#[derive(Clone, Copy)]
pub struct WideSearch<'a> {
    pub method: Method<'a>,
    pub budget: usize,
    pub seed: u64,
}

/// What one search may spend, and what makes it differ from another.
#[derive(Clone, Copy)]
pub struct Effort {
    pub budget: usize,
    pub seed: u64,
}

pub struct Found {
    /// The best first.
    pub states: Vec<State>,
    /// No state is better.
    pub is_optimal: bool,
}

impl Method<'_> {
    pub fn default_budget(self) -> usize {
        match self {
            Self::Guided(_) => 64,
            Self::Greedy | Self::Beam | Self::Anneal => 128,
            Self::Exact => 4096,
        }
    }

    /// Goes on from the `known` states, which may have been priced under another ceiling.
    pub fn search(self, space: &Space, known: &[State], effort: Effort) -> Found {
        let known = known.iter().filter_map(|own| space.rebuilt(own.clone(), 0..0));
        let (known, proposer) = (best_of(known.collect(), KEPT), proposals::Proposer { space });
        let (found, is_optimal) = match self {
            Self::Guided(guide) => {
                (walkers::run(&guided::Guided { space, guide }, &known, effort), false)
            }
            Self::Anneal => (walkers::run(&anneal::Annealer(proposer), &known, effort), false),
            Self::Greedy => (beam::search(&proposer, &known, effort, true), false),
            Self::Beam => (beam::search(&proposer, &known, effort, false), false),
            Self::Exact => exact::search(space, &known, effort),
        };
        Found { states: best_of([known, found].concat(), KEPT), is_optimal }
    }
}

impl Effort {
    fn prices_a_piece(self) -> usize {
        self.budget.saturating_mul(PRICES)
    }

    fn prices(self, space: &Space) -> usize {
        let pieces = space.pieces();
        self.prices_a_piece().saturating_mul(pieces.min((FULLY_PRICED * pieces).isqrt()))
    }
}

fn rank(states: &mut [State]) {
    states.sort_by(|one, other| one.price.order(&other.price));
}

/// Of states at one price, only the first is kept.
fn best_of(mut states: Vec<State>, count: usize) -> Vec<State> {
    rank(&mut states);
    states.dedup_by_key(|state| state.price.score);
    states.truncate(count);
    states
}
