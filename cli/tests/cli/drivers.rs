//! What surrounds a tool: the cache, launchers, other programs' noise, the doctor and the example builds.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use crate::{Expect, fixture, tools::Bench};

const NESTFUSE: &str = env!("CARGO_BIN_EXE_nestfuse");

pub fn write_script(path: &Path, body: &str) {
    fs::write(path, format!("#!/usr/bin/env bash\n{body}\n")).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

/// By another process: one that this has open for writing cannot be run while a test's child inherits it.
fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    Command::new("cp").arg("--recursive").args([from.as_ref(), to.as_ref()]).succeeds();
}

/// The stand-in's report on one kernel, under a launcher that is this script.
fn launched(bench: &Bench, script: &str, words: &str) -> Command {
    fs::write(bench.path("launch"), script).unwrap();
    let launcher = shell_words::join(["bash", bench.path("launch").to_str().unwrap()]);
    let mut command = bench.vitis(&format!("report --format json {words}"), &["blur"]);
    command.args(["--launcher", &launcher]);
    command
}

/// Whether the tool has to run for `command`. It must not have to a second time.
fn runs_afresh(bench: &Bench, command: &mut Command) -> bool {
    let before = bench.runs();
    command.succeeds();
    let after = bench.runs();
    command.succeeds();
    assert_eq!(bench.runs(), after, "{command:?} was not cached");
    after > before
}

#[test]
fn a_change_to_the_launcher_is_a_new_run() {
    let bench = Bench::new();
    let report = || bench.vitis("report", &["blur"]);
    assert!(runs_afresh(&bench, &mut report()));
    for launcher in ["env A=1", "env A=2"] {
        assert!(runs_afresh(&bench, report().args(["--launcher", launcher])));
    }
    for script in ["exec \"$@\"", "A=1 exec \"$@\""] {
        assert!(runs_afresh(&bench, &mut launched(&bench, script, "")));
    }
    assert!(!runs_afresh(&bench, &mut report()));
}

#[test]
fn a_kernel_that_only_moves_is_no_new_run() {
    let bench = Bench::new();
    assert!(runs_afresh(&bench, &mut bench.vitis("report", &["blur"])));
    let text = fs::read_to_string(fixture("kernels/blur.mlir")).unwrap();
    fs::write(bench.path("moved.mlir"), format!("\n\n{text}")).unwrap();
    assert!(!runs_afresh(&bench, bench.vitis("report", &[]).arg(bench.path("moved.mlir"))));
}

#[test]
fn a_change_to_what_an_argument_names_is_a_new_run() {
    let bench = Bench::new();
    fs::create_dir(bench.path("include")).unwrap();
    let header = bench.path("include/options.h");
    for argument in [
        format!("--config={}", header.display()),
        format!("--files=a,{},b", header.display()),
        format!("-I{}", bench.path("include").display()),
    ] {
        for text in ["one", "other"] {
            fs::write(&header, text).unwrap();
            let mut report = bench.vitis("report", &["blur"]);
            assert!(runs_afresh(&bench, report.args(["--tool-arg", &argument])), "{argument}");
        }
    }
}

#[test]
fn a_change_to_the_tool_or_to_nestfuse_is_a_new_run() {
    let bench = Bench::new();
    copy(fixture("stand-ins"), bench.path("bin"));
    copy(NESTFUSE, bench.path("bin"));
    let original = bench.vitis("report", &["blur"]);
    let path = format!("{}:{}", bench.path("bin").display(), std::env::var("PATH").unwrap());
    let mut report = Command::new(bench.path("bin/nestfuse"));
    report.args(original.get_args()).current_dir(bench.path("")).env("PATH", path);
    report.env("STAND_IN_DIRECTORY", bench.path(""));
    assert!(runs_afresh(&bench, &mut report));
    for program in ["bin/vitis-run", "bin/nestfuse"] {
        Command::new("bash").args(["-c", "echo >>\"$0\""]).arg(bench.path(program)).succeeds();
        assert!(runs_afresh(&bench, &mut report), "{program}");
    }
}

#[test]
fn a_run_with_no_latency_is_not_cached() {
    for (latency, is_failure) in [("undef", false), ("1x00", true)] {
        let bench = Bench::new();
        let output = |latency: &str| {
            bench.vitis("report", &["blur"]).env("STAND_IN_LATENCY", latency).output().unwrap()
        };
        let errors = String::from_utf8(output(latency).stderr).unwrap();
        assert_eq!(errors.contains("is no number"), is_failure, "{errors}");
        assert!(String::from_utf8(output("777").stdout).unwrap().contains("777 -> 777"));
    }
}

#[test]
fn another_programs_errors_neither_fail_a_run_nor_hide_its_cause() {
    let noise = "echo \"ERROR: ld.so: object 'a.so' from LD_PRELOAD cannot be preloaded: ignored.\"
        echo 'slurmstepd-node01: error: Unable to create TMPDIR'
        echo 'node01: error: no such module'";
    let bench = Bench::new();
    let good = format!("{noise}\necho 'ERROR: Unable to locate a modulefile'\nexec \"$@\"");
    assert_eq!(launched(&bench, &good, "").reports(0)[0]["after"]["cycles"], 1000);
    let bad = format!("{noise}\n\"$@\"\necho 'ERROR: [HLS 200-70] Pre-synthesis failed.'");
    let error = launched(&bench, &bad, "").reports(2)[0]["error"].to_string();
    assert!(error.contains("HLS 200-70"), "{error}");
}

#[test]
fn srun_within_a_job_of_many_tasks_starts_the_tool_once() {
    let bench = Bench::new();
    let srun = "for _ in $(seq \"$SLURM_NTASKS\"); do \"$@\"; done";
    launched(&bench, srun, "").env("SLURM_NTASKS", "4").succeeds();
    assert_eq!(bench.runs(), 2, "before and after");
}

#[test]
fn a_probe_that_times_out_says_so() {
    let error = launched(&Bench::new(), "sleep 60", "--timeout 1").exits(2).1;
    assert!(error.contains("`vitis-run --version` timed out after 1 s"), "{error}");
}

#[test]
fn the_script_sets_what_the_estimate_assumes() {
    let bench = Bench::new();
    bench.vitis("report --keep kept", &["blur"]).succeeds();
    let script = fs::read_to_string(bench.path("kept/blur-after/run.tcl")).unwrap();
    let (options, _) = script.split_once("csynth_design").unwrap();
    for option in ["-flow_target vivado", "uncertainty 27%", "-pipeline_loops 0", "_threshold 0"] {
        assert!(options.contains(option), "{option}\n{script}");
    }
}

#[test]
fn the_command_alone_is_a_good_installation_but_a_broken_plugin_is_not() {
    let bench = Bench::new();
    copy(NESTFUSE, bench.path("nestfuse"));
    let mut doctor = Command::new(bench.path("nestfuse"));
    doctor.arg("doctor");
    let table = doctor.succeeds();
    assert!(table.contains("ok      nestfuse") && table.contains("absent  plugin"), "{table}");
    fs::write(bench.path("libnestfuse.so"), "not a library").unwrap();
    assert!(doctor.exits(1).0.contains("FAILED  plugin"));
}

#[test]
fn the_example_makefile_follows_its_target_and_its_nestfuse() {
    let bench = Bench::new();
    for name in ["Makefile", "smooth.mlir"] {
        copy(fixture("../examples").join(name), bench.path(name));
    }
    let make = |variables: &[&str]| {
        let mut make = Command::new("make");
        make.current_dir(bench.path("")).arg(format!("NESTFUSE={NESTFUSE}"));
        make.args(variables).succeeds().contains(" emit ")
    };
    let has_vitis_pragmas =
        || fs::read_to_string(bench.path("build/smooth.cpp")).unwrap().contains("HLS pipeline");
    assert!(make(&[]) && has_vitis_pragmas());
    assert!(!make(&[]));
    assert!(make(&["TARGET=bambu"]) && !has_vitis_pragmas());
    for version in [1, 2] {
        write_script(&bench.path("newer"), &format!("exec '{NESTFUSE}' \"$@\" # {version}"));
        assert!(make(&["TARGET=bambu", "NESTFUSE=./newer"]));
    }
}
