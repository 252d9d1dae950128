//! The sizes of a staged nest's tiles, by rough prices that need no code.
//!
//! Traffic falls with every step by which a tile grows, so it can lead a tile up from one point. Time does not,
//! since copies hide behind computing, but it can tune a tile that has grown.

use nestfuse_program::Function;
use nestfuse_transform::Buffer;

use super::Work;

/// The bits of a beat, and the cycles that a row of a copy and a whole copy cost beyond theirs.
const NOMINAL_BEAT: f64 = 64.0;
const ROW_CYCLES: f64 = 4.0;
const COPY_CYCLES: f64 = 80.0;
/// And the iterations that a kernel is taken to run in a clock.
const NOMINAL_WIDTH: f64 = 32.0;
/// Rows whose length varies are not joined into one run of bursts, so each waits for the bus.
const RAGGED_ROW_CYCLES: f64 = 72.0;
/// Tuning ends after so many steps, or when one saves less than this share of the time.
const TUNING: (usize, f64) = (12, 0.01);

/// What a tile costs.
#[derive(Clone, Copy)]
pub struct Quote {
    cycles: f64,
    pub bits: f64,
}

/// The sizes that are tried for a loop, from 1 up: each about twice the last, and a divisor if one is near.
fn sizes(trips: i64) -> Vec<i64> {
    let size = |halvings: u32| {
        let even = ((trips - 1) >> halvings) + 1;
        let near = (0..=(even / 4).min(512)).flat_map(|offset| [even - offset, even + offset]);
        near.into_iter().find(|size| trips % size == 0).unwrap_or(even)
    };
    let mut sizes: Vec<i64> = (0..=trips.ilog2() + 1).rev().map(size).collect();
    sizes.dedup();
    sizes
}

pub fn grown_tile(function: &Function, work: &Work, bits: f64) -> Vec<i64> {
    let ladders: Vec<Vec<i64>> = work.shape.cuts.iter().map(|cut| sizes(cut.trips)).collect();
    let mut tile = vec![1; ladders.len()];
    while let Some(now) = quote(function, work, &tile) {
        let step = |(at, ladder): (usize, &Vec<i64>)| {
            let mut grown = tile.clone();
            grown[at] = *ladder.iter().find(|&&size| size > tile[at])?;
            let then =
                quote(function, work, &grown).filter(|then| then.bits <= bits.max(now.bits))?;
            Some(((now.cycles - then.cycles) / (then.bits - now.bits).max(1.0), grown))
        };
        match ladders
            .iter()
            .enumerate()
            .filter_map(step)
            .max_by(|one, other| one.0.total_cmp(&other.0))
        {
            Some((_, grown)) => tile = grown,
            None => break,
        }
    }
    tile
}

/// The cycles of all copies and of the iterations that the last tiles waste, and the bits of the buffers.
pub fn quote(function: &Function, work: &Work, tile: &[i64]) -> Option<Quote> {
    let tiled = work.shape.tiled(function, tile).ok()?;
    let (counts, values) = (tiled.counts(), &tiled.kernel.values);
    let pairs = work.shape.cuts.iter().zip(tile);
    let padding: f64 = pairs
        .map(|(cut, &size)| ((cut.trips + size - 1) / size * size) as f64 / cut.trips as f64)
        .product();
    let sums = tiled.sums.iter().filter_map(|&array| values[array].as_memref()?.bytes());
    let mut quote = Quote {
        cycles: (padding - 1.0) * work.steps / NOMINAL_WIDTH,
        bits: 8.0 * sums.sum::<f64>(),
    };
    for buffer in &tiled.buffers {
        let shape = buffer.shape();
        let cells: f64 = shape.iter().map(|&size| size as f64).product();
        let bits = cells * f64::from(buffer.element(values).bits()?);
        let rows = cells / shape.last().map_or(1.0, |&size| size as f64);
        let runs: f64 = counts[..buffer.level].iter().map(|&count| count as f64).product();
        let copies = f64::from(u8::from(buffer.is_loaded) + u8::from(buffer.is_stored));
        let is_ping_pong = buffer.level > 0 && buffer.level == counts.len();
        quote.cycles += runs * copies * (bits / NOMINAL_BEAT + rows * ROW_CYCLES + COPY_CYCLES);
        quote.bits += if is_ping_pong { 2.0 * copies * bits } else { bits };
    }
    Some(quote)
}

/// From `tile`, it takes the best change to one size or to two, for as long as one saves time within `bits`.
pub fn quickest_tile(function: &Function, work: &Work, tile: &[i64], bits: f64) -> Vec<i64> {
    let ladders: Vec<Vec<i64>> = work.shape.cuts.iter().map(|cut| sizes(cut.trips)).collect();
    let timed = |tile: Vec<i64>| {
        quote(function, work, &tile).filter(|quote| quote.bits <= bits)?;
        Some((time(function, work, &tile)?, tile))
    };
    let Some(mut best) = timed(tile.to_vec()) else { return tile.to_vec() };
    for _ in 0..TUNING.0 {
        let rivals = neighbours(&best.1, &ladders).into_iter().filter_map(timed);
        match rivals.min_by(|one, other| one.0.total_cmp(&other.0)) {
            Some(rival) if rival.0 < best.0 * (1.0 - TUNING.1) => best = rival,
            _ => break,
        }
    }
    best.1
}

/// `tile` with one size changed to any other, and with that one grown while another shrinks by a step or two.
fn neighbours(tile: &[i64], ladders: &[Vec<i64>]) -> Vec<Vec<i64>> {
    let with =
        |tile: &[i64], at: usize, size: i64| [&tile[..at], &[size], &tile[at + 1..]].concat();
    let mut all = Vec::new();
    for (at, ladder) in ladders.iter().enumerate() {
        for &size in ladder.iter().filter(|&&size| size != tile[at]) {
            let changed = with(tile, at, size);
            for other in (0..tile.len()).filter(|&other| other != at && size > tile[at]) {
                let smaller = ladders[other].iter().rev().filter(|&&size| size < tile[other]);
                all.extend(smaller.take(2).map(|&size| with(&changed, other, size)));
            }
            all.push(changed);
        }
    }
    all
}

/// The cycles of the nest. The innermost loop over tiles keeps the pace of its slowest task; other copies take turns.
fn time(function: &Function, work: &Work, tile: &[i64]) -> Option<f64> {
    let tiled = work.shape.tiled(function, tile).ok()?;
    let (counts, values) = (tiled.counts(), &tiled.kernel.values);
    let runs = |level: usize| counts[..level].iter().map(|&count| count as f64).product::<f64>();
    let cells = |buffer: &Buffer| buffer.shape().iter().map(|&size| size as f64).product::<f64>();
    let copy = |buffer: &Buffer| {
        let rows = cells(buffer) / buffer.shape().last().map_or(1.0, |&size| size as f64);
        let beats = cells(buffer) / buffer.beat_cells(NOMINAL_BEAT as i64, values) as f64;
        beats + rows * if buffer.has_ragged_rows() { RAGGED_ROW_CYCLES } else { 0.0 } + COPY_CYCLES
    };
    let shares =
        work.shape.cuts.iter().zip(tile).map(|(cut, &size)| size as f64 / cut.trips as f64);
    let compute = work.steps * shares.product::<f64>() / NOMINAL_WIDTH;
    let (mut in_turn, mut slowest_copy) = (0.0, 0.0_f64);
    for buffer in &tiled.buffers {
        let copies = f64::from(u8::from(buffer.is_loaded) + u8::from(buffer.is_stored));
        if buffer.level > 0 && buffer.level == counts.len() {
            slowest_copy = slowest_copy.max(copy(buffer));
        } else {
            // What is stored also takes a pass to start its sums.
            let start = if buffer.is_stored { cells(buffer) } else { 0.0 };
            in_turn += runs(buffer.level) * (copies * copy(buffer) + start);
        }
    }
    let filling = runs(counts.len().saturating_sub(1)) * compute.min(slowest_copy);
    Some(in_turn + filling + runs(counts.len()) * compute.max(slowest_copy))
}
