//! `nestfuse tune`: the real tool picks among the pass's best few answers.

use std::{num::NonZero, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use nestfuse_driver::{Options, Pass, Search};
use nestfuse_explore::Rewrites;
use nestfuse_files::replace_file;
use nestfuse_hls_flow::{
    GivenSizes, HlsDesign, Testbench,
    report::{Breakdown, Figures, Tool},
    tool::{Runner, ToolError},
};
use nestfuse_mlir::Source;
use nestfuse_target::Model;

use crate::{Answer, measure::Measure, output::Output, runs::Run};

/// The share of the clock period that Vitis keeps back, where its report does not say.
const VITIS_UNCERTAINTY: f64 = 0.27;
/// Reports give periods to three decimals.
const PERIOD_ROUNDING: f64 = 1e-4;

#[derive(Args, Debug)]
pub struct Tune {
    /// C, C++, or MLIR text or bytecode; `-` is standard input
    file: PathBuf,
    /// How many rewrites are synthesised, beside the input
    #[arg(long, default_value = "5")]
    candidates: NonZero<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    measure: Measure,
}

struct Candidate {
    /// The flags that make it, beside those that were given.
    flags: String,
    text: String,
    /// The choices that give `text`, as a schedule file.
    schedule: String,
    design: HlsDesign,
    estimate: Option<u64>,
    breakdown: Breakdown,
}

/// The options to try: those that change nothing, then as given. The estimate errs both ways, so some plan for more area than is allowed.
fn variations(given: &Options) -> Vec<(String, Options)> {
    type Change = fn(&mut Options);
    let changes: [(&str, Change); 6] = [
        ("", |_| {}),
        ("--search greedy ", |options| options.search = Search::Greedy),
        ("--search none ", |options| options.search = Search::None),
        ("--windows false ", |options| options.rewrites.windows = false),
        ("--jam false ", |options| options.rewrites.jam = false),
        ("--unroll false ", |options| options.rewrites.unroll = false),
    ];
    let mut untouched = given.clone();
    untouched.search = Search::None;
    untouched.rewrites = Rewrites::none();
    untouched.schedule = None;
    let mut all = vec![("the input".to_owned(), untouched)];
    for (scale, (flags, change)) in
        [1.0, 1.3, 0.6].into_iter().flat_map(|scale| changes.map(|change| (scale, change)))
    {
        let mut options = given.clone();
        change(&mut options);
        let area = (100.0 * (1.0 + scale * (given.rewrites.max_area - 1.0))).round() / 100.0;
        options.rewrites.max_area = if scale == 1.0 { given.rewrites.max_area } else { area };
        all.push((
            if scale == 1.0 {
                flags.trim_end().to_owned()
            } else {
                format!("{flags}--max-area {area}")
            },
            options,
        ));
    }
    all
}

impl Candidate {
    fn name(&self) -> &str {
        if self.flags.is_empty() { "the options as given" } else { &self.flags }
    }
}

impl Tune {
    pub fn run(self) -> Result<Answer> {
        let (given, flags) = (self.measure.options()?, &self.measure.design);
        let runner = self.measure.runs.runner()?.context("give --tool bambu or --tool vitis")?;
        let source = flags.source(&self.file)?;
        let model = Measure::model(&Pass::new(given.clone())?)?;
        let module = source.load(None)?;
        let top = flags.only_top(&source, &module)?;
        let sizes = flags.sizes()?.settled(&module, top);
        let candidates = self.candidates(&source, &top.name, &given, &sizes, &model)?;
        let regrouping = candidates.iter().filter_map(|own| own.design.function.regrouped).max();
        let testbench = runner
            .driver
            .simulates()
            .then(|| Testbench::of(&module, top, &sizes, regrouping))
            .transpose()?;
        let results = self.synthesise(&runner, &given, &candidates, testbench.as_ref())?;
        let input =
            results[0].as_ref().map_err(|error| anyhow!("the input itself failed: {error}"))?;
        let rules = Rules { input, options: &given, model: &model, tool: self.measure.runs.tool };
        let winner = rules.winner(&results);

        nestfuse_files::say!("{} ({} {})", rules.heading(), rules.tool, runner.tool.version);
        for (place, (candidate, result)) in candidates.iter().zip(&results).enumerate() {
            let is_winner = winner.is_some_and(|(winner, _)| winner == place);
            nestfuse_files::say!("{}", rules.row(candidate, result, is_winner));
        }
        let Some((place, figures)) = winner else {
            nestfuse_files::say!("No candidate can win, so nothing is written.");
            return Ok(Answer::No);
        };
        for note in figures.excess_notes("The winner", &given.device.part.name) {
            nestfuse_files::say!("{note}");
        }
        if let Some(path) = &given.save_schedule {
            let written = replace_file(path, candidates[place].schedule.as_bytes());
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        self.output.write(&candidates[place].text)?;
        Ok(Answer::Yes)
    }

    fn synthesise(
        &self,
        runner: &Runner,
        options: &Options,
        candidates: &[Candidate],
        testbench: Option<&Testbench>,
    ) -> Result<Vec<Outcome>> {
        let runs: Vec<Run> = candidates
            .iter()
            .enumerate()
            .map(|(place, each)| Run { label: place.to_string(), design: &each.design, testbench })
            .collect();
        let mut results = self.measure.runs.run_all(runner, &options.device, &runs)?;
        let is_cut_short =
            results.iter().any(|result| matches!(result, Err(ToolError::Interrupted)));
        ensure!(!is_cut_short, "interrupted before each candidate had run, so nothing is written");
        for (result, candidate) in results.iter_mut().zip(candidates) {
            if let Ok(figures) = result {
                figures.breakdown = Some(candidate.breakdown.clone());
                figures.hold_to(options.device.part.capacity, options.rewrites.caps);
            }
        }
        Ok(results)
    }

    /// The input, the pass's own answer, and the distinct others that are estimated fastest.
    fn candidates(
        &self,
        source: &Source,
        top: &str,
        given: &Options,
        sizes: &GivenSizes,
        model: &Model,
    ) -> Result<Vec<Candidate>> {
        let mut all: Vec<Candidate> = Vec::new();
        for (flags, mut options) in variations(given) {
            options.save_schedule = None;
            let pass = Pass::new(options)?;
            let ([_, module], text) = source.load_both(&pass)?;
            if all.iter().all(|known| known.text != text) {
                let function = module.function(top).context("the pass keeps every function")?;
                let mut design = HlsDesign::of(&module, function, sizes)?;
                let connection = self.measure.connection(given);
                // The input is only compared with, unless its own order is a stream's.
                match (design.connect(connection), all.is_empty()) {
                    (Ok(()), _) => {}
                    (Err(_), true) => design.connect_as_possible(connection)?,
                    (Err(_), false) if !flags.is_empty() => continue,
                    (Err(refusal), false) => return Err(refusal.into()),
                }
                design.outline_tasks()?;
                let estimate = Figures::estimate(&design, model, &module.locations).cycles;
                let breakdown = Breakdown::of(&design, model, &module.locations);
                all.push(Candidate {
                    flags,
                    text,
                    schedule: pass.saved_designs(),
                    design,
                    estimate,
                    breakdown,
                });
            }
        }
        all[1..].sort_by_key(|candidate| (!candidate.flags.is_empty(), candidate.estimate));
        all.truncate(1 + self.candidates.get());
        Ok(all)
    }
}

type Outcome = Result<Figures, ToolError>;

/// What a synthesised design is held to. The input is held to it too.
struct Rules<'a> {
    input: &'a Figures,
    options: &'a Options,
    model: &'a Model,
    tool: Tool,
}

impl Rules<'_> {
    /// The fastest of those that may win. One within every limit beats any that is not.
    fn winner<'all>(&self, results: &'all [Outcome]) -> Option<(usize, &'all Figures)> {
        let finished = results
            .iter()
            .enumerate()
            .filter_map(|(place, result)| Some((place, result.as_ref().ok()?)));
        finished.filter(|(_, figures)| self.objection(figures).is_none()).min_by_key(
            |(_, figures)| {
                let is_over = (figures.fits == Some(false), !figures.excesses.is_empty());
                (is_over, figures.cycles, figures.area.or(figures.lut))
            },
        )
    }

    /// Why a design cannot win.
    fn objection(&self, figures: &Figures) -> Option<String> {
        let limits = &self.options.rewrites;
        let passes = |figure: Option<u64>, own: Option<u64>, limit: Option<u32>| {
            limit.is_some_and(|limit| figure > own.max(Some(limit.into())))
        };
        let growth = figures.growth(self.input, self.model);
        let cause = if figures.cycles.is_none() {
            "its cycles are unknown"
        } else if growth.is_none() && !std::ptr::eq(figures, self.input) {
            "its area, or the input's, is unknown"
        } else if growth > Some(limits.max_area) {
            "over --max-area"
        } else if passes(figures.dsp, self.input.dsp, limits.caps.max_dsp)
            || passes(figures.bram, self.input.bram, limits.caps.max_bram)
        {
            "over --max-dsp or --max-bram"
        } else if passes(
            figures.lut.or(figures.area),
            self.input.lut.or(self.input.area),
            limits.caps.max_lut,
        ) || passes(figures.uram, self.input.uram, limits.caps.max_uram)
        {
            "over --max-lut or --max-uram"
        } else {
            return self.missed_clock(figures);
        };
        Some(cause.to_owned())
    }

    fn missed_clock(&self, figures: &Figures) -> Option<String> {
        let clock = self.options.device.clock;
        let usual = if self.tool == Tool::Vitis { VITIS_UNCERTAINTY * clock } else { 0.0 };
        let budget = clock - figures.clock_uncertainty.unwrap_or(usual);
        let period = 1000.0 / figures.mhz?;
        let margin = if budget < clock { " after the uncertainty" } else { "" };
        (period > budget + PERIOD_ROUNDING).then(|| {
            format!("misses the clock: it needs {period:.3} ns, and has {budget:.3}{margin}")
        })
    }

    fn heading(&self) -> String {
        let area = if self.input.area.is_some() { "area" } else { "LUT" };
        format!("{:>10} {area:>8} {:>7}  candidate", "cycles", "growth")
    }

    fn row(&self, candidate: &Candidate, result: &Outcome, is_winner: bool) -> String {
        let remark = match result {
            Ok(_) if is_winner => Some("winner".to_owned()),
            Ok(figures) => self
                .objection(figures)
                .or_else(|| (figures.fits == Some(false)).then(|| "does not fit".to_owned())),
            Err(error) => Some(format!("failed: {error}")),
        };
        let remark = remark.map(|remark| format!(": {remark}")).unwrap_or_default();
        let figures = result.as_ref().ok();
        let shown = |count: Option<u64>| count.map_or("-".to_owned(), |count| count.to_string());
        let cycles = shown(figures.and_then(|figures| figures.cycles));
        let area = shown(figures.and_then(|figures| figures.area.or(figures.lut)));
        let growth = figures.and_then(|figures| figures.growth(self.input, self.model));
        let growth = growth.map_or("-".to_owned(), |growth| format!("{growth:.2}x"));
        format!("{cycles:>10} {area:>8} {growth:>7}  {}{remark}", candidate.name())
    }
}
