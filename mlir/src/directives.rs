//! The `nestfuse.*` attributes: what the user tells the pass, and what the pass tells an HLS tool.

use melior::{
    Context,
    ir::{
        Attribute, OperationRef,
        attribute::{ArrayAttribute, IntegerAttribute, StringAttribute},
        operation::OperationLike,
        r#type::IntegerType,
    },
};
use nestfuse_program::{Directives, MAX_UNITS, Record, Separation, UnitCounts, UnitKind};
use strum::VariantArray;

use crate::{builds::BUILD_ATTRIBUTES, raw::ir, tasks};

/// On a loop or a function: leave it as it is.
pub const KEEP: &str = "nestfuse.keep";
/// On an innermost loop: the initiation interval that is asked for.
pub const PIPELINE: &str = "nestfuse.pipeline";
/// On an innermost loop: the initiation interval that the estimate expects.
pub const EXPECTED_INTERVAL: &str = "nestfuse.expected_ii";
/// On a loop: the copies of its body that the tool is asked to make.
pub const UNROLL: &str = "nestfuse.unroll";
/// On a pipelined loop: the fewest iterations from a store to a memory to a later load of its cell.
pub const DISTANCE: &str = "nestfuse.distance";
/// On a loop: the number of the inlined call that it is an outermost loop of.
const CALL: &str = "nestfuse.call";
/// On an argument: the rewrite relies on its being a port, which overlaps no other port.
pub const PORT: &str = "nestfuse.port";
/// On an argument: the rewrite relies on `alias-args=false`, by which it overlaps nothing.
pub const NOALIAS: &str = "nestfuse.noalias";
/// On a function: the leave under which its float sums or products were regrouped.
pub const REASSOCIATED: &str = "nestfuse.reassociated";
/// On a function, each as `nestfuse.NAME`: the options that it was optimised under.
const RECORDED: [&str; 5] = ["target", "part", "clock", "interface", "rate"];

pub fn number(attribute: Attribute) -> Option<i64> {
    ir::numbers(attribute)?.first().copied()
}

pub fn read_directives(operation: OperationRef) -> Directives {
    let positive = |name: &str| {
        let count = u16::try_from(number(operation.attribute(name).ok()?)?).ok()?;
        (count > 0).then_some(u32::from(count))
    };
    Directives {
        keep: operation.has_attribute(KEEP),
        pipeline: positive(PIPELINE),
        expected_interval: positive(EXPECTED_INTERVAL),
        unroll: positive(UNROLL),
        distance: positive(DISTANCE),
        no_pipeline: operation.has_attribute(tasks::NO_PIPELINE),
        flatten: operation.attribute(tasks::FLATTEN).ok().and_then(number).map(|is_on| is_on != 0),
        most_trips: tasks::read_most_trips(operation),
        dataflow: operation.has_attribute(tasks::DATAFLOW),
        task: tasks::read_task(operation),
        call: positive(CALL),
    }
}

/// The strongest mark of separation on an argument of `function`.
pub fn read_separation(function: OperationRef, position: usize) -> Option<Separation> {
    let marks = [
        ("llvm.noalias", Separation::Marked),
        (NOALIAS, Separation::Asserted),
        (PORT, Separation::Port),
    ];
    marks.into_iter().find_map(|(name, separation)| {
        ir::argument_attribute(function, position, name).map(|_| separation)
    })
}

/// Records on an argument of `function` what the rewrite assumed of it.
pub fn write_separation(function: OperationRef, position: usize, separation: Separation) {
    let name = match separation {
        Separation::Port => PORT,
        Separation::Asserted | Separation::Marked => NOALIAS,
    };
    ir::with_context(function, |context| {
        ir::set_argument_attribute(function, position, name, Attribute::unit(context))
    });
}

pub fn write_regrouping(function: OperationRef, leave: nestfuse_program::Regrouping) {
    ir::with_context(function, |context| {
        let leave = StringAttribute::new(context, &leave.to_string());
        ir::set_attribute(function, REASSOCIATED, leave.into());
    });
}

/// On a function: how many float units of this kind it may have.
fn units_attribute(kind: UnitKind) -> String {
    format!("nestfuse.units.{kind}")
}

pub fn read_units(function: OperationRef) -> UnitCounts {
    let count = |&kind: &UnitKind| {
        let count = number(function.attribute(&units_attribute(kind)).ok()?)?;
        (count > 1).then_some((kind, count.min(MAX_UNITS.into()) as u32))
    };
    UnitKind::VARIANTS.iter().filter_map(count).collect()
}

pub fn write_units(context: &Context, function: OperationRef, units: &UnitCounts) {
    for kind in UnitKind::VARIANTS {
        let name = units_attribute(*kind);
        match units.get(kind) {
            Some(&count) => ir::set_attribute(function, &name, integer(context, count.into())),
            None => ir::remove_attribute(function, &name),
        }
    }
}

pub fn read_record(function: OperationRef) -> Record {
    let value = |name: &str| ir::string(function.attribute(&format!("nestfuse.{name}")).ok()?);
    let recorded = RECORDED.into_iter().filter(|_| value("target").is_some());
    recorded.filter_map(|name| Some((name, value(name)?))).collect()
}

pub fn write_record(function: OperationRef, record: &Record) {
    ir::with_context(function, |context| {
        for (name, value) in record {
            ir::set_attribute(
                function,
                &format!("nestfuse.{name}"),
                StringAttribute::new(context, value).into(),
            );
        }
    });
}

/// The alignment of an allocation and the attributes that other passes gave it, as text that compares.
pub fn read_foreign_attributes(allocation: OperationRef) -> Option<String> {
    let mut spelled: Vec<String> = (allocation.attributes())
        .map(|(name, attribute)| (ir::identifier(name), attribute))
        .filter(|(name, _)| {
            !BUILD_ATTRIBUTES.contains(&name.as_str()) && name != "operandSegmentSizes"
        })
        .map(|(name, attribute)| format!("{name:?} = {}", ir::spelled(attribute)))
        .collect();
    spelled.sort();
    (!spelled.is_empty()).then(|| spelled.join(", "))
}

pub fn integer(context: &Context, number: i64) -> Attribute<'_> {
    IntegerAttribute::new(IntegerType::new(context, 64).into(), number).into()
}

pub fn integers(context: &Context, numbers: impl IntoIterator<Item = i64>) -> Attribute<'_> {
    ArrayAttribute::new(
        context,
        &numbers.into_iter().map(|number| integer(context, number)).collect::<Vec<_>>(),
    )
    .into()
}
