//! What kind of design one is, as far as the error of its estimate goes.

use nestfuse_program::{Protocol, Type};
use nestfuse_target::{Analysis, Character, DesignKind, Model, NumberKind};

use crate::HlsDesign;

/// A body with more operations counts as unrolled, whether a directive or its author made the copies.
const LARGEST_PLAIN_BODY: u32 = 64;

fn number_kind(element: &Type) -> NumberKind {
    match (element, element.bits()) {
        (Type::Index | Type::Integer(_), _) => NumberKind::Integer,
        (_, Some(32)) => NumberKind::F32,
        (_, Some(64)) => NumberKind::F64,
        _ => NumberKind::Half,
    }
}

impl HlsDesign {
    /// `analysis` is its own, under `model`.
    pub fn character(&self, model: &Model, analysis: &Analysis) -> Character {
        let values = &self.function.values;
        let kind = match analysis.largest_body {
            _ if self.function.has_tasks() => DesignKind::Dataflow,
            ..=LARGEST_PLAIN_BODY => DesignKind::Loops,
            _ => DesignKind::Unrolled,
        };
        let data = self.arrays.iter().filter(|(array, _)| !values.cursors.contains(array));
        let ports = self.arrays.iter().filter(|(_, own)| own.is_port() && !own.shape.is_empty());
        let protocol = |(array, _)| {
            values.protocols.get(array).map_or(model.interface.to_string(), Protocol::to_string)
        };
        Character {
            kind,
            family: model.family,
            clock: model.clock,
            numbers: data.map(|(_, array)| number_kind(&array.element)).collect(),
            body: analysis.largest_body,
            protocols: ports.map(protocol).collect(),
        }
    }
}
