//! Proves that an argument is accessed as a stream, whatever the run-time sizes are.
//!
//! Each access has a set of instances, a time and a cell, with the sizes as parameters. isl then shows that no
//! later instance has an earlier cell or the same one, and that the cells fill a corner of the array. So they
//! come once each, in row-major order. What cannot be put in those terms is not proved.

use nestfuse_isl::{Frame, IslError, Map, Set};
use nestfuse_program::{
    Condition, Disorder, DisorderCause, Expr, Extreme, Function, Indices, Kind, Node, Opcode,
    Origin, ValueId, range_of,
};

/// Every pair of accesses is compared.
const MAX_ACCESSES: usize = 64;

/// What holds at a place in the function.
#[derive(Clone, Default)]
struct Context {
    /// The counters, and the extremes, which are functions of what comes before them.
    dimensions: Vec<ValueId>,
    /// Of each list, some conjunction holds.
    facts: Vec<Vec<Vec<Condition>>>,
    /// Positions and counters in turn, outermost first.
    time: Vec<Expr>,
}

struct Site<'a> {
    node: &'a Node,
    context: Context,
    subscripts: Vec<Expr>,
}

struct Collector<'a> {
    array: ValueId,
    indices: Indices,
    sites: Vec<Site<'a>>,
}

/// From the instances of one access.
struct Instances {
    origin: Origin,
    cell: Map,
    /// Its time, and a moment after that.
    times: [Map; 2],
}

pub fn prove_order(function: &Function, array: ValueId) -> Result<(), Disorder> {
    let mut collector = Collector { array, indices: Indices::of(function), sites: Vec::new() };
    let [block] = &function.blocks[..] else { return Err(unknown(function.origin)) };
    collector.visit(&block.nodes, Context::default())?;
    let sites = collector.sites;
    let is_store = |site: &Site| matches!(site.node.kind, Kind::Store { .. });
    if let Some(other) = sites.iter().find(|site| is_store(site) != is_store(&sites[0])) {
        return Err(Disorder { origin: other.node.origin, cause: DisorderCause::BothWays });
    }
    let too_long = Disorder { origin: function.origin, cause: DisorderCause::TooLong };
    if sites.len() > MAX_ACCESSES {
        return Err(too_long);
    }
    nestfuse_isl::renew();
    let depth = sites.iter().map(|site| site.context.time.len()).max().unwrap_or(0);
    let all: Vec<Instances> =
        sites.iter().map(|site| site.instances(depth)).collect::<Result<_, _>>()?;
    match offender(&all).map_err(|_| too_long)? {
        Some(origin) => Err(Disorder { origin, cause: DisorderCause::NotAtEverySize }),
        None => Ok(()),
    }
}

fn unknown(origin: Origin) -> Disorder {
    Disorder { origin, cause: DisorderCause::Unknown }
}

impl<'a> Collector<'a> {
    fn resolved(&self, conditions: &[Condition]) -> Vec<Condition> {
        let resolved =
            |own: &Condition| Condition { expr: self.indices.resolve(&own.expr), ..*own };
        conditions.iter().map(resolved).collect()
    }

    fn visit(&mut self, nodes: &'a [Node], mut around: Context) -> Result<(), Disorder> {
        for (position, node) in nodes.iter().enumerate() {
            let here = |around: &Context| {
                let time = [&around.time[..], &[(position as i64).into()]].concat();
                Context { time, ..around.clone() }
            };
            match &node.kind {
                Kind::Load { access, .. } | Kind::Store { access, .. } => {
                    if access.array == self.array {
                        let subscripts = access.subscripts.iter();
                        let subscripts = subscripts.map(|own| self.indices.resolve(own)).collect();
                        self.sites.push(Site { node, context: here(&around), subscripts });
                    }
                }
                Kind::Index { result, extreme, exprs } => {
                    if self.indices.get(*result).is_none() {
                        around.dimensions.push(*result);
                        let cases = cases_of(*result, *extreme, exprs);
                        around.facts.push(cases.iter().map(|own| self.resolved(own)).collect());
                    }
                }
                Kind::For(affine) => {
                    let (mut within, mut range) = (here(&around), range_of(affine));
                    match &affine.lower[..] {
                        _ if affine.step == 1 => {}
                        [first] => range.push(on_step(affine.counter, first, affine.step)),
                        _ => self.require_unused(node)?,
                    }
                    within.dimensions.push(affine.counter);
                    within.time.push(affine.counter.into());
                    within.facts.push(vec![self.resolved(&range)]);
                    self.visit(&affine.body, within)?;
                }
                Kind::If(branch) => {
                    let conditions = self.resolved(&branch.conditions);
                    let failures = nestfuse_program::inequalities(&conditions);
                    let failures = failures.map(|own| vec![Condition::at_least_zero(-own - 1)]);
                    let sides = [
                        (&branch.then, vec![conditions.clone()]),
                        (&branch.otherwise, failures.collect()),
                    ];
                    for (body, cases) in sides {
                        let mut within = here(&around);
                        within.facts.push(cases);
                        self.visit(body, within)?;
                    }
                }
                Kind::Operation(operation) if operation.opcode == Opcode::Dim => {}
                Kind::Operation(_) => self.require_unused(node)?,
            }
        }
        Ok(())
    }

    fn require_unused(&self, node: &Node) -> Result<(), Disorder> {
        let used = nestfuse_program::free_values(std::slice::from_ref(node));
        if used.contains(&self.array) { Err(unknown(node.origin)) } else { Ok(()) }
    }
}

/// `result` is one of `exprs`, and none of them lies beyond it.
fn cases_of(result: ValueId, extreme: Extreme, exprs: &[Expr]) -> Vec<Vec<Condition>> {
    let sign = if extreme == Extreme::Least { 1 } else { -1 };
    let bounds = exprs.iter().map(|own| Condition::at_least_zero((own.clone() - result) * sign));
    let case = |own: &Expr| {
        bounds.clone().chain([Condition { expr: own.clone() - result, equality: true }]).collect()
    };
    exprs.iter().map(case).collect()
}

fn on_step(counter: ValueId, first: &Expr, step: i64) -> Condition {
    let passed = Expr::from(counter) - first.clone();
    Condition { expr: passed.clone() - passed.floor_div(step) * step, equality: true }
}

impl Site<'_> {
    fn instances(&self, depth: usize) -> Result<Instances, Disorder> {
        let Context { dimensions, facts, time } = &self.context;
        let conditions = facts.iter().flatten().flatten().map(|own| &own.expr);
        let exprs = conditions.chain(&self.subscripts);
        if !exprs.clone().all(|expr| expr.is_affine_within(i32::MAX as u64)) {
            return Err(unknown(self.node.origin));
        }
        let frame = Frame::new(dimensions.clone(), exprs);
        let nothing = || frame.universe().subtract(frame.universe());
        let any = |cases: &Vec<Vec<Condition>>| {
            cases.iter().map(|case| frame.satisfying(case)).fold(nothing(), Set::union)
        };
        let domain = facts.iter().map(any).fold(frame.universe(), Set::intersect);
        let at = |moment: i64| {
            let mut time = time.clone();
            time.resize(depth, 0.into());
            time.push(moment.into());
            frame.function(&time)
        };
        let cell = frame.function(&self.subscripts).intersect_domain(domain);
        Ok(Instances { origin: self.node.origin, cell, times: [at(0), at(1)] })
    }
}

/// An access that may come out of its turn, or else the first, if some cell of the corner may be left out.
fn offender(all: &[Instances]) -> Result<Option<Origin>, IslError> {
    for later in all {
        for earlier in all {
            let follows = later.times[0].clone().not_before(earlier.times[1].clone());
            let goes_back = earlier.cell.clone().not_before(later.cell.clone()).reverse();
            if !goes_back.intersect(follows).is_empty()? {
                return Ok(Some(later.origin));
            }
        }
    }
    let Some(cells) = all.iter().map(|own| own.cell.clone().range()).reduce(Set::union) else {
        return Ok(None);
    };
    let rank = all[0].cell.outputs()?;
    let subscripts: Vec<ValueId> = (0..rank as u32).map(ValueId).collect();
    let from_zero: Vec<Condition> =
        subscripts.iter().map(|&own| Condition::at_least_zero(own.into())).collect();
    let pairs = Frame::new(subscripts, []).satisfying(&from_zero).pairs_with(cells.clone());
    let reached =
        |at: usize| pairs.clone().rising_at(at).union(pairs.clone().equal_at(at)).domain();
    let corner = (0..rank).map(reached).fold(pairs.clone().domain(), Set::intersect);
    Ok((!corner.subtract(cells).is_empty()?).then_some(all[0].origin))
}
