//! Branches. Each side is run on the instances that take it, and what the two have stored is then joined.
//!
//! A cell that one side alone stores is written by just that side's instances. Where data picks the side, or
//! the cell is being updated, the other side writes back what the cell held instead.

use std::mem::{replace, take};

use nestfuse_program::{
    Block, Branch, Condition, Kind, Merge, Node, Opcode, Operation, Origin, ValueId,
    defined_values, remove_dead,
};

use super::{Held, Slot, Unroller};
use crate::{
    Refusal,
    raster::{Obstacle, pieces::Pieces, region::Region},
};

const MAX_CASES: usize = 64;

pub enum Test {
    /// Of the axes and the symbols.
    Position(Vec<Condition>),
    /// Of an `affine.if` that is not understood.
    Conditions(Vec<Condition>),
    Truth(ValueId),
}

struct Side {
    region: Region,
    nodes: Vec<Node>,
    held: Vec<Held>,
    yielded: Vec<ValueId>,
}

impl Unroller<'_> {
    pub(super) fn affine_branch(&mut self, origin: Origin, branch: &Branch) -> Result<(), Refusal> {
        let moved = |own: &Condition| Condition { expr: self.expr(&own.expr), ..*own };
        let conditions = branch.conditions.iter().map(moved).collect();
        let is_known = branch.conditions.iter().all(|own| self.position(&own.expr).is_some());
        let test = if is_known { Test::Position(conditions) } else { Test::Conditions(conditions) };
        let results = self.fork(origin, test, |unroller, holds| {
            unroller.nodes(if holds { &branch.then } else { &branch.otherwise })?;
            let yielded =
                |own: &Merge| unroller.value(if holds { own.then } else { own.otherwise });
            Ok(branch.merges.iter().map(yielded).collect())
        })?;
        self.renamed.extend(branch.merges.iter().map(|merge| merge.result).zip(results));
        Ok(())
    }

    pub(super) fn branch_on_value(
        &mut self,
        origin: Origin,
        branch: &Operation,
    ) -> Result<(), Refusal> {
        let test = Test::Truth(self.value(branch.operands[0]));
        let results = self.fork(origin, test, |unroller, holds| {
            let block = branch.regions[usize::from(!holds)].first();
            let Some((last, nodes)) = block.and_then(|block| block.nodes.split_last()) else {
                return Ok(Vec::new());
            };
            unroller.nodes(nodes)?;
            Ok(last.operands().into_iter().map(|&own| unroller.value(own)).collect())
        })?;
        self.renamed.extend(branch.results.iter().copied().zip(results));
        Ok(())
    }

    /// `run` adds the code of the side on which the test holds, or fails, and gives what that yields.
    pub(super) fn fork(
        &mut self,
        origin: Origin,
        test: Test,
        mut run: impl FnMut(&mut Self, bool) -> Result<Vec<ValueId>, Refusal>,
    ) -> Result<Vec<ValueId>, Refusal> {
        if self.region.is_intricate() {
            return Err(Obstacle::Intricate.at(origin));
        }
        let regions = match &test {
            Test::Position(conditions) => Some(self.region.split(conditions)),
            Test::Conditions(_) => None,
            Test::Truth(truth) => self.pieces(*truth).map(|truth| truth.sides(&self.region)),
        };
        let is_on_data = regions.is_none();
        let [then, otherwise] =
            regions.unwrap_or_else(|| [self.region.clone(), self.region.clone()]);
        if then.is_empty() || otherwise.is_empty() {
            return run(self, otherwise.is_empty());
        } else if then.cases.len() + otherwise.cases.len() > MAX_CASES {
            return Err(Obstacle::Intricate.at(origin));
        }
        let mut side = |region: Region, holds: bool| {
            let around =
                (replace(&mut self.region, region), take(&mut self.stage.body), self.held.clone());
            let yielded = run(self, holds)?;
            Ok(Side {
                region: replace(&mut self.region, around.0),
                nodes: replace(&mut self.stage.body, around.1),
                held: replace(&mut self.held, around.2),
                yielded,
            })
        };
        let sides = [side(then, true)?, side(otherwise, false)?];
        self.join(origin, test, sides, is_on_data)
    }

    fn join(
        &mut self,
        origin: Origin,
        test: Test,
        sides: [Side; 2],
        is_on_data: bool,
    ) -> Result<Vec<ValueId>, Refusal> {
        if !self.are_numbers(&sides[0].yielded) {
            return Err(Obstacle::Opaque.at(origin));
        }
        let mut merges = Vec::new();
        let yielded = sides[0].yielded.iter().zip(&sides[1].yielded);
        let results =
            yielded.map(|(&then, &otherwise)| self.merge([then, otherwise], &mut merges)).collect();
        self.held.clear();
        for held in sides.iter().flat_map(|side| &side.held) {
            if self.held.iter().all(|joined| joined.slot != held.slot) {
                let joined = self.join_slot(held, &sides, is_on_data, &mut merges)?;
                self.held.push(joined);
            }
        }
        for merge in merges.iter().filter(|_| !is_on_data) {
            let pieces = self.merged_pieces(&test, merge);
            self.known.extend(pieces.map(|pieces| (merge.result, pieces)));
        }
        let [then, otherwise] = sides.map(|side| side.nodes);
        let branch = |conditions| Branch { conditions, then, otherwise, merges };
        match test {
            Test::Position(conditions) => self.add_guard(branch(self.region.needed(&conditions))),
            Test::Conditions(conditions) => self.add_guard(branch(conditions)),
            Test::Truth(truth) => self.add_branch_on(truth, branch(Vec::new())),
        }
        Ok(results)
    }

    fn merge(&mut self, [then, otherwise]: [ValueId; 2], merges: &mut Vec<Merge>) -> ValueId {
        if then == otherwise {
            return then;
        }
        let result = self.maker.values.fresh_like(then);
        merges.push(Merge { then, otherwise, result });
        result
    }

    fn merged_pieces(&self, test: &Test, merge: &Merge) -> Option<Pieces> {
        let [then, otherwise] = [self.pieces(merge.then)?, self.pieces(merge.otherwise)?];
        let truth = match test {
            Test::Position(conditions) | Test::Conditions(conditions) => {
                Pieces::truth_of(conditions)
            }
            Test::Truth(truth) => self.pieces(*truth)?,
        };
        Pieces::of(
            &Opcode::Select,
            &[truth, then, otherwise],
            self.bits(merge.result)?,
            &self.region,
        )
    }

    /// What the slot of `held`, which one side has, holds after the branch.
    fn join_slot(
        &mut self,
        held: &Held,
        sides: &[Side; 2],
        is_on_data: bool,
        merges: &mut Vec<Merge>,
    ) -> Result<Held, Refusal> {
        let ends = sides.each_ref().map(|side| self.at_end_of(side, held, is_on_data));
        let mut only = Region::default();
        for (end, side) in ends.iter().zip(sides) {
            only.absorb(end.as_ref().map_or_else(Region::default, |end| {
                end.only.clone().unwrap_or_else(|| side.region.clone())
            }));
        }
        let only = match &ends {
            [Some(then), Some(otherwise)] if then.only == otherwise.only => then.only.clone(),
            _ if is_on_data || only.cases.len() > MAX_CASES => {
                return Err(Obstacle::Intricate.at(held.origin));
            }
            _ => Some(only).filter(|only| !self.region.is_within(only)),
        };
        // A value from before the branch serves the side that stores nothing too.
        let is_inner =
            || sides.iter().any(|side| defined_values(&side.nodes).contains(&held.value));
        let values = ends.map(|end| match end {
            Some(end) => end.value,
            None if is_inner() => self.maker.filler(held.value),
            None => held.value,
        });
        Ok(Held { value: self.merge(values, merges), only, ..held.clone() })
    }

    fn at_end_of(&mut self, side: &Side, held: &Held, is_on_data: bool) -> Option<Held> {
        if let Some(own) = side.held.iter().find(|own| own.slot == held.slot) {
            return Some(own.clone());
        }
        let value = match &held.slot {
            Slot::State(state) => self.stage.states[*state].carried.argument,
            Slot::Cell(cell) if is_on_data || held.only.is_none() && self.has_read(cell) => {
                let subscripts = cell.subscripts.iter().cloned().map(Pieces::from).collect();
                self.read(held.origin, cell.array, subscripts, side.region.clone())
            }
            Slot::Cell(_) => return None,
        };
        Some(Held { value, only: None, ..held.clone() })
    }

    fn add_guard(&mut self, branch: Branch) {
        self.stage.body.push(Node { origin: self.stage.origin, kind: Kind::If(branch) });
    }

    /// Adds `branch` as an `scf.if`, or as selects if its sides need no code.
    fn add_branch_on(&mut self, truth: ValueId, branch: Branch) {
        let Branch { mut then, mut otherwise, merges, .. } = branch;
        let node = |operation| Node { origin: self.stage.origin, kind: Kind::Operation(operation) };
        let yielded: [Vec<ValueId>; 2] = [
            merges.iter().map(|own| own.then).collect(),
            merges.iter().map(|own| own.otherwise).collect(),
        ];
        remove_dead(&mut then, &yielded[0]);
        remove_dead(&mut otherwise, &yielded[1]);
        if then.is_empty() && otherwise.is_empty() {
            let select = |own: &Merge| {
                node(Operation::new(
                    Opcode::Select,
                    vec![truth, own.then, own.otherwise],
                    vec![own.result],
                ))
            };
            let selects: Vec<Node> = merges.iter().map(select).collect();
            return self.stage.body.extend(selects);
        }
        let region = |(mut nodes, yielded): (Vec<Node>, Vec<ValueId>)| {
            nodes.push(node(Operation::new(Opcode::Yield, yielded, Vec::new())));
            vec![Block { arguments: Vec::new(), nodes }]
        };
        let regions = [then, otherwise].into_iter().zip(yielded).map(region).collect();
        let results = merges.iter().map(|merge| merge.result).collect();
        let branch =
            node(Operation { regions, ..Operation::new(Opcode::If, vec![truth], results) });
        self.stage.body.push(branch);
    }
}
