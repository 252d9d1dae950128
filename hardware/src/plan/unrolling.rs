//! Chooses how far each innermost loop is unrolled, and the loop around it jammed.

use std::{collections::BTreeSet, slice::from_ref};

use nestfuse_program::{Function, Loop, Node, ValueId, Values, count, likeness};
use nestfuse_schedule::{cost::Target, remark::RemarkKind};
use rustc_hash::FxHashMap;

use super::{
    Budget, Estimate, Work,
    budget::Terms,
    sites::{Site, outermost_temporaries},
};
use crate::{
    Analysis,
    rewrite::{Reach, Temporaries, common_banks, is_innermost},
};

/// The most copies of a body, and the most nodes that they may make.
const MAX_FACTOR: i64 = 16;
const MAX_NODES: usize = 600;
/// Area is not spent for next to nothing: see [`Terms::thrift`].
const THRIFT: f64 = 0.1;
/// A loop whose bounds are known only at run time is taken to be this long.
const ASSUMED_TRIPS: i64 = 64;

#[derive(Clone, Default)]
struct Variant {
    /// Of jamming, and of unrolling.
    factors: [i64; 2],
    banks: Vec<(ValueId, Vec<i64>)>,
    estimate: Estimate,
}

/// The ladders of the sites so far, by their likeness, each with the values of the site that it was made for.
type Ladders = FxHashMap<(u64, u64, Vec<bool>), (Vec<Variant>, Vec<ValueId>)>;

/// The last loop of a perfect nest that holds only innermost loops, or else its innermost loop.
fn core(node: &Node) -> Option<&Loop> {
    let affine = node.as_loop().filter(|it| !it.parallel)?;
    let is_flat = |inner: &Node| {
        inner.as_loop().map_or(!inner.holds_loop(), |it| is_innermost(it) && !it.parallel)
    };
    match &affine.body[..] {
        body if body.iter().all(is_flat) => Some(affine),
        [only] => core(only),
        _ => None,
    }
}

fn is_site(node: &Node) -> bool {
    core(node).is_some()
}

fn trips(affine: &Loop) -> i64 {
    affine.constant_range().map_or(ASSUMED_TRIPS, |(_, trips)| trips.min(1 << 40) as i64)
}

/// The factor to try after `factor`: the next that leaves nothing over, unless that is a long way off.
fn next_factor(factor: i64, trips: i64) -> Option<i64> {
    let even = (factor + factor / 3 + 1..=3 * factor).find(|it| trips % it == 0);
    even.or(Some(2 * factor)).filter(|&it| it <= trips.min(MAX_FACTOR))
}

pub fn choose(work: &mut Work, function: &mut Function, budget: Budget) {
    let rewrites = work.planner.rewrites;
    if work.planner.model.is_none() || !(rewrites.unroll || rewrites.jam) {
        return;
    }
    let (sites, divisible) = (work.sites(function, is_site), work.divisible(function));
    let mut known = Ladders::default();
    let variants: Vec<Vec<Variant>> =
        sites.iter().map(|site| work.remembered(site, &divisible, &budget, &mut known)).collect();
    let estimates: Vec<Vec<&Estimate>> =
        variants.iter().map(|all| all.iter().map(|it| &it.estimate).collect()).collect();
    let (chosen, mut replacements) =
        (budget.choose(&estimates, Terms { thrift: THRIFT, within_area: true }), Vec::new());
    for ((site, mut variants), at) in sites.iter().zip(variants).zip(chosen) {
        let (before, Variant { factors, banks, estimate }) =
            (variants[0].estimate.cycles, variants.swap_remove(at));
        let nodes = (at > 0).then(|| work.unrolled(site, factors)).flatten();
        let steps = ["jammed", "unrolled"]
            .into_iter()
            .zip(factors)
            .filter(|it| it.1 > 1)
            .map(|(name, by)| format!("{name} by {by}"));
        let notes: Vec<String> = steps
            .chain(banks.iter().map(|(_, banks)| format!("an array in {banks:?} banks")))
            .collect();
        let message =
            format!("{}: estimated cycles {before:.0} -> {:.0}", notes.join(", "), estimate.cycles);
        work.remarks
            .extend(nodes.is_some().then(|| RemarkKind::Unrolled.at(site.node.origin, message)));
        banks.into_iter().for_each(|(array, banks)| work.partition(array, &banks));
        replacements.push(nodes);
    }
    work.replace(function, is_site, replacements);
    work.declare(function);
}

impl Work<'_> {
    /// The arrays that may be partitioned.
    fn divisible(&self, function: &Function) -> BTreeSet<ValueId> {
        let (rewrites, values) = (self.planner.rewrites, &*self.rewriter.values);
        if !rewrites.partition || self.planner.setting.target != Target::Vitis {
            return BTreeSet::new();
        }
        let mut arrays: BTreeSet<ValueId> =
            outermost_temporaries(function, values).0.into_keys().collect();
        if rewrites.partition_arguments && function.blocks.len() == 1 {
            arrays.extend(
                Temporaries::among(
                    function.arguments().iter().copied(),
                    &function.blocks[0].nodes,
                    &[],
                    values,
                )
                .0
                .into_keys(),
            );
        }
        arrays
    }

    /// Gives an array enough banks for what it had and for `banks`.
    fn partition(&mut self, array: ValueId, banks: &[i64]) {
        let own = self.rewriter.values.banks.entry(array).or_insert_with(|| banks.to_vec());
        *own = common_banks(own, banks);
    }

    /// The ladder of a site, or that of an earlier one like it: networks repeat their layers.
    fn remembered(
        &mut self,
        site: &Site,
        divisible: &BTreeSet<ValueId>,
        budget: &Budget,
        known: &mut Ladders,
    ) -> Vec<Variant> {
        let (hash, own) = likeness(from_ref(&site.node), self.rewriter.values);
        let key = (
            hash,
            site.around.runs.to_bits(),
            own.iter().map(|it| divisible.contains(it)).collect(),
        );
        let (variants, theirs) =
            known.entry(key).or_insert_with(|| (self.ladder(site, divisible, budget), own.clone()));
        let mut variants = variants.clone();
        for (array, _) in variants.iter_mut().flat_map(|variant| &mut variant.banks) {
            *array = own[theirs.iter().position(|it| it == array).expect("the site accesses it")];
        }
        variants
    }

    /// The site as it is, then ever larger factors, each time the better of the next two.
    fn ladder(
        &mut self,
        site: &Site,
        divisible: &BTreeSet<ValueId>,
        budget: &Budget,
    ) -> Vec<Variant> {
        let (rewrites, core) = (self.planner.rewrites, core(&site.node).expect("it is a site"));
        let longest = core.body.iter().filter_map(Node::as_loop).map(trips).max();
        let lengths = [
            if rewrites.jam && longest.is_some() { trips(core) } else { 1 },
            if rewrites.unroll { longest.unwrap_or(trips(core)) } else { 1 },
        ];

        let mut variants =
            vec![self.assessed(from_ref(&site.node), [1, 1], site, &BTreeSet::new())];
        let mut reached = 0;
        loop {
            let (factors, tried) = (variants[reached].factors, variants.len());
            for axis in 0..2 {
                let Some(factor) = next_factor(factors[axis], lengths[axis]) else { continue };
                let factors: [i64; 2] =
                    std::array::from_fn(|it| if it == axis { factor } else { factors[it] });
                if factors[0] * factors[1] <= MAX_FACTOR
                    && let Some(nodes) =
                        self.unrolled(site, factors).filter(|nodes| self.has_room(site, nodes))
                {
                    variants.push(self.assessed(&nodes, factors, site, divisible));
                }
            }
            let score = |at: &usize| variants[*at].estimate.score();
            let affordable = (tried..variants.len())
                .filter(|&at| budget.affords(&variants[0].estimate, &variants[at].estimate));
            match affordable.min_by(|one, other| score(one).total_cmp(&score(other))) {
                Some(best) if score(&best) < 0.98 * score(&reached) => reached = best,
                _ => return variants,
            }
        }
    }

    fn has_room(&mut self, site: &Site, nodes: &[Node]) -> bool {
        let growth = self.planner.rewrites.max_growth;
        let grows = count(nodes) > growth.saturating_mul(count(from_ref(&site.node)));
        let remark = RemarkKind::Limit
            .at(site.node.origin, format!("unrolling stops at `max-growth={growth}`"));
        if grows && self.remarks.last() != Some(&remark) {
            self.remarks.push(remark);
        }
        !grows && count(nodes) <= MAX_NODES
    }

    fn assessed(
        &mut self,
        nodes: &[Node],
        factors: [i64; 2],
        site: &Site,
        divisible: &BTreeSet<ValueId>,
    ) -> Variant {
        let estimate = |work: &Self| {
            work.estimator.part(
                nodes,
                &[],
                work.rewriter.values,
                &site.around.sizes,
                site.around.runs,
            )
        };
        let whole = Variant { factors, banks: Vec::new(), estimate: estimate(self) };
        let wanted = whole.estimate.analysis.wanted_banks.iter();
        let banks: Vec<_> =
            wanted.filter(|(array, _)| divisible.contains(array)).cloned().collect();
        if banks.is_empty() {
            return whole;
        }
        let blocks = |values: &Values| {
            let mut analysis = Analysis::default();
            banks.iter().for_each(|(array, _)| analysis.hold(*array, values));
            f64::from(analysis.bram)
        };
        let (before, saved) = (blocks(self.rewriter.values), self.rewriter.values.banks.clone());
        banks.iter().for_each(|(array, banks)| self.partition(*array, banks));
        let mut banked = estimate(self);
        banked.own.bram += blocks(self.rewriter.values) - before;
        self.rewriter.values.banks = saved;
        if banked.cycles < whole.estimate.cycles {
            Variant { factors, banks, estimate: banked }
        } else {
            whole
        }
    }

    fn unrolled(&mut self, site: &Site, factors: [i64; 2]) -> Option<Vec<Node>> {
        let (mut nodes, known, results) =
            (self.expanded(&site.node, factors)?, &site.around.known, site.results());
        self.rewriter.simplify(&mut nodes, known, &results);
        if self.planner.rewrites.forward
            && self.rewriter.windows(&mut nodes, known, Reach::Cell, &[]) > 0
        {
            self.rewriter.simplify(&mut nodes, known, &results);
        }
        self.order(&mut nodes, known);
        Some(nodes)
    }

    fn expanded(&mut self, node: &Node, [jam, unroll]: [i64; 2]) -> Option<Vec<Node>> {
        let affine = node.as_loop()?;
        if is_innermost(affine) {
            return self.rewriter.unroll(node, unroll);
        }
        let mut nodes = vec![node.clone()];
        if core(node)?.counter != affine.counter {
            *nodes[0].bodies_mut()[0] = self.expanded(&affine.body[0], [jam, unroll])?;
            return Some(nodes);
        }
        if jam > 1 {
            nodes = self.rewriter.jam(node, jam)?;
        }
        let longest = affine.body.iter().filter_map(Node::as_loop).map(trips).max()?;
        let body = nodes[0].bodies_mut().swap_remove(0);
        for inner in std::mem::take(body) {
            let is_long = unroll > 1 && inner.as_loop().is_some_and(|it| 2 * trips(it) >= longest);
            body.extend(
                is_long
                    .then(|| self.rewriter.unroll(&inner, unroll))
                    .flatten()
                    .unwrap_or_else(|| vec![inner]),
            );
        }
        Some(nodes)
    }
}
