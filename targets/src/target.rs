//! What the search asks of a target.

use nestfuse_program::{Indices, Node, Sizes, ValueId, Values};
use nestfuse_schedule::{
    ByStatement, StatementId, StatementSet, lattice::Extent, model::Statement, placement::Placement,
};

use crate::{Analysis, FloatUnits, Model, Resources, Setting, Traits};

pub trait Target {
    fn setting(&self) -> Setting;

    fn traits(&self) -> Traits {
        self.setting().target.traits()
    }

    fn estimate(&self, code: Code) -> Estimate;

    fn pricing(
        &self,
        statements: &[&Statement],
        values: &Values,
        indices: &Indices,
    ) -> Box<dyn Pricing>;

    /// The same target, but costing code as it should be once these rewrites have been made.
    fn anticipating(&self, rewrites: Anticipation) -> Box<dyn Target>;

    /// What prices memories and units, for a target that is hardware.
    fn model(&self) -> Option<&Model> {
        None
    }

    /// What an array that a design holds takes of the part.
    fn array_cost(&self, array: ValueId, values: &Values) -> Resources {
        self.model().map(|model| model.array_cost(array, values)).unwrap_or_default()
    }

    /// What the units that all loops share take of the part.
    fn resources_of_units(&self, _: &FloatUnits) -> Resources {
        Resources::default()
    }

    /// What `max-area` limits.
    fn area(&self, _: Resources) -> f64 {
        0.0
    }

    /// What the part has, with its LUTs for the logic.
    fn part(&self) -> Resources {
        self.capacity()
    }

    /// What the part has, in the units of [`Estimate::own`].
    fn capacity(&self) -> Resources {
        Resources::UNLIMITED
    }
}

/// The rewrites that will follow scheduling.
#[derive(Clone, Copy, Debug, Default)]
pub struct Anticipation {
    pub windows: bool,
    pub copies: bool,
    pub unrolling: bool,
}

#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub nodes: &'a [Node],
    /// Local arrays that are allocated elsewhere, but count as its own.
    pub arrays: &'a [ValueId],
    pub values: &'a Values,
    pub indices: &'a Indices,
    pub sizes: &'a Sizes,
    /// About how many iterations of each nest are walked.
    pub effort: u32,
}

/// What one run of some code costs, in a form that can be added up over the pieces of a function.
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    /// Or lattice points, if those are the objective.
    pub cycles: f64,
    /// Without the float units, which all of a design's loops share.
    pub own: Resources,
    /// With what limits each loop.
    pub analysis: Analysis,
}

impl<'a> Code<'a> {
    /// At the effort with which one nest is compared with another.
    pub fn new(
        nodes: &'a [Node],
        values: &'a Values,
        indices: &'a Indices,
        sizes: &'a Sizes,
    ) -> Self {
        Self { nodes, arrays: &[], values, indices, sizes, effort: 512 }
    }
}

/// Statements placed in one nest, at one set of sizes.
pub struct Arrangement<'a> {
    /// Of those given to [`Target::pricing`].
    pub statements: StatementSet,

    pub placements: &'a ByStatement<Placement>,
    /// One for each of `statements`, lowest first.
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

/// A quick forecast of [`Target::estimate`], for schedules that have no code yet.
pub trait Pricing {
    fn price(&self, arrangement: &Arrangement) -> Price;

    /// The cycles that one iteration waits for the one before if `counter` is the statement's
    /// innermost loop; 0 if it does not wait.
    fn recurrence(&self, _statement: StatementId, _counter: usize) -> f64 {
        0.0
    }
}
