//! Puts the values that cross a nest's loops in cells, with a cell of its own for each point that sets one.
//!
//! ```text
//! for %i { %s = for %k iter_args(%a = 0) { yield %a + .. }    =>    for %i { %s[%i] = 0
//!          use %s }                                                          for %k { %s[%i] += .. }
//!                                                                            use %s[%i] }
//! ```
//!
//! A definition dominates its uses, so each iteration of the loops around all of a cell's accesses sets it
//! before it reads it. Those iterations can then have a cell each, and no longer depend on each other.

use std::slice::from_ref;

use nestfuse_program::{
    Access, Expr, Kind, Node, Origin, Ranges, Type, ValueId, Values, free_values, tally, walk_mut,
};
use nestfuse_schedule::model::{Cell, Counter, Nest, Statement};
use rustc_hash::FxHashMap;

use crate::Rewriter;

/// No memory holds a larger expansion.
const MAX_CELLS: i64 = 1 << 26;

/// Takes the `iter_args` from the loops of `nodes`, and gives the cells that hold them. A value that inner loops
/// and guards only hand on keeps one cell throughout.
pub fn spill(nodes: &mut Vec<Node>, values: &mut Values) -> Vec<ValueId> {
    let mut cells = Vec::new();
    for mut node in std::mem::take(nodes) {
        let mut after = Vec::new();
        let origin = node.origin;
        if let Kind::For(affine) = &mut node.kind {
            while let Some(carried) = affine.carried.pop() {
                let cell = values.fresh(Type::array(&[], values[carried.result].clone()));
                values.name_after(cell, carried.result, "");
                let others: Vec<ValueId> = affine.carried.iter().map(|other| other.next).collect();
                let passage =
                    Passage { origin, cell, input: carried.argument, output: carried.next };
                passage.through(&mut affine.body, &others, values);
                nodes.push(Node::store(origin, carried.initial, Access::scalar(cell)));
                after.push(Node::load(origin, carried.result, Access::scalar(cell)));
                cells.push(cell);
            }
        }
        if node.as_operation().is_none() {
            node.bodies_mut().into_iter().for_each(|body| cells.extend(spill(body, values)));
        }
        nodes.push(node);
        nodes.append(&mut after);
    }
    cells
}

/// A value on its way through one body: the cell holds `input` before it, and must hold `output` after it.
#[derive(Clone, Copy)]
struct Passage {
    origin: Origin,
    cell: ValueId,
    input: ValueId,
    output: ValueId,
}

impl Passage {
    /// `yielded` are the other values that `body` yields.
    fn through(self, body: &mut Vec<Node>, yielded: &[ValueId], values: &mut Values) {
        let Self { origin, cell, input, output } = self;
        let is_used = |node: &Node, value: ValueId| free_values(from_ref(node)).contains(&value);
        let is_yielded = yielded.contains(&input) || yielded.contains(&output);
        let users: Vec<usize> = (0..body.len())
            .filter(|&at| is_used(&body[at], input) || is_used(&body[at], output))
            .collect();
        let is_handed_on = match users[..] {
            _ if is_yielded => false,
            [] => input == output,
            [only] => self.hand_on(&mut body[only], values),
            _ => false,
        };
        if !is_handed_on {
            body.insert(0, Node::load(origin, input, Access::scalar(cell)));
            body.push(Node::store(origin, output, Access::scalar(cell)));
        }
    }

    /// Leaves the cell to `node`, if that is a loop or a guard that alone turns the input into the output.
    fn hand_on(self, node: &mut Node, values: &mut Values) -> bool {
        match &mut node.kind {
            Kind::For(affine) => {
                let [carried] = affine.carried[..] else { return false };
                if (carried.initial, carried.result) != (self.input, self.output)
                    || carried.next == self.input
                    || free_values(&affine.body).contains(&self.input)
                    || affine.lower.iter().chain(&affine.upper).any(|bound| self.is_in(bound))
                {
                    return false;
                }
                affine.carried.clear();
                let inner = Self { input: carried.argument, output: carried.next, ..self };
                inner.through(&mut affine.body, &[], values);
                true
            }
            Kind::If(branch) => {
                let [merge] = branch.merges[..] else { return false };
                if merge.result != self.output
                    || branch.conditions.iter().any(|condition| self.is_in(&condition.expr))
                {
                    return false;
                }
                branch.merges.clear();
                let arms =
                    [(&mut branch.then, merge.then), (&mut branch.otherwise, merge.otherwise)];
                for (arm, output) in arms {
                    let input = values.fresh_like(self.input);
                    let renames = FxHashMap::from_iter([(self.input, input)]);
                    walk_mut(arm, &mut |inner| inner.rename(&renames));
                    let output = if output == self.input { input } else { output };
                    Self { input, output, ..self }.through(arm, &[], values);
                }
                true
            }
            _ => false,
        }
    }

    fn is_in(self, expr: &Expr) -> bool {
        expr.mentions(|value| value == self.input)
    }
}

/// Where a counter starts, as a constant if one bounds it, and how many values it takes from there.
pub fn extent(counter: &Counter, known: &Ranges) -> (Expr, Expr) {
    let first = known.least(&counter.least).map_or_else(|| counter.least.clone(), Expr::from);
    (first.clone(), counter.greatest.clone() - first + 1)
}

pub fn have_same_loops(one: &Statement, other: &Statement) -> bool {
    one.depth() == other.depth() && shared_depth(one, other) == one.depth()
}

fn shared_depth(one: &Statement, other: &Statement) -> usize {
    let pairs = one.counters.iter().zip(&other.counters);
    pairs.take_while(|(ours, theirs)| ours.value == theirs.value).count()
}

/// A cell that lives within one iteration of a run of statements, which must then stay together.
pub struct Slot {
    pub cell: ValueId,
    pub statements: [usize; 2],
}

impl Rewriter<'_> {
    /// Expands the cells of `nest`, and gives those that need no memory. `None` if one would be too large.
    pub(super) fn expand(&mut self, nest: &mut Nest, known: &Ranges) -> Option<Vec<Slot>> {
        let mut slots = Vec::new();
        for cell in nest.cells.clone() {
            let statements = &mut nest.statements;
            let users: Vec<usize> = (0..statements.len())
                .filter(|&at| tally(&statements[at].body).contains_key(&cell))
                .collect();
            let (Some(&first), Some(&last)) = (users.first(), users.last()) else { continue };
            let run = &statements[first..=last];
            let is_result = tally(&nest.epilogue).contains_key(&cell);
            let is_slot = !is_result
                && self.element(cell).is_some()
                && run.iter().all(|statement| have_same_loops(statement, &run[0]));
            let depth = run.iter().map(|statement| shared_depth(statement, &run[0])).min()?;
            let counters = run[0].counters[..if is_result { 0 } else { depth }].to_vec();
            let subscripts: Vec<Expr> = (counters.iter())
                .map(|counter| Expr::from(counter.value) - extent(counter, known).0)
                .collect();
            let place = self.memory.place(cell);
            let references = statements.iter_mut().flat_map(|statement| &mut statement.references);
            for reference in references.filter(|reference| reference.place == place) {
                reference.cell = Some(Cell { subscripts: subscripts.clone(), address: None });
            }
            if is_slot {
                slots.push(Slot { cell, statements: [first, last] });
                continue;
            }
            let sizes = counters.iter().map(|counter| known.greatest(&extent(counter, known).1));
            let shape: Vec<i64> = sizes.map(|size| Some(size?.max(1))).collect::<Option<_>>()?;
            if shape.iter().copied().fold(1, i64::saturating_mul) > MAX_CELLS {
                return None;
            }
            self.values[cell] = Type::array(&shape, self.values[cell].as_memref()?.element.clone());
            self.values.allocations.insert(cell);
            self.entry.push(Node::alloca(nest.origin, cell));
            for statement in statements {
                walk_mut(&mut statement.body, &mut |node| {
                    if let Some(access) = node.access_mut().filter(|access| access.array == cell) {
                        access.subscripts.clone_from(&subscripts);
                    }
                });
            }
        }
        Some(slots)
    }
}
