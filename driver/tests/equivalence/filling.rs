//! Wide designs: that they keep results, and that the quick price which finds them agrees with the estimate.

use nestfuse_driver::Pass;
use nestfuse_explore::fill::{Price, Space};
use nestfuse_mlir::Source;
use nestfuse_program::{Calls, Function, Indices, Sizes};
use nestfuse_target::{Code, Resources, Target};
use nestfuse_transform::{ArrayId, Design, Subject, apply};
use nestfuse_verify::Verdict;

use crate::{all_in, check, fixture, pass};

const WIDE: &str = "part=xcu280 clock=3.33 fill=100 partition-args=true";

/// Runs `work` on the only function of `source`, and on the designs that tiling can make of it under `pass`.
fn with_space(source: &Source, pass: &Pass, work: impl FnOnce(&Subject, &dyn Target, &mut Space)) {
    let options = &pass.options;
    let module = source.load(None).unwrap();
    let calls = Calls::summarise(&module.functions, &module.linkage, options.assumption());
    let subject =
        Subject::new(module.functions[0].clone(), &calls, options.limits, options.interface);
    let subject = subject.reassociating(options.reassociate);
    let target = options.setting.build(&options.device, options.interface, None);
    let ceiling = options.rewrites.caps.within(target.capacity());
    let may_bank = |id| options.rewrites.partition_arguments || !matches!(id, ArrayId::Argument(_));
    work(
        &subject,
        &*target,
        &mut Space::new(subject.function(), &subject, &*target, ceiling, may_bank),
    );
}

fn estimate(target: &dyn Target, function: &Function) -> (f64, Resources) {
    let (indices, sizes) = (Indices::of(function), Sizes::default());
    let full =
        target.estimate(Code::new(&function.blocks[0].nodes, &function.values, &indices, &sizes));
    (full.cycles, full.own + target.resources_of_units(&full.analysis.units))
}

#[test]
fn kernels_and_hazards_are_proved_when_they_fill_the_part() {
    for options in ["fill=100 partition-args=true reassociate=true", "fill=60"] {
        let pass = pass(options);
        for source in all_in("kernels").iter().chain(&all_in("hazards")) {
            // The checker has no vectors.
            let is_proved = check(source, &pass).verdict == Verdict::Proved;
            assert!(
                is_proved || source.name.contains("vector-wider"),
                "{}: {options}",
                source.name
            );
        }
    }
}

#[test]
fn the_quick_price_agrees_with_the_estimate() {
    for (file, options) in [
        ("large/gemm.mlir", format!("{WIDE} max-dsp=220")),
        ("large/mm2.mlir", format!("{WIDE} max-dsp=600")),
        ("large/bicg.mlir", format!("{WIDE} max-dsp=600 reassociate=true")),
        ("large/separable_conv.mlir", format!("{WIDE} max-dsp=220")),
        ("large/gemm.mlir", "fill=100".to_owned()),
        ("work/gemm_int8.mlir", "fill=100 partition-args=true".to_owned()),
    ] {
        let pass = pass(&options);
        with_space(&fixture(file), &pass, |subject, target, space| {
            let optimised = pass.optimise(subject.function(), subject.calls, false).unwrap();
            assert!(!optimised.design.tiling.is_empty(), "{file} {options}");
            let Price { cycles, resources, .. } =
                space.state_of(&optimised.design.tiling).unwrap().price;
            let (full_cycles, full) = estimate(target, &optimised.function);
            let figures = [
                (cycles, full_cycles, 0.05),
                (resources.dsp, full.dsp, 0.1),
                (resources.logic, full.logic, 0.6),
            ];
            for (quick, full, allowance) in figures {
                assert!((quick / full - 1.0).abs() <= allowance, "{file} {options}: {figures:?}");
            }
            assert!(full.is_within(space.ceiling), "{file} {options}: {full:?}");
        });
    }
}

#[test]
fn each_join_and_each_cut_leads_to_a_design_that_applies() {
    let pass = pass("fill=100 partition-args=true");
    with_space(&fixture("large/mm2.mlir"), &pass, |subject, _, space| {
        for (joins, bands) in [(true, 2), (false, 5)] {
            let state = space.start(|_| joins).unwrap();
            let actions = space.regroupings(&state);
            assert_eq!((state.quotes.len(), actions.len()), (bands, 3));
            for action in actions {
                let tiling = space.after(&state, &action).unwrap().tilings();
                assert_eq!(tiling.len().abs_diff(bands), 1);
                apply(subject, &Design { tiling, ..Design::default() }).unwrap();
            }
        }
    });
}
