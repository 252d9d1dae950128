//! Random programs like real ones, at real sizes, each with a part and a budget.
//!
//! A family's layers are composed at random, and each derives its loops from the shapes of its
//! arrays, so every access is in bounds. Programs are drawn until one is of a likely size.

mod convolution;
mod dense;
mod draft;
mod expression;
mod kernel;
mod pointwise;
mod signals;
mod triangles;
mod vectors;

use std::{ops::RangeInclusive, path::Path};

use anyhow::{Context, Result};
use nestfuse_driver::Options;
use nestfuse_mlir::Source;
use nestfuse_program::Function;
use nestfuse_target::Part;
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use crate::run::{self, generator};
use draft::{Draft, log_uniform, weighted};
use expression::Element;
use kernel::Kernel;

/// About as many multiply-adds.
const STEPS: RangeInclusive<i64> = 10_000..=200_000_000;
/// A smaller program is kept less often.
const USUAL_STEPS: f64 = 1e7;
const MOST_NESTS: usize = 18;
const MOST_TABLE_CELLS: i64 = 40_000;
/// Two thirds of the 18 kbit of a block RAM: banks leave the rest unused.
const BITS_IN_BLOCK: i64 = 12 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Family {
    MatrixChain,
    Perceptron,
    MatrixVector,
    Convolution,
    Attention,
    Stencil,
    Solver,
    Filter,
}

/// In percent.
const FAMILIES: [(Family, u32); 8] = [
    (Family::MatrixChain, 17),
    (Family::Perceptron, 13),
    (Family::MatrixVector, 15),
    (Family::Convolution, 25),
    (Family::Attention, 12),
    (Family::Stencil, 7),
    (Family::Solver, 6),
    (Family::Filter, 5),
];

pub struct Workload {
    pub family: Family,
    pub stream: u64,
    /// MLIR with one function, and its tables.
    pub text: String,
    /// As a pipeline spells them.
    pub options: String,
}

impl Workload {
    /// Also the function's.
    pub fn name(&self) -> String {
        format!("{}{}", self.family, self.stream)
    }

    pub fn parse(&self) -> Result<(Function, Options)> {
        let mut module = Source::text(&self.name(), &self.text).load(None)?;
        let given = self.options.split(' ').filter_map(|option| option.split_once('='));
        Ok((module.functions.pop().context("no function")?, Options::parse(given)?))
    }

    /// Only what parses is written.
    pub fn write(&self, directory: &Path) -> Result<()> {
        self.parse()?;
        let text = format!("// {}\n{}", self.options, self.text);
        run::write(&directory.join(self.name()).with_extension("mlir"), text.as_bytes())
    }
}

pub fn workload(seed: u64, stream: u64) -> Workload {
    let mut random = generator(seed, stream);
    let family = weighted(&mut random, &FAMILIES);
    let element = weighted(&mut random, family.elements());
    let name = weighted(&mut random, &[("xc7z020", 35), ("xczu9eg", 20), ("xcu280", 45)]);
    let part = Part::named(name).expect("it is in the table");
    let options = options(&mut random, &part);
    let excess = if random.random_bool(0.08) { 3 } else { 1 };
    let room = part.capacity.bram as i64 * BITS_IN_BLOCK * excess;
    let kernel = loop {
        let kernel = family.draw(&mut random, element);
        if STEPS.contains(&kernel.steps)
            && kernel.nests <= MOST_NESTS
            && kernel.table_cells() <= MOST_TABLE_CELLS
            && kernel.local_bits() <= room
            && random.random_bool((kernel.steps as f64 / USUAL_STEPS).powf(0.25).min(1.0))
        {
            break kernel;
        }
    };
    let text = kernel.finish(&format!("{family}{stream}"), &mut random);
    Workload { family, stream, text, options }
}

fn options(random: &mut ChaCha8Rng, part: &Part) -> String {
    let clock = match part.name.as_str() {
        "xc7z020" => weighted(random, &[(10.0, 80), (5.0, 20)]),
        _ => weighted(random, &[(10.0, 15), (5.0, 25), (3.33, 60)]),
    };
    let fill = if random.random_bool(0.4) { 100 } else { 5 * random.random_range(10..20) };
    let mut options = format!("part={} clock={clock} fill={fill}", part.name);
    if random.random_bool(0.55) {
        options += &format!(" max-dsp={:.0}", log_uniform(random, 60.0, part.capacity.dsp as f64));
    }
    for (name, share) in [("partition-args", 0.75), ("reassociate", 0.5)] {
        if random.random_bool(share) {
            options += &format!(" {name}=true");
        }
    }
    options
}

impl Family {
    fn elements(self) -> &'static [(Element, u32)] {
        use Element::{F32, F64, I8, I16, I32};
        match self {
            Self::Attention => &[(F32, 97), (F64, 3)],
            Self::Solver => &[(F32, 75), (F64, 25)],
            Self::Convolution => &[(F32, 68), (I8, 32)],
            Self::Stencil | Self::Filter => &[(F32, 55), (F64, 5), (I16, 25), (I32, 15)],
            _ => &[(F32, 78), (F64, 5), (I8, 8), (I16, 5), (I32, 4)],
        }
    }

    fn draw(self, random: &mut ChaCha8Rng, element: Element) -> Kernel {
        let mut draft = Draft::new(random, element);
        match self {
            Self::MatrixChain => draft.matrix_chain(),
            Self::Perceptron => draft.perceptron(),
            Self::MatrixVector => draft.matrix_vector(),
            Self::Convolution => draft.convolutional_network(),
            Self::Attention => draft.attention(),
            Self::Stencil if draft.chance(0.35) => draft.time_stepping(),
            Self::Stencil => draft.stencil_pipeline(),
            Self::Solver => draft.solver(),
            Self::Filter => draft.filters(),
        }
        draft.kernel
    }
}
