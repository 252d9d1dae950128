//! Finds the arrays that hardware will make FIFOs or streams of, so that the machine can watch their accesses.

use nestfuse_program::{Partition, Protocol, ValueId};

use super::{Compiler, Operand, Pointers, unsupported};
use crate::{
    Problem,
    code::{Conduit, Rare},
};

impl Compiler<'_> {
    /// `array` is an allocation or an argument of the top function, at `position`. Only the second program of
    /// a proof is held to its marks: on the first they are requests.
    pub(super) fn watch(
        &mut self,
        array: ValueId,
        position: Option<usize>,
        operand: &Operand,
    ) -> Result<(), Problem> {
        let (Operand::Array(window), Pointers::Tested { program: 1, .. }) =
            (operand, self.pointers)
        else {
            return Ok(());
        };
        let values = &self.frame.function.values;
        let channel = values.channels.get(&array).filter(|channel| !channel.is_ping_pong);
        let is_stream = matches!(values.protocols.get(&array), Some(Protocol::Stream { .. }));
        // An argument that is a channel has its other end in the caller.
        if position.map_or(channel.is_none(), |_| !is_stream || channel.is_some()) {
            return Ok(());
        }
        let shape: Option<Vec<i64>> = window.sizes.iter().map(|size| size.as_constant()).collect();
        let shape = shape.ok_or_else(|| unsupported("a channel whose size varies"))?;
        let dimension = |(at, &extent): (usize, &i64)| match channel {
            Some(channel) if at < channel.lanes => (Partition::Cyclic(extent.max(1)), extent),
            Some(_) => (values.build(array).partition(at, extent), extent),
            None => (Partition::WHOLE, extent),
        };
        let unnamed = position.map_or("the channel".to_owned(), |at| format!("arg{at}"));
        let conduit = Conduit {
            name: values.name(array).map_or(unnamed, |name| format!("`{name}`")),
            dimensions: shape.iter().enumerate().map(dimension).collect(),
            is_port: position.is_some(),
            may_be_partial: !self.interface.fixed.is_empty(),
        };
        if conduit.cells() > crate::interface::MAX_CELLS {
            return Err(Problem::Allocation);
        }
        self.watched.push(window.buffer.clone());
        let buffer = self.register(&window.buffer);
        self.emit_rare(Rare::Watch { buffer, conduit });
        Ok(())
    }
}
