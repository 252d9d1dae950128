//! The code of a skewed grid.
//!
//! In an iteration each lane first takes what its cells held: from memory, from a border, or from the sweep before.
//! A lane that is at a point of the grid then runs the body on those registers. Last, all values grow older.
//!
//! Two iterations that touch one cell of a memory are at least a step apart, and the later is in no earlier slot.
//! So they are at least `slots` iterations apart, which the tool is told, since it cannot see that.

use nestfuse_program::{
    Access, Condition, Directives, Expr, IntegerOp, Kind, Literal, Loop, Node, Opcode, Operation,
    Ranges, ValueId, copy, walk_mut,
};

use super::{
    Skew,
    borders::{Border, Reader},
    delay::{Delay, Seat},
    grid::Grid,
    layout::{Distance, Layout, NEXT_COLUMN, NEXT_ROW, NEXT_SWEEP},
    table::Table,
};
use crate::{
    Cause,
    wavefront::code::{Builder, Computed, between, equal, substitute},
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

    fn point(&self, seat: Seat) -> Point {
        let Layout { skew, top, left, shift, pace, lag, .. } = self.layout;
        let Grid { sweeps, rows, columns, .. } = self.grid;
        let unit = || seat.unit.clone();
        let position = seat.slot.clone() * skew.lanes + seat.lane.clone();
        let first_sweep = sweeps.as_ref().map_or(0, |sweeps| sweeps.first);
        Point {
            sweep: self.passes.expr() * skew.units + unit() + (first_sweep - 1),
            row: self.strips.expr() * skew.rows + position.clone() - unit() * shift
                + (rows.first - top),
            column: self.steps.expr() - position.clone() * pace - unit() * lag
                + (columns.first - left),
            position,
            seat,
        }
    }

    /// The point at one position of a strip with one unit, and when the iteration is its own.
    fn fixed(&self, position: i64) -> (Point, Condition) {
        let lanes = self.layout.skew.lanes;
        let [slot, lane] = [position / lanes, position % lanes];
        let seat = Seat { unit: 0.into(), slot: slot.into(), lane: lane.into() };
        (self.point(seat), equal(&self.slots.expr(), slot))
    }

    /// Each counter of the source, with its value at `point`.
    fn counters(&self, point: &Point) -> Vec<(ValueId, Expr)> {
        let Grid { sweeps, rows, columns, .. } = self.grid;
        let sweep = sweeps.as_ref().map(|sweeps| (sweeps.counter, point.sweep.clone()));
        let others = [(rows.counter, point.row.clone()), (columns.counter, point.column.clone())];
        sweep.into_iter().chain(others).collect()
    }

    fn expr_at(&self, expr: &Expr, point: &Point) -> Expr {
        let counters = self.counters(point);
        expr.substitute(&|value| {
            counters.iter().find(|own| own.0 == value).map(|own| own.1.clone())
        })
    }

    fn cell_at(&self, cell: &Access, point: &Point) -> Access {
        let subscripts = cell.subscripts.iter().map(|subscript| self.expr_at(subscript, point));
        Access { array: cell.array, subscripts: subscripts.collect() }
    }

    fn conditions_at(&self, conditions: &[Condition], point: &Point) -> Vec<Condition> {
        let moved = |own: &Condition| Condition { expr: self.expr_at(&own.expr, point), ..*own };
        conditions.iter().map(moved).collect()
    }

    /// The register that stands for `cell` at `seat`, if one does.
    fn register(&self, cell: &Access, seat: &Seat) -> Option<Access> {
        let grid = self.grid;
        if let Some((table, delay, _)) = self.tables.iter().find(|own| own.0.is_in_plane(cell)) {
            return Some(match table.offset(cell, [&grid.rows, &grid.columns])? {
                [0, 0] => delay.now(seat),
                offset => delay.past(seat, grid.distance(offset)),
            });
        }
        let fed = self.feeds.iter().find(|own| own.0 == cell).map(|own| own.1.now(seat));
        fed.or_else(|| {
            let (_, column, whole) = self.readers.iter().find(|own| own.0.partial == cell.array)?;
            Some(column.as_ref().map_or_else(|| whole.clone(), |column| column.now(seat)))
        })
    }

    /// A copy of `nodes`, which are the source's, that runs at `point` on registers.
    fn code_at(&mut self, nodes: &[Node], point: &Point) -> Vec<Node> {
        let mut nodes = nodes.to_vec();
        walk_mut(&mut nodes, &mut |node| {
            let register = node.access().and_then(|cell| self.register(cell, &point.seat));
            node.access_mut()
                .into_iter()
                .zip(register)
                .for_each(|(cell, register)| *cell = register);
        });
        let counters = self.counters(point);
        substitute(&mut nodes, &|value| {
            counters.iter().find(|own| own.0 == value).map(|own| own.1.clone())
        });
        let origin = self.builder.origin;
        nodes.splice(0..0, counters.into_iter().map(|(own, expr)| Node::apply(origin, own, expr)));
        copy(&nodes, &mut self.builder.rewriter.values)
    }

    /// What `cell` holds at `point`, if that is within its array.
    fn fetched(&mut self, cell: &Access, point: &Point, known: &Ranges) -> Computed {
        let Grid { columns, tables, .. } = self.grid;
        let is_flat = tables.iter().any(|table| table.cell == *cell && table.is_flat());
        let cell = self.cell_at(cell, point);
        let mut within = self.builder.rewriter.within_bounds(&cell).unwrap_or_default();
        if is_flat {
            // Any other column would be in another row.
            let [_, _, left, right] = self.grid.halo();
            within.extend(between(
                &point.column,
                columns.first - left,
                columns.last.clone() + right,
            ));
        }
        let otherwise = self.builder.zero(cell.array);
        let loaded = self.builder.load(cell);
        self.builder.either(&within, known, [loaded, otherwise])
    }

    /// When a point is the first on a way that values travel, and so has them from elsewhere.
    fn entrance(&self, route: Distance, point: &Point) -> Vec<Condition> {
        let Seat { unit, slot, lane } = &point.seat;
        match route {
            NEXT_SWEEP => vec![equal(unit, 0)],
            NEXT_ROW => vec![equal(lane, 0), equal(slot, 0)],
            _ => vec![Condition::at_least_zero(
                Expr::from(self.entry_column()) - point.column.clone(),
            )],
        }
    }

    /// Where a lane takes the values that belong to its row. One lane at a time is there.
    fn entry_column(&self) -> i64 {
        self.grid.columns.first - self.layout.left.min(1)
    }

    /// `first` at the entrance of `route`, and else the value `past`, which has travelled.
    fn travelling(
        &mut self,
        route: Distance,
        first: Computed,
        past: Access,
        at: (&Point, &Ranges),
    ) -> Computed {
        let past = self.builder.load(past);
        self.builder.either(&self.entrance(route, at.0), at.1, [first, past])
    }

    /// The cell of a table with no memory, before the point has run.
    fn bordered(&mut self, table: usize, point: &Point, known: &Ranges) -> Computed {
        let (own, _, seam) = self.tables[table];
        let borders = own.borders.as_deref().unwrap_or_default();
        // A cell that nothing sets may hold anything.
        let common =
            borders.first().filter(|first| first.nodes.is_empty()).map(|first| first.value);
        let mut value = common.map_or_else(|| self.builder.zero(own.cell.array), Computed::known);
        let is_common = |border: &&Border| border.nodes.is_empty() && Some(border.value) == common;
        for border in borders.iter().skip_while(is_common) {
            let nodes = self.code_at(&border.nodes, point);
            // The last of its nodes, if it has any, is the one that gives its value.
            let last = border.nodes.last().zip(nodes.last());
            let mut results = last
                .into_iter()
                .flat_map(|(old, new)| old.results().into_iter().zip(new.results()));
            let set = results
                .find(|(old, _)| **old == border.value)
                .map_or(border.value, |(_, new)| *new);
            drop(results);
            let conditions = self.conditions_at(&border.conditions, point);
            value =
                self.builder.either(&conditions, known, [Computed { nodes, value: set }, value]);
        }
        let Some(seam) = seam else { return value };
        let top = self.layout.top;
        let row = if top == 1 { 0.into() } else { point.position.clone() };
        let subscripts = vec![row, point.column.clone() - self.grid.columns.first];
        let above = self.builder.load(Access { array: seam, subscripts });
        let is_above = [Expr::from(top - 1) - point.position.clone(), self.strips.expr() - 1];
        let conditions = [is_above.map(Condition::at_least_zero), self.in_columns(point)].concat();
        self.builder.either(&conditions, known, [above, value])
    }

    fn in_columns(&self, point: &Point) -> [Condition; 2] {
        between(&point.column, self.grid.columns.first, self.grid.columns.last.clone())
    }

    /// That `point` is in the columns of the grid, and in the rows of the strip.
    fn in_strip(&self, point: &Point) -> Vec<Condition> {
        let Layout { skew, top, shift, .. } = self.layout;
        let offset = point.position.clone() - point.seat.unit.clone() * shift - top;
        let rows = between(&point.row, self.grid.rows.first, self.grid.rows.last.clone());
        [between(&offset, 0, skew.rows - 1), rows, self.in_columns(point)].concat()
    }

    /// Sets each register of a lane to what it holds before the body runs. `entering` has the values of the
    /// feeds for the row that starts in this step.
    fn prepare(
        &mut self,
        point: &Point,
        known: &Ranges,
        entering: &[Option<ValueId>],
    ) -> Vec<Node> {
        let (seat, origin) = (&point.seat, self.builder.origin);
        let mut nodes = Vec::new();
        for position in 0..self.tables.len() {
            let table = self.tables[position].0;
            let mut old = match table.borders {
                Some(_) => self.bordered(position, point, known),
                None if self.needs_old(table) => self.fetched(&table.cell, point, known),
                None => self.builder.zero(table.cell.array),
            };
            if let Some(route) = self.succession() {
                old = self.travelling(
                    route,
                    old,
                    self.tables[position].1.past(seat, route),
                    (point, known),
                );
            }
            nodes.extend(old.stored(origin, self.tables[position].1.now(seat)));
        }
        for (position, entering) in entering.iter().enumerate() {
            let (cell, ref delay, route) = self.feeds[position];
            let (past, now) = (delay.past(seat, route), delay.now(seat));
            let first = entering.map_or_else(|| self.fetched(cell, point, known), Computed::known);
            nodes.extend(self.travelling(route, first, past, (point, known)).stored(origin, now));
        }
        for position in 0..self.readers.len() {
            let (reader, Some(column), _) = &self.readers[position] else { continue };
            let (reader, past, now) = (*reader, column.past(seat, NEXT_ROW), column.now(seat));
            let first = self.identity(reader);
            nodes
                .extend(self.travelling(NEXT_ROW, first, past, (point, known)).stored(origin, now));
        }
        nodes
    }

    fn needs_old(&self, table: &Table) -> bool {
        let is_read =
            |reader: &Reader| reader.nodes.iter().any(|node| node.access() == Some(&table.cell));
        table.keeps_old
            || !table.offsets.is_empty()
            || self.succession().is_some()
            || self.grid.readers.iter().any(is_read)
    }

    fn identity(&mut self, reader: &Reader) -> Computed {
        let element = self.builder.element(reader.partial);
        let least = i64::MIN >> (64 - element.bits().unwrap_or(64));
        let bits = match reader.operator {
            Some(IntegerOp::MaxSI) => least,
            Some(IntegerOp::MinSI) => !least,
            Some(IntegerOp::MinUI) => -1,
            _ => 0,
        };
        self.computed(
            Opcode::Constant(Literal::from_bits(bits, &element)),
            Vec::new(),
            reader.result,
        )
    }

    /// An operation on `operands`, whose result is like `like`.
    fn computed(&mut self, opcode: Opcode, operands: Vec<Computed>, like: ValueId) -> Computed {
        let value = self.builder.rewriter.values.fresh_like(like);
        let operation =
            Operation::new(opcode, operands.iter().map(|own| own.value).collect(), vec![value]);
        let mut nodes: Vec<Node> = operands.into_iter().flat_map(|own| own.nodes).collect();
        nodes.push(Node { origin: self.builder.origin, kind: Kind::Operation(operation) });
        Computed { nodes, value }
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

    /// That no other strip gives `reader` the row of `point`: the top rows of a later one were the last of another.
    fn is_new(&self, reader: &Reader, point: &Point) -> Vec<Condition> {
        let Layout { top, positions, .. } = self.layout;
        let rows = &self.grid.rows;
        let known = Ranges::default().counting(rows.counter).given(&reader.conditions);
        let is_inside = known.least(&rows.counter.into()) >= Some(rows.first);
        let is_later = (self.strips.expr() + (rows.most + top)).floor_div(rows.most + top + 1);
        let least = if is_inside { top.into() } else { is_later * top };
        between(&point.position, least, positions - 1).into()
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

    /// Loads the feeds that belong to the row which starts in this step.
    fn enter(&mut self, nodes: &mut Vec<Node>) -> Vec<Option<ValueId>> {
        let Layout { left, pace, .. } = self.layout;
        let position = (self.steps.expr() - (left - left.min(1))).floor_div(pace);
        let point = self.point(Seat { unit: 0.into(), slot: 0.into(), lane: position });
        let feeds: Vec<_> = self.feeds.iter().map(|&(cell, _, route)| (cell, route)).collect();
        let known = self.known.clone();
        let enter = |(cell, route)| {
            let loaded = (route == NEXT_COLUMN).then(|| self.fetched(cell, &point, &known))?;
            nodes.extend(loaded.nodes);
            Some(loaded.value)
        };
        feeds.into_iter().map(enter).collect()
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

    /// Defines the value that `reader` stood for.
    fn result(&mut self, reader: &Reader, whole: Access) -> Vec<Node> {
        let mut gathered = self.builder.load(whole);
        if let Some((operator, initial)) = reader.operator.zip(reader.initial) {
            let operands = vec![Computed::known(initial), gathered];
            gathered = self.computed(Opcode::Integer(operator), operands, reader.result);
        }
        let last = gathered.nodes.last_mut().into_iter().flat_map(Node::results_mut);
        last.for_each(|result| *result = reader.result);
        gathered.nodes
    }
}
