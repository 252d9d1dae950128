//! Decides whether one program may stand in for another.
//!
//! Both run on fingerprints, once for each sample of their run-time sizes. If all that a caller can see
//! has the same fingerprints, and the second can trap only where the first can, they are equal for all
//! data at those sizes. Whatever is not modelled leaves the question open. If the proof fails, both run
//! on numbers: a difference is only ever reported with an input that shows it, and an input on which
//! the first program itself goes wrong counts for nothing.

mod constants;
mod data;
mod finding;
mod overlap;
mod programs;
mod proof;
mod samples;
mod search;
mod symbols;
mod tasks;
mod trials;

use std::collections::BTreeSet;

use nestfuse_program::{Function, Module};

pub use finding::{Finding, Verdict};
use programs::Programs;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Each is given to all run-time sizes at once. With none, the checker picks them.
    pub sizes: Vec<i64>,
    /// For each run of each program.
    pub max_operations: u64,
    /// How many fingerprints each program may keep at once: one for each cell of its arrays.
    pub max_terms: usize,
    /// The user's word that no argument overlaps another, or a global.
    pub separate_arguments: bool,
    /// The user's word that all float sums and products may be regrouped.
    pub reassociate: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sizes: Vec::new(),
            max_operations: 20_000_000_000,
            max_terms: 100_000_000,
            separate_arguments: false,
            reassociate: false,
        }
    }
}

/// The functions that something out of view can call, or that nothing calls.
pub fn entry_points(module: &Module) -> Vec<&Function> {
    let mut called = BTreeSet::new();
    for function in &module.functions {
        function.walk(&mut |node| {
            called.extend(
                node.as_call().map(|(callee, _)| callee).filter(|&name| name != function.name),
            );
        });
    }
    let is_entry = |function: &&Function| {
        is_open(module, function) || !called.contains(function.name.as_str())
    };
    module.functions.iter().filter(is_entry).collect()
}

/// Whether it may have callers that are not in view.
fn is_open(module: &Module, function: &Function) -> bool {
    function.public || module.linkage.referenced.contains(&function.name)
}

/// Compares `function`, of `before`, with its namesake in `after`.
pub fn check(before: &Module, after: &Module, function: &Function, settings: &Settings) -> Finding {
    Comparison::new(before, after, settings).function(function)
}

/// A module and its rewrite.
pub struct Comparison<'a> {
    pub before: &'a Module,
    pub after: &'a Module,
    settings: &'a Settings,
    /// How the two differ outside their functions' bodies.
    difference: Option<(Verdict, String)>,
}

impl<'a> Comparison<'a> {
    pub fn new(before: &'a Module, after: &'a Module, settings: &'a Settings) -> Self {
        Self { before, after, settings, difference: symbols::module_difference(before, after) }
    }

    /// This one, and one for each module that is nested in both, at any depth.
    pub fn with_nested(self) -> Vec<Self> {
        let pairs = self.before.nested.iter().filter_map(|before| {
            let after = self.after.nested.iter().find(|after| after.path == before.path)?;
            Some(Self::new(before, after, self.settings).with_nested())
        });
        let nested: Vec<Self> = pairs.flatten().collect();
        [self].into_iter().chain(nested).collect()
    }

    /// A finding for each entry point. If there is none, one for the module, where that differs.
    pub fn findings(&self) -> Vec<Finding> {
        let functions = entry_points(self.before).into_iter();
        let mut findings: Vec<_> = functions.map(|function| self.function(function)).collect();
        if findings.is_empty() && self.difference.is_some() {
            findings.push(self.finding("<module>"));
        }
        findings
    }

    pub fn function(&self, function: &'a Function) -> Finding {
        let mut finding = self.finding(&function.name);
        let Some(programs) = Programs::new(self.before, self.after, function, self.settings) else {
            let reason = "the second program has no function of this name and type";
            finding.reach(Verdict::Undecided, vec![reason.to_owned()]);
            return finding;
        };
        if let Some((verdict, reason)) = symbols::function_difference(&programs) {
            finding.reach(verdict, vec![reason]);
        }
        if let Some(reason) = tasks::conflict(&programs) {
            finding.reach(Verdict::Undecided, vec![reason]);
        }
        match symbols::obstacle(&programs) {
            Some(reason) => finding.reach(Verdict::Undecided, vec![reason]),
            None => trials::run(&programs, &mut finding),
        }
        finding
    }

    /// Whether `function`, and all that it calls, is the same code in both modules.
    pub fn is_unchanged(&self, function: &'a Function) -> bool {
        let programs = Programs::new(self.before, self.after, function, self.settings);
        self.difference.is_none() && programs.is_some_and(|programs| programs.are_identical())
    }

    fn finding(&self, name: &str) -> Finding {
        let mut finding =
            Finding { function: format!("{}{name}", self.before.path), ..Finding::default() };
        if let Some((verdict, reason)) = self.difference.clone() {
            finding.reach(verdict, vec![reason]);
        }
        finding
    }
}
