//! The parameters of a design's function: their declarations, their pragmas, and the checks on entry.

use std::collections::BTreeSet;

use nestfuse_program::{Node, Protocol, ValueId, walk};
use nestfuse_target::TargetName;

use super::{
    body::{Held, Place, Printer},
    dimensions,
    helpers::{Helper, assertion},
    term::Term,
};
use crate::design::{Content, Field, Limit, Parameter, Signature};

impl Field {
    /// What follows a cell of its parameter.
    pub fn suffix(&self) -> String {
        self.member.as_ref().map(|member| format!(".{member}")).unwrap_or_default()
    }
}

impl Parameter {
    pub fn type_name(&self) -> String {
        self.structure.clone().unwrap_or_else(|| self.fields[0].element.name())
    }

    pub fn qualified_type(&self) -> String {
        let qualifiers = [(self.is_const, "const "), (self.is_volatile, "volatile ")];
        let qualifiers = qualifiers.iter().filter(|(is_set, _)| *is_set).map(|&(_, word)| word);
        qualifiers.collect::<String>() + &self.type_name()
    }

    /// Whether it is an array of one cell, as a pointer to one number is.
    pub fn is_pointer(&self) -> bool {
        self.shape.as_ref().is_some_and(Vec::is_empty) && !self.is_reference
    }

    /// The brackets after its name.
    pub fn dimensions(&self) -> String {
        dimensions(if self.is_pointer() { &[1] } else { self.shape.as_deref().unwrap_or_default() })
    }

    pub fn cells(&self) -> i64 {
        self.shape.iter().flatten().product()
    }

    pub fn declaration(&self) -> String {
        if let Some(of_type) = self.stream_type() {
            return format!("{of_type} &{}", self.name);
        } else if let Some(banks) = &self.banks {
            let each = banks.declarators().map(|own| format!("{} {own}", self.qualified_type()));
            return each.collect::<Vec<_>>().join(", ");
        }
        let (name, dimensions) = (&self.name, self.dimensions());
        let declarator = match (self.is_reference, dimensions.is_empty()) {
            (false, _) => format!("{name}{dimensions}"),
            (true, true) => format!("&{name}"),
            (true, false) => format!("(&{name}){dimensions}"),
        };
        format!("{} {declarator}", self.qualified_type())
    }

    /// The arguments for `nf_require_apart`.
    fn extent(&self) -> String {
        let address = if self.dimensions().is_empty() { "&" } else { "" };
        let cast = if self.is_volatile { "(const void *)" } else { "" };
        format!("{cast}{address}{}, {} * sizeof({})", self.name, self.cells(), self.type_name())
    }
}

impl Signature {
    /// The head of a function of this name, which takes `parameters`.
    pub fn head(&self, name: &str, parameters: &[Parameter]) -> String {
        let returned = self.returned.as_ref().map_or("void".to_owned(), Parameter::type_name);
        let declarations: Vec<String> = parameters.iter().map(Parameter::declaration).collect();
        let list =
            if declarations.is_empty() { "void".to_owned() } else { declarations.join(", ") };
        format!("{returned} {name}({list})")
    }

    pub fn parameter_of(&self, port: ValueId) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.ports().any(|own| own == port))
    }
}

impl Printer<'_> {
    pub fn interface_pragmas(&self) -> Vec<String> {
        let buses = self.design.buses();
        let modes = self.signature.parameters.iter().filter_map(|parameter| {
            let port = parameter.ports().next().filter(|_| parameter.shape.is_some());
            let bus = buses.iter().find(|bus| port.is_some_and(|port| bus.contains(&port)));
            let bus = bus.and_then(|bus| self.signature.parameter_of(*bus.first()?));
            let protocol = port.map(|port| self.design.protocol(port));
            match self.target {
                TargetName::Vitis => self.vitis_mode(parameter, protocol, bus),
                TargetName::Bambu => bambu_mode(&parameter.name, protocol?, bus),
                TargetName::Cpu => None,
            }
        });
        let has_control = self.target == TargetName::Vitis && self.design.has_control_bus();
        let control = has_control.then(|| on_control_bus("return"));
        modes.chain(control).map(|mode| format!("#pragma HLS interface {mode}")).collect()
    }

    /// `protocol` is `None` for a number. `bus` is the first parameter that shares its bus.
    fn vitis_mode(
        &self,
        parameter: &Parameter,
        protocol: Option<Protocol>,
        bus: Option<&Parameter>,
    ) -> Option<String> {
        let (name, has_control) = (&parameter.name, self.design.has_control_bus());
        Some(match protocol {
            // A reference to one number is no memory.
            None | Some(Protocol::Memory) if parameter.dimensions().is_empty() => {
                return has_control.then(|| on_control_bus(name));
            }
            None | Some(Protocol::Memory) => {
                let storage = self.design.function.values.build(parameter.ports().next()?).storage;
                let porting = storage.porting.map(|porting| format!(" storage_type={porting}"));
                let latency = storage.latency.map(|cycles| format!(" latency={cycles}"));
                format!(
                    "ap_memory port={name}{}{}",
                    porting.unwrap_or_default(),
                    latency.unwrap_or_default()
                )
            }
            Some(Protocol::Axi) => {
                let offset = if has_control { " offset=slave" } else { "" };
                format!(
                    "m_axi port={name} bundle={} depth={}{offset}",
                    bus?.name,
                    parameter.cells().max(1)
                )
            }
            Some(Protocol::Stream { .. }) => format!("axis port={name}"),
            Some(Protocol::Lite) => on_control_bus(name),
        })
    }

    /// Finds each port in its parameter, and checks what the design takes for granted. `nodes` are its own.
    pub fn receive_ports(&mut self, nodes: &[Node]) {
        let signature = self.signature;
        signature.parameters.iter().for_each(|parameter| self.partition_port(parameter));
        self.require_apart();
        self.receive_numbers();
        signature.all().for_each(|parameter| self.receive_arrays(parameter, nodes));
    }

    pub fn receive_numbers(&mut self) {
        for parameter in self.signature.all() {
            for field in &parameter.fields {
                if self.array_of(field).is_none() {
                    self.receive_number(parameter, field);
                }
            }
        }
    }

    /// Vitis cannot partition a bus or a stream.
    pub fn partition_port(&mut self, parameter: &Parameter) {
        let has_banks = |port: &ValueId| {
            self.design.function.values.builds.contains_key(port)
                && matches!(self.design.protocol(*port), Protocol::Memory | Protocol::Lite)
        };
        if let Some(port) = parameter.ports().find(has_banks) {
            self.partition(port, &parameter.name);
        }
    }

    fn array_of(&self, field: &Field) -> Option<ValueId> {
        match field.content {
            Content::Port(port) if self.design.arrays.contains_key(&port) => Some(port),
            _ => None,
        }
    }

    /// Finds those of a parameter's arrays that `nodes` access.
    pub fn receive_arrays(&mut self, parameter: &Parameter, nodes: &[Node]) {
        let mut accessed = BTreeSet::new();
        walk(nodes, &mut |node| accessed.extend(node.operands().into_iter().copied()));
        for field in &parameter.fields {
            if let Some(port) = self.array_of(field).filter(|port| accessed.contains(port)) {
                let base = self.base(parameter, port);
                self.places.insert(
                    port,
                    Place { base, member: field.suffix(), element: field.element.clone() },
                );
            }
        }
        if parameter.ports().any(|port| accessed.contains(&port)) {
            self.open_stream(parameter);
        }
    }

    fn require_apart(&mut self) {
        let mut checked = BTreeSet::new();
        for pair in self.design.port_pairs().iter().filter(|pair| pair.must_be_apart) {
            if let [Some(one), Some(other)] =
                pair.ports.map(|port| self.signature.parameter_of(port))
                && one.name != other.name
                && self.design.limits.is_empty()
                && [one, other].iter().all(|own| own.stream.is_none() && own.banks.is_none())
                && checked.insert((&one.name, &other.name))
            {
                self.helpers.insert(Helper::RequireApart);
                let names = format!("{} and {}", one.name, other.name);
                self.line(format!(
                    "nf_require_apart({}, {}, \"{names}\");",
                    one.extent(),
                    other.extent()
                ));
            }
        }
    }

    fn receive_number(&mut self, parameter: &Parameter, field: &Field) {
        let (element, member) = (field.element.clone(), field.suffix());
        let place = format!("{}{member}", parameter.name);
        match field.content {
            Content::Size(size) => {
                let made_for = Term::number(size.into(), None, &element.of_type);
                let test = element.read(&place, true).signed().binary("==", &made_for);
                let message = format!("this design was made for {place} = {size}");
                let statement = assertion(&test.text, &message, &mut self.helpers);
                self.line(statement);
            }
            Content::Port(port) => {
                let mut term = element.read(&place, true);
                // What a reference names may change before it is used.
                if parameter.is_reference {
                    term = self.constant_variable(port, &format!("{place}_value"), &term);
                }
                if let Some(&Limit { least, most, step, .. }) = self.design.limits.get(&port) {
                    let size = term.signed().tight();
                    let mut test = format!("{least} <= {size} && {size} <= {most}");
                    let mut message =
                        format!("this design was made for {place} from {least} to {most}");
                    if step > 1 {
                        test += &format!(" && {size} % {step} == {}", most % step);
                        message += &format!(", in steps of {step}");
                    }
                    let statement = assertion(&test, &message, &mut self.helpers);
                    self.line(statement);
                    term = term.clone().holding(term.held, (least.into(), most.into()));
                }
                self.named.insert(port, Held { term, reads: BTreeSet::new() });
            }
        }
    }

    /// What the design's subscripts follow.
    fn base(&mut self, parameter: &Parameter, port: ValueId) -> String {
        let (name, rank) = (&parameter.name, self.design.arrays[&port].shape.len());
        let declared_rank = parameter.shape.as_ref().map_or(0, Vec::len);
        match (parameter.is_pointer(), rank) {
            _ if parameter.stream.is_some() => name.clone(),
            (true, 0) => format!("{name}[0]"),
            _ if rank == declared_rank || parameter.is_pointer() => name.clone(),
            // The design sees it through a view, and so as flat.
            _ => {
                let (cells, of_type) =
                    (self.names.fresh(&format!("{name}_cells")), parameter.qualified_type());
                let address = if declared_rank == 0 { "&" } else { "" };
                self.line(format!("{of_type} *const {cells} = ({of_type} *){address}{name};"));
                cells
            }
        }
    }
}

fn on_control_bus(name: &str) -> String {
    format!("s_axilite port={name} bundle=control")
}

/// Bambu has no control bus, so a table is a plain memory.
fn bambu_mode(name: &str, protocol: Protocol, bus: Option<&Parameter>) -> Option<String> {
    match protocol {
        Protocol::Axi => {
            Some(format!("port={name} mode=m_axi offset=direct bundle={}_bus", bus?.name))
        }
        Protocol::Stream { .. } => Some(format!("port={name} mode=axis")),
        Protocol::Memory | Protocol::Lite => None,
    }
}
