//! The Bambu driver on the logs of real runs.

use std::{fs, path::Path};

use nestfuse_hls_flow::{
    report::Figures,
    tool::{
        Driver, Job,
        bambu::{Bambu, read_run},
    },
};
use nestfuse_target::{Device, Model, TargetName};

fn read(case: &str, succeeded: bool) -> Result<Figures, String> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/bambu");
    let log = fs::read_to_string(directory.join(format!("{case}.log"))).unwrap();
    read_run(
        &log,
        &fs::read_to_string(directory.join(format!("{case}.simulation.log"))).unwrap_or_default(),
        succeeded,
    )
}

#[test]
fn callees_count_towards_dsps_and_flip_flops() {
    let figures = read("mvt_unfused_float", true).unwrap();
    assert_eq!(
        [figures.cycles, figures.area, figures.dsp, figures.ff],
        [8714, 4830, 3, 674 + 233 + 126].map(Some)
    );
    assert!((figures.mhz.unwrap() - 101.66).abs() < 0.01);
}

#[test]
fn the_area_of_a_relay_is_that_of_its_tasks() {
    assert_eq!(read("relay", true).unwrap().area, Some(557 + 262 + 945 + 468));
}

#[test]
fn a_launchers_complaint_is_not_the_cause() {
    let log = "error -> Function kernel not found in IR\nsrun: error: node1: task 0: Exited with exit code 1\n";
    assert_eq!(read_run(log, "", false).unwrap_err(), "error -> Function kernel not found in IR");
}

#[test]
fn a_pipelined_multiplier_is_run_alone_for_its_dsps() {
    let arguments =
        ["kernel.cpp", "--clock-period=5", "--pipelining=__float_mul"].map(str::to_owned).to_vec();
    let job = Job { files: Vec::new(), arguments };
    let parts = Bambu
        .missing_dsps(&job, "Total number of flip-flops in function __float_mule8m23b_127nih: 126");
    assert_eq!(parts.len(), 1);
    assert_eq!(parts[0].0.arguments.last().unwrap(), "--clock-period=5");
    assert!(
        Bambu
            .missing_dsps(&job, include_str!("../../fixtures/bambu/mvt_unfused_float.log"))
            .is_empty()
    );
}

#[test]
fn each_failure_is_one_and_gives_its_cause() {
    for (case, exits_with_0, cause) in [
        ("fail_compile", false, "use of undeclared identifier 'q'"),
        ("fail_mismatch", true, "mismatch with respect to gold reference"),
        ("fail_timeout", false, "Simulation not terminated"),
        ("add_pragma_loop_int", false, "Loop pipelining pragma not supported"),
        ("ll_raw", false, "kernel.ll:46:32: error: expected type"),
        ("synth_only", true, "no simulated cycles"),
    ] {
        let error = read(case, exits_with_0).unwrap_err();
        assert!(error.contains(cause), "{case}: {error}");
    }
}

#[test]
fn an_area_that_bambu_could_not_work_out_is_unknown() {
    for area in ["inf", "1.7976931348623157e+308"] {
        let log = format!("Total estimated area: {area}\nTotal cycles : 22658 cycles\n");
        let figures = read_run(&log, "", true).unwrap();
        assert_eq!((figures.cycles, figures.area), (Some(22658), None));
        let model = Model::of(TargetName::Bambu, None, &Device::default()).unwrap();
        let input = read("mvt_unfused_float", true).unwrap();
        assert_eq!([&figures, &input].map(|it| it.growth(&input, &model)), [None, Some(1.0)]);
    }
}

#[test]
fn cycles_are_those_of_one_call() {
    let log = "Total estimated area: 9\nTotal cycles : 300 cycles\nNumber of executions : 3\n";
    assert_eq!(read_run(log, "", true).unwrap().cycles, Some(100));
}

#[test]
fn the_loaders_and_slurms_errors_are_not_the_simulations() {
    let noise = "ERROR: ld.so: object 'a.so' from LD_PRELOAD cannot be preloaded: ignored.\n\
                 slurmstepd-node01: error: Unable to create TMPDIR\n";
    let log = format!("{noise}Total estimated area: 9\nTotal cycles : 300 cycles\n");
    assert_eq!(read_run(&log, noise, true).unwrap().cycles, Some(300));
    let failure = format!("{noise}error -> Function kernel not found in IR\n");
    assert!(read_run(&failure, noise, false).unwrap_err().contains("not found in IR"));
}

#[test]
fn each_instance_of_a_unit_counts() {
    let log = include_str!("../../fixtures/bambu/mvt_unfused_float.log").to_owned()
        + "Constraining function __float_mule8m23b_127nih with 4 resources\n";
    let figures = read_run(&log, "", true).unwrap();
    assert_eq!([figures.dsp, figures.ff], [4 * 3, 674 + 233 + 4 * 126].map(Some));
    let pipelined = log.replace("Module binding information", "");
    let job = Job { files: Vec::new(), arguments: Vec::new() };
    assert_eq!(Bambu.missing_dsps(&job, &pipelined)[0].1, 4);
}
