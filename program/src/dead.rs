//! Removes what no result depends on.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use crate::{Kind, Node, Opcode, Temporaries, ValueId, Values, walk};

/// Drops the loads, pure nodes, `iter_args`, loops and guards that neither `results` nor memory need.
pub fn remove_dead(nodes: &mut Vec<Node>, results: &[ValueId]) {
    let mut live = results.iter().copied().collect();
    mark(nodes, &mut live);
    sweep(nodes, &live);
}

/// A load from a stream or a FIFO takes an item out, so it stays even if nothing uses its value.
pub fn remove_dead_but_transfers(nodes: &mut Vec<Node>, values: &Values) {
    let is_queue = |array: ValueId| values.is_stream(array) || values.is_fifo(array);
    let mut taken = Vec::new();
    walk(nodes, &mut |node| match &node.kind {
        Kind::Load { result, access } if is_queue(access.array) => taken.push(*result),
        _ => {}
    });
    remove_dead(nodes, &taken);
}

/// Whether a node with no bodies of affine code must stay.
fn is_needed(node: &Node, live: &FxHashSet<ValueId>) -> bool {
    !node.is_pure() && !matches!(node.kind, Kind::Load { .. })
        || node.results().iter().any(|result| live.contains(*result))
}

/// Marks what `nodes` need, last node first, and tells whether any of them is needed.
fn mark(nodes: &[Node], live: &mut FxHashSet<ValueId>) -> bool {
    let mut any = false;
    for node in nodes.iter().rev() {
        let needed = match &node.kind {
            Kind::For(affine) if !affine.directives.keep => loop {
                let needs = |live: &FxHashSet<ValueId>| -> Vec<_> {
                    affine
                        .carried
                        .iter()
                        .filter(|carried| {
                            live.contains(&carried.result) || live.contains(&carried.argument)
                        })
                        .collect()
                };
                let carried = needs(live);
                live.extend(
                    carried
                        .iter()
                        .flat_map(|carried| [carried.initial, carried.next, carried.argument]),
                );
                let needed = mark(&affine.body, live);
                if needs(live).len() == carried.len() {
                    break needed || !carried.is_empty();
                }
            },
            Kind::If(branch) => {
                let merges: Vec<_> =
                    branch.merges.iter().filter(|merge| live.contains(&merge.result)).collect();
                live.extend(merges.iter().flat_map(|merge| [merge.then, merge.otherwise]));
                mark(&branch.then, live) | mark(&branch.otherwise, live) | !merges.is_empty()
            }
            _ if is_needed(node, live) => {
                walk(std::slice::from_ref(node), &mut |inner| {
                    inner.for_each_use(&mut |value| _ = live.insert(value))
                });
                true
            }
            _ => false,
        };
        if needed {
            node.exprs()
                .into_iter()
                .for_each(|expr| expr.for_each_value(&mut |value| _ = live.insert(value)));
        }
        any |= needed;
    }
    any
}

fn sweep(nodes: &mut Vec<Node>, live: &FxHashSet<ValueId>) {
    nodes.retain_mut(|node| match &mut node.kind {
        Kind::For(affine) if !affine.directives.keep => {
            affine.carried.retain(|carried| live.contains(&carried.argument));
            sweep(&mut affine.body, live);
            !affine.body.is_empty() || !affine.carried.is_empty()
        }
        Kind::If(branch) => {
            branch.merges.retain(|merge| live.contains(&merge.result));
            sweep(&mut branch.then, live);
            sweep(&mut branch.otherwise, live);
            !branch.then.is_empty() || !branch.otherwise.is_empty() || !branch.merges.is_empty()
        }
        _ => is_needed(node, live),
    });
}

/// Drops the stores, the allocation and the deallocation of each of `temporaries` that `nodes` never
/// load. All the loads of these arrays must be in `nodes`. Tells whether it dropped any.
pub fn remove_unread(nodes: &mut Vec<Node>, temporaries: &FxHashSet<ValueId>) -> bool {
    fn prune(nodes: &mut Vec<Node>, unread: &FxHashSet<ValueId>) -> bool {
        let count = nodes.len();
        let mut below = false;
        nodes.retain_mut(|node| {
            node.bodies_mut().into_iter().for_each(|body| below |= prune(body, unread));
            let freed = node
                .as_operation()
                .filter(|operation| operation.opcode == Opcode::Dealloc)
                .map(|operation| operation.operands[0]);
            let array = node.access().map(|access| access.array).or(node.allocation()).or(freed);
            array.is_none_or(|array| !unread.contains(&array))
        });
        below || nodes.len() < count
    }
    let unread = unread(nodes, temporaries);
    !unread.is_empty() && prune(nodes, &unread)
}

/// A function's nodes as any HLS tool sees them: without the temporaries that are never read, or what is computed for them.
pub fn without_unread<'a>(nodes: &'a [Node], values: &Values) -> Cow<'a, [Node]> {
    let temporaries = Temporaries::of(nodes, &[], values).0.into_keys().collect();
    let mut nodes = Cow::Borrowed(nodes);
    if !unread(&nodes, &temporaries).is_empty() {
        while remove_unread(nodes.to_mut(), &temporaries) {
            remove_dead(nodes.to_mut(), &[]);
        }
    }
    nodes
}

/// Those of `temporaries` that `nodes` never load.
fn unread(nodes: &[Node], temporaries: &FxHashSet<ValueId>) -> FxHashSet<ValueId> {
    let mut unread = temporaries.clone();
    walk(nodes, &mut |node| {
        if let Kind::Load { access, .. } = &node.kind {
            unread.remove(&access.array);
        }
    });
    unread
}
