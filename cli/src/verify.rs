//! `nestfuse verify`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use nestfuse_verify::{Finding, Settings, Verdict, check, entry_points};

use crate::{Answer, input_flags::InputFlags, output::Output};

#[derive(Args, Debug)]
pub struct Verify {
    /// MLIR text or bytecode; `-` is standard input
    before: PathBuf,
    /// The same module after any tool's rewrite
    after: PathBuf,
    /// The function to compare; by default, each that is public or that no other calls
    #[arg(long, value_name = "NAME")]
    top: Option<String>,
    /// Give this to every run-time size, in place of the sizes that the checker picks; it may be repeated
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(0..=1 << 25))]
    size: Vec<i64>,
    /// A run of more operations is undecided
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_operations)]
    max_steps: u64,
    /// With more distinct expressions, the programs are tested and not proved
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
        let (before, after) = (
            self.input.source(&self.before)?.load(None)?,
            self.input.source(&self.after)?.load(None)?,
        );
        let functions =
            match &self.top {
                Some(name) => vec![before.function(name).with_context(|| {
                    format!("{} has no function `{name}`", self.before.display())
                })?],
                None => entry_points(&before),
            };
        ensure!(
            !functions.is_empty(),
            "{} has no function with a body to compare",
            self.before.display()
        );
        let settings = Settings {
            sizes: self.size,
            max_operations: self.max_steps,
            max_terms: self.max_terms as usize,
        };
        let findings: Vec<Finding> = functions
            .into_iter()
            .map(|function| check(&before, &after, function, &settings))
            .collect();
        self.output
            .write(findings.iter().map(|finding| format!("{finding}\n")).collect::<String>())?;
        Ok(match findings.iter().map(|finding| finding.verdict).max() {
            Some(Verdict::Different) => Answer::No,
            Some(Verdict::Undecided) => Answer::Undecided,
            _ => Answer::Yes,
        })
    }
}
