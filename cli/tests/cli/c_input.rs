//! C and C++ as the input of the commands: flags, files, errors and pragmas.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::{TempDir, tempdir};

use crate::{Expect, fixture, mlir_files, nestfuse, shared};

fn write(directory: &TempDir, name: &str, text: &str) -> PathBuf {
    let path = directory.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

fn cycles(words: &str, file: &Path, side: &str) -> u64 {
    let kernels = nestfuse(&format!("report --format json {words}"), [file]).reports(0);
    kernels[0][side]["cycles"].as_u64().unwrap()
}

fn assert_has_all(text: &str, wanted: &[&str]) {
    wanted.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in\n{text}"));
}

#[test]
fn each_command_takes_c() {
    let (directory, edges) = (tempdir().unwrap(), fixture("../examples/edges.c"));
    let optimised =
        write(&directory, "optimised.mlir", &nestfuse("opt --top edges", [&edges]).succeeds());
    assert_has_all(&nestfuse("verify", [&edges, &optimised]).succeeds(), &["proved"]);
    assert_has_all(
        &nestfuse("explain --windows=false", [&edges]).succeeds(),
        &["edges.c:12:3", "for (int y = 0; y < HEIGHT; y++)"],
    );
    assert_has_all(
        &nestfuse("emit -DHEIGHT=9 -D WIDTH=7", [&edges]).succeeds(),
        &["const uint8_t in[9][7]"],
    );
    assert!(cycles("", &edges, "after") * 2 < cycles("", &edges, "before"));
}

#[test]
fn line_ends_marks_tabs_and_odd_paths_change_nothing() {
    let directory = tempdir().unwrap();
    let text = fs::read_to_string(fixture("../examples/edges.c")).unwrap();
    let odd = format!("\u{feff}{}", text.replace('\n', "\r\n").replace("  ", "\t"));
    let files =
        [write(&directory, "edges.c", &text), write(&directory, "my \"old\" wörk/edges.c", &odd)];
    let [plain, other] =
        files.map(|file| nestfuse("opt --mlir-print-debuginfo=false", [file]).succeeds());
    assert_eq!(plain, other);
}

#[test]
fn flags_come_from_the_compilation_database() {
    let directory = tempdir().unwrap();
    write(&directory, "my headers/size.h", "#define SIZE (BASE + 1)\n");
    let kernel = write(
        &directory,
        "src/k.c",
        "#include <size.h>\nvoid k(int a[SIZE], char c) { a[0] = c; }\n",
    );
    let entry = serde_json::json!([{"directory": directory.path().join("build"), "file": "../src/k.c",
        "command": "cc -O2 -fplugin=none -funsigned-char '-I../my headers' -D BASE=4 -o k.o -c ../src/k.c"}]);
    write(&directory, "build/compile_commands.json", &entry.to_string());
    assert_has_all(
        &nestfuse("emit --format mlir", [&kernel]).succeeds(),
        &["memref<5xi32>", "extui"],
    );
    assert_has_all(
        &nestfuse("emit --format mlir -DBASE=8", [&kernel]).succeeds(),
        &["memref<9xi32>"],
    );
    let other = write(&directory, "other.json", "[]");
    assert_has_all(
        &nestfuse("emit --compile-commands", [other, kernel]).exits(2).1,
        &["does not list"],
    );
}

#[test]
fn no_output_replaces_the_source_or_its_headers() {
    let directory = tempdir().unwrap();
    let header = write(&directory, "k.h", "void k(int a[4]);\n");
    let kernel = write(&directory, "k.c", "#include \"k.h\"\nvoid k(int a[4]) { a[0] = 1; }\n");
    for (words, output) in
        [("opt -o", &*kernel), ("emit -o", &header), ("compile -o", directory.path())]
    {
        nestfuse(words, [output, &kernel]).exits(2);
    }
    assert_eq!(fs::read_to_string(header).unwrap(), "void k(int a[4]);\n");
    assert!(fs::read_to_string(kernel).unwrap().starts_with("#include"));
}

#[test]
fn what_is_outside_the_subset_is_an_error_at_its_line() {
    let directory = tempdir().unwrap();
    let preamble = "void *malloc(unsigned long); int printf(const char *, ...); int other(int);\n\
        int down(int n) { return n ? down(n - 1) : 0; }\nvoid k(int a[4], int *b, volatile int *v) {\n";
    let cases = [
        ("goto end; end:;", "4:1: error: 'goto'"),
        ("a[0] = down(a[1]);", "2:30: error: recursion"),
        ("b = malloc(4);", "4:5: error: dynamic allocation"),
        ("printf(\"\");", "4:1: error: 'printf' has no meaning in hardware"),
        ("a[0] = other(1);", "4:8: error: 'other' has no body"),
        ("a[0] = *v;", "4:8: error: a volatile access"),
        ("a[0] = ((char *)b)[1];", "4:8: error: reaching an object of type 'int' as 'char'"),
        ("a[0] = a == b;", "4:10: error: comparing pointers"),
        ("long double wide = a[0];", "error: the type 'long double'"),
        ("int *rows[2] = {a, b};", "4:6: error: an array of pointers"),
        ("a[0] = ;", "4:8: error: expected expression"),
    ];
    for (statement, message) in cases {
        let kernel = write(&directory, "k.c", &format!("{preamble}{statement}\n}}\n"));
        assert_has_all(&nestfuse("opt --top k", [kernel]).exits(2).1, &[message, "^"]);
    }
    let kernel = write(
        &directory,
        "k.c",
        &format!("{preamble}}}\nint main(void) {{ goto end; end: return printf(\"\"); }}"),
    );
    nestfuse("opt --top k", [&kernel]).succeeds();
    assert_has_all(
        &nestfuse("opt --top kk", [&kernel]).exits(2).1,
        &["no function `kk`", "try down, k"],
    );
}

#[test]
fn pragmas_become_attributes_or_warnings() {
    let (mlir, warnings) = nestfuse("emit --format mlir", [fixture("c/pragmas.cpp")]).exits(0);
    let attributes = [
        "nestfuse.partition = [1, 4]",
        "nestfuse.partition = [8]",
        "nestfuse.block_partition = [2]",
        "nestfuse.pipeline = 3",
        "nestfuse.unroll = 2",
        "nestfuse.unroll = 8",
        "nestfuse.flatten = 1",
        "nestfuse.trip_count = {max = 8 : i64, min = 8 : i64}",
        "{dependent = \"false\", type = \"inter\", variable = \"out\"}",
        "nestfuse.storage = {impl = \"bram\", type = \"ram_2p\"}",
        "nestfuse.storage = {impl = \"lutram\", type = \"ram_1p\"}",
        "{impl = \"fabric\", op = \"fadd\", variable = \"row\"}",
        "{bundle = \"Bus\", mode = \"m_axi\"}",
        "nestfuse.not_inlined = [\"scale\"]",
        "nestfuse.dataflow",
        "nestfuse.task = \"scale.1\"",
        "{nestfuse.channel = {depth = 4 : i64}} : memref<128xf32>",
    ];
    assert_has_all(&mlir, &attributes);
    let expected = [
        "pragmas.cpp:31:1: warning: the option 'rewind'",
        "pragmas.cpp:34:1: warning: unknown pragma 'HLS occurrence'",
        "pragmas.cpp:35:1: warning: this 'unroll' is ignored",
        "pragmas.cpp:36:9: warning:",
        "pragmas.cpp:41:1: warning: a pragma outside any function",
    ];
    assert_has_all(&warnings, &expected);
    assert!(
        !warnings.contains("pragmas.cpp:19:") && !warnings.contains("'dataflow'"),
        "{warnings}"
    );
}

#[test]
fn the_users_pragmas_are_the_baseline_on_request() {
    let directory = tempdir().unwrap();
    let text = "void k(const int in[64][8], int out[64][8]) {\n\
        #pragma HLS array_partition variable=in complete dim=2\n\
        #pragma HLS array_partition variable=out complete dim=2\n\
        for (int i = 0; i < 64; i++) {\n#pragma HLS pipeline\n\
        for (int j = 0; j < 8; j++) out[i][j] = in[i][j] + 1;\n}\n}\n";
    let kernel = write(&directory, "k.c", text);
    let tuned = cycles("--before as-written", &kernel, "before");
    assert!(tuned < 80 && cycles("", &kernel, "before") > 512, "{tuned}");
    assert!(cycles("", &kernel, "after") <= tuned);
}

#[test]
fn a_design_with_vendor_types_builds_with_its_headers() {
    let directory = tempdir().unwrap();
    let text = "#include <ap_fixed.h>\nvoid k(const ap_fixed<12, 4> in[8], ap_uint<5> shift, ap_fixed<18, 6> out[8]) {\n\
        for (int i = 0; i < 8; i++) out[i] = in[i] * in[7 - i] >> shift;\n}\n";
    let project = directory.path().join("project");
    nestfuse("compile -o", [&project, &write(&directory, "k.cpp", text)]).succeeds();
    Command::new("c++").args(["k.cpp", "k_tb.cpp", "-o", "run"]).current_dir(&project).succeeds();
    Command::new(project.join("run")).succeeds();
    assert_has_all(&fs::read_to_string(project.join("k.h")).unwrap(), &["ap_fixed<12, 4> in[8]"]);
}

#[test]
fn the_command_does_not_link_clang() {
    let libraries = Command::new("ldd").arg(env!("CARGO_BIN_EXE_nestfuse")).succeeds();
    assert!(libraries.contains("libMLIR") && !libraries.contains("clang"), "{libraries}");
}

/// The C++ of the optimised kernel is proved to be the kernel, and costs what it did.
fn read_back(kernel: &Path) {
    let directory = tempdir().unwrap();
    let optimised = write(&directory, "optimised.mlir", &nestfuse("opt", [kernel]).succeeds());
    let emitted = write(&directory, "emitted.cpp", &nestfuse("emit", [&optimised]).succeeds());
    assert_has_all(&nestfuse("verify", [&optimised, &emitted]).succeeds(), &["proved"]);
    let read = cycles("--before as-written", &emitted, "before");
    assert_eq!(read, cycles("", kernel, "after"), "{}", kernel.display());
}

#[test]
fn emitted_code_is_read_back() {
    ["blur", "softmax", "mm2_n8"]
        .iter()
        .for_each(|name| read_back(&fixture(&format!("kernels/{name}.mlir"))));
}

#[test]
#[ignore = "needs ../shared"]
fn shared_kernels_are_read_back() {
    mlir_files(&shared("kernels")).iter().for_each(|kernel| read_back(kernel));
}
