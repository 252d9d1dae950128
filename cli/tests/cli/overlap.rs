//! Arrays that overlap. Each program is lowered by MLIR's own passes, and run with a caller in C.

use std::{fs, path::Path, process::Command};

use crate::{Expect, fixture, nestfuse};
use native::{POINTERS, run_natively};

#[path = "../../../plugin/tests/support/native.rs"]
mod native;

fn optimised(options: &str, input: &Path) -> String {
    let (output, warnings) = nestfuse(&format!("opt {options}"), [input]).exits(0);
    assert_eq!(warnings, "");
    output
}

#[test]
fn a_call_in_place_keeps_its_values() {
    for (name, options, expected) in [
        ("in-place", "--target cpu", "1 2 4 6 8 "),
        ("in-place", "--target cpu --objective points", "1 2 4 6 8 "),
        ("in-place", "--interface axi", "1 2 4 6 8 "),
        ("in-place", "--interface axi --target bambu", "1 2 4 6 8 "),
        ("in-place", "--alias-args", "1 2 4 6 8 "),
        ("global-as-argument", "--target cpu", "2 4 5 6 "),
        ("global-as-argument", "", "2 4 5 6 "),
        ("caller-in-module", "", "1 5 9 13 2 6 "),
        ("caller-in-module", "--alias-args false", "1 5 9 13 2 6 "),
        ("caller-in-llvm-func", "", "1 2 4 6 8 "),
    ] {
        let input = fixture(&format!("faults/defaults/{name}.mlir"));
        let output = optimised(options, &input);
        let printed = run_natively(&output, &input.with_extension("c"), POINTERS);
        assert!(printed.starts_with(expected), "{name} {options}: {printed}\n{output}");
    }
}

#[test]
fn a_design_with_axi_ports_may_be_called_in_place() {
    let directory = tempfile::tempdir().unwrap();
    let input = fixture("faults/defaults/in-place.mlir");
    fs::write(directory.path().join("k.mlir"), optimised("--interface axi", &input)).unwrap();
    nestfuse("emit --interface axi --no-testbench -o k.cpp", ["k.mlir"])
        .current_dir(&directory)
        .succeeds();
    let printed = Command::new("sh")
        .args(["-ec", r#"g++ k.cpp "$0" -o k; ./k"#])
        .arg(input.with_extension("c"))
        .current_dir(&directory)
        .succeeds();
    assert!(printed.starts_with("1 2 4 6 8 "), "{printed}");
}

/// The fast version is also damaged, so that a run shows which version the test chose.
#[test]
fn the_fast_version_runs_exactly_where_the_arrays_are_apart() {
    for name in ["strided", "widths"] {
        let input = fixture(&format!("overlap/{name}.mlir"));
        let run = |program: &str| run_natively(program, &input.with_extension("c"), "");
        let expected = run(&fs::read_to_string(&input).unwrap());
        let output = optimised("--target cpu", &input);
        assert_eq!(run(&output), expected, "{output}");
        let (test, versions) = output.split_once("scf.if").unwrap();
        let damaged = format!("{test}scf.if{}", versions.replacen("arith.muli", "arith.addi", 1));
        for (right, got) in expected.lines().zip(run(&damaged).lines()) {
            assert_eq!(right != got, right.starts_with("apart"), "{name}: {right}");
        }
    }
}

#[test]
fn a_second_run_adds_no_second_test() {
    let once = tempfile::NamedTempFile::new().unwrap();
    for name in ["faults/defaults/in-place", "overlap/strided", "kernels/mm2"] {
        fs::write(&once, optimised("--target cpu", &fixture(&format!("{name}.mlir")))).unwrap();
        assert_eq!(optimised("--target cpu", once.path()).matches("scf.if").count(), 1, "{name}");
    }
}

#[test]
fn a_schedule_that_needs_the_test_is_replayed_with_it() {
    let directory = tempfile::tempdir().unwrap();
    let run = |option: &str| {
        let words = format!("opt --target cpu {option} schedule.json");
        nestfuse(&words, [fixture("faults/defaults/in-place.mlir")])
            .current_dir(&directory)
            .succeeds()
    };
    let saved = run("--save-schedule");
    assert!(saved.contains("scf.if"));
    assert_eq!(run("--schedule"), saved);
}

#[test]
fn marked_arrays_are_fused_with_no_test_and_no_new_mark() {
    for name in ["marker-noalias", "marker-distinct"] {
        for options in ["--alias-args", "--interface axi", "--target cpu", ""] {
            let input = fixture(&format!("faults/defaults/{name}.mlir"));
            let output = optimised(&format!("--objective points {options}"), &input);
            let unwanted = ["scf.if", "nestfuse.port", "nestfuse.noalias"];
            assert!(!unwanted.iter().any(|text| output.contains(text)), "{output}");
        }
        let input = fixture(&format!("faults/defaults/{name}.mlir"));
        let explanation = nestfuse("explain --alias-args true", [input]).succeeds();
        assert!(explanation.contains("one nest from 0, 1"), "{explanation}");
    }
}

#[test]
fn explain_and_the_remarks_say_what_a_mark_would_gain() {
    let smooth = fixture("../examples/smooth.mlir");
    let cycles = |options: &str| {
        let json = nestfuse(&format!("explain --format json {options}"), [&smooth]).succeeds();
        let explanation: serde_json::Value = serde_json::from_str(&json).unwrap();
        explanation["functions"][0]["after"]["cycles"].as_u64().unwrap()
    };
    let [now, marked] = ["--alias-args true", "--alias-args false"].map(cycles);
    let gain = format!("{now} -> {marked} estimated cycles");
    let explanation = nestfuse("explain --alias-args true", [&smooth]).succeeds();
    assert!(marked < now && explanation.contains(&gain), "{gain}\n{explanation}");
    assert!(explanation.contains("to change that: if the two arrays never overlap"));
    assert!(nestfuse("opt --alias-args true --remarks", [&smooth]).exits(0).1.contains(&gain));
    assert!(!nestfuse("explain", [&smooth]).succeeds().contains("llvm.noalias"));
}

#[test]
fn report_gives_its_interface_to_the_pass() {
    let cycles = |interface: &str| {
        let words = format!("report --format json --interface {interface}");
        let kernels = nestfuse(&words, [fixture("../examples/smooth.mlir")]).reports(0);
        kernels[0]["after"]["cycles"].as_u64().unwrap()
    };
    assert!(cycles("memory") < cycles("axi"));
}
