//! About how many DSPs and LUTs a band's arithmetic would add to a state. Its banks are left out, so it takes more.

use nestfuse_target::Resources;

use crate::fill::{Space, State, factors::copies_along, rated::Rated, tariff::Units};

/// DSPs and LUTs.
pub type Pair = [f64; 2];

pub fn pair(resources: Resources) -> Pair {
    [resources.dsp, resources.logic]
}

pub struct Demand {
    /// Of the operations that have a copy for each point of some axes: a bit for each of those, their cost without
    /// units, and their units of each of `kinds`.
    parts: Vec<(u32, Pair, Vec<f64>)>,
    kinds: Vec<Kind>,
}

/// A kind of float unit that the band uses.
struct Kind {
    cost: Pair,
    /// So many are there for the task's other slots, and not taken by the bands that start with this one.
    idle: f64,
}

/// What each further copy of a band's whole body takes: of its own, and of the units that its task's bands share.
pub fn marginal(space: &Space, rated: &Rated) -> [Pair; 2] {
    let all = (1 << rated.band.axes.len()) - 1;
    let parts = || rated.rates.parts.iter().filter(|part| part.axes == all);
    let own = parts().map(|part| part.own).sum::<Resources>() + rated.rates.access;
    [pair(own), pair(parts().map(|part| space.tariff.of_units(&part.units)).sum())]
}

impl Demand {
    pub fn of(space: &Space, state: &State, slots: &[usize], band: usize) -> Self {
        let rated = &state.quotes[band].rated;
        let of_slot = |slot: usize| {
            let mut all = Units::default();
            for other in (0..slots.len()).filter(|&other| slots[other] == slot && other != band) {
                all.iter_mut().zip(state.quotes[other].units).for_each(|(all, own)| *all += own);
            }
            all
        };
        let mut most = space.tasks[rated.task].units;
        for other in (0..slots.len()).filter(|&other| state.quotes[other].rated.task == rated.task)
        {
            most.iter_mut()
                .zip(of_slot(slots[other]))
                .for_each(|(most, own)| *most = own.max(*most));
        }
        let beside = of_slot(slots[band]);
        let is_used = |&(kind, _): &(usize, Resources)| {
            rated.rates.parts.iter().any(|part| part.units.get(kind) > Some(&0.0))
        };
        let used: Vec<(usize, Resources)> =
            space.tariff.of_kinds().enumerate().filter(is_used).collect();
        let parts = rated.rates.parts.iter().map(|part| {
            (part.axes, pair(part.own), used.iter().map(|&(kind, _)| part.units[kind]).collect())
        });
        let kinds = used
            .iter()
            .map(|&(kind, cost)| Kind { cost: pair(cost), idle: most[kind] - beside[kind] });
        Self { parts: parts.collect(), kinds: kinds.collect() }
    }

    /// With these factors, which need not be whole, at `interval`.
    pub fn at(&self, factors: &[f64], interval: f64) -> Pair {
        let mut taken = Pair::default();
        let mut units = Units::default();
        for (axes, own, each) in &self.parts {
            let copies = copies_along(factors, *axes);
            taken = [taken[0] + own[0] * copies, taken[1] + own[1] * copies];
            units.iter_mut().zip(each).for_each(|(all, each)| *all += each * copies);
        }
        for (Kind { cost, idle }, count) in self.kinds.iter().zip(units) {
            let added = ((count / interval - 1e-6).ceil() - idle).max(0.0);
            taken = [taken[0] + cost[0] * added, taken[1] + cost[1] * added];
        }
        taken
    }

    /// The width up to which the units that are there serve it, if each copy takes all its operations.
    pub fn free_width(&self) -> f64 {
        let of_kind = |(at, kind): (usize, &Kind)| {
            kind.idle / self.parts.iter().map(|(_, _, each)| each[at]).fold(1e-9, f64::max)
        };
        self.kinds.iter().enumerate().map(of_kind).reduce(f64::min).unwrap_or(0.0)
    }
}
