//! Finds the loops of a grid: perhaps one over sweeps, one over rows, and one over columns.

use std::slice::from_ref;

use nestfuse_program::{
    Access, Expr, Kind, Loop, Node, Origin, Sizes, ValueId, copy, defined_values, remove_dead, walk,
};

use super::{
    borders::Reader,
    table::{Table, classify},
};
use crate::{
    Rewriter, Subject,
    sites::is_plain,
    wavefront::{Place, code::substitute},
};

/// No bound and no subscript has a larger constant.
pub const MAX_CONSTANT: u64 = 1 << 24;
/// With fewer, one strip would end too close to the next for what is promised of their distance.
const LEAST_COLUMNS: i64 = 3;

/// Why a nest is no grid.
pub type Miss = &'static str;

/// One loop.
#[derive(Clone)]
pub struct Span {
    pub counter: ValueId,
    pub first: i64,
    pub last: Expr,
    /// Its iterations; where they are known only at run time, those that an estimate assumes.
    pub trips: i64,
    /// It has no more iterations than this.
    pub most: i64,
}

pub struct Grid {
    pub(super) sweeps: Option<Span>,
    pub(super) rows: Span,
    pub(super) columns: Span,
    /// The tables have one row, which each row of points overwrites.
    pub(super) is_rolling: bool,
    /// The stores that stood in front of each row, in a loop of their own.
    pub(super) prelude: Vec<Node>,
    pub(super) body: Vec<Node>,
    pub(super) tables: Vec<Table>,
    /// The cells that the body reads, and that no point writes.
    pub(super) feeds: Vec<Access>,
    pub(super) readers: Vec<Reader>,
    /// No access beside it could be flattened into its pipeline.
    pub(super) stands_apart: bool,
}

/// Whether some innermost loop stores to an array, and loads a neighbouring cell of it.
pub fn has_recurrence(nest: &Node) -> bool {
    let mut found = false;
    walk(from_ref(nest), &mut |node| {
        let Some(affine) = node.as_loop().filter(|affine| affine.is_innermost()) else { return };
        let mut sides = [Vec::new(), Vec::new()];
        walk(&affine.body, &mut |inner| sides[inner.results().len().min(1)].extend(inner.access()));
        let is_beside = |stored: &Access, loaded: &Access| {
            let mut pairs = stored.subscripts.iter().zip(&loaded.subscripts);
            stored.array == loaded.array
                && pairs.clone().all(|(ours, theirs)| ours.terms() == theirs.terms())
                && pairs.any(|(ours, theirs)| {
                    ours != theirs && ours.mentions(|value| value == affine.counter)
                })
        };
        found |= sides[0].iter().any(|stored| sides[1].iter().any(|own| is_beside(stored, own)));
    });
    found
}

/// The loops of a nest in which each ends with the next, and what stands before the next in each.
pub fn levels(nest: &Node) -> Option<Vec<(&Loop, &[Node])>> {
    let affine = nest.as_loop().filter(|affine| affine.step == 1 && !affine.parallel)?;
    if affine.is_innermost() {
        return Some(vec![(affine, &affine.body)]);
    }
    let (inner, before) = affine.body.split_last()?;
    let is_straight = !before.iter().any(|node| node.is_loop() || node.holds_loop());
    is_straight.then(|| Some([vec![(affine, before)], levels(inner)?].concat()))?
}

impl Span {
    fn of(affine: &Loop, nest: &Node) -> Result<Self, Miss> {
        const UNEVEN: Miss = "its loops do not run over a box, each from a constant";
        let ([first], [end]) = (&affine.lower[..], &affine.upper[..]) else { return Err(UNEVEN) };
        let defined = defined_values(from_ref(nest));
        if [first, end].iter().any(|bound| !bound.is_affine_within(MAX_CONSTANT))
            || end.mentions(|value| defined.contains(&value))
        {
            return Err(UNEVEN);
        }
        let first = first.as_constant().ok_or(UNEVEN)?;
        let [sizes, _] = Sizes::nominal();
        let trips = end.evaluate(&|value| sizes.get(value)).map_or(1, |end| (end - first).max(1));
        let most = if end.as_constant().is_some() { trips } else { MAX_CONSTANT as i64 };
        Ok(Self { counter: affine.counter, first, last: end.clone() - 1, trips, most })
    }

    /// It walks a dimension of `extent` cells.
    fn fit(&mut self, extent: i64) {
        if self.last.as_constant().is_none() {
            self.most = self.most.min(extent).max(1);
            self.trips = self.trips.min(self.most);
        }
    }
}

impl Grid {
    pub(in crate::wavefront) fn of(
        rewriter: &mut Rewriter,
        subject: &Subject,
        place: Place,
    ) -> Result<Self, Miss> {
        let mut nest = vec![place.node().clone()];
        substitute(&mut nest, &|value| rewriter.indices.get(value).cloned());
        let nest = &nest[0];
        if !is_plain(nest, rewriter) {
            return Err("it holds an operation with unknown effects, or an allocation");
        }
        let levels = levels(nest).filter(|levels| (2..=3).contains(&levels.len()));
        let levels = levels.ok_or("code follows an inner loop, or a loop has a step")?;
        let spans = levels.iter().map(|(affine, _)| Span::of(affine, nest));
        let spans = spans.collect::<Result<Vec<_>, _>>()?;
        let [sweeps @ .., rows, columns] = &spans[..] else { unreachable!("there are two") };
        let is_memory = |node: &Node| !node.is_loop() && !node.is_pure();
        let mut grid = Self {
            sweeps: sweeps.first().cloned(),
            rows: rows.clone(),
            columns: columns.clone(),
            is_rolling: false,
            prelude: Vec::new(),
            body: levels[levels.len() - 1].1.to_vec(),
            tables: Vec::new(),
            feeds: Vec::new(),
            readers: Vec::new(),
            stands_apart: place.counters.is_empty()
                || place.siblings.iter().filter(|node| node.is_loop()).count() > 1
                || !place.siblings.iter().any(is_memory),
        };
        let outer: Vec<Node> =
            levels.iter().rev().skip(1).rev().flat_map(|own| own.1).cloned().collect();
        grid.take_sums(nest.origin, &levels, rewriter)?;
        let sunk = grid.sink(&outer);
        classify(&mut grid, rewriter, subject)?;
        grid.set_apart(nest.origin, levels[0].0, &outer, &sunk, rewriter)?;
        grid.check_shape(rewriter)?;
        grid.absorb_neighbours(rewriter, subject, place);
        Ok(grid)
    }

    /// Repeats in the body what it needs of the code between the loops. Gives the cells that are so loaded.
    fn sink(&mut self, outer: &[Node]) -> Vec<Access> {
        let movable = outer.iter().filter(|node| !node.results().is_empty());
        self.body.splice(0..0, movable.cloned());
        remove_dead(&mut self.body, &[]);
        let mut cells = Vec::new();
        let sunk: Vec<Node> = self.body.iter().filter(|own| outer.contains(own)).cloned().collect();
        walk(&sunk, &mut |node| cells.extend(node.access().cloned()));
        cells
    }

    /// Moves the stores between the loops in front of the nest. They may only set the start of their own row,
    /// which no earlier row reads and no point writes.
    fn set_apart(
        &mut self,
        origin: Origin,
        rows: &Loop,
        outer: &[Node],
        sunk: &[Access],
        rewriter: &mut Rewriter,
    ) -> Result<(), Miss> {
        const ENTANGLED: Miss = "the code between its loops takes part in the recurrence";
        let table_of = |cell: &Access| self.tables.iter().find(|own| own.cell.array == cell.array);
        let is_simple = |node: &Node| node.is_pure() || node.access().is_some();
        if !outer.iter().all(is_simple) || sunk.iter().any(|cell| table_of(cell).is_some()) {
            return Err(ENTANGLED);
        }
        if outer.iter().all(|node| !matches!(node.kind, Kind::Store { .. })) {
            return Ok(());
        }
        let is_harmless = |node: &Node| {
            let Some(cell) = node.access() else { return true };
            let is_store = node.results().is_empty();
            match table_of(cell) {
                Some(table) => table.is_left_of(cell, is_store, &self.columns),
                None => !is_store && self.is_apart_from_tables(cell.array, rewriter),
            }
        };
        if self.has_planes() || self.is_rolling || !outer.iter().all(is_harmless) {
            return Err(ENTANGLED);
        }
        let borders =
            Loop::new(rows.counter, rows.lower.clone(), rows.upper.clone(), outer.to_vec());
        self.prelude = copy(&[Node { origin, kind: Kind::For(borders) }], &mut rewriter.values);
        remove_dead(&mut self.prelude, &[]);
        Ok(())
    }

    fn check_shape(&mut self, rewriter: &Rewriter) -> Result<(), Miss> {
        for table in &self.tables {
            let memref = rewriter.values[table.cell.array].as_memref();
            let shape = memref.and_then(|memref| memref.static_shape());
            let shape = shape.ok_or("the shape of its table is known only at run time")?;
            table.row.into_iter().for_each(|dimension| self.rows.fit(shape[dimension]));
            self.columns.fit(shape[table.column]);
        }
        // Each point, and each around the grid, must have a cell of its own.
        let [_, _, left, right] = self.halo();
        let is_cramped = |table: &Table| {
            let stride = table.cell.subscripts[table.column].factor_of(self.rows.counter);
            table.is_flat() && stride.map(i64::abs) < Some(left + self.columns.most + right)
        };
        if self.tables.iter().any(is_cramped) {
            return Err("a row of its table may run into the next");
        }
        if !self.readers.is_empty() && (self.has_planes() || self.is_rolling) {
            return Err("it carries a value from sweep to sweep");
        }
        let is_small = self.rows.most < 2 || self.columns.most < LEAST_COLUMNS;
        if is_small { Err("it has too few rows or columns") } else { Ok(()) }
    }

    /// Whether the old values of the tables run through a plane of points of their own, ahead of the first unit.
    pub(super) fn has_planes(&self) -> bool {
        let reads_ahead = |table: &Table| table.offsets.iter().any(|&offset| offset > [0, 0]);
        self.sweeps.is_some() || !self.is_rolling && self.tables.iter().any(reads_ahead)
    }

    /// The sweeps and the rows that an estimate assumes, and the most rows that there can be.
    pub fn extent(&self) -> [i64; 3] {
        [self.sweeps.as_ref().map_or(1, |sweeps| sweeps.trips), self.rows.trips, self.rows.most]
    }

    /// Whether each lane has cells of its own in a memory.
    pub fn is_banked(&self) -> bool {
        !self.is_rolling && self.tables.iter().any(|table| table.borders.is_none())
    }

    /// The tables that need no memory.
    pub fn contracted(&self) -> impl Iterator<Item = ValueId> {
        self.tables.iter().filter(|table| table.borders.is_some()).map(|table| table.cell.array)
    }
}
