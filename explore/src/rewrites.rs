//! The options that govern the rewrites.

use nestfuse_target::ResourceCaps;

/// Which rewrites may be made, and what they may spend.
#[derive(Clone, Copy, Debug)]
pub struct Rewrites {
    /// Without it, no nest takes any step.
    pub simplify: bool,
    pub distribute: bool,
    pub forward: bool,
    pub shrink: bool,
    pub windows: bool,
    pub peel: bool,
    pub flatten: bool,
    pub pipeline: bool,
    pub partition: bool,
    pub partition_arguments: bool,
    pub stage: bool,
    pub unroll: bool,
    pub jam: bool,
    pub narrow: bool,
    pub tasks: bool,
    pub skew: bool,
    /// A multiple of the input's estimated area.
    pub max_area: f64,
    pub caps: ResourceCaps,
    /// The rewrites may make a nest this many times as long.
    pub max_growth: usize,
}

impl Rewrites {
    pub fn none() -> Self {
        Self::all(false)
    }

    /// All that need no request, or none.
    fn all(allowed: bool) -> Self {
        Self {
            simplify: allowed,
            distribute: allowed,
            forward: allowed,
            shrink: allowed,
            windows: allowed,
            peel: allowed,
            flatten: allowed,
            pipeline: allowed,
            partition: allowed,
            partition_arguments: false,
            stage: allowed,
            unroll: allowed,
            jam: allowed,
            narrow: allowed,
            tasks: allowed,
            skew: allowed,
            max_area: 2.0,
            caps: ResourceCaps::default(),
            max_growth: 32,
        }
    }
}

impl Default for Rewrites {
    fn default() -> Self {
        Self::all(true)
    }
}
