//! The attributes that say how an array is built, on an allocation, an argument or a global.
//!
//! One that makes no sense for its array is not read, and stays where it is.

use melior::{
    Context,
    ir::{
        Attribute, AttributeLike, Identifier,
        attribute::{DictionaryAttribute, StringAttribute},
    },
};
use nestfuse_program::{ArrayBuild, MAX_BANKS, Partition, Storage, Type};

use crate::{
    directives::{integer, integers, number},
    raw::{attributes, ir},
};

/// The cyclic factor of each dimension.
const PARTITION: &str = "nestfuse.partition";
/// The block factor of each dimension. It holds where the cyclic factor is 1.
const BLOCK_PARTITION: &str = "nestfuse.block_partition";
/// `{impl, type, latency}`, as in Vitis's `bind_storage`.
const STORAGE: &str = "nestfuse.storage";

pub const BUILD_ATTRIBUTES: [&str; 3] = [PARTITION, BLOCK_PARTITION, STORAGE];

/// `None` if nothing is asked of `array`. `attribute` looks one up by its name.
pub fn read_build<'c>(
    array: &Type,
    attribute: impl Fn(&str) -> Option<Attribute<'c>>,
) -> Option<ArrayBuild> {
    let rank = array.as_memref()?.shape.len();
    let [cyclic, block] =
        [PARTITION, BLOCK_PARTITION].map(|name| read_factors(attribute(name)?, rank));
    let partition = |dimension: usize| {
        let factor = |factors: &Option<Vec<i64>>| factors.as_ref().map_or(1, |all| all[dimension]);
        match (factor(&cyclic), factor(&block)) {
            (1, banks @ 2..) => Partition::Block(banks),
            (banks, _) => Partition::Cyclic(banks),
        }
    };
    let mut partitions: Vec<Partition> = (0..rank).map(partition).collect();
    let banks = partitions.iter().map(|partition| partition.banks()).fold(1, i64::saturating_mul);
    if banks > MAX_BANKS || cyclic.is_none() && block.is_none() {
        partitions.clear();
    }
    let storage = attribute(STORAGE).map(read_storage).unwrap_or_default();
    Some(ArrayBuild { partitions, storage }).filter(|build| *build != ArrayBuild::default())
}

fn read_factors(attribute: Attribute, rank: usize) -> Option<Vec<i64>> {
    let factor = |element| number(element).filter(|&factor| factor >= 1);
    let factors: Option<Vec<i64>> =
        attributes::elements(attribute).into_iter().map(factor).collect();
    factors.filter(|factors| attribute.is_array() && factors.len() == rank)
}

fn read_storage(attribute: Attribute) -> Storage {
    let entries = attributes::entries(attribute);
    let entry = |key: &str| entries.iter().find(|(name, _)| name == key).map(|&(_, value)| value);
    let word = |key: &str| Some(ir::string(entry(key)?)?.to_lowercase());
    Storage {
        medium: word("impl").and_then(|word| word.parse().ok()),
        porting: word("type").and_then(|word| word.parse().ok()),
        latency: entry("latency").and_then(number).and_then(|cycles| cycles.try_into().ok()),
    }
}

/// Each of [`BUILD_ATTRIBUTES`] with its value for `build`; `None` for one that must be absent.
pub fn write_build<'c>(
    context: &'c Context,
    build: &ArrayBuild,
) -> [(&'static str, Option<Attribute<'c>>); 3] {
    let is_block = |partition: &Partition| matches!(partition, Partition::Block(_));
    let factors = |of_blocks: bool| {
        let factor = |own: &Partition| if is_block(own) == of_blocks { own.banks() } else { 1 };
        let is_used = build.partitions.iter().any(|own| is_block(own) == of_blocks);
        is_used.then(|| integers(context, build.partitions.iter().map(factor)))
    };
    let Storage { medium, porting, latency } = build.storage;
    let word = |word: String| Attribute::from(StringAttribute::new(context, &word));
    let entries = [
        ("impl", medium.map(|medium| word(medium.to_string()))),
        ("latency", latency.map(|cycles| integer(context, cycles.into()))),
        ("type", porting.map(|porting| word(porting.to_string()))),
    ];
    let named = |(name, value): (&str, Option<_>)| Some((Identifier::new(context, name), value?));
    let entries: Vec<_> = entries.into_iter().filter_map(named).collect();
    let storage = (!entries.is_empty()).then(|| DictionaryAttribute::new(context, &entries).into());
    [(PARTITION, factors(false)), (BLOCK_PARTITION, factors(true)), (STORAGE, storage)]
}
