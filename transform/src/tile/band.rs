//! A run of pieces in one box of loops.
//!
//! The loops are those of the deepest statement. Some are summed: a cell that is written stays the same along
//! them. The others are lanes. Each lane starts, takes a step at each point of the summed loops, and finishes.
//! Statements that lack the summed loops are its start or its finish, by whether they come before the steps.

use std::{rc::Rc, slice::from_ref};

use nestfuse_program::{
    Access, Condition, Expr, Kind, Node, Origin, Overlap, Ranges, Type, ValueId, copy,
    defined_values, remove_dead, remove_unread, tally, walk, walk_mut,
};
use nestfuse_schedule::model::{Clause, Dependence, dependences};
use rustc_hash::FxHashSet;

use super::{
    Lineup, Tiling, Traffic,
    align::{Member, align},
    carry::Carry,
    lineup::Piece,
    scalars::extent,
    sums::Fold,
};
use crate::{Cause, Refusal, Rewriter};

pub struct Band {
    pub origin: Origin,
    pub pieces: [usize; 2],
    /// Those that its pieces come from.
    pub nests: Vec<Origin>,
    pub axes: Vec<Axis>,
    /// The start, the step and the finish, in terms of the axes' counters.
    pub code: [Vec<Node>; 3],
    pub sums: Vec<Sum>,
    pub traffic: Vec<Traffic>,
    /// The temporaries that nothing else accesses.
    pub private: Vec<ValueId>,
    /// Only code that takes no time parts it from the piece before.
    pub follows: bool,
    /// How many of its pieces are in its step.
    pub stepping: usize,
    /// How often it runs.
    pub runs: f64,
    /// The lanes of the box that do anything.
    pub(super) guard: Vec<Condition>,
    pub(super) known: Ranges,
    pub(super) carries: Vec<Carry>,
}

/// A loop of a band. It counts from 0.
#[derive(Clone)]
pub struct Axis {
    pub origin: Origin,
    pub counter: ValueId,
    pub(super) count: Expr,
    /// A nominal number, if the count is not a constant.
    pub trips: i64,
    pub is_summed: bool,
}

/// A cell that a lane keeps in a register for the length of an iteration.
pub struct Sum {
    pub cell: Access,
    /// The start sets it, so what it held before does not matter.
    pub is_started: bool,
    /// Nothing reads it after the band.
    pub is_private: bool,
    /// Only its own lane depends on it, and only through this cell.
    pub is_isolated: bool,
    pub(super) fold: Option<Fold>,
}

impl Axis {
    pub fn is_constant(&self) -> bool {
        self.count.as_constant().is_some()
    }

    /// At least 2, unless one tile is sure to be all.
    pub fn tiles(&self, factor: i64) -> i64 {
        ((self.trips + factor - 1) / factor).max(if self.is_constant() { 1 } else { 2 })
    }

    /// The conditions under which the counter is in its range.
    fn range(&self) -> [Condition; 2] {
        [self.counter.into(), self.count.clone() - self.counter - 1].map(Condition::at_least_zero)
    }
}

impl Band {
    /// The tiling that changes no order, and unrolls nothing.
    pub fn as_written(&self) -> Tiling {
        let depth = self.axes.len();
        let (order, factors) = ((0..depth).collect(), vec![1; depth]);
        Tiling { pieces: self.pieces, order, factors, ..Tiling::default() }
    }

    /// The copies of the start and the finish, and those of the step in each lane.
    pub fn copies(&self, factors: &[i64]) -> [i64; 2] {
        [false, true].map(|is_summed| {
            let own = self.axes.iter().zip(factors).filter(|(axis, _)| axis.is_summed == is_summed);
            own.fold(1i64, |all, (_, &factor)| all.saturating_mul(factor))
        })
    }

    pub(super) fn counters(&self) -> Vec<ValueId> {
        self.axes.iter().map(|axis| axis.counter).collect()
    }

    pub(super) fn moves_with_sum(&self, expr: &Expr) -> bool {
        expr.mentions(|value| self.axes.iter().any(|axis| axis.is_summed && axis.counter == value))
    }

    /// What is known at each point of the box.
    fn within(&self) -> Ranges {
        let known = self.known.clone();
        self.axes
            .iter()
            .fold(known, |known, axis| known.counting(axis.counter).given(&axis.range()))
    }
}

/// A statement's code, and the conditions on it that the box does not imply.
struct Guarded {
    clauses: Vec<Clause>,
    body: Vec<Node>,
}

impl Lineup<'_> {
    pub(super) fn build_band(&mut self, pieces: [usize; 2]) -> Result<Band, Refusal> {
        let run = &self.pieces[pieces[0]..=pieces[1]];
        let nests = run[0].nest..=run[run.len() - 1].nest;
        let origin = self.nests[*nests.end()].nest.origin;
        if !run[1..].iter().all(|piece| piece.follows) {
            return Err(Cause::Unalignable.at(origin));
        }
        let mut found = Vec::new();
        for pair in
            nests.clone().flat_map(|one| (one..=*nests.end()).map(move |other| [one, other]))
        {
            found.push((pair, self.dependences_between(pair).map_err(|cause| cause.at(origin))?));
        }
        let around = &self.nests[*nests.start()].around;
        let mut members = Vec::new();
        for piece in &self.pieces[pieces[0]..=pieces[1]] {
            members.extend(piece.statements.iter().map(|&at| {
                let statement = &self.nests[piece.nest].nest.statements[at];
                let firsts = statement.counters.iter().map(|own| extent(own, &around.known).0);
                Member {
                    statement,
                    address: (piece.nest, at),
                    axes: Vec::new(),
                    firsts: firsts.collect(),
                }
            }));
        }
        let depth = members.iter().map(|member| member.statement.depth()).max().unwrap_or(0);
        let leader =
            members.iter().position(|member| member.statement.depth() == depth).unwrap_or(0);
        let axes = members[leader].statement.counters.iter().map(|counter| {
            let count = extent(counter, &around.known).1;
            let trips = count.evaluate(&|value| around.sizes.get(value)).unwrap_or(1).max(1);
            let value = self.rewriter.values.fresh(Type::Index);
            if let Some(&source) = self.counters.get(&counter.origin) {
                self.rewriter.values.name_after(value, source, "");
            }
            Axis { origin: counter.origin, counter: value, count, trips, is_summed: false }
        });
        let is_private =
            |(_, life): &(&ValueId, &[usize; 2])| pieces[0] <= life[0] && life[1] <= pieces[1];
        let is_stepping = |piece: &&Piece| {
            self.nests[piece.nest].nest.statements[piece.statements[0]].depth() == depth
        };
        let mut band = Band {
            origin: self.nests[members[leader].address.0].nest.origin,
            pieces,
            nests: self.nests[nests.clone()].iter().map(|own| own.nest.origin).collect(),
            axes: axes.collect(),
            code: Default::default(),
            sums: Vec::new(),
            traffic: Vec::new(),
            private: self.lifetimes.iter().filter(is_private).map(|(&array, _)| array).collect(),
            follows: self.pieces[pieces[0]].follows,
            stepping: self.pieces[pieces[0]..=pieces[1]].iter().filter(is_stepping).count(),
            runs: around.runs,
            guard: Vec::new(),
            known: around.known.clone(),
            carries: Vec::new(),
        };
        let sections = align(&mut members, leader, &band.known)
            .then(|| divide(&mut band, &members))
            .flatten()
            .ok_or(Cause::Unalignable.at(origin))?;
        let slots = self.nests[nests].iter().flat_map(|modelled| &modelled.slots);
        let slots: Vec<ValueId> = slots.map(|slot| slot.cell).collect();
        self.rewriter.write_code(&mut band, &members, &sections, &slots);
        self.rewriter.find_sums(&mut band, self.reassociates);
        self.rewriter.find_carries(&mut band, &members, &sections, &found);
        band.traffic = self.rewriter.traffic(&band, self.function.arguments(), &self.single_ports);
        Ok(band)
    }

    fn dependences_between(&mut self, pair: [usize; 2]) -> Result<Rc<[Dependence]>, Cause> {
        if !self.dependences.contains_key(&pair) {
            let [earlier, later] = pair.map(|number| &self.nests[number].nest);
            let found = dependences(earlier, later, &self.rewriter.memory)?;
            self.dependences.insert(pair, found.into());
        }
        Ok(self.dependences[&pair].clone())
    }
}

/// Marks the axes that shallow members lack as summed, and gives each member's place in [`Band::code`].
fn divide(band: &mut Band, members: &[Member]) -> Option<Vec<usize>> {
    let is_deep = |member: &Member| member.axes.len() == band.axes.len();
    let steps = members.iter().position(is_deep)?..=members.iter().rposition(is_deep)?;
    if !members[steps.clone()].iter().all(is_deep) {
        return None;
    }
    let shallow: Vec<&Member> = members.iter().filter(|member| !is_deep(member)).collect();
    for (at, axis) in band.axes.iter_mut().enumerate() {
        let lacking = shallow.iter().filter(|member| !member.axes.contains(&at)).count();
        axis.is_summed = lacking > 0;
        // The start and the finish need a first and a last step.
        if axis.is_summed && (lacking < shallow.len() || axis.count.as_constant() < Some(1)) {
            return None;
        }
    }
    let section = |at: usize| usize::from(at >= *steps.start()) + usize::from(at > *steps.end());
    Some((0..members.len()).map(section).collect())
}

/// The statements under their clauses from `level` on. Neighbours share a guard that both have.
fn nested(statements: &[&Guarded], level: usize, origin: Origin) -> Vec<Node> {
    let conditions = |own: &Guarded| own.clauses.get(level).map(|clause| clause.conditions.clone());
    let mut nodes = Vec::new();
    for run in statements.chunk_by(|one, other| conditions(one) == conditions(other)) {
        let Some(conditions) = conditions(run[0]) else {
            nodes.extend(run.iter().flat_map(|statement| statement.body.iter().cloned()));
            continue;
        };
        let [then, otherwise] = [true, false].map(|holds| {
            let side = run.iter().copied().filter(|own| own.clauses[level].holds == holds);
            nested(&side.collect::<Vec<_>>(), level + 1, origin)
        });
        nodes.push(Node::branch(origin, conditions, then, otherwise));
    }
    nodes
}

impl Rewriter<'_> {
    /// Whether each access that follows a write names the same cell in the same way, or is sure to name another.
    /// Dependences do not cover one instance of a statement, so only then may its accesses pass each other.
    pub(super) fn writes_last(&self, body: &[Node]) -> bool {
        let mut written = Vec::new();
        let mut holds = true;
        walk(body, &mut |node| {
            for touch in self.memory.own_touches(node).unwrap_or_default() {
                holds &= written.iter().all(|(place, cell): &(_, Option<&Access>)| {
                    self.memory.overlap(place, &touch.place) == Overlap::Never
                        || cell.zip(node.access()).is_some_and(|(cell, access)| {
                            cell == access || self.are_apart(cell, access, &Ranges::default())
                        })
                });
                written.extend(touch.writes.then(|| (touch.place, node.access())));
            }
        });
        holds
    }

    fn write_code(
        &mut self,
        band: &mut Band,
        members: &[Member],
        sections: &[usize],
        slots: &[ValueId],
    ) {
        let within = band.within();
        let counters = band.counters();
        let mut statements: Vec<Guarded> =
            members.iter().map(|member| self.guarded(member, &counters, &within)).collect();
        if !band.axes.iter().any(|axis| axis.is_summed) {
            mark_summed(band, &statements, slots);
        }
        let holds = |own: &Guarded, condition: &Condition| {
            own.clauses.iter().any(|clause| clause.holds && clause.conditions.contains(condition))
        };
        band.guard = (statements[0].clauses.iter().flat_map(|clause| &clause.conditions))
            .filter(|&condition| statements.iter().all(|own| holds(own, condition)))
            .filter(|condition| !band.moves_with_sum(&condition.expr))
            .cloned()
            .collect();
        for statement in &mut statements {
            for clause in statement.clauses.iter_mut().filter(|clause| clause.holds) {
                clause.conditions.retain(|condition| !band.guard.contains(condition));
            }
            statement.clauses.retain(|clause| !clause.holds || !clause.conditions.is_empty());
        }
        for (section, code) in band.code.iter_mut().enumerate() {
            let own = statements.iter().zip(sections).filter(|(_, own)| **own == section);
            *code = nested(&own.map(|(own, _)| own).collect::<Vec<_>>(), 0, band.origin);
            self.promote(code, slots);
            self.simplify(code, &within, &[]);
        }
        let mut unread: FxHashSet<ValueId> = band.private.iter().copied().collect();
        for code in &band.code {
            walk(code, &mut |node| {
                if let Kind::Load { access, .. } = &node.kind {
                    unread.remove(&access.array);
                }
            });
        }
        for code in &mut band.code {
            remove_unread(code, &unread);
            remove_dead(code, &[]);
        }
    }

    fn guarded(&mut self, member: &Member, counters: &[ValueId], within: &Ranges) -> Guarded {
        let mut body = copy(&member.statement.body, &mut self.values);
        walk_mut(&mut body, &mut |node| {
            node.exprs_mut().into_iter().for_each(|expr| *expr = member.rebased(expr, counters));
        });
        let mut clauses = member.statement.clauses.clone();
        for clause in &mut clauses {
            for condition in &mut clause.conditions {
                condition.expr = member.rebased(&condition.expr, counters);
            }
            clause.conditions.retain(|condition| !within.holds(condition));
        }
        Guarded { clauses, body }
    }

    /// The cells that a lane writes at each step, if their arrays are written nowhere else in the band.
    fn find_sums(&self, band: &mut Band, reassociates: bool) {
        if !band.axes.iter().any(|axis| axis.is_summed) {
            return;
        }
        let all = band.code.concat();
        let defined = defined_values(&all);
        let mut stored: Vec<&Access> = Vec::new();
        walk(&all, &mut |node| match &node.kind {
            Kind::Store { access, .. } if !stored.contains(&access) => stored.push(access),
            _ => {}
        });
        let stepped = tally(&band.code[1]);
        let within = band.within().given(&band.guard);
        for &cell in &stored {
            let stays = |subscript: &Expr| {
                !band.moves_with_sum(subscript)
                    && !subscript.mentions(|value| defined.contains(&value))
            };
            // A lane loads and stores it even if it takes no step, so it must be there.
            let is_there = all.iter().any(|node| node.access() == Some(cell))
                && band.axes.iter().all(|axis| !axis.is_summed || axis.is_constant())
                || self.within_bounds(cell).is_some_and(|bounds| within.implies(&bounds));
            if stepped.contains_key(&cell.array)
                && cell.subscripts.iter().all(stays)
                && stored.iter().all(|other| *other == cell || other.array != cell.array)
                && self.element(cell.array).is_some()
                && is_there
                && !is_in_region(&all, cell.array)
            {
                let first = band.code[0]
                    .iter()
                    .find(|node| tally(from_ref(node)).contains_key(&cell.array));
                let is_started = first.is_some_and(|node| matches!(node.kind, Kind::Store { .. }));
                let mut is_alone = true;
                walk(&all, &mut |node| {
                    is_alone &=
                        node.access().is_none_or(|own| own == cell || own.array != cell.array);
                });
                band.sums.push(Sum {
                    cell: cell.clone(),
                    is_started,
                    is_private: is_started && is_alone && band.private.contains(&cell.array),
                    is_isolated: true,
                    fold: Fold::of(&band.code[1], cell, &self.values, reassociates),
                });
            }
        }
    }
}

/// Whether a region of an operation accesses `array`: no register can be handed through it.
fn is_in_region(nodes: &[Node], array: ValueId) -> bool {
    let mut found = false;
    walk(nodes, &mut |node| {
        found |= node.as_operation().is_some() && tally(from_ref(node)).contains_key(&array);
    });
    found
}

/// Marks as summed the axes that the store which moves least does not move along.
fn mark_summed(band: &mut Band, statements: &[Guarded], slots: &[ValueId]) {
    let mut stillest: Vec<usize> = Vec::new();
    for statement in statements {
        let defined = defined_values(&statement.body);
        walk(&statement.body, &mut |node| {
            let Kind::Store { access, .. } = &node.kind else { return };
            let moves = |axis: &Axis| {
                let is_moving = |value: ValueId| value == axis.counter || defined.contains(&value);
                access.subscripts.iter().any(|subscript| subscript.mentions(is_moving))
            };
            let still: Vec<usize> =
                (0..band.axes.len()).filter(|&at| !moves(&band.axes[at])).collect();
            if !slots.contains(&access.array) && still.len() > stillest.len() {
                stillest = still;
            }
        });
    }
    stillest.into_iter().for_each(|at| band.axes[at].is_summed = true);
}
