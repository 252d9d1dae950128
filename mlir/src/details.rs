//! The attributes that the tree leaves out, sorted by what they mean to a comparison.
//!
//! Each is read by the tree, a hint that changes no result, a flag, or foreign. One that is none of
//! these and belongs to the operation's own definition leaves the operation unread.

use melior::ir::{Attribute, OperationRef, operation::OperationLike};
use nestfuse_program::{Detail, Geometry};

use crate::{
    directives::number,
    raw::{
        attributes::{self, elements, entries, permutation, static_numbers},
        ir::spelled,
    },
};

/// Those that the tree, or [`read_geometry`], holds the whole meaning of.
const READ: [&str; 33] = [
    "callee",
    "cast",
    "condition",
    "constant",
    "function_type",
    "initial_value",
    "lowerBoundMap",
    "lowerBoundsGroups",
    "lowerBoundsMap",
    "map",
    "msg",
    "name",
    "operandSegmentSizes",
    "permutation",
    "predicate",
    "reassociation",
    "reductions",
    "resultSegmentSizes",
    "roundingmode",
    "static_offsets",
    "static_output_shape",
    "static_sizes",
    "static_strides",
    "step",
    "steps",
    "sym_name",
    "sym_visibility",
    "type",
    "unsignedCmp",
    "upperBoundMap",
    "upperBoundsGroups",
    "upperBoundsMap",
    "value",
];

/// Ours direct the tools. The checker reads the marks of separation from the tree.
fn is_hint(name: &str) -> bool {
    name.starts_with("nestfuse.") || ["nontemporal", "no_inline"].contains(&name)
}

/// The words between the brackets of an attribute such as `#arith.overflow<nsw, nuw>`.
fn flag_names(attribute: Attribute) -> Vec<String> {
    let text = spelled(attribute);
    let words = text.split(['<', ',', ' ', '>']).skip(1);
    words.filter(|word| !["", "none"].contains(word)).map(str::to_owned).collect()
}

/// Whether its fastmath flags let it be regrouped with others of its kind.
pub fn allows_regrouping(operation: OperationRef) -> bool {
    operation.has_attribute("fastmath")
        && operation.attribute("fastmath").is_ok_and(|flags| {
            flag_names(flags).iter().any(|flag| flag == "reassoc" || flag == "fast")
        })
}

/// The attributes of each argument, or of each result.
fn positional(what: &str, attribute: Attribute) -> Vec<String> {
    let of_one = |(position, dictionary)| {
        let foreign = entries(dictionary).into_iter().filter(|(name, _)| !is_hint(name));
        foreign.map(move |(name, value)| format!("{name} = {} on {what}{position}", spelled(value)))
    };
    elements(attribute).into_iter().enumerate().flat_map(of_one).collect()
}

pub fn read_detail(operation: OperationRef, operation_name: &str) -> Detail {
    let mut detail =
        Detail { geometry: read_geometry(operation, operation_name), ..Detail::default() };
    for (name, value) in attributes::of_operation(operation) {
        let inherent = operation.has_inherent_attribute(&name);
        match name.as_str() {
            _ if is_hint(&name) || inherent && READ.contains(&name.as_str()) => {}
            "condition" if operation_name == "affine.if" => {}
            "overflowFlags" if inherent => {
                let names = flag_names(value);
                detail.flags.no_signed_wrap = names.iter().any(|flag| flag == "nsw");
                detail.flags.no_unsigned_wrap = names.iter().any(|flag| flag == "nuw");
            }
            "fastmath" if inherent => detail.flags.fastmath.extend(flag_names(value)),
            "isExact" if inherent => detail.flags.exact = true,
            "arg_attrs" => detail.foreign.extend(positional("arg", value)),
            "res_attrs" => detail.foreign.extend(positional("result", value)),
            "alignment" if operation_name.starts_with("memref.alloc") => {
                detail.alignment = number(value);
            }
            _ => {
                detail.foreign.insert(format!("{name} = {}", spelled(value)));
                if inherent && name != "alignment" {
                    detail.unread = Some(name);
                }
            }
        }
    }
    detail
}

fn read_geometry(operation: OperationRef, operation_name: &str) -> Option<Geometry> {
    let attribute = |name: &str| operation.attribute(name).ok();
    let groups = || {
        let groups = elements(attribute("reassociation")?);
        Some(groups.into_iter().map(|group| elements(group).len()).collect())
    };
    Some(match operation_name {
        "memref.subview" | "memref.reinterpret_cast" => Geometry::Slice {
            offsets: static_numbers(attribute("static_offsets")?)?,
            sizes: static_numbers(attribute("static_sizes")?)?,
            strides: static_numbers(attribute("static_strides")?)?,
        },
        "memref.collapse_shape" => Geometry::Collapse { groups: groups()? },
        "memref.expand_shape" => Geometry::Expand {
            groups: groups()?,
            sizes: static_numbers(attribute("static_output_shape")?)?,
        },
        "memref.transpose" => Geometry::Permutation(permutation(attribute("permutation")?)?),
        _ => return None,
    })
}
