//! The bits that hardware needs for each integer: those of its range, or only the low ones that its users read.
//!
//! The low bits of a sum, a difference, a product or a left shift depend only on the low bits of its
//! operands. So what a truncation drops need not be computed, as far back as only such operations lead.

use rustc_hash::FxHashMap;

use crate::{
    Cast, Indices, IntegerOp, Interval, Node, Opcode, Operation, ValueId, ValueRanges, Values,
};

pub struct Widths<'a> {
    pub ranges: ValueRanges<'a>,
    /// The low bits that are read of each value that has a use.
    demanded: FxHashMap<ValueId, u32>,
}

impl<'a> Widths<'a> {
    /// As an HLS tool finds them by itself, in one pass each way.
    pub fn of(nodes: &[Node], values: &'a Values, indices: &'a Indices) -> Self {
        Self::given(ValueRanges::local(nodes, values, indices), nodes)
    }

    /// `ranges` are those of `nodes`.
    pub fn given(ranges: ValueRanges<'a>, nodes: &[Node]) -> Self {
        let mut widths = Self { ranges, demanded: FxHashMap::default() };
        widths.demand_in(nodes);
        widths
    }

    fn demand_in(&mut self, nodes: &[Node]) {
        for node in nodes.iter().rev() {
            let low = node.as_operation().and_then(|operation| self.low_bits(operation));
            node.for_each_use(&mut |value| {
                if let Some(width) = self.ranges.width(value) {
                    let demanded = self.demanded.entry(value).or_default();
                    *demanded = low.map_or(width, |low| low.min(width)).max(*demanded);
                }
            });
            node.bodies().into_iter().rev().for_each(|body| self.demand_in(body));
        }
    }

    /// How many low bits of its operands an operation reads, if it is one that can do without the rest.
    /// Those are never too few for its constants.
    pub fn low_bits(&self, operation: &Operation) -> Option<u32> {
        let &[result] = &operation.results[..] else { return None };
        let demanded = self.demanded.get(&result).copied().or(self.ranges.width(result))?;
        let constant = |&operand: &ValueId| self.ranges.constant(operand).map(Interval::exactly);
        let constants = operation.operands.iter().filter_map(constant).map(Interval::signed_bits);
        match operation.opcode {
            Opcode::Cast(Cast::TruncI | Cast::ExtSI | Cast::ExtUI) => Some(demanded),
            Opcode::Integer(IntegerOp::AddI | IntegerOp::SubI | IntegerOp::MulI) => {
                Some(constants.fold(demanded, u32::max))
            }
            Opcode::Integer(IntegerOp::ShlI) => {
                Some(demanded.max(self.ranges.shift(operation)? + 2))
            }
            _ => None,
        }
    }

    /// For an integer or an index.
    pub fn bits(&self, value: ValueId) -> u32 {
        let held = self.ranges.of(value).bits();
        self.demanded.get(&value).map_or(held, |&demanded| demanded.min(held))
    }

    /// The widths of the two inputs of the unit that an integer operation needs.
    pub fn operand_bits(&self, operation: &Operation) -> [u32; 2] {
        let read = self.low_bits(operation).unwrap_or(u32::MAX);
        let last_two = [operation.operands.iter().rev().nth(1), operation.operands.last()];
        last_two.map(|operand| {
            operand.or(operation.operands.last()).map_or(0, |&operand| self.bits(operand).min(read))
        })
    }
}
