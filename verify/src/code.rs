//! The machine's code: one function with its calls inlined, at given sizes.
//!
//! Counters and addresses live in index registers, and are plain integers in every domain. All other
//! numbers live in data registers. An array is no value here, only the index arithmetic that reaches it.

use std::collections::BTreeSet;

use nestfuse_program::{Origin, Partition, Type};

use crate::arithmetic::Primitive;

/// The first always holds 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IndexRegister(pub u32);

/// One that is never assigned holds what unwritten memory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataRegister(pub u32);

/// A constant plus two scaled registers. It wraps, as `index` arithmetic does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Linear {
    pub constant: i64,
    pub registers: [IndexRegister; 2],
    pub factors: [i64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IndexOperator {
    Mul,
    FloorDiv,
    Mod,
    Min,
    Max,
}

impl IndexOperator {
    /// `None` for a divisor that is not positive.
    pub fn apply(self, left: i64, right: i64) -> Option<i64> {
        Some(match self {
            Self::FloorDiv | Self::Mod if right <= 0 => return None,
            Self::Mul => left.wrapping_mul(right),
            Self::FloorDiv => left.div_euclid(right),
            Self::Mod => left.rem_euclid(right),
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub buffer: IndexRegister,
    pub address: Linear,
}

/// A cell whose subscripts are data.
#[derive(Debug)]
pub struct Lookup {
    pub buffer: IndexRegister,
    pub offset: Linear,
    pub dimensions: Vec<Dimension>,
}

#[derive(Debug)]
pub struct Dimension {
    pub subscript: DataRegister,
    pub size: Linear,
    pub stride: Linear,
}

#[derive(Debug)]
pub struct Instruction {
    pub origin: Origin,
    pub action: Action,
}

#[derive(Debug)]
#[repr(u8)]
pub enum Action {
    Compute {
        result: DataRegister,
        primitive: u32,
        operands: [DataRegister; 3],
    },
    Load {
        result: DataRegister,
        cell: Cell,
    },
    Store {
        value: DataRegister,
        cell: Cell,
    },
    Move {
        result: DataRegister,
        from: DataRegister,
    },
    SetIndex {
        result: IndexRegister,
        to: Linear,
    },
    Combine {
        result: IndexRegister,
        operator: IndexOperator,
        operands: Box<[Linear; 2]>,
    },
    ToData {
        result: DataRegister,
        from: Linear,
    },
    /// Stops unless the number is the same on all data.
    ToIndex {
        result: IndexRegister,
        from: DataRegister,
    },
    /// Stops unless a subscript is within a size.
    Bound {
        buffer: IndexRegister,
        dimension: usize,
        subscript_and_size: Box<[Linear; 2]>,
    },
    Loop(Box<Loop>),
    Choose(Box<Choice>),
    Gather {
        result: DataRegister,
        lookup: Box<Lookup>,
    },
    Scatter {
        value: DataRegister,
        lookup: Box<Lookup>,
    },
    Rare(Box<Rare>),
}

/// The actions that inner loops seldom hold.
#[derive(Debug)]
pub enum Rare {
    While {
        test: Vec<Instruction>,
        condition: DataRegister,
        body: Vec<Instruction>,
    },
    /// With `replaces`, nothing can name the buffer that it made last.
    Allocate {
        result: IndexRegister,
        sizes: Vec<Linear>,
        element: Type,
        storage: Storage,
        replaces: bool,
    },
    Free {
        buffer: IndexRegister,
    },
    /// The function whose stack held the buffer returns.
    Expire {
        buffer: IndexRegister,
    },
    /// Stops unless the condition holds. That is no undefined behaviour.
    Assert {
        condition: DataRegister,
    },
    /// Stops if the buffer is a constant's.
    Writable {
        buffer: IndexRegister,
    },
    /// Stops unless a size, a stride or an offset is what it must be.
    Layout {
        difference: Linear,
    },
    /// The program is undefined if the two overlap.
    Apart {
        buffers: [IndexRegister; 2],
    },
    /// An access within a parallel loop, or to a conduit.
    Touch {
        cell: Cell,
        writes: bool,
    },
    /// From here on, the buffer must be used as a FIFO or a stream can be.
    Watch {
        buffer: IndexRegister,
        conduit: Conduit,
    },
}

/// An array that hardware makes a FIFO of, for each bank, or a stream port.
#[derive(Clone, Debug)]
pub struct Conduit {
    pub name: String,
    /// Each with its extent.
    pub dimensions: Vec<(Partition, i64)>,
    pub is_port: bool,
    /// Run-time sizes may make a frame smaller than the array.
    pub may_be_partial: bool,
}

impl Conduit {
    pub fn cells(&self) -> usize {
        self.dimensions.iter().fold(1, |cells, &(_, extent)| cells.saturating_mul(extent as usize))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Argument,
    Global,
    Constant,
    Stack,
    Heap { alignment: Option<i64> },
}

/// Each of the caller's buffers that code may touch, and again with `true` if it may write it.
pub type Touched = BTreeSet<(usize, bool)>;

#[derive(Debug)]
pub struct Loop {
    pub counter: IndexRegister,
    pub lower: Linear,
    pub upper: Linear,
    pub step: Linear,
    /// The greatest value of the counter's type.
    pub limit: i64,
    /// For a parallel loop, what it touches.
    pub parallel: Option<Touched>,
    /// Its iterations count as steps.
    pub innermost: bool,
    pub body: Vec<Instruction>,
}

#[derive(Debug)]
pub struct Choice {
    pub test: Test,
    /// For a test that holds, and for one that does not.
    pub arms: [Vec<Instruction>; 2],
    /// Each result, and what each arm gives for it.
    pub merges: Vec<(DataRegister, [DataRegister; 2])>,
}

#[derive(Debug)]
pub enum Test {
    /// Each is 0, or, with `false`, at least 0.
    Indices(Vec<(Linear, bool)>),
    Data(DataRegister),
}

#[derive(Debug)]
pub enum Returned {
    Number(DataRegister),
    Array(Window<Linear>),
}

/// How a memref sees its buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window<Index> {
    pub buffer: Index,
    /// The cell that its pointer names, from which `offset` counts.
    pub base: Index,
    pub offset: Index,
    pub sizes: Vec<Index>,
    pub strides: Vec<Index>,
}

impl<Index> Window<Index> {
    pub fn map<To>(&self, mut convert: impl FnMut(&Index) -> To) -> Window<To> {
        Window {
            buffer: convert(&self.buffer),
            base: convert(&self.base),
            offset: convert(&self.offset),
            sizes: self.sizes.iter().map(&mut convert).collect(),
            strides: self.strides.iter().map(convert).collect(),
        }
    }

    pub fn parts(&self) -> impl Iterator<Item = &Index> {
        [&self.buffer, &self.base, &self.offset].into_iter().chain(&self.sizes).chain(&self.strides)
    }
}

#[derive(Debug, Default)]
pub struct Code {
    pub origin: Origin,
    pub body: Vec<Instruction>,
    pub index_registers: usize,
    pub data_registers: usize,
    /// What registers hold at the start.
    pub index_constants: Vec<(IndexRegister, i64)>,
    pub data_constants: Vec<(DataRegister, i64)>,
    /// The register of each scalar argument that is not fixed, by its position.
    pub scalars: Vec<(usize, DataRegister)>,
    pub primitives: Vec<Primitive>,
    pub results: Vec<Returned>,
}
