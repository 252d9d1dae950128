//! Writes the MLIR text of a generated program.

use rand::{Rng, seq::IndexedRandom};

use super::body::Body;

/// One of the program's base sizes, less a border, and perhaps halved.
#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub base: usize,
    pub less: i64,
    pub halved: bool,
}

impl Size {
    /// The constant 3.
    pub const WINDOW: Self = Self { base: usize::MAX, less: -3, halved: false };
}

#[derive(Clone)]
pub struct Array {
    name: String,
    pub shape: Vec<Size>,
}

#[derive(Clone, Copy)]
pub struct Range {
    pub first: i64,
    /// It starts at this counter instead.
    pub from_counter: Option<usize>,
    pub end: Size,
}

impl Range {
    pub fn up_to(end: Size) -> Self {
        Self { first: 0, from_counter: None, end }
    }
}

/// `scale * counter + added + offset`.
#[derive(Clone, Copy)]
pub struct Index {
    pub counter: usize,
    pub scale: i64,
    pub added: Option<usize>,
    pub offset: i64,
}

impl Index {
    pub fn of(counter: usize) -> Self {
        Self { counter, scale: 1, added: None, offset: 0 }
    }
}

#[derive(Clone)]
pub struct Use {
    pub array: Array,
    pub indices: Vec<Index>,
}

pub struct Text {
    pub bases: Vec<i64>,
    pub symbolic: bool,
    float: bool,
    arguments: Vec<String>,
    allocations: Vec<String>,
    body: Body,
}

impl Text {
    pub fn new(bases: Vec<i64>, float: bool, symbolic: bool) -> Self {
        let arguments =
            (0..bases.len()).filter(|_| symbolic).map(|base| format!("%n{base}: index")).collect();
        Self { bases, symbolic, float, arguments, allocations: Vec::new(), body: Body::default() }
    }

    pub fn length(&self, size: Size) -> i64 {
        (self.bases.get(size.base).unwrap_or(&0) - size.less) >> u32::from(size.halved)
    }

    fn element(&self) -> &'static str {
        if self.float { "f32" } else { "i32" }
    }

    fn type_of(&self, array: &Array) -> String {
        let sizes: String =
            array.shape.iter().map(|&size| format!("{}x", self.length(size))).collect();
        format!("memref<{sizes}{}>", self.element())
    }

    pub fn array(&mut self, shape: Vec<Size>, local: bool) -> Array {
        let array =
            Array { name: format!("%a{}", self.arguments.len() + self.allocations.len()), shape };
        let name = &array.name;
        let of_type = self.type_of(&array);
        match local {
            true => self.allocations.push(format!("  {name} = memref.alloca() : {of_type}")),
            false => self.arguments.push(format!("{name}: {of_type}")),
        }
        array
    }

    pub fn open(&mut self, counters: &[usize], ranges: &[Range]) {
        for &counter in counters {
            let Range { first, from_counter, end } = ranges[counter];
            let first = from_counter
                .map_or(first.to_string(), |outer| format!("affine_map<(d0) -> (d0)>(%i{outer})"));
            let end = match self.symbolic && end != Size::WINDOW {
                true => format!("affine_map<()[s0] -> (s0 - {})>()[%n{}]", end.less, end.base),
                false => self.length(end).to_string(),
            };
            self.body.open(&format!("affine.for %i{counter} = {first} to {end}"));
        }
    }

    pub fn close(&mut self, loops: usize) {
        (0..loops).for_each(|_| self.body.close());
    }

    fn cell(&self, cell: &Use) -> String {
        let subscript = |Index { counter, scale, added, offset }: &Index| {
            format!(
                "%i{counter} * {scale} + {offset}{}",
                added.map(|counter| format!(" + %i{counter}")).unwrap_or_default()
            )
        };
        let subscripts: Vec<String> = cell.indices.iter().map(subscript).collect();
        format!("{}[{}] : {}", cell.array.name, subscripts.join(", "), self.type_of(&cell.array))
    }

    /// Stores a constant, or the reads folded together. The last of several is always added.
    pub fn statement(&mut self, reads: &[Use], written: &Use, random: &mut impl Rng) {
        let mut operands: Vec<String> = reads
            .iter()
            .map(|read| self.body.value(&format!("affine.load {}", self.cell(read))))
            .collect();
        if operands.len() < 2 {
            operands.insert(0, "%c".to_owned());
        }
        let suffix = if self.float { "f" } else { "i" };
        let count = operands.len();
        let mut result = operands[0].clone();
        for (at, operand) in operands.iter().enumerate().skip(1) {
            let choices: &[&str] = if at + 1 == count && reads.len() > 1 {
                &["add"]
            } else {
                &["add", "sub", "mul", "mul"]
            };
            let name = choices.choose(random).expect("not empty");
            result = self
                .body
                .value(&format!("arith.{name}{suffix} {result}, {operand} : {}", self.element()));
        }
        self.body.line(&format!("affine.store {result}, {}", self.cell(written)));
    }

    pub fn finish(self, name: &str) -> String {
        let constant = format!(
            "  %c = arith.constant {} : {}",
            if self.float { "0.75" } else { "3" },
            self.element()
        );
        let lines = [vec![constant], self.allocations, self.body.lines].concat().join("\n");
        format!("func.func @{name}({}) {{\n{lines}\n  return\n}}\n", self.arguments.join(", "))
    }
}
