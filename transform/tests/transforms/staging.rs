//! Random nests over arrays in DRAM, and random stagings of any program.

use nestfuse_transform::{Design, Stageable, Staging, Subject, loops_within};

use crate::choices::Choices;

const COUNTERS: [&str; 3] = ["%i", "%j", "%k"];
const ARRAY: &str = "memref<20x20xf32>";

/// It stays within the array for counters from 0 to 8.
fn subscript(counters: &[&str], choices: &mut Choices) -> String {
    let [one, other] = [(); 2].map(|()| choices.pick(counters));
    match choices.within(0, 7) {
        0 => format!("{one} + {other}"),
        1 => format!("2 * {one} + 1"),
        2 => format!("12 - {one}"),
        3 => format!("{one} floordiv 2"),
        4 => "3".to_owned(),
        _ => format!("{one} + {}", choices.within(0, 2)),
    }
}

fn cell(counters: &[&str], choices: &mut Choices) -> String {
    format!("[{}, {}] : {ARRAY}", subscript(counters, choices), subscript(counters, choices))
}

/// The lines that give `%term`, from `%a` and `%b`.
fn term(counters: &[&str], choices: &mut Choices) -> String {
    let second = choices.pick(&["%a", "%b"]);
    format!(
        "%x = affine.load %a{}\n%y = affine.load {second}{}\n%at = arith.index_cast {} : index to i32\n\
         %z = arith.sitofp %at : i32 to f32\n%xy = arith.mulf %x, %y : f32\n%term = arith.subf %xy, %z : f32\n",
        cell(counters, choices),
        cell(counters, choices),
        choices.pick(counters),
    )
}

/// Three loops, with a sum in memory under any order of them, in memory after a loop that starts it, or in
/// `iter_args` between a start and a finish.
pub fn program(choices: &mut Choices) -> String {
    let mut heads = COUNTERS.map(|counter| {
        format!("affine.for {counter} = {} to {}", choices.pick(&[0, 0, 1]), choices.within(3, 8))
    });
    let own = match choices.within(0, 4) {
        0 => cell(&COUNTERS[..2], choices),
        1 => format!("[%j + 1, %i] : {ARRAY}"),
        _ => format!("[%i, %j] : {ARRAY}"),
    };
    let term = term(&COUNTERS, choices);
    let nest = if choices.percent(50) {
        let start = match choices.percent(50) {
            true => format!("%first = affine.load %c{own}"),
            false => "%first = arith.constant 1.5 : f32".to_owned(),
        };
        let [rows, columns, sum] = heads;
        format!(
            "{rows} {{ {columns} {{ {start}\n%bias = affine.load %b{}\n\
             %sum = {sum} iter_args(%so_far = %first) -> f32 {{ {term}\
             %next = arith.addf %so_far, %term : f32\naffine.yield %next : f32 }}\n\
             %last = arith.addf %sum, %bias : f32\naffine.store %last, %c{own} }} }}",
            cell(&COUNTERS[..2], choices)
        )
    } else if choices.percent(30) {
        let [rows, columns, sum] = heads;
        format!(
            "{rows} {{ {columns} {{ %first = affine.load %b{}\naffine.store %first, %c{own} }}\n\
             {sum} {{ {columns} {{ {term}%old = affine.load %c{own}\n\
             %new = arith.addf %old, %term : f32\naffine.store %new, %c{own} }} }} }}",
            cell(&COUNTERS[..2], choices)
        )
    } else {
        heads.rotate_left(choices.pick(&[0, 1, 2]));
        let guard = choices.pick(&["0 == 0", "0 == 0", "i - j >= 0", "(j + k) mod 2 == 0"]);
        format!(
            "{} {{ affine.if affine_set<(i, j, k) : ({guard})>(%i, %j, %k) {{ {term}%old = affine.load %c{own}\n\
             %new = arith.addf %old, %term : f32\naffine.store %new, %c{own} }} }} }} }}",
            heads.join(" { ")
        )
    };
    let text =
        format!("func.func @k(%a: {ARRAY}, %b: {ARRAY}, %c: {ARRAY}) {{\n{nest}\nreturn\n}}");
    if choices.percent(35) { flattened(&text, choices.pick(&[397, 400])) } else { text }
}

/// `text` with arrays of one dimension, which it indexes by hand.
fn flattened(text: &str, cells: u32) -> String {
    let by_hand = |piece: &str| match piece.split_once(']') {
        Some((subscripts, rest)) => format!("(({})]{rest}", subscripts.replace(", ", ") * 20 + ")),
        None => piece.to_owned(),
    };
    let pieces: Vec<String> = text.split('[').map(by_hand).collect();
    pieces.join("[").replace("20x20", &cells.to_string())
}

/// Each outermost nest that can be staged, in tiles of any size.
pub fn design(subject: &Subject, choices: &mut Choices) -> Option<Design> {
    let function = subject.function();
    let staged = |nest: usize| {
        let recast = choices.percent(80);
        let cuts = Stageable::at(function, subject, nest, recast).ok()?.cuts;
        let size = |trips: i64| trips.min(choices.pick(&[1, 2, 2, 3, 4, 100]));
        let tile = cuts.iter().map(|cut| cut.trips).map(size).collect();
        Some(Staging {
            nest,
            recast,
            tile,
            beat: choices.pick(&[0, 64, 128]),
            ..Staging::default()
        })
    };
    let staging: Vec<Staging> =
        loops_within(&function.blocks[0].nodes, 0).into_iter().filter_map(staged).collect();
    (!staging.is_empty()).then(|| Design { staging, ..Design::default() })
}
