//! What a guide sees when it is asked to fuse or to stream. None of it takes a search of the division that is asked about.
//!
//! The figures are the inputs of stored weights: a change to any of them needs a new version of that format.

use super::{
    grouping::Seam,
    outline::{Load, Outline, STRIP_OVERHEAD},
};
use crate::{
    appraisal::Appraisal,
    exploration::Exploration,
    fill::{
        Head, Question,
        figures::{closely, flag, ratio, size},
    },
};

pub const CONTEXT: usize = RIVAL + TASKS;
pub const ROW: usize = KINDS + STRIPS + SEAM;
const RIVAL: usize = 11;
const TASKS: usize = 14;
const KINDS: usize = 5;
const STRIPS: usize = 5;
const SEAM: usize = 9;

/// About the least that a task takes.
const TASK_LUTS: f64 = 1500.0;

/// From one division into tasks to the next.
#[derive(Clone, Copy)]
pub enum Step {
    Stay,
    /// To this tallness.
    Strips(i32),
    Flip(Seam),
}

pub struct Standing<'s, 'a, 'calls> {
    pub exploration: &'s Exploration<'a, 'calls>,
    /// The best design whose nests run in turn.
    pub rival: &'s Appraisal,
    pub outline: &'s Outline,
    /// If the outline has been: the cycles of its quick price, and those of its design if one fitted.
    pub tried: Option<(f64, Option<f64>)>,
}

fn most(amounts: impl IntoIterator<Item = f64>) -> f64 {
    amounts.into_iter().fold(0.0, f64::max)
}

impl Standing<'_, '_, '_> {
    /// Between `steps`, and then stopping.
    pub fn question(&self, steps: &[Step]) -> Question {
        let mut rows: Vec<f32> = steps.iter().flat_map(|&step| self.row(step)).collect();
        rows.extend((0..ROW).map(|at| flag(at == 0)));
        Question {
            head: Head::Streaming,
            context: [&self.of_rival()[..], &self.of_tasks()].concat(),
            rows,
        }
    }

    /// The logarithm of a share of the rival's cycles, about 0 at a tenth.
    fn burden(&self, cycles: f64) -> f32 {
        ratio(10.0 * cycles, self.rival.cycles())
    }

    fn of_rival(&self) -> [f32; RIVAL] {
        let Self { exploration, rival, outline, .. } = self;
        let (taken, ceiling) = (exploration.budget.taken(rival), exploration.ceiling());
        let (cycles, pipelines) = (rival.cycles(), &rival.estimate.analysis.pipelines);
        let limited = pipelines.iter().filter(|own| own.limit.is_some());
        let all = Load::of(&outline.loads, 0..outline.loads.len());
        [
            size(cycles) / 2.0,
            flag(exploration.budget.rank(rival).overflows),
            (taken.dsp / ceiling.dsp.max(1.0)).min(2.0) as f32,
            (taken.logic / ceiling.logic.max(1.0)).min(2.0) as f32,
            (taken.bram / ceiling.bram.max(1.0)).min(2.0) as f32,
            (most(pipelines.iter().map(|own| own.initiations)) / cycles.max(1.0)) as f32,
            (limited.map(|own| own.initiations).sum::<f64>() / cycles.max(1.0)).min(1.0) as f32,
            ratio(cycles, all.work),
            ratio(all.floor, all.work).max(-1.0),
            flag(exploration.explorer.rewrites.partition_arguments),
            ratio(ceiling.logic, 250.0 * ceiling.dsp),
        ]
    }

    fn of_tasks(&self) -> [f32; TASKS] {
        let (outline, cycles) = (self.outline, self.rival.cycles());
        let (works, tasks) = (outline.each(|load| load.work), outline.groups.len());
        let ideal = outline.overlap.ideal_shares(&works).1;
        let strips = outline.strips(outline.division.tallness);
        let passing = |task: usize| outline.passings(task).iter().sum::<f64>() * strips[task];
        let share = |count: usize, all: usize| count as f32 / all.max(1) as f32;
        let links = &outline.wiring.links;
        let (priced, made) = self.tried.unwrap_or((cycles, None));
        [
            size(tasks as f64),
            ratio(10.0 * TASK_LUTS * tasks as f64, self.exploration.ceiling().logic),
            ratio(ideal, works.iter().sum()),
            (most(works.iter().copied()) / works.iter().sum::<f64>()) as f32,
            share(outline.groups.iter().filter(|group| group.waits).count(), tasks),
            share(links.iter().filter(|link| link.windows.is_none()).count(), links.len()),
            flag(!outline.dataflow.forks.is_empty()),
            self.burden(most((0..tasks).map(passing))),
            self.burden(STRIP_OVERHEAD * most(strips.iter().copied())),
            self.burden(self.rereading(&strips)),
            flag(self.tried.is_some()),
            flag(made.is_some()),
            2.0 * ratio(made.unwrap_or(priced), cycles),
            closely(made.unwrap_or(priced), priced),
        ]
    }

    /// The cycles that a task spends on copies of its arguments, at most.
    fn rereading(&self, strips: &[f64]) -> f64 {
        most(self.outline.reread.iter().zip(strips).map(|(cells, strips)| cells / 2.0 * strips))
    }

    /// The first figure marks the option that is no step.
    fn row(&self, step: Step) -> Vec<f32> {
        let (kind, strips, seam) = match step {
            Step::Stay => (1, [0.0; STRIPS], [0.0; SEAM]),
            Step::Strips(tallness) => (2, self.of_strips(tallness), [0.0; SEAM]),
            Step::Flip(seam) => (3 + usize::from(seam.is_fused), [0.0; STRIPS], self.of_seam(seam)),
        };
        (0..KINDS).map(|at| flag(at == kind)).chain(strips).chain(seam).collect()
    }

    fn of_strips(&self, tallness: i32) -> [f32; STRIPS] {
        let [old, new] =
            [self.outline.division.tallness, tallness].map(|own| self.outline.strips(own));
        let lag = |strips: &[f64]| strips.iter().map(|own| own.recip()).sum::<f64>();
        let overhead = |strips: &[f64]| STRIP_OVERHEAD * most(strips.iter().copied());
        let saved = |cost: &dyn Fn(&[f64]) -> f64| {
            ((cost(&old) - cost(&new)) / self.rival.cycles()).clamp(-1.0, 2.0) as f32
        };
        [
            ratio(old.iter().sum(), new.iter().sum()),
            size(most(new.iter().copied())),
            (lag(&new) - lag(&old)).clamp(-2.0, 2.0) as f32,
            saved(&overhead),
            saved(&|strips| self.rereading(strips)),
        ]
    }

    fn of_seam(&self, seam: Seam) -> [f32; SEAM] {
        let Outline { groups, loads, wiring, .. } = self.outline;
        let [before, after] = [seam.nest - 1, seam.nest]
            .map(|nest| groups.partition_point(|own| own.nests.end <= nest));
        let sides = [groups[before].nests.start..seam.nest, seam.nest..groups[after].nests.end];
        let [first, second] = sides.map(|nests| Load::of(loads, nests));
        let all = Load::of(loads, 0..loads.len()).work;
        [
            ratio(4.0 * first.work, all),
            ratio(4.0 * second.work, all),
            flag(first.floor > 1.0 && second.floor > 1.0),
            flag(seam.leads_to_map),
            flag(seam.cells > 0.0),
            self.burden(seam.cells / 16.0) * flag(seam.cells > 0.0),
            flag(!seam.is_fused && groups[after].waits),
            size(wiring.strips(before) as f64),
            ratio(wiring.strips(after) as f64, wiring.strips(before) as f64),
        ]
    }
}
