//! What is said of a wide design.

use std::sync::Arc;

use nestfuse_program::{Function, Partition, ValueId, Values};
use nestfuse_schedule::remark::{Remark, RemarkKind, counted};
use nestfuse_transform::{ArrayId, Partitionable, Sums};

use super::{Bound, Quote};

/// A remark on each band, and on each array that has banks for one. `values` know the bands' counters.
pub fn remarks(quotes: &[Arc<Quote>], function: &Function, values: &Values) -> Vec<Remark> {
    let bands = quotes.iter().filter(|quote| !quote.band().axes.is_empty());
    let mut remarks: Vec<Remark> = bands
        .map(|quote| RemarkKind::Tiled.at(quote.band().origin, describe(quote, function, values)))
        .collect();
    for (id, own) in Partitionable::all(function) {
        let build = function.values.build(own.array);
        let is_used = quotes
            .iter()
            .flat_map(|quote| &quote.band().traffic)
            .any(|traffic| traffic.array == own.array);
        if !is_used || own.banks.iter().all(|&count| count == 1) && build.storage.medium.is_none() {
            continue;
        }
        let dimension = |(at, &size): (usize, &i64)| match build.partition(at, size) {
            Partition::Block(count) => format!("{count} (blocks)"),
            Partition::Cyclic(count) => count.to_string(),
        };
        let banks: Vec<String> = own.shape.iter().enumerate().map(dimension).collect();
        let medium =
            build.storage.medium.map(|medium| format!(", of {medium}")).unwrap_or_default();
        let name = values.name(own.array).map_or_else(|| id.to_string(), |name| format!("%{name}"));
        remarks.push(
            RemarkKind::Tiled
                .at(own.origin, format!("{name} has {} banks{medium}", banks.join(" x "))),
        );
    }
    remarks
}

fn array_name(array: ValueId, function: &Function, values: &Values) -> String {
    let position = function.arguments().iter().position(|&argument| argument == array);
    let named = values.name(array).map(|name| format!("%{name}"));
    named
        .or(position.map(|at| ArrayId::Argument(at).to_string()))
        .unwrap_or_else(|| "an array".to_owned())
}

fn describe(quote: &Quote, function: &Function, values: &Values) -> String {
    let (band, tiling) = (quote.band(), &quote.tiling);
    let of_axis = |&axis: &usize| {
        let name = values
            .name(band.axes[axis].counter)
            .map_or_else(|| format!("loop {axis}"), |name| format!("%{name}"));
        format!("{name} by {}", tiling.factors[axis])
    };
    let loops: Vec<String> = tiling.order.iter().map(of_axis).collect();
    let [first, last] = tiling.pieces;
    let pieces =
        if first == last { format!("piece {first}") } else { format!("pieces {first} to {last}") };
    let mut notes = vec![format!(
        "{pieces} in tiles of {} ({})",
        counted(quote.copies() as usize, "point"),
        loops.join(", ")
    )];
    let ends = [(0, "its start runs in the first step"), (2, "its finish runs in the last step")];
    notes.extend(
        ends.iter()
            .filter(|(section, _)| !band.code[*section].is_empty())
            .map(|(_, note)| note.to_string()),
    );
    notes.extend(sums(quote));
    for traffic in &band.traffic {
        let Some(&outside) = traffic.argument.and_then(|id| tiling.buffers.get(&id)) else {
            continue;
        };
        let shape: Vec<String> =
            traffic.buffer_shape(band, tiling, outside).iter().map(i64::to_string).collect();
        notes.push(format!(
            "{} is copied to a banked buffer of {}",
            array_name(traffic.array, function, values),
            shape.join(" x ")
        ));
    }
    let asked = tiling.interval.filter(|_| quote.bound.is_none());
    notes.extend(asked.map(|interval| format!("II {interval}, to share units and banks")));
    notes.extend(quote.bound.map(|bound| match bound {
        Bound::Ports(at) => format!(
            "II {} for the ports of {}",
            quote.interval,
            array_name(band.traffic[at].array, function, values)
        ),
        Bound::Recurrence => format!("II {} for a recurrence", quote.interval),
    }));
    format!("{}: about {:.0} cycles", notes.join("; "), quote.cycles)
}

fn sums(quote: &Quote) -> Option<String> {
    let (band, tiling) = (quote.band(), &quote.tiling);
    band.sums.first()?;
    let how = match tiling.sums {
        Sums::InOrder => "in order".to_owned(),
        Sums::Tree => "in trees".to_owned(),
        Sums::Partial(count) => format!("in trees, into {count} partial sums"),
    };
    let bits =
        if band.regrouping(tiling).is_some() { ", which changes their last bits" } else { "" };
    let turns = band
        .sum_distance(tiling)
        .filter(|&distance| distance > 1 && !matches!(tiling.sums, Sums::Partial(_)));
    let turns = turns
        .map(|distance| format!(", and {distance} take turns in each lane"))
        .unwrap_or_default();
    Some(format!("sums are taken {how}{bits}{turns}"))
}
