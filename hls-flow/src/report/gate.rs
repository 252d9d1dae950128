//! Compares a report with a stored one, for CI.

use std::path::{Component, Path};

use nestfuse_hardware::{FormatError, parse_versioned};
use thiserror::Error;

use super::{Figures, Kernel, Report, VERSION};

type Column = (&'static str, fn(&Figures) -> Option<f64>);

/// Of each, less is better.
const COLUMNS: [Column; 8] = [
    ("cycles", |it| Some(it.cycles? as f64)),
    ("area", |it| Some(it.area? as f64)),
    ("lut", |it| Some(it.lut? as f64)),
    ("ff", |it| Some(it.ff? as f64)),
    ("dsp", |it| Some(it.dsp? as f64)),
    ("bram", |it| Some(it.bram? as f64)),
    ("uram", |it| Some(it.uram? as f64)),
    ("period in ns", |it| Some((1e5 / it.mhz?).round() / 100.0)),
];

#[derive(Debug, Error)]
pub enum BaselineError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("it has no kernel with figures")]
    Empty,
}

/// Each entry is a sentence that names its kernel.
#[derive(Debug, Default)]
pub struct Gate {
    /// Figures that got worse or became unknown, and kernels that vanished or failed.
    pub regressions: Vec<String>,
    /// Kernels that were measured in another way, and so were not compared.
    pub mismatches: Vec<String>,
    /// Kernels that the baseline has no figures for.
    pub additions: Vec<String>,
    pub compared: usize,
}

impl Report {
    pub fn parse(text: &str) -> Result<Self, BaselineError> {
        let report: Self = parse_versioned(text, VERSION)?;
        if report.kernels.iter().any(|it| it.after.is_some()) {
            Ok(report)
        } else {
            Err(BaselineError::Empty)
        }
    }

    /// Compares the figures after the pass. `allowed` is in percent.
    pub fn against(&self, baseline: &Self, allowed: f64) -> Gate {
        let mut gate = Gate::default();
        for old in &baseline.kernels {
            match (self.kernels.iter().find(|it| it.is(old)), &old.after) {
                (None, _) => gate
                    .regressions
                    .push(format!("{} is in the baseline, but was not measured", old.name())),
                (Some(Kernel { error: Some(error), .. }), _) => {
                    gate.regressions.push(format!("{} failed: {error}", old.name()))
                }
                (Some(new), Some(_)) if new.method() != old.method() => {
                    gate.mismatches.push(format!(
                        "{} is not compared: the baseline is from {}, and this from {}",
                        old.name(),
                        old.method(),
                        new.method()
                    ))
                }
                (Some(Kernel { after: Some(after), .. }), Some(before)) => {
                    gate.compared += 1;
                    gate.regressions.extend(
                        COLUMNS
                            .iter()
                            .filter_map(|it| worsening(it, before, after, allowed))
                            .map(|it| format!("{}: {it}", old.name())),
                    );
                }
                _ => {}
            }
        }
        let new = self
            .kernels
            .iter()
            .filter(|new| !baseline.kernels.iter().any(|old| old.after.is_some() && new.is(old)));
        gate.additions
            .extend(new.map(|it| format!("{} has no figures in the baseline", it.name())));
        gate
    }
}

fn worsening(
    (name, figure): &Column,
    before: &Figures,
    after: &Figures,
    allowed: f64,
) -> Option<String> {
    let old = figure(before)?;
    match figure(after) {
        None => Some(format!("{name} {old} -> unknown")),
        Some(new) if (new - old) * 100.0 <= old * allowed => None,
        Some(new) if old == 0.0 => Some(format!("{name} 0 -> {new}")),
        Some(new) => {
            Some(format!("{name} {old} -> {new}, {:.1}% worse", 100.0 * (new / old - 1.0)))
        }
    }
}

impl Kernel {
    /// A file that could not be read stands for all its functions.
    fn is(&self, other: &Self) -> bool {
        let parts = |file| Path::new(file).components().filter(|it| *it != Component::CurDir);
        parts(&self.file).eq(parts(&other.file))
            && self
                .function
                .as_ref()
                .zip(other.function.as_ref())
                .is_none_or(|(one, other)| one == other)
    }

    fn method(&self) -> String {
        let clock = self.clock.map(|clock| format!(" at {clock} ns")).unwrap_or_default();
        format!("{} for {} on {}{clock}", self.tool, self.target, self.part)
    }
}

impl Gate {
    pub fn lines(&self) -> Vec<String> {
        let verdict = match self.regressions.len() + self.mismatches.len() {
            0 => format!(
                "Against the baseline: passed, with {} compared.",
                nestfuse_schedule::remark::counted(self.compared, "kernel")
            ),
            _ => "Against the baseline: failed.".to_owned(),
        };
        [&[verdict][..], &self.regressions, &self.mismatches, &self.additions].concat()
    }
}
