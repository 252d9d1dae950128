//! Where an object is kept: a tree that follows its type, with a register or an array for each number in it.

use std::ops::{Index, IndexMut};

use super::{Lowering, pointer::Pointer};
use crate::{
    diagnostic::Result,
    ir::{Array, ArrayId, Attributes, Channel, ChannelId, Home, Kind, RegisterId, Value},
    marks,
    syntax::{Field, Length, Role, Shape, TypeId},
};

/// Each cell of an array must be numbered by an `index`, with room to spare.
const MOST_CELLS: i64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StorageId(pub usize);

/// `None` where the source does not say.
pub type Extent = Option<Value>;

pub struct Storage {
    /// No array.
    pub element: TypeId,
    /// Its own dimensions. Those of the arrays that it is a member of come before them.
    pub extents: Vec<Extent>,
    pub outer_rank: usize,
    pub content: Content,
    /// It lasts while this is the open block at this depth.
    pub depth: usize,
    pub region: usize,
}

pub enum Content {
    Register(RegisterId),
    Array(ArrayId),
    Record { members: Vec<StorageId>, channel: Option<ChannelId> },
    Pointer(Pointer),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// To the end of the open block at this depth.
    Local(usize),
    /// The caller's. A number that is passed by value gets a register.
    Port { is_by_value: bool },
    /// A number that is constant gets a register.
    Lasting { is_constant: bool },
}

/// A number within an object.
pub struct Leaf {
    pub storage: StorageId,
    /// The names of the members that lead to it.
    pub path: Vec<String>,
    /// Its type, or the `ap_` type that it is a word of.
    pub shown_type: TypeId,
    pub is_in_stream: bool,
}

impl Index<StorageId> for Lowering<'_> {
    type Output = Storage;

    fn index(&self, id: StorageId) -> &Storage {
        &self.storages[id.0]
    }
}

impl IndexMut<StorageId> for Lowering<'_> {
    fn index_mut(&mut self, id: StorageId) -> &mut Storage {
        &mut self.storages[id.0]
    }
}

impl Lowering<'_> {
    /// Evaluates the run-time lengths in a type, where it is declared.
    pub(super) fn measure(&mut self, of_type: TypeId) -> Result<()> {
        match self.unit[of_type].shape {
            Shape::Pointer(pointee) => self.measure(pointee),
            Shape::Array { element, length } => {
                if let Length::Computed(size) = length {
                    let extent = self.extent(length)?;
                    self.frame.lengths.extend(extent.map(|extent| (size, extent)));
                }
                self.measure(element)
            }
            _ => Ok(()),
        }
    }

    fn extent(&mut self, length: Length) -> Result<Extent> {
        Ok(match length {
            Length::Fixed(cells) => Some(self.builder.index(cells)),
            Length::Unknown => None,
            Length::Computed(size) => {
                match self.frame.lengths.iter().find(|(known, _)| *known == size) {
                    Some(&(_, extent)) => Some(extent),
                    None => Some(self.subscript(size)?),
                }
            }
        })
    }

    pub(super) fn extents(&mut self, mut of_type: TypeId) -> Result<Vec<Extent>> {
        let mut extents = Vec::new();
        while let Shape::Array { element, length } = self.unit[of_type].shape {
            extents.push(self.extent(length)?);
            of_type = element;
        }
        Ok(extents)
    }

    pub(super) fn known_extents(&self, extents: &[Extent]) -> Result<Vec<Value>> {
        match extents.iter().copied().collect() {
            Some(all) => Ok(all),
            None => self.unsupported("an array of unknown size here"),
        }
    }

    pub(super) fn allocate(
        &mut self,
        of_type: TypeId,
        name: &str,
        lifetime: Lifetime,
    ) -> Result<StorageId> {
        let extents = self.extents(of_type)?;
        self.allocate_within(&[], extents, self.unit.innermost(of_type), name, lifetime)
    }

    /// It lasts to the end of the statement, also if it is made in an arm of `?:`.
    pub(super) fn temporary(&mut self, of_type: TypeId) -> Result<StorageId> {
        self.allocate(of_type, "", Lifetime::Local(self.frame.statement_depth))
    }

    pub(super) fn allocate_within(
        &mut self,
        outer: &[Extent],
        extents: Vec<Extent>,
        element: TypeId,
        name: &str,
        lifetime: Lifetime,
    ) -> Result<StorageId> {
        let all = [outer, &extents].concat();
        let depth = if let Lifetime::Local(depth) = lifetime { depth } else { 0 };
        let content = match &self.unit[element].shape {
            Shape::Record { role: Role::Stream, .. } => {
                self.stream(&all, element, name, lifetime)?
            }
            Shape::Record { fields, .. } => {
                let mut members = Vec::new();
                for field in fields {
                    let is_hidden = fields.len() == 1 || name.is_empty() || field.name.is_empty();
                    let name =
                        if is_hidden { name.to_owned() } else { format!("{name}_{}", field.name) };
                    let (extents, inner) =
                        (self.extents(field.of_type)?, self.unit.innermost(field.of_type));
                    members.push(self.allocate_within(&all, extents, inner, &name, lifetime)?);
                }
                self.note_depth(fields, &members);
                Content::Record { members, channel: None }
            }
            Shape::Pointer(_) => match lifetime {
                _ if !all.is_empty() => return self.unsupported("an array of pointers"),
                Lifetime::Local(_) => self.pointer_content(depth),
                Lifetime::Port { .. } => {
                    return self.unsupported("a pointer within a parameter of the top function");
                }
                Lifetime::Lasting { .. } => {
                    return self.unsupported("a pointer that outlives the call");
                }
            },
            _ => self.numbers(&all, element, name, lifetime)?,
        };
        Ok(self.add_storage(Storage {
            element,
            extents,
            outer_rank: outer.len(),
            content,
            depth,
            region: self.regions[depth],
        }))
    }

    /// An `hls::stream<T, Depth>` is a stream, and an array of that length with nothing in it.
    fn note_depth(&mut self, fields: &[Field], members: &[StorageId]) {
        if let ([_, places], &[stream, _]) = (fields, members)
            && places.name == "nestfuse_places"
            && let Shape::Array { length: Length::Fixed(depth), .. } =
                self.unit[places.of_type].shape
            && let Some(&[items, ..]) = self.members(stream).as_deref()
        {
            let entries = Attributes([("depth", depth.into())].into());
            self.mark_arrays(items, |attributes| attributes.merge(marks::CHANNEL, &entries));
        }
    }

    pub(super) fn add_storage(&mut self, storage: Storage) -> StorageId {
        self.storages.push(storage);
        StorageId(self.storages.len() - 1)
    }

    fn numbers(
        &mut self,
        extents: &[Extent],
        element: TypeId,
        name: &str,
        lifetime: Lifetime,
    ) -> Result<Content> {
        let of_type = self.number_type(element)?;
        let (depth, fits_register) = match lifetime {
            Lifetime::Local(depth) => (depth, true),
            Lifetime::Port { is_by_value: fits } | Lifetime::Lasting { is_constant: fits } => {
                (0, fits)
            }
        };
        if extents.is_empty() && fits_register {
            let name = Some(name.to_owned()).filter(|name| !name.is_empty());
            return Ok(Content::Register(self.register(of_type, name, depth)));
        }
        let shape: Vec<_> =
            extents.iter().map(|&extent| self.builder.values.constant(extent?)).collect();
        let cells = shape.iter().flatten().try_fold(1i64, |all, &extent| all.checked_mul(extent));
        if !cells.is_some_and(|cells| (1..=MOST_CELLS).contains(&cells))
            || shape.iter().flatten().any(|&extent| extent < 0)
        {
            return self.unsupported("an array with no cells, or with more than 2^40,");
        }
        let array = ArrayId(self.function.arrays.len());
        if let Lifetime::Local(depth) = lifetime {
            // The one extent that may be unknown is a stream's, which is counted later.
            let sizes = extents
                .iter()
                .flatten()
                .filter(|&&size| self.builder.values.constant(size).is_none());
            let sizes = sizes.copied().collect();
            self.builder.push_at(depth, Kind::Allocate { array, sizes });
        }
        self.function.arrays.push(Array {
            name: name.to_owned(),
            position: self.builder.position,
            element: of_type,
            shape,
            home: Home::Local,
            attributes: Attributes::default(),
        });
        Ok(Content::Array(array))
    }

    /// Its items, in the order in which they are written, and the counts of those written and read.
    fn stream(
        &mut self,
        lanes: &[Extent],
        stream: TypeId,
        name: &str,
        lifetime: Lifetime,
    ) -> Result<Content> {
        let Shape::Record { fields, .. } = &self.unit[stream].shape else {
            unreachable!("it has a role")
        };
        if lanes
            .iter()
            .any(|&lane| lane.and_then(|lane| self.builder.values.constant(lane)).is_none())
        {
            return self
                .unsupported("a pointer to streams, or an array of them of no constant size,");
        }
        let local = if let Lifetime::Local(_) = lifetime { lifetime } else { Lifetime::Local(0) };
        let kept = if let Lifetime::Port { .. } = lifetime { lifetime } else { local };
        let item = self.unit.innermost(fields[0].of_type);
        let mut members = vec![self.allocate_within(lanes, vec![None], item, name, kept)?];
        for field in &fields[1..] {
            let name = format!("{name}_{}", field.name);
            let cursor = self.allocate_within(lanes, Vec::new(), field.of_type, &name, local)?;
            self.zero_everywhere(cursor, lanes)?;
            self.mark_arrays(cursor, |attributes| attributes.set_flag(marks::CURSOR, true));
            members.push(cursor);
        }
        let mut channel = Attributes::default();
        if !lanes.is_empty() {
            channel.set("lanes", lanes.len() as i64);
        }
        self.mark_arrays(members[0], |attributes| attributes.set(marks::CHANNEL, channel.clone()));
        self.function.channels.push(Channel {
            name: name.to_owned(),
            position: self.builder.position,
            arrays: self.arrays_of(members[0]),
            dimension: lanes.len(),
            outlives_call: matches!(lifetime, Lifetime::Lasting { .. }),
        });
        Ok(Content::Record { members, channel: Some(ChannelId(self.function.channels.len() - 1)) })
    }

    pub(super) fn members(&self, storage: StorageId) -> Option<Vec<StorageId>> {
        if let Content::Record { members, .. } = &self[storage].content {
            Some(members.clone())
        } else {
            None
        }
    }

    /// In the order of declaration, without the counts that a stream keeps.
    pub(super) fn leaves(&self, storage: StorageId) -> Vec<Leaf> {
        let element = self[storage].element;
        let (Some(members), Shape::Record { fields, role }) =
            (self.members(storage), &self.unit[element].shape)
        else {
            return vec![Leaf {
                storage,
                path: Vec::new(),
                shown_type: element,
                is_in_stream: false,
            }];
        };
        let mut all = Vec::new();
        for (member, field) in
            members.into_iter().zip(fields).take(if *role == Role::Stream { 1 } else { usize::MAX })
        {
            for mut leaf in self.leaves(member) {
                match role {
                    Role::Number => (leaf.path, leaf.shown_type) = (Vec::new(), element),
                    Role::Stream => leaf.is_in_stream = true,
                    Role::Plain if field.name.is_empty() => {}
                    Role::Plain => leaf.path.insert(0, field.name.clone()),
                }
                all.push(leaf);
            }
        }
        all
    }

    pub(super) fn arrays_of(&self, storage: StorageId) -> Vec<ArrayId> {
        let array = |leaf: Leaf| {
            if let Content::Array(array) = self[leaf.storage].content { Some(array) } else { None }
        };
        self.leaves(storage).into_iter().filter_map(array).collect()
    }

    pub(super) fn mark_arrays(&mut self, storage: StorageId, mark: impl Fn(&mut Attributes)) {
        for array in self.arrays_of(storage) {
            mark(&mut self.function.arrays[array.0].attributes);
        }
    }
}
