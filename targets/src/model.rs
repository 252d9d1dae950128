//! What the two HLS estimates share: a calibration, a part, and the time that operators take on it.

use nestfuse_program::{Function, Indices, Interface, Module, Values};

use crate::{Anticipation, Calibration, Device, Family, Resources, TargetName, vitis::Operators};

/// The clock period, in ns, at which the operators' timings are stated.
const REFERENCE_CLOCK: f64 = 10.0;

#[derive(Clone, Debug)]
pub struct Model {
    pub calibration: Calibration,
    pub family: Family,
    /// The period in ns.
    pub clock: f64,
    /// For the array ports that have no protocol of their own.
    pub interface: Interface,
    /// Vitis is free to regroup float sums.
    pub unsafe_math: bool,
    /// Vitis has its default settings, and not those of nestfuse's scripts: it pipelines and unrolls by itself.
    pub as_written: bool,
    /// Vitis gives local arrays the banks that their pipelines need, as it does by default.
    pub infers_banks: bool,
    /// Each float adder that Vitis should build of LUTs is counted as one of DSPs too. A search counts so, since
    /// its design must fit whichever the tool builds.
    pub(crate) reserves_dsp_adders: bool,
    pub(crate) operators: Operators,
    /// The cycles that it takes to do what an xc7z020 does in one cycle of the reference clock.
    pub(crate) pace: f64,
    pub(crate) capacity: Resources,
    pub(crate) anticipation: Anticipation,
}

/// What a model reads code with.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub model: &'a Model,
    pub values: &'a Values,
    pub indices: &'a Indices,
}

impl Model {
    /// Reports record it, so that the gate can tell a new estimate from a worse design. Raise it with
    /// each change that gives the same design other figures.
    pub const REVISION: u32 = 4;

    pub fn new(calibration: Calibration, device: &Device) -> Self {
        Self {
            calibration,
            family: device.part.family,
            clock: device.clock,
            interface: Interface::default(),
            unsafe_math: false,
            as_written: false,
            infers_banks: false,
            reserves_dsp_adders: false,
            operators: Operators::of(device),
            pace: device.part.slowness() * REFERENCE_CLOCK / device.clock,
            capacity: device.part.capacity.resources(),
            anticipation: Anticipation::default(),
        }
    }

    /// Without a `calibration`, the target's own is used. A processor has no model.
    pub fn of(
        target: TargetName,
        calibration: Option<Calibration>,
        device: &Device,
    ) -> Option<Self> {
        (target != TargetName::Cpu)
            .then(|| Self::new(calibration.unwrap_or_else(|| Calibration::shipped(target)), device))
    }

    /// For a module that goes to Vitis as it is, under the tool's default settings, unless the pass made it.
    pub fn for_written(self, module: &Module) -> Self {
        let as_written = module.record().is_none();
        Self { as_written, infers_banks: as_written, ..self }
    }

    /// The models for a function before and after the pass. Vitis would give the input's local arrays banks by
    /// itself; in what the pass has changed, they have only those that it chose.
    pub fn around_pass(&self, before: &Function, after: &Function) -> [Self; 2] {
        [true, before.blocks == after.blocks]
            .map(|infers_banks| Self { infers_banks, ..self.clone() })
    }

    /// When logic that takes `share` of the reference clock ends: in the next cycle if not in this.
    pub(crate) fn chained(&self, start: f64, share: f64) -> f64 {
        let delay = share * self.pace;
        if start.fract() + delay > 1.0 { start.ceil() + delay } else { start + delay }
    }

    /// The whole cycles of an operator that takes `cycles` at the reference clock.
    pub(crate) fn stages(&self, cycles: f64) -> f64 {
        (cycles * self.pace).ceil()
    }
}
