//! The factors that are worth a price.
//!
//! Of all factors that give a loop the same number of tiles, the least wastes fewest lanes. A loop of N iterations
//! has about 2√N of those.

use nestfuse_transform::Axis;

/// The most copies of a body that are tried: the tools slow down badly past a few thousand.
pub const MOST_COPIES: i64 = 4096;
/// For a loop whose length is not known.
const BLIND_FACTORS: [i64; 5] = [1, 2, 4, 8, 16];

/// Factors for all the axes of a band.
pub struct Shape {
    pub factors: Vec<i64>,
    pub copies: i64,
    pub iterations: f64,
}

impl Shape {
    /// The lanes that it has over all its iterations, idle or not.
    pub fn work(&self) -> f64 {
        self.iterations * self.copies as f64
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

/// Whether the copies are not too many, and a loop is left to be pipelined.
pub fn is_sensible(axes: &[Axis], factors: &[i64]) -> bool {
    factors.iter().copied().fold(1, i64::saturating_mul) <= MOST_COPIES
        && (axes.is_empty()
            || axes.iter().zip(factors).any(|(axis, &factor)| axis.tiles(factor) > 1))
}

/// Each way to take one of `choices` for each axis, with at most `copies`. If there would be over `most`, the
/// factors that waste most are left out.
pub fn shapes(axes: &[Axis], mut choices: Vec<Vec<i64>>, copies: i64, most: usize) -> Vec<Shape> {
    choices.iter_mut().for_each(|own| own.retain(|&factor| factor <= copies));
    while choices.iter().map(Vec::len).fold(1, usize::saturating_mul) > most {
        let Some(longest) = (0..axes.len()).max_by_key(|&axis| choices[axis].len()) else { break };
        let own = &mut choices[longest];
        let lanes = |factor: i64| (axes[longest].tiles(factor) * factor, factor);
        let worst = (0..own.len()).max_by_key(|&at| lanes(own[at]));
        own.remove(worst.unwrap_or_default());
    }
    let mut shapes = vec![Shape { factors: Vec::new(), copies: 1, iterations: 1.0 }];
    for (axis, own) in axes.iter().zip(&choices) {
        let longer = |shape: &Shape, factor: i64| Shape {
            factors: [&shape.factors[..], &[factor]].concat(),
            copies: shape.copies * factor,
            iterations: shape.iterations * axis.tiles(factor) as f64,
        };
        let pairs = shapes.iter().flat_map(|shape| own.iter().map(move |&factor| (shape, factor)));
        let fitting = pairs.filter(|(shape, factor)| shape.copies * factor <= copies);
        shapes = fitting.map(|(shape, factor)| longer(shape, factor)).collect();
    }
    shapes.retain(|shape| is_sensible(axes, &shape.factors));
    shapes
}
