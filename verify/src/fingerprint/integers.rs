//! Integer arithmetic on whole numbers, whose results do not depend on the width that it is done in.
//!
//! Sums, products and bitwise operations commute with wrapping, so they take their operands as they are.
//! The others first read theirs as signed or as unsigned. Each rule is for operands that are proper numbers.

use nestfuse_program::{IntegerOp, IntegerPredicate};

use super::{Print, Span, Term};

/// The keys of the functions of whole numbers.
#[derive(Clone, Copy)]
enum Function {
    Product,
    FloorQuotient,
    Quotient,
    Modulus,
    Remainder,
    Magnitude,
    Least,
    Greatest,
    And,
    Or,
    Xor,
    Less,
    AtMost,
    Equal,
    Unequal,
    Half,
}

impl Function {
    #[inline(always)]
    fn key(self) -> Print {
        Print::constant(0x1a7e6e5).then(Print::constant(self as i64))
    }

    #[inline(always)]
    fn of(self, first: Term, second: Term, span: Span) -> Term {
        Term { print: self.key().applied(first.print, second.print), span }
    }

    /// For one that is associative and commutes.
    #[inline(always)]
    fn joining(self, first: Term, second: Term, span: Span) -> Term {
        Term { print: self.key().joined(first.print, second.print), span }
    }
}

#[inline(always)]
fn span_of(first: Term, second: Term, span: impl Fn([i128; 2], [i128; 2]) -> Span) -> Span {
    first.ends().zip(second.ends()).map_or(Span::UNBOUNDED, |(one, other)| span(one, other))
}

/// `None` where there is no rule. A constant result may have yet to be wrapped.
#[inline(always)]
pub fn arithmetic(operator: IntegerOp, width: u32, first: Term, second: Term) -> Option<Term> {
    use IntegerOp::*;
    let power = || {
        let by = second.print.as_constant()?;
        (0..i64::from(width.min(63))).contains(&by).then(|| 1 << by)
    };
    let positive = |divisor: Term| divisor.print.as_constant().filter(|&divisor| divisor > 0);
    Some(match operator {
        // An operand that comes through whole is not read, so what follows may wrap it as it would have.
        MinSI | MaxSI | MinUI | MaxUI if is_outermost(operator, width, first) => second,
        MinSI | MaxSI | MinUI | MaxUI if is_outermost(operator, width, second) => first,
        AddI => sum(first, second),
        SubI => sum(first, multiple(second, -1)),
        MulI => product(first, second),
        ShlI => multiple(first, power()?),
        ShrSI => floor_quotient(first.signed(width), power()?),
        ShrUI => unsigned_quotient(first, width, power()?),
        FloorDivSI => floor_quotient(first.signed(width), positive(second)?),
        DivUI => floor_quotient(first.unsigned(width), positive(second.unsigned(width))?),
        DivSI => quotient(first.signed(width), positive(second)?),
        RemUI => modulus(first.unsigned(width), positive(second.unsigned(width))?),
        RemSI => remainder(first.signed(width), positive(second)?),
        AbsI => magnitude(first.signed(width)),
        MinSI | MaxSI => extreme(operator == MinSI, first.signed(width), second.signed(width)),
        MinUI | MaxUI => extreme(operator == MinUI, first.unsigned(width), second.unsigned(width)),
        AndI | OrI | XorI if first.print.as_constant().is_some() => {
            bitwise(operator, second, first)
        }
        AndI | OrI | XorI => bitwise(operator, first, second),
        CeilDivSI | CeilDivUI | Ctlz | Cttz | Ctpop => return None,
    })
}

#[inline(always)]
fn sum(first: Term, second: Term) -> Term {
    let span = span_of(first, second, |[least, most], [lowest, highest]| {
        if are_opposed(first.print, most - least, second.print, highest - lowest) {
            Span::around([least + highest, most + lowest])
        } else {
            Span::new(least + lowest, most + highest)
        }
    });
    Term { print: first.print.plus(second.print), span }
}

/// Whether the two are multiples of one number, with unlike signs, as in `32 x - x`. Both spans are then
/// images of that number's, and the one is least where the other is greatest.
#[inline(always)]
fn are_opposed(first: Print, length: i128, second: Print, other_length: i128) -> bool {
    let twos = (length | other_length).trailing_zeros().min(63);
    // A factor with many trailing zeros would wipe out too much of a fingerprint.
    let factor =
        |length: i128| i64::try_from(length >> twos).ok().filter(|own| own.trailing_zeros() < 31);
    let factors = factor(length).zip(factor(other_length));
    factors.is_some_and(|(length, other_length)| first.times(other_length) == second.times(-length))
}

#[inline(always)]
fn multiple(term: Term, factor: i64) -> Term {
    match (factor, term.print.as_constant().and_then(|bits| bits.checked_mul(factor))) {
        (0, _) => Term::constant(0),
        (_, Some(bits)) => Term::constant(bits),
        _ => {
            let scaled = |ends: [i128; 2]| Span::around(ends.map(|end| end * i128::from(factor)));
            Term {
                print: term.print.times(factor),
                span: term.ends().map_or(Span::UNBOUNDED, scaled),
            }
        }
    }
}

#[inline(always)]
fn product(first: Term, second: Term) -> Term {
    match (first.print.as_constant(), second.print.as_constant()) {
        (Some(factor), _) => multiple(second, factor),
        (_, Some(factor)) => multiple(first, factor),
        _ => {
            let span = span_of(first, second, |[least, most], [lowest, highest]| {
                Span::around([least * lowest, least * highest, most * lowest, most * highest])
            });
            Function::Product.joining(first, second, span)
        }
    }
}

/// Each factor of two is a halving, so that two right shifts are one by the sum of their counts.
fn floor_quotient(dividend: Term, divisor: i64) -> Term {
    if divisor == 1 {
        return dividend;
    }
    let by = Term::constant(divisor);
    let span =
        span_of(dividend, by, |ends, [by, _]| Span::around(ends.map(|end| end.div_euclid(by))));
    let halvings = divisor.trailing_zeros();
    let print = match halvings {
        0 => dividend.print,
        _ => Function::Half.key().repeated(dividend.print, halvings),
    };
    match divisor >> halvings {
        1 => Term { print, span },
        odd => Function::FloorQuotient.of(print.into(), Term::constant(odd), span),
    }
}

/// No span holds every unsigned number of 64 bits, but one holds their quotients.
fn unsigned_quotient(dividend: Term, width: u32, divisor: i64) -> Term {
    let quotient = floor_quotient(dividend.unsigned(width), divisor);
    match quotient.ends() {
        Some(_) => quotient,
        None => Term { span: Span::new(0, ((1 << width) - 1) / i128::from(divisor)), ..quotient },
    }
}

fn quotient(dividend: Term, divisor: i64) -> Term {
    if dividend.fits_unsigned(64) || divisor == 1 {
        return floor_quotient(dividend, divisor);
    }
    let by = Term::constant(divisor);
    let span = span_of(dividend, by, |ends, [by, _]| Span::around(ends.map(|end| end / by)));
    Function::Quotient.of(dividend, by, span)
}

fn modulus(dividend: Term, divisor: i64) -> Term {
    if dividend.is_within(0, divisor.into()) {
        return dividend;
    }
    Function::Modulus.of(dividend, Term::constant(divisor), Span::new(0, (divisor - 1).into()))
}

fn remainder(dividend: Term, divisor: i64) -> Term {
    if dividend.fits_unsigned(64) {
        return modulus(dividend, divisor);
    }
    let most = i128::from(divisor - 1);
    Function::Remainder.of(dividend, Term::constant(divisor), Span::new(-most, most))
}

fn magnitude(term: Term) -> Term {
    match term.ends() {
        Some([(0..), _]) => term,
        Some([_, ..=0]) => multiple(term, -1),
        ends => {
            let span = ends.map_or(Span::UNBOUNDED, |[least, most]| Span::new(0, most.max(-least)));
            Function::Magnitude.of(term, term, span)
        }
    }
}

/// Whether the spans show that `first` is at least `gap` below `second`.
#[inline(always)]
fn is_below(first: Term, second: Term, gap: i128) -> bool {
    first.ends().zip(second.ends()).is_some_and(|([_, most], [lowest, _])| most + gap <= lowest)
}

/// Whether `term` is the constant that a minimum or a maximum never prefers.
fn is_outermost(operator: IntegerOp, width: u32, term: Term) -> bool {
    let identity = match operator {
        IntegerOp::MinSI => i64::MAX >> (64 - width),
        IntegerOp::MaxSI => i64::MIN >> (64 - width),
        IntegerOp::MinUI => -1,
        _ => 0,
    };
    term.print.as_constant().is_some() && term.signed(width).print.as_constant() == Some(identity)
}

/// No operand is dropped for what the spans show of it: in another order they might not show that.
fn extreme(is_least: bool, first: Term, second: Term) -> Term {
    let function = if is_least { Function::Least } else { Function::Greatest };
    let Some((one, other)) = first.ends().zip(second.ends()) else {
        return function.joining(first, second, Span::UNBOUNDED);
    };
    let pick = if is_least { i128::min } else { i128::max };
    let ends = [0, 1].map(|end| pick(one[end], other[end]));
    let bound = |ends: [i128; 2]| ends[usize::from(is_least)] as i64;
    let operands = [(first.print, bound(one)), (second.print, bound(other))];
    Term { print: function.key().bounded(operands, bound(ends)), span: Span::new(ends[0], ends[1]) }
}

/// Only `second` may be a constant.
fn bitwise(operator: IntegerOp, first: Term, second: Term) -> Term {
    use IntegerOp::{AndI, OrI};
    match (operator, second.print.as_constant()) {
        (AndI, Some(0)) | (OrI, Some(-1)) => return second,
        (AndI, Some(-1)) | (_, Some(0)) => return first,
        (AndI, Some(mask @ 1..)) if mask.leading_zeros() + mask.count_ones() == 64 => {
            return first.unsigned(mask.count_ones());
        }
        _ => {}
    }
    let masks = [first, second].into_iter().filter_map(Term::ends).filter(|[least, _]| *least >= 0);
    let span = match masks.map(|[_, most]| most).min() {
        Some(most) if operator == AndI => Span::new(0, most),
        _ => span_of(first, second, |[least, most], [lowest, highest]| {
            let bits = 128 - (most.max(highest).max(!least.min(lowest))).leading_zeros();
            Span::new(if least.min(lowest) < 0 { -1 << bits } else { 0 }, (1 << bits) - 1)
        }),
    };
    let function = match operator {
        AndI => Function::And,
        OrI => Function::Or,
        _ => Function::Xor,
    };
    function.joining(first, second, span)
}

pub fn comparison(predicate: IntegerPredicate, width: u32, first: Term, second: Term) -> Term {
    use IntegerPredicate::*;
    let read =
        if matches!(predicate, Ult | Ule | Ugt | Uge) { Term::unsigned } else { Term::signed };
    let (mut left, mut right) = (read(first, width), read(second, width));
    let is_turned = match predicate {
        Eq | Ne => left.print > right.print,
        _ => matches!(predicate, Sgt | Sge | Ugt | Uge),
    };
    if is_turned {
        (left, right) = (right, left);
    }
    let are_apart = || is_below(left, right, 1) || is_below(right, left, 1);
    let (function, holds, fails) = match predicate {
        Eq => (Function::Equal, false, are_apart()),
        Ne => (Function::Unequal, are_apart(), false),
        Slt | Sgt | Ult | Ugt => {
            (Function::Less, is_below(left, right, 1), is_below(right, left, 0))
        }
        Sle | Sge | Ule | Uge => {
            (Function::AtMost, is_below(left, right, 0), is_below(right, left, 1))
        }
    };
    if holds || fails {
        return Term::constant(-i64::from(holds));
    }
    function.of(left, right, Span::signed(1))
}
