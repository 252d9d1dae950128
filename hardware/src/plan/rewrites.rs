//! The options that govern the rewrites.

/// Which rewrites may be made, and what they may spend.
#[derive(Clone, Copy, Debug)]
pub struct Rewrites {
    pub distribute: bool,
    pub forward: bool,
    pub shrink: bool,
    pub windows: bool,
    pub peel: bool,
    pub flatten: bool,
    pub pipeline: bool,
    pub partition: bool,
    pub partition_arguments: bool,
    pub unroll: bool,
    pub jam: bool,
    /// A multiple of the input's estimated area.
    pub max_area: f64,
    pub max_dsp: Option<u32>,
    pub max_bram: Option<u32>,
    /// The rewrites may make a nest this many times as long.
    pub max_growth: usize,
}

impl Default for Rewrites {
    fn default() -> Self {
        Self {
            distribute: true,
            forward: true,
            shrink: true,
            windows: true,
            peel: true,
            flatten: true,
            pipeline: true,
            partition: true,
            partition_arguments: false,
            unroll: true,
            jam: true,
            max_area: 2.0,
            max_dsp: None,
            max_bram: None,
            max_growth: 32,
        }
    }
}
