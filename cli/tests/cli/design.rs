//! The emitted design is the program: its ports, its name, its numbers and its pragmas.

use std::{fs, path::Path};

use rayon::prelude::*;

use crate::{
    Expect,
    emit::{check, emitted, shell, written},
    fixture, nestfuse,
};

fn fault(name: &str) -> std::path::PathBuf {
    fixture(&format!("faults/{name}.mlir"))
}

fn emit(file: &Path, flags: &str) -> String {
    nestfuse(&format!("emit {flags}"), [file]).succeeds()
}

fn optimised(file: &Path, flags: &str) -> tempfile::NamedTempFile {
    written(&nestfuse(&format!("opt {flags}"), [file]).succeeds())
}

/// Builds the design of `file` with a host program, and runs that.
fn hosted(file: &Path, flags: &str, host: &str) -> std::process::Output {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("k.cpp"), emit(file, flags)).unwrap();
    fs::write(directory.path().join("host.cpp"), host).unwrap();
    shell("g++ -O2 k.cpp host.cpp", directory.path()).succeeds();
    shell("./a.out", directory.path()).output().unwrap()
}

#[test]
fn numbers_and_views_keep_their_meaning() {
    let names = [
        "accept/nan-payload",
        "accept/nan-sign",
        "accept/counter-bitcast",
        "accept/collapse-argument",
        "accept/subview-halves",
        "defaults/narrow-port",
        "defaults/public-global",
        "defaults/marker-distinct",
        "pipeline/state",
    ];
    names.map(fault).par_iter().for_each(|file| {
        check(file, optimised(file, "").path(), "");
        nestfuse("report", [file]).succeeds();
    });
}

#[test]
fn signalling_nans_keep_their_bits_in_tables_too() {
    let file = written(
        r#"memref.global "private" constant @nans : memref<2xf32> = dense<[0x7F800001, 0xFFA00123]>
           func.func @k(%bits: memref<2xi32>) -> i64 {
             %nans = memref.get_global @nans : memref<2xf32>
             affine.for %i = 0 to 2 {
               %nan = affine.load %nans[%i] : memref<2xf32>
               %word = arith.bitcast %nan : f32 to i32
               affine.store %word, %bits[%i] : memref<2xi32>
             }
             %wide = arith.constant 0xFFF0000000000007 : f64
             %word = arith.bitcast %wide : f64 to i64
             return %word : i64
           }"#,
    );
    check(file.path(), file.path(), "");
}

#[test]
fn what_comes_through_a_narrow_port_is_cut_to_its_width() {
    let file = written(
        "func.func @k(%w: memref<1xi4>, %x: i24) -> (i32, i32) {
           %v = affine.load %w[0] : memref<1xi4>
           %a = arith.extsi %v : i4 to i32
           %b = arith.extsi %x : i24 to i32
           return %a, %b : i32, i32
         }",
    );
    let host = r#"extern "C" void k(char *, int, int *, int *);
        int main() { char w = 0x5d; int a, b; k(&w, 0x12fffffe, &a, &b); return a != -3 || b != -2; }"#;
    assert!(hosted(file.path(), "", host).status.success());
    check(file.path(), file.path(), "");
}

#[test]
fn a_global_that_the_outside_sees_is_a_port() {
    let host = r#"extern "C" void k(int *, int *);
        int main() { int a[4] = {1, 2, 3, 4}, gain = 5; k(a, &gain); return a[3] != 20; }"#;
    assert!(hosted(&fault("defaults/public-global"), "", host).status.success());
    let with_setter = written(
        r#"memref.global "private" @"the.count" : memref<i32> = dense<0>
           func.func @set(%x: i32) {
             %count = memref.get_global @"the.count" : memref<i32>
             affine.store %x, %count[] : memref<i32>
             return
           }
           func.func @get() -> i32 {
             %count = memref.get_global @"the.count" : memref<i32>
             %x = affine.load %count[] : memref<i32>
             return %x : i32
           }"#,
    );
    for top in ["--top set", "--top get"] {
        assert!(emit(with_setter.path(), top).contains(", int32_t the_count[1]) {"));
        check(with_setter.path(), with_setter.path(), top);
    }
}

#[test]
fn only_sizes_are_frozen() {
    let file = fault("defaults/not-a-size");
    assert!(emit(&file, "--size 32").contains("i = first; i < 32;"));
    assert!(emit(&file, "--size 32 --size 1=4").contains("i = 4; i < 32;"));
    assert_eq!(emit(&file, "--size 32 --size first=4"), emit(&file, "--size 32 --size 1=4"));
    assert!(
        nestfuse("emit --size frist=4", [&file])
            .exits(2)
            .1
            .contains("argument `frist`, which @k does not")
    );
    check(&file, &file, "--size 32");
    let mixed = written(
        "func.func @k(%a: memref<64xi32>, %b: memref<64xi32>, %split: index, %n: index, %offset: index, %mode: index) {
           affine.for %i = 0 to %split {
             %x = affine.load %a[%i + symbol(%offset)] : memref<64xi32>
             affine.store %x, %b[%i] : memref<64xi32>
           }
           affine.for %i = %split to affine_map<()[n, offset] -> (n - offset)>()[%n, %offset] {
             affine.if affine_set<()[mode] : (mode == 9)>()[%mode] {
               %x = affine.load %a[%i] : memref<64xi32>
               affine.store %x, %b[%i] : memref<64xi32>
             }
           }
           return
         }",
    );
    assert!(
        emit(mixed.path(), "--size 32").contains("int64_t split, int64_t offset, int64_t mode) {")
    );
    check(mixed.path(), mixed.path(), "--size 32");
}

#[test]
fn sizes_stay_sizes_once_their_loops_are_fused() {
    let file = written(
        "func.func @k(%a: memref<?xi32>, %b: memref<?xi32>, %x: i32, %n: index, %m: index) {
           affine.for %i = 0 to min affine_map<()[n, m] -> (n, m)>()[%n, %m] {
             affine.store %x, %a[%i] : memref<?xi32>
             affine.store %x, %b[%i] : memref<?xi32>
           }
           affine.for %i = %m to %n { affine.store %x, %a[%i] : memref<?xi32> }
           affine.for %i = %n to %m { affine.store %x, %b[%i] : memref<?xi32> }
           return
         }",
    );
    assert!(emit(file.path(), "--size 8").contains("int32_t b[8], int32_t x) {"));
}

#[test]
fn a_line_buffer_is_never_read_without_a_value() {
    let integers =
        fs::read_to_string(fault("pipeline/unwritten-line-buffer")).unwrap().replace("i1", "i8");
    let code = emit(optimised(written(&integers).path(), "").path(), "");
    assert!(
        code.contains("  nf_static int8_t ")
            && !regex_lite::Regex::new(r"  int8_t \w+\[").unwrap().is_match(&code),
        "{code}"
    );
    let (directory, _) =
        emitted(optimised(&fault("pipeline/unwritten-line-buffer"), "").path(), "");
    let run = "g++ -fsanitize=bool -fno-sanitize-recover=all -ftrivial-auto-var-init=pattern k.cpp k_tb.cpp; ./a.out";
    assert_eq!(shell(run, directory.path()).succeeds(), "PASS\n");
}

#[test]
fn a_name_is_changed_only_if_it_is_taken() {
    let taken = "decltype co_await typeof xor_eq main std sinh y1 expf32 malloc abort stdin select read EOF NAN M_PI \
                 INT8_MAX size_t linux half hls ap_int nf_now NF_CALLS 2mm _Z1kf";
    let free =
        "wrong step forward FFT T a arg0 v1 i1 buffer result0 port now nf data gemm_t filter";
    let names = taken.split_whitespace().map(|name| (name, format!("kernel_{name}")));
    let names = names.chain(free.split_whitespace().map(|name| (name, name.to_owned())));
    names.collect::<Vec<_>>().par_iter().for_each(|(name, expected)| {
        let file = written(&format!(
            r#"func.func @"{name}"(%x: f32) -> f32 {{ %r = math.exp %x : f32 return %r : f32 }}"#
        ));
        let (directory, code) = emitted(file.path(), "");
        assert!(code.contains(&format!("void {expected}(")), "{code}");
        // A changed name is the same case each time.
        if name == expected || *name == "sinh" {
            let run = "cc -x c -fsyntax-only k_tb.cpp; g++ -std=gnu++20 k.cpp k_tb.cpp; ./a.out";
            assert_eq!(shell(run, directory.path()).succeeds(), "PASS\n");
        }
    });
}

#[test]
fn a_call_in_place_stops_unless_the_design_allows_it() {
    let file = fault("defaults/in-place");
    let host = fs::read_to_string(file.with_extension("c")).unwrap();
    let stopped = hosted(optimised(&file, "").path(), "", &host);
    assert!(!stopped.status.success() && stopped.stdout.is_empty());
    assert!(String::from_utf8_lossy(&stopped.stderr).contains("in and out overlap"));
    for flags in ["--interface axi", "--target cpu"] {
        let output = hosted(optimised(&file, flags).path(), flags, &host);
        assert!(output.stdout.starts_with(b"1 2 4 6 8 10 "), "{flags}: {output:?}");
    }
    let distinct = emit(&fault("defaults/marker-distinct"), "");
    assert!(
        distinct.contains("nf_require_apart(in0, 1026 * sizeof(int32_t), out0, 1024 * "),
        "{distinct}"
    );
}

#[test]
fn a_run_time_test_for_overlap_is_emitted() {
    let versioned = optimised(&fault("defaults/in-place"), "--target cpu");
    assert!(emit(versioned.path(), "--target cpu").contains("(intptr_t)in"));
    check(versioned.path(), versioned.path(), "--target cpu");
}

#[test]
fn axi_ports_that_may_overlap_share_a_bus() {
    let (unmarked, marked) = (fault("defaults/in-place"), fault("defaults/marker-distinct"));
    assert!(emit(&unmarked, "--interface axi").contains("m_axi port=out bundle=in "));
    assert!(emit(&marked, "--interface axi").contains("m_axi port=out0 bundle=out0 "));
    assert!(!emit(&unmarked, "--interface axi --format llvm").contains("noalias"));
    assert!(emit(&marked, "--interface axi --format llvm").contains("noalias"));
}

#[test]
fn pragmas_say_only_what_is_asked_for_and_true() {
    let file = written(
        "func.func @k(%a: memref<32xi32> {nestfuse.partition = [2]}, %x: i32) {
           affine.for %i = 0 to 30 step 4 {
             affine.for %j = affine_map<(i) -> (i)>(%i) to min affine_map<(i) -> (i + 4, 30)>(%i) {
               affine.store %x, %a[%j] : memref<32xi32>
             } {nestfuse.expected_ii = 12}
           }
           affine.for %i = 0 to 16 {
             affine.for %j = 0 to affine_map<(i) -> (i + 1)>(%i) step 3 {
               affine.store %x, %a[%j] : memref<32xi32>
             } {nestfuse.pipeline = 3}
           }
           affine.for %i = 0 to 16 {
             affine.for %j = 0 to 2 {
               affine.store %x, %a[%i * 2 + %j] : memref<32xi32>
             } {nestfuse.unroll = 2}
           } {nestfuse.unroll = 4}
           return
         }",
    );
    let pragmas = |flags: &str| {
        let code = emit(file.path(), flags);
        let lines = code.lines().filter_map(|line| line.strip_prefix("#pragma HLS "));
        lines.skip(1).map(str::to_owned).collect::<Vec<_>>()
    };
    let loops = [
        "loop_tripcount min=2 max=4",
        "pipeline II=1",
        "loop_tripcount min=1 max=6",
        "pipeline II=3",
        "pipeline II=1",
        "unroll factor=4",
        "unroll",
    ];
    assert_eq!(pragmas("--interface axi"), loops);
    assert_eq!(pragmas("")[0], "array_partition variable=a cyclic factor=2 dim=1");
}
