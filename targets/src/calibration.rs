//! The coefficients that turn a model's counts into figures, and the file that holds them.

use std::collections::BTreeMap;

use nestfuse_files::{FormatError, parse_versioned};
use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray};
use thiserror::Error;

use crate::{Accuracy, TargetName};

const VERSION: u64 = 2;

/// What a model counts. The first few are counted as the code runs, the rest in its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, EnumCount, VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    /// The initiation interval of each iteration of a pipelined loop.
    Initiations,
    /// The cycles that a pipeline takes to drain, each time that it is started.
    Drain,
    /// The cycles of code that is not pipelined.
    States,
    /// How often a loop is started.
    Entries,
    /// How often a loop that is not pipelined goes round, or a condition is tested.
    Jumps,
    /// How often a loop is started that first loads a value to keep in a register.
    Hoists,
    /// Always 1.
    Design,
    Loops,
    /// The states of the controller, or the stages of the pipelines.
    Stages,
    Accesses,
    Adders,
    Multipliers,
    Dividers,
    /// Float operations, however many of them share a unit.
    FloatOperations,
    /// Float units. One for `f64` counts twice.
    FloatAdders,
    FloatMultipliers,
    FloatDividers,
    FloatComparators,
    LibraryUnits,
    LocalArrays,
    /// The `iter_args` of all loops.
    Registers,
    /// Selects and bitwise operations.
    Gates,
    /// The adders that compute addresses.
    AddressAdders,
    /// The first term that version 1 lacks. What Vitis's float units, multipliers and dividers take.
    UnitLuts,
    UnitFfs,
    UnitDsps,
    /// Those of integer adders, comparators and selects, by their widths.
    LogicLuts,
    /// What memories of LUTs, registers, FIFOs and bus adapters take.
    MemoryLuts,
    MemoryFfs,
    Pipelines,
    /// The inputs of the multiplexers by which the operations of one body take turns on units.
    UnitInputs,
    /// The same for the ports of banks, and for registers that a loop renews.
    PortInputs,
    /// The banks among which accesses choose as they run.
    BankInputs,
    /// The float units, and the banks, that a body takes over from an earlier one.
    SharedUnits,
    SharedBanks,
    /// Of the results that are held in flip-flops.
    ResultBits,
    /// Those in which values wait for a later stage.
    ShiftRegisters,
}

impl Term {
    /// Whether it is counted in LUTs or flip-flops already, so that its weight should stay near 1.
    pub fn is_priced(self) -> bool {
        use Term::{LogicLuts, MemoryFfs, MemoryLuts, UnitFfs, UnitLuts};
        matches!(self, UnitLuts | UnitFfs | LogicLuts | MemoryLuts | MemoryFfs)
    }

    /// The terms of version 1 that count the same hardware more coarsely.
    fn refines(self) -> &'static [Self] {
        use Term::{Dividers, FloatAdders, FloatMultipliers, FloatOperations, Multipliers};
        match self {
            Self::UnitLuts | Self::UnitFfs => {
                &[FloatAdders, FloatMultipliers, Multipliers, Dividers]
            }
            Self::LogicLuts => &[Self::Adders],
            Self::Pipelines => &[Self::Loops],
            Self::UnitInputs | Self::SharedUnits | Self::ResultBits => &[FloatOperations],
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, strum::Display, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Figure {
    Cycles,
    Lut,
    Ff,
    Area,
    Dsp,
    Bram,
}

impl Figure {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Whether coefficients give it. A model counts the others outright.
    pub fn is_weighed(self) -> bool {
        !matches!(self, Self::Dsp | Self::Bram)
    }

    /// As a report's heading has it.
    pub fn label(self) -> String {
        match self {
            Self::Cycles | Self::Area => self.to_string(),
            _ => self.to_string().to_uppercase(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<Term, f64>", into = "BTreeMap<Term, f64>")]
pub struct Terms([f64; Term::COUNT]);

impl Terms {
    pub fn weighed(&self, weights: &BTreeMap<Term, f64>) -> f64 {
        weights.iter().map(|(&term, weight)| weight * self[term]).sum()
    }
}

impl Default for Terms {
    fn default() -> Self {
        Self([0.0; Term::COUNT])
    }
}

impl From<BTreeMap<Term, f64>> for Terms {
    fn from(counts: BTreeMap<Term, f64>) -> Self {
        let mut terms = Self::default();
        counts.into_iter().for_each(|(term, count)| terms[term] = count);
        terms
    }
}

impl From<Terms> for BTreeMap<Term, f64> {
    fn from(terms: Terms) -> Self {
        Term::VARIANTS.iter().copied().zip(terms.0).filter(|&(_, count)| count != 0.0).collect()
    }
}

impl std::ops::Index<Term> for Terms {
    type Output = f64;

    fn index(&self, term: Term) -> &f64 {
        &self.0[term as usize]
    }
}

impl std::ops::IndexMut<Term> for Terms {
    fn index_mut(&mut self, term: Term) -> &mut f64 {
        &mut self.0[term as usize]
    }
}

impl std::ops::AddAssign<&Self> for Terms {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, count)| *own += count);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    pub version: u64,
    pub target: TargetName,
    /// The part and the clock period, in ns, of the runs that it was fitted to.
    pub part: String,
    pub clock: f64,
    /// A figure is the sum of its terms' counts times these. An absent term weighs nothing.
    pub coefficients: BTreeMap<Figure, BTreeMap<Term, f64>>,
    /// Its errors on those runs, each under a fit to the other kernels. Version 1 has none.
    #[serde(default)]
    pub accuracy: Vec<Accuracy>,
}

#[derive(Debug, Error)]
pub enum CalibrationError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("it is for `cpu`, which has no calibration")]
    Processor,
    #[error("it has no coefficients for `cycles`")]
    NoCycles,
    #[error("it would make `{0}` the same for every design: no term that varies has a weight")]
    Constant(Figure),
    #[error("a coefficient of `{0}` is negative")]
    Negative(Figure),
    #[error("`{0}` is counted outright, and takes no coefficients")]
    Counted(Figure),
}

impl Calibration {
    /// The calibration that comes with an HLS target.
    pub fn shipped(target: TargetName) -> Self {
        serde_json::from_str(Self::shipped_text(target))
            .expect("a test reads the shipped calibrations")
    }

    fn shipped_text(target: TargetName) -> &'static str {
        match target {
            TargetName::Bambu => include_str!("../calibrations/bambu.json"),
            TargetName::Vitis | TargetName::Cpu => include_str!("../calibrations/vitis.json"),
        }
    }

    pub fn parse(text: &str) -> Result<Self, CalibrationError> {
        let calibration: Self = parse_versioned(text, VERSION)?;
        let mut figures = calibration.coefficients.iter();
        if let Some((figure, _)) =
            figures.find(|(_, terms)| terms.values().any(|&weight| weight < 0.0))
        {
            Err(CalibrationError::Negative(*figure))
        } else if let Some(&figure) = calibration.coefficients.keys().find(|own| !own.is_weighed())
        {
            Err(CalibrationError::Counted(figure))
        } else if calibration.target == TargetName::Cpu {
            Err(CalibrationError::Processor)
        } else if !calibration.coefficients.contains_key(&Figure::Cycles) {
            Err(CalibrationError::NoCycles)
        } else if let Some(figure) = calibration.constant_figure() {
            Err(CalibrationError::Constant(figure))
        } else {
            Ok(calibration.upgraded())
        }
    }

    /// Version 1 keeps its weights. A later term takes the shipped weight, unless that would count twice what the
    /// file already weighs.
    fn upgraded(mut self) -> Self {
        if self.version == VERSION {
            return self;
        }
        for (figure, shipped) in Self::shipped(self.target).coefficients {
            let Some(own) = self.coefficients.get_mut(&figure) else { continue };
            for (&term, &weight) in shipped.range(Term::UnitLuts..) {
                if !term.refines().iter().any(|coarse| own.contains_key(coarse)) {
                    own.entry(term).or_insert(weight);
                }
            }
        }
        Self { version: VERSION, ..self }
    }

    fn constant_figure(&self) -> Option<Figure> {
        let varies = |(&term, &weight): (&Term, &f64)| term != Term::Design && weight > 0.0;
        let mut figures = self.coefficients.iter();
        figures.find(|(_, terms)| !terms.iter().any(varies)).map(|(&figure, _)| figure)
    }

    /// `None` for a figure that the target's tool does not give.
    pub fn figure(&self, figure: Figure, terms: &Terms) -> Option<f64> {
        Some(terms.weighed(self.coefficients.get(&figure)?))
    }

    pub fn cycles(&self, terms: &Terms) -> f64 {
        self.figure(Figure::Cycles, terms).unwrap_or(0.0)
    }
}
