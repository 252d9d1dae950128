//! Cycles that no design without tiles can beat, so that a contest with a wide design in hand can pass it over.
//!
//! A pipeline starts at most one iteration in a cycle. Unrolling, or a raster's rate, puts a bounded number of
//! copies of a body in an iteration. Beyond those, only a loop that is short, that the input asks to unroll, or
//! that no subscript moves with, can vanish. Nests that share an array run in turn unless they are fused.

use std::slice::from_ref;

use nestfuse_program::{
    BodyRuns, Function, Indices, Loop, Node, Profile, Sizes, ValueId, walk, without_unread,
};
use nestfuse_schedule::limits::costed;
use nestfuse_target::{FloatUnit, Model, Term, Terms, Unit};
use nestfuse_transform::SHORT_TRIPS;
use rustc_hash::FxHashMap;

use crate::{appraisal::EFFORT, widening::Width};

/// The least time of a function's nests, on a target that pipelines.
pub struct Floor<'a> {
    model: &'a Model,
    function: &'a Function,
    indices: Indices,
}

impl<'a> Floor<'a> {
    pub fn of(model: &'a Model, function: &'a Function) -> Self {
        Self { model, function, indices: Indices::of(function) }
    }

    /// However its nests are fused.
    pub fn fused(&self) -> f64 {
        self.nests().iter().map(|nest| self.of_nest(nest)).fold(0.0, f64::max)
    }

    /// If no more of its nests are fused.
    pub fn apart(&self) -> f64 {
        let mut free_from: FxHashMap<ValueId, f64> = FxHashMap::default();
        for nest in &self.nests() {
            let mut arrays = Vec::new();
            walk(from_ref(nest), &mut |node| arrays.extend(node.access().map(|own| own.array)));
            let waits = arrays.iter().filter_map(|array| free_from.get(array));
            let end = waits.copied().fold(0.0, f64::max) + self.of_nest(nest);
            free_from.extend(arrays.into_iter().map(|array| (array, end)));
        }
        free_from.into_values().fold(0.0, f64::max)
    }

    pub fn of_nest(&self, nest: &Node) -> f64 {
        let Some(runs) = self.runs(nest) else { return 0.0 };
        let mut terms = Terms::default();
        terms[Term::Initiations] =
            self.iterations(from_ref(nest), &runs, &mut Vec::new()) / Width::PLAIN.copies as f64;
        self.model.calibration.cycles(&terms)
    }

    /// The DSPs with which all the float operations of `nest` could start in one cycle.
    pub fn float_dsps(&self, nest: &Node) -> f64 {
        self.runs(nest).map_or(0.0, |runs| self.dsps(from_ref(nest), &runs))
    }

    fn nests(&self) -> Vec<Node> {
        let [block] = &self.function.blocks[..] else { return Vec::new() };
        without_unread(&costed(&block.nodes), &self.function.values).into_owned()
    }

    /// `None` if they are a guess.
    fn runs(&self, nest: &Node) -> Option<BodyRuns> {
        let [sizes, _] = Sizes::nominal();
        let Profile { runs, assumed } = Profile::of(from_ref(nest), &self.indices, &sizes, EFFORT);
        (!assumed).then_some(runs)
    }

    /// Of the loops that must remain around the busiest store of `nodes`, which lie within the loops `around`.
    fn iterations<'n>(
        &self,
        nodes: &'n [Node],
        runs: &BodyRuns,
        around: &mut Vec<&'n Loop>,
    ) -> f64 {
        let is_store = |node: &Node| node.access().is_some() && node.results().is_empty();
        let mut most = 0.0;
        if nodes.iter().any(is_store) {
            let vanishing = around.iter().map(|affine| self.vanishing_trips(affine, nodes));
            most = runs.times / vanishing.product::<f64>();
        }
        for (node, below) in nodes.iter().zip(&runs.below) {
            if node.is_loop() && node.as_loop().is_none() {
                continue;
            }
            let depth = around.len();
            around.extend(node.as_loop());
            for (body, runs) in node.bodies().into_iter().zip(below) {
                most = f64::max(most, self.iterations(body, runs, around));
            }
            around.truncate(depth);
        }
        most
    }

    /// The trips of a loop around `body` if it may vanish, and else 1.
    fn vanishing_trips(&self, affine: &Loop, body: &[Node]) -> f64 {
        let trips = affine.constant_range().map_or(f64::INFINITY, |(_, trips)| trips.max(1) as f64);
        let mut subscripts = body.iter().filter_map(Node::access).flat_map(|own| &own.subscripts);
        let moves = subscripts
            .any(|expr| self.indices.resolve(expr).mentions(|value| value == affine.counter));
        let stays = moves && trips > SHORT_TRIPS as f64 && affine.directives.unroll.is_none();
        if stays { 1.0 } else { trips }
    }

    fn dsps(&self, nodes: &[Node], runs: &BodyRuns) -> f64 {
        let of_node = |(node, below): (&Node, &Vec<BodyRuns>)| -> f64 {
            let unit = node.opcode().map(|opcode| Unit::of_opcode(opcode, [None; 2]));
            let own = unit.filter(|unit| (Unit::FloatAdd..=Unit::FloatMultiply).contains(unit));
            let own = own.map_or(0.0, |unit| self.model.unit_cost(FloatUnit::new(unit, false)).dsp);
            let inner = node.bodies().into_iter().zip(below);
            own * runs.times + inner.map(|(body, runs)| self.dsps(body, runs)).sum::<f64>()
        };
        nodes.iter().zip(&runs.below).map(of_node).sum()
    }
}
