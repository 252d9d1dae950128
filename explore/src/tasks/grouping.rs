//! Which nests make up each task, and which of their loops count its rows.
//!
//! As a rule, a nest that adds things up starts a task, and one that only maps its result joins it. A search may flip
//! that at any [`Seam`]. A task takes the rows
//! with which it keeps the fewest cells, so it follows the rows of the tasks that it reads. Those that read no
//! other task could take any, so the first few of their loops are each tried.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    slice::from_ref,
};

use nestfuse_program::{Indices, Profile, Sizes, ValueId, Values};
use nestfuse_transform::{Nest, Nests, Rows, Strips};

/// How many loops are tried as the rows of the tasks that read no other.
const SEEDS: usize = 3;
/// A nest with no more iterations than this for each cell that it writes only maps its input.
const MAP_ITERATIONS: f64 = 1.5;
/// An input of under this share of a task's output, such as its weights, is not worth counting as a wait.
const SMALL_INPUT: f64 = 0.25;

#[derive(Clone)]
pub struct Group {
    pub nests: Range<usize>,
    /// One row high.
    pub rows: Option<(Rows, Strips)>,
    /// It reads other tasks, and needs all that they make before it can start.
    pub waits: bool,
}

/// A place between two nests, which may be fused into one task or streamed between two.
#[derive(Clone, Copy)]
pub struct Seam {
    /// The nest after it.
    pub nest: usize,
    pub is_fused: bool,
    /// Of the temporaries that pass from the nests before it to those after.
    pub cells: f64,
    /// Those after it only map their input.
    pub leads_to_map: bool,
}

struct Grouping<'a> {
    nests: &'a Nests,
    indices: &'a Indices,
    flipped: &'a BTreeSet<usize>,
    seed: usize,
    groups: Vec<Group>,
    seams: Vec<Seam>,
    /// The dimension of the rows of each temporary so far, if its writer has rows.
    written: BTreeMap<ValueId, Option<usize>>,
}

pub fn iterations(nest: &Nest, indices: &Indices) -> f64 {
    let nodes = from_ref(&nest.node);
    Profile::of(nodes, indices, &Sizes::default(), 16).runs.steps(nodes)
}

pub fn shape(values: &Values, array: ValueId) -> Vec<i64> {
    values[array].as_memref().and_then(|memref| memref.static_shape()).unwrap_or_default()
}

/// `ties` says of each nest whether it must be with the one before. The `flipped` seams are each named by how many nests
/// follow it, since forks add nests at the front.
pub fn groups(
    nests: &Nests,
    ties: &[bool],
    flipped: &BTreeSet<usize>,
    indices: &Indices,
) -> (Vec<Group>, Vec<Seam>) {
    let starts: Vec<usize> = (0..ties.len()).filter(|&at| !ties[at]).chain([ties.len()]).collect();
    let from_seed = |seed: usize| {
        let (groups, seams, written) = Default::default();
        let mut grouping = Grouping { nests, indices, flipped, seed, groups, seams, written };
        starts.windows(2).for_each(|pair| grouping.add(pair[0]..pair[1]));
        let cells: f64 = grouping.groups.iter().map(|group| grouping.kept_cells(group)).sum();
        (cells, (grouping.groups, grouping.seams))
    };
    let best = (0..SEEDS).map(from_seed).min_by(|one, other| one.0.total_cmp(&other.0));
    best.map(|(_, found)| found).unwrap_or_default()
}

impl Grouping<'_> {
    fn add(&mut self, nests: Range<usize>) {
        let joined = self.joined(&nests);
        self.groups.truncate(self.groups.len() - usize::from(joined.is_some()));
        let group = joined.unwrap_or_else(|| self.alone(nests));
        for (array, _) in self.temporaries(&group).into_iter().filter(|&(_, writes)| writes) {
            let window = group.rows.as_ref().and_then(|(_, strips)| strips.windows.get(&array));
            self.written.insert(array, window.map(|window| window.dimension));
        }
        self.groups.push(group);
    }

    /// The last group with `nests` too, if they are to be fused with it. Notes the seam, if they have its rows.
    fn joined(&mut self, nests: &Range<usize>) -> Option<Group> {
        let (last, own) = (self.groups.last()?, &self.nests.nests[nests.clone()]);
        let all = last.nests.start..nests.end;
        let rows = match &last.rows {
            Some((rows, _)) => Some(self.extended(&all, rows.loops.clone())?),
            None => None,
        };
        let is_passed = |&(array, writes): &(ValueId, bool)| {
            writes && own.iter().any(|nest| nest.arrays.contains_key(&array))
        };
        let passed: Vec<_> = self.temporaries(last).into_iter().filter(is_passed).collect();
        let cells = passed.iter().map(|&(array, _)| self.cells(array)).sum();
        let leads_to_map = own.iter().all(|nest| self.is_map(nest));
        let is_flipped = self.flipped.contains(&(self.nests.nests.len() - nests.start));
        let is_fused = (leads_to_map && !passed.is_empty()) != is_flipped;
        let joined = Group { nests: all, rows, waits: last.waits };
        self.seams.push(Seam { nest: nests.start, is_fused, cells, leads_to_map });
        is_fused.then_some(joined)
    }

    fn is_map(&self, nest: &Nest) -> bool {
        let written = nest.arrays.iter().filter(|(_, writes)| **writes);
        let cells = written.map(|(&array, _)| self.cells(array)).fold(1.0, f64::max);
        iterations(nest, self.indices) <= MAP_ITERATIONS * cells
    }

    fn alone(&self, nests: Range<usize>) -> Group {
        let firsts = 0..self.nests.nests[nests.start].loops().len();
        let rows = firsts.filter_map(|first| self.extended(&nests, vec![first]));
        let mut options: Vec<Group> = (rows.filter(|(_, strips)| strips.count > 1))
            .map(|rows| Group { nests: nests.clone(), rows: Some(rows), waits: false })
            .collect();
        let turn = self.seed.min(options.len().saturating_sub(1));
        options.rotate_left(turn);
        let received = |group: &Group| self.cells_of(group, false);
        let best =
            options.into_iter().min_by(|one, other| received(one).total_cmp(&received(other)));
        let whole = Group { nests, rows: None, waits: false };
        let all = received(&whole);
        let arrays = self.nests.nests[whole.nests.clone()].iter().flat_map(|nest| &nest.arrays);
        let made = arrays.filter(|own| *own.1).map(|own| self.cells(*own.0)).fold(0.0, f64::max);
        let group = best.unwrap_or(whole);
        Group { waits: all > SMALL_INPUT * made && received(&group) >= all, ..group }
    }

    /// The rows of `nests` that begin with `loops`: each further nest takes its first loop that agrees.
    fn extended(&self, nests: &Range<usize>, loops: Vec<usize>) -> Option<(Rows, Strips)> {
        let nests = &self.nests.nests[nests.clone()];
        let cut = |loops: Vec<usize>| {
            let rows = Rows { loops, height: 1 };
            let strips = Strips::of(&nests[..rows.loops.len()], &rows, self.indices).ok()?;
            Some((rows, strips))
        };
        nests[loops.len()..].iter().try_fold(cut(loops)?, |(rows, _), nest| {
            (0..nest.loops().len()).find_map(|next| cut([&rows.loops[..], &[next]].concat()))
        })
    }

    fn temporaries(&self, group: &Group) -> BTreeMap<ValueId, bool> {
        let mut all: BTreeMap<ValueId, bool> = BTreeMap::new();
        let arrays = self.nests.nests[group.nests.clone()].iter().flat_map(|nest| &nest.arrays);
        for (&array, &writes) in arrays.filter(|(array, _)| self.nests.is_temporary(**array)) {
            *all.entry(array).or_default() |= writes;
        }
        all
    }

    fn cells(&self, array: ValueId) -> f64 {
        shape(self.nests.values(), array).iter().map(|&extent| extent as f64).product()
    }

    fn kept_cells(&self, group: &Group) -> f64 {
        self.cells_of(group, false) + self.cells_of(group, true)
    }

    /// Of the buffers that `group` has for the temporaries that it writes, or for those that it only reads.
    fn cells_of(&self, group: &Group, is_written: bool) -> f64 {
        let kept = |(array, _): (ValueId, bool)| {
            let window = group.rows.as_ref().and_then(|(_, strips)| strips.windows.get(&array));
            let sent = self.written.get(&array).copied().flatten();
            let share = window.filter(|own| is_written || Some(own.dimension) == sent).map(|own| {
                own.height as f64 / shape(self.nests.values(), array)[own.dimension] as f64
            });
            self.cells(array) * share.unwrap_or(1.0)
        };
        let arrays = self.temporaries(group).into_iter();
        arrays.filter(|&(_, writes)| writes == is_written).map(kept).sum()
    }
}
