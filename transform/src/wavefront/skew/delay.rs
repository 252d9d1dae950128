//! The registers and delay lines that keep one value of each point until its last reader has run.
//!
//! `now` has the value of each lane in this iteration. For each age in steps, a window of registers has the
//! lanes' values of so many steps ago, after those of the few positions before them. With several slots, a
//! delay line for each lane takes a value to the next step. It is a memory that is read and then written at the
//! slot, or, if that would take too much of so few cycles, a shift register.

use nestfuse_program::{Access, Expr, Node, ValueId};

use super::layout::{Distance, Layout};
use crate::wavefront::code::Builder;

/// Where in the array a point runs.
#[derive(Clone)]
pub struct Seat {
    pub unit: Expr,
    pub slot: Expr,
    pub lane: Expr,
}

pub struct Delay {
    layout: Layout,
    now: ValueId,
    /// The youngest first, each with its delay line.
    windows: Vec<(ValueId, Option<ValueId>)>,
    /// The positions that a window has before its lanes.
    margin: i64,
}

impl Delay {
    /// For values of the type of `like`, which are read at `distances`.
    pub fn new(
        like: ValueId,
        distances: &[Distance],
        layout: Layout,
        builder: &mut Builder,
    ) -> Self {
        let farthest =
            |side: usize| distances.iter().map(|&own| layout.tap(own)[side]).fold(0, i64::max);
        let (margin, lanes) = (farthest(1), layout.skew.lanes);
        let units = Vec::from_iter((layout.last_unit > 0).then_some(layout.last_unit + 1));
        let shape = |rest: &[i64]| [&units, rest].concat();
        let now = builder.local(like, "_now", &shape(&[lanes]), &shape(&[lanes]));
        let window = |age: i64| {
            let registers = shape(&[margin + lanes]);
            let window = builder.local(like, &format!("_past{age}"), &registers, &registers);
            let line = (layout.slots > 1).then(|| {
                let depth = if layout.shifts() { layout.slots } else { 1 };
                let (cells, banks) = (shape(&[lanes, layout.slots]), shape(&[lanes, depth]));
                builder.local(like, &format!("_delay{age}"), &cells, &banks)
            });
            (window, line)
        };
        Self { layout, now, windows: (1..=farthest(2)).map(window).collect(), margin }
    }

    fn cell(&self, array: ValueId, unit: &Expr, rest: impl IntoIterator<Item = Expr>) -> Access {
        let unit = (self.layout.last_unit > 0).then(|| unit.clone());
        Access { array, subscripts: unit.into_iter().chain(rest).collect() }
    }

    pub fn now(&self, seat: &Seat) -> Access {
        self.cell(self.now, &seat.unit, [seat.lane.clone()])
    }

    /// The value of the point at `distance` before the one at `seat`.
    pub fn past(&self, seat: &Seat, distance: Distance) -> Access {
        let [units, positions, steps] = self.layout.tap(distance);
        let (window, _) = self.windows[steps as usize - 1];
        self.cell(
            window,
            &(seat.unit.clone() - units),
            [seat.lane.clone() + (self.margin - positions)],
        )
    }

    /// A lane's cell of a window.
    fn held(&self, window: ValueId, seat: &Seat) -> Access {
        self.cell(window, &seat.unit, [seat.lane.clone() + self.margin])
    }

    /// The cells of a lane's delay line that an iteration uses, from the one that it reads to the one that it writes.
    fn queued(&self, line: ValueId, seat: &Seat) -> Vec<Access> {
        let places: Vec<Expr> = match self.layout.shifts() {
            true => (0..self.layout.slots).map(Expr::from).collect(),
            false => vec![seat.slot.clone()],
        };
        let cell = |place| self.cell(line, &seat.unit, [seat.lane.clone(), place]);
        places.into_iter().map(cell).collect()
    }

    /// What a lane does before any computes.
    pub fn fetch(&self, seat: &Seat, builder: &mut Builder) -> Vec<Node> {
        let lines = self.windows.iter().filter_map(|&(window, line)| Some((window, line?)));
        let fetch = |(window, line)| {
            builder.transfer(self.queued(line, seat).swap_remove(0), self.held(window, seat))
        };
        lines.flat_map(fetch).collect()
    }

    /// What a lane does once all have computed: each value grows older.
    pub fn age(&self, seat: &Seat, builder: &mut Builder) -> Vec<Node> {
        let mut younger = self.now(seat);
        let mut nodes = Vec::new();
        for &(window, line) in &self.windows {
            let held = self.held(window, seat);
            let mut cells = line.map_or_else(|| vec![held.clone()], |line| self.queued(line, seat));
            cells.push(std::mem::replace(&mut younger, held));
            let moves =
                cells.windows(2).map(|pair| builder.transfer(pair[1].clone(), pair[0].clone()));
            nodes.splice(0..0, moves.flatten());
        }
        nodes
    }

    /// What a unit does last: its last lanes are the positions before those of the next slot.
    pub fn slide(&self, unit: &Expr, builder: &mut Builder) -> Vec<Node> {
        let lanes = self.layout.skew.lanes;
        let sliding = self.windows.iter().filter(|(_, line)| line.is_some());
        let cells = sliding.flat_map(|&(window, _)| (0..self.margin).map(move |at| (window, at)));
        let cell = |window, position: i64| self.cell(window, unit, [position.into()]);
        cells
            .flat_map(|(window, at)| builder.transfer(cell(window, at + lanes), cell(window, at)))
            .collect()
    }
}
