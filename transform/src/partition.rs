//! Gives arrays their banks. No code changes: the banks become an attribute.

use std::collections::BTreeMap;

use nestfuse_program::{Function, Interface, MAX_BANKS, Origin, Protocol, Temporaries, ValueId};

use crate::{ArrayId, Cause, Design, Refusal, Subject};

/// An array whose every access is in view.
pub struct Partitionable {
    pub array: ValueId,
    origin: Origin,
    shape: Vec<i64>,
    /// As it stands.
    pub banks: Vec<i64>,
}

impl Partitionable {
    pub fn all(function: &Function) -> BTreeMap<ArrayId, Self> {
        let [block] = &function.blocks[..] else { return BTreeMap::new() };
        let values = &function.values;
        let mut simple = Temporaries::outermost(function, values).0;
        simple.append(
            &mut Temporaries::among(block.arguments.iter().copied(), &block.nodes, &[], values).0,
        );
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
        arguments.chain(locals).filter_map(described).collect()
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
    let arrays =
        if design.partitions.is_empty() { BTreeMap::new() } else { Partitionable::all(function) };
    for (&id, banks) in &design.partitions {
        let own = arrays.get(&id).ok_or(Cause::NotPartitionable(id).at(function.origin))?;
        match id {
            _ if *banks == own.banks => {}
            ArrayId::Argument(_) if subject.interface != Interface::Memory => {
                return Err(Cause::OnBus(id).at(own.origin));
            }
            _ if !own.admits(banks) => return Err(Cause::Banks(id, MAX_BANKS).at(own.origin)),
            _ => function.values.set_cyclic(own.array, banks),
        }
    }
    Ok(())
}
