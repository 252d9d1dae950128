//! What each rewrite's switch and each resource limit does.

use nestfuse_mlir::Source;
use nestfuse_program::{Indices, Sizes};
use nestfuse_target::{Analysis, Figure};

use crate::{all_in, check, fixture, pass};

/// The estimate of a kernel before and after.
fn analyses(source: &Source, options: &str) -> [Analysis; 2] {
    let pass = pass(options);
    source.load_both(&pass).unwrap().0.map(|module| {
        let function = &module.functions[0];
        pass.model().unwrap().analyse(
            &function.blocks[0].nodes,
            &function.values,
            &Indices::of(function),
            &Sizes::default(),
            2000,
        )
    })
}

#[test]
fn each_switch_turns_its_rewrite_off() {
    for (switch, target, kernel) in [
        ("distribute", "vitis", "atax"),
        ("forward", "vitis", "pair24"),
        ("shrink", "vitis", "softmax"),
        ("windows", "vitis", "jacobi2d"),
        ("peel", "bambu", "jacobi1d"),
        ("flatten", "bambu", "pair24"),
        ("pipeline", "vitis", "blur"),
        ("partition", "vitis", "mm2"),
        ("unroll", "bambu", "jacobi1d"),
        ("jam", "bambu", "mm2"),
    ] {
        let (source, fixed) = (
            fixture(&format!("kernels/{kernel}.mlir")),
            if switch == "flatten" { "jam=false search=none" } else { "" },
        );
        let [on, off] = [true, false].map(|it| {
            check(&source, &pass(&format!("target={target} {fixed} {switch}={it}"))).text
        });
        assert_ne!(on, off, "{switch}");
    }
}

#[test]
fn with_every_switch_off_and_no_search_nothing_changes() {
    let off = "search=none forward=false shrink=false windows=false peel=false flatten=false partition=false unroll=false jam=false narrow=false skew=false";
    for (kernel, target) in all_in("kernels").iter().flat_map(|it| [(it, "vitis"), (it, "bambu")]) {
        let ([before, after], _) =
            kernel.load_both(&pass(&format!("target={target} {off}"))).unwrap();
        assert_eq!(after.functions[0].blocks, before.functions[0].blocks);
    }
}

#[test]
fn the_estimated_area_and_dsps_keep_their_limits() {
    for kernel in all_in("kernels") {
        let model = pass("target=bambu").model().unwrap();
        let [before, after] = analyses(&kernel, "target=bambu max-area=1.5")
            .map(|it| model.calibration.figure(Figure::Area, &it.terms).unwrap());
        assert!(after <= 1.5 * before, "{}: {before} -> {after}", kernel.name);
        let [before, after] = analyses(&kernel, "max-dsp=12 max-bram=0");
        assert!(after.dsp <= before.dsp.max(12) && after.bram <= before.bram, "{}", kernel.name);
    }
}

#[test]
fn no_unit_is_shared_more_widely_than_bambu_can_price() {
    let text = fixture("kernels/fdtd2d.mlir").optimise(&pass("target=bambu max-area=8")).unwrap();
    let uses = text.matches("arith.subf").count();
    assert!((33..=64).contains(&uses), "{uses}");
}

#[test]
fn arguments_are_partitioned_only_on_request() {
    let signature = |options| {
        check(&fixture("kernels/mm3.mlir"), &pass(options))
            .text
            .lines()
            .find(|it| it.contains("func.func"))
            .unwrap()
            .contains("nestfuse.partition")
    };
    assert!(!signature("max-area=8") && signature("max-area=8 partition-args=true"));
}

#[test]
fn stencil_chains_keep_a_few_rows() {
    for (kernel, target) in
        ["blur", "unsharp", "harris"].into_iter().flat_map(|it| [(it, "vitis"), (it, "bambu")])
    {
        let (modules, text) = fixture(&format!("kernels/{kernel}.mlir"))
            .load_both(&pass(&format!("target={target}")))
            .unwrap();
        let [before, after] = modules.map(|module| {
            let function = &module.functions[0];
            function
                .values
                .allocations
                .iter()
                .map(|&it| function.values[it].as_memref().unwrap().bytes().unwrap())
                .sum::<f64>()
        });
        assert!(
            after <= 0.1 * before && !text.contains(" mod "),
            "{kernel} for {target}: {before} -> {after}"
        );
    }
}

#[test]
fn a_temporary_does_not_grow_for_a_strided_reader() {
    for options in ["", "windows=false"] {
        let source = fixture("streams/every_second_row.mlir");
        let [before, after] = source.load_both(&pass(options)).unwrap().0.map(|module| {
            let values = &module.functions[0].values;
            let arrays = values.allocations.iter().map(|&array| values[array].as_memref().unwrap());
            arrays.map(|array| array.bytes().unwrap()).sum::<f64>()
        });
        assert!(after <= before, "`{options}`: {before} -> {after}");
    }
}
