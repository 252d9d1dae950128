//! Removes what inlining and C's lack of booleans leave behind.
//!
//! The user's arithmetic otherwise stays as it is written, so that the checker can match it with the same
//! arithmetic in MLIR. Ranges decide only 64-bit operations, which is what the `ap_` types and pointers make.

use super::{
    Arithmetic::{self, *},
    Builder, Operator, Pure, Relation, Sign, Type, Value, evaluate,
    evaluate::holds,
};

impl Builder {
    /// Another value that is equal to `pure`, and simpler.
    pub(super) fn fold(&mut self, pure: &Pure) -> Option<Value> {
        if let Some(bits) = evaluate(pure, &self.values, |value| self.values.constant(value)) {
            return Some(self.constant(bits, pure.of_type));
        }
        match (pure.operator, &pure.operands[..]) {
            (Operator::Integer(arithmetic) | Operator::Exact(arithmetic), &[left, right]) => (self
                .fold_identity(arithmetic, left, right))
            .or_else(|| self.fold_arithmetic(arithmetic, left, right)),
            (Operator::Compare(relation, sign), &[left, right]) => {
                self.fold_comparison(relation, sign, left, right)
            }
            (Operator::Select, &[condition, then, otherwise]) => {
                self.fold_selection(condition, then, otherwise)
            }
            (Operator::Extend(sign), &[source]) => self.fold_extension(source, sign, pure.of_type),
            (Operator::Truncate, &[source]) => self.fold_truncation(source, pure.of_type),
            (Operator::ToFloat(sign), &[source]) => {
                let (inner_sign, narrow) = self.extension_as(source, sign)?;
                (self.type_of(source).bits() == 64)
                    .then(|| self.pure(Operator::ToFloat(inner_sign), &[narrow], pure.of_type))
            }
            (Operator::Reinterpret, &[source]) => match self.values.unary(source)? {
                (Operator::Reinterpret, first) => Some(self.reinterpret(first, pure.of_type)),
                _ => None,
            },
            _ => None,
        }
    }

    fn fold_identity(
        &mut self,
        arithmetic: Arithmetic,
        left: Value,
        right: Value,
    ) -> Option<Value> {
        let commutes = matches!(arithmetic, Add | Multiply | And | Or | Xor);
        let is_turned = commutes && self.values.constant(left).is_some();
        let (other, constant) = if is_turned { (right, left) } else { (left, right) };
        match (arithmetic, self.values.constant(constant)?) {
            (Add | Subtract | Or | Xor | ShiftLeft | ShiftRight(_), 0)
            | (Multiply | Divide(_) | FloorDivide, 1)
            | (And, -1) => Some(other),
            (Multiply | And, 0) | (Or, -1) => Some(constant),
            (And, mask) => self.fold_mask(other, mask),
            _ => None,
        }
    }

    fn fold_arithmetic(
        &mut self,
        arithmetic: Arithmetic,
        left: Value,
        right: Value,
    ) -> Option<Value> {
        let constant = self.values.constant(right);
        let is_index = self.type_of(left) == Type::Index;
        match (arithmetic, self.values.binary(left)) {
            (ShiftLeft | ShiftRight(_), _) if self.values.constant(left) == Some(0) => Some(left),
            (Xor, Some((Operator::Compare(relation, sign), first, second)))
                if constant == Some(-1) =>
            {
                Some(self.compare(relation.negated(), sign, first, second))
            }
            (Xor, Some((Operator::Integer(Xor), first, second))) if second == right => {
                (self.type_of(left) == Type::BOOLEAN).then_some(first)
            }
            (ShiftRight(Sign::Signed), Some((Operator::Integer(ShiftLeft), first, count)))
                if count == right =>
            {
                self.fold_sign_extension(first, constant?)
            }
            (Subtract, _) => {
                let difference = self.constant_difference(left, right)?;
                Some(self.constant(difference, self.type_of(left)))
            }
            (FloorDivide, _) if is_index => self.fold_quotient(left, right),
            _ => None,
        }
    }

    fn fold_comparison(
        &mut self,
        relation: Relation,
        sign: Sign,
        left: Value,
        right: Value,
    ) -> Option<Value> {
        if self.type_of(left).bits() == 64
            && let Some(truth) = self.decided(relation, sign, left, right)
        {
            return Some(self.boolean(truth));
        }
        if sign == Sign::Signed
            && let Some(difference) = self.constant_difference(left, right)
        {
            return Some(self.boolean(holds(relation, difference.cmp(&0))));
        }
        let constant = self.values.constant(right);
        if constant.is_some()
            && let Some([condition, then, otherwise]) = self.values.selection(left)
            && self.values[left].natural_bits == 0
        {
            let [then, otherwise] =
                [then, otherwise].map(|arm| self.compare(relation, sign, arm, right));
            return Some(self.select(condition, then, otherwise));
        }
        let is_truth = self.values[left].natural_bits <= 1
            && self.values.range(left, Sign::Unsigned).high <= 1;
        if is_truth && relation.is_equality() && constant == Some(0) {
            let truth = self.resize(left, Sign::Unsigned, Type::BOOLEAN);
            return Some(if relation == Relation::Equal { self.not(truth) } else { truth });
        }
        self.narrow_comparison(relation, sign, left, right)
    }

    fn decided(&self, relation: Relation, sign: Sign, left: Value, right: Value) -> Option<bool> {
        let [left, right] = [left, right].map(|side| self.values.range(side, sign));
        let (least, greatest) = (left.low.cmp(&right.high), left.high.cmp(&right.low));
        let truth = holds(relation, least);
        let may_meet = relation.is_equality() && least != greatest;
        (!may_meet && truth == holds(relation, greatest)).then_some(truth)
    }

    fn fold_selection(&mut self, condition: Value, then: Value, otherwise: Value) -> Option<Value> {
        if let Some(truth) = self.values.constant(condition) {
            return Some(if truth != 0 { then } else { otherwise });
        }
        if then == otherwise || self.values.is_undefined(otherwise) {
            return Some(then);
        }
        if self.values.is_undefined(then) {
            return Some(otherwise);
        }
        if self.type_of(then) != Type::BOOLEAN {
            return None;
        }
        let (arithmetic, is_negated, other) =
            match [then, otherwise].map(|arm| self.values.constant(arm)) {
                [_, Some(0)] => (And, false, then),
                [Some(0), _] => (And, true, otherwise),
                [Some(_), _] => (Or, false, otherwise),
                [_, Some(_)] => (Or, true, then),
                [None, None] => return None,
            };
        let condition = if is_negated { self.not(condition) } else { condition };
        Some(self.integer(arithmetic, condition, other))
    }

    /// The selection `a > b ? a : b` as a maximum, and the like.
    pub fn extreme(&mut self, [condition, then, otherwise]: [Value; 3]) -> Option<Value> {
        let (Operator::Compare(relation, sign), left, right) = self.values.binary(condition)?
        else {
            return None;
        };
        let relation = match (left, right) {
            sides if sides == (then, otherwise) => relation,
            sides if sides == (otherwise, then) => relation.mirrored(),
            _ => return None,
        };
        let arithmetic = match relation {
            Relation::Less | Relation::LessOrEqual => Arithmetic::Minimum(sign),
            Relation::Greater | Relation::GreaterOrEqual => Arithmetic::Maximum(sign),
            Relation::Equal | Relation::NotEqual => return None,
        };
        Some(self.integer(arithmetic, then, otherwise))
    }
}
