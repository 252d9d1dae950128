//! What the estimate found of a region of tasks.

use nestfuse_program::{Origin, ValueId};
use nestfuse_tokens::Network;

/// Tasks that run side by side, in one run of their region. Times are cycles from its start.
#[derive(Clone, Debug)]
pub struct Region {
    /// In the order of the program.
    pub tasks: Vec<TaskTimes>,
    pub edges: Vec<Edge>,
    /// The FIFOs that are too shallow for it ever to finish. The times then take every FIFO to be deep enough.
    pub deadlock: Vec<ValueId>,
    /// What the times come from. It can be simulated.
    pub network: Network,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskTimes {
    pub name: String,
    /// Of its first loop.
    pub origin: Origin,
    pub start: f64,
    pub finish: f64,
    /// The cycles that it would take if it never had to wait.
    pub busy: f64,
}

/// An array that passes between two tasks, which are given by their positions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub array: ValueId,
    pub passage: Passage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passage {
    Fifo {
        lanes: u64,
        depth: u64,
    },
    /// The reader starts once the writer has finished.
    PingPong,
}

impl Region {
    pub fn cycles(&self) -> f64 {
        self.tasks.iter().map(|task| task.finish).fold(0.0, f64::max)
    }

    /// The position of the task with the most work.
    pub fn slowest(&self) -> Option<usize> {
        let busy = |at: &usize| self.tasks[*at].busy;
        (0..self.tasks.len()).rev().max_by(|one, other| busy(one).total_cmp(&busy(other)))
    }
}
