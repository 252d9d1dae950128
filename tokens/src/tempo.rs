//! How long the loops of a task take when nothing holds it up.

use nestfuse_program::ValueId;
use rustc_hash::FxHashMap;

/// The cycles of one loop, apart from those of the loops within it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    pub iteration: f64,
    /// Once each time that it runs, such as those of draining a pipeline.
    pub run: f64,
    /// From the start of an iteration to its writes.
    pub latency: f64,
    /// Its iterations overlap, so the loops within add nothing to their length.
    pub overlaps: bool,
    /// When it starts within the body that it stands in, unless that is when the loop before it ends.
    pub start: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Tempo {
    /// By counter. A loop that is not listed takes no time of its own, as an unrolled one does.
    pub paces: FxHashMap<ValueId, Pace>,
    /// The time of an access to any FIFO but the one that is followed. That one passes a token a cycle.
    pub transfer: f64,
}

impl Tempo {
    /// No two transfers share a time, so a task makes them in the order of the program, as a thread does.
    pub fn in_program_order() -> Self {
        Self { paces: FxHashMap::default(), transfer: 1.0 }
    }
}
