//! Gathers a pipeline's nests in one place. What stands between them moves before them all if it can, and
//! else after them all.

use std::slice::from_ref;

use nestfuse_program::{
    Cast, Function, Layout, Memory, Node, Opcode, Touch, Type, ValueId, Values, View, free_values,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Obstacle;
use crate::Refusal;

/// The nodes of a function's one block.
#[derive(Default)]
pub struct Surroundings<'a> {
    pub before: Vec<&'a Node>,
    pub members: Vec<&'a Node>,
    pub after: Vec<&'a Node>,
    /// What the nodes around the members use, other than to free it, and how many of them do.
    used_around: FxHashMap<ValueId, usize>,
}

/// What some nodes do, that a later one may have to wait for.
#[derive(Default)]
struct Footprint {
    touches: Vec<Touch>,
    may_do_anything: bool,
    results: FxHashSet<ValueId>,
}

impl Footprint {
    fn of(node: &Node, memory: &Memory) -> Self {
        let touches = memory.touches(from_ref(node));
        Self {
            may_do_anything: touches.is_err() || node.is_assertion(),
            touches: touches.unwrap_or_default(),
            results: node.results().into_iter().copied().collect(),
        }
    }

    fn absorb(&mut self, other: Self) {
        self.touches.extend(other.touches);
        self.may_do_anything |= other.may_do_anything;
        self.results.extend(other.results);
    }

    fn gives(&self, node: &Node) -> bool {
        free_values(from_ref(node)).iter().any(|value| self.results.contains(value))
    }

    fn holds_up(&self, node: &Node, own: &Self, memory: &Memory) -> bool {
        own.may_do_anything
            || self.may_do_anything && !node.is_pure()
            || self.gives(node)
            || memory.conflict(&self.touches, &own.touches)
    }
}

impl<'a> Surroundings<'a> {
    /// `members` are positions in `nodes`, in rising order.
    pub fn of(nodes: &'a [Node], members: &[usize], memory: &Memory) -> Result<Self, Refusal> {
        let (first, last) = (members[0], members[members.len() - 1]);
        let mut around = Self { before: nodes[..first].iter().collect(), ..Self::default() };
        let [mut staged, mut postponed] = [Footprint::default(), Footprint::default()];
        for (position, node) in nodes.iter().enumerate().take(last + 1).skip(first) {
            let own = Footprint::of(node, memory);
            let waits = !around.after.is_empty() && postponed.holds_up(node, &own, memory);
            if members.contains(&position) {
                if waits || staged.gives(node) {
                    return Err(Obstacle::Interrupted.at(node.origin));
                }
                around.members.push(node);
                staged.absorb(own);
            } else if waits || staged.holds_up(node, &own, memory) {
                around.after.push(node);
                postponed.absorb(own);
            } else {
                around.before.push(node);
            }
        }
        around.after.extend(&nodes[last + 1..]);
        let others = around.before.iter().chain(&around.after);
        for node in others.filter(|node| node.opcode() != Some(&Opcode::Dealloc)) {
            for value in free_values(from_ref(node)) {
                *around.used_around.entry(value).or_default() += 1;
            }
        }
        Ok(around)
    }

    /// The pure nodes before the members, by their results.
    pub fn definitions(&self) -> FxHashMap<ValueId, &'a Node> {
        let pure = self.before.iter().filter(|node| node.is_pure());
        pure.map(|&node| (*node.results()[0], node)).collect()
    }

    /// The first index that a node before the members casts each integer to.
    pub fn casts(&self, values: &Values) -> FxHashMap<ValueId, ValueId> {
        let operations = self.before.iter().rev().filter_map(|node| node.as_operation());
        let casts = operations.filter(|own| own.opcode == Opcode::Cast(Cast::Index));
        let pairs = casts.map(|cast| (cast.operands[0], cast.results[0]));
        pairs.filter(|&(_, index)| values[index] == Type::Index).collect()
    }

    /// Whether it is a temporary that only the members use.
    pub fn is_private(&self, array: ValueId) -> bool {
        !self.used_around.contains_key(&array)
            && self.before.iter().any(|node| node.allocation() == Some(array))
    }

    /// The argument whose cells `array` has, in the same order, if only the members use it, and by that name.
    pub fn argument_of(&self, array: ValueId, function: &Function) -> Option<ValueId> {
        let is_dense = |value: &ValueId| {
            function.values[*value].as_memref().is_some_and(|own| own.layout == Layout::RowMajor)
        };
        let mut views = self.before.iter().filter_map(|node| node.as_operation());
        let view =
            views.find(|own| own.opcode == Opcode::View(View::Reshaped) && own.results == [array]);
        let argument = view.map_or(array, |view| view.operands[0]);
        let has_second_name = view.is_some()
            && (self.used_around[&argument] > 1
                || self
                    .members
                    .iter()
                    .any(|&node| free_values(from_ref(node)).contains(&argument)));
        let is_sole = !self.used_around.contains_key(&array) && !has_second_name;
        (is_sole
            && [array, argument].iter().all(is_dense)
            && function.arguments().contains(&argument))
        .then_some(argument)
    }
}
