//! Measures kernels before and after the pass, by the estimate or by a tool.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use nestfuse_driver::{Options, Pass};
use nestfuse_explain::Exhibit;
use nestfuse_hls_flow::{
    Connection, GivenSizes, HlsDesign, Language, Testbench,
    report::{Breakdown, Figures, Kernel, Tool, estimator_version, fingerprint},
    tool::Runner,
};
use nestfuse_mlir::Source;
use nestfuse_program::{Function, Module, Record};
use nestfuse_target::{Model, TargetName};
use nestfuse_transform::without_pragmas;

use crate::{
    design_flags::DesignFlags,
    explain::explain,
    pass_flags::{PassFlags, following},
    runs::{Run, RunFlags},
};

const SIDES: [&str; 2] = ["before", "after"];

#[derive(Args, Debug)]
pub struct Measure {
    #[command(flatten)]
    pub runs: RunFlags,
    #[command(flatten, next_help_heading = "Design")]
    pub design: DesignFlags,
    #[command(flatten)]
    pass: PassFlags,
}

/// How the input is estimated for Vitis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Before {
    /// With each innermost loop pipelined
    #[default]
    Pipelined,
    /// With no pragma: short loops of an imperfect nest are unrolled, and the loop around them is pipelined
    VitisDefaults,
    /// With its own pragmas, which the others take out of C and C++
    AsWritten,
}

/// What is wanted beside the figures.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub before: Before,
    pub exhibits: bool,
    /// A file with several top functions is an error.
    pub only_top: bool,
}

/// A kernel's entry in a report, and its designs before and after if they could be made.
#[derive(Default)]
pub struct Measured {
    pub kernel: Kernel,
    pub designs: Vec<HlsDesign>,
    pub exhibit: Option<Exhibit>,
    pub optimised: Option<Rc<Optimised>>,
    testbench: Option<Testbench>,
    /// Of each design. They go with its figures, whatever gives those.
    breakdowns: Vec<Breakdown>,
}

struct Input<'a> {
    file: &'a Path,
    source: Result<Source>,
    record: Option<Record>,
}

impl<'a> Input<'a> {
    fn open(file: &'a Path, flags: &DesignFlags) -> Self {
        let source = flags.source(file);
        Self { file, record: source.as_ref().ok().and_then(Source::record), source }
    }
}

impl Measure {
    pub fn options(&self) -> Result<Options> {
        let mut options = self.pass.options()?;
        if self.runs.tool == Tool::Bambu && !options.is_given("target") {
            options.setting.target = TargetName::Bambu;
        }
        Ok(options)
    }

    pub fn pass(&self) -> Result<Pass> {
        Ok(Pass::new(self.options()?)?)
    }

    pub fn connection(&self, options: &Options) -> Connection {
        Connection {
            language: self.runs.input_format,
            is_video: self.design.video,
            ..plain_connection(options)
        }
    }

    pub fn model(pass: &Pass) -> Result<Model> {
        pass.model().context("there are no cycles or resources to estimate for `--target cpu`")
    }

    /// A file that the pass has made is measured under the options that it records, but for those that are given.
    pub fn run(&self, files: &[PathBuf], pass: &Pass, extras: Extras) -> Result<Vec<Measured>> {
        let mut inputs = files.iter().map(|file| Input::open(file, &self.design)).peekable();
        let mut all = Vec::new();
        while let Some(record) = inputs.peek().map(|next| next.record.clone()) {
            let alike = std::iter::from_fn(|| inputs.next_if(|next| next.record == record));
            let own = record.as_ref().map(|record| following(pass, record)).transpose()?;
            all.extend(self.run_alike(alike, own.as_ref().unwrap_or(pass), extras)?);
        }
        Ok(all)
    }

    /// The one top function of a file, and the pass that it went through.
    pub fn run_only_top(&self, file: &Path) -> Result<(Measured, Pass)> {
        let (input, pass) = (Input::open(file, &self.design), self.pass()?);
        let pass =
            input.record.as_ref().map(|record| following(&pass, record)).unwrap_or(Ok(pass))?;
        let extras = Extras { only_top: true, ..Extras::default() };
        let measured = self.run_alike([input].into_iter(), &pass, extras)?.remove(0);
        match &measured.kernel.error {
            Some(error) => bail!("{error}"),
            None => Ok((measured, pass)),
        }
    }

    fn run_alike<'a>(
        &self,
        inputs: impl Iterator<Item = Input<'a>>,
        pass: &Pass,
        extras: Extras,
    ) -> Result<Vec<Measured>> {
        let is_vitis_estimate =
            self.runs.tool == Tool::Estimate && pass.options.setting.target == TargetName::Vitis;
        ensure!(
            extras.before != Before::VitisDefaults || is_vitis_estimate,
            "`--before vitis-defaults` is only for the estimate of `--target vitis`"
        );
        let runner = self.runs.runner()?;
        let model = if runner.is_none() { Some(Self::model(pass)?) } else { pass.model() };
        let tool_version = match &runner {
            Some(runner) => Some(runner.tool.version.clone()),
            None => model.as_ref().map(estimator_version),
        };
        let preparation = Preparation {
            pass,
            flags: &self.design,
            sizes: self.design.sizes()?,
            connection: self.connection(&pass.options),
            model,
            simulates: runner.as_ref().is_some_and(|runner| runner.driver.simulates()),
            extras,
        };
        let mut all = Vec::new();
        for Input { file, source, .. } in inputs {
            let blank = Kernel {
                tool_version: tool_version.clone(),
                ..blank_kernel(file, self.runs.tool, &pass.options)
            };
            match isolated(|| preparation.kernels(source?, &blank)) {
                Ok(kernels) => all.extend(kernels),
                Err(error) => all.push(Measured::failed(blank, &error)),
            }
        }
        if let Some(runner) = &runner {
            self.synthesise(runner, pass, &mut all)?;
        }
        all.iter_mut().for_each(|measured| measured.hold_to(&pass.options));
        Ok(all)
    }

    fn synthesise(&self, runner: &Runner, pass: &Pass, all: &mut [Measured]) -> Result<()> {
        let sides: Vec<(usize, usize)> = (0..all.len())
            .flat_map(|at| (0..all[at].designs.len()).map(move |side| (at, side)))
            .collect();
        let run = |&(at, side): &(usize, usize)| Run {
            label: SIDES[side].to_owned(),
            design: &all[at].designs[side],
            testbench: all[at].testbench.as_ref(),
        };
        let results = self.runs.run_all(
            runner,
            &pass.options.device,
            &sides.iter().map(run).collect::<Vec<_>>(),
        )?;
        for ((at, side), figures) in sides.into_iter().zip(results) {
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
        Self { kernel: Kernel { error: Some(format!("{error:#}")), ..kernel }, ..Self::default() }
    }

    fn hold_to(&mut self, options: &Options) {
        let sides = [&mut self.kernel.before, &mut self.kernel.after];
        for (side, breakdown) in sides.into_iter().zip(self.breakdowns.drain(..)) {
            if let Some(figures) = side {
                figures.breakdown = Some(breakdown);
            }
        }
        self.kernel.hold_to(options.rewrites.caps);
    }
}

/// How the ports of a design that is only estimated are connected.
pub fn plain_connection(options: &Options) -> Connection {
    Connection {
        target: options.setting.target,
        language: Language::Cpp,
        interface: options.interface,
        rate: Some(options.rate),
        is_video: false,
    }
}

/// An entry with the settings, and no figures yet.
pub fn blank_kernel(file: &Path, tool: Tool, options: &Options) -> Kernel {
    let device = &options.device;
    Kernel {
        file: file.display().to_string(),
        tool,
        target: options.setting.target.to_string(),
        part: device.part.name.clone(),
        capacity: Some(device.part.capacity),
        clock: Some(device.clock),
        interface: Some(options.interface.to_string()),
        ..Kernel::default()
    }
}

/// Turns a panic into an error, so that a fault on one kernel loses no other's figures.
pub fn isolated<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow!("internal error in nestfuse")))
}

/// Fails if any kernel did, once the others have been reported.
pub fn verdict<'a>(kernels: impl ExactSizeIterator<Item = &'a Kernel>) -> Result<()> {
    let count = kernels.len();
    let errors = kernels
        .filter_map(|kernel| Some((&kernel.file, kernel.error.as_ref()?)))
        .collect::<Vec<_>>();
    match errors[..] {
        [] => Ok(()),
        [(file, error), ..] => {
            bail!("{} of {count} kernels failed; first, {file}: {error}", errors.len())
        }
    }
}

struct Preparation<'a> {
    pass: &'a Pass,
    flags: &'a DesignFlags,
    sizes: GivenSizes,
    connection: Connection,
    /// `None` where a tool is run on code that was shaped for a processor.
    model: Option<Model>,
    simulates: bool,
    extras: Extras,
}

/// A file, before and after the pass.
pub struct Optimised {
    pub source: Source,
    pub modules: [Module; 2],
    pub text: String,
}

impl Preparation<'_> {
    fn kernels(&self, source: Source, blank: &Kernel) -> Result<Vec<Measured>> {
        let (modules, text) = source.load_both(self.pass)?;
        let input = fingerprint([&source.bytes[..], &[self.extras.before as u8]].concat());
        let file = Rc::new(Optimised { source, modules, text });
        let tops = match self.extras.only_top {
            true => vec![self.flags.only_top(&file.source, &file.modules[0])?],
            false => self.flags.tops(&file.source, &file.modules[0])?,
        };
        let kernels = tops.into_iter().map(|top| {
            let kernel = Kernel {
                function: Some(top.name.clone()),
                input: Some(input.clone()),
                ..blank.clone()
            };
            isolated(|| self.kernel(&file, top, kernel.clone()))
                .unwrap_or_else(|error| Measured::failed(kernel, &error))
        });
        Ok(kernels.collect())
    }

    fn kernel(&self, file: &Rc<Optimised>, top: &Function, mut kernel: Kernel) -> Result<Measured> {
        let modules = &file.modules;
        let sizes = &self.sizes.settled(&file.modules[0], top);
        kernel.record_sizes(&modules[0], top, sizes)?;
        let rewritten = modules[1].function(&top.name).context("the pass keeps every function")?;
        let mut designs = vec![
            HlsDesign::of(&modules[0], top, sizes)?,
            HlsDesign::of(&modules[1], rewritten, sizes)?,
        ];
        if self.extras.before != Before::AsWritten && file.source.original.is_some() {
            without_pragmas(&mut designs[0].function);
        }
        designs[0].connect_as_possible(self.connection)?;
        designs[1].connect(self.connection)?;
        let is_emitted = kernel.tool != Tool::Estimate || self.extras.only_top;
        // The tasks that the pass makes are checked as it makes them.
        let keeps_tasks = top.has_tasks() && rewritten.has_tasks();
        let mut resizable = None;
        if is_emitted || keeps_tasks {
            resizable = self.outline(&mut designs[1], &modules[1], rewritten, sizes)?;
        }
        // Both designs are checked against the run of the input.
        let testbench = self
            .simulates
            .then(|| Testbench::of(&modules[0], top, sizes, rewritten.regrouped))
            .transpose()?;
        let mut breakdowns = Vec::new();
        if let Some(model) = &self.model {
            let mut models = model.around_pass(top, rewritten);
            models[0].as_written = self.extras.before != Before::Pipelined;
            if kernel.tool != Tool::Estimate {
                models = [model.clone(), model.clone()];
            }
            let sides =
                [0, 1].map(|side| (&designs[side], &models[side], &modules[side].locations));
            breakdowns
                .extend(sides.map(|(design, model, places)| Breakdown::of(design, model, places)));
            if kernel.tool == Tool::Estimate {
                [kernel.before, kernel.after] = sides
                    .map(|(design, model, places)| Some(Figures::estimate(design, model, places)));
            }
        }
        if is_emitted {
            designs[0].outline_tasks()?;
            resizable.into_iter().for_each(|resizable| designs[1] = resizable);
        }
        let exhibit = self.extras.exhibits.then(|| self.exhibit(file, top)).transpose()?;
        Ok(Measured {
            kernel,
            designs,
            exhibit,
            optimised: Some(file.clone()),
            testbench,
            breakdowns,
        })
    }

    /// Settles whether the tasks of `design` run side by side. If sizes stay ports, another design is emitted
    /// in its place, which decides that, and is given.
    fn outline(
        &self,
        design: &mut HlsDesign,
        module: &Module,
        function: &Function,
        sizes: &GivenSizes,
    ) -> Result<Option<HlsDesign>> {
        if !sizes.has_limits() {
            design.outline_tasks()?;
            return Ok(None);
        }
        let mut resizable = HlsDesign::resizable(module, function, sizes)?;
        resizable.connect(self.connection)?;
        resizable.outline_tasks()?;
        if function.has_tasks() && !resizable.has_concurrent_tasks() {
            design.run_in_sequence();
        }
        Ok(Some(resizable))
    }

    fn exhibit(&self, file: &Optimised, top: &Function) -> Result<Exhibit> {
        let Optimised { source, modules, text } = file;
        let explained = explain(source, &modules[0], &[top], self.pass)?.remove(0);
        let written =
            source.as_text().map_or_else(|| source.print(), |text| Ok(text.into_owned()))?;
        Ok(Exhibit { explained, sources: [written, text.clone()] })
    }
}
