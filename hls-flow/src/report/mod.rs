//! The figures of kernels before and after, and the JSON that holds them.

mod gate;
mod table;

pub use gate::{BaselineError, Gate};

use nestfuse_hardware::{Analysis, Figure, Model, Resources};
use nestfuse_program::{Indices, Sizes};
use serde::{Deserialize, Serialize};

use crate::Design;

const VERSION: u64 = 1;
/// How many iterations of each nest the estimate walks.
const EFFORT: u32 = 200_000;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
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
    ToolEstimate,
    #[default]
    NestfuseEstimate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoopFigures {
    pub name: String,
    pub trips: Option<u64>,
    /// The initiation interval; `None` if the loop is not pipelined.
    pub ii: Option<u64>,
    pub depth: Option<u64>,
    pub cycles: Option<u64>,
}

/// `None` stands for a figure that is unknown, or that the tool does not give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
    pub uram: Option<u64>,
    /// In Bambu's own unit.
    pub area: Option<u64>,
    pub mhz: Option<f64>,
    pub loops: Vec<LoopFigures>,
    pub cycles_source: Provenance,
    /// Of the resources and the frequency.
    pub resources_source: Provenance,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub file: String,
    pub function: Option<String>,
    pub tool: Tool,
    pub tool_version: Option<String>,
    pub target: String,
    pub part: String,
    pub clock: Option<f64>,
    pub before: Option<Figures>,
    pub after: Option<Figures>,
    /// Why figures are missing.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    version: u64,
    pub kernels: Vec<Kernel>,
}

impl Report {
    pub fn new(kernels: Vec<Kernel>) -> Self {
        Self { version: VERSION, kernels }
    }
}

impl Design {
    pub fn analyse(&self, model: &Model) -> Analysis {
        let function = &self.function;
        model.analyse(
            &function.blocks[0].nodes,
            &function.values,
            &Indices::of(function),
            &Sizes::default(),
            EFFORT,
        )
    }
}

impl Figures {
    /// nestfuse's own estimate. `locations` name the loops.
    pub fn estimate(design: &Design, model: &Model, locations: &[String]) -> Self {
        let analysis = design.analyse(model);
        let figure = |figure: Figure| {
            model.calibration.figure(figure, &analysis.terms).map(|it| it.round() as u64)
        };
        let loops = analysis.pipelines.iter().map(|pipeline| LoopFigures {
            name: locations[pipeline.origin.0 as usize].clone(),
            trips: (!analysis.assumed).then_some(pipeline.trips.round() as u64),
            ii: Some(pipeline.interval.into()),
            depth: Some(pipeline.depth.into()),
            cycles: None,
        });
        Self {
            cycles: figure(Figure::Cycles).filter(|_| !analysis.assumed),
            lut: figure(Figure::Lut),
            ff: figure(Figure::Ff),
            area: figure(Figure::Area),
            dsp: Some(analysis.dsp.into()),
            bram: figure(Figure::Lut).map(|_| analysis.bram.into()),
            loops: loops.collect(),
            ..Self::default()
        }
    }

    /// A figure that is not given counts as 0.
    pub fn resources(&self) -> Resources {
        let [logic, ff, dsp, bram] =
            [self.area.or(self.lut), self.ff, self.dsp, self.bram].map(|it| it.unwrap_or(0) as f64);
        Resources { logic, ff, dsp, bram }
    }

    /// The multiple of the input's area that these take, if both are known: for Vitis, by their share of the part.
    pub fn growth(&self, input: &Self, model: &Model) -> Option<f64> {
        let area = |it: &Self| it.area.or(it.lut).map(|_| model.area(it.resources()));
        Some(area(self)? / area(input)?.max(f64::MIN_POSITIVE))
    }

    pub fn get(&self, figure: Figure) -> Option<u64> {
        match figure {
            Figure::Cycles => self.cycles,
            Figure::Lut => self.lut,
            Figure::Ff => self.ff,
            Figure::Area => self.area,
        }
    }
}
