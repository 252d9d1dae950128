//! Tasks whose strips have no designs yet: their nests, their rows, and what each should get of the budget.

use std::{collections::BTreeSet, ops::Range, slice::from_ref};

use nestfuse_program::{Indices, Sizes, ValueId};
use nestfuse_target::{Code, Resources};
use nestfuse_transform::{Dataflow, End, Link, Nest, Nests, Rows, TaskDesign, Wiring};

use super::{
    grouping::{Group, Seam, groups, iterations, shape},
    lanes::{MAX_LANES, NEST_CYCLES},
    timing::Overlap,
};
use crate::{exploration::Exploration, fill::Timing};

const MAX_TASKS: usize = 256;
/// About what a strip spends on starting and draining its pipelines.
pub const STRIP_OVERHEAD: f64 = 40.0;
/// Each step of tallness takes that to be so many times as much.
const TALLER: f64 = 8.0;
/// Tasks take at least this many times what their float units alone call for.
const LEAST_WASTE: f64 = 1.15;
/// The share of a nest's logic that each further copy of its body needs again.
const COPIED_LOGIC: f64 = 0.25;
/// The share of a strip's time that each nest which sends or receives may take.
const PASSING_SHARE: f64 = 0.1;
/// For a bank of a link's writer, and of its reader.
const BANK_LUTS: [f64; 2] = [30.0, 80.0];

/// How a function's nests are divided into tasks, and their rows into strips, where that departs from the rules.
#[derive(Clone, Default, PartialEq)]
pub struct Division {
    /// As [`groups`] takes them.
    pub flipped: BTreeSet<usize>,
    pub tallness: i32,
}

/// The cycles that some nests would take with the whole budget: by their logic and DSPs, and by their float units.
#[derive(Clone, Copy)]
pub struct Load {
    pub work: f64,
    pub floor: f64,
}

pub struct Outline {
    pub division: Division,
    pub groups: Vec<Group>,
    pub seams: Vec<Seam>,
    /// For each nest.
    pub loads: Vec<Load>,
    /// For each task, the cells of the largest argument that has no banks, and that each of its strips reads anew.
    pub reread: Vec<f64>,
    pub dataflow: Dataflow,
    pub wiring: Wiring,
    pub overlap: Overlap,
    /// For each task.
    pub shares: Vec<f64>,
}

impl Load {
    pub fn of(loads: &[Self], nests: Range<usize>) -> Self {
        loads[nests].iter().fold(Self { work: 1.0, floor: 1.0 }, |all, own| Self {
            work: all.work + own.work,
            floor: all.floor + own.floor,
        })
    }
}

impl Outline {
    /// For each task, one `figure` of its load.
    pub fn each(&self, figure: fn(Load) -> f64) -> Vec<f64> {
        self.groups.iter().map(|group| figure(Load::of(&self.loads, group.nests.clone()))).collect()
    }

    /// Whether it would reach `goal` with all the DSPs at work.
    pub fn is_hopeful(&self, goal: f64) -> bool {
        self.overlap.ideal_shares(&self.each(|load| load.floor)).1 * LEAST_WASTE < goal
    }

    /// How many each task would have at that `tallness`.
    pub fn strips(&self, tallness: i32) -> Vec<f64> {
        let works = self.each(|load| load.work);
        let of_group = |(at, group): (usize, &Group)| {
            let rows = group.rows.as_ref().map_or(1, |(_, strips)| strips.count);
            (rows / strip_height(rows, at, &works, group.waits, tallness)) as f64
        };
        self.groups.iter().enumerate().map(of_group).collect()
    }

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

    /// For each nest with which `task` sends or receives, the cycles that it takes in a strip with the most lanes.
    pub fn passings(&self, task: usize) -> Vec<f64> {
        let fifos = self.buffered_ends(task).filter(|(link, _)| link.windows.is_some());
        let cells = fifos.map(|(link, _)| self.wiring.passing_shape(link).iter().product::<i64>());
        cells.map(|cells| cells as f64 / (MAX_LANES * self.wiring.strips(task)) as f64).collect()
    }

    /// Of the tasks with their links, as they overlap.
    pub fn timing(&self) -> Timing {
        let of_task = |task: usize| (self.wiring.strips(task) as f64, self.passings(task));
        let tasks: Vec<(f64, Vec<f64>)> = (0..self.groups.len()).map(of_task).collect();
        let overlap = self.overlap.clone();
        Box::new(move |works| {
            let each = tasks.iter().zip(works).map(|((strips, passings), work)| {
                let nests =
                    passings.iter().map(|least| least.max(work * PASSING_SHARE) + NEST_CYCLES);
                (work + nests.sum::<f64>()) * strips
            });
            overlap.cycles(&each.collect::<Vec<_>>())
        })
    }
}

impl Exploration<'_, '_> {
    /// `None` if there can be no tasks.
    pub(super) fn outline(&self, division: Division) -> Option<Outline> {
        let (indices, flipped) = (Indices::of(self.subject.function()), &division.flipped);
        let mut nests = Nests::of(self.subject, &[]).ok()?;
        let (mut found, mut seams) = groups(&nests, &nests.ties(true), flipped, &indices);
        let ranges: Vec<_> = found.iter().map(|group| group.nests.clone()).collect();
        let forks = nests.shared_arguments(&ranges);
        if !forks.is_empty() {
            nests = Nests::of(self.subject, &forks).ok()?;
            (found, seams) = groups(&nests, &nests.ties(false), flipped, &indices);
        }
        if !(2..=MAX_TASKS).contains(&found.len()) {
            return None;
        }
        let loads: Vec<Load> =
            nests.nests.iter().map(|nest| self.load(&nests, nest, &indices)).collect();
        let works: Vec<f64> =
            found.iter().map(|own| Load::of(&loads, own.nests.clone()).work).collect();
        let task = |(at, group): (usize, &Group)| TaskDesign {
            nests: group.nests.len(),
            rows: group.rows.as_ref().map(|(rows, strips)| {
                let height = strip_height(strips.count, at, &works, group.waits, division.tallness);
                Rows { height, ..rows.clone() }
            }),
            unpadded: group.rows.is_some(),
            ..TaskDesign::default()
        };
        let dataflow = Dataflow { forks, tasks: found.iter().enumerate().map(task).collect() };
        let reread = found.iter().map(|group| self.reread(&nests, group)).collect();
        let wiring = Wiring::of(nests, &dataflow.tasks, self.subject).ok()?;
        let overlap = overlap_of(&wiring, found.len());
        let shares = overlap.ideal_shares(&works).0;
        Some(Outline {
            division,
            groups: found,
            seams,
            loads,
            reread,
            dataflow,
            wiring,
            overlap,
            shares,
        })
    }

    fn reread(&self, nests: &Nests, group: &Group) -> f64 {
        let (arguments, allowed) = (self.subject.function().arguments(), self.explorer.rewrites);
        let is_reread = |array: &&ValueId| {
            let is_whole =
                group.rows.as_ref().is_some_and(|own| !own.1.windows.contains_key(array));
            is_whole && !allowed.partition_arguments && arguments.contains(array)
        };
        let arrays = nests.nests[group.nests.clone()].iter().flat_map(|nest| nest.arrays.keys());
        let cells =
            |&array: &ValueId| shape(nests.values(), array).iter().map(|&own| own as f64).product();
        arrays.filter(is_reread).map(cells).fold(0.0, f64::max)
    }

    fn load(&self, nests: &Nests, nest: &Nest, indices: &Indices) -> Load {
        let (target, sizes) = (self.explorer.target, Sizes::default());
        let code = Code::new(from_ref(&nest.node), nests.values(), indices, &sizes);
        let estimate = target.estimate(code);
        let units = target.resources_of_units(&estimate.analysis.units);
        let Resources { logic, dsp, .. } = estimate.own + units;
        let iterations = iterations(nest, indices);
        let cycles = |logic: f64, dsp: f64| {
            iterations * Resources { logic, dsp, ..Resources::default() }.share_of(self.ceiling())
        };
        Load { work: cycles(logic * COPIED_LOGIC, dsp), floor: cycles(0.0, units.dsp) }
    }
}

/// Tall strips hold up a task's readers, and each short one has its overhead. Tasks that overlap share that
/// overhead, and all take about as long as their `works` together; one that `waits` for all its input does not.
fn strip_height(rows: i64, task: usize, works: &[f64], waits: bool, tallness: i32) -> i64 {
    let all: f64 = works.iter().sum();
    let (cycles, overhead) = match waits {
        true => ((works[task] * all).sqrt(), STRIP_OVERHEAD),
        false => (all.max(rows as f64), STRIP_OVERHEAD / works.len() as f64),
    };
    let cost = |&height: &i64| {
        let strips = (rows / height) as f64;
        strips * overhead * TALLER.powi(tallness) + cycles / strips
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
