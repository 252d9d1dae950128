//! Decides whether two programs give the same results.
//!
//! Both run on one input whose cells are also symbols, and every value carries its expression in them.
//! If no branch, bound or subscript depended on data, each run took the path that it takes on all data,
//! so equal expressions in every visible cell prove the programs equal for all data at those sizes.
//! Otherwise the numbers of several inputs are compared. A difference is only ever reported with an
//! input that shows it, and an input on which the first program itself goes wrong counts for nothing.

mod inputs;
mod trial;

use std::fmt;

use nestfuse_program::{Function, Module, Opcode};

use crate::{
    Problem,
    terms::{DATA, Sources},
};
use inputs::{Data, Input, Sizes};
use trial::{Outcome, Trial};

/// How many inputs are compared at each size where the expressions prove nothing.
const ROUNDS: u32 = 12;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Each is given to all run-time sizes at once. With none, the checker picks them.
    pub sizes: Vec<i64>,
    /// For each run of each program.
    pub max_operations: u64,
    pub max_terms: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { sizes: Vec::new(), max_operations: 200_000_000, max_terms: 4_000_000 }
    }
}

/// Ordered from the best news to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Proved,
    Tested,
    Undecided,
    Different,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub function: String,
    pub verdict: Verdict,
    /// Why it is not proved, or where it differs.
    pub reason: Vec<String>,
    /// The run-time sizes that were checked.
    pub sizes: Vec<String>,
    /// Faults of the first program, which say nothing about the second.
    pub notes: Vec<String>,
    /// Iterations of innermost loops, before and after, on the first input.
    pub steps: Option<(u64, u64)>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["proved", "tested", "undecided", "different"][*self as usize])
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let claim = ["equal for all data", "equal on random data", "", ""][self.verdict as usize];
        write!(
            formatter,
            "@{}: {}",
            self.function,
            format!("{} {claim}", self.verdict).trim_end()
        )?;
        self.reason.iter().try_for_each(|line| write!(formatter, "\n  {line}"))?;
        if !self.sizes.is_empty() {
            write!(formatter, "\n  at the sizes: {}", self.sizes.join("; "))?;
        }
        self.notes.iter().try_for_each(|line| write!(formatter, "\n  note: {line}"))
    }
}

/// The functions that can be called from outside the module, or that nothing in it calls.
pub fn entry_points(module: &Module) -> Vec<&Function> {
    let mut called = Vec::new();
    for function in &module.functions {
        function.walk(&mut |node| {
            if let Some(Opcode::Call(callee)) = node.as_operation().map(|it| &it.opcode) {
                called.push(callee);
            }
        });
    }
    module.functions.iter().filter(|it| it.public || !called.contains(&&it.name)).collect()
}

/// Compares `function`, of `before`, with its namesake in `after`.
pub fn check(before: &Module, after: &Module, function: &Function, settings: &Settings) -> Finding {
    let (reason, sizes, notes, steps) = Default::default();
    let finding = Finding {
        function: function.name.clone(),
        verdict: Verdict::Proved,
        reason,
        sizes,
        notes,
        steps,
    };
    let signature = |it: &Function| {
        (
            it.arguments().iter().map(|&argument| it.values[argument].clone()).collect::<Vec<_>>(),
            it.results.clone(),
        )
    };
    match after.function(&function.name).filter(|it| signature(it) == signature(function)) {
        Some(rewritten) => Checker {
            trial: Trial { programs: [(before, function), (after, rewritten)], settings },
            finding,
            steering: 0,
        }
        .all_sizes(),
        None => Finding {
            verdict: Verdict::Undecided,
            reason: vec!["the second program has no function of this name and type".to_owned()],
            ..finding
        },
    }
}

struct Checker<'a> {
    trial: Trial<'a>,
    finding: Finding,
    /// The integer arguments that have been seen to steer either program: its sizes.
    steering: Sources,
}

impl Checker<'_> {
    fn reach(&mut self, verdict: Verdict, reason: Vec<String>) {
        if verdict > self.finding.verdict {
            (self.finding.verdict, self.finding.reason) = (verdict, reason);
        }
    }

    fn note(&mut self, note: String) {
        if self.finding.notes.len() < 3 && !self.finding.notes.contains(&note) {
            self.finding.notes.push(note);
        }
    }

    fn all_sizes(mut self) -> Finding {
        let (function, mut tried, mut valid) = (self.trial.programs[0].1, Vec::new(), 0);
        // Each run may show that another argument is a size, and so add to the list.
        while self.finding.verdict != Verdict::Different
            && let Some(sizes) = Sizes::all(function, self.steering, &self.trial.settings.sizes)
                .into_iter()
                .find(|it| !tried.contains(&it.describe(function, self.steering)))
        {
            valid += usize::from(self.one_size(sizes.clone()));
            tried.push(sizes.describe(function, self.steering));
            if self.finding.verdict == Verdict::Undecided {
                break;
            }
        }
        if valid == 0 && self.finding.verdict < Verdict::Undecided {
            self.reach(
                Verdict::Undecided,
                vec!["the first program goes wrong on every input that was tried".to_owned()],
            );
        }
        self.finding
    }

    /// Tells whether the first program ran on some input of these sizes.
    fn one_size(&mut self, mut sizes: Sizes) -> bool {
        let (function, mut round, mut compared, mut doubt) = (self.trial.programs[0].1, 0, 0, None);
        while round < ROUNDS {
            let input = Input { sizes: &sizes, steering: self.steering, data: Data { round } };
            let (outcome, steering) = self.trial.run(&input, doubt.is_none());
            if steering & !DATA & !self.steering != 0 {
                self.steering |= steering & !DATA;
                continue;
            }
            round += 1;
            match outcome {
                Outcome::Invalid(Problem::OutOfBounds { .. }, _) if sizes.widen(function) => {
                    round -= 1
                }
                Outcome::Invalid(problem, note) => {
                    self.note(note);
                    if steering & DATA == 0 && problem != Problem::Division {
                        return false;
                    }
                }
                Outcome::Unknown(reason) => {
                    self.reach(Verdict::Undecided, vec![reason]);
                    return false;
                }
                Outcome::Different(lines) => {
                    self.reach(Verdict::Different, lines);
                    self.finding.sizes = Vec::from_iter(sizes.listed(function, self.steering));
                    return true;
                }
                Outcome::Equal { unproved, steps, uninitialised } => {
                    self.finding.steps.get_or_insert(steps);
                    uninitialised.into_iter().for_each(|note| self.note(note));
                    (compared, doubt) = (compared + 1, doubt.or(unproved));
                    if doubt.is_none() {
                        break;
                    }
                }
            }
        }
        if compared > 0 {
            doubt.into_iter().for_each(|doubt| {
                self.reach(
                    Verdict::Tested,
                    vec![format!("not proved: {doubt}; {compared} inputs were compared")],
                )
            });
            self.finding.sizes.extend(sizes.listed(function, self.steering));
        }
        compared > 0
    }
}
