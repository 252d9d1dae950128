//! When an operation of a graph ends, given when it starts.

use super::{
    graph::{Graph, Op, OpId},
    memory::Kind,
    operators::Operators,
};
use crate::{Model, Unit};

/// The share of a cycle that an adder of LUTs leaves free at its start, and that it takes of its last.
const FABRIC_SLACK: f64 = 0.5;
const FABRIC_TAIL: f64 = 0.55;

pub struct Timing<'a> {
    pub graph: &'a Graph,
    pub operators: &'a Operators,
    /// The tool chains one adder of LUTs into the next to reach an interval, and misses the clock by that. A design
    /// as written is estimated as the tool would build it; any other so that it keeps the clock.
    may_miss_clock: bool,
}

impl<'a> Timing<'a> {
    pub fn new(graph: &'a Graph, model: &'a Model) -> Self {
        Self { graph, operators: &model.operators, may_miss_clock: model.as_written }
    }

    pub fn has_fabric_form(&self, at: OpId) -> bool {
        let op = &self.graph.ops[at];
        matches!(op.unit, Unit::FloatAdd | Unit::FloatSubtract)
            && !op.double
            && self.operators.fabric_adder().is_some()
    }

    /// For `levels` of the operation one after another, as in a tree of adders, of which `fabric` are of LUTs.
    pub fn end(&self, at: OpId, start: f64, levels: u32, fabric: u32) -> f64 {
        let op = &self.graph.ops[at];
        if op.cell.is_some() {
            return self.accessed(op, start);
        } else if op.resizes_float {
            return self.operators.resized(op.double, start);
        }
        (0..levels).fold(start, |time, level| match self.operators.fabric_adder() {
            Some(stages) if level < fabric && self.has_fabric_form(at) => {
                let tail = if self.may_miss_clock { 0.0 } else { FABRIC_TAIL };
                (time - FABRIC_SLACK).ceil() + f64::from(stages - 1) + tail
            }
            _ => self.operators.end(op.unit, op.double, op.bits, time),
        })
    }

    /// The cycle from which a register has a value that ends at `end`. The last stage of an adder of LUTs can be
    /// the first of its next run.
    pub fn registered(&self, end: f64, fabric: bool) -> f64 {
        if fabric { end.floor() } else { end.ceil() }
    }

    fn accessed(&self, op: &Op, start: f64) -> f64 {
        let Some(array) = self.graph.array_of(op) else { return start };
        let kind = if self.graph.is_held(op) { Kind::Registers } else { array.memory.kind };
        let ways = if self.graph.is_held(op) { 1 } else { self.graph.reach(op) };
        match (kind, op.unit) {
            (Kind::Registers | Kind::Cursor, _) => self.operators.multiplexed(start, ways),
            (Kind::Bus(bus), _) => start.ceil() + f64::from(bus.latency),
            (Kind::Ram { latency, .. }, Unit::Load) => {
                self.operators.multiplexed(self.operators.loaded(start, latency), ways)
            }
            (Kind::Fifo { .. }, Unit::Load) => self.operators.loaded(start, 1),
            _ => self.operators.end(Unit::Store, false, op.bits, start),
        }
    }
}
