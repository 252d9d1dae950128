//! What is said of a front.

use nestfuse_schedule::remark::counted;
use nestfuse_transform::{Form, Front, Layout, Steps, Wavefront, When};

pub fn describe(site: &Front, choice: &Wavefront) -> String {
    match (&site.form, choice) {
        (Form::Grid(grid), Wavefront::Skew(skew)) => {
            grid.layout(*skew).map(|layout| skewed(&layout)).unwrap_or_default()
        }
        (_, Wavefront::Steps(steps)) => stepped(steps),
        (Form::Triangle(_), Wavefront::Skew(_)) => String::new(),
    }
}

fn skewed(Layout { skew, slots, pace, .. }: &Layout) -> String {
    let count = |number: i64, noun| counted(number as usize, noun);
    let mut parts = vec![
        format!("each row runs {} behind the one above", count(*pace, "column")),
        format!("in strips of {}", count(skew.rows, "row")),
        format!("on {}", count(skew.lanes, "lane")),
    ];
    parts.extend((*slots > 1).then(|| format!("which {slots} rows take in turn")));
    parts
        .extend((skew.units > 1).then(|| format!("with a chain of {} sweeps at once", skew.units)));
    format!("skewed into a wavefront: {}", parts.join(", "))
}

fn stepped(Steps { phases, .. }: &Steps) -> String {
    let within = phases.iter().filter(|phase| matches!(phase.when, When::Step(_)));
    let lanes = within.clone().filter_map(|phase| phase.lanes).map(|(_, lanes)| lanes).max();
    format!(
        "each step adds one term to all its sums, which keep their order: {} of independent points, on up to {}",
        counted(within.count(), "phase"),
        counted(lanes.unwrap_or(1) as usize, "lane")
    )
}
