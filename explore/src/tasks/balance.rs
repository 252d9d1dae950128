//! Shares a budget among tasks.
//!
//! A pipeline of tasks takes as long as its slowest, and then each other adds its lag: the share of its time
//! that passes before the next can start. So for each bound on the slowest, every task takes its smallest
//! design within that bound, and what is left goes where it shortens the lags most.

use nestfuse_target::Resources;

/// The bounds that are tried, times the tasks.
const IMPROVED_TASKS: usize = 256;

/// One design of a task, for all its strips.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub cycles: f64,
    pub resources: Resources,
    /// Of the buffers that it shares with its links.
    pub banks: f64,
}

impl Offer {
    pub fn with_banks_at(mut self, logic: f64) -> Self {
        self.resources.logic += logic * self.banks;
        self
    }
}

/// How far tasks overlap.
pub struct Overlap {
    /// By writer: a writer, a reader, and the share of the writer's run that passes before the reader can start.
    pub lags: Vec<(usize, usize, f64)>,
    /// For each task, the share of its work that must wait for its last input.
    pub tails: Vec<f64>,
}

impl Overlap {
    /// Of all the tasks, if each alone takes its `cycles`.
    fn cycles(&self, cycles: &[f64]) -> f64 {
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

/// For each task, one of its offers. If no choice is within `budget`, the smallest of each.
pub fn balance(offers: &[Vec<Offer>], overlap: &Overlap, budget: Resources) -> Vec<usize> {
    let balancer = Balancer { offers, overlap, budget };
    let mut bounds: Vec<f64> = offers.iter().flatten().map(|offer| offer.cycles).collect();
    bounds.sort_by(f64::total_cmp);
    let within = bounds.iter().map(|&bound| balancer.smallest_within(bound));
    let mut starts: Vec<Vec<usize>> = within.filter(|chosen| balancer.fits(chosen)).collect();
    starts.dedup();
    let tried = (IMPROVED_TASKS / offers.len()).max(2);
    let improved = starts.into_iter().take(tried).map(|chosen| balancer.improved(chosen));
    let best =
        improved.min_by(|one, other| balancer.cycles(one).total_cmp(&balancer.cycles(other)));
    best.unwrap_or_else(|| balancer.smallest_within(f64::INFINITY))
}

struct Balancer<'a> {
    offers: &'a [Vec<Offer>],
    overlap: &'a Overlap,
    budget: Resources,
}

impl Balancer<'_> {
    fn taken(&self, chosen: &[usize]) -> impl Iterator<Item = Offer> {
        self.offers.iter().zip(chosen).map(|(offers, &at)| offers[at])
    }

    fn total(&self, chosen: &[usize]) -> Resources {
        self.taken(chosen).map(|offer| offer.resources).sum()
    }

    fn fits(&self, chosen: &[usize]) -> bool {
        self.total(chosen).is_within(self.budget)
    }

    fn cycles(&self, chosen: &[usize]) -> f64 {
        self.overlap.cycles(&Vec::from_iter(self.taken(chosen).map(|offer| offer.cycles)))
    }

    /// A task that cannot be so quick takes its quickest.
    fn smallest_within(&self, bound: f64) -> Vec<usize> {
        let key = |offer: &Offer| (offer.cycles.max(bound), offer.resources.share_of(self.budget));
        let of_task = |offers: &Vec<Offer>| {
            let least = |one: usize, other: usize| {
                if key(&offers[other]) < key(&offers[one]) { other } else { one }
            };
            (0..offers.len()).reduce(least).unwrap_or(0)
        };
        self.offers.iter().map(of_task).collect()
    }

    /// Takes the change that saves most for its resources, again and again.
    fn improved(&self, mut chosen: Vec<usize>) -> Vec<usize> {
        loop {
            let (total, cycles) = (self.total(&chosen), self.cycles(&chosen));
            let mut best: Option<(f64, Vec<usize>)> = None;
            for (task, offers) in self.offers.iter().enumerate() {
                let now = offers[chosen[task]];
                for (at, offer) in
                    offers.iter().enumerate().filter(|(_, own)| own.cycles < now.cycles)
                {
                    let growth = offer.resources - now.resources;
                    let mut next = chosen.clone();
                    next[task] = at;
                    let worth =
                        (cycles - self.cycles(&next)) / growth.share_of(self.budget).max(1e-9);
                    let least = best.as_ref().map_or(0.0, |(most, _)| *most);
                    if (total + growth).is_within(self.budget) && worth > least {
                        best = Some((worth, next));
                    }
                }
            }
            let Some((_, next)) = best else { return chosen };
            chosen = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offers(work: f64) -> Vec<Offer> {
        let offer = |dsp| Offer {
            cycles: work / dsp,
            banks: 0.0,
            resources: Resources { dsp, ..Resources::default() },
        };
        [1.0, 2.0, 4.0, 8.0, 16.0].map(offer).into()
    }

    #[test]
    fn no_task_starves_the_rest() {
        let budget = Resources { dsp: 13.0, ..Resources::UNLIMITED };
        let tasks = [offers(800.0), offers(100.0), offers(400.0)];
        let chain = Overlap { lags: vec![(0, 1, 0.01), (1, 2, 0.01)], tails: vec![0.01; 3] };
        assert_eq!(balance(&tasks, &chain, budget), [3, 0, 2]);
    }

    #[test]
    fn a_task_that_overlaps_nothing_gets_more_than_its_work() {
        let in_turn = Overlap { lags: vec![(0, 1, 1.0)], tails: vec![0.01; 2] };
        let (shares, _) = in_turn.ideal_shares(&[100.0, 1.0]);
        assert!(shares[1] > 0.05, "{shares:?}");
    }
}
