//! Gives back its rows to an array on the bus that is indexed by hand, as `a[i * 1024 + k]`.
//!
//! A width is taken only if the loops' bounds keep the column of every access within it. Different subscripts
//! then name different cells, and each cell of the extents lies in the array, so a box of them can be copied.

use nestfuse_program::{Expr, Node, Opcode, Ranges, ValueId, walk_mut};

/// How the cells that a nest names lie in an array.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rows {
    pub extents: Vec<i64>,
    /// Of the dimensions, in the one that the array has.
    pub strides: Vec<i64>,
}

/// An access: what is known at it, and its subscripts so far.
type Sighting = (Ranges, Vec<Expr>);

impl Rows {
    /// Gives each access of `nodes` to `array`, which has `cells` in one dimension, a subscript for each of the rows'.
    pub fn recover(nodes: &mut [Node], array: ValueId, cells: i64) -> Option<Self> {
        let mut sightings = Vec::new();
        collect(nodes, array, &Ranges::default(), &mut sightings)?;
        let mut rows = Self { extents: vec![cells], strides: vec![1] };
        while let Some(finer) = rows.split(&mut sightings) {
            rows = finer;
        }
        let mut subscripts = sightings.into_iter().map(|(_, subscripts)| subscripts);
        walk_mut(nodes, &mut |node| {
            if let Some(access) = node.access_mut().filter(|access| access.array == array) {
                access.subscripts = subscripts.next().unwrap_or_default();
            }
        });
        (rows.extents.len() > 1).then_some(rows)
    }

    /// The subscript that the array itself takes.
    pub fn flattened(&self, subscripts: Vec<Expr>) -> Expr {
        let scaled = subscripts.into_iter().zip(&self.strides).map(|(own, &stride)| own * stride);
        scaled.fold(Expr::default(), |sum, term| sum + term)
    }

    /// With the first dimension as two, at the least width that suits every access.
    fn split(&self, sightings: &mut [Sighting]) -> Option<Self> {
        let terms = sightings.iter().flat_map(|(_, subscripts)| subscripts[0].terms());
        let mut widths: Vec<i64> = terms.map(|(_, factor)| factor.saturating_abs()).collect();
        widths.retain(|width| (2..self.extents[0]).contains(width));
        widths.sort_unstable();
        widths.into_iter().find_map(|width| self.split_at(width, sightings))
    }

    fn split_at(&self, width: i64, sightings: &mut [Sighting]) -> Option<Self> {
        let parts = sightings.iter().map(|(known, own)| divided(&own[0], width, known));
        let parts: Vec<([Expr; 2], i64)> = parts.collect::<Option<_>>()?;
        let columns = parts.iter().map(|&(_, columns)| columns).max()?;
        let rows = (self.extents[0] - columns).div_euclid(width) + 1;
        // The array may end within its last row.
        let is_within = |((known, _), ([row, _], _)): (&Sighting, &([Expr; 2], i64))| {
            rows * width >= self.extents[0] || known.greatest(row).is_some_and(|last| last < rows)
        };
        if columns < 2 || !sightings.iter().zip(&parts).all(is_within) {
            return None;
        }
        for ((_, subscripts), (both, _)) in sightings.iter_mut().zip(parts) {
            subscripts.splice(..1, both);
        }
        Some(Self {
            extents: [&[rows, columns], &self.extents[1..]].concat(),
            strides: [&[width * self.strides[0]], &self.strides[..]].concat(),
        })
    }
}

/// `None` if the array is also looked up.
fn collect(
    nodes: &[Node],
    array: ValueId,
    known: &Ranges,
    sightings: &mut Vec<Sighting>,
) -> Option<()> {
    for node in nodes {
        if node.opcode() == Some(&Opcode::Load) && *node.operands()[0] == array {
            return None;
        }
        let access = node.access().filter(|access| access.array == array);
        sightings.extend(access.map(|access| (known.clone(), access.subscripts.clone())));
        let within = node.as_loop().map(|affine| known.within(affine));
        for body in node.bodies() {
            collect(body, array, within.as_ref().unwrap_or(known), sightings)?;
        }
    }
    Some(())
}

/// The row and the column of `subscript`, and the end of the columns, if those stay within `width`.
fn divided(subscript: &Expr, width: i64, known: &Ranges) -> Option<([Expr; 2], i64)> {
    let whole = subscript.terms().iter().filter(|(_, factor)| factor % width == 0);
    let row = whole.fold(Expr::default(), |sum, (atom, factor)| {
        sum + Expr::from(atom.clone()) * (factor / width)
    });
    let carry = known.least(&(subscript.clone() - row.clone() * width))?.div_euclid(width);
    let row = row + carry;
    let column = subscript.clone() - row.clone() * width;
    let end = known.greatest(&column)? + 1;
    (end <= width).then_some(([row, column], end))
}
