//! The initiation interval and the depth of one pipelined loop under Vitis HLS.
//!
//! The interval is the larger of two bounds: each array has two ports, and a value that goes round a
//! cycle of latency L in d iterations needs L / d cycles for each.

use nestfuse_program::{Access, Atom, Distance, Expr, Origin, ValueId, Values};

use super::ports::{PORTS, are_alike, busiest, wanted_banks};
use crate::{
    Anticipation, Limit, Model,
    flow::{Flow, Task},
    unit::Unit,
};

/// The loops that are flattened into the pipeline, outermost first, with their trip counts.
pub type Space = [(ValueId, f64)];

pub struct Timing<'a> {
    pub model: &'a Model,
    pub flow: &'a Flow,
    pub space: &'a Space,
    /// For each of the innermost loop's `iter_args`: the task that reads it and the one that renews it.
    pub carried: &'a [(usize, usize)],
    /// The code between the levels, which flattening brings into the pipeline.
    pub between: Option<&'a Flow>,
    /// For the arrays' banks.
    pub values: Option<&'a Values>,
    /// For each task: whether it accesses a cell that is held in a register, and the last store that it must follow.
    pub order: Vec<(bool, Option<usize>)>,
}

/// A least interval, and the operation that sets it.
type Bound = (u32, Origin);

impl<'a> Timing<'a> {
    pub fn of(model: &'a Model, flow: &'a Flow, space: &'a Space) -> Self {
        let of_task = |(at, task): (usize, &Task)| {
            let Some(access) = &task.access else { return (false, None) };
            let held = space.last().map_or(access.subscripts.is_empty(), |&(counter, _)| {
                flow.is_hoisted(access, counter)
            });
            (
                held,
                flow.hazards(at).filter(|&earlier| flow.tasks[earlier].unit == Unit::Store).last(),
            )
        };
        Self {
            model,
            flow,
            space,
            carried: &[],
            between: None,
            values: None,
            order: flow.tasks.iter().enumerate().map(of_task).collect(),
        }
    }

    /// When a task ends if its inputs are there at `start`. Times are in cycles, with fractions for
    /// logic that is chained. The figures are those of an xc7z020 at 10 ns.
    fn end(&self, at: usize, start: f64) -> f64 {
        let task = &self.flow.tasks[at];
        let chained = |share: f64| self.model.chained(start, share);
        let staged = |single: f64, double: f64| {
            start.ceil() + self.model.stages(if task.double { double } else { single })
        };
        match task.unit {
            _ if self.order[at].0 => start,
            Unit::Wire => start,
            Unit::Logic => chained(0.1),
            Unit::Add => chained(0.35),
            Unit::Store => chained(0.45),
            Unit::Load => chained(0.45).ceil() + 0.45,
            Unit::Multiply => staged(2.0, 2.0),
            Unit::Divide => start.ceil() + 36.0,
            Unit::FloatAdd | Unit::FloatSubtract => staged(5.0, 7.0),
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
            let earlier = task
                .inputs
                .iter()
                .copied()
                .chain(self.order[at].1)
                .filter_map(|input| *ends.get(input)?);
            let start =
                earlier.reduce(f64::max).or((from.is_none_or(|from| from == at)).then_some(0.0));
            ends.push(start.map(|start| self.end(at, start)));
        }
        ends
    }

    pub fn depth(&self) -> u32 {
        let longest = self.ends(None).into_iter().flatten().fold(1.0, f64::max);
        (longest.ceil() as u32).max(self.port_bound().0) + u32::from(self.space.len() > 1)
    }

    /// The accesses that take a port in an iteration, array by array. A cell that is kept in a register
    /// takes one too in a flattened nest, which must fetch the next one on the way.
    fn demands(&self) -> Vec<Vec<(&'a Task, &'a Access)>> {
        let Anticipation { windows, copies, .. } = self.model.anticipation;
        let reach: Vec<ValueId> =
            self.space.iter().rev().take(2).map(|&(counter, _)| counter).collect();
        let moving =
            self.flow.accesses().map(|(at, task, access)| (task, access, self.order[at].0));
        let between = self
            .between
            .iter()
            .flat_map(|flow| flow.accesses())
            .map(|(_, task, access)| (task, access, true));
        let mut arrays: Vec<Vec<(&Task, &Access)>> = Vec::new();
        for (task, access, held) in moving.chain(between) {
            if access.subscripts.is_empty() || held && self.space.len() <= 1 {
                continue;
            }
            let is_served = |&(theirs, other): &(&Task, &Access)| {
                let is_shared = windows && are_alike(other, access, &reach)
                    || copies && task.local && task.unit == Unit::Load;
                held && other == access || theirs.unit == task.unit && is_shared
            };
            match arrays.iter_mut().find(|all| all[0].1.array == access.array) {
                Some(all) if all.iter().any(is_served) => {}
                Some(all) => all.push((task, access)),
                None => arrays.push(vec![(task, access)]),
            }
        }
        arrays
    }

    fn port_bound(&self) -> Bound {
        let bound = |all: Vec<(&Task, &Access)>| {
            let accesses: Vec<&Access> = all.iter().map(|&(_, access)| access).collect();
            let array = accesses[0].array;
            let banks = self
                .values
                .filter(|values| values.builds.contains_key(&array))
                .map(|values| values.banks(array));
            (
                banks.map_or(accesses.len(), |banks| busiest(&accesses, &banks)).div_ceil(PORTS)
                    as u32,
                all[0].0.origin,
            )
        };
        self.demands().into_iter().map(bound).max().unwrap_or((1, Origin::default()))
    }

    pub fn wanted_banks(&self) -> Vec<(ValueId, Vec<i64>)> {
        let wanted = |all: Vec<(&Task, &Access)>| {
            let array = all[0].1.array;
            let accesses: Vec<&Access> = all.iter().map(|&(_, access)| access).collect();
            Some((
                array,
                wanted_banks(&accesses, &self.values?[array].as_memref()?.static_shape()?)?,
            ))
        };
        self.demands().into_iter().filter(|all| all.len() > PORTS).filter_map(wanted).collect()
    }

    /// The latency, for each iteration that it spans, of the slowest cycle through the `iter_args`.
    fn carried_latency(&self) -> Option<(f64, Origin)> {
        let onwards = |&(first, _): &(usize, usize)| {
            let ends = self.ends(Some(first));
            self.carried
                .iter()
                .enumerate()
                .filter_map(|(to, &(_, last))| Some((to, ends[last]?)))
                .collect::<Vec<_>>()
        };
        let edges: Vec<Vec<(usize, f64)>> = self.carried.iter().map(onwards).collect();
        let from = |start: usize| {
            let mut reached = vec![(start, 0.0)];
            let mut slowest = 0f64;
            for iterations in 1..=edges.len() {
                reached = reached
                    .iter()
                    .flat_map(|&(at, so_far)| {
                        edges[at].iter().map(move |&(to, latency)| (to, so_far + latency))
                    })
                    .collect();
                reached.sort_by(|one: &(usize, f64), other| {
                    one.0.cmp(&other.0).then(other.1.total_cmp(&one.1))
                });
                reached.dedup_by_key(|&mut (at, _)| at);
                slowest = reached
                    .iter()
                    .filter(|&&(at, _)| at == start)
                    .fold(slowest, |most, (_, latency)| most.max(latency / iterations as f64));
            }
            (slowest, self.flow.tasks[self.carried[start].1].origin)
        };
        (0..edges.len()).map(from).max_by(|one, other| one.0.total_cmp(&other.0))
    }

    pub fn recurrence_bound(&self) -> Bound {
        // In a flattened nest, a multiplexer restarts each float accumulator.
        let in_register =
            |latency: f64| latency.ceil() + f64::from(self.space.len() > 1 && latency > 1.0);
        let carried =
            self.carried_latency().map(|(latency, origin)| (in_register(latency) as u32, origin));
        let mut bound = carried.unwrap_or_default().max((1, Origin::default()));
        for (load, _, read) in self.flow.accesses().filter(|(_, task, _)| task.unit == Unit::Load) {
            let stores = self.flow.accesses().filter(|(at, task, other)| {
                *at > load && task.unit == Unit::Store && other.array == read.array
            });
            let mut ends = None;
            for (store, _, written) in stores {
                let Some(distance) = distance(written, read, self.space) else { continue };
                let Some(latency) = ends.get_or_insert_with(|| self.ends(Some(load)))[store] else {
                    continue;
                };
                // A store to memory is forwarded to the load in its own cycle.
                let latency = if self.order[load].0 {
                    in_register(latency)
                } else {
                    (latency.ceil() - 1.0).max(2.0)
                };
                bound =
                    bound.max(((latency / distance).ceil() as u32, self.flow.tasks[store].origin));
            }
        }
        bound
    }

    pub fn interval(&self) -> (u32, Option<Limit>) {
        let (ports, access) = self.port_bound();
        let (recurrence, operation) = self.recurrence_bound();
        let limit =
            if ports > recurrence { Limit::Ports(access) } else { Limit::Recurrence(operation) };
        (ports.max(recurrence), (ports.max(recurrence) > 1).then_some(limit))
    }
}

/// The fewest iterations after which `read` names the cell that `written` named, if it ever does.
/// Where that is not a constant, the tool assumes the next iteration.
fn distance(written: &Access, read: &Access, space: &Space) -> Option<f64> {
    let is_counter = |value: ValueId| space.iter().any(|&(counter, _)| counter == value);
    let along = |counter: Option<ValueId>| written.distance(read, counter, is_counter);
    let step = |&(counter, _): &(ValueId, f64)| match along(Some(counter)) {
        Distance::Never => None,
        Distance::Exactly(step) => Some(Some(step)),
        // Counters that share a subscript are taken to name each cell once.
        Distance::Unknown
            if written.subscripts.iter().any(|own| own.mentions(|value| value == counter)) =>
        {
            Some(Some(0))
        }
        Distance::Unknown => Some(None),
    };
    let steps: Vec<Option<i64>> = space.iter().map(step).collect::<Option<_>>()?;
    let is_constant = |(ours, theirs): (&Expr, &Expr)| {
        let moving = space.iter().filter(|&&(counter, _)| ours.factor_of(counter) != Some(0));
        ours.terms() == theirs.terms()
            && ours.terms().iter().all(|(atom, _)| matches!(atom, Atom::Value(_)))
            && (ours.constant == theirs.constant || moving.count() <= 1)
    };
    if !written.subscripts.iter().zip(&read.subscripts).all(is_constant) {
        return (along(None) != Distance::Never).then_some(1.0);
    }
    let stride = |at: usize| space[at + 1..].iter().map(|(_, trips)| trips).product::<f64>();
    let fixed: f64 =
        steps.iter().enumerate().map(|(at, step)| step.unwrap_or(0) as f64 * stride(at)).sum();
    let free =
        (0..space.len()).rev().filter(|&at| steps[at].is_none()).map(|at| fixed + stride(at));
    std::iter::once(fixed).chain(free).find(|&distance| distance > 0.0)
}
