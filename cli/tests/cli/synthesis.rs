//! `--synthesise`: the real Yosys, behind a stand-in for Bambu that prints a recorded log.

use std::{fs, process::Command};

use tempfile::TempDir;

use crate::{Expect, drivers::write_script, fixture, nestfuse};

struct Bench(TempDir);

impl Bench {
    /// Its Bambu writes `verilog`, whatever it is given.
    fn writing(verilog: &str) -> Self {
        let bench = Self(tempfile::tempdir().unwrap());
        fs::write(bench.0.path().join("design.v"), verilog).unwrap();
        fs::copy(fixture("bambu/mvt_unfused_float.log"), bench.0.path().join("log")).unwrap();
        let script = "cd -- \"$(dirname -- \"$0\")\"
            [[ $1 == --version ]] && echo 'Version: PandA 2024.10' && exit
            echo >>runs && cp design.v \"$OLDPWD\" && cat log";
        write_script(&bench.0.path().join("bambu"), script);
        bench
    }

    /// Both sides of its kernel are one design, and so one run.
    fn report(&self, words: &str) -> Command {
        let kernel = "func.func @top(%a: i32) -> i32 { return %a : i32 }";
        fs::write(self.0.path().join("top.mlir"), kernel).unwrap();
        let mut command =
            nestfuse(&format!("report --tool bambu --cache cache {words}"), ["top.mlir"]);
        let path = format!("{}:{}", self.0.path().display(), std::env::var("PATH").unwrap());
        command.current_dir(&self.0).env("PATH", path);
        command
    }

    fn runs(&self) -> usize {
        fs::read_to_string(self.0.path().join("runs")).unwrap_or_default().lines().count()
    }

    fn describe_part(&self, family: &str, luts: u32) {
        let part = serde_json::json!({
            "version": 1, "name": "small", "family": family,
            "capacity": {"lut": luts, "ff": 100, "dsp": 1, "bram": 2},
        });
        fs::write(self.0.path().join("part.json"), part.to_string()).unwrap();
    }
}

#[test]
fn yosys_gives_the_resources_and_decides_the_fit() {
    let bench = Bench::writing(&fs::read_to_string(fixture("stand-ins/cells.v")).unwrap());
    bench.describe_part("7-series", 20);
    let report = |words: &str| bench.report(&format!("--part part.json {words}"));
    let own = &report("--format json").reports(0)[0]["after"];
    assert!(own["area"] == 4830 && own["fits"] == false && own.get("synthesiser").is_none());

    let after = &report("--synthesise --format json").reports(0)[0]["after"];
    assert_eq!([&after["ff"], &after["dsp"], &after["bram"], &after["cycles"]], [8, 1, 2, 8714]);
    assert!((10..=12).contains(&after["lut"].as_u64().unwrap()), "{after}");
    assert!(after["area"].is_null() && after["fits"] == true, "{after}");
    assert_eq!(after["resources_source"], "synthesised");
    let version = after["synthesiser"].as_str().unwrap();
    assert!(Command::new("yosys").arg("-V").succeeds().starts_with(&format!("{version} ")));

    let runs = bench.runs();
    assert!(report("--synthesise").succeeds().contains(&format!("synthesised by {version}.")));
    bench.describe_part("7-series", 9);
    assert!(report("--synthesise --require-fit").exits(1).0.contains("LUTs of 9"));
    report("--synthesise --format json -o baseline.json").succeeds();
    report("--synthesise --baseline baseline.json").succeeds();
    let refusal = report("--baseline baseline.json").exits(2).1;
    assert!(refusal.contains(&format!("by {version}, and this without --synthesise")), "{refusal}");
    assert_eq!(bench.runs(), runs, "all of those were cached");
}

#[test]
fn what_yosys_cannot_count_is_a_failure() {
    let opaque = "(* blackbox *) module core(input a, output y); endmodule
        module top(input a, output y); core inner(a, y); endmodule";
    for (verilog, cause) in [("module top(", "Yosys failed: syntax error"), (opaque, "cell `core`")]
    {
        let kernel = &Bench::writing(verilog).report("--synthesise --format json").reports(2)[0];
        let error = kernel["error"].as_str().unwrap();
        assert!(error.contains(cause) && error.ends_with("yosys.log)"), "{error}");
        assert!(kernel["after"].is_null());
    }
}

#[test]
fn what_cannot_be_synthesised_is_refused_before_any_run() {
    let bench = Bench::writing("");
    bench.describe_part("versal", 20);
    let refusal = bench.report("--synthesise --part part.json").exits(2).1;
    assert!(refusal.contains("which is a Versal"), "{refusal}");
    let hiding = "[[ $1 != yosys ]] && exec \"$@\"";
    fs::write(bench.0.path().join("launch"), hiding).unwrap();
    let launcher = format!("bash {}", bench.0.path().join("launch").display());
    let refusal = bench.report("--synthesise").args(["--launcher", &launcher]).exits(2).1;
    assert!(refusal.contains("cannot find yosys on PATH"), "{refusal}");
    assert_eq!(bench.runs(), 0);
    let refusal = nestfuse("report --synthesise", [fixture("kernels/blur.mlir")]).exits(2).1;
    assert!(refusal.contains("needs --tool bambu"), "{refusal}");
}
