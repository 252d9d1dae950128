//! Finds the files that a command line names, so that no output destroys one.
//!
//! It works from clap's own description of the command, before the command runs. Any path is an input
//! unless its flag is listed here as an output, so a new flag is guarded with no further code.

use std::{
    path::PathBuf,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use clap::{Arg, ArgMatches, Command, value_parser};
use nestfuse_files::Guard;
use nestfuse_hls_flow::tool::paths_named_by;

use crate::output::STANDARD_OUTPUT;

const SIDE_OUTPUTS: [&str; 4] = ["save-schedule", "save-counts", "testbench", "ports"];
const STANDARD_INPUT: &str = "/dev/stdin";

/// The files of the command that is running.
pub fn enforced() -> MutexGuard<'static, Guard> {
    static ENFORCED: LazyLock<Mutex<Guard>> = LazyLock::new(Mutex::default);
    ENFORCED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn enforce(guard: Guard) -> Result<()> {
    *enforced() = guard;
    Ok(enforced().check()?)
}

/// A C file and its headers are known only once it has been read. No output may replace one, not even `opt`'s.
pub fn spare(inputs: &[PathBuf]) -> Result<()> {
    let mut guard = enforced();
    inputs.iter().for_each(|path| guard.reads(format!("the input {}", path.display()), path));
    Ok(guard.check()?)
}

/// The files of a subcommand, whose own `matches` these are.
pub fn guard(command: &Command, matches: &ArgMatches) -> Guard {
    let mut guard = Guard::default();
    let mut output = None;
    for argument in command.get_arguments() {
        for path in paths(argument, matches) {
            let shown = path.display();
            match argument.get_long() {
                Some("output") => output = Some(path).filter(|path| path != "-"),
                Some(flag) if SIDE_OUTPUTS.contains(&flag) => {
                    guard.writes(format!("--{flag} {shown}"), &path);
                }
                Some(flag) => guard.reads(format!("--{flag} {shown}"), &path),
                None if *path == *"-" => {
                    guard.reads_source("standard input".to_owned(), STANDARD_INPUT.as_ref());
                }
                None => guard.reads_source(format!("the input {shown}"), &path),
            }
        }
    }
    match output {
        Some(path) if command.get_name() == "opt" => {
            guard.writes_in_place(format!("-o {}", path.display()), &path);
        }
        Some(path) => guard.writes(format!("-o {}", path.display()), &path),
        None => guard.writes("standard output".to_owned(), STANDARD_OUTPUT.as_ref()),
    }
    guard
}

/// The paths among the values that `argument` was given.
fn paths(argument: &Arg, matches: &ArgMatches) -> Vec<PathBuf> {
    let values = matches.get_raw(argument.get_id().as_str()).into_iter().flatten();
    let is_path = argument.get_value_parser().type_id() == value_parser!(PathBuf).type_id()
        || argument.get_value_names().is_some_and(|names| names.iter().any(|name| name == "FILE"));
    if is_path {
        values.map(PathBuf::from).collect()
    } else if matches!(
        argument.get_long(),
        Some("part" | "tool-arg" | "launcher" | "input" | "expect")
    ) {
        let named = values.flat_map(|value| paths_named_by(&value.to_string_lossy()));
        named.filter(|path| path.is_file()).collect()
    } else {
        Vec::new()
    }
}
