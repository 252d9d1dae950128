//! The operations whose meaning is known, with their MLIR names.

use strum::{EnumString, FromRepr, IntoStaticStr};

use crate::{FloatFormat, Rounding, Type};

/// A number. An integer is sign-extended from its width; a float holds the bits of its own type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    Integer(i64),
    F16(u16),
    BF16(u16),
    F32(u32),
    F64(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Opcode {
    Constant(Literal),
    /// A value that the program may not rely on: `llvm.mlir.undef` or `ub.poison`.
    Undefined,
    Integer(IntegerOp),
    Float(FloatOp),
    Compound(Compound),
    CompareIntegers(IntegerPredicate),
    CompareFloats(FloatPredicate),
    Cast(Cast),
    Select,
    Alloc,
    Alloca,
    Dealloc,
    /// `memref.copy`, or a `linalg.copy` that does the same.
    Copy,
    /// `linalg.fill` of an array with a value of its own element type.
    Fill,
    Dim,
    GetGlobal(String),
    View(View),
    /// `memref.extract_strided_metadata`: the base, the offset, the sizes and the strides.
    Metadata,
    /// `memref.distinct_objects`: each result is its operand, and no two of them overlap.
    Distinct,
    /// `memref.extract_aligned_pointer_as_index`.
    Pointer,
    /// `memref.load`, whose subscripts are arbitrary values.
    Load,
    Store,
    Call(String),
    /// `func.constant`: the function may then be called from anywhere.
    AddressOf(String),
    Return,
    /// `scf.for`, with a signed comparison.
    For,
    /// `scf.for unsigned`.
    UnsignedFor,
    If,
    While,
    /// `scf.parallel`: its lower bounds, upper bounds, steps and initial values.
    Parallel,
    /// `scf.reduce`, which ends the body of that.
    Reduce,
    /// `scf.condition`.
    Continue,
    Yield,
    /// `cf.assert`, with its message.
    Assert(String),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum IntegerOp {
    AddI,
    SubI,
    MulI,
    DivSI,
    DivUI,
    RemSI,
    RemUI,
    FloorDivSI,
    CeilDivSI,
    CeilDivUI,
    AndI,
    OrI,
    XorI,
    ShlI,
    ShrSI,
    ShrUI,
    MinSI,
    MinUI,
    MaxSI,
    MaxUI,
    AbsI,
    Ctlz,
    Cttz,
    Ctpop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum FloatOp {
    AddF,
    SubF,
    MulF,
    DivF,
    RemF,
    NegF,
    MinimumF,
    MaximumF,
    MinNumF,
    MaxNumF,
    AbsF,
    CopySign,
    Floor,
    Ceil,
    Round,
    RoundEven,
    Trunc,
    Fma,
    Sqrt,
    Rsqrt,
    Exp,
    Exp2,
    Log,
    Log2,
    Log10,
    PowF,
    Sin,
    Cos,
    Tan,
    Tanh,
    Atan,
    Atan2,
    Erf,
    Erfc,
    ExpM1,
    Log1p,
    Cbrt,
    Asin,
    Acos,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
}

/// Arithmetic whose meaning is an [`Expansion`](crate::Expansion).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Compound {
    #[strum(serialize = "addui_extended")]
    AddUIExtended,
    #[strum(serialize = "mulsi_extended")]
    MulSIExtended,
    #[strum(serialize = "mului_extended")]
    MulUIExtended,
    SinCos,
    IsNaN,
    IsInf,
    IsFinite,
    IsNormal,
    /// As MLIR 22 defines and expands it: `maximumf(minimumf(value, min), max)`.
    ClampF,
    IPowI,
    FPowI,
    #[strum(serialize = "scaling_extf")]
    ScalingExtF,
    #[strum(disabled)]
    ScalingTruncF(Rounding),
}

/// In the order of `arith.cmpi`'s predicate numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromRepr)]
pub enum IntegerPredicate {
    Eq,
    Ne,
    Slt,
    Sle,
    Sgt,
    Sge,
    Ult,
    Ule,
    Ugt,
    Uge,
}

/// In the order of `arith.cmpf`'s predicate numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromRepr)]
pub enum FloatPredicate {
    False,
    Oeq,
    Ogt,
    Oge,
    Olt,
    Ole,
    One,
    Ord,
    Ueq,
    Ugt,
    Uge,
    Ult,
    Ule,
    Une,
    Uno,
    True,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Cast {
    ExtSI,
    ExtUI,
    TruncI,
    ExtF,
    TruncF,
    /// `arith.truncf` in a mode other than the default.
    #[strum(disabled)]
    Round(Rounding),
    SIToFP,
    UIToFP,
    FPToSI,
    FPToUI,
    Bitcast,
    #[strum(serialize = "index_cast")]
    Index,
    #[strum(serialize = "index_castui")]
    IndexUnsigned,
}

/// A second name for the memory of the first operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum View {
    /// The same cells under the same subscripts.
    #[strum(serialize = "cast", serialize = "assume_alignment", serialize = "memory_space_cast")]
    Same,
    /// The same cells, or a part of them, each under one new subscript.
    #[strum(serialize = "expand_shape", serialize = "collapse_shape", serialize = "transpose")]
    Reshaped,
    Subview,
    /// Any strides over the same base pointer.
    ReinterpretCast,
    /// `memref.view`: another base pointer and element type.
    #[strum(serialize = "view")]
    Bytes,
}

impl Literal {
    /// The number of type `of_type` whose bits are the low ones of `bits`.
    pub fn from_bits(bits: i64, of_type: &Type) -> Self {
        let spare = 64 - of_type.bits().unwrap_or(64);
        match of_type {
            Type::F16 => Self::F16(bits as u16),
            Type::BF16 => Self::BF16(bits as u16),
            Type::F32 => Self::F32(bits as u32),
            Type::F64 => Self::F64(bits as u64),
            _ => Self::Integer(bits << spare >> spare),
        }
    }

    /// Those of a float are not sign-extended.
    pub fn bits(self) -> i64 {
        match self {
            Self::Integer(number) => number,
            Self::F16(bits) | Self::BF16(bits) => bits.into(),
            Self::F32(bits) => bits.into(),
            Self::F64(bits) => bits as i64,
        }
    }

    pub fn as_float(self) -> Option<f64> {
        let format = match self {
            Self::Integer(_) => return None,
            Self::F16(_) => FloatFormat::F16,
            Self::BF16(_) => FloatFormat::BF16,
            Self::F32(_) => FloatFormat::F32,
            Self::F64(_) => FloatFormat::F64,
        };
        Some(format.decode(self.bits() as u64))
    }
}

impl IntegerOp {
    pub fn divides(self) -> bool {
        use IntegerOp::{CeilDivSI, CeilDivUI, DivSI, DivUI, FloorDivSI, RemSI, RemUI};
        matches!(self, DivSI | DivUI | RemSI | RemUI | FloorDivSI | CeilDivSI | CeilDivUI)
    }
}

impl Cast {
    /// `arith.truncf` in this mode.
    pub fn narrowing(rounding: Rounding) -> Self {
        if rounding == Rounding::NearestEven { Self::TruncF } else { Self::Round(rounding) }
    }
}

impl FloatOp {
    pub fn changes_only_the_sign(self) -> bool {
        matches!(self, Self::NegF | Self::AbsF | Self::CopySign)
    }

    /// Whether libraries may differ in the last bits of the result.
    pub fn is_approximate(self) -> bool {
        self as u8 >= Self::Rsqrt as u8
    }
}

impl Opcode {
    /// Whether it is arithmetic that some operands leave undefined, or an operation that is not known.
    pub fn may_trap(&self) -> bool {
        match self {
            Self::Integer(operator) => operator.divides(),
            _ => matches!(self, Self::Compound(Compound::IPowI) | Self::Other),
        }
    }

    /// The name of the operation, for the opcodes that the optimiser makes. Empty for the others.
    pub(crate) fn name(&self) -> String {
        use IntegerOp::{AbsI, Ctlz, Ctpop, Cttz};
        let (dialect, short) = match self {
            Self::Constant(_) => ("arith", "constant"),
            Self::Integer(operator @ (AbsI | Ctlz | Cttz | Ctpop)) => ("math", operator.into()),
            Self::Integer(operator) => ("arith", operator.into()),
            Self::CompareIntegers(_) => ("arith", "cmpi"),
            Self::Cast(Cast::ExtSI) => ("arith", "extsi"),
            Self::Cast(Cast::ExtUI) => ("arith", "extui"),
            Self::Cast(Cast::TruncI) => ("arith", "trunci"),
            Self::Select => ("arith", "select"),
            Self::Alloca => ("memref", "alloca"),
            Self::Dealloc => ("memref", "dealloc"),
            Self::Dim => ("memref", "dim"),
            Self::GetGlobal(_) => ("memref", "get_global"),
            Self::View(View::Reshaped) => ("memref", "collapse_shape"),
            Self::Metadata => ("memref", "extract_strided_metadata"),
            Self::Pointer => ("memref", "extract_aligned_pointer_as_index"),
            Self::If => ("scf", "if"),
            Self::Yield => ("scf", "yield"),
            _ => return String::new(),
        };
        format!("{dialect}.{short}")
    }

    /// The opcode of an operation whose name says all of its meaning.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.split_once('.')? {
            ("arith", "select") => Self::Select,
            ("arith" | "math", short) => (short.parse().map(Self::Integer))
                .or_else(|_| short.parse().map(Self::Float))
                .or_else(|_| short.parse().map(Self::Cast))
                .or_else(|_| short.parse().map(Self::Compound))
                .ok()?,
            ("llvm", "mlir.undef") | ("ub", "poison") => Self::Undefined,
            ("memref", "alloc") => Self::Alloc,
            ("memref", "alloca") => Self::Alloca,
            ("memref", "dealloc") => Self::Dealloc,
            ("memref", "copy") => Self::Copy,
            ("memref", "dim") => Self::Dim,
            ("memref", "extract_strided_metadata") => Self::Metadata,
            ("memref", "distinct_objects") => Self::Distinct,
            ("memref", "extract_aligned_pointer_as_index") => Self::Pointer,
            ("memref", "load") => Self::Load,
            ("memref", "store") => Self::Store,
            ("memref", short) => Self::View(short.parse().ok()?),
            ("func", "return") => Self::Return,
            ("scf", "for") => Self::For,
            ("scf", "if") => Self::If,
            ("scf", "while") => Self::While,
            ("scf", "condition") => Self::Continue,
            ("scf", "parallel") => Self::Parallel,
            ("scf", "reduce") => Self::Reduce,
            ("scf", "yield" | "reduce.return") => Self::Yield,
            _ => return None,
        })
    }
}
