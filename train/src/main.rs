//! `nestfuse-train`: trains the policy, reproduces the papers, and compares the searches.

mod chart;
mod compare;
mod design;
mod learner;
mod moves;
mod order;
mod paper;
mod plot;
mod ppo;
mod problems;
mod programs;
mod race;
mod run;
mod workloads;

use std::{
    num::NonZero,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{Args, Parser};
use nestfuse_driver::{Options, Pass};
use nestfuse_policy::{Parameters, Weights, moves::MoveNetwork};
use nestfuse_schedule::graph::FusionGraph;

use crate::{
    design::{
        DesignTrainer,
        streaming::{self, StreamingTrainer},
    },
    moves::MoveTrainer,
    order::{
        OrderTrainer, Preset,
        hardware::{self, HardwareOrderTrainer},
    },
    plot::Plot,
    programs::Style,
    run::Trainer,
};

/// Trains and measures nestfuse's policies.
#[derive(Debug, Parser)]
#[command(name = "nestfuse-train", version)]
enum Command {
    /// Train the fusion-order network on random graphs
    Order {
        #[arg(long, value_enum, default_value_t = Preset::Small)]
        preset: Preset,
        #[command(flatten)]
        run: Run,
    },
    /// Train the embedded order network further, on the HLS estimate of generated programs
    HardwareOrder {
        #[arg(long, default_value = "3000")]
        programs: NonZero<u64>,
        #[command(flatten)]
        run: Run,
    },
    /// Train the shift-and-interchange policy on generated programs
    Moves {
        #[arg(long, default_value = "8000")]
        programs: NonZero<u64>,
        #[command(flatten)]
        run: Run,
    },
    /// Train the heads that make wide designs, on generated programs at real sizes
    Design {
        #[arg(long, default_value = "4000")]
        programs: NonZero<usize>,
        #[command(flatten)]
        run: Run,
    },
    /// Train the head that fuses or streams, by trying the tasks of generated programs
    Streaming {
        #[arg(long, default_value = "2400")]
        programs: NonZero<usize>,
        #[command(flatten)]
        run: Run,
    },
    /// Train Takahashi et al.'s agent on one MLIR file, as their paper does
    Paper(paper::Paper),
    /// Print a fusion order for each graph of a JSON Lines file
    Solve {
        graphs: PathBuf,
        #[arg(long, default_value = "1")]
        beam: NonZero<usize>,
        /// Use these in place of the embedded weights
        #[arg(long, value_name = "FILE")]
        weights: Option<PathBuf>,
    },
    /// Compare the searches for shifts and interchanges, and print the tables as Markdown
    Compare(compare::Compare),
    /// Run whole searches at rising budgets, and print how their cycles fall with time
    Race(race::Race),
    /// Draw the speed-ups of stored reports
    Chart(chart::Chart),
    /// Write generated programs as MLIR files
    Generate {
        directory: PathBuf,
        #[arg(long, default_value_t = 100)]
        count: u64,
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// The greatest loop bound
        #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(i64).range(6..=100_000))]
        largest: i64,
        /// Write programs like real ones, at real sizes, each with its options in a first comment
        #[arg(long, conflicts_with = "largest")]
        real: bool,
    },
}

#[derive(Args, Debug)]
struct Run {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Training steps; by default, those of the shipped weights
    #[arg(long)]
    steps: Option<NonZero<usize>>,
    /// For the weights, the learning curve, and the checkpoint from which a run resumes
    #[arg(long, default_value = "runs", value_name = "DIR")]
    out: PathBuf,
}

impl Run {
    fn train<T: Trainer>(
        &self,
        name: &str,
        mut trainer: T,
        steps: usize,
        weights: impl Fn(&T, Parameters) -> Weights,
    ) -> Result<()> {
        let file = |extension: &str| self.out.join(name).with_extension(extension);
        let trained = run::train(&mut trainer, self.seed, steps, &file("checkpoint"))?;
        Plot { title: &format!("Training the {name} network"), across: "step", up: T::MEASURE }
            .write(&file("svg"), &[("held-out inputs", &trained.curve)])?;
        run::write(&file("safetensors"), &weights(&trainer, trained.parameters).encode()?)?;
        println!("{}", file("safetensors").display());
        Ok(())
    }
}

fn solve(graphs: &Path, beam: usize, weights: Option<PathBuf>) -> Result<()> {
    let network = Pass::new(Options { weights, setting: problems::POINTS, ..Options::default() })?
        .networks
        .order;
    let text = nestfuse_files::read_text(graphs)
        .with_context(|| format!("cannot read {}", graphs.display()))?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    for (line, number) in lines {
        let read = || -> Result<FusionGraph> { Ok(FusionGraph::new(serde_json::from_str(line)?)?) };
        let graph = read().with_context(|| format!("{}:{number}", graphs.display()))?;
        println!("{}", serde_json::to_string(&network.decode(&graph, beam))?);
    }
    Ok(())
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Order { preset, run } => {
                let trainer = OrderTrainer::new(preset, run.seed, run.steps.map(NonZero::get));
                let steps = trainer.steps;
                run.train("order", trainer, steps, |trainer, all| Weights {
                    order: Some(trainer.network(&all)),
                    ..Weights::default()
                })
            }
            Self::HardwareOrder { programs, run } => {
                let steps = run.steps.map_or(hardware::STEPS, NonZero::get);
                let trainer = HardwareOrderTrainer::new(run.seed, steps, programs.get())?;
                run.train("hardware-order", trainer, steps, |trainer, all| Weights {
                    order: Some(trainer.network(&all)),
                    ..Weights::default()
                })
            }
            Self::Moves { programs, run } => {
                let steps = run.steps.map_or(moves::STEPS, NonZero::get);
                let weights = |_: &_, parameters| Weights {
                    moves: Some(MoveNetwork { sizes: moves::SIZES, parameters }),
                    ..Weights::default()
                };
                run.train(
                    "moves",
                    MoveTrainer::new(run.seed, steps, programs.get())?,
                    steps,
                    weights,
                )
            }
            Self::Design { programs, run } => {
                let trainer =
                    DesignTrainer::new(run.seed, run.steps.map(NonZero::get), programs.get())?;
                let steps = trainer.steps;
                run.train("design", trainer, steps, |_, parameters| Weights {
                    design: Some(design::network(parameters)),
                    ..Weights::default()
                })
            }
            Self::Streaming { programs, run } => {
                let trainer = StreamingTrainer::new(run.seed, programs.get());
                let steps = run.steps.map_or(trainer.steps(), NonZero::get);
                run.train("streaming", trainer, steps, |_, parameters| Weights {
                    streaming: Some(streaming::network(parameters)),
                    ..Weights::default()
                })
            }
            Self::Paper(paper) => paper.run(),
            Self::Solve { graphs, beam, weights } => solve(&graphs, beam.get(), weights),
            Self::Compare(compare) => compare.run(),
            Self::Race(race) => race.run(),
            Self::Chart(chart) => chart.run(),
            Self::Generate { directory, count, seed, real: true, .. } => (0..count)
                .try_for_each(|stream| workloads::workload(seed, stream).write(&directory)),
            Self::Generate { directory, count, seed, largest, real: false } => (0..count)
                .try_for_each(|stream| {
                    let text =
                        programs::program(Style { largest, symbolic_share: 0.0 }, seed, stream);
                    run::write(&directory.join(format!("program{stream}.mlir")), text.as_bytes())
                }),
        }
    }
}

fn main() -> ExitCode {
    match Command::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("nestfuse-train: error: {error:#}");
            ExitCode::from(2)
        }
    }
}
