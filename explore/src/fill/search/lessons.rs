//! A good design, as the answers with which the guided search would have come to it: from nothing, or from a worse one.

use rand::{Rng, seq::SliceRandom};

use super::{
    differences::{differences, taking},
    guided::{closing_order, openable},
};
use crate::fill::{Question, Space, State, sight::Review};

/// A step that saves less than this share is taught the more rarely.
const NOTABLE_GAIN: f64 = 0.005;
/// The pairs of differences that are tried as one step, before all are.
const PAIRS: usize = 12;

pub struct Lesson {
    pub question: Question,
    /// The option that leads to the design.
    pub answer: usize,
}

pub fn lessons(
    space: &Space,
    worse: Option<&State>,
    design: &State,
    random: &mut impl Rng,
) -> Vec<Lesson> {
    let mut lessons = Vec::new();
    let Some(mut state) = worse.cloned() else {
        let all: Vec<usize> = (0..design.quotes.len()).collect();
        closing(space, [design; 2], &all, None, random, &mut lessons);
        return lessons;
    };
    while let Some((mut opened, next)) = step_towards(space, &state, design, random) {
        let gain = 1.0 - next.price.cost() / state.price.cost();
        if random.random::<f64>() * NOTABLE_GAIN < gain.abs() {
            let review = Review::of(space, state);
            let mut keyed: Vec<(f64, usize)> = opened
                .iter()
                .map(|&band| {
                    (space.weight(&review.state.quotes[band]) * random.random::<f64>(), band)
                })
                .collect();
            keyed.sort_by(|one, other| other.0.total_cmp(&one.0));
            opened = keyed.into_iter().map(|(_, band)| band).collect();
            opening(&review, &opened, &mut lessons);
            closing(space, [&review.state, &next], &opened, Some(&review), random, &mut lessons);
        }
        state = next;
    }
    lessons
}

/// Takes over as few of `design`'s differences as make `state` better. Gives the bands that they replace too.
fn step_towards(
    space: &Space,
    state: &State,
    design: &State,
    random: &mut impl Rng,
) -> Option<(Vec<usize>, State)> {
    let all = differences([state, design]);
    let mut singles: Vec<Vec<usize>> = (0..all.len()).map(|at| vec![at]).collect();
    let mut pairs: Vec<Vec<usize>> = (0..all.len())
        .flat_map(|second| (0..second).map(move |first| vec![first, second]))
        .collect();
    singles.shuffle(random);
    pairs.shuffle(random);
    let mut sets =
        singles.into_iter().chain(pairs.into_iter().take(PAIRS)).chain([(0..all.len()).collect()]);
    sets.find_map(|set| {
        let taken: Vec<_> = set.iter().map(|&at| all[at].clone()).collect();
        let next = taking(space, [state, design], &taken)
            .filter(|next| next.price.is_better_than(&state.price))?;
        Some((set.into_iter().flat_map(|at| all[at][0].clone()).collect(), next))
    })
}

fn opening(review: &Review, opened: &[usize], lessons: &mut Vec<Lesson>) {
    for count in 0..=opened.len() {
        let options = openable(review.state.quotes.len(), &opened[..count]);
        let place = |band: &usize| options.iter().position(|option| option == band);
        let Some(answer) = opened.get(count).map_or(Some(options.len()), place) else { return };
        let question = review.question(&opened[..count], &options);
        lessons.extend((question.options() > 1).then_some(Lesson { question, answer }));
    }
}

/// The bands of `from` that are `opened` are closed as `design` has them.
fn closing(
    space: &Space,
    [from, design]: [&State; 2],
    opened: &[usize],
    review: Option<&Review>,
    random: &mut impl Rng,
    lessons: &mut Vec<Lesson>,
) {
    let state = space.opened(from, opened, |bands| {
        let is_taken = |id: usize| design.quotes.iter().any(|quote| quote.rated.id == id);
        let answer = bands.iter().position(|rated| is_taken(rated.id))?;
        let question = || space.grouping(bands, review.map(|review| &review.state));
        lessons.extend((bands.len() > 1).then(|| Lesson { question: question(), answer }));
        Some(answer)
    });
    let Some(mut state) = state else { return };
    for band in closing_order(space, &state, random) {
        let (outlook, quote) = (space.outlook(&state, band, review), &design.quotes[band]);
        let path = outlook.path(&quote.choice()).unwrap_or_default();
        for (depth, taken) in path.iter().enumerate() {
            let (before, options) = (&path[..depth], outlook.options(&path[..depth]));
            let Some(answer) = options.iter().position(|option| option == taken) else { break };
            let lesson = || Lesson { question: outlook.question(before, &options), answer };
            lessons.extend((options.len() > 1).then(lesson));
        }
        let Some(next) = space.with(&state, band, quote) else { return };
        state = next;
    }
}
