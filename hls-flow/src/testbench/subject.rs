//! The function under test: its ports, what a call of it costs, and one call in the interpreter.

use std::borrow::Cow;

use nestfuse_program::{
    BodyRuns, Function, Global, Indices, Module, Node, Profile, Regrouping, Sizes, Type,
};
use nestfuse_verify::{Argument, Fault, Interpreter, Number};

use super::{
    constants::Constants,
    expected::Evidence,
    recipe::{Format, Layout, Recipe},
};
use crate::design::{
    Array, GivenSizes, HlsDesign, Passed, Port, Role, Unsupported, reached_globals,
};

/// The interpreter holds every array, in 16 bytes a cell, and a port twice over.
const MAX_PORT_CELLS: f64 = (1 << 26) as f64;
const MAX_CELLS: f64 = (1 << 27) as f64;
pub const MAX_OPERATIONS: u64 = 2_000_000_000;
/// Iterations of each nest that are walked to count its operations.
const EFFORT: u32 = 200;

/// A port, with what its recipes need. A scalar is an array of one cell.
pub struct Feed {
    pub array: Array,
    pub is_scalar: bool,
    /// As the source has it; the design may see it as flat.
    pub shape: Vec<i64>,
    pub layout: Layout,
}

pub struct Subject<'a> {
    module: &'a Module,
    top: &'a Function,
    passed: Vec<Passed>,
    /// The leave under which the design was regrouped.
    regrouping: Option<Regrouping>,
    /// The mutable globals that are no ports.
    private: Vec<&'a Global>,
    pub feeds: Vec<Feed>,
    /// The operations of one call and the cells that it needs: a guess, unless `work_is_known`.
    pub work: u64,
    pub work_is_known: bool,
}

/// The cells that calls have left in private globals.
pub type State<'a> = Vec<(&'a Global, Vec<Number>)>;

pub struct Trial<'a> {
    pub recipes: Vec<Recipe>,
    /// Each port's cells after the call, if they changed.
    pub outputs: Vec<Option<Vec<Number>>>,
    pub state: State<'a>,
    pub evidence: Evidence,
    pub work: u64,
}

impl Trial<'_> {
    /// The cells of a port after the call.
    pub fn cells(&self, port: usize, feed: &Feed) -> Cow<'_, [Number]> {
        let unchanged = || self.recipes[port].cells(&feed.layout).collect();
        self.outputs[port].as_deref().map_or_else(unchanged, Cow::Borrowed)
    }
}

impl<'a> Subject<'a> {
    pub fn of(
        module: &'a Module,
        top: &'a Function,
        sizes: &GivenSizes,
        design: &HlsDesign,
        regrouping: Option<Regrouping>,
    ) -> Result<Self, Unsupported> {
        let passed = sizes.passed(module, top)?;
        let mut private = reached_globals(module, top);
        private.retain(|global| {
            !design
                .arrays
                .values()
                .any(|array| matches!(&array.role, Role::Shared(name) if *name == global.name))
        });
        let arrays =
            design.arrays.values().filter(|array| !matches!(array.role, Role::Global { .. }));
        let cells = arrays.map(|array| array.cells() as f64).sum::<f64>()
            + private.iter().map(|global| cells_of(&global.of_type)).sum::<f64>();
        private.retain(|global| !global.constant);
        let nodes = &design.function.blocks[0].nodes;
        let profile = Profile::of(nodes, &Indices::of(&design.function), &Sizes::default(), EFFORT);
        let operations = operations(nodes, &profile.runs);
        let refuse = |cause: String| Err(Unsupported::at(module, top.origin, cause));
        let ports = design.arrays.values().filter(|array| array.is_port());
        if cells > MAX_CELLS
            || ports.map(|array| array.cells() as f64).sum::<f64>() > MAX_PORT_CELLS
        {
            return refuse(format!(
                "its arrays are too large for a testbench: over {MAX_PORT_CELLS} cells in ports, or {MAX_CELLS} in all"
            ));
        } else if !profile.assumed && operations > MAX_OPERATIONS as f64 {
            return refuse(format!(
                "it is too long for a testbench: over {MAX_OPERATIONS} operations"
            ));
        }
        let feeds = feeds(design, &passed);
        let work = ((operations + cells) as u64).clamp(1, MAX_OPERATIONS);
        let regrouping = regrouping.filter(|_| top.regrouped.is_none());
        Ok(Self {
            module,
            top,
            passed,
            regrouping,
            private,
            feeds,
            work,
            work_is_known: !profile.assumed,
        })
    }

    /// Calls it after the calls that left `state`, for at most `limit` operations.
    pub fn call(
        &self,
        recipes: Vec<Recipe>,
        state: &State<'a>,
        limit: u64,
    ) -> Result<Trial<'a>, Fault> {
        let mut interpreter = Interpreter::new(self.module);
        interpreter.limit(limit);
        interpreter.allow(self.regrouping);
        let arguments = self.set_up(&mut interpreter, &recipes, state)?;
        let mut outcome = interpreter.call(self.top, arguments)?;
        let mut evidence = Evidence::default();
        let mut outputs = Vec::new();
        for (Feed { array, layout, .. }, recipe) in self.feeds.iter().zip(&recipes) {
            let after = match &array.role {
                Role::Argument(position) => take(&mut outcome.arguments[*position]),
                Role::Result(position) => take(&mut outcome.results[*position]),
                _ => self
                    .shared(array)
                    .and_then(|global| interpreter.global(global))
                    .unwrap_or_default(),
            };
            let is_result = matches!(array.role, Role::Result(_));
            let pairs = recipe.cells(layout).zip(&after);
            let changed = pairs.filter(|(old, new)| is_result || old != *new).map(|(_, &new)| new);
            let has_changed = evidence.add(changed, layout.format);
            outputs.push(has_changed.then_some(after));
        }
        let kept = |&global: &&'a Global| Some((global, interpreter.global(global)?));
        let state: State = self.private.iter().filter_map(kept).collect();
        // A NaN in the state would blind every later call.
        let mut hidden = Evidence::default();
        for (global, cells) in &state {
            let element = global.of_type.as_memref().map_or(&Type::Index, |array| &array.element);
            hidden.add(cells.iter().copied(), Format::of(element));
        }
        evidence.irregular += hidden.irregular;
        let work = self.work.max(outcome.steps.saturating_mul(4));
        Ok(Trial { recipes, outputs, state, evidence, work })
    }

    fn shared(&self, array: &Array) -> Option<&'a Global> {
        if let Role::Shared(name) = &array.role { self.module.global(name) } else { None }
    }

    /// Sets the globals, and gives the arguments.
    fn set_up(
        &self,
        interpreter: &mut Interpreter<'a>,
        recipes: &[Recipe],
        state: &State<'a>,
    ) -> Result<Vec<Argument>, Fault> {
        let mut globals = state.clone();
        let mut drawn = vec![Vec::new(); self.passed.len()];
        for (Feed { array, layout, .. }, recipe) in self.feeds.iter().zip(recipes) {
            if let Role::Argument(position) = array.role {
                drawn[position] = recipe.cells(layout).collect();
            }
            globals
                .extend(self.shared(array).map(|global| (global, recipe.cells(layout).collect())));
        }
        for (global, cells) in globals {
            interpreter
                .set_global(global, cells)
                .map_err(|problem| Fault { origin: global.origin, problem })?;
        }
        let argument = |(passed, cells): (&Passed, Vec<Number>)| match passed {
            Passed::Size(size) => Argument::Scalar(Number::exact(*size)),
            Passed::Scalar(_) => Argument::Scalar(cells[0]),
            Passed::Array { shape, .. } => Argument::Array { shape: shape.clone(), cells },
        };
        Ok(self.passed.iter().zip(drawn).map(argument).collect())
    }
}

fn take(argument: &mut Argument) -> Vec<Number> {
    match argument {
        Argument::Scalar(number) => vec![*number],
        Argument::Array { cells, .. } => std::mem::take(cells),
    }
}

fn cells_of(of_type: &Type) -> f64 {
    let shape = of_type.as_memref().and_then(|array| array.static_shape()).unwrap_or_default();
    shape.iter().map(|&size| size as f64).product()
}

fn operations(nodes: &[Node], runs: &BodyRuns) -> f64 {
    let within = |(node, bodies): (&Node, &Vec<BodyRuns>)| -> f64 {
        node.bodies().into_iter().zip(bodies).map(|(body, runs)| operations(body, runs)).sum()
    };
    runs.times * (nodes.len() + 1) as f64 + nodes.iter().zip(&runs.below).map(within).sum::<f64>()
}

fn feeds(design: &HlsDesign, passed: &[Passed]) -> Vec<Feed> {
    let constants = Constants::of(design);
    let feed = |port: Port| {
        let array = port.array.cloned().unwrap_or_else(|| Array {
            name: port.name,
            origin: design.function.origin,
            role: port.role,
            element: port.element.clone(),
            shape: Vec::new(),
        });
        let shape = match array.role {
            Role::Argument(position) if let Passed::Array { shape, .. } = &passed[position] => {
                shape
            }
            _ => &array.shape,
        };
        let side = match shape[..] {
            [.., rows, columns] if rows == columns => rows as usize,
            _ => 0,
        };
        let format = Format::of(port.element);
        let layout =
            Layout { format, cells: array.cells() as usize, side, pool: constants.pool(format) };
        Feed { shape: shape.clone(), array, is_scalar: port.array.is_none(), layout }
    };
    design.ports().into_iter().map(feed).collect()
}
