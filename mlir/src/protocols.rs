//! The attributes that give an argument a protocol of its own, and the requests that set them.

use std::str::FromStr;

use melior::ir::{OperationRef, attribute::StringAttribute, operation::OperationLike};
use nestfuse_program::{BusPort, Function, MAX_RATE, Protocol, ValueId};
use strum::VariantNames;

use crate::{
    directives::{integer, number},
    raw::{
        attributes::elements,
        ir::{self, Severity},
    },
    read::{Origins, children_of, name_of, read_function},
    tasks::{count, word},
};

/// On an array argument: `"memory"`, `"axi"`, `"stream"` or `"lite"`.
const PROTOCOL: &str = "nestfuse.protocol";
/// On a stream: the cells of a beat, if they are several.
const RATE: &str = "nestfuse.rate";

/// On an argument: its C `interface` pragmas.
const C_INTERFACE: &str = "nestfuse.c_interface";

/// `ARGUMENT=PROTOCOL`, where the argument is a name or a position from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortRequest {
    argument: String,
    protocol: Protocol,
}

impl FromStr for PortRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected =
            || format!("expected ARGUMENT=PROTOCOL, with one of {}", Protocol::VARIANTS.join(", "));
        let (argument, protocol) = text.rsplit_once('=').ok_or_else(expected)?;
        let protocol = protocol.parse().map_err(|_| expected())?;
        Ok(Self { argument: argument.to_owned(), protocol })
    }
}

impl PortRequest {
    /// The position of the array argument that it names.
    fn position_in(&self, function: &Function) -> Option<usize> {
        let is_named = |(position, &argument): (usize, &ValueId)| {
            function.values[argument].as_memref().is_some()
                && (self.argument.parse() == Ok(position)
                    || function.values.name(argument) == Some(&self.argument))
        };
        function.arguments().iter().enumerate().position(is_named)
    }
}

pub fn read_protocol(function: OperationRef, position: usize) -> Option<Protocol> {
    let attribute = |name| ir::argument_attribute(function, position, name);
    Some(match ir::string(attribute(PROTOCOL)?)?.parse().ok()? {
        Protocol::Stream { .. } => {
            let rate = attribute(RATE).and_then(number).and_then(|rate| u32::try_from(rate).ok());
            Protocol::Stream {
                rate: rate.filter(|rate| (1..=MAX_RATE).contains(rate)).unwrap_or(1),
            }
        }
        other => other,
    })
}

/// Notes what the `interface` pragmas of each array argument say of its bus, or of its memory's ports.
pub fn read_c_interfaces(operation: OperationRef, function: &mut Function) {
    for (position, argument) in function.arguments().to_vec().into_iter().enumerate() {
        let pragmas = ir::argument_attribute(operation, position, C_INTERFACE).map(elements);
        for pragma in pragmas.unwrap_or_default() {
            let small = |key: &str| count(pragma, key).and_then(|own| u16::try_from(own).ok());
            if word(pragma, "mode").is_some_and(|mode| mode == "m_axi") {
                let [latency, width] =
                    ["latency", "max_widen_bitwidth"].map(|key| small(key).map(u32::from));
                let port = BusPort { bundle: word(pragma, "bundle"), latency, width };
                function.values.buses.insert(argument, port);
            } else if let Some(Ok(porting)) = word(pragma, "storage_type").map(|own| own.parse()) {
                function.values.builds.entry(argument).or_default().storage.porting = Some(porting);
            }
        }
    }
}

pub fn write_protocol(function: OperationRef, position: usize, protocol: Protocol) {
    ir::with_context(function, |context| {
        let name = StringAttribute::new(context, &protocol.to_string()).into();
        ir::set_argument_attribute(function, position, PROTOCOL, name);
        let had_rate = ir::argument_attribute(function, position, RATE).is_some();
        if let Some(rate) = protocol.rate().filter(|&rate| rate > 1 || rate == 1 && had_rate) {
            ir::set_argument_attribute(function, position, RATE, integer(context, rate.into()));
        }
    });
}

/// Marks the arguments that `requests` name, in the public functions of `module`, or in `top` if one is named.
/// `false`, with an error reported, if a request names none.
pub fn request_protocols<'c>(
    module: OperationRef<'c, 'c>,
    top: Option<&str>,
    requests: &[PortRequest],
) -> bool {
    if requests.is_empty() {
        return true;
    }
    let functions: Vec<(OperationRef, Function)> = children_of(module)
        .filter(|member| name_of(*member) == "func.func")
        .filter_map(|member| Some((member, read_function(member, &mut Origins::new())?.0)))
        .filter(|(_, function)| function.public || top == Some(&function.name))
        .collect();
    requests.iter().all(|request| {
        let named = (functions.iter())
            .filter_map(|(operation, function)| Some((*operation, request.position_in(function)?)));
        let marked = named.map(|(operation, at)| write_protocol(operation, at, request.protocol));
        let is_found = marked.count() > 0;
        if !is_found {
            let place = functions.first().map_or(module, |(operation, _)| *operation).location();
            let message = format!("--port: no array argument is called `{}`", request.argument);
            ir::diagnose(place, Severity::Error, &message);
        }
        is_found
    })
}
