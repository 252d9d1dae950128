//! Copies that stand in for an array: registers for one iteration, and banked buffers for many.
//!
//! Lanes that read one cell under guards of their own would each take a port, since a tool shares only a load
//! that dominates. So the cells that an iteration reads are loaded once, into registers. Nothing that the iteration
//! writes is read that way.
//!
//! An argument that cannot be banked is copied box by box to a buffer that can, and copied back if it is written.
//! Nothing else in the band reaches its memory. Both kinds of copy are cut off at the bounds of the array.

use nestfuse_program::{
    Access, ArrayBuild, Condition, Expr, Kind, Loop, Merge, Node, Ranges, Type, ValueId, walk_mut,
};

use super::{
    Axis, Band, Sums, Tiling, Traffic,
    cells::{Cells, Part, Span},
    generate::Generator,
    traffic::Pattern,
};

impl Traffic {
    /// For each dimension, the first and the last cell that the loops within `outside` reach, from where the
    /// others stand. With `padded`, the lanes past the end of a loop count too.
    fn window(&self, band: &Band, tiling: &Tiling, outside: usize, padded: bool) -> Vec<[i64; 2]> {
        let reach = |axis: usize| {
            let (own, factor) = (&band.axes[axis], tiling.factors[axis]);
            match tiling.order[outside..].contains(&axis) {
                true if padded => own.tiles(factor) * factor,
                true => own.trips,
                false => factor,
            }
        };
        let along = |at: usize| {
            let spans = self.patterns.iter().map(|pattern| pattern.dimensions[at].span(reach));
            spans.fold([i64::MAX, i64::MIN], |[least, greatest], Span { first, count, stride }| {
                [least.min(first), greatest.max(first.saturating_add((count - 1) * stride))]
            })
        };
        (0..self.shape.len()).map(along).collect()
    }

    pub fn buffer_shape(&self, band: &Band, tiling: &Tiling, outside: usize) -> Vec<i64> {
        self.window(band, tiling, outside, true)
            .iter()
            .map(|[first, last]| last - first + 1)
            .collect()
    }

    /// The cycles that it takes to fill a buffer, and to copy it back. Either is 0 if there is no need.
    pub fn copying(&self, band: &Band, tiling: &Tiling, outside: usize) -> [i64; 2] {
        let window = self.window(band, tiling, outside, false);
        let cells =
            window.iter().fold(1i64, |all, [first, last]| all.saturating_mul(last - first + 1));
        let cycles = cells / self.copy_width(band, tiling, outside);
        [!self.is_overwritten(band, tiling, outside), self.is_written()]
            .map(|is_copied| cycles * i64::from(is_copied))
    }

    /// The cells that a copy moves in a cycle: one on each port, if neighbours are in different banks of the buffer.
    fn copy_width(&self, band: &Band, tiling: &Tiling, outside: usize) -> i64 {
        let banks = self
            .footprint(band, tiling, Some(outside))
            .fewest_banks()
            .last()
            .map_or(1, |own| own.banks());
        let row = self
            .window(band, tiling, outside, false)
            .last()
            .map_or(1, |[first, last]| last - first + 1);
        if banks > 1 && row > self.ports && row % self.ports == 0 { self.ports } else { 1 }
    }

    /// Whether the loops within `outside` write all of their box that is in the array, and read none of it first.
    fn is_overwritten(&self, band: &Band, tiling: &Tiling, outside: usize) -> bool {
        let is_fresh = |pattern: &Pattern| match pattern.sum {
            Some(sum) => band.sums[sum].is_started,
            None => pattern.writes,
        };
        let is_stored = |node: &Node| matches!(&node.kind, Kind::Store { access, .. } if access.array == self.array);
        let is_outside = |axis: usize| {
            tiling.order[..outside].contains(&axis)
                && band.axes[axis].tiles(tiling.factors[axis]) > 1
        };
        let dimensions = &self.patterns[0].dimensions;
        let fills = |axis: usize| {
            let mut along = (0..dimensions.len()).filter(|&at| dimensions[at].factors[axis] != 0);
            let own = &band.axes[axis];
            match (along.next(), along.next()) {
                (None, _) => {
                    own.count.as_constant() >= Some(1) && !(own.is_summed && is_outside(axis))
                }
                (Some(at), None) => {
                    let ends = dimensions[at].constants[0] + own.trips == self.shape[at]
                        && self.patterns[0].terms[at] == own.counter.into();
                    dimensions[at].factors.iter().map(|factor| factor.abs()).sum::<i64>() == 1
                        && (!is_outside(axis) || own.trips % tiling.factors[axis] == 0 || ends)
                }
                _ => false,
            }
        };
        let has_one_cell = self.patterns.iter().all(|pattern| {
            let mut pairs = pattern.dimensions.iter().zip(dimensions);
            pairs.all(|(own, first)| own.constants == [first.constants[0]; 2])
        });
        self.patterns.iter().all(is_fresh)
            && has_one_cell
            && band.guard.is_empty()
            && band.code.iter().flatten().any(is_stored)
            && (0..band.axes.len()).all(fills)
    }
}

impl Generator<'_, '_> {
    /// Has `code` read registers where its copies share loads, and gives the code that fills those.
    pub(super) fn share_loads(&mut self, code: &mut [Vec<Node>]) -> Vec<Node> {
        let (band, factors) = (self.band, &self.tiling.factors);
        let overhangs = !self.overhang(false).is_empty() || !self.overhang(true).is_empty();
        let mut nodes = Vec::new();
        for traffic in &band.traffic {
            for pattern in traffic.patterns.iter().filter(|pattern| pattern.is_shareable) {
                let cells = pattern.cells(factors);
                let is_shared = cells.count() < pattern.accesses(band, factors);
                if is_shared && !cells.hull.is_empty() && (pattern.is_hidden || overhangs) {
                    nodes.extend(self.stage(code, traffic.array, pattern, &cells));
                }
            }
        }
        nodes
    }

    fn stage(
        &mut self,
        code: &mut [Vec<Node>],
        array: ValueId,
        pattern: &Pattern,
        cells: &Cells,
    ) -> Vec<Node> {
        let spans = &cells.hull;
        let wide: Vec<usize> = (0..spans.len()).filter(|&at| spans[at].count > 1).collect();
        let shape: Vec<i64> = wide.iter().map(|&at| spans[at].count).collect();
        let registers = self.registers(array, &shape, "_now");
        let mut is_read = false;
        let redirect = |access: &Access| {
            let along = |&at: &usize| {
                let Span { first, stride, .. } = spans[at];
                let moves = pattern.dimensions[at].factors.iter().zip(&self.points);
                let offset = Expr::from((access.subscripts[at].constant - first) / stride);
                moves.fold(offset, |sum, (factor, point)| sum + point.clone() * (factor / stride))
            };
            Access { array: registers, subscripts: wide.iter().map(along).collect() }
        };
        for nodes in code {
            walk_mut(nodes, &mut |node| {
                let Kind::Load { access, .. } = &mut node.kind else { return };
                let terms = access.subscripts.iter().map(|own| own.clone() - own.constant);
                if access.array == array && terms.eq(pattern.terms.iter().cloned()) {
                    *access = redirect(access);
                    is_read = true;
                }
            });
        }
        let parts = if is_read { cells.parts() } else { Vec::new() };
        parts
            .iter()
            .flat_map(|part| self.load_part([array, registers], pattern, spans, part))
            .collect()
    }

    /// Fills one `part` of the `registers` that stand for `spans`.
    fn load_part(
        &mut self,
        [array, registers]: [ValueId; 2],
        pattern: &Pattern,
        spans: &[Span],
        part: &Part,
    ) -> Vec<Node> {
        let counts: Vec<i64> = part.iter().map(|[first, end]| end - first).collect();
        let offsets: Vec<Expr> = counts.iter().map(|&count| self.counter(count, "cell")).collect();
        let place = |at: usize| offsets[at].clone() + part[at][0];
        let cell = |(at, span): (usize, &Span)| {
            self.at_tile(&pattern.terms[at], 0..) + place(at) * span.stride + span.first
        };
        let source = Access { array, subscripts: spans.iter().enumerate().map(cell).collect() };
        let wide = (0..spans.len()).filter(|&at| spans[at].count > 1);
        let target = Access { array: registers, subscripts: wide.map(place).collect() };
        let guard = [self.bounds(&source, &offsets, &counts), self.within_buffer(array)].concat();
        let body = self.load_or_zero(source, target, guard);
        let loops = offsets.iter().zip(counts).rev();
        loops.fold(body, |body, (offset, count)| {
            self.unrolled(self.band.origin, offset, count, body)
        })
    }

    /// The last round of partial sums may go on past the last tile, where a buffer of `array` ends.
    fn within_buffer(&self, array: ValueId) -> Vec<Condition> {
        let (band, tiling) = (self.band, self.tiling);
        let is_buffered = band.traffic.iter().any(|traffic| {
            traffic.array == array
                && traffic.argument.is_some_and(|id| tiling.buffers.contains_key(&id))
        });
        let innermost = band.tile_loops(tiling).next_back();
        let turning = innermost.filter(|_| is_buffered && matches!(tiling.sums, Sums::Partial(_)));
        let is_begun = turning.map(|axis| {
            let Axis { counter, trips, .. } = band.axes[axis];
            Condition::at_least_zero(-self.at_tile(&counter.into(), 0..) + (trips - 1))
        });
        is_begun.into_iter().filter(|condition| !self.known.holds(condition)).collect()
    }

    /// A register that is set in every iteration carries nothing to the next.
    fn load_or_zero(&mut self, source: Access, target: Access, guard: Vec<Condition>) -> Vec<Node> {
        let origin = self.band.origin;
        let element = self.element(source.array);
        let [loaded, result] = [(); 2].map(|()| self.rewriter.values.fresh(element.clone()));
        let load = Node::load(origin, loaded, source);
        if guard.is_empty() {
            return vec![load, Node::store(origin, loaded, target)];
        }
        let mut guarded = Node::branch(origin, guard, vec![load], Vec::new());
        if let Kind::If(branch) = &mut guarded.kind {
            let otherwise = self.rewriter.zero(origin, &element);
            branch.merges.push(Merge { then: loaded, otherwise, result });
        }
        vec![guarded, Node::store(origin, result, target)]
    }

    /// The conditions under which `cell` is in its array, but for those that hold while `offsets` run below `counts`.
    fn bounds(&self, cell: &Access, offsets: &[Expr], counts: &[i64]) -> Vec<Condition> {
        let known = offsets.iter().zip(counts).fold(
            self.known.clone(),
            |known: Ranges, (offset, &count)| {
                let range =
                    [offset.clone(), -offset.clone() + (count - 1)].map(Condition::at_least_zero);
                offset
                    .as_value()
                    .map_or(known.clone(), |counter| known.counting(counter).given(&range))
            },
        );
        let mut bounds = self.rewriter.within_bounds(cell).unwrap_or_default();
        bounds.retain(|bound| !known.holds(bound));
        bounds
    }

    /// `nodes`, which are the loops within `outside`, with a buffer in the place of `traffic`'s array.
    pub(super) fn buffered(
        &mut self,
        mut nodes: Vec<Node>,
        traffic: &Traffic,
        outside: usize,
    ) -> Vec<Node> {
        let (band, tiling, array) = (self.band, self.tiling, traffic.array);
        let footprint = traffic.footprint(band, tiling, Some(outside));
        let buffer = self.array(array, footprint.shape(), "_tile");
        let partitions = footprint.fewest_banks();
        self.rewriter
            .values
            .builds
            .insert(buffer, ArrayBuild { partitions, ..ArrayBuild::default() });
        let corner: Vec<Expr> =
            traffic.patterns[0].terms.iter().map(|terms| self.at_tile(terms, ..outside)).collect();
        let padded = traffic.window(band, tiling, outside, true);
        let redirect = |access: &Access| {
            let along =
                |at: usize| access.subscripts[at].clone() - corner[at].clone() - padded[at][0];
            Access { array: buffer, subscripts: (0..corner.len()).map(along).collect() }
        };
        walk_mut(&mut nodes, &mut |node| {
            if let Some(access) = node.access_mut().filter(|access| access.array == array) {
                *access = redirect(access);
            }
        });
        let [inwards, outwards] = traffic.copying(band, tiling, outside);
        let mut copy = |is_inwards: bool| {
            let pair = |far: Access| {
                if is_inwards { [far.clone(), redirect(&far)] } else { [redirect(&far), far] }
            };
            self.copy(traffic, outside, &corner, &pair)
        };
        let before = if inwards > 0 { copy(true) } else { Vec::new() };
        let after = if outwards > 0 { copy(false) } else { Vec::new() };
        [before, nodes, after].concat()
    }

    /// A pipelined nest over the box at `corner`. For a cell of the array, `pair` gives a source and a target.
    fn copy(
        &mut self,
        traffic: &Traffic,
        outside: usize,
        corner: &[Expr],
        pair: &dyn Fn(Access) -> [Access; 2],
    ) -> Vec<Node> {
        let (band, tiling) = (self.band, self.tiling);
        let window = traffic.window(band, tiling, outside, false);
        let (width, last) = (traffic.copy_width(band, tiling, outside), window.len() - 1);
        let mut counts: Vec<i64> = window.iter().map(|[first, last]| last - first + 1).collect();
        counts[last] /= width;
        counts.push(width);
        let offsets: Vec<Expr> = counts.iter().map(|&count| self.counter(count, "cell")).collect();
        let along = |at: usize| {
            let offset = offsets[at].clone();
            corner[at].clone()
                + window[at][0]
                + if at == last { offset * width + offsets[at + 1].clone() } else { offset }
        };
        let far = Access { array: traffic.array, subscripts: (0..=last).map(along).collect() };
        let guard = self.bounds(&far, &offsets, &counts);
        let [from, to] = pair(far);
        let body = self.rewriter.transfer(band.origin, from, to, guard);
        let body = self.unrolled(band.origin, &offsets[last + 1], width, body);
        let loops = offsets[..=last]
            .iter()
            .zip(&counts)
            .filter_map(|(offset, &count)| Some((offset.as_value()?, count)));
        loops.rev().enumerate().fold(body, |body, (depth, (counter, count))| {
            let mut affine = Loop::new(counter, vec![0.into()], vec![count.into()], body);
            affine.directives.pipeline = (depth == 0).then_some(1);
            vec![Node { origin: band.origin, kind: Kind::For(affine) }]
        })
    }

    pub(super) fn element(&self, array: ValueId) -> Type {
        self.rewriter.element(array).expect("only numbers are held")
    }

    /// A new array for cells of `source`, which it is named after.
    pub(super) fn array(&mut self, source: ValueId, shape: &[i64], suffix: &str) -> ValueId {
        let array = self.rewriter.array(Type::array(shape, self.element(source)));
        self.rewriter.values.name_after(array, source, suffix);
        self.rewriter.entry.push(Node::alloca(self.band.origin, array));
        array
    }

    /// The same, with a register for each cell. One of no dimensions becomes a value.
    pub(super) fn registers(&mut self, source: ValueId, shape: &[i64], suffix: &str) -> ValueId {
        let array = self.array(source, shape, suffix);
        if shape.is_empty() {
            self.slots.push(array);
        } else {
            self.rewriter.values.set_cyclic(array, shape);
        }
        array
    }
}
