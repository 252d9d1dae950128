//! The figures of kernels before and after, and the JSON that holds them.

mod character;
mod estimate;
mod gate;
mod pairing;
mod table;
mod usage;
mod worsening;

pub use estimate::{estimator_version, fingerprint};
pub use gate::{BaselineError, Gate, GateRules, Verdict};
pub use table::markdown_table;
pub use usage::{Breakdown, Excess, Resource};

use std::collections::BTreeMap;

use nestfuse_program::{Function, Module, Type};
use nestfuse_target::{Capacity, Figure, Model, Resources, Target, Trust};
use serde::{Deserialize, Serialize};

use crate::{GivenSizes, Unsupported, design::Passed};

const VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[derive(Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    #[default]
    Estimate,
    Bambu,
    Vitis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provenance {
    Simulated,
    Synthesised,
    ToolEstimate,
    #[default]
    NestfuseEstimate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoopFigures {
    pub name: String,
    pub trips: Option<u64>,
    /// The initiation interval; `None` if the loop is not pipelined.
    pub ii: Option<u64>,
    pub depth: Option<u64>,
    /// Of one run.
    pub cycles: Option<u64>,
    /// Of all its iterations, over all its runs.
    pub total_cycles: Option<u64>,
    /// What keeps it from going faster.
    pub limit: Option<String>,
}

/// `None` stands for a figure that is unknown, or that the tool does not give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Figures {
    /// The worst case.
    pub cycles: Option<u64>,
    pub best_cycles: Option<u64>,
    pub interval_min: Option<u64>,
    pub interval_max: Option<u64>,
    pub lut: Option<u64>,
    pub ff: Option<u64>,
    pub dsp: Option<u64>,
    pub bram: Option<u64>,
    /// The block RAMs that deep FIFOs need beyond those that Vitis's report counts, and that `bram` counts with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreported_bram: Option<u64>,
    pub uram: Option<u64>,
    /// In Bambu's own unit.
    pub area: Option<u64>,
    pub mhz: Option<f64>,
    /// How much of the clock period, in ns, the tool keeps back for placing and routing.
    pub clock_uncertainty: Option<f64>,
    pub fits: Option<bool>,
    /// Of each resource of the part; 1 is all of it.
    pub shares: BTreeMap<Resource, f64>,
    pub excesses: Vec<Excess>,
    /// `None` if the design is not at hand.
    #[serde(skip)]
    pub breakdown: Option<Breakdown>,
    pub loops: Vec<LoopFigures>,
    /// The FIFOs that are too shallow for its tasks to finish. The cycles are those with deep enough ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deadlock: Vec<String>,
    pub cycles_source: Provenance,
    /// Of the resources and the frequency.
    pub resources_source: Provenance,
    /// How far nestfuse's own estimate may be trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trust: Option<Trust>,
    /// The program, with its version, that synthesised the design. The frequency is still the HLS tool's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub synthesiser: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    pub file: String,
    pub function: Option<String>,
    pub tool: Tool,
    pub tool_version: Option<String>,
    pub target: String,
    pub part: String,
    pub capacity: Option<Capacity>,
    pub clock: Option<f64>,
    pub interface: Option<String>,
    /// What `--size` gave each argument that took it.
    pub sizes: Option<BTreeMap<usize, Vec<i64>>>,
    /// A fingerprint of the source and of `--before`.
    pub input: Option<String>,
    pub before: Option<Figures>,
    pub after: Option<Figures>,
    /// Why figures are missing.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Report {
    version: u64,
    pub kernels: Vec<Kernel>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
}

impl Report {
    pub fn new(kernels: Vec<Kernel>) -> Self {
        Self { version: VERSION, kernels, gate: None }
    }
}

impl Kernel {
    /// Records the sizes that `top` leaves to run time.
    pub fn record_sizes(
        &mut self,
        module: &Module,
        top: &Function,
        given: &GivenSizes,
    ) -> Result<(), Unsupported> {
        let chosen = |(passed, &argument)| match (passed, &top.values[argument]) {
            (Passed::Size(size), _) => vec![size],
            (Passed::Array { shape, .. }, Type::MemRef(declared)) => {
                let dimensions = shape.into_iter().zip(&declared.shape);
                dimensions.filter(|(_, fixed)| fixed.is_none()).map(|(size, _)| size).collect()
            }
            _ => Vec::new(),
        };
        let sizes = given.passed(module, top)?.into_iter().zip(top.arguments()).map(chosen);
        self.sizes = Some(sizes.enumerate().filter(|(_, sizes)| !sizes.is_empty()).collect());
        Ok(())
    }
}

impl Figures {
    /// A figure that is not given counts as 0.
    pub fn resources(&self) -> Resources {
        let [logic, ff, dsp, bram, uram] =
            [self.area.or(self.lut), self.ff, self.dsp, self.bram, self.uram]
                .map(|count| count.unwrap_or(0) as f64);
        Resources { logic, ff, dsp, bram, uram }
    }

    /// The multiple of the input's area that these take, if both are known: for Vitis, by their share of the part.
    pub fn growth(&self, input: &Self, model: &Model) -> Option<f64> {
        let area =
            |figures: &Self| figures.area.or(figures.lut).map(|_| model.area(figures.resources()));
        Some(area(self)? / area(input)?.max(f64::MIN_POSITIVE))
    }

    pub fn get(&self, figure: Figure) -> Option<u64> {
        match figure {
            Figure::Cycles => self.cycles,
            Figure::Lut => self.lut,
            Figure::Ff => self.ff,
            Figure::Area => self.area,
            Figure::Dsp => self.dsp,
            Figure::Bram => self.bram,
        }
    }
}
