//! `nestfuse-train race`: the estimated cycles that each search reaches, against the time that the pass takes.

mod curve;
mod entry;

use std::{iter::successors, path::PathBuf};

use anyhow::Result;
use clap::Args;
use nestfuse_driver::Search;
use nestfuse_explore::fill::Method;
use nestfuse_hls_flow::report::markdown_table;
use nestfuse_policy::Networks;

use crate::plot::Plot;
pub use curve::geometric_mean;
use curve::{Curve, Point};
use entry::{Entry, Outcome};

/// A search has caught up once it is this close.
const TOLERANCE: f64 = 1.01;
/// A point further behind is left out of the plot, or it would flatten the rest.
const PLOTTED: f64 = 1.12;
/// The least budget, and the ratio of each to the one before.
const LADDER: (usize, usize) = (4, 4);

#[derive(Args, Debug)]
pub struct Race {
    /// Lines of a suite's name, an MLIR file beside the table, and the pass's options, with tabs between
    table: PathBuf,
    /// The greatest budget, as a multiple of the policy's default
    #[arg(long, default_value_t = 128)]
    times: usize,
    /// Draw all the suites together in this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

#[derive(Clone, Copy)]
pub struct Runner {
    pub name: &'static str,
    pub search: Search,
    pub is_trained: bool,
}

const RUNNERS: [Runner; 5] = [
    Runner { name: "policy", search: Search::Policy, is_trained: true },
    Runner { name: "greedy", search: Search::Greedy, is_trained: true },
    Runner { name: "beam", search: Search::Beam, is_trained: true },
    Runner { name: "anneal", search: Search::Anneal, is_trained: true },
    Runner { name: "random weights", search: Search::Policy, is_trained: false },
];

/// What became of one entry.
struct Results {
    suite: String,
    /// Under the policy, with no budget given.
    default: Outcome,
    /// For each runner, at each of its budgets.
    runs: Vec<Vec<Outcome>>,
}

impl Race {
    pub fn run(self) -> Result<()> {
        let usual = Method::Guided(&Networks::embedded().design).default_budget();
        let most = usual.saturating_mul(self.times.max(1));
        let lower = successors(Some(LADDER.0), |budget| budget.checked_mul(LADDER.1));
        let budgets: Vec<usize> =
            lower.take_while(|&budget| budget <= most / LADDER.1 / 2).chain([most]).collect();
        let mut all = Vec::new();
        for entry in Entry::read(&self.table)? {
            let of_runner = |runner: Runner| {
                // Random weights are followed only until they have had over ten times the policy's evaluations.
                let enough = if runner.is_trained { most } else { 16 * usual };
                let own = budgets.iter().take_while(|&&budget| budget <= enough);
                own.map(|&budget| entry.run(runner, Some(budget))).collect::<Result<Vec<_>>>()
            };
            let runs = RUNNERS.into_iter().map(of_runner).collect::<Result<_>>()?;
            all.push(Results { default: entry.run(RUNNERS[0], None)?, suite: entry.suite, runs });
        }
        let mut suites: Vec<&str> = all.iter().map(|results| results.suite.as_str()).collect();
        suites.dedup();
        let of_suite =
            |suite: &str| all.iter().filter(|own| own.suite == suite).collect::<Vec<_>>();
        let mut rows = vec![heading()];
        rows.extend(suites.iter().map(|suite| row(suite, &of_suite(suite), &budgets, usual)));
        let everything: Vec<&Results> = all.iter().collect();
        rows.push(row("All", &everything, &budgets, usual));
        println!("{}", markdown_table(rows));
        self.plot.map_or(Ok(()), |path| {
            let lines: Vec<Vec<(f64, f64)>> = (0..RUNNERS.len())
                .map(|runner| curve(&everything, runner, &budgets).against_time(PLOTTED))
                .collect();
            let named: Vec<_> =
                RUNNERS.iter().zip(&lines).map(|(own, line)| (own.name, &line[..])).collect();
            let (across, up) =
                ("seconds of the whole pass", "estimated cycles / the policy's default");
            Plot { title: "Cycles against search time", across, up }
                .write_logarithmic(&path, &named)
        })
    }
}

/// Its cycles are over those of the policy's default.
fn curve(all: &[&Results], runner: usize, budgets: &[usize]) -> Curve {
    let point = |(at, &budget): (usize, &usize)| Point {
        budget: budget as f64,
        seconds: geometric_mean(all.iter().map(|own| own.runs[runner][at].seconds)),
        cycles: geometric_mean(
            all.iter().map(|own| own.runs[runner][at].cycles / own.default.cycles),
        ),
    };
    Curve(budgets.iter().enumerate().take(all[0].runs[runner].len()).map(point).collect())
}

fn heading() -> Vec<String> {
    let baselines = RUNNERS[1..4].iter().map(|runner| runner.name);
    let names = ["Suite", "Policy: seconds", "Over the best"].into_iter().chain(baselines);
    names.chain(["Random weights: evaluations"]).map(str::to_owned).collect()
}

/// For each baseline: its cycles at the policy's time, and the multiple of that time in which it catches up.
fn row(suite: &str, all: &[&Results], budgets: &[usize], usual: usize) -> Vec<String> {
    let seconds = geometric_mean(all.iter().map(|own| own.default.seconds));
    let best = |own: &Results| {
        own.runs.iter().flatten().map(|run| run.cycles).fold(own.default.cycles, f64::min)
    };
    let excess = geometric_mean(all.iter().map(|own| own.default.cycles / best(own)));
    let multiple =
        |curve: &Curve, of: fn(&Point) -> f64, unit: f64| match curve.reaching(TOLERANCE, of) {
            Ok(amount) => format!("{:.1}×", amount / unit),
            Err(most) => format!("over {:.0}×", (most / unit).floor()),
        };
    let baseline = |runner: usize| {
        let curve = curve(all, runner, budgets);
        format!(
            "{:.3}, {}",
            curve.cycles_after(seconds),
            multiple(&curve, |point| point.seconds, seconds)
        )
    };
    let untrained =
        multiple(&curve(all, RUNNERS.len() - 1, budgets), |point| point.budget, usual as f64);
    let first = [suite.to_owned(), format!("{seconds:.3}"), format!("{excess:.3}")];
    first.into_iter().chain((1..4).map(baseline)).chain([untrained]).collect()
}
