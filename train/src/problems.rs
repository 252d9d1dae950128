//! The search problems that the pass would meet in a function.

use nestfuse_driver::Options;
use nestfuse_explore::{
    Explorer, Rewrites, Strategy,
    fill::{Method, WideSearch},
    order::OrderGuide,
    search::Problem,
};
use nestfuse_program::{Calls, Function, Interface};
use nestfuse_schedule::limits::Limits;
use nestfuse_target::{Device, Objective, Setting, Target, TargetName};
use nestfuse_transform::Subject;

pub const POINTS: Setting = Setting { objective: Objective::Points, target: TargetName::Vitis };

pub const fn latency(target: TargetName) -> Setting {
    Setting { objective: Objective::Latency, target }
}

pub fn subject<'a>(function: &Function, calls: &'a Calls) -> Subject<'a> {
    Subject::new(function.clone(), calls, Limits::default(), Interface::default())
}

/// At the pass's default options.
pub fn explorer<'a>(
    target: &'a dyn Target,
    order: &'a dyn OrderGuide,
    strategy: Strategy<'a>,
) -> Explorer<'a> {
    Explorer {
        target,
        order,
        strategy,
        wide: WideSearch {
            method: Method::Greedy,
            budget: Method::Greedy.default_budget(),
            seed: 0,
        },
        rewrites: Rewrites::default(),
        registers: Options::default().registers,
    }
}

/// Those with a choice to make.
pub fn problems(function: &Function, setting: Setting, order: &dyn OrderGuide) -> Vec<Problem> {
    let mut found = all_problems(function, setting, order);
    found.retain(|problem| problem.items.len() > 1 || problem.depth > 1);
    found
}

pub fn all_problems(function: &Function, setting: Setting, order: &dyn OrderGuide) -> Vec<Problem> {
    let target = setting.build(&Device::default(), Default::default(), None);
    explorer(&*target, order, Strategy::AsWritten).problems(&subject(function, &Calls::default()))
}
