//! Bambu, which does not pipeline loops: each basic block takes the states of its list schedule.

use std::cell::RefCell;

use nestfuse_program::{BodyRuns, Kind, Node, ValueId};
use nestfuse_schedule::{
    cost::{Arrangement, Price, Pricing},
    search::{Orientation, Placement, cells, members},
};
use rustc_hash::FxHashMap;

use crate::{
    Analysis, Model, Term, Terms,
    flow::{Flow, Piece, Steps, Unit},
    model::{FloatUnits, Reader},
};

pub fn analyse(reader: Reader, nodes: &[Node], runs: &BodyRuns) -> Analysis {
    let mut walker = Walker { reader, analysis: Analysis::default(), units: FloatUnits::default() };
    walker.sequence(nodes, runs);
    walker.units.finish(&mut walker.analysis, |_, _| 0);
    walker.analysis
}

struct Walker<'a> {
    reader: Reader<'a>,
    analysis: Analysis,
    units: FloatUnits,
}

impl Walker<'_> {
    fn sequence(&mut self, nodes: &[Node], runs: &BodyRuns) {
        for block in nodes.split(|node| !node.bodies().is_empty()) {
            let flow = Flow::of(&Steps::of(block, self.reader.values, self.reader.indices));
            self.analysis.terms[Term::States] += runs.times * states(self.reader.model, &flow);
            self.units.build(&flow, u32::MAX, &mut self.analysis);
        }
        for (node, below) in nodes.iter().zip(&runs.below) {
            self.analysis.terms[Term::Entries] += runs.times * f64::from(node.is_loop());
            self.analysis.terms[Term::States] +=
                runs.times * f64::from(matches!(node.kind, Kind::If(_)));
            node.bodies().into_iter().zip(below).for_each(|(body, runs)| self.sequence(body, runs));
        }
    }
}

fn states(model: &Model, flow: &Flow) -> f64 {
    let mut ends: Vec<f64> = Vec::new();
    let mut busy: FxHashMap<(Unit, Option<ValueId>), f64> = FxHashMap::default();
    for (at, task) in flow.tasks.iter().enumerate() {
        let mut start = task
            .inputs
            .iter()
            .copied()
            .chain(flow.hazards(at))
            .filter_map(|it| ends.get(it).copied())
            .fold(0.0, f64::max);
        if task.unit.is_float() || task.access.is_some() {
            let free =
                busy.entry((task.unit, task.access.as_ref().map(|it| it.array))).or_default();
            start = start.max(*free);
            *free = start + 0.5;
        }
        ends.push(
            start
                + model.stages(match task.unit {
                    Unit::Wire | Unit::Logic | Unit::Add => 0.0,
                    Unit::Load | Unit::Store | Unit::Multiply => 1.0,
                    _ => 3.0,
                }),
        );
    }
    ends.into_iter().fold(0.0, f64::max).ceil()
}

pub struct Forecast {
    model: Model,
    pieces: Vec<Piece>,
    states: RefCell<FxHashMap<Vec<(usize, Orientation)>, f64>>,
}

impl Forecast {
    pub fn new(model: Model, pieces: Vec<Piece>) -> Self {
        Self { model, pieces, states: RefCell::default() }
    }
}

impl Pricing for Forecast {
    fn price(&self, arrangement: &Arrangement) -> Price {
        let statements: Vec<usize> = members(arrangement.statements).collect();
        let (mut terms, mut floor) = (Terms::default(), 0.0);
        cells(arrangement.extents, arrangement.depth, &mut |cell| {
            let key = members(cell.members)
                .map(|it| (statements[it], arrangement.placements[statements[it]].orientation))
                .collect();
            let states = *self.states.borrow_mut().entry(key).or_insert_with_key(|key| {
                let mut flow = Flow::default();
                for &(statement, orientation) in key {
                    flow.place(
                        &self.pieces[statement],
                        &Placement { orientation, ..Placement::default() },
                        false,
                    );
                }
                states(&self.model, &flow)
            });
            terms[Term::States] += cell.points * states;
            terms[Term::Entries] += cell.rows;
            floor += cell.points;
        });
        Price { cost: self.model.calibration.cycles(&terms), floor }
    }
}
