//! One program of a race, under its options.

use std::{path::Path, time::Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nestfuse_driver::{Options, Pass};
use nestfuse_mlir::Source;
use nestfuse_program::{Calls, Function, Indices, Sizes};
use nestfuse_target::Code;

use super::Runner;

pub struct Entry {
    pub suite: String,
    function: Function,
    calls: Calls,
    options: Options,
}

pub struct Outcome {
    /// Those of a design that does not fit are scaled by how far it is over.
    pub cycles: f64,
    pub seconds: f64,
}

impl Entry {
    pub fn read(table: &Path) -> Result<Vec<Self>> {
        let text = nestfuse_files::read_text(table)
            .with_context(|| format!("cannot read {}", table.display()))?;
        let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let entries: Vec<Self> = lines
            .map(|(line, number)| {
                Self::parse(line, table).with_context(|| format!("{}:{number}", table.display()))
            })
            .collect::<Result<_>>()?;
        ensure!(!entries.is_empty(), "{} names no program", table.display());
        Ok(entries)
    }

    fn parse(line: &str, table: &Path) -> Result<Self> {
        let cells: Vec<&str> = line.split('\t').collect();
        let [suite, file, ref options @ ..] = cells[..] else {
            bail!("a suite and a file are needed")
        };
        let words = options.iter().flat_map(|cell| cell.split_whitespace());
        let options =
            Options::parse(words.map(|word| word.split_once('=').unwrap_or((word, "true"))))?;
        let mut module =
            Source { raised: true, ..Source::open(&table.with_file_name(file))? }.load(None)?;
        let calls = Calls::summarise(&module.functions, &module.linkage, options.assumption());
        let function = module.functions.pop().filter(|own| own.blocks.len() == 1);
        let function = function.context("the file must end with a function of one block")?;
        Ok(Self { suite: suite.to_owned(), function, calls, options })
    }

    /// Says on standard error how it went.
    pub fn run(&self, runner: Runner, budget: Option<usize>) -> Result<Outcome> {
        let mut pass =
            Pass::new(Options { search: runner.search, budget, ..self.options.clone() })?;
        if !runner.is_trained {
            pass.networks = pass.networks.untrained(1);
        }
        let (name, start) = (&self.function.name, Instant::now());
        let optimised = pass.optimise(&self.function, &self.calls, false);
        let seconds = start.elapsed().as_secs_f64();
        let after =
            optimised.map_err(|refusal| anyhow!("@{name} is refused: {}", refusal.cause))?.function;
        let Options { setting, device, interface, rewrites, .. } = &self.options;
        let target = setting.build(device, *interface, pass.calibration);
        let (indices, [sizes, _]) = (Indices::of(&after), Sizes::nominal());
        let estimate =
            target.estimate(Code::new(&after.blocks[0].nodes, &after.values, &indices, &sizes));
        let taken = estimate.own + target.resources_of_units(&estimate.analysis.units);
        let cycles = estimate.cycles.max(1.0)
            * taken.share_of(rewrites.caps.within(target.capacity())).max(1.0);
        let budget = budget.map_or("default".to_owned(), |budget| budget.to_string());
        eprintln!("{}\t{name}\t{}\t{budget}\t{cycles:.0}\t{seconds:.4}", self.suite, runner.name);
        Ok(Outcome { cycles, seconds })
    }
}
