//! Chooses how far each innermost loop is unrolled and the loop around it jammed, with the banks for that.

use std::{collections::BTreeMap, slice::from_ref};

use nestfuse_program::{Node, ValueId, Values, count, likeness};
use nestfuse_schedule::remark::{Remark, RemarkKind};
use nestfuse_target::{Estimate, Resources};
use nestfuse_transform::{
    ArrayId, Partitionable, Refusal, Rewriter, Site, SiteKind, Stage, Unrolling, common_banks,
    unrollable_trips,
};
use rustc_hash::FxHashMap;

use crate::{
    Rewrites,
    appraisal::Appraisal,
    budget::{Budget, Menu, Variant},
    exploration::{Candidate, Exploration},
    pins::demands,
    widening::spreading_banks,
};

/// The most nodes that the copies of a body may make.
const MAX_NODES: usize = 600;
/// Larger factors are tried only while each brings the score below this share.
const PROGRESS: f64 = 0.98;

#[derive(Clone, Default)]
struct Choice {
    factors: Unrolling,
    /// For arrays by their position among the site's values.
    banks: Vec<(usize, Vec<i64>)>,
    nodes: usize,
}

/// What tells sites apart: their likeness, their runs, and which of their values may be partitioned.
type Likeness = (u64, u64, Vec<bool>);

/// Networks repeat their layers, and candidates their nests, so alike sites share what factors make of them.
#[derive(Default)]
pub struct UnrollingCache(FxHashMap<(Likeness, Unrolling), Option<Variant<Choice>>>);

/// Lists the factors that are worth an estimate at one site.
struct Climber<'r, 'a, 'calls> {
    exploration: &'r Exploration<'r, 'calls>,
    cache: &'r mut UnrollingCache,
    rewriter: &'r mut Rewriter<'a>,
    site: &'r Site,
    values: Vec<ValueId>,
    likeness: Likeness,
}

/// The factor to try after `factor`: the next that leaves nothing over, unless that is a long way off.
fn next_factor(factor: i64, trips: i64) -> Option<i64> {
    let even = (factor + factor / 3 + 1..=3 * factor).find(|next| trips % next == 0);
    even.or(Some(2 * factor)).filter(|&next| next <= trips)
}

impl Exploration<'_, '_> {
    pub fn choose_unrolling(
        &self,
        candidate: &mut Candidate,
        cache: &mut UnrollingCache,
    ) -> Result<(), Refusal> {
        candidate.design.unrolling =
            demands(&self.pins.unrolling, |_, &factors| factors != Unrolling::default());
        let arrays = Partitionable::all(&candidate.function);
        candidate.design.partitions = demands(&self.pins.partitions, |id, banks| {
            arrays.contains_key(&id) || banks.iter().any(|&factor| factor != 1)
        });
        candidate.design.blocks = self.pins.blocks.clone().unwrap_or_default();
        candidate.design.media = self.pins.media.clone().unwrap_or_default();
        candidate.apply(Stage::Partitioning, self.subject)?;
        if self.traits.is_hardware {
            self.choose_factors(candidate, cache)?;
        }
        candidate.apply(Stage::Unrolling, self.subject)?;
        candidate.apply(Stage::Partitioning, self.subject)
    }

    fn choose_factors(
        &self,
        candidate: &mut Candidate,
        cache: &mut UnrollingCache,
    ) -> Result<(), Refusal> {
        let Candidate { design, function, account } = candidate;
        let Rewrites { partition, partition_arguments, caps, .. } = self.explorer.rewrites;
        let mut arrays = if self.traits.has_banks || self.width.banks > 1 {
            Partitionable::all(function)
        } else {
            BTreeMap::new()
        };
        let is_free = |id: &ArrayId| {
            let is_open = match id {
                ArrayId::Argument(_) => partition_arguments,
                ArrayId::Local(_) => true,
                // Without `fill`, banks of weights would buy cycles with the block RAMs that fusion saves.
                ArrayId::Table(_) => caps.fill.is_some() && !self.pins.is_whole(),
            };
            partition && is_open && !self.pins.partitions.contains_key(id)
        };
        let free: FxHashMap<ValueId, ArrayId> =
            arrays.iter().filter(|(id, _)| is_free(id)).map(|(&id, own)| (own.array, id)).collect();
        let budget = self.budget.at(&self.appraise(function));
        let mut rewriter = Rewriter::new(function, self.subject, design);
        let sites = rewriter.sites(function, SiteKind::Unrolling);
        let mut menus = Vec::new();
        for site in &sites {
            menus.push(
                Climber::new(self, cache, &mut rewriter, site, &free)
                    .menu(&budget, &mut account.remarks)?,
            );
        }
        for ((site, menu), variant) in
            sites.iter().zip(&menus).zip(budget.choose(&menus, self.width.spending))
        {
            let [before, after] = [0, variant].map(|variant| &menu.variants[variant]);
            design.unrolling.insert(site.id, after.choice.factors);
            if variant == 0 {
                continue;
            }
            account
                .remarks
                .push(RemarkKind::Unrolled.at(site.node.origin, describe(before, after)));
            let mut climber = Climber::new(self, cache, &mut rewriter, site, &free);
            if let Some(directed) = climber.by_directive(after).filter(|_| !menu.is_pinned) {
                design.unrolling.insert(site.id, directed);
            }
            for (value, banks) in &after.choice.banks {
                let own =
                    arrays.get_mut(&free[&climber.values[*value]]).expect("it is one of them");
                let common = common_banks(&own.banks, banks);
                if own.admits(&common) {
                    own.banks = common;
                }
            }
        }
        design.partitions.extend(arrays.into_iter().map(|(id, own)| (id, own.banks)));
        Ok(())
    }
}

impl<'r, 'a, 'calls> Climber<'r, 'a, 'calls> {
    fn new(
        exploration: &'r Exploration<'r, 'calls>,
        cache: &'r mut UnrollingCache,
        rewriter: &'r mut Rewriter<'a>,
        site: &'r Site,
        free: &FxHashMap<ValueId, ArrayId>,
    ) -> Self {
        let (hash, values) = likeness(from_ref(&site.node), &rewriter.values);
        let are_free = values.iter().map(|value| free.contains_key(value)).collect();
        let likeness = (hash, site.around.runs.to_bits(), are_free);
        Self { exploration, cache, rewriter, site, values, likeness }
    }

    /// The same factors with the copies left to the tool, if its copies would cost no more than ours. They
    /// may cost more, since ours have their guards folded.
    fn by_directive(&mut self, written: &Variant<Choice>) -> Option<Unrolling> {
        let factors = Unrolling { by_directive: true, ..written.choice.factors };
        let directed = (self.exploration.traits.unrolls && factors.unroll > 1)
            .then(|| self.variant(factors))??;
        let target = self.exploration.explorer.target;
        let [theirs, ours] = [&directed, written].map(|variant| {
            let Estimate { cycles, own, analysis } = &variant.appraisal.estimate;
            (*cycles, *own + target.resources_of_units(&analysis.units))
        });
        let is_no_worse = theirs.0 <= ours.0 && theirs.1.is_within(ours.1);
        let is_shorter = directed.choice.nodes < written.choice.nodes;
        (is_no_worse && is_shorter && directed.choice.banks == written.choice.banks)
            .then_some(factors)
    }

    /// The site as it is, then ever larger factors, each time the better of the next two.
    fn menu(
        &mut self,
        budget: &Budget,
        remarks: &mut Vec<Remark>,
    ) -> Result<Menu<Choice>, Refusal> {
        let mut variants = Vec::from_iter(self.variant(Unrolling::default()));
        if let Some(&factors) = self.exploration.pins.unrolling.get(&self.site.id) {
            if factors != Unrolling::default() {
                let nodes = self.rewriter.unrolled(self.site, factors)?;
                variants.push(self.banked(&nodes, factors));
            }
            return Ok(Menu { variants, is_pinned: true });
        }
        let growth = self.exploration.explorer.rewrites.max_growth;
        let longest = growth.saturating_mul(variants[0].choice.nodes);
        let mut is_stunted = false;
        let mut reached = 0;
        loop {
            let tried = variants.len();
            for factors in self.next_factors(variants[reached].choice.factors) {
                let variant = self.variant(factors);
                let spared =
                    variant.as_ref().and_then(|own| self.unflattened(own, &variants[0], budget));
                is_stunted |=
                    variant.as_ref().is_some_and(|variant| variant.choice.nodes > longest);
                let both = variant.into_iter().chain(spared);
                variants.extend(both.filter(|variant| variant.choice.nodes <= longest));
            }
            let score = |variant: &usize| variants[*variant].appraisal.score();
            let affordable = (tried..variants.len()).filter(|&variant| {
                budget.affords(&variants[0].appraisal, &variants[variant].appraisal)
            });
            match affordable.min_by(|one, other| score(one).total_cmp(&score(other))) {
                Some(best) if score(&best) < PROGRESS * score(&reached) => reached = best,
                _ => break,
            }
        }
        let message = || format!("unrolling stops at `max-growth={growth}`");
        remarks.extend(is_stunted.then(|| RemarkKind::Limit.at(self.site.node.origin, message())));
        Ok(Menu { variants, is_pinned: false })
    }

    /// `variant` with no multipliers for its addresses, if they may be all that makes it unaffordable.
    fn unflattened(
        &mut self,
        variant: &Variant<Choice>,
        written: &Variant<Choice>,
        budget: &Budget,
    ) -> Option<Variant<Choice>> {
        let affords = |appraisal: &Appraisal| budget.affords(&written.appraisal, appraisal);
        let may_spare = self.exploration.traits.pipelines
            && variant.appraisal.estimate.own.dsp > 0.0
            && !affords(&variant.appraisal);
        let lacks_only_those = || {
            let mut spared = variant.appraisal.clone();
            spared.estimate.own.dsp = 0.0;
            affords(&spared)
        };
        let factors = Unrolling { unflattened: true, ..variant.choice.factors };
        (may_spare && lacks_only_those()).then(|| self.variant(factors))?
    }

    fn next_factors(&self, from: Unrolling) -> Vec<Unrolling> {
        let allowed = self.exploration.explorer.rewrites;
        let from = Unrolling {
            loads_first: self.exploration.traits.counts_states && allowed.forward,
            unflattened: false,
            ..from
        };
        let [rows, columns] = unrollable_trips(self.site);
        let jammed = next_factor(from.jam, rows)
            .filter(|_| allowed.jam)
            .map(|jam| Unrolling { jam, ..from });
        let unrolled = next_factor(from.unroll, columns)
            .filter(|_| allowed.unroll)
            .map(|unroll| Unrolling { unroll, ..from });
        jammed
            .into_iter()
            .chain(unrolled)
            .filter(|next| next.jam * next.unroll <= self.exploration.width.copies)
            .collect()
    }

    /// `None` if the factors are refused, or make too many nodes.
    fn variant(&mut self, factors: Unrolling) -> Option<Variant<Choice>> {
        let key = (self.likeness.clone(), factors);
        if let Some(known) = self.cache.0.get(&key) {
            return known.clone();
        }
        let variant = if factors == Unrolling::default() {
            Some(self.whole(from_ref(&self.site.node), factors))
        } else {
            let nodes = self.rewriter.unrolled(self.site, factors).ok();
            nodes
                .filter(|nodes| count(nodes) <= MAX_NODES)
                .map(|nodes| self.banked(&nodes, factors))
        };
        self.cache.0.insert(key, variant.clone());
        variant
    }

    fn whole(&self, nodes: &[Node], factors: Unrolling) -> Variant<Choice> {
        let appraisal = Appraisal::of_site(
            self.exploration.explorer.target,
            self.rewriter,
            self.site,
            nodes,
            &[],
        );
        Variant { choice: Choice { factors, banks: Vec::new(), nodes: count(nodes) }, appraisal }
    }

    /// With the banks that would relieve its ports, if they save cycles.
    fn banked(&mut self, nodes: &[Node], factors: Unrolling) -> Variant<Choice> {
        let whole = self.whole(nodes, factors);
        let free = |(array, banks): &(ValueId, Vec<i64>)| {
            let position = self.values.iter().position(|value| value == array)?;
            self.likeness.2[position].then(|| (position, banks.clone()))
        };
        let wanted = match self.exploration.width.banks {
            1 => &whole.appraisal.estimate.analysis.wanted_banks,
            most => &spreading_banks(nodes, &self.rewriter.values, most),
        };
        let banks: Vec<_> = wanted.iter().filter_map(free).collect();
        if banks.is_empty() {
            return whole;
        }
        let target = self.exploration.explorer.target;
        let arrays: Vec<ValueId> =
            banks.iter().map(|(position, _)| self.values[*position]).collect();
        let memories = |values: &Values| -> Resources {
            arrays.iter().map(|&array| target.array_cost(array, values)).sum()
        };
        let before = memories(&self.rewriter.values);
        let saved = self.rewriter.values.builds.clone();
        for (position, wanted) in &banks {
            let array = self.values[*position];
            let common = common_banks(&self.rewriter.values.banks(array), wanted);
            self.rewriter.values.set_cyclic(array, &common);
        }
        let mut banked = self.whole(nodes, factors);
        let own = &mut banked.appraisal.estimate.own;
        *own = *own + memories(&self.rewriter.values) - before;
        banked.choice.banks = banks;
        self.rewriter.values.builds = saved;
        if banked.appraisal.cycles() < whole.appraisal.cycles() { banked } else { whole }
    }
}

fn describe(before: &Variant<Choice>, after: &Variant<Choice>) -> String {
    let Choice { factors, banks, .. } = &after.choice;
    let unflattened = factors.unflattened.then(|| "not flattened, to save DSPs".to_owned());
    let factors = [("jammed", factors.jam), ("unrolled", factors.unroll)]
        .into_iter()
        .filter(|&(_, factor)| factor > 1);
    let notes: Vec<String> = (factors.map(|(name, factor)| format!("{name} by {factor}")))
        .chain(banks.iter().map(|(_, banks)| format!("an array in {banks:?} banks")))
        .chain(unflattened)
        .collect();
    format!("{}: {}", notes.join(", "), after.appraisal.change_from(&before.appraisal))
}
