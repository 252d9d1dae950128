//! Buffers, and the windows through which memrefs see them.

use std::{cell::RefCell, rc::Rc};

use nestfuse_program::{MemRef, Origin, View};

use crate::{Problem, terms::Value};

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub value: Value,
    /// The store that last wrote it.
    pub writer: Option<Origin>,
}

/// A freed buffer is empty, so that any later access is out of bounds.
type Buffer = Rc<RefCell<Vec<Cell>>>;

const MAX_CELLS: i64 = 1 << 25;

#[derive(Clone)]
pub struct Window {
    buffer: Buffer,
    offset: i64,
    pub shape: Vec<i64>,
    strides: Vec<i64>,
}

fn row_major(shape: &[i64]) -> Vec<i64> {
    (0..shape.len()).map(|at| shape[at + 1..].iter().product()).collect()
}

/// The subscripts of each cell, in row-major order.
pub fn points(shape: &[i64]) -> impl Iterator<Item = impl Iterator<Item = i64>> {
    let strides: Rc<[i64]> = row_major(shape).into();
    (0..shape.iter().product::<i64>()).map(move |flat| {
        let strides = strides.clone();
        shape.iter().enumerate().map(move |(at, size)| flat / strides[at] % size)
    })
}

impl Window {
    /// A new buffer: of `cells`, or, if there is one, of copies of it.
    pub fn allocate(shape: Vec<i64>, mut cells: Vec<Value>) -> Result<Self, Problem> {
        Self::laid_out(shape, None, |count| {
            cells.resize(count, cells.first().copied().unwrap_or(Value::UNDEFINED));
            cells
        })
    }

    /// A new buffer with this offset and these strides, or in row-major order. `fill` is told its length.
    pub fn laid_out(
        shape: Vec<i64>,
        layout: Option<(i64, Vec<i64>)>,
        fill: impl FnOnce(usize) -> Vec<Value>,
    ) -> Result<Self, Problem> {
        let is_small = |number: &i64| (0..=MAX_CELLS).contains(number);
        let count = shape.iter().try_fold(1i64, |count, size| {
            Some(count * Some(size).filter(|it| is_small(it))?).filter(is_small)
        });
        let (offset, strides) = count
            .map(|_| layout.unwrap_or_else(|| (0, row_major(&shape))))
            .ok_or(Problem::Allocation)?;
        let reach =
            shape.iter().zip(&strides).try_fold(offset.saturating_add(1), |end, (size, stride)| {
                Some(end.checked_add((size - 1) * Some(stride).filter(|it| is_small(it))?)?)
                    .filter(|_| is_small(&offset))
            });
        let length = if count == Some(0) { Some(0) } else { reach.filter(is_small) }
            .ok_or(Problem::Allocation)?;
        let cells: Vec<Cell> =
            fill(length as usize).into_iter().map(|value| Cell { value, writer: None }).collect();
        Ok(Self { buffer: Rc::new(cells.into()), offset, strides, shape })
    }

    pub fn free(&self) {
        self.buffer.take();
    }

    /// The view whose type is `result`, if that says all there is to it.
    pub fn view(&self, view: View, result: Option<&MemRef>) -> Option<Self> {
        if view == View::Same {
            return Some(self.clone());
        }
        let result = result.filter(|_| view != View::Bytes)?;
        let (offset, strides) = result.static_layout()?;
        Some(Self { buffer: self.buffer.clone(), offset, shape: result.static_shape()?, strides })
    }

    /// The buffer's first cell as a window, then this window's offset, sizes and strides.
    pub fn metadata(&self) -> (Self, Vec<i64>) {
        let base =
            Self { buffer: self.buffer.clone(), offset: 0, shape: Vec::new(), strides: Vec::new() };
        (base, [&[self.offset][..], &self.shape, &self.strides].concat())
    }

    /// Lends the cell at `subscripts` to `work`.
    pub fn with_cell<T>(
        &self,
        subscripts: impl Iterator<Item = Result<i64, Problem>>,
        work: impl FnOnce(&mut Cell) -> T,
    ) -> Result<T, Problem> {
        let mut address = self.offset;
        for (dimension, subscript) in subscripts.enumerate() {
            let (subscript, size) = (subscript?, self.shape[dimension]);
            if !(0..size).contains(&subscript) {
                return Err(Problem::OutOfBounds { dimension, subscript, size });
            }
            address += subscript * self.strides[dimension];
        }
        self.buffer.borrow_mut().get_mut(address as usize).map(work).ok_or(Problem::Dangling)
    }

    pub fn read_all(&self) -> Result<Vec<Cell>, Problem> {
        let (buffer, count) = (self.buffer.borrow(), self.shape.iter().product::<i64>() as usize);
        if self.offset == 0 && self.strides == row_major(&self.shape) {
            return buffer.get(..count).map(<[_]>::to_vec).ok_or(Problem::Dangling);
        }
        drop(buffer);
        points(&self.shape).map(|point| self.with_cell(point.map(Ok), |cell| *cell)).collect()
    }

    pub fn write_all(&self, cells: impl Iterator<Item = Cell>) -> Result<(), Problem> {
        points(&self.shape)
            .zip(cells)
            .try_for_each(|(point, new)| self.with_cell(point.map(Ok), |cell| *cell = new))
    }
}
