//! Shares the area that a function may take among its nests.

use std::{cmp::Ordering, collections::BinaryHeap};

use nestfuse_schedule::cost::Target;

use super::{Estimate, Planner};
use crate::{
    Model, Resources,
    model::{FloatUnits, FloatUses},
};

/// The area estimate errs, and `max-area` should hold for Bambu's own figure. So its designs are planned
/// to take this share of the growth that is allowed, less a few multiplexers, which count in a small design.
const BAMBU_CAUTION: f64 = 0.66;
const BAMBU_MARGIN: f64 = 130.0;
/// Bambu gives no area for a design in which more operations share a unit: it knows no larger multiplexer.
/// An input that has over half as many is not held to this, since it could then not be unrolled at all.
const BAMBU_USES: i64 = 64;

#[derive(Clone)]
pub struct Budget<'a> {
    model: Option<&'a Model>,
    area: f64,
    dsp: f64,
    bram: f64,
    most_uses: i64,
    /// The function as it stands.
    cycles: f64,
    own: Resources,
    units: FloatUnits,
    uses: FloatUses,
}

/// How a choice is made.
#[derive(Clone, Copy)]
pub struct Terms {
    /// A step must save this share of the cycles for each share by which it grows the area.
    pub thrift: f64,
    pub within_area: bool,
}

/// One site taking another of its variants.
#[derive(PartialEq)]
struct Step {
    /// Cycles saved for each unit of area; infinite if it takes none.
    worth: f64,
    saving: f64,
    site: usize,
    variant: usize,
}

impl Eq for Step {}

impl Ord for Step {
    fn cmp(&self, other: &Self) -> Ordering {
        let earlier = (other.site, other.variant).cmp(&(self.site, self.variant));
        self.worth.total_cmp(&other.worth).then(self.saving.total_cmp(&other.saving)).then(earlier)
    }
}

impl PartialOrd for Step {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<'a> Budget<'a> {
    /// A limit that the input already passes stands at the input's figure.
    pub fn new(planner: &'a Planner, input: &Estimate) -> Self {
        let (cycles, own, units, uses) = Default::default();
        let mut budget = Self {
            model: planner.model.as_ref(),
            area: 0.0,
            dsp: 0.0,
            bram: 0.0,
            most_uses: i64::MAX,
            cycles,
            own,
            units,
            uses,
        }
        .spent(input);
        let (total, rewrites) = (budget.total(), &planner.rewrites);
        let is_bambu = planner.setting.target == Target::Bambu;
        if is_bambu && 2 * budget.uses.of_busiest() <= BAMBU_USES {
            budget.most_uses = BAMBU_USES;
        }
        let (caution, margin) = if is_bambu { (BAMBU_CAUTION, BAMBU_MARGIN) } else { (1.0, 0.0) };
        let limit =
            |given: Option<u32>, now: f64| given.map_or(f64::INFINITY, |it| now.max(it.into()));
        let area = budget.area_of(total);
        budget.area = area + (area * caution * (rewrites.max_area - 1.0) - margin).max(0.0);
        (budget.dsp, budget.bram) =
            (limit(rewrites.max_dsp, total.dsp), limit(rewrites.max_bram, total.bram));
        budget
    }

    /// The same limits, for a function that stands at `now`.
    pub fn spent(&self, now: &Estimate) -> Self {
        let (units, uses) = (now.analysis.units.clone(), now.analysis.uses.clone());
        Self { cycles: now.cycles, own: now.own, units, uses, ..*self }
    }

    fn total(&self) -> Resources {
        self.model.map_or(self.own, |model| self.own + model.resources_of_units(&self.units))
    }

    fn area_of(&self, resources: Resources) -> f64 {
        self.model.map_or(0.0, |model| model.area(resources))
    }

    /// Whether a whole function keeps the limits. Under Vitis, fusion itself is free of `max-area`.
    pub fn admits(&self, estimate: &Estimate) -> bool {
        let (total, is_bambu) = (
            self.spent(estimate).total(),
            self.model.is_some_and(|it| it.calibration.target == Target::Bambu),
        );
        total.dsp <= self.dsp
            && total.bram <= self.bram
            && (!is_bambu || self.area_of(total) <= 1.02 * self.area)
    }

    fn after(&self, old: &Estimate, new: &Estimate) -> Self {
        let units = self.units.clone().with(&new.analysis.units);
        Self {
            cycles: self.cycles + new.cycles - old.cycles,
            own: self.own + new.own - old.own,
            units,
            uses: self.uses.clone().exchanging(&old.analysis.uses, &new.analysis.uses),
            ..*self
        }
    }

    /// Whether the limits leave room for one change, were it the only one.
    pub fn affords(&self, old: &Estimate, new: &Estimate) -> bool {
        self.allows(&self.after(old, new), 0.0, Terms { thrift: 0.0, within_area: true })
    }

    fn allows(&self, next: &Self, saving: f64, terms: Terms) -> bool {
        let (now, then) = (self.total(), next.total());
        let (area, grown) = (self.area_of(now), self.area_of(then));
        let fits = grown <= self.area.max(area)
            && next.uses.of_busiest() <= self.most_uses.max(self.uses.of_busiest());
        then.dsp <= self.dsp.max(now.dsp)
            && then.bram <= self.bram.max(now.bram)
            && (!terms.within_area || fits)
            && saving * area >= terms.thrift * (grown - area) * next.cycles
    }

    /// For each site, the variant that it takes. Each starts at its first, and the step that saves most
    /// for its area is taken, again and again, if it is allowed.
    pub fn choose(mut self, sites: &[Vec<&Estimate>], terms: Terms) -> Vec<usize> {
        let mut chosen = vec![0; sites.len()];
        let mut refused: Vec<Vec<bool>> =
            sites.iter().map(|variants| vec![false; variants.len()]).collect();
        let mut queue: BinaryHeap<Step> = (0..sites.len())
            .filter_map(|site| self.best_step(site, &sites[site], 0, &refused[site]))
            .collect();
        while let Some(Step { saving, site, variant, .. }) = queue.pop() {
            let next = self.after(sites[site][chosen[site]], sites[site][variant]);
            if self.allows(&next, saving, terms) {
                (self, chosen[site]) = (next, variant);
            } else {
                refused[site][variant] = true;
            }
            queue.extend(self.best_step(site, &sites[site], chosen[site], &refused[site]));
        }
        chosen
    }

    fn best_step(
        &self,
        site: usize,
        variants: &[&Estimate],
        current: usize,
        refused: &[bool],
    ) -> Option<Step> {
        let step = |variant: usize| {
            let saving = variants[current].score() - variants[variant].score();
            let growth = self.area_of(self.after(variants[current], variants[variant]).total())
                - self.area_of(self.total());
            (saving > 1e-6).then(|| Step { worth: saving / growth.max(0.0), saving, site, variant })
        };
        (0..variants.len()).filter(|&variant| !refused[variant]).filter_map(step).max()
    }
}
