//! `nestfuse verify`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use nestfuse_mlir::Source;
use nestfuse_verify::{Comparison, Finding, Settings, Verdict};

use crate::{Answer, input_flags::InputFlags, output::Output};

#[derive(Args, Debug)]
pub struct Verify {
    /// C, C++, or MLIR text or bytecode; `-` is standard input
    before: PathBuf,
    /// The same module after any tool's rewrite
    after: PathBuf,
    /// Give this to every run-time size, in place of the sizes that the checker picks; it may be repeated
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..=1 << 25))]
    size: Vec<i64>,
    /// A run of more operations is undecided
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_operations)]
    max_steps: u64,
    /// With `false`, take it that no argument overlaps another, or a global
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    alias_args: Option<bool>,
    /// Let float sums and products be regrouped, even if the second program does not say that they were
    #[arg(long)]
    reassociate: bool,
    /// With more cells to keep expressions for, the programs are tested and not proved
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_terms as u32)]
    max_terms: u32,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: InputFlags,
}

impl Verify {
    pub fn run(self) -> Result<Answer> {
        ensure!(
            self.before.as_os_str() != "-" || self.after.as_os_str() != "-",
            "only one of the two programs can come from standard input"
        );
        let as_written =
            |path| anyhow::Ok(Source { raised: false, ..self.input.source(path)? }.load(None)?);
        let (before, after) = (as_written(&self.before)?, as_written(&self.after)?);
        let settings = Settings {
            sizes: self.size,
            max_operations: self.max_steps,
            max_terms: self.max_terms as usize,
            separate_arguments: self.alias_args == Some(false),
            reassociate: self.reassociate,
        };
        let comparisons = Comparison::new(&before, &after, &settings).with_nested();
        let findings: Vec<Finding> = match &self.input.top {
            Some(top) => {
                comparisons.iter().filter_map(|comparison| named(comparison, top)).collect()
            }
            None => comparisons.iter().flat_map(Comparison::findings).collect(),
        };
        let wanted =
            self.input.top.map_or("with a body to compare".to_owned(), |top| format!("`{top}`"));
        ensure!(!findings.is_empty(), "{} has no function {wanted}", self.before.display());
        self.output
            .write(findings.iter().map(|finding| format!("{finding}\n")).collect::<String>())?;
        Ok(match findings.iter().map(|finding| finding.verdict).max() {
            Some(Verdict::Proved) => Answer::Yes,
            Some(Verdict::Different) => Answer::No,
            _ => Answer::Undecided,
        })
    }
}

/// The finding on the function that `top` names, with or without the modules that lead to it.
fn named(comparison: &Comparison, top: &str) -> Option<Finding> {
    let module = comparison.before;
    let function = module.function(top.strip_prefix(&module.path).unwrap_or(top))?;
    Some(comparison.function(function))
}
