//! Tiling for width: a nest becomes one flattened pipeline over tiles, around point loops that are unrolled.
//!
//! ```text
//! for %i, %j { %c[%i, %j] = 0                 for %K, %I, %J {pipeline}
//!   for %k { %c[%i, %j] += .. } }      =>       for %i, %j {unroll}
//! for %i, %j { %d[%i, %j] = f(%c[..]) }           %s = if %K == 0 { 0 } else { %sums[..] }
//!                                                 %t = for %k {unroll} iter_args(%s) { .. }
//!                                                 %sums[..] = %t
//!                                                 if %K == last { %d[..] = f(%t) }
//! ```
//!
//! | File | Job |
//! |---|---|
//! | `lineup` | Cuts a function's nests into pieces, in an order that every dependence follows |
//! | `scalars` | Gives each sum in `iter_args` a cell of its own for each point |
//! | `align`, `band` | Puts a run of pieces in one box of loops |
//! | `carry` | The distances of a band's dependences, and which tilings keep them |
//! | `traffic`, `cells` | A band's accesses to an array, and the cells that they name |
//! | `footprint` | What one iteration touches of an array, and the banks for that |
//! | `generate`, `sums`, `copies` | The code of a tiling |

mod align;
mod band;
mod carry;
mod cells;
mod copies;
mod footprint;
mod generate;
mod lineup;
mod scalars;
mod sums;
mod traffic;

use std::collections::BTreeMap;

use nestfuse_program::Function;
use serde::{Deserialize, Serialize};

pub use band::{Axis, Band, Sum};
pub use footprint::Footprint;
pub use lineup::Lineup;
pub use traffic::Traffic;

use crate::{ArrayId, Design, Refusal, Subject};

/// The most copies of a body that a tiling may make.
pub const MAX_COPIES: i64 = 1 << 14;
/// The most partial sums that may take turns.
pub const MAX_PARTIAL_SUMS: i64 = 64;

/// How a run of pieces becomes one pipeline. Loops are numbered as the deepest piece has them, from 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tiling {
    /// The first and the last.
    pub pieces: [usize; 2],
    /// The loops over tiles, outermost first.
    pub order: Vec<usize>,
    /// For each loop, the iterations that run at once.
    pub factors: Vec<i64>,
    /// The cycles that an iteration is asked to take, if more than 1. Its operations then share units and banks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<u32>,
    pub sums: Sums,
    /// Sums wait in a buffer of their own, and their array is written once.
    pub local_sums: bool,
    /// The arguments that are copied to banked buffers, each with how many loops of `order` stand around the copy.
    pub buffers: BTreeMap<ArrayId, usize>,
}

/// How the terms of a sum are added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sums {
    /// One after another, as in the source.
    #[default]
    InOrder,
    /// Those of one iteration in a tree, and the iterations in any order.
    Tree,
    /// The same, into so many partial sums in turn, which a last tree adds up.
    Partial(i64),
}

pub fn apply(function: &mut Function, subject: &Subject, design: &Design) -> Result<(), Refusal> {
    *function = Lineup::of(function, subject).tiled(&design.tiling)?;
    Ok(())
}
