//! Sizes that stay ports, under a stated maximum, and how much of its array a stream then carries.
//!
//! Each size is set in turn to its smallest and its greatest values, and the stream's order is checked at each.
//! Every extent must then be one function `(a * size + b) / c` of one size. The values at which the order holds
//! become a condition of the design, which a simulation in software checks.

use nestfuse_program::{Expr, StreamUse, ValueId};

use super::{HlsDesign, Parameter, Unsupported, connection::line_cells};

/// How many values are tried at each end. The other sizes are meanwhile about twice that.
const TRIED: i64 = 32;
/// The greatest `a` and `c`.
const MAX_RATIO: i64 = 16;

/// A size that is given at run time. It may be from `least` to `most`, in steps of `step` from that.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub least: i64,
    pub most: i64,
    pub step: i64,
    /// What the testbench passes.
    pub tested: i64,
}

/// A value of one size, and the stream's extents if its order holds there.
type Sample = (i64, Option<Vec<i64>>);

impl Limit {
    pub fn up_to(most: i64, tested: i64) -> Self {
        Self { least: 0, most, step: 1, tested }
    }

    fn admits(&self, size: i64) -> bool {
        (self.least..=self.most).contains(&size) && (self.most - size) % self.step == 0
    }

    /// A size that is quick to try, and is as divisible as the greatest.
    fn modest(&self) -> i64 {
        self.most.min(2 * TRIED + self.most % (3 * TRIED))
    }

    /// The widest limit within it that admits no failure. `samples` are in rising order.
    fn narrowed(self, samples: &[Sample]) -> Self {
        let failures = |step: i64| {
            let candidate = Self { step, ..self };
            samples
                .iter()
                .filter(move |(size, extents)| extents.is_none() && candidate.admits(*size))
        };
        let steps = (1..=TRIED).map(|times| times * self.step);
        let with_least = |step: i64| {
            let least = failures(step).next_back().map_or(self.least, |(size, _)| size + step);
            Self { least, step, ..self }
        };
        let count = |limit: &Self| (limit.most - limit.least) / limit.step;
        steps.rev().map(with_least).max_by_key(count).unwrap_or(self)
    }
}

/// The extent in `dimension` as a function of `size`, if one fits every sample.
fn fitted(size: ValueId, samples: &[(i64, Vec<i64>)], dimension: usize) -> Option<Expr> {
    let ratios =
        (1..=MAX_RATIO).flat_map(|divisor| (0..=MAX_RATIO).map(move |factor| (factor, divisor)));
    ratios.into_iter().find_map(|(factor, divisor)| {
        let gaps =
            samples.iter().map(|(given, extents)| divisor * extents[dimension] - factor * given);
        let least = gaps.clone().min()?;
        let added = gaps.max()?;
        (added - least < divisor).then(|| (Expr::from(size) * factor + added).floor_div(divisor))
    })
}

/// `extents`, with those that change with `size` within `limit` as functions of it.
fn followed(
    size: ValueId,
    limit: Limit,
    samples: &[Sample],
    extents: &[Expr],
) -> Option<Vec<Expr>> {
    let admitted = samples.iter().filter(|(given, _)| limit.admits(*given));
    let held: Vec<(i64, Vec<i64>)> =
        admitted.map(|(given, found)| Some((*given, found.clone()?))).collect::<Option<_>>()?;
    let extent = |(dimension, known): (usize, &Expr)| match fitted(size, &held, dimension)? {
        fixed if fixed.as_constant().is_some() => Some(known.clone()),
        varying => known.as_constant().map(|_| varying),
    };
    extents.iter().enumerate().map(extent).collect()
}

impl HlsDesign {
    pub(super) fn greatest_sizes(&self) -> Vec<(ValueId, i64)> {
        self.limits.iter().map(|(&size, limit)| (size, limit.most)).collect()
    }

    /// The extents of a stream that is used as `greatest` says at the greatest sizes. It narrows the limits.
    pub(super) fn extents(
        &mut self,
        parameter: &Parameter,
        rate: u32,
        greatest: &StreamUse,
    ) -> Result<Vec<Expr>, Unsupported> {
        let mut extents: Vec<Expr> = greatest.extents.iter().map(|&extent| extent.into()).collect();
        let refuse = |design: &Self, cause: &str| {
            design.refusal(
                design.function.origin,
                format!("{} cannot be this stream: {cause}", parameter.name),
            )
        };
        for (size, limit) in self.limits.clone() {
            let samples = self.samples(parameter, rate, greatest, size);
            let widest = limit.narrowed(&samples);
            // An extent such as `2 * (size / 2)` is such a function only of the even sizes.
            let coarser =
                (1..=MAX_RATIO).map(|times| Limit { step: widest.step * times, ..widest });
            let fit = |limit: Limit| Some((limit, followed(size, limit, &samples, &extents)?));
            let Some((limit, followed)) = coarser.into_iter().find_map(fit) else {
                return Err(refuse(self, "each of its dimensions must follow one size"));
            };
            if !limit.admits(limit.tested) {
                let name = self.function.values.name(size).unwrap_or_default();
                return Err(refuse(self, &format!("it cannot have {name} = {}", limit.tested)));
            }
            self.limits.insert(size, limit);
            extents = followed;
        }
        Ok(extents)
    }

    fn samples(
        &self,
        parameter: &Parameter,
        rate: u32,
        greatest: &StreamUse,
        size: ValueId,
    ) -> Vec<Sample> {
        let most = self.limits[&size].most;
        let values = (0..=TRIED.min(most)).chain((most - TRIED).max(TRIED + 1)..=most);
        let sample = |value: i64| {
            let given = |(&other, limit): (&ValueId, &Limit)| {
                (other, if other == size { value } else { limit.modest() })
            };
            let given: Vec<(ValueId, i64)> = self.limits.iter().map(given).collect();
            let is_alike = |usage: &StreamUse| {
                let is_kept = |(access, lane): (_, &Option<i64>)| {
                    greatest.lanes.get(access).is_none_or(|own| own.is_none() || own == lane)
                };
                usage.pivot == greatest.pivot
                    && usage.lanes.iter().all(is_kept)
                    && line_cells(&usage.extents) % i64::from(rate) == 0
            };
            (
                value,
                self.order_at(parameter, rate, &given)
                    .ok()
                    .filter(is_alike)
                    .map(|usage| usage.extents),
            )
        };
        values.map(sample).collect()
    }
}
