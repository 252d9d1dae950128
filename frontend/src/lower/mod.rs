//! Translates one top function, with every call inlined.
//!
//! A number that is no part of an array lives in a register. An array of structs is one array for each member.
//! A pointer is never a value of its own: it is the objects that it may point into, with subscripts for each.

mod arithmetic;
mod call;
mod expression;
mod globals;
mod interface;
mod library;
mod memory;
mod objects;
mod place;
mod pointer;
mod pragma;
mod statement;
mod storage;

use std::collections::BTreeMap;

pub use globals::Symbols;
use place::{Place, Target};
use pointer::KnownTargets;
use statement::Exit;
use storage::{Storage, StorageId};

use crate::{
    diagnostic::{Diagnostic, Result},
    ir::{Attributes, Block, Builder, Function, If, Kind, Register, RegisterId, Type, Value},
    syntax::{ExpressionId, FunctionId, Position, Unit, VariableId},
};

/// Inlining can double the code at each level of calls.
const MOST_VALUES: usize = 2_000_000;
const MOST_DEPTH: usize = 1000;
/// Each attempt follows the assignments among pointers one step further.
const MOST_ATTEMPTS: usize = 32;

/// What is the same for all the tops of a file.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub unit: &'a Unit,
    pub symbols: &'a Symbols,
    pub known_helpers: &'a str,
}

pub fn lower(
    context: Context,
    top: FunctionId,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Function> {
    let mut known_targets = KnownTargets::default();
    for _ in 0..MOST_ATTEMPTS {
        let mut lowering = Lowering::new(context, known_targets);
        lowering.declare_globals();
        let results = lowering.top(top)?;
        if !lowering.known_targets.take_was_read_too_early() {
            warnings.append(&mut lowering.warnings);
            let (nodes, values) = lowering.builder.finish();
            return Ok(Function {
                body: Block { nodes, yields: results },
                values,
                ..lowering.function
            });
        }
        known_targets = lowering.known_targets;
    }
    Err(Diagnostic::new(
        context.unit[top].position,
        "its pointers are assigned to each other too often to follow",
    ))
}

/// The value of an expression. An lvalue, a pointer and an object all give a place.
#[derive(Clone)]
enum Datum {
    Nothing,
    Number(Value),
    Place(Place),
}

#[derive(Clone)]
enum Binding {
    /// The value of a variable that is never changed.
    Fixed(Datum),
    Stored(StorageId),
}

/// One call.
#[derive(Default)]
struct Frame {
    function: FunctionId,
    called_at: Position,
    bindings: Vec<(VariableId, Binding)>,
    /// Of the variable-length arrays in scope.
    lengths: Vec<(ExpressionId, Value)>,
    exits: Vec<Exit>,
    /// The builder's depth at the start of the body, and at the start of the current statement.
    depth: usize,
    statement_depth: usize,
    result: Option<Target>,
    has_returned: bool,
    /// The result, if the only `return` that can run is in no branch or loop.
    sole_result: Option<Datum>,
    /// How many of the open loops are the callers'.
    outer_loops: usize,
    /// The number of this call, once it has a loop.
    number: Option<i64>,
    /// The number of open loops at which each statement is a task.
    dataflow: Option<usize>,
    /// What the names of its tasks begin with, if it is a region of its own within another function.
    region: Option<String>,
}

struct Lowering<'a> {
    unit: &'a Unit,
    context: Context<'a>,
    builder: Builder,
    function: Function,
    storages: Vec<Storage>,
    globals: BTreeMap<VariableId, Result<StorageId>>,
    known_targets: KnownTargets,
    frame: Frame,
    callers: Vec<Frame>,
    /// A number for each open block, from the function's body inwards.
    regions: Vec<usize>,
    region_count: usize,
    /// The attributes of each open loop.
    loops: Vec<Attributes>,
    /// The task that the next loop is an outermost loop of.
    task: Option<String>,
    task_count: usize,
    /// The calls that have a number.
    call_count: i64,
    warnings: Vec<Diagnostic>,
}

impl<'a> Lowering<'a> {
    fn new(context: Context<'a>, known_targets: KnownTargets) -> Self {
        Self {
            unit: context.unit,
            context,
            builder: Builder::default(),
            function: Function::default(),
            storages: Vec::new(),
            globals: BTreeMap::new(),
            known_targets,
            frame: Frame::default(),
            callers: Vec::new(),
            regions: vec![0],
            region_count: 1,
            loops: Vec::new(),
            task: None,
            task_count: 0,
            call_count: 0,
            warnings: Vec::new(),
        }
    }

    fn is_users(&self, position: Position) -> bool {
        !self.unit[position.file].is_system
    }

    /// What a library's header does is put down to the user's line that led there.
    fn at<T>(
        &mut self,
        position: Position,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.builder.position;
        if self.is_users(position) {
            self.builder.position = position;
        }
        if self.builder.values.count() > MOST_VALUES {
            return self
                .unsupported(format!("code of more than {MOST_VALUES} operations, once inlined,"));
        }
        if self.builder.depth() + self.callers.len() > MOST_DEPTH {
            return self.unsupported(format!("nesting more than {MOST_DEPTH} deep"));
        }
        let outcome = work(self);
        self.builder.position = outer;
        outcome
    }

    fn error<T>(&self, message: impl Into<String>) -> Result<T> {
        let frames =
            [&self.frame].into_iter().chain(self.callers.iter().rev()).take(self.callers.len());
        let calls = frames.filter(|frame| self.is_users(self.unit[frame.function].position));
        let calls = calls.map(|frame| frame.called_at).take(8).collect();
        Err(Diagnostic { position: self.builder.position, message: message.into(), calls })
    }

    fn unsupported<T>(&self, what: impl AsRef<str>) -> Result<T> {
        self.error(format!("{} is not supported", what.as_ref()))
    }

    fn warn(&mut self, message: impl Into<String>) {
        self.warnings.push(Diagnostic::new(self.builder.position, message));
    }

    fn register(&mut self, of_type: Type, name: Option<String>, depth: usize) -> RegisterId {
        self.function.registers.push(Register { name, of_type, depth });
        RegisterId(self.function.registers.len() - 1)
    }

    fn scratch(&mut self, of_type: Type) -> RegisterId {
        self.register(of_type, None, self.builder.depth())
    }

    fn get(&mut self, register: RegisterId) -> Value {
        let result = self.builder.result(self.function.registers[register.0].of_type);
        self.builder.push(Kind::Get { result, register });
        result
    }

    fn set(&mut self, register: RegisterId, value: Value) {
        self.builder.push(Kind::Set { register, value });
    }

    fn nested<T>(&mut self, fill: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Block, T)> {
        self.builder.open(false);
        self.regions.push(self.region_count);
        self.region_count += 1;
        let outcome = fill(self);
        self.regions.pop();
        Ok((Block::of(self.builder.close()), outcome?))
    }

    /// `fill` is told which arm it makes. One that cannot run is not translated, so it may hold anything.
    fn branch(
        &mut self,
        condition: Value,
        mut fill: impl FnMut(&mut Self, bool) -> Result<()>,
    ) -> Result<()> {
        if let Some(truth) = self.builder.values.constant(condition) {
            return fill(self, truth != 0);
        }
        let (then, ()) = self.nested(|inner| fill(inner, true))?;
        let (otherwise, ()) = self.nested(|inner| fill(inner, false))?;
        self.builder.push(Kind::If(If { condition, then, otherwise, results: Vec::new() }));
        Ok(())
    }

    /// A loop of the front end's own, from 0 to `count`.
    fn count_to(
        &mut self,
        count: Value,
        fill: impl FnOnce(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        self.count_between(0, count, fill)
    }

    fn count_between(
        &mut self,
        first: i64,
        end: Value,
        fill: impl FnOnce(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let lower = self.builder.index(first);
        match self.builder.values.constant(end).map(|end| end.saturating_sub(first)) {
            Some(..=0) => Ok(()),
            Some(1) => fill(self, lower),
            _ => {
                let counter = self.builder.counter(lower, end, 1);
                let (body, ()) = self.nested(|inner| fill(inner, counter))?;
                self.builder.push_loop(counter, [lower, end], body.nodes);
                Ok(())
            }
        }
    }
}
