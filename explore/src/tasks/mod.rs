//! A design with tasks, as a rival to the best design that runs its nests in turn.
//!
//! The nests are [grouped](grouping) into tasks. One strip of each is a function of its own, and all the strips are
//! searched together, as one space that shares the budget. The [links](linking) then get as many lanes as pay, and
//! the depths that the token simulation asks for. A [climb] tries other divisions into tasks, as far as the policy
//! expects them to pay.

mod climb;
mod grouping;
mod lanes;
mod linking;
mod outline;
pub(crate) mod sight;
mod timing;

use nestfuse_target::{Objective, ResourceCaps};
use nestfuse_transform::{Dataflow, Design, Lineup, Refusal, Subject, apply};

use crate::{
    Account, Explorer, Pins,
    appraisal::Appraisal,
    contest::Finalist,
    exploration::{Candidate, Exploration},
    fill::{Effort, Measured, Priced, Space, State, Survey, WideSearch},
};
use climb::Outcome;
pub use climb::Trial;
use linking::{Made, describe};
use outline::{Division, Outline};

/// The budget of a first look at the tasks, and the share of its cycles that a whole search and good links may reach.
const GLANCE: (usize, f64) = (3, 0.7);
/// Tasks take at least this share of the cycles of their quick price.
const PRICE_ERROR: f64 = 0.85;
/// A strip that cannot be tiled may take so many times its ideal share.
const HEADROOM: f64 = 1.5;

/// One strip of a task.
struct Strip<'a, 'calls> {
    exploration: Exploration<'a, 'calls>,
    /// `None` if it cannot be tiled. It then has one design.
    lineup: Option<Lineup<'calls>>,
    /// The last that was made.
    design: Option<Finalist>,
}

impl Explorer<'_> {
    pub(crate) fn pinned_tasks(
        &self,
        subject: &Subject,
        dataflow: &Dataflow,
    ) -> Result<Candidate, Refusal> {
        let design = Design { dataflow: Some(dataflow.clone()), ..Design::default() };
        let function = apply(subject, &design)?;
        let remark = describe(&Appraisal::of_function(self.target, &function));
        Ok(Candidate { design, function, account: Account::remarking(Vec::from_iter(remark)) })
    }

    /// `rival`, unless tasks beat it.
    pub(crate) fn with_tasks(&self, subject: &Subject, pins: &Pins, rival: Finalist) -> Candidate {
        let is_wanted = self.rewrites.tasks
            && self.rewrites.caps.fill.is_some()
            && self.target.traits().pipelines
            && self.target.setting().objective == Objective::Latency
            && pins.staging.is_none()
            && pins.fusions.is_none();
        let found =
            is_wanted.then(|| Exploration::new(*self, subject, pins).beat(&rival.appraisal));
        found.flatten().unwrap_or(rival.candidate)
    }
}

impl Exploration<'_, '_> {
    /// The best design of `outline` that `search` finds, if it fits and may reach `goal`.
    fn attempt(&self, outline: &Outline, search: WideSearch, goal: f64) -> Option<Outcome> {
        let (subjects, pins) = (self.strip_subjects(outline), Pins::default());
        let (mut space, mut strips) = self.survey_strips(outline, &subjects, &pins)?;
        let glance = search.method.search(&space, &[], Effort { budget: GLANCE.0, seed: 0 });
        let mut priced = glance.states.first()?.price.cycles;
        if priced * GLANCE.1 >= goal {
            return Some(Outcome { priced, made: None });
        }
        let make = |space: &Space, state: &State| {
            priced = state.price.cycles;
            // A design that is this slow by its price is not worth making.
            let is_hopeful = priced * PRICE_ERROR < goal;
            let made = is_hopeful.then(|| self.made_tasks(outline, &mut strips, space, state));
            Ok(made.flatten())
        };
        let made = search.best(&mut space, make).ok()?.0.flatten();
        Some(Outcome { priced, made: made.filter(|(_, own)| !self.budget.rank(own).is_rejected) })
    }

    pub(crate) fn space_of_tasks(&self) -> Option<Space> {
        let outline = self.explorer.rewrites.tasks.then(|| self.outline(Division::default()))??;
        Some(self.survey_strips(&outline, &self.strip_subjects(&outline), &Pins::default())?.0)
    }
}

impl<'a, 'calls> Exploration<'a, 'calls> {
    fn strip_subjects(&self, outline: &Outline) -> Vec<Subject<'calls>> {
        (0..outline.shares.len()).map(|task| outline.wiring.subject(task, self.subject)).collect()
    }

    fn survey_strips<'s>(
        &self,
        outline: &Outline,
        subjects: &'s [Subject<'calls>],
        pins: &'s Pins,
    ) -> Option<(Space, Vec<Strip<'s, 'calls>>)>
    where
        'a: 's,
    {
        let mut survey = Survey::new(self.explorer.target, self.ceiling());
        let mut strips = Vec::new();
        for (task, subject) in subjects.iter().enumerate() {
            let (exploration, times) = (
                Exploration::new(self.explorer, subject, pins),
                outline.wiring.strips(task) as f64,
            );
            let lineup = exploration
                .may_tile()
                .then(|| exploration.survey(&mut survey, subject.function(), times));
            let mut strip = Strip { exploration, lineup: lineup.flatten(), design: None };
            if strip.lineup.is_none() {
                let design =
                    self.within(outline.shares[task] * HEADROOM).best(subject, pins).ok()?;
                survey.add_settled(&strip.design.insert(design).appraisal.estimate, times);
            }
            outline.tolls(task).for_each(|(buffer, luts)| survey.charge(buffer, luts));
            strips.push(strip);
        }
        survey.space.timing = outline.timing();
        (survey.space.pieces() > 0).then_some((survey.space, strips))
    }

    /// With only a share of the DSPs and the LUTs.
    fn within(&self, share: f64) -> Explorer<'a> {
        let mut explorer = self.explorer;
        let cap = |all: f64| Some((all * share.min(1.0)).ceil() as u32);
        let (max_lut, max_dsp) = (cap(self.ceiling().logic), cap(self.ceiling().dsp));
        explorer.rewrites.caps = ResourceCaps { max_lut, max_dsp, ..explorer.rewrites.caps };
        explorer
    }

    /// The tasks of `state`, with the best links that fit, if any do.
    fn made_tasks(
        &self,
        outline: &Outline,
        strips: &mut [Strip],
        space: &Space,
        state: &State,
    ) -> Option<Measured<Option<Made>>> {
        for (task, Strip { exploration, lineup, design }) in strips.iter_mut().enumerate() {
            let Some(lineup) = lineup else { continue };
            if design.as_ref().is_none_or(|own| own.candidate.design.tiling != state.tilings(task))
            {
                let function = exploration.subject.function().clone();
                let written =
                    Candidate { design: Design::default(), function, account: Account::default() };
                *design =
                    Some(exploration.made(&written, lineup, Priced { space, state, task }).ok()?);
            }
        }
        let designs: Vec<&Finalist> =
            strips.iter().filter_map(|strip| strip.design.as_ref()).collect();
        let mut design = None;
        let least = self.link(outline, &designs, &mut design)?;
        let (cycles, taken) =
            design.as_ref().map_or((state.price.cycles, least), |(_, appraisal)| {
                (appraisal.cycles(), self.budget.taken(appraisal))
            });
        Some(Measured { design, cycles, taken })
    }
}
