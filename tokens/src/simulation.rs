//! A network run token by token.
//!
//! Each task goes on until a FIFO stops it, and then the next has its turn. A task's transfers and their order
//! do not depend on any other task, so the order of the turns changes neither a time nor a deadlock.

use crate::{
    Deadlock, Network, Span,
    network::{Blocked, HANDOVER},
};

/// The tokens, over all its FIFOs, of a network that can be simulated in a second or so.
pub const MAX_TOKENS: u64 = 1 << 23;

/// When each token of a FIFO was written, and when it was read.
#[derive(Clone, Default)]
pub(crate) struct Traffic {
    pub written: Vec<f64>,
    pub read: Vec<f64>,
}

/// A task's next transfer on one of its FIFOs.
#[derive(Clone, Copy)]
struct Transfer {
    fifo: usize,
    is_write: bool,
    /// After the task's start, had nothing held it up.
    due: f64,
}

pub(crate) struct Simulation<'a> {
    network: &'a Network,
    pub depths: Vec<u64>,
    pub traffic: Vec<Traffic>,
    /// For each task, with its reads first.
    pending: Vec<Vec<Transfer>>,
    starts: Vec<Option<f64>>,
    /// How late each task is by now.
    delays: Vec<f64>,
    finishes: Vec<Option<f64>>,
}

impl Network {
    pub fn tokens(&self) -> u64 {
        self.fifos.iter().fold(0, |sum, fifo| sum.saturating_add(fifo.tokens()))
    }

    /// When each task runs. It takes time and memory for each of [`Self::tokens`].
    pub fn simulate(&self) -> Result<Vec<Span>, Deadlock> {
        Simulation::new(self).run()
    }
}

impl<'a> Simulation<'a> {
    pub fn new(network: &'a Network) -> Self {
        let tasks = network.durations.len();
        let mut pending = vec![Vec::new(); tasks];
        for (at, fifo) in network.fifos.iter().enumerate().filter(|(_, fifo)| fifo.tokens() > 0) {
            let read = Transfer { fifo: at, is_write: false, due: fifo.reads.time_of(0) };
            pending[fifo.to].push(read);
            pending[fifo.from].push(Transfer { fifo: at, is_write: true, due: fifo.write_time(0) });
        }
        pending.iter_mut().for_each(|own| own.sort_by_key(|transfer| transfer.is_write));
        Self {
            network,
            depths: network.fifos.iter().map(|fifo| fifo.depth).collect(),
            traffic: vec![Traffic::default(); network.fifos.len()],
            pending,
            starts: vec![None; tasks],
            delays: vec![0.0; tasks],
            finishes: vec![None; tasks],
        }
    }

    /// After a deadlock it can be called again, with greater depths.
    pub fn run(&mut self) -> Result<Vec<Span>, Deadlock> {
        let mut blocked = vec![None; self.pending.len()];
        loop {
            let mut has_moved = false;
            for (task, why) in blocked.iter_mut().enumerate() {
                if self.finishes[task].is_none() {
                    *why = self.advance(task, &mut has_moved).err();
                }
            }
            let span = |(start, finish): (&Option<f64>, &Option<f64>)| {
                Some(Span { start: (*start)?, finish: (*finish)? })
            };
            match self.starts.iter().zip(&self.finishes).map(span).collect() {
                Some(spans) => return Ok(spans),
                None if !has_moved => return Err(self.network.deadlock(&blocked)),
                None => {}
            }
        }
    }

    fn advance(&mut self, task: usize, has_moved: &mut bool) -> Result<(), Blocked> {
        if self.starts[task].is_none() {
            self.delays[task] = self.network.start_of(task, &self.finishes).map_err(Blocked::On)?;
            self.starts[task] = Some(self.delays[task]);
        }
        loop {
            let pending = self.pending[task].iter().enumerate();
            let first = pending.min_by(|(_, one), (_, other)| one.due.total_cmp(&other.due));
            let Some((at, &transfer)) = first else { break };
            match self.make(task, transfer)? {
                Some(due) => self.pending[task][at].due = due,
                None => drop(self.pending[task].remove(at)),
            }
            *has_moved = true;
        }
        self.finishes[task] = Some(self.delays[task] + self.network.durations[task]);
        *has_moved = true;
        Ok(())
    }

    /// Gives the time at which the next on the same FIFO is due.
    fn make(&mut self, task: usize, transfer: Transfer) -> Result<Option<f64>, Blocked> {
        let (fifo, traffic) =
            (&self.network.fifos[transfer.fifo], &mut self.traffic[transfer.fifo]);
        let (awaited, own) = if transfer.is_write {
            let replaced = (traffic.written.len() as u64).checked_sub(self.depths[transfer.fifo]);
            let read = replaced.map(|token| traffic.read.get(token as usize).copied());
            (read.map(|read| read.ok_or(Blocked::Full(transfer.fifo))), &mut traffic.written)
        } else {
            let written = traffic.written.get(traffic.read.len()).copied();
            (Some(written.ok_or(Blocked::On(fifo.from))), &mut traffic.read)
        };
        if let Some(time) = awaited.transpose()? {
            self.delays[task] = self.delays[task].max(time + HANDOVER - transfer.due);
        }
        own.push(transfer.due + self.delays[task]);
        let next = Some(own.len() as u64).filter(|&token| token < fifo.tokens());
        let due = |token| {
            if transfer.is_write { fifo.write_time(token) } else { fifo.reads.time_of(token) }
        };
        Ok(next.map(due))
    }
}
