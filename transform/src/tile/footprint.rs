//! What one iteration of a tiled band touches of an array, and the banks that serve it.
//!
//! Along each dimension, the cells of accesses that differ only by constants lie on a strided span. From one
//! iteration to the next the span moves by multiples of a period. So with a number of banks that divides the
//! period, each access keeps its bank, and the cells in a bank can be counted in closed form. With any other
//! number, only their common divisor keeps accesses apart, and each needs a multiplexer.

use nestfuse_program::Partition;
use smallvec::SmallVec;

use super::{
    Band, Tiling, Traffic,
    cells::{Cells, PerDimension, Span, divided, product},
};

/// The accesses of one iteration to one array.
#[derive(Clone)]
pub struct Footprint {
    shape: PerDimension<i64>,
    ports: i64,
    /// Several loops run as one pipeline.
    is_flattened: bool,
    /// 0 where the cells never move.
    periods: PerDimension<i64>,
    /// The block banks in which each access keeps a bank of its own, if there are any.
    blocks: PerDimension<Option<i64>>,
    classes: SmallVec<[Class; 2]>,
}

#[derive(Clone)]
struct Class {
    writes: bool,
    cells: Cells,
    accesses: i64,
    /// The accesses to one cell.
    repeats: i64,
}

pub(super) fn gcd(one: i64, other: i64) -> i64 {
    if other == 0 { one.saturating_abs() } else { gcd(other, one % other) }
}

/// The least number from `length` up that is one power of two, or the sum or the difference of two.
pub(super) fn shiftable(length: i64) -> i64 {
    let below = 1 << length.max(1).ilog2();
    let rest = length - below;
    if rest <= 0 {
        return length;
    }
    let sum = below.saturating_add((rest as u64).next_power_of_two() as i64);
    sum.min(below.saturating_add(below - (1 << (below - rest).ilog2())))
}

impl Traffic {
    /// Of the array itself or, with `outside`, of a buffer that so many loops stand around.
    pub fn footprint(&self, band: &Band, tiling: &Tiling, outside: Option<usize>) -> Footprint {
        let factors = &tiling.factors;
        let moving = || tiling.order[outside.unwrap_or(0)..].iter().copied();
        let moving = || moving().filter(|&axis| band.axes[axis].tiles(factors[axis]) > 1);
        let mut footprint = Footprint {
            shape: match outside {
                Some(outside) => self.buffer_shape(band, tiling, outside).into(),
                None => self.shape[..].into(),
            },
            ports: if outside.is_some() { 2 } else { self.ports },
            is_flattened: band.tile_loops(tiling).nth(1).is_some(),
            periods: self.shape.iter().map(|_| 0).collect(),
            blocks: self.shape.iter().map(|_| None).collect(),
            classes: SmallVec::new(),
        };
        for pattern in self.patterns.iter().filter(|pattern| !pattern.is_spared(band, tiling)) {
            let cells = pattern.cells(factors);
            for (at, dimension) in pattern.dimensions.iter().enumerate() {
                let other = if outside.is_some() { 0 } else { dimension.other };
                let step = |axis: usize| dimension.factors[axis].saturating_mul(factors[axis]);
                footprint.periods[at] =
                    moving().map(step).fold(gcd(footprint.periods[at], other), gcd);
                let drift = moving().fold(dimension.constants[1], |drift, axis| {
                    drift.saturating_add(
                        step(axis).saturating_mul(band.axes[axis].tiles(factors[axis]) - 1),
                    )
                });
                let Span { first, stride, .. } = cells.hull[at];
                let stays_in_block = self.patterns.len() <= 2
                    && self
                        .patterns
                        .iter()
                        .all(|own| own.terms == pattern.terms && own.sites.len() == 1)
                    && (outside.is_none() && other == 0 && first >= 0)
                    && (first + 1..stride).contains(&drift)
                    && moving().all(|axis| step(axis) >= 0 && band.axes[axis].is_constant())
                    && self.shape[at] % stride == 0;
                footprint.blocks[at] = stays_in_block.then(|| self.shape[at] / stride);
            }
            let (all, count) = (pattern.accesses(band, factors), cells.count());
            let (accesses, repeats) =
                if pattern.is_shareable { (all.min(count), 1) } else { (all, divided(all, count)) };
            if !cells.hull.is_empty() {
                footprint.classes.push(Class { writes: pattern.writes, cells, accesses, repeats });
            }
        }
        footprint
    }
}

impl Footprint {
    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    /// What its cells move by multiples of along a dimension, from one iteration to the next; 0 if they stay.
    pub fn period(&self, dimension: usize) -> i64 {
        self.periods[dimension]
    }

    /// The loads, and the stores.
    pub fn accesses(&self) -> [i64; 2] {
        [false, true].map(|writes| {
            self.classes
                .iter()
                .filter(|class| class.writes == writes)
                .map(|class| class.accesses)
                .sum()
        })
    }

    /// How many groups of banks the accesses keep to, along a dimension.
    fn kept_apart(&self, at: usize, partition: Partition, stride: i64) -> i64 {
        let modulus = match partition {
            Partition::Block(banks) if self.blocks[at] == Some(banks) => return banks,
            Partition::Block(_) => return 1,
            Partition::Cyclic(banks) if banks < self.shape[at] => gcd(banks, self.periods[at]),
            Partition::Cyclic(_) if self.periods[at] == 0 => return i64::MAX,
            Partition::Cyclic(_) => self.periods[at],
        };
        modulus / gcd(modulus, stride)
    }

    /// The loads and the stores that may meet in one bank.
    pub fn busiest(&self, partitions: &[Partition]) -> [i64; 2] {
        let mut busiest = [0; 2];
        for class in &self.classes {
            let spans = class.cells.hull.iter().zip(partitions).enumerate();
            let banks: PerDimension<i64> =
                spans.map(|(at, (span, &own))| self.kept_apart(at, own, span.stride)).collect();
            let met = class.repeats.saturating_mul(class.cells.most_together(&banks));
            busiest[usize::from(class.writes)] += met.min(class.accesses);
        }
        busiest
    }

    /// The cycles that an iteration needs for its accesses.
    pub fn interval(&self, partitions: &[Partition]) -> i64 {
        divided(self.busiest(partitions).iter().sum::<i64>().max(1), self.ports)
    }

    /// The same, if each bank is to take one store a cycle, as any kind of memory can.
    pub fn plain_interval(&self, partitions: &[Partition]) -> i64 {
        let [loads, stores] = self.busiest(partitions);
        divided((loads + stores).max(1), self.ports).max(stores)
    }

    /// The banks that one access may reach.
    pub fn reach(&self, partitions: &[Partition]) -> i64 {
        let along = |(at, &partition): (usize, &Partition)| match partition {
            Partition::Block(banks) if self.blocks[at] == Some(banks) => 1,
            Partition::Block(banks) => banks,
            Partition::Cyclic(_) if self.periods[at] == 0 => 1,
            Partition::Cyclic(banks) => banks / gcd(banks, self.periods[at]),
        };
        product(partitions.iter().enumerate().map(along))
    }

    /// The banks that its accesses reach together. Registers have no ports, and count as none.
    pub fn reached(&self, partitions: &[Partition]) -> i64 {
        let banks = || partitions.iter().map(|partition| partition.banks());
        if banks().zip(&self.shape).all(|(banks, &size)| banks >= size) {
            return 0;
        }
        let of_class = |class: &Class| {
            let along = |(span, &partition): (&Span, &Partition)| match partition {
                Partition::Cyclic(banks) => span.count.min(banks / gcd(banks, span.stride)),
                Partition::Block(banks) => span.count.min(banks),
            };
            product(class.cells.hull.iter().zip(partitions).map(along)).min(class.accesses)
        };
        let apart = self.classes.iter().map(of_class).max().unwrap_or(0);
        apart.saturating_mul(self.reach(partitions)).min(product(banks()))
    }

    /// The subscripts that take a quotient and a remainder, since their banks change and no shift gives those.
    pub fn divisions(&self, partitions: &[Partition]) -> i64 {
        let along = |(at, &partition): (usize, &Partition)| {
            let divisor = match partition {
                Partition::Cyclic(banks)
                    if banks >= self.shape[at] || self.periods[at] % banks == 0 =>
                {
                    1
                }
                Partition::Cyclic(banks) => banks,
                Partition::Block(banks) if self.blocks[at] == Some(banks) => 1,
                Partition::Block(_) => partition.depth(self.shape[at]),
            };
            let subscripts =
                self.classes.iter().map(|class| class.cells.hull[at].count.min(class.accesses));
            subscripts.max().filter(|_| divisor.count_ones() > 1).unwrap_or(0)
        };
        partitions.iter().enumerate().map(along).sum()
    }

    /// The multipliers that its addresses need: in a flattened nest, one for each row of a bank that an iteration
    /// starts from, unless shifts give the length of a row.
    pub fn address_products(&self, partitions: &[Partition]) -> i64 {
        let of_class = |class: &Class| {
            let (mut rows, mut moves, mut products) = (1, false, 0);
            for (at, (span, partition)) in class.cells.hull.iter().zip(partitions).enumerate() {
                let depth = partition.depth(self.shape[at]);
                if depth > 1 {
                    products += if moves && shiftable(depth) != depth { rows } else { 0 };
                    let has_own_bank = self.periods[at] % partition.banks() == 0;
                    let apart = self.kept_apart(at, *partition, span.stride);
                    let starts = if has_own_bank { divided(span.count, apart) } else { span.count };
                    rows = starts.saturating_mul(rows).min(class.accesses);
                    moves |= self.periods[at] != 0;
                }
            }
            products
        };
        let [loads, stores] = [false, true].map(|writes| {
            self.classes.iter().filter(|class| class.writes == writes).map(of_class).sum::<i64>()
        });
        if self.is_flattened { loads.max(stores) } else { 0 }
    }

    /// The multiple of `partitions` that keeps most accesses apart.
    pub fn widest(&self, partitions: &[Partition]) -> Vec<Partition> {
        let widest = |(at, &partition): (usize, &Partition)| match (partition, self.blocks[at]) {
            (Partition::Block(_), _) => partition,
            (Partition::WHOLE, Some(blocks)) => Partition::Block(blocks),
            _ if self.periods[at] == 0 => Partition::Cyclic(self.shape[at]),
            (Partition::Cyclic(banks), _) => {
                let common =
                    (banks / gcd(banks, self.periods[at])).saturating_mul(self.periods[at]);
                Partition::Cyclic(common.min(self.shape[at]))
            }
        };
        partitions.iter().enumerate().map(widest).collect()
    }

    /// The fewest banks with which it is served as fast as with any.
    pub fn fewest_banks(&self) -> Vec<Partition> {
        let whole = vec![Partition::WHOLE; self.shape().len()];
        let interval = self.plain_interval(&self.widest(&whole));
        self.widened(&whole, interval).unwrap_or(whole)
    }

    /// A least multiple of `partitions` that serves an iteration in `interval` cycles, if any does.
    pub fn widened(&self, partitions: &[Partition], interval: i64) -> Option<Vec<Partition>> {
        if self.plain_interval(partitions) <= interval {
            return Some(partitions.to_vec());
        }
        let mut wide = self.widest(partitions);
        if self.plain_interval(&wide) > interval {
            return None;
        }
        for at in (0..wide.len()).rev() {
            let (widest, least) = (wide[at], partitions[at].banks());
            let cells =
                self.classes.iter().map(|class| class.cells.hull[at].count.min(class.accesses));
            let fewest = divided(cells.max().unwrap_or(1), self.ports * interval * least);
            let multiples =
                (fewest..).map(|times| times * least).take_while(|&banks| banks < widest.banks());
            let mut narrower = multiples
                .filter(|&banks| banks == least || matches!(widest, Partition::Cyclic(_)))
                .filter(|&banks| self.periods[at] % (banks / least) == 0)
                .map(Partition::Cyclic);
            let serves = narrower.any(|partition| {
                wide[at] = partition;
                self.plain_interval(&wide) <= interval
            });
            if !serves {
                wide[at] = widest;
            }
        }
        Some(wide)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_padded_to_two_shifts() {
        assert_eq!(
            [1, 3, 7, 11, 13, 19, 21, 27, 29, 64].map(shiftable),
            [1, 3, 7, 12, 14, 20, 24, 28, 30, 64]
        );
    }
}
