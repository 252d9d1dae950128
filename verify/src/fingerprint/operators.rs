//! Arithmetic on terms. Each rule holds for all values of the operands, poison included.

use nestfuse_program::{Cast, Flags, FloatOp, IntegerOp};

use super::{Print, Span, Term, integers};
use crate::{
    Problem,
    arithmetic::{Operator, Primitive, width},
    number::{float_bits, float_value, is_nan, wrap},
};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Shift,
    Select,
    Commuting,
    /// It commutes and is associative, and the constant `identity` changes nothing.
    Joining {
        identity: i64,
    },
    /// A float sum, difference or product whose operands may be regrouped.
    Regrouped(FloatOp),
    Ternary,
    Other,
}

pub struct Rule {
    form: Form,
    /// Tagged if the operation can make poison of proper numbers, by a flag or by a conversion.
    key: Print,
    primitive: Primitive,
    /// It takes integers, and has no flag but those that promise not to wrap.
    is_on_integers: bool,
    /// The same operation without such promises, if it has any.
    pub wrapping: Option<Box<Self>>,
}

impl Rule {
    pub fn new(primitive: &Primitive) -> Self {
        use {FloatOp::*, IntegerOp::*, Operator::*};
        let is_plain = primitive.flags == Flags::default();
        let float = |value: f64| float_bits(value, &primitive.to);
        let form = match primitive.operator {
            Integer(ShlI | ShrSI | ShrUI) => Form::Shift,
            Integer(AddI) if is_plain => Form::Joining { identity: 0 },
            Integer(AddI | MulI | AndI | OrI | XorI | MinSI | MinUI | MaxSI | MaxUI)
            | Float(AddF | MulF) => Form::Commuting,
            Float(MinimumF) => Form::Joining { identity: float(f64::INFINITY) },
            Float(MaximumF) => Form::Joining { identity: float(f64::NEG_INFINITY) },
            Float(MinNumF | MaxNumF) => Form::Joining { identity: float(f64::NAN) },
            Select if is_plain => Form::Select,
            Select | Float(Fma) => Form::Ternary,
            _ => Form::Other,
        };
        let converts =
            matches!(primitive.operator, Operator::Cast(self::Cast::FPToSI | self::Cast::FPToUI));
        let key = match primitive.operator {
            // Their operand is read as a whole number first.
            Operator::Cast(self::Cast::SIToFP | self::Cast::UIToFP) if is_plain => {
                Print::named(("to float", &primitive.to))
            }
            _ => Print::named(primitive),
        };
        let mut wrapping = primitive.clone();
        (wrapping.flags.no_signed_wrap, wrapping.flags.no_unsigned_wrap) = (false, false);
        Self {
            form,
            key: key.tagged(false, !is_plain || converts),
            is_on_integers: !primitive.from.is_float() && wrapping.flags == Flags::default(),
            wrapping: (wrapping != *primitive).then(|| Self::new(&wrapping).into()),
            primitive: primitive.clone(),
        }
    }

    /// For a float sum, difference or product whose operands may be taken in any order.
    pub fn regrouping(primitive: &Primitive, operator: FloatOp) -> Self {
        let joining = if operator == FloatOp::SubF { FloatOp::AddF } else { operator };
        let key = Print::named(("regrouped", joining, &primitive.to, &primitive.flags));
        let key = key.tagged(false, primitive.flags != Flags::default());
        Self { form: Form::Regrouped(operator), key, ..Self::new(primitive) }
    }

    /// What must not happen for the operation to be defined, unless that is so on all data.
    #[inline(always)]
    pub fn trap(&self, [dividend, divisor, _]: [Term; 3]) -> Option<Print> {
        let is_safe = || divisor.print.as_constant().is_some_and(|by| by != 0 && by != -1);
        (self.primitive.divides() && !is_safe())
            .then(|| self.key.applied(dividend.print, divisor.print))
    }

    #[inline(always)]
    pub fn apply(&self, operands: [Term; 3]) -> Result<Term, Problem> {
        let [first, second, third] = operands.map(|operand| operand.print);
        if let (Some(one), Some(two)) = (first.as_constant(), second.as_constant())
            && let Some(folded) = self.fold(one, two, third)?
        {
            return Ok(folded.into());
        }
        // Poison spreads, except from an operand that a `select` does not choose.
        let uses_both = || self.primitive.operator != Operator::Select;
        if first == Print::POISONED || second == Print::POISONED && uses_both() {
            return Ok(Print::POISONED.into());
        } else if self.form == Form::Select {
            return Ok(match first.as_constant() {
                Some(truth) => operands[if truth != 0 { 1 } else { 2 }],
                None => Term::either(first, [operands[1], operands[2]]),
            });
        } else if self.is_on_integers
            && let Some(result) = self.on_whole_numbers(operands[0], operands[1])
        {
            return Ok(result);
        }
        let span = Span::of_type(&self.primitive.to);
        Ok(match self.unchanged(operands) {
            Some(operand) => operand,
            None => Term { print: self.hashed([first, second, third]), span },
        })
    }

    /// The result, where it is one that does not depend on the operation's width.
    #[inline(never)]
    fn on_whole_numbers(&self, first: Term, second: Term) -> Option<Term> {
        let (from, to) = (width(&self.primitive.from), width(&self.primitive.to));
        let is_defined = first.print.is_defined() && second.print.is_defined();
        let result = match self.primitive.operator {
            Operator::Cast(cast @ (Cast::SIToFP | Cast::UIToFP)) => {
                let read =
                    if cast == Cast::SIToFP { first.signed(from) } else { first.unsigned(from) };
                return Some(self.key.applied(read.print, read.print).into());
            }
            Operator::Cast(Cast::Bitcast) => return None,
            Operator::Cast(_) if first.print.has_unwritten() => return None,
            Operator::Cast(_) if to <= from => first,
            Operator::Cast(Cast::ExtUI | Cast::IndexUnsigned) => first.unsigned(from),
            Operator::Cast(_) => first.signed(from),
            Operator::Integer(operator) if is_defined => {
                integers::arithmetic(operator, to, first, second)?.settled()
            }
            Operator::CompareIntegers(predicate) if is_defined => {
                integers::comparison(predicate, from, first, second)
            }
            _ => return None,
        };
        let Flags { no_signed_wrap, no_unsigned_wrap, .. } = self.primitive.flags;
        let all = [first, second, result];
        let may_wrap = no_signed_wrap && !all.iter().all(|term| term.fits_signed(to))
            || no_unsigned_wrap && !all.iter().all(|term| term.fits_unsigned(to));
        let wrapped = result.print.as_constant().map(|bits| Term::constant(wrap(bits.into(), to)));
        (!may_wrap).then(|| wrapped.unwrap_or(result))
    }

    /// The operand that is also the result.
    #[inline(always)]
    fn unchanged(&self, [first, second, _]: [Term; 3]) -> Option<Term> {
        let (to, fastmath) = (&self.primitive.to, &self.primitive.flags.fastmath);
        let is_plain = self.key.is_defined();
        let is_identity = |term: Term| {
            term.print.as_constant().is_some_and(|bits| match self.form {
                Form::Joining { identity } => {
                    is_plain && (bits == identity || is_nan(bits, to) && is_nan(identity, to))
                }
                Form::Regrouped(operator) => {
                    float_value(bits, to) == f64::from(operator == FloatOp::MulF)
                }
                // All that a tree over no terms adds to a program, which then has no sum to be regrouped.
                Form::Commuting if to.is_float() && fastmath.iter().all(|own| own == "reassoc") => {
                    let is_product = self.primitive.operator == Operator::Float(FloatOp::MulF);
                    bits == float_bits(if is_product { 1.0 } else { -0.0 }, to)
                }
                _ => false,
            })
        };
        let absorbs = |term: Term, other: Term| {
            term.print.as_constant().is_some_and(|bits| self.primitive.absorbing() == Some(bits))
                && is_plain
                && !other.print.may_be_poison()
        };
        if is_identity(second) || absorbs(first, second) {
            Some(first)
        } else if is_identity(first) && self.form != Form::Regrouped(FloatOp::SubF) {
            Some(second)
        } else {
            absorbs(second, first).then_some(second)
        }
    }

    #[inline(always)]
    fn hashed(&self, [first, second, third]: [Print; 3]) -> Print {
        match self.form {
            Form::Commuting => self.key.applied(first.min(second), first.max(second)),
            Form::Regrouped(FloatOp::SubF) => {
                let is_zero = |bits| float_value(bits, &self.primitive.to) == 0.0;
                let negated = self.key.negated(second);
                if first.as_constant().is_some_and(is_zero) {
                    negated
                } else {
                    self.key.joined(first, negated)
                }
            }
            Form::Joining { .. } | Form::Regrouped(_) => self.key.joined(first, second),
            Form::Shift => {
                let is_short = |by| (0..width(&self.primitive.to).into()).contains(&by);
                let may_be_poison =
                    !self.key.is_defined() || !second.as_constant().is_some_and(is_short);
                self.key.tagged(false, may_be_poison).applied(first, second)
            }
            Form::Ternary => self.key.applied(first, second).then(third),
            Form::Select | Form::Other => self.key.applied(first, second),
        }
    }

    #[inline(never)]
    fn fold(&self, first: i64, second: i64, third: Print) -> Result<Option<Print>, Problem> {
        let Some(third) = third.as_constant() else { return Ok(None) };
        let operands = [first, second, third];
        // Another grouping would fold other constants.
        let folded =
            self.primitive.fold(operands)?.filter(|_| !matches!(self.form, Form::Regrouped(_)));
        Ok(match folded {
            Some(bits) => Some(Print::constant(bits)),
            None => self.primitive.evaluate(operands)?.is_none().then_some(Print::POISONED),
        })
    }
}
