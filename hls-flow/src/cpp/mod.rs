//! A design as synthesisable C++, written for a person to read.

mod banks;
mod beats;
mod body;
mod captions;
mod cells;
mod control;
mod floats;
mod folding;
mod helpers;
mod indices;
mod integers;
mod memories;
mod numbers;
mod ports;
mod signs;
mod tasks;
mod term;
mod transfers;
mod uses;

pub(crate) use beats::{Software, stream_definitions};
pub(crate) use helpers::string_literal;
pub(crate) use numbers::type_name;

use nestfuse_target::TargetName;

use crate::{
    design::{Array, Element, Form, HlsDesign, Parameter, Role, Signature},
    tool::bambu,
};
use body::Printer;
pub use helpers::CPP_HELPERS;
use helpers::Helpers;

/// The C++ in one file.
pub fn emit_cpp(design: &HlsDesign, target: TargetName) -> String {
    let signature = &design.signature;
    source(design, target, &(type_definitions(signature) + &stream_definitions(signature)))
}

/// The C++ that includes its [`emit_header`] as `header`, which must be a plain name.
pub fn emit_cpp_with_header(design: &HlsDesign, target: TargetName, header: &str) -> String {
    source(design, target, &format!("\n#include \"{header}\""))
}

/// The declaration of the design's function. It is C too, unless the function's types are those of C++.
pub fn emit_header(design: &HlsDesign) -> String {
    let signature = &design.signature;
    let hardware = signature.head(&design.name(), &signature.parameters) + ";";
    let wrapper = wrapper_head(design).map(|head| in_namespace(signature, head + ";"));
    let mut paragraphs = vec![format!(
        "// Written by nestfuse.\n#ifndef NF_{name}_H\n#define NF_{name}_H\n\n\
         #include <stdbool.h>\n#include <stdint.h>{}",
        type_definitions(signature),
        name = design.source_name(),
    )];
    let mut declarations = Vec::new();
    if signature.has_streams() {
        let (streams, linkage) = (stream_definitions(signature), linkage(signature));
        paragraphs.push(format!("#ifdef __cplusplus{streams}\n\n{linkage}{hardware}\n#endif"));
    } else {
        declarations.push(hardware);
    }
    declarations.extend(wrapper);
    match declarations.join("\n") {
        none if none.is_empty() => {}
        declarations if signature.is_mangled => paragraphs.push(declarations),
        declarations => paragraphs.push(format!(
            "#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{declarations}\n\n#ifdef __cplusplus\n}}\n#endif"
        )),
    }
    paragraphs.join("\n\n") + "\n\n#endif\n"
}

fn source(design: &HlsDesign, target: TargetName, types: &str) -> String {
    let blank = Printer::new(design, &design.signature, target);
    let (functions, mut helpers) = functions(&blank);
    let mut outside = blank.clone();
    let wrapper = wrapper(&mut outside);
    helpers.append(&mut outside.helpers);
    let math = if design.library_calls().is_empty() { "" } else { "#include <math.h>\n" };
    let queues = match design.tasks.fifos.is_empty() || design.signature.has_streams() {
        true => String::new(),
        false => include(&"hls_stream.h"),
    };
    let mut paragraphs = vec![
        format!("// Written by nestfuse for {target}.\n{math}#include <stdint.h>{queues}{types}"),
        preamble(design),
    ];
    let units = bambu::unit_constraints(design).filter(|_| target == TargetName::Bambu);
    paragraphs.extend(units.map(|flag| format!("// For its float units, give Bambu '{flag}'.")));
    let own_units = design.runs_freely().then_some(bambu::OWN_UNITS);
    paragraphs.extend(
        own_units.map(|flag| format!("// Its tasks must share no unit, so give Bambu '{flag}'.")),
    );
    paragraphs.extend(helpers.iter().map(|helper| helper.source().to_owned()));
    for (&value, array) in &design.arrays {
        if let Role::Global { constant, .. } = array.role {
            let (declaration, qualifier) =
                (blank.declaration(value), if constant { "const " } else { "" });
            let cells = initialiser(array, &blank.element(value));
            paragraphs.push(format!("static {qualifier}{declaration} = {cells};"));
        }
    }
    paragraphs.extend(functions);
    paragraphs.extend(wrapper);
    paragraphs.join("\n\n") + "\n"
}

/// Those of the tasks and then the design's own, and the helpers that they use.
fn functions(blank: &Printer) -> (Vec<String>, Helpers) {
    let Printer { design, signature, target, .. } = *blank;
    let procedures = &design.tasks.procedures;
    let (form, nodes) = match procedures.first() {
        Some(top) => (top.form, &top.nodes),
        None => (Form::Sequence, &design.function.blocks[0].nodes),
    };
    let (mut functions, mut helpers) = (Vec::new(), Helpers::new());
    for procedure in tasks::callees_first(procedures, nodes) {
        let mut printer = blank.for_function(&procedure.nodes, false);
        functions.push(printer.task(procedure));
        helpers.append(&mut printer.helpers);
    }
    let (mut printer, mut lines) = (blank.for_function(nodes, true), Vec::new());
    let pragmas = printer.interface_pragmas();
    if target == TargetName::Bambu { &mut lines } else { &mut printer.lines }.extend(pragmas);
    lines.extend(design.runs_freely().then(|| "#pragma HLS dataflow".to_owned()));
    printer.receive_ports(nodes);
    printer.body(form, nodes);
    let head = signature.head(&design.name(), &signature.parameters);
    lines.push(format!("{}{head} {{", linkage(signature)));
    lines.append(&mut printer.lines);
    functions.push(lines.join("\n") + "\n}");
    helpers.append(&mut printer.helpers);
    (functions, helpers)
}

fn preamble(design: &HlsDesign) -> String {
    let (promise, option) = match design.never_overflows.is_empty() {
        true => ("", ""),
        false => (
            "\n// Signed arithmetic is the source's own. It may be done early, where its result is not used.",
            ", \"wrapv\"",
        ),
    };
    format!(
        "// A product and a sum must each be rounded, as in the source.{promise}\n\
         #if defined(__clang__)\n#pragma STDC FP_CONTRACT OFF\n#elif defined(__GNUC__)\n\
         #pragma GCC optimize(\"fp-contract=off\"{option})\n#endif"
    )
}

fn linkage(signature: &Signature) -> &'static str {
    if signature.is_mangled { "" } else { "extern \"C\" " }
}

/// A tool has its own headers for `ap_int` and the like. Any other compiler finds ours beside the design.
fn include(header: &&str) -> String {
    let unless = match *header {
        "hls_stream.h" => " && !defined(NF_THREADS)",
        _ if header.starts_with("ap_") => "",
        _ => return format!("\n#include <{header}>"),
    };
    format!(
        "\n#if __has_include(<{header}>){unless}\n#include <{header}>\n#else\n#include \"{header}\"\n#endif"
    )
}

/// The headers and the structs that the parameters need, beyond `stdint.h`. Each starts a new line.
pub(crate) fn type_definitions(signature: &Signature) -> String {
    let mut text: String = signature.headers().iter().map(include).collect();
    let mut defined = Vec::new();
    for parameter in signature.all() {
        if let Some(name) = parameter.structure.as_ref().filter(|name| !defined.contains(name)) {
            defined.push(name);
            text += &format!("\n\ntypedef struct {name} {{\n");
            for field in &parameter.fields {
                text += &format!(
                    "  {} {};\n",
                    field.element.name(),
                    field.member.as_deref().unwrap_or_default()
                );
            }
            text += &format!("}} {name};");
        }
    }
    text
}

fn wrapper_head(design: &HlsDesign) -> Option<String> {
    let signature = &design.signature;
    let as_array =
        |parameter: &Parameter| Parameter { stream: None, banks: None, ..parameter.clone() };
    let own: Vec<Parameter> = signature.split_at_globals().0.iter().map(as_array).collect();
    signature.needs_wrapper().then(|| signature.head(&design.source_name(), &own))
}

fn in_namespace(signature: &Signature, text: String) -> String {
    signature
        .namespace
        .iter()
        .rfold(text, |inner, name| format!("namespace {name} {{\n{inner}\n}}"))
}

/// Hardware is in no namespace, and takes globals through ports and arrays through streams. This function has the source's signature.
fn wrapper(printer: &mut Printer) -> Option<String> {
    let design = printer.design;
    let (signature, head) = (&design.signature, wrapper_head(design)?);
    let (own, globals) = signature.split_at_globals();
    let mut lines = vec![format!(
        "// For software that calls it as the source did. The hardware is {}.",
        design.name()
    )];
    let mut arguments: Vec<String> = own.iter().map(|parameter| parameter.name.clone()).collect();
    for (parameter, initial) in globals.iter().zip(&signature.globals) {
        lines.push(match initial {
            Some(array) => {
                format!(
                    "{} = {};",
                    global_declaration(parameter),
                    initialiser(array, &parameter.fields[0].element)
                )
            }
            None => format!("extern {};", global_declaration(parameter)),
        });
        arguments.push(format!(
            "{}{}",
            if parameter.is_pointer() { "&" } else { "" },
            parameter.name
        ));
    }
    let (mut before, mut after) = (Vec::new(), Vec::new());
    if !design.limits.is_empty() {
        printer.receive_numbers();
        before.extend(printer.lines.iter().map(|line| line.trim_start().to_owned()));
    }
    for (parameter, argument) in signature.parameters.iter().zip(&mut arguments) {
        if parameter.stream.is_some() {
            let array = std::mem::replace(argument, parameter.software_stream());
            let [filling, emptying] = parameter.through_stream(&array, printer);
            before.extend(filling);
            after.extend(emptying);
        } else if let Some(banks) = parameter.software_banks() {
            let [dealing, gathering] = parameter.through_banks(&std::mem::replace(argument, banks));
            before.extend(dealing);
            after.extend(gathering);
        }
    }
    let call = format!("{}({});", design.name(), arguments.join(", "));
    let body = match (&signature.returned, before.is_empty()) {
        (None, true) => format!(" {call} "),
        (Some(_), true) => format!(" return {call} "),
        (None, false) => indented(&[before, vec![call], after].concat()),
        (Some(_), false) => {
            let (call, end) =
                (format!("const auto nf_result = {call}"), "return nf_result;".to_owned());
            indented(&[before, vec![call], after, vec![end]].concat())
        }
    };
    lines.push(in_namespace(signature, format!("{}{head} {{{body}}}", linkage(signature))));
    Some(lines.join("\n"))
}

fn indented(statements: &[String]) -> String {
    format!("\n  {}\n", statements.join("\n  "))
}

pub(crate) fn global_declaration(parameter: &Parameter) -> String {
    let shape = parameter.shape.as_deref().unwrap_or_default();
    format!("{} {}{}", parameter.qualified_type(), parameter.name, dimensions(shape))
}

/// C++ has no array of size 0.
pub(crate) fn dimensions(shape: &[i64]) -> String {
    shape.iter().map(|size| format!("[{}]", size.max(&1))).collect()
}

fn initialiser(array: &Array, element: &Element) -> String {
    let items = array
        .initial_cells()
        .map(|cell| element.value(&numbers::literal(cell, &array.element)).text);
    match array.shape[..] {
        [_, .., row @ 1..=16] => braced(items, row as usize),
        _ => braced(items, 8),
    }
}

/// The items of an initialiser, a few to a line.
pub(crate) fn braced(items: impl ExactSizeIterator<Item = String>, in_a_line: usize) -> String {
    let mut text = String::from(if items.len() > in_a_line { "{\n  " } else { "{" });
    for (position, item) in items.enumerate() {
        if position > 0 {
            text += if position % in_a_line == 0 { ",\n  " } else { ", " };
        }
        text += &item;
    }
    text + "}"
}
