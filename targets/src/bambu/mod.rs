//! Bambu, which does not pipeline loops: each basic block takes the states of its schedule, each time.

mod block;
mod merge;
mod provision;
mod relay;

pub use merge::merged;
pub use relay::analyse_relay;

use std::cell::RefCell;

use nestfuse_program::{BodyRuns, Node, Origin};
use nestfuse_schedule::{
    ByStatement, StatementId,
    lattice::{Extent, cells, members},
    placement::{Orientation, Placement},
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Analysis, Arrangement, Body, Model, Price, Pricing, Term, Terms,
    flow::{Flow, Piece, Steps, dimension_counter},
    model::Reader,
    unit::Unit,
};
use block::{Block, Schedule};
use provision::Provision;

/// The blocks before and after a loop within another take a state each.
const STATES_AROUND_A_LOOP: f64 = 2.0;
/// Peeled copies take area that unrolling would have used, so the cycles grow by this power of their number.
const CROWDING: f64 = 0.2;

pub fn analyse(reader: Reader, nodes: &[Node], runs: &BodyRuns) -> Analysis {
    let provision = Provision::of(nodes, reader.values);
    let mut analysis = Analysis::default();
    analysis.terms[Term::LocalArrays] = provision.further_memories(reader.values) as f64;
    let slowest =
        provision.has_fifos().then(|| relay::with_guards_holding(nodes, runs, runs.times));
    let mut walker = Walker { reader, provision, analysis };
    walker.sequence(nodes, slowest.as_ref().unwrap_or(runs), None, 0.0);
    walker.analysis
}

pub fn dsp(unit: Unit, double: bool) -> u32 {
    match unit {
        Unit::Multiply => 3,
        Unit::FloatMultiply => [3, 10][usize::from(double)],
        _ => 0,
    }
}

struct Walker<'a> {
    reader: Reader<'a>,
    provision: Provision,
    analysis: Analysis,
}

impl Walker<'_> {
    /// `entries` is how often the loop starts whose body this is; 0 for any other list.
    fn sequence(&mut self, nodes: &[Node], runs: &BodyRuns, around: Option<&Node>, entries: f64) {
        let counter = around.and_then(|node| node.arguments().first().map(|counter| **counter));
        let step = around.and_then(Node::as_loop).map_or(1, |affine| affine.step);
        let blocks: Vec<&[Node]> = nodes.split(|node| !node.bodies().is_empty()).collect();
        let mut longest = (0.0, None);
        let so_far = self.analysis.terms[Term::States];
        for nodes in &blocks {
            let steps = Steps::of(*nodes, self.reader.values, self.reader.indices);
            let origin = around.map_or(Origin::default(), |node| node.origin);
            let affine = around.and_then(Node::as_loop);
            let is_last = blocks.last().is_some_and(|last| std::ptr::eq(*last, *nodes));
            let ends_loop = entries > 0.0 && is_last;
            let flow = Flow::of(
                &steps.within(origin, affine).handing_on(origin, affine.filter(|_| ends_loop)),
            );
            // The empty blocks around a single nest are not its own cost.
            if counter.is_none() && flow.tasks.iter().all(|task| task.unit == Unit::Wire) {
                continue;
            }
            let block = Block::new(
                self.reader.model,
                &self.provision,
                &flow,
                counter,
                step,
                entries > 0.0 && blocks.len() == 1,
            );
            let Schedule { states, limit, units, ends_in_transfer } = block.schedule();
            // A state that may wait for a transfer cannot also test a condition.
            let states = states + f64::from(ends_in_transfer && (ends_loop || !is_last));
            let terms = &mut self.analysis.terms;
            terms[Term::AddressAdders] += block.all_address_adders();
            if states > longest.0 {
                longest = (states, Some(limit));
            }
            terms[Term::States] += runs.times * states;
            terms[Term::Stages] += states;
            terms[Term::Hoists] += entries * f64::from(block.hoists());
            self.analysis.build(&flow);
            self.analysis.units = units.with(&self.analysis.units);
        }
        for (node, below) in nodes.iter().zip(&runs.below) {
            for (body, inner) in
                node.bodies().into_iter().zip(below).filter(|(body, _)| !body.is_empty())
            {
                if node.is_loop() {
                    self.analysis.terms[Term::Entries] += runs.times;
                    self.sequence(body, inner, Some(node), runs.times);
                } else {
                    self.analysis.terms[Term::Jumps] += runs.times;
                    self.sequence(body, inner, around, 0.0);
                }
            }
        }
        if let (Some(node), Some(limit)) =
            (around.filter(|node| entries > 0.0 && !node.holds_loop()), longest.1)
        {
            let states =
                ((self.analysis.terms[Term::States] - so_far) / runs.times.max(1.0)).round();
            self.analysis.bodies.push(Body {
                origin: node.origin,
                iterations: runs.times,
                states,
                limit,
            });
        }
    }
}

/// The statements of a block, the innermost dimension, and whether the block is a loop's body.
type Key = (Vec<(StatementId, Orientation)>, usize, bool);

/// Prices a nest with its borders peeled.
pub struct Forecast {
    model: Model,
    pieces: ByStatement<Piece>,
    /// A block's states, and whether it hoists a load. Shifts are left out, so that it is met again.
    blocks: RefCell<FxHashMap<Key, (f64, bool)>>,
}

impl Forecast {
    pub fn new(model: Model, pieces: ByStatement<Piece>) -> Self {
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
            let provision = Provision::default();
            let block = Block::new(&self.model, &provision, &flow, counter, 1, *whole);
            (block.schedule().states, block.hoists())
        })
    }
}

impl Pricing for Forecast {
    fn price(&self, arrangement: &Arrangement) -> Price {
        let statements: Vec<StatementId> = arrangement.statements.iter().collect();
        let innermost = Extent::hull(arrangement.extents).innermost();
        let mut terms = Terms::default();
        let mut least = Terms::default();
        let mut copies = 0;
        let mut seen = FxHashSet::default();
        cells(arrangement.extents, innermost + 1, &mut |cell| {
            if seen.insert(cell.members) {
                copies += cell.members.count_ones();
            }
            let present = members(cell.members).map(|member| statements[member]);
            let loops = cell.points > cell.rows;
            let (states, hoists) = self.block((
                present
                    .map(|statement| (statement, arrangement.placements[statement].orientation))
                    .collect(),
                innermost,
                loops,
            ));
            let entries = if loops { cell.rows } else { 0.0 };
            terms[Term::States] += cell.points * states + entries * STATES_AROUND_A_LOOP;
            terms[Term::Entries] += entries;
            terms[Term::Hoists] += entries * f64::from(hoists);
            least[Term::States] += 0.5 * cell.points;
        });
        let crowding = (f64::from(copies) / statements.len() as f64).max(1.0).powf(CROWDING);
        Price {
            cost: self.model.calibration.cycles(&terms)
                * if self.model.anticipation.unrolling { crowding } else { 1.0 },
            floor: self.model.calibration.cycles(&least),
        }
    }
}
