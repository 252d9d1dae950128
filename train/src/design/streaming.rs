//! Trains the head that says whether to fuse or to stream.
//!
//! Each step first tries every division of a few programs into tasks. A step of a climb is then taught as often as its
//! gain is large, and stopping as often as [`Trial::UNIT_GAIN`] is. So the odds that the head learns for a step, against
//! stopping, are the gain to expect of it in those units.

use anyhow::Result;
use nestfuse_driver::Pass;
use nestfuse_explore::{
    Trial,
    fill::{DesignGuide, Head, Lesson, Question},
};
use nestfuse_policy::{
    Parameters,
    design::{DesignNetwork, DesignSizes},
};
use nestfuse_program::Calls;
use rand::distr::{Distribution, weighted::WeightedIndex};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::loss::loss;
use crate::{
    learner::Learner,
    run::{Trainer, annealed},
    workloads::workload,
};

/// Each example takes seconds to make, so there are few, and the head is small.
const SIZES: DesignSizes = DesignSizes { first: 24, second: 12 };
const PROGRAMS_A_STEP: usize = 40;
/// One program in so many is held out.
const HELD_OUT: usize = 8;
/// Of each search for tiles.
const BUDGET: usize = 12;
/// A greater gain counts as this, lest a few programs be all that is learnt.
const GREATEST_GAIN: f64 = 0.3;
/// The updates wait for all the programs, and take this many steps.
const LEARNING_STEPS: usize = 10;
const UPDATES_A_STEP: usize = 150;
const LESSONS_AN_UPDATE: usize = 128;
const RATE: f32 = 5e-3;
/// The share of each weight that an update at the full rate takes off.
const DECAY: f32 = 1e-3;

#[derive(Serialize, Deserialize)]
struct Example {
    context: Vec<f32>,
    rows: Vec<f32>,
    /// How often each option is taught.
    weights: Vec<f64>,
}

pub struct StreamingTrainer {
    seed: u64,
    programs: usize,
    /// For each program that has been tried.
    examples: Vec<Vec<Example>>,
}

pub fn network(parameters: Parameters) -> DesignNetwork {
    DesignNetwork::new(SIZES, &[Head::Streaming], parameters)
}

impl Example {
    fn all(seed: u64, stream: usize) -> Result<Vec<Self>> {
        let (function, mut options) = workload(seed, stream as u64).parse()?;
        options.budget = Some(BUDGET);
        let functions = [function];
        let calls = Calls::summarise(&functions, &Default::default(), options.assumption());
        let example = |Trial { question, gains }| {
            let weights =
                gains.into_iter().map(|gain| gain.min(GREATEST_GAIN)).chain([Trial::UNIT_GAIN]);
            Self { context: question.context, rows: question.rows, weights: weights.collect() }
        };
        Ok(Pass::new(options)?.trials(&functions[0], &calls).into_iter().map(example).collect())
    }

    fn question(&self) -> Question {
        Question { head: Head::Streaming, context: self.context.clone(), rows: self.rows.clone() }
    }
}

impl StreamingTrainer {
    pub fn new(seed: u64, programs: usize) -> Self {
        Self { seed, programs, examples: Vec::new() }
    }

    pub fn steps(&self) -> usize {
        self.programs.div_ceil(PROGRAMS_A_STEP) + LEARNING_STEPS
    }

    fn examples(&self, is_held_out: bool) -> impl Iterator<Item = &Example> {
        let programs = self.examples.iter().zip(1..);
        programs
            .filter(move |(_, number)| (number % HELD_OUT == 0) == is_held_out)
            .flat_map(|(own, _)| own)
    }
}

impl Trainer for StreamingTrainer {
    const MEASURE: &'static str = "cross-entropy of the gains";

    fn settings(&self) -> String {
        format!("streaming, {} programs", self.programs)
    }

    fn initial(&self) -> Parameters {
        SIZES.layout(&[Head::Streaming]).initialise(self.seed)
    }

    fn step(&mut self, step: usize, learner: &mut Learner, random: &mut ChaCha8Rng) -> Result<()> {
        let Some(learnt) = step.checked_sub(self.programs.div_ceil(PROGRAMS_A_STEP)) else {
            let streams = self.examples.len()..self.programs.min((step + 1) * PROGRAMS_A_STEP);
            let new = streams
                .into_par_iter()
                .with_max_len(1)
                .map(|stream| Example::all(self.seed, stream));
            self.examples.extend(new.collect::<Result<Vec<_>>>()?);
            return Ok(());
        };
        let answers =
            self.examples(false).flat_map(|own| (0..own.weights.len()).map(move |at| (own, at)));
        let answers: Vec<(&Example, usize)> = answers.collect();
        let Ok(drawn) = WeightedIndex::new(answers.iter().map(|(own, at)| own.weights[*at])) else {
            return Ok(());
        };
        let pace = annealed(learnt, LEARNING_STEPS);
        for _ in 0..UPDATES_A_STEP {
            let lesson = |(example, answer): (&Example, usize)| Lesson {
                question: example.question(),
                answer,
            };
            let batch: Vec<Lesson> =
                (0..LESSONS_AN_UPDATE).map(|_| lesson(answers[drawn.sample(random)])).collect();
            learner.descend(RATE * pace, |variables| loss(variables, &batch))?;
            learner.parameters.0.values_mut().for_each(|matrix| *matrix *= 1.0 - DECAY * pace);
        }
        Ok(())
    }

    fn measure(&mut self, parameters: &Parameters) -> Result<f64> {
        let (network, mut entropy, mut all) = (network(parameters.clone()), 0.0, 0.0);
        for example in self.examples(true) {
            for (weight, likelihood) in
                example.weights.iter().zip(network.answer(&example.question()))
            {
                (entropy, all) =
                    (entropy - weight * f64::from(likelihood.max(1e-9)).ln(), all + weight);
            }
        }
        Ok(entropy / f64::max(all, 1e-9))
    }

    fn notes(&self) -> Result<Value> {
        Ok(serde_json::to_value(&self.examples)?)
    }

    fn recall(&mut self, notes: Value) -> Result<()> {
        self.examples = serde_json::from_value(notes)?;
        Ok(())
    }
}
