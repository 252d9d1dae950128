//! What one copy of a band's code costs, and one bank of memory.
//!
//! Each figure for code is the target's own estimate of a small specimen, so the quick price follows the model and its
//! calibration without knowing either. A specimen is one pipelined loop in which each access has an array to
//! itself: nothing then limits it, and each operation gets a unit.

use std::slice::from_ref;

use nestfuse_program::{
    Access, ArrayBuild, IntegerOp, Kind, Loop, Medium, Node, Opcode, Origin, Partition, Protocol,
    Sizes, Type, ValueId, Values, copy, walk, walk_mut,
};
use nestfuse_target::{Code, Estimate, FloatUnits, Holding, Model, Resources, Target, Term};
use nestfuse_transform::{Band, Footprint, Rewriter};
use rustc_hash::FxHashMap;

use super::{
    folding::Folding,
    memory::{Array, Home},
};

const SPECIMEN_TRIPS: i64 = 64;
/// The steps that are chained to measure one, so that logic which shares a cycle shows.
const CHAINED_STEPS: usize = 8;
/// Of a usual subscript, and of the banks that it is divided by.
const SUBSCRIPT_BITS: [u32; 2] = [9, 5];
const MAX_KINDS: usize = 16;

/// How many there are of each kind of float unit, in the order in which the tariff met the kinds.
pub type Units = [f64; MAX_KINDS];

pub struct Tariff {
    model: Option<Model>,
    /// Of each input of a multiplexer before banks, and of dividing a subscript among banks.
    selecting: Resources,
    dividing: Resources,
    /// Of each input of a multiplexer by which accesses take turns on a port, and operations on a unit.
    port_input: Resources,
    unit_input: Resources,
    /// Of each further pipeline that uses a bank, and of each that uses a unit.
    pub bank_user: Resources,
    unit_user: Resources,
    /// One unit of each kind, with its cost.
    kinds: Vec<(FloatUnits, Resources)>,
}

/// The cost of a band's code.
pub struct Rates {
    pub parts: Vec<Part>,
    pub foldings: Vec<Folding>,
    /// Of the pipeline's control, and of one access.
    pub pipeline: Resources,
    pub access: Resources,
    /// The cycles of one lane's start, one step and its finish.
    pub depth: f64,
    /// The cycles that each further step in a chain adds.
    pub step: f64,
    /// The cycles of the finish, if it writes a sum.
    pub finish: f64,
}

/// Operations that have a copy for each point of the same axes.
pub struct Part {
    /// One bit for each axis.
    pub axes: u32,
    pub is_stepped: bool,
    pub own: Resources,
    pub units: Units,
}

struct Measure {
    own: Resources,
    units: Units,
    depth: f64,
    accesses: f64,
}

/// Takes the measures that a [`Tariff`] is kept for.
pub struct Assessor<'a> {
    pub target: &'a dyn Target,
    pub tariff: &'a mut Tariff,
}

impl Tariff {
    pub fn new(target: &dyn Target) -> Self {
        let of = |cost: fn(&Model) -> Resources| target.model().map(cost).unwrap_or_default();
        Self {
            model: target.model().cloned(),
            selecting: of(|model| model.cost_of(Term::BankInputs)),
            port_input: of(|model| model.cost_of(Term::PortInputs)),
            unit_input: of(|model| model.cost_of(Term::UnitInputs)),
            bank_user: of(|model| model.cost_of(Term::SharedBanks)),
            unit_user: of(|model| model.cost_of(Term::SharedUnits)),
            dividing: of(|model| model.divider_cost(SUBSCRIPT_BITS)),
            kinds: Vec::new(),
        }
    }

    pub fn units(&mut self, target: &dyn Target, units: &FloatUnits) -> Units {
        let mut counts = Units::default();
        for (kind, count) in units.kinds() {
            let at = self.kinds.iter().position(|(known, _)| *known == kind).unwrap_or_else(|| {
                let [one, none] =
                    [&kind, &FloatUnits::default()].map(|own| target.resources_of_units(own));
                self.kinds.push((kind, one - none));
                self.kinds.len() - 1
            });
            counts[at.min(MAX_KINDS - 1)] += f64::from(count);
        }
        counts
    }

    /// Of one unit of each kind.
    pub fn of_kinds(&self) -> impl Iterator<Item = Resources> {
        self.kinds.iter().map(|(_, each)| *each)
    }

    pub fn of_units(&self, units: &Units) -> Resources {
        self.kinds.iter().zip(units).map(|((_, each), &count)| *each * count).sum()
    }

    /// What it adds, or saves, if `operations` take turns on `units`. A specimen is charged as the user of a unit for each.
    pub fn of_sharing(&self, operations: f64, units: f64) -> Resources {
        let inputs = if operations > units { 2.0 * (operations + units) } else { 0.0 };
        self.unit_input * inputs - self.unit_user * (operations - units).max(0.0)
    }

    /// Of the multiplexers by which the accesses of `footprint` take turns on the ports of so many `banks`.
    pub fn of_turns(&self, footprint: &Footprint, banks: i64, interval: i64) -> Resources {
        let [loads, stores] = footprint.accesses();
        let crowded = [loads + stores, stores].into_iter().filter(|&count| count > banks);
        let inputs: i64 = crowded.map(|count| count + banks).sum();
        self.port_input * if interval > 1 && banks > 0 { inputs as f64 } else { 0.0 }
    }

    /// Of one bank of `array`, with `depth` cells.
    pub fn of_bank(&self, depth: i64, array: &Array, medium: Option<Medium>) -> Resources {
        let holding = if array.home == Home::Table { Holding::Table } else { Holding::Local };
        let build = ArrayBuild {
            storage: medium.map(Into::into).unwrap_or_default(),
            ..ArrayBuild::default()
        };
        let bits = array.element.bits().unwrap_or(32);
        self.model
            .as_ref()
            .map(|model| model.memory_cost(&[depth], bits, &build, holding))
            .unwrap_or_default()
    }

    /// Of what makes the addresses of `footprint`, and steers its accesses among the banks that each may reach.
    pub fn of_steering(&self, footprint: &Footprint, partitions: &[Partition]) -> Resources {
        let inputs =
            Some(footprint.reach(partitions)).filter(|&banks| banks > 1).unwrap_or(0) as f64;
        let product = Resources { dsp: 1.0, ..Resources::default() };
        self.selecting * inputs * footprint.accesses().iter().sum::<i64>() as f64
            + product * footprint.address_products(partitions) as f64
            + (product + self.dividing) * footprint.divisions(partitions) as f64
    }
}

impl Assessor<'_> {
    pub fn rates(&mut self, band: &Band, rewriter: &mut Rewriter) -> Rates {
        let origin = band.origin;
        let [one, two] = [1, 2].map(|count| {
            let cell = Access::scalar(rewriter.values.fresh(Type::array(&[], Type::Integer(32))));
            let copies = (0..count).flat_map(|_| {
                let value = rewriter.values.fresh(Type::Integer(32));
                [Node::load(origin, value, cell.clone()), Node::store(origin, value, cell.clone())]
            });
            self.measure(origin, copies.collect(), rewriter)
        });
        let access = (two.own - one.own) * 0.5;
        let mut rates = Rates {
            parts: Vec::new(),
            foldings: Vec::new(),
            pipeline: one.own - access * 2.0,
            access,
            depth: one.depth,
            step: 0.0,
            finish: 0.0,
        };
        for (section, code) in band.code.iter().enumerate().filter(|(_, code)| !code.is_empty()) {
            let whole = self.add_parts(&mut rates, band, section, code, rewriter);
            rates.depth += whole - one.depth;
            let is_sum = |node: &Node| band.sums.iter().any(|sum| node.access() == Some(&sum.cell));
            if section == 2 {
                walk(code, &mut |node| {
                    if matches!(node.kind, Kind::Store { .. }) && is_sum(node) {
                        rates.finish = whole - one.depth;
                    }
                });
            }
        }
        let masks = masks(band, &band.code[1], (1 << band.axes.len()) - 1);
        rates.foldings = Folding::all(band, &masks, &rates.parts, &rewriter.values);
        if !band.sums.is_empty() {
            let [short, long] = [1, 1 + CHAINED_STEPS].map(|steps| {
                let chain = chained(band, steps, &mut rewriter.values);
                self.measure(origin, chain, rewriter).depth
            });
            rates.step = (long - short).max(1.0) / CHAINED_STEPS as f64;
        }
        rates
    }

    /// Adds the parts of one section of a band's code, and gives its depth.
    fn add_parts(
        &mut self,
        rates: &mut Rates,
        band: &Band,
        section: usize,
        code: &[Node],
        rewriter: &mut Rewriter,
    ) -> f64 {
        let axes = (0..band.axes.len()).filter(|&axis| section == 1 || !band.axes[axis].is_summed);
        let all = axes.fold(0, |all, axis| all | 1 << axis);
        let masks = masks(band, code, all);
        let mut classes: Vec<u32> = code
            .iter()
            .zip(&masks)
            .filter(|(node, _)| is_costly(node))
            .map(|(_, &mask)| mask)
            .chain([all])
            .collect();
        classes.sort_unstable_by_key(|mask| (mask.count_ones(), *mask));
        classes.dedup();
        let (mut own, mut units, mut depth) = (rates.pipeline, Units::default(), 0.0);
        for (at, &axes) in classes.iter().enumerate() {
            let is_in = |mask: u32| classes[..=at].iter().any(|class| mask & !class == 0);
            let taken = code.iter().zip(&masks).filter(|(_, mask)| is_in(**mask));
            let mut nodes: Vec<Node> = taken.map(|(node, _)| node.clone()).collect();
            if axes != all {
                nodes.extend(kept_alive(&nodes, &mut rewriter.values));
            }
            let measure = self.measure(band.origin, nodes, rewriter);
            let arithmetic = measure.own - rates.access * measure.accesses;
            rates.parts.push(Part {
                axes,
                is_stepped: section == 1,
                own: (arithmetic - own).max(Resources::default()),
                units: std::array::from_fn(|kind| (measure.units[kind] - units[kind]).max(0.0)),
            });
            (own, units, depth) = (arithmetic, measure.units, measure.depth);
        }
        depth
    }

    fn measure(&mut self, origin: Origin, mut body: Vec<Node>, rewriter: &mut Rewriter) -> Measure {
        let values = &mut rewriter.values;
        let counter = values.fresh(Type::Index);
        let mut accesses = 0.0;
        walk_mut(&mut body, &mut |node| {
            let Some(access) = node.access_mut() else { return };
            let Some(memref) = values[access.array].as_memref() else { return };
            let array = values.fresh(Type::array(&[SPECIMEN_TRIPS], memref.element.clone()));
            values.protocols.insert(array, Protocol::Memory);
            *access = Access { array, subscripts: vec![counter.into()] };
            accesses += 1.0;
        });
        let mut affine = Loop::new(counter, vec![0.into()], vec![SPECIMEN_TRIPS.into()], body);
        affine.directives.pipeline = Some(1);
        let specimen = Node { origin, kind: Kind::For(affine) };
        let [sizes, _] = Sizes::nominal();
        let code = Code::new(from_ref(&specimen), values, &rewriter.indices, &sizes);
        let Estimate { own, analysis, .. } = self.target.estimate(Code { effort: 1, ..code });
        walk(from_ref(&specimen), &mut |node| {
            node.access()
                .into_iter()
                .for_each(|own| _ = rewriter.values.protocols.remove(&own.array))
        });
        let (depth, interval) =
            analysis.pipelines.first().map_or((1, 1), |own| (own.depth, own.interval));
        let units = self
            .tariff
            .units(self.target, &analysis.units)
            .map(|count| count * f64::from(interval));
        Measure { own, units, depth: depth.into(), accesses }
    }
}

fn is_costly(node: &Node) -> bool {
    match node.opcode() {
        Some(Opcode::Integer(operator)) => *operator == IntegerOp::MulI || operator.divides(),
        opcode => matches!(opcode, Some(Opcode::Float(_))),
    }
}

/// For each node of `code`, the axes along which its copies differ. The tool makes the others once.
fn masks(band: &Band, code: &[Node], all: u32) -> Vec<u32> {
    let mut known: FxHashMap<ValueId, u32> =
        band.axes.iter().enumerate().map(|(at, axis)| (axis.counter, 1 << at & all)).collect();
    let is_written =
        |array: ValueId| band.traffic.iter().any(|own| own.array == array && own.is_written());
    let mask_of = |node: &Node| {
        let is_steady = match &node.kind {
            Kind::Load { access, .. } => !is_written(access.array),
            _ => node.is_pure(),
        };
        let mut mask = if is_steady { 0 } else { all };
        node.for_each_use(&mut |value| mask |= known.get(&value).copied().unwrap_or(0));
        known.extend(node.results().into_iter().map(|&result| (result, mask)));
        mask
    };
    code.iter().map(mask_of).collect()
}

/// A store of each costly result of `nodes`.
fn kept_alive(nodes: &[Node], values: &mut Values) -> Vec<Node> {
    let store = |node: &Node| {
        let result = *node.results()[0];
        let array = values.fresh(Type::array(&[], values[result].clone()));
        Node::store(node.origin, result, Access::scalar(array))
    };
    nodes.iter().filter(|node| is_costly(node)).map(store).collect()
}

/// So many steps of `band`, each of which takes its sums from the one before.
fn chained(band: &Band, steps: usize, values: &mut Values) -> Vec<Node> {
    let mut nodes = Vec::new();
    let mut latest: FxHashMap<ValueId, ValueId> = FxHashMap::default();
    let is_sum = |access: &Access| band.sums.iter().any(|sum| sum.cell == *access);
    for _ in 0..steps {
        let mut renames = FxHashMap::default();
        let mut plain = Vec::new();
        unguarded(copy(&band.code[1], values), &mut plain);
        for mut node in plain {
            walk_mut(std::slice::from_mut(&mut node), &mut |inner| inner.rename(&renames));
            match &node.kind {
                Kind::Load { result, access }
                    if is_sum(access) && latest.contains_key(&access.array) =>
                {
                    renames.insert(*result, latest[&access.array]);
                    continue;
                }
                Kind::Store { value, access } if is_sum(access) => {
                    _ = latest.insert(access.array, *value)
                }
                _ => {}
            }
            nodes.push(node);
        }
    }
    nodes
}

/// Appends `nodes` to `plain`, with the arms of each guard that yields nothing in its place.
fn unguarded(nodes: Vec<Node>, plain: &mut Vec<Node>) {
    for node in nodes {
        match node.kind {
            Kind::If(branch) if branch.merges.is_empty() => {
                unguarded([branch.then, branch.otherwise].concat(), plain)
            }
            _ => plain.push(node),
        }
    }
}
