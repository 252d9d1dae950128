//! A network's named matrices, and the layers that the networks are made of.

use std::collections::BTreeMap;

use ndarray::{Array2, Axis};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Added to the variance in layer normalisation.
pub const NORM_EPSILON: f32 = 1e-5;

/// The name, rows and columns of each matrix of a network.
#[derive(Default)]
pub struct Layout(pub Vec<(String, (usize, usize))>);

impl Layout {
    pub fn matrix(&mut self, name: &str, rows: usize, columns: usize) {
        self.0.push((name.to_owned(), (rows, columns)));
    }

    pub fn linear(&mut self, name: &str, inputs: usize, outputs: usize) {
        self.matrix(&format!("{name}.weight"), inputs, outputs);
        self.matrix(&format!("{name}.bias"), 1, outputs);
    }

    /// Untrained parameters: Xavier-uniform matrices and zero biases.
    pub fn initialise(&self, seed: u64) -> Parameters {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let matrices = self.0.iter().map(|(name, shape)| {
            let limit = (6.0 / (shape.0 + shape.1) as f32).sqrt();
            let scale = if name.ends_with(".bias") { 0.0 } else { limit };
            let draw = || scale * random.random_range(-1.0..1.0f32);
            (name.clone(), Array2::from_shape_simple_fn(*shape, draw))
        });
        Parameters(matrices.collect())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameters(pub BTreeMap<String, Array2<f32>>);

impl Parameters {
    pub fn linear(&self, name: &str, input: &Array2<f32>) -> Array2<f32> {
        input.dot(&self.0[&format!("{name}.weight")]) + &self.0[&format!("{name}.bias")]
    }

    pub fn linear_relu(&self, name: &str, input: &Array2<f32>) -> Array2<f32> {
        relu(self.linear(name, input))
    }
}

pub fn relu(input: Array2<f32>) -> Array2<f32> {
    input.mapv_into(|value| value.max(0.0))
}

/// Gives each row mean 0 and variance 1.
pub fn normalise(mut input: Array2<f32>) -> Array2<f32> {
    for mut row in input.axis_iter_mut(Axis(0)) {
        let width = row.len() as f32;
        row -= row.sum() / width;
        row /= (row.dot(&row) / width + NORM_EPSILON).sqrt();
    }
    input
}

/// Turns logits into log-probabilities.
pub fn log_softmax(mut logits: Vec<f32>) -> Vec<f32> {
    let peak = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let total = peak + logits.iter().map(|logit| (logit - peak).exp()).sum::<f32>().ln();
    logits.iter_mut().for_each(|logit| *logit -= total);
    logits
}
