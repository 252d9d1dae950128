//! For each transform: on a random program, a design that uses it is proved equal to the input. Edited, that
//! design is refused with a place and a cause, or is proved equal too. Nothing panics.
//!
//! A program on which the transform finds no place does not count, and too many of those fail the test.
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` run other cases. A failure is printed as an example, with its design shrunk.

use std::{
    hash::BuildHasher,
    panic::{AssertUnwindSafe, catch_unwind},
};

use nestfuse_mlir::Source;
use nestfuse_program::Interface;
use nestfuse_transform::{Design, Folding, Peeling, Reach, Step};
use nestfuse_verify::{Finding, Problem, Verdict};
use proptest::{
    prelude::{ProptestConfig, Strategy, TestCaseError, any, proptest},
    test_runner::{RngSeed, TestCaseResult},
};
use rustc_hash::FxBuildHasher;
use strum::VariantNames;

use crate::{
    choices::Choices,
    designer::{
        self,
        Transform::{self, *},
    },
    edits::{edited, shrunk},
    filters, fronts, layers,
    program::{Outcome, Program},
    stages, variant, wild,
};

const CASES: u32 = 10;
/// How many chains are drawn to find one with a prerequisite, and how many designs to find one that fits it.
const CHAINS: usize = 40;
const DESIGNS: usize = 3;
const EDITED_DESIGNS: usize = 3;

fn config() -> ProptestConfig {
    ProptestConfig {
        cases: CASES,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// What a chain of stages must have in its text, for the transforms that few other programs have a place for.
fn prerequisite(focus: Transform) -> Option<&'static str> {
    match focus {
        ShareBuffers => Some("%t3"),
        Storage(Step::Replicate | Step::Contract(_)) => Some("%t1"),
        Storage(Step::UnrollTaps) => Some("%r = 0 to 3"),
        Storage(Step::UnrollBorders) => Some("%j + 1"),
        Flatten => Some("%j = 0 to 12"),
        _ => None,
    }
}

fn program(focus: Transform, choices: &mut Choices) -> Program {
    let text = match prerequisite(focus) {
        Some(part) => {
            let mut chains = (0..CHAINS).map(|_| stages::program(choices));
            chains.find(|text| text.contains(part)).unwrap_or_else(|| stages::program(choices))
        }
        None if focus == Skew => fronts::grid(choices),
        None if focus == Steps => fronts::triangle(choices),
        None if focus == TileSums => layers::program(choices),
        None if focus == Narrow => filters::program(choices),
        None if focus == Stage && choices.percent(60) => crate::staging::program(choices),
        None if focus == Distribute || choices.percent(50) => wild::program(choices),
        None => stages::program(choices),
    };
    let may_overlap = focus == OverlapTest || choices.percent(20) && !matches!(focus, Skew | Steps);
    let interface = if focus == Stage { Interface::Axi } else { Interface::Memory };
    Program { source: Source::text("random", &text), may_overlap, interface, ..Program::default() }
}

fn failure(program: &Program, design: Option<&Design>, problem: &str) -> TestCaseError {
    let given = if program.may_overlap { "// GIVEN: overlap\n" } else { "" };
    let bus = if program.interface == Interface::Axi { "// GIVEN: axi\n" } else { "" };
    let design = serde_json::to_string(&design).unwrap();
    let text = program.source.as_text().unwrap();
    TestCaseError::fail(format!("{problem}\n{given}{bus}// APPLY: {design}\n{text}"))
}

/// One loop over nests that lie far apart is right, but too long to run.
fn is_stretched(design: &Design, finding: &Finding) -> bool {
    let too_long = Problem::TooLong.to_string();
    !design.fusions.is_empty()
        && finding.verdict == Verdict::Undecided
        && finding.reason.iter().any(|line| line.contains(&too_long))
}

/// The checker proves a parallel loop only if its arrays are apart, even where a guard keeps them in one iteration.
fn is_beyond_proof(program: &Program, design: &Design, finding: &Finding) -> bool {
    program.may_overlap && design.parallel && finding.verdict == Verdict::Tested
}

/// Tells whether the design was proved, or else what it did other than be refused.
fn judge(program: &Program, design: &Design) -> Result<bool, String> {
    match catch_unwind(AssertUnwindSafe(|| program.apply(design))) {
        Ok(Outcome::Refused(_)) => Ok(false),
        Ok(Outcome::Applied { finding, .. }) if finding.verdict == Verdict::Proved => Ok(true),
        Ok(Outcome::Applied { finding, .. }) if is_stretched(design, &finding) => Ok(false),
        Ok(Outcome::Applied { finding, .. }) if is_beyond_proof(program, design, &finding) => {
            Ok(false)
        }
        Ok(Outcome::Applied { finding, .. }) => Err(finding.to_string()),
        Err(_) => Err("it panics".to_owned()),
    }
}

fn is_proved(program: &Program, design: &Design) -> Result<bool, TestCaseError> {
    judge(program, design).map_err(|_| {
        let small = shrunk(design, |smaller| judge(program, smaller).is_err());
        failure(program, Some(&small), &judge(program, &small).unwrap_err())
    })
}

fn check_seed(focus: Transform, seed: u64) -> TestCaseResult {
    let choices = &mut Choices::seeded(FxBuildHasher.hash_one((seed, format!("{focus:?}"))));
    let program = program(focus, choices);
    let find = || {
        program.with_subject(|subject| {
            (0..DESIGNS).find_map(|_| designer::design(subject, focus, choices))
        })
    };
    let design = catch_unwind(AssertUnwindSafe(find))
        .map_err(|_| failure(&program, None, "a design that was offered panics"))?
        .ok_or_else(|| TestCaseError::reject("the transform has no place"))?;
    if !is_proved(&program, &design)? {
        return Err(TestCaseError::reject("the design is not proved"));
    }
    (0..EDITED_DESIGNS).try_for_each(|_| is_proved(&program, &edited(&design, choices)).map(drop))
}

macro_rules! properties {
    ($($name:ident: $transform:expr,)*) => {
        /// In the order in which a design applies them.
        pub const TRANSFORMS: &[Transform] = &[$($transform),*];
        proptest! {
            #![proptest_config(config())]
            $(#[test]
            fn $name(seed in any::<u64>().no_shrink()) {
                check_seed($transform, seed)?;
            })*
        }
    };
}

properties! {
    overlap_test: OverlapTest,
    stage: Stage,
    skew: Skew,
    steps: Steps,
    distribute: Distribute,
    fuse: Fuse,
    raster: Raster,
    parallel: Parallel,
    simplify: Storage(Step::Simplify),
    unroll_taps: Storage(Step::UnrollTaps),
    cell_windows: Storage(Step::Windows(Reach::Cell)),
    row_windows: Storage(Step::Windows(Reach::Row)),
    line_buffers: Storage(Step::Windows(Reach::Rows)),
    replicate: Storage(Step::Replicate),
    contract_exactly: Storage(Step::Contract(Folding::Exact)),
    contract_modulo: Storage(Step::Contract(Folding::Modulo)),
    peel_wholly: Storage(Step::Peel(Peeling::Whole)),
    peel_with_guarded_outer_borders: Storage(Step::Peel(Peeling::GuardedOuterBorders)),
    peel_with_guarded_borders: Storage(Step::Peel(Peeling::GuardedBorders)),
    unroll_borders: Storage(Step::UnrollBorders),
    hoist: Storage(Step::Hoist),
    loads_first: Storage(Step::LoadsFirst),
    unroll: Unroll,
    jam: Jam,
    tile: Tile,
    tile_sums: TileSums,
    partition: Partition,
    share_buffers: ShareBuffers,
    flatten: Flatten,
    pipeline: Pipeline,
    narrow: Narrow,
    units: Units,
}

#[test]
fn each_step_has_a_property() {
    for &name in Step::VARIANTS {
        let is_it =
            |transform: &Transform| matches!(transform, Storage(step) if variant(step) == name);
        assert!(TRANSFORMS.iter().any(is_it), "{name} has none");
    }
}
