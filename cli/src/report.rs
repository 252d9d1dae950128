//! `nestfuse report` and `nestfuse import`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use nestfuse_explain::{Exhibit, page};
use nestfuse_hls_flow::{
    report::{Kernel, Report, Tool},
    tool::vitis,
};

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
struct Presentation {
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Presentation {
    /// `remarks` go with the table's own notes, in the formats that are read away from standard error.
    fn show(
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
        })
    }
}

#[derive(Args, Debug)]
pub struct ReportCommand {
    /// MLIR text or bytecode; `-` is standard input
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
        .filter(|it: &f64| it.is_finite() && *it >= 0.0)
        .ok_or("expected a number from 0 up")
}

fn read_baseline(path: &Path) -> Result<Report> {
    let read = || -> Result<Report> { Ok(Report::parse(&fs::read_to_string(path)?)?) };
    read().with_context(|| format!("cannot use the baseline in {}", path.display()))
}

impl ReportCommand {
    pub fn run(self) -> Result<Answer> {
        let baseline = self.baseline.as_deref().map(read_baseline).transpose()?;
        let extras =
            Extras { before: self.before, exhibits: self.presentation.format == Format::Html };
        let measured = self.measure.run(&self.files, &self.measure.pass()?, extras)?;
        let (kernels, exhibits): (Vec<_>, Vec<_>) =
            measured.into_iter().map(|it| (it.kernel, it.exhibit)).unzip();
        let report = Report::new(kernels);
        let gate = baseline.map(|baseline| report.against(&baseline, self.max_regression));
        let defaults = (self.before == Before::VitisDefaults)
            .then(|| "Before: the input under Vitis's default unrolling.".to_owned());
        let remarks: Vec<String> =
            defaults.into_iter().chain(gate.iter().flat_map(|gate| gate.lines())).collect();
        self.presentation.show(&report, &exhibits, &remarks)?;
        remarks.iter().for_each(|line| eprintln!("{line}"));
        verdict(report.kernels.iter())?;
        let Some(gate) = gate else { return Ok(Answer::Yes) };
        ensure!(
            gate.mismatches.is_empty(),
            "the baseline was measured with another tool, target, part or clock; store a new one"
        );
        Ok(if gate.regressions.is_empty() { Answer::Yes } else { Answer::No })
    }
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
            let read = fs::read_to_string(file)
                .map_err(|error| error.to_string())
                .and_then(|xml| vitis::import(&xml));
            let kernel = read.unwrap_or_else(|error| Kernel {
                tool: Tool::Vitis,
                error: Some(error),
                ..Kernel::default()
            });
            Kernel { file: file.display().to_string(), ..kernel }
        };
        let report = Report::new(self.files.iter().map(import).collect());
        self.presentation.show(&report, &[], &[])?;
        verdict(report.kernels.iter())
    }
}
