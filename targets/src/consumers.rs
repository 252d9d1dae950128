//! Which arrays and loops take a design's resources.
//!
//! A loop is estimated as if it stood alone. Loops share their float units, so their figures may add
//! up to more than the design's.

use std::slice::from_ref;

use nestfuse_program::{
    Function, Indices, Node, Origin, Sizes, ValueId, Values, is_relay, walk, without_unread,
};
use nestfuse_schedule::{
    limits::costed,
    remark::{Remark, RemarkKind},
};

use crate::{Code, Model, ResourceCaps, Resources, TargetName};

#[derive(Clone, Debug)]
pub struct Consumer {
    pub origin: Origin,
    /// `None` for a loop.
    pub array: Option<ValueId>,
    pub resources: Resources,
}

impl Consumer {
    pub fn array(model: &Model, origin: Origin, array: ValueId, values: &Values) -> Self {
        Self { origin, array: Some(array), resources: model.array_cost(array, values) }
    }
}

/// Each nest, or the nests within it if one of its loops holds several.
fn nests<'tree>(nodes: &'tree [Node], found: &mut Vec<&'tree Node>) {
    for node in nodes.iter().filter(|node| node.is_loop() || node.holds_loop()) {
        let first = found.len();
        node.bodies().into_iter().for_each(|body| nests(body, found));
        if found.len() - first <= 1 {
            found.truncate(first);
            found.push(node);
        }
    }
}

impl Model {
    /// The arrays that `function` allocates, and its loops.
    pub fn consumers(&self, function: &Function) -> Vec<Consumer> {
        let values = &function.values;
        let indices = Indices::of(function);
        let mut consumers = Vec::new();
        for block in &function.blocks {
            let nodes = without_unread(&block.nodes, values);
            let returned = nodes.last().map(Node::operands).unwrap_or_default();
            // The FIFOs of Bambu's tasks are a few registers.
            let is_relay = self.calibration.target == TargetName::Bambu && is_relay(&nodes, values);
            walk(&nodes, &mut |node| {
                let array = node.allocation().filter(|array| !returned.contains(&array));
                let array = array.filter(|&array| !(is_relay && values.is_fifo(array)));
                consumers
                    .extend(array.map(|array| Consumer::array(self, node.origin, array, values)));
            });
            let mut loops = Vec::new();
            nests(&nodes, &mut loops);
            consumers.extend(loops.into_iter().map(|nest| {
                let resources = self.resources_of(from_ref(nest), values, &indices);
                let resources = Resources { bram: 0.0, uram: 0.0, ..resources };
                Consumer { origin: nest.origin, array: None, resources }
            }));
        }
        consumers
    }

    /// A remark for each cap that `function` is over, at what takes most.
    pub fn unmet_limits(&self, function: &Function, caps: ResourceCaps) -> Vec<Remark> {
        type Amount = fn(&Resources) -> f64;
        let limits: [(&str, Option<u32>, &str, Amount); 4] = [
            ("max-lut", caps.max_lut, "LUTs", |resources| resources.logic.round()),
            ("max-dsp", caps.max_dsp, "DSPs", |resources| resources.dsp),
            ("max-bram", caps.max_bram, "block RAMs", |resources| resources.bram),
            ("max-uram", caps.max_uram, "ultra RAMs", |resources| resources.uram),
        ];
        let unmet = |(option, limit, unit, amount): (&str, Option<u32>, &str, Amount)| {
            let limit = limit?;
            let nodes: Vec<Node> =
                function.blocks.iter().flat_map(|block| block.nodes.clone()).collect();
            let used = amount(&self.resources_of(&nodes, &function.values, &Indices::of(function)));
            if used <= f64::from(limit) {
                return None;
            }
            let name = &function.name;
            let message =
                format!("`{option}={limit}` is not met: @{name} takes an estimated {used} {unit}");
            let own = |consumer: &Consumer| amount(&consumer.resources);
            let consumers = self.consumers(function).into_iter().filter(|each| own(each) > 0.0);
            Some(match consumers.max_by(|one, other| own(one).total_cmp(&own(other))) {
                Some(largest) => {
                    let kind = if largest.array.is_some() { "array" } else { "loop" };
                    let message = format!("{message}, {} of them for this {kind}", own(&largest));
                    RemarkKind::Limit.at(largest.origin, message)
                }
                None => RemarkKind::Limit.at(function.origin, message),
            })
        };
        limits.into_iter().filter_map(unmet).collect()
    }

    fn resources_of(&self, nodes: &[Node], values: &Values, indices: &Indices) -> Resources {
        let sizes = &Sizes::nominal()[0];
        let effort = Code::new(nodes, values, indices, sizes).effort;
        self.resources(&self.analyse(&costed(nodes), values, indices, sizes, effort))
    }
}
