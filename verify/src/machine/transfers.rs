//! Runs each channel and each stream port beside its array, to see that a FIFO would give the same cells.
//!
//! A FIFO has no addresses: a read takes what was written first. So the array may become one if, bank by
//! bank, the cells are read in the order in which they were written, each once, and none is left over.

use std::collections::VecDeque;

use crate::{Problem, code::Conduit};

pub struct Transfers {
    conduit: Conduit,
    /// For each bank of a channel, the cells that wait in it.
    waiting: Vec<VecDeque<usize>>,
    written: Vec<bool>,
    /// Of a stream: the cell after the last one, and whether that was written.
    next: usize,
    writes: Option<bool>,
}

impl Transfers {
    pub fn new(conduit: &Conduit) -> Self {
        let banks = conduit.dimensions.iter().map(|(partition, _)| partition.banks() as usize);
        let waiting = vec![VecDeque::new(); banks.product()];
        let written = vec![false; if conduit.is_port { 0 } else { conduit.cells() }];
        Self { conduit: conduit.clone(), waiting, written, next: 0, writes: None }
    }

    /// With no address, data choose the cell.
    pub fn touch(&mut self, address: Option<usize>, writes: bool) -> Result<(), Problem> {
        let address = address.ok_or(Problem::Steered)?;
        if address >= self.conduit.cells() {
            return Err(Problem::Dangling);
        }
        let outcome = if self.conduit.is_port {
            self.stream(address, writes)
        } else {
            self.queue(address, writes)
        };
        outcome.map_err(|fault| self.broken(&fault))
    }

    fn stream(&mut self, address: usize, writes: bool) -> Result<(), String> {
        if *self.writes.get_or_insert(writes) != writes {
            return Err("it is both read and written".to_owned());
        } else if address < self.next {
            return Err(format!("{} comes after {}", self.cell(address), self.cell(self.next - 1)));
        } else if address > self.next && !self.skips_to(address) {
            return Err(format!("{} comes before {}", self.cell(address), self.cell(self.next)));
        }
        self.next = address + 1;
        Ok(())
    }

    /// A frame that is smaller than its array goes on at the start of a row.
    fn skips_to(&self, address: usize) -> bool {
        self.conduit.may_be_partial && self.subscripts(address).last() == Some(&0)
    }

    fn queue(&mut self, address: usize, writes: bool) -> Result<(), String> {
        let mut rest = address as i64;
        let bank = self.conduit.dimensions.iter().rev().fold(0, |bank, &(partition, extent)| {
            let own = partition.bank_of(rest % extent, extent);
            rest /= extent;
            bank * partition.banks() + own
        }) as usize;
        if writes {
            self.waiting[bank].push_back(address);
            let is_again = std::mem::replace(&mut self.written[address], true);
            return if is_again {
                Err(format!("{} is written twice", self.cell(address)))
            } else {
                Ok(())
            };
        }
        match self.waiting[bank].pop_front() {
            Some(first) if first == address => Ok(()),
            Some(first) => {
                Err(format!("{} is read where it gives {}", self.cell(address), self.cell(first)))
            }
            None => Err(format!("{} is read while it is empty", self.cell(address))),
        }
    }

    /// The array's life is over.
    pub fn end(&self) -> Result<(), Problem> {
        let is_cut_short =
            (1..self.conduit.cells()).contains(&self.next) && !self.conduit.may_be_partial;
        let left = self.waiting.iter().find_map(|bank| bank.front().copied());
        match left.or(is_cut_short.then_some(self.next)) {
            Some(address) => {
                Err(self.broken(&format!("{} never passes through it", self.cell(address))))
            }
            None => Ok(()),
        }
    }

    fn subscripts(&self, address: usize) -> Vec<i64> {
        let mut rest = address as i64;
        let mut subscripts = vec![0; self.conduit.dimensions.len()];
        for (subscript, (_, extent)) in subscripts.iter_mut().zip(&self.conduit.dimensions).rev() {
            (*subscript, rest) = (rest % extent, rest / extent);
        }
        subscripts
    }

    fn cell(&self, address: usize) -> String {
        format!("cell {:?}", self.subscripts(address))
    }

    fn broken(&self, fault: &str) -> Problem {
        let kind = if self.conduit.is_port { "a stream" } else { "a FIFO" };
        Problem::Transfer(format!("{} cannot be {kind}: {fault}", self.conduit.name))
    }
}
