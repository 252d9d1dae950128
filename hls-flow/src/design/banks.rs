//! Bambu has no partitions, so for it each bank is an array of its own, and each bank of a port is a port.

use nestfuse_program::{FixedBanks, Protocol, ValueId};
use nestfuse_target::TargetName;

use super::{Connection, HlsDesign, Role, written_arrays};
use crate::Language;

/// The arrays that take the cells of one array in turn.
#[derive(Clone, Debug)]
pub struct Banks {
    /// For each dimension.
    pub counts: Vec<i64>,
    /// In row-major order.
    pub names: Vec<String>,
    /// Of each. Where a count does not divide its dimension, the last cells of some are unused.
    pub shape: Vec<i64>,
    pub is_written: bool,
}

impl HlsDesign {
    /// Splits each array as far as it can be. The estimate then counts on no other bank.
    pub(super) fn split_banks(&mut self, connection: Connection) {
        if connection.target != TargetName::Bambu || self.function.values.builds.is_empty() {
            return;
        }
        let nodes = &self.function.blocks[0].nodes;
        let written = written_arrays(nodes);
        self.fixed_banks = FixedBanks::of(nodes);
        for array in Vec::from_iter(self.function.values.builds.keys().copied()) {
            let counts = self.fixed_banks.granted(array, &self.function.values);
            let (asked, all) = (self.function.values.banks(array), counts.iter().product::<i64>());
            let is_split = all > 1 && connection.language == Language::Cpp && self.may_split(array);
            let (name, extents) = (&self.arrays[&array].name, &self.arrays[&array].shape);
            let [asked, given] = [asked.iter().product(), if is_split { all } else { 1 }];
            if given < asked {
                self.notes.push(format!("for Bambu, {name} has {given} of its {asked} banks"));
            }
            if !is_split {
                self.function.values.builds.remove(&array);
                continue;
            }
            let names = (0..all).map(|bank| self.names.fresh(&format!("{name}_bank{bank}")));
            let depths =
                extents.iter().zip(&counts).map(|(extent, count)| (extent - 1) / count + 1);
            let (names, shape) = (names.collect(), depths.collect());
            let banks = Banks { counts, names, shape, is_written: written.contains(&array) };
            for parameter in &mut self.signature.parameters {
                if parameter.ports().any(|port| port == array) {
                    parameter.banks = Some(banks.clone());
                }
            }
            self.banks.insert(array, banks);
        }
    }

    fn may_split(&self, array: ValueId) -> bool {
        let described = &self.arrays[&array];
        match described.role {
            Role::Local => true,
            Role::Argument(_) | Role::Result(_) => {
                self.protocol(array) == Protocol::Memory
                    && self.signature.parameter_of(array).is_some_and(|parameter| {
                        !parameter.is_staged() && parameter.shape.as_ref() == Some(&described.shape)
                    })
            }
            Role::Shared(_) | Role::Global { .. } => false,
        }
    }
}
