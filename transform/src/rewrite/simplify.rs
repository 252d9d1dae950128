//! One forward pass over plain code: forwards stores to loads, shares repeated loads and operations,
//! drops overwritten stores, folds the guards that the bounds decide, and opens loops of one iteration.
//!
//! ```text
//! affine.store %x, %t[%i]
//! %y = affine.load %t[%i]      =>      affine.store %x, %t[%i]
//! use %y                               use %x
//! ```
//!
//! A cell's value is at hand from an access that dominates, until a write that may name the cell.

use std::slice::from_ref;

use nestfuse_program::{
    Access, Branch, Condition, Expr, Kind, Loop, Node, Opcode, Origin, Ranges, ValueId, negation,
    remove_dead,
};
use rustc_hash::FxHashMap;

use super::{Rewriter, looping};

#[derive(Clone, Default)]
struct AtHand {
    cells: Vec<(Access, ValueId)>,
    /// Only copies of one source operation are shared: those have the same attributes. A rewrite may give one origin
    /// to several operations of its own making, so their opcodes count too.
    computed: FxHashMap<(Origin, Opcode, Vec<ValueId>), ValueId>,
}

/// A list of nodes in the making.
#[derive(Default)]
struct Output {
    nodes: Vec<Option<Node>>,
    /// The stores that nothing may have read yet.
    unread: Vec<(Access, usize)>,
}

struct Simplifier<'r, 'a> {
    rewriter: &'r Rewriter<'a>,
    /// Values that later code uses, which must keep their names.
    pinned: &'r [ValueId],
    renames: FxHashMap<ValueId, ValueId>,
    indices: FxHashMap<ValueId, Expr>,
}

impl Rewriter<'_> {
    /// `results` are the values that the code after `nodes` may use.
    pub(crate) fn simplify(&self, nodes: &mut Vec<Node>, known: &Ranges, results: &[ValueId]) {
        let (renames, indices) = Default::default();
        Simplifier { rewriter: self, pinned: results, renames, indices }.body(
            nodes,
            known,
            AtHand::default(),
        );
        remove_dead(nodes, results);
    }
}

impl Simplifier<'_, '_> {
    fn body(&mut self, nodes: &mut Vec<Node>, known: &Ranges, mut at_hand: AtHand) {
        let mut output = Output::default();
        self.append(std::mem::take(nodes), known, &mut at_hand, &mut output);
        nodes.extend(output.nodes.into_iter().flatten());
    }

    fn renamed(&self, value: ValueId) -> ValueId {
        *self.renames.get(&value).unwrap_or(&value)
    }

    fn alias(&mut self, value: ValueId, to: ValueId) {
        self.renames.insert(value, self.renamed(to));
    }

    fn append(
        &mut self,
        nodes: Vec<Node>,
        known: &Ranges,
        at_hand: &mut AtHand,
        output: &mut Output,
    ) {
        for mut node in nodes {
            node.rename(&self.renames);
            node.substitute(&|value| self.indices.get(&value).cloned());
            let origin = node.origin;
            let pinned = node.results().iter().any(|result| self.pinned.contains(result));
            match node.kind {
                Kind::For(affine) if !pinned && is_single(&affine) => {
                    self.open(origin, affine, known, at_hand, output)
                }
                Kind::For(affine) => self.affine_loop(origin, affine, known, at_hand, output),
                Kind::If(branch) => self.branch(origin, branch, pinned, known, at_hand, output),
                Kind::Load { .. } | Kind::Store { .. } if self.rewriter.forwards => {
                    self.access(node, known, at_hand, output)
                }
                _ => self.other(node, known, at_hand, output),
            }
        }
    }

    fn open(
        &mut self,
        origin: Origin,
        mut affine: Loop,
        known: &Ranges,
        at_hand: &mut AtHand,
        output: &mut Output,
    ) {
        affine.carried.iter().for_each(|carried| self.alias(carried.argument, carried.initial));
        affine.body.insert(0, Node::apply(origin, affine.counter, affine.lower.remove(0)));
        self.append(affine.body, known, at_hand, output);
        affine.carried.iter().for_each(|carried| self.alias(carried.result, carried.next));
    }

    fn affine_loop(
        &mut self,
        origin: Origin,
        mut affine: Loop,
        known: &Ranges,
        at_hand: &mut AtHand,
        output: &mut Output,
    ) {
        if affine.carried.is_empty() && affine.constant_range().is_some_and(|(_, trips)| trips == 0)
        {
            return;
        }
        self.forget(&affine.body, at_hand, output);
        let within = known.within(&affine);
        self.body(&mut affine.body, &within, at_hand.clone());
        affine.carried.iter_mut().for_each(|carried| carried.next = self.renamed(carried.next));
        output.nodes.push(Some(looping(origin, affine)));
    }

    fn branch(
        &mut self,
        origin: Origin,
        mut branch: Branch,
        pinned: bool,
        known: &Ranges,
        at_hand: &mut AtHand,
        output: &mut Output,
    ) {
        let mut open = Vec::<Condition>::new();
        let mut given = known.clone();
        let mut refuted = false;
        for condition in &branch.conditions {
            refuted |= given.refutes(condition);
            if !given.holds(condition) {
                given = given.given(from_ref(condition));
                open.push(condition.clone());
            }
        }
        if !pinned && (refuted || open.is_empty()) {
            self.append(
                if refuted { branch.otherwise } else { branch.then },
                known,
                at_hand,
                output,
            );
            return branch.merges.iter().for_each(|merge| {
                self.alias(merge.result, if refuted { merge.otherwise } else { merge.then })
            });
        }
        if !open.is_empty() {
            branch.conditions = open;
        }
        self.body(&mut branch.then, &given, at_hand.clone());
        self.body(
            &mut branch.otherwise,
            &known.given(negation(&branch.conditions).as_slice()),
            at_hand.clone(),
        );
        for merge in &mut branch.merges {
            (merge.then, merge.otherwise) =
                (self.renamed(merge.then), self.renamed(merge.otherwise));
            if merge.then == merge.otherwise && !pinned {
                self.alias(merge.result, merge.then);
            }
        }
        let node = Node { origin, kind: Kind::If(branch) };
        self.forget(from_ref(&node), at_hand, output);
        output.nodes.push(Some(node));
    }

    fn access(&mut self, node: Node, known: &Ranges, at_hand: &mut AtHand, output: &mut Output) {
        let rewriter = self.rewriter;
        match &node.kind {
            Kind::Load { result, access } => {
                if let Some(&(_, held)) = at_hand.cells.iter().find(|(cell, _)| cell == access) {
                    return self.alias(*result, held);
                }
                output.unread.retain(|(cell, _)| rewriter.are_apart(cell, access, known));
                at_hand.cells.push((access.clone(), *result));
            }
            Kind::Store { value, access } => {
                if let Some(at) = output.unread.iter().position(|(cell, _)| cell == access) {
                    output.nodes[output.unread.remove(at).1] = None;
                }
                // The checker cannot prove a store dead across one to an array that may overlap its own.
                output.unread.retain(|(cell, _)| {
                    cell.array == access.array || rewriter.are_apart(cell, access, known)
                });
                output.unread.push((access.clone(), output.nodes.len()));
                at_hand.cells.retain(|(cell, _)| rewriter.are_apart(cell, access, known));
                at_hand.cells.push((access.clone(), *value));
            }
            _ => unreachable!("it is an access"),
        }
        output.nodes.push(Some(node));
    }

    fn other(&mut self, mut node: Node, known: &Ranges, at_hand: &mut AtHand, output: &mut Output) {
        match &node.kind {
            Kind::Index { result, exprs, .. } if exprs.len() == 1 && exprs[0].is_small() => {
                _ = self.indices.insert(*result, exprs[0].clone())
            }
            Kind::Operation(operation) if node.is_pure() && operation.results.len() == 1 => {
                let result = operation.results[0];
                let first = *at_hand
                    .computed
                    .entry((node.origin, operation.opcode.clone(), operation.operands.clone()))
                    .or_insert(result);
                if first != result && self.rewriter.values[first] == self.rewriter.values[result] {
                    return self.alias(result, first);
                }
            }
            _ => self.forget(from_ref(&node), at_hand, output),
        }
        // The regions of an `scf.if`, say. Those of another dialect may see nothing above them.
        node.bodies_mut().into_iter().for_each(|body| self.body(body, known, AtHand::default()));
        output.nodes.push(Some(node));
    }

    /// Forgets the cells that `nodes` may write, and the stores that they may read.
    fn forget(&self, nodes: &[Node], at_hand: &mut AtHand, output: &mut Output) {
        if at_hand.cells.is_empty() && output.unread.is_empty() {
            return;
        }
        for touch in self.rewriter.memory.touches(nodes).expect("the code is plain") {
            at_hand
                .cells
                .retain(|(cell, _)| !touch.writes || !self.rewriter.meets(&touch, cell.array));
            output.unread.retain(|(cell, _)| !self.rewriter.meets(&touch, cell.array));
        }
    }
}

pub fn is_single(affine: &Loop) -> bool {
    matches!((&affine.lower[..], &affine.upper[..]), ([first], [end])
        if (end.clone() - first.clone()).as_constant().is_some_and(|span| (1..=affine.step).contains(&span)))
}
