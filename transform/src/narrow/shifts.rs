//! Turns a product with a constant into shifts and adds, which is the same number modulo 2^w.
//!
//! ```text
//! %x * 29   =>   (%x << 5) - (%x << 2) + %x
//! ```
//!
//! The constant is written in its non-adjacent form, which has the fewest signed digits.

use nestfuse_program::{
    Function, Indices, IntegerOp, Node, Opcode, Operation, Origin, Type, ValueId, ValueRanges,
};
use rustc_hash::FxHashMap;

use super::edit::{Edit, computing, map_nodes};

/// A power of two, and whether it is subtracted.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Digit {
    power: u32,
    is_negative: bool,
}

struct Reducer<'a> {
    ranges: ValueRanges<'a>,
    edit: Edit,
    most_digits: u32,
    /// What each product whose digits are all negative is the negation of.
    negations: FxHashMap<ValueId, ValueId>,
    products: usize,
}

/// Gives how many products it took.
pub fn reduce(function: &mut Function, most_digits: u32) -> usize {
    let indices = Indices::of(function);
    let mut nodes = function.blocks[0].nodes.clone();
    let mut reducer = Reducer {
        ranges: ValueRanges::local(&nodes, &function.values, &indices),
        edit: Edit::of(function),
        most_digits,
        negations: FxHashMap::default(),
        products: 0,
    };
    map_nodes(&mut nodes, &mut |node, nodes| {
        let reduced = node.as_operation().and_then(|operation| {
            reducer.product(node.origin, operation).or_else(|| reducer.sum(node.origin, operation))
        });
        nodes.extend(reduced.unwrap_or_else(|| vec![node]));
    });
    let Reducer { edit, products, .. } = reducer;
    if products > 0 {
        edit.commit(nodes, function);
    }
    products
}

/// The digits of `factor` modulo 2^`width`, the greatest first.
fn digits(factor: i64, width: u32) -> Vec<Digit> {
    let mut rest = i128::from(factor);
    let mut digits = Vec::new();
    for power in 0..width {
        if rest & 1 == 1 {
            // Three is as short with no subtraction.
            let is_negative = rest & 2 == 2 && rest != 3 || rest == -3;
            rest += if is_negative { 1 } else { -1 };
            digits.insert(0, Digit { power, is_negative });
        }
        rest >>= 1;
    }
    digits
}

impl Reducer<'_> {
    fn product(&mut self, origin: Origin, operation: &Operation) -> Option<Vec<Node>> {
        let (Opcode::Integer(IntegerOp::MulI), &[left, right], &[result]) =
            (&operation.opcode, &operation.operands[..], &operation.results[..])
        else {
            return None;
        };
        let width = self.ranges.width(result)?;
        let by = |constant, other| Some((self.ranges.constant(constant)?, other));
        let (factor, base) = by(right, left).or(by(left, right))?;
        let mut digits = digits(factor, width);
        if digits.len() > self.most_digits as usize {
            return None;
        }
        self.products += 1;
        // The sum starts from a digit that is added, or else is that of their opposites.
        let is_negated = digits.iter().all(|digit| digit.is_negative);
        digits.sort_by_key(|digit| digit.is_negative);
        let mut nodes = Vec::new();
        let mut make = |operator: IntegerOp, operands: [ValueId; 2], edit: &mut Edit| {
            let made = edit.values.fresh(Type::Integer(width));
            nodes.push(computing(origin, Opcode::Integer(operator), &operands, made));
            made
        };
        let mut sum = None;
        for Digit { power, is_negative } in digits {
            let count = self.edit.integer(origin, power.into(), width);
            let term = if power == 0 {
                base
            } else {
                make(IntegerOp::ShlI, [base, count], &mut self.edit)
            };
            let operator =
                if is_negative == is_negated { IntegerOp::AddI } else { IntegerOp::SubI };
            sum = Some(sum.map_or(term, |sum| make(operator, [sum, term], &mut self.edit)));
        }
        let zero = self.edit.integer(origin, 0, width);
        let product = match sum {
            Some(sum) if is_negated => {
                self.negations.insert(result, sum);
                make(IntegerOp::SubI, [zero, sum], &mut self.edit)
            }
            sum => sum.unwrap_or(zero),
        };
        if !nodes.is_empty() {
            self.edit.values.name_after(product, result, "");
        }
        self.edit.replace(result, product);
        Some(nodes)
    }

    /// A sum with a negation, as a difference.
    fn sum(&self, origin: Origin, operation: &Operation) -> Option<Vec<Node>> {
        let (Opcode::Integer(IntegerOp::AddI), &[left, right]) =
            (&operation.opcode, &operation.operands[..])
        else {
            return None;
        };
        let less = |kept, negation| Some([kept, *self.negations.get(&negation)?]);
        let operands = less(left, right).or(less(right, left))?;
        let difference = Opcode::Integer(IntegerOp::SubI);
        Some(vec![computing(origin, difference, &operands, operation.results[0])])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digits_of_a_factor_add_up_to_it_and_are_few() {
        for factor in -128..128 {
            let term = |digit: &Digit| (if digit.is_negative { -1i64 } else { 1 }) << digit.power;
            let digits = digits(factor, 8);
            assert_eq!(digits.iter().map(term).sum::<i64>() as i8, factor as i8);
            assert!(digits.len() <= 4, "{factor}: {digits:?}");
        }
        assert_eq!([0, 7, 29, 255].map(|factor| digits(factor, 32).len()), [0, 2, 3, 2]);
    }
}
