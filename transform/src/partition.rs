//! Gives arrays their banks and their media. No code changes: both become attributes.

use std::collections::BTreeMap;

use nestfuse_program::{
    Function, Interface, MAX_BANKS, Node, Opcode, Origin, Partition, Protocol, Temporaries, ValueId,
};

use crate::{ArrayId, Cause, Design, Refusal, Subject};

/// An array whose every access is in view.
pub struct Partitionable {
    pub array: ValueId,
    pub origin: Origin,
    pub shape: Vec<i64>,
    /// As it stands.
    pub banks: Vec<i64>,
}

impl Partitionable {
    pub fn all(function: &Function) -> BTreeMap<ArrayId, Self> {
        let [block] = &function.blocks[..] else { return BTreeMap::new() };
        let values = &function.values;
        let mut simple = Temporaries::outermost(function, values).0;
        let globals: Vec<&Node> = block
            .nodes
            .iter()
            .filter(|node| matches!(node.opcode(), Some(Opcode::GetGlobal(_))))
            .collect();
        let given =
            block.arguments.iter().copied().chain(globals.iter().map(|node| *node.results()[0]));
        simple.append(&mut Temporaries::among(given, &block.nodes, &[], values).0);
        let mut takings: BTreeMap<&str, usize> = BTreeMap::new();
        function.walk(&mut |node| {
            if let Some(Opcode::GetGlobal(name)) = node.opcode() {
                *takings.entry(name).or_default() += 1;
            }
        });
        // A global is built once, so it must have one name here.
        let tables = globals.iter().enumerate().filter_map(|(position, node)| {
            let array = *node.results()[0];
            let is_single =
                matches!(node.opcode(), Some(Opcode::GetGlobal(name)) if takings[&name[..]] == 1);
            (is_single && values.tables.contains_key(&array)).then_some((
                ArrayId::Table(position),
                array,
                node.origin,
            ))
        });
        // A bus or a stream has one port, however its array is cut.
        let has_banks = |array: &ValueId| {
            !matches!(values.protocols.get(array), Some(Protocol::Axi | Protocol::Stream { .. }))
        };
        let arguments = (block.arguments.iter().enumerate())
            .filter(|(_, array)| has_banks(array))
            .map(|(position, &array)| (ArrayId::Argument(position), array, function.origin));
        let locals = (block
            .nodes
            .iter()
            .filter_map(|node| Some((node.allocation()?, node.origin)))
            .enumerate())
        .map(|(position, (array, origin))| (ArrayId::Local(position), array, origin));
        let described = |(id, array, origin): (ArrayId, ValueId, Origin)| {
            let shape = values[array].as_memref()?.static_shape()?;
            let banks = values.banks(array);
            (simple.contains_key(&array) && !shape.is_empty())
                .then_some((id, Self { array, origin, shape, banks }))
        };
        arguments.chain(locals).chain(tables).filter_map(described).collect()
    }

    pub fn admits(&self, banks: &[i64]) -> bool {
        banks.len() == self.shape.len()
            && banks.iter().zip(&self.shape).all(|(factor, &size)| (1..=size).contains(factor))
            && banks.iter().copied().fold(1, i64::saturating_mul) <= MAX_BANKS
    }
}

/// The fewest banks that keep apart all that either partition does.
pub fn common_banks(one: &[i64], other: &[i64]) -> Vec<i64> {
    let multiple = |(&one, &other): (&i64, &i64)| {
        (1..=other).map(|times| times * one).find(|common| common % other == 0).unwrap_or(one)
    };
    one.iter().zip(other).map(multiple).collect()
}

pub fn apply(function: &mut Function, subject: &Subject, design: &Design) -> Result<(), Refusal> {
    if design.partitions.is_empty() && design.blocks.is_empty() && design.media.is_empty() {
        return Ok(());
    }
    let arrays = Partitionable::all(function);
    let origin = function.origin;
    let find = |id: ArrayId| arrays.get(&id).ok_or(Cause::NotPartitionable(id).at(origin));
    let check = |id: ArrayId, own: &Partitionable, banks: &[i64]| match id {
        ArrayId::Argument(_) if subject.interface != Interface::Memory => {
            Err(Cause::OnBus(id).at(own.origin))
        }
        _ if !own.admits(banks) => Err(Cause::Banks(id, MAX_BANKS).at(own.origin)),
        _ => Ok(()),
    };
    for (&id, banks) in &design.partitions {
        let own = find(id)?;
        if *banks != own.banks {
            check(id, own, banks)?;
            function.values.set_cyclic(own.array, banks);
        }
    }
    for (&id, blocks) in &design.blocks {
        let own = find(id)?;
        check(id, own, blocks)?;
        let build = function.values.builds.entry(own.array).or_default();
        build.partitions.resize(blocks.len(), Partition::WHOLE);
        let cut = build.partitions.iter_mut().zip(blocks).filter(|(_, count)| **count > 1);
        cut.for_each(|(partition, &count)| *partition = Partition::Block(count));
        check(id, own, &function.values.banks(own.array))?;
    }
    for (&id, material) in &design.media {
        let own = find(id)?;
        if let ArrayId::Argument(_) = id {
            return Err(Cause::External(id).at(own.origin));
        }
        function.values.builds.entry(own.array).or_default().storage.medium = Some(material.0);
        check(id, own, &function.values.banks(own.array))?;
    }
    Ok(())
}
