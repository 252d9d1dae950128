//! A design as LLVM IR that clang 16, Bambu's newest front end, can read.
//!
//! It has the C++ design's signature, so one testbench serves both. Counters and carried values live
//! in stack slots, which any optimiser turns into registers.

mod floats;
mod indices;
mod numbers;
mod ports;

pub use ports::port_description;

use inkwell::{
    IntPredicate,
    attributes::{Attribute, AttributeLoc},
    basic_block::BasicBlock,
    builder::BuilderError,
    context::Context,
    module::{Linkage, Module},
    types::{BasicType, BasicTypeEnum, IntType},
    values::{ArrayValue, BasicValueEnum, FunctionValue, IntValue, PointerValue},
};
use nestfuse_program::{
    Branch, Extreme, Kind, Literal, Loop, Node, Opcode, Operation, Type, ValueId,
};
use nestfuse_target::TargetName;
use rustc_hash::FxHashMap;
use thiserror::Error;

use crate::design::{Array, HlsDesign, Role, storage_bits};

#[derive(Debug, Error)]
pub enum LlvmError {
    #[error("cannot build LLVM IR: {0}")]
    Build(#[from] BuilderError),
    #[error("the LLVM IR does not verify: {0}")]
    Invalid(String),
    #[error("an array has more than 2^32 cells")]
    TooLarge,
}

type Result<T> = std::result::Result<T, LlvmError>;

struct Builder<'a, 'c> {
    design: &'a HlsDesign,
    context: &'c Context,
    module: &'a Module<'c>,
    ir: inkwell::builder::Builder<'c>,
    /// Builds the stack slots, in a block before all others.
    slots: inkwell::builder::Builder<'c>,
    function: FunctionValue<'c>,
    /// An index may be narrower than its type.
    values: FxHashMap<ValueId, BasicValueEnum<'c>>,
}

/// Stack slots for values that change along the control flow.
type Slots<'c> = Vec<(PointerValue<'c>, BasicTypeEnum<'c>)>;

pub fn emit_llvm(design: &HlsDesign, target: TargetName) -> Result<String> {
    let context = Context::create();
    let (module, ports) = (context.create_module("nestfuse"), design.ports());
    let function = declare(&module, &context, design);
    mark_separate_ports(
        &context,
        function,
        design,
        target != TargetName::Cpu && design.buses().is_empty(),
    );
    let (ir, slots, values) =
        (context.create_builder(), context.create_builder(), FxHashMap::default());
    let mut builder =
        Builder { design, context: &context, module: &module, ir, slots, function, values };
    let (entry, start) = (builder.block(), builder.block());
    builder.slots.position_at_end(entry);
    builder.ir.position_at_end(start);
    for (port, parameter) in ports.iter().zip(function.get_param_iter()) {
        let value = if port.array.is_some() {
            parameter
        } else {
            builder.resize(parameter, builder.number_type(port.element))?
        };
        builder.values.insert(port.value, value);
    }
    let static_locals = design.static_locals();
    for (&value, array) in design.arrays.iter().filter(|(_, array)| !array.is_port()) {
        let storage = builder.storage(array, static_locals.contains(&value))?;
        builder.values.insert(value, storage.into());
    }
    builder.nodes(&design.function.blocks[0].nodes)?;
    builder.ir.build_return(None)?;
    builder.slots.build_unconditional_branch(start)?;
    builder.link_conversions()?;
    module.verify().map_err(|message| LlvmError::Invalid(message.to_string()))?;
    Ok(module.print_to_string().to_string())
}

fn declare<'c>(module: &Module<'c>, context: &'c Context, design: &HlsDesign) -> FunctionValue<'c> {
    let ports = design.ports();
    let pointer = context.ptr_type(Default::default()).into();
    let parameters: Vec<_> =
        ports
            .iter()
            .map(|port| {
                if port.array.is_some() {
                    pointer
                } else {
                    stored_type(context, port.element).into()
                }
            })
            .collect();
    let function =
        module.add_function(&design.name(), context.void_type().fn_type(&parameters, false), None);
    // A loop that became one of these would reach Bambu as accesses wider than its ports.
    for call in ["memset", "memcpy", "memmove"] {
        function.add_attribute(
            AttributeLoc::Function,
            context.create_string_attribute(&format!("no-builtin-{call}"), ""),
        );
    }
    function
}

/// With `own_memories`, each array port is a memory of its own. Otherwise the marks decide.
fn mark_separate_ports(
    context: &Context,
    function: FunctionValue,
    design: &HlsDesign,
    own_memories: bool,
) {
    let no_alias = context.create_enum_attribute(Attribute::get_named_enum_kind_id("noalias"), 0);
    let buses = design.buses();
    for (position, port) in (0..).zip(design.ports()) {
        if buses.iter().any(|bus| bus.contains(&port.value) && (own_memories || bus.len() == 1)) {
            function.add_attribute(AttributeLoc::Param(position), no_alias);
        }
    }
}

fn integer_type(context: &Context, bits: u32) -> IntType<'_> {
    let bits = bits.try_into().expect("the reader takes only widths from 1");
    context.custom_width_int_type(bits).expect("the reader takes only widths up to 64")
}

/// The type of a number in memory or in a port, as the C++ design has it.
fn stored_type<'c>(context: &'c Context, of_type: &Type) -> BasicTypeEnum<'c> {
    match of_type {
        Type::F32 => context.f32_type().into(),
        Type::F64 => context.f64_type().into(),
        _ => integer_type(context, storage_bits(of_type)).into(),
    }
}

impl<'c> Builder<'_, 'c> {
    fn block(&self) -> BasicBlock<'c> {
        self.context.append_basic_block(self.function, "")
    }

    fn number_type(&self, of_type: &Type) -> BasicTypeEnum<'c> {
        match of_type {
            Type::Integer(bits) => integer_type(self.context, *bits).into(),
            _ => stored_type(self.context, of_type),
        }
    }

    /// Changes an integer's width. As in C++, an `i1` is stored as 0 or 1.
    fn resize(
        &self,
        value: BasicValueEnum<'c>,
        to: BasicTypeEnum<'c>,
    ) -> Result<BasicValueEnum<'c>> {
        let BasicValueEnum::IntValue(integer) = value else { return Ok(value) };
        Ok(self
            .ir
            .build_int_cast_sign_flag(
                integer,
                to.into_int_type(),
                integer.get_type().get_bit_width() > 1,
                "",
            )?
            .into())
    }

    fn value(&self, value: ValueId) -> Result<BasicValueEnum<'c>> {
        self.resize(self.values[&value], self.number_type(&self.design.function.values[value]))
    }

    fn storage(&self, array: &Array, is_static: bool) -> Result<PointerValue<'c>> {
        let element = stored_type(self.context, &array.element);
        let of_type =
            element.array_type(array.cells().try_into().map_err(|_| LlvmError::TooLarge)?);
        if array.role == Role::Local && !is_static {
            return Ok(self.slots.build_alloca(of_type, &array.name)?);
        }
        let global = self.module.add_global(of_type, None, &format!("nf_{}", array.name));
        global.set_linkage(Linkage::Internal);
        global.set_initializer(&of_type.const_zero());
        global.set_constant(matches!(array.role, Role::Global { constant: true, .. }));
        let cell = |literal: Literal| self.resize(self.literal(literal, &array.element)?, element);
        let cells = array.initial_cells().map(cell).collect::<Result<Vec<_>>>()?;
        if !cells.is_empty() {
            // SAFETY: each cell is a constant of the element type.
            global.set_initializer(&unsafe { ArrayValue::new_const_array(&element, &cells) });
        }
        Ok(global.as_pointer_value())
    }

    fn nodes(&mut self, nodes: &[Node]) -> Result<()> {
        let values = &self.design.function.values;
        for node in nodes {
            match &node.kind {
                Kind::For(affine) => self.affine_loop(affine)?,
                Kind::If(branch) => self.branch(branch)?,
                Kind::Load { result, access } => {
                    let (address, element) = self.cell(access)?;
                    let value = self.resize(
                        self.ir.build_load(element, address, "")?,
                        self.number_type(&values[*result]),
                    )?;
                    self.values.insert(*result, value);
                }
                Kind::Store { value, access } => {
                    let (address, element) = self.cell(access)?;
                    self.ir.build_store(address, self.resize(self.value(*value)?, element)?)?;
                }
                Kind::Index { result, extreme, exprs } => {
                    self.values.insert(
                        *result,
                        self.extreme(*extreme, exprs, self.type_for(exprs))?.into(),
                    );
                }
                // Hardware cannot stop, so only the C++ checks an assertion.
                Kind::Operation(Operation {
                    opcode: Opcode::Alloca | Opcode::Continue | Opcode::Yield | Opcode::Assert(_),
                    ..
                }) => {}
                Kind::Operation(Operation {
                    opcode: Opcode::Pointer, operands, results, ..
                }) => {
                    let pointer = self.values[&operands[0]].into_pointer_value();
                    let address = self.ir.build_ptr_to_int(pointer, self.context.i64_type(), "")?;
                    self.values.insert(results[0], address.into());
                }
                Kind::Operation(operation) if operation.opcode == Opcode::While => {
                    self.while_loop(operation)?
                }
                Kind::Operation(Operation { opcode, operands, results, .. }) => {
                    let to = &values[results[0]];
                    let from = operands.last().map_or(to, |&last| &values[last]);
                    let operands = operands
                        .iter()
                        .map(|&operand| self.value(operand))
                        .collect::<Result<Vec<_>>>()?;
                    self.values.insert(results[0], self.numeric(opcode, &operands, [from, to])?);
                }
            }
        }
        Ok(())
    }

    fn slots_for(&self, values: impl Iterator<Item = ValueId>) -> Result<Slots<'c>> {
        let types = values.map(|value| self.number_type(&self.design.function.values[value]));
        types.map(|of_type| Ok((self.slots.build_alloca(of_type, "")?, of_type))).collect()
    }

    fn save(&self, slots: &Slots<'c>, values: impl Iterator<Item = ValueId>) -> Result<()> {
        slots.iter().zip(values).try_for_each(|((slot, _), value)| {
            Ok(self.ir.build_store(*slot, self.value(value)?).map(drop)?)
        })
    }

    fn restore(&mut self, slots: &Slots<'c>, values: impl Iterator<Item = ValueId>) -> Result<()> {
        for ((slot, of_type), value) in slots.iter().zip(values) {
            self.values.insert(value, self.ir.build_load(*of_type, *slot, "")?);
        }
        Ok(())
    }

    /// Ends the current block with a jump to `target`, and goes on in `next`.
    fn jump(&self, target: BasicBlock<'c>, next: BasicBlock<'c>) -> Result<()> {
        self.ir.build_unconditional_branch(target)?;
        self.ir.position_at_end(next);
        Ok(())
    }

    /// Goes on in a new block if `test` holds, and gives the block for when it does not.
    fn fork(&self, test: IntValue<'c>) -> Result<BasicBlock<'c>> {
        let (taken, other) = (self.block(), self.block());
        self.ir.build_conditional_branch(test, taken, other)?;
        self.ir.position_at_end(taken);
        Ok(other)
    }

    fn affine_loop(&mut self, affine: &Loop) -> Result<()> {
        let of_type =
            self.type_for(affine.lower.iter().chain(&affine.upper).chain([&affine.counter.into()]));
        let (counter, slots) = (
            self.slots.build_alloca(of_type, "")?,
            self.slots_for(affine.carried.iter().map(|carried| carried.result))?,
        );
        let (end, head) = (self.extreme(Extreme::Least, &affine.upper, of_type)?, self.block());
        self.ir.build_store(counter, self.extreme(Extreme::Greatest, &affine.lower, of_type)?)?;
        self.save(&slots, affine.carried.iter().map(|carried| carried.initial))?;
        self.jump(head, head)?;
        let current = self.ir.build_load(of_type, counter, "")?.into_int_value();
        self.values.insert(affine.counter, current.into());
        let exit = self.fork(self.compare(IntPredicate::SLT, current, end)?)?;
        self.restore(&slots, affine.carried.iter().map(|carried| carried.argument))?;
        self.nodes(&affine.body)?;
        self.save(&slots, affine.carried.iter().map(|carried| carried.next))?;
        self.ir.build_store(
            counter,
            self.ir.build_int_nsw_add(current, of_type.const_int(affine.step as u64, true), "")?,
        )?;
        self.jump(head, exit)?;
        self.restore(&slots, affine.carried.iter().map(|carried| carried.result))
    }

    fn branch(&mut self, branch: &Branch) -> Result<()> {
        let mut test = self.context.bool_type().const_all_ones();
        for condition in &branch.conditions {
            let (of_type, predicate) = (
                self.type_for([&condition.expr]),
                if condition.equality { IntPredicate::EQ } else { IntPredicate::SGE },
            );
            test = self.ir.build_and(
                test,
                self.compare(
                    predicate,
                    self.expr(&condition.expr, of_type)?,
                    of_type.const_zero(),
                )?,
                "",
            )?;
        }
        let (slots, otherwise, after) = (
            self.slots_for(branch.merges.iter().map(|merge| merge.result))?,
            self.fork(test)?,
            self.block(),
        );
        self.nodes(&branch.then)?;
        self.save(&slots, branch.merges.iter().map(|merge| merge.then))?;
        self.jump(after, otherwise)?;
        self.nodes(&branch.otherwise)?;
        self.save(&slots, branch.merges.iter().map(|merge| merge.otherwise))?;
        self.jump(after, after)?;
        self.restore(&slots, branch.merges.iter().map(|merge| merge.result))
    }

    fn while_loop(&mut self, operation: &Operation) -> Result<()> {
        let [test, body] = [0, 1].map(|at| &operation.regions[at][0]);
        let [passed, yielded] =
            [test, body].map(|block| block.nodes.last().map(Node::operands).unwrap_or_default());
        let (slots, head) = (self.slots_for(test.arguments.iter().copied())?, self.block());
        self.save(&slots, operation.operands.iter().copied())?;
        self.jump(head, head)?;
        self.restore(&slots, test.arguments.iter().copied())?;
        self.nodes(&test.nodes)?;
        for ((&result, &argument), value) in
            operation.results.iter().zip(&body.arguments).zip(&passed[1..])
        {
            let value = self.values[*value];
            self.values.extend([(result, value), (argument, value)]);
        }
        let exit = self.fork(self.value(*passed[0])?.into_int_value())?;
        self.nodes(&body.nodes)?;
        self.save(&slots, yielded.into_iter().copied())?;
        self.jump(head, exit)
    }
}
