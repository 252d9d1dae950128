//! Files that earlier releases wrote open whole.

use std::fs;

use nestfuse_hls_flow::report::Report;
use nestfuse_target::Calibration;
use serde_json::{Value, json};

use crate::{Expect, fixture, nestfuse};

/// Each field of `stored`, at any depth, is the same in `read`.
fn assert_kept(stored: &Value, read: &Value) {
    match stored {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| assert_kept(field, &read[key]))
        }
        Value::Array(items) => (0..items.len()).for_each(|at| assert_kept(&items[at], &read[at])),
        _ => assert_eq!(stored, read),
    }
}

fn stored(name: &str) -> (String, Value) {
    let text = fs::read_to_string(fixture("formats").join(name)).unwrap();
    let json = serde_json::from_str(&text).unwrap();
    (text, json)
}

#[test]
fn reports_open_whole() {
    for name in ["report-1.json", "report-1-mixed.json", "report-1-trust.json"] {
        let (text, json) = stored(name);
        assert_kept(&json, &json!(Report::parse(&text).unwrap()));
    }
}

#[test]
fn a_calibration_of_version_2_opens_whole() {
    let (text, json) = stored("calibration-2.json");
    assert_kept(&json, &json!(Calibration::parse(&text).unwrap()));
}

#[test]
fn each_kind_of_design_in_a_schedule_of_version_2_is_replayed() {
    let again = tempfile::NamedTempFile::new().unwrap();
    for (name, kernel, options) in [
        ("fusion", "kernels/blur.mlir", ""),
        ("tiling", "large/mm2.mlir", "--fill 80 --partition-args"),
        ("buffers", "kernels/mm2.mlir", "--fill 80"),
        ("tasks", "work/networks/keywords.mlir", "--fill 80"),
        ("raster", "work/camera_clamped.mlir", "--interface stream"),
        ("skew", "work/seidel.mlir", ""),
        ("steps", "work/cholesky.mlir", "--fill 50 --partition-args"),
        ("staging", "../examples/dram.mlir", "--interface axi --fill 100"),
        ("units", "kernels/mvt.mlir", "--target bambu --fill 80 --partition-args"),
    ] {
        let name = format!("schedules-2/{name}.json");
        nestfuse(&format!("opt {options} --schedule"), [fixture("formats").join(&name)])
            .arg(fixture(kernel))
            .arg("--save-schedule")
            .arg(again.path())
            .succeeds();
        let saved = fs::read_to_string(again.path()).unwrap();
        assert_kept(&stored(&name).1, &serde_json::from_str(&saved).unwrap());
    }
}
