//! Gives each stream's array a cell for every item that can pass through it.
//!
//! The items are counted by running the loops and branches around each transfer. Only a loop whose counter
//! decides something is stepped through; any other multiplies the count. A branch on data is taken as true, so
//! the count is never too low, and is then no longer exact.

use std::{collections::BTreeMap, mem};

use rustc_hash::FxHashSet;

use crate::{
    diagnostic::{Diagnostic, Result},
    ir::{
        Argument, Arithmetic, ArrayId, Block, Builder, Channel, Dependence, For, Function, Home,
        Kind, Operator, Sign, Type, Value, Values, evaluate,
    },
};

/// How many iterations are stepped through for one transfer.
const MOST_STEPS: u64 = 1 << 24;
/// Past so many levels, conditions are no longer taken apart.
const MOST_CONDITIONS: usize = 64;
/// A loop whose bounds come from data counts as its longest run, if that is no longer than this.
const MOST_ASSUMED_TRIPS: i128 = 1 << 16;

pub fn run(function: &mut Function) -> Result<()> {
    let mut survey = Survey::default();
    survey.block(&function.body, &function.channels);
    let numbers = function.arguments.iter().filter_map(|argument| match argument {
        Argument::Number { value, .. } => Some(*value),
        Argument::Array(_) => None,
    });
    let mut counting = Counting {
        known: vec![None; function.values.count()],
        builder: Builder::new(mem::take(&mut function.values), function.position),
        arguments: numbers.collect(),
    };
    let mut run_time_sizes = BTreeMap::new();
    for (number, channel) in function.channels.iter().enumerate() {
        let [reads, writes] = [false, true].map(|is_write| {
            counting.traffic(survey.sites.get(&(number, is_write)).map_or(&[], Vec::as_slice))
        });
        let is_port = channel
            .arrays
            .iter()
            .any(|array| !matches!(function.arrays[array.0].home, Home::Local));
        let size = counting.size(channel, is_port, reads, writes)?;
        let fixed = size.and_then(|size| counting.builder.values.constant(size));
        for &array in &channel.arrays {
            function.arrays[array.0].shape[channel.dimension] = fixed.map(|size| size.max(1));
            run_time_sizes.extend(size.filter(|_| fixed.is_none()).map(|size| (array, size)));
        }
    }
    let (nodes, values) = counting.builder.finish();
    function.values = values;
    function.body.nodes.splice(0..0, nodes);
    finish(&mut function.body, &run_time_sizes);
    Ok(())
}

fn finish(block: &mut Block, run_time_sizes: &BTreeMap<ArrayId, Value>) {
    block.nodes.retain_mut(|node| {
        node.blocks_mut().into_iter().for_each(|inner| finish(inner, run_time_sizes));
        if let Kind::Allocate { array, sizes } = &mut node.kind {
            sizes.extend(run_time_sizes.get(array));
        }
        !matches!(node.kind, Kind::Transfer { .. })
    });
}

/// What lies around a transfer.
#[derive(Clone, Copy)]
enum Level<'a> {
    Counted(&'a For),
    Uncounted,
    Arm { condition: Value, is_then: bool },
}

struct Site<'a> {
    /// From the stream's declaration inwards.
    levels: Vec<Level<'a>>,
    lane: &'a [Value],
}

#[derive(Default)]
struct Survey<'a> {
    levels: Vec<Level<'a>>,
    declared_at: BTreeMap<ArrayId, usize>,
    /// By channel, and by whether they write.
    sites: BTreeMap<(usize, bool), Vec<Site<'a>>>,
}

impl<'a> Survey<'a> {
    fn block(&mut self, block: &'a Block, channels: &[Channel]) {
        for node in &block.nodes {
            match &node.kind {
                Kind::Allocate { array, .. } => {
                    self.declared_at.insert(*array, self.levels.len());
                }
                Kind::Transfer { channel, lane, is_write } => {
                    let mut arrays = channels[channel.0].arrays.iter();
                    let outer = arrays.find_map(|array| self.declared_at.get(array)).unwrap_or(&0);
                    let site = Site { levels: self.levels[*outer..].to_vec(), lane };
                    self.sites.entry((channel.0, *is_write)).or_default().push(site);
                }
                _ => {}
            }
            for (position, inner) in node.blocks().into_iter().enumerate() {
                self.levels.push(match &node.kind {
                    Kind::For(counted) => Level::Counted(counted),
                    Kind::If(branch) => {
                        Level::Arm { condition: branch.condition, is_then: position == 0 }
                    }
                    _ => Level::Uncounted,
                });
                self.block(inner, channels);
                self.levels.pop();
            }
        }
    }
}

/// The items that go one way through a channel.
#[derive(Clone, Copy)]
struct Traffic {
    /// In any one lane. It is computed at the start of the function.
    most: Value,
    /// Each lane that is used has just that many.
    is_exact: bool,
}

/// The count for one transfer, as it goes.
#[derive(Default)]
struct Tally {
    /// The counters that decide something, and the values computed from them, in order.
    deciding: Vec<Value>,
    /// A lane that is not known has no subscripts.
    lanes: BTreeMap<Vec<i64>, i64>,
    steps: u64,
    is_estimate: bool,
}

struct Counting {
    builder: Builder,
    arguments: FxHashSet<Value>,
    /// The values at the iteration that is being stepped through.
    known: Vec<Option<i64>>,
}

impl Counting {
    /// `None` for a port whose number of items is not known.
    fn size(
        &mut self,
        channel: &Channel,
        is_port: bool,
        reads: Option<Traffic>,
        writes: Option<Traffic>,
    ) -> Result<Option<Value>> {
        let refuse = |reason: &str| {
            Err(Diagnostic::new(
                channel.position,
                format!("the stream '{}' {reason}", channel.name),
            ))
        };
        let [taken, given] =
            [reads, writes].map(|traffic| self.builder.values.constant(traffic?.most));
        let exact =
            |traffic: Option<Traffic>| traffic.filter(|all| all.is_exact).map(|all| all.most);
        if is_port {
            return match (taken, given) {
                (_, Some(0)) => Ok(exact(reads)),
                (Some(0), _) => Ok(exact(writes)),
                _ => refuse("is a port that is both read and written"),
            };
        }
        if channel.outlives_call && (exact(reads).is_none() || exact(reads) != exact(writes)) {
            return refuse(
                "may keep items from one call to the next; if it does not, drop 'static'",
            );
        }
        if let (Some(_), Some(taken), Some(given)) = (exact(reads), taken, given)
            && taken > given
        {
            return refuse(&format!("is read {taken} times, but written only {given} times"));
        }
        match writes {
            Some(writes) => Ok(Some(writes.most)),
            None => refuse("is written in a loop with no known bound on its iterations"),
        }
    }

    /// `None` if there is no bound.
    fn traffic(&mut self, sites: &[Site]) -> Option<Traffic> {
        // For each product of run-time trip counts, how many times over each lane has it.
        let mut terms: BTreeMap<Value, BTreeMap<Vec<i64>, i64>> = BTreeMap::new();
        let mut is_exact = true;
        for site in sites {
            let (mut factor, mut levels) = (self.builder.index(1), Vec::new());
            for level in &site.levels {
                match self.run_time_trips(level) {
                    Some(trips) => factor = self.builder.exact(Arithmetic::Multiply, factor, trips),
                    None => self.split(*level, &mut levels),
                }
            }
            let tally = self.count(&levels, site.lane)?;
            is_exact &= !tally.is_estimate;
            for (lane, count) in tally.lanes {
                let sum = terms.entry(factor).or_default().entry(lane).or_default();
                *sum = sum.checked_add(count)?;
            }
        }
        let mut most = self.builder.index(0);
        for (factor, mut lanes) in terms {
            let anywhere = lanes.remove(&Vec::new()).unwrap_or(0);
            is_exact &= lanes.values().min() == lanes.values().max();
            let count =
                self.builder.index(anywhere.checked_add(*lanes.values().max().unwrap_or(&0))?);
            let product = self.builder.exact(Arithmetic::Multiply, factor, count);
            most = self.builder.exact(Arithmetic::Add, most, product);
        }
        Some(Traffic { most, is_exact })
    }

    /// Adds `level` to `levels`; a branch on several conditions at once, as one branch on each.
    fn split<'a>(&self, level: Level<'a>, levels: &mut Vec<Level<'a>>) {
        if let Level::Arm { condition, is_then: true } = level
            && let Some(pure) = &self.builder.values[condition].definition
            && pure.operator == Operator::Integer(Arithmetic::And)
            && levels.len() < MOST_CONDITIONS
        {
            let parts =
                pure.operands.iter().map(|&condition| Level::Arm { condition, is_then: true });
            return parts.for_each(|part| self.split(part, levels));
        }
        levels.push(level);
    }

    /// Levels that share no counter are counted apart, and their counts multiplied.
    fn count(&mut self, levels: &[Level], lane: &[Value]) -> Option<Tally> {
        let (mut times, mut all) = (1, Tally::default());
        let groups = self.groups(levels, lane);
        for (position, levels) in groups.iter().enumerate().rev() {
            let lane = if position == 0 { lane } else { &[] };
            let deciding = self.deciding(levels, lane);
            deciding.iter().for_each(|value| self.known[value.number()] = None);
            all = Tally { deciding, is_estimate: all.is_estimate, ..Tally::default() };
            self.step_through(levels, lane, times, &mut all)?;
            times = all.lanes.values().next().copied().unwrap_or(0);
            if times == 0 {
                break;
            }
        }
        Some(all)
    }

    /// The first has the levels that decide the lane.
    fn groups<'a>(&self, levels: &[Level<'a>], lane: &[Value]) -> Vec<Vec<Level<'a>>> {
        let counter = |level: &Level| match level {
            Level::Counted(counted) => Some(counted.counter),
            _ => None,
        };
        // A group is named by the position of its first member, where 0 is the lane.
        let mut names: Vec<usize> = (0..=levels.len()).collect();
        let own = levels.iter().map(|level| self.deciding(std::slice::from_ref(level), &[]));
        for (user, used) in [self.deciding(&[], lane)].into_iter().chain(own).enumerate() {
            for (position, level) in levels.iter().enumerate() {
                if counter(level).is_some_and(|counter| used.contains(&counter)) {
                    let [one, other] = [names[user], names[position + 1]];
                    let merged = names.iter_mut().filter(|name| **name == one.max(other));
                    merged.for_each(|name| *name = one.min(other));
                }
            }
        }
        let mut groups = BTreeMap::from([(0, Vec::new())]);
        for (level, name) in levels.iter().zip(&names[1..]) {
            groups.entry(*name).or_default().push(*level);
        }
        groups.into_values().collect()
    }

    fn deciding(&self, levels: &[Level], lane: &[Value]) -> Vec<Value> {
        let values = &self.builder.values;
        let mut waiting = lane.to_vec();
        for level in levels {
            match level {
                Level::Counted(counted) => waiting.extend([counted.lower, counted.upper]),
                Level::Arm { condition, .. } => waiting.push(*condition),
                Level::Uncounted => {}
            }
        }
        let mut all = FxHashSet::default();
        while let Some(value) = waiting.pop() {
            if values[value].dependence != Dependence::Data && all.insert(value) {
                waiting.extend(values.operands(value));
            }
        }
        let mut all: Vec<Value> = all.into_iter().collect();
        all.sort();
        all
    }

    /// The trip count of a loop whose bounds are not constant, but follow from the arguments alone.
    fn run_time_trips(&mut self, level: &Level) -> Option<Value> {
        let Level::Counted(For { lower, upper, step, .. }) = level else { return None };
        if [lower, upper].iter().all(|&&bound| self.builder.values.is_literal(bound)) {
            return None;
        }
        let (lower, upper) = (self.recomputed(*lower, 16)?, self.recomputed(*upper, 16)?);
        let [zero, spare, step] = [0, step - 1, *step].map(|number| self.builder.index(number));
        let span = self.builder.exact(Arithmetic::Subtract, upper, lower);
        let span = self.builder.integer(Arithmetic::Maximum(Sign::Signed), span, zero);
        let rounded = self.builder.exact(Arithmetic::Add, span, spare);
        Some(self.builder.integer(Arithmetic::FloorDivide, rounded, step))
    }

    fn recomputed(&mut self, value: Value, depth: u32) -> Option<Value> {
        let values = &self.builder.values;
        if values.is_literal(value) || self.arguments.contains(&value) {
            return Some(value);
        }
        let pure = values[value].definition.clone().filter(|_| values.is_speculatable(value))?;
        let operands =
            pure.operands.iter().map(|&operand| self.recomputed(operand, depth.checked_sub(1)?));
        let operands: Vec<Value> = operands.collect::<Option<_>>()?;
        Some(self.builder.pure(pure.operator, &operands, pure.of_type))
    }

    fn step_through(
        &mut self,
        levels: &[Level],
        lane: &[Value],
        times: i64,
        tally: &mut Tally,
    ) -> Option<()> {
        update(&mut self.known, &tally.deciding, &self.builder.values);
        let known = |value: Value| self.known[value.number()];
        match levels.split_first() {
            None => {
                let subscripts: Option<Vec<i64>> = lane.iter().map(|&value| known(value)).collect();
                tally.is_estimate |= subscripts.is_none();
                let count = tally.lanes.entry(subscripts.unwrap_or_default()).or_default();
                *count = count.checked_add(times)?;
                Some(())
            }
            Some((Level::Uncounted, _)) => None,
            Some((&Level::Arm { condition, is_then }, inner)) => {
                tally.is_estimate |= known(condition).is_none();
                let is_taken = known(condition).is_none_or(|truth| (truth != 0) == is_then);
                if is_taken { self.step_through(inner, lane, times, tally) } else { Some(()) }
            }
            Some((Level::Counted(counted), inner)) => {
                let bounds = known(counted.lower).zip(known(counted.upper));
                let trips = self.trips(counted, bounds)?;
                let is_deciding = tally.deciding.contains(&counted.counter);
                tally.is_estimate |= bounds.is_none();
                tally.steps += if is_deciding { trips as u64 } else { 0 };
                let stepped = bounds.filter(|_| is_deciding && tally.steps <= MOST_STEPS);
                let Some((lower, upper)) = stepped else {
                    self.known[counted.counter.number()] = None;
                    return self.step_through(inner, lane, times.checked_mul(trips)?, tally);
                };
                (lower..upper).step_by(counted.step as usize).try_for_each(|counter| {
                    self.known[counted.counter.number()] = Some(counter);
                    self.step_through(inner, lane, times, tally)
                })
            }
        }
    }

    fn trips(&self, counted: &For, bounds: Option<(i64, i64)>) -> Option<i64> {
        let range = |bound| self.builder.values.range(bound, Sign::Signed);
        let span = match bounds {
            Some((lower, upper)) => i128::from(upper) - i128::from(lower),
            None => Some(range(counted.upper).high - range(counted.lower).low)
                .filter(|&span| span <= MOST_ASSUMED_TRIPS)?,
        };
        (span.max(0) as u128).div_ceil(counted.step as u128).try_into().ok()
    }
}

fn update(known: &mut [Option<i64>], deciding: &[Value], values: &Values) {
    for &value in deciding {
        if let Some(pure) = &values[value].definition {
            known[value.number()] = evaluate(pure, values, |operand| known[operand.number()])
                .filter(|_| !matches!(pure.of_type, Type::Float(_)));
        }
    }
}
