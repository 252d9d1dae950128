//! What every choice for a function is made with: the target, the guides, the pins and the budget.

use nestfuse_program::{Function, count};
use nestfuse_target::{Anticipation, Objective, Target, Traits};
use nestfuse_transform::{Design, Refusal, Stage, Subject};

use crate::{
    Account, Pins, Rewrites, appraisal::Appraisal, budget::Budget, fill::WideSearch,
    order::OrderGuide, search::MoveGuide, widening::Width,
};

/// A larger function is scheduled only once.
const ALTERNATIVE_NODES: usize = 600;

#[derive(Clone, Copy)]
pub struct Explorer<'a> {
    pub target: &'a dyn Target,
    pub order: &'a dyn OrderGuide,
    pub strategy: Strategy<'a>,
    pub wide: WideSearch<'a>,
    pub rewrites: Rewrites,
    /// On a processor, how many arrays a fused loop may walk.
    pub registers: u32,
}

/// How the nests of a group are scheduled.
#[derive(Clone, Copy)]
pub enum Strategy<'a> {
    Search {
        guide: &'a dyn MoveGuide,
        budget: usize,
        /// Remark on it if the budget runs out first.
        exact: bool,
    },
    Pluto,
    AsWritten,
}

/// The search for one subject's design.
pub(crate) struct Exploration<'a, 'calls> {
    pub explorer: Explorer<'a>,
    pub subject: &'a Subject<'calls>,
    pub pins: &'a Pins,
    pub traits: Traits,
    pub budget: Budget<'a>,
    pub width: Width,
    /// There is time for several schedules, and several rates of spending.
    pub is_thorough: bool,
}

/// A design whose first stages are chosen, and the code that those make.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub design: Design,
    pub function: Function,
    pub account: Account,
}

impl Candidate {
    pub fn apply(&mut self, stage: Stage, subject: &Subject) -> Result<(), Refusal> {
        stage.apply(&mut self.function, subject, &self.design)
    }
}

impl Explorer<'_> {
    /// The target as it should find code once the rewrites have been made.
    pub(crate) fn foresight(&self) -> Box<dyn Target> {
        let Rewrites { windows, partition, unroll, .. } = self.rewrites;
        self.target.anticipating(Anticipation { windows, copies: partition, unrolling: unroll })
    }
}

impl<'a, 'calls> Exploration<'a, 'calls> {
    pub fn new(mut explorer: Explorer<'a>, subject: &'a Subject<'calls>, pins: &'a Pins) -> Self {
        let traits = explorer.target.traits();
        let counts_points = explorer.target.setting().objective == Objective::Points;
        if counts_points {
            explorer.rewrites = Rewrites::none();
        }
        let nodes: usize = subject.function().blocks.iter().map(|block| count(&block.nodes)).sum();
        Self {
            explorer,
            subject,
            pins,
            traits,
            budget: Budget::new(explorer.target, &explorer.rewrites, subject.function()),
            width: Width::PLAIN,
            // A processor gains from fusion in ways that later rewrites do not change.
            is_thorough: traits.is_hardware && !counts_points && nodes <= ALTERNATIVE_NODES,
        }
    }

    pub fn appraise(&self, function: &Function) -> Appraisal {
        Appraisal::of_function(self.explorer.target, function)
    }
}
