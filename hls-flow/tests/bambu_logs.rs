//! The Bambu driver on the logs of real runs.

use std::{fs, path::Path};

use nestfuse_hls_flow::{report::Figures, tool::bambu::read_run};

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
