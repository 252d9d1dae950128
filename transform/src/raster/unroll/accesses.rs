//! The loads and stores of one instance.

use nestfuse_program::{Access, Expr, Node, Origin, ValueId};

use super::{Held, Slot, Unroller};
use crate::{
    Refusal,
    raster::{
        Obstacle,
        arrays::Role,
        axes::slope,
        feeds::Feed,
        nests::shape_of,
        pieces::Pieces,
        region::{Region, equal},
        stage::Read,
    },
};

const MAX_SWEEPS: usize = 4;

impl Unroller<'_> {
    pub(super) fn access(
        &mut self,
        node: &Node,
        array: ValueId,
        subscripts: &[Expr],
        stored: Option<ValueId>,
    ) -> Result<(), Refusal> {
        let origin = node.origin;
        let own = &self.context.arrays.0[&array];
        if self.is_sunk && own.is_written {
            return Err(Obstacle::Imperfect.at(origin));
        }
        let pieces = |subscript: &Expr| match subscript.as_value() {
            Some(value) => self.pieces(self.value(value)),
            None => self.position(subscript).map(Pieces::from),
        };
        let pieces: Option<Vec<Pieces>> = subscripts.iter().map(pieces).collect();
        let exprs =
            pieces.as_ref().and_then(|all| all.iter().map(|own| own.as_expr().cloned()).collect());
        let cell = exprs.map(|subscripts| Access { array, subscripts });
        let fixed = cell.clone().filter(|cell| self.is_fixed(cell));
        let irregular = || Obstacle::Irregular.at(origin);
        let slot = |unroller: &mut Self| match own.role {
            Role::Registers => {
                fixed.clone().map(|cell| Slot::State(unroller.register(origin, cell)))
            }
            _ => cell.clone().map(Slot::Cell),
        };
        let loaded = match (&own.role, stored, fixed.clone()) {
            (Role::Memory, None, Some(cell)) if !own.is_written => {
                self.maker.preloaded(origin, cell)
            }
            (Role::Memory, ..) => {
                self.count_sweep(origin, array, cell.as_ref())?;
                self.keep(node);
                return Ok(());
            }
            (_, Some(value), _) => {
                let slot = slot(self).ok_or_else(irregular)?;
                self.hold(slot, self.value(value), origin);
                return Ok(());
            }
            (Role::Registers, None, cell) => {
                let state = self.register(origin, cell.ok_or_else(irregular)?);
                self.state(state)
            }
            (Role::Frame(_), None, _) => self.load(origin, array, pieces.ok_or_else(irregular)?)?,
        };
        self.renamed.insert(*node.results()[0], loaded);
        Ok(())
    }

    /// A nest that reads many cells along its axes, from no frame, is a product of matrices or the like.
    fn count_sweep(
        &mut self,
        origin: Origin,
        array: ValueId,
        cell: Option<&Access>,
    ) -> Result<(), Refusal> {
        let rises = |subscript: &Expr| {
            self.context
                .axes
                .0
                .iter()
                .any(|&axis| slope(subscript, axis).is_none_or(|(rise, _)| rise != 0))
        };
        if let Some(cell) =
            cell.filter(|cell| cell.subscripts.iter().any(rises) && !self.sweeps.contains(cell))
        {
            self.sweeps.push(cell.clone());
        }
        let count = self.sweeps.iter().filter(|cell| cell.array == array).count();
        if count > MAX_SWEEPS { Err(Obstacle::Unwindowed.at(origin)) } else { Ok(()) }
    }

    /// Whether it is one cell of its array, whatever the position.
    fn is_fixed(&self, cell: &Access) -> bool {
        let is_within = |(subscript, extent): (&Expr, i64)| {
            subscript.as_constant().is_some_and(|own| (0..extent).contains(&own))
        };
        let shape = shape_of(cell.array, &self.maker.values);
        shape.is_some_and(|shape| cell.subscripts.iter().zip(shape).all(is_within))
    }

    fn register(&mut self, origin: Origin, cell: Access) -> usize {
        let states = &self.stage.states;
        states.iter().position(|state| state.cell.as_ref() == Some(&cell)).unwrap_or_else(|| {
            let initial = self.maker.preloaded(origin, cell.clone());
            let state = self.new_state(initial, initial);
            self.stage.states[state].cell = Some(cell);
            state
        })
    }

    pub(super) fn state(&self, state: usize) -> ValueId {
        let held = self.held.iter().find(|held| held.slot == Slot::State(state));
        held.map_or(self.stage.states[state].carried.argument, |held| held.value)
    }

    pub(super) fn hold(&mut self, slot: Slot, value: ValueId, origin: Origin) {
        self.held.retain(|held| held.slot != slot);
        self.held.push(Held { slot, value, origin, only: None });
    }

    /// What the instance has stored to the cell, or else what the cell held before.
    fn load(
        &mut self,
        origin: Origin,
        array: ValueId,
        subscripts: Vec<Pieces>,
    ) -> Result<ValueId, Refusal> {
        for Held { slot, value, only, .. } in &self.held {
            let Slot::Cell(cell) = slot else { continue };
            if cell.array != array {
                continue;
            } else if is_cell(&subscripts, cell)
                && only.as_ref().is_none_or(|only| self.region.is_within(only))
            {
                return Ok(*value);
            }
            let mut alike = self.region.clone();
            for (ours, theirs) in subscripts.iter().zip(&cell.subscripts) {
                let before = std::mem::take(&mut alike);
                for piece in &ours.0 {
                    let same = [equal(piece.value.clone(), theirs.clone())];
                    alike.absorb(before.within(&same).within(&piece.conditions));
                }
            }
            if only.as_ref().map_or(!alike.is_empty(), |only| alike.meets(only)) {
                return Err(Obstacle::Intricate.at(origin));
            }
        }
        Ok(self.read(origin, array, subscripts, self.region.clone()))
    }

    pub(super) fn read(
        &mut self,
        origin: Origin,
        array: ValueId,
        subscripts: Vec<Pieces>,
        region: Region,
    ) -> ValueId {
        let result = self.maker.cell_of(array, "_tap");
        let feed = Feed::UNDEFINED;
        self.stage.reads.push(Read { origin, array, result, subscripts, region, feed });
        result
    }

    pub(super) fn has_read(&self, cell: &Access) -> bool {
        self.stage
            .reads
            .iter()
            .any(|read| read.array == cell.array && is_cell(&read.subscripts, cell))
    }
}

fn is_cell(subscripts: &[Pieces], cell: &Access) -> bool {
    subscripts.iter().map(Pieces::as_expr).eq(cell.subscripts.iter().map(Some))
}
