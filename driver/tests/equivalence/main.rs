//! Compares programs before and after the pass with the checker.

mod algebra;
mod channels;
mod checker;
mod contest;
mod filling;
mod fixtures;
mod limits;
mod mutants;
mod options;
mod raising;
mod random;
mod reading;
mod streaming;

use std::path::{Path, PathBuf};

use nestfuse_driver::{Options, Pass};
use nestfuse_mlir::Source;
use nestfuse_verify::{Settings, Verdict, entry_points};

const SEARCHES: [&str; 6] = ["policy", "greedy", "random", "exact", "pluto", "ols"];
const TARGETS: [&str; 3] = ["vitis", "bambu", "cpu"];

fn pass(options: &str) -> Pass {
    Pass::new(
        Options::parse(options.split_whitespace().map(|it| it.split_once('=').unwrap())).unwrap(),
    )
    .unwrap()
}

fn path(within: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(within)
}

fn fixture(within: &str) -> Source {
    Source::open(&path(within)).unwrap()
}

fn all_in(directory: &str) -> Vec<Source> {
    std::fs::read_dir(path(directory))
        .unwrap()
        .map(|entry| Source::open(&entry.unwrap().path()).unwrap())
        .collect()
}

/// What the pass did to a program.
struct Effect {
    verdict: Verdict,
    steps: (u64, u64),
    text: String,
}

/// Fails on a difference or an internal error.
fn check(source: &Source, pass: &Pass) -> Effect {
    let ([before, after], text) = source.load_both(pass).unwrap();
    let findings: Vec<_> = entry_points(&before)
        .into_iter()
        .map(|it| nestfuse_verify::check(&before, &after, it, &Settings::default()))
        .collect();
    let worst = findings.iter().max_by_key(|finding| finding.verdict).unwrap();
    assert!(
        worst.verdict != Verdict::Different && pass.faults() == 0,
        "{} with {:?}\n{worst}\n{text}",
        source.name,
        pass.options
    );
    Effect { verdict: worst.verdict, steps: findings[0].steps.unwrap_or_default(), text }
}
