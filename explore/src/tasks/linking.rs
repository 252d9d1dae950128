//! Joins the designs of the strips into one: the lanes of each link, and the depths of its FIFOs.

use nestfuse_program::Function;
use nestfuse_schedule::remark::{Remark, RemarkKind, counted};
use nestfuse_target::{Region, Resources};
use nestfuse_tokens::Network;
use nestfuse_transform::{Dataflow, Design, End, Refusal, Wiring, apply};

use super::{
    grouping::shape,
    lanes::{Terminal, cheapest},
    outline::Outline,
};
use crate::{
    Account,
    appraisal::Appraisal,
    budget::TIE,
    contest::Finalist,
    exploration::{Candidate, Exploration},
};

/// The tasks of all the designs that one call makes.
const MAX_LINKED_TASKS: usize = 120;
/// What a link pays in turn for a cycle, in tasks' LUTs for each of the slowest's cycles.
const CYCLE_PRICES: [f64; 5] = [0.25, 2.0, 8.0, 32.0, 256.0];

pub(super) type Made = (Candidate, Appraisal);

impl Exploration<'_, '_> {
    /// Joins `strips` by links of more and more lanes, and keeps the `best` design that fits. Gives what the one
    /// with the fewest takes.
    pub(super) fn link(
        &self,
        outline: &Outline,
        strips: &[&Finalist],
        best: &mut Option<Made>,
    ) -> Option<Resources> {
        let mut designs = CYCLE_PRICES.map(|price| linked(outline, strips, price)).to_vec();
        designs.dedup();
        let mut least = None;
        for design in designs.into_iter().take((MAX_LINKED_TASKS / strips.len()).max(2)) {
            let bound = least.and(best.as_ref()).map_or(f64::INFINITY, |(_, own)| own.cycles());
            let Some((candidate, appraisal)) =
                self.assemble(outline, design, strips, bound).ok()?
            else {
                continue;
            };
            least.get_or_insert(self.budget.taken(&appraisal));
            if self.budget.rank(&appraisal).overflows {
                break;
            }
            if best.as_ref().is_none_or(|(_, own)| appraisal.cycles() < own.cycles() * (1.0 - TIE))
            {
                *best = Some((candidate, appraisal));
            }
        }
        least
    }

    /// `None` if even with endless FIFOs it is no quicker than `bound`.
    fn assemble(
        &self,
        outline: &Outline,
        dataflow: Dataflow,
        strips: &[&Finalist],
        bound: f64,
    ) -> Result<Option<Made>, Refusal> {
        let mut design = Design { dataflow: Some(dataflow), ..Design::default() };
        let mut function = apply(self.subject, &design)?;
        let endless = self.appraise(&function);
        if endless.cycles() >= bound * (1.0 - TIE) {
            return Ok(None);
        }
        if let Some(region) = endless.estimate.analysis.regions.first() {
            fit_depths(&mut design, &mut function, region, &outline.wiring);
        }
        let mut appraisal = self.appraise(&function);
        self.budget.charge_tables(&mut appraisal, &function);
        let mut remarks: Vec<Remark> = describe(&appraisal).into_iter().collect();
        let made = strips.iter().flat_map(|strip| &strip.candidate.account.remarks);
        remarks.extend(made.filter(|remark| remark.kind != RemarkKind::NotFused).cloned());
        Ok(Some((Candidate { design, function, account: Account::remarking(remarks) }, appraisal)))
    }
}

/// The tasks with the designs of `strips`, and the links that are cheapest at one of the [`CYCLE_PRICES`].
fn linked(
    Outline { dataflow, wiring, .. }: &Outline,
    strips: &[&Finalist],
    price: f64,
) -> Dataflow {
    let mut dataflow = dataflow.clone();
    for (task, strip) in dataflow.tasks.iter_mut().zip(strips) {
        task.design = strip.candidate.design.clone();
    }
    let cycles = |task: usize| strips[task].appraisal.cycles() * wiring.strips(task) as f64;
    let slowest = (0..strips.len()).map(cycles).fold(1.0, f64::max);
    let logic: f64 = strips.iter().map(|strip| strip.appraisal.estimate.own.logic).sum();
    let price = price * logic / strips.len() as f64 / slowest;
    for link in &wiring.links {
        let Some([written, _]) = link.windows else { continue };
        let terminal = |(task, end): (usize, End)| {
            let strip = &strips[task].candidate.function;
            Terminal {
                shape: shape(&strip.values, link.buffers[end as usize]),
                banks: link.banks(end, &strip.values),
                rows: (written.step * wiring.strips(link.from)) as f64,
                strips: wiring.strips(task) as f64,
                spare: slowest - cycles(task),
                sweep: wiring.sweep(link, end, strip),
            }
        };
        let ends = [(link.from, End::Writer), (link.to, End::Reader)].map(terminal);
        let fifo = cheapest(&wiring.passing_shape(link), written.dimension, &ends, price);
        dataflow.tasks[link.from].fifos.push(fifo);
    }
    dataflow
}

/// Gives the FIFOs of `function`, and of the `design` that made it, the depths that its timing calls for, or more if
/// threads need more: pipelines that overlap in the tool run in turn there.
fn fit_depths(design: &mut Design, function: &mut Function, region: &Region, wiring: &Wiring) {
    let mut network = region.network.clone();
    network.choose_depths();
    set_depths(function, &network);
    let mut threads = wiring.threads(function);
    threads.avoid_deadlock();
    set_depths(function, &threads);
    let tasks = design.dataflow.iter_mut().flat_map(|dataflow| &mut dataflow.tasks);
    // Channels are made in the order in which the design lists them.
    for (fifo, channel) in
        tasks.flat_map(|task| &mut task.fifos).zip(function.values.channels.values())
    {
        fifo.depth = channel.depth.unwrap_or(fifo.depth);
    }
}

fn set_depths(function: &mut Function, network: &Network) {
    for (array, channel) in function.values.channels.iter_mut().filter(|own| !own.1.is_ping_pong) {
        let lanes = network.fifos.iter().filter(|own| own.array == *array);
        channel.depth = Some(lanes.map(|own| own.depth).max().unwrap_or(1));
    }
}

pub(super) fn describe(appraisal: &Appraisal) -> Option<Remark> {
    let region = appraisal.estimate.analysis.regions.first()?;
    let slowest = &region.tasks[region.slowest()?];
    let fifos = region.network.fifos.len();
    let message = format!(
        "the nests run side by side as {}, joined by {} and {}; this is the slowest, with {:.0} of the {:.0} \
         estimated cycles",
        counted(region.tasks.len(), "task"),
        counted(fifos, "FIFO"),
        counted(region.edges.len() - fifos, "ping-pong buffer"),
        slowest.busy,
        appraisal.cycles(),
    );
    Some(RemarkKind::Rewritten.at(slowest.origin, message))
}
