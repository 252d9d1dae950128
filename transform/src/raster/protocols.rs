//! Under `interface=stream`, makes each array argument a stream, or else a table on the control bus.

use nestfuse_program::{
    Base, DisorderCause, Function, Indices, Memory, Protocol, StreamQuery, Type, ValueId,
    free_values,
};

use super::{Obstacle, nests::shape_of, order::prove_order, survey::survey, tables::MAX_TABLE};
use crate::{Cause, Refusal, Subject};

/// An array this small is a table, whatever the order of its accesses.
const FEW_CELLS: i64 = 16;

impl Subject<'_> {
    /// Whether `argument` is to be a stream, unless it is a table.
    pub(super) fn wants_stream(&self, argument: ValueId) -> bool {
        self.function().values[argument].as_memref().is_some()
            && matches!(self.protocol(argument), None | Some(Protocol::Stream { .. }))
    }

    /// Only a public function has ports.
    pub fn has_streams(&self) -> bool {
        let function = self.function();
        function.public && function.arguments().iter().any(|&argument| self.wants_stream(argument))
    }

    /// Whether an argument is small, and some access comes back to its cells.
    fn is_table(&self, position: usize) -> bool {
        let function = self.function();
        let Some(shape) = shape_of(function.arguments()[position], &function.values) else {
            return false;
        };
        let (indices, memory) = (Indices::of(function), Memory::of(function, self.calls));
        let nodes = function.blocks.iter().flat_map(|block| &block.nodes);
        let sightings = nodes.flat_map(|node| survey(node, &indices));
        let mut own =
            sightings.filter(|own| memory.place(own.array).bases == [Base::Argument(position)]);
        let cells = shape.into_iter().fold(1, i64::saturating_mul);
        cells <= FEW_CELLS || cells <= MAX_TABLE && own.any(|own| !own.walks_once())
    }

    /// A raster's streams are settled before storage is. If nothing needs what one of them brings, its loads may
    /// have gone since, and whoever feeds it would wait for ever.
    pub(crate) fn check_streams_are_used(&self, function: &Function) -> Result<(), Refusal> {
        let [before, after] =
            [self.function(), function].map(|own| free_values(&own.blocks[0].nodes));
        let is_dropped = |own: &&ValueId| {
            matches!(function.values.protocols.get(own), Some(Protocol::Stream { .. }))
                && before.contains(own)
                && !after.contains(own)
        };
        function.arguments().iter().find(is_dropped).map_or(Ok(()), |&dropped| {
            let rank = function.values[dropped].as_memref().map_or(0, |memref| memref.shape.len());
            Err(Cause::NoStream(DisorderCause::Missed(vec![0; rank])).at(function.origin))
        })
    }

    /// Gives the arguments of `function`, which is this one's rewritten, their protocols. A raster has made
    /// streams of those that are `settled`.
    pub(crate) fn assign_protocols(
        &self,
        function: &mut Function,
        settled: &[ValueId],
    ) -> Result<(), Refusal> {
        let arguments = self.function().arguments().iter().copied().enumerate();
        let open = arguments.filter(|(_, own)| self.wants_stream(*own) && !settled.contains(own));
        let used = free_values(&self.function().blocks[0].nodes);
        for (position, argument) in open.filter(|(_, own)| used.contains(own)) {
            let asked = self.protocol(argument);
            let protocol = if asked.is_none() && self.is_table(position) {
                Protocol::Lite
            } else {
                let rate = asked.and_then(Protocol::rate).unwrap_or(self.rate);
                let query =
                    StreamQuery { members: &[argument], rate, given: &[], may_be_cropped: false };
                let checked = match query.check(function) {
                    Err(own)
                        if own.cause == DisorderCause::Unknown
                            && waits_for_sizes(function, query) =>
                    {
                        nestfuse_isl::limit(self.limits.isl_operations);
                        prove_order(function, argument)
                    }
                    checked => checked.map(drop),
                };
                checked.map_err(|own| Cause::NoStream(own.cause).at(own.origin))?;
                let cells =
                    shape_of(argument, &function.values).map(|shape| shape.iter().product::<i64>());
                if cells.is_some_and(|cells| cells % i64::from(rate) != 0) {
                    return Err(Obstacle::Ragged.at(function.origin));
                }
                Protocol::Stream { rate }
            };
            function.values.protocols.insert(argument, protocol);
        }
        Ok(())
    }
}

/// Whether the order of a stream would be known if the function's sizes were.
fn waits_for_sizes(function: &Function, query: StreamQuery) -> bool {
    let is_size = |own: &ValueId| matches!(function.values[*own], Type::Index | Type::Integer(2..));
    let sizes = function.arguments().iter().copied().filter(is_size);
    let given: Vec<(ValueId, i64)> = sizes.map(|size| (size, FEW_CELLS)).collect();
    let sized = StreamQuery { given: &given, may_be_cropped: true, ..query }.check(function);
    shape_of(query.members[0], &function.values).is_none()
        || !sized.is_err_and(|own| own.cause == DisorderCause::Unknown)
}
