//! What was decided for a function, and why: the facts behind `explain`, the remarks and stored schedules.

mod wording;

pub use wording::{Spelling, Wording};

use nestfuse_program::Origin;
use serde::{Deserialize, Serialize};

use crate::{
    model::{Dependence, DependenceKinds, Obstacle},
    search::Extent,
};

/// A nest. They are numbered from 0 through the function, outer ones before those in them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Named {
    pub number: usize,
    pub origin: Origin,
}

/// The nests of one block that were considered together.
#[derive(Clone, Debug, Default)]
pub struct Region {
    pub nests: Vec<Named>,
    /// Between positions in `nests`, with whether the edge prevents fusion.
    pub edges: Vec<(usize, usize, bool)>,
    /// For each nest, some dependences that its own loops carry.
    pub carried: Vec<Vec<Conflict>>,
    pub order: Vec<usize>,
    pub fusions: Vec<Fusion>,
}

/// Nests that became one.
#[derive(Clone, Debug)]
pub struct Fusion {
    pub decision: Decision,
    /// Empty for a schedule of isl's.
    pub statements: Vec<Placed>,
}

/// All that is needed to make a fusion again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// By number, in the order in which their statements run at one point.
    pub nests: Vec<usize>,
    /// One for each statement; `None` leaves the schedule to isl.
    pub statements: Option<Vec<Moves>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Moves {
    /// For each loop of the fused nest, which of the statement's own loops runs in it, if any.
    pub loops: Vec<Option<usize>>,
    pub shift: Vec<i64>,
}

#[derive(Clone, Debug)]
pub struct Placed {
    pub origin: Origin,
    /// Its own loops, outermost first.
    pub loops: Vec<Origin>,
    /// Its points in its own loops, and in those of the fused nest.
    pub written: Extent,
    pub placed: Extent,
}

/// Two accesses whose order must be kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Conflict {
    pub accesses: [Origin; 2],
    pub kinds: DependenceKinds,
    /// Whether subscripts tell which cells they name. If not, any pair of instances may meet.
    pub exact: bool,
    /// For each loop that both have: the least and the greatest of the second's counter less the first's.
    pub distance: Vec<[Option<i64>; 2]>,
}

/// Why two nests are not one.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    NotModelled(Origin, Obstacle),
    /// This operation between them may have any effect.
    Barrier(Origin),
    /// The second uses a result of the first.
    Result,
    /// This operation, or nest, must follow the first and precede the second.
    Between(Origin),
    /// The second cannot start until the first has all but ended.
    Dependence(Conflict),
    /// A parallel loop would carry this.
    Parallelism(Conflict),
    /// On a processor, their loops differ.
    Unlike,
    /// The option, with its value.
    Limit(String),
    /// Fusion is not ruled out, but no fused schedule that was found costs less.
    Cost(Option<Conflict>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    pub nests: [Named; 2],
    pub reason: Reason,
}

/// Why a stored decision cannot be replayed.
#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    /// It does not fit the function.
    Stale(String),
    Breaks(Conflict),
    Impossible(Reason),
}

impl Conflict {
    /// `depths` are those of the dependence's two statements.
    pub fn of(dependence: &Dependence, depths: [usize; 2]) -> Self {
        let distance = |level: usize| {
            let (to, from, zones) = (1 + depths[0] + level, 1 + level, dependence.zones.iter());
            [
                zones.clone().map(|zone| zone.least(to, from)).min().flatten(),
                zones.map(|zone| zone.least(from, to)).min().flatten().map(|it| -it),
            ]
        };
        Self {
            accesses: dependence.accesses,
            kinds: dependence.kinds,
            exact: dependence.exact,
            distance: (0..depths[0].min(depths[1])).map(distance).collect(),
        }
    }

    /// Orders conflicts by how far they hold the second access back, outer loops first.
    pub(crate) fn lag(&self) -> Vec<i64> {
        self.distance.iter().map(|[least, _]| least.map_or(i64::MAX, |it| -it)).collect()
    }
}
