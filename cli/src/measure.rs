//! Measures kernels before and after the pass, by the estimate or by a tool. `report` and `calibrate` share it.

use std::{
    num::NonZero,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use nestfuse_hardware::{Calibration, Model};
use nestfuse_hls_flow::{
    Design, GivenSizes, Language, Testbench,
    report::{Figures, Kernel, Tool},
    tool::{Driver, Host, Runner, Settings, bambu::Bambu, vitis::Vitis},
};
use nestfuse_mlir::Pass;
use nestfuse_program::Function;
use nestfuse_schedule::cost::Target;
use rayon::prelude::*;

use crate::{
    design_flags::{DesignFlags, choice},
    pass_flags::PassFlags,
};

const SIDES: [&str; 2] = ["before", "after"];

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(Args, Debug)]
#[command(next_help_heading = "Runs")]
pub struct Measure {
    /// What gives the figures; `bambu` and `vitis` imply their own --target
    #[arg(long, default_value_t, value_parser = choice::<Tool>())]
    pub tool: Tool,
    /// What Bambu is given
    #[arg(long, default_value_t, value_parser = choice::<Language>())]
    input_format: Language,
    /// One more argument for the tool; it takes the place of a default that it contradicts
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    tool_arg: Vec<String>,
    /// How many runs go on at once
    #[arg(long, short, default_value = "1")]
    jobs: NonZero<usize>,
    /// End a run that takes longer
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZero<u64>>,
    /// A command to put before each run, such as 'srun -c1'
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
    #[command(flatten, next_help_heading = "Design")]
    pub design: DesignFlags,
    #[command(flatten)]
    pass: PassFlags,
}

/// A kernel's entry in a report, and its designs before and after if they could be made.
pub struct Measured {
    pub kernel: Kernel,
    pub designs: Vec<Design>,
    testbench: Option<Testbench>,
}

impl Measure {
    pub fn pass(&self) -> Result<Pass> {
        let mut options = self.pass.options()?;
        match self.tool {
            _ if self.pass.is_given("target") => {}
            Tool::Bambu => options.setting.target = Target::Bambu,
            Tool::Vitis | Tool::Estimate => {}
        }
        ensure!(
            self.input_format == Language::Cpp || self.tool == Tool::Bambu,
            "only Bambu takes LLVM IR"
        );
        Ok(Pass::new(options)?)
    }

    pub fn model(pass: &Pass) -> Result<Model> {
        let target = pass.options.setting.target;
        ensure!(
            target != Target::Cpu,
            "there are no cycles or resources to estimate for `--target cpu`"
        );
        Ok(Model::new(
            pass.calibration.clone().unwrap_or_else(|| Calibration::shipped(target)),
            &pass.options.device,
        ))
    }

    pub fn run(&self, files: &[PathBuf], pass: &Pass) -> Result<Vec<Measured>> {
        let runner = match self.tool {
            Tool::Estimate => None,
            Tool::Bambu => Some(self.runner(&Bambu)?),
            Tool::Vitis => Some(self.runner(&Vitis)?),
        };
        let (sizes, model) =
            (self.design.sizes()?, runner.is_none().then(|| Self::model(pass)).transpose()?);
        let mut all = Vec::new();
        for file in files {
            let blank = Kernel {
                file: file.display().to_string(),
                tool: self.tool,
                tool_version: runner.as_ref().map(|runner| runner.version.clone()),
                target: pass.options.setting.target.to_string(),
                part: pass.options.device.part.clone(),
                clock: Some(pass.options.device.clock),
                ..Kernel::default()
            };
            let preparation = Preparation {
                pass,
                sizes: &sizes,
                model: model.as_ref(),
                simulates: runner.as_ref().is_some_and(|it| it.driver.simulates()),
            };
            match preparation.kernels(&self.design, file, &blank) {
                Ok(kernels) => all.extend(kernels),
                Err(error) => all.push(Measured::failed(blank, &error)),
            }
        }
        if let Some(runner) = &runner {
            self.synthesise(runner, pass, &mut all)?;
        }
        Ok(all)
    }

    fn runner(&self, driver: &'static dyn Driver) -> Result<Runner<'static>> {
        ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed))?;
        let directory = self.cache.clone().or_else(|| Some(dirs::cache_dir()?.join("nestfuse")));
        let host = Host {
            launcher: shell_words::split(self.launcher.as_deref().unwrap_or_default())
                .context("cannot read --launcher")?,
            timeout: self.timeout.map(|seconds| Duration::from_secs(seconds.get())),
            directory: std::path::absolute(
                directory.context("there is no home directory; give --cache")?,
            )?,
            use_cache: !self.no_cache,
            stop: &INTERRUPTED,
        };
        Ok(Runner::find(driver, host)?)
    }

    fn synthesise(&self, runner: &Runner, pass: &Pass, all: &mut [Measured]) -> Result<()> {
        let settings = Settings {
            device: pass.options.device.clone(),
            interface: self.design.interface,
            language: self.input_format,
            arguments: self.tool_arg.clone(),
        };
        let runs: Vec<(usize, usize)> = (0..all.len())
            .flat_map(|at| (0..all[at].designs.len()).map(move |side| (at, side)))
            .collect();
        let bar = ProgressBar::new(runs.len() as u64)
            .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} runs, {elapsed}")?);
        bar.enable_steady_tick(Duration::from_secs(1));
        let run = |&(at, side): &(usize, usize)| {
            let (design, testbench) = (&all[at].designs[side], all[at].testbench.as_ref());
            let keep = self
                .keep
                .as_ref()
                .map(|directory| directory.join(format!("{}-{}", design.name(), SIDES[side])));
            let figures = runner.measure(design, testbench, &settings, keep.as_deref());
            bar.inc(1);
            (at, side, figures)
        };
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.jobs.get().min(runs.len().max(1)))
            .build()?;
        let mut results: Vec<_> = pool.install(|| runs.iter().par_bridge().map(run).collect());
        bar.finish_and_clear();
        results.sort_by_key(|&(at, side, _)| (at, side));
        for (at, side, figures) in results {
            let kernel = &mut all[at].kernel;
            match figures {
                Ok(figures) => *[&mut kernel.before, &mut kernel.after][side] = Some(figures),
                Err(error) => _ = kernel.error.get_or_insert(format!("{}: {error}", SIDES[side])),
            }
        }
        Ok(())
    }
}

impl Measured {
    fn failed(kernel: Kernel, error: &anyhow::Error) -> Self {
        Self {
            kernel: Kernel { error: Some(format!("{error:#}")), ..kernel },
            designs: Vec::new(),
            testbench: None,
        }
    }
}

/// Fails if any kernel did, once the others have been reported.
pub fn verdict<'a>(kernels: impl ExactSizeIterator<Item = &'a Kernel>) -> Result<()> {
    let (count, errors) = (
        kernels.len(),
        kernels.filter_map(|it| Some((&it.file, it.error.as_ref()?))).collect::<Vec<_>>(),
    );
    match errors[..] {
        [] => Ok(()),
        [(file, error), ..] => {
            bail!("{} of {count} kernels failed; first, {file}: {error}", errors.len())
        }
    }
}

struct Preparation<'a> {
    pass: &'a Pass,
    sizes: &'a GivenSizes,
    /// With one, the figures are estimated at once.
    model: Option<&'a Model>,
    simulates: bool,
}

impl Preparation<'_> {
    fn kernels(&self, flags: &DesignFlags, file: &Path, blank: &Kernel) -> Result<Vec<Measured>> {
        let source = flags.source(file)?;
        let modules = [source.load(None)?, source.load(Some(self.pass))?];
        let prepare = |top: &Function, mut kernel: Kernel| -> Result<Measured> {
            let rewritten =
                modules[1].function(&top.name).context("the pass keeps every function")?;
            let designs = vec![
                Design::of(&modules[0], top, self.sizes)?,
                Design::of(&modules[1], rewritten, self.sizes)?,
            ];
            // Both designs are checked against the run of the input.
            let testbench =
                self.simulates.then(|| Testbench::of(&modules[0], top, self.sizes)).transpose()?;
            [kernel.before, kernel.after] = [0, 1].map(|side| {
                Some(Figures::estimate(&designs[side], self.model?, &modules[side].locations))
            });
            Ok(Measured { kernel, designs, testbench })
        };
        let kernels = flags.tops(&source, &modules[0])?.into_iter().map(|top| {
            let kernel = Kernel { function: Some(top.name.clone()), ..blank.clone() };
            prepare(top, kernel.clone()).unwrap_or_else(|error| Measured::failed(kernel, &error))
        });
        Ok(kernels.collect())
    }
}
