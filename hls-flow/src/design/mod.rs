//! One function as hardware needs it: no calls, no views, no heap, and every size a constant.

mod arrays;
mod banks;
mod connection;
mod extents;
mod floats;
mod globals;
mod limits;
mod lower;
mod names;
mod naming;
mod overlap;
mod ranges;
mod signature;
mod sizes;
mod tasks;

pub use banks::Banks;
pub use connection::{Connection, Stream, product};
pub use floats::Promotion;
pub use globals::{reached_globals, written_arrays};
pub use limits::Limit;
pub use names::{Names, source_name};
pub use ranges::Ranges;
pub use signature::{Content, Element, Field, Parameter, Representation, Signature};
pub use sizes::{GivenSizes, Passed};
pub use tasks::{Form, Procedure, Tasks};

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{
    Effects, Expr, FloatOp, Function, Kind, Literal, Module, Node, Opcode, Operation, Origin,
    SourceSpelling, Type, ValueId,
};
use nestfuse_target::TargetName;
use rustc_hash::FxHashSet;
use thiserror::Error;

/// A larger local array is not kept on the stack of a host that simulates the design.
const STACK_BYTES: i64 = 1 << 16;
/// Nor are more of the smaller ones than this.
const ALL_STACK_BYTES: i64 = 1 << 20;
/// Calls are inlined, which may not go past these.
const MAX_CALL_DEPTH: usize = 64;
const MAX_INLINED_NODES: usize = 1_000_000;
/// Neither C++ nor LLVM IR can repeat an initial value, so a splat is spelled out, up to this many cells.
const MAX_REPEATED_CELLS: usize = 1 << 22;

/// Why a function cannot become hardware, and where.
#[derive(Clone, Debug, Error, PartialEq)]
#[error("{location}: {cause}")]
pub struct Unsupported {
    pub location: String,
    pub cause: String,
}

impl Unsupported {
    pub(crate) fn at(module: &Module, origin: Origin, cause: impl ToString) -> Self {
        Self { location: module.location(origin).to_owned(), cause: cause.to_string() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Argument(usize),
    /// A returned value. A scalar one is an array with no dimensions.
    Result(usize),
    /// The global of this name, which the outside sees too, or gives its value. It is a port.
    Shared(String),
    Local,
    /// A global that the design keeps to itself: its initial cells, one for all of them, or none if
    /// it starts undefined.
    Global {
        cells: Vec<Literal>,
        constant: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Array {
    pub name: String,
    pub origin: Origin,
    pub role: Role,
    pub element: Type,
    /// An array that is also seen through a view has one dimension.
    pub shape: Vec<i64>,
}

/// A parameter of the design: an array, or a scalar argument.
pub struct Port<'design> {
    pub value: ValueId,
    pub name: String,
    pub role: Role,
    pub element: &'design Type,
    pub array: Option<&'design Array>,
}

/// Where a local array is kept, if not on the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    Static,
    /// It is static only in software.
    OffStack,
}

pub struct HlsDesign {
    /// Its arguments are the ports. It holds only affine nodes, numeric operations, addresses, `scf.while`,
    /// and, first, an allocation for each local array.
    pub function: Function,
    pub arrays: BTreeMap<ValueId, Array>,
    pub ranges: Ranges,
    /// The position of each scalar port among the source function's arguments.
    scalars: BTreeMap<ValueId, usize>,
    /// The arrays of each `memref.distinct_objects` that every call runs.
    distinct: Vec<BTreeSet<ValueId>>,
    /// How many loops and branches each local array was allocated in.
    nestings: BTreeMap<ValueId, usize>,
    /// Some of its loops end at sizes that the source takes as arguments.
    has_sizes: bool,
    /// The sizes that are ports.
    pub(crate) limits: BTreeMap<ValueId, Limit>,
    /// For each array port that a caller lays out by those: its shape at run time.
    layouts: BTreeMap<ValueId, Vec<Expr>>,
    /// The tool that it is connected for, if that can run its tasks side by side.
    task_tool: Option<TargetName>,
    pub(crate) tasks: Tasks,
    /// The arrays whose banks are arrays of their own, and which of those each access names.
    pub(crate) banks: BTreeMap<ValueId, Banks>,
    pub(crate) fixed_banks: nestfuse_program::FixedBanks,
    /// What it does otherwise than a user may expect.
    notes: Vec<String>,
    /// The results of the signed arithmetic of C, which the source promises will not overflow.
    pub(crate) never_overflows: FxHashSet<ValueId>,
    /// Of its C++ function.
    pub(crate) signature: Signature,
    /// Of its function in hardware.
    name: String,
    /// Those that its ports and arrays have taken.
    pub(crate) names: Names,
    /// The module's, for labels and comments.
    pub(crate) locations: Vec<String>,
    pub(crate) spelling: SourceSpelling,
}

impl HlsDesign {
    pub fn of(module: &Module, top: &Function, sizes: &GivenSizes) -> Result<Self, Unsupported> {
        lower::lower(module, top, &sizes.passed(module, top)?, &BTreeMap::new())
    }

    /// The same, but a size that has a limit is a port. No estimate and no testbench can be made of this one.
    pub fn resizable(
        module: &Module,
        top: &Function,
        sizes: &GivenSizes,
    ) -> Result<Self, Unsupported> {
        let ((passed, limited), tested) =
            (sizes.at_limits(module, top)?, sizes.passed(module, top)?);
        let limit = |position: usize| match (&passed[position], &tested[position]) {
            (&Passed::Size(most), &Passed::Size(tested)) => {
                Some((position, Limit::up_to(most, tested)))
            }
            _ => None,
        };
        lower::lower(module, top, &passed, &limited.into_iter().filter_map(limit).collect())
    }

    /// The name of its function in hardware.
    pub fn name(&self) -> String {
        self.name.clone()
    }

    /// The name of the source's function, as a C identifier.
    pub fn source_name(&self) -> String {
        names::function_name(&self.function.name)
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.replacement_note().into_iter().chain(self.notes.iter().cloned())
    }

    /// Why its C++ cannot take the place of the C function that it came from, if it cannot.
    fn replacement_note(&self) -> Option<String> {
        let (source, name) = (&self.function.name, &self.name);
        match signature::obstacle(self.spelling.prototypes.get(source)?) {
            Some(obstacle) => {
                Some(format!("{source} has {obstacle}, so the design is {name}, with plain ports"))
            }
            None => (self.source_name() != *source)
                .then(|| format!("C++ cannot use the name {source}, so the design is {name}")),
        }
    }

    /// Whether its C++ includes headers of Vitis, or has tasks that can run as threads.
    pub fn needs_headers(&self) -> bool {
        self.signature.headers().iter().any(|name| name.starts_with("ap_"))
            || self.signature.has_streams()
            || self.has_concurrent_tasks()
    }

    pub fn ports(&self) -> Vec<Port<'_>> {
        let port = |&value: &ValueId| match self.arrays.get(&value) {
            Some(array) => Port {
                value,
                name: array.name.clone(),
                role: array.role.clone(),
                element: &array.element,
                array: Some(array),
            },
            None => {
                let (position, element) = (self.scalars[&value], &self.function.values[value]);
                Port {
                    value,
                    name: self.function.values.name(value).unwrap_or_default().to_owned(),
                    role: Role::Argument(position),
                    element,
                    array: None,
                }
            }
        };
        self.function.arguments().iter().map(port).collect()
    }

    /// The local arrays that are set to zero once, at power-up, and not made anew in each call: the
    /// large ones, and those of which a cell may be read before it is written. A line buffer's is, in
    /// the first row, and its value is never used. A `bool` may not even be copied while it has none.
    pub fn static_locals(&self) -> BTreeSet<ValueId> {
        let mut is_read_first = BTreeMap::new();
        self.function.walk(&mut |node| {
            if let Some(access) = node.access() {
                is_read_first.entry(access.array).or_insert(matches!(node.kind, Kind::Load { .. }));
            }
        });
        let is_static = |(value, array): &(&ValueId, &Array)| {
            array.role == Role::Local
                && (array.bytes() > STACK_BYTES
                    || array.element == Type::Integer(1)
                    || is_read_first.get(value) == Some(&true))
        };
        self.arrays.iter().filter(is_static).map(|(&value, _)| value).collect()
    }

    /// Those of the local arrays that are not on the stack. Vitis takes no static array between two tasks.
    pub(crate) fn residences(&self) -> BTreeMap<ValueId, Residence> {
        let (statics, mut stacked) = (self.static_locals(), 0);
        let residence = |(&value, array): (&ValueId, &Array)| {
            if self.tasks.ping_pongs.contains(&value) && !array.shape.is_empty() {
                return Some((value, Residence::OffStack));
            } else if statics.contains(&value) && !self.tasks.ping_pongs.contains(&value) {
                return Some((value, Residence::Static));
            }
            stacked += array.bytes();
            (stacked > ALL_STACK_BYTES).then_some((value, Residence::OffStack))
        };
        self.arrays
            .iter()
            .filter(|(_, array)| array.role == Role::Local)
            .filter_map(residence)
            .collect()
    }

    /// The `math` library functions that it calls.
    pub fn library_calls(&self) -> Vec<FloatOp> {
        let mut calls = Vec::new();
        self.function.walk(
            &mut |node| match node.as_operation().map(|operation| &operation.opcode) {
                Some(&Opcode::Float(operator))
                    if library_function(operator, &Type::F64).is_some() =>
                {
                    calls.push(operator)
                }
                _ => {}
            },
        );
        calls
    }
}

impl Array {
    pub fn cells(&self) -> i64 {
        self.shape.iter().product()
    }

    /// What it takes in a processor's memory.
    pub fn bytes(&self) -> i64 {
        self.cells() * i64::from(storage_bits(&self.element) / 8)
    }

    pub fn is_port(&self) -> bool {
        matches!(self.role, Role::Argument(_) | Role::Result(_) | Role::Shared(_))
    }

    /// The cells that a global's initialiser must list: none if all their bits are zero.
    pub fn initial_cells(&self) -> impl ExactSizeIterator<Item = Literal> {
        let cells = match &self.role {
            Role::Global { cells, .. } => &cells[..],
            _ => &[],
        };
        let is_zero = cells.len() <= 1 && cells.iter().all(|cell| cell.bits() == 0);
        (0..if is_zero { 0 } else { self.cells() as usize }).map(|cell| cells[cell % cells.len()])
    }
}

/// The width of the smallest standard type that holds a number.
pub fn storage_bits(of_type: &Type) -> u32 {
    of_type.bits().unwrap_or(64).next_power_of_two().max(8)
}

fn constant(origin: Origin, result: ValueId, literal: Literal) -> Node {
    let operation = Operation {
        name: "arith.constant".to_owned(),
        opcode: Opcode::Constant(literal),
        operands: Vec::new(),
        results: vec![result],
        regions: Vec::new(),
        effects: Effects::default(),
    };
    Node { origin, kind: Kind::Operation(operation) }
}

/// The C library function that computes `operator`; for `rsqrt`, its square root.
pub fn library_function(operator: FloatOp, of_type: &Type) -> Option<String> {
    use FloatOp::*;
    let name = match operator {
        AddF | SubF | MulF | DivF | NegF | MinimumF | MaximumF | MinNumF | MaxNumF | AbsF
        | CopySign => return None,
        RemF => "fmod",
        PowF => "pow",
        Rsqrt => "sqrt",
        // Nothing changes the rounding mode, and `roundeven` is only as old as C23.
        RoundEven => "rint",
        _ => operator.into(),
    };
    Some(format!("{name}{}", if *of_type == Type::F32 { "f" } else { "" }))
}

/// The function named `top`, or else each public one that no other calls.
pub fn top_functions<'module>(
    module: &'module Module,
    top: Option<&str>,
) -> Result<Vec<&'module Function>, String> {
    let mut called = Vec::new();
    for function in &module.functions {
        function.walk(&mut |node| {
            if let Some(Opcode::Call(callee)) = node
                .as_operation()
                .map(|operation| &operation.opcode)
                .filter(|opcode| **opcode != Opcode::Call(function.name.clone()))
            {
                called.push(callee);
            }
        });
    }
    let chosen: Vec<&Function> = match top {
        Some(name) => module.function(name).into_iter().collect(),
        None => module
            .functions
            .iter()
            .filter(|function| function.public && !called.contains(&&function.name))
            .collect(),
    };
    let names: Vec<&str> = module.functions.iter().map(|function| function.name.as_str()).collect();
    match top {
        _ if !chosen.is_empty() => Ok(chosen),
        _ if names.is_empty() => Err("it has no function with a body".to_owned()),
        Some(name) => Err(format!("it has no function `{name}`; it has {}", names.join(", "))),
        None => Err(format!("choose a function with --top: {}", names.join(", "))),
    }
}
