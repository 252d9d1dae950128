//! Loop-free code, with its unrolled loops, in a form that needs no function at hand.
//!
//! Indices and constants are resolved, and compound operations spelled out, once. A [`Graph`](super::graph::Graph)
//! is then made by running the script, as often as its loops ask.

use std::rc::Rc;

use nestfuse_program::{
    Access, Cast, Condition, Expansion, Expr, Extreme, Kind, Literal, Loop, Node, Opcode,
    Operation, Origin, Type, ValueId, Values, Widths,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::memory::Memory;
use crate::{Unit, model::Reader};

pub type Script = Vec<Step>;

pub struct Step {
    pub origin: Origin,
    pub action: Action,
}

pub enum Operand {
    Value(ValueId),
    Literal(Literal),
    Index(Expr),
}

pub enum Action {
    /// Gives a value another name.
    Name(ValueId, Operand),
    Extreme(ValueId, Extreme, Vec<Expr>),
    Load(ValueId, Place),
    Store(Operand, Place),
    Compute(Computation),
    Branch {
        conditions: Vec<Condition>,
        arms: [Script; 2],
        merges: Vec<(ValueId, [Operand; 2])>,
    },
    /// An unrolled loop.
    Repeat {
        header: Header,
        body: Script,
    },
}

pub struct Place {
    pub memory: Rc<Memory>,
    pub subscripts: Vec<Expr>,
}

pub struct Computation {
    pub opcode: Opcode,
    pub operands: Vec<Operand>,
    pub results: SmallVec<[ValueId; 1]>,
    /// It works on 64-bit floats.
    pub double: bool,
    /// The bits of the result's type, and those that hardware needs of the first two operands.
    pub bits: u32,
    pub operand_bits: [u32; 2],
    /// It must run even if nothing uses its results.
    pub has_effect: bool,
}

/// A loop without its body.
pub struct Header {
    pub origin: Origin,
    pub counter: ValueId,
    /// `None` unless one expression gives it.
    pub first: Option<Expr>,
    pub step: i64,
    pub trips: Option<u64>,
    pub carried: Vec<Variable>,
}

/// One of a loop's `iter_args`.
pub struct Variable {
    pub initial: Operand,
    pub argument: ValueId,
    pub next: Operand,
    pub result: ValueId,
}

pub struct Compiler<'a> {
    reader: Reader<'a>,
    widths: Widths<'a>,
    /// The constants that have been met.
    literals: FxHashMap<ValueId, Literal>,
    memories: FxHashMap<ValueId, Rc<Memory>>,
}

impl<'a> Compiler<'a> {
    /// For parts of `nodes`.
    pub fn new(reader: Reader<'a>, nodes: &[Node]) -> Self {
        let widths = Widths::of(nodes, reader.values, reader.indices);
        let mut compiler =
            Self { reader, widths, literals: FxHashMap::default(), memories: FxHashMap::default() };
        nestfuse_program::walk(nodes, &mut |node| {
            if let (Some(&Opcode::Constant(literal)), [result]) =
                (node.opcode(), &node.results()[..])
            {
                compiler.literals.insert(**result, literal);
            }
        });
        compiler
    }

    pub fn script<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Script {
        let mut script = Script::new();
        nodes.into_iter().for_each(|node| self.add(node, &mut script));
        script
    }

    pub fn header(&self, origin: Origin, affine: &Loop) -> Header {
        let resolved = |exprs: &[Expr]| exprs.iter().map(|expr| self.expr(expr)).collect();
        let bounds = Loop {
            step: affine.step,
            ..Loop::new(
                affine.counter,
                resolved(&affine.lower),
                resolved(&affine.upper),
                Vec::new(),
            )
        };
        let range = bounds.constant_range();
        let only = <[Expr; 1]>::try_from(bounds.lower).ok().map(|[first]| first);
        let carried = affine.carried.iter().map(|carried| Variable {
            initial: self.operand(carried.initial),
            argument: carried.argument,
            next: self.operand(carried.next),
            result: carried.result,
        });
        Header {
            origin,
            counter: affine.counter,
            first: range.map(|(first, _)| first.into()).or(only),
            step: affine.step,
            trips: range.map(|(_, trips)| trips),
            carried: carried.collect(),
        }
    }

    fn expr(&self, expr: &Expr) -> Expr {
        self.reader.indices.resolve(expr)
    }

    fn operand(&self, value: ValueId) -> Operand {
        match (self.literals.get(&value), self.reader.indices.get(value)) {
            (Some(&literal), _) => Operand::Literal(literal),
            (_, Some(expr)) => {
                expr.as_value().map_or_else(|| Operand::Index(expr.clone()), Operand::Value)
            }
            _ => Operand::Value(value),
        }
    }

    fn place(&mut self, array: ValueId, subscripts: impl Iterator<Item = Expr>) -> Place {
        let Reader { model, values, indices } = self.reader;
        let memory = self.memories.entry(array);
        Place {
            memory: memory.or_insert_with(|| Rc::new(Memory::of(array, values, model))).clone(),
            subscripts: subscripts.map(|subscript| indices.resolve(&subscript)).collect(),
        }
    }

    fn add(&mut self, node: &Node, script: &mut Script) {
        let action = match &node.kind {
            Kind::Index { result, .. } if self.reader.indices.get(*result).is_some() => return,
            Kind::Index { result, extreme, exprs } => {
                Action::Extreme(*result, *extreme, exprs.iter().map(|own| self.expr(own)).collect())
            }
            Kind::Load { result, access: Access { array, subscripts } } => {
                Action::Load(*result, self.place(*array, subscripts.iter().cloned()))
            }
            Kind::Store { value, access: Access { array, subscripts } } => {
                Action::Store(self.operand(*value), self.place(*array, subscripts.iter().cloned()))
            }
            Kind::For(affine) => Action::Repeat {
                header: self.header(node.origin, affine),
                body: self.script(&affine.body),
            },
            Kind::If(branch) => Action::Branch {
                conditions: (branch.conditions.iter())
                    .map(|condition| Condition { expr: self.expr(&condition.expr), ..*condition })
                    .collect(),
                arms: [self.script(&branch.then), self.script(&branch.otherwise)],
                merges: (branch.merges.iter())
                    .map(|own| (own.result, [own.then, own.otherwise].map(|arm| self.operand(arm))))
                    .collect(),
            },
            Kind::Operation(operation) => return self.add_operation(node, operation, script),
        };
        script.push(Step { origin: node.origin, action });
    }

    fn add_operation(&mut self, node: &Node, operation: &Operation, script: &mut Script) {
        let Reader { values, indices, .. } = self.reader;
        let known = |value: ValueId| indices.get(value)?.as_constant();
        if let Some(expansion) = Expansion::of(operation, values, known) {
            return self.add_expansion(node.origin, operation, &expansion, script);
        }
        let operands = &operation.operands;
        let subscripts = |from: usize| operands[from..].iter().map(|&operand| operand.into());
        let action = match operation.opcode {
            Opcode::Constant(literal) => {
                return self.literals.extend(operation.results.iter().map(|&own| (own, literal)));
            }
            Opcode::Load => {
                Action::Load(operation.results[0], self.place(operands[0], subscripts(1)))
            }
            Opcode::Store => {
                Action::Store(self.operand(operands[0]), self.place(operands[1], subscripts(2)))
            }
            Opcode::If => self.branch(operation),
            _ => {
                node.bodies().into_iter().flatten().for_each(|inner| self.add(inner, script));
                let mut computation = computation(operation, values, |value| self.operand(value));
                computation.has_effect = !node.is_pure();
                if matches!(operation.opcode, Opcode::Integer(_) | Opcode::CompareIntegers(_)) {
                    computation.operand_bits = self.widths.operand_bits(operation);
                }
                return add_computation(node.origin, computation, operation, values, script);
            }
        };
        script.push(Step { origin: node.origin, action });
    }

    /// An `scf.if`.
    fn branch(&mut self, operation: &Operation) -> Action {
        let arms = [0, 1].map(|side| {
            let block = operation.regions.get(side).and_then(|region| region.first());
            block.and_then(|block| block.nodes.split_last())
        });
        let scripts = arms.map(|arm| self.script(arm.map_or(&[][..], |(_, nodes)| nodes)));
        let merge = |(at, &result): (usize, &ValueId)| {
            let yielded = arms.map(|arm| Some(**arm?.0.operands().get(at)?));
            (result, yielded.map(|value| self.operand(value.unwrap_or(result))))
        };
        let truth = Condition::truth(operation.operands[0]);
        Action::Branch {
            conditions: vec![Condition { expr: self.expr(&truth.expr), ..truth }],
            arms: scripts,
            merges: operation.results.iter().enumerate().map(merge).collect(),
        }
    }

    /// The values between the steps are numbered down from the middle of the range, where no function's are.
    fn add_expansion(
        &self,
        origin: Origin,
        operation: &Operation,
        expansion: &Expansion,
        script: &mut Script,
    ) {
        let inner = |value: ValueId| ValueId(u32::MAX / 2 - value.0);
        let name = |value: ValueId, operand| Step { origin, action: Action::Name(value, operand) };
        let operands = expansion.operands.iter().zip(&operation.operands);
        script.extend(operands.map(|(&own, &outer)| name(inner(own), self.operand(outer))));
        for simple in &expansion.steps {
            if let Opcode::Constant(literal) = simple.opcode {
                script.push(name(inner(simple.results[0]), Operand::Literal(literal)));
                continue;
            }
            let mut own = computation(simple, &expansion.values, |own| Operand::Value(inner(own)));
            own.results[0] = inner(own.results[0]);
            add_computation(origin, own, simple, &expansion.values, script);
        }
        let results = operation.results.iter().zip(&expansion.results);
        script.extend(results.map(|(&outer, &own)| name(outer, Operand::Value(inner(own)))));
    }
}

fn computation(
    operation: &Operation,
    values: &Values,
    operand: impl Fn(ValueId) -> Operand,
) -> Computation {
    let bits = |value: Option<&ValueId>| value.and_then(|&own| values[own].bits()).unwrap_or(64);
    let mut all = operation.operands.iter().chain(&operation.results);
    Computation {
        opcode: operation.opcode.clone(),
        operands: operation.operands.iter().copied().map(operand).collect(),
        results: operation.results.iter().copied().collect(),
        double: all.any(|&value| values[value] == Type::F64),
        bits: bits(operation.results.first()),
        operand_bits: [0, 1].map(|at| bits(operation.operands.get(at))),
        has_effect: false,
    }
}

/// Arithmetic on 16-bit floats is that of `f32`, with a conversion before it and one after it. Nothing has been
/// measured of these, so each counts as a whole conversion unit, and all are put after it.
fn add_computation(
    origin: Origin,
    computation: Computation,
    operation: &Operation,
    values: &Values,
    script: &mut Script,
) {
    let results = computation.results.clone();
    script.push(Step { origin, action: Action::Compute(computation) });
    if results.len() != 1 || !Unit::of(operation, |_| None).is_float() {
        return;
    }
    let all = operation.operands.iter().chain(&operation.results);
    let halves = all.filter(|&&value| values[value].is_half()).count();
    let is_one_itself =
        matches!(operation.opcode, Opcode::Cast(Cast::ExtF | Cast::TruncF | Cast::Round(_)));
    for _ in usize::from(is_one_itself)..halves {
        let conversion = Computation {
            opcode: Opcode::Cast(Cast::TruncF),
            operands: vec![Operand::Value(results[0])],
            results: results.clone(),
            double: false,
            bits: 16,
            operand_bits: [32; 2],
            has_effect: false,
        };
        script.push(Step { origin, action: Action::Compute(conversion) });
    }
}
