//! The times of a task's transfers on one FIFO, as nested repetitions.

use std::sync::Arc;

/// The corners that are kept of one rhythm.
const MAX_CORNERS: usize = 96;

/// The time of each token, which never falls from one to the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rhythm {
    runs: Vec<Run>,
    tokens: u64,
}

/// A pattern that comes round every `period` cycles.
#[derive(Clone, Debug, PartialEq)]
struct Run {
    start: f64,
    period: f64,
    repeats: u64,
    /// `None` is one token.
    pattern: Option<Arc<Rhythm>>,
    /// The tokens of the runs before it.
    first: u64,
}

impl Run {
    fn tokens_each(&self) -> u64 {
        self.pattern.as_ref().map_or(1, |pattern| pattern.tokens)
    }
}

impl Rhythm {
    /// So many tokens, `period` cycles apart.
    pub fn steady(period: f64, tokens: u64) -> Self {
        let run = Run { start: 0.0, period, repeats: tokens, pattern: None, first: 0 };
        Self { runs: Vec::from_iter((tokens > 0).then_some(run)), tokens }
    }

    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// The whole of it, `repeats` times.
    pub fn repeated(mut self, period: f64, repeats: u64) -> Self {
        let tokens = self.tokens.saturating_mul(repeats);
        match &mut self.runs[..] {
            _ if tokens == 0 => return Self::default(),
            _ if repeats == 1 => {}
            [only] if only.repeats == 1 => (only.period, only.repeats) = (period, repeats),
            [only] if only.period * only.repeats as f64 == period => {
                only.repeats = only.repeats.saturating_mul(repeats);
            }
            _ => {
                let run = Run { start: 0.0, period, repeats, pattern: Some(self.into()), first: 0 };
                return Self { runs: vec![run], tokens };
            }
        }
        Self { tokens, ..self }
    }

    /// Adds the tokens of `later`, which starts at `start`.
    pub fn append(&mut self, start: f64, later: Self) {
        let before = self.tokens;
        self.tokens = before.saturating_add(later.tokens);
        self.runs.extend(later.runs.into_iter().map(|run| Run {
            start: start + run.start,
            first: before.saturating_add(run.first),
            ..run
        }));
    }

    /// With every time multiplied by `factor`.
    pub fn stretched(&self, factor: f64) -> Self {
        let stretch = |run: &Run| Run {
            start: run.start * factor,
            period: run.period * factor,
            pattern: run.pattern.as_ref().map(|pattern| pattern.stretched(factor).into()),
            ..*run
        };
        Self { runs: self.runs.iter().map(stretch).collect(), tokens: self.tokens }
    }

    /// `token` counts from 0, and must be one that there is.
    pub fn time_of(&self, token: u64) -> f64 {
        let run = &self.runs[self.runs.partition_point(|run| run.first <= token) - 1];
        let (own, each) = (token - run.first, run.tokens_each());
        let within = run.pattern.as_ref().map_or(0.0, |pattern| pattern.time_of(own % each));
        run.start + (own / each) as f64 * run.period + within
    }

    /// How many tokens come at `time` or before it.
    pub fn tokens_by(&self, time: f64) -> u64 {
        let (mut low, mut high) = (0, self.tokens);
        while low < high {
            let middle = low.midpoint(high);
            if self.time_of(middle) <= time { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The tokens of its longest repeated pattern; 1 if they come evenly.
    pub fn burst(&self) -> u64 {
        let of_run = |run: &Run| if run.repeats > 1 { run.tokens_each() } else { 1 };
        self.runs.iter().map(of_run).max().unwrap_or(1)
    }

    /// The tokens at which each repetition opens and closes. It is furthest from any even pace at one of these.
    pub(crate) fn corners(&self) -> Vec<u64> {
        let mut corners = Vec::new();
        for run in &self.runs {
            let within = run.pattern.as_ref().map_or_else(|| vec![0], |pattern| pattern.corners());
            let mut repeats = vec![0, 1.min(run.repeats - 1), run.repeats - 1];
            repeats.dedup();
            for repeat in repeats {
                let first = run.first.saturating_add(repeat.saturating_mul(run.tokens_each()));
                corners.extend(within.iter().map(|token| first.saturating_add(*token)));
            }
        }
        thinned(corners, MAX_CORNERS)
    }
}

/// At most `most` of `tokens`, evenly chosen, with the first and the last.
pub(crate) fn thinned(tokens: Vec<u64>, most: usize) -> Vec<u64> {
    if tokens.len() <= most {
        return tokens;
    }
    (0..most).map(|at| tokens[at * (tokens.len() - 1) / (most - 1)]).collect()
}
