//! The range of each index, so that it is only as wide as it needs to be.
//!
//! Each counter and computed index is given constant ends, which hold wherever it is in scope.
//! [`nestfuse_program::Ranges`] bounds an expression from those.

use nestfuse_program::{Atom, Condition, Expr, Extreme, Function, Kind, Loop, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Both ends are inclusive.
type Range = (i128, i128);

const ANY: Range = (i64::MIN as i128, i64::MAX as i128);

#[derive(Default)]
pub struct Ranges {
    /// A counter's is of the values that its body sees.
    ranges: FxHashMap<ValueId, Range>,
    /// The values that fit an `int` wherever they are held.
    narrow: FxHashSet<ValueId>,
}

fn fits((least, greatest): Range) -> bool {
    least.abs().max(greatest.abs()) < i32::MAX.into()
}

impl Ranges {
    /// `sizes` are the values that are computed from sizes that are ports, each with its least and its greatest.
    pub fn of(function: &Function, sizes: &FxHashMap<ValueId, [i64; 2]>) -> Self {
        let mut ranges = Self::default();
        for (&size, &[least, most]) in sizes {
            let range = (least.into(), most.into());
            ranges.ranges.insert(size, range);
            ranges.narrow.extend(fits(range).then_some(size));
        }
        function.walk(&mut |node| {
            let (value, (seen, held)) = match &node.kind {
                Kind::For(affine) => (affine.counter, ranges.of_counter(affine)),
                Kind::Index { result, extreme, exprs } => {
                    let range = ranges.of_extreme(*extreme, exprs);
                    (*result, (range, range))
                }
                _ => return,
            };
            ranges.ranges.insert(value, seen);
            ranges.narrow.extend(fits(held).then_some(value));
        });
        ranges
    }

    /// The values that the body sees, and all that the counter holds: also its first if the loop is
    /// empty, and one step past its last.
    fn of_counter(&self, affine: &Loop) -> (Range, Range) {
        let first = self.of_extreme(Extreme::Greatest, &affine.lower);
        let step = i128::from(affine.step);
        let mut last = (self.of_extreme(Extreme::Least, &affine.upper).1 - 1).max(first.0);
        if first.0 == first.1 {
            last -= (last - first.0) % step;
        }
        ((first.0, last), (first.0, first.1.max(last + step)))
    }

    fn of_extreme(&self, extreme: Extreme, exprs: &[Expr]) -> Range {
        let pick = if extreme == Extreme::Least { i128::min } else { i128::max };
        let ranges = exprs.iter().map(|expr| self.of_expr(expr));
        ranges.reduce(|all, next| (pick(all.0, next.0), pick(all.1, next.1))).unwrap_or(ANY)
    }

    /// What is known of the values that `exprs` mention.
    fn known<'a>(&self, exprs: impl IntoIterator<Item = &'a Expr>) -> nestfuse_program::Ranges {
        let mut facts = Vec::new();
        let mut note = |value: ValueId| {
            let (least, greatest) = self.ranges.get(&value).copied().unwrap_or(ANY);
            let [least, greatest] = [least, greatest].map(|end| i32::try_from(end).map(i64::from));
            facts.extend(least.map(|least| Condition::at_least_zero(Expr::from(value) - least)));
            facts.extend(greatest.map(|most| Condition::at_least_zero(Expr::from(most) - value)));
        };
        exprs.into_iter().for_each(|expr| expr.for_each_value(&mut note));
        nestfuse_program::Ranges::default().given(&facts)
    }

    pub fn of_expr(&self, expr: &Expr) -> Range {
        if let Some(constant) = expr.as_constant() {
            return (constant.into(), constant.into());
        }
        let known = self.known([expr]);
        (
            known.least(expr).map_or(ANY.0, i128::from),
            known.greatest(expr).map_or(ANY.1, i128::from),
        )
    }

    /// The fewest and the most iterations of a loop within `enclosing`, which is outermost first.
    /// `None` if it may have any number.
    pub fn trips(&self, affine: &Loop, enclosing: &[&Loop]) -> Option<(u64, u64)> {
        let bounds =
            enclosing.iter().chain([&affine]).flat_map(|own| own.lower.iter().chain(&own.upper));
        let known = enclosing.iter().fold(self.known(bounds), |known, outer| known.within(outer));
        let lengths = (affine.upper.iter())
            .flat_map(|end| affine.lower.iter().map(|first| end.clone() - first.clone()));
        let longest = lengths.clone().filter_map(|length| known.greatest(&length)).min()?;
        let shortest = lengths.map(|length| known.least(&length).unwrap_or(0)).min()?;
        let iterations =
            |length: i64| length.max(0).unsigned_abs().div_ceil(affine.step.unsigned_abs());
        Some((iterations(shortest.min(longest)), iterations(longest)))
    }

    pub fn is_narrow(&self, value: ValueId) -> bool {
        self.narrow.contains(&value)
    }

    /// Whether every step of computing it stays within 32 bits.
    pub fn is_narrow_expr(&self, expr: &Expr) -> bool {
        let mut reach = i128::from(expr.constant).abs();
        expr.terms().iter().all(|(atom, factor)| {
            let (least, greatest) = self.of_expr(&atom.clone().into());
            reach = reach
                .saturating_add(least.abs().max(greatest.abs()).max(1) * i128::from(*factor).abs());
            match atom {
                Atom::Value(value) => self.is_narrow(*value),
                Atom::Binary(_, left, right) => {
                    self.is_narrow_expr(left) && self.is_narrow_expr(right)
                }
            }
        }) && fits((0, reach))
    }

    pub fn is_never_negative(&self, expr: &Expr) -> bool {
        self.of_expr(expr).0 >= 0
    }
}
