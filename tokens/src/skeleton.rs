//! A task cut down to what decides when it uses one FIFO.
//!
//! Each loop counts its iterations from 0, in a slot of its own, and every expression is in terms of slots.

use nestfuse_program::{
    Access, Atom, Condition, Expr, Kind, Loop, Node, Opcode, Operator, Partition, ValueId,
};
use rustc_hash::FxHashMap;

use crate::{Pace, Tracer, is_fifo};

/// One side of one lane of a channel.
#[derive(Clone, Copy)]
pub(crate) struct Port<'a> {
    pub array: ValueId,
    pub is_write: bool,
    pub lane: &'a [i64],
}

pub(crate) enum Item {
    /// A transfer on the port.
    Token,
    /// Transfers on other ports, or in the arm that is not taken.
    Pause(f64),
    Branch {
        conditions: Vec<Condition>,
        arms: [Vec<Item>; 2],
    },
    Repeat(Repeat),
}

pub(crate) struct Repeat {
    pub slot: ValueId,
    /// It has as many iterations as the least of these.
    pub trips: Vec<Expr>,
    pub pace: Pace,
    pub body: Vec<Item>,
}

pub(crate) struct Skeleton {
    pub items: Vec<Item>,
    pub slots: usize,
    /// Nothing in it was assumed.
    pub is_exact: bool,
}

/// The cell of a load or a store, affine or not, and whether it is written.
pub(crate) fn access_of(node: &Node) -> Option<(Access, bool)> {
    if let Some(access) = node.access() {
        return Some((access.clone(), matches!(node.kind, Kind::Store { .. })));
    }
    let operation = node.as_operation()?;
    let at = [Opcode::Load, Opcode::Store].iter().position(|opcode| *opcode == operation.opcode)?;
    let subscripts = operation.operands[at + 1..].iter().map(|&operand| operand.into()).collect();
    Some((Access { array: operation.operands[at], subscripts }, at == 1))
}

struct Builder<'a> {
    tracer: Tracer<'a>,
    port: Port<'a>,
    counters: FxHashMap<ValueId, Expr>,
    slots: u32,
    is_exact: bool,
}

impl Skeleton {
    pub fn of(tracer: Tracer, nodes: &[Node], port: Port) -> Self {
        let counters = FxHashMap::default();
        let mut builder = Builder { tracer, port, counters, slots: 0, is_exact: true };
        let items = builder.items(nodes);
        Self { items, slots: builder.slots as usize, is_exact: builder.is_exact }
    }
}

impl Builder<'_> {
    fn items(&mut self, nodes: &[Node]) -> Vec<Item> {
        let mut items = Vec::new();
        for node in nodes {
            match &node.kind {
                Kind::For(affine) => items.push(Item::Repeat(self.affine_loop(affine))),
                Kind::If(branch) => {
                    let arms = [self.items(&branch.then), self.items(&branch.otherwise)];
                    items.extend(self.branch(&branch.conditions, arms));
                }
                _ if node.is_loop() => items.push(Item::Repeat(self.other_loop(node))),
                _ => {
                    items.extend(self.transfer(node));
                    let within = node.bodies().first().map(|body| self.items(body));
                    self.is_exact &= within.as_ref().is_none_or(Vec::is_empty);
                    items.extend(within.unwrap_or_default());
                }
            }
        }
        items
    }

    /// `None` if it has a value that is no counter.
    fn in_slots(&self, expr: &Expr) -> Option<Expr> {
        let expr = self.tracer.indices.resolve(expr);
        (!expr.mentions(|value| !self.counters.contains_key(&value)))
            .then(|| reduced(&expr.substitute(&|value| self.counters.get(&value).cloned())))
    }

    /// Values that are no counters are taken to be sizes.
    fn with_sizes(&mut self, expr: &Expr) -> Expr {
        self.in_slots(expr).unwrap_or_else(|| {
            self.is_exact = false;
            let Tracer { indices, sizes, .. } = self.tracer;
            indices.resolve(expr).substitute(&|value| {
                Some(self.counters.get(&value).cloned().unwrap_or_else(|| sizes.get(value).into()))
            })
        })
    }

    fn fresh_slot(&mut self) -> ValueId {
        self.slots += 1;
        ValueId(self.slots - 1)
    }

    fn affine_loop(&mut self, affine: &Loop) -> Repeat {
        let [lower, upper] = [&affine.lower, &affine.upper]
            .map(|bounds| bounds.iter().map(|bound| self.with_sizes(bound)).collect::<Vec<_>>());
        let mut trips = Vec::new();
        for first in &lower {
            let count = |end: &Expr| end.clone() - first.clone() + (affine.step - 1);
            trips.extend(upper.iter().map(|end| count(end).floor_div(affine.step)));
        }
        let slot = self.fresh_slot();
        self.is_exact &= lower.len() == 1;
        let first = lower.into_iter().next().unwrap_or_default();
        self.counters.insert(affine.counter, Expr::from(slot) * affine.step + first);
        let pace = self.tracer.tempo.paces.get(&affine.counter).copied().unwrap_or_default();
        Repeat { slot, trips, pace, body: self.items(&affine.body) }
    }

    fn other_loop(&mut self, node: &Node) -> Repeat {
        self.is_exact = false;
        let trips = self.tracer.values.directives_of(node).most_trips.unwrap_or(1);
        Repeat {
            slot: self.fresh_slot(),
            trips: vec![i64::try_from(trips).unwrap_or(i64::MAX).into()],
            pace: Pace { iteration: 1.0, ..Pace::default() },
            body: node.bodies().into_iter().flat_map(|body| self.items(body)).collect(),
        }
    }

    /// A condition on data is taken to hold.
    fn branch(&mut self, conditions: &[Condition], arms: [Vec<Item>; 2]) -> Option<Item> {
        if arms.iter().all(Vec::is_empty) {
            return None;
        }
        let in_slots = |condition: &Condition| {
            Some(Condition { expr: self.in_slots(&condition.expr)?, ..*condition })
        };
        let known: Vec<Condition> = conditions.iter().filter_map(in_slots).collect();
        self.is_exact &= known.len() == conditions.len();
        Some(Item::Branch { conditions: known, arms })
    }

    fn transfer(&mut self, node: &Node) -> Option<Item> {
        let Tracer { values, tempo, .. } = self.tracer;
        let (access, is_write) = access_of(node).filter(|(own, _)| is_fifo(values, own.array))?;
        let pause = || (tempo.transfer > 0.0).then_some(Item::Pause(tempo.transfer));
        if access.array != self.port.array || is_write != self.port.is_write {
            return pause();
        }
        let in_lane = lane_of(&access, self.tracer).into_iter().zip(self.port.lane);
        let conditions: Vec<Condition> =
            in_lane.map(|(own, &lane)| Condition { expr: own - lane, equality: true }).collect();
        self.branch(&conditions, [vec![Item::Token], Vec::from_iter(pause())])
    }
}

/// The subscripts of the FIFO that holds a cell of a channel.
fn lane_of(access: &Access, Tracer { values, .. }: Tracer) -> Vec<Expr> {
    let lanes = values.channels[&access.array].lanes;
    let shape = values[access.array].as_memref().map(|memref| &memref.shape[..]).unwrap_or(&[]);
    let of_dimension = |(dimension, (subscript, extent)): (usize, (&Expr, &Option<i64>))| {
        let extent = extent.unwrap_or(i64::MAX);
        match values.build(access.array).partition(dimension, extent) {
            _ if dimension < lanes => subscript.clone(),
            Partition::Cyclic(1) | Partition::Block(1) => 0.into(),
            Partition::Cyclic(banks) if banks == extent => subscript.clone(),
            Partition::Cyclic(banks) => {
                Expr::binary(Operator::Mod, subscript.clone(), banks.into())
            }
            block @ Partition::Block(_) => subscript.clone().floor_div(block.depth(extent)),
        }
    };
    access.subscripts.iter().zip(shape).enumerate().map(of_dimension).collect()
}

/// Without the terms of each remainder that its divisor divides.
fn reduced(expr: &Expr) -> Expr {
    let of_term = |(atom, factor): &(Atom, i64)| match atom {
        Atom::Binary(Operator::Mod, left, right) if right.as_constant() > Some(0) => {
            let left = reduced(left);
            let kept = left.terms().iter().filter(|(_, factor)| factor % right.constant != 0);
            let kept = kept.fold(Expr::from(left.constant), |sum, (atom, factor)| {
                sum + Expr::from(atom.clone()) * *factor
            });
            Expr::binary(Operator::Mod, kept, (**right).clone()) * *factor
        }
        _ => Expr::from(atom.clone()) * *factor,
    };
    expr.terms().iter().map(of_term).fold(expr.constant.into(), |sum: Expr, term| sum + term)
}
