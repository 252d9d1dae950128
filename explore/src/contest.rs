//! Makes the candidates for a function, and picks among them.
//!
//! The schedule search prices a schedule by what it should cost once rewritten. That forecast errs, so
//! several schedules, and the nests as written, are each completed to a design and estimated as code.
//!
//! Under `fill` a tiled design is the likeliest to win, so it is found first. It then spares the contest each
//! schedule whose [`Floor`] it beats.

use nestfuse_program::{Function, ValueId};
use nestfuse_target::{Leaning, Points};
use nestfuse_transform::{Design, Refusal, Stage, Subject};
use rustc_hash::FxHashMap;

use crate::{
    Account, Explorer, Pins, Rewrites, Strategy,
    appraisal::Appraisal,
    budget::{Rank, TIE},
    exploration::{Candidate, Exploration},
    floor::Floor,
    scheduler::{Attempt, Freedom},
    search::Upright,
    unrolling::UnrollingCache,
};

const UNGAINFUL: &str =
    "the nests cost less as written, once they are unrolled and their values kept in registers";

pub struct Explored {
    pub design: Design,
    pub account: Account,
}

pub(crate) struct Finalist {
    pub candidate: Candidate,
    pub appraisal: Appraisal,
    pub rank: Rank,
}

/// The candidates for one subject.
pub(crate) struct Contest<'a, 'calls> {
    pub exploration: Exploration<'a, 'calls>,
    unrolling_cache: UnrollingCache,
    /// Those that have been entered.
    schedules: Vec<Design>,
    /// Those whose storage is chosen, if they are to be widened.
    stored: Vec<Candidate>,
    pub finalists: Vec<Finalist>,
    refusal: Option<Refusal>,
    /// The cycles within which a design must come, to stand a chance against the tiled ones.
    pub goal: f64,
}

impl Explorer<'_> {
    /// The best design that keeps `pins`. It is refused only for what those say.
    pub fn explore(&self, subject: &Subject, pins: &Pins) -> Result<Explored, Refusal> {
        let Candidate { design, mut account, .. } = match &pins.dataflow {
            Some(dataflow) => self.pinned_tasks(subject, dataflow)?,
            None => {
                let best = self.with_tasks(subject, pins, self.best_with_overlap(subject, pins)?);
                self.with_relay(subject, pins, best)?
            }
        };
        let fences = subject.fences();
        account.remarks.retain(|remark| fences.iter().all(|fence| fence.origin != remark.origin));
        account.remarks.extend_from_slice(fences);
        Ok(Explored { design, account })
    }

    /// For the counter of each pipelined loop, the interval that it should reach. There are none if the
    /// estimate rests on assumed sizes.
    pub fn expected_intervals(&self, function: &Function) -> FxHashMap<ValueId, u32> {
        let appraisal =
            self.target.traits().pipelines.then(|| Appraisal::of_function(self.target, function));
        let analysis =
            appraisal.map(|own| own.estimate.analysis).filter(|analysis| !analysis.assumed);
        analysis
            .iter()
            .flat_map(|own| &own.pipelines)
            .map(|pipeline| (pipeline.counter, pipeline.interval))
            .collect()
    }

    pub(crate) fn best(&self, subject: &Subject, pins: &Pins) -> Result<Finalist, Refusal> {
        if let Some(staged) = self.pinned_staging(subject, pins) {
            return staged;
        }
        let exploration = Exploration::new(*self, subject, pins);
        let best = exploration.pinned_wavefronts().unwrap_or_else(|| exploration.contest())?;
        Ok(self.with_staging(subject, pins, best))
    }
}

impl Exploration<'_, '_> {
    pub(crate) fn contest(self) -> Result<Finalist, Refusal> {
        let (unrolling_cache, schedules, stored, finalists, refusal) = Default::default();
        let goal = f64::INFINITY;
        Contest { exploration: self, unrolling_cache, schedules, stored, finalists, refusal, goal }
            .best()
    }

    /// Makes the choices that follow those of memory, and estimates the design.
    pub(crate) fn finish(&self, mut candidate: Candidate) -> Result<Finalist, Refusal> {
        self.choose_flattening(&mut candidate)?;
        self.choose_pipelines(&mut candidate)?;
        candidate.design.streams = self.has_streams();
        candidate.apply(Stage::Ports, self.subject)?;
        self.ranked(candidate)
    }

    /// Makes the last choice, which is that of arithmetic, and estimates the design.
    pub(crate) fn ranked(&self, mut candidate: Candidate) -> Result<Finalist, Refusal> {
        let mut appraisal = self.choose_narrowing(&mut candidate)?;
        self.budget.charge_tables(&mut appraisal, &candidate.function);
        Ok(Finalist { rank: self.budget.rank(&appraisal), candidate, appraisal })
    }
}

impl Contest<'_, '_> {
    fn best(mut self) -> Result<Finalist, Refusal> {
        if self.enter_needed_rasters()? {
            return self.decide();
        }
        let foresight = self.exploration.explorer.foresight();
        let main = Attempt {
            target: &*foresight,
            strategy: self.exploration.explorer.strategy,
            distributed: self.exploration.pins.distributed.unwrap_or(false),
            freedom: Freedom::Joining,
        };
        let written = || self.exploration.schedule(Attempt { freedom: Freedom::None, ..main });
        if self.exploration.is_tiling_pinned() {
            return Ok(self.exploration.choose_tiling(&written()?)?.swap_remove(0));
        }
        let tiled = match self.exploration.may_tile() {
            true => Some(self.exploration.choose_tiling(&written()?)),
            false => None,
        };
        let goals = tiled.iter().flatten().flatten().map(|finalist| finalist.rank.goal());
        self.goal = goals.fold(f64::INFINITY, f64::min);

        let is_hopeless = self.is_beaten(self.exploration.subject.function(), |own| own.fused());
        let least = (!is_hopeless).then(|| self.enter_schedules(main)).transpose()?;
        self.enter_gainful_rasters();
        self.admit(tiled.unwrap_or_else(|| Ok(self.tiled_without_memory(least.as_ref()))));
        self.enter_wavefronts();
        self.finalists.extend(self.exploration.widen(&self.stored));
        least.iter().for_each(|least| self.fall_back_on(least));
        self.decide()
    }

    /// Whether `function` has a `floor` that is above the goal.
    pub fn is_beaten(&self, function: &Function, floor: impl FnOnce(&Floor) -> f64) -> bool {
        let model = self.exploration.explorer.target.model().filter(|_| self.goal.is_finite());
        model.is_some_and(|model| floor(&Floor::of(model, function)) > self.goal)
    }

    /// Gives the least of them, which has only the fusions that are pinned.
    fn enter_schedules(&mut self, main: Attempt) -> Result<Candidate, Refusal> {
        let first = self.exploration.schedule(main)?;
        let is_pinned = self.exploration.pins.fusions.is_some();
        let least = if is_pinned { first.clone() } else { self.unscheduled(&first)? };
        if self.exploration.is_thorough {
            self.enter(&least);
        }
        self.enter(&first);
        if !is_pinned && !matches!(main.strategy, Strategy::AsWritten) {
            self.enter_alternatives(main)?;
        }
        Ok(least)
    }

    /// Tiles may gain where any design so far holds whole temporaries, even if the best has shrunk them.
    fn tiled_without_memory(&self, least: Option<&Candidate>) -> Vec<Finalist> {
        let is_streamed =
            |winner: usize| !self.finalists[winner].candidate.design.rasters.is_empty();
        let blocks = |finalist: &Finalist| finalist.appraisal.block_rams();
        let largest =
            self.finalists.iter().max_by(|one, other| blocks(one).total_cmp(&blocks(other)));
        match least.zip(largest).filter(|_| !self.winner().is_some_and(is_streamed)) {
            Some((least, largest)) => self.exploration.tiled_without_memory(least, largest),
            None => Vec::new(),
        }
    }

    fn enter_wavefronts(&mut self) {
        let (front, misses) = self.exploration.choose_wavefronts();
        self.finalists.extend(front);
        for finalist in self.finalists.iter_mut().filter(|own| own.appraisal.has_recurrence()) {
            finalist.candidate.account.remarks.extend_from_slice(&misses);
        }
    }

    /// If no design is acceptable, `least` is entered: with the rewrites, and then with none.
    fn fall_back_on(&mut self, least: &Candidate) {
        if !self.has_acceptable() {
            self.enter(least);
        }
        if !self.has_acceptable() {
            self.exploration.explorer.rewrites = Rewrites::none();
            self.schedules.clear();
            self.enter(least);
        }
    }

    fn decide(mut self) -> Result<Finalist, Refusal> {
        match self.winner() {
            Some(winner) => Ok(self.finalists.swap_remove(winner)),
            None => Err(self.refusal.expect("each candidate is a finalist or is refused")),
        }
    }

    /// `scheduled` with its fusions taken back.
    fn unscheduled(&self, scheduled: &Candidate) -> Result<Candidate, Refusal> {
        let mut account = scheduled.account.clone();
        account.withdraw(UNGAINFUL);
        let design = Design { fusions: Vec::new(), ..scheduled.design.clone() };
        Ok(Candidate {
            function: self.exploration.subject.unfused(design.distributed)?.0.clone(),
            design,
            account,
        })
    }

    /// The schedule of the distributed nests; one that joins none, since apart they may unroll further; and
    /// those with the fewest points, which fuse all that they can.
    fn enter_alternatives(&mut self, main: Attempt) -> Result<(), Refusal> {
        let Rewrites { distribute, unroll, jam, caps, .. } = self.exploration.explorer.rewrites;
        let splits = || {
            self.exploration.is_thorough
                && distribute
                && self.exploration.subject.unfused(true).is_ok()
        };
        let parted = Attempt {
            distributed: self.exploration.pins.distributed.unwrap_or_else(splits),
            ..main
        };
        if parted.distributed != main.distributed {
            self.enter(&self.exploration.schedule(parted)?);
        }
        if self.exploration.is_thorough && (unroll || jam) {
            self.enter(
                &self.exploration.schedule(Attempt { freedom: Freedom::Turning, ..parted })?,
            );
        }
        // A forecast sees neither the states that windows save, nor how small a temporary gets.
        let points = |leaning| Points { target: main.target.setting().target, leaning };
        if self.exploration.is_thorough && self.exploration.traits.counts_states {
            for leaning in [Leaning::AsWritten, Leaning::Interchanged] {
                self.enter(
                    &self
                        .exploration
                        .schedule(Attempt { target: &points(Some(leaning)), ..parted })?,
                );
            }
        }
        let best = self.winner().map(|winner| &self.finalists[winner]);
        let may_shrink = best.map_or(self.goal.is_finite(), |best| {
            let is_over_cap = best.rank.overflows && caps.max_bram.is_some();
            best.appraisal.block_rams() > 0.0 && (self.exploration.is_thorough || is_over_cap)
        });
        if may_shrink && matches!(main.strategy, Strategy::Search { .. }) {
            let strategy = Strategy::Search { guide: &Upright, budget: 1, exact: false };
            self.enter(&self.exploration.schedule(Attempt {
                target: &points(None),
                strategy,
                ..main
            })?);
        }
        Ok(())
    }

    /// Completes a schedule to designs, unless it has been entered before or cannot win.
    pub fn enter(&mut self, scheduled: &Candidate) {
        if self.schedules.contains(&scheduled.design)
            || self.is_beaten(&scheduled.function, |floor| floor.apart())
        {
            return;
        }
        self.schedules.push(scheduled.design.clone());
        let stored =
            self.exploration.choose_storage(scheduled).map_err(|refusal| self.refuse(refusal));
        for candidate in stored.unwrap_or_default() {
            let finalist = self.complete(candidate);
            self.admit(finalist.map(Some));
        }
    }

    fn admit(&mut self, finalists: Result<impl IntoIterator<Item = Finalist>, Refusal>) {
        match finalists {
            Ok(finalists) => self.finalists.extend(finalists),
            Err(refusal) => self.refuse(refusal),
        }
    }

    pub fn refuse(&mut self, refusal: Refusal) {
        self.refusal.get_or_insert(refusal);
    }

    fn complete(&mut self, mut candidate: Candidate) -> Result<Finalist, Refusal> {
        self.stored.extend(self.exploration.may_widen().then(|| candidate.clone()));
        self.exploration.choose_units(&mut candidate)?;
        self.exploration.choose_unrolling(&mut candidate, &mut self.unrolling_cache)?;
        self.exploration.choose_sharing(&mut candidate)?;
        self.exploration.finish(candidate)
    }

    fn has_acceptable(&self) -> bool {
        self.finalists.iter().any(|finalist| !finalist.rank.is_rejected)
    }

    /// Of the finalists that tie with the best, the first with the fewest block RAMs.
    pub fn winner(&self) -> Option<usize> {
        let best = self
            .finalists
            .iter()
            .reduce(|one, other| if other.rank < one.rank { other } else { one })?;
        let ties = |(_, own): &(usize, &Finalist)| {
            (own.rank.is_rejected, own.rank.overflows)
                == (best.rank.is_rejected, best.rank.overflows)
                && own.appraisal.cycles() <= best.appraisal.cycles() * (1.0 + TIE)
                && (own.rank == best.rank || own.appraisal.needs_less_memory(&best.appraisal))
        };
        let key = |finalist: &Finalist| (finalist.appraisal.block_rams(), finalist.rank);
        let tied = self.finalists.iter().enumerate().filter(ties);
        let smallest =
            tied.reduce(|one, other| if key(other.1) < key(one.1) { other } else { one });
        smallest.map(|(position, _)| position)
    }
}
