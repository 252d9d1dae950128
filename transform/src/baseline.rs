//! What Vitis makes of code that has no pragma, for reports to compare with.

use nestfuse_program::{Calls, Function, Kind, Node, Ranges, walk_mut};

use crate::Rewriter;

/// Vitis's `config_compile -pipeline_loops`.
const AUTOMATIC_TRIPS: u64 = 64;

/// A function as Vitis takes it with no pragma: a loop of at most 64 iterations in all is unrolled, and the
/// loop around it is pipelined.
pub fn under_vitis_defaults(function: &mut Function) {
    /// Gives the iterations that `nodes` were unrolled to, unless a loop is left.
    fn unroll(nodes: &mut Vec<Node>, outermost: bool, rewriter: &mut Rewriter) -> Option<u64> {
        let mut longest = Some(1);
        for mut node in std::mem::take(nodes) {
            let within = node
                .bodies_mut()
                .into_iter()
                .map(|body| unroll(body, false, rewriter))
                .collect::<Vec<_>>();
            let mut trips = within.into_iter().try_fold(1, |most, trips| Some(trips?.max(most)));
            let mut unrolled = None;
            if node.is_loop() {
                let own = node
                    .as_loop()
                    .and_then(|affine| affine.constant_range())
                    .map(|(_, trips)| trips);
                trips = trips
                    .zip(own)
                    .map(|(inner, own)| inner.saturating_mul(own))
                    .filter(|&all| all <= AUTOMATIC_TRIPS && !outermost);
                unrolled =
                    trips.and(own).and_then(|own| rewriter.unroll(&node, own.max(1) as i64).ok());
            }
            longest = longest.zip(trips).map(|(one, other)| one.max(other));
            nodes.extend(unrolled.unwrap_or_else(|| vec![node]));
        }
        longest
    }
    let mut has_while = false;
    function.walk(&mut |node| has_while |= node.is_loop() && node.as_loop().is_none());
    if has_while {
        return;
    }
    let calls = Calls::default();
    let mut rewriter = Rewriter::forwarding(function, &calls);
    let nodes = &mut function.blocks[0].nodes;
    unroll(nodes, true, &mut rewriter);
    rewriter.simplify(nodes, &Ranges::default(), &[]);
    walk_mut(nodes, &mut |node| {
        if let Kind::For(affine) = &mut node.kind {
            affine.directives.pipeline = None
        }
    });
    rewriter.commit(function);
}

/// A function with none of the pipelining, unrolling and partitioning that its author asked for.
pub fn without_pragmas(function: &mut Function) {
    function.run_in_sequence();
    function.values.builds.clear();
    walk_mut(&mut function.blocks[0].nodes, &mut |node| {
        if let Kind::For(affine) = &mut node.kind {
            (affine.directives.pipeline, affine.directives.unroll) = (None, None);
            (affine.directives.no_pipeline, affine.directives.flatten) = (false, None);
        }
    });
}
