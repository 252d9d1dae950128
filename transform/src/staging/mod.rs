//! Arrays in DRAM: a nest runs tile by tile on local buffers, which bursts fill and empty while it computes.
//!
//! ```text
//! for %i, %j, %k {                    for %I, %J {
//!   %c[%i, %j] += %a[%i, %k]    =>      load %c_tile
//!               * %b[%k, %j] }          for %K {dataflow} { load %a_tile | load %b_tile | kernel }
//!                                       store %c_tile }
//! ```
//!
//! Two kinds of loop are cut. A *lane* indexes every array that the nest writes, each in one dimension and always
//! alike, so no two of its iterations share a cell that is written, and its tiles may run in any order. The
//! outermost other loop is the *sum*. Its tiles run in order within each tile of the lanes, and each holds the
//! whole of the loops inside it, so a lane sees its iterations in the order of the source.
//!
//! The kernel, which is the nest on one tile, is a function of its own with a design of its own.

mod buffers;
mod code;
mod lanes;
mod rows;
mod shape;

use nestfuse_program::{Calls, Function, Interface, Node};
use serde::{Deserialize, Serialize};

pub use buffers::Buffer;
pub use code::TiledNest;
pub(crate) use code::on_heap;
pub use shape::{Cut, Stageable, loop_at, loops_within};

use crate::{Cause, Design, Refusal, Subject};

/// How one nest is run from buffers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Staging {
    /// Its outermost loop, counted from 0 through the function, after distribution.
    pub nest: usize,
    /// It is first recast: arrays that are indexed by hand get their [rows](rows), and [lanes](lanes) are gathered.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub recast: bool,
    /// The iterations in a tile, for each loop that can be cut, outermost first.
    pub tile: Vec<i64>,
    /// The most bits that a copy moves in a clock.
    pub beat: i64,
    pub kernel: Design,
}

pub fn apply(subject: &Subject, design: &Design) -> Result<Function, Refusal> {
    let mut function = subject.unfused(design.distributed)?.0.clone();
    let Design { distributed, staging, .. } = design.clone();
    if *design != (Design { distributed, staging, ..Design::default() })
        || !design.staging.is_sorted_by(|one, next| one.nest < next.nest)
    {
        return Err(Cause::StagedOtherwise.at(function.origin));
    }
    let was_plain = crate::tasks::check_symbols(&function).is_ok();
    // From the last, so that the numbers of the others hold.
    for staging in design.staging.iter().rev() {
        let shape = Stageable::at(&function, subject, staging.nest, staging.recast)?;
        let tiled = shape.tiled(&function, &staging.tile)?;
        let calls = Calls::default();
        let kernel = crate::apply(&tiled.kernel_subject(subject, &calls), &staging.kernel)?;
        tiled.replace(&mut function, kernel, staging.beat);
    }
    if was_plain {
        crate::tasks::check_symbols(&function)?;
    }
    Ok(function)
}

impl TiledNest {
    /// What the kernel's own design is for. Its arrays are separate memories, as those of default `calls` are.
    pub fn kernel_subject<'a>(&self, subject: &Subject, calls: &'a Calls) -> Subject<'a> {
        Subject::new(self.kernel.clone(), calls, subject.limits, Interface::Memory)
            .reassociating(subject.reassociates)
    }
}

/// Puts `with` in the place of the loop that has `earlier` others before it.
fn replace_loop(nodes: &mut Vec<Node>, earlier: &mut usize, with: &mut Vec<Node>) -> bool {
    for at in 0..nodes.len() {
        if nodes[at].as_loop().is_some() {
            if *earlier == 0 {
                nodes.splice(at..=at, std::mem::take(with));
                return true;
            }
            *earlier -= 1;
        }
        if nodes[at].bodies_mut().into_iter().any(|body| replace_loop(body, earlier, with)) {
            return true;
        }
    }
    false
}
