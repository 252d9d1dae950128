//! What a call must leave in a port, in the form that `support.h` reads.
//!
//! Cells are listed up to an allowance, so that a failure can name the first wrong one. The rest are
//! checked by 64-bit digests, which keeps a testbench small however many calls it makes.

use std::num::FpCategory;

use nestfuse_program::Rounding;
use nestfuse_verify::{Number, Quality};

use super::{
    TOLERANCE_ULPS,
    recipe::{Format, mix},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Check {
    /// One word for each cell.
    Exact,
    /// The same, but HLS simulation may be slightly off.
    Close,
    /// Two words for each cell: the least and the greatest float that regrouping can make of it.
    Between,
    /// One word for the whole run.
    Digest,
    /// The program leaves these cells undefined.
    Any,
}

#[derive(Default)]
pub struct Expected {
    /// Runs of cells that are checked alike.
    pub runs: Vec<(Check, usize)>,
    pub words: Vec<u64>,
}

impl Expected {
    /// Lists the first `listed` cells, and with `tolerant` those that come from a library call. No digest
    /// can check a float that regrouping moves, so past `bounded` cells those are left out.
    pub fn add(
        &mut self,
        cells: &[Number],
        format: Format,
        [listed, bounded]: [usize; 2],
        tolerant: bool,
    ) {
        let check = |(position, cell): (usize, &Number)| match cell.quality {
            Quality::Undefined => Check::Any,
            _ if cell.radius > 0.0 && position < bounded => Check::Between,
            _ if cell.radius > 0.0 => Check::Any,
            Quality::Approximate if tolerant && format.is_float() => Check::Close,
            _ if position < listed => Check::Exact,
            _ => Check::Digest,
        };
        let checks: Vec<Check> = cells.iter().enumerate().map(check).collect();
        let mut rest = cells;
        for run in checks.chunk_by(|one, next| one == next) {
            let cells = rest.split_off(..run.len()).unwrap_or_default().iter().copied();
            let words = cells.clone().map(|cell| format.word(cell));
            match run[0] {
                Check::Exact | Check::Close => self.words.extend(words),
                Check::Digest => self.words.push(words.fold(0, digest)),
                Check::Between => {
                    self.words.extend(cells.flat_map(|cell| ends(cell, format, tolerant)))
                }
                Check::Any => {}
            }
            self.runs.push((run[0], run.len()));
        }
    }
}

/// The words of the least and the greatest float that may stand for `cell`.
pub fn ends(cell: Number, format: Format, tolerant: bool) -> [u64; 2] {
    let Some(float) = format.float else { return [format.word(cell); 2] };
    let centre = float.decode(cell.bits as u64);
    let places = if tolerant && cell.quality == Quality::Approximate { TOLERANCE_ULPS } else { 0 };
    let radius = f64::from(cell.radius)
        + f64::from(places) * centre.abs() / f64::from(float.fraction).exp2();
    [(centre - radius, Rounding::Downward), (centre + radius, Rounding::Upward)]
        .map(|(end, rounding)| float.round(end, rounding))
}

fn digest(so_far: u64, word: u64) -> u64 {
    mix(so_far.wrapping_add(word).wrapping_add(1))
}

/// What a call shows of a design.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// Cells that the call changes to a value that can be compared.
    pub checked: usize,
    /// Cells that it leaves undefined, NaN, infinite or subnormal: those hide faults, or differ in hardware.
    pub irregular: usize,
}

impl Evidence {
    /// Counts the cells that a call changes, and says whether there are any.
    pub fn add(&mut self, changed: impl Iterator<Item = Number>, format: Format) -> bool {
        let mut any = false;
        for cell in changed {
            any = true;
            let category = match cell.quality {
                Quality::Undefined => FpCategory::Nan,
                _ => format.classify(format.word(cell)),
            };
            self.checked += usize::from(category != FpCategory::Nan);
            self.irregular +=
                usize::from(!matches!(category, FpCategory::Normal | FpCategory::Zero));
        }
        any
    }

    pub fn is_clean(self) -> bool {
        self.checked > 0 && self.irregular == 0
    }

    /// Greater is better.
    pub fn rank(self) -> (bool, std::cmp::Reverse<usize>) {
        (self.checked > 0, std::cmp::Reverse(self.irregular))
    }
}
