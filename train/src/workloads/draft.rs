//! A workload while it is drawn: its sizes, its type, and the spellings of its sums.

use rand::{
    Rng,
    seq::{IndexedRandom, SliceRandom},
};
use rand_chacha::ChaCha8Rng;

use super::{
    expression::{Array, Cell, Element, Expression, Operator},
    kernel::{Kernel, Loop},
};

/// How an author rounds sizes.
#[derive(Clone, Copy)]
enum Rounding {
    Decimal,
    PowerOfTwo,
    Multiple(i64),
    Prime,
}

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    /// One nest starts the sums, and another adds.
    StartApart,
    StartInside,
    /// A row of sums is started, and the last kept loop runs inside the summed ones.
    ByRows,
    Carried,
}

pub struct Sum {
    pub into: Cell,
    /// Without one, it goes on from what the cell holds.
    pub start: Option<Expression>,
    pub operator: Operator,
    pub term: Expression,
    /// What the cell finally holds. A load of `into` gives the total.
    pub finish: Option<Expression>,
}

impl Sum {
    pub fn new(into: Cell, term: Expression) -> Self {
        let start = Some(into.array.element.constant(0.0));
        Self { into, start, operator: Operator::ADD, term, finish: None }
    }

    pub fn onto(into: Cell, operator: Operator, term: Expression) -> Self {
        Self { into, start: None, operator, term, finish: None }
    }

    fn step(&self, total: Expression) -> Expression {
        self.operator.of([total, self.term.clone()])
    }
}

pub struct Draft<'a> {
    random: &'a mut ChaCha8Rng,
    pub kernel: Kernel,
    /// That of the inputs.
    pub element: Element,
    rounding: Rounding,
    spelling: Spelling,
}

pub fn log_uniform(random: &mut impl Rng, least: f64, most: f64) -> f64 {
    random.random_range(least.ln()..=most.ln()).exp()
}

pub fn weighted<Choice: Copy>(random: &mut impl Rng, choices: &[(Choice, u32)]) -> Choice {
    choices.choose_weighted(random, |choice| choice.1).expect("some weight is positive").0
}

impl Rounding {
    fn draw(random: &mut impl Rng) -> Self {
        use Rounding::{Decimal, Multiple, PowerOfTwo, Prime};
        weighted(
            random,
            &[(Decimal, 35), (PowerOfTwo, 37), (Multiple(8), 16), (Multiple(7), 8), (Prime, 4)],
        )
    }

    fn round(self, size: f64) -> i64 {
        let multiple = |unit: i64| (size / unit as f64).round().max(1.0) as i64 * unit;
        let is_prime = |number: &i64| (2..=number.isqrt()).all(|factor| number % factor != 0);
        match self {
            Self::Decimal => multiple(if size < 500.0 { 10 } else { 100 }),
            Self::PowerOfTwo => 1 << size.log2().round() as u32,
            Self::Multiple(unit) => multiple(unit),
            Self::Prime => (size as i64..).find(is_prime).expect("there is no last prime"),
        }
    }
}

impl Spelling {
    fn draw(random: &mut impl Rng) -> Self {
        use Spelling::{ByRows, Carried, StartApart, StartInside};
        weighted(random, &[(StartApart, 35), (StartInside, 35), (ByRows, 10), (Carried, 20)])
    }
}

impl<'a> Draft<'a> {
    pub fn new(random: &'a mut ChaCha8Rng, element: Element) -> Self {
        let (rounding, spelling) = (Rounding::draw(random), Spelling::draw(random));
        Self { random, kernel: Kernel::default(), element, rounding, spelling }
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.random.random_bool(share)
    }

    pub fn pick<Choice: Clone>(&mut self, choices: &[Choice]) -> Choice {
        choices.choose(self.random).expect("there is a choice").clone()
    }

    pub fn percent(&mut self) -> u32 {
        self.random.random_range(0..100)
    }

    /// A round number from about `least` to about `most`.
    pub fn size(&mut self, least: i64, most: i64) -> i64 {
        let rounding = if self.chance(0.85) { self.rounding } else { Rounding::draw(self.random) };
        rounding.round(log_uniform(self.random, least as f64, most as f64))
    }

    pub fn size_near(&mut self, size: i64) -> i64 {
        self.size((size / 2).clamp(8, 1000), (size * 2).clamp(16, 2000))
    }

    pub fn input(&mut self, shape: &[i64]) -> Array {
        self.kernel.argument(shape, self.element)
    }

    /// For sums of inputs.
    pub fn temporary(&mut self, shape: &[i64]) -> Array {
        self.kernel.temporary(shape, self.element.wide())
    }

    /// A constant, or a scalar argument.
    pub fn factor(&mut self) -> Expression {
        let element = self.element.wide();
        let constants = if element.is_float() { [0.3, 0.7, 1.25] } else { [3.0, 5.0, 11.0] };
        if self.chance(0.5) {
            self.kernel.number(element)
        } else {
            element.constant(self.pick(&constants))
        }
    }

    /// Takes `sums` over `summed` at each point of `kept`, mostly in the author's usual spelling.
    pub fn sums(&mut self, kept: &[Loop], summed: &[Loop], sums: &[Sum]) {
        let spelling = if self.chance(0.8) { self.spelling } else { Spelling::draw(self.random) };
        let (outer, inner) = match spelling {
            Spelling::Carried => return self.carried_sums(kept, summed, sums),
            Spelling::StartInside => kept.split_at(kept.len()),
            Spelling::ByRows => kept.split_at(kept.len().saturating_sub(1)),
            Spelling::StartApart => kept.split_at(0),
        };
        let mut order = [inner, summed].concat();
        if spelling == Spelling::ByRows {
            order.rotate_left(inner.len());
        } else if spelling == Spelling::StartApart && order.len() < 4 && self.chance(0.2) {
            order.shuffle(self.random);
        }
        self.kernel.open(outer);
        self.stores(inner, sums, |sum| sum.start.clone());
        self.stores(&order, sums, |sum| Some(sum.step(sum.into.read())));
        self.stores(inner, sums, |sum| sum.finish.clone());
        self.kernel.close(outer.len());
    }

    /// One sum within the open loops, whose counters its bounds may name.
    pub fn inner_sum(&mut self, summed: Loop, sum: Sum) {
        self.sums(&[], &[summed], &[sum]);
    }

    fn stores(&mut self, loops: &[Loop], sums: &[Sum], value: fn(&Sum) -> Option<Expression>) {
        let stores: Vec<_> = sums.iter().filter_map(|sum| Some((&sum.into, value(sum)?))).collect();
        if !stores.is_empty() {
            self.kernel.open(loops);
            stores.into_iter().for_each(|(cell, value)| self.kernel.store(cell, value));
            self.kernel.close(loops.len());
        }
    }

    fn carried_sums(&mut self, kept: &[Loop], summed: &[Loop], sums: &[Sum]) {
        self.kernel.open(kept);
        let start = |sum: &Sum| {
            sum.start.clone().unwrap_or_else(|| sum.into.read()).to(sum.into.array.element)
        };
        let step = |totals: Vec<Expression>| {
            sums.iter().zip(totals).map(|(sum, total)| sum.step(total)).collect()
        };
        let totals = self.kernel.carry(summed, sums.iter().map(start).collect(), &step);
        for (sum, total) in sums.iter().zip(totals) {
            let finished = sum.finish.as_ref().map(|finish| finish.replacing(&sum.into, &total));
            self.kernel.store(&sum.into, finished.unwrap_or(total));
        }
        self.kernel.close(kept.len());
    }
}
