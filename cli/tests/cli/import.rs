//! `import` on real reports and logs of Vitis HLS and Vivado HLS.

use std::collections::HashMap;

use crate::{Expect, fixture, nestfuse, shared};

#[test]
#[ignore = "needs ../shared"]
fn it_agrees_with_every_shared_report() {
    let reports = shared("vitis/reports");
    let mut table =
        csv::ReaderBuilder::new().delimiter(b'\t').from_path(reports.join("expected.tsv")).unwrap();
    let rows: Vec<HashMap<String, String>> = table.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 23);
    for row in rows {
        let kernel = &nestfuse("import --format json", [reports.join(&row["file"])]).reports(0)[0];
        let figures = &kernel["after"];
        for (ours, theirs) in [
            ("cycles", "worst_latency"),
            ("best_cycles", "best_latency"),
            ("interval_min", "interval_min"),
            ("interval_max", "interval_max"),
            ("lut", "LUT"),
            ("ff", "FF"),
            ("dsp", "DSP"),
            ("bram", "BRAM_18K"),
            ("uram", "URAM"),
        ] {
            assert_eq!(
                figures[ours].as_u64(),
                row[theirs].parse().ok(),
                "{ours} of {}",
                row["file"]
            );
        }
        for (ours, theirs) in [("function", "top"), ("tool_version", "version"), ("part", "part")] {
            assert_eq!(kernel[ours], row[theirs]);
        }
        assert!(
            (1000.0 / figures["mhz"].as_f64().unwrap()
                - row["estimated_clock_ns"].parse::<f64>().unwrap())
            .abs()
                < 1e-6
        );
        assert!(kernel["before"].is_null() && figures["area"].is_null());
    }
    let design =
        &nestfuse("import --format json", [reports.join("2023.2_streamhls_design_csynth.xml")])
            .reports(0)[0];
    let loops = design["after"]["loops"].as_array().unwrap();
    assert!(
        loops
            .iter()
            .any(|it| it["name"] == "VITIS_LOOP_44_1" && it["ii"] == 1 && it["trips"] == 16)
    );
}

#[test]
#[ignore = "needs ../shared"]
fn a_shared_log_of_a_failure_gives_its_cause() {
    let reports = shared("vitis/reports");
    for (log, cause) in [
        ("2021.1_csim_failure_vitis_hls.log", ": error: "),
        ("vivado_hls_unroll_failure_errors.log", "ERROR: "),
    ] {
        let error = nestfuse("import", [reports.join(log)]).exits(2).1;
        assert!(error.contains("the log of a failed run") && error.contains(cause), "{error}");
    }
    for log in ["2021.1_success_vitis_hls.log", "2024.2_harness_hls_compile.log"] {
        assert!(
            nestfuse("import", [reports.join(log)])
                .exits(2)
                .1
                .contains("not a synthesis report in XML")
        );
    }
}

#[test]
fn a_report_that_names_no_part_says_so() {
    let text = nestfuse("import", [fixture("stand-ins/csynth.xml")]).succeeds();
    assert!(text.contains("Part unknown."), "{text}");
}

#[test]
fn another_kind_of_file_is_refused() {
    assert!(
        nestfuse("import", [fixture("kernels/blur.mlir")])
            .exits(2)
            .1
            .contains("not a synthesis report")
    );
}
