//! Tasks that run side by side, and the channels between them.
//!
//! They are marks on ordinary loops and arrays, so the code still means what it does when run in sequence.
//! In a list of nodes that is a dataflow region, a task is a run of loops with one [`TaskName`], and the
//! other nodes that stand before each of them.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Mutex, PoisonError},
};

use crate::{Directives, Function, Kind, Node, Values, walk_mut};

/// Between the parts of a name: the tasks of a region within a task, and regions that run in turn.
const SEPARATORS: [char; 2] = ['/', ';'];

/// A task's path, as `gemm.1` or `layer.1/load.2`. It is interned, so that directives stay plain data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskName(&'static str);

impl TaskName {
    pub fn new(path: &str) -> Self {
        static INTERNED: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
        let mut interned = INTERNED.lock().unwrap_or_else(PoisonError::into_inner);
        let path = interned.get(path).copied().unwrap_or_else(|| path.to_owned().leak());
        interned.insert(path);
        Self(path)
    }

    pub fn path(self) -> &'static str {
        self.0
    }

    /// The part of the path at `level`, from 0 for the outermost.
    pub fn part(self, level: usize) -> Option<&'static str> {
        self.0.split(SEPARATORS).nth(level)
    }

    /// Whether the part at `level`, which is not the outermost, runs beside its siblings and not after them.
    pub fn is_concurrent_at(self, level: usize) -> bool {
        level.checked_sub(1).and_then(|before| self.0.matches(SEPARATORS).nth(before)) == Some("/")
    }
}

/// How an array passes from one task to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Channel {
    /// The items that each FIFO holds, or the copies of a ping-pong buffer; by default, the tool's 2.
    pub depth: Option<u64>,
    /// It is a ping-pong buffer, as an array with no mark is. Otherwise each bank is a FIFO.
    pub is_ping_pong: bool,
    /// Of an `hls::stream`: how many leading dimensions choose among the streams of an array of them.
    pub lanes: usize,
}

/// One task of a region.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Task {
    /// `None` for a loop with no mark, which is a task of its own.
    pub name: Option<&'static str>,
    /// Its positions in the region's nodes. The allocations and pure nodes among them serve later tasks too.
    pub nodes: Range<usize>,
}

impl Values {
    /// What the attributes of a loop say, whether it is affine or not.
    pub fn directives_of(&self, node: &Node) -> Directives {
        match &node.kind {
            Kind::For(affine) => affine.directives,
            Kind::Operation(_) if node.is_loop() => {
                self.unraised_directives.get(&node.origin).copied().unwrap_or_default()
            }
            _ => Directives::default(),
        }
    }

    /// The task of a loop, or of the first loop that a branch holds.
    pub fn task_of(&self, node: &Node) -> Option<TaskName> {
        if node.is_loop() {
            return self.directives_of(node).task;
        }
        node.bodies().into_iter().flatten().find_map(|inner| self.task_of(inner))
    }

    /// `nodes` cut into tasks by the part of their names at `level`. The last takes what follows every loop.
    pub fn tasks(&self, nodes: &[Node], level: usize) -> Vec<Task> {
        let mut tasks: Vec<Task> = Vec::new();
        for (at, node) in nodes.iter().enumerate() {
            if !node.is_loop() && !node.holds_loop() {
                continue;
            }
            let name = self.task_of(node).and_then(|task| task.part(level));
            match tasks.last_mut() {
                Some(last) if name.is_some() && last.name == name => last.nodes.end = at + 1,
                last => {
                    let start = last.map_or(0, |last| last.nodes.end);
                    tasks.push(Task { name, nodes: start..at + 1 });
                }
            }
        }
        if let Some(last) = tasks.last_mut() {
            last.nodes.end = nodes.len();
        }
        tasks
    }
}

impl Function {
    pub fn has_tasks(&self) -> bool {
        let mut has_tasks = self.dataflow;
        self.walk(&mut |node| {
            let directives = self.values.directives_of(node);
            has_tasks |= directives.dataflow || directives.task.is_some();
        });
        has_tasks
    }

    /// Takes out the marks that hold only for the loops as they are: tasks, local channels and claims.
    pub fn run_in_sequence(&mut self) {
        let forget = |directives: &mut Directives| {
            (directives.task, directives.dataflow) = (None, false);
        };
        self.dataflow = false;
        let Values { channels, allocations, unraised_directives, independence, .. } =
            &mut self.values;
        channels.retain(|array, _| !allocations.contains(array));
        independence.clear();
        unraised_directives.values_mut().for_each(forget);
        for block in &mut self.blocks {
            walk_mut(&mut block.nodes, &mut |node| {
                if let Kind::For(affine) = &mut node.kind {
                    forget(&mut affine.directives);
                }
            });
        }
    }

    /// Undoes [`Self::run_in_sequence`], for a function whose nodes are those of `written` again.
    pub fn restore_tasks(&mut self, written: &Self) {
        self.dataflow = written.dataflow;
        self.values.channels.clone_from(&written.values.channels);
        self.values.independence.clone_from(&written.values.independence);
        self.values.unraised_directives.clone_from(&written.values.unraised_directives);
    }
}
