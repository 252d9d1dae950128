//! Chooses which nests run as fronts, and how wide.
//!
//! Each nest has menus of designs, from the narrowest to the widest. Area grows along a menu, so the widest that
//! the budget allows is found by bisection on the full estimate. The rest of the function then has a contest of
//! its own, with those nests kept out.

mod menus;
mod wording;

use std::collections::BTreeMap;

use nestfuse_program::Origin;
use nestfuse_schedule::remark::{Remark, RemarkKind};
use nestfuse_target::Limit;
use nestfuse_transform::{
    Advanced, Form, Front, Fronts, Narrowing, Refusal, SiteId, Skew, Wavefront,
};

use crate::{
    Pins, Strategy, appraisal::Appraisal, contest::Finalist, exploration::Exploration,
    finish::removed,
};
use menus::Probe;

type Choices = BTreeMap<SiteId, Wavefront>;

/// The most copies of a body that are tried, without `fill` and with it.
const MOST_COPIES: [i64; 2] = [16, 1024];
/// How many designs just below the widest are estimated too, since a tile that divides badly wastes lanes.
const RUNNERS_UP: usize = 2;

/// One choice for a nest, with the estimate of the whole function.
struct Trial {
    choice: Wavefront,
    appraisal: Appraisal,
    origin: Origin,
}

/// The search at one nest, after `chosen` at those before it.
struct Climb<'a, 'calls> {
    exploration: &'a Exploration<'a, 'calls>,
    fronts: &'a Fronts<'a, 'calls>,
    site: &'a Front,
    chosen: &'a Choices,
    input: &'a Appraisal,
}

impl Trial {
    fn pipelines(&self) -> impl Iterator<Item = &nestfuse_target::Pipeline> {
        let pipelines = self.appraisal.estimate.analysis.pipelines.iter();
        pipelines.filter(|pipeline| pipeline.origin == self.origin)
    }

    fn interval(&self) -> u32 {
        self.pipelines().map(|pipeline| pipeline.interval).max().unwrap_or(1)
    }

    /// The interval of its busiest pipeline, if memory is what holds that back.
    fn congestion(&self) -> u32 {
        let busiest =
            self.pipelines().max_by(|one, other| one.initiations.total_cmp(&other.initiations));
        busiest
            .filter(|own| !matches!(own.limit, Some(Limit::Recurrence(_))))
            .map_or(1, |own| own.interval)
    }
}

impl Exploration<'_, '_> {
    fn may_advance(&self) -> bool {
        let Pins { wavefronts, fusions, storage, unrolling, tiling, partitions, pipelines, .. } =
            self.pins;
        // A pin on a later stage is of the nests as they are written.
        let is_free = wavefronts.is_none()
            && fusions.is_none()
            && tiling.is_none()
            && self.pins.rasters.is_none();
        self.traits.pipelines
            && self.explorer.rewrites.skew
            && !matches!(self.explorer.strategy, Strategy::AsWritten)
            && is_free
            && storage.len() + unrolling.len() + partitions.len() + pipelines.len() == 0
    }

    /// The design with the fronts that are pinned, if any are.
    pub fn pinned_wavefronts(&self) -> Option<Result<Finalist, Refusal>> {
        let pinned = self.pins.wavefronts.as_ref().filter(|pinned| !pinned.is_empty())?;
        Some(self.behind(&Fronts::of(self.subject), pinned.clone()))
    }

    /// The best design with fronts, if a nest gains from one; and why each other recurrence is not skewed.
    pub fn choose_wavefronts(&self) -> (Option<Finalist>, Vec<Remark>) {
        if !self.may_advance() {
            return (None, Vec::new());
        }
        let fronts = &Fronts::of(self.subject);
        let misses = fronts.misses.iter().map(|(origin, miss)| {
            RemarkKind::NotSkewed.at(*origin, format!("its recurrence is not skewed: {miss}"))
        });
        if fronts.sites.is_empty() {
            return (None, misses.collect());
        }
        let input = &self.appraise(self.subject.function());
        let mut fewest = input.cycles();
        let mut chosen = Choices::new();
        for site in &fronts.sites {
            let best = Climb { exploration: self, fronts, site, chosen: &chosen, input }.best();
            if let Some(best) = best.filter(|best| best.appraisal.cycles() < fewest) {
                fewest = best.appraisal.cycles();
                chosen.insert(site.id, best.choice);
            }
        }
        let finalist = (!chosen.is_empty()).then(|| self.behind(fronts, chosen).ok());
        (finalist.flatten(), misses.collect())
    }

    /// The best design that begins with `chosen`.
    fn behind(&self, fronts: &Fronts, chosen: Choices) -> Result<Finalist, Refusal> {
        let Advanced { function, reserved } = fronts.advanced(&chosen)?;
        let subject = &self.subject.continuing(function);
        let (wavefronts, narrowing) = (Some(Choices::new()), Some(Narrowing::default()));
        let pins = &Pins { wavefronts, narrowing, ..self.pins.clone() };
        let rest = Exploration { subject, pins, budget: self.budget.clone(), ..*self };
        let mut candidate = rest.contest()?.candidate;
        reserved.release(&mut candidate.function);
        let sites = fronts.sites.iter().filter_map(|site| Some((site, chosen.get(&site.id)?)));
        for (site, choice) in sites {
            candidate.account.forget(site.origin);
            let message = wording::describe(site, choice);
            candidate.account.remarks.push(RemarkKind::Skewed.at(site.origin, message));
        }
        let message =
            "the table needs no memory: its live diagonals are in registers and delay lines";
        candidate
            .account
            .remarks
            .extend(removed([self.subject.function(), subject.function()], message));
        candidate.design.wavefronts = chosen;
        self.ranked(candidate)
    }
}

impl Climb<'_, '_> {
    fn trial(&self, choice: &Wavefront) -> Option<Trial> {
        let mut choices = self.chosen.clone();
        choices.insert(self.site.id, choice.clone());
        let Advanced { mut function, reserved } = self.fronts.advanced(&choices).ok()?;
        reserved.release(&mut function);
        self.exploration.anticipate_narrowing(&mut function);
        let appraisal = self.exploration.appraise(&function);
        Some(Trial { choice: choice.clone(), appraisal, origin: self.site.origin })
    }

    fn best(&self) -> Option<Trial> {
        let rewrites = self.exploration.explorer.rewrites;
        let is_wide = rewrites.unroll && rewrites.partition;
        let most = if is_wide { MOST_COPIES[usize::from(rewrites.caps.fill.is_some())] } else { 1 };
        let menus = match &self.site.form {
            Form::Grid(grid) => {
                let probe = self.probe(menus::probes(grid, rewrites.partition_arguments)?)?;
                vec![menus::skews(grid, probe, most, rewrites.partition_arguments)]
            }
            Form::Triangle(triangle) => menus::steps(triangle, most, rewrites.partition_arguments),
        };
        let trials = menus.iter().filter_map(|menu| self.climb(menu)).flatten();
        trials.min_by(|one, other| one.appraisal.cycles().total_cmp(&other.appraisal.cycles()))
    }

    fn probe(&self, skews: [Skew; 3]) -> Option<Probe> {
        let [one, two, all] = skews.map(|skew| self.trial(&Wavefront::Skew(skew)));
        let one = one?;
        Some(Probe {
            latency: one.pipelines().map(|pipeline| pipeline.depth).max()?.into(),
            interval: one.congestion().into(),
            takes_lanes: two.is_some_and(|two| two.congestion() <= one.congestion()),
            register_interval: all.map(|all| all.interval().into()),
        })
    }

    /// The designs of `menu` that were estimated and are allowed. The first always is, as a fused loop is.
    fn climb(&self, menu: &[Wavefront]) -> Option<Vec<Trial>> {
        let budget = &self.exploration.budget;
        let narrowest = self.trial(menu.first()?)?;
        let (congestion, overflows) =
            (narrowest.congestion(), budget.rank(&narrowest.appraisal).overflows);
        let allowed = |position: usize| {
            self.trial(&menu[position]).filter(|trial| {
                budget.affords(self.input, &trial.appraisal)
                    && (overflows || !budget.rank(&trial.appraisal).overflows)
                    && trial.congestion() <= congestion
            })
        };
        let mut trials = BTreeMap::from([(0, narrowest)]);
        let (mut widest, mut too_wide) = (0, menu.len());
        while widest + 1 < too_wide {
            let middle = widest.midpoint(too_wide);
            match allowed(middle) {
                Some(trial) => (widest, _) = (middle, trials.insert(middle, trial)),
                None => too_wide = middle,
            }
        }
        for position in widest.saturating_sub(RUNNERS_UP)..widest {
            if !trials.contains_key(&position) {
                trials.extend(allowed(position).map(|trial| (position, trial)));
            }
        }
        Some(trials.into_values().collect())
    }
}
