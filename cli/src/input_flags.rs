//! The flags that say how a file is read. Every command reads its input here, MLIR or C.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::Args;
use nestfuse_files::{read_text, say};
use nestfuse_frontend::{Error, Request, is_source, translate};
use nestfuse_hls_flow::report::fingerprint;
use nestfuse_mlir::{MAX_FILE_MEGABYTES, PortRequest, Source};

use crate::{file_flags, output::replace};

#[derive(Args, Clone, Debug)]
pub struct InputFlags {
    /// The function to take; by default, each public one that no other calls
    #[arg(long, value_name = "NAME")]
    pub top: Option<String>,
    /// Give an array argument (a name, or a position from 0) its own protocol: memory, axi, stream or lite
    #[arg(long = "port", value_name = "ARGUMENT=PROTOCOL", value_delimiter = ',')]
    protocols: Vec<PortRequest>,
    /// For C: look for headers here too
    #[arg(short = 'I', value_name = "DIRECTORY")]
    include_directories: Vec<PathBuf>,
    /// For C: define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    definitions: Vec<String>,
    /// For C: take flags from this compile_commands.json; by default, from the nearest that lists the file
    #[arg(long, value_name = "PATH")]
    compile_commands: Option<PathBuf>,
    /// Accept operations of dialects that MLIR does not know
    #[arg(long)]
    allow_unregistered_dialect: bool,
    /// Refuse a larger input
    #[arg(long, value_name = "MEGABYTES", default_value_t = MAX_FILE_MEGABYTES)]
    max_file_size: u64,
    /// A directory that keeps what is read from C.
    #[arg(skip)]
    pub cache: Option<PathBuf>,
    /// The warnings of the C reader are not shown.
    #[arg(skip)]
    pub is_quiet: bool,
}

impl InputFlags {
    pub fn source(&self, path: &Path) -> Result<Source> {
        let source = Source {
            allow_unregistered: self.allow_unregistered_dialect,
            ports: self.protocols.clone(),
            raised: true,
            print_names: true,
            ..Source::open_within(path, self.max_file_size)?
        };
        if !is_source(path) {
            return Ok(source);
        }
        let original = Some(String::from_utf8_lossy(&source.bytes).into_owned());
        Ok(Source { bytes: self.remembered(path, &source.bytes)?.into_bytes(), original, ..source })
    }

    /// The name that the top function has in the module: for C++, without its namespace.
    pub fn top_symbol(&self, source: &Source) -> Option<&str> {
        let top = self.top.as_deref()?;
        if source.original.is_some() { top.rsplit("::").next() } else { Some(top) }
    }

    /// The translation of the file with this `text`, from the cache if there is one.
    fn remembered(&self, path: &Path, text: &[u8]) -> Result<String> {
        let Some(cache) = &self.cache else { return self.translated(path) };
        let request = format!("{} {self:?}", env!("CARGO_PKG_VERSION"));
        let kept = cache.join(fingerprint([text, request.as_bytes()].concat()) + ".mlir");
        if kept.is_file() {
            return read_text(&kept).with_context(|| format!("cannot read {}", kept.display()));
        }
        let mlir = self.translated(path)?;
        fs::create_dir_all(cache).with_context(|| format!("cannot make {}", cache.display()))?;
        replace(&kept, &mlir)?;
        Ok(mlir)
    }

    fn translated(&self, path: &Path) -> Result<String> {
        let request = Request {
            path,
            top: self.top.as_deref(),
            include_directories: &self.include_directories,
            definitions: &self.definitions,
            database: self.compile_commands.as_deref(),
            known_helpers: nestfuse_hls_flow::CPP_HELPERS,
        };
        let translation = match translate(&request) {
            Err(Error::Refused(errors)) => {
                say!("{}", errors.trim_end());
                bail!("{} cannot be translated", path.display());
            }
            other => other.with_context(|| path.display().to_string())?,
        };
        file_flags::spare(&translation.inputs)?;
        if !self.is_quiet && !translation.warnings.is_empty() {
            say!("{}", translation.warnings.trim_end());
        }
        Ok(translation.mlir)
    }
}
