//! What a design takes of a part.

use std::{
    iter::Sum,
    ops::{Add, Mul, Sub},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    /// LUTs, or Bambu's area.
    pub logic: f64,
    pub ff: f64,
    pub dsp: f64,
    /// 18-kbit blocks.
    pub bram: f64,
    /// 288-kbit blocks.
    pub uram: f64,
}

/// The options `max-lut`, `max-dsp`, `max-bram` and `max-uram`.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceCaps {
    pub max_lut: Option<u32>,
    /// The option `fill`: the percentage of each resource of the part that may be spent.
    pub fill: Option<u32>,
    pub max_dsp: Option<u32>,
    pub max_bram: Option<u32>,
    pub max_uram: Option<u32>,
}

impl ResourceCaps {
    /// What a design may take of `part`.
    pub fn within(self, part: Resources) -> Resources {
        let part = self.fill.map_or(part, |percent| {
            part.with(part, |all, _| (all * f64::from(percent) / 100.0).floor())
        });
        let capped = |cap: Option<u32>, all: f64| cap.map_or(all, |cap| all.min(cap.into()));
        Resources {
            logic: capped(self.max_lut, part.logic),
            dsp: capped(self.max_dsp, part.dsp),
            bram: capped(self.max_bram, part.bram),
            uram: capped(self.max_uram, part.uram),
            ..part
        }
    }
}

impl Resources {
    pub const UNLIMITED: Self = Self {
        logic: f64::INFINITY,
        ff: f64::INFINITY,
        dsp: f64::INFINITY,
        bram: f64::INFINITY,
        uram: f64::INFINITY,
    };

    /// The greater of each resource.
    pub fn max(self, other: Self) -> Self {
        self.with(other, f64::max)
    }

    pub fn is_within(self, limits: Self) -> bool {
        self.max(limits) == limits
    }

    fn with(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            logic: combine(self.logic, other.logic),
            ff: combine(self.ff, other.ff),
            dsp: combine(self.dsp, other.dsp),
            bram: combine(self.bram, other.bram),
            uram: combine(self.uram, other.uram),
        }
    }

    /// The largest share that it takes of any of the resources of `part`.
    pub fn share_of(self, part: Self) -> f64 {
        let Self { logic, ff, dsp, bram, uram } = self.with(part, |own, all| own / all.max(1.0));
        logic.max(ff).max(dsp).max(bram).max(uram)
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.with(other, f64::add)
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.with(other, f64::sub)
    }
}

impl Mul<f64> for Resources {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        self.with(self, |amount, _| amount * factor)
    }
}

impl Sum for Resources {
    fn sum<Parts: Iterator<Item = Self>>(parts: Parts) -> Self {
        parts.fold(Self::default(), Self::add)
    }
}
