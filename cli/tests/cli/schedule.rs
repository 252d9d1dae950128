//! The user's say: `nestfuse.keep`, stored designs, and the record of the options.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Expect, fixture, mlir_files, nestfuse};

fn read_json(path: &PathBuf) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// A kernel, its output, and the file in which that run saved its design.
struct Saved {
    directory: TempDir,
    kernel: PathBuf,
    target: &'static str,
    output: String,
    file: Value,
}

impl Saved {
    fn of(kernel: PathBuf, target: &'static str, options: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("saved.json");
        let words = format!("opt --target {target} {options} --save-schedule");
        let output = nestfuse(&words, [&path, &kernel]).succeeds();
        Self { file: read_json(&path), directory, kernel, target, output }
    }

    fn kernel(name: &str, target: &'static str) -> Self {
        Self::of(fixture(&format!("kernels/{name}.mlir")), target, "")
    }

    /// Replays the file, with a byte-order mark and CRLF, once `edit` has changed the one design in it.
    fn replay(&self, options: &str, code: i32, edit: impl FnOnce(&mut Value)) -> (String, String) {
        let mut file = self.file.clone();
        edit(file["functions"].as_object_mut().unwrap().values_mut().next().unwrap());
        let path = self.directory.path().join("my schedule.json");
        fs::write(&path, format!("\u{feff}{file:#}").replace('\n', "\r\n")).unwrap();
        nestfuse(
            &format!("opt --target {} {options} --schedule", self.target),
            [&path, &self.kernel],
        )
        .exits(code)
    }
}

/// Sets the fields that `patch` has, and removes those that it gives as `"search"`.
fn patched(patch: Value) -> impl FnOnce(&mut Value) {
    move |design| {
        let fields = design.as_object_mut().unwrap();
        fields.extend(patch.as_object().unwrap().clone());
        fields.retain(|_, value| value != "search");
    }
}

#[test]
fn a_saved_design_gives_the_same_bytes_whatever_would_steer_a_search() {
    let others =
        "--search random --budget 1 --unroll false --windows false --max-area 9 --partition-args";
    for kernel in mlir_files(&fixture("kernels")) {
        for target in ["vitis", "bambu", "cpu"] {
            let saved = Saved::of(kernel.clone(), target, "");
            let calibration = fixture(&format!("calibration/{target}/start.json"));
            let copy = saved.directory.path().join("calibration.json");
            let options = match fs::copy(calibration, &copy) {
                Ok(_) => format!("{others} --calibration {}", copy.display()),
                Err(_) => others.to_owned(),
            };
            assert_eq!(
                saved.replay(&options, 0, |_| {}).0,
                saved.output,
                "{kernel:?} for {target}"
            );
        }
    }
}

#[test]
fn a_design_is_replayed_without_the_options_that_made_it() {
    for (kernel, options) in [
        ("faults/pipeline/replay-of-kept-input", "--max-dsp 0 --max-bram 0"),
        ("kernels/blur", "--search pluto"),
        (
            "kernels/blur",
            "--search none --forward false --shrink false --unroll false --pipeline false",
        ),
        ("kernels/mm3", "--max-area 8 --partition-args"),
    ] {
        let saved = Saved::of(fixture(&format!("{kernel}.mlir")), "vitis", options);
        assert_eq!(saved.replay("", 0, |_| {}).0, saved.output, "{kernel} {options}");
    }
    let saved = Saved::of(fixture("kernels/harris.mlir"), "vitis", "--objective points");
    assert_eq!(saved.replay("--objective points --search none", 0, |_| {}).0, saved.output);
}

#[test]
fn an_edited_choice_is_obeyed() {
    let blur = Saved::kernel("blur", "vitis");
    for (patch, wanted, unwanted) in [
        (json!({"unrolling": {"loop0": {"unroll": 3}}}), " step 3", "step 2"),
        (json!({"unrolling": {"loop0": {"unroll": 50}}}), ", 49]", "step"),
        (json!({"unrolling": {"loop0": {"jam": 7}}}), "to 42 step 7", "step 2"),
        (json!({"pipelines": {"loop1": 5}}), "nestfuse.pipeline = 5", "nestfuse.pipeline = 1"),
        (json!({"pipelines": {"loop1": null}}), "affine.for", "nestfuse.pipeline"),
        (
            json!({"partitions": {"local0": [3], "local1": [3]}}),
            "partition = [3]",
            "partition = [2]",
        ),
        (
            json!({"storage": {"loop0": ["simplify", {"contract": "modulo"}]}, "partitions": "search"}),
            " mod 4",
            "memref<48xi32>",
        ),
    ] {
        let (output, _) = blur.replay("--verify", 0, patched(patch.clone()));
        assert!(output.contains(wanted) && !output.contains(unwanted), "{patch}\n{output}");
    }
}

#[test]
fn what_a_file_leaves_out_is_searched() {
    let blur = Saved::kernel("blur", "vitis");
    assert_eq!(blur.replay("", 0, |design| *design = json!({})).0, blur.output);
    let pinned = json!({"unrolling": {"loop0": {"unroll": 5}}});
    let (output, _) = blur.replay("--verify", 0, |design| *design = pinned);
    assert_eq!(output.matches("affine.for").count(), 2, "{output}");
    assert!(output.contains("step 5") && output.contains("memref<48xi32>"), "{output}");
}

#[test]
fn an_edit_that_cannot_be_obeyed_is_refused_with_its_place_and_cause() {
    let blur = Saved::kernel("blur", "vitis");
    for (patch, cause) in [
        (json!({"unrolling": {"loop0": {"unroll": 51}}}), "fewer than 51 iterations"),
        (json!({"unrolling": {"loop0": {"unroll": 0}}}), "must be at least 1"),
        (json!({"unrolling": {"loop3": {"unroll": 2}}}), "`unrolling` names `loop3`"),
        (json!({"storage": {"loop0": ["hoist"]}}), "must begin with `simplify`"),
        (json!({"storage": {"loop0": ["simplify", "unroll_taps"]}}), "no short inner loop"),
        (json!({"partitions": {"local0": [2, 2]}}), "`local0` needs a factor"),
        (json!({"partitions": {"arg9": [2]}}), "`arg9` is not a row-major array"),
        (json!({"pipelines": {"loop1": 0}}), "interval must be from 1"),
        (json!({"distributed": true}), "no nest can be split"),
        (json!({"share_buffers": true}), "no temporary can take over"),
        (json!({"overlap_test": true}), "no test before the loops"),
    ] {
        let (output, errors) = blur.replay("", 2, patched(patch));
        assert!(
            output.is_empty() && errors.contains("blur.mlir:") && errors.contains(cause),
            "{errors}"
        );
    }
    let (_, errors) = blur.replay("", 2, patched(json!({"unroling": {}})));
    assert!(errors.contains("unknown field `unroling`"), "{errors}");
}

#[test]
fn a_version_1_file_pins_its_fusions() {
    for (name, target) in
        [("atax", "vitis"), ("blur", "vitis"), ("pair24", "bambu"), ("bicg", "cpu")]
    {
        let mut old = Saved::kernel(name, target);
        old.file = read_json(&fixture(&format!("formats/schedules-1/{name}.json")));
        let again = old.directory.path().join("again.json");
        old.replay(
            &format!("--verify --search none --save-schedule {}", again.display()),
            0,
            |_| {},
        );
        let [before, mut after] =
            [old.file, read_json(&again)].map(|mut file| file["functions"][name].take());
        for fusion in after["fusions"].as_array_mut().unwrap() {
            fusion.as_object_mut().unwrap().remove("shape").unwrap();
        }
        assert_eq!(
            [&after["distributed"], &after["fusions"]],
            [&before["distributed"], &before["fusions"]]
        );
    }
}

#[test]
fn later_commands_follow_the_record_and_a_second_run_changes_nothing() {
    let options = "--max-area 3 --part zcu104 --clock 5 --interface axi";
    let first = Saved::of(fixture("faults/pipeline/twice.mlir"), "bambu", options);
    let file = first.directory.path().join("first.mlir");
    fs::write(&file, &first.output).unwrap();
    for words in [&format!("opt --target bambu {options}"), "opt"] {
        assert_eq!(nestfuse(words, [&file]).exits(0), (first.output.clone(), String::new()));
    }
    let (output, warning) = nestfuse("opt --target vitis", [&file]).exits(0);
    assert!(
        output == first.output && warning.contains("was optimised with `target=bambu`"),
        "{warning}"
    );

    let kernels = nestfuse("report --format json", [&file, &first.kernel]).reports(0);
    let settings =
        |kernel: &Value| json!(["target", "part", "clock", "interface"].map(|key| &kernel[key]));
    assert_eq!(settings(&kernels[0]), json!(["bambu", "zcu104", 5.0, "axi"]));
    assert_eq!(settings(&kernels[1]), json!(["vitis", "xc7z020", 10.0, "memory"]));
    assert!(nestfuse("explain", [&file]).succeeds().contains("target=bambu"));
}

#[test]
fn less_memory_wins_at_the_same_cycles() {
    let (text, _) = nestfuse("opt", [fixture("work/networks/conv_requant.mlir")]).exits(0);
    assert!(!text.contains("memref<1x25x5x32xi32>"), "{text}");
    let kernel = &nestfuse("report --format json", [fixture("work/networks/conv_requant.mlir")])
        .reports(0)[0];
    assert!(
        kernel["after"]["bram"] == 0 && kernel["after"]["cycles"].as_u64() <= Some(64_256),
        "{kernel}"
    );
}

#[test]
fn a_design_that_fits_is_not_made_to_overflow_its_part() {
    let directory = tempfile::tempdir().unwrap();
    let part = directory.path().join("tight.json");
    for kernel in ["harris", "mm3", "hydro"].map(|name| fixture(&format!("kernels/{name}.mlir"))) {
        let free = &nestfuse("report --format json --max-area 8", [&kernel]).reports(0)[0];
        let [before, after] = ["before", "after"].map(|side| &free[side]);
        assert!(after["dsp"].as_u64() > before["dsp"].as_u64());
        let capacity = json!({"lut": 50_000, "ff": 100_000, "dsp": before["dsp"], "bram": before["bram"], "uram": 0});
        let description =
            json!({"version": 1, "name": "tight", "family": "7-series", "capacity": capacity});
        fs::write(&part, description.to_string()).unwrap();
        nestfuse("report --require-fit --max-area 8 --part", [&part, &kernel]).succeeds();
    }
}

#[test]
fn a_version_1_schedule_is_replayed() {
    let text = nestfuse(
        "explain --schedule",
        [fixture("formats/schedule-1.json"), fixture("kernels/blur.mlir")],
    )
    .succeeds();
    assert!(text.contains("runs at (i0 + 3, i1)"), "{text}");
}

#[test]
fn a_stale_or_illegal_schedule_is_refused_with_its_cause() {
    let directory = tempfile::tempdir().unwrap();
    let [schedule, kernel] = ["schedule.json", "blur.mlir"].map(|name| directory.path().join(name));
    let [stored, blur] = ["formats/schedule-1.json", "kernels/blur.mlir"]
        .map(|it| fs::read_to_string(fixture(it)).unwrap());
    for (edit, of_schedule, cause) in [
        (("[3, 0]", "[1, 0]"), true, "blur.mlir:11:7 and read at"),
        (("\"nests\": [0, 1]", "\"nests\": [1, 0]"), true, "it breaks a dependence"),
        (("\"nests\": [0, 1]", "\"nests\": [0, 0]"), true, "nest 0 is scheduled twice"),
        (("\"nests\": [0, 1]", "\"nests\": [5, 7]"), true, "no nest 5"),
        (("\"loops\": [0, 1]", "\"loops\": [0, 0]"), true, "does not place each of 2 loops once"),
        (("\"version\": 1", "\"version\": 3"), true, "format version 3"),
        (("vitis", "bambu"), true, "saved with `objective=latency target=bambu`"),
        (("%i + 2, %j]", "%i + 4, %j]"), false, "flow dependence of distance (-4, 0)"),
        (("@blur", "@other"), false, "no entry for it"),
    ] {
        let edited = |text: &String, wanted: bool| {
            if wanted { text.replace(edit.0, edit.1) } else { text.clone() }
        };
        fs::write(&schedule, edited(&stored, of_schedule))
            .and_then(|()| fs::write(&kernel, edited(&blur, !of_schedule)))
            .unwrap();
        let (output, errors) = nestfuse("opt --schedule", [&schedule, &kernel]).exits(2);
        assert!(output.is_empty() && errors.contains(cause), "{cause}\n{errors}");
    }
}

#[test]
fn a_marked_loop_or_function_stays_as_it_is() {
    let directory = tempfile::tempdir().unwrap();
    let (file, blur) = (
        directory.path().join("kept.mlir"),
        fs::read_to_string(fixture("kernels/blur.mlir")).unwrap(),
    );
    let printed = || nestfuse("opt --objective points --search none", [&file]).succeeds();
    fs::write(&file, blur.replacen(") {", ") attributes {nestfuse.keep} {", 1)).unwrap();
    assert_eq!(nestfuse("opt", [&file]).succeeds(), printed());
    fs::write(&file, blur.replacen("    }\n  }", "    }\n  } {nestfuse.keep}", 1)).unwrap();
    let kept = printed()
        .split_inclusive("{nestfuse.keep}")
        .next()
        .unwrap()
        .split_once("affine.for")
        .unwrap()
        .1
        .to_owned();
    let (output, remarks) = nestfuse("opt --remarks --target bambu", [&file]).exits(0);
    assert!(
        output.contains(&kept)
            && output != printed()
            && remarks.contains("it is marked `nestfuse.keep`"),
        "{output}"
    );
}

#[test]
fn copies_are_left_to_the_tool_where_that_costs_the_same() {
    let mut saved = Saved::kernel("mlp", "vitis");
    let file = saved.directory.path().join("output.mlir");
    let measured = |text: &str| {
        fs::write(&file, text).unwrap();
        let after = nestfuse("report --format json", [&file]).reports(0)[0]["after"].take();
        let code = nestfuse("emit --format cpp", [&file]).succeeds();
        (
            json!([after["cycles"], after["lut"], after["dsp"]]),
            code.contains("#pragma HLS unroll factor="),
        )
    };
    let (figures, has_pragma) = measured(&saved.output);
    assert!(has_pragma && saved.output.contains("nestfuse.unroll"), "{}", saved.output);
    let copied =
        saved.file.to_string().replace(r#""by_directive":true"#, r#""by_directive":false"#);
    saved.file = serde_json::from_str(&copied).unwrap();
    assert_eq!(measured(&saved.replay("", 0, |_| {}).0), (figures, false));
}
