//! The formula against the simulation, and chosen depths against both, on random networks.

use nestfuse_program::ValueId;
use nestfuse_tokens::{Fifo, Network, Rhythm, Span};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const ROWS: u64 = 40;

fn end(spans: &[Span]) -> f64 {
    spans.iter().map(|span| span.finish).fold(0.0, f64::max)
}

fn fifo(from: usize, to: usize, writes: Rhythm, reads: Rhythm) -> Fifo {
    Fifo { array: ValueId(0), from, to, writes, reads, latency: 0.0, depth: 2, is_assumed: false }
}

fn after(start: f64, rhythm: Rhythm) -> Rhythm {
    let mut later = Rhythm::default();
    later.append(start, rhythm);
    later
}

/// `ROWS` rows of `width` tokens, within `duration` cycles, in one of the ways that loop nests have.
fn random_rhythm(random: &mut ChaCha8Rng, width: u64, duration: f64) -> Rhythm {
    let (row, tokens) = (duration / ROWS as f64, ROWS * width);
    match random.random_range(0..6) {
        0 => Rhythm::steady(1.0, tokens),
        1 => after(duration - tokens as f64, Rhythm::steady(1.0, tokens)),
        2 => Rhythm::steady(1.0, width).repeated(row, ROWS),
        3 => after(row - width as f64, Rhythm::steady(1.0, width)).repeated(row, ROWS),
        _ => Rhythm::steady((row / width as f64).floor(), width).repeated(row, ROWS),
    }
}

/// Each task but the first reads one or two earlier ones. Only a tree has no paths that rejoin.
fn random_network(seed: u64, is_tree: bool) -> Network {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let tasks = random.random_range(2..7);
    let durations: Vec<f64> =
        (0..tasks).map(|_| (ROWS * random.random_range(50..200)) as f64).collect();
    let mut fifos = Vec::new();
    for to in 1..tasks {
        for _ in 0..if is_tree { 1 } else { random.random_range(1..3) } {
            let from = if is_tree { to - 1 } else { random.random_range(0..to) };
            let width = random.random_range(1..50);
            let [writes, reads] = [from, to].map(|at| random_rhythm(random, width, durations[at]));
            let latency = random.random_range(0..30).into();
            fifos.push(Fifo { latency, ..fifo(from, to, writes, reads) });
        }
    }
    Network { durations, fifos, waits: Vec::new() }
}

/// The formula's cycles over the simulation's, in rising order.
fn ratios(networks: impl Iterator<Item = Network>) -> Vec<f64> {
    let ratio = |own: Network| Some(end(&own.estimate().ok()?) / end(&own.simulate().ok()?));
    let mut ratios: Vec<f64> = networks.filter_map(ratio).collect();
    ratios.sort_by(f64::total_cmp);
    ratios
}

#[test]
fn with_deep_fifos_the_formula_is_the_simulation() {
    let ratios = ratios((0..200).map(|seed| random_network(seed, false).unbounded()));
    assert_eq!(ratios.len(), 200);
    assert!(ratios[0] > 0.99 && ratios[199] < 1.000_001, "{ratios:?}");
}

#[test]
fn with_shallow_fifos_the_formula_counts_the_stalls() {
    let shallow = || (0..200).map(|seed| random_network(seed, true));
    let stalls = |own: &Network| {
        end(&own.simulate().unwrap()) > 1.1 * end(&own.unbounded().simulate().unwrap())
    };
    let ratios = ratios(shallow().filter(stalls));
    assert!(ratios.len() > 30);
    let near = ratios.iter().filter(|&&ratio| (0.85..1.15).contains(&ratio)).count();
    assert!(near * 4 >= ratios.len() * 3, "{ratios:?}");
    assert!((ratios[ratios.len() / 2] - 1.0).abs() < 0.02 && ratios[0] > 0.65, "{ratios:?}");
}

#[test]
fn a_deadlock_that_the_formula_finds_is_real() {
    let networks = (0..200).map(|seed| random_network(seed, false));
    let stuck: Vec<Network> = networks.filter(|own| own.estimate().is_err()).collect();
    assert!(stuck.len() > 30);
    assert!(stuck.iter().all(|network| network.simulate().is_err()));
}

#[test]
fn chosen_depths_cost_no_time_and_never_deadlock() {
    for seed in 0..100 {
        let mut network = random_network(seed, false);
        let endless = end(&network.unbounded().simulate().unwrap());
        network.choose_depths();
        assert!(end(&network.simulate().unwrap()) <= endless + 0.01, "seed {seed}");
        network.fifos.iter_mut().for_each(|fifo| fifo.latency = 0.0);
        assert!(network.simulate().is_ok(), "seed {seed}");
    }
}

#[test]
fn a_bypass_holds_what_the_longer_path_delays() {
    let every_cycle = || Rhythm::steady(1.0, 10_000);
    let fifos = vec![
        fifo(0, 1, every_cycle(), every_cycle()),
        fifo(1, 2, after(100.0, every_cycle()), every_cycle()),
        fifo(0, 2, every_cycle(), every_cycle()),
    ];
    let mut network = Network { durations: vec![10_100.0; 3], fifos, waits: Vec::new() };
    assert_eq!(network.simulate().unwrap_err().full, [2]);
    assert_eq!(network.estimate().unwrap_err().full, [2]);
    network.choose_depths();
    let depths: Vec<u64> = network.fifos.iter().map(|fifo| fifo.depth).collect();
    assert!(depths[0] < 20 && depths[1] < 20 && (100..130).contains(&depths[2]), "{depths:?}");
}

#[test]
fn the_formula_takes_any_number_of_tokens() {
    let frame = || Rhythm::steady(1.0, 1 << 20).repeated(f64::from(1 << 21), 1 << 20);
    let durations = vec![2_f64.powi(41); 2];
    let network =
        Network { durations, fifos: vec![fifo(0, 1, frame(), frame())], waits: Vec::new() };
    assert_eq!(end(&network.estimate().unwrap()), 2_f64.powi(41) + 1.0);
}
