//! nestfuse's own figures for a design.

use nestfuse_program::{Indices, Origin, Sizes};
use nestfuse_target::{Analysis, Body, Figure, Limit, Model, Pipeline, Resources, Trust};
use sha2::{Digest, Sha256};

use super::{Figures, LoopFigures};
use crate::HlsDesign;

/// How many iterations of each nest the estimate walks.
const EFFORT: u32 = 200_000;

/// Sixteen hexadecimal digits that change when `contents` do.
pub fn fingerprint(contents: impl AsRef<[u8]>) -> String {
    format!("{:.16x}", Sha256::digest(contents))
}

/// The `tool_version` of the estimate: the model's revision, and a fingerprint of its coefficients.
pub fn estimator_version(model: &Model) -> String {
    let coefficients = serde_json::json!(model.calibration.coefficients).to_string();
    format!("{}+{}", Model::REVISION, fingerprint(coefficients))
}

impl HlsDesign {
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
    /// `locations` name the loops.
    pub fn estimate(design: &HlsDesign, model: &Model, locations: &[String]) -> Self {
        let analysis = design.analyse(model);
        let character = design.character(model, &analysis);
        let full = analysis.regions.iter().flat_map(|region| &region.deadlock);
        Self {
            deadlock: full.filter_map(|fifo| Some(design.arrays.get(fifo)?.name.clone())).collect(),
            loops: loops(&analysis, locations),
            trust: Some(Trust::of(&character, &model.calibration.accuracy)),
            ..Self::of_analysis(design, model, &analysis)
        }
    }

    /// Only the totals.
    pub(crate) fn of_analysis(design: &HlsDesign, model: &Model, analysis: &Analysis) -> Self {
        let figure = |figure: Figure| {
            model.calibration.figure(figure, &analysis.terms).map(|value| value.round() as u64)
        };
        let tables: Resources = design.tables(model).map(|table| table.resources).sum();
        let unreported = if model.as_written { analysis.unreported_bram } else { 0 };
        Self {
            cycles: figure(Figure::Cycles).filter(|_| !analysis.assumed),
            lut: figure(Figure::Lut).map(|own| own + tables.logic as u64),
            ff: figure(Figure::Ff).map(|own| own + tables.ff as u64),
            area: figure(Figure::Area),
            dsp: Some(analysis.dsp.into()),
            bram: figure(Figure::Lut)
                .map(|_| u64::from(analysis.bram - unreported) + tables.bram as u64),
            unreported_bram: (unreported > 0).then_some(unreported.into()),
            uram: figure(Figure::Lut).map(|_| u64::from(analysis.uram) + tables.uram as u64),
            ..Self::default()
        }
    }
}

fn loops(analysis: &Analysis, locations: &[String]) -> Vec<LoopFigures> {
    let at = |origin: Origin| &locations[origin.0 as usize];
    let known = |count: f64| (!analysis.assumed).then_some(count.round() as u64);
    let cause = |limit: Limit| match limit {
        Limit::Ports(origin) => format!("the two ports of the array accessed at {}", at(origin)),
        Limit::Stream(origin) => format!("one beat a cycle of the stream at {}", at(origin)),
        Limit::Bus(origin) => format!("the bus of the array accessed at {}", at(origin)),
        Limit::Recurrence(origin) => format!("a recurrence through {}", at(origin)),
        Limit::Unit(origin) => format!("the one unit for operations like that at {}", at(origin)),
        Limit::Latency(origin) => format!("the chain of operations that ends at {}", at(origin)),
    };
    let pipelined = |pipeline: &Pipeline| LoopFigures {
        name: at(pipeline.origin).clone(),
        trips: known(pipeline.trips),
        ii: Some(pipeline.interval.into()),
        depth: Some(pipeline.depth.into()),
        cycles: None,
        total_cycles: known(pipeline.initiations),
        limit: pipeline.limit.map(cause),
    };
    let sequential = |body: &Body| LoopFigures {
        name: at(body.origin).clone(),
        depth: Some(body.states as u64),
        total_cycles: known(body.iterations * body.states),
        limit: Some(cause(body.limit)),
        ..LoopFigures::default()
    };
    analysis.pipelines.iter().map(pipelined).chain(analysis.bodies.iter().map(sequential)).collect()
}
