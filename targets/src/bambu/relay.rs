//! Bambu on a relay of tasks. They share no unit, and all keep to the pace of the slowest.

use std::slice::from_ref;

use nestfuse_program::{BodyRuns, Node};

use crate::{Analysis, Term, model::Reader};

const TIME: [Term; 4] = [Term::States, Term::Entries, Term::Jumps, Term::Hoists];

pub fn analyse_relay(reader: Reader, nodes: &[Node], runs: &BodyRuns) -> Analysis {
    let of_nest = |(nest, below): (&Node, &Vec<BodyRuns>)| {
        let runs = BodyRuns { times: runs.times, below: vec![below.clone()] };
        super::analyse(reader, from_ref(nest), &runs)
    };
    let nests = nodes.iter().zip(&runs.below).filter(|(node, _)| node.is_loop());
    let mut tasks: Vec<Analysis> = nests.map(of_nest).collect();
    let cycles = |task: &Analysis| reader.model.calibration.cycles(&task.terms);
    let slowest = (0..tasks.len())
        .max_by(|&one, &other| cycles(&tasks[one]).total_cmp(&cycles(&tasks[other])));
    // Each other task only delays the frame by an iteration.
    for (_, task) in tasks.iter_mut().enumerate().filter(|(at, _)| Some(*at) != slowest) {
        TIME.into_iter().for_each(|term| task.terms[term] = 0.0);
        task.terms[Term::States] = task.bodies.iter().map(|body| body.states).sum();
    }
    let mut analysis = Analysis::default();
    tasks.into_iter().for_each(|task| analysis.absorb_concurrent(task));
    let fifos = nodes.iter().filter_map(Node::allocation).filter(|&own| reader.values.is_fifo(own));
    analysis.terms[Term::Registers] += fifos.count() as f64;
    analysis
}

/// `runs`, were every guard to hold. FIFOs are too short for a quick iteration of a task to make up for a slow one.
pub fn with_guards_holding(nodes: &[Node], runs: &BodyRuns, times: f64) -> BodyRuns {
    let of_node = |(node, below): (&Node, &Vec<BodyRuns>)| {
        let of_body = |(body, own): (&Vec<Node>, &BodyRuns)| {
            with_guards_holding(body, own, if node.is_loop() { own.times } else { times })
        };
        node.bodies().into_iter().zip(below).map(of_body).collect()
    };
    BodyRuns { times, below: nodes.iter().zip(&runs.below).map(of_node).collect() }
}
