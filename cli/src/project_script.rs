//! Finds what a design's own Vitis script says of it, as its compilation database is found for its flags.
//!
//! The script is a `.tcl` or `.cfg` file beside the source or one directory up, and it makes the function the top.

use std::path::{Path, PathBuf};

/// A larger file is no script.
const MAX_BYTES: u64 = 1 << 20;

/// The words of each line that is not a comment.
fn commands(script: &str) -> impl Iterator<Item = Vec<&str>> {
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.map(|line| {
        let words = line.split(|letter: char| letter.is_whitespace() || "={}\";".contains(letter));
        words.filter(|word| !word.is_empty()).collect()
    })
}

/// Whether the script lets Vitis regroup float sums; `None` unless `top` is its top function.
fn regroups(script: &str, top: &str) -> Option<bool> {
    let names_top =
        |words: Vec<&str>| matches!(words[..], ["set_top" | "syn.top", name, ..] if name == top);
    let is_unsafe = |words: Vec<&str>| {
        let mut rest = words.iter().skip_while(|word| !word.ends_with("unsafe_math_optimizations"));
        rest.next().is_some() && !matches!(rest.next(), Some(&("0" | "false")))
    };
    commands(script).any(names_top).then(|| commands(script).any(is_unsafe))
}

/// A script of `top` that lets Vitis regroup float sums, unless another in its directory does not.
pub fn regrouping_script(source: &Path, top: &str) -> Option<PathBuf> {
    let is_script = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "tcl" || extension == "cfg")
            && path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES)
    };
    let of_top =
        |path: PathBuf| Some((regroups(&nestfuse_files::read_text(&path).ok()?, top)?, path));
    let within = |directory: &Path| {
        let paths = directory.read_dir().ok()?.filter_map(|entry| Some(entry.ok()?.path()));
        paths.filter(is_script).filter_map(of_top).min()
    };
    let (regroups, script) =
        source.canonicalize().ok()?.ancestors().skip(1).take(2).find_map(within)?;
    regroups.then_some(script)
}
