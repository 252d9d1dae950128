//! What the optimiser has to say about a nest.

use nestfuse_program::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum RemarkKind {
    /// The nest is in the polyhedral model.
    Modelled,
    NotModelled,
    Fused,
    NotFused,
    /// `search=exact` spent its budget.
    GaveUp,
    /// A limit was reached.
    Limit,
    Distributed,
    /// Its values are kept elsewhere, or its loops have another shape.
    Rewritten,
    Unrolled,
    /// It is a pipeline over tiles, or an array is banked for one.
    Tiled,
    /// It runs as a wavefront, or one term of all its sums at a time.
    Skewed,
    /// A recurrence between neighbouring cells stays in its pipeline.
    NotSkewed,
    /// The option `fill` would gain.
    Unspent,
    /// Nests share one raster, and keep only the windows that they need.
    Streamed,
    NotStreamed,
    /// A temporary is gone.
    Shrunk,
    /// The rewritten code runs behind a test that its arrays do not overlap.
    Versioned,
    /// Arrays may overlap, and a mark that they do not would gain.
    Overlap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Remark {
    pub kind: RemarkKind,
    pub origin: Origin,
    pub message: String,
}

impl RemarkKind {
    pub fn at(self, origin: Origin, message: impl ToString) -> Remark {
        Remark { kind: self, origin, message: message.to_string() }
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
