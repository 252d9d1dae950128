//! Finds the places of a function where a rewrite may stand, with what is known around each.

use std::{collections::BTreeMap, slice::from_ref};

use nestfuse_program::{
    Function, Indices, Kind, Loop, Node, Opcode, Origin, Ranges, Sizes, Temporaries, ValueId, walk,
};
use rustc_hash::FxHashMap;

use crate::{Cause, Refusal, Rewriter, SiteId};

/// The sites of one field of a design: the outermost nodes that its rewrites can take.
#[derive(Clone, Copy, PartialEq)]
pub enum SiteKind {
    Storage,
    Unrolling,
    Flattening,
    Pipelining,
}

#[derive(Clone)]
pub struct Around {
    pub known: Ranges,
    pub sizes: Sizes,
    /// How often the site runs.
    pub runs: f64,
}

pub struct Site {
    pub id: SiteId,
    pub node: Node,
    pub around: Around,
    /// The temporaries that it alone accesses, and that are allocated anew for each of its runs.
    pub private: Vec<ValueId>,
    /// From the function to it: a block or a body, then a node of that, in turn.
    path: Vec<(usize, usize)>,
}

impl Site {
    pub(crate) fn results(&self) -> Vec<ValueId> {
        self.node.results().into_iter().copied().collect()
    }
}

pub(crate) fn is_nest(node: &Node) -> bool {
    node.as_operation().is_none() && (node.is_loop() || node.holds_loop())
}

impl SiteKind {
    fn field(self) -> &'static str {
        match self {
            Self::Storage => "storage",
            Self::Unrolling => "unrolling",
            Self::Flattening => "flatten",
            Self::Pipelining => "pipelines",
        }
    }

    fn takes(self, node: &Node, rewriter: &Rewriter) -> bool {
        match self {
            Self::Storage => is_nest(node) && is_plain(node, rewriter),
            Self::Unrolling => core(node).is_some() && is_plain(node, rewriter),
            Self::Flattening => node.as_loop().is_some() && is_plain(node, rewriter),
            Self::Pipelining => {
                node.as_loop().is_some_and(|affine| !affine.is_unrolled())
                    && !node.holds_loop()
                    && is_open(node)
            }
        }
    }
}

/// Whether the rewrites can take `node`. A memref that is made in it would escape the alias analysis once copied.
pub(crate) fn is_plain(node: &Node, rewriter: &Rewriter) -> bool {
    let mut plain = true;
    walk(from_ref(node), &mut |inner| {
        plain = plain
            && inner.results().iter().all(|&&result| rewriter.values[result].is_storable())
            && match &inner.kind {
                Kind::For(affine) => !affine.directives.keep,
                Kind::Operation(operation) => {
                    (operation.regions.is_empty() || operation.opcode == Opcode::If)
                        && !inner.holds_loop()
                        && !operation.effects.allocates
                        && rewriter.memory.own_touches(inner).is_some()
                }
                _ => true,
            };
    });
    plain
}

/// Whether the bodies of `node` run one at a time, see the function's entry, and may be changed.
pub(crate) fn is_open(node: &Node) -> bool {
    match &node.kind {
        Kind::For(affine) => !affine.parallel && !affine.directives.keep,
        Kind::Operation(operation) => {
            matches!(
                operation.opcode,
                Opcode::For | Opcode::UnsignedFor | Opcode::If | Opcode::While
            )
        }
        _ => true,
    }
}

impl Around {
    pub(crate) fn within(&self, node: &Node, side: usize, indices: &Indices) -> Self {
        let mut within = self.clone();
        match &node.kind {
            Kind::For(affine) => {
                let [first, end] = [&affine.lower[0], &affine.upper[0]].map(|bound| {
                    indices.resolve(bound).evaluate(&|value| self.sizes.get(value)).unwrap_or(0)
                        as f64
                });
                within.runs *= ((end - first) / affine.step as f64).max(1.0);
                within.sizes.enter(affine, indices);
                within.known = self.known.within(affine);
            }
            Kind::If(branch) if side == 0 => within.known = self.known.given(&branch.conditions),
            _ => {}
        }
        within
    }
}

/// The last loop of a perfect nest that holds only innermost loops, or else its innermost loop.
pub(crate) fn core(node: &Node) -> Option<&Loop> {
    let affine = node.as_loop().filter(|affine| !affine.parallel)?;
    let is_flat = |inner: &Node| match inner.as_loop() {
        Some(inner) => inner.is_innermost() && !inner.parallel,
        None => !inner.holds_loop(),
    };
    match &affine.body[..] {
        body if body.iter().all(is_flat) => Some(affine),
        [only] => core(only),
        _ => None,
    }
}

struct Finder<'r, 'a> {
    rewriter: &'r Rewriter<'a>,
    kind: SiteKind,
    path: Vec<(usize, usize)>,
    /// For each loop of the source, how many sites are named after it.
    copies: FxHashMap<usize, usize>,
    sites: Vec<Site>,
}

impl Finder<'_, '_> {
    fn list(&mut self, list: usize, nodes: &[Node], around: &Around, temporaries: &Temporaries) {
        for (position, node) in nodes.iter().enumerate() {
            self.path.push((list, position));
            if self.kind.takes(node, self.rewriter) {
                let id = self.name(node);
                let private = temporaries.private_to(from_ref(node));
                let path = self.path.clone();
                self.sites.push(Site {
                    id,
                    node: node.clone(),
                    around: around.clone(),
                    private,
                    path,
                });
            } else if node.holds_loop() && is_open(node) {
                let yielded: Vec<ValueId> = node.operands().into_iter().copied().collect();
                for (side, body) in node.bodies().into_iter().enumerate() {
                    let within = around.within(node, side, &self.rewriter.indices);
                    self.list(
                        side,
                        body,
                        &within,
                        &Temporaries::of(body, &yielded, &self.rewriter.values),
                    );
                }
            }
            self.path.pop();
        }
    }

    fn name(&mut self, site: &Node) -> SiteId {
        let mut first = Origin(u32::MAX);
        walk(from_ref(site), &mut |node| {
            first = if node.is_loop() { first.min(node.origin) } else { first }
        });
        let source_loop =
            self.rewriter.loops.partition_point(|&origin| origin <= first).saturating_sub(1);
        let copies = self.copies.entry(source_loop).or_default();
        *copies += 1;
        SiteId { source_loop, copy: *copies - 1 }
    }
}

impl Rewriter<'_> {
    /// `function` is the one that the rewriter was made for.
    pub fn sites(&self, function: &Function, kind: SiteKind) -> Vec<Site> {
        let [sizes, _] = Sizes::nominal();
        let around = Around { known: Ranges::default(), sizes, runs: 1.0 };
        let temporaries = Temporaries::outermost(function, &self.values);
        let (path, copies, sites) = Default::default();
        let mut finder = Finder { rewriter: self, kind, path, copies, sites };
        for (position, block) in function.blocks.iter().enumerate() {
            finder.list(position, &block.nodes, &around, &temporaries);
        }
        finder.sites
    }

    /// Puts in the place of each site that has a choice what `rewrite` makes of it, if anything.
    pub(crate) fn rewrite_sites<Choice>(
        &mut self,
        function: &mut Function,
        kind: SiteKind,
        choices: &BTreeMap<SiteId, Choice>,
        mut rewrite: impl FnMut(&mut Self, &Site, &Choice) -> Result<Option<Vec<Node>>, Refusal>,
    ) -> Result<(), Refusal> {
        let sites = if choices.is_empty() { Vec::new() } else { self.sites(function, kind) };
        if let Some(&stale) = choices.keys().find(|&&id| sites.iter().all(|site| site.id != id)) {
            let origin = self.loops.get(stale.source_loop).copied().unwrap_or(function.origin);
            return Err(Cause::NoSuchSite(kind.field(), stale).at(origin));
        }
        let mut replacements = Vec::new();
        for (site, choice) in sites.iter().filter_map(|site| Some((site, choices.get(&site.id)?))) {
            replacements.extend(rewrite(self, site, choice)?.map(|nodes| (&site.path, nodes)));
        }
        for (path, nodes) in replacements.into_iter().rev() {
            let (block, mut position) = path[0];
            let mut list = &mut function.blocks[block].nodes;
            for &(body, inner) in &path[1..] {
                list = list[position].bodies_mut().swap_remove(body);
                position = inner;
            }
            list.splice(position..=position, nodes);
        }
        self.commit(function);
        Ok(())
    }
}
