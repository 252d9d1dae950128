//! The functions of tasks, and the regions that call them.

use std::collections::BTreeMap;

use nestfuse_program::{Node, Opcode, Operation, Type, ValueId, walk};

use super::{
    body::{Held, Printer},
    dimensions,
    helpers::Helper,
    term::{Integer, Term},
};
use crate::design::{Form, Parameter, Procedure};

/// What a function is passed for some of its arrays.
enum Passed<'a> {
    /// A parameter of the design, with all its members.
    Port(&'a Parameter),
    Local {
        array: ValueId,
        is_written: bool,
    },
}

impl<'a> Printer<'a> {
    fn passed(&self, procedure: &Procedure) -> Vec<Passed<'a>> {
        let is_used =
            |own: &&Parameter| own.ports().any(|port| procedure.arrays.contains_key(&port));
        let ports = self.signature.all().filter(is_used).map(Passed::Port);
        let locals =
            procedure.arrays.iter().filter(|(array, _)| !self.design.arrays[array].is_port());
        ports
            .chain(locals.map(|(&array, &is_written)| Passed::Local { array, is_written }))
            .collect()
    }

    /// The whole function of a procedure other than the design's own.
    pub fn task(&mut self, procedure: &'a Procedure) -> String {
        let mut declarations = Vec::new();
        for passed in self.passed(procedure) {
            declarations.push(match passed {
                Passed::Port(parameter) => self.port_of_task(parameter, &procedure.nodes),
                Passed::Local { array, is_written } => self.array_of_task(array, is_written),
            });
        }
        declarations.extend(procedure.scalars.iter().map(|&scalar| self.scalar_of_task(scalar)));
        self.body(procedure.form, &procedure.nodes);
        format!(
            "static void {}({}) {{\n{}\n}}",
            procedure.name,
            declarations.join(", "),
            self.lines.join("\n")
        )
    }

    fn port_of_task(&mut self, parameter: &Parameter, nodes: &[Node]) -> String {
        self.partition_port(parameter);
        self.receive_arrays(parameter, nodes);
        match parameter.shape {
            Some(_) => parameter.declaration(),
            None => format!("{} &{}", parameter.type_name(), parameter.name),
        }
    }

    fn array_of_task(&mut self, array: ValueId, is_written: bool) -> String {
        let described = &self.design.arrays[&array];
        let (name, element) = (&described.name, self.places[&array].element.name());
        match self.design.tasks.fifos.get(&array) {
            Some(fifos) if fifos.lanes.is_empty() => format!("hls::stream<{element}> &{name}"),
            Some(_) => self.fifo_declaration(array),
            None if described.shape.is_empty() => {
                format!("{element} {}{name}", if is_written { "&" } else { "" })
            }
            None => {
                self.partition(array, name);
                format!("{}{}", if is_written { "" } else { "const " }, self.declaration(array))
            }
        }
    }

    fn scalar_of_task(&mut self, scalar: ValueId) -> String {
        let is_port = self.design.function.arguments().contains(&scalar);
        let name = match self.source_name(scalar) {
            Some(name) if is_port => name,
            wanted => self.names.fresh(wanted.as_deref().unwrap_or("given")),
        };
        let (spelled, term) = match self.design.ranges.is_narrow(scalar) {
            true => {
                let range = self.design.ranges.of_expr(&scalar.into());
                ("int".to_owned(), Term::primary(&name, &Type::Index).holding(Integer::INT, range))
            }
            false => (self.element(scalar).name(), self.element(scalar).read(&name, false)),
        };
        self.named.insert(scalar, Held { term, reads: Default::default() });
        format!("{spelled} {name}")
    }

    pub fn fifo_declaration(&self, array: ValueId) -> String {
        let lanes = self.design.tasks.fifos[&array].lanes.iter();
        let lanes: Vec<i64> = lanes.map(|(_, partition, _)| partition.banks()).collect();
        let (element, name) =
            (self.places[&array].element.name(), &self.design.arrays[&array].name);
        format!("hls::stream<{element}> {name}{}", dimensions(&lanes))
    }

    /// The statements of a function.
    pub fn body(&mut self, form: Form, nodes: &'a [Node]) {
        self.build_globals(nodes);
        self.has_region_loop = form == Form::RegionInLoop;
        if form == Form::Region { self.region(nodes) } else { self.nodes(nodes) }
    }

    /// `nodes` are allocations and constants, and then calls.
    pub fn region(&mut self, nodes: &'a [Node]) {
        let is_call = |node: &Node| matches!(node.opcode(), Some(Opcode::Call(_)));
        let (declarations, calls) = nodes.split_at(nodes.iter().position(is_call).unwrap_or(0));
        self.vitis_pragma("dataflow");
        self.helpers.insert(Helper::Tasks);
        self.nodes(declarations);
        // The tasks must have ended before the result is returned.
        let returned = self.signature.returned.as_ref().filter(|_| self.is_top);
        if let Some(returned) = returned {
            self.line(format!("{} {};", returned.type_name(), returned.name));
            self.line("{".to_owned());
            self.depth += 1;
        }
        self.line("nf_tasks;".to_owned());
        for (task, call) in
            calls.iter().filter_map(|node| self.call(node.as_operation()?)).collect::<Vec<_>>()
        {
            let after: Vec<&str> = task.after.iter().map(String::as_str).collect();
            self.line(match after[..] {
                [] => format!("nf_task({call});"),
                _ => format!("nf_task_after(\"{}\", {call});", after.join(" ")),
            });
        }
        if let Some(returned) = returned {
            self.depth -= 1;
            self.line("}".to_owned());
            self.line(format!("return {};", returned.name));
        }
    }

    /// The callee, and the expression that calls it.
    pub fn call(&mut self, operation: &Operation) -> Option<(&'a Procedure, String)> {
        let Opcode::Call(name) = &operation.opcode else { return None };
        let procedure = self.design.tasks.procedure(name)?;
        self.settle_all();
        let array = |passed: Passed| match passed {
            Passed::Port(parameter) => parameter.name.clone(),
            Passed::Local { array, .. } => self.design.arrays[&array].name.clone(),
        };
        let mut arguments: Vec<String> = self.passed(procedure).into_iter().map(array).collect();
        for &scalar in &operation.operands {
            let term = self.take(scalar);
            arguments.push(self.element(scalar).value(&term).text);
        }
        Some((procedure, format!("{name}({})", arguments.join(", "))))
    }
}

/// The order in which C++ needs them: each before its caller, and the tasks of a region as they are called.
pub fn callees_first<'a>(procedures: &'a [Procedure], nodes: &[Node]) -> Vec<&'a Procedure> {
    let by_name: BTreeMap<&str, &Procedure> =
        procedures.iter().map(|own| (own.name.as_str(), own)).collect();
    let mut ordered = Vec::new();
    walk(nodes, &mut |node| {
        if let Some(&callee) = node.as_call().and_then(|(name, _)| by_name.get(name)) {
            ordered.extend(callees_first(procedures, &callee.nodes));
            ordered.push(callee);
        }
    });
    ordered
}
