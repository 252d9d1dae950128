//! How far a float may be from the one that any allowed regrouping of the program gives.
//!
//! However n floats are summed, the result is within γ(n-1) Σ|x| of their exact sum, where γ(k) is
//! k u / (1 - k u) and u is half a unit in the last place of 1 (Higham, *Accuracy and Stability of Numerical
//! Algorithms*, section 4.2). A product is within γ(n-1) of its own size. Two groupings thus differ by at
//! most twice that. Other operations are monotonic in each operand, so the corners of their operands' margins
//! bound their own; one that is not has no bound.

use nestfuse_program::{Cast, FloatFormat, FloatOp, Regrouping};

use crate::{
    arithmetic::{Operator, Primitive},
    number::{float_format, float_value},
};

/// What a run on numbers keeps beside each.
pub trait Margin: Copy + PartialEq {
    const NONE: Self;

    /// Of a number that comes from elsewhere.
    fn given(radius: f64) -> Self;

    /// Infinite if there is no bound, as for any integer that may differ.
    fn radius(self) -> f64;

    fn of(step: Step<Self>) -> Self;
}

/// One operation that has been run.
pub struct Step<'a, Kept> {
    pub primitive: &'a Primitive,
    pub regrouping: Option<Regrouping>,
    pub operands: [(i64, Kept); 3],
    pub result: i64,
}

impl Margin for () {
    const NONE: Self = ();

    fn given(_: f64) {}

    fn radius(self) -> f64 {
        0.0
    }

    fn of(_: Step<Self>) {}
}

#[derive(Clone, Copy, PartialEq)]
pub struct Drift {
    radius: f64,
    /// Of a sum that may go on: the radii of its terms, and their sizes, added up.
    inherited: f64,
    magnitude: f64,
    /// Its terms that are not 0. None for a number that is no such sum.
    terms: u32,
    is_product: bool,
}

impl Margin for Drift {
    const NONE: Self =
        Self { radius: 0.0, inherited: 0.0, magnitude: 0.0, terms: 0, is_product: false };

    fn given(radius: f64) -> Self {
        Self { radius: if radius.is_nan() { f64::INFINITY } else { radius }, ..Self::NONE }
    }

    fn radius(self) -> f64 {
        self.radius
    }

    fn of(step: Step<Self>) -> Self {
        let is_free = step.regrouping.is_some_and(|leave| leave.covers(&step.primitive.flags));
        match step.primitive.operator {
            Operator::Float(FloatOp::AddF | FloatOp::SubF) if is_free => step.sum(),
            Operator::Float(FloatOp::MulF) if is_free => step.product(),
            Operator::Select => step.choice(),
            _ => Self::given(step.spread()),
        }
    }
}

fn unit_roundoff(format: FloatFormat) -> f64 {
    0.5f64.powi(format.fraction as i32 + 1)
}

impl Step<'_, Drift> {
    fn operand(&self, position: usize) -> f64 {
        float_value(self.operands[position].0, &self.primitive.from)
    }

    fn radius(&self, position: usize) -> f64 {
        self.operands[position].1.radius
    }

    fn value(&self) -> f64 {
        float_value(self.result, &self.primitive.to)
    }

    fn format(&self) -> FloatFormat {
        float_format(&self.primitive.to)
    }

    fn sum(&self) -> Drift {
        let [first, second] = [0, 1].map(|position| match self.operands[position].1 {
            open @ Drift { terms: 1.., .. } => open,
            Drift { radius, .. } => {
                let magnitude = self.operand(position).abs() + radius;
                Drift {
                    inherited: radius,
                    magnitude,
                    terms: (magnitude != 0.0).into(),
                    ..Drift::NONE
                }
            }
        });
        let terms = first.terms.saturating_add(second.terms);
        let inherited = first.inherited + second.inherited;
        let magnitude = first.magnitude + second.magnitude;
        let roundings = f64::from(terms.saturating_sub(1)) * unit_roundoff(self.format());
        let largest = self.format().decode(self.format().infinity() - 1);
        let radius = if terms <= 2 && inherited == 0.0 {
            // Only the sign of a zero can change.
            if self.value() == 0.0 { self.format().decode(1) } else { 0.0 }
        } else if roundings < 0.5 && 2.0 * magnitude < largest {
            inherited + 2.0 * magnitude * roundings / (1.0 - roundings)
        } else {
            f64::INFINITY
        };
        Drift { radius, inherited, magnitude, terms, is_product: false }
    }

    /// Each factor past the second adds the roundings of two, which covers the first two as well.
    fn product(&self) -> Drift {
        let is_chain = self.operands[..2].iter().any(|(_, drift)| drift.is_product);
        let regrouped = if is_chain { 4.5 * self.last_place(self.value()) } else { 0.0 };
        Drift { is_product: true, ..Drift::given(self.spread() + regrouped) }
    }

    fn choice(&self) -> Drift {
        if self.radius(0) == 0.0 {
            return self.operands[if self.operands[0].0 != 0 { 1 } else { 2 }].1;
        } else if !self.primitive.to.is_float() {
            return Drift::given(f64::INFINITY);
        }
        let gap = (self.operand(1) - self.operand(2)).abs();
        Drift::given(gap + self.radius(1).max(self.radius(2)) + self.format().decode(1))
    }

    /// At least the error of one rounding to `value`.
    fn last_place(&self, value: f64) -> f64 {
        value.abs() * unit_roundoff(self.format()) + self.format().decode(1)
    }

    /// How far the result moves while each operand stays within its margin.
    fn spread(&self) -> f64 {
        use FloatOp::*;
        let radii = [0, 1, 2].map(|position| self.radius(position));
        let may_be_zero = |position: usize| self.operand(position).abs() <= radii[position];
        match self.primitive.operator {
            _ if radii == [0.0; 3] => 0.0,
            _ if radii.contains(&f64::INFINITY) => f64::INFINITY,
            Operator::CompareFloats(_) => {
                let are_apart = (self.operand(0) - self.operand(1)).abs() > radii[0] + radii[1];
                if are_apart { 0.0 } else { f64::INFINITY }
            }
            Operator::Float(Sin | Cos) => radii[0] + 2.0 * self.last_place(1.0),
            Operator::Float(DivF) if may_be_zero(1) => f64::INFINITY,
            Operator::Float(PowF | Atan2) if may_be_zero(0) => f64::INFINITY,
            Operator::Float(Tan | RemF) | Operator::Cast(Cast::Bitcast) => f64::INFINITY,
            _ => self.over_corners(),
        }
    }

    fn over_corners(&self) -> f64 {
        use nestfuse_program::Rounding::{Downward, Upward};
        let format = float_format(&self.primitive.from);
        let ends = [0, 1, 2].map(|position| {
            let (centre, radius) = (self.operand(position), self.radius(position));
            match radius == 0.0 {
                true => [self.operands[position].0; 2],
                false => [
                    ((centre - radius).next_down(), Downward),
                    ((centre + radius).next_up(), Upward),
                ]
                .map(|(end, rounding)| format.round(end, rounding) as i64),
            }
        });
        let corners = if self.primitive.operator == Operator::Float(FloatOp::Fma) { 8 } else { 4 };
        let distance = |corner: usize| {
            let operands = [0, 1, 2].map(|position| ends[position][corner >> position & 1]);
            let moved = self.primitive.evaluate(operands).ok().flatten()?;
            let distance = match self.primitive.to.is_float() {
                true => (float_value(moved, &self.primitive.to) - self.value()).abs(),
                false => (moved == self.result).then_some(0.0)?,
            };
            distance.is_finite().then_some(distance)
        };
        let distances = (0..corners).map(|corner| distance(corner).unwrap_or(f64::INFINITY));
        let widest = distances.fold(0.0, f64::max);
        // A library function is monotonic only to within its own error.
        widest
            + if self.primitive.is_approximate() {
                4.0 * self.last_place(self.value())
            } else {
                0.0
            }
    }
}
