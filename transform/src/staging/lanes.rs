//! Makes one lane of the loops with which the parts of a nest each walk the same cells.
//!
//! ```text
//! for %j { %c[%i, %j] = 0 }                        for %j { %c[%i, %j] = 0
//! for %k { for %j { %c[%i, %j] += ... } }    =>             for %k { %c[%i, %j] += ... } }
//! ```
//!
//! No two iterations of a lane share a cell that is written, and each keeps the order of its own accesses. What
//! stood outside those loops writes nothing and reads nothing that is written, so it may run for each iteration.

use std::collections::BTreeSet;

use nestfuse_program::{Access, Loop, Node, Origin, ValueId, walk, walk_mut};
use rustc_hash::FxHashMap;

use super::shape::is_lane;

/// The lane, whose body is all of `body`.
pub(super) fn gathered(body: &[Node], written: &BTreeSet<ValueId>) -> Option<(Origin, Loop)> {
    let (mut loops, mut accesses) = (Vec::new(), Vec::<&Access>::new());
    walk(body, &mut |node| {
        loops.extend(node.as_loop().map(|affine| (node.origin, affine)));
        accesses.extend(node.access().filter(|own| written.contains(&own.array)));
    });
    let first = *accesses.first()?;
    (0..first.subscripts.len()).find_map(|dimension| {
        let indexes = |(_, affine): &&(Origin, &Loop)| {
            let mut subscripts = accesses.iter().filter_map(|own| own.subscripts.get(dimension));
            subscripts.any(|own| own.mentions(|value| value == affine.counter))
        };
        let members: Vec<&(Origin, &Loop)> = loops.iter().filter(indexes).collect();
        let &&(origin, lane) = members.first()?;
        let is_alike = |(_, own): &&(Origin, &Loop)| {
            own.carried.is_empty() && own.step == 1 && own.constant_range() == lane.constant_range()
        };
        lane.constant_range().filter(|_| members.len() > 1 && members.iter().all(is_alike))?;
        let renames = members.iter().map(|(_, own)| (own.counter, lane.counter)).collect();
        let mut body = dissolved(body.to_vec(), &renames, false)?;
        walk_mut(&mut body, &mut |node| node.rename(&renames));
        is_lane(&body, written, lane.counter).then(|| (origin, Loop { body, ..lane.clone() }))
    })
}

/// `nodes` with the bodies of the `members` in their places; `None` if one is within another.
fn dissolved(
    nodes: Vec<Node>,
    members: &FxHashMap<ValueId, ValueId>,
    is_within: bool,
) -> Option<Vec<Node>> {
    let mut all = Vec::new();
    for mut node in nodes {
        let is_member = node.as_loop().is_some_and(|own| members.contains_key(&own.counter));
        if is_member && is_within {
            return None;
        }
        for body in node.bodies_mut() {
            *body = dissolved(std::mem::take(body), members, is_within || is_member)?;
        }
        if is_member { all.append(node.bodies_mut()[0]) } else { all.push(node) }
    }
    Some(all)
}
