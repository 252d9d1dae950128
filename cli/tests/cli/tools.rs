//! Running tools: a stand-in for Vitis, and the real Bambu if it is on PATH.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Expect, fixture, nestfuse};

pub struct Bench(TempDir);

impl Bench {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("a bench [1] ").tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs the stand-in on copies of one kernel under these names.
    pub fn vitis(&self, words: &str, tops: &[&str]) -> Command {
        let blur = fs::read_to_string(fixture("kernels/blur.mlir")).unwrap();
        tops.iter().for_each(|top| {
            fs::write(self.path(top), blur.replace("@blur", &format!("@{top}"))).unwrap()
        });
        let mut command = nestfuse(&format!("{words} --tool vitis --cache cache"), tops);
        let path = format!("{}:{}", fixture("stand-ins").display(), std::env::var("PATH").unwrap());
        command.current_dir(&self.0).env("PATH", path).env("STAND_IN_DIRECTORY", self.0.path());
        command
    }

    pub fn runs(&self) -> usize {
        fs::read_to_string(self.path("runs")).unwrap_or_default().lines().count()
    }

    fn child_lives(&self) -> bool {
        let child = fs::read_to_string(self.path("child")).unwrap();
        fs::read_to_string(format!("/proc/{}/stat", child.trim()))
            .is_ok_and(|stat| !stat.contains(") Z "))
    }
}

#[test]
fn results_are_cached_by_source_flags_and_version() {
    let bench = Bench::new();
    let kernel = &bench.vitis("report --format json -j 2", &["blur"]).reports(0)[0];
    assert_eq!(
        (kernel["before"]["cycles"].as_u64(), kernel["after"]["cycles"].as_u64()),
        (Some(2000), Some(1000))
    );
    assert!(
        kernel["after"]["loops"][0]["ii"] == 3 && kernel["after"]["loops"][0]["trips"].is_null()
    );
    assert!(kernel["after"]["cycles_source"] == "tool_estimate" && kernel["after"]["dsp"] == 2);
    assert!(
        bench
            .vitis("report", &["blur"])
            .succeeds()
            .contains("Cycles: the estimate of vitis 2024.2")
    );
    assert_eq!(bench.runs(), 2);
    bench.vitis("report --clock 5", &["blur"]).succeeds();
    bench.vitis("report", &["blur"]).env("STAND_IN_VERSION", "2025.1").succeeds();
    bench.vitis("report --keep kept --launcher env", &["blur"]).succeeds();
    assert_eq!(bench.runs(), 8);
    assert!(
        fs::read_to_string(bench.path("kept/blur-after/run.tcl"))
            .unwrap()
            .contains("set_part xc7z020clg484-1\n")
    );
}

#[test]
fn a_failure_that_exits_with_0_is_a_failure_and_loses_no_other_kernel() {
    let bench = Bench::new();
    let kernels = bench.vitis("report --format json", &["silent", "blur", "refused"]).reports(2);
    assert!(kernels[0]["error"].as_str().unwrap().contains("it wrote no report"));
    assert_eq!(kernels[1]["after"]["cycles"], 1000);
    let (cause, log) = kernels[2]["error"].as_str().unwrap().split_once(" (log: ").unwrap();
    assert_eq!(cause, "before: ERROR: [HLS 200-70] Pre-synthesis failed.");
    assert!(fs::read_to_string(log.trim_end_matches(')')).unwrap().contains("200-70"));
}

#[test]
fn a_timeout_ends_the_whole_tree() {
    let bench = Bench::new();
    let kernels =
        bench.vitis("report --format json --timeout 3 --search none", &["endless"]).reports(2);
    assert!(kernels[0]["error"].as_str().unwrap().contains("timed out after 3 s"));
    assert!(!bench.child_lives());
}

#[test]
fn an_interrupt_ends_the_whole_tree_and_keeps_finished_results() {
    let bench = Bench::new();
    let running = bench
        .vitis("report", &["blur", "endless"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let started = (0..1200).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        bench.path("child").metadata().is_ok_and(|it| it.len() > 0)
    });
    kill_process(Pid::from_child(&running), Signal::INT).unwrap();
    let table = String::from_utf8(running.wait_with_output().unwrap().stdout).unwrap();
    assert!(
        started
            && table.contains("2000 -> 1000")
            && table.contains("interrupted")
            && !bench.child_lives(),
        "{table}"
    );
    bench.vitis("report", &["blur"]).succeeds();
    assert_eq!(bench.runs(), 3);
}

#[test]
fn a_calibration_from_runs_moves_the_estimate_towards_them() {
    let bench = Bench::new();
    bench.vitis("calibrate -o fitted.json", &["blur"]).succeeds();
    let estimate = |words: &str| {
        nestfuse(words, ["blur"]).current_dir(&bench.0).reports(0)[0]["before"]["cycles"]
            .as_u64()
            .unwrap()
    };
    // The stand-in's cycles are far fewer, but no fit takes an initiation below one cycle.
    let [shipped, fitted] = ["", " --calibration fitted.json"]
        .map(|flags| estimate(&format!("report --format json{flags}")));
    assert!((42 * 48 + 40 * 48..shipped).contains(&fitted), "{shipped} -> {fitted}");
    let refusal = nestfuse("opt --target bambu --calibration fitted.json", ["blur"])
        .current_dir(&bench.0)
        .exits(2)
        .1;
    assert!(refusal.contains("it is for `vitis`, but the target is `bambu`"));
}

#[test]
fn a_missing_tool_says_how_to_get_it() {
    let error =
        nestfuse("report --tool bambu", [fixture("kernels/blur.mlir")]).env("PATH", "").exits(2).1;
    assert!(
        error.contains("cannot find bambu on PATH")
            && error.contains("github.com/ferrandi/PandA-bambu")
    );
}

#[test]
#[ignore = "needs Bambu"]
fn real_bambu_simulates_both_languages() {
    let (pair, cache) = (fixture("kernels/pair24.mlir"), tempfile::tempdir().unwrap());
    let spaced = nestfuse("report --tool bambu --cache", [Bench::new().0.path(), &pair]).exits(2).1;
    assert!(spaced.contains("give another --cache or --keep"));
    for language in ["cpp", "llvm"] {
        let words =
            format!("report --tool bambu --format json -j 2 --input-format {language} --cache");
        let kernel = &nestfuse(&words, [cache.path(), &pair]).reports(0)[0];
        assert!(
            kernel["after"]["cycles"].as_u64().unwrap()
                < kernel["before"]["cycles"].as_u64().unwrap()
        );
        assert_eq!(kernel["after"]["cycles_source"], "simulated");
        assert_eq!(kernel["after"]["dsp"], 3, "the float multiplier's");
    }
}

#[test]
fn tuning_writes_the_candidate_that_the_tool_finds_fastest() {
    let bench = Bench::new();
    let (winner, table) =
        bench.vitis("tune --candidates 12 -j 2 --save-schedule won.json", &["blur"]).exits(0);
    let rows: Vec<&str> = table.lines().skip(1).collect();
    assert!(
        rows.len() > 3
            && rows.len() == bench.runs()
            && rows[0].contains("2000")
            && rows[0].ends_with("the input"),
        "{table}"
    );
    assert!(
        rows.iter().any(|row| row.trim_start().starts_with("1000") && row.ends_with("winner")),
        "{table}"
    );
    assert_eq!(winner.matches("nestfuse.pipeline").count(), 1);
    assert_eq!(
        nestfuse("opt --schedule", ["won.json", "blur"].map(|name| bench.path(name))).succeeds(),
        winner
    );
    assert!(nestfuse("tune", [fixture("kernels/blur.mlir")]).exits(2).1.contains("--tool bambu"));
}
