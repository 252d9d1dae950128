//! Which loops of a nest can be cut into tiles, and which of its arrays are in DRAM.

use std::{
    collections::{BTreeMap, BTreeSet},
    slice::from_ref,
};

use nestfuse_program::{
    Access, Expr, Function, Kind, Layout, Loop, Memory, Node, Opcode, Origin, Overlap, Overlaps,
    Protocol, ValueId, defined_values, free_values, walk,
};

use super::{lanes::gathered, rows::Rows};
use crate::{Cause, Refusal, Subject};

/// A loop that can be cut.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub(super) counter: ValueId,
    pub(super) first: i64,
    pub trips: i64,
    pub is_sum: bool,
}

#[derive(Clone)]
pub struct Stageable {
    pub(super) nest: usize,
    pub origin: Origin,
    /// Outermost first.
    pub cuts: Vec<Cut>,
    /// The perfect loops at its top, with no bodies.
    pub(super) chain: Vec<(Origin, Loop)>,
    /// What those hold, with what stood between them.
    pub(super) body: Vec<Node>,
    /// Where in `body` the sum is, if it is there and not in the chain.
    pub(super) inner_sum: Option<usize>,
    pub(super) written: BTreeSet<ValueId>,
    /// The arrays that it has on the bus.
    pub staged: BTreeSet<ValueId>,
    /// Those of them that `body` gives more subscripts than they have dimensions.
    pub(super) rows: BTreeMap<ValueId, Rows>,
    pub is_recast: bool,
}

/// The affine loop that has `nest` others before it.
pub fn loop_at(function: &Function, nest: usize) -> Option<&Node> {
    let mut loops = Vec::new();
    function.walk(&mut |node| loops.extend(node.as_loop().map(|_| node)));
    loops.get(nest).copied()
}

/// The numbers of the outermost affine loops of `nodes`, the first of which is `first`.
pub fn loops_within(nodes: &[Node], first: usize) -> Vec<usize> {
    let (mut numbers, mut next) = (Vec::new(), first);
    for node in nodes {
        numbers.extend(node.as_loop().map(|_| next));
        walk(from_ref(node), &mut |inner| next += usize::from(inner.as_loop().is_some()));
    }
    numbers
}

fn as_cut(affine: &Loop) -> Option<Cut> {
    let (first, trips) = affine.constant_range().filter(|_| affine.step == 1)?;
    let trips = i32::try_from(trips).ok().filter(|&trips| trips > 0)?.into();
    i32::try_from(first).is_ok().then_some(Cut {
        counter: affine.counter,
        first,
        trips,
        is_sum: false,
    })
}

impl Stageable {
    pub fn at(
        function: &Function,
        subject: &Subject,
        nest: usize,
        recasts: bool,
    ) -> Result<Self, Refusal> {
        let node = loop_at(function, nest).ok_or(Cause::NoLoop(nest).at(function.origin))?;
        let (written, staged) = arrays(function, subject, node)?;
        let mut body = vec![node.clone()];
        let with_rows = |&array: &ValueId| match function.values[array].as_memref()?.shape[..] {
            [Some(cells)] if recasts => Some((array, Rows::recover(&mut body, array, cells)?)),
            _ => None,
        };
        let rows: BTreeMap<ValueId, Rows> = staged.iter().filter_map(with_rows).collect();
        let mut shape = Self {
            nest,
            origin: node.origin,
            cuts: Vec::new(),
            chain: Vec::new(),
            body,
            inner_sum: None,
            written,
            staged,
            is_recast: !rows.is_empty(),
            rows,
        };
        while shape.descend() || recasts && shape.gather() {}
        shape.find_cuts();
        Ok(shape)
    }

    /// Whether `node` gives the same value wherever in the nest it is run again.
    pub(super) fn can_repeat(&self, node: &Node) -> bool {
        node.is_pure()
            || matches!(&node.kind, Kind::Load { access, .. } if !self.written.contains(&access.array))
    }

    /// Moves the loop that ends the body to the chain, if what stands before it can stand in it.
    fn descend(&mut self) -> bool {
        let Some((last, before)) = self.body.split_last() else { return false };
        let is_perfect = |affine: &&Loop| {
            affine.carried.is_empty()
                && as_cut(affine).is_some()
                && before.iter().all(|own| self.can_repeat(own))
        };
        let Some(mut affine) = last.as_loop().filter(is_perfect).cloned() else { return false };
        let origin = last.origin;
        self.body.pop();
        self.body.append(&mut affine.body);
        self.chain.push((origin, affine));
        true
    }

    /// Moves to the chain a lane that each part of the body has a loop for.
    fn gather(&mut self) -> bool {
        let lane = gathered(&self.body, &self.written).filter(|(_, lane)| as_cut(lane).is_some());
        let Some((origin, mut lane)) = lane else { return false };
        (self.body, self.is_recast) = (std::mem::take(&mut lane.body), true);
        self.chain.push((origin, lane));
        true
    }

    fn find_cuts(&mut self) {
        for mut cut in self.chain.iter().filter_map(|(_, affine)| as_cut(affine)) {
            cut.is_sum = !is_lane(&self.body, &self.written, cut.counter);
            if !cut.is_sum || self.cuts.iter().all(|earlier| !earlier.is_sum) {
                self.cuts.push(cut);
            }
        }
        if self.cuts.iter().all(|cut| !cut.is_sum)
            && let Some((at, cut)) = self.sum_in_body()
        {
            self.inner_sum = Some(at);
            self.cuts.push(Cut { is_sum: true, ..cut });
        }
    }

    /// The last loop of the body, if it and what follows it need nothing from before that cannot be made again.
    fn sum_in_body(&self) -> Option<(usize, Cut)> {
        let at = self.body.iter().rposition(|node| node.as_loop().is_some())?;
        let affine = self.body[at].as_loop()?;
        let mut lost = BTreeSet::new();
        for node in &self.body[..at] {
            let uses_lost = free_values(from_ref(node)).iter().any(|used| lost.contains(used));
            if uses_lost || !self.can_repeat(node) {
                lost.extend(defined_values(from_ref(node)));
            }
        }
        let mut needed = [free_values(&affine.body), free_values(&self.body[at + 1..])].concat();
        needed.extend(affine.carried.iter().map(|carried| carried.next));
        Some((at, as_cut(affine)?)).filter(|_| needed.iter().all(|value| !lost.contains(value)))
    }
}

/// Whether `counter` indexes each of the `written` arrays that `body` accesses, in one dimension and always alike.
pub(super) fn is_lane(body: &[Node], written: &BTreeSet<ValueId>, counter: ValueId) -> bool {
    let mut accesses = BTreeMap::<ValueId, Vec<&Access>>::new();
    walk(body, &mut |node| {
        if let Some(access) = node.access().filter(|own| written.contains(&own.array)) {
            accesses.entry(access.array).or_default().push(access);
        }
    });
    accesses.values().all(|all| lane_dimension(all, counter).is_some())
}

/// The dimension in which each of `accesses` has `counter`, and one constant, for its subscript.
pub(super) fn lane_dimension(accesses: &[&Access], counter: ValueId) -> Option<usize> {
    let is_plain = |subscript: &Expr| (subscript.clone() - counter).as_constant().is_some();
    accesses.first()?.subscripts.iter().enumerate().position(|(dimension, subscript)| {
        is_plain(subscript) && accesses.iter().all(|own| own.subscripts[dimension] == *subscript)
    })
}

/// The arrays that the nest writes, and those that it has on the bus.
fn arrays(
    function: &Function,
    subject: &Subject,
    nest: &Node,
) -> Result<(BTreeSet<ValueId>, BTreeSet<ValueId>), Refusal> {
    let values = &function.values;
    let (mut written, mut obstacle) = (BTreeSet::new(), None);
    walk(from_ref(nest), &mut |node| {
        let is_plain = match &node.kind {
            Kind::Store { access, .. } => {
                written.insert(access.array);
                true
            }
            Kind::For(affine) => !affine.directives.keep,
            Kind::Operation(operation) => {
                let has_arrays = node
                    .operands()
                    .into_iter()
                    .chain(node.results())
                    .any(|&own| values[own].bits().is_none());
                operation.opcode == Opcode::Load || node.is_pure() && !has_arrays
            }
            _ => true,
        };
        obstacle = obstacle.or((!is_plain).then_some(node.origin));
    });
    // A lookup names no cell that could be told apart from those that are written.
    walk(from_ref(nest), &mut |node| {
        let is_lookup =
            node.opcode() == Some(&Opcode::Load) && written.contains(node.operands()[0]);
        obstacle = obstacle.or(is_lookup.then_some(node.origin));
    });
    let has_results = !nest.results().is_empty() || function.blocks.len() > 1;
    if let Some(origin) = obstacle.or(has_results.then_some(nest.origin)) {
        return Err(Cause::NotStageable.at(origin));
    }
    let mut arrays = free_values(from_ref(nest));
    arrays.retain(|&value| values[value].as_memref().is_some());
    let memory = Memory::of(function, subject.calls);
    let may_meet = |one: ValueId, other: ValueId| {
        one != other && memory.overlap(&memory.place(one), &memory.place(other)) != Overlap::Never
    };
    if !Overlaps::of(function, subject.calls).is_empty()
        || written.iter().any(|&one| arrays.iter().any(|&other| may_meet(one, other)))
    {
        return Err(Cause::StagedOverlap.at(nest.origin));
    } else if !arrays.iter().all(|&array| is_addressable(function, subject, array)) {
        return Err(Cause::NotStageable.at(nest.origin));
    }
    arrays.retain(|array| {
        function.arguments().contains(array) && subject.protocol(*array) == Some(Protocol::Axi)
    });
    Ok((written, arrays.into_iter().collect()))
}

/// Whether it is a whole array of numbers, of a static shape, whose cells may be accessed in any order.
fn is_addressable(function: &Function, subject: &Subject, array: ValueId) -> bool {
    let is_static = function.values[array].as_memref().is_some_and(|memref| {
        let shape = memref.static_shape().filter(|shape| shape.iter().all(|&extent| extent > 0));
        memref.layout == Layout::RowMajor && memref.element.bits().is_some() && shape.is_some()
    });
    let mut is_whole = function.values.allocations.contains(&array);
    function.walk(&mut |node| {
        is_whole |=
            matches!(node.opcode(), Some(Opcode::GetGlobal(_))) && *node.results()[0] == array;
    });
    let has_addresses = subject.protocol(array).is_some_and(|protocol| protocol.rate().is_none());
    is_static && (is_whole || function.arguments().contains(&array) && has_addresses)
}
