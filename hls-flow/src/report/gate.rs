//! Compares a report with a stored one, for CI.
//!
//! It passes only what it has compared: figures of the same kernel, measured in the same way, with
//! cycles that are known on both sides.

use nestfuse_files::{FormatError, parse_versioned};
use nestfuse_schedule::remark::counted;
use nestfuse_target::Part;
use serde::{Deserialize, Serialize};
use thiserror::Error;

use super::{
    Figures, Kernel, Report, Tool, VERSION,
    pairing::pair,
    worsening::{have_moved, worsenings},
};

#[derive(Debug, Error)]
pub enum BaselineError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("it has no kernel with figures")]
    Empty,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct GateRules {
    /// By how many percent a figure may be worse.
    pub allowed: f64,
    /// A kernel of the baseline that was not measured is no failure.
    pub subset: bool,
}

/// From the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Undecided,
    Failed,
    Incomparable,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gate {
    pub verdict: Verdict,
    /// How many kernels had their cycles compared.
    pub compared: usize,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Finding {
    pub file: String,
    pub function: Option<String>,
    pub kind: FindingKind,
    /// A sentence that names its kernel.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    Worse,
    Missing,
    Failed,
    OtherSettings,
    OtherEstimator,
    Unknown,
    Note,
}

impl FindingKind {
    fn verdict(self) -> Verdict {
        match self {
            Self::Worse | Self::Missing | Self::Failed => Verdict::Failed,
            Self::OtherSettings | Self::OtherEstimator => Verdict::Incomparable,
            Self::Unknown => Verdict::Undecided,
            Self::Note => Verdict::Passed,
        }
    }

    /// `predicate` follows the kernel's name.
    fn about(self, kernel: &Kernel, predicate: impl AsRef<str>) -> Finding {
        Finding {
            file: kernel.file.clone(),
            function: kernel.function.clone(),
            kind: self,
            message: kernel.name() + predicate.as_ref(),
        }
    }
}

impl Report {
    pub fn parse(text: &str) -> Result<Self, BaselineError> {
        let report: Self = parse_versioned(text, VERSION)?;
        if report.kernels.iter().any(|kernel| kernel.after.is_some()) {
            Ok(report)
        } else {
            Err(BaselineError::Empty)
        }
    }

    /// Compares the figures after the pass.
    pub fn against(&self, baseline: &Self, rules: GateRules) -> Gate {
        let mut gate = Gate { verdict: Verdict::Passed, compared: 0, findings: Vec::new() };
        let mut is_new = vec![true; self.kernels.len()];
        for (old, place) in baseline.kernels.iter().zip(pair(&baseline.kernels, &self.kernels)) {
            match place {
                Some(place) => {
                    is_new[place] = false;
                    gate.compare(old, &self.kernels[place], rules.allowed);
                }
                None if rules.subset => {}
                None => {
                    gate.add(FindingKind::Missing, old, " is in the baseline, but was not measured")
                }
            }
        }
        // With nothing else compared, a new kernel is no pass.
        let kind = if gate.compared == 0 { FindingKind::Unknown } else { FindingKind::Note };
        for (kernel, _) in self.kernels.iter().zip(is_new).filter(|(_, is_new)| *is_new) {
            match &kernel.error {
                Some(error) => gate.add(FindingKind::Failed, kernel, format!(" failed: {error}")),
                None => gate.add(kind, kernel, " has no figures in the baseline"),
            }
        }
        gate
    }
}

impl Gate {
    fn add(&mut self, kind: FindingKind, kernel: &Kernel, predicate: impl AsRef<str>) {
        self.verdict = self.verdict.max(kind.verdict());
        self.findings.push(kind.about(kernel, predicate));
    }

    fn compare(&mut self, old: &Kernel, new: &Kernel, allowed: f64) {
        if let Some(error) = &new.error {
            return self.add(FindingKind::Failed, old, format!(" failed: {error}"));
        }
        let Some((was, now)) = old.after.as_ref().zip(new.after.as_ref()) else {
            return self.add(FindingKind::Unknown, new, " has no figures in the baseline");
        };
        if let Some((kind, reason)) = obstacle(old, new) {
            return self.add(kind, new, format!(" is not compared: {reason}"));
        }
        let worse = worsenings(was, now, allowed);
        worse.iter().for_each(|change| self.add(FindingKind::Worse, new, format!(": {change}")));
        if !worse.is_empty() && old.tool_version.is_none() && has_input_moved(old, new) {
            let doubt = ": the figures before the pass have moved too. The baseline does not record its \
                         estimator, so if the source is the same, a new estimator is the cause";
            self.add(FindingKind::Note, new, doubt);
        }
        match (was.cycles, now.cycles) {
            (Some(_), _) => self.compared += 1,
            (None, Some(_)) => self.add(
                FindingKind::Unknown,
                new,
                ": the cycles cannot be compared, since they are unknown in the baseline",
            ),
            (None, None) => self.add(
                FindingKind::Unknown,
                new,
                ": the cycles cannot be compared, since they are unknown, as when a trip count depends on data",
            ),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let verdict = match self.verdict {
            Verdict::Passed => {
                format!("passed, with {} compared", counted(self.compared, "kernel"))
            }
            Verdict::Undecided => "undecided".to_owned(),
            Verdict::Failed => "failed".to_owned(),
            Verdict::Incomparable => "not comparable".to_owned(),
        };
        let findings = self.findings.iter().map(|finding| finding.message.clone());
        [format!("Against the baseline: {verdict}.")].into_iter().chain(findings).collect()
    }
}

/// Whether both are known, and are not the same.
fn differ<T: PartialEq>(old: &Option<T>, new: &Option<T>) -> bool {
    old.is_some() && new.is_some() && old != new
}

fn has_input_moved(old: &Kernel, new: &Kernel) -> bool {
    let sides: Option<(&Figures, &Figures)> = old.before.as_ref().zip(new.before.as_ref());
    sides.is_some_and(|(was, now)| have_moved(was, now))
}

fn have_same_part(old: &Kernel, new: &Kernel) -> bool {
    let [was, now] = [old, new].map(|kernel| {
        Part::named(&kernel.part).map_or_else(|_| kernel.part.clone(), |part| part.vitis)
    });
    was == now && !differ(&old.capacity, &new.capacity)
}

/// Why the figures of `old` say nothing about `new`.
fn obstacle(old: &Kernel, new: &Kernel) -> Option<(FindingKind, String)> {
    let contrast = |describe: fn(&Kernel) -> String| {
        format!("the baseline is {}, and this {}", describe(old), describe(new))
    };
    let cycles_before = |kernel: &Kernel| kernel.before.as_ref()?.cycles;
    let is_sized = new.sizes.as_ref().is_some_and(|sizes| !sizes.is_empty());
    Some(
        if (old.tool, &old.target, old.clock) != (new.tool, &new.target, new.clock)
            || !have_same_part(old, new)
        {
            (FindingKind::OtherSettings, contrast(Kernel::method))
        } else if differ(&old.interface, &new.interface) {
            (FindingKind::OtherSettings, contrast(Kernel::interface_flag))
        } else if differ(&old.sizes, &new.sizes) {
            (FindingKind::OtherSettings, contrast(Kernel::size_flags))
        } else if old.synthesis() != new.synthesis() {
            (FindingKind::OtherEstimator, contrast(Kernel::synthesis))
        } else if differ(&old.tool_version, &new.tool_version) {
            (FindingKind::OtherEstimator, contrast(Kernel::estimator))
        } else if new.tool == Tool::Estimate && old.input == new.input && has_input_moved(old, new)
        {
            let reason =
                "the same input has other figures before the pass, so the estimator has changed";
            (FindingKind::OtherEstimator, reason.to_owned())
        } else if old.sizes.is_none() && is_sized && cycles_before(old) != cycles_before(new) {
            let reason =
                "the baseline does not record its --size, and the input's cycles have changed";
            (FindingKind::Unknown, reason.to_owned())
        } else {
            return None;
        },
    )
}

impl Kernel {
    fn method(&self) -> String {
        let clock = self.clock.map(|clock| format!(" at {clock} ns")).unwrap_or_default();
        format!("from {} for {} on {}{clock}", self.tool, self.target, self.part)
    }

    fn estimator(&self) -> String {
        let version = self.tool_version.as_deref().unwrap_or_default();
        match self.tool {
            Tool::Estimate => format!("from the estimator and calibration {version}"),
            tool => format!("from {tool} version {version}"),
        }
    }

    fn synthesis(&self) -> String {
        match self.after.as_ref().and_then(|after| after.synthesiser.as_ref()) {
            Some(synthesiser) => format!("synthesised by {synthesiser}"),
            None => "without --synthesise".to_owned(),
        }
    }

    fn interface_flag(&self) -> String {
        format!("for --interface {}", self.interface.as_deref().unwrap_or_default())
    }

    fn size_flags(&self) -> String {
        let flag = |(argument, sizes): (&usize, &Vec<i64>)| {
            let sizes: Vec<String> = sizes.iter().map(i64::to_string).collect();
            format!("--size {argument}={}", sizes.join("x"))
        };
        let flags: Vec<String> = self.sizes.iter().flatten().map(flag).collect();
        if flags.is_empty() { "at no --size".to_owned() } else { format!("at {}", flags.join(" ")) }
    }
}
