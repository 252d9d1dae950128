//! What an orientation means for the statements that are still to come.
//!
//! For each dependence, two boxes are laid over each other as closely as its distance allows. The
//! room that they waste is summed along the worst chain, each later statement facing the way that
//! best suits all its producers.

use std::{cell::RefCell, collections::BTreeMap};

use nestfuse_explore::search::{Link, LinkId, Problem};
use nestfuse_schedule::{
    ByStatement, StatementId,
    placement::{Orientation, UNBOUNDED, Vector},
};

/// How many orientations of a very deep statement are looked at.
const DEEP_ORIENTATIONS: usize = 6;

/// Wasted points over those of the largest statement: if any loop may be innermost, and if a
/// recurrence there counts as waste too.
pub type Waste = [f64; 2];

pub struct Lookahead {
    largest: f64,
    /// For each statement and counter, the cycles lost if it is innermost.
    recurrences: ByStatement<Vec<f64>>,
    known: RefCell<BTreeMap<(StatementId, Orientation), Waste>>,
    forced: RefCell<BTreeMap<(StatementId, Orientation), f64>>,
}

/// The box of a statement that faces some way.
struct Sides {
    least: Vector,
    lengths: Vector,
    points: f64,
}

impl Sides {
    fn of(problem: &Problem, statement: StatementId, orientation: Orientation) -> Self {
        let extent = &problem.items[statement].extents[0];
        let mut sides = Self { least: Vector::default(), lengths: [1; _], points: 1.0 };
        for at in 0..problem.depth {
            if let Some(counter) = orientation.counter(at) {
                (sides.least[at], sides.lengths[at]) =
                    (extent.least[counter], extent.length(counter));
                sides.points *= sides.lengths[at] as f64;
            }
        }
        sides
    }
}

fn considered(problem: &Problem, statement: StatementId) -> impl Iterator<Item = &Orientation> {
    let item = &problem.items[statement];
    item.orientations.iter().take(if item.sampled { DEEP_ORIENTATIONS } else { usize::MAX })
}

impl Lookahead {
    pub fn of(problem: &Problem) -> Self {
        let of_item = |at: StatementId| {
            (0..problem.items[at].depth)
                .map(|counter| problem.pricing.recurrence(at, counter))
                .collect()
        };
        Self {
            largest: problem
                .items
                .iter()
                .map(|item| item.extents[0].box_points())
                .fold(1.0, f64::max),
            recurrences: problem.items.indices().map(of_item).collect(),
            known: RefCell::default(),
            forced: RefCell::default(),
        }
    }

    pub fn largest(&self) -> f64 {
        self.largest
    }

    pub fn recurrence(&self, statement: StatementId, counter: Option<usize>) -> f64 {
        counter.map_or(0.0, |counter| self.recurrences[statement][counter])
    }

    pub fn after(
        &self,
        problem: &Problem,
        statement: StatementId,
        orientation: Orientation,
    ) -> Waste {
        if let Some(&known) = self.known.borrow().get(&(statement, orientation)) {
            return known;
        }
        let mut worst: Waste = [0.0; 2];
        for &at in &problem.items[statement].links {
            let link = &problem.links[at];
            if !link.orders || link.target <= statement {
                continue;
            }
            let mut best = [f64::INFINITY; 2];
            for &theirs in considered(problem, link.target) {
                let later = self.after(problem, link.target, theirs);
                let stalls =
                    self.recurrence(link.target, theirs.counter(problem.depth - 1)).min(1.0);
                let forced = self.before(problem, link.target, theirs);
                if forced + later[0] >= best[0] && forced + later[1] + stalls >= best[1] {
                    continue;
                }
                let pair = self.pair(problem, at, orientation, theirs).max(forced);
                best = [best[0].min(pair + later[0]), best[1].min(pair + later[1] + stalls)];
            }
            worst = [worst[0].max(best[0]), worst[1].max(best[1])];
        }
        self.known.borrow_mut().insert((statement, orientation), worst);
        worst
    }

    /// The waste that the statement's worst producer cannot avoid if the statement faces this way.
    fn before(&self, problem: &Problem, statement: StatementId, orientation: Orientation) -> f64 {
        let links = problem.items[statement].links.iter().map(|&at| (at, &problem.links[at]));
        let least = |(at, link): (LinkId, &Link)| {
            let mut wastes = considered(problem, link.source)
                .map(|&theirs| self.pair(problem, at, theirs, orientation));
            // No other is looked at once one wastes nothing.
            let lesser = |least: f64, own: f64| (own > 0.0).then_some(least.min(own));
            wastes.try_fold(f64::INFINITY, lesser).unwrap_or(0.0)
        };
        let producers = links.filter(|(_, link)| link.orders && link.source < statement);
        *self
            .forced
            .borrow_mut()
            .entry((statement, orientation))
            .or_insert_with(|| producers.map(least).fold(0.0, f64::max))
    }

    /// The room that the two ends of a link waste in one box.
    fn pair(
        &self,
        problem: &Problem,
        link: LinkId,
        source: Orientation,
        target: Orientation,
    ) -> f64 {
        let first = Sides::of(problem, problem.links[link].source, source);
        let second = Sides::of(problem, problem.links[link].target, target);
        let distance = problem.distance(link, source, target);
        let lag = |at: usize| match distance[at] {
            UNBOUNDED => first.lengths[at],
            least => second.least[at] - first.least[at] - least,
        };
        let side =
            |at: usize, lag: i64| first.lengths[at].max(lag.max(0) + second.lengths[at]) as f64;
        // It trails in every dimension up to `level`, and by one more there if that frees the rest.
        let volume = |level: usize| -> f64 {
            let tight = |at: usize| (0..at).all(|outer| lag(outer) >= 0);
            let stuck = (level + 1..problem.depth).any(|at| tight(at) && lag(at) > 0);
            let trail = |at: usize| {
                if at <= level && tight(at) { lag(at) + i64::from(at == level && stuck) } else { 0 }
            };
            (0..problem.depth).map(|at| side(at, trail(at))).product()
        };
        let least = (0..problem.depth).map(volume).fold(f64::INFINITY, f64::min);
        ((least - first.points.max(second.points)) / self.largest).min(2.0)
    }
}
