//! What the option `fill` would gain where it is off.

use nestfuse_program::Function;
use nestfuse_schedule::remark::{Remark, RemarkKind};
use nestfuse_target::{Objective, Resources};
use nestfuse_transform::Subject;

use crate::{Explorer, Pins, appraisal::Appraisal};

/// A smaller gain is not worth the part.
const LEAST_SPEEDUP: f64 = 1.1;

impl Explorer<'_> {
    /// For the subject, which became `optimised`. To find that out, it is explored again.
    pub fn filling_gain(&self, subject: &Subject, optimised: &Function) -> Option<Remark> {
        let is_latency = self.target.setting().objective == Objective::Latency;
        if self.rewrites.caps.fill.is_some() || !is_latency || !self.target.traits().is_hardware {
            return None;
        }
        let mut filling = *self;
        filling.rewrites.caps.fill = Some(100);
        let filled = filling.best(subject, &Pins::default()).ok()?.appraisal;
        let (now, then) =
            (Appraisal::of_function(self.target, optimised).cycles(), filled.cycles());
        let Resources { dsp, bram, .. } =
            filled.estimate.own + self.target.resources_of_units(&filled.estimate.analysis.units);
        let further = match self.rewrites.partition_arguments {
            true => "",
            false => "; `partition-args` may gain more",
        };
        let message = format!(
            "with the whole part to spend, `fill=100` gives {now:.0} -> {then:.0} estimated cycles, on {dsp:.0} DSPs \
             and {bram:.0} block RAMs{further}"
        );
        (now > LEAST_SPEEDUP * then).then(|| RemarkKind::Unspent.at(optimised.origin, message))
    }
}
