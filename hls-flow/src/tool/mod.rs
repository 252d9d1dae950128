//! Runs an HLS tool on a design, in a directory of its own, and remembers the answer.
//!
//! Both tools can fail and still exit with 0, so a run counts only if its driver finds all its figures.

pub mod bambu;
mod cache;
mod fingerprint;
mod log;
mod process;
pub mod vitis;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use nestfuse_target::Device;
use thiserror::Error;

use crate::{HlsDesign, Language, LlvmError, Testbench, report::Figures};
use cache::Cache;
pub use fingerprint::paths_named_by;
use process::Ending;

const LOG: &str = "nestfuse.log";

#[derive(Debug, Error)]
pub enum ToolError {
    #[error("{0}")]
    Unusable(String),
    #[error("{cause} (log: {})", log.display())]
    Failed { cause: String, log: PathBuf },
    #[error("interrupted")]
    Interrupted,
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Llvm(#[from] LlvmError),
}

fn at(path: &Path) -> impl Fn(io::Error) -> ToolError {
    move |cause| ToolError::File { path: path.to_owned(), cause }
}

/// What is the same for every design of a report.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub device: Device,
    pub language: Language,
    pub arguments: Vec<String>,
}

/// The names of the files that a tool reads.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub design: &'a str,
    pub testbench: Option<&'a str>,
}

/// What a tool is given.
pub struct Job {
    pub files: Vec<(&'static str, String)>,
    pub arguments: Vec<String>,
}

pub trait Driver: Sync {
    /// The programs that are this tool, the preferred one first.
    fn programs(&self) -> &'static [&'static str];
    fn how_to_get(&self) -> &'static str;
    fn version_flag(&self, program: &str) -> &'static str;
    fn version(&self, output: &str) -> Option<String>;
    fn simulates(&self) -> bool;
    /// Why the tool cannot work in a directory with this real path, if it cannot.
    fn objection(&self, _directory: &Path) -> Option<String> {
        None
    }
    fn job(
        &self,
        program: &str,
        design: &HlsDesign,
        testbench: Option<&Testbench>,
        settings: &Settings,
    ) -> Result<Job, LlvmError>;
    /// Further runs, each of a part whose DSPs the log of `job` leaves out.
    fn missing_dsps(&self, _job: &Job, _log: &str) -> Vec<Job> {
        Vec::new()
    }
    /// The figures of a finished run, or the cause of its failure.
    fn read(&self, directory: &Path, log: &str, succeeded: bool) -> Result<Figures, String>;
}

/// How tools are started.
pub struct Host<'a> {
    /// Goes before each command, as `srun -n1 -c1 --exact` does.
    pub launcher: Vec<String>,
    pub timeout: Option<Duration>,
    /// Holds the cache, and the directories of runs that are under way or have failed.
    pub directory: PathBuf,
    pub use_cache: bool,
    pub stop: &'a AtomicBool,
}

/// A tool that was found.
pub struct Runner<'a> {
    host: Host<'a>,
    pub driver: &'a dyn Driver,
    program: &'static str,
    pub version: String,
    cache: Option<Cache>,
}

impl Host<'_> {
    fn scratch(&self) -> Result<tempfile::TempDir, ToolError> {
        let runs = self.directory.join("runs");
        fs::create_dir_all(&runs)
            .and_then(|()| tempfile::Builder::new().prefix("run-").tempdir_in(&runs))
            .map_err(at(&runs))
    }

    fn timed_out(&self, what: &str) -> String {
        format!("{what} timed out after {} s", self.timeout.unwrap_or_default().as_secs())
    }

    /// Gives how the command ended, and its log.
    fn run(
        &self,
        program: &str,
        arguments: &[String],
        directory: &Path,
    ) -> Result<(Ending, String), ToolError> {
        let (command, log) =
            ([&self.launcher, &[program.to_owned()][..], arguments].concat(), directory.join(LOG));
        let ending = process::run(&command, directory, &log, self.timeout, self.stop)
            .map_err(at(Path::new(&command[0])))?;
        if matches!(ending, Ending::Interrupted) {
            return Err(ToolError::Interrupted);
        }
        Ok((ending, String::from_utf8_lossy(&fs::read(&log).map_err(at(&log))?).into_owned()))
    }
}

impl<'a> Runner<'a> {
    /// Asks each of the driver's programs for its version. Under a launcher, they need not be on this machine.
    pub fn find(driver: &'a dyn Driver, host: Host<'a>) -> Result<Self, ToolError> {
        let mut answer = String::new();
        let may_exist =
            |program: &&&str| !host.launcher.is_empty() || which::which(program).is_ok();
        for &program in driver.programs().iter().filter(may_exist) {
            let flag = driver.version_flag(program);
            let (ending, output) = host.run(program, &[flag.to_owned()], host.scratch()?.path())?;
            if matches!(ending, Ending::TimedOut) {
                return Err(ToolError::Unusable(host.timed_out(&format!("`{program} {flag}`"))));
            }
            if let Some(version) = driver.version(&output) {
                let cache = host.use_cache.then(|| Cache::new(&host, program, &version));
                return Ok(Self { host, driver, program, version, cache });
            }
            let said = log::own_lines(&output).chain(output.lines()).next();
            answer = format!(" `{program}` gave no version, but: {}.", said.unwrap_or("nothing"));
        }
        Err(ToolError::Unusable(format!(
            "cannot find {} on PATH.{answer} {}",
            driver.programs().join(" or "),
            driver.how_to_get()
        )))
    }

    /// With `keep`, the tool is run even if its answer is known, in a new directory whose name starts so.
    pub fn measure(
        &self,
        design: &HlsDesign,
        testbench: Option<&Testbench>,
        settings: &Settings,
        keep: Option<&Path>,
    ) -> Result<Figures, ToolError> {
        self.run(&self.driver.job(self.program, design, testbench, settings)?, settings, keep)
    }

    fn run(
        &self,
        job: &Job,
        settings: &Settings,
        keep: Option<&Path>,
    ) -> Result<Figures, ToolError> {
        let find_entry = || self.cache.as_ref().map(|cache| cache.entry(job, &settings.arguments));
        let entry = find_entry();
        if let (Some(figures), None) = (entry.as_deref().and_then(cache::read), keep) {
            return Ok(figures);
        }
        if self.host.stop.load(Ordering::Relaxed) {
            return Err(ToolError::Interrupted);
        }
        let mut scratch = self.host.scratch()?;
        let directory = keep.map_or_else(|| Ok(scratch.path().to_owned()), fresh_directory)?;
        let figures = self.attempt(job, settings, &directory);
        scratch.disable_cleanup(keep.is_none() && matches!(figures, Err(ToolError::Failed { .. })));
        // If a file was edited during the run, there is no saying which version the tool read.
        if let (Ok(figures), Some(path)) = (&figures, &entry)
            && find_entry() == entry
        {
            cache::write(path, figures).map_err(at(path))?;
        }
        figures
    }

    fn attempt(
        &self,
        job: &Job,
        settings: &Settings,
        directory: &Path,
    ) -> Result<Figures, ToolError> {
        if let Some(objection) =
            self.driver.objection(&directory.canonicalize().map_err(at(directory))?)
        {
            return Err(ToolError::Unusable(objection));
        }
        for (name, text) in &job.files {
            fs::write(directory.join(name), text).map_err(at(directory))?;
        }
        let failed = |cause| ToolError::Failed { cause, log: directory.join(LOG) };
        let (Ending::Exited(status), log) =
            self.host.run(self.program, &job.arguments, directory)?
        else {
            return Err(failed(self.host.timed_out(self.program)));
        };
        let mut figures = self.driver.read(directory, &log, status.success()).map_err(failed)?;
        for part in self.driver.missing_dsps(job, &log) {
            let more = self.run(&part, settings, None)?.dsp;
            figures.dsp = figures.dsp.zip(more).map(|(own, more)| own + more);
        }
        Ok(figures)
    }
}

/// Makes `path`, or `path-2` and so on. A run never sees an older report, and never overwrites one.
fn fresh_directory(path: &Path) -> Result<PathBuf, ToolError> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(at(path))?;
    let (mut candidate, mut number) = (path.to_owned(), 1);
    loop {
        match fs::create_dir(&candidate) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            made => return made.map(|()| candidate).map_err(at(path)),
        }
        let mut name = path.as_os_str().to_owned();
        name.push(format!("-{number}"));
        candidate = name.into();
    }
}
