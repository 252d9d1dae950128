//! The part of a testbench that knows the design's signature: each port's memory, and the call.
//!
//! A port of a built-in type is passed as it is. A struct or a class is staged: its numbers are copied
//! in before each call, and out after it. A stream is then filled from that memory, or emptied into it.

use nestfuse_program::Expr;

use crate::{
    cpp::{Software, dimensions, global_declaration, stream_definitions, type_definitions},
    design::{Array, Content, Element, HlsDesign, Parameter, Signature},
};

use super::subject::Feed;

#[derive(Clone, Copy)]
pub struct Harness<'a> {
    pub design: &'a HlsDesign,
    pub signature: &'a Signature,
    pub feeds: &'a [Feed],
}

pub fn memory_name(array: &Array) -> String {
    format!("nf_port_{}", array.name)
}

/// One number is kept as an array of one.
fn storage(parameter: &Parameter, name: &str) -> String {
    let shape = parameter.shape.as_deref().filter(|shape| !shape.is_empty()).unwrap_or(&[1]);
    format!("static {} {name}{};", parameter.type_name(), dimensions(shape))
}

impl Software for Harness<'_> {
    fn size(&mut self, size: &Expr) -> String {
        size.evaluate(&|port| self.design.limits[&port].tested).unwrap_or(0).to_string()
    }

    fn check(&self, condition: &str, fault: &str) -> Option<String> {
        let report = format!("printf(\"ERROR: after call %d, {fault}\\n\", nf_now.call + 1);");
        Some(format!("if (!({condition}) && !nf_now.failures++) {report}"))
    }
}

impl Harness<'_> {
    /// What is passed for a size.
    fn size_of(&self, content: Content) -> Option<i64> {
        match content {
            Content::Size(size) => Some(size),
            Content::Port(port) => Some(self.design.limits.get(&port)?.tested),
        }
    }

    pub fn prototype(&self) -> String {
        let linkage = if self.signature.is_mangled { "" } else { "NF_EXTERN " };
        let head = self.signature.head(&self.design.name(), &self.signature.parameters);
        let types = type_definitions(self.signature) + &stream_definitions(self.signature);
        let mut lines = vec![types, format!("{linkage}{head};")];
        // The design's file refers to these, and leaves them for another to define.
        let globals = self.signature.split_at_globals().1.iter().zip(&self.signature.globals);
        for (parameter, _) in globals.filter(|(_, definition)| definition.is_none()) {
            lines.push(format!("extern {0};\n{0} = {{}};", global_declaration(parameter)));
        }
        lines.join("\n")
    }

    /// The memory of the testbench's port for what a field carries.
    fn memory(&self, content: Content) -> Option<String> {
        let (Content::Port(value), None) = (content, self.size_of(content)) else { return None };
        let ports = self.design.ports();
        let port = ports.iter().find(|port| port.value == value)?;
        let feed = self.feeds.iter().find(|feed| feed.array.role == port.role);
        Some(memory_name(&feed.expect("a rewrite has no port that its input lacks").array))
    }

    /// What is passed for a parameter, unless it is a size.
    fn variable(&self, parameter: &Parameter) -> Option<String> {
        match parameter.is_staged() {
            true => Some(format!("nf_staged_{}", parameter.name)),
            false => self.memory(parameter.fields[0].content),
        }
    }

    pub fn memories(&self) -> Vec<String> {
        let passed = self
            .signature
            .all()
            .filter_map(|parameter| Some((parameter, self.variable(parameter)?)));
        let passed: Vec<(&Parameter, String)> = passed.collect();
        let mut lines: Vec<String> =
            passed.iter().map(|(parameter, name)| storage(parameter, name)).collect();
        for Feed { array, .. } in self.feeds {
            let name = memory_name(array);
            if passed.iter().all(|(_, other)| *other != name) {
                let element = Element::standard(&array.element).name();
                lines.push(format!("static {element} {name}{};", dimensions(&[array.cells()])));
            }
        }
        lines
    }

    /// Tells Bambu's simulator the size of each array.
    pub fn sizes(&self) -> Vec<String> {
        let sizes = |parameter: &Parameter| match &parameter.banks {
            Some(banks) => {
                let size = format!("sizeof({}{})", parameter.type_name(), dimensions(&banks.shape));
                vec![Some(size); banks.names.len()]
            }
            None => {
                let is_array = parameter.shape.is_some() && parameter.stream.is_none();
                let name = self.variable(parameter).filter(|_| is_array);
                vec![name.map(|name| format!("sizeof {name}"))]
            }
        };
        let sizes = self.signature.parameters.iter().flat_map(sizes).enumerate();
        sizes.filter_map(|(at, size)| Some(format!("NF_DECLARE_SIZE({at}, {});", size?))).collect()
    }

    fn argument(&self, parameter: &Parameter) -> String {
        match (self.variable(parameter), self.size_of(parameter.fields[0].content)) {
            _ if parameter.stream.is_some() => parameter.software_stream(),
            _ if parameter.banks.is_some() => parameter.software_banks().unwrap_or_default(),
            (None, Some(size)) => size.to_string(),
            (name, _) if parameter.dimensions().is_empty() => name.unwrap_or_default() + "[0]",
            (name, _) => name.unwrap_or_default(),
        }
    }

    /// The statements of one call.
    pub fn call(&self) -> Vec<String> {
        let Signature { parameters, returned, .. } = self.signature;
        let arguments: Vec<String> =
            parameters.iter().map(|parameter| self.argument(parameter)).collect();
        let result =
            returned.as_ref().map(|returned| self.argument(returned) + " = ").unwrap_or_default();
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for parameter in self.signature.all().filter(|parameter| parameter.is_staged()) {
            let each = format!("for (long nf_at = 0; nf_at < {}; nf_at++)", parameter.cells());
            for field in &parameter.fields {
                let staged = format!(
                    "(({} *)nf_staged_{})[nf_at]{}",
                    parameter.type_name(),
                    parameter.name,
                    field.suffix()
                );
                let plain = Element::standard(&field.element.of_type);
                if let Some(cell) = self.memory(field.content).map(|memory| memory + "[nf_at]") {
                    before.push(format!(
                        "{each} {}",
                        field.element.assignment(&staged, &plain.read(&cell, true))
                    ));
                    after.push(format!(
                        "{each} {}",
                        plain.assignment(&cell, &field.element.read(&staged, true))
                    ));
                } else if let Some(size) = self.size_of(field.content) {
                    before.push(format!("{each} {staged} = {size};"));
                }
            }
        }
        let [filling, emptying] = self.streams();
        let call = format!("{result}{}({});", self.design.name(), arguments.join(", "));
        [before, filling, vec![call], emptying, after].concat()
    }

    /// The statements that fill the streams and banks before a call, and those that empty and check them after it.
    fn streams(&self) -> [Vec<String>; 2] {
        let (mut filling, mut emptying) = (Vec::new(), Vec::new());
        for parameter in &self.signature.parameters {
            let array = self.variable(parameter).unwrap_or_default();
            let [before, after] = parameter.through_stream(&array, &mut { *self });
            let [dealing, gathering] = parameter.through_banks(&array);
            filling.extend([before, dealing].concat());
            emptying.extend([after, gathering].concat());
        }
        [filling, emptying]
    }
}
