//! The code of a skewed grid.
//!
//! In an iteration each lane first takes what its cells held: from memory, from a border, or from the sweep before.
//! A lane that is at a point of the grid then runs the body on those registers. Last, all values grow older.
//!
//! Two iterations that touch one cell of a memory are at least a step apart, and the later is in no earlier slot.
//! So they are at least `slots` iterations apart, which the tool is told, since it cannot see that.

mod gathering;
mod intake;
mod point;

use nestfuse_program::{Access, Condition, Directives, Expr, Loop, Node, Opcode, Ranges, ValueId};

use super::{
    Skew,
    borders::Reader,
    delay::{Delay, Seat},
    grid::Grid,
    layout::{Distance, Layout, NEXT_COLUMN, NEXT_ROW, NEXT_SWEEP},
    table::Table,
};
use crate::{
    Cause,
    wavefront::code::{Builder, equal},
};

/// One of the new loops. It is left out if it would run once.
struct Axis {
    counter: Option<ValueId>,
    end: Expr,
}

/// The sweep, the row and the column that a seat is at.
struct Point {
    seat: Seat,
    position: Expr,
    sweep: Expr,
    row: Expr,
    column: Expr,
}

struct Generator<'g, 'b, 'a> {
    grid: &'g Grid,
    layout: Layout,
    builder: &'b mut Builder<'a>,
    passes: Axis,
    strips: Axis,
    steps: Axis,
    slots: Axis,
    /// What holds in an iteration.
    known: Ranges,
    /// With the last rows of the strip before, for a table that has no memory.
    tables: Vec<(&'g Table, Delay, Option<ValueId>)>,
    /// The cells that one lane loads for many, and the way that they then travel.
    feeds: Vec<(&'g Access, Delay, Distance)>,
    /// With the part of a sum that runs down each column, and the cell for the whole.
    readers: Vec<(&'g Reader, Option<Delay>, Access)>,
}

impl Axis {
    fn new(name: &str, end: Expr, builder: &mut Builder) -> Self {
        Self { counter: (end.as_constant() != Some(1)).then(|| builder.counter(name)), end }
    }

    fn expr(&self) -> Expr {
        self.counter.map(Expr::from).unwrap_or_default()
    }

    fn over(&self, body: Vec<Node>) -> Result<Loop, Vec<Node>> {
        match self.counter {
            Some(counter) => Ok(Loop::new(counter, vec![0.into()], vec![self.end.clone()], body)),
            None => Err(body),
        }
    }

    fn within(&self, known: Ranges) -> Ranges {
        self.over(Vec::new()).map(|affine| known.within(&affine)).unwrap_or(known)
    }

    fn around(&self, body: Vec<Node>, directives: Directives, builder: &Builder) -> Vec<Node> {
        self.over(body).map_or_else(|body| body, |affine| vec![builder.looping(affine, directives)])
    }
}

impl Grid {
    /// The nodes that take the place of the nest, which is at `position`, and of some of its siblings.
    pub(in crate::wavefront) fn skewed(
        &self,
        skew: Skew,
        builder: &mut Builder,
        position: usize,
    ) -> Result<Vec<(usize, Vec<Node>)>, Cause> {
        let mut generator = Generator::new(self, self.layout(skew)?, builder);
        generator.declare();
        let mut nodes = generator.nest();
        generator.builder.finish(&mut nodes, &[]);
        let mut replacements = vec![(position, [self.prelude.clone(), nodes].concat())];
        for (reader, _, whole) in std::mem::take(&mut generator.readers) {
            let nodes = generator.result(reader, whole);
            match reader.position {
                Some(position) => replacements.push((position, nodes)),
                None => replacements[0].1.extend(nodes),
            }
        }
        Ok(replacements)
    }
}

impl<'g, 'b, 'a> Generator<'g, 'b, 'a> {
    fn new(grid: &'g Grid, layout: Layout, builder: &'b mut Builder<'a>) -> Self {
        let Skew { units, rows, .. } = layout.skew;
        let sweeps =
            grid.sweeps.as_ref().map(|span| (span.last.clone() - span.first).floor_div(units));
        // Where there may be no row at all, a reader may still need the border.
        let is_needed = grid.rows.last.as_constant().is_none() && !grid.readers.is_empty();
        let spare = if is_needed { layout.top } else { 0 };
        let is_whole = rows == grid.rows.most && !grid.is_rolling;
        let strips = (grid.rows.last.clone() - grid.rows.first + spare).floor_div(rows);
        let columns = grid.columns.last.clone() - grid.columns.first + 1;
        let passes = Axis::new("pass", sweeps.unwrap_or_default() + 1, builder);
        let strips = Axis::new("strip", if is_whole { 1.into() } else { strips + 1 }, builder);
        let steps = Axis::new("step", columns + layout.filling(), builder);
        let slots = Axis::new("slot", layout.slots.into(), builder);
        let axes = [&passes, &strips, &steps, &slots];
        let known = axes.iter().fold(builder.known.clone(), |known, axis| axis.within(known));
        let (tables, feeds, readers) = Default::default();
        Self { grid, layout, builder, passes, strips, steps, slots, known, tables, feeds, readers }
    }

    /// The way that the old value of a cell comes, if it comes from another point.
    fn succession(&self) -> Option<Distance> {
        self.grid.is_rolling.then_some(NEXT_ROW).or(self.grid.has_planes().then_some(NEXT_SWEEP))
    }

    /// The way that the value of `cell` travels, if many lanes would otherwise load it.
    fn route(&self, cell: &Access) -> Option<Distance> {
        let Grid { sweeps, rows, columns, .. } = self.grid;
        let Skew { units, lanes, .. } = self.layout.skew;
        let moves =
            |counter| cell.subscripts.iter().any(|own| own.mentions(|value| value == counter));
        let is_swept = sweeps.as_ref().is_some_and(|sweeps| moves(sweeps.counter));
        match (moves(rows.counter), moves(columns.counter)) {
            (false, false) => None,
            _ if units > 1 && !is_swept => Some(NEXT_SWEEP),
            (false, true) if lanes > 1 => Some(NEXT_ROW),
            (true, false) if lanes > 2 && !self.grid.has_planes() => Some(NEXT_COLUMN),
            _ => None,
        }
    }

    /// Makes the arrays, and gives banks to those that each lane accesses.
    fn declare(&mut self) {
        let (grid, layout) = (self.grid, self.layout);
        for table in &grid.tables {
            let offsets = table.offsets.iter().map(|&offset| grid.distance(offset));
            let distances: Vec<Distance> = offsets.chain(self.succession()).collect();
            let array = table.cell.array;
            let is_cut = table.borders.is_some() && self.strips.counter.is_some() && layout.top > 0;
            let seam = is_cut.then(|| {
                self.builder.local(
                    array,
                    "_seam",
                    &[layout.top, grid.columns.most],
                    &[layout.top, 1],
                )
            });
            self.tables.push((table, Delay::new(array, &distances, layout, self.builder), seam));
            if table.borders.is_none() {
                self.bank(&table.cell);
            }
        }
        for cell in &grid.feeds {
            let route = self.route(cell);
            if route != Some(NEXT_COLUMN) {
                self.bank(cell);
            }
            let delay =
                |route| (cell, Delay::new(cell.array, &[route], layout, self.builder), route);
            self.feeds.extend(route.map(delay));
        }
        for reader in &grid.readers {
            let column = reader
                .operator
                .map(|_| Delay::new(reader.partial, &[NEXT_ROW], layout, self.builder));
            let whole = self.builder.local(reader.partial, "", &[], &[]);
            self.readers.push((reader, column, Access::scalar(whole)));
        }
    }

    fn bank(&mut self, cell: &Access) {
        let Skew { lanes, banks_arguments, .. } = self.layout.skew;
        let is_row = |subscript: &Expr| subscript.mentions(|value| value == self.grid.rows.counter);
        if let Some(dimension) = cell.subscripts.iter().position(is_row) {
            self.builder.bank(cell.array, dimension, lanes, banks_arguments);
        }
    }

    /// Writes to memory the cells of `point`.
    fn write_back(&mut self, point: &Point) -> Vec<Node> {
        let kept = self.tables.iter().filter(|(table, ..)| table.borders.is_none());
        let moves = kept
            .map(|(table, delay, _)| (delay.now(&point.seat), self.cell_at(&table.cell, point)));
        let moves: Vec<_> = moves.collect();
        moves.into_iter().flat_map(|(now, cell)| self.builder.transfer(now, cell)).collect()
    }

    fn compute(
        &mut self,
        point: &Point,
        known: &Ranges,
        entering: &[Option<ValueId>],
    ) -> Vec<Node> {
        let (grid, unit) = (self.grid, &point.seat.unit);
        let mut nodes = self.prepare(point, known, entering);
        let mut body = self.code_at(&grid.body, point);
        let mut conditions = self.in_strip(point);
        if grid.has_planes() {
            let last = grid.sweeps.as_ref().map(|sweeps| sweeps.last.clone() - point.sweep.clone());
            let is_sweeping = [unit.clone() - 1].into_iter().chain(last);
            conditions.splice(0..0, is_sweeping.map(Condition::at_least_zero));
        } else if !grid.is_rolling {
            body.extend(self.write_back(point));
        }
        nodes.extend(self.builder.guarded(&conditions, known, body));
        if grid.has_planes() {
            let is_last = [vec![equal(unit, self.layout.last_unit)], self.in_strip(point)].concat();
            let stores = self.write_back(point);
            nodes.extend(self.builder.guarded(&is_last, known, stores));
        }
        for reader in grid.readers.iter().filter(|reader| !reader.nodes.is_empty()) {
            let conditions =
                [self.conditions_at(&reader.conditions, point), self.is_new(reader, point)]
                    .concat();
            let code = self.code_at(&reader.nodes, point);
            nodes.extend(self.builder.guarded(&conditions, known, code));
        }
        nodes
    }

    /// What happens at the last positions of a strip.
    fn leave(&mut self) -> Vec<Node> {
        let Layout { top, left, positions, .. } = self.layout;
        let (origin, first_column) = (self.builder.origin, self.grid.columns.first);
        let (last, is_last) = self.fixed(positions - 1);
        let mut guarded = Vec::new();
        if self.grid.is_rolling {
            guarded.push((
                [&[is_last.clone()][..], &self.in_columns(&last)].concat(),
                self.write_back(&last),
            ));
        }
        for (position, row) in
            (0..self.tables.len()).flat_map(|own| (0..top).map(move |row| (own, row)))
        {
            let (_, delay, Some(seam)) = &self.tables[position] else { continue };
            let (point, is_own) = self.fixed(positions - top + row);
            let cell = Access {
                array: *seam,
                subscripts: vec![row.into(), point.column.clone() - first_column],
            };
            let conditions = [&[is_own][..], &self.in_columns(&point)].concat();
            guarded.push((conditions, self.builder.transfer(delay.now(&point.seat), cell)));
        }
        for position in 0..self.readers.len() {
            let (reader, Some(column), whole) = &self.readers[position] else { continue };
            let (reader, whole) = (*reader, whole.clone());
            let parts = [whole.clone(), column.now(&last.seat)].map(|cell| self.builder.load(cell));
            let Some(operator) = reader.operator else { continue };
            let sum = self.computed(Opcode::Integer(operator), parts.into(), reader.result);
            let has_begun = Condition::at_least_zero(last.column.clone() - (first_column - left));
            guarded.push((vec![is_last.clone(), has_begun], sum.stored(origin, whole)));
        }
        let guard = |(conditions, nodes): (Vec<_>, _)| {
            self.builder.guarded(&conditions, &self.known, nodes)
        };
        guarded.into_iter().flat_map(guard).collect()
    }

    /// What `make` gives for each unit, and within that for each of so many lanes, all at once.
    fn each_seat(
        &mut self,
        lanes: i64,
        make: impl FnOnce(&mut Self, Seat, &Ranges) -> Vec<Node>,
    ) -> Vec<Node> {
        let counts = [("unit", self.layout.last_unit + 1), ("lane", lanes)];
        let axes = counts.map(|(name, count)| Axis::new(name, count.into(), self.builder));
        let known = axes.iter().fold(self.known.clone(), |known, axis| axis.within(known));
        let seat = Seat { unit: axes[0].expr(), slot: self.slots.expr(), lane: axes[1].expr() };
        let body = make(self, seat, &known);
        axes.iter().zip(counts).rev().fold(body, |body, (axis, (_, count))| match axis.counter {
            Some(counter) => vec![self.builder.unrolled(counter, count, body)],
            None => body,
        })
    }

    fn for_delays(&mut self, act: impl Fn(&Delay, &mut Builder) -> Vec<Node>) -> Vec<Node> {
        let delays = (self.tables.iter().map(|own| &own.1))
            .chain(self.feeds.iter().map(|own| &own.1))
            .chain(self.readers.iter().filter_map(|own| own.1.as_ref()));
        delays.flat_map(|delay| act(delay, self.builder)).collect()
    }

    fn iteration(&mut self) -> Vec<Node> {
        let lanes = self.layout.skew.lanes;
        let mut nodes = self.each_seat(lanes, |own, seat, _| {
            own.for_delays(|delay, builder| delay.fetch(&seat, builder))
        });
        let entering = self.enter(&mut nodes);
        nodes.extend(
            self.each_seat(lanes, |own, seat, known| {
                own.compute(&own.point(seat), known, &entering)
            }),
        );
        nodes.extend(self.leave());
        nodes.extend(self.each_seat(lanes, |own, seat, _| {
            own.for_delays(|delay, builder| delay.age(&seat, builder))
        }));
        nodes.extend(self.each_seat(1, |own, seat, _| {
            own.for_delays(|delay, builder| delay.slide(&seat.unit, builder))
        }));
        nodes
    }

    fn nest(&mut self) -> Vec<Node> {
        let slots = self.layout.slots as u32;
        let distance = (slots > 1 && self.grid.stands_apart).then_some(slots);
        let mut directives = Directives { pipeline: Some(1), distance, ..Directives::default() };
        let mut nodes = self.iteration();
        for axis in [&self.slots, &self.steps, &self.strips, &self.passes] {
            let own =
                if axis.counter.is_some() { std::mem::take(&mut directives) } else { directives };
            nodes = axis.around(nodes, own, self.builder);
        }
        let sums = self.readers.iter().filter(|own| own.1.is_some());
        for (reader, whole) in sums.map(|own| (own.0, own.2.clone())).collect::<Vec<_>>() {
            nodes.splice(0..0, self.identity(reader).stored(self.builder.origin, whole));
        }
        nodes
    }
}
