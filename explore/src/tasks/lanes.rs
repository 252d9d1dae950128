//! How many cells of a row pass between two tasks at once, and which of the two use the FIFO directly.
//!
//! Each way is priced in LUTs: those of its FIFOs, nests and banks, and a price for each cycle that it takes from
//! the work of either end. The figures are round ones of the estimate's, which has the last word.

use nestfuse_transform::{FifoDesign, Sweep};

/// The FIFOs of one link.
pub const MAX_LANES: i64 = 64;
const FIFO_LUTS: f64 = 30.0;
/// Of the register that a direct end has for each lane.
const REGISTER_LUTS: f64 = 12.0;
/// Of the control of a nest that sends or receives, and of each bank that it shares with the work.
const NEST_LUTS: f64 = 200.0;
const BANK_LUTS: f64 = 60.0;
/// The cycles that such a nest takes in any case.
pub const NEST_CYCLES: f64 = 5.0;
/// The share that counts of the cycles which an end has to spare. They still hold up its readers.
const SPARE_SHARE: f64 = 0.2;

/// One end of a link, with the design of its strip.
pub struct Terminal {
    /// Of its buffer.
    pub shape: Vec<i64>,
    pub banks: Vec<i64>,
    /// The rows that it sends or receives, and the strips that it does so in.
    pub rows: f64,
    pub strips: f64,
    /// The cycles by which its task is quicker than the slowest.
    pub spare: f64,
    pub sweep: Option<Sweep>,
}

impl Terminal {
    /// The LUTs and the cycles of a nest with these `lanes`.
    fn nest(&self, lanes: &[i64], rows: usize) -> (f64, f64) {
        // Banks that are no multiple of the lanes, nor the lanes of them, take a multiplexer for each pair.
        let banks = lanes.iter().zip(&self.banks).map(|(&lanes, &banks)| {
            let is_aligned = lanes % banks == 0 || banks % lanes == 0;
            (if is_aligned { lanes.max(banks) } else { lanes * banks }) as f64
        });
        let columns = (0..lanes.len()).filter(|&at| at != rows);
        let groups: f64 =
            columns.map(|at| (self.shape[at] as f64 / lanes[at] as f64).ceil()).product();
        let cycles = self.rows * groups + self.strips * NEST_CYCLES;
        let delay = cycles - (1.0 - SPARE_SHARE) * cycles.min(self.spare);
        (NEST_LUTS + BANK_LUTS * banks.product::<f64>(), delay)
    }
}

/// The cheapest way between `ends`, for an array of `shape` whose `rows` are that dimension, if a cycle is worth
/// `price` LUTs. Its FIFOs have room for every item.
pub fn cheapest(shape: &[i64], rows: usize, ends: &[Terminal; 2], price: f64) -> FifoDesign {
    let mut best = (f64::INFINITY, FifoDesign::default());
    for lanes in choices(shape, rows, ends) {
        for direct in [[true, true], [true, false], [false, true], [false, false]] {
            let Some((logic, cycles)) = cost(&lanes, rows, ends, direct) else { continue };
            if logic + price * cycles < best.0 {
                let groups = shape
                    .iter()
                    .zip(&lanes)
                    .map(|(&extent, &lanes)| (extent as u64).div_ceil(lanes as u64));
                let [direct_write, direct_read] = direct;
                let design = FifoDesign {
                    depth: groups.product(),
                    lanes: lanes.clone(),
                    direct_write,
                    direct_read,
                };
                best = (logic + price * cycles, design);
            }
        }
    }
    best.1
}

/// In LUTs and cycles; `None` if the ends cannot be so `direct`.
fn cost(lanes: &[i64], rows: usize, ends: &[Terminal; 2], direct: [bool; 2]) -> Option<(f64, f64)> {
    let count = lanes.iter().product::<i64>() as f64;
    let (mut logic, mut cycles, mut sweeps) = (FIFO_LUTS * count, 0.0, Vec::new());
    for (end, is_direct) in ends.iter().zip(direct) {
        if is_direct {
            sweeps.push(end.sweep.as_ref()?);
        }
        let own = if is_direct { (REGISTER_LUTS * count, 0.0) } else { end.nest(lanes, rows) };
        (logic, cycles) = (logic + own.0, cycles + own.1);
    }
    Sweep::common_order(sweeps.into_iter(), lanes).map(|_| (logic, cycles))
}

/// In each dimension: all its cells, or a power of two times what an end has, since other counts take a division
/// to address.
fn choices(shape: &[i64], rows: usize, ends: &[Terminal; 2]) -> Vec<Vec<i64>> {
    let of_dimension = |at: usize| {
        let factors = ends.iter().filter_map(|end| Some(end.sweep.as_ref()?.factor(at)));
        let seeds = ends.iter().map(|end| end.banks[at]).chain(factors).chain([1, shape[at]]);
        let doubled = seeds.flat_map(|seed| {
            (0..=MAX_LANES.ilog2()).map(move |times| seed.saturating_mul(1 << times))
        });
        let most = if at == rows { 1 } else { shape[at].min(MAX_LANES) };
        doubled.filter(|&lanes| lanes <= most).collect::<std::collections::BTreeSet<i64>>()
    };
    (0..shape.len()).map(of_dimension).fold(vec![Vec::new()], |so_far, counts| {
        let longer = so_far
            .iter()
            .flat_map(|lanes| counts.iter().map(move |&count| [&lanes[..], &[count]].concat()));
        longer.filter(|lanes| lanes.iter().product::<i64>() <= MAX_LANES).collect()
    })
}
