//! What became of a function, or of a part of one.

use nestfuse_program::{Node, Origin};

use crate::{
    account::{Decision, Objection, Pair, Region},
    remark::{Remark, RemarkKind},
};

#[derive(Clone, Default)]
pub struct Report {
    pub remarks: Vec<Remark>,
    /// Whether anything was rewritten.
    pub changed: bool,
    /// Whether the nests were distributed before they were numbered and scheduled.
    pub distributed: bool,
    pub regions: Vec<Region>,
    /// Why stored decisions could not be replayed. The function is then not to be used.
    pub objection: Option<(Origin, Objection)>,
    /// Each with the reason that holds unless its nests were fused.
    pub(super) pairs: Vec<Pair>,
    /// Allocations for the function's entry, where a loop cannot repeat them.
    pub(super) cells: Vec<Node>,
}

impl Report {
    pub fn remarking(remark: Remark) -> Self {
        Self { remarks: vec![remark], ..Self::default() }
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.remarks.extend(other.remarks);
        self.changed |= other.changed;
        self.regions.extend(other.regions);
        self.objection = self.objection.take().or(other.objection);
        self.pairs.extend(other.pairs);
        self.cells.extend(other.cells);
    }

    /// What is left to say if every rewrite is taken back, for `reason`.
    pub fn withdrawn(&self, reason: &str) -> Self {
        let withdraw = |remark: &Remark| match remark.kind {
            RemarkKind::Fused => RemarkKind::NotFused.at(remark.origin, reason),
            _ => remark.clone(),
        };
        Self {
            remarks: self.remarks.iter().map(withdraw).collect(),
            regions: self
                .regions
                .iter()
                .map(|region| Region { fusions: Vec::new(), ..region.clone() })
                .collect(),
            objection: self.objection.clone(),
            pairs: self.pairs.clone(),
            ..Self::default()
        }
    }

    /// The report of scheduling a function whose nests were first distributed, as `remarks` say.
    pub fn after_distribution(mut self, remarks: Vec<Remark>) -> Self {
        (self.distributed, self.changed) =
            (!remarks.is_empty(), self.changed || !remarks.is_empty());
        self.remarks.splice(0..0, remarks);
        self
    }

    pub fn decisions(&self) -> Vec<Decision> {
        self.regions
            .iter()
            .flat_map(|region| &region.fusions)
            .map(|fusion| fusion.decision.clone())
            .collect()
    }

    /// The pairs of nests that are neighbours, or share a cell, and were left apart.
    pub fn apart(&self) -> Vec<&Pair> {
        let decisions = self.decisions();
        let fused: rustc_hash::FxHashMap<usize, usize> = decisions
            .iter()
            .enumerate()
            .flat_map(|(at, it)| it.nests.iter().map(move |&nest| (nest, at)))
            .collect();
        let mut apart: Vec<&Pair> = self.pairs.iter().collect();
        apart.retain(|pair| {
            fused
                .get(&pair.nests[0].number)
                .is_none_or(|at| fused.get(&pair.nests[1].number) != Some(at))
        });
        apart.sort_by_key(|pair| pair.nests.map(|nest| nest.number));
        apart
    }
}
