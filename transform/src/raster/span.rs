//! How far some positions reach along one axis: at most, and for the sizes of one run.

use nestfuse_program::{Condition, Expr, ValueId};

use super::{
    axes::{Axes, LARGEST, slope},
    bounds::ceilings,
    maker::Maker,
    region::{Region, between},
};

/// At this value of each symbol, two bounds are compared.
const NOMINAL_SIZE: i64 = 1 << 20;

#[derive(Clone)]
pub struct Span {
    pub least: i64,
    pub most: i64,
    /// Another upper bound, in symbols.
    pub last: Option<Expr>,
}

impl Span {
    /// It holds each of `positions` throughout its region. With `is_whole`, a bound just short of a size is
    /// taken to be that size, since a stream brings whole rows.
    pub fn of(
        positions: &[(&Region, &Expr)],
        is_whole: bool,
        axes: &Axes,
        maker: &mut Maker,
    ) -> Option<Self> {
        let ranges: Vec<(i64, i64)> =
            positions.iter().map(|(region, expr)| region.range(expr)).collect::<Option<_>>()?;
        let least = ranges.iter().map(|&(least, _)| least).min()?;
        let most = ranges.iter().map(|&(_, most)| most).max()?;
        // The most that a position may be where it passes `bound`.
        let beyond = |bound: &Expr| {
            let passing = |(region, expr): &(&Region, &Expr)| {
                let past = Condition::at_least_zero((*expr).clone() - bound.clone() - 1);
                region.within(&[past]).range(expr).map(|(_, most)| most)
            };
            positions.iter().filter_map(passing).max()
        };
        let best = (symbolic_bounds(positions, axes).into_iter())
            .map(|bound| if is_whole { rounded_up(bound) } else { bound })
            .map(|bound| (beyond(&bound), bound))
            .filter(|(beyond, _)| beyond.is_none_or(|beyond| beyond <= least + (most - least) / 2))
            .min_by_key(|(beyond, bound)| (*beyond, bound.evaluate(&|_| NOMINAL_SIZE)));
        let last = best.map(|(beyond, bound)| {
            maker.greatest(beyond.map(Expr::from).into_iter().chain([bound]).collect())
        });
        (least.unsigned_abs().max(most.unsigned_abs()) <= LARGEST).then_some(Self {
            least,
            most,
            last,
        })
    }

    pub fn length(&self) -> i64 {
        self.most - self.least + 1
    }

    pub fn conditions(&self, counter: ValueId) -> impl Iterator<Item = Condition> {
        let last = self.last.clone().map(|last| Condition::at_least_zero(last - counter));
        between(&counter.into(), self.least, self.most).into_iter().chain(last)
    }
}

fn symbolic_bounds(positions: &[(&Region, &Expr)], axes: &Axes) -> Vec<Expr> {
    let has_symbols = |expr: &Expr| expr.mentions(|value| !axes.0.contains(&value));
    let mut bounds = Vec::new();
    for (region, expr) in positions {
        let cases =
            region.cases.iter().filter(|case| case.iter().any(|own| has_symbols(&own.expr)));
        bounds.extend(cases.flat_map(|case| ceilings(case, expr, &axes.0)));
    }
    bounds.retain(|bound| has_symbols(bound) && bound.is_affine_within(LARGEST));
    bounds.sort();
    bounds.dedup();
    bounds
}

/// `size - 1`, if `bound` grows as one size does and never passes that.
fn rounded_up(bound: Expr) -> Expr {
    let mut size = None;
    bound.for_each_value(&mut |symbol| size = Some(symbol));
    let last =
        size.filter(|&size| slope(&bound, size) == Some((1, 1))).map(|size| Expr::from(size) - 1);
    let is_above = |last: &Expr| {
        Region::of(&[]).implies(&Condition::at_least_zero(last.clone() - bound.clone()))
    };
    last.filter(is_above).unwrap_or(bound)
}
