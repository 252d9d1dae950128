//! Takes one raster through all the steps, and puts its loop in the place of its nests.

use std::slice::from_ref;

use nestfuse_program::{
    Function, Indices, MAX_RATE, Memory, Node, Protocol, Type, ValueId, Values, defined_values,
    free_values, remove_dead, remove_unread, walk,
};
use rustc_hash::FxHashSet;

use super::{
    Obstacle, Raster, Rastered, Summary,
    arrays::{Arrays, Role},
    axes::Axes,
    delays::Holder,
    maker::Maker,
    nests::{Finder, Layout, Nest},
    pipeline::{Ends, Pipeline},
    positions,
    surroundings::Surroundings,
    survey::{Sighting, survey},
    tables::{PORTS, copy_table},
    unroll::{Context, unroll},
};
use crate::{Refusal, Subject};

/// What is asked for.
pub struct Order<'a, 'calls> {
    pub subject: &'a Subject<'calls>,
    pub raster: &'a Raster,
    pub has_streams: bool,
}

/// The function that it is made in.
struct Site<'a> {
    function: &'a Function,
    indices: &'a Indices,
    around: &'a Surroundings<'a>,
    arrays: &'a Arrays,
}

impl Order<'_, '_> {
    /// `counters` are those of the outermost loops that it takes.
    pub fn build(&self, function: &Function, counters: &[ValueId]) -> Result<Rastered, Refusal> {
        let (indices, memory) = (&Indices::of(function), Memory::of(function, self.subject.calls));
        let around =
            &Surroundings::of(&function.blocks[0].nodes, &positions(function, counters), &memory)?;
        let layout = Layout { axes: self.raster.axes, channels_first: self.raster.channels_first };
        let surveys: Vec<Vec<Sighting>> =
            around.members.iter().map(|node| survey(node, indices)).collect();
        let mut nests: Vec<Nest> = Vec::new();
        for (node, sightings) in around.members.iter().zip(&surveys) {
            nests.extend(Finder { layout, indices, sightings }.nests(node)?);
        }
        let arrays = &Arrays::of(&nests, &surveys, layout, &function.values, &memory)?;
        let site = Site { function, indices, around, arrays };
        let ends = self.ends(&site);

        let mut maker = Maker::new(function.values.clone(), around.members[0].origin);
        let pipeline = self.pipeline(&nests, &site, &ends, &mut maker)?;
        let mut raster =
            if pipeline.stages.is_empty() { Vec::new() } else { pipeline.emit(&mut maker) };
        self.copy_tables(&site, &mut raster, &mut maker);
        let nodes = code_of(raster, around, &ends, &mut maker);
        let streams = self.mark_ports(&pipeline, &site, &nodes, &mut maker.values)?;
        let delays = || pipeline.stages.iter().flat_map(|placed| &placed.delays);
        let registers = delays().filter(|own| matches!(own.holder, Holder::Register(_))).count();
        let has_copies = nests.iter().any(|nest| !nest.fixed.is_empty());
        let summary = Summary {
            origin: maker.origin,
            has_copies,
            line_buffers: delays().count() - registers,
            registers,
        };
        let mut function = Function { values: maker.values, ..function.clone() };
        function.blocks[0].nodes = nodes;
        Ok(Rastered { function, summaries: vec![summary], streams })
    }

    /// The argument that is to be a stream, if `array` names one.
    fn streamed(&self, array: ValueId, site: &Site) -> Option<ValueId> {
        let argument = site.around.argument_of(array, site.function);
        argument.filter(|&own| self.has_streams && self.subject.wants_stream(own))
    }

    fn ends(&self, site: &Site) -> Ends {
        let held = site.arrays.0.iter().filter(|(_, own)| !matches!(own.role, Role::Memory));
        let frames = site.arrays.frames().map(|(array, _)| array);
        Ends {
            private: held
                .map(|(&array, _)| array)
                .filter(|&own| site.around.is_private(own))
                .collect(),
            streams: frames.filter(|&array| self.streamed(array, site).is_some()).collect(),
        }
    }

    fn pipeline(
        &self,
        nests: &[Nest],
        site: &Site,
        ends: &Ends,
        maker: &mut Maker,
    ) -> Result<Pipeline, Refusal> {
        let Site { around, arrays, indices, .. } = *site;
        let axes = Axes((0..self.raster.axes).map(|_| maker.values.fresh(Type::Index)).collect());
        let inner =
            around.members.iter().flat_map(|&node| defined_values(from_ref(node))).collect();
        let (definitions, casts) = (around.definitions(), around.casts(&maker.values));
        let context = Context { axes: &axes, arrays, indices, definitions, casts, inner };
        let stages =
            nests.iter().map(|nest| unroll(nest, &context, maker)).collect::<Result<_, _>>()?;
        Pipeline::of(stages, arrays, ends, (axes, self.raster.rate.into()), maker)
    }

    fn copy_tables(&self, site: &Site, raster: &mut [Node], maker: &mut Maker) {
        for (&array, own) in site.arrays.0.iter().filter(|_| self.raster.copies_tables) {
            if matches!(own.role, Role::Memory)
                && !own.is_written
                && site.function.arguments().contains(&array)
            {
                // The control bus keeps one port of a table for itself.
                let is_memory = self.subject.protocol(array) == Some(Protocol::Memory);
                copy_table(array, if is_memory { PORTS } else { 1 }, raster, maker);
            }
        }
    }

    /// Gives the arguments that are frames their protocols or their banks. Tells which are now streams.
    fn mark_ports(
        &self,
        pipeline: &Pipeline,
        site: &Site,
        code: &[Node],
        values: &mut Values,
    ) -> Result<Vec<ValueId>, Refusal> {
        let (mut streams, mut ways) = (Vec::new(), FxHashSet::default());
        walk(code, &mut |node| {
            ways.extend(node.access().map(|own| (own.array, node.results().is_empty())))
        });
        let is_updated =
            |array: ValueId| ways.contains(&(array, false)) && ways.contains(&(array, true));
        for (array, frame) in site.arrays.frames() {
            let Some(&pixels) = pipeline.pixels.get(&array) else { continue };
            let cells = pixels * frame.channel_count();
            if let Some(argument) = self.streamed(array, site) {
                if cells > MAX_RATE.into() {
                    return Err(Obstacle::Ragged.at(site.arrays.0[&array].origin));
                }
                // A beat that the user gave is left to be checked like any other code's.
                let own = Protocol::Stream { rate: cells as u32 };
                if values
                    .protocols
                    .get(&argument)
                    .is_none_or(|asked| *asked == own || asked.rate() == Some(1))
                {
                    values.protocols.insert(argument, own);
                    streams.push(argument);
                }
            } else if self.raster.banked
                && cells << u32::from(is_updated(array)) > PORTS as i64
                && site.function.arguments().contains(&array)
                && self.subject.protocol(array) == Some(Protocol::Memory)
            {
                values.set_cyclic(array, &frame.banks(pixels));
            }
        }
        Ok(streams)
    }
}

/// The function's nodes, with the pipeline in the place of its nests, and without what only those used.
fn code_of(raster: Vec<Node>, around: &Surroundings, ends: &Ends, maker: &mut Maker) -> Vec<Node> {
    let mut nodes = std::mem::take(&mut maker.prelude);
    remove_dead(&mut nodes, &free_values(&raster));
    nodes.extend(raster.into_iter().chain(around.after.iter().copied().cloned()));
    let mut used: FxHashSet<ValueId> = free_values(&nodes).into_iter().collect();
    let is_needed = |node: &&&Node| {
        let is_needed = !node.is_pure() || node.results().iter().any(|&own| used.contains(own));
        used.extend(if is_needed { free_values(from_ref(node)) } else { Vec::new() });
        is_needed
    };
    let before: Vec<&&Node> = around.before.iter().rev().filter(is_needed).collect();
    nodes.splice(0..0, before.into_iter().rev().map(|&node| node.clone()));
    remove_unread(&mut nodes, &ends.private.iter().copied().collect());
    nodes
}
