//! The banks and the medium of an array, for all the bands that share it.
//!
//! Each band in turn multiplies the banks by as little as serves it. More banks never bring two of an earlier
//! band's accesses together, but they may put a multiplexer before each.

use nestfuse_program::{MAX_BANKS, Medium, Partition, Type, ValueId, Values};
use nestfuse_target::Resources;
use nestfuse_transform::Footprint;

use super::tariff::Tariff;

/// Only about one LUT in so many can be a memory.
const LUTS_A_RAM: f64 = 3.0;
pub const MEDIA: [Option<Medium>; 3] = [None, Some(Medium::Uram), Some(Medium::Lutram)];

pub struct Array {
    pub task: usize,
    pub value: ValueId,
    pub shape: Vec<i64>,
    pub element: Type,
    /// As the input has them.
    pub partitions: Vec<Partition>,
    pub medium: Option<Medium>,
    pub home: Home,
    /// The search may give it more banks.
    pub is_free: bool,
    /// It holds a scalar of the source for each point, and is there only if a band needs it.
    pub is_cell: bool,
    /// The LUTs that each bank costs code outside the task.
    pub toll: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Outside,
    Local,
    /// An ultra RAM cannot start with contents.
    Table,
}

/// What an array costs in each of [`MEDIA`] that it may have, and the one that suits it.
#[derive(Clone, Copy, Default)]
pub struct Holding {
    pub costs: [Option<Resources>; 3],
    pub chosen: usize,
}

/// An array as some bands need it.
#[derive(Clone, Default)]
pub struct Built {
    pub partitions: Vec<Partition>,
    pub holding: Holding,
    pub steering: Resources,
    /// Of taking turns on its banks, within a band and between bands, and of their toll.
    sharing: Resources,
    /// The banks that an argument asks of whoever provides it.
    pub outside_banks: f64,
}

/// The sum of the shares that `resources` take of `ceiling`.
pub fn shares(resources: Resources, ceiling: Resources) -> f64 {
    let Resources { logic, ff, dsp, bram, uram } = resources;
    [
        (logic, ceiling.logic),
        (ff, ceiling.ff),
        (dsp, ceiling.dsp),
        (bram, ceiling.bram),
        (uram, ceiling.uram),
    ]
    .iter()
    .map(|(own, all)| own / all.max(1.0))
    .sum()
}

pub fn banks_of(partitions: &[Partition]) -> i64 {
    partitions.iter().map(|partition| partition.banks()).fold(1, i64::saturating_mul)
}

impl Holding {
    /// `may_move` says that each bank takes one store a cycle, which is all that a RAM of LUTs can.
    pub fn of(
        array: &Array,
        partitions: &[Partition],
        may_move: bool,
        tariff: &Tariff,
        ceiling: Resources,
    ) -> Self {
        let depths =
            partitions.iter().zip(&array.shape).map(|(partition, &size)| partition.depth(size));
        let (banks, depth) = (banks_of(partitions), depths.fold(1, i64::saturating_mul));
        let costs = MEDIA.map(|medium| {
            let is_possible = match medium {
                None => true,
                _ if array.medium.is_some() || !array.is_free || depth == 1 => false,
                Some(Medium::Uram) => array.home == Home::Local && ceiling.uram > 0.0,
                Some(_) => may_move,
            };
            is_possible
                .then(|| tariff.of_bank(depth, array, medium.or(array.medium)) * banks as f64)
        });
        let [Some(own), _, Some(luts)] = costs else { return Self { costs, chosen: 0 } };
        let is_cheaper =
            own.bram > 0.0 && LUTS_A_RAM * shares(luts, ceiling) < shares(own, ceiling);
        Self { costs, chosen: if is_cheaper { 2 } else { 0 } }
    }

    pub fn cost(&self) -> Resources {
        self.costs[self.chosen].unwrap_or_default()
    }
}

/// Moves arrays out of block RAM, the largest first, while `total` has too much of it. Gives the new total.
pub fn spill(holdings: &mut [Holding], mut total: Resources, ceiling: Resources) -> Resources {
    let mut order: Vec<usize> =
        (0..holdings.len()).filter(|&at| holdings[at].cost().bram > 0.0).collect();
    order.sort_by(|&one, &other| holdings[other].cost().bram.total_cmp(&holdings[one].cost().bram));
    let mut luts: f64 = holdings.iter().map(|holding| holding.cost().logic).sum();
    for medium in 1..MEDIA.len() {
        for &at in &order {
            let holding = &mut holdings[at];
            let Some(moved) = holding.costs[medium].map(|cost| total - holding.cost() + cost)
            else {
                continue;
            };
            let has_room =
                moved.uram <= ceiling.uram && moved.logic <= ceiling.logic.max(total.logic);
            let more_luts = luts + moved.logic - total.logic;
            let has_rams = more_luts <= luts.max(ceiling.logic / LUTS_A_RAM);
            if total.bram > ceiling.bram && holding.chosen == 0 && has_room && has_rams {
                (holding.chosen, total, luts) = (medium, moved, more_luts);
            }
        }
    }
    total
}

impl Array {
    /// As `values` have it built. `None` for a scalar.
    pub fn of(value: ValueId, values: &Values, home: Home, is_free: bool) -> Option<Self> {
        let memref = values[value].as_memref()?;
        let shape: Vec<i64> = memref.shape.iter().map(|size| size.unwrap_or(1)).collect();
        let build = values.build(value);
        let partitions =
            shape.iter().enumerate().map(|(at, &size)| build.partition(at, size)).collect();
        let (element, medium) = (memref.element.clone(), build.storage.medium);
        Some(Self {
            task: 0,
            value,
            shape,
            element,
            partitions,
            medium,
            home,
            is_free,
            is_cell: false,
            toll: 0.0,
        })
    }

    /// For `needs`: each a footprint, with the interval at which it must be served. `None` if no banks serve them all.
    pub fn built(
        &self,
        needs: &[(&Footprint, i64)],
        tariff: &Tariff,
        ceiling: Resources,
    ) -> Option<Built> {
        let mut partitions = self.partitions.clone();
        // Stores leave less choice than loads, of which a bank takes two.
        for writes in [true, false] {
            let needs =
                needs.iter().filter(|(footprint, _)| (footprint.accesses()[1] > 0) == writes);
            for &(footprint, interval) in needs.filter(|_| self.is_free) {
                partitions = footprint.widened(&partitions, interval)?;
            }
        }
        let is_served = |&(footprint, interval): &(&Footprint, i64)| {
            footprint.interval(&partitions) <= interval
        };
        let banks = banks_of(&partitions);
        if banks > MAX_BANKS || !needs.iter().all(is_served) {
            return None;
        }
        let each = needs.iter().map(|(footprint, _)| tariff.of_steering(footprint, &partitions));
        let mut built = Built { steering: each.sum(), ..Built::default() };
        let (mut users, mut widest) = (0, 0);
        for &(footprint, interval) in needs {
            let reached = footprint.reached(&partitions);
            (users, widest) = (users + reached, reached.max(widest));
            built.sharing = built.sharing + tariff.of_turns(footprint, reached, interval);
        }
        built.sharing = built.sharing + tariff.bank_user * (users - widest) as f64;
        built.sharing.logic += self.toll * (banks - 1) as f64;
        match self.home {
            Home::Outside => built.outside_banks = (banks - banks_of(&self.partitions)) as f64,
            Home::Local | Home::Table => {
                built.holding = Holding::of(self, &partitions, banks > 1, tariff, ceiling)
            }
        }
        Some(Built { partitions, ..built })
    }
}

impl Built {
    pub fn cost(&self) -> Resources {
        self.holding.cost() + self.steering + self.sharing
    }
}
