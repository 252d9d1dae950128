//! The declarations of local arrays, and the pragmas that say how an array is built.

use std::collections::BTreeSet;

use nestfuse_program::{Medium, Node, Partition, Porting, Storage, ValueId, walk};

use super::{body::Printer, dimensions, helpers::Helper};
use crate::design::{Residence, Role};

impl Printer<'_> {
    /// Of an array that is no port. One with no dimensions is a plain variable.
    pub fn declaration(&self, array: ValueId) -> String {
        let place = &self.places[&array];
        if let Some(banks) = self.design.banks.get(&array) {
            let declarators: Vec<String> = banks.declarators().collect();
            return format!("{} {}", place.element.name(), declarators.join(", "));
        }
        format!(
            "{} {}{}",
            place.element.name(),
            place.base,
            dimensions(&self.design.arrays[&array].shape)
        )
    }

    pub fn allocate(&mut self, array: ValueId) {
        let name = &self.design.arrays[&array].name;
        if let Some(fifos) = self.design.tasks.fifos.get(&array) {
            self.line(format!("{};", self.fifo_declaration(array)));
            self.vitis_pragma(&format!("stream variable={name} depth={}", fifos.depth));
            return self.line(format!("nf_depth({name}, {});", fifos.depth));
        }
        let (qualifier, helper) = match self.residences.get(&array) {
            Some(Residence::Static) => ("nf_static ", Some(Helper::Static)),
            Some(Residence::OffStack) => ("nf_off_stack ", Some(Helper::OffStack)),
            None => ("", None),
        };
        self.helpers.extend(helper);
        self.line(format!("{qualifier}{};", self.declaration(array)));
        self.partition(array, name);
        self.bind_storage(array);
        let channel = self.design.function.values.channels.get(&array);
        if let Some(depth) = channel.and_then(|channel| channel.depth)
            && self.design.tasks.ping_pongs.contains(&array)
        {
            self.vitis_pragma(&format!("stream variable={name} type=pipo depth={depth}"));
        }
    }

    /// A global has no function of its own, so each that uses it says how it is built.
    pub fn build_globals(&mut self, nodes: &[Node]) {
        let mut used = BTreeSet::new();
        walk(nodes, &mut |node| used.extend(node.access().map(|access| access.array)));
        for array in used {
            let described = &self.design.arrays[&array];
            if let Role::Global { .. } = described.role {
                self.partition(array, &described.name);
                self.bind_storage(array);
            }
        }
    }

    pub fn partition(&mut self, array: ValueId, name: &str) {
        let (build, shape) =
            (self.design.function.values.build(array), &self.design.arrays[&array].shape);
        if shape.iter().filter(|&&extent| extent > 1).count() > 1 && build.is_complete(shape) {
            return self.vitis_pragma(&format!("array_partition variable={name} complete dim=0"));
        }
        for (dimension, &extent) in shape.iter().enumerate() {
            let kind = match build.partition(dimension, extent) {
                partition if partition.banks() == 1 => continue,
                partition if partition.banks() == extent => "complete".to_owned(),
                Partition::Cyclic(factor) => format!("cyclic factor={factor}"),
                Partition::Block(factor) => format!("block factor={factor}"),
            };
            self.vitis_pragma(&format!(
                "array_partition variable={name} {kind} dim={}",
                dimension + 1
            ));
        }
    }

    /// Vitis wants a type of memory with each binding. Where none is asked for, it gets two ports, as by default.
    fn bind_storage(&mut self, array: ValueId) {
        let (build, described) =
            (self.design.function.values.build(array), &self.design.arrays[&array]);
        if build.storage == Storage::default() || build.is_complete(&described.shape) {
            return;
        }
        let Storage { medium, porting, latency } = build.storage;
        // An ultra RAM cannot be a ROM.
        let is_rom = matches!(described.role, Role::Global { constant: true, .. })
            && medium != Some(Medium::Uram);
        let porting = porting.unwrap_or(if is_rom { Porting::DualRom } else { Porting::Dual });
        let medium = medium.map(|medium| format!(" impl={medium}")).unwrap_or_default();
        let latency = latency.map(|cycles| format!(" latency={cycles}")).unwrap_or_default();
        self.vitis_pragma(&format!(
            "bind_storage variable={} type={porting}{medium}{latency}",
            described.name
        ));
    }
}
