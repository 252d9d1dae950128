//! The `arith` and `math` operations on single numbers.

use nestfuse_program::{Cast, FloatOp, FloatPredicate, IntegerOp, IntegerPredicate, Opcode, Type};

use crate::{Number, Problem, Quality};

// The standard library has no stable error function.
unsafe extern "C" {
    safe fn erff(value: f32) -> f32;
    safe fn erf(value: f64) -> f64;
}

/// The low `bits` of `number`, sign-extended.
pub fn wrap(number: i128, bits: u32) -> i64 {
    (number << (128 - bits) >> (128 - bits)) as i64
}

fn unsigned(number: Number, bits: u32) -> i128 {
    i128::from(number.bits) & ((1 << bits) - 1)
}

/// The result of a pure operation whose first operand has the type `from`.
pub fn evaluate(
    opcode: &Opcode,
    operands: &[Number],
    from: &Type,
    to: &Type,
) -> Result<Number, Problem> {
    let worst = operands.iter().map(|it| it.quality).max().unwrap_or(Quality::Exact);
    let result = match opcode {
        Opcode::Select => {
            let chosen = operands[if operands[0].bits != 0 { 1 } else { 2 }];
            return Ok(Number { quality: chosen.quality.max(operands[0].quality), ..chosen });
        }
        _ if worst == Quality::Undefined => Number::UNDEFINED,
        Opcode::Integer(operator) => integer(*operator, operands, width(to))?,
        Opcode::Float(operator) => float(*operator, operands, to),
        Opcode::CompareIntegers(predicate) => {
            truth(compare_integers(*predicate, operands, width(from)))
        }
        Opcode::CompareFloats(predicate) => truth(compare_floats(
            *predicate,
            operands[0].to_float(from),
            operands[1].to_float(from),
        )),
        Opcode::Cast(cast) => convert(*cast, operands[0], from, to),
        _ => Number::UNDEFINED,
    };
    Ok(Number { quality: result.quality.max(worst), ..result })
}

fn width(of_type: &Type) -> u32 {
    of_type.bits().unwrap_or(64)
}

fn truth(holds: bool) -> Number {
    Number::exact(-i64::from(holds))
}

fn integer(operator: IntegerOp, operands: &[Number], bits: u32) -> Result<Number, Problem> {
    use IntegerOp::*;
    let (first, second) = (operands[0], operands[operands.len() - 1]);
    let (a, b) = (i128::from(first.bits), i128::from(second.bits));
    let (ua, ub) = (unsigned(first, bits), unsigned(second, bits));
    let floor = |a: i128| a / b - i128::from(a % b != 0 && (a < 0) != (b < 0));
    let result = match operator {
        DivSI | DivUI | RemSI | RemUI | FloorDivSI | CeilDivSI | CeilDivUI if b == 0 => {
            return Err(Problem::Division);
        }
        DivSI | RemSI | FloorDivSI | CeilDivSI if i128::from(wrap(a / b, bits)) != a / b => {
            return Err(Problem::Division);
        }
        ShlI | ShrSI | ShrUI if ub >= bits.into() => return Ok(Number::UNDEFINED),
        AddI => a + b,
        SubI => a - b,
        MulI => a * b,
        DivSI => a / b,
        DivUI => ua / ub,
        RemSI => a % b,
        RemUI => ua % ub,
        FloorDivSI => floor(a),
        CeilDivSI => -floor(-a),
        CeilDivUI => (ua + ub - 1) / ub,
        AndI => a & b,
        OrI => a | b,
        XorI => a ^ b,
        ShlI => a << ub,
        ShrSI => a >> ub,
        ShrUI => ua >> ub,
        MinSI => a.min(b),
        MinUI => ua.min(ub),
        MaxSI => a.max(b),
        MaxUI => ua.max(ub),
        AbsI => a.abs(),
        Ctlz => (ua.leading_zeros() - (128 - bits)).into(),
        Cttz => ua.trailing_zeros().min(bits).into(),
        Ctpop => ua.count_ones().into(),
    };
    Ok(Number::exact(wrap(result, bits)))
}

fn float(operator: FloatOp, operands: &[Number], of_type: &Type) -> Number {
    macro_rules! compute {
        ($float:ty, $erf:ident) => {{
            use FloatOp::*;
            let [a, b, c] = [0, 1, 2]
                .map(|at| operands.get(at).map_or(0.0, |it| it.to_float(of_type) as $float));
            let (least, greatest) = if a.total_cmp(&b).is_le() { (a, b) } else { (b, a) };
            f64::from(match operator {
                MinimumF | MaximumF if a.is_nan() || b.is_nan() => <$float>::NAN,
                MinNumF | MaxNumF if a.is_nan() || b.is_nan() => a.max(b),
                MinimumF | MinNumF => least,
                MaximumF | MaxNumF => greatest,
                AddF => a + b,
                SubF => a - b,
                MulF => a * b,
                DivF => a / b,
                RemF => a % b,
                NegF => -a,
                AbsF => a.abs(),
                CopySign => a.copysign(b),
                Floor => a.floor(),
                Ceil => a.ceil(),
                Round => a.round(),
                Trunc => a.trunc(),
                Fma => a.mul_add(b, c),
                Sqrt => a.sqrt(),
                Rsqrt => 1.0 / a.sqrt(),
                Exp => a.exp(),
                Exp2 => a.exp2(),
                Log => a.ln(),
                Log2 => a.log2(),
                Log10 => a.log10(),
                PowF => a.powf(b),
                Sin => a.sin(),
                Cos => a.cos(),
                Tan => a.tan(),
                Tanh => a.tanh(),
                Atan => a.atan(),
                Atan2 => a.atan2(b),
                Erf => $erf(a),
            })
        }};
    }
    let value = if *of_type == Type::F32 { compute!(f32, erff) } else { compute!(f64, erf) };
    let quality = if operator.is_approximate() { Quality::Approximate } else { Quality::Exact };
    Number { quality, ..Number::float(value, of_type) }
}

fn compare_integers(predicate: IntegerPredicate, operands: &[Number], bits: u32) -> bool {
    use IntegerPredicate::*;
    let order = match predicate {
        Ult | Ule | Ugt | Uge => unsigned(operands[0], bits).cmp(&unsigned(operands[1], bits)),
        _ => operands[0].bits.cmp(&operands[1].bits),
    };
    match predicate {
        Eq => order.is_eq(),
        Ne => order.is_ne(),
        Slt | Ult => order.is_lt(),
        Sle | Ule => order.is_le(),
        Sgt | Ugt => order.is_gt(),
        Sge | Uge => order.is_ge(),
    }
}

fn compare_floats(predicate: FloatPredicate, a: f64, b: f64) -> bool {
    use FloatPredicate::*;
    let Some(order) = a.partial_cmp(&b) else {
        return matches!(predicate, Ueq | Ugt | Uge | Ult | Ule | Une | Uno | True);
    };
    match predicate {
        False | Uno => false,
        True | Ord => true,
        Oeq | Ueq => order.is_eq(),
        One | Une => order.is_ne(),
        Olt | Ult => order.is_lt(),
        Ole | Ule => order.is_le(),
        Ogt | Ugt => order.is_gt(),
        Oge | Uge => order.is_ge(),
    }
}

fn convert(cast: Cast, operand: Number, from: &Type, to: &Type) -> Number {
    let (signed, unsigned) = (i128::from(operand.bits), unsigned(operand, width(from)));
    // Through an f64, a wide integer would be rounded twice.
    let to_float = |number: i128| {
        Number::float(if *to == Type::F32 { (number as f32).into() } else { number as f64 }, to)
    };
    let truncated = |least: i128| {
        let whole = operand.to_float(from).trunc();
        let fits = !whole.is_nan() && (least..least + (1 << width(to))).contains(&(whole as i128));
        if fits { Number::exact(wrap(whole as i128, width(to))) } else { Number::UNDEFINED }
    };
    match cast {
        Cast::Bitcast if to.is_float() => Number::exact(unsigned as i64),
        Cast::ExtSI | Cast::TruncI | Cast::Index | Cast::Bitcast => {
            Number::exact(wrap(signed, width(to)))
        }
        Cast::ExtUI | Cast::IndexUnsigned => Number::exact(wrap(unsigned, width(to))),
        Cast::ExtF | Cast::TruncF => Number::float(operand.to_float(from), to),
        Cast::SIToFP => to_float(signed),
        Cast::UIToFP => to_float(unsigned),
        Cast::FPToSI => truncated(-(1 << (width(to) - 1))),
        Cast::FPToUI => truncated(0),
    }
}
