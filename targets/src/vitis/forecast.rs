//! The price of a schedule that has no code yet: that of one perfect nest over the hull of its statements.

use nestfuse_program::{Indices, ValueId, Values};
use nestfuse_schedule::{ByStatement, StatementId, lattice::Extent, model::Statement};

use super::{
    expand::Expander,
    graph::Graph,
    guards::GuardId,
    index::Index,
    recurrence::Recurrences,
    run,
    schedule::{Request, Schedule},
    script::{Compiler, Script},
    timing::Timing,
};
use crate::{Arrangement, Model, Price, Pricing, Term, Terms, model::Reader};

/// Of two schedules that are as fast, the one that turns fewer statements keeps more of their bursts.
const TURNING: f64 = 0.0002;
/// The share of the cost that is let off if jamming would need no more ports at all. It is small, since there may
/// be no area to jam with: it decides between schedules that are about as fast.
const JAMMING: f64 = 0.02;

struct Piece {
    script: Script,
    counters: Vec<ValueId>,
}

pub struct Forecast {
    model: Model,
    pieces: ByStatement<Piece>,
}

impl Forecast {
    pub fn new(
        model: Model,
        statements: &[&Statement],
        values: &Values,
        indices: &Indices,
    ) -> Self {
        let reader = Reader { model: &model, values, indices };
        let piece = |statement: &&Statement| Piece {
            script: Compiler::new(reader, &statement.body).script(&statement.body),
            counters: statement.counters.iter().map(|counter| counter.value).collect(),
        };
        let pieces = statements.iter().map(piece).collect();
        Self { model, pieces }
    }

    /// One iteration of the nest, of which the dimensions in `space` are flattened; and each dimension's counter.
    fn graph(
        &self,
        arrangement: &Arrangement,
        hull: &Extent,
        space: &[usize],
    ) -> (Graph, Vec<Index>) {
        let mut expander = Expander::new(self.model.unsafe_math);
        let dimension = |at: usize| {
            let is_flattened = space.contains(&at);
            let trips = Some(hull.length(at) as u64).filter(|_| is_flattened);
            expander.unplaced_iterations(trips, is_flattened)
        };
        let dimensions: Vec<Index> = (0..arrangement.depth).map(dimension).collect();
        let mut guards = vec![(hull, GuardId::ALWAYS)];
        for (statement, extent) in arrangement.statements.iter().zip(arrangement.extents) {
            let (piece, placement) = (&self.pieces[statement], &arrangement.placements[statement]);
            for (at, &counter) in piece.counters.iter().enumerate() {
                if let Some(dimension) = placement.orientation.dimension(at) {
                    let offset = -placement.shift[dimension];
                    expander.bind(counter, Index { offset, ..dimensions[dimension] });
                }
            }
            let known = guards.iter().find(|(other, _)| *other == extent).map(|&(_, guard)| guard);
            let guard = known.unwrap_or_else(|| expander.unknown_guard());
            guards.push((extent, guard));
            expander.run_under(guard, &piece.script);
        }
        (expander.finish(), dimensions)
    }
}

/// The share of an iteration's accesses that its copies would have in common, were the loop of `counter` jammed.
fn shared_by_copies(schedule: &Schedule, counter: Index) -> f64 {
    let graph = schedule.graph;
    let symbols = &graph.forms[counter.form].terms;
    let moves = |own: &Index| symbols.iter().any(|term| graph.factor(own.form, term.0) != 0);
    let accesses = schedule.demands.iter().flat_map(|demand| &demand.accesses);
    let shared = accesses.clone().filter(|&&at| !graph.cell_of(at).subscripts.iter().any(moves));
    shared.count() as f64 / accesses.count().max(1) as f64
}

impl Pricing for Forecast {
    fn price(&self, arrangement: &Arrangement) -> Price {
        let hull = Extent::hull(arrangement.extents);
        let depth = arrangement.depth;
        let mut space: Vec<usize> = (0..depth).filter(|&at| hull.length(at) > 1).collect();
        let jammed =
            space.iter().copied().nth_back(1).filter(|_| self.model.anticipation.unrolling);
        let varying = space.iter().rposition(|&at| arrangement.symbolic || hull.is_cut_at(at));
        space.drain(..varying.unwrap_or(0));
        let (graph, counters) = self.graph(arrangement, &hull, &space);
        let schedule = Schedule::of(&graph, &self.model, Request::PLAIN);
        let points = hull.points(depth);
        let mut terms = Terms::default();
        terms[Term::Initiations] = points;
        let floor = self.model.calibration.cycles(&std::mem::take(&mut terms)) * (1.0 - JAMMING);
        let trips: f64 = space.iter().map(|&at| hull.length(at) as f64).product();
        run(&mut terms, (points / trips).max(1.0), points, schedule.interval, schedule.depth);
        let turned = arrangement
            .statements
            .iter()
            .filter(|&statement| arrangement.placements[statement].orientation.swaps() > 0);
        let shared = jammed.map_or(0.0, |at| shared_by_copies(&schedule, counters[at]));
        let leaning = (1.0 + TURNING * turned.count() as f64) * (1.0 - JAMMING * shared);
        Price { cost: self.model.calibration.cycles(&terms) * leaning, floor }
    }

    fn recurrence(&self, statement: StatementId, counter: usize) -> f64 {
        let piece = &self.pieces[statement];
        let mut expander = Expander::new(self.model.unsafe_math);
        let iterations = expander.unplaced_iterations(None, true);
        expander.bind(piece.counters[counter], iterations);
        expander.run(&piece.script);
        let graph = expander.finish();
        let timing = Timing::new(&graph, &self.model);
        let bound = Recurrences::of(&timing, 1, true, Request::PLAIN.claimed).bound;
        bound.map_or(0.0, |(interval, _)| f64::from(interval - 1))
    }
}
