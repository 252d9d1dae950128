//! The interpreter: control flow, calls and memory.

mod operations;

use std::{collections::BTreeMap, rc::Rc};

use nestfuse_program::{
    Access, Block, Branch, Expr, Extreme, Function, Kind, Loop, Module, Node, Origin, ValueId,
};
use thiserror::Error;

use crate::{Argument, Number, Quality, memory::Window};

const MAX_NODES: u64 = 2_000_000_000;
const MAX_CALL_DEPTH: usize = 64;

#[derive(Clone, Debug, Error, PartialEq)]
pub enum Problem {
    #[error("subscript {subscript} is outside dimension {dimension}, whose size is {size}")]
    OutOfBounds { dimension: usize, subscript: i64, size: i64 },
    #[error("it touches memory that was freed, or that lies outside its buffer")]
    Dangling,
    #[error("a division by zero, or one that overflows")]
    Division,
    #[error("a branch, a bound or a subscript depends on an undefined value")]
    Undefined,
    #[error("an array's size is negative, or too large to run")]
    Allocation,
    #[error("it runs for more than {MAX_NODES} operations, or {MAX_CALL_DEPTH} calls deep")]
    TooLong,
    #[error("`{0}` cannot be run")]
    Unsupported(String),
}

#[derive(Clone, Debug, Error, PartialEq)]
#[error("{problem}")]
pub struct Fault {
    pub origin: Origin,
    pub problem: Problem,
}

/// All that a caller can see of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub arguments: Vec<Argument>,
    pub results: Vec<Argument>,
    /// Iterations of innermost loops.
    pub steps: u64,
}

#[derive(Clone)]
enum Slot {
    Number(Number),
    Array(Rc<Window>),
}

struct Machine<'a> {
    module: &'a Module,
    globals: BTreeMap<&'a str, Slot>,
    nodes: u64,
    steps: u64,
    depth: usize,
}

struct Frame<'a, 'm> {
    machine: &'m mut Machine<'a>,
    function: &'a Function,
    slots: Vec<Slot>,
}

/// Why a node did not run: its own problem, or the fault of a node within it.
enum Stop {
    Own(Problem),
    Within(Fault),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Own(problem)
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Within(fault)
    }
}

pub fn run(
    module: &Module,
    function: &Function,
    arguments: Vec<Argument>,
) -> Result<Outcome, Fault> {
    let located = |problem| Fault { origin: function.origin, problem };
    let slot = |argument| match argument {
        Argument::Scalar(number) => Ok(Slot::Number(number)),
        Argument::Array { shape, cells } => Ok(Slot::Array(Window::allocate(shape, cells)?.into())),
    };
    let visible = |slots: Vec<Slot>| -> Result<Vec<Argument>, Fault> {
        let argument = |slot| match slot {
            Slot::Number(number) => Ok(Argument::Scalar(number)),
            Slot::Array(window) => {
                Ok(Argument::Array { shape: window.shape.clone(), cells: window.read_all()? })
            }
        };
        slots.into_iter().map(argument).collect::<Result<_, _>>().map_err(located)
    };
    let slots: Vec<Slot> =
        arguments.into_iter().map(slot).collect::<Result<_, _>>().map_err(located)?;
    let mut machine = Machine { module, globals: BTreeMap::new(), nodes: 0, steps: 0, depth: 0 };
    let results = machine.call(function, slots.clone())?;
    Ok(Outcome { arguments: visible(slots)?, results: visible(results)?, steps: machine.steps })
}

impl<'a> Machine<'a> {
    fn call(&mut self, function: &'a Function, arguments: Vec<Slot>) -> Result<Vec<Slot>, Fault> {
        self.depth += 1;
        let slots = vec![Slot::Number(Number::UNDEFINED); function.values.end().0 as usize];
        let results =
            Frame { machine: self, function, slots }.block(&function.blocks[0], arguments);
        self.depth -= 1;
        results
    }

    fn global(&mut self, name: &'a str) -> Option<Slot> {
        if !self.globals.contains_key(name) {
            let global = self.module.globals.iter().find(|global| global.name == name)?;
            let cells = global.cells.as_ref()?.iter().map(|&literal| literal.into()).collect();
            let window =
                Window::allocate(global.of_type.as_memref()?.static_shape()?, cells).ok()?;
            self.globals.insert(name, Slot::Array(window.into()));
        }
        self.globals.get(name).cloned()
    }
}

impl<'a> Frame<'a, '_> {
    fn get(&self, values: impl IntoIterator<Item = ValueId>) -> Vec<Slot> {
        values.into_iter().map(|value| self.slots[value.0 as usize].clone()).collect()
    }

    fn set(
        &mut self,
        values: impl IntoIterator<Item = ValueId>,
        slots: impl IntoIterator<Item = Slot>,
    ) {
        values.into_iter().zip(slots).for_each(|(value, slot)| self.slots[value.0 as usize] = slot);
    }

    fn number(&self, value: ValueId) -> Number {
        if let Slot::Number(number) = self.slots[value.0 as usize] {
            number
        } else {
            Number::UNDEFINED
        }
    }

    fn array(&self, value: ValueId) -> Result<&Window, Problem> {
        if let Slot::Array(window) = &self.slots[value.0 as usize] {
            Ok(window)
        } else {
            Err(Problem::Dangling)
        }
    }

    fn known(&self, value: ValueId) -> Result<i64, Problem> {
        Some(self.number(value))
            .filter(|it| it.quality != Quality::Undefined)
            .map(|it| it.bits)
            .ok_or(Problem::Undefined)
    }

    fn index(&self, expr: &Expr) -> Result<i64, Problem> {
        if expr.mentions(|value| self.known(value).is_err()) {
            return Err(Problem::Undefined);
        }
        expr.evaluate(&|value| self.number(value).bits).ok_or(Problem::Division)
    }

    fn extreme(&self, extreme: Extreme, exprs: &[Expr]) -> Result<i64, Problem> {
        let (start, pick): (_, fn(i64, i64) -> i64) =
            if extreme == Extreme::Least { (i64::MAX, i64::min) } else { (i64::MIN, i64::max) };
        exprs.iter().try_fold(start, |best, expr| Ok(pick(best, self.index(expr)?)))
    }

    fn with_cell<T>(
        &self,
        access: &Access,
        work: impl FnOnce(&mut Number) -> T,
    ) -> Result<T, Problem> {
        self.array(access.array)?.with_cell(access.subscripts.iter().map(|it| self.index(it)), work)
    }

    /// Runs a block, and gives its terminator's operands.
    fn block(&mut self, block: &'a Block, arguments: Vec<Slot>) -> Result<Vec<Slot>, Fault> {
        self.set(block.arguments.iter().copied(), arguments);
        self.nodes(&block.nodes)?;
        Ok(self
            .get(block.nodes.last().map(Node::operands).unwrap_or_default().into_iter().copied()))
    }

    fn nodes(&mut self, nodes: &'a [Node]) -> Result<(), Fault> {
        for node in nodes {
            self.node(node).map_err(|stop| match stop {
                Stop::Own(problem) => Fault { origin: node.origin, problem },
                Stop::Within(fault) => fault,
            })?;
        }
        Ok(())
    }

    fn tick(&mut self, steps: bool) -> Result<(), Problem> {
        self.machine.nodes += 1;
        self.machine.steps += u64::from(steps);
        if self.machine.nodes > MAX_NODES || self.machine.depth > MAX_CALL_DEPTH {
            Err(Problem::TooLong)
        } else {
            Ok(())
        }
    }

    fn node(&mut self, node: &'a Node) -> Result<(), Stop> {
        self.tick(false)?;
        match &node.kind {
            Kind::For(affine) => self.affine_loop(affine, !node.holds_loop())?,
            Kind::If(branch) => self.branch(branch)?,
            Kind::Load { result, access } => {
                self.slots[result.0 as usize] = Slot::Number(self.with_cell(access, |cell| *cell)?)
            }
            Kind::Store { value, access } => {
                self.with_cell(access, |cell| *cell = self.number(*value))?
            }
            Kind::Index { result, extreme, exprs } => {
                self.slots[result.0 as usize] =
                    Slot::Number(Number::exact(self.extreme(*extreme, exprs)?));
            }
            Kind::Operation(operation) if operation.regions.is_empty() => {
                self.operation(operation)?
            }
            Kind::Operation(operation) => {
                let results = self.structured(operation, !node.holds_loop())?;
                self.set(operation.results.iter().copied(), results);
            }
        }
        Ok(())
    }

    fn affine_loop(&mut self, affine: &'a Loop, innermost: bool) -> Result<(), Stop> {
        let range = self.extreme(Extreme::Greatest, &affine.lower)?
            ..self.extreme(Extreme::Least, &affine.upper)?;
        let mut carried = self.get(affine.carried.iter().map(|it| it.initial));
        for counter in range.step_by(affine.step as usize) {
            self.tick(innermost)?;
            self.slots[affine.counter.0 as usize] = Slot::Number(Number::exact(counter));
            self.set(affine.carried.iter().map(|it| it.argument), carried);
            self.nodes(&affine.body)?;
            carried = self.get(affine.carried.iter().map(|it| it.next));
        }
        self.set(affine.carried.iter().map(|it| it.result), carried);
        Ok(())
    }

    fn branch(&mut self, branch: &'a Branch) -> Result<(), Stop> {
        let mut holds = true;
        for condition in &branch.conditions {
            holds &= condition.holds_for(self.index(&condition.expr)?);
        }
        self.nodes(if holds { &branch.then } else { &branch.otherwise })?;
        let yielded =
            self.get(branch.merges.iter().map(|it| if holds { it.then } else { it.otherwise }));
        self.set(branch.merges.iter().map(|it| it.result), yielded);
        Ok(())
    }
}
