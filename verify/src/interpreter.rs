//! Calls functions on given numbers, as a testbench does.

use std::collections::BTreeMap;

use nestfuse_program::{Function, Global, Module, Regrouping};

use crate::{
    Fault, Number, Problem,
    code::{Storage, Window},
    compile::{Pointers, compile},
    interface::{Array, Interface, Owner, reachable},
    machine::{Domain, Given, run},
    margin::{Drift, Margin},
    traced::{Numbers, Traced},
};

const MAX_OPERATIONS: u64 = 2_000_000_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Scalar(Number),
    /// Its cells are in row-major order.
    Array {
        shape: Vec<i64>,
        cells: Vec<Number>,
    },
}

impl Argument {
    pub fn cells(&self) -> &[Number] {
        match self {
            Self::Scalar(number) => std::slice::from_ref(number),
            Self::Array { cells, .. } => cells,
        }
    }
}

/// All that a caller can see of a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub arguments: Vec<Argument>,
    pub results: Vec<Argument>,
    /// Iterations of innermost loops.
    pub steps: u64,
}

/// Each argument has memory of its own. Globals keep their cells from one call to the next.
pub struct Interpreter<'a> {
    module: &'a Module,
    globals: BTreeMap<String, Vec<Number>>,
    max_operations: u64,
    regrouping: Option<Regrouping>,
}

/// How the buffer of `array` is held, in this module.
pub(crate) fn storage(module: &Module, array: &Array) -> Storage {
    match &array.owner {
        Owner::Argument(_) => Storage::Argument,
        Owner::Global(name) if module.global(name).is_some_and(|global| global.constant) => {
            Storage::Constant
        }
        Owner::Global(_) => Storage::Global,
    }
}

/// The cells that `global` starts with, if they are given.
pub(crate) fn initial_cells(global: &Global, count: usize) -> Option<impl Iterator<Item = Number>> {
    Some(global.cells.as_ref()?.iter().cycle().take(count).map(|&literal| literal.into()))
}

impl<'a> Interpreter<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self { module, globals: BTreeMap::new(), max_operations: MAX_OPERATIONS, regrouping: None }
    }

    /// Later calls give each float the radius within which it stays under this leave.
    pub fn allow(&mut self, regrouping: Option<Regrouping>) {
        self.regrouping = regrouping;
    }

    /// A later call that would run more operations stops with [`Problem::TooLong`].
    pub fn limit(&mut self, operations: u64) {
        self.max_operations = operations;
    }

    /// Gives a global these cells, in row-major order.
    pub fn set_global(&mut self, global: &Global, cells: Vec<Number>) -> Result<(), Problem> {
        let shape = global.of_type.as_memref().and_then(|memref| memref.static_shape());
        let count = shape.ok_or(Problem::Layout)?.into_iter().fold(1, i64::saturating_mul);
        if cells.len() as i64 != count {
            return Err(Problem::Layout);
        }
        self.globals.insert(global.name.clone(), cells);
        Ok(())
    }

    /// The cells of a global that has been set, or that a call has used.
    pub fn global(&self, global: &Global) -> Option<Vec<Number>> {
        self.globals.get(&global.name).cloned()
    }

    /// A call that stops at a fault leaves the globals as they were.
    pub fn call(
        &mut self,
        function: &Function,
        arguments: Vec<Argument>,
    ) -> Result<Outcome, Fault> {
        match self.regrouping {
            Some(_) => self.call_keeping::<Drift>(function, arguments),
            None => self.call_keeping::<()>(function, arguments),
        }
    }

    fn call_keeping<Kept: Margin>(
        &mut self,
        function: &Function,
        arguments: Vec<Argument>,
    ) -> Result<Outcome, Fault> {
        let located = |problem: Problem| problem.at(function.origin);
        let interface = self.interface(function, &arguments).map_err(located)?;
        let compiled = compile(self.module, function, &interface, Pointers::Placed)?;
        if compiled.facts.least_work > self.max_operations as f64 {
            return Err(located(Problem::TooLong));
        }
        let buffers = interface.arrays.iter().map(|array| self.buffer(array, &arguments));
        let buffers = buffers.collect::<Result<_, _>>().map_err(located)?;
        let mut numbers = Numbers::<Kept>::new(buffers, self.regrouping);
        let storages: Vec<_> =
            interface.arrays.iter().map(|array| storage(self.module, array)).collect();
        let scalar = |position: usize| arguments[position].cells()[0].into();
        let ending = run(&compiled.code, &mut numbers, &storages, scalar, self.max_operations)?;
        let read = |window: &Window<i64>| {
            let buffer = &numbers.buffers[window.buffer as usize];
            let cells = window.addresses().map(|address| Some(buffer.get(address)?.number()));
            cells.collect::<Option<Vec<_>>>().ok_or(located(Problem::Dangling))
        };
        let mut outcome = Outcome { arguments, results: Vec::new(), steps: ending.steps };
        for result in ending.results {
            outcome.results.push(match result {
                Given::Number(value) => Argument::Scalar(value.number()),
                Given::Array(window, _) => {
                    Argument::Array { cells: read(&window)?, shape: window.sizes }
                }
            });
        }
        for Array { owner, window, .. } in &interface.arrays {
            let (shape, cells) = (window.sizes.clone(), read(window)?);
            match owner {
                Owner::Argument(position) => {
                    outcome.arguments[*position] = Argument::Array { shape, cells }
                }
                Owner::Global(name) => drop(self.globals.insert(name.clone(), cells)),
            }
        }
        Ok(outcome)
    }

    fn interface(&self, function: &Function, arguments: &[Argument]) -> Result<Interface, Problem> {
        let mut interface = Interface::default();
        for (position, (given, &argument)) in arguments.iter().zip(function.arguments()).enumerate()
        {
            if let (Argument::Array { shape, .. }, Some(memref)) =
                (given, function.values[argument].as_memref())
            {
                interface.add(Owner::Argument(position), memref, shape.clone(), false)?;
            }
        }
        interface.add_globals(&reachable(self.module, function))?;
        Ok(interface)
    }

    fn buffer<Kept: Margin>(
        &self,
        array: &Array,
        arguments: &[Argument],
    ) -> Result<Vec<Traced<Kept>>, Problem> {
        let cells = match &array.owner {
            Owner::Argument(position) => arguments[*position].cells().to_vec(),
            Owner::Global(name) => match self.globals.get(name) {
                Some(cells) => cells.clone(),
                None if self.module.global(name).is_some_and(|global| global.uninitialized) => {
                    Vec::new()
                }
                None => (self.module.global(name))
                    .and_then(|global| initial_cells(global, array.cells))
                    .ok_or_else(|| Problem::Unsupported(format!("@{name}, which has no value,")))?
                    .collect(),
            },
        };
        let mut buffer = vec![Numbers::UNWRITTEN; array.cells];
        array
            .window
            .addresses()
            .zip(cells)
            .for_each(|(address, cell)| buffer[address] = cell.into());
        Ok(buffer)
    }
}
