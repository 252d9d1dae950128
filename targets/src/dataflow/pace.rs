//! The pace of each loop of a task, from the task's analysis.

use nestfuse_program::{Loop, Node};
use nestfuse_tokens::{Pace, Tempo};

use crate::{Analysis, Pipeline};

/// The cycles of entering a pipeline and leaving it, beyond its depth.
const ENTRY: f64 = 2.0;

/// A pipeline into which more loops are flattened, and the iterations that it has so far.
type Open<'a> = (&'a Pipeline, f64);

/// Leaves the paces that are there already.
pub fn record_paces(tempo: &mut Tempo, nodes: &[Node], analysis: &Analysis) {
    record(tempo, nodes, analysis);
}

fn record<'a>(tempo: &mut Tempo, nodes: &[Node], analysis: &'a Analysis) -> Option<Open<'a>> {
    let mut open = None;
    for node in nodes {
        match node.as_loop() {
            Some(affine) if tempo.paces.contains_key(&affine.counter) => {}
            Some(affine) => open = record_loop(tempo, node, affine, analysis).or(open),
            None => {
                node.bodies().into_iter().for_each(|body| record_paces(tempo, body, analysis));
            }
        }
    }
    open
}

fn record_loop<'a>(
    tempo: &mut Tempo,
    node: &Node,
    affine: &Loop,
    analysis: &'a Analysis,
) -> Option<Open<'a>> {
    let trips = affine.constant_range().map(|(_, trips)| trips as f64);
    let copies = f64::from(affine.directives.unroll.unwrap_or(1)).min(trips.unwrap_or(f64::MAX));
    let mut pace = Pace::default();
    let own = analysis.pipelines.iter().find(|pipeline| pipeline.counter == affine.counter);
    let open = match own {
        Some(pipeline) => {
            pace.iteration = f64::from(pipeline.interval) / copies.max(1.0);
            pace.latency = f64::from(pipeline.depth.saturating_sub(1));
            pace.overlaps = true;
            Some((pipeline, 1.0))
        }
        None => record(tempo, &affine.body, analysis),
    };
    let open = open.map(|(pipeline, so_far)| {
        (pipeline, so_far * trips.map_or(f64::MAX, |trips| (trips / copies.max(1.0)).ceil()))
    });
    match open {
        Some((pipeline, so_far)) if so_far >= pipeline.trips - 0.5 => {
            pace.run = f64::from(pipeline.depth.saturating_sub(pipeline.interval)) + ENTRY;
        }
        None if Some(copies) != trips => {
            let body = analysis.bodies.iter().find(|body| body.origin == node.origin);
            pace.iteration = body.map_or(1.0, |body| body.states) / copies.max(1.0);
            pace.overlaps = body.is_some();
        }
        _ => {}
    }
    tempo.paces.insert(affine.counter, pace);
    open.filter(|_| pace.run == 0.0)
}
