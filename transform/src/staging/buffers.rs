//! The box of an array that one tile touches, and the loops that copy it.
//!
//! A subscript is split into what stays the same within a tile, and the rest, whose range gives the box. One that
//! cannot be split takes its whole dimension. Reads whose boxes move alike share a buffer. A written array has
//! one buffer, which never moves with the sum; in a lane's dimension its box is exactly the tile's own cells.

use std::slice::from_ref;

use nestfuse_program::{
    Access, Atom, Condition, Expr, Kind, Loop, Node, Opcode, Origin, Ranges, Type, ValueId, Values,
    defined_values, tally, walk, walk_mut,
};
use rustc_hash::FxHashSet;

use super::{
    code::TileLoop,
    rows::Rows,
    shape::{Stageable, lane_dimension},
};

/// One dimension of a box.
#[derive(Clone, Debug, PartialEq)]
struct Span {
    /// In terms of the counters of tiles, and of values from outside the nest. It has no constant.
    moving: Expr,
    /// What is added to that: both ends are inclusive.
    least: i64,
    greatest: i64,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub array: ValueId,
    pub(super) local: ValueId,
    spans: Vec<Span>,
    /// For each dimension, the subscripts beyond which nothing is copied. The second is exclusive.
    limits: Vec<[i64; 2]>,
    /// Where the array has one dimension, and the box several.
    rows: Option<Rows>,
    /// How many of the loops over tiles stand around its copies.
    pub level: usize,
    pub is_loaded: bool,
    pub is_stored: bool,
    origin: Origin,
}

/// Finds the buffers of a nest whose counters already run within a tile.
pub(super) struct Survey<'a> {
    shape: &'a Stageable,
    tiles: &'a [TileLoop],
    values: &'a mut Values,
    inner: FxHashSet<ValueId>,
    buffers: Vec<Buffer>,
    /// The buffer of each access to the bus, in the order of the text.
    served: Vec<usize>,
}

impl Span {
    fn whole(extent: i64) -> Self {
        Self { moving: Expr::default(), least: 0, greatest: extent - 1 }
    }

    fn first(&self) -> Expr {
        self.moving.clone() + self.least
    }

    fn size(&self) -> i64 {
        self.greatest - self.least + 1
    }
}

fn extents(values: &Values, array: ValueId) -> Vec<i64> {
    values[array].as_memref().and_then(|memref| memref.static_shape()).unwrap_or_default()
}

/// The array of a load or a store, affine or not.
fn accessed(node: &Node) -> Option<ValueId> {
    let looked_up =
        || node.opcode().filter(|&opcode| *opcode == Opcode::Load).map(|_| *node.operands()[0]);
    node.access().map(|access| access.array).or_else(looked_up)
}

impl<'a> Survey<'a> {
    /// Makes `nodes` access buffers in place of the arrays on the bus. `known` holds for the counters of `tiles`.
    pub fn rebase(
        shape: &'a Stageable,
        (tiles, known): (&'a [TileLoop], &Ranges),
        nodes: &mut [Node],
        values: &'a mut Values,
    ) -> Vec<Buffer> {
        let inner = defined_values(nodes);
        let mut survey =
            Self { shape, tiles, values, inner, buffers: Vec::new(), served: Vec::new() };
        survey.visit(nodes, known);
        let Self { mut buffers, served, values, .. } = survey;
        for buffer in &mut buffers {
            buffer.settle(shape, tiles, values);
        }
        let mut served = served.into_iter();
        walk_mut(nodes, &mut |node| {
            if accessed(node).is_some_and(|array| shape.staged.contains(&array))
                && let Some(position) = served.next()
            {
                buffers[position].serve(node);
            }
        });
        buffers
    }

    fn visit(&mut self, nodes: &[Node], known: &Ranges) {
        for node in nodes {
            if let Some(array) = accessed(node).filter(|array| self.shape.staged.contains(array)) {
                self.note(node, array, known);
            }
            let within = node.as_loop().map(|affine| known.within(affine));
            node.bodies()
                .into_iter()
                .for_each(|body| self.visit(body, within.as_ref().unwrap_or(known)));
        }
    }

    fn note(&mut self, node: &Node, array: ValueId, known: &Ranges) {
        let (is_stored, rows) = (self.shape.written.contains(&array), self.shape.rows.get(&array));
        let extents = rows.map_or_else(|| extents(self.values, array), |rows| rows.extents.clone());
        let span = |(dimension, &extent): (usize, &i64)| {
            let span =
                node.access().and_then(|access| self.span(&access.subscripts[dimension], known));
            let moves_with_sum = |span: &Span| {
                span.moving.mentions(|value| {
                    self.tiles.iter().any(|own| own.cut.is_sum && own.counter == value)
                })
            };
            let is_useful =
                |span: &Span| if is_stored { !moves_with_sum(span) } else { span.size() < extent };
            span.filter(is_useful).unwrap_or(Span::whole(extent))
        };
        let spans: Vec<Span> = extents.iter().enumerate().map(span).collect();
        let is_alike = |buffer: &Buffer| {
            let mut pairs = buffer.spans.iter().zip(&spans);
            buffer.array == array
                && (is_stored || pairs.all(|(one, other)| one.moving == other.moving))
        };
        let position = self.buffers.iter().position(is_alike).unwrap_or(self.buffers.len());
        self.served.push(position);
        let Some(buffer) = self.buffers.get_mut(position) else {
            let limits = extents.iter().map(|&extent| [0, extent]).collect();
            let origin = node.origin;
            return self.buffers.push(Buffer {
                array,
                local: array,
                spans,
                limits,
                rows: rows.cloned(),
                level: 0,
                is_loaded: true,
                is_stored,
                origin,
            });
        };
        for ((all, own), extent) in buffer.spans.iter_mut().zip(spans).zip(extents) {
            *all = match all.moving == own.moving {
                true => Span {
                    least: all.least.min(own.least),
                    greatest: all.greatest.max(own.greatest),
                    ..own
                },
                false => Span::whole(extent),
            };
        }
    }

    fn span(&self, subscript: &Expr, known: &Ranges) -> Option<Span> {
        let term = |(atom, factor): &(Atom, i64)| Expr::from(atom.clone()) * *factor;
        let stays = |term: &Expr| !term.mentions(|value| self.inner.contains(&value));
        let moving = subscript
            .terms()
            .iter()
            .map(term)
            .filter(stays)
            .fold(Expr::default(), |sum, term| sum + term);
        let rest = subscript.clone() - moving.clone();
        let span = Span { least: known.least(&rest)?, greatest: known.greatest(&rest)?, moving };
        (span.least <= span.greatest && subscript.is_affine_within(i32::MAX as u64)).then_some(span)
    }
}

impl Buffer {
    pub fn shape(&self) -> Vec<i64> {
        self.spans.iter().map(Span::size).collect()
    }

    /// Whether the array cuts short the rows of some tile.
    pub fn has_ragged_rows(&self) -> bool {
        let last = self.spans.last().zip(self.limits.last());
        last.is_some_and(|(span, [first, end])| (end - first) % span.size() != 0)
    }

    /// Gives it its array and its place, once every access is known.
    fn settle(&mut self, shape: &Stageable, tiles: &[TileLoop], values: &mut Values) {
        let moves = |tile: &TileLoop| {
            self.spans.iter().any(|span| span.moving.mentions(|value| value == tile.counter))
        };
        self.level = tiles.iter().rposition(moves).map_or(0, |last| last + 1);
        self.local = self.fresh_array("_tile", values);
        if !self.is_stored {
            return;
        }
        let mut accesses = Vec::new();
        walk(&shape.body, &mut |node| {
            accesses.extend(node.access().filter(|access| access.array == self.array));
        });
        let mut lanes = Vec::new();
        for cut in shape.cuts.iter().filter(|cut| !cut.is_sum) {
            if let Some(dimension) = lane_dimension(&accesses, cut.counter) {
                let first = cut.first + accesses[0].subscripts[dimension].constant;
                let [least, end] = self.limits[dimension];
                self.limits[dimension] = [least.max(first), end.min(first + cut.trips)];
                lanes.push(dimension);
            }
        }
        // Each cell of the box is written before anything reads it, if the body starts by writing its own.
        let is_filled =
            self.spans.iter().enumerate().all(|(at, span)| lanes.contains(&at) || span.size() == 1);
        let mentions = |node: &&Node| tally(from_ref(*node)).contains_key(&self.array);
        let first = shape.body.iter().find(mentions);
        self.is_loaded =
            !is_filled || !first.is_some_and(|node| matches!(node.kind, Kind::Store { .. }));
    }

    pub(super) fn fresh_array(&self, suffix: &str, values: &mut Values) -> ValueId {
        let local = values.fresh(Type::array(&self.shape(), self.element(values)));
        values.name_after(local, self.array, suffix);
        local
    }

    pub fn element(&self, values: &Values) -> Type {
        values[self.array].as_memref().map_or(Type::Index, |memref| memref.element.clone())
    }

    fn serve(&self, node: &mut Node) {
        if let Some(access) = node.access_mut() {
            let pairs = access.subscripts.iter_mut().zip(&self.spans);
            pairs.for_each(|(subscript, span)| *subscript = subscript.clone() - span.first());
        }
        let array = node.operands_mut().into_iter().find(|operand| **operand == self.array);
        array.into_iter().for_each(|array| *array = self.local);
    }

    /// The most cells, within `beat` bits, that each iteration of a copy can move as one aligned word.
    pub fn beat_cells(&self, beat: i64, values: &Values) -> i64 {
        let (Some(span), Some(limits)) = (self.spans.last(), self.limits.last()) else { return 1 };
        let row = match &self.rows {
            Some(rows) => rows.strides.iter().rev().nth(1).copied(),
            None => extents(values, self.array).last().copied(),
        };
        let factors = span.moving.terms().iter().map(|(_, factor)| *factor);
        let lengths: Vec<i64> =
            factors.chain([span.least, span.size()]).chain(*limits).chain(row).collect();
        let bits = i64::from(self.element(values).bits().unwrap_or(64).next_power_of_two().max(8));
        let widths = (0..7).map(|power| 1 << power).filter(|cells| cells * bits <= beat);
        widths.filter(|cells| lengths.iter().all(|length| length % cells == 0)).max().unwrap_or(1)
    }

    /// The nest that fills `local` from the array, or with `is_store` empties it, `cells` at a time.
    pub(super) fn copy(
        &self,
        local: ValueId,
        is_store: bool,
        cells: i64,
        known: &Ranges,
        values: &mut Values,
    ) -> Vec<Node> {
        let counters: Vec<ValueId> = self.spans.iter().map(|_| values.fresh(Type::Index)).collect();
        let mut within: Vec<Expr> = counters.iter().map(|&counter| counter.into()).collect();
        let lane = values.fresh(Type::Index);
        if let Some(last) = within.last_mut().filter(|_| cells > 1) {
            *last = last.clone() + lane;
        }
        let far = within.iter().zip(&self.spans).map(|(own, span)| own.clone() + span.first());
        let subscripts = match &self.rows {
            Some(rows) => vec![rows.flattened(far.collect())],
            None => far.collect(),
        };
        let far = Access { array: self.array, subscripts };
        let near = Access { array: local, subscripts: within };
        let (from, to) = if is_store { (near, far) } else { (far, near) };
        let mut body = self.move_cell(from, to, values);
        if cells > 1 {
            let mut beat = Loop::new(lane, vec![0.into()], vec![cells.into()], body);
            beat.directives.unroll = Some(cells as u32);
            body = vec![Node { origin: self.origin, kind: Kind::For(beat) }];
        }
        for (dimension, &counter) in counters.iter().enumerate().rev() {
            let mut affine = self.clipped_loop(dimension, counter, known, body);
            if dimension + 1 == counters.len() {
                (affine.step, affine.directives.pipeline) = (cells, Some(1));
            }
            body = vec![Node { origin: self.origin, kind: Kind::For(affine) }];
        }
        body
    }

    /// The nest that copies the cells which were loaded into `from` to its own array.
    pub(super) fn copy_from(
        &self,
        from: ValueId,
        known: &Ranges,
        values: &mut Values,
        source: Origin,
    ) -> Vec<Node> {
        let counters: Vec<ValueId> = self.spans.iter().map(|_| values.fresh(Type::Index)).collect();
        let subscripts: Vec<Expr> = counters.iter().map(|&counter| counter.into()).collect();
        let [from, to] =
            [from, self.local].map(|array| Access { array, subscripts: subscripts.clone() });
        let body = self.move_cell(from, to, values);
        counters.iter().enumerate().rfold(body, |body, (dimension, &counter)| {
            let affine = Loop {
                sources: vec![source],
                ..self.clipped_loop(dimension, counter, known, body)
            };
            vec![Node { origin: source, kind: Kind::For(affine) }]
        })
    }

    fn move_cell(&self, from: Access, to: Access, values: &mut Values) -> Vec<Node> {
        let cell = values.fresh(self.element(values));
        vec![Node::load(self.origin, cell, from), Node::store(self.origin, cell, to)]
    }

    /// Over one dimension of the box, as far as that is within its limits.
    fn clipped_loop(
        &self,
        dimension: usize,
        counter: ValueId,
        known: &Ranges,
        body: Vec<Node>,
    ) -> Loop {
        let span = &self.spans[dimension];
        let [first, end] = self.limits[dimension].map(|limit| Expr::from(limit) - span.first());
        let is_needed = |slack: Expr| !known.holds(&Condition::at_least_zero(slack));
        let lower = [Some(0.into()), is_needed(-first.clone()).then_some(first)];
        let upper = [Some(span.size().into()), is_needed(end.clone() - span.size()).then_some(end)];
        let [lower, upper] = [lower, upper].map(|bounds| bounds.into_iter().flatten().collect());
        Loop::new(counter, lower, upper, body)
    }
}
