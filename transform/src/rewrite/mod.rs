//! Rewrites of scheduled loops that keep every bit of every result.
//!
//! They work on plain code: affine loops and conditions, with operations whose effects are known, and
//! no allocation. A value that must cross an iteration or a guard is first put in a slot, which is an
//! array with no dimensions; `registers` then turns slots into `iter_args` and results.

mod contract;
mod flatten;
mod hoist;
mod jam;
mod order;
mod peel;
mod registers;
mod replicate;
mod share;
mod simplify;
mod unroll;
mod uses;
mod window;

pub(crate) use share::share_buffers;

pub use unroll::SHORT_TRIPS;

use std::cell::RefCell;

use nestfuse_program::{
    Access, Calls, Condition, Function, Indices, Kind, Loop, Memory, Node, Origin, Overlap, Ranges,
    Touch, Type, ValueId, Values,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Design, Subject};

/// Rewrites pieces of one function. That function does not change until they are committed.
pub struct Rewriter<'a> {
    /// The function's, and those of all the pieces.
    pub values: Values,
    pub indices: Indices,
    pub(crate) memory: Memory<'a>,
    pub(crate) loops: &'a [Origin],
    pub(crate) forwards: bool,
    pub(crate) prunes: bool,
    pub(crate) keeps_parallel: bool,
    /// Constants and line buffers for the function's entry. Those of discarded code stay unused.
    pub(crate) entry: Vec<Node>,
    zeros: FxHashMap<Type, ValueId>,
    overlaps: RefCell<FxHashMap<(ValueId, ValueId), Overlap>>,
}

impl<'a> Rewriter<'a> {
    /// `function` is the subject's, after some stages of `design`.
    pub fn new(function: &Function, subject: &'a Subject, design: &Design) -> Self {
        Self {
            loops: &subject.loops,
            forwards: design.forward,
            prunes: design.prune,
            keeps_parallel: design.parallel,
            ..Self::forwarding(function, subject.calls)
        }
    }

    pub(crate) fn forwarding(function: &Function, calls: &'a Calls) -> Self {
        Self {
            values: function.values.clone(),
            indices: Indices::of(function),
            memory: Memory::of(function, calls),
            loops: &[],
            forwards: true,
            prunes: false,
            keeps_parallel: false,
            entry: Vec::new(),
            zeros: FxHashMap::default(),
            overlaps: RefCell::default(),
        }
    }

    /// Gives `function` the new values, and those of the new constants and buffers that it uses.
    pub(crate) fn commit(&mut self, function: &mut Function) {
        let mut entry = std::mem::take(&mut self.entry);
        if !entry.is_empty() {
            let mut used = FxHashSet::default();
            function.walk(&mut |node| node.for_each_use(&mut |value| _ = used.insert(value)));
            entry.retain(|node| node.results().into_iter().any(|result| used.contains(result)));
        }
        function.blocks[0].nodes.splice(0..0, entry);
        function.values.clone_from(&self.values);
        self.zeros.clear();
    }

    fn overlap(&self, one: ValueId, other: ValueId) -> Overlap {
        let compute = || self.memory.overlap(&self.memory.place(one), &self.memory.place(other));
        *self.overlaps.borrow_mut().entry((one, other)).or_insert_with(compute)
    }

    /// Whether two accesses, made with the same counters, are sure to name different cells.
    pub(crate) fn are_apart(&self, one: &Access, other: &Access, known: &Ranges) -> bool {
        match self.overlap(one.array, other.array) {
            Overlap::Never => true,
            Overlap::BySubscripts => one.is_apart_from(other, known),
            Overlap::ByAddress | Overlap::Anywhere => false,
        }
    }

    pub(crate) fn meets(&self, touch: &Touch, array: ValueId) -> bool {
        self.memory.overlap(&touch.place, &self.memory.place(array)) != Overlap::Never
    }

    /// The type of an array's cells, if a register can hold one.
    pub(crate) fn element(&self, array: ValueId) -> Option<Type> {
        let element = &self.values[array].as_memref()?.element;
        element.bits().map(|_| element.clone())
    }

    /// The conditions under which a cell is in its array, if the array's shape is static.
    pub(crate) fn within_bounds(&self, cell: &Access) -> Option<Vec<Condition>> {
        let shape = self.values[cell.array].as_memref()?.static_shape()?;
        let ends = cell
            .subscripts
            .iter()
            .zip(shape)
            .flat_map(|(subscript, size)| [subscript.clone(), -subscript.clone() + (size - 1)]);
        Some(ends.map(Condition::at_least_zero).collect())
    }

    /// A new local array, which the caller must see allocated.
    pub(crate) fn array(&mut self, of_type: Type) -> ValueId {
        let array = self.values.fresh(of_type);
        self.values.allocations.insert(array);
        array
    }

    fn slot(&mut self, element: &Type) -> Access {
        Access::scalar(self.values.fresh(Type::array(&[], element.clone())))
    }

    /// What a register holds before it is first set.
    pub(crate) fn zero(&mut self, origin: Origin, element: &Type) -> ValueId {
        *self.zeros.entry(element.clone()).or_insert_with(|| {
            let zero = self.values.fresh(element.clone());
            self.entry.push(Node::zero(origin, zero, element));
            zero
        })
    }

    /// Copies one cell to another where `guard` holds.
    pub(crate) fn transfer(
        &mut self,
        origin: Origin,
        from: Access,
        to: Access,
        guard: Vec<Condition>,
    ) -> Vec<Node> {
        let value = self.values.fresh(self.element(from.array).expect("only numbers are held"));
        let nodes = vec![Node::load(origin, value, from), Node::store(origin, value, to)];
        if guard.is_empty() { nodes } else { vec![Node::branch(origin, guard, nodes, Vec::new())] }
    }
}

/// Puts `rewrite`'s nodes in the place of each loop, inner loops first, given what is known before it.
fn map_loops(
    nodes: &mut Vec<Node>,
    known: &Ranges,
    rewrite: &mut impl FnMut(Origin, Loop, &Ranges) -> Vec<Node>,
) {
    for Node { origin, kind } in std::mem::take(nodes) {
        match kind {
            Kind::For(mut affine) => {
                let within = known.within(&affine);
                map_loops(&mut affine.body, &within, rewrite);
                nodes.extend(rewrite(origin, affine, known));
            }
            Kind::If(mut branch) => {
                map_loops(&mut branch.then, &known.given(&branch.conditions), rewrite);
                map_loops(&mut branch.otherwise, known, rewrite);
                nodes.push(Node { origin, kind: Kind::If(branch) });
            }
            kind => nodes.push(Node { origin, kind }),
        }
    }
}

fn looping(origin: Origin, affine: Loop) -> Node {
    Node { origin, kind: Kind::For(affine) }
}
