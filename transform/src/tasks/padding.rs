//! Padded copies whose border a task leaves to their readers.
//!
//! If a task touches an array with just one store, which covers a box, then the rest of the array holds what it
//! was filled with. So only the box need be kept and sent. If that store only copies a temporary that the task has
//! finished, the temporary is sent in its place, and the nest goes.

use std::{collections::BTreeMap, ops::Range};

use nestfuse_program::{Access, Expr, Indices, Kind, Node, ValueId, Values, tally};

use super::{Nest, nests::shape_of};

pub(super) struct Padding {
    /// The position, in its task, of the nest that writes it.
    pub nest: usize,
    pub interior: Vec<Range<i64>>,
    /// The array of the task's own that the interior is a copy of.
    pub source: Option<ValueId>,
}

/// A nest of perfectly nested loops with constant bounds.
struct PerfectNest<'a> {
    ranges: BTreeMap<ValueId, Range<i64>>,
    body: &'a [Node],
}

impl Padding {
    /// Of `array` in the task of `nests`. `is_own` tells the temporaries that the task writes.
    pub fn of(
        array: ValueId,
        nests: &[Nest],
        is_own: impl Fn(ValueId) -> bool,
        (values, indices): (&Values, &Indices),
    ) -> Option<Self> {
        let mut users = (0..nests.len()).filter(|&at| nests[at].arrays.contains_key(&array));
        let (nest, None) = (users.next()?, users.next()) else { return None };
        let PerfectNest { mut ranges, body } = PerfectNest::of(&nests[nest].node)?;
        let (value, stored) = body.iter().find_map(|node| match &node.kind {
            Kind::Store { value, access } if access.array == array => Some((*value, access)),
            _ => None,
        })?;
        let resolved = |access: &Access| -> Vec<Expr> {
            access.subscripts.iter().map(|subscript| indices.resolve(subscript)).collect()
        };
        let covered = resolved(stored).into_iter().map(|subscript| {
            let offset = subscript.constant;
            let Range { start, end } = match subscript.as_constant() {
                Some(_) => 0..1,
                None => ranges.remove(&(subscript - offset).as_value()?)?,
            };
            Some(start.checked_add(offset)?..end.checked_add(offset)?)
        });
        let interior: Vec<Range<i64>> = covered.collect::<Option<_>>()?;
        let shape = shape_of(values, array).0;
        let is_inside =
            |(range, &extent): (&Range<i64>, &i64)| 0 <= range.start && range.end <= extent;
        if tally(body)[&array] > 1 || !interior.iter().zip(&shape).all(is_inside) {
            return None;
        }
        let is_copied = |loaded: &Access| {
            let cells =
                resolved(stored).into_iter().zip(&interior).map(|(at, range)| at - range.start);
            is_own(loaded.array)
                && cells.eq(resolved(loaded))
                && shape_of(values, loaded.array).0 == extents(&interior)
                && nests[nest..].iter().all(|later| later.arrays.get(&loaded.array) != Some(&true))
        };
        let source = match body {
            [Node { kind: Kind::Load { result, access }, .. }, _] if *result == value => {
                is_copied(access).then_some(access.array)
            }
            _ => None,
        };
        Some(Self { nest, interior, source })
    }
}

pub(super) fn extents(ranges: &[Range<i64>]) -> Vec<i64> {
    ranges.iter().map(|range| range.end - range.start).collect()
}

impl<'a> PerfectNest<'a> {
    /// `None` if a loop is empty, skips values or has `iter_args`.
    fn of(node: &'a Node) -> Option<Self> {
        let mut nest = Self { ranges: BTreeMap::new(), body: std::slice::from_ref(node) };
        while let [Node { kind: Kind::For(affine), .. }] = nest.body {
            let (first, trips) = affine.constant_range()?;
            if trips == 0 || affine.step != 1 || !affine.carried.is_empty() {
                return None;
            }
            nest.ranges.insert(affine.counter, first..first.checked_add_unsigned(trips)?);
            nest.body = &affine.body;
        }
        Some(nest)
    }
}
