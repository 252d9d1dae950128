//! Takes one function through its samples: a proof at each, or else a search for a difference.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Finding, Verdict,
    constants::Constants,
    programs::Programs,
    proof::{Effort, Failure, Proof, Proved},
    samples::{Role, Sample},
    search::{Search, Tally},
};
use crate::{Fault, Problem, compile::Sources, interface::Interface, margin::Drift};

/// A sample that the checker picks from the constants may take this many operations, or as many times
/// those of the largest basic one, and have this many cells.
const SAMPLE_WORK: u64 = 40_000_000;
const SAMPLE_GROWTH: u64 = 4;
const SAMPLE_CELLS: usize = 1 << 23;
/// All samples together may take this many operations, once one is done.
const TOTAL_WORK: u64 = 1_500_000_000;
/// How many times as long as the first program's limit the second may run.
const SLOWDOWN: u64 = 20;

struct Trials<'a> {
    programs: &'a Programs<'a>,
    constants: &'a Constants,
    finding: &'a mut Finding,
    /// The integer arguments that are sizes: each sample fixes them.
    steering: Sources,
    /// The symbols or attributes differ, so numbers are tried even where fingerprints agree.
    is_suspect: bool,
    work: u64,
    largest_work: u64,
    /// The first program has run at some sample.
    has_run: bool,
}

/// More arguments have turned out to be sizes.
struct Restart(Sources);

enum Next {
    Sample,
    /// The same sample again, with larger arrays.
    Widened,
    Stop,
}

pub fn run(programs: &Programs, finding: &mut Finding) {
    let start = finding.clone();
    let is_suspect = start.verdict != Verdict::Proved;
    let constants = &Constants::of(programs);
    let mut steering = 0;
    loop {
        let (work, largest_work, has_run) = Default::default();
        let trials = Trials {
            programs,
            constants,
            finding,
            steering,
            is_suspect,
            work,
            largest_work,
            has_run,
        };
        match trials.all_samples() {
            Ok(()) => return,
            Err(Restart(more)) => (steering, *finding) = (steering | more, start.clone()),
        }
    }
}

impl Trials<'_> {
    fn all_samples(mut self) -> Result<(), Restart> {
        let mut tried = BTreeSet::new();
        'samples: for mut sample in Sample::all(self.programs, self.constants, self.steering) {
            while self.finding.verdict != Verdict::Different && tried.insert(self.describe(&sample))
            {
                match self.one_sample(&mut sample)? {
                    Next::Sample => break,
                    Next::Widened => {}
                    Next::Stop => break 'samples,
                }
            }
        }
        if !self.has_run {
            let reason = "the first program goes wrong on every input that was tried";
            self.finding.reach(Verdict::Undecided, vec![reason.to_owned()]);
        }
        Ok(())
    }

    fn describe(&self, sample: &Sample) -> String {
        sample.describe(self.programs, self.steering)
    }

    /// Whether the verdict stands without this sample.
    fn is_optional(&self, sample: &Sample) -> bool {
        self.has_run && sample.role != Role::Given
    }

    fn effort(&self, sample: &Sample) -> Effort {
        let most = self.programs.settings.max_operations;
        if !self.is_optional(sample) {
            return Effort { fuel: [most; 2], in_parallel: true };
        }
        let fuel = SAMPLE_WORK.max(self.largest_work.saturating_mul(SAMPLE_GROWTH));
        let fuel = [fuel, fuel.saturating_mul(SLOWDOWN)].map(|fuel| fuel.min(most));
        Effort { fuel, in_parallel: self.largest_work > SAMPLE_WORK }
    }

    fn one_sample(&mut self, sample: &mut Sample) -> Result<Next, Restart> {
        let whole = |problem: Problem| problem.at(self.programs.before().function.origin);
        let interface = match sample.interface(self.programs, self.steering) {
            Ok(interface) => interface,
            Err(problem) => return Ok(self.give_up(sample, &whole(problem))),
        };
        let cells = sample.picked_cells(&interface);
        if self.is_optional(sample) && (cells > SAMPLE_CELLS || self.work > TOTAL_WORK) {
            return Ok(self.give_up(sample, &whole(Problem::TooLong)));
        }
        self.work += cells as u64;
        let proof =
            Proof { programs: self.programs, interface: &interface, effort: self.effort(sample) };
        let mut guarding = 0;
        let outcome = match proof.compile(&BTreeMap::new()) {
            Ok([before, _]) if before.facts.may_overflow && sample.is_far(&interface) => {
                return Ok(Next::Sample);
            }
            Ok(compiled) => {
                self.steer(compiled[0].facts.steering | compiled[1].facts.steering)?;
                guarding = compiled[0].facts.guarding | compiled[1].facts.guarding;
                proof.all_cases(compiled)
            }
            Err(failure) => Err(failure),
        };
        let (verdict, doubt) = match outcome {
            Ok(mut proved) => {
                let avoidable = std::mem::take(&mut proved.avoidable);
                self.accept(sample, &interface, proved);
                // An arm that leaves an array this small has yet to be compared.
                let is_widened = avoidable.iter().any(|problem| sample.widen(&interface, problem));
                return Ok(if is_widened { Next::Widened } else { Next::Sample });
            }
            Err(Failure::First(fault)) if fault.problem.is_limit() => {
                return Ok(self.give_up(sample, &fault));
            }
            Err(Failure::First(fault)) => {
                return Ok(self.first_goes_wrong(sample, &interface, &fault));
            }
            Err(Failure::Second(fault)) => {
                (Verdict::Undecided, self.programs.sides[1].stops(&fault))
            }
            Err(Failure::Misordered(reason)) => {
                self.finding.sizes.clear();
                self.finding.reach(Verdict::Different, vec![reason]);
                self.count(sample);
                return Ok(Next::Stop);
            }
            Err(Failure::Undefined(doubt)) => (Verdict::Undecided, doubt),
            Err(Failure::Doubt(doubt) | Failure::Stopped(doubt)) => (Verdict::Tested, doubt),
        };
        if self.search(sample, &interface, Some((verdict, doubt))) != Verdict::Different {
            // A branch on an argument may be what stood in the way.
            self.steer(guarding)?;
        }
        Ok(Next::Sample)
    }

    fn steer(&self, sources: Sources) -> Result<(), Restart> {
        if sources & !self.steering == 0 { Ok(()) } else { Err(Restart(sources)) }
    }

    fn accept(&mut self, sample: &Sample, interface: &Interface, proved: Proved) {
        self.work += proved.work;
        if sample.role == Role::Basic {
            self.largest_work = self.largest_work.max(proved.work);
        }
        self.finding.regrouping = self.finding.regrouping.max(proved.regrouping);
        self.finding.steps.get_or_insert(proved.steps);
        for condition in proved.conditions {
            if !self.finding.conditions.contains(&condition) {
                self.finding.conditions.push(condition);
            }
        }
        if self.is_suspect {
            self.search(sample, interface, None);
        } else {
            self.count(sample);
        }
    }

    fn count(&mut self, sample: &Sample) {
        self.has_run = true;
        self.finding.sizes.extend(Some(self.describe(sample)).filter(|sizes| !sizes.is_empty()));
    }

    /// The checker cannot run the first program at this sample.
    fn give_up(&mut self, sample: &Sample, fault: &Fault) -> Next {
        if self.is_optional(sample) && !matches!(fault.problem, Problem::Unsupported(_)) {
            if sample.role != Role::Extreme {
                self.finding.skipped.push(self.describe(sample));
            }
            return Next::Sample;
        }
        self.finding.reach(Verdict::Undecided, vec![self.programs.before().stops(fault)]);
        Next::Stop
    }

    fn first_goes_wrong(
        &mut self,
        sample: &mut Sample,
        interface: &Interface,
        fault: &Fault,
    ) -> Next {
        if sample.widen(interface, &fault.problem) {
            return Next::Widened;
        } else if matches!(sample.role, Role::Given | Role::Basic) {
            self.finding.note(self.programs.before().stops(fault));
        }
        Next::Sample
    }

    /// With `doubt`, the verdict that follows if the numbers agree.
    fn search(
        &mut self,
        sample: &Sample,
        interface: &Interface,
        doubt: Option<(Verdict, String)>,
    ) -> Verdict {
        let fuel = self.effort(sample).fuel;
        let mut search = Search {
            programs: self.programs,
            constants: self.constants,
            sample,
            fuel,
            tally: Tally::default(),
        };
        let regrouping = self.programs.regrouping();
        self.finding.regrouping = self.finding.regrouping.max(regrouping);
        let outcome = match regrouping {
            Some(_) => search.run::<Drift>(interface),
            None => search.run::<()>(interface),
        };
        let Tally { agreed, work, obstacle, loose } = search.tally;
        // Numbers are the slower domain.
        self.work += 2 * work;
        if let Err(lines) = outcome {
            self.finding.sizes.clear();
            self.finding.reach(Verdict::Different, lines);
        } else if let Some((verdict, doubt)) = doubt {
            let doubt = format!("not proved: {doubt}");
            match loose.or(obstacle.filter(|_| agreed == 0)) {
                Some(more) => self.finding.reach(Verdict::Undecided, vec![doubt, more]),
                None => self
                    .finding
                    .reach(verdict, vec![doubt, format!("{agreed} inputs were compared")]),
            }
        }
        self.count(sample);
        self.finding.verdict
    }
}
