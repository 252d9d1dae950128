//! A function, with all that applying a design to it needs. Each analysis is made once, when it is first asked for.

use std::cell::OnceCell;

use nestfuse_program::{Calls, Function, Interface, Origin, Protocol, ValueId};
use nestfuse_schedule::{limits::Limits, outline::Outline, remark::Remark};

use crate::{
    Cause, Refusal, clamp::name_related_symbols, distribute::distribute, fence::fence,
    versioning::OverlapTest,
};

pub struct Subject<'a> {
    pub calls: &'a Calls,
    pub limits: Limits,
    /// Float sums and products may be regrouped, whatever their flags.
    pub reassociates: bool,
    pub interface: Interface,
    /// The cells that are asked for in each beat of a stream.
    pub rate: u32,
    pub(crate) written: Function,
    function: Function,
    fences: Vec<Remark>,
    /// The loops of the source, in order.
    pub(crate) loops: Vec<Origin>,
    distributed: OnceCell<(Function, Vec<Remark>)>,
    /// As written, and distributed.
    outlines: [OnceCell<Outline<'a>>; 2],
    behind_test: OnceCell<Option<Box<(OverlapTest, Self)>>>,
}

impl<'a> Subject<'a> {
    /// `function` must be as it was read, but for marks of separation.
    pub fn new(written: Function, calls: &'a Calls, limits: Limits, interface: Interface) -> Self {
        let mut function = written.clone();
        function.run_in_sequence();
        name_related_symbols(&mut function);
        let fences = fence(&mut function, limits);
        let mut loops = Vec::new();
        function.walk(&mut |node| loops.extend(node.is_loop().then_some(node.origin)));
        loops.sort_unstable();
        loops.dedup();
        let (distributed, outlines, behind_test) = Default::default();
        Self {
            calls,
            limits,
            reassociates: false,
            interface,
            rate: 1,
            written,
            function,
            fences,
            loops,
            distributed,
            outlines,
            behind_test,
        }
    }

    /// For the choices that follow those which made `function`. Loops keep their names.
    pub fn continuing(&self, function: Function) -> Self {
        let (distributed, outlines, behind_test, fences) = Default::default();
        let (written, loops) = (function.clone(), self.loops.clone());
        Self { written, function, fences, loops, distributed, outlines, behind_test, ..*self }
    }

    pub fn at_rate(self, rate: u32) -> Self {
        Self { rate, ..self }
    }

    /// The protocol that is asked of an array argument. `None` leaves the choice between a stream and a table.
    pub fn protocol(&self, argument: ValueId) -> Option<Protocol> {
        match (self.function.values.protocols.get(&argument), self.interface) {
            (Some(Protocol::Stream { rate: 1 }), _) => Some(Protocol::Stream { rate: self.rate }),
            (Some(&own), _) => Some(own),
            (None, Interface::Memory) => Some(Protocol::Memory),
            (None, Interface::Axi) => Some(Protocol::Axi),
            (None, Interface::Stream) => None,
        }
    }

    pub fn reassociating(self, reassociates: bool) -> Self {
        Self { reassociates, ..self }
    }

    /// The function as designs find it: each loop that none may change is marked as kept.
    pub fn function(&self) -> &Function {
        &self.function
    }

    /// Why each of those loops is kept.
    pub fn fences(&self) -> &[Remark] {
        &self.fences
    }

    /// The function, with a remark on each nest that was split if it is to be `distributed`.
    pub fn unfused(&self, distributed: bool) -> Result<(&Function, &[Remark]), Refusal> {
        if !distributed {
            return Ok((&self.function, &[]));
        }
        match self.distributed.get_or_init(|| distribute(&self.function, self.calls, self.limits)) {
            (_, remarks) if remarks.is_empty() => {
                Err(Cause::NothingToDistribute.at(self.function.origin))
            }
            (function, remarks) => Ok((function, remarks)),
        }
    }

    pub fn outline(&self, distributed: bool) -> Result<&Outline<'a>, Refusal> {
        let (function, _) = self.unfused(distributed)?;
        let outline = &self.outlines[usize::from(distributed)];
        Ok(outline.get_or_init(|| Outline::of(function, self.calls, self.limits)))
    }

    /// The test that its arrays do not overlap, and the subject that is left once that has passed.
    pub fn behind_test(&self) -> Option<&(OverlapTest, Self)> {
        let tested = self.behind_test.get_or_init(|| {
            let test = OverlapTest::of(&self.function, self.calls)?;
            let separate = self.function.with_separate(&test.arguments);
            let subject = Self::new(separate, self.calls, self.limits, self.interface);
            Some(Box::new((test, subject.at_rate(self.rate))))
        });
        tested.as_deref()
    }
}
