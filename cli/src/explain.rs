//! `nestfuse explain`.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use clap::{Args, ValueEnum};
use nestfuse_driver::{Optimised, Pass};
use nestfuse_explain::{Detail, Explained, Explanation, SourceText, Subject};
use nestfuse_hls_flow::{GivenSizes, HlsDesign};
use nestfuse_mlir::{Source, lowering_hint};
use nestfuse_program::{Calls, Function, Module};
use nestfuse_schedule::account::Wording;
use nestfuse_transform::Refusal;

use crate::{
    input_flags::InputFlags,
    measure::plain_connection,
    output::Output,
    pass_flags::{PassFlags, following},
};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
    /// The fusion graphs, for Graphviz
    #[value(alias = "graphviz")]
    Dot,
}

#[derive(Args, Debug)]
pub struct Explain {
    /// C, C++, or MLIR text or bytecode; `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// For a network, list every nest, pair and decision after the table of layers
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    pass: PassFlags,
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let (pass, source) = (Pass::new(self.pass.options()?)?, self.input.source(&self.file)?);
        let module = if pass.options.verify || pass.options.save_schedule.is_some() {
            source.load_both(&pass)?.0.into_iter().next().unwrap_or_default()
        } else {
            source.load(None)?
        };
        let pass =
            module.record().map(|record| following(&pass, record)).transpose()?.unwrap_or(pass);
        if let Some((origin, hint)) = lowering_hint(&module.functions) {
            nestfuse_files::say!("{}: warning: {hint}", module.location(origin));
        }
        let top = self.input.top_symbol(&source);
        let is_wanted = |function: &&Function| top.is_none_or(|top| function.name == top);
        let wanted: Vec<&Function> = module.functions.iter().filter(is_wanted).collect();
        if let Some(top) = top.filter(|_| wanted.is_empty()) {
            bail!("{} has no function `{top}`", source.name);
        }
        let functions = explain(&source, &module, &wanted, &pass)?;
        let explanation = Explanation::new(&source.name, pass.options.setting, functions);
        self.output.write(match self.format {
            Format::Text => {
                explanation.text(if self.all { Detail::All } else { Detail::Layers })?
            }
            Format::Json => serde_json::to_string_pretty(&explanation)? + "\n",
            Format::Dot => explanation.graphviz(),
        })
    }
}

/// Whether its C++ would not run the tasks of `function` side by side. With open sizes, there is no telling.
fn is_emitted_in_sequence(module: &Module, function: &Function, pass: &Pass) -> bool {
    HlsDesign::of(module, function, &GivenSizes::default()).is_ok_and(|mut design| {
        let connected = design.connect(plain_connection(&pass.options));
        connected.and_then(|()| design.outline_tasks()).is_err() || !design.has_concurrent_tasks()
    })
}

/// Takes `functions`, of `module`, through the pass. `module` was read from `source`.
pub fn explain(
    source: &Source,
    module: &Module,
    functions: &[&Function],
    pass: &Pass,
) -> Result<Vec<Explained>> {
    let (calls, model, text) = (
        Calls::summarise(&module.functions, &module.linkage, pass.options.assumption()),
        pass.model(),
        source.as_text().unwrap_or_default(),
    );
    let text = SourceText::new(module, &source.name, &text);
    let explained = |&before: &&Function| {
        let refused = |refusal: Refusal| {
            anyhow!(
                "{}: {}",
                module.location(refusal.origin),
                refusal.describe(&Wording::new(before, &text))
            )
        };
        let Optimised { function: mut after, design, mut account } =
            pass.optimise(before, &calls, true).map_err(refused)?;
        account.remarks.extend(pass.filling_gain(before, &calls, &after));
        if before.has_tasks() && after.has_tasks() && is_emitted_in_sequence(module, &after, pass) {
            after.run_in_sequence();
        }
        let model = model.as_ref().filter(|_| pass.options.limits.objection(before).is_none());
        Ok(Subject {
            before,
            after: &after,
            design: &design,
            account: &account,
            model,
            text: &text,
        }
        .explain())
    };
    functions.iter().map(explained).collect()
}
