//! Why nests stay apart in a design that joins them by tiles or on a raster, and not by fusion.

use nestfuse_program::Function;
use nestfuse_schedule::{
    account::{Pair, Reason},
    remark::{Remark, RemarkKind},
};
use nestfuse_transform::{Lineup, Raster, Subject, Tiling};

use crate::Account;

impl Account {
    /// Drops the pairs that share a band of `tilings`. Where only fusion's own cost or limits kept a pair
    /// apart, the reason is now that of the bands.
    pub(crate) fn follow_tilings(&mut self, lineup: &mut Lineup, tilings: &[Tiling]) {
        let bands: Vec<_> = tilings.iter().filter_map(|own| lineup.band(own.pieces).ok()).collect();
        self.pairs.retain_mut(|Pair { nests, reason }| {
            let [firsts, seconds] = nests.map(|nest| {
                let holding = bands.iter().filter(|band| band.nests.contains(&nest.origin));
                holding.map(|band| band.pieces).collect::<Vec<_>>()
            });
            if let (Some(&[start, last]), Some(&[next, end])) = (firsts.last(), seconds.first())
                && matches!(reason, Reason::Cost(_) | Reason::Limit(_))
            {
                let joined = (last + 1 == next).then(|| lineup.band([start, end]).ok()).flatten();
                *reason = if joined.is_some_and(|band| band.check(&band.as_written()).is_ok()) {
                    Reason::BandCost
                } else {
                    Reason::NoBand(reason.conflict().cloned())
                };
            }
            !firsts.iter().any(|pieces| seconds.contains(pieces))
        });
    }
}

/// A remark on each outermost nest of `function` that is not on `raster`, which has all that walk its frames.
pub(crate) fn beside_raster(
    subject: &Subject,
    function: &Function,
    raster: &Raster,
) -> Vec<Remark> {
    let stages = raster.nests.iter().filter_map(|&name| subject.outermost_loop(function, name));
    let stages: Vec<_> = stages.map(|nest| nest.origin).collect();
    let nodes = function.blocks.iter().flat_map(|block| &block.nodes);
    let others = nodes.filter(|node| node.is_loop() && !stages.contains(&node.origin));
    let message =
        "it walks no frame, so it is not on the raster; beside one, no nest is fused or unrolled";
    others.map(|nest| RemarkKind::NotFused.at(nest.origin, message)).collect()
}
