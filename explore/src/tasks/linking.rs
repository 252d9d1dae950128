//! Joins the designs of the strips into one: the lanes of each link, and the depths of its FIFOs.

use nestfuse_program::Function;
use nestfuse_schedule::remark::{Remark, RemarkKind, counted};
use nestfuse_target::{Region, Resources};
use nestfuse_transform::{Dataflow, Design, FifoDesign, Refusal, apply};

use super::{grouping::shape, lanes, outline::Outline};
use crate::{
    Account,
    appraisal::Appraisal,
    budget::TIE,
    contest::Finalist,
    exploration::{Candidate, Exploration},
};

/// The tasks of all the designs that one call makes.
const MAX_LINKED_TASKS: usize = 120;
/// The shares of the slowest task's time that a link is given in turn. Lanes cost banks and multiplexers.
const PASSING_SHARES: [f64; 6] = [0.6, 0.3, 0.18, 0.1, 0.06, 0.03];
/// A link may also take this share of the time that both its ends have to spare.
const SPARE_SHARE: f64 = 0.2;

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
        let mut designs = PASSING_SHARES.map(|share| linked(outline, strips, share)).to_vec();
        designs.dedup();
        let mut least = None;
        for design in designs.into_iter().take((MAX_LINKED_TASKS / strips.len()).max(2)) {
            let (candidate, appraisal) = self.assemble(design, strips).ok()?;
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

    fn assemble(&self, dataflow: Dataflow, strips: &[&Finalist]) -> Result<Made, Refusal> {
        let mut design = Design { dataflow: Some(dataflow), ..Design::default() };
        let mut function = apply(self.subject, &design)?;
        if let Some(region) = self.appraise(&function).estimate.analysis.regions.first() {
            fit_depths(&mut design, &mut function, region);
        }
        let mut appraisal = self.appraise(&function);
        self.budget.charge_tables(&mut appraisal, &function);
        let mut remarks: Vec<Remark> = describe(&appraisal).into_iter().collect();
        let made = strips.iter().flat_map(|strip| &strip.candidate.account.remarks);
        remarks.extend(made.filter(|remark| remark.kind != RemarkKind::NotFused).cloned());
        Ok((Candidate { design, function, account: Account::remarking(remarks) }, appraisal))
    }
}

/// The tasks with the designs of `strips`. Each link may take `share` of the slowest task's time, or a part of
/// what its ends have to spare. Its FIFOs have room for every item, as yet.
fn linked(
    Outline { dataflow, wiring, .. }: &Outline,
    strips: &[&Finalist],
    share: f64,
) -> Dataflow {
    let mut dataflow = dataflow.clone();
    for (task, strip) in dataflow.tasks.iter_mut().zip(strips) {
        task.design = strip.candidate.design.clone();
    }
    let cycles = |task: usize| strips[task].appraisal.cycles() * wiring.strips(task) as f64;
    let slowest = (0..strips.len()).map(cycles).fold(1.0, f64::max);
    for link in &wiring.links {
        let Some([written, _]) = link.windows else { continue };
        let ends = [(link.from, link.buffers[0]), (link.to, link.buffers[1])];
        let banks = ends.map(|(task, buffer)| strips[task].candidate.function.values.banks(buffer));
        let spare = slowest - cycles(link.from).max(cycles(link.to));
        let allowed = (share * slowest).max(SPARE_SHARE * spare);
        let shape = shape(wiring.values(), link.array);
        let cells: i64 = shape.iter().product();
        let lanes =
            lanes::lanes(&shape, written.dimension, banks, (cells as f64 / allowed).ceil() as i64);
        let depth = (cells / lanes.iter().product::<i64>()) as u64;
        dataflow.tasks[link.from].fifos.push(FifoDesign { lanes, depth });
    }
    dataflow
}

/// Gives the FIFOs of `function`, and of the `design` that made it, the depths that its timing calls for.
fn fit_depths(design: &mut Design, function: &mut Function, region: &Region) {
    let mut network = region.network.clone();
    network.choose_depths();
    let tasks = design.dataflow.iter_mut().flat_map(|dataflow| &mut dataflow.tasks);
    // Channels are made in the order in which the design lists them.
    for (fifo, (array, channel)) in
        tasks.flat_map(|task| &mut task.fifos).zip(&mut function.values.channels)
    {
        fifo.depth =
            network.fifos.iter().find(|own| own.array == *array).map_or(1, |own| own.depth);
        channel.depth = Some(fifo.depth);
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
