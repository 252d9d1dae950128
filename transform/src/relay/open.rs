//! Opens the guards of a loop's body, since a guard can be neither cut nor passed in less than a state.
//!
//! What cannot fail runs always, and a `select` takes its value where the guard holds. Any other node keeps a
//! guard of its own. A local array is padded so that no load can leave it, and a store to it loses the conditions
//! that only keep it within its old bounds: it then reaches nothing but the padding.

use std::collections::BTreeMap;

use nestfuse_program::{
    Access, Branch, Cast, Condition, Expr, Function, Indices, IntegerOp, Kind, Merge, Node, Opcode,
    Operation, Ranges, Type, ValueId, Values, perfect_loops, remove_dead_but_transfers, walk,
    walk_mut,
};
use rustc_hash::FxHashMap;

use super::innermost;
use crate::raster::Maker;

/// Padding may double a dimension, and add so many cells more.
const SPARE_CELLS: i64 = 8;

/// For each dimension of a local array: its extent, and the first and the last subscript of any iteration.
type Reach = Vec<[i64; 3]>;

struct Opener {
    maker: Maker,
    indices: Indices,
    /// Of the loops.
    known: Ranges,
    padded: BTreeMap<ValueId, Reach>,
    nodes: Vec<Node>,
}

/// `function`, whose first loop is a perfect nest, with that opened.
pub(super) fn opened(function: &Function) -> Option<Function> {
    let mut nodes = function.blocks[0].nodes.clone();
    nodes.iter_mut().for_each(|node| fold_table_cell(node, &function.values));
    let at = nodes.iter().position(Node::is_loop)?;
    let loops = perfect_loops(&nodes[at])?;
    let known = loops.iter().fold(Ranges::default(), |known, affine| known.within(affine));
    let padded = reaches(&nodes, &known, &function.values);
    let maker = Maker::new(function.values.clone(), nodes[at].origin);
    let mut opener =
        Opener { maker, indices: Indices::of(function), known, padded, nodes: Vec::new() };
    let affine = innermost(&mut nodes[at])?;
    opener.open(std::mem::take(&mut affine.body), &[]);
    let Opener { mut maker, padded, nodes: body, .. } = opener;
    affine.body = body;
    padded.iter().for_each(|(&array, reach)| pad(array, reach, &mut nodes, &mut maker.values));
    nodes.splice(0..0, maker.prelude);
    remove_dead_but_transfers(&mut nodes, &maker.values);
    let mut function = Function { values: maker.values, ..function.clone() };
    function.blocks[0].nodes = nodes;
    Some(function)
}

/// Every task can have a constant, but only one a table.
fn fold_table_cell(node: &mut Node, values: &Values) {
    if let Kind::Load { result, access } = &node.kind
        && let Some(cell) = values.table_cell(access)
    {
        node.kind =
            Kind::Operation(Operation::new(Opcode::Constant(cell), Vec::new(), vec![*result]));
    }
}

/// Of the local arrays with no banks that are only accessed, and never far outside their bounds.
fn reaches(nodes: &[Node], known: &Ranges, values: &Values) -> BTreeMap<ValueId, Reach> {
    let whole = |array: ValueId| {
        let shape = values[array].as_memref()?.static_shape()?;
        let reach = shape.into_iter().map(|extent| [extent, 0, extent - 1]).collect();
        (!values.builds.contains_key(&array)).then_some((array, reach))
    };
    let mut reaches: BTreeMap<ValueId, Reach> =
        nodes.iter().filter_map(Node::allocation).filter_map(whole).collect();
    walk(nodes, &mut |node| {
        for array in node.operands().into_iter().filter(|_| node.opcode() != Some(&Opcode::Dealloc))
        {
            let widened = |(&[extent, first, last], subscript): (&[i64; 3], &Expr)| {
                let first = first.min(known.least(subscript)?);
                let last = last.max(known.greatest(subscript)?);
                (last - first < 2 * extent + SPARE_CELLS).then_some([extent, first, last])
            };
            let reach = reaches.remove(array).and_then(|reach| {
                reach.iter().zip(&node.access()?.subscripts).map(widened).collect()
            });
            reaches.extend(reach.map(|reach| (*array, reach)));
        }
    });
    reaches
}

fn pad(array: ValueId, reach: &Reach, nodes: &mut [Node], values: &mut Values) {
    let shape = reach.iter().map(|[_, first, last]| Some(last - first + 1));
    if let Type::MemRef(memref) = &mut values[array] {
        memref.shape = shape.collect();
    }
    walk_mut(nodes, &mut |node| {
        if let Some(access) = node.access_mut().filter(|access| access.array == array) {
            let pairs = access.subscripts.iter_mut().zip(reach);
            pairs.for_each(|(subscript, &[_, first, _])| *subscript = subscript.clone() - first);
        }
    });
}

impl Opener {
    /// Adds `nodes`, which ran under `guard`.
    fn open(&mut self, nodes: Vec<Node>, guard: &[Condition]) {
        for Node { origin, kind } in nodes {
            match kind {
                Kind::If(branch) if branch.otherwise.iter().all(|own| self.cannot_fail(own)) => {
                    self.open(branch.then, &[guard, &branch.conditions].concat());
                    self.nodes.extend(branch.otherwise);
                    let truth = self.maker.truth(&mut self.nodes, &branch.conditions);
                    self.nodes.extend(branch.merges.iter().map(|merge| {
                        let operands = vec![truth, merge.then, merge.otherwise];
                        let select = Operation::new(Opcode::Select, operands, vec![merge.result]);
                        Node { origin, kind: Kind::Operation(select) }
                    }));
                }
                kind => self.add(Node { origin, kind }, guard),
            }
        }
    }

    fn cannot_fail(&self, node: &Node) -> bool {
        use IntegerOp::{ShlI, ShrSI, ShrUI};
        match &node.kind {
            Kind::Load { access, .. } => self.padded.contains_key(&access.array),
            Kind::Operation(Operation { opcode, operands, .. }) => match opcode {
                Opcode::Integer(ShlI | ShrSI | ShrUI) => self.indices.get(operands[1]).is_some(),
                Opcode::Cast(Cast::FPToSI | Cast::FPToUI) => false,
                _ => node.is_pure() && !opcode.may_trap(),
            },
            _ => node.is_pure(),
        }
    }

    fn add(&mut self, mut node: Node, guard: &[Condition]) {
        let mut conditions = guard.to_vec();
        if let Kind::Store { access, .. } = &node.kind
            && let Some(within) = self.within_old_bounds(access)
        {
            conditions.retain(|condition| !within.holds(condition));
        }
        if conditions.is_empty() || self.cannot_fail(&node) {
            return self.nodes.push(node);
        }
        let merge = |own: &mut ValueId| {
            let then = self.maker.values.fresh_like(*own);
            Merge { then, otherwise: self.maker.filler(then), result: std::mem::replace(own, then) }
        };
        let (merges, origin) = (node.results_mut().into_iter().map(merge).collect(), node.origin);
        let branch = Branch { conditions, then: vec![node], otherwise: Vec::new(), merges };
        self.nodes.push(Node { origin, kind: Kind::If(branch) });
    }

    /// What is known where an access to a padded array names none of the padding.
    fn within_old_bounds(&self, access: &Access) -> Option<Ranges> {
        let pairs = access.subscripts.iter().zip(self.padded.get(&access.array)?);
        let slacks =
            pairs.flat_map(|(own, [extent, ..])| [own.clone(), -own.clone() + (extent - 1)]);
        Some(self.known.given(&slacks.map(Condition::at_least_zero).collect::<Vec<_>>()))
    }
}

/// Makes one guard of neighbours with the same conditions.
pub(super) fn join_guards(body: &mut Vec<Node>) {
    body.dedup_by(|later, earlier| {
        let (Kind::If(later), Kind::If(earlier)) = (&mut later.kind, &mut earlier.kind) else {
            return false;
        };
        let yields_earlier = |own: &Merge| {
            earlier.merges.iter().any(|other| [own.then, own.otherwise].contains(&other.result))
        };
        if later.conditions != earlier.conditions
            || !(later.otherwise.is_empty() && earlier.otherwise.is_empty())
            || later.merges.iter().any(yields_earlier)
        {
            return false;
        }
        let within: FxHashMap<ValueId, ValueId> =
            earlier.merges.iter().map(|merge| (merge.result, merge.then)).collect();
        walk_mut(&mut later.then, &mut |node| node.rename(&within));
        earlier.then.append(&mut later.then);
        earlier.merges.append(&mut later.merges);
        true
    });
}
