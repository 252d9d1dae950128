//! `nestfuse calibrate`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use nestfuse_driver::Pass;
use nestfuse_files::say;
use nestfuse_hls_flow::{Sample, Score, fit, report::Tool};
use nestfuse_target::{Calibration, Model};

use crate::{
    measure::{Extras, Measure, verdict},
    measured_runs::MeasuredRuns,
    output::Output,
};

#[derive(Args, Debug)]
pub struct Calibrate {
    /// Kernels to run through --tool, before and after the pass
    #[arg(required_unless_present_any = ["measured", "counts"])]
    files: Vec<PathBuf>,
    #[command(flatten)]
    made: MeasuredRuns,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    measure: Measure,
}

impl Calibrate {
    pub fn run(self) -> Result<()> {
        let pass = self.measure.pass()?;
        let model = Measure::model(&pass)?;
        let tool = self.measure.runs.tool;
        ensure!(
            self.files.is_empty() || tool != Tool::Estimate,
            "give --tool bambu or --tool vitis to run the files"
        );
        ensure!(
            tool == Tool::Estimate || tool.to_string() == model.calibration.target.to_string(),
            "runs of {tool} cannot calibrate another target"
        );
        ensure!(
            !self.measure.runs.synthesise,
            "the estimate for Bambu is fitted to Bambu's own area, so leave out --synthesise"
        );
        let mut samples = Vec::new();
        for row in self.made.rows()? {
            let sample = self.made.sample(&row, &self.measure.design, &pass);
            samples
                .extend(sample.with_context(|| format!("cannot use the run of {}", row.name()))?);
        }
        samples.extend(self.made.counted()?);
        if !self.files.is_empty() {
            samples.extend(self.run_files(&pass, &model)?);
        }
        samples.retain(Sample::has_figure_to_fit);
        ensure!(
            !samples.is_empty(),
            "there is no run with known trip counts and a figure above 0 to fit"
        );
        let score = Score::held_out(&model.calibration, &samples)?;
        score.figure_lines().iter().for_each(|line| say!("{line}"));
        let device = pass.options.device;
        let fitted = Calibration {
            part: device.part.name,
            clock: device.clock,
            accuracy: score.accuracy(),
            ..fit(&model.calibration, &samples.iter().collect::<Vec<_>>())?
        };
        self.output.write(&(serde_json::to_string_pretty(&fitted)? + "\n"))
    }

    fn run_files(&self, pass: &Pass, model: &Model) -> Result<Vec<Sample>> {
        let runs = self.measure.run(&self.files, pass, Extras::default())?;
        verdict(runs.iter().map(|run| &run.kernel))?;
        let mut samples = Vec::new();
        for run in &runs {
            let sides = run.designs.iter().zip([&run.kernel.before, &run.kernel.after]);
            samples.extend(sides.filter_map(|(design, real)| {
                Sample::of(&run.kernel.file, design, model, real.as_ref()?)
            }));
        }
        Ok(samples)
    }
}
