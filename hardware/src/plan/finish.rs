//! The last steps: flattening for Bambu, shared buffers, and the directives for Vitis.

use nestfuse_program::{Calls, Function, Kind, Memory, Node, walk, walk_mut};
use nestfuse_schedule::{cost::Target, remark::RemarkKind};
use rustc_hash::FxHashMap;

use super::{
    Budget, Estimate, Work,
    sites::{is_open, outermost_temporaries},
};
use crate::rewrite::{Known, Rewriter, is_innermost, share_buffers};

/// Sharing a buffer may keep two nests from overlapping, which may cost this share of the cycles.
const SHARING_ALLOWANCE: f64 = 0.01;
/// Vitis's `config_compile -pipeline_loops`.
const AUTOMATIC_TRIPS: u64 = 64;

fn is_nest(node: &Node) -> bool {
    node.as_loop().is_some()
}

pub fn reshape(work: &mut Work, function: &mut Function, _: Budget) {
    let rewrites = work.planner.rewrites;
    // A flattened array has a view, and so is no longer a temporary: sharing comes first.
    if rewrites.shrink {
        work.share(function);
    }
    if rewrites.flatten && work.planner.setting.target == Target::Bambu {
        let mut replacements = Vec::new();
        for site in work.sites(function, is_nest) {
            let mut nodes = vec![site.node.clone()];
            let cycles = |work: &Work, nodes: &[Node]| {
                work.estimator
                    .part(nodes, &[], work.rewriter.values, &site.around.sizes, site.around.runs)
                    .cycles
            };
            let figures = (work.rewriter.flatten(&mut nodes) > 0)
                .then(|| (cycles(work, std::slice::from_ref(&site.node)), cycles(work, &nodes)));
            let gain = figures.filter(|(before, after)| after < before);
            work.remarks.extend(gain.map(|(before, after)| {
                RemarkKind::Rewritten.at(
                    site.node.origin,
                    format!("flattened: estimated cycles {before:.0} -> {after:.0}"),
                )
            }));
            replacements.push(gain.map(|_| nodes));
        }
        work.replace(function, is_nest, replacements);
    }
}

impl Work<'_> {
    fn share(&mut self, function: &mut Function) {
        let values = &mut *self.rewriter.values;
        let (temporaries, nodes) =
            (outermost_temporaries(function, values), &mut function.blocks[0].nodes);
        if temporaries.0.len() < 2 {
            return;
        }
        let mut shared = nodes.clone();
        let gone = share_buffers(&mut shared, &temporaries, values);
        let is_no_worse = || {
            let [before, after] = [&*nodes, &shared].map(|it| self.estimator.whole(it, values));
            after.cycles <= (1.0 + SHARING_ALLOWANCE) * before.cycles
                && after.own.bram <= before.own.bram
        };
        if !gone.is_empty() && is_no_worse() {
            let allocations = gone.iter().map(|&at| &nodes[at]);
            self.remarks.extend(allocations.map(|it| {
                RemarkKind::Shrunk.at(
                    it.origin,
                    "the temporary takes over the buffer of one that is dead by then",
                )
            }));
            *nodes = shared;
        }
    }
}

/// Marks each innermost loop that is not as `input` has it with the interval that it is expected to reach.
pub fn direct_pipelines(function: &mut Function, input: &Function, estimate: &Estimate) {
    fn mark(
        nodes: &mut [Node],
        is_new: &impl Fn(&Node) -> bool,
        estimate: &Estimate,
        intervals: &FxHashMap<nestfuse_program::ValueId, u32>,
    ) {
        for node in nodes.iter_mut().filter(|node| is_open(node) && is_new(node)) {
            match &mut node.kind {
                // An interval that rests on assumed sizes could hold the tool back.
                Kind::For(affine) if is_innermost(affine) => {
                    affine.directives.pipeline = intervals
                        .get(&affine.counter)
                        .map(|&it| if estimate.analysis.assumed { 1 } else { it })
                }
                _ => node
                    .bodies_mut()
                    .into_iter()
                    .for_each(|body| mark(body, is_new, estimate, intervals)),
            }
        }
    }
    let mut written = FxHashMap::default();
    input.walk(&mut |node| _ = written.entry(node.origin).or_insert(node));
    let intervals =
        estimate.analysis.pipelines.iter().map(|it| (it.counter, it.interval)).collect();
    for block in &mut function.blocks {
        mark(
            &mut block.nodes,
            &|node| written.get(&node.origin) != Some(&node),
            estimate,
            &intervals,
        );
    }
}

/// A design as Vitis takes it with no pragma: a loop of at most 64 iterations in all is unrolled, and the
/// loop around it is pipelined.
pub fn under_vitis_defaults(design: &mut Function) {
    /// Gives the iterations that `nodes` were unrolled to, unless a loop is left.
    fn unroll(nodes: &mut Vec<Node>, outermost: bool, rewriter: &mut Rewriter) -> Option<u64> {
        let mut longest = Some(1);
        for mut node in std::mem::take(nodes) {
            let within = node
                .bodies_mut()
                .into_iter()
                .map(|body| unroll(body, false, rewriter))
                .collect::<Vec<_>>();
            let mut trips = within.into_iter().try_fold(1, |most, it| Some(it?.max(most)));
            let mut unrolled = None;
            if node.is_loop() {
                let own = node.as_loop().and_then(|it| it.constant_range()).map(|(_, trips)| trips);
                trips = trips
                    .zip(own)
                    .map(|(inner, own)| inner.saturating_mul(own))
                    .filter(|&all| all <= AUTOMATIC_TRIPS && !outermost);
                unrolled = trips.and(own).and_then(|own| rewriter.unroll(&node, own.max(1) as i64));
            }
            longest = longest.zip(trips).map(|(one, other)| one.max(other));
            nodes.extend(unrolled.unwrap_or_else(|| vec![node]));
        }
        longest
    }
    let calls = Calls::default();
    let memory = Memory::of(design, &calls);
    let (nodes, mut rewriter) =
        (&mut design.blocks[0].nodes, Rewriter::new(&mut design.values, &memory, true));
    let mut has_while = false;
    walk(nodes, &mut |node| has_while |= node.is_loop() && node.as_loop().is_none());
    if !has_while {
        unroll(nodes, true, &mut rewriter);
        rewriter.simplify(nodes, &Known::default(), &[]);
        walk_mut(nodes, &mut |node| {
            if let Kind::For(affine) = &mut node.kind {
                affine.directives.pipeline = None
            }
        });
    }
}
