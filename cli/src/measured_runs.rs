//! Reads runs of a tool that were already made: tables that name the designs, and counts taken from such.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use nestfuse_driver::Pass;
use nestfuse_files::{read_text, say};
use nestfuse_hls_flow::{HlsDesign, Sample, report::Figures};
use nestfuse_target::Model;
use serde::Deserialize;

use crate::{
    design_flags::DesignFlags, estimate::may_regroup, file_flags, measure::Measure,
    pass_flags::following,
};

#[derive(Args, Debug)]
pub struct MeasuredRuns {
    /// Runs that were already made: a tab-separated table with `file`, and any of `kernel`, `top`, `part`,
    /// `clock`, `cycles`, `lut`, `ff`, `area`, `dsp` and `bram`. Each file is the design that was synthesised, relative to the table
    #[arg(long, value_name = "TABLE")]
    measured: Vec<PathBuf>,
    /// Runs whose designs were already counted, from `score --save-counts`
    #[arg(long, value_name = "FILE")]
    counts: Vec<PathBuf>,
    /// Take the files of the tables from this directory
    #[arg(long, value_name = "DIRECTORY", requires = "measured")]
    sources: Option<PathBuf>,
    /// Keep here what is read from C and C++, by the text of the file alone, and use it again
    #[arg(long, value_name = "DIRECTORY", requires = "measured")]
    read_cache: Option<PathBuf>,
}

/// One design and what a tool made of it.
#[derive(Deserialize)]
pub struct Row {
    file: Option<String>,
    /// Stands for `file`, in a table that has none.
    source: Option<String>,
    top: Option<String>,
    kernel: Option<String>,
    framework: Option<String>,
    part: Option<String>,
    clock: Option<String>,
    /// `yes` if the tool was free to regroup float sums.
    unsafe_math: Option<String>,
    #[serde(alias = "cosim_cycles")]
    cycles: Option<u64>,
    lut: Option<u64>,
    ff: Option<u64>,
    area: Option<u64>,
    dsp: Option<u64>,
    bram: Option<u64>,
    /// Where its design is.
    #[serde(skip)]
    path: PathBuf,
}

impl Row {
    pub fn name(&self) -> &str {
        self.file.as_deref().or(self.source.as_deref()).unwrap_or_default()
    }

    fn model(&self, pass: &Pass) -> Result<Model> {
        let own = [("part", &self.part), ("clock", &self.clock)].into_iter();
        let record = own.filter_map(|(option, value)| Some((option, value.clone()?))).collect();
        Measure::model(&following(pass, &record)?)
    }
}

impl MeasuredRuns {
    /// Of all the tables.
    pub fn rows(&self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for table in &self.measured {
            let context = || format!("cannot use {}", table.display());
            rows.extend(self.read_table(table).with_context(context)?);
        }
        file_flags::spare(&rows.iter().map(|row| row.path.clone()).collect::<Vec<_>>())?;
        Ok(rows)
    }

    fn read_table(&self, table: &Path) -> Result<Vec<Row>> {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(b'\t')
            .comment(Some(b'#'))
            .trim(csv::Trim::All)
            .from_path(table)?;
        let placed = |row: csv::Result<Row>| {
            let row = row?;
            ensure!(!row.name().is_empty(), "a row has no `file`");
            let within = self.sources.as_ref().map(|sources| sources.join(row.name()));
            Ok(Row { path: within.unwrap_or_else(|| table.with_file_name(row.name())), ..row })
        };
        reader.deserialize().map(placed).collect()
    }

    /// `None` for a design whose cycles depend on its data.
    pub fn sample(&self, row: &Row, flags: &DesignFlags, pass: &Pass) -> Result<Option<Sample>> {
        let mut flags = flags.clone();
        flags.input.top = flags.input.top.or(row.top.clone());
        flags.input.cache.clone_from(&self.read_cache);
        flags.input.is_quiet = true;
        let source = flags.source(&row.path)?;
        let module = source.load(None)?;
        let top = flags.only_top(&source, &module)?;
        let design = HlsDesign::of(&module, top, &flags.sizes()?)?;
        let mut model = row.model(pass)?.for_written(&module);
        model.unsafe_math = match &row.unsafe_math {
            Some(answer) => answer == "yes",
            None => may_regroup(&row.path, top, &pass.options),
        };
        let &Row { cycles, lut, ff, area, dsp, bram, .. } = row;
        let real = Figures { cycles, lut, ff, area, dsp, bram, ..Figures::default() };
        Ok(Sample::of(row.name(), &design, &model, &real).map(|sample| Sample {
            kernel: row.kernel.clone().unwrap_or(sample.kernel),
            framework: row.framework.clone(),
            ..sample
        }))
    }

    /// Of all the files of counts.
    pub fn counted(&self) -> Result<Vec<Sample>> {
        let mut samples = Vec::new();
        for file in &self.counts {
            let text =
                read_text(file).with_context(|| format!("cannot read {}", file.display()))?;
            let own: Result<Vec<Sample>, _> =
                serde_json::Deserializer::from_str(&text).into_iter().collect();
            let own = own.with_context(|| format!("cannot use {}", file.display()))?;
            if own.iter().any(|sample| sample.revision != Model::REVISION) {
                say!(
                    "{}: warning: another revision of the model made these counts",
                    file.display()
                );
            }
            samples.extend(own);
        }
        Ok(samples)
    }
}
