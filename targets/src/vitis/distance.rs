//! After how many iterations of a flattened nest a load may name the cell that a store named.
//!
//! As the tool does, it takes each dimension in which the two subscripts differ by a constant as an equation in
//! the steps of the counters. Any other dimension says nothing, unless ranges or strides keep the two apart.

use smallvec::SmallVec;

use super::{
    graph::{Graph, OpId},
    index::{FormId, Index},
};

/// The trips of a loop whose bounds are not constant.
const MANY_TRIPS: u64 = 1 << 24;
/// After so many tries, the next iteration is assumed.
const MAX_TRIES: u32 = 1024;

type Numbers = SmallVec<[i128; 6]>;

struct System {
    /// For each equation, the factor of each level's step.
    factors: SmallVec<[Numbers; 3]>,
    /// The longest step of each level.
    reaches: Numbers,
    tries: u32,
}

impl Graph {
    pub fn factor(&self, form: FormId, symbol: OpId) -> i64 {
        self.forms[form].terms.iter().find(|term| term.0 == symbol).map_or(0, |term| term.1)
    }

    /// Whether the indices change with nothing but multiples of the counters.
    pub fn is_linear(&self, indices: impl IntoIterator<Item = Index>) -> bool {
        let mut terms = indices.into_iter().flat_map(|index| &self.forms[index.form].terms);
        terms.all(|&(symbol, _)| {
            self.ops[symbol].varies == 0 || self.levels.iter().any(|level| level.counter == symbol)
        })
    }

    /// `None` if `load` never names a cell that `store` named in an earlier iteration of a loop around both.
    pub fn distance(&self, store: OpId, load: OpId) -> Option<f64> {
        let [written, read] = [store, load].map(|at| self.cell_of(at));
        let shared = self.ops[store].depth.min(self.ops[load].depth);
        let reaches = self.levels.iter().map(|level| level.trips.unwrap_or(MANY_TRIPS));
        let reaches = reaches.map(|trips| i128::from(trips.clamp(1, MANY_TRIPS)) - 1).collect();
        let mut system = System { factors: SmallVec::new(), reaches, tries: 0 };
        let mut gaps = Numbers::new();
        for (&ours, &theirs) in written.subscripts.iter().zip(&read.subscripts) {
            if ours.form == theirs.form && self.is_linear([ours]) {
                let factors = self.levels.iter().map(|level| self.factor(ours.form, level.counter));
                system.factors.push(factors.map(i128::from).collect());
                gaps.push(i128::from(ours.offset) - i128::from(theirs.offset));
            } else if !self.forms.may_be_equal(ours, theirs) {
                return None;
            }
        }
        let carried = (0..shared).filter_map(|level| system.nearest(level, true, &gaps));
        carried.reduce(f64::min).map(|distance| distance.max(1.0))
    }
}

impl System {
    /// The least flattened step of the levels from `level` inwards that closes `gaps`. If the level `leads`,
    /// it must go forwards.
    fn nearest(&mut self, level: usize, leads: bool, gaps: &Numbers) -> Option<f64> {
        let Some(&reach) = self.reaches.get(level) else {
            return gaps.iter().all(|&gap| gap == 0).then_some(0.0);
        };
        let mut steps = (if leads { 1 } else { -reach }, reach);
        for (factors, &gap) in self.factors.iter().zip(gaps) {
            let inner = factors.iter().zip(&self.reaches).skip(level + 1);
            let slack: i128 = inner.map(|(factor, reach)| factor.abs() * reach).sum();
            let factor = factors[level].abs();
            if factor == 0 && gap.abs() > slack {
                return None;
            } else if factor != 0 {
                let gap = gap * factors[level].signum();
                steps.0 = steps.0.max(-(slack - gap).div_euclid(factor));
                steps.1 = steps.1.min((slack + gap).div_euclid(factor));
            }
        }
        if self.factors.iter().all(|factors| factors[level] == 0) {
            steps.1 = steps.1.min(steps.0);
        }
        let stride: f64 = self.reaches[level + 1..].iter().map(|&own| (own + 1) as f64).product();
        (steps.0..=steps.1).find_map(|step| {
            self.tries += 1;
            if self.tries > MAX_TRIES {
                return Some(f64::NEG_INFINITY);
            }
            let equations = gaps.iter().zip(&self.factors);
            let left = equations.map(|(gap, factors)| gap - factors[level] * step).collect();
            Some(step as f64 * stride + self.nearest(level + 1, false, &left)?)
        })
    }
}
