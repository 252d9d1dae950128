//! The description of a design's ports that Bambu needs beside LLVM IR, where arrays have no size.

use minijinja::{Environment, context};
use nestfuse_program::Protocol;

use crate::{
    cpp::type_name,
    design::{HlsDesign, storage_bits},
};

/// For `--architecture-xml`. Bambu calls the parameters of LLVM IR P0, P1 and so on.
pub fn port_description(design: &HlsDesign) -> String {
    let mut described = Vec::new();
    let ports = design.ports();
    let buses = design.buses();
    for (index, port) in ports.iter().enumerate() {
        let bus = buses.iter().find(|bus| bus.contains(&port.value));
        let bundle = bus
            .and_then(|bus| ports.iter().position(|other| bus.contains(&other.value)))
            .unwrap_or(index);
        let mode = match (port.array, design.protocol(port.value)) {
            (None, _) => "default",
            (Some(_), Protocol::Axi) => "m_axi",
            (Some(_), _) => "array",
        };
        let builtin = match type_name(port.element).as_str() {
            "int8_t" => "signed char".to_owned(),
            "int16_t" => "short".to_owned(),
            "int32_t" => "int".to_owned(),
            "int64_t" => "long long".to_owned(),
            other => other.to_owned(),
        };
        let type_name = builtin + if port.array.is_some() { "*" } else { "" };
        let cells = port.array.map_or(1, |array| array.cells().max(1));
        let bytes = cells * i64::from(storage_bits(port.element) / 8);
        described.push(context! { index, bundle, mode, type_name, cells, bytes });
    }
    let context = context! { name => design.name(), ports => described };
    let xml = Environment::new().render_named_str("ports.xml", include_str!("ports.xml"), context);
    xml.expect("the template takes any values") + "\n"
}
