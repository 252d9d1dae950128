//! Gives a design its float units. No code changes: their numbers become attributes.

use nestfuse_program::{Function, MAX_UNITS};

use crate::{Cause, Design, Refusal};

pub fn apply(function: &mut Function, design: &Design) -> Result<(), Refusal> {
    if design.units.values().any(|count| !(1..=MAX_UNITS).contains(count)) {
        return Err(Cause::Units(MAX_UNITS).at(function.origin));
    }
    function.values.units.extend(&design.units);
    function.values.units.retain(|_, count| *count > 1);
    Ok(())
}
