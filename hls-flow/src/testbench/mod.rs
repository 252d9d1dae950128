//! A self-checking testbench, valid as C and as C++. Its expected values come from running the MLIR.

mod constants;
mod expected;
mod harness;
mod recipe;
mod search;
mod styles;
mod subject;
mod vectors;

pub use vectors::Vectors;

use std::{collections::BTreeMap, sync::Arc};

use nestfuse_program::{FloatFormat, Function, Module, Regrouping};

use crate::{
    Language,
    cpp::{braced, string_literal},
    design::{GivenSizes, HlsDesign, Signature, Unsupported},
};
use harness::{Harness, memory_name};
use recipe::{Format, Recipe};
use search::{Calls, Failure, choose_calls};
use subject::{Feed, Subject};

/// How far, in HLS simulation alone, a float that depends on a `math` library call may be off.
pub const TOLERANCE_ULPS: u32 = 64;

/// A sequence of calls of a function, against which any design of it can be checked.
pub struct Testbench {
    feeds: Vec<Feed>,
    calls: Calls,
}

impl Testbench {
    /// It passes a rewrite of `top` that was regrouped under `regrouping`.
    pub fn of(
        module: &Module,
        top: &Function,
        sizes: &GivenSizes,
        regrouping: Option<Regrouping>,
    ) -> Result<Self, Unsupported> {
        let design = HlsDesign::of(module, top, sizes)?;
        Self::running(module, top, &design, sizes, regrouping, &Vectors::default())
    }

    /// One that takes its ports from `design`, and its expected values from `top`, which may be another
    /// spelling of the same function. Its first calls are on `vectors`.
    pub fn running(
        module: &Module,
        top: &Function,
        design: &HlsDesign,
        sizes: &GivenSizes,
        regrouping: Option<Regrouping>,
        vectors: &Vectors,
    ) -> Result<Self, Unsupported> {
        let subject = Subject::of(module, top, sizes, design, regrouping)?;
        let shapes = design.arrays.values().flat_map(|array| &array.shape);
        let dimensions = shapes.map(|size| size.unsigned_abs()).chain([2]).collect();
        let approximate = design.library_calls().iter().any(|call| call.is_approximate());
        let given = vectors.calls(design, &subject.feeds)?;
        match choose_calls(&subject, &given, dimensions, approximate) {
            Ok(calls) => Ok(Self { feeds: subject.feeds, calls }),
            Err(Failure::Fault(fault)) => Err(Unsupported::at(
                module,
                fault.origin,
                format!("the testbench cannot run the input: {fault}"),
            )),
            Err(Failure::Unexpected(refusal)) => Err(refusal),
            Err(Failure::ChecksNothing) => Err(Unsupported::at(
                module,
                top.origin,
                "a testbench would check nothing: on all the data tried, the function changes no \
                 port, or gives only NaNs and undefined values",
            )),
        }
    }

    /// The testbench for `design`, which is of the same function or of a rewrite of it.
    pub fn source(&self, design: &HlsDesign, language: Language) -> String {
        let plain = Signature::plain(design);
        let signature = if language == Language::Cpp { &design.signature } else { &plain };
        let harness = Harness { design, signature, feeds: &self.feeds };
        let (head, support) =
            include_str!("support.h").split_once("// CONSTANTS\n").expect("the file has that line");
        let constants = [
            ("ULPS", TOLERANCE_ULPS as usize),
            ("PORTS", self.feeds.len()),
            ("ALL_CALLS", self.calls.recipes.len()),
            ("SIMULATED_CALLS", self.calls.simulated),
        ];
        let constants =
            constants.map(|(name, value)| format!("#define NF_{name} {value}\n")).concat();
        let paragraphs = [
            format!("{head}{constants}{support}{}", harness.prototype()),
            self.ports(&harness),
            self.tables(),
            main(&harness),
        ];
        paragraphs.join("\n\n")
    }

    /// Each port's memory, in the shape that the design gives it, and its description.
    fn ports(&self, harness: &Harness) -> String {
        let mut lines = harness.memories();
        let mut pools = BTreeMap::new();
        let mut rows = Vec::new();
        for Feed { array, is_scalar, layout, .. } in &self.feeds {
            let (name, format) = (memory_name(array), layout.format);
            pools.insert(format, &layout.pool);
            rows.push(format!(
                "{{\"{}\", {name}, {}, {}, {}, {}, {}, {is_scalar}, {}, {:#x}u}}",
                array.name,
                layout.cells,
                layout.side,
                format.bytes(),
                format.bits,
                format.is_float(),
                pool_name(format),
                format.float.map_or(0, FloatFormat::infinity)
            ));
        }
        for (format, pool) in pools {
            lines.push(format!("static const uint64_t {}[] = {};", pool_name(format), words(pool)));
        }
        lines.push(format!("static const nf_port nf_ports[] = {};", braced(rows.into_iter(), 1)));
        lines.join("\n")
    }

    fn tables(&self) -> String {
        let Calls { recipes, expected, .. } = &self.calls;
        let mut given = GivenData::default();
        let row = |recipe: &Recipe| recipe_row(recipe, &given.name(recipe));
        let recipes: Vec<String> = recipes.iter().flatten().map(row).collect();
        let runs = expected.runs.iter().map(|(check, cells)| format!("{{NF_{check}, {cells}}}"));
        format!(
            "{}static const nf_recipe nf_recipes[] = {};\n\nstatic const nf_run nf_runs[] = {};\n\n\
             static const uint64_t nf_words[] = {};",
            given.definitions,
            braced(recipes.into_iter(), 1),
            braced(runs, 6),
            words(&expected.words)
        )
    }
}

fn main(harness: &Harness) -> String {
    let sizes: String = harness.sizes().iter().map(|line| format!("  {line}\n")).collect();
    format!(
        "int main(void) {{\n  nf_progress nf_now = {{0, 0, nf_runs, nf_words}};\n{sizes}  \
         for (; nf_now.call < NF_CALLS && !nf_now.failures; nf_now.call++) {{\n    \
         nf_fill_all(nf_ports, nf_recipes + nf_now.call * NF_PORTS);\n    {}\n    \
         nf_check_all(nf_ports, &nf_now);\n  }}\n  return nf_verdict(&nf_now);\n}}\n",
        harness.call().join("\n    ")
    )
}

/// The user's data, each written once however many calls take it. A compiler reads a string far faster
/// than a list of numbers.
#[derive(Default)]
struct GivenData {
    numbers: BTreeMap<*const u8, usize>,
    definitions: String,
}

impl GivenData {
    fn name(&mut self, recipe: &Recipe) -> String {
        let Some(bytes) = &recipe.given else { return "0".to_owned() };
        let count = self.numbers.len();
        let number = *self.numbers.entry(Arc::as_ptr(bytes).cast()).or_insert(count);
        if number == count {
            let lines: Vec<String> = bytes.chunks(32).map(string_literal).collect();
            self.definitions +=
                &format!("static const char nf_given_{number}[] =\n  {};\n\n", lines.join("\n  "));
        }
        format!("nf_given_{number}")
    }
}

fn pool_name(format: Format) -> String {
    let kind = match format.float {
        None => "i",
        Some(FloatFormat::BF16) => "bf",
        Some(_) => "f",
    };
    format!("nf_pool_{kind}{}", format.bits)
}

fn words(words: &[u64]) -> String {
    braced(words.iter().map(|word| format!("{word:#x}u")), 8)
}

fn recipe_row(recipe: &Recipe, given: &str) -> String {
    let Recipe { seed, least, span, shifts, signs, held, pooled, choices, diagonal, .. } = recipe;
    format!(
        "{{{seed:#x}u, {least:#x}u, {span:#x}u, {diagonal:#x}u, {shifts}, {signs}, {held}, {pooled}, {}, {}, {given}}}",
        choices.start,
        choices.len()
    )
}
