//! The designs that tiling can make of a function, and their quick prices.
//!
//! Bands run in turn and share their float units, but for those that the tool starts together since they share no
//! array. All else adds up. A state is changed one band at a time, and only that band's arrays are banked anew.

use std::rc::Rc;

use nestfuse_program::{Function, Node, Opcode, ValueId};
use nestfuse_target::{Resources, Target};
use nestfuse_transform::{
    ArrayId, Footprint, Lineup, Partitionable, Refusal, Subject, Tiling, Traffic,
};
use rustc_hash::FxHashMap;

use super::{
    memory::{Array, Built, Holding, Home, shares, spill},
    quote::{Quote, Rated},
    tariff::{Tariff, Units},
};
use crate::appraisal::Appraisal;

/// A whole share of one resource must save this share of the cycles.
const AREA_WORTH: f64 = 0.03;
/// A LUT of a multiplexer before banks counts as so many more, since wide ones are what misses the clock.
const STEERING_WORTH: f64 = 8.0;
/// Of two states that are as fast, the one whose bands are each faster has more to give.
const SLACK_WORTH: f64 = 0.001;

/// A band, by its first and its last piece, and some factors for it.
type Factored = ([usize; 2], Vec<i64>);

pub struct Space<'a> {
    pub(super) lineup: Lineup<'a>,
    pub(super) tariff: Tariff<'a>,
    /// What a state that fits may take.
    pub ceiling: Resources,
    /// The most banks that the arguments may gain: each is a memory that someone must provide.
    pub(super) outside_banks: f64,
    pub(super) arrays: Vec<Array>,
    pub(super) unbanked: Vec<Rc<Built>>,
    /// The cycles, the resources and the units of the code that is in no band.
    fixed: (f64, Resources, Units),
    rated: FxHashMap<[usize; 2], Option<Rc<Rated>>>,
    pub(super) quotes: FxHashMap<Factored, Option<Rc<Quote>>>,
}

/// A choice for every piece, with its price.
#[derive(Clone)]
pub struct State {
    /// One for each band, in order.
    pub quotes: Vec<Rc<Quote>>,
    /// Whether each band's banks are matched with the others'. If not, it is priced as if it had its arrays to itself.
    pub(super) matched: Vec<bool>,
    pub(super) built: Vec<Rc<Built>>,
    pub price: Price,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Price {
    pub cycles: f64,
    pub resources: Resources,
    /// Before any array is moved out of block RAM for want of it.
    pub(super) unspilled: Resources,
    /// The sum of its shares of all resources, with multiplexers weighed up.
    pub area: f64,
    /// The largest share, or 1 if it fits.
    pub excess: f64,
    /// Lower is better, among states with the same excess.
    pub score: f64,
}

impl Price {
    pub fn is_better_than(&self, other: &Self) -> bool {
        self.rank() < other.rank()
    }

    /// A state that fits beats any that does not.
    pub fn rank(&self) -> (bool, f64) {
        (self.excess > 1.0, self.score * self.excess.powi(4))
    }
}

impl State {
    pub fn tilings(&self) -> Vec<Tiling> {
        self.quotes.iter().map(|quote| quote.tiling.clone()).collect()
    }
}

impl<'a> Space<'a> {
    /// `function` is the subject's, after the stages before tiling. `may_bank` says which arrays may gain banks.
    pub fn new<'calls: 'a>(
        function: &Function,
        subject: &Subject<'calls>,
        target: &'a dyn Target,
        ceiling: Resources,
        may_bank: impl Fn(ArrayId) -> bool,
    ) -> Self {
        let lineup = Lineup::of(function, subject);
        let mut tariff = Tariff::new(target);
        let rest = Appraisal::of_function(target, &lineup.remainder()).estimate;
        let fixed = (rest.cycles, rest.own, tariff.units(&rest.analysis.units));
        let (arrays, unbanked, rated, quotes) = Default::default();
        let outside_banks = target.capacity().bram.max(1.0);
        let mut space =
            Self { lineup, tariff, ceiling, outside_banks, arrays, unbanked, fixed, rated, quotes };
        let free: Vec<ValueId> = Partitionable::all(function)
            .into_iter()
            .filter(|(id, own)| may_bank(*id) || function.values.allocations.contains(&own.array))
            .map(|(_, own)| own.array)
            .collect();
        let nodes = &function.blocks[0].nodes;
        let returned = nodes.last().map(Node::operands).unwrap_or_default();
        for &argument in function.arguments() {
            // A function that is cut out of another is given that one's local arrays.
            let is_local = function.values.allocations.contains(&argument);
            space.add_array(
                argument,
                if is_local { Home::Local } else { Home::Outside },
                free.contains(&argument),
            );
        }
        for node in nodes {
            let (array, home) = match node.opcode() {
                Some(Opcode::GetGlobal(_)) => (*node.results()[0], Home::Table),
                Some(Opcode::Alloc | Opcode::Alloca) => (*node.results()[0], Home::Local),
                _ => continue,
            };
            space.add_array(
                array,
                if returned.contains(&&array) { Home::Outside } else { home },
                free.contains(&array),
            );
        }
        space
    }

    fn add_array(&mut self, value: ValueId, home: Home, is_free: bool) {
        let Some(array) = Array::of(value, &self.lineup.rewriter.values, home, is_free) else {
            return;
        };
        self.unbanked.push(array.built(&[], &self.tariff, self.ceiling).unwrap_or_default().into());
        self.arrays.push(array);
    }

    pub fn pieces(&self) -> usize {
        self.lineup.pieces()
    }

    /// `None` if the pieces make no band that can run in the source's order.
    pub(super) fn rated(&mut self, pieces: [usize; 2]) -> Option<Rc<Rated>> {
        if !self.rated.contains_key(&pieces) {
            let rated = self.rate(pieces).ok().map(Rc::new);
            self.rated.insert(pieces, rated);
        }
        self.rated[&pieces].clone()
    }

    fn rate(&mut self, pieces: [usize; 2]) -> Result<Rated, Refusal> {
        let band = self.lineup.band(pieces)?;
        let mut arrays = Vec::new();
        for traffic in &band.traffic {
            let known = self.arrays.iter().position(|array| array.value == traffic.array);
            arrays.push(known.unwrap_or(self.arrays.len()));
            if known.is_none() {
                let is_cell = self.lineup.is_cell(traffic.array);
                self.add_array(
                    traffic.array,
                    if is_cell { Home::Local } else { Home::Outside },
                    is_cell,
                );
            }
        }
        let rates = self.tariff.rates(&band, &mut self.lineup.rewriter);
        Ok(Rated { orders: Rated::orders_of(&band), band, rates, arrays })
    }

    /// The band of `pieces` with nothing unrolled.
    pub(super) fn plain_quote(&mut self, pieces: [usize; 2]) -> Option<Rc<Quote>> {
        let rated = self.rated(pieces)?;
        self.best_quote(&rated, &vec![1; rated.band.axes.len()])
    }

    /// Each piece joined to the one before if they share what one writes, and if `joins` allows the band that
    /// makes. Nothing is unrolled.
    pub fn start(&mut self, joins: impl Fn(&Quote) -> bool) -> Option<State> {
        let mut quotes: Vec<Rc<Quote>> = Vec::new();
        for piece in 0..self.pieces() {
            let own = self.plain_quote([piece, piece])?;
            let joined = quotes
                .last()
                .and_then(|last| self.joined(last, &own))
                .filter(|joined| joins(joined));
            quotes.truncate(quotes.len() - usize::from(joined.is_some()));
            quotes.push(joined.unwrap_or(own));
        }
        self.state(quotes)
    }

    pub(super) fn joined(&mut self, first: &Quote, second: &Quote) -> Option<Rc<Quote>> {
        let [ours, theirs] = [first.band(), second.band()];
        let feeds = |written: &Traffic| {
            written.is_written() && theirs.traffic.iter().any(|other| other.array == written.array)
        };
        let is_fed = ours.traffic.iter().any(feeds)
            || ours.private.iter().chain(&theirs.private).any(|array| self.lineup.is_cell(*array));
        (theirs.follows && is_fed).then(|| self.plain_quote([ours.pieces[0], theirs.pieces[1]]))?
    }

    /// The state that has `tilings`, which the lineup must accept, and every other piece as it is written.
    pub fn state_of(&mut self, tilings: &[Tiling]) -> Option<State> {
        let mut quotes = Vec::new();
        let mut piece = 0;
        while piece < self.pieces() {
            let given = tilings.iter().find(|tiling| tiling.pieces[0] == piece);
            let rated = self.rated(given.map_or([piece; 2], |tiling| tiling.pieces))?;
            let tiling = given.cloned().unwrap_or_else(|| rated.band.as_written());
            piece = tiling.pieces[1] + 1;
            quotes.push(Rc::new(self.quote(&rated, tiling)));
        }
        self.state(quotes)
    }

    /// `None` if no banks serve them all.
    pub(super) fn state(&mut self, quotes: Vec<Rc<Quote>>) -> Option<State> {
        let state = State {
            matched: vec![true; quotes.len()],
            quotes,
            built: Vec::new(),
            price: Price::default(),
        };
        self.rebuilt(state, 0..self.arrays.len())
    }

    /// `state` with `quote` in the place of its band `at`.
    pub(super) fn with(
        &mut self,
        state: &State,
        at: usize,
        quote: &Rc<Quote>,
        is_matched: bool,
    ) -> Option<State> {
        let mut next = state.clone();
        let changes_banks = std::mem::replace(&mut next.matched[at], is_matched) || is_matched;
        next.quotes[at] = quote.clone();
        self.rebuilt(next, quote.rated.arrays.iter().copied().filter(|_| changes_banks))
    }

    /// `state` with `arrays` banked anew, and priced.
    pub(super) fn rebuilt(
        &mut self,
        mut state: State,
        arrays: impl Iterator<Item = usize>,
    ) -> Option<State> {
        state.built.extend_from_slice(&self.unbanked[state.built.len()..]);
        for array in arrays {
            let mut needs: Vec<(&Footprint, i64)> = Vec::new();
            let (mut is_used, mut is_private) = (false, false);
            for (quote, &is_matched) in state.quotes.iter().zip(&state.matched) {
                is_private |= quote.band().private.contains(&self.arrays[array].value);
                let at = quote.rated.arrays.iter().position(|&own| own == array);
                let Some(footprint) = at.and_then(|at| quote.footprints[at].as_ref()) else {
                    continue;
                };
                is_used = true;
                needs.extend(is_matched.then_some((footprint, quote.interval)));
            }
            state.built[array] = match &needs[..] {
                [] if !is_used && (is_private || self.lineup.is_cell(self.arrays[array].value)) => {
                    Rc::default()
                }
                [] => self.unbanked[array].clone(),
                _ => self.arrays[array].built(&needs, &self.tariff, self.ceiling)?.into(),
            };
        }
        state.price = self.price(&state);
        Some(state)
    }

    /// For each band, the slot in which the tool starts it: the first after all that share an array with it.
    pub(super) fn slots(&self, quotes: &[Rc<Quote>]) -> Vec<usize> {
        let mut free_from = vec![0; self.arrays.len()];
        let (mut earliest, mut end) = (0, 0);
        let slot_of = |quote: &Rc<Quote>| {
            let is_pipeline = quote.is_one_pipeline();
            if !is_pipeline || !quote.band().follows {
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

    fn price(&self, state: &State) -> Price {
        let (mut cycles, mut resources, mut units) = self.fixed;
        let slots = self.slots(&state.quotes);
        let mut together =
            vec![(0.0, Units::default()); slots.iter().max().map_or(0, |last| last + 1)];
        let (mut handicap, mut outside_banks) = (0.0, 0.0);
        for ((quote, &is_matched), slot) in state.quotes.iter().zip(&state.matched).zip(slots) {
            let (longest, all) = &mut together[slot];
            *longest = quote.cycles.max(*longest);
            all.iter_mut().zip(quote.units).for_each(|(all, own)| *all += own);
            handicap += quote.handicap + SLACK_WORTH * quote.cycles;
            resources = resources + quote.own + quote.holdings.iter().map(Holding::cost).sum();
            if !is_matched {
                resources = resources + quote.alone.0;
                outside_banks += quote.alone.1;
            }
        }
        for (longest, all) in together {
            cycles += longest;
            units.iter_mut().zip(all).for_each(|(most, own)| *most = own.max(*most));
        }
        resources = resources
            + self.tariff.of_units(&units)
            + state.built.iter().map(|built| built.cost()).sum();
        outside_banks += state.built.iter().map(|built| built.outside_banks).sum::<f64>();
        let unspilled = resources;
        if resources.bram > self.ceiling.bram {
            let buffers = state.quotes.iter().flat_map(|quote| quote.holdings.iter().copied());
            let mut holdings: Vec<Holding> =
                state.built.iter().map(|built| built.holding).chain(buffers).collect();
            resources = spill(&mut holdings, resources, self.ceiling);
        }
        let steering: f64 = state.built.iter().map(|built| built.steering.logic).sum();
        let area = STEERING_WORTH * steering / self.ceiling.logic.max(1.0)
            + shares(resources, self.ceiling)
            + outside_banks / self.outside_banks;
        let fits = resources.is_within(self.ceiling) && outside_banks <= self.outside_banks;
        let largest = resources.share_of(self.ceiling).max(outside_banks / self.outside_banks);
        let excess = if fits { 1.0 } else { largest.max(1.0 + f64::EPSILON) };
        Price {
            cycles,
            resources,
            unspilled,
            area,
            excess,
            score: (cycles + handicap) * (1.0 + AREA_WORTH * area),
        }
    }
}
