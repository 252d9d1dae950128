//! MLIR text or bytecode outside mlir-opt: parsed, optimised and printed by mlir-opt's own driver.

use std::{
    io::Read,
    path::Path,
    sync::{Mutex, PoisonError},
};

use melior::ir::{OperationRef, operation::OperationLike};
use nestfuse_program::Module;
use thiserror::Error;

use crate::{
    Pass,
    raw::{host, ir},
    read::{Origins, blocks_of, name_of, operations_of, read_function, read_global},
};

#[derive(Clone, Debug, Default)]
pub struct Source {
    /// What diagnostics call it.
    pub name: String,
    pub bytes: Vec<u8>,
    pub allow_unregistered: bool,
    /// Treat each `// -----` chunk as a file of its own.
    pub split: bool,
    /// Print the pass's remarks.
    pub remarks: bool,
}

#[derive(Debug, Error)]
pub enum SourceError {
    #[error("cannot read {0}: {1}")]
    Unreadable(String, std::io::Error),
    /// MLIR has printed the located error.
    #[error("{0} is not valid MLIR")]
    Invalid(String),
}

impl Source {
    pub fn text(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), bytes: text.into(), ..Self::default() }
    }

    /// Reads a file, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self, SourceError> {
        let (mut name, mut bytes) = (path.display().to_string(), Vec::new());
        let read = if name == "-" {
            "<stdin>".clone_into(&mut name);
            std::io::stdin().read_to_end(&mut bytes)
        } else {
            std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes))
        };
        match read {
            Ok(_) => Ok(Self { name, bytes, ..Self::default() }),
            Err(cause) => Err(SourceError::Unreadable(name, cause)),
        }
    }

    /// The module's text after `pass`.
    pub fn optimise(&self, pass: &Pass) -> Result<String, SourceError> {
        self.drive(&|root| pass.run(root))
    }

    /// The module as a tree, after `pass` if one is given.
    pub fn load(&self, pass: Option<&Pass>) -> Result<Module, SourceError> {
        let module = Mutex::new(Module::default());
        self.drive(&|root| {
            pass.inspect(|pass| pass.run(root));
            *module.lock().unwrap_or_else(PoisonError::into_inner) =
                read_module(ir::pin_operation(root));
        })?;
        Ok(module.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    fn drive(&self, work: &(dyn Fn(OperationRef) + Sync)) -> Result<String, SourceError> {
        let job: host::Job = Box::new(|root| {
            work(root);
            true
        });
        host::drive(self, &job).ok_or_else(|| SourceError::Invalid(self.name.clone()))
    }
}

fn read_module<'c>(root: OperationRef<'c, 'c>) -> Module {
    let (mut module, mut origins) = (Module::default(), Origins::new());
    for child in blocks_of(root).into_iter().flatten().flat_map(operations_of) {
        match name_of(child).as_str() {
            "func.func" => {
                module.functions.extend(read_function(child, &mut origins).map(|(tree, _)| tree))
            }
            "memref.global" => module.globals.extend(read_global(child)),
            _ => {}
        }
    }
    module.locations = origins.iter().map(|operation| ir::position(operation.location())).collect();
    module
}
