//! Pipelines on one raster: their figures, their spellings, their C++, and why some cannot be streamed.

use std::{ffi::OsStr, fs, path::Path};

use serde_json::Value;

use crate::{
    Expect,
    emit::{SANITISE, shell, written},
    fixture, nestfuse,
};

/// Each with the cycles of a design by hand.
const PIPELINES: [(&str, f64); 9] = [
    ("camera", 2_073_620.0),
    ("camera_clamped", 2_077_460.0),
    ("camera_guarded", 2_077_460.0),
    ("camera_padded", 2_077_460.0),
    ("gauss5", 921_620.0),
    ("pyramid", 2_073_620.0),
    ("gamma_sharpen", 2_073_620.0),
    ("fir32", 4_110.0),
    ("fir_decimate", 16_400.0),
];

fn after(flags: &str, file: &Path) -> Value {
    nestfuse(&format!("report --format json {flags}"), [file]).reports(0)[0]["after"].clone()
}

fn figure(figures: &Value, name: &str) -> f64 {
    figures[name].as_f64().unwrap()
}

fn pipeline(name: &str) -> std::path::PathBuf {
    fixture(&format!("work/{name}.mlir"))
}

#[test]
fn each_pipeline_streams_at_a_pixel_a_clock() {
    for (name, by_hand) in PIPELINES {
        let after = after("--interface stream --fill 80", &pipeline(name));
        assert!(
            after["fits"] == true && figure(&after, "cycles") <= 1.1 * by_hand,
            "{name}: {after}"
        );
        let is_small = figure(&after, "bram") <= 12.0 && figure(&after, "dsp") <= 24.0;
        assert!(is_small || !name.starts_with("camera"), "{name}: {after}");
    }
}

#[test]
fn pipelines_fit_under_default_options() {
    for (name, target) in
        [("camera_clamped", "vitis"), ("pyramid", "vitis"), ("camera_padded", "bambu")]
    {
        assert_eq!(after(&format!("--target {target}"), &pipeline(name))["fits"], true, "{name}");
    }
}

#[test]
fn a_rate_of_four_takes_a_quarter_of_the_cycles() {
    for name in ["camera_clamped", "gamma_sharpen"] {
        let after = after("--interface stream --rate 4", &pipeline(name));
        assert!(figure(&after, "cycles") < 1.01 * 1080.0 * 1920.0 / 4.0, "{name}: {after}");
    }
}

#[test]
fn each_spelling_in_c_is_one_proved_raster() {
    let file = fixture("streams/pipelines.c");
    let text = fs::read_to_string(&file).unwrap();
    for function in
        text.lines().filter_map(|line| Some(line.strip_prefix("void ")?.split_once('(')?.0))
    {
        let words = format!("opt --interface stream --verify --remarks --top {function}");
        let (code, remarks) = nestfuse(&words, [&file]).exits(0);
        assert!(remarks.contains("on one raster") && !remarks.contains("NotStreamed"), "{remarks}");
        assert!(code.contains(r#"nestfuse.protocol = "stream""#), "{code}");
        assert!(
            !code.lines().any(|line| line.contains("alloca") && line.contains("20x24")),
            "{code}"
        );
    }
}

#[test]
fn the_streamed_cpp_passes_its_testbench() {
    for flags in ["sized --size 2=17 --size 3=21", "laplacian --rate 2", "members"] {
        let directory = tempfile::tempdir().unwrap();
        let words = format!("compile --interface stream --top {flags} -o");
        nestfuse(&words, [directory.path(), &fixture("streams/pipelines.c")]).succeeds();
        let script = format!("grep -q axis *.cpp && g++ {SANITISE} -I . *.cpp && ./a.out");
        assert_eq!(shell(&script, directory.path()).succeeds(), "PASS\n", "{flags}");
    }
}

/// A window of `%in` is summed into `%t`, and `%out` takes `reader`.
fn two_stages(reader: &str) -> String {
    format!(
        "func.func @k(%in: memref<401x400xi32>, %other: memref<400x400xi32>, %out: memref<400x400xi32>) {{
  %t = memref.alloca() : memref<400x400xi32>
  affine.for %y = 0 to 400 {{ affine.for %x = 0 to 400 {{
    %a = affine.load %in[%y, %x] : memref<401x400xi32>
    %b = affine.load %in[%y + 1, %x] : memref<401x400xi32>
    %sum = arith.addi %a, %b : i32
    affine.store %sum, %t[%y, %x] : memref<400x400xi32> }} }}
  affine.for %y = 0 to 400 {{ affine.for %x = 0 to 400 {{
    %here = affine.load %t[%y, %x] : memref<400x400xi32>
    %there = affine.load {reader} : memref<400x400xi32>
    %sum = arith.addi %here, %there : i32
    affine.store %sum, %out[%y, %x] : memref<400x400xi32> }} }}
  return
}}"
    )
}

#[test]
fn the_error_names_the_access_that_is_out_of_order() {
    let file = written(&two_stages("%other[%x, %y]"));
    let error = nestfuse("opt --interface stream", [file.path()]).exits(2).1;
    assert!(error.contains(":10:14: error: `other` of @k cannot be streamed"), "{error}");
}

#[test]
fn a_remark_says_where_a_pipeline_is_cut() {
    let file = written(&two_stages("%t[399 - %y, 399 - %x]"));
    for flags in ["", "--interface stream --port other=memory"] {
        let remarks = nestfuse(&format!("opt --remarks {flags}"), [file.path()]).exits(0).1;
        let mut cuts = remarks.lines().filter(|line| line.contains("NotStreamed"));
        assert!(cuts.any(|line| line.contains(":10:14") && line.contains("window")), "{remarks}");
    }
}

#[test]
fn a_saved_raster_replays_to_the_same_bytes() {
    let directory = tempfile::tempdir().unwrap();
    let (file, design) = (pipeline("pyramid"), directory.path().join("design.json"));
    for flags in ["", "--interface stream"] {
        let [first, again] = ["--save-schedule", "--schedule"].map(|flag| {
            let paths = [file.as_os_str(), OsStr::new(flag), design.as_os_str()];
            nestfuse(&format!("opt {flags}"), paths).succeeds()
        });
        assert!(first == again && fs::read_to_string(&design).unwrap().contains("rasters"));
    }
}
