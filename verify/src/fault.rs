//! Why a run stops.

use nestfuse_program::Origin;
use thiserror::Error;

#[derive(Clone, Debug, Error, PartialEq)]
pub enum Problem {
    #[error("subscript {subscript} is outside dimension {dimension}, whose size is {size}")]
    OutOfBounds { buffer: usize, dimension: usize, subscript: i64, size: i64 },
    #[error("it touches memory that is gone, or that lies outside its buffer")]
    Dangling,
    #[error("it returns memory that is on its stack, or that it has freed")]
    DanglingResult,
    #[error("it frees memory twice, or memory that was not allocated on the heap")]
    Free,
    #[error("it writes to a constant global")]
    ReadOnly,
    #[error("an array lacks the sizes, the strides or the offset that this operation needs")]
    Layout,
    #[error("two iterations of a parallel loop touch one cell, and one of them writes it")]
    Race,
    #[error("a division by zero, or one that overflows")]
    Division,
    #[error("a loop's step is not positive, or its counter overflows")]
    Counter,
    #[error("a branch, a bound or a subscript depends on an undefined value")]
    Undefined,
    #[error("a branch, a bound or a subscript is poison")]
    Poison,
    #[error("an assertion fails")]
    Assertion,
    #[error("an array's size is negative")]
    NegativeSize,
    #[error("its arrays are too large to run")]
    Allocation,
    #[error("it runs for more operations than are allowed")]
    TooLong,
    #[error("a bound, a size, an array or a fault depends on data")]
    Steered,
    #[error("{0}")]
    Transfer(String),
    #[error("{0} cannot be run")]
    Unsupported(String),
}

impl Problem {
    /// Whether it is a limit of the checker, and no fault of the program.
    pub(crate) fn is_limit(&self) -> bool {
        matches!(self, Self::Allocation | Self::TooLong | Self::Steered | Self::Unsupported(_))
    }

    pub(crate) fn at(self, origin: Origin) -> Fault {
        Fault { origin, problem: self }
    }
}

#[derive(Clone, Debug, Error, PartialEq)]
#[error("{problem}")]
pub struct Fault {
    pub origin: Origin,
    pub problem: Problem,
}

/// Why a node did not run: its own problem, or the fault of a node within it.
pub enum Stop {
    Own(Problem),
    Within(Fault),
}

impl Stop {
    pub fn at(self, origin: Origin) -> Fault {
        match self {
            Self::Own(problem) => problem.at(origin),
            Self::Within(fault) => fault,
        }
    }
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

impl From<Box<Fault>> for Stop {
    fn from(fault: Box<Fault>) -> Self {
        Self::Within(*fault)
    }
}
