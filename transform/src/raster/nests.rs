//! Tells the loops that walk a frame from those over channels, taps and time steps, which are written out.
//!
//! The loop of an axis is the outermost one that moves a store along that axis. A short loop around those
//! gives a stage for each of its iterations, so the stages are in the order in which they ran.

use std::ops::Range;

use nestfuse_program::{Expr, Indices, Kind, Loop, Node, Type, ValueId, Values};

use super::{Obstacle, axes::LARGEST, survey::Sighting};
use crate::Refusal;

/// The most channels of a frame, and the most trips of a loop around the frame's.
pub const MAX_CHANNELS: i64 = 16;
const MAX_STAGES: usize = 128;

/// Which dimensions of a frame are the raster's axes. The others are channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub axes: usize,
    pub channels_first: bool,
}

/// One run of some loops over a frame.
#[derive(Clone)]
pub struct Nest<'a> {
    pub root: &'a Node,
    /// The counters of the loops around it, with their values.
    pub fixed: Vec<(ValueId, i64)>,
    /// The code in those loops that it may need.
    pub lead: Vec<&'a Node>,
    /// For each axis, the counter of its loop, if it has one.
    pub counters: Vec<Option<ValueId>>,
    pub sightings: Vec<&'a Sighting>,
}

impl Layout {
    pub(super) fn dimensions(self, rank: usize) -> Option<Range<usize>> {
        let channels = rank.checked_sub(self.axes)?;
        Some(if self.channels_first { channels..rank } else { 0..self.axes })
    }
}

impl Nest<'_> {
    /// The bits of its loops over the frame, among those of a sighting.
    pub fn mask(&self, sighting: &Sighting) -> u64 {
        sighting.mask(self.counters.iter().flatten().copied())
    }

    pub fn moves(&self, sighting: &Sighting) -> bool {
        sighting.whole().loops & self.mask(sighting) != 0
    }
}

pub struct Finder<'a> {
    pub layout: Layout,
    pub indices: &'a Indices,
    pub sightings: &'a [Sighting],
}

impl<'a> Finder<'a> {
    /// `sightings` are those of `outermost`.
    pub fn nests(&self, outermost: &'a Node) -> Result<Vec<Nest<'a>>, Refusal> {
        let (fixed, lead, counters, sightings) = Default::default();
        let mut found = Vec::new();
        self.gather(Nest { root: outermost, fixed, lead, counters, sightings }, &mut found)?;
        Ok(found)
    }

    fn gather(&self, mut nest: Nest<'a>, found: &mut Vec<Nest<'a>>) -> Result<(), Refusal> {
        let origin = nest.root.origin;
        let affine = nest.root.as_loop().ok_or(Obstacle::Imperfect.at(origin))?;
        if affine.directives.keep {
            return Err(Obstacle::Kept.at(origin));
        } else if found.len() == MAX_STAGES {
            return Err(Obstacle::LongLoop.at(origin));
        }
        nest.sightings =
            self.sightings.iter().filter(|own| own.counters.contains(&affine.counter)).collect();
        nest.counters = (0..self.layout.axes).map(|axis| self.mover(&nest, axis)).collect();
        if !nest.counters.contains(&Some(affine.counter)) {
            let short =
                constant_range(affine, self.indices).filter(|&(_, trips)| trips <= MAX_CHANNELS);
            if let Some((first, trips)) = short
                && affine.carried.is_empty()
                && nest.counters.iter().any(Option::is_some)
            {
                let mut steps = (0..trips).map(|trip| first + trip * affine.step);
                return steps.try_for_each(|step| self.iterate(&nest, affine, step, found));
            }
            nest.counters = self.outermost_loops(affine);
        }
        found.push(nest);
        Ok(())
    }

    fn iterate(
        &self,
        around: &Nest<'a>,
        affine: &'a Loop,
        step: i64,
        found: &mut Vec<Nest<'a>>,
    ) -> Result<(), Refusal> {
        let mut within = around.clone();
        within.fixed.push((affine.counter, step));
        for node in &affine.body {
            if node.is_pure() || matches!(node.kind, Kind::Load { .. }) {
                within.lead.push(node);
            } else {
                self.gather(Nest { root: node, ..within.clone() }, found)?;
            }
        }
        Ok(())
    }

    fn mover(&self, nest: &Nest, axis: usize) -> Option<ValueId> {
        let outermost = |store: &&Sighting| {
            let dimension = self.layout.dimensions(store.subscripts.len())?.start + axis;
            let free = store.subscripts[dimension].loops >> nest.fixed.len();
            let depth = nest.fixed.len() + free.trailing_zeros() as usize;
            Some((depth, *store.counters.get(depth)?))
        };
        let stores = nest.sightings.iter().filter(|own| own.writes && !own.whole().has_data);
        stores.filter_map(outermost).min().map(|(_, counter)| counter)
    }

    /// For a nest that stores to no frame. If it has too few loops, they take the innermost axes.
    fn outermost_loops(&self, outermost: &Loop) -> Vec<Option<ValueId>> {
        let chain = std::iter::successors(Some(outermost), |affine| {
            affine.body.iter().rev().find_map(Node::as_loop)
        });
        let counters: Vec<_> = chain.take(self.layout.axes).map(|own| Some(own.counter)).collect();
        [vec![None; self.layout.axes - counters.len()], counters].concat()
    }
}

/// The first value of a loop's counter and its trips, if those are modest constants.
pub fn constant_range(affine: &Loop, indices: &Indices) -> Option<(i64, i64)> {
    let [lower, upper] = [&affine.lower, &affine.upper]
        .map(|bounds| bounds.iter().map(|bound| indices.resolve(bound)).collect::<Vec<Expr>>());
    let resolved =
        Loop { step: affine.step, ..Loop::new(affine.counter, lower, upper, Vec::new()) };
    let (first, trips) = resolved.constant_range()?;
    [first.unsigned_abs(), trips, affine.step.unsigned_abs()]
        .iter()
        .all(|&own| own < LARGEST)
        .then_some((first, trips as i64))
}

/// The shape of an array of numbers, if that is static and it has cells.
pub fn shape_of(array: ValueId, values: &Values) -> Option<Vec<i64>> {
    let memref = values[array].as_memref().filter(|memref| memref.element.bits().is_some())?;
    memref.static_shape().filter(|shape| shape.iter().all(|&extent| extent > 0))
}

pub fn element_of(array: ValueId, values: &Values) -> Type {
    values[array].as_memref().map_or(Type::Index, |memref| memref.element.clone())
}
