//! Which memory each value names, and when two names may meet.
//!
//! Every memref is traced through views, casts and selects to its possible bases. Two places are
//! apart only if all their bases are: allocations and globals are distinct, arguments are taken to be
//! unless [`Calls`] shows otherwise, and a value of unknown origin may be anything that escaped.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Calls, Function, Kind, Layout, MemRef, Node, Opcode, Operation, ValueId, Values, View, walk,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Base {
    Local(ValueId),
    Argument(usize),
    Global(String),
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub(crate) bases: Vec<Base>,
    /// The view that gives subscripts their meaning; `None` for the base's own.
    view: Option<ValueId>,
    /// Different subscripts name different cells.
    injective: bool,
    /// The offset and strides of its type count from the base's pointer.
    addressable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    Never,
    /// Where their subscripts are equal.
    BySubscripts,
    /// Where their offsets from the shared base are equal.
    ByAddress,
    Anywhere,
}

/// A read or a write of some part of a place.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Touch {
    pub place: Place,
    pub writes: bool,
}

impl Place {
    pub(crate) fn whole(base: Base) -> Self {
        Self { bases: vec![base], view: None, injective: true, addressable: true }
    }
}

pub struct Memory<'module> {
    function: String,
    calls: &'module Calls,
    places: FxHashMap<ValueId, Place>,
    escaped: FxHashSet<Base>,
    /// Values from this one on were made after the analysis, as fresh allocations.
    first_new: ValueId,
}

impl<'module> Memory<'module> {
    pub fn of(function: &Function, calls: &'module Calls) -> Self {
        let values = &function.values;
        let mut memory = Self {
            function: function.name.clone(),
            calls,
            places: FxHashMap::default(),
            escaped: FxHashSet::default(),
            first_new: values.end(),
        };
        for (position, &argument) in function.arguments().iter().enumerate() {
            let injective = values[argument].as_memref().is_some_and(is_injective_argument);
            memory
                .places
                .insert(argument, Place { injective, ..Place::whole(Base::Argument(position)) });
        }
        function.walk(&mut |node| {
            if let Some(operation) = node.as_operation() {
                memory.trace(operation, values);
            }
        });
        function.walk(&mut |node| memory.note_escapes(node));
        memory
    }

    fn trace(&mut self, operation: &Operation, values: &Values) {
        let [result] = operation.results[..] else { return };
        let injective = values[result].as_memref().is_some_and(MemRef::is_injective);
        let view = Some(result);
        let place = match &operation.opcode {
            Opcode::Alloc | Opcode::Alloca => {
                Place { injective, ..Place::whole(Base::Local(result)) }
            }
            Opcode::GetGlobal(name) => Place::whole(Base::Global(name.clone())),
            Opcode::View(kind) => {
                let source = self.place(operation.operands[0]);
                match kind {
                    View::Same => source,
                    View::Reshaped => Place { view, ..source },
                    // A stride known only at run time may be zero.
                    View::Subview if operation.operands.len() > 1 => {
                        Place { view, injective, ..source }
                    }
                    View::Subview => Place {
                        view,
                        injective: injective
                            || source.injective && !has_zero_stride(values[result].as_memref()),
                        ..source
                    },
                    View::ReinterpretCast => Place { view, injective, ..source },
                    View::Bytes => Place { view, injective, addressable: false, ..source },
                }
            }
            Opcode::Select if values[result].as_memref().is_some() => {
                let sides = operation.operands[1..].iter();
                let mut bases: Vec<Base> = sides.flat_map(|&side| self.place(side).bases).collect();
                bases.sort();
                bases.dedup();
                Place { bases, view, injective, addressable: false }
            }
            _ if injective => Place { view, addressable: false, ..Place::whole(Base::Unknown) },
            _ => return,
        };
        self.places.insert(result, place);
    }

    fn note_escapes(&mut self, node: &Node) {
        let leaked = match &node.kind {
            Kind::Load { .. } => Vec::new(),
            Kind::Store { value, .. } => vec![value],
            Kind::Operation(operation) => match operation.opcode {
                Opcode::Store => vec![&operation.operands[0]],
                Opcode::Load | Opcode::Copy | Opcode::Dealloc | Opcode::Dim | Opcode::Return => {
                    Vec::new()
                }
                // A name that is traced is no escape, unless it was used before it was traced.
                Opcode::View(_) | Opcode::Select
                    if !self.place(operation.results[0]).bases.contains(&Base::Unknown) =>
                {
                    Vec::new()
                }
                _ => node.operands(),
            },
            _ => node.operands(),
        };
        let bases = leaked.into_iter().filter_map(|value| self.places.get(value));
        self.escaped.extend(bases.flat_map(|place| place.bases.iter().cloned()));
    }

    pub fn place(&self, array: ValueId) -> Place {
        match self.places.get(&array) {
            Some(place) => place.clone(),
            None if array >= self.first_new => Place::whole(Base::Local(array)),
            None => Place {
                bases: vec![Base::Unknown],
                view: Some(array),
                injective: false,
                addressable: false,
            },
        }
    }

    pub fn overlap(&self, one: &Place, other: &Place) -> Overlap {
        let meets = |base: &Base| other.bases.iter().any(|theirs| self.may_be_same(base, theirs));
        if !one.bases.iter().any(meets) {
            Overlap::Never
        } else if one.bases != other.bases {
            Overlap::Anywhere
        } else if one.view == other.view && one.injective {
            Overlap::BySubscripts
        } else if one.addressable && other.addressable {
            Overlap::ByAddress
        } else {
            Overlap::Anywhere
        }
    }

    fn may_be_same(&self, one: &Base, other: &Base) -> bool {
        match (one.min(other), one.max(other)) {
            _ if one == other => true,
            (local @ Base::Local(_), second) => {
                *second == Base::Unknown && self.escaped.contains(local)
            }
            (_, Base::Unknown) => true,
            (Base::Argument(position), second) => {
                self.calls.aliases(&self.function, *position, second)
            }
            _ => false,
        }
    }

    /// Whether two lists touch memory in a way that depends on their order.
    pub fn conflict(&self, one: &[Touch], other: &[Touch]) -> bool {
        one.iter().any(|ours| {
            other.iter().any(|theirs| {
                (ours.writes || theirs.writes)
                    && self.overlap(&ours.place, &theirs.place) != Overlap::Never
            })
        })
    }

    /// What the node itself touches; `None` if it may do anything.
    pub fn own_touches(&self, node: &Node) -> Option<Vec<Touch>> {
        let touch = |array: ValueId, writes: bool| Touch { place: self.place(array), writes };
        Some(match &node.kind {
            Kind::Load { access, .. } => vec![touch(access.array, false)],
            Kind::Store { access, .. } => vec![touch(access.array, true)],
            Kind::Operation(Operation { opcode: Opcode::Call(callee), operands, .. }) => {
                let seen_here = |(base, writes): &(Base, bool)| match base {
                    Base::Argument(position) => touch(operands[*position], *writes),
                    _ => Touch { place: Place::whole(base.clone()), writes: *writes },
                };
                self.calls.touches(callee)?.iter().map(seen_here).collect()
            }
            Kind::Operation(Operation { effects, operands, .. }) if !effects.unknown => {
                let reads = effects.reads.iter().map(|&at| touch(operands[at], false));
                reads.chain(effects.writes.iter().map(|&at| touch(operands[at], true))).collect()
            }
            Kind::Operation(_) => return None,
            _ => Vec::new(),
        })
    }

    /// What `nodes` touch at any depth, or the first node that may do anything.
    pub fn touches<'tree>(&self, nodes: &'tree [Node]) -> Result<Vec<Touch>, &'tree Node> {
        let (mut all, mut seen, mut unknown) = (Vec::new(), FxHashSet::default(), None);
        walk(nodes, &mut |node| match self.own_touches(node) {
            Some(touches) => all.extend(touches.into_iter().filter(|it| seen.insert(it.clone()))),
            None => unknown = unknown.or(Some(node)),
        });
        unknown.map_or(Ok(all), Err)
    }
}

fn has_zero_stride(memref: Option<&MemRef>) -> bool {
    memref.is_none_or(
        |it| matches!(&it.layout, Layout::Strided { strides, .. } if strides.contains(&Some(0))),
    )
}

/// Bufferisation gives arguments strides known only at run time. They are trusted not to overlap.
fn is_injective_argument(memref: &MemRef) -> bool {
    let all_dynamic = |strides: &[Option<i64>]| strides.iter().rev().skip(1).all(Option::is_none);
    memref.is_injective()
        || matches!(&memref.layout, Layout::Strided { strides, .. } if all_dynamic(strides))
            && !has_zero_stride(Some(memref))
}
