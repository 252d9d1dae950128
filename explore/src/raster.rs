//! Enters the designs in which the nests of a pipeline share one raster.
//!
//! All the nests that walk a frame are offered as one pipeline. Where that is refused, it is cut in front of
//! the nest that is the cause, and the frames that cross the cut stay in memory.

use std::slice::from_ref;

use nestfuse_program::{Function, Node, Origin, walk};
use nestfuse_schedule::remark::{Remark, RemarkKind, counted};
use nestfuse_transform::{
    Cause, Design, Obstacle, Proposal, Raster, Rastered, Refusal, Summary, proposals, rasterise,
};

use crate::{
    Account, Pins, Rewrites, Strategy,
    apart::beside_raster,
    appraisal::Appraisal,
    budget::TIE,
    contest::{Contest, Finalist},
    exploration::{Candidate, Exploration},
    floor::Floor,
    widening::Width,
};

/// How many runs of nests are tried for one proposal.
const MAX_ATTEMPTS: usize = 12;
/// Where the ports are memories, the rate is doubled up to this, while each step brings the cycles below
/// that share.
const MAX_CHOSEN_RATE: u32 = Width::PLAIN.copies as u32;
const PROGRESS: f64 = 0.8;

/// What came of one proposal.
#[derive(Default)]
struct Outcome {
    design: Design,
    made: Option<Rastered>,
    /// Why it was cut.
    refusals: Vec<Refusal>,
}

impl Outcome {
    fn is_whole(&self) -> bool {
        self.refusals.is_empty()
    }
}

impl Pins {
    /// Whether a design with rasters could keep them.
    fn allow_rasters(&self) -> bool {
        self.rasters.is_none()
            && self.fusions.is_none()
            && self.tiling.is_none()
            && self.storage.is_empty()
            && self.unrolling.is_empty()
            && self.partitions.is_empty()
            && self.flatten.is_empty()
            && self.pipelines.is_empty()
    }
}

impl Contest<'_, '_> {
    /// Enters the rasters that the pins or the ports call for. Tells whether they settle the contest.
    pub fn enter_needed_rasters(&mut self) -> Result<bool, Refusal> {
        let Exploration { pins, subject, .. } = self.exploration;
        if let Some(rasters) = pins.rasters.clone().filter(|rasters| !rasters.is_empty()) {
            let fusions = pins.fusions.clone().unwrap_or_default();
            let tiling = pins.tiling.clone().unwrap_or_default();
            let blank = self.exploration.blank(pins.distributed.unwrap_or(false));
            let design = Design { rasters, fusions, tiling, ..blank };
            let made = rasterise(subject, &design)?;
            self.enter_raster(self.exploration.candidate(design, made, &[])?);
            return Ok(true);
        } else if !self.exploration.has_streams() {
            return Ok(false);
        }
        for Outcome { design, made, refusals } in self.exploration.outcomes(true, |_, _| true) {
            match made.map(|made| self.exploration.candidate(design, made, &refusals)) {
                Some(Ok(candidate)) => self.enter_raster(candidate),
                // If no other design has streams either, what cut the pipeline is the real cause.
                failed => {
                    let causes = refusals.into_iter().filter(tells_of_order);
                    causes.chain(failed.and_then(Result::err)).for_each(|own| self.refuse(own));
                }
            }
        }
        Ok(!self.finalists.is_empty())
    }

    /// Enters the rasters that may beat the best so far.
    pub fn enter_gainful_rasters(&mut self) {
        let Exploration { explorer, .. } = self.exploration;
        let is_searching =
            !matches!(explorer.strategy, Strategy::AsWritten) && !self.exploration.has_streams();
        let best = self.winner().map(|winner| &self.finalists[winner]);
        if !is_searching || best.is_none() && self.goal.is_infinite() {
            return;
        }
        let overflows = best.is_some_and(|best| best.rank.overflows);
        let best = best.map(|best| best.appraisal.clone());
        let is_pressing = overflows || explorer.rewrites.caps.fill.is_some();
        let has_memories = best.as_ref().is_some_and(|best| best.block_rams() > 0.0);
        let pipelines = self.exploration.traits.pipelines;
        let may_hasten = is_pressing || has_memories && pipelines;
        let may_gain = |function: &Function, own: &Proposal| {
            let is_faster = |best: &Appraisal| (own.pixels as f64) < best.cycles() * (1.0 - TIE);
            let may_be_faster = pipelines && best.as_ref().is_some_and(is_faster);
            own.raster.nests.len() <= self.exploration.subject.limits.nests
                && (is_pressing || !own.has_steps && (has_memories || may_be_faster))
                && !self.is_too_heavy(function, own)
        };
        let outcomes = self.exploration.outcomes(is_pressing, may_gain);
        for Finalist { candidate, .. } in self.finalists.iter_mut().filter(|own| own.rank.overflows)
        {
            candidate
                .account
                .remarks
                .extend(outcomes.iter().take(1).flat_map(|own| remarks(&own.refusals)));
        }
        for Outcome { design, made, refusals } in outcomes {
            let Some(made) = made else { continue };
            // Copies of a stage are unrolling, and `max-area` bounds that.
            let has_copies = made.summaries.iter().any(|own| own.has_copies);
            let rival = best.as_ref().filter(|_| has_copies && !overflows);
            let mut last = self.enter_if_better(design.clone(), made, &refusals, rival);
            let mut faster = design;
            while may_hasten
                && explorer.rewrites.unroll
                && let Some(slower) = last.take()
            {
                faster.rasters.iter_mut().for_each(|raster| raster.rate *= 2);
                if faster.rasters[0].rate <= MAX_CHOSEN_RATE
                    && let Ok(made) = rasterise(self.exploration.subject, &faster)
                {
                    last = self.enter_if_better(faster.clone(), made, &refusals, Some(&slower));
                }
            }
        }
    }

    /// Whether some nest loses to the tiles if it is left off the raster, and on it has more work for one point
    /// than the DSPs can start in a cycle. Such a raster would fit only by waiting for its ports.
    fn is_too_heavy(&self, function: &Function, proposal: &Proposal) -> bool {
        let Exploration { explorer, subject, .. } = self.exploration;
        let dsps = explorer.rewrites.caps.within(explorer.target.capacity()).dsp;
        self.is_beaten(function, |floor: &Floor| {
            let nests = proposal.raster.nests.iter();
            let nests = nests.filter_map(|&name| subject.outermost_loop(function, name));
            let heavy = nests.filter(|nest| floor.float_dsps(nest) > dsps * proposal.pixels as f64);
            // Off the raster, a nest is not unrolled.
            heavy.map(|nest| floor.of_nest(nest) * f64::from(MAX_CHOSEN_RATE)).fold(0.0, f64::max)
        })
    }

    /// With a `rival`, it stays only if it is clearly faster, within the area that may be spent.
    fn enter_if_better(
        &mut self,
        design: Design,
        made: Rastered,
        refusals: &[Refusal],
        rival: Option<&Appraisal>,
    ) -> Option<Appraisal> {
        let first = self.finalists.len();
        self.enter_raster(self.exploration.candidate(design, made, refusals).ok()?);
        let budget = &self.exploration.budget;
        let is_better = |own: &Appraisal, rival: &Appraisal| {
            own.cycles() < PROGRESS * rival.cycles() && budget.at(rival).affords(rival, own)
        };
        let entered = self.finalists.split_off(first).into_iter();
        self.finalists.extend(
            entered.filter(|own| rival.is_none_or(|rival| is_better(&own.appraisal, rival))),
        );
        let kept =
            self.finalists[first..].iter().find(|own| !own.rank.is_rejected && !own.rank.overflows);
        kept.map(|own| own.appraisal.clone())
    }

    /// A raster has its windows and its pace. Only a controller still gains, from peeled borders, and
    /// those would drop the loads of a stream that nothing uses.
    fn enter_raster(&mut self, candidate: Candidate) {
        let allowed = self.exploration.explorer.rewrites;
        self.exploration.explorer.rewrites = Rewrites {
            simplify: allowed.simplify
                && self.exploration.traits.counts_states
                && !candidate.design.streams,
            shrink: false,
            windows: false,
            flatten: false,
            partition: false,
            unroll: false,
            jam: false,
            ..allowed
        };
        self.enter(&candidate);
        self.exploration.explorer.rewrites = allowed;
    }
}

impl Exploration<'_, '_> {
    pub fn has_streams(&self) -> bool {
        self.pins.streams.unwrap_or_else(|| self.traits.is_hardware && self.subject.has_streams())
    }

    fn blank(&self, distributed: bool) -> Design {
        Design { distributed, streams: self.has_streams(), ..Design::default() }
    }

    /// Those that are whole, if any is. The distributed nests are tried only if the written ones give none,
    /// and only if it `may_cut` them.
    fn outcomes(
        &self,
        may_cut: bool,
        is_wanted: impl Fn(&Function, &Proposal) -> bool,
    ) -> Vec<Outcome> {
        let Rewrites { windows, distribute, partition, partition_arguments, .. } =
            self.explorer.rewrites;
        let banked = partition && partition_arguments && self.traits.has_banks;
        let copies_tables = partition && self.traits.has_banks;
        let mut outcomes: Vec<Outcome> = Vec::new();
        if !self.traits.is_hardware || !windows || !self.pins.allow_rasters() {
            return outcomes;
        }
        for distributed in [false, true] {
            let is_allowed = self
                .pins
                .distributed
                .map_or(!distributed || distribute && may_cut, |pin| pin == distributed);
            if !is_allowed || outcomes.iter().any(Outcome::is_whole) {
                continue;
            }
            let Ok((function, _)) = self.subject.unfused(distributed) else { continue };
            let proposed = proposals(self.subject, function).into_iter();
            for Proposal { raster, .. } in proposed.filter(|own| is_wanted(function, own)) {
                let rate = if self.has_streams() { self.subject.rate } else { 1 };
                let raster = Raster { rate, banked, copies_tables, ..raster };
                let attempts = if may_cut { MAX_ATTEMPTS } else { 1 };
                outcomes.push(self.cut(function, distributed, raster, attempts));
            }
            if outcomes.is_empty() {
                break;
            }
        }
        if outcomes.iter().any(Outcome::is_whole) {
            outcomes.retain(Outcome::is_whole);
        }
        outcomes
    }

    fn cut(
        &self,
        function: &Function,
        distributed: bool,
        whole: Raster,
        attempts: usize,
    ) -> Outcome {
        let mut outcome = Outcome { design: self.blank(distributed), ..Outcome::default() };
        let mut waiting = vec![whole.nests.clone()];
        for _ in 0..attempts {
            let Some(nests) = waiting.pop() else { break };
            let mut design = outcome.design.clone();
            design.rasters.push(Raster { nests: nests.clone(), ..whole.clone() });
            match rasterise(self.subject, &design) {
                Ok(made) => {
                    let has_windows = made
                        .summaries
                        .last()
                        .is_some_and(|own| own.line_buffers + own.registers > 0);
                    if design.streams || has_windows || nests.len() > 1 {
                        (outcome.design, outcome.made) = (design, Some(made));
                    }
                }
                Err(refusal) if is_of_a_port(&refusal) => {
                    return Outcome { refusals: vec![refusal], ..Outcome::default() };
                }
                Err(refusal) => {
                    let holds_cause = |&name: &_| {
                        let nest = self.subject.outermost_loop(function, name);
                        nest.is_some_and(|nest| holds(nest, refusal.origin))
                    };
                    let (earlier, later) =
                        nests.split_at(nests.iter().position(holds_cause).unwrap_or(0));
                    let parts =
                        if earlier.is_empty() { [&later[1..], earlier] } else { [later, earlier] };
                    waiting.extend(
                        parts.into_iter().filter(|part| !part.is_empty()).map(<[_]>::to_vec),
                    );
                    outcome.refusals.push(refusal);
                }
            }
        }
        outcome
    }

    fn candidate(
        &self,
        design: Design,
        made: Rastered,
        refusals: &[Refusal],
    ) -> Result<Candidate, Refusal> {
        let streamed = |(raster, summary): (&Raster, &Summary)| {
            let message = format!(
                "{} on one raster, {} an iteration, with {} and {}",
                counted(raster.nests.len(), "nest"),
                counted(raster.rate as usize, "point"),
                counted(summary.line_buffers, "line buffer"),
                counted(summary.registers, "window register"),
            );
            RemarkKind::Streamed.at(summary.origin, message)
        };
        let streamed = design.rasters.iter().zip(&made.summaries).map(streamed);
        let mut account = Account::remarking(streamed.chain(remarks(refusals)).collect());
        if let ([whole], [], None) = (&design.rasters[..], refusals, &self.pins.rasters) {
            let written = self.subject.unfused(design.distributed)?.0;
            account.remarks.extend(beside_raster(self.subject, written, whole));
        }
        Ok(Candidate { function: made.with_ports(self.subject, &design)?, design, account })
    }
}

fn remarks(refusals: &[Refusal]) -> Vec<Remark> {
    let remark = |Refusal { origin, cause }: &Refusal| match cause {
        Cause::NoRaster(obstacle) => Some(
            RemarkKind::NotStreamed
                .at(*origin, format!("the pipeline is not streamed through here: {obstacle}")),
        ),
        _ => None,
    };
    let mut remarks: Vec<Remark> = refusals.iter().filter_map(remark).collect();
    remarks.dedup_by_key(|remark| remark.origin);
    remarks
}

/// Whether it says more than that a nest is no stage at all.
fn tells_of_order(refusal: &Refusal) -> bool {
    use Obstacle::{LongLoop, Unwindowed};
    !matches!(refusal.cause, Cause::NoRaster(LongLoop | Unwindowed))
}

/// Whether it is of the cells that a stream must carry, which no cut changes.
fn is_of_a_port(refusal: &Refusal) -> bool {
    use Obstacle::{Planar, Ragged, Unwritten, Updated};
    matches!(refusal.cause, Cause::NoRaster(Planar | Ragged | Unwritten | Updated))
}

fn holds(nest: &Node, origin: Origin) -> bool {
    let mut holds = false;
    walk(from_ref(nest), &mut |node| holds |= node.origin == origin);
    holds
}
