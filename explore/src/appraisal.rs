//! A target's estimate of a piece of code, with what else counts against it.

use nestfuse_program::{BodyRuns, Function, Indices, Node, Profile, Sizes, ValueId, Values, walk};
use nestfuse_schedule::limits::costed;
use nestfuse_target::{Code, Estimate, Limit, Target};
use nestfuse_transform::{Rewriter, Site};
use rustc_hash::FxHashMap;

/// How many iterations of a nest are walked.
pub const EFFORT: u32 = 300;
/// The cycles that an access or an iteration is taken to be worth. It is small: it decides between codes
/// that the tool would run equally fast.
const ACCESS_WORTH: f64 = 0.001;
/// Code between the levels of a pipelined nest must save this share, since older tools do not flatten it.
const IMPERFECTION: f64 = 0.02;
/// Cycles at an interval above the one asked for count this much more: at the same rate, the shorter body is the better design.
const STALLING: f64 = 0.15;

#[derive(Clone)]
pub struct Appraisal {
    /// Its cycles are those of all the code's runs.
    pub estimate: Estimate,
    /// Of its temporaries.
    bytes: f64,
    /// In cycles: what counts against it apart from them.
    handicap: f64,
}

impl Appraisal {
    pub fn of_function(target: &dyn Target, function: &Function) -> Self {
        let joined: Vec<Node>;
        let nodes = if let [only] = &function.blocks[..] {
            &only.nodes
        } else {
            joined = function.blocks.iter().flat_map(|block| block.nodes.clone()).collect();
            &joined
        };
        let [sizes, _] = Sizes::nominal();
        Self::of(
            target,
            Code::new(&costed(nodes), &function.values, &Indices::of(function), &sizes),
            1.0,
        )
    }

    /// Of `nodes` in the place of `site`, with those of `arrays` that they access.
    pub fn of_site(
        target: &dyn Target,
        rewriter: &Rewriter,
        site: &Site,
        nodes: &[Node],
        arrays: &[ValueId],
    ) -> Self {
        let code = Code::new(nodes, &rewriter.values, &rewriter.indices, &site.around.sizes);
        Self::of(target, Code { arrays: &accessed(nodes, arrays), ..code }, site.around.runs)
    }

    fn of(target: &dyn Target, code: Code, runs: f64) -> Self {
        let traits = target.traits();
        let mut estimate = target.estimate(Code { effort: EFFORT, ..code });
        estimate.cycles *= runs;
        let mut held = code.arrays.to_vec();
        let (mut is_imperfect, mut asked) = (false, FxHashMap::default());
        walk(code.nodes, &mut |node| {
            held.extend(node.allocation());
            asked.extend(
                node.as_loop().and_then(|own| Some((own.counter, own.directives.pipeline?))),
            );
            let body = node.as_loop().map_or(&[][..], |affine| &affine.body);
            is_imperfect |=
                body.len() > 1 && body.iter().filter(|inner| inner.is_loop()).count() == 1;
        });
        let profile = Profile::of(code.nodes, code.indices, code.sizes, 1).runs;
        let pipelines = estimate.analysis.pipelines.iter();
        let stalled = pipelines.filter(|own| own.interval > *asked.get(&own.counter).unwrap_or(&1));
        let bytes = bytes(&held, code.values);
        let handicap = ACCESS_WORTH
            * runs
            * (accesses(code.nodes, &profile) + profile.steps(code.nodes))
            + traits.byte_worth * bytes
            + if is_imperfect && traits.pipelines { IMPERFECTION * estimate.cycles } else { 0.0 }
            + STALLING * runs * stalled.map(|pipeline| pipeline.initiations).sum::<f64>();
        Self { estimate, bytes, handicap }
    }

    pub fn cycles(&self) -> f64 {
        self.estimate.cycles
    }

    /// Whether a recurrence holds back one of its pipelines.
    pub fn has_recurrence(&self) -> bool {
        let mut limits = self.estimate.analysis.pipelines.iter().map(|pipeline| pipeline.limit);
        limits.any(|limit| matches!(limit, Some(Limit::Recurrence(_))))
    }

    pub fn block_rams(&self) -> f64 {
        self.estimate.own.bram
    }

    /// The most operations that share one float unit.
    pub fn uses_of_a_unit(&self) -> i64 {
        self.estimate.analysis.uses.of_busiest(&self.estimate.analysis.units)
    }

    /// Whether it needs fewer block RAMs than `other`, and no larger temporaries.
    pub fn needs_less_memory(&self, other: &Self) -> bool {
        self.block_rams() < other.block_rams() && self.bytes <= other.bytes
    }

    /// Lower is better.
    pub fn score(&self) -> f64 {
        self.cycles() + self.handicap
    }

    pub fn change_from(&self, before: &Self) -> String {
        format!("estimated cycles {:.0} -> {:.0}", before.cycles(), self.cycles())
    }
}

/// Those of `arrays` that `nodes` access.
pub fn accessed(nodes: &[Node], arrays: &[ValueId]) -> Vec<ValueId> {
    let mut found = Vec::new();
    walk(nodes, &mut |node| {
        let array = node.access().map(|access| access.array);
        found.extend(array.filter(|array| arrays.contains(array) && !found.contains(array)));
    });
    found
}

pub fn bytes(arrays: &[ValueId], values: &Values) -> f64 {
    let each = arrays.iter().filter_map(|&array| values[array].as_memref()?.bytes());
    each.fold(0.0, |sum, bytes| sum + bytes)
}

fn accesses(nodes: &[Node], runs: &BodyRuns) -> f64 {
    let of_node = |(node, below): (&Node, &Vec<BodyRuns>)| -> f64 {
        let inner = node.bodies().into_iter().zip(below).map(|(body, runs)| accesses(body, runs));
        inner.sum::<f64>() + if node.access().is_some() { runs.times } else { 0.0 }
    };
    nodes.iter().zip(&runs.below).map(of_node).sum()
}
