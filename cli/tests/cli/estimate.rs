//! The estimate, against figures that the real tools printed.

use std::{collections::HashMap, fs, process::Command};

use serde_json::Value;

use crate::{Expect, fixture, nestfuse};

type Row = HashMap<String, String>;

fn rows(table: &str) -> Vec<Row> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(b'\t')
        .comment(Some(b'#'))
        .from_path(fixture(table))
        .unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

/// Each row of a table of measurements, with the estimate of its file as it is.
fn estimates(table: &str, target: &str) -> Vec<(Row, Value)> {
    let rows = rows(table);
    let files = rows.iter().map(|row| fixture(table).with_file_name(&row["file"]));
    let kernels = nestfuse(&format!("report --format json --search none --target {target}"), files)
        .reports(0);
    rows.into_iter().zip(kernels.into_iter().map(|kernel| kernel["before"].clone())).collect()
}

/// Of the rows that give the figure.
fn median_error(estimates: &[(Row, Value)], figure: &str) -> f64 {
    let error = |(row, estimate): &(Row, Value)| {
        (estimate[figure].as_f64().unwrap() / row[figure].parse::<f64>().unwrap() - 1.0).abs()
    };
    let measured = estimates.iter().filter(|(row, _)| !row[figure].is_empty());
    let mut errors: Vec<f64> = measured.map(error).collect();
    errors.sort_by(f64::total_cmp);
    eprintln!(
        "{figure}: median error {:.3}, worst {:.3}",
        errors[errors.len() / 2],
        errors[errors.len() - 1]
    );
    errors[errors.len() / 2]
}

/// `words` on the measured runs of a target, from the coefficients that its fit starts with.
fn on_runs(words: &str, target: &str, runs: &[(&str, &str)]) -> Command {
    let mut command = nestfuse(&format!("{words} --target {target}"), [""; 0]);
    for (flag, name) in runs.iter().chain(&[("--calibration", "start.json")]) {
        command.arg(flag).arg(fixture(&format!("calibration/{target}/{name}")));
    }
    command
}

const TABLE: (&str, &str) = ("--measured", "measured.tsv");
const COUNTS: (&str, &str) = ("--counts", "counts.jsonl");

/// The first percentage in the rest of the line that starts so.
fn percentage(score: &str, start: &str) -> f64 {
    let line = score.lines().find(|line| line.starts_with(start)).unwrap();
    let figure = line[start.len()..].split('%').next().unwrap();
    figure.rsplit([' ', '(']).next().unwrap().parse().unwrap()
}

#[test]
fn the_shipped_calibrations_are_the_fits_of_their_tables() {
    for (target, runs) in [("vitis", &[TABLE, COUNTS][..]), ("bambu", &[TABLE])] {
        let (fitted, errors) = on_runs("calibrate", target, runs).exits(0);
        let shipped = fixture(&format!("../targets/calibrations/{target}.json"));
        assert_eq!(fitted, fs::read_to_string(shipped).unwrap());
        assert!(!errors.contains("warning"), "{errors}");
    }
}

#[test]
fn public_designs_are_predicted_with_their_kernels_outside_the_fit() {
    let score = on_runs("score", "vitis", &[COUNTS]).succeeds();
    for (start, most) in [
        ("cycles:", 3.0),
        ("cycles under 0.8", 3.0),
        ("dsp:", 5.0),
        ("bram:", 20.0),
        ("lut:", 25.0),
    ] {
        assert!(percentage(&score, start) <= most, "{start}\n{score}");
    }
    assert!(percentage(&score, "cycles within 15%") >= 90.0, "{score}");
    assert!(percentage(&score, "pairs of one kernel that differ by 10%") >= 95.0, "{score}");
    let frameworks = score.lines().filter(|line| line.starts_with("cycles of"));
    assert_eq!(frameworks.filter(|line| percentage(line, "cycles of") <= 10.0).count(), 7);
}

#[test]
fn a_score_lists_what_it_cannot_read_and_keeps_what_it_can() {
    let directory = tempfile::tempdir().unwrap();
    let [table, source, cache, counts] =
        ["runs.tsv", "k.c", "cache", "counts.jsonl"].map(|name| directory.path().join(name));
    fs::write(&source, "void k(int a[500]) { for (int i = 0; i < 500; i++) a[i] = i; }").unwrap();
    fs::write(&table, "file\ttop\tcycles\nk.c\tk\t1004\nabsent.c\tk\t9\n").unwrap();
    let score = || {
        let mut command = nestfuse("score --each --measured", [&table]);
        command.arg("--read-cache").arg(&cache).arg("--save-counts").arg(&counts).succeeds()
    };
    let first = score();
    assert!(first.contains("refused absent.c: cannot read") && first.contains("1 of 2"), "{first}");
    assert!((49.0..51.0).contains(&percentage(&first, "cycles:")), "{first}");
    let again = nestfuse("score --each --counts", [&counts]).succeeds();
    assert_eq!(again.lines().next(), first.lines().next());
    let kept = fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path();
    fs::write(&kept, fs::read_to_string(&kept).unwrap().replace("500", "1000")).unwrap();
    assert!(percentage(&score(), "cycles:") < 1.0, "the cache is not read");
}

#[test]
fn vitis_figures_are_predicted_on_kernels_outside_the_fit() {
    let score = on_runs("score --only .mlir", "vitis", &[TABLE, COUNTS]).succeeds();
    for (start, most) in [("cycles:", 0.4), ("lut:", 15.0), ("ff:", 17.0)] {
        assert!(percentage(&score, start) <= most, "{start}\n{score}");
    }
    let estimates = estimates("calibration/vitis/measured.tsv", "vitis");
    // Vitis schedules the loads of seidel-2d earlier than its recurrence needs: II 116, not 103.
    for (row, estimate) in estimates.iter().filter(|(row, _)| row["file"] != "seidel-2d.mlir") {
        let intervals: Vec<String> =
            estimate["loops"].as_array().unwrap().iter().map(|it| it["ii"].to_string()).collect();
        assert_eq!(intervals.join(","), row["ii"], "{}", row["file"]);
    }
}

#[test]
fn bambu_figures_are_predicted_on_kernels_outside_the_fit() {
    let estimates = estimates("bambu/kernels.tsv", "bambu");
    assert!(median_error(&estimates, "cycles") <= 0.10 && median_error(&estimates, "area") <= 0.20);
    let (mut pairs, mut right) = (0, 0);
    for (at, (one, ours)) in estimates.iter().enumerate() {
        for (other, theirs) in estimates[..at]
            .iter()
            .filter(|(it, _)| it["kernel"] == one["kernel"] && it["cycles"] != one["cycles"])
        {
            let real = one["cycles"].parse::<u64>().unwrap().cmp(&other["cycles"].parse().unwrap());
            (pairs, right) = (
                pairs + 1,
                right
                    + usize::from(ours["cycles"].as_u64().cmp(&theirs["cycles"].as_u64()) == real),
            );
        }
    }
    eprintln!("{right} of {pairs} pairs of schedules are ranked rightly");
    assert!(pairs >= 18 && 10 * right >= 9 * pairs);
}

#[test]
fn an_estimate_says_so_and_names_stay_text() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("a|b <i>.mlir");
    fs::copy(fixture("kernels/mvt.mlir"), &file).unwrap();
    let markdown = nestfuse("report --format markdown", [&file]).succeeds();
    assert!(
        markdown.contains(r"a\|b &lt;i&gt;.mlir")
            && markdown.contains("Cycles: nestfuse's estimate for vitis"),
        "{markdown}"
    );
}

#[test]
fn cycles_that_depend_on_data_are_null() {
    assert!(nestfuse("report --format json", [fixture("semantics/control.mlir")]).reports(0)[0]["before"]["cycles"].is_null());
}

#[test]
fn arrays_that_are_seen_through_views_are_estimated() {
    let files = ["collapse-argument", "subview-halves"]
        .map(|name| fixture(&format!("faults/accept/{name}.mlir")));
    for flags in ["", "--before vitis-defaults", "--partition-args true", "--target bambu"] {
        for kernel in nestfuse(&format!("report --format json {flags}"), &files).reports(0) {
            assert!(kernel["before"]["cycles"].is_u64() && kernel["after"]["cycles"].is_u64());
        }
    }
}

#[test]
fn a_kernel_that_fails_loses_no_other_row() {
    let files = ["kernels/absent.mlir", "reports/scale.mlir", "kernels/mvt.mlir"].map(fixture);
    let kernels = nestfuse("report --format json", files).reports(2);
    assert!(kernels[0]["error"].is_string() && kernels[1]["error"].is_string());
    assert!(kernels[2]["after"]["cycles"].is_u64());
}

#[test]
fn a_calibration_that_weighs_nothing_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("empty.json");
    for coefficients in [
        r#"{}"#,
        r#"{"cycles": {}}"#,
        r#"{"cycles": {"initiations": 0, "design": 5}}"#,
        r#"{"cycles": {"initiations": 1}, "lut": {}}"#,
    ] {
        let header = r#""version": 1, "target": "vitis", "part": "xc7z020", "clock": 10"#;
        fs::write(&file, format!(r#"{{{header}, "coefficients": {coefficients}}}"#)).unwrap();
        let error =
            nestfuse("report --calibration", [&file, &fixture("kernels/mvt.mlir")]).exits(2).1;
        assert!(error.contains("cannot use the calibration"), "{error}");
    }
}

#[test]
fn a_table_with_nothing_to_fit_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let table = directory.path().join("runs.tsv");
    fs::copy(fixture("kernels/mvt.mlir"), directory.path().join("mvt.mlir")).unwrap();
    for rows in ["file\tcycles\n", "file\tcycles\nmvt.mlir\t0\n", "file\tarea\nmvt.mlir\t900\n"] {
        fs::write(&table, rows).unwrap();
        assert!(nestfuse("calibrate --measured", [&table]).exits(2).1.contains("there is no run"));
    }
}

#[test]
fn a_branch_on_data_has_cycles_unless_it_holds_a_loop() {
    let guarded = fixture("hazards/store-under-data-condition.mlir");
    let cycles = |file: &std::path::Path| {
        nestfuse("report --format json", [file]).reports(0)[0]["before"]["cycles"].as_u64()
    };
    assert!(cycles(&guarded).is_some_and(|cycles| cycles > 0));
    let looping = tempfile::Builder::new().suffix(".mlir").tempfile().unwrap();
    let text = "func.func @k(%a: memref<9xi32>, %x: i32, %go: i1) {
      scf.if %go { affine.for %i = 0 to 9 { affine.store %x, %a[%i] : memref<9xi32> } }
      return
    }";
    std::fs::write(&looping, text).unwrap();
    assert_eq!(cycles(looping.path()), None);
}
