//! Where a command's result goes.

use std::{
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;

#[derive(Args, Debug, Default)]
pub struct Output {
    /// Write to this file, not to standard output
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    path: Option<PathBuf>,
}

impl Output {
    pub fn file(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| *path != "-")
    }

    pub fn write(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        match self.file() {
            Some(path) => replace(path, contents),
            None => match io::stdout().write_all(contents.as_ref()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
                written => written.context("cannot write to standard output"),
            },
        }
    }
}

pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    nestfuse_mlir::replace_file(path, contents.as_ref())
        .with_context(|| format!("cannot write {}", path.display()))
}
