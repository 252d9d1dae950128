//! Finds, for each read of a frame, the instance that last wrote its cell.
//!
//! The writes are tried from the latest to the earliest, each on the instances that no later one serves, so
//! the answer is exact. A constant is taken as it is, and a copy is seen through: that is why padding is
//! never stored. A copy that skips cells stays a stage, since its rows are the shorter ones to keep.

use std::collections::BTreeMap;

use nestfuse_program::{Condition, Expr, Origin, ValueId, defined_values};

use super::{
    Obstacle,
    arrays::{Arrays, Channel},
    axes::{Axes, LARGEST, slope},
    maker::Maker,
    region::{Region, Share, equal},
    stage::{Read, Stage, Write},
};
use crate::Refusal;

/// The most cases that one read may have.
pub const MAX_ARMS: usize = 128;

/// Where a value comes from.
#[derive(Clone, Debug)]
pub enum Feed<T> {
    /// The first whose conditions hold. Where none do, nothing relies on the value.
    Choice(Vec<(Vec<Condition>, Self)>),
    /// From before the raster.
    Fixed(ValueId),
    Tap(T),
}

/// A value that a stage makes in each instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Signal {
    pub stage: usize,
    pub value: ValueId,
}

#[derive(Clone, Debug)]
pub struct Tap {
    pub signal: Signal,
    /// The load that is to blame if it reaches too far.
    pub origin: Origin,
    /// The frame that it was stored to.
    pub array: ValueId,
    /// Of the signal's stage.
    pub instance: Vec<Expr>,
    /// The reader's instances that take it.
    pub region: Region,
}

impl<T> Feed<T> {
    pub const UNDEFINED: Self = Self::Choice(Vec::new());

    pub fn choice<Option>(
        shares: Vec<Share<Option>>,
        mut feed: impl FnMut(Option, Region) -> Result<Self, Refusal>,
    ) -> Result<Self, Refusal> {
        let arm = |share: Share<Option>| Ok((share.conditions, feed(share.option, share.region)?));
        let mut arms = shares.into_iter().map(arm).collect::<Result<Vec<_>, Refusal>>()?;
        Ok(match &arms[..] {
            [(conditions, _)] if conditions.is_empty() => arms.remove(0).1,
            _ => Self::Choice(arms),
        })
    }

    pub fn taps(&self) -> Vec<&T> {
        match self {
            Self::Choice(arms) => arms.iter().flat_map(|(_, arm)| arm.taps()).collect(),
            Self::Fixed(_) => Vec::new(),
            Self::Tap(tap) => vec![tap],
        }
    }

    /// Whether it gives a value everywhere.
    pub fn is_total(&self) -> bool {
        let Self::Choice(arms) = self else { return true };
        arms.last().is_some_and(|(conditions, _)| conditions.is_empty())
            && arms.iter().all(|(_, arm)| arm.is_total())
    }
}

/// One cell of a frame, and who asks for it.
pub struct Query<'a> {
    pub origin: Origin,
    pub array: ValueId,
    pub position: &'a [Expr],
    pub channel: &'a Channel,
    /// The stage that reads it. Later ones have not run.
    pub reader: usize,
}

pub struct Resolver<'a> {
    pub axes: &'a Axes,
    pub arrays: &'a Arrays,
    pub maker: &'a mut Maker,
    /// For each frame that holds something at the start, the stage that loads that.
    pub sources: BTreeMap<ValueId, usize>,
    /// What those stages load.
    pub loaded: BTreeMap<(ValueId, Channel), ValueId>,
    pub arms: usize,
}

/// One way for a cell to have been written.
struct Writer<'a> {
    stage: usize,
    write: &'a Write,
    instance: Vec<Expr>,
}

impl Resolver<'_> {
    /// The reads of the stages before `reader` must have their feeds.
    pub fn read(
        &mut self,
        read: &Read,
        reader: usize,
        stages: &[Stage],
    ) -> Result<Feed<Tap>, Refusal> {
        self.arms = 0;
        self.with_subscripts(read, reader, stages, &[], &read.region)
    }

    /// `chosen` are the first subscripts, throughout `region`.
    fn with_subscripts(
        &mut self,
        read: &Read,
        reader: usize,
        stages: &[Stage],
        chosen: &[Expr],
        region: &Region,
    ) -> Result<Feed<Tap>, Refusal> {
        let Read { origin, array, .. } = *read;
        if let Some(pieces) = read.subscripts.get(chosen.len()) {
            let options =
                pieces.0.iter().map(|piece| (piece.conditions.clone(), piece.value.clone()));
            let shares = region.share(options).map_err(|obstacle| obstacle.at(origin))?;
            return Feed::choice(shares, |subscript, region| {
                self.with_subscripts(
                    read,
                    reader,
                    stages,
                    &[chosen, &[subscript]].concat(),
                    &region,
                )
            });
        }
        let frame = self.arrays.frame(array).expect("only frames are read");
        let (position, channel) =
            frame.locate(chosen, region).ok_or(Obstacle::Irregular.at(origin))?;
        let inside = frame.has_channel(&channel).then(|| (frame.holds(&position), ()));
        let query = Query { origin, array, position: &position, channel: &channel, reader };
        let shares = region.share(inside).map_err(|obstacle| obstacle.at(origin))?;
        Feed::choice(shares, |(), region| self.cell(&query, stages, &region, true))
    }

    /// With `falls_back`, a cell that no stage has written is loaded.
    pub fn cell(
        &mut self,
        query: &Query,
        stages: &[Stage],
        region: &Region,
        falls_back: bool,
    ) -> Result<Feed<Tap>, Refusal> {
        let mut options: Vec<(Vec<Condition>, Option<Writer>)> = Vec::new();
        for (position, stage) in stages.iter().enumerate().take(query.reader + 1).rev() {
            let is_rival = |own: &&Write| own.array == query.array && own.channel == *query.channel;
            for write in stage.writes.iter().filter(is_rival) {
                let instance = self.axes.all_at(&write.instance, query.position);
                let orders = if position == query.reader {
                    self.earlier(&instance, stage)
                } else {
                    vec![Vec::new()]
                };
                for (case, order) in write
                    .cells
                    .cases
                    .iter()
                    .flat_map(|case| orders.iter().map(move |order| (case, order)))
                {
                    let conditions =
                        [&self.axes.conditions_at(case, query.position)[..], order].concat();
                    options.push((
                        conditions,
                        Some(Writer { stage: position, write, instance: instance.clone() }),
                    ));
                }
            }
        }
        let source = self.sources.get(&query.array).copied().filter(|_| falls_back);
        options.extend(source.map(|_| (Vec::new(), None)));
        Feed::choice(self.shares(query, region, options)?, |writer, region| match writer {
            Some(writer) => self.written(query, writer, stages, region),
            None => {
                let key = (query.array, query.channel.clone());
                let value = *self
                    .loaded
                    .entry(key)
                    .or_insert_with(|| self.maker.cell_of(query.array, "_in"));
                let signal = Signal { stage: self.sources[&query.array], value };
                self.tap(
                    query,
                    Tap {
                        signal,
                        origin: query.origin,
                        array: query.array,
                        instance: query.position.to_vec(),
                        region,
                    },
                )
            }
        })
    }

    fn shares<T>(
        &self,
        query: &Query,
        region: &Region,
        options: Vec<(Vec<Condition>, T)>,
    ) -> Result<Vec<Share<T>>, Refusal> {
        let mut conditions = options.iter().flat_map(|(conditions, _)| conditions);
        if region.cases.len() > MAX_ARMS
            || !conditions.all(|own| own.expr.is_affine_within(LARGEST))
        {
            return Err(Obstacle::Intricate.at(query.origin));
        }
        region.share(options).map_err(|obstacle| obstacle.at(query.origin))
    }

    /// The ways in which an instance of `stage` may run before the one in hand.
    fn earlier(&self, instance: &[Expr], stage: &Stage) -> Vec<Vec<Condition>> {
        let lead =
            |&(axis, _): &(usize, Origin)| Expr::from(self.axes.0[axis]) - instance[axis].clone();
        let by_loop = |depth: usize| {
            let outer = stage.loops[..depth].iter().map(|level| equal(lead(level), 0));
            outer.chain([Condition::at_least_zero(lead(&stage.loops[depth]) - 1)]).collect()
        };
        (0..stage.loops.len()).map(by_loop).collect()
    }

    fn tap(&mut self, query: &Query, tap: Tap) -> Result<Feed<Tap>, Refusal> {
        self.arms += 1;
        let is_modest =
            self.arms <= MAX_ARMS && tap.instance.iter().all(|own| own.is_affine_within(LARGEST));
        if is_modest { Ok(Feed::Tap(tap)) } else { Err(Obstacle::Intricate.at(query.origin)) }
    }

    fn written(
        &mut self,
        query: &Query,
        writer: Writer,
        stages: &[Stage],
        region: Region,
    ) -> Result<Feed<Tap>, Refusal> {
        let Writer { stage: position, write: &Write { value, array, .. }, instance } = writer;
        let stage = &stages[position];
        match stage.reads.iter().find(|read| read.result == value) {
            Some(copied)
                if position < query.reader && self.is_transparent(&copied.feed, position) =>
            {
                self.through(query, &copied.feed, &instance, region)
            }
            None if stage.states.iter().all(|state| state.carried.argument != value)
                && !defined_values(&stage.body).contains(&value) =>
            {
                Ok(Feed::Fixed(value))
            }
            _ => self.tap(
                query,
                Tap {
                    signal: Signal { stage: position, value },
                    origin: query.origin,
                    array,
                    instance,
                    region,
                },
            ),
        }
    }

    /// Whether a copy of `feed`, by `stage`, is seen through.
    fn is_transparent(&self, feed: &Feed<Tap>, stage: usize) -> bool {
        let skips = |(instance, &counter): (&Expr, &ValueId)| {
            slope(instance, counter).is_none_or(|(rise, run)| rise > run)
        };
        let is_plain = |tap: &&Tap| {
            tap.signal.stage != stage && !tap.instance.iter().zip(&self.axes.0).any(skips)
        };
        feed.taps().iter().all(is_plain)
    }

    /// `feed` as it is for `instance` of the stage that it feeds.
    fn through(
        &mut self,
        query: &Query,
        feed: &Feed<Tap>,
        instance: &[Expr],
        region: Region,
    ) -> Result<Feed<Tap>, Refusal> {
        match feed {
            Feed::Choice(arms) => {
                let options = arms
                    .iter()
                    .map(|(conditions, arm)| (self.axes.conditions_at(conditions, instance), arm));
                let shares = self.shares(query, &region, options.collect())?;
                Feed::choice(shares, |arm, region| self.through(query, arm, instance, region))
            }
            Feed::Fixed(value) => Ok(Feed::Fixed(*value)),
            Feed::Tap(tap) => {
                let instance = self.axes.all_at(&tap.instance, instance);
                let turns = |(own, &counter): (&Expr, &ValueId)| {
                    self.axes.are_in(own) && slope(own, counter).is_none_or(|(rise, _)| rise <= 0)
                };
                let is_astray = tap.instance.iter().zip(&self.axes.0).any(turns);
                let origin = if is_astray { tap.origin } else { query.origin };
                self.tap(query, Tap { origin, instance, region, ..*tap })
            }
        }
    }
}
