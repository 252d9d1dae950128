//! Makes a [`Graph`] by running scripts on symbols, in time that is linear in the copies of their steps.
//!
//! It does what the tool's front end does: it unrolls, decides what conditions it can from the ranges of the
//! counters, takes both arms of the others under guards, and makes one operation of equal ones.

mod arithmetic;
mod cells;

use nestfuse_program::{Condition, Literal, Opcode, Operator, Origin, ValueId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    graph::{ALWAYS, Graph, Level, Op, OpId},
    guards::GuardId,
    index::{Index, Range, UNBOUNDED},
    script::{Action, Header, Operand, Script, Step},
};
use crate::Unit;
use cells::Cells;

/// After so many steps no more copies are made.
const MAX_STEPS: usize = 2_000_000;

/// What is known of an operation's result.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Known {
    Nothing,
    /// An integer, as a sum of symbols.
    Index(Index),
    /// A float that is a constant, which may have been left uncomputed.
    Float(Option<f64>),
}

/// What makes two operations equal.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Literal(Literal),
    Index(Index),
    Test(Index, bool),
    Binary(Operator, Index, Index),
    Gate(SmallVec<[OpId; 3]>),
    Computed(Opcode, u32, SmallVec<[OpId; 3]>),
}

pub struct Expander {
    graph: Graph,
    /// For each operation.
    known: Vec<Known>,
    numbers: FxHashMap<Key, OpId>,
    /// The operation that gives each value, in the copy that is being made.
    values: FxHashMap<ValueId, OpId>,
    cells: Cells,
    /// The symbols that count the iterations of loops.
    counters: Vec<OpId>,
    guard: GuardId,
    origin: Origin,
    /// For code between the levels of a nest, how many of them it stands in.
    between: Option<usize>,
    regroups_floats: bool,
    steps: usize,
}

impl Expander {
    pub fn new(regroups_floats: bool) -> Self {
        Self {
            graph: Graph::default(),
            known: Vec::new(),
            numbers: FxHashMap::default(),
            values: FxHashMap::default(),
            cells: Cells::default(),
            counters: Vec::new(),
            guard: GuardId::ALWAYS,
            origin: Origin::default(),
            between: None,
            regroups_floats,
            steps: 0,
        }
    }

    /// Only what is stored or carried is kept.
    pub fn finish(mut self) -> Graph {
        self.graph.settle(self.regroups_floats);
        self.graph
    }

    /// Keeps the operations that give `values` too.
    pub fn keep(&mut self, values: impl IntoIterator<Item = ValueId>) {
        for op in values.into_iter().filter_map(|value| self.values.get(&value)) {
            self.graph.ops[*op].is_live |= self.known[*op] == Known::Nothing;
        }
    }

    /// A symbol for the iterations of a loop: of one of the pipeline's, outermost first, or of one around it.
    pub fn iterations(&mut self, trips: Option<u64>, is_flattened: bool) -> Index {
        let end = trips.and_then(|trips| i64::try_from(trips).ok()).unwrap_or(UNBOUNDED.1);
        self.counter(trips, is_flattened, (0, (end - 1).max(0)))
    }

    /// The same for a loop of which it is not known where it starts.
    pub fn unplaced_iterations(&mut self, trips: Option<u64>, is_flattened: bool) -> Index {
        self.counter(trips, is_flattened, UNBOUNDED)
    }

    fn counter(&mut self, trips: Option<u64>, is_flattened: bool, range: Range) -> Index {
        let counter = self.push(Op::new(self.origin, Unit::Wire, []), Known::Nothing);
        if is_flattened {
            self.graph.ops[counter].varies = 1 << self.graph.levels.len().min(62);
            self.graph.levels.push(Level { counter, trips });
        }
        let symbol = self.graph.forms.symbol(counter, range);
        self.counters.push(counter);
        self.known[counter] = Known::Index(symbol);
        symbol
    }

    pub fn bind(&mut self, value: ValueId, index: Index) {
        let op = self.op_of(index);
        self.values.insert(value, op);
    }

    /// Gives the counter of a loop with so many `copies` of its body the value that it has in the first.
    pub fn enter(&mut self, header: &Header, copies: u32, is_flattened: bool) {
        self.origin = header.origin;
        let first = self.first(header);
        let trips = header.trips.map(|trips| trips.div_ceil(copies.into()));
        let iterations = self.iterations(trips, is_flattened);
        let step = header.step.saturating_mul(copies.into());
        let counter = self.graph.forms.sum(first, iterations, step);
        self.bind(header.counter, counter);
    }

    /// Gives each of the `iter_args` of one of the pipeline's loops a register.
    pub fn open_registers(&mut self, header: &Header) -> Vec<OpId> {
        let registers = header.carried.iter().map(|variable| {
            let initial = self.operand(&variable.initial);
            let read = Op { varies: ALWAYS, ..Op::new(header.origin, Unit::Wire, [initial]) };
            let register = self.push(Op { value: Some(variable.argument), ..read }, Known::Nothing);
            self.values.insert(variable.argument, register);
            register
        });
        registers.collect()
    }

    /// Ends an iteration of a loop whose registers are open.
    pub fn close_registers(&mut self, header: &Header, registers: Vec<OpId>) {
        for (variable, register) in header.carried.iter().zip(registers) {
            let next = self.operand(&variable.next);
            self.values.insert(variable.result, next);
            self.graph.ops[next].is_live = true;
            self.graph.carried.push((register, next));
        }
    }

    /// How many loops of the pipeline have been entered.
    pub fn depth(&self) -> usize {
        self.graph.levels.len()
    }

    /// Runs code that stands between the levels of a flattened nest, in `depth` of them. No value is forwarded
    /// through memory to the code of another level.
    pub fn run_between(&mut self, script: &Script, depth: usize) {
        if !script.is_empty() {
            self.cells.forget_all();
            self.between = Some(depth);
            self.run(script);
            self.between = None;
            self.cells.forget_all();
        }
    }

    /// A guard of which nothing is known.
    pub fn unknown_guard(&mut self) -> GuardId {
        let test = Op { varies: ALWAYS, ..Op::new(self.origin, Unit::Wire, []) };
        let test = self.push(test, Known::Nothing);
        self.graph.guards.arms(GuardId::ALWAYS, test)[0]
    }

    pub fn run_under(&mut self, guard: GuardId, script: &Script) {
        let outer = std::mem::replace(&mut self.guard, guard);
        self.run(script);
        self.guard = outer;
    }

    /// Runs so many copies of the body of a loop that has been entered. Each hands its `iter_args` to the next.
    pub fn run_copies(&mut self, header: &Header, body: &Script, copies: u64) {
        let first = self.index_of_value(header.counter);
        for copy in 0..copies {
            if self.steps > MAX_STEPS {
                self.graph.is_cut_short = true;
                break;
            }
            if copy > 0 {
                let nexts: SmallVec<[OpId; 4]> =
                    header.carried.iter().map(|variable| self.operand(&variable.next)).collect();
                self.values.extend(header.carried.iter().map(|own| own.argument).zip(nexts));
            }
            let counter = self.graph.forms.sum(first, header.step.into(), copy as i64);
            self.bind(header.counter, counter);
            self.run(body);
        }
    }

    pub fn run(&mut self, script: &Script) {
        self.steps += 1 + script.len();
        for Step { origin, action } in script {
            self.origin = *origin;
            match action {
                Action::Name(value, operand) => {
                    let op = self.operand(operand);
                    self.values.insert(*value, op);
                }
                Action::Extreme(result, extreme, exprs) => self.extreme(*result, *extreme, exprs),
                Action::Load(result, place) => {
                    let op = self.load(*result, place);
                    self.values.insert(*result, op);
                }
                Action::Store(value, place) => {
                    let value = self.operand(value);
                    self.store(value, place);
                }
                Action::Compute(computation) => {
                    let op = self.compute(computation);
                    self.values.extend(computation.results.iter().map(|&result| (result, op)));
                }
                Action::Branch { conditions, arms, merges } => {
                    self.branch(conditions, arms, merges)
                }
                Action::Repeat { header, body } => self.repeat(header, body),
            }
        }
    }

    fn first(&mut self, header: &Header) -> Index {
        match &header.first {
            Some(first) => self.index(first),
            None => {
                let bound = self.push(Op::new(self.origin, Unit::Wire, []), Known::Nothing);
                self.index_of(bound)
            }
        }
    }

    fn repeat(&mut self, header: &Header, body: &Script) {
        let first = self.first(header);
        self.bind(header.counter, first);
        for variable in &header.carried {
            let initial = self.operand(&variable.initial);
            self.values.insert(variable.argument, initial);
        }
        let copies = header.trips.unwrap_or(1);
        self.run_copies(header, body, copies);
        for variable in &header.carried {
            let last = self.operand(if copies == 0 { &variable.initial } else { &variable.next });
            self.values.insert(variable.result, last);
        }
    }

    fn branch(
        &mut self,
        conditions: &[Condition],
        arms: &[Script; 2],
        merges: &[(ValueId, [Operand; 2])],
    ) {
        let origin = self.origin;
        let mut tests: SmallVec<[OpId; 3]> = SmallVec::new();
        let mut is_refuted = false;
        for condition in conditions {
            let index = self.index(&condition.expr);
            match self.graph.forms.decide(index, condition.equality) {
                Some(holds) => is_refuted |= !holds,
                None => tests.push(self.test(index, condition.equality)),
            }
        }
        if is_refuted || tests.is_empty() {
            let side = usize::from(is_refuted);
            self.run(&arms[side]);
            for (result, operands) in merges {
                let op = self.operand(&operands[side]);
                self.values.insert(*result, op);
            }
            return;
        }
        tests.extend(self.graph.guards.test(self.guard));
        let test = if let [only] = tests[..] { only } else { self.gate(tests) };
        let guards = self.graph.guards.arms(self.guard, test);
        guards.into_iter().zip(arms).for_each(|(guard, arm)| self.run_under(guard, arm));
        self.origin = origin;
        for (result, [then, otherwise]) in merges {
            let [then, otherwise] = [then, otherwise].map(|arm| self.operand(arm));
            let op = self.select(test, then, otherwise);
            self.graph.ops[op].value.get_or_insert(*result);
            self.values.insert(*result, op);
        }
    }

    fn select(&mut self, test: OpId, then: OpId, otherwise: OpId) -> OpId {
        if then == otherwise {
            return then;
        }
        let op = self.gate([test, then, otherwise].into());
        let values = [then, otherwise].map(|arm| self.graph.ops[arm].value);
        self.graph.ops[op].value = values[0].or(values[1]);
        op
    }

    fn gate(&mut self, inputs: SmallVec<[OpId; 3]>) -> OpId {
        let origin = self.origin;
        self.shared(Key::Gate(inputs.clone()), Known::Nothing, |_| {
            Op::new(origin, Unit::Logic, inputs)
        })
    }

    fn operand(&mut self, operand: &Operand) -> OpId {
        match operand {
            Operand::Value(value) => self.op_of_value(*value),
            Operand::Literal(literal) => self.literal(*literal),
            Operand::Index(expr) => {
                let index = self.index(expr);
                self.op_of(index)
            }
        }
    }

    /// A value that no step has given comes from outside.
    fn op_of_value(&mut self, value: ValueId) -> OpId {
        if let Some(&op) = self.values.get(&value) {
            return op;
        }
        let outside = Op { value: Some(value), ..Op::new(self.origin, Unit::Wire, []) };
        let op = self.push(outside, Known::Nothing);
        self.values.insert(value, op);
        op
    }

    fn literal(&mut self, literal: Literal) -> OpId {
        let origin = self.origin;
        match literal {
            Literal::Integer(number) => self.op_of(number.into()),
            _ => self.shared(Key::Literal(literal), Known::Float(literal.as_float()), |_| {
                Op::new(origin, Unit::Wire, [])
            }),
        }
    }

    /// The operation that has this key, which is made if there is none.
    fn shared(&mut self, key: Key, known: Known, make: impl FnOnce(&Graph) -> Op) -> OpId {
        let next = self.graph.ops.len();
        let op = *self.numbers.entry(key).or_insert(next);
        if op == next {
            self.push(make(&self.graph), known);
        }
        op
    }

    fn push(&mut self, op: Op, known: Known) -> OpId {
        let depth = self.between.unwrap_or(self.depth());
        self.graph.ops.push(Op { is_between: self.between.is_some(), depth, ..op });
        self.known.push(known);
        self.graph.ops.len() - 1
    }
}
