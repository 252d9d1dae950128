//! A design as synthesisable C++.

mod indices;
pub(crate) mod numbers;

use nestfuse_program::{Branch, Extreme, Kind, Loop, Node, Opcode, Operation, ValueId};
use nestfuse_schedule::cost::Target;
use rustc_hash::FxHashMap;

use crate::{
    Interface,
    design::{Array, Design, Port, Role},
};
use numbers::{Helpers, Operand, literal, storage_bits, type_name};

/// A larger local array is `static`, so that it fits the stack of a host that simulates it.
const STACK_BYTES: i64 = 1 << 16;

const PREAMBLE: &str = "\
// A product and a sum must each be rounded, as in the MLIR.
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize(\"fp-contract=off\")
#endif";

pub fn emit_cpp(design: &Design, target: Target, interface: Interface) -> String {
    let names = design.ports().into_iter().map(|port| (port.value, port.name)).collect();
    let mut printer = Printer {
        design,
        target,
        names,
        helpers: Helpers::new(),
        lines: Vec::new(),
        depth: 1,
        loops: 0,
    };
    let pragmas: Vec<String> = design
        .ports()
        .iter()
        .filter_map(|port| interface_pragma(port, target, interface))
        .collect();
    let (outside, inside) =
        if target == Target::Bambu { (pragmas, Vec::new()) } else { (Vec::new(), pragmas) };
    printer.lines.extend(inside);
    design.ports().iter().for_each(|port| printer.partition(port.value));
    printer.nodes(&design.function.blocks[0].nodes);
    let math = if design.library_calls().is_empty() { "" } else { "#include <math.h>\n" };
    let mut paragraphs = vec![
        format!("// Written by nestfuse for {target}.\n{math}#include <stdint.h>"),
        PREAMBLE.to_owned(),
    ];
    paragraphs.extend(printer.helpers.iter().map(|helper| helper.source().to_owned()));
    paragraphs.extend(design.arrays.values().filter_map(global));
    let header = format!("extern \"C\" {} {{", prototype(design));
    paragraphs
        .push([outside, vec![header], printer.lines, vec!["}\n".to_owned()]].concat().join("\n"));
    paragraphs.join("\n\n")
}

pub(crate) fn prototype(design: &Design) -> String {
    let parameter = |port: &Port| {
        port.array.map_or_else(|| format!("{} {}", type_name(port.element), port.name), declaration)
    };
    format!(
        "void {}({})",
        design.name(),
        design.ports().iter().map(parameter).collect::<Vec<_>>().join(", ")
    )
}

/// A local array with no dimensions is a plain variable. C++ has no array of size 0.
pub(crate) fn declaration(array: &Array) -> String {
    let shape =
        if array.shape.is_empty() && array.role != Role::Local { &[1][..] } else { &array.shape };
    let sizes: String = shape.iter().map(|size| format!("[{}]", size.max(&1))).collect();
    format!("{} {}{sizes}", type_name(&array.element), array.name)
}

/// The items of an initialiser, a few to a line.
pub(crate) fn braced(items: &[String]) -> String {
    let lines: Vec<String> = items.chunks(8).map(|line| line.join(", ")).collect();
    if lines.len() > 1 {
        format!("{{\n  {}}}", lines.join(",\n  "))
    } else {
        format!("{{{}}}", lines.concat())
    }
}

fn global(array: &Array) -> Option<String> {
    let Role::Global { cells, constant } = &array.role else { return None };
    let items: Vec<String> = cells
        .iter()
        .cycle()
        .take(array.cells() as usize)
        .map(|&it| literal(it, &array.element))
        .collect();
    Some(format!(
        "static {}{} = {};",
        if *constant { "const " } else { "" },
        declaration(array),
        braced(&items)
    ))
}

fn interface_pragma(port: &Port, target: Target, interface: Interface) -> Option<String> {
    let (name, cells) = (&port.name, port.array?.cells().max(1));
    match (target, interface) {
        (Target::Vitis, Interface::Memory) => {
            Some(format!("#pragma HLS interface ap_memory port={name}"))
        }
        (Target::Vitis, Interface::Axi) => {
            Some(format!("#pragma HLS interface m_axi port={name} bundle={name} depth={cells}"))
        }
        (Target::Bambu, Interface::Axi) => Some(format!(
            "#pragma HLS interface port={name} mode=m_axi offset=direct bundle={name}_bus"
        )),
        (Target::Bambu | Target::Cpu, _) => None,
    }
}

struct Printer<'a> {
    design: &'a Design,
    target: Target,
    names: FxHashMap<ValueId, String>,
    helpers: Helpers,
    lines: Vec<String>,
    depth: usize,
    loops: usize,
}

fn index_type(narrow: bool) -> &'static str {
    if narrow { "int" } else { "int64_t" }
}

impl<'a> Printer<'a> {
    fn line(&mut self, line: String) {
        self.lines.push("  ".repeat(self.depth) + &line);
    }

    /// Prints `opening`, then what `inside` prints, one level in.
    fn scope(&mut self, opening: String, inside: impl FnOnce(&mut Self)) {
        self.line(opening);
        self.depth += 1;
        inside(self);
        self.depth -= 1;
        self.line("}".to_owned());
    }

    fn operand(&self, value: ValueId) -> Operand<'a> {
        Operand(self.names[&value].clone(), &self.design.function.values[value])
    }

    /// Names a value, and gives its declaration.
    fn declare(&mut self, value: ValueId) -> String {
        let name = format!("v{}", self.names.len());
        self.names.insert(value, name.clone());
        let narrow = self.design.ranges.is_narrow(value);
        format!(
            "{} {name}",
            if narrow { "int".to_owned() } else { type_name(&self.design.function.values[value]) }
        )
    }

    fn define(&mut self, value: ValueId, expr: &str) {
        let declaration = self.declare(value);
        self.line(format!("const {declaration} = {expr};"));
    }

    /// Declares a variable, which starts as `initial` if there is one.
    fn variable(&mut self, value: ValueId, initial: Option<ValueId>) {
        let initial = initial.map(|it| format!(" = {}", self.names[&it])).unwrap_or_default();
        let declaration = self.declare(value);
        self.line(format!("{declaration}{initial};"));
    }

    /// Assigns all at once: a source may be another of the targets.
    fn assign(&mut self, pairs: impl IntoIterator<Item = (ValueId, ValueId)>) {
        let pairs: Vec<(ValueId, ValueId)> = pairs.into_iter().collect();
        let mut assignments = Vec::new();
        for (target, source) in &pairs {
            let Operand(mut name, of_type) = self.operand(*source);
            if pairs.iter().any(|(other, _)| other == source) {
                let kept = format!("next_{}", self.names[target]);
                self.line(format!("const {} {kept} = {name};", type_name(of_type)));
                name = kept;
            }
            assignments.push(format!("{} = {name};", self.names[target]));
        }
        assignments.into_iter().for_each(|line| self.line(line));
    }

    fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            match &node.kind {
                Kind::For(affine) => self.affine_loop(affine, !node.holds_loop()),
                Kind::If(branch) => self.branch(branch),
                Kind::Load { result, access } => {
                    let cell = self.cell(access);
                    self.define(*result, &cell);
                }
                Kind::Store { value, access } => {
                    let cell = self.cell(access);
                    self.line(format!("{cell} = {};", self.names[value]));
                }
                Kind::Index { result, extreme, exprs } => {
                    let value = self.extreme(*extreme, exprs);
                    self.define(*result, &value);
                }
                Kind::Operation(operation) => self.operation(operation),
            }
        }
    }

    fn partition(&mut self, array: ValueId) {
        let Some(banks) =
            self.design.function.values.banks.get(&array).filter(|_| self.target == Target::Vitis)
        else {
            return;
        };
        let name = &self.design.arrays[&array].name;
        let divided = banks.iter().zip(1..).filter(|(factor, _)| **factor > 1);
        self.lines.extend(divided.map(|(factor, at)| {
            format!("#pragma HLS array_partition variable={name} cyclic factor={factor} dim={at}")
        }));
    }

    fn label(&mut self) -> String {
        self.loops += 1;
        format!("loop{}:", self.loops)
    }

    fn affine_loop(&mut self, affine: &Loop, innermost: bool) {
        for carried in &affine.carried {
            self.variable(carried.argument, Some(carried.initial));
            self.names.insert(carried.result, self.names[&carried.argument].clone());
        }
        let (first, end) = (
            self.extreme(Extreme::Greatest, &affine.lower),
            self.extreme(Extreme::Least, &affine.upper),
        );
        let (label, counter) = (self.label(), format!("i{}", self.loops));
        self.names.insert(affine.counter, counter.clone());
        let of_type = index_type(self.design.ranges.is_narrow(affine.counter));
        let step = if affine.step == 1 {
            format!("{counter}++")
        } else {
            format!("{counter} += {}", affine.step)
        };
        self.scope(
            format!("{label} for ({of_type} {counter} = {first}; {counter} < {end}; {step}) {{"),
            |printer| {
                if printer.target == Target::Vitis {
                    let trips = printer
                        .design
                        .ranges
                        .trips(affine.counter, affine.step)
                        .filter(|_| affine.constant_range().is_none());
                    printer.lines.extend(
                        trips.map(|trips| format!("#pragma HLS loop_tripcount min=0 max={trips}")),
                    );
                    let interval = affine.directives.pipeline.unwrap_or(1);
                    printer
                        .lines
                        .extend(innermost.then(|| format!("#pragma HLS pipeline II={interval}")));
                }
                printer.nodes(&affine.body);
                printer
                    .assign(affine.carried.iter().map(|carried| (carried.argument, carried.next)));
            },
        );
    }

    fn branch(&mut self, branch: &Branch) {
        branch.merges.iter().for_each(|merge| self.variable(merge.result, None));
        let conditions: Vec<String> =
            branch.conditions.iter().map(|it| self.condition(it)).collect();
        self.scope(format!("if ({}) {{", conditions.join(" && ")), |printer| {
            printer.nodes(&branch.then);
            printer.assign(branch.merges.iter().map(|merge| (merge.result, merge.then)));
        });
        if !branch.otherwise.is_empty() || !branch.merges.is_empty() {
            self.lines.pop();
            self.scope("} else {".to_owned(), |printer| {
                printer.nodes(&branch.otherwise);
                printer.assign(branch.merges.iter().map(|merge| (merge.result, merge.otherwise)));
            });
        }
    }

    fn operation(&mut self, operation: &Operation) {
        match operation.opcode {
            Opcode::Continue | Opcode::Yield => {}
            Opcode::While => self.while_loop(operation),
            Opcode::Alloca => {
                let array = &self.design.arrays[&operation.results[0]];
                let large =
                    array.cells() * i64::from(storage_bits(&array.element) / 8) > STACK_BYTES;
                self.line(format!("{}{};", if large { "static " } else { "" }, declaration(array)));
                self.partition(operation.results[0]);
            }
            _ => {
                let operands: Vec<Operand> =
                    operation.operands.iter().map(|&it| self.operand(it)).collect();
                let to = &self.design.function.values[operation.results[0]];
                let value = numbers::operation(&operation.opcode, &operands, to, &mut self.helpers);
                self.define(operation.results[0], &value);
            }
        }
    }

    fn while_loop(&mut self, operation: &Operation) {
        let [test, body] = [0, 1].map(|at| &operation.regions[at][0]);
        let [passed, yielded] =
            [test, body].map(|it| it.nodes.last().map(Node::operands).unwrap_or_default());
        test.arguments
            .iter()
            .zip(&operation.operands)
            .for_each(|(&it, &initial)| self.variable(it, Some(initial)));
        for (&result, &argument) in operation.results.iter().zip(&body.arguments) {
            self.variable(result, None);
            self.names.insert(argument, self.names[&result].clone());
        }
        let label = self.label();
        self.scope(format!("{label} while (true) {{"), |printer| {
            printer.nodes(&test.nodes);
            printer
                .assign(operation.results.iter().copied().zip(passed[1..].iter().map(|it| **it)));
            printer.line(format!("if (!{}) break;", printer.names[passed[0]]));
            printer.nodes(&body.nodes);
            printer.assign(test.arguments.iter().copied().zip(yielded.into_iter().copied()));
        });
    }
}
