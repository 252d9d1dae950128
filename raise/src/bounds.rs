//! The values that an expression can take at a point, counted without wrapping.
//!
//! Each symbol and counter has limits, and the loops and guards around the point add facts. A bound is the
//! best of those found by replacing the innermost term with its limit, or by subtracting a fact that
//! cancels it. Either only loosens the expression, so the search may stop at any step.

pub use nestfuse_program::Interval;
use nestfuse_program::{Atom, Condition, Expr, Operator, ValueId};
use rustc_hash::FxHashMap;

/// No constant or factor of an expression that is reasoned about is larger.
pub const MAX_MAGNITUDE: u64 = 1 << 40;
/// A run in which one loop has more iterations never ends.
const MAX_ITERATIONS: i128 = 1 << 42;
const STEPS: u32 = 128;

/// Its largest constant or factor, outside its quotients, remainders and products.
pub fn magnitude(expr: &Expr) -> u64 {
    let factors = expr.terms().iter().map(|(_, factor)| factor.unsigned_abs());
    factors.fold(expr.constant.unsigned_abs(), u64::max)
}

#[derive(Default)]
pub struct Bounds {
    /// These hold wherever the value is defined.
    limits: FxHashMap<ValueId, Interval>,
    /// Of the loops around the point, outermost first.
    counters: Vec<ValueId>,
    /// Expressions that are not negative here, each with the position of its innermost term.
    facts: Vec<(Expr, usize)>,
}

/// What was known at a point.
#[derive(Clone, Copy)]
pub struct Mark {
    counters: usize,
    facts: usize,
}

impl Bounds {
    pub fn mark(&self) -> Mark {
        Mark { counters: self.counters.len(), facts: self.facts.len() }
    }

    pub fn rewind(&mut self, mark: Mark) {
        self.counters.truncate(mark.counters);
        self.facts.truncate(mark.facts);
    }

    pub fn is_counter(&self, value: ValueId) -> bool {
        self.counters.contains(&value)
    }

    /// Whether a loop or a guard around the point depends on `value`.
    pub fn rests_on(&self, value: ValueId) -> bool {
        self.facts.iter().any(|(fact, _)| fact.mentions(|named| named == value))
    }

    pub fn is_in_loop(&self) -> bool {
        !self.counters.is_empty()
    }

    pub fn limit(&mut self, value: ValueId, interval: Interval) {
        let known = self.limits.entry(value).or_insert(Interval::INDEX);
        known.least = known.least.max(interval.least);
        known.greatest = known.greatest.min(interval.greatest).max(known.least);
    }

    /// Enters a loop's body. `lower` has all of the loop's lower bounds or none; `upper` has any of them.
    pub fn enter(&mut self, counter: ValueId, lower: &[Expr], upper: &[Expr], step: i64) {
        let step = i128::from(step);
        let starts: Vec<Interval> = lower.iter().map(|first| self.interval(first)).collect();
        let least = starts.iter().map(|start| start.least).fold(i64::MIN.into(), i128::max);
        let latest_start = starts.iter().map(|start| start.greatest).max();
        let reached = latest_start.map(|start| start + step * MAX_ITERATIONS);
        let ends = upper.iter().map(|end| self.interval(end).greatest - 1);
        let mut greatest = ends.chain(reached).fold(i64::MAX.into(), i128::min).max(least);
        if latest_start == Some(least) {
            greatest -= (greatest - least) % step;
        }
        self.limit(counter, Interval { least, greatest });
        self.counters.push(counter);
        let varies = |bound: &&Expr| bound.as_constant().is_none();
        let is_modest = |bound: &&Expr| magnitude(bound) <= MAX_MAGNITUDE;
        for first in lower.iter().filter(varies).filter(is_modest) {
            self.note(Expr::from(counter) - first.clone());
        }
        for end in upper.iter().filter(is_modest) {
            if varies(&end) {
                self.note(end.clone() - counter - 1);
            }
            for first in lower.iter().filter(is_modest) {
                self.note(end.clone() - first.clone() - 1);
            }
        }
    }

    /// Enters the side of a guard on which all of `conditions` hold, or that on which they do not.
    pub fn assume(&mut self, conditions: &[Condition], hold: bool) {
        let is_modest = |condition: &&Condition| magnitude(&condition.expr) <= MAX_MAGNITUDE;
        for Condition { expr, equality } in conditions.iter().filter(is_modest) {
            if hold {
                self.note(expr.clone());
                if *equality {
                    self.note(-expr.clone());
                }
            } else if conditions.len() == 1 {
                let condition = Condition { expr: expr.clone(), equality: *equality };
                if let Some(opposite) = self.negation(&condition) {
                    self.note(opposite.expr);
                }
            }
        }
    }

    /// The inequality that holds here just where `condition` does not.
    pub fn negation(&self, Condition { expr, equality }: &Condition) -> Option<Condition> {
        let opposite = if !equality || self.interval(expr).greatest <= 0 {
            -expr.clone() - 1
        } else if self.is_within(expr, Interval::NOT_NEGATIVE) {
            expr.clone() - 1
        } else {
            return None;
        };
        Some(Condition::at_least_zero(opposite))
    }

    fn note(&mut self, fact: Expr) {
        if let Some(position) = self.innermost(&fact) {
            self.facts.push((fact, position));
        }
    }

    fn innermost(&self, expr: &Expr) -> Option<usize> {
        let depth = |atom: &Atom| {
            self.counters.iter().rposition(|&counter| match atom {
                Atom::Value(value) => *value == counter,
                Atom::Binary(_, left, right) => {
                    [left, right].iter().any(|side| side.mentions(|value| value == counter))
                }
            })
        };
        (0..expr.terms().len()).max_by_key(|&position| depth(&expr.terms()[position].0))
    }

    pub fn is_within(&self, expr: &Expr, interval: Interval) -> bool {
        interval.contains(self.by_limits(expr)) || interval.contains(self.interval(expr))
    }

    pub fn interval(&self, expr: &Expr) -> Interval {
        if self.facts.is_empty() || magnitude(expr) > MAX_MAGNITUDE << 20 {
            return self.by_limits(expr);
        }
        let least = self.least(expr, &mut { STEPS });
        Interval { least, greatest: -self.least(&-expr.clone(), &mut { STEPS }) }
    }

    fn by_limits(&self, expr: &Expr) -> Interval {
        expr.terms().iter().fold(Interval::exactly(expr.constant), |sum, (atom, factor)| {
            let of_atom = self.of_atom(atom, &mut |inner| self.by_limits(inner));
            sum.plus(of_atom.times(Interval::exactly(*factor)))
        })
    }

    fn of_atom(&self, atom: &Atom, of_expr: &mut impl FnMut(&Expr) -> Interval) -> Interval {
        let (operator, left, right) = match atom {
            Atom::Value(value) => return *self.limits.get(value).unwrap_or(&Interval::INDEX),
            Atom::Binary(operator, left, right) => (operator, of_expr(left), of_expr(right)),
        };
        match operator {
            Operator::Mul => left.times(right),
            Operator::Mod => Interval { least: 0, greatest: right.greatest.max(1) - 1 },
            Operator::FloorDiv if right.least == right.greatest && right.least > 0 => Interval {
                least: left.least.div_euclid(right.least),
                greatest: left.greatest.div_euclid(right.least),
            },
            Operator::FloorDiv => Interval::INDEX,
        }
    }

    fn least(&self, expr: &Expr, steps: &mut u32) -> i128 {
        let is_affordable = *steps > 0 && magnitude(expr) <= MAX_MAGNITUDE << 20;
        let Some(position) = self.innermost(expr).filter(|_| is_affordable) else {
            return self.by_limits(expr).least;
        };
        *steps -= 1;
        let (atom, factor) = &expr.terms()[position];
        let of_atom = self.of_atom(atom, &mut |inner| {
            if magnitude(inner) > MAX_MAGNITUDE || *steps == 0 {
                return self.by_limits(inner);
            }
            let least = self.least(inner, steps);
            Interval { least, greatest: -self.least(&-inner.clone(), steps) }
        });
        let rest = expr.clone() - Expr::from(atom.clone()) * *factor;
        let mut best = of_atom.times(Interval::exactly(*factor)).least + self.least(&rest, steps);
        for (fact, position) in &self.facts {
            let (bounded, by) = &fact.terms()[*position];
            let times = factor / by;
            if bounded == atom && factor % by == 0 && (1..1 << 20).contains(&times) {
                best = best.max(self.least(&(expr.clone() - fact.clone() * times), steps));
            }
        }
        best
    }

    /// The quotient and the remainder of `expr` by `divisor`, if it cannot wrap and both are sums of its own terms.
    pub fn split(&self, expr: &Expr, divisor: i64) -> Option<(Expr, Expr)> {
        if !self.is_within(expr, Interval::INDEX) {
            return None;
        }
        let whole = |(atom, factor): &(Atom, i64)| Expr::from(atom.clone()) * (factor / divisor);
        let quotient = expr.terms().iter().map(whole).fold(Expr::default(), |sum, term| sum + term);
        let rest = expr.clone() - quotient.clone() * divisor;
        let Interval { least, greatest } = self.interval(&rest);
        let carry = least.div_euclid(divisor.into());
        if carry != greatest.div_euclid(divisor.into()) {
            return None;
        }
        let carry = i64::try_from(carry).ok()?;
        Some((quotient + carry, rest - carry.checked_mul(divisor)?))
    }

    /// The quotient, rounded down, and the remainder of `expr` by a positive `divisor`.
    pub fn divide(&self, expr: &Expr, divisor: i64) -> (Expr, Expr) {
        self.split(expr, divisor).unwrap_or_else(|| {
            let remainder = Expr::binary(Operator::Mod, expr.clone(), divisor.into());
            (expr.clone().floor_div(divisor), remainder)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const N: ValueId = ValueId(0);
    const I: ValueId = ValueId(1);
    const J: ValueId = ValueId(2);

    #[test]
    fn a_loop_that_runs_bounds_its_symbol() {
        let mut bounds = Bounds::default();
        let before_last = Expr::from(N) - 1;
        assert!(!bounds.is_within(&before_last, Interval::INDEX));
        let outside = bounds.mark();
        bounds.enter(I, &[0.into()], &[N.into()], 1);
        bounds.enter(J, &[Expr::from(I) + 1], &[N.into()], 1);
        assert!(bounds.is_within(&before_last, Interval::INDEX));
        assert_eq!(bounds.interval(&(Expr::from(N) - J)).least, 1);
        assert_eq!(bounds.interval(&(Expr::from(J) - I)).least, 1);
        bounds.rewind(outside);
        assert!(!bounds.is_within(&before_last, Interval::INDEX));
    }

    #[test]
    fn a_subscript_splits_only_where_no_column_leaves_its_row() {
        let mut bounds = Bounds::default();
        bounds.enter(I, &[1.into()], &[4.into()], 1);
        bounds.enter(J, &[1.into()], &[8.into()], 1);
        let flat = Expr::from(I) * 8 + J;
        let above_left = (Expr::from(I) - 1, Expr::from(J) - 1);
        assert_eq!(bounds.split(&(flat.clone() - 9), 8), Some(above_left));
        assert_eq!(bounds.split(&(flat.clone() + 1), 8), None);
        bounds.assume(&[Condition { expr: Expr::from(J) - 7, equality: true }], false);
        assert_eq!(bounds.split(&(flat + 1), 8), Some((I.into(), Expr::from(J) + 1)));
    }
}
