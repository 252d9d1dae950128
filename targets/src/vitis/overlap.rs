//! Which pipelines of one list of nodes run at the same time.
//!
//! The tool makes a module of each pipeline, and of each function that has loops. It schedules the calls as it would operations: each starts in the
//! first state after those of the earlier ones with which it shares an array, even one that both only read, or
//! whose results it needs. A state lasts as long as its slowest call. Any other loop waits for all before it.

use std::slice::from_ref;

use nestfuse_program::{Node, ValueId, Values, free_values};
use rustc_hash::FxHashMap;

/// Where the loops end that came from the same call as the one at `first`, if that came from one.
pub fn end_of_call(nodes: &[Node], first: usize, values: &Values) -> Option<usize> {
    let call = values.directives_of(&nodes[first]).call?;
    let loops = nodes.iter().enumerate().skip(first).filter(|(_, node)| node.is_loop());
    let own = loops.take_while(|(_, node)| values.directives_of(node).call == Some(call));
    own.last().map(|(last, _)| last + 1)
}

/// A list of nodes, and a state of its controller. Modules with the same one run together, and share no unit.
pub type Slot = (usize, usize);

#[derive(Default)]
pub struct States {
    /// The number of the list of nodes.
    sequence: usize,
    /// The first state in which a value is there, or an array is free.
    ready: FxHashMap<ValueId, usize>,
    /// The cycles of each so far.
    lengths: Vec<f64>,
    /// The first that anything can still start in.
    open: usize,
}

impl States {
    pub fn of_sequence(sequence: usize) -> Self {
        Self { sequence, ..Self::default() }
    }

    /// Notes code that takes `states` of its own, and gives the one that it starts in.
    fn place(&mut self, nodes: &[Node], states: usize, values: &Values) -> usize {
        let used = free_values(nodes);
        let ready = used.iter().filter_map(|value| self.ready.get(value));
        let state = ready.copied().fold(self.open, usize::max);
        let arrays = used.into_iter().filter(|&value| values[value].as_memref().is_some());
        let results = nodes.iter().flat_map(Node::results).copied();
        self.ready.extend(arrays.chain(results).map(|value| (value, state + states)));
        state
    }

    /// Plain code passes on what it waits for.
    pub fn pass(&mut self, node: &Node, values: &Values) {
        if !self.lengths.is_empty() {
            self.place(from_ref(node), 0, values);
        }
    }

    /// Gives the slot of a module that takes so many `cycles`, and those of them that others hide.
    pub fn call(&mut self, nodes: &[Node], cycles: f64, values: &Values) -> (Slot, f64) {
        let state = self.place(nodes, 1, values);
        self.lengths.resize(self.lengths.len().max(state + 1), 0.0);
        let hidden = cycles.min(self.lengths[state]);
        self.lengths[state] += cycles - hidden;
        ((self.sequence, state), hidden)
    }

    /// Nothing later starts beside anything earlier.
    pub fn close(&mut self) {
        self.open = self.lengths.len();
    }
}
