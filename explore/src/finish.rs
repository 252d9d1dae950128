//! The last choices: shared buffers, flattening, and the intervals that are asked for.

use std::slice::from_ref;

use nestfuse_program::{Function, Loop, Origin, walk};
use nestfuse_schedule::remark::{Remark, RemarkKind};
use nestfuse_transform::{Refusal, Rewriter, SiteKind, Stage};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    appraisal::Appraisal,
    budget::TIE,
    exploration::{Candidate, Exploration},
    pins::demands,
};

fn allocations(function: &Function) -> Vec<Origin> {
    let mut origins = Vec::new();
    function.walk(&mut |node| origins.extend(node.allocation().map(|_| node.origin)));
    origins
}

/// Says `message` of each allocation of one function that the next no longer has.
pub fn removed([before, after]: [&Function; 2], message: &str) -> Vec<Remark> {
    let left: FxHashSet<Origin> = allocations(after).into_iter().collect();
    let removed = allocations(before).into_iter().filter(|origin| !left.contains(origin));
    removed.map(|origin| RemarkKind::Shrunk.at(origin, message)).collect()
}

pub fn remark_on_removed(before: &Function, candidate: &mut Candidate, message: &str) {
    candidate.account.remarks.extend(removed([before, &candidate.function], message));
}

impl Exploration<'_, '_> {
    /// Sharing a buffer may keep two nests from overlapping, so it is done only if the cycles are tied.
    pub fn choose_sharing(&self, candidate: &mut Candidate) -> Result<(), Refusal> {
        let may_gain =
            || self.explorer.rewrites.shrink && allocations(&candidate.function).len() > 1;
        if !self.pins.share_buffers.unwrap_or_else(may_gain) {
            return Ok(());
        }
        let mut shared = candidate.clone();
        shared.design.share_buffers = true;
        let outcome = shared.apply(Stage::Sharing, self.subject);
        let is_no_worse = || {
            let [before, after] =
                [&candidate.function, &shared.function].map(|function| self.appraise(function));
            after.cycles() <= (1.0 + TIE) * before.cycles()
                && after.block_rams() <= before.block_rams()
        };
        if self.pins.share_buffers.is_some() {
            outcome?;
        } else if outcome.is_err() || !is_no_worse() {
            return Ok(());
        }
        let message = "the temporary takes over the buffer of one that is dead by then";
        remark_on_removed(&candidate.function, &mut shared, message);
        *candidate = shared;
        Ok(())
    }

    pub fn choose_flattening(&self, candidate: &mut Candidate) -> Result<(), Refusal> {
        let Candidate { design, function, account } = candidate;
        design.flatten = demands(&self.pins.flatten, |_, &is_flattened| is_flattened);
        if self.traits.counts_states {
            let mut rewriter = Rewriter::new(function, self.subject, design);
            for site in rewriter.sites(function, SiteKind::Flattening) {
                let pin = self.pins.flatten.get(&site.id).copied();
                let flat = pin
                    .unwrap_or(self.explorer.rewrites.flatten)
                    .then(|| rewriter.flattened(&site.node).ok());
                let appraisals = flat.flatten().map(|flat| {
                    let appraise = |nodes| {
                        Appraisal::of_site(self.explorer.target, &rewriter, &site, nodes, &[])
                    };
                    [appraise(from_ref(&site.node)), appraise(&flat)]
                });
                let taken = appraisals
                    .filter(|[before, after]| pin.unwrap_or(after.cycles() < before.cycles()));
                design.flatten.entry(site.id).or_insert(taken.is_some());
                account.remarks.extend(taken.map(|[before, after]| {
                    RemarkKind::Rewritten
                        .at(site.node.origin, format!("flattened: {}", after.change_from(&before)))
                }));
            }
        }
        candidate.apply(Stage::Flattening, self.subject)
    }

    /// A loop is asked for the longest interval that the input asks of anything in it. A new loop of which
    /// nothing is asked is asked for 1.
    pub fn choose_pipelines(&self, candidate: &mut Candidate) -> Result<(), Refusal> {
        let Candidate { design, function, .. } = candidate;
        design.pipelines =
            demands(&self.pins.pipelines, |_, interval| !matches!(interval, None | Some(1)));
        let mut written = FxHashMap::default();
        let mut asked = FxHashMap::default();
        self.subject.function().walk(&mut |node| {
            let Some(affine @ Loop { body, directives, .. }) = node.as_loop() else { return };
            written.insert(affine.counter, affine);
            if let Some(interval) = directives.pipeline {
                walk(body, &mut |inner| _ = asked.insert(inner.origin, interval));
            }
        });
        if self.traits.pipelines || !asked.is_empty() || !self.pins.pipelines.is_empty() {
            let default = (self.traits.pipelines && self.explorer.rewrites.pipeline).then_some(1);
            for site in
                Rewriter::new(function, self.subject, design).sites(function, SiteKind::Pipelining)
            {
                let Some(affine) = site.node.as_loop() else { continue };
                let mut interval = affine.directives.pipeline;
                if written.get(&affine.counter) != Some(&affine) {
                    interval = default.max(interval.filter(|_| !design.tiling.is_empty()));
                    walk(&affine.body, &mut |node| {
                        interval = interval.max(asked.get(&node.origin).copied())
                    });
                }
                design.pipelines.insert(
                    site.id,
                    self.pins.pipelines.get(&site.id).copied().unwrap_or(interval),
                );
            }
        }
        candidate.apply(Stage::Pipelining, self.subject)
    }
}
