//! Which array ports a design needs to be apart, and which a caller may let overlap.

use std::collections::BTreeSet;

use nestfuse_program::{Protocol, Separation, ValueId};

use super::{HlsDesign, Role, globals::written_arrays};

/// Two array ports, of which the design writes at least one.
pub struct PortPair {
    pub ports: [ValueId; 2],
    /// The design is right only if they do not overlap.
    pub must_be_apart: bool,
}

impl HlsDesign {
    /// The pairs for which overlap matters, each with the earlier port first.
    pub fn port_pairs(&self) -> Vec<PortPair> {
        let written = written_arrays(&self.function.blocks[0].nodes);
        let mut ports = self.function.arguments().to_vec();
        // A scalar result is stored last, so it may lie anywhere.
        ports.retain(|port| {
            self.arrays.get(port).is_some_and(|array| {
                array.cells() > 0
                    && !(array.shape.is_empty() && matches!(array.role, Role::Result(_)))
            })
        });
        let mut pairs = Vec::new();
        for (position, &later) in ports.iter().enumerate() {
            for &earlier in &ports[..position] {
                if written.contains(&earlier) || written.contains(&later) {
                    let ports = [earlier, later];
                    pairs.push(PortPair { ports, must_be_apart: self.must_be_apart(ports) });
                }
            }
        }
        pairs
    }

    pub fn must_be_apart(&self, ports: [ValueId; 2]) -> bool {
        let marks = ports.map(|port| self.function.values.separate.get(&port));
        let roles = ports.map(|port| &self.arrays[&port].role);
        marks.iter().any(|mark| matches!(mark, Some(Separation::Marked | Separation::Asserted)))
            || marks == [Some(&Separation::Port); 2]
            || roles.iter().any(|role| matches!(role, Role::Result(_)))
            || roles.iter().all(|role| matches!(role, Role::Shared(_)))
            || self.distinct.iter().any(|group| ports.iter().all(|port| group.contains(port)))
    }

    /// The ports in the shared memory in groups, so that two which may overlap are in the same one. A tool keeps the
    /// order of accesses only within one bus.
    pub fn buses(&self) -> Vec<BTreeSet<ValueId>> {
        let is_on_bus = |port: ValueId| self.protocol(port) == Protocol::Axi;
        let ports = self.function.arguments().iter().filter(|&&port| is_on_bus(port));
        let mut buses: Vec<BTreeSet<ValueId>> = ports.map(|&port| [port].into()).collect();
        let may_overlap =
            |pair: &&PortPair| !pair.must_be_apart && pair.ports.into_iter().all(is_on_bus);
        for pair in self.port_pairs().iter().filter(may_overlap) {
            let joined =
                buses.extract_if(.., |bus| pair.ports.iter().any(|port| bus.contains(port)));
            let joined = joined.flatten().collect();
            buses.push(joined);
        }
        buses
    }
}
