//! How the source spelled things: the names of values, the labels of loops, and the types of C.

use melior::ir::{Attribute, OperationRef, operation::OperationLike};
use nestfuse_program::{CType, Function, Member, Module, Origin, Prototype};

use crate::{
    directives::number,
    raw::{
        attributes::{elements, entries},
        ir, locations,
    },
    read::{Origins, arguments_of, blocks_of, text},
};

/// On a function from C or C++: which of the two gives it its linkage.
const LINKAGE: &str = "nestfuse.c_linkage";
/// On a function from C++: the namespace that it is in.
const NAMESPACE: &str = "nestfuse.c_namespace";
/// On an argument, a result or a global: the type that C gave it.
const C_TYPE: &str = "nestfuse.c_type";
/// On a loop: its label in C.
const LABEL: &str = "nestfuse.label";

/// The name of the counter of a loop operation.
pub fn counter_name<'c>(operation: OperationRef<'c, 'c>) -> Option<String> {
    let body = *blocks_of(operation).first()?.first()?;
    locations::value_name(*arguments_of(body).first()?)
}

/// `origins` are those of `module`.
pub fn read_spelling(module: &mut Module, origins: &Origins) {
    let spelling = &mut module.spelling;
    for (&operation, origin) in origins.iter().zip((0..).map(Origin)) {
        spelling.labels.extend(text(operation, LABEL).map(|label| (origin, label)));
        let parts = locations::fused_parts(operation.location());
        if !parts.is_empty() {
            spelling.fused_locations.insert(origin, parts.into_iter().map(ir::position).collect());
        }
    }
    for function in &module.functions {
        let prototype = read_prototype(origins[function.origin.0 as usize], function);
        spelling.prototypes.extend(prototype.map(|prototype| (function.name.clone(), prototype)));
    }
    for global in &module.globals {
        let c_type = origins[global.origin.0 as usize].attribute(C_TYPE).ok().and_then(read_c_type);
        spelling.global_types.extend(c_type.map(|c_type| (global.name.clone(), c_type)));
    }
}

fn read_prototype(operation: OperationRef, function: &Function) -> Option<Prototype> {
    let is_mangled = text(operation, LINKAGE)? == "C++";
    let argument = |position| read_c_type(ir::argument_attribute(operation, position, C_TYPE)?);
    let result = || {
        let attributes = *elements(operation.attribute("res_attrs").ok()?).first()?;
        read_c_type(entry(attributes, C_TYPE)?)
    };
    let arguments = (0..function.arguments().len()).map(argument).collect();
    let namespace = text(operation, NAMESPACE).unwrap_or_default();
    Some(Prototype { is_mangled, arguments, result: result(), namespace })
}

/// The name of the struct parameter that an argument is a member of.
pub fn parameter_of_member(function: OperationRef, position: usize) -> Option<String> {
    Some(read_c_type(ir::argument_attribute(function, position, C_TYPE)?)?.member?.parameter)
}

fn entry<'c>(dictionary: Attribute<'c>, name: &str) -> Option<Attribute<'c>> {
    entries(dictionary).into_iter().find_map(|(key, value)| (key == name).then_some(value))
}

fn read_c_type(dictionary: Attribute) -> Option<CType> {
    let word = |name: &str| ir::string(entry(dictionary, name)?);
    let has = |name: &str| entry(dictionary, name).is_some();
    let member = || {
        Some(Member {
            structure: word("struct")?,
            parameter: word("parameter").unwrap_or_default(),
            name: word("member")?,
            rank: entry(dictionary, "member_rank").and_then(number).unwrap_or(0),
        })
    };
    let size = |tie: Attribute| match elements(tie)[..] {
        [argument, added] => Some((number(argument)?.try_into().ok()?, number(added)?)),
        _ => None,
    };
    Some(CType {
        element: word("element")?,
        is_const: has("const"),
        is_reference: has("reference"),
        is_stream: has("stream"),
        is_word: has("word"),
        member: member(),
        sizes: entry(dictionary, "sizes").into_iter().flat_map(elements).map(size).collect(),
    })
}
