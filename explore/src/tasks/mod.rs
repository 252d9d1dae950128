//! A design with tasks, as a rival to the best design that runs its nests in turn.
//!
//! The nests are [grouped](grouping) into tasks. One strip of each is searched as a function of its own, under
//! several caps, and the budget is [balanced](balance) among what that finds. The [links](linking) then get as many
//! lanes as pay, and the depths that the token simulation asks for.

mod balance;
mod grouping;
mod lanes;
mod linking;
mod outline;

use nestfuse_target::{Objective, ResourceCaps, Resources};
use nestfuse_transform::{Dataflow, Design, Refusal, Subject, apply};

use crate::{
    Account, Explorer, Pins,
    appraisal::Appraisal,
    contest::Finalist,
    exploration::{Candidate, Exploration},
};
use balance::{Offer, balance};
use linking::{Made, describe};
use outline::Outline;

/// Tasks cost FIFOs and control, so they must save this share of the cycles.
const LEAST_GAIN: f64 = 0.03;
/// The searches for all the tasks together, and the fewest and the most for each.
const SEARCHES: (usize, usize, usize) = (120, 2, 6);
/// The first search of a task may take so many times its ideal share.
const HEADROOM: f64 = 2.0;
/// Each later one may take these shares of what the one before took, and of what it might.
const STEP_DOWN: (f64, f64) = (0.85, 0.75);
/// The shares of the budget that are balanced in turn. What is held back may go to lanes.
const BUDGET_SHARES: [f64; 8] = [1.0, 1.0, 0.98, 0.94, 0.88, 0.8, 0.65, 0.4];
/// A smaller one is tried only if nothing has fitted.
const LEAST_SHARE: f64 = 0.85;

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
    fn ceiling(&self) -> Resources {
        self.explorer.rewrites.caps.within(self.explorer.target.capacity())
    }

    fn beat(&self, rival: &Appraisal) -> Option<Candidate> {
        let theirs = self.budget.rank(rival);
        let goal =
            if theirs.overflows { f64::INFINITY } else { rival.cycles() * (1.0 - LEAST_GAIN) };
        let outline = self.outline(goal)?;
        let (mut finalists, mut offers): (Vec<Vec<Finalist>>, Vec<Vec<Offer>>) = Default::default();
        for task in 0..outline.shares.len() {
            let (designs, own) = self.search(&outline, task)?.into_iter().unzip();
            finalists.push(designs);
            offers.push(own);
        }
        let (candidate, appraisal) = self.settle(&outline, &finalists, &offers)?;
        (!self.budget.rank(&appraisal).is_rejected && appraisal.cycles() < goal)
            .then_some(candidate)
    }

    /// The best design that fits. An offer leaves out its links, whose logic goes with the banks of their buffers,
    /// so each design that is made sets the price of a bank for the next.
    fn settle(
        &self,
        outline: &Outline,
        finalists: &[Vec<Finalist>],
        offers: &[Vec<Offer>],
    ) -> Option<Made> {
        let (mut best, mut tried) = (None, Vec::new());
        let (mut bank_price, mut links) = (0.0, Resources::default());
        for share in BUDGET_SHARES {
            if best.is_some()
                && (share < LEAST_SHARE || tried.len() * offers.len() > SEARCHES.0 / 2)
            {
                break;
            }
            let priced = |own: &Vec<Offer>| {
                own.iter().map(|offer| offer.with_banks_at(bank_price)).collect()
            };
            let priced: Vec<Vec<Offer>> = offers.iter().map(priced).collect();
            let chosen = balance(&priced, &outline.overlap, (self.ceiling() - links) * share);
            if tried.contains(&chosen) {
                continue;
            }
            let strips: Vec<&Finalist> =
                finalists.iter().zip(&chosen).map(|(all, &at)| &all[at]).collect();
            let taken = offers.iter().zip(&chosen).map(|(all, &at)| all[at]);
            let offered: Resources = taken.clone().map(|offer| offer.resources).sum();
            links = (self.link(outline, &strips, &mut best)? - offered).max(Resources::default());
            bank_price = std::mem::take(&mut links.logic)
                / taken.map(|offer| offer.banks).sum::<f64>().max(1.0);
            tried.push(chosen);
        }
        best
    }

    /// Designs for one strip of `task`, from the largest down.
    fn search(&self, outline: &Outline, task: usize) -> Option<Vec<(Finalist, Offer)>> {
        let (subject, ceiling) = (outline.wiring.subject(task, self.subject), self.ceiling());
        let (mut explorer, pins) = (self.explorer, Pins::default());
        let mut share = (outline.shares[task] * HEADROOM).min(1.0);
        let mut found: Vec<(Finalist, Offer)> = Vec::new();
        for _ in 0..(SEARCHES.0 / outline.shares.len()).clamp(SEARCHES.1, SEARCHES.2) {
            let cap = |all: f64| Some((all * share).ceil() as u32);
            let (max_lut, max_dsp) = (cap(ceiling.logic), cap(ceiling.dsp));
            explorer.rewrites.caps = ResourceCaps { max_lut, max_dsp, ..explorer.rewrites.caps };
            let strip = Exploration::new(explorer, &subject, &pins);
            let (before, mut least) = (found.len(), share);
            for finalist in strip.finalists()? {
                let resources = strip.budget.taken(&finalist.appraisal);
                let Resources { logic, dsp, .. } = resources;
                least =
                    least.min(Resources { logic, dsp, ..Resources::default() }.share_of(ceiling));
                if found.iter().all(|(own, _)| own.candidate.design != finalist.candidate.design) {
                    let cycles = outline.cycles(task, finalist.appraisal.cycles());
                    let banks = outline.banks(task, &finalist.candidate.function.values);
                    found.push((finalist, Offer { cycles, resources, banks }));
                }
            }
            if found.len() == before {
                break;
            }
            share = (least * STEP_DOWN.0).min(share * STEP_DOWN.1);
        }
        Some(found)
    }

    /// Of a strip: its wide designs, or else its best other one.
    fn finalists(&self) -> Option<Vec<Finalist>> {
        let function = self.subject.function().clone();
        let written =
            Candidate { design: Design::default(), function, account: Account::default() };
        let wide = self.may_tile().then(|| self.choose_tiling(&written).ok()).flatten();
        let other = || Some(vec![self.explorer.best(self.subject, self.pins).ok()?]);
        wide.filter(|finalists| !finalists.is_empty()).or_else(other)
    }
}
