//! Lowers the operations that are not affine nodes.

use nestfuse_program::{
    Access, Block, Carried, Cast, Condition, Effects, FloatOp, IntegerOp, Kind, Layout, Literal,
    Loop, MemRef, Merge, Node, Opcode, Operation, Type, ValueId,
};

use super::{Binding, Frame, Result, fits};
use crate::design::{Role, arrays::Window};

impl<'a> Frame<'a, '_> {
    fn structured(&mut self, operation: &'a Operation, out: &mut Vec<Node>) -> Result<Kind> {
        let Operation { opcode, operands, results, regions, .. } = operation;
        // The nodes of a region before its terminator, and the terminator's operands.
        let parts = |region: usize| match regions[region]
            .first()
            .and_then(|block| block.nodes.split_last())
        {
            Some((last, nodes)) => (nodes, last.operands().into_iter().copied().collect()),
            None => (&[][..], Vec::new()),
        };
        let (body, yielded) = parts(0);
        if *opcode != Opcode::If {
            let arguments = &regions[0][0].arguments;
            let carried = |at: usize| Carried {
                initial: operands[3 + at],
                argument: arguments[1 + at],
                next: yielded[at],
                result: results[at],
            };
            let plain = Loop::new(
                arguments[0],
                vec![operands[0].into()],
                vec![operands[1].into()],
                Vec::new(),
            );
            let directives = self.source.values.unraised_directives.get(&self.origin);
            let header = Loop {
                carried: (0..results.len()).map(carried).collect(),
                directives: directives.copied().unwrap_or_default(),
                sources: vec![self.origin],
                ..plain
            };
            if *opcode == Opcode::UnsignedFor {
                return self.unsigned_loop(operation, &header, body, out);
            }
            return self
                .affine_loop(&Loop { step: self.size(operands[2])?.max(1), ..header }, body);
        }
        let (otherwise, other) = parts(1);
        let merges: Vec<Merge> = (0..results.len())
            .map(|at| Merge { then: yielded[at], otherwise: other[at], result: results[at] })
            .collect();
        self.branch(&[Condition::truth(operands[0])], [body, otherwise], &merges)
    }

    /// The node that stands for an operation, if one does.
    pub(super) fn operation(
        &mut self,
        operation: &'a Operation,
        out: &mut Vec<Node>,
    ) -> Result<Option<Kind>> {
        let Operation { opcode, operands, results, name, .. } = operation;
        let indexed = |at: usize| Access {
            array: operands[at],
            subscripts: operands[at + 1..].iter().map(|&operand| operand.into()).collect(),
        };
        let is_oversized = |&operand: &ValueId| {
            self.window(operand).is_ok_and(|own| self.all.oversized.contains(&own.array))
        };
        let made = match opcode {
            Opcode::Dim | Opcode::Copy | Opcode::Metadata | Opcode::View(_)
                if operands.iter().any(is_oversized) =>
            {
                return self.refuse(format!(
                    "`{name}` needs an array whose size is known at compile time"
                ));
            }
            Opcode::Return | Opcode::Dealloc => Vec::new(),
            Opcode::For | Opcode::UnsignedFor | Opcode::If => {
                return self.structured(operation, out).map(Some);
            }
            Opcode::Compound(_) => self.compound(operation, out)?,
            Opcode::Float(FloatOp::Rsqrt) if self.source.values[results[0]].is_half() => {
                vec![self.half_rsqrt(operands[0], out)?]
            }
            Opcode::Load => {
                return Ok(Some(Kind::Load {
                    access: self.access(&indexed(0))?,
                    result: self.define(results[0])?,
                }));
            }
            Opcode::Store => {
                return Ok(Some(Kind::Store {
                    access: self.access(&indexed(1))?,
                    value: self.number(operands[0])?,
                }));
            }
            Opcode::Copy => {
                let (from, to) = (self.window(operands[0])?, self.window(operands[1])?);
                out.extend(self.all.arrays.copy(self.origin, &from, &to, &mut self.all.values));
                Vec::new()
            }
            Opcode::Call(callee) => {
                let Some(callee) = self.all.module.function(callee) else {
                    return self.refuse(format!("@{callee} has no body"));
                };
                self.call(
                    callee,
                    operands
                        .iter()
                        .filter_map(|operand| self.bindings.get(operand).cloned())
                        .collect(),
                    out,
                )?
            }
            Opcode::Metadata => {
                let (base, numbers) = self.window(operands[0])?.metadata();
                let numbers = numbers
                    .into_iter()
                    .map(|number| self.constant(number, Type::Index, out).map(Binding::Number));
                [Ok(Binding::Array(base))].into_iter().chain(numbers).collect::<Result<_>>()?
            }
            Opcode::Dim => {
                match self.window(operands[0])?.shape.get(self.size(operands[1])? as usize) {
                    Some(&size) => vec![Binding::Number(self.constant(size, Type::Index, out)?)],
                    None => return self.refuse("the memref has no such dimension"),
                }
            }
            Opcode::Alloc | Opcode::Alloca | Opcode::GetGlobal(_) | Opcode::View(_) => {
                let window = self.memref(operation)?;
                self.keep_marks(results[0], window.array);
                vec![Binding::Array(window)]
            }
            Opcode::Distinct => {
                let windows = operands.iter().map(|&operand| self.window(operand));
                let windows: Vec<Window> = windows.collect::<Result<_>>()?;
                if self.all.nesting == 0 {
                    let whole = windows.iter().filter(|window| window.is_whole());
                    self.all.distinct.push(whole.map(|window| window.array).collect());
                }
                windows.into_iter().map(Binding::Array).collect()
            }
            Opcode::Pointer => {
                let operands = vec![self.window(operands[0])?.array];
                let results = vec![self.define(results[0])?];
                return Ok(Some(Kind::Operation(Operation {
                    operands,
                    results,
                    ..operation.clone()
                })));
            }
            Opcode::Other | Opcode::AddressOf(_) | Opcode::Fill | Opcode::Parallel => {
                return self.refuse(format!("`{name}` is not supported"));
            }
            _ => return self.numeric(operation).map(|operation| Some(Kind::Operation(operation))),
        };
        self.bindings.extend(results.iter().copied().zip(made));
        Ok(None)
    }

    fn memref(&mut self, operation: &'a Operation) -> Result<Window> {
        let result = self.source.values[operation.results[0]].as_memref();
        match (&operation.opcode, result.filter(|memref| memref.layout == Layout::RowMajor)) {
            (Opcode::View(view), _) => (self.window(operation.operands[0])?.view(*view, result))
                .map_or_else(
                    || {
                        self.refuse(format!(
                            "`{}` needs a static shape, offset and strides",
                            operation.name
                        ))
                    },
                    Ok,
                ),
            (Opcode::GetGlobal(name), Some(array)) => self.global(name, array),
            (_, Some(array)) => {
                let is_oversized = operation.operands.iter().any(|&size| self.size(size).is_err());
                let mut dynamic = (operation.operands.iter())
                    .map(|&size| self.greatest_size(size).map_or_else(|| self.size(size), Ok));
                let shape = array
                    .shape
                    .iter()
                    .filter_map(|size| size.map(Ok).or_else(|| dynamic.next()))
                    .collect::<Result<_>>()?;
                let window = self.array(Role::Local, array.element.clone(), shape)?;
                self.all.oversized.extend(is_oversized.then_some(window.array));
                Ok(window)
            }
            (_, None) => self.refuse("an array must be row-major"),
        }
    }

    fn global(&mut self, name: &'a str, of_type: &MemRef) -> Result<Window> {
        if let Some(window) = self.all.globals.get(name) {
            return Ok(window.clone());
        }
        let global = self.all.module.global(name);
        let role = match global {
            _ if self.all.shared.contains(name) => Role::Shared(name.to_owned()),
            Some(global) => Role::Global {
                cells: global.cells.clone().unwrap_or_default(),
                constant: global.constant,
            },
            None => return self.refuse(format!("the global @{name} is not in this module")),
        };
        let shape = of_type.static_shape().unwrap_or_default();
        let window = self.array(role, of_type.element.clone(), shape)?;
        self.all.globals.insert(name, window.clone());
        Ok(window)
    }

    /// Arithmetic, an assertion, or `scf.while` and its terminators.
    fn numeric(&mut self, operation: &'a Operation) -> Result<Operation> {
        let operands = operation
            .operands
            .iter()
            .map(|&operand| self.number(operand))
            .collect::<Result<Vec<_>>>()?;
        let mut regions = Vec::new();
        for Block { arguments, nodes } in operation.regions.iter().flatten() {
            let arguments =
                arguments.iter().map(|&argument| self.define(argument)).collect::<Result<_>>()?;
            regions.push(vec![Block { arguments, nodes: self.nodes(nodes)? }]);
        }
        let results = operation
            .results
            .iter()
            .map(|&result| self.define(result))
            .collect::<Result<Vec<_>>>()?;
        let constant = |at: usize| self.all.known.get(operands.get(at)?)?.as_constant();
        let folded = match (&operation.opcode, constant(0), constant(1)) {
            (Opcode::Constant(Literal::Integer(number)), ..) => Some(*number),
            (Opcode::Cast(Cast::Index | Cast::ExtSI | Cast::TruncI), number, _) => number,
            (Opcode::Integer(IntegerOp::AddI), Some(left), Some(right)) => left.checked_add(right),
            (Opcode::Integer(IntegerOp::SubI), Some(left), Some(right)) => left.checked_sub(right),
            (Opcode::Integer(IntegerOp::MulI), Some(left), Some(right)) => left.checked_mul(right),
            _ => None,
        };
        let second = constant(1);
        if let Some(number) = folded.filter(|&number| fits(number, &self.all.values[results[0]])) {
            self.all.known.insert(results[0], number.into());
        }
        if let (Some(&result), Some(operand)) = (results.first(), operands.first())
            && let Some(&ends) = self.all.size_ranges.get(operand)
            && let [Some(least), Some(most)] =
                ends.map(|end| rising(&operation.opcode, end, second))
            && [least, most].iter().all(|&end| fits(end, &self.all.values[result]))
        {
            self.all.size_ranges.insert(result, [least, most]);
        }
        let (name, opcode, effects) =
            (operation.name.clone(), operation.opcode.clone(), Effects::default());
        Ok(Operation { name, opcode, operands, results, regions, effects })
    }
}

/// The result of an operation that never falls as `size` rises. `other` is its second operand, if that is a constant.
fn rising(opcode: &Opcode, size: i64, other: Option<i64>) -> Option<i64> {
    match (opcode, other) {
        (Opcode::Cast(Cast::Index | Cast::ExtSI), _) => Some(size),
        (Opcode::Integer(IntegerOp::AddI), Some(added)) => size.checked_add(added),
        (Opcode::Integer(IntegerOp::SubI), Some(taken)) => size.checked_sub(taken),
        (Opcode::Integer(IntegerOp::MulI), Some(factor @ 0..)) => size.checked_mul(factor),
        (Opcode::Integer(IntegerOp::DivSI), Some(divisor @ 1..)) => Some(size / divisor),
        _ => None,
    }
}
