//! The checker itself, on pairs of programs whose answer is known.

use nestfuse_mlir::Source;
use nestfuse_verify::{
    Comparison, Finding, Settings,
    Verdict::{self, Different, Proved, Tested, Undecided},
};

/// The worst finding on two modules.
pub fn compare_modules(texts: [&str; 2], settings: &Settings) -> Finding {
    let [before, after] = [0, 1].map(|side| {
        let source = Source::text(["before", "after"][side], texts[side]);
        Source { allow_unregistered: true, ..source }.load(None).unwrap()
    });
    let comparisons = Comparison::new(&before, &after, settings).with_nested();
    comparisons.iter().flat_map(Comparison::findings).max_by_key(|finding| finding.verdict).unwrap()
}

fn module(arguments: &str, body: &str) -> String {
    format!(
        "memref.global \"private\" @g : memref<f32> = dense<1.0>\nfunc.func @f({arguments}) {{\n{body}\nreturn\n}}"
    )
}

fn compare_within(arguments: &str, bodies: [&str; 2], settings: &Settings) -> Finding {
    let [before, after] = bodies.map(|body| module(arguments, body));
    compare_modules([&before, &after], settings)
}

/// The arguments are taken to be apart.
fn compare(arguments: &str, before: &str, after: &str) -> Finding {
    compare_within(
        arguments,
        [before, after],
        &Settings { separate_arguments: true, ..Settings::default() },
    )
}

fn compare_overlapping(arguments: &str, before: &str, after: &str) -> Finding {
    compare_within(arguments, [before, after], &Settings::default())
}

/// Compares a module with itself, once `old` is replaced in it.
fn compare_edited(text: &str, old: &str, new: &str) -> Finding {
    assert!(text.contains(old));
    compare_modules([text, &text.replace(old, new)], &Settings::default())
}

#[track_caller]
pub fn expect(finding: Finding, verdict: Verdict, parts: &[&str]) {
    let text = finding.to_string();
    assert!(finding.verdict == verdict && parts.iter().all(|part| text.contains(part)), "{text}");
}

const ARRAYS: &str = "%a: memref<20xf32>, %b: memref<20xf32>";
const INTEGERS: &str = "%x: i32, %y: i32, %z: i32, %out: memref<i32>";

fn copy(bounds: &str, from: &str) -> String {
    format!(
        "affine.for %i = {bounds} {{\n%x = affine.load {from} : memref<20xf32>\naffine.store %x, %b[%i] : memref<20xf32>\n}}"
    )
}

/// Stores `%r`. Operations are parted by `;`, and each has this type.
fn scalar(of_type: &str, operations: &str) -> String {
    let typed = operations.replace(';', &format!(" : {of_type}\n"));
    format!("{typed} : {of_type}\naffine.store %r, %out[] : memref<{of_type}>")
}

#[test]
fn the_same_expressions_are_proved_in_any_order_of_iterations() {
    let halves = copy("4 to 8", "%a[%i]") + &copy("0 to 4", "%a[%i]");
    expect(compare(ARRAYS, &copy("0 to 8", "%a[%i]"), &halves), Proved, &[]);
    let [one, other] =
        ["%x, %y", "%y, %x"].map(|order| scalar("f32", &format!("%r = arith.addf {order}")));
    expect(compare("%x: f32, %y: f32, %out: memref<f32>", &one, &other), Proved, &[]);
}

#[test]
fn a_difference_has_a_cell_two_values_and_their_writers() {
    let plain = copy("0 to 8", "%a[%i]");
    let skipping = format!("\n{}", copy("0 to 8", "%a[%i floordiv 7 + %i]"));
    let parts = ["arg1[7] differs", "written at before:5:1", "written at after:6:1"];
    expect(compare(ARRAYS, &plain, &skipping), Different, &parts);
    expect(compare(ARRAYS, &plain, &copy("0 to 7", "%a[%i]")), Different, &["not stored to"]);
}

#[test]
fn integer_sums_may_be_regrouped_and_float_sums_may_not() {
    for (of_type, suffix, verdict) in [("f32", "f", Different), ("i32", "i", Proved)] {
        let [one, other] = [["%w", "%y", "%z"], ["%y", "%z", "%w"]].map(|[first, second, third]| {
            let sum = format!("%w = arith.mul# %x, %x; %p = arith.add# {first}, {second}; %r = arith.add# %p, {third}");
            scalar(of_type, &sum.replace('#', suffix))
        });
        expect(compare(&INTEGERS.replace("i32", of_type), &one, &other), verdict, &[]);
    }
}

#[test]
fn a_constant_factor_may_become_shifts_and_adds() {
    let product = scalar("i32", "%k = arith.constant 7; %r = arith.muli %x, %k");
    let shifted = |by| {
        scalar(
            "i32",
            &format!("%k = arith.constant {by}; %s = arith.shli %x, %k; %r = arith.subi %s, %x"),
        )
    };
    expect(compare(INTEGERS, &product, &shifted(3)), Proved, &[]);
    expect(compare(INTEGERS, &product, &shifted(2)), Different, &[]);
}

#[test]
fn poison_does_not_cancel() {
    let plain = scalar("i32", "%k = arith.constant 0; %r = arith.addi %x, %k");
    for poisonous in ["arith.addi %y, %z overflow<nsw>", "arith.shli %y, %z"] {
        for cancelled in ["arith.subi %p, %p", "arith.muli %p, %k", "arith.andi %k, %p"] {
            let after = format!(
                "%k = arith.constant 0; %p = {poisonous}; %n = {cancelled}; %r = arith.addi %x, %n"
            );
            expect(
                compare(INTEGERS, &plain, &scalar("i32", &after)),
                Different,
                &["an undefined value"],
            );
        }
    }
}

#[test]
fn equal_expressions_in_another_form_are_only_tested() {
    let [one, other] =
        ["%r = arith.ori %x, %x", "%r = arith.andi %x, %x"].map(|body| scalar("i32", body));
    expect(compare(INTEGERS, &one, &other), Tested, &["differ in form", "inputs were compared"]);
}

#[test]
fn a_regrouping_that_fastmath_allows_is_proved_modulo_that() {
    let [one, other] = [["%x, %y", "%z"], ["%y, %z", "%x"]].map(|[pair, last]| {
        scalar("f32", &format!("%p = arith.addf {pair} fastmath<reassoc>; %r = arith.addf %p, {last} fastmath<reassoc>"))
    });
    let arguments = INTEGERS.replace("i32", "f32");
    expect(compare(&arguments, &one, &one), Proved, &[]);
    expect(compare(&arguments, &one, &other), Proved, &["modulo reassociation", "fastmath"]);
    let [one, other] = [one, other].map(|body| body.replace("reassoc", "contract"));
    expect(compare(&arguments, &one, &other), Undecided, &["fastmath"]);
}

const TEST: &str = "%x = affine.load %a[0] : memref<20xf32>\n%y = affine.load %a[1] : memref<20xf32>\n%c = arith.cmpf olt, %x, %y : f32\n";

#[test]
fn a_branch_on_data_is_proved() {
    let branch = format!("{TEST}scf.if %c {{\naffine.store %x, %b[0] : memref<20xf32>\n}}");
    let select = format!(
        "{TEST}%old = affine.load %b[0] : memref<20xf32>\n%new = arith.select %c, %x, %old : f32\naffine.store %new, %b[0] : memref<20xf32>"
    );
    expect(compare(ARRAYS, &branch, &select), Proved, &[]);
    expect(compare_overlapping(ARRAYS, &branch, &branch), Proved, &[]);
    expect(compare(ARRAYS, &branch, &branch.replace("store %x", "store %y")), Different, &[]);
    expect(
        compare(ARRAYS, &branch, &branch.replace("scf.if %c {", "scf.if %c {} else {")),
        Different,
        &[],
    );
}

#[test]
fn what_may_trap_stays_under_its_guard() {
    let guard = "%k = arith.constant 0 : i32\n%c = arith.cmpi sgt, %y, %k : i32\n";
    let (divide, store) =
        ("%r = arith.divsi %x, %y : i32\n", "affine.store %r, %out[] : memref<i32>\n}");
    let guarded = format!("{guard}scf.if %c {{\n{divide}{store}");
    expect(compare(INTEGERS, &guarded, &guarded), Proved, &[]);
    let hoisted = format!("{guard}{divide}scf.if %c {{\n{store}");
    expect(compare(INTEGERS, &guarded, &hoisted), Different, &["division by zero"]);
}

#[test]
fn a_look_up_sees_the_stores_before_it() {
    let arguments = "%keys: memref<4xindex>, %table: memref<9xi32>, %out: memref<i32>, %x: i32";
    let key = "%k = affine.load %keys[0] : memref<4xindex>\n";
    let look =
        "%r = memref.load %table[%k] : memref<9xi32>\naffine.store %r, %out[] : memref<i32>\n";
    let [first, second] =
        [2, 5].map(|cell| format!("affine.store %x, %table[{cell}] : memref<9xi32>\n"));
    let scatter = "memref.store %x, %table[%k] : memref<9xi32>\n";
    let both = [key, &first, &second, look].concat();
    expect(compare(arguments, &both, &[key, &second, &first, look].concat()), Proved, &[]);
    expect(compare(arguments, &both, &[key, &first, look, &second].concat()), Different, &[]);
    expect(
        compare(arguments, &[key, scatter, look].concat(), &[key, look, scatter].concat()),
        Different,
        &[],
    );
    let unused = "%r = memref.load %table[%k] : memref<9xi32>";
    expect(compare(arguments, key, &[key, unused].concat()), Different, &["outside dimension 0"]);
}

#[test]
fn an_arm_that_always_goes_wrong_is_one_that_data_must_not_take() {
    let guarded = |size: &str, predicate: &str, stored: &str| {
        format!(
            "%test = arith.cmpi {predicate}, %x, %y : i32
             scf.if %test {{ affine.store {stored}, %a[37] : memref<{size}xi32> }}"
        )
    };
    let arguments = |size: &str| format!("%x: i32, %y: i32, %a: memref<{size}xi32>");
    let (fixed, outside) = (arguments("9"), guarded("9", "slt", "%x"));
    expect(compare(&fixed, &outside, &outside), Proved, &[]);
    expect(compare(&fixed, &outside, ""), Proved, &[]);
    expect(compare(&fixed, "", &outside), Different, &["outside dimension 0"]);
    expect(compare(&fixed, &outside, &guarded("9", "sgt", "%x")), Different, &[]);
    // The arm is sound in an array that is large enough.
    let [one, other] = ["%x", "%y"].map(|stored| guarded("?", "slt", stored));
    expect(compare(&arguments("?"), &one, &other), Different, &["arg2[37] differs"]);
}

#[test]
fn arrays_may_overlap_unless_something_says_otherwise() {
    let (plain, halves) =
        (copy("0 to 8", "%a[%i]"), copy("4 to 8", "%a[%i]") + &copy("0 to 4", "%a[%i]"));
    expect(
        compare_overlapping(
            ARRAYS,
            &plain,
            &(copy("0 to 4", "%a[%i]") + &copy("4 to 8", "%a[%i]")),
        ),
        Proved,
        &[],
    );
    expect(compare_overlapping(ARRAYS, &plain, &halves), Different, &["starts one cell into"]);
    expect(compare(ARRAYS, &plain, &halves), Proved, &["provided that arg0, arg1 do not overlap"]);
    let marked = |mark: &str| ARRAYS.replace('>', &format!("> {{{mark}}}"));
    expect(compare_overlapping(&marked("llvm.noalias"), &plain, &halves), Proved, &[]);
    let [before, ports, promised] =
        [(ARRAYS, &plain), (&marked("nestfuse.port"), &halves), (&marked("llvm.noalias"), &plain)]
            .map(|(arguments, body)| module(arguments, body));
    expect(compare_modules([&before, &ports], &Settings::default()), Proved, &["separate ports"]);
    expect(
        compare_modules([&before, &promised], &Settings::default()),
        Undecided,
        &["llvm.noalias"],
    );
    let distinct = |body: &str| {
        format!("%p, %q = memref.distinct_objects %a, %b : memref<20xf32>, memref<20xf32>\n{body}")
    };
    expect(compare_overlapping(ARRAYS, &distinct(&plain), &distinct(&halves)), Proved, &[]);
    expect(compare_overlapping(ARRAYS, &plain, &distinct(&plain)), Tested, &["nothing says so"]);
}

#[test]
fn a_run_time_test_must_cover_the_whole_arrays() {
    let (plain, halves) =
        (copy("0 to 20", "%a[%i]"), copy("4 to 20", "%a[%i]") + &copy("0 to 4", "%a[%i]"));
    let versioned = |bytes: u32| {
        format!(
            "%n = arith.constant {bytes} : index
            %p = memref.extract_aligned_pointer_as_index %a : memref<20xf32> -> index
            %q = memref.extract_aligned_pointer_as_index %b : memref<20xf32> -> index
            %pe = arith.addi %p, %n : index
            %qe = arith.addi %q, %n : index
            %one = arith.cmpi ule, %pe, %q : index
            %other = arith.cmpi ule, %qe, %p : index
            %apart = arith.ori %one, %other : i1
            scf.if %apart {{ {halves} }} else {{ {plain} }}"
        )
    };
    expect(compare_overlapping(ARRAYS, &plain, &versioned(80)), Proved, &[]);
    expect(compare_overlapping(ARRAYS, &plain, &versioned(76)), Tested, &["nothing says so"]);
    expect(compare_overlapping(ARRAYS, &plain, &versioned(80).replace(&plain, "")), Different, &[]);
}

#[test]
fn a_parallel_loop_must_not_race() {
    let parallel = |from| {
        copy("0 to 8", from).replace("affine.for %i = 0 to 8", "affine.parallel (%i) = (0) to (8)")
    };
    expect(compare(ARRAYS, &copy("0 to 8", "%a[%i + 1]"), &parallel("%a[%i + 1]")), Proved, &[]);
    expect(
        compare(ARRAYS, &copy("0 to 8", "%b[%i + 1]"), &parallel("%b[%i + 1]")),
        Different,
        &["parallel loop"],
    );
    expect(
        compare_overlapping(ARRAYS, &copy("0 to 8", "%a[%i]"), &parallel("%a[%i]")),
        Different,
        &["one cell into"],
    );
    expect(compare_overlapping(ARRAYS, &parallel("%a[%i]"), &parallel("%a[%i]")), Proved, &[]);
}

#[test]
fn views_are_followed() {
    let arguments = "%m: memref<4x5xf32>, %b: memref<20xf32>";
    let by_rows = "affine.for %i = 0 to 4 {
        %row = memref.subview %m[%i, 0] [1, 5] [1, 1] : memref<4x5xf32> to memref<5xf32, strided<[1], offset: ?>>
        affine.for %j = 0 to 5 {
          %x = affine.load %row[%j] : memref<5xf32, strided<[1], offset: ?>>
          affine.store %x, %b[%i * 5 + %j] : memref<20xf32>
        } }";
    let flat = "%a = memref.collapse_shape %m [[0, 1]] : memref<4x5xf32> into memref<20xf32>\n";
    expect(
        compare(arguments, by_rows, &(flat.to_owned() + &copy("0 to 20", "%a[%i]"))),
        Proved,
        &[],
    );
    let copied = "%e = memref.expand_shape %b [[0, 1]] output_shape [4, 5] : memref<20xf32> into memref<4x5xf32>
        memref.copy %m, %e : memref<4x5xf32> to memref<4x5xf32>";
    expect(compare(arguments, by_rows, copied), Proved, &[]);
    expect(
        compare(arguments, by_rows, &by_rows.replace("%m[%i, 0]", "%m[0, 0]").replace("?", "0")),
        Different,
        &[],
    );
}

#[test]
fn arrays_may_change_places_in_a_loop() {
    let steps = |count: u32| {
        format!(
            "%p, %q = affine.for %t = 0 to {count} iter_args(%from = %a, %to = %b) -> (memref<20xf32>, memref<20xf32>) {{
              %x = affine.load %from[0] : memref<20xf32>
              %y = arith.mulf %x, %x : f32
              affine.store %y, %to[0] : memref<20xf32>
              affine.yield %to, %from : memref<20xf32>, memref<20xf32>
            }}"
        )
    };
    let spelled_out = "%x = affine.load %a[0] : memref<20xf32>\n%y = arith.mulf %x, %x : f32\n%z = arith.mulf %y, %y : f32
        affine.store %y, %b[0] : memref<20xf32>\naffine.store %z, %a[0] : memref<20xf32>";
    expect(compare(ARRAYS, &steps(2), spelled_out), Proved, &[]);
    expect(compare(ARRAYS, &steps(3), spelled_out), Different, &[]);
}

#[test]
fn sizes_are_on_the_line_of_the_verdict_and_0_and_1_are_among_them() {
    let (arguments, plain) = (format!("{ARRAYS}, %n: index"), copy("0 to %n", "%a[%i]"));
    let parts =
        ["all data, but only at the sizes: ", "arg2 = 0;", "arg2 = 1;", "arg2 = 17", "arg2 = -1"];
    expect(compare(&arguments, &plain, &plain), Proved, &parts);
    let peeled = copy("0 to 1", "%a[%i]") + &copy("1 to %n", "%a[%i]");
    expect(compare(&arguments, &plain, &peeled), Different, &["arg2 = 0"]);
}

#[test]
fn sizes_are_tried_on_both_sides_of_each_constant() {
    let fill = |upper: &str| {
        format!(
            "affine.for %i = 0 to %m {{ affine.for %j = 0 to {upper} {{\naffine.store %x, %a[%i, %j] : memref<?x?xf32>\n}} }}"
        )
    };
    let arguments = "%a: memref<?x?xf32>, %x: f32, %m: index, %n: index";
    let capped = fill("min affine_map<()[n] -> (n, 5000)>()[%n]");
    expect(compare(arguments, &fill("%n"), &capped), Different, &["arg3 = 5001"]);
    let skipped = format!(
        "affine.if affine_set<()[m, n] : (n - m - 77 == 0)>()[%m, %n] {{}} else {{ {} }}",
        fill("%n")
    );
    expect(compare(arguments, &fill("%n"), &skipped), Different, &["arg3 = 81"]);
}

#[test]
fn a_size_that_makes_a_bound_poison_counts_only_against_the_second_program() {
    let shortened = |flags: &str| {
        format!(
            "%one = arith.constant 1 : i8\n%less = arith.subi %n, %one {flags} : i8
            %end = arith.index_cast %less : i8 to index\n{}",
            copy("0 to min affine_map<()[n] -> (n, 20)>()[%end]", "%a[%i]")
        )
    };
    let (arguments, flagged) = (format!("{ARRAYS}, %n: i8"), shortened("overflow<nsw>"));
    expect(compare(&arguments, &flagged, &shortened("")), Proved, &[]);
    expect(compare(&arguments, &shortened(""), &flagged), Different, &["arg2 = -128"]);
}

#[test]
fn a_new_guard_must_not_overflow() {
    let bounded = |upper: &str| {
        copy(&format!("0 to min affine_map<()[n] -> (n, 20)>()[%n]{upper}"), "%a[%i]")
    };
    let guarded = format!("affine.if affine_set<()[n] : (n + 2 >= 0)>()[%n] {{ {} }}", bounded(""));
    expect(
        compare(&format!("{ARRAYS}, %n: index"), &bounded(""), &guarded),
        Different,
        &["arg2 = 9223372036854775807"],
    );
}

#[test]
fn bad_reads_are_caught() {
    let (plain, beyond) = (copy("0 to 20", "%a[%i]"), copy("0 to 20", "%a[%i + 1]"));
    let parts = ["second program stops at after:4:6", "subscript 20"];
    expect(compare(ARRAYS, &plain, &(beyond.clone() + &plain)), Different, &parts);
    expect(compare(ARRAYS, &beyond, &beyond), Undecided, &["first program stops at before:4:6"]);
    let stale = format!("%t = memref.alloca() : memref<20xf32>\n{}", copy("0 to 20", "%t[%i]"));
    expect(
        compare(ARRAYS, &plain, &stale),
        Different,
        &["uninitialised memory, read at after:5:6"],
    );
    expect(
        compare(ARRAYS, &stale, &plain),
        Undecided,
        &["arg1[0] may come from memory that was never written"],
    );
}

#[test]
fn a_global_is_visible() {
    let store = "%g = memref.get_global @g : memref<f32>\naffine.store %x, %g[] : memref<f32>";
    expect(compare("%x: f32", store, ""), Different, &["@g differs"]);
}

#[test]
fn a_difference_that_is_not_modelled_is_undecided() {
    let text = r#"module attributes {test.triple = "one"} {
        func.func private @outside(i32)
        memref.global "private" @table : memref<2xi32> = dense<[1, 2]> {alignment = 64}
        func.func private @hidden() { return }
        func.func @f(%x: i8 {llvm.signext}) attributes {test.section = "fast"} {
          affine.for %i = 0 to 2 {} {test.unroll}
          func.call @hidden() : () -> ()
          return
        } }"#;
    expect(compare_edited(text, " {test.unroll}", ""), Proved, &[]);
    for (old, new) in [
        ("\"one\"", "\"two\""),
        ("@outside(i32)", "@outside(i64)"),
        ("alignment = 64", "alignment = 4"),
        ("[1, 2]", "[1, 3]"),
        ("private @hidden", "@hidden"),
        ("llvm.signext", "llvm.zeroext"),
        ("\"fast\"", "\"slow\""),
        ("test.unroll", "test.parallel"),
    ] {
        expect(compare_edited(text, old, new), Undecided, &[]);
    }
}

#[test]
fn what_cannot_be_run_is_undecided_and_limits_are_named() {
    let vector = "%v = affine.vector_load %a[0] : memref<20xf32>, vector<4xf32>";
    expect(compare(ARRAYS, vector, vector), Undecided, &["`affine.vector_load` cannot be run"]);
    let far = format!("affine.if affine_set<()[n] : (n * n - 123456 == 0)>()[%n] {{ {vector} }}");
    expect(compare(&format!("{ARRAYS}, %n: index"), "", &far), Undecided, &["cannot be run"]);
    let plain = &copy("0 to 8", "%a[%i]");
    let within = |settings| compare_within(ARRAYS, [plain, plain], &settings);
    expect(
        within(Settings { max_operations: 2, ..Settings::default() }),
        Undecided,
        &["more operations"],
    );
    expect(
        within(Settings { max_terms: 1, ..Settings::default() }),
        Tested,
        &["too many expressions"],
    );
}

#[test]
fn a_look_up_may_go_to_a_whole_copy_of_its_table() {
    let arguments = "%table: memref<4xi32>, %at: memref<index>, %out: memref<i32>";
    let look_up = |source: &str, array: &str| {
        format!(
            "%copy = memref.alloca() : memref<4xi32>
             affine.for %i = 0 to 4 {{
               %cell = affine.load %table[{source}] : memref<4xi32>
               affine.store %cell, %copy[%i] : memref<4xi32>
             }}
             %entry = affine.load %at[] : memref<index>
             %found = memref.load {array}[%entry] : memref<4xi32>
             affine.store %found, %out[] : memref<i32>"
        )
    };
    let verdict =
        |source| compare(arguments, &look_up("%i", "%table"), &look_up(source, "%copy")).verdict;
    assert_eq!(verdict("%i"), Proved);
    assert_eq!(verdict("%i mod 3"), Different);
}
