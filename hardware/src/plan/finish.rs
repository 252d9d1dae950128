//! The last steps: shared buffers, and flattening for Bambu.

use nestfuse_program::{Function, Node};
use nestfuse_schedule::{cost::Target, remark::RemarkKind};

use super::{Budget, Work, sites::outermost_temporaries};
use crate::rewrite::share_buffers;

/// Sharing a buffer may keep two nests from overlapping, which may cost this share of the cycles.
const SHARING_ALLOWANCE: f64 = 0.01;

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
