//! The only crate that knows MLIR: from its IR to the `program` tree and back, and the `nest-fuse` pass.

mod options;
mod pass;
mod raw;
mod read;
mod source;
mod types;
mod write;

pub use options::{OPTIONS, OptionError, OptionHelp, Options, Search};
pub use pass::Pass;
pub use raw::host::PluginInfo;
pub use source::{Source, SourceError};
