//! The estimate of designs with tasks, and the tasks that the pass makes.

use std::fs;

use serde_json::Value;
use tempfile::tempdir;

use crate::{Expect, emit::emitted, fixture, nestfuse, streams};

const HEADER: &str = "#include <hls_stream.h>\ntypedef hls::stream<int> Stream;\n";
const ENDS: &str = "
static void load(const int in[40][50], Stream &out) {
  for (int i = 0; i < 40; i++) for (int j = 0; j < 50; j++) out.write(in[i][j]);
}
static void save(Stream &in, int out[40][50]) {
  for (int i = 0; i < 40; i++) for (int j = 0; j < 50; j++) out[i][j] = in.read();
}
static void copy(const int in[40][50], int out[40][50]) {
  for (int i = 0; i < 40; i++) for (int j = 0; j < 50; j++) out[i][j] = in[i][j] + 1;
}
static void reverse_rows(Stream &in, Stream &out) {
  for (int i = 0; i < 40; i++) {
    int row[50];
    for (int j = 0; j < 50; j++) row[j] = in.read();
    for (int j = 0; j < 50; j++) out.write(row[49 - j]);
  }
}
static void region(const int in[40][50], int out[40][50]) {
#pragma HLS dataflow
  Stream between;
  load(in, between);
  save(between, out);
}
";
const CELLS: f64 = 2000.0;

/// The cycles of a top function with `body`, in passes over the frame.
fn passes(body: &str) -> f64 {
    let directory = tempdir().unwrap();
    let file = directory.path().join("k.cpp");
    let top = format!("void k(const int in[40][50], int out[40][50]) {{\n{body}\n}}\n");
    fs::write(&file, [HEADER, ENDS, &top].concat()).unwrap();
    let kernels = nestfuse("estimate --format json --top k", [file]).reports(0);
    kernels[0]["after"]["cycles"].as_f64().unwrap() / CELLS
}

fn assert_passes(body: &str, expected: std::ops::Range<f64>) {
    let passes = passes(body);
    assert!(expected.contains(&passes), "{passes} passes for\n{body}");
}

#[test]
fn tasks_overlap_across_a_fifo_and_not_across_an_array() {
    assert_passes("#pragma HLS dataflow\nStream s; load(in, s); save(s, out);", 1.0..1.02);
    assert_passes("#pragma HLS dataflow\nint t[40][50]; copy(in, t); copy(t, out);", 2.0..2.02);
}

#[test]
fn regions_within_a_plain_function_run_in_turn() {
    assert_passes("int t[40][50]; region(in, t); region(t, out);", 2.0..2.04);
}

#[test]
fn a_shallow_fifo_holds_up_its_writer() {
    // The second task reads for two cycles a cell, and the first can fill its row meanwhile only if it has room.
    let chain = |depth: u32| {
        format!(
            "#pragma HLS dataflow\nStream a, c; hls::stream<int, {depth}> b;
             load(in, a); reverse_rows(a, b);
             for (int i = 0; i < 2000; i++) {{\n#pragma HLS pipeline II=2\nc.write(b.read()); }}
             save(c, out);"
        )
    };
    assert_passes(&chain(64), 2.0..2.4);
    assert_passes(&chain(2), 2.9..3.4);
}

#[test]
fn the_iterations_of_a_loop_of_tasks_overlap() {
    let rows = "for (int i = 0; i < 40; i++) {\n#pragma HLS dataflow\nint row[50];
        for (int j = 0; j < 50; j++) row[j] = in[i][j];
        for (int j = 0; j < 50; j++) out[i][j] = row[49 - j];\n}";
    assert_passes(rows, 1.0..1.2);
}

#[test]
fn fill_takes_tasks_where_they_win_and_they_replay_and_run_as_threads() {
    let (directory, layers) = (tempdir().unwrap(), fixture("tasks/layers.c"));
    let cycles = |flags: &str| {
        let kernels =
            nestfuse(&format!("report --format json --fill 80 {flags}"), [&layers]).reports(0);
        assert_eq!(kernels[0]["after"]["fits"], true);
        kernels[0]["after"]["cycles"].as_u64().unwrap()
    };
    assert!(cycles("") < cycles("--tasks=false"));
    let schedule = directory.path().join("design.json");
    let searched =
        nestfuse("opt --fill 80 --verify --save-schedule", [&schedule, &layers]).succeeds();
    assert_eq!(nestfuse("opt --fill 80 --schedule", [&schedule, &layers]).succeeds(), searched);
    let design: Value = serde_json::from_str(&fs::read_to_string(&schedule).unwrap()).unwrap();
    let tasks = design["functions"]["layers"]["dataflow"]["tasks"].as_array().unwrap();
    assert!(tasks.iter().any(|task| task["fifos"].as_array().unwrap().len() > 1), "{design}");
    let optimised = directory.path().join("layers.mlir");
    fs::write(&optimised, searched).unwrap();
    let (project, _) = emitted(&optimised, "");
    assert_eq!(streams::run(project.path(), "-DNF_THREADS").stdout, b"PASS\n");
}
