//! Whether to fuse or to stream, and how tall the strips of tasks are.

use nestfuse_explore::fill::DesignGuide;
use nestfuse_verify::Verdict;

use crate::{check, filling::Trial, fixture, pass};

const PART: &str = "part=xczu9eg clock=5 fill=50 max-dsp=754";

fn products(options: &str) -> Trial {
    Trial::of(&fixture("tasks/products.mlir"), &format!("{PART} {options}"))
}

/// Its FIFOs must also be deeper for threads than for the tool, whose loops overlap.
#[test]
fn the_policy_finds_the_taller_strips_that_a_search_with_no_network_needs_more_budget_for() {
    let (design, cycles, _) = products("").optimised();
    let mut rows =
        design.dataflow.iter().flat_map(|own| &own.tasks).filter_map(|own| own.rows.as_ref());
    assert!(rows.any(|rows| rows.height >= 8), "{design:?}");
    let [in_turn, usual, longer] = ["tasks=false", "search=anneal", "search=anneal budget=1024"]
        .map(|options| products(options).optimised().1);
    assert!(2.0 * cycles.max(longer) < in_turn.min(usual), "{cycles} {in_turn} {usual} {longer}");
    assert!(check(&fixture("tasks/products.mlir"), &pass(PART)).verdict == Verdict::Proved);
}

#[test]
fn the_head_expects_more_where_a_step_gains_than_where_none_does() {
    let first_trial = |trial: Trial| {
        let first = trial.pass.trials(&trial.function, &trial.calls).remove(0);
        let stopping = *trial.pass.networks.answer(&first.question).last().unwrap();
        assert_eq!(first.question.options(), first.gains.len() + 1);
        (first.gains.into_iter().fold(0.0, f64::max), stopping)
    };
    let wide = "fill=100 partition-args=true budget=8";
    let [gainful, vain] =
        [products("budget=8"), Trial::of(&fixture("kernels/mvt.mlir"), wide)].map(first_trial);
    assert!(gainful.0 > 0.5 && vain.0 < 0.05 && gainful.1 < vain.1, "{gainful:?} {vain:?}");
}
