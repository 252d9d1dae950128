//! The terms of one buffer. Spans take room only once one differs from the rest, so floats have none.

use super::{Print, Span, Term};

pub struct Cells {
    prints: Vec<Print>,
    /// One for each cell, or none while all have `common`.
    spans: Vec<Span>,
    common: Span,
}

impl Default for Cells {
    fn default() -> Self {
        Self::new(Vec::new(), Span::UNBOUNDED)
    }
}

impl Cells {
    pub fn new(prints: Vec<Print>, common: Span) -> Self {
        Self { prints, spans: Vec::new(), common }
    }

    pub fn prints(&self) -> &[Print] {
        &self.prints
    }

    /// Leaves this many unwritten cells.
    pub fn reset(&mut self, count: usize) {
        self.prints.clear();
        self.prints.resize(count, Print::BLANK);
        self.spans.clear();
        self.common = Span::UNBOUNDED;
    }

    #[inline(always)]
    pub fn get(&self, address: usize) -> Option<Term> {
        let span = self.spans.get(address).copied().unwrap_or(self.common);
        Some(Term { print: *self.prints.get(address)?, span })
    }

    #[inline(always)]
    pub fn set(&mut self, address: usize, value: Term) {
        self.prints[address] = value.print;
        if self.spans.is_empty() && value.span != self.common {
            self.spans.resize(self.prints.len(), self.common);
        }
        if let Some(span) = self.spans.get_mut(address) {
            *span = value.span;
        }
    }
}
