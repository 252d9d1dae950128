//! Makes a random design that `apply` accepts: choices are offered stage by stage, and kept unless refused.
//!
//! Cost plays no part, so these are designs that no search would make, and that a user may well write.

use std::mem::discriminant;

use nestfuse_program::{Function, Medium, UnitKind};
use nestfuse_schedule::{generate::Shape, outline::Vertex};
use nestfuse_transform::{
    Band, Design, Form, Fronts, Fusion, Grid, Lineup, Material, Moves, Narrowing, Partitionable,
    Phase, Proposal, Raster, Reach, Rewriter, SiteId, SiteKind, Skew, Step, Steps, Subject, Sums,
    Tiling, Triangle, Unrolling, Wavefront, apply, proposals,
};

use crate::{choices::Choices, properties::TRANSFORMS};

/// How many schedules are offered for one set of nests, until one is legal. Each has longer shifts.
const SCHEDULES: i64 = 3;
/// How many tilings are drawn for one band, until one is legal.
const TILINGS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transform {
    OverlapTest,
    Stage,
    Skew,
    Steps,
    Distribute,
    Fuse,
    Raster,
    Parallel,
    Storage(Step),
    Unroll,
    Jam,
    Tile,
    /// The same, on a program of sums as it is written.
    TileSums,
    Partition,
    ShareBuffers,
    Flatten,
    Pipeline,
    Narrow,
    Units,
}

struct Designer<'a, 'calls> {
    subject: &'a Subject<'calls>,
    choices: &'a mut Choices,
    /// It is offered wherever it could stand, and the others only now and then.
    focus: Transform,
    has_focus: bool,
    design: Design,
    /// What `design` makes.
    function: Function,
}

/// `None` if `focus` found no place.
pub fn design(subject: &Subject, focus: Transform, choices: &mut Choices) -> Option<Design> {
    if focus == Transform::Stage {
        return crate::staging::design(subject, choices);
    }
    let is_tested =
        focus == Transform::OverlapTest || subject.behind_test().is_some() && choices.percent(60);
    let subject = if is_tested { &subject.behind_test()?.1 } else { subject };
    let design = Design {
        forward: focus == Transform::Storage(Step::Windows(Reach::Cell)) || !choices.percent(25),
        prune: !choices.percent(25),
        parallel: focus == Transform::Parallel || choices.percent(5),
        ..Design::default()
    };
    let function = apply(subject, &design).unwrap();
    let mut designer = Designer {
        subject,
        choices,
        focus,
        has_focus: focus == Transform::OverlapTest,
        design,
        function,
    };
    if matches!(focus, Transform::Skew | Transform::Steps) {
        designer.fronts();
        designer.arithmetic();
        return designer.has_focus.then_some(Design { overlap_test: is_tested, ..designer.design });
    }
    if focus == Transform::Raster {
        designer.raster()
    } else if focus != Transform::TileSums {
        designer.schedule()
    }
    if focus != Transform::TileSums {
        designer.storage();
    }
    if matches!(focus, Transform::Storage(_)) && !designer.has_focus {
        return None;
    }
    designer.unrolling();
    designer.tiling();
    designer.memories();
    designer.directives();
    designer.arithmetic();
    designer.has_focus.then_some(Design { overlap_test: is_tested, ..designer.design })
}

impl Designer<'_, '_> {
    fn wants(&mut self, transform: Transform, percent: usize) -> bool {
        transform == self.focus || self.choices.percent(percent)
    }

    /// Tells whether the edit was kept.
    fn offer(&mut self, transform: Transform, edit: impl FnOnce(&mut Design)) -> bool {
        let mut design = self.design.clone();
        edit(&mut design);
        let Ok(function) = apply(self.subject, &design) else { return false };
        self.design = design;
        self.function = function;
        self.has_focus |= transform == self.focus;
        true
    }

    fn sites(&self, kind: SiteKind) -> Vec<SiteId> {
        let rewriter = Rewriter::new(&self.function, self.subject, &self.design);
        rewriter.sites(&self.function, kind).iter().map(|site| site.id).collect()
    }

    fn raster(&mut self) {
        for Proposal { raster, .. } in proposals(self.subject, self.subject.function()) {
            let rate = self.choices.pick(&[1, 1, 2, 3]);
            let raster =
                Raster { rate, banked: self.choices.percent(30), copies_tables: true, ..raster };
            self.offer(Transform::Raster, |design| design.rasters = vec![raster]);
        }
    }

    fn fronts(&mut self) {
        for site in Fronts::of(self.subject).sites {
            for _ in 0..SCHEDULES {
                let choice = match &site.form {
                    Form::Grid(grid) => Wavefront::Skew(skew(grid, self.choices)),
                    Form::Triangle(triangle) => Wavefront::Steps(steps(triangle, self.choices)),
                };
                if self.offer(self.focus, |design| _ = design.wavefronts.insert(site.id, choice)) {
                    break;
                }
            }
        }
    }

    fn schedule(&mut self) {
        if self.wants(Transform::Distribute, 20) {
            self.offer(Transform::Distribute, |design| design.distributed = true);
        }
        for region in self.subject.outline(self.design.distributed).unwrap().regions() {
            let length = self.choices.pick(&[2, 3, 4, 1]);
            for vertices in region.vertices.chunks(length) {
                self.fusion(vertices);
            }
        }
        if self.focus == Transform::Parallel {
            self.function.walk(&mut |node| {
                self.has_focus |= node.as_loop().is_some_and(|affine| affine.parallel)
            });
        }
    }

    fn fusion(&mut self, vertices: &[Vertex]) {
        let percent = match self.focus {
            // Only a nest's own temporaries shrink, and only those of different nests share a buffer.
            Transform::Storage(Step::Replicate | Step::Contract(_)) => 100,
            Transform::ShareBuffers | Transform::Flatten => 25,
            _ if vertices.len() > 1 => 70,
            _ => 30,
        };
        if !self.wants(Transform::Fuse, percent) {
            return;
        }
        for slack in 0..SCHEDULES {
            let fusion = Fusion {
                nests: vertices.iter().map(|vertex| vertex.named.number).collect(),
                // isl's own scheduler is slow, and so is drawn seldom.
                statements: (!self.choices.percent(2))
                    .then(|| moves(vertices, slack, self.choices)),
                shape: self.choices.pick(&[None, None, Some(Shape::Split), Some(Shape::Peeled)]),
            };
            if self.offer(Transform::Fuse, |design| design.fusions.push(fusion)) {
                return;
            }
        }
    }

    fn storage(&mut self) {
        for site in self.sites(SiteKind::Storage) {
            for &transform in TRANSFORMS {
                let Transform::Storage(step) = transform else { continue };
                // A nest takes one step of each kind.
                let is_rival = matches!(self.focus, Transform::Storage(focus)
                    if focus != step && discriminant(&focus) == discriminant(&step));
                let percent = match (step, self.focus) {
                    (Step::Simplify, _) => 90,
                    // A window leaves no temporary for these.
                    (Step::Windows(_), Transform::Storage(Step::Replicate | Step::Contract(_))) => {
                        10
                    }
                    _ => 30,
                };
                if !is_rival && self.wants(transform, percent) {
                    self.offer(transform, |design| {
                        design.storage.entry(site).or_default().push(step)
                    });
                }
            }
        }
    }

    fn unrolling(&mut self) {
        for site in self.sites(SiteKind::Unrolling) {
            let [jam, unroll] = [Transform::Jam, Transform::Unroll].map(|transform| {
                if self.wants(transform, 15) { self.choices.within(2, 4) } else { 1 }
            });
            let factors = Unrolling {
                jam,
                unroll,
                by_directive: self.choices.percent(25),
                loads_first: self.choices.percent(30),
                unflattened: self.choices.percent(15),
            };
            let transform =
                if self.focus == Transform::Jam { self.focus } else { Transform::Unroll };
            if jam * unroll > 1 {
                self.offer(transform, |design| _ = design.unrolling.insert(site, factors));
            }
        }
    }

    fn tiling(&mut self) {
        let transform =
            if self.focus == Transform::TileSums { self.focus } else { Transform::Tile };
        if !self.wants(transform, 5) || !self.design.rasters.is_empty() {
            return;
        }
        let mut lineup = Lineup::of(&self.function, self.subject);
        let mut first = 0;
        while first < lineup.pieces() {
            let longest = first + self.choices.pick(&[3, 2, 1, 0]);
            let band =
                (first..=longest).rev().find_map(|last| lineup.band([first, last]).ok()).unwrap();
            for _ in 0..TILINGS {
                let tiling = tiling(&band, self.choices);
                if band.check(&tiling).is_ok() {
                    assert!(self.offer(transform, |design| design.tiling.push(tiling)));
                    break;
                }
            }
            first = band.pieces[1] + 1;
        }
    }

    fn memories(&mut self) {
        for (array, Partitionable { banks, .. }) in Partitionable::all(&self.function) {
            if self.wants(Transform::Partition, 10) {
                let banks = banks.iter().map(|_| self.choices.pick(&[2, 1, 3, 4])).collect();
                self.offer(Transform::Partition, |design| {
                    design.partitions.insert(array, banks);
                });
                if self.choices.percent(20) {
                    let medium = Material(self.choices.pick(&[Medium::Lutram, Medium::Uram]));
                    self.offer(Transform::Partition, |design| {
                        _ = design.media.insert(array, medium)
                    });
                    let blocks = self.design.partitions.get(&array).cloned().unwrap_or_default();
                    self.offer(Transform::Partition, |design| {
                        _ = design.blocks.insert(array, blocks)
                    });
                }
            }
        }
        if self.wants(Transform::ShareBuffers, 30) {
            self.offer(Transform::ShareBuffers, |design| design.share_buffers = true);
        }
    }

    fn arithmetic(&mut self) {
        if self.wants(Transform::Units, 5) {
            let kind = self.choices.pick(&[UnitKind::Add, UnitKind::Multiply, UnitKind::Subtract]);
            let count = self.choices.pick(&[2, 1, 8]);
            self.offer(Transform::Units, |design| _ = design.units.insert(kind, count));
        }
        if self.wants(Transform::Narrow, 20) {
            let [tables, widths, bounds] = [(); 3].map(|()| !self.choices.percent(20));
            let narrowing =
                Narrowing { tables, digits: self.choices.pick(&[3, 0, 2, 8]), widths, bounds };
            if narrowing != Narrowing::default() {
                self.offer(Transform::Narrow, |design| design.narrowing = narrowing);
            }
        }
    }

    fn directives(&mut self) {
        for site in self.sites(SiteKind::Flattening) {
            if self.wants(Transform::Flatten, 30) {
                self.offer(Transform::Flatten, |design| _ = design.flatten.insert(site, true));
            }
        }
        if self.wants(Transform::Pipeline, 10) {
            let sites = self.sites(SiteKind::Pipelining);
            let mut interval = |site| (site, self.choices.pick(&[Some(1), Some(3), None]));
            let pipelines: Vec<_> = sites.into_iter().map(&mut interval).collect();
            if !pipelines.is_empty() {
                self.offer(Transform::Pipeline, |design| design.pipelines.extend(pipelines));
            }
        }
    }
}

fn skew(grid: &Grid, choices: &mut Choices) -> Skew {
    let [sweeps, _, most_rows] = grid.extent();
    let units = choices.within(1, sweeps.min(4));
    let is_whole = units > 1 || choices.percent(30);
    let rows = if is_whole { most_rows.min(16) } else { choices.within(1, most_rows.min(6)) };
    let narrow = Skew { units, rows, lanes: 1, banks_arguments: choices.percent(50) };
    let positions = grid.layout(narrow).map_or(1, |layout| layout.positions);
    Skew {
        lanes: if choices.percent(25) { positions } else { choices.within(1, positions) },
        ..narrow
    }
}

fn steps(triangle: &Triangle, choices: &mut Choices) -> Steps {
    let phase = |(statement, &when)| {
        let level = triangle.walking(statement, choices.percent(50));
        Phase { when, lanes: level.map(|(level, _)| (level, choices.within(1, 5))) }
    };
    Steps {
        phases: triangle.schedule.iter().enumerate().map(phase).collect(),
        banks_arguments: true,
    }
}

fn tiling(band: &Band, choices: &mut Choices) -> Tiling {
    let mut tiling = band.as_written();
    for (at, axis) in band.axes.iter().enumerate() {
        tiling.order.swap(at, at - choices.below(at + 1));
        tiling.factors[at] = choices.pick(&[1, 2, 3, 4, axis.trips.min(12)]).min(axis.trips);
    }
    tiling.sums = choices.pick(&[Sums::InOrder, Sums::Tree, Sums::Partial(2), Sums::Partial(3)]);
    // The checker cannot follow a constant factor into another group.
    tiling.sums = if band.multiplies_integers() { Sums::InOrder } else { tiling.sums };
    tiling.interval = choices.pick(&[None, None, Some(2), Some(3)]);
    tiling.local_sums = choices.percent(50);
    for traffic in band.traffic.iter().filter(|traffic| traffic.is_bufferable) {
        let outside = choices.below(band.axes.len().max(1));
        tiling
            .buffers
            .extend(traffic.argument.filter(|_| choices.percent(40)).map(|id| (id, outside)));
    }
    tiling
}

/// Each nest runs a little later than the one before, and some have their loops reversed in order.
fn moves(vertices: &[Vertex], slack: i64, choices: &mut Choices) -> Vec<Moves> {
    let statements = vertices.iter().flat_map(|vertex| &vertex.nest.statements);
    let depth = statements.map(|statement| statement.depth()).fold(1, usize::max);
    let mut delay = vec![0; depth];
    let mut all = Vec::new();
    for vertex in vertices {
        let is_interchanged = slack < SCHEDULES - 1 && choices.percent(20);
        for statement in &vertex.nest.statements {
            let mut loops: Vec<_> =
                (0..depth).map(|level| (level < statement.depth()).then_some(level)).collect();
            if is_interchanged {
                loops.reverse();
            }
            // A statement outside a loop runs at its start, before it, or after it.
            let shift = loops.iter().zip(&delay).map(|(own, delay)| match own {
                Some(_) => *delay,
                None => delay + choices.pick(&[0, -1, 12]),
            });
            all.push(Moves { shift: shift.collect(), loops });
        }
        delay.iter_mut().for_each(|delay| *delay += slack + choices.pick(&[0, 0, 1, 2, -1]));
    }
    all
}
