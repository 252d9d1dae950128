//! Loop-free code as a graph of tasks for functional units: what the estimates for Bambu and for a processor start from.

use nestfuse_program::{
    Access, Cast, Distance, Expansion, Expr, Indices, Kind, Literal, Loop, Merge, Node, Opcode,
    Operation, Origin, Type, ValueId, Values,
};
use nestfuse_schedule::{ByStatement, model::Statement, placement::Placement};
use rustc_hash::FxHashMap;

use crate::unit::Unit;

#[derive(Clone, Debug)]
pub struct Task {
    pub origin: Origin,
    pub unit: Unit,
    /// It works on 64-bit floats.
    pub double: bool,
    /// The tasks whose values it needs.
    pub inputs: Vec<usize>,
    /// The cell that it loads or stores.
    pub access: Option<Access>,
    pub guarded: bool,
    /// Its array is one that the function allocates.
    pub local: bool,
    /// The length of its array's rows is not a power of two, so stepping over one takes an adder.
    pub uneven_rows: bool,
}

/// A node, reduced to what timing depends on.
#[derive(Clone, Debug)]
struct Step {
    task: Task,
    operands: Vec<ValueId>,
    results: Vec<ValueId>,
}

/// Code that can be added to a [`Flow`] many times, without its function at hand.
#[derive(Clone, Debug, Default)]
pub struct Steps(Vec<Step>);

/// A statement's steps, and its counters.
pub struct Piece {
    steps: Steps,
    counters: Vec<ValueId>,
}

#[derive(Default)]
pub struct Flow {
    pub tasks: Vec<Task>,
    makers: FxHashMap<ValueId, usize>,
    /// Cells whose values are at hand, with the task that gave each.
    held: Vec<(Access, usize)>,
}

/// Stands for the counter of a dimension of a fused nest that has no code yet.
pub fn dimension_counter(dimension: usize) -> ValueId {
    ValueId(u32::MAX - dimension as u32)
}

impl Step {
    fn passing(origin: Origin, unit: Unit, operands: Vec<ValueId>, result: ValueId) -> Self {
        let task = Task {
            origin,
            unit,
            double: false,
            inputs: Vec::new(),
            access: None,
            guarded: false,
            local: false,
            uneven_rows: false,
        };
        Self { task, operands, results: vec![result] }
    }
}

impl Steps {
    /// With a step that reads each of the loop's `iter_args` first.
    pub fn within(mut self, origin: Origin, affine: Option<&Loop>) -> Self {
        let carried = affine.iter().flat_map(|affine| &affine.carried);
        self.0.splice(
            0..0,
            carried.map(|carried| Step::passing(origin, Unit::Wire, Vec::new(), carried.argument)),
        );
        self
    }

    /// With a multiplexer that hands each of the loop's `iter_args` on.
    pub fn handing_on(mut self, origin: Origin, affine: Option<&Loop>) -> Self {
        self.0.extend(
            affine.iter().flat_map(|affine| &affine.carried).map(|carried| {
                Step::passing(origin, Unit::Logic, vec![carried.next], carried.result)
            }),
        );
        self
    }

    /// Both sides of each condition are taken, under guard, as predicated hardware does.
    pub fn of<'a>(
        nodes: impl IntoIterator<Item = &'a Node>,
        values: &Values,
        indices: &Indices,
    ) -> Self {
        let mut steps = Self::default();
        nodes.into_iter().for_each(|node| steps.add(node, false, values, indices));
        steps
    }

    fn add(&mut self, node: &Node, guarded: bool, values: &Values, indices: &Indices) {
        for inner in node.bodies().into_iter().flatten() {
            self.add(inner, true, values, indices);
        }
        if let Kind::If(branch) = &node.kind {
            let select = |merge: &Merge| {
                Step::passing(
                    node.origin,
                    Unit::Logic,
                    vec![merge.then, merge.otherwise],
                    merge.result,
                )
            };
            return self.0.extend(branch.merges.iter().map(select));
        }
        let known = |value: ValueId| indices.get(value)?.as_constant();
        if let Some(operation) = node.as_operation()
            && let Some(expansion) = Expansion::of(operation, values, known)
        {
            return self.add_expansion(node.origin, operation, &expansion, guarded);
        }
        let resolved = |access: &Access| Access {
            array: access.array,
            subscripts: access
                .subscripts
                .iter()
                .map(|subscript| indices.resolve(subscript))
                .collect(),
        };
        let (unit, access) = match &node.kind {
            Kind::Load { access, .. } => (Unit::Load, Some(resolved(access))),
            Kind::Store { access, .. } => (Unit::Store, Some(resolved(access))),
            Kind::Operation(operation) => match Unit::of(operation, known) {
                unit @ (Unit::Load | Unit::Store) => {
                    let at = usize::from(unit == Unit::Store);
                    let subscripts = operation.operands[at + 1..]
                        .iter()
                        .map(|&operand| operand.into())
                        .collect();
                    (unit, Some(resolved(&Access { array: operation.operands[at], subscripts })))
                }
                unit => (unit, None),
            },
            _ => (Unit::Wire, None),
        };
        let [operands, results] = [node.operands(), node.results()]
            .map(|all| all.into_iter().copied().collect::<Vec<_>>());
        let double = operands.iter().chain(&results).any(|&value| values[value] == Type::F64);
        let row =
            access.as_ref().and_then(|access| *values[access.array].as_memref()?.shape.last()?);
        let local =
            access.as_ref().is_some_and(|access| values.allocations.contains(&access.array));
        let uneven_rows = row.is_none_or(|length| length.count_ones() > 1);
        self.0.push(Step {
            task: Task {
                origin: node.origin,
                unit,
                double,
                inputs: Vec::new(),
                access,
                guarded,
                local,
                uneven_rows,
            },
            operands,
            results,
        });
        if let Some(operation) = node.as_operation() {
            self.add_conversions(node.origin, operation, values);
        }
    }

    /// Arithmetic on 16-bit floats is that of `f32`, with a conversion before it and one after it.
    /// Nothing has been measured of these, so each counts as a whole conversion unit. To the timing,
    /// it is all one whether they come before the operation or after.
    fn add_conversions(&mut self, origin: Origin, operation: &Operation, values: &Values) {
        let Some(last) = self.0.last().filter(|step| step.task.unit.is_float()) else { return };
        let (&[result], guarded) = (&last.results[..], last.task.guarded) else { return };
        let halves = operation.operands.iter().chain(&operation.results);
        let count = halves.filter(|&&value| values[value].is_half()).count();
        let is_one_itself =
            matches!(operation.opcode, Opcode::Cast(Cast::ExtF | Cast::TruncF | Cast::Round(_)));
        for _ in usize::from(is_one_itself)..count {
            let mut step = Step::passing(origin, Unit::Convert, vec![result], result);
            step.task.guarded = guarded;
            self.0.push(step);
        }
    }

    /// The values between the steps are numbered down from the middle of the range, where no function's are.
    fn add_expansion(
        &mut self,
        origin: Origin,
        operation: &Operation,
        expansion: &Expansion,
        guarded: bool,
    ) {
        let inner = |value: &ValueId| ValueId(u32::MAX / 2 - value.0);
        let wire = |from: ValueId, to: ValueId| Step::passing(origin, Unit::Wire, vec![from], to);
        let operands = operation.operands.iter().zip(&expansion.operands);
        self.0.extend(operands.map(|(&outer, own)| wire(outer, inner(own))));
        let mut constants = FxHashMap::default();
        for simple in &expansion.steps {
            if let Opcode::Constant(Literal::Integer(number)) = simple.opcode {
                constants.insert(simple.results[0], number);
            }
            let unit = Unit::of(simple, |value| constants.get(&value).copied());
            let operands = simple.operands.iter().map(inner).collect();
            let mut step = Step::passing(origin, unit, operands, inner(&simple.results[0]));
            let mut all = simple.operands.iter().chain(&simple.results);
            step.task.double = all.any(|&value| expansion.values[value] == Type::F64);
            step.task.guarded = guarded;
            self.0.push(step);
            self.add_conversions(origin, simple, &expansion.values);
        }
        let results = expansion.results.iter().zip(&operation.results);
        self.0.extend(results.map(|(own, &outer)| wire(inner(own), outer)));
    }
}

impl Piece {
    pub fn all(statements: &[&Statement], values: &Values, indices: &Indices) -> ByStatement<Self> {
        let piece = |statement: &&Statement| Self {
            steps: Steps::of(&statement.body, values, indices),
            counters: statement.counters.iter().map(|counter| counter.value).collect(),
        };
        statements.iter().map(piece).collect()
    }
}

/// Whether two accesses, made at one point, are sure to name different cells.
pub fn are_apart(one: &Access, other: &Access) -> bool {
    one.array != other.array || one.distance(other, None, |_| false) == Distance::Never
}

impl Flow {
    pub fn of(steps: &Steps) -> Self {
        let mut flow = Self::default();
        steps.0.iter().for_each(|step| flow.add(step, step.task.clone()));
        flow
    }

    /// Adds a statement as it would stand in a fused nest.
    pub fn place(&mut self, piece: &Piece, placement: &Placement, guarded: bool) {
        let in_nest = |value: ValueId| {
            let dimension = placement
                .orientation
                .dimension(piece.counters.iter().position(|&counter| counter == value)?)?;
            Some(Expr::from(dimension_counter(dimension)) - placement.shift[dimension])
        };
        for step in &piece.steps.0 {
            let access = step.task.access.as_ref().map(|access| Access {
                array: access.array,
                subscripts: access
                    .subscripts
                    .iter()
                    .map(|subscript| subscript.substitute(&in_nest))
                    .collect(),
            });
            self.add(
                step,
                Task {
                    access,
                    inputs: Vec::new(),
                    guarded: guarded || step.task.guarded,
                    ..step.task
                },
            );
        }
    }

    /// A load of a cell whose value is at hand is dropped, as both tools' front ends do.
    fn add(&mut self, step: &Step, mut task: Task) {
        let mut maker = self.tasks.len();
        task.inputs.extend(step.operands.iter().filter_map(|operand| self.makers.get(operand)));
        if let Some(access) = &task.access {
            let held = self.held.iter().find(|(cell, _)| cell == access).map(|(_, maker)| *maker);
            if task.unit == Unit::Store {
                self.held.retain(|(cell, _)| are_apart(cell, access));
                maker = task.inputs.first().copied().unwrap_or(maker);
            } else if let Some(held) = held {
                return self.makers.extend(step.results.iter().map(|&result| (result, held)));
            }
            if !task.guarded {
                self.held.push((access.clone(), maker));
            }
        }
        self.makers.extend(step.results.iter().map(|&result| (result, maker)));
        self.tasks.push(task);
    }

    /// The loads and stores, each with its number.
    pub fn accesses(&self) -> impl Iterator<Item = (usize, &Task, &Access)> + Clone {
        self.tasks
            .iter()
            .enumerate()
            .filter_map(|(at, task)| Some((at, task, task.access.as_ref()?)))
    }

    /// The earlier accesses that task `at` must follow because they may name its cell.
    pub fn hazards(&self, at: usize) -> impl Iterator<Item = usize> {
        let later = &self.tasks[at];
        let earlier = self
            .accesses()
            .take_while(move |(earlier, ..)| *earlier < at && later.access.is_some());
        earlier.filter_map(move |(earlier, task, access)| {
            let writes = task.unit == Unit::Store || later.unit == Unit::Store;
            (writes && !are_apart(access, later.access.as_ref()?)).then_some(earlier)
        })
    }

    /// Whether a compiler keeps this cell in a register while `counter` runs: it does not move, and
    /// nothing else in its array is written.
    pub fn is_hoisted(&self, access: &Access, counter: ValueId) -> bool {
        let varies = |value: ValueId| value == counter || self.makers.contains_key(&value);
        let alike = || self.accesses().filter(|(.., other)| other.array == access.array);
        access.subscripts.is_empty()
            || !access.subscripts.iter().any(|subscript| subscript.mentions(varies))
                && (alike().all(|(_, task, _)| task.unit == Unit::Load)
                    || alike().all(|(_, task, other)| other == access && !task.guarded))
    }
}
