//! What keeps a signal until its last reader has run.
//!
//! ```text
//! now -> line -> line          a line holds one cell for each column,
//!  |       |       |
//! reg     reg     reg          and a register one cell
//! ```
//!
//! Each delay hands on what the one before it held, whenever the signal's stage steps along its axis, past
//! the stage's last instance too. A long run that nothing taps is one ring.

use std::collections::BTreeSet;

use nestfuse_program::{Node, Type, ValueId};

use super::{
    feeds::Signal,
    maker::Maker,
    span::Span,
    timing::{Clock, Delayed},
};

/// A longer run with no tap is a ring.
const MAX_CHAIN: i64 = 32;

pub struct Delay {
    pub from: Delayed,
    pub to: Delayed,
    pub axis: usize,
    pub holder: Holder,
}

pub enum Holder {
    /// With the value that it is named after.
    Register(ValueId),
    /// It has a dimension for each axis within the delay's, after one of this many cells if it is a ring.
    Memory { array: ValueId, ring: Option<i64> },
}

/// A signal, and what its delays are built from.
pub struct Kept<'a> {
    pub signal: Signal,
    /// The frame that they are named after.
    pub array: ValueId,
    pub spans: &'a [Span],
    pub clocks: &'a [Clock],
    /// The cells that the raster takes in one iteration.
    pub rate: i64,
}

impl Delay {
    pub fn length(&self) -> i64 {
        self.to.distance[self.axis] - self.from.distance[self.axis]
    }
}

impl Kept<'_> {
    /// The delays that give the signal at each of `distances`.
    pub fn delays(&self, mut distances: BTreeSet<Vec<i64>>, maker: &mut Maker) -> Vec<Delay> {
        let mut delays = Vec::new();
        for axis in (0..self.spans.len()).rev() {
            let along = |distance: &[i64], steps: i64| {
                let mut distance = distance.to_vec();
                distance[axis] = steps;
                Delayed { signal: self.signal, distance }
            };
            let mut reached: Option<Delayed> = None;
            for wanted in std::mem::take(&mut distances) {
                let start = along(&wanted, 0);
                let is_on_chain = |last: &Delayed| last.distance[..axis] == wanted[..axis];
                let mut from = reached.filter(is_on_chain).unwrap_or(start.clone());
                while from.distance != wanted {
                    let gap = wanted[axis] - from.distance[axis];
                    let length = if gap > MAX_CHAIN { gap } else { 1 };
                    let to = along(&wanted, from.distance[axis] + length);
                    let holder = self.holder(axis, length, maker);
                    delays.push(Delay {
                        from: std::mem::replace(&mut from, to.clone()),
                        to,
                        axis,
                        holder,
                    });
                }
                reached = Some(from);
                distances.insert(start.distance);
            }
        }
        delays
    }

    fn holder(&self, axis: usize, length: i64, maker: &mut Maker) -> Holder {
        // A power of two needs no divider, but a ring is never longer than the frame for that.
        let rounded = (length as u64).next_power_of_two() as i64;
        let ring = (length > 1).then_some(if rounded > self.spans[axis].length() {
            length
        } else {
            rounded
        });
        let shape: Vec<i64> =
            ring.into_iter().chain(self.spans[axis + 1..].iter().map(Span::length)).collect();
        let (Some(&columns), Some(clock)) = (shape.last(), self.clocks.last()) else {
            return Holder::Register(maker.cell_of(self.array, "_window"));
        };
        let array =
            maker.values.fresh(Type::array(&shape, maker.values[self.signal.value].clone()));
        maker.values.allocations.insert(array);
        maker.values.name_after(array, self.array, "_line");
        let mut banks = vec![1; shape.len() - 1];
        banks.push((self.rate as u64).div_ceil(clock.period as u64).min(columns as u64) as i64);
        if banks.iter().any(|&count| count > 1) {
            maker.values.set_cyclic(array, &banks);
        }
        maker.prelude.push(Node::alloca(maker.origin, array));
        Holder::Memory { array, ring }
    }
}
