//! The `nestfuse` command, as a user runs it.

mod c_input;
mod c_meaning;
mod c_random;
mod compile;
mod design;
mod drivers;
mod ecosystem;
mod emit;
mod estimate;
mod explain;
mod explore;
mod expressions;
mod files;
mod fit;
mod gate;
mod hardware;
mod headline;
mod import;
mod memories;
mod mutants;
mod operations;
mod opt;
mod overlap;
mod page;
mod parsers;
mod quick;
mod raster;
mod readable;
mod relay;
mod restraint;
mod schedule;
mod spellings;
mod stored;
mod streams;
mod synthesis;
mod tasks;
mod testbench;
mod timing;
mod tools;
mod tune;
mod vectors;
mod verify;
mod wavefronts;
mod widening;

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(path)
}

/// A directory of inputs that are not ours to ship. A test that reads one is ignored, and has `shared` in
/// its name, by which `ci/test` runs it where they are.
fn shared(path: &str) -> PathBuf {
    fixture("../../shared").join(path)
}

fn mlir_files(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "mlir"));
    files.sort();
    files
}

/// `nestfuse` with these words, then these paths.
fn nestfuse<P: AsRef<OsStr>>(words: &str, paths: impl IntoIterator<Item = P>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nestfuse"));
    command.args(words.split_whitespace()).args(paths);
    command
}

fn mlir_opt() -> Command {
    Command::new(concat!(env!("MLIR_SYS_220_PREFIX"), "/bin/mlir-opt"))
}

trait Expect {
    /// Standard output and standard error, once it has exited with `code`.
    fn exits(&mut self, code: i32) -> (String, String);

    fn succeeds(&mut self) -> String {
        self.exits(0).0
    }

    /// The kernels of the report that it prints.
    fn reports(&mut self, code: i32) -> Vec<serde_json::Value> {
        let report: serde_json::Value = serde_json::from_str(&self.exits(code).0).unwrap();
        assert_eq!(report["version"], 1);
        report["kernels"].as_array().unwrap().clone()
    }
}

impl Expect for Command {
    fn exits(&mut self, code: i32) -> (String, String) {
        let output = self.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        assert_eq!(output.status.code(), Some(code), "{self:?}\n{stdout}\n{stderr}");
        (stdout, stderr)
    }
}
