//! Indices, and the operations that fold because their operands are constants or sums of counters.
//!
//! Only the cost of the result matters, so a sum of counters is taken never to wrap.

use nestfuse_program::{
    Atom, Cast, Expr, Extreme, FloatOp, IntegerOp, IntegerPredicate, Opcode, Operator, ValueId,
};
use smallvec::SmallVec;

use super::{Expander, Key, Known};
use crate::{
    Unit,
    vitis::{
        graph::{ALWAYS, Graph, Op, OpId},
        index::{Index, UNBOUNDED},
        script::Computation,
    },
};

/// The bits of the indices that the emitted code has where nothing bounds them.
const INDEX_BITS: u32 = 32;

fn symbols(graph: &Graph, index: Index) -> impl Iterator<Item = OpId> {
    graph.forms[index.form].terms.iter().map(|&(symbol, _)| symbol)
}

fn bits_of(graph: &Graph, index: Index) -> u32 {
    let (least, most) = graph.forms.range(index);
    let magnitude = least.unsigned_abs().max(most.unsigned_abs()).max(1);
    (magnitude.ilog2() + 1 + u32::from(least < 0)).min(INDEX_BITS)
}

/// `None` for an operator that is not folded, or that has no result for these operands.
fn evaluate(operator: IntegerOp, left: i64, right: i64) -> Option<i64> {
    use IntegerOp::{
        AndI, DivSI, DivUI, MaxSI, MaxUI, MinSI, MinUI, OrI, RemSI, RemUI, ShrSI, ShrUI, XorI,
    };
    let is_unsigned = matches!(operator, DivUI | RemUI | ShrUI | MinUI | MaxUI);
    match operator {
        _ if is_unsigned && left.min(right) < 0 => None,
        AndI => Some(left & right),
        OrI => Some(left | right),
        XorI => Some(left ^ right),
        DivSI | DivUI => left.checked_div(right),
        RemSI | RemUI => left.checked_rem(right),
        ShrSI | ShrUI => left.checked_shr(right.try_into().ok()?),
        MinSI | MinUI => Some(left.min(right)),
        MaxSI | MaxUI => Some(left.max(right)),
        _ => None,
    }
}

impl Expander {
    pub(super) fn index(&mut self, expr: &Expr) -> Index {
        expr.terms().iter().fold(expr.constant.into(), |sum, (atom, factor)| {
            let term = match atom {
                Atom::Value(value) => self.index_of_value(*value),
                Atom::Binary(operator, left, right) => {
                    let [left, right] = [left, right].map(|side| self.index(side));
                    self.binary(*operator, left, right)
                }
            };
            self.graph.forms.sum(sum, term, *factor)
        })
    }

    pub(super) fn index_of_value(&mut self, value: ValueId) -> Index {
        let op = self.op_of_value(value);
        self.index_of(op)
    }

    /// An operation of which nothing is known is a symbol itself.
    pub(super) fn index_of(&mut self, op: OpId) -> Index {
        match self.known[op] {
            Known::Index(index) => index,
            _ => self.graph.forms.symbol(op, UNBOUNDED),
        }
    }

    /// The operation that computes an index, in case it is used as a number.
    pub(super) fn op_of(&mut self, index: Index) -> OpId {
        let unit = match (&self.graph.forms[index.form].terms[..], index.offset) {
            (&[(symbol, 1)], 0) => return symbol,
            ([], _) => Unit::Wire,
            (&[(_, factor)], 0) if factor.count_ones() == 1 => Unit::Wire,
            _ => Unit::Add,
        };
        let origin = self.origin;
        self.shared(Key::Index(index), Known::Index(index), |graph| Op {
            bits: [bits_of(graph, index); 2],
            ..Op::new(origin, unit, symbols(graph, index))
        })
    }

    /// The operation that tells whether `index == 0`, or `index >= 0`.
    pub(super) fn test(&mut self, index: Index, equality: bool) -> OpId {
        let origin = self.origin;
        self.shared(Key::Test(index, equality), Known::Nothing, |graph| Op {
            bits: [bits_of(graph, index); 2],
            ..Op::new(origin, Unit::Logic, symbols(graph, index))
        })
    }

    pub(super) fn binary(&mut self, operator: Operator, left: Index, right: Index) -> Index {
        match (operator, left.as_constant(), right.as_constant()) {
            (Operator::Mul, Some(factor), _) => self.graph.forms.sum(0.into(), right, factor),
            (Operator::Mul, _, Some(factor)) => self.graph.forms.sum(0.into(), left, factor),
            (_, _, Some(divisor @ 1..)) => {
                let [whole, rest] = self.graph.forms.split(left, divisor);
                let (least, most) = self.graph.forms.range(rest);
                let quotients = (least.div_euclid(divisor), most.div_euclid(divisor));
                if operator == Operator::Mod && quotients.0 == quotients.1 {
                    self.graph.forms.sum(rest, quotients.0.into(), -divisor)
                } else if operator == Operator::Mod {
                    self.nonlinear(operator, rest, right, (0, divisor - 1))
                } else if quotients.0 == quotients.1 {
                    self.graph.forms.sum(whole, quotients.0.into(), 1)
                } else {
                    let part = self.nonlinear(operator, rest, right, quotients);
                    self.graph.forms.sum(whole, part, 1)
                }
            }
            _ => self.nonlinear(operator, left, right, UNBOUNDED),
        }
    }

    /// Whether an index just counts the iterations of a loop that is not flattened.
    fn is_plain_counter(&self, index: Index) -> bool {
        let &[(symbol, 1)] = &self.graph.forms[index.form].terms[..] else { return false };
        index.offset == 0
            && self.counters.contains(&symbol)
            && (self.graph.ops[symbol].varies == 0 || !self.graph.is_flattened())
    }

    /// A new symbol. The tool divides by a constant with a multiplier, but takes a remainder with a divider.
    /// Of a plain counter, it keeps either in a counter of its own.
    fn nonlinear(
        &mut self,
        operator: Operator,
        left: Index,
        right: Index,
        range: (i64, i64),
    ) -> Index {
        let unit = match (operator, right.as_constant()) {
            (_, Some(divisor)) if divisor.count_ones() == 1 => Unit::Wire,
            (_, Some(_)) if self.is_plain_counter(left) => Unit::Add,
            (Operator::Mul, _) | (Operator::FloorDiv, Some(_)) => Unit::Multiply,
            _ => Unit::Divide,
        };
        let origin = self.origin;
        let op = self.shared(Key::Binary(operator, left, right), Known::Nothing, |graph| Op {
            bits: [left, right].map(|side| bits_of(graph, side)),
            ..Op::new(origin, unit, symbols(graph, left).chain(symbols(graph, right)))
        });
        let symbol = self.graph.forms.symbol(op, range);
        self.known[op] = Known::Index(symbol);
        symbol
    }

    pub(super) fn extreme(&mut self, result: ValueId, extreme: Extreme, exprs: &[Expr]) {
        let indices: SmallVec<[Index; 3]> = exprs.iter().map(|expr| self.index(expr)).collect();
        let chosen = indices.into_iter().reduce(|one, other| {
            let gap = self.graph.forms.sum(one, other, -1);
            match self.graph.forms.decide(gap, false) {
                Some(is_greater) if is_greater == (extreme == Extreme::Greatest) => one,
                Some(_) => other,
                None => {
                    let test = self.test(gap, false);
                    let [then, otherwise] = [one, other].map(|arm| self.op_of(arm));
                    let [then, otherwise] = match extreme {
                        Extreme::Greatest => [then, otherwise],
                        Extreme::Least => [otherwise, then],
                    };
                    let op = self.select(test, then, otherwise);
                    self.index_of(op)
                }
            }
        });
        self.bind(result, chosen.unwrap_or_default());
    }

    fn constant(&self, op: OpId) -> Option<i64> {
        if let Known::Index(index) = self.known[op] { index.as_constant() } else { None }
    }

    pub(super) fn compute(&mut self, computation: &Computation) -> OpId {
        let Computation { opcode, operands, double, bits, has_effect, .. } = computation;
        let mut inputs: SmallVec<[OpId; 3]> =
            operands.iter().map(|operand| self.operand(operand)).collect();
        if let Some(op) = self.folded(computation, &inputs) {
            return op;
        }
        let constants = [0, 1].map(|at| self.constant(*inputs.get(at)?));
        let is_constant = |&input: &OpId| {
            matches!(self.known[input], Known::Float(_)) || self.constant(input).is_some()
        };
        let mut op = Op {
            double: *double,
            bits: computation.operand_bits,
            value: computation.results.first().copied(),
            resizes_float: matches!(opcode, Opcode::Cast(Cast::ExtF | Cast::TruncF)),
            constant: constants[1].or(constants[0]),
            operator: if let Opcode::Integer(operator) = opcode { Some(*operator) } else { None },
            ..Op::new(self.origin, Unit::of_opcode(opcode, constants), inputs.clone())
        };
        if *has_effect || inputs.is_empty() || computation.results.len() != 1 {
            op.is_live = *has_effect;
            op.varies = if *has_effect && op.unit != Unit::Wire { ALWAYS } else { 0 };
            return self.push(op, Known::Nothing);
        }
        if op.unit.is_float() && *opcode != Opcode::Other && inputs.iter().all(is_constant) {
            return self.push(Op::new(self.origin, Unit::Wire, []), Known::Float(None));
        }
        if matches!(op.unit, Unit::FloatAdd | Unit::FloatMultiply)
            || matches!(op.operator, Some(IntegerOp::AddI | IntegerOp::MulI))
        {
            inputs.sort_unstable();
        }
        self.shared(Key::Computed(opcode.clone(), *bits, inputs), Known::Nothing, |_| op)
    }

    /// What stands for an operation that needs no unit of its own.
    fn folded(&mut self, computation: &Computation, inputs: &[OpId]) -> Option<OpId> {
        match (&computation.opcode, inputs) {
            (Opcode::Select, &[test, then, otherwise]) => match self.constant(test) {
                Some(truth) => Some(if truth == 0 { otherwise } else { then }),
                None => (then == otherwise).then_some(then),
            },
            (Opcode::Cast(Cast::Index | Cast::ExtSI), &[input]) => Some(input),
            (Opcode::Cast(Cast::IndexUnsigned | Cast::ExtUI | Cast::TruncI), &[input]) => {
                let Known::Index(index) = self.known[input] else { return None };
                let (least, most) = self.graph.forms.range(index);
                (least >= 0 && most >> (computation.bits - 1).min(63) == 0).then_some(input)
            }
            (&Opcode::CompareIntegers(predicate), &[left, right]) => {
                let holds = self.compared(predicate, left, right)?;
                Some(self.op_of((-i64::from(holds)).into()))
            }
            (&Opcode::Integer(operator), &[left, right]) => {
                self.absorbed(operator, left, right).or_else(|| {
                    let mut index = self.combined(operator, left, right)?;
                    let spare = 64 - computation.bits.clamp(1, 64);
                    if index.as_constant().is_some() {
                        index.offset = index.offset << spare >> spare;
                    }
                    Some(self.op_of(index))
                })
            }
            (&Opcode::Float(operator), &[left, right]) => {
                let neutral = match operator {
                    FloatOp::MulF => 1.0,
                    FloatOp::AddF if self.regroups_floats => 0.0,
                    _ => return None,
                };
                let mut orders = [[left, right], [right, left]].into_iter();
                Some(
                    orders.find(|&[_, other]| self.known[other] == Known::Float(Some(neutral)))?[0],
                )
            }
            _ => None,
        }
    }

    /// The operand that is the result, if the other is neutral or this one absorbs it.
    fn absorbed(&self, operator: IntegerOp, left: OpId, right: OpId) -> Option<OpId> {
        use IntegerOp::{AddI, AndI, MulI, OrI, ShlI, ShrSI, ShrUI, SubI, XorI};
        let with = |own: OpId, other: OpId| match (operator, self.constant(other)?) {
            (AddI | OrI | XorI, 0) | (MulI, 1) | (AndI, -1) => Some(own),
            (SubI | ShlI | ShrSI | ShrUI, 0) if other == right => Some(own),
            (MulI | AndI, 0) | (OrI, -1) => Some(other),
            _ => None,
        };
        with(left, right).or_else(|| with(right, left))
    }

    /// The result of an operation on two sums of symbols, if it is one too.
    fn combined(&mut self, operator: IntegerOp, left: OpId, right: OpId) -> Option<Index> {
        let (Known::Index(left), Known::Index(right)) = (self.known[left], self.known[right])
        else {
            return None;
        };
        let forms = &mut self.graph.forms;
        Some(match (operator, left.as_constant(), right.as_constant()) {
            (IntegerOp::AddI, ..) => forms.sum(left, right, 1),
            (IntegerOp::SubI, ..) => forms.sum(left, right, -1),
            (IntegerOp::MulI, Some(factor), _) => forms.sum(0.into(), right, factor),
            (IntegerOp::MulI, _, Some(factor)) => forms.sum(0.into(), left, factor),
            (IntegerOp::ShlI, _, Some(shift @ 0..63)) => forms.sum(0.into(), left, 1 << shift),
            (_, left, right) => evaluate(operator, left?, right?)?.into(),
        })
    }

    fn compared(&mut self, predicate: IntegerPredicate, left: OpId, right: OpId) -> Option<bool> {
        use IntegerPredicate::{Eq, Ne, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult};
        let (Known::Index(left), Known::Index(right)) = (self.known[left], self.known[right])
        else {
            return None;
        };
        let forms = &mut self.graph.forms;
        let is_unsigned = matches!(predicate, Ult | Ule | Ugt | Uge);
        if is_unsigned && [left, right].iter().any(|&side| forms.range(side).0 < 0) {
            return None;
        }
        let gap = forms.sum(left, right, -1);
        let beyond = forms.sum(gap, 1.into(), -1);
        match predicate {
            Eq | Ne => Some(forms.decide(gap, true)? == (predicate == Eq)),
            Sge | Uge => forms.decide(gap, false),
            Slt | Ult => Some(!forms.decide(gap, false)?),
            Sgt | Ugt => forms.decide(beyond, false),
            Sle | Ule => Some(!forms.decide(beyond, false)?),
        }
    }
}
