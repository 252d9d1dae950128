//! Bambu, which does not pipeline loops: each basic block takes the states of its schedule, each time.

mod block;
mod merge;

pub use merge::merged;

use std::cell::RefCell;

use nestfuse_program::{BodyRuns, Node, ValueId};
use nestfuse_schedule::{
    cost::{Arrangement, Price, Pricing},
    search::{Extent, Orientation, Placement, cells, members},
};
use rustc_hash::FxHashMap;

use crate::{
    Analysis, Model, Term, Terms,
    flow::{Flow, Piece, Steps, Unit, dimension_counter},
    model::{FloatUnits, Reader},
};
use block::Block;

/// The blocks before and after a loop within another take a state each.
const STATES_AROUND_A_LOOP: f64 = 2.0;

pub fn analyse(reader: Reader, nodes: &[Node], runs: &BodyRuns) -> Analysis {
    let mut walker = Walker { reader, analysis: Analysis::default(), units: FloatUnits::default() };
    walker.sequence(nodes, runs, None, 0.0);
    walker.units.finish(&mut walker.analysis, |unit, double| match unit {
        Unit::Multiply => 3,
        Unit::FloatMultiply => [3, 10][usize::from(double)],
        _ => 0,
    });
    walker.analysis
}

struct Walker<'a> {
    reader: Reader<'a>,
    analysis: Analysis,
    units: FloatUnits,
}

impl Walker<'_> {
    /// `entries` is how often the loop starts whose body this is; 0 for any other list.
    fn sequence(
        &mut self,
        nodes: &[Node],
        runs: &BodyRuns,
        counter: Option<ValueId>,
        entries: f64,
    ) {
        let blocks: Vec<&[Node]> = nodes.split(|node| !node.bodies().is_empty()).collect();
        for nodes in &blocks {
            let flow = Flow::of(&Steps::of(*nodes, self.reader.values, self.reader.indices));
            // The empty blocks around a single nest are not its own cost.
            if counter.is_none() && flow.tasks.iter().all(|task| task.unit == Unit::Wire) {
                continue;
            }
            let block =
                Block::new(self.reader.model, &flow, counter, entries > 0.0 && blocks.len() == 1);
            let (states, terms) = (block.states(), &mut self.analysis.terms);
            terms[Term::States] += runs.times * states;
            terms[Term::Stages] += states;
            terms[Term::Hoists] += entries * f64::from(block.hoists());
            self.units.build(&flow, u32::MAX, &mut self.analysis);
        }
        for (node, below) in nodes.iter().zip(&runs.below) {
            for (body, inner) in
                node.bodies().into_iter().zip(below).filter(|(body, _)| !body.is_empty())
            {
                if node.is_loop() {
                    self.analysis.terms[Term::Entries] += runs.times;
                    self.sequence(body, inner, node.arguments().first().map(|it| **it), runs.times);
                } else {
                    self.analysis.terms[Term::Jumps] += runs.times;
                    self.sequence(body, inner, counter, 0.0);
                }
            }
        }
    }
}

/// The statements of a block, the innermost dimension, and whether the block is a loop's body.
type Key = (Vec<(usize, Orientation)>, usize, bool);

/// Prices a nest with its borders peeled.
pub struct Forecast {
    model: Model,
    pieces: Vec<Piece>,
    /// A block's states, and whether it hoists a load. Shifts are left out, so that it is met again.
    blocks: RefCell<FxHashMap<Key, (f64, bool)>>,
}

impl Forecast {
    pub fn new(model: Model, pieces: Vec<Piece>) -> Self {
        Self { model, pieces, blocks: RefCell::default() }
    }

    fn block(&self, key: Key) -> (f64, bool) {
        *self.blocks.borrow_mut().entry(key).or_insert_with_key(|(statements, innermost, whole)| {
            let mut flow = Flow::default();
            for &(statement, orientation) in statements {
                flow.place(
                    &self.pieces[statement],
                    &Placement { orientation, ..Placement::default() },
                    false,
                );
            }
            let counter = whole.then(|| dimension_counter(*innermost));
            let block = Block::new(&self.model, &flow, counter, *whole);
            (block.states(), block.hoists())
        })
    }
}

impl Pricing for Forecast {
    fn price(&self, arrangement: &Arrangement) -> Price {
        let statements: Vec<usize> = members(arrangement.statements).collect();
        let innermost = Extent::hull(arrangement.extents).innermost();
        let (mut terms, mut least) = (Terms::default(), Terms::default());
        cells(arrangement.extents, innermost + 1, &mut |cell| {
            let present = members(cell.members).map(|it| statements[it]);
            let loops = cell.points > cell.rows;
            let (states, hoists) = self.block((
                present.map(|it| (it, arrangement.placements[it].orientation)).collect(),
                innermost,
                loops,
            ));
            let entries = if loops { cell.rows } else { 0.0 };
            terms[Term::States] += cell.points * states + entries * STATES_AROUND_A_LOOP;
            terms[Term::Entries] += entries;
            terms[Term::Hoists] += entries * f64::from(hoists);
            least[Term::States] += cell.points;
        });
        Price {
            cost: self.model.calibration.cycles(&terms),
            floor: self.model.calibration.cycles(&least),
        }
    }
}
