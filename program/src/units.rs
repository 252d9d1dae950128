//! How many float units a design may have, for a tool that would otherwise share one among all its operations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

pub const MAX_UNITS: u32 = 64;

/// A divider or a library function is none of them: Bambu waits for each call of one before it starts another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, VariantArray)]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum UnitKind {
    Add,
    Subtract,
    Multiply,
}

/// The most of each kind. One that is not listed has one unit.
pub type UnitCounts = BTreeMap<UnitKind, u32>;
