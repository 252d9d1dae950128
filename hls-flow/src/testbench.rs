//! A self-checking testbench, valid as C and as C++. Its expected values come from running the MLIR.

use nestfuse_program::{Function, Literal, Module, Type};
use nestfuse_verify::{Argument, DataSet, Number, Outcome, Problem, Quality, Stream, run};

use crate::{
    cpp::{
        braced, declaration,
        numbers::{literal, storage_bits},
        prototype,
    },
    design::{Array, Design, GivenSizes, Passed, Port, Role, Unsupported},
};

/// How far, in HLS simulation alone, a float that depends on a `math` library call may be off.
pub const TOLERANCE_ULPS: u32 = 64;
/// Inputs beyond this are too large to run and to write down.
const MAX_CELLS: i64 = 1 << 26;

/// One run of a function, against which any design of it can be checked.
pub struct Testbench {
    data: DataSet,
    inputs: Vec<Argument>,
    outcome: Outcome,
}

impl Testbench {
    pub fn of(module: &Module, top: &Function, sizes: &GivenSizes) -> Result<Self, Unsupported> {
        let passed = sizes.passed(module, top)?;
        let cells = |it: &Passed| {
            if let Passed::Array { shape, .. } = it {
                shape.iter().map(|&it| it as f64).product()
            } else {
                0.0
            }
        };
        if passed.iter().map(cells).sum::<f64>() > MAX_CELLS as f64 {
            return Err(Unsupported::at(
                module,
                top.origin,
                "its arguments are too large for a testbench",
            ));
        }
        let attempt = |data: DataSet| {
            let input = |(position, passed): (usize, &Passed)| match passed {
                Passed::Size(size) => Argument::Scalar(Number::exact(*size)),
                Passed::Scalar(of_type) => {
                    Stream::new(seed(position)).argument(of_type, None, data)
                }
                Passed::Array { element, shape } => {
                    Stream::new(seed(position)).argument(element, Some(shape.clone()), data)
                }
            };
            let inputs: Vec<Argument> = passed.iter().enumerate().map(input).collect();
            run(module, top, inputs.clone()).map(|outcome| Self { data, inputs, outcome })
        };
        (attempt(DataSet::Signed).or_else(|fault| {
            if fault.problem == Problem::TooLong { Err(fault) } else { attempt(DataSet::Positive) }
        }))
        .map_err(|fault| {
            Unsupported::at(
                module,
                fault.origin,
                format!("the testbench cannot run the input: {fault}"),
            )
        })
    }

    /// The testbench for `design`, which is of the same function or of a rewrite of it.
    pub fn source(&self, design: &Design) -> String {
        let ((least_float, width), (least_integer, count)) =
            (self.data.floats(), self.data.integers());
        let constants = [
            ("ULPS", TOLERANCE_ULPS.to_string()),
            ("MULTIPLIER", format!("{}u", Stream::MULTIPLIER)),
            ("INCREMENT", format!("{}u", Stream::INCREMENT)),
            ("DRAW_BITS", Stream::DRAW_BITS.to_string()),
            ("FLOAT(unit)", format!("({least_float:?} + {width:?} * (unit))")),
            ("INTEGER(draw)", format!("({least_integer} + (int64_t)((draw) % {count}))")),
        ];
        let constants: String =
            constants.iter().map(|(name, value)| format!("#define NF_{name} {value}\n")).collect();
        let (mut data, mut before, mut arguments, mut after) =
            (String::new(), String::new(), Vec::new(), String::new());
        for (index, port) in design.ports().iter().enumerate() {
            let Some(array) = port.array else {
                arguments.push(self.scalar(port));
                continue;
            };
            let (name, bytes) = (format!("nf_{}", port.name), storage_bits(port.element) / 8);
            let (initial, expected, seed) = self.contents(port);
            data += &format!(
                "static {};\n",
                declaration(&Array { name: name.clone(), ..array.clone() })
            );
            data += &expectations(&name, initial, expected, port.element);
            let (bits, float) =
                (port.element.bits().unwrap_or(64), u8::from(port.element.is_float()));
            let cells = array.cells();
            data += &format!(
                "static const nf_port {name}_port = {{\"{}\", {name}, {cells}, {bytes}, {bits}, {float}, {seed}u}};\n\n",
                port.name
            );
            before += &format!("  nf_fill(&{name}_port, {index});\n");
            after += &format!("  wrong += nf_check(&{name}_port, {name}_runs, {name}_cells);\n");
            arguments.push(name);
        }
        let (head, support) = include_str!("testbench.h")
            .split_once("// CONSTANTS\n")
            .expect("the file has that line");
        let call = format!("  {}({});\n", design.name(), arguments.join(", "));
        format!(
            "{head}{constants}{support}\nNF_EXTERN {};\n\n{data}int main(void) {{\n  long wrong = 0;\n{before}{call}{after}  return nf_verdict(wrong);\n}}\n",
            prototype(design)
        )
    }

    fn scalar(&self, port: &Port) -> String {
        let bits = self.contents(port).0[0].bits;
        let value = match port.element {
            Type::F32 => Literal::F32(bits as u32),
            Type::F64 => Literal::F64(bits as u64),
            _ => Literal::Integer(bits),
        };
        literal(value, port.element)
    }

    /// A port's cells before and after the call, and the seed that fills it.
    fn contents(&self, port: &Port) -> (&[Number], &[Number], u32) {
        match port.role {
            Role::Argument(at) => {
                (self.inputs[at].cells(), self.outcome.arguments[at].cells(), seed(at))
            }
            Role::Result(at) => (&[], self.outcome.results[at].cells(), 0),
            Role::Local | Role::Global { .. } => unreachable!("a port is an argument or a result"),
        }
    }
}

fn seed(position: usize) -> u32 {
    (position as u32 + 1).wrapping_mul(0x9e37_79b9)
}

/// Runs of cells that are checked alike, and the bits of those that the call changes.
fn expectations(name: &str, initial: &[Number], expected: &[Number], element: &Type) -> String {
    let kind = |(at, cell): (usize, &Number)| match cell.quality {
        _ if initial.get(at) == Some(cell) => "NF_KEPT",
        Quality::Undefined => "NF_ANY",
        Quality::Approximate if element.is_float() => "NF_CLOSE",
        Quality::Approximate | Quality::Exact => "NF_EXACT",
    };
    let kinds: Vec<&str> = expected.iter().enumerate().map(kind).collect();
    let runs = kinds
        .chunk_by(|one, other| one == other)
        .map(|run| format!("{{{}, {}}}", run[0], run.len()));
    let mask =
        if *element == Type::Integer(1) { 1 } else { u64::MAX >> (64 - storage_bits(element)) };
    let listed =
        expected.iter().zip(&kinds).filter(|(_, kind)| matches!(**kind, "NF_CLOSE" | "NF_EXACT"));
    let cells = listed.map(|(cell, _)| format!("{:#x}u", cell.bits as u64 & mask));
    let [runs, cells] = [
        runs.chain(["{NF_ANY, 0}".to_owned()]).collect::<Vec<_>>(),
        cells.chain(["0".to_owned()]).collect(),
    ]
    .map(|it| braced(&it));
    format!(
        "static const nf_run {name}_runs[] = {runs};\nstatic const uint64_t {name}_cells[] = {cells};\n"
    )
}
