//! `report --baseline`.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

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

#[test]
fn a_misspelt_key_is_refused() {
    for (object, key) in [
        ("/kernels/0/after", "cycles"),
        ("/kernels/0", "after"),
        ("/kernels/1/after/loops/0", "ii"),
    ] {
        let misspell = |report: &mut Value| {
            let fields = report.pointer_mut(object).unwrap().as_object_mut().unwrap();
            let value = fields.remove(key).unwrap();
            fields.insert(format!("{key}x"), value);
        };
        assert!(gate(misspell, "", 2).1.contains(&format!("unknown field `{key}x`")));
    }
}

/// A directory with a fixture as `k.mlir`, and its report as `old.json`.
struct Checkout(TempDir);

impl Checkout {
    fn new(kernel: &str, flags: &str) -> Self {
        let checkout = Self(tempfile::tempdir().unwrap());
        fs::copy(fixture(kernel), checkout.path("k.mlir")).unwrap();
        checkout.run(&format!("report k.mlir {flags} --format json -o old.json")).succeeds();
        checkout
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, words: &str) -> Command {
        let mut command = nestfuse(words, [""; 0]);
        command.current_dir(&self.0);
        command
    }

    fn replace(&self, name: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "{text}");
        fs::write(self.path(name), text.replace(old, new)).unwrap();
    }

    /// The gate's entry in the JSON.
    fn gate(&self, arguments: &str, code: i32) -> Value {
        let words = format!("report {arguments} --baseline old.json --format json");
        serde_json::from_str::<Value>(&self.run(&words).exits(code).0).unwrap()["gate"].take()
    }
}

fn first_message(gate: &Value) -> &str {
    gate["findings"][0]["message"].as_str().unwrap()
}

#[test]
fn unknown_cycles_are_no_pass() {
    let checkout = Checkout::new("faults/defaults/gate-unknown.mlir", "");
    checkout.replace("k.mlir", "0 to %n", "0 to affine_map<()[n] -> (8 * n)>()[%n]");
    let gate = checkout.gate("k.mlir --max-regression 1000", 3);
    assert!(gate["verdict"] == "undecided" && gate["compared"] == 0, "{gate}");
    assert!(first_message(&gate).contains("the cycles cannot be compared"), "{gate}");
}

#[test]
fn a_baseline_at_another_size_is_not_compared() {
    let checkout = Checkout::new("reports/scale.mlir", "--size 64");
    assert_eq!(checkout.gate("k.mlir --size 0=64 --size 1=64", 0)["verdict"], "passed");
    let gate = checkout.gate("k.mlir --size 32", 2);
    assert!(
        gate["verdict"] == "incomparable" && first_message(&gate).contains("--size 1=64"),
        "{gate}"
    );
}

#[test]
fn a_failure_names_the_loop_and_the_cause() {
    let checkout = Checkout::new("reports/scale.mlir", "--size 64");
    checkout.replace("k.mlir", "load %a[%i]", "load %a[%i - 1]");
    let gate = checkout.gate("k.mlir --size 64", 1);
    assert!(gate["verdict"] == "failed" && gate["findings"][0]["kind"] == "worse", "{gate}");
    let message = first_message(&gate);
    assert!(
        message.contains("Loop k.mlir:2:3: II ") && message.contains("a recurrence"),
        "{message}"
    );

    checkout.replace("k.mlir", "arith.addf", "arith.mulf");
    let gate = checkout.gate("k.mlir --size 64", 1).to_string();
    assert!(gate.contains("dsp") && gate.contains("for the loop at k.mlir:2:3"), "{gate}");
}

#[test]
fn a_new_estimator_is_no_regression() {
    let checkout = Checkout::new("kernels/mvt.mlir", "");
    let slower = json!({"version": 1, "target": "vitis", "part": "xc7z020", "clock": 10,
        "coefficients": {"cycles": {"initiations": 2}}});
    fs::write(checkout.path("slower.json"), slower.to_string()).unwrap();
    let gate = checkout.gate("k.mlir --calibration slower.json", 2);
    assert_eq!(gate["findings"][0]["kind"], "other_estimator");

    // The same estimator by name, with other figures for the same input.
    let before = &checkout.run("report k.mlir --format json").reports(0)[0]["before"];
    checkout.replace("old.json", &format!("\"cycles\": {},", before["cycles"]), "\"cycles\": 7,");
    assert_eq!(checkout.gate("k.mlir", 2)["findings"][0]["kind"], "other_estimator");
}

#[test]
fn a_path_or_a_part_may_be_spelled_in_another_way() {
    let checkout = Checkout::new("kernels/mvt.mlir", "");
    let absolute = checkout.path("k.mlir").display().to_string();
    assert_eq!(checkout.gate(&format!("{absolute} --part ZedBoard"), 0)["compared"], 1);
    checkout.replace("old.json", "\"k.mlir\"", "\"/another/checkout/k.mlir\"");
    assert_eq!(checkout.gate("k.mlir", 0)["compared"], 1);
}

#[test]
fn one_kernel_is_gated_alone() {
    let checkout =
        Checkout::new("kernels/mvt.mlir", fixture("kernels/blur.mlir").to_str().unwrap());
    assert_eq!(checkout.gate("k.mlir", 1)["findings"][0]["kind"], "missing");
    for flags in ["--subset", "--top mvt"] {
        assert_eq!(checkout.gate(&format!("k.mlir {flags}"), 0)["compared"], 1);
    }
    checkout.replace("k.mlir", "@mvt", "@renamed");
    assert_eq!(checkout.gate("k.mlir --subset", 3)["verdict"], "undecided");
}

#[test]
fn a_gated_report_is_a_baseline() {
    let checkout = Checkout::new("reports/transpose.mlir", "");
    checkout.run("report k.mlir --baseline old.json --format json -o new.json").succeeds();
    checkout.run("report k.mlir --baseline new.json").succeeds();
}

#[test]
fn a_baseline_that_records_no_size_passes_only_at_its_own() {
    for (size, code) in [(64, 0), (32, 3)] {
        let words = format!("report --size {size} --subset --max-regression 50 --baseline");
        let files = ["formats/report-1-mixed.json", "reports/scale.mlir"].map(fixture);
        nestfuse(&words, files).exits(code);
    }
}
