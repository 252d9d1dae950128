//! What the machine computes with.

use nestfuse_program::{Origin, Type};

use crate::{Problem, arithmetic::Primitive, code::Touched};

/// A subscript that depends on data.
pub struct Subscript<Value> {
    pub value: Value,
    pub size: i64,
    pub stride: i64,
}

/// Values, and the memory that holds them.
///
/// The methods with a default serve values that are not [known](Self::known), and arrays whose
/// places are not. A domain of plain numbers has neither.
pub trait Domain {
    type Value: Copy;
    type Operator;
    const UNWRITTEN: Self::Value;

    fn constant(bits: i64) -> Self::Value;

    /// Its bits, unless they depend on data that the run does not have.
    fn known(value: Self::Value) -> Result<Option<i64>, Problem>;

    fn prepare(&self, primitive: &Primitive) -> Self::Operator;

    fn compute(
        &mut self,
        operator: &Self::Operator,
        operands: [Self::Value; 3],
        origin: Origin,
    ) -> Result<Self::Value, Problem>;

    /// The program stops unless `condition` holds.
    fn assert(&mut self, condition: Self::Value, _origin: Origin) -> Result<(), Problem> {
        if Self::known(condition)? == Some(0) { Err(Problem::Assertion) } else { Ok(()) }
    }

    /// Gives a buffer, which may be the next new one, this many unwritten cells.
    fn allocate(&mut self, buffer: usize, cells: usize, element: &Type) -> Result<(), Problem>;

    /// Leaves a buffer with no cells.
    fn release(&mut self, buffer: usize) -> Result<(), Problem>;

    /// `None` if the buffer has no such cell.
    fn load(&self, buffer: usize, address: usize, origin: Origin) -> Option<Self::Value>;

    fn store(
        &mut self,
        buffer: usize,
        address: usize,
        value: Self::Value,
        origin: Origin,
    ) -> Option<()>;

    fn gather(
        &mut self,
        _buffer: usize,
        _offset: i64,
        _subscripts: &[Subscript<Self::Value>],
        _origin: Origin,
    ) -> Result<Self::Value, Problem> {
        Err(Problem::Steered)
    }

    fn scatter(
        &mut self,
        _buffer: usize,
        _offset: i64,
        _subscripts: &[Subscript<Self::Value>],
        _value: Self::Value,
        _origin: Origin,
    ) -> Result<(), Problem> {
        Err(Problem::Steered)
    }

    /// Starts an arm of a branch, from the memory that the branch found. The arm that holds is first.
    fn enter_arm(
        &mut self,
        _condition: Self::Value,
        _holds: bool,
        _origin: Origin,
    ) -> Result<(), Problem> {
        Err(Problem::Steered)
    }

    /// The program is undefined on the data that take the open arm, so that arm may as well do nothing.
    fn abandon_arm(&mut self, _origin: Origin) -> Result<(), Problem> {
        Err(Problem::Steered)
    }

    /// Gives each cell what the arm that `condition` picks has left in it.
    fn join_arms(&mut self, _condition: Self::Value) {}

    /// The first of `values` if `condition` holds.
    fn either(_condition: Self::Value, _values: [Self::Value; 2]) -> Self::Value {
        Self::UNWRITTEN
    }

    /// The program is undefined if these buffers overlap.
    fn take_apart(&mut self, _buffers: [usize; 2], _origin: Origin) -> Result<(), Problem> {
        Ok(())
    }

    /// Whether one of these buffers is written, and may overlap another of them.
    fn may_meet(&self, _touched: &Touched) -> bool {
        false
    }

    /// An iteration of a parallel loop whose arrays [may meet](Self::may_meet) touches a cell.
    fn touch_in_parallel(
        &mut self,
        _buffer: usize,
        _cell_writes_and_iteration: (Option<usize>, bool, i64),
        _origin: Origin,
    ) -> Result<(), Problem> {
        Ok(())
    }
}
