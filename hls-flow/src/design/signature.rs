//! The parameters of a design's C++ function, and which port each one carries.
//!
//! For MLIR, each port is a parameter. For C, the function is declared as the source declared it, so a size
//! stays a parameter, a struct carries several ports, and a result is returned.

use std::collections::BTreeSet;

use nestfuse_program::{CType, Function, Module, Prototype, Type, ValueId};

use super::{
    Array, Banks, HlsDesign, MAX_REPEATED_CELLS, Passed, Port, Role, Stream, Unsupported,
    names::{Names, argument_name},
};

#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// It has C++'s linkage, and not C's.
    pub is_mangled: bool,
    /// It is that of a function in C or C++, which software may call.
    pub is_declared: bool,
    pub parameters: Vec<Parameter>,
    pub returned: Option<Parameter>,
    /// One for each of the last parameters, which the source had as globals: its definition, if that is here.
    pub globals: Vec<Option<Array>>,
    /// That of the source's function, outermost first.
    pub namespace: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    /// The name of the struct that each cell is.
    pub structure: Option<String>,
    pub is_const: bool,
    pub is_reference: bool,
    /// It is a stream for Bambu, to which each access is a transfer.
    pub is_volatile: bool,
    pub stream: Option<Stream>,
    /// It stands for one parameter for each of these.
    pub banks: Option<Banks>,
    /// `None` for a number.
    pub shape: Option<Vec<i64>>,
    /// The members of the struct, or else the one number in each cell.
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub member: Option<String>,
    pub element: Element,
    pub content: Content,
}

#[derive(Clone, Copy, Debug)]
pub enum Content {
    Port(ValueId),
    /// The caller must pass this number, for which the design was made.
    Size(i64),
}

/// The C++ type that holds a number.
#[derive(Clone, Debug)]
pub struct Element {
    pub of_type: Type,
    /// As the source had it; `None` for the smallest standard type.
    pub spelling: Option<String>,
    pub representation: Representation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Representation {
    /// A signed integer, a `bool` or a float.
    Plain,
    Unsigned,
    /// A `char`, whose sign differs between machines.
    Character,
    /// A cell of a local array: an `ap_int` or an `ap_uint` in synthesis, and else a standard integer.
    Narrow {
        is_unsigned: bool,
    },
    ApInt,
    ApUint,
    /// An `ap_fixed` or an `ap_ufixed`, whose bits the design sees.
    ApFixed,
}

impl Element {
    pub fn standard(of_type: &Type) -> Self {
        Self { of_type: of_type.clone(), spelling: None, representation: Representation::Plain }
    }

    /// `None` unless `spelling` is a type that we know, with the bits of `of_type`. So no other text
    /// can reach the C++ this way.
    fn spelled(spelling: &str, of_type: &Type) -> Option<Self> {
        let (representation, own) = builtin(spelling).or_else(|| arbitrary_precision(spelling))?;
        let fits = own.bits() == of_type.bits() && own.is_float() == of_type.is_float();
        fits.then(|| Self {
            of_type: of_type.clone(),
            spelling: Some(spelling.to_owned()),
            representation,
        })
    }

    pub fn is_unsigned(&self) -> bool {
        use Representation::{ApFixed, ApUint, Narrow, Unsigned};
        matches!(self.representation, Unsigned | ApUint | ApFixed | Narrow { is_unsigned: true })
    }

    pub fn bits(&self) -> i64 {
        self.of_type.bits().unwrap_or(64).into()
    }

    /// Whether it is an object of a class, whose bytes are the class's affair.
    pub fn is_class(&self) -> bool {
        use Representation::{ApFixed, ApInt, ApUint};
        matches!(self.representation, ApInt | ApUint | ApFixed)
    }

    /// Whether it has 64 bits only where addresses have.
    pub fn is_long(&self) -> bool {
        let longs = ["long", "unsigned long", "intptr_t", "uintptr_t", "ptrdiff_t", "size_t"];
        self.spelling.as_deref().is_some_and(|spelling| longs.contains(&spelling))
    }
}

fn builtin(spelling: &str) -> Option<(Representation, Type)> {
    use Representation::{Character, Plain, Unsigned};
    let (representation, bits) = match spelling {
        "float" => return Some((Plain, Type::F32)),
        "double" => return Some((Plain, Type::F64)),
        "bool" => (Plain, 1),
        "char" => (Character, 8),
        "signed char" | "int8_t" => (Plain, 8),
        "short" | "int16_t" => (Plain, 16),
        "int" | "int32_t" => (Plain, 32),
        "long" | "long long" | "int64_t" | "intptr_t" | "ptrdiff_t" => (Plain, 64),
        "unsigned char" | "uint8_t" => (Unsigned, 8),
        "unsigned short" | "uint16_t" => (Unsigned, 16),
        "unsigned" | "unsigned int" | "uint32_t" => (Unsigned, 32),
        "unsigned long" | "unsigned long long" | "uint64_t" | "uintptr_t" | "size_t" => {
            (Unsigned, 64)
        }
        _ => return None,
    };
    Some((representation, Type::Integer(bits)))
}

fn arbitrary_precision(spelling: &str) -> Option<(Representation, Type)> {
    let (template, arguments) = spelling.strip_suffix('>')?.split_once('<')?;
    let representation = match template {
        "ap_int" => Representation::ApInt,
        "ap_uint" => Representation::ApUint,
        "ap_fixed" | "ap_ufixed" => Representation::ApFixed,
        _ => return None,
    };
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-, ".contains(letter);
    let bits = arguments.split(',').next()?.trim().parse().ok()?;
    arguments.chars().all(is_plain).then_some((representation, Type::Integer(bits)))
}

impl Parameter {
    fn of_port(port: &Port) -> Self {
        let field = Field {
            member: None,
            element: Element::standard(port.element),
            content: Content::Port(port.value),
        };
        Self::of(port.name.clone(), port.array.map(|array| array.shape.clone()), field)
    }

    fn of(name: String, shape: Option<Vec<i64>>, field: Field) -> Self {
        Self {
            name,
            structure: None,
            is_const: false,
            is_reference: false,
            is_volatile: false,
            stream: None,
            banks: None,
            shape,
            fields: vec![field],
        }
    }

    /// Gives a parameter of one field its type in C.
    fn declared_as(mut self, c_type: Option<&CType>) -> Result<Self, String> {
        if let Some(CType { element, is_const, is_reference, .. }) = c_type {
            let own = &mut self.fields[0].element;
            *own = Element::spelled(element, &own.of_type).ok_or_else(|| {
                format!(
                    "`{}` has the C type `{}`, which is unknown or has other bits",
                    self.name,
                    element.escape_debug()
                )
            })?;
            (self.is_const, self.is_reference) = (*is_const, *is_reference);
        }
        Ok(self)
    }

    /// Whether its cells are structs or classes, whose numbers software copies one by one.
    pub fn is_staged(&self) -> bool {
        self.structure.is_some() || self.fields[0].element.is_class()
    }

    pub fn ports(&self) -> impl Iterator<Item = ValueId> {
        self.fields.iter().filter_map(|field| match field.content {
            Content::Port(port) => Some(port),
            Content::Size(_) => None,
        })
    }
}

/// What keeps a design from being declared as `prototype` says, if anything does.
pub fn obstacle(prototype: &Prototype) -> Option<&'static str> {
    let of_type = |c_type: &CType| match &c_type.member {
        _ if c_type.is_stream => Some("an hls::stream"),
        _ if c_type.is_word => Some("a number of over 64 bits"),
        Some(member) if member.rank > 0 || member.name.contains('.') => {
            Some("a struct that holds arrays or structs")
        }
        _ => None,
    };
    let returns_struct = prototype.result.as_ref().is_some_and(|result| result.member.is_some());
    let mut c_types = prototype.arguments.iter().chain([&prototype.result]).flatten();
    c_types.find_map(of_type).or(returns_struct.then_some("a struct for its result"))
}

impl Signature {
    /// A parameter of a standard type for each port.
    pub fn plain(design: &HlsDesign) -> Self {
        Self {
            parameters: design.ports().iter().map(Parameter::of_port).collect(),
            ..Self::default()
        }
    }

    /// The one that `prototype` gives `top`. `names` are those that the design has taken.
    pub(super) fn declared(
        design: &HlsDesign,
        (module, top): (&Module, &Function),
        prototype: &Prototype,
        passed: &[Passed],
        names: &mut Names,
    ) -> Result<Self, Unsupported> {
        let refuse = |cause: String| Unsupported::at(module, top.origin, cause);
        let namespace =
            prototype.namespace.split_terminator("::").map(|name| Names::default().fresh(name));
        let mut signature = Self {
            is_mangled: prototype.is_mangled,
            is_declared: true,
            namespace: namespace.collect(),
            ..Self::default()
        };
        let ports = design.ports();
        for (position, (passed, c_type)) in passed.iter().zip(&prototype.arguments).enumerate() {
            let port = ports.iter().find(|port| port.role == Role::Argument(position));
            let parameter = match (passed, port) {
                (Passed::Array { shape, .. }, Some(port)) => {
                    Parameter { shape: Some(shape.clone()), ..Parameter::of_port(port) }
                }
                (&Passed::Size(size), _) => size_parameter(top, prototype, position, size, names),
                (_, port) => Parameter::of_port(port.expect("only a size has no port")),
            };
            signature.parameters.push(parameter.declared_as(c_type.as_ref()).map_err(refuse)?);
        }
        signature.gather_structs(prototype, names);
        for port in &ports {
            let parameter = Parameter::of_port(port);
            match &port.role {
                Role::Result(_) if matches!(&top.results[..], [only] if only.bits().is_some()) => {
                    let returned = Parameter { shape: None, ..parameter };
                    signature.returned =
                        Some(returned.declared_as(prototype.result.as_ref()).map_err(refuse)?);
                }
                Role::Result(_) => signature.parameters.push(parameter),
                Role::Shared(name) => signature.add_global(module, name, port)?,
                _ => {}
            }
        }
        Ok(signature)
    }

    /// Makes one parameter of the consecutive ones that are the members of a struct.
    fn gather_structs(&mut self, prototype: &Prototype, names: &mut Names) {
        let members = prototype.arguments.iter().map(|c_type| c_type.as_ref()?.member.as_ref());
        let mut previous = None;
        for (mut parameter, member) in std::mem::take(&mut self.parameters).into_iter().zip(members)
        {
            parameter.fields[0].member = member.map(|member| Names::default().fresh(&member.name));
            let owner = member.map(|member| &member.parameter);
            match (member, self.parameters.last_mut()) {
                (Some(_), Some(last)) if owner == previous => {
                    last.fields.append(&mut parameter.fields)
                }
                (Some(member), _) => {
                    let structure = Some(Names::default().global(&member.structure));
                    self.parameters.push(Parameter {
                        name: names.fresh(&member.parameter),
                        structure,
                        ..parameter
                    });
                }
                (None, _) => self.parameters.push(parameter),
            }
            previous = owner;
        }
    }

    fn add_global(&mut self, module: &Module, name: &str, port: &Port) -> Result<(), Unsupported> {
        let (Some(global), Some(array)) = (module.global(name), port.array) else { return Ok(()) };
        let refuse = |cause: String| Unsupported::at(module, global.origin, cause);
        let shape = global.of_type.as_memref().and_then(|memref| memref.static_shape());
        let definition = global
            .cells
            .clone()
            .map(|cells| Array { role: Role::Global { cells, constant: false }, ..array.clone() });
        if definition.as_ref().is_some_and(|array| array.initial_cells().len() > MAX_REPEATED_CELLS)
        {
            return Err(refuse(format!(
                "a global of C may start with at most {MAX_REPEATED_CELLS} cells that are not 0"
            )));
        }
        let parameter = Parameter { shape, ..Parameter::of_port(port) };
        self.parameters
            .push(parameter.declared_as(module.spelling.global_types.get(name)).map_err(refuse)?);
        self.globals.push(definition);
        Ok(())
    }

    /// Whether software needs a second function, to call the hardware as it called the source.
    pub fn needs_wrapper(&self) -> bool {
        !self.globals.is_empty()
            || !self.namespace.is_empty()
            || self.is_declared && (self.has_streams() || self.has_banks())
    }

    fn has_banks(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.banks.is_some())
    }

    pub fn has_streams(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.stream.is_some())
    }

    /// The parameters, then what is returned.
    pub fn all(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().chain(&self.returned)
    }

    /// The source's own parameters, and those that it had as globals.
    pub fn split_at_globals(&self) -> (&[Parameter], &[Parameter]) {
        self.parameters.split_at(self.parameters.len() - self.globals.len())
    }

    pub fn elements(&self) -> impl Iterator<Item = &Element> {
        self.all().flat_map(|parameter| &parameter.fields).map(|field| &field.element)
    }

    /// The headers that declare its types, beside `stdint.h`.
    pub fn headers(&self) -> BTreeSet<&'static str> {
        let header = |element: &Element| match element.representation {
            Representation::ApFixed => Some("ap_fixed.h"),
            Representation::ApInt | Representation::ApUint => Some("ap_int.h"),
            _ => matches!(element.spelling.as_deref(), Some("size_t" | "ptrdiff_t"))
                .then_some("stddef.h"),
        };
        self.elements().filter_map(header).collect()
    }
}

fn size_parameter(
    top: &Function,
    prototype: &Prototype,
    position: usize,
    size: i64,
    names: &mut Names,
) -> Parameter {
    let argument = top.arguments()[position];
    let name = names.fresh(&argument_name(top, Some(prototype), position));
    let element = Element::standard(&top.values[argument]);
    Parameter::of(name, None, Field { member: None, element, content: Content::Size(size) })
}
