//! A stage: the loop-free code of one instance, with what it takes from frames and what it gives them.

use nestfuse_program::{
    Access, Atom, Carried, Condition, Expr, Kind, Loop, Node, Operator, Origin, ValueId,
    free_values, remove_dead,
};

use super::{
    Obstacle,
    arrays::{Channel, Frame},
    axes::{Axes, quotient, remainder},
    feeds::{Feed, Tap},
    pieces::Pieces,
    region::{Region, equal},
    span::Span,
};
use crate::Refusal;

/// Its conditions and subscripts name an instance by the [`Axes`].
#[derive(Default)]
pub struct Stage {
    pub origin: Origin,
    /// The axis and the source of each of its loops, outermost first.
    pub loops: Vec<(usize, Origin)>,
    /// Which instances it has.
    pub guard: Vec<Condition>,
    /// Along each axis.
    pub spans: Vec<Span>,
    pub body: Vec<Node>,
    pub reads: Vec<Read>,
    pub writes: Vec<Write>,
    pub states: Vec<State>,
    /// Its first and its last column must each be at the end of a beat.
    pub is_stream: bool,
}

/// A cell of a frame, as it was before the instance began.
pub struct Read {
    pub origin: Origin,
    pub array: ValueId,
    /// The body uses it, and does not define it.
    pub result: ValueId,
    pub subscripts: Vec<Pieces>,
    /// The instances that make it.
    pub region: Region,
    pub feed: Feed<Tap>,
}

/// The last store of an instance to one cell of a frame. Here the axes name the cell.
pub struct Write {
    pub origin: Origin,
    pub array: ValueId,
    pub channel: Channel,
    pub value: ValueId,
    pub cells: Region,
    /// The one instance that writes the cell.
    pub instance: Vec<Expr>,
}

/// A value that one instance hands to the next.
pub struct State {
    /// The body uses its `argument`, and does not define it.
    pub carried: Carried,
    /// The cell that it stands for.
    pub cell: Option<Access>,
    /// Something after the raster reads its last value.
    pub is_seen: bool,
}

impl Write {
    /// Of a store to `access` that the instances of `region` make.
    pub fn new(
        origin: Origin,
        (access, value): (&Access, ValueId),
        region: &Region,
        frame: &Frame,
        axes: &Axes,
    ) -> Result<Self, Refusal> {
        let irregular = || Obstacle::Irregular.at(origin);
        let (position, channel) = frame.locate(&access.subscripts, region).ok_or_else(irregular)?;
        let mut instance = Vec::new();
        let mut exact = frame.holds(&axes.here());
        for (subscript, &counter) in position.iter().zip(&axes.0) {
            let (inverse, condition) =
                inverse(subscript, counter, region, axes).ok_or(Obstacle::Rewritten.at(origin))?;
            instance.push(inverse);
            exact.push(condition);
        }
        let mut cells = Region::default();
        for case in &region.cases {
            cells
                .absorb(Region::of(&[exact.clone(), axes.conditions_at(case, &instance)].concat()));
        }
        Ok(Self { origin, array: access.array, channel, value, cells, instance })
    }
}

/// For a cell that `counter` names, the only instance in `region` whose `subscript` can name it too, and the
/// condition that it does.
fn inverse(
    subscript: &Expr,
    counter: ValueId,
    region: &Region,
    axes: &Axes,
) -> Option<(Expr, Condition)> {
    let moving = subscript.terms().iter().find(|(atom, _)| axes.are_in(&atom.clone().into()));
    let Some((atom, factor)) = moving else {
        let instance = region.constant(&counter.into())?;
        return Some((instance.into(), equal(counter.into(), subscript.clone())));
    };
    let rest = subscript.clone() - Expr::from(atom.clone()) * *factor;
    let offset =
        (Expr::from(counter) - Some(rest).filter(|rest| !axes.are_in(rest))?) * factor.signum();
    let value = quotient(&offset, factor.abs());
    let instance = match atom {
        Atom::Value(own) if *own == counter => value,
        Atom::Binary(Operator::FloorDiv, dividend, divisor)
            if dividend.terms() == Expr::from(counter).terms() =>
        {
            let divisor = divisor.as_constant()?;
            value * divisor + (region.constant(&remainder(dividend, divisor))? - dividend.constant)
        }
        _ => return None,
    };
    Some((instance, equal(remainder(&offset, factor.abs()), 0)))
}

impl Stage {
    /// Whether its loops ran in the raster's order.
    pub fn is_upright(&self) -> bool {
        self.loops.is_sorted_by_key(|&(axis, _)| axis)
    }

    /// Drops the code, the reads and the states that neither `wanted` values nor memory need.
    pub fn prune(&mut self, wanted: &[ValueId], axes: &Axes) {
        // As the body of a loop, whose `iter_args` are the states, and which stores what is wanted.
        let keeper = |&value: &ValueId| Node::store(self.origin, value, Access::scalar(value));
        let body = self.body.drain(..).chain(wanted.iter().map(keeper)).collect();
        let carried = self.states.iter().map(|state| state.carried).collect();
        let kind =
            Kind::For(Loop { carried, ..Loop::new(axes.0[0], Vec::new(), Vec::new(), body) });
        let mut nodes = vec![Node { origin: self.origin, kind }];
        let seen = self.states.iter().filter(|state| state.is_seen);
        remove_dead(&mut nodes, &seen.map(|state| state.carried.result).collect::<Vec<_>>());

        let used = free_values(&nodes);
        self.reads.retain(|read| used.contains(&read.result));
        match nodes.pop().map(|node| node.kind) {
            Some(Kind::For(Loop { carried, mut body, .. })) => {
                self.states.retain(|state| carried.contains(&state.carried));
                body.truncate(body.len() - wanted.len());
                self.body = body;
            }
            _ => self.states.clear(),
        }
    }
}
