//! Gives integer operations, `iter_args` and the cells of temporaries the fewest bits that do.
//!
//! ```text
//! %a = arith.extui %x : i8 to i32                 %a = arith.extui %x : i8 to i10
//! %b = arith.addi %a, %c3 : i32            =>     %b = arith.addi %a, %c3 : i10
//! affine.store %b, %t[%i] : memref<9xi32>         affine.store (trunci %b), %t[%i] : memref<9xi9>
//! ```
//!
//! An operation whose operands and result all fit a narrower signed type gives the same number there. One
//! of which only low bits are read gives the same low bits. Each narrowed value is extended again under its
//! old name, for the users that stay as they are; those that narrow look through the extension.

use nestfuse_program::{
    Branch, Cast, Function, Indices, IntegerOp, IntegerPredicate, Interval, Kind, Loop, MemRef,
    Node, Opcode, Operation, Origin, Temporaries, Type, ValueId, ValueRanges, Widths,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::edit::{Edit, computing, open_bodies};
use crate::sites::is_open;

/// An `i1` is a truth.
const LEAST_BITS: u32 = 2;

/// How numbers are held in fewer bits than their type has.
#[derive(Clone, Copy)]
struct Holding {
    bits: u32,
    is_signed: bool,
}

struct Narrower<'a> {
    widths: Widths<'a>,
    edit: Edit,
    temporaries: FxHashMap<ValueId, Holding>,
    /// For a value that extends a narrower one: that, and whether by its sign.
    extensions: FxHashMap<ValueId, (ValueId, bool)>,
    /// The input's own extensions with zeros, and those of what has wrapped. Their operands have the same bits but are
    /// other numbers, so the checker could not follow a use of one in its place.
    reinterpreted: FxHashSet<ValueId>,
    /// The values that may have wrapped, and the arrays that hold such.
    wrapped: FxHashSet<ValueId>,
    is_sharp: bool,
    /// For a value that is loaded from a register of a tree, the bits of that. A sum of it is no narrower: a
    /// truncation on the way from a product would keep the two from sharing a DSP.
    terms: FxHashMap<ValueId, u32>,
    operations: usize,
    stores: usize,
}

/// Gives how many operations it narrowed, and how many `iter_args` and temporaries.
pub fn narrow(function: &mut Function, is_sharp: bool) -> (usize, usize) {
    let values = &function.values;
    let indices = Indices::of(function);
    let mut nodes = function.blocks[0].nodes.clone();
    let analyse = if is_sharp { ValueRanges::sharp } else { ValueRanges::proved };
    let ranges = analyse(&nodes, open_temporaries(function), values, &indices);
    let mut narrower = Narrower {
        widths: Widths::given(ranges, &nodes),
        edit: Edit::of(function),
        temporaries: FxHashMap::default(),
        extensions: FxHashMap::default(),
        reinterpreted: FxHashSet::default(),
        wrapped: FxHashSet::default(),
        is_sharp,
        terms: FxHashMap::default(),
        operations: 0,
        stores: 0,
    };
    narrower.nodes(&mut nodes);
    let Narrower { edit, operations, stores, .. } = narrower;
    if operations + stores > 0 {
        edit.commit(nodes, function);
    }
    (operations, stores)
}

/// The temporaries whose every access may be changed.
pub fn open_temporaries(function: &Function) -> FxHashSet<ValueId> {
    let values = &function.values;
    let mut arrays: FxHashSet<ValueId> =
        Temporaries::outermost(function, values).0.into_keys().collect();
    arrays.retain(|array| !values.cursors.contains(array));
    strike_unreachable(&function.blocks[0].nodes, true, &mut arrays);
    arrays
}

/// Takes from `arrays` those that are accessed in code that may not be changed.
fn strike_unreachable(nodes: &[Node], is_reached: bool, arrays: &mut FxHashSet<ValueId>) {
    for node in nodes {
        if let Some(access) = node.access().filter(|_| !is_reached) {
            arrays.remove(&access.array);
        }
        for body in node.bodies() {
            strike_unreachable(body, is_reached && is_open(node), arrays);
        }
    }
}

impl Narrower<'_> {
    /// For a value that waits in a register, or for the cells of an array.
    fn holding(&self, value: ValueId) -> Option<Holding> {
        let ranges = &self.widths.ranges;
        let (width, interval) = (ranges.width(value)?, ranges.of(value));
        let is_signed = interval.least < 0 || self.may_be_tree(value);
        let bits = if is_signed { interval.signed_bits() } else { interval.bits() }.max(LEAST_BITS);
        (bits < width).then_some(Holding { bits, is_signed })
    }

    /// Whether it is a row of registers, whose loads may have sharper ranges than itself.
    fn may_be_tree(&self, array: ValueId) -> bool {
        let values = &self.edit.values;
        let shape = values[array].as_memref().and_then(MemRef::static_shape);
        self.is_sharp && shape.is_some_and(|shape| shape.len() == 1 && shape == values.banks(array))
    }

    /// Gives `array`, which is being allocated, narrower cells if it is a temporary that can have them.
    fn temporary(&mut self, array: &mut ValueId) {
        let Some(holding) = self.holding(*array) else { return };
        let values = &mut self.edit.values;
        let Some(shape) = values[*array].as_memref().and_then(MemRef::static_shape) else { return };
        let narrow = values.fresh(Type::array(&shape, Type::Integer(holding.bits)));
        values.inherit_attributes(narrow, *array);
        values.allocations.insert(narrow);
        values.builds.extend(values.builds.get(array).cloned().map(|build| (narrow, build)));
        values.channels.extend(values.channels.get(array).cloned().map(|own| (narrow, own)));
        self.temporaries.insert(*array, holding);
        self.edit.replace(std::mem::replace(array, narrow), narrow);
        self.stores += 1;
    }

    fn fresh(&mut self, like: ValueId, bits: u32) -> ValueId {
        let value = self.edit.values.fresh(Type::Integer(bits));
        self.edit.values.name_after(value, like, "");
        value
    }

    /// What `value` extends, and whether by its sign, if a number of `bits` can be made from that.
    fn held(&self, value: ValueId, bits: u32) -> Option<(ValueId, bool)> {
        self.extensions.get(&value).copied().filter(|&(held, _)| {
            !self.reinterpreted.contains(&value) || self.edit.values[held].bits() < Some(bits)
        })
    }

    /// The low `bits` of `value`, which has at least as many.
    fn low(&mut self, origin: Origin, value: ValueId, bits: u32, nodes: &mut Vec<Node>) -> ValueId {
        if let Some(number) = self.widths.ranges.constant(value) {
            return self.edit.integer(origin, number, bits);
        }
        let (held, is_signed) = self.held(value, bits).unwrap_or((value, true));
        let held_bits = self.edit.values[held].bits().unwrap_or(bits);
        if held_bits == bits {
            return held;
        }
        let cast = if held_bits > bits { Cast::TruncI } else { extension(is_signed) };
        let result = self.edit.values.fresh(Type::Integer(bits));
        nodes.push(computing(origin, Opcode::Cast(cast), &[held], result));
        result
    }

    /// Makes `value` the extension of a new one, which it gives with the node that extends it.
    fn split(&mut self, origin: Origin, value: ValueId, holding: Holding) -> (ValueId, Node) {
        let narrow = self.fresh(value, holding.bits);
        self.extensions.insert(value, (narrow, holding.is_signed));
        let cast = Opcode::Cast(extension(holding.is_signed));
        (narrow, computing(origin, cast, &[narrow], value))
    }

    /// The result of `node`, or the array that it stores to, if that may then have wrapped.
    fn wrapping(&self, node: &Node) -> Option<ValueId> {
        use IntegerOp::{AddI, MulI, ShlI, SubI};
        let ranges = &self.widths.ranges;
        let (source, target) = match &node.kind {
            Kind::Load { result, access } => (access.array, *result),
            Kind::Store { value, access } => (*value, access.array),
            Kind::Operation(Operation { opcode, operands, results, .. }) => {
                let result = *results.first()?;
                let all = Interval::signed(ranges.width(result)?);
                let wraps = match opcode {
                    Opcode::Cast(Cast::TruncI) => !all.contains(ranges.of(operands[0])),
                    Opcode::Integer(AddI | SubI | MulI | ShlI) => ranges.signed(result) == all,
                    _ => false,
                };
                return wraps.then_some(result);
            }
            _ => return None,
        };
        self.wrapped.contains(&source).then_some(target)
    }

    fn nodes(&mut self, nodes: &mut Vec<Node>) {
        for mut node in std::mem::take(nodes) {
            let (origin, is_open) = (node.origin, is_open(&node));
            let mut after = Vec::new();
            self.wrapped.extend(self.wrapping(&node));
            match &mut node.kind {
                Kind::For(affine) if is_open => after = self.affine_loop(origin, affine, nodes),
                Kind::If(branch) => after = self.branch(origin, branch),
                Kind::Load { result, access } => {
                    if let Some(&holding) = self.temporaries.get(&access.array) {
                        self.terms.extend(
                            self.may_be_tree(access.array).then_some((*result, holding.bits)),
                        );
                        let (narrow, extend) = self.split(origin, *result, holding);
                        *result = narrow;
                        after.push(extend);
                    }
                }
                Kind::Store { value, access } => {
                    if let Some(&holding) = self.temporaries.get(&access.array) {
                        *value = self.low(origin, *value, holding.bits, nodes);
                    }
                }
                Kind::Operation(Operation {
                    opcode: Opcode::Alloc | Opcode::Alloca,
                    results,
                    ..
                }) => self.temporary(&mut results[0]),
                Kind::Operation(operation) if operation.regions.is_empty() => {
                    if self.cast(origin, operation, nodes).is_some() {
                        continue;
                    }
                    after.extend(self.operation(origin, operation, nodes));
                }
                _ => open_bodies(&mut node).for_each(|body| self.nodes(body)),
            }
            nodes.push(node);
            nodes.append(&mut after);
        }
    }

    /// Gives the nodes that extend its results. `before` takes those that cut its initial values.
    fn affine_loop(
        &mut self,
        origin: Origin,
        affine: &mut Loop,
        before: &mut Vec<Node>,
    ) -> Vec<Node> {
        let holdings: Vec<_> = affine.carried.iter().map(|own| self.holding(own.result)).collect();
        let mut entry = Vec::new();
        for (carried, holding) in affine.carried.iter_mut().zip(&holdings) {
            let Some(holding) = *holding else { continue };
            carried.initial = self.low(origin, carried.initial, holding.bits, before);
            let (argument, extend) = self.split(origin, carried.argument, holding);
            carried.argument = argument;
            entry.push(extend);
            self.stores += 1;
        }
        self.nodes(&mut affine.body);
        affine.body.splice(0..0, entry);
        let mut after = Vec::new();
        for (carried, holding) in affine.carried.iter_mut().zip(holdings) {
            let Some(holding) = holding else { continue };
            carried.next = self.low(origin, carried.next, holding.bits, &mut affine.body);
            let (result, extend) = self.split(origin, carried.result, holding);
            carried.result = result;
            after.push(extend);
        }
        after
    }

    /// Gives the nodes that extend its results.
    fn branch(&mut self, origin: Origin, branch: &mut Branch) -> Vec<Node> {
        self.nodes(&mut branch.then);
        self.nodes(&mut branch.otherwise);
        let mut after = Vec::new();
        for merge in &mut branch.merges {
            let Some(holding) = self.holding(merge.result) else { continue };
            merge.then = self.low(origin, merge.then, holding.bits, &mut branch.then);
            merge.otherwise =
                self.low(origin, merge.otherwise, holding.bits, &mut branch.otherwise);
            let (result, extend) = self.split(origin, merge.result, holding);
            merge.result = result;
            after.push(extend);
        }
        after
    }

    /// Notes an extension. A cast of one is written anew from the narrow value, and then it gives `Some`.
    fn cast(&mut self, origin: Origin, operation: &Operation, nodes: &mut Vec<Node>) -> Option<()> {
        let Opcode::Cast(cast @ (Cast::ExtSI | Cast::ExtUI | Cast::TruncI)) = operation.opcode
        else {
            return None;
        };
        let (operand, result) = (operation.operands[0], operation.results[0]);
        let ranges = &self.widths.ranges;
        let (_, width) = (ranges.width(operand)?, ranges.width(result)?);
        let keeps_number = |&(_, is_signed): &(ValueId, bool)| {
            cast != Cast::ExtUI || !is_signed || ranges.signed(operand).least >= 0
        };
        let Some((held, is_signed)) = self.held(operand, width).filter(keeps_number) else {
            let extended = (operand, cast == Cast::ExtSI);
            self.extensions.extend((cast != Cast::TruncI).then_some((result, extended)));
            let is_other =
                cast == Cast::ExtUI || cast == Cast::ExtSI && self.wrapped.contains(&operand);
            self.reinterpreted.extend(is_other.then_some(result));
            return None;
        };
        let held_bits = self.edit.values[held].bits()?;
        if held_bits == width {
            self.edit.replace(result, held);
        } else {
            let cast = if held_bits > width { Cast::TruncI } else { extension(is_signed) };
            nodes.push(computing(origin, Opcode::Cast(cast), &[held], result));
        }
        self.reinterpreted.extend(self.reinterpreted.contains(&operand).then_some(result));
        self.extensions.extend((held_bits < width).then_some((result, (held, is_signed))));
        Some(())
    }

    /// The bits in which an operation gives the same result, if it is of a kind that can narrow.
    fn sufficient_bits(&self, operation: &Operation, numbers: &[ValueId]) -> Option<u32> {
        use {IntegerOp::*, IntegerPredicate::*};
        let ranges = &self.widths.ranges;
        let (is_unsigned, count) = match operation.opcode {
            Opcode::Integer(AddI | SubI | MulI | MinSI | MaxSI | AbsI)
            | Opcode::CompareIntegers(Eq | Ne | Slt | Sle | Sgt | Sge)
            | Opcode::Select => (false, 0),
            Opcode::Integer(MinUI | MaxUI) | Opcode::CompareIntegers(_) => (true, 0),
            Opcode::Integer(shift @ (ShlI | ShrSI | ShrUI)) => {
                (shift == ShrUI, ranges.counts(operation)?[1])
            }
            _ => return None,
        };
        let read = |&value: &ValueId| match is_unsigned {
            true => ranges.unsigned(value),
            false => ranges.signed(value),
        };
        let result = operation.results.iter().filter(|&&result| ranges.width(result).is_some());
        let all = numbers.iter().chain(result).map(read).reduce(Interval::hull)?;
        let is_sum = operation.opcode == Opcode::Integer(AddI);
        let terms = numbers.iter().filter(|_| is_sum).filter_map(|number| self.terms.get(number));
        let by_range = terms.copied().fold(all.signed_bits().max(count + 2), u32::max);
        Some(self.widths.low_bits(operation).map_or(by_range, |low| low.min(by_range)))
    }

    /// Narrows it in place, and gives the node that extends its result.
    fn operation(
        &mut self,
        origin: Origin,
        operation: &mut Operation,
        before: &mut Vec<Node>,
    ) -> Option<Node> {
        let first = usize::from(operation.opcode == Opcode::Select);
        let numbers = &operation.operands[first..];
        let Type::Integer(width) = self.edit.values[*numbers.first()?] else { return None };
        let bits = self.sufficient_bits(operation, numbers)?.max(LEAST_BITS);
        if bits >= width {
            return None;
        }
        self.operations += 1;
        for operand in &mut operation.operands[first..] {
            *operand = self.low(origin, *operand, bits, before);
        }
        let result = &mut operation.results[0];
        self.widths.ranges.width(*result)?;
        let (narrow, extend) = self.split(origin, *result, Holding { bits, is_signed: true });
        *result = narrow;
        Some(extend)
    }
}

fn extension(is_signed: bool) -> Cast {
    if is_signed { Cast::ExtSI } else { Cast::ExtUI }
}
