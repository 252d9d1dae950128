//! C and C++ to plain MLIR: `func`, `scf`, `memref`, `arith`, `math` and `cf.assert`.
//!
//! file → Clang (`reader/`) → `syntax` → `lower` → `ir` → `passes` → `print`
//!
//! The MLIR means what the C means. Whatever cannot be so translated is an error at its line.

mod clang;
mod database;
mod diagnostic;
mod ir;
mod lower;
mod marks;
mod passes;
mod print;
mod syntax;

use std::{
    ffi::OsString,
    panic::resume_unwind,
    path::{Path, PathBuf},
    thread,
};

use thiserror::Error;

use crate::{
    diagnostic::Diagnostic,
    lower::{Context, Symbols},
    syntax::{Reply, Unit},
};

macro_rules! headers {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../include/", $name)))),*] };
}

/// The names and texts of the headers that stand in for a vendor's. A plain C++14 compiler builds them too.
pub const HEADERS: &[(&str, &str)] = headers![
    "ap_axi_sdata.h",
    "ap_fixed.h",
    "ap_int.h",
    "hls_half.h",
    "hls_math.h",
    "hls_stream.h",
    "hls_vector.h",
    "nestfuse_threads.h",
    "nestfuse_words.h"
];

const EXTENSIONS: [&str; 6] = ["c", "cc", "cpp", "cxx", "c++", "C"];
/// The translation recurses along expressions, calls and blocks, each of which has a limit.
const STACK_BYTES: usize = 1 << 30;

/// Whether its name says that it is C or C++.
pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known))
}

pub struct Request<'a> {
    pub path: &'a Path,
    /// By default, each function of the file that only `main` calls.
    pub top: Option<&'a str>,
    pub include_directories: &'a [PathBuf],
    /// Each is `NAME` or `NAME=VALUE`.
    pub definitions: &'a [String],
    /// `compile_commands.json`, or its directory. By default, the nearest one, if it lists the file.
    pub database: Option<&'a Path>,
    /// The helper functions of the C++ that nestfuse writes. Each is read as the operation that it stands for.
    pub known_helpers: &'a str,
}

pub struct Translation {
    pub mlir: String,
    /// As Clang would print them.
    pub warnings: String,
    /// Every file that was read.
    pub inputs: Vec<PathBuf>,
}

#[derive(Debug, Error)]
pub enum Error {
    /// Located errors, as Clang would print them.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NoTop(String),
    #[error("cannot use {}: {cause}", path.display())]
    Database { path: PathBuf, cause: String },
    #[error("reading C needs Clang 22; install libclang-cpp22 and libclang-common-22-dev ({0})")]
    NoClang(String),
    #[error("Clang failed on it: {0}")]
    Crashed(String),
}

pub fn translate(request: &Request) -> Result<Translation, Error> {
    let database = database::find(request.path, request.database);
    let listed = database
        .as_deref()
        .map(|database| database::flags(database, request.path))
        .transpose()?
        .flatten();
    if let (None, Some(given)) = (&listed, request.database) {
        let cause = format!("it does not list {}", request.path.display());
        return Err(Error::Database { path: given.to_owned(), cause });
    }
    // The first directory that has a header wins, and the last definition of a macro.
    let mut flags: Vec<OsString> = Vec::new();
    flags.extend(
        request.include_directories.iter().flat_map(|directory| ["-I".into(), directory.into()]),
    );
    flags.extend(listed.unwrap_or_default());
    flags
        .extend(request.definitions.iter().flat_map(|definition| ["-D".into(), definition.into()]));
    let (reply, clang_warnings) = clang::parse(request, flags)?;
    check_tops(&reply, request.top)?;
    let (mlir, warnings) = thread::scope(|scope| {
        let work = || translate_unit(&reply.unit, request);
        let running = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        running
            .map_err(|cause| Error::Crashed(cause.to_string()))?
            .join()
            .unwrap_or_else(|panic| resume_unwind(panic))
    })?;
    let inputs = reply.included.into_iter().chain(database).collect();
    Ok(Translation { mlir, warnings: clang_warnings + &warnings, inputs })
}

fn check_tops(Reply { unit, choices, .. }: &Reply, top: Option<&str>) -> Result<(), Error> {
    let mut names: Vec<&str> = unit.tops.iter().map(|&top| unit[top].name.as_str()).collect();
    names.sort_unstable();
    let twice = names.windows(2).find(|pair| pair[0] == pair[1]);
    Err(Error::NoTop(match (top, twice) {
        (_, Some(pair)) => format!(
            "several functions are named `{}`; a top function needs a name of its own",
            pair[0]
        ),
        _ if !names.is_empty() => return Ok(()),
        (Some(top), _) if choices.is_empty() => {
            format!("it defines no function `{top}`, other than as a template or a member")
        }
        (Some(top), _) => format!(
            "it defines no function `{top}`, other than as a template or a member; try {}",
            choices.join(", ")
        ),
        (None, _) => "it defines no function that could be the top; name one with --top".to_owned(),
    }))
}

/// The MLIR, and the warnings.
fn translate_unit(unit: &Unit, request: &Request) -> Result<(String, String), Error> {
    let context =
        Context { unit, symbols: &Symbols::of(unit), known_helpers: request.known_helpers };
    let loose = |&position| Diagnostic::new(position, "a pragma outside any function is ignored");
    let mut warnings: Vec<Diagnostic> = unit.loose_pragmas.iter().map(loose).collect();
    let mut functions = Vec::new();
    for &top in &unit.tops {
        let translated = lower::lower(context, top, &mut warnings)
            .and_then(|mut function| passes::run(&mut function, &mut warnings).map(|()| function));
        functions.push(translated.map_err(|error| {
            let hint =
                "note: each function that only 'main' calls is translated; choose one with --top\n";
            Error::Refused(
                error.render("error", unit) + if unit.tops.len() > 1 { hint } else { "" },
            )
        })?);
    }
    warnings.sort();
    warnings.dedup();
    let warnings = warnings.iter().map(|warning| warning.render("warning", unit)).collect();
    Ok((print::module(&functions, unit), warnings))
}
