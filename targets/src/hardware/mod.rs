//! What a design is built of, and what that takes of a part.
//!
//! DSPs, block RAMs and ultra RAMs are counted outright, by the rules that Vitis's reports show. LUTs and
//! flip-flops are counted as [`Term`](crate::Term)s, which a calibration weighs. `docs/estimate.md` lists the rules.

mod datapath;
mod memories;
mod ports;
mod units;

pub(crate) use datapath::count_datapath;
pub use memories::Holding;
pub(crate) use ports::Traffic;
pub use units::{FloatUnit, signed_digits};
