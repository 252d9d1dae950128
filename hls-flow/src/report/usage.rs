//! Holds a design's resources against those of its part and against the user's limits, and names what
//! takes them.
//!
//! A design fits only if its logic, DSPs and block RAMs are all known and none is over. Bambu's area is
//! characterised in LUTs, so it stands for them. Bambu gives no block RAMs, so they are estimated.

use std::cmp::Reverse;

use nestfuse_target::{Capacity, Consumer, Model, ResourceCaps, Resources};

use nestfuse_program::{MemRef, Type};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Figures, Kernel};
use crate::{HlsDesign, design::Role};

/// How many causes of one excess are named.
const CAUSES: usize = 3;
/// A share is rounded up to one part in so many.
const SHARE_STEPS: f64 = 10_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum Resource {
    Lut,
    Ff,
    Dsp,
    Bram,
    Uram,
}

/// What sets the most that a design may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Ceiling {
    Part,
    MaxLut,
    MaxDsp,
    MaxBram,
    MaxUram,
}

/// A resource of which a design takes too much.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Excess {
    pub resource: Resource,
    pub used: u64,
    pub available: u64,
    pub limit: Ceiling,
    /// The largest first.
    pub causes: Vec<Cause>,
}

/// An array or a loop, and how much of one resource it is estimated to take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cause {
    pub what: String,
    pub position: String,
    pub amount: u64,
}

/// The estimated resources of each array and loop of a design.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Breakdown(Vec<Item>);

#[derive(Clone, Debug, PartialEq)]
struct Item {
    what: String,
    position: String,
    resources: Resources,
}

impl Resource {
    fn unit(self) -> &'static str {
        match self {
            Self::Lut => "LUTs",
            Self::Ff => "flip-flops",
            Self::Dsp => "DSPs",
            Self::Bram => "block RAMs",
            Self::Uram => "ultra RAMs",
        }
    }

    fn available(self, capacity: Capacity) -> u64 {
        match self {
            Self::Lut => capacity.lut,
            Self::Ff => capacity.ff,
            Self::Dsp => capacity.dsp,
            Self::Bram => capacity.bram,
            Self::Uram => capacity.uram,
        }
    }

    fn estimated(self, resources: Resources) -> u64 {
        let amount = match self {
            Self::Lut => resources.logic,
            Self::Ff => resources.ff,
            Self::Dsp => resources.dsp,
            Self::Bram => resources.bram,
            Self::Uram => resources.uram,
        };
        amount.round() as u64
    }
}

impl HlsDesign {
    /// The globals that the design holds in memories of its own. A constant with one value needs none.
    pub(super) fn tables(&self, model: &Model) -> impl Iterator<Item = Consumer> {
        let held = self.arrays.iter().filter(|(value, array)| {
            matches!(&array.role, Role::Global { cells, constant, .. } if !constant || cells.len() > 1)
                && !self.function.arguments().contains(value)
        });
        held.map(|(&value, array)| {
            Consumer::array(model, array.origin, value, &self.function.values)
        })
    }
}

impl Breakdown {
    pub fn of(design: &HlsDesign, model: &Model, locations: &[String]) -> Self {
        let item = |Consumer { origin, array, resources }| Item {
            what: array
                .and_then(|array| design.function.values[array].as_memref())
                .map_or_else(|| "loop".to_owned(), array_description),
            position: locations[origin.0 as usize].clone(),
            resources,
        };
        let consumers = model.consumers(&design.function).into_iter().chain(design.tables(model));
        let mut items: Vec<Item> = consumers.map(item).collect();
        // The pieces of one loop of the source are one cause.
        items.sort_by(|one, other| (&one.position, &one.what).cmp(&(&other.position, &other.what)));
        items.dedup_by(|piece, whole| {
            let is_same = (&piece.position, &piece.what) == (&whole.position, &whole.what);
            if is_same {
                whole.resources = whole.resources + piece.resources;
            }
            is_same
        });
        Self(items)
    }

    /// What takes most of `resource`.
    pub(super) fn causes(&self, resource: Resource) -> Vec<Cause> {
        let cause = |item: &Item| Cause {
            what: item.what.clone(),
            position: item.position.clone(),
            amount: resource.estimated(item.resources),
        };
        let mut causes: Vec<Cause> = self.0.iter().map(cause).collect();
        causes.retain(|cause| cause.amount > 0);
        causes.sort_by_key(|cause| Reverse(cause.amount));
        causes.truncate(CAUSES);
        causes
    }

    fn total(&self, resource: Resource) -> u64 {
        self.0.iter().map(|item| resource.estimated(item.resources)).sum()
    }
}

/// Such as `32x32xi16 array`.
fn array_description(array: &MemRef) -> String {
    let shape: String = array.shape.iter().flatten().map(|size| format!("{size}x")).collect();
    let kind = if matches!(array.element, Type::Index | Type::Integer(_)) { 'i' } else { 'f' };
    format!("{shape}{kind}{} array", array.element.bits().unwrap_or_default())
}

/// A sentence, with a space before it; nothing if there is no cause.
pub(super) fn naming(causes: &[Cause]) -> String {
    let named =
        |Cause { what, position, amount }: &Cause| format!("{amount} for the {what} at {position}");
    let each: Vec<String> = causes.iter().map(named).collect();
    if each.is_empty() { String::new() } else { format!(" Estimated: {}.", each.join("; ")) }
}

/// Rounded up, so that only what fits is shown as 100% or less.
pub(super) fn percentage(share: f64) -> String {
    format!("{}%", (100.0 * share - 1e-9).ceil().max(0.0) as u64)
}

impl Figures {
    /// What the figures themselves say of `resource`.
    fn given(&self, resource: Resource) -> Option<u64> {
        match resource {
            Resource::Lut => self.lut.or(self.area),
            Resource::Ff => self.ff,
            Resource::Dsp => self.dsp,
            Resource::Bram => Some(self.bram? + self.unreported_bram.unwrap_or(0)),
            Resource::Uram => self.uram,
        }
    }

    fn used(&self, resource: Resource) -> Option<u64> {
        let estimated = self.breakdown.as_ref().filter(|_| resource == Resource::Bram);
        self.given(resource).or(estimated.map(|breakdown| breakdown.total(resource)))
    }

    pub(super) fn causes(&self, resource: Resource) -> Vec<Cause> {
        self.breakdown.as_ref().map(|breakdown| breakdown.causes(resource)).unwrap_or_default()
    }

    /// Fills in `shares`, `excesses` and `fits`.
    pub fn hold_to(&mut self, capacity: Capacity, limits: ResourceCaps) {
        let of_part = Resource::VARIANTS
            .iter()
            .map(|&resource| (resource, Ceiling::Part, Some(resource.available(capacity))));
        let of_user = [
            (Resource::Lut, Ceiling::MaxLut, limits.max_lut.map(u64::from)),
            (Resource::Dsp, Ceiling::MaxDsp, limits.max_dsp.map(u64::from)),
            (Resource::Bram, Ceiling::MaxBram, limits.max_bram.map(u64::from)),
            (Resource::Uram, Ceiling::MaxUram, limits.max_uram.map(u64::from)),
        ];
        let excess = |(resource, limit, available): (Resource, Ceiling, Option<u64>)| {
            let (used, available) = self.used(resource).zip(available)?;
            let causes = self.causes(resource);
            (used > available).then_some(Excess { resource, used, available, limit, causes })
        };
        self.excesses = of_part.chain(of_user).filter_map(excess).collect();
        let share = |&resource: &Resource| {
            let available = Some(resource.available(capacity)).filter(|&count| count > 0)?;
            let steps = SHARE_STEPS * self.used(resource)? as f64 / available as f64;
            Some((resource, steps.ceil() / SHARE_STEPS))
        };
        self.shares = Resource::VARIANTS.iter().filter_map(share).collect();
        let is_over = self.excesses.iter().any(|excess| excess.limit == Ceiling::Part);
        let is_known = [Resource::Lut, Resource::Dsp, Resource::Bram]
            .iter()
            .all(|&resource| self.used(resource).is_some());
        self.fits = (is_over || is_known).then_some(!is_over);
    }

    /// A sentence for each excess, about the design that `subject` names.
    pub fn excess_notes(&self, subject: &str, part: &str) -> Vec<String> {
        let note = |&Excess { resource, used, available, limit, ref causes }: &Excess| {
            let hedge = if self.given(resource).is_some() { "" } else { "an estimated " };
            let unit = resource.unit();
            let causes = naming(causes);
            match limit {
                Ceiling::Part => format!(
                    "{subject} does not fit {part}: it takes {hedge}{used} {unit} of {available}.{causes}"
                ),
                option => format!(
                    "{subject} does not meet {option}={available}: it takes {hedge}{used} {unit}.{causes}"
                ),
            }
        };
        self.excesses.iter().map(note).collect()
    }
}

impl Kernel {
    /// Holds both sides to the kernel's part, if its capacity is known.
    pub fn hold_to(&mut self, limits: ResourceCaps) {
        let Some(capacity) = self.capacity else { return };
        for figures in self.before.iter_mut().chain(&mut self.after) {
            figures.hold_to(capacity, limits);
        }
    }

    /// What is over a limit after the pass.
    pub fn excess_notes(&self) -> Vec<String> {
        let notes = |after: &Figures| after.excess_notes(&self.name(), &self.part);
        self.after.iter().flat_map(notes).collect()
    }
}
