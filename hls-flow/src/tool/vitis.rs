//! Vitis HLS and Vivado HLS: C synthesis, and the XML report that it leaves.

use std::{fs, path::Path};

use nestfuse_target::{Capacity, TargetName};
use roxmltree::{Document, Node};

use super::{
    Driver, Job, Program, Settings, Sources,
    log::{is_compiler_error, own_lines},
};
use crate::{
    HlsDesign, LlvmError, Testbench, emit_cpp,
    report::{Figures, Kernel, LoopFigures, Provenance, Tool},
};

const REPORTS: &str = "project/solution/syn/report";

pub struct Vitis;

/// The names of the project and the files must be plain words.
fn script(
    program: &str,
    project: &str,
    design: &HlsDesign,
    sources: Sources,
    settings: &Settings,
) -> String {
    let add_testbench = |name| format!("add_files -tb {name} -cflags -DNF_HLS_SIMULATION\n");
    let bits = settings.device.part.family.bus_bits();
    let widen = format!(
        "# Bursts are widened, so each array in DRAM must start at a multiple of {bytes} bytes.\n\
         config_interface -m_axi_max_widen_bitwidth {bits} -m_axi_alignment_byte_size {bytes}\n",
        bytes = bits / 8
    );
    format!(
        include_str!("vitis.tcl"),
        project = project,
        code = sources.design,
        add_testbench = sources.testbench.map(add_testbench).unwrap_or_default(),
        top = design.name(),
        // Vivado HLS has one flow, and no flag for it.
        flow = if program == "vivado_hls" { "" } else { "-flow_target vivado " },
        part = tcl_word(&settings.device.part.vitis),
        clock = settings.device.clock,
        widen = if design.buses().is_empty() || program == "vivado_hls" { "" } else { &widen },
        simulate = if sources.testbench.is_some() { "csim_design\n" } else { "" },
    )
}

/// A script that runs the testbench, and then synthesises as `report` does, on C++ that lies beside it.
pub fn project_script(design: &HlsDesign, sources: Sources, settings: &Settings) -> String {
    let project = format!("{}_vitis", design.source_name());
    format!(
        "# Written by nestfuse. In this directory, run `vitis-run --mode hls --tcl {project}.tcl`,\n\
         # or before Vitis 2023.2, `vitis_hls -f {project}.tcl`.\n{}",
        script("vitis-run", &project, design, sources, settings)
    )
}

impl Program for Vitis {
    fn programs(&self) -> &'static [&'static str] {
        &["vitis-run", "vitis_hls", "vivado_hls"]
    }

    fn how_to_get(&self) -> &'static str {
        "Install AMD Vitis and source its settings64.sh, or use `--tool estimate`, which needs no tool."
    }

    fn version_flag(&self, program: &str) -> &'static str {
        if program == "vitis-run" { "--version" } else { "-version" }
    }

    fn version(&self, output: &str) -> Option<String> {
        let mut words = output.split_whitespace().map(|word| word.trim_start_matches('v'));
        words
            .find(|word| {
                word.starts_with("20")
                    && word.contains('.')
                    && word.chars().all(|character| character.is_ascii_digit() || character == '.')
            })
            .map(str::to_owned)
    }
}

impl Driver for Vitis {
    fn simulates(&self) -> bool {
        false
    }

    fn job(
        &self,
        program: &str,
        design: &HlsDesign,
        _: Option<&Testbench>,
        settings: &Settings,
    ) -> Result<Job, LlvmError> {
        let sources = Sources { design: "kernel.cpp", testbench: None };
        let script = script(program, "project", design, sources, settings);
        let start: &[&str] = if program == "vitis-run" {
            &["--mode", "hls", "--tcl", "run.tcl"]
        } else {
            &["-f", "run.tcl"]
        };
        Ok(Job {
            files: vec![("kernel.cpp", emit_cpp(design, TargetName::Vitis)), ("run.tcl", script)],
            arguments: start
                .iter()
                .map(|&word| word.to_owned())
                .chain(settings.arguments.iter().cloned())
                .collect(),
        })
    }

    fn read(&self, directory: &Path, log: &str, succeeded: bool) -> Result<Figures, String> {
        if let Some(error) = own_lines(log).find(|line| is_own_error(line)) {
            return Err(error.to_owned());
        } else if !succeeded {
            let last = log.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
            return Err(first_error(log)
                .unwrap_or_else(|| format!("it failed with no ERROR line; its last was: {last}")));
        }
        // The directory is new, so any report is this run's. `csynth.xml` alone lists the loops that
        // became modules; older versions write only one report for each function.
        let script = fs::read_to_string(directory.join("run.tcl")).unwrap_or_default();
        let top = script.lines().find_map(|line| line.strip_prefix("set_top ")).unwrap_or_default();
        let read = |name: &str| fs::read_to_string(directory.join(REPORTS).join(name));
        let report = read("csynth.xml").or_else(|_| read(&format!("{top}_csynth.xml")));
        let no_report =
            || first_error(log).unwrap_or_else(|| format!("it wrote no report in {REPORTS}"));
        let kernel = import(&report.map_err(|_| no_report())?)?;
        Ok(kernel.after.unwrap_or_default())
    }
}

/// `text` as one Tcl word in which nothing is substituted.
fn tcl_word(text: &str) -> String {
    let escape = |character: char| {
        if character.is_ascii_alphanumeric() || character == '-' {
            character.to_string()
        } else {
            format!("\\u{:04x}", u32::from(character))
        }
    };
    text.chars().map(escape).collect()
}

/// The first error of a log. A compiler's own message says more than the tool's summary of it.
pub fn first_error(log: &str) -> Option<String> {
    let is_error = |line: &&str| line.starts_with("ERROR:") || is_compiler_error(line);
    own_lines(log).find(is_error).map(str::to_owned)
}

/// The tool's errors have a code, as in `ERROR: [HLS 200-70]`. One without may be any other program's,
/// and is only the cause of a run that has failed on other grounds.
fn is_own_error(line: &str) -> bool {
    line.starts_with("ERROR: [") || is_compiler_error(line)
}

fn child<'a, 'input>(node: Node<'a, 'input>, path: &str) -> Option<Node<'a, 'input>> {
    path.split('/')
        .try_fold(node, |node, name| node.children().find(|inner| inner.has_tag_name(name)))
}

fn text<'a>(node: Node<'a, '_>, path: &str) -> Option<&'a str> {
    child(node, path)?.text().map(str::trim)
}

/// A count, or the top of a range of them. `undef`, `?`, `inf` and -1 are unknown.
fn count(node: Node, path: &str) -> Option<u64> {
    top_of_range(node, path)?.parse().ok()
}

fn top_of_range<'a>(node: Node<'a, '_>, path: &str) -> Option<&'a str> {
    let range = text(node, &format!("{path}/range/max")).or_else(|| text(node, path))?;
    range.rsplit('~').next().map(str::trim)
}

/// `None` if the tool says that it does not know. A damaged report must not pass for that.
fn worst_latency(summary: Node) -> Result<Option<u64>, String> {
    match top_of_range(summary, "Worst-caseLatency") {
        Some("undef" | "?" | "inf" | "-1") => Ok(None),
        Some(latency) => {
            latency.parse().map(Some).map_err(|_| format!("its latency, `{latency}`, is no number"))
        }
        None => Err("it is not a synthesis report: it has no <Worst-caseLatency>".to_owned()),
    }
}

/// Reads a `csynth.xml`. The figures are the kernel's `after`.
pub fn import(xml: &str) -> Result<Kernel, String> {
    let document = Document::parse(xml).map_err(|error| match first_error(xml) {
        Some(cause) => format!("it is the log of a failed run: {cause}"),
        None => {
            format!("it is not a synthesis report in XML, such as syn/report/csynth.xml: {error}")
        }
    })?;
    let root = document.root_element();
    let need = |path: &str| {
        child(root, path).ok_or_else(|| format!("it is not a synthesis report: it has no <{path}>"))
    };
    let (latency, resources) =
        (need("PerformanceEstimates/SummaryOfOverallLatency")?, need("AreaEstimates/Resources")?);
    let period = text(root, "PerformanceEstimates/SummaryOfTimingAnalysis/EstimatedClockPeriod");
    let figures = Figures {
        cycles: worst_latency(latency)?,
        best_cycles: count(latency, "Best-caseLatency"),
        interval_min: count(latency, "Interval-min"),
        interval_max: count(latency, "Interval-max"),
        lut: count(resources, "LUT"),
        ff: count(resources, "FF"),
        dsp: count(resources, "DSP").or(count(resources, "DSP48E")),
        bram: count(resources, "BRAM_18K"),
        uram: count(resources, "URAM"),
        area: None,
        mhz: period
            .and_then(|period| period.parse::<f64>().ok())
            .map(|period| 1000.0 / period)
            .filter(|mhz| mhz.is_normal()),
        clock_uncertainty: text(root, "UserAssignments/ClockUncertainty")
            .and_then(|nanoseconds| nanoseconds.parse().ok()),
        loops: loops(root),
        cycles_source: Provenance::ToolEstimate,
        resources_source: Provenance::ToolEstimate,
        ..Figures::default()
    };
    Ok(Kernel {
        function: text(root, "UserAssignments/TopModelName").map(str::to_owned),
        tool: Tool::Vitis,
        tool_version: text(root, "ReportVersion/Version").map(str::to_owned),
        target: TargetName::Vitis.to_string(),
        part: text(root, "UserAssignments/Part").unwrap_or_default().to_owned(),
        clock: text(root, "UserAssignments/TargetClockPeriod")
            .and_then(|period| period.parse().ok()),
        capacity: child(root, "AreaEstimates/AvailableResources").and_then(capacity),
        after: Some(figures),
        ..Kernel::default()
    })
}

fn capacity(available: Node) -> Option<Capacity> {
    Some(Capacity {
        lut: count(available, "LUT")?,
        ff: count(available, "FF")?,
        dsp: count(available, "DSP").or(count(available, "DSP48E"))?,
        bram: count(available, "BRAM_18K")?,
        uram: count(available, "URAM").unwrap_or(0),
    })
}

/// Each loop is an element of its own name. A report of a whole design repeats the top's among its modules.
fn loops(root: Node) -> Vec<LoopFigures> {
    let summaries = child(root, "ModuleInformation")
        .unwrap_or(root)
        .descendants()
        .filter(|node| node.has_tag_name("SummaryOfLoopLatency"));
    let elements = summaries
        .flat_map(|summary| summary.descendants())
        .filter(|node| child(*node, "TripCount").is_some());
    let figures = |element: Node| LoopFigures {
        name: element.tag_name().name().to_owned(),
        trips: count(element, "TripCount"),
        ii: count(element, "PipelineII"),
        depth: count(element, "PipelineDepth"),
        cycles: count(element, "Latency"),
        ..LoopFigures::default()
    };
    elements.map(figures).collect()
}
