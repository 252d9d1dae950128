//! Runs a function's nests side by side, as tasks.
//!
//! ```text
//! for i { t[i][..] = f(a[i][..]) }         task 0: for i { row = f(a[i][..]); send row }
//! for i { b[i][..] = g(t[i..i+3][..]) }    task 1: receive 2 rows; for i { receive a row; b[i][..] = g(rows) }
//! ```
//!
//! A task is a run of nests. With [`Rows`], it works a strip of rows at a time, keeps only a strip of each
//! temporary, and sends each finished strip down a FIFO to each task that reads it. Those keep only the rows that
//! a strip of theirs needs. Both ends walk a strip in one order, so the orders agree however the nests are tiled.
//! An end whose work [sweeps](Sweep) its buffer may use the FIFO in that buffer's place, and the other end then
//! takes its order.
//! A task with no rows hands its arrays over whole, in ping-pong buffers. The work of one strip is a function of
//! its own, with a [`Design`] of its own.
//!
//! Run in sequence, the tasks compute what the nests did: strips touch different cells of every array that
//! their task writes, and each array is written by one task, before any other reads it.

mod assemble;
mod nests;
mod padding;
mod strip;
mod sweep;
mod transfer;
mod wiring;

use serde::{Deserialize, Serialize};

use crate::Design;

pub(crate) use assemble::{apply, check_symbols};
pub use nests::{Nest, Nests};
pub use strip::{Strips, Window};
pub use sweep::{End, Sweep};
pub use wiring::{Link, Wiring};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dataflow {
    /// The arguments that are first copied, each by a nest of its own, so that several tasks can read them.
    #[serde(default)]
    pub forks: Vec<usize>,
    pub tasks: Vec<TaskDesign>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskDesign {
    /// How many of the next nests it runs. One that only fills a temporary with a constant is not counted.
    pub nests: usize,
    pub rows: Option<Rows>,
    /// Of each padded copy that it makes, it keeps and sends only the interior. The readers add the border.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unpadded: bool,
    /// Those that it writes, by array and then by reader.
    #[serde(default)]
    pub fifos: Vec<FifoDesign>,
    /// Of the work of one strip.
    #[serde(default)]
    pub design: Design,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rows {
    /// For each nest, the loop that counts the rows, from 0 in the order of the text.
    pub loops: Vec<usize>,
    /// The rows of a strip.
    pub height: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FifoDesign {
    /// For each dimension of the array, how many cells pass at once, each in a FIFO of its own.
    pub lanes: Vec<i64>,
    pub depth: u64,
    /// The writer's work writes it, with no nest that sends.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct_write: bool,
    /// The reader's work reads it, with no nest that receives.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct_read: bool,
}
