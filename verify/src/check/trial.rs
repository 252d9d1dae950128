//! Runs both programs on one input, and compares all that a caller can see.

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{Function, Module, Opcode, Type};

use super::{Settings, inputs::Input};
use crate::{
    Fault, Problem,
    machine::{Machine, Slot},
    memory::{Cell, points},
    terms::{DATA, Sources, Terms},
};

pub struct Trial<'a> {
    pub programs: [(&'a Module, &'a Function); 2],
    pub settings: &'a Settings,
}

pub enum Outcome {
    /// The first program went wrong.
    Invalid(Problem, String),
    Unknown(String),
    Different(Vec<String>),
    Equal {
        unproved: Option<String>,
        steps: (u64, u64),
        uninitialised: Option<String>,
    },
}

/// An argument, a result or a global, after a run.
struct Visible<'a> {
    name: String,
    element: &'a Type,
    shape: Vec<i64>,
    cells: Vec<Cell>,
}

struct Run<'a> {
    visible: Vec<Visible<'a>>,
    steps: u64,
    steered_at: Option<String>,
}

const SIDES: [&str; 2] = ["first", "second"];

impl<'a> Trial<'a> {
    /// With the outcome, what steered the runs. Expressions are recorded only if `proving`.
    pub fn run(&self, input: &Input, proving: bool) -> (Outcome, Sources) {
        let (mut terms, mut steering) =
            (Terms::with_room(if proving { self.settings.max_terms } else { 0 }), 0);
        let [before, after] = [0, 1].map(|side| self.side(side, input, &mut terms, &mut steering));
        let describe = |side: usize, fault: &Fault| {
            format!(
                "the {} program stops at {}: {fault}",
                SIDES[side],
                self.programs[side].0.location(fault.origin)
            )
        };
        let is_ours = |fault: &Fault| {
            matches!(
                fault.problem,
                Problem::Unsupported(_) | Problem::TooLong | Problem::Allocation
            )
        };
        let outcome = match (before, after) {
            (Err(fault), _) if is_ours(&fault) => Outcome::Unknown(describe(0, &fault)),
            (Err(fault), _) => Outcome::Invalid(fault.problem.clone(), describe(0, &fault)),
            (_, Err(fault)) if is_ours(&fault) => Outcome::Unknown(describe(1, &fault)),
            (_, Err(fault)) => Outcome::Different(vec![describe(1, &fault)]),
            (Ok(before), Ok(after)) => self.compare(before, after, terms.is_full()),
        };
        (outcome, steering)
    }

    /// The globals that either program names, and whose contents are not fixed.
    fn open_globals(&self) -> BTreeSet<&'a str> {
        let mut names = BTreeSet::new();
        for function in self.programs.iter().flat_map(|(module, _)| &module.functions) {
            function.walk(&mut |node| {
                if let Some(Opcode::GetGlobal(name)) = node.as_operation().map(|it| &it.opcode) {
                    names.insert(name.as_str());
                }
            });
        }
        let is_open = |name: &str, module: &Module| {
            module.globals.iter().any(|it| it.name == name && (!it.constant || it.cells.is_none()))
        };
        names.retain(|name| self.programs.iter().all(|(module, _)| is_open(name, module)));
        names
    }

    fn side(
        &self,
        side: usize,
        input: &Input,
        terms: &mut Terms,
        steering: &mut Sources,
    ) -> Result<Run<'a>, Fault> {
        let ((module, function), mut symbols) = (self.programs[side], 0);
        let located = |problem| Fault { origin: function.origin, problem };
        let arguments = input.arguments(function, &mut symbols).map_err(located)?;
        let mut named: Vec<(String, &Type, Slot)> = Vec::new();
        let arrays = function
            .arguments()
            .iter()
            .zip(&arguments)
            .enumerate()
            .filter(|(_, (_, slot))| matches!(slot, Slot::Array(_)));
        named.extend(arrays.map(|(at, (&argument, slot))| {
            (format!("arg{at}"), &function.values[argument], slot.clone())
        }));
        let mut globals = BTreeMap::new();
        for global in self
            .open_globals()
            .into_iter()
            .filter_map(|name| module.globals.iter().find(|it| it.name == name))
        {
            let Some((memref, shape)) =
                global.of_type.as_memref().and_then(|it| Some((it, it.static_shape()?)))
            else {
                continue;
            };
            let Ok(window) = input.data.array(memref, shape, &mut symbols) else { continue };
            let slot = Slot::Array(window.into());
            named.push((format!("@{}", global.name), &global.of_type, slot.clone()));
            globals.insert(global.name.as_str(), slot);
        }
        let mut machine = Machine::new(module, terms, globals, self.settings.max_operations);
        let results = machine.call(function, arguments);
        *steering |= machine.steering;
        named.extend(
            results?
                .into_iter()
                .zip(&function.results)
                .enumerate()
                .map(|(at, (slot, of_type))| (format!("result{at}"), of_type, slot)),
        );
        let visible = |(name, of_type, slot): (String, &'a Type, Slot)| {
            let element = of_type.as_memref().map_or(of_type, |it| &it.element);
            match slot {
                Slot::Number(value) => Visible {
                    name,
                    element,
                    shape: Vec::new(),
                    cells: vec![Cell { value, writer: None }],
                },
                // What was freed can no longer be seen.
                Slot::Array(window) => Visible {
                    name,
                    element,
                    shape: window.shape.clone(),
                    cells: window.read_all().unwrap_or_default(),
                },
            }
        };
        let steered_at = machine
            .steered_by_data
            .filter(|_| machine.steering & DATA != 0)
            .map(|it| module.location(it).to_owned());
        Ok(Run {
            visible: named.into_iter().map(visible).collect(),
            steps: machine.steps,
            steered_at,
        })
    }

    fn compare(&self, before: Run, after: Run, is_full: bool) -> Outcome {
        let steered = before
            .steered_at
            .or(after.steered_at)
            .map(|at| format!("the path depends on data at {at}"));
        let (mut unproved, mut uninitialised) = (steered, None);
        for (ours, theirs) in before.visible.iter().zip(&after.visible) {
            if ours.shape != theirs.shape || ours.cells.len() > theirs.cells.len() {
                return Outcome::Different(vec![format!(
                    "{} has another shape, or was freed",
                    ours.name
                )]);
            }
            for (at, (old, new)) in ours.cells.iter().zip(&theirs.cells).enumerate() {
                if old.value.is_undefined() {
                    let read = old.value.uninitialised_read().filter(|_| uninitialised.is_none());
                    uninitialised = uninitialised.or(read.map(|it| {
                        format!(
                            "in the first program, {} comes from uninitialised memory, read at {}",
                            ours.cell(at),
                            self.programs[0].0.location(it)
                        )
                    }));
                    // Other data might have selected a value that is defined.
                    unproved = unproved
                        .or((old.value.sources != 0 && old.value.uninitialised_read().is_none())
                            .then(|| format!("{} is undefined on some data", ours.cell(at))));
                } else if new.value.is_undefined() || !is_equal(old, new, ours.element) {
                    let lines = [(0, old), (1, new)]
                        .map(|(side, cell)| self.describe(side, cell, ours.element));
                    return Outcome::Different(
                        [format!("{} differs", ours.cell(at))].into_iter().chain(lines).collect(),
                    );
                } else if unproved.is_none() && !old.value.is_same(new.value) {
                    unproved = Some(if is_full {
                        "there are too many expressions to record".to_owned()
                    } else {
                        format!("the expressions for {} differ in form", ours.cell(at))
                    });
                }
            }
        }
        Outcome::Equal { unproved, steps: (before.steps, after.steps), uninitialised }
    }

    fn describe(&self, side: usize, cell: &Cell, element: &Type) -> String {
        let (module, number) = (self.programs[side].0, cell.value.number);
        let value = match (cell.value.uninitialised_read(), element) {
            (Some(read), _) => {
                format!("a value from uninitialised memory, read at {}", module.location(read))
            }
            _ if cell.value.is_undefined() => "an undefined value".to_owned(),
            (_, Type::F32) => format!("{:?}", number.to_float(element) as f32),
            (_, Type::F64) => format!("{:?}", number.to_float(element)),
            _ => number.bits.to_string(),
        };
        let writer = cell
            .writer
            .map_or("not stored to".to_owned(), |it| format!("written at {}", module.location(it)));
        format!("{:7} {value}, {writer}", ["before:", "after:"][side])
    }
}

/// MLIR leaves the payload of a NaN open.
fn is_equal(one: &Cell, other: &Cell, element: &Type) -> bool {
    let numbers = [one, other].map(|cell| cell.value.number);
    numbers[0].bits == numbers[1].bits
        || element.is_float() && numbers.iter().all(|it| it.to_float(element).is_nan())
}

impl Visible<'_> {
    fn cell(&self, at: usize) -> String {
        match points(&self.shape).nth(at).map(Iterator::collect::<Vec<i64>>) {
            Some(point) if !point.is_empty() => format!("{}{point:?}", self.name),
            _ => self.name.clone(),
        }
    }
}
