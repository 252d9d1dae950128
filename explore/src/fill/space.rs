//! The designs that tiling can make of some tasks, and their quick prices. A function whose nests run in turn is one task.
//!
//! A task's bands run in turn and share their float units, but for those that the tool starts together since they share
//! no array. All else adds up. A state is changed one band at a time, and only that band's arrays are banked anew.

use std::{
    cmp::Ordering,
    sync::{Arc, Mutex},
};

use nestfuse_target::{Resources, Target};
use nestfuse_transform::{Footprint, Tiling};
use rustc_hash::FxHashMap;

use super::{
    Choice,
    memory::{Array, Built, Holding, shares, spill},
    quote::Quote,
    rated::Rated,
    tariff::{Tariff, Units},
};

/// A whole share of one resource must save this share of the cycles.
pub const AREA_WORTH: f64 = 0.03;
/// A LUT of a multiplexer before banks counts as so many more, since wide ones are what misses the clock.
const STEERING_WORTH: f64 = 8.0;
/// Of two states that are as fast, the one whose bands are each faster has more to give.
const SLACK_WORTH: f64 = 0.001;

/// The cycles of all tasks together, from those of one run of each.
pub type Timing = Box<dyn Fn(&[f64]) -> f64 + Send + Sync>;

/// A state apart from its space: for each band, how many pieces it has, and its choice.
pub type Plan = Vec<(usize, Choice)>;

pub struct Space {
    pub(super) tariff: Tariff,
    /// What a state that fits may take. It is corrected by full estimates.
    pub ceiling: Resources,
    /// The ceiling as it was given, against which one resource is weighed with another.
    pub(super) scale: Resources,
    /// The most banks that the arguments may gain: each is a memory that someone must provide.
    pub(super) outside_banks: f64,
    pub(super) arrays: Vec<Array>,
    pub(super) unbanked: Vec<Arc<Built>>,
    pub(super) tasks: Vec<Task>,
    pub(crate) timing: Timing,
    /// For each piece, the bands that start with it, the shortest first.
    pub(super) runs: Vec<Vec<Arc<Rated>>>,
    /// For each band, the quotes so far.
    pub(super) quotes: Vec<Mutex<FxHashMap<Choice, Option<Arc<Quote>>>>>,
}

/// The cost of a task's code that is in no band, and how often the task runs.
pub struct Task {
    pub cycles: f64,
    pub resources: Resources,
    pub units: Units,
    pub times: f64,
}

/// A choice for every piece, with its price.
#[derive(Clone)]
pub struct State {
    /// One for each band, in order.
    pub quotes: Vec<Arc<Quote>>,
    /// Whether each band has its choice. One that is open has nothing unrolled, and asks for no banks.
    pub(super) closed: Vec<bool>,
    pub(super) built: Vec<Arc<Built>>,
    pub price: Price,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Price {
    pub cycles: f64,
    pub resources: Resources,
    /// Before any array is moved out of block RAM for want of it.
    pub(super) unspilled: Resources,
    pub(super) outside_banks: f64,
    /// The sum of its shares of all resources, with multiplexers weighed up.
    pub area: f64,
    /// The largest share, or 1 if it fits.
    pub excess: f64,
    /// Lower is better, among states with the same excess.
    pub score: f64,
}

impl Price {
    pub fn fits(&self) -> bool {
        self.excess <= 1.0
    }

    /// The score, with what counts against its excess.
    pub fn cost(&self) -> f64 {
        self.score * self.excess.powi(4)
    }

    /// The better comes first. A state that fits beats any that does not.
    pub fn order(&self, other: &Self) -> Ordering {
        other.fits().cmp(&self.fits()).then(self.cost().total_cmp(&other.cost()))
    }

    pub fn is_better_than(&self, other: &Self) -> bool {
        self.order(other).is_lt()
    }
}

impl State {
    pub fn plan(&self) -> Plan {
        let pieces = |[first, last]: [usize; 2]| last - first + 1;
        self.quotes.iter().map(|quote| (pieces(quote.rated.span), quote.choice())).collect()
    }

    pub fn quotes_of(&self, task: usize) -> &[Arc<Quote>] {
        let start = self.quotes.partition_point(|quote| quote.rated.task < task);
        &self.quotes[start..self.quotes.partition_point(|quote| quote.rated.task <= task)]
    }

    pub fn tilings(&self, task: usize) -> Vec<Tiling> {
        self.quotes_of(task).iter().map(|quote| quote.tiling.clone()).collect()
    }

    /// Itself, unless `other` is better.
    pub(super) fn or_better(self, other: Self) -> Self {
        if other.price.is_better_than(&self.price) { other } else { self }
    }
}

impl Space {
    pub(super) fn empty(target: &dyn Target, ceiling: Resources) -> Self {
        Self {
            tariff: Tariff::new(target),
            ceiling,
            scale: ceiling,
            outside_banks: target.capacity().bram.max(1.0),
            arrays: Vec::new(),
            unbanked: Vec::new(),
            tasks: Vec::new(),
            timing: Box::new(|cycles| cycles.iter().sum()),
            runs: Vec::new(),
            quotes: Vec::new(),
        }
    }

    pub fn pieces(&self) -> usize {
        self.runs.len()
    }

    pub fn has_tasks(&self) -> bool {
        self.tasks.len() > 1
    }

    /// Frees the memory of the quotes so far.
    pub fn forget_quotes(&mut self) {
        self.quotes.fill_with(Default::default);
    }

    pub(super) fn band(&self, span: [usize; 2]) -> Option<&Arc<Rated>> {
        self.runs.get(span[0])?.iter().find(|rated| rated.span == span)
    }

    /// The cycles of all the runs of a band's task.
    pub(super) fn weight(&self, quote: &Quote) -> f64 {
        quote.cycles * self.tasks[quote.rated.task].times
    }

    /// The longest bands, with or without those that are doubtful. Nothing is unrolled.
    pub fn start(&self, is_bold: bool) -> Option<State> {
        let mut quotes: Vec<Arc<Quote>> = Vec::new();
        let mut piece = 0;
        while let Some(runs) = self.runs.get(piece) {
            let longest = runs.iter().rfind(|rated| is_bold || !rated.is_doubtful());
            let rated = longest.or(runs.first())?;
            piece = rated.span[1] + 1;
            quotes.push(self.plain_quote(rated)?);
        }
        self.state(quotes)
    }

    /// `None` if it is not a plan of this space.
    pub fn planned(&self, plan: &Plan) -> Option<State> {
        let (mut quotes, mut first) = (Vec::new(), 0);
        for (pieces, choice) in plan {
            let rated = self.band([first, (first + pieces).checked_sub(1)?])?;
            quotes.push(choice.suits(&rated.band.axes).then(|| self.best_quote(rated, choice))??);
            first += pieces;
        }
        (first == self.pieces()).then(|| self.state(quotes))?
    }

    /// Of one task: the state that has `tilings`, which its lineup must accept, and every other piece as it is written.
    pub fn state_of(&self, tilings: &[Tiling]) -> Option<State> {
        let (mut quotes, mut piece) = (Vec::new(), 0);
        while piece < self.pieces() {
            let given = tilings.iter().find(|tiling| tiling.pieces[0] == piece);
            let rated = self.band(given.map_or([piece; 2], |tiling| tiling.pieces))?;
            let tiling = given.cloned().unwrap_or_else(|| rated.band.as_written());
            piece = rated.span[1] + 1;
            quotes.push(Arc::new(self.quote(rated, tiling)));
        }
        self.state(quotes)
    }

    /// `state` with each band asking for the interval that it was priced at; `None` if that changes nothing.
    pub(super) fn paced(&self, state: &State) -> Option<State> {
        let is_held = |quote: &Quote| quote.bound.is_some() && quote.rated.has_units();
        let paced = |quote: &Arc<Quote>| {
            let tiling = Tiling { interval: Some(quote.interval as u32), ..quote.tiling.clone() };
            if is_held(quote) { self.quote(&quote.rated, tiling).into() } else { quote.clone() }
        };
        let is_other = state.quotes.iter().any(|quote| is_held(quote));
        is_other.then(|| self.state(state.quotes.iter().map(paced).collect()))?
    }

    /// `None` if no banks serve them all.
    pub(super) fn state(&self, quotes: Vec<Arc<Quote>>) -> Option<State> {
        let (closed, built) = (vec![true; quotes.len()], self.unbanked.clone());
        self.rebuilt(State { quotes, closed, built, price: Price::default() }, 0..self.arrays.len())
    }

    /// `state` with `quote` in the place of its band `at`, which is then closed.
    pub(super) fn with(&self, state: &State, at: usize, quote: &Arc<Quote>) -> Option<State> {
        let mut next = state.clone();
        (next.quotes[at], next.closed[at]) = (quote.clone(), true);
        self.rebuilt(next, quote.rated.arrays.iter().copied())
    }

    /// `state` with `arrays` banked anew, and priced.
    pub(super) fn rebuilt(
        &self,
        mut state: State,
        arrays: impl Iterator<Item = usize>,
    ) -> Option<State> {
        for at in arrays {
            let array = &self.arrays[at];
            let mut needs: Vec<(&Footprint, i64)> = Vec::new();
            let (mut is_used, mut is_private) = (false, false);
            let bands = state.quotes.iter().zip(&state.closed);
            for (quote, &is_closed) in bands.filter(|(quote, _)| quote.rated.task == array.task) {
                is_private |= quote.band().private.contains(&array.value);
                let Some(footprint) = quote.footprint(at) else { continue };
                is_used = true;
                needs.extend(is_closed.then_some((footprint, quote.interval)));
            }
            state.built[at] = match &needs[..] {
                [] if !is_used && (is_private || array.is_cell) => Arc::default(),
                [] => self.unbanked[at].clone(),
                _ => array.built(&needs, &self.tariff, self.scale)?.into(),
            };
        }
        state.price = self.price(&state);
        Some(state)
    }

    /// For each band, the slot in which the tool starts it: the first of its task's after all that share an array with it.
    pub(super) fn slots(&self, quotes: &[Arc<Quote>]) -> Vec<usize> {
        let mut free_from = vec![0; self.arrays.len()];
        let (mut earliest, mut end, mut task) = (0, 0, 0);
        let slot_of = |quote: &Arc<Quote>| {
            let is_pipeline = quote.is_one_pipeline();
            let is_first = std::mem::replace(&mut task, quote.rated.task) != task;
            if is_first || !is_pipeline || !quote.band().follows {
                earliest = end;
            }
            let slot =
                quote.rated.arrays.iter().map(|&array| free_from[array]).fold(earliest, usize::max);
            quote.rated.arrays.iter().for_each(|&array| free_from[array] = slot + 1);
            end = end.max(slot + 1);
            earliest = if is_pipeline { earliest } else { end };
            slot
        };
        quotes.iter().map(slot_of).collect()
    }

    /// The cycles of all tasks, and what their units take.
    fn timed(&self, quotes: &[Arc<Quote>]) -> (f64, Resources) {
        let slots = self.slots(quotes);
        let mut together =
            vec![(0, 0.0, Units::default()); slots.iter().max().map_or(0, |last| last + 1)];
        for (quote, slot) in quotes.iter().zip(slots) {
            let (task, longest, all) = &mut together[slot];
            (*task, *longest) = (quote.rated.task, quote.cycles.max(*longest));
            all.iter_mut().zip(quote.units).for_each(|(all, own)| *all += own);
        }
        let mut together = together.into_iter().peekable();
        let mut taken = Resources::default();
        let of_task = |(at, task): (usize, &Task)| {
            let (mut cycles, mut units) = (task.cycles, task.units);
            while let Some((_, longest, all)) = together.next_if(|slot| slot.0 == at) {
                cycles += longest;
                units.iter_mut().zip(all).for_each(|(most, own)| *most = own.max(*most));
            }
            taken = taken + self.tariff.of_units(&units);
            cycles
        };
        let cycles: Vec<f64> = self.tasks.iter().enumerate().map(of_task).collect();
        ((self.timing)(&cycles), taken)
    }

    fn price(&self, state: &State) -> Price {
        let (cycles, units) = self.timed(&state.quotes);
        let mut resources = units + self.tasks.iter().map(|task| task.resources).sum();
        let (mut handicap, mut outside_banks, mut steering) = (0.0, 0.0, 0.0);
        for quote in &state.quotes {
            let times = self.tasks[quote.rated.task].times / self.tasks.len() as f64;
            handicap += times * (quote.handicap + SLACK_WORTH * quote.cycles);
            resources = resources + quote.own + quote.holdings.iter().map(Holding::cost).sum();
        }
        for built in &state.built {
            resources = resources + built.cost();
            outside_banks += built.outside_banks;
            steering += built.steering.logic;
        }
        let unspilled = resources;
        if resources.bram > self.ceiling.bram {
            let buffers = state.quotes.iter().flat_map(|quote| quote.holdings.iter().copied());
            let mut holdings: Vec<Holding> =
                state.built.iter().map(|built| built.holding).chain(buffers).collect();
            resources = spill(&mut holdings, resources, self.ceiling);
        }
        let area = STEERING_WORTH * steering / self.scale.logic.max(1.0)
            + shares(resources, self.scale)
            + outside_banks / self.outside_banks;
        let fits = resources.is_within(self.ceiling) && outside_banks <= self.outside_banks;
        let largest = resources.share_of(self.ceiling).max(outside_banks / self.outside_banks);
        Price {
            cycles,
            resources,
            unspilled,
            outside_banks,
            area,
            excess: if fits { 1.0 } else { largest.max(1.0 + f64::EPSILON) },
            score: (cycles + handicap) * (1.0 + AREA_WORTH * area),
        }
    }
}
