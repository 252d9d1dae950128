//! Repeatable pseudo-random inputs, from a generator simple enough for a testbench to repeat.

use nestfuse_program::Type;

use crate::{Number, arithmetic::wrap};

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Scalar(Number),
    /// Its cells are in row-major order.
    Array {
        shape: Vec<i64>,
        cells: Vec<Number>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataSet {
    /// Floats in [-1, 1), integers in [-50, 50].
    Signed,
    /// Floats in [0.5, 1.5), integers in [1, 7]: for programs that divide, or index by data.
    Positive,
}

/// A linear congruential generator. The top 23 bits of its state make each number.
pub struct Stream(u32);

impl DataSet {
    /// The least float and the width of their range.
    pub fn floats(self) -> (f64, f64) {
        if self == Self::Signed { (-1.0, 2.0) } else { (0.5, 1.0) }
    }

    /// The least integer and their count.
    pub fn integers(self) -> (i64, i64) {
        if self == Self::Signed { (-50, 101) } else { (1, 7) }
    }
}

impl Stream {
    pub const MULTIPLIER: u32 = 1_664_525;
    pub const INCREMENT: u32 = 1_013_904_223;
    pub const DRAW_BITS: u32 = 23;

    pub fn new(seed: u32) -> Self {
        Self(seed)
    }

    pub fn draw(&mut self, of_type: &Type, data: DataSet) -> Number {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(Self::INCREMENT);
        let draw = self.0 >> (u32::BITS - Self::DRAW_BITS);
        if of_type.is_float() {
            let (least, width) = data.floats();
            return Number::float(
                least + width * f64::from(draw) / f64::from(1 << Self::DRAW_BITS),
                of_type,
            );
        }
        let (least, count) = data.integers();
        Number::exact(wrap((least + i64::from(draw) % count).into(), of_type.bits().unwrap_or(64)))
    }

    /// An array of this shape, or, with none, a scalar.
    pub fn argument(mut self, element: &Type, shape: Option<Vec<i64>>, data: DataSet) -> Argument {
        match shape {
            None => Argument::Scalar(self.draw(element, data)),
            Some(shape) => {
                let cells =
                    (0..shape.iter().product::<i64>()).map(|_| self.draw(element, data)).collect();
                Argument::Array { shape, cells }
            }
        }
    }
}

impl Argument {
    pub fn cells(&self) -> &[Number] {
        match self {
            Self::Scalar(number) => std::slice::from_ref(number),
            Self::Array { cells, .. } => cells,
        }
    }
}
