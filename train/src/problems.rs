//! The search problems that the pass would meet in a function.

use nestfuse_hardware::Device;
use nestfuse_program::{Calls, Function};
use nestfuse_schedule::{
    cost::{Cost, Objective, Setting, Target},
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
    let mut found =
        all_problems(function, &*nestfuse_hardware::cost(setting, &Device::default(), None), order);
    found.retain(|problem| problem.items.len() > 1 || problem.depth > 1);
    found
}

pub fn all_problems(function: &Function, cost: &dyn Cost, order: &dyn OrderGuide) -> Vec<Problem> {
    let (scheduler, options) = (
        Scheduler::Search { guide: &Greedy, budget: 0, exact: false },
        nestfuse_mlir::Options::default(),
    );
    let (strategy, mut found) = (
        Strategy {
            order,
            scheduler,
            cost,
            registers: options.registers,
            joins: true,
            limits: options.limits,
        },
        Vec::new(),
    );
    optimise(&mut function.clone(), &Calls::default(), strategy, &mut |problem| {
        found.push(problem)
    });
    found
}
