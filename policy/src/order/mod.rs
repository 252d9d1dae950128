//! The fusion-order network of Ziraksima et al.: an attention encoder and a pointer decoder.
//!
//! Table 2's codes enter as edge features, not as a fixed 8×8 matrix, and only ready loops are
//! scored, so one network serves any size and every order that it gives is valid.

mod decode;
mod features;

pub use features::{GraphFeatures, NODE_FEATURES, RELATIONS, STEP_FEATURES};

use ndarray::{Array2, Axis, s};
use nestfuse_schedule::graph::{FusionGraph, Ordering};
use serde::{Deserialize, Serialize};

use crate::parameters::{Layout, Parameters, log_softmax, normalise, relu};

/// How many of the latest loops the query of equation 3 sees.
pub const HISTORY: usize = 3;
/// The constant C of equation 5.
pub const LOGIT_CLIP: f32 = 10.0;
/// The T of equation 5. At the paper's 1, an untrained network already saturates the clip.
pub const TEMPERATURE: f32 = 5.0;
/// Scales the relation bias, so that a head can single out one neighbour among a hundred loops.
pub const RELATION_GAIN: f32 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderSizes {
    pub embedding: usize,
    pub layers: u8,
    pub heads: usize,
    pub feed_forward: usize,
    pub query: usize,
    pub pointer: usize,
}

impl OrderSizes {
    /// The paper's Table 3.
    pub const PAPER: Self =
        Self { embedding: 128, layers: 3, heads: 16, feed_forward: 512, query: 360, pointer: 256 };

    pub fn is_consistent(&self) -> bool {
        self.embedding > 0 && self.embedding.is_multiple_of(self.heads)
    }

    pub fn layout(&self) -> Layout {
        let mut layout = Layout::default();
        let width = self.embedding;
        layout.linear("order.embed", NODE_FEATURES, width);
        for layer in 0..self.layers {
            for part in ["query", "key", "value", "merge"] {
                layout.linear(&format!("order.{layer}.{part}"), width, width);
            }
            layout.matrix(&format!("order.{layer}.relation"), RELATIONS, self.heads);
            layout.linear(&format!("order.{layer}.widen"), width, self.feed_forward);
            layout.linear(&format!("order.{layer}.narrow"), self.feed_forward, width);
        }
        for age in 0..HISTORY {
            layout.matrix(&format!("order.history{age}"), width, self.query);
        }
        layout.matrix("order.reference", width, self.pointer);
        layout.matrix("order.query", self.query, self.pointer);
        layout.linear("order.step", STEP_FEATURES, self.feed_forward);
        layout.linear("order.mix", self.feed_forward, self.pointer);
        layout.matrix("order.point", self.pointer, 1);
        layout
    }
}

#[derive(Clone, Debug)]
pub struct OrderNetwork {
    pub sizes: OrderSizes,
    pub parameters: Parameters,
}

/// The part of the forward pass that is done once for a graph.
pub struct Encoded {
    pub features: GraphFeatures,
    references: Array2<f32>,
    histories: [Array2<f32>; HISTORY],
}

impl OrderNetwork {
    pub fn encode(&self, graph: &FusionGraph) -> Encoded {
        let features = GraphFeatures::of(graph);
        let parameters = &self.parameters;
        let mut loops = parameters.linear("order.embed", &features.nodes);
        for layer in 0..self.sizes.layers {
            let attended = self.attend(layer, &loops, &features.relations);
            loops =
                normalise(loops + parameters.linear(&format!("order.{layer}.merge"), &attended));
            let wide = parameters.linear_relu(&format!("order.{layer}.widen"), &loops);
            loops = normalise(loops + parameters.linear(&format!("order.{layer}.narrow"), &wide));
        }
        Encoded {
            features,
            references: loops.dot(&parameters.0["order.reference"]),
            histories: std::array::from_fn(|age| {
                loops.dot(&parameters.0[&format!("order.history{age}")])
            }),
        }
    }

    /// Equation 1 for each head, with a learned bias for how the two loops are related.
    fn attend(&self, layer: u8, loops: &Array2<f32>, relations: &Array2<u32>) -> Array2<f32> {
        let [queries, keys, values] = ["query", "key", "value"]
            .map(|part| self.parameters.linear(&format!("order.{layer}.{part}"), loops));
        let bias = &self.parameters.0[&format!("order.{layer}.relation")];
        let width = self.sizes.embedding / self.sizes.heads;
        let mut attended = Array2::zeros(loops.raw_dim());
        for head in 0..self.sizes.heads {
            let part = s![.., head * width..(head + 1) * width];
            let mut weights = queries.slice(part).dot(&keys.slice(part).t())
                / (width as f32).sqrt()
                + relations.mapv(|relation| RELATION_GAIN * bias[(relation as usize, head)]);
            for mut row in weights.axis_iter_mut(Axis(0)) {
                let logs = log_softmax(row.to_vec());
                row.iter_mut().zip(logs).for_each(|(weight, log)| *weight = log.exp());
            }
            attended.slice_mut(part).assign(&weights.dot(&values.slice(part)));
        }
        attended
    }

    /// Equations 3 to 5: the log-probability of each ready loop, whose `step` features are given.
    pub fn point(&self, encoded: &Encoded, ordering: &Ordering, step: &Array2<f32>) -> Vec<f32> {
        let parameters = &self.parameters;
        let mut query = Array2::zeros((1, self.sizes.query));
        for (history, &placed) in encoded.histories.iter().zip(ordering.placed().iter().rev()) {
            query += &history.row(placed);
        }
        let mixed = parameters.linear("order.mix", &parameters.linear_relu("order.step", step))
            + encoded.references.select(Axis(0), ordering.ready())
            + relu(query).dot(&parameters.0["order.query"]);
        let scores = mixed.mapv_into(f32::tanh).dot(&parameters.0["order.point"]);
        log_softmax(scores.iter().map(|score| LOGIT_CLIP * (score / TEMPERATURE).tanh()).collect())
    }
}
