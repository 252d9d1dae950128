//! Draws one band's choices from a guide, never the same path twice.
//!
//! The answers so far form a tree. A path that has been drawn takes its probability off each node above it, so later
//! draws go to what is left, and the guide is asked once at each node.

use rand::Rng;

use super::{DesignGuide, walkers::draw};
use crate::fill::{Choice, Question, sight::Outlook};

/// The guide's probabilities are raised to this power: the likeliest answers are tried first.
const SHARPNESS: f32 = 1.15;
/// The share of the probability that is spread evenly, so that a long search can leave the guide's blind spots.
const DOUBT: f32 = 0.004;

pub struct Draws<'a> {
    outlook: Outlook<'a>,
    guide: &'a dyn DesignGuide,
    root: Node,
}

#[derive(Default)]
struct Node {
    /// `None` until the guide is asked.
    branches: Option<Vec<Branch>>,
    /// The share of its probability that has been drawn.
    drawn: f64,
}

struct Branch {
    answer: i64,
    probability: f64,
    node: Node,
}

impl Branch {
    fn left(&self) -> f64 {
        self.probability * (1.0 - self.node.drawn)
    }
}

/// With which each of so many options is drawn.
pub fn probabilities(
    guide: &dyn DesignGuide,
    options: usize,
    question: impl FnOnce() -> Question,
) -> Vec<f64> {
    if options < 2 {
        return vec![1.0; options];
    }
    // Weights can be anything, so an answer may not be a number.
    let weights: Vec<f32> =
        guide.answer(&question()).into_iter().map(|own| own.max(1e-12).powf(SHARPNESS)).collect();
    let all: f32 = weights.iter().sum();
    weights
        .into_iter()
        .map(|own| f64::from(own / all * (1.0 - DOUBT) + DOUBT / options as f32))
        .collect()
}

impl<'a> Draws<'a> {
    pub fn new(outlook: Outlook<'a>, guide: &'a dyn DesignGuide) -> Self {
        Self { outlook, guide, root: Node::default() }
    }

    /// `None` once all have been drawn.
    pub fn next(&mut self, random: &mut impl Rng) -> Option<Choice> {
        let mut path = Vec::new();
        self.root.descend(&self.outlook, self.guide, &mut path, random)?;
        Some(self.outlook.choice(&path))
    }
}

impl Node {
    fn descend(
        &mut self,
        outlook: &Outlook,
        guide: &dyn DesignGuide,
        path: &mut Vec<i64>,
        random: &mut impl Rng,
    ) -> Option<()> {
        let branches = self.branches.get_or_insert_with(|| {
            let options = outlook.options(path);
            let all = probabilities(guide, options.len(), || outlook.question(path, &options));
            let branch =
                |(answer, probability)| Branch { answer, probability, node: Self::default() };
            options.iter().copied().zip(all).map(branch).collect()
        });
        if !branches.is_empty() {
            let at = draw(branches.iter().map(Branch::left), random)?;
            path.push(branches[at].answer);
            branches[at].node.descend(outlook, guide, path, random)?;
        }
        self.drawn = 1.0 - branches.iter().map(Branch::left).sum::<f64>();
        Some(())
    }
}
