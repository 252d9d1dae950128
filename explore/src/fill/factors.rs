//! The factors that are worth a price.
//!
//! Of all factors that give a loop the same number of tiles, the least wastes fewest lanes. A loop of N iterations
//! has about 2√N of those.

use nestfuse_transform::Axis;
use serde::{Deserialize, Serialize};

/// The most copies of a body that are tried: the tools slow down badly past a few thousand.
pub const MOST_COPIES: i64 = 4096;
/// For a loop whose length is not known.
const BLIND_FACTORS: [i64; 5] = [1, 2, 4, 8, 16];

/// The longest interval that is asked for. With factors that are powers of two, that gives a width in every 15%.
pub const LONGEST_INTERVAL: i64 = 7;

/// What a search chooses for a band. The order of its loops, its sums, its buffers and its banks follow.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Choice {
    pub factors: Vec<i64>,
    /// The cycles that an iteration is asked to take.
    pub interval: i64,
}

/// A choice, with what it comes to if nothing holds it back.
#[derive(Clone)]
pub struct Shape {
    pub choice: Choice,
    /// The copies that start in a cycle.
    pub width: f64,
    pub cycles: f64,
}

impl Choice {
    pub fn plain(axes: usize) -> Self {
        Self { factors: vec![1; axes], interval: 1 }
    }

    pub fn copies(&self) -> i64 {
        self.factors.iter().copied().fold(1, i64::saturating_mul)
    }

    /// Whether each factor is within its loop, the copies are not too many, and a loop is left to be pipelined.
    pub fn suits(&self, axes: &[Axis]) -> bool {
        let pairs = || axes.iter().zip(&self.factors);
        self.factors.len() == axes.len()
            && pairs().all(|(axis, factor)| (1..=axis.trips).contains(factor))
            && self.copies() <= MOST_COPIES
            && (1..=LONGEST_INTERVAL).contains(&self.interval)
            && (self.copies() == 1 || pairs().any(|(axis, &factor)| axis.tiles(factor) > 1))
    }
}

impl Shape {
    pub fn at_interval(&self, interval: i64) -> Self {
        let slowing = interval as f64 / self.choice.interval as f64;
        let choice = Choice { interval, ..self.choice.clone() };
        Self { choice, width: self.width / slowing, cycles: self.cycles * slowing }
    }
}

/// In rising order.
pub fn useful_factors(axis: &Axis) -> Vec<i64> {
    if !axis.is_constant() {
        return BLIND_FACTORS.into_iter().filter(|&factor| factor <= axis.trips).collect();
    }
    let is_least = |&factor: &i64| factor == 1 || axis.tiles(factor - 1) > axis.tiles(factor);
    (1..=axis.trips.min(MOST_COPIES)).filter(is_least).collect()
}

/// The factors with which cells that are `stride` apart suit so many `banks`.
pub fn banked_factors(banks: i64, stride: i64) -> impl Iterator<Item = i64> {
    let whole = if banks % stride == 0 { banks / stride } else { banks };
    let divisors = (2..whole).filter(move |divisor| whole % divisor == 0);
    divisors.chain((1..=4).map(move |times| times * whole))
}

/// The product of the factors whose bits are in `axes`.
pub fn copies_along(factors: &[f64], axes: u32) -> f64 {
    factors
        .iter()
        .enumerate()
        .filter(|(axis, _)| axes >> axis & 1 == 1)
        .map(|(_, own)| own)
        .product()
}

pub fn gcd(one: i64, other: i64) -> i64 {
    if other == 0 { one } else { gcd(other, one % other) }
}

/// Each way to take one of `choices` for each axis.
pub fn shapes(axes: &[Axis], choices: &[Vec<i64>]) -> Vec<Shape> {
    let mut shapes = vec![Shape { choice: Choice::plain(0), width: 1.0, cycles: 1.0 }];
    for (axis, own) in axes.iter().zip(choices) {
        let longer = |shape: &Shape, factor: i64| Shape {
            choice: Choice {
                factors: [&shape.choice.factors[..], &[factor]].concat(),
                interval: 1,
            },
            width: shape.width * factor as f64,
            cycles: shape.cycles * axis.tiles(factor) as f64,
        };
        let pairs = shapes.iter().flat_map(|shape| own.iter().map(move |&factor| (shape, factor)));
        let fitting = pairs.filter(|(shape, factor)| shape.width as i64 * factor <= MOST_COPIES);
        shapes = fitting.map(|(shape, factor)| longer(shape, factor)).collect();
    }
    shapes.retain(|shape| shape.choice.suits(axes));
    shapes
}
