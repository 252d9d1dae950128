//! The pipelined loops over the points where some expressions are not negative.
//!
//! Counters are eliminated from the innermost out, by adding each lower bound to each upper one. That is exact
//! over the integers while every counter has a factor of one, and any other is refused. The loop that has lanes
//! runs over whole tiles, so its bounds become guards on each lane.

use nestfuse_program::{Condition, Directives, Expr, Loop, Node, Ranges, ValueId, copy};

use crate::wavefront::code::{Builder, substitute};

#[derive(Clone)]
pub struct Points {
    /// Outermost first.
    pub counters: Vec<ValueId>,
    pub inequalities: Vec<Expr>,
}

/// The least values of a counter, and its greatest ones.
type Bounds = [Vec<Expr>; 2];

fn conditions(inequalities: impl IntoIterator<Item = Expr>) -> Vec<Condition> {
    inequalities.into_iter().map(Condition::at_least_zero).collect()
}

/// `bounds` without those that another implies. They are lower bounds if `sign` is 1.
fn tightest(bounds: Vec<Expr>, sign: i64, known: &Ranges) -> Vec<Expr> {
    let implies =
        |one: &Expr, other: &Expr| known.least(&((one.clone() - other.clone()) * sign)) >= Some(0);
    let mut kept: Vec<Expr> = Vec::new();
    for bound in bounds {
        let bound = known.constant(&bound).map_or(bound, Expr::from);
        if !kept.iter().any(|other| implies(other, &bound)) {
            kept.retain(|other| !implies(&bound, other));
            kept.push(bound);
        }
    }
    kept
}

impl Points {
    /// Projects `counter` away, and gives its bounds.
    pub fn eliminate(&mut self, counter: ValueId) -> Option<Bounds> {
        let mut bounds = Bounds::default();
        for inequality in std::mem::take(&mut self.inequalities) {
            match inequality.factor_of(counter)? {
                0 => self.inequalities.push(inequality),
                1 => bounds[0].push(Expr::from(counter) - inequality),
                -1 => bounds[1].push(inequality + counter),
                _ => return None,
            }
        }
        for least in &bounds[0] {
            self.inequalities.extend(bounds[1].iter().map(|most| most.clone() - least.clone()));
        }
        self.inequalities.sort();
        self.inequalities.dedup_by(|looser, tighter| looser.terms() == tighter.terms());
        self.counters.retain(|&own| own != counter);
        Some(bounds)
    }

    /// `body` at each point, after `prologue` if there is any point. `lanes` has a counter, and how many of its
    /// values run at once. All that is defined is new.
    pub fn scan(
        mut self,
        lanes: Option<(ValueId, i64)>,
        [prologue, mut body]: [Vec<Node>; 2],
        known: &Ranges,
        builder: &mut Builder,
    ) -> Option<Vec<Node>> {
        let tiling = lanes.map(|(counter, lanes)| Tiling::new(counter, lanes, &mut self, builder));
        let mut levels = Vec::new();
        for counter in self.counters.clone().into_iter().rev() {
            let bounds = self.eliminate(counter)?;
            levels.insert(
                0,
                tiling.as_ref().map_or((counter, bounds.clone()), |own| own.level(counter, bounds)),
            );
        }
        let is_any = conditions(self.inequalities);
        let mut within = known.given(&is_any);
        let mut loops = Vec::new();
        for (counter, [least, greatest]) in levels {
            let ends = tightest(greatest, -1, &within).into_iter().map(|last| last + 1);
            let affine =
                Loop::new(counter, tightest(least, 1, &within), ends.collect(), Vec::new());
            within = within.within(&affine);
            loops.push(affine);
        }
        if let Some(tiling) = tiling {
            body = tiling.lanes(body, &within, builder);
        }
        let mut directives = Directives { pipeline: Some(1), ..Directives::default() };
        for affine in loops.into_iter().rev() {
            body = vec![builder.looping(Loop { body, ..affine }, std::mem::take(&mut directives))];
        }
        let nodes = builder.guarded(&is_any, known, [prologue, body].concat());
        Some(copy(&nodes, &mut builder.rewriter.values))
    }
}

/// A counter as `tile * lanes + lane`.
struct Tiling {
    counter: ValueId,
    tile: ValueId,
    lane: ValueId,
    lanes: i64,
    guards: Vec<Expr>,
}

impl Tiling {
    /// Its tiles go innermost if their number is constant, so that the loops flatten. Else they go outermost,
    /// so that the pipeline has the exact bounds.
    fn new(counter: ValueId, lanes: i64, points: &mut Points, builder: &mut Builder) -> Self {
        let own = points.inequalities.iter().filter(|own| own.mentions(|value| value == counter));
        let guards: Vec<Expr> = own.cloned().collect();
        points.counters.retain(|&own| own != counter);
        let is_constant = guards.iter().all(|guard| guard.terms().len() == 1);
        points.counters.insert(if is_constant { points.counters.len() } else { 0 }, counter);
        Self {
            counter,
            tile: builder.counter("tile"),
            lane: builder.counter("lane"),
            lanes,
            guards,
        }
    }

    fn at(&self, expr: &Expr, lane: &Expr) -> Expr {
        let point = || Expr::from(self.tile) * self.lanes + lane.clone();
        expr.substitute(&|value| (value == self.counter).then(point))
    }

    /// The loop for `counter`, with bounds that hold all that any lane needs.
    fn level(&self, counter: ValueId, bounds: Bounds) -> (ValueId, Bounds) {
        if counter == self.counter {
            let tiles =
                |side: Vec<Expr>| side.into_iter().map(|own| own.floor_div(self.lanes)).collect();
            return (self.tile, bounds.map(tiles));
        }
        let widest = |side: &[Expr], sign: i64| {
            let lane = |bound: &Expr| {
                if bound.factor_of(self.counter) == Some(sign) { self.lanes - 1 } else { 0 }
            };
            side.iter().map(|bound| self.at(bound, &lane(bound).into())).collect()
        };
        (counter, [widest(&bounds[0], -1), widest(&bounds[1], 1)])
    }

    fn lanes(&self, mut body: Vec<Node>, known: &Ranges, builder: &Builder) -> Vec<Node> {
        let lane = Expr::from(self.lane);
        let point = self.at(&self.counter.into(), &lane);
        substitute(&mut body, &|value| (value == self.counter).then(|| point.clone()));
        let within = known.within(&Loop::new(
            self.lane,
            vec![0.into()],
            vec![self.lanes.into()],
            Vec::new(),
        ));
        let guards = conditions(self.guards.iter().map(|guard| self.at(guard, &lane)));
        vec![builder.unrolled(self.lane, self.lanes, builder.guarded(&guards, &within, body))]
    }
}
