//! Makes stored decisions again. Each passes the same exact check as a schedule that was just found.

use nestfuse_program::Origin;

use super::{
    Optimiser, Report, Surroundings,
    fuse::{Proposal, Refusal},
    graph::RegionGraph,
    items::Replacement,
};
use crate::{
    account::{Decision, Moves, Objection},
    model::{MAX_CONSTANT, MAX_DEPTH},
    search::{Group, Orientation, Placement},
    times::Times,
};

impl Optimiser<'_> {
    /// Replays the decisions whose first nest is in this region.
    pub(super) fn replay(
        &mut self,
        decisions: &[Decision],
        graph: &RegionGraph,
        around: &Surroundings,
        report: &mut Report,
    ) -> Vec<Replacement> {
        let (nests, mut replacements) = (graph.nests(), Vec::new());
        for decision in decisions {
            let position = |number: &usize| nests.iter().position(|it| it.number == *number);
            let Some(origin) = decision.nests.first().and_then(position).map(|at| nests[at].origin)
            else {
                continue;
            };
            let members: Option<Vec<usize>> = decision.nests.iter().map(position).collect();
            let members = members
                .ok_or_else(|| Objection::Stale("its nests are not all in one region".to_owned()));
            match members
                .and_then(|members| self.decided(decision, &members, graph, around, report))
            {
                Ok(replacement) => replacements.push(replacement),
                Err(objection) => report.object(origin, objection),
            }
        }
        replacements
    }

    fn decided(
        &mut self,
        decision: &Decision,
        members: &[usize],
        graph: &RegionGraph,
        around: &Surroundings,
        report: &mut Report,
    ) -> Result<Replacement, Objection> {
        graph.objection(members).map_or(Ok(()), Err)?;
        let grouped = graph.assemble(self, members);
        let times = match &decision.statements {
            Some(moves) => placed(&grouped.group, moves)?,
            None => {
                Times::pluto(&grouped.group).map_err(|error| Objection::Stale(error.to_string()))?
            }
        };
        let proposal = Proposal { members: 0..members.len(), times, must_gain: false };
        self.realise(&grouped, proposal, around, report).map_err(|refusal| match refusal {
            Refusal::Illegal(conflict) => Objection::Breaks(conflict),
            other => Objection::Stale(other.to_string()),
        })
    }
}

fn placed(group: &Group, moves: &[Moves]) -> Result<Times, Objection> {
    let statements = group.statements();
    if moves.len() != statements.len() {
        return Err(Objection::Stale(format!(
            "it places {} statements, but its nests have {}",
            moves.len(),
            statements.len()
        )));
    }
    let (depth, mut placements) = (moves[0].loops.len(), Vec::new());
    for (at, (Moves { loops, shift }, statement)) in moves.iter().zip(statements).enumerate() {
        let mut own: Vec<usize> = loops.iter().flatten().copied().collect();
        own.sort_unstable();
        let fits = (1..=MAX_DEPTH).contains(&depth) && loops.len() == depth && shift.len() == depth;
        if !fits
            || !own.into_iter().eq(0..statement.depth())
            || shift.iter().any(|it| it.unsigned_abs() > MAX_CONSTANT)
        {
            return Err(Objection::Stale(format!(
                "its statement {at} does not place each of {} loops once, with a shift for each loop of the nest",
                statement.depth()
            )));
        }
        let dimensions = (0..depth).filter(|&it| loops[it].is_some());
        placements.push(Placement {
            orientation: Orientation::new(loops.iter().flatten().copied(), dimensions),
            shift: std::array::from_fn(|it| shift.get(it).copied().unwrap_or(0)),
        });
    }
    Ok(Times::placed(group, 0..placements.len(), &placements, depth))
}

impl Report {
    pub fn object(&mut self, origin: Origin, objection: Objection) {
        self.objection.get_or_insert((origin, objection));
    }

    /// Objects if one of `decisions` was not made.
    pub(super) fn expect(&mut self, decisions: &[Decision], function: Origin) {
        let made = self.decisions();
        if let Some(Decision { nests, .. }) = decisions.iter().find(|it| !made.contains(it)) {
            self.object(
                function,
                Objection::Stale(format!(
                    "the function has no nests {nests:?} that can be scheduled together"
                )),
            );
        }
    }
}
