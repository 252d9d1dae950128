//! What code costs: in lattice points, in cycles and resources under Vitis HLS or Bambu, or on a processor.
//!
//! Every figure here is an estimate. The HLS models count [`Term`]s, such as pipeline initiations or
//! float adders, and a [`Calibration`] weighs the counts.

mod bambu;
mod calibration;
mod cpu;
mod device;
mod flow;
mod model;
mod points;
mod vitis;

pub use calibration::{Calibration, CalibrationError, Figure, Term, Terms};
pub use device::Device;
pub use model::{Analysis, Model, Pipeline};

use nestfuse_schedule::cost::{Cost, Objective, Setting, Target};

/// How many iterations of a nest are walked when its cost is compared with another's.
const SEARCH_EFFORT: u32 = 2048;

/// The cost that the pass minimises. Without a `calibration`, the target's own is used.
pub fn cost(setting: Setting, device: &Device, calibration: Option<Calibration>) -> Box<dyn Cost> {
    match setting {
        Setting { objective: Objective::Points, .. } => Box::new(points::Points(setting)),
        Setting { target: Target::Cpu, .. } => Box::new(cpu::Processor),
        Setting { target, .. } => Box::new(Model::new(
            calibration.unwrap_or_else(|| Calibration::shipped(target)),
            device,
        )),
    }
}
