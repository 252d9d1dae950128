//! What an array is in hardware, as far as the time of an access depends on it.

use std::sync::Arc;

use nestfuse_program::{Interface, Literal, Medium, Partition, Porting, Protocol, ValueId, Values};

use super::{bus::Bus, index::UNBOUNDED};
use crate::Model;

pub struct Memory {
    pub array: ValueId,
    pub kind: Kind,
    pub dimensions: Vec<Dimension>,
    /// Of a cell.
    pub bits: u32,
    /// The function allocates it.
    pub is_local: bool,
    /// The cells of a constant table, in row-major order, or one for all.
    pub table: Option<Arc<[Literal]>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Dimension {
    pub extent: i64,
    pub partition: Partition,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Registers,
    Ram {
        ports: Ports,
        latency: u32,
    },
    /// Each bank is a queue, which moves so many items in a cycle.
    Fifo {
        rate: u32,
    },
    Bus(Bus),
    /// It counts the items of a stream, and is no hardware.
    Cursor,
}

/// The accesses that a bank takes in a cycle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ports {
    pub reads: u32,
    pub writes: u32,
    pub both: u32,
}

impl Ports {
    pub const TWO: Self = Self { reads: 2, writes: 2, both: 2 };

    fn of(porting: Option<Porting>, medium: Option<Medium>) -> Self {
        let (reads, writes, both) = match porting {
            Some(Porting::Single | Porting::SingleRom) => (1, 1, 1),
            Some(Porting::SimpleDual | Porting::Fifo) => (1, 1, 2),
            Some(Porting::ManyReaders | Porting::ManyRom) => (u32::MAX, 1, u32::MAX),
            Some(Porting::Dual | Porting::DualRom) => (2, 1, 2),
            None if medium == Some(Medium::Lutram) => (2, 1, 2),
            Some(Porting::TrueDual) | None => return Self::TWO,
        };
        Self { reads, writes, both }
    }
}

impl Memory {
    pub fn of(array: ValueId, values: &Values, model: &Model) -> Self {
        let memref = values[array].as_memref();
        let build = values.build(array);
        let channel = values.channels.get(&array).filter(|channel| !channel.is_ping_pong);
        let dimension = |(at, extent): (usize, &Option<i64>)| {
            let extent = extent.unwrap_or(UNBOUNDED.1).max(1);
            let is_lane = channel.is_some_and(|channel| at < channel.lanes);
            let partition =
                if is_lane { Partition::Cyclic(extent) } else { build.partition(at, extent) };
            Dimension { extent, partition }
        };
        let dimensions: Vec<Dimension> =
            memref.iter().flat_map(|memref| &memref.shape).enumerate().map(dimension).collect();
        let is_local = values.allocations.contains(&array);
        let table = values.tables.get(&array).cloned();
        let is_on_bus = model.interface == Interface::Axi && !is_local && table.is_none();
        let kind = match values.protocols.get(&array) {
            _ if values.cursors.contains(&array) => Kind::Cursor,
            Some(&Protocol::Stream { rate }) => Kind::Fifo { rate },
            _ if channel.is_some() => Kind::Fifo { rate: 1 },
            Some(Protocol::Axi) => Kind::Bus(Bus::of(array, values, model)),
            None if is_on_bus && !dimensions.is_empty() => Kind::Bus(Bus::of(array, values, model)),
            _ if dimensions.iter().all(|each| each.partition.banks() == each.extent) => {
                Kind::Registers
            }
            _ => Kind::Ram {
                ports: Ports::of(build.storage.porting, build.storage.medium),
                latency: build.storage.latency.unwrap_or(1),
            },
        };
        let bits = memref.and_then(|memref| memref.element.bits()).unwrap_or(32);
        Self { array, kind, dimensions, bits, is_local, table }
    }

    /// The cell of a constant table at these subscripts, if they are all constants.
    pub fn literal(&self, subscripts: impl Iterator<Item = Option<i64>>) -> Option<Literal> {
        let table = self.table.as_ref()?;
        let position =
            subscripts.zip(&self.dimensions).try_fold(0i64, |row, (at, dimension)| {
                row.checked_mul(dimension.extent)?.checked_add(at?)
            })?;
        table.get(if table.len() == 1 { 0 } else { usize::try_from(position).ok()? }).copied()
    }
}
