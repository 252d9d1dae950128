//! What each array is to a pipeline.

use std::collections::BTreeMap;

use nestfuse_program::{Access, Condition, Expr, Memory, Origin, Overlap, ValueId, Values};

use super::{
    Obstacle,
    axes::{LARGEST, divided},
    nests::{Layout, MAX_CHANNELS, Nest, shape_of},
    region::{Region, between},
    survey::Sighting,
};
use crate::Refusal;

pub enum Role {
    /// Its cells pass by in raster order, and it is stored only where the pipeline begins or ends.
    Frame(Frame),
    /// It is written, at subscripts that are constants, so each cell is a register.
    Registers,
    /// It is accessed where it is, as a look-up table or a histogram is.
    Memory,
}

pub struct Array {
    pub role: Role,
    /// That of its first access.
    pub origin: Origin,
    pub is_written: bool,
}

pub struct Frame {
    array: ValueId,
    /// Along each axis.
    pub extents: Vec<i64>,
    /// Of its other dimensions.
    channel_extents: Vec<i64>,
    pub channels_first: bool,
    /// Its rows lie end to end in one dimension.
    is_flat: bool,
}

/// Which of a pixel's cells: the subscripts that are not along an axis.
pub type Channel = Vec<i64>;

impl Frame {
    fn of(
        array: ValueId,
        seen: &[(&Nest, &Sighting)],
        layout: Layout,
        shape: Vec<i64>,
    ) -> Option<Self> {
        let moving = |&(nest, own): &(&Nest, &Sighting)| own.whole().loops & nest.mask(own);
        let sweeping = seen.iter().filter(|own| moving(own).count_ones() as usize == layout.axes);
        let row = sweeping.map(|(_, own)| own.whole().scale).min()?;
        let channels_first = layout.channels_first;
        let cells = shape.iter().copied().try_fold(1, i64::checked_mul)?;
        if cells > LARGEST as i64 || seen.iter().any(|(_, own)| own.whole().has_data) {
            return None;
        } else if layout.axes == 2 && shape.len() == 1 && row > 1 && cells % row == 0 {
            let (extents, channel_extents) = (vec![cells / row, row], Vec::new());
            return Some(Self { array, extents, channel_extents, channels_first, is_flat: true });
        }
        let along = layout.dimensions(shape.len())?;
        let has_fixed_channels = |(nest, own): &(&Nest, &Sighting)| {
            let mut channels =
                own.subscripts.iter().enumerate().filter(|(at, _)| !along.contains(at));
            channels.all(|(_, channel)| channel.loops & nest.mask(own) == 0 && !channel.varies)
        };
        let mut channel_extents = shape;
        let extents = channel_extents.drain(along.clone()).collect();
        let frame = Self { array, extents, channel_extents, channels_first, is_flat: false };
        (frame.channel_count() <= MAX_CHANNELS && seen.iter().all(has_fixed_channels))
            .then_some(frame)
    }

    pub fn channel_count(&self) -> i64 {
        self.channel_extents.iter().product()
    }

    /// In the order of their cells.
    pub fn channels(&self) -> Vec<Channel> {
        self.channel_extents.iter().fold(vec![Vec::new()], |outer, &extent| {
            let longer =
                |start: Channel| (0..extent).map(move |last| [&start[..], &[last]].concat());
            outer.into_iter().flat_map(longer).collect()
        })
    }

    /// The position and the channel of a cell.
    pub fn locate(&self, subscripts: &[Expr], region: &Region) -> Option<(Vec<Expr>, Channel)> {
        if self.is_flat {
            let width = self.extents[1];
            let [row, column] = divided(&subscripts[0], width);
            let (first, last) = region.range(&column)?;
            let carry =
                Some(first.div_euclid(width)).filter(|&own| own == last.div_euclid(width))?;
            return Some((vec![row + carry, column - carry * width], Vec::new()));
        }
        let mut channel = subscripts.to_vec();
        let start = if self.channels_first { self.channel_extents.len() } else { 0 };
        let position = channel.drain(start..start + self.extents.len()).collect();
        Some((position, channel.iter().map(Expr::as_constant).collect::<Option<_>>()?))
    }

    /// Cyclic banks, such that no two cells of so many pixels in a row share one.
    pub fn banks(&self, pixels: i64) -> Vec<i64> {
        let mut along = vec![1; if self.is_flat { 0 } else { self.extents.len() - 1 }];
        along.push(pixels.min(self.extents[self.extents.len() - 1]));
        let channels = self.channel_extents.clone();
        if self.channels_first { [channels, along] } else { [along, channels] }.concat()
    }

    /// That a position is within it.
    pub fn holds(&self, position: &[Expr]) -> Vec<Condition> {
        let along = position.iter().zip(&self.extents);
        along.flat_map(|(own, extent)| between(own, 0, extent - 1)).collect()
    }

    pub fn has_channel(&self, channel: &[i64]) -> bool {
        channel.iter().zip(&self.channel_extents).all(|(own, &extent)| (0..extent).contains(own))
    }

    pub fn access(&self, position: &[Expr], channel: &[i64]) -> Access {
        let channel: Vec<Expr> = channel.iter().map(|&own| own.into()).collect();
        let subscripts = match position {
            [row, column] if self.is_flat => vec![row.clone() * self.extents[1] + column.clone()],
            _ if self.channels_first => [&channel[..], position].concat(),
            _ => [position, &channel[..]].concat(),
        };
        Access { array: self.array, subscripts }
    }
}

/// Every array that the stages access. No two of them overlap, unless both are only read.
pub struct Arrays(pub BTreeMap<ValueId, Array>);

impl Arrays {
    /// `surveys` hold the sightings of `nests`, and of the code that leads to them.
    pub fn of(
        nests: &[Nest],
        surveys: &[Vec<Sighting>],
        layout: Layout,
        values: &Values,
        memory: &Memory,
    ) -> Result<Self, Refusal> {
        let mut arrays = Self(BTreeMap::new());
        for &Sighting { array, origin, .. } in surveys.iter().flatten() {
            if arrays.0.contains_key(&array) {
                continue;
            }
            let seen: Vec<(&Nest, &Sighting)> = (nests.iter())
                .flat_map(|nest| nest.sightings.iter().map(move |&own| (nest, own)))
                .filter(|(_, own)| own.array == array)
                .collect();
            let is_written = seen.iter().any(|(_, own)| own.writes);
            let is_fixed = |(nest, own): &(&Nest, &Sighting)| {
                !nest.moves(own) && !own.whole().has_data && !own.whole().varies
            };
            let shape = shape_of(array, values);
            let role = match shape.clone().and_then(|shape| Frame::of(array, &seen, layout, shape))
            {
                Some(frame) => Role::Frame(frame),
                None if is_written && shape.is_some() && seen.iter().all(is_fixed) => {
                    Role::Registers
                }
                None => Role::Memory,
            };
            let is_elsewhere = |(nest, _): &&(&Nest, &Sighting)| !std::ptr::eq(*nest, seen[0].0);
            if let (Role::Memory, true, Some((_, later))) =
                (&role, is_written, seen.iter().find(is_elsewhere))
            {
                return Err(Obstacle::Shared.at(later.origin));
            }
            arrays.add(array, Array { role, origin, is_written }, memory)?;
        }
        Ok(arrays)
    }

    fn add(&mut self, array: ValueId, new: Array, memory: &Memory) -> Result<(), Refusal> {
        let place = memory.place(array);
        let meets = |(&other, known): (&ValueId, &Array)| {
            (new.is_written || known.is_written)
                && memory.overlap(&place, &memory.place(other)) != Overlap::Never
        };
        let meets_itself = new.is_written
            && !matches!(new.role, Role::Memory)
            && memory.overlap(&place, &place) != Overlap::BySubscripts;
        if meets_itself || self.0.iter().any(meets) {
            return Err(Obstacle::Overlap.at(new.origin));
        }
        self.0.insert(array, new);
        Ok(())
    }

    pub fn frames(&self) -> impl Iterator<Item = (ValueId, &Frame)> {
        self.0.keys().filter_map(|&array| Some((array, self.frame(array)?)))
    }

    pub fn frame(&self, array: ValueId) -> Option<&Frame> {
        if let Role::Frame(frame) = &self.0[&array].role { Some(frame) } else { None }
    }
}
