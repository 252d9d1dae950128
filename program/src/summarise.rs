//! Finds the [`Calls`] of a module from the bodies of its functions.
//!
//! It is one least fixed point: facts only grow, and there are finitely many, so recursion is safe.

use std::collections::BTreeSet;

use crate::{
    Assumption, Base, Calls, Function, Linkage, Memory, Node, Opcode, Overlap, Place, Protocol,
    ValueId, View,
    calls::{Callers, Summary},
};

impl Calls {
    pub fn summarise(functions: &[Function], linkage: &Linkage, assumption: Assumption) -> Self {
        let mut calls = Self { linkage: linkage.clone(), assumption, ..Self::default() };
        let mut globals = BTreeSet::new();
        for function in functions {
            let callers = if linkage.referenced.contains(&function.name) {
                Callers::Hidden
            } else if function.public {
                Callers::Outside
            } else {
                Callers::InView
            };
            let touches = Some(BTreeSet::new());
            let on_bus = on_bus(function, assumption);
            let summary = Summary { callers, touches, on_bus, ..Summary::default() };
            calls.summaries.insert(function.name.clone(), summary);
            function.walk(&mut |node| {
                if let Some(Opcode::GetGlobal(name)) = node.opcode() {
                    globals.insert(Base::Global(name.clone()));
                }
            });
        }
        loop {
            let mut grown = calls.clone();
            for function in functions {
                let memory = Memory::of(function, &calls);
                grown.note_touches(function, &memory);
                function.walk(&mut |node| {
                    grown.note_addresses(function, node, &memory);
                    grown.note_call(function, node, &memory, &globals);
                });
            }
            if grown == calls {
                return calls;
            }
            calls = grown;
        }
    }

    fn note_touches(&mut self, function: &Function, memory: &Memory) {
        let Some(summary) = self.summaries.get_mut(&function.name) else { return };
        // An assertion that guards nothing here may guard something in a caller.
        summary.touches.take_if(|_| memory.has_free_assertions);
        for block in &function.blocks {
            let (Ok(touches), Some(known)) = (memory.touches(&block.nodes), &mut summary.touches)
            else {
                summary.touches = None;
                return;
            };
            for touch in touches {
                let shared = touch.place.bases.into_iter().filter(|base| !base.is_local());
                known.extend(shared.map(|base| (base, touch.writes)));
            }
        }
    }

    /// Notes the arrays that `node` lets out or reinterprets, itself or through a callee.
    fn note_addresses(&mut self, function: &Function, node: &Node, memory: &Memory) {
        let (leaked, reinterpreted) = match node.as_call() {
            Some((callee, operands)) if self.summaries.contains_key(callee) => {
                let summary = &self.summaries[callee];
                (passed(&summary.leaked, operands), passed(&summary.reinterpreted, operands))
            }
            _ if node.opcode() == Some(&Opcode::View(View::ReinterpretCast)) => {
                (memory.let_out(node), vec![*node.operands()[0]])
            }
            _ if is_only_accessing(node, function) => return,
            _ => (memory.let_out(node), Vec::new()),
        };
        let bases = |arrays: Vec<ValueId>| {
            let arrays = arrays.into_iter().filter(|&array| !function.values[array].is_storable());
            arrays.flat_map(|array| memory.place(array).bases).filter(|base| !base.is_local())
        };
        let Some(summary) = self.summaries.get_mut(&function.name) else { return };
        summary.reinterpreted.extend(bases(reinterpreted));
        for base in bases(leaked) {
            match base {
                Base::Global(name) => self.leaked_globals.insert(name),
                _ => summary.leaked.insert(base),
            };
        }
    }

    fn note_call(
        &mut self,
        caller: &Function,
        node: &Node,
        memory: &Memory,
        globals: &BTreeSet<Base>,
    ) {
        let Some((callee, operands)) = node.as_call() else { return };
        let Some(summary) = self.summaries.get_mut(callee) else { return };
        let is_touched = |base: &Base| {
            summary.touches.as_ref().is_none_or(|touches| {
                [false, true].iter().any(|&writes| touches.contains(&(base.clone(), writes)))
            })
        };
        let arrays: Vec<(usize, Place)> = (operands.iter().enumerate())
            .filter(|&(position, &operand)| {
                caller.values[operand].bits().is_none() && is_touched(&Base::Argument(position))
            })
            .map(|(position, &operand)| (position, memory.place(operand)))
            .collect();
        let touched: Vec<&Base> = globals.iter().filter(|global| is_touched(global)).collect();
        for (at, (position, place)) in arrays.iter().enumerate() {
            let meets = |other: &Place| memory.overlap(place, other) != Overlap::Never;
            for (later, _) in arrays[at + 1..].iter().filter(|(_, other)| meets(other)) {
                summary.passed_together.insert((*position, Base::Argument(*later)));
                summary.shared.extend([(*position, true), (*later, true)]);
            }
            for &global in touched.iter().filter(|&&global| meets(&Place::whole(global.clone()))) {
                summary.passed_together.insert((*position, global.clone()));
                summary.shared.insert((*position, false));
            }
        }
    }
}

/// The positions of the arguments that are addresses in one shared memory.
fn on_bus(function: &Function, assumption: Assumption) -> BTreeSet<usize> {
    let is_on_bus = |argument: &ValueId| match function.values.protocols.get(argument) {
        Some(&protocol) => protocol == Protocol::Axi,
        None => assumption == Assumption::Bus,
    };
    let arguments = function.arguments().iter().enumerate();
    arguments.filter(|(_, argument)| is_on_bus(argument)).map(|(position, _)| position).collect()
}

/// Those of a call's `operands` that the callee knows as one of `bases`.
fn passed(bases: &BTreeSet<Base>, operands: &[ValueId]) -> Vec<ValueId> {
    bases.iter().filter_map(|base| operands.get(base.position()?).copied()).collect()
}

/// Whether `node` is an operation of another dialect that reads or writes its arrays, and hands none on.
fn is_only_accessing(node: &Node, function: &Function) -> bool {
    node.as_operation().is_some_and(|operation| {
        let effects = &operation.effects;
        let is_plain = |value: &ValueId| function.values[*value].is_storable();
        operation.opcode == Opcode::Other
            && !effects.unknown
            && operation.results.iter().chain(node.arguments()).all(is_plain)
            && operation.operands.iter().enumerate().all(|(position, operand)| {
                is_plain(operand)
                    || effects.reads.contains(&position)
                    || effects.writes.contains(&position)
            })
    })
}
