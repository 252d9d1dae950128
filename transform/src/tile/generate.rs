//! The code of a tiling that [`Band::check`] has accepted.
//!
//! A counter becomes `factor * tile + point`. The loops over tiles are perfectly nested, so that the tool flattens
//! them, and the innermost is pipelined. A lane holds each of its sums in a register: it takes it up once, from
//! the start in the first tile of the summed loops and from memory in the others, and puts it down once.

use std::ops::RangeBounds;

use nestfuse_program::{
    Access, Condition, Expr, Kind, Loop, Node, Origin, Ranges, Type, ValueId, remove_dead, walk_mut,
};

use super::{Axis, Band, Sum, Sums, Tiling, footprint::shiftable, sums::Fold};
use crate::Rewriter;

pub(super) struct Generator<'r, 'a> {
    pub rewriter: &'r mut Rewriter<'a>,
    pub band: &'r Band,
    pub tiling: &'r Tiling,
    loops: Vec<TileLoop>,
    /// For each axis, the number of its tile, and the counter of its point loop or 0.
    tiles: Vec<Expr>,
    pub points: Vec<Expr>,
    /// Of the loops over tiles.
    pub known: Ranges,
    /// The cells that become values.
    pub slots: Vec<ValueId>,
    /// For each sum, the slot that a lane holds it in.
    held: Vec<Access>,
}

struct TileLoop {
    axis: usize,
    counter: ValueId,
    end: Expr,
}

impl Rewriter<'_> {
    pub(super) fn tile(&mut self, band: &Band, tiling: &Tiling) -> Vec<Node> {
        let mut generator = Generator {
            rewriter: self,
            band,
            tiling,
            loops: Vec::new(),
            tiles: vec![Expr::default(); band.axes.len()],
            points: Vec::new(),
            known: band.known.clone(),
            slots: Vec::new(),
            held: Vec::new(),
        };
        generator.open_loops();
        generator.all()
    }
}

fn folded(sum: &Sum) -> &Fold {
    sum.fold.as_ref().expect("the tiling was checked")
}

impl Generator<'_, '_> {
    fn open_loops(&mut self) {
        let (band, tiling) = (self.band, self.tiling);
        let innermost = band.tile_loops(tiling).next_back();
        for axis in band.tile_loops(tiling) {
            let factor = tiling.factors[axis];
            let end = (band.axes[axis].count.clone() + (factor - 1)).floor_div(factor);
            self.tiles[axis] = match tiling.sums {
                Sums::Partial(count) if innermost == Some(axis) => {
                    let round =
                        self.open_loop(axis, (end + (count - 1)).floor_div(count), "_round");
                    round * count + self.open_loop(axis, count.into(), "_turn")
                }
                _ => self.open_loop(axis, end, if factor > 1 { "_tile" } else { "" }),
            };
        }
    }

    fn open_loop(&mut self, axis: usize, end: Expr, suffix: &str) -> Expr {
        if end.as_constant() == Some(1) {
            return Expr::default();
        }
        let counter = self.rewriter.values.fresh(Type::Index);
        self.rewriter.values.name_after(counter, self.band.axes[axis].counter, suffix);
        let range = Loop::new(counter, vec![0.into()], vec![end.clone()], Vec::new());
        self.known = self.known.within(&range);
        self.loops.push(TileLoop { axis, counter, end });
        counter.into()
    }

    fn all(&mut self) -> Vec<Node> {
        let (band, tiling) = (self.band, self.tiling);
        self.held = (band.sums.iter())
            .map(|sum| Access::scalar(self.registers(sum.cell.array, &[], "_sum")))
            .collect();
        let mut code = band.code.clone();
        for nodes in &mut code {
            walk_mut(nodes, &mut |node| {
                let Some(access) = node.access_mut() else { return };
                if let Some(sum) = band.sums.iter().position(|sum| sum.cell == *access) {
                    access.clone_from(&self.held[sum]);
                }
            });
        }
        let (mut nodes, mut after) = match tiling.sums {
            Sums::Partial(count) => self.in_turns(code, count),
            _ => (self.iteration(code, Self::lane), Vec::new()),
        };
        let mut is_innermost = true;
        for (outside, &axis) in tiling.order.iter().enumerate().rev() {
            for TileLoop { counter, end, .. } in
                self.loops.iter().rev().filter(|own| own.axis == axis)
            {
                let mut affine = Loop::new(*counter, vec![0.into()], vec![end.clone()], nodes);
                if std::mem::take(&mut is_innermost) {
                    affine.directives.pipeline = tiling.interval.or(Some(1));
                    affine.directives.distance = band.proved_distance(tiling);
                }
                nodes = vec![Node { origin: band.axes[axis].origin, kind: Kind::For(affine) }];
            }
            if outside == 0 {
                nodes.append(&mut after);
            }
            for traffic in &band.traffic {
                if traffic.argument.and_then(|id| tiling.buffers.get(&id)) == Some(&outside) {
                    nodes = self.buffered(nodes, traffic, outside);
                    // A pipeline around a copy would unroll it, and the band's distances say nothing of it.
                    is_innermost = false;
                }
            }
        }
        nodes
    }

    /// The shared loads, and the point loops over the lanes, around what `lane` makes of `code`.
    fn iteration(
        &mut self,
        mut code: [Vec<Node>; 3],
        lane: impl FnOnce(&mut Self, [Vec<Node>; 3]) -> Vec<Node>,
    ) -> Vec<Node> {
        let (band, tiling) = (self.band, self.tiling);
        let point = |(axis, &factor): (&Axis, &i64)| {
            let point = self.counter(factor, "");
            if let Some(counter) = point.as_value() {
                self.rewriter.values.name_after(counter, axis.counter, "");
            }
            point
        };
        self.points = band.axes.iter().zip(&tiling.factors).map(point).collect();
        let mut nodes = self.share_loads(&mut code);
        let body = lane(self, code);
        let guard = [band.guard.clone(), self.overhang(false)].concat();
        nodes.extend(self.over_points(false, self.guarded(guard, body, Vec::new())));
        walk_mut(&mut nodes, &mut |node| {
            node.substitute(&|value| {
                let axis = band.axes.iter().position(|axis| axis.counter == value)?;
                Some(
                    self.tiles[axis].clone() * self.tiling.factors[axis]
                        + self.points[axis].clone(),
                )
            });
        });
        self.rewriter.promote(&mut nodes, &self.slots);
        remove_dead(&mut nodes, &[]);
        nodes
    }

    fn lane(&mut self, [start, step, finish]: [Vec<Node>; 3]) -> Vec<Node> {
        let summed = || self.loops.iter().filter(|own| self.band.axes[own.axis].is_summed);
        let equal = |expr: Expr| Condition { expr, equality: true };
        let first: Vec<_> = summed().map(|own| equal(own.counter.into())).collect();
        let last: Vec<_> = summed().map(|own| equal(own.end.clone() - 1 - own.counter)).collect();
        let cells: Vec<Access> = self.band.sums.iter().map(|sum| sum.cell.clone()).collect();
        if !self.tiling.local_sums {
            let mut nodes = match start.is_empty() {
                true => self.take_up(&cells),
                false => self.opening(first, start, &cells),
            };
            nodes.extend(self.steps(step));
            nodes.extend(self.guarded(last, finish, Vec::new()));
            nodes.extend(self.put_down(&cells, |_| true));
            return nodes;
        }
        let interleaved: Vec<usize> = self.band.interleaved(self.tiling).collect();
        // Rows are padded, so that no address needs a multiplier.
        let turns = interleaved.iter().enumerate().map(|(at, &axis)| {
            let tiles = self.band.axes[axis].tiles(self.tiling.factors[axis]);
            (self.tiles[axis].clone(), if at == 0 { tiles } else { shiftable(tiles) })
        });
        let buffers = if first.is_empty() { Vec::new() } else { self.sum_buffers(turns.collect()) };
        let mut nodes = self.opening(first, start, &buffers);
        nodes.extend(self.steps(step));
        nodes.extend(self.put_down(&buffers, |_| true));
        let closing = [finish, self.put_down(&cells, |sum| !sum.is_private)].concat();
        nodes.extend(self.guarded(last, closing, Vec::new()));
        nodes
    }

    /// The body of the pipeline, which adds to `count` partial sums in turn, and the code after it, which adds those.
    fn in_turns(
        &mut self,
        [start, step, finish]: [Vec<Node>; 3],
        count: i64,
    ) -> (Vec<Node>, Vec<Node>) {
        let band = self.band;
        let (turn, rounds) = self.loops.split_last().expect("the tiling was checked");
        let turn = Expr::from(turn.counter);
        let first = rounds
            .iter()
            .map(|own| Condition { expr: own.counter.into(), equality: true })
            .collect();
        let mut partial = Vec::new();
        let body = self.iteration([Vec::new(), step, Vec::new()], |own, [_, step, _]| {
            partial = own.sum_buffers(vec![(turn, count)]);
            let held = band.sums.iter().zip(own.held.clone());
            let cleared = held.map(|(sum, slot)| own.clear(folded(sum), &slot)).collect();
            let resumed = own.take_up(&partial);
            [
                own.guarded(first, cleared, resumed),
                own.steps(step),
                own.put_down(&partial, |_| true),
            ]
            .concat()
        });
        let after = self.iteration([start, Vec::new(), finish], |own, [start, _, finish]| {
            let mut nodes = own.opening(Vec::new(), start, &[]);
            for ((sum, buffer), slot) in band.sums.iter().zip(partial).zip(own.held.clone()) {
                let terms = own.registers(sum.cell.array, &[count], "_terms");
                let turn = own.counter(count, "turn");
                let subscripts =
                    own.lane_points().into_iter().map(|(point, _)| point).chain([turn.clone()]);
                let from = Access { subscripts: subscripts.collect(), ..buffer };
                let to = Access { array: terms, subscripts: vec![turn.clone()] };
                let body = own.rewriter.transfer(band.origin, from, to, Vec::new());
                nodes.extend(own.unrolled(band.origin, &turn, count, body));
                nodes.extend(own.tree(folded(sum), terms, count, &slot));
            }
            let cells: Vec<Access> = band.sums.iter().map(|sum| sum.cell.clone()).collect();
            [nodes, finish, own.put_down(&cells, |sum| !sum.is_private)].concat()
        });
        (body, after)
    }

    /// Starts the sums where `first` holds, and otherwise takes them up from `homes`.
    fn opening(&mut self, first: Vec<Condition>, start: Vec<Node>, homes: &[Access]) -> Vec<Node> {
        let mut opening = Vec::new();
        for (sum, slot) in self.band.sums.iter().zip(&self.held).filter(|(sum, _)| !sum.is_started)
        {
            opening.extend(self.rewriter.transfer(
                self.band.origin,
                sum.cell.clone(),
                slot.clone(),
                Vec::new(),
            ));
        }
        let resuming = self.take_up(homes);
        self.guarded(first, [opening, start].concat(), resuming)
    }

    fn take_up(&mut self, homes: &[Access]) -> Vec<Node> {
        let transfer = |(home, slot): (&Access, &Access)| {
            self.rewriter.transfer(self.band.origin, home.clone(), slot.clone(), Vec::new())
        };
        homes.iter().zip(&self.held).flat_map(transfer).collect()
    }

    fn put_down(&mut self, homes: &[Access], is_wanted: impl Fn(&Sum) -> bool) -> Vec<Node> {
        let wanted =
            homes.iter().zip(&self.held).zip(&self.band.sums).filter(|(_, sum)| is_wanted(sum));
        let transfer = |((home, slot), _): ((&Access, &Access), _)| {
            self.rewriter.transfer(self.band.origin, slot.clone(), home.clone(), Vec::new())
        };
        wanted.flat_map(transfer).collect()
    }

    /// For each sum, this lane's cell of a new buffer. It has a bank for each lane, and in that a cell for each of `turns`.
    fn sum_buffers(&mut self, turns: Vec<(Expr, i64)>) -> Vec<Access> {
        let lanes = self.lane_points();
        let banks: Vec<i64> =
            lanes.iter().map(|(_, count)| *count).chain(turns.iter().map(|_| 1)).collect();
        let (subscripts, shape): (Vec<Expr>, Vec<i64>) = lanes.into_iter().chain(turns).unzip();
        let band = self.band;
        let buffer = |sum: &Sum| {
            let array = self.array(sum.cell.array, &shape, "_sums");
            if banks.iter().any(|&count| count > 1) {
                self.rewriter.values.set_cyclic(array, &banks);
            }
            Access { array, subscripts: subscripts.clone() }
        };
        band.sums.iter().map(buffer).collect()
    }

    /// The counter and the factor of each point loop over lanes.
    fn lane_points(&self) -> Vec<(Expr, i64)> {
        let all = self.points.iter().cloned().zip(self.tiling.factors.iter().copied());
        let lanes =
            all.zip(&self.band.axes).filter(|((_, factor), axis)| *factor > 1 && !axis.is_summed);
        lanes.map(|(point, _)| point).collect()
    }

    /// A lane's steps in one tile of the summed loops.
    fn steps(&mut self, mut step: Vec<Node>) -> Vec<Node> {
        let (band, factors) = (self.band, &self.tiling.factors);
        if self.tiling.sums == Sums::InOrder {
            return self.over_points(true, self.guarded(self.overhang(true), step, Vec::new()));
        }
        let [_, count] = band.copies(factors);
        let summed = (0..factors.len()).filter(|&axis| band.axes[axis].is_summed);
        let position = summed
            .fold(Expr::default(), |outer, axis| outer * factors[axis] + self.points[axis].clone());
        let (mut before, mut after, mut trees) = (Vec::new(), Vec::new(), Vec::new());
        for (sum, slot) in band.sums.iter().zip(self.held.clone()) {
            let term = Access::scalar(self.registers(sum.cell.array, &[], "_term"));
            folded(sum).take_term(&mut step, &slot, &term, band.origin);
            before.push(self.clear(folded(sum), &term));
            if count == 1 {
                trees.extend(self.add(folded(sum), slot, term));
                continue;
            }
            let terms = self.registers(sum.cell.array, &[count], "_terms");
            let place = Access { array: terms, subscripts: vec![position.clone()] };
            after.extend(self.rewriter.transfer(band.origin, term, place, Vec::new()));
            trees.extend(self.tree(folded(sum), terms, count, &slot));
        }
        let body = [before, self.guarded(self.overhang(true), step, Vec::new()), after].concat();
        [self.over_points(true, body), trees].concat()
    }

    /// That a point is not past the end of its loop, for the summed axes or the others whose last tile may be short.
    pub fn overhang(&self, is_summed: bool) -> Vec<Condition> {
        let may_overhang = |&(at, axis): &(usize, &Axis)| {
            let factor = self.tiling.factors[at];
            let ends =
                self.loops.iter().filter(|own| own.axis == at).map(|own| own.end.as_constant());
            let covered = ends.product::<Option<i64>>().map(|tiles| tiles * factor);
            axis.is_summed == is_summed
                && covered.map_or(factor > 1, |covered| covered != axis.trips)
        };
        let axes = self.band.axes.iter().enumerate().filter(may_overhang);
        axes.map(|(_, axis)| Condition::at_least_zero(axis.count.clone() - axis.counter - 1))
            .collect()
    }

    /// `expr` at the first point of the present tile of the axes at `places` in the order, and at 0 of the others.
    pub fn at_tile(&self, expr: &Expr, places: impl RangeBounds<usize>) -> Expr {
        expr.substitute(&|value| {
            let order = &self.tiling.order;
            let place = order.iter().position(|&axis| self.band.axes[axis].counter == value)?;
            let factor =
                if places.contains(&place) { self.tiling.factors[order[place]] } else { 0 };
            Some(self.tiles[order[place]].clone() * factor)
        })
    }

    fn guarded(
        &self,
        conditions: Vec<Condition>,
        then: Vec<Node>,
        otherwise: Vec<Node>,
    ) -> Vec<Node> {
        match conditions.is_empty() {
            true => then,
            false => vec![Node::branch(self.band.origin, conditions, then, otherwise)],
        }
    }

    fn over_points(&self, is_summed: bool, body: Vec<Node>) -> Vec<Node> {
        let axes =
            self.band.axes.iter().enumerate().filter(|(_, axis)| axis.is_summed == is_summed);
        axes.rev().fold(body, |body, (at, axis)| {
            self.unrolled(axis.origin, &self.points[at], self.tiling.factors[at], body)
        })
    }

    /// A new counter for a loop of `trips`, or 0 if that would have one iteration.
    pub fn counter(&mut self, trips: i64, name: &str) -> Expr {
        if trips == 1 {
            return Expr::default();
        }
        let counter = self.rewriter.values.fresh(Type::Index);
        if !name.is_empty() {
            self.rewriter.values.set_name(counter, name);
        }
        counter.into()
    }

    /// A point loop over what [`Self::counter`] gave.
    pub fn unrolled(
        &self,
        origin: Origin,
        counter: &Expr,
        trips: i64,
        body: Vec<Node>,
    ) -> Vec<Node> {
        let Some(counter) = counter.as_value() else { return body };
        let mut affine = Loop::new(counter, vec![0.into()], vec![trips.into()], body);
        affine.directives.unroll = Some(trips as u32);
        vec![Node { origin, kind: Kind::For(affine) }]
    }
}
