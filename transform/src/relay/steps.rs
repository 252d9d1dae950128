//! Puts the nodes and the registers of a loop's body in an order in which it can be cut anywhere.
//!
//! An item needs those whose values it uses, and all that access an array which it does. A register needs what
//! gives its next value. Items that need each other are one step. The steps come as a search from each store
//! finishes them, so a value is made shortly before its use, and few are live at once.

use std::{collections::BTreeMap, ops::Range, slice::from_ref};

use nestfuse_program::{Kind, Loop, Node, ValueId, Values, walk};
use rustc_hash::FxHashMap;

pub(super) struct Steps {
    pub count: usize,
    /// Of each node, and then of each register. A node that needs no other item has none: any task repeats it.
    step_of: Vec<Option<usize>>,
    /// Each value, in the order of the items, with the cuts that it crosses.
    lives: Vec<(ValueId, Range<usize>)>,
}

/// Gabow's search for strongly connected components, which numbers each after all that it needs.
struct Search<'a> {
    needs: &'a [Vec<usize>],
    /// Of an item that has been met, in `open`.
    positions: Vec<Option<usize>>,
    open: Vec<usize>,
    /// The positions at which the components within `open` start.
    starts: Vec<usize>,
    step_of: Vec<Option<usize>>,
    count: usize,
}

fn uses_of(node: &Node) -> Vec<ValueId> {
    let mut uses = Vec::new();
    walk(from_ref(node), &mut |inner| inner.for_each_use(&mut |value| uses.push(value)));
    uses
}

fn stores(node: &Node) -> bool {
    matches!(node.kind, Kind::Store { .. }) || node.bodies().into_iter().flatten().any(stores)
}

impl Steps {
    pub fn of(affine: &Loop, values: &Values) -> Self {
        let (body, registers) = (&affine.body, &affine.carried);
        let uses: Vec<Vec<ValueId>> =
            body.iter().map(uses_of).chain(registers.iter().map(|own| vec![own.next])).collect();
        let mut makers: FxHashMap<ValueId, usize> =
            registers.iter().map(|own| own.argument).zip(body.len()..).collect();
        let mut items = Vec::new();
        for (item, node) in body.iter().enumerate() {
            if !node.is_pure() || uses[item].iter().any(|value| makers.contains_key(value)) {
                makers.extend(node.results().into_iter().map(|&result| (result, item)));
                items.push(item);
            }
        }
        items.sort_by_key(|&item| !stores(&body[item]));
        items.extend(body.len()..uses.len());

        let needs = needs_of(&uses, &makers, values);
        let mut search = Search::over(&needs);
        items.into_iter().for_each(|item| search.visit(item));
        let Search { step_of, count, .. } = search;

        let mut lives: BTreeMap<(usize, ValueId), usize> = BTreeMap::new();
        for (used, &step) in uses.iter().zip(&step_of) {
            for value in used.iter().filter(|value| makers.contains_key(value)) {
                let last = lives.entry((makers[value], *value)).or_default();
                *last = step.unwrap_or(0).max(*last);
            }
        }
        let crossed = |((maker, value), last): ((usize, ValueId), usize)| {
            Some((value, step_of[maker]? + 1..last + 1))
        };
        let lives = lives.into_iter().filter_map(crossed).collect();
        Self { count, step_of, lives }
    }

    pub fn crossing(&self, cut: usize) -> Vec<ValueId> {
        self.lives.iter().filter(|(_, cuts)| cuts.contains(&cut)).map(|&(value, _)| value).collect()
    }

    /// Leaves in `affine`, which is a copy of the loop, only what `steps` have or may repeat.
    pub fn keep(&self, steps: &Range<usize>, affine: &mut Loop) {
        let mut is_kept = self.step_of.iter().map(|own| own.is_none_or(|own| steps.contains(&own)));
        affine.body.retain(|_| is_kept.next() == Some(true));
        affine.carried.retain(|_| is_kept.next() == Some(true));
    }
}

fn needs_of(
    uses: &[Vec<ValueId>],
    makers: &FxHashMap<ValueId, usize>,
    values: &Values,
) -> Vec<Vec<usize>> {
    let made =
        |used: &Vec<ValueId>| used.iter().filter_map(|own| makers.get(own).copied()).collect();
    let mut needs: Vec<Vec<usize>> = uses.iter().map(made).collect();
    let mut first_users = FxHashMap::default();
    for (item, used) in uses.iter().enumerate() {
        for &array in used.iter().filter(|&&own| values[own].as_memref().is_some()) {
            let first = *first_users.entry(array).or_insert(item);
            needs[item].push(first);
            needs[first].push(item);
        }
    }
    needs
}

impl<'a> Search<'a> {
    fn over(needs: &'a [Vec<usize>]) -> Self {
        let (positions, step_of) = (vec![None; needs.len()], vec![None; needs.len()]);
        Self { needs, positions, open: Vec::new(), starts: Vec::new(), step_of, count: 0 }
    }

    fn visit(&mut self, item: usize) {
        if let Some(position) = self.positions[item] {
            if self.step_of[item].is_none() {
                self.starts.truncate(self.starts.partition_point(|&start| start <= position));
            }
            return;
        }
        let position = self.open.len();
        self.positions[item] = Some(position);
        self.open.push(item);
        self.starts.push(position);
        self.needs[item].iter().for_each(|&needed| self.visit(needed));
        if self.starts.pop_if(|start| *start == position).is_some() {
            self.open.drain(position..).for_each(|own| self.step_of[own] = Some(self.count));
            self.count += 1;
        }
    }
}
