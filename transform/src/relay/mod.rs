//! Cuts the body of a streaming loop into a [relay](nestfuse_program::is_relay) of tasks, for a tool that pipelines no loop.
//!
//! ```text
//! for %n iter_args(%last) {                  for %n { %t[%n] = f(%a[%n]) }
//!   %now = f(%a[%n])                  =>     for %n iter_args(%last) {
//!   %b[%n] = g(%now, %last); yield %now }      %b[%n] = g(%t[%n], %last); yield %t[%n] }
//! ```
//!
//! The body's [guards are opened](open), and its nodes put in [steps](steps) that each need only earlier ones, in this
//! iteration or any before it. So a run of steps can make all its iterations before the next run starts. Each run
//! gets a copy of the loops, and a FIFO brings it each value that it, or a later one, needs from before.

mod open;
mod steps;

use std::{ops::Range, slice::from_ref};

use nestfuse_program::{
    Access, Channel, Expr, Function, Kind, Loop, Node, Opcode, RELAY_DEPTH, TaskName, Type,
    ValueId, Values, copy, count, is_relay, perfect_loops, remove_dead_but_transfers,
};

use crate::{Cause, Refusal, staging::on_heap};
use steps::Steps;

const MAX_NODES: usize = 2000;

/// A function of one nest, with that in steps. A cut is the number of the steps before it.
pub struct Relayable {
    /// Its guards are open.
    pub function: Function,
    /// The position of the nest.
    nest: usize,
    steps: Steps,
}

/// The values that cross a cut, each with the cell of its FIFO for the iteration in hand.
pub type Handover = Vec<(ValueId, Access)>;

fn innermost(nest: &mut Node) -> Option<&mut Loop> {
    let Kind::For(affine) = &mut nest.kind else { return None };
    if affine.is_innermost() { Some(affine) } else { innermost(affine.body.last_mut()?) }
}

impl Relayable {
    pub fn of(function: &Function) -> Result<Self, Refusal> {
        let made = || {
            let [block] = &function.blocks[..] else { return None };
            let nest = block.nodes.iter().find(|node| node.is_loop())?;
            perfect_loops(nest).filter(|_| count(from_ref(nest)) <= MAX_NODES)?;
            let function = open::opened(function)?;
            let nest = function.blocks[0].nodes.iter().position(Node::is_loop)?;
            let loops = perfect_loops(&function.blocks[0].nodes[nest])?;
            let steps = Steps::of(loops[loops.len() - 1], &function.values);
            Some(Self { function, nest, steps })
        };
        made().ok_or(Cause::NoRelay.at(function.origin))
    }

    pub fn nest(&self) -> &Node {
        &self.function.blocks[0].nodes[self.nest]
    }

    pub fn steps(&self) -> usize {
        self.steps.count
    }

    /// How many values cross `cut`; `None` unless there are some, and FIFOs can carry them.
    pub fn width(&self, cut: usize) -> Option<usize> {
        let is_plain = |value: &ValueId| {
            matches!(self.function.values[*value], Type::Integer(..=64) | Type::F32 | Type::F64)
        };
        let crossing = self.steps.crossing(cut);
        (!crossing.is_empty() && crossing.iter().all(is_plain)).then_some(crossing.len())
    }

    /// Adds the FIFOs of `cut` to `values`, which are the function's.
    pub fn handover(&self, cut: usize, values: &mut Values) -> Handover {
        let iteration = |affine: &Loop| {
            let (first, trips) = affine.constant_range()?;
            Some((trips as i64, (Expr::from(affine.counter) - first).floor_div(affine.step)))
        };
        let loops = perfect_loops(self.nest()).into_iter().flatten();
        let (shape, subscripts): (Vec<i64>, Vec<Expr>) = loops.filter_map(iteration).unzip();
        let fifo = |value: ValueId| {
            let array = values.fresh(Type::array(&shape, values[value].clone()));
            values.name_after(array, value, "_passed");
            values.allocations.insert(array);
            values
                .channels
                .insert(array, Channel { depth: Some(RELAY_DEPTH), ..Channel::default() });
            (value, Access { array, subscripts: subscripts.clone() })
        };
        self.steps.crossing(cut).into_iter().map(fifo).collect()
    }

    /// The nest that runs `steps`, between two handovers. It defines the values that the whole nest does.
    pub fn task(
        &self,
        steps: Range<usize>,
        [taken, given]: [&Handover; 2],
        values: &Values,
    ) -> Vec<Node> {
        let (mut nest, origin) = (self.nest().clone(), self.nest().origin);
        if let Some(affine) = innermost(&mut nest) {
            self.steps.keep(&steps, affine);
            open::join_guards(&mut affine.body);
            let loads = taken.iter().map(|(value, cell)| Node::load(origin, *value, cell.clone()));
            let stores =
                given.iter().map(|(value, cell)| Node::store(origin, *value, cell.clone()));
            affine.body.splice(0..0, loads);
            affine.body.extend(stores);
        }
        let mut nodes = vec![nest];
        remove_dead_but_transfers(&mut nodes, values);
        nodes
    }

    pub fn cut(&self, cuts: &[usize]) -> Result<Function, Refusal> {
        let (mut function, origin) = (self.function.clone(), self.nest().origin);
        if !cuts.is_sorted_by(|one, next| one < next)
            || cuts.iter().any(|&cut| self.width(cut).is_none())
        {
            return Err(Cause::RelayCuts(self.steps()).at(origin));
        }
        let values = &mut function.values;
        let ends = [&[0], cuts, &[self.steps()]].concat();
        let handovers: Vec<Handover> = ends.iter().map(|&end| self.handover(end, values)).collect();
        let fifos = || handovers.iter().flatten().map(|(_, cell)| cell.array);
        let mut nodes: Vec<Node> = fifos().map(|own| on_heap(origin, Opcode::Alloc, own)).collect();
        for (number, (ends, sides)) in ends.windows(2).zip(handovers.windows(2)).enumerate() {
            let task = self.task(ends[0]..ends[1], [&sides[0], &sides[1]], values);
            for mut nest in copy(&task, values) {
                if let Kind::For(affine) = &mut nest.kind {
                    affine.directives.task = Some(TaskName::new(&format!("stage{number}")));
                }
                nodes.push(nest);
            }
        }
        nodes.extend(fifos().map(|own| on_heap(origin, Opcode::Dealloc, own)));
        function.blocks[0].nodes.splice(self.nest..=self.nest, nodes);
        function.dataflow = true;
        // This also finds a value that is used outside the task that defines it, as a result of the nest would be.
        match is_relay(&function.blocks[0].nodes, &function.values) {
            true => Ok(function),
            false => Err(Cause::NoRelay.at(origin)),
        }
    }
}
