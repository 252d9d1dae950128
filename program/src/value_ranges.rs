//! The numbers that each integer value may hold.
//!
//! A value of `w` bits is congruent, modulo 2^w, to a number of its interval, and that interval lies within
//! the signed or the unsigned numbers of `w` bits. The code is run on intervals. A loop is run until its
//! `iter_args` and the cells of temporaries stop growing, or as often as it can iterate. Where that is too
//! often, what still grows may hold anything. All the cells of an array share one interval, which only
//! grows, so a value's last interval covers each of its instances.
//!
//! Sharp ranges also follow an array through unrolled code, from a nest that overwrites all of it until control
//! branches or comes round. A tree that adds up its terms in place then gains a bit for each level.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Access, Cast, Expr, Indices, IntegerOp, Interval, Kind, Literal, Loop, Node, Opcode, Operation,
    Ranges, Type, ValueId, Values,
    contents::{carries_nothing, overwritten, tabulated},
};

/// How many nodes may be run in following loops to their ends.
const FUEL: u64 = 500_000;
/// The passes in which a loop may settle, with two more for each thing that grows: a chain of registers
/// fills one link a pass.
const PATIENCE: u64 = 8;

pub struct ValueRanges<'a> {
    values: &'a Values,
    indices: &'a Indices,
    intervals: FxHashMap<ValueId, Interval>,
    /// A sum of shifts of one value is that value times a factor, which bounds it better than its parts do.
    multiples: FxHashMap<ValueId, (ValueId, i64)>,
    /// What depends on nothing but constant tables, if that was asked for.
    tabulated: FxHashSet<ValueId>,
    /// Of all the cells of each table that has been read. A loop is run too often to go through them each time.
    hulls: FxHashMap<ValueId, Interval>,
}

/// Runs code on intervals.
struct Run<'a> {
    ranges: ValueRanges<'a>,
    /// Without that, what a loop carries may be anything.
    follows_loops: bool,
    is_sharp: bool,
    /// What each temporary has been given since it was overwritten.
    latest: FxHashMap<ValueId, Interval>,
    temporaries: FxHashSet<ValueId>,
    /// For the counter of a loop, its most iterations.
    trips: FxHashMap<ValueId, u64>,
    /// For the counter of an unrolled loop, whether it carries nothing.
    apart: FxHashMap<ValueId, bool>,
    /// The temporaries and the `iter_args` that have grown, in turn.
    grown: Vec<ValueId>,
    spent: u64,
}

impl<'a> ValueRanges<'a> {
    /// What one iteration shows, as a compiler sees it: memory and `iter_args` may hold anything.
    pub fn local(nodes: &[Node], values: &'a Values, indices: &'a Indices) -> Self {
        Run::new(values, indices).through(nodes)
    }

    /// Through loops, and through `temporaries`, whose every access is an affine one in `nodes`.
    pub fn proved(
        nodes: &[Node],
        temporaries: FxHashSet<ValueId>,
        values: &'a Values,
        indices: &'a Indices,
    ) -> Self {
        Run::new(values, indices).following(temporaries).through(nodes)
    }

    /// As [`Self::local`], and through shifts by what tables hold, and through `temporaries` that only copy that.
    pub fn of_tables(
        nodes: &[Node],
        temporaries: &FxHashSet<ValueId>,
        values: &'a Values,
        indices: &'a Indices,
    ) -> Self {
        let mut run = Run::new(values, indices);
        run.ranges.tabulated = tabulated(nodes, temporaries, values);
        run.through(nodes)
    }

    /// As [`Self::proved`] and [`Self::of_tables`] together, and through sums that are made in place.
    pub fn sharp(
        nodes: &[Node],
        temporaries: FxHashSet<ValueId>,
        values: &'a Values,
        indices: &'a Indices,
    ) -> Self {
        let mut run = Run { is_sharp: true, ..Run::new(values, indices) };
        run.ranges.tabulated = tabulated(nodes, &temporaries, values);
        run.following(temporaries).through(nodes)
    }

    /// Whether it is known to depend on nothing but constants and constant tables.
    pub fn is_tabulated(&self, value: ValueId) -> bool {
        self.tabulated.contains(&value)
    }

    /// The width of an integer, or of the integers in an array. An `i1` is a truth, and no number.
    pub fn width(&self, value: ValueId) -> Option<u32> {
        let of_type = &self.values[value];
        match of_type.as_memref().map_or(of_type, |array| &array.element) {
            Type::Integer(bits @ 2..) => Some(*bits),
            _ => None,
        }
    }

    fn bits(&self, value: ValueId) -> u32 {
        self.width(value).or(self.values[value].bits()).unwrap_or(64)
    }

    /// Numbers to one of which the value, or each cell of the array, is congruent.
    pub fn of(&self, value: ValueId) -> Interval {
        let constant = || self.indices.get(value)?.as_constant().map(Interval::exactly);
        let known = self.intervals.get(&value).copied().or_else(constant);
        known.unwrap_or_else(|| Interval::signed(self.bits(value)))
    }

    pub fn signed(&self, value: ValueId) -> Interval {
        read_as(self.of(value), Interval::signed(self.bits(value)))
    }

    pub fn unsigned(&self, value: ValueId) -> Interval {
        read_as(self.of(value), naturals(self.bits(value)))
    }

    /// The one number that it can be, as a signed one.
    pub fn constant(&self, value: ValueId) -> Option<i64> {
        let Interval { least, greatest } = self.signed(value);
        (least == greatest).then_some(least as i64)
    }

    /// The count of a shift, if it is a constant within the width.
    pub fn shift(&self, operation: &Operation) -> Option<u32> {
        let count = u32::try_from(self.constant(*operation.operands.get(1)?)?).ok()?;
        (count < self.bits(operation.results[0])).then_some(count)
    }

    /// The least and the greatest count of a shift, if that is a constant or tabulated, and within the width.
    pub fn counts(&self, operation: &Operation) -> Option<[u32; 2]> {
        self.shift(operation).map(|count| [count; 2]).or_else(|| {
            let count = *operation.operands.get(1).filter(|&&count| self.is_tabulated(count))?;
            let Interval { least, greatest } = self.signed(count);
            let end = self.bits(operation.results[0]).min(i64::BITS - 1);
            (0 <= least && greatest < end.into()).then_some([least as u32, greatest as u32])
        })
    }

    fn set(&mut self, value: ValueId, interval: Interval) {
        let Some(width) = self.width(value) else { return };
        let signed = Interval::signed(width);
        let is_plain = naturals(width).contains(interval);
        self.intervals.insert(value, if is_plain { interval } else { read_as(interval, signed) });
    }

    fn cell(&mut self, access: &Access) -> Interval {
        let Some(cells) = self.values.tables.get(&access.array) else {
            return self.of(access.array);
        };
        let resolved = self.indices.resolve_access(access);
        let exactly = |cell: &Literal| Interval::exactly(cell.bits());
        let known = self.values.table_cell(&resolved).as_ref().map(exactly);
        let hull = || cells.iter().map(exactly).reduce(Interval::hull).unwrap_or(Interval::INDEX);
        known.unwrap_or_else(|| *self.hulls.entry(access.array).or_insert_with(hull))
    }

    fn multiple(&self, operator: IntegerOp, operation: &Operation) -> Option<(ValueId, i64)> {
        let side = |position: usize| {
            let operand = *operation.operands.get(position)?;
            Some(self.multiples.get(&operand).copied().unwrap_or((operand, 1)))
        };
        let ((base, left), (other, right)) = (side(0)?, side(1)?);
        let factor = match operator {
            IntegerOp::ShlI => left.checked_mul(2i64.checked_pow(self.shift(operation)?)?),
            IntegerOp::AddI if base == other => left.checked_add(right),
            IntegerOp::SubI if base == other => left.checked_sub(right),
            _ => None,
        };
        Some((base, factor.filter(|&factor| factor != 0)?))
    }

    fn arithmetic(&self, operator: IntegerOp, operation: &Operation) -> Option<Interval> {
        use IntegerOp::*;
        let (left, right) = (operation.operands[0], *operation.operands.last()?);
        let read = |value| match operator {
            MinSI | MaxSI | ShrSI | DivSI | AbsI => self.signed(value),
            MinUI | MaxUI | ShrUI | DivUI | RemUI | AndI => self.unsigned(value),
            _ => self.of(value),
        };
        let (one, other) = (read(left), read(right));
        let ends = |map: &dyn Fn(i128, i128) -> i128| Interval {
            least: map(one.least, other.least),
            greatest: map(one.greatest, other.greatest),
        };
        let divides = other.least == other.greatest && other.least > 0;
        Some(match operator {
            AddI => one.plus(other),
            SubI => one.plus(other.negated()),
            MulI => one.times(other),
            MinSI | MinUI => ends(&i128::min),
            MaxSI | MaxUI => ends(&i128::max),
            ShrSI | ShrUI => {
                let [least, most] =
                    self.counts(operation)?.map(|count| ends(&|end, _| end >> count));
                least.hull(most)
            }
            ShlI if self.is_tabulated(right) => {
                let [least, greatest] = self.counts(operation)?.map(|count| 1 << count);
                one.times(Interval { least, greatest })
            }
            DivSI | DivUI if divides => ends(&|end, divisor| end / divisor),
            RemUI if divides => Interval { least: 0, greatest: other.least - 1 },
            AndI => Interval { least: 0, greatest: one.greatest.min(other.greatest) },
            AbsI => Interval { least: 0, greatest: one.greatest.max(-one.least) },
            _ => return None,
        })
    }

    fn result(&mut self, operation: &Operation) -> Option<Interval> {
        let Operation { opcode, operands, results, .. } = operation;
        Some(match *opcode {
            Opcode::Constant(Literal::Integer(number)) => Interval::exactly(number),
            Opcode::Cast(Cast::ExtSI) => self.signed(operands[0]),
            Opcode::Cast(Cast::ExtUI) => self.unsigned(operands[0]),
            Opcode::Cast(Cast::TruncI | Cast::Index) => self.of(operands[0]),
            Opcode::Select => self.of(operands[1]).hull(self.of(operands[2])),
            Opcode::Integer(operator) => match self.multiple(operator, operation) {
                Some((base, factor)) => {
                    self.multiples.insert(results[0], (base, factor));
                    self.of(base).times(Interval::exactly(factor))
                }
                None => {
                    self.multiples.remove(&results[0]);
                    self.arithmetic(operator, operation)?
                }
            },
            _ => return None,
        })
    }
}

/// All the unsigned numbers of a width.
fn naturals(bits: u32) -> Interval {
    Interval { least: 0, greatest: (1 << bits) - 1 }
}

/// The numbers of `reading`, which are all those of one type, that are congruent to those of `interval`.
fn read_as(interval: Interval, reading: Interval) -> Interval {
    if reading.contains(interval) {
        return interval;
    }
    let size = reading.greatest - reading.least + 1;
    let offset = (interval.least - reading.least).div_euclid(size) * size;
    let moved = Interval { least: interval.least - offset, greatest: interval.greatest - offset };
    if reading.contains(moved) { moved } else { reading }
}

impl<'a> Run<'a> {
    fn new(values: &'a Values, indices: &'a Indices) -> Self {
        let (intervals, multiples, temporaries, trips, grown) = Default::default();
        let (tabulated, hulls, latest, apart) = Default::default();
        let ranges = ValueRanges { values, indices, intervals, multiples, tabulated, hulls };
        Self {
            ranges,
            follows_loops: false,
            is_sharp: false,
            latest,
            temporaries,
            trips,
            apart,
            grown,
            spent: 0,
        }
    }

    /// Through loops, and through `temporaries`.
    fn following(mut self, temporaries: FxHashSet<ValueId>) -> Self {
        // A cell that has not been written may be taken to hold anything, so zero will do.
        let empty = temporaries.iter().map(|&array| (array, Interval::exactly(0)));
        self.ranges.intervals.extend(empty);
        Self { follows_loops: true, temporaries, ..self }
    }

    fn through(mut self, nodes: &[Node]) -> ValueRanges<'a> {
        if self.follows_loops {
            self.bound_indices(nodes, &Ranges::default());
        }
        self.nodes(nodes);
        self.ranges
    }

    /// Notes what the loops imply of their own lengths, and of the indices that become integers.
    fn bound_indices(&mut self, nodes: &[Node], known: &Ranges) {
        let indices = self.ranges.indices;
        for node in nodes {
            if let Some(affine) = node.as_loop() {
                let length = |end: &Expr| {
                    known.greatest(&indices.resolve(&(end.clone() - affine.lower[0].clone())))
                };
                let longest = affine.upper.iter().filter_map(length).min();
                let trips = longest.map(|length| length.max(0).unsigned_abs());
                self.trips.extend(trips.map(|trips| (affine.counter, trips)));
                self.bound_indices(&affine.body, &known.within(affine));
                continue;
            }
            node.bodies().into_iter().for_each(|body| self.bound_indices(body, known));
            if node.opcode() == Some(&Opcode::Cast(Cast::Index))
                && let index = *node.operands()[0]
                && self.ranges.values[index] == Type::Index
                && let expr = indices.resolve(&index.into())
                && let Some((least, greatest)) = known.least(&expr).zip(known.greatest(&expr))
                && least <= greatest
            {
                let interval = Interval { least: least.into(), greatest: greatest.into() };
                self.ranges.intervals.insert(index, interval);
            }
        }
    }

    fn nodes(&mut self, nodes: &[Node]) {
        self.spent += nodes.len() as u64;
        nodes.iter().for_each(|node| self.node(node));
    }

    fn node(&mut self, node: &Node) {
        match &node.kind {
            Kind::Load { result, access } if self.ranges.width(*result).is_some() => {
                let latest = self.latest.get(&access.array).copied();
                let interval = latest.unwrap_or_else(|| self.ranges.cell(access));
                self.ranges.set(*result, interval);
            }
            Kind::Store { value, access } if self.ranges.is_tabulated(access.array) => {
                self.ranges.set(access.array, self.ranges.of(*value));
            }
            Kind::Store { value, access } if self.temporaries.contains(&access.array) => {
                let stored = self.ranges.of(*value);
                self.latest.entry(access.array).and_modify(|latest| *latest = latest.hull(stored));
                self.grow(access.array, stored);
            }
            Kind::If(branch) => {
                for arm in [&branch.then, &branch.otherwise] {
                    self.nodes(arm);
                    self.latest.clear();
                }
                for merge in &branch.merges {
                    let either = self.ranges.of(merge.then).hull(self.ranges.of(merge.otherwise));
                    self.ranges.set(merge.result, either);
                }
            }
            Kind::For(affine) if self.is_sharp && affine.is_unrolled() => {
                self.unrolled(node, affine)
            }
            Kind::For(affine) if self.follows_loops => self.affine_loop(node, affine),
            Kind::For(affine) => self.nodes(&affine.body),
            Kind::Operation(operation) => match operation.results[..] {
                _ if !operation.regions.is_empty() => self.repeat(node, u64::MAX),
                [result] if matches!(self.ranges.values[result], Type::Integer(_)) => {
                    let interval = self.ranges.result(operation);
                    self.ranges.set(result, interval.unwrap_or(Interval::INDEX));
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn grow(&mut self, state: ValueId, more: Interval) {
        let before = self.ranges.of(state);
        self.ranges.set(state, before.hull(more));
        if self.ranges.of(state) != before {
            self.grown.push(state);
        }
    }

    fn unrolled(&mut self, node: &Node, affine: &Loop) {
        let is_apart = || carries_nothing(affine, self.ranges.indices);
        match *self.apart.entry(affine.counter).or_insert_with(is_apart) {
            true => self.nodes(&affine.body),
            false => self.affine_loop(node, affine),
        }
        for (array, value) in overwritten(affine, self.ranges.values) {
            if self.temporaries.contains(&array) {
                self.latest.insert(array, self.ranges.of(value));
            }
        }
    }

    fn affine_loop(&mut self, node: &Node, affine: &Loop) {
        for carried in &affine.carried {
            self.ranges.set(carried.argument, self.ranges.of(carried.initial));
        }
        self.repeat(node, self.trips.get(&affine.counter).copied().unwrap_or(u64::MAX));
        for carried in &affine.carried {
            self.ranges.set(carried.result, self.ranges.of(carried.argument));
        }
    }

    /// Runs the bodies of `node` until they change nothing, or `trips` times.
    fn repeat(&mut self, node: &Node, trips: u64) {
        let carried = node.as_loop().map_or(&[][..], |affine| &affine.carried);
        let mut growing = FxHashSet::default();
        for pass in 1..=trips.max(1) {
            let (mark, spent) = (self.grown.len(), self.spent);
            for body in node.bodies() {
                self.latest.clear();
                self.nodes(body);
            }
            self.latest.clear();
            let handed: Vec<Interval> =
                carried.iter().map(|own| self.ranges.of(own.next)).collect();
            carried.iter().zip(handed).for_each(|(own, next)| self.grow(own.argument, next));
            let grown = self.grown.split_off(mark);
            if grown.is_empty() {
                break;
            }
            growing.extend(grown.iter().copied());
            let rest = (trips.max(1) - pass).saturating_mul(self.spent - spent);
            let is_late = pass > PATIENCE + 2 * growing.len() as u64 || self.spent > FUEL;
            if is_late && rest > FUEL.saturating_sub(self.spent) {
                grown.into_iter().for_each(|state| self.ranges.set(state, Interval::INDEX));
            }
        }
        // The loops around it need to know only of what outlives it.
        let cells = growing.into_iter().filter(|state| self.temporaries.contains(state));
        self.grown.extend(cells);
    }
}
