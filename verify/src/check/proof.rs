//! The proof at one sample: both programs on fingerprints, and all that a caller can see compared.

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{Regrouping, Type};

use super::{
    overlap::Overlap,
    programs::{Program, Programs},
};
use crate::{
    Fault, Problem,
    code::{Storage, Window},
    compile::{Compiled, Pair, Pointers},
    fingerprint::{Memory, Print, Prints, Promises, Reading, Span, Term},
    interface::{Array, Interface, Owner},
    interpreter::initial_cells,
    machine::{Ending, Given, first_result_in, run},
};

/// How many ways the run-time tests of pointers may come out.
const MAX_CASES: usize = 64;

/// How much work one sample may take.
#[derive(Clone, Copy)]
pub struct Effort {
    /// For the first program, and for the second.
    pub fuel: [u64; 2],
    /// The two run side by side, though the first may turn out not to run at all.
    pub in_parallel: bool,
}

/// Why there is no proof.
pub enum Failure {
    /// The first program goes wrong on all data, or takes too long.
    First(Fault),
    /// The checker cannot run the second.
    Second(Fault),
    /// The second stops at an assertion on all data.
    Stopped(String),
    /// On all data, a FIFO or a stream of the second would give other cells than its array does.
    Misordered(String),
    /// Numbers may show a difference, or may agree.
    Doubt(String),
    /// Numbers may show a difference, but their agreeing would show nothing.
    Undefined(String),
}

#[derive(Default)]
pub struct Proved {
    pub steps: (u64, u64),
    pub work: u64,
    pub conditions: BTreeSet<String>,
    /// What goes wrong in the first program on some data, which the proof therefore leaves out.
    pub avoidable: Vec<Problem>,
    /// The leave that the proof needs, if it holds only up to regrouping.
    pub regrouping: Option<Regrouping>,
}

struct Run {
    prints: Prints,
    ending: Ending<Term>,
}

type Endings = [Ending<Term>; 2];

pub struct Proof<'a> {
    pub programs: &'a Programs<'a>,
    pub interface: &'a Interface,
    pub effort: Effort,
}

impl Proof<'_> {
    pub fn compile(&self, answers: &BTreeMap<String, bool>) -> Result<[Compiled; 2], Failure> {
        let [before, after] = [0, 1].map(|program| {
            self.programs.sides[program]
                .compile(self.interface, Pointers::Tested { answers, program })
        });
        Ok([before.map_err(Failure::First)?, after.map_err(Failure::Second)?])
    }

    /// Proves each case of the pointer tests. `first` is the code for the case in which all hold.
    pub fn all_cases(&self, first: [Compiled; 2]) -> Result<Proved, Failure> {
        let mut proved = Proved::default();
        let (mut cases, mut first) = (vec![BTreeMap::new()], Some(first));
        for number in 0..MAX_CASES {
            let Some(mut answers) = cases.pop() else { return Ok(proved) };
            let compiled = first.take().map_or_else(|| self.compile(&answers), Ok)?;
            for test in compiled.iter().flat_map(|side| &side.facts.open_tests) {
                if !answers.contains_key(test) {
                    cases
                        .push(answers.clone().into_iter().chain([(test.clone(), false)]).collect());
                    answers.insert(test.clone(), true);
                }
            }
            let mut overlap = Overlap::of(
                self.programs,
                self.interface,
                [&compiled[0].facts, &compiled[1].facts],
            );
            overlap
                .open
                .retain(|pair| compiled.iter().all(|side| !side.facts.tested_apart.contains(pair)));
            proved.conditions.extend(overlap.conditions(self.interface));
            let ([before, after], regrouping) = self.one_case(&compiled, &overlap.open)?;
            proved.regrouping = proved.regrouping.max(regrouping);
            proved.work += before.work + after.work;
            proved.avoidable.extend(before.avoidable.into_values());
            if number == 0 {
                proved.steps = (before.steps, after.steps);
            }
        }
        Err(Failure::Doubt(format!("the tests of addresses have over {MAX_CASES} outcomes")))
    }

    fn one_case(
        &self,
        compiled: &[Compiled; 2],
        open: &BTreeSet<Pair>,
    ) -> Result<(Endings, Option<Regrouping>), Failure> {
        match self.in_any_reading(compiled, open) {
            Err(Failure::Doubt(_))
                if !open.is_empty() && self.in_any_reading(compiled, &BTreeSet::new()).is_ok() =>
            {
                let buffers: BTreeSet<usize> =
                    open.iter().flat_map(|&(one, other)| [one, other]).collect();
                let names: Vec<_> =
                    buffers.iter().map(|&at| self.interface.arrays[at].owner.to_string()).collect();
                Err(Failure::Doubt(format!(
                    "they are equal if {} do not overlap, but nothing says so: mark them `llvm.noalias`, or give `--alias-args=false`",
                    names.join(", ")
                )))
            }
            outcome => outcome,
        }
    }

    /// To the letter, unless the second program says that it was regrouped; then as freely as is allowed.
    fn in_any_reading(
        &self,
        compiled: &[Compiled; 2],
        open: &BTreeSet<Pair>,
    ) -> Result<(Endings, Option<Regrouping>), Failure> {
        let first = &compiled[0].code.primitives;
        let stated = self.programs.regrouping();
        let regrouped = Reading::regrouping(stated.unwrap_or(Regrouping::Flagged), first);
        let literal = (stated.is_none() || regrouped.is_none()).then(<[Reading; 2]>::default);
        let has_promises =
            first.iter().any(|own| own.flags.no_signed_wrap || own.flags.no_unsigned_wrap);
        let mut failure = None;
        for readings in literal.into_iter().chain(regrouped) {
            for promises in [Promises::Kept].into_iter().chain(has_promises.then(Promises::noted)) {
                let [before, after] = readings.clone();
                let regrouping = before.regrouping;
                match self.attempt(compiled, open, [before, Reading { promises, ..after }]) {
                    Ok(endings) => return Ok((endings, regrouping)),
                    Err(doubt @ Failure::Doubt(_)) => _ = failure.get_or_insert(doubt),
                    Err(other) => return Err(failure.unwrap_or(other)),
                }
            }
        }
        Err(failure.expect("there is a reading"))
    }

    fn attempt(
        &self,
        compiled: &[Compiled; 2],
        open: &BTreeSet<Pair>,
        [mut first, second]: [Reading; 2],
    ) -> Result<Endings, Failure> {
        let side = |program: usize, reading| self.run(program, &compiled[program], open, reading);
        let (before, after) = if matches!(second.promises, Promises::Noted(_)) {
            let mut after = side(1, second.clone())?;
            if let Promises::Noted(noted) = std::mem::take(&mut after.prints.reading.promises) {
                first.promises = Promises::KeptIfAmong(noted);
            }
            (side(0, first), Some(Ok(after)))
        } else if self.effort.in_parallel {
            std::thread::scope(|scope| {
                let after = scope.spawn(|| side(1, second.clone()));
                let before = side(0, first);
                (
                    before,
                    Some(after.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
                )
            })
        } else {
            (side(0, first), None)
        };
        let after = || after.unwrap_or_else(|| side(1, second));
        let (mut before, mut after) = match before {
            Err(Failure::First(stop)) if stop.problem == Problem::Assertion => {
                return Err(self.after_a_stop(stop, after()));
            }
            before => (before?, after()?),
        };
        self.compare_assertions(&before, &after)?;
        self.compare_arrays(&mut before, &mut after)?;
        self.compare_results(&before, &after)?;
        let obligations = after.prints.obligations.iter();
        let added = obligations.filter(|(key, _)| !before.prints.obligations.contains_key(key));
        if let Some((origin, hazard)) = added.map(|(_, place)| *place).min() {
            let location = self.programs.sides[1].module.location(origin);
            let description = hazard.description();
            return Err(Failure::Doubt(format!(
                "at {location} {description}, on data for which the first program is defined"
            )));
        }
        Ok([before.ending, after.ending])
    }

    /// The first program stops at an assertion on all data. So must the second.
    fn after_a_stop(&self, stop: Fault, after: Result<Run, Failure>) -> Failure {
        match after {
            Err(Failure::Stopped(_)) => Failure::First(stop),
            Err(failure @ Failure::Second(_)) => failure,
            _ => Failure::Doubt(format!(
                "{}, and the second may not",
                self.programs.before().stops(&stop)
            )),
        }
    }

    fn compare_assertions(&self, before: &Run, after: &Run) -> Result<(), Failure> {
        let [old, new] = [before, after].map(|run| &run.prints.assertions);
        let location =
            |program: usize, origin| self.programs.sides[program].module.location(origin);
        let unguarded = old.unguarded_in(new).filter_map(|key| after.prints.obligations.get(&key));
        Err(Failure::Doubt(if let Some(origin) = old.missing_from(new) {
            format!("the second program may lack the assertion at {}", location(0, origin))
        } else if let Some(origin) = new.missing_from(old) {
            format!("the first program may lack the assertion at {}", location(1, origin))
        } else if let Some(&(origin, hazard)) = unguarded.min() {
            let (place, description) = (location(1, origin), hazard.description());
            format!(
                "at {place} {description}, before an assertion that guards it in the first program"
            )
        } else {
            return Ok(());
        }))
    }

    fn run(
        &self,
        program: usize,
        compiled: &Compiled,
        open: &BTreeSet<Pair>,
        reading: Reading,
    ) -> Result<Run, Failure> {
        let (side, fuel) = (&self.programs.sides[program], self.effort.fuel[program]);
        let whole = || {
            let located = |problem: Problem| problem.at(side.function.origin);
            if compiled.facts.least_work > fuel as f64 {
                return Err(located(Problem::TooLong));
            }
            let memory = self.inputs(side, open).map_err(located)?;
            let mut prints = Prints::new(memory, reading, self.interface.arrays.len());
            let types: Vec<&Type> = side.arguments().collect();
            let scalar = |position: usize| Term {
                print: Print::named(("scalar", position)),
                span: Span::of_type(types[position]),
            };
            let ending =
                run(&compiled.code, &mut prints, &side.storages(self.interface), scalar, fuel)?;
            Ok(Run { prints, ending })
        };
        whole().map_err(|fault| match fault.problem {
            Problem::Allocation => {
                let limit = self.programs.settings.max_terms;
                Failure::Doubt(format!(
                    "there are too many expressions to record: over `--max-terms {limit}`"
                ))
            }
            Problem::Steered => Failure::Doubt(side.stops(&fault)),
            Problem::Undefined => Failure::Undefined(side.stops(&fault)),
            _ if program == 0 => Failure::First(fault),
            Problem::Transfer(_) => Failure::Misordered(side.stops(&fault)),
            Problem::Assertion => Failure::Stopped(side.stops(&fault)),
            _ if fault.problem.is_limit() => Failure::Second(fault),
            _ => Failure::Doubt(side.stops(&fault)),
        })
    }

    fn inputs(&self, side: &Program, open: &BTreeSet<Pair>) -> Result<Memory, Problem> {
        let mut memory = Memory::with_room(self.programs.settings.max_terms);
        for Array { owner, element, cells, .. } in &self.interface.arrays {
            let constant = match owner {
                Owner::Global(name) => side.module.global(name).filter(|global| global.constant),
                Owner::Argument(_) => None,
            };
            match constant.and_then(|global| initial_cells(global, *cells)) {
                Some(numbers) => memory.add_constants(*cells, numbers.map(|number| number.bits))?,
                None => memory.add_inputs(Print::named(owner), Span::of_type(element), *cells)?,
            }
        }
        memory.let_overlap(open);
        Ok(memory)
    }

    fn compare_arrays(&self, before: &mut Run, after: &mut Run) -> Result<(), Failure> {
        let arrays = self.interface.arrays.iter().enumerate();
        for (buffer, array) in arrays.filter(|(_, array)| self.programs.both_keep(&array.owner)) {
            let name = array.owner.to_string();
            if before.ending.freed[buffer] != after.ending.freed[buffer] {
                return Err(Failure::Doubt(format!("only one of the programs frees {name}")));
            } else if before.prints.memory.neighbours(buffer).is_empty() {
                compare_buffers(
                    &name,
                    &array.window,
                    &array.element,
                    [(before, buffer), (after, buffer)],
                )?;
            } else {
                let states =
                    [before.prints.memory.state(buffer), after.prints.memory.state(buffer)];
                compare(states, || name)?;
            }
        }
        Ok(())
    }

    fn compare_results(&self, before: &Run, after: &Run) -> Result<(), Failure> {
        for (position, pair) in before.ending.results.iter().zip(&after.ending.results).enumerate()
        {
            let name = format!("result{position}");
            let of_type = &self.programs.before().function.results[position];
            let element = of_type.as_memref().map_or(of_type, |memref| &memref.element);
            if let (Given::Number(old), Given::Number(new)) = pair {
                compare([old, new].map(|term| term.as_seen(element)), || name)?;
            } else if let (Given::Array(old, storage), Given::Array(new, _)) = pair {
                if ownership(&before.ending.results, position)
                    != ownership(&after.ending.results, position)
                {
                    return Err(Failure::Doubt(format!("{name} lies in other memory")));
                } else if !matches!(storage, Storage::Argument | Storage::Global) {
                    compare_buffers(
                        &name,
                        old,
                        element,
                        [(before, old.buffer as usize), (after, new.buffer as usize)],
                    )?;
                }
            }
        }
        Ok(())
    }
}

/// Whose memory a result is, and where in it. A new buffer goes by the first result that lies in it.
fn ownership(results: &[Given<Term>], position: usize) -> Option<(Storage, Window<i64>)> {
    let Given::Array(window, storage) = &results[position] else { return None };
    let buffer = match storage {
        Storage::Heap { .. } => first_result_in(results, window.buffer)? as i64,
        _ => window.buffer,
    };
    Some((*storage, Window { buffer, ..window.clone() }))
}

fn compare_buffers(
    name: &str,
    window: &Window<i64>,
    element: &Type,
    sides: [(&Run, usize); 2],
) -> Result<(), Failure> {
    let [length, other] = sides.map(|(run, buffer)| run.prints.memory.len(buffer));
    if length != other {
        return Err(Failure::Doubt(format!("{name} lies in a buffer of another size")));
    }
    (0..length).try_for_each(|address| {
        let cells = sides.map(|(run, buffer)| {
            run.prints
                .memory
                .load(buffer, address)
                .map_or(Print::BLANK, |cell| cell.as_seen(element))
        });
        compare(cells, || window.name_of_cell(name, address))
    })
}

fn compare([old, new]: [Print; 2], name: impl FnOnce() -> String) -> Result<(), Failure> {
    if old.has_unwritten() && [old, new] != [Print::BLANK; 2] {
        let name = name();
        Err(Failure::Undefined(format!(
            "in the first program, {name} may come from memory that was never written"
        )))
    } else if old != new {
        Err(Failure::Doubt(format!("the expressions for {} differ in form", name())))
    } else {
        Ok(())
    }
}
