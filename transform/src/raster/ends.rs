//! The stages at a pipeline's ends: a source loads each cell of a frame once, and a sink stores each once.
//!
//! Both go in raster order, so they are what a stream needs, if they take the whole frame.

use nestfuse_program::{Condition, Expr, Node, Origin, ValueId};

use super::{
    Obstacle,
    feeds::{Feed, Query, Resolver, Tap},
    region::Region,
    span::Span,
    stage::{Read, Stage, Write},
};
use crate::Refusal;

impl Resolver<'_> {
    /// A stage with no code yet, over the cells of `array` that hold `positions`.
    fn covering(
        &mut self,
        origin: Origin,
        array: ValueId,
        positions: &[(&Region, &[Expr])],
        is_whole: bool,
        is_source: bool,
    ) -> Result<Stage, Refusal> {
        let frame = self.arrays.frame(array).expect("only a frame has ends");
        let mut stage = Stage { origin, ..Stage::default() };
        for (axis, &extent) in frame.extents.iter().enumerate() {
            let along: Vec<_> =
                positions.iter().map(|(region, position)| (*region, &position[axis])).collect();
            let Span { least, most, last } =
                Span::of(&along, is_whole && is_source, self.axes, self.maker)
                    .ok_or(Obstacle::Unbounded.at(origin))?;
            let span = match is_whole {
                true => Span { least: 0, most: extent - 1, last },
                false => Span {
                    least: least.clamp(0, extent - 1),
                    most: most.clamp(0, extent - 1),
                    last,
                },
            };
            stage.guard.extend(span.conditions(self.axes.0[axis]));
            stage.spans.push(span);
        }
        Ok(stage)
    }

    /// The stage that serves `taps`, which are all of `array`'s first contents.
    pub fn source(
        &mut self,
        array: ValueId,
        taps: &[(Origin, &Tap)],
        is_stream: bool,
    ) -> Result<Stage, Refusal> {
        let origin = taps[0].0;
        let positions: Vec<_> =
            taps.iter().map(|(_, tap)| (&tap.region, &tap.instance[..])).collect();
        let mut stage =
            Stage { is_stream, ..self.covering(origin, array, &positions, is_stream, true)? };
        let frame = self.arrays.frame(array).expect("only a frame has ends");
        for channel in frame.channels() {
            let access = frame.access(&self.axes.here(), &channel);
            let value = self.loaded.get(&(array, channel)).copied();
            let value =
                value.filter(|&value| taps.iter().any(|(_, tap)| tap.signal.value == value));
            let value = value.or_else(|| is_stream.then(|| self.maker.cell_of(array, "_unused")));
            stage.body.extend(value.map(|value| Node::load(origin, value, access)));
        }
        Ok(stage)
    }

    /// The stage that stores what `stages` leave in `array`, if they write any of it.
    pub fn sink(
        &mut self,
        array: ValueId,
        stages: &[Stage],
        is_stream: bool,
    ) -> Result<Option<Stage>, Refusal> {
        let writes = stages.iter().flat_map(|stage| &stage.writes);
        let writes: Vec<&Write> =
            writes.filter(|own| own.array == array && !own.cells.is_empty()).collect();
        let Some(&&Write { origin, .. }) = writes.last() else { return Ok(None) };
        let here = self.axes.here();
        let positions: Vec<_> = writes.iter().map(|write| (&write.cells, &here[..])).collect();
        let mut stage =
            Stage { is_stream, ..self.covering(origin, array, &positions, is_stream, false)? };
        let region = Region::of(&stage.guard);
        let frame = self.arrays.frame(array).expect("only a frame has ends");
        for channel in frame.channels() {
            let query =
                Query { origin, array, position: &here, channel: &channel, reader: stages.len() };
            self.arms = 0;
            let feed = self.cell(&query, stages, &region, false)?;
            if is_stream && !feed.is_total() {
                return Err(Obstacle::Unwritten.at(origin));
            }
            let result = self.maker.cell_of(array, "_out");
            stage.body.extend(where_defined(
                &feed,
                &Node::store(origin, result, frame.access(&here, &channel)),
            ));
            let (subscripts, region) = (Vec::new(), region.clone());
            stage.reads.push(Read { origin, array, result, subscripts, region, feed });
        }
        Ok(Some(stage))
    }
}

/// `store`, under the conditions on which `feed` has a value.
fn where_defined(feed: &Feed<Tap>, store: &Node) -> Vec<Node> {
    let Feed::Choice(arms) = feed else { return vec![store.clone()] };
    if feed.is_total() {
        return vec![store.clone()];
    }
    let guard = |otherwise, (conditions, arm): &(Vec<Condition>, Feed<Tap>)| {
        let then = where_defined(arm, store);
        match conditions.is_empty() {
            true => then,
            false => vec![Node::branch(store.origin, conditions.clone(), then, otherwise)],
        }
    };
    arms.iter().rev().fold(Vec::new(), guard)
}
