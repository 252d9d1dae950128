//! What an HLS estimate counts in some code: its terms, its units, and what limits each loop.

use std::collections::BTreeMap;

use nestfuse_program::{Origin, ValueId};

use crate::{FloatUnit, Resources, Term, Terms, flow::Flow, hardware::Traffic, unit::Unit};

/// A loop that Vitis pipelines, with any that it flattens into it.
#[derive(Clone, Debug, PartialEq)]
pub struct Pipeline {
    pub origin: Origin,
    pub trips: f64,
    pub interval: u32,
    pub depth: u32,
    /// Its interval times all its iterations, over all its runs.
    pub initiations: f64,
    /// The counter of its innermost loop.
    pub counter: ValueId,
    /// What keeps its interval above 1.
    pub limit: Option<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// The array of this access has too few ports.
    Ports(Origin),
    /// The FIFO or the stream of this access moves one beat in a cycle.
    Stream(Origin),
    /// The bus of this access is busy, with beats or with requests that are not bursts.
    Bus(Origin),
    /// The value of this operation is needed again before it is ready.
    Recurrence(Origin),
    /// This operation shares one unit with too many others.
    Unit(Origin),
    /// The operations that lead to this one must run one after another.
    Latency(Origin),
}

/// An innermost loop that is not pipelined.
#[derive(Clone, Debug, PartialEq)]
pub struct Body {
    pub origin: Origin,
    /// Over all its runs.
    pub iterations: f64,
    /// The cycles of one, in the mean.
    pub states: f64,
    pub limit: Limit,
}

#[derive(Clone, Debug, Default)]
pub struct Analysis {
    pub terms: Terms,
    pub pipelines: Vec<Pipeline>,
    pub bodies: Vec<Body>,
    /// The regions of tasks, outermost first.
    pub regions: Vec<crate::Region>,
    pub dsp: u32,
    /// 18-kbit blocks.
    pub bram: u32,
    /// Those of them that deep FIFOs need, and that Vitis's own report leaves out.
    pub unreported_bram: u32,
    pub uram: u32,
    pub(crate) traffic: BTreeMap<ValueId, Traffic>,
    /// The operations of the largest body, once that is unrolled.
    pub largest_body: u32,
    /// A trip count depends on data, or on a size that was not given, so the cycles are a guess.
    pub assumed: bool,
    pub units: FloatUnits,
    pub uses: FloatUses,
    /// Partitions that would relieve some pipeline's ports.
    pub wanted_banks: Vec<(ValueId, Vec<i64>)>,
}

impl Analysis {
    /// Takes in code that runs after this, and so shares its float units.
    pub fn absorb_sequential(&mut self, next: Self) {
        self.units = std::mem::take(&mut self.units).with(&next.units);
        self.absorb(next, false);
    }

    /// Takes in code that runs beside this, and so shares no unit.
    pub fn absorb_concurrent(&mut self, task: Self) {
        self.units = std::mem::take(&mut self.units).beside(&task.units);
        self.absorb(task, true);
    }

    fn absorb(&mut self, other: Self, is_concurrent: bool) {
        for (array, traffic) in other.traffic {
            self.note_traffic(array, traffic, is_concurrent);
        }
        self.terms += &other.terms;
        self.pipelines.extend(other.pipelines);
        self.bodies.extend(other.bodies);
        self.regions.extend(other.regions);
        self.largest_body = self.largest_body.max(other.largest_body);
        self.assumed |= other.assumed;
        self.uses = std::mem::take(&mut self.uses).exchanging(&FloatUses::default(), &other.uses);
        self.wanted_banks.extend(other.wanted_banks);
    }

    pub(crate) fn note_traffic(&mut self, array: ValueId, traffic: Traffic, is_concurrent: bool) {
        match self.traffic.get_mut(&array) {
            Some(earlier) => self.terms[Term::SharedBanks] += earlier.join(traffic, is_concurrent),
            None => _ = self.traffic.insert(array, traffic),
        }
    }

    /// Counts units of Vitis that take `cost`.
    pub(crate) fn add_units(&mut self, cost: Resources) {
        self.terms[Term::UnitLuts] += cost.logic;
        self.terms[Term::UnitFfs] += cost.ff;
        self.terms[Term::UnitDsps] += cost.dsp;
    }

    /// Counts the hardware of one of Bambu's blocks, whose operations of one kind share a float unit.
    pub(crate) fn build(&mut self, flow: &Flow) {
        let mut operations = 0;
        for task in flow.tasks.iter().filter(|task| task.unit != Unit::Wire) {
            operations += 1;
            // These are emitted as integer logic, which no two share.
            let is_logic = task.unit == Unit::FloatCompare;
            self.terms[if is_logic { Term::FloatComparators } else { task.unit.term() }] += 1.0;
            if task.unit.is_float() && !is_logic {
                let kind = FloatUnit::new(task.unit, task.double);
                self.units.0.entry(kind).or_insert(1);
                self.uses.add(kind, 1);
            }
        }
        self.largest_body = self.largest_body.max(operations);
    }
}

impl Unit {
    /// The term that counts its operations. Wires are not counted.
    pub(crate) fn term(self) -> Term {
        match self {
            Self::Wire | Self::Logic => Term::Gates,
            Self::Add => Term::Adders,
            Self::Multiply => Term::Multipliers,
            Self::Divide => Term::Dividers,
            Self::Load | Self::Store => Term::Accesses,
            _ => Term::FloatOperations,
        }
    }
}

/// How many of each float unit a design has. Its loops that run in turn share them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FloatUnits(pub(crate) BTreeMap<FloatUnit, u32>);

/// How many operations each kind of float unit serves.
#[derive(Clone, Debug, Default)]
pub struct FloatUses(BTreeMap<FloatUnit, i64>);

impl FloatUnits {
    /// One unit of each kind, with how many there are.
    pub fn kinds(&self) -> impl Iterator<Item = (Self, u32)> {
        self.0.iter().map(|(&kind, &count)| (Self([(kind, 1)].into()), count))
    }

    /// Enough for both at once.
    pub fn beside(mut self, other: &Self) -> Self {
        for (&kind, count) in &other.0 {
            *self.0.entry(kind).or_default() += count;
        }
        self
    }

    /// Enough for both.
    pub fn with(mut self, other: &Self) -> Self {
        for (&kind, &count) in &other.0 {
            let own = self.0.entry(kind).or_default();
            *own = count.max(*own);
        }
        self
    }
}

impl FloatUses {
    pub(crate) fn add(&mut self, kind: FloatUnit, operations: u32) {
        *self.0.entry(kind).or_default() += i64::from(operations);
    }

    /// With the code of `old` replaced by that of `new`.
    pub fn exchanging(mut self, old: &Self, new: &Self) -> Self {
        for (part, sign) in [(old, -1), (new, 1)] {
            for (&kind, count) in &part.0 {
                *self.0.entry(kind).or_default() += sign * count;
            }
        }
        self
    }

    /// The most that one of `units` may have to serve. A tool does not deal them evenly among several.
    pub fn of_busiest(&self, units: &FloatUnits) -> i64 {
        let share = |(kind, &uses): (&FloatUnit, &i64)| {
            2 * uses / (1 + i64::from(units.0.get(kind).copied().unwrap_or(1)))
        };
        self.0.iter().map(share).max().unwrap_or(0)
    }
}
