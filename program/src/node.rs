//! The nodes of the tree.

use crate::{Condition, Expr, Literal, Opcode, TaskName, Type, ValueId, View};

/// The source operation that a node was read from, or made for. It gives the node its location.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub origin: Origin,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    For(Loop),
    If(Branch),
    Load {
        result: ValueId,
        access: Access,
    },
    Store {
        value: ValueId,
        access: Access,
    },
    /// The least or the greatest of `exprs`; with one of them, `affine.apply`.
    Index {
        result: ValueId,
        extreme: Extreme,
        exprs: Vec<Expr>,
    },
    Operation(Operation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extreme {
    Least,
    Greatest,
}

/// Runs `counter` from the greatest of `lower` up to, and without, the least of `upper`.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub counter: ValueId,
    pub lower: Vec<Expr>,
    pub upper: Vec<Expr>,
    pub step: i64,
    /// One dimension of an `affine.parallel`.
    pub parallel: bool,
    pub carried: Vec<Carried>,
    pub body: Vec<Node>,
    /// The source loops that this one stands for, whose locations and attributes it takes.
    pub sources: Vec<Origin>,
    pub directives: Directives,
}

/// What a loop's `nestfuse.*` attributes say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Directives {
    /// The user keeps it out of every rewrite.
    pub keep: bool,
    /// The initiation interval that the tool is asked for.
    pub pipeline: Option<u32>,
    /// The initiation interval that the estimate expects. The tool is never told it.
    pub expected_interval: Option<u32>,
    /// The copies of the body that the tool is asked to make. With as many as it has iterations, the loop goes.
    pub unroll: Option<u32>,
    /// No iteration of its pipeline reads what one fewer than this many earlier wrote to a memory.
    /// Registers are not meant.
    pub distance: Option<u32>,
    /// The tool is asked not to pipeline it.
    pub no_pipeline: bool,
    /// Whether the tool is asked to merge it with the loops around it, or asked not to.
    pub flatten: Option<bool>,
    /// The most iterations that its author expects.
    pub most_trips: Option<u64>,
    /// The tasks of its body run side by side, and so do their iterations.
    pub dataflow: bool,
    /// The task that it is an outermost loop of.
    pub task: Option<TaskName>,
    /// The inlined call that it is an outermost loop of.
    pub call: Option<u32>,
}

impl Directives {
    /// Whether the loop may be reshaped without losing anything that the tool was asked for.
    pub fn ask_nothing(self) -> bool {
        Self { most_trips: None, call: None, ..self } == Self::default()
    }
}

/// One of a loop's `iter_args`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Carried {
    pub initial: ValueId,
    pub argument: ValueId,
    pub next: ValueId,
    pub result: ValueId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    pub conditions: Vec<Condition>,
    pub then: Vec<Node>,
    pub otherwise: Vec<Node>,
    pub merges: Vec<Merge>,
}

/// One result of a branch, and the value that each side yields for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Merge {
    pub then: ValueId,
    pub otherwise: ValueId,
    pub result: ValueId,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub array: ValueId,
    pub subscripts: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    pub name: String,
    pub opcode: Opcode,
    pub operands: Vec<ValueId>,
    pub results: Vec<ValueId>,
    pub regions: Vec<Vec<Block>>,
    pub effects: Effects,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub arguments: Vec<ValueId>,
    pub nodes: Vec<Node>,
}

/// What an operation does to memory itself, apart from what its regions do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// The positions of the operands that it reads.
    pub reads: Vec<usize>,
    /// The positions of the operands that it writes or frees.
    pub writes: Vec<usize>,
    pub allocates: bool,
    /// It may do anything.
    pub unknown: bool,
}

impl Access {
    /// The one cell of an array with no dimensions.
    pub fn scalar(array: ValueId) -> Self {
        Self { array, subscripts: Vec::new() }
    }
}

impl Operation {
    /// One that was not read from the source, with no regions.
    pub fn new(opcode: Opcode, operands: Vec<ValueId>, results: Vec<ValueId>) -> Self {
        let effects = Effects { allocates: opcode == Opcode::Alloca, ..Effects::default() };
        Self { name: opcode.name(), opcode, operands, results, regions: Vec::new(), effects }
    }
}

impl Loop {
    pub fn new(counter: ValueId, lower: Vec<Expr>, upper: Vec<Expr>, body: Vec<Node>) -> Self {
        let (carried, sources, directives) = Default::default();
        Self { counter, lower, upper, step: 1, parallel: false, carried, body, sources, directives }
    }

    pub fn is_innermost(&self) -> bool {
        !self.body.iter().any(|node| node.is_loop() || node.holds_loop())
    }

    /// The first value and the number of iterations, if the bounds are constants.
    pub fn constant_range(&self) -> Option<(i64, u64)> {
        let constants =
            |exprs: &[Expr]| exprs.iter().map(Expr::as_constant).collect::<Option<Vec<_>>>();
        let lower = constants(&self.lower)?;
        let upper = constants(&self.upper)?;
        let first = lower.into_iter().max()?;
        let end = upper.into_iter().min()?;
        Some((first, end.max(first).abs_diff(first).div_ceil(self.step.unsigned_abs())))
    }
}

impl Node {
    pub fn apply(origin: Origin, result: ValueId, expr: Expr) -> Self {
        Self { origin, kind: Kind::Index { result, extreme: Extreme::Least, exprs: vec![expr] } }
    }

    pub fn branch(
        origin: Origin,
        conditions: Vec<Condition>,
        then: Vec<Self>,
        otherwise: Vec<Self>,
    ) -> Self {
        Self { origin, kind: Kind::If(Branch { conditions, then, otherwise, merges: Vec::new() }) }
    }

    pub fn load(origin: Origin, result: ValueId, access: Access) -> Self {
        Self { origin, kind: Kind::Load { result, access } }
    }

    pub fn store(origin: Origin, value: ValueId, access: Access) -> Self {
        Self { origin, kind: Kind::Store { value, access } }
    }

    pub fn alloca(origin: Origin, result: ValueId) -> Self {
        Self::making(origin, Opcode::Alloca, Vec::new(), result)
    }

    pub fn zero(origin: Origin, result: ValueId, of_type: &Type) -> Self {
        let literal = Literal::from_bits(0, of_type);
        Self::making(origin, Opcode::Constant(literal), Vec::new(), result)
    }

    /// A view of `array` with one dimension.
    pub fn collapse(origin: Origin, result: ValueId, array: ValueId) -> Self {
        Self::making(origin, Opcode::View(View::Reshaped), vec![array], result)
    }

    fn making(origin: Origin, opcode: Opcode, operands: Vec<ValueId>, result: ValueId) -> Self {
        Self { origin, kind: Kind::Operation(Operation::new(opcode, operands, vec![result])) }
    }

    pub fn as_loop(&self) -> Option<&Loop> {
        if let Kind::For(affine) = &self.kind { Some(affine) } else { None }
    }

    /// The cell of an affine load or store.
    pub fn access(&self) -> Option<&Access> {
        match &self.kind {
            Kind::Load { access, .. } | Kind::Store { access, .. } => Some(access),
            _ => None,
        }
    }

    pub fn access_mut(&mut self) -> Option<&mut Access> {
        match &mut self.kind {
            Kind::Load { access, .. } | Kind::Store { access, .. } => Some(access),
            _ => None,
        }
    }

    /// The array that it allocates.
    pub fn allocation(&self) -> Option<ValueId> {
        let operation = self.as_operation()?;
        matches!(operation.opcode, Opcode::Alloc | Opcode::Alloca).then(|| operation.results[0])
    }

    pub fn as_operation(&self) -> Option<&Operation> {
        if let Kind::Operation(operation) = &self.kind { Some(operation) } else { None }
    }

    pub fn opcode(&self) -> Option<&Opcode> {
        self.as_operation().map(|operation| &operation.opcode)
    }

    /// The callee and the operands of a `func.call`.
    pub fn as_call(&self) -> Option<(&str, &[ValueId])> {
        match self.as_operation()? {
            Operation { opcode: Opcode::Call(callee), operands, .. } => Some((callee, operands)),
            _ => None,
        }
    }

    /// Whether it only computes its results from its operands.
    pub fn is_pure(&self) -> bool {
        match &self.kind {
            Kind::Index { .. } => true,
            Kind::Operation(operation) => {
                operation.effects == Effects::default()
                    && operation.regions.is_empty()
                    && !operation.results.is_empty()
            }
            _ => false,
        }
    }

    pub fn is_assertion(&self) -> bool {
        matches!(self.opcode(), Some(Opcode::Assert(_)))
    }

    /// Whether it is an affine loop or an `scf` one.
    pub fn is_loop(&self) -> bool {
        matches!(self.kind, Kind::For(_))
            || self.as_operation().is_some_and(|operation| {
                matches!(operation.opcode, Opcode::For | Opcode::UnsignedFor | Opcode::While)
            })
    }

    /// Whether there is a loop at any depth below it.
    pub fn holds_loop(&self) -> bool {
        self.bodies().into_iter().flatten().any(|inner| inner.is_loop() || inner.holds_loop())
    }
}
