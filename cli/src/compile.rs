//! `nestfuse compile`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use nestfuse_driver::Pass;
use nestfuse_files::say;
use nestfuse_hls_flow::{HlsDesign, Project, Testbench, report::Report};

use crate::{
    file_flags,
    measure::{Measure, Optimised},
    output::Output,
    project_directory::ProjectDirectory,
    testbench_flags::TestbenchFlags,
};

#[derive(Args, Debug)]
pub struct Compile {
    /// C, C++, or MLIR text or bytecode; `-` is standard input
    file: PathBuf,
    /// The directory to write into; a file there is replaced only while it is as nestfuse wrote it
    #[arg(short = 'o', long = "output", value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten, next_help_heading = "Testbench")]
    bench: TestbenchFlags,
    #[command(flatten)]
    measure: Measure,
}

impl Compile {
    pub fn run(self) -> Result<()> {
        let (measured, pass) = self.measure.run_only_top(&self.file)?;
        let (Some(optimised), [input, design]) = (measured.optimised, &measured.designs[..]) else {
            bail!("no design was made");
        };
        let testbench = self
            .bench
            .is_wanted()
            .then(|| self.testbench(&optimised, input, design))
            .transpose()?;
        let project = Project {
            design,
            testbench: testbench.as_ref(),
            target: pass.options.setting.target,
            settings: self.measure.runs.settings(&pass.options.device),
        };
        let (name, report) = (design.source_name(), Report::new(vec![measured.kernel]));
        let mut directory = ProjectDirectory {
            path: &self.directory,
            name: &name,
            files: project.files(),
            kept: Vec::new(),
        };
        directory.files.extend([
            (format!("{name}_optimised.mlir"), optimised.text.clone()),
            (format!("{name}_report.txt"), report.text()),
            (format!("{name}_report.json"), serde_json::to_string_pretty(&report)? + "\n"),
        ]);
        if design.needs_headers() {
            let headers = nestfuse_frontend::HEADERS.iter();
            directory.files.extend(headers.map(|&(name, text)| (name.to_owned(), text.to_owned())));
        }
        // What the pass has already made has no design to save.
        if optimised.modules[0].record().is_none() {
            self.add_saved_design(&mut directory, &pass);
        }
        directory.write(file_flags::enforced().clone())?;
        Output::default().write(report.text())?;
        design.notes().for_each(|note| say!("nestfuse: note: {note}"));
        let names: Vec<&str> = directory.files.iter().map(|(name, _)| name.as_str()).collect();
        say!("Wrote to {}: {}", self.directory.display(), names.join(", "));
        Ok(())
    }

    /// Its ports and its expected values are those of the input, so it checks the pass too.
    fn testbench(
        &self,
        optimised: &Optimised,
        input: &HlsDesign,
        design: &HlsDesign,
    ) -> Result<Testbench> {
        let module = &optimised.modules[0];
        let top = self.measure.design.only_top(&optimised.source, module)?;
        let sizes = self.measure.design.sizes()?.settled(module, top);
        self.bench.testbench(&optimised.source, input, &sizes, design.function.regrouped)
    }

    /// A design that the user has edited in place, and given as `--schedule`, stays as it is.
    fn add_saved_design(&self, directory: &mut ProjectDirectory, pass: &Pass) {
        let name = format!("{}_design.json", directory.name);
        let real = |path: &PathBuf| path.canonicalize().ok();
        let given = pass.options.schedule.as_ref().and_then(real);
        if given.is_some() && given == real(&self.directory.join(&name)) {
            directory.kept.push(name);
        } else {
            directory.files.push((name, pass.saved_designs()));
        }
    }
}
