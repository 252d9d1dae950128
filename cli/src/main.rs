//! The `nestfuse` command.

mod calibrate;
mod design_flags;
mod emit;
mod measure;
mod opt;
mod output;
mod pass_flags;
mod report;

use std::process::ExitCode;

use clap::Parser;

/// A loop optimiser for high-level synthesis.
#[derive(Debug, Parser)]
#[command(name = "nestfuse", version)]
enum Command {
    /// Fuse the loop nests of an MLIR file
    Opt(opt::Opt),
    /// Translate a function to HLS C++ or LLVM IR, with a testbench; pipe `opt` into it
    Emit(emit::Emit),
    /// Show cycles and resources before and after the pass
    Report(report::ReportCommand),
    /// Show an existing Vitis report as `report` would
    Import(report::Import),
    /// Refit the estimate to runs of a real tool
    Calibrate(calibrate::Calibrate),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Opt(opt) => opt.run(),
        Command::Emit(emit) => emit.run(),
        Command::Report(report) => report.run(),
        Command::Import(import) => import.run(),
        Command::Calibrate(calibrate) => calibrate.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("nestfuse: error: {error:#}");
            ExitCode::from(2)
        }
    }
}
