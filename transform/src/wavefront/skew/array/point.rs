//! Where in the grid a seat is, and the nest's own code at that point.

use nestfuse_program::{Access, Condition, Expr, Node, ValueId, copy, walk_mut};

use super::{Generator, Point};
use crate::wavefront::{
    code::{between, equal, substitute},
    skew::{delay::Seat, grid::Grid, layout::Layout},
};

impl Generator<'_, '_, '_> {
    pub(super) fn point(&self, seat: Seat) -> Point {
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
    pub(super) fn fixed(&self, position: i64) -> (Point, Condition) {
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

    pub(super) fn cell_at(&self, cell: &Access, point: &Point) -> Access {
        let subscripts = cell.subscripts.iter().map(|subscript| self.expr_at(subscript, point));
        Access { array: cell.array, subscripts: subscripts.collect() }
    }

    pub(super) fn conditions_at(&self, conditions: &[Condition], point: &Point) -> Vec<Condition> {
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
    pub(super) fn code_at(&mut self, nodes: &[Node], point: &Point) -> Vec<Node> {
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

    pub(super) fn in_columns(&self, point: &Point) -> [Condition; 2] {
        between(&point.column, self.grid.columns.first, self.grid.columns.last.clone())
    }

    /// That `point` is in the columns of the grid, and in the rows of the strip.
    pub(super) fn in_strip(&self, point: &Point) -> Vec<Condition> {
        let Layout { skew, top, shift, .. } = self.layout;
        let offset = point.position.clone() - point.seat.unit.clone() * shift - top;
        let rows = between(&point.row, self.grid.rows.first, self.grid.rows.last.clone());
        [between(&offset, 0, skew.rows - 1), rows, self.in_columns(point)].concat()
    }
}
