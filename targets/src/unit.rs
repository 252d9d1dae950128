//! The kinds of functional unit, and which one an operation needs.

use nestfuse_program::{Cast, FloatOp, IntegerOp, Opcode, Operation, ValueId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    Wire,
    Logic,
    Add,
    Multiply,
    Divide,
    Load,
    Store,
    FloatAdd,
    /// Bambu gives subtraction a unit of its own.
    FloatSubtract,
    FloatMultiply,
    FloatDivide,
    FloatCompare,
    Convert,
    SquareRoot,
    /// A `math` library function, or an operation of which nothing is known.
    Library,
}

impl Unit {
    pub fn of(operation: &Operation, known: impl Fn(ValueId) -> Option<i64>) -> Self {
        Self::of_opcode(&operation.opcode, [0, 1].map(|at| known(*operation.operands.get(at)?)))
    }

    /// `constants` has those of the first two operands that are integer constants.
    pub fn of_opcode(opcode: &Opcode, constants: [Option<i64>; 2]) -> Self {
        use IntegerOp::{
            AndI, CeilDivSI, CeilDivUI, DivSI, DivUI, FloorDivSI, MulI, OrI, RemSI, RemUI, ShlI,
            ShrSI, ShrUI, XorI,
        };
        let constant = |at: usize| constants[at];
        let ones = constant(0).or(constant(1)).map(|number| number.unsigned_abs().count_ones());
        match opcode {
            Opcode::Integer(MulI) => ones.map_or(Self::Multiply, |ones| {
                [Self::Wire, Self::Wire, Self::Add, Self::Multiply][ones.min(3) as usize]
            }),
            Opcode::Integer(DivSI | DivUI | RemSI | RemUI | FloorDivSI | CeilDivSI | CeilDivUI) => {
                match constant(1) {
                    Some(divisor) if divisor.count_ones() == 1 => Self::Add,
                    Some(_) => Self::Multiply,
                    None => Self::Divide,
                }
            }
            Opcode::Integer(ShlI | ShrSI | ShrUI) if constant(1).is_some() => Self::Wire,
            Opcode::Integer(AndI | OrI | XorI) | Opcode::Select => Self::Logic,
            Opcode::Integer(_) | Opcode::CompareIntegers(_) => Self::Add,
            Opcode::Float(FloatOp::AddF) => Self::FloatAdd,
            Opcode::Float(FloatOp::SubF) => Self::FloatSubtract,
            Opcode::Float(FloatOp::MulF) => Self::FloatMultiply,
            Opcode::Float(FloatOp::DivF) => Self::FloatDivide,
            Opcode::Float(FloatOp::Sqrt) => Self::SquareRoot,
            Opcode::Float(FloatOp::NegF | FloatOp::AbsF | FloatOp::CopySign) => Self::Logic,
            Opcode::Float(
                FloatOp::MinimumF | FloatOp::MaximumF | FloatOp::MinNumF | FloatOp::MaxNumF,
            )
            | Opcode::CompareFloats(_) => Self::FloatCompare,
            Opcode::Cast(
                Cast::ExtF
                | Cast::TruncF
                | Cast::Round(_)
                | Cast::SIToFP
                | Cast::UIToFP
                | Cast::FPToSI
                | Cast::FPToUI,
            ) => Self::Convert,
            Opcode::Load => Self::Load,
            Opcode::Store => Self::Store,
            Opcode::Float(_) | Opcode::Compound(_) | Opcode::Call(_) | Opcode::Other => {
                Self::Library
            }
            _ => Self::Wire,
        }
    }

    pub fn is_float(self) -> bool {
        self >= Self::FloatAdd
    }
}
