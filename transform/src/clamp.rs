//! Keeps new bounds and guards from overflowing at extreme values of a symbol.
//!
//! ```text
//!                                    %m = max(min(%n, 2^52), -2^52)
//! for %i = 0 to min(%n, 32)    =>    for %i = 0 to 34 { if %m - %i + 1 >= 0 { .. } }
//! ```
//!
//! A bound or a condition that compares one symbol with small numbers has the same outcome for every
//! value past the clamp, unless a loop then runs for 2^42 iterations. A nest that has only those thus
//! does the same with its symbols clamped, and sums of clamped symbols are far from overflow. A part of a bound
//! that relates several symbols, as `%n - %k` does, first becomes a symbol itself. Any other nest must stay as it is.

use std::slice::from_ref;

use nestfuse_program::{
    Atom, Cast, Expr, Extreme, Function, Indices, Kind, Loop, Node, Opcode, Operator, Origin,
    Parts, Type, ValueId, Values, defined_values, walk, walk_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

const CLAMP: i64 = 1 << 52;
/// What counts as a small constant, and as a small divisor of a symbol.
const SMALL: u64 = 1 << 40;
const SMALL_DIVISOR: i64 = 1 << 10;

/// The indices that a function's own blocks define, and that may take any value.
pub struct UnboundedSymbols {
    symbols: FxHashSet<ValueId>,
    indices: Indices,
}

/// The expressions that decide what runs: bounds, conditions, and the operands of a minimum or a maximum.
fn control(node: &Node) -> Parts<&Expr> {
    match &node.kind {
        Kind::For(_) | Kind::If(_) => node.exprs(),
        Kind::Index { exprs, .. } if exprs.len() > 1 => node.exprs(),
        _ => Parts::new(),
    }
}

/// Whether its result is a size, or comes from a narrow integer.
fn is_bounded(node: &Node, values: &Values) -> bool {
    node.as_operation().is_some_and(|operation| match operation.opcode {
        Opcode::Dim => true,
        Opcode::Cast(Cast::Index | Cast::IndexUnsigned) => {
            values[operation.operands[0]].bits().is_some_and(|bits| bits <= 48)
        }
        _ => false,
    })
}

impl UnboundedSymbols {
    pub fn of(function: &Function) -> Self {
        let mut found = Self { symbols: FxHashSet::default(), indices: Indices::of(function) };
        for block in &function.blocks {
            let is_free = |argument: &&ValueId| !function.values.outer_counters.contains(argument);
            found.symbols.extend(block.arguments.iter().filter(is_free));
            for node in block.nodes.iter().filter(|node| !is_bounded(node, &function.values)) {
                let is_index = matches!(node.kind, Kind::Index { .. });
                if !is_index || node.exprs().into_iter().any(|expr| found.count(expr) > 0) {
                    found.symbols.extend(node.results());
                }
            }
        }
        found.symbols.retain(|&symbol| function.values[symbol] == Type::Index);
        found
    }

    /// How often `expr` names a symbol.
    fn count(&self, expr: &Expr) -> usize {
        let mut count = 0;
        let resolved = self.indices.resolve(expr);
        resolved.for_each_value(&mut |value| count += usize::from(self.symbols.contains(&value)));
        count
    }

    /// Whether `expr` names no symbol, or is huge just where its one symbol is.
    fn is_monotone(&self, expr: &Expr) -> bool {
        let is_plain = |(atom, _): &(Atom, i64)| match atom {
            Atom::Binary(operator, left, right) if self.count(left) > 0 => {
                *operator == Operator::FloorDiv
                    && right.constant <= SMALL_DIVISOR
                    && left.terms().iter().all(|(atom, _)| matches!(atom, Atom::Value(_)))
            }
            _ => true,
        };
        let resolved = self.indices.resolve(expr);
        match self.count(&resolved) {
            0 => true,
            1 => resolved.is_affine_within(SMALL) && resolved.terms().iter().all(is_plain),
            _ => false,
        }
    }

    /// Whether a loop runs the same iterations once its symbols are clamped.
    fn keeps_iterations(&self, affine: &Loop) -> bool {
        let is_small = |bound: &Expr| self.count(bound) == 0;
        let is_anchored =
            |near: &[Expr], far: &[Expr]| near.iter().all(is_small) || far.iter().any(is_small);
        if is_anchored(&affine.lower, &affine.upper) && is_anchored(&affine.upper, &affine.lower) {
            return affine.lower.iter().chain(&affine.upper).all(|bound| self.is_monotone(bound));
        }
        // A counter that is a subscript is small if the loop runs at all, so an empty loop must only stay empty.
        let ([first], [end]) = (&affine.lower[..], &affine.upper[..]) else { return false };
        let span = self.indices.resolve(&(end.clone() - first.clone()));
        let factors: Vec<i64> = span.terms().iter().map(|(_, factor)| *factor).collect();
        let is_difference = matches!(factors[..], [1, -1] | [-1, 1])
            && span.constant <= 0
            && self.is_monotone(end)
            && span.terms().iter().all(|(atom, _)| matches!(atom, Atom::Value(_)));
        self.is_monotone(first)
            && (self.is_monotone(&span) || is_difference)
            && self.subscripts(&affine.body, affine.counter)
    }

    /// Whether some access that `nodes` are sure to make moves with `counter`, and with no symbol.
    fn subscripts(&self, nodes: &[Node], counter: ValueId) -> bool {
        let moves = |subscript: &Expr| {
            let factor = self.indices.resolve(subscript).factor_of(counter);
            self.count(subscript) == 0 && factor.is_some_and(|factor| factor != 0)
        };
        nodes.iter().any(|node| match node.as_loop() {
            Some(inner) => {
                inner.constant_range().is_some_and(|(_, trips)| trips > 0)
                    && self.subscripts(&inner.body, counter)
            }
            None => node.access().is_some_and(|access| access.subscripts.iter().any(moves)),
        })
    }

    /// Whether `nest` does the same once its symbols are clamped.
    pub fn may_clamp(&self, nest: &Node) -> bool {
        let mut may = true;
        walk(from_ref(nest), &mut |node| {
            may &= match node.as_loop() {
                Some(affine) => self.keeps_iterations(affine),
                None => control(node).into_iter().all(|expr| self.is_monotone(expr)),
            }
        });
        may
    }
}

/// In each nest that could not be clamped, gives a symbol of its own to each sum that relates symbols.
pub fn name_related_symbols(function: &mut Function) {
    let unbounded = UnboundedSymbols::of(function);
    for block in &mut function.blocks {
        let mut names: FxHashMap<Expr, ValueId> = FxHashMap::default();
        for mut nest in std::mem::take(&mut block.nodes) {
            if is_free_nest(&nest) && !unbounded.may_clamp(&nest) {
                let inner = defined_values(from_ref(&nest));
                let mut name = |sum: Expr| {
                    *names.entry(sum).or_insert_with_key(|sum| {
                        // No analysis sees through a minimum.
                        let result = function.values.fresh(Type::Index);
                        let kind = Kind::Index {
                            result,
                            extreme: Extreme::Least,
                            exprs: vec![sum.clone(); 2],
                        };
                        block.nodes.push(Node { origin: function.origin, kind });
                        result
                    })
                };
                walk_mut(std::slice::from_mut(&mut nest), &mut |node| {
                    let exprs =
                        if control(node).is_empty() { Parts::new() } else { node.exprs_mut() };
                    for expr in exprs.into_iter().filter(|expr| !unbounded.is_monotone(expr)) {
                        let resolved = unbounded.indices.resolve(expr);
                        let sum = invariant_part(&resolved, &inner);
                        if sum.is_affine_within(SMALL) && !sum.terms().is_empty() {
                            *expr = resolved - sum.clone() + name(sum);
                        }
                    }
                });
            }
            block.nodes.push(nest);
        }
    }
}

/// Whether it has a loop, and none that the user keeps out.
fn is_free_nest(node: &Node) -> bool {
    let mut kept = Vec::new();
    walk(from_ref(node), &mut |inner| {
        kept.extend(inner.as_loop().map(|affine| affine.directives.keep))
    });
    !kept.is_empty() && !kept.contains(&true)
}

/// The constant of `expr`, and its terms that mention none of `varying`.
fn invariant_part(expr: &Expr, varying: &FxHashSet<ValueId>) -> Expr {
    let terms = expr.terms().iter().map(|(atom, factor)| Expr::from(atom.clone()) * *factor);
    let invariant = terms.filter(|term| !term.mentions(|value| varying.contains(&value)));
    invariant.fold(expr.constant.into(), |sum: Expr, term| sum + term)
}

/// The operands of the comparisons that a rewrite has made in the place of guards.
fn newly_compared(function: &Function, written: &FxHashMap<Origin, &Node>) -> FxHashSet<ValueId> {
    let compares = |node: &Node| matches!(node.opcode(), Some(Opcode::CompareIntegers(_)));
    let mut operands = FxHashSet::default();
    function.walk(&mut |node| {
        let is_new = compares(node) && !written.get(&node.origin).is_some_and(|own| compares(own));
        operands.extend(node.operands().into_iter().filter(|_| is_new));
    });
    operands
}

/// Clamps each symbol of a bound or a guard that `input` does not have, in all the nests that have changed.
pub fn clamp_symbols(function: &mut Function, input: &Function) {
    let unbounded = UnboundedSymbols::of(input);
    if unbounded.symbols.is_empty() {
        return;
    }
    let indices = Indices::of(function);
    let mut written_nodes: FxHashMap<Origin, &Node> = FxHashMap::default();
    let mut written_exprs = FxHashSet::default();
    input.walk(&mut |node| {
        written_nodes.entry(node.origin).or_insert(node);
        written_exprs.extend(control(node).into_iter().map(|expr| indices.resolve(expr)));
    });
    let tested = newly_compared(function, &written_nodes);
    let decides = |node: &Node| {
        !control(node).is_empty()
            || matches!(&node.kind, Kind::Index { result, .. } if tested.contains(result))
    };
    let mut clamps = FxHashMap::default();
    function.walk(&mut |node| {
        let exprs =
            node.exprs().into_iter().filter(|_| decides(node)).map(|expr| indices.resolve(expr));
        for expr in exprs.filter(|expr| expr.as_value().is_none() && !written_exprs.contains(expr))
        {
            expr.for_each_value(&mut |value| _ = clamps.insert(value, value));
        }
    });
    clamps.retain(|symbol, _| unbounded.symbols.contains(symbol));
    for block in &mut function.blocks {
        let mut clamp = |symbol: &ValueId, nodes: &mut Vec<Node>| {
            let Some(clamped) = clamps.get_mut(symbol) else { return };
            for (extreme, end) in [(Extreme::Least, CLAMP), (Extreme::Greatest, -CLAMP)] {
                let result = function.values.fresh(Type::Index);
                let exprs = vec![std::mem::replace(clamped, result).into(), end.into()];
                let kind = Kind::Index { result, extreme, exprs };
                nodes.push(Node { origin: function.origin, kind });
            }
        };
        let nodes = std::mem::take(&mut block.nodes);
        block.arguments.iter().for_each(|argument| clamp(argument, &mut block.nodes));
        for node in nodes {
            let results: Vec<ValueId> = node.results().into_iter().copied().collect();
            block.nodes.push(node);
            results.iter().for_each(|result| clamp(result, &mut block.nodes));
        }
    }
    let clamped = |expr: &Expr| {
        indices.resolve(expr).substitute(&|value| clamps.get(&value).map(|&clamp| clamp.into()))
    };
    let mut exempt = FxHashSet::from_iter([function.origin]);
    let nests = input.blocks.iter().flat_map(|block| &block.nodes);
    for nest in nests.filter(|nest| !unbounded.may_clamp(nest)) {
        walk(from_ref(nest), &mut |node| _ = exempt.insert(node.origin));
    }
    let nodes = function.blocks.iter_mut().flat_map(|block| &mut block.nodes);
    for nest in nodes.filter(|node| written_nodes.get(&node.origin) != Some(&&**node)) {
        walk_mut(std::slice::from_mut(nest), &mut |node| {
            if !exempt.contains(&node.origin) && decides(node) {
                node.exprs_mut().into_iter().for_each(|expr| *expr = clamped(expr));
            }
        });
    }
}
