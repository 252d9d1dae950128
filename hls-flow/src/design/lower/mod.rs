//! Builds a design from a function: inlines calls, resolves memrefs, folds sizes, and turns `scf.for`,
//! `scf.if`, `memref.load`, `memref.store` and `memref.copy` into affine nodes.

mod expansions;
mod operations;

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{
    Access, ArrayBuild, Atom, Block, Branch, Carried, Condition, Expr, Function, Kind, Literal,
    Loop, Merge, Module, Node, Origin, Type, ValueId, Values, remove_dead_but_transfers,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    HlsDesign, Limit, MAX_CALL_DEPTH, MAX_INLINED_NODES, MAX_REPEATED_CELLS, Ranges, Role,
    Unsupported,
    arrays::{Arrays, Window},
    constant,
    globals::{drop_unused_globals, fold_splats, shared_globals},
    sizes::{Passed, ties},
};

type Result<T> = std::result::Result<T, Unsupported>;

#[derive(Clone)]
enum Binding {
    Number(ValueId),
    Array(Window),
}

struct Lowering<'a> {
    module: &'a Module,
    values: Values,
    arrays: Arrays,
    globals: BTreeMap<&'a str, Window>,
    /// The globals that are ports if they are used.
    shared: BTreeSet<&'a str>,
    distinct: Vec<BTreeSet<ValueId>>,
    never_overflows: FxHashSet<ValueId>,
    /// How many loops and branches enclose the node in hand.
    nesting: usize,
    nestings: BTreeMap<ValueId, usize>,
    /// The integers that are constants, and the indices that are affine in the counters.
    known: FxHashMap<ValueId, Expr>,
    /// The least and the greatest value of each size that is a port, and of what is computed from one.
    size_ranges: FxHashMap<ValueId, [i64; 2]>,
    /// The arrays that have their greatest shape, where the source's is known only at run time.
    oversized: BTreeSet<ValueId>,
    calls: Vec<&'a str>,
    /// The source's nodes that have been lowered, each as often as it was inlined.
    lowered: usize,
}

/// One call of a source function.
struct Frame<'a, 'l> {
    all: &'l mut Lowering<'a>,
    source: &'a Function,
    bindings: FxHashMap<ValueId, Binding>,
    /// The node in hand, for errors.
    origin: Origin,
}

/// `limits` are for the positions of the sizes that stay ports.
pub fn lower(
    module: &Module,
    top: &Function,
    all_passed: &[Passed],
    limits: &BTreeMap<usize, Limit>,
) -> Result<HlsDesign> {
    let mut all = Lowering {
        module,
        values: Values::default(),
        arrays: Arrays::default(),
        globals: BTreeMap::new(),
        shared: shared_globals(module, top),
        distinct: Vec::new(),
        never_overflows: FxHashSet::default(),
        nesting: 0,
        nestings: BTreeMap::new(),
        known: FxHashMap::default(),
        size_ranges: FxHashMap::default(),
        oversized: BTreeSet::new(),
        calls: Vec::new(),
        lowered: 0,
    };
    let mut frame =
        Frame { all: &mut all, source: top, bindings: FxHashMap::default(), origin: top.origin };
    let mut entry = Block::default();
    let mut scalars = BTreeMap::new();
    let mut arguments = Vec::new();
    let as_port = |(position, passed): (usize, &Passed)| match limits.contains_key(&position) {
        true => Passed::Scalar(top.values[top.arguments()[position]].clone()),
        false => passed.clone(),
    };
    let has_sizes = all_passed.iter().any(|passed| matches!(passed, Passed::Size(_)));
    let all_passed: Vec<Passed> = all_passed.iter().enumerate().map(as_port).collect();
    for (position, passed) in all_passed.iter().cloned().enumerate() {
        let is_scalar_port = matches!(passed, Passed::Scalar(_));
        arguments.push(frame.argument(position, passed, &mut entry)?);
        scalars.extend(
            entry.arguments.last().filter(|_| is_scalar_port).map(|&port| (port, position)),
        );
    }
    let limited = |(&port, position): (&ValueId, &usize)| Some((port, *limits.get(position)?));
    let limits: BTreeMap<ValueId, Limit> = scalars.iter().filter_map(limited).collect();
    let layouts = frame.leave_to_run_time(&arguments, &limits)?;
    for (position, result) in frame.call(top, arguments, &mut entry.nodes)?.into_iter().enumerate()
    {
        entry.arguments.push(frame.export(position, result, &mut entry.nodes)?);
    }
    entry.arguments.extend(all.global_ports());
    let design = all.finish(top, entry, scalars)?;
    HlsDesign { has_sizes, limits, layouts, ..design }.named(module, top, &all_passed)
}

impl Lowering<'_> {
    /// The ports of the shared globals that are used, in the module's order.
    fn global_ports(&self) -> Vec<ValueId> {
        let windows =
            self.module.globals.iter().filter_map(|global| self.globals.get(global.name.as_str()));
        windows
            .map(|window| window.array)
            .filter(|array| self.arrays.all[array].is_port())
            .collect()
    }

    fn finish(
        self,
        top: &Function,
        mut entry: Block,
        scalars: BTreeMap<ValueId, usize>,
    ) -> Result<HlsDesign> {
        let Self {
            module,
            mut values,
            arrays,
            distinct,
            never_overflows,
            globals,
            nestings,
            size_ranges,
            ..
        } = self;
        globals.into_iter().for_each(|(name, window)| values.set_name(window.array, name));
        let nodes = &mut entry.nodes;
        fold_splats(nodes, &arrays.all);
        remove_dead_but_transfers(nodes, &values);
        let mut arrays = arrays.flatten(nodes, &mut values);
        drop_unused_globals(nodes, &mut arrays);
        let mut repeated = 0;
        for array in arrays.values() {
            if matches!(&array.role, Role::Global { cells, .. } if cells.len() == 1) {
                repeated = array.initial_cells().len().saturating_add(repeated);
            }
            if repeated > MAX_REPEATED_CELLS {
                let cause = format!(
                    "globals that are written may start with a repeated value other than 0 in at most \
                     {MAX_REPEATED_CELLS} cells; make this one public, and it becomes a port"
                );
                return Err(Unsupported::at(module, array.origin, cause));
            }
        }
        values.builds.retain(|value, build| {
            let Some(array) = arrays.get(value) else { return false };
            if array.shape.len() != build.partitions.len() {
                build.partitions.clear();
            }
            *build != ArrayBuild::default()
        });
        let locals = arrays.iter().filter(|(_, array)| array.role == Role::Local);
        nodes.splice(0..0, locals.map(|(&value, array)| Node::alloca(array.origin, value)));
        values.allocations.extend(nodes.iter().filter_map(Node::allocation));
        values.units.clone_from(&top.values.units);
        let function = Function {
            name: top.name.clone(),
            results: Vec::new(),
            blocks: vec![entry],
            values,
            record: top.record.clone(),
            ..*top
        };
        Ok(HlsDesign {
            ranges: Ranges::of(&function, &size_ranges),
            limits: BTreeMap::new(),
            layouts: BTreeMap::new(),
            function,
            arrays,
            scalars,
            distinct,
            nestings,
            has_sizes: false,
            banks: BTreeMap::new(),
            fixed_banks: Default::default(),
            task_tool: None,
            tasks: Default::default(),
            notes: Vec::new(),
            never_overflows,
            signature: Default::default(),
            name: String::new(),
            names: Default::default(),
            locations: module.locations.clone(),
            spelling: module.spelling.clone(),
        })
    }
}

impl<'a> Frame<'a, '_> {
    fn refuse<T>(&self, cause: impl ToString) -> Result<T> {
        Err(Unsupported::at(self.all.module, self.origin, cause))
    }

    fn number(&self, value: ValueId) -> Result<ValueId> {
        match self.bindings.get(&value) {
            Some(Binding::Number(number)) => Ok(*number),
            _ => self.refuse("which array a memref names must be known at compile time"),
        }
    }

    fn window(&self, value: ValueId) -> Result<Window> {
        match self.bindings.get(&value) {
            Some(Binding::Array(window)) => Ok(window.clone()),
            _ => self.refuse("which array a memref names must be known at compile time"),
        }
    }

    fn expr(&self, expr: &Expr) -> Expr {
        expr.substitute(&|value| {
            let number = self.number(value).ok()?;
            Some(self.all.known.get(&number).cloned().unwrap_or_else(|| number.into()))
        })
    }

    fn size(&self, value: ValueId) -> Result<i64> {
        self.expr(&value.into())
            .as_constant()
            .map_or_else(|| self.refuse("a size or a step must be known at compile time"), Ok)
    }

    fn define(&mut self, value: ValueId) -> Result<ValueId> {
        let fresh = match &self.source.values[value] {
            Type::Other { name, .. } => {
                return self.refuse(format!("the type `{name}` is not supported"));
            }
            Type::MemRef(_) => {
                return self.refuse("which array a memref names must be known at compile time");
            }
            number => self.all.values.fresh(number.clone()),
        };
        self.bindings.insert(value, Binding::Number(fresh));
        self.keep_name(value, fresh);
        Ok(fresh)
    }

    fn keep_name(&mut self, source: ValueId, value: ValueId) {
        if let Some(name) = self.source.values.name(source) {
            self.all.values.set_name(value, name);
        }
    }

    /// Gives `array` what is asked and known of `source`.
    fn keep_marks(&mut self, source: ValueId, array: ValueId) {
        let (from, to) = (&self.source.values, &mut self.all.values);
        to.builds.extend(from.builds.get(&source).map(|build| (array, build.clone())));
        to.separate.extend(from.separate.get(&source).map(|&mark| (array, mark)));
        to.protocols.extend(from.protocols.get(&source).map(|&protocol| (array, protocol)));
        to.tables.extend(from.tables.get(&source).map(|cells| (array, cells.clone())));
        to.buses.extend(from.buses.get(&source).map(|port| (array, port.clone())));
        to.channels.extend(from.channels.get(&source).map(|&channel| (array, channel)));
        to.cursors.extend(from.cursors.contains(&source).then_some(array));
    }

    /// Notes what the source says of an operation's result, once that has been lowered.
    fn describe(&mut self, node: &Node) {
        let module = self.all.module;
        let is_signed_c = module.detail(node.origin).flags.no_signed_wrap
            && module.spelling.prototypes.contains_key(&self.source.name);
        match node
            .results()
            .first()
            .and_then(|&&result| Some((result, self.bindings.get(&result)?)))
        {
            Some((source, Binding::Array(window))) if node.allocation().is_some() => {
                self.all.nestings.insert(window.array, self.all.nesting);
                self.keep_name(source, window.array);
            }
            Some((_, &Binding::Number(result))) if is_signed_c => {
                _ = self.all.never_overflows.insert(result)
            }
            _ => {}
        }
    }

    fn array(&mut self, role: Role, element: Type, shape: Vec<i64>) -> Result<Window> {
        if element.bits().is_none() {
            return self.refuse("an array must hold integers, `f16`, `bf16`, `f32` or `f64`");
        }
        let window = self.all.arrays.add(self.origin, role, element, shape, &mut self.all.values);
        window.map_or_else(|| self.refuse("an array's size is negative or too large"), Ok)
    }

    fn constant(&mut self, number: i64, of_type: Type, out: &mut Vec<Node>) -> Result<ValueId> {
        if !fits(number, &of_type) {
            return self.refuse(format!("the size {number} does not fit its argument's type"));
        }
        let result = self.all.values.fresh(of_type);
        self.all.known.insert(result, number.into());
        out.push(constant(self.origin, result, Literal::Integer(number)));
        Ok(result)
    }

    /// Gives an argument of the top function a port, unless it is a size.
    fn argument(&mut self, position: usize, passed: Passed, entry: &mut Block) -> Result<Binding> {
        let (source, values) = (self.source.arguments()[position], &self.source.values);
        Ok(match passed {
            Passed::Size(size) => {
                Binding::Number(self.constant(size, values[source].clone(), &mut entry.nodes)?)
            }
            Passed::Scalar(of_type) => {
                let port = self.all.values.fresh(of_type);
                entry.arguments.push(port);
                Binding::Number(port)
            }
            Passed::Array { element, shape } => {
                let window = self.array(Role::Argument(position), element, shape)?;
                let port = window.array;
                self.keep_marks(source, port);
                entry.arguments.push(port);
                Binding::Array(window)
            }
        })
    }

    /// Notes the sizes that are ports, and gives the shape of each argument that a caller lays out by them.
    fn leave_to_run_time(
        &mut self,
        arguments: &[Binding],
        limits: &BTreeMap<ValueId, Limit>,
    ) -> Result<BTreeMap<ValueId, Vec<Expr>>> {
        for (&size, limit) in limits {
            if !fits(limit.most, &self.all.values[size]) {
                return self
                    .refuse(format!("the size {} does not fit its argument's type", limit.most));
            }
            self.all.size_ranges.insert(size, [0, limit.most]);
        }
        let mut layouts = BTreeMap::new();
        for (position, argument) in arguments.iter().enumerate() {
            let Binding::Array(window) = argument else { continue };
            let extent = |(tie, &extent): (&Option<(usize, i64)>, &i64)| match tie
                .map(|(size, added)| (&arguments[size], added))
            {
                Some((&Binding::Number(size), added)) if limits.contains_key(&size) => {
                    Expr::from(size) + added
                }
                _ => extent.into(),
            };
            let layout: Vec<Expr> = ties(self.all.module, self.source, position)
                .iter()
                .zip(&window.shape)
                .map(extent)
                .collect();
            if layout.iter().any(|extent| extent.as_constant().is_none()) {
                self.all.oversized.insert(window.array);
                layouts.insert(window.array, layout);
            }
        }
        Ok(layouts)
    }

    /// The greatest value of a size that rises with those that are ports.
    fn greatest_size(&self, value: ValueId) -> Option<i64> {
        let size = self.expr(&value.into());
        let rises = |(atom, factor): &(Atom, i64)| *factor > 0 && matches!(atom, Atom::Value(_));
        let greatest = size.substitute(&|value| Some(self.all.size_ranges.get(&value)?[1].into()));
        greatest.as_constant().filter(|_| size.terms().iter().all(rises))
    }

    /// The port through which a result leaves.
    fn export(&mut self, position: usize, result: Binding, out: &mut Vec<Node>) -> Result<ValueId> {
        Ok(match result {
            Binding::Array(window) if self.all.oversized.contains(&window.array) => {
                return self.refuse("the size of a result must be known at compile time");
            }
            Binding::Array(window) if self.all.arrays.export(&window, position) => window.array,
            Binding::Array(window) => {
                let element = self.all.arrays.all[&window.array].element.clone();
                let port = self.array(Role::Result(position), element, window.shape.clone())?;
                out.extend(self.all.arrays.copy(self.origin, &window, &port, &mut self.all.values));
                port.array
            }
            Binding::Number(value) => {
                let array = self
                    .array(Role::Result(position), self.all.values[value].clone(), Vec::new())?
                    .array;
                out.push(Node {
                    origin: self.origin,
                    kind: Kind::Store { value, access: Access { array, subscripts: Vec::new() } },
                });
                array
            }
        })
    }

    fn call(
        &mut self,
        callee: &'a Function,
        arguments: Vec<Binding>,
        out: &mut Vec<Node>,
    ) -> Result<Vec<Binding>> {
        if self.all.calls.contains(&callee.name.as_str()) {
            return self.refuse(format!("@{} is recursive", callee.name));
        } else if self.all.calls.len() > MAX_CALL_DEPTH || self.all.lowered > MAX_INLINED_NODES {
            return self.refuse(format!(
                "@{} is too large to inline: the limits are {MAX_CALL_DEPTH} calls deep and {MAX_INLINED_NODES} operations",
                callee.name
            ));
        }
        let is_top = self.all.calls.is_empty();
        let claims =
            callee.values.independence.iter().filter(|(place, _)| is_top || place.is_some());
        self.all.values.independence.extend(claims.map(|(&place, claims)| (place, claims.clone())));
        self.all.calls.push(&callee.name);
        let bindings = callee.arguments().iter().copied().zip(arguments).collect();
        let mut frame = Frame { all: self.all, source: callee, bindings, origin: callee.origin };
        let nodes = &callee.blocks[0].nodes;
        out.extend(frame.nodes(nodes)?);
        let returned = nodes.last().map(Node::operands).unwrap_or_default();
        let results =
            returned.into_iter().filter_map(|value| frame.bindings.get(value).cloned()).collect();
        self.all.calls.pop();
        Ok(results)
    }

    fn nodes(&mut self, nodes: &'a [Node]) -> Result<Vec<Node>> {
        let (mut out, outer) = (Vec::new(), self.origin);
        self.all.lowered += nodes.len();
        for node in nodes {
            self.origin = node.origin;
            let nests = usize::from(!node.bodies().is_empty());
            self.all.nesting += nests;
            let kind = match &node.kind {
                Kind::For(affine) => self.affine_loop(affine, &affine.body)?,
                Kind::If(branch) => self.branch(
                    &branch.conditions,
                    [&branch.then, &branch.otherwise],
                    &branch.merges,
                )?,
                Kind::Load { result, access } => {
                    Kind::Load { access: self.access(access)?, result: self.define(*result)? }
                }
                Kind::Store { value, access } => {
                    Kind::Store { access: self.access(access)?, value: self.number(*value)? }
                }
                Kind::Index { result, extreme, exprs } => {
                    let (exprs, result): (Vec<Expr>, _) =
                        (exprs.iter().map(|expr| self.expr(expr)).collect(), self.define(*result)?);
                    // A chain that uses each link twice would double at every step.
                    if let [only] = &exprs[..]
                        && only.is_small()
                    {
                        self.all.known.insert(result, only.clone());
                    }
                    Kind::Index { result, extreme: *extreme, exprs }
                }
                Kind::Operation(operation) => {
                    let kind = self.operation(operation, &mut out)?;
                    self.describe(node);
                    let Some(kind) = kind else { continue };
                    kind
                }
            };
            self.all.nesting -= nests;
            out.push(Node { origin: node.origin, kind });
        }
        self.origin = outer;
        Ok(out)
    }

    fn access(&mut self, access: &Access) -> Result<Access> {
        let (window, subscripts) = (
            self.window(access.array)?,
            access.subscripts.iter().map(|subscript| self.expr(subscript)).collect(),
        );
        Ok(self.all.arrays.access(&window, subscripts))
    }

    /// `header` gives all of the loop but its body.
    fn affine_loop(&mut self, header: &Loop, body: &'a [Node]) -> Result<Kind> {
        let [lower, upper] = [&header.lower, &header.upper]
            .map(|exprs| exprs.iter().map(|bound| self.expr(bound)).collect());
        let counter = self.define(header.counter)?;
        let (body, carried) = self.loop_body(header, body)?;
        Ok(Kind::For(Loop {
            step: header.step,
            carried,
            directives: header.directives,
            sources: header.sources.clone(),
            ..Loop::new(counter, lower, upper, body)
        }))
    }

    /// The nodes and the carried values of a loop whose counter is defined.
    fn loop_body(&mut self, header: &Loop, body: &'a [Node]) -> Result<(Vec<Node>, Vec<Carried>)> {
        let arguments = header
            .carried
            .iter()
            .map(|carried| self.define(carried.argument))
            .collect::<Result<Vec<_>>>()?;
        let (body, mut carried) = (self.nodes(body)?, Vec::new());
        for (source, argument) in header.carried.iter().zip(arguments) {
            let (initial, next) = (self.number(source.initial)?, self.number(source.next)?);
            carried.push(Carried { initial, argument, next, result: self.define(source.result)? });
        }
        Ok((body, carried))
    }

    fn branch(
        &mut self,
        conditions: &[Condition],
        sides: [&'a [Node]; 2],
        merges: &[Merge],
    ) -> Result<Kind> {
        let conditions = conditions
            .iter()
            .map(|condition| Condition { expr: self.expr(&condition.expr), ..*condition })
            .collect();
        let (then, otherwise) = (self.nodes(sides[0])?, self.nodes(sides[1])?);
        let merge = |merge: &Merge| {
            Ok(Merge {
                then: self.number(merge.then)?,
                otherwise: self.number(merge.otherwise)?,
                result: self.define(merge.result)?,
            })
        };
        Ok(Kind::If(Branch {
            conditions,
            then,
            otherwise,
            merges: merges.iter().map(merge).collect::<Result<_>>()?,
        }))
    }
}

fn fits(number: i64, of_type: &Type) -> bool {
    matches!(number >> (of_type.bits().unwrap_or(64) - 1), 0 | -1)
}
