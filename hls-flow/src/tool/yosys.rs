//! Yosys: maps a tool's Verilog to the cells of a Xilinx family, and counts what those take of the part.
//!
//! A cell that is not known here fails the run, since leaving it out would understate the design.

use std::{collections::BTreeMap, fs, io, path::Path};

use nestfuse_target::{Family, Part};
use serde::Deserialize;

use super::{Program, log::own_lines};
use crate::report::{Figures, Provenance};

pub const SCRIPT: &str = "synthesis.ys";
const STATISTICS: &str = "cells.json";

pub struct Yosys;

/// What one cell takes.
#[derive(Clone, Copy)]
enum Footprint {
    Luts(u64),
    FlipFlop,
    Dsp,
    /// Of 18 kbit each.
    BlockRams(u64),
    UltraRam,
    /// Carry chains and wide multiplexers come with a slice's LUTs.
    Nothing,
}

#[derive(Deserialize)]
struct Statistics {
    design: Totals,
}

#[derive(Deserialize)]
struct Totals {
    num_cells_by_type: BTreeMap<String, u64>,
}

impl Program for Yosys {
    fn programs(&self) -> &'static [&'static str] {
        &["yosys"]
    }

    fn how_to_get(&self) -> &'static str {
        "--synthesise needs Yosys 0.23 or later, such as the package `yosys` of Debian or of conda-forge."
    }

    fn version_flag(&self, _: &str) -> &'static str {
        "-V"
    }

    fn version(&self, output: &str) -> Option<String> {
        let rest = output.lines().find_map(|line| line.strip_prefix("Yosys "))?;
        Some(rest.split_whitespace().next()?.to_owned())
    }
}

/// The design is a block within a larger one, so it gets no buffers for pins or clocks.
pub fn script(part: &Part) -> Result<String, String> {
    let family = match part.family {
        Family::Series7 => "xc7",
        Family::UltraScale => "xcu",
        Family::UltraScalePlus => "xcup",
        Family::Versal => {
            return Err(format!("Yosys cannot synthesise for {}, which is a Versal", part.name));
        }
    };
    Ok(format!(
        "synth_xilinx -family {family} -flatten -noiopad -noclkbuf\n\
         tee -q -o {STATISTICS} stat -json\n"
    ))
}

/// For the Verilog in `directory`, whose last module is its top. Only what that uses is
/// elaborated: with their default parameters, Bambu's memories read files that do not exist.
pub fn arguments(directory: &Path) -> io::Result<Vec<String>> {
    for entry in fs::read_dir(directory)? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        if file.ends_with(".v")
            && let Some(top) = last_module(&fs::read_to_string(directory.join(&file))?)
        {
            let words = ["-q", "-f", "verilog -defer", "-r", top, "-s", SCRIPT, &file];
            return Ok(words.map(str::to_owned).to_vec());
        }
    }
    Err(io::Error::other("the tool wrote no Verilog for Yosys"))
}

fn last_module(verilog: &str) -> Option<&str> {
    let head = verilog.lines().rev().find_map(|line| line.trim_start().strip_prefix("module "))?;
    head.split(['(', ' ', ';']).next()
}

/// `figures` with the resources of a finished run in place of its own, or the cause of that run's failure.
pub fn read(
    figures: Figures,
    version: &str,
    directory: &Path,
    log: &str,
    succeeded: bool,
) -> Result<Figures, String> {
    if !succeeded {
        let error = own_lines(log).find_map(|line| Some(line.split_once("ERROR: ")?.1));
        return Err(format!("Yosys failed: {}", error.unwrap_or("it gave no reason")));
    }
    let unreadable = |cause: String| format!("cannot read Yosys's {STATISTICS}: {cause}");
    let text = fs::read_to_string(directory.join(STATISTICS))
        .map_err(|cause| unreadable(cause.to_string()))?;
    let statistics: Statistics =
        serde_json::from_str(&text).map_err(|cause| unreadable(cause.to_string()))?;
    let [mut lut, mut ff, mut dsp, mut bram, mut uram] = [0; 5];
    for (cell, count) in statistics.design.num_cells_by_type {
        match footprint(&cell).ok_or_else(|| format!("Yosys left the unknown cell `{cell}`"))? {
            Footprint::Luts(each) => lut += each * count,
            Footprint::FlipFlop => ff += count,
            Footprint::Dsp => dsp += count,
            Footprint::BlockRams(each) => bram += each * count,
            Footprint::UltraRam => uram += count,
            Footprint::Nothing => {}
        }
    }
    Ok(Figures {
        lut: Some(lut),
        ff: Some(ff),
        dsp: Some(dsp),
        bram: Some(bram),
        uram: (uram > 0).then_some(uram),
        area: None,
        resources_source: Provenance::Synthesised,
        synthesiser: Some(format!("Yosys {version}")),
        ..figures
    })
}

/// Distributed RAMs and shift registers are made of LUTs: one for each 64 bits that one port reads.
fn footprint(cell: &str) -> Option<Footprint> {
    Some(match cell.strip_suffix("_1").unwrap_or(cell) {
        "LUT1" | "LUT2" | "LUT3" | "LUT4" | "LUT5" | "LUT6" | "INV" => Footprint::Luts(1),
        "SRL16E" | "SRLC32E" | "RAM32X1S" | "RAM64X1S" => Footprint::Luts(1),
        "RAM32X1D" | "RAM64X1D" | "RAM128X1S" => Footprint::Luts(2),
        "RAM32M" | "RAM64M" | "RAM128X1D" | "RAM256X1S" => Footprint::Luts(4),
        "RAM32M16" | "RAM64M8" | "RAM256X1D" | "RAM512X1S" | "RAM32X16DR8" | "RAM64X8SW" => {
            Footprint::Luts(8)
        }
        "FDRE" | "FDSE" | "FDCE" | "FDPE" | "LDCE" | "LDPE" => Footprint::FlipFlop,
        "DSP48E1" | "DSP48E2" => Footprint::Dsp,
        "RAMB18E1" | "RAMB18E2" => Footprint::BlockRams(1),
        "RAMB36E1" | "RAMB36E2" => Footprint::BlockRams(2),
        "URAM288" => Footprint::UltraRam,
        "CARRY4" | "CARRY8" | "MUXF7" | "MUXF8" | "MUXF9" | "GND" | "VCC" => Footprint::Nothing,
        // Later versions keep a note of each module that they flattened.
        "$scopeinfo" => Footprint::Nothing,
        _ => return None,
    })
}
