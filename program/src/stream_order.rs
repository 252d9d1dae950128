//! Whether arrays are accessed as a stream or a FIFO can serve them, and if not, which access is the cause.

use std::{collections::VecDeque, fmt};

use rustc_hash::FxHashMap;

use crate::{
    Function, Kind, Node, Origin, ValueId,
    transfers::{Event, Transfers, Unfollowed},
};

/// The cells that a FIFO's array may have, since each is followed.
const MAX_FIFO_CELLS: i64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disorder {
    pub origin: Origin,
    pub cause: DisorderCause,
}

/// Cells are given by their subscripts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DisorderCause {
    Unknown,
    TooLong,
    BothWays,
    /// `next` is `None` if the stream has ended, or the FIFO is empty.
    OutOfTurn {
        found: Vec<i64>,
        next: Option<Vec<i64>>,
    },
    Overwritten(Vec<i64>),
    Missed(Vec<i64>),
    /// The members of a struct do not make up one beat after another, always in the same way.
    MembersApart,
    NotAtEverySize,
}

impl fmt::Display for DisorderCause {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&match self {
            Self::Unknown => "which cell is accessed here, and when, depends on data".to_owned(),
            Self::TooLong => "the function is too long for its order to be checked".to_owned(),
            Self::BothWays => "it is both read and written".to_owned(),
            Self::OutOfTurn { found, next: Some(next) } => {
                format!("this accesses cell {found:?} when cell {next:?} is next")
            }
            Self::OutOfTurn { found, next: None } => {
                format!("this accesses cell {found:?} when no cell is left")
            }
            Self::Overwritten(cell) => format!("this writes cell {cell:?} again before it is read"),
            Self::Missed(cell) => format!("the accesses end before cell {cell:?}"),
            Self::MembersApart => "the members of a cell are not accessed together".to_owned(),
            Self::NotAtEverySize => {
                "at some sizes, this accesses a cell out of its turn, or leaves one out".to_owned()
            }
        })
    }
}

impl From<Unfollowed> for Disorder {
    fn from(unfollowed: Unfollowed) -> Self {
        match unfollowed {
            Unfollowed::Unknown(origin) => Self { origin, cause: DisorderCause::Unknown },
            Unfollowed::TooLong(origin) => Self { origin, cause: DisorderCause::TooLong },
        }
    }
}

/// One stream, as it is asked for.
pub struct StreamQuery<'a> {
    /// Arrays of one shape whose cells travel together, as the members of a struct do. Mostly there is one.
    pub members: &'a [ValueId],
    pub rate: u32,
    /// The values of some of the function's arguments.
    pub given: &'a [(ValueId, i64)],
    /// It may carry only a corner of the array, from the first cell on.
    pub may_be_cropped: bool,
}

/// How a stream is used, if that is in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamUse {
    pub is_written: bool,
    /// Of the corner that it carries.
    pub extents: Vec<i64>,
    /// The position of the member that is the first to be read in each beat, or the last to be written.
    pub pivot: usize,
    /// For each access, by the value that it loads or stores: its place in the beat, if that is always the same.
    pub lanes: FxHashMap<(usize, ValueId), Option<i64>>,
}

fn subscripts_of(cell: i64, shape: &[i64]) -> Vec<i64> {
    let subscript = |(dimension, &extent): (usize, &i64)| {
        let whole = cell.div_euclid(shape[dimension + 1..].iter().product::<i64>().max(1));
        if dimension == 0 { whole } else { whole.rem_euclid(extent.max(1)) }
    };
    shape.iter().enumerate().map(subscript).collect()
}

fn static_shape(function: &Function, array: ValueId) -> Result<Vec<i64>, Disorder> {
    let shape = function.values[array].as_memref().and_then(|memref| memref.static_shape());
    Ok(shape.ok_or(Unfollowed::Unknown(function.origin))?)
}

/// Checks that `function` reads each cell of `array` once in row-major order, or else writes each so.
pub fn stream_order(function: &Function, array: ValueId) -> Result<StreamUse, Disorder> {
    StreamQuery { members: &[array], rate: 1, given: &[], may_be_cropped: false }.check(function)
}

impl StreamQuery<'_> {
    pub fn check(&self, function: &Function) -> Result<StreamUse, Disorder> {
        let shape = static_shape(function, self.members[0])?;
        let transfers = Transfers::of(function, self.members, self.given, Some(self.rate.into()))?;
        let mut is_used = vec![false; self.members.len()];
        let (mut last, mut is_written) = (None, false);
        transfers.run(&mut |event| {
            if let Event::Access { node, array, cell } = event {
                let is_store = matches!(node.kind, Kind::Store { .. });
                if last.is_some() && is_store != is_written {
                    return Err(Disorder { origin: node.origin, cause: DisorderCause::BothWays });
                }
                (is_used[array], last, is_written) = (true, last.max(Some(cell)), is_store);
            }
            Ok(())
        })?;
        let extents = match last.filter(|_| self.may_be_cropped) {
            Some(last) => subscripts_of(last, &shape).iter().map(|last| last + 1).collect(),
            None => shape.clone(),
        };
        // What is read need not have all its members read.
        let is_followed = |is_used: &bool| *is_used || is_written || last.is_none();
        let mut progress = Progress {
            shape,
            rate: self.rate.into(),
            counts: is_used.iter().map(|used| is_followed(used).then_some(0)).collect(),
            at_period: Vec::new(),
            pivot: None,
            origin: function.origin,
            found: StreamUse { is_written, extents, ..StreamUse::default() },
        };
        transfers.run(&mut |event| progress.follow(event))?;
        progress.finish()
    }
}

struct Progress {
    shape: Vec<i64>,
    rate: i64,
    /// The cells so far of each member that is followed.
    counts: Vec<Option<i64>>,
    at_period: Vec<Option<i64>>,
    pivot: Option<usize>,
    /// Of the latest access.
    origin: Origin,
    found: StreamUse,
}

impl Progress {
    /// The subscripts of the cell that comes after `count` others.
    fn next(&self, count: i64) -> Option<Vec<i64>> {
        let extents = &self.found.extents;
        (count < extents.iter().product()).then(|| subscripts_of(count, extents))
    }

    fn follow(&mut self, event: Event) -> Result<(), Disorder> {
        match event {
            Event::Access { node, array, cell } => {
                self.origin = node.origin;
                return self.access(node, array, cell).map_err(|cause| self.fault(cause));
            }
            Event::Period => self.at_period.clone_from(&self.counts),
            Event::Skip(periods) => {
                let pairs = self.counts.iter_mut().flatten().zip(self.at_period.iter().flatten());
                pairs.for_each(|(count, before)| *count += (*count - before) * periods);
            }
        }
        Ok(())
    }

    fn fault(&self, cause: DisorderCause) -> Disorder {
        Disorder { origin: self.origin, cause }
    }

    fn access(&mut self, node: &Node, member: usize, cell: i64) -> Result<(), DisorderCause> {
        let count = self.counts[member].unwrap_or(0);
        let (found, next) = (subscripts_of(cell, &self.shape), self.next(count));
        if next.as_ref() != Some(&found) {
            return Err(DisorderCause::OutOfTurn { found, next });
        }
        let (first, lane) = (count - count % self.rate, count % self.rate);
        let end = first + self.rate;
        let is_opening = self.counts.iter().flatten().all(|&other| other == first);
        self.counts[member] = Some(count + 1);
        let is_closing = self.counts.iter().flatten().all(|&other| other == end);
        let is_pivot = if self.found.is_written { is_closing } else { is_opening };
        if self.counts.iter().flatten().any(|other| !(first..=end).contains(other))
            || is_pivot && *self.pivot.get_or_insert(member) != member
        {
            return Err(DisorderCause::MembersApart);
        }
        if let Kind::Load { result: value, .. } | Kind::Store { value, .. } = node.kind {
            let known = self.found.lanes.entry((member, value)).or_insert(Some(lane));
            known.take_if(|known| *known != lane);
        }
        Ok(())
    }

    fn finish(self) -> Result<StreamUse, Disorder> {
        match self.counts.iter().flatten().find_map(|&count| self.next(count)) {
            Some(missed) => Err(self.fault(DisorderCause::Missed(missed))),
            None => Ok(StreamUse { pivot: self.pivot.unwrap_or(0), ..self.found }),
        }
    }
}

/// Checks that each load of `array` is of the oldest cell of its FIFO that has been written and not read, and
/// that none is left. `fifo_of` gives the FIFO of a cell, counted in row-major order.
pub fn fifo_order(
    function: &Function,
    array: ValueId,
    given: &[(ValueId, i64)],
    fifo_of: &dyn Fn(i64) -> usize,
) -> Result<(), Disorder> {
    let shape = static_shape(function, array)?;
    let cells: i64 = shape.iter().product();
    if cells > MAX_FIFO_CELLS {
        return Err(Unfollowed::TooLong(function.origin).into());
    }
    let named = |cell: i64| subscripts_of(cell, &shape);
    let mut is_queued = vec![false; cells as usize];
    let mut fifos: Vec<VecDeque<u32>> = Vec::new();
    let mut origin = function.origin;
    Transfers::of(function, &[array], given, None)?.run(&mut |event| {
        let Event::Access { node, cell, .. } = event else { return Ok(()) };
        origin = node.origin;
        let out_of_turn = |next| DisorderCause::OutOfTurn { found: named(cell), next };
        let Some(queued) = usize::try_from(cell).ok().and_then(|at| is_queued.get_mut(at)) else {
            return Err(Disorder { origin, cause: out_of_turn(None) });
        };
        let (at, is_store) = (fifo_of(cell), matches!(node.kind, Kind::Store { .. }));
        fifos.resize_with(fifos.len().max(at + 1), VecDeque::new);
        let was_queued = std::mem::replace(queued, is_store);
        let cause = if is_store {
            fifos[at].push_back(cell as u32);
            was_queued.then(|| DisorderCause::Overwritten(named(cell)))
        } else {
            let oldest = fifos[at].pop_front().map(i64::from);
            (oldest != Some(cell)).then(|| out_of_turn(oldest.map(named)))
        };
        cause.map_or(Ok(()), |cause| Err(Disorder { origin, cause }))
    })?;
    match fifos.iter().find_map(VecDeque::front) {
        Some(&left) => Err(Disorder { origin, cause: DisorderCause::Missed(named(left.into())) }),
        None => Ok(()),
    }
}
