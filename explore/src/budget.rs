//! What a function may take of the part, and how that is shared among its sites.

use std::{cmp::Ordering, collections::BinaryHeap};

use nestfuse_program::{Function, Opcode};
use nestfuse_target::{Analysis, FloatUnits, FloatUses, Resources, Target};

use crate::{Rewrites, appraisal::Appraisal};

/// Of two designs whose cycles differ by less than this share, the one with fewer block RAMs is the better.
pub const TIE: f64 = 0.01;
/// Estimates that differ by less than this share are equal.
const NOISE: f64 = 0.002;
/// Sites are priced apart, so a whole function's area may come out a little above their sum.
const AREA_SLACK: f64 = 1.02;
/// Under `fill`, all that counts against a design apart from its cycles comes to at most this share of them. It is meant
/// to break ties, but a wide design has thousands of accesses, and of bytes, for each cycle.
const MOST_HANDICAP: f64 = 0.02;

/// The limits, and the function as it stands.
#[derive(Clone)]
pub struct Budget<'a> {
    target: &'a dyn Target,
    /// What a design that fits may take: the part, within the caps.
    ceiling: Resources,
    /// What any design may take. A limit that the input already passes stands at the input's figure.
    bounds: Resources,
    area: f64,
    most_uses: i64,
    is_filling: bool,
    /// What the globals take, as the input has them.
    tables: Resources,
    input_cycles: f64,
    input_fits: bool,
    cycles: f64,
    own: Resources,
    units: FloatUnits,
    uses: FloatUses,
}

/// On what condition area is spent.
#[derive(Clone, Copy)]
pub struct Spending {
    /// A step must save this share of the cycles for each share by which it grows the area.
    pub least_return: f64,
    pub within_area: bool,
}

#[derive(Clone)]
pub struct Variant<Choice> {
    pub choice: Choice,
    pub appraisal: Appraisal,
}

/// What one site could become. The site as it is comes first.
pub struct Menu<Choice> {
    pub variants: Vec<Variant<Choice>>,
    /// The last is taken, whatever it costs.
    pub is_pinned: bool,
}

/// Lower is better, field by field.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Rank {
    /// It is slower than the input for no gain in fit, or takes more than it may.
    pub is_rejected: bool,
    pub overflows: bool,
    score: f64,
}

impl Rank {
    /// A design of more cycles than these neither beats nor ties with this one.
    pub fn goal(self) -> f64 {
        if self.is_rejected || self.overflows { f64::INFINITY } else { self.score * (1.0 + TIE) }
    }
}

/// One site taking another of its variants.
#[derive(PartialEq)]
struct Upgrade {
    /// Cycles saved for each unit of area; infinite if it takes none.
    worth: f64,
    saving: f64,
    site: usize,
    variant: usize,
}

impl Eq for Upgrade {}

impl Ord for Upgrade {
    fn cmp(&self, other: &Self) -> Ordering {
        let earlier = (other.site, other.variant).cmp(&(self.site, self.variant));
        self.worth.total_cmp(&other.worth).then(self.saving.total_cmp(&other.saving)).then(earlier)
    }
}

impl PartialOrd for Upgrade {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// What the globals that `function` uses take.
fn tables(target: &dyn Target, function: &Function) -> Resources {
    let mut names = Vec::new();
    let mut taken = Resources::default();
    function.walk(&mut |node| match node.opcode() {
        Some(Opcode::GetGlobal(name)) if !names.contains(&name) => {
            names.push(name);
            taken = taken + target.array_cost(*node.results()[0], &function.values);
        }
        _ => {}
    });
    taken
}

impl<'a> Budget<'a> {
    pub fn new(target: &'a dyn Target, rewrites: &Rewrites, function: &Function) -> Self {
        let input = Appraisal::of_function(target, function).estimate;
        let Analysis { units, uses, .. } = input.analysis;
        let total = input.own + target.resources_of_units(&units);
        let tables = tables(target, function);
        let left_of = |part| (rewrites.caps.within(part) - tables).max(Resources::default());
        let ceiling = left_of(target.capacity());
        let fits_part = (total + tables).is_within(target.capacity());
        let margin = target.traits().area_margin;
        let growth = match rewrites.caps.fill {
            // The tool's own area is what a report holds to the part's LUTs.
            Some(_) if margin.is_some() => left_of(target.part()).logic - target.area(total),
            Some(_) => f64::INFINITY,
            None => target.area(total) * (rewrites.max_area - 1.0),
        };
        let growth =
            margin.map_or(growth, |margin| (growth * margin.share - margin.reserve).max(0.0));
        // An input with over half as many uses is not held to the limit: it could not be unrolled at all.
        let most_uses = margin
            .map(|margin| margin.most_uses)
            .filter(|&most| 2 * uses.of_busiest(&units) <= most);
        Self {
            target,
            ceiling,
            bounds: if fits_part { ceiling } else { left_of(Resources::UNLIMITED) }.max(total),
            area: target.area(total) + growth,
            most_uses: most_uses.unwrap_or(i64::MAX),
            is_filling: rewrites.caps.fill.is_some() && target.traits().pipelines,
            tables,
            input_cycles: input.cycles,
            input_fits: total.is_within(ceiling),
            cycles: input.cycles,
            own: input.own,
            units,
            uses,
        }
    }

    /// The same limits, for a function that stands at `now`.
    pub fn at(&self, now: &Appraisal) -> Self {
        let Analysis { units, uses, .. } = &now.estimate.analysis;
        Self {
            cycles: now.cycles(),
            own: now.estimate.own,
            units: units.clone(),
            uses: uses.clone(),
            ..*self
        }
    }

    /// Counts against `appraisal`, which is of `function`, what the banks of its globals add.
    pub fn charge_tables(&self, appraisal: &mut Appraisal, function: &Function) {
        appraisal.estimate.own =
            appraisal.estimate.own + tables(self.target, function) - self.tables;
    }

    /// What `max-area` allows, in the target's unit.
    pub fn area(&self) -> f64 {
        self.area
    }

    /// All that a whole function takes of the part, with its units and its globals.
    pub fn taken(&self, function: &Appraisal) -> Resources {
        self.at(function).total() + self.tables
    }

    fn total(&self) -> Resources {
        self.own + self.target.resources_of_units(&self.units)
    }

    /// Of a whole function. Where the target has no margin, fusion itself is free of `max-area`.
    pub fn rank(&self, function: &Appraisal) -> Rank {
        let total = self.at(function).total();
        let overflows = !total.is_within(self.ceiling);
        let is_slower = function.cycles() > self.input_cycles * (1.0 + NOISE);
        let is_too_large = self.target.traits().area_margin.is_some()
            && self.target.area(total) > AREA_SLACK * self.area;
        let most =
            if self.is_filling { function.cycles() * (1.0 + MOST_HANDICAP) } else { f64::INFINITY };
        Rank {
            is_rejected: (is_slower || is_too_large) && (overflows || self.input_fits)
                || !total.is_within(self.bounds),
            overflows,
            score: function.score().min(most) * total.share_of(self.ceiling).max(1.0),
        }
    }

    fn after(&self, old: &Appraisal, new: &Appraisal) -> Self {
        let [old, new] = [&old.estimate, &new.estimate];
        Self {
            cycles: self.cycles + new.cycles - old.cycles,
            own: self.own + new.own - old.own,
            units: self.units.clone().with(&new.analysis.units),
            uses: self.uses.clone().exchanging(&old.analysis.uses, &new.analysis.uses),
            ..*self
        }
    }

    /// Whether the limits leave room for one change, were it the only one.
    pub fn affords(&self, old: &Appraisal, new: &Appraisal) -> bool {
        self.allows(&self.after(old, new), 0.0, Spending { least_return: 0.0, within_area: true })
    }

    fn allows(&self, next: &Self, saving: f64, spending: Spending) -> bool {
        let [now, then] = [self.total(), next.total()];
        let [area, grown] = [now, then].map(|resources| self.target.area(resources));
        let is_within_area = grown <= self.area.max(area)
            && next.uses.of_busiest(&next.units)
                <= self.most_uses.max(self.uses.of_busiest(&self.units));
        then.is_within(self.ceiling.max(now))
            && (is_within_area || !spending.within_area)
            && saving * area >= spending.least_return * (grown - area) * next.cycles
    }

    /// For each site, the variant that it takes. The upgrade that saves most for its area is taken, again
    /// and again, if it is allowed.
    pub fn choose<Choice>(mut self, menus: &[Menu<Choice>], spending: Spending) -> Vec<usize> {
        let mut chosen = vec![0; menus.len()];
        let mut refused: Vec<Vec<bool>> =
            menus.iter().map(|menu| vec![menu.is_pinned; menu.variants.len()]).collect();
        let appraisal = |site: usize, variant: usize| &menus[site].variants[variant].appraisal;
        for (site, menu) in menus.iter().enumerate().filter(|(_, menu)| menu.is_pinned) {
            chosen[site] = menu.variants.len() - 1;
            self = self.after(appraisal(site, 0), appraisal(site, chosen[site]));
        }
        let mut queue: BinaryHeap<Upgrade> = (0..menus.len())
            .filter_map(|site| self.best_upgrade(site, &menus[site], chosen[site], &refused[site]))
            .collect();
        while let Some(Upgrade { saving, site, variant, .. }) = queue.pop() {
            let next = self.after(appraisal(site, chosen[site]), appraisal(site, variant));
            if self.allows(&next, saving, spending) {
                self = next;
                chosen[site] = variant;
            } else {
                refused[site][variant] = true;
            }
            queue.extend(self.best_upgrade(site, &menus[site], chosen[site], &refused[site]));
        }
        self.shed_memory(menus, &mut chosen, Spending { least_return: 0.0, ..spending });
        chosen
    }

    fn best_upgrade<Choice>(
        &self,
        site: usize,
        menu: &Menu<Choice>,
        current: usize,
        refused: &[bool],
    ) -> Option<Upgrade> {
        let now = &menu.variants[current].appraisal;
        let upgrade = |variant: usize| {
            let then = &menu.variants[variant].appraisal;
            let saving = Some(now.score() - then.score()).filter(|&saving| saving > 1e-6)?;
            let growth =
                self.target.area(self.after(now, then).total()) - self.target.area(self.total());
            Some(Upgrade { worth: saving / growth.max(0.0), saving, site, variant })
        };
        (0..refused.len()).filter(|&variant| !refused[variant]).filter_map(upgrade).max()
    }

    /// Frees block RAMs, the cheapest first, while there are too many or the cycles are still tied.
    fn shed_memory<Choice>(
        mut self,
        menus: &[Menu<Choice>],
        chosen: &mut [usize],
        spending: Spending,
    ) {
        let tied = self.cycles * (1.0 + TIE);
        loop {
            let mut cheapest: Option<(f64, usize, usize, Self)> = None;
            for (site, menu) in menus.iter().enumerate().filter(|(_, menu)| !menu.is_pinned) {
                let now = &menu.variants[chosen[site]].appraisal;
                for (variant, Variant { appraisal: then, .. }) in menu.variants.iter().enumerate() {
                    let freed = now.block_rams() - then.block_rams();
                    let price = (then.score() - now.score()) / freed;
                    if freed <= 0.0 || cheapest.as_ref().is_some_and(|(least, ..)| *least <= price)
                    {
                        continue;
                    }
                    let next = self.after(now, then);
                    let is_tied = next.cycles <= tied && then.needs_less_memory(now);
                    if (is_tied || self.own.bram > self.ceiling.bram)
                        && self.allows(&next, 0.0, spending)
                    {
                        cheapest = Some((price, site, variant, next));
                    }
                }
            }
            let Some((_, site, variant, next)) = cheapest else { return };
            chosen[site] = variant;
            self = next;
        }
    }
}
