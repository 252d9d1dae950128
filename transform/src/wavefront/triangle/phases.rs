//! The code of a triangle's steps.
//!
//! No point of a phase depends on another, so what the phase reads can be read before it. A cell that all its
//! points share is loaded first. A row or a column of the array that it writes is copied to a buffer, which
//! leaves the array one load and one store in each bank, and no dependence that a tool might suspect.

use std::collections::BTreeMap;

use nestfuse_program::{
    Access, Directives, Expr, Kind, Loop, Node, Ranges, ValueId, defined_values, walk,
};

use super::{Phase, Steps, Triangle, When, domain, loops::Points};
use crate::{
    Cause,
    wavefront::code::{Builder, MAX_COPIES, substitute},
};

/// A statement within one step.
struct Part {
    stage: usize,
    points: Points,
    lanes: Option<(ValueId, i64)>,
    body: Vec<Node>,
}

/// For each array that got banks: their dimension, and their number.
type Banks = BTreeMap<ValueId, (usize, i64)>;

fn dimension_of(cell: &Access, counter: ValueId) -> Option<usize> {
    cell.subscripts.iter().position(|subscript| subscript.mentions(|value| value == counter))
}

impl Triangle {
    pub(in crate::wavefront) fn stepped(
        &self,
        steps: &Steps,
        builder: &mut Builder,
    ) -> Result<Vec<Node>, Cause> {
        let (placed, present) = (steps.phases.len(), self.statements.len());
        if placed != present {
            return Err(Cause::StatementCount { placed, present });
        }
        let counter = builder.counter("step");
        let parts = steps
            .phases
            .iter()
            .enumerate()
            .map(|(position, &phase)| self.part(position, phase, counter));
        let parts = parts.collect::<Option<Vec<Part>>>().ok_or(Cause::Phases(MAX_COPIES))?;
        let whens: Vec<When> = steps.phases.iter().map(|phase| phase.when).collect();
        let sequence = self.sequence(&whens)?;
        self.arrays.iter().for_each(|&array| builder.allocate(array));
        let banks = banks(&parts, steps.banks_arguments, builder);
        let stepping = self.stepping(&whens, counter).ok_or(Cause::Phases(MAX_COPIES))?;
        let mut stages: [Vec<Node>; 3] = Default::default();
        for part in sequence.into_iter().map(|position| &parts[position]) {
            let known = if part.stage == 1 {
                builder.known.within(&stepping)
            } else {
                builder.known.clone()
            };
            stages[part.stage]
                .extend(part.code(&banks, &known, builder).ok_or(Cause::Phases(MAX_COPIES))?);
        }
        let [before, body, after] = stages;
        let stepping = builder.looping(Loop { body, ..stepping }, Directives::default());
        let mut nodes = [before, vec![stepping], after].concat();
        builder.finish(&mut nodes, &[]);
        Ok(nodes)
    }

    fn part(&self, position: usize, phase: Phase, step: ValueId) -> Option<Part> {
        let statement = &self.statements[position];
        let counter = |level: usize| Some(statement.counters.get(level)?.value);
        let stepped = match phase.when {
            When::Step(level) => Some(counter(level)?),
            When::Before | When::After => None,
        };
        let lanes = match phase.lanes {
            Some((level, lanes @ 1..=MAX_COPIES)) if counter(level) != stepped => {
                Some((counter(level)?, lanes))
            }
            Some(_) => return None,
            None => None,
        };
        let in_step = |value| (Some(value) == stepped).then(|| step.into());
        let mut body = statement.body.clone();
        substitute(&mut body, &in_step);
        let counters =
            statement.counters.iter().map(|own| own.value).filter(|&own| Some(own) != stepped);
        let inequalities = domain(statement)?.iter().map(|own| own.substitute(&in_step)).collect();
        let points = Points { counters: counters.collect(), inequalities };
        Some(Part { stage: phase.when.stage(), points, lanes: lanes.filter(|own| own.1 > 1), body })
    }

    /// The loop over all the steps, if its bounds can be told.
    fn stepping(&self, whens: &[When], counter: ValueId) -> Option<Loop> {
        let counters =
            self.statements.iter().zip(whens).filter_map(|(statement, when)| match when {
                When::Step(level) => Some(&statement.counters[*level]),
                When::Before | When::After => None,
            });
        let outermost = |mut bounds: Vec<Expr>, sign: i64| {
            bounds.sort_by_key(|bound| bound.constant * sign);
            let is_comparable = bounds.iter().all(|bound| bound.terms() == bounds[0].terms());
            bounds.pop().filter(|_| is_comparable)
        };
        let first = outermost(counters.clone().map(|own| own.least.clone()).collect(), -1)?;
        let last = outermost(counters.map(|own| own.greatest.clone()).collect(), 1)?;
        Some(Loop::new(counter, vec![first], vec![last + 1], Vec::new()))
    }
}

/// Gives each array a bank for each lane, in the dimension that the widest phase walks. Stores come first.
fn banks(parts: &[Part], arguments: bool, builder: &mut Builder) -> Banks {
    let mut uses = Vec::new();
    for part in parts {
        let Some((counter, lanes)) = part.lanes else { continue };
        walk(&part.body, &mut |node| {
            let Some(cell) = node.access() else { return };
            let rank = (node.results().is_empty(), part.points.counters.len(), lanes);
            uses.extend(dimension_of(cell, counter).map(|dimension| (rank, cell.array, dimension)));
        });
    }
    uses.sort();
    let mut banks: Banks =
        uses.iter().map(|&((.., lanes), array, dimension)| (array, (dimension, lanes))).collect();
    for ((.., lanes), array, dimension) in uses {
        banks
            .entry(array)
            .and_modify(|own| own.1 = if own.0 == dimension { own.1.max(lanes) } else { own.1 });
    }
    banks
        .retain(|&array, &mut (dimension, lanes)| builder.bank(array, dimension, lanes, arguments));
    banks
}

impl Part {
    fn code(&self, banks: &Banks, known: &Ranges, builder: &mut Builder) -> Option<Vec<Node>> {
        let defined = defined_values(&self.body);
        let (mut copies, mut prologue, mut body) = (Vec::new(), Vec::new(), Vec::new());
        for mut node in self.body.iter().cloned() {
            let Kind::Load { access, .. } = &mut node.kind else {
                body.push(node);
                continue;
            };
            let is_movable =
                !access.subscripts.iter().any(|own| own.mentions(|value| defined.contains(&value)))
                    && !body.iter().any(may_write);
            let moving = self
                .points
                .counters
                .iter()
                .filter(|&&counter| dimension_of(access, counter).is_some());
            match moving.collect::<Vec<_>>()[..] {
                [] if is_movable => {
                    prologue.push(node);
                    continue;
                }
                [&counter] if is_movable && self.wants_copy(access, counter, banks) => {
                    copies.extend(
                        self.copy(access, counter, banks, known, builder).unwrap_or_default(),
                    );
                }
                _ => {}
            }
            body.push(node);
        }
        Some(
            [copies, self.points.clone().scan(self.lanes, [prologue, body], known, builder)?]
                .concat(),
        )
    }

    /// Whether `cell`, which moves with only `counter`, would take ports that the lanes need.
    fn wants_copy(&self, cell: &Access, counter: ValueId, banks: &Banks) -> bool {
        let is_stored = |node: &Node| {
            node.results().is_empty() && node.access().is_some_and(|own| own.array == cell.array)
        };
        let is_unbanked = self.lanes.is_some_and(|(laned, _)| laned == counter)
            && banks.get(&cell.array).map(|own| own.0) != dimension_of(cell, counter);
        self.points.counters.len() > 1 && (is_unbanked || self.body.iter().any(is_stored))
    }

    /// The code that copies the cells that `cell` names to a new buffer, which it then names.
    fn copy(
        &self,
        cell: &mut Access,
        counter: ValueId,
        banks: &Banks,
        known: &Ranges,
        builder: &mut Builder,
    ) -> Option<Vec<Node>> {
        let dimension = dimension_of(cell, counter)?;
        let extent = builder.rewriter.values[cell.array].as_memref()?.shape[dimension]?;
        cell.subscripts[dimension].factor_of(counter).filter(|&factor| factor != 0)?;
        let mut points = self.points.clone();
        for &other in self.points.counters.iter().filter(|&&other| other != counter) {
            points.eliminate(other)?;
        }
        let at_once = banks.get(&cell.array).filter(|own| own.0 == dimension).map(|own| own.1);
        let read_at_once = self.lanes.filter(|own| own.0 == counter).map(|own| own.1);
        let own_banks = at_once.max(read_at_once).unwrap_or(1).min(extent);
        let buffer = builder.local(cell.array, "_line", &[extent], &[own_banks]);
        let buffered =
            Access { array: buffer, subscripts: vec![cell.subscripts[dimension].clone()] };
        let body = builder.transfer(cell.clone(), buffered.clone());
        let nodes = points.scan(
            at_once.map(|lanes| (counter, lanes)),
            [Vec::new(), body],
            known,
            builder,
        )?;
        *cell = buffered;
        Some(nodes)
    }
}

/// A load after such a node may read what its own point has stored.
fn may_write(node: &Node) -> bool {
    !node.is_pure() && !matches!(node.kind, Kind::Load { .. })
}
