//! A list of nodes as tasks, with the regions within them opened, and the order that they must keep.
//!
//! Whatever passes between two tasks other than through a FIFO is handed over whole: the later one starts when
//! the earlier has finished. If either is a region, that holds for all of its tasks.

use std::{collections::BTreeMap, ops::Range};

use nestfuse_program::{Kind, Node, Opcode, Task, ValueId, Values, walk};
use nestfuse_tokens::is_fifo;

#[derive(Default)]
pub struct Cut<'a> {
    pub tasks: Vec<&'a [Node]>,
    /// The second of each pair starts once the first has finished.
    pub waits: Vec<(usize, usize)>,
    /// The arrays that are handed over whole, and from which task to which.
    pub buffers: Vec<(ValueId, usize, usize)>,
    /// The tasks that write each array other than a FIFO.
    pub writers: BTreeMap<ValueId, Vec<usize>>,
    /// The tasks of a part that runs after another may use its units.
    pub stages: Vec<Range<usize>>,
}

impl<'a> Cut<'a> {
    pub fn of(nodes: &'a [Node], values: &Values, is_region: bool) -> Self {
        let is_named =
            |node: &Node| values.task_of(node).is_some_and(|own| own.part(0) != Some(""));
        let is_region = is_region || nodes.iter().any(is_named);
        let mut cut = Self::default();
        let parts = cut.open(nodes, values, 0, is_region);
        cut.stages = if is_region { std::iter::once(0..cut.tasks.len()).collect() } else { parts };
        for (task, nodes) in cut.tasks.iter().enumerate() {
            let written = arrays_of(nodes, values).into_iter().filter(|&(_, writes)| writes);
            written.for_each(|(array, _)| cut.writers.entry(array).or_default().push(task));
        }
        cut
    }

    /// Gives the tasks of each part of `nodes` at `level`.
    fn open(
        &mut self,
        nodes: &'a [Node],
        values: &Values,
        level: usize,
        is_region: bool,
    ) -> Vec<Range<usize>> {
        let mut parts = Vec::new();
        for (part, within) in parts_of(nodes, values, level, is_region) {
            let first = self.tasks.len();
            match within {
                Some(is_region) => drop(self.open(part, values, level + 1, is_region)),
                None => self.tasks.push(part),
            }
            parts.push((part, first..self.tasks.len()));
        }
        if is_region {
            self.hand_over(&parts, values);
        } else {
            parts.windows(2).for_each(|pair| self.order(&pair[0].1, &pair[1].1));
        }
        parts.into_iter().map(|(_, tasks)| tasks).collect()
    }

    fn order(&mut self, earlier: &Range<usize>, later: &Range<usize>) {
        for before in earlier.clone() {
            self.waits.extend(later.clone().map(|after| (before, after)));
        }
    }

    fn hand_over(&mut self, parts: &[(&[Node], Range<usize>)], values: &Values) {
        let mut uses: BTreeMap<ValueId, Vec<(usize, bool)>> = BTreeMap::new();
        // For each number that a loop yields, or that is computed from one, the part of that loop.
        let mut makers: BTreeMap<ValueId, usize> = BTreeMap::new();
        for (part, (nodes, tasks)) in parts.iter().enumerate() {
            let mut awaited = Vec::new();
            for (array, writes) in arrays_of(nodes, values) {
                let earlier = uses.entry(array).or_default();
                awaited.extend(earlier.iter().filter(|own| own.1 || writes).map(|own| own.0));
                if let Some(&(writer, _)) = earlier.iter().rfind(|own| own.1) {
                    self.buffers.push((array, parts[writer].1.end - 1, tasks.start));
                }
                earlier.push((part, writes));
            }
            for node in *nodes {
                let mut latest = node.is_loop().then_some(part);
                walk(std::slice::from_ref(node), &mut |inner| {
                    inner.for_each_use(&mut |value| {
                        awaited.extend(makers.get(&value).filter(|&&maker| maker != part));
                        latest = latest.max(makers.get(&value).copied());
                    });
                });
                let results = node.results().into_iter();
                makers.extend(results.filter_map(|&result| Some((result, latest?))));
            }
            awaited.sort_unstable();
            awaited.dedup();
            awaited.into_iter().for_each(|earlier| self.order(&parts[earlier].1, tasks));
        }
    }
}

/// Each part, and if it has parts of its own, whether those run side by side. Plain parts that run in turn are one.
fn parts_of<'a>(
    nodes: &'a [Node],
    values: &Values,
    level: usize,
    is_region: bool,
) -> Vec<(&'a [Node], Option<bool>)> {
    let mut parts: Vec<(Range<usize>, Option<bool>)> = Vec::new();
    for Task { nodes: own, .. } in values.tasks(nodes, level) {
        let mut names = nodes[own.clone()].iter().filter_map(|node| values.task_of(node));
        let deeper = names.find(|name| name.part(level + 1).is_some());
        let within = deeper.map(|name| name.is_concurrent_at(level + 1));
        match parts.last_mut() {
            Some((last, None)) if !is_region && within.is_none() => last.end = own.end,
            _ => parts.push((own, within)),
        }
    }
    parts.into_iter().map(|(own, within)| (&nodes[own], within)).collect()
}

/// The arrays other than FIFOs that `nodes` access, and whether they write each.
fn arrays_of(nodes: &[Node], values: &Values) -> BTreeMap<ValueId, bool> {
    let mut arrays: BTreeMap<ValueId, bool> = BTreeMap::new();
    walk(nodes, &mut |node| match &node.kind {
        Kind::Load { access, .. } => _ = arrays.entry(access.array).or_default(),
        Kind::Store { access, .. } => _ = arrays.insert(access.array, true),
        Kind::Operation(operation) if operation.opcode != Opcode::Dealloc => {
            for &at in &operation.effects.reads {
                arrays.entry(operation.operands[at]).or_default();
            }
            arrays
                .extend(operation.effects.writes.iter().map(|&at| (operation.operands[at], true)));
        }
        _ => {}
    });
    arrays.retain(|array, _| !is_fifo(values, *array) && !values.cursors.contains(array));
    arrays
}
