//! What the move policy sees of each move: the setting, the statement, where the move puts it, the
//! distances of its dependences there, and what that leaves for later statements.

use ndarray::Array2;
use nestfuse_explore::search::{Item, Move, Problem, Rule, Stage};
use nestfuse_schedule::{
    ByStatement, StatementId,
    lattice::Extent,
    placement::{UNBOUNDED, Vector},
};
use nestfuse_target::{Objective, TargetName};

use super::lookahead::Lookahead;

const SITUATION: usize = 16;
const PLACED: usize = 27;
/// The situation; the move; the least of each of the move's first features over all moves; a flag.
pub const FEATURES: usize = SITUATION + PLACED + COMPARED + 1;
const COMPARED: usize = 6;

pub struct MoveFeatures {
    lookahead: Lookahead,
    /// For each statement and counter, how many of its arrays it walks across their rows.
    strided: ByStatement<Vec<f64>>,
    /// The hull of boxes can be taken one at a time.
    has_only_boxes: bool,
}

/// Keeps small ratios apart, and large ones near 1.
fn soft(ratio: f64) -> f64 {
    (20.0 * ratio.clamp(0.0, 50.0)).ln_1p() / 4.0
}

fn flag(condition: bool) -> f64 {
    f64::from(u8::from(condition))
}

/// The share of the box of `own` that lies in the box of `other`.
fn overlap(own: &Extent, other: &Extent, depth: usize) -> f64 {
    let shared = |at: usize| {
        (own.greatest[at].min(other.greatest[at]) - own.least[at].max(other.least[at]) + 1).max(0)
    };
    (0..depth).map(|at| shared(at) as f64 / own.length(at).max(1) as f64).product()
}

impl MoveFeatures {
    pub fn of(problem: &Problem) -> Self {
        let statements = problem.group.statements().into_iter();
        let strided = statements.map(|statement| {
            let cells = statement.references.iter().filter_map(|reference| reference.cell.as_ref());
            let across = |counter| {
                cells
                    .clone()
                    .filter(|cell| {
                        cell.subscripts
                            .iter()
                            .rev()
                            .skip(1)
                            .any(|subscript| subscript.mentions(|value| value == counter))
                    })
                    .count()
            };
            statement.counters.iter().map(|counter| across(counter.value) as f64).collect()
        });
        let is_box = |item: &Item| (0..item.depth).all(|at| !item.extents[0].is_cut_at(at));
        let has_only_boxes = problem.items.iter().all(is_box);
        Self { lookahead: Lookahead::of(problem), strided: strided.collect(), has_only_boxes }
    }

    /// One row for each of `moves`, which are those of `stage`.
    pub fn rows(&self, problem: &Problem, stage: &Stage, moves: &[Move]) -> Array2<f32> {
        let statement = stage.statement(problem).expect("there are moves");
        let extents = stage.extents(problem, 0);
        let situation = self.situation(problem, stage, statement, &extents);
        let hull = &Extent::hull(&extents);
        let scene = Scene { features: self, problem, stage, statement, extents: &extents, hull };
        let placed: Vec<Option<[f64; PLACED]>> =
            moves.iter().map(|choice| Some(scene.placed(choice.rule?, &choice.next))).collect();
        let least: [f64; COMPARED] = std::array::from_fn(|at| {
            placed.iter().flatten().map(|row| row[at]).fold(2.0, f64::min)
        });
        let rows = placed.iter().flat_map(|row| {
            situation
                .into_iter()
                .chain(row.unwrap_or([0.0; PLACED]))
                .chain(least)
                .chain([flag(row.is_none())])
        });
        Array2::from_shape_vec(
            (moves.len(), FEATURES),
            rows.map(|feature| feature as f32).collect(),
        )
        .expect("whole rows")
    }

    fn situation(
        &self,
        problem: &Problem,
        stage: &Stage,
        statement: StatementId,
        extents: &[Extent],
    ) -> [f64; SITUATION] {
        let item = &problem.items[statement];
        let bundle = &problem.bundles[stage.bundle];
        let largest = self.lookahead.largest();
        let to_come = problem.items.indices().filter(|&at| {
            at != statement && !stage.holds(at) && problem.items[at].bundle >= stage.bundle
        });
        let heaviest = |among: &mut dyn Iterator<Item = StatementId>| {
            among.map(|at| problem.items[at].points).fold(0.0, f64::max)
        };
        let in_bundle = heaviest(&mut bundle.decisions.iter().copied()).max(1.0);
        let latency = problem.setting.objective == Objective::Latency;
        [
            flag(latency),
            flag(problem.setting.target == TargetName::Vitis),
            flag(problem.setting.target == TargetName::Bambu),
            flag(problem.setting.target == TargetName::Cpu),
            flag(item.extents.len() > 1),
            flag(stage.placed.is_empty()),
            flag(stage.step == 0),
            soft(item.points / largest),
            soft(in_bundle / largest),
            soft(heaviest(&mut to_come.clone()) / largest),
            soft(to_come.count() as f64 / 20.0),
            soft(Extent::hull(extents).box_points() / largest),
            item.points / item.extents[0].box_points().max(1.0),
            (problem.depth - item.depth) as f64 / 2.0,
            soft(bundle.written_cost / in_bundle / 20.0),
            soft(bundle.written_cost / problem.written_cost(0..problem.bundles.len()).max(1.0)),
        ]
    }
}

struct Scene<'a> {
    features: &'a MoveFeatures,
    problem: &'a Problem,
    stage: &'a Stage,
    statement: StatementId,
    /// Those of the statements that were placed before the move.
    extents: &'a [Extent],
    hull: &'a Extent,
}

impl Scene<'_> {
    fn placed(&self, rule: Rule, next: &Stage) -> [f64; PLACED] {
        let Self { features, problem, stage, statement, extents, hull: before } = *self;
        let lookahead = &features.lookahead;
        let depth = problem.depth;
        let item = &problem.items[statement];
        let shift = next.placements[statement].shift;
        let orientation = rule.orientation;
        let own = item.extents[0].placed(&next.placements[statement]);
        let moved = stage.placed.iter().filter(|&at| stage.placements[at] != next.placements[at]);
        let moved = moved.count();
        let after = match moved == 0 && !extents.is_empty() && features.has_only_boxes {
            true => Extent::hull(&[before.clone(), own.clone()]),
            false => Extent::hull(&next.extents(problem, 0)),
        };
        let room = if extents.is_empty() { 0.0 } else { before.box_points() };
        let growth = after.box_points() - room.max(own.box_points());
        let innermost = after.innermost();
        let stalls = |at: StatementId| {
            lookahead.recurrence(at, next.placements[at].orientation.counter(innermost))
        };
        let [waste, waste_and_stalls] = lookahead.after(problem, statement, orientation);
        let pushed =
            |at: usize| (shift[at] - rule.anchor[at]) as f64 / after.length(at).max(1) as f64;
        let [together, same_row, outer_distance] = self.locality(next, &after, true);
        let [reused_together, reused_in_row, _] = self.locality(next, &after, false);
        [
            soft(growth / lookahead.largest()),
            soft(growth / own.box_points().min(room).max(1.0) / 4.0),
            soft(waste),
            soft(waste_and_stalls),
            soft(stalls(statement) / 8.0),
            soft(growth / lookahead.largest() + waste),
            soft(stage.placed.iter().map(stalls).fold(0.0, f64::max) / 8.0),
            overlap(&own, before, depth),
            extents.iter().map(|other| overlap(&own, other, depth)).fold(0.0, f64::max),
            soft(pushed(0)),
            soft((1..depth).map(pushed).fold(0.0, f64::max)),
            flag(rule.anchor != Vector::default()),
            soft(moved as f64 / 10.0),
            orientation.swaps().min(4) as f64 / 3.0,
            flag(orientation.counter(0).is_none()),
            flag(orientation.counter(depth - 1).is_none()),
            flag(orientation.counter(innermost).is_none()),
            orientation
                .counter(innermost)
                .map_or(0.0, |counter| features.strided[statement][counter] / 2.0),
            soft(1.0 / after.length(0).max(1) as f64),
            soft(1.0 / after.length(innermost).max(1) as f64),
            flag((0..depth).any(|at| after.is_cut_at(at))),
            flag(after.is_cut_at(innermost)),
            together,
            same_row,
            outer_distance,
            reused_together,
            reused_in_row,
        ]
    }

    /// Over the dependences, or the reuse, between the statement and those placed: the share whose
    /// least distance is zero, the share that stay within a row, and the longest outer distance.
    fn locality(&self, next: &Stage, hull: &Extent, orders: bool) -> [f64; 3] {
        let problem = self.problem;
        let mut count = 0.0;
        let mut sums = [0.0f64; 3];
        for &at in &problem.items[self.statement].links {
            let link = &problem.links[at];
            if link.orders != orders
                || link.source == link.target
                || !next.holds(link.source)
                || !next.holds(link.target)
            {
                continue;
            }
            let source = &next.placements[link.source];
            let target = &next.placements[link.target];
            let least = problem.distance(at, source.orientation, target.orientation);
            let gap = |at: usize| match least[at] {
                UNBOUNDED => hull.length(at),
                least => (least + target.shift[at] - source.shift[at]).abs(),
            };
            count += 1.0;
            sums[0] += flag((0..problem.depth).all(|at| gap(at) == 0));
            sums[1] += flag((0..problem.depth - 1).all(|at| gap(at) == 0));
            sums[2] = sums[2].max(soft(gap(0) as f64 / hull.length(0).max(1) as f64));
        }
        [sums[0] / f64::max(count, 1.0), sums[1] / f64::max(count, 1.0), sums[2]]
    }
}
