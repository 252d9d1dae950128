//! Indices as a constant plus a linear form in symbols, which are operations of the graph.
//!
//! Forms are numbered, so the copies of an unrolled body differ only in their constants, and are compared
//! and hashed in constant time.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::graph::OpId;

/// The least and the greatest value.
pub type Range = (i64, i64);
pub const UNBOUNDED: Range = (-(1 << 48), 1 << 48);

type Terms = SmallVec<[(OpId, i64); 3]>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FormId(u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Index {
    pub form: FormId,
    pub offset: i64,
}

#[derive(Default)]
pub struct Form {
    /// Symbols in rising order, each with its factor.
    pub terms: Terms,
    /// The greatest common divisor of the factors; 0 if there are none.
    pub divisor: i64,
    range: Range,
}

pub struct Forms {
    /// The first has no terms.
    all: Vec<Form>,
    numbers: FxHashMap<Terms, FormId>,
    sums: FxHashMap<(FormId, FormId, i64), FormId>,
    ranges: FxHashMap<OpId, Range>,
}

pub fn gcd(one: i64, other: i64) -> i64 {
    if other == 0 { one.saturating_abs() } else { gcd(other, one.wrapping_rem(other)) }
}

impl From<i64> for Index {
    fn from(offset: i64) -> Self {
        Self { form: FormId::default(), offset }
    }
}

impl Index {
    pub fn as_constant(self) -> Option<i64> {
        (self.form == FormId::default()).then_some(self.offset)
    }
}

impl Default for Forms {
    fn default() -> Self {
        let (numbers, sums, ranges) = Default::default();
        Self { all: vec![Form::default()], numbers, sums, ranges }
    }
}

impl std::ops::Index<FormId> for Forms {
    type Output = Form;

    fn index(&self, form: FormId) -> &Form {
        &self.all[form.0 as usize]
    }
}

impl Forms {
    pub fn symbol(&mut self, symbol: OpId, range: Range) -> Index {
        self.ranges.insert(symbol, range);
        Index { form: self.number(smallvec![(symbol, 1)]), offset: 0 }
    }

    fn number(&mut self, terms: Terms) -> FormId {
        if terms.is_empty() {
            return FormId::default();
        }
        *self.numbers.entry(terms).or_insert_with_key(|terms| {
            let mut form = Form { terms: terms.clone(), ..Form::default() };
            for &(symbol, factor) in terms {
                let (least, most) = self.ranges[&symbol];
                let [one, other] = [least, most].map(|end| end.saturating_mul(factor));
                form.range.0 = form.range.0.saturating_add(one.min(other));
                form.range.1 = form.range.1.saturating_add(one.max(other));
                form.divisor = gcd(form.divisor, factor);
            }
            self.all.push(form);
            FormId(self.all.len() as u32 - 1)
        })
    }

    /// `one + other * factor`.
    pub fn sum(&mut self, one: Index, other: Index, factor: i64) -> Index {
        let offset = one.offset.wrapping_add(other.offset.wrapping_mul(factor));
        let key = (one.form, other.form, factor);
        let form = if other.as_constant().is_some() {
            one.form
        } else if let Some(&form) = self.sums.get(&key) {
            form
        } else {
            let mut terms = self[one.form].terms.clone();
            for &(symbol, own) in &self[other.form].terms {
                let scaled = own.wrapping_mul(factor);
                match terms.binary_search_by_key(&symbol, |term| term.0) {
                    Ok(at) => terms[at].1 = terms[at].1.wrapping_add(scaled),
                    Err(at) => terms.insert(at, (symbol, scaled)),
                }
            }
            terms.retain(|term| term.1 != 0);
            let form = self.number(terms);
            self.sums.insert(key, form);
            form
        };
        Index { form, offset }
    }

    pub fn range(&self, index: Index) -> Range {
        let (least, most) = self[index.form].range;
        (least.saturating_add(index.offset), most.saturating_add(index.offset))
    }

    /// `index` as `whole * divisor + rest`, with as much as can be in `whole`. The divisor is positive.
    pub fn split(&mut self, index: Index, divisor: i64) -> [Index; 2] {
        let (mut whole, rest): (Terms, Terms) =
            self[index.form].terms.iter().copied().partition(|term| term.1 % divisor == 0);
        whole.iter_mut().for_each(|term| term.1 /= divisor);
        [
            Index { form: self.number(whole), offset: index.offset.div_euclid(divisor) },
            Index { form: self.number(rest), offset: index.offset.rem_euclid(divisor) },
        ]
    }

    /// Whether `index == 0`, or `index >= 0`, if that is the same for all values of its symbols.
    pub fn decide(&self, index: Index, equality: bool) -> Option<bool> {
        let (least, most) = self.range(index);
        if !equality {
            (least >= 0 || most < 0).then_some(least >= 0)
        } else if self.may_be_equal(index, 0.into()) {
            (least == most).then_some(true)
        } else {
            Some(false)
        }
    }

    /// Whether two indices may be equal if their symbols are free to differ.
    pub fn may_be_equal(&self, one: Index, other: Index) -> bool {
        let [ours, theirs] = [one, other].map(|index| self.range(index));
        let step = gcd(self[one.form].divisor, self[other.form].divisor);
        ours.0 <= theirs.1
            && theirs.0 <= ours.1
            && (step == 0 || one.offset.wrapping_sub(other.offset) % step == 0)
    }

    /// Whether two indices may be equal at one point.
    pub fn may_meet(&self, one: Index, other: Index) -> bool {
        if one.form == other.form { one == other } else { self.may_be_equal(one, other) }
    }
}
