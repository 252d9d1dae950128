//! The states of one basic block under Bambu's list scheduler, after clang has optimised it.
//!
//! Times are in cycles, with fractions for chained logic. They are read off Bambu 2024.10's schedules
//! for an xc7z020 at 10 ns, with the float adder and multiplier pipelined.

use nestfuse_program::{Access, Expr, ValueId};
use rustc_hash::FxHashMap;

use crate::{
    Model,
    flow::{Flow, Task, Unit},
};

const PORTS: u32 = 2;
const ADDER: f64 = 0.225;
/// What a memory needs of a cycle for its address, and of the next for its data.
const ADDRESS_SETUP: f64 = 0.4;
const DATA_DELAY: f64 = 0.31;

pub struct Block<'a> {
    model: &'a Model,
    flow: &'a Flow,
    /// The counter of the loop around it.
    counter: Option<ValueId>,
    /// The tasks that clang takes out of that loop.
    removed: Vec<bool>,
}

impl<'a> Block<'a> {
    /// `whole` says that the block is all of its loop's body.
    pub fn new(model: &'a Model, flow: &'a Flow, counter: Option<ValueId>, whole: bool) -> Self {
        let mut block = Self { model, flow, counter, removed: Vec::new() };
        let mut invariant = Vec::new();
        for task in &flow.tasks {
            let looping = counter.filter(|_| whole);
            let in_register = |access: &Access| {
                looping.map_or(access.subscripts.is_empty(), |it| flow.is_hoisted(access, it))
            };
            let written = |access: &Access| {
                flow.accesses()
                    .any(|(_, it, other)| it.unit == Unit::Store && other.array == access.array)
            };
            invariant.push(match &task.access {
                Some(access) => in_register(access) && !written(access),
                None => {
                    looping.is_some()
                        && !task.inputs.is_empty()
                        && task.inputs.iter().all(|&it| invariant.get(it) == Some(&true))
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
        let step = |value: ValueId| (Some(value) == self.counter).then(|| Expr::from(value) + 1);
        let next = Access {
            array: access.array,
            subscripts: access.subscripts.iter().map(|it| it.substitute(&step)).collect(),
        };
        next != *access && self.flow.accesses().any(|(.., it)| *it == next)
    }

    /// Whether its loop must load something before it starts.
    pub fn hoists(&self) -> bool {
        self.flow.accesses().any(|(at, task, access)| {
            self.removed[at] && task.unit == Unit::Load && !access.subscripts.is_empty()
        })
    }

    /// The adders between the loop's counter and an access's address.
    fn address_adders(&self, task: &Task) -> usize {
        let subscripts = task.access.as_ref().map_or(&[][..], |access| &access.subscripts).iter();
        let mut inward = subscripts
            .rev()
            .enumerate()
            .filter(|(_, it)| it.mentions(|value| Some(value) == self.counter));
        let adders = |(outward, it): (usize, &Expr)| {
            1 + outward + usize::from(outward > 0 && task.uneven_rows) + it.terms().len() - 1
                + usize::from(it.constant != 0)
        };
        inward.next_back().map_or(0, adders)
    }

    pub fn states(&self) -> f64 {
        let (mut ends, mut issued): (Vec<f64>, FxHashMap<_, u32>) = Default::default();
        let chained = |start: f64, share: f64| {
            let delay = share * self.model.pace;
            if start.fract() + delay > 1.0 { start.ceil() + delay } else { start + delay }
        };
        for (at, task) in self.flow.tasks.iter().enumerate() {
            let inputs = task.inputs.iter().filter_map(|&it| ends.get(it).copied());
            let hazards = self.flow.hazards(at).filter(|&it| !self.removed[it]);
            let hazards = hazards.map(|it| {
                if self.flow.tasks[it].unit == Unit::Store {
                    ends[it].ceil()
                } else {
                    ends[it].floor()
                }
            });
            let address = (0..self.address_adders(task)).fold(0.0, |time, _| chained(time, ADDER));
            let start =
                inputs.chain(hazards).fold(if self.removed[at] { 0.0 } else { address }, f64::max);
            // The first cycle from `cycle` on in which the task's unit, or a port of its array, is free.
            let mut issue = |mut cycle: f64, room: u32| loop {
                let unit = task.access.as_ref().map_or(Err(task.unit), |access| Ok(access.array));
                let used = issued.entry((unit, cycle as u64)).or_default();
                if *used < room {
                    *used += 1;
                    break cycle;
                }
                cycle += 1.0;
            };
            let width = if task.double { 1.5 } else { 1.0 };
            let mut called = |cycles: f64, busy: f64| {
                let first = (0..busy as u32)
                    .fold(f64::INFINITY, |first, _| first.min(issue(start.ceil(), 1)));
                first + self.model.stages(cycles * width)
            };
            ends.push(match task.unit {
                _ if self.removed[at] => start,
                Unit::Wire => start,
                Unit::Logic => chained(start, 0.12),
                Unit::Add => chained(start, ADDER),
                Unit::Multiply => chained(start, 0.8),
                Unit::FloatCompare => chained(chained(start, 0.5), 0.3),
                Unit::FloatAdd => called(3.0, 1.0),
                Unit::FloatMultiply => called(2.0, 1.0),
                Unit::Convert => called(2.0, 1.0),
                Unit::Divide | Unit::FloatDivide | Unit::SquareRoot => called(14.0, 14.0),
                Unit::Library => called(12.0, 12.0),
                Unit::Load => {
                    issue(chained(start, ADDRESS_SETUP).ceil() - 1.0, PORTS) + 1.0 + DATA_DELAY
                }
                Unit::Store => issue(chained(start, DATA_DELAY).ceil() - 1.0, PORTS) + 1.0,
            });
        }
        ends.into_iter().fold(1.0, f64::max).ceil()
    }
}
