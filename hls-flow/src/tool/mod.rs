//! Runs an HLS tool on a design, in a directory of its own, and remembers the answer.
//!
//! Both tools can fail and still exit with 0, so a run counts only if its driver finds all its figures.

pub mod bambu;
mod cache;
mod fingerprint;
mod log;
mod process;
pub mod vitis;
pub mod yosys;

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
use yosys::Yosys;

const LOG: &str = "nestfuse.log";
const SYNTHESIS_LOG: &str = "yosys.log";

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

/// How a tool is found.
pub trait Program: Sync {
    /// The programs that are this tool, the preferred one first.
    fn programs(&self) -> &'static [&'static str];
    fn how_to_get(&self) -> &'static str;
    fn version_flag(&self, program: &str) -> &'static str;
    fn version(&self, output: &str) -> Option<String>;
}

pub trait Driver: Program {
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
    /// Further runs, each of a part whose DSPs the log of `job` leaves out, with the number of its instances.
    fn missing_dsps(&self, _job: &Job, _log: &str) -> Vec<(Job, u64)> {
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
pub struct Installed {
    program: &'static str,
    pub version: String,
}

pub struct Runner<'a> {
    host: Host<'a>,
    pub driver: &'a dyn Driver,
    pub tool: Installed,
    /// Yosys, if it is to give the resources.
    synthesiser: Option<Installed>,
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

    /// Runs a command in the directory of `log`. Gives how it ended, and what it printed.
    fn run(
        &self,
        program: &str,
        arguments: &[String],
        log: &Path,
    ) -> Result<(Ending, String), ToolError> {
        let command = [&self.launcher, &[program.to_owned()][..], arguments].concat();
        let ending = process::run(&command, &log.with_file_name(""), log, self.timeout, self.stop)
            .map_err(at(Path::new(&command[0])))?;
        if matches!(ending, Ending::Interrupted) {
            return Err(ToolError::Interrupted);
        }
        Ok((ending, String::from_utf8_lossy(&fs::read(log).map_err(at(log))?).into_owned()))
    }

    /// Runs a tool, and has `read` make something of what it printed and of whether it exited with 0.
    fn outcome<T>(
        &self,
        tool: &Installed,
        arguments: &[String],
        log: PathBuf,
        read: impl FnOnce(&str, bool) -> Result<T, String>,
    ) -> Result<T, ToolError> {
        let outcome = match self.run(tool.program, arguments, &log)? {
            (Ending::Exited(status), text) => read(&text, status.success()),
            _ => Err(self.timed_out(tool.program)),
        };
        outcome.map_err(|cause| ToolError::Failed { cause, log })
    }

    /// Asks each of the tool's programs for its version. Under a launcher, they need not be on this machine.
    pub fn find(&self, tool: &dyn Program) -> Result<Installed, ToolError> {
        let mut answer = String::new();
        let may_exist =
            |program: &&&str| !self.launcher.is_empty() || which::which(program).is_ok();
        for &program in tool.programs().iter().filter(may_exist) {
            let flag = tool.version_flag(program);
            let scratch = self.scratch()?;
            let (ending, output) =
                self.run(program, &[flag.to_owned()], &scratch.path().join(LOG))?;
            if matches!(ending, Ending::TimedOut) {
                return Err(ToolError::Unusable(self.timed_out(&format!("`{program} {flag}`"))));
            }
            if let Some(version) = tool.version(&output) {
                return Ok(Installed { program, version });
            }
            let said = log::own_lines(&output).chain(output.lines()).next();
            answer = format!(" `{program}` gave no version, but: {}.", said.unwrap_or("nothing"));
        }
        Err(ToolError::Unusable(format!(
            "cannot find {} on PATH.{answer} {}",
            tool.programs().join(" or "),
            tool.how_to_get()
        )))
    }
}

impl<'a> Runner<'a> {
    /// If it `synthesises`, the resources are those that Yosys makes of the tool's Verilog.
    pub fn find(
        driver: &'a dyn Driver,
        host: Host<'a>,
        synthesises: bool,
    ) -> Result<Self, ToolError> {
        let tool = host.find(driver)?;
        let synthesiser = synthesises.then(|| host.find(&Yosys)).transpose()?;
        let cache =
            host.use_cache.then(|| Cache::new(&host, [&tool].into_iter().chain(&synthesiser)));
        Ok(Self { host, driver, tool, synthesiser, cache })
    }

    /// With `keep`, the tool is run even if its answer is known, in a new directory whose name starts so.
    pub fn measure(
        &self,
        design: &HlsDesign,
        testbench: Option<&Testbench>,
        settings: &Settings,
        keep: Option<&Path>,
    ) -> Result<Figures, ToolError> {
        let mut job = self.driver.job(self.tool.program, design, testbench, settings)?;
        if self.synthesiser.is_some() {
            let script = yosys::script(&settings.device.part).map_err(ToolError::Unusable)?;
            job.files.push((yosys::SCRIPT, script));
        }
        self.run(&job, settings, keep)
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
        let read = |log: &str, succeeded| {
            Ok((self.driver.read(directory, log, succeeded)?, self.driver.missing_dsps(job, log)))
        };
        let (mut figures, uncounted) =
            self.host.outcome(&self.tool, &job.arguments, directory.join(LOG), read)?;
        if let Some(synthesiser) = &self.synthesiser {
            let read = |log: &str, succeeded| {
                yosys::read(figures, &synthesiser.version, directory, log, succeeded)
            };
            let arguments = yosys::arguments(directory).map_err(at(directory))?;
            return self.host.outcome(synthesiser, &arguments, directory.join(SYNTHESIS_LOG), read);
        }
        for (part, instances) in uncounted {
            let more = self.run(&part, settings, None)?.dsp;
            figures.dsp = figures.dsp.zip(more).map(|(own, more)| own + instances * more);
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
