//! `nestfuse explore`: the pass under ever smaller budgets of DSPs.
//!
//! Each budget is under what the last design took, so no search finds a design twice.

use std::{num::NonZero, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use nestfuse_driver::{Options, Pass, Schedules};
use nestfuse_explain::{Front, Point, SourceText};
use nestfuse_hls_flow::{
    GivenSizes, HlsDesign,
    report::{Breakdown, Figures, Kernel, Tool, estimator_version},
};
use nestfuse_program::{Calls, Function, Module};
use nestfuse_schedule::account::Wording;
use nestfuse_target::Model;
use nestfuse_transform::without_pragmas;

use crate::{
    design_flags::DesignFlags,
    measure::{Measure, blank_kernel, plain_connection},
    output::{Output, replace},
    pass_flags::PassFlags,
};

/// A budget is at most this share of what the design before it took.
const LARGEST_STEP: f64 = 0.85;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
    /// A page with a plot
    Html,
}

#[derive(Args, Debug)]
pub struct Explore {
    /// C, C++, or MLIR text or bytecode; `-` is standard input
    file: PathBuf,
    /// How many budgets are searched, from the whole part or --fill or --max-dsp down
    #[arg(long, value_name = "N", default_value = "12")]
    steps: NonZero<u32>,
    /// The point of the front, from 1, that --save-schedule writes
    #[arg(long, value_name = "N", requires = "save-schedule")]
    point: Option<NonZero<usize>>,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    #[command(flatten)]
    output: Output,
    #[command(flatten, next_help_heading = "Design")]
    design: DesignFlags,
    #[command(flatten)]
    pass: PassFlags,
}

/// One top function, and what its designs are held to.
struct Subject<'a> {
    module: &'a Module,
    text: SourceText<'a>,
    top: &'a Function,
    sizes: GivenSizes,
    model: Model,
    given: &'a Options,
}

impl Explore {
    pub fn run(self) -> Result<()> {
        let given = self.pass.options()?;
        ensure!(
            given.save_schedule.is_none() || self.point.is_some(),
            "choose with --point which design --save-schedule writes"
        );
        let model = Measure::model(&Pass::new(given.clone())?)?;
        let source = self.design.source(&self.file)?;
        let module = source.load(None)?;
        ensure!(
            module.record().is_none(),
            "{} has been optimised already; explore its source",
            source.name
        );
        let top = self.design.only_top(&source, &module)?;
        let sizes = self.design.sizes()?.settled(&module, top);
        let mut kernel = Kernel {
            function: Some(top.name.clone()),
            tool_version: Some(estimator_version(&model)),
            ..blank_kernel(&self.file, Tool::Estimate, &given)
        };
        kernel.record_sizes(&module, top, &sizes)?;
        let mut input = HlsDesign::of(&module, top, &sizes)?;
        if source.original.is_some() {
            without_pragmas(&mut input.function);
        }
        input.connect_as_possible(plain_connection(&given))?;
        let text = source.as_text().unwrap_or_default();
        let text = SourceText::new(&module, &source.name, &text);
        let subject = Subject { module: &module, text, top, sizes, model, given: &given };
        let [as_input, _] = subject.model.around_pass(top, top);
        kernel.before = Some(subject.figures(&input, &as_input)?);
        let front = Front::of(kernel, subject.designs(self.steps.get())?);
        self.save(&front, &given)?;
        self.output.write(match self.format {
            Format::Text => front.text(),
            Format::Json => serde_json::to_string_pretty(&front)? + "\n",
            Format::Html => front.page()?,
        })
    }

    fn save(&self, front: &Front, given: &Options) -> Result<()> {
        let (Some(number), Some(path)) = (self.point, &given.save_schedule) else { return Ok(()) };
        let missing =
            || format!("there is no point {number}: the front has {}", front.points.len());
        let point = front.points.get(number.get() - 1).with_context(missing)?;
        replace(path, serde_json::to_string_pretty(&point.schedule)? + "\n")
    }
}

impl Subject<'_> {
    fn designs(&self, steps: u32) -> Result<Vec<Point>> {
        let mut options = self.given.clone();
        let mut designs = Vec::new();
        // With no share of the part to spend, the pass makes its thriftiest design.
        let fill = options.rewrites.caps.fill.take().unwrap_or(100);
        designs.push(self.design(&options)?);
        options.rewrites.caps.fill = Some(fill);
        for left in (0..steps).rev() {
            let design = self.design(&options)?;
            let taken = design.figures.dsp.unwrap_or(0) as u32;
            designs.push(design);
            let budget = &mut options.rewrites.caps.max_dsp;
            if taken == 0 || budget.is_some_and(|budget| taken > budget) {
                break;
            }
            let step = f64::from(taken).powf(-f64::from(left + 1).recip()).min(LARGEST_STEP);
            *budget = Some((f64::from(taken) * step) as u32);
        }
        Ok(designs)
    }

    fn design(&self, options: &Options) -> Result<Point> {
        let pass = Pass::new(options.clone())?;
        let calls =
            Calls::summarise(&self.module.functions, &self.module.linkage, options.assumption());
        let mut schedules = Schedules::new(options.setting);
        let mut module = self.module.clone();
        for function in &mut module.functions {
            let optimised = pass.optimise(function, &calls, false).map_err(|refusal| {
                let cause = refusal.describe(&Wording::new(function, &self.text));
                anyhow!("{}: {cause}", self.module.location(refusal.origin))
            })?;
            schedules.record(&function.name, &optimised.design);
            *function = optimised.function;
        }
        let after = module.function(&self.top.name).context("the pass keeps every function")?;
        let mut design = HlsDesign::of(&module, after, &self.sizes)?;
        design.connect(plain_connection(options))?;
        if self.top.has_tasks() {
            design.outline_tasks()?;
        }
        let [_, model] = self.model.around_pass(self.top, after);
        let figures = self.figures(&design, &model)?;
        Ok(Point { figures, schedule: serde_json::to_value(schedules)? })
    }

    fn figures(&self, design: &HlsDesign, model: &Model) -> Result<Figures> {
        let locations = &self.module.locations;
        let mut figures = Figures::estimate(design, model, locations);
        ensure!(figures.cycles.is_some(), "the cycles of @{} depend on its data", self.top.name);
        figures.breakdown = Some(Breakdown::of(design, model, locations));
        figures.hold_to(self.given.device.part.capacity, self.given.rewrites.caps);
        Ok(figures)
    }
}
