//! Chooses a function's fusions: each region's nests are ordered and grouped, each group is searched, and
//! each result that is legal and costs less than its nests is kept.

use std::{ops::Range, slice::from_ref};

use nestfuse_isl::IslError;
use nestfuse_program::{Node, Profile, Type, ValueId, Values, free_values};
use nestfuse_schedule::{
    account::NestId,
    generate::Shape,
    lattice::Extent,
    limits::costed,
    outline::{Grouping, Outline, Region, RegionGraph, Replacement, Vertex},
    remark::{RemarkKind, counted},
};
use nestfuse_target::{Code, Objective, Target};
use nestfuse_transform::{CheckedFusion, Design, Fusion, Moves, Refusal, Subject};

use crate::{
    Account, Explorer, FusionAccount, Pins, Placed, RegionAccount, Strategy,
    exploration::{Candidate, Exploration},
    search::{Problem, Stage, search},
};

/// A fusion must save this share of the cost. Less is within the cost model's noise.
const LEAST_GAIN: f64 = 0.002;
/// With `objective=points`, a perfect nest may visit this many more points than peeled loops would.
const HULL_ALLOWANCE: f64 = 1.04;
const NO_GAIN: &str = "it keeps its schedule: no other that was found costs less";

/// One run of the schedule search.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    /// What it minimises.
    pub target: &'a dyn Target,
    pub strategy: Strategy<'a>,
    pub distributed: bool,
    pub freedom: Freedom,
}

/// What an attempt may do to the nests, unless their fusions are pinned.
#[derive(Clone, Copy, PartialEq)]
pub enum Freedom {
    /// It only gives an account of them.
    None,
    /// Each is only turned, together with those that prepare for it.
    Turning,
    Joining,
}

/// How the borders of a fused nest are written.
#[derive(Clone, Copy, PartialEq)]
enum Borders {
    Guarded,
    Peeled,
    /// Left as guards where a later step can peel them. They then cost what the search forecast for them peeled.
    PeeledLater,
}

/// The scheduling of one region.
struct Scheduler<'a, 'calls> {
    exploration: &'a Exploration<'a, 'calls>,
    attempt: Attempt<'a>,
    outline: &'a Outline<'calls>,
    region: &'a Region,
    values: &'a mut Values,
    /// The cost of each vertex if it is left alone.
    written_costs: Vec<f64>,
    account: Account,
}

struct Loops {
    shape: Shape,
    nodes: Vec<Node>,
    cost: f64,
}

impl Explorer<'_> {
    /// The search problems of the subject's groups, with their nests as written.
    pub fn problems(&self, subject: &Subject) -> Vec<Problem> {
        let pins = Pins::default();
        let exploration = Exploration::new(*self, subject, &pins);
        let attempt = Attempt {
            target: &*self.foresight(),
            strategy: self.strategy,
            distributed: false,
            freedom: Freedom::Joining,
        };
        let outline = subject.outline(false).expect("only distribution is refused");
        let mut problems = Vec::new();
        let visited = subject.rebuild(false, &mut |region, nodes, values| {
            let mut scheduler =
                Scheduler::new(&exploration, attempt, outline, region, &nodes, values);
            problems.extend(scheduler.groups().iter().flat_map(|group| scheduler.problem(group)));
            Ok(nodes)
        });
        visited.map_or_else(|_| Vec::new(), |_| problems)
    }
}

impl Exploration<'_, '_> {
    pub fn schedule(&self, attempt: Attempt) -> Result<Candidate, Refusal> {
        let Attempt { distributed, .. } = attempt;
        let (unfused, remarks) = self.subject.unfused(distributed)?;
        let mut account = Account::remarking(remarks.to_vec());
        let parallel = self.keeps_parallel();
        let mut design = Design { distributed, parallel, ..Design::default() };
        match &self.pins.fusions {
            Some(pinned) => self.subject.check_nests(distributed, pinned)?,
            None if matches!(attempt.strategy, Strategy::AsWritten) => {
                return Ok(Candidate { design, function: unfused.clone(), account });
            }
            None => {}
        }
        let outline = self.subject.outline(distributed)?;
        let mut accounts: Vec<(NestId, Account)> = Vec::new();
        let function = self.subject.rebuild(distributed, &mut |region, nodes, values| {
            let Some(first_nest) = region.first_nest else { return Ok(nodes) };
            let (nodes, own) =
                Scheduler::new(self, attempt, outline, region, &nodes, values).run(nodes)?;
            // What was chosen within a nest is void once that nest is scheduled as a whole.
            for vertex in own
                .fusions()
                .flat_map(|fusion| &fusion.nests)
                .filter_map(|&nest| region.vertex(nest))
            {
                accounts.retain(|(nest, _)| !region.vertices[vertex].inner.contains(nest));
            }
            accounts.push((first_nest, own));
            Ok(nodes)
        })?;
        accounts.into_iter().for_each(|(_, own)| account.absorb(own));
        design.fusions = account.fusions().cloned().collect();
        Ok(Candidate { design, function, account })
    }

    fn keeps_parallel(&self) -> bool {
        self.pins.parallel.unwrap_or(self.traits.has_threads)
    }

    fn borders(&self) -> Borders {
        let peels_later = self.traits.counts_states && !self.counts_points();
        match (peels_later, self.explorer.rewrites.peel) {
            (true, true) => Borders::PeeledLater,
            (true, false) => Borders::Guarded,
            (false, _) if self.traits.pipelines => Borders::Guarded,
            (false, _) => Borders::Peeled,
        }
    }

    fn counts_points(&self) -> bool {
        self.explorer.target.setting().objective == Objective::Points
    }
}

impl<'a, 'calls> Scheduler<'a, 'calls> {
    fn new(
        exploration: &'a Exploration<'a, 'calls>,
        attempt: Attempt<'a>,
        outline: &'a Outline<'calls>,
        region: &'a Region,
        nodes: &[Node],
        values: &'a mut Values,
    ) -> Self {
        let account =
            Account { pairs: region.parted.clone(), ..Account::remarking(region.remarks.clone()) };
        let mut scheduler = Self {
            exploration,
            attempt,
            outline,
            region,
            values,
            written_costs: Vec::new(),
            account,
        };
        let cost = |vertex: &Vertex| scheduler.cost(from_ref(&nodes[vertex.entry]));
        scheduler.written_costs = region.vertices.iter().map(cost).collect();
        scheduler
    }

    fn run(mut self, nodes: Vec<Node>) -> Result<(Vec<Node>, Account), Refusal> {
        let region = self.region;
        if region.vertices.is_empty() {
            return Ok((nodes, self.account));
        }
        let groups = self.groups();
        let mut replacements = Vec::new();
        if let Some(pinned) = &self.exploration.pins.fusions {
            for fusion in pinned.iter().filter(|fusion| fusion.starts_in(region)) {
                replacements.extend(self.realise(fusion.clone(), None, false)?);
            }
            return Ok((CheckedFusion::arrange(region, nodes, replacements)?, self.account));
        }
        if self.attempt.freedom != Freedom::None {
            groups.iter().for_each(|group| replacements.extend(self.fuse(group)));
        }
        if replacements.is_empty() {
            return Ok((nodes, self.account));
        }
        // Nests cost less together than apart if the target overlaps them, so the whole is compared too.
        let arranged = CheckedFusion::arrange(region, nodes.clone(), replacements)?;
        if self.exploration.borders() == Borders::PeeledLater
            || self.cost(&arranged) <= self.cost(&nodes)
        {
            return Ok((arranged, self.account));
        }
        self.account.withdraw("the target overlaps the nests as written, which costs less");
        Ok((nodes, self.account))
    }

    /// Orders and groups the region's vertices, and gives an account of that.
    fn groups(&mut self) -> Vec<Vec<usize>> {
        let Exploration { explorer, subject, traits, pins, .. } = self.exploration;
        let registers = traits.has_threads.then_some(explorer.registers);
        let graph = RegionGraph::of(
            self.region,
            Grouping { statements: subject.limits.statements, registers },
        );
        let is_chosen = pins.fusions.is_none() && !graph.graph.is_empty();
        let groups =
            graph.groups(&if is_chosen { explorer.order.order(&graph.graph) } else { Vec::new() });
        self.account.pairs.extend(graph.pairs(&groups));
        self.account.regions.push(RegionAccount {
            nests: self.region.vertices.iter().map(|vertex| vertex.named).collect(),
            edges: graph.edges(),
            carried: self.region.vertices.iter().map(Vertex::carried).collect(),
            order: groups.concat(),
            fusions: Vec::new(),
        });
        groups
    }

    /// The mean cost of `nodes` over the costed sizes.
    fn cost(&self, nodes: &[Node]) -> f64 {
        let indices = &self.outline.indices;
        let nodes = costed(nodes);
        let is_symbol = |&value: &ValueId| {
            matches!(self.values[value], Type::Index | Type::Integer(_))
                && indices.get(value).is_none_or(|expr| expr.as_constant().is_none())
        };
        let samples =
            &self.region.around.sizes[..1 + usize::from(free_values(&nodes).iter().any(is_symbol))];
        let cycles = |sizes| {
            self.attempt.target.estimate(Code::new(&nodes, self.values, indices, sizes)).cycles
        };
        samples.iter().map(cycles).sum::<f64>() / samples.len() as f64
    }

    fn problem(&self, vertices: &[usize]) -> Result<Problem, IslError> {
        let group = self.region.group(vertices, Some(&self.outline.memory));
        let is_static = group.statements().iter().all(|statement| statement.is_static());
        let sizes = &self.region.around.sizes[..2 - usize::from(is_static)];
        let costs: Vec<f64> = vertices.iter().map(|&vertex| self.written_costs[vertex]).collect();
        let mut problem = Problem::new(
            group,
            &costs,
            sizes,
            self.attempt.target,
            self.values,
            &self.outline.indices,
        )?;
        problem.joins = self.attempt.freedom == Freedom::Joining;
        Ok(problem)
    }

    /// Makes each fusion that is proposed for a group and gains, and remarks on the other nests.
    fn fuse(&mut self, vertices: &[usize]) -> Vec<Replacement> {
        let named: Vec<_> =
            vertices.iter().map(|&vertex| self.region.vertices[vertex].named).collect();
        let mut causes = vec![Some(NO_GAIN.to_owned()); named.len()];
        let proposals = self.propose(vertices).unwrap_or_else(|error| {
            causes.fill(Some(error.to_string()));
            Vec::new()
        });
        let mut replacements = Vec::new();
        for Proposal { members, statements, forecast } in proposals {
            let nests = named[members.clone()].iter().map(|nest| nest.number).collect();
            match self.realise(Fusion { nests, statements, shape: None }, forecast, true) {
                Ok(None) => {}
                Ok(Some(replacement)) => {
                    replacements.push(replacement);
                    causes[members].fill(None);
                }
                Err(Refusal { cause, .. }) => causes[members]
                    .fill(Some(format!("the schedule that was found is refused: {cause}"))),
            }
        }
        let unfused = named.iter().zip(causes);
        self.account.remarks.extend(
            unfused.filter_map(|(nest, cause)| Some(RemarkKind::NotFused.at(nest.origin, cause?))),
        );
        replacements
    }

    fn propose(&mut self, vertices: &[usize]) -> Result<Vec<Proposal>, IslError> {
        let Strategy::Search { guide, budget, exact } = self.attempt.strategy else {
            // isl's scheduler cannot be told to keep nests apart.
            let may_join = self.attempt.freedom == Freedom::Joining || vertices.len() == 1;
            return Ok(may_join
                .then_some(Proposal {
                    members: 0..vertices.len(),
                    statements: None,
                    forecast: None,
                })
                .into_iter()
                .collect());
        };
        let problem = self.problem(vertices)?;
        let outcome = search(&problem, guide, budget);
        if exact && !outcome.exhausted {
            let message = format!(
                "the exact search gave up at `budget={budget}`, and keeps the best schedule that it saw"
            );
            self.account
                .remarks
                .push(RemarkKind::GaveUp.at(problem.group.members[0].origin, message));
        }
        Ok(outcome.stages.iter().map(|stage| proposal(&problem, stage)).collect())
    }

    /// `None` if the fusion must gain and does not.
    fn realise(
        &mut self,
        fusion: Fusion,
        forecast: Option<f64>,
        must_gain: bool,
    ) -> Result<Option<Replacement>, Refusal> {
        let checked = CheckedFusion::new(self.region, &fusion, self.exploration.keeps_parallel())?;
        let Loops { shape, nodes, cost } = match fusion.shape {
            Some(shape) => self.generate(&checked, shape)?,
            None => self.shaped(&checked, forecast)?,
        };
        let written: f64 = checked.vertices.iter().map(|&vertex| self.written_costs[vertex]).sum();
        // Code that never runs at the costed sizes has a cost that says nothing.
        let is_idle =
            |sizes| Profile::of(&nodes, &self.outline.indices, sizes, 1).runs.steps(&nodes) == 0.0;
        let is_idle =
            || nodes.iter().any(Node::is_loop) && self.region.around.sizes.iter().all(is_idle);
        if must_gain && (cost >= written * (1.0 - LEAST_GAIN) || is_idle()) {
            return Ok(None);
        }
        let unit = match self.attempt.target.setting().objective {
            Objective::Points => "steps",
            Objective::Latency => "cycles",
        };
        let message = format!(
            "{}, {}, {shape}: estimated {unit} {written:.0} -> {cost:.0}",
            counted(fusion.nests.len(), "nest"),
            counted(checked.times.maps.len(), "statement")
        );
        self.account.remarks.push(RemarkKind::Fused.at(checked.group.members[0].origin, message));
        let statements = self.placed(&checked).unwrap_or_default();
        let fusion = Fusion { shape: Some(shape), ..fusion };
        self.account.regions[0].fusions.push(FusionAccount { fusion, statements });
        Ok(Some(checked.replacement(nodes)))
    }

    fn generate(&mut self, checked: &CheckedFusion, shape: Shape) -> Result<Loops, Refusal> {
        let nodes = checked.generate(shape, self.values)?;
        Ok(Loops { shape, cost: self.cost(&nodes), nodes })
    }

    /// The loops in the target's own shape, or in another if that cannot be written.
    fn shaped(&mut self, checked: &CheckedFusion, forecast: Option<f64>) -> Result<Loops, Refusal> {
        let statements = checked.group.statements();
        let is_static = statements.iter().all(|statement| statement.is_static());
        let borders = self.exploration.borders();
        if borders == Borders::Guarded {
            let guarded = self
                .generate(checked, Shape::Guarded)
                .or_else(|_| self.generate(checked, Shape::Split))?;
            let split = (self.exploration.counts_points() && is_static)
                .then(|| self.generate(checked, Shape::Split).ok());
            return Ok(split
                .flatten()
                .filter(|split| split.cost * HULL_ALLOWANCE < guarded.cost)
                .unwrap_or(guarded));
        }
        let waits = borders == Borders::PeeledLater
            && checked.times.placements.is_some()
            && is_static
            && statements.iter().all(|statement| statement.is_box());
        if waits && let Ok(guarded) = self.generate(checked, Shape::Guarded) {
            return Ok(Loops { cost: forecast.unwrap_or(guarded.cost), ..guarded });
        }
        self.generate(checked, Shape::Peeled).or_else(|_| self.generate(checked, Shape::Guarded))
    }

    fn placed(&self, checked: &CheckedFusion) -> Result<Vec<Placed>, IslError> {
        let statements =
            checked.group.statements().into_iter().zip(checked.times.placements.iter().flatten());
        statements
            .map(|(statement, placement)| {
                let written = Extent::of(statement, &self.region.around.sizes[0])?;
                let loops = statement.counters.iter().map(|counter| counter.origin).collect();
                Ok(Placed {
                    origin: statement.origin,
                    loops,
                    placed: written.placed(placement),
                    written,
                })
            })
            .collect()
    }
}

/// Some consecutive members of a group, and where their statements run.
struct Proposal {
    members: Range<usize>,
    statements: Option<Vec<Moves>>,
    forecast: Option<f64>,
}

fn proposal(problem: &Problem, stage: &Stage) -> Proposal {
    let members = problem.bundles[stage.first_bundle].members.start
        ..problem.bundles[stage.bundle - 1].members.end;
    let moves =
        stage.placements[problem.group.span(members.clone())].iter().map(|placement| Moves {
            loops: (0..problem.depth)
                .map(|dimension| placement.orientation.counter(dimension))
                .collect(),
            shift: placement.shift[..problem.depth].to_vec(),
        });
    Proposal {
        members,
        statements: Some(moves.collect()),
        forecast: Some(problem.price(stage).cost),
    }
}
