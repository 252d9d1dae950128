//! `nestfuse-train compare`: every search side by side, as Markdown.

use std::{
    cell::Cell,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Args;
use nestfuse_driver::Search;
use nestfuse_explore::{
    Pins, Strategy,
    order::{Least, OrderGuide, Written},
    search::{Greedy, MoveGuide, OuterShifting, Problem, Random, Ranker, search},
};
use nestfuse_hls_flow::report::markdown_table;
use nestfuse_mlir::Source;
use nestfuse_policy::Networks;
use nestfuse_program::{Calls, Function, Indices, Sizes};
use nestfuse_schedule::graph::FusionGraph;
use nestfuse_target::{Code, Device, Setting, TargetName};
use nestfuse_transform::apply;

use crate::{
    problems::{POINTS, explorer, latency, problems, subject},
    programs::{UNSEEN, functions},
    race::geometric_mean,
};

const SMALL_BUDGET: usize = 32;
/// A search has reached the exact one once it is this close, in geometric mean.
const TOLERANCE: f64 = 1.01;
const LARGEST_BUDGET: usize = 4096;
/// The exact search is slow under the processor's cost, so that column takes fewer programs.
const CPU_PROGRAMS: usize = 50;

#[derive(Args, Debug)]
pub struct Compare {
    /// Kernels to compare on
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// How many generated programs, none seen in training, to compare on too
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u64).range(1..))]
    programs: u64,
}

struct Contender<'a> {
    name: &'a str,
    order: &'a dyn OrderGuide,
    /// The order guide for an HLS target's cycles, if that is another.
    hardware_order: Option<&'a dyn OrderGuide>,
    /// `None` for isl's scheduler.
    moves: Option<&'a dyn MoveGuide>,
    budget: usize,
}

/// Adds up the time that a guide takes.
struct Timed<'a, Guide: ?Sized>(&'a Guide, &'a Cell<Duration>);

impl<Guide: ?Sized> Timed<'_, Guide> {
    fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.1.set(self.1.get() + start.elapsed());
        result
    }
}

impl OrderGuide for Timed<'_, dyn OrderGuide + '_> {
    fn order(&self, graph: &FusionGraph) -> Vec<usize> {
        self.time(|| self.0.order(graph))
    }
}

impl MoveGuide for Timed<'_, dyn MoveGuide + '_> {
    fn ranker<'a>(&'a self, problem: &'a Problem) -> Ranker<'a> {
        let mut rank = self.time(|| self.0.ranker(problem));
        Box::new(move |stage, moves, meter| self.time(|| rank(stage, moves, meter)))
    }
}

#[derive(Default)]
struct Score {
    /// The geometric mean of the input's cost over the output's.
    cut: f64,
    mean_time: Duration,
    worst_guide_time: Duration,
}

impl Contender<'_> {
    fn score(&self, functions: &[Function], setting: Setting, budget: usize) -> Score {
        let target = setting.build(&Device::default(), Default::default(), None);
        let cost_of = |function: &Function| {
            let [sizes, _] = Sizes::nominal();
            let indices = Indices::of(function);
            target
                .estimate(Code::new(&function.blocks[0].nodes, &function.values, &indices, &sizes))
                .cycles
                .max(1.0)
        };
        let order = self
            .hardware_order
            .filter(|_| setting == latency(TargetName::Vitis))
            .unwrap_or(self.order);
        let calls = Calls::default();
        let mut score = Score::default();
        let cuts = functions.iter().map(|before| {
            let spent = Cell::default();
            let order = Timed(order, &spent);
            let moves = self.moves.map(|guide| Timed(guide, &spent));
            let strategy = moves.as_ref().map_or(Strategy::Pluto, |guide| Strategy::Search {
                guide,
                budget,
                exact: false,
            });
            let start = Instant::now();
            let subject = subject(before, &calls);
            let explored = explorer(&*target, &order, strategy).explore(&subject, &Pins::default());
            let after = explored
                .and_then(|explored| apply(&subject, &explored.design))
                .expect("nothing is pinned");
            score.mean_time += start.elapsed() / functions.len() as u32;
            score.worst_guide_time = score.worst_guide_time.max(spent.get());
            cost_of(before) / cost_of(&after)
        });
        score.cut = geometric_mean(cuts);
        score
    }

    fn row(&self, kernels: &[Function], programs: &[Function]) -> Vec<String> {
        let points = self.score(kernels, POINTS, self.budget);
        let cuts = [
            points.cut,
            self.score(kernels, POINTS, self.budget.min(SMALL_BUDGET)).cut,
            self.score(kernels, latency(TargetName::Vitis), self.budget).cut,
            self.score(programs, POINTS, self.budget).cut,
            self.score(
                &programs[..programs.len().min(CPU_PROGRAMS)],
                latency(TargetName::Cpu),
                self.budget,
            )
            .cut,
        ];
        let times = [points.mean_time, points.worst_guide_time];
        let mut row = vec![self.name.to_owned(), self.budget.to_string()];
        row.extend(cuts.map(|cut| format!("{cut:.3}")));
        row.extend(times.map(|time| format!("{:.1}", time.as_secs_f64() * 1e3)));
        row
    }
}

impl Compare {
    pub fn run(self) -> Result<()> {
        let mut kernels = Vec::new();
        for file in &self.files {
            kernels.extend(Source::open(file)?.load(None)?.functions);
        }
        let programs = functions(0, UNSEEN..UNSEEN + self.programs)?;
        let trained = Networks::embedded();
        let untrained = Networks::embedded().untrained(1);
        let random = Random { seed: 0 };
        let entry = |name, order, moves, search: Search| Contender {
            name,
            order,
            hardware_order: None,
            moves,
            budget: search.default_budget(),
        };
        let hardware = Networks::for_setting(latency(TargetName::Vitis)).order;
        let contenders = [
            Contender {
                hardware_order: Some(&hardware),
                ..entry("policy", &trained.order, Some(&trained.moves), Search::Policy)
            },
            entry("policy, equation 6 order", &trained.order, Some(&trained.moves), Search::Policy),
            entry("policy, untrained", &untrained.order, Some(&untrained.moves), Search::Policy),
            entry("policy, greedy order", &Greedy, Some(&trained.moves), Search::Policy),
            entry("policy, written order", &Written, Some(&trained.moves), Search::Policy),
            Contender {
                hardware_order: Some(&hardware),
                ..entry("policy, greedy moves", &trained.order, Some(&Greedy), Search::Policy)
            },
            entry("greedy", &Greedy, Some(&Greedy), Search::Greedy),
            entry("random", &random, Some(&random), Search::Random),
            entry("Pluto-style", &Written, None, Search::Pluto),
            entry("OLS-style", &Written, Some(&OuterShifting), Search::Ols),
            entry("exact", &Least, Some(&Greedy), Search::Exact),
        ];
        let heading = [
            "Search",
            "Budget",
            "Kernels: steps",
            &format!("at budget {SMALL_BUDGET}"),
            "Vitis estimate",
            "Generated: steps",
            "CPU estimate",
            "Mean ms",
            "Guides, worst ms",
        ];
        let mut rows = vec![heading.map(str::to_owned).to_vec()];
        rows.extend(contenders.iter().map(|contender| contender.row(&kernels, &programs)));
        println!("{}", markdown_table(rows));
        let guides: [(&str, &dyn MoveGuide); 4] = [
            ("policy", &trained.moves),
            ("policy, untrained", &untrained.moves),
            ("greedy", &Greedy),
            ("random", &random),
        ];
        against_exact(
            programs.iter().flat_map(|program| problems(program, POINTS, &trained.order)).collect(),
            &guides,
        );
        Ok(())
    }
}

/// How close each guide comes to the exact search, and what budget it needs to come within 1%.
fn against_exact(problems: Vec<Problem>, guides: &[(&str, &dyn MoveGuide)]) {
    let solve = |problem| {
        Some((problem, search(problem, &Greedy, Search::Exact.default_budget())))
            .filter(|(_, exact)| exact.exhausted)
    };
    let solved: Vec<_> = problems.iter().filter_map(solve).collect();
    println!(
        "\nThe exact search finishes on {} of the {} groups of the generated programs.\n",
        solved.len(),
        problems.len()
    );
    let heading =
        ["Moves", &format!("Cost over exact at budget {SMALL_BUDGET}"), "Budget to come within 1%"];
    let mut rows = vec![heading.map(str::to_owned).to_vec()];
    for (name, guide) in guides {
        let excess = |budget: usize| {
            geometric_mean(solved.iter().map(|(problem, exact)| {
                search(problem, *guide, budget).cost.max(1.0) / exact.cost.max(1.0)
            }))
        };
        let mut budgets =
            std::iter::successors(Some(1), |&budget: &usize| Some(budget + budget.div_ceil(3)))
                .take_while(|&budget| budget <= LARGEST_BUDGET);
        let needed = budgets
            .find(|&budget| excess(budget) <= TOLERANCE)
            .map_or(format!("over {LARGEST_BUDGET}"), |budget| budget.to_string());
        rows.push(vec![name.to_string(), format!("{:.4}", excess(SMALL_BUDGET)), needed]);
    }
    println!("{}", markdown_table(rows));
}
