//! Builds a region's fusion graph, orders it, and cuts the order into groups.
//!
//! On a processor, as in Ziraksima et al., only nests with like loops share a group, and no dependence
//! may join them that a parallel loop would then carry. In hardware, shifts and guards reconcile most
//! nests, so a group ends only where one nest needs the whole of another, and the search decides the rest.

use nestfuse_program::Place;
use rustc_hash::FxHashMap;

use super::{Entry, GROUP_STATEMENTS, Items, Optimiser, Report, Surroundings};
use crate::{
    graph::{Description, FusionGraph},
    isl::IslError,
    model::{Counter, Dependence, Statement, Zone, dependences, reuses},
    remark::RemarkKind,
    search::{Extent, Group, Member},
};

/// Loops whose lengths differ by no more than this are of one type: the rest is a border.
const BORDER: i64 = 4;

/// A group, and the entry of each of its members.
pub struct Grouped {
    pub group: Group,
    pub entries: Vec<usize>,
}

struct Vertex<'a> {
    entry: usize,
    member: &'a Member,
    /// Its largest statement, which gives the nest its type.
    main: usize,
    extent: Extent,
    parallel: u32,
    within: Vec<Dependence>,
}

impl<'a> Vertex<'a> {
    fn of(
        entry: usize,
        member: &'a Member,
        optimiser: &Optimiser,
        around: &Surroundings,
    ) -> Result<Self, IslError> {
        let within = dependences(&member.nest, &member.nest, optimiser.facts.memory)?;
        let extents = member.nest.statements.iter().map(|it| Extent::of(it, &around.sizes[0]));
        let (main, extent) = (extents.collect::<Result<Vec<_>, _>>()?.into_iter().enumerate())
            .max_by(|one, other| one.1.box_points().total_cmp(&other.1.box_points()))
            .expect("a nest has a statement");
        let alone = Group { members: vec![member.clone()], dependences: within };
        Ok(Self {
            entry,
            member,
            main,
            extent,
            parallel: alone.parallel_counters(main),
            within: alone.dependences,
        })
    }

    fn statement(&self) -> &Statement {
        &self.member.nest.statements[self.main]
    }

    /// Whether the loops that both have are alike in length and in being parallel.
    fn starts_like(&self, other: &Self) -> bool {
        let length = |counter: &Counter| counter.greatest.clone() - counter.least.clone();
        let mut pairs =
            self.statement().counters.iter().zip(&other.statement().counters).enumerate();
        pairs.all(|(level, (ours, theirs))| {
            (self.parallel ^ other.parallel) >> level & 1 == 0
                && (length(ours) - length(theirs))
                    .as_constant()
                    .is_some_and(|it| it.abs() <= BORDER)
        })
    }

    fn is_like(&self, other: &Self) -> bool {
        self.statement().depth() == other.statement().depth() && self.starts_like(other)
    }

    fn arrays(&self) -> u32 {
        let mut places: Vec<&Place> = Vec::new();
        for reference in self.member.nest.statements.iter().flat_map(|it| &it.references) {
            if !places.contains(&&reference.place) {
                places.push(&reference.place);
            }
        }
        places.len() as u32
    }

    /// Whether the dependences to `later` leave fusion nothing to gain, or cost a parallel loop.
    fn prevents(&self, later: &Self, between: &[Dependence], keeps_parallel: bool) -> bool {
        let main = between.iter().filter(|it| (it.source, it.target) == (self.main, later.main));
        let zones: Vec<&Zone> = main.flat_map(|it| &it.zones).collect();
        let (depth, later_depth) = (self.statement().depth(), later.statement().depth());
        let range = |from: usize, to: usize| {
            zones.iter().try_fold((i64::MAX, i64::MIN), |(least, greatest), zone| {
                let (to, from) = (1 + depth + to, 1 + from);
                Some((
                    least.min(zone.least(to, from)?),
                    greatest.max(zone.greatest(to, from).unwrap_or(i64::MAX)),
                ))
            })
        };
        let pairs = || (0..depth).flat_map(|from| (0..later_depth).map(move |to| (from, to)));
        let overlaps = |(from, to): (usize, usize)| {
            range(from, to).is_some_and(|(least, _)| {
                least > later.extent.least[to] - self.extent.greatest[from]
            })
        };
        let outermost = self.parallel.trailing_zeros() as usize;
        let level = |(from, to): (usize, usize)| {
            from == outermost && range(from, to).is_some_and(|it| it.0 == it.1)
        };
        !zones.is_empty()
            && (!pairs().any(overlaps) || keeps_parallel && outermost == 0 && !pairs().any(level))
    }
}

/// Dependences between pairs of vertices.
type Between = FxHashMap<(usize, usize), Vec<Dependence>>;

pub fn groups(
    optimiser: &Optimiser,
    entries: &[Entry],
    items: &Items,
    around: &Surroundings,
    report: &mut Report,
) -> Vec<Grouped> {
    let mut vertices = Vec::new();
    for (at, member) in
        entries.iter().enumerate().filter_map(|(at, it)| Some((at, it.member.as_ref()?)))
    {
        match Vertex::of(at, member, optimiser, around) {
            Ok(vertex) => vertices.push(vertex),
            Err(error) => report.remarks.push(RemarkKind::NotFused.at(member.nest.origin, error)),
        }
    }
    let keeps_parallel = optimiser.strategy.cost.setting().keeps_parallel();
    let (edges, between) = edges(optimiser, &vertices, items);
    let type_of =
        |vertex: &Vertex| vertices.iter().take_while(|it| !it.is_like(vertex)).count() as u32;
    let need_of = |vertex: &Vertex| {
        if keeps_parallel { vertex.arrays() } else { vertex.member.nest.statements.len() as u32 }
    };
    let graph = FusionGraph::new(Description {
        registers: if keeps_parallel { optimiser.strategy.registers } else { GROUP_STATEMENTS },
        types: vertices.iter().map(type_of).collect(),
        needs: vertices.iter().map(need_of).collect(),
        edges,
    })
    .expect("every edge points forwards");
    let proposed =
        Some(optimiser.strategy.order.order(&graph)).filter(|order| graph.is_valid(order));
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for next in proposed.unwrap_or_else(|| graph.written_order().to_vec()) {
        let apart =
            groups.last().map(|open| why_apart(&graph, &vertices, open, next, keeps_parallel));
        match (groups.last_mut(), apart.flatten()) {
            (Some(open), None) => open.push(next),
            (_, reason) => {
                let origin = vertices[next].member.nest.origin;
                report.remarks.extend(reason.map(|it| {
                    RemarkKind::NotFused.at(origin, format!("it starts a new loop: {it}"))
                }));
                groups.push(vec![next]);
            }
        }
    }
    groups.iter().map(|members| assemble(optimiser, &vertices, members, &between)).collect()
}

fn why_apart(
    graph: &FusionGraph,
    vertices: &[Vertex],
    open: &[usize],
    next: usize,
    keeps_parallel: bool,
) -> Option<String> {
    let statements: usize =
        open.iter().chain([&next]).map(|&it| vertices[it].member.nest.statements.len()).sum();
    Some(if graph.prevents(open, next) {
        let parallel =
            if keeps_parallel { ", or a parallel loop would become sequential" } else { "" };
        format!("it cannot start until an earlier nest has ended{parallel}")
    } else if statements > GROUP_STATEMENTS as usize {
        format!("the group before it would pass {GROUP_STATEMENTS} statements")
    } else if keeps_parallel && !open.iter().all(|&it| vertices[it].starts_like(&vertices[next])) {
        "its bounds or parallel loops differ from those of the nest before it".to_owned()
    } else if keeps_parallel
        && graph.need_of(open) + graph.need_of(&[next]) > graph.registers.into()
    {
        format!("the fused loop would need more than `registers={}`", graph.registers)
    } else {
        return None;
    })
}

/// The graph's edges. One that passes through a value, or through any other node, prevents fusion.
fn edges(
    optimiser: &Optimiser,
    vertices: &[Vertex],
    items: &Items,
) -> (Vec<(usize, usize, bool)>, Between) {
    let vertex_of: FxHashMap<usize, usize> =
        vertices.iter().enumerate().map(|(at, it)| (it.entry, at)).collect();
    let keeps_parallel = optimiser.strategy.cost.setting().keeps_parallel();
    // For each entry, the vertices that must have ended before it starts. A region has at most 64.
    let mut ended = vec![0u64; items.uses.len()];
    let (mut edges, mut between) = (Vec::new(), Between::default());
    for entry in 0..ended.len() {
        let behind = |earlier: &usize| vertex_of.get(earlier).map_or(ended[*earlier], |at| 1 << at);
        let later = vertex_of.get(&entry).copied();
        let (direct, indirect): (Vec<usize>, Vec<usize>) = items.conflicts[entry]
            .iter()
            .partition(|it| later.is_some() && vertex_of.contains_key(it));
        ended[entry] =
            items.uses[entry].iter().chain(&indirect).map(behind).fold(0, |all, it| all | it);
        let Some(later) = later else { continue };
        edges.extend(
            (0..later).filter(|at| ended[entry] >> at & 1 == 1).map(|at| (at, later, true)),
        );
        for earlier in direct.iter().map(|it| vertex_of[it]) {
            let (from, to) = (&vertices[earlier], &vertices[later]);
            match dependences(&from.member.nest, &to.member.nest, optimiser.facts.memory) {
                // Nests that share an array keep their order even if they share no cell of it.
                Ok(found) => {
                    edges.push((earlier, later, from.prevents(to, &found, keeps_parallel)));
                    between.insert((earlier, later), found);
                }
                Err(_) => edges.push((earlier, later, true)),
            }
        }
    }
    (edges, between)
}

fn assemble(
    optimiser: &Optimiser,
    vertices: &[Vertex],
    order: &[usize],
    between: &Between,
) -> Grouped {
    let members = order.iter().map(|&at| vertices[at].member.clone()).collect();
    let mut group = Group { members, dependences: Vec::new() };
    for (second, &later) in order.iter().enumerate() {
        for (first, &earlier) in order[..=second].iter().enumerate() {
            let ordering = if first == second {
                Some(&vertices[later].within)
            } else {
                between.get(&(earlier, later))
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
    Grouped { group, entries: order.iter().map(|&at| vertices[at].entry).collect() }
}
