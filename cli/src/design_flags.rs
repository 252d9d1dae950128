//! The flags that say how a function becomes a design.

use std::{path::Path, str::FromStr};

use anyhow::{Result, anyhow, bail};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use nestfuse_hls_flow::{GivenSizes, top_functions};
use nestfuse_mlir::Source;
use nestfuse_program::{Function, Module};
use strum::VariantNames;

use crate::input_flags::InputFlags;

/// Lets clap take an enumeration of another crate, and list its values.
pub fn choice<Choice>() -> impl TypedValueParser<Value = Choice>
where
    Choice: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(Choice::VARIANTS).try_map(|name| name.parse())
}

#[derive(Args, Clone, Debug)]
pub struct DesignFlags {
    /// A run-time size: N for all, K=N for argument K (a name, or a position from 0), or K=NxM for its dynamic dimensions
    #[arg(long, value_name = "SIZE")]
    size: Vec<String>,
    /// The same, but a size that is an argument stays a port, and may be up to this
    #[arg(long, value_name = "SIZE")]
    max_size: Vec<String>,
    /// Streams mark the start of a frame with TUSER, and the end of each line with TLAST
    #[arg(long)]
    pub video: bool,
    #[command(flatten)]
    pub input: InputFlags,
}

impl DesignFlags {
    pub fn source(&self, path: &Path) -> Result<Source> {
        Ok(Source { top: self.input.top.clone(), ..self.input.source(path)? })
    }

    pub fn sizes(&self) -> Result<GivenSizes> {
        let parse = |flags: &[String]| GivenSizes::parse(flags).map_err(anyhow::Error::msg);
        let sizes = parse(&self.size)?;
        Ok(if self.max_size.is_empty() { sizes } else { sizes.up_to(parse(&self.max_size)?) })
    }

    pub fn tops<'module>(
        &self,
        source: &Source,
        module: &'module Module,
    ) -> Result<Vec<&'module Function>> {
        top_functions(module, self.input.top_symbol(source))
            .map_err(|cause| anyhow!("{}: {cause}", source.name))
    }

    pub fn only_top<'module>(
        &self,
        source: &Source,
        module: &'module Module,
    ) -> Result<&'module Function> {
        match self.tops(source, module)?[..] {
            [top] => Ok(top),
            ref tops => {
                let names: Vec<&str> = tops.iter().map(|top| top.name.as_str()).collect();
                bail!("{}: choose a function with --top: {}", source.name, names.join(", "))
            }
        }
    }
}
