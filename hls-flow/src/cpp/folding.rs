//! Folds each value that has one use into the expression that uses it.
//!
//! Such a value waits, as text, until its user takes it. That moves its evaluation later within one block,
//! which is the same unless something that it reads is written in between. So before each statement, the
//! waiting values that read what it may write are given variables. A value never moves into a loop or under
//! a condition, so hardware does what the MLIR does.

use std::collections::BTreeSet;

use nestfuse_program::{FloatOp, IntegerOp, Kind, Node, Opcode, ValueId};

use super::{
    body::{Held, Printer, Waiting},
    term::Term,
    uses::evaluated_once,
};

/// The characters that may be folded into one expression.
const LONGEST: usize = 80;

impl Printer<'_> {
    /// The term for a value, whose reads count as those of the expression in hand.
    pub fn take(&mut self, value: ValueId) -> Term {
        let held = match self.waiting.iter().position(|waiting| waiting.value == value) {
            Some(position) => self.waiting.remove(position).held,
            None => self.named[&value].clone(),
        };
        self.reads.extend(held.reads);
        held.term
    }

    /// What `make` takes, and nothing else, counts as read.
    pub fn hold(&mut self, make: impl FnOnce(&mut Self) -> Term) -> Held {
        let outer = std::mem::take(&mut self.reads);
        let term = make(self);
        Held { term, reads: std::mem::replace(&mut self.reads, outer) }
    }

    /// Makes `held` the result of `node`.
    pub fn define(&mut self, node: &Node, held: Held) {
        let value = *node.results()[0];
        let loads = held.reads.iter().any(|read| self.design.arrays.contains_key(read));
        if held.term.is_atom() && !loads || matches!(node.opcode(), Some(Opcode::Constant(_))) {
            self.named.insert(value, held);
            return;
        }
        let name = self.source_name(value).unwrap_or_else(|| self.described(node));
        let waiting = Waiting { value, held, name };
        if self.foldable.contains(&value) {
            self.waiting.push(waiting);
        } else {
            self.settle(waiting);
        }
    }

    /// A name for a result that the source left without one.
    pub fn described(&self, node: &Node) -> String {
        use {FloatOp::*, IntegerOp::*};
        let word = match (&node.kind, node.opcode()) {
            (Kind::Load { access, .. }, _) => {
                return format!("{}_cell", self.design.arrays[&access.array].name);
            }
            (Kind::Index { .. }, _) => "index",
            (_, Some(Opcode::Integer(AddI) | Opcode::Float(AddF | Fma))) => "sum",
            (_, Some(Opcode::Integer(SubI) | Opcode::Float(SubF))) => "difference",
            (_, Some(Opcode::Integer(MulI) | Opcode::Float(MulF))) => "product",
            (_, Some(Opcode::Integer(DivSI | DivUI) | Opcode::Float(DivF))) => "quotient",
            (_, Some(Opcode::Integer(MinSI | MinUI) | Opcode::Float(MinimumF | MinNumF))) => {
                "least"
            }
            (_, Some(Opcode::Integer(MaxSI | MaxUI) | Opcode::Float(MaximumF | MaxNumF))) => {
                "greatest"
            }
            (_, Some(Opcode::Integer(ShlI | ShrSI | ShrUI))) => "shifted",
            (_, Some(Opcode::Integer(AndI | OrI | XorI))) => "bits",
            (_, Some(Opcode::CompareIntegers(_) | Opcode::CompareFloats(_))) => "test",
            (_, Some(Opcode::Cast(_))) => "converted",
            (Kind::If(_), _) | (_, Some(Opcode::Select)) => "chosen",
            _ => "value",
        };
        word.to_owned()
    }

    pub fn settle(&mut self, Waiting { value, held, name }: Waiting) {
        let term = self.constant_variable(value, &name, &held.term);
        self.named.insert(value, Held { term, reads: BTreeSet::new() });
    }

    pub fn settle_all(&mut self) {
        std::mem::take(&mut self.waiting).into_iter().for_each(|waiting| self.settle(waiting));
    }

    /// Gives variables to the waiting values that a store to one of `written` might change.
    pub fn settle_readers(&mut self, written: &BTreeSet<ValueId>) {
        let is_at_risk = |waiting: &Waiting| {
            let mut reads = waiting.held.reads.iter();
            reads.any(|&read| written.iter().any(|&array| self.may_overlap(read, array)))
        };
        let risks: Vec<bool> = self.waiting.iter().map(is_at_risk).collect();
        for (waiting, is_at_risk) in std::mem::take(&mut self.waiting).into_iter().zip(risks) {
            if is_at_risk { self.settle(waiting) } else { self.waiting.push(waiting) }
        }
    }

    fn may_overlap(&self, one: ValueId, other: ValueId) -> bool {
        let is_port = |value| self.design.arrays.get(&value).is_some_and(|array| array.is_port());
        one == other || is_port(one) && is_port(other) && !self.design.must_be_apart([one, other])
    }

    /// Gives variables to the longest of the operands of `node`, until the others fit on a line.
    pub fn make_room(&mut self, node: &Node) {
        let operands = evaluated_once(node);
        // The last operator of an assignment has had its room.
        let room = if node.results().is_empty() { LONGEST * 5 / 4 } else { LONGEST };
        loop {
            let lengths = (self.waiting.iter().enumerate())
                .filter(|(_, waiting)| operands.contains(&waiting.value))
                .map(|(position, waiting)| (waiting.held.term.text.len(), position));
            match lengths.clone().max() {
                Some((_, longest)) if lengths.map(|(length, _)| length).sum::<usize>() > room => {
                    let waiting = self.waiting.remove(longest);
                    self.settle(waiting);
                }
                _ => return,
            }
        }
    }
}
