//! Each rule by which the estimate for Vitis counts cycles, on a design that shows it.

use std::collections::HashMap;

use serde_json::Value;

use crate::{Expect, fixture, nestfuse};

const ALVEO: &str = "--part xcu280 --clock 3.33";

/// The figures of each function of a file in `fixtures/timing/`, as written.
fn estimates(file: &str, flags: &str) -> HashMap<String, Value> {
    let command = format!("estimate --format json {flags}");
    let kernels = nestfuse(&command, [fixture(&format!("timing/{file}"))]).reports(0);
    let named =
        |kernel: &Value| (kernel["function"].as_str().unwrap().into(), kernel["after"].clone());
    kernels.iter().map(named).collect()
}

/// Each row has a function, the interval of its last loop, and a word of what limits that.
fn assert_intervals(figures: &HashMap<String, Value>, rows: &[(&str, u64, &str)]) {
    let found = rows.iter().map(|&(function, _, word)| {
        let last = figures[function]["loops"].as_array().unwrap().last().unwrap();
        let limit = last["limit"].as_str().unwrap_or_default();
        let is_named = limit.split(' ').any(|own| own == word);
        (function, last["ii"].as_u64().unwrap(), if is_named { word } else { limit })
    });
    assert_eq!(found.collect::<Vec<_>>(), rows);
}

fn assert_cycles(figures: &HashMap<String, Value>, function: &str, expected: f64) {
    let cycles = figures[function]["cycles"].as_f64().unwrap();
    assert!((cycles / expected - 1.0).abs() < 0.04, "{function}: {cycles}, not about {expected}");
}

#[test]
fn a_sum_waits_for_its_adders_over_its_distance() {
    let rows = [
        ("dot_by_default", 7, "recurrence"),
        ("rows_by_default", 8, "recurrence"),
        ("rows_by_pragma", 4, "recurrence"),
        ("far_sums", 1, ""),
        ("near_sums", 2, "recurrence"),
        ("tight_tree", 16, "recurrence"),
        ("scattered", 3, "recurrence"),
        ("histogram", 6, "recurrence"),
        ("claimed_histogram", 1, ""),
    ];
    let regrouped = estimates("sums.cpp", &format!("{ALVEO} --reassociate"));
    assert_intervals(&regrouped, &rows);
    assert!(regrouped["between_levels"]["loops"][0]["ii"].as_u64() >= Some(8));
    assert_intervals(&estimates("sums.cpp", ALVEO), &[("tight_tree", 40, "recurrence")]);
}

#[test]
fn accesses_wait_for_their_banks_streams_and_buses() {
    let rows = [
        ("one_bank", 2, "ports"),
        ("one_port", 4, "ports"),
        ("blocks", 1, ""),
        ("congruent_banks", 2, "ports"),
        ("rotating_banks", 1, ""),
        ("unrelated_subscripts", 2, "ports"),
        ("arms_share_ports", 1, ""),
        ("inferred_banks", 1, ""),
        ("folded_table", 1, ""),
        ("two_items", 2, "stream"),
        ("burst", 1, ""),
        ("strided", 5, "bus"),
        ("one_bundle", 2, "bus"),
        ("two_bundles", 1, ""),
        ("widened", 1, ""),
    ];
    let figures = estimates("ports.cpp", "");
    assert_intervals(&figures, &rows);
    assert_cycles(&figures, "burst", 1024.0 + 2.0 * 72.0);
    assert!(figures["counted_bank"]["loops"][0]["depth"].as_u64() <= Some(4));
    assert_eq!(figures["folded_table"]["dsp"], 0);
}

#[test]
fn loops_are_unrolled_flattened_and_overlapped_as_by_the_tool() {
    let figures = estimates("loops.cpp", &format!("{ALVEO} --reassociate"));
    let trips = [
        ("short_imperfect", 100),
        ("short_perfect", 4000),
        ("not_flattened", 100),
        ("uneven_copies", 50),
        ("wide", 1024),
    ];
    for (function, expected) in trips {
        assert_eq!(figures[function]["loops"][0]["trips"], expected, "{function}");
    }
    assert_intervals(&figures, &[("short_imperfect", 20, "ports"), ("wide", 1, "")]);
    let cycles = [
        ("not_pipelined", 7000.0),
        ("counted_by_pragma", 3000.0),
        ("independent", 4000.0),
        ("independent_and_deep", 108.0),
        ("one_input", 2000.0),
        ("joined_by_a_scalar", 2000.0),
        ("independent_calls", 4000.0),
    ];
    cycles.into_iter().for_each(|(function, expected)| assert_cycles(&figures, function, expected));
}

#[test]
fn the_baseline_has_the_banks_that_vitis_would_infer() {
    let report =
        nestfuse("report --format json --top inferred_banks", [fixture("timing/ports.cpp")]);
    assert_eq!({ report }.reports(0)[0]["before"]["loops"][1]["ii"], 1);
}
