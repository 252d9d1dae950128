//! Allocations, loads, stores and copies.

use nestfuse_program::{Expr, Layout, Opcode, Operation, ValueId};

use super::{Compiler, DATA, Operand, control::Range, indices::Interval, unsupported};
use crate::{
    Problem,
    code::{Action, Cell, Dimension, IndexOperator, Lookup, Rare, Storage, Window},
    fault::Stop,
    interface::Owner,
};

enum Place {
    Cell(Cell),
    Lookup(Box<Lookup>),
}

impl Compiler<'_> {
    pub(super) fn allocate(
        &mut self,
        operation: &Operation,
        operands: &[Operand],
    ) -> Result<Operand, Problem> {
        let memref = self.frame.function.values[operation.results[0]].as_memref();
        let memref = memref
            .filter(|memref| memref.layout == Layout::RowMajor && memref.element.bits().is_some())
            .ok_or_else(|| unsupported("an allocation of this element type or layout"))?;
        let sizes = self.mixed(&memref.shape, &mut operands.iter())?;
        let mut strides = vec![Expr::from(1); sizes.len()];
        for dimension in (1..sizes.len()).rev() {
            strides[dimension - 1] =
                self.combine(IndexOperator::Mul, &strides[dimension], &sizes[dimension]);
        }
        let own = Interval { least: self.interface.arrays.len() as i128, ..Interval::ANY };
        let (result, buffer) = self.registers.add(self.blocks.len() - 1, own);
        self.code.index_constants.push((result, -1));
        let storage = if operation.opcode == Opcode::Alloc {
            Storage::Heap { alignment: self.module.detail(self.origin).alignment }
        } else {
            self.frame.stack.push(buffer.clone());
            Storage::Stack
        };
        let lengths = sizes.iter().map(|size| self.linear(size)).collect();
        let replaces = self.carrying_loops == 0;
        let element = memref.element.clone();
        self.emit_rare(Rare::Allocate { result, sizes: lengths, element, storage, replaces });
        let array =
            Operand::Array(Window { buffer, base: 0.into(), offset: 0.into(), sizes, strides });
        self.watch(operation.results[0], None, &array)?;
        Ok(array)
    }

    pub(super) fn load(
        &mut self,
        array: ValueId,
        subscripts: &[Operand],
    ) -> Result<Operand, Problem> {
        let result = self.new_data(DATA);
        let action = match self.place(array, subscripts, false)? {
            Place::Cell(cell) => Action::Load { result, cell },
            Place::Lookup(lookup) => Action::Gather { result, lookup },
        };
        self.emit(action);
        Ok(Operand::Data(result))
    }

    pub(super) fn store(
        &mut self,
        value: &Operand,
        array: ValueId,
        subscripts: &[Operand],
    ) -> Result<(), Problem> {
        let window = self.array(array)?;
        if self.may_be_constant(&window.buffer) {
            let buffer = self.register(&window.buffer);
            self.emit_rare(Rare::Writable { buffer });
        }
        let value = self.data(value)?;
        let action = match self.place(array, subscripts, true)? {
            Place::Cell(cell) => Action::Store { value, cell },
            Place::Lookup(lookup) => Action::Scatter { value, lookup },
        };
        self.emit(action);
        Ok(())
    }

    pub(super) fn note_touch(&mut self, window: &Window<Expr>, writes: bool) {
        let Interval { least, most } = self.registers.interval(&window.buffer);
        let buffers = least.max(0)..(most + 1).min(self.interface.arrays.len() as i128);
        let touches =
            buffers.flat_map(|buffer| [(buffer as usize, false), (buffer as usize, writes)]);
        self.facts.touched.extend(touches);
    }

    fn may_be_constant(&self, buffer: &Expr) -> bool {
        let Interval { least, most } = self.registers.interval(buffer);
        self.interface.arrays.iter().any(|array| {
            (least..=most).contains(&array.window.buffer.into())
                && matches!(&array.owner, Owner::Global(name)
                    if self.module.global(name).is_some_and(|global| global.constant))
        })
    }

    fn place(
        &mut self,
        array: ValueId,
        subscripts: &[Operand],
        writes: bool,
    ) -> Result<Place, Problem> {
        let window = &self.array(array)?;
        self.note_touch(window, writes);
        let buffer = self.register(&window.buffer);
        let mut address = window.base.clone() + window.offset.clone();
        let dimensions = subscripts.iter().zip(window.sizes.iter().zip(&window.strides));
        if !subscripts.iter().all(|subscript| matches!(subscript, Operand::Index(_))) {
            let mut lookup =
                Lookup { buffer, offset: self.linear(&address), dimensions: Vec::new() };
            for (subscript, (size, stride)) in dimensions {
                self.steers(subscript);
                let (size, stride) = (self.linear(size), self.linear(stride));
                lookup.dimensions.push(Dimension {
                    subscript: self.data(subscript)?,
                    size,
                    stride,
                });
            }
            return Ok(Place::Lookup(Box::new(lookup)));
        }
        for (dimension, (subscript, (size, stride))) in dimensions.enumerate() {
            let subscript = self.index(subscript)?;
            let values = self.registers.interval(&subscript);
            if values.least < 0 || values.most >= self.registers.interval(size).least {
                let subscript_and_size = Box::new([self.linear(&subscript), self.linear(size)]);
                self.emit(Action::Bound { buffer, dimension, subscript_and_size });
            }
            address = address + self.combine(IndexOperator::Mul, &subscript, stride);
        }
        let cell = Cell { buffer, address: self.linear(&address) };
        if self.parallel_loops > 0 || self.watched.contains(&window.buffer) {
            self.emit_rare(Rare::Touch { cell, writes });
        }
        Ok(Place::Cell(cell))
    }

    /// `memref.copy`, whose lowering takes the two to be apart.
    pub(super) fn copy(&mut self, source: ValueId, target: ValueId) -> Result<(), Stop> {
        let (from, to) = (self.array(source)?, self.array(target)?);
        for (one, other) in from.sizes.iter().zip(&to.sizes) {
            self.require_equal(one, other);
        }
        if from.buffer != to.buffer {
            self.promise(&Operand::Array(from.clone()), &Operand::Array(to.clone()), false);
        }
        self.each_cell(&from.sizes, Vec::new(), &|compiler, subscripts| {
            let value = compiler.load(source, subscripts)?;
            compiler.store(&value, target, subscripts)
        })
    }

    /// Loops, in row-major order, over the cells whose first subscripts are these.
    pub(super) fn each_cell(
        &mut self,
        sizes: &[Expr],
        mut subscripts: Vec<Operand>,
        visit: &impl Fn(&mut Self, &[Operand]) -> Result<(), Problem>,
    ) -> Result<(), Stop> {
        let Some(size) = sizes.get(subscripts.len()) else { return Ok(visit(self, &subscripts)?) };
        let (lower, upper, step) = (0.into(), size.clone(), 1.into());
        let range =
            Range { lower, upper, step, limit: i64::MAX, parallel: false, innermost: false };
        self.counted_loop(range, Vec::new(), |compiler, counter, _| {
            subscripts.push(Operand::Index(counter));
            compiler.each_cell(sizes, subscripts, visit).map(|()| Vec::new())
        })?;
        Ok(())
    }
}
