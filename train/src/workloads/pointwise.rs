//! Layers that keep an array's shape: biases, activations, joins and normalisations.

use super::{
    draft::{Draft, Sum},
    expression::{Array, Expression, Operator},
    kernel::loops,
};

/// The counters of an array of this rank: `j`, or `i, j`, and so on.
pub fn counters(rank: usize) -> &'static str {
    ["0", "j", "i, j", "b, i, j", "n, b, i, j"][rank]
}

impl Draft<'_> {
    /// `value` of each cell of `source`, in place or in a new array.
    pub fn pointwise(&mut self, source: &Array, may_overwrite: bool, value: Expression) -> Array {
        let in_place = may_overwrite && self.kernel.is_temporary(source) && self.chance(0.4);
        let result = match in_place && value.element() == source.element {
            true => source.clone(),
            false => self.kernel.temporary(&source.shape, value.element()),
        };
        let all = counters(source.shape.len());
        self.kernel.map(&loops(all, &source.shape), &result.cell(all), value);
        result
    }

    pub fn activated(&mut self, value: Expression) -> Expression {
        let element = value.element();
        let one = element.constant(1.0);
        match self.percent() {
            0..8 if element.is_float() => {
                let decay = Operator::EXPONENTIAL.of([element.constant(0.0) - value]);
                one.clone() / (one + decay)
            }
            8..16 => Operator::MAXIMUM.of([value.clone().scaled_down(3), value]),
            16..28 => value.clamped(0.0, 6.0),
            _ => value.at_least(0.0),
        }
    }

    pub fn activation(&mut self, source: &Array) -> Array {
        let value = self.activated(whole(source));
        self.pointwise(source, true, value)
    }

    /// A bias along one dimension, and sometimes a scale too.
    pub fn bias(&mut self, source: &Array, dimension: usize) -> Array {
        let along = counters(source.shape.len()).split(", ").nth(dimension).expect("in range");
        let vector = |draft: &mut Self| {
            draft.kernel.argument(&[source.shape[dimension]], source.element).at(along)
        };
        let scaled = if self.chance(0.25) { whole(source) * vector(self) } else { whole(source) };
        let biased = scaled + vector(self);
        let value = if self.chance(0.3) { self.activated(biased) } else { biased };
        self.pointwise(source, true, value)
    }

    pub fn join(&mut self, source: &Array, other: &Array) -> Array {
        let value = match self.percent() {
            0..15 => whole(source) * whole(other),
            15..35 => self.factor() * whole(source) + self.factor() * whole(other),
            35..50 => self.activated(whole(source) + whole(other)),
            _ => whole(source) + whole(other),
        };
        self.pointwise(source, false, value)
    }

    /// Sums brought back to the type of the inputs.
    pub fn narrowed(&mut self, source: &Array) -> Array {
        if source.element == self.element {
            return source.clone();
        }
        let bound = 2_f64.powi(self.element.bits() as i32 - 1);
        let value = whole(source).scaled_down(self.pick(&[6, 7, 9])).clamped(-bound, bound - 1.0);
        self.pointwise(source, false, value.to(self.element))
    }

    /// One number for each row of `source`, which has two or three dimensions.
    fn of_rows(&mut self, source: &Array, sum: impl FnOnce(Sum) -> Sum) -> Expression {
        let (shape, length) = source.shape.split_at(source.shape.len() - 1);
        let rows = counters(source.shape.len()).trim_end_matches(", j");
        let result = self.temporary(shape);
        let sum = sum(Sum::new(result.cell(rows), whole(source)));
        self.sums(&loops(rows, shape), &loops("j", length), &[sum]);
        result.at(rows)
    }

    /// Each row of floats over its root mean square, and perhaps less its mean first.
    pub fn normalised(&mut self, source: &Array) -> Array {
        let length = source.element.constant(source.shape[source.shape.len() - 1] as f64);
        let mut centred = whole(source);
        if self.chance(0.6) {
            let mean = |sum: Sum| Sum { finish: Some(sum.into.read() / length.clone()), ..sum };
            centred = centred - self.of_rows(source, mean);
        }
        let deviation = self.of_rows(source, |sum| {
            let variance = sum.into.read() / length + source.element.constant(0.001);
            let finish = Some(Operator::ROOT.of([variance]));
            Sum { term: centred.clone() * centred.clone(), finish, ..sum }
        });
        self.pointwise(source, false, centred / deviation)
    }

    pub fn softmax(&mut self, source: &Array) -> Array {
        let mut shifted = whole(source);
        if self.chance(0.6) {
            let start = Some(source.element.constant(-1.0e9));
            shifted = shifted
                - self.of_rows(source, |sum| Sum { start, operator: Operator::MAXIMUM, ..sum });
        }
        let powers = self.pointwise(source, true, Operator::EXPONENTIAL.of([shifted]));
        let total = self.of_rows(&powers, |sum| sum);
        self.pointwise(&powers, true, whole(&powers) / total)
    }
}

/// The cell of `array` at the `counters` of its rank.
pub fn whole(array: &Array) -> Expression {
    array.at(counters(array.shape.len()))
}
