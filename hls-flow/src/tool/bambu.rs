//! Bambu: synthesis, then simulation by Verilator against the testbench.

use std::{fs, path::Path};

use nestfuse_program::{FloatOp, UnitKind};
use nestfuse_target::TargetName;

use super::{
    Driver, Job, Program, Settings, Sources,
    log::{is_compiler_error, own_lines},
};
use crate::{
    HlsDesign, Language, LlvmError, TOLERANCE_ULPS, Testbench,
    design::Element,
    emit_cpp, emit_llvm, port_description,
    report::{Figures, Provenance},
};

/// A default flag, and how an argument of the user's begins if it takes that flag's place.
const DEFAULTS: [(&str, &str); 4] = [
    ("--compiler=I386_CLANG16", "--compiler="),
    ("--simulator=VERILATOR", "--simulator="),
    ("-fno-unroll-loops", "-funroll-loops"),
    // The divider has a loop, and Bambu fails if it is asked to pipeline that.
    ("--pipelining=__float_add,__float_sub,__float_mul", "--pipelining="),
];

/// Without it, functions share a float unit or a divider as if no two of them ran at once.
pub(crate) const OWN_UNITS: &str = "--disable-function-proxy";

pub struct Bambu;

/// The flag that allows a design its float units, if it has more than one of any kind. The lone `*` holds
/// every other function to one instance, as Bambu does when it is given no such flag.
pub(crate) fn unit_constraints(design: &HlsDesign) -> Option<String> {
    let constraint = |(kind, count): (&UnitKind, &u32)| {
        let operation = match kind {
            UnitKind::Add => "add",
            UnitKind::Subtract => "sub",
            UnitKind::Multiply => "mul",
        };
        format!(",*__float_{operation}={count}")
    };
    let constraints: String = design.function.values.units.iter().map(constraint).collect();
    (!constraints.is_empty()).then(|| format!("--constraints=*{constraints}"))
}

fn arguments(design: &HlsDesign, sources: Sources, settings: &Settings) -> Vec<String> {
    let Settings { device, language, arguments: own, .. } = settings;
    let mut arguments = vec![
        sources.design.to_owned(),
        format!("--top-fname={}", design.name()),
        format!("--device-name={}", device.part.bambu),
        format!("--clock-period={}", device.clock),
        "--generate-interface=INFER".to_owned(),
    ];
    if let Some(testbench) = sources.testbench {
        arguments.extend([format!("--generate-tb={testbench}"), "--simulate".to_owned()]);
    }
    if *language == Language::Llvm {
        arguments.push("--architecture-xml=ports.xml".to_owned());
    } else if design.signature.elements().any(Element::is_long) {
        // Bambu's `long` has 32 bits by default, and the source's had 64.
        arguments.push("-m64".to_owned());
    }
    let calls = design.library_calls();
    arguments.extend((!calls.is_empty()).then(|| "-lm".to_owned()));
    // A square root has one right answer, which Bambu's own library misses in the last place.
    arguments.extend(calls.contains(&FloatOp::Sqrt).then(|| "--libm-std-rounding".to_owned()));
    // Bambu also compares the hardware with the host. The testbench still holds exact results exact.
    let is_approximate = calls.iter().any(|call| call.is_approximate());
    arguments.extend(is_approximate.then(|| format!("--max-ulp={TOLERANCE_ULPS}")));
    let is_replaced = |rival: &str| own.iter().any(|argument| argument.starts_with(rival));
    let defaults = DEFAULTS.iter().filter(|(_, rival)| !is_replaced(rival));
    arguments.extend(defaults.map(|(flag, _)| (*flag).to_owned()));
    arguments.extend(unit_constraints(design));
    arguments.extend(design.runs_freely().then(|| OWN_UNITS.to_owned()));
    arguments.extend(own.iter().cloned());
    arguments
}

/// A script that runs Bambu as `report` does, on C++ that lies beside it.
pub fn project_script(design: &HlsDesign, sources: Sources, settings: &Settings) -> String {
    let above = |name: &str| format!("../{name}");
    let (code, testbench) = (above(sources.design), sources.testbench.map(above));
    let sources = Sources { design: &code, testbench: testbench.as_deref() };
    let arguments =
        arguments(design, sources, &Settings { language: Language::Cpp, ..settings.clone() });
    let quoted: Vec<_> = arguments.iter().map(|argument| shell_words::quote(argument)).collect();
    format!(
        include_str!("bambu.sh"),
        directory = format!("{}_bambu", design.source_name()),
        arguments = quoted.join(" \\\n  ")
    )
}

impl Program for Bambu {
    fn programs(&self) -> &'static [&'static str] {
        &["bambu"]
    }

    fn how_to_get(&self) -> &'static str {
        "Get Bambu from https://github.com/ferrandi/PandA-bambu (2024.10 is tested), and install Verilator."
    }

    fn version_flag(&self, _: &str) -> &'static str {
        "--version"
    }

    fn version(&self, output: &str) -> Option<String> {
        Some(
            output
                .lines()
                .find_map(|line| line.split_once("Version: PandA "))?
                .1
                .trim()
                .replace(" - Revision ", " revision "),
        )
    }
}

impl Driver for Bambu {
    fn simulates(&self) -> bool {
        true
    }

    fn objection(&self, directory: &Path) -> Option<String> {
        let path = directory.to_string_lossy();
        let cause = "Bambu's own scripts fail if their path has a space or a wildcard";
        path.contains(|character: char| character.is_whitespace() || "*?[".contains(character))
            .then(|| format!("{cause}, as {path} has; give another --cache or --keep"))
    }

    fn job(
        &self,
        _: &str,
        design: &HlsDesign,
        testbench: Option<&Testbench>,
        settings: &Settings,
    ) -> Result<Job, LlvmError> {
        let Settings { language, .. } = settings;
        let (mut files, bench) = match language {
            Language::Cpp => {
                (vec![("kernel.cpp", emit_cpp(design, TargetName::Bambu))], "testbench.cpp")
            }
            Language::Llvm => (
                vec![
                    ("kernel.ll", emit_llvm(design, TargetName::Bambu)?),
                    ("ports.xml", port_description(design)),
                ],
                "testbench.c",
            ),
        };
        files.extend(testbench.map(|testbench| (bench, testbench.source(design, *language))));
        let sources = Sources { design: files[0].0, testbench: testbench.map(|_| bench) };
        let arguments = arguments(design, sources, settings);
        Ok(Job { files, arguments })
    }

    /// Bambu prints no DSPs for a function that it pipelines, so such a multiplier is run alone, unpipelined.
    fn missing_dsps(&self, job: &Job, log: &str) -> Vec<(Job, u64)> {
        let is_unlisted = |function: &str| {
            log.contains(&format!("flip-flops in function {function}"))
                && !log.contains(&format!("Module binding information for function {function}"))
        };
        let is_kept = |argument: &&String| {
            ["--device", "--clock-period=", "--compiler=", "--simulat"]
                .iter()
                .any(|prefix| argument.starts_with(prefix))
        };
        let own =
            ["product.c", "--top-fname=product", "--generate-tb=a=1.5,b=2.5"].map(str::to_owned);
        let alone = |name: &str| Job {
            files: vec![(
                "product.c",
                format!("{name} product({name} a, {name} b) {{ return a * b; }}\n"),
            )],
            arguments: own.iter().chain(job.arguments.iter().filter(is_kept)).cloned().collect(),
        };
        let multipliers = [("__float_mule8m23", "float"), ("__float_mule11m52", "double")];
        multipliers
            .into_iter()
            .filter(|(function, _)| is_unlisted(function))
            .map(|(function, name)| (alone(name), instances(log, function)))
            .collect()
    }

    fn read(&self, directory: &Path, log: &str, succeeded: bool) -> Result<Figures, String> {
        let simulation =
            fs::read(directory.join("HLS_output/simulation/testbench.log")).unwrap_or_default();
        read_run(log, &String::from_utf8_lossy(&simulation), succeeded)
    }
}

/// The most that Bambu was allowed of a function. The name of a float operation may lack its end.
fn instances(log: &str, function: &str) -> u64 {
    let allowed = log.lines().rev().find_map(|line| {
        let (name, rest) =
            line.trim().strip_prefix("Constraining function ")?.split_once(" with ")?;
        let is_it =
            name == function || function.starts_with("__float") && name.starts_with(function);
        is_it.then(|| rest.strip_suffix(" resources")?.parse().ok())?
    });
    allowed.unwrap_or(1)
}

/// The sum of a count that Bambu prints for each function alone, over all their instances.
fn total(log: &str, label: &str) -> Option<u64> {
    let mut function = "";
    let counts = log.lines().filter_map(|line| {
        let (subject, rest) = line.rsplit_once(':')?;
        function = subject.rsplit_once(" function ").map_or(function, |(_, name)| name);
        let count = subject.trim_start().starts_with(label).then(|| rest.trim().parse::<u64>())?;
        Some(count.ok()? * instances(log, function))
    });
    counts.reduce(|sum, count| sum + count)
}

/// The area of the tasks, if there are any. For the function that calls them, Bambu prints 2,000 a task.
fn area_of_tasks(log: &str) -> Option<f64> {
    let analyses = log.split("Analyzing function ").skip(1);
    let tasks = analyses.filter(|own| own.contains("control flow loop for dataflow module"));
    let area = |analysis: &str| {
        let heading =
            format!("Module binding information for function {}:", analysis.lines().next()?.trim());
        let (_, rest) = log.split_once(&heading)?.1.split_once("Total estimated area:")?;
        rest.split_whitespace().next()?.parse::<f64>().ok()
    };
    tasks.map(area).reduce(|sum, area| Some(sum? + area?))?
}

/// The figures in Bambu's output, or the first error there or in the simulation's log.
pub fn read_run(log: &str, simulation: &str, succeeded: bool) -> Result<Figures, String> {
    let first = |text: &str, sign: &str| {
        own_lines(text).find(|line| line.contains(sign)).map(|line| line.trim().to_owned())
    };
    let disagrees = log.contains("Returned error code") || first(simulation, "ERROR:").is_some();
    if !succeeded || disagrees || log.contains("error ->") {
        let cause = own_lines(log)
            .find(|line| is_compiler_error(line))
            .map(str::to_owned)
            .or_else(|| first(log, "Simulation not terminated"))
            .or_else(|| Some(format!("the simulation failed: {}", first(simulation, "ERROR:")?)));
        let vague = if disagrees {
            "the simulation failed: the testbench returned an error"
        } else {
            "it failed, and gave no reason"
        };
        return Err(cause.or_else(|| first(log, "error ->")).unwrap_or_else(|| vague.to_owned()));
    }
    // Each function has these lines, and the top function's come last.
    let all = |label: &'static str| {
        let lines = log.lines().filter(move |line| line.trim_start().starts_with(label));
        lines.filter_map(|line| {
            line.rsplit_once(':')?.1.split_whitespace().next()?.parse::<f64>().ok()
        })
    };
    // The total is over all of the testbench's calls.
    let cycles = all("Total cycles").next().filter(|cycles| cycles.is_normal() && *cycles > 0.0);
    let calls = all("Number of executions").next().unwrap_or(1.0).max(1.0);
    Ok(Figures {
        cycles: Some((cycles.ok_or("it printed no simulated cycles")? / calls) as u64),
        // The top function's area takes in its callees'; its registers and DSPs do not.
        // Where a multiplexer has over 65 inputs it prints the largest double, or `inf`.
        area: Some(
            area_of_tasks(log)
                .or(all("Total estimated area").next_back())
                .ok_or("it printed no area")?,
        )
        .filter(|&area| area < f64::MAX)
        .map(|area| area as u64),
        ff: total(log, "Total number of flip-flops in function"),
        dsp: total(log, "Estimated number of DSPs"),
        mhz: all("Estimated max frequency").reduce(f64::min),
        cycles_source: Provenance::Simulated,
        resources_source: Provenance::ToolEstimate,
        ..Figures::default()
    })
}
