//! Simulated annealing: a worse state is taken too, the more rarely the worse it is and the later in the search.

use rand::Rng;

use super::{
    proposals::Proposer,
    walkers::{Walk, Walker},
};
use crate::fill::{Price, Space, State};

/// At the start and at the end, as a share of the cost.
const TEMPERATURES: [f64; 2] = [0.04, 0.001];
/// What counts against a state that does not fit, however nearly.
const MISFIT: f64 = 0.03;

pub struct Annealer<'a>(pub Proposer<'a>);

fn energy(price: &Price) -> f64 {
    price.cost().ln() + if price.fits() { 0.0 } else { MISFIT }
}

impl Walk for Annealer<'_> {
    fn space(&self) -> &Space {
        self.0.space
    }

    fn first(&self, walker: &mut Walker) -> Option<State> {
        self.0.first(walker)
    }

    fn leg(&self, mut state: State, walker: &mut Walker) -> [State; 2] {
        let mut best = state.clone();
        let [hot, cold] = TEMPERATURES;
        while walker.has_prices() {
            let Some(next) = self.0.proposal(&state, walker) else { continue };
            let temperature = hot * (cold / hot).powf(walker.progress());
            if next.price.is_better_than(&best.price) {
                best = next.clone();
            }
            if energy(&next.price) - energy(&state.price)
                <= -temperature * walker.random.random::<f64>().ln()
            {
                state = next;
            }
        }
        [state, best]
    }
}
