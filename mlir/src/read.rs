//! MLIR functions as `program` trees.

use melior::ir::{
    BlockLike, BlockRef, OperationRef, RegionLike, Type as MlirType, Value, ValueLike,
    attribute::{ArrayAttribute, TypeAttribute},
    operation::OperationLike,
    r#type::FunctionType,
};
use nestfuse_program::{
    Access, Block, Branch, Carried, Cast, Compound, Effects, Expr, Extreme, FloatPredicate,
    Function, IntegerPredicate, Kind, Layout, Literal, Loop, Merge, Node, Opcode, Operation,
    Origin, Rounding, Type, ValueId, Values,
};
use rustc_hash::FxHashMap;

use crate::{
    builds::read_build,
    details::allows_regrouping,
    directives::{
        KEEP, REASSOCIATED, number, read_directives, read_foreign_attributes, read_record,
        read_separation,
    },
    protocols::{read_c_interfaces, read_protocol},
    raw::{affine, ir, locations::value_name},
    spelling::parameter_of_member,
    tasks::{CHANNEL, CURSOR, DATAFLOW, read_channel, read_independence},
    types::{read_literals, read_type},
};

/// The operation behind each [`Origin`].
pub type Origins<'c> = Vec<OperationRef<'c, 'c>>;

pub fn name_of(operation: OperationRef) -> String {
    ir::identifier(operation.name())
}

pub fn blocks_of<'c>(operation: OperationRef<'c, 'c>) -> Vec<Vec<BlockRef<'c, 'c>>> {
    let regions = (0..operation.region_count()).filter_map(|at| operation.region(at).ok());
    regions
        .map(|region| {
            std::iter::successors(region.first_block(), |block| block.next_in_region()).collect()
        })
        .collect()
}

pub fn operations_of<'c>(block: BlockRef<'c, 'c>) -> impl Iterator<Item = OperationRef<'c, 'c>> {
    std::iter::successors(block.first_operation(), |operation| operation.next_in_block())
        .map(ir::pin_operation)
}

/// The operations directly within `parent`.
pub fn children_of<'c>(parent: OperationRef<'c, 'c>) -> impl Iterator<Item = OperationRef<'c, 'c>> {
    blocks_of(parent).into_iter().flatten().flat_map(operations_of)
}

pub fn arguments_of<'c>(block: BlockRef<'c, 'c>) -> Vec<Value<'c, 'c>> {
    (0..block.argument_count()).filter_map(|at| Some(block.argument(at).ok()?.into())).collect()
}

/// A string attribute, or the name in a flat symbol reference.
pub fn text(operation: OperationRef, name: &str) -> Option<String> {
    ir::string(operation.attribute(name).ok()?)
}

pub fn type_attribute<'c>(operation: OperationRef<'c, 'c>, name: &str) -> Option<MlirType<'c>> {
    Some(TypeAttribute::try_from(operation.attribute(name).ok()?).ok()?.value())
}

/// A `func.func` with a body, and the value behind each of its [`ValueId`]s.
pub fn read_function<'c>(
    operation: OperationRef<'c, 'c>,
    origins: &mut Origins<'c>,
) -> Option<(Function, Vec<Value<'c, 'c>>)> {
    let body = blocks_of(operation).pop().filter(|blocks| !blocks.is_empty())?;
    let signature = FunctionType::try_from(type_attribute(operation, "function_type")?).ok()?;
    let mut reader = Reader {
        origins,
        values: Values::default(),
        sources: Vec::new(),
        ids: FxHashMap::default(),
        function: operation,
        globals: None,
    };
    let mut function = Function {
        keep: operation.has_attribute(KEEP),
        dataflow: operation.has_attribute(DATAFLOW),
        record: read_record(operation),
        regrouped: text(operation, REASSOCIATED).and_then(|leave| leave.parse().ok()),
        name: text(operation, "sym_name")?,
        origin: reader.origin(operation),
        public: text(operation, "sym_visibility").is_none_or(|visibility| visibility == "public"),
        results: (0..signature.result_count())
            .filter_map(|at| signature.result(at).ok())
            .map(read_type)
            .collect(),
        blocks: body.into_iter().map(|block| reader.block(block)).collect(),
        values: reader.values,
    };
    for (at, argument) in function.arguments().to_vec().into_iter().enumerate() {
        let attribute = |name: &str| ir::argument_attribute(operation, at, name);
        let build = read_build(&function.values[argument], attribute);
        function.values.builds.extend(build.map(|build| (argument, build)));
        function.values.separate.extend(read_separation(operation, at).map(|why| (argument, why)));
        let protocol = function.values[argument].as_memref().and(read_protocol(operation, at));
        function.values.protocols.extend(protocol.map(|protocol| (argument, protocol)));
        let parameter = parameter_of_member(operation, at);
        function.values.members.extend(parameter.map(|parameter| (argument, parameter)));
    }
    function.values.units = crate::directives::read_units(operation);
    read_stream_arguments(operation, &mut function);
    read_c_interfaces(operation, &mut function);
    note_independence(operation, None, &mut function.values);
    Some((function, reader.sources))
}

fn read_stream_arguments(operation: OperationRef, function: &mut Function) {
    for (at, argument) in function.arguments().to_vec().into_iter().enumerate() {
        let channel = ir::argument_attribute(operation, at, CHANNEL).map(read_channel);
        function.values.channels.extend(channel.map(|channel| (argument, channel)));
    }
}

fn note_independence(operation: OperationRef, place: Option<Origin>, values: &mut Values) {
    let claims = read_independence(operation);
    if !claims.is_empty() {
        values.independence.insert(place, claims);
    }
}

struct Reader<'a, 'c> {
    origins: &'a mut Origins<'c>,
    values: Values,
    sources: Vec<Value<'c, 'c>>,
    ids: FxHashMap<usize, ValueId>,
    function: OperationRef<'c, 'c>,
    /// `None` until one is needed.
    globals: Option<FxHashMap<String, OperationRef<'c, 'c>>>,
}

/// The globals of the module that holds `function`, by name. No pass on a function changes them.
fn globals_beside<'c>(function: OperationRef<'c, 'c>) -> FxHashMap<String, OperationRef<'c, 'c>> {
    let members =
        function.parent_operation().map(ir::pin_operation).into_iter().flat_map(children_of);
    let globals = members.filter(|member| name_of(*member) == "memref.global");
    globals.filter_map(|global| Some((text(global, "sym_name")?, global))).collect()
}

/// The cells of a global, if it is a constant, and small enough for any design to unroll over.
fn table_cells(global: OperationRef, of_type: &Type) -> Option<Vec<Literal>> {
    const MAX_BYTES: f64 = 65536.0;
    let array = of_type.as_memref().filter(|array| array.layout == Layout::RowMajor)?;
    (global.has_attribute("constant") && array.bytes()? <= MAX_BYTES)
        .then(|| read_literals(global.attribute("initial_value").ok()?, &array.element))?
}

/// An operation with its values numbered.
struct Parts<'c> {
    operation: OperationRef<'c, 'c>,
    origin: Origin,
    operands: Vec<ValueId>,
    results: Vec<ValueId>,
}

impl Parts<'_> {
    fn map(&self, name: &str, first: usize) -> Option<(Vec<Expr>, usize)> {
        affine::read_map(self.operation.attribute(name).ok()?, &self.operands[first..])
    }

    fn access(&self, array: usize) -> Option<Access> {
        Some(Access { array: self.operands[array], subscripts: self.map("map", array + 1)?.0 })
    }
}

impl<'c> Reader<'_, 'c> {
    fn origin(&mut self, operation: OperationRef<'c, 'c>) -> Origin {
        self.origins.push(operation);
        Origin(self.origins.len() as u32 - 1)
    }

    fn ids<'v>(&mut self, values: impl IntoIterator<Item = Value<'c, 'v>>) -> Vec<ValueId> {
        let id = |value: Value<'c, 'v>| {
            *self.ids.entry(value.to_raw().ptr.addr()).or_insert_with(|| {
                self.sources.push(ir::pin_value(value));
                let id = self.values.fresh(read_type(value.r#type()));
                if let Some(name) = value_name(value) {
                    self.values.set_name(id, name);
                }
                id
            })
        };
        values.into_iter().map(id).collect()
    }

    fn block(&mut self, block: BlockRef<'c, 'c>) -> Block {
        let arguments = self.ids(arguments_of(block));
        Block {
            arguments,
            nodes: operations_of(block).map(|operation| self.node(operation)).collect(),
        }
    }

    /// One region of an affine operation, without its terminator, and what that yields.
    fn body(&mut self, operation: OperationRef<'c, 'c>, region: usize) -> (Block, Vec<ValueId>) {
        let mut block = blocks_of(operation)[region]
            .first()
            .map(|&block| self.block(block))
            .unwrap_or_default();
        let yielded = block.nodes.pop().map(|last| last.operands().into_iter().copied().collect());
        (block, yielded.unwrap_or_default())
    }

    fn node(&mut self, operation: OperationRef<'c, 'c>) -> Node {
        let (name, origin) = (name_of(operation), self.origin(operation));
        let (operands, results) =
            (self.ids(operation.operands()), self.ids(operation.results().map(Value::from)));
        let parts = Parts { operation, origin, operands, results };
        let kind = self.affine(&name, &parts).unwrap_or_else(|| self.operation(name, parts));
        let node = Node { origin, kind };
        self.note_marks(operation, &node);
        node
    }

    /// Records what the node has no field for.
    fn note_marks(&mut self, operation: OperationRef, node: &Node) {
        if let Some(array) = node.allocation() {
            let channel = operation.attribute(CHANNEL).ok().map(read_channel);
            self.values.channels.extend(channel.map(|channel| (array, channel)));
            self.values.cursors.extend(operation.has_attribute(CURSOR).then_some(array));
        } else if node.is_loop() {
            note_independence(operation, Some(node.origin), &mut self.values);
            if node.as_loop().is_none() {
                self.values.unraised_directives.insert(node.origin, read_directives(operation));
            }
        }
    }

    fn affine(&mut self, name: &str, parts: &Parts<'c>) -> Option<Kind> {
        let index = |extreme| {
            Some(Kind::Index { result: parts.results[0], extreme, exprs: parts.map("map", 0)?.0 })
        };
        match name {
            "affine.load" => {
                Some(Kind::Load { result: parts.results[0], access: parts.access(0)? })
            }
            "affine.store" => {
                Some(Kind::Store { value: parts.operands[0], access: parts.access(1)? })
            }
            "affine.apply" | "affine.min" => index(Extreme::Least),
            "affine.max" => index(Extreme::Greatest),
            "affine.for" => self.sequential(parts),
            "affine.parallel" if parts.results.is_empty() => self.parallel(parts),
            "affine.if" => self.branch(parts),
            _ => None,
        }
    }

    fn sequential(&mut self, parts: &Parts<'c>) -> Option<Kind> {
        let (lower, taken) = parts.map("lowerBoundMap", 0)?;
        let (upper, more) = parts.map("upperBoundMap", taken)?;
        let step = number(parts.operation.attribute("step").ok()?)?;
        let (Block { arguments, nodes }, yielded) = self.body(parts.operation, 0);
        let carried = (yielded.into_iter().enumerate()).map(|(at, next)| Carried {
            initial: parts.operands[taken + more + at],
            argument: arguments[1 + at],
            next,
            result: parts.results[at],
        });
        let plain = Loop::new(arguments[0], lower, upper, nodes);
        Some(Kind::For(Loop {
            step,
            carried: carried.collect(),
            sources: vec![parts.origin],
            directives: read_directives(parts.operation),
            ..plain
        }))
    }

    /// One loop for each dimension.
    fn parallel(&mut self, parts: &Parts<'c>) -> Option<Kind> {
        let steps = ArrayAttribute::try_from(parts.operation.attribute("steps").ok()?).ok()?;
        let steps: Vec<i64> =
            (0..steps.len()).map(|at| number(steps.element(at).ok()?)).collect::<Option<_>>()?;
        let grouped = |side: &str, first: usize| {
            let (mut exprs, taken) = parts.map(&format!("{side}BoundsMap"), first)?;
            let counts =
                ir::numbers(parts.operation.attribute(&format!("{side}BoundsGroups")).ok()?)?;
            let counts = counts.into_iter().cycle().take(steps.len());
            Some((
                counts
                    .map(|count| exprs.drain(..count as usize).collect())
                    .collect::<Vec<Vec<Expr>>>(),
                taken,
            ))
        };
        let (lowers, taken) = grouped("lower", 0).filter(|_| !steps.is_empty())?;
        let (uppers, _) = grouped("upper", taken)?;
        let (Block { arguments, mut nodes }, _) = self.body(parts.operation, 0);
        for (at, (lower, upper)) in lowers.into_iter().zip(uppers).enumerate().rev() {
            let plain = Loop::new(arguments[at], lower, upper, nodes);
            let kind = Kind::For(Loop {
                step: steps[at],
                parallel: true,
                sources: vec![parts.origin],
                directives: read_directives(parts.operation),
                ..plain
            });
            nodes = vec![Node { origin: parts.origin, kind }];
        }
        Some(nodes.pop()?.kind)
    }

    fn branch(&mut self, parts: &Parts<'c>) -> Option<Kind> {
        let conditions =
            affine::read_set(parts.operation.attribute("condition").ok()?, &parts.operands)?;
        let [(then, first), (otherwise, second)] =
            [0, 1].map(|region| self.body(parts.operation, region));
        let merges = parts.results.iter().enumerate().map(|(at, &result)| Merge {
            then: first[at],
            otherwise: second[at],
            result,
        });
        Some(Kind::If(Branch {
            conditions,
            then: then.nodes,
            otherwise: otherwise.nodes,
            merges: merges.collect(),
        }))
    }

    fn operation(&mut self, name: String, parts: Parts<'c>) -> Kind {
        let opcode = self.opcode(&name, &parts).unwrap_or(Opcode::Other);
        // The region of a `linalg.copy` or a `linalg.fill` says no more than its opcode.
        let regions = (blocks_of(parts.operation).into_iter())
            .filter(|_| !matches!(opcode, Opcode::Copy | Opcode::Fill))
            .map(|blocks| blocks.into_iter().map(|block| self.block(block)).collect())
            .collect();
        if let (Opcode::Alloc | Opcode::Alloca, &[array]) = (&opcode, &parts.results[..]) {
            self.note_build(array, parts.operation);
            self.values.allocations.insert(array);
            let foreign = read_foreign_attributes(parts.operation);
            self.values.foreign_attributes.extend(foreign.map(|spelled| (array, spelled)));
        }
        if let (Opcode::GetGlobal(name), &[array]) = (&opcode, &parts.results[..]) {
            // What is asked where the global is used outweighs what is asked of the global.
            let global =
                self.globals.get_or_insert_with(|| globals_beside(self.function)).get(name);
            let global = global.copied();
            let cells = global.and_then(|global| table_cells(global, &self.values[array]));
            self.values.tables.extend(cells.map(|cells| (array, cells.into())));
            for holder in global.into_iter().chain([parts.operation]) {
                self.note_build(array, holder);
            }
        }
        if matches!(opcode, Opcode::Float(_)) && allows_regrouping(parts.operation) {
            self.values.regroupable.insert(parts.origin);
        }
        let effects = match opcode {
            // Its regions are all that it does, although it does not say so.
            Opcode::While => Effects::default(),
            // A transfer goes on after its operation, until a wait that does not name the arrays.
            _ if name.contains(".dma_") => Effects { unknown: true, ..Effects::default() },
            _ => ir::effects(parts.operation),
        };
        Kind::Operation(Operation {
            name,
            opcode,
            operands: parts.operands,
            results: parts.results,
            regions,
            effects,
        })
    }

    fn note_build(&mut self, array: ValueId, holder: OperationRef<'c, 'c>) {
        let build = read_build(&self.values[array], |name| holder.attribute(name).ok());
        self.values.builds.extend(build.map(|build| (array, build)));
    }

    /// The opcode of a `linalg.copy` or a `linalg.fill` of a memref, unless it converts its values.
    fn transfer(&self, name: &str, operands: &[ValueId]) -> Option<Opcode> {
        let &[source, target] = operands else { return None };
        let element = |array: ValueId| Some(&self.values[array].as_memref()?.element);
        let (opcode, given) = match name {
            "linalg.copy" => (Opcode::Copy, element(source)?),
            _ => (Opcode::Fill, &self.values[source]),
        };
        (given == element(target)? && given.is_storable()).then_some(opcode)
    }

    fn opcode(&self, name: &str, parts: &Parts) -> Option<Opcode> {
        let attribute = |name: &str| parts.operation.attribute(name).ok();
        let predicate = || Some(number(attribute("predicate")?)? as usize);
        let rounding =
            || Rounding::from_repr(attribute("roundingmode").map_or(Some(0), number)? as usize);
        Some(match name {
            "arith.constant" => Opcode::Constant(
                *read_literals(attribute("value")?, &self.values[parts.results[0]])?.first()?,
            ),
            "arith.cmpi" => Opcode::CompareIntegers(IntegerPredicate::from_repr(predicate()?)?),
            "arith.cmpf" => Opcode::CompareFloats(FloatPredicate::from_repr(predicate()?)?),
            "arith.truncf" => Opcode::Cast(Cast::narrowing(rounding()?)),
            "arith.scaling_truncf" => Opcode::Compound(Compound::ScalingTruncF(rounding()?)),
            "cf.assert" => Opcode::Assert(text(parts.operation, "msg").unwrap_or_default()),
            "scf.for" if attribute("unsignedCmp").is_some() => Opcode::UnsignedFor,
            "linalg.copy" | "linalg.fill" => self.transfer(name, &parts.operands)?,
            "memref.get_global" => Opcode::GetGlobal(text(parts.operation, "name")?),
            "func.call" => Opcode::Call(text(parts.operation, "callee")?),
            "func.constant" => Opcode::AddressOf(text(parts.operation, "value")?),
            _ => Opcode::named(name)?,
        })
    }
}
