//! From states to designs: a state is made into code, given its banks, and estimated in full.

use std::collections::BTreeMap;

use nestfuse_program::{Function, Partition, ValueId};
use nestfuse_schedule::remark::RemarkKind;
use nestfuse_target::Resources;
use nestfuse_transform::{
    ArrayId, Lineup, Material, Partitionable, Refusal, Stage, Subject, Unrolling,
};

use super::{
    Measured, Method, Space, State, Survey,
    memory::{Array, Holding, Home, MEDIA, banks_of, spill},
    wording::remarks,
};
use crate::{
    Explorer, Pins, Strategy,
    contest::Finalist,
    exploration::{Candidate, Exploration},
    pins::demands,
};

/// The search fills all that it is given, and a report, which estimates the emitted code, finds up to 0.5% more logic.
const SEARCHED_LOGIC: f64 = 0.99;
/// Fewer are not worth the time of a search.
const NOTABLE_BLOCK_RAMS: f64 = 8.0;

/// One task of a state.
#[derive(Clone, Copy)]
pub struct Priced<'a> {
    pub space: &'a Space,
    pub state: &'a State,
    pub task: usize,
}

impl Explorer<'_> {
    /// The spaces of the subject's wide designs: with its nests in turn, and as tasks if those may be faster.
    pub fn spaces(&self, subject: &Subject) -> Vec<Space> {
        let pins = Pins::default();
        let exploration = Exploration::new(*self, subject, &pins);
        let mut survey = Survey::new(self.target, exploration.ceiling());
        let in_turn =
            exploration.survey(&mut survey, subject.function(), 1.0).map(|_| survey.space);
        in_turn.into_iter().chain(exploration.space_of_tasks()).collect()
    }
}

impl<'calls> Exploration<'_, 'calls> {
    /// What a wide design may take.
    pub fn ceiling(&self) -> Resources {
        let all = self.explorer.rewrites.caps.within(self.explorer.target.capacity());
        Resources { logic: all.logic * SEARCHED_LOGIC, ff: all.ff * SEARCHED_LOGIC, ..all }
    }

    pub fn is_tiling_pinned(&self) -> bool {
        self.pins.tiling.as_ref().is_some_and(|tilings| !tilings.is_empty())
    }

    /// Whether wide designs are searched for.
    pub fn may_tile(&self) -> bool {
        self.explorer.rewrites.caps.fill.is_some() && self.admits_tiles()
    }

    /// Pins on the nests as they are written rule tiles out.
    fn admits_tiles(&self) -> bool {
        let (allowed, pins) = (self.explorer.rewrites, self.pins);
        let is_allowed = allowed.unroll && allowed.pipeline && allowed.partition;
        let is_open = pins.tiling.is_none()
            && !pins.is_whole()
            && pins.storage.is_empty()
            && pins.unrolling.is_empty()
            && pins.pipelines.is_empty();
        is_allowed && is_open && self.traits.pipelines && self.subject.function().blocks.len() == 1
    }

    /// The wide designs that follow from `scheduled`, each finished and estimated.
    pub fn choose_tiling(&self, scheduled: &Candidate) -> Result<Vec<Finalist>, Refusal> {
        self.tiled_within(scheduled, self.ceiling())
    }

    /// Without `fill`: those within `max-area` that need no block RAM, if `best` keeps whole temporaries in some.
    /// A tile can keep its sums in registers where a fused nest cannot be unrolled.
    pub fn tiled_without_memory(&self, scheduled: &Candidate, best: &Finalist) -> Vec<Finalist> {
        let allowed = self.explorer.rewrites;
        let may_gain = best.appraisal.block_rams() >= NOTABLE_BLOCK_RAMS
            && best.candidate.design.rasters.is_empty()
            && matches!(self.explorer.strategy, Strategy::Search { .. });
        let is_allowed = allowed.shrink && allowed.jam && allowed.forward && allowed.distribute;
        if !(may_gain && is_allowed && self.is_thorough && self.admits_tiles()) {
            return Vec::new();
        }
        let share = self.explorer.target.capacity() * self.budget.area().min(1.0);
        let ceiling = Resources { bram: 0.0, uram: 0.0, ..allowed.caps.within(share) };
        let mut finalists = self.tiled_within(scheduled, ceiling).unwrap_or_default();
        finalists.retain(|own| self.budget.taken(&own.appraisal).is_within(ceiling));
        finalists
    }

    fn tiled_within(
        &self,
        scheduled: &Candidate,
        ceiling: Resources,
    ) -> Result<Vec<Finalist>, Refusal> {
        let base = self.before_tiling(scheduled)?;
        let mut survey = Survey::new(self.explorer.target, ceiling);
        let lineup = self.survey(&mut survey, &base.function, 1.0);
        if let Some(tilings) = &self.pins.tiling {
            let is_priced = lineup.is_some();
            let mut lineup = lineup.unwrap_or_else(|| Lineup::of(&base.function, self.subject));
            let mut candidate = Candidate { function: lineup.tiled(tilings)?, ..base };
            candidate.design.tiling.clone_from(tilings);
            let state = is_priced.then(|| survey.space.state_of(tilings)).flatten();
            let priced =
                state.as_ref().map(|state| Priced { space: &survey.space, state, task: 0 });
            return Ok(vec![self.finish_tiled(candidate, &mut lineup, priced)?]);
        }
        let Some(mut lineup) = lineup else { return Ok(Vec::new()) };
        let search = self.explorer.wide;
        let (mut best, is_optimal) = search.best(&mut survey.space, |space, state| {
            let design = self.made(&base, &mut lineup, Priced { space, state, task: 0 })?;
            let (cycles, taken) = (design.appraisal.cycles(), self.budget.taken(&design.appraisal));
            Ok(Some(Measured { design, cycles, taken }))
        })?;
        if let Some(best) =
            best.as_mut().filter(|_| matches!(search.method, Method::Exact) && !is_optimal)
        {
            let message = format!(
                "the exact search gave up at `budget={}`, and keeps the best tiling that it saw",
                search.budget
            );
            best.candidate
                .account
                .remarks
                .push(RemarkKind::GaveUp.at(base.function.origin, message));
        }
        Ok(Vec::from_iter(best))
    }

    /// Adds `function`, which is the subject's and runs so many `times`, as a task.
    pub(crate) fn survey(
        &self,
        survey: &mut Survey,
        function: &Function,
        times: f64,
    ) -> Option<Lineup<'calls>> {
        let banks_arguments = self.explorer.rewrites.partition_arguments;
        survey.add((function, self.subject), banks_arguments, times, self.pins.tiling.as_deref())
    }

    /// `base` with one task's part of a state.
    pub(crate) fn made(
        &self,
        base: &Candidate,
        lineup: &mut Lineup,
        priced: Priced,
    ) -> Result<Finalist, Refusal> {
        let tiling = priced.state.tilings(priced.task);
        let mut candidate = Candidate { function: lineup.tiled(&tiling)?, ..base.clone() };
        candidate.design.tiling = tiling;
        self.finish_tiled(candidate, lineup, Some(priced))
    }

    /// `scheduled` with only the steps and the unrolling that are pinned.
    fn before_tiling(&self, scheduled: &Candidate) -> Result<Candidate, Refusal> {
        let mut base = scheduled.clone();
        // Which nests are joined is now for the bands to say.
        base.account.remarks.retain(|remark| remark.kind != RemarkKind::NotFused);
        base.design.forward = self.pins.forward.unwrap_or(false);
        base.design.prune = self.pins.prune.unwrap_or(false);
        base.design.storage = demands(&self.pins.storage, |_, steps| !steps.is_empty());
        base.design.unrolling =
            demands(&self.pins.unrolling, |_, &factors| factors != Unrolling::default());
        base.apply(Stage::Storage, self.subject)?;
        base.apply(Stage::Unrolling, self.subject)?;
        Ok(base)
    }

    /// Gives a tiled candidate the banks that it was `priced` with, where none are pinned, and makes the last choices.
    fn finish_tiled(
        &self,
        mut candidate: Candidate,
        lineup: &mut Lineup,
        priced: Option<Priced>,
    ) -> Result<Finalist, Refusal> {
        let Candidate { design, function, account } = &mut candidate;
        account.follow_tilings(lineup, &design.tiling);
        let arrays = Partitionable::all(function);
        for (&id, own) in &arrays {
            let partitions =
                priced.and_then(|priced| priced.partitions(own.array)).unwrap_or_default();
            let counts = |is_block: bool| -> Vec<i64> {
                let count = |own: &Partition| {
                    if matches!(own, Partition::Block(_)) == is_block { own.banks() } else { 1 }
                };
                partitions.iter().map(count).collect()
            };
            design
                .partitions
                .insert(id, if partitions.is_empty() { own.banks.clone() } else { counts(false) });
            let blocks = Some(counts(true)).filter(|blocks| blocks.iter().any(|&count| count > 1));
            design.blocks.extend(
                blocks
                    .filter(|_| !self.pins.partitions.contains_key(&id))
                    .map(|blocks| (id, blocks)),
            );
        }
        design.partitions.extend(self.pins.partitions.clone());
        design.blocks = self.pins.blocks.clone().unwrap_or(std::mem::take(&mut design.blocks));
        Stage::Partitioning.apply(function, self.subject, design)?;
        design.media = match (&self.pins.media, priced) {
            (None, Some(priced)) => priced.media(function, &arrays),
            (pinned, _) => pinned.clone().unwrap_or_default(),
        };
        Stage::Partitioning.apply(function, self.subject, design)?;
        if let Some(Priced { state, task, .. }) = priced {
            account.remarks.extend(remarks(
                state.quotes_of(task),
                function,
                &lineup.rewriter.values,
            ));
        }
        if self.pins.share_buffers.is_some() || priced.is_some_and(|own| !own.state.price.fits()) {
            self.choose_sharing(&mut candidate)?;
        }
        self.finish(candidate)
    }
}

impl<'a> Priced<'a> {
    fn place(self, array: ValueId) -> Option<usize> {
        self.space.arrays.iter().position(|own| (own.task, own.value) == (self.task, array))
    }

    /// Of an array that the search may bank.
    fn partitions(self, array: ValueId) -> Option<&'a [Partition]> {
        let at = self.place(array).filter(|&at| self.space.arrays[at].is_free)?;
        Some(&self.state.built[at].partitions)
    }

    /// Of the banked `function`.
    fn media(
        self,
        function: &Function,
        arrays: &BTreeMap<ArrayId, Partitionable>,
    ) -> BTreeMap<ArrayId, Material> {
        let Self { space, state, .. } = self;
        let values = &function.values;
        let mut ids = Vec::new();
        let mut holdings = Vec::new();
        for (&id, own) in arrays {
            let home = match id {
                ArrayId::Argument(_) => continue,
                ArrayId::Local(_) => Home::Local,
                ArrayId::Table(_) => Home::Table,
            };
            let Some(array) = Array::of(own.array, values, home, true) else { continue };
            let is_buffer = self.place(own.array).is_none();
            let may_move = is_buffer || banks_of(&array.partitions) > 1;
            holdings.push(Holding::of(
                &array,
                &array.partitions,
                may_move,
                &space.tariff,
                space.scale,
            ));
            ids.push(id);
        }
        let memory: Resources = holdings.iter().map(Holding::cost).sum();
        let total = memory.max(state.price.unspilled);
        spill(&mut holdings, total, space.ceiling);
        let chosen = ids.into_iter().zip(holdings);
        chosen.filter_map(|(id, holding)| Some((id, Material(MEDIA[holding.chosen]?)))).collect()
    }
}
