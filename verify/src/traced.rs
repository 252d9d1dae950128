//! The domain of numbers. Each remembers enough to say, in a counterexample, where it came from.

use nestfuse_program::{Cast, FloatOp, Origin, Regrouping, Type};

use crate::{
    Number, Problem, Quality,
    arithmetic::{Operator, Primitive},
    interface::MAX_CELLS,
    machine::Domain,
    margin::{Margin, Step},
    number::is_nan,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Traced<Kept> {
    /// Of an undefined value: 0, or one more than the origin of the load that found it unwritten.
    pub bits: i64,
    pub quality: Quality,
    /// Fastmath flags let a compiler give other bits.
    pub loose: bool,
    /// It is a NaN that arithmetic made, whose sign and payload are left open.
    is_open_nan: bool,
    /// 0, or one more than the origin of the store that wrote it.
    writer: u32,
    pub margin: Kept,
}

impl<Kept: Margin> Traced<Kept> {
    pub fn number(self) -> Number {
        let exact = self.margin.radius();
        let radius = if exact == 0.0 { 0.0 } else { (exact as f32).next_up() };
        if self.is_undefined() || radius == f32::INFINITY {
            Number::UNDEFINED
        } else {
            Number { bits: self.bits, quality: self.quality, radius }
        }
    }

    pub fn is_undefined(self) -> bool {
        self.quality == Quality::Undefined
    }

    pub fn writer(self) -> Option<Origin> {
        self.writer.checked_sub(1).map(Origin)
    }

    /// The load that first read it, if it comes from memory that was never written.
    pub fn unwritten_read(self) -> Option<Origin> {
        (self.is_undefined() && self.bits != 0).then(|| Origin(self.bits as u32 - 1))
    }
}

impl<Kept: Margin> From<Number> for Traced<Kept> {
    fn from(Number { bits, quality, radius }: Number) -> Self {
        Self {
            bits,
            quality,
            loose: false,
            is_open_nan: false,
            writer: 0,
            margin: Kept::given(radius.into()),
        }
    }
}

pub struct Numbers<Kept> {
    pub buffers: Vec<Vec<Traced<Kept>>>,
    regrouping: Option<Regrouping>,
    cells: usize,
}

impl<Kept> Numbers<Kept> {
    pub fn new(buffers: Vec<Vec<Traced<Kept>>>, regrouping: Option<Regrouping>) -> Self {
        Self { cells: buffers.iter().map(Vec::len).sum(), buffers, regrouping }
    }
}

impl<Kept: Margin> Domain for Numbers<Kept> {
    type Value = Traced<Kept>;
    type Operator = Primitive;
    const UNWRITTEN: Self::Value = Traced {
        bits: 0,
        quality: Quality::Undefined,
        loose: false,
        is_open_nan: false,
        writer: 0,
        margin: Kept::NONE,
    };

    fn constant(bits: i64) -> Self::Value {
        Number::exact(bits).into()
    }

    fn known(value: Self::Value) -> Result<Option<i64>, Problem> {
        if value.number() == Number::UNDEFINED {
            Err(Problem::Undefined)
        } else {
            Ok(Some(value.bits))
        }
    }

    fn prepare(&self, primitive: &Primitive) -> Primitive {
        primitive.clone()
    }

    fn compute(
        &mut self,
        primitive: &Primitive,
        operands: [Self::Value; 3],
        _: Origin,
    ) -> Result<Self::Value, Problem> {
        let given = operands.map(|operand| (operand.bits, operand.margin));
        let [first, mut second, mut third] = operands;
        if primitive.operator == Operator::Select {
            // The operand that is not chosen does not count.
            second = if first.bits != 0 { second } else { third };
            third = second;
        }
        let operands = [first, second, third];
        if let Some(&undefined) = operands.iter().find(|operand| operand.is_undefined()) {
            let absorbs = |operand: &&Self::Value| {
                !operand.is_undefined() && primitive.absorbing() == Some(operand.bits)
            };
            return match operands.iter().find(absorbs) {
                _ if primitive.divides() && second.is_undefined() => Err(Problem::Division),
                Some(&absorbing) if undefined.unwritten_read().is_some() => Ok(absorbing),
                _ => Ok(undefined),
            };
        }
        let Some(bits) = primitive.evaluate(operands.map(|operand| operand.bits))? else {
            return Ok(Self::UNWRITTEN);
        };
        let is_open_nan = match primitive.operator {
            Operator::Cast(Cast::Bitcast) | Operator::Float(FloatOp::CopySign)
                if second.is_open_nan =>
            {
                return Ok(Self::UNWRITTEN);
            }
            Operator::Select | Operator::Cast(Cast::Bitcast) => second.is_open_nan,
            Operator::Float(FloatOp::NegF | FloatOp::AbsF | FloatOp::CopySign) => first.is_open_nan,
            _ => is_nan(bits, &primitive.to),
        };
        let own = if primitive.is_approximate() { Quality::Approximate } else { Quality::Exact };
        let quality = operands.iter().fold(own, |worst, operand| worst.max(operand.quality));
        let loose =
            !primitive.flags.fastmath.is_empty() || operands.iter().any(|operand| operand.loose);
        let step = Step { primitive, regrouping: self.regrouping, operands: given, result: bits };
        Ok(Traced { bits, quality, loose, is_open_nan, writer: 0, margin: Kept::of(step) })
    }

    fn allocate(&mut self, buffer: usize, cells: usize, _: &Type) -> Result<(), Problem> {
        self.buffers.resize_with(self.buffers.len().max(buffer + 1), Vec::new);
        let memory = &mut self.buffers[buffer];
        self.cells = (self.cells - memory.len()).saturating_add(cells);
        if self.cells > MAX_CELLS * size_of::<Traced<()>>() / size_of::<Traced<Kept>>() {
            return Err(Problem::Allocation);
        }
        memory.clear();
        memory.resize(cells, Self::UNWRITTEN);
        Ok(())
    }

    fn release(&mut self, buffer: usize) -> Result<(), Problem> {
        self.cells -= std::mem::take(&mut self.buffers[buffer]).len();
        Ok(())
    }

    #[inline(always)]
    fn load(&self, buffer: usize, address: usize, origin: Origin) -> Option<Self::Value> {
        let cell = *self.buffers.get(buffer)?.get(address)?;
        Some(if cell == Self::UNWRITTEN {
            Traced { bits: i64::from(origin.0) + 1, ..cell }
        } else {
            cell
        })
    }

    #[inline(always)]
    fn store(
        &mut self,
        buffer: usize,
        address: usize,
        value: Self::Value,
        origin: Origin,
    ) -> Option<()> {
        *self.buffers.get_mut(buffer)?.get_mut(address)? = Traced { writer: origin.0 + 1, ..value };
        Some(())
    }
}
