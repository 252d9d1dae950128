//! Makes a nest of each store to a frame that stands outside all loops, so that it can be a stage.
//!
//! ```text
//! %y[0] = f(%x[0])    =>    for %once = 0 to 1 { %y[0] = f(%x[0]) }
//! ```
//!
//! The loop takes the store, the loads of frames since the last effect, and what is computed from those. It
//! passes only other loads and arithmetic.

use nestfuse_program::{Function, Kind, Loop, Node, Type, ValueId, free_values};
use rustc_hash::FxHashSet;

/// `function` with those loops, and their counters. `None` if there is no such store.
pub fn with_corners_in_loops(
    function: &Function,
    frames: &FxHashSet<ValueId>,
) -> Option<(Function, Vec<ValueId>)> {
    let nodes = &function.blocks[0].nodes;
    let is_of_frame = |node: &Node| node.access().is_some_and(|own| frames.contains(&own.array));
    let is_corner = |node: &Node| is_of_frame(node) && matches!(node.kind, Kind::Store { .. });
    let mut looped = nodes.iter().any(is_corner).then(|| function.clone())?;
    let (mut rewritten, mut counters) = (Vec::<Node>::new(), Vec::new());
    for (position, node) in nodes.iter().enumerate() {
        if !is_corner(node) {
            rewritten.push(node.clone());
            continue;
        }
        let has_effect = |own: &Node| !own.is_pure() && !matches!(own.kind, Kind::Load { .. });
        let start = rewritten.iter().rposition(has_effect).map_or(0, |last| last + 1);
        let mut taken = FxHashSet::default();
        let is_taken = |own: &mut Node| {
            let mut is_taken = is_of_frame(own);
            own.for_each_use(&mut |value| is_taken |= taken.contains(&value));
            taken.extend(own.results().into_iter().copied().filter(|_| is_taken));
            is_taken
        };
        let body = rewritten.extract_if(start.., is_taken).chain([node.clone()]).collect();
        if free_values(&nodes[position + 1..]).iter().any(|value| taken.contains(value)) {
            return None;
        }
        let counter = looped.values.fresh(Type::Index);
        let kind = Kind::For(Loop::new(counter, vec![0.into()], vec![1.into()], body));
        rewritten.push(Node { origin: node.origin, kind });
        counters.push(counter);
    }
    looped.blocks[0].nodes = rewritten;
    Some((looped, counters))
}
