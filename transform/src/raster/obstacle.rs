//! Why nests cannot share a raster.

use nestfuse_program::Origin;
use thiserror::Error;

use crate::{Cause, Refusal};

#[derive(Clone, Copy, Debug, Error, PartialEq, Eq, strum::VariantArray)]
pub enum Obstacle {
    #[error(
        "a raster has 1 to 3 axes and a rate from 1 to 64, takes each nest once, and goes with no fusion or tiling"
    )]
    Choice,
    #[error("this loop is kept out of every rewrite")]
    Kept,
    #[error("this operation has effects or regions that one pixel's code cannot hold")]
    Opaque,
    #[error(
        "this loop runs within one pixel, and is too long to write out, or has no fixed length"
    )]
    LongLoop,
    #[error("this code stands between the loops over the frame, and cannot move into them")]
    Imperfect,
    #[error("no static array bounds this loop, so its frame has no greatest size")]
    Unbounded,
    #[error("this subscript or bound is no affine, clamped or mirrored function of the position")]
    Irregular,
    #[error("the guards around this access have too many cases")]
    Intricate,
    #[error("this access does not stay within a window of the cells that are arriving")]
    Far,
    #[error("this nest reads too much of an array that does not pass by in raster order")]
    Unwindowed,
    #[error("several iterations may store to the cell of this access")]
    Rewritten,
    #[error("this needs all of an array, and an earlier stage of the pipeline touches that too")]
    Shared,
    #[error(
        "this nest carries a value from one iteration to the next, in another order than the raster's"
    )]
    Turned,
    #[error("the array of this access may overlap another, and one of them is written")]
    Overlap,
    #[error("this nest needs what is there only once an earlier stage has ended")]
    Interrupted,
    #[error("this store leaves some cells of the array unwritten")]
    Unwritten,
    #[error("this access reads what the array holds at the start, and the array is written too")]
    Updated,
    #[error("this access takes all the channels of a pixel, and each is a plane of its own")]
    Planar,
    #[error("the rows of this array are not a whole number of beats, of 64 cells at most")]
    Ragged,
}

impl Obstacle {
    pub(crate) fn at(self, origin: Origin) -> Refusal {
        Cause::NoRaster(self).at(origin)
    }
}
