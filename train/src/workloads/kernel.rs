//! Writes a workload's function, and measures it on the way.
//!
//! A counter's name is one letter. A temporary that nothing else reads is a result, and so becomes
//! an argument.

use std::{collections::BTreeSet, ops::RangeInclusive};

use rand::Rng;

use super::expression::{Array, Cell, Element, Expression};
use crate::programs::body::Body;

#[derive(Clone)]
pub struct Loop {
    head: String,
    /// On average.
    trips: i64,
}

impl Loop {
    pub fn over(counter: char, end: i64) -> Self {
        Self::range(counter, 0, end)
    }

    pub fn range(counter: char, first: i64, end: i64) -> Self {
        Self { head: format!("affine.for %{counter} = {first} to {end}"), trips: end - first }
    }

    /// A side of a triangle of `size`. Each bound is a number, or starts with its one counter.
    pub fn between(counter: char, first: &str, end: &str, size: i64) -> Self {
        let bound = |text: &str| match text.chars().next().filter(char::is_ascii_alphabetic) {
            Some(outer) => format!("affine_map<({outer}) -> ({text})>(%{outer})"),
            None => text.to_owned(),
        };
        let head = format!("affine.for %{counter} = {} to {}", bound(first), bound(end));
        Self { head, trips: size / 2 }
    }
}

/// A loop for each letter of `counters`.
pub fn loops(counters: &str, ends: &[i64]) -> Vec<Loop> {
    let letters = counters.chars().filter(char::is_ascii_alphabetic);
    letters.zip(ends).map(|(counter, &end)| Loop::over(counter, end)).collect()
}

#[derive(Default)]
pub struct Kernel {
    arguments: Vec<Array>,
    numbers: Vec<String>,
    temporaries: Vec<Array>,
    tables: Vec<(Array, RangeInclusive<i64>)>,
    /// Temporaries that were written by one nest, and then read by one that writes something else.
    consumed: BTreeSet<String>,
    constants: Vec<String>,
    body: Body,
    trips: Vec<i64>,
    /// The arrays that the open nest has loaded, and those that it has stored to.
    loaded: BTreeSet<String>,
    stored: BTreeSet<String>,
    pub nests: usize,
    /// How often its stores and the steps of its sums run.
    pub steps: i64,
}

impl Kernel {
    fn array(&self, prefix: &str, shape: &[i64], element: Element) -> Array {
        let number = self.arguments.len() + self.temporaries.len() + self.tables.len();
        Array { name: format!("{prefix}{number}"), shape: shape.to_vec(), element }
    }

    pub fn argument(&mut self, shape: &[i64], element: Element) -> Array {
        let array = self.array("a", shape, element);
        self.arguments.push(array.clone());
        array
    }

    pub fn temporary(&mut self, shape: &[i64], element: Element) -> Array {
        let array = self.array("t", shape, element);
        self.temporaries.push(array.clone());
        array
    }

    /// A constant array of integers.
    pub fn table(&mut self, shape: &[i64], element: Element, values: RangeInclusive<i64>) -> Array {
        let array = self.array("table", shape, element);
        self.tables.push((array.clone(), values));
        array
    }

    /// A scalar argument.
    pub fn number(&mut self, element: Element) -> Expression {
        let name = format!("%s{}", self.numbers.len());
        self.numbers.push(format!("{name}: {element}"));
        Expression::Named(name, element)
    }

    pub fn is_temporary(&self, array: &Array) -> bool {
        self.temporaries.contains(array)
    }

    fn locals(&self) -> impl Iterator<Item = &Array> {
        self.temporaries.iter().filter(|array| self.consumed.contains(&array.name))
    }

    pub fn local_bits(&self) -> i64 {
        self.locals().map(|array| array.cells() * array.element.bits()).sum()
    }

    pub fn table_cells(&self) -> i64 {
        self.tables.iter().map(|(array, _)| array.cells()).sum()
    }

    pub fn open(&mut self, loops: &[Loop]) {
        for next in loops {
            self.body.open(&next.head);
            self.trips.push(next.trips);
        }
    }

    pub fn close(&mut self, count: usize) {
        for _ in 0..count {
            self.body.close();
            self.trips.pop();
            if self.trips.is_empty() {
                self.nests += 1;
                self.consumed.retain(|name| !self.stored.contains(name));
                self.consumed.extend(self.loaded.difference(&self.stored).cloned());
                self.loaded.clear();
                self.stored.clear();
            }
        }
    }

    /// A nest of one statement.
    pub fn map(&mut self, loops: &[Loop], cell: &Cell, value: Expression) {
        self.open(loops);
        self.store(cell, value);
        self.close(loops.len());
    }

    pub fn store(&mut self, cell: &Cell, value: Expression) {
        let value = self.compute(&value.to(cell.array.element));
        self.body.line(&format!("affine.store {value}, {}", spelled(cell)));
        self.stored.insert(cell.array.name.clone());
        self.steps += self.trips.iter().product::<i64>();
    }

    /// The values that `loops` carry in `iter_args`, from `starts` on.
    pub fn carry(
        &mut self,
        loops: &[Loop],
        starts: Vec<Expression>,
        step: &dyn Fn(Vec<Expression>) -> Vec<Expression>,
    ) -> Vec<Expression> {
        let [outer, inner @ ..] = loops else {
            self.steps += self.trips.iter().product::<i64>() * starts.len() as i64;
            return step(starts);
        };
        let firsts: Vec<String> = starts.iter().map(|start| self.compute(start)).collect();
        let name = self.body.next_name();
        let named = |separator: &str| -> Vec<Expression> {
            let value = |(at, start): (usize, &Expression)| {
                Expression::Named(format!("{name}{separator}{at}"), start.element())
            };
            starts.iter().enumerate().map(value).collect()
        };
        let pairs = firsts.iter().enumerate().map(|(at, first)| format!("{name}_{at} = {first}"));
        let pairs = pairs.collect::<Vec<_>>().join(", ");
        let types = starts.iter().map(|start| start.element().to_string());
        let types = types.collect::<Vec<_>>().join(", ");
        let head =
            format!("{name}:{} = {} iter_args({pairs}) -> ({types})", starts.len(), outer.head);
        self.open(&[Loop { head, ..outer.clone() }]);
        let nexts = self.carry(inner, named("_"), step);
        let nexts: Vec<String> = nexts.iter().map(|next| self.compute(next)).collect();
        self.body.line(&format!("affine.yield {} : {types}", nexts.join(", ")));
        self.close(1);
        named("#")
    }

    /// Computes `value` here, once for all its uses.
    pub fn named(&mut self, value: Expression) -> Expression {
        Expression::Named(self.compute(&value), value.element())
    }

    fn compute(&mut self, value: &Expression) -> String {
        let element = value.element();
        let operation = match value {
            Expression::Named(name, _) => return name.clone(),
            Expression::Constant(text, _) => {
                let constant = format!("arith.constant {text} : {element}");
                let known = self.constants.iter().position(|known| *known == constant);
                let number = known.unwrap_or(self.constants.len());
                self.constants.extend(known.is_none().then_some(constant));
                return format!("%c{number}");
            }
            Expression::Load(cell) => {
                self.loaded.insert(cell.array.name.clone());
                format!("affine.load {}", spelled(cell))
            }
            Expression::Cast(operand, _) => {
                let from = operand.element();
                let name = if from < element { "extsi" } else { "trunci" };
                format!("arith.{name} {} : {from} to {element}", self.compute(operand))
            }
            Expression::Apply(operator, operands) => {
                let compute = |operand: &Expression| self.compute(&operand.clone().to(element));
                let operands: Vec<String> = operands.iter().map(compute).collect();
                let name = if element.is_float() { operator.0 } else { operator.1 };
                format!("{name} {} : {element}", operands.join(", "))
            }
        };
        self.body.value(&operation)
    }

    /// The module's text. `random` fills the tables.
    pub fn finish(&self, name: &str, random: &mut impl Rng) -> String {
        let results = self.temporaries.iter().filter(|array| !self.consumed.contains(&array.name));
        let declared = |array: &Array| format!("%{}: {}", array.name, array.of_type());
        let arrays = self.arguments.iter().chain(results).map(declared);
        let arguments: Vec<String> = self.numbers.iter().cloned().chain(arrays).collect();
        let mut lines: Vec<String> =
            self.tables.iter().map(|(array, values)| global(array, values, random)).collect();
        lines.push(format!("func.func @{name}({}) {{", arguments.join(", ")));
        for (number, constant) in self.constants.iter().enumerate() {
            lines.push(format!("  %c{number} = {constant}"));
        }
        for (array, _) in &self.tables {
            let name = &array.name;
            lines.push(format!("  %{name} = memref.get_global @{name} : {}", array.of_type()));
        }
        for array in self.locals() {
            lines.push(format!("  %{} = memref.alloca() : {}", array.name, array.of_type()));
        }
        format!("{}\n{}\n  return\n}}\n", lines.join("\n"), self.body.lines.join("\n"))
    }
}

fn spelled(Cell { array, subscripts }: &Cell) -> String {
    let marked =
        |letter: char| letter.is_ascii_alphabetic().then_some('%').into_iter().chain([letter]);
    let subscripts: String = subscripts.chars().flat_map(marked).collect();
    format!("%{}[{subscripts}] : {}", array.name, array.of_type())
}

fn global(array: &Array, values: &RangeInclusive<i64>, random: &mut impl Rng) -> String {
    let width = array.element.bits() as usize / 8;
    let cell = |_| random.random_range(values.clone()).to_le_bytes().into_iter().take(width);
    let bytes: String =
        (0..array.cells()).flat_map(cell).map(|byte| format!("{byte:02X}")).collect();
    let (name, of_type) = (&array.name, array.of_type());
    format!("memref.global \"private\" constant @{name} : {of_type} = dense<\"0x{bytes}\">")
}
