use std::fs::{self, File};

use crate::{Expect, fixture, nestfuse};

#[test]
fn a_pipe_a_windows_file_and_writing_in_place_all_give_one_result() {
    let (blur, directory) = (fixture("kernels/blur.mlir"), tempfile::tempdir().unwrap());
    let expected = nestfuse("opt", [&blur]).succeeds();
    assert_eq!(expected.matches("affine.for").count(), 2);
    assert_eq!(nestfuse("opt", ["-"]).stdin(File::open(&blur).unwrap()).succeeds(), expected);
    let saved = directory.path().join("my blur (2).mlir");
    fs::write(
        &saved,
        format!("\u{feff}{}", fs::read_to_string(&blur).unwrap().replace('\n', "\r\n")),
    )
    .unwrap();
    nestfuse("opt -o", [&saved, &saved]).succeeds();
    assert_eq!(fs::read_to_string(&saved).unwrap(), expected);
}

#[test]
fn invalid_mlir_gets_a_located_error_and_loses_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let (file, text) = (
        directory.path().join("bad.mlir"),
        "func.func @f() {\n  \"my.op\"() : () -> ()\n  return\n}\n",
    );
    fs::write(&file, text).unwrap();
    assert!(nestfuse("opt -o", [&file, &file]).exits(2).1.contains("bad.mlir:2:"));
    assert_eq!(fs::read_to_string(&file).unwrap(), text);
    fs::write(&file, format!("{text}// -----\n{text}")).unwrap();
    let output =
        nestfuse("opt --allow-unregistered-dialect --split-input-file", [&file]).succeeds();
    assert_eq!((output.matches("my.op").count(), output.matches("// -----").count()), (2, 1));
}

#[test]
fn bad_options_and_files_are_named() {
    let blur = fixture("kernels/blur.mlir");
    assert!(
        nestfuse("opt --search gredy", [&blur])
            .exits(2)
            .1
            .contains("policy, greedy, beam, anneal, random, exact, pluto, ols, none")
    );
    assert!(nestfuse("opt", ["missing.mlir"]).exits(2).1.contains("cannot read missing.mlir"));
    assert!(
        nestfuse("opt --weights", [&blur, &blur])
            .exits(2)
            .1
            .contains("blur.mlir: not a complete safetensors file")
    );
}

#[test]
fn a_search_gives_one_design_on_any_number_of_cores() {
    let chain = fixture("large/mm3.mlir");
    for search in ["policy", "beam", "anneal"] {
        let words = format!(
            "opt --part xcu280 --fill 100 --max-dsp 300 --partition-args --search {search} --budget 128"
        );
        let [one, five] = ["1", "5"]
            .map(|threads| nestfuse(&words, [&chain]).env("RAYON_NUM_THREADS", threads).succeeds());
        assert!(one == five && one.contains("nestfuse.unroll"), "{search}");
    }
}

#[test]
fn remarks_are_printed_on_request() {
    let blur = fixture("kernels/blur.mlir");
    assert_eq!(nestfuse("opt", [&blur]).exits(0).1, "");
    assert!(
        nestfuse("opt --remarks --objective points", [&blur])
            .exits(0)
            .1
            .contains("estimated steps 3936 -> 2016")
    );
}
