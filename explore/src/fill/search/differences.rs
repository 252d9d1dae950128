//! Where two states differ, and one with parts of the other.

use std::ops::Range;

use crate::fill::{Space, State};

/// Some bands of each of two states, which cover the same pieces.
pub type Difference = [Range<usize>; 2];

/// In order.
pub fn differences(states: [&State; 2]) -> Vec<Difference> {
    let (mut all, mut starts, mut ends) = (Vec::new(), [0; 2], [0; 2]);
    while ends[0] < states[0].quotes.len() {
        let [ours, theirs] = [0, 1].map(|side| &states[side].quotes[ends[side]]);
        let order = ours.rated.span[1].cmp(&theirs.rated.span[1]);
        ends = [ends[0] + usize::from(order.is_le()), ends[1] + usize::from(order.is_ge())];
        if order.is_eq() {
            all.extend(
                (ours.tiling != theirs.tiling).then(|| [0, 1].map(|side| starts[side]..ends[side])),
            );
            starts = ends;
        }
    }
    all
}

/// `state` with `other`'s side of the `taken` differences, which must be in order.
pub fn taking(space: &Space, [state, other]: [&State; 2], taken: &[Difference]) -> Option<State> {
    let (mut next, mut arrays) = (state.clone(), Vec::new());
    for [ours, theirs] in taken.iter().rev().cloned() {
        let theirs = &other.quotes[theirs];
        for quote in theirs.iter().chain(&state.quotes[ours.clone()]) {
            arrays.extend(&quote.rated.arrays);
        }
        next.quotes.splice(ours, theirs.iter().cloned());
    }
    next.closed = vec![true; next.quotes.len()];
    arrays.sort_unstable();
    arrays.dedup();
    space.rebuilt(next, arrays.into_iter())
}

/// `state` with each of `other`'s differences that makes it better.
pub fn merged(space: &Space, state: State, other: &State) -> State {
    // From the last, so that the places of the others hold.
    differences([&state, other]).into_iter().rev().fold(state, |state, difference| {
        taking(space, [&state, other], &[difference]).into_iter().fold(state, State::or_better)
    })
}
