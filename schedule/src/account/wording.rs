//! Reasons in words. The pass's remarks and `explain` share them.

use nestfuse_program::{Function, Node, Opcode, Origin, ValueId};
use rustc_hash::FxHashMap;

use super::{Conflict, Reason};
use crate::model::Obstacle;

/// How the source is referred to.
pub trait Spelling {
    /// `file:line:column`.
    fn position(&self, origin: Origin) -> String;

    /// How the source's language writes a value of this name.
    fn value(&self, name: &str) -> String {
        format!("`{name}`")
    }
}

pub struct Wording<'a> {
    pub function: &'a Function,
    nodes: FxHashMap<Origin, &'a Node>,
    makers: FxHashMap<ValueId, &'a Node>,
    pub spelling: &'a dyn Spelling,
}

impl Conflict {
    pub fn kind(&self) -> &'static str {
        if self.kinds.flow {
            "flow"
        } else if self.kinds.anti {
            "anti"
        } else {
            "output"
        }
    }

    /// As `(0, -7..7)`. A `*` is an end that no constant bounds.
    fn distance_text(&self) -> String {
        let end = |end: &Option<i64>| end.map_or("*".to_owned(), |number| number.to_string());
        let range = |[least, greatest]: &[Option<i64>; 2]| {
            if least == greatest {
                end(least)
            } else {
                format!("{}..{}", end(least), end(greatest))
            }
        };
        format!("({})", self.distance.iter().map(range).collect::<Vec<_>>().join(", "))
    }
}

impl Reason {
    /// A name for scripts.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NotModelled(..) => "not_modelled",
            Self::Barrier(_) => "barrier",
            Self::Result => "result",
            Self::Between(_) => "between",
            Self::Dependence(_) => "dependence",
            Self::Parallelism(_) => "parallelism",
            Self::Unlike => "unlike",
            Self::Limit(_) => "limit",
            Self::Cost(_) | Self::BandCost => "cost",
            Self::NoBand(_) => "no_band",
        }
    }

    pub fn conflict(&self) -> Option<&Conflict> {
        match self {
            Self::Dependence(conflict)
            | Self::Parallelism(conflict)
            | Self::Cost(Some(conflict))
            | Self::NoBand(Some(conflict)) => Some(conflict),
            _ => None,
        }
    }

    /// The operation that is the cause, if one is.
    pub fn origin(&self) -> Option<Origin> {
        match self {
            Self::NotModelled(origin, _) | Self::Barrier(origin) | Self::Between(origin) => {
                Some(*origin)
            }
            _ => self.conflict().map(|conflict| conflict.accesses[1]),
        }
    }

    fn advice(&self) -> &'static str {
        match self {
            Self::NotModelled(_, obstacle) => obstacle.advice(),
            Self::Barrier(_) => {
                "move it before or after both nests, or give the function that it calls a body in this module"
            }
            Self::Result => {
                "nothing, if every iteration needs the finished result; else keep the partial results in an array"
            }
            Self::Between(_) => "move it before or after both nests, or let it use other memory",
            Self::Dependence(conflict) | Self::Cost(Some(conflict)) if !conflict.exact => {
                "access the array through one memref, with affine.load, affine.store and affine subscripts"
            }
            Self::Dependence(conflict) if !conflict.kinds.flow => {
                "let the second nest write to an array of its own"
            }
            Self::Dependence(_) => {
                "let the second nest read the cells in the order in which the first finishes them, if the algorithm allows"
            }
            Self::Parallelism(_) | Self::Unlike => {
                "give the nests the same bounds and subscripts; a hardware target would shift and guard them"
            }
            Self::NoBand(_) => {
                "give them the same loops, or let one only start or finish the other's sums, if the algorithm allows; otherwise they overlap only as `tasks`"
            }
            Self::BandCost => {
                "a larger `budget` may find more, and `pieces` in a stored schedule joins them whatever it costs"
            }
            Self::Limit(_) => "raise the limit if it can be raised, or split the function",
            Self::Cost(_) => {
                "`objective=points` fuses for fewer iterations whatever the cycles; a larger `budget` or `max-area` may find more"
            }
        }
    }
}

impl Obstacle {
    pub fn advice(&self) -> &'static str {
        match self {
            Self::UnknownEffects(_) => {
                "move the operation out of the nest, or give the function that it calls a body in this module"
            }
            Self::Kept => "remove the attribute",
            Self::Allocation => "allocate before the nest; `buffer-loop-hoisting` does that",
            Self::NotAffineLoop(_) | Self::ParallelReduction => "write the loop as an affine.for",
            Self::NotAffine | Self::ComputedBound | Self::SteppedMaximum => {
                "compute the bound before the nest, and use it as a symbol"
            }
            Self::Unstorable | Self::SharedScalar => {
                "keep the value within one loop body, or in an array"
            }
            Self::TooDeep(_) | Self::TooManyStatements(_) | Self::Isl(_) => {
                "raise the limit if it can be raised, or split the nest"
            }
            Self::IntricateGuards => "test the conditions with scf.if, or split the nest",
            Self::Empty => "delete the nest",
        }
    }
}

impl<'a> Wording<'a> {
    /// `function` is as it was read.
    pub fn new(function: &'a Function, spelling: &'a dyn Spelling) -> Self {
        let mut nodes = FxHashMap::default();
        let mut makers = FxHashMap::default();
        function.walk(&mut |node| {
            nodes.entry(node.origin).or_insert(node);
            makers.extend(node.results().into_iter().map(|&result| (result, node)));
        });
        Self { function, nodes, makers, spelling }
    }

    fn array_value(&self, origin: Origin) -> Option<ValueId> {
        let node = self.nodes.get(&origin)?;
        let mut values = node.allocation().into_iter().chain(node.operands().into_iter().copied());
        values.find(|&value| self.function.values[value].as_memref().is_some())
    }

    /// The array of which `array` is a view, or `array` itself.
    fn base(&self, mut array: ValueId) -> ValueId {
        // Unreachable code may define a view by itself.
        for _ in 0..self.makers.len() {
            match self.makers.get(&array) {
                Some(maker) if matches!(maker.opcode(), Some(Opcode::View(_))) => {
                    array = *maker.operands()[0]
                }
                _ => break,
            }
        }
        array
    }

    /// Whether it is there only because an argument may overlap another, or a global.
    fn is_of_overlap(&self, conflict: &Conflict) -> bool {
        let bases = conflict.accesses.map(|origin| Some(self.base(self.array_value(origin)?)));
        let [Some(first), Some(second)] = bases else { return false };
        let is_argument = |array: &ValueId| self.function.arguments().contains(array);
        let is_global = |array: &ValueId| {
            matches!(
                self.makers.get(array).and_then(|maker| maker.opcode()),
                Some(Opcode::GetGlobal(_))
            )
        };
        first != second
            && [first, second].iter().any(is_argument)
            && [first, second].iter().all(|array| is_argument(array) || is_global(array))
    }

    /// What the user could change.
    pub fn advice(&self, reason: &Reason) -> &'static str {
        if reason.conflict().is_some_and(|conflict| self.is_of_overlap(conflict)) {
            "if the two arrays never overlap, mark the arguments `llvm.noalias`"
        } else {
            reason.advice()
        }
    }

    /// The array that the operation at `origin` accesses or allocates.
    pub fn array(&self, origin: Origin) -> String {
        self.array_if_any(origin).unwrap_or_else(|| "a value that crosses loops".to_owned())
    }

    pub fn array_if_any(&self, origin: Origin) -> Option<String> {
        let described = |array: ValueId| match (
            self.function.arguments().iter().position(|&argument| argument == array),
            self.makers.get(&array),
        ) {
            (Some(position), _) => Some(format!("argument {position}")),
            (_, Some(maker)) => {
                Some(match maker.as_operation().map(|operation| &operation.opcode) {
                    Some(Opcode::GetGlobal(name)) => format!("@{name}"),
                    _ => format!("the array made at {}", self.spelling.position(maker.origin)),
                })
            }
            _ => None,
        };
        self.array_value(origin).and_then(|array| {
            let name = self.function.values.name(array);
            name.map(|name| self.spelling.value(name)).or_else(|| described(array))
        })
    }

    fn operation(&self, origin: Origin) -> String {
        let name = match self.nodes.get(&origin) {
            Some(node) if node.is_loop() || node.holds_loop() => "the nest".to_owned(),
            Some(node) => node.as_operation().map_or(
                if node.access().is_some() { "the access" } else { "the operation" }.to_owned(),
                |operation| format!("`{}`", operation.name),
            ),
            None => "the operation".to_owned(),
        };
        format!("{name} at {}", self.spelling.position(origin))
    }

    pub fn conflict(&self, conflict: &Conflict) -> String {
        let verbs = if conflict.kinds.flow {
            ["written", "read"]
        } else if conflict.kinds.anti {
            ["read", "written"]
        } else {
            ["written", "written again"]
        };
        let [first, second] = conflict.accesses.map(|access| self.array(access));
        let [from, to] = conflict.accesses.map(|access| self.spelling.position(access));
        let other = if first == second {
            String::new()
        } else {
            format!("{second}, which may be the same memory, is ")
        };
        let cells =
            if conflict.exact { "" } else { ", since no affine subscripts tell their cells apart" };
        format!(
            "{first} is {} at {from} and {other}{} at {to}: {} dependence of distance {}{cells}",
            verbs[0],
            verbs[1],
            conflict.kind(),
            conflict.distance_text()
        )
    }

    pub fn reason(&self, reason: &Reason) -> String {
        match reason {
            Reason::NotModelled(origin, obstacle) => format!(
                "one of them is not modelled: {obstacle}, at {}",
                self.spelling.position(*origin)
            ),
            Reason::Barrier(origin) => {
                format!("{}, between them, may have any effect on memory", self.operation(*origin))
            }
            Reason::Result => {
                "the second uses a result of the first, which it has only once it has ended"
                    .to_owned()
            }
            Reason::Between(origin) => format!(
                "{} must follow the whole of the first, or precede the whole of the second, and lies between them",
                self.operation(*origin)
            ),
            Reason::Dependence(conflict) => format!(
                "the second cannot start until the first has ended: {}",
                self.conflict(conflict)
            ),
            Reason::Parallelism(conflict) => {
                format!("a parallel loop would become sequential: {}", self.conflict(conflict))
            }
            Reason::Unlike => "their bounds or their parallel loops differ".to_owned(),
            Reason::Limit(limit) => format!("a limit is reached: {limit}"),
            Reason::NoBand(conflict) => format!(
                "each is a pipeline over tiles, and one pipeline holds only neighbours that fit one box of loops, as a start, steps and a finish{}",
                conflict.iter().map(|own| format!("; {}", self.conflict(own))).collect::<String>()
            ),
            Reason::BandCost => {
                "one pipeline over tiles could hold both, but none that was found costs less"
                    .to_owned()
            }
            Reason::Cost(None) => "no fused schedule that was found costs less".to_owned(),
            Reason::Cost(Some(conflict)) => format!(
                "no fused schedule that was found costs less, given that {}",
                self.conflict(conflict)
            ),
        }
    }
}
