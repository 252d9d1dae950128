//! What each function of a module does to its callers' memory, and which of its arguments alias.
//!
//! Both are least fixed points: facts only grow, and there are finitely many, so recursion is safe.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Function, Memory, Opcode, Overlap, Place, memory::Base};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calls {
    /// Each base that a function reads or, if `true`, writes. One that may do anything is absent.
    touches: BTreeMap<String, BTreeSet<(Base, bool)>>,
    /// For each function, an argument and a later argument or a global that may share its memory.
    aliases: BTreeMap<String, BTreeSet<(usize, Base)>>,
    /// The functions whose callers cannot all be seen.
    addressed: BTreeSet<String>,
    all_alias: bool,
}

impl Calls {
    /// Knows no function: every call may do anything. With `all_alias`, any arguments may alias.
    pub fn unseen(all_alias: bool) -> Self {
        Self { all_alias, ..Self::default() }
    }

    pub fn summarise(functions: &[Function], all_alias: bool) -> Self {
        let mut calls = Self::unseen(all_alias);
        let mut globals = BTreeSet::new();
        for function in functions {
            calls.touches.insert(function.name.clone(), BTreeSet::new());
            function.walk(&mut |node| match node.as_operation().map(|it| &it.opcode) {
                Some(Opcode::GetGlobal(name)) => drop(globals.insert(Base::Global(name.clone()))),
                Some(Opcode::AddressOf(name)) => drop(calls.addressed.insert(name.clone())),
                _ => {}
            });
        }
        loop {
            let mut grown = calls.clone();
            for function in functions {
                let memory = Memory::of(function, &calls);
                grown.note_touches(function, &memory);
                grown.note_aliases(function, &memory, &globals);
            }
            if grown == calls {
                return calls;
            }
            calls = grown;
        }
    }

    fn note_touches(&mut self, function: &Function, memory: &Memory) {
        for block in &function.blocks {
            let (Ok(touches), Some(known)) =
                (memory.touches(&block.nodes), self.touches.get_mut(&function.name))
            else {
                self.touches.remove(&function.name);
                return;
            };
            for touch in touches {
                let shared =
                    touch.place.bases.into_iter().filter(|it| !matches!(it, Base::Local(_)));
                known.extend(shared.map(|base| (base, touch.writes)));
            }
        }
    }

    fn note_aliases(&mut self, caller: &Function, memory: &Memory, globals: &BTreeSet<Base>) {
        caller.walk(&mut |node| {
            let Some(call) = node.as_operation() else { return };
            let Opcode::Call(callee) = &call.opcode else { return };
            let arrays: Vec<(usize, Place)> = (call.operands.iter().enumerate())
                .filter(|(_, operand)| caller.values[**operand].bits().is_none())
                .map(|(position, &operand)| (position, memory.place(operand)))
                .collect();
            let found = self.aliases.entry(callee.clone()).or_default();
            for (at, (position, place)) in arrays.iter().enumerate() {
                let later =
                    arrays[at + 1..].iter().map(|(at, it)| (Base::Argument(*at), it.clone()));
                let named = globals.iter().map(|base| (base.clone(), Place::whole(base.clone())));
                let met = later
                    .chain(named)
                    .filter(|(_, it)| memory.overlap(place, it) != Overlap::Never);
                found.extend(met.map(|(base, _)| (*position, base)));
            }
        });
    }

    pub(crate) fn touches(&self, function: &str) -> Option<&BTreeSet<(Base, bool)>> {
        self.touches.get(function)
    }

    pub(crate) fn aliases(&self, function: &str, argument: usize, other: &Base) -> bool {
        self.all_alias
            || self.addressed.contains(function)
            || self.aliases.get(function).is_some_and(|it| it.contains(&(argument, other.clone())))
    }
}
