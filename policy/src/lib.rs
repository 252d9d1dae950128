//! The embedded policy. Its heads order nests, pick shifts and interchanges, and make wide designs.
//!
//! Inference is plain ndarray. A network only ranks legal choices, so no weights can make a result wrong.

pub mod design;
pub mod moves;
pub mod order;
mod parameters;
pub mod tensor_file;
mod weights;

pub use parameters::{Layout, NORM_EPSILON, Parameters, log_softmax};
pub use weights::{Networks, Weights, WeightsError};
