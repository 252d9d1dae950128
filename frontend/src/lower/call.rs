//! Calls, which are all inlined.

use std::mem;

use super::{
    Binding, Datum, Frame, Lowering, place::Target, statement::Construct, storage::StorageId,
};
use crate::{
    diagnostic::Result,
    syntax::{ExpressionId, FunctionId, Shape, VariableId},
};

/// What a parameter is given.
pub enum Passed {
    Datum(Datum),
    /// A struct, which is the callee's own copy.
    Object(StorageId),
}

impl Lowering<'_> {
    /// A struct that is returned is built in `destination`, if there is one.
    pub(super) fn call(
        &mut self,
        function: FunctionId,
        arguments: &[ExpressionId],
        is_assignment: bool,
        destination: Option<&Target>,
    ) -> Result<Datum> {
        let passed = self.pass(&self.unit[function].parameters, arguments, is_assignment)?;
        if let Some(value) = self.known_helper(function, &passed) {
            return Ok(Datum::Number(value));
        }
        self.inline(function, passed, destination)
    }

    pub(super) fn construct(
        &mut self,
        function: FunctionId,
        object: &Target,
        arguments: &[ExpressionId],
    ) -> Result<()> {
        let mut passed = self.pass(&self.unit[function].parameters[1..], arguments, false)?;
        passed.insert(0, Passed::Datum(Datum::Place(vec![object.clone()])));
        self.inline(function, passed, None).map(drop)
    }

    fn pass(
        &mut self,
        parameters: &[VariableId],
        arguments: &[ExpressionId],
        is_backwards: bool,
    ) -> Result<Vec<Passed>> {
        if parameters.len() != arguments.len() {
            return self.unsupported("a call whose arguments are not one for each parameter");
        }
        let mut pairs: Vec<_> = parameters.iter().zip(arguments).enumerate().collect();
        if is_backwards {
            pairs.reverse();
        }
        let mut passed = Vec::new();
        for (position, (&parameter, &argument)) in pairs {
            passed.push((position, self.pass_one(parameter, argument)?));
        }
        passed.sort_by_key(|(position, _)| *position);
        Ok(passed.into_iter().map(|(_, one)| one).collect())
    }

    fn pass_one(&mut self, parameter: VariableId, argument: ExpressionId) -> Result<Passed> {
        let of_type = self.unit[parameter].of_type;
        if self.is_aggregate(of_type) {
            let copy = self.allocate_variable(parameter)?;
            let object = self.start_of(copy);
            self.initialise(&object, argument)?;
            return Ok(Passed::Object(copy));
        }
        Ok(Passed::Datum(match self.unit[of_type].shape {
            Shape::Pointer(_) => Datum::Place(self.place(argument)?),
            // Without a prototype, Clang has not converted it.
            _ => {
                let value = self.number(argument)?;
                Datum::Number(self.convert(
                    value,
                    self.sign(self.unit[argument].of_type),
                    of_type,
                )?)
            }
        }))
    }

    fn inline(
        &mut self,
        function: FunctionId,
        passed: Vec<Passed>,
        destination: Option<&Target>,
    ) -> Result<Datum> {
        let callee = &self.unit[function];
        if self.callers.iter().chain([&self.frame]).any(|frame| frame.function == function) {
            return self
                .unsupported(format!("recursion, by which '{}' calls itself,", callee.name));
        }
        let result = self.result_place(function, destination)?;
        let depth = self.builder.depth();
        let frame = Frame {
            function,
            called_at: self.builder.position,
            depth,
            statement_depth: depth,
            result,
            outer_loops: self.loops.len(),
            ..Frame::default()
        };
        self.callers.push(mem::replace(&mut self.frame, frame));
        for (&parameter, passed) in callee.parameters.iter().zip(passed) {
            self.receive(parameter, passed)?;
        }
        let datum = self.run_body()?;
        self.frame = self.callers.pop().expect("it was pushed");
        Ok(datum)
    }

    /// That of the outermost call of a user's function that a loop here would be an outermost loop of.
    pub(super) fn call_number(&mut self) -> Option<i64> {
        let (unit, loops) = (self.unit, self.loops.len());
        let mut calls = self.callers.iter_mut().chain([&mut self.frame]).skip(1);
        let call = calls.find(|frame| frame.outer_loops == loops)?;
        if unit[unit[call.function].position.file].is_system {
            return None;
        }
        Some(*call.number.get_or_insert_with(|| {
            self.call_count += 1;
            self.call_count
        }))
    }

    pub(super) fn result_place(
        &mut self,
        function: FunctionId,
        destination: Option<&Target>,
    ) -> Result<Option<Target>> {
        let of_type = self.unit[function].result;
        if destination.is_some() || matches!(self.unit[of_type].shape, Shape::Void) {
            return Ok(destination.cloned());
        }
        let storage = self.temporary(of_type)?;
        Ok(Some(self.start_of(storage)))
    }

    pub(super) fn receive(&mut self, parameter: VariableId, passed: Passed) -> Result<()> {
        self.measure(self.unit[parameter].of_type)?;
        match passed {
            Passed::Datum(datum) => return self.bind(parameter, datum),
            Passed::Object(storage) => {
                self.frame.bindings.push((parameter, Binding::Stored(storage)))
            }
        }
        Ok(())
    }

    /// Of the current frame.
    pub(super) fn run_body(&mut self) -> Result<Datum> {
        let function = &self.unit[self.frame.function];
        self.within(Construct::Function, |inner| inner.statement(function.body))?;
        match (self.frame.sole_result.take(), self.frame.result.take()) {
            (Some(datum), _) => Ok(datum),
            (None, None) => Ok(Datum::Nothing),
            (None, Some(object)) if self.is_aggregate(function.result) => {
                Ok(Datum::Place(vec![object]))
            }
            (None, Some(object)) => self.load(&[object], function.result),
        }
    }

    pub(super) fn give_result(&mut self, value: ExpressionId) -> Result<()> {
        let is_aggregate = self.is_aggregate(self.unit[self.frame.function].result);
        match self.frame.result.clone() {
            Some(object)
                if is_aggregate
                    || self.builder.depth() > self.frame.depth
                    || self.frame.has_returned =>
            {
                self.frame.has_returned = true;
                self.initialise(&object, value)
            }
            Some(_) => {
                self.frame.sole_result = Some(self.evaluate(value)?);
                Ok(())
            }
            None => self.evaluate(value).map(drop),
        }
    }
}
