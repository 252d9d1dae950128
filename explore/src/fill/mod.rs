//! The search for a wide design: which pieces of nests are joined, how each band is tiled, and how arrays are banked.
//!
//! A [`Space`] prices a [`State`] in closed form, with no code made, in microseconds. The search moves between
//! states by [`Action`]s, and only the few best are made into code and estimated in full.
//!
//! | File | Job |
//! |---|---|
//! | `tariff` | What one copy of a band's code costs, and one bank of memory, by the target's own estimate |
//! | `quote` | The price of one tiling of one band, and the best order and sums for some factors |
//! | `memory` | The banks and the medium of an array, for all the bands that share it |
//! | `space`, `action` | States, their prices, and the moves between them |
//! | `factors` | The factors that are worth a price |
//! | `search` | Shares the budget among the bands, then matches their banks |
//! | `finalists` | From states to designs |
//! | `wording`, `advice` | What is said of a wide design, and of one that could be wide |

mod action;
mod advice;
mod factors;
mod finalists;
mod memory;
mod quote;
mod search;
mod space;
mod tariff;
mod wording;

pub use action::Action;
pub use quote::{Bound, Quote};
pub use search::search;
pub use space::{Price, Space, State};
