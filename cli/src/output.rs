//! Where a command's result goes.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;

#[derive(Args, Debug)]
pub struct Output {
    /// Write to this file, not to standard output
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    path: Option<PathBuf>,
}

impl Output {
    pub fn file(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| *path != "-")
    }

    pub fn write(&self, text: &str) -> Result<()> {
        match self.file() {
            Some(path) => replace(path, text),
            None => match io::stdout().write_all(text.as_bytes()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
                written => written.context("cannot write to standard output"),
            },
        }
    }
}

/// Replaces a file at once, so that a failure loses nothing and the file may be the input.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let write = || -> io::Result<()> {
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|it| !it.is_file()) {
            return fs::write(&target, text);
        }
        let permissions = old.map_or(PermissionsExt::from_mode(0o666), |it| it.permissions());
        let mut file = tempfile::Builder::new()
            .permissions(permissions)
            .tempfile_in(target.parent().unwrap_or(&target))?;
        file.write_all(text.as_bytes())?;
        Ok(file.persist(&target).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
