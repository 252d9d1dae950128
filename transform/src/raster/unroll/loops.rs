//! The loops of a nest. Those over the frame go, and their `iter_args` become states; the others are written out.
//!
//! Code before an inner loop over the frame is computed at each of its iterations, and stores only at the
//! first. Code after it runs at the last.

use nestfuse_program::{Carried, Condition, Expr, Indices, Loop, Node, Origin, ValueId, walk};

use super::{Slot, Unroller, domain::Level, forks::Test};
use crate::{
    Refusal,
    raster::{Obstacle, axes::LARGEST, nests::constant_range, region::equal, stage::State},
};

/// The most iterations of a loop that is written out.
const MAX_TAPS: i64 = 256;

/// The conditions that all of `levels` are at their first iteration, and at their last, if they are sure to run.
fn ends(levels: &[Level], indices: &Indices) -> Option<[Vec<Condition>; 2]> {
    let mut ends = [Vec::new(), Vec::new()];
    for Level { affine, counter, .. } in levels {
        let (first, trips) = constant_range(affine, indices).filter(|&(_, trips)| trips > 0)?;
        ends[0].push(equal(counter.clone(), first));
        ends[1].push(equal(counter.clone(), first + (trips - 1) * affine.step));
    }
    Some(ends)
}

/// Whether `outer` only hands a value to `inner`, and takes it back.
fn is_threaded(outer: &Loop, own: &Carried, inner: &Carried) -> bool {
    let mut uses = 0;
    let mut count =
        |value: ValueId| uses += usize::from([own.argument, inner.result].contains(&value));
    outer.carried.iter().for_each(|carried| count(carried.next));
    walk(&outer.body, &mut |node| node.for_each_use(&mut count));
    inner.initial == own.argument && own.next == inner.result && uses == 2
}

impl Unroller<'_> {
    pub(super) fn frame_loops(&mut self, levels: &[Level]) -> Result<(), Refusal> {
        let nest = self.nest;
        nest.fixed.iter().for_each(|&(counter, step)| self.bind(counter, step.into()));
        self.is_sunk = true;
        nest.lead.iter().try_for_each(|node| self.node(node))?;
        let mut states = Vec::new();
        for carried in &levels[0].affine.carried {
            let initial = self.value(carried.initial);
            if !nest.fixed.is_empty() || !self.are_numbers(&[initial]) {
                return Err(Obstacle::Imperfect.at(self.stage.origin));
            }
            let state = self.new_state(initial, carried.argument);
            self.stage.states[state].carried.result = carried.result;
            self.stage.states[state].is_seen = true;
            states.push(state);
        }
        self.level(levels, &states)
    }

    /// It takes the name of `like`.
    pub(super) fn new_state(&mut self, initial: ValueId, like: ValueId) -> usize {
        let [argument, result] = [(); 2].map(|()| self.maker.values.fresh_like(like));
        let carried = Carried { initial, argument, next: argument, result };
        self.stage.states.push(State { carried, cell: None, is_seen: false });
        self.stage.states.len() - 1
    }

    /// Runs the first of `levels`, whose `iter_args` are in `states`.
    fn level(&mut self, levels: &[Level], states: &[usize]) -> Result<(), Refusal> {
        let Level { node, affine, counter, .. } = &levels[0];
        self.bind(affine.counter, counter.clone());
        for (carried, &state) in affine.carried.iter().zip(states) {
            self.renamed.insert(carried.argument, self.state(state));
        }
        let inner = levels
            .get(1)
            .and_then(|inner| affine.body.iter().position(|node| std::ptr::eq(node, inner.node)));
        let mut handed: Vec<(&Carried, usize)> =
            affine.carried.iter().zip(states.iter().copied()).collect();
        let mut rest = &affine.body[..];
        let mut at_last = Some(Vec::new());
        if let Some(inner) = inner {
            let [at_first, last] = ends(&levels[1..], self.context.indices)
                .map_or([None, None], |ends| ends.map(Some));
            self.sink(&affine.body[..inner], at_first.as_deref())?;
            self.inner_level(levels, &mut handed, at_first.as_deref())?;
            (rest, at_last) = (&affine.body[inner + 1..], last);
        }
        self.is_sunk = false;
        if rest.is_empty() && handed.is_empty() {
            return Ok(());
        }
        self.guarded(node.origin, at_last.as_deref(), |unroller| {
            unroller.nodes(rest)?;
            for (carried, state) in &handed {
                unroller.hold(Slot::State(*state), unroller.value(carried.next), node.origin);
            }
            Ok(())
        })
    }

    /// Runs the second of `levels`. What it only threads through is taken out of `handed`.
    fn inner_level(
        &mut self,
        levels: &[Level],
        handed: &mut Vec<(&Carried, usize)>,
        at_first: Option<&[Condition]>,
    ) -> Result<(), Refusal> {
        let Level { node, affine, .. } = &levels[1];
        let mut states = Vec::new();
        for carried in &affine.carried {
            let threaded =
                handed.iter().position(|(own, _)| is_threaded(levels[0].affine, own, carried));
            if let Some(threaded) = threaded {
                states.push(handed.remove(threaded).1);
                continue;
            } else if !self.are_numbers(&[carried.argument]) {
                return Err(Obstacle::Opaque.at(node.origin));
            }
            let filler = self.maker.filler(carried.argument);
            let state = self.new_state(filler, carried.argument);
            self.guarded(node.origin, at_first, |unroller| {
                unroller.hold(Slot::State(state), unroller.value(carried.initial), node.origin);
                Ok(())
            })?;
            states.push(state);
        }
        self.level(&levels[1..], &states)?;
        for (carried, state) in affine.carried.iter().zip(states) {
            self.renamed.insert(carried.result, self.state(state));
        }
        Ok(())
    }

    /// Runs the code before an inner loop over the frame.
    fn sink(&mut self, nodes: &[Node], at_first: Option<&[Condition]>) -> Result<(), Refusal> {
        for node in nodes {
            self.is_sunk = !node.results().is_empty();
            match self.is_sunk {
                true => self.node(node)?,
                false => self.guarded(node.origin, at_first, |unroller| unroller.node(node))?,
            }
        }
        Ok(())
    }

    /// Without `conditions`, the code has no iteration that it is sure to find.
    fn guarded(
        &mut self,
        origin: Origin,
        conditions: Option<&[Condition]>,
        mut run: impl FnMut(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let test = Test::Position(conditions.ok_or(Obstacle::Imperfect.at(origin))?.to_vec());
        let side = |unroller: &mut Self, holds: bool| {
            if holds { run(unroller).map(|()| Vec::new()) } else { Ok(Vec::new()) }
        };
        self.fork(origin, test, side).map(drop)
    }

    /// Writes out as many iterations as it can have, each under the bounds that may exclude it.
    pub(super) fn short_loop(&mut self, origin: Origin, affine: &Loop) -> Result<(), Refusal> {
        if affine.directives.keep {
            return Err(Obstacle::Kept.at(origin));
        }
        let too_long = || Obstacle::LongLoop.at(origin);
        let [lower, upper] = [&affine.lower, &affine.upper].map(|bounds| {
            bounds.iter().map(|bound| self.position(bound)).collect::<Option<Vec<Expr>>>()
        });
        let (lower, upper) = lower.zip(upper).ok_or_else(too_long)?;
        let pairs = lower.iter().flat_map(|first| upper.iter().map(move |end| (first, end)));
        let (length, first) = pairs
            .map(|(first, end)| (self.region.greatest(&(end.clone() - first.clone())), first))
            .min()
            .filter(|(length, _)| length / affine.step <= MAX_TAPS)
            .filter(|_| affine.step == 1 || lower.len() == 1 && affine.step < LARGEST as i64)
            .ok_or_else(too_long)?;
        let mut handed: Vec<ValueId> =
            affine.carried.iter().map(|own| self.value(own.initial)).collect();
        for offset in (0..length).step_by(affine.step as usize) {
            let counter = first.clone() + offset;
            let above = lower.iter().map(|first| counter.clone() - first.clone());
            let below = upper.iter().map(|end| end.clone() - counter.clone() - 1);
            let test = Test::Position(above.chain(below).map(Condition::at_least_zero).collect());
            handed = self.fork(origin, test, |unroller, holds| {
                if holds {
                    unroller.iteration(affine, &counter, &handed)
                } else {
                    Ok(handed.clone())
                }
            })?;
        }
        self.renamed.extend(affine.carried.iter().map(|carried| carried.result).zip(handed));
        Ok(())
    }

    fn iteration(
        &mut self,
        affine: &Loop,
        counter: &Expr,
        handed: &[ValueId],
    ) -> Result<Vec<ValueId>, Refusal> {
        self.steps += 1;
        self.bind(affine.counter, counter.clone());
        self.renamed
            .extend(affine.carried.iter().map(|own| own.argument).zip(handed.iter().copied()));
        self.nodes(&affine.body)?;
        Ok(affine.carried.iter().map(|carried| self.value(carried.next)).collect())
    }
}
