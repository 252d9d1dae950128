//! Finds a [`Design`](nestfuse_transform::Design) for a function. This is the only crate that decides.
//!
//! Guides propose schedules and a target prices them. The best few are taken through the stages of `apply`,
//! each stage's choices are made under the budget, and the design with the best estimate is kept.

mod account;
mod apart;
mod appraisal;
mod budget;
mod contest;
mod exploration;
pub mod fill;
mod finish;
mod floor;
mod narrowing;
pub mod order;
mod overlap;
mod pins;
mod raster;
mod relay;
mod rewrites;
mod scheduler;
pub mod search;
mod staging;
mod storage;
mod tasks;
mod unrolling;
mod wavefront;
mod widening;

pub use account::{Account, FusionAccount, Placed, RegionAccount};
pub use contest::Explored;
pub use exploration::{Explorer, Strategy};
pub use pins::Pins;
pub use rewrites::Rewrites;
pub use tasks::Trial;
