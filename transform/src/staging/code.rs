//! The loops over tiles, the kernel that they call for, and the code that joins the two.
//!
//! The innermost loop over tiles is a loop of tasks. A buffer that moves with it is allocated in it, and so is a
//! ping-pong buffer. Any other is filled, or emptied, just inside the last loop that it moves with.

use std::collections::BTreeMap;

use nestfuse_program::{
    Access, Block, Cast, Condition, Expr, Function, Kind, Loop, Node, Opcode, Operation, Origin,
    Partition, Protocol, Ranges, TaskName, Type, ValueId, Values, copy, free_values, remove_dead,
    walk_mut,
};

use rustc_hash::FxHashMap;

use super::{
    buffers::{Buffer, Survey},
    replace_loop,
    shape::{Cut, Stageable},
};
use crate::{Cause, Refusal, common_banks};

/// The accesses that one bank serves in a clock.
const PORTS: i64 = 2;

/// A loop that has several tiles.
#[derive(Clone, Copy)]
pub(super) struct TileLoop {
    pub cut: Cut,
    /// It counts tiles.
    pub counter: ValueId,
    size: i64,
}

/// A nest that has been cut, and whose kernel has no design yet.
#[derive(Clone)]
pub struct TiledNest {
    nest: usize,
    origin: Origin,
    /// The lanes', and then the sum's.
    tiles: Vec<TileLoop>,
    /// What holds of their counters.
    known: Ranges,
    pub buffers: Vec<Buffer>,
    /// For each buffer that passes from a load through the kernel to a store: the array that the load fills.
    inputs: BTreeMap<ValueId, ValueId>,
    /// They hold the `iter_args` of the sum between its tiles.
    pub sums: Vec<ValueId>,
    /// What each lane does before the first tile of the sum, and after the last.
    ends: [Vec<Node>; 2],
    pub kernel: Function,
    /// For each argument of the kernel that stands for an index which changes from one run to the next: that index.
    counters: BTreeMap<ValueId, ValueId>,
}

impl TileLoop {
    fn count(&self) -> i64 {
        (self.cut.trips - 1) / self.size + 1
    }

    fn around(&self, body: Vec<Node>) -> Loop {
        Loop::new(self.counter, vec![0.into()], vec![self.count().into()], body)
    }

    /// The iterations before the one in hand, once its own counter runs within a tile.
    fn done(&self) -> Expr {
        Expr::from(self.counter) * self.size + self.cut.counter
    }

    /// `body`, but for the iterations by which the last tile is too long.
    fn guarding(&self, body: Vec<Node>, origin: Origin) -> Vec<Node> {
        let is_within = Condition::at_least_zero(Expr::from(self.cut.trips - 1) - self.done());
        match self.cut.trips % self.size {
            0 => body,
            _ => vec![Node::branch(origin, vec![is_within], body, Vec::new())],
        }
    }
}

fn looping(origin: Origin, affine: Loop) -> Node {
    Node { origin, kind: Kind::For(affine) }
}

impl Stageable {
    pub fn tiled(&self, function: &Function, tile: &[i64]) -> Result<TiledNest, Refusal> {
        let fits = |(cut, size): (&Cut, &i64)| (1..=cut.trips).contains(size);
        if tile.len() != self.cuts.len() || !self.cuts.iter().zip(tile).all(fits) {
            return Err(Cause::TileSizes(self.cuts.len()).at(self.origin));
        }
        let mut values = function.values.clone();
        let mut tiles = Vec::new();
        for (&cut, &size) in self.cuts.iter().zip(tile).filter(|(cut, size)| **size < cut.trips) {
            let counter = values.fresh(Type::Index);
            values.name_after(counter, cut.counter, "_tile");
            tiles.push(TileLoop { cut, counter, size });
        }
        tiles.sort_by_key(|tile| tile.cut.is_sum);
        let known = tiles
            .iter()
            .fold(Ranges::default(), |known, tile| known.within(&tile.around(Vec::new())));
        let (pieces, sums) = self.pieces(&tiles, &mut values);
        let lengths = pieces.each_ref().map(Vec::len);
        let mut nodes = pieces.concat();
        let buffers = Survey::rebase(self, (&tiles, &known), &mut nodes, &mut values);
        let [start, mut step, finish] =
            lengths.map(|length| nodes.drain(..length).collect::<Vec<_>>());
        let mut inputs = BTreeMap::new();
        let passes_through = |own: &&Buffer| {
            own.is_loaded && own.is_stored && own.level > 0 && own.level == tiles.len()
        };
        for buffer in buffers.iter().filter(passes_through) {
            let input = buffer.fresh_array("_loaded", &mut values);
            step.splice(0..0, buffer.copy_from(input, &known, &mut values, self.origin));
            inputs.insert(buffer.local, input);
        }
        values.allocations.extend(
            buffers.iter().map(|own| own.local).chain(inputs.values().chain(&sums).copied()),
        );
        let (kernel, counters) = kernel(function, step, values);
        let Self { nest, origin, .. } = *self;
        Ok(TiledNest {
            nest,
            origin,
            tiles,
            known,
            buffers,
            inputs,
            sums,
            ends: [start, finish],
            kernel,
            counters,
        })
    }

    /// One tile's start, step and finish, and the arrays for its sums. Only a sum in the body has the first and last.
    fn pieces(&self, tiles: &[TileLoop], values: &mut Values) -> ([Vec<Node>; 3], Vec<ValueId>) {
        let is_sum_cut = tiles.last().is_some_and(|tile| tile.cut.is_sum);
        let Some((at, affine)) = self
            .inner_sum
            .filter(|_| is_sum_cut)
            .and_then(|at| Some((at, self.body[at].as_loop()?)))
        else {
            return (
                [Vec::new(), self.on_tile(self.body.clone(), tiles, values), Vec::new()],
                Vec::new(),
            );
        };
        let tile_of = |cut: &Cut| tiles.iter().find(|tile| tile.cut.counter == cut.counter);
        let lanes = || self.cuts.iter().filter(|cut| !cut.is_sum);
        let sizes: Vec<i64> =
            lanes().map(|cut| tile_of(cut).map_or(cut.trips, |tile| tile.size)).collect();
        let place = |cut: &Cut| {
            let before = tile_of(cut).map_or(0.into(), |tile| Expr::from(tile.counter) * tile.size);
            Expr::from(cut.counter) - cut.first - before
        };
        let (origin, mut start, mut step) =
            (self.body[at].origin, self.body[..at].to_vec(), affine.body.clone());
        let mut repeated = start.clone();
        repeated.retain(|node| self.can_repeat(node));
        let (mut finish, mut sums) = (repeated.clone(), Vec::new());
        for carried in &affine.carried {
            let array = values.fresh(Type::array(&sizes, values[carried.argument].clone()));
            values.name_after(array, carried.argument, "_tile");
            let cell = Access { array, subscripts: lanes().map(place).collect() };
            start.push(Node::store(origin, carried.initial, cell.clone()));
            step.insert(0, Node::load(origin, carried.argument, cell.clone()));
            step.push(Node::store(origin, carried.next, cell.clone()));
            finish.push(Node::load(origin, carried.result, cell));
            sums.push(array);
        }
        finish.extend_from_slice(&self.body[at + 1..]);
        repeated.push(looping(origin, Loop { body: step, carried: Vec::new(), ..affine.clone() }));
        ([start, repeated, finish].map(|body| self.on_tile(body, tiles, values)), sums)
    }

    /// A copy of the chain around `body`, in which each loop that is cut runs over one tile.
    fn on_tile(&self, body: Vec<Node>, tiles: &[TileLoop], values: &mut Values) -> Vec<Node> {
        let around = |body, (origin, affine): &(Origin, Loop)| {
            vec![looping(*origin, Loop { body, ..affine.clone() })]
        };
        let mut nodes = self.chain.iter().rfold(body, around);
        remove_dead(&mut nodes, &[]);
        let counted = |value: ValueId| {
            let tile = tiles.iter().find(|tile| tile.cut.counter == value)?;
            Some(tile.done() + tile.cut.first)
        };
        walk_mut(&mut nodes, &mut |node| node.substitute(&counted));
        let innermost = self.chain.last().map(|(_, affine)| affine.counter);
        let is_in_chain =
            |tile: &&TileLoop| self.chain.iter().any(|(_, own)| own.counter == tile.cut.counter);
        walk_mut(&mut nodes, &mut |node| {
            let Kind::For(affine) = &mut node.kind else { return };
            let own = tiles.iter().find(|tile| tile.cut.counter == affine.counter);
            if let Some(tile) = own {
                (affine.lower, affine.upper) = (vec![0.into()], vec![tile.size.into()]);
            }
            // The chain stays perfect: its guards all stand in its innermost loop.
            let guarded: Vec<&TileLoop> = match innermost == Some(affine.counter) {
                true => tiles.iter().filter(is_in_chain).collect(),
                false => own.into_iter().filter(|tile| !is_in_chain(tile)).collect(),
            };
            for tile in guarded {
                count_from_the_nest(&mut affine.body, tile, values, node.origin);
                affine.body = tile.guarding(std::mem::take(&mut affine.body), node.origin);
            }
        });
        copy(&nodes, values)
    }
}

/// Gives the operations that take a cut loop's counter as a number the value that it had before the cut.
fn count_from_the_nest(body: &mut Vec<Node>, tile: &TileLoop, values: &mut Values, origin: Origin) {
    let (counted, mut is_used) = (values.fresh(Type::Index), false);
    walk_mut(body, &mut |node| {
        for operand in
            node.operands_mut().into_iter().filter(|operand| **operand == tile.cut.counter)
        {
            (*operand, is_used) = (counted, true);
        }
    });
    if is_used {
        body.insert(0, Node::apply(origin, counted, tile.done() + tile.cut.first));
    }
}

/// `nodes` of `function` as a function that takes all that they use, but for constants.
///
/// A counter comes as an `i32`. As an `index` it could be any number, and the kernel's rewrites would clamp it,
/// which no affine expression may do to a counter.
fn kernel(
    function: &Function,
    nodes: Vec<Node>,
    mut values: Values,
) -> (Function, BTreeMap<ValueId, ValueId>) {
    let mut arguments = free_values(&nodes);
    let mut constants = Vec::new();
    function.walk(&mut |node| {
        if matches!(node.opcode(), Some(Opcode::Constant(_)))
            && arguments.contains(node.results()[0])
        {
            constants.push(node.clone());
        }
    });
    arguments.retain(|value| constants.iter().all(|constant| constant.results()[0] != value));
    let outermost = function.blocks[0].nodes.iter().flat_map(Node::results);
    let symbols: Vec<&ValueId> = outermost.chain(function.arguments()).collect();
    let (mut counters, mut casts) = (BTreeMap::new(), Vec::new());
    for argument in &mut arguments {
        if values[*argument] == Type::Index && !symbols.contains(&&*argument) {
            let counter = std::mem::replace(argument, values.fresh(Type::Integer(32)));
            casts.push(index_cast(function.origin, *argument, counter));
            counters.insert(*argument, counter);
        }
    }
    let mut nodes = copy(&[constants, casts, nodes].concat(), &mut values);
    let end = Operation::new(Opcode::Return, Vec::new(), Vec::new());
    nodes.push(Node { origin: function.origin, kind: Kind::Operation(end) });
    let arrays: Vec<ValueId> =
        arguments.iter().copied().filter(|&own| values[own].as_memref().is_some()).collect();
    values.protocols = arrays.into_iter().map(|array| (array, Protocol::Memory)).collect();
    let kernel = Function {
        name: function.name.clone(),
        record: Default::default(),
        results: Vec::new(),
        blocks: vec![Block { arguments, nodes }],
        values,
        ..*function
    };
    (kernel, counters)
}

fn index_cast(origin: Origin, from: ValueId, to: ValueId) -> Node {
    let cast = Operation::new(Opcode::Cast(Cast::Index), vec![from], vec![to]);
    Node {
        origin,
        kind: Kind::Operation(Operation { name: "arith.index_cast".to_owned(), ..cast }),
    }
}

impl TiledNest {
    /// The tiles of each loop over them, outermost first.
    pub fn counts(&self) -> Vec<i64> {
        self.tiles.iter().map(TileLoop::count).collect()
    }

    /// Puts the staged nest in the place of the one that was cut. `kernel` is its kernel under some design.
    pub fn replace(&self, function: &mut Function, mut kernel: Function, beat: i64) {
        kernel.run_in_sequence();
        let mut step = std::mem::take(&mut kernel.blocks[0].nodes);
        step.retain(|node| !matches!(node.opcode(), Some(Opcode::Return | Opcode::Dealloc)));
        self.restore_counters(&mut step, &kernel.values);
        let before = std::mem::replace(&mut function.values, kernel.values);
        let values = &mut function.values;
        values.protocols = before.protocols;
        // A port that is no buffer keeps the banks that its user gave it.
        for &argument in &function.blocks[0].arguments {
            values.builds.remove(&argument);
            values
                .builds
                .extend(before.builds.get(&argument).map(|build| (argument, build.clone())));
        }
        let depth = self.tiles.len();
        let mut outermost: Vec<Node> =
            step.extract_if(.., |node| depth == 0 && node.allocation().is_some()).collect();
        let is_outermost = |buffer: &&Buffer| buffer.level < depth || depth == 0;
        let resident = self.buffers.iter().filter(is_outermost).map(|buffer| buffer.local);
        outermost.extend(
            resident.chain(self.sums.iter().copied()).map(|array| Node::alloca(self.origin, array)),
        );
        let mut nodes = match self.tiles.split_last() {
            None => self.with_copies(0, step, beat, values),
            Some((last, outer)) => {
                let [start, finish] = self.ends.clone().map(pipelined);
                let inner =
                    [start, vec![self.loop_of_tasks(last, step, beat, values)], finish].concat();
                let inner = self.with_copies(outer.len(), inner, beat, values);
                outer.iter().enumerate().rfold(inner, |body, (level, tile)| {
                    self.with_copies(
                        level,
                        vec![looping(self.origin, tile.around(body))],
                        beat,
                        values,
                    )
                })
            }
        };
        replace_loop(&mut function.blocks[0].nodes, &mut { self.nest }, &mut nodes);
        function.blocks[0].nodes.splice(0..0, outermost);
        function.regrouped = function.regrouped.max(kernel.regrouped);
    }

    /// Makes the nodes of the kernel use the counters themselves again.
    fn restore_counters(&self, step: &mut Vec<Node>, values: &Values) {
        let mut renames = FxHashMap::default();
        walk_mut(step, &mut |node| {
            if let Some(Operation { opcode: Opcode::Cast(Cast::Index), operands, results, .. }) =
                node.as_operation()
                && let Some(&counter) =
                    self.counters.get(&operands[0]).filter(|_| values[results[0]] == Type::Index)
            {
                renames.insert(results[0], counter);
            }
        });
        walk_mut(step, &mut |node| node.rename(&renames));
        step.splice(
            0..0,
            self.counters
                .iter()
                .map(|(&argument, &counter)| index_cast(self.origin, counter, argument)),
        );
        remove_dead(step, &[]);
    }

    fn at_level(&self, level: usize) -> impl Iterator<Item = &Buffer> {
        self.buffers.iter().filter(move |buffer| buffer.level == level)
    }

    /// The nest that loads `buffer`, or stores it. A copy of several cells a clock needs banks for them.
    fn transfer(
        &self,
        buffer: &Buffer,
        is_store: bool,
        beat: i64,
        values: &mut Values,
    ) -> Vec<Node> {
        let local =
            self.inputs.get(&buffer.local).copied().filter(|_| !is_store).unwrap_or(buffer.local);
        let (mut cells, mut banks) = (buffer.beat_cells(beat, values), values.banks(local));
        let is_cyclic =
            values.build(local).partitions.iter().all(|own| matches!(own, Partition::Cyclic(_)));
        if let Some(last) = banks.last_mut().filter(|_| cells > PORTS) {
            *last = common_banks(&[*last], &[cells / PORTS])[0];
            if is_cyclic { values.set_cyclic(local, &banks) } else { cells = PORTS }
        }
        buffer.copy(local, is_store, cells, &self.known, values)
    }

    fn with_copies(
        &self,
        level: usize,
        body: Vec<Node>,
        beat: i64,
        values: &mut Values,
    ) -> Vec<Node> {
        let loaded = self.at_level(level).filter(|buffer| buffer.is_loaded);
        let mut nodes: Vec<Node> =
            loaded.flat_map(|buffer| self.transfer(buffer, false, beat, values)).collect();
        nodes.extend(body);
        let stored = self.at_level(level).filter(|buffer| buffer.is_stored);
        nodes.extend(stored.flat_map(|buffer| self.transfer(buffer, true, beat, values)));
        nodes
    }

    /// An array has one port, so the loads of all its buffers are one task.
    fn loop_of_tasks(
        &self,
        tile: &TileLoop,
        mut step: Vec<Node>,
        beat: i64,
        values: &mut Values,
    ) -> Node {
        let mut moving: Vec<&Buffer> = self.at_level(self.tiles.len()).collect();
        moving.sort_by_key(|buffer| buffer.array);
        let mut arrays: Vec<ValueId> = moving.iter().map(|own| own.local).collect();
        arrays.extend(self.inputs.values());
        arrays.extend(step.iter().filter_map(Node::allocation));
        step.retain(|node| node.allocation().is_none());
        let mut body: Vec<Node> =
            arrays.iter().map(|&array| on_heap(self.origin, Opcode::Alloc, array)).collect();
        let transfers = |is_store: bool, values: &mut Values| {
            let wanted =
                moving.iter().filter(|own| if is_store { own.is_stored } else { own.is_loaded });
            let tasks = wanted.flat_map(|buffer| {
                let name = values
                    .name(buffer.array)
                    .map_or(buffer.array.0.to_string(), |name| name.replace(['/', ';'], "_"));
                let verb = if is_store { "store" } else { "load" };
                as_task(self.transfer(buffer, is_store, beat, values), &format!("{verb}_{name}"))
            });
            tasks.collect::<Vec<Node>>()
        };
        body.extend(transfers(false, values));
        let once =
            Loop::new(values.fresh(Type::Index), vec![0.into()], vec![1.into()], step.clone());
        let is_one_loop = matches!(&step[..], [only] if only.is_loop());
        body.extend(as_task(
            if is_one_loop { step } else { vec![looping(self.origin, once)] },
            "compute",
        ));
        body.extend(transfers(true, values));
        body.extend(arrays.iter().map(|&array| on_heap(self.origin, Opcode::Dealloc, array)));
        let mut affine = tile.around(body);
        affine.directives.dataflow = true;
        looping(self.origin, affine)
    }
}

/// Allocates or frees `array`. A processor would not take back a stack allocation at the end of each iteration,
/// nor have room there for a frame.
pub fn on_heap(origin: Origin, opcode: Opcode, array: ValueId) -> Node {
    let mut operation = Operation::new(opcode, Vec::new(), Vec::new());
    if operation.opcode == Opcode::Alloc {
        (operation.results, operation.effects.allocates) = (vec![array], true);
        operation.name = "memref.alloc".to_owned();
    } else {
        (operation.operands, operation.effects.writes) = (vec![array], vec![0]);
        operation.name = "memref.dealloc".to_owned();
    }
    Node { origin, kind: Kind::Operation(operation) }
}

fn as_task(mut nodes: Vec<Node>, name: &str) -> Vec<Node> {
    for node in &mut nodes {
        if let Kind::For(affine) = &mut node.kind {
            affine.directives.task = Some(TaskName::new(name));
        }
    }
    nodes
}

fn pipelined(mut nodes: Vec<Node>) -> Vec<Node> {
    walk_mut(&mut nodes, &mut |node| match &mut node.kind {
        Kind::For(affine) if affine.is_innermost() => {
            _ = affine.directives.pipeline.get_or_insert(1)
        }
        _ => {}
    });
    nodes
}
