//! What an HLS estimate counts in some code: its terms, its units, and what limits each loop.

use std::collections::BTreeMap;

use nestfuse_program::{Medium, Origin, ValueId, Values};

use crate::{TargetName, Term, Terms, flow::Flow, resources::block_rams, unit::Unit};

/// A loop that Vitis pipelines, with any that it flattens into it.
#[derive(Clone, Debug, PartialEq)]
pub struct Pipeline {
    pub origin: Origin,
    pub trips: f64,
    /// How often it is started.
    pub entries: f64,
    pub interval: u32,
    pub depth: u32,
    /// Its interval times all its iterations, over all its runs.
    pub initiations: f64,
    /// The counter of its innermost loop.
    pub counter: ValueId,
    /// Those of all its loops, outermost first, each with the copies of its body in one iteration.
    pub counters: Vec<(ValueId, u32)>,
    /// What keeps its interval above 1.
    pub limit: Option<Limit>,
    pub transfers: Vec<Transfer>,
}

/// A pipeline's read or write of a FIFO or a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub origin: Origin,
    pub array: ValueId,
    pub is_store: bool,
    /// From the start of its iteration.
    pub cycle: u32,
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
    pub uram: u32,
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
        self.absorb(next);
    }

    /// Takes in code that runs beside this, and so shares no unit.
    pub fn absorb_concurrent(&mut self, task: Self) {
        for (&kind, count) in &task.units.0 {
            *self.units.0.entry(kind).or_default() += count;
        }
        self.absorb(task);
    }

    fn absorb(&mut self, other: Self) {
        self.terms += &other.terms;
        self.pipelines.extend(other.pipelines);
        self.bodies.extend(other.bodies);
        self.regions.extend(other.regions);
        self.largest_body = self.largest_body.max(other.largest_body);
        self.assumed |= other.assumed;
        self.uses = std::mem::take(&mut self.uses).exchanging(&FloatUses::default(), &other.uses);
        self.wanted_banks.extend(other.wanted_banks);
    }

    /// Counts the memory of a local array.
    pub fn hold(&mut self, array: ValueId, values: &Values) {
        let Some(memref) = values[array].as_memref() else { return };
        let cells: f64 = memref.shape.iter().map(|size| size.unwrap_or(1) as f64).product();
        let banks = values.banks(array).iter().product::<i64>() as u32;
        self.terms[Term::LocalArrays] += f64::from(cells > 1.0);
        let depth = (cells / f64::from(banks)).ceil();
        let bits = memref.element.bits().unwrap_or(32);
        let (count, each) = match values.build(array).storage.medium {
            Some(Medium::Registers | Medium::Lutram) => return,
            Some(Medium::Uram) => {
                (&mut self.uram, bits.div_ceil(72) * (depth / 4096.0).ceil() as u32)
            }
            Some(Medium::Bram) | None => (&mut self.bram, block_rams(depth, bits)),
        };
        *count = count.saturating_add(each.saturating_mul(banks));
    }

    /// Counts the hardware of a flow whose float units can each serve `sharing` of its tasks.
    pub(crate) fn build(&mut self, flow: &Flow, sharing: u32, target: TargetName) {
        let operations = flow.tasks.iter().filter(|task| task.unit != Unit::Wire).count();
        self.largest_body = self.largest_body.max(operations as u32);
        let mut needed = FloatUnits::default();
        for task in &flow.tasks {
            let term = match task.unit {
                Unit::Wire => continue,
                Unit::Logic => Term::Gates,
                Unit::Add => Term::Adders,
                Unit::Multiply => Term::Multipliers,
                Unit::Divide => Term::Dividers,
                Unit::Load | Unit::Store => Term::Accesses,
                // For Bambu these are emitted as integer logic, which no two share.
                Unit::FloatCompare if target == TargetName::Bambu => Term::FloatComparators,
                _ => Term::FloatOperations,
            };
            self.terms[term] += 1.0;
            if term == Term::FloatOperations {
                let unit = if task.unit == Unit::FloatSubtract && target != TargetName::Bambu {
                    Unit::FloatAdd
                } else {
                    task.unit
                };
                *needed.0.entry((unit, task.double)).or_default() += 1;
                *self.uses.0.entry((unit, task.double)).or_default() += 1;
            }
        }
        needed.0.values_mut().for_each(|tasks| *tasks = tasks.div_ceil(sharing));
        self.units = needed.with(&self.units);
    }
}

/// How many of each float unit, single or double, a design has. All its loops share them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FloatUnits(pub(crate) BTreeMap<(Unit, bool), u32>);

/// How many operations each kind of float unit serves.
#[derive(Clone, Debug, Default)]
pub struct FloatUses(BTreeMap<(Unit, bool), i64>);

impl FloatUnits {
    /// One unit of each kind, with how many there are.
    pub fn kinds(&self) -> impl Iterator<Item = (Self, u32)> {
        self.0.iter().map(|(&kind, &count)| (Self([(kind, 1)].into()), count))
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
    /// With the code of `old` replaced by that of `new`.
    pub fn exchanging(mut self, old: &Self, new: &Self) -> Self {
        for (part, sign) in [(old, -1), (new, 1)] {
            for (&kind, count) in &part.0 {
                *self.0.entry(kind).or_default() += sign * count;
            }
        }
        self
    }

    pub fn of_busiest(&self) -> i64 {
        self.0.values().copied().max().unwrap_or(0)
    }
}
