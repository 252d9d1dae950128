//! How often each body of a tree runs, in time that does not grow with the bounds.
//!
//! A loop whose counter steers nothing below it is multiplied out. Any other is walked: wholly if it
//! is short, and else at its ends, where borders lie, and at evenly spread points between them.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use crate::{Condition, Expr, Extreme, Indices, Kind, Loop, Node, Opcode, ValueId, Values};

/// Values for the sizes that are known only at run time.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    given: FxHashMap<ValueId, i64>,
    mirrored: bool,
}

impl Sizes {
    /// Unknown sizes are costed between 48 and 112, twice. The second time their order is reversed,
    /// so that a schedule cannot win by the luck of which size is the larger.
    pub fn nominal() -> [Self; 2] {
        [false, true].map(|mirrored| Self { given: FxHashMap::default(), mirrored })
    }

    pub fn set(&mut self, value: ValueId, size: i64) {
        self.given.insert(value, size);
    }

    pub fn get(&self, value: ValueId) -> i64 {
        let offset = i64::from(value.0) * 23 % 65;
        let nominal = if self.mirrored { 112 - offset } else { 48 + offset };
        self.given.get(&value).copied().unwrap_or(nominal)
    }

    /// Puts the counter of `enclosing` at the middle of its range.
    pub fn enter(&mut self, enclosing: &Loop, indices: &Indices) {
        let at =
            |expr: &Expr| indices.resolve(expr).evaluate(&|value| self.get(value)).unwrap_or(0);
        let first = enclosing.lower.iter().map(at).max().unwrap_or(0);
        let end = enclosing.upper.iter().map(at).min().unwrap_or(0);
        self.set(enclosing.counter, first.midpoint(end.saturating_sub(1)));
    }
}

/// How often a list of nodes runs, and the same for the bodies of each of them.
#[derive(Clone, Debug)]
pub struct BodyRuns {
    pub times: f64,
    pub below: Vec<Vec<BodyRuns>>,
}

pub struct Profile {
    pub runs: BodyRuns,
    /// A trip count depended on data, or on a size that was not given.
    pub assumed: bool,
}

/// A node reduced to what steers it.
enum Control {
    Loop {
        counter: ValueId,
        lower: Vec<Expr>,
        upper: Vec<Expr>,
        step: Expr,
        steers: bool,
        /// The iterations that its author expects, for bounds that are not known.
        expected: Option<u64>,
    },
    Branch(Vec<Condition>),
    /// An `affine.min` or `affine.max`, which a later bound may use.
    Extreme(ValueId, Extreme, Vec<Expr>),
    /// Each body runs once; for a condition on data, that is the worst case.
    Plain {
        repeats: bool,
        expected: Option<u64>,
    },
}

struct Skeleton {
    control: Control,
    bodies: Vec<Vec<Skeleton>>,
}

/// Makes skeletons: of all the code, or, with `values`, of the loops that an HLS tool leaves.
#[derive(Clone, Copy)]
struct Reducer<'a> {
    indices: &'a Indices,
    values: Option<&'a Values>,
}

struct Walker {
    sizes: Sizes,
    samples: i64,
    assumed: Cell<bool>,
}

impl Profile {
    /// Walks about `effort` iterations of each nest.
    pub fn of(nodes: &[Node], indices: &Indices, sizes: &Sizes, effort: u32) -> Self {
        Self::walk(&Reducer { indices, values: None }.skeletons(nodes), sizes, effort)
    }

    /// The same for what is left once `nestfuse.unroll` has been obeyed. A node that has no
    /// [remaining loop](Node::is_or_holds_remaining_loop) has no bodies here, and a loop with several
    /// [copies](Loop::copies) of its body runs that so many times less often.
    pub fn of_remaining_loops(
        nodes: &[Node],
        values: &Values,
        indices: &Indices,
        sizes: &Sizes,
        effort: u32,
    ) -> Self {
        Self::walk(&Reducer { indices, values: Some(values) }.skeletons(nodes), sizes, effort)
    }

    fn walk(skeletons: &[Skeleton], sizes: &Sizes, effort: u32) -> Self {
        let depth = steering_depth(skeletons).max(1);
        // Past the depth that is scheduled, even the ends of each loop are too many points.
        let samples = (f64::from(effort).powf(1.0 / f64::from(depth)) as i64).max(if depth > 8 {
            1
        } else {
            3
        });
        let mut walker = Walker { sizes: sizes.clone(), samples, assumed: Cell::new(false) };
        let mut runs = unrun(skeletons);
        walker.body(skeletons, 1.0, &mut runs);
        Self { runs, assumed: walker.assumed.get() }
    }
}

impl BodyRuns {
    /// Iterations of innermost loops: the lattice points that `nodes` visit.
    pub fn steps(&self, nodes: &[Node]) -> f64 {
        let of_node = |(node, bodies): (&Node, &Vec<Self>)| -> f64 {
            if node.is_loop() && !node.holds_loop() {
                return bodies[0].times;
            }
            bodies.iter().zip(node.bodies()).map(|(runs, body)| runs.steps(body)).sum()
        };
        nodes.iter().zip(&self.below).map(of_node).sum()
    }
}

/// The expressions that decide how often the bodies of `node` run.
fn steering(node: &Node, indices: &Indices) -> Vec<Expr> {
    match &node.kind {
        Kind::Index { result, .. } if indices.get(*result).is_some() => Vec::new(),
        Kind::For(_) | Kind::If(_) | Kind::Index { .. } => {
            node.exprs().into_iter().map(|expr| indices.resolve(expr)).collect()
        }
        Kind::Operation(operation) if operation.opcode == Opcode::For => operation.operands[..3]
            .iter()
            .map(|&operand| indices.resolve(&operand.into()))
            .collect(),
        _ => Vec::new(),
    }
}

impl Reducer<'_> {
    fn skeletons(self, nodes: &[Node]) -> Vec<Skeleton> {
        let of_node = |node: &Node| {
            let is_dropped = self.values.is_some() && !node.is_or_holds_remaining_loop();
            if is_dropped && !matches!(node.kind, Kind::Index { .. }) {
                let control = Control::Plain { repeats: false, expected: None };
                return Skeleton { control, bodies: Vec::new() };
            }
            // An index matters only to the loops after it.
            let is_innermost = self.values.is_some() && !node.holds_remaining_loop();
            let of_body =
                |body: &Vec<Node>| if is_innermost { Vec::new() } else { self.skeletons(body) };
            let bodies: Vec<_> = node.bodies().into_iter().map(of_body).collect();
            Skeleton { control: self.control(node, &bodies), bodies }
        };
        nodes.iter().map(of_node).collect()
    }

    fn control(self, node: &Node, bodies: &[Vec<Skeleton>]) -> Control {
        let mut exprs = steering(node, self.indices);
        let copies = self.values.and(node.as_loop()).map_or(1, Loop::copies);
        let expected = self.values.and_then(|values| values.directives_of(node).most_trips);
        let expected = expected.map(|trips| trips.div_ceil(copies.into()));
        let (lower_bounds, step) = match &node.kind {
            Kind::For(affine) => {
                (affine.lower.len(), affine.step.saturating_mul(copies.into()).into())
            }
            Kind::If(branch) => {
                let resolved = branch.conditions.iter().zip(exprs);
                return Control::Branch(
                    resolved.map(|(condition, expr)| Condition { expr, ..*condition }).collect(),
                );
            }
            Kind::Index { result, extreme, .. } => {
                return Control::Extreme(*result, *extreme, exprs);
            }
            _ => match exprs.pop() {
                Some(step) => (1, step),
                None => return Control::Plain { repeats: node.is_loop(), expected },
            },
        };
        let counter = *node.arguments()[0];
        let upper = exprs.split_off(lower_bounds);
        let steers = is_steered(bodies, counter);
        Control::Loop { counter, lower: exprs, upper, step, steers, expected }
    }
}

fn is_steered(bodies: &[Vec<Skeleton>], counter: ValueId) -> bool {
    let mentions = |expr: &Expr| expr.mentions(|value| value == counter);
    bodies.iter().flatten().any(|Skeleton { control, bodies }| {
        let is_own = match control {
            Control::Loop { lower, upper, step, .. } => {
                lower.iter().chain(upper).chain([step]).any(mentions)
            }
            Control::Branch(conditions) => conditions.iter().any(|own| mentions(&own.expr)),
            Control::Extreme(.., exprs) => exprs.iter().any(mentions),
            Control::Plain { .. } => false,
        };
        is_own || is_steered(bodies, counter)
    })
}

fn steering_depth(skeletons: &[Skeleton]) -> u32 {
    let of_node = |skeleton: &Skeleton| {
        let below = skeleton.bodies.iter().map(|body| steering_depth(body)).max().unwrap_or(0);
        below + u32::from(matches!(skeleton.control, Control::Loop { steers: true, .. }))
    };
    skeletons.iter().map(of_node).max().unwrap_or(0)
}

fn unrun(skeletons: &[Skeleton]) -> BodyRuns {
    let below =
        skeletons.iter().map(|skeleton| skeleton.bodies.iter().map(|body| unrun(body)).collect());
    BodyRuns { times: 0.0, below: below.collect() }
}

fn holds_loop(bodies: &[Vec<Skeleton>]) -> bool {
    bodies.iter().flatten().any(|Skeleton { control, bodies }| {
        matches!(control, Control::Loop { .. } | Control::Plain { repeats: true, .. })
            || holds_loop(bodies)
    })
}

impl Walker {
    fn evaluate(&self, expr: &Expr) -> i64 {
        let size_of = |value: ValueId| {
            self.sizes.given.get(&value).copied().unwrap_or_else(|| {
                self.assumed.set(true);
                self.sizes.get(value)
            })
        };
        expr.evaluate(&size_of).unwrap_or(0)
    }

    /// Whether data decides a branch, and no trip count with it. Both arms then count, as the worst case.
    fn is_on_data(&self, conditions: &[Condition], arms: &[Vec<Skeleton>]) -> bool {
        let [condition] = conditions else { return false };
        condition.as_truth().is_some_and(|value| !self.sizes.given.contains_key(&value))
            && !holds_loop(arms)
    }

    fn body(&mut self, skeletons: &[Skeleton], weight: f64, runs: &mut BodyRuns) {
        runs.times += weight;
        for (Skeleton { control, bodies }, below) in skeletons.iter().zip(&mut runs.below) {
            match control {
                Control::Plain { repeats, expected } => {
                    self.assumed.set(self.assumed.get() || *repeats && expected.is_none());
                    let weight = weight * expected.map_or(1.0, |trips| trips as f64);
                    bodies.iter().zip(below).for_each(|(body, runs)| self.body(body, weight, runs));
                }
                Control::Extreme(result, extreme, exprs) => {
                    let values = exprs.iter().map(|expr| self.evaluate(expr));
                    if let Some(value) =
                        if *extreme == Extreme::Least { values.min() } else { values.max() }
                    {
                        self.sizes.set(*result, value);
                    }
                }
                Control::Branch(conditions) if self.is_on_data(conditions, bodies) => {
                    bodies.iter().zip(below).for_each(|(body, runs)| self.body(body, weight, runs));
                }
                Control::Branch(conditions) => {
                    let holds = conditions
                        .iter()
                        .all(|condition| condition.holds_for(self.evaluate(&condition.expr)));
                    let side = usize::from(!holds);
                    self.body(&bodies[side], weight, &mut below[side]);
                }
                Control::Loop { counter, lower, upper, step, steers, expected } => {
                    let was_assumed = self.assumed.replace(false);
                    let first = lower.iter().map(|bound| self.evaluate(bound)).max().unwrap_or(0);
                    let end = upper.iter().map(|bound| self.evaluate(bound)).min().unwrap_or(0);
                    let step = self.evaluate(step).max(1);
                    let expected = expected.filter(|_| self.assumed.get());
                    self.assumed.set(was_assumed || self.assumed.get() && expected.is_none());
                    let counted = end.saturating_sub(first).saturating_add(step - 1) / step;
                    let trips = expected.map_or(counted, |trips| trips.min(1 << 32) as i64);
                    for (trip, share) in sample_trips(trips, if *steers { self.samples } else { 1 })
                    {
                        self.sizes.set(*counter, first.saturating_add(trip.saturating_mul(step)));
                        self.body(&bodies[0], weight * share, &mut below[0]);
                    }
                }
            }
        }
    }
}

/// At most `samples` of the iterations `0..trips`, each with the number that it stands for.
pub fn sample_trips(trips: i64, samples: i64) -> impl Iterator<Item = (i64, f64)> {
    let count = trips.clamp(0, samples);
    let ends = if trips <= samples { count } else { count / 3 };
    let share = (trips.max(0) - 2 * ends) as f64 / (count - 2 * ends) as f64;
    (0..count).map(move |at| match at {
        _ if at < ends => (at, 1.0),
        _ if count - at <= ends => (trips - (count - at), 1.0),
        _ => (ends + (((at - ends) as f64 + 0.5) * share) as i64, share),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Origin;

    fn triangle(size: i64) -> f64 {
        let over = |counter: u32, lower: Expr, body: Vec<Node>| {
            let kind = Kind::For(Loop::new(ValueId(counter), vec![lower], vec![size.into()], body));
            vec![Node { origin: Origin(0), kind }]
        };
        let nest = over(0, 0.into(), over(1, ValueId(0).into(), Vec::new()));
        Profile::of(&nest, &Indices::default(), &Sizes::default(), 100).runs.steps(&nest)
    }

    #[test]
    fn a_short_triangle_is_exact_and_a_long_one_is_close() {
        assert_eq!(triangle(16), 136.0);
        assert!((triangle(1_000_000) / 500_000_500_000.0 - 1.0).abs() < 1e-4);
    }
}
