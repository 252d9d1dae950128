//! The rows of each array that one strip of a task touches.
//!
//! An array has a window if, in one dimension, every access of the task to it is a fixed multiple of the row,
//! plus something within constant bounds. Strips may run one after another, each through all the task's nests,
//! if the windows of the arrays that it writes do not meet from one row to the next.

use std::{
    collections::BTreeMap,
    slice::{from_mut, from_ref},
};

use nestfuse_program::{
    Expr, Indices, Kind, Loop, Node, Ranges, Type, ValueId, Values, defined_values, walk, walk_mut,
};

use super::{Nest, Rows};
use crate::{Cause, Refusal};

/// Strip `s` touches `height` rows of an array, from `first + s * step`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub dimension: usize,
    pub first: i64,
    pub step: i64,
    /// At least `step`.
    pub height: i64,
}

/// How a task is cut.
#[derive(Clone, Debug)]
pub struct Strips {
    pub count: i64,
    pub windows: BTreeMap<ValueId, Window>,
}

/// In one dimension: the multiple of the row, and the bounds of the rest.
type Reach = Option<(i64, [i64; 2])>;

struct Survey<'a> {
    indices: &'a Indices,
    /// The row loop's counter and its first value.
    row: (ValueId, i64),
    reaches: &'a mut BTreeMap<ValueId, Vec<Reach>>,
}

impl Nest {
    /// In the order of the text.
    pub fn loops(&self) -> Vec<&Loop> {
        let mut loops = Vec::new();
        walk(from_ref(&self.node), &mut |node| loops.extend(node.as_loop()));
        loops
    }

    /// Loop `number`, if nothing but memory passes between its iterations or out of it.
    fn row_loop(&self, number: usize) -> Option<&Loop> {
        let row = *self.loops().get(number)?;
        let mut around = self.node.as_loop()?;
        while around.carried.is_empty() && around.counter != row.counter {
            let holds = |node: &&Node| defined_values(from_ref(node)).contains(&row.counter);
            around = around.body.iter().find(holds)?.as_loop()?;
        }
        let mut own = Vec::new();
        walk(from_ref(&self.node), &mut |node| own.extend(node.allocation()));
        let within = defined_values(&row.body);
        let is_private = own.iter().all(|array| within.contains(array));
        (around.carried.is_empty() && row.step == 1 && is_private).then_some(row)
    }
}

impl Strips {
    pub fn whole() -> Self {
        Self { count: 1, windows: BTreeMap::new() }
    }

    pub fn of(nests: &[Nest], rows: &Rows, indices: &Indices) -> Result<Self, Refusal> {
        let (mut reaches, mut count) = (BTreeMap::new(), None);
        for (at, nest) in nests.iter().enumerate() {
            let number = rows.loops.get(at).filter(|_| rows.loops.len() == nests.len());
            let row = number.and_then(|&number| nest.row_loop(number));
            let range = row.and_then(|row| Some((row.counter, row.constant_range()?)));
            let fits = |&(_, (_, trips)): &(ValueId, (i64, u64))| {
                let trips = i64::from(u32::try_from(trips).unwrap_or(0));
                (1..=trips).contains(&rows.height)
                    && trips % rows.height == 0
                    && *count.get_or_insert(trips / rows.height) == trips / rows.height
            };
            let (counter, (first, _)) =
                range.filter(fits).ok_or(Cause::Rows.at(nest.node.origin))?;
            let mut survey = Survey { indices, row: (counter, first), reaches: &mut reaches };
            survey.nodes(from_ref(&nest.node), &Ranges::default());
        }
        let writer =
            |array: &ValueId| nests.iter().find(|nest| nest.arrays.get(array) == Some(&true));
        let mut windows = BTreeMap::new();
        for array in nests.iter().flat_map(|nest| nest.arrays.keys()) {
            let mut dimensions = reaches.get(array).into_iter().flatten().enumerate();
            let window = dimensions.find_map(|(dimension, reach)| {
                let (factor, [first, last]) = (*reach)?;
                let step = factor.checked_mul(rows.height)?;
                let height = step + (last - first + 1 - factor).max(0);
                let is_usable = factor > 0 && (height == step || writer(array).is_none());
                is_usable.then_some(Window { dimension, first, step, height })
            });
            match (window, writer(array)) {
                (Some(window), _) => drop(windows.insert(*array, window)),
                (None, Some(nest)) => return Err(Cause::RowsMeet.at(nest.node.origin)),
                (None, None) => {}
            }
        }
        Ok(Self { count: count.unwrap_or(1), windows })
    }
}

impl Survey<'_> {
    fn nodes(&mut self, nodes: &[Node], known: &Ranges) {
        for node in nodes {
            match &node.kind {
                Kind::For(affine) => self.nodes(&affine.body, &known.within(affine)),
                Kind::Load { access, .. } | Kind::Store { access, .. } => {
                    let own =
                        access.subscripts.iter().map(|subscript| self.reach(subscript, known));
                    let own: Vec<Reach> = own.collect();
                    let all = self.reaches.entry(access.array).or_insert_with(|| own.clone());
                    all.iter_mut().zip(own).for_each(|(all, own)| *all = joined(*all, own));
                }
                _ => {
                    // An array that any other operation takes is touched anywhere.
                    self.reaches.extend(node.operands().into_iter().map(|&own| (own, Vec::new())));
                    node.bodies().into_iter().for_each(|body| self.nodes(body, known));
                }
            }
        }
    }

    fn reach(&self, subscript: &Expr, known: &Ranges) -> Reach {
        let (subscript, (counter, first)) = (self.indices.resolve(subscript), self.row);
        let factor = subscript.factor_of(counter)?;
        let rest = subscript - (Expr::from(counter) - first) * factor;
        Some((factor, [known.least(&rest)?, known.greatest(&rest)?]))
    }
}

fn joined(one: Reach, other: Reach) -> Reach {
    let ((factor, ours), (same, theirs)) = one.zip(other)?;
    (factor == same).then_some((factor, [ours[0].min(theirs[0]), ours[1].max(theirs[1])]))
}

/// The nest with its loop `number` over only the `height` rows of `strip`.
pub(super) fn restricted(
    nest: &Nest,
    (number, height): (usize, i64),
    strip: ValueId,
    indices: &Indices,
    values: &mut Values,
) -> Vec<Node> {
    let row = nest.loops()[number];
    let (counter, local) = (row.counter, values.fresh(Type::Index));
    values.name_after(local, counter, "");
    let first = Expr::from(strip) * height + row.constant_range().map_or(0, |(first, _)| first);
    let position = if height > 1 { first + local } else { first };
    let mut nodes = vec![nest.node.clone()];
    walk_mut(&mut nodes, &mut |node| {
        node.exprs_mut().into_iter().for_each(|expr| *expr = indices.resolve(expr));
        node.substitute(&|value| (value == counter).then(|| position.clone()));
    });
    narrow(&mut nodes, counter, &|mut node: Node| {
        let origin = node.origin;
        let Kind::For(affine) = &mut node.kind else { return vec![node] };
        let mut is_used = false;
        walk(&affine.body, &mut |inner| is_used |= inner.operands().contains(&&counter));
        let apply = is_used.then(|| Node::apply(origin, counter, position.clone()));
        affine.body.splice(0..0, apply);
        if height == 1 {
            return std::mem::take(&mut affine.body);
        }
        (affine.counter, affine.lower, affine.upper) = (local, vec![0.into()], vec![height.into()]);
        affine.directives.unroll = None;
        vec![node]
    });
    nodes
}

/// Replaces the loop with `counter`.
fn narrow(nodes: &mut Vec<Node>, counter: ValueId, replace: &dyn Fn(Node) -> Vec<Node>) {
    let is_row = |node: &Node| node.as_loop().is_some_and(|affine| affine.counter == counter);
    match nodes.iter().position(is_row) {
        Some(at) => {
            let replaced = replace(nodes.remove(at));
            nodes.splice(at..at, replaced);
        }
        None => {
            let bodies = nodes.iter_mut().flat_map(Node::bodies_mut);
            bodies.for_each(|body| narrow(body, counter, replace));
        }
    }
}

/// Has `node` access `buffer`, which holds the window of `array` in `strip`, from the cell `corner` of each row.
pub(super) fn redirect(
    node: &mut Node,
    array: ValueId,
    buffer: ValueId,
    (window, corner): (Window, &[i64]),
    strip: ValueId,
) {
    walk_mut(from_mut(node), &mut |inner| {
        if let Some(access) = inner.access_mut().filter(|access| access.array == array) {
            let row = &mut access.subscripts[window.dimension];
            *row = row.clone() - Expr::from(strip) * window.step - window.first;
            for (subscript, &first) in access.subscripts.iter_mut().zip(corner) {
                *subscript = subscript.clone() - first;
            }
            access.array = buffer;
        }
    });
}
