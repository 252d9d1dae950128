//! Builds a function again, so that each operation is folded with what is now known of its operands.
//!
//! On the way, a branch on a constant goes, a branch that only chooses among cheap values becomes a select,
//! and a loop stops carrying what it does not change.

use std::mem;

use crate::ir::{
    Access, Array, Attributes, Block, Builder, Carried, Dependence, For, Function, If, Kind, Node,
    Operator, Type, Value, While,
};

/// Whether another round may find more. In the first, no counter is known yet.
pub fn run(function: &mut Function, is_first_round: bool) -> bool {
    let mut simplifier = Simplifier {
        replacements: vec![None; function.values.count()],
        builder: Builder::new(mem::take(&mut function.values), function.position),
        arrays: &function.arrays,
        loaded: Vec::new(),
        carried: Vec::new(),
        is_first_round,
        has_changed: false,
    };
    let yields = simplifier.inline(&function.body);
    let has_changed = simplifier.has_changed;
    let (nodes, values) = simplifier.builder.finish();
    function.body = Block { nodes, yields };
    function.values = values;
    has_changed
}

pub(super) struct Simplifier<'a> {
    pub builder: Builder,
    pub arrays: &'a [Array],
    /// For each value of the old body. A constant or an argument has none.
    replacements: Vec<Option<Value>>,
    /// The loads since the last store, each with the depth of its block.
    loaded: Vec<(Access, Value, usize)>,
    /// The arguments of the new loops.
    carried: Vec<Value>,
    is_first_round: bool,
    pub has_changed: bool,
}

impl Simplifier<'_> {
    pub fn new_value(&self, old: Value) -> Value {
        self.replacements.get(old.number()).copied().flatten().unwrap_or(old)
    }

    fn new_values(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.new_value(value)).collect()
    }

    pub fn replace(&mut self, old: Value, new: Value) {
        self.replacements[old.number()] = Some(new);
        let name = self.builder.values[old].name.clone();
        self.builder.values.name(new, name);
    }

    pub fn replace_all(&mut self, old: &[Value], new: &[Value]) {
        old.iter().zip(new).for_each(|(&old, &new)| self.replace(old, new));
    }

    /// Replaces `old` by a new result of a node.
    pub fn renew(&mut self, old: Value) -> Value {
        let new = self.builder.result(self.builder.type_of(old));
        self.replace(old, new);
        new
    }

    /// Builds a block's nodes in the current one, and gives what it yields.
    pub fn inline(&mut self, block: &Block) -> Vec<Value> {
        let position = self.builder.position;
        block.nodes.iter().for_each(|node| self.node(node));
        self.builder.position = position;
        self.new_values(&block.yields)
    }

    pub fn nested(&mut self, is_loop: bool, fill: impl FnOnce(&mut Self) -> Vec<Value>) -> Block {
        if is_loop {
            self.loaded.clear();
        }
        self.builder.open(is_loop);
        let yields = fill(self);
        let nodes = self.builder.close();
        self.loaded.retain(|&(.., depth)| depth <= self.builder.depth());
        Block { nodes, yields }
    }

    pub fn node(&mut self, node: &Node) {
        self.builder.position = node.position;
        let operands = self.new_values(&node.operands(&self.builder.values));
        let kind = match &node.kind {
            Kind::Pure(old) => {
                let operator = self.builder.values.operator(*old).expect("it has a definition");
                let new = self.builder.pure(operator, &operands, self.builder.type_of(*old));
                let new = self.running_extreme(new).unwrap_or(new);
                return self.replace(*old, new);
            }
            Kind::Alias { result, .. } => return self.replace(*result, operands[0]),
            Kind::Load { result, access } => {
                return self.load(*result, Access { array: access.array, subscripts: operands });
            }
            Kind::Store { access, .. } => {
                self.loaded.clear();
                let access = Access { array: access.array, subscripts: operands[1..].to_vec() };
                Kind::Store { value: operands[0], access }
            }
            Kind::Allocate { array, .. } => Kind::Allocate { array: *array, sizes: operands },
            Kind::Assert { message, .. } => return self.assert(operands[0], message),
            &Kind::Transfer { channel, is_write, .. } => {
                Kind::Transfer { channel, lane: operands, is_write }
            }
            Kind::If(branch) => return self.branch(branch),
            Kind::While(repeated) => return self.repeat(repeated),
            Kind::For(counted) => return self.count(counted),
            Kind::Get { .. } | Kind::Set { .. } => unreachable!("registers have been promoted"),
        };
        self.builder.push(kind);
    }

    /// `if (x > best) best = x;` in a loop is a maximum, which unlike a selection may be gathered in any order.
    fn running_extreme(&mut self, value: Value) -> Option<Value> {
        let selection = self.builder.values.selection(value)?;
        let is_running = selection[1..].iter().any(|arm| self.carried.contains(arm));
        is_running.then(|| self.builder.extreme(selection))?
    }

    /// In `a[i] > 0 ? a[i] : 0`, the second load is the first, and so no branch is needed.
    fn load(&mut self, old: Value, access: Access) {
        let depth = self.builder.depth();
        let mut outer = self.loaded.iter().take_while(|&&(.., earlier)| earlier < depth);
        if let Some(&(_, known, _)) = outer.find(|(earlier, ..)| *earlier == access) {
            return self.replace(old, known);
        }
        let result = self.renew(old);
        self.loaded.push((access.clone(), result, depth));
        self.builder.push(Kind::Load { result, access });
    }

    fn assert(&mut self, condition: Value, message: &str) {
        if self.builder.values.constant(condition).is_none_or(|truth| truth == 0) {
            self.builder.push(Kind::Assert { condition, message: message.to_owned() });
        }
    }

    fn branch(&mut self, old: &If) {
        let condition = self.new_value(old.condition);
        if let Some(truth) = self.builder.values.constant(condition) {
            self.has_changed = true;
            let yields = self.inline(if truth != 0 { &old.then } else { &old.otherwise });
            return self.replace_all(&old.results, &yields);
        }
        let mut arms =
            [&old.then, &old.otherwise].map(|arm| self.nested(false, |inner| inner.inline(arm)));
        if self.is_selection(condition, &arms) {
            self.has_changed = true;
            return self.select(condition, &arms, &old.results);
        }
        if let Some((holds, message)) = self.as_assertion(condition, &arms) {
            return self.assert(holds, &message);
        }
        let results = self.merge(condition, &mut arms, &old.results);
        let [then, otherwise] = arms;
        let branch = if then.nodes.is_empty() && !otherwise.nodes.is_empty() {
            let condition = self.builder.not(condition);
            If { condition, then: otherwise, otherwise: then, results }
        } else {
            If { condition, then, otherwise, results }
        };
        self.builder.push(Kind::If(branch));
    }

    /// A branch on counters that chooses among data stays, since it tells which iterations use what.
    fn is_selection(&self, condition: Value, arms: &[Block; 2]) -> bool {
        let values = &self.builder.values;
        let yields = || arms.iter().flat_map(|arm| &arm.yields);
        let chooses_data = yields().any(|&value| values[value].dependence == Dependence::Data);
        let is_logic = yields().all(|&value| values[value].of_type == Type::BOOLEAN);
        // A subscript or a bound is affine only while it is known not to wrap.
        let may_wrap = !self.is_first_round && !is_logic;
        let is_cheap = |node: &Node| {
            matches!(node.kind, Kind::Pure(value)
                if values.is_speculatable(value) && (may_wrap || !values.may_overflow(value)))
        };
        let is_guard = chooses_data && values[condition].dependence == Dependence::Counters;
        let is_decided = is_logic || !self.is_first_round && !is_guard;
        is_decided && arms.iter().flat_map(|arm| &arm.nodes).all(is_cheap)
    }

    fn select(&mut self, condition: Value, arms: &[Block; 2], results: &[Value]) {
        let position = self.builder.position;
        self.replacements.resize(self.builder.values.count(), None);
        for node in arms.iter().flat_map(|arm| &arm.nodes) {
            let (value, values) = (node.results()[0], &self.builder.values);
            let operands = self.new_values(values.operands(value));
            let operator = match values.operator(value).expect("it has a definition") {
                Operator::Exact(arithmetic)
                    if values.may_overflow(value) || self.has_wrapped(value) =>
                {
                    Operator::Integer(arithmetic)
                }
                operator => operator,
            };
            self.builder.position = node.position;
            let new = self.builder.pure(operator, &operands, self.builder.type_of(value));
            self.replace(value, new);
        }
        self.builder.position = position;
        for (at, &result) in results.iter().enumerate() {
            let [then, otherwise] = arms.each_ref().map(|arm| self.new_value(arm.yields[at]));
            let chosen = self.builder.select(condition, then, otherwise);
            self.replace(result, chosen);
        }
    }

    /// Whether an operand's range has grown since `value` was made, because it may now wrap.
    fn has_wrapped(&self, value: Value) -> bool {
        let values = &self.builder.values;
        let has_grown = |&old: &Value| values[self.new_value(old)].range != values[old].range;
        values.operands(value).iter().any(has_grown)
    }

    /// `assert` is a macro for a branch in which one arm only fails.
    fn as_assertion(&mut self, condition: Value, arms: &[Block; 2]) -> Option<(Value, String)> {
        let (failure, fails_if_true) = match [&arms[0].nodes[..], &arms[1].nodes[..]] {
            [[only], []] => (only, true),
            [[], [only]] => (only, false),
            _ => return None,
        };
        let Kind::Assert { condition: never, message } = &failure.kind else { return None };
        if self.builder.values.constant(*never) != Some(0) || !arms[0].yields.is_empty() {
            return None;
        }
        Some((if fails_if_true { self.builder.not(condition) } else { condition }, message.clone()))
    }

    /// The results that the branch must still yield. The others are known before it.
    fn merge(&mut self, condition: Value, arms: &mut [Block; 2], old: &[Value]) -> Vec<Value> {
        let [then, otherwise] = arms.each_mut().map(|arm| mem::take(&mut arm.yields));
        let mut results = Vec::new();
        for ((&result, then), otherwise) in old.iter().zip(then).zip(otherwise) {
            let values = &self.builder.values;
            let nodes = || arms.iter().flat_map(|arm| &arm.nodes);
            let is_inner = |value| nodes().any(|node| node.results().contains(&value));
            let pair = [then, otherwise];
            let is_trivial = then == otherwise
                || pair.iter().any(|&value| values.is_undefined(value))
                || pair
                    .iter()
                    .all(|&value| values.is_literal(value) && !values[value].of_type.is_float());
            if is_trivial && !pair.into_iter().any(is_inner) {
                let known = self.builder.select(condition, then, otherwise);
                self.replace(result, known);
            } else {
                results.push(self.renew(result));
                arms[0].yields.push(then);
                arms[1].yields.push(otherwise);
            }
        }
        results
    }

    /// Those of `carried` that may change, with their new arguments, and the old values that they take next.
    pub fn carry(&mut self, carried: &[Carried], next: &[Value]) -> (Vec<Carried>, Vec<Value>) {
        let changing = carried.iter().zip(next).filter_map(|(old, &next)| {
            let initial = self.new_value(old.initial);
            if next == old.argument || next == old.initial {
                self.has_changed = true;
                self.replace(old.argument, initial);
                return None;
            }
            let of_type = self.builder.type_of(initial);
            let argument = self.builder.values.opaque(of_type, Dependence::Data);
            self.replace(old.argument, argument);
            self.carried.push(argument);
            Some((Carried { initial, argument }, next))
        });
        changing.unzip()
    }

    fn repeat(&mut self, old: &While) {
        if !self.is_first_round && self.try_to_count(old).is_some() {
            self.has_changed = true;
            return;
        }
        if self.builder.values.constant(old.condition) == Some(0) {
            // `do { } while (0)`: the test alone runs, once.
            self.has_changed = true;
            for carried in &old.carried {
                self.replace(carried.argument, self.new_value(carried.initial));
            }
            let yields = self.inline(&old.test);
            return self.replace_all(&old.results, &yields);
        }
        let (carried, next) = self.carry(&old.carried, &old.body.yields);
        let test = self.nested(true, |inner| inner.inline(&old.test));
        let condition = self.new_value(old.condition);
        let body = self.nested(true, |inner| {
            inner.inline(&old.body);
            inner.new_values(&next)
        });
        let results = old.results.iter().map(|&result| self.renew(result)).collect();
        let attributes = old.attributes.clone();
        self.builder.push(Kind::While(While {
            carried,
            test,
            condition,
            body,
            results,
            attributes,
        }));
    }

    fn count(&mut self, old: &For) {
        let bounds = [old.lower, old.upper].map(|bound| self.new_value(bound));
        let counter = self.builder.counter(bounds[0], bounds[1], old.step);
        self.replace(old.counter, counter);
        let header = Header { counter, bounds, step: old.step, attributes: &old.attributes };
        let finals = self.push_counted(header, &old.carried, &old.body.yields, |inner| {
            inner.inline(&old.body);
        });
        self.replace_all(&old.results, &finals);
    }

    /// Builds a counted loop, and gives what each of `old` is after it.
    pub fn push_counted(
        &mut self,
        header: Header,
        old: &[Carried],
        next: &[Value],
        fill: impl FnOnce(&mut Self),
    ) -> Vec<Value> {
        let Header { counter, bounds: [lower, upper], step, attributes } = header;
        let ends = self.builder.values.constant(lower).zip(self.builder.values.constant(upper));
        if ends.is_some_and(|(lower, upper)| lower >= upper) {
            return old.iter().map(|carried| self.new_value(carried.initial)).collect();
        }
        let (carried, next) = self.carry(old, next);
        let body = self.nested(true, |inner| {
            fill(inner);
            inner.new_values(&next)
        });
        let results: Vec<Value> = carried
            .iter()
            .map(|new| self.builder.result(self.builder.type_of(new.initial)))
            .collect();
        let finals = old.iter().map(|old| {
            let argument = self.new_value(old.argument);
            let at = carried.iter().position(|new| new.argument == argument);
            at.map_or(argument, |at| results[at])
        });
        let finals = finals.collect();
        let attributes = attributes.clone();
        let counted = For { counter, lower, upper, step, carried, body, results, attributes };
        self.builder.push(Kind::For(counted));
        finals
    }
}

/// A counted loop, but for its body and what it carries.
pub(super) struct Header<'a> {
    pub counter: Value,
    pub bounds: [Value; 2],
    pub step: i64,
    pub attributes: &'a Attributes,
}
