//! `nestfuse estimate`: what a design is built of as it is written, and how far that is to be trusted.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::{Expect, fixture, nestfuse};

fn written(directory: &TempDir, text: &str) -> PathBuf {
    let path = directory.path().join("k.cpp");
    fs::write(&path, text.replace("@", "\n#pragma HLS ").replace("$", "\n")).unwrap();
    path
}

/// Of C++ in which `@pragma$` stands for a line `#pragma HLS pragma`.
fn estimated(flags: &str, text: &str) -> Value {
    let directory = tempdir().unwrap();
    let words = format!("estimate --format json --top k {flags}");
    let kernel = nestfuse(&words, [written(&directory, text)]).reports(0).remove(0);
    assert!(kernel["before"].is_null());
    kernel["after"].clone()
}

#[test]
fn each_loop_has_its_interval_and_what_limits_it() {
    let text = nestfuse("estimate", [fixture("calibration/vitis/four-reads.mlir")]).succeeds();
    assert!(text.contains("II 2, limited by the") && text.contains("ports"), "{text}");
    assert!(!text.contains("speed-up"), "{text}");
    let files = ["kernels/absent.mlir", "kernels/mvt.mlir"].map(fixture);
    let kernels = nestfuse("estimate --format json", files).reports(2);
    assert!(kernels[0]["error"].is_string() && kernels[1]["after"]["cycles"].is_u64());
}

#[test]
fn operations_take_turns_on_units_at_a_longer_interval() {
    for (number, each) in [("float", 3), ("int", 3)] {
        let dsp = |interval: u32| {
            let text = format!(
                "void k({number} a[800], {number} b[800]) {{
                   @array_partition variable=a cyclic factor=8$ @array_partition variable=b cyclic factor=8$
                   for (int i = 0; i < 800; i++) {{ @pipeline II={interval}$ @unroll factor=8$ b[i] = a[i] * a[i]; }} }}"
            );
            estimated("", &text)["dsp"].clone()
        };
        assert_eq!([dsp(1), dsp(4)], [8 * each, 2 * each], "{number}");
    }
}

#[test]
fn only_loops_that_run_in_turn_share_float_units() {
    let dsp = |region: &str, second: &str| {
        let text = format!(
            "void k(float a[99], float b[99], float c[99]) {{ {region} float t[99];
               for (int i = 0; i < 99; i++) t[i] = c[i] = a[i] * a[i];
               for (int i = 0; i < 99; i++) b[i] = {second}[i] * {second}[i]; }}"
        );
        estimated("", &text)["dsp"].clone()
    };
    assert_eq!([dsp("", "t"), dsp("", "b"), dsp("@dataflow$", "t")], [3, 6, 6]);
}

#[test]
fn each_task_folds_its_constants() {
    let text = "void k(float a[99], float b[99]) { @dataflow$ float t[99];
        for (int i = 0; i < 99; i++) t[i] = a[i];
        for (int i = 0; i < 99; i++) { float half = 0.5f; b[i] = t[i] + half * 3.0f; } }";
    assert_eq!(estimated("", text)["dsp"], 2);
}

#[test]
fn a_multiplier_is_as_large_as_its_operands() {
    for (number, value, dsp) in [
        ("int", "a[i] * b[i]", 3),
        ("short", "a[i] * b[i]", 1),
        ("signed char", "a[i] * b[i]", 0),
        ("signed char", "c[i] + a[i] * b[i]", 1),
        ("int", "a[i] * 15", 0),
        ("short", "a[i] * 1234", 1),
    ] {
        let text = format!(
            "void k({number} a[99], {number} b[99], int c[99]) {{ for (int i = 0; i < 99; i++) c[i] = {value}; }}"
        );
        assert_eq!(estimated("", &text)["dsp"], dsp, "{number} {value}");
    }
}

#[test]
fn a_flattened_nest_multiplies_by_an_awkward_length_of_row() {
    for (columns, dsp) in [(256, 0), (240, 0), (220, 1)] {
        let text = format!(
            "void k(int a[200][{columns}], int b[200][{columns}]) {{
               for (int i = 0; i < 200; i++) for (int j = 0; j < {columns}; j++) b[i][j] = a[i][j]; }}"
        );
        assert_eq!(estimated("", &text)["dsp"], dsp, "{columns}");
    }
}

#[test]
fn what_passes_between_tasks_is_a_fifo_or_two_buffers() {
    let passing = |region: &str| {
        let text = format!(
            "void k(int a[8192], int b[8192]) {{ int t[8192]; {region}
               for (int i = 0; i < 8192; i++) t[i] = a[i];
               for (int i = 0; i < 8192; i++) b[i] = t[i]; }}"
        );
        let figures = estimated("", &text);
        json!([figures["bram"], figures["unreported_bram"], figures["shares"]["bram"]])
    };
    assert_eq!(passing(""), json!([16, null, 0.0572]));
    assert_eq!(passing("@dataflow$"), json!([32, null, 0.1143]));
    assert_eq!(passing("@dataflow$ @stream variable=t depth=4$"), json!([0, null, 0.0]));
    // Vitis reports one block, but the part must hold sixteen.
    assert_eq!(passing("@dataflow$ @stream variable=t depth=8192$"), json!([1, 15, 0.0572]));
}

#[test]
fn a_fifo_that_is_too_shallow_is_named() {
    let deadlock = |depth: u32| {
        let text = format!(
            "#include <hls_stream.h>
             static void send(int a[99], hls::stream<int>& early, hls::stream<int>& late) {{
               for (int i = 0; i < 99; i++) early.write(a[i]);
               for (int i = 0; i < 99; i++) late.write(a[i]); }}
             static void join(hls::stream<int>& early, hls::stream<int>& late, int b[99]) {{
               for (int i = 0; i < 99; i++) b[i] = early.read() + late.read(); }}
             void k(int a[99], int b[99]) {{ @dataflow$ hls::stream<int> early, late;
               @stream variable=early depth={depth}$ send(a, early, late); join(early, late, b); }}"
        );
        estimated("", &text)["deadlock"].clone()
    };
    assert_eq!([deadlock(2), deadlock(99)], [json!(["early"]), Value::Null]);
}

#[test]
fn choosing_a_bank_takes_a_multiplexer_and_a_bus_an_adapter() {
    let figures = |flags: &str, pragma: &str| {
        let text = format!(
            "void k(int a[128], int b[128]) {{ {pragma} for (int i = 0; i < 128; i++) b[i] = a[i]; }}"
        );
        estimated(flags, &text)
    };
    let [plain, banked, bus] =
        [("", ""), ("", "@array_partition variable=a complete$"), ("--interface axi", "")]
            .map(|(flags, pragma)| figures(flags, pragma));
    let luts = |figures: &Value| figures["lut"].as_u64().unwrap();
    assert!(luts(&banked) > luts(&plain) + 400 && luts(&bus) > luts(&plain) + 800);
    assert!(plain["bram"] == 0 && bus["bram"].as_u64() >= Some(2), "{bus}");
    assert!(bus["trust"]["outside"].to_string().contains("axi ports"), "{bus}");
}

#[test]
fn streams_that_a_flag_asks_for_must_be_possible() {
    let directory = tempdir().unwrap();
    let copying = |cell: &str| {
        let text = format!(
            "void k(int a[999], int b[999]) {{ for (int i = 0; i < 999; i++) b[i] = a[{cell}]; }}"
        );
        nestfuse("estimate --interface stream", [written(&directory, &text)])
    };
    assert!(copying("i").succeeds().contains("stream ports"));
    assert!(copying("998 - i").exits(2).1.contains("stream"));
}

#[test]
fn the_designs_own_script_says_whether_sums_are_regrouped() {
    let directory = tempdir().unwrap();
    let text = "void k(float a[1600], float s[1]) { @array_partition variable=a cyclic factor=16$ float t = 0;
        for (int i = 0; i < 1600; i++) { @pipeline$ @unroll factor=16$ t += a[i]; } s[0] = t; }";
    let file = written(&directory, text);
    let cycles = |flags: &str, script: &str| {
        fs::write(directory.path().join("run.tcl"), script).unwrap();
        let kernels = nestfuse(&format!("estimate --format json {flags}"), [&file]).reports(0);
        kernels[0]["after"]["cycles"].as_u64().unwrap()
    };
    let free = "set_top {k}\r\nconfig_compile -unsafe_math_optimizations\r\n";
    let (chained, regrouped) = (cycles("", ""), cycles("--reassociate", ""));
    assert!(2 * regrouped < chained && cycles("", free) == regrouped, "{regrouped} {chained}");
    assert_eq!(cycles("--reassociate false", free), chained);
    for script in [free.replace("{k}", "other"), free.replace("config", "# config")] {
        assert_eq!(cycles("", &script), chained, "{script}");
    }
}

#[test]
fn a_report_quotes_the_measured_error_and_says_what_was_not_measured() {
    let measured = [fixture("calibration/vitis/mvt.mlir")];
    for command in ["estimate", "report"] {
        let text = nestfuse(command, &measured).succeeds();
        assert!(text.contains("plain loops on 7-series") && !text.contains("Outside"), "{text}");
    }
    let text = "void k(short a[99]) { for (int i = 0; i < 99; i++) a[i]++; }";
    let trust = &estimated("--part xcku060 --clock 2", text)["trust"];
    assert_eq!(trust["outside"], json!(["the UltraScale family", "a clock of 2 ns"]));
    assert_eq!(
        estimated("--part xcu280 --clock 3.33", text)["trust"]["outside"],
        json!(["integer data"])
    );
}

#[test]
fn a_calibration_of_version_1_keeps_its_weights_and_gains_the_new_terms() {
    let directory = tempdir().unwrap();
    let old = fixture("formats/calibration-1.json");
    let figures = |text: &str| {
        let words = "estimate --format json --top k --calibration";
        nestfuse(words, [&old, &written(&directory, text)]).reports(0)[0]["after"].clone()
    };
    let copying = |pragma: &str, value: &str| {
        figures(&format!(
            "void k(float a[128], float b[128]) {{ {pragma} for (int i = 0; i < 128; i++) b[i] = {value}; }}"
        ))
    };
    let [plain, adding, banked] =
        [("", "a[i]"), ("", "a[i] + a[i]"), ("@array_partition variable=a complete$", "a[i]")]
            .map(|(pragma, value)| copying(pragma, value));
    let more = |figures: &Value| figures["lut"].as_u64().unwrap() - plain["lut"].as_u64().unwrap();
    // The file gives an adder 809 LUTs, an operation 23 and a stage 2; it knows no multiplexers.
    assert!((830..900).contains(&more(&adding)) && more(&banked) > 400, "{adding} {banked}");
    assert!(plain["trust"]["measured_on"].is_null());
}
