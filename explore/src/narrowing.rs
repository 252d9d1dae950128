//! Chooses how much of a design's arithmetic is made cheaper.
//!
//! Folded tables and shifts are taken if they cost nothing. Odd widths make the C++ harder to read, so they
//! must save something.

use nestfuse_program::{Function, Opcode};
use nestfuse_schedule::remark::{RemarkKind, counted};
use nestfuse_transform::{Narrowed, Narrowing, Refusal, Stage};

use crate::{
    appraisal::Appraisal,
    budget::TIE,
    exploration::{Candidate, Exploration},
};

/// A factor of up to three digits takes two adders, which are cheaper than a DSP.
const FEW_DIGITS: u32 = 3;
/// For a design that does not fit.
const MANY_DIGITS: u32 = 8;
/// The share of the area that odd widths must save.
const LEAST_SAVING: f64 = 0.02;

impl Exploration<'_, '_> {
    /// The last stage. Gives the appraisal of the finished design.
    pub fn choose_narrowing(&self, candidate: &mut Candidate) -> Result<Appraisal, Refusal> {
        if let Some(pinned) = self.pins.narrowing {
            candidate.design.narrowing = pinned;
            candidate.apply(Stage::Narrowing, self.subject)?;
            return Ok(self.appraise(&candidate.function));
        }
        let mut best = Trial {
            narrowing: Narrowing::default(),
            narrowed: Narrowed::default(),
            appraisal: self.appraise(&candidate.function),
            function: None,
        };
        let may_narrow =
            self.traits.is_hardware && self.explorer.rewrites.narrow && !self.pins.is_whole();
        if !may_narrow || !has_integers_or_tables(&candidate.function) {
            return Ok(best.appraisal);
        }
        let written = &candidate.function;
        let folding = Narrowing { tables: true, digits: FEW_DIGITS, ..Narrowing::default() };
        if self.traits.pipelines {
            self.improve(&mut best, written, folding, 0.0);
            let narrow = Narrowing { widths: true, bounds: true, ..best.narrowing };
            self.improve(&mut best, written, narrow, LEAST_SAVING);
        } else if !written.values.tables.is_empty() {
            // Bambu finds shifts and widths by itself.
            self.improve(&mut best, written, Narrowing { digits: 0, ..folding }, 0.0);
        }
        if self.traits.pipelines && self.budget.rank(&best.appraisal).overflows {
            let all = Narrowing { tables: true, digits: MANY_DIGITS, widths: true, bounds: true };
            self.improve(&mut best, written, all, 0.0);
        }
        if let Some(function) = best.function {
            let remark = RemarkKind::Rewritten.at(function.origin, describe(best.narrowed));
            candidate.account.remarks.push(remark);
            candidate.design.narrowing = best.narrowing;
            candidate.function = function;
        }
        Ok(best.appraisal)
    }

    /// Makes of `function` about what the last stage will, with no estimate.
    pub fn anticipate_narrowing(&self, function: &mut Function) {
        if self.explorer.rewrites.narrow && has_integers_or_tables(function) {
            Narrowing { tables: true, digits: FEW_DIGITS, widths: true, bounds: true }
                .attempt(function);
        }
    }

    /// Takes `narrowing` if it is no slower, and saves time, block RAM or the share `saving` of the area.
    fn improve(&self, best: &mut Trial, written: &Function, narrowing: Narrowing, saving: f64) {
        let mut function = written.clone();
        let narrowed = narrowing.attempt(&mut function);
        if narrowed == best.narrowed {
            return;
        }
        let (old, new) = (&best.appraisal, self.appraise(&function));
        let [before, after] = [old, &new].map(|own| self.explorer.target.area(own.estimate.own));
        let [overflowed, overflows] = [old, &new].map(|own| self.budget.rank(own).overflows);
        let gains = after <= before * (1.0 - saving)
            || new.estimate.own.dsp < old.estimate.own.dsp
            || new.block_rams() < old.block_rams()
            || new.cycles() < old.cycles() * (1.0 - TIE);
        let is_better = gains && new.cycles() <= old.cycles() * (1.0 + TIE);
        if if overflows == overflowed { is_better } else { overflowed } {
            *best = Trial { narrowing, narrowed, appraisal: new, function: Some(function) };
        }
    }
}

struct Trial {
    narrowing: Narrowing,
    narrowed: Narrowed,
    appraisal: Appraisal,
    /// `None` for the code as it was.
    function: Option<Function>,
}

fn has_integers_or_tables(function: &Function) -> bool {
    let mut found = !function.values.tables.is_empty();
    function.walk(&mut |node| found |= matches!(node.opcode(), Some(Opcode::Integer(_))));
    found
}

fn describe(Narrowed { cells, products, operations, stores }: Narrowed) -> String {
    let parts = [
        (cells, "load", "of a constant table folded"),
        (products, "product", "made of shifts and adds"),
        (operations, "operation", "narrowed"),
        (stores, "variable", "narrowed"),
    ];
    let taken = parts.into_iter().filter(|(count, ..)| *count > 0);
    let parts: Vec<String> =
        taken.map(|(count, noun, rest)| format!("{} {rest}", counted(count, noun))).collect();
    format!("cheaper arithmetic: {}", parts.join(", "))
}
