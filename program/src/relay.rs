//! A relay: tasks that all run the same loops, and hand what is live on to the next in each iteration.
//!
//! It is the one form of tasks that Bambu is given, since Bambu's have two limits. Each FIFO holds three items,
//! whatever is asked. That cannot deadlock a relay, whose tasks could take turns, an iteration each. And a task
//! never ends, but starts again at once. So it may use nothing from outside before a stream has brought the next
//! frame's data: no number, and no table but through a look-up by those data. And since only its last output tells
//! that a frame is over, no input may be left by then.

use std::{collections::BTreeMap, slice::from_ref};

use rustc_hash::FxHashSet;

use crate::{Indices, Kind, Loop, Node, Opcode, ValueId, Values, free_values, walk};

/// The items that a FIFO of Bambu's holds.
pub const RELAY_DEPTH: u64 = 3;

/// The task of an access, and whether it is a store.
type Touch = (usize, bool);

impl Values {
    pub fn is_stream(&self, array: ValueId) -> bool {
        self.protocols.get(&array).is_some_and(|protocol| protocol.rate().is_some())
    }

    pub fn is_fifo(&self, array: ValueId) -> bool {
        self.channels.get(&array).is_some_and(|channel| !channel.is_ping_pong)
    }
}

/// The loops of `nest`, outermost first, if each has constant bounds and only pure nodes beside the next.
pub fn perfect_loops(nest: &Node) -> Option<Vec<&Loop>> {
    let affine = nest.as_loop().filter(|own| !own.directives.keep && !own.parallel)?;
    affine.constant_range().filter(|&(_, trips)| trips > 0)?;
    if affine.is_innermost() {
        return Some(vec![affine]);
    }
    let (inner, before) = affine.body.split_last()?;
    before.iter().all(Node::is_pure).then_some([vec![affine], perfect_loops(inner)?].concat())
}

/// Whether `nodes`, which are all of a function's, are a relay.
pub fn is_relay(nodes: &[Node], values: &Values) -> bool {
    let nests: Vec<&Node> = nodes.iter().filter(|node| node.is_loop()).collect();
    let names: FxHashSet<&str> =
        nests.iter().filter_map(|nest| values.task_of(nest)?.part(0)).collect();
    nests.len() > 1
        && names.len() == nests.len()
        && free_values(nodes).into_iter().all(|value| values[value].as_memref().is_some())
        && only_declare(nodes)
        && run_in_step(&nests, values)
        && share_only_fifos(&nests, values)
        && nests.iter().all(|nest| waits(from_ref(nest), values, &mut FxHashSet::default()))
        && ends_with_output(nests[nests.len() - 1], values, &Indices::default().with(nodes, values))
}

/// Whether the last iteration of `nest` writes to a stream.
fn ends_with_output(nest: &Node, values: &Values, indices: &Indices) -> bool {
    let Some(loops) = perfect_loops(nest) else { return false };
    let last = |value: ValueId| {
        let affine = loops.iter().find(|affine| affine.counter == value)?;
        let (first, trips) = affine.constant_range()?;
        Some((first + (trips as i64 - 1) * affine.step).into())
    };
    let mut waiting: Vec<&Node> = loops[loops.len() - 1].body.iter().collect();
    while let Some(node) = waiting.pop() {
        match &node.kind {
            Kind::Store { access, .. } if values.is_stream(access.array) => return true,
            Kind::If(branch) => {
                let holds = branch.conditions.iter().all(|condition| {
                    let number = indices.resolve(&condition.expr).substitute(&last);
                    number.as_constant().is_some_and(|number| condition.holds_for(number))
                });
                waiting.extend(branch.then.iter().filter(|_| holds));
            }
            _ => {}
        }
    }
    false
}

/// Whether the nodes between the nests do nothing, and give no array a second name.
fn only_declare(nodes: &[Node]) -> bool {
    let mut globals = FxHashSet::default();
    nodes.iter().all(|node| match node.opcode() {
        Some(Opcode::GetGlobal(name)) => globals.insert(name),
        Some(Opcode::View(_)) => false,
        Some(Opcode::Alloc | Opcode::Alloca | Opcode::Dealloc) => true,
        Some(Opcode::Return) => node.operands().is_empty(),
        _ => node.is_pure() || node.is_loop(),
    })
}

/// Whether the nests have the same iterations, and each transfer of a FIFO is made in every one of them.
fn run_in_step(nests: &[&Node], values: &Values) -> bool {
    let is_transfer = |node: &Node| node.access().is_some_and(|own| values.is_fifo(own.array));
    let iterations = |nest: &&Node| {
        let loops = perfect_loops(nest)?;
        let mut is_guarded = false;
        for body in loops[loops.len() - 1].body.iter().flat_map(Node::bodies) {
            walk(body, &mut |node| is_guarded |= is_transfer(node));
        }
        let trips = loops.iter().map(|affine| Some(affine.constant_range()?.1));
        trips.collect::<Option<Vec<u64>>>().filter(|_| !is_guarded)
    };
    let first = iterations(&nests[0]);
    first.is_some() && nests.iter().all(|nest| iterations(nest) == first)
}

/// Whether each FIFO leads from a task to the next, each other array has one task, and a stream comes in.
fn share_only_fifos(nests: &[&Node], values: &Values) -> bool {
    let mut touches: BTreeMap<ValueId, Vec<Touch>> = BTreeMap::new();
    for (task, nest) in nests.iter().enumerate() {
        walk(from_ref(nest), &mut |node| {
            let is_store = matches!(node.kind, Kind::Store { .. });
            for &array in
                node.operands().into_iter().filter(|own| values[**own].as_memref().is_some())
            {
                touches.entry(array).or_default().push((task, is_store));
            }
        });
    }
    let is_kept = |(&array, touches): (&ValueId, &Vec<Touch>)| match values.is_fifo(array) {
        true => matches!(touches[..], [(writer, true), (reader, false)] if reader == writer + 1),
        false => touches.iter().all(|&(task, _)| task == touches[0].0),
    };
    let is_input = |(&array, own): (&ValueId, &Vec<Touch>)| values.is_stream(array) && !own[0].1;
    touches.iter().all(is_kept) && touches.iter().any(is_input)
}

/// Whether `nodes` only compute, and read what the outside may change only by data of the iteration in hand.
/// `data` are the values that come from those.
fn waits(nodes: &[Node], values: &Values, data: &mut FxHashSet<ValueId>) -> bool {
    nodes.iter().all(|node| {
        if !node.bodies().into_iter().all(|body| waits(body, values, data)) {
            return false;
        }
        let is_load =
            matches!(node.kind, Kind::Load { .. }) || node.opcode() == Some(&Opcode::Load);
        let operands = node.operands().into_iter().copied();
        let array = operands.into_iter().find(|&own| values[own].as_memref().is_some());
        let is_queue = array.is_some_and(|own| values.is_stream(own) || values.is_fifo(own));
        let mut has_data = is_queue;
        node.for_each_use(&mut |value| has_data |= data.contains(&value));
        data.extend(node.results().into_iter().filter(|_| has_data));
        let is_own =
            |own: ValueId| values.allocations.contains(&own) || values.tables.contains_key(&own);
        match (array, node.opcode()) {
            (None, Some(Opcode::GetGlobal(_))) => false,
            (None, opcode) => opcode.is_none() || node.is_pure(),
            (Some(_), _) if !is_load && node.access().is_none() => false,
            (Some(array), _) => is_queue || is_own(array) || is_load && has_data,
        }
    })
}
