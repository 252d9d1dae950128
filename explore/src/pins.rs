//! The choices that a user has made, which the search must keep.

use std::collections::BTreeMap;

use nestfuse_transform::{
    ArrayId, Fusion, Material, Narrowing, Raster, SiteId, Step, Tiling, Unrolling, Wavefront,
};
use serde::Deserialize;

/// A [`Design`](nestfuse_transform::Design) with parts left out. A field that is absent is searched, and so
/// is a site or an array that is not listed. The search lists them all, so its own designs pin everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pins {
    pub overlap_test: Option<bool>,
    pub wavefronts: Option<BTreeMap<SiteId, Wavefront>>,
    pub distributed: Option<bool>,
    pub parallel: Option<bool>,
    pub staging: Option<Vec<nestfuse_transform::Staging>>,
    pub fusions: Option<Vec<Fusion>>,
    pub rasters: Option<Vec<Raster>>,
    pub streams: Option<bool>,
    pub forward: Option<bool>,
    pub prune: Option<bool>,
    pub storage: BTreeMap<SiteId, Vec<Step>>,
    pub unrolling: BTreeMap<SiteId, Unrolling>,
    pub tiling: Option<Vec<Tiling>>,
    pub partitions: BTreeMap<ArrayId, Vec<i64>>,
    pub blocks: Option<BTreeMap<ArrayId, Vec<i64>>>,
    pub media: Option<BTreeMap<ArrayId, Material>>,
    pub share_buffers: Option<bool>,
    pub flatten: BTreeMap<SiteId, bool>,
    pub pipelines: BTreeMap<SiteId, Option<u32>>,
    pub narrowing: Option<Narrowing>,
    /// It is taken whole. Without it, tasks are searched only if `fusions` is too.
    pub dataflow: Option<nestfuse_transform::Dataflow>,
    pub units: Option<nestfuse_program::UnitCounts>,
    pub relay: Option<Vec<usize>>,
}

impl Pins {
    /// Whether they are a design as it was saved. A kind of choice that is newer than its file is then not made.
    pub(crate) fn is_whole(&self) -> bool {
        let switches = [self.distributed, self.forward, self.prune, self.share_buffers];
        self.fusions.is_some() && switches.iter().all(Option::is_some)
    }
}

/// The pins that ask for a change, and so must find their site. An edit to an earlier choice may take the site
/// of any other away, which is no reason to refuse it.
pub(crate) fn demands<Id: Copy + Ord, Choice: Clone>(
    pins: &BTreeMap<Id, Choice>,
    asks: impl Fn(Id, &Choice) -> bool,
) -> BTreeMap<Id, Choice> {
    pins.iter()
        .filter(|&(&id, choice)| asks(id, choice))
        .map(|(&id, choice)| (id, choice.clone()))
        .collect()
}
