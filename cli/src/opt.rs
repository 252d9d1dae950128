//! `nestfuse opt`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use nestfuse_mlir::{Pass, Source};

use crate::{output::Output, pass_flags::PassFlags};

#[derive(Args, Debug)]
pub struct Opt {
    /// MLIR text or bytecode; `-` is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    output: Output,
    /// Accept operations of dialects that MLIR does not know
    #[arg(long)]
    allow_unregistered_dialect: bool,
    /// Treat each `// -----` chunk as a file of its own
    #[arg(long)]
    split_input_file: bool,
    /// Say on standard error what became of each nest, and why
    #[arg(long)]
    remarks: bool,
    #[command(flatten)]
    pass: PassFlags,
}

impl Opt {
    pub fn run(self) -> Result<()> {
        let pass = Pass::new(self.pass.options()?)?;
        let source = Source {
            allow_unregistered: self.allow_unregistered_dialect,
            split: self.split_input_file,
            remarks: self.remarks,
            ..Source::open(&self.file)?
        };
        self.output.write(&source.optimise(&pass)?)
    }
}
