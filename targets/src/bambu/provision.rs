//! What operations compete for in Bambu's hardware: float units, and the two ports of each memory.

use std::collections::BTreeMap;

use nestfuse_program::{FixedBanks, Node, UnitCounts, UnitKind, ValueId, Values, walk};

use crate::{flow::Task, unit::Unit};

const PORTS: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Server {
    /// An array, and which of its banks.
    Memory(ValueId, usize),
    Unit(Unit),
}

/// The default has one unit of each kind, and no banks.
#[derive(Default)]
pub struct Provision {
    units: UnitCounts,
    fixed: FixedBanks,
    banks: BTreeMap<ValueId, Vec<i64>>,
    queues: BTreeMap<ValueId, Queue>,
}

/// An array with no addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    Stream,
    Fifo,
}

impl Provision {
    pub fn of(nodes: &[Node], values: &Values) -> Self {
        let fixed =
            if values.builds.is_empty() { FixedBanks::default() } else { FixedBanks::of(nodes) };
        let banks = values.builds.keys().map(|&array| (array, fixed.granted(array, values)));
        let mut queues = BTreeMap::new();
        walk(nodes, &mut |node| match node.access().map(|access| access.array) {
            Some(array) if values.is_stream(array) => _ = queues.insert(array, Queue::Stream),
            Some(array) if values.is_fifo(array) => _ = queues.insert(array, Queue::Fifo),
            _ => {}
        });
        Self { units: values.units.clone(), banks: banks.collect(), fixed, queues }
    }

    pub fn queue(&self, task: &Task) -> Option<Queue> {
        self.queues.get(&task.access.as_ref()?.array).copied()
    }

    pub fn has_fifos(&self) -> bool {
        self.queues.values().any(|&queue| queue == Queue::Fifo)
    }

    pub fn server(&self, task: &Task) -> Server {
        let Some(access) = &task.access else { return Server::Unit(task.unit) };
        let bank = self.banks.get(&access.array).map_or(0, |banks| self.fixed.bank(access, banks));
        Server::Memory(access.array, bank)
    }

    /// How many operations it can start in one state.
    pub fn room(&self, server: Server) -> u32 {
        let kind = match server {
            Server::Memory(..) => return PORTS,
            Server::Unit(Unit::FloatAdd) => UnitKind::Add,
            Server::Unit(Unit::FloatSubtract) => UnitKind::Subtract,
            Server::Unit(Unit::FloatMultiply) => UnitKind::Multiply,
            Server::Unit(_) => return 1,
        };
        self.units.get(&kind).copied().unwrap_or(1)
    }

    /// The memories that banks add to those of the local arrays.
    pub fn further_memories(&self, values: &Values) -> i64 {
        let local = self.banks.iter().filter(|(array, _)| values.allocations.contains(array));
        local.map(|(_, banks)| banks.iter().product::<i64>() - 1).sum()
    }
}
