//! Applies each task's design to its strip, and joins the tasks into one function.

use nestfuse_program::{
    Access, Channel, Function, Indices, Kind, MAX_BANKS, Node, Opcode, Operation, Partition, Sizes,
    TaskName, Type, ValueId, Values, defined_values, free_values, remove_dead, remove_unread,
    walk_mut,
};
use nestfuse_tokens::{MAX_TOKENS, Network, Tempo, Tracer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Dataflow, End, FifoDesign, Link, Nests, Sweep, Wiring,
    nests::{is_only_accessed, shape_of},
    padding::extents,
    transfer::{Passage, Place, counting},
};
use crate::{Cause, Refusal, Subject};

/// A task's nodes: before its first strip, and before, in and after each.
#[derive(Default)]
struct Phases {
    prologue: Vec<Node>,
    receiving: Vec<Node>,
    work: Vec<Node>,
    sending: Vec<Node>,
}

struct Assembly {
    wiring: Wiring,
    tasks: Vec<Phases>,
    /// The allocations and constants that the tasks have gained.
    declarations: Vec<Node>,
    /// For each link and end.
    sweeps: Vec<[Option<Sweep>; 2]>,
}

pub fn apply(subject: &Subject, dataflow: &Dataflow) -> Result<Function, Refusal> {
    let wiring = Wiring::of(Nests::of(subject, &dataflow.forks)?, &dataflow.tasks, subject)?;
    let sweeps = vec![[None, None]; wiring.links.len()];
    let mut assembly = Assembly { wiring, tasks: Vec::new(), declarations: Vec::new(), sweeps };
    for (at, task) in dataflow.tasks.iter().enumerate() {
        if task.design.dataflow.is_some() {
            return Err(Cause::NoTasks.at(assembly.wiring.works[at].origin));
        }
        assembly.take(crate::apply(&assembly.wiring.subject(at, subject), &task.design)?);
    }
    let links = assembly.wiring.links.clone();
    for (at, task) in dataflow.tasks.iter().enumerate() {
        let fifos = || {
            (0..links.len()).filter(|&own| links[own].from == at && links[own].windows.is_some())
        };
        if fifos().count() != task.fifos.len() {
            return Err(Cause::FifoCount(fifos().count()).at(assembly.wiring.works[at].origin));
        }
        for (link, design) in fifos().zip(&task.fifos) {
            assembly.connect(link, design)?;
        }
        if task.fifos.iter().any(|fifo| fifo.direct_write) {
            assembly.tasks[at].drop_unread(fifos().map(|link| links[link].buffers[0]).collect());
        }
    }
    links
        .iter()
        .filter(|link| link.windows.is_none())
        .try_for_each(|link| assembly.hand_over(link))?;
    let function = assembly.finish();
    check_symbols(&function)?;
    check_progress(&function, &links)?;
    Ok(function)
}

impl FifoDesign {
    /// Whether it can be that of a channel of `shape`, whose `rows` are that dimension.
    fn suits(&self, shape: &[i64], rows: usize) -> bool {
        self.lanes.len() == shape.len()
            && self.lanes[rows] == 1
            && self.lanes.iter().zip(shape).all(|(lanes, &extent)| (1..=extent).contains(lanes))
            && self.lanes.iter().product::<i64>() <= MAX_BANKS
            && (1..=i64::MAX as u64).contains(&self.depth)
    }
}

impl Phases {
    /// Drops the stores to those of `buffers` that are neither sent nor read by the work.
    fn drop_unread(&mut self, mut buffers: FxHashSet<ValueId>) {
        free_values(&self.sending).iter().for_each(|sent| _ = buffers.remove(sent));
        if remove_unread(&mut self.work, &buffers) {
            remove_dead(&mut self.work, &[]);
        }
    }
}

impl Assembly {
    /// Takes the work of the next task from the function of its strip.
    fn take(&mut self, mut strip: Function) {
        for (link, sweeps) in self.wiring.links.iter().zip(&mut self.sweeps) {
            for (task, end) in [(link.from, End::Writer), (link.to, End::Reader)] {
                if task == self.tasks.len() {
                    sweeps[end as usize] = self.wiring.sweep(link, end, &strip);
                }
            }
        }
        let frame = &mut self.wiring.nests.frame;
        let known = defined_values(&frame.blocks[0].nodes);
        strip.values.separate = std::mem::take(&mut frame.values.separate);
        strip.values.protocols = std::mem::take(&mut frame.values.protocols);
        frame.values = strip.values;
        frame.regrouped = frame.regrouped.max(strip.regrouped);
        let mut nodes = strip.blocks.swap_remove(0).nodes;
        nodes.pop();
        nodes.retain(|node| !node.results().iter().any(|result| known.contains(result)));
        let is_declaration = |node: &Node| {
            node.operands().is_empty()
                && (node.allocation().is_some() || node.as_operation().is_some() && node.is_pure())
        };
        let (declarations, work): (Vec<Node>, _) = nodes.into_iter().partition(is_declaration);
        self.declarations.extend(declarations);
        self.tasks.push(Phases { work, ..Phases::default() });
    }

    fn declare(&mut self, buffer: ValueId, link: &Link) {
        if !self.declarations.iter().any(|node| node.allocation() == Some(buffer)) {
            self.declarations.push(self.wiring.nests.allocation(link.array, buffer));
        }
    }

    /// The sweeps of the ends of link `at` that `design` has direct, and the order in which its groups pass.
    fn direct_ends(
        &mut self,
        at: usize,
        design: &FifoDesign,
    ) -> Option<([Option<Sweep>; 2], Vec<usize>)> {
        let mut sweeps = std::mem::take(&mut self.sweeps[at]);
        for (sweep, is_direct) in sweeps.iter_mut().zip([design.direct_write, design.direct_read]) {
            *sweep = if is_direct { Some(sweep.take()?) } else { None };
        }
        let order = Sweep::common_order(sweeps.iter().flatten(), &design.lanes)?;
        Some((sweeps, order))
    }

    /// The FIFO of `link`, and the constant that stands for the cells which do not pass.
    fn open(&mut self, link: &Link, shape: &[i64], design: &FifoDesign) -> [ValueId; 2] {
        let nests = &mut self.wiring.nests;
        let (origin, values) = (nests.temporaries[&link.array].origin, &mut nests.frame.values);
        let (_, element) = shape_of(values, link.array);
        let channel = values.fresh(Type::array(shape, element.clone()));
        values.name_after(channel, link.array, "_fifo");
        values.allocations.insert(channel);
        values.set_cyclic(channel, &design.lanes);
        values
            .channels
            .insert(channel, Channel { depth: Some(design.depth), ..Channel::default() });
        let initial = nests.initial.get(&link.array).copied().unwrap_or_else(|| {
            let zero = values.fresh(element.clone());
            self.declarations.push(Node::zero(origin, zero, &element));
            zero
        });
        [link.buffers[0], channel, link.buffers[1]]
            .into_iter()
            .for_each(|own| self.declare(own, link));
        [channel, initial]
    }

    fn connect(&mut self, at: usize, design: &FifoDesign) -> Result<(), Refusal> {
        let link = &self.wiring.links[at].clone();
        let Some(windows) = link.windows else { return Ok(()) };
        let origin = self.wiring.nests.temporaries[&link.array].origin;
        let (interior, lanes) = (&self.wiring.interior(link.array), &design.lanes[..]);
        if !design.suits(&extents(interior), windows[0].dimension) {
            return Err(Cause::FifoShape.at(origin));
        }
        let (sweeps, order) = &self.direct_ends(at, design).ok_or(Cause::NotDirect.at(origin))?;
        let [channel, initial] = self.open(link, &extents(interior), design);
        let shape = &shape_of(self.wiring.values(), link.array).0;
        let strips = [link.from, link.to].map(|task| self.wiring.strips(task));
        let passage =
            Passage { link, windows, strips, channel, shape, interior, lanes, order, initial };
        for (end, sweep) in [End::Writer, End::Reader].into_iter().zip(sweeps) {
            match sweep {
                Some(sweep) => self.pass_in_work(&passage, end, sweep),
                None => self.pass_in_turn(&passage, end),
            }
        }
        Ok(())
    }

    /// The task at one `end` of `link`, and where its nests stand.
    fn place(&self, link: &Link, end: End) -> (usize, Place) {
        let task = [link.from, link.to][end as usize];
        let work = &self.wiring.works[task];
        (task, Place { origin: work.origin, strip: work.strip })
    }

    /// Gives one `end` nests of its own, between the FIFO and its buffer.
    fn pass_in_turn(&mut self, passage: &Passage, end: End) {
        let (task, place) = self.place(passage.link, end);
        let (phases, values) = (&mut self.tasks[task], &mut self.wiring.nests.frame.values);
        let mut banks = passage.lanes.to_vec();
        if end == End::Writer {
            phases.sending.extend(passage.send(values, place));
        } else {
            phases.prologue.extend(passage.prologue(values, place.origin));
            phases.receiving.extend(passage.receive(values, place));
            let read = passage.windows[1];
            banks[read.dimension] = if read.shifts_on_receipt() { read.height } else { 1 };
        }
        widen(values, passage.link.buffers[end as usize], &banks);
    }

    /// Has the work of one `end` use the FIFO, through a register for each lane.
    fn pass_in_work(&mut self, passage: &Passage, end: End, sweep: &Sweep) {
        let (task, place) = self.place(passage.link, end);
        let values = &mut self.wiring.nests.frame.values;
        let array = values.fresh(Type::array(passage.lanes, values[passage.initial].clone()));
        values.name_after(array, passage.link.array, "_lanes");
        values.allocations.insert(array);
        values.set_cyclic(array, passage.lanes);
        self.declarations.push(Node::alloca(place.origin, array));
        let groups = sweep.groups(passage.lanes);
        let transfer = passage.exchange(values, (place, end), &groups, array);
        sweep.graft(
            &mut self.tasks[task].work,
            Access { array, subscripts: groups.lane },
            transfer,
        );
    }

    /// The first reader takes over the writer's buffer. Each other has one of its own, which takes every store too.
    fn hand_over(&mut self, link: &Link) -> Result<(), Refusal> {
        let [written, read] = link.buffers;
        let is_first = !self.declarations.iter().any(|node| node.allocation() == Some(written));
        let (kept, other) = if is_first { (written, read) } else { (read, written) };
        self.declare(kept, link);
        let values = &mut self.wiring.nests.frame.values;
        widen(values, kept, &values.banks(other));
        if is_first {
            let renames = FxHashMap::from_iter([(read, written)]);
            walk_mut(&mut self.tasks[link.to].work, &mut |node| node.rename(&renames));
            return Ok(());
        }
        let work = &mut self.tasks[link.from].work;
        if let Some(view) = work.iter().find(|node| !is_only_accessed(node, written)) {
            return Err(Cause::NotInTask.at(view.origin));
        }
        store_twice(work, written, read);
        Ok(())
    }

    fn finish(self) -> Function {
        let Self { wiring: Wiring { nests, works, .. }, tasks, mut declarations, .. } = self;
        let mut frame = nests.frame;
        let mut loops = Vec::new();
        for (at, (work, phases)) in works.into_iter().zip(tasks).enumerate() {
            let Phases { mut prologue, receiving, work: nodes, sending } = phases;
            let body = [receiving, nodes, sending].concat();
            let mut node = counting(work.origin, work.strip, work.strips, body);
            if !prologue.is_empty() {
                prologue.push(node);
                node = counting(work.origin, frame.values.fresh(Type::Index), 1, prologue);
            }
            if let Kind::For(affine) = &mut node.kind {
                affine.directives.task = Some(TaskName::new(&format!("task.{at}")));
            }
            loops.push(node);
        }
        let used: FxHashSet<ValueId> = free_values(&loops).into_iter().collect();
        declarations.retain(|node| node.results().iter().any(|result| used.contains(result)));
        let is_last = |node: &Node| matches!(node.opcode(), Some(Opcode::Return | Opcode::Dealloc));
        let nodes = std::mem::take(&mut frame.blocks[0].nodes);
        let (last, first): (Vec<Node>, Vec<Node>) = nodes.into_iter().partition(is_last);
        let releases = declarations.iter().filter_map(release).collect();
        frame.blocks[0].nodes = [first, declarations, loops, releases, last].concat();
        Function { dataflow: true, ..frame }
    }
}

/// The node that frees what `node` takes from the heap.
fn release(node: &Node) -> Option<Node> {
    let array = node.allocation().filter(|_| node.opcode() == Some(&Opcode::Alloc))?;
    let mut operation = Operation::new(Opcode::Dealloc, vec![array], Vec::new());
    operation.effects.writes.push(0);
    Some(Node { origin: node.origin, kind: Kind::Operation(operation) })
}

/// Gives `array` at least `banks`.
fn widen(values: &mut Values, array: ValueId, banks: &[i64]) {
    let own = values.banks(array);
    if own.iter().zip(banks).all(|(own, least)| own >= least) {
        return;
    }
    let mut build = values.build(array).clone();
    build.partitions.resize(own.len(), Partition::Cyclic(1));
    for ((partition, own), &least) in build.partitions.iter_mut().zip(own).zip(banks) {
        if own < least {
            *partition = Partition::Cyclic(least);
        }
    }
    values.builds.insert(array, build);
}

fn store_twice(nodes: &mut Vec<Node>, array: ValueId, copy: ValueId) {
    for mut node in std::mem::take(nodes) {
        node.bodies_mut().into_iter().for_each(|body| store_twice(body, array, copy));
        let is_store = matches!(&node.kind, Kind::Store { access, .. } if access.array == array);
        let mut second = is_store.then(|| node.clone());
        second.iter_mut().flat_map(Node::access_mut).for_each(|access| access.array = copy);
        nodes.push(node);
        nodes.extend(second);
    }
}

/// What a nest computed at the top of the function is now within a loop, where an affine map may not use it.
pub(crate) fn check_symbols(function: &Function) -> Result<(), Refusal> {
    let outermost = function.blocks[0].nodes.iter().flat_map(Node::results);
    let mut symbols: FxHashSet<ValueId> =
        function.arguments().iter().chain(outermost).copied().collect();
    let (mut dimensions, mut culprit) = (FxHashSet::default(), None);
    function.walk(&mut |node| {
        let is_unfit = |value| !symbols.contains(&value) && !dimensions.contains(&value);
        if node.exprs().iter().any(|expr| expr.mentions(is_unfit)) {
            culprit = culprit.or(Some(node.origin));
        }
        let mut is_fixed = node.is_pure();
        node.for_each_use(&mut |value| is_fixed &= symbols.contains(&value));
        match &node.kind {
            _ if is_fixed => symbols.extend(node.results()),
            Kind::For(affine) => _ = dimensions.insert(affine.counter),
            Kind::Index { result, exprs, .. } if exprs.len() == 1 => _ = dimensions.insert(*result),
            _ => {}
        }
    });
    culprit.map_or(Ok(()), |origin| Err(Cause::NotInTask.at(origin)))
}

impl Wiring {
    /// The tasks of `function`, which were joined by it, as threads would run them: each transfer in its program's order.
    pub fn threads(&self, function: &Function) -> Network {
        threads(function, &self.links)
    }
}

fn threads(function: &Function, links: &[Link]) -> Network {
    let (nodes, values) = (&function.blocks[0].nodes, &function.values);
    let loops = nodes.iter().filter(|node| node.is_loop());
    let tasks: Vec<&[Node]> = loops.map(std::slice::from_ref).collect();
    let (indices, sizes, tempo) =
        (Indices::of(function), Sizes::default(), Tempo::in_program_order());
    let tracer = Tracer { values, indices: &indices, sizes: &sizes, tempo: &tempo };
    let mut network = Network::of(tracer, &tasks, None);
    let whole = links.iter().filter(|link| link.windows.is_none());
    network.waits.extend(whole.map(|link| (link.from, link.to)));
    network
}

fn check_progress(function: &Function, links: &[Link]) -> Result<(), Refusal> {
    let network = threads(function, links);
    if network.tokens() > MAX_TOKENS {
        return Err(Cause::TooManyTokens(MAX_TOKENS).at(function.origin));
    }
    network.simulate().map(drop).map_err(|deadlock| {
        let fifo = &network.fifos[deadlock.full[0]];
        let writer = function.blocks[0].nodes.iter().filter(|node| node.is_loop()).nth(fifo.from);
        Cause::Deadlock(fifo.depth).at(writer.map_or(function.origin, |node| node.origin))
    })
}
