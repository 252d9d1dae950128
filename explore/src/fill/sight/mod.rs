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
use strum::{EnumIter, IntoStaticStr};

/// Of an open band: what it could be, and what it was.
const BAND_CONTEXT: usize = outlook::CONTEXT + outlook::FORMER + review::WHOLE + review::BAND;

/// The kinds of question, in the order in which they are asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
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
}

pub struct Question {
    pub head: Head,
    /// What all the options have in common.
    pub context: Vec<f32>,
    /// A row for each option.
    pub rows: Vec<f32>,
}

impl Head {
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
        }
    }
}

impl Question {
    pub fn options(&self) -> usize {
        self.rows.len() / self.head.widths()[1]
    }
}

/// The logarithm of a size.
fn size(amount: f64) -> f32 {
    0.25 * (amount as f32).clamp(1.0, 1e12).ln()
}

/// The logarithm of a ratio, within about -2 and 2.
fn ratio(one: f64, other: f64) -> f32 {
    0.5 * ((one.max(1e-9) / other.max(1e-9)) as f32).clamp(0.01, 100.0).ln()
}

/// A ratio within -1 and 1, in which a few percent show.
fn closely(one: f64, other: f64) -> f32 {
    let gap = (one / other.max(1e-9) - 1.0).clamp(-1e3, 1e3) as f32;
    gap / (gap.abs() + 0.06)
}

fn flag(holds: bool) -> f32 {
    f32::from(holds)
}
