//! Puts the body of a private function in the place of a call, so that its nests meet those of the caller.
//!
//! ```text
//! func.call @rows(%in, %t)            for %y { for %x { %t[%y, %x] = .. } }
//! func.call @columns(%t, %out)   =>   for %y { for %x { %out[%y, %x] = .. } }
//! ```
//!
//! The callee's stack ends with the call, so in a loop its arrays go to the caller's entry, where they are
//! allocated once. A call stays where inlining would lose what the callee says of its arguments.

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{
    Assumption, Calls, Function, Memory, Node, Opcode, Overlap, ValueId, Values, count, walk_mut,
};
use rustc_hash::FxHashMap;

use crate::{
    Annotations,
    regions::{is_concurrent, is_open},
};

/// The nodes that may be copied in one module.
const MAX_INLINED_NODES: usize = 20_000;
/// How deep calls and regions together may nest around a call that is inlined.
const MAX_DEPTH: usize = 24;

/// Which calls within loops and guards are inlined.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// Also those of affine code, whose symbols may be no symbols there.
    Everywhere,
    Safe,
}

#[derive(Default)]
pub struct Inlining {
    /// Their positions among the module's functions.
    pub callees: BTreeSet<usize>,
    /// Affine nodes have left the top level of a function.
    pub moved_affine_code: bool,
}

pub struct Callees<'a> {
    functions: &'a [Function],
    positions: BTreeMap<&'a str, usize>,
    annotations: Annotations<'a>,
    nodes_left: usize,
}

/// Where a call stands.
#[derive(Clone, Copy, Default)]
struct Site {
    depth: usize,
    nested: bool,
    concurrent: bool,
}

struct Inliner<'a, 'c> {
    callees: &'a mut Callees<'c>,
    memory: Memory<'a>,
    values: &'a mut Values,
    reach: Reach,
    /// The functions whose bodies are being copied.
    active: Vec<&'a str>,
    /// The value that each result of an inlined call has become.
    results: FxHashMap<ValueId, ValueId>,
    entry: Vec<Node>,
    done: Inlining,
}

impl<'c> Callees<'c> {
    pub fn new(functions: &'c [Function], annotations: Annotations<'c>) -> Self {
        let names = functions.iter().map(|function| function.name.as_str());
        let positions = names.zip(0..).collect();
        Self { functions, positions, annotations, nodes_left: MAX_INLINED_NODES }
    }

    pub fn called_by(&self, node: &Node) -> Option<usize> {
        self.positions.get(node.as_call()?.0).copied()
    }

    pub fn inline(&mut self, caller: &mut Function, reach: Reach) -> Inlining {
        let mut has_call = false;
        caller.walk(&mut |node| has_call |= self.called_by(node).is_some());
        if !has_call || caller.keep {
            return Inlining::default();
        }
        let calls = Calls::unseen(std::slice::from_ref(caller), Assumption::Nothing);
        let mut inliner = Inliner {
            callees: self,
            memory: Memory::of(caller, &calls),
            values: &mut caller.values,
            reach,
            active: vec![&caller.name],
            results: FxHashMap::default(),
            entry: Vec::new(),
            done: Inlining::default(),
        };
        let nodes = &mut caller.blocks[0].nodes;
        inliner.list(nodes, Site::default());
        walk_mut(nodes, &mut |node| node.rename(&inliner.results));
        nodes.splice(0..0, inliner.entry);
        inliner.done
    }
}

fn is_fixed_alloca(node: &Node) -> bool {
    node.opcode() == Some(&Opcode::Alloca) && node.operands().is_empty()
}

fn has_affine_code(function: &Function) -> bool {
    let mut found = false;
    function.walk(&mut |node| found |= node.as_operation().is_none());
    found
}

impl<'a, 'c: 'a> Inliner<'a, 'c> {
    fn list(&mut self, nodes: &mut Vec<Node>, site: Site) {
        for mut node in std::mem::take(nodes) {
            if let Some(position) = self.callees.called_by(&node)
                && self.admits(&node, &self.callees.functions[position], site)
            {
                nodes.extend(self.body(&node, position, site));
                continue;
            }
            if is_open(&node, self.callees.annotations) {
                let concurrent = site.concurrent || is_concurrent(&node);
                let within = Site { depth: site.depth + 1, nested: true, concurrent };
                node.bodies_mut().into_iter().for_each(|body| self.list(body, within));
            }
            nodes.push(node);
        }
    }

    fn admits(&self, call: &Node, callee: &Function, site: Site) -> bool {
        let [body] = &callee.blocks[..] else { return false };
        let stays = |origin| (self.callees.annotations)(origin).no_inline;
        !callee.public
            && site.depth < MAX_DEPTH
            && !self.active.contains(&callee.name.as_str())
            && body.nodes.last().and_then(Node::opcode) == Some(&Opcode::Return)
            && !stays(call.origin)
            && !stays(callee.origin)
            && body.nodes.len() <= self.callees.nodes_left
            && count(&body.nodes) <= self.callees.nodes_left
            && self.keeps_marks(call, callee)
            && (!site.nested || self.may_nest(callee, site))
    }

    /// Whether the caller knows all that the attributes of the callee's arguments say.
    fn keeps_marks(&self, call: &Node, callee: &Function) -> bool {
        let passed = callee.arguments().iter().zip(call.operands());
        let arrays: Vec<(ValueId, ValueId)> = passed
            .filter(|(argument, _)| callee.values[**argument].as_memref().is_some())
            .map(|(argument, operand)| (*argument, self.resolved(*operand)))
            .collect();
        let are_apart = |one: ValueId, other: ValueId| {
            let places = [one, other].map(|array| self.memory.place(array));
            self.memory.overlap(&places[0], &places[1]) == Overlap::Never
        };
        arrays.iter().all(|&(argument, operand)| {
            let mut others = arrays.iter().filter(|(other, _)| *other != argument);
            let build = callee.values.builds.get(&argument);
            (build.is_none() || build == self.values.builds.get(&operand))
                && (!callee.values.separate.contains_key(&argument)
                    || others.all(|&(_, other)| are_apart(operand, other)))
        })
    }

    /// Whether the callee's code can stand within a loop or a guard.
    fn may_nest(&self, callee: &Function, site: Site) -> bool {
        let mut allocas = 0;
        let mut is_closed = false;
        callee.walk(&mut |node| {
            allocas += usize::from(node.opcode() == Some(&Opcode::Alloca));
            is_closed |= !node.bodies().is_empty() && !is_open(node, self.callees.annotations);
        });
        let movable = callee.blocks[0].nodes.iter().filter(|node| is_fixed_alloca(node)).count();
        allocas == if site.concurrent { 0 } else { movable }
            && (!has_affine_code(callee) || self.reach == Reach::Everywhere && !is_closed)
    }

    fn resolved(&self, value: ValueId) -> ValueId {
        *self.results.get(&value).unwrap_or(&value)
    }

    fn body(&mut self, call: &Node, position: usize, site: Site) -> Vec<Node> {
        let callee: &'c Function = &self.callees.functions[position];
        self.callees.nodes_left -= count(&callee.blocks[0].nodes);
        self.done.callees.insert(position);
        self.done.moved_affine_code |= site.nested && has_affine_code(callee);
        let mut nodes = self.import(call, callee);
        let returning = nodes.pop();
        if site.nested {
            self.entry.extend(nodes.extract_if(.., |node| is_fixed_alloca(node)));
        }
        self.active.push(&callee.name);
        self.list(&mut nodes, Site { depth: site.depth + 1, ..site });
        self.active.pop();
        let returned = returning.iter().flat_map(Node::operands);
        for (&result, &value) in call.results().into_iter().zip(returned) {
            self.results.insert(result, self.resolved(value));
        }
        nodes
    }

    /// The callee's nodes, in values of the caller.
    fn import(&mut self, call: &Node, callee: &Function) -> Vec<Node> {
        let operands = call.operands().into_iter().map(|&operand| self.resolved(operand));
        let mut renames: FxHashMap<ValueId, ValueId> =
            callee.arguments().iter().copied().zip(operands).collect();
        let mut define = |value: &mut ValueId| {
            let source = &callee.values;
            let fresh = self.values.fresh(source[*value].clone());
            if let Some(name) = source.name(*value) {
                self.values.set_name(fresh, name);
            }
            self.values.allocations.extend(source.allocations.contains(value).then_some(fresh));
            self.values.builds.extend(source.builds.get(value).map(|build| (fresh, build.clone())));
            let attributes = source.foreign_attributes.get(value);
            self.values.foreign_attributes.extend(attributes.map(|text| (fresh, text.clone())));
            renames.insert(std::mem::replace(value, fresh), fresh);
        };
        let mut nodes = callee.blocks[0].nodes.clone();
        walk_mut(&mut nodes, &mut |node| {
            node.results_mut().into_iter().for_each(&mut define);
            node.arguments_mut().into_iter().for_each(&mut define);
        });
        walk_mut(&mut nodes, &mut |node| node.rename(&renames));
        self.values.regroupable.extend(&callee.values.regroupable);
        nodes
    }
}
