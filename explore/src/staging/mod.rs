//! Designs that run nests on the bus from local buffers.
//!
//! For a share of the block RAM, each nest's tile grows by the step that saves most traffic for the memory that
//! it takes, and one more is tuned for [time](tiles). Its kernel is then explored as a function of its own, within its share of the part. A few such
//! shares are each made into code and estimated, and compete with the best design that leaves the arrays in DRAM.

mod tiles;

use std::slice::from_ref;

use nestfuse_program::{Calls, Function, Indices, Profile, Protocol, Sizes, count};
use nestfuse_schedule::remark::{RemarkKind, counted};
use nestfuse_target::{Objective, ResourceCaps, Resources};
use nestfuse_transform::{
    Design, Refusal, Stageable, Staging, Subject, TiledNest, apply, loop_at, loops_within,
};

use crate::{
    Account, Explorer, Pins, Rewrites, appraisal::Appraisal, budget::Budget, contest::Finalist,
    exploration::Candidate,
};
use tiles::{grown_tile, quickest_tile, quote};

/// A larger function is not staged, since each nest is explored several times.
const MAX_NODES: usize = 600;
const BLOCK_RAM_BITS: f64 = 18.0 * 1024.0;
/// The share of the block RAM that buffers may take, with `fill` and without. Banks round it up.
const MEMORY_SHARES: [f64; 2] = [0.5, 0.125];
/// Smaller tiles start to overlap sooner, and leave room for more banks.
const SHRINKING: [f64; 3] = [1.0, 0.25, 1.0 / 16.0];
/// The shares of the part that kernels are given in turn, less what the code around them took, until all fits.
const UNIT_SHARES: [f64; 4] = [1.0, 1.0, 0.85, 0.5];
/// The share of its block RAM that a kernel is given. It does not see that some of its buffers are doubled.
const KERNEL_MEMORY: f64 = 0.75;
/// The bits of a beat that are tried.
const BEATS: [i64; 3] = [8, 64, 128];
/// A nest, and the iterations that it runs.
struct Work {
    nest: usize,
    shape: Stageable,
    steps: f64,
}

struct Stager<'a, 'calls> {
    explorer: Explorer<'a>,
    subject: &'a Subject<'calls>,
    budget: Budget<'a>,
    ceiling: Resources,
}

impl Explorer<'_> {
    /// The staged design that `pins` give, if they give one.
    pub(crate) fn pinned_staging(
        &self,
        subject: &Subject,
        pins: &Pins,
    ) -> Option<Result<Finalist, Refusal>> {
        let staging = pins.staging.clone().filter(|staging| !staging.is_empty())?;
        let design =
            Design { distributed: pins.distributed.unwrap_or(false), staging, ..Design::default() };
        Some(Stager::new(*self, subject).finalist(design, Account::default()))
    }

    /// `unstaged`, or a staged design that beats it.
    pub(crate) fn with_staging(
        &self,
        subject: &Subject,
        pins: &Pins,
        unstaged: Finalist,
    ) -> Finalist {
        let function = subject.function();
        let is_on_bus = |&argument: &_| {
            function.values[argument].as_memref().is_some()
                && subject.protocol(argument) == Some(Protocol::Axi)
        };
        // A staged design does not keep to the order of a stream.
        let is_stream = |&argument: &_| {
            function.values[argument].as_memref().is_some()
                && subject.protocol(argument).is_none_or(|protocol| protocol.rate().is_some())
        };
        let is_free = *pins == Pins { distributed: pins.distributed, ..Pins::default() };
        if !(is_free && self.rewrites.stage && self.target.traits().pipelines)
            || self.target.setting().objective != Objective::Latency
            || !function.arguments().iter().any(is_on_bus)
            || function.arguments().iter().any(is_stream)
            || count(&function.blocks[0].nodes) > MAX_NODES
        {
            return unstaged;
        }
        let stager = Stager::new(*self, subject);
        let ways = [false, true].into_iter().filter(|&distributed| {
            pins.distributed
                .map_or(self.rewrites.distribute || !distributed, |pinned| pinned == distributed)
        });
        let staged = ways.filter_map(|distributed| stager.best(distributed));
        staged.fold(unstaged, better)
    }
}

fn better(one: Finalist, other: Finalist) -> Finalist {
    if other.rank < one.rank { other } else { one }
}

impl<'a, 'calls> Stager<'a, 'calls> {
    fn new(explorer: Explorer<'a>, subject: &'a Subject<'calls>) -> Self {
        let budget = Budget::new(explorer.target, &explorer.rewrites, subject.function());
        let ceiling = explorer.rewrites.caps.within(explorer.target.capacity());
        Self { explorer, subject, budget, ceiling }
    }

    fn finalist(&self, design: Design, account: Account) -> Result<Finalist, Refusal> {
        let function = apply(self.subject, &design)?;
        let appraisal = Appraisal::of_function(self.explorer.target, &function);
        let rank = self.budget.rank(&appraisal);
        Ok(Finalist { candidate: Candidate { design, function, account }, appraisal, rank })
    }

    fn best(&self, distributed: bool) -> Option<Finalist> {
        let (function, _) = self.subject.unfused(distributed).ok()?;
        let share = MEMORY_SHARES[usize::from(self.explorer.rewrites.caps.fill.is_none())];
        let bits = self.ceiling.bram * BLOCK_RAM_BITS * share;
        let outermost = loops_within(&function.blocks[0].nodes, 0);
        let each = bits / outermost.len() as f64;
        let works: Vec<Work> =
            outermost.into_iter().flat_map(|nest| self.works(function, nest, each)).collect();
        works.iter().find(|work| !work.shape.staged.is_empty())?;
        let mut tilings: Vec<Vec<Vec<i64>>> = Vec::new();
        for shrinking in SHRINKING {
            let tile = |work: &Work| {
                let whole: Vec<i64> = work.shape.cuts.iter().map(|cut| cut.trips).collect();
                let needed =
                    quote(function, work, &whole).map_or(f64::INFINITY, |quote| quote.bits);
                grown_tile(function, work, needed.min(bits / works.len() as f64) * shrinking)
            };
            let tiles = works.iter().map(tile).collect();
            if !tilings.contains(&tiles) {
                tilings.push(tiles);
            }
        }
        let tuned = |(work, tile): (&Work, &Vec<i64>)| {
            quickest_tile(function, work, tile, bits / works.len() as f64)
        };
        let tiles = works.iter().zip(&tilings[0]).map(tuned).collect();
        if self.explorer.rewrites.caps.fill.is_some() && !tilings.contains(&tiles) {
            tilings.insert(0, tiles);
        }
        tilings.iter().fold(None, |best, tiles| self.fit(distributed, &works, tiles, best))
    }

    /// The better of `best` and a design with these tiles. That gets less of the part for as long as it does not
    /// fit, and could still win.
    fn fit(
        &self,
        distributed: bool,
        works: &[Work],
        tiles: &[Vec<i64>],
        mut best: Option<Finalist>,
    ) -> Option<Finalist> {
        let mut around = Resources::default();
        for share in UNIT_SHARES {
            let allowance = (self.ceiling * share - around).max(Resources::default());
            let Some((made, kernels)) = self.complete(distributed, works, tiles, allowance) else {
                break;
            };
            let Resources { logic, dsp, .. } = self.budget.taken(&made.appraisal) - kernels;
            around = around.max(Resources { logic, dsp, ..Resources::default() });
            let is_beaten = best.as_ref().is_some_and(|best| {
                !best.rank.overflows && best.appraisal.cycles() <= made.appraisal.cycles()
            });
            let is_settled = is_beaten || !made.rank.overflows;
            best = best.into_iter().chain([made]).reduce(better);
            if is_settled {
                break;
            }
        }
        best
    }

    /// The nest, if its smallest tile takes at most `bits`, or else those within it that can be staged.
    fn works(&self, function: &Function, nest: usize, bits: f64) -> Vec<Work> {
        let Some(node) = loop_at(function, nest) else { return Vec::new() };
        let work = Stageable::at(function, self.subject, nest, true).ok().map(|shape| {
            let profile = Profile::of(from_ref(node), &Indices::of(function), &Sizes::default(), 1);
            Work { nest, shape, steps: profile.runs.steps(from_ref(node)).max(1.0) }
        });
        let fits = |work: &Work| {
            quote(function, work, &vec![1; work.shape.cuts.len()])
                .is_some_and(|quote| quote.bits <= bits)
        };
        if let Some(work) = work.filter(fits) {
            return vec![work];
        }
        let inner = loops_within(node.as_loop().map_or(&[], |affine| &affine.body), nest + 1);
        inner
            .iter()
            .flat_map(|&nest| self.works(function, nest, bits / inner.len() as f64))
            .collect()
    }

    /// Explores each kernel. Nests run in turn and share no unit, so each gets a share by the root of its work.
    /// Gives the design, and what its kernels alone take.
    fn complete(
        &self,
        distributed: bool,
        works: &[Work],
        tiles: &[Vec<i64>],
        allowance: Resources,
    ) -> Option<(Finalist, Resources)> {
        let (function, remarks) = self.subject.unfused(distributed).ok()?;
        let roots: f64 = works.iter().map(|work| work.steps.sqrt()).sum();
        let (mut staging, mut account) = (Vec::new(), Account::remarking(remarks.to_vec()));
        let mut kernels = Resources::default();
        for (work, tile) in works.iter().zip(tiles) {
            let tiled = work.shape.tiled(function, tile).ok()?;
            let Finalist { candidate: kernel, appraisal, .. } =
                self.kernel(&tiled, allowance * (work.steps.sqrt() / roots), works.len())?;
            kernels = kernels + self.budget.taken(&appraisal);
            account
                .remarks
                .push(RemarkKind::Rewritten.at(work.shape.origin, wording(&tiled, tile)));
            account.remarks.extend(kernel.account.remarks);
            staging.push(Staging {
                nest: work.nest,
                recast: work.shape.is_recast,
                tile: tile.clone(),
                beat: 0,
                kernel: kernel.design,
            });
        }
        let with_beat = |beat: i64| {
            let staging = staging.iter().map(|own| Staging { beat, ..own.clone() }).collect();
            self.finalist(Design { distributed, staging, ..Design::default() }, account.clone())
                .ok()
        };
        Some((BEATS.into_iter().filter_map(with_beat).reduce(better)?, kernels))
    }

    /// Each kernel is explored many times, so the `nests` share the budget of one search.
    fn kernel(&self, tiled: &TiledNest, allowance: Resources, nests: usize) -> Option<Finalist> {
        let Rewrites { caps, partition, .. } = self.explorer.rewrites;
        let Resources { logic, dsp, bram, uram, .. } = allowance;
        let [max_lut, max_dsp, max_bram, max_uram] =
            [logic, dsp, bram * KERNEL_MEMORY, uram].map(|amount| Some(amount as u32));
        let caps = ResourceCaps { max_lut, max_dsp, max_bram, max_uram, ..caps };
        let rewrites = Rewrites { caps, partition_arguments: partition, ..self.explorer.rewrites };
        let calls = Calls::default();
        let subject = tiled.kernel_subject(self.subject, &calls);
        let mut wide = self.explorer.wide;
        wide.budget = wide.budget.div_ceil(nests);
        Explorer { rewrites, wide, ..self.explorer }.best(&subject, &Pins::default()).ok()
    }
}

fn wording(tiled: &TiledNest, tile: &[i64]) -> String {
    let buffers = counted(tiled.buffers.len(), "local buffer");
    match tiled.counts().iter().product::<i64>() {
        1 => format!("it runs on {buffers}, which bursts fill before it and empty after it"),
        tiles => {
            let sizes: Vec<String> = tile.iter().map(i64::to_string).collect();
            format!(
                "it runs in {tiles} tiles of {} on {buffers}, which bursts fill and empty while it computes",
                sizes.join("x")
            )
        }
    }
}
