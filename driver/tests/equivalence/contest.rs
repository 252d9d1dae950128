//! The contest: that what it passes over could not have won, and that its winner relies on no luck.

use nestfuse_driver::{Optimised, Pass, Schedules};
use nestfuse_mlir::Source;
use nestfuse_program::{Calls, Indices, Sizes};
use nestfuse_target::Code;

use crate::{fixture, pass, path};

const WIDE: &str = "part=xcu280 clock=3.33 fill=100 partition-args=true";

/// With the cycles and the DSPs that a report gives for it.
fn optimised(source: &Source, pass: &Pass) -> (Optimised, f64, u32) {
    let module = source.load(None).unwrap();
    let calls = Calls::summarise(&module.functions, &module.linkage, pass.options.assumption());
    let optimised = pass.optimise(&module.functions[0], &calls, false).unwrap();
    let function = &optimised.function;
    let (indices, sizes) = (Indices::of(function), Sizes::default());
    let Code { nodes, values, effort, .. } =
        Code::new(&function.blocks[0].nodes, &function.values, &indices, &sizes);
    let model = pass.model().unwrap();
    let analysis = model.analyse(nodes, values, &indices, &sizes, effort);
    let cycles = model.calibration.cycles(&analysis.terms);
    (optimised, cycles, analysis.dsp)
}

/// With no tiles there is no goal, so no candidate is passed over.
#[test]
fn the_winner_is_as_fast_as_any_design_without_tiles() {
    let options = "fill=80 partition-args=true tasks=false";
    let files = ["kernels/blur", "kernels/jacobi1d", "kernels/mm3", "work/fir32", "work/gauss5"];
    for file in files.map(|name| format!("{name}.mlir")) {
        let (free, cycles, _) = optimised(&fixture(&file), &pass(options));
        let mut untiled = pass(options);
        let name = &free.function.name;
        let functions = format!(r#"{{"{name}": {{"tiling": []}}}}"#);
        let text = format!(
            r#"{{"version": 2, "objective": "latency", "target": "vitis", "functions": {functions}}}"#
        );
        untiled.schedules = Some(Schedules::parse(&text, untiled.options.setting).unwrap());
        let (_, rival, _) = optimised(&fixture(&file), &untiled);
        assert!(cycles <= 1.02 * rival, "{file}: {cycles} against {rival}");
    }
}

#[test]
fn no_design_needs_adders_of_luts_to_keep_its_cap() {
    let (_, cycles, dsps) =
        optimised(&fixture("large/mm2.mlir"), &pass(&format!("{WIDE} max-dsp=222")));
    // A product and its sum take five DSPs.
    let floor = f64::from(180 * 190 * (210 + 220)) * 5.0 / 222.0;
    assert!(dsps <= 222 && cycles >= floor, "{cycles} cycles on {dsps} DSPs");
}

/// Jammed, its second nest multiplies two addresses, and so would pass `max-area` by one DSP.
#[test]
fn multipliers_of_addresses_do_not_stop_unrolling() {
    let small = std::fs::read_to_string(path("kernels/atax.mlir")).unwrap();
    let large = small.replace("38", "1900").replace("42", "2100");
    for (text, points, is_unflattened) in [(small, 38 * 42, false), (large, 1900 * 2100, true)] {
        let (atax, cycles, dsps) = optimised(&Source::text("atax", &text), &pass(""));
        assert_eq!(atax.design.unrolling.values().any(|own| own.unflattened), is_unflattened);
        assert!(dsps <= 11 && cycles < 1.05 * f64::from(points), "{cycles} cycles on {dsps} DSPs");
    }
}

#[test]
fn tiles_are_tried_though_fusion_shrinks_the_temporary() {
    let (gemm, ..) = optimised(&fixture("large/gemm.mlir"), &pass(""));
    assert!(!gemm.design.tiling.is_empty());
}

/// Any outer order of a product is as fast until it is jammed, and then only the sum's loop needs no more ports.
#[test]
fn the_loop_of_a_sum_is_put_where_it_can_be_jammed() {
    let (_, cycles, _) = optimised(&fixture("kernels/covariance.mlir"), &pass(""));
    assert!(cycles < 4000.0, "{cycles}");
}
