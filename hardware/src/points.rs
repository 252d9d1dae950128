//! `objective=points`: the fewest iterations of innermost loops, as in Takahashi et al.

use nestfuse_program::{Indices, Node, Profile, Sizes, Values};
use nestfuse_schedule::{
    cost::{Arrangement, Borders, Cost, Price, Pricing, Setting, Target},
    model::Statement,
    search::{Extent, cells, members},
};

use crate::SEARCH_EFFORT;

/// Of two schedules with equal points, the one with the smaller hull makes the better perfect nest.
const HULL_WEIGHT: f64 = 0.02;
/// A nest whose statements all go against [`Points::turned`] costs this share more.
const LEANING: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct Points {
    pub setting: Setting,
    pub borders: Borders,
    /// Whether to lean towards statements whose loops are interchanged, or away from them.
    pub turned: Option<bool>,
}

impl Cost for Points {
    fn setting(&self) -> Setting {
        self.setting
    }

    fn borders(&self) -> Borders {
        self.borders
    }

    fn of_code(&self, nodes: &[Node], _: &Values, indices: &Indices, sizes: &Sizes) -> f64 {
        Profile::of(nodes, indices, sizes, SEARCH_EFFORT).runs.steps(nodes)
    }

    fn pricing(&self, _: &[&Statement], _: &Values, _: &Indices) -> Box<dyn Pricing> {
        Box::new(*self)
    }
}

impl Pricing for Points {
    fn price(&self, arrangement: &Arrangement) -> Price {
        let hull = Extent::hull(arrangement.extents).points(arrangement.depth);
        // A nest with symbolic bounds is never split for Vitis, so it runs over its whole hull.
        if arrangement.symbolic && self.setting.target == Target::Vitis {
            return Price { cost: hull, floor: hull };
        }
        let mut union = 0.0;
        cells(arrangement.extents, arrangement.depth, &mut |cell| union += cell.points);
        let cost = union + HULL_WEIGHT * (hull - union);
        let goes_against =
            |&it: &usize| self.turned == Some(arrangement.placements[it].orientation.swaps() == 0);
        let against = members(arrangement.statements).filter(goes_against).count();
        Price {
            cost: cost * (1.0 + LEANING * against as f64 / arrangement.extents.len() as f64),
            floor: cost,
        }
    }
}
