//! The heads that make wide designs: one perceptron for each kind of [`Question`].
//!
//! Its first layer adds what it makes of the context, once, to what it makes of each option's row.

use std::sync::Arc;

use ndarray::{Array1, Array2, ArrayView2};
use nestfuse_explore::fill::{DesignGuide, Head, Question};
use serde::{Deserialize, Serialize};

use crate::parameters::{Layout, Parameters, log_softmax};

/// The widths of the hidden layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DesignSizes {
    pub first: usize,
    pub second: usize,
}

#[derive(Clone, Debug)]
pub struct DesignNetwork {
    pub sizes: DesignSizes,
    parameters: Arc<Parameters>,
    /// The same matrices, for each of its heads. A search asks thousands of questions, so they are looked up once.
    heads: Arc<[(Head, Layers)]>,
}

#[derive(Debug)]
struct Layers {
    context: Linear,
    option: Array2<f32>,
    second: Linear,
    score: Array1<f32>,
}

#[derive(Debug)]
struct Linear {
    weight: Array2<f32>,
    bias: Vec<f32>,
}

pub fn layer_name(head: Head, layer: &str) -> String {
    format!("design.{}.{layer}", <&str>::from(head))
}

impl DesignSizes {
    pub fn layout(&self, heads: &[Head]) -> Layout {
        let mut layout = Layout::default();
        for &head in heads {
            let [context, row] = head.widths();
            layout.linear(&layer_name(head, "context"), context, self.first);
            layout.matrix(&layer_name(head, "option"), row, self.first);
            layout.linear(&layer_name(head, "second"), self.first, self.second);
            layout.matrix(&layer_name(head, "score"), self.second, 1);
        }
        layout
    }
}

impl DesignNetwork {
    /// `parameters` must have the layout of `sizes` for these `heads`.
    pub fn new(sizes: DesignSizes, heads: &[Head], parameters: Parameters) -> Self {
        let layers = |head: Head| {
            let matrix = |layer: &str| &parameters.0[&layer_name(head, layer)];
            let linear = |layer: &str| Linear {
                weight: matrix(&format!("{layer}.weight")).clone(),
                bias: matrix(&format!("{layer}.bias")).row(0).to_vec(),
            };
            Layers {
                context: linear("context"),
                option: matrix("option").clone(),
                second: linear("second"),
                score: matrix("score").column(0).to_owned(),
            }
        };
        let heads = heads.iter().map(|&head| (head, layers(head))).collect();
        Self { sizes, heads, parameters: parameters.into() }
    }

    /// The same heads, as they are before any training.
    pub fn untrained(&self, seed: u64) -> Self {
        let heads: Vec<Head> = self.heads.iter().map(|(head, _)| *head).collect();
        Self::new(self.sizes, &heads, self.sizes.layout(&heads).initialise(seed))
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }
}

impl DesignGuide for DesignNetwork {
    fn answer(&self, question: &Question) -> Vec<f32> {
        let head = self.heads.iter().find(|(head, _)| *head == question.head);
        let (_, Layers { context, option, second, score }) =
            head.expect("it is asked only what it has a head for");
        let rows = ArrayView2::from_shape((question.options(), option.nrows()), &question.rows[..]);
        let mut shared = context.bias.clone();
        let weights = context
            .weight
            .as_slice()
            .expect("it was read in rows")
            .chunks_exact(shared.len().max(1));
        for (input, weights) in
            question.context.iter().zip(weights).filter(|(input, _)| **input != 0.0)
        {
            shared.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += input * weight);
        }
        let first = activated(rows.expect("each row has its head's width").dot(option), &shared);
        let logits = activated(first.dot(&second.weight), &second.bias).dot(score);
        log_softmax(logits.to_vec()).into_iter().map(f32::exp).collect()
    }
}

/// Adds `bias` to each row, and rectifies it. Broadcasting costs more than the products, for matrices as small as these.
fn activated(mut matrix: Array2<f32>, bias: &[f32]) -> Array2<f32> {
    let cells = matrix.as_slice_mut().expect("a product is in rows");
    for row in cells.chunks_exact_mut(bias.len().max(1)) {
        row.iter_mut().zip(bias).for_each(|(cell, bias)| *cell = (*cell + bias).max(0.0));
    }
    matrix
}
