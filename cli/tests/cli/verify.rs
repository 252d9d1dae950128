//! `nestfuse verify`, and the pass option.

use std::fs;

use crate::{Expect, fixture, mlir_files, mlir_opt, nestfuse};

#[test]
fn the_exit_status_is_the_verdict() {
    let (directory, blur) = (tempfile::tempdir().unwrap(), fixture("kernels/blur.mlir"));
    let after = directory.path().join("after (1).mlir");
    nestfuse("opt --verify true -o", [&after, &blur]).succeeds();
    assert_eq!(
        nestfuse("verify", [&blur, &after]).succeeds(),
        "@blur: proved equal for all data\n"
    );
    assert!(nestfuse("verify --max-steps 100", [&blur, &after]).exits(3).0.contains("undecided"));
    fs::write(&after, fs::read_to_string(&blur).unwrap().replace("%i + 2, %j]", "%i + 1, %j]"))
        .unwrap();
    let said = nestfuse("verify", [&blur, &after]).exits(1).0;
    assert!(
        said.contains("arg1[0, 0] differs")
            && said.contains("blur.mlir:21:7")
            && said.contains("after (1).mlir:21:7"),
        "{said}"
    );
    assert!(
        nestfuse("verify --top none", [&blur, &after]).exits(2).1.contains("no function `none`")
    );
}

/// Run on a processor, upstream's fusion changes the results of these, and of the hazard with vectors.
const MISCOMPILED: [&str; 12] = [
    "fdtd2d",
    "alias-cast",
    "alias-reinterpret-cast",
    "alias-same-array-passed-twice",
    "call-between-nests",
    "call-inside-nest",
    "copy-between-nests",
    "global-changed-by-call",
    "nonaffine-load-inside-nest",
    "producer-updates-in-place",
    "reduction-start-repeated",
    "write-after-read-fixed-cell",
];

#[test]
fn upstream_output_is_told_apart_from_its_input_just_where_it_differs() {
    let directory = tempfile::tempdir().unwrap();
    let after = directory.path().join("after.mlir");
    for file in ["kernels", "hazards"].into_iter().flat_map(|it| mlir_files(&fixture(it))) {
        if !mlir_opt()
            .arg("--affine-loop-fusion")
            .arg(&file)
            .arg("-o")
            .arg(&after)
            .output()
            .unwrap()
            .status
            .success()
        {
            continue;
        }
        let name = file.file_stem().unwrap().to_str().unwrap();
        let code =
            if name.contains("vector-wider") { 3 } else { i32::from(MISCOMPILED.contains(&name)) };
        nestfuse("verify", [&file, &after]).exits(code);
    }
}
