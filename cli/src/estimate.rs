//! `nestfuse estimate`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use nestfuse_driver::{Options, Pass};
use nestfuse_files::say;
use nestfuse_hls_flow::{
    Connection, HlsDesign,
    report::{Breakdown, Figures, Kernel, Report, Tool, estimator_version, fingerprint},
};
use nestfuse_program::{Function, Interface, Module};
use nestfuse_target::Model;

use crate::{
    design_flags::DesignFlags,
    measure::{Measure, blank_kernel, isolated, plain_connection, verdict},
    pass_flags::{PassFlags, following},
    project_script::regrouping_script,
    report::Presentation,
};

/// The pass's options that bear on an estimate.
const MODEL_OPTIONS: [&str; 11] = [
    "target",
    "part",
    "clock",
    "interface",
    "rate",
    "calibration",
    "reassociate",
    "max-lut",
    "max-dsp",
    "max-bram",
    "max-uram",
];

/// The flags of [`MODEL_OPTIONS`].
#[derive(Debug)]
pub struct ModelFlags(PassFlags);

impl ModelFlags {
    /// It is never run. It has the model, and the files that the flags name.
    pub fn pass(&self) -> Result<Pass> {
        Ok(Pass::new(self.0.options()?)?)
    }
}

impl FromArgMatches for ModelFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(PassFlags::among(matches, |name| MODEL_OPTIONS.contains(&name))))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for ModelFlags {
    fn augment_args(command: Command) -> Command {
        let is_wanted = |flag: &Arg| MODEL_OPTIONS.contains(&flag.get_id().as_str());
        command.args(PassFlags::all().filter(is_wanted).map(|flag| flag.help_heading("Target")))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

#[derive(Args, Debug)]
pub struct Estimate {
    /// C, C++, or MLIR text or bytecode; `-` is standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten, next_help_heading = "Design")]
    design: DesignFlags,
}

/// Whether Vitis is free to regroup the float sums of `top`: by the flag, or else by the design's own script.
pub fn may_regroup(file: &Path, top: &Function, options: &Options) -> bool {
    if options.is_given("reassociate") {
        return options.reassociate;
    }
    let script = regrouping_script(file, &top.name);
    script.inspect(|path| say!("{} lets Vitis regroup float sums.", path.display())).is_some()
}

fn failed(blank: Kernel, error: &anyhow::Error) -> Kernel {
    Kernel { error: Some(format!("{error:#}")), ..blank }
}

impl Estimate {
    pub fn run(self) -> Result<()> {
        let pass = self.model.pass()?;
        Measure::model(&pass)?;
        let of_file = |file: &PathBuf| {
            isolated(|| self.kernels(file, &pass)).unwrap_or_else(|error| {
                vec![failed(blank_kernel(file, Tool::Estimate, &pass.options), &error)]
            })
        };
        let report = Report::new(self.files.iter().flat_map(of_file).collect());
        self.presentation.show(&report, &[], &[])?;
        verdict(report.kernels.iter())
    }

    /// A file that the pass has made is estimated under the options that it records, but for those that are given.
    fn kernels(&self, file: &Path, pass: &Pass) -> Result<Vec<Kernel>> {
        let source = self.design.source(file)?;
        let module = source.load(None)?;
        let recorded = module.record().map(|record| following(pass, record)).transpose()?;
        let pass = recorded.as_ref().unwrap_or(pass);
        let model = Measure::model(pass)?.for_written(&module);
        let of_top = |top: &Function| {
            let mut model = model.clone();
            model.unsafe_math = model.as_written && may_regroup(file, top, &pass.options);
            let blank = Kernel {
                function: Some(top.name.clone()),
                tool_version: Some(estimator_version(&model)),
                input: Some(fingerprint(&source.bytes)),
                ..blank_kernel(file, Tool::Estimate, &pass.options)
            };
            let mut kernel =
                isolated(|| self.kernel(&module, top, &model, &pass.options, blank.clone()))
                    .unwrap_or_else(|error| failed(blank, &error));
            kernel.hold_to(pass.options.rewrites.caps);
            kernel
        };
        Ok(self.design.tops(&source, &module)?.into_iter().map(of_top).collect())
    }

    fn kernel(
        &self,
        module: &Module,
        top: &Function,
        model: &Model,
        options: &Options,
        mut kernel: Kernel,
    ) -> Result<Kernel> {
        let sizes = self.design.sizes()?.settled(module, top);
        kernel.record_sizes(module, top, &sizes)?;
        let mut design = HlsDesign::of(module, top, &sizes)?;
        // A design's own protocols are believed, as the tool believes them. Those that a flag asks for must be possible.
        // Any other than the pass's own goes to the tool as it is written, and not as `emit` writes it.
        let is_emitted = !top.record.is_empty() && top.has_tasks();
        if options.interface == Interface::Stream || is_emitted {
            design
                .connect(Connection { is_video: self.design.video, ..plain_connection(options) })?;
        }
        if is_emitted {
            design.outline_tasks()?;
        }
        kernel.after = Some(Figures {
            breakdown: Some(Breakdown::of(&design, model, &module.locations)),
            ..Figures::estimate(&design, model, &module.locations)
        });
        Ok(kernel)
    }
}
