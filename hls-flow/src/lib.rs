//! From a `program` tree to figures: HLS C++ and LLVM IR, the Bambu and Vitis drivers, and reports.

mod cpp;
mod design;
mod fit;
mod llvm;
mod project;
pub mod report;
mod score;
mod testbench;
pub mod tool;

pub use cpp::{CPP_HELPERS, emit_cpp};
pub use design::{Connection, GivenSizes, HlsDesign, Unsupported, top_functions};
pub use fit::{FitError, Sample, fit};
pub use llvm::{LlvmError, emit_llvm, port_description};
pub use nestfuse_program::Interface;
pub use project::Project;
pub use score::Score;
pub use testbench::{TOLERANCE_ULPS, Testbench, Vectors};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[derive(strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Language {
    #[default]
    Cpp,
    Llvm,
}
