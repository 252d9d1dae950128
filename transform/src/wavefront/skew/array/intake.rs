//! What a lane's registers hold before the body runs: a cell of memory, a border, or a value that has travelled.

use nestfuse_program::{Access, Condition, Expr, Node, Ranges, ValueId};

use super::{Generator, Point};
use crate::wavefront::{
    code::{Computed, between, equal},
    skew::{
        borders::{Border, Reader},
        delay::Seat,
        grid::Grid,
        layout::{Distance, Layout, NEXT_COLUMN, NEXT_ROW, NEXT_SWEEP},
        table::Table,
    },
};

impl Generator<'_, '_, '_> {
    /// Sets each register of a lane to what it holds before the body runs. `entering` has the values of the
    /// feeds for the row that starts in this step.
    pub(super) fn prepare(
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

    /// Loads the feeds that belong to the row which starts in this step.
    pub(super) fn enter(&mut self, nodes: &mut Vec<Node>) -> Vec<Option<ValueId>> {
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

    fn needs_old(&self, table: &Table) -> bool {
        let is_read =
            |reader: &Reader| reader.nodes.iter().any(|node| node.access() == Some(&table.cell));
        table.keeps_old
            || !table.offsets.is_empty()
            || self.succession().is_some()
            || self.grid.readers.iter().any(is_read)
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
}
