//! The states of one basic block under Bambu's list scheduler, after clang has optimised it.
//!
//! Times are in cycles, with fractions for chained logic. They are read off Bambu 2024.10's schedules
//! for an xc7z020 at 10 ns, with the float adder and multiplier pipelined.

use std::collections::BTreeMap;

use nestfuse_program::{Access, Expr, Origin, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::provision::{Provision, Queue, Server};
use crate::{
    FloatUnit, FloatUnits, Limit, Model,
    flow::{Flow, Task},
    unit::Unit,
};

const ADDER: f64 = 0.225;
/// The width of a pointer into a local array, over that of one into an argument.
const LOCAL_POINTER: f64 = 0.375;
const MULTIPLEXER: f64 = 0.12;
/// What a memory needs of a cycle for its address, and of the next for its data.
const ADDRESS_SETUP: f64 = 0.4;
const DATA_DELAY: f64 = 0.31;
/// Unrolling overlaps the waiting of about this many iterations, but not their use of the busiest unit.
const EXPECTED_COPIES: f64 = 2.0;

pub struct Block<'a> {
    model: &'a Model,
    provision: &'a Provision,
    flow: &'a Flow,
    /// The counter of the loop around it.
    counter: Option<ValueId>,
    step: i64,
    /// It is all of that loop's body.
    whole: bool,
    /// The tasks that clang takes out of that loop.
    removed: Vec<bool>,
}

pub struct Schedule {
    pub states: f64,
    /// What accounts for most of them.
    pub limit: Limit,
    /// Of each kind, the most that start in one state.
    pub units: FloatUnits,
    /// Its last state reads or writes a stream or a FIFO.
    pub ends_in_transfer: bool,
}

/// The FIFOs that a block reads are all read in its first state. Any other transfer has a state to itself.
#[derive(Default)]
struct Transfers {
    /// Of the latest.
    end: f64,
    /// When the stores to memory and the float operations so far have ended. A FIFO is written after those.
    quiet: f64,
}

impl Transfers {
    /// When one ends, whose operands are `ready` at that time.
    fn add(&mut self, queue: Queue, unit: Unit, ready: f64) -> f64 {
        self.end = match (queue, unit) {
            (Queue::Fifo, Unit::Load) => self.end.max(1.0),
            (Queue::Fifo, _) => ready.ceil().max(self.end.max(self.quiet.ceil()) + 1.0),
            (Queue::Stream, _) => ready.ceil().max(self.end + 1.0),
        };
        self.end
    }
}

impl<'a> Block<'a> {
    pub fn new(
        model: &'a Model,
        provision: &'a Provision,
        flow: &'a Flow,
        counter: Option<ValueId>,
        step: i64,
        whole: bool,
    ) -> Self {
        let mut block = Self { model, provision, flow, counter, step, whole, removed: Vec::new() };
        let mut invariant = Vec::new();
        for task in &flow.tasks {
            let looping = counter.filter(|_| whole);
            let in_register = |access: &Access| {
                looping.map_or(access.subscripts.is_empty(), |counter| {
                    flow.is_hoisted(access, counter)
                })
            };
            let written = |access: &Access| {
                flow.accesses()
                    .any(|(_, user, other)| user.unit == Unit::Store && other.array == access.array)
            };
            invariant.push(match &task.access {
                Some(access) => in_register(access) && !written(access),
                None => {
                    looping.is_some()
                        && !task.inputs.is_empty()
                        && task.inputs.iter().all(|&input| invariant.get(input) == Some(&true))
                }
            });
            let held = |access: &Access| {
                in_register(access)
                    || whole && task.unit == Unit::Load && block.is_left_over(access)
            };
            block
                .removed
                .push(invariant.last() == Some(&true) || task.access.as_ref().is_some_and(held));
        }
        block
    }

    /// Whether the iteration before accessed this cell, so that its value is still at hand.
    fn is_left_over(&self, access: &Access) -> bool {
        let step =
            |value: ValueId| (Some(value) == self.counter).then(|| Expr::from(value) + self.step);
        let next = Access {
            array: access.array,
            subscripts: access
                .subscripts
                .iter()
                .map(|subscript| subscript.substitute(&step))
                .collect(),
        };
        next != *access && self.flow.accesses().any(|(.., other)| *other == next)
    }

    /// Whether its loop must load something before it starts.
    pub fn hoists(&self) -> bool {
        self.flow.accesses().any(|(at, task, access)| {
            self.removed[at] && task.unit == Unit::Load && !access.subscripts.is_empty()
        })
    }

    /// The adders between the loop's counter and an access's address.
    fn address_adders(&self, task: &Task) -> usize {
        let access = task.access.as_ref().filter(|_| self.provision.queue(task).is_none());
        let subscripts = access.map_or(&[][..], |access| &access.subscripts).iter();
        let mut inward = subscripts
            .rev()
            .enumerate()
            .filter(|(_, subscript)| subscript.mentions(|value| Some(value) == self.counter));
        let adders = |(outward, subscript): (usize, &Expr)| {
            1 + outward + usize::from(outward > 0 && task.uneven_rows) + subscript.terms().len() - 1
                + usize::from(subscript.constant != 0)
        };
        inward.next_back().map_or(0, adders)
    }

    pub fn schedule(&self) -> Schedule {
        let (mut ends, mut issued): (Vec<f64>, FxHashMap<_, u32>) = Default::default();
        let chained = |start: f64, share: f64| self.model.chained(start, share);
        let (mut stalls, mut units) = (0.0, FloatUnits::default());
        let mut transfers = Transfers::default();
        // A block RAM is not read in a state that may wait for a transfer.
        let waits = |task: &Task| task.unit == Unit::Load && self.provision.queue(task).is_some();
        let first_free = f64::from(self.provision.has_fifos() && self.flow.tasks.iter().any(waits));
        for (at, task) in self.flow.tasks.iter().enumerate() {
            let inputs = task.inputs.iter().filter_map(|&input| ends.get(input).copied());
            let hazards = self.flow.hazards(at).filter(|&earlier| !self.removed[earlier]);
            let hazards = hazards.map(|earlier| {
                if self.flow.tasks[earlier].unit == Unit::Store {
                    ends[earlier].ceil()
                } else {
                    ends[earlier].floor()
                }
            });
            let address = (0..self.address_adders(task)).fold(0.0, |time, _| chained(time, ADDER));
            let start =
                inputs.chain(hazards).fold(if self.removed[at] { 0.0 } else { address }, f64::max);
            if let Some(queue) = self.provision.queue(task) {
                ends.push(transfers.add(queue, task.unit, chained(start, MULTIPLEXER)));
                continue;
            }
            // The first cycle from `cycle` on in which a unit, or a port of the task's memory, is free, and
            // how many are then in use.
            let mut issue = |mut cycle: f64| {
                let server = self.provision.server(task);
                loop {
                    let used = issued.entry((server, cycle as u64)).or_default();
                    if *used < self.provision.room(server) {
                        *used += 1;
                        break (cycle, *used);
                    }
                    cycle += 1.0;
                }
            };
            let width = if task.double { 1.5 } else { 1.0 };
            let stages = |cycles: f64| self.model.stages(cycles * width);
            // A unit that is not pipelined holds the controller in one state until it is done.
            let mut called = |cycles: f64, pipelined: bool| {
                let (cycle, used) = issue(start.ceil());
                if used > 1 {
                    let most = units.0.entry(FloatUnit::new(task.unit, task.double)).or_default();
                    *most = used.max(*most);
                }
                stalls += if pipelined { 0.0 } else { stages(cycles) - 1.0 };
                cycle + if pipelined { stages(cycles) } else { 1.0 }
            };
            ends.push(match task.unit {
                // An accumulator is a register, behind a multiplexer.
                Unit::Store if self.removed[at] && self.whole => chained(start, MULTIPLEXER),
                _ if self.removed[at] => start,
                Unit::Wire => start,
                Unit::Logic => chained(start, MULTIPLEXER),
                Unit::Add => chained(start, ADDER),
                Unit::Multiply => chained(start, 0.8),
                Unit::FloatCompare => chained(chained(start, 0.5), 0.3),
                Unit::FloatAdd | Unit::FloatSubtract => called(3.0, true),
                Unit::FloatMultiply => called(2.0, true),
                Unit::Convert => called(2.0, true),
                Unit::Divide | Unit::FloatDivide => called(14.0, false),
                // It is worked out bit by bit: in about 26 cycles, or 123 for a double.
                Unit::SquareRoot => called(if task.double { 123.0 / width } else { 26.0 }, false),
                Unit::Library => called(12.0, false),
                Unit::Load => {
                    let start = start.max(first_free);
                    issue(chained(start, ADDRESS_SETUP).ceil() - 1.0).0 + 1.0 + DATA_DELAY
                }
                Unit::Store => issue(chained(start, DATA_DELAY).ceil() - 1.0).0 + 1.0,
            });
            if task.unit == Unit::Store || task.unit.is_float() {
                transfers.quiet = transfers.quiet.max(ends[at]);
            }
        }
        let last = ends.iter().zip(&self.flow.tasks).max_by(|one, other| one.0.total_cmp(other.0));
        let (states, last) =
            last.map_or((1.0, Origin::default()), |(end, task)| (end.max(1.0).ceil(), task.origin));
        let (busiest, limit) = self
            .busiest()
            .filter(|&(cycles, _)| cycles > 0.5)
            .unwrap_or((0.5, Limit::Latency(last)));
        let limit = if 2.0 * busiest >= states { limit } else { Limit::Latency(last) };
        let unrolls = self.whole && self.model.anticipation.unrolling;
        let states = if unrolls { busiest + (states - busiest) / EXPECTED_COPIES } else { states };
        Schedule {
            states: stalls + states,
            limit,
            units,
            ends_in_transfer: transfers.end >= states,
        }
    }

    /// The cycles that the busiest array or float unit is in use.
    fn busiest(&self) -> Option<(f64, Limit)> {
        let mut loads: BTreeMap<Server, (f64, Limit)> = BTreeMap::new();
        for (task, _) in self.flow.tasks.iter().zip(&self.removed).filter(|(_, removed)| !**removed)
        {
            let limit = match &task.access {
                Some(_) => Limit::Ports(task.origin),
                None if task.unit.is_float() => Limit::Unit(task.origin),
                None => continue,
            };
            let server = self.provision.server(task);
            loads.entry(server).or_insert((0.0, limit)).0 +=
                1.0 / f64::from(self.provision.room(server));
        }
        loads.into_values().max_by(|one, other| one.0.total_cmp(&other.0))
    }

    /// The adders of all its addresses, wherever clang moves them. Each cell and each row of an array has
    /// its own pointer, and arrays share the sums in their subscripts.
    pub fn all_address_adders(&self) -> f64 {
        let mut pointers = FxHashMap::default();
        let mut rows = FxHashMap::default();
        let mut columns = FxHashSet::default();
        // Within a step that is a power of two, adding is only wiring.
        let is_wired = |subscript: &Expr| {
            subscript.terms().len() == 1
                && (0..self.step).contains(&subscript.constant)
                && self.step.count_ones() == 1
        };
        let addressed =
            self.flow.accesses().filter(|(_, task, _)| self.provision.queue(task).is_none());
        for (_, task, Access { array, subscripts }) in addressed {
            let Some((column, row)) = subscripts.split_last() else { continue };
            let width = if task.local { LOCAL_POINTER } else { 1.0 };
            pointers.insert((array, &subscripts[..]), width);
            columns.extend(
                Some(column).filter(|column| !column.terms().is_empty() && !is_wired(column)),
            );
            if row.iter().any(|subscript| subscript.as_constant().is_none()) {
                pointers.insert((array, row), width);
                rows.insert(
                    (row, task.uneven_rows),
                    row.len() * (1 + usize::from(task.uneven_rows)),
                );
            }
        }
        pointers.values().sum::<f64>() + (rows.values().sum::<usize>() + columns.len()) as f64
    }
}
