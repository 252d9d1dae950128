//! An `m_axi` port: one channel that reads and one that writes, each a beat a cycle, behind a latency.
//!
//! The tool makes a burst of accesses in one direction that have no guard and name consecutive cells, over as
//! many loops as they go on doing so. Only a burst is widened. Any other access is a request of its own, and
//! since few requests may be outstanding, each takes its share of the latency.

use nestfuse_program::{ValueId, Values};

use super::{graph::OpId, guards::GuardId, ports::Demand};
use crate::{Model, Unit};

/// The cycles of the tool's adapter for a request, on top of the memory's.
const ADAPTER_LATENCY: u32 = 8;
/// That of DRAM, which is what the tool's kernel flow assumes.
const DRAM_LATENCY: u32 = 64;
/// The tool's defaults: the requests that may be under way in each direction, and the beats of each.
const OUTSTANDING: f64 = 16.0;
const BURST_BEATS: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bus {
    /// The first of the arrays that share its channels.
    pub bundle: ValueId,
    /// From a request to its data or its response.
    pub latency: u32,
    /// The bits to which a burst may be widened.
    pub width: u32,
}

impl Bus {
    /// A design as written has what its pragmas say, or else the defaults of the tool's IP flow: one bundle, no
    /// latency and no widening. An emitted one has a bundle for each array, and is taken to run from DRAM.
    pub fn of(array: ValueId, values: &Values, model: &Model) -> Self {
        let Some(port) = values.buses.get(&array).filter(|_| model.as_written) else {
            let width = model.family.bus_bits();
            return Self { bundle: array, latency: ADAPTER_LATENCY + DRAM_LATENCY, width };
        };
        let first = values.buses.iter().find(|(_, other)| other.bundle == port.bundle);
        Self {
            bundle: first.map_or(array, |(&first, _)| first),
            latency: ADAPTER_LATENCY + port.latency.unwrap_or(0),
            width: port.width.unwrap_or(0),
        }
    }

    /// Of the busier channel.
    pub fn cycles(self, demand: &Demand) -> u32 {
        let [reads, writes] = self.channels(demand);
        reads.max(writes).ceil() as u32
    }

    /// The cycles that an iteration takes of the channel that reads, and of the one that writes.
    pub fn channels(self, demand: &Demand) -> [f64; 2] {
        [Unit::Load, Unit::Store].map(|unit| {
            let mut accesses = demand.accesses.clone();
            accesses.retain(|&at| demand.graph.ops[at].unit == unit);
            let count = accesses.len() as f64;
            let (beats, requests) = match burst(demand, &accesses) {
                Some(iterations) => {
                    let cells = (self.width / demand.array.memory.bits).max(1);
                    let beats = (count / f64::from(cells)).ceil();
                    (beats, (beats / BURST_BEATS).max(iterations.recip()))
                }
                None => (count, count),
            };
            beats.max(requests * f64::from(self.latency) / OUTSTANDING)
        })
    }
}

/// The iterations that one burst of all `accesses` lasts, if they make one.
fn burst(demand: &Demand, accesses: &[OpId]) -> Option<f64> {
    let Demand { graph, array, .. } = demand;
    let first = graph.cell_of(*accesses.first()?);
    let in_rows = |parts: &mut dyn Iterator<Item = i64>| {
        let dimensions = parts.zip(&array.memory.dimensions);
        dimensions.fold(0i64, |rows, (part, own)| rows.wrapping_mul(own.extent).wrapping_add(part))
    };
    let address =
        |at: OpId| in_rows(&mut graph.cell_of(at).subscripts.iter().map(|own| own.offset));
    let is_regular =
        |&at: &OpId| graph.ops[at].guard == GuardId::ALWAYS && graph.cell_of(at).is_akin_to(first);
    let is_consecutive = |pair: &[OpId]| address(pair[1]).wrapping_sub(address(pair[0])) == 1;
    if !accesses.iter().all(is_regular) || !accesses.windows(2).all(is_consecutive) {
        return None;
    }
    let is_linear = graph.is_linear(first.subscripts.iter().copied());
    let mut iterations = 1.0;
    for level in graph.levels.iter().rev().filter(|_| is_linear) {
        let step = in_rows(&mut first.forms().map(|form| graph.factor(form, level.counter)));
        let trips = level.trips.map_or(f64::INFINITY, |trips| trips.max(1) as f64);
        // What stands outside a loop is not repeated by it, and so leaves no gap in the burst.
        let is_outside = step == 0 && graph.ops[accesses[0]].is_between;
        if !is_outside && step as f64 != iterations * accesses.len() as f64 {
            break;
        }
        iterations *= trips;
    }
    Some(iterations)
}
