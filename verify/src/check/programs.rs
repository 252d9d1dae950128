//! The two functions under comparison, and the interface that they share at one sample.

use nestfuse_program::{
    Detail, Function, Kind, Module, Node, Opcode, Origin, Regrouping, Type, walk_mut,
};

use super::Settings;
use crate::{
    Fault,
    code::Storage,
    compile::{Compiled, Pointers, compile},
    interface::{Interface, Owner, reachable},
    interpreter::storage,
};

pub struct Program<'a> {
    pub module: &'a Module,
    pub function: &'a Function,
    /// The function, and all that it calls.
    pub reachable: Vec<&'a Function>,
    /// "first" or "second".
    pub name: &'static str,
}

pub struct Programs<'a> {
    pub sides: [Program<'a>; 2],
    pub settings: &'a Settings,
}

impl<'a> Program<'a> {
    pub fn arguments(&self) -> impl Iterator<Item = &'a Type> + use<'a> {
        let function = self.function;
        function.arguments().iter().map(|&argument| &function.values[argument])
    }

    pub fn walk(&self, mut visit: impl FnMut(&'a Function, &'a Node)) {
        for function in &self.reachable {
            function.walk(&mut |node| visit(function, node));
        }
    }

    pub fn compile(&self, interface: &Interface, pointers: Pointers) -> Result<Compiled, Fault> {
        compile(self.module, self.function, interface, pointers)
    }

    pub fn storages(&self, interface: &Interface) -> Vec<Storage> {
        interface.arrays.iter().map(|array| storage(self.module, array)).collect()
    }

    pub fn stops(&self, fault: &Fault) -> String {
        let origin =
            if fault.origin == Origin::default() { self.function.origin } else { fault.origin };
        format!("the {} program stops at {}: {fault}", self.name, self.module.location(origin))
    }

    /// Its code, with origins that count from each function's own, and the details of that.
    fn normal_form(&self) -> impl PartialEq + use<'a> {
        let of_function = |function: &&'a Function| {
            let mut blocks = function.blocks.clone();
            let mut details: Vec<&Detail> = Vec::new();
            let rebased = |origin: Origin| Origin(origin.0.wrapping_sub(function.origin.0));
            for block in &mut blocks {
                walk_mut(&mut block.nodes, &mut |node| {
                    details.push(self.module.detail(node.origin));
                    node.origin = rebased(node.origin);
                    if let Kind::For(affine) = &mut node.kind {
                        affine.sources.iter_mut().for_each(|source| *source = rebased(*source));
                    }
                });
            }
            let values = (0..function.values.end().0).map(nestfuse_program::ValueId);
            let types: Vec<Type> = values.map(|value| function.values[value].clone()).collect();
            let marks = (&function.values.channels, &function.values.protocols, function.dataflow);
            (blocks, details, types, marks)
        };
        self.reachable.iter().map(of_function).collect::<Vec<_>>()
    }
}

impl<'a> Programs<'a> {
    /// `None` if `after` has no function of this name and type.
    pub fn new(
        before: &'a Module,
        after: &'a Module,
        function: &'a Function,
        settings: &'a Settings,
    ) -> Option<Self> {
        let sides =
            [(before, function, "first"), (after, after.function(&function.name)?, "second")];
        let [first, second] = sides.map(|(module, function, name)| Program {
            module,
            function,
            reachable: reachable(module, function),
            name,
        });
        let is_alike = first.arguments().eq(second.arguments())
            && first.function.results == second.function.results;
        is_alike.then_some(Self { sides: [first, second], settings })
    }

    pub fn before(&self) -> &Program<'a> {
        &self.sides[0]
    }

    /// The leave under which the second program says that it was regrouped, or that the user gives.
    pub fn regrouping(&self) -> Option<Regrouping> {
        let [had, has] = self
            .sides
            .each_ref()
            .map(|side| side.reachable.iter().filter_map(|function| function.regrouped).max());
        let given = self.settings.reassociate.then_some(Regrouping::All);
        has.filter(|_| had != has).max(given)
    }

    pub fn are_identical(&self) -> bool {
        self.sides[0].normal_form() == self.sides[1].normal_form()
    }

    /// Whether the size of an array can decide more than which subscripts are within it.
    pub fn read_sizes(&self) -> bool {
        let mut reads = false;
        for side in &self.sides {
            side.walk(|_, node| {
                reads |= matches!(
                    node.opcode(),
                    Some(
                        Opcode::Dim
                            | Opcode::Metadata
                            | Opcode::Copy
                            | Opcode::Fill
                            | Opcode::View(_)
                    )
                );
            });
        }
        reads
    }

    /// Whether a caller, or a later call, sees the array in both programs.
    pub fn both_keep(&self, owner: &Owner) -> bool {
        let Owner::Global(name) = owner else { return true };
        match self.sides.each_ref().map(|side| side.module.global(name)) {
            [Some(global), Some(_)] => !global.constant,
            [one, other] => one.is_none() && other.is_none(),
        }
    }
}
