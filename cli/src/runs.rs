//! The flags that say which tool runs and how, and the running of a batch of designs.

use std::{
    num::NonZero,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use nestfuse_hls_flow::{
    HlsDesign, Language, Testbench,
    report::{Figures, Tool},
    tool::{Driver, Host, Runner, Settings, ToolError, bambu::Bambu, vitis::Vitis},
};
use nestfuse_target::Device;
use rayon::prelude::*;

use crate::design_flags::choice;

/// From now on Ctrl-C only sets this flag, so that a runner can end its tools and clear up after them.
pub fn catch_interrupts() -> Result<&'static AtomicBool> {
    static INTERRUPTED: AtomicBool = AtomicBool::new(false);
    ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed))?;
    Ok(&INTERRUPTED)
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Runs")]
pub struct RunFlags {
    /// What gives the figures; `bambu` and `vitis` imply their own --target
    #[arg(long, default_value_t, value_parser = choice::<Tool>())]
    pub tool: Tool,
    /// Have Yosys synthesise Bambu's Verilog, for LUTs, flip-flops, DSPs and block RAMs
    #[arg(long, alias = "synthesize")]
    pub synthesise: bool,
    /// What Bambu is given
    #[arg(long, default_value_t, value_parser = choice::<Language>())]
    pub input_format: Language,
    /// One more argument for the tool; it takes the place of a default that it contradicts
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    tool_arg: Vec<String>,
    /// How many runs go on at once
    #[arg(long, short, default_value = "1")]
    jobs: NonZero<usize>,
    /// End a run that takes longer
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZero<u64>>,
    /// A command to put before each run, such as 'srun -n1 -c1 --exact'
    #[arg(long, value_name = "COMMAND")]
    launcher: Option<String>,
    /// Run the tool afresh, and keep each run's directory here
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Where runs happen and their results are kept [default: ~/.cache/nestfuse]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Neither read nor write cached results
    #[arg(long)]
    no_cache: bool,
}

/// One design for the tool. `label` names its directory under `--keep`.
pub struct Run<'a> {
    pub label: String,
    pub design: &'a HlsDesign,
    pub testbench: Option<&'a Testbench>,
}

impl RunFlags {
    /// `None` for the estimate.
    pub fn runner(&self) -> Result<Option<Runner<'static>>> {
        ensure!(
            self.input_format == Language::Cpp || self.tool == Tool::Bambu,
            "only Bambu takes LLVM IR"
        );
        ensure!(
            !self.synthesise || self.tool == Tool::Bambu,
            "--synthesise takes Bambu's Verilog, so it needs --tool bambu"
        );
        let driver: &'static dyn Driver = match self.tool {
            Tool::Estimate => return Ok(None),
            Tool::Bambu => &Bambu,
            Tool::Vitis => &Vitis,
        };
        let directory = self.cache.clone().or_else(|| Some(dirs::cache_dir()?.join("nestfuse")));
        let host = Host {
            launcher: shell_words::split(self.launcher.as_deref().unwrap_or_default())
                .context("cannot read --launcher")?,
            timeout: self.timeout.map(|seconds| Duration::from_secs(seconds.get())),
            directory: std::path::absolute(
                directory.context("there is no home directory; give --cache")?,
            )?,
            use_cache: !self.no_cache,
            stop: catch_interrupts()?,
        };
        Ok(Some(Runner::find(driver, host, self.synthesise)?))
    }

    pub fn settings(&self, device: &Device) -> Settings {
        Settings {
            device: device.clone(),
            language: self.input_format,
            arguments: self.tool_arg.clone(),
        }
    }

    /// The results are in the order of `runs`.
    pub fn run_all(
        &self,
        runner: &Runner,
        device: &Device,
        runs: &[Run],
    ) -> Result<Vec<Result<Figures, ToolError>>> {
        let settings = self.settings(device);
        let bar = ProgressBar::new(runs.len() as u64)
            .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} runs, {elapsed}")?);
        bar.enable_steady_tick(Duration::from_secs(1));
        let run = |(at, Run { label, design, testbench }): (usize, &Run)| {
            let keep = self
                .keep
                .as_ref()
                .map(|directory| directory.join(format!("{}-{label}", design.name())));
            let figures = runner.measure(design, *testbench, &settings, keep.as_deref());
            bar.inc(1);
            (at, figures)
        };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.jobs.get().min(runs.len().max(1)))
            .build()?;
        let mut results: Vec<_> =
            pool.install(|| runs.iter().enumerate().par_bridge().map(run).collect());
        bar.finish_and_clear();
        results.sort_by_key(|(at, _)| *at);
        Ok(results.into_iter().map(|(_, figures)| figures).collect())
    }
}
