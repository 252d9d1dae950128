//! When and where each point of a skewed grid runs.
//!
//! In unit `u`, position `p` of a strip has the row `p - top - shift * u`, and at step `s` it is at the column
//! `s - left - pace * p - lag * u`. Unit 0 only loads old values, where those are needed. The shift is the least
//! with which no value comes from a later position; the pace and the lag are the least with which each comes from
//! an earlier step.

use super::{Skew, grid::Grid};
use crate::{Cause, wavefront::code::MAX_COPIES};

/// From the point that makes a value to one that reads it: sweeps, rows and columns.
pub type Distance = [i64; 3];

pub const NEXT_SWEEP: Distance = [1, 0, 0];
pub const NEXT_ROW: Distance = [0, 1, 0];
pub const NEXT_COLUMN: Distance = [0, 0, 1];

/// With more, a delay line is a memory.
const MAX_SHIFTED_SLOTS: i64 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub skew: Skew,
    /// The turns in which the lanes take all the positions.
    pub slots: i64,
    /// The rows of a strip, with those of its border.
    pub positions: i64,
    /// How many steps there are in all, at the sizes that an estimate assumes.
    pub steps: f64,
    /// The steps from a row to the next.
    pub pace: i64,
    pub(super) top: i64,
    pub(super) left: i64,
    pub(super) shift: i64,
    pub(super) lag: i64,
    /// The last unit; 0 if there is no other.
    pub(super) last_unit: i64,
}

impl Grid {
    /// How far the points read above, below, to the left and to the right.
    pub(super) fn halo(&self) -> [i64; 4] {
        let offsets = || self.tables.iter().flat_map(|table| &table.offsets);
        let reach =
            |side: usize, sign: i64| offsets().map(|own| own[side] * sign).fold(0, i64::max);
        [reach(0, -1).max(self.is_rolling.into()), reach(0, 1), reach(1, -1), reach(1, 1)]
    }

    /// To a point from the one that last wrote the cell at `offset` from it.
    pub(super) fn distance(&self, offset @ [rows, columns]: [i64; 2]) -> Distance {
        match (offset < [0, 0], self.is_rolling) {
            (true, _) => [0, -rows, -columns],
            (false, true) => [0, 1, -columns],
            (false, false) => [1, -rows, -columns],
        }
    }

    pub fn layout(&self, skew: Skew) -> Result<Layout, Cause> {
        let Skew { units, rows, lanes, .. } = skew;
        let [top, shift, left, _] = self.halo();
        let most_units = self.sweeps.as_ref().map_or(1, |sweeps| sweeps.most);
        let refusal = Cause::Lanes(MAX_COPIES);
        if !(1..=most_units.min(MAX_COPIES)).contains(&units)
            || !(1..=self.rows.most).contains(&rows)
            || units > 1 && rows < self.rows.most
        {
            return Err(refusal);
        }
        let last_unit = if self.has_planes() { units } else { 0 };
        let positions = top + rows + shift * last_unit;
        if !(1..=positions.min(MAX_COPIES / units)).contains(&lanes) || positions > u16::MAX.into()
        {
            return Err(refusal);
        }
        let offsets = self.tables.iter().flat_map(|table| &table.offsets);
        let distances: Vec<Distance> = offsets.map(|&offset| self.distance(offset)).collect();
        let within = distances.iter().filter(|&&[sweeps, rows, _]| sweeps == 0 && rows > 0);
        let pace = within.map(|&[_, rows, columns]| ceiling(1 - columns, rows)).fold(1, i64::max);
        let across = distances.iter().chain([&NEXT_SWEEP]).filter(|own| own[0] == 1);
        let lag =
            across.map(|&[_, rows, columns]| 1 - columns - pace * (rows + shift)).fold(0, i64::max);
        let slots = ceiling(positions, lanes);
        let layout =
            Layout { skew, slots, positions, steps: 0.0, pace, top, left, shift, lag, last_unit };
        let runs = ceiling(self.extent()[0], units) as f64 * ceiling(self.rows.trips, rows) as f64;
        Ok(Layout { steps: runs * (self.columns.trips + layout.filling()) as f64, ..layout })
    }
}

pub fn ceiling(number: i64, divisor: i64) -> i64 {
    (number + divisor - 1).div_euclid(divisor)
}

impl Layout {
    /// Whether values go from step to step in registers alone.
    pub fn shifts(&self) -> bool {
        self.slots <= MAX_SHIFTED_SLOTS
    }

    /// The steps of a strip beyond one for each column.
    pub(super) fn filling(&self) -> i64 {
        self.left + self.pace * (self.positions - 1) + self.lag * self.last_unit
    }

    /// A distance in units, positions and steps.
    pub(super) fn tap(&self, [sweeps, rows, columns]: Distance) -> [i64; 3] {
        let positions = rows + self.shift * sweeps;
        [sweeps, positions, columns + self.pace * positions + self.lag * sweeps]
    }
}
