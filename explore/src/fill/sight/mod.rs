//! What a guide is asked about a wide design, and what it sees.
//!
//! A design is a sequence of answers. Each [`Question`] lists only options that its band admits, and describes each by
//! figures that take no price: so a network can look at a few dozen options in the time of one evaluation.
//!
//! The figures are ratios, so that one network serves every size, part and budget. They are the inputs of stored
//! weights: a change to any of them needs a new version of that format.

mod demand;
mod gauge;
mod grouping;
mod outlook;
mod review;
mod rows;

pub(super) use demand::marginal;
pub(super) use gauge::Gauge;
pub(super) use outlook::Outlook;
pub(super) use review::Review;
use strum::IntoStaticStr;

use super::figures::{closely, flag, ratio, size};
use crate::tasks;

/// Of an open band: what it could be, and what it was.
const BAND_CONTEXT: usize = outlook::CONTEXT + outlook::FORMER + review::WHOLE + review::BAND;

/// The kinds of question, in the order in which they are asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Head {
    /// Which band of a design is to be made anew, and which others with it.
    Opening,
    /// How many pieces the next band joins. The values between them then need no memory.
    Grouping,
    /// A band's share of the budget: the most copies of its body that may start in a cycle.
    Share,
    /// The cycles in which an iteration's operations share their units, and its accesses their banks.
    Banking,
    /// The factor of one of its loops.
    Factor,
    /// Whether the nests are to stream as tasks at all, which seams to fuse, and how tall the strips are.
    Streaming,
}

pub struct Question {
    pub head: Head,
    /// What all the options have in common.
    pub context: Vec<f32>,
    /// A row for each option.
    pub rows: Vec<f32>,
}

impl Head {
    /// Those that make a state of a space.
    pub const TILING: [Self; 5] =
        [Self::Opening, Self::Grouping, Self::Share, Self::Banking, Self::Factor];

    /// Of the context, and of a row.
    pub const fn widths(self) -> [usize; 2] {
        match self {
            Self::Opening => {
                [review::WHOLE + review::OPEN + review::BAND, review::BAND + review::RELATION]
            }
            Self::Grouping => [grouping::CONTEXT, grouping::ROW],
            Self::Share => [BAND_CONTEXT, rows::SHARE],
            Self::Banking => [BAND_CONTEXT + rows::WIDTH, rows::BANKING],
            Self::Factor => [BAND_CONTEXT + rows::WIDTH + rows::AXIS, rows::FACTOR],
            Self::Streaming => [tasks::sight::CONTEXT, tasks::sight::ROW],
        }
    }
}

impl Question {
    pub fn options(&self) -> usize {
        self.rows.len() / self.head.widths()[1]
    }
}
