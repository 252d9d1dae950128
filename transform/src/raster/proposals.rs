//! The ways in which a function's nests might share a raster. Only [`rasterise`](super::rasterise) can tell
//! whether one does.

use nestfuse_program::{Function, Indices, Node, ValueId};
use rustc_hash::FxHashSet;

use super::{
    Raster, names,
    nests::{Finder, Layout, MAX_CHANNELS, shape_of},
    survey::{Sighting, survey},
};
use crate::{SiteId, Subject};

/// A last dimension this short is taken for channels, and never for columns.
const FEW_CHANNELS: i64 = 4;

pub struct Proposal {
    /// At a rate of 1, and with no banks or copies.
    pub raster: Raster,
    /// Of its largest frame.
    pub pixels: i64,
    /// A loop around the nests, as over time steps, would become a stage for each of its iterations.
    pub has_steps: bool,
}

struct Surveyed<'a> {
    name: SiteId,
    node: &'a Node,
    sightings: Vec<Sighting>,
}

/// One for each layout that the largest frame may have, with all the nests that walk a frame.
pub fn proposals(subject: &Subject, function: &Function) -> Vec<Proposal> {
    let [block] = &function.blocks[..] else { return Vec::new() };
    let indices = Indices::of(function);
    let surveyed = |(name, position): (SiteId, usize)| {
        let node = &block.nodes[position];
        Surveyed { name, node, sightings: survey(node, &indices) }
    };
    let nests: Vec<Surveyed> = names(subject, &block.nodes).map(surveyed).collect();
    let walking =
        nests.iter().flat_map(|nest| &nest.sightings).filter(|own| own.whole().loops != 0);
    let frames =
        walking.filter_map(|own| Some((shape_of(own.array, &function.values)?, own.whole())));
    let cells = |shape: &[i64]| shape.iter().copied().fold(1, i64::saturating_mul);
    let Some((shape, makeup)) = frames.max_by_key(|(shape, own)| (cells(shape), own.scale)) else {
        return Vec::new();
    };
    let has_rows = shape.len() == 1 && makeup.scale > FEW_CHANNELS && makeup.loops.count_ones() > 1;
    let proposal = |layout: Layout| {
        let is_repeated = |Surveyed { node, sightings, .. }: &Surveyed| {
            let found = Finder { layout, indices: &indices, sightings }.nests(node);
            found.is_ok_and(|found| found.len() > 1)
        };
        let has_steps = !layout.channels_first && nests.iter().any(is_repeated);
        let nests = Some(members(&nests, layout, &indices)).filter(|nests| !nests.is_empty())?;
        let pixels = cells(layout.dimensions(shape.len()).map_or(&shape, |along| &shape[along]));
        let Layout { axes, channels_first } = layout;
        Some(Proposal {
            raster: Raster {
                nests,
                axes,
                channels_first,
                rate: 1,
                banked: false,
                copies_tables: false,
            },
            pixels,
            has_steps,
        })
    };
    layouts(&shape, has_rows).into_iter().filter_map(proposal).collect()
}

fn layouts(shape: &[i64], has_rows: bool) -> Vec<Layout> {
    let plain = |axes| Layout { axes, channels_first: false };
    let few =
        |channels: &[i64]| channels.iter().copied().fold(1, i64::saturating_mul) <= MAX_CHANNELS;
    let planar = Layout { axes: 2, channels_first: true };
    let options = match *shape {
        [_] => vec![(has_rows, plain(2)), (true, plain(1))],
        [rows, columns] => vec![
            (columns <= FEW_CHANNELS && columns < rows, plain(1)),
            (rows <= FEW_CHANNELS && rows < columns, Layout { axes: 1, channels_first: true }),
            (true, plain(2)),
        ],
        [planes, rows, last] => vec![
            (few(&[last]) && last < rows.max(planes), plain(2)),
            (few(&[planes]) && planes < last.max(rows), planar),
            (true, plain(3)),
        ],
        [ref outer @ .., _, last] => {
            vec![(outer.len() == 2 && few(&[last]), plain(3)), (few(outer), planar)]
        }
        [] => Vec::new(),
    };
    options.into_iter().filter(|(is_likely, _)| *is_likely).map(|(_, layout)| layout).collect()
}

/// The nests that walk an array which is no table. A table is indexed by data, or is never walked by a load.
fn members(all: &[Surveyed], layout: Layout, indices: &Indices) -> Vec<SiteId> {
    let [mut looked_up, mut loaded, mut walked]: [FxHashSet<ValueId>; 3] = Default::default();
    let mut candidates: Vec<(SiteId, ValueId)> = Vec::new();
    for Surveyed { name, node, sightings } in all {
        looked_up.extend(sightings.iter().filter(|own| own.whole().has_data).map(|own| own.array));
        for nest in (Finder { layout, indices, sightings }).nests(node).unwrap_or_default() {
            for &own in &nest.sightings {
                let moving = own.whole().loops & nest.mask(own);
                let is_frame = own.subscripts.len() >= layout.axes || moving.count_ones() > 1;
                loaded.extend((!own.writes).then_some(own.array));
                walked.extend((!own.writes && moving != 0).then_some(own.array));
                candidates.extend((moving != 0 && is_frame).then_some((*name, own.array)));
            }
        }
    }
    let is_table =
        |array| looked_up.contains(array) || loaded.contains(array) && !walked.contains(array);
    let mut members: Vec<SiteId> =
        candidates.iter().filter(|(_, array)| !is_table(array)).map(|&(name, _)| name).collect();
    members.dedup();
    members
}
