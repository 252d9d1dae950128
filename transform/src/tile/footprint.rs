//! What one iteration of a tiled band touches of an array, and the banks that serve it.
//!
//! Along each dimension, the cells of accesses that differ only by constants lie on a strided span. From one
//! iteration to the next the span moves by multiples of a period. So with a number of banks that divides the
//! period, each access keeps its bank, and the cells in a bank can be counted in closed form. With any other
//! number, only their common divisor keeps accesses apart, and each needs a multiplexer.

use std::slice::from_ref;

use nestfuse_program::{
    Access, Atom, Expr, Kind, Node, Overlap, Partition, ValueId, defined_values, walk,
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Band, Sums, Tiling};
use crate::{ArrayId, Rewriter};

/// A band's accesses to one array.
pub struct Traffic {
    pub array: ValueId,
    pub argument: Option<ArrayId>,
    /// A size that is known only at run time is `i64::MAX`.
    pub shape: Vec<i64>,
    /// Of each bank.
    pub ports: i64,
    /// It is an argument, and a copy of one box of it can stand in for it.
    pub is_bufferable: bool,
    pub(super) patterns: Vec<Pattern>,
}

/// Loads, or stores, whose subscripts differ only by constants.
pub(super) struct Pattern {
    pub writes: bool,
    pub sum: Option<usize>,
    /// The subscripts without their constants. Empty if data give them.
    pub terms: Vec<Expr>,
    pub dimensions: Vec<Dimension>,
    sites: Vec<Vec<i64>>,
    is_stepped: bool,
    /// The copies that name one cell may share one load, at the start of the iteration.
    pub is_shareable: bool,
    /// A guard or a store may keep the tool from sharing them itself.
    pub is_hidden: bool,
}

#[derive(Clone)]
pub(super) struct Dimension {
    /// Of each axis.
    pub factors: Vec<i64>,
    /// What divides the factors of all else that it moves with.
    other: i64,
    /// The least and the greatest constant, and what divides their differences.
    pub constants: [i64; 2],
    spacing: i64,
}

/// `count` cells, `stride` apart.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub first: i64,
    pub count: i64,
    pub stride: i64,
}

type PerDimension<T> = SmallVec<[T; 4]>;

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
    spans: PerDimension<Span>,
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

fn divided(amount: i64, among: i64) -> i64 {
    (amount - 1) / among + 1
}

impl Dimension {
    /// The cells that it takes while each axis runs through `reach` values from 0.
    pub fn span(&self, reach: impl Fn(usize) -> i64) -> Span {
        let ([mut first, mut last], mut stride) = (self.constants, self.spacing);
        for (axis, &factor) in self.factors.iter().enumerate() {
            let length = factor.saturating_mul(reach(axis) - 1);
            if length != 0 {
                stride = gcd(stride, factor);
                first = first.saturating_add(length.min(0));
                last = last.saturating_add(length.max(0));
            }
        }
        let stride = stride.max(1);
        Span { first, count: last.saturating_sub(first) / stride + 1, stride }
    }
}

impl Pattern {
    pub fn spans(&self, factors: &[i64]) -> PerDimension<Span> {
        self.dimensions.iter().map(|dimension| dimension.span(|axis| factors[axis])).collect()
    }

    /// How many accesses an iteration has, before any are shared.
    pub fn accesses(&self, band: &Band, factors: &[i64]) -> i64 {
        let [lanes, steps] = band.copies(factors);
        self.sites.len() as i64 * lanes * if self.is_stepped { steps } else { 1 }
    }

    /// Whether it takes no port of its array, since a buffer holds its sum.
    pub fn is_spared(&self, band: &Band, tiling: &Tiling) -> bool {
        let is_apart = tiling.local_sums || matches!(tiling.sums, Sums::Partial(_));
        self.sum.map(|sum| &band.sums[sum]).is_some_and(|sum| {
            is_apart && if self.writes { sum.is_private } else { sum.is_started }
        })
    }
}

pub(super) fn cells(spans: &[Span]) -> i64 {
    spans.iter().fold(1, |all, span| all.saturating_mul(span.count))
}

impl Traffic {
    pub fn is_written(&self) -> bool {
        self.patterns.iter().any(|pattern| pattern.writes)
    }

    pub fn is_read_and_written(&self) -> bool {
        self.is_written() && self.patterns.iter().any(|pattern| !pattern.writes)
    }

    pub fn moves_along(&self, axis: usize) -> bool {
        let mut dimensions = self.patterns.iter().flat_map(|pattern| &pattern.dimensions);
        dimensions.any(|dimension| dimension.factors[axis] != 0)
    }

    /// Each dimension that moves along `axis`, with how far.
    pub fn strides(&self, axis: usize) -> impl Iterator<Item = (usize, i64)> {
        let dimensions =
            self.patterns.iter().flat_map(|pattern| pattern.dimensions.iter().enumerate());
        dimensions
            .map(move |(at, dimension)| (at, dimension.factors[axis].abs()))
            .filter(|(_, stride)| *stride > 0)
    }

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
            let spans = pattern.spans(factors);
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
                let Span { first, stride, .. } = spans[at];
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
            let (all, cells) = (pattern.accesses(band, factors), cells(&spans));
            let (accesses, repeats) =
                if pattern.is_shareable { (all.min(cells), 1) } else { (all, divided(all, cells)) };
            if !spans.is_empty() {
                footprint.classes.push(Class { writes: pattern.writes, spans, accesses, repeats });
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
            let spans = class.spans.iter().zip(partitions).enumerate();
            let met = spans.fold(class.repeats, |met, (at, (span, &partition))| {
                met.saturating_mul(divided(span.count, self.kept_apart(at, partition, span.stride)))
            });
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
        partitions.iter().enumerate().map(along).fold(1, i64::saturating_mul)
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
                self.classes.iter().map(|class| class.spans[at].count.min(class.accesses));
            subscripts.max().filter(|_| divisor.count_ones() > 1).unwrap_or(0)
        };
        partitions.iter().enumerate().map(along).sum()
    }

    /// The multipliers that its addresses need: in a flattened nest, one for each row of a bank that an iteration
    /// starts from, unless shifts give the length of a row.
    pub fn address_products(&self, partitions: &[Partition]) -> i64 {
        let of_class = |class: &Class| {
            let (mut rows, mut moves, mut products) = (1, false, 0);
            for (at, (span, partition)) in class.spans.iter().zip(partitions).enumerate() {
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
            let cells = self.classes.iter().map(|class| class.spans[at].count.min(class.accesses));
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

/// One access of a band.
struct Site<'a> {
    array: ValueId,
    access: Option<&'a Access>,
    writes: bool,
    is_stepped: bool,
    is_guarded: bool,
}

impl Rewriter<'_> {
    pub(super) fn traffic(
        &self,
        band: &Band,
        arguments: &[ValueId],
        single_ports: &[ValueId],
    ) -> Vec<Traffic> {
        let all = band.code.concat();
        let defined = defined_values(&all);
        let touches = self.memory.touches(&all).unwrap_or_default();
        let mut traffic: Vec<Traffic> = Vec::new();
        for site in self.sites_of(band) {
            let Some(memref) = self.values[site.array].as_memref() else { continue };
            let at = traffic.iter().position(|own| own.array == site.array).unwrap_or_else(|| {
                let position = arguments.iter().position(|&argument| argument == site.array);
                traffic.push(Traffic {
                    array: site.array,
                    argument: position.map(ArrayId::Argument),
                    shape: memref.shape.iter().map(|size| size.unwrap_or(i64::MAX)).collect(),
                    ports: if single_ports.contains(&site.array) { 1 } else { 2 },
                    is_bufferable: position.is_some() && !memref.shape.is_empty(),
                    patterns: Vec::new(),
                });
                traffic.len() - 1
            });
            traffic[at].add(band, &site, &defined);
        }
        for own in &mut traffic {
            let place = self.memory.place(own.array);
            let is_plain = self.element(own.array).is_some() && !own.shape.contains(&i64::MAX);
            let is_written = own.is_written();
            let is_alone = touches.iter().all(|touch| {
                touch.place == place && self.memory.overlap(&place, &place) == Overlap::BySubscripts
                    || !(touch.writes || is_written)
                    || self.memory.overlap(&touch.place, &place) == Overlap::Never
            });
            own.is_bufferable &= is_plain
                && is_alone
                && own.patterns.iter().all(|pattern| pattern.terms == own.patterns[0].terms)
                && (0..band.axes.len())
                    .all(|axis| band.axes[axis].is_constant() || !own.moves_along(axis));
            let is_renewed = (band.carries.iter())
                .any(|carry| carry.flow.as_ref() == Some(&place) && carry.may_stay_in_lane(band));
            let stored: Vec<Vec<Expr>> =
                own.patterns.iter().filter(|own| own.writes).map(|own| own.terms.clone()).collect();
            for pattern in &mut own.patterns {
                pattern.is_shareable &= is_plain && !is_renewed && !stored.contains(&pattern.terms);
                pattern.is_hidden |= is_written || !band.guard.is_empty();
            }
        }
        let names: Vec<_> = traffic.iter().map(|own| self.memory.place(own.array)).collect();
        for (own, place) in traffic.iter_mut().zip(&names) {
            own.is_bufferable &= names.iter().filter(|name| *name == place).count() == 1;
        }
        traffic
    }

    fn sites_of<'b>(&self, band: &'b Band) -> Vec<Site<'b>> {
        let mut sites = Vec::new();
        for (section, code) in band.code.iter().enumerate() {
            for top in code {
                let is_stepped = section == 1;
                let is_guarded = !is_stepped || !top.bodies().is_empty();
                walk(from_ref(top), &mut |node: &'b Node| {
                    let site = |array, writes| Site {
                        array,
                        access: node.access(),
                        writes,
                        is_stepped,
                        is_guarded,
                    };
                    match &node.kind {
                        Kind::Load { access, .. } => sites.push(site(access.array, false)),
                        Kind::Store { access, .. } => sites.push(site(access.array, true)),
                        Kind::Operation(operation) if !node.is_pure() => {
                            let operands = operation.operands.iter().enumerate();
                            sites.extend(operands.map(|(at, &array)| {
                                site(array, !operation.effects.reads.contains(&at))
                            }));
                        }
                        _ => {}
                    }
                });
            }
        }
        // A lane loads and stores the cell of a sum once, wherever its code does.
        sites.retain(|site| band.sums.iter().all(|sum| site.access != Some(&sum.cell)));
        sites.extend(band.sums.iter().flat_map(|sum| {
            let (array, access) = (sum.cell.array, Some(&sum.cell));
            [false, true].map(|writes| Site {
                array,
                access,
                writes,
                is_stepped: false,
                is_guarded: true,
            })
        }));
        sites
    }
}

impl Traffic {
    fn add(&mut self, band: &Band, site: &Site, defined: &FxHashSet<ValueId>) {
        let subscripts = site.access.map_or(&[][..], |access| &access.subscripts);
        let terms: Vec<Expr> = subscripts.iter().map(|own| own.clone() - own.constant).collect();
        let constants: Vec<i64> = subscripts.iter().map(|own| own.constant).collect();
        let sum = band.sums.iter().position(|sum| site.access == Some(&sum.cell));
        let is_linear = |own: &Expr| {
            band.axes.iter().all(|axis| own.factor_of(axis.counter).is_some())
                && own.is_affine_within(1 << 31)
                && !own.mentions(|value| defined.contains(&value))
        };
        let is_regular = site.access.is_some() && subscripts.iter().all(is_linear);
        self.is_bufferable &= is_regular;
        let alike = self.patterns.iter_mut().find(|pattern| {
            is_regular
                && (pattern.writes, pattern.sum, &pattern.terms) == (site.writes, sum, &terms)
        });
        if let Some(pattern) = alike {
            for (dimension, &constant) in pattern.dimensions.iter_mut().zip(&constants) {
                let [least, greatest] = dimension.constants;
                dimension.spacing = gcd(dimension.spacing, constant - least);
                dimension.constants = [least.min(constant), greatest.max(constant)];
            }
            pattern.sites.push(constants);
            pattern.is_stepped |= site.is_stepped;
            pattern.is_hidden |= site.is_guarded;
            return;
        }
        let dimension = |at: usize| match subscripts.get(at).filter(|own| is_linear(own)) {
            Some(subscript) => Dimension::of(subscript, band),
            None => Dimension { other: 1, ..Dimension::of(&Expr::default(), band) },
        };
        let dimensions: Vec<Dimension> = (0..self.shape.len()).map(dimension).collect();
        let is_separable = (0..band.axes.len())
            .all(|axis| dimensions.iter().filter(|own| own.factors[axis] != 0).count() <= 1);
        self.patterns.push(Pattern {
            writes: site.writes,
            sum,
            terms,
            dimensions,
            sites: vec![constants],
            is_stepped: site.is_stepped,
            is_shareable: is_regular && is_separable && !site.writes && sum.is_none(),
            is_hidden: site.is_guarded,
        });
    }
}

impl Dimension {
    fn of(subscript: &Expr, band: &Band) -> Self {
        let is_axis = |atom: &Atom| band.axes.iter().any(|axis| *atom == Atom::Value(axis.counter));
        let others = subscript.terms().iter().filter(|(atom, _)| !is_axis(atom));
        Self {
            factors: band
                .axes
                .iter()
                .map(|axis| subscript.factor_of(axis.counter).unwrap_or(0))
                .collect(),
            other: others.map(|(_, factor)| *factor).fold(0, gcd),
            constants: [subscript.constant; 2],
            spacing: 0,
        }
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
