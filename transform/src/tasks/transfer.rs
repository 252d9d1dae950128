//! The nests that send a strip down a FIFO, and those that receive its rows into a window.
//!
//! Both walk the rows in turn, and each row in tiles of as many cells as there are lanes. They pass just the rows
//! that the writer makes and the reader needs, so each cell is written once and read once, in the same order.

use std::ops::Range;

use nestfuse_program::{Access, Condition, Expr, Kind, Loop, Node, Origin, Type, ValueId, Values};

use super::{Link, Window};

/// The tallest window whose rows all move up as a new one comes in. Each row is then a bank.
const MAX_SHIFTED_ROWS: i64 = 16;

/// A loop from 0 around `body`.
pub(super) fn counting(origin: Origin, counter: ValueId, trips: i64, body: Vec<Node>) -> Node {
    let affine = Loop::new(counter, vec![0.into()], vec![trips.into()], body);
    Node { origin, kind: Kind::For(affine) }
}

/// A nest over the cells of `shape`. It has a loop even if there is one cell.
pub(super) fn over_cells(
    values: &mut Values,
    origin: Origin,
    shape: &[i64],
    body: impl FnOnce(Vec<Expr>) -> Vec<Node>,
) -> Vec<Node> {
    let has_loop = |at: usize| shape[at] > 1 || at == 0 && shape.iter().all(|&extent| extent == 1);
    let counters: Vec<_> =
        (0..shape.len()).map(|at| has_loop(at).then(|| values.fresh(Type::Index))).collect();
    let nodes = body(counters.iter().map(|own| own.map_or(0.into(), Expr::from)).collect());
    counters.into_iter().zip(shape).rev().fold(nodes, |nodes, (counter, &extent)| match counter {
        Some(counter) => vec![counting(origin, counter, extent, nodes)],
        None => nodes,
    })
}

/// One FIFO link, as its two ends see it.
pub(super) struct Passage<'a> {
    pub link: &'a Link,
    pub windows: [Window; 2],
    /// Of the writer and of the reader.
    pub strips: [i64; 2],
    pub channel: ValueId,
    pub shape: &'a [i64],
    pub lanes: &'a [i64],
    /// What the rows hold that the writer does not make.
    pub initial: ValueId,
}

/// Where a nest stands.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub origin: Origin,
    pub strip: ValueId,
}

impl Passage<'_> {
    fn dimension(&self) -> usize {
        self.windows[0].dimension
    }

    /// The rows that pass.
    fn rows(&self) -> Range<i64> {
        let [made, needed] = [0, 1].map(|end| {
            let Window { first, step, height, .. } = self.windows[end];
            first..first + step * (self.strips[end] - 1) + height
        });
        let extent = self.shape[self.dimension()];
        made.start.max(needed.start).max(0)..made.end.min(needed.end).min(extent)
    }

    /// Whether each row of the reader's window moves up as the new one is received.
    pub fn shifts_on_receipt(&self) -> bool {
        let Window { step, height, .. } = self.windows[1];
        step == 1 && (2..=MAX_SHIFTED_ROWS).contains(&height)
    }

    pub fn send(&self, values: &mut Values, Place { origin, strip }: Place) -> Vec<Node> {
        let Window { first, step, .. } = self.windows[0];
        let passing = self.rows();
        self.over_rows(values, origin, step, |values, row, cell| {
            let global = Expr::from(strip) * step + first + row.clone();
            let item = values.fresh(values[self.initial].clone());
            let load = Node::load(origin, item, cell(self.link.buffers[0], row));
            let nodes = vec![load, Node::store(origin, item, cell(self.channel, global.clone()))];
            let conditions = within(&global, first..first + step * self.strips[0], passing);
            guarded(origin, conditions, nodes, Vec::new())
        })
    }

    /// Before the first strip: the rows that the window keeps from one strip to the next.
    pub fn prologue(&self, values: &mut Values, origin: Origin) -> Vec<Node> {
        let Window { first, step, height, .. } = self.windows[1];
        let reached = first..first + height - step;
        self.over_rows(values, origin, height - step, |values, row, cell| {
            let kept = cell(self.link.buffers[1], row.clone() + step);
            self.take(values, origin, (row + first, reached), kept, cell)
        })
    }

    /// Before each strip.
    pub fn receive(&self, values: &mut Values, Place { origin, strip }: Place) -> Vec<Node> {
        let Window { first, step, height, .. } = self.windows[1];
        let kept = height - step;
        let shifted = if self.shifts_on_receipt() || step == 0 { 0 } else { kept };
        let mut nodes = self.over_rows(values, origin, shifted, |values, row, cell| {
            self.move_up(values, origin, row, cell)
        });
        let reached = first + kept..first + kept + step * self.strips[1];
        nodes.extend(self.over_rows(values, origin, step, |values, row, cell| {
            let moved =
                (shifted..kept).flat_map(|row| self.move_up(values, origin, row.into(), cell));
            let mut nodes: Vec<Node> = moved.collect();
            let global = Expr::from(strip) * step + first + kept + row.clone();
            let newest = cell(self.link.buffers[1], row + kept);
            nodes.extend(self.take(values, origin, (global, reached), newest, cell));
            nodes
        }));
        nodes
    }

    fn move_up(&self, values: &mut Values, origin: Origin, row: Expr, cell: Cell) -> Vec<Node> {
        let (buffer, item) = (self.link.buffers[1], values.fresh(values[self.initial].clone()));
        let load = Node::load(origin, item, cell(buffer, row.clone() + self.windows[1].step));
        vec![load, Node::store(origin, item, cell(buffer, row))]
    }

    /// Sets `target` from the FIFO, if its row passes. `reached` has all the values of `global`.
    fn take(
        &self,
        values: &mut Values,
        origin: Origin,
        (global, reached): (Expr, Range<i64>),
        target: Access,
        cell: Cell,
    ) -> Vec<Node> {
        let item = values.fresh(values[self.initial].clone());
        let conditions = within(&global, reached, self.rows());
        let load = Node::load(origin, item, cell(self.channel, global));
        let taken = vec![load, Node::store(origin, item, target.clone())];
        guarded(origin, conditions, taken, vec![Node::store(origin, self.initial, target)])
    }

    /// One pipeline over so many rows. `body` gets the row, and the cell of any array at the point in any row.
    fn over_rows(
        &self,
        values: &mut Values,
        origin: Origin,
        rows: i64,
        body: impl FnOnce(&mut Values, Expr, Cell) -> Vec<Node>,
    ) -> Vec<Node> {
        if rows == 0 {
            return Vec::new();
        }
        let (mut tiles, mut points) = (Vec::new(), Vec::new());
        let mut counter = |loops: &mut Vec<(ValueId, i64)>, trips: i64| {
            loops.extend((trips > 1).then(|| (values.fresh(Type::Index), trips)));
            loops.last().filter(|_| trips > 1).map_or(0.into(), |&(own, _)| Expr::from(own))
        };
        let row = counter(&mut tiles, rows);
        let mut subscripts = Vec::new();
        for (dimension, (&extent, &lanes)) in self.shape.iter().zip(self.lanes).enumerate() {
            let trips = if dimension == self.dimension() { 1 } else { extent / lanes };
            subscripts.push(counter(&mut tiles, trips) * lanes + counter(&mut points, lanes));
        }
        let cell = |array: ValueId, row: Expr| {
            let mut subscripts = subscripts.clone();
            subscripts[self.dimension()] = row;
            Access { array, subscripts }
        };
        let mut nodes = body(values, row, &cell);
        if tiles.is_empty() {
            tiles.push((values.fresh(Type::Index), 1));
        }
        for (at, (counter, trips)) in [&tiles[..], &points].concat().into_iter().enumerate().rev() {
            let mut affine = Loop::new(counter, vec![0.into()], vec![trips.into()], nodes);
            affine.directives.unroll = (at >= tiles.len()).then_some(trips as u32);
            affine.directives.pipeline = (at + 1 == tiles.len()).then_some(1);
            nodes = vec![Node { origin, kind: Kind::For(affine) }];
        }
        nodes
    }
}

type Cell<'a> = &'a dyn Fn(ValueId, Expr) -> Access;

/// The conditions under which `row`, which takes the values of `reached`, is one of `passing`.
fn within(row: &Expr, reached: Range<i64>, passing: Range<i64>) -> Vec<Condition> {
    let above = (reached.start < passing.start).then(|| row.clone() - passing.start);
    let below = (reached.end > passing.end).then(|| -row.clone() + (passing.end - 1));
    above.into_iter().chain(below).map(Condition::at_least_zero).collect()
}

fn guarded(
    origin: Origin,
    conditions: Vec<Condition>,
    then: Vec<Node>,
    otherwise: Vec<Node>,
) -> Vec<Node> {
    if conditions.is_empty() {
        then
    } else {
        vec![Node::branch(origin, conditions, then, otherwise)]
    }
}
