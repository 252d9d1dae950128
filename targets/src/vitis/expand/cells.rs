//! Loads and stores within an iteration: which are served by a value at hand, and which are overwritten.
//!
//! A load takes what was last stored or loaded, through a multiplexer for each store that had a guard. A store
//! goes if a later one, under a guard that contains its own, names its cell before anything else may read it.
//! So a sum that is set under one guard and sent on under another costs one load and one store.

use nestfuse_program::{Operator, Partition, ValueId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Expander, Known};
use crate::{
    Unit,
    vitis::{
        graph::{ALWAYS, Array, Cell, CellId, Op, OpId},
        guards::GuardId,
        index::Index,
        memory::Kind,
        script::Place,
    },
};

type Subscripts = SmallVec<[Index; 3]>;

#[derive(Default)]
pub struct Cells {
    arrays: FxHashMap<ValueId, usize>,
    numbers: FxHashMap<(usize, Subscripts), CellId>,
    /// For each cell.
    contents: Vec<Content>,
}

#[derive(Default)]
struct Content {
    /// What the cell holds under each guard; the later overrides the earlier.
    values: SmallVec<[(GuardId, OpId); 2]>,
    /// The stores that may yet be overwritten.
    stores: SmallVec<[OpId; 2]>,
    /// The last store that cannot, which a load of the cell must follow.
    settled: Option<OpId>,
}

impl Content {
    fn settle(&mut self) {
        self.settled = self.stores.last().copied().or(self.settled);
        self.stores.clear();
    }

    fn forget(&mut self) {
        self.settle();
        self.values.clear();
    }
}

impl Cells {
    pub fn forget_all(&mut self) {
        self.contents.iter_mut().for_each(Content::forget);
    }
}

impl Expander {
    fn subscripts(&mut self, place: &Place) -> Subscripts {
        place.subscripts.iter().map(|subscript| self.index(subscript)).collect()
    }

    fn cell(&mut self, place: &Place, subscripts: Subscripts) -> CellId {
        let graph = &mut self.graph;
        let array = *self.cells.arrays.entry(place.memory.array).or_insert_with(|| {
            let (cells, accesses) = Default::default();
            let memory = place.memory.clone();
            graph.arrays.push(Array {
                memory,
                cells,
                is_mixed: false,
                accesses,
                is_written: false,
            });
            graph.arrays.len() - 1
        });
        *self.cells.numbers.entry((array, subscripts)).or_insert_with_key(|(_, subscripts)| {
            let cell = Cell { array, subscripts: subscripts.clone() };
            let array = &mut graph.arrays[array];
            let first = array.cells.first().map(|&first| &graph.cells[first]);
            array.is_mixed |= first.is_some_and(|first| !first.is_akin_to(&cell));
            array.cells.push(graph.cells.len());
            graph.cells.push(cell);
            self.cells.contents.push(Content::default());
            graph.cells.len() - 1
        })
    }

    /// The other cells that may be this one in the same iteration.
    fn aliases(&self, cell: CellId) -> Vec<CellId> {
        let own = &self.graph.cells[cell];
        let array = &self.graph.arrays[own.array];
        let may_meet = |&other: &CellId| {
            let mut pairs = own.subscripts.iter().zip(&self.graph.cells[other].subscripts);
            other != cell && pairs.all(|(&ours, &theirs)| self.graph.forms.may_meet(ours, theirs))
        };
        let candidates = if array.is_mixed && array.is_written { &array.cells[..] } else { &[] };
        candidates.iter().copied().filter(may_meet).collect()
    }

    /// An access, which waits for its address and for the number of its bank.
    fn access(&mut self, unit: Unit, cell: CellId, place: &Place) -> Op {
        let mut op = Op::new(self.origin, unit, []);
        (op.cell, op.guard, op.bits) = (Some(cell), self.guard, [place.memory.bits; 2]);
        let is_queue = matches!(place.memory.kind, Kind::Fifo { .. });
        if unit == Unit::Store || is_queue {
            op.inputs.extend(self.graph.guards.test(self.guard));
            op.is_live = true;
        }
        if is_queue {
            return op;
        }
        let subscripts = self.graph.cells[cell].subscripts.clone();
        for (subscript, dimension) in subscripts.into_iter().zip(&place.memory.dimensions) {
            let base = Index { offset: 0, ..subscript };
            let mut parts = [subscript, 0.into(), 0.into()];
            if let Partition::Cyclic(banks) = dimension.partition
                && banks < dimension.extent
                && self.graph.forms[base.form].divisor % banks != 0
            {
                parts[1] = self.binary(Operator::Mod, base, banks.into());
                parts[2] = self.binary(Operator::FloorDiv, subscript, banks.into());
            }
            let terms = parts.iter().flat_map(|part| &self.graph.forms[part.form].terms);
            op.inputs.extend(terms.map(|&(symbol, _)| symbol));
        }
        op
    }

    pub(super) fn load(&mut self, result: ValueId, place: &Place) -> OpId {
        if place.memory.kind == Kind::Cursor {
            let count = Op { varies: ALWAYS, ..Op::new(self.origin, Unit::Wire, []) };
            return self.push(count, Known::Nothing);
        }
        let subscripts = self.subscripts(place);
        if let Some(literal) = place.memory.literal(subscripts.iter().map(|own| own.as_constant()))
        {
            return self.literal(literal);
        }
        let cell = self.cell(place, subscripts);
        if matches!(place.memory.kind, Kind::Fifo { .. }) {
            let op = Op { value: Some(result), ..self.access(Unit::Load, cell, place) };
            return self.push(op, Known::Nothing);
        }
        let mut values = std::mem::take(&mut self.cells.contents[cell].values);
        let is_valid =
            |&(guard, _): &(GuardId, OpId)| self.graph.guards.contains(guard, self.guard);
        let base = values.iter().rposition(is_valid).unwrap_or_else(|| {
            values.insert(0, (GuardId::ALWAYS, self.fetch(result, cell, place)));
            0
        });
        let mut value = values[base].1;
        // A load that serves beyond its own guard is made without it.
        let fetched = &mut self.graph.ops[value];
        if fetched.cell == Some(cell) && !self.graph.guards.contains(fetched.guard, self.guard) {
            fetched.guard = GuardId::ALWAYS;
        }
        let mut is_whole = true;
        for &(guard, stored) in &values[base + 1..] {
            match self.graph.guards.test(guard) {
                Some(_) if self.graph.guards.exclude(guard, self.guard) => is_whole = false,
                Some(test) => value = self.select(test, stored, value),
                None => value = stored,
            }
        }
        if is_whole && values[base].0 == GuardId::ALWAYS {
            values.truncate(base + 1);
            values[base].1 = value;
        }
        self.cells.contents[cell].values = values;
        value
    }

    /// A load that goes to the memory, after the stores that may have written its cell.
    fn fetch(&mut self, result: ValueId, cell: CellId, place: &Place) -> OpId {
        let mut op = Op { value: Some(result), ..self.access(Unit::Load, cell, place) };
        op.inputs.extend(self.cells.contents[cell].settled);
        for alias in self.aliases(cell) {
            self.cells.contents[alias].settle();
            op.inputs.extend(self.cells.contents[alias].settled);
        }
        self.push(op, Known::Nothing)
    }

    pub(super) fn store(&mut self, value: OpId, place: &Place) {
        if place.memory.kind == Kind::Cursor {
            return;
        }
        let subscripts = self.subscripts(place);
        let cell = self.cell(place, subscripts);
        let mut op = self.access(Unit::Store, cell, place);
        op.inputs.insert(0, value);
        let store = self.push(op, Known::Nothing);
        if matches!(place.memory.kind, Kind::Fifo { .. }) {
            return;
        }
        self.graph.arrays[self.graph.cells[cell].array].is_written = true;
        self.aliases(cell).into_iter().for_each(|alias| self.cells.contents[alias].forget());
        let stores = &mut self.cells.contents[cell].stores;
        while let Some(&earlier) = stores.last()
            && self.graph.guards.contains(self.guard, self.graph.ops[earlier].guard)
        {
            self.graph.ops[earlier].is_live = false;
            stores.pop();
        }
        stores.push(store);
        self.remember(cell, self.guard, value);
    }

    /// What both arms of a branch store is known wherever the branch is reached.
    fn remember(&mut self, cell: CellId, guard: GuardId, value: OpId) {
        let guards = &self.graph.guards;
        let values = &mut self.cells.contents[cell].values;
        while values.last().is_some_and(|&(earlier, _)| guards.contains(guard, earlier)) {
            values.pop();
        }
        match (values.last(), guards.parent(guard).zip(guards.test(guard))) {
            (Some(&(other, stored)), Some((parent, test))) if guard.opposite() == Some(other) => {
                values.pop();
                let either = self.select(test, stored, value);
                self.remember(cell, parent, either);
            }
            _ => values.push((guard, value)),
        }
    }
}
