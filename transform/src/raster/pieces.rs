//! Integers that depend only on a stage's position, as one affine expression for each piece of a region.
//!
//! ```text
//! max(%x - 1, 0)    =>    %x - 1 where %x >= 1,  0 where %x <= 0
//! ```
//!
//! A piece gives the signed value, so a truth is -1 or 0. A result is known only if the region shows that
//! it does not wrap.

use nestfuse_program::{
    Cast, Condition, Expr, IntegerOp, IntegerPredicate, Literal, Opcode, Operator,
};

use super::{
    axes::{LARGEST, quotient, remainder},
    region::{Region, negations},
};

const MAX_PIECES: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub conditions: Vec<Condition>,
    pub value: Expr,
}

/// Within the region that they were made for, just one of them holds at each point.
#[derive(Clone, Debug, PartialEq)]
pub struct Pieces(pub Vec<Piece>);

impl From<Expr> for Pieces {
    fn from(value: Expr) -> Self {
        Self(vec![Piece { conditions: Vec::new(), value }])
    }
}

impl Pieces {
    pub fn as_expr(&self) -> Option<&Expr> {
        if let [only] = &self.0[..] { Some(&only.value) } else { None }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.as_expr()?.as_constant()
    }

    /// `then` where all of `conditions` hold, and else `otherwise`.
    fn either(conditions: &[Condition], then: Expr, otherwise: Expr) -> Self {
        let mut pieces = vec![Piece { conditions: conditions.to_vec(), value: then }];
        for (count, condition) in conditions.iter().enumerate() {
            pieces.extend(negations(condition).map(|not| Piece {
                conditions: [&conditions[..count], &[not]].concat(),
                value: otherwise.clone(),
            }));
        }
        Self(pieces)
    }

    fn by_sign(test: Expr, not_negative: Expr, negative: Expr) -> Self {
        Self::either(&[Condition::at_least_zero(test)], not_negative, negative)
    }

    pub fn truth_of(conditions: &[Condition]) -> Self {
        Self::either(conditions, (-1).into(), 0.into())
    }

    /// Each piece, cut into those that `then` makes of its value.
    fn and_then(&self, then: impl Fn(&Expr) -> Option<Self>) -> Option<Self> {
        let mut all = Vec::new();
        for outer in &self.0 {
            all.extend(then(&outer.value)?.0.into_iter().map(|inner| Piece {
                conditions: [&outer.conditions[..], &inner.conditions].concat(),
                ..inner
            }));
        }
        Some(Self(all))
    }

    /// Without the pieces that never hold. `None` if one may not fit in `bits`, or there are too many.
    fn settled(mut self, bits: u32, region: &Region) -> Option<Self> {
        let most = (1i64 << (bits.min(62) - 1)) - 1;
        let mut fits = true;
        self.0.retain(|Piece { conditions, value }| {
            let own = region.within(conditions);
            let is_in_range =
                || own.range(value).is_some_and(|(low, high)| -most - 1 <= low && high <= most);
            fits &= own.is_empty() || value.is_affine_within(LARGEST) && is_in_range();
            !own.is_empty()
        });
        let first = self.0.first().filter(|_| fits && self.0.len() <= MAX_PIECES)?;
        let is_uniform = self.0.iter().all(|piece| piece.value == first.value);
        Some(if is_uniform { first.value.clone().into() } else { self })
    }

    fn is_natural(&self, region: &Region) -> bool {
        let is_natural = |Piece { conditions, value }: &Piece| {
            region.within(conditions).implies(&Condition::at_least_zero(value.clone()))
        };
        self.0.iter().all(is_natural)
    }

    /// Where a truth holds, and where it does not.
    pub fn sides(&self, region: &Region) -> [Region; 2] {
        let mut sides = [Region::default(), Region::default()];
        for Piece { conditions, value } in &self.0 {
            let [fails, holds] = region
                .within(conditions)
                .split(&[Condition { expr: value.clone(), equality: true }]);
            sides[0].absorb(holds);
            sides[1].absorb(fails);
        }
        sides
    }

    /// The result, of `bits` bits, of an operation on `operands`.
    pub fn of(opcode: &Opcode, operands: &[Self], bits: u32, region: &Region) -> Option<Self> {
        use IntegerOp::{AbsI, CeilDivUI, DivUI, MaxUI, MinUI, RemUI, ShrUI};
        let are_natural = |operands: &[Self]| operands.iter().all(|own| own.is_natural(region));
        let pieces = match (opcode, operands) {
            (Opcode::Constant(Literal::Integer(number)), []) => Expr::from(*number).into(),
            (Opcode::Cast(Cast::Index | Cast::ExtSI | Cast::TruncI), [only]) => only.clone(),
            (Opcode::Cast(Cast::IndexUnsigned | Cast::ExtUI), [only]) if are_natural(operands) => {
                only.clone()
            }
            (Opcode::Integer(AbsI), [only]) => {
                only.and_then(|own| Some(Self::by_sign(own.clone(), own.clone(), -own.clone())))?
            }
            (Opcode::Integer(CeilDivUI | DivUI | MaxUI | MinUI | RemUI | ShrUI), _)
                if !are_natural(operands) =>
            {
                return None;
            }
            (Opcode::Integer(operator), [left, right]) => {
                left.and_then(|left| right.and_then(|right| arithmetic(*operator, left, right)))?
            }
            (Opcode::CompareIntegers(predicate), [left, right])
                if !is_unsigned(*predicate) || are_natural(&operands[1..]) =>
            {
                left.and_then(|left| right.and_then(|right| comparison(*predicate, left, right)))?
            }
            (Opcode::Select, [truth, then, otherwise]) => truth.and_then(|truth| {
                Some(if truth.as_constant()? == 0 { otherwise } else { then }.clone())
            })?,
            _ => return None,
        };
        pieces.settled(bits, region)
    }

    /// A truth as 1 or 0.
    pub fn counted(&self) -> Option<Self> {
        self.and_then(|truth| Some((-truth.clone()).into()))
    }
}

fn is_unsigned(predicate: IntegerPredicate) -> bool {
    use IntegerPredicate::{Uge, Ugt, Ule, Ult};
    matches!(predicate, Ult | Ule | Ugt | Uge)
}

/// For an unsigned comparison, `right` must not be negative.
fn comparison(predicate: IntegerPredicate, left: &Expr, right: &Expr) -> Option<Pieces> {
    use IntegerPredicate::*;
    let room = right.clone() - left.clone();
    let mut conditions = vec![match predicate {
        Eq | Ne => Condition { expr: room, equality: true },
        Slt | Sge | Ult | Uge => Condition::at_least_zero(room - 1),
        Sle | Sgt | Ule | Ugt => Condition::at_least_zero(room),
    }];
    conditions.extend(is_unsigned(predicate).then(|| Condition::at_least_zero(left.clone())));
    let holds = i64::from(matches!(predicate, Eq | Slt | Sle | Ult | Ule));
    Some(Pieces::either(&conditions, (-holds).into(), (holds - 1).into()))
}

/// The operands of an unsigned operator must not be negative.
fn arithmetic(operator: IntegerOp, left: &Expr, right: &Expr) -> Option<Pieces> {
    use IntegerOp::*;
    let (own, other) = (left.clone(), right.clone());
    let divisor = right.as_constant().filter(|&divisor| divisor > 0);
    let power = || right.as_constant().filter(|bits| (0..31).contains(bits)).map(|bits| 1 << bits);
    let towards_zero = |part: fn(&Expr, i64) -> Expr| {
        let negative = -part(&-left.clone(), divisor?);
        Some(Pieces::by_sign(left.clone(), part(left, divisor?), negative))
    };
    Some(match operator {
        AddI => (own + other).into(),
        SubI => (own - other).into(),
        MulI => Expr::binary(Operator::Mul, own, other).into(),
        ShlI => (own * power()?).into(),
        ShrSI | ShrUI => quotient(left, power()?).into(),
        FloorDivSI | DivUI => quotient(left, divisor?).into(),
        CeilDivSI | CeilDivUI => quotient(&(own + (divisor? - 1)), divisor?).into(),
        RemUI => remainder(left, divisor?).into(),
        DivSI => towards_zero(quotient)?,
        RemSI => towards_zero(remainder)?,
        MinSI | MinUI => Pieces::by_sign(other.clone() - own.clone(), own, other),
        MaxSI | MaxUI => Pieces::by_sign(own.clone() - other.clone(), own, other),
        AndI | OrI | XorI => {
            let [masked, mask] =
                if left.as_constant().is_some() { [right, left] } else { [left, right] };
            logic(operator, masked, mask.as_constant()?)?.into()
        }
        AbsI | Ctlz | Cttz | Ctpop => return None,
    })
}

/// Of two constants, or of a mask that takes or leaves the low bits.
fn logic(operator: IntegerOp, masked: &Expr, mask: i64) -> Option<Expr> {
    let is_power = |number: i64| number > 0 && number.count_ones() == 1;
    Some(match (operator, masked.as_constant()) {
        (IntegerOp::AndI, Some(number)) => (number & mask).into(),
        (IntegerOp::OrI, Some(number)) => (number | mask).into(),
        (IntegerOp::XorI, Some(number)) => (number ^ mask).into(),
        (IntegerOp::AndI, None) if is_power(mask + 1) => remainder(masked, mask + 1),
        (IntegerOp::AndI, None) if is_power(-mask) => quotient(masked, -mask) * -mask,
        _ => return None,
    })
}
