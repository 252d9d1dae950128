//! Unrolling, which keeps the order of all iterations.
//!
//! ```text
//! for %j = 0 to 9 { A(%j) }   =>   for %j = 0 to 8 step 2 { A(%j); A(%j + 1) }
//!                                  A(8)
//! ```
//!
//! Each copy is written as a loop of one iteration, which `simplify` then opens.

use std::slice::from_ref;

use nestfuse_program::{Carried, Expr, Kind, Loop, Node, Ranges, Type, copy, count, walk};

use super::{Rewriter, looping, map_loops, simplify::is_single};
use crate::{Cause, Refusal};

/// The lower bounds of a loop, and its upper bounds.
pub type Bounds = (Vec<Expr>, Vec<Expr>);

pub const SHORT_TRIPS: u64 = 5;

/// The bounds of a loop that runs `factor` iterations at a time, then those of what is left over, if anything.
fn divide(affine: &Loop, factor: i64) -> Result<Vec<Bounds>, Cause> {
    let ([first], [end]) = (&affine.lower[..], &affine.upper[..]) else {
        return Err(Cause::Indivisible);
    };
    if ![first, end, &affine.step.into()].iter().all(|expr| expr.is_affine_within(1 << 30)) {
        return Err(Cause::Indivisible);
    }
    let trips = (end.clone() - first.clone() + (affine.step - 1)).floor_div(affine.step);
    let middle = first.clone() + trips.clone().floor_div(factor) * (factor * affine.step);
    let main = (vec![first.clone()], vec![middle.clone()]);
    match trips.as_constant() {
        Some(trips) if trips < factor => Err(Cause::TooFewIterations(factor)),
        Some(trips) if trips % factor == 0 => Ok(vec![main]),
        Some(_) => Ok(vec![main, (vec![middle], vec![end.clone()])]),
        // An empty loop has a negative count of trips, and so a `middle` before its start.
        None => Ok(vec![main, (vec![middle, first.clone()], vec![end.clone()])]),
    }
}

impl Rewriter<'_> {
    /// Copies of a loop over these bounds. Each hands its `iter_args` to the next, and the last defines its results.
    pub(super) fn pieces(&mut self, node: &Node, bounds: Vec<Bounds>) -> Vec<Node> {
        let original = &node.as_loop().expect("it is a loop").carried;
        let mut handed: Vec<_> = original.iter().map(|carried| carried.initial).collect();
        let last = bounds.len() - 1;
        let piece = |(at, (lower, upper)): (usize, Bounds)| {
            let affine = self.copy_of(node);
            let linked = |((own, initial), original): ((&Carried, &mut _), &Carried)| {
                let result = if at == last { original.result } else { own.result };
                Carried { initial: std::mem::replace(initial, result), result, ..*own }
            };
            let carried =
                affine.carried.iter().zip(&mut handed).zip(original).map(linked).collect();
            looping(node.origin, Loop { lower, upper, carried, ..affine })
        };
        bounds.into_iter().enumerate().map(piece).collect()
    }

    /// The iterations of a loop that `factor` divides, and after them a loop over any that are left.
    pub(super) fn divided(
        &mut self,
        node: &Node,
        factor: i64,
    ) -> Result<(Loop, Vec<Node>), Refusal> {
        let bounds = divide(node.as_loop().expect("it is a loop"), factor);
        let mut rest = self.pieces(node, bounds.map_err(|cause| cause.at(node.origin))?);
        let Kind::For(main) = rest.remove(0).kind else { unreachable!("a piece is a loop") };
        Ok((main, rest))
    }

    pub(super) fn copy_of(&mut self, node: &Node) -> Loop {
        let Some(Kind::For(affine)) =
            copy(from_ref(node), &mut self.values).pop().map(|copied| copied.kind)
        else {
            unreachable!("it is a loop")
        };
        affine
    }

    pub(crate) fn unroll(&mut self, node: &Node, factor: i64) -> Result<Vec<Node>, Refusal> {
        let (main, mut nodes) = self.divided(node, factor)?;
        let counter = self.values.fresh(Type::Index);
        let mut fresh = |like| self.values.fresh_like(like);
        let carried: Vec<Carried> = main
            .carried
            .iter()
            .map(|carried| Carried {
                argument: fresh(carried.argument),
                next: fresh(carried.next),
                ..*carried
            })
            .collect();
        let within = main.carried.iter().zip(&carried).map(|(own, outer)| Carried {
            initial: outer.argument,
            result: outer.next,
            ..*own
        });
        let once = looping(node.origin, Loop { carried: within.collect(), ..main.clone() });
        let at = |copy: i64| Expr::from(counter) + copy * main.step;
        let body = self
            .pieces(&once, (0..factor).map(|copy| (vec![at(copy)], vec![at(copy) + 1])).collect());
        let step = main.step * factor;
        nodes.insert(0, looping(node.origin, Loop { counter, step, carried, body, ..main }));
        Ok(nodes)
    }

    /// Unrolls wholly each short loop that lies within another, if that makes no more than `room` nodes.
    /// Gives how many it opened.
    pub(crate) fn open_short_loops(
        &mut self,
        nodes: &mut [Node],
        known: &Ranges,
        room: usize,
    ) -> usize {
        let mut opened = 0;
        for node in nodes.iter_mut().filter(|node| node.is_loop()) {
            map_loops(node.bodies_mut()[0], known, &mut |origin, affine, _| {
                let trips = affine.constant_range().map_or(0, |(_, trips)| trips);
                let is_short = (2..=SHORT_TRIPS).contains(&trips)
                    && runs_straight(&affine.body)
                    && trips as usize * count(&affine.body) <= room;
                let node = looping(origin, affine);
                let unrolled = is_short.then(|| self.unroll(&node, trips as i64).ok()).flatten();
                opened += usize::from(unrolled.is_some());
                unrolled.unwrap_or_else(|| vec![node])
            });
        }
        opened
    }
}

/// Whether every loop in `nodes` runs once.
fn runs_straight(nodes: &[Node]) -> bool {
    let mut straight = true;
    walk(nodes, &mut |node| straight &= node.as_loop().is_none_or(is_single));
    straight
}
