//! Vitis HLS with every innermost loop pipelined, as `emit` asks of it.
//!
//! T iterations at interval II and depth D take `II * T` cycles, plus `D - 1 - II` to drain. A loop
//! whose body is one loop with constant bounds, and perhaps some plain code, is flattened into it.

mod pipeline;

use nestfuse_program::{BodyRuns, Kind, Node, Opcode, ValueId, free_values};
use nestfuse_schedule::{
    cost::{Arrangement, Price, Pricing},
    search::{Extent, members},
};

use crate::{
    Analysis, Model, Pipeline, Term, Terms,
    flow::{Flow, Piece, Steps, Unit, dimension_counter},
    model::{FloatUnits, Reader},
};
use pipeline::Timing;

pub fn analyse(reader: Reader, nodes: &[Node], runs: &BodyRuns) -> Analysis {
    let mut walker = Walker { reader, analysis: Analysis::default(), units: FloatUnits::default() };
    walker.sequence(nodes, runs);
    walker.units.finish(&mut walker.analysis, |unit, double| match (unit, double) {
        (Unit::FloatAdd, false) => 2,
        (Unit::FloatAdd, true) | (Unit::Multiply, _) | (Unit::FloatMultiply, false) => 3,
        (Unit::FloatMultiply, true) => 11,
        (Unit::Library, double) => [7, 26][usize::from(double)],
        _ => 0,
    });
    walker.analysis
}

fn run(terms: &mut Terms, entries: f64, iterations: f64, interval: u32, depth: u32) {
    terms[Term::Initiations] += iterations * f64::from(interval);
    terms[Term::Drain] += entries * f64::from(depth.saturating_sub(1 + interval));
    terms[Term::Entries] += entries;
}

struct Walker<'a> {
    reader: Reader<'a>,
    analysis: Analysis,
    units: FloatUnits,
}

/// Loops that run as one pipeline.
struct Flattened<'a> {
    space: Vec<(ValueId, f64)>,
    innermost: &'a Node,
    iterations: f64,
    /// The plain code between the levels.
    between: Vec<&'a Node>,
}

impl Walker<'_> {
    fn flow<'a>(&self, nodes: impl IntoIterator<Item = &'a Node>) -> Flow {
        Flow::of(&Steps::of(nodes, self.reader.values, self.reader.indices))
    }

    fn sequence(&mut self, nodes: &[Node], runs: &BodyRuns) {
        let is_plain = |node: &&Node| !node.is_loop() && !node.holds_loop();
        let flow = self.flow(nodes.iter().filter(is_plain));
        if flow.tasks.iter().any(|task| task.unit != Unit::Wire) {
            let depth =
                Timing { model: self.reader.model, flow: &flow, space: &[], carried: &[] }.depth();
            self.analysis.terms[Term::States] += runs.times * f64::from(depth);
            self.analysis.terms[Term::Stages] += f64::from(depth);
            self.units.build(&flow, depth, &mut self.analysis);
        }
        // The arrays of the pipeline before, and its initiations.
        let mut before: Option<(Vec<ValueId>, f64)> = None;
        for (node, below) in nodes.iter().zip(&runs.below) {
            if let Some(flattened) = self.flatten(node, runs.times, below) {
                let initiations = self.pipeline(node, &flattened, runs.times);
                let mut arrays = free_values(std::slice::from_ref(node));
                arrays.retain(|&value| self.reader.values[value].as_memref().is_some());
                // Two pipelines in a row that share no array start together.
                match before
                    .take()
                    .filter(|(theirs, _)| !arrays.iter().any(|it| theirs.contains(it)))
                {
                    Some((_, theirs)) => {
                        self.analysis.terms[Term::Initiations] -= theirs.min(initiations)
                    }
                    None => before = Some((arrays, initiations)),
                }
            } else if !is_plain(&node) {
                before = None;
                for (body, runs) in node.bodies().into_iter().zip(below) {
                    self.analysis.terms[Term::Jumps] += runs.times;
                    self.sequence(body, runs);
                }
            } else if let Some(copy) = node.as_operation().filter(|it| it.opcode == Opcode::Copy) {
                let shape = self.reader.values[copy.operands[0]]
                    .as_memref()
                    .and_then(|it| it.static_shape());
                let cells: f64 =
                    shape.unwrap_or_default().iter().map(|&size| size as f64).product();
                run(&mut self.analysis.terms, runs.times, runs.times * cells, 1, 2);
            }
        }
    }

    fn flatten<'a>(
        &self,
        node: &'a Node,
        entries: f64,
        below: &[BodyRuns],
    ) -> Option<Flattened<'a>> {
        let (body, runs) = (*node.bodies().first().filter(|_| node.is_loop())?, &below[0]);
        let own = (
            node.arguments().first().map_or(dimension_counter(0), |it| **it),
            runs.times / entries.max(1.0),
        );
        if !node.holds_loop() {
            return Some(Flattened {
                space: vec![own],
                innermost: node,
                iterations: runs.times,
                between: Vec::new(),
            });
        }
        let mut nested =
            body.iter().zip(&runs.below).filter(|(it, _)| it.is_loop() || it.holds_loop());
        let ((inner, below), None) = (nested.next()?, nested.next()) else { return None };
        let constant = |expr| self.reader.indices.resolve(expr).as_constant().is_some();
        if !matches!(inner.kind, Kind::For(_)) || !inner.exprs().into_iter().all(constant) {
            return None;
        }
        let mut flattened = self.flatten(inner, runs.times, below)?;
        if !inner.holds_loop() && self.resumes_accumulator(body, inner) {
            return None;
        }
        flattened.space.insert(0, own);
        flattened.between.extend(body.iter().filter(|it| !std::ptr::eq(*it, inner)));
        Some(flattened)
    }

    /// Whether `inner` accumulates into a cell that `body` does not start from a constant. The tool
    /// then moves a load out in front of the loop, and flattens no more.
    fn resumes_accumulator(&self, body: &[Node], inner: &Node) -> bool {
        let (flow, counter) = (self.flow(inner.bodies()[0]), *inner.arguments()[0]);
        let before = self.flow(body.iter().take_while(|it| !std::ptr::eq(*it, inner)));
        let mut stores = flow.accesses().filter(|(_, task, _)| task.unit == Unit::Store);
        stores.any(|(.., cell)| {
            let mut starts =
                before.accesses().filter(|(.., it)| *it == cell).map(|(_, task, _)| task.unit);
            !cell.subscripts.is_empty()
                && flow.is_hoisted(cell, counter)
                && starts.next() != Some(Unit::Store)
        })
    }

    /// Counts a pipeline, and gives its initiations.
    fn pipeline(&mut self, outermost: &Node, nest: &Flattened, entries: f64) -> f64 {
        let (body, model) = (nest.innermost.bodies().into_iter().flatten(), self.reader.model);
        let carried = match &nest.innermost.kind {
            Kind::For(affine) => affine.carried.clone(),
            _ => Vec::new(),
        };
        let readers: Vec<Node> =
            carried.iter().map(|it| Node::apply(outermost.origin, it.argument, 0.into())).collect();
        let flow = self.flow(readers.iter().chain(body));
        let carried: Vec<_> = carried
            .iter()
            .filter_map(|it| flow.maker(it.argument).zip(flow.maker(it.next)))
            .collect();
        let timing = Timing { model, flow: &flow, space: &nest.space, carried: &carried };
        let between = self.flow(nest.between.iter().copied());
        let outside = Timing { model, flow: &between, space: &[], carried: &[] }.depth() - 1;
        let (interval, depth) = (timing.interval(), timing.depth() + outside);
        run(&mut self.analysis.terms, entries, nest.iterations, interval, depth);
        self.analysis.terms[Term::Stages] += f64::from(depth);
        for flow in [&flow, &between] {
            self.units.build(flow, interval, &mut self.analysis);
        }
        let trips = nest.iterations / entries.max(1.0);
        self.analysis.pipelines.push(Pipeline { origin: outermost.origin, trips, interval, depth });
        nest.iterations * f64::from(interval)
    }
}

/// Prices one perfect nest over the hull of its statements.
pub struct Forecast {
    pub model: Model,
    pub pieces: Vec<Piece>,
}

impl Pricing for Forecast {
    fn price(&self, arrangement: &Arrangement) -> Price {
        let (hull, depth) = (Extent::hull(arrangement.extents), arrangement.depth);
        let mut flow = Flow::default();
        for (statement, extent) in members(arrangement.statements).zip(arrangement.extents) {
            flow.place(
                &self.pieces[statement],
                &arrangement.placements[statement],
                *extent != hull,
            );
        }
        let running = (0..depth).filter(|&at| hull.length(at) > 1);
        let mut space: Vec<_> =
            running.clone().map(|at| (dimension_counter(at), hull.length(at) as f64)).collect();
        let varying = running.rev().position(|at| arrangement.symbolic || hull.is_cut_at(at));
        space.drain(..varying.map_or(0, |from_inside| space.len() - 1 - from_inside));
        let timing = Timing { model: &self.model, flow: &flow, space: &space, carried: &[] };
        let (points, mut terms) = (hull.points(depth), Terms::default());
        terms[Term::Initiations] = points;
        let floor = self.model.calibration.cycles(&std::mem::take(&mut terms));
        let entries = (points / space.iter().map(|it| it.1).product::<f64>()).max(1.0);
        run(&mut terms, entries, points, timing.interval(), timing.depth());
        Price { cost: self.model.calibration.cycles(&terms), floor }
    }

    fn recurrence(&self, statement: usize, counter: usize) -> f64 {
        let piece = &self.pieces[statement];
        let space = [(piece.counter(counter), 1.0)];
        let timing =
            Timing { model: &self.model, flow: &piece.flow(), space: &space, carried: &[] };
        f64::from(timing.recurrence_bound() - 1)
    }
}
