//! What code costs: in lattice points, in cycles and resources under Vitis HLS or Bambu, or on a processor.
//!
//! Each is a [`Target`], which estimates and never rewrites. The HLS models count [`Term`]s, such as
//! pipeline initiations or float adders, and a [`Calibration`] weighs the counts.

mod accuracy;
mod analysis;
mod bambu;
mod calibration;
mod consumers;
mod cpu;
mod dataflow;
mod flow;
mod hardware;
mod hls;
mod model;
mod part;
mod points;
mod resources;
mod setting;
mod target;
mod traits;
mod unit;
mod vitis;

pub use accuracy::{Accuracy, Character, DesignKind, NumberKind, Spread, Trust};
pub use analysis::{Analysis, Body, FloatUnits, FloatUses, Limit, Pipeline};
pub use calibration::{Calibration, CalibrationError, Figure, Term, Terms};
pub use consumers::Consumer;
pub use dataflow::{Edge, Passage, Region, TaskTimes};
pub use hardware::{FloatUnit, Holding, signed_digits};
pub use model::Model;
pub use part::{Capacity, Device, Family, Part, PartError};
pub use points::{Leaning, Points};
pub use resources::{ResourceCaps, Resources};
pub use setting::{Objective, Setting, TargetName};
pub use target::{Anticipation, Arrangement, Code, Estimate, Price, Pricing, Target};
pub use traits::{AreaMargin, Traits};
pub use unit::Unit;

use nestfuse_program::Interface;

impl Setting {
    /// The target that a search asks. Without a `calibration`, the target's own is used.
    pub fn build(
        self,
        device: &Device,
        interface: Interface,
        calibration: Option<Calibration>,
    ) -> Box<dyn Target> {
        if self.objective == Objective::Points {
            return Box::new(Points { target: self.target, leaning: None });
        }
        match Model::of(self.target, calibration, device) {
            Some(model) => Box::new(Model { interface, reserves_dsp_adders: true, ..model }),
            None => Box::new(cpu::Processor),
        }
    }
}
