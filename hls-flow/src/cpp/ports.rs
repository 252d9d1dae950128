//! The parameters of a design's function: their declarations, their pragmas, and the checks on entry.

use std::collections::BTreeSet;

use nestfuse_program::{Interface, ValueId};
use nestfuse_target::TargetName;

use super::{
    body::{Held, Place, Printer},
    dimensions,
    helpers::{Helper, assertion},
    term::Term,
};
use crate::design::{Content, Field, Parameter, Signature};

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
        format!("{}{}", if self.is_const { "const " } else { "" }, self.type_name())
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

    fn declaration(&self) -> String {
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
        format!("{address}{}, {} * sizeof({})", self.name, self.cells(), self.type_name())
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

    fn parameter_of(&self, port: ValueId) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.ports().any(|own| own == port))
    }
}

impl Printer<'_> {
    pub fn interface_pragmas(&self, interface: Interface) -> Vec<String> {
        let buses = self.design.buses();
        let pragma = |parameter: &Parameter| {
            let port = parameter.ports().next()?;
            let first = *buses.iter().find(|bus| bus.contains(&port))?.first()?;
            let (name, bus) = (&parameter.name, &self.signature.parameter_of(first)?.name);
            let cells = parameter.cells().max(1);
            let text = match (self.target, interface) {
                // A reference to one number is no memory.
                (_, Interface::Memory) if parameter.dimensions().is_empty() => return None,
                (TargetName::Vitis, Interface::Memory | Interface::Stream) => {
                    format!("ap_memory port={name}")
                }
                (TargetName::Vitis, Interface::Axi) => {
                    format!("m_axi port={name} bundle={bus} depth={cells}")
                }
                (TargetName::Bambu, Interface::Axi) => {
                    format!("port={name} mode=m_axi offset=direct bundle={bus}_bus")
                }
                (TargetName::Bambu | TargetName::Cpu, _) => return None,
            };
            Some(format!("#pragma HLS interface {text}"))
        };
        self.signature.parameters.iter().filter_map(pragma).collect()
    }

    /// Finds each port in its parameter, and checks what the design takes for granted.
    pub fn receive_ports(&mut self, interface: Interface) {
        let signature = self.signature;
        // Vitis cannot partition a bus.
        for parameter in signature.parameters.iter().filter(|_| interface == Interface::Memory) {
            let builds = &self.design.function.values.builds;
            if let Some(port) = parameter.ports().find(|port| builds.contains_key(port)) {
                self.partition(port, &parameter.name);
            }
        }
        self.require_apart();
        for parameter in signature.all() {
            parameter.fields.iter().for_each(|field| self.receive(parameter, field));
        }
    }

    fn require_apart(&mut self) {
        let mut checked = BTreeSet::new();
        for pair in self.design.port_pairs().iter().filter(|pair| pair.must_be_apart) {
            if let [Some(one), Some(other)] =
                pair.ports.map(|port| self.signature.parameter_of(port))
                && one.name != other.name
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

    fn receive(&mut self, parameter: &Parameter, field: &Field) {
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
            Content::Port(port) if self.design.arrays.contains_key(&port) => {
                let base = self.base(parameter, port);
                self.places.insert(port, Place { base, member, element });
            }
            Content::Port(port) => {
                let mut term = element.read(&place, true);
                // What a reference names may change before it is used.
                if parameter.is_reference {
                    term = self.constant_variable(port, &format!("{place}_value"), &term);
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
