//! The `nestfuse` command.

mod opt;
mod output;
mod pass_flags;

use std::process::ExitCode;

use clap::Parser;

/// A loop optimiser for high-level synthesis.
#[derive(Debug, Parser)]
#[command(name = "nestfuse", version)]
enum Command {
    /// Fuse the loop nests of an MLIR file
    Opt(opt::Opt),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Opt(opt) => opt.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("nestfuse: error: {error:#}");
            ExitCode::from(2)
        }
    }
}
