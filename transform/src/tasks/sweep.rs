//! How the work of a strip walks a buffer, if it can use a FIFO in the buffer's place.
//!
//! ```text
//! for x, c, k {pipeline}                       for x, c, k {pipeline}
//!   if k == last { row[x][c] = f(..) }    =>     if k == last { lanes[c mod 4] = f(..) }
//! send row                                       if k == last and c mod 4 == 3 { send lanes }
//! ```
//!
//! Each subscript must be `factor * tile + point`, with a loop that stays for the tile and an unrolled one for the
//! point, and must cover its dimension. A *group* has a cell for each lane of the FIFO, and waits in registers. Its
//! iterations follow each other with none of another group between them, so the registers hold all of it after the
//! last, and need it only from the first. Other loops come back to the same cells: a writer sends in their last
//! iteration, and a reader receives in their first.

use std::slice::from_ref;

use nestfuse_program::{
    Access, Condition, Expr, Function, Indices, Kind, Loop, Node, Operator, Ranges, ValueId, walk,
};

use super::nests::{is_only_accessed, shape_of};

/// Which end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Writer,
    Reader,
}

#[derive(Clone, Debug)]
pub struct Sweep {
    end: End,
    buffer: ValueId,
    shape: Vec<i64>,
    /// The dimension of the rows.
    rows: usize,
    /// Those around the access, as far in as the last that is not unrolled.
    levels: Vec<Level>,
    /// For each dimension: the counter of its points or 0, and how many they are.
    points: Vec<(Expr, i64)>,
}

#[derive(Clone, Debug)]
struct Level {
    counter: ValueId,
    trips: i64,
    /// The dimension whose tiles it counts.
    dimension: Option<usize>,
}

/// What stands around an access.
#[derive(Default)]
struct Surroundings<'a> {
    /// With their iterations.
    loops: Vec<(&'a Loop, i64)>,
    /// How many of those stay loops.
    levels: usize,
    guards: Vec<&'a Condition>,
}

/// Where a [`Sweep`] is, in terms of groups.
pub(super) struct Groups {
    /// For each dimension, the first cell of the present group.
    pub corner: Vec<Expr>,
    /// The cell that the access names, from that corner.
    pub lane: Vec<Expr>,
    /// When the group passes through the FIFO.
    pub moment: Vec<Condition>,
}

impl Sweep {
    /// Of the one load of `buffer` in a `strip`, or of the store that comes after all others. `rows` is the
    /// dimension of the rows, which must pass one by one.
    pub(super) fn of(strip: &Function, buffer: ValueId, rows: usize, end: End) -> Option<Self> {
        let nodes = &strip.blocks[0].nodes;
        let mut holders = nodes.iter().filter(|node| end.count(node, buffer) > 0);
        let holder = holders.next_back()?;
        if end.count(holder, buffer) > 1
            || end == End::Reader && holders.next().is_some()
            || !nodes.iter().all(|node| is_only_accessed(node, buffer))
        {
            return None;
        }
        let (around, access) = Surroundings::of(holder, buffer, end)?;
        let indices = Indices::of(strip);
        let subscripts: Vec<Expr> =
            access.subscripts.iter().map(|own| indices.resolve(own)).collect();
        let shape = shape_of(&strip.values, buffer).0;
        let level = |&(affine, trips): &(&Loop, i64)| Level {
            counter: affine.counter,
            trips,
            dimension: None,
        };
        let levels = around.loops[..around.levels].iter().map(level).collect();
        let mut sweep = Self { end, buffer, shape, rows, levels, points: Vec::new() };
        for subscript in &subscripts {
            sweep.add_dimension(subscript, &around.loops[around.levels..])?;
        }
        let outermost = sweep.levels.iter().find_map(|level| level.dimension);
        let takes_rows =
            sweep.shape[rows] == 1 || outermost == Some(rows) && sweep.factor(rows) == 1;
        let is_whole =
            end == End::Reader || around.reaches_all(&subscripts, &sweep.shape, &indices);
        (takes_rows && is_whole).then_some(sweep)
    }

    /// `None` unless `subscript` covers the next dimension, with counters that no other has.
    fn add_dimension(&mut self, subscript: &Expr, unrolled: &[(&Loop, i64)]) -> Option<()> {
        let dimension = self.points.len();
        let is_in = |counter: ValueId| subscript.mentions(|value| value == counter);
        let is_taken =
            |counter: ValueId| self.points.iter().any(|own| own.0.as_value() == Some(counter));
        let mut free = unrolled.iter().filter(|(affine, _)| !is_taken(affine.counter));
        let inner = free.find(|(affine, _)| is_in(affine.counter));
        let (point, factor) =
            inner.map_or((0.into(), 1), |(affine, trips)| (affine.counter.into(), *trips));
        let level =
            self.levels.iter_mut().find(|level| level.dimension.is_none() && is_in(level.counter));
        let (tile, tiles): (Expr, i64) = level.map_or((0.into(), 1), |level| {
            level.dimension = Some(dimension);
            (level.counter.into(), level.trips)
        });
        let is_tiled = *subscript == tile * factor + Expr::clone(&point);
        self.points.push((point, factor));
        let extent = self.shape[dimension];
        (is_tiled && tiles == (extent - 1) / factor + 1).then_some(())
    }

    /// The cells of a dimension that one iteration touches.
    pub fn factor(&self, dimension: usize) -> i64 {
        self.points[dimension].1
    }

    /// The tiles of a dimension that so many `lanes` take.
    fn tiles_in(&self, dimension: usize, lanes: i64) -> Option<i64> {
        let (extent, factor) = (self.shape[dimension], self.factor(dimension));
        let tiles = (extent - 1) / factor + 1;
        match lanes == extent {
            true => Some(tiles),
            false => Some(lanes / factor).filter(|&own| lanes % factor == 0 && tiles % own == 0),
        }
    }

    /// The order of each of `sweeps`, if they have the same.
    pub fn common_order<'a>(
        sweeps: impl Iterator<Item = &'a Self>,
        lanes: &[i64],
    ) -> Option<Vec<usize>> {
        let mut orders: Vec<Vec<usize>> =
            sweeps.map(|sweep| sweep.order(lanes)).collect::<Option<_>>()?;
        orders.dedup();
        (orders.len() <= 1).then(|| orders.concat())
    }

    /// The dimensions in which a row has several groups, outermost first; `None` if groups of `lanes` would be
    /// interrupted.
    fn order(&self, lanes: &[i64]) -> Option<Vec<usize>> {
        let tiles = lanes.iter().enumerate().map(|(at, &lanes)| self.tiles_in(at, lanes));
        let tiles: Vec<i64> = tiles.collect::<Option<_>>()?;
        let (mut order, mut is_within_group) = (Vec::new(), false);
        for level in self.levels.iter().filter(|level| level.trips > 1) {
            let Some(dimension) = level.dimension else {
                is_within_group |= self.end == End::Reader;
                continue;
            };
            if tiles[dimension] < level.trips {
                if is_within_group {
                    return None;
                }
                order.extend((dimension != self.rows).then_some(dimension));
            }
            is_within_group |= tiles[dimension] > 1;
        }
        Some(order)
    }

    /// For `lanes` that have an order.
    pub(super) fn groups(&self, lanes: &[i64]) -> Groups {
        let mut groups = Groups {
            corner: vec![Expr::default(); lanes.len()],
            lane: self.points.iter().map(|(point, _)| point.clone()).collect(),
            moment: Vec::new(),
        };
        for &Level { counter, trips, dimension } in &self.levels {
            let tiles = dimension.and_then(|at| self.tiles_in(at, lanes[at])).unwrap_or(trips);
            let (group, turn) = match tiles {
                _ if tiles == trips => (Expr::default(), counter.into()),
                1 => (counter.into(), Expr::default()),
                _ => (
                    Expr::from(counter).floor_div(tiles),
                    Expr::binary(Operator::Mod, counter.into(), tiles.into()),
                ),
            };
            let due = if self.end == End::Writer { tiles - 1 } else { 0 };
            groups.moment.extend(
                (tiles > 1).then(|| Condition { expr: turn.clone() - due, equality: true }),
            );
            if let Some(at) = dimension {
                groups.corner[at] = group * lanes[at];
                groups.lane[at] = turn * self.factor(at) + groups.lane[at].clone();
            }
        }
        groups
    }

    /// Has the access in `work` use `register`, and puts `transfer` in its iteration. A store also goes on
    /// writing its buffer.
    pub(super) fn graft(&self, work: &mut Vec<Node>, register: Access, transfer: Vec<Node>) {
        let holder = |nodes: &[Node]| {
            let at = nodes.iter().rposition(|node| self.end.count(node, self.buffer) > 0);
            at.expect("the sweep is of these nodes")
        };
        let (mut nodes, mut transfer) = (work, Some(transfer));
        for depth in 0.. {
            let mut at = holder(nodes);
            if let Some(transfer) = transfer.take_if(|_| depth == self.levels.len()) {
                let place = at + usize::from(self.end == End::Writer);
                nodes.splice(place..place, transfer);
                at = holder(nodes);
            }
            match nodes[at].kind {
                Kind::Store { value, .. } => {
                    return nodes.insert(at, Node::store(nodes[at].origin, value, register));
                }
                Kind::Load { result, .. } => {
                    return nodes[at] = Node::load(nodes[at].origin, result, register);
                }
                _ => nodes = nodes[at].bodies_mut().swap_remove(0),
            }
        }
    }
}

impl End {
    /// Its accesses to `buffer` in `node`.
    fn count(self, node: &Node, buffer: ValueId) -> usize {
        let mut count = 0;
        walk(from_ref(node), &mut |inner| {
            let is_ours = matches!(inner.kind, Kind::Store { .. }) == (self == Self::Writer);
            count += usize::from(is_ours && inner.access().is_some_and(|own| own.array == buffer));
        });
        count
    }
}

impl<'a> Surroundings<'a> {
    /// Of the one access within `node`. Loops must count from 0, and guards stand within all that stay.
    fn of(mut node: &'a Node, buffer: ValueId, end: End) -> Option<(Self, &'a Access)> {
        let mut around = Self::default();
        loop {
            let body = match &node.kind {
                Kind::Load { access, .. } | Kind::Store { access, .. } => {
                    return Some((around, access));
                }
                Kind::For(affine) if affine.step == 1 && !affine.parallel => {
                    let (0, trips @ 1..) = affine.constant_range()? else { return None };
                    around.loops.push((affine, u32::try_from(trips).ok()?.into()));
                    if node.stays_a_loop() {
                        around.levels = around.guards.is_empty().then_some(around.loops.len())?;
                    }
                    &affine.body
                }
                Kind::If(branch) if !branch.conditions.is_empty() => {
                    around.guards.extend(&branch.conditions);
                    &branch.then
                }
                _ => return None,
            };
            node = body.iter().find(|inner| end.count(inner, buffer) > 0)?;
        }
    }

    /// Whether the guards hold for each cell of `shape`, in the last iteration of the loops that `subscripts` lack.
    fn reaches_all(&self, subscripts: &[Expr], shape: &[i64], indices: &Indices) -> bool {
        let last = |value: ValueId| {
            let (_, trips) = self.loops.iter().find(|(affine, _)| affine.counter == value)?;
            let moves = subscripts.iter().any(|subscript| subscript.mentions(|own| own == value));
            (!moves).then(|| Expr::from(trips - 1))
        };
        let inside = |(subscript, extent): (&Expr, &i64)| {
            Condition::at_least_zero(-subscript.clone() + (extent - 1))
        };
        let known =
            self.loops.iter().fold(Ranges::default(), |known, (affine, _)| known.within(affine));
        let known = known.given(&Vec::from_iter(subscripts.iter().zip(shape).map(inside)));
        self.guards.iter().all(|guard| {
            known.holds(&Condition {
                expr: indices.resolve(&guard.expr).substitute(&last),
                ..**guard
            })
        })
    }
}
