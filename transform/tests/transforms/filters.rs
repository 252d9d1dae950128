//! Random integer filters: narrow inputs, constant tables of taps and of shifts, sums over taps, and arithmetic that may wrap.

use crate::choices::Choices;

const OPERATORS: [&str; 10] =
    ["addi", "subi", "muli", "addi", "minsi", "maxsi", "minui", "maxui", "andi", "xori"];
const FACTORS: [i64; 12] = [0, 1, -1, 2, -2, 3, 7, -12, 29, 100, 255, -3];

struct Writer<'a> {
    choices: &'a mut Choices,
    /// The type of the arithmetic.
    wide: &'static str,
    lines: Vec<String>,
    values: Vec<String>,
}

impl Writer<'_> {
    fn define(&mut self, text: &str) -> String {
        let name = format!("%v{}", self.lines.len());
        self.lines.push(format!("{name} = {text}"));
        name
    }

    fn constant(&mut self, numbers: &[i64]) -> String {
        let number = self.choices.pick(numbers);
        self.define(&format!("arith.constant {number} : {}", self.wide))
    }

    /// Mostly the newest value, so that the operations form a chain.
    fn operand(&mut self) -> String {
        let back = if self.choices.percent(60) { 0 } else { self.choices.below(self.values.len()) };
        self.values[self.values.len() - 1 - back].clone()
    }

    fn widened(&mut self, byte: &str) -> String {
        let cast = self.choices.pick(&["extui", "extsi"]);
        self.define(&format!("arith.{cast} {byte} : i8 to {}", self.wide))
    }

    fn count(&mut self) -> String {
        let byte = self.define("affine.load %counts[%i] : memref<6xi8>");
        self.widened(&byte)
    }

    fn operation(&mut self) {
        let (wide, left) = (self.wide, self.operand());
        let value = match self.choices.below(11) {
            0 | 1 => {
                let factor = self.constant(&FACTORS);
                self.define(&format!("arith.muli {left}, {factor} : {wide}"))
            }
            2 => {
                let shift = self.choices.pick(&["shli", "shrsi", "shrui"]);
                let count = self.constant(&[1, 2, 4, 9]);
                self.define(&format!("arith.{shift} {left}, {count} : {wide}"))
            }
            3 => {
                let predicate = self.choices.pick(&["slt", "sge", "ult", "ugt", "eq", "ne"]);
                let (bound, other) = (self.constant(&FACTORS), self.operand());
                let test =
                    self.define(&format!("arith.cmpi {predicate}, {left}, {bound} : {wide}"));
                self.define(&format!("arith.select {test}, {bound}, {other} : {wide}"))
            }
            5 => {
                let (shift, count) = (self.choices.pick(&["shli", "shrsi", "shrui"]), self.count());
                self.define(&format!("arith.{shift} {left}, {count} : {wide}"))
            }
            6 => {
                let predicate = self.choices.pick(&["slt", "sle", "sge", "ugt", "eq", "ne"]);
                let (count, bound) = (self.count(), self.constant(&[0, 2, 4, 7, 12]));
                let test =
                    self.define(&format!("arith.cmpi {predicate}, {count}, {bound} : {wide}"));
                self.define(&format!("arith.select {test}, {left}, {count} : {wide}"))
            }
            4 if self.choices.percent(50) => self.define(&format!("math.absi {left} : {wide}")),
            4 => {
                let byte = self.define(&format!("arith.trunci {left} : {wide} to i8"));
                self.widened(&byte)
            }
            _ => {
                let operator = self.choices.pick(&OPERATORS);
                let right =
                    if self.choices.percent(30) { self.constant(&FACTORS) } else { self.operand() };
                self.define(&format!("arith.{operator} {left}, {right} : {wide}"))
            }
        };
        self.values.push(value);
    }

    /// Some operations on `first`. Gives the last value.
    fn chain(&mut self, first: Vec<String>) -> String {
        self.values = first;
        (0..self.choices.below(5)).for_each(|_| self.operation());
        self.values[self.values.len() - 1].clone()
    }

    fn sum_over_taps(&mut self) {
        let (wide, start) = (self.wide, self.constant(&[0, 0, 8, -5]));
        self.lines
            .push(format!("%sum = affine.for %k = 0 to 3 iter_args(%acc = {start}) -> {wide} {{"));
        let byte = self.define("affine.load %x[%i + %k] : memref<8xi8>");
        let sample = self.widened(&byte);
        let tap = self.define(&format!("affine.load %taps[%k] : memref<3x{wide}>"));
        let product = self.define(&format!("arith.muli {sample}, {tap} : {wide}"));
        let term = self.chain(vec![sample, product]);
        let operator = self.choices.pick(&["addi", "addi", "maxsi", "subi"]);
        let next = self.define(&format!("arith.{operator} %acc, {term} : {wide}"));
        let unroll = if self.choices.percent(60) { "{nestfuse.unroll = 3}" } else { "" };
        self.lines.push(format!("affine.yield {next} : {wide}\n}} {unroll}"));
    }
}

pub fn program(choices: &mut Choices) -> String {
    let wide = choices.pick(&["i32", "i16", "i64"]);
    let taps = [(); 3].map(|()| choices.pick(&FACTORS));
    let least = choices.pick(&[0, 2, 4, 9]);
    let counts = [(); 6].map(|()| least + choices.within(0, 3));
    let mut writer = Writer { choices, wide, lines: Vec::new(), values: Vec::new() };
    writer.lines.push("affine.for %i = 0 to 6 {".to_owned());
    writer.sum_over_taps();
    let held = writer.chain(vec!["%sum".to_owned()]);
    writer.lines.push(format!("affine.store {held}, %t[%i] : memref<6x{wide}>\n}}"));
    writer.lines.push("affine.for %i = 0 to 5 {".to_owned());
    let cells = ["%i", "%i + 1"]
        .map(|subscript| writer.define(&format!("affine.load %t[{subscript}] : memref<6x{wide}>")));
    let counter = writer.define(&format!("arith.index_cast %i : index to {wide}"));
    let last = writer.chain([counter].into_iter().chain(cells).collect());
    let byte = writer.define(&format!("arith.trunci {last} : {wide} to i8"));
    writer.lines.push(format!("affine.store {byte}, %y[%i] : memref<5xi8>"));
    if writer.choices.percent(50) {
        writer.lines.push(format!("affine.store {last}, %z[%i] : memref<5x{wide}>"));
    }
    format!(
        "memref.global \"private\" constant @taps : memref<3x{wide}> = dense<{taps:?}>
memref.global \"private\" constant @counts : memref<6xi8> = dense<{counts:?}>
func.func @filter(%x: memref<8xi8>, %y: memref<5xi8>, %z: memref<5x{wide}>) {{
%taps = memref.get_global @taps : memref<3x{wide}>
%counts = memref.get_global @counts : memref<6xi8>
%t = memref.alloca() : memref<6x{wide}>
{}
}}
return
}}
",
        writer.lines.join("\n")
    )
}
