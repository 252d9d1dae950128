//! Finds, for each loop of each statement of a band, the loop of the deepest statement that it runs in.
//!
//! This only proposes: the band's dependences, taken under the same alignment, decide what is legal.

use nestfuse_program::{Atom, Expr, Ranges, ValueId};
use nestfuse_schedule::model::{Reference, Statement};

use super::scalars::extent;

/// A statement in a band.
pub struct Member<'a> {
    pub statement: &'a Statement,
    /// The nest, and its place in that.
    pub address: (usize, usize),
    /// For each of its counters, the band's loop.
    pub axes: Vec<usize>,
    /// For each of its counters, the value that it has where the band's loop is at 0.
    pub firsts: Vec<Expr>,
}

impl Member<'_> {
    /// `expr` in terms of the band's `counters`.
    pub fn rebased(&self, expr: &Expr, counters: &[ValueId]) -> Expr {
        expr.substitute(&|value| {
            let own = self.position(value)?;
            Some(Expr::from(counters[self.axes[own]]) + self.firsts[own].clone())
        })
    }

    fn position(&self, value: ValueId) -> Option<usize> {
        self.statement.counters.iter().position(|counter| counter.value == value)
    }

    /// The only counter in `subscript`, and its factor.
    fn sole_counter(&self, subscript: &Expr) -> Option<(usize, i64)> {
        let mut counters = subscript.terms().iter().filter_map(|(atom, factor)| match atom {
            Atom::Value(value) => Some((self.position(*value)?, *factor)),
            Atom::Binary(..) => None,
        });
        counters.next().filter(|_| counters.next().is_none())
    }
}

/// Fills in the axes of `members`, outwards from `leader`. Tells whether each loop found one of its own length.
pub fn align(members: &mut [Member], leader: usize, known: &Ranges) -> bool {
    let counts = |statement: &Statement| -> Vec<Expr> {
        statement.counters.iter().map(|counter| extent(counter, known).1).collect()
    };
    let lengths = counts(members[leader].statement);
    members[leader].axes = (0..lengths.len()).collect();
    let mut placed = vec![leader];
    for at in (0..leader).rev().chain(leader + 1..members.len()) {
        let own = counts(members[at].statement);
        let mut hints: Vec<(usize, usize)> = Vec::new();
        hints.extend(placed.iter().flat_map(|&other| shared_loops(&members[at], &members[other])));
        hints.extend(
            placed.iter().flat_map(|&other| like_subscripts(&members[at], &members[other])),
        );
        let written = written_axes(&members[leader]);
        let rest = written.iter().copied().chain(0..lengths.len());
        hints.extend(rest.flat_map(|axis| (0..own.len()).map(move |counter| (counter, axis))));
        let mut axes = vec![None; own.len()];
        for (counter, axis) in hints {
            if axes[counter].is_none()
                && !axes.contains(&Some(axis))
                && own[counter] == lengths[axis]
            {
                axes[counter] = Some(axis);
            }
        }
        let Some(axes) = axes.into_iter().collect() else { return false };
        members[at].axes = axes;
        placed.push(at);
    }
    true
}

/// Each counter of `member` that is one of `placed`, with its axis.
fn shared_loops(member: &Member, placed: &Member) -> Vec<(usize, usize)> {
    let counters = placed.statement.counters.iter().zip(&placed.axes);
    counters.filter_map(|(counter, &axis)| Some((member.position(counter.value)?, axis))).collect()
}

/// Each counter of `member` that walks a dimension of an array as one of `placed` does, with its axis. Arrays
/// that one of them writes come first.
fn like_subscripts(member: &Member, placed: &Member) -> Vec<(usize, usize)> {
    let mut pairs: Vec<(&Reference, &Reference)> = (member.statement.references.iter())
        .flat_map(|ours| placed.statement.references.iter().map(move |theirs| (ours, theirs)))
        .filter(|(ours, theirs)| ours.place == theirs.place)
        .collect();
    pairs.sort_by_key(|(ours, theirs)| ours.write.or(theirs.write).is_none());
    let cells =
        pairs.into_iter().filter_map(|(ours, theirs)| ours.cell.as_ref().zip(theirs.cell.as_ref()));
    cells
        .flat_map(|(ours, theirs)| ours.subscripts.iter().zip(&theirs.subscripts))
        .filter_map(|(ours, theirs)| member.sole_counter(ours).zip(placed.sole_counter(theirs)))
        .filter(|(ours, theirs)| ours.1 == theirs.1)
        .map(|(ours, theirs)| (ours.0, placed.axes[theirs.0]))
        .collect()
}

/// The axes that the cells which `member` writes move along.
fn written_axes(member: &Member) -> Vec<usize> {
    let writes = member.statement.references.iter().filter(|reference| reference.write.is_some());
    let subscripts: Vec<&Expr> =
        writes.filter_map(|write| write.cell.as_ref()).flat_map(|cell| &cell.subscripts).collect();
    let counters = member.statement.counters.iter().zip(&member.axes);
    counters
        .filter(|(counter, _)| {
            subscripts.iter().any(|own| own.mentions(|value| value == counter.value))
        })
        .map(|(_, &axis)| axis)
        .collect()
}
