//! What the checker has to say of one function.

use std::fmt;

use nestfuse_program::Regrouping;

/// Ordered from the best news to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    #[default]
    Proved,
    Tested,
    Undecided,
    Different,
}

#[derive(Clone, Debug, Default)]
pub struct Finding {
    pub function: String,
    pub verdict: Verdict,
    /// Why it is not proved, or where it differs.
    pub reason: Vec<String>,
    /// The run-time sizes that were checked. A verdict holds at these alone.
    pub sizes: Vec<String>,
    /// The sizes that were picked, and were too large to check.
    pub skipped: Vec<String>,
    /// What is taken to hold of the arrays that callers pass.
    pub conditions: Vec<String>,
    /// The leave to regroup floats that the verdict rests on.
    pub regrouping: Option<Regrouping>,
    /// Faults of the first program, which say nothing about the second.
    pub notes: Vec<String>,
    /// Iterations of innermost loops, before and after, at the first sizes.
    pub steps: Option<(u64, u64)>,
}

/// How many notes are kept.
const NOTES: usize = 3;

impl Finding {
    /// Takes a verdict, if it is worse than the present one.
    pub(super) fn reach(&mut self, verdict: Verdict, reason: Vec<String>) {
        if verdict > self.verdict {
            (self.verdict, self.reason) = (verdict, reason);
        }
    }

    pub(super) fn note(&mut self, note: String) {
        if self.notes.len() < NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let claim = match self.verdict {
            Verdict::Proved => "proved equal for all data",
            Verdict::Tested => "only tested: equal on the data that was tried",
            Verdict::Undecided => "undecided",
            Verdict::Different => "different",
        };
        write!(formatter, "@{}: {claim}", self.function)?;
        let holds = self.verdict <= Verdict::Tested;
        let regrouping = self.regrouping.filter(|_| holds);
        if regrouping.is_some() {
            write!(formatter, ", modulo reassociation")?;
        }
        if holds && !self.sizes.is_empty() {
            write!(formatter, ", but only at the sizes: {}", self.sizes.join("; "))?;
        }
        let mut lines = self.reason.clone();
        if self.verdict == Verdict::Different {
            lines.extend(self.sizes.iter().map(|sizes| format!("at the sizes: {sizes}")));
        }
        lines.extend(regrouping.map(|leave| {
            let grounds = match leave {
                Regrouping::Flagged => "their `fastmath<reassoc>` flags allow",
                Regrouping::All => "the option `reassociate` allows",
            };
            format!("float sums and products may be regrouped, as {grounds}: their rounding, and the sign of a zero, may differ")
        }));
        if holds {
            lines.extend(
                self.conditions.iter().map(|condition| format!("provided that {condition}")),
            );
        }
        if holds && !self.skipped.is_empty() {
            lines.push(format!("too large to check: {}", self.skipped.join("; ")));
        }
        lines.extend(self.notes.iter().map(|note| format!("note: {note}")));
        lines.iter().try_for_each(|line| write!(formatter, "\n  {line}"))
    }
}
