//! Streams, tasks and memories in the C++: run in sequence, run as threads, and read back.

use std::{fs, path::Path, process::Output};

use crate::{
    Expect,
    emit::{SANITISE, emitted, shell, written},
    fixture, nestfuse,
};

/// What the testbench of `k.cpp` does when built with `flags`.
pub fn run(directory: &Path, flags: &str) -> Output {
    let headers = fixture("../frontend/include");
    let script = format!(
        "g++ -Wall -Wno-unknown-pragmas -Wno-unused-label -Werror -pthread {flags} -I '{}' k.cpp k_tb.cpp
         timeout 300 ./a.out",
        headers.display()
    );
    shell(&script, directory).output().unwrap()
}

fn assert_passes(directory: &Path, flags: &str) {
    let output = run(directory, flags);
    assert_eq!(output.stdout, b"PASS\n", "{}", String::from_utf8_lossy(&output.stderr));
}

fn assert_has(code: &str, lines: &[&str]) {
    lines.iter().for_each(|line| assert!(code.contains(line), "no `{line}` in:\n{code}"));
}

fn edited(file: &str, old: &str, new: &str) -> tempfile::NamedTempFile {
    let text = fs::read_to_string(fixture(file)).unwrap();
    assert!(text.contains(old));
    written(&text.replace(old, new))
}

fn refusal(flags: &str, file: &Path) -> String {
    nestfuse(&format!("emit {flags}"), [file]).exits(2).1
}

#[test]
fn tasks_are_functions_that_run_in_sequence_or_as_threads() {
    let (directory, code) = emitted(&fixture("streams/lanes.mlir"), "");
    assert_has(
        &code,
        &[
            "#pragma HLS dataflow\n",
            "  hls::stream<int32_t> near[2];\n#pragma HLS stream variable=near depth=2\n",
            "near[lane].write(",
            "near[x % 2].read()",
            "  nf_off_stack int32_t frame[8][16];",
            "nf_task_after(\"lanes_join\", lanes_turn(turned, frame, total_passed));",
        ],
    );
    assert_passes(directory.path(), SANITISE);
    assert_passes(directory.path(), "-DNF_THREADS");
}

#[test]
fn a_fifo_that_is_one_item_too_short_is_reported_as_a_deadlock() {
    let short = edited("streams/lanes.mlir", "depth = 16", "depth = 14");
    let output = run(emitted(short.path(), "").0.path(), "-DNF_THREADS");
    assert_eq!(output.status.code(), Some(1));
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        &[
            "deadlock",
            "lanes_split waits to write the full far",
            "lanes_join waits to read the empty sums",
        ],
    );
}

#[test]
fn a_loop_of_tasks_stands_alone_in_a_function() {
    let (directory, code) = emitted(&fixture("streams/blocks.mlir"), "--interface axi");
    assert_has(
        &code,
        &[
            "row++) {\n#pragma HLS dataflow\n    nf_off_stack float loaded[8];",
            "bind_storage variable=made type=ram_2p impl=lutram",
            "nf_task_after(\"blocks_load\", blocks_mirror(loaded, made, gain));",
        ],
    );
    assert_passes(directory.path(), "-DNF_THREADS");
}

#[test]
fn tasks_that_could_change_a_result_are_refused_at_their_place() {
    for (file, old, new, message) in [
        (
            "lanes",
            "load %far[%y, %x]",
            "load %far[%y, 15 - %x]",
            ":30:15: far cannot be a FIFO: this accesses cell [0, 15] when cell [0, 0] is next",
        ),
        (
            "lanes",
            "load %frame[%y, %x]",
            "load %in[%y, %x]",
            ":38:3: this task cannot run beside the others: in is a port",
        ),
        ("lanes", "%less, %frame[", "%less, %near[", "near is used by two before it"),
        ("blocks", " {llvm.noalias}", "", "shares its port"),
    ] {
        let changed = edited(&format!("streams/{file}.mlir"), old, new);
        assert_has(&refusal("--interface axi", changed.path()), &[message]);
    }
}

#[test]
fn ports_are_streams_and_registers() {
    let (directory, code) = emitted(&fixture("streams/halve.mlir"), "--interface stream");
    assert_has(
        &code,
        &[
            "halve(hls::stream<ap_uint<24>> &in, float curve[4], float gain, hls::stream<float> &out)",
            "#pragma HLS interface axis port=in\n",
            "s_axilite port=curve bundle=control",
            "s_axilite port=gain bundle=control",
            "s_axilite port=return bundle=control",
            "in_beat.get(10, 10)",
        ],
    );
    assert_passes(directory.path(), SANITISE);
    let mixed = emitted(&fixture("streams/halve.mlir"), "--port out=axi").1;
    assert_has(
        &mixed,
        &[
            "axis port=in",
            "ap_memory port=curve",
            "m_axi port=out bundle=out depth=30 offset=slave",
        ],
    );
}

#[test]
fn video_has_its_marks_and_waits_for_a_frame_to_start() {
    let (directory, code) = emitted(&fixture("streams/halve.mlir"), "--interface stream --video");
    assert_has(&code, &["hls::stream<ap_axiu<32, 1, 0, 0>> &out", "out_beat.write(out, 10);"]);
    let edit = |file: &str, old: &str, new: &str| {
        let (path, text) =
            (directory.path().join(file), fs::read_to_string(directory.path().join(file)).unwrap());
        assert!(text.contains(old));
        fs::write(path, text.replace(old, new)).unwrap();
    };
    edit("k_tb.cpp", "nf_beat_in;", "nf_beat_in; nf_stream_in.write({});");
    assert_passes(directory.path(), "");
    edit("k.cpp", "write(out, 10)", "write(out, 5)");
    assert_has(
        &String::from_utf8_lossy(&run(directory.path(), "").stdout),
        &["a beat of out has the wrong marks"],
    );
}

#[test]
fn a_stream_out_of_order_is_refused_at_the_access() {
    for (old, new, flags, message) in [
        (
            "2 * %x + 1]",
            "19 - 2 * %x]",
            "",
            ":7:15: in cannot be a stream, which takes each cell once, in row-major order: this accesses cell [0, 19] when cell [0, 1] is next",
        ),
        ("%y = 0 to 6", "%y = 0 to 5", "", "the accesses end before cell [5, 0]"),
        ("y mod 2 == 0", "y >= 0", "--interface stream", ":15:9: out cannot be a stream"),
        (
            "rate = 2",
            "rate = 8",
            "--video",
            "a line has 20 cells, which is no multiple of the rate 8",
        ),
        ("halve", "halve", "--port curve=stream", "depends on data"),
        ("halve", "halve", "--format llvm", "LLVM IR has no streams"),
        ("halve", "halve", "--port nothing=axi", "no array argument is called `nothing`"),
    ] {
        assert_has(&refusal(flags, edited("streams/halve.mlir", old, new).path()), &[message]);
    }
}

/// Long rows are checked in periods, which must not skip the one cell that is wrong.
#[test]
fn one_missing_cell_of_a_large_frame_is_found() {
    let frame = written(
        "func.func @k(%in: memref<4000x4000xi8>) -> i8 {
           %kept = memref.alloca() : memref<i8>
           affine.for %y = 0 to 4000 { affine.for %x = 0 to 4000 {
             affine.if affine_set<(y, x) : (y - 3001 == 0, 3 * x - 7503 == 0)>(%y, %x) {} else {
               %cell = affine.load %in[%y, %x] : memref<4000x4000xi8>
               affine.store %cell, %kept[] : memref<i8>
           } } }
           %last = affine.load %kept[] : memref<i8>
           return %last : i8
         }",
    );
    assert_has(
        &refusal("--port in=stream", frame.path()),
        &["cell [3001, 2502] when cell [3001, 2501] is next"],
    );
}

#[test]
fn a_c_function_keeps_its_signature_in_front_of_its_streams() {
    let directory = tempfile::tempdir().unwrap();
    nestfuse("compile --video -o .", [fixture("streams/pixels.c")])
        .current_dir(&directory)
        .succeeds();
    let caller = "#include \"swap.h\"
        int main(void) {
          pixel in[4][8] = {0}, out[4][8];
          in[3][7] = (pixel){1, 2, 3, 4};
          return swap(in, out, 9) != 2 || out[3][7].red != 3 || out[3][7].blue != 1 || out[0][0].alpha != 9;
        }";
    fs::write(directory.path().join("caller.c"), caller).unwrap();
    let script = "g++ -c swap.cpp; g++ swap.o swap_tb.cpp; ./a.out; gcc -c caller.c; g++ caller.o swap.o; ./a.out";
    assert_eq!(shell(script, directory.path()).succeeds(), "PASS\n");
    let header = fs::read_to_string(directory.path().join("swap.h")).unwrap();
    assert_has(&header, &["int swap_top(hls::stream<ap_axiu<32, 1, 0, 0>> &in,"]);
}

#[test]
fn memories_and_point_loops_have_their_pragmas_and_read_back() {
    let (directory, code) = emitted(&fixture("streams/memories.mlir"), "");
    assert_has(
        &code,
        &[
            "array_partition variable=out block factor=2 dim=2",
            "array_partition variable=weights complete dim=0",
            "array_partition variable=made cyclic factor=2 dim=1\n#pragma HLS array_partition variable=made complete dim=2",
            "bind_storage variable=made type=ram_s2p impl=lutram",
            "x += 4) {\n#pragma HLS pipeline II=1\n#pragma HLS loop_flatten\n",
            "across++) {\n#pragma HLS unroll\n",
        ],
    );
    assert_passes(directory.path(), "");
    let estimate = |file: &Path| {
        let figures =
            nestfuse("report --format json --before as-written", [file]).reports(0)[0]["before"]
                .clone();
        ["cycles", "dsp", "bram"].map(|figure| figures[figure].clone())
    };
    assert_eq!(
        estimate(&directory.path().join("k.cpp")),
        estimate(&fixture("streams/memories.mlir"))
    );
}

#[test]
fn many_local_arrays_do_not_overflow_the_stack() {
    let stage = |at: usize| {
        format!(
            "%a{next} = memref.alloca() : memref<8000xi64>
             %v{at} = affine.load %a{at}[0] : memref<8000xi64>
             affine.store %v{at}, %a{next}[0] : memref<8000xi64>\n",
            next = at + 1
        )
    };
    let chain = written(&format!(
        "func.func @k(%a0: memref<8000xi64>) {{ {}
           %end = affine.load %a150[0] : memref<8000xi64>
           affine.store %end, %a0[1] : memref<8000xi64>
           return }}",
        (0..150).map(stage).collect::<String>()
    ));
    assert_passes(emitted(chain.path(), "").0.path(), "");
}

#[test]
fn frame_sizes_may_be_given_at_run_time() {
    let directory = tempfile::tempdir().unwrap();
    let flags = "--port in=stream,out=stream --video --max-size height=100 --max-size width=200";
    let (sized, code) =
        emitted(&fixture("streams/sized.c"), &format!("{flags} --size height=5 --size width=12"));
    assert_has(
        &code,
        &[
            "s_axilite port=width",
            "out_beat.write(out, (width / 2));",
            "loop_tripcount min=0 max=100",
        ],
    );
    assert_passes(sized.path(), SANITISE);
    nestfuse(&format!("compile {flags} -o ."), [fixture("streams/sized.c")])
        .current_dir(&directory)
        .succeeds();
    let caller = "#include <stdlib.h>
        void shrink(int height, int width, const void *in, void *out);
        int main(int count, char **words) {
          unsigned char in[3][4] = {{1, 3, 5, 7}, {0}, {2, 4, 6, 8}}, out[100][100];
          shrink(3, atoi(words[1]), in, out);
          return out[0][0] != 4 || out[2][1] != 14;
        }";
    fs::write(directory.path().join("caller.c"), caller).unwrap();
    shell("gcc -c caller.c; g++ caller.o shrink.cpp; ./a.out 4", directory.path()).succeeds();
    let stopped = shell("./a.out 202", directory.path()).output().unwrap().stderr;
    assert_has(
        &String::from_utf8_lossy(&stopped),
        &["this design was made for width from 2 to 200"],
    );
    assert_has(
        &refusal("--max-size 100", &fixture("streams/sized.c")),
        &["the rows of in change their length"],
    );
}

#[test]
fn a_product_in_dram_is_staged_near_the_floor_of_its_part() {
    let flags = "--interface axi --fill 100";
    let after =
        nestfuse(&format!("report --format json {flags}"), [fixture("../examples/dram.mlir")])
            .reports(0)[0]["after"]
            .clone();
    let floor = 5 * (1 << 30) / 220;
    assert_eq!(after["fits"], true);
    assert!((floor..floor * 3 / 2).contains(&after["cycles"].as_u64().unwrap()), "{after}");
}

#[test]
fn each_spelling_of_a_product_in_dram_is_near_the_floor_at_prime_sizes() {
    let file = fixture("streams/products.c");
    let floor = 5 * 509 * 769 * 1531 / 220;
    for kernel in nestfuse("report --format json --interface axi --fill 100", [file]).reports(0) {
        let cycles = kernel["after"]["cycles"].as_u64().unwrap();
        assert!(kernel["after"]["fits"] == true && cycles < floor * 3 / 2, "{kernel}");
    }
}

#[test]
fn a_staged_design_keeps_its_bits_as_threads_and_is_drawn() {
    let small = edited("../examples/dram.mlir", "1024", "53");
    let flags = "--interface axi --schedule pinned.json";
    let directory = tempfile::tempdir().unwrap();
    let pinned = r#"{"version": 2, "objective": "latency", "target": "vitis",
        "functions": {"product": {"staging": [{"nest": 0, "tile": [16, 20, 12], "beat": 64}]}}}"#;
    fs::write(directory.path().join("pinned.json"), pinned).unwrap();
    let shown = |words: &str| {
        nestfuse(&format!("{words} {flags}"), [small.path()]).current_dir(&directory).succeeds()
    };
    shown("compile -o .");
    let script = "g++ -DNF_THREADS -pthread product.cpp product_tb.cpp; ./a.out; grep -c m_axi_max_widen *.tcl";
    assert_eq!(shell(script, directory.path()).succeeds(), "PASS\n1\n");
    assert_has(
        &shown("explain"),
        &["Tasks that run side by side", "#  slowest", "load_a -> compute: a_tile, ping-pong"],
    );
    assert_has(&shown("explain --format dot"), &["[label=\"b_tile\\nping-pong\"]"]);
    assert_has(
        &shown("report --format html"),
        &["aria-label=\"Task graph\"", "class=\"bar slowest\""],
    );
}

/// `NESTFUSE_FRAME=1080x1920` runs a full frame.
#[test]
fn threads_run_a_whole_frame_at_the_least_depths() {
    let frame = std::env::var("NESTFUSE_FRAME").unwrap_or("90x120".to_owned());
    let (rows, columns) = frame.split_once('x').unwrap();
    let mut text = fs::read_to_string(fixture("streams/lanes.mlir")).unwrap();
    for (old, new) in [
        ("<8x16x", format!("<{frame}x")),
        ("<16x8x", format!("<{columns}x{rows}x")),
        ("<8xi", format!("<{rows}xi")),
        ("to 8 ", format!("to {rows} ")),
        ("to 16 ", format!("to {columns} ")),
        ("depth = 16}", format!("depth = {columns}}}")),
    ] {
        text = text.replace(old, &new);
    }
    assert_passes(emitted(written(&text).path(), "").0.path(), "-DNF_THREADS -DNF_HLS_SIMULATION");
}

#[test]
fn a_searched_staging_is_proved_and_replays() {
    let (small, saved) = (edited("../examples/dram.mlir", "1024", "29"), written(""));
    let optimised = |words: &str| {
        nestfuse(&format!("opt --interface axi --fill 30 {words}"), [saved.path(), small.path()])
            .succeeds()
    };
    let searched = optimised("--verify --save-schedule");
    assert_has(&searched, &["%b_tile", "nestfuse.dataflow"]);
    assert_eq!(searched, optimised("--schedule"));
}
