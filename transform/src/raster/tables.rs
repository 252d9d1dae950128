//! Gives a small table more ports: an argument that one iteration looks up too often is first copied.
//!
//! The pipeline never writes the table, so each copy holds what it does throughout.

use nestfuse_program::{Access, Expr, Kind, Loop, Node, Type, ValueId, walk_mut};

use super::{
    maker::Maker,
    nests::{element_of, shape_of},
    survey::access_of,
};

/// The most cells of a table that is copied, or is put on the control bus.
pub const MAX_TABLE: i64 = 4096;
/// The accesses that one memory serves in a clock.
pub const PORTS: usize = 2;
const MAX_COPIES: usize = 32;

/// Shares the loads of `table` in `raster` among copies, if they are more than its `ports`.
pub fn copy_table(table: ValueId, ports: usize, raster: &mut [Node], maker: &mut Maker) {
    let is_load = |node: &Node| access_of(node).is_some_and(|(array, ..)| array == table);
    let mut loads = 0;
    walk_mut(raster, &mut |node| loads += usize::from(is_load(node)));
    let is_small =
        |shape: &Vec<i64>| shape.iter().copied().fold(1, i64::saturating_mul) <= MAX_TABLE;
    let shape = shape_of(table, &maker.values).filter(is_small);
    let Some(shape) = shape.filter(|_| (ports + 1..=PORTS * MAX_COPIES).contains(&loads)) else {
        return;
    };
    let copy = |_| {
        let copy = maker.values.fresh(Type::array(&shape, element_of(table, &maker.values)));
        maker.values.allocations.insert(copy);
        maker.values.name_after(copy, table, "_copy");
        maker.prelude.push(Node::alloca(maker.origin, copy));
        copy
    };
    let copies: Vec<ValueId> = (0..loads.div_ceil(PORTS)).map(copy).collect();
    let filling = filling(table, &shape, &copies, maker);
    maker.prelude.extend(filling);
    let mut served = 0;
    walk_mut(raster, &mut |node| {
        if is_load(node) {
            *node.operands_mut()[0] = copies[served / PORTS];
            served += 1;
        }
    });
}

fn filling(table: ValueId, shape: &[i64], copies: &[ValueId], maker: &mut Maker) -> Vec<Node> {
    let origin = maker.origin;
    let counters: Vec<ValueId> = shape.iter().map(|_| maker.values.fresh(Type::Index)).collect();
    let cell =
        |array| Access { array, subscripts: counters.iter().map(|&own| Expr::from(own)).collect() };
    let value = maker.cell_of(table, "_cell");
    let stores = copies.iter().map(|&copy| Node::store(origin, value, cell(copy)));
    let body = std::iter::once(Node::load(origin, value, cell(table))).chain(stores).collect();
    counters.iter().zip(shape).rev().fold(body, |body, (&counter, &extent)| {
        let affine = Loop::new(counter, vec![0.into()], vec![extent.into()], body);
        vec![Node { origin, kind: Kind::For(affine) }]
    })
}
