//! Cuts a design's nodes into functions. Arrays are left for `sharing`.
//!
//! A task computes again each pure value of an earlier task that it needs. Any other comes to it through a cell
//! of its own, which is then an array like any that passes between two tasks.

use nestfuse_program::{
    Access, Kind, Node, Opcode, Operation, Origin, TaskName, Type, ValueId, free_values,
    remove_dead_but_transfers,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Form, Procedure};
use crate::design::{Array, HlsDesign, Role, Unsupported};

type Result<T> = std::result::Result<T, Unsupported>;

struct Cutter<'a> {
    design: &'a mut HlsDesign,
    procedures: Vec<Procedure>,
    constants: FxHashMap<ValueId, Node>,
}

/// None, if the design has no region with several tasks.
pub fn procedures(design: &mut HlsDesign) -> Result<Vec<Procedure>> {
    let mut constants = FxHashMap::default();
    design.function.walk(&mut |node| {
        if let Some(Opcode::Constant(_)) = node.opcode() {
            constants.insert(*node.results()[0], node.clone());
        }
    });
    if !design.limits.is_empty() {
        let cause = "tasks need their sizes at compile time; give `--size`".to_owned();
        return Err(design.refusal(design.function.origin, cause));
    }
    let mut nodes = design.function.blocks[0].nodes.clone();
    nodes.retain(|node| node.allocation().is_none());
    let top =
        Procedure { name: design.name(), origin: design.function.origin, ..Procedure::default() };
    let level = design.function.dataflow.then_some(0);
    let mut cutter = Cutter { design, procedures: vec![top], constants };
    cutter.fill(0, nodes, level)?;
    Ok(if cutter.procedures.len() > 1 { cutter.procedures } else { Vec::new() })
}

impl Cutter<'_> {
    /// Gives a procedure its nodes. With a `level`, they are a region, whose tasks that part of their names tells apart.
    fn fill(&mut self, at: usize, mut nodes: Vec<Node>, level: Option<usize>) -> Result<()> {
        let values = &self.design.function.values;
        if let Some(level) = level.filter(|&level| values.tasks(&nodes, level).len() > 1) {
            self.procedures[at].form = Form::Region;
            nodes = self.region(at, nodes, level)?;
        } else {
            self.find_region_loops(at, &mut nodes, self.procedures[at].nesting)?;
        }
        self.close(at, nodes);
        Ok(())
    }

    fn close(&mut self, at: usize, nodes: Vec<Node>) {
        let mut free = free_values(&nodes);
        free.retain(|value| !self.design.arrays.contains_key(value));
        let constants = free.iter().filter_map(|value| self.constants.get(value).cloned());
        self.procedures[at].nodes = constants.chain(nodes).collect();
        free.retain(|value| !self.constants.contains_key(value));
        self.procedures[at].scalars = free;
    }

    fn open(&mut self, caller: usize, wanted: &str, origin: Origin, nesting: usize) -> usize {
        let name = self.design.names.global(&format!("{}_{wanted}", self.design.source_name()));
        let caller = Some(caller);
        self.procedures.push(Procedure { name, origin, caller, nesting, ..Procedure::default() });
        self.procedures.len() - 1
    }

    fn call(&self, callee: usize) -> Node {
        let Procedure { name, origin, scalars, .. } = &self.procedures[callee];
        let call = Operation::new(Opcode::Call(name.clone()), scalars.clone(), Vec::new());
        Node { origin: *origin, kind: Kind::Operation(call) }
    }

    fn find_region_loops(&mut self, at: usize, nodes: &mut [Node], nesting: usize) -> Result<()> {
        for node in nodes {
            let values = &self.design.function.values;
            match node.as_loop() {
                Some(affine)
                    if affine.directives.dataflow && values.tasks(&affine.body, 0).len() > 1 =>
                {
                    *node = self.region_in_loop(at, node.clone(), nesting)?;
                }
                _ => {
                    for body in node.bodies_mut() {
                        self.find_region_loops(at, body, nesting + 1)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn region_in_loop(&mut self, caller: usize, mut node: Node, nesting: usize) -> Result<Node> {
        if !node.results().is_empty() {
            let cause = "a loop whose tasks run side by side cannot carry values".to_owned();
            return Err(self.design.refusal(node.origin, cause));
        }
        let at = self.open(caller, "tasks", node.origin, nesting + 1);
        self.procedures[at].form = Form::RegionInLoop;
        for body in node.bodies_mut() {
            *body = self.region(at, std::mem::take(body), 0)?;
        }
        self.close(at, vec![node]);
        Ok(self.call(at))
    }

    /// The calls that stand for `nodes`.
    fn region(&mut self, at: usize, nodes: Vec<Node>, level: usize) -> Result<Vec<Node>> {
        let tasks = self.design.function.values.tasks(&nodes, level);
        let mut bodies: Vec<Vec<Node>> =
            tasks.iter().map(|task| nodes[task.nodes.clone()].to_vec()).collect();
        let mut definitions = Definitions::default();
        for (position, task) in tasks.iter().enumerate() {
            let (mut brought, mut seen) = (Vec::new(), FxHashSet::default());
            for value in free_values(&bodies[position]) {
                self.bring(value, &definitions, &mut bodies, (&mut brought, &mut seen));
            }
            bodies[position].splice(0..0, brought);
            for node in &nodes[task.nodes.clone()] {
                definitions
                    .extend(node.results().into_iter().map(|&result| (result, (position, node))));
            }
        }
        let mut calls = Vec::new();
        for (task, mut body) in tasks.iter().zip(bodies) {
            let first = body.iter().find(|node| node.is_loop() || node.holds_loop());
            let origin = first.map_or(self.procedures[at].origin, |node| node.origin);
            let inner = self.inner_level(&body, level)?;
            remove_dead_but_transfers(&mut body, &self.design.function.values);
            let callee =
                self.open(at, task.name.unwrap_or("task"), origin, self.procedures[at].nesting);
            self.fill(callee, body, inner)?;
            calls.push(self.call(callee));
        }
        Ok(calls)
    }

    /// The level of the region that a task at `level` is, if it is one.
    fn inner_level(&self, body: &[Node], level: usize) -> Result<Option<usize>> {
        let named = |node: &Node| Some((node.origin, self.design.function.values.task_of(node)?));
        let is_deeper = |(_, name): &(Origin, TaskName)| name.part(level + 1).is_some();
        let deeper: Vec<(Origin, TaskName)> =
            body.iter().filter_map(named).filter(is_deeper).collect();
        match deeper.iter().find(|(_, name)| !name.is_concurrent_at(level + 1)) {
            Some(&(origin, _)) => {
                let cause = "this region is only a part of its task; make it a task".to_owned();
                Err(self.design.refusal(origin, cause))
            }
            None => Ok((!deeper.is_empty()).then_some(level + 1)),
        }
    }

    /// Adds to `brought` the nodes that give `value`, if an earlier task defines it.
    fn bring(
        &mut self,
        value: ValueId,
        definitions: &Definitions,
        bodies: &mut [Vec<Node>],
        (brought, seen): (&mut Vec<Node>, &mut FxHashSet<ValueId>),
    ) {
        let Some(&(task, node)) = definitions.get(&value).filter(|_| seen.insert(value)) else {
            return;
        };
        if node.is_pure() {
            for operand in free_values(std::slice::from_ref(node)) {
                self.bring(operand, definitions, bodies, (brought, seen));
            }
            brought.push(node.clone());
        } else {
            let cell = Access::scalar(self.cell_for(value, node.origin));
            bodies[task].push(Node::store(node.origin, value, cell.clone()));
            brought.push(Node::load(node.origin, value, cell));
        }
    }

    fn cell_for(&mut self, value: ValueId, origin: Origin) -> ValueId {
        let HlsDesign { function, names, arrays, .. } = &mut *self.design;
        let element = function.values[value].clone();
        let name =
            names.fresh(&format!("{}_passed", function.values.name(value).unwrap_or("value")));
        let cell = function.values.fresh(Type::array(&[], element.clone()));
        arrays.insert(cell, Array { name, origin, role: Role::Local, element, shape: Vec::new() });
        cell
    }
}

/// For each value that a region's tasks define outside their loops: which task, and by which node.
type Definitions<'a> = FxHashMap<ValueId, (usize, &'a Node)>;
