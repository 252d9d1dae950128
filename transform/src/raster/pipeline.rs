//! Joins stages into a pipeline: feeds for their reads, sources and sinks, times, and delays.

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{Access, Kind, Origin, ValueId, walk};

use super::{
    Obstacle,
    arrays::Arrays,
    axes::Axes,
    delays::{Delay, Kept},
    feeds::{Feed, Resolver, Signal, Tap},
    maker::Maker,
    region::Region,
    stage::Stage,
    timing::{Clock, Delayed, Link, Timing},
};
use crate::Refusal;

/// Its stages are in the order in which they run at one point.
pub struct Pipeline {
    pub axes: Axes,
    pub rate: i64,
    pub stages: Vec<Placed>,
    /// For each frame that is loaded or stored, how many of its pixels go together.
    pub pixels: BTreeMap<ValueId, i64>,
}

pub struct Placed {
    pub stage: Stage,
    /// One for each axis.
    pub clocks: Vec<Clock>,
    /// One for each read.
    pub feeds: Vec<Feed<Delayed>>,
    /// Those that any stage reads.
    pub signals: Vec<Signal>,
    /// By their axes.
    pub delays: Vec<Delay>,
}

/// How the arrays of a pipeline meet the rest of the function.
pub struct Ends {
    /// Nothing else uses them.
    pub private: BTreeSet<ValueId>,
    /// Each cell must be read once, or else written once.
    pub streams: BTreeSet<ValueId>,
}

/// Sources, then the stages of the nests, then sinks. One with no spans never runs.
struct Graph<'a> {
    resolver: Resolver<'a>,
    ends: &'a Ends,
    stages: Vec<Stage>,
    /// For each frame that is stored, the stage that does that.
    sinks: BTreeMap<ValueId, usize>,
}

impl Pipeline {
    pub fn of(
        members: Vec<Stage>,
        arrays: &Arrays,
        ends: &Ends,
        (axes, rate): (Axes, i64),
        maker: &mut Maker,
    ) -> Result<Self, Refusal> {
        let shared =
            arrays.frames().map(|(array, _)| array).filter(|array| !ends.private.contains(array));
        let sources: BTreeMap<ValueId, usize> = shared.zip(0..).collect();
        let stages = sources.iter().map(|_| Stage::default()).chain(members).collect();
        let resolver =
            Resolver { axes: &axes, arrays, maker, sources, loaded: BTreeMap::new(), arms: 0 };
        let mut graph = Graph { resolver, ends, stages, sinks: BTreeMap::new() };
        graph.feed()?;
        graph.prune()?;
        graph.add_sources()?;
        let timing = graph.timing(rate)?;
        let pixels = graph.pixels(&timing, rate)?;
        let stages = graph.place(timing, rate)?;
        Ok(Self { axes, rate, stages, pixels })
    }
}

/// Each tap of `stages`, with its reader and the place of its read.
fn taps(stages: &[Stage]) -> impl Iterator<Item = (usize, Origin, &Tap)> {
    let reads = (0..)
        .zip(stages)
        .flat_map(|(reader, stage)| stage.reads.iter().map(move |read| (reader, read)));
    reads.flat_map(|(reader, read)| {
        read.feed.taps().into_iter().map(move |tap| (reader, read.origin, tap))
    })
}

fn signals_of(stage: usize, stages: &[Stage]) -> BTreeSet<Signal> {
    taps(stages).map(|(.., tap)| tap.signal).filter(|signal| signal.stage == stage).collect()
}

impl Graph<'_> {
    fn feed(&mut self) -> Result<(), Refusal> {
        for reader in 0..self.stages.len() {
            for read in 0..self.stages[reader].reads.len() {
                let feed =
                    self.resolver.read(&self.stages[reader].reads[read], reader, &self.stages)?;
                self.stages[reader].reads[read].feed = feed;
            }
        }
        for array in self.resolver.sources.keys().copied().collect::<Vec<_>>() {
            if let Some(sink) =
                self.resolver.sink(array, &self.stages, self.ends.streams.contains(&array))?
            {
                self.sinks.insert(array, self.stages.len());
                self.stages.push(sink);
            }
        }
        Ok(())
    }

    /// Drops what no sink, result or memory needs, and checks the states that are left.
    fn prune(&mut self) -> Result<(), Refusal> {
        let mut changed: Vec<(usize, Access)> = Vec::new();
        for (position, stage) in self.stages.iter_mut().enumerate() {
            for state in
                stage.states.iter_mut().filter(|own| own.carried.next != own.carried.argument)
            {
                let Some(cell) = &state.cell else { continue };
                state.is_seen = !self.ends.private.contains(&cell.array);
                changed.push((position, cell.clone()));
            }
        }
        for position in (self.resolver.sources.len()..self.stages.len()).rev() {
            let wanted: Vec<ValueId> =
                signals_of(position, &self.stages).iter().map(|own| own.value).collect();
            let stage = &mut self.stages[position];
            stage.prune(&wanted, self.resolver.axes);
            let is_changed_before =
                |cell: &Access| changed.iter().any(|(by, own)| *by < position && own == cell);
            if stage.states.iter().flat_map(|own| &own.cell).any(is_changed_before) {
                return Err(Obstacle::Shared.at(stage.origin));
            } else if !stage.is_upright() && (!stage.states.is_empty() || stores(stage)) {
                return Err(Obstacle::Turned.at(stage.origin));
            } else if stage.body.is_empty() && stage.states.is_empty() && wanted.is_empty() {
                stage.spans.clear();
            }
        }
        Ok(())
    }

    fn add_sources(&mut self) -> Result<(), Refusal> {
        for (array, source) in self.resolver.sources.clone() {
            let own = taps(&self.stages).filter(|(.., tap)| tap.signal.stage == source);
            let own: Vec<(Origin, &Tap)> = own.map(|(_, origin, tap)| (origin, tap)).collect();
            let is_stream = self.ends.streams.contains(&array);
            match own.first() {
                Some(&(origin, _)) if is_stream && self.sinks.contains_key(&array) => {
                    return Err(Obstacle::Updated.at(origin));
                }
                Some(_) => self.stages[source] = self.resolver.source(array, &own, is_stream)?,
                None => {}
            }
        }
        Ok(())
    }

    fn timing(&self, rate: i64) -> Result<Timing, Refusal> {
        let Resolver { axes, sources, maker, .. } = &self.resolver;
        let mut links: Vec<Link> = taps(&self.stages)
            .map(|(reader, _, Tap { signal, origin, instance, region, .. })| Link {
                origin: *origin,
                producer: signal.stage,
                reader,
                signal: Some(*signal),
                instance,
                region,
            })
            .collect();
        // A cell that is updated is loaded before it is stored, and the members of a struct go together.
        let updated = self.sinks.iter().map(|(array, &sink)| (sources[array], sink));
        let paced =
            updated.chain(self.fellow_members(sources)).chain(self.fellow_members(&self.sinks));
        let paced: Vec<_> = paced
            .filter(|&(producer, _)| !self.stages[producer].spans.is_empty())
            .map(|(producer, reader)| (producer, reader, Region::of(&self.stages[reader].guard)))
            .collect();
        let here = axes.here();
        links.extend(paced.iter().map(|&(producer, reader, ref region)| {
            let origin = self.stages[reader].origin;
            Link { origin, producer, reader, signal: None, instance: &here, region }
        }));
        Timing::of(&self.stages, &links, rate, axes, &maker.values)
    }

    /// Each of `ends` that streams a member of a struct, with the next that streams another.
    fn fellow_members(&self, ends: &BTreeMap<ValueId, usize>) -> Vec<(usize, usize)> {
        let members = &self.resolver.maker.values.members;
        let streams = ends.iter().filter(|&(_, &end)| self.stages[end].is_stream);
        let own: Vec<_> =
            streams.filter_map(|(array, &end)| Some((members.get(array)?, end))).collect();
        own.windows(2)
            .filter(|pair| pair[0].0 == pair[1].0)
            .map(|pair| (pair[0].1, pair[1].1))
            .collect()
    }

    fn pixels(&self, timing: &Timing, rate: i64) -> Result<BTreeMap<ValueId, i64>, Refusal> {
        let mut all = BTreeMap::new();
        for (&array, &end) in self.resolver.sources.iter().chain(&self.sinks) {
            let Stage { origin, is_stream, ref spans, .. } = self.stages[end];
            let (Some(frame), Some(last)) =
                (self.resolver.arrays.frame(array), spans.len().checked_sub(1))
            else {
                continue;
            };
            let period = timing.0[end][last].period;
            let pixels = if rate % period == 0 { rate / period } else { 1 };
            if is_stream && frame.channels_first && frame.channel_count() > 1 {
                return Err(Obstacle::Planar.at(origin));
            } else if is_stream && frame.extents[last] % pixels != 0 {
                return Err(Obstacle::Ragged.at(origin));
            }
            all.insert(array, pixels);
        }
        Ok(all)
    }

    fn place(self, timing: Timing, rate: i64) -> Result<Vec<Placed>, Refusal> {
        let Resolver { axes, maker, .. } = self.resolver;
        let mut all_feeds = Vec::new();
        let mut distances: BTreeMap<Signal, BTreeSet<Vec<i64>>> = BTreeMap::new();
        for (reader, stage) in self.stages.iter().enumerate() {
            let feeds = stage.reads.iter().map(|read| timing.delayed(&read.feed, reader, axes));
            let feeds: Vec<Feed<Delayed>> = feeds.collect::<Result<_, _>>()?;
            for Delayed { signal, distance } in feeds.iter().flat_map(Feed::taps) {
                distances.entry(*signal).or_default().insert(distance.clone());
            }
            all_feeds.push(feeds);
        }
        let arrays: BTreeMap<Signal, ValueId> =
            taps(&self.stages).map(|(.., tap)| (tap.signal, tap.array)).collect();
        let mut placed = Vec::new();
        for (position, ((stage, clocks), feeds)) in
            self.stages.into_iter().zip(timing.0).zip(all_feeds).enumerate()
        {
            let signals: Vec<Signal> =
                distances.keys().copied().filter(|own| own.stage == position).collect();
            let mut delays = Vec::new();
            for &signal in &signals {
                let kept = Kept {
                    signal,
                    array: arrays[&signal],
                    spans: &stage.spans,
                    clocks: &clocks,
                    rate,
                };
                delays.extend(kept.delays(distances[&signal].clone(), maker));
            }
            delays.sort_by_key(|delay| delay.axis);
            placed.extend((!stage.spans.is_empty()).then_some(Placed {
                stage,
                clocks,
                feeds,
                signals,
                delays,
            }));
        }
        Ok(placed)
    }
}

/// Whether its own code stores to memory.
fn stores(stage: &Stage) -> bool {
    let mut stores = false;
    walk(&stage.body, &mut |node| {
        stores |= matches!(node.kind, Kind::Store { .. })
            || node.as_operation().is_some_and(|own| !own.effects.writes.is_empty())
    });
    stores
}
