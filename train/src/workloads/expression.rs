//! Arrays, and arithmetic on their cells. An operation takes the wider type of its operands.

use std::ops::{Add, Div, Mul, Sub};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Element {
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Element {
    pub fn is_float(self) -> bool {
        self >= Self::F32
    }

    pub fn bits(self) -> i64 {
        match self {
            Self::I8 => 8,
            Self::I16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }

    /// The type in which such numbers are added up.
    pub fn wide(self) -> Self {
        self.max(Self::I32)
    }

    pub fn constant(self, value: f64) -> Expression {
        let text = if self.is_float() { format!("{value:?}") } else { (value as i64).to_string() };
        Expression::Constant(text, self)
    }
}

#[derive(Clone, PartialEq)]
pub struct Array {
    pub name: String,
    pub shape: Vec<i64>,
    pub element: Element,
}

impl Array {
    pub fn of_type(&self) -> String {
        let sizes: String = self.shape.iter().map(|size| format!("{size}x")).collect();
        format!("memref<{sizes}{}>", self.element)
    }

    pub fn cells(&self) -> i64 {
        self.shape.iter().product()
    }

    /// Each letter of `subscripts` is a counter, as in `y * 2 + r, c`.
    pub fn cell(&self, subscripts: &str) -> Cell {
        Cell { array: self.clone(), subscripts: subscripts.to_owned() }
    }

    pub fn at(&self, subscripts: &str) -> Expression {
        Expression::Load(self.cell(subscripts))
    }
}

#[derive(Clone, PartialEq)]
pub struct Cell {
    pub array: Array,
    pub subscripts: String,
}

impl Cell {
    pub fn read(&self) -> Expression {
        Expression::Load(self.clone())
    }
}

/// An operation's name for floats, and for integers.
#[derive(Clone, Copy)]
pub struct Operator(pub &'static str, pub &'static str);

impl Operator {
    pub const ADD: Self = Self("arith.addf", "arith.addi");
    pub const SUBTRACT: Self = Self("arith.subf", "arith.subi");
    pub const MULTIPLY: Self = Self("arith.mulf", "arith.muli");
    pub const DIVIDE: Self = Self("arith.divf", "arith.divsi");
    pub const MAXIMUM: Self = Self("arith.maximumf", "arith.maxsi");
    pub const MINIMUM: Self = Self("arith.minimumf", "arith.minsi");
    pub const MAGNITUDE: Self = Self("math.absf", "math.absi");
    pub const SHIFT_RIGHT: Self = Self::only("arith.shrsi");
    pub const EXPONENTIAL: Self = Self::only("math.exp");
    pub const ROOT: Self = Self::only("math.sqrt");

    const fn only(name: &'static str) -> Self {
        Self(name, name)
    }

    pub fn of<const COUNT: usize>(self, operands: [Expression; COUNT]) -> Expression {
        Expression::Apply(self, operands.into())
    }
}

#[derive(Clone)]
pub enum Expression {
    Load(Cell),
    Constant(String, Element),
    /// A value that the function has already.
    Named(String, Element),
    Apply(Operator, Vec<Expression>),
    /// Between integer types.
    Cast(Box<Expression>, Element),
}

impl Expression {
    pub fn element(&self) -> Element {
        match self {
            Self::Load(cell) => cell.array.element,
            Self::Constant(_, element) | Self::Named(_, element) | Self::Cast(_, element) => {
                *element
            }
            Self::Apply(_, operands) => {
                operands.iter().map(Self::element).fold(Element::I8, Element::max)
            }
        }
    }

    pub fn to(self, element: Element) -> Self {
        if self.element() == element { self } else { Self::Cast(Box::new(self), element) }
    }

    pub fn widened(self) -> Self {
        let element = self.element().wide();
        self.to(element)
    }

    pub fn at_least(self, least: f64) -> Self {
        let least = self.element().constant(least);
        Operator::MAXIMUM.of([self, least])
    }

    pub fn clamped(self, least: f64, most: f64) -> Self {
        let most = self.element().constant(most);
        Operator::MINIMUM.of([self.at_least(least), most])
    }

    /// Divided by 2 to the power of `bits`.
    pub fn scaled_down(self, bits: i32) -> Self {
        let element = self.element();
        match element.is_float() {
            true => self * element.constant(0.5_f64.powi(bits)),
            false => Operator::SHIFT_RIGHT.of([self, element.constant(bits.into())]),
        }
    }

    /// With `value` for each load of `cell`.
    pub fn replacing(&self, cell: &Cell, value: &Self) -> Self {
        let replace = |operand: &Self| operand.replacing(cell, value);
        match self {
            Self::Load(loaded) if loaded == cell => value.clone(),
            Self::Apply(operator, operands) => {
                Self::Apply(*operator, operands.iter().map(replace).collect())
            }
            Self::Cast(operand, element) => replace(operand).to(*element),
            _ => self.clone(),
        }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $operator:ident),*) => {$(
        impl $name for Expression {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Operator::$operator.of([self, other])
            }
        }
    )*};
}

operators!(Add add ADD, Sub sub SUBTRACT, Mul mul MULTIPLY, Div div DIVIDE);
