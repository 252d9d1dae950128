//! Gathers the nests that start, add up and finish the sum over a small window, as `linalg` spells it.
//!
//! ```text
//! for %x { %t[%x] = 0 }                                    for %x {
//! for %x { for %k { %t[%x] += %a[%x + %k] } }     =>         %s = for %k iter_args(%acc = 0) { .. }
//! for %x { %t[%x] *= %third }                                %t[%x] = %s * %third }
//! ```
//!
//! The nests run over one box and write one array. Each point touches only its own cell of that array, so the
//! points are independent, and each still does its steps in order. A sum that is long, or that is no
//! window, stays in memory, where its loops can be turned. So does one that is only started and added up,
//! unless it came from `linalg`: with loops to choose from, its author chose those.

use std::slice::from_ref;

use nestfuse_program::{
    Access, Assumption, Calls, Expr, Function, Kind, Loop, Memory, Node, Overlap, Type, ValueId,
    Values, walk, walk_mut,
};
use rustc_hash::FxHashMap;

use crate::{Annotations, cells};

/// The iterations of the largest window.
const MAX_TAPS: u64 = 49;

/// A nest whose every point works on its own cell of one array.
struct Step {
    cell: Access,
    /// Of the loops of the box, outermost first.
    counters: Vec<ValueId>,
    ranges: Vec<(i64, u64)>,
    /// The loops within the box slide a window. Otherwise there are none.
    is_window: bool,
}

pub fn gather(function: &mut Function, annotations: Annotations) -> bool {
    let mut runs = runs(function);
    if !annotations(function.origin).is_from_linalg {
        runs.retain(|run| run.last().is_some_and(|(_, last)| !last.is_window));
    }
    let nodes = &mut function.blocks[0].nodes;
    for run in runs.iter().rev() {
        let nests = run.iter().rev().map(|(position, step)| (nodes.remove(*position), step));
        let mut nests: Vec<(Node, &Step)> = nests.collect();
        nests.reverse();
        let place = run[run.len() - 1].0 + 1 - run.len();
        nodes.insert(place, join(nests, &mut function.values));
    }
    !runs.is_empty() && cells::promote(function, annotations)
}

/// The positions of the nests to join. Between them stand only nodes that touch no memory.
fn runs(function: &Function) -> Vec<Vec<(usize, Step)>> {
    let calls = Calls::unseen(from_ref(function), Assumption::Nothing);
    let memory = std::cell::LazyCell::new(|| Memory::of(function, &calls));
    let nodes = &function.blocks[0].nodes;
    let mut runs: Vec<Vec<(usize, Step)>> = vec![Vec::new()];
    for (position, node) in nodes.iter().enumerate() {
        if node.is_pure() || node.allocation().is_some() {
            continue;
        }
        let step = Step::of(node, &function.values);
        let last = runs.last().and_then(|run| run.last());
        if !last.zip(step.as_ref()).is_some_and(|((_, last), next)| last.goes_with(next)) {
            runs.push(Vec::new());
        }
        runs.last_mut().into_iter().zip(step).for_each(|(run, step)| run.push((position, step)));
    }
    runs.retain(|run| {
        run.len() > 1
            && run.iter().filter(|(_, step)| step.is_window).count() == 1
            && run.iter().all(|(position, step)| step.reads_apart(&nodes[*position], &memory))
    });
    runs
}

impl Step {
    fn of(nest: &Node, values: &Values) -> Option<Self> {
        let mut stored = None;
        walk(from_ref(nest), &mut |node| {
            if let Kind::Store { access, .. } = &node.kind {
                stored = Some(access);
            }
        });
        let cell = stored?.clone();
        values[cell.array].as_memref()?.element.bits()?;
        let (mut counters, mut ranges, mut body) = (Vec::new(), Vec::new(), from_ref(nest));
        for subscript in
            cell.subscripts.iter().filter(|subscript| subscript.as_constant().is_none())
        {
            let [Node { kind: Kind::For(affine), .. }] = body else { return None };
            if subscript.as_value() != Some(affine.counter) || !affine.carried.is_empty() {
                return None;
            }
            counters.push(affine.counter);
            ranges.push(plain_range(affine)?);
            body = &affine.body;
        }
        let taps = taps(body, &cell)?;
        let is_window = taps > 1 && taps <= MAX_TAPS && slides(body, &counters);
        let has_loop = body.iter().any(Node::is_loop);
        (!counters.is_empty() && is_window == has_loop).then_some(Self {
            cell,
            counters,
            ranges,
            is_window,
        })
    }

    fn goes_with(&self, next: &Self) -> bool {
        let fixed =
            |step: &Self| step.cell.subscripts.iter().map(Expr::as_constant).collect::<Vec<_>>();
        self.cell.array == next.cell.array
            && self.ranges == next.ranges
            && fixed(self) == fixed(next)
    }

    /// Whether the points have different cells, and no other array that `nest` reads can hold any of them.
    fn reads_apart(&self, nest: &Node, memory: &Memory) -> bool {
        let written = memory.place(self.cell.array);
        let mut apart = memory.overlap(&written, &written) == Overlap::BySubscripts;
        walk(from_ref(nest), &mut |node| {
            if let Some(access) = node.access().filter(|access| access.array != self.cell.array) {
                apart &= memory.overlap(&written, &memory.place(access.array)) == Overlap::Never;
            }
        });
        apart
    }
}

fn plain_range(affine: &Loop) -> Option<(i64, u64)> {
    let is_plain = affine.step == 1 && !affine.parallel && affine.directives.ask_nothing();
    affine.constant_range().filter(|_| is_plain)
}

/// How often the innermost of `nodes` run. `None` unless they only compute, read, and update `cell`.
fn taps(nodes: &[Node], cell: &Access) -> Option<u64> {
    nodes.iter().try_fold(1, |most: u64, node| {
        Some(most.max(match &node.kind {
            Kind::For(affine) => plain_range(affine)?.1.saturating_mul(taps(&affine.body, cell)?),
            Kind::Load { access, .. } if access.array != cell.array => 1,
            _ if node.access() == Some(cell) => 1,
            _ if node.is_pure() && node.results().len() == 1 => 1,
            _ => return None,
        }))
    })
}

/// Whether some subscript moves less with one of `outer` than a loop of `nodes` spans, so that windows overlap.
fn slides(nodes: &[Node], outer: &[ValueId]) -> bool {
    let mut inner: Vec<(ValueId, u64)> = Vec::new();
    let mut slides = false;
    walk(nodes, &mut |node| {
        inner.extend(
            node.as_loop().and_then(|affine| Some((affine.counter, plain_range(affine)?.1))),
        );
        for subscript in node.access().into_iter().flat_map(|access| &access.subscripts) {
            let factor =
                |counter: ValueId| subscript.factor_of(counter).unwrap_or(0).unsigned_abs();
            let spans = inner.iter().map(|&(counter, trips)| factor(counter).saturating_mul(trips));
            let span = spans.max().unwrap_or(0);
            slides |= outer.iter().any(|&counter| (1..span).contains(&factor(counter)));
        }
    });
    slides
}

/// The body within the `depth` outermost loops of `nest`, each of which also comes to stand for `sources`.
fn innermost<'a>(nest: &'a mut Node, depth: usize, sources: &[&Loop]) -> &'a mut Vec<Node> {
    let Kind::For(affine) = &mut nest.kind else { unreachable!("a step is a box of loops") };
    affine.sources.extend(sources.iter().flat_map(|source| &source.sources));
    if depth == 1 { &mut affine.body } else { innermost(&mut affine.body[0], depth - 1, &[]) }
}

/// One nest, in which the cell is an array of its own between one load and one store.
fn join(mut nests: Vec<(Node, &Step)>, values: &mut Values) -> Node {
    let window = nests.iter().position(|(_, step)| step.is_window).unwrap_or(0);
    let (origin, Step { cell, counters, .. }) = (nests[window].0.origin, nests[window].1);
    let element = values[cell.array].as_memref().map(|array| array.element.clone());
    let element = element.expect("a step writes an array");
    let slot = Access::scalar(values.fresh(Type::array(&[], element.clone())));
    let [first, last] = [(); 2].map(|()| values.fresh(element.clone()));
    let mut body = vec![
        Node::alloca(origin, slot.array),
        Node::load(origin, first, cell.clone()),
        Node::store(origin, first, slot.clone()),
    ];
    for (nest, step) in &mut nests {
        let mut own = std::mem::take(innermost(nest, counters.len(), &[]));
        let renames: FxHashMap<_, _> =
            step.counters.iter().copied().zip(counters.iter().copied()).collect();
        walk_mut(&mut own, &mut |node| {
            if let Some(access) = node.access_mut().filter(|access| access.array == cell.array) {
                *access = slot.clone();
            }
            node.rename(&renames);
        });
        body.append(&mut own);
    }
    body.extend([Node::load(origin, last, slot), Node::store(origin, last, cell.clone())]);
    let (mut joined, _) = nests.remove(window);
    let others: Vec<&Loop> = nests.iter().filter_map(|(nest, _)| nest.as_loop()).collect();
    *innermost(&mut joined, counters.len(), &others) = body;
    joined
}
