//! The domain of fingerprints, in which one run stands for the runs on all data.
//!
//! Equal fingerprints are equal expressions of the inputs. What could trap on some data is not run
//! but noted, as an *obligation*: the second program may have none that the first lacks.

mod assertions;
mod cells;
mod integers;
mod memory;
mod operators;
mod print;
mod reading;
mod term;

use nestfuse_program::{Origin, Type};
use rustc_hash::FxHashMap;

use crate::{
    Problem,
    arithmetic::Primitive,
    code::Touched,
    machine::{Domain, Subscript},
};
use assertions::Assertions;
pub use memory::Memory;
use operators::Rule;
pub use print::Print;
pub use reading::{Promises, Reading};
pub use term::{Span, Term};

/// What must not happen, for a run to be defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hazard {
    Division,
    Subscript,
    Branch,
    Arm,
    Overlap,
    Race,
}

impl Hazard {
    pub fn description(self) -> &'static str {
        match self {
            Self::Division => "a division may trap",
            Self::Subscript => "a subscript may leave its array",
            Self::Branch => "a branch may test an undefined value",
            Self::Arm => "an arm that always goes wrong may be taken",
            Self::Overlap => "arrays that may overlap are taken to be apart",
            Self::Race => "iterations of a parallel loop may race, if arrays overlap",
        }
    }
}

pub struct Prints {
    pub memory: Memory,
    pub reading: Reading,
    pub obligations: FxHashMap<Print, (Origin, Hazard)>,
    pub assertions: Assertions,
    /// For each open arm, the fingerprint of the conditions that lead to it.
    paths: Vec<Print>,
    /// The buffers below this number are the caller's, and have the same numbers in both programs.
    shared: usize,
}

impl Prints {
    pub fn new(memory: Memory, reading: Reading, shared: usize) -> Self {
        let (obligations, assertions, paths) = Default::default();
        Self { memory, reading, obligations, assertions, paths, shared }
    }

    fn path(&self) -> Print {
        self.paths.last().copied().unwrap_or(Print::ZERO)
    }

    #[inline(never)]
    fn oblige(&mut self, hazard: Hazard, on: Print, origin: Origin) -> Result<(), Problem> {
        let key = self.path().then(Print::constant(hazard as i64)).then(on);
        // Two reads of unwritten memory have one fingerprint, but need not agree.
        if key.has_unwritten() {
            return Err(Problem::Undefined);
        }
        let is_new = self.obligations.insert(key, (origin, hazard)).is_none();
        // Overlaps and races are of the whole call, and have no place in its order.
        if is_new && !matches!(hazard, Hazard::Overlap | Hazard::Race) {
            self.assertions.guard(key);
        }
        self.memory.take_room(3 * usize::from(is_new))
    }

    fn address(
        &mut self,
        buffer: usize,
        offset: i64,
        subscripts: &[Subscript<Term>],
        origin: Origin,
    ) -> Result<Print, Problem> {
        let mut address = Print::constant(offset);
        let (mut lowest, mut highest) = (i128::from(offset), i128::from(offset));
        for &Subscript { value, size, stride } in subscripts {
            if !(value.print.is_defined() && value.is_within(0, size.into())) {
                self.oblige(Hazard::Subscript, value.print.then(Print::constant(size)), origin)?;
            }
            address = address.plus(value.print.times(stride));
            let extent = (i128::from(size) - 1) * i128::from(stride);
            (lowest, highest) =
                (lowest.saturating_add(extent.min(0)), highest.saturating_add(extent.max(0)));
        }
        let is_within = lowest >= 0 && highest < self.memory.len(buffer) as i128;
        if is_within { Ok(address) } else { Err(Problem::Steered) }
    }
}

impl Domain for Prints {
    type Value = Term;
    type Operator = Rule;
    const UNWRITTEN: Term = Term { print: Print::BLANK, span: Span::UNBOUNDED };

    #[inline(always)]
    fn constant(bits: i64) -> Term {
        Term::constant(bits)
    }

    #[inline(always)]
    fn known(Term { print: value, .. }: Term) -> Result<Option<i64>, Problem> {
        if value == Print::POISONED { Err(Problem::Poison) } else { Ok(value.as_constant()) }
    }

    fn prepare(&self, primitive: &Primitive) -> Rule {
        self.reading.rule(primitive)
    }

    #[inline(always)]
    fn compute(
        &mut self,
        rule: &Rule,
        operands: [Term; 3],
        origin: Origin,
    ) -> Result<Term, Problem> {
        let mut result = rule.apply(operands)?;
        if let Some(wrapping) = rule.wrapping.as_ref().filter(|_| result.print.may_be_poison()) {
            match &mut self.reading.promises {
                Promises::Noted(noted) => {
                    self.memory.take_room(2 * usize::from(noted.insert(result.print)))?
                }
                Promises::KeptIfAmong(kept) if !kept.contains(&result.print) => {
                    result = wrapping.apply(operands)?
                }
                _ => {}
            }
        }
        match rule.trap(operands) {
            Some(trap) if result.print.as_constant().is_none() => {
                self.oblige(Hazard::Division, trap, origin)?
            }
            _ => {}
        }
        Ok(result)
    }

    fn assert(
        &mut self,
        Term { print: condition, .. }: Term,
        origin: Origin,
    ) -> Result<(), Problem> {
        let key = self.path().then(condition);
        match condition.as_constant() {
            Some(0) if self.paths.is_empty() => Err(Problem::Assertion),
            Some(bits) if bits != 0 => Ok(()),
            _ if key.has_unwritten() => Err(Problem::Undefined),
            _ => {
                let is_new = self.assertions.meet(key, origin);
                self.memory.take_room(4 * usize::from(is_new))
            }
        }
    }

    fn allocate(&mut self, buffer: usize, cells: usize, element: &Type) -> Result<(), Problem> {
        self.memory.allocate(buffer, cells, Span::of_type(element))
    }

    fn release(&mut self, buffer: usize) -> Result<(), Problem> {
        self.memory.release(buffer)
    }

    #[inline(always)]
    fn load(&self, buffer: usize, address: usize, _: Origin) -> Option<Term> {
        self.memory.load(buffer, address)
    }

    #[inline(always)]
    fn store(&mut self, buffer: usize, address: usize, value: Term, _: Origin) -> Option<()> {
        self.memory.store(buffer, address, value)
    }

    fn gather(
        &mut self,
        buffer: usize,
        offset: i64,
        subscripts: &[Subscript<Term>],
        origin: Origin,
    ) -> Result<Term, Problem> {
        let address = self.address(buffer, offset, subscripts, origin)?;
        let print = Print::constant(0x100c).then(self.memory.table(buffer)).then(address);
        Ok(Term { print, span: self.memory.span(buffer) })
    }

    fn scatter(
        &mut self,
        buffer: usize,
        offset: i64,
        subscripts: &[Subscript<Term>],
        value: Term,
        origin: Origin,
    ) -> Result<(), Problem> {
        let address = self.address(buffer, offset, subscripts, origin)?;
        self.memory.overwrite(buffer, Print::constant(0x5ca7).then(address).then(value.print));
        Ok(())
    }

    fn enter_arm(
        &mut self,
        Term { print: condition, .. }: Term,
        holds: bool,
        origin: Origin,
    ) -> Result<(), Problem> {
        if !holds {
            self.paths.pop();
        } else if !condition.is_defined() {
            self.oblige(Hazard::Branch, condition, origin)?;
        }
        self.paths.push(self.path().then(condition).then(Print::constant(holds.into())));
        self.memory.enter_arm(holds);
        Ok(())
    }

    fn abandon_arm(&mut self, origin: Origin) -> Result<(), Problem> {
        self.memory.restart_arm();
        self.oblige(Hazard::Arm, Print::ZERO, origin)
    }

    fn join_arms(&mut self, condition: Term) {
        self.paths.pop();
        self.memory.join_arms(condition.print);
    }

    fn either(condition: Term, values: [Term; 2]) -> Term {
        Term::either(condition.print, values)
    }

    fn take_apart(&mut self, [one, other]: [usize; 2], origin: Origin) -> Result<(), Problem> {
        if one != other && !self.memory.neighbours(one).contains(&other) {
            return Ok(());
        }
        let pair = [one.min(other), one.max(other)].map(|buffer| buffer.min(self.shared));
        self.oblige(Hazard::Overlap, Print::named(pair), origin)
    }

    fn may_meet(&self, touched: &Touched) -> bool {
        let written = touched.iter().filter(|(_, writes)| *writes);
        let mut neighbours = written.flat_map(|&(buffer, _)| self.memory.neighbours(buffer));
        neighbours.any(|&neighbour| touched.contains(&(neighbour, false)))
    }

    fn touch_in_parallel(
        &mut self,
        buffer: usize,
        access: (Option<usize>, bool, i64),
        origin: Origin,
    ) -> Result<(), Problem> {
        if self.memory.neighbours(buffer).is_empty() {
            return Ok(());
        }
        self.oblige(Hazard::Race, Print::named((buffer, access)), origin)
    }
}
