//! An owned tree of loops and typed operations, with the analyses that need nothing but the tree.
//!
//! The tree is in SSA form. Affine loops, conditions and accesses have nodes of their own; all else
//! is an [`Operation`], which is opaque but for its memory effects unless its [`Opcode`] says more.

mod assertions;
mod build;
mod calls;
mod claims;
mod contents;
mod dead;
mod distance;
mod expansion;
mod expr;
mod fixed_banks;
mod float;
mod function;
mod indices;
mod interval;
mod likeness;
mod linkage;
mod memory;
mod module;
mod node;
mod opcode;
mod place;
mod profile;
mod protocol;
mod ranges;
mod regrouping;
mod relay;
mod reliance;
mod spelling;
mod stream_order;
mod summarise;
mod tasks;
mod temporaries;
mod transfers;
mod traverse;
mod types;
mod units;
mod unrolled;
mod value_ranges;
mod values;
mod widths;

pub use build::{ArrayBuild, MAX_BANKS, Medium, Partition, Porting, Storage};
pub use calls::Calls;
pub use claims::Independence;
pub use dead::{remove_dead, remove_dead_but_transfers, remove_unread, without_unread};
pub use distance::Distance;
pub use expansion::Expansion;
pub use expr::{Atom, Condition, Expr, Operator};
pub use fixed_banks::FixedBanks;
pub use float::{FloatFormat, Rounding};
pub use function::{Function, Record};
pub use indices::Indices;
pub use interval::Interval;
pub use likeness::likeness;
pub use linkage::{Assumption, Linkage};
pub use memory::Memory;
pub use module::{Detail, Flags, Geometry, Global, Module};
pub use node::{
    Access, Block, Branch, Carried, Directives, Effects, Extreme, Kind, Loop, Merge, Node,
    Operation, Origin,
};
pub use opcode::{
    Cast, Compound, FloatOp, FloatPredicate, IntegerOp, IntegerPredicate, Literal, Opcode, View,
};
pub use place::{Base, Overlap, Place, Touch};
pub use profile::{BodyRuns, Profile, Sizes, sample_trips};
pub use protocol::{BusPort, Interface, MAX_RATE, Protocol};
pub use ranges::{Ranges, inequalities, negation, range_of};
pub use regrouping::Regrouping;
pub use relay::{RELAY_DEPTH, is_relay, perfect_loops};
pub use reliance::{Overlaps, relied_marks};
pub use spelling::{CType, Member, Prototype, SourceSpelling};
pub use stream_order::{Disorder, DisorderCause, StreamQuery, StreamUse, fifo_order, stream_order};
pub use tasks::{Channel, Task, TaskName};
pub use temporaries::{Temporaries, tally};
pub use traverse::{Parts, Template, copy, count, defined_values, free_values, walk, walk_mut};
pub use types::{Layout, MemRef, Type};
pub use units::{MAX_UNITS, UnitCounts, UnitKind};
pub use value_ranges::ValueRanges;
pub use values::{Separation, ValueId, Values};
pub use widths::Widths;
