//! The search for a wide design: which pieces of nests are joined, what share of the budget each band gets, how it
//! is tiled, and how arrays are banked.
//!
//! A [`Space`] prices a [`State`] in closed form, with no code made, in microseconds. A search moves between
//! states by [`Action`]s, and only the few best are made into code and estimated in full.
//!
//! | File | Job |
//! |---|---|
//! | `survey` | From functions to a space |
//! | `tariff` | What one copy of a band's code costs, and one bank of memory, by the target's own estimate |
//! | `folding` | What a band saves once its constant weights are built in |
//! | `rated`, `quote` | The price of one tiling of one band, and the best order and sums for some factors |
//! | `memory` | The banks and the medium of an array, for all the bands that share it |
//! | `space`, `action` | States, their prices, and the moves between them |
//! | `factors` | The factors that are worth a price |
//! | `sight/`, `figures` | What a guide is asked, and what it sees |
//! | `search/` | The guided search, and those that have no network |
//! | `rounds` | Holds a search to the full estimate, and spends a larger budget |
//! | `finalists` | From states to designs |
//! | `wording`, `advice` | What is said of a wide design, and of one that could be wide |

mod action;
mod advice;
mod factors;
pub(crate) mod figures;
mod finalists;
mod folding;
mod memory;
mod quote;
mod rated;
mod rounds;
mod search;
mod sight;
mod space;
mod survey;
mod tariff;
mod wording;

pub use action::Action;
pub use factors::Choice;
pub(crate) use finalists::Priced;
pub use quote::{Bound, Quote};
pub(crate) use rounds::Measured;
pub use search::{DesignGuide, Effort, Found, Lesson, Method, WideSearch, lessons};
pub use sight::{Head, Question};
pub(crate) use space::Timing;
pub use space::{Plan, Price, Space, State};
pub(crate) use survey::Survey;
