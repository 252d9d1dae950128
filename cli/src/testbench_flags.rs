//! The flags that say what a testbench is made of.

use anyhow::{Context, Result, anyhow};
use clap::Args;
use nestfuse_hls_flow::{GivenSizes, HlsDesign, Testbench, Vectors};
use nestfuse_mlir::Source;
use nestfuse_program::Regrouping;

#[derive(Args, Debug)]
pub struct TestbenchFlags {
    /// Write no testbench, and so do not run the input
    #[arg(long, conflicts_with_all = ["inputs", "expected"])]
    no_testbench: bool,
    /// Your own data for a port, in the first calls: a .npy file, raw little-endian cells, or one number
    #[arg(long = "input", value_name = "PORT=DATA")]
    inputs: Vec<String>,
    /// What a port must hold after those calls
    #[arg(long = "expect", value_name = "PORT=DATA")]
    expected: Vec<String>,
}

impl TestbenchFlags {
    pub fn is_wanted(&self) -> bool {
        !self.no_testbench
    }

    pub fn has_vectors(&self) -> bool {
        !self.inputs.is_empty() || !self.expected.is_empty()
    }

    /// For `design`, which is of a function of `source`. The expected values come from that function as it is
    /// written, so the testbench checks raising too.
    pub fn testbench(
        &self,
        source: &Source,
        design: &HlsDesign,
        sizes: &GivenSizes,
        regrouping: Option<Regrouping>,
    ) -> Result<Testbench> {
        let module = Source { raised: false, ..source.clone() }.load(None)?;
        let top =
            module.function(&design.function.name).context("raising keeps the top function")?;
        let vectors = Vectors { inputs: self.inputs.clone(), expected: self.expected.clone() };
        let advice =
            if self.has_vectors() { "" } else { "; --no-testbench emits the design alone" };
        Testbench::running(&module, top, design, sizes, regrouping, &vectors)
            .map_err(|error| anyhow!("{error}{advice}"))
    }
}
