//! The operations that are not affine nodes, and arithmetic.

use nestfuse_program::{Cast, Expansion, Expr, Flags, IntegerOp, Node, Opcode, Operation, Type};

use super::{Compiler, DATA, Operand, unsupported};
use crate::{
    Number, Problem,
    arithmetic::{Operator, Primitive, width},
    code::{Action, IndexOperator, Rare},
    fault::Stop,
    interface::Owner,
};

impl<'a> Compiler<'a> {
    /// Gives its results.
    pub(super) fn operation(
        &mut self,
        node: &'a Node,
        operation: &'a Operation,
    ) -> Result<Vec<Operand>, Stop> {
        let Operation { name, opcode, results, .. } = operation;
        if let Some(attribute) = &self.module.detail(node.origin).unread
            && *opcode != Opcode::Other
        {
            return Err(unsupported(&format!("`{name}` with `{attribute}`")).into());
        }
        let operands = self.operands(operation.operands.iter().copied())?;
        let array = |position: usize| self.array(operation.operands[position]);
        let values = &self.frame.function.values;
        let flags = &self.module.detail(node.origin).flags;
        let result = match opcode {
            Opcode::Return | Opcode::Yield | Opcode::Continue | Opcode::Reduce => {
                return Ok(Vec::new());
            }
            Opcode::For | Opcode::UnsignedFor => {
                return self.scf_loop(operation, !node.holds_loop());
            }
            Opcode::Parallel => return self.scf_parallel(operation, &operands, Vec::new()),
            Opcode::While => return self.while_loop(operation),
            Opcode::If => return self.scf_branch(operation),
            Opcode::Call(callee) => return self.call(callee, operands),
            Opcode::Assert(_) => return self.assert(&operands[0]),
            Opcode::Compound(_) => {
                // With no constants, so that it has one form in programs that know them at different times.
                let expansion = Expansion::of(operation, values, |_| None);
                let expansion = expansion.ok_or_else(|| unsupported(&format!("`{name}`")))?;
                return Ok(self.expansion(&expansion, operands, flags)?);
            }
            Opcode::Metadata => return Ok(super::views::metadata(array(0)?)),
            Opcode::Distinct => return Ok(self.distinct(operands)),
            Opcode::Select if values[results[0]].as_memref().is_some() => {
                return self.select_array(&operands);
            }
            Opcode::Store => {
                self.store(&operands[0], operation.operands[1], &operands[2..])?;
                return Ok(Vec::new());
            }
            Opcode::Copy => {
                self.copy(operation.operands[0], operation.operands[1])?;
                return Ok(Vec::new());
            }
            Opcode::Fill => {
                let window = array(1)?;
                self.each_cell(&window.sizes, Vec::new(), &|compiler, subscripts| {
                    compiler.store(&operands[0], operation.operands[1], subscripts)
                })?;
                return Ok(Vec::new());
            }
            Opcode::Dealloc => {
                let window = array(0)?;
                self.note_touch(&window, true);
                let buffer = self.register(&window.buffer);
                self.emit_rare(Rare::Free { buffer });
                return Ok(Vec::new());
            }
            Opcode::Constant(literal) => Operand::Index(Number::from(*literal).bits.into()),
            Opcode::Undefined if values[results[0]].bits().is_some() => {
                Operand::Data(self.new_data(DATA))
            }
            Opcode::Load => self.load(operation.operands[0], &operands[1..])?,
            Opcode::Alloc | Opcode::Alloca => self.allocate(operation, &operands)?,
            Opcode::View(view) => self.view(*view, operation, &operands)?,
            Opcode::Pointer => self.pointer(&array(0)?, &values[operation.operands[0]])?,
            Opcode::Dim => {
                let window = array(0)?;
                let dimension = self.index(&operands[1])?.as_constant();
                let size = dimension.and_then(|at| window.sizes.get(usize::try_from(at).ok()?));
                Operand::Index(size.ok_or_else(|| unsupported("this `memref.dim`"))?.clone())
            }
            Opcode::GetGlobal(global) => {
                let array = self.interface.array(&Owner::Global(global.clone()));
                let array = array.ok_or_else(|| unsupported(&format!("@{global}")))?;
                Operand::Array(array.window.map(|&part| part.into()))
            }
            _ => {
                let primitive = Primitive::of(operation, values, flags.clone());
                self.compute(
                    &primitive.ok_or_else(|| unsupported(&format!("`{name}`")))?,
                    &operands,
                )?
            }
        };
        Ok(vec![result])
    }

    pub(super) fn compute(
        &mut self,
        primitive: &Primitive,
        operands: &[Operand],
    ) -> Result<Operand, Problem> {
        let [first, second, third] = [0, 1, 2].map(|at| &operands[at.min(operands.len() - 1)]);
        let constant = |operand: &Operand| match operand {
            Operand::Index(expr) => expr.as_constant(),
            _ => None,
        };
        if let (Operator::Select, Some(truth)) = (primitive.operator, constant(first))
            && primitive.flags == Flags::default()
        {
            return Ok(if truth != 0 { second } else { third }.clone());
        } else if let [Some(one), Some(two), Some(three)] = [first, second, third].map(constant)
            && let Ok(Some(bits)) = primitive.fold([one, two, three])
        {
            return Ok(Operand::Index(bits.into()));
        } else if let (Operand::Index(left), Operand::Index(right)) = (first, second)
            && let Some(expr) = self.on_indices(primitive, left, right)
        {
            return Ok(Operand::Index(expr));
        } else if let Some(result) = self.on_pointers(primitive, first, second) {
            return Ok(result);
        }
        let mut registers = Vec::new();
        for operand in operands {
            registers.push(self.data(operand)?);
        }
        let operands = [0, 1, 2].map(|at| registers[at.min(registers.len() - 1)]);
        let result = self.new_data(operands.iter().fold(0, |all, &one| all | self.sources_of(one)));
        let primitive = *self.primitives.entry(primitive.clone()).or_insert_with(|| {
            self.code.primitives.push(primitive.clone());
            self.code.primitives.len() as u32 - 1
        });
        self.emit(Action::Compute { result, primitive, operands });
        Ok(Operand::Data(result))
    }

    /// The result, where index registers can hold it.
    fn on_indices(&mut self, primitive: &Primitive, left: &Expr, right: &Expr) -> Option<Expr> {
        let is_plain = primitive.flags == Flags::default();
        let wraps_alike = is_plain && matches!(primitive.to, Type::Index | Type::Integer(64));
        Some(match primitive.operator {
            Operator::Integer(IntegerOp::AddI) if wraps_alike => left.clone() + right.clone(),
            Operator::Integer(IntegerOp::SubI) if wraps_alike => left.clone() - right.clone(),
            Operator::Integer(IntegerOp::MulI) if wraps_alike => {
                self.combine(IndexOperator::Mul, left, right)
            }
            Operator::Integer(IntegerOp::MinSI) => self.combine(IndexOperator::Min, left, right),
            Operator::Integer(IntegerOp::MaxSI) => self.combine(IndexOperator::Max, left, right),
            Operator::Cast(Cast::Index | Cast::ExtSI)
                if width(&primitive.to) >= width(&primitive.from) =>
            {
                left.clone()
            }
            _ => return None,
        })
    }
}
