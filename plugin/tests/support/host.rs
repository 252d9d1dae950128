//! How tests and benchmarks find the plugin and LLVM's tools.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The MLIR files of a directory, in order.
pub fn files(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "mlir"));
    files.sort();
    files
}

pub fn plugin() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libnestfuse.so")
}

pub fn tool(name: &str) -> Command {
    Command::new(Path::new(env!("MLIR_SYS_220_PREFIX")).join("bin").join(name))
}

pub fn mlir_opt(passes: &str) -> Command {
    let mut command = tool("mlir-opt");
    command
        .arg(format!("--load-pass-plugin={}", plugin().display()))
        .arg(format!("--pass-pipeline=builtin.module({passes})"));
    command
}
