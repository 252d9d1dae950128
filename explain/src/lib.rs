//! What the pass did to a file and why. One description is built, and each format only lays it out.

mod build;
mod drawing;
mod front;
mod graphviz;
mod html;
mod layers;
mod page;
mod source;
mod tasks;
mod text;

pub use build::Subject;
pub use front::{Front, Point};
pub use page::{Exhibit, page};
pub use source::SourceText;
pub use tasks::{Channel, Task, TaskRegion};
pub use text::Detail;

use serde::Serialize;

const VERSION: u64 = 1;

#[derive(Debug, Serialize)]
pub struct Explanation {
    version: u64,
    pub file: String,
    pub objective: String,
    pub target: String,
    pub functions: Vec<Explained>,
}

impl Explanation {
    pub fn new(file: &str, setting: nestfuse_target::Setting, functions: Vec<Explained>) -> Self {
        Self {
            version: VERSION,
            file: file.to_owned(),
            objective: setting.objective.to_string(),
            target: setting.target.to_string(),
            functions,
        }
    }
}

/// A place in the source.
#[derive(Clone, Debug, Serialize)]
pub struct Place {
    /// `file:line:column`.
    pub position: String,
    /// The line, if the place is in the file that was read as text.
    pub source: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Explained {
    pub name: String,
    pub place: Place,
    /// `None` for a processor, and where there is code that the estimate cannot cost.
    pub before: Option<Timing>,
    pub after: Option<Timing>,
    /// The first such code.
    pub uncosted: Option<Uncosted>,
    /// Empty unless it has as many nests as a network.
    pub layers: Vec<Layer>,
    /// Of the local arrays of static size, before and after.
    pub buffer_bytes: [u64; 2],
    /// As a schedule file holds it.
    pub design: nestfuse_transform::Design,
    pub regions: Vec<Region>,
    pub apart: Vec<Apart>,
    /// What was done, or not, apart from fusion.
    pub notes: Vec<Note>,
}

#[derive(Debug, Serialize)]
pub struct Uncosted {
    pub place: Place,
    pub reason: String,
}

/// Nests that come from one source operation, or that build one array.
#[derive(Debug, Serialize)]
pub struct Layer {
    /// Of its first nest.
    pub place: Place,
    /// The names of the source operations, where the source is text that is not loops.
    pub operations: Vec<String>,
    /// Of the array that it writes last, with `None` for a size that is known only at run time.
    pub shape: Vec<Option<i64>>,
    /// Before and after.
    pub nests: [usize; 2],
    /// If it has no nest left, the position of the one that it was fused with.
    pub fused_with: Option<String>,
    /// Estimated, before and after, for the layer on its own.
    pub cycles: Option<[u64; 2]>,
    /// The worst of its innermost loops after the pass.
    pub slowest: Option<LoopTiming>,
}

/// nestfuse's estimate.
#[derive(Debug, Serialize)]
pub struct Timing {
    pub cycles: u64,
    /// Sizes that are known only at run time were assumed.
    pub assumed: bool,
    pub loops: Vec<LoopTiming>,
    /// Outermost first.
    pub task_regions: Vec<TaskRegion>,
}

#[derive(Debug, Serialize)]
pub struct LoopTiming {
    pub position: String,
    pub iterations: u64,
    /// The cycles from the start of one iteration to that of the next.
    pub ii: u64,
    pub limit: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Region {
    pub nests: Vec<Nest>,
    pub edges: Vec<Edge>,
    /// By the nests' numbers.
    pub order: Vec<usize>,
    pub fusions: Vec<Fusion>,
}

#[derive(Debug, Serialize)]
pub struct Nest {
    pub number: usize,
    pub place: Place,
    /// Dependences that its own loops carry, which limit how they can be turned.
    pub carries: Vec<Dependence>,
}

#[derive(Debug, Serialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub prevents_fusion: bool,
}

#[derive(Debug, Serialize)]
pub struct Fusion {
    pub nests: Vec<usize>,
    /// Empty for a schedule of isl's.
    pub statements: Vec<Statement>,
    #[serde(skip)]
    spaces: Option<[drawing::Space; 2]>,
}

#[derive(Debug, Serialize)]
pub struct Statement {
    pub place: Place,
    /// For each loop of the fused nest, which of the statement's own loops runs in it.
    pub loops: Vec<Option<usize>>,
    pub shift: Vec<i64>,
}

#[derive(Debug, Serialize)]
pub struct Dependence {
    pub kind: &'static str,
    pub array: String,
    pub accesses: [Place; 2],
    /// For each loop that both have, the least and the greatest; `None` where no constant bounds it.
    pub distance: Vec<[Option<i64>; 2]>,
    pub text: String,
}

#[derive(Debug, Serialize)]
pub struct Apart {
    pub nests: [usize; 2],
    pub places: [Place; 2],
    pub cause: &'static str,
    /// The operation that is the cause.
    pub place: Option<Place>,
    pub reason: String,
    pub dependence: Option<Dependence>,
    pub advice: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Note {
    /// The name of the remark.
    pub kind: &'static str,
    pub place: Place,
    pub message: String,
}
