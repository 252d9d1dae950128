//! What is done about arrays that may overlap: on a processor they are tested at run time, where that
//! gains, and elsewhere a remark says what a mark would gain.

use nestfuse_program::{Function, Overlaps};
use nestfuse_schedule::remark::{Remark, RemarkKind, counted};
use nestfuse_target::Objective;
use nestfuse_transform::{Cause, Refusal, Subject};

use crate::{Explorer, Pins, appraisal::Appraisal, contest::Finalist};

/// A smaller share of the cost is worth neither a second copy of the code nor the user's attention.
const LEAST_GAIN: f64 = 0.02;
/// Of one pair of arrays, in the processor's estimated cycles.
const COMPARISON_CYCLES: f64 = 1.0;

fn gains(from: f64, to: f64) -> bool {
    to < from * (1.0 - LEAST_GAIN)
}

fn parallel_loops(finalist: &Finalist) -> usize {
    let mut count = 0;
    let function = &finalist.candidate.function;
    function.walk(&mut |node| {
        count += usize::from(node.as_loop().is_some_and(|affine| affine.parallel))
    });
    count
}

impl Explorer<'_> {
    /// The best design as the arrays are, or the best behind a test that they are separate.
    pub(crate) fn best_with_overlap(
        &self,
        subject: &Subject,
        pins: &Pins,
    ) -> Result<Finalist, Refusal> {
        if !pins.overlap_test.unwrap_or(self.target.traits().has_threads) {
            return self.best(subject, pins);
        }
        let written = subject.function();
        let tested = self.best_behind_test(subject, pins);
        // Pins may be legal only behind the test.
        let untested = pins.overlap_test.is_none().then(|| self.best(subject, pins));
        let (mut fast, comparisons) = match tested {
            Ok(found) => found,
            Err(refusal) => return untested.unwrap_or(Err(refusal)),
        };
        let is_latency = self.target.setting().objective == Objective::Latency;
        let cost = fast.appraisal.cycles()
            + if is_latency { COMPARISON_CYCLES * comparisons as f64 } else { 0.0 };
        let otherwise = match untested {
            Some(Ok(slow)) => {
                let own = slow.appraisal.cycles();
                // The estimate is of one thread, so it does not see what a parallel loop is worth.
                let is_more_parallel =
                    parallel_loops(&fast) > parallel_loops(&slow) && !gains(cost, own);
                if !gains(own, cost) && !is_more_parallel {
                    return Ok(slow);
                }
                own
            }
            _ => Appraisal::of_function(self.target, written).cycles(),
        };
        let message = format!(
            "the rewritten code runs if a test of {} of arrays finds no overlap, and else the code as \
             written: {}; `llvm.noalias` on the arguments would spare the test",
            counted(comparisons, "pair"),
            self.change(otherwise, cost)
        );
        fast.candidate.design.overlap_test = true;
        fast.candidate.account.remarks.push(RemarkKind::Versioned.at(written.origin, message));
        Ok(fast)
    }

    /// With it, how many pairs of arrays the test compares.
    fn best_behind_test(
        &self,
        subject: &Subject,
        pins: &Pins,
    ) -> Result<(Finalist, usize), Refusal> {
        let untestable = || Cause::Untestable.at(subject.function().origin);
        let (test, separate) = subject.behind_test().ok_or_else(untestable)?;
        let fast = self.best(separate, pins)?;
        test.choose(&fast.candidate.function, subject.function()).ok_or_else(untestable)?;
        Ok((fast, test.comparisons()))
    }

    /// What marking its arguments would gain for the subject, which became `optimised`. To find that out,
    /// it is explored again.
    pub fn marking_gain(&self, subject: &Subject, optimised: &Function) -> Option<Remark> {
        let written = subject.function();
        let overlaps =
            Some(Overlaps::of(written, subject.calls)).filter(|found| !found.is_empty())?;
        let arguments = overlaps.arguments();
        let marked = Subject::new(
            written.with_separate(&arguments),
            subject.calls,
            subject.limits,
            subject.interface,
        )
        .at_rate(subject.rate)
        .reassociating(subject.reassociates);
        let then = self.best(&marked, &Pins::default()).ok()?.appraisal.cycles();
        let now = Appraisal::of_function(self.target, optimised).cycles();
        let arrays: Vec<String> = (arguments.iter().map(|position| format!("argument {position}")))
            .chain(overlaps.globals().into_iter().map(|name| format!("@{name}")))
            .collect();
        let message = format!(
            "these may overlap: {}; if they never do, mark the arguments `llvm.noalias`, or give \
             `alias-args=false`: {}",
            arrays.join(", "),
            self.change(now, then)
        );
        gains(now, then).then(|| RemarkKind::Overlap.at(written.origin, message))
    }

    fn change(&self, from: f64, to: f64) -> String {
        let unit = match self.target.setting().objective {
            Objective::Latency => "estimated cycles",
            Objective::Points => "lattice points",
        };
        format!("{from:.0} -> {to:.0} {unit}")
    }
}
