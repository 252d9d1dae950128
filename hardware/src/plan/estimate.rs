//! What a piece of code costs, in a form that can be added up over the pieces of a function.

use nestfuse_program::{BodyRuns, Indices, Node, Profile, Sizes, ValueId, Values, walk};
use nestfuse_schedule::{
    cost::{Cost, Target},
    limits::costed,
};

use crate::{Analysis, Model, Resources, Term, cpu::Processor};

/// How many iterations of a nest are walked.
const EFFORT: u32 = 300;
/// The cycles that an access or an iteration, and a byte of a temporary, are taken to be worth. They are small: they
/// decide between codes that the tool would run equally fast.
const ACCESS_WORTH: f64 = 0.001;
const BYTE_WORTH: f64 = 0.01;
/// Bambu's area leaves out the bits of a memory, so nothing else would speak for a line buffer there.
const BYTE_WORTH_IN_BAMBU: f64 = 0.3;
/// For Vitis, code between the levels of a nest must save this share, since older versions do not flatten it.
const IMPERFECTION: f64 = 0.02;
/// Cycles at an interval above 1 count this much more: at the same rate, the shorter body is the better design.
const STALLING: f64 = 0.15;

#[derive(Clone, Default)]
pub struct Estimate {
    pub cycles: f64,
    /// In cycles: what counts against it apart from them.
    handicap: f64,
    /// Without the float units, which all of a design's loops share.
    pub own: Resources,
    pub analysis: Analysis,
}

#[derive(Clone, Copy)]
pub struct Estimator<'a> {
    /// `None` for a processor.
    pub model: Option<&'a Model>,
    pub indices: &'a Indices,
}

impl Estimate {
    /// Lower is better.
    pub fn score(&self) -> f64 {
        self.cycles + self.handicap
    }
}

impl Estimator<'_> {
    pub fn whole(&self, nodes: &[Node], values: &Values) -> Estimate {
        self.part(&costed(nodes), &[], values, &Sizes::nominal()[0], 1.0)
    }

    /// Of `nodes` that run so many times, and of those of `arrays` that they access.
    pub fn part(
        &self,
        nodes: &[Node],
        arrays: &[ValueId],
        values: &Values,
        sizes: &Sizes,
        runs: f64,
    ) -> Estimate {
        let (mut held, mut imperfect) = (Vec::new(), false);
        walk(nodes, &mut |node| {
            let array = node
                .access()
                .map(|it| it.array)
                .filter(|it| arrays.contains(it) && !held.contains(it));
            held.extend(array.or(node.allocation()));
            imperfect |= node.as_loop().is_some_and(|it| {
                it.body.len() > 1 && it.body.iter().filter(|it| it.is_loop()).count() == 1
            });
        });
        let bytes: f64 = held.iter().filter_map(|&array| values[array].as_memref()?.bytes()).sum();
        let profile = Profile::of(nodes, self.indices, sizes, 1);
        let is_bambu = self.model.is_some_and(|model| model.calibration.target == Target::Bambu);
        let mut handicap =
            ACCESS_WORTH * runs * (accesses(nodes, &profile.runs) + profile.runs.steps(nodes))
                + bytes * if is_bambu { BYTE_WORTH_IN_BAMBU } else { BYTE_WORTH };
        let Some(model) = self.model else {
            let cycles = runs * Processor.of_code(nodes, values, self.indices, sizes);
            return Estimate { cycles, handicap, ..Estimate::default() };
        };
        let mut analysis = model.analyse(nodes, values, self.indices, sizes, EFFORT);
        held.iter()
            .filter(|it| arrays.contains(it))
            .for_each(|&array| analysis.hold(array, values));
        analysis.terms[Term::Design] = 0.0;
        let cycles = runs * model.calibration.cycles(&analysis.terms);
        if imperfect && model.calibration.target == Target::Vitis {
            handicap += IMPERFECTION * cycles;
        }
        let stalled = analysis.pipelines.iter().filter(|it| it.interval > 1);
        handicap += STALLING * runs * stalled.map(|it| it.initiations).sum::<f64>();
        Estimate {
            cycles,
            handicap,
            own: model.resources(&analysis) - model.resources_of_units(&analysis.units),
            analysis,
        }
    }
}

fn accesses(nodes: &[Node], runs: &BodyRuns) -> f64 {
    let of_node = |(node, below): (&Node, &Vec<BodyRuns>)| -> f64 {
        let inner = node.bodies().into_iter().zip(below).map(|(body, runs)| accesses(body, runs));
        inner.sum::<f64>() + if node.access().is_some() { runs.times } else { 0.0 }
    };
    nodes.iter().zip(&runs.below).map(of_node).sum()
}
