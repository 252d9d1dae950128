//! The units, logic and registers of one scheduled body.
//!
//! At an interval of II, a unit serves II operations, each of which takes an input of the multiplexers in front of
//! it. Float units, dividers and multipliers are shared so; adders, and products that share a DSP with theirs, are not.

use std::collections::BTreeMap;

use nestfuse_program::{IntegerOp, Values};

use super::{FloatUnit, ports, units::signed_digits};
use crate::{
    Analysis, FloatUnits, Model, Resources, Term,
    model::Reader,
    unit::Unit,
    vitis::{
        graph::{Graph, Op, OpId},
        schedule::Schedule,
    },
};

/// Vitis counts an adder or a comparator as a LUT for each bit, and these.
const CARRY_LUTS: u32 = 7;
const GATE_LUTS: u32 = 2;
/// A value that waits for so many iterations does so in a shift register, and not in flip-flops.
const SHIFTED_WAIT: f64 = 3.0;
/// The bits and the stages of what is counted as one shift register.
const SHIFT_SHAPE: (u32, f64) = (32, 32.0);

pub(super) fn adder_luts(bits: u32) -> f64 {
    f64::from(bits + CARRY_LUTS)
}

/// The inputs of the multiplexers by which `operations` take turns on `units`. Each has one for when it is idle.
fn shared_inputs(operations: u32, units: u32) -> f64 {
    if operations > units { 2.0 * f64::from(operations + units) } else { 0.0 }
}

/// What reads the result of an operation.
#[derive(Clone, Copy, Default)]
struct Users {
    count: u32,
    last: OpId,
    /// When the latest starts.
    start: f64,
}

struct Datapath<'a> {
    model: &'a Model,
    schedule: &'a Schedule<'a>,
    graph: &'a Graph,
    analysis: &'a mut Analysis,
    /// For each operation.
    users: Vec<Users>,
    /// Of each operation's result.
    bits: Vec<u32>,
    /// The operations of each kind in an iteration, and in front of the loop.
    floats: BTreeMap<FloatUnit, [u32; 2]>,
    /// The operations that integer units of each cost serve.
    integers: Vec<(Resources, u32)>,
}

/// Counts the terms of a body in `analysis`. Gives the float units that it needs, which other bodies may share.
pub(crate) fn count_datapath(
    reader: Reader,
    schedule: &Schedule,
    analysis: &mut Analysis,
) -> FloatUnits {
    let graph = schedule.graph;
    ports::count(reader.model, schedule, analysis);
    let mut datapath = Datapath {
        model: reader.model,
        schedule,
        graph,
        analysis,
        users: users(schedule),
        bits: result_bits(graph, reader.values),
        floats: BTreeMap::new(),
        integers: Vec::new(),
    };
    let mut operations = 0;
    for (at, op) in graph.live().filter(|(_, op)| op.unit != Unit::Wire) {
        datapath.count_operation(at, op);
        datapath.count_registers(at, op);
        operations += 1;
    }
    datapath.analysis.largest_body = datapath.analysis.largest_body.max(operations);
    datapath.analysis.terms[Term::Pipelines] += f64::from(!graph.levels.is_empty());
    datapath.share()
}

fn users(schedule: &Schedule) -> Vec<Users> {
    let mut users = vec![Users::default(); schedule.graph.ops.len()];
    for (at, op) in schedule.graph.live() {
        for &input in &op.inputs {
            let Users { count, start, .. } = users[input];
            users[input] =
                Users { count: count + 1, last: at, start: start.max(schedule.times[at].0) };
        }
    }
    users
}

fn result_bits(graph: &Graph, values: &Values) -> Vec<u32> {
    let mut all: Vec<u32> = Vec::with_capacity(graph.ops.len());
    for op in &graph.ops {
        let declared = op.value.and_then(|value| values[value].bits());
        let widest = op.bits[0].max(op.bits[1]);
        let needed = match (op.unit, &op.inputs[..]) {
            (Unit::Load | Unit::Store, _) => op.bits[0],
            (unit, _) if unit.is_float() => {
                if op.double {
                    64
                } else {
                    32
                }
            }
            (Unit::Logic, &[_, then, otherwise]) => all[then].max(all[otherwise]),
            (Unit::Logic, _) if declared.is_none() => 1,
            _ if op.operator == Some(IntegerOp::MulI) => op.bits[0] + op.bits[1],
            (Unit::Wire, &[input])
                if op.operator.is_none() && op.varies == graph.ops[input].varies =>
            {
                all[input]
            }
            _ => widest + u32::from(op.unit == Unit::Add),
        };
        all.push(declared.map_or(needed, |declared| declared.min(needed)));
    }
    all
}

impl Datapath<'_> {
    fn count_operation(&mut self, at: OpId, op: &Op) {
        self.analysis.terms[op.unit.term()] += 1.0;
        let is_product = op.operator == Some(IntegerOp::MulI);
        let widest = op.bits[0].max(op.bits[1]);
        let luts = match op.unit {
            Unit::Load | Unit::Store => 0.0,
            Unit::Logic => self.bits[at].max(GATE_LUTS).into(),
            Unit::Add if op.inputs.iter().any(|&input| self.is_packed(input)) => 0.0,
            Unit::Add => match op.operator {
                Some(IntegerOp::ShlI | IntegerOp::ShrSI | IntegerOp::ShrUI) => {
                    3.0 * f64::from(widest)
                }
                Some(IntegerOp::MinSI | IntegerOp::MinUI | IntegerOp::MaxSI | IntegerOp::MaxUI) => {
                    adder_luts(widest) + f64::from(widest)
                }
                _ => adder_luts(widest),
            },
            Unit::Multiply if is_product && is_shifted(op) => adder_luts(self.bits[at]),
            Unit::Multiply | Unit::Divide => return self.count_integer_unit(at, op),
            unit => {
                let unit = if unit == Unit::FloatSubtract { Unit::FloatAdd } else { unit };
                let kind = FloatUnit { unit, double: op.double, fabric: self.schedule.fabric[at] };
                self.floats.entry(kind).or_default()[usize::from(self.graph.is_hoisted(op))] += 1;
                0.0
            }
        };
        self.analysis.terms[Term::LogicLuts] += luts;
    }

    /// Whether it is a product that shares one DSP with the adder that it feeds.
    fn is_packed(&self, at: OpId) -> bool {
        let (op, Users { count, last, .. }) = (&self.graph.ops[at], self.users[at]);
        op.unit == Unit::Multiply
            && op.operator == Some(IntegerOp::MulI)
            && !is_shifted(op)
            && count == 1
            && matches!(self.graph.ops[last].operator, Some(IntegerOp::AddI | IntegerOp::SubI))
            && self.model.multiplier_cost(op.bits, self.bits[at], true).dsp == 1.0
    }

    fn count_integer_unit(&mut self, at: OpId, op: &Op) {
        let model = self.model;
        let cost = match (op.unit, op.operator) {
            _ if self.is_packed(at) => {
                return self.analysis.add_units(model.multiplier_cost(
                    op.bits,
                    self.bits[at],
                    true,
                ));
            }
            (_, Some(IntegerOp::MulI)) => model.multiplier_cost(op.bits, self.bits[at], false),
            (Unit::Divide, _) | (_, Some(IntegerOp::RemSI | IntegerOp::RemUI)) => {
                model.divider_cost(op.bits)
            }
            // A quotient by a constant is the top of a product with its reciprocal.
            _ => model.multiplier_cost([op.bits[0], op.bits[0] + 2], 2 * op.bits[0] + 2, false),
        };
        match self.integers.iter_mut().find(|(own, _)| *own == cost) {
            Some((_, operations)) => *operations += 1,
            None => self.integers.push((cost, 1)),
        }
    }

    /// Those that hold its result until its last user starts. A store holds its address instead.
    fn count_registers(&mut self, at: OpId, op: &Op) {
        let (start, end) = self.schedule.times[at];
        let cycles = match op.unit {
            _ if self.graph.is_hoisted(op) => 0.0,
            Unit::Store if self.graph.takes_port(op) => start,
            _ => (self.users[at].start.floor() - end.floor()).max(0.0),
        };
        let iterations = (cycles / f64::from(self.schedule.interval)).ceil();
        let terms = &mut self.analysis.terms;
        if iterations >= SHIFTED_WAIT {
            let words =
                if op.unit == Unit::Store { 1 } else { self.bits[at].div_ceil(SHIFT_SHAPE.0) };
            terms[Term::ShiftRegisters] += f64::from(words) * (iterations / SHIFT_SHAPE.1).ceil();
        }
        let is_staged = op.unit.is_float() || matches!(op.unit, Unit::Load | Unit::Multiply);
        if is_staged || op.unit != Unit::Store && iterations > 0.0 {
            terms[Term::ResultBits] += f64::from(self.bits[at]);
        }
    }

    fn share(self) -> FloatUnits {
        let Schedule { interval, prelude, .. } = *self.schedule;
        for (cost, operations) in self.integers {
            let units = operations.div_ceil(interval);
            self.analysis.add_units(cost * units.into());
            self.analysis.terms[Term::UnitInputs] += shared_inputs(operations, units);
        }
        let mut needed = FloatUnits::default();
        for (kind, [repeated, hoisted]) in self.floats {
            let units = repeated.div_ceil(interval).max(hoisted.div_ceil(prelude.max(1)));
            self.analysis.terms[Term::UnitInputs] += shared_inputs(repeated + hoisted, units);
            self.analysis.uses.add(kind, repeated + hoisted);
            let spare = kind.fabric && self.model.reserves_dsp_adders;
            let spare = spare.then_some(FloatUnit { fabric: false, ..kind });
            for kind in spare.into_iter().chain([kind]) {
                self.analysis.terms[Term::SharedUnits] += f64::from(units);
                *needed.0.entry(kind).or_default() += units;
            }
        }
        needed
    }
}

/// Whether a product by a constant is one sum or difference of shifts.
fn is_shifted(product: &Op) -> bool {
    product.constant.is_some_and(|factor| signed_digits(factor) <= 2)
}
