//! Builds valid fusion orders one loop at a time: greedily, at random, or exactly.

use rand::Rng;
use rustc_hash::FxHashMap;

use super::{Edge, FusionGraph, NEW_LOOP};

/// The start of a valid order. Only ready loops can be placed, so every completion is valid.
#[derive(Clone)]
pub struct Ordering<'graph> {
    pub graph: &'graph FusionGraph,
    order: Vec<usize>,
    group_start: usize,
    ready: Vec<usize>,
    waiting: Vec<u32>,
    penalty: u32,
}

impl<'graph> Ordering<'graph> {
    pub fn new(graph: &'graph FusionGraph) -> Self {
        let mut waiting = vec![0; graph.len()];
        for &(to, _) in graph.successors.iter().flatten() {
            waiting[to] += 1;
        }
        let ready = (0..graph.len()).filter(|&node| waiting[node] == 0).collect();
        Self { graph, order: Vec::new(), group_start: 0, ready, waiting, penalty: 0 }
    }

    pub fn placed(&self) -> &[usize] {
        &self.order
    }

    /// The members of the fused loop that the next loop would join.
    pub fn open_group(&self) -> &[usize] {
        &self.order[self.group_start..]
    }

    /// The loops whose predecessors are all placed, in rising order.
    pub fn ready(&self) -> &[usize] {
        &self.ready
    }

    /// How many predecessors of `node` are still to be placed.
    pub fn waiting(&self, node: usize) -> u32 {
        self.waiting[node]
    }

    /// The penalty so far, in tenths.
    pub fn penalty(&self) -> u32 {
        self.penalty
    }

    /// What placing `next` adds to the penalty.
    pub fn cost(&self, next: usize) -> u32 {
        self.order.last().map_or(0, |&last| {
            let starts_loop = !self.graph.joins(self.open_group(), next);
            self.graph.code(last, next) + NEW_LOOP * u32::from(starts_loop)
        })
    }

    pub fn place(&mut self, next: usize) {
        self.penalty += self.cost(next);
        if !self.graph.joins(self.open_group(), next) {
            self.group_start = self.order.len();
        }
        self.order.push(next);
        self.ready.retain(|&node| node != next);
        for &(to, _) in self.graph.successors(next) {
            self.waiting[to] -= 1;
            if self.waiting[to] == 0 {
                self.ready.insert(self.ready.partition_point(|&node| node < to), to);
            }
        }
    }

    pub fn then(&self, next: usize) -> Self {
        let mut longer = self.clone();
        longer.place(next);
        longer
    }

    /// Places the ready loop that `choose` names until none is left.
    pub fn complete(mut self, mut choose: impl FnMut(&Self) -> usize) -> Vec<usize> {
        while !self.ready.is_empty() {
            self.place(choose(&self));
        }
        self.order
    }

    /// All that the rest of the penalty depends on: two orderings with one future complete alike.
    pub fn future(&self) -> (Vec<usize>, Option<usize>, u64) {
        let group = self.open_group();
        let mut barred: Vec<usize> = group
            .iter()
            .flat_map(|&member| self.graph.successors(member))
            .filter(|(_, edge)| *edge == Edge::Preventing)
            .map(|(to, _)| self.graph.len() + to)
            .collect();
        barred.sort_unstable();
        barred.dedup();
        barred.extend(&self.ready);
        (barred, self.order.last().copied(), self.graph.need_of(group))
    }
}

pub trait OrderGuide {
    /// The order in which to fuse the loops. One that is not valid is ignored.
    fn order(&self, graph: &FusionGraph) -> Vec<usize>;
}

/// Keeps the order of the text.
pub struct Written;

impl OrderGuide for Written {
    fn order(&self, graph: &FusionGraph) -> Vec<usize> {
        graph.written_order().to_vec()
    }
}

/// An order of least penalty for a small graph, and the greedy one for any other.
pub struct Least;

impl OrderGuide for Least {
    fn order(&self, graph: &FusionGraph) -> Vec<usize> {
        Solver::order(graph).unwrap_or_else(|| greedy_order(graph))
    }
}

/// Always takes the cheapest ready loop.
pub fn greedy_order(graph: &FusionGraph) -> Vec<usize> {
    Ordering::new(graph).complete(|ordering| {
        let cheapest = ordering.ready().iter().min_by_key(|&&next| ordering.cost(next));
        *cheapest.expect("`complete` asks only while a loop is ready")
    })
}

pub fn random_order(graph: &FusionGraph, random: &mut impl Rng) -> Vec<usize> {
    Ordering::new(graph)
        .complete(|ordering| ordering.ready()[random.random_range(0..ordering.ready().len())])
}

/// The least penalty, by dynamic programming over [`Ordering::future`]. Exponential in the loops.
#[derive(Default)]
pub struct Solver {
    remaining: FxHashMap<(Vec<usize>, Option<usize>, u64), u32>,
}

impl Solver {
    pub const MAX_LOOPS: usize = 12;

    /// An order of least penalty, or `None` past [`Self::MAX_LOOPS`].
    pub fn order(graph: &FusionGraph) -> Option<Vec<usize>> {
        let mut solver = Self::default();
        (graph.len() <= Self::MAX_LOOPS)
            .then(|| Ordering::new(graph).complete(|ordering| solver.best_next(ordering)[0]))
    }

    /// Every ready loop that starts a completion of least penalty.
    pub fn best_next(&mut self, ordering: &Ordering) -> Vec<usize> {
        let least = self.remaining(ordering);
        let mut best = ordering.ready().to_vec();
        best.retain(|&next| self.through(ordering, next) == least);
        best
    }

    fn through(&mut self, ordering: &Ordering, next: usize) -> u32 {
        ordering.cost(next) + self.remaining(&ordering.then(next))
    }

    fn remaining(&mut self, ordering: &Ordering) -> u32 {
        let future = ordering.future();
        if let Some(&known) = self.remaining.get(&future) {
            return known;
        }
        let costs = ordering.ready().iter().map(|&next| self.through(ordering, next));
        let least = costs.min().unwrap_or(0);
        self.remaining.insert(future, least);
        least
    }
}
