//! Triangular nests of sums, such as solvers and factorisations, one term at a time.
//!
//! ```text
//! for %i { for %j = 0 to %i {                    for %k {
//!     %x[%i] -= %l[%i, %j] * %x[%j] }     =>       %x[%k] /= %l[%k, %k]
//!   %x[%i] /= %l[%i, %i] }                         for %i = %k + 1 to N {lanes} { %x[%i] -= %l[%i, %k] * %x[%k] } }
//! ```
//!
//! Each statement runs before the steps, after them, or in the step that one of its counters names. In a step
//! each statement is a phase of its own, whose points are independent, so they pipeline and take lanes. isl
//! checks that every dependence goes to a later step or a later phase, so each sum keeps its order.
//!
//! | File | Job |
//! |---|---|
//! | `sums` | Gives each sum in `iter_args` a cell for each point |
//! | `loops` | The loops over a set of inequalities |
//! | `phases` | The code, with its banks and its copies of rows and columns |

mod loops;
mod phases;
mod sums;

use std::{cell::RefCell, slice::from_ref};

use nestfuse_program::{Atom, Expr, FloatOp, Kind, Node, Opcode, ValueId, inequalities, walk};
use nestfuse_schedule::{
    account::Conflict,
    model::{Dependence, Facts, Nest, Statement, dependences},
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{
    Place,
    code::{MAX_COPIES, substitute},
};
use crate::{Cause, Rewriter, Subject, sites::is_plain};

/// With more, the choices of steps are not all tried.
const MAX_STATEMENTS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Steps {
    /// One for each statement.
    pub phases: Vec<Phase>,
    /// An argument may be dealt among banks, one for each lane.
    #[serde(default)]
    pub banks_arguments: bool,
}

/// A statement's loops are numbered from 0, outermost first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Phase {
    pub when: When,
    /// One of its other loops, and how many iterations of that run at once.
    #[serde(default)]
    pub lanes: Option<(usize, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    Before,
    /// In the step that this loop is at.
    Step(usize),
    After,
}

/// Where the targets of a dependence run, against its sources.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Later,
    /// Some in the same step, and none earlier.
    Together,
    Earlier,
}

pub struct Triangle {
    statements: Vec<Statement>,
    dependences: Vec<Dependence>,
    /// The new arrays of its sums, still to be allocated.
    arrays: Vec<ValueId>,
    orders: RefCell<FxHashMap<(usize, [When; 2]), Order>>,
    /// The first legal choice of steps, with as few statements in them as can be.
    pub schedule: Vec<When>,
}

impl When {
    fn stage(self) -> usize {
        match self {
            Self::Before => 0,
            Self::Step(_) => 1,
            Self::After => 2,
        }
    }
}

/// Whether the bounds of some loop follow the counter of another.
fn is_triangular(nest: &Node, around: &[ValueId]) -> bool {
    let mut counters = around.to_vec();
    let mut found = false;
    walk(from_ref(nest), &mut |node| {
        let Some(affine) = node.as_loop() else { return };
        let follows = |bound: &Expr| bound.mentions(|value| counters.contains(&value));
        let is_sliding = |first: &Expr| affine.upper.iter().any(|end| end.terms() == first.terms());
        found |= affine.lower.iter().chain(&affine.upper).any(follows)
            && !affine.lower.iter().any(is_sliding);
        counters.push(affine.counter);
    });
    found
}

/// Expressions that are not negative just at the points of `statement`, if it has only such bounds and guards.
fn domain(statement: &Statement) -> Option<Vec<Expr>> {
    let is_linear =
        |expr: &Expr| expr.terms().iter().all(|(atom, _)| matches!(atom, Atom::Value(_)));
    let mut all = Vec::new();
    for clause in &statement.clauses {
        all.extend(inequalities(clause.holds.then_some(&clause.conditions)?));
    }
    for counter in &statement.counters {
        all.push(Expr::from(counter.value) - counter.least.clone());
        all.push(counter.greatest.clone() - counter.value);
    }
    all.iter().all(is_linear).then_some(all)
}

impl Triangle {
    pub(super) fn of(rewriter: &mut Rewriter, subject: &Subject, place: Place) -> Option<Self> {
        let node = place.node();
        if !is_triangular(node, place.counters)
            || !is_plain(node, rewriter)
            || !node.results().is_empty()
        {
            return None;
        }
        let mut nest = vec![node.clone()];
        substitute(&mut nest, &|value| rewriter.indices.get(value).cloned());
        let mut arrays = Vec::new();
        sums::put_in_memory(&mut nest, place.known, &[], rewriter, &mut arrays)?;
        nestfuse_isl::limit(subject.limits.isl_operations);
        let facts =
            Facts { indices: &rewriter.indices, memory: &rewriter.memory, limits: subject.limits };
        let nest = Nest::of(nest.first()?, facts, &mut rewriter.values).ok()?;
        let is_simple = nest.cells.is_empty()
            && nest.statements.len() <= MAX_STATEMENTS
            && nest.statements.iter().all(|statement| domain(statement).is_some());
        let dependences = is_simple.then(|| dependences(&nest, &nest, &rewriter.memory).ok())??;
        let (orders, schedule) = Default::default();
        let mut triangle =
            Self { statements: nest.statements, dependences, arrays, orders, schedule };
        triangle.schedule = triangle.complete(&mut Vec::new())?;
        triangle.schedule.iter().any(|when| when.stage() == 1).then_some(triangle)
    }

    /// The first legal schedule that begins with `chosen`.
    fn complete(&self, chosen: &mut Vec<When>) -> Option<Vec<When>> {
        let Some(statement) = self.statements.get(chosen.len()) else {
            return self.sequence(chosen).ok().map(|_| chosen.clone());
        };
        let steps = (0..statement.depth()).rev().map(When::Step);
        [When::Before, When::After].into_iter().chain(steps).find_map(|when| {
            chosen.push(when);
            let found = self.ties(chosen).ok().and_then(|_| self.complete(chosen));
            chosen.pop();
            found
        })
    }

    fn order(&self, position: usize, whens: [When; 2]) -> Order {
        let dependence = &self.dependences[position];
        let [When::Step(from), When::Step(to)] = whens else {
            let orders = [Order::Later, Order::Together, Order::Earlier];
            return orders[(whens[0].stage().cmp(&whens[1].stage()) as i8 + 1) as usize];
        };
        let has_pairs = |gap: i64| {
            nestfuse_isl::renew();
            let step = |statement: usize, level: usize, gap: i64| {
                let statement = &self.statements[statement];
                statement.function(&[Expr::from(statement.counters[level].value) + gap])
            };
            let late = step(dependence.source.index(), from, 0).not_before(step(
                dependence.target.index(),
                to,
                gap,
            ));
            dependence.relation.clone().intersect(late).is_empty() != Ok(true)
        };
        *self.orders.borrow_mut().entry((position, whens)).or_insert_with(|| match has_pairs(0) {
            false => Order::Later,
            true if has_pairs(1) => Order::Earlier,
            true => Order::Together,
        })
    }

    /// The pairs of statements, among the first few, of which the second must follow the first within a step.
    fn ties(&self, whens: &[When]) -> Result<Vec<[usize; 2]>, Cause> {
        let mut ties = Vec::new();
        for (position, dependence) in self.dependences.iter().enumerate() {
            let ends = [dependence.source.index(), dependence.target.index()];
            let [Some(&source), Some(&target)] = ends.map(|end| whens.get(end)) else { continue };
            match self.order(position, [source, target]) {
                Order::Later => {}
                Order::Together if ends[0] != ends[1] => ties.push(ends),
                _ => {
                    let depths = ends.map(|end| self.statements[end].depth());
                    return Err(Cause::Dependence(Conflict::of(dependence, depths)));
                }
            }
        }
        Ok(ties)
    }

    /// The statements in an order that every dependence within a step follows.
    fn sequence(&self, whens: &[When]) -> Result<Vec<usize>, Cause> {
        let ties = self.ties(whens)?;
        let mut sequence = Vec::new();
        while sequence.len() < whens.len() {
            let is_ready = |statement: &usize| {
                !sequence.contains(statement)
                    && ties
                        .iter()
                        .all(|[source, target]| target != statement || sequence.contains(source))
            };
            sequence.push((0..whens.len()).find(is_ready).ok_or(Cause::Phases(MAX_COPIES))?);
        }
        Ok(sequence)
    }

    /// How many loops a statement has within a step of the schedule.
    pub fn width(&self, statement: usize) -> usize {
        self.statements[statement].depth() - usize::from(self.schedule[statement].stage() == 1)
    }

    /// Whether a statement has an operation that takes far more area than a product.
    pub fn divides(&self, statement: usize) -> bool {
        use FloatOp::{AddF, MulF, NegF, SubF};
        self.statements[statement].body.iter().any(|node| match node.opcode() {
            Some(Opcode::Float(operator)) => !matches!(operator, AddF | SubF | MulF | NegF),
            Some(Opcode::Integer(operator)) => operator.divides(),
            _ => false,
        })
    }

    /// The loop, other than that of its step, that walks the first or the last dimension of what a statement
    /// stores; and its most iterations, if those are known.
    pub fn walking(&self, statement: usize, is_last: bool) -> Option<(usize, Option<i64>)> {
        let own = &self.statements[statement];
        let stored = own.body.iter().rev().find(|node| matches!(node.kind, Kind::Store { .. }))?;
        let subscripts = &stored.access()?.subscripts;
        let subscript = if is_last { subscripts.last() } else { subscripts.first() }?;
        let level = own
            .counters
            .iter()
            .position(|counter| subscript.mentions(|value| value == counter.value))?;
        let counter = &own.counters[level];
        let trips = (counter.greatest.clone() - counter.least.clone() + 1).as_constant();
        (self.schedule[statement] != When::Step(level)).then_some((level, trips))
    }
}
