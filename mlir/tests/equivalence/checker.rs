//! The checker itself, on pairs of programs whose answer is known.

use nestfuse_mlir::Source;
use nestfuse_verify::{Finding, Settings, Verdict, check};

fn compare_within(arguments: &str, bodies: [&str; 2], settings: &Settings) -> Finding {
    let [before, after] = [0, 1].map(|side| {
        let text = format!("memref.global \"private\" @g : memref<f32> = dense<1.0>\nfunc.func @f({arguments}) {{\n{}\nreturn\n}}", bodies[side]);
        Source::text(["before", "after"][side], &text).load(None).unwrap()
    });
    check(&before, &after, &before.functions[0], settings)
}

fn compare(arguments: &str, before: &str, after: &str) -> Finding {
    compare_within(arguments, [before, after], &Settings::default())
}

fn expect(finding: Finding, verdict: Verdict, parts: &[&str]) {
    let text = finding.to_string();
    assert!(finding.verdict == verdict && parts.iter().all(|part| text.contains(part)), "{text}");
}

const ARRAYS: &str = "%a: memref<20xf32>, %b: memref<20xf32>";

fn copy(bounds: &str, from: &str) -> String {
    format!(
        "affine.for %i = {bounds} {{\n%x = affine.load {from} : memref<20xf32>\naffine.store %x, %b[%i] : memref<20xf32>\n}}"
    )
}

fn scalar(of_type: &str, operations: &str) -> String {
    format!("{operations}\naffine.store %r, %out[] : memref<{of_type}>")
}

#[test]
fn the_same_expressions_are_proved_in_any_order_of_iterations() {
    expect(
        compare(
            ARRAYS,
            &copy("0 to 8", "%a[%i]"),
            &(copy("4 to 8", "%a[%i]") + &copy("0 to 4", "%a[%i]")),
        ),
        Verdict::Proved,
        &[],
    );
    let [one, other] =
        ["%x, %y", "%y, %x"].map(|it| scalar("f32", &format!("%r = arith.addf {it} : f32")));
    expect(compare("%x: f32, %y: f32, %out: memref<f32>", &one, &other), Verdict::Proved, &[]);
}

#[test]
fn a_difference_has_a_cell_two_values_and_their_writers() {
    let finding = compare(
        ARRAYS,
        &copy("0 to 8", "%a[%i]"),
        &format!("\n{}", copy("0 to 8", "%a[%i floordiv 7 + %i]")),
    );
    expect(
        finding,
        Verdict::Different,
        &["arg1[7] differs", "written at before:5:1", "written at after:6:1"],
    );
    expect(
        compare(ARRAYS, &copy("0 to 8", "%a[%i]"), &copy("0 to 7", "%a[%i]")),
        Verdict::Different,
        &["not stored to"],
    );
}

#[test]
fn reassociation_differs_for_floats_and_is_only_tested_for_integers() {
    for (of_type, add, verdict) in
        [("f32", "addf", Verdict::Different), ("i32", "addi", Verdict::Tested)]
    {
        let sum = |[first, second, third]: [&str; 3]| {
            scalar(
                of_type,
                &format!(
                    "%p = arith.{add} {first}, {second} : {of_type}\n%r = arith.{add} %p, {third} : {of_type}"
                ),
            )
        };
        let arguments =
            format!("%x: {of_type}, %y: {of_type}, %z: {of_type}, %out: memref<{of_type}>");
        let scaled = |order| {
            sum(order).replacen(
                "%p = ",
                &format!("%w = arith.{} %x, %x : {of_type}\n%p = ", add.replace("add", "mul")),
                1,
            )
        };
        assert_eq!(
            compare(&arguments, &scaled(["%w", "%y", "%z"]), &scaled(["%y", "%z", "%w"])).verdict,
            verdict
        );
    }
}

#[test]
fn a_path_that_depends_on_data_is_tested() {
    let body = "%x = affine.load %a[0] : memref<20xf32>\n%y = affine.load %a[1] : memref<20xf32>\n%c = arith.cmpf olt, %x, %y : f32\nscf.if %c {\naffine.store %x, %b[0] : memref<20xf32>\n}";
    expect(compare(ARRAYS, body, body), Verdict::Tested, &["depends on data at before:7:1"]);
    expect(compare(ARRAYS, body, &body.replace("store %x", "store %y")), Verdict::Different, &[]);
}

#[test]
fn sizes_are_listed_and_0_and_1_are_among_them() {
    let (arguments, plain) = (format!("{ARRAYS}, %n: index"), copy("0 to %n", "%a[%i]"));
    expect(
        compare(&arguments, &plain, &plain),
        Verdict::Proved,
        &["arg2 = 0;", "arg2 = 1;", "arg2 = 17"],
    );
    expect(
        compare(&arguments, &plain, &(copy("0 to 1", "%a[%i]") + &copy("1 to %n", "%a[%i]"))),
        Verdict::Different,
        &["arg2 = 0"],
    );
}

#[test]
fn bad_reads_are_caught() {
    let plain = copy("0 to 20", "%a[%i]");
    let beyond = copy("0 to 20", "%a[%i + 1]");
    expect(
        compare(ARRAYS, &plain, &(beyond.clone() + &plain)),
        Verdict::Different,
        &["second program stops at after:4:6", "subscript 20"],
    );
    expect(
        compare(ARRAYS, &beyond, &beyond),
        Verdict::Undecided,
        &["first program stops at before:4:6"],
    );
    let stale = format!("%t = memref.alloca() : memref<20xf32>\n{}", copy("0 to 20", "%t[%i]"));
    expect(
        compare(ARRAYS, &plain, &stale),
        Verdict::Different,
        &["uninitialised memory, read at after:5:6"],
    );
    assert!(compare(ARRAYS, &stale, &stale).notes[0].contains("read at before:5:6"));
}

#[test]
fn a_global_is_visible() {
    let store = "%g = memref.get_global @g : memref<f32>\naffine.store %x, %g[] : memref<f32>";
    expect(compare("%x: f32", store, ""), Verdict::Different, &["@g differs"]);
}

#[test]
fn what_cannot_be_run_is_undecided_and_limits_are_named() {
    let vector = "%v = affine.vector_load %a[0] : memref<20xf32>, vector<4xf32>";
    expect(
        compare(ARRAYS, vector, vector),
        Verdict::Undecided,
        &["`affine.vector_load` cannot be run"],
    );
    let sum = &scalar("f32", "%p = arith.addf %x, %x : f32\n%r = arith.mulf %p, %x : f32");
    let within = |settings| compare_within("%x: f32, %out: memref<f32>", [sum, sum], &settings);
    expect(
        within(Settings { max_operations: 2, ..Settings::default() }),
        Verdict::Undecided,
        &["more operations"],
    );
    expect(
        within(Settings { max_terms: 1, ..Settings::default() }),
        Verdict::Tested,
        &["too many expressions"],
    );
}
