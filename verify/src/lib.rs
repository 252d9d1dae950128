//! Runs `program` trees with MLIR's exact semantics, and decides whether two programs are equal.
//!
//! A function is compiled, for given sizes, to the code of a small machine. The machine runs on
//! numbers, for testbenches and counterexamples, or on fingerprints of expressions, for proofs.
//! Nothing is shared with the dependence analysis, the search or the code generators, so it can
//! judge them.

mod arithmetic;
mod check;
mod code;
mod compile;
mod fault;
mod fingerprint;
mod interface;
mod interpreter;
mod library;
mod machine;
mod margin;
mod number;
mod traced;

pub use check::{Comparison, Finding, Settings, Verdict, check, entry_points};
pub use fault::{Fault, Problem};
pub use interpreter::{Argument, Interpreter, Outcome};
pub use number::{Number, Quality};
