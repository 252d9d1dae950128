//! Why a design is as it is: the facts behind `explain` and the remarks.

use nestfuse_program::Origin;
use nestfuse_schedule::{
    account::{Conflict, Named, NestId, Pair},
    lattice::Extent,
    remark::{Remark, RemarkKind},
};
use nestfuse_transform::Fusion;
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub struct Account {
    pub remarks: Vec<Remark>,
    pub regions: Vec<RegionAccount>,
    /// Each with the reason that holds unless its nests were fused.
    pub(crate) pairs: Vec<Pair>,
}

/// The nests of one block that were considered together.
#[derive(Clone, Debug)]
pub struct RegionAccount {
    pub nests: Vec<Named>,
    /// Between positions in `nests`, with whether the edge prevents fusion.
    pub edges: Vec<(usize, usize, bool)>,
    /// For each nest, some dependences that its own loops carry.
    pub carried: Vec<Vec<Conflict>>,
    pub order: Vec<usize>,
    pub fusions: Vec<FusionAccount>,
}

#[derive(Clone, Debug)]
pub struct FusionAccount {
    pub fusion: Fusion,
    /// Empty for a schedule of isl's.
    pub statements: Vec<Placed>,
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

impl Account {
    pub fn remarking(remarks: Vec<Remark>) -> Self {
        Self { remarks, ..Self::default() }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.remarks.extend(other.remarks);
        self.regions.extend(other.regions);
        self.pairs.extend(other.pairs);
    }

    /// Takes back every fusion, for `reason`.
    pub(crate) fn withdraw(&mut self, reason: &str) {
        for remark in self.remarks.iter_mut().filter(|remark| remark.kind == RemarkKind::Fused) {
            *remark = RemarkKind::NotFused.at(remark.origin, reason);
        }
        self.regions.iter_mut().for_each(|region| region.fusions.clear());
    }

    /// Drops what was said of the nest at `origin`.
    pub(crate) fn forget(&mut self, origin: Origin) {
        self.remarks.retain(|remark| remark.origin != origin);
        self.pairs.retain(|pair| pair.nests.iter().all(|nest| nest.origin != origin));
    }

    pub(crate) fn fusions(&self) -> impl Iterator<Item = &Fusion> {
        self.regions.iter().flat_map(|region| &region.fusions).map(|made| &made.fusion)
    }

    /// The pairs of nests that are neighbours, or share a cell, and were left apart.
    pub fn apart(&self) -> Vec<&Pair> {
        let mut leaders: FxHashMap<NestId, NestId> = FxHashMap::default();
        for Fusion { nests, .. } in self.fusions() {
            leaders.extend(nests.iter().map(|&nest| (nest, nests[0])));
        }
        let leader = |nest: Named| leaders.get(&nest.number).copied().unwrap_or(nest.number);
        let mut apart: Vec<&Pair> = self.pairs.iter().collect();
        apart.retain(|pair| leader(pair.nests[0]) != leader(pair.nests[1]));
        apart.sort_by_key(|pair| pair.nests.map(|nest| nest.number));
        apart
    }
}
