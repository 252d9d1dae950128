//! Whether to stream at all, and if so how to divide the nests into tasks.
//!
//! A division takes as long to try as all of a design whose nests run in turn, so few are. The climb starts at the one
//! that the rules give. Each step fuses or streams one seam, or gives the strips another height. A guide says what each
//! step should gain, and the climb stops where none is worth its time. With no guide, the steps come in a fixed order.

use nestfuse_transform::Subject;

use super::{
    linking::Made,
    outline::{Division, Outline},
    sight::{Standing, Step},
};
use crate::{
    Explorer, Pins,
    appraisal::Appraisal,
    budget::TIE,
    exploration::{Candidate, Exploration},
    fill::{Method, Question, WideSearch},
};

/// Tasks cost FIFOs and control, so they must save this share of the cycles.
const LEAST_GAIN: f64 = 0.03;
/// Those that are tried, the likeliest first.
const TALLNESSES: [i32; 5] = [0, 1, 2, 3, -1];
/// The divisions that the default budget tries at most, with no guide and with one; and the further ones for each doubling.
const TRIES: [usize; 2] = [1, 3];
const FURTHER_TRIES: usize = 2;
/// The share of the cycles that a try must be expected to save for each task, at the default budget: the first try,
/// and each later one.
const WORTH: [f64; 2] = [0.001, 0.0007];
/// The steps that are tried in full to teach a guide, one after another.
const TAUGHT_STEPS: usize = 3;

/// What came of a division.
pub(super) struct Outcome {
    /// The cycles of its quick price.
    pub priced: f64,
    pub made: Option<Made>,
}

/// A question, with what each of its steps turned out to gain: the logarithm of a speed-up, or 0.
pub struct Trial {
    pub question: Question,
    pub gains: Vec<f64>,
}

impl Trial {
    /// A guide's odds of a step, against the last option, which is to stop, are its expected gain over this.
    pub const UNIT_GAIN: f64 = 0.02;
}

struct Climb<'e, 'a, 'calls> {
    exploration: &'e Exploration<'a, 'calls>,
    rival: &'e Appraisal,
    /// The cycles that a design must beat.
    goal: f64,
    /// The best so far, and what came of it if it has been tried.
    outline: Outline,
    outcome: Option<Outcome>,
    tried: Vec<Division>,
}

impl Outcome {
    fn cycles(&self) -> Option<f64> {
        self.made.as_ref().map(|(_, appraisal)| appraisal.cycles())
    }

    /// Lower is better.
    fn rank(&self) -> (bool, f64) {
        (self.made.is_none(), self.cycles().unwrap_or(self.priced))
    }
}

impl<'e, 'a, 'calls> Climb<'e, 'a, 'calls> {
    /// `None` if tasks stand no chance.
    fn against(exploration: &'e Exploration<'a, 'calls>, rival: &'e Appraisal) -> Option<Self> {
        let goal = exploration.goal_against(rival);
        let outline =
            exploration.outline(Division::default()).filter(|own| own.is_hopeful(goal))?;
        Some(Self { exploration, rival, goal, outline, outcome: None, tried: Vec::new() })
    }

    fn division(&self, step: Step) -> Division {
        let mut division = self.outline.division.clone();
        match step {
            Step::Stay => {}
            Step::Strips(tallness) => division.tallness = tallness,
            Step::Flip(seam) => {
                division.flipped =
                    &division.flipped ^ &[self.outline.loads.len() - seam.nest].into();
            }
        }
        division
    }

    /// Those that lead to a division which has not been tried.
    fn steps(&self) -> Vec<Step> {
        let outline = &self.outline;
        let mut seen = vec![outline.strips(outline.division.tallness)];
        let is_other = |&tallness: &i32| {
            let strips = outline.strips(tallness);
            !seen.contains(&strips) && {
                seen.push(strips);
                true
            }
        };
        let strips = TALLNESSES.into_iter().filter(is_other).map(Step::Strips);
        let seams = outline.seams.iter().filter(|seam| seam.is_fused || outline.groups.len() > 2);
        let all = [Step::Stay].into_iter().chain(strips).chain(seams.copied().map(Step::Flip));
        all.filter(|&step| !self.tried.contains(&self.division(step))).collect()
    }

    fn question(&self, steps: &[Step]) -> Question {
        let Self { exploration, rival, outline, outcome, .. } = self;
        let tried = outcome.as_ref().map(|own| (own.priced, own.cycles()));
        Standing { exploration, rival, outline, tried }.question(steps)
    }

    /// The step that the guide expects most of, if that is worth so many times the usual `worth`. The rules' division
    /// comes first, since a guide chooses far better once it has seen what that gives.
    fn next(&self, worth: f64) -> Option<Step> {
        let steps = self.steps();
        let Method::Guided(guide) = self.exploration.explorer.wide.method else {
            return steps.first().copied();
        };
        // A design that fits is worth any time.
        if self.tried.is_empty() && self.goal.is_infinite() {
            return Some(Step::Stay);
        }
        let answer = guide.answer(&self.question(&steps));
        let (stop, others) = answer.split_last()?;
        let (step, likelihood) =
            steps.into_iter().zip(others).max_by(|one, other| one.1.total_cmp(other.1))?;
        let least =
            worth * WORTH[usize::from(!self.tried.is_empty())] * self.outline.groups.len() as f64;
        let step = if self.tried.is_empty() { Step::Stay } else { step };
        (f64::from(likelihood / stop) * Trial::UNIT_GAIN > least).then_some(step)
    }

    fn attempt(&self, step: Step, search: WideSearch) -> Option<(Outline, Outcome)> {
        let outline = self.exploration.outline(self.division(step))?;
        let outcome = outline
            .is_hopeful(self.goal)
            .then(|| self.exploration.attempt(&outline, search, self.goal))??;
        Some((outline, outcome))
    }

    /// Goes on from there if it is the best so far.
    fn take(&mut self, (outline, outcome): (Outline, Outcome)) {
        if self.outcome.as_ref().is_none_or(|own| outcome.rank() < own.rank()) {
            self.goal =
                self.goal.min(outcome.cycles().map_or(f64::INFINITY, |own| own * (1.0 - TIE)));
            (self.outline, self.outcome) = (outline, Some(outcome));
        }
    }
}

impl Exploration<'_, '_> {
    fn goal_against(&self, rival: &Appraisal) -> f64 {
        let overflows = self.budget.rank(rival).overflows;
        if overflows { f64::INFINITY } else { rival.cycles() * (1.0 - LEAST_GAIN) }
    }

    /// Each division is searched at the default budget at most, and only the best at a larger one.
    pub(super) fn beat(&self, rival: &Appraisal) -> Option<Candidate> {
        let (mut climb, wide) = (Climb::against(self, rival)?, self.explorer.wide);
        let search = WideSearch { budget: wide.budget.min(wide.method.default_budget()), ..wide };
        let doublings = (wide.budget / search.budget.max(1)).max(1).ilog2();
        let is_guided = matches!(wide.method, Method::Guided(_));
        for _ in 0..TRIES[usize::from(is_guided)] + FURTHER_TRIES * doublings as usize {
            let worth = wide.method.default_budget() as f64 / wide.budget as f64;
            let Some(step) = climb.next(worth) else { break };
            let attempt = climb.attempt(step, search);
            climb.tried.push(climb.division(step));
            attempt.into_iter().for_each(|attempt| climb.take(attempt));
        }
        if doublings > 0 && climb.outcome.is_some() {
            climb.attempt(Step::Stay, wide).into_iter().for_each(|attempt| climb.take(attempt));
        }
        let (candidate, appraisal) = climb.outcome?.made?;
        (appraisal.cycles() < self.goal_against(rival)).then_some(candidate)
    }
}

impl Explorer<'_> {
    /// Tries every step of a climb, to teach a guide. It takes the division of the rules first, and then the best step
    /// while that gains.
    pub fn trials(&self, subject: &Subject) -> Vec<Trial> {
        let pins = Pins::default();
        let exploration = Exploration::new(*self, subject, &pins);
        let rival =
            exploration.outline(Division::default()).and_then(|_| self.best(subject, &pins).ok());
        let climb = rival.as_ref().and_then(|rival| Climb::against(&exploration, &rival.appraisal));
        let Some(mut climb) = climb else { return Vec::new() };
        let (mut trials, mut attempts) = (Vec::new(), Vec::new());
        for round in 0..TAUGHT_STEPS {
            let steps = climb.steps();
            // The second round has the steps of the first.
            if round != 1 {
                attempts = steps.iter().map(|&step| climb.attempt(step, self.wide)).collect();
            }
            let gain = |attempt: &Option<(Outline, Outcome)>| {
                let cycles = attempt.as_ref().and_then(|(_, outcome)| outcome.cycles());
                cycles.map_or(0.0, |cycles| (climb.goal / cycles).ln().max(0.0))
            };
            let gains: Vec<f64> = attempts.iter().map(gain).collect();
            let gainful = (0..gains.len()).filter(|&at| gains[at] > 0.0);
            let best = gainful.max_by(|&one, &other| gains[one].total_cmp(&gains[other]));
            trials.push(Trial { question: climb.question(&steps), gains });
            let Some(taken) = (round == 0).then_some(0).or(best) else { break };
            climb.tried.push(climb.division(steps[taken]));
            attempts.remove(taken).into_iter().for_each(|attempt| climb.take(attempt));
        }
        trials.retain(|trial| !trial.gains.is_empty());
        trials
    }
}
