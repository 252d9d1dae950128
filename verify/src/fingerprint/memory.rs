//! Buffers of fingerprints, for which data may choose the address, or which may overlap.
//!
//! Most buffers are only their cells. One that needs more also keeps a *state*: a fingerprint of its
//! whole contents. The state is a *base*, which gives every cell a value, plus a sum over the cells
//! that were stored since. Being a sum, it does not depend on the order of those stores.
//!
//! - A look-up is the hash of the state and the address.
//! - A store that may be to any cell starts a *phase*: it makes a new base of the state, the address
//!   and the value, and no cell is known apart from that.
//! - A store to an array that may overlap this one does the same, at this one's next access, with the
//!   other's state. So two programs end in the same states only if they order alike each pair of
//!   accesses that could meet, and then they agree wherever the arrays lie.
//!
//! Within an arm of a branch on data, changes are journalled so that they can be taken back.

use std::collections::{BTreeMap, BTreeSet};

use super::{Print, Span, Term, cells::Cells};
use crate::Problem;

#[derive(Default)]
struct Buffer {
    cells: Cells,
    /// What any of its cells lies in: for a constant, its own numbers, and else its type's.
    span: Span,
    /// The base of its first phase.
    origin: Option<Print>,
    summary: Option<Box<Summary>>,
    /// How many arms were open when it was made.
    depth: usize,
}

struct Summary {
    stamp: Stamp,
    /// The phase in which each cell was stored. In any other, the base gives its value.
    phases: Vec<u64>,
    /// The buffers that it may overlap.
    neighbours: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Stamp {
    phase: u64,
    base: Print,
    stored: Print,
    /// The sum of the neighbours' states when the phase began.
    seen: Print,
    /// How many cells have unwritten memory in them, and how many may be poison.
    undefined: [usize; 2],
}

/// What a change replaced. Swapping it with the present takes the change back, or makes it again.
enum Change {
    Cell { buffer: usize, address: usize, value: Term, phase: u64 },
    Stamp { buffer: usize, stamp: Stamp, is_scatter: bool },
    Summary { buffer: usize, summary: Option<Box<Summary>> },
}

pub struct Memory {
    buffers: Vec<Buffer>,
    /// For each open arm.
    journals: Vec<Vec<Change>>,
    /// For each branch that is in its second arm, the first one's journal.
    set_aside: Vec<Vec<Change>>,
    /// For the state of each copy of an input that has been looked up, that input's first state.
    copies: BTreeMap<Print, Print>,
    phases: u64,
    /// How many more fingerprints may be kept.
    room: usize,
}

fn default_cell(base: Print, address: usize) -> Print {
    if base == Print::BLANK { base } else { base.then(Print::constant(address as i64)) }
}

impl Stamp {
    fn new(phase: u64, base: Print, seen: Print, cells: usize) -> Self {
        let undefined =
            [base.has_unwritten(), base.may_be_poison()].map(|all| usize::from(all) * cells);
        Self { phase, base, stored: Print::ZERO, seen, undefined }
    }

    fn state(&self) -> Print {
        self.base.plus(self.stored).tagged(self.undefined[0] > 0, self.undefined[1] > 0)
    }

    fn replace(&mut self, address: usize, old: Print, new: Print) {
        let place = self.base.then(Print::constant(address as i64));
        self.stored = self.stored.plus(place.then(new)).plus(place.then(old).times(-1));
        let tags = |value: Print| [value.has_unwritten(), value.may_be_poison()].map(usize::from);
        for ((count, gone), come) in self.undefined.iter_mut().zip(tags(old)).zip(tags(new)) {
            *count = *count - gone + come;
        }
    }
}

impl Memory {
    pub fn with_room(room: usize) -> Self {
        Self {
            buffers: Vec::new(),
            journals: Vec::new(),
            set_aside: Vec::new(),
            copies: BTreeMap::new(),
            phases: 0,
            room,
        }
    }

    pub fn take_room(&mut self, count: usize) -> Result<(), Problem> {
        self.room = self.room.checked_sub(count).ok_or(Problem::Allocation)?;
        Ok(())
    }

    /// Adds a buffer whose cells are inputs.
    pub fn add_inputs(&mut self, name: Print, span: Span, count: usize) -> Result<(), Problem> {
        self.take_room(count)?;
        let cells =
            Cells::new((0..count).map(|address| default_cell(name, address)).collect(), span);
        self.buffers.push(Buffer { cells, span, origin: Some(name), ..Buffer::default() });
        Ok(())
    }

    pub fn add_constants(
        &mut self,
        count: usize,
        bits: impl Iterator<Item = i64>,
    ) -> Result<(), Problem> {
        self.take_room(count)?;
        let cells = Cells::new(bits.map(Print::constant).collect(), Span::UNBOUNDED);
        let numbers = cells.prints().iter().filter_map(|cell| cell.as_constant());
        let span = Span::around(numbers.map(i128::from));
        self.buffers.push(Buffer { cells, span, ..Buffer::default() });
        Ok(())
    }

    /// Lets each pair of buffers overlap in any way.
    pub fn let_overlap(&mut self, pairs: &BTreeSet<(usize, usize)>) {
        for (buffer, neighbour) in
            pairs.iter().flat_map(|&(one, other)| [(one, other), (other, one)])
        {
            self.summary(buffer).neighbours.push(neighbour);
        }
        for buffer in pairs.iter().flat_map(|&(one, other)| [one, other]) {
            let seen = self.seen_by(buffer);
            self.summary(buffer).stamp.seen = seen;
        }
    }

    pub fn neighbours(&self, buffer: usize) -> &[usize] {
        self.buffers[buffer].summary.as_ref().map_or(&[], |summary| &summary.neighbours)
    }

    pub fn len(&self, buffer: usize) -> usize {
        self.buffers[buffer].cells.prints().len()
    }

    /// What is known of whichever cell data may choose.
    pub fn span(&self, buffer: usize) -> Span {
        self.buffers[buffer].span
    }

    pub fn allocate(&mut self, buffer: usize, count: usize, span: Span) -> Result<(), Problem> {
        self.buffers.resize_with(self.buffers.len().max(buffer + 1), Buffer::default);
        let mut cells = std::mem::take(&mut self.buffers[buffer].cells);
        self.room += cells.prints().len();
        self.take_room(count)?;
        cells.reset(count);
        self.buffers[buffer] =
            Buffer { cells, span, depth: self.journals.len(), ..Buffer::default() };
        Ok(())
    }

    pub fn release(&mut self, buffer: usize) -> Result<(), Problem> {
        if self.is_journalled(buffer) {
            return Err(Problem::Steered);
        } else if !self.neighbours(buffer).is_empty() {
            self.overwrite(buffer, Print::named("freed"));
        }
        self.room += std::mem::take(&mut self.buffers[buffer].cells).prints().len();
        Ok(())
    }

    #[inline(always)]
    pub fn load(&self, buffer: usize, address: usize) -> Option<Term> {
        let Buffer { cells, summary, .. } = self.buffers.get(buffer)?;
        let cell = cells.get(address)?;
        Some(
            summary.as_ref().map_or(cell, |summary| {
                self.load_summarised(buffer, summary, address).unwrap_or(cell)
            }),
        )
    }

    /// `None` if the cell still holds what was stored in it.
    #[inline(never)]
    fn load_summarised(&self, buffer: usize, summary: &Summary, address: usize) -> Option<Term> {
        let base = match self.disturbed(buffer) {
            Some((base, _)) => base,
            None if summary.phases[address] == summary.stamp.phase => return None,
            None => summary.stamp.base,
        };
        Some(Term { print: default_cell(base, address), span: self.span(buffer) })
    }

    #[inline(always)]
    pub fn store(&mut self, buffer: usize, address: usize, value: Term) -> Option<()> {
        let Buffer { cells, summary, .. } = self.buffers.get_mut(buffer)?;
        cells.prints().get(address)?;
        if summary.is_none() && self.journals.is_empty() {
            cells.set(address, value);
        } else {
            self.store_with_care(buffer, address, value);
        }
        Some(())
    }

    #[inline(never)]
    fn store_with_care(&mut self, buffer: usize, address: usize, value: Term) {
        if let Some((base, seen)) = self.disturbed(buffer) {
            self.start_phase(buffer, base, seen, false);
        }
        let Buffer { cells, summary, .. } = &self.buffers[buffer];
        let mut phase = 0;
        if let Some(summary) = summary {
            let (mut stamp, is_current) =
                (summary.stamp, summary.phases[address] == summary.stamp.phase);
            let old = if is_current {
                cells.prints()[address]
            } else {
                default_cell(stamp.base, address)
            };
            stamp.replace(address, old, value.print);
            phase = stamp.phase;
            self.make(buffer, Change::Stamp { buffer, stamp, is_scatter: false });
        }
        self.make(buffer, Change::Cell { buffer, address, value, phase });
    }

    /// The fingerprint of all that the buffer holds now.
    pub fn state(&mut self, buffer: usize) -> Print {
        let state = self.summary(buffer).stamp.state();
        self.disturbed(buffer).map_or(state, |(base, _)| base)
    }

    /// What a look-up sees: the buffer's state or, if it holds just what an input began with, that input's.
    pub fn table(&mut self, buffer: usize) -> Print {
        let state = self.state(buffer);
        if self.buffers[buffer].origin.is_some() {
            return state;
        } else if let Some(&original) = self.copies.get(&state) {
            return original;
        }
        let count = self.len(buffer);
        let is_copied = |&name: &Print| {
            (0..count).all(|address| {
                self.load(buffer, address).map(|cell| cell.print)
                    == Some(default_cell(name, address))
            })
        };
        let alike = self.buffers.iter().filter(|input| input.cells.prints().len() == count);
        let Some(name) = alike.filter_map(|input| input.origin).find(is_copied) else {
            return state;
        };
        *self.copies.entry(state).or_insert(Stamp::new(0, name, Print::ZERO, count).state())
    }

    /// Replaces all that the buffer holds by what `state` stands for.
    pub fn overwrite(&mut self, buffer: usize, state: Print) {
        let base = self.state(buffer).then(state);
        self.start_phase(buffer, base, self.seen_by(buffer), true);
    }

    fn seen_by(&self, buffer: usize) -> Print {
        let summaries = self
            .neighbours(buffer)
            .iter()
            .filter_map(|&other| self.buffers[other].summary.as_ref());
        summaries.fold(Print::ZERO, |sum, summary| sum.plus(summary.stamp.state()))
    }

    /// The base that the buffer must go on from, and what it then has seen, if a neighbour was stored to.
    fn disturbed(&self, buffer: usize) -> Option<(Print, Print)> {
        let (stamp, seen) = (&self.buffers[buffer].summary.as_ref()?.stamp, self.seen_by(buffer));
        (seen != stamp.seen).then(|| (stamp.state().then(seen), seen))
    }

    fn start_phase(&mut self, buffer: usize, base: Print, seen: Print, is_scatter: bool) {
        self.phases += 1;
        let stamp = Stamp::new(self.phases, base, seen, self.len(buffer));
        self.make(buffer, Change::Stamp { buffer, stamp, is_scatter });
    }

    fn summary(&mut self, buffer: usize) -> &mut Summary {
        let Buffer { cells, origin, summary, .. } = &self.buffers[buffer];
        if summary.is_none() {
            let cells = cells.prints();
            let mut stamp = Stamp::new(0, origin.unwrap_or(Print::BLANK), Print::ZERO, cells.len());
            for (address, &cell) in cells.iter().enumerate() {
                let old = default_cell(stamp.base, address);
                if cell != old {
                    stamp.replace(address, old, cell);
                }
            }
            let summary = Summary { stamp, phases: vec![0; cells.len()], neighbours: Vec::new() };
            self.make(buffer, Change::Summary { buffer, summary: Some(Box::new(summary)) });
        }
        self.buffers[buffer].summary.as_mut().expect("it has just been made")
    }

    fn is_journalled(&self, buffer: usize) -> bool {
        self.buffers[buffer].depth < self.journals.len()
    }

    fn make(&mut self, buffer: usize, mut change: Change) {
        self.swap(&mut change);
        if self.is_journalled(buffer)
            && let Some(journal) = self.journals.last_mut()
        {
            journal.push(change);
        }
    }

    fn swap(&mut self, change: &mut Change) {
        use std::mem::swap;
        match change {
            Change::Cell { buffer, address, value, phase } => {
                let Buffer { cells, summary, .. } = &mut self.buffers[*buffer];
                if let Some(held) = cells.get(*address) {
                    cells.set(*address, std::mem::replace(value, held));
                }
                summary.iter_mut().for_each(|summary| swap(&mut summary.phases[*address], phase));
            }
            Change::Stamp { buffer, stamp, .. } => {
                self.buffers[*buffer]
                    .summary
                    .iter_mut()
                    .for_each(|summary| swap(&mut summary.stamp, stamp));
            }
            Change::Summary { buffer, summary } => {
                swap(&mut self.buffers[*buffer].summary, summary)
            }
        }
    }

    /// Closes the innermost arm, and takes back what it did.
    fn take_back(&mut self) -> Vec<Change> {
        let mut journal = self.journals.pop().unwrap_or_default();
        journal.iter_mut().rev().for_each(|change| self.swap(change));
        journal
    }

    /// Takes back what the innermost arm did, and leaves it open.
    pub fn restart_arm(&mut self) {
        self.take_back();
        self.journals.push(Vec::new());
    }

    pub fn enter_arm(&mut self, is_first: bool) {
        if !is_first {
            let first = self.take_back();
            self.set_aside.push(first);
        }
        self.journals.push(Vec::new());
    }

    /// Reads all that either arm changed from the memory that each left, and stores the choice of the two.
    pub fn join_arms(&mut self, condition: Print) {
        let mut first = self.set_aside.pop().unwrap_or_default();
        let (mut cells, mut whole, mut summarised) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for change in first.iter().chain(self.journals.last().into_iter().flatten()) {
            match *change {
                Change::Cell { buffer, address, .. } => _ = cells.insert((buffer, address)),
                Change::Stamp { buffer, is_scatter: true, .. } => _ = whole.insert(buffer),
                Change::Summary { buffer, .. } => _ = summarised.insert(buffer),
                Change::Stamp { .. } => {}
            }
        }
        cells.retain(|(buffer, _)| !whole.contains(buffer));
        let read_and_take_back = |memory: &mut Self| {
            let states: Vec<_> =
                whole.iter().map(|&buffer| Term::from(memory.state(buffer))).collect();
            let values = cells.iter().filter_map(|&(buffer, address)| memory.load(buffer, address));
            let read: Vec<_> = states.into_iter().chain(values).collect();
            memory.take_back();
            read
        };
        let otherwise = read_and_take_back(self);
        first.iter_mut().for_each(|change| self.swap(change));
        self.journals.push(first);
        let then = read_and_take_back(self);
        // A summary that an arm needed will be needed again.
        summarised.into_iter().for_each(|buffer| _ = self.summary(buffer));
        let mut joined =
            then.into_iter().zip(otherwise).map(|sides| Term::either(condition, sides.into()));
        whole
            .iter()
            .zip(&mut joined)
            .for_each(|(&buffer, state)| self.overwrite(buffer, state.print));
        cells
            .iter()
            .zip(joined)
            .for_each(|(&(buffer, address), value)| _ = self.store(buffer, address, value));
    }
}
