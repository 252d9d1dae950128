//! One search's cycles as its budget grows. Between two budgets, it is taken to be straight on logarithmic axes.

pub struct Point {
    pub budget: f64,
    pub seconds: f64,
    pub cycles: f64,
}

/// By rising budget. It has a point at least.
pub struct Curve(pub Vec<Point>);

pub fn geometric_mean(amounts: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = amounts.len().max(1) as f64;
    (amounts.map(f64::ln).sum::<f64>() / count).exp()
}

/// What lies in `to` as `amount` does in `from`.
fn between(amount: f64, from: [f64; 2], to: [f64; 2]) -> f64 {
    to[0] * (to[1] / to[0]).powf((amount / from[0]).ln() / (from[1] / from[0]).ln())
}

impl Curve {
    /// Those of its points that have at most so many `cycles`.
    pub fn against_time(&self, cycles: f64) -> Vec<(f64, f64)> {
        self.0
            .iter()
            .filter(|point| point.cycles <= cycles)
            .map(|point| (point.seconds, point.cycles))
            .collect()
    }

    /// A search that needs longer even for its least budget is given that.
    pub fn cycles_after(&self, seconds: f64) -> f64 {
        let Some(last) = self.0.iter().rposition(|point| point.seconds <= seconds) else {
            return self.0[0].cycles;
        };
        let before = &self.0[last];
        self.0.get(last + 1).map_or(before.cycles, |after| {
            between(seconds, [before.seconds, after.seconds], [before.cycles, after.cycles])
        })
    }

    /// What it has spent when it first gets down to `cycles`, or else all that it spends.
    pub fn reaching(&self, cycles: f64, spent: fn(&Point) -> f64) -> Result<f64, f64> {
        match self.0.iter().position(|point| point.cycles <= cycles) {
            None => Err(self.0.iter().map(spent).fold(0.0, f64::max)),
            Some(0) => Ok(spent(&self.0[0])),
            Some(at) => {
                let ends = [&self.0[at - 1], &self.0[at]];
                Ok(between(cycles, ends.map(|point| point.cycles), ends.map(spent)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_is_read_between_its_points_and_not_past_them() {
        let points = [(1.0, 4.0), (100.0, 1.0)].map(|(seconds, cycles)| Point {
            budget: 1.0,
            seconds,
            cycles,
        });
        let curve = Curve(points.into());
        assert_eq!(
            [0.1, 10.0, 1e3].map(|seconds| curve.cycles_after(seconds).round()),
            [4.0, 2.0, 1.0]
        );
        let reached = [5.0, 2.0, 0.5]
            .map(|cycles| curve.reaching(cycles, |point| point.seconds).map(f64::round));
        assert_eq!(reached, [Ok(1.0), Ok(10.0), Err(100.0)]);
    }
}
