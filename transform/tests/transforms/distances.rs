//! Checks each `nestfuse.distance`, from a store to a load, by running the loops, since the checker ignores what a tool is told.

use nestfuse_program::{Expr, Function, Indices, Kind, Loop, Node, ValueId};
use rustc_hash::FxHashMap;

/// What a size is taken to be if it is known only at run time.
const SIZE: i64 = 5;

struct Run<'a> {
    function: &'a Function,
    indices: Indices,
    counters: FxHashMap<ValueId, i64>,
    /// That of the pipeline in hand.
    promised: Option<u64>,
    iteration: u64,
    /// For each cell, the last iteration that wrote it.
    written: FxHashMap<(ValueId, Vec<i64>), u64>,
}

pub fn check(function: &Function) {
    let mut is_promised = false;
    function.walk(&mut |node| {
        is_promised |= node.as_loop().is_some_and(|affine| affine.directives.distance.is_some())
    });
    let (counters, written) = Default::default();
    let indices = Indices::of(function);
    let mut run = Run { function, indices, counters, promised: None, iteration: 0, written };
    if is_promised {
        run.nodes(&function.blocks[0].nodes);
    }
}

impl Run<'_> {
    fn value(&self, expr: &Expr) -> i64 {
        let value_of = |value| self.counters.get(&value).copied().unwrap_or(SIZE);
        self.indices.resolve(expr).evaluate(&value_of).unwrap()
    }

    fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            match &node.kind {
                Kind::For(affine) => self.affine_loop(affine, nodes.len() == 1),
                Kind::If(branch) => {
                    let holds =
                        branch.conditions.iter().all(|own| own.holds_for(self.value(&own.expr)));
                    self.nodes(if holds { &branch.then } else { &branch.otherwise });
                }
                Kind::Load { .. } | Kind::Store { .. } => self.access(node),
                _ => node.bodies().into_iter().for_each(|body| self.nodes(body)),
            }
        }
    }

    /// A loop that `is_alone` in another, and has constant bounds, is flattened with it.
    fn affine_loop(&mut self, affine: &Loop, is_alone: bool) {
        let distance = affine.directives.distance.map(u64::from);
        if self.promised.is_none() && !(is_alone && affine.constant_range().is_some()) {
            self.written.clear();
        }
        let first = affine.lower.iter().map(|bound| self.value(bound)).max().unwrap();
        let end = affine.upper.iter().map(|bound| self.value(bound)).min().unwrap();
        let around = self.promised;
        for counter in (first..end).step_by(affine.step as usize) {
            self.counters.insert(affine.counter, counter);
            self.iteration += u64::from(distance.is_some());
            self.promised = distance.or(around);
            self.nodes(&affine.body);
        }
        self.promised = around;
    }

    fn access(&mut self, node: &Node) {
        let (Some(promised), Some(cell)) = (self.promised, node.access()) else { return };
        let values = &self.function.values;
        let shape = values[cell.array].as_memref().unwrap().static_shape().unwrap_or_default();
        if values.build(cell.array).is_complete(&shape) {
            return;
        }
        let subscripts = cell.subscripts.iter().map(|subscript| self.value(subscript)).collect();
        let place = (cell.array, subscripts);
        if node.results().is_empty() {
            self.written.insert(place, self.iteration);
        } else if let Some(gap) = self.written.get(&place).map(|stored| self.iteration - stored) {
            assert!(gap == 0 || gap >= promised, "{cell:?} is read after {gap}, not {promised}");
        }
    }
}
