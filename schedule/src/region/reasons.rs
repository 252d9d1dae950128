//! Why two nests of one region may not, or did not, become one.

use super::{graph::RegionGraph, vertex::Vertex};
use crate::{
    account::{Conflict, Objection, Pair, Reason},
    graph::Edge,
};

const SHOWN: usize = 3;

impl RegionGraph<'_> {
    /// The dependence between two nests that holds the second back furthest.
    fn conflict(&self, first: usize, second: usize) -> Option<Conflict> {
        let depth = |nest: usize, statement: usize| {
            self.vertices[nest].member.nest.statements[statement].depth()
        };
        let conflicts = self
            .between
            .get(&(first, second))?
            .iter()
            .map(|it| Conflict::of(it, [depth(first, it.source), depth(second, it.target)]));
        conflicts.rev().max_by_key(|it| (it.lag(), it.kinds.flow))
    }

    /// For each nest, the first few dependences that its own loops carry, flow dependences before others.
    pub(super) fn carried(&self) -> Vec<Vec<Conflict>> {
        let of_nest = |vertex: &Vertex| {
            let depth = |at: usize| vertex.member.nest.statements[at].depth();
            let carried = vertex.within.iter().filter(|it| it.carriers != 0);
            let mut conflicts: Vec<Conflict> =
                carried.map(|it| Conflict::of(it, [depth(it.source), depth(it.target)])).collect();
            conflicts.sort_by_key(|it| !it.kinds.flow);
            conflicts.truncate(SHOWN);
            conflicts
        };
        self.vertices.iter().map(of_nest).collect()
    }

    /// Whether a path of edges leads from `from` to each nest, and whether one of them prevents fusion.
    fn reached(&self, from: usize) -> Vec<Option<Edge>> {
        let mut reached = vec![None; self.graph.len()];
        reached[from] = Some(Edge::Dependence);
        for at in from..self.graph.len() {
            let Some(so_far) = reached[at] else { continue };
            self.graph.successors(at).iter().for_each(|&(next, edge)| {
                reached[next] = reached[next].max(Some(edge.max(so_far)))
            });
        }
        reached
    }

    /// The pairs that are neighbours in the text or have an edge, each with why it would be left apart.
    pub(super) fn pairs(&self, groups: &[Vec<usize>]) -> Vec<Pair> {
        let (nests, mut pairs) = (self.nests(), Vec::new());
        let reached: Vec<_> = (0..nests.len()).map(|at| self.reached(at)).collect();
        for (first, second) in
            (0..nests.len()).flat_map(|second| (0..second).map(move |first| (first, second)))
        {
            let edge = self.graph.edge(first, second);
            if first + 1 < second
                && self.between.get(&(first, second)).is_none_or(|it| it.is_empty())
            {
                continue;
            }
            let blocks = |&at: &usize| {
                reached[first][at]
                    .zip(reached[at][second])
                    .is_some_and(|(one, other)| one.max(other) == Edge::Preventing)
            };
            let together =
                groups.iter().any(|group| group.contains(&first) && group.contains(&second));
            let reason = match (self.blockers.get(&(first, second)), self.conflict(first, second)) {
                (Some(reason), _) => reason.clone(),
                (_, Some(conflict))
                    if edge == Some(Edge::Preventing) && self.waits(first, second) =>
                {
                    Reason::Dependence(conflict)
                }
                (_, Some(conflict)) if edge == Some(Edge::Preventing) => {
                    Reason::Parallelism(conflict)
                }
                (_, conflict) => match (first + 1..second).find(blocks) {
                    Some(at) => Reason::Between(nests[at].origin),
                    None => (!together)
                        .then(|| self.misfit(&self.group_of(groups, first), second))
                        .flatten()
                        .unwrap_or(Reason::Cost(conflict)),
                },
            };
            pairs.push(Pair { nests: [nests[first], nests[second]], reason });
        }
        pairs
    }

    fn group_of(&self, groups: &[Vec<usize>], nest: usize) -> Vec<usize> {
        groups.iter().find(|group| group.contains(&nest)).cloned().unwrap_or_else(|| vec![nest])
    }

    /// What rules out that `members`, in this order, are scheduled as one nest, whatever the schedule.
    pub(super) fn objection(&self, members: &[usize]) -> Option<Objection> {
        let nests = self.nests();
        for (at, &first) in members.iter().enumerate() {
            let reached = self.reached(first);
            if members[..at].contains(&first) {
                return Some(Objection::Stale("it names a nest twice".to_owned()));
            }
            for (other, &second) in members.iter().enumerate().filter(|(_, it)| **it > first) {
                let stands_between = |it: &usize| {
                    !members.contains(it)
                        && reached[*it].is_some()
                        && self.reached(*it)[second].is_some()
                };
                if let Some(reason) = self.blockers.get(&(first, second)) {
                    return Some(Objection::Impossible(reason.clone()));
                } else if let Some(nest) = (first + 1..second).find(stands_between) {
                    return Some(Objection::Impossible(Reason::Between(nests[nest].origin)));
                } else if let Some(conflict) = self.conflict(first, second).filter(|_| other < at) {
                    return Some(Objection::Breaks(conflict));
                }
            }
        }
        None
    }
}
