//! `nestfuse report` and `nestfuse import`.

use std::{fs, path::PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use nestfuse_hls_flow::{
    report::{Kernel, Report, Tool},
    tool::vitis,
};

use crate::{
    measure::{Measure, verdict},
    output::Output,
};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(Args, Debug)]
struct Presentation {
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Presentation {
    fn show(&self, kernels: Vec<Kernel>) -> Result<()> {
        let report = Report::new(kernels);
        self.output.write(&match self.format {
            Format::Text => report.text(),
            Format::Json => serde_json::to_string_pretty(&report)? + "\n",
            Format::Markdown => report.markdown(),
        })?;
        verdict(report.kernels.iter())
    }
}

#[derive(Args, Debug)]
pub struct ReportCommand {
    /// MLIR text or bytecode; `-` is standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    measure: Measure,
}

impl ReportCommand {
    pub fn run(self) -> Result<()> {
        let measured = self.measure.run(&self.files, &self.measure.pass()?)?;
        self.presentation.show(measured.into_iter().map(|it| it.kernel).collect())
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
        self.presentation.show(self.files.iter().map(import).collect())
    }
}
