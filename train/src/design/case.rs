//! One space of a generated program, and the best design that is known in it.

use std::ops::Range;

use anyhow::Result;
use nestfuse_driver::Pass;
use nestfuse_explore::fill::{Effort, Lesson, Method, Space, State, lessons};
use nestfuse_program::Calls;
use rand::Rng;
use rayon::prelude::*;

use crate::workloads::workload;

/// One program in so many gives its space of tasks too. Few programs are faster so.
const WITH_TASKS: usize = 3;
/// One in so many has a small budget and no block RAM, as a search without `fill` has.
const WITHOUT_MEMORY: usize = 17;

/// The states that are kept for a case, and the least share by which their costs differ.
const TRAIL: usize = 14;
const APART: f64 = 0.002;
/// How often a lesson starts from nothing.
const AFRESH: f64 = 0.3;

pub struct Case {
    pub space: Space,
    /// Ever better states that searches have passed.
    pub trail: Vec<State>,
}

impl Case {
    /// For each of the programs.
    pub fn all(seed: u64, streams: Range<usize>) -> Result<Vec<Vec<Self>>> {
        streams.into_par_iter().map(|stream| Self::of_program(seed, stream)).collect()
    }

    fn of_program(seed: u64, stream: usize) -> Result<Vec<Self>> {
        let (function, mut options) = workload(seed, stream as u64).parse()?;
        if stream.is_multiple_of(WITHOUT_MEMORY) {
            let caps = &mut options.rewrites.caps;
            (caps.fill, caps.max_bram, caps.max_uram) = (Some(25), Some(0), Some(0));
        }
        options.rewrites.tasks = stream.is_multiple_of(WITH_TASKS);
        let (assumption, functions) = (options.assumption(), [function]);
        let calls = Calls::summarise(&functions, &Default::default(), assumption);
        let spaces = Pass::new(options)?.spaces(&functions[0], &calls);
        Ok(spaces.into_iter().map(|space| Self { space, trail: Vec::new() }).collect())
    }

    pub fn best(&self) -> Option<&State> {
        self.trail.last().filter(|state| state.price.fits())
    }

    /// Searches from nothing with each of `budgets` in turn, each time from where the last ended, and keeps what it passes.
    pub fn search(&mut self, steps: &[(Method, usize)], seed: u64) {
        let mut known = Vec::new();
        for (turn, &(method, budget)) in (0..).zip(steps) {
            known = method
                .search(&self.space, &known, Effort { budget, seed: seed.wrapping_add(turn) })
                .states;
            known.truncate(1);
            self.trail.extend_from_slice(&known);
        }
        self.trail.sort_by(|one, other| other.price.order(&one.price));
        self.trail.reverse();
        self.trail.dedup_by(|worse, better| {
            worse.price.cost() < better.price.cost() * (1.0 + APART)
                && worse.price.fits() == better.price.fits()
        });
        self.trail.truncate(TRAIL);
        self.trail.reverse();
        self.space.forget_quotes();
    }

    /// The way to the best design from nothing, or from a worse one; or that between two others.
    pub fn lessons(&self, random: &mut impl Rng) -> Vec<Lesson> {
        let Some(best) = self.best() else { return Vec::new() };
        if self.trail.len() == 1 || random.random_bool(AFRESH) {
            return lessons(&self.space, None, best, random);
        }
        let worse = random.random_range(0..self.trail.len() - 1);
        let better = if random.random_bool(0.5) { &self.trail[worse + 1] } else { best };
        lessons(&self.space, Some(&self.trail[worse]), better, random)
    }
}
