//! Which loops Vitis runs as one pipeline, and the graph of its iteration.
//!
//! A loop whose body is one loop with constant bounds, and perhaps some plain code, is flattened into it.

use nestfuse_program::{BodyRuns, Loop, Node, Origin, ValueId};

use super::{
    expand::Expander,
    graph::Graph,
    memory::Memory,
    script::{Compiler, Header},
};
use crate::{Family, Unit, model::Reader};

/// A loop of the nest, and the plain code before and after the next one within it.
struct Level<'a> {
    node: &'a Node,
    before: &'a [Node],
    after: &'a [Node],
}

pub struct Nest<'a> {
    /// Outermost first. All the body of the last is `before`.
    levels: Vec<Level<'a>>,
    /// Over all its runs.
    pub iterations: f64,
}

/// What the graphs of some code are made with.
pub struct Builder<'a> {
    pub reader: Reader<'a>,
    compiler: Compiler<'a>,
    /// The loops around the code in hand.
    around: Vec<Header>,
}

impl<'a> Nest<'a> {
    pub fn origin(&self) -> Origin {
        self.levels[0].node.origin
    }

    pub fn innermost(&self) -> &'a Node {
        self.levels[self.levels.len() - 1].node
    }

    /// The least distance of a dependence through an array that the tool is told; infinite for none at all.
    pub fn claimed_distance(&self, memory: &Memory, reader: Reader) -> f64 {
        let of_loop = |affine: &Loop| {
            let claim = reader.values.claimed_independence(affine, memory.array);
            let distance =
                claim.map(|claim| claim.distance.map_or(f64::INFINITY, |own| own as f64));
            distance.unwrap_or(1.0).max(affine.directives.distance.unwrap_or(1).into())
        };
        self.innermost().as_loop().map_or(1.0, of_loop)
    }
}

impl<'a> Builder<'a> {
    pub fn new(reader: Reader<'a>, nodes: &[Node]) -> Self {
        Self { reader, compiler: Compiler::new(reader, nodes), around: Vec::new() }
    }

    /// Gives what [`Self::leave`] needs.
    pub fn enter(&mut self, node: &Node) -> usize {
        let depth = self.around.len();
        self.around.extend(node.as_loop().map(|affine| self.compiler.header(node.origin, affine)));
        depth
    }

    pub fn leave(&mut self, depth: usize) {
        self.around.truncate(depth);
    }

    /// The pipeline that `node` is the outermost loop of, if it is of one. Its body runs as `below` says.
    pub fn nest<'n>(&mut self, node: &'n Node, below: &[BodyRuns]) -> Option<Nest<'n>> {
        let body = *node.bodies().first().filter(|_| node.stays_a_loop())?;
        let directives = self.reader.values.directives_of(node);
        let runs = below.first()?;
        if !node.holds_remaining_loop() {
            let levels = vec![Level { node, before: body, after: &[] }];
            return (!directives.no_pipeline).then_some(Nest { levels, iterations: runs.times });
        }
        let mut nested =
            body.iter().enumerate().filter(|(_, own)| own.is_or_holds_remaining_loop());
        let ((at, inner), None) = (nested.next()?, nested.next()) else { return None };
        let affine = inner.as_loop()?;
        let trips = self.compiler.header(inner.origin, affine).trips?;
        // A copy that may not be needed is an exit from the middle of the loop.
        let has_one_exit = trips % u64::from(affine.copies()) == 0;
        if !has_one_exit || affine.directives.flatten == Some(false) || directives.dataflow {
            return None;
        }
        let mut nest = self.nest(inner, &runs.below[at])?;
        let level = Level { node, before: &body[..at], after: &body[at + 1..] };
        if nest.levels.len() == 1 && self.resumes_accumulator(&level, &nest) {
            return None;
        }
        nest.levels.insert(0, level);
        Some(nest)
    }

    /// Whether `inner` accumulates into a cell that `outer` does not start from a constant. In the reports for
    /// the 7 series, the tool then moves a load out in front of the loop, and flattens no more.
    fn resumes_accumulator(&mut self, outer: &Level, inner: &Nest) -> bool {
        let Some(affine) = inner.innermost().as_loop() else { return false };
        if self.reader.model.family != Family::Series7 || affine.directives.flatten == Some(true) {
            return false;
        }
        let is_loaded = |value: ValueId| {
            outer
                .before
                .iter()
                .any(|node| node.access().is_some() && node.results().contains(&&value))
        };
        if affine.carried.iter().any(|carried| is_loaded(carried.initial)) {
            return true;
        }
        let mut stands_still = false;
        nestfuse_program::walk(&affine.body, &mut |node| {
            let moves =
                |expr| self.reader.indices.resolve(expr).mentions(|own| own == affine.counter);
            let stored = node.access().filter(|_| node.results().is_empty());
            stands_still |= stored
                .is_some_and(|own| !own.subscripts.is_empty() && !own.subscripts.iter().any(moves));
        });
        if !stands_still {
            return false;
        }
        let before = Level { after: &[], ..*outer };
        let graph = self
            .graph(&Nest { levels: vec![before, Level { ..inner.levels[0] }], iterations: 0.0 });
        // The first access of each cell, and whether the inner loop always stores it.
        let mut cells = vec![(None, false); graph.cells.len()];
        for (cell, op) in graph.ops.iter().filter_map(|op| Some((op.cell?, op))) {
            cells[cell].0.get_or_insert(op.unit);
            cells[cell].1 |=
                op.is_live && op.unit == Unit::Store && !op.is_between && graph.is_held(op);
        }
        cells.contains(&(Some(Unit::Load), true))
    }

    fn expander(&self) -> Expander {
        let mut expander = Expander::new(self.reader.model.unsafe_math);
        self.around.iter().for_each(|header| expander.enter(header, 1, false));
        expander
    }

    pub fn graph(&mut self, nest: &Nest) -> Graph {
        let mut expander = self.expander();
        self.expand(&nest.levels, true, &mut expander);
        expander.finish()
    }

    /// Of one iteration of an innermost loop that is not pipelined.
    pub fn iteration(&mut self, node: &Node) -> Graph {
        let mut expander = self.expander();
        let before = node.bodies().first().map_or(&[][..], |body| body);
        self.expand(&[Level { node, before, after: &[] }], false, &mut expander);
        expander.finish()
    }

    /// Of code that runs once. Later code may use any of its results.
    pub fn plain(&mut self, nodes: &[&Node]) -> Graph {
        let mut expander = self.expander();
        expander.run(&self.compiler.script(nodes.iter().copied()));
        expander.keep(nodes.iter().flat_map(|node| node.results()).copied());
        expander.finish()
    }

    fn expand(&mut self, levels: &[Level], is_pipelined: bool, expander: &mut Expander) {
        let Some((level, inner)) = levels.split_first() else { return };
        let Some(affine) = level.node.as_loop() else {
            let iterations = expander.iterations(None, is_pipelined);
            level
                .node
                .arguments()
                .first()
                .into_iter()
                .for_each(|&&own| expander.bind(own, iterations));
            if inner.is_empty() {
                return expander
                    .run(&self.compiler.script(level.node.bodies().into_iter().flatten()));
            }
            return self.expand_around(level, inner, expander);
        };
        let header = self.compiler.header(level.node.origin, affine);
        let copies = affine.copies();
        expander.enter(&header, copies, is_pipelined);
        let registers = expander.open_registers(&header);
        if inner.is_empty() {
            expander.run_copies(&header, &self.compiler.script(level.before), copies.into());
        } else {
            self.expand_around(level, inner, expander);
        }
        expander.close_registers(&header, registers);
    }

    fn expand_around(&mut self, level: &Level, inner: &[Level], expander: &mut Expander) {
        let within = expander.depth();
        expander.run_between(&self.compiler.script(level.before), within);
        self.expand(inner, true, expander);
        expander.run_between(&self.compiler.script(level.after), within);
    }
}
