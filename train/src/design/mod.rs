//! Trains the heads that make wide designs, by expert iteration.
//!
//! Each step searches a few programs at length, and then teaches the network the answers that lead to the best design
//! that is known for programs drawn from all so far. At first the searches have no network. Later ones are guided by the
//! network as it is by then, so each improves the other.

mod case;
mod loss;
pub mod streaming;

use anyhow::Result;
use nestfuse_explore::fill::{Effort, Head, Lesson, Method, Plan, State};
use nestfuse_policy::{
    Parameters,
    design::{DesignNetwork, DesignSizes},
};
use rand::{Rng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde_json::Value;

use crate::{
    learner::Learner,
    run::{Trainer, annealed, generator},
};
pub use case::Case;

const SIZES: DesignSizes = DesignSizes { first: 64, second: 24 };
const PROGRAMS_A_STEP: usize = 8;
/// The share of the steps in which the searches have no network.
const UNGUIDED: f64 = 0.04;
/// The budgets with which a search goes on, again and again. The states in between show how a design is improved.
const GUIDED: [usize; 8] = [1, 1, 2, 2, 4, 6, 12, 20];
const ANNEALING: [usize; 7] = [2, 2, 4, 8, 16, 32, 128];
const POLISHING: usize = 24;
/// In one step of so many, a guided search ends with this budget more.
const LONG: (usize, usize) = (3, 64);
const UPDATES_A_STEP: usize = 40;
const EPISODES_AN_UPDATE: usize = 16;
const RATE: f32 = 4e-3;
/// For the learning curve: so few evaluations that the answers must be right.
const QUICK: usize = 4;
const HELD_OUT: usize = 48;

pub struct DesignTrainer {
    seed: u64,
    pub steps: usize,
    programs: usize,
    /// For each program that has been searched, its spaces.
    cases: Vec<Vec<Case>>,
    held_out: Vec<Case>,
}

impl DesignTrainer {
    pub fn new(seed: u64, steps: Option<usize>, programs: usize) -> Result<Self> {
        let streams = programs..programs + HELD_OUT.min(programs.div_ceil(4));
        let mut held_out: Vec<Case> = Case::all(seed, streams)?.into_iter().flatten().collect();
        held_out.par_iter_mut().for_each(|case| teach(case, None, false, 0));
        let steps = steps.unwrap_or(programs.div_ceil(PROGRAMS_A_STEP));
        Ok(Self { seed, steps, programs, cases: Vec::new(), held_out })
    }

    fn batch(&self, random: &mut ChaCha8Rng) -> Vec<Lesson> {
        let seed = random.random();
        let episode = |episode: usize| {
            let random = &mut generator(seed, episode as u64);
            let case = self.cases.choose(random).and_then(|cases| cases.choose(random));
            case.map(|case| case.lessons(random)).unwrap_or_default()
        };
        (0..EPISODES_AN_UPDATE).into_par_iter().flat_map_iter(episode).collect()
    }
}

pub fn network(parameters: Parameters) -> DesignNetwork {
    DesignNetwork::new(SIZES, &Head::TILING, parameters)
}

/// Annealing follows the guided search too, since it tries what the network would not.
fn teach(case: &mut Case, network: Option<&DesignNetwork>, is_long: bool, seed: u64) {
    let steps: Vec<(Method, usize)> = match network {
        None => ANNEALING.map(|budget| (Method::Anneal, budget)).into(),
        Some(network) => {
            let guided = GUIDED.into_iter().chain(is_long.then_some(LONG.1));
            let guided = guided.map(|budget| (Method::Guided(network), budget));
            guided.chain([(Method::Anneal, POLISHING)]).collect()
        }
    };
    case.search(&steps, seed);
}

impl Trainer for DesignTrainer {
    const MEASURE: &'static str = "cost of a quick search / a long one's with no network";

    fn settings(&self) -> String {
        format!("design, {} programs", self.programs)
    }

    fn initial(&self) -> Parameters {
        SIZES.layout(&Head::TILING).initialise(self.seed)
    }

    fn step(&mut self, step: usize, learner: &mut Learner, random: &mut ChaCha8Rng) -> Result<()> {
        let first = step % self.programs.div_ceil(PROGRAMS_A_STEP) * PROGRAMS_A_STEP;
        let end = self.programs.min(first + PROGRAMS_A_STEP);
        self.cases.extend(Case::all(self.seed, self.cases.len()..end)?);
        let network = self::network(learner.parameters.clone());
        let guide = (step as f64 >= UNGUIDED * self.steps as f64).then_some(&network);
        let (seed, is_long) = (random.random(), step % LONG.0 == LONG.0 - 1);
        let cases = self.cases[first..end].par_iter_mut().flatten();
        cases.for_each(|case| teach(case, guide, is_long, seed));
        for _ in 0..UPDATES_A_STEP {
            let batch = self.batch(random);
            if !batch.is_empty() {
                let rate = RATE * annealed(step, self.steps);
                learner.descend(rate, |variables| loss::loss(variables, &batch))?;
            }
        }
        Ok(())
    }

    fn measure(&mut self, parameters: &Parameters) -> Result<f64> {
        let network = self::network(parameters.clone());
        let excess = |case: &Case| {
            let found = Method::Guided(&network).search(
                &case.space,
                &[],
                Effort { budget: QUICK, seed: 0 },
            );
            Some((found.states.first()?.price.cost() / case.best()?.price.cost()).min(2.0).ln())
        };
        let all: Vec<f64> = self.held_out.par_iter().filter_map(excess).collect();
        Ok((all.iter().sum::<f64>() / all.len().max(1) as f64).exp())
    }

    fn notes(&self) -> Result<Value> {
        let plans = |cases: &Vec<Case>| -> Vec<Vec<Plan>> {
            cases.iter().map(|case| case.trail.iter().map(State::plan).collect()).collect()
        };
        Ok(serde_json::to_value(self.cases.iter().map(plans).collect::<Vec<_>>())?)
    }

    fn recall(&mut self, notes: Value) -> Result<()> {
        let plans: Vec<Vec<Vec<Plan>>> = serde_json::from_value(notes)?;
        self.cases = Case::all(self.seed, 0..plans.len())?;
        for (cases, plans) in self.cases.iter_mut().zip(plans) {
            for (case, plans) in cases.iter_mut().zip(plans) {
                case.trail = plans.iter().filter_map(|plan| case.space.planned(plan)).collect();
            }
        }
        Ok(())
    }
}
