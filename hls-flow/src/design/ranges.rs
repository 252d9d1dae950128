//! The range of each index, so that it is only as wide as it needs to be.

use nestfuse_program::{Atom, Expr, Function, Kind, Operator, ValueId};
use rustc_hash::FxHashMap;

/// Both ends are inclusive.
type Range = (i128, i128);

const ANY: Range = (i64::MIN as i128, i64::MAX as i128);

#[derive(Default)]
pub struct Ranges(FxHashMap<ValueId, Range>);

fn fits((least, greatest): Range) -> bool {
    least.abs().max(greatest.abs()) < i32::MAX.into()
}

impl Ranges {
    pub fn of(function: &Function) -> Self {
        let mut ranges = Self::default();
        function.walk(&mut |node| {
            let all = |exprs: &[Expr]| {
                exprs.iter().map(|expr| ranges.of_expr(expr)).collect::<Vec<_>>().into_iter()
            };
            let (value, range) = match &node.kind {
                Kind::For(affine) => {
                    let least = all(&affine.lower).map(|it| it.0).max().unwrap_or(ANY.0);
                    let end = all(&affine.upper).map(|it| it.1).min().unwrap_or(ANY.1);
                    // The counter also takes its first value if the loop is empty, and one step past its last.
                    let first = all(&affine.lower).map(|it| it.1).max().unwrap_or(ANY.1);
                    (affine.counter, (least, first.max(end - 1 + i128::from(affine.step))))
                }
                Kind::Index { result, exprs, .. } => {
                    (*result, all(exprs).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or(ANY))
                }
                _ => return,
            };
            ranges.0.insert(value, range);
        });
        ranges
    }

    fn of_atom(&self, atom: &Atom) -> Range {
        let (operator, left, right) = match atom {
            Atom::Value(value) => return self.0.get(value).copied().unwrap_or(ANY),
            Atom::Binary(operator, left, right) => {
                (operator, self.of_expr(left), self.of_expr(right))
            }
        };
        match operator {
            Operator::Mod => (0, right.1.max(1) - 1),
            Operator::FloorDiv if right.0 == right.1 && right.0 > 0 => {
                (left.0.div_euclid(right.0), left.1.div_euclid(right.0))
            }
            Operator::FloorDiv => (left.0.min(0), left.1.max(0)),
            Operator::Mul => product(left, right),
        }
    }

    fn of_expr(&self, expr: &Expr) -> Range {
        let terms = expr.terms().iter().map(|(atom, factor)| {
            product(self.of_atom(atom), ((*factor).into(), (*factor).into()))
        });
        within_index(terms.fold((expr.constant.into(), expr.constant.into()), |sum, term| {
            (sum.0 + term.0, sum.1 + term.1)
        }))
    }

    pub fn is_narrow(&self, value: ValueId) -> bool {
        self.0.get(&value).is_some_and(|&range| fits(range))
    }

    /// Whether every step of computing it stays within 32 bits.
    pub fn is_narrow_expr(&self, expr: &Expr) -> bool {
        let mut reach = i128::from(expr.constant).abs();
        expr.terms().iter().all(|(atom, factor)| {
            let (least, greatest) = self.of_atom(atom);
            reach = reach
                .saturating_add(least.abs().max(greatest.abs()).max(1) * i128::from(*factor).abs());
            match atom {
                Atom::Value(_) => true,
                Atom::Binary(_, left, right) => {
                    self.is_narrow_expr(left) && self.is_narrow_expr(right)
                }
            }
        }) && fits((0, reach))
    }

    pub fn is_never_negative(&self, expr: &Expr) -> bool {
        self.of_expr(expr).0 >= 0
    }

    /// The most iterations of a loop over `counter`, if that is known.
    pub fn trips(&self, counter: ValueId, step: i64) -> Option<i64> {
        let &(least, greatest) = self.0.get(&counter).filter(|_| self.is_narrow(counter))?;
        Some((greatest - least) as i64 / step)
    }
}

fn product(one: Range, other: Range) -> Range {
    let corners = [one.0 * other.0, one.0 * other.1, one.1 * other.0, one.1 * other.1];
    within_index(
        corners.into_iter().fold((i128::MAX, i128::MIN), |all, it| (all.0.min(it), all.1.max(it))),
    )
}

/// A range that leaves 64 bits wraps, so it may be anything.
fn within_index(range: Range) -> Range {
    if range.0 < ANY.0 || range.1 > ANY.1 { ANY } else { range }
}
