//! Values as expressions of the inputs. Terms are hash-consed, so equal expressions have equal numbers.

use nestfuse_program::{
    Cast, FloatOp, FloatPredicate, IntegerOp, IntegerPredicate, Opcode, Origin, Type,
};
use rustc_hash::FxHashMap;

use crate::{Number, Quality};

/// What a value is computed from: a bit for each integer argument, and one for all other data.
pub type Sources = u32;
pub const DATA: Sources = 1 << 31;

/// A number on the input in hand, and its expression on all inputs.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub number: Number,
    /// With none, it is a constant.
    pub sources: Sources,
    pub term: Term,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    /// The value is a constant, or terms are no longer recorded.
    None,
    Input(u32),
    Node(u32),
    /// It comes from this load of memory that was never written.
    Uninitialised(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operator {
    Integer(IntegerOp),
    Float(FloatOp),
    CompareIntegers(IntegerPredicate),
    CompareFloats(FloatPredicate),
    Cast(Cast),
    Select,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Constant(i64),
    /// With the widths of its first operand and of its result, negative for floats.
    Apply(Operator, [i8; 2], [Term; 3]),
}

#[derive(Default)]
pub struct Terms {
    table: FxHashMap<Key, u32>,
    /// How many more may be made.
    room: usize,
}

impl Value {
    pub const UNDEFINED: Self = Self::constant(Number::UNDEFINED);

    pub const fn constant(number: Number) -> Self {
        Self { number, sources: 0, term: Term::None }
    }

    pub fn is_undefined(self) -> bool {
        self.number.quality == Quality::Undefined
    }

    /// The load that first read it, if it comes from memory that was never written.
    pub fn uninitialised_read(self) -> Option<Origin> {
        if let Term::Uninitialised(origin) = self.term { Some(Origin(origin)) } else { None }
    }

    /// Whether the two are equal on every input.
    pub fn is_same(self, other: Self) -> bool {
        match (self.sources, other.sources) {
            (0, 0) => self.number.bits == other.number.bits,
            _ => self.term == other.term && self.term != Term::None,
        }
    }
}

impl Terms {
    pub fn with_room(room: usize) -> Self {
        Self { table: FxHashMap::default(), room }
    }

    pub fn is_full(&self) -> bool {
        self.table.len() >= self.room
    }

    fn intern(&mut self, key: Key) -> Term {
        let next = self.table.len() as u32;
        if self.is_full() { Term::None } else { Term::Node(*self.table.entry(key).or_insert(next)) }
    }

    /// The value of an operation that gave `number`.
    pub fn apply(
        &mut self,
        opcode: &Opcode,
        operands: &[Value],
        types: [&Type; 2],
        number: Number,
    ) -> Value {
        let sources = operands.iter().fold(0, |all, it| all | it.sources);
        let operator = match *opcode {
            Opcode::Select if operands[0].sources == 0 && !operands[0].is_undefined() => {
                return operands[if operands[0].number.bits != 0 { 1 } else { 2 }];
            }
            _ if number.quality == Quality::Undefined => {
                let cause =
                    operands.iter().find(|it| it.is_undefined()).map_or(Term::None, |it| it.term);
                return Value { number, sources, term: cause };
            }
            _ if sources == 0 => return Value::constant(number),
            Opcode::Integer(operator) => Operator::Integer(operator),
            Opcode::Float(operator) => Operator::Float(operator),
            Opcode::CompareIntegers(predicate) => Operator::CompareIntegers(predicate),
            Opcode::CompareFloats(predicate) => Operator::CompareFloats(predicate),
            Opcode::Cast(cast) => Operator::Cast(cast),
            _ => Operator::Select,
        };
        let mut terms = [Term::None; 3];
        for (term, operand) in terms.iter_mut().zip(operands) {
            *term = if operand.sources == 0 && !operand.is_undefined() {
                self.intern(Key::Constant(operand.number.bits))
            } else {
                operand.term
            };
            // Other data might select an undefined value, and an operand without a term proves nothing.
            if operand.is_undefined() || *term == Term::None {
                return Value { number, sources, term: Term::None };
            }
        }
        if operator.commutes() {
            terms[..2].sort_unstable();
        }
        let widths =
            types.map(|it| it.bits().unwrap_or(64) as i8 * if it.is_float() { -1 } else { 1 });
        Value { number, sources, term: self.intern(Key::Apply(operator, widths, terms)) }
    }
}

impl Operator {
    fn commutes(self) -> bool {
        use IntegerOp::{AddI, AndI, MaxSI, MaxUI, MinSI, MinUI, MulI, OrI, XorI};
        matches!(
            self,
            Self::Integer(AddI | MulI | AndI | OrI | XorI | MinSI | MinUI | MaxSI | MaxUI)
                | Self::Float(FloatOp::AddF | FloatOp::MulF)
        )
    }
}
