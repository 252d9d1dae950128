//! `fill` for Bambu: longer bodies, more float units, and banks that are arrays of their own.

use std::{fs, path::Path};

use serde_json::Value;

use crate::{
    Expect,
    emit::{SANITISE, emitted, shell},
    fixture, nestfuse,
};

const WIDE: &str = "--target bambu --fill 80 --partition-args";

fn after(flags: &str, file: &Path) -> Value {
    nestfuse(&format!("report --format json {flags}"), [file]).reports(0)[0]["after"].clone()
}

#[test]
fn each_bank_is_an_array_unless_an_access_chooses_among_them() {
    let (directory, code) = emitted(&fixture("widening/banked.mlir"), "--target bambu");
    for text in ["a_bank7[4][3], int32_t whole[8], int32_t b_bank0[3]", "t_bank0[2], t_bank1[2];"] {
        assert!(code.contains(text), "no `{text}` in:\n{code}");
    }
    let script = format!("g++ {SANITISE} k.cpp k_tb.cpp; ./a.out");
    assert_eq!(shell(&script, directory.path()).succeeds(), "PASS\n");
    let bench = fs::read_to_string(directory.path().join("k_tb.cpp")).unwrap();
    assert!(bench.contains("SIZE(8, sizeof nf_port_whole)") && bench.contains("SIZE(12, "));
    let note = nestfuse("emit --target bambu", [fixture("widening/banked.mlir")]).exits(0).1;
    assert!(note.contains("for Bambu, whole has 1 of its 2 banks"), "{note}");
}

#[test]
fn a_c_function_keeps_its_signature_in_front_of_its_banks() {
    let directory = tempfile::tempdir().unwrap();
    let mut compile = nestfuse(&format!("compile {WIDE} -o ."), [fixture("widening/product.c")]);
    compile.current_dir(&directory).succeeds();
    let read = |name: &str| fs::read_to_string(directory.path().join(name)).unwrap();
    assert!(read("product.h").contains("void product_top(const float A_bank0["));
    assert!(read("product_bambu.sh").contains("'--constraints=*,*__float_add="));
    let caller = "#include \"product.h\"
        int main(void) {
          static float A[32][32], x[32], y[32];
          A[29][6] = 3, x[6] = 5, y[29] = 1;
          product(A, x, y);
          return y[29] != 16 || y[28] != 0;
        }";
    fs::write(directory.path().join("caller.c"), caller).unwrap();
    let script = "g++ -c product.cpp; g++ product.o product_tb.cpp; ./a.out
        gcc -c caller.c; g++ caller.o product.o; ./a.out";
    assert_eq!(shell(script, directory.path()).succeeds(), "PASS\n");
}

#[test]
fn units_and_banks_each_save_cycles_within_the_share_of_the_part() {
    let file = fixture("widening/product.c");
    let designs = ["", "--fill 80", "--fill 80 --partition-args", "--fill 20 --partition-args"];
    let [plain, units, banks, small] =
        designs.map(|flags| after(&format!("--target bambu {flags}"), &file));
    let cycles = |figures: &Value| figures["cycles"].as_f64().unwrap();
    assert!(cycles(&units) < 0.7 * cycles(&plain) && cycles(&banks) < 0.9 * cycles(&units));
    let share = |figures: &Value| figures["shares"]["lut"].as_f64().unwrap();
    assert!(share(&small) <= 0.2 && 0.2 < share(&banks) && share(&banks) <= 0.8);
}

#[test]
fn a_wide_design_is_proved_and_replays() {
    let (directory, file) = (tempfile::tempdir().unwrap(), fixture("widening/product.c"));
    let opt =
        |flags: &str| nestfuse(&format!("opt {flags}"), [&file]).current_dir(&directory).succeeds();
    let found = opt(&format!("{WIDE} --verify --save-schedule wide.json"));
    assert!(found.contains("nestfuse.units.add = ") && found.contains("nestfuse.partition"));
    assert_eq!(opt("--target bambu --schedule wide.json"), found);
}

#[test]
#[ignore = "needs Bambu"]
fn real_bambu_takes_banks_and_units_as_estimated() {
    let (file, cache) = (fixture("widening/product.c"), tempfile::tempdir().unwrap());
    let real = after(&format!("{WIDE} --tool bambu --cache {}", cache.path().display()), &file);
    let [real, estimated] = [real, after(WIDE, &file)].map(|own| own["cycles"].as_f64().unwrap());
    assert!((estimated / real - 1.0).abs() < 0.2, "{estimated} for {real}");
}
