//! `report --baseline`.

use std::fs;

use serde_json::{Value, json};

use crate::{Expect, fixture, nestfuse};

/// Gates blur and mvt on their own report, edited.
fn gate(edit: impl Fn(&mut Value), flags: &str, code: i32) -> (String, String) {
    let (directory, kernels) =
        (tempfile::tempdir().unwrap(), ["kernels/blur.mlir", "kernels/mvt.mlir"].map(fixture));
    let baseline = directory.path().join("old.json");
    let mut report: Value =
        serde_json::from_str(&nestfuse("report --format json", &kernels).succeeds()).unwrap();
    edit(&mut report);
    fs::write(&baseline, format!("\u{feff}{report:#}").replace('\n', "\r\n")).unwrap();
    nestfuse(&format!("report {flags} --baseline"), [&baseline]).args(kernels).exits(code)
}

fn scale(report: &mut Value, kernel: usize, figure: &str, by: f64) {
    let figure = &mut report["kernels"][kernel]["after"][figure];
    *figure = json!((figure.as_f64().unwrap() * by) as u64);
}

#[test]
fn each_figure_past_the_allowance_is_named() {
    assert!(
        gate(|it| scale(it, 0, "cycles", 0.96), "--max-regression 5", 0)
            .1
            .contains("passed, with 2 kernels")
    );
    let edit = |report: &mut Value| {
        [(0, "cycles"), (1, "lut")]
            .into_iter()
            .for_each(|(at, figure)| scale(report, at, figure, 0.94))
    };
    let (summary, errors) = gate(edit, "--max-regression 5 --format markdown", 1);
    assert!(
        errors.contains("@blur: cycles")
            && errors.contains("@mvt: lut")
            && !errors.contains("@mvt: cycles"),
        "{errors}"
    );
    assert!(summary.contains("% worse") && summary.contains("baseline: failed"), "{summary}");
    assert!(gate(|it| scale(it, 1, "dsp", 0.0), "--max-regression 500", 1).1.contains("dsp 0 ->"));
}

#[test]
fn a_kernel_that_vanished_or_failed_is_no_pass() {
    assert!(
        gate(|it| it["kernels"][0]["function"] = json!("gone"), "", 1)
            .1
            .contains("@gone is in the baseline, but was not measured")
    );
    assert!(
        gate(|it| it["kernels"][0]["after"]["area"] = json!(5), "", 1)
            .1
            .contains("area 5 -> unknown")
    );
    assert!(gate(|_| (), "--top mvt", 2).1.contains("@blur failed"));
}

#[test]
fn unlike_measurements_are_not_compared() {
    for (field, value) in
        [("tool", json!("vitis")), ("part", json!("xcu280")), ("clock", json!(5.0))]
    {
        let errors = gate(
            |it| {
                (it["kernels"][0][field], it["kernels"][0]["after"]["cycles"]) =
                    (value.clone(), json!(1))
            },
            "",
            2,
        )
        .1;
        assert!(errors.contains("@blur is not compared") && !errors.contains("worse"), "{errors}");
    }
}

#[test]
fn a_bad_baseline_is_named() {
    assert!(gate(|it| it["version"] = json!(2), "", 2).1.contains("format version 2"));
    assert!(gate(|it| it["kernels"] = json!([]), "", 2).1.contains("no kernel with figures"));
}

#[test]
fn a_version_1_baseline_opens() {
    let errors = nestfuse("report examples/smooth.mlir --max-regression 1000 --baseline fixtures/formats/report-1.json", [""; 0]).current_dir(fixture("..")).exits(0).1;
    assert!(errors.contains("passed, with 1 kernel"), "{errors}");
}
