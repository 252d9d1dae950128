//! Why nests cannot become one: the facts behind `explain`, the remarks and refusals.

mod wording;

pub use wording::{Spelling, Wording};

use nestfuse_program::Origin;
use serde::{Deserialize, Serialize};

use crate::model::{Dependence, DependenceKinds, Obstacle};

/// Nests are numbered from 0 through the function, outer ones before those in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NestId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Named {
    pub number: NestId,
    pub origin: Origin,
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
    /// Both are tiled, and no one band can hold them.
    NoBand(Option<Conflict>),
    /// Both are tiled. One band could hold them, but none that was found costs less.
    BandCost,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pair {
    pub nests: [Named; 2],
    pub reason: Reason,
}

impl Conflict {
    /// `depths` are those of the dependence's two statements.
    pub fn of(dependence: &Dependence, depths: [usize; 2]) -> Self {
        let distance = |level: usize| {
            let to = 1 + depths[0] + level;
            let from = 1 + level;
            let zones = dependence.zones.iter();
            [
                zones.clone().map(|zone| zone.least(to, from)).min().flatten(),
                zones.map(|zone| zone.least(from, to)).min().flatten().map(|least| -least),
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
        self.distance.iter().map(|[least, _]| least.map_or(i64::MAX, |least| -least)).collect()
    }
}
