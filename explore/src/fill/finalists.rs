//! From states to designs: the best state is made into code and estimated in full.
//!
//! The quick price leaves out some of what the estimate sees, such as the registers that delay operands. So where
//! the two differ in a resource that binds, the ceiling is scaled by their ratio, and the search runs again.

use std::collections::BTreeMap;

use nestfuse_program::{Function, Partition};
use nestfuse_schedule::remark::RemarkKind;
use nestfuse_target::Resources;
use nestfuse_transform::{ArrayId, Material, Partitionable, Refusal, Stage, Unrolling};

use super::{
    Space, State,
    memory::{Array, Holding, Home, MEDIA, banks_of, spill},
    search,
    wording::remarks,
};
use crate::{
    Strategy,
    contest::Finalist,
    exploration::{Candidate, Exploration},
    pins::demands,
};

/// How often the search may run.
const ROUNDS: usize = 4;
/// The quick price is near enough if it is within this share of the estimate.
const AGREEMENT: f64 = 0.04;
/// Each round that ends over the ceiling lowers it by this share more than the error calls for.
const CAUTION: f64 = 0.004;
/// Fewer are not worth the time of a search.
const NOTABLE_BLOCK_RAMS: f64 = 8.0;

impl Exploration<'_, '_> {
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
        self.tiled_within(
            scheduled,
            self.explorer.rewrites.caps.within(self.explorer.target.capacity()),
        )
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
        let (target, allowed) = (self.explorer.target, self.explorer.rewrites);
        let may_bank =
            |id: ArrayId| allowed.partition_arguments || !matches!(id, ArrayId::Argument(_));
        let mut space = Space::new(&base.function, self.subject, target, ceiling, may_bank);
        if let Some(tilings) = &self.pins.tiling {
            let function = space.lineup.tiled(tilings)?;
            let mut candidate = Candidate { function, ..base };
            candidate.design.tiling.clone_from(tilings);
            let state = space.state_of(tilings);
            return Ok(vec![self.finish_tiled(candidate, &mut space, state.as_ref())?]);
        }
        let mut finalists: Vec<Finalist> = Vec::new();
        for round in 1..=if space.pieces() > 0 { ROUNDS } else { 0 } {
            let is_new = |state: &&State| {
                finalists.iter().all(|own| own.candidate.design.tiling != state.tilings())
            };
            let found = search(&mut space);
            let Some(state) = found.iter().find(is_new) else { break };
            let mut candidate =
                Candidate { function: space.lineup.tiled(&state.tilings())?, ..base.clone() };
            candidate.design.tiling = state.tilings();
            let finalist = self.finish_tiled(candidate, &mut space, Some(state))?;
            let (quick, full) = (state.price, self.budget.taken(&finalist.appraisal));
            let is_as_fast = finalist.appraisal.cycles() <= quick.cycles * (1.0 + 2.0 * AGREEMENT);
            finalists.push(finalist);
            let fits = full.is_within(ceiling);
            let next =
                corrected(space.ceiling, ceiling, quick.resources, full, CAUTION * round as f64);
            let is_settled = next == space.ceiling || fits && round > 1;
            if is_settled && is_as_fast || !fits && quick.excess > 1.0 {
                break;
            }
            space.ceiling = next;
        }
        Ok(finalists)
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

    /// Gives a tiled candidate the banks of `state`, where none are pinned, and makes the last choices.
    fn finish_tiled(
        &self,
        mut candidate: Candidate,
        space: &mut Space,
        state: Option<&State>,
    ) -> Result<Finalist, Refusal> {
        let Candidate { design, function, account } = &mut candidate;
        account.follow_tilings(&mut space.lineup, &design.tiling);
        let arrays = Partitionable::all(function);
        for (&id, own) in &arrays {
            let at =
                space.arrays.iter().position(|array| array.value == own.array && array.is_free);
            let built = state.zip(at).and_then(|(state, at)| state.built.get(at));
            let partitions = built.map_or(&[][..], |built| &built.partitions);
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
        design.media = match (&self.pins.media, state) {
            (None, Some(state)) => space.media(function, &arrays, state),
            (pinned, _) => pinned.clone().unwrap_or_default(),
        };
        Stage::Partitioning.apply(function, self.subject, design)?;
        account.remarks.extend(
            state
                .into_iter()
                .flat_map(|state| remarks(state, function, &space.lineup.rewriter.values)),
        );
        if self.pins.share_buffers.is_some() || state.is_some_and(|state| state.price.excess > 1.0)
        {
            self.choose_sharing(&mut candidate)?;
        }
        self.finish(candidate)
    }
}

/// The ceiling for the next search, after one under `last` found a state priced at `quick` that takes `full`.
fn corrected(
    last: Resources,
    ceiling: Resources,
    quick: Resources,
    full: Resources,
    caution: f64,
) -> Resources {
    let each = |of: fn(&Resources) -> f64| {
        let [last, ceiling, quick, full] = [&last, &ceiling, &quick, &full].map(of);
        let is_held_back = quick > 0.85 * last && full < (1.0 - AGREEMENT) * quick * ceiling / last;
        if full > ceiling {
            (ceiling * quick / full * (1.0 - caution)).min(quick - 0.5).max(0.0)
        } else if is_held_back && full > 0.0 {
            ceiling * quick / full * (1.0 - caution)
        } else {
            last
        }
    };
    Resources {
        logic: each(|own| own.logic),
        ff: each(|own| own.ff),
        dsp: each(|own| own.dsp),
        bram: each(|own| own.bram),
        uram: each(|own| own.uram),
    }
}

impl Space<'_> {
    /// The media of the banked `function` that `state` was priced with.
    fn media(
        &mut self,
        function: &Function,
        arrays: &BTreeMap<ArrayId, Partitionable>,
        state: &State,
    ) -> BTreeMap<ArrayId, Material> {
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
            let is_buffer = self.arrays.iter().all(|known| known.value != own.array);
            let may_move = is_buffer || banks_of(&array.partitions) > 1;
            holdings.push(Holding::of(
                &array,
                &array.partitions,
                may_move,
                &self.tariff,
                self.ceiling,
            ));
            ids.push(id);
        }
        let memory: Resources = holdings.iter().map(Holding::cost).sum();
        let total = memory.max(state.price.unspilled);
        spill(&mut holdings, total, self.ceiling);
        let chosen = ids.into_iter().zip(holdings);
        chosen.filter_map(|(id, holding)| Some((id, Material(MEDIA[holding.chosen]?)))).collect()
    }
}
