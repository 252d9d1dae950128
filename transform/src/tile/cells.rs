//! The cells that a pattern names in one iteration, and how many of them may share a bank.
//!
//! Each access sweeps a box as the lanes run, and the boxes of one pattern differ only in their corners. Those of
//! a full window make up one larger box. Those of a star do not, and the box around them would count corners that
//! nothing reads: twice the loads in the busiest bank of a 3-D stencil. So their union is cut into disjoint boxes.

use smallvec::SmallVec;

use super::footprint::gcd;

/// With more accesses than a mask has bits, the box around them stands for their cells.
const MOST_CORNERS: usize = u64::BITS as usize;

pub(super) type PerDimension<T> = SmallVec<[T; 4]>;

/// `count` cells, `stride` apart.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub first: i64,
    pub count: i64,
    pub stride: i64,
}

/// For each dimension, a first place and an end, among the cells of a hull.
pub(super) type Part = PerDimension<[i64; 2]>;

#[derive(Clone)]
pub(super) struct Cells {
    /// The least box around them.
    pub hull: PerDimension<Span>,
    /// Disjoint boxes that hold them all. There are none if the hull has no other cells.
    parts: Vec<Part>,
}

/// Rounded up.
pub(super) fn divided(amount: i64, among: i64) -> i64 {
    (amount - 1) / among + 1
}

pub(super) fn product(counts: impl Iterator<Item = i64>) -> i64 {
    counts.fold(1, i64::saturating_mul)
}

/// Whether the different `corners` leave gaps in the even grid that they span.
pub(super) fn has_gaps(corners: &[Vec<i64>]) -> bool {
    let along = |at: usize| {
        let least = corners.iter().map(|corner| corner[at]).min().unwrap_or(0);
        let offsets = corners.iter().map(|corner| corner[at] - least);
        offsets.clone().max().unwrap_or(0) / offsets.fold(0, gcd).max(1) + 1
    };
    let different = (0..corners.len()).filter(|&at| !corners[..at].contains(&corners[at]));
    (2..=MOST_CORNERS).contains(&corners.len())
        && (different.count() as i64) < product((0..corners[0].len()).map(along))
}

impl Cells {
    pub fn all_of(hull: PerDimension<Span>) -> Self {
        Self { hull, parts: Vec::new() }
    }

    /// Those of equal boxes at `corners`, which [have gaps](has_gaps), and whose `hull` that is.
    pub fn at(corners: &[Vec<i64>], hull: PerDimension<Span>) -> Self {
        let mut boxes = vec![Part::new(); corners.len()];
        for (at, Span { count, stride, .. }) in hull.iter().enumerate() {
            let constants = || corners.iter().map(|corner| corner[at]);
            let [least, most] =
                [constants().min(), constants().max()].map(Option::unwrap_or_default);
            let length = count - (most - least) / stride;
            for (own, constant) in boxes.iter_mut().zip(constants()) {
                let first = (constant - least) / stride;
                own.push([first, first + length]);
            }
        }
        let mut parts = Vec::new();
        cover(&boxes, u64::MAX >> (MOST_CORNERS - boxes.len()), &mut Part::new(), &mut parts);
        Self { hull, parts }
    }

    /// Disjoint boxes that hold them all.
    pub fn parts(&self) -> Vec<Part> {
        match self.parts.is_empty() {
            true => vec![self.hull.iter().map(|span| [0, span.count]).collect()],
            false => self.parts.clone(),
        }
    }

    pub fn count(&self) -> i64 {
        let size = |part: &Part| product(part.iter().map(|[first, end]| end - first));
        let all = self.parts.iter().map(size).reduce(i64::saturating_add);
        all.unwrap_or_else(|| product(self.hull.iter().map(|span| span.count)))
    }

    /// The most that are in one bank, if along each dimension they take so many `banks` in turn.
    pub fn most_together(&self, banks: &[i64]) -> i64 {
        if self.parts.is_empty() {
            let along = |(span, &banks): (&Span, &i64)| divided(span.count, banks);
            return product(self.hull.iter().zip(banks).map(along));
        }
        self.most_from(0, banks, &SmallVec::<[i64; 8]>::from_elem(1, self.parts.len()))
    }

    /// Each part has so many `shares` in the bank that is chosen along the dimensions before `at`. Only banks in which
    /// a part starts need be tried: each cell of any other has a neighbour in the bank before.
    fn most_from(&self, at: usize, banks: &[i64], shares: &[i64]) -> i64 {
        let Some(&count) = banks.get(at) else {
            return shares.iter().copied().fold(0, i64::saturating_add);
        };
        let mut starts: SmallVec<[i64; 8]> =
            self.parts.iter().map(|part| part[at][0] % count).collect();
        starts.sort_unstable();
        starts.dedup();
        let in_bank = |bank: i64| {
            let before = |place: i64| if place > bank { divided(place - bank, count) } else { 0 };
            let share = |(part, &share): (&Part, &i64)| {
                share.saturating_mul(before(part[at][1]) - before(part[at][0]))
            };
            let shares: SmallVec<[i64; 8]> = self.parts.iter().zip(shares).map(share).collect();
            self.most_from(at + 1, banks, &shares)
        };
        starts.into_iter().map(in_bank).max().unwrap_or(0)
    }
}

/// Adds to `parts` the cells of the `chosen` boxes that lie in `slab`, which bounds the first few dimensions. It is cut
/// at each edge of a box along the next, and slices that come out alike are joined again.
fn cover(boxes: &[Part], chosen: u64, slab: &mut Part, parts: &mut Vec<Part>) {
    let at = slab.len();
    if at == boxes[0].len() {
        return parts.push(slab.clone());
    }
    let members = || boxes.iter().zip(0..).filter(|(_, bit)| chosen >> bit & 1 == 1);
    let mut edges: SmallVec<[i64; 16]> = members().flat_map(|(own, _)| own[at]).collect();
    edges.sort_unstable();
    edges.dedup();
    let mut former = parts.len();
    for pair in edges.windows(2) {
        let crossing = members().filter(|(own, _)| own[at][0] <= pair[0] && pair[0] < own[at][1]);
        let (crossing, start) = (crossing.fold(0, |all, (_, bit)| all | 1 << bit), parts.len());
        if crossing != 0 {
            slab.push([pair[0], pair[1]]);
            cover(boxes, crossing, slab, parts);
            slab.pop();
        }
        let (before, new) = parts[former..].split_at_mut(start - former);
        if before.iter().map(|own| &own[at + 1..]).eq(new.iter().map(|own| &own[at + 1..])) {
            before.iter_mut().for_each(|own| own[at][1] = pair[1]);
            parts.truncate(start);
        } else {
            former = start;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::{collection::vec, proptest};

    use super::*;

    /// Of boxes with these `lengths`.
    fn cells(corners: &[Vec<i64>], lengths: &[i64]) -> Cells {
        let span = |(at, length): (usize, &i64)| {
            let constants = || corners.iter().map(|corner| corner[at]);
            let first = constants().min().unwrap();
            Span { first, count: constants().max().unwrap() - first + length, stride: 1 }
        };
        Cells::at(corners, lengths.iter().enumerate().map(span).collect())
    }

    fn points(ranges: impl Iterator<Item = [i64; 2]>) -> Vec<Vec<i64>> {
        ranges.fold(vec![Vec::new()], |all, [first, end]| {
            all.iter().flat_map(|own| (first..end).map(|at| [&own[..], &[at]].concat())).collect()
        })
    }

    #[test]
    fn a_star_has_no_corners() {
        let arms = (0..3).flat_map(|at| {
            [-1, 1].map(|way| (0..3).map(|own| way * i64::from(own == at)).collect())
        });
        let star: Vec<Vec<i64>> = arms.chain([vec![0; 3]]).collect();
        assert!(has_gaps(&star) && !has_gaps(&points([[0, 3]; 2].into_iter())));
        let cells = cells(&star, &[4; 3]);
        assert_eq!((cells.count(), cells.parts().len()), (64 + 6 * 16, 5));
        assert_eq!(cells.most_together(&[4; 3]), 4);
        assert_eq!(Cells::all_of(cells.hull).most_together(&[4; 3]), 8);
    }

    proptest! {
        #[test]
        fn parts_and_banks_are_those_of_the_listed_cells(
            corners in vec(vec(-3..4_i64, 3), 1..8),
            lengths in vec(1..5_i64, 3),
            banks in vec(1..7_i64, 3),
        ) {
            let cells = cells(&corners, &lengths);
            let of_corner = |corner: &Vec<i64>| {
                let firsts = corner.iter().zip(&cells.hull).map(|(own, span)| own - span.first);
                points(firsts.zip(&lengths).map(|(first, length)| [first, first + length]))
            };
            let listed: BTreeSet<Vec<i64>> = corners.iter().flat_map(of_corner).collect();
            let mut held: Vec<Vec<i64>> =
                cells.parts().into_iter().flat_map(|part| points(part.into_iter())).collect();
            held.sort();
            assert_eq!(held, Vec::from_iter(listed.clone()));
            let mut loads: BTreeMap<Vec<i64>, i64> = BTreeMap::new();
            for cell in &listed {
                *loads.entry(cell.iter().zip(&banks).map(|(at, banks)| at % banks).collect()).or_default() += 1;
            }
            assert_eq!(cells.count(), listed.len() as i64);
            assert_eq!(Some(&cells.most_together(&banks)), loads.values().max());
        }
    }
}
