//! A relay of tasks, as a rival to the one loop of a streaming design, for a tool that pipelines no loop.
//!
//! A relay is as slow as its slowest task, and a task's cycles depend only on its own two cuts. So each run of steps
//! between two narrow cuts is priced once, and for any pace the fewest tasks that keep it are a shortest path.
//! The fastest pace whose design is within the limits is taken.

use nestfuse_program::{Indices, Node, Sizes};
use nestfuse_schedule::remark::{RemarkKind, counted};
use nestfuse_target::{Code, Objective};
use nestfuse_transform::{Design, Handover, Refusal, Relayable, Subject, apply};

use crate::{Explorer, Pins, appraisal::Appraisal, budget::Budget, exploration::Candidate};

/// Tasks cost FIFOs and control, and never raise `done`, so they must save this share of the cycles.
const LEAST_GAIN: f64 = 0.2;
/// The steps are parted into so many stretches, and the narrowest cut of each is tried.
const MAX_CUTS: usize = 28;
/// A task writes one FIFO in a state, so no wider cut is tried.
const MAX_WIDTH: usize = 6;
/// Each pace that is tried is this much slower than the last, and the first than the best.
const SLACKS: [f64; 6] = [1.05, 1.15, 1.15, 1.2, 1.3, 1.5];
/// How many iterations of a task are walked.
const EFFORT: u32 = 20;

/// The cuts that are tried, with the two ends of the body, and the cycles of a task between any two.
struct Prices {
    ends: Vec<usize>,
    /// By the later end, and then the earlier.
    cycles: Vec<Vec<f64>>,
}

impl Explorer<'_> {
    /// `rival`, or a relay of it if `pins` ask for one or it gains.
    pub(crate) fn with_relay(
        &self,
        subject: &Subject,
        pins: &Pins,
        mut rival: Candidate,
    ) -> Result<Candidate, Refusal> {
        let is_searched = self.rewrites.tasks
            && self.target.traits().counts_states
            && self.target.setting().objective == Objective::Latency
            && rival.design.streams
            && !pins.is_whole();
        let searched = || is_searched.then(|| self.best_cuts(subject, &rival.design))?;
        rival.design.relay = pins.relay.clone().or_else(searched).unwrap_or_default();
        if !rival.design.relay.is_empty() {
            rival.function = apply(subject, &rival.design)?;
            let nest = rival.function.blocks[0].nodes.iter().find(|node| node.is_loop());
            let tasks = counted(rival.design.relay.len() + 1, "task");
            let message =
                format!("its body is cut into a relay of {tasks}, which run side by side");
            rival
                .account
                .remarks
                .extend(nest.map(|own| RemarkKind::Streamed.at(own.origin, message)));
        }
        Ok(rival)
    }

    fn best_cuts(&self, subject: &Subject, design: &Design) -> Option<Vec<usize>> {
        let function = apply(subject, design).ok()?;
        let relayable = Relayable::of(&function).ok()?;
        let budget = Budget::new(self.target, &self.rewrites, subject.function());
        // The estimate charges a state for each guard, and the tool opens some by itself.
        let [uncut, opened] =
            [&function, &relayable.function].map(|own| Appraisal::of_function(self.target, own));
        let goal = uncut.cycles().min(opened.cycles()) * (1.0 - LEAST_GAIN);
        let area = |own: &Appraisal| self.target.area(budget.taken(own));
        let most_area = match self.rewrites.caps.fill {
            Some(_) => budget.area(),
            None => budget.area().max(area(&uncut) * self.rewrites.max_area),
        };
        let prices = self.prices(&relayable);
        let mut pace = prices.best_pace();
        for slack in SLACKS {
            pace *= slack;
            let cuts = prices.fewest_cuts(pace).filter(|cuts| !cuts.is_empty())?;
            let relay = Appraisal::of_function(self.target, &relayable.cut(&cuts).ok()?);
            if relay.cycles() < goal && !budget.rank(&relay).overflows && area(&relay) <= most_area
            {
                return Some(cuts);
            }
        }
        None
    }

    fn prices(&self, relayable: &Relayable) -> Prices {
        let inner: Vec<usize> = (1..relayable.steps()).collect();
        let narrowest = |stretch: &[usize]| {
            let widths = stretch.iter().rev().filter_map(|&cut| Some((relayable.width(cut)?, cut)));
            widths.filter(|&(width, _)| width <= MAX_WIDTH).min_by_key(|&(width, _)| width)
        };
        let cuts = inner.chunks(inner.len().div_ceil(MAX_CUTS).max(1)).filter_map(narrowest);
        let ends: Vec<usize> =
            [0].into_iter().chain(cuts.map(|(_, cut)| cut)).chain([relayable.steps()]).collect();
        let mut values = relayable.function.values.clone();
        let handovers: Vec<Handover> =
            ends.iter().map(|&end| relayable.handover(end, &mut values)).collect();
        let (indices, sizes) = (Indices::of(&relayable.function), Sizes::default());
        let price = |from: usize, to: usize| {
            let task: Vec<Node> =
                relayable.task(ends[from]..ends[to], [&handovers[from], &handovers[to]], &values);
            let code = Code { effort: EFFORT, ..Code::new(&task, &values, &indices, &sizes) };
            self.target.estimate(code).cycles
        };
        let cycles =
            (0..ends.len()).map(|to| (0..to).map(|from| price(from, to)).collect()).collect();
        Prices { ends, cycles }
    }
}

impl Prices {
    /// The least cycles that the slowest task can have.
    fn best_pace(&self) -> f64 {
        let mut paces = vec![0.0_f64];
        for tasks in &self.cycles[1..] {
            let ways = tasks.iter().zip(&paces).map(|(task, before)| task.max(*before));
            paces.push(ways.fold(f64::INFINITY, f64::min));
        }
        paces[paces.len() - 1]
    }

    fn fewest_cuts(&self, pace: f64) -> Option<Vec<usize>> {
        // For each end, those that lead to it.
        let mut paths: Vec<Option<Vec<usize>>> = vec![Some(Vec::new())];
        for tasks in &self.cycles[1..] {
            let from = (0..tasks.len()).filter(|&from| tasks[from] <= pace);
            let ways = from
                .filter_map(|from| Some([paths[from].as_ref()?, &[self.ends[from]][..]].concat()));
            paths.push(ways.min_by_key(Vec::len));
        }
        Some(paths.pop()??.split_off(1))
    }
}
