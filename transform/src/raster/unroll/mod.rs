//! Runs a nest once, at an unknown position, to make a [`Stage`] of it.
//!
//! Short loops are written out, and each integer that depends only on the position is followed as [`Pieces`].
//! A load of a frame becomes a [`Read`](super::stage::Read), and a store is remembered until the instance ends. Every other
//! operation stays as it is, in its order and under its guards, so nothing runs that did not run before.

mod accesses;
mod domain;
mod forks;
mod loops;

use nestfuse_program::{
    Access, Cast, Expr, Extreme, Indices, IntegerOp, Kind, Node, Opcode, Operation, Origin, Type,
    ValueId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Obstacle,
    arrays::Arrays,
    axes::{Axes, LARGEST, reduced},
    maker::Maker,
    nests::Nest,
    pieces::Pieces,
    region::Region,
    span::Span,
    stage::{Stage, Write},
    survey::access_of,
};
use crate::Refusal;

/// The most nodes that are run for one stage.
const MAX_STEPS: usize = 20_000;
/// How many definitions of a size are followed.
const MAX_DEFINITIONS: usize = 8;

/// What all the stages of a pipeline are made with.
pub struct Context<'a> {
    pub axes: &'a Axes,
    pub arrays: &'a Arrays,
    pub indices: &'a Indices,
    /// The pure nodes before the raster, by their results.
    pub definitions: FxHashMap<ValueId, &'a Node>,
    /// The index that some of those cast each integer to.
    pub casts: FxHashMap<ValueId, ValueId>,
    /// The values that the nests define.
    pub inner: FxHashSet<ValueId>,
}

/// Where an instance can put a value.
#[derive(Clone, PartialEq)]
enum Slot {
    /// By its position among the stage's.
    State(usize),
    Cell(Access),
}

/// What an instance has put in a slot so far.
#[derive(Clone, PartialEq)]
struct Held {
    slot: Slot,
    value: ValueId,
    origin: Origin,
    /// The instances that have; `None` for all that get here.
    only: Option<Region>,
}

struct Unroller<'a> {
    context: &'a Context<'a>,
    maker: &'a mut Maker,
    nest: &'a Nest<'a>,
    /// Its body is the list of nodes in hand.
    stage: Stage,
    /// All the instances, with what their accesses imply of the sizes.
    domain: Region,
    /// The instances that reach the node in hand.
    region: Region,
    /// What each value of the nest now stands for.
    renamed: FxHashMap<ValueId, ValueId>,
    known: FxHashMap<ValueId, Pieces>,
    held: Vec<Held>,
    /// The cells that move with the position, of arrays that are accessed where they are.
    sweeps: Vec<Access>,
    /// The node in hand stood before a loop over the frame, and now runs within it.
    is_sunk: bool,
    steps: usize,
}

pub fn unroll(nest: &Nest, context: &Context, maker: &mut Maker) -> Result<Stage, Refusal> {
    let origin = nest.root.origin;
    let domain = domain::Domain::of(nest, context, &maker.values)?;
    let region = Region::of(&[&domain.guard[..], &domain.sizes].concat());
    let span = |here: Expr| Span::of(&[(&region, &here)], false, context.axes, maker);
    let spans = context.axes.here().into_iter().map(span).collect::<Option<_>>();
    let stage = Stage {
        origin,
        loops: domain.levels.iter().map(|level| (level.axis, level.node.origin)).collect(),
        guard: domain.guard.clone(),
        spans: spans.ok_or(Obstacle::Unbounded.at(origin))?,
        ..Stage::default()
    };
    let (renamed, known, held, sweeps, is_sunk, steps) = Default::default();
    let mut unroller = Unroller {
        context,
        maker,
        nest,
        stage,
        domain: region.clone(),
        region,
        renamed,
        known,
        held,
        sweeps,
        is_sunk,
        steps,
    };
    unroller.frame_loops(&domain.levels)?;
    unroller.finish(&domain)
}

impl Unroller<'_> {
    fn finish(mut self, domain: &domain::Domain) -> Result<Stage, Refusal> {
        for Held { slot, value, origin, only } in self.held {
            match slot {
                Slot::State(state) => self.stage.states[state].carried.next = value,
                Slot::Cell(access) => {
                    // A reader need not know what bounds the sizes.
                    let mut region = only.unwrap_or_else(|| self.domain.clone());
                    for case in &mut region.cases {
                        case.retain(|own| {
                            !domain.sizes.contains(own) || domain.guard.contains(own)
                        });
                    }
                    let frame = self.context.arrays.frame(access.array).expect("a cell is of one");
                    let write =
                        Write::new(origin, (&access, value), &region, frame, self.context.axes)?;
                    let is_rival = |other: &Write| {
                        (other.array, &other.channel) == (write.array, &write.channel)
                            && other.cells.meets(&write.cells)
                    };
                    if self.stage.writes.iter().any(is_rival) {
                        return Err(Obstacle::Rewritten.at(origin));
                    }
                    self.stage.writes.push(write);
                }
            }
        }
        Ok(self.stage)
    }

    fn value(&self, written: ValueId) -> ValueId {
        self.renamed.get(&written).copied().unwrap_or(written)
    }

    fn bits(&self, value: ValueId) -> Option<u32> {
        let of_type = &self.maker.values[value];
        of_type.bits().filter(|&bits| bits <= 64 && !of_type.is_float())
    }

    /// Of a value of the new code.
    fn pieces(&self, value: ValueId) -> Option<Pieces> {
        self.known.get(&value).cloned().or_else(|| self.invariant(value, MAX_DEFINITIONS))
    }

    /// A constant, or an integer from before the raster in terms of the symbols that bound its loops.
    fn invariant(&self, value: ValueId, depth: usize) -> Option<Pieces> {
        let Context { indices, definitions, casts, .. } = self.context;
        let symbol = casts.get(&value).copied().unwrap_or(value);
        if let Some(constant) = indices.get(value).and_then(Expr::as_constant) {
            return Some(Expr::from(constant).into());
        } else if self.maker.values[symbol] == Type::Index && self.maker.is_from_source(symbol) {
            let resolved = indices.resolve(&symbol.into());
            return resolved.is_affine_within(LARGEST).then(|| resolved.into());
        }
        let operation = definitions.get(&value)?.as_operation()?;
        let operands =
            operation.operands.iter().map(|&own| self.invariant(own, depth.checked_sub(1)?));
        let operands: Vec<Pieces> = operands.collect::<Option<_>>()?;
        Pieces::of(&operation.opcode, &operands, self.bits(value)?, &self.domain)
    }

    /// An expression of the nest as one of the axes and the symbols, if it is one.
    fn position(&self, written: &Expr) -> Option<Expr> {
        let of_value = |value| self.pieces(self.value(value))?.as_expr().cloned();
        let is_known =
            written.is_affine_within(LARGEST) && !written.mentions(|own| of_value(own).is_none());
        let position = is_known.then(|| reduced(&written.substitute(&of_value)));
        position.filter(|position| position.is_affine_within(LARGEST))
    }

    /// An expression of the nest as one of the new code.
    fn expr(&self, written: &Expr) -> Expr {
        let renamed = || written.substitute(&|value| Some(self.value(value).into()));
        self.position(written).unwrap_or_else(renamed)
    }

    /// Lets `written`, an index, stand for `position`.
    fn bind(&mut self, written: ValueId, position: Expr) {
        let value = self.maker.index(&mut self.stage.body, position.clone());
        if position.as_constant().is_none() {
            self.maker.values.name_after(value, written, "");
        }
        self.known.insert(value, position.into());
        self.renamed.insert(written, value);
    }

    fn nodes(&mut self, nodes: &[Node]) -> Result<(), Refusal> {
        nodes.iter().try_for_each(|node| self.node(node))
    }

    fn node(&mut self, node: &Node) -> Result<(), Refusal> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(Obstacle::LongLoop.at(self.stage.origin));
        } else if let Some((array, subscripts, stored)) = access_of(node) {
            return self.access(node, array, &subscripts, stored);
        }
        match &node.kind {
            Kind::For(affine) => return self.short_loop(node.origin, affine),
            Kind::If(branch) => return self.affine_branch(node.origin, branch),
            Kind::Index { result, extreme, exprs } => self.index(node, *result, *extreme, exprs),
            Kind::Operation(operation) => match operation.opcode {
                Opcode::If => return self.branch_on_value(node.origin, operation),
                Opcode::Constant(_) | Opcode::GetGlobal(_) => self.maker.hoist(node),
                _ if node.is_pure() && self.are_numbers(&operation.results) => {
                    self.operation(node, operation)
                }
                _ => return Err(Obstacle::Opaque.at(node.origin)),
            },
            Kind::Load { .. } | Kind::Store { .. } => unreachable!("they are accesses"),
        }
        Ok(())
    }

    fn are_numbers(&self, values: &[ValueId]) -> bool {
        values.iter().all(|&value| self.maker.values[value].bits().is_some())
    }

    fn index(&mut self, node: &Node, result: ValueId, extreme: Extreme, exprs: &[Expr]) {
        let operator = if extreme == Extreme::Least { IntegerOp::MinSI } else { IntegerOp::MaxSI };
        let options = exprs.iter().map(|expr| self.position(expr).map(Pieces::from));
        let pieces = options.reduce(|one, other| {
            Pieces::of(&Opcode::Integer(operator), &[one?, other?], 64, &self.region)
        });
        self.compute(node, result, pieces.flatten());
    }

    fn operation(&mut self, node: &Node, operation: &Operation) {
        let Operation { opcode, operands, results, .. } = operation;
        let pieces = self.bits(results[0]).filter(|_| results.len() == 1).and_then(|bits| {
            let known = operands.iter().map(|&operand| self.pieces(self.value(operand)));
            let known: Vec<Pieces> = known.collect::<Option<_>>()?;
            match opcode {
                Opcode::Cast(Cast::ExtUI | Cast::IndexUnsigned)
                    if self.bits(operands[0]) == Some(1) =>
                {
                    known[0].counted()
                }
                _ => Pieces::of(opcode, &known, bits, &self.region),
            }
        });
        self.compute(node, results[0], pieces);
    }

    /// Adds `node`, or a constant in its place.
    fn compute(&mut self, node: &Node, result: ValueId, pieces: Option<Pieces>) {
        match pieces.as_ref().and_then(Pieces::as_constant) {
            Some(number) => {
                let constant = self.maker.constant(self.maker.values[result].clone(), number);
                self.renamed.insert(result, constant);
            }
            None => self.keep(node),
        }
        let result = self.value(result);
        self.known.extend(pieces.map(|pieces| (result, pieces)));
    }

    /// Adds a copy of a node that has no bodies.
    fn keep(&mut self, node: &Node) {
        let mut copy = node.clone();
        copy.operands_mut().into_iter().for_each(|operand| *operand = self.value(*operand));
        copy.exprs_mut().into_iter().for_each(|expr| *expr = self.expr(expr));
        for result in copy.results_mut() {
            let fresh = self.maker.values.fresh_like(*result);
            self.renamed.insert(std::mem::replace(result, fresh), fresh);
        }
        self.stage.body.push(copy);
    }
}
