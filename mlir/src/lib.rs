//! The only crate that knows MLIR: from its IR to the `program` tree and back.

#![warn(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a full disk")]

mod brackets;
mod builds;
mod details;
mod directives;
mod hints;
mod job;
mod linkage;
mod module;
mod nesting;
mod protocols;
mod raised;
mod raw;
mod read;
mod source;
mod spelling;
mod tasks;
mod types;
mod write;

pub use hints::lowering_hint;
pub use job::{Job, Place, Root, Scope};
pub use protocols::PortRequest;
pub use raw::{
    host::{PluginInfo, Registration},
    ir::Severity,
};
pub use source::{MAX_FILE_MEGABYTES, Source, SourceError};
pub use write::WriteError;
