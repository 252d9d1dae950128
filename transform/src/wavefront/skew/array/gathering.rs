//! The sums and extremes of a table that has no memory, which are gathered as its values are made.

use nestfuse_program::{
    Access, Condition, IntegerOp, Kind, Literal, Node, Opcode, Operation, Ranges, ValueId,
};

use super::{Generator, Point};
use crate::wavefront::{
    code::{Computed, between},
    skew::{borders::Reader, layout::Layout},
};

impl Generator<'_, '_, '_> {
    pub(super) fn identity(&mut self, reader: &Reader) -> Computed {
        let element = self.builder.element(reader.partial);
        let least = i64::MIN >> (64 - element.bits().unwrap_or(64));
        let bits = match reader.operator {
            Some(IntegerOp::MaxSI) => least,
            Some(IntegerOp::MinSI) => !least,
            Some(IntegerOp::MinUI) => -1,
            _ => 0,
        };
        self.computed(
            Opcode::Constant(Literal::from_bits(bits, &element)),
            Vec::new(),
            reader.result,
        )
    }

    /// An operation on `operands`, whose result is like `like`.
    pub(super) fn computed(
        &mut self,
        opcode: Opcode,
        operands: Vec<Computed>,
        like: ValueId,
    ) -> Computed {
        let value = self.builder.rewriter.values.fresh_like(like);
        let operation =
            Operation::new(opcode, operands.iter().map(|own| own.value).collect(), vec![value]);
        let mut nodes: Vec<Node> = operands.into_iter().flat_map(|own| own.nodes).collect();
        nodes.push(Node { origin: self.builder.origin, kind: Kind::Operation(operation) });
        Computed { nodes, value }
    }

    /// That no other strip gives `reader` the row of `point`: the top rows of a later one were the last of another.
    pub(super) fn is_new(&self, reader: &Reader, point: &Point) -> Vec<Condition> {
        let Layout { top, positions, .. } = self.layout;
        let rows = &self.grid.rows;
        let known = Ranges::default().counting(rows.counter).given(&reader.conditions);
        let is_inside = known.least(&rows.counter.into()) >= Some(rows.first);
        let is_later = (self.strips.expr() + (rows.most + top)).floor_div(rows.most + top + 1);
        let least = if is_inside { top.into() } else { is_later * top };
        between(&point.position, least, positions - 1).into()
    }

    /// Defines the value that `reader` stood for.
    pub(super) fn result(&mut self, reader: &Reader, whole: Access) -> Vec<Node> {
        let mut gathered = self.builder.load(whole);
        if let Some((operator, initial)) = reader.operator.zip(reader.initial) {
            let operands = vec![Computed::known(initial), gathered];
            gathered = self.computed(Opcode::Integer(operator), operands, reader.result);
        }
        let last = gathered.nodes.last_mut().into_iter().flat_map(Node::results_mut);
        last.for_each(|result| *result = reader.result);
        gathered.nodes
    }
}
