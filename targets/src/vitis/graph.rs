//! One iteration of a pipeline, or one run of plain code, as Vitis's scheduler gets it: unrolled, folded,
//! predicated, and with equal operations merged.

use std::rc::Rc;

use nestfuse_program::{IntegerOp, Origin, ValueId};
use smallvec::SmallVec;

use super::{
    guards::{GuardId, Guards},
    index::{Forms, Index},
    memory::{Kind, Memory},
};
use crate::Unit;

pub type OpId = usize;
pub type CellId = usize;

/// A set of the flattened loops; the outermost is bit 0.
pub type Levels = u64;
/// Of a value that may be new in every iteration, whatever the counters are.
pub const ALWAYS: Levels = Levels::MAX;

#[derive(Clone, Debug)]
pub struct Op {
    pub origin: Origin,
    pub unit: Unit,
    /// It works on 64-bit floats.
    pub double: bool,
    /// Of its first two operands.
    pub bits: [u32; 2],
    /// The operations that it waits for. All come before it.
    pub inputs: SmallVec<[OpId; 3]>,
    /// Its result in the tree.
    pub value: Option<ValueId>,
    /// Its integer operand that is a constant.
    pub constant: Option<i64>,
    pub operator: Option<IntegerOp>,
    /// What it loads or stores.
    pub cell: Option<CellId>,
    pub guard: GuardId,
    /// It stands between the levels of a flattened nest.
    pub is_between: bool,
    /// How many of the flattened loops it stands in.
    pub depth: usize,
    /// It converts one kind of float to another.
    pub resizes_float: bool,
    pub is_live: bool,
    /// The loops with which its result changes.
    pub varies: Levels,
    pub sum: Sum,
}

/// The place of an adder in a sum that the tool turns into a balanced tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sum {
    Alone,
    /// Its time is counted at the root.
    Inner,
    Root {
        terms: u32,
    },
}

pub struct Cell {
    /// Its position in [`Graph::arrays`].
    pub array: usize,
    pub subscripts: SmallVec<[Index; 3]>,
}

pub struct Array {
    pub memory: Rc<Memory>,
    pub cells: Vec<CellId>,
    /// Some two cells differ by more than constants.
    pub is_mixed: bool,
    /// Its live loads and stores, in order.
    pub accesses: Vec<OpId>,
    pub is_written: bool,
}

/// One of the flattened loops.
#[derive(Clone, Copy, Debug)]
pub struct Level {
    /// The symbol that counts its iterations from 0.
    pub counter: OpId,
    /// `None` if they are not constant.
    pub trips: Option<u64>,
}

#[derive(Default)]
pub struct Graph {
    pub ops: Vec<Op>,
    pub forms: Forms,
    pub guards: Guards,
    pub cells: Vec<Cell>,
    pub arrays: Vec<Array>,
    /// Outermost first; none for plain code.
    pub levels: Vec<Level>,
    /// For each of the loops' `iter_args`: the operation that reads it, and the one that renews it.
    pub carried: Vec<(OpId, OpId)>,
    /// There were too many copies to make them all.
    pub is_cut_short: bool,
}

impl Op {
    pub fn new(origin: Origin, unit: Unit, inputs: impl IntoIterator<Item = OpId>) -> Self {
        Self {
            origin,
            unit,
            double: false,
            bits: [32; 2],
            inputs: inputs.into_iter().collect(),
            value: None,
            constant: None,
            operator: None,
            cell: None,
            guard: GuardId::ALWAYS,
            is_between: false,
            depth: 0,
            resizes_float: false,
            is_live: false,
            varies: 0,
            sum: Sum::Alone,
        }
    }
}

impl Cell {
    /// Whether the two differ only by constants.
    pub fn is_akin_to(&self, other: &Self) -> bool {
        let forms = |cell| Self::forms(cell);
        forms(self).eq(forms(other))
    }

    pub fn forms(&self) -> impl Iterator<Item = super::index::FormId> {
        self.subscripts.iter().map(|subscript| subscript.form)
    }
}

impl Graph {
    pub fn live(&self) -> impl Iterator<Item = (OpId, &Op)> {
        self.ops.iter().enumerate().filter(|(_, op)| op.is_live)
    }

    /// The cell of a load or a store.
    pub fn cell_of(&self, access: OpId) -> &Cell {
        &self.cells[self.ops[access].cell.expect("it is an access")]
    }

    pub fn array_of(&self, op: &Op) -> Option<&Array> {
        Some(&self.arrays[self.cells[op.cell?].array])
    }

    pub fn is_flattened(&self) -> bool {
        self.levels.len() > 1
    }

    /// The loops with which an index changes.
    pub fn varies(&self, index: Index) -> Levels {
        let symbols = self.forms[index.form].terms.iter();
        symbols.fold(0, |levels, &(symbol, _)| levels | self.ops[symbol].varies)
    }

    /// Whether it is the same in every iteration, and so is done once, in front of the loop.
    pub fn is_hoisted(&self, op: &Op) -> bool {
        !self.levels.is_empty() && op.varies == 0
    }

    /// Whether the cell of an access is in a register while the innermost loop runs: it stands still, and no
    /// store that may name it moves or has a guard.
    pub fn is_held(&self, op: &Op) -> bool {
        let (Some(cell), Some(innermost)) = (op.cell, self.levels.last()) else { return false };
        let cell = &self.cells[cell];
        let array = &self.arrays[cell.array];
        let innermost = self.ops[innermost.counter].varies;
        matches!(array.memory.kind, Kind::Ram { .. } | Kind::Bus(_))
            && cell.subscripts.iter().all(|&subscript| self.varies(subscript) & innermost == 0)
            && !(array.is_written && array.is_mixed)
            && (op.unit == Unit::Load || op.guard == GuardId::ALWAYS)
    }

    /// Whether an access needs a port in an iteration. A cell that is held does so too in a flattened nest,
    /// which must fetch the next one on the way.
    pub fn takes_port(&self, op: &Op) -> bool {
        self.array_of(op).is_some_and(|array| array.memory.kind != Kind::Registers)
            && !self.is_hoisted(op)
            && (self.is_flattened() || !self.is_held(op))
    }

    /// Marks what the live operations wait for, and notes what follows from that.
    pub(super) fn settle(&mut self, regroups_floats: bool) {
        let mut pending: Vec<OpId> = self.live().map(|(at, _)| at).collect();
        let mut uses = vec![0u32; self.ops.len()];
        while let Some(at) = pending.pop() {
            for position in 0..self.ops[at].inputs.len() {
                let input = self.ops[at].inputs[position];
                uses[input] += 1;
                if !std::mem::replace(&mut self.ops[input].is_live, true) {
                    pending.push(input);
                }
            }
        }
        self.carried.iter().for_each(|&(_, next)| uses[next] += 1);
        for (at, op) in self.ops.iter().enumerate().filter(|(_, op)| op.is_live) {
            if let Some(cell) = op.cell {
                let array = &mut self.arrays[self.cells[cell].array];
                array.accesses.push(at);
                array.is_written |= op.unit == Unit::Store;
            }
        }
        for at in 0..self.ops.len() {
            self.ops[at].varies = self.variation(&self.ops[at]);
            self.join_sum(at, &uses, regroups_floats);
        }
    }

    fn variation(&self, op: &Op) -> Levels {
        let own = match (op.cell, self.array_of(op)) {
            (Some(cell), Some(array))
                if !array.is_written && !matches!(array.memory.kind, Kind::Fifo { .. }) =>
            {
                let subscripts = self.cells[cell].subscripts.iter();
                subscripts.fold(0, |levels, &subscript| levels | self.varies(subscript))
            }
            (Some(_), _) => ALWAYS,
            (None, _) => op.varies,
        };
        op.inputs.iter().fold(own, |levels, &input| levels | self.ops[input].varies)
    }

    /// The tool balances sums of integers, and those of floats if it may regroup them.
    fn join_sum(&mut self, at: OpId, uses: &[u32], regroups_floats: bool) {
        let is_adder = |op: &Op| {
            op.operator == Some(IntegerOp::AddI) || regroups_floats && op.unit == Unit::FloatAdd
        };
        if !self.ops[at].is_live || !is_adder(&self.ops[at]) {
            return;
        }
        let mut terms = 0;
        for input in self.ops[at].inputs.clone() {
            let is_hoisted = |op: OpId| self.is_hoisted(&self.ops[op]);
            if uses[input] > 1 || !is_adder(&self.ops[input]) || is_hoisted(input) != is_hoisted(at)
            {
                terms += 1;
                continue;
            }
            terms += match std::mem::replace(&mut self.ops[input].sum, Sum::Inner) {
                Sum::Root { terms } => terms,
                Sum::Alone | Sum::Inner => 2,
            };
        }
        if terms > 2 {
            self.ops[at].sum = Sum::Root { terms };
        }
    }
}
