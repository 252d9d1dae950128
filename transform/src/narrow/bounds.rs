//! Uses the bounds of what is read from a constant table at a subscript that varies.
//!
//! ```text
//! %s = @shifts[%c]                      // from 38 to 40
//! select %s > 31, %a, %b        =>      %a
//! %x >> %s                              (%x >> 38) >> (%s - 38)
//! 1 << %s                               (1 << (%s - 38)) << 38
//! ```
//!
//! A shift by a constant is wires, so the shifter that is left is only as wide as the bits that can matter.

use nestfuse_program::{
    Function, Indices, IntegerOp, IntegerPredicate, Literal, Node, Opcode, Operation, Origin, Type,
    ValueId, ValueRanges,
};
use rustc_hash::FxHashMap;

use super::{
    edit::{Edit, computing, map_nodes},
    widths::open_temporaries,
};

struct Bounder<'a> {
    ranges: ValueRanges<'a>,
    edit: Edit,
    /// The comparisons that are decided.
    truths: FxHashMap<ValueId, bool>,
}

/// Gives how many operations it took.
pub fn exploit(function: &mut Function) -> usize {
    if function.values.tables.is_empty() {
        return 0;
    }
    let indices = Indices::of(function);
    let mut nodes = function.blocks[0].nodes.clone();
    let mut bounder = Bounder {
        ranges: ValueRanges::of_tables(
            &nodes,
            &open_temporaries(function),
            &function.values,
            &indices,
        ),
        edit: Edit::of(function),
        truths: FxHashMap::default(),
    };
    let mut taken = 0;
    map_nodes(&mut nodes, &mut |node, nodes| {
        let cheaper = node.as_operation().and_then(|operation| match operation.opcode {
            Opcode::CompareIntegers(predicate) => {
                bounder.comparison(node.origin, predicate, operation)
            }
            Opcode::Select => bounder.selection(operation),
            Opcode::Integer(operator) => bounder.shift(node.origin, operator, operation),
            _ => None,
        });
        taken += usize::from(cheaper.is_some());
        nodes.extend(cheaper.unwrap_or_else(|| vec![node]));
    });
    let Bounder { edit, .. } = bounder;
    if taken > 0 {
        edit.commit(nodes, function);
    }
    taken
}

impl Bounder<'_> {
    fn comparison(
        &mut self,
        origin: Origin,
        predicate: IntegerPredicate,
        operation: &Operation,
    ) -> Option<Vec<Node>> {
        use IntegerPredicate::*;
        let read = |position: usize| {
            let value = operation.operands[position];
            self.ranges.width(value).filter(|_| self.ranges.is_tabulated(value))?;
            let is_unsigned = matches!(predicate, Ult | Ule | Ugt | Uge);
            Some(if is_unsigned { self.ranges.unsigned(value) } else { self.ranges.signed(value) })
        };
        let gap = read(0)?.plus(read(1)?.negated());
        let holds = |gap: i128| match predicate {
            Eq => gap == 0,
            Ne => gap != 0,
            Slt | Ult => gap < 0,
            Sle | Ule => gap <= 0,
            Sgt | Ugt => gap > 0,
            Sge | Uge => gap >= 0,
        };
        let truth = holds(gap.least);
        if [gap.greatest, 0.clamp(gap.least, gap.greatest)].map(holds) != [truth; 2] {
            return None;
        }
        let literal = Literal::from_bits(-i64::from(truth), &Type::Integer(1));
        let constant = self.edit.constant(origin, literal, Type::Integer(1));
        self.edit.replace(operation.results[0], constant);
        self.truths.insert(operation.results[0], truth);
        Some(Vec::new())
    }

    fn selection(&mut self, operation: &Operation) -> Option<Vec<Node>> {
        let truth = *self.truths.get(&operation.operands[0])?;
        self.edit.replace(operation.results[0], operation.operands[if truth { 1 } else { 2 }]);
        Some(Vec::new())
    }

    fn shift(
        &mut self,
        origin: Origin,
        operator: IntegerOp,
        operation: &Operation,
    ) -> Option<Vec<Node>> {
        let (&[shifted, count], &[result]) = (&operation.operands[..], &operation.results[..])
        else {
            return None;
        };
        let width = self.ranges.width(result)?;
        let is_shift = matches!(operator, IntegerOp::ShlI | IntegerOp::ShrSI | IntegerOp::ShrUI);
        let [least, _] = self
            .ranges
            .counts(operation)
            .filter(|&[least, most]| is_shift && 0 < least && least < most)?;
        let least = self.edit.integer(origin, least.into(), width);
        let [rest, between] = [count, result].map(|like| self.edit.values.fresh_like(like));
        let [first, second] =
            if operator == IntegerOp::ShlI { [rest, least] } else { [least, rest] };
        Some(vec![
            computing(origin, Opcode::Integer(IntegerOp::SubI), &[count, least], rest),
            computing(origin, Opcode::Integer(operator), &[shifted, first], between),
            computing(origin, Opcode::Integer(operator), &[between, second], result),
        ])
    }
}
