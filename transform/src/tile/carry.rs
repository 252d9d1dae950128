//! The distances of a band's dependences, and which tilings keep them.
//!
//! Each convex piece of each exact dependence is covered by a range of distances for each axis. A tiled band runs
//! its tiles in order; within one, lane after lane; and within a lane, its code in order. A dependence is kept if
//! a loop over tiles is sure to carry it forwards, or else if it stays in one lane and runs forwards there. So the
//! lanes of one iteration never depend on each other.

use std::rc::Rc;

use nestfuse_program::{Expr, IntegerOp, Opcode, Origin, Place, Regrouping, ValueId};
use nestfuse_schedule::model::{Dependence, Reference, Zone};

use super::{Axis, Band, MAX_COPIES, MAX_PARTIAL_SUMS, Sums, Tiling, Traffic, align::Member};
use crate::{Cause, Refusal, Rewriter};

/// Stands for no bound. Sums of a few of it do not overflow.
const FAR: i64 = 1 << 56;

pub(super) struct Carry {
    /// The access at its later end.
    origin: Origin,
    /// The least and the greatest distance along each axis.
    ranges: Vec<[i64; 2]>,
    /// The places in [`Band::code`] of its ends.
    sections: [usize; 2],
    /// At one point, its source runs before its target.
    is_forward: bool,
    /// The sums that its ends are the cells of.
    sums: [Option<usize>; 2],
    /// The array that its target reads, if that reads what its source wrote.
    pub(super) flow: Option<Place>,
}

impl Carry {
    fn sum(&self) -> Option<usize> {
        self.sums[0].filter(|_| self.sums[0] == self.sums[1])
    }

    /// Whether it may join two accesses of one lane, other than through a sum.
    pub(super) fn may_stay_in_lane(&self, band: &Band) -> bool {
        let mut lanes = band.axes.iter().zip(&self.ranges).filter(|(axis, _)| !axis.is_summed);
        self.sum().is_none() && lanes.all(|(_, range)| range[0] <= 0 && 0 <= range[1])
    }

    /// The least and the greatest distance between the tiles of its ends.
    fn tiles(&self, band: &Band, axis: usize, factor: i64) -> [i64; 2] {
        let [least, greatest] = self.ranges[axis];
        let own = &band.axes[axis];
        let most = if own.is_constant() { own.tiles(factor) - 1 } else { FAR };
        [least.div_euclid(factor), -(-greatest).div_euclid(factor)]
            .map(|end| end.clamp(-most, most))
    }

    fn is_kept(&self, band: &Band, order: &[usize], factors: &[i64]) -> bool {
        let mut least = order.iter().map(|&axis| self.tiles(band, axis, factors[axis])[0]);
        if let Some(distance) = least.find(|&distance| distance != 0) {
            return distance > 0;
        }
        let within = |is_summed: bool| {
            let axes = (0..factors.len()).filter(move |&at| band.axes[at].is_summed == is_summed);
            axes.map(|at| self.ranges[at].map(|end| end.clamp(1 - factors[at], factors[at] - 1)))
        };
        if within(false).any(|range| range != [0, 0]) || self.sums[0] != self.sums[1] {
            return false;
        }
        if self.sections[0] != self.sections[1] {
            self.is_forward
        } else if self.sum().is_some() {
            within(true).find(|range| range[0] != 0).map_or(self.is_forward, |range| range[0] > 0)
        } else {
            self.is_forward && within(true).all(|range| range == [0, 0])
        }
    }

    /// The fewest iterations of the pipeline within `outside` loops between its ends, if they can lie in different ones.
    fn distance(&self, band: &Band, tiling: &Tiling, outside: usize) -> Option<i64> {
        let ranges = tiling.order.iter().map(|&axis| self.tiles(band, axis, tiling.factors[axis]));
        let mut shortest = None;
        let (mut stride, mut inner) = (1i64, 0i64);
        for (at, ([least, greatest], &axis)) in ranges.zip(&tiling.order).enumerate().rev() {
            if least > 0 || greatest < 0 {
                shortest = None;
            }
            if greatest > 0 && at >= outside {
                let own = least.max(1).saturating_mul(stride).saturating_add(inner).max(1);
                shortest = Some(shortest.map_or(own, |known: i64| known.min(own)));
            }
            inner = inner.saturating_add(least.saturating_mul(stride));
            stride = stride.saturating_mul(band.axes[axis].tiles(tiling.factors[axis]));
        }
        shortest
    }
}

impl Band {
    /// The access at the end of a dependence that the tiles would break, if any.
    pub fn broken(&self, order: &[usize], factors: &[i64], sums: Sums) -> Option<Origin> {
        let is_regrouped = |carry: &Carry| {
            sums != Sums::InOrder && carry.sum().is_some() && carry.sections == [1, 1]
        };
        let mut ordering = self.carries.iter().filter(|carry| !is_regrouped(carry));
        ordering.find(|carry| !carry.is_kept(self, order, factors)).map(|carry| carry.origin)
    }

    /// Whether one of its sums is a product of integers.
    pub fn multiplies_integers(&self) -> bool {
        let mut folds = self.sums.iter().filter_map(|sum| sum.fold.as_ref());
        folds.any(|fold| fold.operation.opcode == Opcode::Integer(IntegerOp::MulI))
    }

    pub fn admits(&self, sums: Sums, factors: &[i64]) -> bool {
        let is_regroupable = !self.sums.is_empty()
            && self.sums.iter().all(|sum| sum.is_isolated && sum.fold.is_some());
        let tiles = |is_summed: bool| {
            let axes =
                self.axes.iter().zip(factors).filter(move |(axis, _)| axis.is_summed == is_summed);
            axes.map(|(axis, &factor)| axis.tiles(factor))
        };
        match sums {
            Sums::InOrder => true,
            Sums::Tree => is_regroupable,
            // The start moves behind the steps, and all lanes run at once.
            Sums::Partial(count) => {
                is_regroupable
                    && (2..=MAX_PARTIAL_SUMS).contains(&count)
                    && self.carries.iter().all(|carry| carry.sum().is_some())
                    && tiles(false).all(|tiles| tiles == 1)
                    && tiles(true).any(|tiles| tiles > 1)
                    && self.axes.iter().all(|axis| axis.count.as_constant() >= Some(1))
            }
        }
    }

    /// The leave under which `tiling` changes the bits of a float result, if it may.
    pub fn regrouping(&self, tiling: &Tiling) -> Option<Regrouping> {
        let folds = self.sums.iter().filter_map(|sum| sum.fold.as_ref());
        let mut inexact =
            folds.filter(|fold| !fold.is_exact && tiling.sums != Sums::InOrder).peekable();
        inexact.peek()?;
        Some(if inexact.any(|fold| fold.needs_leave) {
            Regrouping::All
        } else {
            Regrouping::Flagged
        })
    }

    /// Why `tiling` cannot be made of it, if it cannot.
    pub fn check(&self, tiling: &Tiling) -> Result<(), Refusal> {
        let Tiling { order, factors, sums, .. } = tiling;
        let depth = self.axes.len();
        let fits = |(axis, &factor): (&Axis, &i64)| {
            factor >= 1 && (!axis.is_constant() || factor <= axis.trips)
        };
        if order.len() != depth
            || factors.len() != depth
            || !(0..depth).all(|axis| order.contains(&axis))
            || !self.axes.iter().zip(factors).all(fits)
            || factors.iter().copied().fold(1, i64::saturating_mul) > MAX_COPIES
        {
            return Err(Cause::TileShape(depth, MAX_COPIES).at(self.origin));
        }
        if tiling.interval.is_some_and(|cycles| !(1..=u16::MAX.into()).contains(&cycles)) {
            return Err(Cause::Interval.at(self.origin));
        }
        if !self.admits(*sums, factors) {
            return Err(Cause::NotRegroupable.at(self.origin));
        }
        if tiling.local_sums && !self.can_keep_sums(tiling) {
            return Err(Cause::NoLocalSums.at(self.origin));
        }
        for (&id, &outside) in &tiling.buffers {
            let traffic = self.traffic.iter().find(|traffic| traffic.argument == Some(id));
            let is_split = matches!(sums, Sums::Partial(_)) && outside > 0;
            if outside >= depth || is_split || !traffic.is_some_and(|traffic| traffic.is_bufferable)
            {
                return Err(Cause::NoBuffer(id).at(self.origin));
            }
        }
        self.broken(order, factors, *sums)
            .map_or(Ok(()), |origin| Err(Cause::Untileable.at(origin)))
    }

    /// Whether a buffer of static size can hold the sums that are under way at one time.
    pub fn can_keep_sums(&self, tiling: &Tiling) -> bool {
        !self.sums.is_empty()
            && self.sums.iter().all(|sum| sum.is_isolated)
            && self.axes.iter().all(|axis| !axis.is_summed || axis.count.as_constant() >= Some(1))
            && self.interleaved(tiling).all(|axis| self.axes[axis].is_constant())
    }

    /// The lanes whose tiles take turns between two steps of a sum.
    pub fn interleaved<'a>(&'a self, tiling: &'a Tiling) -> impl Iterator<Item = usize> + 'a {
        self.tile_loops(tiling)
            .skip_while(|&axis| !self.axes[axis].is_summed)
            .filter(|&axis| !self.axes[axis].is_summed)
    }

    /// The axes that have several tiles, outermost first.
    pub fn tile_loops<'a>(
        &'a self,
        tiling: &'a Tiling,
    ) -> impl DoubleEndedIterator<Item = usize> + 'a {
        tiling.order.iter().copied().filter(|&axis| self.axes[axis].tiles(tiling.factors[axis]) > 1)
    }

    /// How many loops of the order stand outside the pipeline, since a copy or a symbolic bound parts them from it.
    pub fn unflattened(&self, tiling: &Tiling) -> usize {
        let symbolic = tiling.order.iter().rposition(|&axis| !self.axes[axis].is_constant());
        tiling.buffers.values().copied().chain(symbolic).max().unwrap_or(0)
    }

    /// The iterations of the pipeline from one step of a sum to the next, if it takes several.
    pub fn sum_distance(&self, tiling: &Tiling) -> Option<i64> {
        if let Sums::Partial(count) = tiling.sums {
            return Some(count);
        }
        let mut stride = 1i64;
        for &axis in tiling.order[self.unflattened(tiling)..].iter().rev() {
            let tiles = self.axes[axis].tiles(tiling.factors[axis]);
            if self.axes[axis].is_summed && tiles > 1 && !self.sums.is_empty() {
                return Some(stride);
            }
            stride = stride.saturating_mul(tiles);
        }
        None
    }

    /// The fewest iterations of the pipeline between a write and a read of its value, other than in a lane's own sum.
    pub fn flow_distance(&self, tiling: &Tiling) -> Option<i64> {
        self.distances(tiling, |carry| carry.flow.is_some())
    }

    fn distances(&self, tiling: &Tiling, is_wanted: impl Fn(&Carry) -> bool) -> Option<i64> {
        let is_own = |carry: &Carry| carry.sum().is_some_and(|sum| self.sums[sum].is_isolated);
        let others = self.carries.iter().filter(|carry| !is_own(carry) && is_wanted(carry));
        others.filter_map(|carry| carry.distance(self, tiling, self.unflattened(tiling))).min()
    }

    /// What `nestfuse.distance` may say of the pipeline: no closer iterations meet in a cell that one of them writes.
    pub(super) fn proved_distance(&self, tiling: &Tiling) -> Option<u32> {
        let is_flat = tiling.order.iter().skip(1).all(|&axis| self.axes[axis].is_constant());
        let is_reread = self.traffic.iter().any(Traffic::is_read_and_written);
        let distances = [self.sum_distance(tiling), self.distances(tiling, |_| true)];
        let unlimited = (is_reread && self.sums.is_empty()).then_some(u16::MAX.into());
        let least = distances.into_iter().flatten().chain(unlimited).min()?;
        (is_flat && least > 1 && self.sums.iter().all(|sum| sum.is_isolated))
            .then_some(least.min(u16::MAX.into()) as u32)
    }
}

/// Where a member runs along an axis: a variable of a zone, less a value.
fn position(
    band: &Band,
    member: &Member,
    section: usize,
    axis: usize,
    variables: usize,
) -> (usize, Expr) {
    match member.axes.iter().position(|&own| own == axis) {
        Some(counter) => (1 + variables + counter, member.firsts[counter].clone()),
        None if section == 0 => (0, Expr::default()),
        None => (0, -band.axes[axis].count.clone() + 1),
    }
}

fn range(zone: &Zone, source: (usize, Expr), target: (usize, Expr)) -> [i64; 2] {
    let Some(shift) = (source.1 - target.1).as_constant() else { return [-FAR, FAR] };
    [
        zone.least(target.0, source.0).map_or(-FAR, |least| least + shift),
        zone.greatest(target.0, source.0).map_or(FAR, |greatest| greatest + shift),
    ]
}

impl Rewriter<'_> {
    /// `found` has the dependences between each pair of the band's nests.
    pub(super) fn find_carries(
        &self,
        band: &mut Band,
        members: &[Member],
        sections: &[usize],
        found: &[([usize; 2], Rc<[Dependence]>)],
    ) {
        let counters = band.counters();
        let all = found.iter().flat_map(|(nests, found)| found.iter().map(move |own| (nests, own)));
        for (nests, dependence) in all {
            let find = |address| members.iter().position(|member| member.address == address);
            let source = find((nests[0], dependence.source.index()));
            let target = find((nests[1], dependence.target.index()));
            let (Some(source), Some(target)) = (source, target) else { continue };
            let ends = [source, target];
            let references = [0, 1]
                .map(|end| &members[ends[end]].statement.references[dependence.references[end]]);
            let sums = [0, 1]
                .map(|end| self.sum_of(band, &members[ends[end]], references[end], &counters));
            for zone in &dependence.zones {
                let along = |axis: usize| {
                    let from = position(band, &members[source], sections[source], axis, 0);
                    let to = position(
                        band,
                        &members[target],
                        sections[target],
                        axis,
                        members[source].axes.len(),
                    );
                    range(zone, from, to)
                };
                let carry = Carry {
                    origin: dependence.accesses[1],
                    ranges: (0..band.axes.len()).map(along).collect(),
                    sections: ends.map(|end| sections[end]),
                    is_forward: source < target,
                    sums,
                    flow: dependence.kinds.flow.then(|| references[1].place.clone()),
                };
                let mut lanes =
                    band.axes.iter().zip(&carry.ranges).filter(|(axis, _)| !axis.is_summed);
                let is_own = carry.sum().is_some() && lanes.all(|(_, range)| *range == [0, 0]);
                sums.iter().flatten().for_each(|&sum| band.sums[sum].is_isolated &= is_own);
                band.carries.push(carry);
            }
        }
    }

    /// The sum whose cell `reference` names.
    fn sum_of(
        &self,
        band: &Band,
        member: &Member,
        reference: &Reference,
        counters: &[ValueId],
    ) -> Option<usize> {
        let subscripts = reference.cell.as_ref()?.subscripts.iter();
        let subscripts: Vec<Expr> = subscripts.map(|own| member.rebased(own, counters)).collect();
        band.sums.iter().position(|sum| {
            sum.cell.subscripts == subscripts
                && self.memory.place(sum.cell.array) == reference.place
        })
    }
}
