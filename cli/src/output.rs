//! Where a command's result goes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use nestfuse_files::replace_file;

#[derive(Args, Debug, Default)]
pub struct Output {
    /// Write to this file, not to standard output
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    path: Option<PathBuf>,
}

pub const STANDARD_OUTPUT: &str = "/dev/stdout";

impl Output {
    pub fn file(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| *path != "-")
    }

    pub fn write(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        match self.file() {
            Some(path) => replace(path, contents),
            None => nestfuse_files::write_to_standard_output(contents.as_ref())
                .context("cannot write to standard output"),
        }
    }
}

pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    replace_file(path, contents.as_ref())
        .with_context(|| format!("cannot write {}", path.display()))
}
