//! How arrays are built, and the caps on what they take.

use std::path::PathBuf;

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::{Expect, nestfuse};

/// A kernel that reverses `cells` numbers through a local array with these attributes.
fn reversing(directory: &TempDir, cells: u32, attributes: &str) -> PathBuf {
    let (array, last) = (format!("memref<{cells}xi32>"), cells - 1);
    let text = format!(
        "func.func @k(%a: {array}) {{
          %t = memref.alloca() {{{attributes}}} : {array}
          affine.for %i = 0 to {cells} {{
            %v = affine.load %a[%i] : {array}
            affine.store %v, %t[{last} - %i] : {array}
          }}
          affine.for %i = 0 to {cells} {{
            %v = affine.load %t[%i] : {array}
            affine.store %v, %a[%i] : {array}
          }}
          return
        }}"
    );
    let path = directory.path().join("k.mlir");
    std::fs::write(&path, text).unwrap();
    path
}

fn after(flags: &str, file: &PathBuf, status: i32) -> Value {
    nestfuse(&format!("report --format json {flags}"), [file]).reports(status)[0]["after"].clone()
}

#[test]
fn storage_decides_which_memory_is_counted() {
    let directory = tempdir().unwrap();
    for (medium, bram, uram) in [("bram", 16, 0), ("uram", 0, 2), ("lutram", 0, 0)] {
        let file =
            reversing(&directory, 8192, &format!("nestfuse.storage = {{impl = \"{medium}\"}}"));
        let figures = after("--part xcu280", &file, 0);
        assert!(figures["bram"] == bram && figures["uram"] == uram, "{medium}: {figures}");
    }
}

#[test]
fn caps_on_luts_and_ultra_rams_are_said_when_unmet() {
    let directory = tempdir().unwrap();
    let file = reversing(&directory, 8192, r#"nestfuse.storage = {impl = "uram"}"#);
    for cap in ["max-uram", "max-lut"] {
        let flags = format!("--part xcu280 --{cap} 1");
        let warnings = nestfuse(&format!("opt {flags}"), [&file]).exits(0).1;
        assert!(warnings.contains(&format!("`{cap}=1` is not met")), "{warnings}");
        assert_eq!(after(&format!("{flags} --require-fit"), &file, 1)["excesses"][0]["limit"], cap);
    }
    assert_eq!(after("--part xc7z020", &file, 0)["fits"], false);
}

#[test]
fn blocks_and_storage_outlast_the_pass_and_reach_the_tool() {
    let directory = tempdir().unwrap();
    let asked =
        r#"nestfuse.block_partition = [4], nestfuse.storage = {impl = "uram", type = "ram_s2p"}"#;
    let file = reversing(&directory, 8192, asked);
    let optimised = nestfuse("opt --part xcu280", [&file]).succeeds();
    assert!(optimised.contains(asked), "{optimised}");
    assert!(nestfuse("emit", [&file]).succeeds().contains("block factor=4 dim=1"));
}

#[test]
fn a_design_replaces_the_blocks_of_an_argument() {
    let directory = tempdir().unwrap();
    let file = reversing(&directory, 64, "");
    let blocked = "%a: memref<64xi32> {nestfuse.block_partition = [4]}";
    let text = std::fs::read_to_string(&file).unwrap().replace("%a: memref<64xi32>", blocked);
    std::fs::write(&file, text).unwrap();
    let schedule = directory.path().join("design.json");
    nestfuse("opt --save-schedule", [&schedule, &file]).succeeds();
    let mut design: Value =
        serde_json::from_str(&std::fs::read_to_string(&schedule).unwrap()).unwrap();
    design["functions"]["k"]["partitions"] = serde_json::json!({"arg0": [2]});
    std::fs::write(&schedule, design.to_string()).unwrap();
    let output = nestfuse("opt --partition-args --schedule", [&schedule, &file]).succeeds();
    assert!(output.contains("nestfuse.partition = [2]") && !output.contains("block_"), "{output}");
}

#[test]
fn a_table_is_banked_by_its_global_or_by_its_use() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("k.mlir");
    let cells: Vec<String> = (0..1024).map(|cell| (cell * 7919).to_string()).collect();
    let asked = r#"{nestfuse.partition = [8], nestfuse.storage = {impl = "bram"}}"#;
    for (on_global, on_use, bram) in [("", "", 2), (asked, "", 8), ("", asked, 8)] {
        let text = format!(
            "memref.global \"private\" constant @table : memref<1024xi32> = dense<[{}]> {on_global}
            func.func @k(%a: memref<1024xi32>) {{
              %t = memref.get_global @table : memref<1024xi32> {on_use}
              affine.for %i = 0 to 1024 {{
                %v = affine.load %t[%i] : memref<1024xi32>
                affine.store %v, %a[%i] : memref<1024xi32>
              }}
              return
            }}",
            cells.join(", ")
        );
        std::fs::write(&file, text).unwrap();
        assert_eq!(after("--unroll false", &file, 0)["bram"], bram, "{on_global} {on_use}");
    }
}
