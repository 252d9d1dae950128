//! The instances of a nest, and the greatest sizes at which it stays within its arrays.

use nestfuse_program::{Condition, Expr, Kind, Loop, Node, ValueId, Values, range_of};
use rustc_hash::FxHashMap;

use super::Context;
use crate::{
    Refusal,
    raster::{
        Obstacle,
        axes::LARGEST,
        nests::{Nest, constant_range, shape_of},
        region::equal,
    },
};

/// One of the loops over the frame.
pub struct Level<'a> {
    pub node: &'a Node,
    pub affine: &'a Loop,
    pub axis: usize,
    /// Its counter, in terms of its axis.
    pub counter: Expr,
}

pub struct Domain<'a> {
    /// Outermost first. Each stands in the body of the one before.
    pub levels: Vec<Level<'a>>,
    pub guard: Vec<Condition>,
    /// These hold if there is any instance, since no access leaves its array.
    pub sizes: Vec<Condition>,
}

type Counters = FxHashMap<ValueId, Expr>;

impl Context<'_> {
    /// An expression of a nest in terms of what `counters` stand for, if it has no other value of the nest.
    fn resolved(&self, written: &Expr, counters: &Counters) -> Option<Expr> {
        let resolved =
            Some(self.indices.resolve(written)).filter(|own| own.is_affine_within(LARGEST))?;
        let replaced = resolved.substitute(&|value| counters.get(&value).cloned());
        let is_closed = !replaced.mentions(|value| self.inner.contains(&value));
        (is_closed && replaced.is_affine_within(LARGEST)).then_some(replaced)
    }

    /// That the accesses which `nodes` are sure to make at `counters` are not past their arrays' ends.
    fn limits(&self, nodes: &[Node], counters: &mut Counters, values: &Values) -> Vec<Condition> {
        let mut limits = Vec::new();
        for node in nodes {
            match &node.kind {
                Kind::For(affine) => {
                    if let Some((first, trips @ 1..)) = constant_range(affine, self.indices) {
                        let last = Expr::from(affine.step) * (trips - 1) + first;
                        counters.insert(affine.counter, last);
                        limits.extend(self.limits(&affine.body, counters, values));
                    }
                }
                Kind::Load { access, .. } | Kind::Store { access, .. } => {
                    let shape = shape_of(access.array, values).unwrap_or_default();
                    limits.extend(access.subscripts.iter().zip(shape).flat_map(|(own, extent)| {
                        Some(Condition::at_least_zero(
                            -self.resolved(own, counters)? + (extent - 1),
                        ))
                    }));
                }
                _ => {
                    if let [then, otherwise] = node.bodies()[..]
                        && !node.is_loop()
                    {
                        let [then, otherwise] =
                            [then, otherwise].map(|side| self.limits(side, counters, values));
                        limits.extend(then.into_iter().filter(|limit| otherwise.contains(limit)));
                    }
                }
            }
        }
        limits
    }
}

impl<'a> Domain<'a> {
    pub fn of(nest: &Nest<'a>, context: &Context, values: &Values) -> Result<Self, Refusal> {
        let mut domain = Self { levels: Vec::new(), guard: Vec::new(), sizes: Vec::new() };
        let mut counters: Counters =
            nest.fixed.iter().map(|&(counter, step)| (counter, step.into())).collect();
        let mut candidates = std::slice::from_ref(nest.root);
        for _ in nest.counters.iter().flatten() {
            let level = candidates.iter().find_map(|node| {
                let affine = node.as_loop()?;
                let axis = nest.counters.iter().position(|&own| own == Some(affine.counter))?;
                Some(Level { node, affine, axis, counter: context.axes.0[axis].into() })
            });
            let level = level.ok_or(Obstacle::Imperfect.at(nest.root.origin))?;
            let origin = level.node.origin;
            candidates = &level.affine.body;
            if level.affine.directives.keep {
                return Err(Obstacle::Kept.at(origin));
            }
            domain.enter(level, &mut counters, context).ok_or(Obstacle::Irregular.at(origin))?;
        }
        let unused = nest.counters.iter().zip(context.axes.here()).filter(|(own, _)| own.is_none());
        domain.guard.extend(unused.map(|(_, axis)| equal(axis, 0)));
        domain.sizes = domain.sizes(counters, context, values).unwrap_or_default();
        Ok(domain)
    }

    fn enter(
        &mut self,
        mut level: Level<'a>,
        counters: &mut Counters,
        context: &Context,
    ) -> Option<()> {
        let affine = level.affine;
        if affine.step > 1 {
            let [first] = &affine.lower[..] else { return None };
            level.counter = level.counter * affine.step + context.resolved(first, counters)?;
        }
        counters.insert(
            affine.counter,
            Some(level.counter.clone()).filter(|own| own.is_affine_within(LARGEST))?,
        );
        for Condition { expr, .. } in range_of(affine) {
            self.guard.push(Condition::at_least_zero(context.resolved(&expr, counters)?));
        }
        self.levels.push(level);
        Some(())
    }

    /// From the last instance of a box.
    fn sizes(
        &self,
        mut counters: Counters,
        context: &Context,
        values: &Values,
    ) -> Option<Vec<Condition>> {
        self.levels.iter().for_each(|level| _ = counters.remove(&level.affine.counter));
        let last = |Level { affine, .. }: &Level| {
            let ([first], [end]) = (&affine.lower[..], &affine.upper[..]) else { return None };
            let [first, end] = [first, end].map(|bound| context.resolved(bound, &counters));
            let trips = (end? - 1 - first.clone()?).floor_div(affine.step);
            Some((affine.counter, trips * affine.step + first?))
        };
        let lasts: Vec<_> = self.levels.iter().map(last).collect::<Option<_>>()?;
        counters.extend(lasts);
        let mut sizes = Vec::new();
        for limit in context.limits(&self.levels.last()?.affine.body, &mut counters, values) {
            if limit.expr.as_constant().is_none() && !sizes.contains(&limit) {
                sizes.push(limit);
            }
        }
        Some(sizes)
    }
}
