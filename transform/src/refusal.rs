//! Why a design cannot be applied, and where.

use nestfuse_isl::IslError;
use nestfuse_program::{DisorderCause, Origin};
use nestfuse_schedule::{
    account::{Conflict, NestId, Reason, Wording},
    generate::GenerateError,
};
use thiserror::Error;

use crate::{ArrayId, Obstacle, SiteId};

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub origin: Origin,
    pub cause: Cause,
}

#[derive(Clone, Debug, Error, PartialEq, strum::VariantNames)]
pub enum Cause {
    #[error("the file has no entry for it")]
    NoDesign,
    #[error(
        "`overlap_test` is set, but no test before the loops can tell whether its arrays overlap"
    )]
    Untestable,
    #[error("`wavefronts` takes `{0}` for {1}, but it is none")]
    NoFront(SiteId, &'static str),
    #[error(
        "a skew needs from 1 unit to as many as there are sweeps, strips of 1 row to all of them, all with \
         several units, no more lanes than rows, and at most {0} copies"
    )]
    Lanes(i64),
    #[error(
        "the phases must have an order, and bounds that move by one; each may name a loop of its own for its \
         step, and another for 1 to {0} lanes"
    )]
    Phases(i64),
    #[error("`distributed` is set, but no nest can be split")]
    NothingToDistribute,

    #[error("with `staging`, only `distributed` may be set, and the nests must be in their order")]
    StagedOtherwise,
    #[error("the function has no loop {0}")]
    NoLoop(usize),
    #[error(
        "only loops, loads, stores and arithmetic on whole arrays of static shape, with no result, can be staged"
    )]
    NotStageable,
    #[error("arrays that may overlap cannot be staged")]
    StagedOverlap,
    #[error("`tile` needs {0} sizes, each from 1 to the iterations of its loop")]
    TileSizes(usize),

    #[error("a fusion names no nest")]
    EmptyFusion,
    #[error("the function has no nest {} that can be scheduled", .0.0)]
    NoSuchNest(NestId),
    #[error("nest {} is scheduled twice, or within another that is", .0.0)]
    RepeatedNest(NestId),
    #[error("its nests are not all in one region")]
    SeparateRegions,
    #[error("it joins nests that cannot be joined")]
    Unjoinable(Reason),
    #[error("its fused nests would wait for each other")]
    Circular,
    #[error("it places {placed} statements, but its nests have {present}")]
    StatementCount { placed: usize, present: usize },
    #[error(
        "the statement does not place each of {0} loops once, with a shift for each loop of the nest"
    )]
    Misplaced(usize),
    #[error("it breaks a dependence")]
    Dependence(Conflict),
    #[error("it makes a parallel loop sequential")]
    Sequential,
    #[error(transparent)]
    Generate(#[from] GenerateError),
    #[error(transparent)]
    Isl(#[from] IslError),

    #[error(transparent)]
    NoRaster(Obstacle),
    #[error("{0}")]
    NoStream(DisorderCause),

    #[error(
        "`{0}` names `{1}`, which the earlier choices do not make; remove it to have it searched"
    )]
    NoSuchSite(&'static str, SiteId),
    #[error("a nest's steps must begin with `simplify`, and keep the order of the manual")]
    StepOrder,
    #[error("the step needs sequential loops, and this nest has a parallel one")]
    ParallelLoop,
    #[error("the nest has no short inner loop to unroll wholly")]
    NoShortLoop,
    #[error("the nest has no stencil that a window of that reach can serve")]
    NoStencil,
    #[error("the nest has no temporary of its own that copies would give more ports")]
    NothingToReplicate,
    #[error("the nest has no temporary of its own that can be contracted that way")]
    NothingToContract,
    #[error("the nest has no guard that changes within a loop of constant bounds")]
    NoBorder,
    #[error("the nest has nothing that can be hoisted")]
    NothingToHoist,
    #[error("the nest has no load that can pass a store")]
    NoLoadToMove,

    #[error("the factors must be at least 1, and make at most {0} copies")]
    Factors(i64),
    #[error("the loop has fewer than {0} iterations")]
    TooFewIterations(i64),
    #[error("the loop has several lower or upper bounds, or one that is not affine")]
    Indivisible,
    #[error(
        "only a loop around innermost loops, with no `iter_args` and no effect on their bounds, can be jammed"
    )]
    NotJammable,
    #[error("jamming by {0} could make this access overtake one that it depends on")]
    Overtakes(i64),

    #[error("a tiling needs a first and a last piece below {0}, and no piece may be in two")]
    NoSuchPieces(usize),
    #[error(
        "its pieces are not neighbours that fit one box of loops, as a start, steps and a finish"
    )]
    Unalignable,
    #[error(
        "the tiling must order {0} loops, and give each a factor from 1 to its iterations, for at most {1} copies"
    )]
    TileShape(usize, i64),
    #[error("the tiles could make this access overtake one that it depends on, or run beside it")]
    Untileable,
    #[error(
        "its sums may not be regrouped that way: a float sum needs `fastmath<reassoc>` or `reassociate`, and \
         partial sums need all lanes in one tile"
    )]
    NotRegroupable,
    #[error("it has no sums that only their own lanes depend on, in loops of constant bounds")]
    NoLocalSums,
    #[error(
        "`{0}` is not an argument that one box serves at that depth, and that no other array may overlap"
    )]
    NoBuffer(ArrayId),

    #[error("`{0}` is not a row-major array of static shape that is only loaded and stored")]
    NotPartitionable(ArrayId),
    #[error("`{0}` is on a bus, which has one port however the array is cut")]
    OnBus(ArrayId),
    #[error(
        "`{0}` needs a factor from 1 to the size of each of its dimensions, and at most {1} banks"
    )]
    Banks(ArrayId, i64),
    #[error("`{0}` is outside the design, so its memory is not the design's to choose")]
    External(ArrayId),
    #[error("`share_buffers` is set, but no temporary can take over the buffer of another")]
    NothingToShare,
    #[error("the nest has no two loops that walk whole rows")]
    NothingToFlatten,
    #[error("an initiation interval must be from 1 to {}", u16::MAX)]
    Interval,
    #[error("`narrowing` is set, but finds no table to fold, no small factor and no spare bit")]
    NothingToNarrow,

    #[error("only a function of one block, with no stream, can have tasks, and no task has others")]
    NoTasks,
    #[error("this nest writes an array that may overlap another, so it cannot be a task")]
    TasksMayOverlap,
    #[error(
        "a task may only compute, load and store, with no view, no kept loop and no size from memory"
    )]
    NotInTask,
    #[error("`{0}` is not an array of static shape that is only loaded, so it cannot be forked")]
    Unforkable(ArrayId),
    #[error("there must be two tasks or more, which take the {0} nests between them")]
    TaskCount(usize),
    #[error(
        "this nest must be in the task of the one before: only a finished temporary can pass between tasks"
    )]
    Inseparable,
    #[error(
        "each nest needs a row loop with no `iter_args` and the same constant count, which the height divides"
    )]
    Rows,
    #[error("different rows of this nest may touch one cell of an array that its task writes")]
    RowsMeet,
    #[error("the task writes {0} FIFOs, and must list each")]
    FifoCount(usize),
    #[error(
        "a FIFO needs a depth, and from 1 lane to a lane a cell in each dimension, with 1 for its rows"
    )]
    FifoShape,
    #[error(
        "a direct end must walk a strip's rows once, in groups of its FIFO's lanes, and in the other end's order"
    )]
    NotDirect,
    #[error("over {0} items pass through its FIFOs, which is too many to rule out a deadlock")]
    TooManyTokens(u64),
    #[error("the tasks deadlock, with a FIFO of this one full at a depth of {0}")]
    Deadlock(u64),
    #[error("a design has from 1 to {0} units of a kind")]
    Units(u32),
    #[error(
        "a relay needs one perfect nest of constant bounds, from streams to streams, which takes no number \
         from outside, only looks tables up by its data, and ends with an output"
    )]
    NoRelay,
    #[error(
        "the cuts must rise, and lie between the body's {0} steps, where only plain numbers are live"
    )]
    RelayCuts(usize),
}

impl Refusal {
    /// For a design that a user gave.
    pub fn describe(&self, wording: &Wording) -> String {
        format!(
            "the stored schedule of @{} is refused: {}",
            wording.function.name,
            self.cause.describe(wording)
        )
    }

    /// For one that rules out the streams that are asked for; `None` for any other.
    pub fn describe_for_streams(&self, wording: &Wording) -> Option<String> {
        let array = wording.array_if_any(self.origin).unwrap_or("an argument".to_owned());
        matches!(self.cause, Cause::NoRaster(_) | Cause::NoStream(_)).then(|| {
            format!(
                "{array} of @{} cannot be streamed in raster order: {}; an argument can have another \
                 protocol, as with `--port NAME=memory`",
                wording.function.name, self.cause
            )
        })
    }
}

impl Cause {
    pub fn at(self, origin: Origin) -> Refusal {
        Refusal { origin, cause: self }
    }

    /// With the accesses, or the operation, that it is about.
    pub fn describe(&self, wording: &Wording) -> String {
        match self {
            Self::Dependence(conflict) => format!("{self}: {}", wording.conflict(conflict)),
            Self::Unjoinable(reason) => format!("{self}: {}", wording.reason(reason)),
            _ => self.to_string(),
        }
    }
}
