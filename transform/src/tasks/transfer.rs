//! The nests that send a strip down a FIFO, and those that receive its rows into a window.
//!
//! Both walk the rows in turn, and each row in groups of as many cells as there are lanes. They pass just the rows
//! that the writer makes and the reader needs, so each cell is written once and read once, in the same order. The
//! reader also walks the border of a padded row, which does not pass.

use std::ops::Range;

use nestfuse_program::{Access, Condition, Expr, Kind, Loop, Node, Origin, Type, ValueId, Values};

use super::{End, Link, Window, sweep::Groups};

/// The tallest window whose rows all move up as a new one comes in. Each row is then a bank.
const MAX_SHIFTED_ROWS: i64 = 16;

impl Window {
    /// Whether each of its rows moves up as the new one is received.
    pub(super) fn shifts_on_receipt(&self) -> bool {
        self.step == 1 && (2..=MAX_SHIFTED_ROWS).contains(&self.height)
    }
}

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
    /// The part of that which the channel and the writer's buffer stand for.
    pub interior: &'a [Range<i64>],
    pub lanes: &'a [i64],
    /// The dimensions that are walked before the others, outermost first.
    pub order: &'a [usize],
    /// What the cells hold that the writer does not make.
    pub initial: ValueId,
}

/// Where a nest stands.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub origin: Origin,
    pub strip: ValueId,
}

/// A cell of any row, counted from the corner of the interior.
struct Point {
    subscripts: Vec<Expr>,
    /// For each dimension, the values that its subscript takes.
    reached: Vec<Range<i64>>,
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

    pub fn send(&self, values: &mut Values, place: Place) -> Vec<Node> {
        self.over_rows(
            values,
            place.origin,
            self.windows[0].step,
            End::Writer,
            |values, row, point| {
                let source = self.cell(self.link.buffers[0], row.clone(), point);
                self.give(values, place, row, source, point)
            },
        )
    }

    /// Before the first strip: the rows that the window keeps from one strip to the next.
    pub fn prologue(&self, values: &mut Values, origin: Origin) -> Vec<Node> {
        let Window { first, step, height, .. } = self.windows[1];
        let reached = first..first + height - step;
        self.over_rows(values, origin, height - step, End::Reader, |values, row, point| {
            let kept = self.kept(row.clone() + step, point);
            self.take(values, origin, (row + first, reached), kept, point)
        })
    }

    /// Before each strip.
    pub fn receive(&self, values: &mut Values, place: Place) -> Vec<Node> {
        let (Window { step, height, .. }, origin) = (self.windows[1], place.origin);
        let kept = height - step;
        let shifted = if self.windows[1].shifts_on_receipt() || step == 0 { 0 } else { kept };
        let mut nodes =
            self.over_rows(values, origin, shifted, End::Reader, |values, row, point| {
                self.move_up(values, origin, row, point)
            });
        nodes.extend(self.over_rows(values, origin, step, End::Reader, |values, row, point| {
            let moved =
                (shifted..kept).flat_map(|row| self.move_up(values, origin, row.into(), point));
            let mut nodes: Vec<Node> = moved.collect();
            let newest = self.kept(row.clone() + kept, point);
            nodes.extend(self.take(values, origin, self.arriving(place.strip, row), newest, point));
            nodes
        }));
        nodes
    }

    /// Within the work of one `end`: passes each of `groups` between the FIFO and `registers`.
    pub fn exchange(
        &self,
        values: &mut Values,
        (place, end): (Place, End),
        groups: &Groups,
        registers: ValueId,
    ) -> Vec<Node> {
        let mut loops = Vec::new();
        let lane: Vec<Expr> =
            self.lanes.iter().map(|&lanes| counter(values, &mut loops, lanes)).collect();
        let cell = |(corner, lane): (&Expr, &Expr)| corner.clone() + lane.clone();
        let reached = (0..lane.len()).map(|at| self.walked(at, End::Writer)).collect();
        let point =
            Point { subscripts: groups.corner.iter().zip(&lane).map(cell).collect(), reached };
        let row = groups.corner[self.dimension()].clone();
        let register = Access { array: registers, subscripts: lane };
        let nodes = match end {
            End::Writer => self.give(values, place, row, register, &point),
            End::Reader => {
                self.take(values, place.origin, self.arriving(place.strip, row), register, &point)
            }
        };
        guarded(
            place.origin,
            groups.moment.clone(),
            nested(place.origin, &[], &loops, nodes),
            Vec::new(),
        )
    }

    /// Which row of the array a new `row` of the reader's `strip` is, and all the values of that.
    fn arriving(&self, strip: ValueId, row: Expr) -> (Expr, Range<i64>) {
        let Window { first, step, height, .. } = self.windows[1];
        let first = first + height - step;
        (Expr::from(strip) * step + first + row, first..first + step * self.strips[1])
    }

    fn cell(&self, array: ValueId, row: Expr, point: &Point) -> Access {
        let mut subscripts = point.subscripts.clone();
        subscripts[self.dimension()] = row;
        Access { array, subscripts }
    }

    /// In the reader's window, which has the border too.
    fn kept(&self, row: Expr, point: &Point) -> Access {
        let Access { array, subscripts } = self.cell(self.link.buffers[1], row, point);
        let subscripts =
            subscripts.into_iter().zip(self.interior).map(|(at, range)| at + range.start);
        Access { array, subscripts: subscripts.collect() }
    }

    /// The cells of a dimension that `end` has.
    fn held(&self, dimension: usize, end: End) -> Range<i64> {
        let interior = &self.interior[dimension];
        match end {
            End::Writer => 0..interior.end - interior.start,
            End::Reader => -interior.start..self.shape[dimension] - interior.start,
        }
    }

    /// Those, with the rest of their groups.
    fn walked(&self, dimension: usize, end: End) -> Range<i64> {
        let (held, lanes) = (self.held(dimension, end), self.lanes[dimension]);
        held.start.div_euclid(lanes) * lanes..((held.end - 1).div_euclid(lanes) + 1) * lanes
    }

    /// The conditions under which `end` has `point`.
    fn holds(&self, point: &Point, end: End) -> Vec<Condition> {
        let columns = (0..self.shape.len()).filter(|&at| at != self.dimension());
        columns
            .flat_map(|at| {
                within(&point.subscripts[at], point.reached[at].clone(), self.held(at, end))
            })
            .collect()
    }

    fn move_up(&self, values: &mut Values, origin: Origin, row: Expr, point: &Point) -> Vec<Node> {
        let item = values.fresh(values[self.initial].clone());
        let load = Node::load(origin, item, self.kept(row.clone() + self.windows[1].step, point));
        vec![load, Node::store(origin, item, self.kept(row, point))]
    }

    /// Puts `source`, which is of a `row` of the writer's strip, in the FIFO, if it passes.
    fn give(
        &self,
        values: &mut Values,
        Place { origin, strip }: Place,
        row: Expr,
        source: Access,
        point: &Point,
    ) -> Vec<Node> {
        let Window { first, step, .. } = self.windows[0];
        let global = Expr::from(strip) * step + first + row;
        let mut conditions = within(&global, first..first + step * self.strips[0], self.rows());
        conditions.extend(self.holds(point, End::Writer));
        let item = values.fresh(values[self.initial].clone());
        let store = Node::store(origin, item, self.cell(self.channel, global, point));
        guarded(origin, conditions, vec![Node::load(origin, item, source), store], Vec::new())
    }

    /// Sets `target` from the FIFO, if its cell passes. `reached` has all the values of `global`.
    fn take(
        &self,
        values: &mut Values,
        origin: Origin,
        (global, reached): (Expr, Range<i64>),
        target: Access,
        point: &Point,
    ) -> Vec<Node> {
        let item = values.fresh(values[self.initial].clone());
        let mut conditions = within(&global, reached, self.rows());
        conditions.extend(self.holds(point, End::Writer));
        let load = Node::load(origin, item, self.cell(self.channel, global, point));
        let taken = vec![load, Node::store(origin, item, target.clone())];
        guarded(origin, conditions, taken, vec![Node::store(origin, self.initial, target)])
    }

    /// One pipeline over what `end` has of so many rows. `body` gets the row and the point.
    fn over_rows(
        &self,
        values: &mut Values,
        origin: Origin,
        rows: i64,
        end: End,
        body: impl FnOnce(&mut Values, Expr, &Point) -> Vec<Node>,
    ) -> Vec<Node> {
        if rows == 0 {
            return Vec::new();
        }
        let (mut groups, mut lanes) = (Vec::new(), Vec::new());
        let row = counter(values, &mut groups, rows);
        let dimensions = 0..self.shape.len();
        let reached = dimensions.clone().map(|at| self.walked(at, end)).collect();
        let mut point = Point { subscripts: vec![Expr::default(); self.shape.len()], reached };
        let others = dimensions.filter(|at| !self.order.contains(at));
        for at in self.order.iter().copied().chain(others).filter(|&at| at != self.dimension()) {
            let (Range { start, end }, count) = (point.reached[at].clone(), self.lanes[at]);
            let group = counter(values, &mut groups, (end - start) / count);
            point.subscripts[at] = group * count + counter(values, &mut lanes, count) + start;
        }
        let mut nodes = body(values, row, &point);
        if end == End::Reader {
            nodes = guarded(origin, self.holds(&point, end), nodes, Vec::new());
        }
        if groups.is_empty() {
            groups.push((values.fresh(Type::Index), 1));
        }
        nested(origin, &groups, &lanes, nodes)
    }
}

/// Adds a loop of so many `trips` to `loops`, and gives its counter; or gives 0 for one trip.
fn counter(values: &mut Values, loops: &mut Vec<(ValueId, i64)>, trips: i64) -> Expr {
    if trips == 1 {
        return Expr::default();
    }
    let counter = values.fresh(Type::Index);
    loops.push((counter, trips));
    counter.into()
}

/// `nodes` within a pipeline over `groups`, around unrolled loops over `lanes`.
fn nested(
    origin: Origin,
    groups: &[(ValueId, i64)],
    lanes: &[(ValueId, i64)],
    mut nodes: Vec<Node>,
) -> Vec<Node> {
    for (at, (counter, trips)) in [groups, lanes].concat().into_iter().enumerate().rev() {
        let mut affine = Loop::new(counter, vec![0.into()], vec![trips.into()], nodes);
        affine.directives.unroll = (at >= groups.len()).then_some(trips as u32);
        affine.directives.pipeline = (at + 1 == groups.len()).then_some(1);
        nodes = vec![Node { origin, kind: Kind::For(affine) }];
    }
    nodes
}

/// The conditions under which `subscript`, which takes the values of `reached`, is one of `passing`.
fn within(subscript: &Expr, reached: Range<i64>, passing: Range<i64>) -> Vec<Condition> {
    let above = (reached.start < passing.start).then(|| subscript.clone() - passing.start);
    let below = (reached.end > passing.end).then(|| -subscript.clone() + (passing.end - 1));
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
