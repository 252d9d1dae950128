//! The pieces that the code of a front is made of: loops, guards, local arrays and banks.

use nestfuse_program::{
    Access, Branch, Condition, Directives, Expr, Function, Kind, Loop, Merge, Node, Origin,
    Partition, Protocol, Ranges, Type, ValueId, remove_dead, walk_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Front;
use crate::{ArrayId, Partitionable, Rewriter, Subject};

/// The most copies of a body that a front may have.
pub const MAX_COPIES: i64 = 4096;

pub struct Builder<'a> {
    pub rewriter: Rewriter<'a>,
    /// Of the front in hand.
    pub origin: Origin,
    /// What holds around it.
    pub known: Ranges,
    /// The arrays that can have banks, each with whether it is an argument.
    bankable: FxHashMap<ValueId, bool>,
    reserved: FxHashSet<ValueId>,
}

/// A value, and the nodes that compute it.
pub struct Computed {
    pub nodes: Vec<Node>,
    pub value: ValueId,
}

/// That `expr` is from `least` to `greatest`.
pub fn between(expr: &Expr, least: impl Into<Expr>, greatest: impl Into<Expr>) -> [Condition; 2] {
    [expr.clone() - least, greatest.into() - expr.clone()].map(Condition::at_least_zero)
}

pub fn equal(expr: &Expr, number: i64) -> Condition {
    Condition { expr: expr.clone() - number, equality: true }
}

/// Those of `conditions` that `known` and the ones before them leave open; `None` if they cannot all hold.
fn open(conditions: &[Condition], known: &Ranges) -> Option<Vec<Condition>> {
    let mut given = known.clone();
    let mut open = Vec::new();
    for condition in conditions {
        if given.refutes(condition) {
            return None;
        } else if !given.holds(condition) && !open.contains(condition) {
            given = given.given(std::slice::from_ref(condition));
            open.push(condition.clone());
        }
    }
    Some(open)
}

pub fn substitute(nodes: &mut [Node], replacement: &impl Fn(ValueId) -> Option<Expr>) {
    walk_mut(nodes, &mut |node| node.substitute(replacement));
}

impl Computed {
    pub fn known(value: ValueId) -> Self {
        Self { nodes: Vec::new(), value }
    }

    pub fn stored(mut self, origin: Origin, cell: Access) -> Vec<Node> {
        self.nodes.push(Node::store(origin, self.value, cell));
        self.nodes
    }
}

impl<'a> Builder<'a> {
    pub fn new(function: &Function, subject: &'a Subject) -> Self {
        let bankable = Partitionable::all(function).into_iter().filter_map(|(id, own)| {
            let is_argument = matches!(id, ArrayId::Argument(_));
            (!is_argument || subject.protocol(own.array) == Some(Protocol::Memory))
                .then_some((own.array, is_argument))
        });
        Self {
            rewriter: Rewriter::forwarding(function, subject.calls),
            origin: function.origin,
            known: Ranges::default(),
            bankable: bankable.collect(),
            reserved: FxHashSet::default(),
        }
    }

    pub fn at(&mut self, site: &Front) -> &mut Self {
        (self.origin, self.known) = (site.origin, site.known.clone());
        self
    }

    /// Gives the counters of the loops that were finished.
    pub fn commit(mut self, function: &mut Function) -> FxHashSet<ValueId> {
        self.rewriter.commit(function);
        self.reserved
    }

    /// Drops what is unused, and keeps the loops out of the later stages.
    pub fn finish(&mut self, nodes: &mut Vec<Node>, results: &[ValueId]) {
        remove_dead(nodes, results);
        self.reserve(nodes);
    }

    fn reserve(&mut self, nodes: &mut [Node]) {
        for node in nodes {
            if let Kind::For(affine) = &mut node.kind {
                affine.directives.keep = true;
                self.reserved.insert(affine.counter);
            } else {
                node.bodies_mut().into_iter().for_each(|body| self.reserve(body));
            }
        }
    }

    pub fn counter(&mut self, name: &str) -> ValueId {
        let counter = self.rewriter.values.fresh(Type::Index);
        self.rewriter.values.set_name(counter, name);
        counter
    }

    pub fn looping(&self, affine: Loop, directives: Directives) -> Node {
        Node { origin: self.origin, kind: Kind::For(Loop { directives, ..affine }) }
    }

    /// `body` for each of `copies` values of `counter` from 0, all at once.
    pub fn unrolled(&self, counter: ValueId, copies: i64, body: Vec<Node>) -> Node {
        let directives = Directives { unroll: Some(copies as u32), ..Directives::default() };
        self.looping(Loop::new(counter, vec![0.into()], vec![copies.into()], body), directives)
    }

    pub fn guarded(&self, conditions: &[Condition], known: &Ranges, body: Vec<Node>) -> Vec<Node> {
        match open(conditions, known) {
            None => Vec::new(),
            Some(open) if open.is_empty() => body,
            Some(open) => vec![Node::branch(self.origin, open, body, Vec::new())],
        }
    }

    /// `then` where `conditions` hold, and else `otherwise`.
    pub fn either(
        &mut self,
        conditions: &[Condition],
        known: &Ranges,
        [then, otherwise]: [Computed; 2],
    ) -> Computed {
        let conditions = match open(conditions, known) {
            None => return otherwise,
            Some(open) if open.is_empty() => return then,
            Some(open) => open,
        };
        let values = &mut self.rewriter.values;
        let result = values.fresh(values[then.value].clone());
        let merges = vec![Merge { then: then.value, otherwise: otherwise.value, result }];
        let branch = Branch { conditions, then: then.nodes, otherwise: otherwise.nodes, merges };
        Computed {
            nodes: vec![Node { origin: self.origin, kind: Kind::If(branch) }],
            value: result,
        }
    }

    pub fn element(&self, array: ValueId) -> Type {
        let of_type = &self.rewriter.values[array];
        of_type.as_memref().map_or(of_type, |memref| &memref.element).clone()
    }

    pub fn zero(&mut self, like: ValueId) -> Computed {
        Computed::known(self.rewriter.zero(self.origin, &self.element(like)))
    }

    pub fn load(&mut self, cell: Access) -> Computed {
        let value = self.rewriter.values.fresh(self.element(cell.array));
        Computed { nodes: vec![Node::load(self.origin, value, cell)], value }
    }

    pub fn transfer(&mut self, from: Access, to: Access) -> Vec<Node> {
        self.load(from).stored(self.origin, to)
    }

    /// A new local array with the cells of `like`, and its name.
    pub fn local(&mut self, like: ValueId, suffix: &str, shape: &[i64], banks: &[i64]) -> ValueId {
        let array = self.rewriter.array(Type::array(shape, self.element(like)));
        self.rewriter.values.name_after(array, like, suffix);
        self.allocate(array);
        if banks.iter().any(|&count| count > 1) {
            self.rewriter.values.set_cyclic(array, banks);
        }
        array
    }

    /// `array` was made by an analysis.
    pub fn allocate(&mut self, array: ValueId) {
        self.bankable.insert(array, false);
        self.rewriter.entry.push(Node::alloca(self.origin, array));
    }

    /// Deals one dimension of `array` among banks, if it may have them. Tells whether it did.
    pub fn bank(&mut self, array: ValueId, dimension: usize, banks: i64, arguments: bool) -> bool {
        let may = self.bankable.get(&array).is_some_and(|is_argument| arguments || !is_argument);
        let values = &mut self.rewriter.values;
        let shape = values[array].as_memref().and_then(|memref| memref.static_shape());
        let Some(shape) = shape.filter(|_| may && banks > 1) else { return false };
        let partitions = &mut values.builds.entry(array).or_default().partitions;
        partitions.resize(shape.len(), Partition::WHOLE);
        partitions[dimension] = Partition::Cyclic(banks.min(shape[dimension]).max(1));
        true
    }
}
