//! The cycles that an iteration needs for its accesses to one array, given its banks and their ports.
//!
//! Accesses whose subscripts differ only by constants are in different cyclic banks unless the constants are
//! congruent, even where the banks are not constant: the tool then rotates them through multiplexers. Other
//! accesses are apart only if that shows in their constants. The arms of a branch share their ports.

use nestfuse_program::Partition;
use smallvec::SmallVec;

use super::{
    graph::{Array, Cell, Graph, Op, OpId},
    index::{FormId, Forms, Index, gcd},
    memory::{Dimension, Kind, Ports},
};
use crate::{Anticipation, Unit};

/// The most banks that are proposed to the search for one array.
const MAX_WANTED_BANKS: i64 = 16;

type Bank = SmallVec<[i64; 3]>;

/// The accesses of one array that take a port in an iteration.
pub struct Demand<'a> {
    pub graph: &'a Graph,
    pub array: &'a Array,
    pub accesses: Vec<OpId>,
}

/// The first and the last of the blocks that a subscript may fall in.
fn blocks(forms: &Forms, subscript: Index, dimension: Dimension) -> (i64, i64) {
    let Dimension { extent, partition } = dimension;
    let (least, most) = forms.range(subscript);
    let block = |end: i64| partition.bank_of(end.clamp(0, extent - 1), extent);
    (block(least), block(most))
}

impl Graph {
    /// How many banks an access may reach, through a multiplexer if they are several.
    pub fn reach(&self, op: &Op) -> u32 {
        let (Some(cell), Some(array)) = (op.cell, self.array_of(op)) else { return 1 };
        let within = |(&subscript, &dimension): (&Index, &Dimension)| match dimension.partition {
            Partition::Cyclic(banks) => {
                let step = gcd(banks, self.forms[subscript.form].divisor);
                let (least, most) = self.forms.range(subscript);
                (banks / step).min((most.saturating_sub(least) / step).saturating_add(1))
            }
            Partition::Block(_) => {
                let (first, last) = blocks(&self.forms, subscript, dimension);
                last - first + 1
            }
        };
        let dimensions = self.cells[cell].subscripts.iter().zip(&array.memory.dimensions);
        dimensions.map(within).fold(1, i64::saturating_mul).clamp(1, 1 << 20) as u32
    }

    /// Whether one window could serve two accesses: they differ by constants along the two innermost loops.
    fn share_window(&self, one: &Cell, other: &Cell) -> bool {
        let mut levels = self.levels.iter().rev().map(|level| self.ops[level.counter].varies);
        let innermost = levels.next().unwrap_or(0);
        let reach = innermost | levels.next().unwrap_or(0);
        let mut pairs = one.subscripts.iter().zip(&other.subscripts);
        one.is_akin_to(other)
            && one.subscripts.iter().any(|&subscript| self.varies(subscript) & innermost != 0)
            && pairs.all(|(&ours, &theirs)| ours == theirs || self.varies(ours) & reach != 0)
    }
}

impl<'a> Demand<'a> {
    pub fn of(graph: &'a Graph, array: &'a Array, anticipation: Anticipation) -> Self {
        let mut accesses = array.accesses.clone();
        accesses.retain(|&at| graph.takes_port(&graph.ops[at]));
        if accesses.iter().any(|&at| graph.ops[at].is_between) {
            // The code between the levels finds in a register what the innermost loop holds there.
            let held = accesses.iter().map(|&at| &graph.ops[at]);
            let held = held.filter(|op| !op.is_between && graph.is_held(op));
            let held: rustc_hash::FxHashSet<_> = held.map(|op| op.cell).collect();
            accesses.retain(|&at| !graph.ops[at].is_between || !held.contains(&graph.ops[at].cell));
        }
        if anticipation.windows || anticipation.copies {
            let mut kept: Vec<OpId> = Vec::new();
            for at in accesses {
                let unit = graph.ops[at].unit;
                let is_copied = anticipation.copies && array.memory.is_local && unit == Unit::Load;
                let serves = |&other: &OpId| {
                    let is_alike = || graph.share_window(graph.cell_of(other), graph.cell_of(at));
                    graph.ops[other].unit == unit
                        && (is_copied || anticipation.windows && is_alike())
                };
                if !kept.iter().any(serves) {
                    kept.push(at);
                }
            }
            accesses = kept;
        }
        Self { graph, array, accesses }
    }

    pub fn cycles(&self) -> u32 {
        self.cycles_with(&self.array.memory.dimensions)
    }

    fn cycles_with(&self, dimensions: &[Dimension]) -> u32 {
        let ports = match self.array.memory.kind {
            _ if self.accesses.is_empty() => return 0,
            Kind::Registers | Kind::Cursor => return 0,
            Kind::Bus(bus) => return bus.cycles(self),
            // The tool reads on both ports of an argument that it never writes.
            Kind::Ram { ports, .. } if !self.array.is_written && !self.array.memory.is_local => {
                Ports { reads: ports.both, ..ports }
            }
            Kind::Ram { ports, .. } => ports,
            Kind::Fifo { rate } => Ports { reads: rate, writes: rate, both: u32::MAX },
        };
        if self.accesses.len() as u32 <= ports.reads.min(ports.writes) {
            return 1;
        }
        let limits = [
            (Some(Unit::Load), ports.reads),
            (Some(Unit::Store), ports.writes),
            (None, ports.both),
        ];
        let binding =
            limits.into_iter().filter(|&(unit, most)| unit.is_none() || most < ports.both);
        binding.map(|(unit, most)| self.busiest(unit, dimensions).div_ceil(most)).max().unwrap_or(1)
    }

    /// The greatest number, a divisor of `within` unless that is 0, modulo which a dimension's subscripts are constants.
    fn period(&self, dimension: usize, within: i64) -> i64 {
        let divisors = self.subscripts(dimension).map(|own| self.graph.forms[own.form].divisor);
        divisors.fold(within, gcd)
    }

    fn subscripts(&self, dimension: usize) -> impl Iterator<Item = Index> {
        let cells = self.accesses.iter().map(|&at| self.graph.cell_of(at));
        cells.filter_map(move |cell| cell.subscripts.get(dimension).copied())
    }

    /// The most accesses, of one `unit` or of both, that may fall in one bank.
    fn busiest(&self, unit: Option<Unit>, dimensions: &[Dimension]) -> u32 {
        let Self { graph, .. } = self;
        let banked = dimensions.iter().enumerate().filter(|(_, own)| own.partition.banks() > 1);
        let period = |(at, &dimension): (usize, &Dimension)| {
            let is_fixed = |subscript: Index| {
                let (first, last) = blocks(&graph.forms, subscript, dimension);
                first == last
            };
            match dimension.partition {
                Partition::Cyclic(banks) => Some((at, dimension, self.period(at, banks))),
                Partition::Block(_) => {
                    self.subscripts(at).all(is_fixed).then_some((at, dimension, 1))
                }
            }
        };
        let banked: Vec<(usize, Dimension, i64)> = banked.filter_map(period).collect();
        // The banks that it is sure to be among; what its bank moves with; and its bank relative to that.
        let key = |&at: &OpId| {
            let mut key = (Bank::new(), SmallVec::<[FormId; 3]>::new(), Bank::new(), at);
            for &(position, dimension, period) in &banked {
                let Some(&subscript) = graph.cell_of(at).subscripts.get(position) else { continue };
                let Partition::Cyclic(banks) = dimension.partition else {
                    key.0.push(blocks(&graph.forms, subscript, dimension).0);
                    continue;
                };
                key.0.push(subscript.offset.rem_euclid(period));
                let is_fixed = graph.forms[subscript.form].divisor % banks == 0;
                key.1.push(if is_fixed { FormId::default() } else { subscript.form });
                key.2.push(subscript.offset.rem_euclid(banks));
            }
            key
        };
        let chosen =
            self.accesses.iter().filter(|&&at| unit.is_none_or(|own| graph.ops[at].unit == own));
        let mut keys: Vec<_> = chosen.map(key).collect();
        keys.sort_unstable();
        let classes = keys.chunk_by(|one, other| one.0 == other.0).map(|class| {
            let guard = |key: &(_, _, _, OpId)| graph.ops[key.3].guard;
            let families = class.chunk_by(|one, other| one.1 == other.1).map(|family| {
                let banks = family.chunk_by(|one, other| one.2 == other.2);
                banks
                    .map(|bank| graph.guards.most_together(bank.iter().map(guard)))
                    .max()
                    .unwrap_or(0)
            });
            families.sum::<u32>().min(graph.guards.most_together(class.iter().map(guard)))
        });
        classes.max().unwrap_or(0)
    }

    /// The fewest constant banks in each dimension that relieve the ports as far as any do; `None` if none do.
    pub fn wanted_banks(&self) -> Option<Vec<i64>> {
        let mut dimensions = self.unbanked()?;
        for at in (0..dimensions.len()).rev() {
            let period = self.period(at, 0);
            let room = MAX_WANTED_BANKS / counts(&dimensions).iter().product::<i64>();
            let most = room.min(dimensions[at].extent);
            let cycles = |&count: &i64| {
                dimensions[at].partition = Partition::Cyclic(count);
                self.cycles_with(&dimensions)
            };
            let best = (1..=most).filter(|count| period % count == 0).min_by_key(cycles)?;
            dimensions[at].partition = Partition::Cyclic(best);
        }
        Some(counts(&dimensions)).filter(|banks| banks.iter().any(|&count| count > 1))
    }

    /// The cyclic banks that the tool gives an array by itself, to reach `interval`. Each dimension, widest first,
    /// gets as many as its constants span, or the least divisor of that which is enough.
    pub fn inferred_banks(&self, interval: u32) -> Option<Vec<i64>> {
        let mut dimensions = self.unbanked()?;
        let span = |at: usize| {
            let offsets = || self.subscripts(at).map(|subscript| subscript.offset);
            let gap = offsets().max().unwrap_or(0).saturating_sub(offsets().min().unwrap_or(0));
            (gap.saturating_add(1).min(dimensions[at].extent), at)
        };
        let mut spans: Vec<(i64, usize)> = (0..dimensions.len()).map(span).collect();
        spans.retain(|&(span, _)| span <= 2 * self.accesses.len() as i64);
        spans.sort_unstable_by(|one, other| other.cmp(one));
        let before = self.cycles_with(&dimensions);
        for (span, at) in spans {
            for count in (1..=span).filter(|count| span % count == 0) {
                dimensions[at].partition = Partition::Cyclic(count);
                if self.cycles_with(&dimensions) <= interval {
                    return (before > interval).then(|| counts(&dimensions));
                }
            }
        }
        (self.cycles_with(&dimensions) < before).then(|| counts(&dimensions))
    }

    /// Its dimensions with one bank, if it is a memory whose ports may be too few.
    fn unbanked(&self) -> Option<Vec<Dimension>> {
        let memory = &self.array.memory;
        let whole = |own: &Dimension| Dimension { partition: Partition::WHOLE, ..*own };
        (matches!(memory.kind, Kind::Ram { .. }) && self.accesses.len() > Ports::TWO.both as usize)
            .then(|| memory.dimensions.iter().map(whole).collect())
    }
}

fn counts(dimensions: &[Dimension]) -> Vec<i64> {
    dimensions.iter().map(|dimension| dimension.partition.banks()).collect()
}
