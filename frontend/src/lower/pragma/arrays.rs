//! The pragmas that name a variable.

use super::{
    Applied, Outcome, entries,
    options::{Fault, Options},
};
use crate::{
    ir::{Argument, ArrayId, Attribute, Attributes},
    lower::{Datum, Lowering, storage::StorageId},
    marks,
    syntax::{ExpressionId, ExpressionKind, Shape, Word},
};

/// The most banks that the attribute may ask for.
const MOST_BANKS: i64 = 1 << 16;

const PROTOCOLS: [&str; 17] = [
    "ap_memory",
    "bram",
    "m_axi",
    "s_axilite",
    "axis",
    "ap_fifo",
    "ap_none",
    "ap_stable",
    "ap_vld",
    "ap_ovld",
    "ap_ack",
    "ap_hs",
    "ap_bus",
    "ap_auto",
    "ap_ctrl_none",
    "ap_ctrl_hs",
    "ap_ctrl_chain",
];

/// What `nestfuse.protocol` calls the mode of an `interface` pragma.
fn protocol_of(mode: &str) -> Option<&'static str> {
    match mode {
        "ap_memory" | "bram" => Some("memory"),
        "m_axi" => Some("axi"),
        "axis" | "ap_fifo" => Some("stream"),
        "s_axilite" => Some("lite"),
        _ => None,
    }
}

/// The object that a pragma names.
struct Subject {
    storage: StorageId,
    /// The dimensions that it has under that name, among those of its arrays.
    dimensions: std::ops::Range<usize>,
}

impl Lowering<'_> {
    fn subject(&mut self, words: Option<&[Word]>) -> Result<Subject, Fault> {
        let (first, path) = words.and_then(<[Word]>::split_first).ok_or("it names no variable")?;
        let unknown = |word: &Word| format!("'{}' names no array in scope", word.text);
        let object = first.object.ok_or_else(|| unknown(first))?;
        let Ok(Datum::Place(place)) = self.evaluate(object) else { return Err(unknown(first)) };
        let [target] = &place[..] else {
            return Err(format!("'{}' may be one of several arrays", first.text));
        };
        let rank = self.rank_as_named(object);
        let end = target.subscripts.len();
        let start = end.saturating_sub(rank).max(self[target.storage].outer_rank);
        let mut subject = Subject { storage: target.storage, dimensions: start..end };
        for name in path.iter().skip(1).step_by(2) {
            let Shape::Record { fields, .. } = &self.unit[self[subject.storage].element].shape
            else {
                return Err(unknown(name));
            };
            let index = fields
                .iter()
                .position(|field| field.name == name.text)
                .ok_or_else(|| unknown(name))?;
            let storage = self.members(subject.storage).unwrap_or_default()[index];
            let start = self[storage].outer_rank;
            subject = Subject { storage, dimensions: start..start + self[storage].extents.len() };
        }
        Ok(subject)
    }

    fn rank_as_named(&self, object: ExpressionId) -> usize {
        let (mut of_type, mut rank) = (self.unit[object].of_type, 0);
        if let Shape::Pointer(pointee) = self.unit[of_type].shape {
            let is_reference = matches!(self.unit[object].kind, ExpressionKind::Load(inner)
                if matches!(self.unit[inner].kind, ExpressionKind::Variable(variable) if self.unit[variable].is_reference));
            (of_type, rank) = (pointee, usize::from(!is_reference));
        }
        while let Shape::Array { element, .. } = self.unit[of_type].shape {
            (of_type, rank) = (element, rank + 1);
        }
        rank
    }

    fn named_arrays(&mut self, words: Option<&[Word]>) -> Result<Vec<ArrayId>, Fault> {
        let storage = self.subject(words)?.storage;
        Some(self.arrays_of(storage))
            .filter(|all| !all.is_empty())
            .ok_or_else(|| "it names no array".to_owned())
    }

    pub(super) fn partition(&mut self, options: &mut Options) -> Applied {
        let subject = self.subject(options.take("variable"))?;
        let kind = options
            .choice("type", &["cyclic", "block", "complete"])
            .unwrap_or("complete".to_owned());
        let factor = options.number("factor", 1)?;
        let factor = match kind.as_str() {
            "complete" => None,
            "cyclic" | "block" => Some(factor.ok_or("it has no factor")?),
            _ => return Err(format!("'{kind}' is no kind of partition")),
        };
        let dimensions: Vec<usize> = match options.number("dim", 0)?.unwrap_or(1) {
            0 => subject.dimensions.collect(),
            given => subject.dimensions.skip(given as usize - 1).take(1).collect(),
        };
        if dimensions.is_empty() {
            return Err("the array has no such dimension".to_owned());
        }
        let mark = if kind == "block" { marks::BLOCK_PARTITION } else { marks::PARTITION };
        let mut is_obeyed = true;
        for array in self.arrays_of(subject.storage) {
            let array = &mut self.function.arrays[array.0];
            let mut factors = vec![1; array.shape.len()];
            if let Some(Attribute::List(earlier)) = array.attributes.0.get(mark) {
                factors = earlier
                    .iter()
                    .map(|one| if let Attribute::Number(factor) = one { *factor } else { 1 })
                    .collect();
            }
            for &dimension in &dimensions {
                let extent = array.shape[dimension];
                let asked = factor.or(extent).ok_or("the array's size is not constant")?;
                factors[dimension] = factors[dimension].max(asked.min(extent.unwrap_or(asked)));
            }
            let banks = factors.iter().try_fold(1i64, |all, &factor| all.checked_mul(factor));
            is_obeyed &= banks.is_some_and(|banks| banks <= MOST_BANKS);
            array.attributes.set(mark, factors.into_iter().collect::<Attribute>());
        }
        Ok(if is_obeyed { Outcome::Obeyed } else { Outcome::Recorded })
    }

    fn mark_all(
        &mut self,
        arrays: &[ArrayId],
        mark: &'static str,
        entries: &Attributes,
    ) -> Applied {
        for array in arrays {
            self.function.arrays[array.0].attributes.set(mark, entries.clone());
        }
        Ok(Outcome::Obeyed)
    }

    pub(super) fn channel(&mut self, options: &mut Options) -> Applied {
        let arrays = self.named_arrays(options.take("variable"))?;
        let mut channel = entries(options, &["depth"], &["type"])?;
        if options.switch("off") {
            channel.set("type", "pipo");
        }
        for array in arrays {
            self.function.arrays[array.0].attributes.merge(marks::CHANNEL, &channel);
        }
        Ok(Outcome::Obeyed)
    }

    pub(super) fn bind_storage(&mut self, options: &mut Options) -> Applied {
        let arrays = self.named_arrays(options.take("variable"))?;
        let binding = entries(options, &["latency"], &["type", "impl"])?;
        self.mark_all(&arrays, marks::STORAGE, &binding)
    }

    /// The older form of both `bind_storage` and `bind_op`: `core=RAM_2P_BRAM` is `type=ram_2p impl=bram`.
    pub(super) fn resource(&mut self, options: &mut Options) -> Applied {
        let variable = options.take("variable");
        let core = options.text("core").ok_or("it names no core")?.to_lowercase();
        let mut binding = entries(options, &["latency"], &[])?;
        if !["ram", "rom", "fifo", "xpm"].iter().any(|memory| core.starts_with(memory)) {
            binding.set("core", core.as_str());
            binding
                .set("variable", variable.and_then(<[Word]>::first).map_or("", |word| &word.text));
            self.scope().append(marks::OPERATORS, binding);
            return Ok(Outcome::Recorded);
        }
        let split = core
            .rsplit_once('_')
            .filter(|(_, made_of)| made_of.ends_with("ram") || *made_of == "srl");
        binding.set("type", split.map_or(core.as_str(), |(kind, _)| kind));
        binding.0.extend(split.map(|(_, made_of)| ("impl", made_of.into())));
        let arrays = self.named_arrays(variable)?;
        self.mark_all(&arrays, marks::STORAGE, &binding)
    }

    pub(super) fn interface(&mut self, options: &mut Options) -> Applied {
        if !self.callers.is_empty() {
            return Err("its function is not the top".to_owned());
        }
        let port = options.text("port").ok_or("it names no port")?;
        let mode = options.choice("mode", &PROTOCOLS).ok_or("it names no mode")?;
        let numbers = [
            "depth",
            "latency",
            "max_read_burst_length",
            "max_write_burst_length",
            "max_widen_bitwidth",
        ];
        let mut interface =
            entries(options, &numbers, &["bundle", "offset", "storage_type", "register"])?;
        // It is what an array gets by default.
        let is_default = mode == "ap_memory" && interface.0.is_empty();
        interface.set("mode", mode.as_str());
        let protocol = protocol_of(&mode);
        let parameters = &self.unit[self.frame.function].parameters;
        let position = parameters
            .iter()
            .map(|&parameter| &self.unit[parameter])
            .find(|declared| declared.name == port);
        match position.map(|declared| declared.position) {
            None if port == "return" => {
                self.function.attributes.append(marks::INTERFACE, interface)
            }
            None => return Err(format!("'{port}' is no parameter")),
            Some(_) if is_default => {}
            Some(declared_at) => {
                for argument in &mut self.function.arguments {
                    let (position, attributes) = match argument {
                        Argument::Number { position, attributes, .. } => (*position, attributes),
                        Argument::Array(array) => {
                            let array = &mut self.function.arrays[array.0];
                            // `s_axilite` beside another mode only says where the array's address is set.
                            let is_address = mode == "s_axilite"
                                && array.attributes.0.contains_key(marks::PROTOCOL);
                            if let Some(protocol) = protocol
                                && array.position == declared_at
                                && !is_address
                                && !array.attributes.0.contains_key(marks::CHANNEL)
                            {
                                array.attributes.set(marks::PROTOCOL, protocol);
                            }
                            (array.position, &mut array.attributes)
                        }
                    };
                    if position == declared_at {
                        attributes.append(marks::INTERFACE, interface.clone());
                    }
                }
            }
        }
        Ok(if protocol.is_some() { Outcome::Obeyed } else { Outcome::Recorded })
    }
}
