//! The estimate of designs with tasks, and the tasks that the pass makes.

use std::{
    fs,
    path::{Path, PathBuf},
};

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
    for (int j = 0; j < 50; j++) {
#pragma HLS pipeline
      row[j] = in.read();
    }
    for (int j = 0; j < 50; j++) {
#pragma HLS pipeline
      out.write(row[49 - j]);
    }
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
fn the_transfers_of_an_unrolled_loop_take_a_cycle_each() {
    let burst =
        "#pragma HLS dataflow\nStream s; for (int i = 0; i < 40; i++) {\n#pragma HLS pipeline
        for (int j = 0; j < 50; j++) s.write(i);\n}\nsave(s, out);";
    assert_passes(burst, 1.0..1.1);
}

#[test]
fn the_iterations_of_a_loop_of_tasks_overlap() {
    let rows = "for (int i = 0; i < 40; i++) {\n#pragma HLS dataflow\nint row[50];
        for (int j = 0; j < 50; j++) row[j] = in[i][j];
        for (int j = 0; j < 50; j++) out[i][j] = row[49 - j];\n}";
    assert_passes(rows, 1.0..1.2);
}

#[test]
fn tasks_that_are_emitted_in_sequence_are_estimated_so() {
    // Two tasks may not read one port.
    for (source, is_canonical) in [("other", true), ("in", false)] {
        let directory = tempdir().unwrap();
        let top = format!(
            "void k(const int in[40][50], const int other[40][50], int one[40][50], int two[40][50]) {{
             #pragma HLS dataflow\ncopy(in, one); copy({source}, two); }}"
        );
        fs::write(directory.path().join("k.cpp"), [HEADER, ENDS, &top].concat()).unwrap();
        let run = |words: &str| {
            let mut command = nestfuse(&format!("{words} --top k --max-operations 1"), ["k.cpp"]);
            command.current_dir(&directory).succeeds()
        };
        run("compile -o project");
        let read = |name| fs::read_to_string(directory.path().join("project").join(name)).unwrap();
        assert_eq!(read("k.cpp").contains("#pragma HLS dataflow"), is_canonical);
        for report in [read("k_report.json"), run("report --format json")] {
            let report: serde_json::Value = serde_json::from_str(&report).unwrap();
            let cycles = report["kernels"][0]["after"]["cycles"].as_f64().unwrap();
            assert_eq!((cycles / CELLS).round(), if is_canonical { 1.0 } else { 2.0 });
        }
    }
}

#[test]
fn fill_takes_tasks_where_they_win_and_they_replay_and_run_as_threads() {
    let (directory, network) = (tempdir().unwrap(), fixture("work/networks/keywords.mlir"));
    let schedule = directory.path().join("design.json");
    let searched =
        nestfuse("opt --fill 80 --verify --save-schedule", [&schedule, &network]).succeeds();
    assert!(searched.contains("nestfuse.dataflow") && searched.contains("nestfuse.channel"));
    assert_eq!(nestfuse("opt --fill 80 --schedule", [&schedule, &network]).succeeds(), searched);

    let figures = |flags: &str, paths: &[&PathBuf]| {
        let words = format!("report --format json --fill 80 {flags}");
        nestfuse(&words, paths).reports(0)[0]["after"].clone()
    };
    let tasks = figures("--schedule", &[&schedule, &network]);
    assert_eq!(tasks["fits"], true);
    assert!(tasks["cycles"].as_u64().unwrap() <= 2000, "{}", tasks["cycles"]);
    assert!(tasks["cycles"].as_u64() < figures("--tasks=false", &[&network])["cycles"].as_u64());

    let optimised = directory.path().join("tasks.mlir");
    fs::write(&optimised, searched).unwrap();
    assert_runs_as_threads(&network, &optimised);
}

/// The tasks of `optimised` pass the testbench of `network`.
fn assert_runs_as_threads(network: &Path, optimised: &Path) {
    let ((written, _), (project, _)) = (emitted(network, ""), emitted(optimised, ""));
    fs::copy(project.path().join("k.cpp"), written.path().join("k.cpp")).unwrap();
    assert_eq!(streams::run(written.path(), "-DNF_THREADS").stdout, b"PASS\n");
}

#[test]
fn direct_ends_run_as_threads() {
    // A map, and then a product that reads each row of that again for each of its columns.
    let layers = "func.func @k(%in: memref<5x6xi32>, %out: memref<5x4xi32>) {
      %t = memref.alloc() : memref<5x6xi32>
      affine.for %i = 0 to 5 { affine.for %j = 0 to 6 {
        %x = affine.load %in[%i, %j] : memref<5x6xi32>
        %square = arith.muli %x, %x : i32
        affine.store %square, %t[%i, %j] : memref<5x6xi32> } }
      affine.for %i = 0 to 5 { affine.for %j = 0 to 4 { affine.for %k = 0 to 6 {
        %term = affine.load %t[%i, %k] : memref<5x6xi32>
        %before = affine.load %out[%i, %j] : memref<5x4xi32>
        %after = arith.subi %term, %before : i32
        affine.store %after, %out[%i, %j] : memref<5x4xi32> } } }
      memref.dealloc %t : memref<5x6xi32>
      return }";
    let design = r#"{"version": 2, "objective": "latency", "target": "vitis", "functions": {"k": {"dataflow": {"tasks": [
      {"nests": 1, "rows": {"loops": [0], "height": 1},
       "fifos": [{"lanes": [1, 6], "depth": 1, "direct_write": true, "direct_read": true}]},
      {"nests": 1, "rows": {"loops": [0], "height": 1}}]}}}}"#;
    let directory = tempdir().unwrap();
    let [network, schedule, optimised] =
        ["k.mlir", "design.json", "tasks.mlir"].map(|name| directory.path().join(name));
    fs::write(&network, layers).unwrap();
    fs::write(&schedule, design).unwrap();
    let tasks = nestfuse("opt --verify --schedule", [&schedule, &network]).succeeds();
    assert!(tasks.contains("%t_lanes") && !tasks.contains("%t_rows"), "{tasks}");
    fs::write(&optimised, tasks).unwrap();
    assert_runs_as_threads(&network, &optimised);
}
