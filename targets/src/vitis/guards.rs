//! The conditions under which operations run, as a tree of the arms of branches.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::graph::OpId;

/// The two arms of a branch have numbers next to each other, after that of the arm that they stand in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GuardId(usize);

#[derive(Default)]
pub struct Guards {
    /// For each branch: the arm that it stands in, and the operation that tells whether its own are reached.
    branches: Vec<(GuardId, OpId)>,
    numbers: FxHashMap<(GuardId, OpId), usize>,
}

impl GuardId {
    pub const ALWAYS: Self = Self(0);

    fn branch(self) -> Option<usize> {
        Some(self.0.checked_sub(1)? / 2)
    }

    /// The other arm of its branch.
    pub fn opposite(self) -> Option<Self> {
        Some(Self((self.0.checked_sub(1)? ^ 1) + 1))
    }
}

impl Guards {
    /// The arms of a branch on `test`. Equal branches have the same ones.
    pub fn arms(&mut self, within: GuardId, test: OpId) -> [GuardId; 2] {
        let branch = *self.numbers.entry((within, test)).or_insert_with(|| {
            self.branches.push((within, test));
            self.branches.len() - 1
        });
        [GuardId(2 * branch + 1), GuardId(2 * branch + 2)]
    }

    pub fn parent(&self, guard: GuardId) -> Option<GuardId> {
        Some(self.branches[guard.branch()?].0)
    }

    pub fn test(&self, guard: GuardId) -> Option<OpId> {
        Some(self.branches[guard.branch()?].1)
    }

    fn outwards(&self, guard: GuardId) -> impl Iterator<Item = GuardId> {
        std::iter::successors(Some(guard), |&guard| self.parent(guard))
    }

    /// Whether `outer` holds wherever `inner` does.
    pub fn contains(&self, outer: GuardId, inner: GuardId) -> bool {
        self.outwards(inner).any(|guard| guard == outer)
    }

    pub fn exclude(&self, one: GuardId, other: GuardId) -> bool {
        let mut opposites = self.outwards(one).filter_map(GuardId::opposite);
        opposites.any(|opposite| self.contains(opposite, other))
    }

    /// The most of `guards` that may hold at once.
    pub fn most_together(&self, guards: impl Iterator<Item = GuardId>) -> u32 {
        let mut always = 0;
        let mut counts = BTreeMap::new();
        for guard in guards {
            *if guard == GuardId::ALWAYS {
                &mut always
            } else {
                counts.entry(guard).or_default()
            } += 1;
        }
        while let Some((guard, count)) = counts.pop_last() {
            let other = guard.opposite().and_then(|opposite| counts.remove(&opposite));
            match self.parent(guard) {
                Some(parent) => *counts.entry(parent).or_default() += count.max(other.unwrap_or(0)),
                None => always += count,
            }
        }
        always
    }
}
