//! How long Vitis's operators take on a family at a clock.
//!
//! Float operators have the stages of `parts/operators.tsv`. Between two of its clocks they are interpolated
//! by frequency, and at a faster one they grow with it. A family with no report takes a slower one's figures.
//! Integer logic has a delay, and is chained while a cycle has room. Times are in cycles, with fractions.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{Device, Family, Unit, part::read_table};

/// The share of the period that is left by the tool's default uncertainty.
const USABLE: f64 = 0.73;
/// The clock period, in ns, of the figures that stand in where the table has none.
const PLAIN_CLOCK: f64 = 10.0;
/// Delays in ns on an xc7z020, from the tool's schedule reports. Sums and products grow with their bits.
const GATE_DELAY: f64 = 0.73;
const MEMORY_DELAY: f64 = 3.25;
const ADDER_DELAY: [f64; 2] = [1.7, 0.0266];
const MULTIPLIER_DELAY: [f64; 2] = [3.0, 0.075];
/// What UltraScale+ takes of those delays: in logic, in multipliers, and in float operators with no report.
const SPEEDUP: [f64; 3] = [0.4, 0.6, 0.75];
/// A divider has a stage for each bit, and these.
const DIVIDER_STAGES: u32 = 4;

static ROWS: LazyLock<Vec<Row>> =
    LazyLock::new(|| read_table(include_str!("../../parts/operators.tsv")));

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Core {
    Add,
    Multiply,
    Divide,
    SquareRoot,
    Compare,
    Convert,
    /// From one kind of float to another.
    Resize,
    Library,
}

/// Each with its stages, single and double, on the 7 series at [`PLAIN_CLOCK`].
const CORES: [(Core, [u32; 2]); 8] = [
    (Core::Add, [5, 7]),
    (Core::Multiply, [4, 7]),
    (Core::Divide, [16, 59]),
    (Core::SquareRoot, [16, 57]),
    (Core::Compare, [2, 2]),
    (Core::Convert, [6, 6]),
    (Core::Resize, [6, 6]),
    (Core::Library, [10, 21]),
];

#[derive(Deserialize)]
struct Row {
    family: Family,
    clock: f64,
    operator: Core,
    bits: u32,
    stages: u32,
    fabric: u32,
}

#[derive(Clone, Debug)]
pub struct Operators {
    /// In the order of [`CORES`].
    stages: [[u32; 2]; CORES.len()],
    /// The stages of the single-precision adder of LUTs, where that is the shorter.
    fabric: Option<u32>,
    /// The cycles that a nanosecond of an xc7z020's logic takes, and one of its multipliers.
    logic_pace: f64,
    multiplier_pace: f64,
}

impl Core {
    fn of(unit: Unit) -> Option<Self> {
        Some(match unit {
            Unit::FloatAdd | Unit::FloatSubtract => Self::Add,
            Unit::FloatMultiply => Self::Multiply,
            Unit::FloatDivide => Self::Divide,
            Unit::SquareRoot => Self::SquareRoot,
            Unit::FloatCompare => Self::Compare,
            Unit::Convert => Self::Convert,
            Unit::Library => Self::Library,
            _ => return None,
        })
    }
}

/// The stages at `clock`, from those at the clocks of `points`, which are not empty.
fn interpolated(points: &[(f64, u32)], clock: f64) -> u32 {
    let by_clock = |one: &&(f64, u32), other: &&(f64, u32)| one.0.total_cmp(&other.0);
    let faster = points.iter().filter(|point| point.0 <= clock).max_by(by_clock);
    let slower = points.iter().filter(|point| point.0 > clock).min_by(by_clock);
    let stages = match (faster, slower) {
        (Some(&(fast, many)), Some(&(slow, few))) => {
            let share = (clock.recip() - slow.recip()) / (fast.recip() - slow.recip());
            f64::from(few) + share * (f64::from(many) - f64::from(few))
        }
        // Nothing says how few stages a slow clock needs, if only a fast one was measured.
        (Some(&(period, stages)), None) => {
            f64::from(stages) * (period.max(PLAIN_CLOCK) / clock).min(1.0)
        }
        (None, Some(&(period, stages))) => f64::from(stages) * period / clock,
        (None, None) => 1.0,
    };
    // A period of 3.3 ns is not told from one of 3.33.
    (stages * 0.99).ceil() as u32
}

impl Operators {
    pub fn of(device: &Device) -> Self {
        let is_fast = matches!(device.part.family, Family::UltraScalePlus | Family::Versal);
        let family = if is_fast { Family::UltraScalePlus } else { Family::Series7 };
        let [logic, multiplier, float] = if is_fast { SPEEDUP } else { [1.0; 3] };
        let rows = |core: Core, bits: u32| {
            let rows = ROWS.iter().filter(move |row| row.family == family);
            rows.filter(move |row| row.operator == core && row.bits == bits)
        };
        let stages = |core: Core, bits: u32, plain: u32| {
            let points: Vec<_> = rows(core, bits).map(|row| (row.clock, row.stages)).collect();
            let scaled = interpolated(&[(PLAIN_CLOCK, plain)], device.clock / float);
            match &points[..] {
                [] => scaled,
                _ if points.iter().all(|point| point.0 < device.clock) => {
                    interpolated(&points, device.clock).min(scaled.max(2))
                }
                _ => interpolated(&points, device.clock),
            }
        };
        let stages = CORES
            .map(|(core, [single, double])| [stages(core, 32, single), stages(core, 64, double)]);
        let fabric = rows(Core::Add, 32)
            .filter(|row| row.fabric > 0 && row.clock * 0.99 <= device.clock)
            .map(|row| row.fabric)
            .find(|&fabric| fabric <= stages[Core::Add as usize][0]);
        let budget = USABLE * device.clock;
        Self { stages, fabric, logic_pace: logic / budget, multiplier_pace: multiplier / budget }
    }

    pub(super) fn fabric_adder(&self) -> Option<u32> {
        self.fabric
    }

    /// When a unit ends whose operands, of so many `bits`, are there at `start`.
    pub(crate) fn end(&self, unit: Unit, double: bool, bits: [u32; 2], start: f64) -> f64 {
        let widest = bits[0].max(bits[1]);
        let delay = |[fixed, each]: [f64; 2], bits: u32| fixed + each * f64::from(bits);
        if let Some(core) = Core::of(unit) {
            return start.ceil() + f64::from(self.stages[core as usize][usize::from(double)]);
        }
        match unit {
            Unit::Logic => self.chained(start, GATE_DELAY),
            Unit::Add => self.chained(start, delay(ADDER_DELAY, widest)),
            Unit::Multiply => {
                let cycles = delay(MULTIPLIER_DELAY, bits[0] + bits[1]) * self.multiplier_pace;
                start.ceil() + cycles.ceil()
            }
            Unit::Divide => start.ceil() + f64::from(widest + DIVIDER_STAGES),
            Unit::Load => self.loaded(start, 1),
            Unit::Store => self.chained(start, MEMORY_DELAY),
            _ => start,
        }
    }

    /// When a float that is there at `start` has become one of another size.
    pub(super) fn resized(&self, double: bool, start: f64) -> f64 {
        start.ceil() + f64::from(self.stages[Core::Resize as usize][usize::from(double)])
    }

    /// When the data of a memory with this `latency` is out, if its address is there at `start`.
    pub(super) fn loaded(&self, start: f64, latency: u32) -> f64 {
        let asked = self.chained(start, MEMORY_DELAY).ceil() + f64::from(latency.max(1) - 1);
        asked + (MEMORY_DELAY * self.logic_pace).min(1.0)
    }

    /// When one of so many `ways` has been chosen. A level of LUTs chooses among four.
    pub(super) fn multiplexed(&self, start: f64, ways: u32) -> f64 {
        let levels = ways.max(1).next_power_of_two().ilog2().div_ceil(2);
        (0..levels).fold(start, |time, _| self.chained(time, GATE_DELAY))
    }

    /// Logic starts in the next cycle if it has no room in this one.
    fn chained(&self, start: f64, delay: f64) -> f64 {
        let share = delay * self.logic_pace;
        if start.fract() + share > 1.0 { start.ceil() + share } else { start + share }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operators(part: &str, clock: f64) -> Operators {
        Operators::of(&Device { part: crate::Part::named(part).unwrap(), clock })
    }

    #[test]
    fn each_row_of_the_table_is_what_its_family_gets_at_its_clock() {
        for row in ROWS.iter() {
            let part = if row.family == Family::Series7 { "xc7z020" } else { "xcu280" };
            let stages = operators(part, row.clock).stages[row.operator as usize];
            assert_eq!(stages[usize::from(row.bits == 64)], row.stages, "{:?}", row.operator);
        }
    }

    #[test]
    fn a_faster_clock_never_has_fewer_stages() {
        for part in ["xc7z020", "xcu280"] {
            let all = [20.0, 10.0, 8.0, 5.0, 4.0, 3.33, 2.5].map(|clock| operators(part, clock));
            for unit in [Unit::FloatAdd, Unit::FloatMultiply, Unit::FloatDivide, Unit::Multiply] {
                assert!(
                    all.iter().map(|each| each.end(unit, false, [32; 2], 0.0)).is_sorted(),
                    "{unit:?}"
                );
            }
        }
    }
}
