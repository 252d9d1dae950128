//! A `program` tree as the new body of its function.
//!
//! The body is built apart and verified before it replaces the old one, so a function is rewritten
//! wholly or not at all. A node that equals the one that was read is cloned from its source, exactly.
//! One with no source operation takes only its location from its origin. Names come from the tree.

mod affine;
mod idle;
mod made;

use melior::{
    Context,
    ir::{
        Attribute, Block as MlirBlock, BlockLike, Identifier, Location, Operation as MlirOperation,
        OperationRef, Region, RegionLike, Type as MlirType, Value, ValueLike,
        operation::{OperationBuilder, OperationLike, OperationMutLike},
        r#type::{IntegerType, MemRefType},
    },
};
use nestfuse_program::{
    Block, Function, Kind, Loop, Node, Opcode, Operation, Origin, Type, ValueId, Values,
};
use rustc_hash::{FxHashMap, FxHashSet};
use thiserror::Error;

use crate::{
    builds::{read_build, write_build},
    directives::{DISTANCE, EXPECTED_INTERVAL, PIPELINE, UNROLL, integer},
    protocols::write_protocol,
    raw::{
        attributes, ir,
        locations::{set_name, without_name},
    },
    read::{arguments_of, blocks_of, name_of},
    spelling::counter_name,
    tasks::{write_function_marks, write_marks},
    types::read_type,
};
use idle::{Idle, idle_operands};

#[derive(Debug, Error)]
pub enum WriteError {
    #[error("{0}")]
    Build(#[from] melior::Error),
    #[error("no MLIR type is known for {0:?}")]
    Type(Type),
    #[error("the rewritten function does not verify: {0}")]
    Invalid(String),
}

type Result<T> = std::result::Result<T, WriteError>;

/// A function as it was read, and the value behind each of its own.
#[derive(Clone, Copy)]
pub struct Reading<'a, 'c> {
    pub function: &'a Function,
    pub sources: &'a [Value<'c, 'c>],
}

/// Replaces the body that `before` was read from with `after`, which may hold code of `callees`.
///
/// Gives a function that is in no module, and that holds the old body.
pub fn write_function<'c>(
    before: Reading<'_, 'c>,
    after: &Function,
    callees: &[Reading<'_, 'c>],
    origins: &[OperationRef<'c, 'c>],
) -> Result<MlirOperation<'c>> {
    let function = origins[before.function.origin.0 as usize];
    let (mut read, mut operations) = (FxHashMap::default(), FxHashMap::default());
    before.function.walk(&mut |node| _ = read.entry(node.origin).or_insert(node));
    let mut types = FxHashMap::default();
    for reading in callees.iter().chain([&before]) {
        reading.function.walk(&mut |node| {
            operations.extend(node.as_operation().map(|operation| (node.origin, operation)))
        });
        for of_type in reading.sources.iter().map(|value| value.r#type()) {
            let element = ir::memref_parts(of_type).map(|array| array.element);
            types.extend(
                element.into_iter().chain([of_type]).map(|known| (read_type(known), known)),
            );
        }
    }
    ir::with_context(function, |context| {
        let mut writer = Writer {
            context,
            origins,
            sources: before.sources,
            read,
            idle: idle_operands(before, origins),
            scope: Vec::new(),
            operations,
            types,
            values: &after.values,
            symbols: symbols(after),
            fresh: FxHashMap::default(),
            mapping: ir::Mapping::new(),
        };
        let draft = writer.mapping.clone_operation(function, false);
        writer.regions(function, &draft, std::slice::from_ref(&after.blocks))?;
        writer.mapping.finish(&draft).map_err(WriteError::Invalid)?;
        ir::exchange_bodies(function, &draft);
        if let Some(leave) = after.regrouped {
            crate::directives::write_regrouping(function, leave);
        }
        write_function_marks(context, after, function);
        crate::directives::write_units(context, function, &after.values.units);
        for (at, &argument) in after.arguments().iter().enumerate() {
            if let Some(&protocol) = after.values.protocols.get(&argument) {
                write_protocol(function, at, protocol);
            }
            let written = |name: &str| ir::argument_attribute(function, at, name);
            for (name, value) in changed_build(context, &after.values, argument, written) {
                match value {
                    Some(value) => ir::set_argument_attribute(function, at, name, value),
                    None => attributes::remove_from_argument(function, at, name),
                }
            }
        }
        Ok(draft)
    })
}

/// The attributes that give `array` its build, unless those that are `written` already do.
fn changed_build<'c>(
    context: &'c Context,
    values: &Values,
    array: ValueId,
    written: impl Fn(&str) -> Option<Attribute<'c>>,
) -> Vec<(&'static str, Option<Attribute<'c>>)> {
    let build = values.builds.get(&array);
    let changed =
        build.filter(|&build| read_build(&values[array], written).as_ref() != Some(build));
    changed.into_iter().flat_map(|build| write_build(context, build)).collect()
}

/// The values that an affine map may take as symbols: those of the function's own blocks, and what
/// is purely computed from them.
fn symbols(function: &Function) -> FxHashSet<ValueId> {
    let mut symbols = FxHashSet::default();
    for Block { arguments, nodes } in &function.blocks {
        symbols.extend(arguments.iter().chain(nodes.iter().flat_map(Node::results)));
    }
    function.walk(&mut |node| {
        let mut invariant = node.is_pure();
        node.for_each_use(&mut |value| invariant &= symbols.contains(&value));
        if invariant {
            symbols.extend(node.results());
        }
    });
    symbols
}

struct Writer<'a, 'c> {
    context: &'c Context,
    origins: &'a [OperationRef<'c, 'c>],
    sources: &'a [Value<'c, 'c>],
    read: FxHashMap<Origin, &'a Node>,
    idle: Idle,
    /// The values that the next operation may use.
    scope: Vec<ValueId>,
    /// As they were read, in the callees too.
    operations: FxHashMap<Origin, &'a Operation>,
    types: FxHashMap<Type, MlirType<'c>>,
    values: &'a Values,
    symbols: FxHashSet<ValueId>,
    fresh: FxHashMap<ValueId, Value<'c, 'c>>,
    mapping: ir::Mapping,
}

/// An operation that is about to be built.
struct Draft<'c> {
    name: String,
    operands: Vec<ValueId>,
    attributes: Vec<(&'static str, Attribute<'c>)>,
    regions: Vec<Region<'c>>,
}

impl<'c> Writer<'_, 'c> {
    fn source(&self, origin: Origin) -> OperationRef<'c, 'c> {
        self.origins[origin.0 as usize]
    }

    /// Where a new operation is. The name in the location of one with results is a value's, and stays with that.
    fn place(&self, origin: Origin) -> Location<'c> {
        let source = self.source(origin);
        if source.result_count() == 0 { source.location() } else { without_name(source.location()) }
    }

    fn name(&self, id: ValueId, value: Value) {
        if let Some(name) = self.values.name(id) {
            set_name(value, name);
        }
    }

    /// A new counter takes the name of the first source loop that it stands for.
    fn name_counter(
        &self,
        affine: &Loop,
        origins: &[Origin],
        operation: &MlirOperation<'c>,
    ) -> Result<()> {
        if self.values.name(affine.counter).is_none()
            && let Some(name) = origins.iter().find_map(|&origin| counter_name(self.source(origin)))
            && let Some(body) = operation.region(0)?.first_block()
        {
            set_name(body.argument(0)?.into(), &name);
        }
        Ok(())
    }

    fn define(&mut self, id: ValueId, value: Value<'c, '_>) {
        self.scope.push(id);
        match self.sources.get(id.0 as usize) {
            Some(&source) => self.mapping.map(source, value),
            None => drop(self.fresh.insert(id, ir::pin_value(value))),
        }
    }

    fn lookup(&self, ids: &[ValueId]) -> Vec<Value<'c, 'c>> {
        let value = |id: &ValueId| {
            self.sources
                .get(id.0 as usize)
                .map_or_else(|| self.fresh[id], |&source| self.mapping.lookup(source))
        };
        ids.iter().map(value).collect()
    }

    fn write_type(&self, of_type: &Type) -> Result<MlirType<'c>> {
        let known = self.types.get(of_type).copied();
        match (known, of_type, of_type.as_memref().and_then(|memref| memref.static_shape())) {
            (Some(known), ..) => Ok(known),
            (_, Type::Index, _) => Ok(MlirType::index(self.context)),
            (_, Type::Integer(bits), _) => Ok(IntegerType::new(self.context, *bits).into()),
            (_, Type::MemRef(array), Some(shape)) => {
                Ok(MemRefType::new(self.write_type(&array.element)?, &shape, None, None).into())
            }
            _ => Err(WriteError::Type(of_type.clone())),
        }
    }

    /// An empty block that defines `arguments`.
    fn open(
        &mut self,
        arguments: &[ValueId],
        locations: impl Iterator<Item = Location<'c>>,
    ) -> Result<MlirBlock<'c>> {
        let block = MlirBlock::new(&[]);
        for (&id, location) in arguments.iter().zip(locations) {
            let argument = block.add_argument(self.write_type(&self.values[id])?, location);
            self.name(id, argument);
            self.define(id, argument);
        }
        Ok(block)
    }

    /// Fills the empty regions of `copy`, a copy of `source`.
    fn regions(
        &mut self,
        source: OperationRef<'c, 'c>,
        copy: &MlirOperation<'c>,
        regions: &[Vec<Block>],
    ) -> Result<()> {
        for (at, (blocks, sources)) in regions.iter().zip(blocks_of(source)).enumerate() {
            let (mut opened, outside) = (Vec::new(), self.scope.len());
            for (block, source) in blocks.iter().zip(sources) {
                let new = self.open(
                    &block.arguments,
                    arguments_of(source).into_iter().map(ir::argument_location),
                )?;
                let new = copy.region(at)?.append_block(new);
                self.mapping.map_block(&source, &new);
                opened.push(new);
            }
            for (block, new) in blocks.iter().zip(opened) {
                self.nodes(&block.nodes, &new)?;
            }
            self.scope.truncate(outside);
        }
        Ok(())
    }

    /// The region of an affine operation.
    fn body(
        &mut self,
        origin: Origin,
        arguments: &[ValueId],
        nodes: &[Node],
        yielded: Vec<ValueId>,
    ) -> Result<Region<'c>> {
        let (region, location, outside) = (Region::new(), self.place(origin), self.scope.len());
        let block = region.append_block(self.open(arguments, std::iter::repeat(location))?);
        self.nodes(nodes, &block)?;
        block.append_operation(
            OperationBuilder::new("affine.yield", location)
                .add_operands(&self.lookup(&yielded))
                .build()?,
        );
        self.scope.truncate(outside);
        Ok(region)
    }

    fn is_as_read(&self, node: &Node) -> bool {
        let mut idle = self.idle.get(&node.origin).into_iter().flatten();
        self.read.get(&node.origin) == Some(&node) && idle.all(|own| self.scope.contains(own))
    }

    fn nodes(&mut self, nodes: &[Node], block: &MlirBlock<'c>) -> Result<()> {
        for node in nodes {
            let source = self.source(node.origin);
            let mut operation = match &node.kind {
                _ if self.is_as_read(node) => self.mapping.clone_operation(source, true),
                Kind::Operation(operation) if self.stands_for(node.origin, operation) => {
                    self.copy(source, operation)?
                }
                _ => self.build(node)?,
            };
            if let Some(Opcode::Alloc | Opcode::Alloca | Opcode::GetGlobal(_)) = node.opcode() {
                self.give_build(&mut operation, *node.results()[0]);
            }
            write_marks(self.context, self.values, node, &mut operation);
            let operation = block.append_operation(operation);
            if let [&only] = node.results()[..] {
                self.name(only, operation.result(0)?.into());
            }
            for (&id, result) in node.results().into_iter().zip(operation.results()) {
                self.define(id, result.into());
            }
        }
        Ok(())
    }

    fn give_build(&self, operation: &mut MlirOperation<'c>, array: ValueId) {
        let written = |name: &str| operation.attribute(name).ok();
        for (name, value) in changed_build(self.context, self.values, array, written) {
            match value {
                Some(value) => operation.set_discardable_attribute(name, value),
                None => _ = operation.remove_discardable_attribute(name),
            }
        }
    }

    /// Whether `operation` is the one that was read at `origin`, with other values or other regions.
    fn stands_for(&self, origin: Origin, operation: &Operation) -> bool {
        let is_arithmetic = matches!(
            operation.opcode,
            Opcode::Constant(_) | Opcode::Integer(_) | Opcode::Cast(_) | Opcode::Select
        );
        self.operations.get(&origin).is_some_and(|read| {
            read.name == operation.name
                && read.opcode == operation.opcode
                && read.results.len() == operation.results.len()
        }) && (!is_arithmetic || self.has_widths_of(self.source(origin), operation))
    }

    /// At another width, arithmetic is another operation, of which the source's flags say nothing.
    fn has_widths_of(&self, source: OperationRef<'c, 'c>, operation: &Operation) -> bool {
        let theirs = source.operands().chain(source.results().map(Value::from));
        let ours = operation.operands.iter().chain(&operation.results);
        ours.zip(theirs).all(|(&ours, theirs)| {
            let ours = &self.values[ours];
            !matches!(ours, Type::Integer(_)) || *ours == read_type(theirs.r#type())
        })
    }

    fn copy(
        &mut self,
        source: OperationRef<'c, 'c>,
        operation: &Operation,
    ) -> Result<MlirOperation<'c>> {
        // Cloning makes the copy's results stand for the source's, which another node may define.
        let results = source.results().map(|result| ir::pin_value(result.into()));
        let bindings: Vec<_> = results.map(|own| (own, self.mapping.lookup(own))).collect();
        let mut copy = self.mapping.clone_operation(source, operation.regions.is_empty());
        for (own, bound) in bindings {
            self.mapping.map(own, bound);
        }
        copy.set_operands(&self.lookup(&operation.operands));
        // Never ask for a result that may be missing: melior's error prints the operation, and
        // printing an affine one that is in no block crashes.
        if matches!(operation.opcode, Opcode::Alloc | Opcode::Alloca) {
            let of_type = self.write_type(&self.values[operation.results[0]])?;
            ir::set_type(copy.result(0)?.into(), of_type);
        }
        self.regions(source, &copy, &operation.regions)?;
        Ok(copy)
    }

    /// Builds a node anew. It takes the location of its sources, and their discardable attributes.
    fn build(&mut self, node: &Node) -> Result<MlirOperation<'c>> {
        let (draft, mut origins) = (self.draft(node)?, vec![node.origin]);
        if let Kind::For(Loop { sources, .. }) = &node.kind {
            origins.extend(sources);
        }
        let sources: Vec<_> = origins.iter().map(|&origin| self.source(origin)).collect();
        let locations: Vec<_> = origins.iter().map(|&origin| self.place(origin)).collect();
        let results = node
            .results()
            .into_iter()
            .map(|&id| self.write_type(&self.values[id]))
            .collect::<Result<Vec<_>>>()?;
        let attributes: Vec<_> = draft
            .attributes
            .iter()
            .map(|&(name, attribute)| (Identifier::new(self.context, name), attribute))
            .collect();
        let mut operation =
            OperationBuilder::new(&draft.name, ir::fused_location(self.context, &locations))
                .add_operands(&self.lookup(&draft.operands))
                .add_results(&results)
                .add_attributes(&attributes)
                .add_regions_vec(draft.regions)
                .build()?;
        let alike = |source: &&OperationRef| {
            // `memref.load` is like `affine.load`, and `scf.if` like `affine.if`.
            let name = name_of(**source);
            let [ours, theirs] = [&draft.name, &name].map(|name| name.rsplit('.').next());
            matches!(node.kind, Kind::For(_)) || ours == theirs
        };
        for source in sources.iter().filter(alike).rev() {
            ir::copy_discardable_attributes(*source, &mut operation);
        }
        if let Some(affine @ Loop { directives, .. }) = node.as_loop() {
            self.name_counter(affine, &origins, &operation)?;
            let counts = [
                (PIPELINE, directives.pipeline),
                (EXPECTED_INTERVAL, directives.expected_interval),
                (UNROLL, directives.unroll),
                (DISTANCE, directives.distance),
            ];
            for (name, count) in counts {
                match count {
                    Some(count) => operation
                        .set_discardable_attribute(name, integer(self.context, count.into())),
                    None => _ = operation.remove_discardable_attribute(name),
                }
            }
        }
        Ok(operation)
    }
}
