//! Depths with which a network neither deadlocks nor finishes later than with endless FIFOs.
//!
//! Any timetable that keeps the order of writes and reads needs some depths, and with those the tasks, left to
//! themselves, are never behind it. The timetable taken is the one with endless FIFOs, in which each task that
//! writes one is then put off as long as its readers allow. A run with those depths shows how much of them
//! is used. Last, the FIFOs of any deadlock are deepened, should the pipelines be shorter or longer than
//! estimated.

use crate::{
    Network, Span,
    network::HANDOVER,
    simulation::{Simulation, Traffic},
};

/// With fewer places, a FIFO cannot pass a token in each cycle.
const LEAST_DEPTH: u64 = 2;
/// How much longer than estimated a pipeline may be: so many times, and so many cycles more.
const LONGEST_PIPELINES: (f64, f64) = (2.0, 8.0);

impl Network {
    /// Sets every depth. It takes time and memory for each of [`Self::tokens`].
    pub fn choose_depths(&mut self) {
        let endless = self.unbounded();
        let mut free = Simulation::new(&endless);
        let Ok(spans) = free.run() else { unreachable!("no FIFO is ever full") };
        endless.put_off(spans, &mut free.traffic);
        self.fit_depths(&free.traffic);
        let traffic = self.run_deepening();
        self.fit_depths(&traffic);
        for (factor, more) in [(0.0, 0.0), LONGEST_PIPELINES] {
            let mut other = self.clone();
            other.fifos.iter_mut().for_each(|fifo| fifo.latency = fifo.latency * factor + more);
            other.avoid_deadlock();
            self.fifos.iter_mut().zip(other.fifos).for_each(|(own, safe)| own.depth = safe.depth);
        }
    }

    /// Deepens FIFOs as little as lets the network finish.
    pub fn avoid_deadlock(&mut self) {
        self.run_deepening();
    }

    fn run_deepening(&mut self) -> Vec<Traffic> {
        let mut simulation = Simulation::new(self);
        while let Err(deadlock) = simulation.run() {
            let depths = &mut simulation.depths;
            let shallowest = deadlock.full.into_iter().min_by_key(|&fifo| depths[fifo]);
            depths[shallowest.expect("a circle leads back through a full FIFO")] += 1;
        }
        let Simulation { depths, traffic, .. } = simulation;
        self.fifos.iter_mut().zip(depths).for_each(|(fifo, depth)| fifo.depth = depth);
        traffic
    }

    fn fit_depths(&mut self, traffic: &[Traffic]) {
        for (fifo, Traffic { written, read }) in self.fifos.iter_mut().zip(traffic) {
            let (mut gone, mut most) = (0, LEAST_DEPTH);
            for (token, &time) in written.iter().enumerate() {
                // The margin is for rounding.
                gone += read[gone..token]
                    .iter()
                    .take_while(|&&at| at + HANDOVER <= time + 1e-3)
                    .count();
                most = most.max((token + 1 - gone) as u64);
            }
            fifo.depth = most;
        }
    }

    /// Moves the transfers of each task that writes a FIFO to as late as they can be.
    fn put_off(&self, mut spans: Vec<Span>, traffic: &mut [Traffic]) {
        let end = spans.iter().map(|span| span.finish).fold(0.0, f64::max);
        for task in (0..spans.len()).rev() {
            if self.fifos.iter().all(|fifo| fifo.from != task) {
                continue;
            }
            let waiting = self.waits.iter().filter(|wait| wait.0 == task);
            let finish = waiting.map(|wait| spans[wait.1].start - HANDOVER).fold(end, f64::min);
            let mut delay = finish - self.durations[task];
            for (due, is_write, fifo, token) in self.transfers_of(task).into_iter().rev() {
                let Traffic { written, read } = &mut traffic[fifo];
                if is_write {
                    delay = delay.min(read[token] - HANDOVER - due);
                }
                (if is_write { written } else { read })[token] = due + delay;
            }
            spans[task] = Span { start: delay, finish };
        }
    }

    /// In order: when each is due, whether it writes, its FIFO and its token.
    fn transfers_of(&self, task: usize) -> Vec<(f64, bool, usize, usize)> {
        let mut transfers = Vec::new();
        for (at, fifo) in self.fifos.iter().enumerate() {
            let tokens = 0..fifo.tokens();
            if fifo.from == task {
                transfers.extend(tokens.map(|own| (fifo.write_time(own), true, at, own as usize)));
            } else if fifo.to == task {
                transfers
                    .extend(tokens.map(|own| (fifo.reads.time_of(own), false, at, own as usize)));
            }
        }
        transfers.sort_by(|one, other| one.0.total_cmp(&other.0).then(one.1.cmp(&other.1)));
        transfers
    }
}
