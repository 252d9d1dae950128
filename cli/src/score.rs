//! `nestfuse score`.

use std::{path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use nestfuse_driver::Pass;
use nestfuse_hls_flow::{Sample, Score};

use crate::{
    design_flags::DesignFlags,
    estimate::ModelFlags,
    measure::{Measure, isolated},
    measured_runs::{MeasuredRuns, Row},
    output::{Output, replace},
};

#[derive(Args, Debug)]
#[command(group = ArgGroup::new("runs").args(["measured", "counts"]).required(true).multiple(true))]
pub struct ScoreCommand {
    #[command(flatten)]
    made: MeasuredRuns,
    /// Score only the designs with this text in their names. Other rows of a table are not read
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// Print each design's estimates beside its real figures
    #[arg(long)]
    each: bool,
    /// Write what was counted in the tables' designs, with their real figures, for `--counts`
    #[arg(long, value_name = "FILE", requires = "measured")]
    save_counts: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten, next_help_heading = "Design")]
    design: DesignFlags,
}

impl ScoreCommand {
    pub fn run(self) -> Result<()> {
        let pass = self.model.pass()?;
        let mut rows = self.made.rows()?;
        rows.retain(|row| row.name().contains(&self.only));
        let (mut samples, mut lines) = self.read(&rows, &pass);
        let counts: Result<Vec<String>, _> = samples.iter().map(serde_json::to_string).collect();
        samples.extend(self.made.counted()?);
        ensure!(!samples.is_empty(), "no design could be scored\n{}", lines.join("\n"));
        if let Some(file) = &self.save_counts {
            replace(file, counts?.join("\n") + "\n")?;
        }
        let mut score = Score::held_out(&Measure::model(&pass)?.calibration, &samples)?;
        score.retain(|sample| sample.name.contains(&self.only));
        if self.each {
            lines.splice(0..0, score.design_lines());
        }
        lines.extend(score.figure_lines());
        lines.extend(score.cycle_lines());
        self.output.write(lines.join("\n") + "\n")
    }

    /// The designs that have an estimate; and lines on each that has none, and on the time that they took.
    fn read(&self, rows: &[Row], pass: &Pass) -> (Vec<Sample>, Vec<String>) {
        let (mut samples, mut lines, mut times) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            let start = Instant::now();
            match isolated(|| self.made.sample(row, &self.design, pass)) {
                Ok(Some(sample)) => samples.push(sample),
                Ok(None) => {
                    lines.push(format!("refused {}: its cycles depend on data", row.name()))
                }
                Err(error) => lines.push(format!("refused {}: {error:#}", row.name())),
            }
            times.push((start.elapsed(), row.name()));
        }
        lines.extend(times.into_iter().max().map(|(time, name)| {
            let (read, all, seconds) = (samples.len(), rows.len(), time.as_secs_f64());
            format!("read and estimated: {read} of {all}, the slowest in {seconds:.1} s ({name})")
        }));
        (samples, lines)
    }
}
