//! Every choice for one function, as plain data.

use std::{collections::BTreeMap, fmt};

use nestfuse_program::Medium;
use nestfuse_schedule::{account::NestId, generate::Shape};
use serde::{Deserialize, Serialize};

use crate::{Narrowing, Raster, Tiling, Wavefront};

/// The fields are applied in this order. The default changes nothing, and nor does a site that is not listed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Design {
    /// The rest takes the arguments to be separate, and runs only if a test finds that they are.
    pub overlap_test: bool,
    /// The nests that run as fronts. The other fields are of the code that is left.
    #[serde(default)]
    pub wavefronts: BTreeMap<SiteId, Wavefront>,
    /// Each nest is split where its dependences allow. Nests are numbered after that.
    pub distributed: bool,
    /// A parallel loop stays one.
    pub parallel: bool,
    /// The nests that run from buffers of their arrays in DRAM. With any, no later field may be set.
    pub staging: Vec<crate::Staging>,
    pub fusions: Vec<Fusion>,
    /// Pipelines that each become one loop over their pixels. A design has these or fusions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rasters: Vec<Raster>,
    /// Each array argument that asks for no other protocol becomes a stream, or a table.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub streams: bool,
    /// A load takes a value that is at hand, and a temporary of one cell becomes a register.
    pub forward: bool,
    /// Temporaries that nothing reads are removed.
    pub prune: bool,
    /// For each nest, where its values are kept and how its borders are written.
    pub storage: BTreeMap<SiteId, Vec<Step>>,
    pub unrolling: BTreeMap<SiteId, Unrolling>,
    /// The pieces of nests that become wide pipelines.
    #[serde(default)]
    pub tiling: Vec<Tiling>,
    /// For each dimension of an array, the number of banks that take its cells in turn.
    pub partitions: BTreeMap<ArrayId, Vec<i64>>,
    /// For each dimension that has one such bank, the number that take a run of cells each.
    #[serde(default)]
    pub blocks: BTreeMap<ArrayId, Vec<i64>>,
    /// What an array is made of, where that is not left to the tool.
    #[serde(default)]
    pub media: BTreeMap<ArrayId, Material>,
    /// A temporary takes over the buffer of one that is dead by then.
    pub share_buffers: bool,
    /// Whether two loops of a nest that walk whole rows become one.
    pub flatten: BTreeMap<SiteId, bool>,
    /// For each innermost loop, the initiation interval that is asked for, if any.
    pub pipelines: BTreeMap<SiteId, Option<u32>>,
    /// Which arithmetic is made cheaper.
    #[serde(default)]
    pub narrowing: Narrowing,
    /// The nests run side by side, as tasks with designs of their own. The other fields are then not read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dataflow: Option<crate::Dataflow>,
    /// How many float units of each kind a tool that shares them may make.
    #[serde(default)]
    pub units: nestfuse_program::UnitCounts,
    /// The body of the function's one nest becomes a relay of tasks, by a cut after each of so many of its steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub relay: Vec<usize>,
}

/// Nests that become one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fusion {
    /// In the order in which their statements run at one point.
    pub nests: Vec<NestId>,
    /// One for each statement; `None` leaves the schedule to isl.
    pub statements: Option<Vec<Moves>>,
    /// `None` is one nest with guards, unless a search fills it in.
    pub shape: Option<Shape>,
}

/// Where a statement runs in a fused nest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Moves {
    /// For each loop of the fused nest, which of the statement's own loops runs in it, if any.
    pub loops: Vec<Option<usize>>,
    pub shift: Vec<i64>,
}

/// One rewrite of a nest. A nest's steps begin with the first of these, and keep their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(strum::VariantNames)]
pub enum Step {
    Simplify,
    /// Unrolls the loops over a filter's taps wholly, so that their accesses form a stencil.
    UnrollTaps,
    Windows(Reach),
    Replicate,
    Contract(Folding),
    Peel(Peeling),
    /// Unrolls the few loads with which a peeled border fills a window.
    UnrollBorders,
    Hoist,
    LoadsFirst,
}

/// How far a window may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// Within one iteration, across its guards.
    Cell,
    /// Along the innermost loop, and across rows for the temporaries that it then replaces.
    Row,
    /// Across rows for every array.
    Rows,
}

/// Which dimensions of a temporary shrink.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Folding {
    /// Only dimensions whose iterations share no cell shrink.
    Exact,
    /// Others are indexed modulo a power of two.
    Modulo,
}

/// Which loops keep their borders in one piece, with guards, to save area.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Peeling {
    Whole,
    GuardedOuterBorders,
    GuardedBorders,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Unrolling {
    /// The iterations of the loop around the innermost ones that run together.
    pub jam: i64,
    /// The copies of an innermost body.
    pub unroll: i64,
    /// A loop stays one, with `nestfuse.unroll`, if its iterations are a multiple of `unroll` and more than that.
    pub by_directive: bool,
    pub loads_first: bool,
    /// Vitis is told not to flatten the innermost loops, so that it steps their addresses and multiplies none.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unflattened: bool,
}

impl Default for Unrolling {
    fn default() -> Self {
        Self { jam: 1, unroll: 1, by_directive: false, loads_first: false, unflattened: false }
    }
}

/// A place that a rewrite can take, as `loop3` or `loop3.1`. It is named after the source, so that it keeps
/// its name under another interchange or shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SiteId {
    /// The first loop of the source, counted from 0, that one of its loops stands for.
    pub source_loop: usize,
    /// How many earlier sites have the same loop, as the pieces of a peeled one do.
    pub copy: usize,
}

/// As `arg1`; as `local0` for the first allocation of the code that the earlier stages have made; or as `table0`
/// for its first `memref.get_global`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum ArrayId {
    Argument(usize),
    Local(usize),
    Table(usize),
}

/// A medium, by its name in `nestfuse.storage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Material(pub Medium);

impl TryFrom<String> for Material {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let medium = name.parse().map(Self);
        medium.map_err(|_| format!("`{name}` is not `registers`, `lutram`, `bram` or `uram`"))
    }
}

impl From<Material> for String {
    fn from(material: Material) -> Self {
        material.0.to_string()
    }
}

impl fmt::Display for SiteId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.copy {
            0 => write!(out, "loop{}", self.source_loop),
            copy => write!(out, "loop{}.{copy}", self.source_loop),
        }
    }
}

impl fmt::Display for ArrayId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Argument(position) => write!(out, "arg{position}"),
            Self::Local(position) => write!(out, "local{position}"),
            Self::Table(position) => write!(out, "table{position}"),
        }
    }
}

impl TryFrom<String> for SiteId {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let parse = |numbers: &str| {
            let (source_loop, copy) = numbers.split_once('.').unwrap_or((numbers, "0"));
            Some(Self { source_loop: source_loop.parse().ok()?, copy: copy.parse().ok()? })
        };
        let site = name.strip_prefix("loop").and_then(parse);
        site.ok_or_else(|| format!("`{name}` is not a site such as `loop3` or `loop3.1`"))
    }
}

impl TryFrom<String> for ArrayId {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let after = |prefix: &str| name.strip_prefix(prefix)?.parse().ok();
        let array = after("arg").map(Self::Argument).or_else(|| after("local").map(Self::Local));
        let array = array.or_else(|| after("table").map(Self::Table));
        array.ok_or_else(|| format!("`{name}` is not an array such as `arg1` or `local0`"))
    }
}

impl From<SiteId> for String {
    fn from(site: SiteId) -> Self {
        site.to_string()
    }
}

impl From<ArrayId> for String {
    fn from(array: ArrayId) -> Self {
        array.to_string()
    }
}
