//! Numbers, and how far each can be relied on.

use nestfuse_program::{FloatFormat, Literal, Type};

/// An operation's result is as poor as its worst operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quality {
    Exact,
    /// It depends on a `math` library function, whose last bits differ between libraries.
    Approximate,
    /// It comes from memory that was never written, or is poison, or regrouping may move it without bound.
    Undefined,
}

/// An integer, sign-extended from its width, or the bits of a float.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub bits: i64,
    pub quality: Quality,
    /// How far an allowed regrouping may move a float.
    pub radius: f32,
}

impl Number {
    pub const UNDEFINED: Self = Self { bits: 0, quality: Quality::Undefined, radius: 0.0 };

    pub fn exact(bits: i64) -> Self {
        Self { bits, quality: Quality::Exact, radius: 0.0 }
    }
}

impl From<Literal> for Number {
    fn from(literal: Literal) -> Self {
        Self::exact(literal.bits())
    }
}

/// The low `width` bits of `number`, sign-extended.
pub fn wrap(number: i128, width: u32) -> i64 {
    (number << (128 - width) >> (128 - width)) as i64
}

/// The bits of `value`, rounded to `of_type`. Every NaN gets the same.
pub fn float_bits(value: f64, of_type: &Type) -> i64 {
    let value = if value.is_nan() { f64::NAN } else { value };
    float_format(of_type).encode(value) as i64
}

pub fn float_value(bits: i64, of_type: &Type) -> f64 {
    float_format(of_type).decode(bits as u64)
}

pub fn float_format(of_type: &Type) -> FloatFormat {
    of_type.float_format().unwrap_or(FloatFormat::F64)
}

pub fn is_nan(bits: i64, of_type: &Type) -> bool {
    of_type.is_float() && float_value(bits, of_type).is_nan()
}
