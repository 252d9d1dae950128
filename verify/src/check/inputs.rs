//! The sizes that a function is checked at, and its arguments on each input.

use nestfuse_program::{Function, Layout, MemRef, Type};

use crate::{
    DataSet, Number, Problem, Stream,
    arithmetic::wrap,
    machine::Slot,
    memory::Window,
    terms::{DATA, Sources, Term, Value},
};

/// Each is dealt out to the sizes in turn. Unequal and odd ones show swapped bounds and left-over iterations.
const PATTERNS: [&[i64]; 6] = [&[8, 7, 6], &[0], &[1], &[2], &[3, 5, 2], &[17, 13, 19]];
/// The other sizes, while one is 0 or 1.
const BYSTANDER: i64 = 4;
const SINGLED_OUT: usize = 6;
/// What is added to dynamic dimensions, step by step, while the first program leaves its arrays.
const PADDINGS: [i64; 4] = [0, 4, 24, 100];

#[derive(Clone, Debug)]
pub struct Sizes {
    /// One for each integer argument.
    integers: Vec<i64>,
    /// Dealt out to the dynamic dimensions.
    dimensions: Vec<i64>,
    widened: usize,
}

/// Which numbers the cells hold.
#[derive(Clone, Copy, Default)]
pub struct Data {
    pub round: u32,
}

pub struct Input<'a> {
    pub sizes: &'a Sizes,
    /// The integer arguments that are constants.
    pub steering: Sources,
    pub data: Data,
}

fn types(function: &Function) -> impl Iterator<Item = &Type> {
    function.arguments().iter().map(|&argument| &function.values[argument])
}

/// The positions of the integer arguments.
fn integers(function: &Function) -> Vec<usize> {
    types(function)
        .enumerate()
        .filter(|(_, it)| matches!(it, Type::Index | Type::Integer(_)))
        .map(|(at, _)| at)
        .collect()
}

/// The bit of the `at`th integer argument. Those past the last bit share it.
fn bit(at: usize) -> Sources {
    1 << at.min(30)
}

fn has_dynamic_dimensions(function: &Function) -> bool {
    types(function).filter_map(Type::as_memref).any(|it| it.static_shape().is_none())
}

impl Sizes {
    pub fn all(function: &Function, steering: Sources, given: &[i64]) -> Vec<Self> {
        let count = integers(function).len();
        let dealt = |pattern: &[i64]| Self {
            integers: pattern.iter().copied().cycle().take(count).collect(),
            dimensions: pattern.to_vec(),
            widened: 0,
        };
        if !given.is_empty() {
            return given.iter().map(|&size| dealt(&[size])).collect();
        }
        let mut all: Vec<Self> = PATTERNS.map(dealt).into();
        for (at, small) in (0..count)
            .filter(|&at| steering & bit(at) != 0)
            .take(SINGLED_OUT)
            .flat_map(|at| [(at, 0), (at, 1)])
        {
            let mut sizes = dealt(&[BYSTANDER]);
            sizes.integers[at] = small;
            all.push(sizes);
        }
        all
    }

    /// Makes the dynamic dimensions larger, if there are any and that was not done too often.
    pub fn widen(&mut self, function: &Function) -> bool {
        let widens = has_dynamic_dimensions(function) && self.widened < PADDINGS.len();
        self.widened += usize::from(widens);
        widens
    }

    fn shapes(&self, function: &Function) -> Vec<Option<Vec<i64>>> {
        let largest = self.dimensions.iter().copied().max().unwrap_or(0);
        let mut dealt = self
            .dimensions
            .iter()
            .cycle()
            .map(|&own| self.widened.checked_sub(1).map_or(own, |at| largest + PADDINGS[at]));
        let mut shape = |memref: &MemRef| {
            memref.shape.iter().filter_map(|size| size.or_else(|| dealt.next())).collect()
        };
        types(function).map(|it| it.as_memref().map(&mut shape)).collect()
    }

    /// Only what can matter, so that equal descriptions are equal checks.
    pub fn describe(&self, function: &Function, steering: Sources) -> String {
        let steers = integers(function)
            .into_iter()
            .zip(&self.integers)
            .enumerate()
            .filter(|(at, _)| steering & bit(*at) != 0);
        let numbers = steers.map(|(_, (position, size))| format!("arg{position} = {size}"));
        let shapes = types(function).zip(self.shapes(function)).enumerate().filter_map(
            |(position, (of_type, shape))| {
                let shape = shape.filter(|_| {
                    of_type.as_memref().is_some_and(|it| it.static_shape().is_none())
                })?;
                Some(format!(
                    "arg{position}: {}",
                    shape.iter().map(i64::to_string).collect::<Vec<_>>().join("x")
                ))
            },
        );
        numbers.chain(shapes).collect::<Vec<_>>().join(", ")
    }

    pub fn listed(&self, function: &Function, steering: Sources) -> Option<String> {
        Some(self.describe(function, steering)).filter(|it| !it.is_empty())
    }
}

impl Data {
    /// `count` inputs, with the symbols from `first` on. Every third round mixes in the ends of each type's range.
    pub fn cells(self, element: &Type, first: u32, count: u32) -> impl Iterator<Item = Value> {
        const FLOATS: [f64; 8] =
            [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 1e30, -1e-30, 16_777_216.0];
        let mut stream =
            Stream::new(first.wrapping_mul(0x9e37_79b9) ^ self.round.wrapping_mul(0x85eb_ca6b));
        (first..first + count).map(move |symbol| {
            let mut number = stream.draw(
                element,
                if self.round % 3 == 1 { DataSet::Positive } else { DataSet::Signed },
            );
            let pick = (stream.draw(&Type::Index, DataSet::Signed).bits + 50) as usize;
            if self.round % 3 == 2 && pick < 16 {
                let bits = element.bits().unwrap_or(64);
                let integer = || {
                    Number::exact(wrap(
                        (1 << (bits - 1 - pick as u32 / 4 % bits)) - pick as i128 % 2,
                        bits,
                    ))
                };
                number = if element.is_float() {
                    Number::float(FLOATS[pick % 8], element)
                } else {
                    integer()
                };
            }
            Value { number, sources: DATA, term: Term::Input(symbol) }
        })
    }

    pub fn array(
        self,
        memref: &MemRef,
        shape: Vec<i64>,
        symbols: &mut u32,
    ) -> Result<Window, Problem> {
        if memref.element.bits().is_none() || matches!(memref.layout, Layout::Other(_)) {
            return Err(Problem::Unsupported("an array of this element type or layout".to_owned()));
        }
        let layout = memref.static_layout().filter(|_| memref.layout != Layout::RowMajor);
        Window::laid_out(shape, layout, |count| {
            *symbols += count as u32;
            self.cells(&memref.element, *symbols - count as u32, count as u32).collect()
        })
    }
}

impl Input<'_> {
    /// `symbols` counts the symbols that are in use.
    pub fn arguments(&self, function: &Function, symbols: &mut u32) -> Result<Vec<Slot>, Problem> {
        let mut sizes = self.sizes.integers.iter().enumerate();
        let argument = |(of_type, shape): (&Type, Option<Vec<i64>>)| {
            if let Some((memref, shape)) = of_type.as_memref().zip(shape) {
                return Ok(Slot::Array(self.data.array(memref, shape, symbols)?.into()));
            }
            let bits = of_type.bits().ok_or_else(|| {
                Problem::Unsupported("an argument that is neither a number nor a memref".to_owned())
            })?;
            *symbols += 1;
            let drawn =
                self.data.cells(of_type, *symbols - 1, 1).next().expect("one was asked for");
            let Some((at, &size)) = (!of_type.is_float()).then(|| sizes.next()).flatten() else {
                return Ok(Slot::Number(drawn));
            };
            let size = Number::exact(wrap(size.into(), bits));
            Ok(Slot::Number(match self.steering & bit(at) {
                0 => Value {
                    number: if self.data.round == 0 { size } else { drawn.number },
                    sources: bit(at),
                    ..drawn
                },
                _ => Value::constant(size),
            }))
        };
        types(function).zip(self.sizes.shapes(function)).map(argument).collect()
    }
}
