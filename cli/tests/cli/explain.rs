//! `nestfuse explain`.

use std::fs;

use serde_json::{Value, json};

use crate::{Expect, fixture, mlir_files, nestfuse};

fn explained(options: &str, file: &std::path::Path) -> Value {
    serde_json::from_str(&nestfuse(&format!("explain --format json {options}"), [file]).succeeds())
        .unwrap()
}

/// For each hazard whose nests stay apart: the cause, and what the line that is named must hold.
const CAUSES: [(&str, &str, &str); 27] = [
    ("alias-cast", "cost", "store %x, %same"),
    ("alias-reinterpret-cast", "dependence", "load %flip"),
    ("call-between-nests", "between", "store %d, %m[1]"),
    ("call-inside-nest", "dependence", "load %buf"),
    ("dealloc-between-nests", "dependence", "load %a"),
    ("differing-steps", "cost", "load %buf"),
    ("global-changed-by-call", "between", "store %last, %g[0]"),
    ("iter-args-results-returned", "cost", "%bits ="),
    ("mod-of-negative", "dependence", "mod 10"),
    ("nest-in-the-way", "dependence", "load %tot"),
    ("nonaffine-load-inside-nest", "dependence", "memref.load"),
    ("nonaffine-store-between-nests", "between", "memref.store"),
    ("producer-writes-every-third", "cost", "load %buf"),
    ("producer-writes-part", "cost", "load %buf"),
    ("reduction-beside-reader", "cost", "affine.for %r"),
    ("reduction-in-producer", "cost", "load %sum"),
    ("reduction-start-repeated", "cost", "affine.for %i"),
    ("reversed-subscript", "dependence", "10 - %i"),
    ("scalar-cell-last-value", "result", "affine.for %i"),
    ("scalar-defined-between-nests", "between", "arith.negf"),
    ("semi-affine-subscript", "dependence", "%i * symbol"),
    ("store-under-data-condition", "cost", "load %buf"),
    ("symbolic-offset", "dependence", "symbol(%n) - 4"),
    ("transposed-subscript", "dependence", "[%j, %i]"),
    ("vector-wider-than-subscript", "dependence", "vector_load"),
    ("write-after-read-fixed-cell", "cost", "store %y, %data"),
    ("zero-trip-constant", "not_modelled", "3 to 3"),
];

#[test]
fn each_hazard_that_is_left_unfused_names_its_cause_and_line() {
    for file in mlir_files(&fixture("hazards")) {
        let (name, explanation) =
            (file.file_stem().unwrap().to_str().unwrap(), explained("", &file));
        let apart: Vec<&Value> = explanation["functions"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["apart"].as_array().unwrap())
            .collect();
        let Some((_, cause, line)) = CAUSES.iter().find(|it| it.0 == name) else {
            assert!(apart.is_empty(), "{name}: {apart:?}");
            continue;
        };
        let names = |pair: &&Value| {
            pair["cause"] == *cause
                && [&pair["place"], &pair["places"][1]]
                    .iter()
                    .any(|it| it["source"].as_str().is_some_and(|it| it.contains(line)))
        };
        // What stays apart only for its cost may be fused under other weights.
        assert!(
            apart.iter().any(names) || *cause == "cost" && apart.is_empty(),
            "{name}: {apart:#?}"
        );
    }
}

#[test]
fn a_dependence_has_its_array_accesses_and_distance() {
    let reverse = fixture("../examples/reverse.mlir");
    let dependence = &explained("", &reverse)["functions"][0]["apart"][0]["dependence"];
    assert!(
        dependence["array"] == "%squares"
            && dependence["kind"] == "flow"
            && dependence["distance"] == serde_json::json!([[-255, 255]])
    );
    let remarks = nestfuse("opt --remarks", [&reverse]).exits(0).1;
    assert!(
        remarks.contains("`squares` is written at") && remarks.contains("distance (-255..255)"),
        "{remarks}"
    );
}

#[test]
fn tiled_nests_are_apart_unless_they_share_a_band() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("schedule.json");
    let causes = |bands: &[[usize; 2]]| {
        let tiling = |&pieces: &[usize; 2]| {
            let depth = if pieces[0] == 4 { 2 } else { 3 };
            json!({"pieces": pieces, "order": Vec::from_iter(0..depth), "factors": vec![1; depth]})
        };
        let design = json!({"fusions": [], "tiling": Vec::from_iter(bands.iter().map(tiling))});
        let schedule = json!({"version": 2, "objective": "latency", "target": "vitis", "functions": {"mm2": design}});
        fs::write(&path, schedule.to_string()).unwrap();
        let words = "explain --format json --fill 80 --schedule";
        let text = nestfuse(words, [&path, &fixture("large/mm2.mlir")]).succeeds();
        let json: Value = serde_json::from_str(&text).unwrap();
        let apart = json["functions"][0]["apart"].as_array().unwrap().iter();
        Value::from_iter(apart.map(|pair| json!([pair["nests"], pair["cause"]])))
    };
    assert_eq!(causes(&[[0, 1], [2, 3], [4, 4]]), json!([[[0, 1], "no_band"], [[1, 2], "cost"]]));
    assert_eq!(causes(&[[0, 1], [2, 4]]), json!([[[0, 1], "no_band"]]));
}

#[test]
fn a_nest_beside_a_raster_is_told_why() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("beside.c");
    let source = "void f(const int in[48][64], int out[46][64], const int v[40], int w[40]) {
        for (int y = 0; y < 46; y++) for (int x = 0; x < 64; x++) out[y][x] = in[y][x] + in[y + 2][x];
        for (int i = 0; i < 40; i++) w[i] = v[39 - i];
    }";
    fs::write(&path, source).unwrap();
    let text = nestfuse("explain --port in=stream,out=stream", [&path]).succeeds();
    let remarks: Vec<&str> = text.lines().filter(|line| line.contains("NotFused")).collect();
    assert!(
        matches!(remarks[..], [only] if only.contains("beside.c:3:9: it walks no frame")),
        "{text}"
    );
}

#[test]
fn a_fusion_has_its_moves_cycles_limits_and_buffers() {
    let text = nestfuse("explain", [fixture("kernels/blur.mlir")]).succeeds();
    for part in [
        "graph: 0 -> 1",
        "i0 + 2",
        "Estimated cycles: 59",
        "at II 2, limited by the two ports of %img",
        "8064 -> 3",
    ] {
        assert!(text.contains(part), "{part}\n{text}");
    }
    let text = nestfuse("explain", [fixture("kernels/mvt.mlir")]).succeeds();
    assert!(
        text.contains("limited by a recurrence") && text.contains("its own loops carry: %x1"),
        "{text}"
    );
}

#[test]
fn graphviz_keeps_names_as_text() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join(r#"a"b\N&lt;.mlir"#);
    fs::copy(fixture("hazards/nest-in-the-way.mlir"), &file).unwrap();
    let svg = duct::cmd!("dot", "-Tsvg")
        .stdin_bytes(nestfuse("explain --format dot", [&file]).succeeds())
        .read()
        .unwrap();
    assert!(svg.contains(r"a&quot;b\N&amp;lt;.mlir") && svg.contains("prevents fusion"), "{svg}");
}
