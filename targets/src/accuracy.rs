//! How far an estimate may be trusted.
//!
//! A calibration records the errors that it made on designs that were left out of its fit, for each kind
//! of design and family of parts, with the range of what those designs were. A new design is given the
//! errors of the nearest such group, and is told in what it differs from all of that group.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Family, Figure};

/// A group of fewer designs has no errors worth quoting.
const LEAST_DESIGNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DesignKind {
    /// Loops with small bodies, one after another.
    Loops,
    /// Some body holds many copies of its operations.
    Unrolled,
    /// Tasks run side by side.
    Dataflow,
}

/// What the cells of an array are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NumberKind {
    Integer,
    /// Any float of fewer than 32 bits.
    Half,
    F32,
    F64,
}

/// What the error of a design's estimate is thought to depend on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Character {
    pub kind: DesignKind,
    pub family: Family,
    pub clock: f64,
    pub numbers: BTreeSet<NumberKind>,
    /// The operations of its largest body, once that is unrolled.
    pub body: u32,
    /// The protocols of its array ports.
    pub protocols: BTreeSet<String>,
}

/// Of the relative errors in one figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spread {
    pub designs: usize,
    pub median: f64,
    /// Nine in ten are no larger.
    pub ninetieth: f64,
}

/// The measured designs of one kind on one family.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accuracy {
    pub kind: DesignKind,
    pub family: Family,
    /// The shortest period and the longest.
    pub clocks: [f64; 2],
    pub numbers: BTreeSet<NumberKind>,
    pub largest_body: u32,
    pub protocols: BTreeSet<String>,
    pub errors: BTreeMap<Figure, Spread>,
}

/// What a report says of one estimate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trust {
    pub kind: DesignKind,
    /// The designs that `errors` were measured on; `None` if the calibration records none.
    pub measured_on: Option<String>,
    pub errors: BTreeMap<Figure, Spread>,
    /// Each way in which the design differs from all of those.
    pub outside: Vec<String>,
}

impl DesignKind {
    fn plural(self) -> &'static str {
        match self {
            Self::Loops => "plain loops",
            Self::Unrolled => "unrolled loops",
            Self::Dataflow => "dataflow designs",
        }
    }
}

impl Spread {
    /// `None` if there are no errors. Their signs do not count.
    pub fn of(errors: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut errors: Vec<f64> = errors.into_iter().map(f64::abs).collect();
        errors.sort_by(f64::total_cmp);
        let designs = errors.len();
        // Four decimals keep a file readable, and the same on any machine.
        let ranked = |rank: usize| Some((errors.get(rank)? * 1e4).round() / 1e4);
        let ninetieth = ranked((9 * designs).div_ceil(10).checked_sub(1)?)?;
        Some(Self { designs, median: ranked(designs / 2)?, ninetieth })
    }
}

impl Accuracy {
    /// Sorts designs, each with its relative errors, into groups.
    pub fn of_groups<'a>(
        designs: impl IntoIterator<Item = (&'a Character, BTreeMap<Figure, f64>)>,
    ) -> Vec<Self> {
        let mut groups: BTreeMap<(DesignKind, Family), Vec<_>> = BTreeMap::new();
        for (character, errors) in designs {
            groups.entry((character.kind, character.family)).or_default().push((character, errors));
        }
        let of_group = |((kind, family), members): (_, Vec<(&Character, BTreeMap<_, f64>)>)| {
            let characters = || members.iter().map(|&(character, _)| character);
            let clocks = || characters().map(|character| character.clock);
            let spread = |&figure: &Figure| {
                let errors = members.iter().filter_map(|(_, errors)| errors.get(&figure).copied());
                Some((figure, Spread::of(errors).filter(|all| all.designs >= LEAST_DESIGNS)?))
            };
            Self {
                kind,
                family,
                clocks: [clocks().fold(f64::INFINITY, f64::min), clocks().fold(0.0, f64::max)],
                numbers: characters().flat_map(|own| own.numbers.iter().copied()).collect(),
                largest_body: characters().map(|own| own.body).max().unwrap_or(0),
                protocols: characters().flat_map(|own| own.protocols.iter().cloned()).collect(),
                errors: members.iter().flat_map(|(_, own)| own.keys()).filter_map(spread).collect(),
            }
        };
        groups.into_iter().map(of_group).filter(|group| !group.errors.is_empty()).collect()
    }

    /// Such as `plain loops on 7-series`.
    pub fn title(&self) -> String {
        format!("{} on {}", self.kind.plural(), self.family)
    }

    fn differences(&self, design: &Character) -> Vec<String> {
        let [shortest, longest] = self.clocks;
        let mut found = Vec::new();
        if design.kind != self.kind {
            found.push(design.kind.plural().to_owned());
        }
        if design.family != self.family {
            found.push(format!("the {} family", design.family));
        }
        if !(shortest..=longest).contains(&design.clock) {
            found.push(format!("a clock of {} ns", design.clock));
        }
        found.extend(design.numbers.difference(&self.numbers).map(|kind| format!("{kind} data")));
        if design.body > self.largest_body {
            found.push(format!("a body of {} operations", design.body));
        }
        let protocols = design.protocols.difference(&self.protocols);
        found.extend(protocols.map(|protocol| format!("{protocol} ports")));
        found
    }
}

impl Trust {
    pub fn of(design: &Character, groups: &[Accuracy]) -> Self {
        let distance =
            |group: &&Accuracy| (group.kind != design.kind, group.family != design.family);
        let nearest = groups.iter().min_by_key(distance);
        Self {
            kind: design.kind,
            measured_on: nearest.map(Accuracy::title),
            errors: nearest.map(|group| group.errors.clone()).unwrap_or_default(),
            outside: nearest.map(|group| group.differences(design)).unwrap_or_default(),
        }
    }

    /// A sentence on the measured errors.
    pub fn errors_note(&self) -> String {
        let Some(group) = &self.measured_on else {
            return "The calibration records no measured error.".to_owned();
        };
        let designs = self.errors.values().map(|spread| spread.designs).max().unwrap_or(0);
        let described = |(figure, spread): (&Figure, &Spread)| {
            let [median, most] = [spread.median, spread.ninetieth].map(|error| 100.0 * error);
            format!("{} {median:.1}% ({most:.0}%)", figure.label())
        };
        let errors: Vec<String> = self.errors.iter().map(described).collect();
        format!(
            "Measured error on {designs} {group}, as the median (and for 9 in 10): {}.",
            errors.join(", ")
        )
    }
}
