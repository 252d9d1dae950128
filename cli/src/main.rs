//! The `nestfuse` command.

#![warn(clippy::print_stdout, clippy::print_stderr, reason = "they panic on a full disk")]

mod calibrate;
mod compile;
mod design_flags;
mod emit;
mod estimate;
mod explain;
mod explore;
mod file_flags;
mod input_flags;
mod installation;
mod measure;
mod measured_runs;
mod opt;
mod output;
mod pass_flags;
mod project_directory;
mod project_script;
mod report;
mod runs;
mod score;
mod side_file;
mod testbench_flags;
mod tune;
mod verify;

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use nestfuse_files::say;

use crate::output::Output;

/// A loop optimiser for high-level synthesis.
#[derive(Debug, Parser)]
#[command(name = "nestfuse", version, after_help = EXIT_CODES)]
enum Command {
    /// Optimise a function, and write its C++, header, testbench, tool script, design and report
    Compile(compile::Compile),
    /// Optimise the loop nests of a file, and print the MLIR
    Opt(opt::Opt),
    /// Say what the pass does to each nest, and why
    Explain(explain::Explain),
    /// Check that two programs give the same results
    Verify(verify::Verify),
    /// Translate a function to HLS C++ or LLVM IR, with a testbench; pipe `opt` into it
    Emit(emit::Emit),
    /// Show cycles and resources before and after the pass
    Report(report::ReportCommand),
    /// Estimate the cycles and resources of a design as it is written, with no pass
    Estimate(estimate::Estimate),
    /// Show the trade-off between cycles and DSPs, and save any design on it
    Explore(explore::Explore),
    /// Synthesise the best few rewrites with a real tool, and write the winner
    Tune(tune::Tune),
    /// Show an existing Vitis report as `report` would
    Import(report::Import),
    /// Refit the estimate to runs of a real tool
    Calibrate(calibrate::Calibrate),
    /// Say how well the estimate predicts runs of a real tool
    Score(score::ScoreCommand),
    /// Print the path of the mlir-opt plugin
    PluginPath,
    /// Check mlir-opt, the plugin and the HLS tools
    Doctor(installation::Doctor),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    Manual { directory: PathBuf },
}

const EXIT_CODES: &str = "Exit status: 0 success; 1 the answer is no; 2 bad usage, bad input or a failed tool; 3 undecided.";

/// The exit status of a command that was able to run.
#[derive(Clone, Copy)]
enum Answer {
    Yes = 0,
    No = 1,
    Undecided = 3,
}

impl Command {
    fn run(self) -> Result<Answer> {
        match self {
            Self::Verify(verify) => return verify.run(),
            Self::Report(report) => return report.run(),
            Self::Tune(tune) => return tune.run(),
            Self::Doctor(doctor) => return doctor.run(),
            Self::Compile(compile) => compile.run()?,
            Self::Opt(opt) => opt.run()?,
            Self::Explain(explain) => explain.run()?,
            Self::Emit(emit) => emit.run()?,
            Self::Import(import) => import.run()?,
            Self::Calibrate(calibrate) => calibrate.run()?,
            Self::Estimate(estimate) => estimate.run()?,
            Self::Explore(explore) => explore.run()?,
            Self::Score(score) => score.run()?,
            Self::PluginPath => {
                Output::default().write(format!("{}\n", installation::plugin_path()?.display()))?
            }
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "nestfuse", &mut script);
                Output::default().write(script)?;
            }
            Self::Manual { directory } => clap_mangen::generate_to(Self::command(), &directory)
                .map_err(|error| {
                    io::Error::other(format!("cannot write to {}: {error}", directory.display()))
                })?,
        }
        Ok(Answer::Yes)
    }
}

fn run() -> Result<Answer> {
    let mut interface = Command::command();
    let words = pass_flags::with_switches_spelled(std::env::args_os());
    let matches = interface.try_get_matches_from_mut(words).unwrap_or_else(|error| error.exit());
    let files = |(name, flags)| Some(file_flags::guard(interface.find_subcommand(name)?, flags));
    file_flags::enforce(matches.subcommand().and_then(files).unwrap_or_default())?;
    Command::from_arg_matches(&matches)?.run()
}

fn main() -> ExitCode {
    match run() {
        Ok(answer) => ExitCode::from(answer as u8),
        Err(error) => {
            say!("nestfuse: error: {error:#}");
            ExitCode::from(2)
        }
    }
}
