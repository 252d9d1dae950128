//! What the checker knows of arithmetic: widths, regrouping, and promises not to wrap.

use nestfuse_mlir::Source;
use nestfuse_verify::{
    Argument, Finding, Interpreter, Number, Settings,
    Verdict::{Different, Proved},
    check,
};

use crate::checker::{compare_modules, expect};

/// Operations are parted by `;`, and the result is `%r`.
fn function(arguments: &str, result: &str, attributes: &str, body: &str) -> String {
    let body = body.replace(';', "\n");
    format!(
        "func.func @f({arguments}) -> {result} attributes {{{attributes}}} {{\n{body}\nreturn %r : {result}\n}}"
    )
}

fn compare(arguments: &str, result: &str, bodies: [&str; 2]) -> Finding {
    let [before, after] = bodies.map(|body| function(arguments, result, "", body));
    compare_modules([&before, &after], &Settings::default())
}

/// `(29 a + b) >> 2`, of unsigned bytes, computed in `bits` bits.
fn weighted(bits: u32, product: &str) -> String {
    format!(
        "%x = arith.extui %a : i8 to i#; %y = arith.extui %b : i8 to i#; %two = arith.constant 2 : i#; {product}; \
         %s = arith.addi %y, %p : i#; %q = arith.shrsi %s, %two : i#; %r = arith.extsi %q : i# to i32"
    )
    .replace('#', &bits.to_string())
}

#[test]
fn a_narrower_width_is_proved_only_if_the_values_fit() {
    let product = "%k = arith.constant 29 : i#; %p = arith.muli %x, %k : i#";
    let shifts = "%five = arith.constant 5 : i#; %h = arith.shli %x, %five : i#; %d = arith.addi %x, %x : i#; \
                  %e = arith.subi %h, %d : i#; %p = arith.subi %e, %x : i#";
    for (bits, verdict) in [(14, Proved), (13, Different)] {
        for form in [product, shifts] {
            let bodies = [weighted(24, product), weighted(bits, form)];
            expect(compare("%a: i8, %b: i8", "i32", [&bodies[0], &bodies[1]]), verdict, &[]);
        }
    }
}

#[test]
fn two_right_shifts_are_one_by_the_sum_of_their_counts() {
    let shifted = |first: u32, second: u32| {
        format!(
            "%m = arith.constant {first} : i32; %n = arith.constant {second} : i32; \
             %h = arith.shrsi %a, %m : i32; %r = arith.shrsi %h, %n : i32"
        )
    };
    expect(compare("%a: i32", "i32", [&shifted(7, 0), &shifted(5, 2)]), Proved, &[]);
    expect(compare("%a: i32", "i32", [&shifted(7, 0), &shifted(5, 3)]), Different, &[]);
}

#[test]
fn the_top_bits_of_an_unsigned_number_of_64_bits_are_bounded() {
    let top = "%n = arith.constant 57 : i64; %t = arith.shrui %a, %n : i64";
    let wide = format!("{top}; %r = arith.addi %t, %t : i64");
    for (bits, verdict) in [(9, Proved), (8, Different)] {
        let sum = "%l = arith.trunci %t : i64 to i#; %s = arith.addi %l, %l : i#; %r = arith.extsi %s : i# to i64";
        let narrow = format!("{top}; {sum}").replace('#', &bits.to_string());
        expect(compare("%a: i64", "i64", [&wide, &narrow]), verdict, &[]);
    }
}

#[test]
fn a_long_factor_as_a_difference_of_shifts_keeps_the_bounds_of_its_product() {
    let clamped = |product: &str| {
        format!(
            "%x = arith.extui %a : i8 to i64; %zero = arith.constant 0 : i64; {product}; \
             %r = arith.maxsi %p, %zero : i64"
        )
    };
    let product = clamped("%k = arith.constant 2113929216 : i64; %p = arith.muli %x, %k : i64");
    let shifts = clamped(
        "%m = arith.constant 31 : i64; %n = arith.constant 25 : i64; %h = arith.shli %x, %m : i64; \
         %l = arith.shli %x, %n : i64; %p = arith.subi %h, %l : i64",
    );
    expect(compare("%a: i8", "i64", [&product, &shifts]), Proved, &[]);
}

#[test]
fn the_two_extensions_differ_and_truncation_undoes_both() {
    let extended = |kind| format!("%r = arith.ext{kind} %a : i8 to i32");
    expect(compare("%a: i8", "i32", [&extended("si"), &extended("ui")]), Different, &[]);
    let [signed, unsigned] = ["si", "ui"].map(|kind| {
        format!("%w = arith.ext{kind} %a : i8 to i32; %r = arith.trunci %w : i32 to i8")
    });
    expect(compare("%a: i8", "i8", [&signed, &unsigned]), Proved, &[]);
}

/// `(a . b) . c` and `(c . a) . b`.
fn groupings(operation: &str, of_type: &str) -> [String; 2] {
    [["a", "b", "c"], ["c", "a", "b"]].map(|[first, second, third]| {
        format!("%p = arith.{operation} %{first}, %{second} : {of_type}; %r = arith.{operation} %p, %{third} : {of_type}")
    })
}

fn three(of_type: &str) -> String {
    "%a: #, %b: #, %c: #".replace('#', of_type)
}

#[test]
fn exact_operations_are_regrouped_without_leave() {
    let integers = ["muli", "andi", "ori", "xori", "minsi", "maxui"].map(|name| (name, "i32"));
    for (operation, of_type) in
        integers.into_iter().chain([("maximumf", "f32"), ("minnumf", "f64")])
    {
        let [one, other] = groupings(operation, of_type);
        let finding = compare(&three(of_type), of_type, [&one, &other]);
        assert!(finding.regrouping.is_none());
        expect(finding, Proved, &[]);
        let wrong = other.replace("%c", "%b");
        expect(compare(&three(of_type), of_type, [&one, &wrong]), Different, &[]);
    }
}

#[test]
fn floats_are_regrouped_only_with_leave_and_the_verdict_says_so() {
    for operation in ["addf", "mulf"] {
        let [one, other] = groupings(operation, "f32");
        expect(compare(&three("f32"), "f32", [&one, &other]), Different, &[]);
        let with_leave = |after: &str| {
            let marked = function(&three("f32"), "f32", "nestfuse.reassociated = \"all\"", after);
            compare_modules(
                [&function(&three("f32"), "f32", "", &one), &marked],
                &Settings::default(),
            )
        };
        expect(with_leave(&other), Proved, &["modulo reassociation", "`reassociate`"]);
        expect(with_leave(&other.replace("%c", "%b")), Different, &[]);
    }
}

#[test]
fn a_difference_spreads_over_a_sum_and_is_no_sum() {
    let chain = "%p = arith.subf %a, %b : f32; %r = arith.subf %p, %c : f32";
    let gathered = "%p = arith.addf %b, %c : f32; %r = arith.subf %a, %p : f32";
    let settings = Settings { reassociate: true, ..Settings::default() };
    for (after, verdict) in
        [(gathered.to_owned(), Proved), (gathered.replace("subf", "addf"), Different)]
    {
        let [before, after] = [chain, &after].map(|body| function(&three("f32"), "f32", "", body));
        expect(compare_modules([&before, &after], &settings), verdict, &[]);
    }
}

/// An empty tree adds only its identity to the start of a sum.
#[test]
fn the_identity_of_a_sum_that_may_be_regrouped_adds_nothing() {
    let before = "%r = arith.subf %b, %a : f32";
    for (term, is_proved) in [("-0.0", true), ("0.0", false)] {
        let after = format!(
            "%z = arith.constant {term} : f32; \
             %s = arith.addf %b, %z fastmath<reassoc> : f32; %r = arith.subf %s, %a : f32"
        );
        assert_eq!(compare(&three("f32"), "f32", [before, &after]).verdict == Proved, is_proved);
    }
}

#[test]
fn the_identity_of_a_maximum_leaves_a_sum_that_may_have_wrapped() {
    let before = "%s = arith.addi %a, %b : i8; %r = arith.subi %s, %c : i8";
    for (operator, constant, is_proved) in
        [("maxsi", -128, true), ("minui", -1, true), ("maxsi", -127, false), ("minsi", -1, false)]
    {
        let after = format!(
            "%k = arith.constant {constant} : i8; %s = arith.addi %a, %b : i8; \
             %m = arith.{operator} %s, %k : i8; %r = arith.subi %m, %c : i8"
        );
        assert_eq!(compare(&three("i8"), "i8", [before, &after]).verdict == Proved, is_proved);
    }
}

#[test]
fn a_promise_not_to_wrap_may_be_dropped_and_not_moved() {
    let [one, other] = groupings("addi", "i32");
    let promising = |body: &str| body.replace(" : i32", " overflow<nsw> : i32");
    let squared = |body: &str| {
        format!("{}; %r = arith.muli %s, %s overflow<nsw> : i32", body.replace("%r", "%s"))
    };
    let before = squared(&promising(&one));
    expect(compare(&three("i32"), "i32", [&before, &squared(&other)]), Proved, &[]);
    assert!(
        compare(&three("i32"), "i32", [&before, &squared(&promising(&other))]).verdict > Proved
    );
}

/// Every pair of inputs is tried, so a proof of two programs that differ anywhere fails the test.
#[test]
fn no_two_different_functions_of_two_nibbles_are_proved_equal() {
    let operations = [
        "addi", "subi", "muli", "andi", "xori", "minsi", "maxui", "shrsi", "shrui", "remsi",
        "divui",
    ];
    let mut proofs = 0;
    for (first, second) in
        operations.iter().flat_map(|first| operations.map(|second| (first, second)))
    {
        let right = |name: &str| {
            if name.starts_with("shr") || name.starts_with("rem") || name.starts_with("div") {
                "%k"
            } else {
                "%y"
            }
        };
        let load = |bits: u32, extension: &str| {
            let body = format!(
                "%x = arith.extui %a : i4 to i#; %y = arith.extsi %b : i4 to i#; %k = arith.constant 3 : i#; \
                 %p = arith.{first} %x, {} : i#; %q = arith.{second} %p, {} : i#; %r = arith.{extension} %q : i# to i32",
                right(first),
                right(second)
            );
            let text = function("%a: i4, %b: i4", "i32", "", &body.replace('#', &bits.to_string()));
            Source::text("pair", &text).load(None).unwrap()
        };
        let table = |module: &nestfuse_program::Module| -> Vec<_> {
            let pairs = (-8..8).flat_map(|a| (-8..8).map(move |b| [a, b]));
            let call = |pair: [i64; 2]| {
                let arguments = pair.map(|bits| Argument::Scalar(Number::exact(bits))).into();
                Interpreter::new(module).call(&module.functions[0], arguments).unwrap().results
            };
            pairs.map(call).collect()
        };
        let wide = load(16, "extsi");
        let expected = table(&wide);
        for narrow in [load(5, "extsi"), load(6, "extui"), load(8, "extsi")] {
            if check(&wide, &narrow, &wide.functions[0], &Settings::default()).verdict == Proved {
                assert!(table(&narrow) == expected, "{first}, then {second}");
                proofs += 1;
            }
        }
    }
    assert!(proofs > 80, "{proofs}");
}

#[test]
fn a_cell_that_data_choose_or_that_may_have_been_overwritten_still_has_its_type() {
    let arguments = "%a: memref<4xi8>, %b: memref<4xi8>, %at: i2, %y: i8";
    let looked_up =
        "%i = arith.index_castui %at : i2 to index; %x = memref.load %a[%i] : memref<4xi8>";
    let disturbed = "affine.store %y, %b[0] : memref<4xi8>; %x = affine.load %a[1] : memref<4xi8>";
    for load in [looked_up, disturbed] {
        let wide = format!(
            "{load}; %p = arith.extsi %x : i8 to i32; %q = arith.extsi %y : i8 to i32; \
             %s = arith.addi %p, %q : i32; %r = arith.trunci %s : i32 to i8"
        );
        let narrow = format!("{load}; %r = arith.addi %x, %y : i8");
        expect(compare(arguments, "i8", [&wide, &narrow]), Proved, &[]);
    }
}
