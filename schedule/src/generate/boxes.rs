//! The perfect nest of statements whose domains are constant boxes, as isl would write it but far sooner.
//!
//! The hull is a box too. A statement's guard holds just those of its bounds that are tighter than the hull's.

use nestfuse_isl::{Ast, AstExpr, AstOperator};
use nestfuse_program::{Condition, Expr, ValueId};

use super::PerfectNest;
use crate::{
    model::{Counter, Statement},
    placement::Placement,
};

/// The least and the greatest value.
type Range = (i64, i64);

/// One for each counter, if they are the whole of its domain and none is empty.
fn ranges(statement: &Statement) -> Option<Vec<Range>> {
    let holding = statement.clauses.iter().filter(|clause| clause.holds);
    let conditions = holding.flat_map(|clause| &clause.conditions);
    let range = |counter: &Counter| {
        let (least, greatest) = (counter.least.as_constant()?, counter.greatest.as_constant()?);
        let value = Expr::from(counter.value);
        let bounds = [value.clone() - least, -value + greatest].map(Condition::at_least_zero);
        let is_exact = bounds.iter().all(|bound| conditions.clone().any(|own| own == bound));
        (is_exact && least <= greatest).then_some((least, greatest))
    };
    let is_plain = statement.is_box() && statement.clauses.iter().all(|clause| clause.holds);
    is_plain.then(|| statement.counters.iter().map(range).collect())?
}

fn applied(operator: AstOperator, name: ValueId, number: i64) -> AstExpr {
    AstExpr::Apply(operator, vec![AstExpr::Value(name), AstExpr::Integer(number)])
}

/// The call of a statement whose placed box is `own`, under its guard.
fn guarded(call: Ast, own: &[Range], hull: &[Range], names: &[ValueId]) -> Ast {
    let mut tests = Vec::new();
    for ((&(least, greatest), whole), &name) in own.iter().zip(hull).zip(names) {
        if least == greatest && whole.0 < whole.1 {
            tests.push(applied(AstOperator::Equal, name, least));
        } else {
            let lower = applied(AstOperator::GreaterOrEqual, name, least);
            let upper = applied(AstOperator::LessOrEqual, name, greatest);
            tests.extend((least > whole.0).then_some(lower));
            tests.extend((greatest < whole.1).then_some(upper));
        }
    }
    let both = |one, other| AstExpr::Apply(AstOperator::And, vec![one, other]);
    match tests.into_iter().reduce(both) {
        Some(test) => Ast::If { test, then: vec![call], otherwise: Vec::new() },
        None => call,
    }
}

fn call(ranges: &[Range], placement: &Placement, names: &[ValueId]) -> Option<Ast> {
    let argument = |(counter, &(least, greatest)): (usize, &Range)| {
        let at = placement.orientation.dimension(counter)?;
        Some(match least == greatest {
            true => AstExpr::Integer(least),
            false => applied(AstOperator::Subtract, names[at], placement.shift[at]),
        })
    };
    let arguments = ranges.iter().enumerate().map(argument).collect::<Option<_>>()?;
    Some(Ast::Call { statement: 0, arguments })
}

fn loops(hull: &[Range], names: &[ValueId]) -> Ast {
    let arguments = names.iter().copied().map(AstExpr::Value).collect();
    let point = Ast::Call { statement: 0, arguments };
    names.iter().zip(hull).rfold(point, |inner, (&name, &(least, greatest))| Ast::For {
        iterator: name,
        first: AstExpr::Integer(least),
        test: applied(AstOperator::LessOrEqual, name, greatest),
        step: AstExpr::Integer(1),
        once: least == greatest,
        body: vec![inner],
    })
}

impl PerfectNest {
    /// `None` unless every domain is a constant box. `names` are the counters of the nest.
    pub(super) fn of_boxes(
        statements: &[&Statement],
        placements: &[Placement],
        names: &[ValueId],
    ) -> Option<Self> {
        let written: Vec<_> = statements.iter().map(|own| ranges(own)).collect::<Option<_>>()?;
        let place = |(ranges, placement): (&Vec<Range>, &Placement)| {
            let along = |at: usize| {
                let range = placement.orientation.counter(at).map_or((0, 0), |own| ranges[own]);
                let shift = placement.shift[at];
                range.0.checked_add(shift).zip(range.1.checked_add(shift))
            };
            (0..names.len()).map(along).collect::<Option<Vec<Range>>>()
        };
        let placed: Vec<_> = written.iter().zip(placements).map(place).collect::<Option<_>>()?;
        let span = |one: Range, other: Range| (one.0.min(other.0), one.1.max(other.1));
        let hull = (0..names.len()).map(|at| placed.iter().map(|own| own[at]).reduce(span));
        let hull: Vec<Range> = hull.collect::<Option<_>>()?;
        let guard = |at: usize| {
            let call = call(&written[at], &placements[at], names)?;
            Some(vec![guarded(call, &placed[at], &hull, names)])
        };
        let guards = (0..statements.len()).map(guard).collect::<Option<_>>()?;
        Some(Self { loops: vec![loops(&hull, names)], guards })
    }
}
