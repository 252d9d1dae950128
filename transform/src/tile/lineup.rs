//! Cuts a function's nests into pieces, in an order that every dependence follows, and puts tiled ones back.
//!
//! A piece is a strongly connected component of a nest's statements. If one has statements in different loops,
//! the nest's outer loop stays, and the nests in its body are cut instead. A nest that only starts an array moves
//! down to the nest that goes on with it, past what touches none of its memory, so that the two can be joined.

use std::{mem::take, ops::RangeInclusive, rc::Rc, slice::from_ref, sync::Arc};

use nestfuse_program::{
    Function, Kind, Node, Opcode, Origin, Protocol, Ranges, Regrouping, Sizes, Temporaries, Touch,
    ValueId, copy, remove_unread, tally, walk, walk_mut,
};
use nestfuse_schedule::{
    lattice::members,
    limits::Limits,
    model::{Dependence, Facts, Nest, dependences},
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Band, Tiling,
    scalars::{Slot, have_same_loops, spill},
};
use crate::{
    Cause, Refusal, Rewriter, Subject,
    sites::{Around, is_open, is_plain},
};

pub struct Lineup<'a> {
    pub rewriter: Rewriter<'a>,
    limits: Limits,
    pub(super) reassociates: bool,
    /// The arguments that are on a bus, or are streams.
    pub(super) single_ports: Vec<ValueId>,
    pub(super) function: Function,
    pub(super) nests: Vec<Modelled>,
    pub(super) pieces: Vec<Piece>,
    /// The name of each loop's counter.
    pub(super) counters: FxHashMap<Origin, ValueId>,
    /// For each temporary that only pieces access, the first and the last that do.
    pub(super) lifetimes: FxHashMap<ValueId, [usize; 2]>,
    pub(super) dependences: FxHashMap<[usize; 2], Rc<[Dependence]>>,
    entries: Vec<Entry>,
    bands: FxHashMap<[usize; 2], Result<Arc<Band>, Refusal>>,
}

pub(super) struct Modelled {
    pub nest: Nest,
    pub slots: Vec<Slot>,
    pub around: Around,
}

pub(super) struct Piece {
    pub nest: usize,
    pub statements: Vec<usize>,
    /// Nothing stands between it and the piece before, but what any piece may pass.
    pub follows: bool,
}

enum Entry {
    Kept(Node),
    Nest {
        written: Node,
        number: usize,
        pieces: RangeInclusive<usize>,
    },
    /// A loop or a guard without its bodies, and those.
    Outer(Node, Vec<Vec<Entry>>),
}

impl<'a> Lineup<'a> {
    /// `function` is the subject's, after some stages of a design.
    pub fn of(function: &Function, subject: &Subject<'a>) -> Self {
        let has_one_port = |&argument: &ValueId| {
            !matches!(subject.protocol(argument), Some(Protocol::Memory | Protocol::Lite))
        };
        nestfuse_isl::limit(subject.limits.isl_operations);
        let mut lineup = Self {
            rewriter: Rewriter::forwarding(function, subject.calls),
            limits: subject.limits,
            reassociates: subject.reassociates,
            single_ports: function.arguments().iter().copied().filter(has_one_port).collect(),
            function: function.clone(),
            nests: Vec::new(),
            pieces: Vec::new(),
            counters: FxHashMap::default(),
            lifetimes: FxHashMap::default(),
            dependences: FxHashMap::default(),
            entries: Vec::new(),
            bands: FxHashMap::default(),
        };
        function.walk(&mut |node| {
            lineup.counters.extend(node.as_loop().map(|affine| (node.origin, affine.counter)));
        });
        if let [only] = &function.blocks[..] {
            let [sizes, _] = Sizes::nominal();
            let around = Around { known: Ranges::default(), sizes, runs: 1.0 };
            lineup.entries = lineup.cut(only.nodes.clone(), &around);
            lineup.note_lifetimes();
        }
        lineup
    }

    pub fn pieces(&self) -> usize {
        self.pieces.len()
    }

    /// Whether `array` holds a scalar of the source, for each point.
    pub fn is_cell(&self, array: ValueId) -> bool {
        array >= self.function.values.end()
    }

    /// The pieces from the first to the last of `pieces`, in one box of loops.
    pub fn band(&mut self, pieces: [usize; 2]) -> Result<Arc<Band>, Refusal> {
        if pieces[0] > pieces[1] || pieces[1] >= self.pieces.len() {
            return Err(Cause::NoSuchPieces(self.pieces.len()).at(self.function.origin));
        }
        if !self.bands.contains_key(&pieces) {
            let band = self.build_band(pieces).map(Arc::new);
            self.bands.insert(pieces, band);
        }
        self.bands[&pieces].clone()
    }

    fn cut(&mut self, nodes: Vec<Node>, around: &Around) -> Vec<Entry> {
        let mut entries = Vec::new();
        let mut follows = false;
        for mut node in self.reordered(nodes) {
            let is_loop = node.as_loop().is_some();
            if let Some(pieces) = is_loop.then(|| self.enter(&node, around, follows)).flatten() {
                follows = node.results().is_empty();
                entries.push(Entry::Nest { written: node, number: self.nests.len() - 1, pieces });
            } else if node.holds_loop() && is_open(&node) {
                follows = false;
                let bodies: Vec<Vec<Node>> = node.bodies_mut().into_iter().map(take).collect();
                let cut = |(side, body)| {
                    self.cut(body, &around.within(&node, side, &self.rewriter.indices))
                };
                let bodies = bodies.into_iter().enumerate().map(cut).collect();
                entries.push(Entry::Outer(node, bodies));
            } else {
                follows &= node.is_pure() || node.allocation().is_some();
                entries.push(Entry::Kept(node));
            }
        }
        entries
    }

    /// `nodes` with each deallocation at the end, and each start of an array next to the nest that goes on with it.
    fn reordered(&self, mut nodes: Vec<Node>) -> Vec<Node> {
        let memory = &self.rewriter.memory;
        let is_release = |node: &mut Node| {
            node.opcode() == Some(&Opcode::Dealloc)
                && self.rewriter.values.allocations.contains(node.operands()[0])
        };
        let releases: Vec<Node> = nodes.extract_if(.., is_release).collect();
        let exit = nodes.pop_if(|last| {
            matches!(last.opcode(), Some(Opcode::Return | Opcode::Yield | Opcode::Continue))
        });
        let touched = |node: Node| (memory.touches(from_ref(&node)).ok(), node);
        let mut nodes: Vec<(Option<Vec<Touch>>, Node)> = nodes.into_iter().map(touched).collect();
        for at in (0..nodes.len()).rev() {
            let (Some(own), node) = &nodes[at] else { continue };
            let mut writes = own.iter().filter(|touch| touch.writes);
            let (Some(write), None) = (writes.next(), writes.next()) else { continue };
            let read = Touch { writes: false, ..write.clone() };
            if node.as_loop().is_none() || !node.results().is_empty() || own.contains(&read) {
                continue;
            }
            let blocks = |next: &usize| {
                nodes[*next].0.as_ref().is_none_or(|theirs| memory.conflict(own, theirs))
            };
            let next = (at + 1..nodes.len()).find(blocks).filter(|&next| {
                nodes[next].0.as_ref().is_some_and(|its| its.contains(write) && its.contains(&read))
            });
            if let Some(next) = next {
                nodes[at..next].rotate_left(1);
            }
        }
        nodes.into_iter().map(|(_, node)| node).chain(releases).chain(exit).collect()
    }

    /// Adds the pieces of a nest, unless it cannot be modelled, or its outer loop must stay.
    fn enter(
        &mut self,
        node: &Node,
        around: &Around,
        follows: bool,
    ) -> Option<RangeInclusive<usize>> {
        let (nest, slots) = self.model(node, &around.known)?;
        let found: Rc<[Dependence]> = dependences(&nest, &nest, &self.rewriter.memory).ok()?.into();
        let components = components(&nest, &slots, &found);
        let is_perfect = |statements: &Vec<usize>| {
            let first = &nest.statements[statements[0]];
            statements.iter().all(|&at| have_same_loops(&nest.statements[at], first))
        };
        if !components.iter().all(is_perfect) {
            return None;
        }
        let (number, first) = (self.nests.len(), self.pieces.len());
        self.nests.push(Modelled { nest, slots, around: around.clone() });
        self.dependences.insert([number, number], found);
        self.pieces.extend(components.into_iter().enumerate().map(|(at, statements)| Piece {
            nest: number,
            statements,
            follows: follows || at > 0,
        }));
        let pieces = first..=self.pieces.len() - 1;
        // Ranges of distances are coarser than the dependences, and may not even show the source's order to be legal.
        let is_legal =
            |at| self.build_band([at, at]).is_ok_and(|band| band.check(&band.as_written()).is_ok());
        if !pieces.clone().all(is_legal) {
            self.nests.pop();
            self.pieces.truncate(first);
            return None;
        }
        Some(pieces)
    }

    fn model(&mut self, node: &Node, known: &Ranges) -> Option<(Nest, Vec<Slot>)> {
        let rewriter = &mut self.rewriter;
        if !is_plain(node, rewriter) {
            return None;
        }
        let mut body = vec![node.clone()];
        let cells = spill(&mut body, &mut rewriter.values);
        let epilogue = body.split_off(body.iter().position(Node::is_loop)? + 1);
        let whole = Node::branch(node.origin, Vec::new(), body, Vec::new());
        let limits = self.limits;
        let facts = Facts { indices: &rewriter.indices, memory: &rewriter.memory, limits };
        let mut nest = Nest::of(&whole, facts, &mut rewriter.values).ok()?;
        nest.cells.extend(cells);
        nest.epilogue = epilogue;
        let slots = rewriter.expand(&mut nest, known)?;
        let keeps_order = nest.statements.iter().all(|own| rewriter.writes_last(&own.body));
        keeps_order.then_some((nest, slots))
    }

    fn note_lifetimes(&mut self) {
        let mut candidates = Temporaries::outermost(&self.function, &self.rewriter.values).0;
        let cells = self.nests.iter().flat_map(|modelled| &modelled.nest.cells);
        candidates.extend(cells.map(|&cell| (cell, 0)));
        for nodes in self.others().iter().chain(self.nests.iter().map(|own| &own.nest.epilogue)) {
            tally(nodes).keys().for_each(|array| _ = candidates.remove(array));
        }
        for (number, piece) in self.pieces.iter().enumerate() {
            let statements = &self.nests[piece.nest].nest.statements;
            let arrays = piece.statements.iter().flat_map(|&at| tally(&statements[at].body));
            for (array, _) in arrays.filter(|(array, _)| candidates.contains_key(array)) {
                self.lifetimes.entry(array).or_insert([number; 2])[1] = number;
            }
        }
    }

    /// The code that is in no piece, list by list.
    fn others(&self) -> Vec<Vec<Node>> {
        fn collect(entries: &[Entry], lists: &mut Vec<Vec<Node>>) {
            let mut own = Vec::new();
            for entry in entries {
                match entry {
                    Entry::Kept(node) => own.push(node.clone()),
                    Entry::Nest { .. } => {}
                    Entry::Outer(_, bodies) => bodies.iter().for_each(|body| collect(body, lists)),
                }
            }
            lists.push(own);
        }
        let mut lists = Vec::new();
        collect(&self.entries, &mut lists);
        lists
    }

    /// The function without its pieces.
    pub fn remainder(&self) -> Function {
        let mut nodes =
            assemble(&self.entries, &mut |_, number, _| self.nests[number].nest.epilogue.clone());
        nodes.retain(|node| node.allocation().is_none());
        self.with_body(nodes)
    }

    /// The function with `tilings` made. A nest that none of them names stays as it is written.
    pub fn tiled(&mut self, tilings: &[Tiling]) -> Result<Function, Refusal> {
        let mut code: Vec<Option<Vec<Node>>> = vec![None; self.pieces.len()];
        let mut dropped = FxHashSet::default();
        let mut regrouped = self.function.regrouped;
        for tiling in tilings {
            let band = self.band(tiling.pieces)?;
            let [first, last] = tiling.pieces;
            if code[first..=last].iter().any(Option::is_some) {
                return Err(Cause::NoSuchPieces(self.pieces.len()).at(band.origin));
            }
            code[first..last].fill(Some(Vec::new()));
            code[last] = Some(self.generate(&band, tiling)?);
            dropped.extend(&band.private);
            if regrouped != Some(Regrouping::All) {
                regrouped = band.regrouping(tiling).or(regrouped);
            }
        }
        let touched: FxHashSet<usize> = (0..code.len())
            .filter(|&at| code[at].is_some())
            .map(|at| self.pieces[at].nest)
            .collect();
        for (at, code) in code.iter_mut().enumerate() {
            if code.is_none() && touched.contains(&self.pieces[at].nest) {
                let band = self.band([at, at])?;
                *code = Some(self.generate(&band, &band.as_written())?);
            }
        }
        let mut nodes = assemble(&self.entries, &mut |written, number, pieces| {
            if !touched.contains(&number) {
                return vec![written.clone()];
            }
            let own = code[pieces].iter_mut().filter_map(Option::take).flatten();
            own.chain(self.nests[number].nest.epilogue.iter().cloned()).collect()
        });
        remove_unread(&mut nodes, &dropped);
        Ok(Function { regrouped, ..self.with_body(nodes) })
    }

    fn generate(&mut self, band: &Band, tiling: &Tiling) -> Result<Vec<Node>, Refusal> {
        band.check(tiling)?;
        let nodes = self.rewriter.tile(band, tiling);
        Ok(copy(&nodes, &mut self.rewriter.values))
    }

    /// The function with `nodes`, after those of the new constants and buffers that they use.
    fn with_body(&self, nodes: Vec<Node>) -> Function {
        let mut used = FxHashSet::default();
        walk(&nodes, &mut |node| node.for_each_use(&mut |value| _ = used.insert(value)));
        let is_used = |node: &&Node| node.results().into_iter().any(|made| used.contains(made));
        let entry = self.rewriter.entry.iter().filter(is_used).cloned();
        let mut function = self.function.clone();
        function.values.clone_from(&self.rewriter.values);
        if let [only] = &mut function.blocks[..] {
            only.nodes = entry.chain(nodes).collect();
        }
        function
    }
}

/// Gives the code of a nest, from the nest as it is written, its number and its pieces.
type NestCode<'a> = dyn FnMut(&Node, usize, RangeInclusive<usize>) -> Vec<Node> + 'a;

fn assemble(entries: &[Entry], nest_code: &mut NestCode) -> Vec<Node> {
    let mut nodes = Vec::new();
    for entry in entries {
        match entry {
            Entry::Kept(node) => nodes.push(node.clone()),
            Entry::Nest { written, number, pieces } => {
                nodes.extend(nest_code(written, *number, pieces.clone()));
            }
            Entry::Outer(node, bodies) => {
                let mut node = node.clone();
                for (body, entries) in node.bodies_mut().into_iter().zip(bodies) {
                    *body = assemble(entries, nest_code);
                    // The tool may flatten a loop into its only nest, whose distances say nothing of that loop.
                    if body.iter().filter(|inner| inner.stays_a_loop()).count() == 1 {
                        forget_distances(body);
                    }
                }
                nodes.push(node);
            }
        }
    }
    nodes
}

fn forget_distances(nodes: &mut [Node]) {
    walk_mut(nodes, &mut |node| {
        if let Kind::For(affine) = &mut node.kind {
            affine.directives.distance = None;
        }
    });
}

/// The strongly connected components of a nest's statements, each as soon before its first user as may be.
fn components(nest: &Nest, slots: &[Slot], dependences: &[Dependence]) -> Vec<Vec<usize>> {
    let count = nest.statements.len();
    // For each statement, itself and all that must start before it ends.
    let mut behind: Vec<u32> = (0..count).map(|at| 1 << at).collect();
    for dependence in dependences {
        behind[dependence.target.index()] |= 1 << dependence.source.index();
    }
    for &Slot { statements: [first, last], .. } in slots {
        let all = (first..=last).fold(0, |all, at| all | 1 << at);
        behind[first..=last].iter_mut().for_each(|own| *own |= all);
    }
    for (through, at) in (0..count).flat_map(|through| (0..count).map(move |at| (through, at))) {
        behind[at] |= if behind[at] >> through & 1 == 1 { behind[through] } else { 0 };
    }
    let mut ordered = Vec::new();
    place(u32::MAX >> (32 - count), &behind, &mut 0, &mut ordered);
    ordered
}

/// Lists those of the statements `wanted` that are not yet `placed`, each after all that it waits for.
fn place(wanted: u32, behind: &[u32], placed: &mut u32, ordered: &mut Vec<Vec<usize>>) {
    let awaits = |one: usize, other: usize| behind[one] >> other & 1 == 1;
    let is_last =
        |&at: &usize| members(wanted).all(|other| !awaits(other, at) || awaits(at, other));
    for last in members(wanted).filter(is_last) {
        if *placed >> last & 1 == 1 {
            continue;
        }
        let component: Vec<usize> = members(behind[last]).filter(|&at| awaits(at, last)).collect();
        *placed |= component.iter().fold(0, |all, at| all | 1 << at);
        place(behind[last] & !*placed, behind, placed, ordered);
        ordered.push(component);
    }
}
