//! The names of the attributes that the front end writes. `docs/c.md` says what each holds.

pub const C_LINKAGE: &str = "nestfuse.c_linkage";
pub const C_NAMESPACE: &str = "nestfuse.c_namespace";
pub const C_TYPE: &str = "nestfuse.c_type";
pub const LABEL: &str = "nestfuse.label";
pub const NO_ALIAS: &str = "llvm.noalias";

pub const PIPELINE: &str = "nestfuse.pipeline";
pub const NO_PIPELINE: &str = "nestfuse.no_pipeline";
pub const UNROLL: &str = "nestfuse.unroll";
pub const FLATTEN: &str = "nestfuse.flatten";
pub const TRIP_COUNT: &str = "nestfuse.trip_count";
pub const DEPENDENCE: &str = "nestfuse.dependence";
pub const PARTITION: &str = "nestfuse.partition";
pub const BLOCK_PARTITION: &str = "nestfuse.block_partition";
pub const STORAGE: &str = "nestfuse.storage";
pub const OPERATORS: &str = "nestfuse.operators";
pub const INTERFACE: &str = "nestfuse.c_interface";
pub const PROTOCOL: &str = "nestfuse.protocol";
pub const NOT_INLINED: &str = "nestfuse.not_inlined";
pub const CALL: &str = "nestfuse.call";
pub const DATAFLOW: &str = "nestfuse.dataflow";
pub const TASK: &str = "nestfuse.task";
pub const CHANNEL: &str = "nestfuse.channel";
pub const CURSOR: &str = "nestfuse.cursor";
