//! Writes a pipeline as one perfect nest. At each point, each stage in turn reads its line buffers, runs if
//! one of its instances is due, and moves its delays on. Registers are `iter_args` of every loop.

use std::slice::from_mut;

use nestfuse_program::{
    Access, Branch, Carried, Condition, Expr, Kind, Loop, Merge, Node, Type, ValueId, copy, walk,
    walk_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    axes::{Axes, quotient, remainder},
    delays::{Delay, Holder},
    feeds::{Feed, Signal},
    maker::Maker,
    pipeline::{Pipeline, Placed},
    region::{Region, between, equal},
    timing::{Clock, Delayed},
};

/// The code for one point of the raster.
struct Point<'a> {
    axes: &'a Axes,
    maker: &'a mut Maker,
    /// Of the raster's counters.
    known: &'a Region,
    time: Vec<Expr>,
    nodes: &'a mut Vec<Node>,
    /// What each register now holds, by the value that stands for it.
    registers: &'a mut FxHashMap<ValueId, ValueId>,
    signals: FxHashMap<Delayed, ValueId>,
}

/// The multiplexers of one stage, each made once.
#[derive(Default)]
struct Selects {
    nodes: Vec<Node>,
    truths: Vec<(Vec<Condition>, ValueId)>,
    made: FxHashMap<(ValueId, [ValueId; 2]), ValueId>,
}

impl Pipeline {
    /// The nest, and the stores of the cells that it kept in registers.
    pub fn emit(&self, maker: &mut Maker) -> Vec<Node> {
        let counters: Vec<ValueId> =
            self.axes.0.iter().map(|_| maker.values.fresh(Type::Index)).collect();
        let ends: Vec<Vec<Expr>> = (0..counters.len()).map(|axis| self.ends(axis, maker)).collect();
        let ranges = counters.iter().zip(&ends).flat_map(|(&counter, ends)| {
            let below = ends.iter().map(move |end| end.clone() - counter - 1);
            below.chain([counter.into()]).map(Condition::at_least_zero)
        });
        let known = Region::of(&ranges.collect::<Vec<_>>());
        let mut carried = self.registers(maker);
        let mut registers = carried.iter().map(|own| (own.argument, own.argument)).collect();
        let mut body = Vec::new();
        for lane in 0..self.rate {
            let mut time: Vec<Expr> = counters.iter().map(|&counter| counter.into()).collect();
            time.last_mut()
                .into_iter()
                .for_each(|column| *column = column.clone() * self.rate + lane);
            let (nodes, registers, signals) = (&mut body, &mut registers, FxHashMap::default());
            let mut point =
                Point { axes: &self.axes, maker, known: &known, time, nodes, registers, signals };
            self.stages.iter().for_each(|placed| point.stage(placed));
        }
        carried.iter_mut().for_each(|own| own.next = registers[&own.argument]);
        drop_unused_merges(&mut body, &carried);

        for (axis, (counter, upper)) in counters.into_iter().zip(ends).enumerate().rev() {
            let own =
                carried.iter_mut().map(|own| if axis > 0 { threaded(own, maker) } else { *own });
            let own = own.collect();
            let loops = self.stages.iter().flat_map(|placed| &placed.stage.loops);
            let sources: Vec<_> =
                loops.filter(|(own, _)| *own == axis).map(|&(_, origin)| origin).collect();
            let origin = sources.first().copied().unwrap_or(maker.origin);
            let affine =
                Loop { carried: own, sources, ..Loop::new(counter, vec![0.into()], upper, body) };
            body = vec![Node { origin, kind: Kind::For(affine) }];
        }
        for placed in &self.stages {
            let seen = placed.stage.states.iter().filter(|state| state.is_seen);
            body.extend(seen.flat_map(|state| {
                Some(Node::store(placed.stage.origin, state.carried.result, state.cell.clone()?))
            }));
        }
        body
    }

    /// The upper bounds of the raster's loop along an axis.
    fn ends(&self, axis: usize, maker: &mut Maker) -> Vec<Expr> {
        let step = if axis + 1 == self.axes.count() { self.rate } else { 1 };
        let [mut fixed, mut sized] = [Vec::new(), Vec::new()];
        for Placed { stage, clocks, .. } in &self.stages {
            let end = |last: Expr| quotient(&clocks[axis].time(last), step) + 1;
            let span = &stage.spans[axis];
            fixed.push(end(span.most.into()));
            sized.push(end(span.last.clone().unwrap_or(span.most.into())));
        }
        let most = maker.greatest(fixed);
        if sized.contains(&most) { vec![most] } else { vec![maker.greatest(sized), most] }
    }

    fn registers(&self, maker: &mut Maker) -> Vec<Carried> {
        let mut all = Vec::new();
        for Placed { stage, delays, .. } in &self.stages {
            all.extend(stage.states.iter().map(|state| state.carried));
            for delay in delays {
                if let Holder::Register(argument) = delay.holder {
                    let (initial, result) =
                        (maker.filler(argument), maker.values.fresh_like(argument));
                    all.push(Carried { initial, argument, next: argument, result });
                }
            }
        }
        all
    }
}

/// Of the guards in `body`, since joining two leaves some.
fn drop_unused_merges(body: &mut [Node], carried: &[Carried]) {
    let mut used: FxHashSet<ValueId> = carried.iter().map(|own| own.next).collect();
    walk(body, &mut |node| node.for_each_use(&mut |value| _ = used.insert(value)));
    for node in body {
        if let Kind::If(guard) = &mut node.kind {
            guard.merges.retain(|merge| used.contains(&merge.result));
        }
    }
}

/// Gives the register for an inner loop, and leaves in `own` that for the loop around it.
fn threaded(own: &mut Carried, maker: &mut Maker) -> Carried {
    let [argument, next] = [(); 2].map(|()| maker.values.fresh_like(own.argument));
    let inner = Carried { initial: argument, result: next, ..*own };
    *own = Carried { argument, next, ..*own };
    inner
}

impl Point<'_> {
    fn stage(&mut self, placed: &Placed) {
        let alike = || placed.delays.chunk_by(|one, other| one.axis == other.axis);
        alike().for_each(|delays| self.fetch(placed, delays));
        self.run(placed);
        alike().for_each(|delays| self.shift(placed, delays));
    }

    fn instance(&self, clocks: &[Clock]) -> Vec<Expr> {
        clocks.iter().zip(&self.time).map(|(clock, time)| clock.instance(time)).collect()
    }

    /// That the stage steps along each axis from `first` inwards.
    fn steps(&self, clocks: &[Clock], first: usize) -> Vec<Condition> {
        clocks
            .iter()
            .zip(&self.time)
            .skip(first)
            .map(|(clock, time)| equal(clock.phase(time), 0))
            .collect()
    }

    /// Adds `then`, to run where `conditions` hold. Gives the first of each pair there, and else the second.
    fn guarded(
        &mut self,
        conditions: &[Condition],
        then: Vec<Node>,
        pairs: Vec<[ValueId; 2]>,
    ) -> Vec<ValueId> {
        if self.known.within(conditions).is_empty() {
            return pairs.into_iter().map(|[_, otherwise]| otherwise).collect();
        }
        let conditions = self.known.needed(conditions);
        if conditions.is_empty() {
            self.nodes.extend(then);
            return pairs.into_iter().map(|[then, _]| then).collect();
        } else if then.is_empty() {
            let truth = (!pairs.is_empty()).then(|| self.maker.truth(self.nodes, &conditions));
            return pairs
                .into_iter()
                .flat_map(|sides| Some(self.maker.select(self.nodes, truth?, sides)))
                .collect();
        }
        let merge = |[then, otherwise]: [ValueId; 2]| Merge {
            then,
            otherwise,
            result: self.maker.values.fresh_like(then),
        };
        let merges: Vec<Merge> = pairs.into_iter().map(merge).collect();
        let results = merges.iter().map(|merge| merge.result).collect();
        self.add_guard(Branch { conditions, then, otherwise: Vec::new(), merges });
        results
    }

    /// It joins the guard before it, if that has the same conditions.
    fn add_guard(&mut self, mut guard: Branch) {
        let Some(Node { kind: Kind::If(last), .. }) = self.nodes.last_mut().filter(|last| {
            matches!(&last.kind, Kind::If(own) if own.conditions == guard.conditions && own.otherwise.is_empty())
        }) else {
            return self.nodes.push(Node { origin: self.maker.origin, kind: Kind::If(guard) });
        };
        let side = |of: fn(&Merge) -> ValueId| {
            last.merges.iter().map(|own| (own.result, of(own))).collect()
        };
        let [then, otherwise]: [FxHashMap<ValueId, ValueId>; 2] =
            [side(|own| own.then), side(|own| own.otherwise)];
        walk_mut(&mut guard.then, &mut |node| node.rename(&then));
        last.then.append(&mut guard.then);
        last.merges.extend(guard.merges.into_iter().map(|own| Merge {
            then: *then.get(&own.then).unwrap_or(&own.then),
            otherwise: *otherwise.get(&own.otherwise).unwrap_or(&own.otherwise),
            ..own
        }));
    }

    /// That the stage is at a cell of its delays along `axis`.
    fn at_cell(&self, placed: &Placed, axis: usize) -> Vec<Condition> {
        let spans = placed.stage.spans.iter().zip(self.axes.here()).skip(axis + 1);
        let within: Vec<_> =
            spans.flat_map(|(span, here)| between(&here, span.least, span.most)).collect();
        let within = self.axes.conditions_at(&within, &self.instance(&placed.clocks));
        [within, self.steps(&placed.clocks, axis + 1)].concat()
    }

    /// The cell of a delay in memory that was written `back` steps before the next.
    fn cell(&self, placed: &Placed, delay: &Delay, back: i64) -> Option<Access> {
        let Holder::Memory { array, ring } = delay.holder else { return None };
        let next = placed.clocks[delay.axis].next(&self.time[delay.axis]);
        let within =
            self.instance(&placed.clocks).into_iter().zip(&placed.stage.spans).skip(delay.axis + 1);
        let slot = ring.map(|size| remainder(&(next - back), size));
        Some(Access {
            array,
            subscripts: slot
                .into_iter()
                .chain(within.map(|(own, span)| own - span.least))
                .collect(),
        })
    }

    /// Notes what `delays`, which are along one axis, now give.
    fn fetch(&mut self, placed: &Placed, delays: &[Delay]) {
        let (mut loads, mut pairs, mut loaded) = (Vec::new(), Vec::new(), Vec::new());
        for delay in delays {
            if let Holder::Register(register) = delay.holder {
                self.signals.insert(delay.to.clone(), self.registers[&register]);
            } else if let Some(cell) = self.cell(placed, delay, delay.length()) {
                let value = self.maker.cell_of(cell.array, "_cell");
                loads.push(Node::load(self.maker.origin, value, cell));
                pairs.push([value, self.maker.filler(value)]);
                loaded.push(delay.to.clone());
            }
        }
        let values = self.guarded(&self.at_cell(placed, delays[0].axis), loads, pairs);
        self.signals.extend(loaded.into_iter().zip(values));
    }

    fn shift(&mut self, placed: &Placed, delays: &[Delay]) {
        let (mut stores, mut pairs, mut registers) = (Vec::new(), Vec::new(), Vec::new());
        for delay in delays {
            let value = self.signals[&delay.from];
            if let Holder::Register(register) = delay.holder {
                pairs.push([value, self.registers[&register]]);
                registers.push(register);
            }
            stores.extend(
                self.cell(placed, delay, 0).map(|cell| Node::store(self.maker.origin, value, cell)),
            );
        }
        let axis = delays[0].axis;
        let conditions = [self.at_cell(placed, axis), self.steps(&placed.clocks, axis)].concat();
        let values = self.guarded(&conditions, stores, pairs);
        self.registers.extend(registers.into_iter().zip(values));
    }

    fn run(&mut self, placed: &Placed) {
        let Placed { stage, clocks, feeds, signals, .. } = placed;
        let instance = self.instance(clocks);
        let mut selects = Selects::default();
        let mut renames = FxHashMap::default();
        for (read, feed) in stage.reads.iter().zip(feeds) {
            let value = self.select(feed, &instance, &mut selects);
            renames.insert(read.result, value.unwrap_or_else(|| self.maker.filler(read.result)));
        }
        let registers = || stage.states.iter().map(|state| state.carried.argument);
        renames.extend(registers().map(|register| (register, self.registers[&register])));
        let made = signals.iter().map(|signal| [signal.value, self.maker.filler(signal.value)]);
        let handed = stage.states.iter().map(|state| [state.carried.next, state.carried.argument]);
        let pairs = made.chain(handed).collect();

        let (body, pairs) = self.instantiate(&stage.body, pairs, &renames, &instance);
        let conditions =
            [self.axes.conditions_at(&stage.guard, &instance), self.steps(clocks, 0)].concat();
        let mut values =
            self.guarded(&conditions, [selects.nodes, body].concat(), pairs).into_iter();
        let now = |&signal: &Signal| Delayed { signal, distance: vec![0; clocks.len()] };
        self.signals.extend(signals.iter().map(now).zip(&mut values));
        self.registers.extend(registers().zip(values));
    }

    /// A copy of a stage's code for one instance, with what `pairs` are in that.
    fn instantiate(
        &mut self,
        body: &[Node],
        pairs: Vec<[ValueId; 2]>,
        renames: &FxHashMap<ValueId, ValueId>,
        instance: &[Expr],
    ) -> (Vec<Node>, Vec<[ValueId; 2]>) {
        // As a branch, so that one copy renames both.
        let merge =
            |[then, otherwise]: [ValueId; 2]| Merge { then, otherwise, result: self.axes.0[0] };
        let merges = pairs.into_iter().map(merge).collect();
        let branch =
            Branch { conditions: Vec::new(), then: body.to_vec(), otherwise: Vec::new(), merges };
        let mut whole = Node { origin: self.maker.origin, kind: Kind::If(branch) };
        walk_mut(from_mut(&mut whole), &mut |node| {
            node.rename(renames);
            match &mut node.kind {
                Kind::If(own) => {
                    own.conditions = self.axes.conditions_at(&own.conditions, instance)
                }
                _ => node
                    .exprs_mut()
                    .into_iter()
                    .for_each(|expr| *expr = self.axes.at(expr, instance)),
            }
        });
        let Kind::If(branch) = copy(&[whole], &mut self.maker.values).remove(0).kind else {
            unreachable!("it is still a branch")
        };
        (branch.then, branch.merges.iter().map(|merge| [merge.then, merge.otherwise]).collect())
    }

    /// `None` if nothing relies on the value.
    fn select(
        &mut self,
        feed: &Feed<Delayed>,
        instance: &[Expr],
        selects: &mut Selects,
    ) -> Option<ValueId> {
        let arms = match feed {
            Feed::Fixed(value) => return Some(*value),
            Feed::Tap(delayed) => return self.signals.get(delayed).copied(),
            Feed::Choice(arms) => arms,
        };
        let mut chosen = None;
        for (conditions, arm) in arms.iter().rev() {
            let conditions = self.axes.conditions_at(conditions, instance);
            if self.known.within(&conditions).is_empty() {
                continue;
            }
            let conditions = self.known.needed(&conditions);
            chosen = match (self.select(arm, instance, selects), chosen) {
                (Some(then), Some(otherwise)) if then != otherwise && !conditions.is_empty() => {
                    Some(selects.select(conditions, [then, otherwise], self.maker))
                }
                (own, otherwise) => own.or(otherwise),
            };
        }
        chosen
    }
}

impl Selects {
    fn select(
        &mut self,
        conditions: Vec<Condition>,
        sides: [ValueId; 2],
        maker: &mut Maker,
    ) -> ValueId {
        let known = self.truths.iter().find(|(own, _)| *own == conditions).map(|&(_, truth)| truth);
        let truth = known.unwrap_or_else(|| {
            let truth = maker.truth(&mut self.nodes, &conditions);
            self.truths.push((conditions, truth));
            truth
        });
        *self
            .made
            .entry((truth, sides))
            .or_insert_with(|| maker.select(&mut self.nodes, truth, sides))
    }
}
