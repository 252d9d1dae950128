//! How tasks overlap, and what that means for their shares of a budget.
//!
//! A pipeline of tasks takes as long as its slowest, and then each other adds its lag: the share of its time
//! that passes before the next can start.

/// How far tasks overlap.
#[derive(Clone)]
pub struct Overlap {
    /// By writer: a writer, a reader, and the share of the writer's run that passes before the reader can start.
    pub lags: Vec<(usize, usize, f64)>,
    /// For each task, the share of its work that must wait for its last input.
    pub tails: Vec<f64>,
}

impl Overlap {
    /// Of all the tasks, if each alone takes its `cycles`.
    pub fn cycles(&self, cycles: &[f64]) -> f64 {
        let (mut starts, mut inputs) = (vec![0.0_f64; cycles.len()], vec![0.0_f64; cycles.len()]);
        let (mut lags, mut end) = (self.lags.iter().peekable(), 0.0_f64);
        for (task, (own, tail)) in cycles.iter().zip(&self.tails).enumerate() {
            let (start, finish) =
                (starts[task], (starts[task] + own).max(inputs[task] + own * tail));
            while let Some(&(_, reader, lag)) = lags.next_if(|link| link.0 == task) {
                starts[reader] = starts[reader].max(start + lag * (finish - start));
                inputs[reader] = inputs[reader].max(finish);
            }
            end = end.max(finish);
        }
        end
    }

    /// Were a task with a share `x` of the budget to take `work / x` cycles: the best shares, and their cycles.
    /// Tasks that overlap want shares like their works, and those that do not, like the roots of those.
    pub fn ideal_shares(&self, works: &[f64]) -> (Vec<f64>, f64) {
        let mut exposed = self.tails.clone();
        self.lags.iter().filter(|link| link.2 >= 1.0).for_each(|link| exposed[link.1] = 1.0);
        let all: f64 = works.iter().sum();
        let blend = |step: i32| {
            let root = |(work, exposed): (&f64, &f64)| {
                work.max((work * exposed * all).sqrt() * 1.3_f64.powi(step))
            };
            let weights: Vec<f64> = works.iter().zip(&exposed).map(root).collect();
            let sum: f64 = weights.iter().sum();
            let shares: Vec<f64> = weights.into_iter().map(|weight| weight / sum).collect();
            let cycles: Vec<f64> =
                works.iter().zip(&shares).map(|(work, own)| work / own).collect();
            (shares, self.cycles(&cycles))
        };
        (-8..12).map(blend).min_by(|one, other| one.1.total_cmp(&other.1)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_overlaps_nothing_gets_more_than_its_work() {
        let in_turn = Overlap { lags: vec![(0, 1, 1.0)], tails: vec![0.01; 2] };
        let (shares, _) = in_turn.ideal_shares(&[100.0, 1.0]);
        assert!(shares[1] > 0.05, "{shares:?}");
    }
}
