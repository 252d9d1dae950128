//! Finds the places of a function where a rewrite may stand, with what is known around each.

use std::slice::from_ref;

use nestfuse_program::{Function, Indices, Kind, Node, Opcode, Sizes, ValueId, Values, walk};

use super::Work;
use crate::rewrite::{Known, Rewriter, Temporaries};

#[derive(Clone)]
pub struct Around {
    pub known: Known,
    pub sizes: Sizes,
    /// How often the site runs.
    pub runs: f64,
}

pub struct Site {
    pub node: Node,
    pub around: Around,
    /// The temporaries that it alone accesses, and that are allocated anew for each of its runs.
    pub private: Vec<ValueId>,
}

impl Site {
    pub fn results(&self) -> Vec<ValueId> {
        self.node.results().into_iter().copied().collect()
    }
}

/// Whether the rewrites can take `node`. A memref that is made in it would escape the alias analysis once copied.
fn is_plain(node: &Node, rewriter: &Rewriter) -> bool {
    let mut plain = true;
    walk(from_ref(node), &mut |inner| {
        plain = plain
            && inner.results().iter().all(|&&result| rewriter.values[result].is_storable())
            && match &inner.kind {
                Kind::For(affine) => !affine.directives.keep,
                Kind::Operation(it) => {
                    (it.regions.is_empty() || it.opcode == Opcode::If)
                        && !inner.holds_loop()
                        && !it.effects.allocates
                        && rewriter.memory.own_touches(inner).is_some()
                }
                _ => true,
            };
    });
    plain
}

/// Whether the bodies of `node` run one at a time, see the function's entry, and may be changed.
pub fn is_open(node: &Node) -> bool {
    match &node.kind {
        Kind::For(affine) => !affine.parallel && !affine.directives.keep,
        Kind::Operation(it) => matches!(it.opcode, Opcode::For | Opcode::If | Opcode::While),
        _ => true,
    }
}

impl Around {
    fn within(&self, node: &Node, side: usize, indices: &Indices) -> Self {
        let mut within = self.clone();
        match &node.kind {
            Kind::For(affine) => {
                let at = |expr| {
                    indices.resolve(expr).evaluate(&|value| self.sizes.get(value)).unwrap_or(0)
                        as f64
                };
                within.runs *=
                    ((at(&affine.upper[0]) - at(&affine.lower[0])) / affine.step as f64).max(1.0);
                within.sizes.enter(affine, indices);
                within.known = self.known.within(affine);
            }
            Kind::If(branch) if side == 0 => within.known = self.known.given(&branch.conditions),
            _ => {}
        }
        within
    }
}

/// The temporaries of a function's entry block. With more blocks, it has none.
pub fn outermost_temporaries(function: &Function, values: &Values) -> Temporaries {
    Temporaries::of(
        if function.blocks.len() == 1 { &function.blocks[0].nodes } else { &[] },
        &[],
        values,
    )
}

/// Gives the nodes to put in a site's place, if any.
type Visit<'f> = &'f mut dyn FnMut(&Node, &Around, &Temporaries) -> Option<Vec<Node>>;

struct Finder<'f, 'a> {
    work: &'f Work<'a>,
    wanted: fn(&Node) -> bool,
    visit: Visit<'f>,
}

impl Finder<'_, '_> {
    fn function(&mut self, function: &mut Function) {
        let [sizes, _] = Sizes::nominal();
        let (around, temporaries) = (
            Around { known: Known::default(), sizes, runs: 1.0 },
            outermost_temporaries(function, self.work.rewriter.values),
        );
        function
            .blocks
            .iter_mut()
            .for_each(|block| self.list(&mut block.nodes, &around, &temporaries));
    }

    fn list(&mut self, nodes: &mut Vec<Node>, around: &Around, temporaries: &Temporaries) {
        for mut node in std::mem::take(nodes) {
            if (self.wanted)(&node) && is_plain(&node, &self.work.rewriter) {
                let replacement = (self.visit)(&node, around, temporaries);
                nodes.extend(replacement.unwrap_or_else(|| vec![node]));
                continue;
            }
            if node.holds_loop() && is_open(&node) {
                let yielded: Vec<ValueId> = node.operands().into_iter().copied().collect();
                for side in 0..node.bodies().len() {
                    let within = around.within(&node, side, self.work.estimator.indices);
                    let body = node.bodies_mut().swap_remove(side);
                    let temporaries = Temporaries::of(body, &yielded, self.work.rewriter.values);
                    self.list(body, &within, &temporaries);
                }
            }
            nodes.push(node);
        }
    }
}

impl Work<'_> {
    /// The outermost plain nodes that are `wanted`.
    pub(super) fn sites(&self, function: &mut Function, wanted: fn(&Node) -> bool) -> Vec<Site> {
        let mut sites = Vec::new();
        let mut visit = |node: &Node, around: &Around, temporaries: &Temporaries| {
            sites.push(Site {
                node: node.clone(),
                around: around.clone(),
                private: temporaries.private_to(from_ref(node)),
            });
            None
        };
        Finder { work: self, wanted, visit: &mut visit }.function(function);
        sites
    }

    /// `replacements` has one entry for each of the same sites.
    pub(super) fn replace(
        &self,
        function: &mut Function,
        wanted: fn(&Node) -> bool,
        replacements: Vec<Option<Vec<Node>>>,
    ) {
        let mut replacements = replacements.into_iter();
        Finder { work: self, wanted, visit: &mut |_, _, _| replacements.next().flatten() }
            .function(function);
    }
}
