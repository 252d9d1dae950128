//! Compiles a function, at given sizes, to the machine's code.
//!
//! What is known now is worked out now: constants fold, calls are inlined, and views become index
//! arithmetic. An operation that is not modelled stops the compilation; none is passed over.

mod accesses;
mod conduits;
mod control;
mod expansions;
mod indices;
mod operations;
mod pointers;
mod views;

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{Expr, Extreme, Function, Kind, Module, Node, Origin, ValueId};
use rustc_hash::FxHashMap;

use crate::{
    Fault, Problem,
    arithmetic::Primitive,
    code::{
        Action, Code, DataRegister, IndexOperator, Instruction, Rare, Returned, Touched, Window,
    },
    fault::Stop,
    interface::{Interface, Owner},
};
use indices::Registers;
pub use pointers::Pointers;
use pointers::{Pointer, PointerTest};

/// How deep regions and calls may nest.
const MAX_DEPTH: usize = 300;
/// How many nodes there may be once calls are inlined.
const MAX_NODES: usize = 4_000_000;

/// What a number is computed from: a bit for each integer argument, and one for all other data.
pub type Sources = u64;
pub const DATA: Sources = 1 << 63;

/// Arguments past the last bit share it.
pub fn source_of(position: usize) -> Sources {
    1 << position.min(62)
}

/// Two buffers, the lower number first.
pub type Pair = (usize, usize);

pub struct Compiled {
    pub code: Code,
    pub facts: Facts,
}

/// What compiling a function shows of it.
#[derive(Default)]
pub struct Facts {
    /// The arguments that decide a bound, a size or a subscript.
    pub steering: Sources,
    /// The arguments that decide a branch.
    pub guarding: Sources,
    /// A run takes at least this many operations.
    pub least_work: f64,
    /// An affine expression may leave the range of an `index`.
    pub may_overflow: bool,
    /// The buffers that cannot overlap, in a run that is defined.
    pub apart: BTreeSet<Pair>,
    /// Those that a run-time test has found to be apart, in this case of the tests.
    pub tested_apart: BTreeSet<Pair>,
    /// Those whose overlap makes some runs undefined.
    pub promised: BTreeSet<Pair>,
    pub touched: Touched,
    /// The tests of pointers that were taken to hold for want of an answer.
    pub open_tests: Vec<String>,
}

/// What a value of the tree has become. A constant of any type is an `Index` that holds its bits.
#[derive(Clone, Debug)]
enum Operand {
    /// Its values are index registers, and it has no quotient or product.
    Index(Expr),
    Data(DataRegister),
    Array(Window<Expr>),
    Pointer(Pointer),
    Test(PointerTest),
}

/// A list of instructions that is still growing.
struct Block {
    instructions: Vec<Instruction>,
    /// The registers that it assigns, by what they hold.
    computed: FxHashMap<(Option<IndexOperator>, Expr, Expr), Expr>,
    /// It runs at least this often.
    least_runs: f64,
}

/// One inlined call.
struct Frame<'a> {
    function: &'a Function,
    operands: FxHashMap<ValueId, Operand>,
    /// The buffers on its stack.
    stack: Vec<Expr>,
}

struct Compiler<'a> {
    module: &'a Module,
    interface: &'a Interface,
    pointers: Pointers<'a>,
    code: Code,
    facts: Facts,
    registers: Registers,
    /// By data register.
    sources: Vec<Sources>,
    data_constants: BTreeMap<i64, DataRegister>,
    primitives: FxHashMap<Primitive, u32>,
    /// The outermost comes first.
    blocks: Vec<Block>,
    frame: Frame<'a>,
    /// That of the node in hand.
    origin: Origin,
    depth: usize,
    nodes: usize,
    parallel_loops: usize,
    /// The buffers of conduits.
    watched: Vec<Expr>,
    /// Loops that hand an array from one iteration to the next.
    carrying_loops: usize,
}

pub fn compile(
    module: &Module,
    function: &Function,
    interface: &Interface,
    pointers: Pointers,
) -> Result<Compiled, Fault> {
    let mut compiler = Compiler {
        module,
        interface,
        pointers,
        code: Code { origin: function.origin, ..Code::default() },
        facts: Facts::default(),
        registers: Registers::new(),
        sources: Vec::new(),
        data_constants: BTreeMap::new(),
        primitives: FxHashMap::default(),
        blocks: vec![Block::new(1.0)],
        frame: Frame::new(function),
        origin: function.origin,
        depth: 0,
        nodes: 0,
        parallel_loops: 0,
        watched: Vec::new(),
        carrying_loops: 0,
    };
    compiler.entry(function).map_err(|stop| stop.at(function.origin))?;
    let Compiler { mut code, facts, registers, sources, mut blocks, .. } = compiler;
    code.body = blocks.swap_remove(0).instructions;
    (code.index_registers, code.data_registers) = (registers.count(), sources.len());
    Ok(Compiled { code, facts })
}

impl Block {
    fn new(least_runs: f64) -> Self {
        Self { instructions: Vec::new(), computed: FxHashMap::default(), least_runs }
    }
}

impl<'a> Frame<'a> {
    fn new(function: &'a Function) -> Self {
        Self { function, operands: FxHashMap::default(), stack: Vec::new() }
    }
}

fn unsupported(what: &str) -> Problem {
    Problem::Unsupported(what.to_owned())
}

impl<'a> Compiler<'a> {
    fn entry(&mut self, function: &'a Function) -> Result<(), Stop> {
        let arguments = (function.arguments().iter().enumerate())
            .map(|(position, &argument)| self.argument(position, argument))
            .collect::<Result<_, _>>()?;
        let results = self.region(&function.blocks[0], arguments)?;
        self.code.origin = function.blocks[0].nodes.last().map_or(self.origin, |last| last.origin);
        for result in results {
            let returned = match &result {
                Operand::Array(window) => Returned::Array(window.map(|part| self.linear(part))),
                number => Returned::Number(self.data(number)?),
            };
            self.code.results.push(returned);
        }
        Ok(())
    }

    fn argument(&mut self, position: usize, argument: ValueId) -> Result<Operand, Problem> {
        let of_type = &self.frame.function.values[argument];
        if let Some(array) = self.interface.array(&Owner::Argument(position)) {
            let operand = Operand::Array(array.window.map(|&part| part.into()));
            self.watch(argument, Some(position), &operand)?;
            return Ok(operand);
        } else if let Some(&value) = self.interface.fixed.get(&position) {
            return Ok(Operand::Index(value.into()));
        }
        of_type.bits().ok_or(unsupported("an argument that is neither a number nor a memref"))?;
        let register = self.new_data(if of_type.is_float() { DATA } else { source_of(position) });
        self.code.scalars.push((position, register));
        Ok(Operand::Data(register))
    }

    /// Compiles the one block of a region, and gives its terminator's operands.
    fn region(
        &mut self,
        block: &'a nestfuse_program::Block,
        arguments: Vec<Operand>,
    ) -> Result<Vec<Operand>, Stop> {
        self.define(block.arguments.iter().copied(), arguments);
        self.nodes(&block.nodes)?;
        let yielded = block.nodes.last().map(Node::operands).unwrap_or_default();
        Ok(self.operands(yielded.into_iter().copied())?)
    }

    fn nodes(&mut self, nodes: &'a [Node]) -> Result<(), Stop> {
        let outer = self.origin;
        (self.depth, self.nodes) = (self.depth + 1, self.nodes + nodes.len());
        if self.depth > MAX_DEPTH {
            return Err(unsupported(&format!("calls and regions over {MAX_DEPTH} deep")).into());
        } else if self.nodes > MAX_NODES {
            return Err(Problem::TooLong.into());
        }
        for node in nodes {
            self.origin = node.origin;
            self.node(node).map_err(|stop| stop.at(node.origin))?;
        }
        (self.depth, self.origin) = (self.depth - 1, outer);
        Ok(())
    }

    fn node(&mut self, node: &'a Node) -> Result<(), Stop> {
        match &node.kind {
            Kind::For(affine) => self.affine_loop(affine, !node.holds_loop())?,
            Kind::If(branch) => self.affine_branch(branch)?,
            Kind::Load { result, access } => {
                let subscripts = self.affine_all(&access.subscripts)?;
                let loaded = self.load(access.array, &subscripts)?;
                self.define([*result], [loaded]);
            }
            Kind::Store { value, access } => {
                let subscripts = self.affine_all(&access.subscripts)?;
                self.store(&self.operand(*value)?, access.array, &subscripts)?;
            }
            Kind::Index { result, extreme, exprs } => {
                let operator = if *extreme == Extreme::Least {
                    IndexOperator::Min
                } else {
                    IndexOperator::Max
                };
                let value = self.extreme(operator, exprs)?;
                self.define([*result], [value]);
            }
            Kind::Operation(operation) => {
                let results = self.operation(node, operation)?;
                self.define(operation.results.iter().copied(), results);
            }
        }
        Ok(())
    }

    fn define(
        &mut self,
        values: impl IntoIterator<Item = ValueId>,
        operands: impl IntoIterator<Item = Operand>,
    ) {
        self.frame.operands.extend(values.into_iter().zip(operands));
    }

    fn operand(&self, value: ValueId) -> Result<Operand, Problem> {
        let operand = self.frame.operands.get(&value).cloned();
        operand.ok_or_else(|| unsupported("a value from outside the function's own blocks"))
    }

    fn operands(&self, values: impl IntoIterator<Item = ValueId>) -> Result<Vec<Operand>, Problem> {
        values.into_iter().map(|value| self.operand(value)).collect()
    }

    fn array(&self, value: ValueId) -> Result<Window<Expr>, Problem> {
        match self.operand(value)? {
            Operand::Array(window) => Ok(window),
            _ => Err(unsupported("an array of this type")),
        }
    }

    fn emit(&mut self, action: Action) {
        self.emit_in(self.blocks.len() - 1, action);
    }

    fn emit_rare(&mut self, action: Rare) {
        self.emit(Action::Rare(Box::new(action)));
    }

    /// Appends to an open block. What goes to an outer one runs before the blocks within it.
    fn emit_in(&mut self, level: usize, action: Action) {
        self.facts.least_work += self.blocks[level].least_runs;
        self.blocks[level].instructions.push(Instruction { origin: self.origin, action });
    }

    /// Compiles a block that runs at least `least_runs` times for each run of the present one.
    fn block<T>(
        &mut self,
        least_runs: f64,
        fill: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<(Vec<Instruction>, T), Stop> {
        self.blocks.push(Block::new(self.blocks[self.blocks.len() - 1].least_runs * least_runs));
        let filled = fill(self)?;
        Ok((self.blocks.pop().map(|block| block.instructions).unwrap_or_default(), filled))
    }

    fn new_data(&mut self, sources: Sources) -> DataRegister {
        self.sources.push(sources);
        DataRegister(self.sources.len() as u32 - 1)
    }

    fn sources_of(&self, register: DataRegister) -> Sources {
        self.sources[register.0 as usize]
    }

    /// A number, in a data register.
    fn data(&mut self, operand: &Operand) -> Result<DataRegister, Problem> {
        let expr = match operand {
            Operand::Data(register) => return Ok(*register),
            Operand::Index(expr) => expr,
            _ => return Err(unsupported("this use of an address")),
        };
        if let Some(&register) = expr.as_constant().and_then(|bits| self.data_constants.get(&bits))
        {
            return Ok(register);
        }
        let result = self.new_data(0);
        if let Some(bits) = expr.as_constant() {
            self.data_constants.insert(bits, result);
            self.code.data_constants.push((result, bits));
        } else {
            let from = self.linear(expr);
            self.emit(Action::ToData { result, from });
        }
        Ok(result)
    }
}
