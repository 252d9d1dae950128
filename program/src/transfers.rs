//! The accesses to some arrays, in the order in which a call makes them.
//!
//! The function is cut down to the loops and conditions around those accesses, and that is run. A long
//! innermost loop need not be run in full. Its expressions are affine in the counter once that moves in whole
//! periods of their divisors, so when two periods take the same branches, later ones repeat them, each moved on
//! by as much again, until the first condition changes its sign. Those periods are skipped, but for the last.

use rustc_hash::FxHashMap;

use crate::{
    Access, Atom, Cast, Condition, Expr, Extreme, Function, IntegerOp, Kind, Literal, Loop, MemRef,
    Node, Opcode, Operation, Operator, Origin, ValueId, Values, View,
};

/// The iterations that one run may take.
const MAX_ITERATIONS: u64 = 1 << 30;
/// The iterations, of the loop and those within it, that a period may have.
const MAX_PERIOD: i64 = 1 << 14;

#[derive(Clone, Copy)]
pub enum Event<'tree> {
    /// `array` is a position among those that are followed, and `cell` counts in row-major order.
    Access { node: &'tree Node, array: usize, cell: i64 },
    /// A period starts, which repeats the one before.
    Period,
    /// So many more periods like the one that has just ended are skipped.
    Skip(i64),
}

/// Why the accesses cannot be followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfollowed {
    /// Whether this happens, or to which cell, depends on data.
    Unknown(Origin),
    TooLong(Origin),
}

enum Item<'tree> {
    Access {
        node: &'tree Node,
        array: usize,
        cell: Expr,
    },
    Define {
        result: ValueId,
        extreme: Extreme,
        exprs: Vec<Expr>,
    },
    If {
        conditions: Vec<Condition>,
        sides: [Vec<Self>; 2],
    },
    For {
        source: &'tree Loop,
        lower: Vec<Expr>,
        upper: Vec<Expr>,
        body: Vec<Self>,
        period: Option<i64>,
    },
}

pub struct Transfers<'tree> {
    items: Vec<Item<'tree>>,
    origin: Origin,
    values: usize,
}

struct Slicer<'a> {
    values: &'a Values,
    /// The arrays that are followed, and their views, each with its position.
    arrays: FxHashMap<ValueId, usize>,
    /// Each value that does not depend on data, in terms of counters and extremes.
    known: FxHashMap<ValueId, Expr>,
    grain: Option<i64>,
}

impl<'tree> Transfers<'tree> {
    /// `given` are the values of some arguments. With a `grain`, periods of a multiple of it are skipped.
    pub fn of(
        function: &'tree Function,
        arrays: &[ValueId],
        given: &[(ValueId, i64)],
        grain: Option<i64>,
    ) -> Result<Self, Unfollowed> {
        let mut slicer = Slicer {
            values: &function.values,
            arrays: arrays.iter().copied().zip(0..).collect(),
            known: given.iter().map(|&(value, number)| (value, number.into())).collect(),
            grain,
        };
        let [block] = &function.blocks[..] else {
            return Err(Unfollowed::Unknown(function.origin));
        };
        let items = slicer.nodes(&block.nodes)?;
        Ok(Self { items, origin: function.origin, values: function.values.end().0 as usize })
    }

    pub fn run<Fault: From<Unfollowed>>(
        &self,
        visit: &mut dyn FnMut(Event<'tree>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let numbers = vec![0; self.values];
        Runner { visit, numbers, tests: None, fuel: MAX_ITERATIONS, origin: self.origin }
            .items(&self.items)
    }
}

impl Slicer<'_> {
    fn expr(&self, expr: &Expr) -> Option<Expr> {
        let is_known = !expr.mentions(|value| !self.known.contains_key(&value));
        is_known.then(|| expr.substitute(&|value| self.known.get(&value).cloned()))
    }

    fn exprs(&self, exprs: &[Expr]) -> Option<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn nodes<'tree>(&mut self, nodes: &'tree [Node]) -> Result<Vec<Item<'tree>>, Unfollowed> {
        let mut items = Vec::new();
        for node in nodes {
            items.extend(self.node(node)?);
        }
        // An extreme stays only for what follows it.
        let mut kept: Vec<Item> = Vec::new();
        for item in items.into_iter().rev() {
            let is_used = |result| kept.iter().any(|later| later.mentions(result));
            if !matches!(item, Item::Define { result, .. } if !is_used(result)) {
                kept.push(item);
            }
        }
        kept.reverse();
        Ok(kept)
    }

    fn node<'tree>(&mut self, node: &'tree Node) -> Result<Option<Item<'tree>>, Unfollowed> {
        let unknown = Unfollowed::Unknown(node.origin);
        Ok(match &node.kind {
            Kind::Load { access, .. } | Kind::Store { access, .. } => {
                let Some(&array) = self.arrays.get(&access.array) else { return Ok(None) };
                Some(Item::Access { node, array, cell: self.cell(access).ok_or(unknown)? })
            }
            &Kind::Index { result, extreme, ref exprs } => self.exprs(exprs).and_then(|exprs| {
                let only = exprs.first().filter(|first| exprs.len() == 1 && first.is_small());
                self.known.insert(result, only.cloned().unwrap_or_else(|| result.into()));
                only.is_none().then_some(Item::Define { result, extreme, exprs })
            }),
            Kind::If(branch) => {
                let sides = [self.nodes(&branch.then)?, self.nodes(&branch.otherwise)?];
                if sides.iter().all(Vec::is_empty) {
                    return Ok(None);
                }
                let known =
                    |own: &Condition| Some(Condition { expr: self.expr(&own.expr)?, ..*own });
                let conditions = branch.conditions.iter().map(known).collect::<Option<_>>();
                Some(Item::If { conditions: conditions.ok_or(unknown)?, sides })
            }
            Kind::For(affine) => {
                self.known.insert(affine.counter, affine.counter.into());
                let body = self.nodes(&affine.body)?;
                if body.is_empty() { None } else { Some(self.around(affine, body).ok_or(unknown)?) }
            }
            Kind::Operation(operation) => {
                let bodies = node.bodies().into_iter().map(|body| self.nodes(body));
                let holds_any =
                    bodies.collect::<Result<Vec<_>, _>>()?.iter().any(|own| !own.is_empty());
                if holds_any || !self.note(operation) {
                    return Err(unknown);
                }
                None
            }
        })
    }

    fn cell(&self, Access { array, subscripts }: &Access) -> Option<Expr> {
        let (offset, strides) = self.values[*array].as_memref().and_then(MemRef::static_layout)?;
        let scaled = self.exprs(subscripts)?.into_iter().zip(strides);
        Some(scaled.fold(offset.into(), |sum: Expr, (subscript, stride)| sum + subscript * stride))
    }

    /// `false` if it does something to a followed array that cannot be followed.
    fn note(&mut self, Operation { opcode, operands, results, .. }: &Operation) -> bool {
        let followed = operands.iter().find_map(|operand| self.arrays.get(operand).copied());
        match (opcode, followed) {
            (Opcode::View(View::Same | View::Reshaped), Some(array)) => {
                self.arrays.insert(results[0], array);
            }
            (Opcode::Dim | Opcode::Dealloc, _) => {}
            (_, Some(_)) => return false,
            (&Opcode::Constant(Literal::Integer(number)), _) => {
                self.known.insert(results[0], number.into());
            }
            _ => {
                let constant = |at: usize| self.known.get(operands.get(at)?)?.as_constant();
                let number = folded(opcode, [0, 1].map(constant)).filter(|&number| {
                    self.values[results[0]]
                        .bits()
                        .is_some_and(|bits| matches!(number >> (bits - 1), 0 | -1))
                });
                self.known.extend(number.map(|number| (results[0], number.into())));
            }
        }
        true
    }

    /// The loop, with the conditions that guard all of its body and do not change in it moved outside.
    fn around<'tree>(
        &self,
        source: &'tree Loop,
        mut body: Vec<Item<'tree>>,
    ) -> Option<Item<'tree>> {
        let mut outside = Vec::new();
        if let [Item::If { conditions, sides: [_, otherwise] }] = &mut body[..]
            && otherwise.is_empty()
        {
            let is_fixed = |own: &mut Condition| !own.expr.mentions(|used| used == source.counter);
            outside.extend(conditions.extract_if(.., is_fixed));
        }
        let period = self.grain.and_then(|grain| {
            let (period, length) = measure(&body, source.counter)?;
            let period = common_multiple(period, grain)?;
            (period.checked_mul(length)? <= MAX_PERIOD).then_some(period)
        });
        let (lower, upper) = (self.exprs(&source.lower)?, self.exprs(&source.upper)?);
        let item = Item::For { source, lower, upper, body, period };
        Some(match outside.is_empty() {
            true => item,
            false => Item::If { conditions: outside, sides: [vec![item], Vec::new()] },
        })
    }
}

impl Item<'_> {
    fn mentions(&self, value: ValueId) -> bool {
        let in_expr = |expr: &Expr| expr.mentions(|used| used == value);
        let in_item = |item: &Self| item.mentions(value);
        match self {
            Self::Access { cell, .. } => in_expr(cell),
            Self::Define { exprs, .. } => exprs.iter().any(in_expr),
            Self::If { conditions, sides } => {
                conditions.iter().any(|own| in_expr(&own.expr))
                    || sides.iter().flatten().any(in_item)
            }
            Self::For { lower, upper, body, .. } => {
                lower.iter().chain(upper).any(in_expr) || body.iter().any(in_item)
            }
        }
    }
}

/// The exact result of the arithmetic that sizes go through.
fn folded(opcode: &Opcode, operands: [Option<i64>; 2]) -> Option<i64> {
    match (opcode, operands) {
        (Opcode::Cast(Cast::Index | Cast::ExtSI), [number, _]) => number,
        (Opcode::Integer(operator), [Some(left), Some(right)]) => match operator {
            IntegerOp::AddI => left.checked_add(right),
            IntegerOp::SubI => left.checked_sub(right),
            IntegerOp::MulI => left.checked_mul(right),
            IntegerOp::DivSI => left.checked_div(right),
            _ => None,
        },
        _ => None,
    }
}

fn common_multiple(one: i64, other: i64) -> Option<i64> {
    let mut multiples = (1..=other.min(MAX_PERIOD)).map_while(|times| one.checked_mul(times));
    multiples.find(|multiple| multiple % other == 0)
}

/// A step of `counter` in which `expr` is affine.
fn period_of(expr: &Expr, counter: ValueId) -> Option<i64> {
    expr.terms().iter().try_fold(1, |period, (atom, _)| match atom {
        Atom::Binary(operator, left, right)
            if [left, right].iter().any(|side| side.mentions(|used| used == counter)) =>
        {
            let divisor = right.as_constant().filter(|&by| by > 0 && *operator != Operator::Mul)?;
            common_multiple(period, period_of(left, counter)?.checked_mul(divisor)?)
        }
        _ => Some(period),
    })
}

/// The period of `items` in `counter`, and the most iterations that one of their nests has.
fn measure(items: &[Item], counter: ValueId) -> Option<(i64, i64)> {
    let join = |(period, length): (i64, i64), next: Option<(i64, i64)>| {
        Some((common_multiple(period, next?.0)?, length.max(next?.1)))
    };
    let of_expr = |expr: &Expr| Some((period_of(expr, counter)?, 1));
    let of_item = |item: &Item| match item {
        Item::Access { cell, .. } => of_expr(cell),
        Item::Define { .. } => None,
        Item::If { conditions, sides } => (conditions.iter().map(|own| of_expr(&own.expr)))
            .chain(sides.iter().map(|side| measure(side, counter)))
            .try_fold((1, 1), join),
        Item::For { source, body, .. } => {
            let (period, length) = measure(body, counter)?;
            Some((period, length.checked_mul(source.constant_range()?.1.try_into().ok()?)?))
        }
    };
    items.iter().map(of_item).try_fold((1, 1), join)
}

/// The value of a condition's expression, and whether it is an equality.
type Test = (i64, bool);

/// For how many more periods a condition keeps its outcome, which was the same in the last two.
fn lasts((before, is_equality): Test, (now, _): Test) -> Option<i64> {
    let holds = |number: i64| if is_equality { number == 0 } else { number >= 0 };
    let change = now.checked_sub(before).filter(|_| holds(before) == holds(now))?;
    Some(match (now.signum(), change.signum()) {
        (1, -1) if is_equality => (now - 1) / change.checked_neg()?,
        (0 | 1, -1) => now / change.checked_neg()?,
        (-1, 1) => -(now + 1) / change,
        _ => i64::MAX,
    })
}

struct Runner<'a, 'tree, Fault> {
    visit: &'a mut dyn FnMut(Event<'tree>) -> Result<(), Fault>,
    numbers: Vec<i64>,
    /// Those of the period in hand.
    tests: Option<Vec<Test>>,
    fuel: u64,
    origin: Origin,
}

impl<'tree, Fault: From<Unfollowed>> Runner<'_, 'tree, Fault> {
    fn number(&self, expr: &Expr) -> Result<i64, Unfollowed> {
        let number = expr.evaluate(&|value| self.numbers[value.0 as usize]);
        number.ok_or(Unfollowed::Unknown(self.origin))
    }

    fn extreme(&self, extreme: Extreme, exprs: &[Expr]) -> Result<i64, Unfollowed> {
        let (pick, neutral): (fn(i64, i64) -> i64, _) = match extreme {
            Extreme::Least => (i64::min, i64::MAX),
            Extreme::Greatest => (i64::max, i64::MIN),
        };
        exprs.iter().try_fold(neutral, |picked, expr| Ok(pick(picked, self.number(expr)?)))
    }

    fn items(&mut self, items: &[Item<'tree>]) -> Result<(), Fault> {
        items.iter().try_for_each(|item| match item {
            &Item::Access { node, array, ref cell } => {
                let cell = self.number(cell)?;
                (self.visit)(Event::Access { node, array, cell })
            }
            Item::Define { result, extreme, exprs } => {
                self.numbers[result.0 as usize] = self.extreme(*extreme, exprs)?;
                Ok(())
            }
            Item::If { conditions, sides } => {
                let mut holds = true;
                for condition in conditions {
                    let number = self.number(&condition.expr)?;
                    self.tests
                        .iter_mut()
                        .for_each(|tests| tests.push((number, condition.equality)));
                    holds &= condition.holds_for(number);
                }
                self.items(&sides[usize::from(!holds)])
            }
            Item::For { source, lower, upper, body, period } => {
                let first = self.extreme(Extreme::Greatest, lower)?;
                let counted = first..self.extreme(Extreme::Least, upper)?;
                match period.filter(|_| self.tests.is_none()) {
                    Some(period) => self.in_periods(source, counted, body, period),
                    None => self.in_full(source, counted, body),
                }
            }
        })
    }

    fn in_full(
        &mut self,
        source: &Loop,
        counted: std::ops::Range<i64>,
        body: &[Item<'tree>],
    ) -> Result<(), Fault> {
        counted.step_by(source.step as usize).try_for_each(|number| {
            self.fuel = self.fuel.checked_sub(1).ok_or(Unfollowed::TooLong(self.origin))?;
            self.numbers[source.counter.0 as usize] = number;
            self.items(body)
        })
    }

    fn in_periods(
        &mut self,
        source: &Loop,
        std::ops::Range { mut start, end }: std::ops::Range<i64>,
        body: &[Item<'tree>],
        period: i64,
    ) -> Result<(), Fault> {
        let stride = period.saturating_mul(source.step);
        let mut previous: Option<Vec<Test>> = None;
        while end.saturating_sub(start) / stride > 2 {
            (self.visit)(Event::Period)?;
            self.tests = Some(Vec::new());
            self.in_full(source, start..start + stride, body)?;
            start += stride;
            let tests = self.tests.take().unwrap_or_default();
            let alike =
                previous.filter(|earlier| earlier.len() == tests.len()).and_then(|earlier| {
                    let mut pairs = earlier.into_iter().zip(&tests);
                    let left = end.saturating_sub(start) / stride;
                    pairs.try_fold(left, |least, (before, &now)| {
                        Some(least.min(lasts(before, now)?))
                    })
                });
            previous = Some(tests);
            if let Some(skipped @ 1..) = alike.map(|periods| periods - 1) {
                (self.visit)(Event::Skip(skipped))?;
                (start, previous) = (start + skipped * stride, None);
            }
        }
        self.in_full(source, start..end, body)
    }
}
