//! Beam decoding of the pointer network. A beam of one is the network's own first choice.

use std::collections::HashSet;

use nestfuse_schedule::graph::{FusionGraph, OrderGuide, Ordering};

use super::OrderNetwork;

/// The beam that the pass decodes with.
const PASS_BEAM: usize = 1;
/// Against log-likelihood, what a tenth of penalty weighs when partial orders compete for the beam.
const PENALTY_WEIGHT: f32 = 0.3;

impl OrderGuide for OrderNetwork {
    fn order(&self, graph: &FusionGraph) -> Vec<usize> {
        self.decode(graph, PASS_BEAM)
    }
}

impl OrderNetwork {
    /// The order of least penalty among the `beam` that are kept.
    pub fn decode(&self, graph: &FusionGraph, beam: usize) -> Vec<usize> {
        let encoded = self.encode(graph);
        let mut kept = vec![(0.0, Ordering::new(graph))];
        for _ in 0..graph.len() {
            let mut extensions = Vec::new();
            for (likelihood, ordering) in &kept {
                let logs = self.point(&encoded, ordering, &encoded.features.step(ordering));
                for (&next, log) in ordering.ready().iter().zip(logs) {
                    extensions.push((likelihood + log, ordering, next));
                }
            }
            let merit = |(likelihood, ordering, _): &(f32, &Ordering, usize)| {
                likelihood
                    - std::env::var("PW").map_or(PENALTY_WEIGHT, |x| x.parse().unwrap())
                        * ordering.penalty() as f32
            };
            extensions.sort_by(|left, right| merit(right).total_cmp(&merit(left)));
            // Orders with one future and one penalty would fill the beam with the same answer.
            let mut seen = HashSet::new();
            kept = extensions
                .into_iter()
                .map(|(likelihood, ordering, next)| (likelihood, ordering.then(next)))
                .filter(|(_, ordering)| seen.insert((ordering.future(), ordering.penalty())))
                .take(beam.max(1))
                .collect();
        }
        let best = kept.iter().min_by_key(|(_, ordering)| ordering.penalty());
        best.map_or_else(Vec::new, |(_, ordering)| ordering.placed().to_vec())
    }
}
