//! Recurrences and triangles, as a user gives them: what they reach, and that their C++ gives the same bits.

use crate::{Expect, emit::shell, fixture, nestfuse};

const FILL: &str = "--fill 100 --partition-args";

#[test]
fn solvers_and_alignments_come_near_designs_by_hand() {
    let mut product = 1.0;
    for (name, by_hand) in [("cholesky", 5340.0), ("seidel", 18100.0), ("smith_waterman", 520.0)] {
        let file = fixture(&format!("work/{name}.mlir"));
        let report = &nestfuse(&format!("report --format json {FILL}"), [file]).reports(0)[0];
        let ratio = report["after"]["cycles"].as_f64().unwrap() / by_hand;
        assert!(report["after"]["fits"] == true && ratio < 2.5, "{report}");
        product *= ratio;
    }
    assert!(product.cbrt() < 1.55, "{}", product.cbrt());
}

#[test]
fn recurrences_in_c_run_as_wavefronts_with_the_same_results() {
    let tables_that_go = ["edit_distance", "common_subsequence", "local_alignment", "time_warp"];
    for top in tables_that_go.into_iter().chain(["global_alignment", "over_relax", "factorise"]) {
        let run = |words: &str| {
            nestfuse(&format!("{words} --top {top} {FILL}"), [fixture("c/recurrences.c")])
        };
        let explanation = run("explain").succeeds();
        assert!(explanation.contains("  Skewed at"), "{explanation}");
        assert_eq!(explanation.contains("needs no memory"), tables_that_go.contains(&top), "{top}");
        let project = tempfile::tempdir().unwrap();
        run("compile --verify").arg("-o").arg(project.path()).succeeds();
        let build = format!("g++ {top}.cpp {top}_tb.cpp; ./a.out");
        assert_eq!(shell(&build, project.path()).succeeds(), "PASS\n", "{top}");
    }
}

/// The C++ of a file of `fixtures/work`, optimised under `flags`.
fn emitted(name: &str, flags: &str) -> String {
    let directory = tempfile::tempdir().unwrap();
    let optimised = directory.path().join("optimised.mlir");
    nestfuse(&format!("opt {flags}"), [fixture(&format!("work/{name}.mlir"))])
        .arg("-o")
        .arg(&optimised)
        .succeeds();
    nestfuse("emit", [optimised]).succeeds()
}

#[test]
fn a_recurrence_is_skewed_without_fill_and_the_tool_is_told_its_distance() {
    let report = &nestfuse("report --format json", [fixture("work/seidel.mlir")]).reports(0)[0];
    let cycles = |side: &str| report[side]["cycles"].as_f64().unwrap();
    assert!(10.0 * cycles("after") < cycles("before"), "{report}");
    assert!(emitted("seidel", "").contains("dependence variable=grid inter RAW distance="));
}

#[test]
fn the_tool_is_given_the_narrow_width_of_a_table() {
    assert!(emitted("smith_waterman", FILL).contains("nf_narrow_type(ap_"));
}

#[test]
fn a_recurrence_that_cannot_be_skewed_has_its_reason() {
    let directory = tempfile::tempdir().unwrap();
    let source = directory.path().join("scan.c");
    let text = "void scan(float a[40][40]) {
        for (int i = 1; i < 40; i++)
          for (int j = 1; j < 40; j++) a[i][j] = a[i][j - 1] * a[i - 1][39 - j];
      }";
    std::fs::write(&source, text).unwrap();
    let explanation = nestfuse("explain --top scan", [source]).succeeds();
    assert!(
        explanation.contains("not skewed: a cell that it reads is not a near"),
        "{explanation}"
    );
}
