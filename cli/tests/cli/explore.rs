//! `nestfuse explore`.

use std::fs;

use serde_json::Value;
use tempfile::tempdir;

use crate::{Expect, fixture, nestfuse};

const FLAGS: &str = "--part zcu102 --partition-args";

fn count(point: &Value, figure: &str) -> u64 {
    point["figures"][figure].as_u64().unwrap()
}

#[test]
fn each_point_is_faster_and_larger_than_the_last_and_replays() {
    let (directory, kernel) = (tempdir().unwrap(), fixture("kernels/mm2.mlir"));
    let saved = directory.path().join("design.json");
    let words =
        format!("explore {FLAGS} --max-dsp 300 --steps 4 --format json --point 2 --save-schedule");
    let front: Value =
        serde_json::from_str(&nestfuse(&words, [&saved, &kernel]).succeeds()).unwrap();
    let points = front["points"].as_array().unwrap();
    assert!(points.len() >= 3, "{front}");
    for pair in points.windows(2) {
        assert!(count(&pair[0], "dsp") < count(&pair[1], "dsp") && count(&pair[1], "dsp") <= 300);
        assert!(count(&pair[0], "cycles") > count(&pair[1], "cycles"));
    }
    let stored: Value = serde_json::from_str(&fs::read_to_string(&saved).unwrap()).unwrap();
    assert_eq!(stored, points[1]["schedule"]);
    for point in points {
        fs::write(&saved, point["schedule"].to_string()).unwrap();
        let words = format!("report {FLAGS} --format json --schedule");
        let after = &nestfuse(&words, [&saved, &kernel]).reports(0)[0]["after"];
        for figure in ["cycles", "dsp", "bram"] {
            assert_eq!(after[figure], count(point, figure), "{figure}");
        }
    }
}

#[test]
fn the_page_plots_each_point_and_names_stay_text() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("a <b>.mlir");
    fs::copy(fixture("kernels/mm2.mlir"), &file).unwrap();
    let show = |format: &str| {
        nestfuse(&format!("explore {FLAGS} --max-dsp 60 --steps 2 --format {format}"), [&file])
            .succeeds()
    };
    let (page, text) = (show("html"), show("text"));
    let rows = text.lines().take_while(|line| !line.is_empty()).count();
    assert_eq!(page.matches("class=\"point\"").count(), rows - 2, "{text}");
    assert!(page.contains("a &lt;b&gt;.mlir") && !page.contains("<b>"), "{page}");
    assert!(text.contains("nestfuse's estimate") && text.contains("Measured error"), "{text}");
}

#[test]
fn a_design_is_saved_only_of_a_point_that_there_is() {
    let directory = tempdir().unwrap();
    let files = [directory.path().join("design.json"), fixture("kernels/mm2.mlir")];
    for (flags, cause) in [("", "choose with --point"), ("--point 9", "there is no point 9")] {
        let words = format!("explore --steps 1 --max-dsp 10 {flags} --save-schedule");
        let error = nestfuse(&words, &files).exits(2).1;
        assert!(error.contains(cause) && !files[0].exists(), "{error}");
    }
}
