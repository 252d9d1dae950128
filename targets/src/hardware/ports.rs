//! What stands between a body and its arrays: addresses, multiplexers and bus adapters.
//!
//! An address within a bank is `(i * rows + j) * columns + k`. Accesses share whatever part of that is the same for
//! them, in whichever arrays. A loop by itself steps its products with an adder; a flattened nest multiplies.

use nestfuse_program::{Partition, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{datapath::adder_luts, units::signed_digits};
use crate::{
    Analysis, Model, Term, Terms,
    unit::Unit,
    vitis::{
        graph::{Array, Cell, Graph},
        index::Index,
        memory::{Dimension, Kind},
        schedule::Schedule,
    },
};

/// A register that a loop renews takes its first value, its next, or keeps what it has.
const REGISTER_INPUTS: f64 = 3.0;

/// How a design uses one array.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    /// The most banks that one body reaches.
    banks: f64,
    pub is_loaded: bool,
    /// Two tasks that run side by side use it.
    pub spans_tasks: bool,
    /// The bundle that it is on, and the bits of that.
    bus: Option<(ValueId, u32)>,
}

impl Traffic {
    /// Takes in the use by another body. Gives the banks that the two take turns on.
    pub fn join(&mut self, other: Self, is_concurrent: bool) -> f64 {
        let common = self.banks.min(other.banks);
        self.banks = self.banks.max(other.banks);
        self.is_loaded |= other.is_loaded;
        self.spans_tasks |= other.spans_tasks || is_concurrent;
        if is_concurrent { 0.0 } else { common }
    }
}

/// A subscript within its bank: as it is written, with its constant made a multiple of the banks where that changes
/// nothing; the banks; and the depth of each.
type Digit = (Index, i64, i64);

/// The leading digits of an address, and the depth of the next, by which they are multiplied.
type Product = (SmallVec<[Digit; 3]>, i64);

/// What is added to a product.
struct Addends {
    first: Digit,
    are_several: bool,
}

fn bits_for(count: i64) -> u32 {
    i64::BITS - (count.max(2) - 1).leading_zeros()
}

pub(super) fn count(model: &Model, schedule: &Schedule, analysis: &mut Analysis) {
    let graph = schedule.graph;
    let mut products = FxHashMap::default();
    analysis.terms[Term::PortInputs] += REGISTER_INPUTS * graph.carried.len() as f64;
    for array in graph.arrays.iter().filter(|array| !array.accesses.is_empty()) {
        let banks = count_multiplexers(schedule, array, &mut analysis.terms);
        let accesses = || array.accesses.iter().map(|&at| &graph.ops[at]);
        let is_loaded = accesses().any(|op| op.unit == Unit::Load);
        let renewed =
            accesses().filter(|op| is_loaded && op.unit == Unit::Store && !graph.takes_port(op));
        analysis.terms[Term::PortInputs] += REGISTER_INPUTS * renewed.count() as f64;
        let bus = match array.memory.kind {
            Kind::Bus(bus) => Some((bus.bundle, bus.width.max(array.memory.bits))),
            _ => None,
        };
        analysis.note_traffic(
            array.memory.array,
            Traffic { banks, is_loaded, spans_tasks: false, bus },
            false,
        );
        if matches!(array.memory.kind, Kind::Ram { .. } | Kind::Bus(_))
            && array.memory.dimensions.len() > 1
        {
            for &at in &array.accesses {
                note_products(graph, graph.cell_of(at), &array.memory.dimensions, &mut products);
            }
        }
    }
    for ((digits, depth), addends) in products {
        let rows = bits_for(digits.iter().map(|digit| digit.2).fold(1, i64::saturating_mul));
        let bits = [rows, bits_for(depth + 1)];
        let is_stepped =
            !graph.is_flattened() || digits.iter().all(|digit| graph.varies(digit.0) == 0);
        let is_multiplied = !is_stepped && signed_digits(depth) > 2;
        if is_multiplied {
            analysis.add_units(model.multiplier_cost(
                bits,
                bits[0] + bits[1],
                !addends.are_several,
            ));
        }
        let adders = u32::from(!is_multiplied) + u32::from(!is_multiplied || addends.are_several);
        analysis.terms[Term::LogicLuts] += f64::from(adders) * adder_luts(bits[0] + bits[1]);
    }
}

/// Notes those products of the address of `cell` that are no mere shifts of constants or of bits.
fn note_products(
    graph: &Graph,
    cell: &Cell,
    dimensions: &[Dimension],
    products: &mut FxHashMap<Product, Addends>,
) {
    let mut digits: SmallVec<[Digit; 3]> = SmallVec::new();
    for (&subscript, &Dimension { extent, partition }) in cell.subscripts.iter().zip(dimensions) {
        let depth = partition.depth(extent);
        let digit = match partition {
            _ if depth <= 1 => continue,
            Partition::Cyclic(banks) if graph.forms[subscript.form].divisor % banks == 0 => {
                let offset = subscript.offset - subscript.offset.rem_euclid(banks);
                (Index { offset, ..subscript }, banks, depth)
            }
            _ => (subscript, partition.banks(), depth),
        };
        if depth.count_ones() > 1 && digits.iter().any(|digit| digit.0.as_constant().is_none()) {
            let addends = products.entry((digits.clone(), depth));
            let addends = addends.or_insert(Addends { first: digit, are_several: false });
            addends.are_several |= addends.first != digit;
        }
        digits.push(digit);
    }
}

/// Counts the inputs by which the accesses of `array` choose their banks, and take turns on their ports. Gives the
/// banks with ports that they reach.
fn count_multiplexers(schedule: &Schedule, array: &Array, terms: &mut Terms) -> f64 {
    let graph = schedule.graph;
    let dimensions = &array.memory.dimensions;
    let bank = |(subscript, dimension): (&Index, &Dimension)| {
        dimension.partition.bank_of(subscript.offset, dimension.extent)
    };
    let mut banks = FxHashSet::<SmallVec<[i64; 3]>>::default();
    let (mut accesses, mut stores, mut widest) = (0.0, 0.0, 1f64);
    for &at in &array.accesses {
        let op = &graph.ops[at];
        let reach = f64::from(graph.reach(op));
        terms[Term::BankInputs] += if reach > 1.0 { reach } else { 0.0 };
        if graph.takes_port(op) {
            banks.insert(graph.cell_of(at).subscripts.iter().zip(dimensions).map(bank).collect());
            accesses += 1.0;
            stores += f64::from(op.unit == Unit::Store);
            widest = widest.max(reach);
        }
    }
    let all: f64 = dimensions.iter().map(|dimension| dimension.partition.banks() as f64).product();
    let reached = all.min(banks.len() as f64 * widest);
    if matches!(array.memory.kind, Kind::Fifo { .. }) {
        terms[Term::PortInputs] += accesses + reached;
        return 0.0;
    }
    // At an interval of 1 each access has a port to itself.
    let turns =
        |count: f64| if schedule.interval > 1 && count > reached { count + reached } else { 0.0 };
    terms[Term::PortInputs] += turns(accesses) + turns(stores);
    reached
}

impl Analysis {
    /// Counts an adapter for each bundle of `m_axi` ports. It has a buffer of block RAM each way.
    pub(crate) fn count_adapters(&mut self) {
        let mut bundles: Vec<(ValueId, u32)> =
            self.traffic.values().filter_map(|traffic| traffic.bus).collect();
        bundles.sort_unstable_by_key(|&(bundle, bits)| (bundle, !bits));
        bundles.dedup_by_key(|&mut (bundle, _)| bundle);
        for (_, bits) in bundles {
            self.bram += 2 * bits.div_ceil(36);
            self.terms[Term::MemoryLuts] += f64::from(800 + 3 * bits);
            self.terms[Term::MemoryFfs] += f64::from(650 + 6 * bits);
        }
    }
}
