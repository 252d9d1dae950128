//! The FPGA that a design is for: one of the tables in `parts/`, or one that a user describes.
//!
//! No part is guessed. A name is a board, or a device of the table followed by nothing or by a
//! well-formed package and speed grade, and anything else is refused.

use std::sync::LazyLock;

use nestfuse_files::{FormatError, parse_versioned};
use regex_lite::Regex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use thiserror::Error;

use crate::Resources;

const VERSION: u64 = 1;
const SUGGESTIONS: usize = 3;
/// The least normalised edit similarity at which a name is suggested.
const LIKENESS: f64 = 0.5;

static DEVICES: LazyLock<Vec<DeviceRow>> =
    LazyLock::new(|| read_table(include_str!("../parts/devices.tsv")));
static BOARDS: LazyLock<Vec<BoardRow>> =
    LazyLock::new(|| read_table(include_str!("../parts/boards.tsv")));

/// What may follow a device, in lower case. First Vivado's order: `clg484-1`, `icsg324-1l`,
/// `-ffvb1156-2-e`. Then that of Bambu and of the data sheets: `,-1,clg484,vvd`, `-2ffvb1156e`.
static SUFFIXES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r"^(?<variant>[il])?-?(?<package>[a-z]{3,4}\d{3,4})(-(?<speed>\d[a-z]{0,3})(-(?<grade>[a-z])(?<power>-[a-z])?)?)?$",
        r"^,?-(?<speed>\d(?:lv|l|mp)?),?((?<package>[a-z]{3,4}\d{3,4})(?<grade>[ceiq])?([-,](?<flow>vvd|yosys-vvd))?)?$",
    ]
    .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
});

/// A part and the clock that it runs at.
#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub part: Part,
    /// The clock period in ns.
    pub clock: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// As the user wrote it.
    pub name: String,
    pub family: Family,
    pub capacity: Capacity,
    /// What `set_part` is given.
    pub vitis: String,
    /// What `--device-name` is given.
    pub bambu: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[derive(Serialize, Deserialize, strum::Display)]
pub enum Family {
    #[serde(rename = "7-series")]
    #[strum(to_string = "7-series")]
    Series7,
    #[serde(rename = "ultrascale")]
    UltraScale,
    #[serde(rename = "ultrascale+")]
    #[strum(to_string = "UltraScale+")]
    UltraScalePlus,
    #[serde(rename = "versal")]
    Versal,
}

impl Family {
    /// The width to which bursts are widened: that of the fast ports of a Zynq of this family.
    pub fn bus_bits(self) -> u32 {
        if self == Self::Series7 { 64 } else { 128 }
    }
}

/// How much of each resource a part has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Capacity {
    pub lut: u64,
    pub ff: u64,
    pub dsp: u64,
    /// 18-kbit blocks.
    pub bram: u64,
    #[serde(default)]
    pub uram: u64,
}

#[derive(Debug, Error)]
pub enum PartError {
    #[error(
        "there is no part or board `{name}`; try {}, or describe it in a .json file",
        suggestions.join(", ")
    )]
    Unknown { name: String, suggestions: Vec<String> },
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("`{0}` is not a part's name, which has only letters, digits and `-_,`")]
    Name(String),
    #[error("a part needs LUTs and flip-flops")]
    Empty,
}

#[derive(Deserialize)]
struct DeviceRow {
    device: String,
    family: Family,
    lut: u64,
    ff: u64,
    dsp: u64,
    bram: u64,
    uram: u64,
    part: String,
    bambu: String,
}

#[derive(Deserialize)]
struct BoardRow {
    board: String,
    part: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PartFile {
    #[serde(rename = "version")]
    _version: u64,
    name: String,
    family: Family,
    capacity: Capacity,
    bambu: Option<String>,
}

/// The fields of a part's name after its device. One that is not given is empty.
#[derive(Default)]
struct Suffix {
    /// Marks the low-power dies of the 7 series.
    variant: String,
    package: String,
    speed: String,
    grade: String,
    power: String,
    /// Bambu's name for a synthesis flow.
    flow: String,
}

pub(crate) fn read_table<Row: DeserializeOwned>(text: &str) -> Vec<Row> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(b'\t').comment(Some(b'#')).from_reader(text.as_bytes());
    reader.deserialize().collect::<Result<_, _>>().expect("a test reads the shipped tables")
}

impl Default for Device {
    fn default() -> Self {
        Self { part: Part::named("xc7z020").expect("it is in the table"), clock: 10.0 }
    }
}

impl Part {
    /// A board, a device or a whole part, in any letter case.
    pub fn named(name: &str) -> Result<Self, PartError> {
        let lowered = name.to_ascii_lowercase();
        let bare = |board: &str| board.replace(['-', '_'], "");
        let board = BOARDS.iter().find(|row| bare(&row.board) == bare(&lowered));
        let part = board.map_or(&lowered, |row| &row.part);
        DEVICES.iter().find_map(|row| Some(row.part(name, row.suffix_of(part)?))).ok_or_else(|| {
            PartError::Unknown { name: name.to_owned(), suggestions: like(&lowered) }
        })
    }

    /// Reads a user's description of a part.
    pub fn parse(text: &str) -> Result<Self, PartError> {
        let PartFile { name, family, capacity, bambu, .. } = parse_versioned(text, VERSION)?;
        let bambu = bambu.unwrap_or_else(|| name.clone());
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_,".contains(letter);
        let is_odd = |name: &&String| name.is_empty() || !name.chars().all(is_plain);
        if let Some(odd) = [&name, &bambu].into_iter().find(is_odd) {
            return Err(PartError::Name(odd.clone()));
        }
        if capacity.lut == 0 || capacity.ff == 0 {
            return Err(PartError::Empty);
        }
        Ok(Self { vitis: name.clone(), name, family, capacity, bambu })
    }

    /// Its delays over an xc7z020's. Vitis gives a float adder 4 stages on the newer families, not 5.
    pub(crate) fn slowness(&self) -> f64 {
        if self.family == Family::Series7 { 1.0 } else { 0.75 }
    }
}

impl Capacity {
    pub(crate) fn resources(self) -> Resources {
        let [logic, ff, dsp, bram, uram] =
            [self.lut, self.ff, self.dsp, self.bram, self.uram].map(|count| count as f64);
        Resources { logic, ff, dsp, bram, uram }
    }
}

impl DeviceRow {
    /// `None` unless `part` is a part of this device.
    fn suffix_of(&self, part: &str) -> Option<Suffix> {
        let lowered = part.to_ascii_lowercase();
        let rest = lowered.strip_prefix(&self.device)?;
        if rest.is_empty() {
            return Some(Suffix::default());
        }
        let fields = SUFFIXES.iter().find_map(|pattern| pattern.captures(rest))?;
        let field = |name| fields.name(name).map_or("", |found| found.as_str());
        Some(Suffix {
            variant: field("variant").to_owned(),
            package: field("package").to_owned(),
            speed: field("speed").to_ascii_uppercase(),
            grade: field("grade").to_owned(),
            power: field("power").to_ascii_uppercase(),
            flow: field("flow").to_ascii_uppercase(),
        })
    }

    /// What `given` leaves out is as in the row's own part.
    fn part(&self, name: &str, given: Suffix) -> Part {
        let &Self { ref device, family, lut, ff, dsp, bram, uram, .. } = self;
        let usual = self.suffix_of(&self.part).unwrap_or_default();
        let or_usual = |own: String, usual: String| if own.is_empty() { usual } else { own };
        let package = or_usual(given.package, usual.package);
        let speed = or_usual(given.speed, usual.speed);
        let vitis = if family == Family::Series7 {
            format!("{device}{}{package}-{speed}", given.variant)
        } else {
            let grade = or_usual(given.grade, usual.grade);
            format!("{device}-{package}-{speed}-{grade}{}", or_usual(given.power, usual.power))
        };
        // Bambu has timings for one package of a device, and they hold for any at that speed grade.
        let bambu = if given.flow.is_empty() && self.bambu.contains(&format!(",-{speed},")) {
            self.bambu.clone()
        } else {
            format!("{device},-{speed},{package},{}", or_usual(given.flow, "VVD".to_owned()))
        };
        let capacity = Capacity { lut, ff, dsp, bram, uram };
        Part { name: name.to_owned(), family, capacity, vitis, bambu }
    }
}

/// The known names that are most like `name`, or else one of each form.
fn like(name: &str) -> Vec<String> {
    let likeness = |known: &str| {
        // Without the package and the speed grade that may follow a device.
        let start = name.get(..known.len()).unwrap_or(name);
        let whole = strsim::normalized_damerau_levenshtein(name, known);
        whole.max(0.9 * strsim::normalized_damerau_levenshtein(start, known))
    };
    let known = DEVICES.iter().map(|row| &row.device).chain(BOARDS.iter().map(|row| &row.board));
    let mut near: Vec<(f64, &String)> = known.map(|known| (likeness(known), known)).collect();
    near.retain(|(likeness, _)| *likeness >= LIKENESS);
    near.sort_by(|one, other| other.0.total_cmp(&one.0));
    if near.is_empty() {
        return ["xc7z020", "xczu9eg-ffvb1156-2-e", "zcu104"].map(str::to_owned).into();
    }
    near.into_iter().take(SUGGESTIONS).map(|(_, known)| known.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_of_the_tables_names_its_own_part() {
        for row in DEVICES.iter() {
            let part = Part::named(&row.device).unwrap();
            assert_eq!((&part.vitis, part.capacity.ff), (&row.part, 2 * row.lut));
            assert!(row.bambu == "-" || row.bambu == part.bambu, "{}", row.device);
        }
        for row in BOARDS.iter() {
            assert_eq!(Part::named(&row.board).unwrap().vitis, row.part);
        }
    }

    #[test]
    fn each_spelling_reaches_both_tools() {
        for (name, vitis, bambu) in [
            ("xc7z020-clg484-1", "xc7z020clg484-1", "xc7z020,-1,clg484,VVD"),
            ("xc7z020,-1,clg484,VVD", "xc7z020clg484-1", "xc7z020,-1,clg484,VVD"),
            ("xc7z020,-1,clg484,YOSYS-VVD", "xc7z020clg484-1", "xc7z020,-1,clg484,YOSYS-VVD"),
            ("XC7Z020-1CLG484C", "xc7z020clg484-1", "xc7z020,-1,clg484,VVD"),
            ("PYNQ_Z2", "xc7z020clg400-1", "xc7z020,-1,clg484,VVD"),
            ("xc7z100ffg900-1", "xc7z100ffg900-1", "xc7z100,-1,ffg900,VVD"),
            ("XCZU9EG", "xczu9eg-ffvb1156-2-e", "xczu9eg,-2,ffvb1156,VVD"),
            ("XCZU9EG-2FFVB1156I", "xczu9eg-ffvb1156-2-i", "xczu9eg,-2,ffvb1156,VVD"),
            ("xcku060-ffva1156-3-e", "xcku060-ffva1156-3-e", "xcku060,-3,ffva1156,VVD"),
            ("xcu280-fsvh2892-2l-e", "xcu280-fsvh2892-2L-e", "xcu280,-2L,fsvh2892,VVD"),
            ("xcu55c-2Lfsvh2892-VVD", "xcu55c-fsvh2892-2L-e", "xcu55c,-2L,fsvh2892,VVD"),
        ] {
            let part = Part::named(name).unwrap();
            assert_eq!((&*part.name, &*part.vitis, &*part.bambu), (name, vitis, bambu));
        }
    }

    #[test]
    fn an_unknown_name_gets_suggestions() {
        for (name, suggested) in [
            ("banana", "zcu104"),
            ("", "zcu104"),
            ("zcu140", "zcu104"),
            ("xc7z0200", "xc7z020"),
            ("xc7z020banana", "xc7z020"),
            ("xczu9ef-ffvb1156-2-e", "xczu9eg"),
            ("u280", "xcu280"),
            ("xc7z02é", "xc7z020"),
        ] {
            let error = Part::named(name).unwrap_err().to_string();
            assert!(error.split_once("try").unwrap().1.contains(suggested), "{error}");
        }
    }
}
