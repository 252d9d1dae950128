//! Which pipelines of one list of nodes run at the same time.
//!
//! The tool makes each pipeline a module, and schedules the calls as it would operations: each starts in the
//! first state after those of the earlier ones with which it shares an array, even one that both only read, or
//! whose results it needs. A state lasts as long as its slowest call. Any other loop waits for all before it.

use std::slice::from_ref;

use nestfuse_program::{Node, ValueId, Values, free_values};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct States {
    /// The first state in which a value is there, or an array is free.
    ready: FxHashMap<ValueId, usize>,
    /// The cycles of each so far.
    lengths: Vec<f64>,
    /// The first that anything can still start in.
    open: usize,
}

impl States {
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

    /// Gives the state of a module that takes so many `cycles`, and those of them that others hide.
    pub fn call(&mut self, nodes: &[Node], cycles: f64, values: &Values) -> (usize, f64) {
        let state = self.place(nodes, 1, values);
        self.lengths.resize(self.lengths.len().max(state + 1), 0.0);
        let hidden = cycles.min(self.lengths[state]);
        self.lengths[state] += cycles - hidden;
        (state, hidden)
    }

    /// Nothing later starts beside anything earlier.
    pub fn close(&mut self) {
        self.open = self.lengths.len();
    }
}
