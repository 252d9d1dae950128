//! The initiation interval and the depth of one pipelined loop under Vitis HLS.
//!
//! The interval is the larger of two bounds: each array has two ports, and a value that goes round a
//! cycle of latency L in d iterations needs L / d cycles for each.

use nestfuse_program::{Access, Atom, ValueId};

use crate::{
    Model,
    flow::{Flow, Task, Unit},
};

const PORTS: usize = 2;

/// The loops that are flattened into the pipeline, outermost first, with their trip counts.
pub type Space = [(ValueId, f64)];

pub struct Timing<'a> {
    pub model: &'a Model,
    pub flow: &'a Flow,
    pub space: &'a Space,
    /// For each of the innermost loop's `iter_args`: the task that reads it and the one that renews it.
    pub carried: &'a [(usize, usize)],
}

impl Timing<'_> {
    fn is_register(&self, access: &Access) -> bool {
        self.space.last().map_or(access.subscripts.is_empty(), |&(counter, _)| {
            self.flow.is_hoisted(access, counter)
        })
    }

    /// When a task ends if its inputs are there at `start`. Times are in cycles, with fractions for
    /// logic that is chained. The figures are those of an xc7z020 at 10 ns.
    fn end(&self, task: &Task, start: f64) -> f64 {
        let chained = |share: f64| {
            let delay = share * self.model.pace;
            if start.fract() + delay > 1.0 { start.ceil() + delay } else { start + delay }
        };
        let staged = |single: f64, double: f64| {
            start.ceil() + self.model.stages(if task.double { double } else { single })
        };
        match task.unit {
            _ if task.access.as_ref().is_some_and(|access| self.is_register(access)) => start,
            Unit::Wire => start,
            Unit::Logic => chained(0.1),
            Unit::Add => chained(0.35),
            Unit::Store => chained(0.45),
            Unit::Load => chained(0.45).ceil() + 0.45,
            Unit::Multiply => staged(2.0, 2.0),
            Unit::Divide => start.ceil() + 36.0,
            Unit::FloatAdd => staged(5.0, 7.0),
            Unit::FloatMultiply => staged(4.0, 7.0),
            Unit::FloatDivide => staged(16.0, 59.0),
            Unit::SquareRoot => staged(16.0, 57.0),
            Unit::FloatCompare => staged(2.0, 2.0),
            Unit::Convert => staged(6.0, 6.0),
            Unit::Library => staged(10.0, 21.0),
        }
    }

    /// When each task ends: all of them, or only those that follow from the task `from`.
    fn ends(&self, from: Option<usize>) -> Vec<Option<f64>> {
        let mut ends: Vec<Option<f64>> = vec![None; from.unwrap_or(0)];
        for (at, task) in self.flow.tasks.iter().enumerate().skip(ends.len()) {
            let stores =
                self.flow.hazards(at).filter(|&it| self.flow.tasks[it].unit == Unit::Store);
            let earlier =
                task.inputs.iter().copied().chain(stores).filter_map(|it| *ends.get(it)?);
            let start =
                earlier.reduce(f64::max).or((from.is_none_or(|from| from == at)).then_some(0.0));
            ends.push(start.map(|start| self.end(task, start)));
        }
        ends
    }

    pub fn depth(&self) -> u32 {
        let longest = self.ends(None).into_iter().flatten().fold(1.0, f64::max);
        (longest.ceil() as u32).max(self.port_bound()) + u32::from(self.space.len() > 1)
    }

    pub fn port_bound(&self) -> u32 {
        let mut arrays: Vec<ValueId> = (self.flow.accesses())
            .filter_map(|(.., access)| (!self.is_register(access)).then_some(access.array))
            .collect();
        arrays.sort_unstable();
        arrays
            .chunk_by(|one, other| one == other)
            .map(|all| all.len().div_ceil(PORTS) as u32)
            .max()
            .unwrap_or(1)
    }

    pub fn recurrence_bound(&self) -> u32 {
        // In a flattened nest, a multiplexer restarts each float accumulator.
        let in_register =
            |latency: f64| latency.ceil() + f64::from(self.space.len() > 1 && latency > 1.0);
        let carried = self.carried.iter().filter_map(|&(first, last)| self.ends(Some(first))[last]);
        let mut bound = carried.map(in_register).fold(1.0, f64::max);
        for (load, _, read) in self.flow.accesses().filter(|(_, task, _)| task.unit == Unit::Load) {
            let stores = self.flow.accesses().filter(|(at, task, it)| {
                *at > load && task.unit == Unit::Store && it.array == read.array
            });
            let mut ends = None;
            for (store, _, written) in stores {
                let Some(distance) = distance(written, read, self.space) else { continue };
                let Some(latency) = ends.get_or_insert_with(|| self.ends(Some(load)))[store] else {
                    continue;
                };
                // A store to memory is forwarded to the load in its own cycle.
                let latency = if self.is_register(read) {
                    in_register(latency)
                } else {
                    (latency.ceil() - 1.0).max(2.0)
                };
                bound = bound.max((latency / distance).ceil());
            }
        }
        bound as u32
    }

    pub fn interval(&self) -> u32 {
        self.port_bound().max(self.recurrence_bound())
    }
}

/// The fewest iterations after which `read` names the cell that `written` named, if it ever does.
/// Where that is not a constant, the tool assumes the next iteration.
fn distance(written: &Access, read: &Access, space: &Space) -> Option<f64> {
    let mut steps: Vec<Option<i64>> = vec![None; space.len()];
    for (written, read) in written.subscripts.iter().zip(&read.subscripts) {
        let position = |(atom, factor): &(Atom, i64)| match atom {
            Atom::Value(value) => {
                space.iter().position(|it| it.0 == *value).map(|at| Some((at, *factor)))
            }
            Atom::Binary(..) => Some(None),
        };
        let moving: Option<Vec<(usize, i64)>> =
            written.terms().iter().filter_map(position).collect();
        let gap = written.constant - read.constant;
        match moving.filter(|_| written.terms() == read.terms()).as_deref() {
            Some([]) if gap == 0 => {}
            Some(&[(at, factor)]) if gap % factor == 0 => steps[at] = Some(gap / factor),
            Some([] | [_]) => return None,
            Some(several) if gap == 0 => several.iter().for_each(|&(at, _)| steps[at] = Some(0)),
            _ => return Some(1.0),
        }
    }
    let stride = |at: usize| space[at + 1..].iter().map(|it| it.1).product::<f64>();
    let fixed: f64 =
        steps.iter().enumerate().map(|(at, step)| step.unwrap_or(0) as f64 * stride(at)).sum();
    let free =
        (0..space.len()).rev().filter(|&at| steps[at].is_none()).map(|at| fixed + stride(at));
    std::iter::once(fixed).chain(free).find(|&distance| distance > 0.0)
}
