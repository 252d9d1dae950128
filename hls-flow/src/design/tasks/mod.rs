//! A design's tasks as functions, in the form that Vitis calls canonical.
//!
//! A region only declares its channels and calls its tasks. A loop that is a region stands alone in a function.
//! The calls, in sequence, do what the design did: `cut` only moves nodes, and `sharing` checks that running
//! them side by side changes nothing.

mod cut;
mod sharing;

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{Node, Origin, Partition, ValueId};
use nestfuse_target::TargetName;

use super::{HlsDesign, Unsupported};

/// One C++ function. It calls others by [`nestfuse_program::Opcode::Call`], with no operands but its scalars.
#[derive(Clone, Debug, Default)]
pub struct Procedure {
    pub name: String,
    pub origin: Origin,
    pub nodes: Vec<Node>,
    pub form: Form,
    /// The arrays that it is passed, and whether it writes each.
    pub arrays: BTreeMap<ValueId, bool>,
    pub scalars: Vec<ValueId>,
    /// The tasks of its region that must end before it starts.
    pub after: BTreeSet<String>,
    /// The position of its caller.
    caller: Option<usize>,
    /// How many loops and branches are around the place where it declares its arrays.
    nesting: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Sequence,
    Region,
    /// One loop, whose body is a region.
    RegionInLoop,
}

/// The FIFOs that an array is.
#[derive(Clone, Debug)]
pub struct Fifos {
    /// Each dimension that chooses among them, with its extent.
    pub lanes: Vec<(usize, Partition, i64)>,
    pub depth: u64,
}

/// It is empty for a design that runs in sequence.
#[derive(Clone, Debug, Default)]
pub struct Tasks {
    /// The design's own function is first, and each other comes after its caller.
    pub procedures: Vec<Procedure>,
    pub fifos: BTreeMap<ValueId, Fifos>,
    pub ping_pongs: BTreeSet<ValueId>,
}

impl Tasks {
    pub fn procedure(&self, name: &str) -> Option<&Procedure> {
        self.procedures.iter().skip(1).find(|procedure| procedure.name == name)
    }
}

impl HlsDesign {
    /// Makes functions of its tasks, once it is connected.
    ///
    /// Tasks that came from C are their author's. If they are not in the canonical form, they run in sequence.
    /// Their marks then go, so that an estimate of the design is that of its C++.
    pub fn outline_tasks(&mut self) -> Result<(), Unsupported> {
        if !self.function.has_tasks() {
            return Ok(());
        } else if self.task_tool.is_some() {
            match cut::procedures(self).and_then(|procedures| sharing::settle(self, procedures)) {
                Ok(tasks) => self.tasks = tasks,
                Err(refusal) if self.spelling.prototypes.contains_key(&self.function.name) => {
                    self.notes.push(format!(
                        "the tasks run in sequence, with arrays between them: {refusal}"
                    ));
                }
                Err(refusal) => return Err(refusal),
            }
        }
        if !self.has_concurrent_tasks() {
            self.run_in_sequence();
        } else if self.runs_freely() {
            let note = "Bambu's tasks take frame after frame, and never raise `done`; \
                        `--tasks=false` gives one loop, which does";
            self.notes.push(note.to_owned());
        }
        Ok(())
    }

    /// Whether it has Bambu's tasks, which start again by themselves.
    pub(crate) fn runs_freely(&self) -> bool {
        self.task_tool == Some(TargetName::Bambu) && self.has_concurrent_tasks()
    }

    /// Whether [`Self::outline_tasks`] has made any.
    pub fn has_concurrent_tasks(&self) -> bool {
        !self.tasks.procedures.is_empty()
    }

    /// Its channels, and what counts their items, become the arrays that they are in the code.
    pub fn run_in_sequence(&mut self) {
        self.function.run_in_sequence();
        self.function.values.cursors.clear();
    }
}
