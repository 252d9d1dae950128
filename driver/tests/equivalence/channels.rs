//! The checker on channels, stream ports and tasks.

use nestfuse_verify::{
    Finding, Settings,
    Verdict::{Different, Proved, Undecided},
};

use crate::checker::{compare_modules, expect};

const ARRAY: &str = "memref<4x6xf32>";

/// Copies `from` to `to`, over `%i` and `%j`, with `%j` outside if `turned`.
fn copy(from: &str, to: &str, turned: bool) -> String {
    let mut loops = ["%i = 0 to 4", "%j = 0 to 6"];
    loops.rotate_left(turned.into());
    format!(
        "affine.for {} {{ affine.for {} {{\n%x = affine.load %{from}[%i, %j] : {ARRAY}\naffine.store %x, %{to}[%i, %j] : {ARRAY}\n}} }}\n",
        loops[0], loops[1]
    )
}

/// Compares `body` with a plain copy of `%a` to `%b`. The marks are those of `%a`, the function and `%t`.
fn compare([port, function, temporary]: [&str; 3], body: &str) -> Finding {
    let module = |[port, function, temporary]: [&str; 3], body: &str| {
        format!(
            "func.func @f(%a: {ARRAY} {{{port}}}, %b: {ARRAY}) attributes {{{function}}} {{\n\
             %t = memref.alloca() {{{temporary}}} : {ARRAY}\n{body}return\n}}"
        )
    };
    let texts =
        [module([""; 3], &copy("a", "b", false)), module([port, function, temporary], body)];
    compare_modules(
        [&texts[0], &texts[1]],
        &Settings { separate_arguments: true, ..Settings::default() },
    )
}

const FIFO: [&str; 3] = ["", "nestfuse.dataflow", "nestfuse.channel = {depth = 2}"];

#[test]
fn a_channel_is_read_once_and_in_the_order_of_its_writes() {
    let through = |writer, reader| copy("a", "t", writer) + &copy("t", "b", reader);
    expect(compare(FIFO, &through(true, true)), Proved, &[]);
    let turned = ["cannot be a FIFO", "cell [1, 0] is read where it gives cell [0, 1]"];
    expect(compare(FIFO, &through(false, true)), Different, &turned);
    let in_turn = ["", "", FIFO[2]];
    expect(
        compare(in_turn, &(through(false, false) + &copy("t", "b", false))),
        Different,
        &["empty"],
    );
    expect(
        compare(in_turn, &(copy("a", "t", false) + &through(false, false))),
        Different,
        &["twice"],
    );
    expect(
        compare(in_turn, &(copy("a", "t", false) + &copy("a", "b", false))),
        Different,
        &["never"],
    );
}

#[test]
fn each_bank_is_a_fifo_of_its_own() {
    let body = copy("a", "t", false) + &copy("t", "b", true);
    for (banks, verdict) in [(6, Proved), (3, Different)] {
        let marks = format!("{}, nestfuse.partition = [1, {banks}]", FIFO[2]);
        expect(compare(["", FIFO[1], &marks], &body), verdict, &[]);
    }
}

#[test]
fn a_stream_is_read_once_in_raster_order() {
    let stream = ["nestfuse.protocol = \"stream\"", "", ""];
    expect(compare(stream, &copy("a", "b", false)), Proved, &[]);
    let early = ["cannot be a stream", "cell [1, 0] comes before cell [0, 1]"];
    expect(compare(stream, &copy("a", "b", true)), Different, &early);
    expect(compare(stream, &copy("a", "b", false).repeat(2)), Different, &["comes after"]);
}

#[test]
fn a_task_writes_nothing_that_an_earlier_one_uses() {
    let tasks = ["", "nestfuse.dataflow", ""];
    let body = copy("a", "t", false) + &copy("t", "b", true);
    expect(compare(tasks, &body), Proved, &[]);
    expect(compare(tasks, &(body + &copy("a", "t", false))), Undecided, &["a task writes"]);
}
