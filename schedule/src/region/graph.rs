//! Builds a region's fusion graph, orders it, and cuts the order into groups.
//!
//! On a processor, as in Ziraksima et al., only nests with like loops share a group, and no dependence
//! may join them that a parallel loop would then carry. In hardware, shifts and guards reconcile most
//! nests, so a group ends only where one nest needs the whole of another, and the search decides the rest.

use rustc_hash::FxHashMap;

use super::{Entry, GROUP_STATEMENTS, Items, Optimiser, Report, Surroundings, vertex::Vertex};
use crate::{
    account::{Named, Reason},
    graph::{Description, Edge, FusionGraph, OrderGuide},
    model::{Dependence, dependences, reuses},
    remark::RemarkKind,
    search::Group,
};

/// A group, and the entry and the number of each of its members.
pub struct Grouped {
    pub group: Group,
    pub entries: Vec<usize>,
    pub numbers: Vec<usize>,
}

/// The modelled nests of a region, and all that ties them.
pub struct RegionGraph<'a> {
    pub vertices: Vec<Vertex<'a>>,
    pub graph: FusionGraph,
    pub between: FxHashMap<(usize, usize), Vec<Dependence>>,
    /// The pairs that no schedule can join.
    pub blockers: FxHashMap<(usize, usize), Reason>,
    keeps_parallel: bool,
    statements: usize,
}

impl<'a> RegionGraph<'a> {
    pub fn of(
        optimiser: &Optimiser,
        entries: &'a [Entry],
        items: &Items,
        around: &Surroundings,
        report: &mut Report,
    ) -> Self {
        let mut vertices = Vec::new();
        for (at, entry) in entries.iter().enumerate() {
            let Some((named, member)) = entry.named.zip(entry.member.as_ref()) else { continue };
            match Vertex::of(at, named, member, optimiser, around) {
                Ok(vertex) => vertices.push(vertex),
                Err(error) => report.remarks.push(RemarkKind::Limit.at(named.origin, error)),
            }
        }
        let keeps_parallel = optimiser.strategy.cost.setting().keeps_parallel();
        let statements = optimiser.facts.limits.statements.min(GROUP_STATEMENTS as usize);
        let Ties { edges, between, blockers } = Ties::of(optimiser, &vertices, entries, items);
        let type_of =
            |vertex: &Vertex| vertices.iter().take_while(|it| !it.is_like(vertex)).count() as u32;
        let need_of = |vertex: &Vertex| {
            if keeps_parallel {
                vertex.arrays()
            } else {
                vertex.member.nest.statements.len() as u32
            }
        };
        let graph = FusionGraph::new(Description {
            registers: if keeps_parallel {
                optimiser.strategy.registers
            } else {
                statements as u32
            },
            types: vertices.iter().map(type_of).collect(),
            needs: vertices.iter().map(need_of).collect(),
            edges,
        });
        Self {
            vertices,
            graph: graph.expect("every edge points forwards"),
            between,
            blockers,
            keeps_parallel,
            statements,
        }
    }

    pub fn nests(&self) -> Vec<Named> {
        self.vertices.iter().map(|vertex| vertex.named).collect()
    }

    pub fn edges(&self) -> Vec<(usize, usize, bool)> {
        let from = |at: usize| {
            self.graph
                .successors(at)
                .iter()
                .map(move |&(to, edge)| (at, to, edge == Edge::Preventing))
        };
        (0..self.graph.len()).flat_map(from).collect()
    }

    /// Cuts the guide's order into groups.
    pub fn groups(&self, guide: &dyn OrderGuide) -> Vec<Vec<usize>> {
        let proposed = Some(guide.order(&self.graph)).filter(|order| self.graph.is_valid(order));
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for next in proposed.unwrap_or_else(|| self.graph.written_order().to_vec()) {
            match groups.last_mut().filter(|open| {
                !self.graph.prevents(open, next) && self.misfit(open, next).is_none()
            }) {
                Some(open) => open.push(next),
                None => groups.push(vec![next]),
            }
        }
        groups
    }

    /// Whether the second nest would wait for the end of the first on any target.
    pub fn waits(&self, first: usize, second: usize) -> bool {
        self.vertices[first].prevents(
            &self.vertices[second],
            &self.between[&(first, second)],
            false,
        )
    }

    /// Why `next` may not join `open`, apart from its edges.
    pub fn misfit(&self, open: &[usize], next: usize) -> Option<Reason> {
        let Self { vertices, graph, keeps_parallel, .. } = self;
        let statements: usize =
            open.iter().chain([&next]).map(|&it| vertices[it].member.nest.statements.len()).sum();
        Some(if statements > self.statements {
            Reason::Limit(format!(
                "{} statements in a fused loop, the least of {GROUP_STATEMENTS} and `max-statements`",
                self.statements
            ))
        } else if *keeps_parallel
            && !open.iter().all(|&it| vertices[it].starts_like(&vertices[next]))
        {
            Reason::Unlike
        } else if *keeps_parallel
            && graph.need_of(open) + graph.need_of(&[next]) > graph.registers.into()
        {
            Reason::Limit(format!("`registers={}`", graph.registers))
        } else {
            return None;
        })
    }

    pub fn assemble(&self, optimiser: &Optimiser, order: &[usize]) -> Grouped {
        let vertices = &self.vertices;
        let members = order.iter().map(|&at| vertices[at].member.clone()).collect();
        let mut group = Group { members, dependences: Vec::new() };
        for (second, &later) in order.iter().enumerate() {
            for (first, &earlier) in order[..=second].iter().enumerate() {
                let ordering = if first == second {
                    Some(&vertices[later].within)
                } else {
                    self.between.get(&(earlier, later))
                };
                // Reuse only advises the search, so it may be missing.
                let reuse = reuses(
                    &vertices[earlier].member.nest,
                    &vertices[later].member.nest,
                    optimiser.facts.memory,
                );
                let offsets = (group.span(first..first).start, group.span(second..second).start);
                let all = ordering.into_iter().flatten().cloned().chain(reuse.unwrap_or_default());
                group.dependences.extend(all.map(|it| Dependence {
                    source: it.source + offsets.0,
                    target: it.target + offsets.1,
                    ..it
                }));
            }
        }
        let (entries, numbers) =
            order.iter().map(|&at| (vertices[at].entry, vertices[at].named.number)).unzip();
        Grouped { group, entries, numbers }
    }
}

/// The graph's edges. One that passes through a value, or through any other node, prevents fusion.
#[derive(Default)]
struct Ties {
    edges: Vec<(usize, usize, bool)>,
    between: FxHashMap<(usize, usize), Vec<Dependence>>,
    blockers: FxHashMap<(usize, usize), Reason>,
}

impl Ties {
    fn of(optimiser: &Optimiser, vertices: &[Vertex], entries: &[Entry], items: &Items) -> Self {
        let vertex_of: FxHashMap<usize, usize> =
            vertices.iter().enumerate().map(|(at, it)| (it.entry, at)).collect();
        // For each entry, the vertices that must have ended before it starts. A region has at most 64.
        let (mut ended, mut ties) = (vec![0u64; entries.len()], Self::default());
        for entry in 0..entries.len() {
            let behind =
                |earlier: &usize| vertex_of.get(earlier).map_or(ended[*earlier], |at| 1 << at);
            let later = vertex_of.get(&entry).copied();
            let (direct, indirect): (Vec<usize>, Vec<usize>) = items.conflicts[entry]
                .iter()
                .partition(|it| later.is_some() && vertex_of.contains_key(it));
            let mut awaited = 0;
            for through in items.uses[entry].iter().chain(&indirect) {
                let reason = if vertex_of.contains_key(through) {
                    Reason::Result
                } else {
                    Reason::Between(entries[*through].node.origin)
                };
                let new = behind(through) & !awaited;
                for (earlier, later) in (0..vertices.len())
                    .filter(|at| new >> at & 1 == 1)
                    .filter_map(|at| Some((at, later?)))
                {
                    ties.block(earlier, later, reason.clone());
                }
                awaited |= new;
            }
            ended[entry] = awaited;
            if let Some(later) = later {
                direct
                    .iter()
                    .for_each(|earlier| ties.link(optimiser, vertices, vertex_of[earlier], later));
            }
        }
        ties
    }

    fn block(&mut self, earlier: usize, later: usize, reason: Reason) {
        self.edges.push((earlier, later, true));
        self.blockers.entry((earlier, later)).or_insert(reason);
    }

    /// Nests that share an array keep their order even if they share no cell of it.
    fn link(&mut self, optimiser: &Optimiser, vertices: &[Vertex], earlier: usize, later: usize) {
        let (from, to) = (&vertices[earlier], &vertices[later]);
        match dependences(&from.member.nest, &to.member.nest, optimiser.facts.memory) {
            Ok(found) => {
                self.edges.push((
                    earlier,
                    later,
                    from.prevents(to, &found, optimiser.strategy.cost.setting().keeps_parallel()),
                ));
                self.between.insert((earlier, later), found);
            }
            Err(_) => self.block(
                earlier,
                later,
                Reason::Limit(format!(
                    "`max-isl-operations={}`",
                    optimiser.facts.limits.isl_operations
                )),
            ),
        }
    }
}
