//! What the search minimises. `nestfuse-hardware` implements it.

use nestfuse_program::{Indices, Node, Sizes, Values};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use crate::{
    model::Statement,
    search::{Extent, Placement},
};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Display,
    EnumString,
    VariantNames,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Objective {
    /// The fewest estimated cycles.
    #[default]
    Latency,
    /// The fewest iterations of innermost loops.
    Points,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Display,
    EnumString,
    VariantNames,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Target {
    #[default]
    Vitis,
    Bambu,
    Cpu,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Setting {
    pub objective: Objective,
    pub target: Target,
}

impl Setting {
    pub fn keeps_parallel(self) -> bool {
        self.target == Target::Cpu
    }
}

/// Statements placed in one nest, at one set of sizes.
pub struct Arrangement<'a> {
    /// Bit `k` stands for the `k`th statement given to [`Cost::pricing`].
    pub statements: u32,
    /// Indexed by statement.
    pub placements: &'a [Placement],
    /// One for each set bit of `statements`, lowest first.
    pub extents: &'a [Extent],
    pub depth: usize,
    /// Some bound is known only at run time.
    pub symbolic: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Price {
    pub cost: f64,
    /// No nest that holds these statements, so placed, and perhaps more, costs less.
    pub floor: f64,
}

/// A quick forecast of [`Cost::of_code`], for schedules that have no code yet.
pub trait Pricing {
    fn price(&self, arrangement: &Arrangement) -> Price;

    /// The cycles that one iteration waits for the one before if `counter` is the statement's
    /// innermost loop; 0 if it does not wait.
    fn recurrence(&self, _statement: usize, _counter: usize) -> f64 {
        0.0
    }
}

/// How the borders of a fused nest are written for a target that pays for guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Borders {
    Peeled,
    /// Costed as peeled, but left as guards where a later rewrite can peel them.
    PeeledLater,
    Guarded,
}

pub trait Cost {
    fn setting(&self) -> Setting;

    fn borders(&self) -> Borders {
        Borders::Peeled
    }

    /// The cost that decides whether code replaces the input.
    fn of_code(&self, nodes: &[Node], values: &Values, indices: &Indices, sizes: &Sizes) -> f64;

    fn pricing(
        &self,
        statements: &[&Statement],
        values: &Values,
        indices: &Indices,
    ) -> Box<dyn Pricing>;
}
