//! The leave to compute a float sum or product in another order, which changes its rounding.

use strum::{Display, EnumString};

use crate::Flags;

/// Whose operands may be regrouped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Regrouping {
    /// Those of the operations whose fastmath flags allow it.
    Flagged,
    /// Those of every float sum, difference and product, on the word of whoever gave `reassociate`.
    All,
}

impl Regrouping {
    pub fn covers(self, flags: &Flags) -> bool {
        self == Self::All || ["reassoc", "fast"].iter().any(|&flag| flags.fastmath.contains(flag))
    }
}
