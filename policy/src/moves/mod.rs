//! The shift-and-interchange policy: a perceptron that scores each legal move from its features.
//!
//! The objective and the target are inputs, so one network serves them all. It never asks the cost
//! model for a price; the only evaluations are of the schedules that it completes.

mod features;
mod lookahead;

pub use features::{FEATURES, MoveFeatures};

use ndarray::Array2;
use nestfuse_explore::search::{MoveGuide, Problem, Ranker};
use serde::{Deserialize, Serialize};

use crate::parameters::{Layout, Parameters, log_softmax};

/// The least regret of a move that is not the network's first choice.
const DEPARTURE: f32 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MoveSizes {
    pub first: usize,
    pub second: usize,
}

impl MoveSizes {
    pub fn layout(&self) -> Layout {
        let mut layout = Layout::default();
        layout.linear("moves.first", FEATURES, self.first);
        layout.linear("moves.second", self.first, self.second);
        layout.linear("moves.score", self.second, 1);
        layout
    }
}

#[derive(Clone, Debug)]
pub struct MoveNetwork {
    pub sizes: MoveSizes,
    pub parameters: Parameters,
}

impl MoveNetwork {
    /// The log-probability of each move, given a row of features for each.
    pub fn choose(&self, features: &Array2<f32>) -> Vec<f32> {
        let first = self.parameters.linear_relu("moves.first", features);
        let second = self.parameters.linear_relu("moves.second", &first);
        log_softmax(self.parameters.linear("moves.score", &second).into_iter().collect())
    }
}

/// Far less likely moves are not held to be far worse. So the search tries each single departure from the
/// network's choices before it tries many together, and finds what the network is confidently wrong about.
fn regrets(logs: Vec<f32>) -> Vec<f32> {
    let peak = logs.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let regret = |log: f32| if log == peak { 0.0 } else { DEPARTURE + (peak - log).ln_1p() };
    logs.into_iter().map(regret).collect()
}

impl MoveGuide for MoveNetwork {
    fn ranker<'a>(&'a self, problem: &'a Problem) -> Ranker<'a> {
        let features = MoveFeatures::of(problem);
        Box::new(move |stage, moves, _| regrets(self.choose(&features.rows(problem, stage, moves))))
    }
}
