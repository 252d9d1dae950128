//! A quick look at a nest: which counters each subscript follows. It proves nothing; it only suggests which
//! loops walk a frame, and which arrays are frames.

use std::slice::from_ref;

use nestfuse_program::{
    Atom, Expr, Indices, IntegerOp, Kind, Node, Opcode, Operator, Origin, ValueId, defined_values,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// What an integer is made of.
#[derive(Clone, Copy, Default)]
pub struct Makeup {
    /// A bit for the depth of each loop that it moves with.
    pub loops: u64,
    /// The greatest factor of any of their counters.
    pub scale: i64,
    pub has_data: bool,
    /// It also depends on a symbol or a remainder.
    pub varies: bool,
}

/// One load or store.
pub struct Sighting {
    pub origin: Origin,
    pub array: ValueId,
    pub writes: bool,
    /// The counters of the loops around it, outermost first.
    pub counters: Vec<ValueId>,
    pub subscripts: Vec<Makeup>,
}

/// The array of a load or a store, its subscripts, and the value that is stored.
pub fn access_of(node: &Node) -> Option<(ValueId, Vec<Expr>, Option<ValueId>)> {
    let exprs = |operands: &[ValueId]| operands.iter().map(|&operand| operand.into()).collect();
    match &node.kind {
        Kind::Load { access, .. } => Some((access.array, access.subscripts.clone(), None)),
        Kind::Store { value, access } => {
            Some((access.array, access.subscripts.clone(), Some(*value)))
        }
        Kind::Operation(operation) => match (&operation.opcode, &operation.operands[..]) {
            (Opcode::Load, [array, rest @ ..]) => Some((*array, exprs(rest), None)),
            (Opcode::Store, [value, array, rest @ ..]) => Some((*array, exprs(rest), Some(*value))),
            _ => None,
        },
        _ => None,
    }
}

impl Makeup {
    const DATA: Self = Self { loops: 0, scale: 0, has_data: true, varies: false };

    fn with(self, other: Self) -> Self {
        Self {
            loops: self.loops | other.loops,
            scale: self.scale.max(other.scale),
            has_data: self.has_data || other.has_data,
            varies: self.varies || other.varies,
        }
    }

    fn times(self, factor: i64) -> Self {
        Self { scale: self.scale.saturating_mul(factor.saturating_abs()), ..self }
    }

    fn divided(self) -> Self {
        Self { scale: self.scale.min(1), ..self }
    }

    fn wrapped(self) -> Self {
        Self { loops: 0, scale: 0, varies: self.varies || self.loops != 0, ..self }
    }
}

impl Sighting {
    pub fn whole(&self) -> Makeup {
        self.subscripts.iter().fold(Makeup::default(), |all, &own| all.with(own))
    }

    /// Whether it moves with every loop around it, and with nothing else.
    pub fn walks_once(&self) -> bool {
        let Makeup { loops, has_data, .. } = self.whole();
        loops != 0 && loops == self.mask(self.counters.iter().copied()) && !has_data
    }

    /// The bits of those of `counters` that it stands within.
    pub fn mask(&self, counters: impl IntoIterator<Item = ValueId>) -> u64 {
        let depth = |counter| self.counters.iter().position(|&own| own == counter);
        counters.into_iter().filter_map(depth).fold(0, |mask, depth| mask | bit(depth))
    }
}

fn bit(depth: usize) -> u64 {
    1 << depth.min(63)
}

struct Surveyor<'a> {
    indices: &'a Indices,
    inner: FxHashSet<ValueId>,
    known: FxHashMap<ValueId, Makeup>,
    counters: Vec<ValueId>,
    sightings: Vec<Sighting>,
}

pub fn survey(nest: &Node, indices: &Indices) -> Vec<Sighting> {
    let inner = defined_values(from_ref(nest));
    let (known, counters, sightings) = Default::default();
    let mut surveyor = Surveyor { indices, inner, known, counters, sightings };
    surveyor.node(nest);
    surveyor.sightings
}

impl Surveyor<'_> {
    fn constant(&self, value: ValueId) -> Option<i64> {
        self.indices.get(value)?.as_constant()
    }

    fn value(&self, value: ValueId) -> Makeup {
        match self.known.get(&value) {
            Some(known) => *known,
            None if self.inner.contains(&value) => Makeup::DATA,
            None => Makeup { varies: self.constant(value).is_none(), ..Makeup::default() },
        }
    }

    fn expr(&self, expr: &Expr) -> Makeup {
        expr.terms().iter().fold(Makeup::default(), |all, (atom, factor)| {
            let own = match atom {
                Atom::Value(value) => self.value(*value),
                Atom::Binary(Operator::Mod, left, _) => self.expr(left).wrapped(),
                Atom::Binary(_, left, right) => self.expr(left).with(self.expr(right)).divided(),
            };
            all.with(own.times(*factor))
        })
    }

    /// Of all that `node` uses itself, and that its regions yield.
    fn inputs(&self, node: &Node) -> Makeup {
        let yields = node.bodies().into_iter().filter_map(|body| body.last());
        let yields = yields.filter(|last| last.opcode() == Some(&Opcode::Yield));
        let operands = yields.chain([node]).flat_map(Node::operands).map(|&own| self.value(own));
        let exprs = node.exprs().into_iter().map(|expr| self.expr(expr));
        operands.chain(exprs).fold(Makeup::default(), Makeup::with)
    }

    fn result(&self, node: &Node) -> Makeup {
        use IntegerOp::*;
        let inputs = self.inputs(node);
        let constant = node.operands().into_iter().find_map(|&operand| self.constant(operand));
        match (node.opcode(), constant) {
            (Some(Opcode::Integer(MulI)), Some(factor)) => inputs.times(factor),
            (Some(Opcode::Integer(ShlI)), Some(bits @ 0..31)) => inputs.times(1 << bits),
            (Some(Opcode::Integer(RemSI | RemUI)), _)
            | (Some(Opcode::Integer(AndI)), Some(0..)) => inputs.wrapped(),
            (Some(Opcode::Integer(DivSI | DivUI | FloorDivSI | ShrSI | ShrUI)), _) => {
                inputs.divided()
            }
            _ => inputs,
        }
    }

    fn node(&mut self, node: &Node) {
        if let Some((array, subscripts, stored)) = access_of(node) {
            return self.sightings.push(Sighting {
                origin: node.origin,
                array,
                writes: stored.is_some(),
                counters: self.counters.clone(),
                subscripts: subscripts.iter().map(|subscript| self.expr(subscript)).collect(),
            });
        }
        let depth = self.counters.len();
        if let Some(affine) = node.as_loop() {
            let own = Makeup { loops: bit(depth), scale: 1, ..Makeup::default() };
            let start = affine.lower.iter().fold(own, |all, first| all.with(self.expr(first)));
            self.known.insert(affine.counter, start);
            self.counters.push(affine.counter);
        }
        node.bodies().into_iter().flatten().for_each(|inner| self.node(inner));
        self.counters.truncate(depth);
        let result = self.result(node);
        self.known.extend(node.results().into_iter().map(|&own| (own, result)));
    }
}
