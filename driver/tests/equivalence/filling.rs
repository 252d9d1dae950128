//! Wide designs: that they keep results, and that the quick price which finds them agrees with the estimate.

use nestfuse_driver::Pass;
use nestfuse_explore::fill::{Action, Choice, Effort, Method, Price, Space, State};
use nestfuse_mlir::Source;
use nestfuse_policy::Networks;
use nestfuse_program::{Calls, Function, Indices, Sizes};
use nestfuse_target::{Code, Resources};
use nestfuse_transform::{Design, Subject, apply};
use nestfuse_verify::Verdict;

use crate::{all_in, check, fixture, pass};

const WIDE: &str = "part=xcu280 clock=3.33 fill=100 partition-args=true";

const SEARCHES: [&str; 5] = ["policy", "greedy", "beam", "anneal", "exact"];

/// The only function of a file, under some options.
pub struct Trial {
    pub pass: Pass,
    pub function: Function,
    pub calls: Calls,
}

impl Trial {
    pub fn of(source: &Source, options: &str) -> Self {
        let (pass, mut module) = (pass(options), source.load(None).unwrap());
        let calls = Calls::summarise(&module.functions, &module.linkage, pass.options.assumption());
        Self { pass, function: module.functions.remove(0), calls }
    }

    /// With its nests in turn.
    fn space(&self) -> Space {
        self.pass.spaces(&self.function, &self.calls).remove(0)
    }

    /// The design, with its estimated cycles and resources.
    pub fn optimised(&self) -> (Design, f64, Resources) {
        let options = &self.pass.options;
        let optimised = self.pass.optimise(&self.function, &self.calls, false).unwrap();
        let (function, sizes) = (&optimised.function, Sizes::default());
        let target = options.setting.build(&options.device, options.interface, None);
        let indices = Indices::of(function);
        let full = target.estimate(Code::new(
            &function.blocks[0].nodes,
            &function.values,
            &indices,
            &sizes,
        ));
        (optimised.design, full.cycles, full.own + target.resources_of_units(&full.analysis.units))
    }
}

fn best(method: Method, space: &Space, budget: usize) -> State {
    method.search(space, &[], Effort { budget, seed: 0 }).states.remove(0)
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
    for (file, options, logic_allowance) in [
        ("large/gemm.mlir", format!("{WIDE} max-dsp=220"), 0.25),
        ("large/mm2.mlir", format!("{WIDE} max-dsp=600"), 0.25),
        ("large/bicg.mlir", format!("{WIDE} max-dsp=600 reassociate=true"), 0.25),
        ("large/separable_conv.mlir", format!("{WIDE} max-dsp=220"), 0.25),
        ("large/gemm.mlir", "fill=100".to_owned(), 0.25),
        ("large/atax.mlir", format!("{WIDE} max-dsp=220 reassociate=true"), 0.25),
        ("kernels/jacobi2d.mlir", "fill=100 partition-args=true".to_owned(), 0.25),
        // The price does not see narrowing, so it is loose on the logic of narrow integers.
        ("work/gemm_int8.mlir", "fill=100 partition-args=true".to_owned(), 0.7),
    ] {
        let trial = Trial::of(&fixture(file), &options);
        let ((design, full_cycles, full), space) = (trial.optimised(), trial.space());
        assert!(!design.tiling.is_empty(), "{file} {options}");
        let Price { cycles, resources, .. } = space.state_of(&design.tiling).unwrap().price;
        let figures = [
            (cycles, full_cycles, 0.05),
            (resources.dsp, full.dsp, 0.1),
            (resources.logic, full.logic, logic_allowance),
        ];
        for (quick, full, allowance) in figures {
            assert!((quick / full - 1.0).abs() <= allowance, "{file} {options}: {figures:?}");
        }
        assert!(full.is_within(space.ceiling), "{file} {options}: {full:?}");
    }
}

#[test]
fn each_join_and_each_cut_leads_to_a_design_that_applies() {
    let trial = Trial::of(&fixture("large/mm2.mlir"), "fill=100 partition-args=true");
    let options = &trial.pass.options;
    let subject =
        Subject::new(trial.function.clone(), &trial.calls, options.limits, options.interface);
    let space = trial.space();
    let apart = [2, 3, 2, 3, 2].map(|axes| (1, Choice::plain(axes))).to_vec();
    for (state, bands) in [(space.start(true), 2), (space.planned(&apart), 5)] {
        let state = state.unwrap();
        let actions = space.regroupings(&state);
        assert_eq!((state.quotes.len(), actions.len()), (bands, 3));
        for action in actions {
            let tiling = space.after(&state, &action).unwrap().tilings(0);
            assert_eq!(tiling.len().abs_diff(bands), 1);
            apply(&subject, &Design { tiling, ..Design::default() }).unwrap();
        }
    }
}

#[test]
fn a_longer_interval_shares_units_and_banks() {
    let space = Trial::of(&fixture("large/gemm.mlir"), WIDE).space();
    let start = space.start(false).unwrap();
    let [quick, slow] = [1, 3].map(|interval| {
        let choice = Choice { factors: vec![10, 6, 1], interval };
        space.after(&start, &Action::Retile { band: 0, choice }).unwrap()
    });
    assert_eq!([&quick, &slow].map(|state| state.quotes[0].interval), [1, 3]);
    assert!(
        slow.price.resources.dsp < 0.4 * quick.price.resources.dsp
            && slow.price.area < quick.price.area
    );
}

#[test]
fn a_star_is_priced_without_the_corners_of_its_window() {
    let space = Trial::of(&fixture("kernels/jacobi2d.mlir"), WIDE).space();
    let choice = Choice { factors: vec![1, 8], interval: 1 };
    let state = space.after(&space.start(false).unwrap(), &Action::Retile { band: 0, choice });
    // The busiest bank has three cells of one column and one of another, where the window has six.
    assert_eq!(state.unwrap().quotes[0].interval, 2);
}

#[test]
fn a_layer_whose_weights_are_built_in_is_wider_than_its_dsps() {
    let weights: Vec<String> = (0..256).map(|at| (at * 37 % 61 - 30).to_string()).collect();
    let rows: Vec<String> = weights.chunks(16).map(|row| format!("[{}]", row.join(","))).collect();
    let text = format!(
        "memref.global \"private\" constant @w : memref<16x16xi8> = dense<[{}]>
        func.func @k(%x: memref<2000x16xi8>, %y: memref<2000x16xi32>) {{
          %w = memref.get_global @w : memref<16x16xi8>
          %zero = arith.constant 0 : i32
          affine.for %i = 0 to 2000 {{ affine.for %j = 0 to 16 {{
            %sum = affine.for %k = 0 to 16 iter_args(%before = %zero) -> i32 {{
              %byte = affine.load %x[%i, %k] : memref<2000x16xi8>
              %weight = affine.load %w[%j, %k] : memref<16x16xi8>
              %one = arith.extsi %byte : i8 to i32
              %other = arith.extsi %weight : i8 to i32
              %product = arith.muli %one, %other : i32
              %after = arith.addi %before, %product : i32
              affine.yield %after : i32 }}
            affine.store %sum, %y[%i, %j] : memref<2000x16xi32> }} }}
          return }}",
        rows.join(",")
    );
    let source = Source::text("layer", &text);
    for search in ["policy", "anneal"] {
        let options =
            format!("fill=100 partition-args=true max-dsp=128 windows=false search={search}");
        let trial = Trial::of(&source, &options);
        let (design, cycles, taken) = trial.optimised();
        let priced = trial.space().state_of(&design.tiling).unwrap().price.resources;
        assert!(cycles < 2100.0 && taken.dsp <= 128.0, "{search}: {cycles} on {}", taken.dsp);
        assert!((priced.dsp / taken.dsp - 1.0).abs() < 0.2, "{priced:?} against {taken:?}");
    }
}

#[test]
fn a_band_that_beats_its_price_keeps_its_width_by_asking_for_the_priced_interval() {
    let options = "part=xcu280 clock=3.33 fill=90 max-dsp=432 partition-args=true tasks=false";
    let (_, cycles, taken) = Trial::of(&fixture("tasks/chain.mlir"), options).optimised();
    assert!(cycles < 2400.0 && taken.dsp <= 432.0, "{cycles} on {}", taken.dsp);
}

#[test]
fn a_raster_banks_an_argument_that_it_both_reads_and_writes() {
    let (source, options) = (fixture("kernels/hydro.mlir"), "fill=100 partition-args=true");
    let (design, cycles, _) = Trial::of(&source, options).optimised();
    assert!(design.rasters[0].rate == 2 && cycles < 420.0, "{cycles}");
}

#[test]
fn a_raster_does_not_beat_much_faster_tiles_by_its_smaller_temporaries() {
    let source = fixture("large/separable_conv.mlir");
    let [free, tiled] = ["true", "false"].map(|windows| {
        Trial::of(
            &source,
            &format!("{WIDE} reassociate=true max-dsp=2560 tasks=false windows={windows}"),
        )
        .optimised()
        .1
    });
    assert!(free <= 1.03 * tiled, "{free} against {tiled}");
}

#[test]
fn each_search_fits_its_design_and_keeps_the_results() {
    for search in SEARCHES {
        let options = format!("fill=100 partition-args=true max-dsp=40 search={search} budget=16");
        for file in ["kernels/mm2.mlir", "kernels/mlp.mlir"] {
            let (design, _, taken) = Trial::of(&fixture(file), &options).optimised();
            assert!(
                taken.dsp <= 40.0 && (!design.tiling.is_empty() || design.dataflow.is_some()),
                "{file} {search}"
            );
            assert!(
                check(&fixture(file), &pass(&options)).verdict == Verdict::Proved,
                "{file} {search}"
            );
        }
    }
}

#[test]
fn the_exact_search_finds_the_least_price_of_all_plans() {
    let space =
        Trial::of(&fixture("work/gemm_int8.mlir"), "fill=100 partition-args=true max-dsp=12")
            .space();
    let found = Method::Exact.search(&space, &[], Effort { budget: 4096, seed: 0 });
    let plan = |factors: Vec<i64>| vec![(space.pieces(), Choice { factors, interval: 1 })];
    let all = (0..16 * 16 * 16).map(|at| plan(vec![at / 256 + 1, at / 16 % 16 + 1, at % 16 + 1]));
    let fitting = all.filter_map(|plan| space.planned(&plan)).filter(|state| state.price.fits());
    let least = fitting.map(|state| state.price.score).reduce(f64::min).unwrap();
    assert!(found.is_optimal && found.states[0].price.score <= least);
    assert!(!Method::Exact.search(&space, &[], Effort { budget: 1, seed: 0 }).is_optimal);
}

#[test]
fn a_larger_budget_never_gives_more_cycles() {
    let source = fixture("large/mm3.mlir");
    let cycles = |budget: usize| {
        Trial::of(&source, &format!("{WIDE} max-dsp=300 budget={budget}")).optimised().1
    };
    let usual = Method::Guided(&Networks::embedded().design).default_budget();
    let all = [usual, 2 * usual, 3 * usual, 8 * usual].map(cycles);
    assert!(all.is_sorted_by(|less, more| less >= more), "{all:?}");
}

#[test]
fn the_trained_network_beats_random_weights_that_have_ten_times_its_evaluations() {
    let [trained, untrained] =
        [Networks::embedded(), Networks::embedded().untrained(1)].map(|own| own.design);
    let gain = |file: &str| {
        let space = Trial::of(&fixture(file), &format!("{WIDE} max-dsp=900")).space();
        let [ours, theirs] = [(&trained, 8), (&untrained, 80)]
            .map(|(guide, budget)| best(Method::Guided(guide), &space, budget).price.cost());
        theirs / ours
    };
    let gains = ["large/mm3.mlir", "large/attention.mlir", "large/separable_conv.mlir"].map(gain);
    assert!(gains.iter().product::<f64>() > 1.03, "{gains:?}");
}
