//! The options of the pass, each declared once. The plugin and the command line are both made from this table.

use std::{ops::RangeInclusive, path::PathBuf, str::FromStr};

use nestfuse_explore::Rewrites;
use nestfuse_program::{Assumption, Interface, MAX_RATE, Record};
use nestfuse_schedule::limits::{Limits, MAX_DEPTH, MAX_REGION_NESTS, MAX_STATEMENTS};
use nestfuse_target::{Device, Objective, Part, PartError, Setting, TargetName};
use strum::{Display, EnumString, VariantNames};
use thiserror::Error;

pub struct PassOption {
    pub name: &'static str,
    /// The kind of value, as help shows it.
    pub value: &'static str,
    pub help: &'static str,
    set: fn(&mut Options, Given) -> Result<(), OptionError>,
}

/// Each row has an option's name, its kind of value, the field that it sets, its parser and its help.
macro_rules! options {
    ($($name:literal $value:ident: $($field:ident).+ = $parse:expr, $help:literal;)*) => {
        pub const OPTIONS: &[PassOption] = &[$(PassOption {
            name: $name,
            value: stringify!($value),
            help: $help,
            set: |options, given| $parse(given).map(|value| options.$($field).+ = value.into()),
        }),*];
    };
}

options! {
    "objective" NAME: setting.objective = one_of::<Objective>,
        "What to minimise: latency (default) or points";
    "target" NAME: setting.target = one_of::<TargetName>,
        "What the loops are shaped for: vitis (default), bambu or cpu";
    "part" PART: device.part = part,
        "The FPGA: a part, a board, or a .json file that describes one (default xc7z020)";
    "clock" NS: device.clock = clock,
        "The clock period in ns (default 10)";
    "interface" NAME: interface = one_of::<Interface>,
        "The protocol of array ports: memory (default), axi or stream";
    "rate" N: rate = rate,
        "The cells in each beat of a stream, and so in each clock (default 1)";
    "search" NAME: search = one_of::<Search>,
        "policy (default), greedy, beam, anneal, random, exact, pluto, ols or none";
    "budget" N: budget = positive::<usize>,
        "Evaluations for each group of nests; more never gives slower tiles (the default depends on the search)";
    "seed" N: seed = whole::<u64>,
        "The seed of what the search draws at random (default 0)";
    "registers" N: registers = positive::<u32>,
        "For target=cpu, how many arrays a fused loop may walk (default 16)";
    "weights" FILE: weights = path,
        "Weights to use in place of the embedded ones";
    "calibration" FILE: calibration = path,
        "Coefficients for the estimate, from `nestfuse calibrate`";
    "alias-args" BOOL: alias_arguments = switch,
        "true: unmarked memref arguments may overlap, even ports; false: they never do (default: they may, unless known not to)";
    "fill" PERCENT: rewrites.caps.fill = percentage,
        "Spend up to this share of each resource of the part, whatever max-area says (default: off)";
    "reassociate" BOOL: reassociate = switch,
        "Float sums and products may be regrouped, which changes their last bits (default false)";
    "max-area" X: rewrites.max_area = multiple,
        "Unrolling and partitioning stop at this multiple of the input's estimated area (default 2)";
    "max-lut" N: rewrites.caps.max_lut = whole::<u32>,
        "The most LUTs that the design may be estimated to take";
    "max-dsp" N: rewrites.caps.max_dsp = whole::<u32>,
        "The most DSP blocks that the design may be estimated to take";
    "max-bram" N: rewrites.caps.max_bram = whole::<u32>,
        "The most 18-kbit block RAMs that the design may be estimated to take";
    "max-uram" N: rewrites.caps.max_uram = whole::<u32>,
        "The most 288-kbit ultra RAMs that the design may be estimated to take";
    "partition-args" BOOL: rewrites.partition_arguments = switch,
        "Partition arguments too, which changes the design's ports (default false)";
    "distribute" BOOL: rewrites.distribute = switch,
        "Split nests where that helps (default true)";
    "forward" BOOL: rewrites.forward = switch,
        "Keep values in registers: forwarding, hoisting and accumulators (default true)";
    "shrink" BOOL: rewrites.shrink = switch,
        "Contract temporaries, and let them share buffers (default true)";
    "windows" BOOL: rewrites.windows = switch,
        "Serve stencils from shifting registers and line buffers (default true)";
    "skew" BOOL: rewrites.skew = switch,
        "For target=vitis, run recurrences over grids and triangular nests as wavefronts (default true)";
    "narrow" BOOL: rewrites.narrow = switch,
        "Fold constant tables; for target=vitis, also multiply by shifts and narrow integers (default true)";
    "peel" BOOL: rewrites.peel = switch,
        "For target=bambu, peel borders (default true)";
    "flatten" BOOL: rewrites.flatten = switch,
        "For target=bambu, flatten nests that walk whole rows (default true)";
    "pipeline" BOOL: rewrites.pipeline = switch,
        "For target=vitis, write nestfuse.pipeline attributes (default true)";
    "partition" BOOL: rewrites.partition = switch,
        "For target=vitis, partition local arrays (default true)";
    "stage" BOOL: rewrites.stage = switch,
        "For target=vitis, run nests on the bus from local buffers (default true)";
    "unroll" BOOL: rewrites.unroll = switch,
        "Unroll innermost loops (default true)";
    "jam" BOOL: rewrites.jam = switch,
        "Unroll and jam the loops around them (default true)";
    "tasks" BOOL: rewrites.tasks = switch,
        "Run as tasks the nests for Vitis under fill, or the stages of a stream for Bambu (default true)";
    "max-growth" N: rewrites.max_growth = positive::<usize>,
        "How many times as long peeling, or unrolling, may make a nest (default 32)";
    "max-depth" N: limits.depth = up_to::<MAX_DEPTH>,
        "A nest with more loops is not modelled (default and most: 8)";
    "max-statements" N: limits.statements = up_to::<MAX_STATEMENTS>,
        "A nest with more statements is not modelled (default and most: 32)";
    "max-nests" N: limits.nests = up_to::<MAX_REGION_NESTS>,
        "A new region starts after so many nests (default and most: 64)";
    "max-body" N: limits.body = positive::<usize>,
        "A loop with more operations in its body is left alone (default 1000)";
    "max-operations" N: limits.operations = positive::<usize>,
        "A function with more operations is left alone (default 200000)";
    "max-isl-operations" N: limits.isl_operations = positive::<u64>,
        "What isl may spend on one step (default 3000000)";
    "schedule" FILE: schedule = path,
        "Keep the choices in this file, and search only for the rest";
    "save-schedule" FILE: save_schedule = path,
        "Store the whole design in this file";
    "verify" BOOL: verify = switch,
        "Compare each function with its rewrite, and fail if they differ (default false)";
    "statistics" BOOL: statistics = switch,
        "Print counts of what was done on standard error (default false)";
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Search {
    #[default]
    Policy,
    Greedy,
    Beam,
    Anneal,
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
    pub interface: Interface,
    pub rate: u32,
    pub search: Search,
    pub budget: Option<usize>,
    pub seed: u64,
    pub registers: u32,
    pub weights: Option<PathBuf>,
    pub calibration: Option<PathBuf>,
    /// `None` leaves it to the target, the interface and the calls in view.
    pub alias_arguments: Option<bool>,
    pub rewrites: Rewrites,
    pub reassociate: bool,
    pub limits: Limits,
    pub schedule: Option<PathBuf>,
    pub save_schedule: Option<PathBuf>,
    pub verify: bool,
    pub statistics: bool,
    /// The names and values that it was parsed from.
    pub given: Vec<(String, String)>,
}

#[derive(Debug, Error)]
pub enum OptionError {
    #[error("there is no option `{0}`; the options are {names}", names = OPTIONS.iter().map(|option| option.name).collect::<Vec<_>>().join(", "))]
    Unknown(String),
    #[error("`{value}` is not a valid value for `{name}`; expected {expected}")]
    Value { name: String, value: String, expected: String },
    #[error(transparent)]
    Part(#[from] PartError),
    #[error("cannot use the {what} in {}: {cause}", path.display())]
    File { what: &'static str, path: PathBuf, cause: String },
}

impl Search {
    /// For shifts and interchanges.
    pub fn default_budget(self) -> usize {
        match self {
            Self::Policy => 64,
            Self::Greedy | Self::Beam | Self::Anneal | Self::Random => 4096,
            Self::Exact => 50_000,
            Self::Pluto | Self::Ols | Self::None => 1,
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            setting: Setting::default(),
            device: Device::default(),
            interface: Interface::default(),
            rate: 1,
            search: Search::default(),
            budget: None,
            seed: 0,
            registers: 16,
            weights: None,
            calibration: None,
            alias_arguments: None,
            rewrites: Rewrites::default(),
            reassociate: false,
            limits: Limits::default(),
            schedule: None,
            save_schedule: None,
            verify: false,
            statistics: false,
            given: Vec::new(),
        }
    }
}

impl Options {
    /// Of two values for one option, the later holds.
    pub fn parse<'a>(
        given: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, OptionError> {
        let mut options = Self::default();
        for (name, value) in given {
            let option = OPTIONS.iter().find(|option| option.name == name);
            let option = option.ok_or_else(|| OptionError::Unknown(name.to_owned()))?;
            (option.set)(&mut options, Given { name, value })?;
            options.given.push((name.to_owned(), value.to_owned()));
        }
        // A bus has one port, however its array is cut.
        options.rewrites.partition_arguments &= options.interface == Interface::Memory;
        Ok(options)
    }

    /// The options that were given, and for the others what `record` says.
    pub fn following(&self, record: &Record) -> Result<Self, OptionError> {
        let recorded = record.iter().filter(|(name, _)| !self.is_given(name));
        let given = self.given.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Self::parse(recorded.map(|(&name, value)| (name, value.as_str())).chain(given))
    }

    pub fn is_given(&self, option: &str) -> bool {
        self.given.iter().any(|(name, _)| name == option)
    }

    /// What later commands need to know of a function that was optimised under these options.
    pub fn record(&self) -> Record {
        let mut record = Record::from([("target", self.setting.target.to_string())]);
        if self.setting.target.traits().is_hardware {
            record.insert("part", self.device.part.name.clone());
            record.insert("clock", self.device.clock.to_string());
            record.insert("interface", self.interface.to_string());
            record.extend((self.rate > 1).then(|| ("rate", self.rate.to_string())));
        }
        record
    }

    /// What is taken to hold of arguments that have no mark.
    pub fn assumption(&self) -> Assumption {
        match self.alias_arguments {
            Some(true) => Assumption::Overlapping,
            Some(false) => Assumption::Separate,
            None if self.setting.target == TargetName::Cpu => Assumption::Nothing,
            None if self.interface == Interface::Axi => Assumption::Bus,
            None => Assumption::Ports,
        }
    }
}

#[derive(Clone, Copy)]
struct Given<'a> {
    name: &'a str,
    value: &'a str,
}

impl Given<'_> {
    fn parse<T: FromStr>(
        self,
        expected: &str,
        is_valid: impl Fn(&T) -> bool,
    ) -> Result<T, OptionError> {
        self.value.parse().ok().filter(is_valid).ok_or_else(|| OptionError::Value {
            name: self.name.to_owned(),
            value: self.value.to_owned(),
            expected: expected.to_owned(),
        })
    }

    fn within(self, range: RangeInclusive<f64>, expected: &str) -> Result<f64, OptionError> {
        self.parse(expected, |number| range.contains(number))
    }
}

fn switch(given: Given) -> Result<bool, OptionError> {
    given.parse("true or false", |_| true)
}

fn one_of<Choice: FromStr + VariantNames>(given: Given) -> Result<Choice, OptionError> {
    given.parse(&format!("one of {}", Choice::VARIANTS.join(", ")), |_| true)
}

fn whole<Number: FromStr>(given: Given) -> Result<Number, OptionError> {
    given.parse("a whole number", |_| true)
}

fn positive<Number: FromStr + Default + PartialOrd>(given: Given) -> Result<Number, OptionError> {
    given.parse("a whole number above 0", |number| *number > Number::default())
}

fn up_to<const MOST: usize>(given: Given) -> Result<usize, OptionError> {
    given.parse(&format!("a whole number from 1 to {MOST}"), |number| (1..=MOST).contains(number))
}

fn rate(given: Given) -> Result<u32, OptionError> {
    given.parse(&format!("a whole number from 1 to {MAX_RATE}"), |rate| {
        (1..=MAX_RATE).contains(rate)
    })
}

fn percentage(given: Given) -> Result<u32, OptionError> {
    given.parse("a whole number from 1 to 100", |number| (1..=100).contains(number))
}

fn clock(given: Given) -> Result<f64, OptionError> {
    given.within(0.1..=1000.0, "a period from 0.1 to 1000 ns")
}

fn multiple(given: Given) -> Result<f64, OptionError> {
    given.within(1.0..=1000.0, "a number from 1 to 1000")
}

fn path(given: Given) -> Result<PathBuf, OptionError> {
    Ok(given.value.into())
}

fn part(Given { value, .. }: Given) -> Result<Part, OptionError> {
    if !value.to_ascii_lowercase().ends_with(".json") {
        return Ok(Part::named(value)?);
    }
    let unusable = |cause: String| OptionError::File { what: "part", path: value.into(), cause };
    let text = nestfuse_files::read_text(value).map_err(|cause| unusable(cause.to_string()))?;
    Part::parse(&text).map_err(|cause| unusable(cause.to_string()))
}
