//! Unroll-and-jam: several iterations of an outer loop share one run of each loop in it.
//!
//! ```text
//! for %i { for %j { A(%i, %j) } }   =>   for %i step 2 { for %j { A(%i, %j); A(%i + 1, %j) } }
//! ```
//!
//! A later row then runs some of its accesses before an earlier row has ended. That keeps all results
//! if no such access may name a cell of one that it overtakes, with a write on either side.

use std::slice::from_ref;

use nestfuse_program::{Expr, Kind, Loop, Node, Overlap, Type, ValueId, defined_values};
use rustc_hash::FxHashSet;

use super::{
    Rewriter, is_innermost, looping,
    unroll::divide,
    uses::{Use, Uses},
};

/// An access, with its place in the outer loop's body: straight code and loops are numbered in turn.
struct Placed {
    used: Use,
    segment: usize,
    /// The counter of the inner loop that holds it.
    inner: Option<ValueId>,
}

impl Rewriter<'_> {
    pub fn jam(&mut self, node: &Node, factor: i64) -> Option<Vec<Node>> {
        let outer =
            node.as_loop().filter(|it| it.carried.is_empty() && self.may_jam(it, factor))?;
        let mut nodes = self.pieces(node, divide(outer, factor)?);
        let counter = self.values.fresh(Type::Index);
        let row = |at: i64| {
            let Loop { counter: own, mut body, .. } = self.copy_of(node);
            body.insert(0, Node::apply(node.origin, own, Expr::from(counter) + at * outer.step));
            body.into_iter()
        };
        let (mut rows, mut body): (Vec<_>, _) = ((0..factor).map(row).collect(), Vec::new());
        loop {
            let mut shared: Option<Node> = None;
            for next in rows.iter_mut().filter_map(|row| {
                row.find_map(|it| {
                    if it.is_loop() {
                        Some(it)
                    } else {
                        body.push(it);
                        None
                    }
                })
            }) {
                match (shared.as_mut().map(|it| &mut it.kind), next.kind) {
                    (Some(Kind::For(first)), Kind::For(later)) => {
                        first.body.push(Node::apply(
                            next.origin,
                            later.counter,
                            first.counter.into(),
                        ));
                        first.body.extend(later.body);
                        first.carried.extend(later.carried);
                    }
                    (_, kind) => shared = Some(Node { kind, ..next }),
                }
            }
            let Some(shared) = shared else { break };
            body.push(shared);
        }
        let main = nodes[0].as_loop()?.clone();
        nodes[0] = looping(node.origin, Loop { counter, step: outer.step * factor, body, ..main });
        Some(nodes)
    }

    fn may_jam(&self, outer: &Loop, factor: i64) -> bool {
        let (defined, mut placed, mut segment) = (defined_values(&outer.body), Vec::new(), 0);
        for node in &outer.body {
            let varies = |value: ValueId| value == outer.counter || defined.contains(&value);
            let inner = node.as_loop().filter(|it| {
                is_innermost(it) && !node.exprs().iter().any(|it| it.mentions(varies))
            });
            let uses = Uses::of(from_ref(node), &[], self);
            if inner.is_none() && (node.is_loop() || node.holds_loop())
                || uses.others.iter().any(|it| it.writes)
            {
                return false;
            }
            if !uses.others.is_empty()
                && self
                    .memory
                    .touches(&outer.body)
                    .is_ok_and(|all| self.memory.conflict(&uses.others, &all))
            {
                return false;
            }
            let own = segment + usize::from(inner.is_some());
            segment += 2 * usize::from(inner.is_some());
            placed.extend(uses.all.into_iter().map(|used| Placed {
                used,
                segment: own,
                inner: inner.map(|it| it.counter),
            }));
        }
        let overtakes = |early: &Placed, late: &Placed| {
            (early.used.writes || late.used.writes)
                && (late.segment < early.segment
                    || late.segment == early.segment && early.inner.is_some())
                && (1..factor).any(|rows| {
                    self.may_clash(early, late, outer.counter, rows * outer.step, &defined)
                })
        };
        segment > 0 && !placed.iter().any(|early| placed.iter().any(|late| overtakes(early, late)))
    }

    /// Whether `late`, with the outer counter `ahead`, may name the cell of `early` before `early` does.
    fn may_clash(
        &self,
        early: &Placed,
        late: &Placed,
        outer: ValueId,
        ahead: i64,
        defined: &FxHashSet<ValueId>,
    ) -> bool {
        let (one, other) = (&early.used.access, &late.used.access);
        match self.overlap(one.array, other.array) {
            Overlap::Never => return false,
            Overlap::BySubscripts
                if !defined.contains(&one.array) && !defined.contains(&other.array) => {}
            _ => return true,
        }
        let shared = early.inner.filter(|_| early.segment == late.segment);
        let rules_out = |(ours, theirs): (&Expr, &Expr)| -> Option<bool> {
            let is_plain = ours.terms() == theirs.terms()
                && ours.is_affine_within(1 << 30)
                && theirs.is_affine_within(1 << 30)
                && !ours.mentions(|value| defined.contains(&value) && Some(value) != shared);
            // They meet where `late`'s inner counter is greater by `gap / factor`.
            let gap = is_plain
                .then(|| ours.constant - theirs.constant)?
                .checked_sub(ours.factor_of(outer)?.checked_mul(ahead)?)?;
            Some(match shared.map_or(Some(0), |counter| ours.factor_of(counter))? {
                0 => gap != 0,
                factor => gap % factor != 0 || gap / factor >= 0,
            })
        };
        !one.subscripts.iter().zip(&other.subscripts).any(|pair| rules_out(pair) == Some(true))
    }
}
