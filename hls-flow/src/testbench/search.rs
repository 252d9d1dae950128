//! Chooses a testbench's calls by trying them in the interpreter.
//!
//! The user's own calls, if there are any, come first. Otherwise nothing says which data a kernel is meant for. So a call is kept only if it runs without a fault, such
//! as a subscript out of bounds, and leaves no more NaNs and the like than the best first call. Each
//! next call is an earlier one with some ports in new styles: more ports after a success, and fewer
//! after a failure. Ports that must stay valid so keep what worked, while the others range freely.

use nestfuse_verify::{Fault, Problem};

use super::{
    expected::Expected,
    recipe::{Random, Recipe},
    styles::{OPENINGS, Style, Stylist, TELLING_OPENINGS},
    subject::{MAX_OPERATIONS, State, Subject, Trial},
    vectors::GivenCall,
};
use crate::Unsupported;

const MAX_CALLS: usize = 128;
const MAX_TRIALS: usize = 4 * MAX_CALLS;
/// The operations that all trials may take, unless they give fewer than `FEW_CALLS`.
const BUDGET: u64 = 8_000_000;
const FEW_CALLS: u64 = 12;
/// The operations that those few may take.
const LONG_BUDGET: u64 = 40_000_000;
/// Enough to see that state is written, and that it is read back.
const STATEFUL_CALLS: u64 = 3;
/// Trials of a first call after the openings, if none of them checks anything.
const GUESSES: usize = 256;
/// The operations of the calls that a slow HLS simulation makes.
const SIMULATION_BUDGET: u64 = 400_000;
const SIMULATED_CALLS: std::ops::RangeInclusive<u64> = 2..=16;
/// Cells that are listed for the first call, and for all the others together.
const LISTED: [usize; 2] = [1 << 16, 1 << 12];

/// Why there is no testbench.
pub enum Failure {
    Fault(Fault),
    /// The user's data do not give the results that the user expects.
    Unexpected(Unsupported),
    ChecksNothing,
}

#[derive(Default)]
pub struct Calls {
    /// For each call, one for each port.
    pub recipes: Vec<Vec<Recipe>>,
    pub expected: Expected,
    /// How many of them an HLS simulation makes.
    pub simulated: usize,
}

struct Search<'a, 's> {
    subject: &'s Subject<'a>,
    stylist: Stylist,
    random: Random,
    state: State<'a>,
    calls: Calls,
    /// The calls that checked something.
    telling: Vec<usize>,
    /// How many more cells may be listed.
    allowance: usize,
    /// The operations of one trial, and of all so far.
    limit: u64,
    spent: u64,
}

/// With `approximate`, results differ between libraries, so a simulation makes few calls: each is one more
/// chance that cancellation carries a right design past the tolerance.
pub fn choose_calls(
    subject: &Subject,
    given: &[GivenCall],
    dimensions: Vec<u64>,
    approximate: bool,
) -> Result<Calls, Failure> {
    let mut search = Search {
        subject,
        stylist: Stylist { dimensions, gentle: true },
        random: Random(0),
        state: State::new(),
        calls: Calls::default(),
        telling: Vec::new(),
        allowance: LISTED[0],
        limit: limit(subject, subject.work, 1_000_000),
        spent: 0,
    };
    let first = match given.first() {
        Some(call) => search.given_call(call)?,
        None => search.first_call().map_err(Failure::Fault)?,
    };
    let (work, mut irregular) = (first.work, first.evidence.irregular);
    let affordable = if approximate { 0 } else { SIMULATION_BUDGET / work };
    search.calls.simulated = given
        .len()
        .max(affordable.clamp(*SIMULATED_CALLS.start(), *SIMULATED_CALLS.end()) as usize);
    search.limit = limit(subject, work, 50_000);
    search.keep(first);
    for call in given.iter().skip(1) {
        let trial = search.given_call(call)?;
        irregular = irregular.max(trial.evidence.irregular);
        search.keep(trial);
    }
    search.allowance = LISTED[1];
    let fewest = (LONG_BUDGET / work)
        .clamp(if search.state.is_empty() { 1 } else { STATEFUL_CALLS }, FEW_CALLS);
    search.later_calls(fewest as usize, irregular);
    if search.telling.is_empty() {
        return Err(Failure::ChecksNothing);
    }
    search.calls.simulated =
        search.calls.simulated.max(search.telling[0] + 1).min(search.calls.recipes.len());
    Ok(search.calls)
}

/// Where data steer a loop, a wild value could make it all but endless.
fn limit(subject: &Subject, work: u64, least: u64) -> u64 {
    if subject.work_is_known { MAX_OPERATIONS } else { (32 * work).clamp(least, MAX_OPERATIONS) }
}

impl<'a> Search<'a, '_> {
    fn trial(&mut self, recipes: Vec<Recipe>) -> Result<Trial<'a>, Fault> {
        let trial = self.subject.call(recipes, &self.state, self.limit);
        self.spent += match &trial {
            Ok(trial) => trial.work,
            Err(Fault { problem: Problem::TooLong, .. }) => self.limit,
            // Bad data mostly fail early.
            Err(_) => self.subject.work / 4,
        };
        trial
    }

    fn given_call(&mut self, call: &GivenCall) -> Result<Trial<'a>, Failure> {
        let trial = self
            .subject
            .call(call.recipes.clone(), &self.state, MAX_OPERATIONS)
            .map_err(Failure::Fault)?;
        call.check(&self.subject.feeds, &trial).map_err(Failure::Unexpected)?;
        self.spent += trial.work;
        Ok(trial)
    }

    fn opening(&mut self, style: Style) -> Vec<Recipe> {
        let feeds = self.subject.feeds.iter();
        feeds.map(|feed| self.stylist.opening(style, &feed.layout, &mut self.random)).collect()
    }

    fn guess(&mut self) -> Vec<Recipe> {
        let feeds = self.subject.feeds.iter();
        feeds.map(|feed| self.stylist.guess(&feed.layout, &mut self.random)).collect()
    }

    /// The first trial that is clean, or else the best.
    fn first_call(&mut self) -> Result<Trial<'a>, Fault> {
        let opening = self.opening(OPENINGS[0]);
        let mut best = self.trial(opening);
        for round in 1..OPENINGS.len() + GUESSES {
            let (is_guess, is_late) = (round >= OPENINGS.len(), self.spent > LONG_BUDGET);
            match &best {
                Ok(trial) if trial.evidence.is_clean() => break,
                Ok(trial)
                    if trial.evidence.checked > 0
                        && (round >= TELLING_OPENINGS || is_late && round > 1) =>
                {
                    break;
                }
                Err(Fault { problem: Problem::Unsupported(_), .. }) => break,
                _ if is_guess && is_late => break,
                _ => {}
            }
            let recipes = match OPENINGS.get(round) {
                Some(&style) => self.opening(style),
                None => self.guess(),
            };
            match (self.trial(recipes), &best) {
                (Ok(trial), Ok(other)) if trial.evidence.rank() <= other.evidence.rank() => {}
                (Ok(trial), _) => best = Ok(trial),
                // A fault on small numbers says more than one on wild ones.
                (Err(fault), Err(_)) if round == 1 || fault.problem == Problem::TooLong => {
                    best = Err(fault)
                }
                (Err(_), _) => {}
            }
        }
        if matches!(best, Err(Fault { problem: Problem::TooLong, .. }))
            && self.limit < MAX_OPERATIONS
        {
            self.limit = (100 * self.limit).min(MAX_OPERATIONS);
            let opening = self.opening(Style::Positive);
            return self.trial(opening);
        }
        best
    }

    fn later_calls(&mut self, fewest: usize, irregular: usize) {
        let ports = self.subject.feeds.len().max(1);
        let mut restyled = ports;
        let most = self.calls.recipes.len() - 1 + MAX_CALLS;
        for trials in 1..MAX_TRIALS {
            let calls = self.calls.recipes.len();
            let has_enough = calls >= fewest || trials >= 4 * fewest;
            if calls >= most || self.spent > BUDGET && has_enough {
                break;
            }
            self.stylist.gentle = calls < self.calls.simulated;
            let recipes = self.offspring(restyled);
            let trial =
                self.trial(recipes).ok().filter(|trial| trial.evidence.irregular <= irregular);
            let is_telling = trial.as_ref().is_some_and(|trial| trial.evidence.checked > 0);
            restyled = if is_telling { ports.min(2 * restyled) } else { restyled.div_ceil(2) };
            if let Some(trial) = trial {
                self.keep(trial);
            }
        }
    }

    /// An earlier call on new seeds, with `restyled` of its ports in new styles.
    fn offspring(&mut self, restyled: usize) -> Vec<Recipe> {
        let parent = if self.telling.is_empty() { 0 } else { self.random.pick(&self.telling) };
        let mut recipes = self.calls.recipes[parent].clone();
        // Ports are often related, as colours or two sequences are: some calls style them alike, or equally.
        let common = self.random.one_in(3).then(|| Random(self.random.word()));
        let are_equal = common.is_some() && self.random.one_in(4);
        let mut left = restyled;
        for (position, feed) in self.subject.feeds.iter().enumerate() {
            let is_restyled = self.random.below(recipes.len() - position) < left;
            if is_restyled {
                left -= 1;
                let mut random = common.clone().unwrap_or_else(|| Random(self.random.word()));
                recipes[position] = self.stylist.varied(&feed.layout, &mut random);
            }
            if !(is_restyled && are_equal) {
                recipes[position].seed = self.random.word();
            }
        }
        recipes
    }

    fn keep(&mut self, trial: Trial<'a>) {
        let call = self.calls.recipes.len();
        let is_simulated = call < self.calls.simulated || self.telling.is_empty();
        for (port, feed) in self.subject.feeds.iter().enumerate() {
            if !feed.is_scalar {
                let cells = trial.cells(port, feed);
                let listed =
                    if trial.outputs[port].is_some() { cells.len().min(self.allowance) } else { 0 };
                self.allowance -= listed;
                let bounded = if self.telling.is_empty() { cells.len() } else { listed };
                self.calls.expected.add(
                    &cells,
                    feed.layout.format,
                    [listed, bounded],
                    is_simulated,
                );
            }
        }
        self.telling.extend((trial.evidence.checked > 0).then_some(call));
        self.calls.recipes.push(trial.recipes);
        self.state = trial.state;
    }
}
