//! When tasks pass their items, or tokens, through FIFOs.
//!
//! Left alone, a task makes each transfer at a fixed time after its start: that is its [`Rhythm`] on the FIFO.
//! An empty or a full FIFO stops the whole task, pipelines included, so it only ever falls further behind
//! that time. A [`Network`] of such tasks is timed by a formula, in time that does not grow with the tokens, or
//! by a simulation of every token, which also finds deadlocks and the depths that avoid them.

mod depths;
mod formula;
mod network;
mod rhythm;
mod simulation;
mod skeleton;
mod tempo;
mod trace;

pub use network::{Deadlock, Fifo, Network, Span, fifo_lanes, is_fifo};
pub use rhythm::Rhythm;
pub use simulation::MAX_TOKENS;
pub use tempo::{Pace, Tempo};
pub use trace::Tracer;
