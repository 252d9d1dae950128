//! One function as hardware needs it: no calls, no views, no heap, and every size a constant.

mod arrays;
mod lower;
mod ranges;
mod sizes;

pub use ranges::Ranges;
pub use sizes::{GivenSizes, Passed};

use std::collections::BTreeMap;

use nestfuse_program::{FloatOp, Function, Literal, Module, Opcode, Origin, Type, ValueId};
use thiserror::Error;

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
    Local,
    /// Its initial cells, or one for all of them.
    Global {
        cells: Vec<Literal>,
        constant: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Array {
    pub name: String,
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

pub struct Design {
    /// Its arguments are the ports. It holds only affine nodes, numeric operations, `scf.while`, and,
    /// first, an allocation for each local array.
    pub function: Function,
    pub arrays: BTreeMap<ValueId, Array>,
    pub ranges: Ranges,
    /// The position of each scalar port among the source function's arguments.
    scalars: BTreeMap<ValueId, usize>,
}

/// Names that a C or C++ compiler, or the headers in use, already give a meaning.
const RESERVED: &str = "alignas alignof and asm auto bool break case catch char class compl const constexpr continue \
    default delete do double else enum explicit export extern false float for friend goto if inline int long main \
    mutable namespace new not operator or private protected public register restrict return short signed sizeof \
    static struct switch template this throw true try typedef typename union unsigned using virtual void volatile \
    while xor abs atan atan2 cbrt ceil cos div erf exit exp exp2 fabs floor fma fmod gamma index j0 j1 log log10 \
    log2 memcpy memset nan pow printf puts remainder remove rename round sin sqrt tan tanh trunc y0 y1";

impl Design {
    pub fn of(module: &Module, top: &Function, sizes: &GivenSizes) -> Result<Self, Unsupported> {
        lower::lower(module, top, sizes)
    }

    /// The function's name as a C identifier.
    pub fn name(&self) -> String {
        let name = self.function.name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let is_free = name.starts_with(|it: char| it.is_ascii_alphabetic())
            && !name.starts_with("nf_")
            && !RESERVED
                .split_whitespace()
                .any(|it| it == name || name.strip_suffix('f') == Some(it));
        if is_free { name } else { format!("kernel_{name}") }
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
                    name: format!("arg{position}"),
                    role: Role::Argument(position),
                    element,
                    array: None,
                }
            }
        };
        self.function.arguments().iter().map(port).collect()
    }

    /// The `math` library functions that it calls.
    pub fn library_calls(&self) -> Vec<FloatOp> {
        let mut calls = Vec::new();
        self.function.walk(&mut |node| match node.as_operation().map(|it| &it.opcode) {
            Some(&Opcode::Float(operator)) if library_function(operator, &Type::F64).is_some() => {
                calls.push(operator)
            }
            _ => {}
        });
        calls
    }
}

impl Array {
    pub fn cells(&self) -> i64 {
        self.shape.iter().product()
    }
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
                .map(|it| &it.opcode)
                .filter(|it| **it != Opcode::Call(function.name.clone()))
            {
                called.push(callee);
            }
        });
    }
    let chosen: Vec<&Function> = match top {
        Some(name) => module.function(name).into_iter().collect(),
        None => {
            module.functions.iter().filter(|it| it.public && !called.contains(&&it.name)).collect()
        }
    };
    let names: Vec<&str> = module.functions.iter().map(|function| function.name.as_str()).collect();
    match top {
        _ if !chosen.is_empty() => Ok(chosen),
        _ if names.is_empty() => Err("it has no function with a body".to_owned()),
        Some(name) => Err(format!("it has no function `{name}`; it has {}", names.join(", "))),
        None => Err(format!("choose a function with --top: {}", names.join(", "))),
    }
}
