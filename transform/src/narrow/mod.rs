//! Makes arithmetic cheaper, and keeps every bit of every result.
//!
//! Four passes run over the whole function, each on what the one before made: constant tables are folded,
//! products with small constants become shifts and adds, the bounds of tables decide comparisons and shorten
//! shifts, and integers take the widths of their ranges.

mod bounds;
mod edit;
mod shifts;
mod tables;
mod widths;

use nestfuse_program::Function;
use serde::{Deserialize, Serialize};

use crate::{Cause, Refusal};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Narrowing {
    /// A cell of a constant table becomes a constant, and a factor of zero or one vanishes.
    pub tables: bool,
    /// A product with a constant of at most so many signed binary digits becomes shifts and adds.
    pub digits: u32,
    /// Operations, `iter_args` and the cells of temporaries get the fewest bits that hold them.
    pub widths: bool,
    /// What a table holds bounds the comparisons and the shifts that use it, and a tree of sums is bounded level
    /// by level.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bounds: bool,
}

/// How many things each pass took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Narrowed {
    pub cells: usize,
    pub products: usize,
    pub operations: usize,
    /// `iter_args` and temporaries.
    pub stores: usize,
}

impl Narrowing {
    /// Tries each of its passes.
    pub fn attempt(self, function: &mut Function) -> Narrowed {
        let mut narrowed = Narrowed::default();
        if function.blocks.len() != 1 {
            return narrowed;
        }
        if self.tables {
            narrowed.cells = tables::fold(function);
        }
        if self.digits > 0 {
            narrowed.products = shifts::reduce(function, self.digits);
        }
        let bounded = if self.bounds { bounds::exploit(function) } else { 0 };
        if self.widths {
            (narrowed.operations, narrowed.stores) = widths::narrow(function, self.bounds);
        }
        narrowed.operations += bounded;
        narrowed
    }

    /// It is refused if it is asked for something, and changes nothing.
    pub(crate) fn apply(self, function: &mut Function) -> Result<(), Refusal> {
        let is_idle = self != Self::default() && self.attempt(function) == Narrowed::default();
        if is_idle { Err(Cause::NothingToNarrow.at(function.origin)) } else { Ok(()) }
    }
}
