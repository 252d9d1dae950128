//! What an author tells the tool of a loop, unchecked. The estimate believes it, as the tool does.

use crate::{Loop, ValueId, Values};

/// From `#pragma HLS dependence`, on iterations of a loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Independence {
    /// The name of the array; `None` for all of them.
    pub array: Option<String>,
    /// The least distance of a dependence through it; `None` if there is none at all.
    pub distance: Option<u64>,
}

impl Values {
    /// What is claimed of the values that `affine` carries through `array`, by it or by its function.
    pub fn claimed_independence(&self, affine: &Loop, array: ValueId) -> Option<&Independence> {
        let places = affine.sources.iter().copied().map(Some).chain([None]);
        let mut claims = places.filter_map(|place| self.independence.get(&place)).flatten();
        claims.find(|claim| claim.array.is_none() || claim.array.as_deref() == self.name(array))
    }
}
