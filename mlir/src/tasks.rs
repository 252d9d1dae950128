//! The attributes of tasks and channels, and the other pragmas that only the estimate reads.

use melior::{
    Context,
    ir::{
        Attribute, Identifier, Operation, OperationRef,
        attribute::{DictionaryAttribute, StringAttribute},
        operation::{OperationLike, OperationMutLike},
    },
};
use nestfuse_program::{Channel, Directives, Function, Independence, Node, TaskName, Values};

use crate::{
    directives::{integer, number},
    raw::{
        attributes::{elements, entries},
        ir,
    },
};

/// On a function or a loop: the tasks of its body run side by side.
pub const DATAFLOW: &str = "nestfuse.dataflow";
/// On an outermost loop of such a body: the task that it belongs to.
pub const TASK: &str = "nestfuse.task";
/// On an array: each of its banks is a FIFO.
pub const CHANNEL: &str = "nestfuse.channel";
/// On an array: it counts the items that have passed through each of an array of streams.
pub const CURSOR: &str = "nestfuse.cursor";
pub const NO_PIPELINE: &str = "nestfuse.no_pipeline";
pub const FLATTEN: &str = "nestfuse.flatten";
const TRIP_COUNT: &str = "nestfuse.trip_count";
const DEPENDENCE: &str = "nestfuse.dependence";

fn entry<'c>(dictionary: Attribute<'c>, key: &str) -> Option<Attribute<'c>> {
    entries(dictionary).into_iter().find_map(|(name, value)| (name == key).then_some(value))
}

pub fn count(dictionary: Attribute, key: &str) -> Option<u64> {
    number(entry(dictionary, key)?)?.try_into().ok()
}

pub fn word(dictionary: Attribute, key: &str) -> Option<String> {
    ir::string(entry(dictionary, key)?)
}

pub fn read_task(operation: OperationRef) -> Option<TaskName> {
    Some(TaskName::new(&ir::string(operation.attribute(TASK).ok()?)?))
}

pub fn read_most_trips(operation: OperationRef) -> Option<u64> {
    count(operation.attribute(TRIP_COUNT).ok()?, "max")
}

pub fn read_channel(attribute: Attribute) -> Channel {
    Channel {
        depth: count(attribute, "depth").filter(|&depth| depth > 0),
        is_ping_pong: word(attribute, "type").is_some_and(|kind| kind != "fifo"),
        lanes: count(attribute, "lanes").unwrap_or(0) as usize,
    }
}

/// The claims about what one iteration writes and a later one reads.
pub fn read_independence(operation: OperationRef) -> Vec<Independence> {
    let of_claim = |claim: Attribute| {
        let says = |key: &str, wanted: &str| word(claim, key).is_none_or(|given| given == wanted);
        let distance = if says("dependent", "false") {
            count(claim, "distance").filter(|_| word(claim, "dependent").is_none())
        } else {
            Some(count(claim, "distance")?)
        };
        (says("type", "inter") && says("direction", "raw"))
            .then(|| Independence { array: word(claim, "variable"), distance })
    };
    let claims = operation.attribute(DEPENDENCE).map(elements).unwrap_or_default();
    claims.into_iter().filter_map(of_claim).collect()
}

fn channel_attribute<'c>(context: &'c Context, channel: Channel) -> Attribute<'c> {
    let depth = channel.depth.map(|depth| ("depth", integer(context, depth as i64)));
    let lanes = (channel.lanes > 0).then(|| ("lanes", integer(context, channel.lanes as i64)));
    let kind = channel.is_ping_pong.then(|| ("type", StringAttribute::new(context, "pipo").into()));
    let entries = [depth, lanes, kind].into_iter().flatten();
    let entries: Vec<_> =
        entries.map(|(name, value)| (Identifier::new(context, name), value)).collect();
    DictionaryAttribute::new(context, &entries).into()
}

/// Makes the marks of `operation`, which was written for `node`, those of the tree.
pub fn write_marks<'c>(
    context: &'c Context,
    values: &Values,
    node: &Node,
    operation: &mut Operation<'c>,
) {
    let mut set = |name: &str, attribute: Option<Attribute<'c>>| match attribute {
        Some(attribute) => operation.set_discardable_attribute(name, attribute),
        None => _ = operation.remove_discardable_attribute(name),
    };
    if let Some(array) = node.allocation() {
        let channel = values.channels.get(&array);
        set(CHANNEL, channel.map(|&channel| channel_attribute(context, channel)));
    } else if node.is_loop() {
        let Directives { task, dataflow, no_pipeline, flatten, .. } = values.directives_of(node);
        set(TASK, task.map(|task| StringAttribute::new(context, task.path()).into()));
        set(DATAFLOW, dataflow.then(|| Attribute::unit(context)));
        set(NO_PIPELINE, no_pipeline.then(|| Attribute::unit(context)));
        set(FLATTEN, flatten.map(|is_on| integer(context, is_on.into())));
        if !values.independence.contains_key(&Some(node.origin)) {
            set(DEPENDENCE, None);
        }
    }
}

pub fn write_function_marks(context: &Context, function: &Function, operation: OperationRef) {
    if function.dataflow {
        ir::set_attribute(operation, DATAFLOW, Attribute::unit(context));
    } else {
        ir::remove_attribute(operation, DATAFLOW);
    }
    if !function.values.independence.contains_key(&None) {
        ir::remove_attribute(operation, DEPENDENCE);
    }
}
