//! Applies each site's factors: its innermost loops are unrolled, and the loop around them is jammed.

use std::slice::from_mut;

use nestfuse_program::{Function, Kind, Loop, Node, walk_mut};

use crate::{
    Cause, Design, Reach, Refusal, Rewriter, Site, SiteKind, Subject, Unrolling, sites::core,
};

const MAX_COPIES: i64 = 256;
/// A loop whose bounds are known only at run time is taken to be this long.
const ASSUMED_TRIPS: i64 = 64;

fn trips(affine: &Loop) -> i64 {
    affine.constant_range().map_or(ASSUMED_TRIPS, |(_, trips)| trips.min(1 << 40) as i64)
}

fn longest_inner_trips(affine: &Loop) -> Option<i64> {
    affine.body.iter().filter_map(Node::as_loop).map(trips).max()
}

/// The iterations that `jam` and `unroll` divide at a site.
pub fn unrollable_trips(site: &Site) -> [i64; 2] {
    let Some(core) = core(&site.node) else { return [1, 1] };
    longest_inner_trips(core).map_or([1, trips(core)], |longest| [trips(core), longest])
}

/// A nest that is rewritten has the design's factors, and not those that the input asked for.
pub(crate) fn forget_unrolling(nodes: &mut [Node]) {
    walk_mut(nodes, &mut |node| {
        if let Kind::For(affine) = &mut node.kind {
            affine.directives.unroll = None;
        }
    });
}

fn forbid_flattening(nodes: &mut [Node]) {
    walk_mut(nodes, &mut |node| {
        let is_innermost = !node.holds_loop();
        if let (true, Kind::For(affine)) = (is_innermost, &mut node.kind) {
            affine.directives.flatten = Some(false);
        }
    });
}

pub fn apply(function: &mut Function, subject: &Subject, design: &Design) -> Result<(), Refusal> {
    let mut rewriter = Rewriter::new(function, subject, design);
    rewriter.rewrite_sites(
        function,
        SiteKind::Unrolling,
        &design.unrolling,
        |rewriter, site, &factors| {
            (factors != Unrolling::default()).then(|| rewriter.unrolled(site, factors)).transpose()
        },
    )
}

impl Rewriter<'_> {
    pub fn unrolled(&mut self, site: &Site, factors: Unrolling) -> Result<Vec<Node>, Refusal> {
        let Unrolling { jam, unroll, loads_first, unflattened, .. } = factors;
        if jam.min(unroll) < 1 || jam.saturating_mul(unroll) > MAX_COPIES {
            return Err(Cause::Factors(MAX_COPIES).at(site.node.origin));
        }
        let known = &site.around.known;
        let results = site.results();
        let mut node = site.node.clone();
        forget_unrolling(from_mut(&mut node));
        let mut nodes = self.expanded(&node, factors)?;
        self.simplify(&mut nodes, known, &results);
        if self.forwards && self.windows(&mut nodes, known, Reach::Cell, &[]) > 0 {
            self.simplify(&mut nodes, known, &results);
        }
        if loads_first {
            self.loads_first(&mut nodes, known);
        }
        if unflattened {
            forbid_flattening(&mut nodes);
        }
        Ok(nodes)
    }

    fn expanded(&mut self, node: &Node, factors: Unrolling) -> Result<Vec<Node>, Refusal> {
        let (Some(affine), Some(core)) = (node.as_loop(), core(node)) else {
            unreachable!("it is a site")
        };
        let mut nodes = vec![node.clone()];
        if core.counter != affine.counter {
            *nodes[0].bodies_mut()[0] = self.expanded(&affine.body[0], factors)?;
            return Ok(nodes);
        }
        if factors.jam > 1 {
            nodes = self.jam(node, factors.jam)?;
        }
        match longest_inner_trips(affine) {
            _ if factors.unroll == 1 => {}
            None => nodes = self.unroll_as_asked(node, factors)?,
            Some(longest) => self.unroll_long_loops(nodes[0].bodies_mut()[0], longest, factors)?,
        }
        Ok(nodes)
    }

    fn unroll_as_asked(&mut self, node: &Node, factors: Unrolling) -> Result<Vec<Node>, Refusal> {
        let copies = factors.unroll.unsigned_abs();
        let divides = |affine: &Loop| {
            affine
                .constant_range()
                .is_some_and(|(_, trips)| trips > copies && trips.is_multiple_of(copies))
        };
        let mut directed = node.clone();
        match &mut directed.kind {
            Kind::For(affine) if factors.by_directive && divides(affine) => {
                affine.directives.unroll = Some(copies as u32);
                Ok(vec![directed])
            }
            _ => self.unroll(node, factors.unroll),
        }
    }

    /// Unrolls those of `nodes` that are at least half the `longest`. It is refused only if none can be.
    fn unroll_long_loops(
        &mut self,
        nodes: &mut Vec<Node>,
        longest: i64,
        factors: Unrolling,
    ) -> Result<(), Refusal> {
        let mut outcomes = Vec::new();
        for node in std::mem::take(nodes) {
            let is_long = node.as_loop().is_some_and(|affine| 2 * trips(affine) >= longest);
            let unrolled = is_long.then(|| self.unroll_as_asked(&node, factors));
            outcomes.extend(
                unrolled.as_ref().map(|outcome| outcome.as_ref().map(drop).map_err(Refusal::clone)),
            );
            nodes.extend(unrolled.and_then(Result::ok).unwrap_or_else(|| vec![node]));
        }
        outcomes.into_iter().reduce(Result::or).unwrap_or(Ok(()))
    }
}
