//! The work of one strip of each task, its buffers, and what passes between the tasks.

use std::{collections::BTreeMap, ops::Range};

use nestfuse_program::{
    Access, Block, Function, Indices, Interface, Kind, Node, Opcode, Operation, Origin, Protocol,
    Separation, Type, ValueId, Values, free_values, remove_dead,
};
use rustc_hash::FxHashSet;

use super::{
    End, Nests, Strips, Sweep, TaskDesign, Window,
    nests::shape_of,
    padding::{Padding, extents},
    strip::{redirect, restricted},
    transfer::over_cells,
};
use crate::{Cause, Refusal, Subject};

/// A temporary that one task writes and another reads.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub array: ValueId,
    pub from: usize,
    pub to: usize,
    /// The writer's and the reader's, if it is a FIFO. A reader that keeps all the rows has a step of 0.
    pub windows: Option<[Window; 2]>,
    /// What the writer and the reader access in its place.
    pub buffers: [ValueId; 2],
}

impl Link {
    /// Of the buffer at one `end`, if the work banks it as `values` says. A window whose rows move up as a new one
    /// comes in has a bank for each.
    pub fn banks(&self, end: End, values: &Values) -> Vec<i64> {
        let mut banks = values.banks(self.buffers[end as usize]);
        if let Some(window) =
            self.windows.map(|both| both[end as usize]).filter(Window::shifts_on_receipt)
        {
            banks[window.dimension] = window.height;
        }
        banks
    }
}

pub(super) struct Work {
    pub origin: Origin,
    pub strips: i64,
    /// Counts the strips.
    pub strip: ValueId,
    pub nodes: Vec<Node>,
}

pub struct Wiring {
    pub(super) nests: Nests,
    pub(super) works: Vec<Work>,
    /// By writer, then by array, then by reader.
    pub links: Vec<Link>,
    /// The part of each padded array that its writer keeps and sends. It has all the rows.
    interiors: BTreeMap<ValueId, Vec<Range<i64>>>,
}

/// A task's nests, and the temporaries that they access, each with whether they write it.
struct Cut {
    nests: Range<usize>,
    strips: Strips,
    temporaries: BTreeMap<ValueId, bool>,
    /// The arrays whose border it leaves to their readers.
    paddings: BTreeMap<ValueId, Padding>,
}

impl Wiring {
    /// The FIFOs and the designs of `tasks` are not read.
    pub fn of(nests: Nests, tasks: &[TaskDesign], subject: &Subject) -> Result<Self, Refusal> {
        let indices = Indices::of(subject.function());
        let mut cuts = cuts(&nests, tasks, &indices)?;
        for at in (0..tasks.len()).filter(|&at| tasks[at].unpadded && tasks[at].rows.is_some()) {
            cuts[at].paddings = paddings(&nests, &cuts[at], &cuts[at + 1..], &indices);
        }
        let interiors = cuts.iter().flat_map(|cut| cut.interiors(nests.values())).collect();
        let mut wiring = Self { nests, works: Vec::new(), links: Vec::new(), interiors };
        for (at, (cut, task)) in cuts.iter().zip(tasks).enumerate() {
            let mut work = wiring.work(cut, task, &indices);
            for link in wiring.links.iter().filter(|link| link.to == at) {
                let window = link.windows.map_or(Window::NONE, |[_, reading]| reading);
                work.redirect(link.array, link.buffers[1], window, &[]);
            }
            for (&array, &writes) in &cut.temporaries {
                if cut.source_of(array).is_some() {
                    continue;
                } else if writes {
                    wiring.share(array, at, &cuts, &mut work);
                } else if !wiring.links.iter().any(|link| link.array == array) {
                    let buffer = wiring.own(array, cut, &mut work);
                    wiring.prepare(array, buffer, true, &mut work);
                }
            }
            wiring.works.push(work);
        }
        wiring.links.sort_by_key(|link| (link.from, link.array, link.to));
        Ok(wiring)
    }

    pub fn values(&self) -> &Values {
        self.nests.values()
    }

    pub fn strips(&self, task: usize) -> i64 {
        self.works[task].strips
    }

    /// The cells of `array` that its writer keeps and sends.
    pub(super) fn interior(&self, array: ValueId) -> Vec<Range<i64>> {
        let whole =
            || shape_of(self.values(), array).0.into_iter().map(|extent| 0..extent).collect();
        self.interiors.get(&array).cloned().unwrap_or_else(whole)
    }

    /// Of the FIFO of `link`, as an array.
    pub fn passing_shape(&self, link: &Link) -> Vec<i64> {
        extents(&self.interior(link.array))
    }

    /// Whether any work could use the FIFO of `link` directly at that `end`. A reader cannot keep rows for its
    /// next strip, nor add a border to them.
    pub fn may_be_direct(&self, link: &Link, end: End) -> bool {
        link.windows.is_some_and(|[_, read]| {
            let has_border = || self.passing_shape(link) != shape_of(self.values(), link.array).0;
            end == End::Writer || read.height == read.step && !has_border()
        })
    }

    /// Of one `end` of `link`, whose task's `strip` has been given its design.
    pub fn sweep(&self, link: &Link, end: End, strip: &Function) -> Option<Sweep> {
        let [written, _] = link.windows.filter(|_| self.may_be_direct(link, end))?;
        Sweep::of(strip, link.buffers[end as usize], written.dimension, end)
    }

    fn work(&mut self, cut: &Cut, task: &TaskDesign, indices: &Indices) -> Work {
        let (nests, values) = (&self.nests.nests[cut.nests.clone()], &mut self.nests.frame.values);
        let strip = values.fresh(Type::Index);
        values.set_name(strip, "strip");
        values.outer_counters.insert(strip);
        let mut nodes = Vec::new();
        let is_needed =
            |at: usize| cut.paddings.values().all(|own| own.nest != at || own.source.is_none());
        for (at, nest) in nests.iter().enumerate().filter(|&(at, _)| is_needed(at)) {
            nodes.extend(match &task.rows {
                Some(rows) => {
                    restricted(nest, (rows.loops[at], rows.height), strip, indices, values)
                }
                None => vec![nest.node.clone()],
            });
        }
        remove_dead(&mut nodes, &[]);
        let origin =
            nests.iter().max_by_key(|nest| nest.loops().len()).map(|nest| nest.node.origin);
        Work {
            origin: origin.unwrap_or(self.nests.frame.origin),
            strips: cut.strips.count,
            strip,
            nodes,
        }
    }

    /// A new local array in the place of `array`, of `shape` but for the rows of `window`.
    fn buffer(
        &mut self,
        array: ValueId,
        mut shape: Vec<i64>,
        window: Window,
        suffix: &str,
    ) -> ValueId {
        let values = &mut self.nests.frame.values;
        let (_, element) = shape_of(values, array);
        if window != Window::NONE {
            shape[window.dimension] = window.height;
        }
        let buffer = values.fresh(Type::array(&shape, element));
        values.name_after(buffer, array, suffix);
        values.allocations.insert(buffer);
        buffer
    }

    /// Has `work` access a buffer of its own in the place of `array`.
    fn own(&mut self, array: ValueId, cut: &Cut, work: &mut Work) -> ValueId {
        let window = cut.strips.windows.get(&array).copied().unwrap_or(Window::NONE);
        let interior = self.interior(array);
        let buffer = self.buffer(array, extents(&interior), window, "");
        let corner: Vec<i64> = interior.iter().map(|range| range.start).collect();
        work.redirect(array, buffer, window, &corner);
        buffer
    }

    /// Gives `task`, which writes `array`, a buffer for it, and links that to each later reader of the array,
    /// or of a padded copy of it.
    fn share(&mut self, array: ValueId, task: usize, cuts: &[Cut], work: &mut Work) {
        let cut = &cuts[task];
        let (buffer, linked) = (self.own(array, cut, work), self.links.len());
        let copies = cut.paddings.keys().filter(|&&copy| cut.source_of(copy) == Some(array));
        for &sent in [&array].into_iter().chain(copies) {
            self.link(sent, buffer, task, cuts);
        }
        if !cut.paddings.contains_key(&array) {
            self.prepare(array, buffer, self.links.len() == linked, work);
        }
    }

    /// Links the `buffer` in which `task` has `array` to each later reader.
    fn link(&mut self, array: ValueId, buffer: ValueId, task: usize, cuts: &[Cut]) {
        let written = cuts[task].strips.windows.get(&array).copied();
        let (shape, _) = shape_of(self.values(), array);
        for (to, cut) in cuts.iter().enumerate().skip(task + 1) {
            if !cut.temporaries.contains_key(&array) {
                continue;
            }
            let windows = written.map(|written| {
                let (dimension, height) = (written.dimension, shape[written.dimension]);
                let own = cut.strips.windows.get(&array).filter(|own| own.dimension == dimension);
                [written, *own.unwrap_or(&Window { dimension, first: 0, step: 0, height })]
            });
            let theirs = match windows {
                Some([_, read]) => self.buffer(array, shape.clone(), read, "_rows"),
                None => self.buffer(array, shape.clone(), Window::NONE, "_fork"),
            };
            self.links.push(Link { array, from: task, to, windows, buffers: [buffer, theirs] });
        }
    }

    /// Fills `buffer` as `array` was filled, just before the first nest that touches it. A buffer that no
    /// other task reads is the work's own.
    fn prepare(&mut self, array: ValueId, buffer: ValueId, is_private: bool, work: &mut Work) {
        let values = &mut self.nests.frame.values;
        let touches = |node: &Node| free_values(std::slice::from_ref(node)).contains(&buffer);
        let first = work.nodes.iter().position(touches).unwrap_or(0);
        if let Some(&value) = self.nests.initial.get(&array) {
            let origin = work.nodes.get(first).map_or(work.origin, |node| node.origin);
            let (shape, _) = shape_of(values, buffer);
            let fill = over_cells(values, origin, &shape, |subscripts| {
                vec![Node::store(origin, value, Access { array: buffer, subscripts })]
            });
            work.nodes.splice(first..first, fill);
        }
        if is_private {
            work.nodes.insert(0, self.nests.allocation(array, buffer));
        }
    }

    /// One strip of `task` as a function. Its arguments are the arrays and the numbers that it takes from outside.
    pub fn subject<'a>(&self, task: usize, whole: &Subject<'a>) -> Subject<'a> {
        let (frame, work) = (&self.nests.frame, &self.works[task]);
        let mut needed: FxHashSet<ValueId> = free_values(&work.nodes).into_iter().collect();
        let mut nodes = Vec::new();
        for node in frame.blocks[0].nodes.iter().rev().filter(|node| node.is_pure()) {
            if node.results().iter().any(|result| needed.contains(result)) {
                node.for_each_use(&mut |value| _ = needed.insert(value));
                nodes.push(node.clone());
            }
        }
        nodes.reverse();
        nodes.extend(work.nodes.iter().cloned());
        let arguments = free_values(&nodes);
        let end = Operation::new(Opcode::Return, Vec::new(), Vec::new());
        nodes.push(Node { origin: frame.origin, kind: Kind::Operation(end) });
        let mut function = Function { results: Vec::new(), ..frame.clone() };
        for &array in arguments.iter().filter(|&&own| frame.values[own].as_memref().is_some()) {
            function.values.separate.insert(array, Separation::Marked);
            if whole.interface == Interface::Axi && frame.arguments().contains(&array) {
                function.values.protocols.entry(array).or_insert(Protocol::Axi);
            }
        }
        function.blocks = vec![Block { arguments, nodes }];
        Subject::new(function, whole.calls, whole.limits, Interface::Memory)
            .reassociating(whole.reassociates)
    }
}

impl Window {
    /// Changes neither a shape nor a subscript.
    const NONE: Self = Self { dimension: 0, first: 0, step: 0, height: 0 };
}

impl Work {
    fn redirect(&mut self, array: ValueId, buffer: ValueId, window: Window, corner: &[i64]) {
        self.nodes
            .iter_mut()
            .for_each(|node| redirect(node, array, buffer, (window, corner), self.strip));
    }
}

impl Cut {
    /// What it sends in the place of `array`.
    fn source_of(&self, array: ValueId) -> Option<ValueId> {
        self.paddings.get(&array)?.source
    }

    /// Those of its paddings, with all the rows of each.
    fn interiors(&self, values: &Values) -> Vec<(ValueId, Vec<Range<i64>>)> {
        let of_padding = |(&array, padding): (&ValueId, &Padding)| {
            let (mut interior, rows) =
                (padding.interior.clone(), self.strips.windows[&array].dimension);
            interior[rows] = 0..shape_of(values, array).0[rows];
            (array, interior)
        };
        self.paddings.iter().map(of_padding).collect()
    }
}

/// Of the arrays that `cut` writes and the `later` ones read.
fn paddings(
    nests: &Nests,
    cut: &Cut,
    later: &[Cut],
    indices: &Indices,
) -> BTreeMap<ValueId, Padding> {
    let is_own = |array: ValueId| cut.temporaries.get(&array) == Some(&true);
    let is_read =
        |array: ValueId| later.iter().any(|reader| reader.temporaries.contains_key(&array));
    let sent = cut.temporaries.keys().copied().filter(|&array| is_own(array) && is_read(array));
    let own = &nests.nests[cut.nests.clone()];
    sent.filter_map(|array| {
        Some((array, Padding::of(array, own, is_own, (nests.values(), indices))?))
    })
    .collect()
}

fn cuts(nests: &Nests, tasks: &[TaskDesign], indices: &Indices) -> Result<Vec<Cut>, Refusal> {
    let total = tasks.iter().try_fold(0_usize, |sum, task| sum.checked_add(task.nests));
    if total != Some(nests.nests.len()) || tasks.len() < 2 || tasks.iter().any(|own| own.nests == 0)
    {
        return Err(Cause::TaskCount(nests.nests.len()).at(nests.frame.origin));
    }
    let ties = nests.ties(false);
    let mut cuts: Vec<Cut> = Vec::new();
    for task in tasks {
        let first = cuts.last().map_or(0, |cut| cut.nests.end);
        let own = &nests.nests[first..first + task.nests];
        if ties[first] {
            return Err(Cause::Inseparable.at(own[0].node.origin));
        }
        let mut temporaries = BTreeMap::new();
        for (&array, &writes) in own.iter().flat_map(|nest| &nest.arrays) {
            if nests.is_temporary(array) {
                *temporaries.entry(array).or_default() |= writes;
            }
        }
        let strips = task.rows.as_ref().map(|rows| Strips::of(own, rows, indices)).transpose()?;
        let strips = strips.unwrap_or_else(Strips::whole);
        cuts.push(Cut {
            nests: first..first + task.nests,
            strips,
            temporaries,
            paddings: BTreeMap::new(),
        });
    }
    Ok(cuts)
}
