//! Sorts the accesses of a grid's body: the tables that it writes, at which offsets it reads them, and the rest.

use nestfuse_program::{
    Access, Expr, Kind, Node, Opcode, Overlap, Protocol, ValueId, defined_values, walk,
};

use super::{
    borders::Border,
    grid::{Grid, MAX_CONSTANT, Miss, Span},
};
use crate::{Rewriter, Subject};

/// The farthest that a point may read, in rows or in columns.
const MAX_REACH: i64 = 8;

/// An array of which each point writes one cell.
pub struct Table {
    pub cell: Access,
    /// The dimensions that the two counters walk.
    pub row: Option<usize>,
    pub column: usize,
    /// The other cells that a point reads, by the rows and the columns from it to the point that writes them.
    pub offsets: Vec<[i64; 2]>,
    /// A point may read or leave what its own cell held.
    pub keeps_old: bool,
    /// If the table needs no memory: what sets the cells around the grid.
    pub borders: Option<Vec<Border>>,
}

/// Fills in the tables and the feeds of `grid`.
pub fn classify(grid: &mut Grid, rewriter: &Rewriter, subject: &Subject) -> Result<(), Miss> {
    let body = grid.body.clone();
    let defined = defined_values(&body);
    let is_regular = |cell: &Access| {
        cell.subscripts.iter().all(|subscript| {
            subscript.is_affine_within(MAX_CONSTANT)
                && !subscript.mentions(|value| defined.contains(&value))
        })
    };
    let mut nodes = Vec::new();
    walk(&body, &mut |node| nodes.push(node));
    let sums: Vec<ValueId> = grid.readers.iter().map(|reader| reader.partial).collect();
    nodes.retain(|node| node.access().is_none_or(|cell| !sums.contains(&cell.array)));
    for cell in nodes.iter().filter(|node| node.results().is_empty()).filter_map(|own| own.access())
    {
        match grid.tables.iter().find(|table| table.cell.array == cell.array) {
            Some(table) if table.cell == *cell => {}
            None if is_regular(cell) && rewriter.element(cell.array).is_some() => {
                grid.add_table(cell, rewriter)?;
            }
            _ => return Err("a point writes several cells of an array, or one that is not affine"),
        }
    }
    for node in nodes {
        let is_stream = |cell: &Access| {
            matches!(subject.protocol(cell.array), Some(Protocol::Stream { .. }))
                || rewriter.values.channels.contains_key(&cell.array)
        };
        match &node.kind {
            _ if node.access().is_some_and(is_stream) => return Err("it uses a stream"),
            Kind::Load { access, .. } => grid.add_load(access, is_regular(access), rewriter)?,
            Kind::Operation(_) if grid.disturbs(node, rewriter) => {
                return Err(
                    "an operation that is no affine access writes memory, or reads a table",
                );
            }
            _ => {}
        }
    }
    let has_recurrence = grid.tables.iter().any(|table| !table.offsets.is_empty());
    if has_recurrence { Ok(()) } else { Err("no point reads the cell of another") }
}

/// Whether `nodes` are sure to store `cell` before they load it; `None` if they may do neither.
fn is_overwritten(nodes: &[Node], cell: &Access) -> Option<bool> {
    nodes.iter().find_map(|node| {
        if node.access() == Some(cell) {
            return Some(node.results().is_empty());
        }
        let sides: Vec<_> = node.bodies().iter().map(|body| is_overwritten(body, cell)).collect();
        let is_branch = matches!(node.kind, Kind::If(_)) || node.opcode() == Some(&Opcode::If);
        let is_sure = is_branch && sides == [Some(true); 2];
        if sides.contains(&Some(false)) { Some(false) } else { is_sure.then_some(true) }
    })
}

impl Grid {
    fn add_table(&mut self, cell: &Access, rewriter: &Rewriter) -> Result<(), Miss> {
        const ASKEW: Miss = "a cell that it writes does not move by one with each row and column";
        let walked = |span: &Span| {
            let factors = cell.subscripts.iter().map(|subscript| subscript.factor_of(span.counter));
            let moving: Vec<_> = factors.enumerate().filter(|(_, own)| *own != Some(0)).collect();
            match moving[..] {
                [] => Ok(None),
                [(dimension, Some(factor))] => Ok(Some((dimension, factor))),
                _ => Err(ASKEW),
            }
        };
        let Some((column, 1 | -1)) = walked(&self.columns)? else { return Err(ASKEW) };
        let row = match walked(&self.rows)? {
            Some((row, factor)) if (row == column) == (factor.abs() == 1) => return Err(ASKEW),
            row => row.map(|(row, _)| row),
        };
        let is_swept = |sweeps: &Span| row.is_some() && walked(sweeps) == Ok(None);
        let is_unlike = |other: &Table| other.row.is_some() != row.is_some();
        if !self.sweeps.as_ref().is_none_or(is_swept) || self.tables.iter().any(is_unlike) {
            return Err(ASKEW);
        }
        let place = rewriter.memory.place(cell.array);
        if !self.is_apart_from_tables(cell.array, rewriter)
            || rewriter.memory.overlap(&place, &place) != Overlap::BySubscripts
        {
            return Err("the arrays that it writes may overlap");
        }
        self.is_rolling = row.is_none();
        let keeps_old = is_overwritten(&self.body, cell) != Some(true);
        let (cell, offsets) = (cell.clone(), Vec::new());
        self.tables.push(Table { cell, row, column, offsets, keeps_old, borders: None });
        Ok(())
    }

    fn add_load(
        &mut self,
        cell: &Access,
        is_regular: bool,
        rewriter: &Rewriter,
    ) -> Result<(), Miss> {
        const IRREGULAR: Miss =
            "a cell that it reads is not a near neighbour of the one that it writes";
        if let Some(table) = self.tables.iter_mut().find(|table| table.cell.array == cell.array) {
            let offset = table.offset(cell, [&self.rows, &self.columns]).ok_or(IRREGULAR)?;
            match (table.is_in_plane(cell), offset) {
                (true, [0, 0]) => return Ok(()),
                (true, _) if offset.iter().all(|gap| gap.abs() <= MAX_REACH) => {
                    table.offsets.push(offset);
                    return Ok(());
                }
                (false, [0, 0]) => {}
                _ => return Err(IRREGULAR),
            }
        } else if !self.is_apart_from_tables(cell.array, rewriter) {
            return Err("an array that it reads may overlap one that it writes");
        }
        let can_wait =
            rewriter.element(cell.array).is_some() && rewriter.within_bounds(cell).is_some();
        if is_regular && can_wait && !self.feeds.contains(cell) {
            self.feeds.push(cell.clone());
        }
        Ok(())
    }

    pub(super) fn is_apart_from_tables(&self, array: ValueId, rewriter: &Rewriter) -> bool {
        let memory = &rewriter.memory;
        self.tables.iter().all(|table| {
            memory.overlap(&memory.place(table.cell.array), &memory.place(array)) == Overlap::Never
        })
    }

    fn disturbs(&self, node: &Node, rewriter: &Rewriter) -> bool {
        rewriter.memory.own_touches(node).into_iter().flatten().any(|touch| {
            touch.writes || self.tables.iter().any(|table| rewriter.meets(&touch, table.cell.array))
        })
    }
}

impl Table {
    /// The rows and the columns from a point to the one whose cell is level with `cell`, if those are constants.
    pub fn offset(&self, cell: &Access, [rows, columns]: [&Span; 2]) -> Option<[i64; 2]> {
        let pairs = cell.subscripts.iter().zip(&self.cell.subscripts);
        let gaps = pairs.map(|(read, own)| (read.clone() - own.clone()).as_constant());
        let gaps = gaps.map(|gap| gap.filter(|gap| gap.unsigned_abs() <= MAX_CONSTANT));
        let gaps: Vec<i64> = gaps.collect::<Option<_>>()?;
        let factor =
            |dimension: usize, span: &Span| self.cell.subscripts[dimension].factor_of(span.counter);
        let direction = factor(self.column, columns)?;
        let Some(row) = self.row else { return Some([0, gaps[self.column] * direction]) };
        let stride = factor(row, rows)?;
        let down = (gaps[row] + stride.abs() / 2).div_euclid(stride.abs()) * stride.signum();
        let across = gaps[self.column] - if self.is_flat() { down * stride } else { 0 };
        Some([down, across * direction])
    }

    /// Whether its rows lie end to end in one dimension.
    pub fn is_flat(&self) -> bool {
        self.row == Some(self.column)
    }

    /// Whether `cell` has the table's subscripts in the dimensions that the grid does not walk.
    pub fn is_in_plane(&self, cell: &Access) -> bool {
        let pairs = cell.subscripts.iter().zip(&self.cell.subscripts).enumerate();
        let mut fixed = pairs.filter(|&(at, _)| at != self.column && Some(at) != self.row);
        cell.array == self.cell.array && fixed.all(|(_, (ours, theirs))| ours == theirs)
    }

    /// Whether `cell` comes before the first of `columns`, and if it is stored, in the point's own row.
    pub fn is_left_of(&self, cell: &Access, is_store: bool, columns: &Span) -> bool {
        let own = &self.cell.subscripts[self.column];
        let first =
            own.substitute(&|value| (value == columns.counter).then(|| columns.first.into()));
        let direction = own.factor_of(columns.counter).unwrap_or(0);
        let gap: Expr = (first - cell.subscripts[self.column].clone()) * direction;
        let is_own_row =
            self.row.is_some_and(|row| cell.subscripts[row] == self.cell.subscripts[row]);
        gap.as_constant().is_some_and(|gap| gap > 0 && !self.is_flat())
            && (!is_store || is_own_row && self.is_in_plane(cell))
    }
}
