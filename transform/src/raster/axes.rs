//! The counters in which all stages and frames name a position, and arithmetic on such positions.

use nestfuse_program::{Atom, Condition, Expr, Operator, ValueId};

use super::bounds::gcd;

/// No factor or constant of a position is larger, so that putting one into another cannot overflow.
pub const LARGEST: u64 = 1 << 28;

/// One counter for each axis, outermost first. None is defined anywhere: each is replaced before it is code.
pub struct Axes(pub Vec<ValueId>);

impl Axes {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The position of the instance, or of the cell, in hand.
    pub fn here(&self) -> Vec<Expr> {
        self.0.iter().map(|&counter| counter.into()).collect()
    }

    pub fn are_in(&self, expr: &Expr) -> bool {
        expr.mentions(|value| self.0.contains(&value))
    }

    pub fn at(&self, expr: &Expr, position: &[Expr]) -> Expr {
        reduced(&expr.substitute(&|value| {
            self.0.iter().position(|&counter| counter == value).map(|axis| position[axis].clone())
        }))
    }

    pub fn all_at(&self, exprs: &[Expr], position: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.at(expr, position)).collect()
    }

    pub fn conditions_at(&self, conditions: &[Condition], position: &[Expr]) -> Vec<Condition> {
        let moved = |condition: &Condition| {
            undivided(Condition { expr: self.at(&condition.expr, position), ..*condition })
        };
        conditions.iter().map(moved).collect()
    }
}

/// `expr` as `divisor * whole + rest`, where the constant of `rest` is less than `divisor`, and not negative.
pub fn divided(expr: &Expr, divisor: i64) -> [Expr; 2] {
    let mut whole = Expr::from(expr.constant.div_euclid(divisor));
    for (atom, factor) in expr.terms().iter().filter(|(_, factor)| factor % divisor == 0) {
        whole = whole + Expr::from(atom.clone()) * (factor / divisor);
    }
    let rest = expr.clone() - whole.clone() * divisor;
    [whole, rest]
}

pub fn quotient(expr: &Expr, divisor: i64) -> Expr {
    let [whole, rest] = divided(expr, divisor);
    whole + rest.floor_div(divisor)
}

pub fn remainder(expr: &Expr, divisor: i64) -> Expr {
    let [_, rest] = divided(expr, divisor);
    Expr::binary(Operator::Mod, rest, divisor.into())
}

/// `expr` with all that divides evenly taken out of its quotients and remainders.
pub fn reduced(expr: &Expr) -> Expr {
    expr.terms().iter().fold(expr.constant.into(), |sum: Expr, (atom, factor)| {
        let term = match atom {
            Atom::Binary(operator, left, right) => match (operator, right.as_constant()) {
                (Operator::FloorDiv, Some(divisor @ 1..)) => quotient(&reduced(left), divisor),
                (Operator::Mod, Some(divisor @ 1..)) => remainder(&reduced(left), divisor),
                _ => atom.clone().into(),
            },
            Atom::Value(value) => (*value).into(),
        };
        sum + term * *factor
    })
}

/// A bound on a quotient as one on its dividend.
fn undivided(condition: Condition) -> Condition {
    let multiplied = condition.expr.terms().iter().find_map(|(atom, sign)| {
        let Atom::Binary(Operator::FloorDiv, dividend, divisor) = atom else { return None };
        let divisor = divisor.as_constant().filter(|_| sign.abs() == 1 && !condition.equality)?;
        let rest = condition.expr.clone() - Expr::from(atom.clone()) * *sign;
        let slack = if *sign < 0 { divisor - 1 } else { 0 };
        let expr = rest * divisor + (**dividend).clone() * *sign + slack;
        expr.is_affine_within(LARGEST).then_some(expr)
    });
    multiplied.map_or(condition, Condition::at_least_zero)
}

/// How far `expr` moves for each step of `counter`, in the long run: a numerator and a denominator.
pub fn slope(expr: &Expr, counter: ValueId) -> Option<(i64, i64)> {
    expr.terms().iter().try_fold((0i64, 1i64), |(rise, run), (atom, factor)| {
        let (own_rise, own_run) = match atom {
            Atom::Value(value) => (i64::from(*value == counter), 1),
            Atom::Binary(Operator::FloorDiv, dividend, divisor) => {
                let (rise, run) = slope(dividend, counter)?;
                (rise, run.checked_mul(divisor.as_constant()?)?)
            }
            Atom::Binary(..) => (0, 1),
        };
        let added = own_rise.checked_mul(*factor)?.checked_mul(run)?;
        let rise = rise.checked_mul(own_run)?.checked_add(added)?;
        let run = run.checked_mul(own_run)?;
        let common = gcd(rise, run);
        Some((rise / common, run / common))
    })
}
