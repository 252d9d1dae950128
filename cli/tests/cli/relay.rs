//! Relays of tasks for Bambu: their figures, their proofs, their C++, and their simulation.

use std::{fs, path::Path};

use serde_json::Value;
use tempfile::{NamedTempFile, tempdir};

use crate::{
    Expect,
    emit::{SANITISE, shell, written},
    fixture, nestfuse,
};

const FLAGS: &str = "--target bambu --interface stream";
/// What makes a frame of 1080 x 1920 one of 24 x 32.
const SMALLER: [(i64, i64); 14] = [
    (1082, 26),
    (1080, 24),
    (1079, 23),
    (1078, 22),
    (1076, 20),
    (1922, 34),
    (1920, 32),
    (1919, 31),
    (1918, 30),
    (1916, 28),
    (539, 11),
    (537, 9),
    (959, 15),
    (957, 13),
];
/// The cycles of each, at that size, in Bambu 2024.10.
const SIMULATED: [(&str, f64); 3] =
    [("camera", 3896.0), ("camera_clamped", 6226.0), ("gamma_sharpen", 4490.0)];

fn small(name: &str) -> NamedTempFile {
    let text = fs::read_to_string(fixture(&format!("work/{name}.mlir"))).unwrap();
    let shrink =
        |text: String, (from, to): &(i64, i64)| text.replace(&from.to_string(), &to.to_string());
    written(&SMALLER.iter().fold(text, shrink))
}

fn after(flags: &str, file: &Path) -> Value {
    let words = format!("report --format json {FLAGS} {flags}");
    nestfuse(&words, [file]).reports(0)[0]["after"].clone()
}

fn is_near(estimated: &Value, simulated: f64) -> bool {
    (0.9..1.35).contains(&(estimated["cycles"].as_f64().unwrap() / simulated))
}

#[test]
fn a_relay_is_proved_replays_and_is_estimated_as_it_was_simulated() {
    for (name, simulated) in SIMULATED {
        let (file, saved) = (small(name), written(""));
        let optimised = |words: &str| {
            nestfuse(&format!("opt {FLAGS} {words}"), [saved.path(), file.path()]).succeeds()
        };
        let searched = optimised("--verify --save-schedule");
        assert!(searched.contains("nestfuse.channel"), "{name}");
        assert_eq!(optimised("--schedule"), searched);
        assert!(!optimised("--tasks=false --save-schedule").contains("nestfuse.channel"));
        assert!(is_near(&after("", file.path()), simulated), "{name}");
    }
}

#[test]
fn a_whole_frame_fits_at_six_cycles_a_pixel() {
    let after = after("", &fixture("work/camera.mlir"));
    assert!(after["fits"] == true && after["cycles"].as_u64() < Some(13_000_000), "{after}");
}

#[test]
fn its_tasks_keep_their_bits_as_threads_with_three_items_between_them() {
    for name in ["signs", "sharpen"] {
        let file = fixture(&format!("streams/{name}.c"));
        let directory = tempdir().unwrap();
        nestfuse(&format!("compile {FLAGS} -o"), [directory.path(), &file]).succeeds();
        let script = format!(
            "grep -q '^#pragma HLS dataflow' *.cpp; grep -q disable-function-proxy *.sh
             g++ {SANITISE} -DNF_THREADS -pthread -I . *.cpp; ./a.out"
        );
        assert_eq!(shell(&script, directory.path()).succeeds(), "PASS\n");
    }
}

#[test]
fn taps_that_are_loaded_first_or_a_last_row_with_no_output_keep_one_loop() {
    for name in ["fir32", "pyramid"] {
        let code = nestfuse(&format!("opt {FLAGS}"), [small(name).path()]).succeeds();
        assert!(!code.contains("nestfuse.channel"), "{name}");
    }
}

#[test]
#[ignore = "needs Bambu"]
fn real_bambu_runs_a_relay_as_estimated() {
    let (file, cache) = (fixture("streams/sharpen.c"), tempdir().unwrap());
    let real = after(&format!("--tool bambu --cache {}", cache.path().display()), &file);
    assert!(is_near(&after("", &file), real["cycles"].as_f64().unwrap()), "{real}");
}

/// At this rate, a cut falls on a number that is 0 or -1.
#[test]
#[ignore = "needs Bambu"]
fn real_bambu_keeps_the_sign_of_a_number_in_a_fifo() {
    let directory = tempdir().unwrap();
    let words = format!("compile {FLAGS} --rate 2 -o");
    nestfuse(&words, [directory.path(), small("camera").path()]).succeeds();
    assert!(shell("./camera_bambu.sh", directory.path()).succeeds().contains("Total cycles"));
}
