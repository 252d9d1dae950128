//! Makes a [`Space`] of one function, or of the strips of several tasks.
//!
//! Every band that a search may use is analysed here, since isl keeps to one thread. The space that results
//! needs neither isl nor the code, so all cores can search it.

use std::sync::{Arc, OnceLock};

use nestfuse_program::{Function, Node, Opcode, ValueId};
use nestfuse_target::{Estimate, Resources, Target};
use nestfuse_transform::{ArrayId, Lineup, Partitionable, Subject, Tiling, Traffic};

use super::{
    Space,
    memory::{Array, Home},
    rated::Rated,
    space::Task,
    tariff::Assessor,
};
use crate::appraisal::Appraisal;

/// A longer band is made only by joining all that can be joined, from the first piece on.
const FREELY_JOINED: usize = 4;

pub struct Survey<'a> {
    pub space: Space,
    target: &'a dyn Target,
}

/// The survey of one task.
struct Visit<'s, 'a, 'calls> {
    survey: &'s mut Survey<'a>,
    lineup: &'s mut Lineup<'calls>,
    /// The pieces of the tasks before.
    offset: usize,
    /// For each piece, the bands that start with it.
    runs: Vec<Vec<Arc<Rated>>>,
}

impl<'a> Survey<'a> {
    pub fn new(target: &'a dyn Target, ceiling: Resources) -> Self {
        Self { space: Space::empty(target, ceiling), target }
    }

    /// Adds a task whose design is settled. It runs so many `times`.
    pub fn add_settled(&mut self, estimate: &Estimate, times: f64) {
        let units = self.space.tariff.units(self.target, &estimate.analysis.units);
        self.space.tasks.push(Task {
            cycles: estimate.cycles,
            resources: estimate.own,
            units,
            times,
        });
    }

    /// Charges so many `luts` for each further bank of an array of the last task.
    pub fn charge(&mut self, array: ValueId, luts: f64) {
        let task = self.space.tasks.len() - 1;
        let own = self.space.arrays.iter_mut().find(|own| (own.task, own.value) == (task, array));
        own.into_iter().for_each(|own| own.toll = luts);
    }

    /// Adds a task that runs `function`, which is the subject's after the stages before tiling. With `pinned`, those
    /// are its only bands. `None`, and nothing is added, if some piece makes no band.
    pub fn add<'calls>(
        &mut self,
        (function, subject): (&Function, &Subject<'calls>),
        banks_arguments: bool,
        times: f64,
        pinned: Option<&[Tiling]>,
    ) -> Option<Lineup<'calls>> {
        let mut lineup = Lineup::of(function, subject);
        let (arrays, offset) = (self.space.arrays.len(), self.space.runs.len());
        let runs = vec![Vec::new(); lineup.pieces()];
        let mut visit = Visit { survey: self, lineup: &mut lineup, offset, runs };
        visit.add_arrays(function, banks_arguments);
        let outcome = match pinned {
            Some(tilings) => visit.add_pinned(tilings),
            None => visit.add_all(),
        };
        let Visit { mut runs, .. } = visit;
        if outcome.is_none() || runs.is_empty() {
            self.space.arrays.truncate(arrays);
            self.space.unbanked.truncate(arrays);
            return None;
        }
        runs.iter_mut().for_each(|own| own.sort_by_key(|rated| rated.span));
        self.space.runs.extend(runs);
        self.add_settled(&Appraisal::of_function(self.target, &lineup.remainder()).estimate, times);
        Some(lineup)
    }
}

impl Visit<'_, '_, '_> {
    fn add_arrays(&mut self, function: &Function, banks_arguments: bool) {
        let is_local = |array: &ValueId| function.values.allocations.contains(array);
        let free: Vec<ValueId> = Partitionable::all(function)
            .into_iter()
            .filter(|(id, own)| {
                banks_arguments || !matches!(id, ArrayId::Argument(_)) || is_local(&own.array)
            })
            .map(|(_, own)| own.array)
            .collect();
        for argument in function.arguments() {
            // A function that is cut out of another is given that one's local arrays.
            let home = if is_local(argument) { Home::Local } else { Home::Outside };
            self.add_array(*argument, home, free.contains(argument));
        }
        let nodes = &function.blocks[0].nodes;
        let returned = nodes.last().map(Node::operands).unwrap_or_default();
        for node in nodes {
            let (array, home) = match node.opcode() {
                Some(Opcode::GetGlobal(_)) => (*node.results()[0], Home::Table),
                Some(Opcode::Alloc | Opcode::Alloca) => (*node.results()[0], Home::Local),
                _ => continue,
            };
            let home = if returned.contains(&&array) { Home::Outside } else { home };
            self.add_array(array, home, free.contains(&array));
        }
    }

    fn add_array(&mut self, value: ValueId, home: Home, is_free: bool) {
        let Some(array) = Array::of(value, &self.lineup.rewriter.values, home, is_free) else {
            return;
        };
        let space = &mut self.survey.space;
        let array = Array { task: space.tasks.len(), is_cell: self.lineup.is_cell(value), ..array };
        space
            .unbanked
            .push(array.built(&[], &space.tariff, space.scale).unwrap_or_default().into());
        space.arrays.push(array);
    }

    /// The place of an array that a band accesses.
    fn array(&mut self, value: ValueId) -> usize {
        let Space { arrays, tasks, .. } = &self.survey.space;
        let (task, next) = (tasks.len(), arrays.len());
        let known = arrays.iter().rposition(|array| (array.task, array.value) == (task, value));
        known.unwrap_or_else(|| {
            let is_cell = self.lineup.is_cell(value);
            self.add_array(value, if is_cell { Home::Local } else { Home::Outside }, is_cell);
            next
        })
    }

    fn add_pinned(&mut self, tilings: &[Tiling]) -> Option<()> {
        let mut piece = 0;
        while piece < self.runs.len() {
            let given = tilings.iter().find(|tiling| tiling.pieces[0] == piece);
            let pieces = given.map_or([piece; 2], |tiling| tiling.pieces);
            let rated = self.rate(pieces)?;
            self.runs[piece].push(rated);
            piece = pieces[1] + 1;
        }
        Some(())
    }

    fn add_all(&mut self) -> Option<()> {
        let count = self.runs.len();
        (0..count).try_for_each(|piece| self.add_band([piece; 2]))?;
        let mut first = 0;
        for last in 1..count {
            if self.join([first, last - 1], [last; 2]).is_none() {
                first = last;
            }
        }
        for first in (0..count).rev() {
            for last in first + 1..count.min(first + FREELY_JOINED) {
                _ = (self.join([first, last - 1], [last; 2]))
                    .or_else(|| self.join([first; 2], [first + 1, last]));
            }
        }
        Some(())
    }

    fn known(&self, pieces: [usize; 2]) -> Option<&Arc<Rated>> {
        self.runs[pieces[0]].iter().find(|rated| rated.band.pieces == pieces)
    }

    /// Two neighbours make a band if they share what the first writes.
    fn join(&mut self, first: [usize; 2], second: [usize; 2]) -> Option<()> {
        let (ours, theirs) = (&self.known(first)?.band, &self.known(second)?.band);
        let feeds = |written: &Traffic| {
            written.is_written() && theirs.traffic.iter().any(|other| other.array == written.array)
        };
        let is_fed = ours.traffic.iter().any(feeds)
            || ours.private.iter().chain(&theirs.private).any(|array| self.lineup.is_cell(*array));
        (theirs.follows && is_fed).then(|| self.add_band([first[0], second[1]]))?
    }

    /// `None` if the pieces make no band that can run in an order that is tried.
    fn add_band(&mut self, pieces: [usize; 2]) -> Option<()> {
        if self.known(pieces).is_none() {
            let rated = self.rate(pieces)?;
            self.survey.space.plain_quote(&rated)?;
            self.runs[pieces[0]].push(rated);
        }
        Some(())
    }

    fn rate(&mut self, pieces: [usize; 2]) -> Option<Arc<Rated>> {
        let band = self.lineup.band(pieces).ok()?;
        let arrays = band.traffic.iter().map(|traffic| self.array(traffic.array)).collect();
        let Survey { space, target } = &mut *self.survey;
        let mut assessor = Assessor { target: *target, tariff: &mut space.tariff };
        let rates = assessor.rates(&band, &mut self.lineup.rewriter);
        space.quotes.push(Default::default());
        Some(Arc::new(Rated {
            id: space.quotes.len() - 1,
            task: space.tasks.len(),
            span: pieces.map(|piece| self.offset + piece),
            orders: Rated::orders_of(&band),
            gauge: OnceLock::new(),
            band,
            rates,
            arrays,
        }))
    }
}
