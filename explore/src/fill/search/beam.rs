//! The beam search, and the greedy one, which is a beam of width 1. In each round, some actions are priced from each
//! state of the beam, those that gain are tried together, and the best states of all stay.

use rayon::prelude::*;

use super::{Effort, best_of, differences::merged, proposals::Proposer, walkers::Walker};
use crate::fill::State;

/// The actions that one job prices.
const ACTIONS: usize = 4;
/// A round has a job for each state of the beam. The pairs of those are the root of the prices for each piece over
/// this, up to a limit.
const PRICES_A_PAIR: usize = 16;
const MOST_PAIRS: usize = 256;
/// The first states that are made for each job.
const STARTS: usize = 3;

pub fn search(proposer: &Proposer, known: &[State], effort: Effort, is_greedy: bool) -> Vec<State> {
    let jobs = 2 * (effort.prices_a_piece() / PRICES_A_PAIR).isqrt().clamp(1, MOST_PAIRS);
    let width = if is_greedy { 1 } else { jobs };
    let start = |number: usize| proposer.first(&mut Walker::new(effort.seed, number, 0, 0));
    let starts = (0..STARTS * jobs).into_par_iter().filter_map(start);
    let mut beam = best_of([known.to_vec(), starts.collect()].concat(), width);
    let rounds = effort.prices(proposer.space) / (jobs * ACTIONS);
    for round in 1..=if beam.is_empty() { 0 } else { rounds } {
        let step = |job: usize| {
            let (from, mut walker) =
                (&beam[job % beam.len()], Walker::new(effort.seed, job, round, ACTIONS));
            let mut best: Option<State> = None;
            while walker.has_prices() {
                let next = proposer
                    .proposal(from, &mut walker)
                    .filter(|next| next.price.score != from.price.score);
                best = best.into_iter().chain(next).reduce(State::or_better);
            }
            best
        };
        let next: Vec<State> = (0..jobs).into_par_iter().filter_map(step).collect();
        let gains = next.iter().filter(|own| own.price.is_better_than(&beam[0].price)).cloned();
        let together = gains.reduce(|best, other| merged(proposer.space, best, &other));
        beam.extend(next.into_iter().chain(together));
        beam = best_of(beam, width);
    }
    beam
}
