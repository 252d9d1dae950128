//! The options of the pass. The plugin and the command line are both made from this table.

use std::{
    num::NonZero,
    path::{Path, PathBuf},
    str::FromStr,
};

use nestfuse_hardware::Device;
use nestfuse_schedule::cost::Setting;
use strum::{Display, EnumString, VariantNames};
use thiserror::Error;

pub struct OptionHelp {
    pub name: &'static str,
    pub value: &'static str,
    pub help: &'static str,
}

const fn option(name: &'static str, value: &'static str, help: &'static str) -> OptionHelp {
    OptionHelp { name, value, help }
}

pub const OPTIONS: &[OptionHelp] = &[
    option("objective", "NAME", "What to minimise: latency (default) or points"),
    option("target", "NAME", "What the loops are shaped for: vitis (default), bambu or cpu"),
    option("part", "PART", "The FPGA (default xc7z020)"),
    option("clock", "NS", "The clock period in ns (default 10)"),
    option("search", "NAME", "policy (default), greedy, random, exact, pluto, ols or none"),
    option(
        "budget",
        "N",
        "Schedules evaluated for each group of nests (the default depends on the search)",
    ),
    option("seed", "N", "The seed of search=random (default 0)"),
    option("registers", "N", "For target=cpu, how many arrays a fused loop may walk (default 16)"),
    option("weights", "FILE", "Weights to use in place of the embedded ones"),
    option("calibration", "FILE", "Coefficients for the estimate, from `nestfuse calibrate`"),
    option("alias-args", "BOOL", "Assume that any memref arguments may overlap (default false)"),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Search {
    #[default]
    Policy,
    Greedy,
    Random,
    Exact,
    Pluto,
    Ols,
    None,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub setting: Setting,
    pub device: Device,
    pub search: Search,
    pub budget: Option<NonZero<usize>>,
    pub seed: u64,
    pub registers: u32,
    pub weights: Option<PathBuf>,
    pub calibration: Option<PathBuf>,
    pub alias_arguments: bool,
}

#[derive(Debug, Error)]
pub enum OptionError {
    #[error("there is no option `{0}`; the options are {names}", names = OPTIONS.iter().map(|it| it.name).collect::<Vec<_>>().join(", "))]
    Unknown(String),
    #[error("`{value}` is not a valid value for `{name}`; expected {expected}")]
    Value { name: String, value: String, expected: String },
    #[error("cannot use the {what} in {}: {cause}", path.display())]
    File { what: &'static str, path: PathBuf, cause: String },
}

impl OptionError {
    pub(crate) fn file(what: &'static str, path: &Path, cause: impl ToString) -> Self {
        Self::File { what, path: path.to_owned(), cause: cause.to_string() }
    }
}

impl Search {
    pub fn default_budget(self) -> usize {
        match self {
            Self::Policy => 32,
            Self::Greedy | Self::Random => 4096,
            Self::Exact => 50_000,
            Self::Pluto | Self::Ols | Self::None => 1,
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        let (setting, device, search, budget, seed, weights, calibration, alias_arguments) =
            Default::default();
        Self {
            setting,
            device,
            search,
            budget,
            seed,
            registers: 16,
            weights,
            calibration,
            alias_arguments,
        }
    }
}

fn one_of<Choice: FromStr + VariantNames>(value: &str) -> Result<Choice, String> {
    value.parse().map_err(|_| format!("one of {}", Choice::VARIANTS.join(", ")))
}

fn parsed<T: FromStr>(
    value: &str,
    expected: &str,
    valid: impl Fn(&T) -> bool,
) -> Result<T, String> {
    value.parse().ok().filter(valid).ok_or_else(|| expected.to_owned())
}

impl Options {
    pub fn parse<'a>(
        given: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, OptionError> {
        let mut options = Self::default();
        for (name, value) in given {
            match options.set(name, value) {
                Ok(true) => {}
                Ok(false) => return Err(OptionError::Unknown(name.to_owned())),
                Err(expected) => {
                    return Err(OptionError::Value {
                        name: name.to_owned(),
                        value: value.to_owned(),
                        expected,
                    });
                }
            }
        }
        Ok(options)
    }

    /// Whether there is such an option, or else what its value should have been.
    fn set(&mut self, name: &str, value: &str) -> Result<bool, String> {
        let is_part = |part: &String| {
            !part.is_empty()
                && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_,".contains(it))
        };
        match name {
            "objective" => self.setting.objective = one_of(value)?,
            "target" => self.setting.target = one_of(value)?,
            "part" => {
                self.device.part = parsed(value, "a part name such as xc7z020clg484-1", is_part)?
            }
            "clock" => {
                self.device.clock =
                    parsed(value, "a period from 0.1 to 1000 ns", |it| (0.1..=1000.0).contains(it))?
            }
            "search" => self.search = one_of(value)?,
            "budget" => self.budget = Some(parsed(value, "a whole number above 0", |_| true)?),
            "seed" => self.seed = parsed(value, "a whole number", |_| true)?,
            "registers" => self.registers = parsed(value, "a whole number above 0", |&it| it > 0)?,
            "weights" => self.weights = Some(value.into()),
            "calibration" => self.calibration = Some(value.into()),
            "alias-args" => self.alias_arguments = parsed(value, "true or false", |_| true)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
