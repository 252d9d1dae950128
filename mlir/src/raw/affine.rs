//! Affine maps and integer sets, to and from the tree's expressions.

use melior::{
    Context,
    ir::{Attribute, AttributeLike},
};
use mlir_sys::{self as sys, MlirAffineExpr, MlirContext};
use nestfuse_program::{Atom, Condition, Expr, Operator, ValueId};

/// The results of an affine map attribute, and how many of `operands` it takes.
pub fn read_map(attribute: Attribute, operands: &[ValueId]) -> Option<(Vec<Expr>, usize)> {
    // SAFETY: the attribute is checked to be a map, and the positions are within it.
    attribute.is_affine_map().then(|| unsafe {
        let map = sys::mlirAffineMapAttrGetValue(attribute.to_raw());
        let (dimensions, symbols) = operands.split_at(sys::mlirAffineMapGetNumDims(map) as usize);
        let results = (0..sys::mlirAffineMapGetNumResults(map))
            .map(|at| sys::mlirAffineMapGetResult(map, at));
        (
            results.map(|it| read(it, dimensions, symbols)).collect(),
            sys::mlirAffineMapGetNumInputs(map) as usize,
        )
    })
}

pub fn read_set(attribute: Attribute, operands: &[ValueId]) -> Option<Vec<Condition>> {
    // SAFETY: the attribute is checked to be a set, and the positions are within it.
    attribute.is_integer_set().then(|| unsafe {
        let set = sys::mlirIntegerSetAttrGetValue(attribute.to_raw());
        let (dimensions, symbols) = operands.split_at(sys::mlirIntegerSetGetNumDims(set) as usize);
        let condition = |at| Condition {
            expr: read(sys::mlirIntegerSetGetConstraint(set, at), dimensions, symbols),
            equality: sys::mlirIntegerSetIsConstraintEq(set, at),
        };
        (0..sys::mlirIntegerSetGetNumConstraints(set)).map(condition).collect()
    })
}

fn read(expr: MlirAffineExpr, dimensions: &[ValueId], symbols: &[ValueId]) -> Expr {
    // SAFETY: the expression is live, and each getter follows a test of its kind.
    unsafe {
        if sys::mlirAffineExprIsAConstant(expr) {
            return sys::mlirAffineConstantExprGetValue(expr).into();
        } else if sys::mlirAffineExprIsADim(expr) {
            return dimensions[sys::mlirAffineDimExprGetPosition(expr) as usize].into();
        } else if sys::mlirAffineExprIsASymbol(expr) {
            return symbols[sys::mlirAffineSymbolExprGetPosition(expr) as usize].into();
        }
        let left = read(sys::mlirAffineBinaryOpExprGetLHS(expr), dimensions, symbols);
        let right = read(sys::mlirAffineBinaryOpExprGetRHS(expr), dimensions, symbols);
        if sys::mlirAffineExprIsAAdd(expr) {
            left + right
        } else if sys::mlirAffineExprIsAMul(expr) {
            Expr::binary(Operator::Mul, left, right)
        } else if sys::mlirAffineExprIsAMod(expr) {
            Expr::binary(Operator::Mod, left, right)
        } else if sys::mlirAffineExprIsAFloorDiv(expr) {
            Expr::binary(Operator::FloorDiv, left, right)
        } else {
            Expr::binary(Operator::FloorDiv, left + right.clone() - 1, right)
        }
    }
}

/// The operands of a map or a set that is being written.
pub struct Operands {
    context: MlirContext,
    pub values: Vec<ValueId>,
    dimensions: usize,
}

impl Operands {
    pub fn of<'a>(
        context: &Context,
        exprs: impl IntoIterator<Item = &'a Expr>,
        is_symbol: impl Fn(ValueId) -> bool,
    ) -> Self {
        let mut values = Vec::new();
        exprs.into_iter().for_each(|expr| expr.for_each_value(&mut |value| values.push(value)));
        values.sort_unstable_by_key(|&value| (is_symbol(value), value));
        values.dedup();
        let dimensions = values.partition_point(|&value| !is_symbol(value));
        Self { context: context.to_raw(), values, dimensions }
    }

    fn counts(&self) -> (isize, isize) {
        (self.dimensions as isize, (self.values.len() - self.dimensions) as isize)
    }

    pub fn map<'c>(&self, exprs: &[Expr]) -> Attribute<'c> {
        let (mut results, (dimensions, symbols)) =
            (exprs.iter().map(|it| self.write(it)).collect::<Vec<_>>(), self.counts());
        // SAFETY: the results are live, and name only the counted operands.
        unsafe {
            let map = sys::mlirAffineMapGet(
                self.context,
                dimensions,
                symbols,
                results.len() as isize,
                results.as_mut_ptr(),
            );
            Attribute::from_raw(sys::mlirAffineMapAttrGet(map))
        }
    }

    pub fn set<'c>(&self, conditions: &[Condition]) -> Attribute<'c> {
        let (exprs, equalities): (Vec<_>, Vec<_>) =
            conditions.iter().map(|it| (self.write(&it.expr), it.equality)).unzip();
        let (dimensions, symbols) = self.counts();
        // SAFETY: both lists have one entry for each condition, and name only the counted operands.
        unsafe {
            let set = sys::mlirIntegerSetGet(
                self.context,
                dimensions,
                symbols,
                exprs.len() as isize,
                exprs.as_ptr(),
                equalities.as_ptr(),
            );
            Attribute::from_raw(sys::mlirIntegerSetAttrGet(set))
        }
    }

    fn write(&self, expr: &Expr) -> MlirAffineExpr {
        // SAFETY: the context is live, and each call builds on live expressions.
        unsafe {
            let constant = |number: i64| sys::mlirAffineConstantExprGet(self.context, number);
            let terms = expr.terms().iter().map(|(atom, factor)| {
                let atom = match atom {
                    Atom::Value(value) => {
                        match self.values.iter().take_while(|it| *it != value).count() {
                            at if at < self.dimensions => {
                                sys::mlirAffineDimExprGet(self.context, at as isize)
                            }
                            at => sys::mlirAffineSymbolExprGet(
                                self.context,
                                (at - self.dimensions) as isize,
                            ),
                        }
                    }
                    Atom::Binary(Operator::Mul, left, right) => {
                        sys::mlirAffineMulExprGet(self.write(left), self.write(right))
                    }
                    Atom::Binary(Operator::Mod, left, right) => {
                        sys::mlirAffineModExprGet(self.write(left), self.write(right))
                    }
                    Atom::Binary(Operator::FloorDiv, left, right) => {
                        sys::mlirAffineFloorDivExprGet(self.write(left), self.write(right))
                    }
                };
                sys::mlirAffineMulExprGet(atom, constant(*factor))
            });
            terms
                .chain([constant(expr.constant)])
                .fold(constant(0), |sum, term| sys::mlirAffineAddExprGet(sum, term))
        }
    }
}
