//! The figures of finished runs, each in a file that is named by a digest of all that went into the run.
//!
//! That is the tools, their launcher, the arguments, the files that are given or that those name, and this
//! program, since another build of it may read the same run differently.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use nestfuse_files::replace_file;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    Host, Installed, Job,
    fingerprint::{self, paths_named_by},
};
use crate::report::Figures;

pub struct Cache {
    directory: PathBuf,
    /// What is the same for every run.
    installation: Value,
}

impl Cache {
    pub fn new<'a>(host: &Host, tools: impl Iterator<Item = &'a Installed>) -> Self {
        let identity = |Installed { program, version }: &Installed| {
            json!([program, version, fingerprint::of_program(program)])
        };
        // A directory among a launcher's arguments is one that it mounts or works in, and is not looked into.
        let launcher_files: Vec<String> = (host.launcher.iter())
            .flat_map(|word| paths_named_by(word))
            .filter_map(|path| fingerprint::of_file(&path))
            .collect();
        let installation = json!({
            "nestfuse": env::current_exe().ok().and_then(|path| fingerprint::of_file(&path)),
            "tools": tools.map(identity).collect::<Vec<_>>(),
            "launcher": host.launcher,
            "launcher_program": host.launcher.first().map(|name| fingerprint::of_program(name)),
            "launcher_files": launcher_files,
        });
        Self { directory: host.directory.clone(), installation }
    }

    /// Where the figures of `job` are kept. `tool_arguments` are those that the user gave.
    pub fn entry(&self, job: &Job, tool_arguments: &[String]) -> PathBuf {
        let named: Vec<String> = tool_arguments
            .iter()
            .flat_map(|argument| paths_named_by(argument))
            .filter_map(|path| self.fingerprint(&path))
            .collect();
        let files: Vec<_> = job.files.iter().map(|(name, text)| (name, code_lines(text))).collect();
        let identity = json!([self.installation, job.arguments, files, named]);
        self.directory.join(format!("{:x}.json", Sha256::digest(identity.to_string())))
    }

    /// A tool runs in a directory of its own, so only an absolute path leads it to one of the user's.
    fn fingerprint(&self, path: &Path) -> Option<String> {
        if path.is_absolute() && path.file_name().is_some() && path.is_dir() {
            Some(fingerprint::of_directory(path, &self.directory))
        } else {
            fingerprint::of_file(path)
        }
    }
}

/// Comments say which lines of the source a nest came from, and so change when it only moves.
fn code_lines(text: &str) -> Vec<&str> {
    text.lines().filter(|line| !line.is_empty() && !line.trim_start().starts_with("//")).collect()
}

/// A damaged entry is as good as none.
pub fn read(entry: &Path) -> Option<Figures> {
    serde_json::from_slice(&fs::read(entry).ok()?).ok().filter(is_complete)
}

pub fn write(entry: &Path, figures: &Figures) -> io::Result<()> {
    if is_complete(figures) { replace_file(entry, &serde_json::to_vec(figures)?) } else { Ok(()) }
}

/// A run that gave no cycles is worth making again.
fn is_complete(figures: &Figures) -> bool {
    figures.cycles.is_some()
}
