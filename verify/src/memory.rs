//! Buffers, and the windows through which memrefs see them.

use std::{cell::RefCell, rc::Rc};

use nestfuse_program::{MemRef, View};

use crate::{Number, Problem};

/// A freed buffer is empty, so that any later access is out of bounds.
type Buffer = Rc<RefCell<Vec<Number>>>;

const MAX_CELLS: i64 = 1 << 26;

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

impl Window {
    /// A new buffer: of `cells`, or, if there is one, of copies of it.
    pub fn allocate(shape: Vec<i64>, mut cells: Vec<Number>) -> Result<Self, Problem> {
        let count = shape
            .iter()
            .try_fold(1i64, |count, &size| count.checked_mul(size).filter(|_| size >= 0));
        let count = count.filter(|&count| count <= MAX_CELLS).ok_or(Problem::Allocation)?;
        cells.resize(count as usize, cells.first().copied().unwrap_or(Number::UNDEFINED));
        Ok(Self { buffer: Rc::new(cells.into()), offset: 0, strides: row_major(&shape), shape })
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
        work: impl FnOnce(&mut Number) -> T,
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

    /// The subscripts of each cell, in row-major order.
    fn points(&self) -> impl Iterator<Item = impl Iterator<Item = Result<i64, Problem>>> {
        let strides: Rc<[i64]> = row_major(&self.shape).into();
        (0..self.shape.iter().product::<i64>()).map(move |flat| {
            let strides = strides.clone();
            self.shape.iter().enumerate().map(move |(at, size)| Ok(flat / strides[at] % size))
        })
    }

    pub fn read_all(&self) -> Result<Vec<Number>, Problem> {
        self.points().map(|point| self.with_cell(point, |cell| *cell)).collect()
    }

    pub fn write_all(&self, cells: Vec<Number>) -> Result<(), Problem> {
        self.points()
            .zip(cells)
            .try_for_each(|(point, value)| self.with_cell(point, |cell| *cell = value))
    }
}
