//! The search problems that the pass would meet in a function.

use nestfuse_hardware::Device;
use nestfuse_program::{Calls, Function};
use nestfuse_schedule::{
    cost::{Objective, Setting, Target},
    graph::OrderGuide,
    region::{Scheduler, Strategy, optimise},
    search::{Greedy, Problem},
};

pub const POINTS: Setting = Setting { objective: Objective::Points, target: Target::Vitis };

pub const fn latency(target: Target) -> Setting {
    Setting { objective: Objective::Latency, target }
}

/// Those with a choice to make.
pub fn problems(function: &Function, setting: Setting, order: &dyn OrderGuide) -> Vec<Problem> {
    let cost = nestfuse_hardware::cost(setting, &Device::default(), None);
    let scheduler = Scheduler::Search { guide: &Greedy, budget: 0, exact: false };
    let strategy = Strategy {
        order,
        scheduler,
        cost: &*cost,
        registers: nestfuse_mlir::Options::default().registers,
    };
    let mut found = Vec::new();
    optimise(&mut function.clone(), &Calls::default(), strategy, &mut |problem| {
        found.push(problem)
    });
    found.retain(|problem| problem.items.len() > 1 || problem.depth > 1);
    found
}
