//! Puts the nests of a pipeline on one raster, so that it takes a pixel in each iteration and stores no frame.
//!
//! ```text
//! for %y, %x { %t[%y, %x] = f(%a[%y, %x]) }          for %y, %x iter_args(%left) {
//! for %y, %x {                                         %now = f(%a[%y, %x])
//!   %b[%y, %x] = g(%t[max(%y - 1, 0), %x],     =>      %above = %y == 0 ? %now : %line[%x]
//!                  %t[%y, max(%x - 1, 0)])             %b[%y, %x] = g(%above, %x == 0 ? %now : %left)
//! }                                                    %line[%x] = %now; yield %now }
//! ```
//!
//! | Step | Module |
//! |---|---|
//! | Which loops walk a frame, and which arrays are frames | `survey`, `nests`, `arrays` |
//! | Each nest becomes a stage: the code of one instance, with its reads and writes | `unroll` |
//! | Each read is traced to the instances that wrote its cell | `feeds` |
//! | Stages are added that load the inputs and store the outputs | `ends` |
//! | Each stage gets a period and a lag along each axis | `timing` |
//! | Registers and line buffers keep each value until its last read | `delays`, `emit` |
//!
//! Every instance still runs its own operations on the values that it had, so no bit changes. Nothing here
//! visits the positions one by one, so its time does not grow with the frame.

mod arrays;
mod axes;
mod bounds;
mod build;
mod corners;
mod delays;
mod emit;
mod ends;
mod feeds;
mod maker;
mod nests;
mod obstacle;
mod order;
mod pieces;
mod pipeline;
mod proposals;
mod protocols;
mod region;
mod span;
mod stage;
mod surroundings;
mod survey;
mod tables;
mod timing;
mod unroll;

use nestfuse_program::{Function, Indices, MAX_RATE, Node, Origin, ValueId};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{Cause, Design, Refusal, SiteId, Subject};
use build::Order;
use corners::with_corners_in_loops;
pub(crate) use maker::Maker;
pub use obstacle::Obstacle;
pub use proposals::{Proposal, proposals};
use survey::survey;

const MAX_AXES: usize = 3;

/// Nests that become one pipeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Raster {
    /// Outermost loops of the function.
    pub nests: Vec<SiteId>,
    /// How many dimensions of a frame the raster walks. The others are channels, which it takes all at once.
    pub axes: usize,
    /// The channels are a frame's first dimensions, and not its last.
    #[serde(default)]
    pub channels_first: bool,
    /// The points of the raster in one iteration.
    pub rate: u32,
    /// An argument that is a frame in memory gets a bank for each access of an iteration.
    #[serde(default)]
    pub banked: bool,
    /// A small argument that an iteration looks up more often than it has ports is copied first.
    #[serde(default)]
    pub copies_tables: bool,
}

/// A function with its rasters made.
pub struct Rastered {
    function: Function,
    /// One for each raster.
    pub summaries: Vec<Summary>,
    /// The arguments that they have made streams.
    streams: Vec<ValueId>,
}

pub struct Summary {
    pub origin: Origin,
    /// Some loop around a frame's, as over time steps, became a stage for each of its iterations.
    pub has_copies: bool,
    pub line_buffers: usize,
    pub registers: usize,
}

/// The name and the position of each loop among `nodes`.
fn names<'a>(subject: &'a Subject, nodes: &'a [Node]) -> impl Iterator<Item = (SiteId, usize)> {
    let mut named: Vec<usize> = Vec::new();
    let loops = nodes.iter().enumerate().filter(|(_, node)| node.as_loop().is_some());
    loops.map(move |(position, node)| {
        let source_loop =
            subject.loops.partition_point(|&own| own <= node.origin).saturating_sub(1);
        let copy = named.iter().filter(|&&earlier| earlier == source_loop).count();
        named.push(source_loop);
        (SiteId { source_loop, copy }, position)
    })
}

impl Subject<'_> {
    /// The outermost loop that a raster names so, in `function`, which is this one's, distributed or not.
    pub fn outermost_loop<'f>(&self, function: &'f Function, name: SiteId) -> Option<&'f Node> {
        let [block] = &function.blocks[..] else { return None };
        names(self, &block.nodes).find(|(own, _)| *own == name).map(|(_, at)| &block.nodes[at])
    }
}

pub fn rasterise(subject: &Subject, design: &Design) -> Result<Rastered, Refusal> {
    let written = subject.unfused(design.distributed)?.0;
    let mut made =
        Rastered { function: written.clone(), summaries: Vec::new(), streams: Vec::new() };
    for raster in &design.rasters {
        let nest = |&name: &SiteId| {
            subject
                .outermost_loop(written, name)
                .ok_or(Cause::NoSuchSite("rasters", name).at(written.origin))
        };
        let nests: Vec<&Node> = raster.nests.iter().map(nest).collect::<Result<_, _>>()?;
        let counters: Vec<ValueId> = nests.iter().map(|nest| *nest.arguments()[0]).collect();
        let is_well_formed = (1..=MAX_AXES).contains(&raster.axes)
            && (1..=MAX_RATE).contains(&raster.rate)
            && !counters.is_empty()
            && positions(&made.function, &counters).len() == counters.len()
            && design.fusions.is_empty()
            && design.tiling.is_empty();
        if !is_well_formed {
            return Err(Obstacle::Choice.at(written.origin));
        }
        let order = Order { subject, raster, has_streams: design.streams };
        let with_corners = with_corners_in_loops(&made.function, &walked_arrays(&nests, written))
            .and_then(|(looped, corners)| {
                order.build(&looped, &[&counters[..], &corners].concat()).ok()
            });
        let Rastered { function, summaries, streams } =
            with_corners.map_or_else(|| order.build(&made.function, &counters), Ok)?;
        made.function = function;
        made.summaries.extend(summaries);
        made.streams.extend(streams);
    }
    Ok(made)
}

/// Of the outermost loops that have these counters.
fn positions(function: &Function, counters: &[ValueId]) -> Vec<usize> {
    let nodes = &function.blocks[0].nodes;
    let is_member = |&position: &usize| {
        nodes[position].as_loop().is_some_and(|own| counters.contains(&own.counter))
    };
    (0..nodes.len()).filter(is_member).collect()
}

fn walked_arrays(nests: &[&Node], function: &Function) -> FxHashSet<ValueId> {
    let indices = Indices::of(function);
    let sightings = nests.iter().flat_map(|nest| survey(nest, &indices));
    sightings.filter(|own| own.whole().loops != 0).map(|own| own.array).collect()
}

impl Rastered {
    /// The function, in which the other arguments have their protocols too if `design` has streams.
    pub fn with_ports(mut self, subject: &Subject, design: &Design) -> Result<Function, Refusal> {
        if design.streams {
            subject.assign_protocols(&mut self.function, &self.streams)?;
        }
        Ok(self.function)
    }
}
