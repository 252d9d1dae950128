//! What Vitis's functional units take: float units by the table `parts/units.tsv`, and integer ones by their widths.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{Family, Model, Resources, part::read_table, unit::Unit};

/// A product whose operands are no wider is made of LUTs, unless an adder joins it in a DSP.
const FABRIC_BITS: u32 = 10;
/// The narrow input of a DSP, with its sign.
const DSP_BITS: u32 = 18;

static ROWS: LazyLock<Vec<Row>> =
    LazyLock::new(|| read_table(include_str!("../../parts/units.tsv")));

/// A kind of float unit. The operations of one kind can take turns on one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FloatUnit {
    pub unit: Unit,
    /// It works on 64-bit floats.
    pub double: bool,
    /// It is an adder of LUTs, which is faster than one of DSPs.
    pub fabric: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Core {
    Add,
    FabricAdd,
    Multiply,
    Divide,
    SquareRoot,
    Compare,
    Convert,
    Library,
}

#[derive(Deserialize)]
struct Row {
    family: Family,
    clock: f64,
    core: Core,
    bits: u32,
    stages: f64,
    dsp: f64,
    lut: f64,
    ff: f64,
}

impl FloatUnit {
    pub fn new(unit: Unit, double: bool) -> Self {
        Self { unit, double, fabric: false }
    }

    fn core(self) -> Core {
        match self.unit {
            _ if self.fabric => Core::FabricAdd,
            Unit::FloatAdd | Unit::FloatSubtract => Core::Add,
            Unit::FloatMultiply => Core::Multiply,
            Unit::FloatDivide => Core::Divide,
            Unit::SquareRoot => Core::SquareRoot,
            Unit::FloatCompare => Core::Compare,
            Unit::Convert => Core::Convert,
            _ => Core::Library,
        }
    }
}

/// The terms of the shortest sum and difference of powers of two that makes `factor`.
pub fn signed_digits(factor: i64) -> u32 {
    let magnitude = u128::from(factor.unsigned_abs());
    ((3 * magnitude) ^ magnitude).count_ones()
}

impl Model {
    /// Of one float unit of Vitis.
    pub fn unit_cost(&self, kind: FloatUnit) -> Resources {
        // No report is of these two, and each is at least as dense as the family before it.
        let family = match self.family {
            Family::Series7 | Family::UltraScale => Family::Series7,
            Family::UltraScalePlus | Family::Versal => Family::UltraScalePlus,
        };
        let wanted = (kind.core(), if kind.double { 64 } else { 32 });
        let rows = ROWS.iter().filter(|row| (row.core, row.bits) == wanted);
        let usable = rows.filter(|row| [family, Family::Series7].contains(&row.family));
        let distance = |row: &Row| (row.family != family, (row.clock / self.clock).ln().abs());
        let nearest =
            usable.reduce(|best, row| if distance(row) < distance(best) { row } else { best });
        let row = nearest.expect("a test finds a row for each kind");
        let stages = if kind.fabric {
            0.0
        } else {
            self.operators.end(kind.unit, kind.double, [32; 2], 0.0).ceil()
        };
        let ff = (row.ff * (stages / row.stages).max(1.0)).round();
        Resources { logic: row.lut, ff, dsp: row.dsp, ..Resources::default() }
    }

    /// Of a multiplier of Vitis that gives the low `result` bits of a product. One that `feeds_adder`, and
    /// nothing else, takes a DSP however narrow it is.
    pub fn multiplier_cost(&self, operands: [u32; 2], result: u32, feeds_adder: bool) -> Resources {
        let [narrow, wide] = [operands[0].min(operands[1]), operands[0].max(operands[1])];
        let wide_input = if self.family <= Family::Series7 { 25 } else { 27 };
        let (dsp, logic, ff) = if narrow <= 1 {
            (0, wide, 0)
        } else if wide <= FABRIC_BITS && !feeds_adder {
            (0, (5 * wide * wide).div_ceil(8), 0)
        } else if narrow <= DSP_BITS && wide <= wide_input {
            (1, if feeds_adder { 0 } else { 6 }, 0)
        } else {
            // One DSP for each pair of slices whose product reaches into the result.
            let slices = |bits: u32| (0..bits - 1).step_by(DSP_BITS as usize - 1);
            let pairs = slices(narrow).flat_map(|low| slices(wide).map(move |high| low + high));
            let count = pairs.filter(|&weight| weight < result).count() as u32;
            (count, 16 * count, 55 * count)
        };
        Resources { logic: logic.into(), ff: ff.into(), dsp: dsp.into(), ..Resources::default() }
    }

    /// Of a pipelined divider of Vitis, which has a stage for each bit of the dividend.
    pub fn divider_cost(&self, [dividend, divisor]: [u32; 2]) -> Resources {
        let [stages, width] = [dividend, divisor].map(f64::from);
        let (logic, ff) = (stages * (1.6 * width + 8.0), stages * (2.0 * width + 15.0));
        Resources { logic, ff, ..Resources::default() }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::{Device, Part, TargetName};

    pub(in crate::hardware) fn model(part: &str, clock: f64) -> Model {
        let device = Device { part: Part::named(part).unwrap(), clock };
        Model::of(TargetName::Vitis, None, &device).unwrap()
    }

    #[test]
    fn each_kind_has_a_row_and_the_nearest_is_taken() {
        use Unit::{
            Convert, FloatAdd, FloatCompare, FloatDivide, FloatMultiply, Library, SquareRoot,
        };
        let units =
            [FloatAdd, FloatMultiply, FloatDivide, FloatCompare, Convert, SquareRoot, Library];
        for (unit, double) in units.into_iter().flat_map(|unit| [(unit, false), (unit, true)]) {
            let kind = FloatUnit { unit, double, fabric: unit == FloatAdd };
            assert!(model("xcu280", 4.0).unit_cost(kind).logic > 0.0, "{kind:?}");
        }
        let luts =
            |part, clock| model(part, clock).unit_cost(FloatUnit::new(FloatMultiply, false)).logic;
        assert_eq!(
            [luts("xcu280", 4.0), luts("xcu280", 8.0), luts("xc7z020", 4.0)],
            [78.0, 135.0, 321.0]
        );
    }

    /// Each is a module of some report.
    #[test]
    fn multipliers_take_the_dsps_that_reports_show() {
        let model = model("xcu280", 3.33);
        for (operands, result, feeds_adder, dsp) in [
            ([8, 10], 17, false, 0.0),
            ([8, 11], 18, false, 1.0),
            ([4, 5], 9, true, 1.0),
            ([32, 16], 32, false, 2.0),
            ([32, 32], 32, false, 3.0),
            ([64, 66], 129, false, 16.0),
        ] {
            assert_eq!(
                model.multiplier_cost(operands, result, feeds_adder).dsp,
                dsp,
                "{operands:?}"
            );
        }
        assert_eq!([0, 8, -7, 240, 220, 22].map(signed_digits), [0, 1, 2, 2, 3, 3]);
    }
}
