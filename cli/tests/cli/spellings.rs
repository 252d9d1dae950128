//! One kernel in many spellings, and the inputs that the command lowers by itself.

use std::path::Path;

use rayon::prelude::*;

use crate::{
    Expect,
    emit::{emitted, shell, written},
    fixture, mlir_files, mlir_opt, nestfuse,
};

fn cycles(file: &Path, flags: &str) -> [f64; 2] {
    let kernels =
        nestfuse(&format!("report --verify true --format json {flags}"), [file]).reports(0);
    ["before", "after"].map(|side| kernels[0][side]["cycles"].as_f64().unwrap())
}

#[test]
fn each_spelling_is_within_a_twentieth_of_the_affine_one() {
    for target in ["--target vitis", "--target bambu"] {
        let [before, after] = cycles(&fixture("work/forms/blur_affine.mlir"), target);
        for form in mlir_files(&fixture("work/forms")) {
            let own = cycles(&form, target);
            assert!((own[1] / after - 1.0).abs() <= 0.05, "{}: {own:?}", form.display());
            // For Bambu, a flat array costs a product in each subscript as it is written.
            let is_comparable = target.ends_with("vitis") || !form.ends_with("blur_flat.mlir");
            assert!(own[0] == before || !is_comparable, "{}: {own:?}", form.display());
        }
    }
}

#[test]
fn networks_and_views_are_reported_and_pass_their_testbenches() {
    let accepted = ["softmax", "subview-at-counter", "subview-halves", "collapse-argument"];
    let mut files = mlir_files(&fixture("work/networks"));
    files.extend(accepted.map(|name| fixture(&format!("faults/accept/{name}.mlir"))));
    files.par_iter().for_each(|file| {
        let [before, after] = cycles(file, "");
        assert!(after <= before, "{}", file.display());
        let optimised = written(&nestfuse("opt", [file]).succeeds());
        let (directory, _) = emitted(file, "");
        nestfuse("emit --no-testbench -o k.cpp", [optimised.path()])
            .current_dir(&directory)
            .succeeds();
        assert_eq!(shell("g++ k.cpp k_tb.cpp -o k && ./k", directory.path()).succeeds(), "PASS\n");
    });
}

#[test]
fn a_softmax_is_taken_on_memrefs_too() {
    let softmax = fixture("faults/accept/softmax.mlir");
    let bufferise = "--one-shot-bufferize=bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map";
    let lowered = written(&mlir_opt().arg(bufferise).arg(&softmax).succeeds());
    assert!(cycles(lowered.path(), "")[0] >= cycles(&softmax, "")[0]);
}

#[test]
fn what_the_pass_left_as_written_is_still_raised_for_a_design() {
    let source = fixture("faults/accept/subview-at-counter.mlir");
    let output = nestfuse("opt --objective points --target bambu", [source]).succeeds();
    assert!(output.contains("memref.subview") && output.contains("nestfuse.target"), "{output}");
    nestfuse("emit", [written(&output).path()]).succeeds();
}

#[test]
fn loops_that_cannot_be_raised_are_named() {
    let stepped = written(
        "func.func @k(%a: memref<?xf32>, %x: f32, %first: index, %end: index, %step: index) {
           scf.for %i = %first to %end step %step { memref.store %x, %a[%i] : memref<?xf32> }
           return
         }",
    );
    assert!(nestfuse("opt", [stepped.path()]).exits(0).1.contains("step is a constant"));
}

#[test]
fn a_network_is_explained_by_its_layers() {
    let network = fixture("work/networks/keywords.mlir");
    let text = nestfuse("explain", [&network]).succeeds();
    assert!(text.lines().count() < 40 && !text.contains("Left apart"), "{text}");
    assert!(
        text.lines().any(|line| line.contains("tosa.conv2d") && line.contains("13x5x16")),
        "{text}"
    );
    assert!(nestfuse("explain --all", [&network]).succeeds().contains("Left apart"));
    let json = nestfuse("explain --format json", [&network]).succeeds();
    let function = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["functions"][0];
    for (side, name) in ["before", "after"].into_iter().enumerate() {
        let layers = function["layers"].as_array().unwrap().iter();
        let sum: f64 = layers.map(|layer| layer["cycles"][side].as_f64().unwrap()).sum();
        assert!(
            (sum / function[name]["cycles"].as_f64().unwrap() - 1.0).abs() < 0.2,
            "{name}: {sum}"
        );
    }
}

#[test]
fn no_cycles_are_given_for_code_that_cannot_be_costed() {
    let calling = written(
        "func.func private @filter(memref<8xf32>)
         func.func @k(%a: memref<8xf32>, %x: f32) {
           affine.for %i = 0 to 8 { affine.store %x, %a[%i] : memref<8xf32> }
           func.call @filter(%a) : (memref<8xf32>) -> ()
           return
         }",
    );
    let text = nestfuse("explain", [calling.path()]).succeeds();
    assert!(
        text.contains("cannot cost the call of @filter") && !text.contains("Estimated cycles"),
        "{text}"
    );
}

#[test]
fn a_private_stage_can_still_be_the_top() {
    let [before, after] = cycles(&fixture("work/forms/blur_calls.mlir"), "--top blur_rows");
    assert!(after < before / 10.0);
}

#[test]
fn a_flat_argument_that_is_no_stencil_can_still_be_partitioned() {
    let scaling = written(
        "func.func @k(%a: memref<1024xi32>, %x: i32) {
           affine.for %i = 0 to 32 { affine.for %j = 0 to 32 { affine.store %x, %a[%i * 32 + %j] : memref<1024xi32> } }
           return
         }",
    );
    assert!(
        nestfuse("opt --partition-args true", [scaling.path()])
            .succeeds()
            .contains("nestfuse.partition")
    );
}
