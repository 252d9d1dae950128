//! Sees through `affine.apply`, constants and repeated casts to the values that an index is made of.
//!
//! An index whose expression would not be [small](Expr::is_small) stays a value of its own.

use rustc_hash::FxHashMap;

use crate::{Access, Cast, Expr, Function, Kind, Literal, Node, Opcode, Type, ValueId, Values};

#[derive(Clone, Debug, Default)]
pub struct Indices(FxHashMap<ValueId, Expr>);

impl Indices {
    pub fn of(function: &Function) -> Self {
        let mut indices = Self::default();
        for block in &function.blocks {
            indices.record(&block.nodes, &function.values, FxHashMap::default());
        }
        indices
    }

    /// These, and those that `nodes` define.
    pub fn with(mut self, nodes: &[Node], values: &Values) -> Self {
        self.record(nodes, values, FxHashMap::default());
        self
    }

    /// `casts` holds the first index cast of each integer among the nodes that dominate these.
    fn record(&mut self, nodes: &[Node], values: &Values, mut casts: FxHashMap<ValueId, ValueId>) {
        for node in nodes {
            match &node.kind {
                Kind::Index { result, exprs, .. } if exprs.len() == 1 => {
                    let composed = Some(self.resolve(&exprs[0])).filter(Expr::is_small);
                    self.0.extend(composed.map(|expr| (*result, expr)));
                }
                Kind::Operation(operation) => match (&operation.opcode, &operation.results[..]) {
                    (Opcode::Constant(Literal::Integer(number)), &[result]) => {
                        self.0.insert(result, (*number).into());
                    }
                    (Opcode::Cast(Cast::Index), &[result]) if values[result] == Type::Index => {
                        let source = operation.operands[0];
                        let first = *casts.entry(source).or_insert(result);
                        let known = self.0.get(&source).cloned();
                        self.0.insert(result, known.unwrap_or_else(|| first.into()));
                    }
                    _ => {}
                },
                _ => {}
            }
            // An operation of another dialect may be isolated from the values above it.
            let sees_above =
                node.as_operation().is_none_or(|operation| operation.opcode != Opcode::Other);
            for body in node.bodies() {
                let above = if sees_above { casts.clone() } else { FxHashMap::default() };
                self.record(body, values, above);
            }
        }
    }

    pub fn get(&self, value: ValueId) -> Option<&Expr> {
        self.0.get(&value)
    }

    pub fn resolve_access(&self, access: &Access) -> Access {
        let subscripts = access.subscripts.iter().map(|subscript| self.resolve(subscript));
        Access { array: access.array, subscripts: subscripts.collect() }
    }

    pub fn resolve(&self, expr: &Expr) -> Expr {
        expr.substitute(&|value| self.get(value).cloned())
    }
}
