//! Random fusion graphs, as in Algorithm 1 of Ziraksima et al. with the limits of their Table 3.

use nestfuse_schedule::graph::{Description, FusionGraph};
use rand::{Rng, seq::SliceRandom};

const MAX_TYPES: u32 = 4;
const MAX_REGISTERS: u32 = 10;
const PREVENTING_SHARE: f64 = 0.3;

pub fn random_graph(loops: usize, random: &mut impl Rng) -> FusionGraph {
    let registers = random.random_range(2..=MAX_REGISTERS);
    let kinds = random.random_range(1..=MAX_TYPES);
    let mut rank: Vec<usize> = (0..loops).collect();
    rank.shuffle(random);
    // Edges that all follow one hidden order cannot form a cycle.
    let mut pairs: Vec<_> = (0..loops).flat_map(|to| (0..to).map(move |from| (from, to))).collect();
    let count = random.random_range(loops / 2..=3 * loops / 2);
    let edges = (pairs.partial_shuffle(random, count).0.iter())
        .map(|&(from, to)| (rank[from], rank[to], random.random_bool(PREVENTING_SHARE)))
        .collect();
    let types = (0..loops).map(|_| random.random_range(0..kinds)).collect();
    let needs = (0..loops).map(|_| random.random_range(1..=registers / 2)).collect();
    FusionGraph::new(Description { registers, types, needs, edges })
        .expect("acyclic by construction")
}
