//! A [`Design`] holds every choice for a function, and [`apply`] turns the two into code.
//!
//! Nothing here knows what code costs, so nothing decides: a choice is obeyed, or refused with its place and
//! its cause. The stages of `apply` are public, so that a search can see what one choice would make.

mod apply;
mod baseline;
mod clamp;
mod design;
mod distribute;
mod fence;
mod fuse;
mod narrow;
mod partition;
mod pipelining;
mod raster;
mod refusal;
mod relay;
mod rewrite;
mod sites;
mod staging;
mod storage;
mod subject;
mod tasks;
mod tidy;
mod tile;
mod units;
mod unrolling;
mod versioning;
mod wavefront;

pub use apply::{Stage, apply};
pub use baseline::without_pragmas;
pub use design::{
    ArrayId, Design, Folding, Fusion, Material, Moves, Peeling, Reach, SiteId, Step, Unrolling,
};
pub use fuse::CheckedFusion;
pub use narrow::{Narrowed, Narrowing};
pub use partition::{Partitionable, common_banks};
pub use pipelining::note_intervals;
pub use raster::{Obstacle, Proposal, Raster, Rastered, Summary, proposals, rasterise};
pub use refusal::{Cause, Refusal};
pub use relay::{Handover, Relayable};
pub use rewrite::{Rewriter, SHORT_TRIPS};
pub use sites::{Site, SiteKind};
pub use staging::{Buffer, Cut, Stageable, Staging, TiledNest, loop_at, loops_within};
pub use storage::{Draft, Effect};
pub use subject::Subject;
pub use tasks::{
    Dataflow, End, FifoDesign, Link, Nest, Nests, Rows, Strips, Sweep, TaskDesign, Window, Wiring,
};
pub use tile::{
    Axis, Band, Footprint, Lineup, MAX_COPIES, MAX_PARTIAL_SUMS, Sum, Sums, Tiling, Traffic,
};
pub use unrolling::unrollable_trips;
pub use wavefront::{
    Advanced, Form, Front, Fronts, Grid, Layout, Phase, Reserved, Skew, Steps, Triangle, Wavefront,
    When,
};
