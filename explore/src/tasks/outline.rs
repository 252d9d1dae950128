//! Tasks whose strips have no designs yet: their nests, their rows, and what each should get of the budget.

use std::slice::from_ref;

use nestfuse_program::{Indices, Sizes, ValueId};
use nestfuse_target::{Code, Resources};
use nestfuse_transform::{Dataflow, End, Link, Nests, Rows, TaskDesign, Wiring};

use super::{
    grouping::{Group, groups, iterations},
    lanes::NEST_CYCLES,
    timing::Overlap,
};
use crate::{exploration::Exploration, fill::Timing};

const MAX_TASKS: usize = 256;
/// About what a strip spends on starting and draining its pipelines.
const STRIP_OVERHEAD: f64 = 40.0;
/// Tasks take at least this many times what their float units alone call for.
const LEAST_WASTE: f64 = 1.15;
/// The share of a nest's logic that each further copy of its body needs again.
const COPIED_LOGIC: f64 = 0.25;
/// The share of a strip's time that each nest which sends or receives may take.
const PASSING_SHARE: f64 = 0.1;
/// For a bank of a link's writer, and of its reader.
const BANK_LUTS: [f64; 2] = [30.0, 80.0];

pub struct Outline {
    pub dataflow: Dataflow,
    pub wiring: Wiring,
    pub overlap: Overlap,
    /// For each task.
    pub shares: Vec<f64>,
}

impl Outline {
    /// The ends that `task` has of links, but for those that its work is likely to use directly: where a strip is
    /// one row, it may walk that in any order.
    fn buffered_ends(&self, task: usize) -> impl Iterator<Item = (&Link, End)> {
        let ends =
            self.wiring.links.iter().flat_map(|link| [(link, End::Writer), (link, End::Reader)]);
        ends.filter(move |&(link, end)| {
            let is_direct =
                end == End::Writer && link.windows.is_some_and(|[written, _]| written.height == 1);
            [link.from, link.to][end as usize] == task && !is_direct
        })
    }

    /// For each buffer that `task` shares with a link, the LUTs that the link spends on one of its banks.
    pub fn tolls(&self, task: usize) -> impl Iterator<Item = (ValueId, f64)> {
        self.buffered_ends(task)
            .map(|(link, end)| (link.buffers[end as usize], BANK_LUTS[end as usize]))
    }

    /// [`Self::cycles`] of each task, as they overlap. It is linear in a strip's cycles.
    pub fn timing(&self) -> Timing {
        let line =
            |task: usize| (self.cycles(task, 0.0), self.cycles(task, 1.0) - self.cycles(task, 0.0));
        let lines: Vec<(f64, f64)> = (0..self.shares.len()).map(line).collect();
        let overlap = self.overlap.clone();
        Box::new(move |strips| {
            let each =
                lines.iter().zip(strips).map(|((fixed, slope), strip)| fixed + slope * strip);
            overlap.cycles(&each.collect::<Vec<_>>())
        })
    }

    /// Of `task` with its links, if the work of one strip takes `strip` cycles.
    pub fn cycles(&self, task: usize, strip: f64) -> f64 {
        let nests =
            self.buffered_ends(task).filter(|(link, _)| link.windows.is_some()).count() as f64;
        (strip + nests * (strip * PASSING_SHARE + NEST_CYCLES)) * self.wiring.strips(task) as f64
    }
}

impl Exploration<'_, '_> {
    /// `None` if there can be no tasks, or if even with all the DSPs at work they would not reach `goal`.
    pub(super) fn outline(&self, goal: f64) -> Option<Outline> {
        let indices = Indices::of(self.subject.function());
        let mut nests = Nests::of(self.subject, &[]).ok()?;
        let mut found = groups(&nests, &nests.ties(true), &indices);
        let ranges: Vec<_> = found.iter().map(|group| group.nests.clone()).collect();
        let forks = nests.shared_arguments(&ranges);
        if !forks.is_empty() {
            nests = Nests::of(self.subject, &forks).ok()?;
            found = groups(&nests, &nests.ties(false), &indices);
        }
        if !(2..=MAX_TASKS).contains(&found.len()) {
            return None;
        }
        let (works, floors): (Vec<f64>, Vec<f64>) =
            found.iter().map(|group| self.work(&nests, group, &indices)).unzip();
        let task = |(group, &work): (&Group, &f64)| TaskDesign {
            nests: group.nests.len(),
            rows: group.rows.as_ref().map(|(rows, strips)| {
                let height = strip_height(strips.count, work, &works, group.waits);
                Rows { height, ..rows.clone() }
            }),
            unpadded: group.rows.is_some(),
            ..TaskDesign::default()
        };
        let dataflow = Dataflow { forks, tasks: found.iter().zip(&works).map(task).collect() };
        let wiring = Wiring::of(nests, &dataflow.tasks, self.subject).ok()?;
        let overlap = overlap_of(&wiring, found.len());
        let is_hopeful = overlap.ideal_shares(&floors).1 * LEAST_WASTE < goal;
        is_hopeful.then(|| Outline {
            shares: overlap.ideal_shares(&works).0,
            dataflow,
            wiring,
            overlap,
        })
    }

    /// The cycles that `group` would take with the whole budget: by its logic and DSPs, and by its float units.
    fn work(&self, nests: &Nests, group: &Group, indices: &Indices) -> (f64, f64) {
        let (target, sizes) = (self.explorer.target, Sizes::default());
        nests.nests[group.nests.clone()].iter().fold((1.0, 1.0), |(work, floor), nest| {
            let code = Code::new(from_ref(&nest.node), nests.values(), indices, &sizes);
            let estimate = target.estimate(code);
            let units = target.resources_of_units(&estimate.analysis.units);
            let Resources { logic, dsp, .. } = estimate.own + units;
            let share = |resources: Resources| resources.share_of(self.ceiling());
            let all = share(Resources { logic: logic * COPIED_LOGIC, dsp, ..Resources::default() });
            let least = share(Resources { dsp: units.dsp, ..Resources::default() });
            let iterations = iterations(nest, indices);
            (work + iterations * all, floor + iterations * least)
        })
    }
}

/// Tall strips hold up a task's readers, and each short one has its overhead. Tasks that overlap share that
/// overhead, and all take about as long as their `works` together; one that `waits` for all its input does not.
fn strip_height(rows: i64, work: f64, works: &[f64], waits: bool) -> i64 {
    let all: f64 = works.iter().sum();
    let (cycles, overhead) = match waits {
        true => ((work * all).sqrt(), STRIP_OVERHEAD),
        false => (all.max(rows as f64), STRIP_OVERHEAD / works.len() as f64),
    };
    let cost = |&height: &i64| {
        let strips = (rows / height) as f64;
        strips * overhead + cycles / strips
    };
    let divisors = (1..=rows.isqrt()).filter(|height| rows % height == 0);
    let heights = divisors.flat_map(|height| [height, rows / height]);
    heights.min_by(|one, other| cost(one).total_cmp(&cost(other))).unwrap_or(1)
}

fn overlap_of(wiring: &Wiring, tasks: usize) -> Overlap {
    let of_link = |link: &Link| {
        let strips = wiring.strips(link.from) as f64;
        let needed = link.windows.map_or(strips, |[written, read]| {
            ((read.first + read.height - written.first) as f64 / written.step as f64).ceil()
        });
        (link.from, link.to, needed.clamp(1.0, strips) / strips)
    };
    Overlap {
        lags: wiring.links.iter().map(of_link).collect(),
        tails: (0..tasks).map(|task| 1.0 / wiring.strips(task) as f64).collect(),
    }
}
