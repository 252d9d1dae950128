//! Nests whose points wait for each other, run as fronts of points that do not.
//!
//! A stencil in place or a dynamic programme is [skewed](skew), and a [triangular](triangle) nest runs one
//! term of all its sums at a time. These rewrites come before all others, and take whole nests as the source
//! has them. What they make is finished, so it is kept out of the later stages but for narrowing.

mod code;
mod skew;
mod triangle;

use std::collections::BTreeMap;

use nestfuse_program::{Function, Kind, Node, Origin, Ranges, ValueId, walk_mut};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

pub use skew::{Grid, Layout, Skew};
pub use triangle::{Phase, Steps, Triangle, When};

use crate::{Cause, Refusal, Rewriter, SiteId, Subject, sites::is_open, tidy::prune};
use code::Builder;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wavefront {
    Skew(Skew),
    Steps(Steps),
}

/// The nests of a function that can run as fronts.
pub struct Fronts<'a, 'calls> {
    subject: &'a Subject<'calls>,
    /// The subject's, with the values that the analyses made.
    function: Function,
    pub sites: Vec<Front>,
    /// Each recurrence between neighbouring cells that cannot be skewed, and why.
    pub misses: Vec<(Origin, &'static str)>,
}

pub struct Front {
    pub id: SiteId,
    pub origin: Origin,
    pub form: Form,
    /// To its list of nodes: a node, and a body of that, in turn.
    path: Vec<(usize, usize)>,
    position: usize,
    known: Ranges,
}

pub enum Form {
    Grid(Box<Grid>),
    Triangle(Box<Triangle>),
}

/// A nest, with what is around it.
#[derive(Clone, Copy)]
struct Place<'a> {
    siblings: &'a [Node],
    position: usize,
    known: &'a Ranges,
    /// The counters of the loops around it.
    counters: &'a [ValueId],
}

/// A function whose fronts are marked as kept.
pub struct Advanced {
    pub function: Function,
    pub reserved: Reserved,
}

/// The counters of the outermost loops that were made.
pub struct Reserved(FxHashSet<ValueId>);

impl Place<'_> {
    fn node(&self) -> &Node {
        &self.siblings[self.position]
    }
}

impl Reserved {
    pub fn release(&self, function: &mut Function) {
        walk_mut(&mut function.blocks[0].nodes, &mut |node| match &mut node.kind {
            Kind::For(affine) if self.0.contains(&affine.counter) => affine.directives.keep = false,
            _ => {}
        });
    }
}

impl<'a, 'calls> Fronts<'a, 'calls> {
    pub fn of(subject: &'a Subject<'calls>) -> Self {
        let function = subject.function();
        let mut fronts =
            Self { subject, function: function.clone(), sites: Vec::new(), misses: Vec::new() };
        if let [only] = &function.blocks[..] {
            let mut rewriter = Rewriter::forwarding(function, subject.calls);
            fronts.find(&mut rewriter, &only.nodes, &[], &Ranges::default(), &[]);
            fronts.function.values = rewriter.values;
        }
        fronts
    }

    fn find(
        &mut self,
        rewriter: &mut Rewriter,
        siblings: &[Node],
        path: &[(usize, usize)],
        known: &Ranges,
        counters: &[ValueId],
    ) {
        let nests = siblings.iter().enumerate().filter(|(_, node)| node.holds_loop());
        for (position, node) in nests.filter(|(_, node)| is_open(node)) {
            let place = Place { siblings, position, known, counters };
            if let Some(form) = self.form(rewriter, place) {
                let source_loop = self.subject.loops.partition_point(|&own| own < node.origin);
                let is_alike = |site: &&Front| site.id.source_loop == source_loop;
                let id = SiteId { source_loop, copy: self.sites.iter().filter(is_alike).count() };
                let (origin, path, known) = (node.origin, path.to_vec(), known.clone());
                self.sites.push(Front { id, origin, form, path, position, known });
                continue;
            }
            let within = node.as_loop().map(|affine| known.within(affine));
            let counter = node.as_loop().map(|affine| affine.counter);
            let counters = [counters, counter.as_slice()].concat();
            for (side, body) in node.bodies().into_iter().enumerate() {
                let path = [path, &[(position, side)]].concat();
                self.find(rewriter, body, &path, within.as_ref().unwrap_or(known), &counters);
            }
        }
    }

    fn form(&mut self, rewriter: &mut Rewriter, place: Place) -> Option<Form> {
        let node = place.node();
        node.as_loop()?;
        let miss = match skew::has_recurrence(node).then(|| Grid::of(rewriter, self.subject, place))
        {
            Some(Ok(grid)) => return Some(Form::Grid(Box::new(grid))),
            Some(Err(miss)) => Some(miss),
            None => None,
        };
        let triangle = Triangle::of(rewriter, self.subject, place);
        let is_deepest = !node.bodies()[0].iter().any(Node::holds_loop);
        self.misses.extend(
            miss.filter(|_| is_deepest && triangle.is_none()).map(|miss| (node.origin, miss)),
        );
        triangle.map(|triangle| Form::Triangle(Box::new(triangle)))
    }

    /// The function with each of `choices` made.
    pub fn advanced(&self, choices: &BTreeMap<SiteId, Wavefront>) -> Result<Advanced, Refusal> {
        let mut function = self.function.clone();
        let mut builder = Builder::new(&function, self.subject);
        let mut replacements = BTreeMap::new();
        let mut contracted = FxHashSet::default();
        for (&id, choice) in choices {
            let origin = self.subject.loops.get(id.source_loop).copied();
            let absent = |kind| Cause::NoFront(id, kind).at(origin.unwrap_or(function.origin));
            let site = self.sites.iter().find(|site| site.id == id);
            let made = match (site.map(|site| (site, &site.form)), choice) {
                (Some((site, Form::Grid(grid))), Wavefront::Skew(skew)) => {
                    contracted.extend(grid.contracted());
                    grid.skewed(*skew, builder.at(site), site.position)
                }
                (Some((site, Form::Triangle(triangle))), Wavefront::Steps(steps)) => triangle
                    .stepped(steps, builder.at(site))
                    .map(|nodes| vec![(site.position, nodes)]),
                (_, Wavefront::Skew(_)) => return Err(absent("a recurrence over a grid")),
                (_, Wavefront::Steps(_)) => return Err(absent("a triangular nest of sums")),
            };
            let path = site.map(|site| &site.path[..]).unwrap_or_default();
            for (position, nodes) in made.map_err(|cause| cause.at(builder.origin))? {
                replacements.insert([path, &[(position, 0)]].concat(), nodes);
            }
        }
        for (path, nodes) in replacements.into_iter().rev() {
            replace(&mut function.blocks[0].nodes, &path, nodes);
        }
        let reserved = Reserved(builder.commit(&mut function));
        prune(&mut function.blocks[0].nodes, &contracted);
        Ok(Advanced { function, reserved })
    }
}

fn replace(nodes: &mut Vec<Node>, path: &[(usize, usize)], by: Vec<Node>) {
    match *path {
        [(position, _)] => drop(nodes.splice(position..=position, by)),
        [(position, side), ref rest @ ..] => {
            replace(nodes[position].bodies_mut().swap_remove(side), rest, by);
        }
        [] => {}
    }
}
