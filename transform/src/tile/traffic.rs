//! A band's accesses to each array, grouped by the subscripts that they have in common.

use std::slice::from_ref;

use nestfuse_program::{Access, Atom, Expr, Kind, Node, Overlap, ValueId, defined_values, walk};
use rustc_hash::FxHashSet;

use super::{
    Band, Sums, Tiling,
    cells::{Cells, Span, has_gaps},
    footprint::gcd,
};
use crate::{ArrayId, Rewriter};

/// A band's accesses to one array.
pub struct Traffic {
    pub array: ValueId,
    pub argument: Option<ArrayId>,
    /// A size that is known only at run time is `i64::MAX`.
    pub shape: Vec<i64>,
    /// Of each bank.
    pub ports: i64,
    /// It is an argument, and a copy of one box of it can stand in for it.
    pub is_bufferable: bool,
    pub(super) patterns: Vec<Pattern>,
}

/// Loads, or stores, whose subscripts differ only by constants.
pub(super) struct Pattern {
    pub writes: bool,
    pub sum: Option<usize>,
    /// The subscripts without their constants. Empty if data give them.
    pub terms: Vec<Expr>,
    pub dimensions: Vec<Dimension>,
    /// The constants of each access, and whether they leave gaps in the box around them.
    pub sites: Vec<Vec<i64>>,
    has_gaps: bool,
    is_stepped: bool,
    /// The copies that name one cell may share one load, at the start of the iteration.
    pub is_shareable: bool,
    /// A guard or a store may keep the tool from sharing them itself.
    pub is_hidden: bool,
}

#[derive(Clone)]
pub(super) struct Dimension {
    /// Of each axis.
    pub factors: Vec<i64>,
    /// What divides the factors of all else that it moves with.
    pub other: i64,
    /// The least and the greatest constant, and what divides their differences.
    pub constants: [i64; 2],
    spacing: i64,
}

impl Dimension {
    /// The cells that it takes while each axis runs through `reach` values from 0.
    pub fn span(&self, reach: impl Fn(usize) -> i64) -> Span {
        let ([mut first, mut last], mut stride) = (self.constants, self.spacing);
        for (axis, &factor) in self.factors.iter().enumerate() {
            let length = factor.saturating_mul(reach(axis) - 1);
            if length != 0 {
                stride = gcd(stride, factor);
                first = first.saturating_add(length.min(0));
                last = last.saturating_add(length.max(0));
            }
        }
        let stride = stride.max(1);
        Span { first, count: last.saturating_sub(first) / stride + 1, stride }
    }
}

impl Pattern {
    /// Of one iteration.
    pub fn cells(&self, factors: &[i64]) -> Cells {
        let hull = self.dimensions.iter().map(|own| own.span(|axis| factors[axis])).collect();
        if self.has_gaps { Cells::at(&self.sites, hull) } else { Cells::all_of(hull) }
    }

    /// How many accesses an iteration has, before any are shared.
    pub fn accesses(&self, band: &Band, factors: &[i64]) -> i64 {
        let [lanes, steps] = band.copies(factors);
        self.sites.len() as i64 * lanes * if self.is_stepped { steps } else { 1 }
    }

    /// Whether it takes no port of its array, since a buffer holds its sum.
    pub fn is_spared(&self, band: &Band, tiling: &Tiling) -> bool {
        let is_apart = tiling.local_sums || matches!(tiling.sums, Sums::Partial(_));
        self.sum.map(|sum| &band.sums[sum]).is_some_and(|sum| {
            is_apart && if self.writes { sum.is_private } else { sum.is_started }
        })
    }
}

impl Traffic {
    pub fn is_written(&self) -> bool {
        self.patterns.iter().any(|pattern| pattern.writes)
    }

    pub fn is_read_and_written(&self) -> bool {
        self.is_written() && self.patterns.iter().any(|pattern| !pattern.writes)
    }

    pub fn moves_along(&self, axis: usize) -> bool {
        let mut dimensions = self.patterns.iter().flat_map(|pattern| &pattern.dimensions);
        dimensions.any(|dimension| dimension.factors[axis] != 0)
    }

    /// Each dimension that moves along `axis`, with how far.
    pub fn strides(&self, axis: usize) -> impl Iterator<Item = (usize, i64)> {
        let dimensions =
            self.patterns.iter().flat_map(|pattern| pattern.dimensions.iter().enumerate());
        dimensions
            .map(move |(at, dimension)| (at, dimension.factors[axis].abs()))
            .filter(|(_, stride)| *stride > 0)
    }
}

/// One access of a band.
struct Site<'a> {
    array: ValueId,
    access: Option<&'a Access>,
    writes: bool,
    is_stepped: bool,
    is_guarded: bool,
}

impl Rewriter<'_> {
    pub(super) fn traffic(
        &self,
        band: &Band,
        arguments: &[ValueId],
        single_ports: &[ValueId],
    ) -> Vec<Traffic> {
        let all = band.code.concat();
        let defined = defined_values(&all);
        let touches = self.memory.touches(&all).unwrap_or_default();
        let mut traffic: Vec<Traffic> = Vec::new();
        for site in self.sites_of(band) {
            let Some(memref) = self.values[site.array].as_memref() else { continue };
            let at = traffic.iter().position(|own| own.array == site.array).unwrap_or_else(|| {
                let position = arguments.iter().position(|&argument| argument == site.array);
                traffic.push(Traffic {
                    array: site.array,
                    argument: position.map(ArrayId::Argument),
                    shape: memref.shape.iter().map(|size| size.unwrap_or(i64::MAX)).collect(),
                    ports: if single_ports.contains(&site.array) { 1 } else { 2 },
                    is_bufferable: position.is_some() && !memref.shape.is_empty(),
                    patterns: Vec::new(),
                });
                traffic.len() - 1
            });
            traffic[at].add(band, &site, &defined);
        }
        for own in &mut traffic {
            let place = self.memory.place(own.array);
            let is_plain = self.element(own.array).is_some() && !own.shape.contains(&i64::MAX);
            let is_written = own.is_written();
            let is_alone = touches.iter().all(|touch| {
                touch.place == place && self.memory.overlap(&place, &place) == Overlap::BySubscripts
                    || !(touch.writes || is_written)
                    || self.memory.overlap(&touch.place, &place) == Overlap::Never
            });
            own.is_bufferable &= is_plain
                && is_alone
                && own.patterns.iter().all(|pattern| pattern.terms == own.patterns[0].terms)
                && (0..band.axes.len())
                    .all(|axis| band.axes[axis].is_constant() || !own.moves_along(axis));
            let is_renewed = (band.carries.iter())
                .any(|carry| carry.flow.as_ref() == Some(&place) && carry.may_stay_in_lane(band));
            let stored: Vec<Vec<Expr>> =
                own.patterns.iter().filter(|own| own.writes).map(|own| own.terms.clone()).collect();
            for pattern in &mut own.patterns {
                pattern.is_shareable &= is_plain && !is_renewed && !stored.contains(&pattern.terms);
                pattern.is_hidden |= is_written || !band.guard.is_empty();
                pattern.has_gaps = has_gaps(&pattern.sites);
            }
        }
        let names: Vec<_> = traffic.iter().map(|own| self.memory.place(own.array)).collect();
        for (own, place) in traffic.iter_mut().zip(&names) {
            own.is_bufferable &= names.iter().filter(|name| *name == place).count() == 1;
        }
        traffic
    }

    fn sites_of<'b>(&self, band: &'b Band) -> Vec<Site<'b>> {
        let mut sites = Vec::new();
        for (section, code) in band.code.iter().enumerate() {
            for top in code {
                let is_stepped = section == 1;
                let is_guarded = !is_stepped || !top.bodies().is_empty();
                walk(from_ref(top), &mut |node: &'b Node| {
                    let site = |array, writes| Site {
                        array,
                        access: node.access(),
                        writes,
                        is_stepped,
                        is_guarded,
                    };
                    match &node.kind {
                        Kind::Load { access, .. } => sites.push(site(access.array, false)),
                        Kind::Store { access, .. } => sites.push(site(access.array, true)),
                        Kind::Operation(operation) if !node.is_pure() => {
                            let operands = operation.operands.iter().enumerate();
                            sites.extend(operands.map(|(at, &array)| {
                                site(array, !operation.effects.reads.contains(&at))
                            }));
                        }
                        _ => {}
                    }
                });
            }
        }
        // A lane loads and stores the cell of a sum once, wherever its code does.
        sites.retain(|site| band.sums.iter().all(|sum| site.access != Some(&sum.cell)));
        sites.extend(band.sums.iter().flat_map(|sum| {
            let (array, access) = (sum.cell.array, Some(&sum.cell));
            [false, true].map(|writes| Site {
                array,
                access,
                writes,
                is_stepped: false,
                is_guarded: true,
            })
        }));
        sites
    }
}

impl Traffic {
    fn add(&mut self, band: &Band, site: &Site, defined: &FxHashSet<ValueId>) {
        let subscripts = site.access.map_or(&[][..], |access| &access.subscripts);
        let terms: Vec<Expr> = subscripts.iter().map(|own| own.clone() - own.constant).collect();
        let constants: Vec<i64> = subscripts.iter().map(|own| own.constant).collect();
        let sum = band.sums.iter().position(|sum| site.access == Some(&sum.cell));
        let is_linear = |own: &Expr| {
            band.axes.iter().all(|axis| own.factor_of(axis.counter).is_some())
                && own.is_affine_within(1 << 31)
                && !own.mentions(|value| defined.contains(&value))
        };
        let is_regular = site.access.is_some() && subscripts.iter().all(is_linear);
        self.is_bufferable &= is_regular;
        let alike = self.patterns.iter_mut().find(|pattern| {
            is_regular
                && (pattern.writes, pattern.sum, &pattern.terms) == (site.writes, sum, &terms)
        });
        if let Some(pattern) = alike {
            for (dimension, &constant) in pattern.dimensions.iter_mut().zip(&constants) {
                let [least, greatest] = dimension.constants;
                dimension.spacing = gcd(dimension.spacing, constant - least);
                dimension.constants = [least.min(constant), greatest.max(constant)];
            }
            pattern.sites.push(constants);
            pattern.is_stepped |= site.is_stepped;
            pattern.is_hidden |= site.is_guarded;
            return;
        }
        let dimension = |at: usize| match subscripts.get(at).filter(|own| is_linear(own)) {
            Some(subscript) => Dimension::of(subscript, band),
            None => Dimension { other: 1, ..Dimension::of(&Expr::default(), band) },
        };
        let dimensions: Vec<Dimension> = (0..self.shape.len()).map(dimension).collect();
        let is_separable = (0..band.axes.len())
            .all(|axis| dimensions.iter().filter(|own| own.factors[axis] != 0).count() <= 1);
        self.patterns.push(Pattern {
            writes: site.writes,
            sum,
            terms,
            dimensions,
            sites: vec![constants],
            has_gaps: false,
            is_stepped: site.is_stepped,
            is_shareable: is_regular && is_separable && !site.writes && sum.is_none(),
            is_hidden: site.is_guarded,
        });
    }
}

impl Dimension {
    fn of(subscript: &Expr, band: &Band) -> Self {
        let is_axis = |atom: &Atom| band.axes.iter().any(|axis| *atom == Atom::Value(axis.counter));
        let others = subscript.terms().iter().filter(|(atom, _)| !is_axis(atom));
        Self {
            factors: band
                .axes
                .iter()
                .map(|axis| subscript.factor_of(axis.counter).unwrap_or(0))
                .collect(),
            other: others.map(|(_, factor)| *factor).fold(0, gcd),
            constants: [subscript.constant; 2],
            spacing: 0,
        }
    }
}
