//! From checked times to loops, in the shape that the target wants.

mod boxes;
mod convert;

use nestfuse_isl::{self as isl, Ast, Frame, IslError, Map, Set, Splitting};
use nestfuse_program::{Condition, Expr, Extreme, Kind, Node, Origin, Type, ValueId, Values};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use thiserror::Error;

use crate::{group::Group, model::Statement, placement::Placement, times::Times};
use convert::{Converter, Level};

/// Peeling may write each statement this many times, on average.
pub const MAX_COPIES: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    /// One perfect nest over the hull of all the statements.
    #[strum(to_string = "one nest with guards")]
    Guarded,
    /// The outer loops are peeled, and the innermost has guards: no point is visited in vain.
    #[strum(to_string = "outer borders peeled")]
    Split,
    /// No guards: a loop for each set of statements that run together.
    #[strum(to_string = "borders peeled")]
    Peeled,
}

#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
pub enum GenerateError {
    #[error(transparent)]
    Isl(#[from] IslError),
    #[error("its bounds cannot be written in the affine dialect")]
    NotAffine,
    #[error("it would write each statement more than {MAX_COPIES} times")]
    Growth,
}

pub struct Generator<'a> {
    pub group: &'a Group,
    pub times: &'a Times,
    /// For each dimension, whether its loops may be `affine.parallel`.
    pub parallel: &'a [bool],
    /// The counters of the loops around the group. They are not symbols.
    pub enclosing: &'a [ValueId],
    pub origin: Origin,
}

impl Generator<'_> {
    pub fn generate(&self, shape: Shape, values: &mut Values) -> Result<Vec<Node>, GenerateError> {
        isl::renew();
        let statements = &self.group.statements().raw;
        let levels =
            (0..self.times.dimensions()).map(|at| self.level(at, statements, values)).collect();
        let mut converter = Converter::new(statements, levels, self.enclosing, self.origin, values);
        let loops = match (shape, &self.times.placements) {
            (Shape::Guarded, Some(placements)) => {
                self.perfect_nest(statements, placements, &mut converter)?
            }
            (Shape::Peeled | Shape::Split, _) if self.symbolic_cases(statements) > MAX_COPIES => {
                return Err(GenerateError::Growth);
            }
            _ => {
                let ast = ast(self.times, shape, &converter.names())?;
                converter.nodes(&ast, None)?
            }
        };
        Ok([converter.prologue, loops].concat())
    }

    /// How many copies of a statement peeling may make, since each border that is known only at run time
    /// may lie on either side of each other one. isl would write them all before they could be counted.
    fn symbolic_cases(&self, statements: &[&Statement]) -> usize {
        let mut borders = FxHashSet::default();
        for (statement, dimensions) in statements.iter().zip(&self.times.counters) {
            let counter = |value| statement.counters.iter().position(|own| own.value == value);
            for Condition { expr, .. } in statement.clauses.iter().flat_map(|own| &own.conditions) {
                let factor = |level: usize| expr.factor_of(statement.counters[level].value);
                let side = dimensions.iter().enumerate().rev().find_map(|(dimension, level)| {
                    Some((dimension, factor((*level)?).filter(|&factor| factor != 0)?.signum()))
                });
                let symbolic = expr.substitute(&|value| counter(value).map(|_| 0.into()));
                borders.insert((side, symbolic.terms().to_vec()));
            }
        }
        let sides: FxHashSet<_> = borders.iter().map(|(side, _)| side).collect();
        2usize.saturating_pow((borders.len() - sides.len()) as u32)
    }

    fn level(&self, at: usize, statements: &[&Statement], values: &mut Values) -> Level {
        let counters = (statements.iter().zip(&self.times.counters))
            .filter_map(|(statement, counters)| Some(&statement.counters[counters[at]?]));
        let mut sources: Vec<Origin> = counters.clone().map(|counter| counter.origin).collect();
        sources.sort_unstable();
        sources.dedup();
        Level {
            name: values.fresh(Type::Index),
            sources,
            parallel: self.parallel.get(at) == Some(&true),
            declared_parallel: counters.clone().any(|counter| counter.declared_parallel),
        }
    }

    fn perfect_nest(
        &self,
        statements: &[&Statement],
        placements: &[Placement],
        converter: &mut Converter,
    ) -> Result<Vec<Node>, GenerateError> {
        let mut names = converter.names();
        names.pop();
        let PerfectNest { loops, guards } =
            match PerfectNest::of_boxes(statements, placements, &names) {
                Some(nest) => nest,
                None => {
                    let hull = self.hull(statements, placements, &names, converter)?;
                    PerfectNest::over(hull, self.times, &names)?
                }
            };
        converter.guards = guards;
        converter.nodes(&loops, None)
    }

    fn hull(
        &self,
        statements: &[&Statement],
        placements: &[Placement],
        names: &[ValueId],
        converter: &mut Converter,
    ) -> Result<Set, GenerateError> {
        let around = bounding_box(statements, placements, names, converter)?;
        if statements.iter().all(|statement| statement.is_box()) {
            return Ok(around);
        }
        let points =
            self.times.maps.iter().map(|map| map.clone().without_output(names.len()).range());
        Ok(around
            .intersect(points.reduce(Set::union).expect("a nest has a statement").simple_hull()))
    }
}

/// isl hoists guards and splits loops wherever it can. So it is asked apart for the loops over a
/// hull, and for each statement's guard at a point of the hull.
pub struct PerfectNest {
    pub loops: Vec<Ast>,
    pub guards: Vec<Vec<Ast>>,
}

impl PerfectNest {
    /// `times` are made of placements, and `names` are the counters of all but their last dimension.
    pub fn over(hull: Set, times: &Times, names: &[ValueId]) -> Result<Self, IslError> {
        let at_point = hull.clone().identity().bind_outputs(names).domain();
        let guard = |map: &Map| {
            Ast::generate(
                vec![map.clone().without_output(names.len()).bind_outputs(names)],
                at_point.clone(),
                &[],
            )
        };
        let guards = times.maps.iter().map(guard).collect::<Result<_, _>>()?;
        let levels: Vec<_> = names.iter().map(|&name| (name, Splitting::Atomic)).collect();
        Ok(Self {
            loops: Ast::generate(
                vec![hull.identity()],
                Frame::new(Vec::new(), []).universe(),
                &levels,
            )?,
            guards,
        })
    }
}

/// isl's loops for the times, with the counters `names`.
fn ast(times: &Times, shape: Shape, names: &[ValueId]) -> Result<Vec<Ast>, IslError> {
    let runs = |at: usize| times.counters.iter().any(|counters| counters[at].is_some());
    let innermost = (0..names.len()).rfind(|&at| runs(at)).unwrap_or(0);
    let splitting = |at: usize| match shape {
        Shape::Peeled => Splitting::Separate,
        Shape::Split if at < innermost => Splitting::Separate,
        _ => Splitting::Atomic,
    };
    let levels: Vec<_> =
        names.iter().enumerate().map(|(at, &name)| (name, splitting(at))).collect();
    Ast::generate(times.maps.raw.clone(), Frame::new(Vec::new(), []).universe(), &levels)
}

/// A box around all the placed statements. Where the outermost bound is known only at run time, an
/// `affine.min` or `affine.max` before the nest picks it.
fn bounding_box(
    statements: &[&Statement],
    placements: &[Placement],
    names: &[ValueId],
    converter: &mut Converter,
) -> Result<Set, GenerateError> {
    let mut conditions = Vec::new();
    for (at, &name) in names.iter().enumerate() {
        for (extreme, sign) in [(Extreme::Least, 1), (Extreme::Greatest, -1)] {
            let bounds = statements.iter().zip(placements).map(|(statement, placement)| {
                let counter =
                    placement.orientation.counter(at).map(|counter| &statement.counters[counter]);
                let bound = counter.map(|counter| {
                    if sign > 0 { counter.least.clone() } else { counter.greatest.clone() }
                });
                bound.unwrap_or_default() + placement.shift[at]
            });
            let bound = converter.extreme(extreme, bounds.collect())?;
            conditions.push(Condition::at_least_zero((Expr::from(name) - bound) * sign));
        }
    }
    Ok(Frame::new(names.to_vec(), conditions.iter().map(|condition| &condition.expr))
        .satisfying(&conditions))
}

/// Appends `node`, or, if it is a guard that the last node has too, only its body.
fn append(nodes: &mut Vec<Node>, mut node: Node) {
    if let (Some(Node { kind: Kind::If(last), .. }), Kind::If(next)) =
        (nodes.last_mut(), &mut node.kind)
        && last.conditions == next.conditions
    {
        last.then.append(&mut next.then);
        last.otherwise.append(&mut next.otherwise);
    } else {
        nodes.push(node);
    }
}
