//! Sums whose terms may be added in any order, and the trees that do so.
//!
//! ```text
//! for %k {unroll} { %s = %s + f(%k) }    =>    for %k {unroll} { %terms[%k] = f(%k) }
//!                                              for %k = 0 to 2 {unroll} { %terms[%k] += %terms[%k + 2] }
//!                                              %s = %s + (%terms[0] + %terms[1])
//! ```
//!
//! The operator is associative and commutative: exactly, for integers and for minima and maxima, and else by
//! leave. A term whose guard fails is the identity. New integer operations promise nothing about overflow.

use nestfuse_program::{
    Access, Expr, FloatOp, IntegerOp, Kind, Literal, Node, Opcode, Operation, Origin, Type,
    ValueId, Values, walk, walk_mut,
};
use rustc_hash::FxHashMap;

use super::generate::Generator;

/// How a step takes a sum from its cell, through a chain of one operator, back to its cell.
pub(super) struct Fold {
    /// The first of the chain.
    pub operation: Operation,
    /// It has the flags that let float operations be regrouped.
    origin: Origin,
    loaded: ValueId,
    /// The results of the chain.
    chain: Vec<ValueId>,
    identity: Literal,
    pub is_exact: bool,
    /// Only the option `reassociate` allows it.
    pub needs_leave: bool,
}

fn identity(opcode: &Opcode, of_type: &Type) -> Option<Literal> {
    use IntegerOp::{AddI, AndI, MaxSI, MaxUI, MinSI, MinUI, MulI, OrI, XorI};
    let sign = 1i64.checked_shl(of_type.bits()?.checked_sub(1)?)?;
    let float = |number: f64| Some(of_type.float_format()?.encode(number) as i64);
    let bits = match opcode {
        Opcode::Integer(AddI | OrI | XorI | MaxUI) => 0,
        Opcode::Integer(MulI) => 1,
        Opcode::Integer(AndI | MinUI) => -1,
        Opcode::Integer(MaxSI) => sign,
        Opcode::Integer(MinSI) => !sign,
        Opcode::Float(FloatOp::AddF) => float(-0.0)?,
        Opcode::Float(FloatOp::MulF) => float(1.0)?,
        Opcode::Float(FloatOp::MaximumF) => float(f64::NEG_INFINITY)?,
        Opcode::Float(FloatOp::MinimumF) => float(f64::INFINITY)?,
        Opcode::Float(FloatOp::MaxNumF | FloatOp::MinNumF) => float(f64::NAN)?,
        _ => return None,
    };
    Some(Literal::from_bits(bits, of_type))
}

impl Fold {
    /// `None` unless `step` does nothing else with `cell`, and its operator may be regrouped.
    pub fn of(step: &[Node], cell: &Access, values: &Values, reassociates: bool) -> Option<Self> {
        let mut accesses = Vec::new();
        let mut users: FxHashMap<ValueId, Vec<&Node>> = FxHashMap::default();
        walk(step, &mut |node| {
            accesses.extend((node.access() == Some(cell)).then_some(&node.kind));
            node.for_each_use(&mut |value| users.entry(value).or_default().push(node));
        });
        let [&Kind::Load { result: loaded, .. }, &Kind::Store { value: stored, .. }] = accesses[..]
        else {
            return None;
        };
        let mut links: Vec<(&Operation, Origin)> = Vec::new();
        let mut value = loaded;
        while value != stored {
            let [user] = users.get(&value)?[..] else { return None };
            links.push((user.as_operation()?, user.origin));
            value = **user.results().first()?;
        }
        let &(first, origin) = links.first()?;
        let is_exact = !matches!(first.opcode, Opcode::Float(FloatOp::AddF | FloatOp::MulF));
        let needs_leave =
            !is_exact && !links.iter().all(|(_, own)| values.regroupable.contains(own));
        let is_chain = links.iter().all(|(link, _)| link.opcode == first.opcode);
        (is_chain && users[&stored].len() == 1 && (reassociates || !needs_leave)).then_some(Self {
            operation: first.clone(),
            origin,
            loaded,
            chain: links.iter().map(|(link, _)| link.results[0]).collect(),
            identity: identity(&first.opcode, &values[loaded])?,
            is_exact,
            needs_leave,
        })
    }

    /// The origin for a new operation: one with the flags of a float sum, and otherwise `plain`, which has none.
    fn origin(&self, plain: Origin) -> Origin {
        if self.is_exact { plain } else { self.origin }
    }

    /// Has `step` store its term in `term`, and leave the sum, which is in `slot`, alone.
    pub fn take_term(&self, step: &mut Vec<Node>, slot: &Access, term: &Access, plain: Origin) {
        fn drop_first(nodes: &mut Vec<Node>, gone: [ValueId; 2]) {
            nodes.retain(|node| !node.results().iter().any(|result| gone.contains(result)));
            nodes.iter_mut().flat_map(Node::bodies_mut).for_each(|body| drop_first(body, gone));
        }
        drop_first(step, [self.loaded, self.chain[0]]);
        let others = self.operation.operands.iter().filter(|&&operand| operand != self.loaded);
        let renames = others.map(|&other| (self.chain[0], other)).collect();
        walk_mut(step, &mut |node| {
            node.rename(&renames);
            if self.is_exact && node.results().iter().any(|result| self.chain.contains(result)) {
                node.origin = plain;
            }
            if let Some(access) = node.access_mut().filter(|access| *access == slot) {
                access.clone_from(term);
            }
        });
    }
}

impl Generator<'_, '_> {
    /// Stores the identity of `fold` in `cell`.
    pub(super) fn clear(&mut self, fold: &Fold, cell: &Access) -> Node {
        let origin = self.band.origin;
        let identity = self.rewriter.values.fresh(self.rewriter.values[fold.loaded].clone());
        let constant = Operation::new(Opcode::Constant(fold.identity), Vec::new(), vec![identity]);
        self.rewriter.entry.push(Node { origin, kind: Kind::Operation(constant) });
        Node::store(origin, identity, cell.clone())
    }

    /// Adds the cell `other` to the cell `total`.
    pub(super) fn add(&mut self, fold: &Fold, total: Access, other: Access) -> Vec<Node> {
        let origin = self.band.origin;
        let element = self.rewriter.values[fold.loaded].clone();
        let [left, right, result] = [(); 3].map(|()| self.rewriter.values.fresh(element.clone()));
        let operation = Operation {
            operands: vec![left, right],
            results: vec![result],
            ..fold.operation.clone()
        };
        vec![
            Node::load(origin, left, total.clone()),
            Node::load(origin, right, other),
            Node { origin: fold.origin(origin), kind: Kind::Operation(operation) },
            Node::store(origin, result, total),
        ]
    }

    /// Adds the `count` registers of `terms` in a balanced tree, and that to `total`.
    pub(super) fn tree(
        &mut self,
        fold: &Fold,
        terms: ValueId,
        count: i64,
        total: &Access,
    ) -> Vec<Node> {
        let cell = |subscript: Expr| Access { array: terms, subscripts: vec![subscript] };
        let mut nodes = Vec::new();
        let mut width = count;
        while width > 1 {
            let half = (width + 1) / 2;
            let pair = self.counter(width - half, "pair");
            let body = self.add(fold, cell(pair.clone()), cell(pair.clone() + half));
            nodes.extend(self.unrolled(self.band.origin, &pair, width - half, body));
            width = half;
        }
        nodes.extend(self.add(fold, total.clone(), cell(0.into())));
        nodes
    }
}
