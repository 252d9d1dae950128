//! MLIR text or bytecode outside mlir-opt: parsed, optimised and printed by mlir-opt's own driver.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    panic::resume_unwind,
    path::Path,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use nestfuse_files::BYTE_ORDER_MARK;
use nestfuse_program::{Module, Record};
use thiserror::Error;

use crate::{
    Job, PortRequest, Root,
    brackets::{MAX_BRACKET_DEPTH, first_too_deep},
    protocols::request_protocols,
    raw::host,
};

/// The default of `--max-file-size`.
pub const MAX_FILE_MEGABYTES: u64 = 256;

/// MLIR recurses along an affine sum, and through the regions of bytecode, where no bracket can be counted.
const STACK_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, Default)]
pub struct Source {
    /// What diagnostics call it.
    pub name: String,
    pub bytes: Vec<u8>,
    /// The C or C++ that `bytes` were made from, which their locations point into.
    pub original: Option<String>,
    pub allow_unregistered: bool,
    /// Treat each `// -----` chunk as a file of its own.
    pub split: bool,
    /// Print the pass's remarks.
    pub remarks: bool,
    /// Whether printed text has `loc(...)`; by default, if a front end gave the input some.
    pub print_locations: Option<bool>,
    /// The trees that it gives are in the normal form, as the pass sees them, and not as written.
    pub raised: bool,
    /// A function that those trees must have, so that it is not inlined away even if it is private.
    pub top: Option<String>,
    /// The protocols to give arguments, in place of those that they are marked with.
    pub ports: Vec<PortRequest>,
    /// Printed text calls values what the source did, as in `%image`, and not `%arg0`.
    pub print_names: bool,
}

#[derive(Debug, Error)]
pub enum SourceError {
    #[error("cannot read {0}: {1}")]
    Unreadable(String, std::io::Error),
    /// MLIR has printed the located error.
    #[error("{0} is not valid MLIR")]
    Invalid(String),
    #[error("{0} is larger than `--max-file-size {1}` megabytes")]
    TooLarge(String, u64),
    #[error("{name}:{line}:{column}: brackets nest more than {MAX_BRACKET_DEPTH} deep")]
    TooDeep { name: String, line: usize, column: usize },
    /// The pass has printed the located error.
    #[error("the pass failed on {0}")]
    Failed(String),
}

impl Source {
    pub fn text(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), bytes: text.into(), ..Self::default() }
    }

    /// Reads a file, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self, SourceError> {
        Self::open_within(path, MAX_FILE_MEGABYTES)
    }

    pub fn open_within(path: &Path, megabytes: u64) -> Result<Self, SourceError> {
        let (is_piped, most, mut bytes) =
            (path == "-", megabytes.saturating_mul(1 << 20), Vec::new());
        let name = if is_piped { "<stdin>".to_owned() } else { path.display().to_string() };
        let mut read =
            |from: &mut dyn Read| from.take(most.saturating_add(1)).read_to_end(&mut bytes);
        match if is_piped {
            read(&mut io::stdin())
        } else {
            File::open(path).and_then(|mut file| read(&mut file))
        } {
            Ok(length) if length as u64 > most => Err(SourceError::TooLarge(name, megabytes)),
            Ok(_) => {
                let unmarked = bytes.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(&bytes);
                Ok(Self { name, bytes: unmarked.to_vec(), ..Self::default() })
            }
            Err(cause) => Err(SourceError::Unreadable(name, cause)),
        }
    }

    /// The module's text after `pass`.
    pub fn optimise(&self, pass: &dyn Job) -> Result<String, SourceError> {
        Ok(String::from_utf8_lossy(&self.drive(false, pass)?).into_owned())
    }

    /// Its own text; `None` for bytecode.
    pub fn as_text(&self) -> Option<Cow<'_, str>> {
        let own = || self.is_text().then(|| String::from_utf8_lossy(&self.bytes));
        self.original.as_deref().map(Cow::from).or_else(own)
    }

    /// The options that it was optimised under, if it is the pass's output. Other input is not parsed for that.
    pub fn record(&self) -> Option<Record> {
        let name = b"nestfuse.target";
        self.bytes.windows(name.len()).find(|window| window == name)?;
        self.load(None).ok()?.record().cloned()
    }

    fn is_text(&self) -> bool {
        !self.bytes.starts_with(b"ML\xefR")
    }

    /// The module as MLIR prints it.
    pub fn print(&self) -> Result<String, SourceError> {
        Ok(self.read(None)?.text)
    }

    pub fn optimise_to_bytecode(&self, pass: &dyn Job) -> Result<Vec<u8>, SourceError> {
        self.drive(true, pass)
    }

    /// The module as a tree, after `pass` if one is given.
    pub fn load(&self, pass: Option<&dyn Job>) -> Result<Module, SourceError> {
        Ok(self.read(pass)?.modules.pop().unwrap_or_default())
    }

    /// The module as a tree before and after `pass`, and its text after.
    pub fn load_both(&self, pass: &dyn Job) -> Result<([Module; 2], String), SourceError> {
        let Loaded { mut modules, text } = self.read(Some(pass))?;
        let [after, before] = [(); 2].map(|()| modules.pop().unwrap_or_default());
        Ok(([before, after], text))
    }

    fn read(&self, pass: Option<&dyn Job>) -> Result<Loaded, SourceError> {
        let modules = Mutex::new(Vec::new());
        let text = self.drive(false, &|root: Root| {
            if let Some(top) = &self.top {
                root.keep_calls_of(top);
            }
            let read = if self.raised { Root::read_raised } else { Root::read };
            let note = || modules.lock().unwrap_or_else(PoisonError::into_inner).push(read(root));
            note();
            pass.is_none_or(|pass| pass.run(root).then(note).is_some())
        })?;
        Ok(Loaded {
            modules: modules.into_inner().unwrap_or_else(PoisonError::into_inner),
            text: String::from_utf8_lossy(&text).into_owned(),
        })
    }

    fn drive(&self, bytecode: bool, work: &dyn Job) -> Result<Vec<u8>, SourceError> {
        if self.is_text()
            && let Some((line, column)) = first_too_deep(&self.bytes)
        {
            return Err(SourceError::TooDeep { name: self.name.clone(), line, column });
        }
        let failed = AtomicBool::new(false);
        let job: host::Callback = Box::new(|operation| {
            let succeeded = Root::new(operation).is_some_and(|root| {
                request_protocols(root.0, self.top.as_deref(), &self.ports) && work.run(root)
            });
            failed.fetch_or(!succeeded, Relaxed);
            succeeded
        });
        let output = on_large_stack(|| host::drive(self, bytecode, &job))
            .map_err(|cause| SourceError::Unreadable(self.name.clone(), cause))?;
        let error = if failed.load(Relaxed) { SourceError::Failed } else { SourceError::Invalid };
        output.ok_or_else(|| error(self.name.clone()))
    }
}

fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let running = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work)?;
        Ok(running.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

struct Loaded {
    modules: Vec<Module>,
    text: String,
}
