//! The designs that are worth an estimate for one front, from the narrowest to the widest.

use nestfuse_transform::{Grid, Layout, Phase, Skew, Steps, Triangle, Wavefront, When};

/// A wider design must be forecast to save this share of the cycles.
const LEAST_SAVING: f64 = 0.03;
/// Lanes with many divisors, so that the lesser phases can have some of them.
const LANES: [i64; 22] =
    [1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128, 192, 256, 384, 512, 1024];
/// A phase that divides, and has fewer loops than the widest, gets at most one lane for so many of its.
const LESSER_SHARE: i64 = 8;

/// What the estimates of a few small designs show of a grid.
#[derive(Clone, Copy)]
pub struct Probe {
    /// The fewest cycles of a step whose delay lines are memories.
    pub latency: f64,
    /// Of one lane, as far as memory goes.
    pub interval: f64,
    /// Memory can feed two lanes as fast as one.
    pub takes_lanes: bool,
    /// With one slot, where each value goes straight from register to register.
    pub register_interval: Option<f64>,
}

/// The sizes of the parts when `whole` is cut evenly in any number.
fn shares(whole: i64) -> impl Iterator<Item = i64> {
    let next = move |&share: &i64| {
        let parts = (whole - 1).checked_div(share - 1)? + 1;
        Some((whole - 1) / parts + 1)
    };
    std::iter::successors(Some(whole), next)
}

/// One lane; two; and a lane for each of a few rows.
pub fn probes(grid: &Grid, banks_arguments: bool) -> Option<[Skew; 3]> {
    let [_, rows, _] = grid.extent();
    let one = Skew { units: 1, rows: rows.min(1 << 10), lanes: 1, banks_arguments };
    let few = Skew { rows: rows.min(4), ..one };
    Some([one, Skew { lanes: 2, ..one }, Skew { lanes: grid.layout(few).ok()?.positions, ..few }])
}

impl Probe {
    fn cycles(&self, layout: &Layout) -> Option<f64> {
        let latency = if layout.shifts() { self.register_interval? } else { self.latency };
        let slots = layout.slots as f64;
        Some(layout.steps * slots * self.interval.max((latency / slots).ceil()))
    }
}

/// For each number of copies up to `most`, the skew that is forecast to be fastest, if it gains.
pub fn skews(grid: &Grid, probe: Probe, most: i64, banks_arguments: bool) -> Vec<Wavefront> {
    let [sweeps, rows, most_rows] = grid.extent();
    let chains =
        shares(sweeps).filter(|units| (2..=most).contains(units)).map(|units| (units, most_rows));
    let mut forecasts = Vec::new();
    for (units, rows) in shares(rows).chain([most_rows]).map(|rows| (1, rows)).chain(chains) {
        let narrow = Skew { units, rows, lanes: 1, banks_arguments };
        let Ok(Layout { positions, .. }) = grid.layout(narrow) else { continue };
        let most_lanes = if probe.takes_lanes { most / units } else { 1 };
        for lanes in shares(positions).filter(|&lanes| lanes <= most_lanes) {
            // In memory, a lane keeps its bank from strip to strip only if it divides them.
            let even = (rows + lanes - 1) / lanes * lanes;
            let rows = if grid.is_banked() { even.min(most_rows) } else { rows };
            let skew = Skew { lanes, rows, ..narrow };
            let cycles = grid.layout(skew).ok().and_then(|layout| probe.cycles(&layout));
            forecasts.extend(cycles.map(|cycles| (units * lanes, cycles, skew)));
        }
    }
    forecasts.sort_by(|one, other| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));
    let mut fewest = f64::INFINITY;
    forecasts.retain(|&(_, cycles, _)| {
        let gains = cycles < fewest * (1.0 - LEAST_SAVING);
        fewest = if gains { cycles } else { fewest };
        gains
    });
    forecasts.into_iter().map(|(.., skew)| Wavefront::Skew(skew)).collect()
}

/// One menu with lanes across the rows of what is stored, and one with lanes along them.
pub fn steps(triangle: &Triangle, most: i64, banks_arguments: bool) -> Vec<Vec<Wavefront>> {
    let statements = || 0..triangle.schedule.len();
    let stepped = || statements().filter(|&own| matches!(triangle.schedule[own], When::Step(_)));
    let widest = stepped().map(|statement| triangle.width(statement)).max().unwrap_or(0);
    let menu = |is_last: bool| {
        let walks = stepped().filter_map(|statement| triangle.walking(statement, is_last));
        let longest = walks.map(|(_, trips)| trips.unwrap_or(most)).max().unwrap_or(1);
        let design = |lanes: i64| {
            let lesser = (1..=lanes / LESSER_SHARE).rfind(|fewer| lanes % fewer == 0).unwrap_or(1);
            let phase = |statement: usize| {
                let is_lesser = triangle.width(statement) < widest && triangle.divides(statement);
                let own = if is_lesser { lesser } else { lanes };
                let level = triangle.walking(statement, is_last).filter(|_| own > 1);
                Phase {
                    when: triangle.schedule[statement],
                    lanes: level.map(|(level, _)| (level, own)),
                }
            };
            Wavefront::Steps(Steps { phases: statements().map(phase).collect(), banks_arguments })
        };
        let enough = LANES.partition_point(|&lanes| lanes < longest);
        LANES.into_iter().take(enough + 1).filter(|&lanes| lanes <= most).map(design).collect()
    };
    let mut menus = vec![menu(false), menu(true)];
    menus.dedup();
    menus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_share_is_the_least_for_its_number_of_parts() {
        assert!(shares(10).eq([10, 5, 4, 3, 2, 1]));
        assert!(shares(1).eq([1]));
    }
}
