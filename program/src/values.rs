//! The values of a function, and what is recorded of each.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use crate::{
    Access, ArrayBuild, BusPort, Channel, Directives, Independence, Literal, Origin, Protocol,
    Storage, Type,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub u32);

/// The type and the name of each value of one function, and how its arrays are built.
#[derive(Clone, Debug, Default)]
pub struct Values {
    pub(crate) types: Vec<Type>,
    /// What the source calls them. It ends after the last value that has a name.
    pub(crate) names: Vec<Option<Arc<str>>>,
    /// For the allocations, arguments and globals of which anything is asked.
    pub builds: BTreeMap<ValueId, ArrayBuild>,
    /// For a constant global that is not large: its cells in row-major order, or one for all of them.
    pub tables: BTreeMap<ValueId, Arc<[Literal]>>,
    /// The float units that the function may have.
    pub units: crate::UnitCounts,
    /// The arrays that the function allocates.
    pub allocations: BTreeSet<ValueId>,
    /// The arguments that are marked as overlapping no others.
    pub separate: BTreeMap<ValueId, Separation>,
    /// The indices that count a loop of constant bounds around the function, and so are far from overflow.
    pub outer_counters: BTreeSet<ValueId>,
    /// The array arguments that have a protocol of their own.
    pub protocols: BTreeMap<ValueId, Protocol>,
    /// For each argument that is a member of a C struct, that parameter's name. They share one port.
    pub members: BTreeMap<ValueId, String>,
    /// The array arguments that a C pragma puts on a bus.
    pub buses: BTreeMap<ValueId, BusPort>,
    /// The float operations whose fastmath flags let them be regrouped.
    pub regroupable: BTreeSet<Origin>,
    /// For an allocation with an alignment, or attributes of other passes: their spelling, in order.
    pub foreign_attributes: BTreeMap<ValueId, String>,
    /// The arrays that are FIFOs, or ping-pong buffers of a stated depth.
    pub channels: BTreeMap<ValueId, Channel>,
    /// The arrays that only count the items of each stream of an array of them. Hardware has none.
    pub cursors: BTreeSet<ValueId>,
    /// The directives of the loops that are not affine.
    pub unraised_directives: BTreeMap<Origin, Directives>,
    /// What is claimed of each source loop, and under `None` of the whole function.
    pub independence: BTreeMap<Option<Origin>, Vec<Independence>>,
}

/// Why an argument is taken not to overlap others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separation {
    /// `llvm.noalias`: it overlaps no argument and no global.
    Marked,
    /// `nestfuse.noalias`: the same, on the word of whoever gave `alias-args=false`.
    Asserted,
    /// `nestfuse.port`: it overlaps no other port.
    Port,
}

impl Values {
    pub fn fresh(&mut self, of_type: Type) -> ValueId {
        self.types.push(of_type);
        ValueId(self.types.len() as u32 - 1)
    }

    /// A new value with the type and the name of `source`.
    pub fn fresh_like(&mut self, source: ValueId) -> ValueId {
        let value = self.fresh(self[source].clone());
        self.name_after(value, source, "");
        value
    }

    /// Any text at all, which other values may have too.
    pub fn name(&self, value: ValueId) -> Option<&str> {
        self.names.get(value.0 as usize)?.as_deref()
    }

    pub fn set_name(&mut self, value: ValueId, name: impl Into<Arc<str>>) {
        let position = value.0 as usize;
        self.names.resize(self.names.len().max(position + 1), None);
        self.names[position] = Some(name.into());
    }

    /// Gives `value` the name of `source`, if that has one, followed by `suffix`.
    pub fn name_after(&mut self, value: ValueId, source: ValueId, suffix: &str) {
        match self.names.get(source.0 as usize) {
            Some(Some(name)) if suffix.is_empty() => self.set_name(value, name.clone()),
            Some(Some(name)) => self.set_name(value, format!("{name}{suffix}")),
            _ => {}
        }
    }

    /// Records that `array` takes the place of `source`, and so its name, its storage and its allocation's attributes.
    pub fn inherit_attributes(&mut self, array: ValueId, source: ValueId) {
        self.name_after(array, source, "");
        if let Some(attributes) = self.foreign_attributes.get(&source) {
            self.foreign_attributes.insert(array, attributes.clone());
        }
        let storage = self.build(source).storage;
        if storage != Storage::default() {
            self.builds.entry(array).or_default().storage = storage;
        }
    }

    /// How `array` is built; the default if nothing is asked.
    pub fn build(&self, array: ValueId) -> &ArrayBuild {
        static PLAIN: LazyLock<ArrayBuild> = LazyLock::new(ArrayBuild::default);
        self.builds.get(&array).unwrap_or(&PLAIN)
    }

    /// The banks of each dimension of `array`, however they are dealt.
    pub fn banks(&self, array: ValueId) -> Vec<i64> {
        let build = self.build(array);
        let banks = |(dimension, extent): (usize, &Option<i64>)| match extent {
            Some(extent) => build.partition(dimension, *extent).banks(),
            None => build.partitions.get(dimension).map_or(1, |partition| partition.banks()),
        };
        let shape = self[array].as_memref().map_or(&[][..], |memref| &memref.shape);
        shape.iter().enumerate().map(banks).collect()
    }

    /// Deals each dimension of `array` among so many banks in turn. Its storage stays.
    pub fn set_cyclic(&mut self, array: ValueId, banks: &[i64]) {
        self.builds.entry(array).or_default().partitions = ArrayBuild::cyclic(banks).partitions;
    }

    /// The cell of a constant table that `access` names, if its subscripts are constants within the table.
    pub fn table_cell(&self, access: &Access) -> Option<Literal> {
        let cells = self.tables.get(&access.array)?;
        let shape = self[access.array].as_memref()?.static_shape()?;
        let position =
            access.subscripts.iter().zip(shape).try_fold(0, |row, (subscript, size)| {
                let column = subscript.as_constant().filter(|column| (0..size).contains(column))?;
                Some(row * size + column)
            })?;
        cells.get(position as usize).or(cells.first()).copied()
    }

    /// The value that [`Self::fresh`] will give next.
    pub fn end(&self) -> ValueId {
        ValueId(self.types.len() as u32)
    }
}

impl std::ops::Index<ValueId> for Values {
    type Output = Type;

    fn index(&self, value: ValueId) -> &Type {
        &self.types[value.0 as usize]
    }
}

impl std::ops::IndexMut<ValueId> for Values {
    fn index_mut(&mut self, value: ValueId) -> &mut Type {
        &mut self.types[value.0 as usize]
    }
}
