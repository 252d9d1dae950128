//! The statements of a design's function: its variables, its loads and stores, and its arithmetic.

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{Access, IntegerOp, Kind, Loop, Node, Opcode, Operation, Type, ValueId};
use nestfuse_target::TargetName;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    helpers::{Helper, Helpers, assertion},
    integers::without_overflow,
    numbers,
    signs::unsigned_values,
    term::{Integer, Term, is_within},
    uses::{count_uses, foldable_values},
};
use crate::design::{
    Element, HlsDesign, Names, Representation, Residence, Role, Signature, source_name,
};

/// A term, with the arrays and the variables that may change under it.
#[derive(Clone)]
pub struct Held {
    pub term: Term,
    pub reads: BTreeSet<ValueId>,
}

/// A value whose one use is still to come.
#[derive(Clone)]
pub struct Waiting {
    pub value: ValueId,
    pub held: Held,
    /// For its variable, if it needs one.
    pub name: String,
}

/// Where an array's cells are: at `{base}[i][j]{member}`.
#[derive(Clone)]
pub struct Place {
    pub base: String,
    pub member: String,
    pub element: Element,
}

#[derive(Clone)]
pub struct Printer<'a> {
    pub design: &'a HlsDesign,
    pub signature: &'a Signature,
    pub target: TargetName,
    pub helpers: Helpers,
    pub lines: Vec<String>,
    pub depth: usize,
    /// Of the variables that are in scope.
    pub names: Names,
    pub labels: Names,
    pub places: FxHashMap<ValueId, Place>,
    /// The values that are variables or literals.
    pub named: FxHashMap<ValueId, Held>,
    pub foldable: FxHashSet<ValueId>,
    /// Those of the block in hand.
    pub waiting: Vec<Waiting>,
    /// What the expression in hand reads.
    pub reads: BTreeSet<ValueId>,
    /// The values that are carried by a loop, or come out of one, in a variable.
    pub carried: FxHashSet<ValueId>,
    pub enclosing: Vec<&'a Loop>,
    /// That of the innermost nest that has one.
    pub caption: Option<String>,
    /// It prints the design's own function, and not that of a task.
    pub is_top: bool,
    /// The function is one loop, whose body is a region.
    pub has_region_loop: bool,
    pub used: FxHashSet<ValueId>,
    /// For each stream whose beats are packed, by name: the variable that holds one.
    pub beats: BTreeMap<String, String>,
    pub residences: BTreeMap<ValueId, Residence>,
    unsigned: FxHashSet<ValueId>,
}

impl<'a> Printer<'a> {
    pub fn new(design: &'a HlsDesign, signature: &'a Signature, target: TargetName) -> Self {
        let mut printer = Self {
            design,
            signature,
            target,
            helpers: Helpers::new(),
            lines: Vec::new(),
            depth: 1,
            names: design.names.clone(),
            labels: Names::default(),
            places: FxHashMap::default(),
            named: FxHashMap::default(),
            foldable: FxHashSet::default(),
            waiting: Vec::new(),
            reads: BTreeSet::new(),
            carried: FxHashSet::default(),
            enclosing: Vec::new(),
            caption: None,
            unsigned: unsigned_values(design, signature),
            is_top: true,
            has_region_loop: false,
            used: FxHashSet::default(),
            beats: BTreeMap::new(),
            residences: design.residences(),
        };
        for (&value, array) in design.arrays.iter().filter(|(_, array)| !array.is_port()) {
            let element = printer.element(value);
            let may_narrow = target == TargetName::Vitis && array.role == Role::Local;
            let narrow = element.narrowed().filter(|_| may_narrow);
            printer.helpers.extend(narrow.is_some().then_some(Helper::NarrowType));
            let element = narrow.unwrap_or(element);
            let place = Place { base: array.name.clone(), member: String::new(), element };
            printer.places.insert(value, place);
        }
        printer
    }

    /// One like it, for the function whose statements are `nodes`.
    pub fn for_function(&self, nodes: &[Node], is_top: bool) -> Self {
        let uses = count_uses(nodes);
        let foldable = foldable_values(nodes, &uses);
        Self { is_top, foldable, used: uses.into_keys().collect(), ..self.clone() }
    }

    pub fn line(&mut self, line: String) {
        self.lines.push("  ".repeat(self.depth) + &line);
    }

    pub fn vitis_pragma(&mut self, text: &str) {
        if self.target == TargetName::Vitis {
            self.lines.push(format!("#pragma HLS {text}"));
        }
    }

    pub fn source_name(&self, value: ValueId) -> Option<String> {
        source_name(&self.design.function.values, value).map(str::to_owned)
    }

    /// The type of a variable, or of the cells of an array that is no port.
    pub fn element(&self, value: ValueId) -> Element {
        let of_type = &self.design.function.values[value];
        let element =
            Element::standard(of_type.as_memref().map_or(of_type, |array| &array.element));
        match self.unsigned.contains(&value) {
            true => Element { representation: Representation::Unsigned, ..element },
            false => element,
        }
    }

    /// Declares a variable that keeps the value of `term`, which is that of `value`.
    pub fn constant_variable(&mut self, value: ValueId, wanted_name: &str, term: &Term) -> Term {
        let (element, name) = (self.element(value), self.names.fresh(wanted_name));
        let initial = element.value(term);
        let variable = element.read(&name, false);
        let range =
            if is_within(initial.range, variable.range) { initial.range } else { variable.range };
        let (spelled, held) =
            match element.of_type == Type::Index && is_within(range, Integer::INT.range()) {
                true => ("int".to_owned(), Integer::INT),
                false => (element.name(), variable.held),
            };
        self.line(format!("const {spelled} {name} = {};", initial.text));
        variable.holding(held, range)
    }

    /// Makes `value` the variable `name`, which is assigned to, and gives its declaration.
    pub fn variable(&mut self, value: ValueId, name: &str, initial: Option<&Term>) -> String {
        let element = self.element(value);
        self.named.insert(value, Held { term: element.read(name, false), reads: [value].into() });
        let initial = initial.map(|term| format!(" = {}", element.value(term).text));
        format!("{} {name}{};", element.name(), initial.unwrap_or_default())
    }

    /// Gives each variable a value, all at once: each is assigned only when no other still needs it.
    pub fn assign(&mut self, pairs: impl IntoIterator<Item = (ValueId, ValueId)>) {
        let held = |(target, source)| (target, self.hold(|printer| printer.take(source)));
        let mut left: Vec<(ValueId, Held)> = pairs.into_iter().map(held).collect();
        left.retain(|(target, held)| held.term.text != self.named[target].term.text);
        while let Some((first, _)) = left.first() {
            let reads =
                |held: &Held, target: &ValueId| !held.reads.is_disjoint(&self.named[target].reads);
            let is_needed = |target: &ValueId| {
                left.iter().any(|(other, held)| other != target && reads(held, target))
            };
            if let Some(free) = left.iter().position(|(target, _)| !is_needed(target)) {
                let (target, held) = left.remove(free);
                let name = &self.named[&target].term.text;
                self.line(self.element(target).assignment(name, &held.term));
                continue;
            }
            let first = self.named[first].reads.clone();
            for (target, held) in
                left.iter_mut().filter(|(_, held)| !held.reads.is_disjoint(&first))
            {
                let name = format!("next_{}", self.named[target].term.text);
                let term = self.constant_variable(*target, &name, &held.term);
                *held = Held { term, reads: BTreeSet::new() };
            }
        }
    }

    pub fn nodes(&mut self, nodes: &'a [Node]) {
        let has_several_loops = nodes.iter().filter(|node| node.is_loop()).count() > 1;
        for node in nodes {
            self.make_room(node);
            match &node.kind {
                _ if node.is_loop() => self.any_loop(node, has_several_loops),
                Kind::If(branch) => self.branch(node, branch),
                Kind::Load { result, access } if self.is_transfer(access) => {
                    self.receive_cell(node, *result, access);
                }
                Kind::Store { value, access } if self.is_transfer(access) => {
                    self.send_cell(*value, access)
                }
                Kind::Store { value, access } => self.store(*value, access),
                Kind::Operation(operation) if !node.is_pure() || node.allocation().is_some() => {
                    self.effect(operation);
                }
                _ => {
                    let held = self.hold(|printer| printer.result(node));
                    self.define(node, held);
                }
            }
        }
    }

    pub fn cell(&mut self, access: &Access) -> String {
        if let Some(cell) = self.banked_cell(access) {
            return cell;
        }
        let subscripts = self.subscripts(&access.subscripts);
        let Place { base, member, .. } = &self.places[&access.array];
        format!("{base}{subscripts}{member}")
    }

    fn store(&mut self, value: ValueId, access: &Access) {
        let (term, cell) = (self.take(value), self.cell(access));
        self.settle_readers(&[access.array].into());
        let element = &self.places[&access.array].element;
        let is_returned = self.is_top
            && self.signature.returned.is_some()
            && self.design.arrays[&access.array].role == Role::Result(0);
        let lines = match element.representation {
            _ if !is_returned => vec![element.assignment(&cell, &term)],
            Representation::ApFixed => vec![
                format!("{} {cell};", element.name()),
                element.assignment(&cell, &term),
                format!("return {cell};"),
            ],
            _ => vec![format!("return {};", element.value(&term).text)],
        };
        lines.into_iter().for_each(|line| self.line(line));
    }

    fn effect(&mut self, operation: &Operation) {
        match &operation.opcode {
            Opcode::Assert(message) => {
                let condition = self.take(operation.operands[0]);
                let statement = assertion(&condition.text, message, &mut self.helpers);
                self.line(statement);
            }
            Opcode::Alloca => self.allocate(operation.results[0]),
            _ => self.call(operation).into_iter().for_each(|(_, call)| self.line(call + ";")),
        }
    }

    fn result(&mut self, node: &Node) -> Term {
        match &node.kind {
            Kind::Load { access, .. } => {
                let cell = self.cell(access);
                self.reads.insert(access.array);
                let is_port = self.design.arrays[&access.array].is_port();
                self.places[&access.array].element.read(&cell, is_port)
            }
            Kind::Index { extreme, exprs, .. } => self.extreme(*extreme, exprs),
            Kind::Operation(operation) => self.arithmetic(operation),
            _ => unreachable!("loops, branches and stores are statements"),
        }
    }

    fn arithmetic(&mut self, Operation { opcode, operands, results, .. }: &Operation) -> Term {
        let to = &self.design.function.values[results[0]];
        if *opcode == Opcode::Pointer {
            let (base, array) =
                (&self.places[&operands[0]].base, &self.design.arrays[&operands[0]]);
            let address = if array.shape.is_empty() { "&" } else { "" };
            return Term::primary(format!("{address}{base}"), to)
                .prefixed("(int64_t)(intptr_t)", to);
        }
        let terms: Vec<Term> = operands.iter().map(|&operand| self.take(operand)).collect();
        let is_exact = self.design.never_overflows.contains(&results[0]);
        match opcode {
            Opcode::Select => self.choice(results[0], &terms[0], [&terms[1], &terms[2]]),
            Opcode::Integer(IntegerOp::AddI) if is_exact => {
                without_overflow(&terms[0], "+", &terms[1])
            }
            Opcode::Integer(IntegerOp::SubI) if is_exact => {
                without_overflow(&terms[0], "-", &terms[1])
            }
            Opcode::Integer(IntegerOp::MulI) if is_exact => {
                without_overflow(&terms[0], "*", &terms[1])
            }
            _ => numbers::operation(opcode, &terms, to, &mut self.helpers),
        }
    }

    /// `test ? then : otherwise`, as the value of `result`.
    pub fn choice(&self, result: ValueId, test: &Term, sides: [&Term; 2]) -> Term {
        let [then, otherwise] =
            sides.map(|side| match side.of_type.is_float() || side.width() == 1 {
                true => side.clone(),
                false => side.reading(self.unsigned.contains(&result)),
            });
        test.choosing(&then, &otherwise)
    }
}
