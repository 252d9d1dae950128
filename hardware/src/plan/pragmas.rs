//! The pipeline directives for Vitis, and what Vitis makes of a design that has none.

use nestfuse_program::{Calls, Function, Kind, Memory, Node, ValueId, walk, walk_mut};
use rustc_hash::FxHashMap;

use super::{Estimate, sites::is_open};
use crate::rewrite::{Known, Rewriter, is_innermost};

/// Vitis's `config_compile -pipeline_loops`.
const AUTOMATIC_TRIPS: u64 = 64;

/// Marks each innermost loop that is not as `input` has it with the interval that it is expected to reach.
pub fn direct_pipelines(function: &mut Function, input: &Function, estimate: &Estimate) {
    fn mark(
        nodes: &mut [Node],
        is_new: &impl Fn(&Node) -> bool,
        estimate: &Estimate,
        intervals: &FxHashMap<ValueId, u32>,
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
