//! Looks for an input on which the two programs differ, by running both on numbers.

use std::collections::BTreeSet;

use nestfuse_program::Type;

use super::{
    constants::Constants,
    data::Data,
    overlap::Overlap,
    programs::{Program, Programs},
    samples::Sample,
};
use crate::{
    Fault, Number, Problem,
    code::{Storage, Window},
    compile::{Compiled, Pair, Pointers},
    interface::{Array, Interface, MAX_CELLS, Owner},
    interpreter::initial_cells,
    machine::{Domain, Ending, Given, first_result_in, run},
    margin::Margin,
    number::{float_value, is_nan},
    traced::{Numbers, Traced},
};

/// How many inputs are tried at one sample, unless they take more operations than that.
const ROUNDS: usize = 48;
const WORK: u64 = 100_000_000;
/// How many pairs of arrays are laid over each other, by how many cells each is shifted, and on how many inputs.
const PAIRS: usize = 28;
const SHIFTS: [i64; 3] = [0, 1, -1];
const ROUNDS_OVERLAPPED: usize = 2;

pub struct Search<'a> {
    pub programs: &'a Programs<'a>,
    pub constants: &'a Constants,
    pub sample: &'a Sample,
    pub fuel: [u64; 2],
    pub tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    /// The inputs on which the two agree.
    pub agreed: usize,
    pub work: u64,
    /// Why an input showed nothing.
    pub obstacle: Option<String>,
    /// A difference that fastmath flags may allow.
    pub loose: Option<String>,
}

/// The lines that describe it.
pub type Difference = Vec<String>;

struct Input {
    scalars: Vec<Option<i64>>,
    buffers: Vec<Vec<i64>>,
}

struct Run<Kept> {
    buffers: Vec<Vec<Traced<Kept>>>,
    ending: Ending<Traced<Kept>>,
}

impl Search<'_> {
    pub fn run<Kept: Margin>(&mut self, interface: &Interface) -> Result<(), Difference> {
        let Some(compiled) = self.compile(interface) else { return Ok(()) };
        for round in 0..ROUNDS {
            if round == 2 {
                self.overlapped::<Kept>(interface, &compiled)?;
            }
            if round < 2 || self.tally.work < WORK {
                self.trial::<Kept>(interface, &compiled, round)?;
            }
        }
        Ok(())
    }

    fn overlapped<Kept: Margin>(
        &mut self,
        interface: &Interface,
        compiled: &[Compiled; 2],
    ) -> Result<(), Difference> {
        let overlap =
            Overlap::of(self.programs, interface, [&compiled[0].facts, &compiled[1].facts]);
        let pairs: BTreeSet<Pair> = &overlap.open - &compiled[0].facts.promised;
        let is_alike =
            |&(one, other): &Pair| interface.arrays[one].element == interface.arrays[other].element;
        let pairs: Vec<Pair> = pairs.into_iter().filter(is_alike).take(PAIRS).collect();
        let most = self.tally.work + 2 * WORK;
        for (shift, &pair) in
            SHIFTS.into_iter().flat_map(|shift| pairs.iter().map(move |pair| (shift, pair)))
        {
            let laid = lay_over(interface, pair, shift);
            let Some(compiled) = self.compile(&laid).filter(|_| self.tally.work < most) else {
                break;
            };
            for round in 0..ROUNDS_OVERLAPPED {
                self.trial::<Kept>(&laid, &compiled, round).map_err(|mut lines| {
                    let [one, other] = [pair.0, pair.1].map(|buffer| &interface.arrays[buffer].owner);
                    lines.push(match shift {
                        0 => format!("when {one} and {other} are the same memory"),
                        1 => format!("when {other} starts one cell into {one}"),
                        _ => format!("when {one} starts one cell into {other}"),
                    });
                    lines.push("if they never overlap, mark them `llvm.noalias`, or give `--alias-args=false`".to_owned());
                    lines
                })?;
            }
        }
        Ok(())
    }

    fn compile(&mut self, interface: &Interface) -> Option<[Compiled; 2]> {
        let cells: usize = interface.arrays.iter().map(|array| array.cells).sum();
        let [before, after] = self.programs.sides.each_ref().map(|side| {
            let compiled = match cells > MAX_CELLS {
                true => Err(Problem::Allocation.at(side.function.origin)),
                false => side.compile(interface, Pointers::Placed),
            };
            compiled.inspect_err(|fault| self.tally.obstacle = Some(side.stops(fault))).ok()
        });
        Some([before?, after?])
    }

    fn input(&self, interface: &Interface, round: usize) -> Input {
        let mut data = Data::new(self.constants, round);
        let scalar = |(position, of_type): (usize, &Type)| {
            of_type.bits().filter(|_| !interface.fixed.contains_key(&position))?;
            let size = self.sample.integers.get(&position).filter(|_| round == 0);
            Some(size.copied().unwrap_or_else(|| data.draw(of_type)))
        };
        let scalars = self.programs.before().arguments().enumerate().map(scalar).collect();
        let buffer = |array: &Array| (0..array.cells).map(|_| data.draw(&array.element)).collect();
        Input { scalars, buffers: interface.arrays.iter().map(buffer).collect() }
    }

    fn side<Kept: Margin>(
        &mut self,
        program: usize,
        interface: &Interface,
        compiled: &Compiled,
        input: &Input,
    ) -> Result<Run<Kept>, Fault> {
        let (side, fuel) = (&self.programs.sides[program], self.fuel[program]);
        let buffers = interface.arrays.iter().zip(&input.buffers);
        let buffers = buffers.map(|(array, drawn)| {
            own_cells(side, array)
                .unwrap_or_else(|| drawn.iter().copied().map(Numbers::constant).collect())
        });
        let mut numbers = Numbers::new(buffers.collect(), self.programs.regrouping());
        self.tally.work += input.buffers.iter().map(|buffer| buffer.len() as u64).sum::<u64>();
        let scalar =
            |position: usize| Numbers::constant(input.scalars[position].unwrap_or_default());
        let ending = run(&compiled.code, &mut numbers, &side.storages(interface), scalar, fuel);
        self.tally.work += match &ending {
            Ok(ending) => ending.work,
            Err(fault) => u64::from(fault.problem == Problem::TooLong) * fuel,
        };
        Ok(Run { buffers: numbers.buffers, ending: ending? })
    }

    fn trial<Kept: Margin>(
        &mut self,
        interface: &Interface,
        compiled: &[Compiled; 2],
        round: usize,
    ) -> Result<(), Difference> {
        let input = self.input(interface, round);
        let mut runs = Vec::new();
        for (program, side) in self.programs.sides.iter().enumerate() {
            match self.side::<Kept>(program, interface, &compiled[program], &input) {
                Ok(run) => runs.push(run),
                Err(stop) if program == 0 && stop.problem == Problem::Assertion => {
                    let after = self.side::<Kept>(1, interface, &compiled[1], &input);
                    return self.compare_stops(&stop, after.err(), &input);
                }
                Err(fault) if program == 0 || fault.problem.is_limit() => {
                    self.tally.obstacle = Some(side.stops(&fault));
                    return Ok(());
                }
                Err(fault) => return Err(self.with_scalars(vec![side.stops(&fault)], &input)),
            }
        }
        let compared = self.compare(interface, &input, [&runs[0], &runs[1]]);
        compared.map_err(|lines| self.with_scalars(lines, &input))?;
        self.tally.agreed += 1;
        Ok(())
    }

    /// The first program has stopped at an assertion, and the second must stop at one too.
    fn compare_stops(
        &mut self,
        stop: &Fault,
        second: Option<Fault>,
        input: &Input,
    ) -> Result<(), Difference> {
        let [before, after] = &self.programs.sides;
        let instead = match second {
            Some(fault) if fault.problem == Problem::Assertion || fault.problem.is_limit() => {
                self.tally.obstacle = Some(before.stops(stop));
                return Ok(());
            }
            Some(fault) => after.stops(&fault),
            None => "the second program runs to its end".to_owned(),
        };
        Err(self.with_scalars(vec![before.stops(stop), instead], input))
    }

    fn with_scalars(&self, mut lines: Difference, input: &Input) -> Difference {
        let typed = self.programs.before().arguments().zip(&input.scalars).enumerate();
        let spell = |(position, (of_type, bits)): (usize, (&Type, &Option<i64>))| {
            Some(format!("arg{position} = {}", spelled((*bits)?, of_type)))
        };
        let scalars: Vec<String> = typed.filter_map(spell).collect();
        lines.extend((!scalars.is_empty()).then(|| format!("with {}", scalars.join(", "))));
        lines
    }

    fn compare<Kept: Margin>(
        &mut self,
        interface: &Interface,
        input: &Input,
        runs: [&Run<Kept>; 2],
    ) -> Result<(), Difference> {
        for (buffer, Array { owner, element, window, .. }) in interface.arrays.iter().enumerate() {
            if !self.programs.both_keep(owner) || runs[0].ending.freed[buffer] {
                continue;
            } else if runs[1].ending.freed[buffer] {
                return Err(vec![format!("the second program frees {owner}")]);
            }
            for (address, (&old, &new)) in
                runs[0].buffers[buffer].iter().zip(&runs[1].buffers[buffer]).enumerate()
            {
                let name = || window.name_of_cell(&owner.to_string(), address);
                self.compare_cells([old, new], element, name).map_err(|mut lines| {
                    let first = spelled(input.buffers[buffer][address], element);
                    lines.extend(
                        matches!(owner, Owner::Argument(_))
                            .then(|| format!("the cell starts as {first}")),
                    );
                    lines
                })?;
            }
        }
        let mut types = self.programs.before().function.results.iter().enumerate();
        types.try_for_each(|(position, of_type)| self.compare_result(position, of_type, runs))
    }

    fn compare_result<Kept: Margin>(
        &mut self,
        position: usize,
        of_type: &Type,
        runs: [&Run<Kept>; 2],
    ) -> Result<(), Difference> {
        let name = format!("result{position}");
        let windows = match runs.map(|run| &run.ending.results[position]) {
            [Given::Number(old), Given::Number(new)] => {
                return self.compare_cells([*old, *new], of_type, || name);
            }
            [Given::Array(old, _), Given::Array(new, _)] if old.sizes == new.sizes => [old, new],
            _ => return Err(vec![format!("{name} has another shape")]),
        };
        let [old, new] = runs.map(|run| holder(&run.ending.results, position));
        if old != new {
            return Err(vec![format!(
                "{name} is other memory, which a caller may write to or free"
            )]);
        }
        let element = of_type.as_memref().map_or(of_type, |memref| &memref.element);
        for (old, new) in windows[0].addresses().zip(windows[1].addresses()) {
            let cell = |side: usize, address: usize| {
                let buffer = &runs[side].buffers[windows[side].buffer as usize];
                buffer.get(address).copied().unwrap_or(Numbers::UNWRITTEN)
            };
            self.compare_cells([cell(0, old), cell(1, new)], element, || {
                windows[0].name_of_cell(&name, old)
            })?;
        }
        Ok(())
    }

    /// MLIR leaves the payload of a NaN open.
    fn compare_cells<Kept: Margin>(
        &mut self,
        cells: [Traced<Kept>; 2],
        element: &Type,
        name: impl FnOnce() -> String,
    ) -> Result<(), Difference> {
        let [old, new] = cells;
        let is_equal = old.bits == new.bits
            || cells.iter().all(|cell| is_nan(cell.bits, element))
            || old.margin.radius() > 0.0
                && (float_value(old.bits, element) - float_value(new.bits, element)).abs()
                    <= old.margin.radius();
        if old.number() == Number::UNDEFINED || is_equal && !new.is_undefined() {
            return Ok(());
        } else if old.loose {
            self.tally.loose.get_or_insert_with(|| {
                format!("{} differs, which fastmath flags may allow", name())
            });
            return Ok(());
        }
        let [before, after] = &self.programs.sides;
        Err(vec![
            format!("{} differs", name()),
            format!("before: {}", history(before, old, element)),
            format!("after:  {}", history(after, new, element)),
        ])
    }
}

/// The first cells of a global that no caller can set.
fn own_cells<Kept: Margin>(side: &Program, array: &Array) -> Option<Vec<Traced<Kept>>> {
    let Owner::Global(name) = &array.owner else { return None };
    let global = side.module.global(name).filter(|global| global.constant || !global.public)?;
    Some(initial_cells(global, array.cells)?.map(Traced::from).collect())
}

/// Whose memory a result is.
#[derive(PartialEq)]
enum Holder {
    /// A new buffer goes by the first result that lies in it.
    Heap {
        first_result: Option<usize>,
    },
    Constant,
    /// The caller's own buffer, and the result's first cell in it.
    Caller(Option<(i64, usize)>),
}

fn holder<Value>(results: &[Given<Value>], position: usize) -> Option<Holder> {
    let Given::Array(window, storage) = &results[position] else { return None };
    Some(match storage {
        Storage::Heap { .. } => {
            Holder::Heap { first_result: first_result_in(results, window.buffer) }
        }
        Storage::Constant => Holder::Constant,
        _ => Holder::Caller(window.addresses().next().map(|first| (window.buffer, first))),
    })
}

/// The same arrays, but with two in one buffer, and the second `shift` cells after the first.
fn lay_over(interface: &Interface, (one, other): Pair, shift: i64) -> Interface {
    let mut laid = interface.clone();
    let arrays = &mut laid.arrays;
    arrays[one].window.base += (-shift).max(0);
    arrays[other].window = Window {
        buffer: one as i64,
        base: arrays[other].window.base + shift.max(0),
        ..arrays[other].window.clone()
    };
    arrays[one].cells = arrays[one].cells.max(arrays[other].cells) + shift.unsigned_abs() as usize;
    arrays[other].cells = 0;
    laid
}

fn spelled(bits: i64, of_type: &Type) -> String {
    match of_type {
        Type::F16 | Type::BF16 | Type::F32 => format!("{:?}", float_value(bits, of_type) as f32),
        Type::F64 => format!("{:?}", float_value(bits, of_type)),
        _ => bits.to_string(),
    }
}

fn history<Kept: Margin>(side: &Program, cell: Traced<Kept>, element: &Type) -> String {
    let value = match cell.unwritten_read() {
        Some(read) => {
            format!("a value from uninitialised memory, read at {}", side.module.location(read))
        }
        None if cell.is_undefined() => "an undefined value".to_owned(),
        None => spelled(cell.bits, element),
    };
    match cell.writer() {
        Some(store) => format!("{value}, written at {}", side.module.location(store)),
        None => format!("{value}, not stored to"),
    }
}
