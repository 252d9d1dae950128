//! Gives back its rows to an array that was flattened by hand.
//!
//! ```text
//! %a[%i * 64 + %j + 1] : memref<4096xf32>    =>    %a[%i, %j + 1] : memref<64x64xf32>
//! for %n = 0 to 4096 { %a[%n] }                    for %i { for %j { %a[%i, %j] } }
//! ```
//!
//! A width is taken only if the bounds show that the column of every access stays within its row, so each
//! names the cell that it named. A loop that walks whole rows is first split, with its iterations in the same
//! order. A temporary changes its type, and an argument of a stencil is seen through a view.

mod arrays;

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{
    Atom, Carried, Expr, Function, Indices, Kind, Loop, Node, Opcode, Type, ValueId, Values, View,
    walk_mut,
};
use rustc_hash::FxHashMap;

use crate::{
    bounds::{Bounds, MAX_MAGNITUDE},
    regions::{node_of, pure},
};
use arrays::{each_access, flat_arrays};

/// For each flat array, the widths that its rows, planes and so on may have.
type Widths = BTreeMap<ValueId, BTreeSet<i64>>;

/// Each splitting of a loop gives one more dimension.
const MAX_SPLITS: usize = 3;
/// Of one array.
const MAX_WIDTHS: usize = 8;

pub fn recover(function: &mut Function, bounds: &mut Bounds) -> bool {
    let sizes = flat_arrays(function, bounds);
    if sizes.is_empty() {
        return false;
    }
    let mut changed = false;
    let mut survey = Survey::of(function, &sizes, bounds);
    for _ in 0..MAX_SPLITS {
        if survey.splits.is_empty() {
            break;
        }
        changed = true;
        split_loops(function, &survey.splits);
        survey = Survey::of(function, &sizes, bounds);
    }
    if survey.widths.is_empty() {
        return changed;
    }
    reshape(function, &survey.widths, &sizes, bounds);
    true
}

struct Survey {
    /// Those that suit every access. Each divides the next.
    widths: Widths,
    /// By their counters, the loops whose splitting would make one more width suit, with that width.
    splits: FxHashMap<ValueId, i64>,
}

impl Survey {
    fn of(function: &mut Function, sizes: &BTreeMap<ValueId, i64>, bounds: &mut Bounds) -> Self {
        let (indices, trips) = (Indices::of(function), splittable_loops(function));
        let nodes = &mut function.blocks[0].nodes;
        let mut widths = Widths::new();
        each_access(nodes, &indices, bounds, &mut |access, _| {
            if let Some(&size) = sizes.get(&access.array) {
                let suggested = suggested_widths(&indices.resolve(&access.subscripts[0]), size);
                let known = widths.entry(access.array).or_default();
                known.extend(suggested.into_iter().take(MAX_WIDTHS.saturating_sub(known.len())));
            }
        });
        let mut wanted = Vec::new();
        each_access(nodes, &indices, bounds, &mut |access, bounds| {
            let Some(candidates) = widths.get_mut(&access.array) else { return };
            let subscript = indices.resolve(&access.subscripts[0]);
            candidates.retain(|&width| {
                if !subscript.is_affine_within(MAX_MAGNITUDE) {
                    return false;
                } else if bounds.split(&subscript, width).is_some() {
                    return true;
                }
                let counter = row_walker(&subscript, width, &trips, bounds);
                wanted.extend(counter.map(|counter| (access.array, width, counter)));
                counter.is_some()
            });
        });
        wanted.retain(|(array, width, _)| widths[array].contains(width));
        wanted.iter().for_each(|(array, width, _)| {
            widths.entry(*array).or_default().remove(width);
        });
        for chain in widths.values_mut() {
            let mut last = 1;
            chain.retain(|&width| width % last == 0 && std::mem::replace(&mut last, width) > 0);
        }
        widths.retain(|_, chain| !chain.is_empty());
        let splits = wanted.into_iter().map(|(_, width, counter)| (counter, width)).collect();
        Self { widths, splits }
    }
}

/// The factors of `subscript` that divide `size`, and that leave some other term to be the column.
fn suggested_widths(subscript: &Expr, size: i64) -> Vec<i64> {
    let factors = subscript.terms().iter().map(|(_, factor)| factor.saturating_abs());
    let smallest = factors.clone().min().unwrap_or(0);
    factors.filter(|&width| smallest < width && width < size && size % width == 0).collect()
}

/// The trip counts of the loops that count from zero in ones, and that carry no directive.
fn splittable_loops(function: &Function) -> FxHashMap<ValueId, i64> {
    let mut trips = FxHashMap::default();
    function.walk(&mut |node| {
        if let Some(affine) = node.as_loop()
            && affine.step == 1
            && affine.directives.ask_nothing()
            && let Some((0, count @ ..MAX_MAGNITUDE)) = affine.constant_range()
        {
            trips.insert(affine.counter, count as i64);
        }
    });
    trips
}

/// The counter with which `subscript` walks several whole rows.
fn row_walker(
    subscript: &Expr,
    width: i64,
    trips: &FxHashMap<ValueId, i64>,
    bounds: &Bounds,
) -> Option<ValueId> {
    subscript.terms().iter().find_map(|term| {
        let &(Atom::Value(counter), 1) = term else { return None };
        let count = *trips.get(&counter)?;
        let (_, column) = bounds.split(&(subscript.clone() - counter), width)?;
        (count > width && count % width == 0 && column.as_constant() == Some(0)).then_some(counter)
    })
}

fn split_loops(function: &mut Function, splits: &FxHashMap<ValueId, i64>) {
    let values = &mut function.values;
    walk_mut(&mut function.blocks[0].nodes, &mut |node| {
        if let Kind::For(outer) = &mut node.kind
            && let Some(&width) = splits.get(&outer.counter)
            && let Some((_, trips)) = outer.constant_range()
        {
            let [row, column] = [(); 2].map(|()| values.fresh(Type::Index));
            let flat = std::mem::replace(&mut outer.counter, row);
            values.name_after(row, flat, "_row");
            values.name_after(column, flat, "_column");
            let mut body = std::mem::take(&mut outer.body);
            body.insert(0, Node::apply(node.origin, flat, Expr::from(row) * width + column));
            let inner = Loop {
                parallel: outer.parallel,
                carried: outer.carried.iter_mut().map(|carried| hand_in(carried, values)).collect(),
                ..Loop::new(column, vec![0.into()], vec![width.into()], body)
            };
            outer.upper = vec![(trips as i64 / width).into()];
            outer.body = vec![Node { origin: node.origin, kind: Kind::For(inner) }];
        }
    });
}

/// Makes `outer` carry its value through a new inner loop, and gives that loop's part.
fn hand_in(outer: &mut Carried, values: &mut Values) -> Carried {
    let [initial, result] = [(); 2].map(|()| values.fresh_like(outer.result));
    let argument = std::mem::replace(&mut outer.argument, initial);
    Carried { initial, argument, next: std::mem::replace(&mut outer.next, result), result }
}

fn reshape(
    function: &mut Function,
    widths: &Widths,
    sizes: &BTreeMap<ValueId, i64>,
    bounds: &mut Bounds,
) {
    let indices = Indices::of(function);
    let (entry, values) = (&mut function.blocks[0], &mut function.values);
    each_access(&mut entry.nodes, &indices, bounds, &mut |access, bounds| {
        let Some(chain) = widths.get(&access.array) else { return };
        let mut rest = indices.resolve(&access.subscripts.remove(0));
        for &width in chain.iter().rev() {
            let (row, column) = bounds.divide(&rest, width);
            access.subscripts.push(row);
            rest = column;
        }
        access.subscripts.push(rest);
    });
    let (mut renames, mut views) = (FxHashMap::default(), Vec::new());
    for (&array, chain) in widths {
        let Some(flat) = values[array].as_memref() else { continue };
        let spans: Vec<i64> =
            [1].into_iter().chain(chain.iter().copied()).chain([sizes[&array]]).collect();
        let shape: Vec<i64> = spans.windows(2).rev().map(|pair| pair[1] / pair[0]).collect();
        let (element, is_sized) = (flat.element.clone(), flat.shape[0].is_some());
        let shaped = values.fresh(Type::array(&shape, element.clone()));
        values.name_after(shaped, array, "");
        renames.insert(array, shaped);
        match entry.nodes.iter_mut().find(|node| node.allocation() == Some(array)) {
            Some(allocation) => {
                *allocation.results_mut()[0] = shaped;
                values.allocations.insert(shaped);
                values.inherit_attributes(shaped, array);
            }
            None => {
                let mut view = |name: &str, kind: View, source: ValueId, result: ValueId| {
                    views.push(node_of(
                        function.origin,
                        pure(name, Opcode::View(kind), vec![source], vec![result]),
                    ));
                };
                let mut cells = array;
                if !is_sized {
                    cells = values.fresh(Type::array(&[sizes[&array]], element));
                    view("memref.subview", View::Subview, array, cells);
                }
                view("memref.expand_shape", View::Reshaped, cells, shaped);
            }
        }
    }
    walk_mut(&mut entry.nodes, &mut |node| node.rename(&renames));
    entry.nodes.splice(0..0, views);
}
