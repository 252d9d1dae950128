//! `nestfuse report` and `nestfuse import`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use nestfuse_explain::{Exhibit, page};
use nestfuse_hls_flow::{
    report::{GateRules, Kernel, Report, Tool, Verdict},
    tool::vitis,
};
use nestfuse_target::ResourceCaps;

use crate::{
    Answer,
    measure::{Before, Extras, Measure, verdict},
    output::Output,
};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Html,
}

#[derive(Args, Debug)]
pub struct Presentation {
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Presentation {
    /// `remarks` go with the table's own notes, in the formats that are read away from standard error.
    pub fn show(
        &self,
        report: &Report,
        exhibits: &[Option<Exhibit>],
        remarks: &[String],
    ) -> Result<()> {
        self.output.write(match self.format {
            Format::Text => report.text(),
            Format::Json => serde_json::to_string_pretty(report)? + "\n",
            Format::Markdown => report.markdown_with(remarks),
            Format::Html => page(report, exhibits, remarks)?,
        })?;
        // Text on standard output has just said it.
        if self.format != Format::Text || self.output.file().is_some() {
            report
                .kernels
                .iter()
                .flat_map(Kernel::excess_notes)
                .for_each(|note| nestfuse_files::say!("{note}"));
        }
        Ok(())
    }
}

#[derive(Args, Debug)]
pub struct ReportCommand {
    /// C, C++, or MLIR text or bytecode; `-` is standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    presentation: Presentation,
    /// A stored `--format json` report; exit with 1 if a figure after the pass is worse than there
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// By how many percent a figure may be worse than in the baseline
    #[arg(long, value_name = "PERCENT", default_value = "0", requires = "baseline", value_parser = percentage)]
    max_regression: f64,
    /// Gate only the kernels that are given, though the baseline has others; --top implies it
    #[arg(long, requires = "baseline")]
    subset: bool,
    /// Exit with 1 if a design after the pass does not fit the part, --max-lut, --max-dsp, --max-bram or --max-uram
    #[arg(long)]
    require_fit: bool,
    /// How the input is estimated for Vitis
    #[arg(long, value_enum, default_value_t)]
    before: Before,
    #[command(flatten)]
    measure: Measure,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a number from 0 up")
}

fn read_baseline(path: &Path) -> Result<Report> {
    let read = || -> Result<Report> { Ok(Report::parse(&nestfuse_files::read_text(path)?)?) };
    read().with_context(|| format!("cannot use the baseline in {}", path.display()))
}

impl ReportCommand {
    pub fn run(self) -> Result<Answer> {
        let baseline = self.baseline.as_deref().map(read_baseline).transpose()?;
        let extras = Extras {
            before: self.before,
            exhibits: self.presentation.format == Format::Html,
            ..Extras::default()
        };
        let measured = self.measure.run(&self.files, &self.measure.pass()?, extras)?;
        let (kernels, exhibits): (Vec<_>, Vec<_>) = measured
            .into_iter()
            .map(|measurement| (measurement.kernel, measurement.exhibit))
            .unzip();
        let mut report = Report::new(kernels);
        let rules = GateRules {
            allowed: self.max_regression,
            subset: self.subset || self.measure.design.input.top.is_some(),
        };
        report.gate = baseline.map(|baseline| report.against(&baseline, rules));
        let remarks = self.remarks(&report);
        self.presentation.show(&report, &exhibits, &remarks)?;
        remarks.iter().for_each(|line| nestfuse_files::say!("{line}"));
        verdict(report.kernels.iter())?;
        let fit = if self.require_fit { fit_verdict(&report) } else { Verdict::Passed };
        Ok(match report.gate.map_or(fit, |gate| gate.verdict.max(fit)) {
            Verdict::Passed => Answer::Yes,
            Verdict::Undecided => Answer::Undecided,
            Verdict::Failed => Answer::No,
            Verdict::Incomparable => {
                bail!("the baseline was measured in another way; store a new one")
            }
        })
    }

    fn remarks(&self, report: &Report) -> Vec<String> {
        let defaults = (self.before == Before::VitisDefaults)
            .then(|| "Before: the input under Vitis's default unrolling.".to_owned());
        let doubtful = report.kernels.iter().filter(|kernel| {
            self.require_fit && kernel.after.as_ref().is_some_and(|after| after.fits.is_none())
        });
        let doubts = doubtful.map(|kernel| {
            format!("{} may not fit: some of its resources are unknown.", kernel.name())
        });
        let gate = report.gate.iter().flat_map(|gate| gate.lines());
        defaults.into_iter().chain(doubts).chain(gate).collect()
    }
}

fn fit_verdict(report: &Report) -> Verdict {
    let designs = report.kernels.iter().filter_map(|kernel| kernel.after.as_ref());
    let verdicts = designs.map(|after| match after.fits {
        _ if !after.excesses.is_empty() => Verdict::Failed,
        Some(_) => Verdict::Passed,
        None => Verdict::Undecided,
    });
    verdicts.max().unwrap_or(Verdict::Passed)
}

#[derive(Args, Debug)]
pub struct Import {
    /// XML reports of Vitis HLS or Vivado HLS, such as syn/report/csynth.xml
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    presentation: Presentation,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let import = |file: &PathBuf| {
            let read = nestfuse_files::read_text(file)
                .map_err(|error| error.to_string())
                .and_then(|xml| vitis::import(&xml));
            let mut kernel = read.unwrap_or_else(|error| Kernel {
                tool: Tool::Vitis,
                error: Some(error),
                ..Kernel::default()
            });
            kernel.hold_to(ResourceCaps::default());
            Kernel { file: file.display().to_string(), ..kernel }
        };
        let report = Report::new(self.files.iter().map(import).collect());
        self.presentation.show(&report, &[], &[])?;
        verdict(report.kernels.iter())
    }
}
