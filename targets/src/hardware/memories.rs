//! What arrays and FIFOs take.
//!
//! Each bank is a memory of its own. Left to itself, Vitis makes a shallow one of LUTs, one that just fills an
//! ultra RAM of that, and any other of block RAMs.

use nestfuse_program::{ArrayBuild, Medium, ValueId, Values};

use crate::{Analysis, Family, Model, Resources, TargetName, Term};

/// The widths in which an 18-kbit block can be had, with its depth in each. Bambu uses all but the first.
const BLOCK_SHAPES: [(u32, f64); 6] =
    [(36, 512.0), (18, 1024.0), (9, 2048.0), (4, 4096.0), (2, 8192.0), (1, 16384.0)];
/// Vitis rounds a memory that is no deeper up to a power of two.
const ROUNDED_DEPTH: f64 = 8192.0;
const ULTRA_SHAPE: (u32, f64) = (72, 4096.0);
/// A memory that one ultra RAM is deep enough for goes there in place of so many block RAMs.
const BLOCKS_FOR_ULTRA: f64 = 8.0;
/// The bits that go in LUTs at any depth.
const SMALL_BITS: f64 = 1024.0;
/// On UltraScale+ so does a memory, and anywhere a FIFO, with no more words and bits than these.
const SHALLOW: (f64, f64) = (128.0, 4096.0);
/// The words that a LUT holds as a memory, and as a shift register.
const LUT_WORDS: [f64; 2] = [64.0, 32.0];
/// Each register that passes between tasks is a FIFO, and takes these for both to wait on it.
const HANDSHAKE_LUTS: f64 = 50.0;
/// The items of a FIFO, and the copies of a ping-pong buffer, where none are asked for.
const DEFAULT_DEPTH: u64 = 2;

fn blocks(shapes: &[(u32, f64)], depth: f64, bits: u32) -> f64 {
    let of_shape =
        |&(width, words): &(u32, f64)| f64::from(bits.div_ceil(width)) * (depth / words).ceil();
    shapes.iter().map(of_shape).fold(f64::INFINITY, f64::min)
}

fn rounded_up(depth: f64) -> f64 {
    depth.log2().ceil().exp2()
}

fn is_shallow(depth: f64, bits: u32) -> bool {
    depth <= SHALLOW.0 && depth * f64::from(bits) <= SHALLOW.1
}

/// What Vitis's report counts for a FIFO of block RAM: those of its width, whatever its depth.
fn reported_blocks(bits: u32) -> f64 {
    bits.div_ceil(BLOCK_SHAPES[0].0).into()
}

/// How an array that a design holds is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    Local,
    /// It has initial values, which an ultra RAM cannot have.
    Table,
    /// It passes between two tasks, in so many copies.
    PingPong(u64),
}

impl Model {
    /// Of an array of `shape`, with cells of `bits`, that is built so. The multiplexers in front of its banks are
    /// not counted, since its accesses decide them.
    pub fn memory_cost(
        &self,
        shape: &[i64],
        bits: u32,
        build: &ArrayBuild,
        holding: Holding,
    ) -> Resources {
        let partitions =
            shape.iter().enumerate().map(|(at, &extent)| (build.partition(at, extent), extent));
        let (banks, depth) = partitions.fold((1.0, 1.0), |(banks, depth), (partition, extent)| {
            (banks * partition.banks() as f64, depth * partition.depth(extent) as f64)
        });
        let copies = if let Holding::PingPong(copies) = holding { copies as f64 } else { 1.0 };
        let bank = match holding {
            Holding::Table if depth <= 1.0 => Resources::default(),
            Holding::PingPong(copies) if depth <= 1.0 => {
                let handshake = Resources { logic: HANDSHAKE_LUTS, ..Resources::default() };
                self.fifo_cost(bits, copies, None) + handshake
            }
            _ if depth <= 1.0 => Resources { ff: depth * f64::from(bits), ..Resources::default() },
            _ => self.bank_cost(
                depth * copies,
                bits,
                build.storage.medium,
                holding != Holding::Table,
            ),
        };
        bank * banks
    }

    fn bank_cost(
        &self,
        depth: f64,
        bits: u32,
        asked: Option<Medium>,
        may_be_ultra: bool,
    ) -> Resources {
        let none = Resources::default();
        let width = f64::from(bits);
        if self.calibration.target == TargetName::Bambu {
            let bram = blocks(&BLOCK_SHAPES[1..], rounded_up(depth), bits);
            return if depth * width <= SMALL_BITS { none } else { Resources { bram, ..none } };
        }
        let bram = blocks(&BLOCK_SHAPES, rounded_up(depth).min(depth.max(ROUNDED_DEPTH)), bits);
        let has_ultra = may_be_ultra && self.capacity.uram > 0.0;
        let medium = match asked {
            Some(medium) => medium,
            None if depth * width <= SMALL_BITS => Medium::Lutram,
            None if self.family >= Family::UltraScalePlus && is_shallow(depth, bits) => {
                Medium::Lutram
            }
            None if has_ultra
                && depth <= ULTRA_SHAPE.1
                && bram >= BLOCKS_FOR_ULTRA * blocks(&[ULTRA_SHAPE], depth, bits) =>
            {
                Medium::Uram
            }
            None => Medium::Bram,
        };
        match medium {
            Medium::Registers | Medium::Lutram => {
                // Four LUTs of a bit share their multiplexer for nothing.
                let luts = (depth / LUT_WORDS[0]).ceil();
                Resources { logic: width * (luts + (luts / 4.0).floor()) + 1.0, ff: width, ..none }
            }
            Medium::Bram => Resources { bram, ..none },
            Medium::Uram => Resources { uram: blocks(&[ULTRA_SHAPE], depth, bits), ..none },
        }
    }

    /// Of one FIFO of `depth` items: two registers, a shift register, or a memory.
    pub fn fifo_cost(&self, bits: u32, depth: u64, asked: Option<Medium>) -> Resources {
        let (depth, width) = (depth as f64, f64::from(bits));
        let is_small = is_shallow(depth, bits) || depth <= LUT_WORDS[1];
        let (logic, ff, medium) = match asked {
            None | Some(Medium::Registers) if depth <= 2.0 => {
                (width + 9.0, 2.0 * width + 4.0, None)
            }
            Some(Medium::Bram | Medium::Uram) => (46.0 + width, 63.0 + width, asked),
            None if !is_small => (46.0 + width, 63.0 + width, Some(Medium::Bram)),
            _ if depth <= LUT_WORDS[1] => (width + 12.0, 8.0, None),
            _ => (width * (depth / LUT_WORDS[0]).ceil() + 55.0, 2.0 * width + 55.0, None),
        };
        let memory = medium.map(|medium| self.bank_cost(depth, bits, Some(medium), true));
        Resources { logic, ff, ..Resources::default() } + memory.unwrap_or_default()
    }

    /// Of an array that a design holds, as its function says that it is built.
    pub fn array_cost(&self, array: ValueId, values: &Values) -> Resources {
        self.held_cost(array, values, false).0
    }

    /// With the block RAMs among that which Vitis's report leaves out.
    fn held_cost(&self, array: ValueId, values: &Values, spans_tasks: bool) -> (Resources, f64) {
        let Some(memref) = values[array].as_memref().filter(|_| !values.cursors.contains(&array))
        else {
            return Default::default();
        };
        let shape: Vec<i64> = memref.shape.iter().map(|size| size.unwrap_or(1)).collect();
        let (bits, build) = (memref.element.bits().unwrap_or(32), values.build(array));
        let channel =
            values.channels.get(&array).filter(|_| self.calibration.target != TargetName::Bambu);
        let depth = channel.and_then(|channel| channel.depth).unwrap_or(DEFAULT_DEPTH);
        if let Some(channel) = channel.filter(|channel| !channel.is_ping_pong) {
            let lanes = shape.iter().zip(build.banks(&shape)).enumerate();
            let lanes =
                lanes.map(|(at, (&extent, banks))| if at < channel.lanes { extent } else { banks });
            let lanes: f64 = lanes.map(|count| count as f64).product();
            let each = self.fifo_cost(bits, depth, build.storage.medium);
            return (each * lanes, (each.bram - reported_blocks(bits)).max(0.0) * lanes);
        }
        let holding = match values.allocations.contains(&array) {
            true if spans_tasks || channel.is_some() => Holding::PingPong(depth),
            true => Holding::Local,
            false => Holding::Table,
        };
        (self.memory_cost(&shape, bits, build, holding), 0.0)
    }

    /// Counts the memory of a local array in `analysis`, which has counted its accesses.
    pub(crate) fn hold(&self, analysis: &mut Analysis, array: ValueId, values: &Values) {
        let traffic = analysis.traffic.get(&array).copied().unwrap_or_default();
        let is_one_cell = |size: &Option<i64>| size.is_none_or(|size| size <= 1);
        let shape = values[array].as_memref().map_or(&[][..], |memref| &memref.shape);
        analysis.terms[Term::LocalArrays] += f64::from(!shape.iter().all(is_one_cell));
        // What is only ever forwarded within an iteration is wires.
        let is_registers = || values.banks(array).into_iter().map(Some).eq(shape.iter().copied());
        if !traffic.is_loaded
            && analysis.traffic.contains_key(&array)
            && (self.as_written || is_registers())
        {
            return;
        }
        let (cost, unreported) = self.held_cost(array, values, traffic.spans_tasks);
        analysis.terms[Term::MemoryLuts] += cost.logic;
        analysis.terms[Term::MemoryFfs] += cost.ff;
        analysis.bram = analysis.bram.saturating_add(cost.bram as u32);
        analysis.uram = analysis.uram.saturating_add(cost.uram as u32);
        analysis.unreported_bram = analysis.unreported_bram.saturating_add(unreported as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::{super::units::tests::model, *};

    /// Each is a memory of 32-bit words in a report of Vitis 2023.2 for an xcu280.
    #[test]
    fn memories_are_what_reports_show() {
        let model = model("xcu280", 3.33);
        for (words, holding, [logic, bram, uram]) in [
            (64, Holding::Local, [33.0, 0.0, 0.0]),
            (128, Holding::Local, [65.0, 0.0, 0.0]),
            (160, Holding::Local, [0.0, 1.0, 0.0]),
            (1260, Holding::Local, [0.0, 4.0, 0.0]),
            (2280, Holding::Local, [0.0, 0.0, 1.0]),
            (5700, Holding::Local, [0.0, 16.0, 0.0]),
            (34200, Holding::Local, [0.0, 67.0, 0.0]),
            (1066, Holding::PingPong(2), [0.0, 0.0, 1.0]),
            (159_900, Holding::PingPong(2), [0.0, 625.0, 0.0]),
        ] {
            let cost = model.memory_cost(&[words], 32, &ArrayBuild::default(), holding);
            assert_eq!([cost.logic, cost.bram, cost.uram], [logic, bram, uram], "{words}");
        }
    }

    #[test]
    fn no_table_and_no_part_without_them_gets_ultra_rams() {
        for (part, holding) in [("xcu280", Holding::Table), ("zcu102", Holding::Local)] {
            let cost = model(part, 3.33).memory_cost(&[4096], 32, &ArrayBuild::default(), holding);
            assert_eq!([cost.bram, cost.uram], [8.0, 0.0], "{part}");
        }
    }
}
