//! What the passes share: new operations and constants, values that stand for others, and the clearing up.

use nestfuse_program::{
    Function, Kind, Literal, Node, Opcode, Operation, Origin, Type, ValueId, Values, walk, walk_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::sites::is_open;

/// Changes to a function of one block.
pub struct Edit {
    pub values: Values,
    aliases: FxHashMap<ValueId, ValueId>,
    constants: FxHashMap<(Literal, Type), ValueId>,
    /// The new constants.
    entry: Vec<Node>,
}

/// The lists of nodes directly below `node` that may be changed.
pub fn open_bodies(node: &mut Node) -> impl Iterator<Item = &mut Vec<Node>> {
    let is_open = is_open(node);
    node.bodies_mut().into_iter().filter(move |_| is_open)
}

/// Puts what `rewrite` appends in the place of each node that may be changed, inner nodes first.
pub fn map_nodes(nodes: &mut Vec<Node>, rewrite: &mut impl FnMut(Node, &mut Vec<Node>)) {
    for mut node in std::mem::take(nodes) {
        open_bodies(&mut node).for_each(|body| map_nodes(body, rewrite));
        rewrite(node, nodes);
    }
}

pub fn computing(origin: Origin, opcode: Opcode, operands: &[ValueId], result: ValueId) -> Node {
    Node { origin, kind: Kind::Operation(Operation::new(opcode, operands.to_vec(), vec![result])) }
}

impl Edit {
    pub fn of(function: &Function) -> Self {
        let (aliases, constants, entry) = Default::default();
        Self { values: function.values.clone(), aliases, constants, entry }
    }

    pub fn constant(&mut self, origin: Origin, literal: Literal, of_type: Type) -> ValueId {
        *self.constants.entry((literal, of_type.clone())).or_insert_with(|| {
            let constant = self.values.fresh(of_type);
            self.entry.push(computing(origin, Opcode::Constant(literal), &[], constant));
            constant
        })
    }

    /// The low `bits` of `number`.
    pub fn integer(&mut self, origin: Origin, number: i64, bits: u32) -> ValueId {
        let of_type = Type::Integer(bits);
        self.constant(origin, Literal::from_bits(number, &of_type), of_type)
    }

    /// `value` has lost its definition, and its users take `by`.
    pub fn replace(&mut self, value: ValueId, by: ValueId) {
        self.aliases.insert(value, self.resolve(by));
    }

    pub fn resolve(&self, value: ValueId) -> ValueId {
        std::iter::successors(Some(value), |value| self.aliases.get(value).copied())
            .last()
            .unwrap_or(value)
    }

    /// Gives `function` the body `nodes`, without what the changes have left unused.
    pub fn commit(self, mut nodes: Vec<Node>, function: &mut Function) {
        let renames = self.aliases.keys().map(|&value| (value, self.resolve(value))).collect();
        nodes.splice(0..0, self.entry);
        walk_mut(&mut nodes, &mut |node| node.rename(&renames));
        sweep(&mut nodes, &self.values, &mut FxHashSet::default());
        function.blocks[0].nodes = nodes;
        function.values = self.values;
    }
}

/// Drops the pure nodes and the loads of tables that nothing uses. Any other load may be that of a stream.
fn sweep(nodes: &mut Vec<Node>, values: &Values, used: &mut FxHashSet<ValueId>) {
    for mut node in std::mem::take(nodes).into_iter().rev() {
        let is_optional = match &node.kind {
            Kind::Load { access, .. } => values.tables.contains_key(&access.array),
            _ => node.is_pure(),
        };
        if is_optional && !node.results().into_iter().any(|result| used.contains(result)) {
            continue;
        }
        node.for_each_use(&mut |value| _ = used.insert(value));
        if is_open(&node) {
            node.bodies_mut().into_iter().rev().for_each(|body| sweep(body, values, used));
        } else {
            for body in node.bodies() {
                walk(body, &mut |inner| inner.for_each_use(&mut |value| _ = used.insert(value)));
            }
        }
        nodes.push(node);
    }
    nodes.reverse();
}
