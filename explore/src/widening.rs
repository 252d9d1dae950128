//! Spends a `fill` on a tool that pipelines no loop: longer bodies, more float units, and banks.
//!
//! Such a tool waits for the end of a body before it starts the next, so only a long body keeps units busy.
//! Each stored candidate is unrolled again at a middle width, and the best of them at its neighbours. The
//! units and banks of each are then halved for as long as that costs next to nothing.

use std::collections::BTreeMap;

use nestfuse_program::{Access, FixedBanks, Node, UnitKind, ValueId, Values, walk};
use nestfuse_schedule::remark::RemarkKind;
use nestfuse_transform::{ArrayId, Design, Partitionable, Refusal, Stage};
use strum::VariantArray;

use crate::{
    budget::Spending,
    contest::Finalist,
    exploration::{Candidate, Exploration},
    unrolling::UnrollingCache,
};

/// All the halving together may add this share to the cycles.
const TRIMMING: f64 = 0.04;
/// The widest design is taken only if it brings the cycles below this share.
const WIDEST_GAIN: f64 = 0.85;
/// A bank serves so many accesses of a body without being its limit: other work takes as long.
const ACCESSES_OF_A_BANK: usize = 6;

/// How far unrolling goes, and what it counts on.
#[derive(Clone, Copy)]
pub struct Width {
    /// The most copies of a body.
    pub copies: i64,
    /// Of each kind.
    units: u32,
    /// The most that one loop asks of an array, where the tool has no banks of its own.
    pub banks: i64,
    pub spending: Spending,
}

impl Width {
    /// Area is not spent for next to nothing.
    pub const PLAIN: Self = Self {
        copies: 16,
        units: 1,
        banks: 1,
        spending: Spending { least_return: 0.1, within_area: true },
    };

    /// The tool's own time grows faster than a body does, so area must return more here.
    fn with_units(units: u32) -> Self {
        let spending = Spending { least_return: 0.25, within_area: true };
        Self { copies: 64, units, banks: i64::from(units), spending }
    }
}

/// What can be halved.
#[derive(Clone, Copy)]
enum Supply {
    Units(UnitKind),
    /// Those of one dimension.
    Banks(ArrayId, usize),
}

impl Supply {
    fn all(design: &Design) -> Vec<Self> {
        let banks = design.partitions.iter().flat_map(|(&array, banks)| {
            (0..banks.len()).map(move |dimension| Self::Banks(array, dimension))
        });
        design.units.keys().copied().map(Self::Units).chain(banks).collect()
    }

    /// `None` if there is only one.
    fn halved(self, design: &Design) -> Option<Design> {
        let mut design = design.clone();
        match self {
            Self::Units(kind) => *design.units.get_mut(&kind).filter(|count| **count > 1)? /= 2,
            Self::Banks(array, dimension) => {
                let banks = design.partitions.get_mut(&array)?;
                *banks.get_mut(dimension).filter(|count| **count > 1)? /= 2
            }
        }
        Some(design)
    }
}

impl Exploration<'_, '_> {
    pub fn may_widen(&self) -> bool {
        let rewrites = &self.explorer.rewrites;
        self.traits.counts_states
            && rewrites.caps.fill.is_some()
            && (rewrites.unroll || rewrites.jam)
            && !self.pins.is_whole()
    }

    /// Gives the candidate the units of the width in hand, unless they are pinned.
    pub fn choose_units(&self, candidate: &mut Candidate) -> Result<(), Refusal> {
        let offered = UnitKind::VARIANTS.iter().map(|&kind| (kind, self.width.units));
        let offered = || offered.filter(|&(_, count)| count > 1).collect();
        candidate.design.units = self.pins.units.clone().unwrap_or_else(offered);
        candidate.apply(Stage::Units, self.subject)
    }

    /// The wide designs of `stored`, whose storage is chosen. One that is refused leaves the plain ones.
    pub fn widen(&mut self, stored: &[Candidate]) -> Vec<Finalist> {
        let middling = self.at_width(Width::with_units(4), stored);
        let best = middling
            .into_iter()
            .zip(stored)
            .filter_map(|(finalist, source)| Some((finalist?, source)))
            .reduce(|one, other| if other.0.rank < one.0.rank { other } else { one });
        let Some((middle, source)) = best else { return Vec::new() };
        let [narrow, widest] = [2, 8].map(|units| {
            self.at_width(Width::with_units(units), std::slice::from_ref(source)).pop().flatten()
        });
        let gains =
            |widest: &Finalist| widest.appraisal.cycles() < WIDEST_GAIN * middle.appraisal.cycles();
        let widest = widest.filter(gains);
        narrow.into_iter().chain([middle]).chain(widest).collect()
    }

    fn at_width(&mut self, width: Width, stored: &[Candidate]) -> Vec<Option<Finalist>> {
        self.width = width;
        let mut cache = UnrollingCache::default();
        let complete = |candidate: &Candidate| self.widened(candidate.clone(), &mut cache).ok();
        let finalists = stored.iter().map(complete).collect();
        self.width = Width::PLAIN;
        finalists
    }

    fn widened(
        &self,
        mut candidate: Candidate,
        cache: &mut UnrollingCache,
    ) -> Result<Finalist, Refusal> {
        self.choose_units(&mut candidate)?;
        self.choose_unrolling(&mut candidate, cache)?;
        self.trim(&mut candidate)?;
        let Candidate { design, function, account } = &mut candidate;
        let notes = supplies(design);
        account.remarks.extend(notes.map(|notes| RemarkKind::Unrolled.at(function.origin, notes)));
        self.choose_sharing(&mut candidate)?;
        self.finish(candidate)
    }

    fn trim(&self, candidate: &mut Candidate) -> Result<(), Refusal> {
        self.keep_granted_banks(candidate)?;
        let start = self.appraise(&candidate.function);
        let most_uses = self.traits.area_margin.map_or(i64::MAX, |margin| margin.most_uses);
        let most_uses = most_uses.max(start.uses_of_a_unit());
        let is_free = |supply: &Supply| match supply {
            Supply::Units(_) => self.pins.units.is_none(),
            Supply::Banks(array, _) => !self.pins.partitions.contains_key(array),
        };
        for supply in Supply::all(&candidate.design).into_iter().filter(is_free) {
            while let Some(halved) = supply.halved(&candidate.design) {
                let kept = self.supply(candidate, halved)?;
                let now = self.appraise(&candidate.function);
                if now.cycles() > (1.0 + TRIMMING) * start.cycles()
                    || now.uses_of_a_unit() > most_uses
                {
                    self.supply(candidate, kept)?;
                    break;
                }
            }
        }
        Ok(())
    }

    /// Each loop asked for its own banks, and another may leave the array fewer.
    fn keep_granted_banks(&self, candidate: &mut Candidate) -> Result<(), Refusal> {
        let Candidate { design, function, .. } = &*candidate;
        let fixed = FixedBanks::of(&function.blocks[0].nodes);
        let mut design = design.clone();
        for (id, Partitionable { array, .. }) in Partitionable::all(function) {
            if let Some(banks) = design.partitions.get_mut(&id)
                && !self.pins.partitions.contains_key(&id)
            {
                *banks = fixed.granted(array, &function.values);
            }
        }
        self.supply(candidate, design).map(drop)
    }

    /// Gives the candidate the units and banks of `design`, and gives back the design that it had.
    fn supply(&self, candidate: &mut Candidate, design: Design) -> Result<Design, Refusal> {
        let former = std::mem::replace(&mut candidate.design, design);
        candidate.apply(Stage::Units, self.subject)?;
        candidate.apply(Stage::Partitioning, self.subject)?;
        Ok(former)
    }
}

/// For each array that `nodes` access often, up to `most` banks that spread those accesses.
pub fn spreading_banks(nodes: &[Node], values: &Values, most: i64) -> Vec<(ValueId, Vec<i64>)> {
    let fixed = FixedBanks::of(nodes);
    let mut accesses: BTreeMap<ValueId, Vec<&Access>> = BTreeMap::new();
    walk(nodes, &mut |node| {
        if let Some(access) = node.access() {
            accesses.entry(access.array).or_default().push(access);
        }
    });
    let spread = |(array, own): (ValueId, Vec<&Access>)| {
        let busiest = |banks: &Vec<i64>| {
            let mut loads = vec![0; banks.iter().product::<i64>() as usize];
            own.iter().for_each(|access| loads[fixed.bank(access, banks)] += 1);
            loads.into_iter().max().unwrap_or(0)
        };
        let limits = fixed.most(array, values);
        let mut banks = vec![1; limits.len()];
        while banks.iter().product::<i64>() < most && busiest(&banks) > ACCESSES_OF_A_BANK {
            let doubled = (0..banks.len()).filter(|&at| banks[at] < limits[at]).map(|at| {
                let mut doubled = banks.clone();
                doubled[at] *= 2;
                doubled
            });
            match doubled.min_by_key(busiest).filter(|next| busiest(next) < busiest(&banks)) {
                Some(next) => banks = next,
                None => break,
            }
        }
        banks.iter().any(|&count| count > 1).then_some((array, banks))
    };
    accesses.into_iter().filter_map(spread).collect()
}

/// What a design has more than one of, in words.
fn supplies(design: &Design) -> Option<String> {
    let units = design.units.iter().filter(|(_, count)| **count > 1);
    let units = units.map(|(kind, count)| format!("{count} {kind} units"));
    let banks = design.partitions.iter().map(|(id, banks)| (id, banks.iter().product::<i64>()));
    let banks =
        banks.filter(|(_, count)| *count > 1).map(|(id, count)| format!("{id} in {count} banks"));
    let notes: Vec<String> = units.chain(banks).collect();
    (!notes.is_empty()).then(|| format!("widened: {}", notes.join(", ")))
}
