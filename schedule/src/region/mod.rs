//! The optimiser's driver: walks a function's blocks, and fuses the nests of each.
//!
//! A region is a stretch of one block between operations that may do anything. Its nests are ordered
//! and grouped on the fusion graph, each group is searched, and each result that passes the exact
//! check and costs less than the input replaces its nests. All else stays where it was.

mod fuse;
mod graph;
mod items;

use std::rc::Rc;

use nestfuse_program::{
    Calls, Function, Indices, Kind, Memory, Node, Opcode, Sizes, ValueId, Values,
};

use crate::{
    cost::Cost,
    graph::OrderGuide,
    model::{Facts, Nest, Obstacle},
    remark::{Remark, RemarkKind},
    search::{Member, MoveGuide, Problem},
};
use items::Items;

/// The fusion graph is quadratic in its nests, so a longer stretch is cut into regions of this many.
pub const MAX_REGION_NESTS: usize = 64;
/// A group is closed once it has this many statements.
pub const GROUP_STATEMENTS: u32 = 16;

/// How the nests of a group are scheduled.
#[derive(Clone, Copy)]
pub enum Scheduler<'a> {
    Search {
        guide: &'a dyn MoveGuide,
        budget: usize,
        /// Remark on it if the budget runs out first.
        exact: bool,
    },
    Pluto,
}

#[derive(Clone, Copy)]
pub struct Strategy<'a> {
    pub order: &'a dyn OrderGuide,
    pub scheduler: Scheduler<'a>,
    pub cost: &'a dyn Cost,
    /// For `target=cpu`: how many arrays a fused loop may walk.
    pub registers: u32,
}

/// What became of a function, or of a part of one.
#[derive(Default)]
pub struct Report {
    pub remarks: Vec<Remark>,
    /// Whether anything was rewritten.
    pub changed: bool,
    /// Allocations for the function's entry, where a loop cannot repeat them.
    cells: Vec<Node>,
}

/// What is known of the code around a block.
#[derive(Clone)]
struct Surroundings {
    sizes: [Sizes; 2],
    counters: Vec<ValueId>,
    /// The block may run at the same time as itself, or apart from the function's entry.
    concurrent: bool,
    /// The block is in a modelled nest, whose own search covers any single loop in it.
    modelled: bool,
}

struct Optimiser<'a> {
    strategy: Strategy<'a>,
    facts: Facts<'a>,
    values: &'a mut Values,
    observe: &'a mut dyn FnMut(Problem),
}

/// Fuses the nests of `function`. `observe` is handed each problem once it has been searched.
pub fn optimise(
    function: &mut Function,
    calls: &Calls,
    strategy: Strategy,
    observe: &mut dyn FnMut(Problem),
) -> Report {
    let (indices, memory) = (Indices::of(function), Memory::of(function, calls));
    let facts = Facts { indices: &indices, memory: &memory };
    let mut optimiser = Optimiser { strategy, facts, values: &mut function.values, observe };
    let around = Surroundings {
        sizes: Sizes::nominal(),
        counters: Vec::new(),
        concurrent: false,
        modelled: false,
    };
    let mut report = Report::default();
    for block in &mut function.blocks {
        optimiser.block(&mut block.nodes, &around, &mut report);
    }
    function.blocks[0].nodes.splice(0..0, std::mem::take(&mut report.cells));
    report
}

impl Report {
    fn absorb(&mut self, other: Self) {
        self.remarks.extend(other.remarks);
        self.changed |= other.changed;
        self.cells.extend(other.cells);
    }

    /// Takes back every rewrite.
    fn withdraw(&mut self) {
        (self.changed, self.cells) = (false, Vec::new());
        for remark in self.remarks.iter_mut().filter(|remark| remark.kind == RemarkKind::Fused) {
            *remark = RemarkKind::NotFused
                .at(remark.origin, "the target overlaps the nests as written, which costs less");
        }
    }
}

/// One node of a region.
struct Entry {
    /// The node with its inner blocks fused: what stays if the nest is not rewritten as a whole.
    node: Node,
    inner: Report,
    member: Option<Member>,
}

impl Optimiser<'_> {
    fn block(&mut self, nodes: &mut Vec<Node>, around: &Surroundings, report: &mut Report) {
        let is_nest =
            |node: &Node| node.is_loop() || matches!(node.kind, Kind::If(_)) && node.holds_loop();
        let fusing = !around.modelled || nodes.iter().filter(|node| is_nest(node)).count() > 1;
        let (mut region, mut nests) = (Vec::new(), 0);
        for node in std::mem::take(nodes) {
            let wanted = fusing
                && (is_nest(&node)
                    || node.as_operation().is_some_and(|it| it.name == "affine.parallel"));
            let entry = self.entry(node, wanted, around, report);
            let barrier = self.facts.memory.touches(std::slice::from_ref(&entry.node)).is_err();
            if barrier || nests == MAX_REGION_NESTS {
                nodes.extend(self.region(std::mem::take(&mut region), around, report));
                nests = 0;
            }
            if barrier {
                report.absorb(entry.inner);
                nodes.push(entry.node);
            } else {
                nests += usize::from(entry.member.is_some());
                region.push(entry);
            }
        }
        nodes.extend(self.region(region, around, report));
    }

    fn entry(
        &mut self,
        mut node: Node,
        wanted: bool,
        around: &Surroundings,
        report: &mut Report,
    ) -> Entry {
        let nest = wanted.then(|| self.model(&node, around, report)).flatten();
        let mut inner = Report::default();
        if node.holds_loop() {
            let mut within = around.clone();
            within.modelled |= nest.is_some();
            match &node.kind {
                Kind::For(affine) => {
                    within
                        .sizes
                        .iter_mut()
                        .for_each(|sizes| sizes.enter(affine, self.facts.indices));
                    within.concurrent |= affine.parallel;
                }
                Kind::Operation(it) => {
                    within.concurrent |=
                        !matches!(it.opcode, Opcode::For | Opcode::If | Opcode::While)
                }
                _ => {}
            }
            within.counters.extend(node.arguments());
            for body in node.bodies_mut() {
                self.block(body, &within, &mut inner);
            }
        }
        let member = nest.map(|nest| Member {
            nest,
            written_cost: self.cost(std::slice::from_ref(&node), around),
        });
        Entry { node, inner, member }
    }

    fn model(
        &mut self,
        node: &Node,
        around: &Surroundings,
        report: &mut Report,
    ) -> Option<Rc<Nest>> {
        let nest =
            Nest::of(node, self.facts, self.values).and_then(|nest| match nest.cells.is_empty() {
                false if around.concurrent => Err((node.origin, Obstacle::SharedScalar)),
                _ => Ok(nest),
            });
        if !around.modelled {
            report.remarks.push(match &nest {
                Ok(nest) => RemarkKind::Modelled
                    .at(node.origin, counted(nest.statements.len(), "statement")),
                Err((origin, obstacle)) => RemarkKind::NotModelled
                    .at(*origin, format!("the nest stays as it is: {obstacle}")),
            });
        }
        nest.ok().map(Rc::new)
    }

    /// The mean cost of `nodes` over the costed sizes.
    fn cost(&self, nodes: &[Node], around: &Surroundings) -> f64 {
        let (cost, sizes) = (self.strategy.cost, &around.sizes);
        let total: f64 =
            sizes.iter().map(|it| cost.of_code(nodes, self.values, self.facts.indices, it)).sum();
        total / sizes.len() as f64
    }

    fn region(
        &mut self,
        entries: Vec<Entry>,
        around: &Surroundings,
        report: &mut Report,
    ) -> Vec<Node> {
        let (mut own, mut replacements) = (Report::default(), Vec::new());
        let items = entries
            .iter()
            .any(|it| it.member.is_some())
            .then(|| Items::of(&entries, self.facts.memory));
        if let Some(items) = &items {
            for group in graph::groups(self, &entries, items, around, &mut own) {
                replacements.extend(self.fuse(group, around, &mut own));
            }
        }
        let mut replaced: Vec<usize> =
            replacements.iter().flat_map(|it| it.entries.clone()).collect();
        let (mut nodes, inner): (Vec<Node>, Vec<Report>) =
            entries.into_iter().map(|it| (it.node, it.inner)).unzip();
        if let Some(items) = items.filter(|_| own.changed) {
            // Nests cost less together than apart if the target overlaps them, so the whole is compared too.
            let arranged = items.arrange(nodes.clone(), replacements);
            if self.cost(&arranged, around) <= self.cost(&nodes, around) {
                nodes = arranged;
            } else {
                own.withdraw();
                replaced.clear();
            }
        }
        report.absorb(own);
        for (at, inner) in inner.into_iter().enumerate() {
            if !replaced.contains(&at) {
                report.absorb(inner);
            }
        }
        nodes
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
