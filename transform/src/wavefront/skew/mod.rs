//! Skewing: a recurrence over a grid becomes a systolic array.
//!
//! ```text
//! for %i { for %j {                          for %step { for %slot {pipeline} { for %lane {unroll} {
//!   %t[%i, %j] = f(%t[%i - 1, %j],    =>       // row %p = %slot * lanes + %lane is at column %step - %p
//!                  %t[%i, %j - 1]) } }         %now[%lane] = f(%past[%lane - 1], %past[%lane]) } .. } }
//! ```
//!
//! Each row runs some columns behind the row above it, so the points of one step are independent. The rows take
//! turns in `slots`, which hides the latency of `f`, and `lanes` of them run at once. Repeated sweeps form a
//! chain of `units`, each some steps behind the one before.
//!
//! Every read of a table names a cell at a constant offset from the one that is written, so the point that last
//! wrote it is at a constant distance. The value comes from that point through registers and delay lines. The
//! cells around the grid are points too, which only hand on their old values. Each point thus computes what it
//! did before from the same operands, and memory is read once for each cell and written once.
//!
//! | File | Job |
//! |---|---|
//! | `grid`, `table` | Finds the loops, and the offsets at which each array is read |
//! | `borders` | The code before and after the nest that lets a table go: its first values, its sum or its extreme |
//! | `layout` | When and where each point runs |
//! | `delay` | The registers and delay lines of one value |
//! | `array` | The code |

mod array;
mod borders;
mod delay;
mod grid;
mod layout;
mod table;

use serde::{Deserialize, Serialize};

pub use grid::{Grid, has_recurrence};
pub use layout::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skew {
    /// The sweeps that run at once. With several, a strip must have all the rows.
    pub units: i64,
    /// The rows of a strip. Strips run in turn.
    pub rows: i64,
    /// The rows that run at once in each unit, those of the border included.
    pub lanes: i64,
    /// An argument may be dealt among banks, one for each lane.
    #[serde(default)]
    pub banks_arguments: bool,
}
