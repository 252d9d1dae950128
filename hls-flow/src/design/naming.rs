//! Gives a design's function, ports and arrays their names, and the function its signature.

use std::collections::BTreeMap;

use nestfuse_program::{Function, Module, Prototype, Type};

use super::{
    HlsDesign, Passed, Role, Signature, Unsupported, library_function,
    names::{Names, argument_name, source_name},
    signature::obstacle,
};

/// The signals that Bambu gives every module, beside those of its ports.
const SIGNALS: [&str; 5] = ["clock", "reset", "start_port", "done_port", "return_port"];

impl HlsDesign {
    /// Names the function, the ports and the arrays, and declares the function as its source did.
    pub(super) fn named(
        mut self,
        module: &Module,
        top: &Function,
        passed: &[Passed],
    ) -> Result<Self, Unsupported> {
        let prototype = module.spelling.prototypes.get(&top.name);
        let mut names = self.names_in_use(prototype);
        let ports = self.function.arguments().to_vec();
        let mut renamed = BTreeMap::new();
        let others = self.arrays.keys().filter(|array| !ports.contains(array));
        for value in ports.iter().chain(others).copied().collect::<Vec<_>>() {
            let own = source_name(&self.function.values, value);
            let role = self.arrays.get(&value).map(|array| array.role.clone());
            let name = match role.unwrap_or_else(|| Role::Argument(self.scalars[&value])) {
                Role::Argument(position) => names.fresh(&argument_name(top, prototype, position)),
                Role::Result(position) => names.fresh(own.unwrap_or(&format!("result{position}"))),
                Role::Local => names.fresh(own.unwrap_or("buffer")),
                Role::Shared(_) | Role::Global { .. } => names.global(own.unwrap_or("table")),
            };
            let claimed = match self.arrays.get(&value).map(|array| &array.role) {
                Some(&Role::Argument(position)) => top.values.name(top.arguments()[position]),
                _ => self.function.values.name(value),
            };
            renamed.extend(claimed.map(|claimed| (claimed.to_owned(), name.clone())));
            self.function.values.set_name(value, name.as_str());
            self.arrays.entry(value).and_modify(|array| array.name = name);
        }
        for claim in self.function.values.independence.values_mut().flatten() {
            let name = claim.array.take();
            claim.array = name.map(|name| renamed.get(&name).cloned().unwrap_or(name));
        }
        let kept = prototype.filter(|prototype| obstacle(prototype).is_none());
        self.signature = match kept {
            Some(prototype) => {
                Signature::declared(&self, (module, top), prototype, passed, &mut names)?
            }
            None => Signature::plain(&self),
        };
        // Under the source's name, other parameters would link, and then go wrong.
        let differs = kept.is_none() && prototype.is_some() || self.signature.needs_wrapper();
        self.name = if differs {
            names.global(&format!("{}_top", self.source_name()))
        } else {
            self.source_name()
        };
        Ok(Self { names, ..self })
    }

    /// The functions, the types and the signals that the design's file names.
    fn names_in_use(&self, prototype: Option<&Prototype>) -> Names {
        let calls = self.library_calls().into_iter();
        let functions = calls
            .flat_map(|call| [Type::F32, Type::F64].map(|float| library_function(call, &float)));
        let c_types =
            prototype.into_iter().flat_map(|prototype| prototype.arguments.iter().flatten());
        let structs = c_types
            .filter_map(|c_type| Some(Names::default().global(&c_type.member.as_ref()?.structure)));
        let fixed = SIGNALS.map(str::to_owned).into_iter().chain([self.source_name()]);
        Names::without(functions.flatten().chain(structs).chain(fixed))
    }
}
