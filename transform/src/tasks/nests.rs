//! A function as a row of nests, with the arrays that each reads and writes.

use std::{collections::BTreeMap, ops::Range, slice::from_ref};

use nestfuse_program::{
    Access, Effects, Function, Interface, Kind, Memory, Node, Opcode, Origin, Overlap, Protocol,
    Temporaries, Type, ValueId, Values, defined_values, free_values, walk, walk_mut,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::transfer::over_cells;
use crate::{ArrayId, Cause, Refusal, Subject};

pub struct Nest {
    pub node: Node,
    /// The arrays from outside it that it accesses, and whether it writes each.
    pub arrays: BTreeMap<ValueId, bool>,
}

pub struct Nests {
    pub nests: Vec<Nest>,
    /// The function, with only the nodes that need no nest or temporary: constants, other arrays, and its end.
    pub(super) frame: Function,
    /// The local arrays that may change their shape, with their allocations.
    pub(super) temporaries: BTreeMap<ValueId, Node>,
    /// The constant that a temporary is filled with before anything else touches it.
    pub(super) initial: BTreeMap<ValueId, ValueId>,
    tables: FxHashSet<ValueId>,
}

fn is_last(node: &Node) -> bool {
    matches!(node.opcode(), Some(Opcode::Return | Opcode::Dealloc))
}

impl Nests {
    pub fn of(subject: &Subject, forks: &[usize]) -> Result<Self, Refusal> {
        let mut frame = subject.function().clone();
        let is_stream = |own: &Protocol| matches!(own, Protocol::Stream { .. });
        if frame.blocks.len() > 1
            || subject.interface == Interface::Stream
            || frame.values.protocols.values().any(is_stream)
            || !frame.values.channels.is_empty()
        {
            return Err(Cause::NoTasks.at(frame.origin));
        }
        let mut temporaries = Temporaries::outermost(&frame, &frame.values).0;
        temporaries.retain(|&array, _| is_plain(&frame.values, array));
        let mut all = Self {
            nests: Vec::new(),
            temporaries: BTreeMap::new(),
            initial: BTreeMap::new(),
            tables: FxHashSet::default(),
            frame: Function { values: std::mem::take(&mut frame.values), ..frame.clone() },
        };
        all.sort(frame.blocks.swap_remove(0).nodes, &temporaries)?;
        all.check_apart(subject)?;
        for &position in forks.iter().rev() {
            all.fork(position)?;
        }
        Ok(all)
    }

    pub fn values(&self) -> &Values {
        &self.frame.values
    }

    pub fn is_temporary(&self, array: ValueId) -> bool {
        self.temporaries.contains_key(&array)
    }

    /// Allocates `buffer` in the way that the temporary `array` was.
    pub(super) fn allocation(&self, array: ValueId, buffer: ValueId) -> Node {
        let mut node = self.temporaries[&array].clone();
        node.results_mut().into_iter().for_each(|result| *result = buffer);
        node
    }

    /// Parts `nodes` into nests, fills and the frame.
    fn sort(&mut self, nodes: Vec<Node>, simple: &BTreeMap<ValueId, usize>) -> Result<(), Refusal> {
        let mut early: FxHashSet<ValueId> = self.frame.arguments().iter().copied().collect();
        let mut arrays = early.clone();
        let (mut kept, mut touched) = (Vec::new(), FxHashSet::default());
        for node in nodes {
            let is_early = free_values(from_ref(&node)).iter().all(|value| early.contains(value));
            if is_early && (node.is_pure() || node.allocation().is_some() || is_last(&node)) {
                early.extend(node.results());
                let table = matches!(node.opcode(), Some(Opcode::GetGlobal(_)));
                self.tables.extend(node.results().into_iter().filter(|_| table));
                arrays.extend(node.allocation().or(table.then(|| *node.results()[0])));
                let temporary = node.allocation().filter(|array| simple.contains_key(array));
                self.temporaries.extend(temporary.map(|array| (array, node.clone())));
                let is_freed = node.operands().iter().any(|own| self.is_temporary(**own));
                kept.extend((temporary.is_none() && !is_freed).then_some(node));
            } else if let Some((array, value)) = filling(&node, &self.frame.values)
                && is_early
                && self.is_temporary(array)
                && touched.insert(array)
            {
                self.initial.insert(array, value);
            } else {
                let nest = Nest::of(node, &arrays)?;
                touched.extend(nest.arrays.keys());
                self.nests.push(nest);
            }
        }
        self.frame.blocks[0].nodes = kept;
        Ok(())
    }

    /// Arrays are told apart by their names, so one that is written must have no other.
    fn check_apart(&mut self, subject: &Subject) -> Result<(), Refusal> {
        let memory = Memory::of(subject.function(), subject.calls);
        let mut others: BTreeMap<ValueId, Option<Origin>> = BTreeMap::new();
        for nest in &self.nests {
            for (&array, &writes) in nest.arrays.iter().filter(|own| !self.is_temporary(*own.0)) {
                let writer = others.entry(array).or_default();
                *writer = writer.or(writes.then_some(nest.node.origin));
            }
        }
        for (&array, origin) in others.iter().filter_map(|(array, own)| Some((array, (*own)?))) {
            self.tables.remove(&array);
            let meets = |other: &ValueId| {
                *other != array
                    && memory.overlap(&memory.place(array), &memory.place(*other)) != Overlap::Never
            };
            if others.keys().any(meets) {
                return Err(Cause::TasksMayOverlap.at(origin));
            }
        }
        Ok(())
    }

    /// The positions of the arguments that are only read, and by more than one of `tasks`.
    pub fn shared_arguments(&self, tasks: &[Range<usize>]) -> Vec<usize> {
        let is_shared = |array: &ValueId| {
            let uses = |task: &&Range<usize>| {
                self.nests[(*task).clone()].iter().any(|nest| nest.arrays.contains_key(array))
            };
            tasks.iter().filter(uses).count() > 1
        };
        let arguments = self.frame.arguments().iter().enumerate();
        arguments.filter(|(_, array)| is_shared(array)).map(|(position, _)| position).collect()
    }

    fn may_fork(&self, array: ValueId) -> bool {
        self.frame.arguments().contains(&array)
            && is_plain(self.values(), array)
            && self.nests.iter().all(|nest| nest.arrays.get(&array) != Some(&true))
            && self.nests.iter().all(|nest| is_only_accessed(&nest.node, array))
    }

    /// Puts a nest in front that copies the argument, and has the others read the copy.
    fn fork(&mut self, position: usize) -> Result<(), Refusal> {
        let refusal = Cause::Unforkable(ArrayId::Argument(position)).at(self.frame.origin);
        let argument = self.frame.arguments().get(position).copied();
        let Some(array) = argument.filter(|&array| self.may_fork(array)) else {
            return Err(refusal);
        };
        let reader = self.nests.iter().find(|nest| nest.arrays.contains_key(&array));
        let origin = reader.ok_or(refusal)?.node.origin;
        let values = &mut self.frame.values;
        let (shape, element) = shape_of(values, array);
        let [copy, cell] =
            [Type::array(&shape, element.clone()), element].map(|own| values.fresh(own));
        values.name_after(copy, array, "_copy");
        values.allocations.insert(copy);
        let renames = FxHashMap::from_iter([(array, copy)]);
        for nest in self.nests.iter_mut().filter(|nest| nest.arrays.contains_key(&array)) {
            nest.arrays.remove(&array);
            nest.arrays.insert(copy, false);
            walk_mut(std::slice::from_mut(&mut nest.node), &mut |node| node.rename(&renames));
        }
        let mut nodes = over_cells(values, origin, &shape, |subscripts| {
            let load = Node::load(origin, cell, Access { array, subscripts: subscripts.clone() });
            vec![load, Node::store(origin, cell, Access { array: copy, subscripts })]
        });
        let arrays = [(array, false), (copy, true)].into();
        self.nests.insert(0, Nest { node: nodes.swap_remove(0), arrays });
        self.temporaries.insert(copy, Node::alloca(origin, copy));
        Ok(())
    }

    /// For each nest, whether it must be in the task of the one before. With `may_fork`, those that only read
    /// the same argument need not be.
    pub fn ties(&self, may_fork: bool) -> Vec<bool> {
        let mut spans: BTreeMap<ValueId, [usize; 2]> = BTreeMap::new();
        for (at, nest) in self.nests.iter().enumerate() {
            for (&array, &writes) in nest.arrays.iter().filter(|own| !self.tables.contains(own.0)) {
                let span = spans.entry(array).or_insert([at, at]);
                span[1] = if writes || !self.is_temporary(array) { at } else { span[1] };
            }
            for value in free_values(from_ref(&nest.node)) {
                spans.entry(value).and_modify(|span| {
                    span[1] = if nest.arrays.contains_key(&value) { span[1] } else { at };
                });
            }
            spans.extend(nest.node.results().into_iter().map(|&result| (result, [at, at])));
        }
        let mut ties = vec![false; self.nests.len()];
        for (value, [first, last]) in spans {
            if first < last && !(may_fork && self.may_fork(value)) {
                ties[first + 1..=last].fill(true);
            }
        }
        ties
    }
}

impl Nest {
    /// It may access only `known` arrays and its own, and only by loads and stores.
    fn of(node: Node, known: &FxHashSet<ValueId>) -> Result<Self, Refusal> {
        let (mut arrays, mut culprit) = (BTreeMap::new(), None);
        let mut own = FxHashSet::default();
        walk(from_ref(&node), &mut |inner| {
            own.extend(inner.allocation());
            let (array, writes) = match &inner.kind {
                Kind::Load { access, .. } => (access.array, false),
                Kind::Store { access, .. } => (access.array, true),
                Kind::For(affine) if affine.directives.keep => return culprit = Some(inner.origin),
                Kind::Operation(operation) => match operation.opcode {
                    Opcode::Load => (operation.operands[0], false),
                    Opcode::Store => (operation.operands[1], true),
                    Opcode::Return => return culprit = Some(inner.origin),
                    Opcode::Alloca => return,
                    _ if operation.effects == Effects::default() => return,
                    _ => return culprit = Some(inner.origin),
                },
                _ => return,
            };
            if known.contains(&array) {
                *arrays.entry(array).or_default() |= writes;
            } else if !own.contains(&array) {
                culprit = Some(inner.origin);
            }
        });
        culprit.map_or(Ok(Self { node, arrays }), |origin| Err(Cause::NotInTask.at(origin)))
    }
}

/// Whether it has a static shape with some cells, and numbers in them.
fn is_plain(values: &Values, array: ValueId) -> bool {
    values[array].as_memref().is_some_and(|memref| {
        let shape = memref.static_shape().unwrap_or_default();
        !shape.is_empty()
            && shape.iter().all(|&extent| extent > 0)
            && !matches!(memref.element, Type::Other { .. } | Type::MemRef(_))
    })
}

/// Whether `node` uses `array` only in affine loads and stores.
pub(super) fn is_only_accessed(node: &Node, array: ValueId) -> bool {
    let mut is_only = true;
    walk(from_ref(node), &mut |inner| {
        is_only &= inner.access().is_some() || !inner.operands().contains(&&array);
    });
    is_only
}

/// Of an array of static shape, with the type of its cells.
pub(super) fn shape_of(values: &Values, array: ValueId) -> (Vec<i64>, Type) {
    let memref = values[array].as_memref().expect("it is an array");
    (memref.static_shape().unwrap_or_default(), memref.element.clone())
}

/// The array and the value, if all that `node` does is to store one value in every cell of an array.
fn filling(node: &Node, values: &Values) -> Option<(ValueId, ValueId)> {
    let (mut inner, mut loops) = (node, Vec::new());
    while let Kind::For(affine) = &inner.kind {
        let ([only], (0, trips @ 1..)) = (&affine.body[..], affine.constant_range()?) else {
            return None;
        };
        loops.push(
            (affine.step == 1 && !affine.directives.keep).then_some((affine.counter, trips))?,
        );
        inner = only;
    }
    let Kind::Store { value, access } = &inner.kind else { return None };
    let shape = values[access.array].as_memref()?.static_shape()?;
    for (subscript, extent) in access.subscripts.iter().zip(shape) {
        if extent > 1 {
            let whole = (subscript.as_value()?, extent as u64);
            loops.swap_remove(loops.iter().position(|own| *own == whole)?);
        }
    }
    let is_own = defined_values(from_ref(node)).contains(value);
    (!is_own && node.results().is_empty()).then_some((access.array, *value))
}
