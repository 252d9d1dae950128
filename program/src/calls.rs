//! What each function of a module does to its callers' memory, and which of its arguments may overlap.
//!
//! Arguments may overlap unless they are marked, every call is in view and passes separate arrays, or an
//! [`Assumption`] covers the callers that are out of view. A call in view outweighs an assumption.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Assumption, Base, Function, Linkage, Separation};

/// The default is for a function on its own whose arguments are separate memories. Any call may do anything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calls {
    pub(crate) summaries: BTreeMap<String, Summary>,
    pub(crate) linkage: Linkage,
    pub(crate) assumption: Assumption,
    /// The globals whose address some function lets out.
    pub(crate) leaked_globals: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Summary {
    pub(crate) callers: Callers,
    /// Each base that it reads or, if `true`, writes. `None` if it may do anything.
    pub(crate) touches: Option<BTreeSet<(Base, bool)>>,
    /// An argument, and a later argument or a global that it touches and that a call in view may give the same memory.
    pub(crate) passed_together: BTreeSet<(usize, Base)>,
    /// The arguments in those pairs, each with whether its partner is an argument too.
    pub(crate) shared: BTreeSet<(usize, bool)>,
    /// The array arguments that are addresses in one shared memory.
    pub(crate) on_bus: BTreeSet<usize>,
    /// The bases whose address it lets out.
    pub(crate) leaked: BTreeSet<Base>,
    /// The bases that it gives new strides, and so may access beyond their own cells.
    pub(crate) reinterpreted: BTreeSet<Base>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Callers {
    #[default]
    InView,
    /// Those in view, and whatever uses the module: it may be a design's top function.
    Outside,
    /// Some are in the module, and cannot be followed.
    Hidden,
}

impl Calls {
    /// For functions of which nothing else may be read: not their callers, callees or globals.
    pub fn unseen(functions: &[Function], assumption: Assumption) -> Self {
        let hidden = Summary { callers: Callers::Hidden, ..Summary::default() };
        let summaries = functions.iter().map(|function| (function.name.clone(), hidden.clone()));
        Self { summaries: summaries.collect(), assumption, ..Self::default() }
    }

    pub(crate) fn touches(&self, function: &str) -> Option<&BTreeSet<(Base, bool)>> {
        self.summaries.get(function)?.touches.as_ref()
    }

    pub fn is_reinterpreted(&self, function: &Function, base: &Base) -> bool {
        let in_any = |summary: &Summary| summary.reinterpreted.contains(base);
        match base {
            Base::Global(_) => self.summaries.values().any(in_any),
            _ => self.summaries.get(&function.name).is_some_and(in_any),
        }
    }

    /// Whether an argument with no mark may overlap `other`, a later argument or a global.
    pub(crate) fn aliases(&self, function: &str, argument: usize, other: &Base) -> bool {
        let Some(summary) = self.summaries.get(function) else { return false };
        self.assumption == Assumption::Overlapping
            || summary.passed_together.contains(&(argument, other.clone()))
            || self.is_open(function, other) && self.assumed(function, argument, other).is_empty()
    }

    /// Whether a caller out of view could pass the memory of `other` to `function`.
    pub(crate) fn is_open(&self, function: &str, other: &Base) -> bool {
        let Linkage { referenced, internal, constant } = &self.linkage;
        let is_within_reach = match other {
            // An argument that overlaps a constant cannot be written there, so no order matters.
            Base::Global(name) if constant.contains(name) => false,
            Base::Global(name) => {
                !internal.contains(name)
                    || referenced.contains(name)
                    || self.leaked_globals.contains(name)
            }
            _ => true,
        };
        is_within_reach
            && self.summaries.get(function).is_some_and(|known| known.callers != Callers::InView)
    }

    /// The marks, by argument, that record the assumption that `argument` and `other` are separate.
    /// Empty if that is not assumed.
    pub(crate) fn assumed(
        &self,
        function: &str,
        argument: usize,
        other: &Base,
    ) -> Vec<(usize, Separation)> {
        let Some(Summary { callers, shared, on_bus, .. }) = self.summaries.get(function) else {
            return Vec::new();
        };
        match (self.assumption, other) {
            (Assumption::Ports | Assumption::Bus, &Base::Argument(later))
                if *callers == Callers::Outside
                    && !shared.iter().any(|&(_, with_argument)| with_argument) =>
            {
                // Two arrays on the bus may overlap, so neither can be marked a port. The others say more.
                let mark = if on_bus.is_empty() { Separation::Port } else { Separation::Asserted };
                let off_bus = [argument, later].into_iter().filter(|at| !on_bus.contains(at));
                off_bus.map(|position| (position, mark)).collect()
            }
            (Assumption::Separate, _) => (std::iter::once(argument).chain(other.position()))
                .filter(|&position| {
                    shared.range((position, false)..=(position, true)).next().is_none()
                })
                .map(|position| (position, Separation::Asserted))
                .collect(),
            _ => Vec::new(),
        }
    }
}
