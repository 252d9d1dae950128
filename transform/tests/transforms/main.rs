//! Each transform on its own, with no search: a design is applied, and the checker judges what comes of it.

mod designer;
mod distances;
mod edits;
mod examples;
mod filters;
#[path = "../../../driver/tests/equivalence/random/layers.rs"]
mod layers;
mod planted;
mod program;
mod properties;
mod staging;
mod tasks;

#[expect(dead_code, reason = "these tests shrink a design, and not its program")]
#[path = "../../../driver/tests/equivalence/random/choices.rs"]
mod choices;
#[path = "../../../driver/tests/equivalence/random/fronts.rs"]
mod fronts;
#[path = "../../../driver/tests/equivalence/random/stages.rs"]
mod stages;
#[path = "../../../driver/tests/equivalence/random/wild.rs"]
mod wild;

use std::path::{Path, PathBuf};

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The name of an enum's variant, without its fields.
fn variant(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
}
