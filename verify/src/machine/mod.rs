//! Runs compiled code in a [`Domain`]. Control, lifetimes and races are the same in all.

mod domain;
mod races;
mod transfers;

use std::collections::BTreeMap;

use nestfuse_program::{Origin, Type};

use crate::{
    Fault, Problem,
    code::{
        Action, Cell, Choice, Code, DataRegister, IndexRegister, Instruction, Linear, Lookup, Loop,
        Rare, Returned, Storage, Test, Window,
    },
    fault::Stop,
};
pub use domain::{Domain, Subscript};
use races::Races;
use transfers::Transfers;

/// A result of the function.
#[derive(Clone, Debug, PartialEq)]
pub enum Given<Value> {
    Number(Value),
    Array(Window<i64>, Storage),
}

/// The first of `results` that lies in `buffer`. A new buffer goes by that in both programs.
pub fn first_result_in<Value>(results: &[Given<Value>], buffer: i64) -> Option<usize> {
    results
        .iter()
        .position(|result| matches!(result, Given::Array(window, _) if window.buffer == buffer))
}

/// What a run leaves beside its domain's memory.
pub struct Ending<Value> {
    pub results: Vec<Given<Value>>,
    /// By buffer.
    pub freed: Vec<bool>,
    /// Iterations of innermost loops.
    pub steps: u64,
    /// Operations.
    pub work: u64,
    /// What goes wrong in the arms of branches on data, on the data that take them.
    pub avoidable: BTreeMap<Origin, Problem>,
}

struct Lifetime {
    storage: Storage,
    is_over: bool,
}

struct Machine<'d, D: Domain> {
    domain: &'d mut D,
    operators: Vec<D::Operator>,
    indices: Vec<i64>,
    data: Vec<D::Value>,
    lifetimes: Vec<Lifetime>,
    races: Races,
    /// By buffer, each with where it was made.
    conduits: BTreeMap<usize, (Transfers, Origin)>,
    /// How many branches on data are running both their arms.
    open_branches: usize,
    fuel: u64,
    steps: u64,
    avoidable: BTreeMap<Origin, Problem>,
}

/// Where a [`Lookup`] leads.
enum Found<Value> {
    Cell(usize),
    /// The part of the address that is known, and the other subscripts.
    Anywhere(i64, Vec<Subscript<Value>>),
}

/// The domain must hold a buffer for each of `storages`. `scalar` gives an argument by its position.
pub fn run<D: Domain>(
    code: &Code,
    domain: &mut D,
    storages: &[Storage],
    scalar: impl Fn(usize) -> D::Value,
    fuel: u64,
) -> Result<Ending<D::Value>, Fault> {
    let lifetime = |&storage| Lifetime { storage, is_over: false };
    let mut machine = Machine {
        operators: code.primitives.iter().map(|primitive| domain.prepare(primitive)).collect(),
        domain,
        indices: vec![0; code.index_registers],
        data: vec![D::UNWRITTEN; code.data_registers],
        lifetimes: storages.iter().map(lifetime).collect(),
        races: Races::default(),
        conduits: BTreeMap::new(),
        open_branches: 0,
        fuel,
        steps: 0,
        avoidable: BTreeMap::new(),
    };
    code.index_constants.iter().for_each(|&(register, number)| machine.set_index(register, number));
    code.data_constants
        .iter()
        .for_each(|&(register, bits)| machine.set(register, D::constant(bits)));
    code.scalars.iter().for_each(|&(position, register)| machine.set(register, scalar(position)));
    machine.block(&code.body).map_err(|fault| *fault)?;
    for (transfers, origin) in machine.conduits.values() {
        transfers.end().map_err(|problem| problem.at(*origin))?;
    }
    let results = code.results.iter().map(|returned| machine.result(returned));
    Ok(Ending {
        results: results.collect::<Result<_, _>>().map_err(|problem| problem.at(code.origin))?,
        freed: machine.lifetimes[..storages.len()].iter().map(|life| life.is_over).collect(),
        steps: machine.steps,
        work: fuel - machine.fuel,
        avoidable: machine.avoidable,
    })
}

impl<D: Domain> Machine<'_, D> {
    #[inline(always)]
    fn get(&self, register: DataRegister) -> D::Value {
        self.data[register.0 as usize]
    }

    #[inline(always)]
    fn set(&mut self, register: DataRegister, value: D::Value) {
        self.data[register.0 as usize] = value;
    }

    #[inline(always)]
    fn set_index(&mut self, register: IndexRegister, number: i64) {
        self.indices[register.0 as usize] = number;
    }

    #[inline(always)]
    fn index(&self, linear: &Linear) -> i64 {
        let term = |at: usize| {
            self.indices[linear.registers[at].0 as usize].wrapping_mul(linear.factors[at])
        };
        linear.constant.wrapping_add(term(0)).wrapping_add(term(1))
    }

    #[inline(always)]
    fn buffer(&self, register: IndexRegister) -> usize {
        self.indices[register.0 as usize] as usize
    }

    #[inline(always)]
    fn locate(&self, cell: &Cell) -> (usize, usize) {
        (self.buffer(cell.buffer), self.index(&cell.address) as usize)
    }

    fn known(&self, register: DataRegister) -> Result<i64, Problem> {
        D::known(self.get(register))?.ok_or(Problem::Steered)
    }

    fn result(&self, returned: &Returned) -> Result<Given<D::Value>, Problem> {
        let window = match returned {
            Returned::Number(register) => return Ok(Given::Number(self.get(*register))),
            Returned::Array(window) => window.map(|part| self.index(part)),
        };
        let Lifetime { storage, is_over } = self.lifetimes[window.buffer as usize];
        if is_over || storage == Storage::Stack {
            return Err(Problem::DanglingResult);
        }
        Ok(Given::Array(window, storage))
    }

    fn block(&mut self, instructions: &[Instruction]) -> Result<(), Box<Fault>> {
        self.instructions(instructions)
    }

    #[inline(always)]
    fn instructions(&mut self, instructions: &[Instruction]) -> Result<(), Box<Fault>> {
        match self.fuel.checked_sub(instructions.len().max(1) as u64) {
            Some(left) => self.fuel = left,
            None => {
                let origin = instructions.first().map(|first| first.origin).unwrap_or_default();
                return Err(Problem::TooLong.at(origin).into());
            }
        }
        for Instruction { origin, action } in instructions {
            self.act(action, *origin).map_err(|stop| stop.at(*origin))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn act(&mut self, action: &Action, origin: Origin) -> Result<(), Stop> {
        match action {
            Action::Compute { result, primitive, operands: [first, second, third] } => {
                let operands = [self.get(*first), self.get(*second), self.get(*third)];
                let operator = &self.operators[*primitive as usize];
                let value = self.domain.compute(operator, operands, origin)?;
                self.set(*result, value);
            }
            Action::Load { result, cell } => {
                let (buffer, address) = self.locate(cell);
                let value = self.domain.load(buffer, address, origin).ok_or(Problem::Dangling)?;
                self.set(*result, value);
            }
            Action::Store { value, cell } => {
                let (buffer, address) = self.locate(cell);
                self.domain
                    .store(buffer, address, self.get(*value), origin)
                    .ok_or(Problem::Dangling)?;
            }
            Action::Move { result, from } => self.set(*result, self.get(*from)),
            Action::SetIndex { result, to } => self.set_index(*result, self.index(to)),
            Action::Combine { result, operator, operands } => {
                let number = operator.apply(self.index(&operands[0]), self.index(&operands[1]));
                self.set_index(*result, number.ok_or(Problem::Division)?);
            }
            Action::ToData { result, from } => self.set(*result, D::constant(self.index(from))),
            Action::ToIndex { result, from } => self.set_index(*result, self.known(*from)?),
            Action::Bound { buffer, dimension, subscript_and_size } => {
                let [subscript, size] = subscript_and_size.each_ref().map(|part| self.index(part));
                within(self.buffer(*buffer), *dimension, subscript, size)?;
            }
            Action::Loop(counted) => self.counted_loop(counted)?,
            Action::Choose(choice) => self.choose(choice, origin)?,
            Action::Gather { result, lookup } => self.gather(*result, lookup, origin)?,
            Action::Scatter { value, lookup } => self.scatter(*value, lookup, origin)?,
            Action::Rare(rare) => self.rare(rare, origin)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn counted_loop(&mut self, counted: &Loop) -> Result<(), Stop> {
        let (upper, step) = (self.index(&counted.upper), self.index(&counted.step));
        let mut counter = self.index(&counted.lower);
        if step <= 0 {
            return Err(Problem::Counter.into());
        } else if counter < upper && upper.abs_diff(counter) / step.unsigned_abs() > self.fuel {
            return Err(Problem::TooLong.into());
        }
        if let Some(touched) = &counted.parallel {
            self.races.open(self.domain.may_meet(touched));
        }
        while counter < upper {
            self.set_index(counted.counter, counter);
            self.steps = self.steps.wrapping_add(counted.innermost.into());
            if counted.parallel.is_some() {
                self.races.start_iteration(counter);
            }
            self.instructions(&counted.body)?;
            let next = counter.checked_add(step).filter(|&next| next <= counted.limit);
            counter = next.ok_or(Problem::Counter)?;
        }
        if counted.parallel.is_some() {
            self.races.close();
        }
        Ok(())
    }

    #[inline(never)]
    fn choose(&mut self, choice: &Choice, origin: Origin) -> Result<(), Stop> {
        let holds = match &choice.test {
            Test::Indices(conditions) => conditions.iter().all(|(linear, equality)| {
                let number = self.index(linear);
                number == 0 || number > 0 && !equality
            }),
            Test::Data(condition) => match D::known(self.get(*condition))? {
                Some(bits) => bits != 0,
                None => return self.both_arms(self.get(*condition), choice, origin),
            },
        };
        let arm = usize::from(!holds);
        self.block(&choice.arms[arm])?;
        choice.merges.iter().for_each(|(result, sides)| self.set(*result, self.get(sides[arm])));
        Ok(())
    }

    fn both_arms(
        &mut self,
        condition: D::Value,
        choice: &Choice,
        origin: Origin,
    ) -> Result<(), Stop> {
        let mut faults = [None, None];
        self.open_branches += 1;
        for (position, arm) in choice.arms.iter().enumerate() {
            self.domain.enter_arm(condition, position == 0, origin)?;
            faults[position] = self.arm(arm)?;
        }
        self.open_branches -= 1;
        self.domain.join_arms(condition);
        let taken = match faults {
            [Some(fault), Some(_)] => return Err(fault.into()),
            [Some(_), None] => Some(1),
            [None, Some(_)] => Some(0),
            [None, None] => None,
        };
        for (result, sides) in &choice.merges {
            let values = sides.map(|side| self.get(side));
            self.set(
                *result,
                taken.map_or_else(|| D::either(condition, values), |arm| values[arm]),
            );
        }
        Ok(())
    }

    /// Runs an arm that data may never take. Gives the fault that is sure to follow if it does.
    fn arm(&mut self, arm: &[Instruction]) -> Result<Option<Fault>, Stop> {
        let depth = self.races.depth();
        let Err(fault) = self.block(arm) else { return Ok(None) };
        match fault.problem {
            ref problem if problem.is_limit() => return Err(fault.into()),
            // A race may be with an arm that the same data do not take.
            Problem::Race | Problem::Undefined => {
                return Err(Problem::Steered.at(fault.origin).into());
            }
            _ => self.domain.abandon_arm(fault.origin)?,
        }
        self.races.close_down_to(depth);
        self.avoidable.insert(fault.origin, fault.problem.clone());
        Ok(Some(*fault))
    }

    fn find(
        &mut self,
        lookup: &Lookup,
        writes: bool,
        origin: Origin,
    ) -> Result<Found<D::Value>, Problem> {
        let buffer = self.buffer(lookup.buffer);
        let (mut address, mut open) = (self.index(&lookup.offset), Vec::new());
        for (dimension, part) in lookup.dimensions.iter().enumerate() {
            let (size, stride) = (self.index(&part.size), self.index(&part.stride));
            let value = self.get(part.subscript);
            match D::known(value)? {
                Some(subscript) => {
                    within(buffer, dimension, subscript, size)?;
                    address = address.wrapping_add(subscript.wrapping_mul(stride));
                }
                None => open.push(Subscript { value, size, stride }),
            }
        }
        let cell = open.is_empty().then_some(address as usize);
        self.transfer(buffer, cell, writes)?;
        self.touch(buffer, cell, writes, origin)?;
        Ok(cell.map_or(Found::Anywhere(address, open), Found::Cell))
    }

    #[inline(never)]
    fn gather(
        &mut self,
        result: DataRegister,
        lookup: &Lookup,
        origin: Origin,
    ) -> Result<(), Problem> {
        let buffer = self.buffer(lookup.buffer);
        let value = match self.find(lookup, false, origin)? {
            Found::Cell(address) => {
                self.domain.load(buffer, address, origin).ok_or(Problem::Dangling)
            }
            Found::Anywhere(offset, open) => self.domain.gather(buffer, offset, &open, origin),
        };
        self.set(result, value?);
        Ok(())
    }

    #[inline(never)]
    fn scatter(
        &mut self,
        value: DataRegister,
        lookup: &Lookup,
        origin: Origin,
    ) -> Result<(), Problem> {
        let (buffer, value) = (self.buffer(lookup.buffer), self.get(value));
        match self.find(lookup, true, origin)? {
            Found::Cell(address) => {
                self.domain.store(buffer, address, value, origin).ok_or(Problem::Dangling)
            }
            Found::Anywhere(offset, open) => {
                self.domain.scatter(buffer, offset, &open, value, origin)
            }
        }
    }

    fn transfer(
        &mut self,
        buffer: usize,
        address: Option<usize>,
        writes: bool,
    ) -> Result<(), Problem> {
        let Some((transfers, _)) = self.conduits.get_mut(&buffer) else { return Ok(()) };
        transfers.touch(address.filter(|_| self.open_branches == 0), writes)
    }

    /// Notes an access for the parallel loops around it. With no address, it may be to any cell.
    fn touch(
        &mut self,
        buffer: usize,
        address: Option<usize>,
        writes: bool,
        origin: Origin,
    ) -> Result<(), Problem> {
        if let Some(iteration) = self.races.exposed_iteration() {
            self.domain.touch_in_parallel(buffer, (address, writes, iteration), origin)?;
        }
        self.races.touch(buffer, address, writes)
    }

    #[inline(never)]
    fn rare(&mut self, action: &Rare, origin: Origin) -> Result<(), Stop> {
        match action {
            Rare::While { test, condition, body } => loop {
                self.block(test)?;
                if self.known(*condition)? == 0 {
                    break;
                }
                self.block(body)?;
            },
            Rare::Allocate { result, sizes, element, storage, replaces } => {
                self.allocate(*result, sizes, element, *storage, *replaces)?;
            }
            Rare::Free { buffer } => {
                let buffer = self.buffer(*buffer);
                let Lifetime { storage, is_over } = self.lifetimes[buffer];
                if is_over || !matches!(storage, Storage::Argument | Storage::Heap { .. }) {
                    return Err(Problem::Free.into());
                }
                self.touch(buffer, None, true, origin)?;
                self.end(buffer)?;
            }
            Rare::Expire { buffer } => {
                // The register names no buffer if the allocation never ran.
                let buffer = self.buffer(*buffer);
                if self.lifetimes.get(buffer).is_some_and(|life| life.storage == Storage::Stack) {
                    self.end(buffer)?;
                }
            }
            Rare::Assert { condition } => self.domain.assert(self.get(*condition), origin)?,
            Rare::Writable { buffer } => {
                if self.lifetimes[self.buffer(*buffer)].storage == Storage::Constant {
                    return Err(Problem::ReadOnly.into());
                }
            }
            Rare::Layout { difference } if self.index(difference) == 0 => {}
            Rare::Layout { .. } => return Err(Problem::Layout.into()),
            Rare::Apart { buffers } => {
                self.domain.take_apart(buffers.map(|buffer| self.buffer(buffer)), origin)?;
            }
            Rare::Touch { cell, writes } => {
                let (buffer, address) = self.locate(cell);
                self.transfer(buffer, Some(address), *writes)?;
                self.touch(buffer, Some(address), *writes, origin)?;
            }
            Rare::Watch { buffer, conduit } => {
                let earlier =
                    self.conduits.insert(self.buffer(*buffer), (Transfers::new(conduit), origin));
                earlier.map_or(Ok(()), |(transfers, _)| transfers.end())?;
            }
        }
        Ok(())
    }

    fn allocate(
        &mut self,
        result: IndexRegister,
        sizes: &[Linear],
        element: &Type,
        storage: Storage,
        replaces: bool,
    ) -> Result<(), Problem> {
        let mut cells = 1usize;
        for size in sizes {
            let size = usize::try_from(self.index(size)).map_err(|_| Problem::NegativeSize)?;
            cells = cells.saturating_mul(size);
        }
        let lifetime = Lifetime { storage, is_over: false };
        match self.buffer(result) {
            last if replaces && last < self.lifetimes.len() => self.lifetimes[last] = lifetime,
            _ => {
                self.set_index(result, self.lifetimes.len() as i64);
                self.lifetimes.push(lifetime);
            }
        }
        self.fuel = self.fuel.checked_sub(cells as u64 / 8).ok_or(Problem::TooLong)?;
        self.races.forget(self.buffer(result));
        self.domain.allocate(self.buffer(result), cells, element)
    }

    fn end(&mut self, buffer: usize) -> Result<(), Problem> {
        self.lifetimes[buffer].is_over = true;
        self.domain.release(buffer)
    }
}

#[inline(always)]
fn within(buffer: usize, dimension: usize, subscript: i64, size: i64) -> Result<(), Problem> {
    if (0..size).contains(&subscript) {
        return Ok(());
    }
    Err(Problem::OutOfBounds { buffer, dimension, subscript, size })
}
