//! The estimate for one HLS target: the cost of `objective=latency`, and the figures of a report.

use std::collections::BTreeMap;

use nestfuse_program::{Indices, Node, Opcode, Origin, Profile, Sizes, Values, walk};
use nestfuse_schedule::{
    cost::{Cost, Objective, Pricing, Setting, Target},
    model::Statement,
};

use crate::{
    Calibration, Device, SEARCH_EFFORT, Term, Terms, bambu,
    flow::{Flow, Piece, Unit},
    vitis,
};

/// The clock period, in ns, at which the operators' timings are stated.
const REFERENCE_CLOCK: f64 = 10.0;

#[derive(Clone, Debug)]
pub struct Model {
    pub calibration: Calibration,
    /// The cycles that it takes to do what an xc7z020 does in one cycle of the reference clock.
    pub(crate) pace: f64,
}

/// A loop that Vitis pipelines, with any that it flattens into it.
#[derive(Clone, Debug, PartialEq)]
pub struct Pipeline {
    pub origin: Origin,
    pub trips: f64,
    pub interval: u32,
    pub depth: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Analysis {
    pub terms: Terms,
    pub pipelines: Vec<Pipeline>,
    pub dsp: u32,
    /// 18-kbit blocks.
    pub bram: u32,
    /// A trip count depends on data, or on a size that was not given, so the cycles are a guess.
    pub assumed: bool,
}

/// What a model reads code with.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub model: &'a Model,
    pub values: &'a Values,
    pub indices: &'a Indices,
}

/// How many of each float unit, single or double, a design has. All its loops share them.
#[derive(Default)]
pub(crate) struct FloatUnits(BTreeMap<(Unit, bool), u32>);

impl Model {
    pub fn new(calibration: Calibration, device: &Device) -> Self {
        Self { calibration, pace: device.slowness() * REFERENCE_CLOCK / device.clock }
    }

    /// Counts the terms of `nodes`, walking about `effort` iterations of each nest.
    pub fn analyse(
        &self,
        nodes: &[Node],
        values: &Values,
        indices: &Indices,
        sizes: &Sizes,
        effort: u32,
    ) -> Analysis {
        let merged = (self.calibration.target == Target::Bambu).then(|| bambu::merged(nodes));
        let nodes = merged.as_deref().unwrap_or(nodes);
        let profile = Profile::of(nodes, indices, sizes, effort);
        let reader = Reader { model: self, values, indices };
        let mut analysis = match self.calibration.target {
            Target::Bambu => bambu::analyse(reader, nodes, &profile.runs),
            Target::Vitis | Target::Cpu => vitis::analyse(reader, nodes, &profile.runs),
        };
        analysis.assumed = profile.assumed;
        analysis.terms[Term::Design] = 1.0;
        walk(nodes, &mut |node| {
            analysis.terms[Term::Loops] += f64::from(node.is_loop());
            let allocation = node
                .as_operation()
                .filter(|it| matches!(it.opcode, Opcode::Alloc | Opcode::Alloca));
            if let Some(array) = allocation.and_then(|it| values[it.results[0]].as_memref()) {
                let cells: f64 = array.shape.iter().map(|size| size.unwrap_or(1) as f64).product();
                analysis.terms[Term::LocalArrays] += f64::from(cells > 1.0);
                analysis.bram = analysis
                    .bram
                    .saturating_add(block_rams(cells, array.element.bits().unwrap_or(32)));
            }
        });
        analysis
    }

    /// The whole cycles of an operator that takes `cycles` at the reference clock.
    pub(crate) fn stages(&self, cycles: f64) -> f64 {
        (cycles * self.pace).ceil()
    }
}

/// A block holds 1024 words of 18 bits, or twice as many of half the width. Small arrays go in LUTs.
fn block_rams(cells: f64, bits: u32) -> u32 {
    if cells * f64::from(bits) <= 1024.0 {
        return 0;
    }
    let depth = cells.log2().ceil().exp2();
    let shapes = [(18, 1024.0), (9, 2048.0), (4, 4096.0), (2, 8192.0), (1, 16384.0)];
    let blocks =
        shapes.map(|(width, words)| f64::from(bits.div_ceil(width)) * (depth / words).ceil());
    blocks.into_iter().fold(f64::INFINITY, f64::min) as u32
}

impl FloatUnits {
    /// Counts the hardware of a flow whose float units can each serve `sharing` of its tasks.
    pub fn build(&mut self, flow: &Flow, sharing: u32, analysis: &mut Analysis) {
        let mut needed: BTreeMap<(Unit, bool), u32> = BTreeMap::new();
        for task in &flow.tasks {
            let term = match task.unit {
                Unit::Wire | Unit::Logic => continue,
                Unit::Add => Term::Adders,
                Unit::Multiply => Term::Multipliers,
                Unit::Divide => Term::Dividers,
                Unit::Load | Unit::Store => Term::Accesses,
                _ => Term::FloatOperations,
            };
            analysis.terms[term] += 1.0;
            if task.unit.is_float() {
                *needed.entry((task.unit, task.double)).or_default() += 1;
            }
        }
        for (kind, tasks) in needed {
            let built = self.0.entry(kind).or_default();
            *built = tasks.div_ceil(sharing).max(*built);
        }
    }

    /// `dsp` gives the DSP blocks of one unit.
    pub fn finish(self, analysis: &mut Analysis, dsp: impl Fn(Unit, bool) -> u32) {
        analysis.dsp = analysis.terms[Term::Multipliers] as u32 * dsp(Unit::Multiply, false);
        for ((unit, double), count) in self.0 {
            let term = match unit {
                Unit::FloatAdd => Term::FloatAdders,
                Unit::FloatMultiply => Term::FloatMultipliers,
                Unit::FloatDivide | Unit::SquareRoot => Term::FloatDividers,
                Unit::FloatCompare | Unit::Convert => Term::FloatComparators,
                _ => Term::LibraryUnits,
            };
            analysis.terms[term] += f64::from(count << u32::from(double));
            analysis.dsp += count * dsp(unit, double);
        }
    }
}

impl Cost for Model {
    fn setting(&self) -> Setting {
        Setting { objective: Objective::Latency, target: self.calibration.target }
    }

    fn of_code(&self, nodes: &[Node], values: &Values, indices: &Indices, sizes: &Sizes) -> f64 {
        let mut terms = self.analyse(nodes, values, indices, sizes, SEARCH_EFFORT).terms;
        // The design starts once, however many nests it has.
        terms[Term::Design] = 0.0;
        self.calibration.cycles(&terms)
    }

    fn pricing(
        &self,
        statements: &[&Statement],
        values: &Values,
        indices: &Indices,
    ) -> Box<dyn Pricing> {
        let (model, pieces) = (self.clone(), Piece::all(statements, values, indices));
        match self.calibration.target {
            Target::Bambu => Box::new(bambu::Forecast::new(model, pieces)),
            Target::Vitis | Target::Cpu => Box::new(vitis::Forecast { model, pieces }),
        }
    }
}
