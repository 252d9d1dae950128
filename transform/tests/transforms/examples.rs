//! The examples of `fixtures/transforms`: `NAME.mlir` is the code before, and `NAME.snap` the code after.
//!
//! `// -----` parts the programs of a file. Each has one or more of these lines:
//!
//! | Line | Meaning |
//! |---|---|
//! | `// APPLY: JSON` | The design changes the program, and the checker proves the two equal |
//! | `// REFUSE Cause: JSON` | The design is refused with that cause |
//! | `// GIVEN: overlap`, `axi`, `stream` or `max-isl-operations=N` | What holds for all of the program's designs |
//!
//! The JSON has the fields that differ from the default design. `INSTA_UPDATE=always` rewrites the snapshots.

use std::fs;

use nestfuse_mlir::Source;
use nestfuse_program::Interface;
use nestfuse_transform::{Cause, Design, Obstacle, Step};
use nestfuse_verify::Verdict;
use serde_json::{Map, Value};
use strum::{VariantArray, VariantNames};

use crate::{
    edits::fields_of,
    in_checkout,
    program::{Outcome, Program, Refused},
    variant,
};

const DIRECTORY: &str = "fixtures/transforms";
const SEPARATOR: &str = "// -----\n";

/// One `APPLY` or `REFUSE` line.
struct Example<'a> {
    line: &'a str,
    design: Design,
    refusal: Option<&'a str>,
}

impl<'a> Example<'a> {
    fn all_in(text: &'a str) -> Vec<Self> {
        text.lines().filter_map(Self::parse).collect()
    }

    fn parse(line: &'a str) -> Option<Self> {
        let (directive, json) = line.strip_prefix("// ")?.split_once(": ")?;
        let refusal = match directive {
            "APPLY" => None,
            _ => Some(directive.strip_prefix("REFUSE ")?),
        };
        let mut fields = fields_of(&Design::default());
        fields.extend(serde_json::from_str::<Map<String, Value>>(json).expect(line));
        Some(Self { line, design: serde_json::from_value(fields.into()).expect(line), refusal })
    }

    /// What the snapshot shows of it.
    fn run(&self, program: &Program) -> String {
        let Self { line, refusal, .. } = *self;
        match program.apply(&self.design) {
            Outcome::Applied { text, finding } => {
                assert_eq!(refusal, None, "{line}\n{text}");
                assert_eq!(finding.verdict, Verdict::Proved, "{line}\n{finding}\n{text}");
                assert!(finding.notes.is_empty(), "{line}\n{finding}");
                assert_ne!(text, program.source.print().unwrap(), "{line}");
                format!("{line}\n{}\n", text.trim_end())
            }
            Outcome::Refused(Refused { cause, line: number, message }) => {
                assert_eq!(refusal, Some(&*variant(&cause)), "{line}\n{message}");
                let text = program.source.as_text().unwrap();
                let place = text.lines().nth(number - 1).unwrap().trim();
                format!("{line}\n{message}\n  at line {number}: {place}\n")
            }
        }
    }
}

fn program(file: &str, text: &str) -> Program {
    let mut program = Program { source: Source::text(file, text), ..Program::default() };
    for given in text.lines().filter_map(|line| line.strip_prefix("// GIVEN: ")) {
        match given.split_once('=').unwrap_or((given, "")) {
            ("overlap", "") => program.may_overlap = true,
            ("stream", "") => program.interface = Interface::Stream,
            ("axi", "") => program.interface = Interface::Axi,
            ("max-isl-operations", most) => program.limits.isl_operations = most.parse().unwrap(),
            _ => panic!("{file} is given `{given}`"),
        }
    }
    program
}

fn read(name: &str) -> String {
    fs::read_to_string(in_checkout(&format!("{DIRECTORY}/{name}.mlir"))).unwrap()
}

fn check_file(name: &str) {
    let mut results = Vec::new();
    // Blank lines stand for the programs before, so that positions are those of the file.
    let mut above = String::new();
    for part in read(name).split_inclusive(SEPARATOR) {
        let program = program(&format!("{name}.mlir"), &format!("{above}{part}"));
        let examples = Example::all_in(part);
        assert!(!examples.is_empty(), "no design is given for\n{part}");
        results.extend(examples.iter().map(|example| example.run(&program)));
        above += &"\n".repeat(part.lines().count());
    }
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(in_checkout(DIRECTORY));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, results.join("\n")));
}

macro_rules! files {
    ($($name:ident)*) => {
        const FILES: &[&str] = &[$(stringify!($name)),*];
        $(#[test]
        fn $name() {
            check_file(stringify!($name));
        })*
    };
}

files! {
    overlap_test distribute fuse parallel simplify unroll_taps windows replicate contract peel
    unroll_borders hoist loads_first unroll jam tile partition share_buffers flatten pipeline narrow
    raster streams
    tasks skew steps units relay
    stage
}

#[test]
fn no_file_is_left_out() {
    for entry in fs::read_dir(in_checkout(DIRECTORY)).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        assert!(FILES.contains(&file.split('.').next().unwrap()), "no test reads {file}");
    }
}

#[test]
fn each_choice_and_each_cause_has_an_example() {
    let text: String = FILES.iter().map(|name| read(name)).collect();
    let (applied, refused): (Vec<_>, Vec<_>) =
        Example::all_in(&text).into_iter().partition(|example| example.refusal.is_none());
    for (field, default) in fields_of(&Design::default()) {
        let is_set = |example: &Example| fields_of(&example.design)[&field] != default;
        assert!(applied.iter().any(is_set), "no example sets `{field}`");
    }
    let steps = applied.iter().flat_map(|example| example.design.storage.values().flatten());
    let steps: Vec<String> = steps.map(variant).collect();
    for &step in Step::VARIANTS {
        assert!(steps.iter().any(|taken| taken == step), "no example takes {step}");
    }
    let snapshots =
        ["raster", "streams"].map(|name| in_checkout(&format!("{DIRECTORY}/{name}.snap")));
    let shown = snapshots.map(|path| fs::read_to_string(path).unwrap()).concat();
    for obstacle in Obstacle::VARIANTS {
        assert!(shown.contains(&obstacle.to_string()), "no example is refused with {obstacle:?}");
    }
    // `NoDesign` is about a file of designs, so `apply` never gives it.
    for &cause in Cause::VARIANTS.iter().filter(|&&cause| cause != "NoDesign") {
        let is_given = |example: &Example| example.refusal == Some(cause);
        assert!(refused.iter().any(is_given), "no example is refused with {cause}");
    }
}
