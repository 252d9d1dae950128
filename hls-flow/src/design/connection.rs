//! Gives each array port its protocol, and checks that the design keeps to the order of each stream.

use nestfuse_program::{
    Disorder, DisorderCause, Expr, Interface, Kind, Loop, Node, Operator, Origin, Protocol,
    StreamQuery, StreamUse, ValueId, is_relay,
};
use nestfuse_target::TargetName;

use super::{HlsDesign, Parameter, Unsupported, written_arrays};
use crate::Language;

/// The cells of a table that goes on the control bus unasked.
const MAX_TABLE_CELLS: i64 = 4096;
/// The widest `ap_uint` that Vitis takes by default.
const MAX_BEAT_BITS: i64 = 1024;
/// A last dimension that is no longer than this, after two others, holds the components of a pixel.
const MAX_COMPONENTS: i64 = 4;

/// How a design meets what is around it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Connection {
    pub target: TargetName,
    pub language: Language,
    /// For the ports that have no protocol of their own.
    pub interface: Interface,
    /// The cells in a beat of those, if they are streams.
    pub rate: Option<u32>,
    /// Streams mark the start of a frame and the end of each line.
    pub is_video: bool,
}

/// A parameter that is an `hls::stream`.
#[derive(Clone, Debug)]
pub struct Stream {
    pub rate: i64,
    /// The cells of a line, if it has the marks of video. Like those that follow, it may name sizes that are ports.
    pub line: Option<Expr>,
    /// Of the array as its caller lays it out, and of the corner that is carried.
    pub shape: Vec<Expr>,
    pub extents: Vec<Expr>,
    /// At the greatest sizes.
    pub usage: StreamUse,
}

impl Parameter {
    /// The bits of one cell, with all its members.
    pub fn cell_bits(&self) -> i64 {
        self.fields.iter().map(|field| field.element.bits()).sum()
    }

    /// The bits of a beat, in whole bytes; `None` unless it is a stream of more than plain numbers.
    pub fn beat_bits(&self) -> Option<i64> {
        let (stream, element) = (self.stream.as_ref()?, &self.fields[0].element);
        let is_plain = stream.rate == 1
            && stream.line.is_none()
            && self.structure.is_none()
            && !element.is_class()
            && element.bits() > 1;
        (!is_plain).then(|| (stream.rate * self.cell_bits() + 7) / 8 * 8)
    }
}

impl HlsDesign {
    pub(super) fn refusal(&self, origin: Origin, cause: String) -> Unsupported {
        Unsupported { location: self.locations[origin.0 as usize].clone(), cause }
    }

    /// That of an array port.
    pub fn protocol(&self, port: ValueId) -> Protocol {
        self.function.values.protocols.get(&port).copied().unwrap_or(Protocol::Memory)
    }

    /// Whether scalars, and the signals that start it, are registers of the control bus.
    pub fn has_control_bus(&self) -> bool {
        let mut protocols = self.function.values.protocols.values();
        protocols.any(|protocol| matches!(protocol, Protocol::Stream { .. } | Protocol::Lite))
    }

    /// Settles the protocol of every array port. None is settled if that fails.
    pub fn connect(&mut self, connection: Connection) -> Result<(), Unsupported> {
        if connection.language == Language::Llvm && !self.limits.is_empty() {
            return Err(self.refusal(self.function.origin, "`--max-size` needs C++".to_owned()));
        } else if connection.target == TargetName::Cpu {
            self.function.values.protocols.clear();
            return self.signature.parameters.iter().try_for_each(|own| self.check_layout(own));
        }
        let mut parameters = self.signature.parameters.clone();
        let (mut protocols, mut notes) = (Vec::new(), Vec::new());
        for parameter in parameters.iter_mut().filter(|parameter| parameter.shape.is_some()) {
            let protocol = self.choose(parameter, connection, &mut notes)?;
            if let Some(rate) = protocol.rate() {
                self.make_stream(parameter, rate, connection, &mut notes)?;
            }
            self.check_layout(parameter)?;
            protocols.extend(parameter.ports().map(|port| (port, protocol)));
        }
        let had_wrapper = self.signature.needs_wrapper();
        self.signature.parameters = parameters;
        self.function.values.protocols = protocols.into_iter().collect();
        let takes_tasks = connection.target == TargetName::Vitis
            || is_relay(&self.function.blocks[0].nodes, &self.function.values);
        self.task_tool =
            (takes_tasks && connection.language == Language::Cpp).then_some(connection.target);
        self.notes.extend(notes);
        self.split_banks(connection);
        if self.signature.needs_wrapper() && !had_wrapper {
            self.name = self.names.global(&format!("{}_top", self.source_name()));
        }
        Ok(())
    }

    /// The same for a design that is only compared with: unless all its streams can be had, they are memories.
    pub fn connect_as_possible(&mut self, connection: Connection) -> Result<(), Unsupported> {
        self.connect(connection).or_else(|_| {
            self.function.values.protocols.retain(|_, protocol| protocol.rate().is_none());
            let interface = match connection.interface {
                Interface::Stream => Interface::Memory,
                other => other,
            };
            self.connect(Connection { interface, is_video: false, ..connection })
        })
    }

    /// The design's addresses are those of the greatest shape.
    fn check_layout(&self, parameter: &Parameter) -> Result<(), Unsupported> {
        let mut rows =
            parameter.ports().filter_map(|port| self.layouts.get(&port)?.get(1..)).flatten();
        if parameter.stream.is_some() || rows.all(|extent| extent.as_constant().is_some()) {
            return Ok(());
        }
        let cause = format!(
            "the rows of {} change their length at run time; declare their greatest, or make it a stream",
            parameter.name
        );
        Err(self.refusal(self.function.origin, cause))
    }

    fn choose(
        &self,
        parameter: &Parameter,
        connection: Connection,
        notes: &mut Vec<String>,
    ) -> Result<Protocol, Unsupported> {
        let asked = parameter.ports().find_map(|port| self.function.values.protocols.get(&port));
        let stream = Protocol::Stream { rate: connection.rate.unwrap_or(1) };
        match (asked, connection.interface) {
            (Some(&own), _) => return Ok(own),
            (None, Interface::Memory) => return Ok(Protocol::Memory),
            (None, Interface::Axi) => return Ok(Protocol::Axi),
            (None, Interface::Stream) => {}
        }
        let nodes = &self.function.blocks[0].nodes;
        let accesses = |port| self.most_accesses(nodes, port, &mut Vec::new());
        let accesses = parameter.ports().map(accesses).max().unwrap_or(0);
        let written = written_arrays(nodes);
        let is_written = parameter.ports().any(|port| written.contains(&port));
        let (cells, is_small) = (parameter.cells(), parameter.cells() <= MAX_TABLE_CELLS);
        if cells <= 1 || accesses == 0 {
            return Ok(if is_small { Protocol::Lite } else { Protocol::Memory });
        }
        let Err(disorder) = self.order(parameter, 1) else { return Ok(stream) };
        let is_looked_up = accesses > cells as u64 || disorder.cause == DisorderCause::Unknown;
        if !is_small || is_written || !is_looked_up {
            return Err(self.out_of_order(parameter, disorder));
        }
        notes.push(format!("{} is a table on the control bus, not a stream", parameter.name));
        Ok(Protocol::Lite)
    }

    fn most_accesses<'a>(
        &self,
        nodes: &'a [Node],
        port: ValueId,
        within: &mut Vec<&'a Loop>,
    ) -> u64 {
        let of_node = |node: &'a Node| match &node.kind {
            Kind::For(affine) => {
                let trips = self.ranges.trips(affine, within).map_or(u64::MAX, |(_, most)| most);
                within.push(affine);
                let each = self.most_accesses(&affine.body, port, within);
                within.pop();
                each.saturating_mul(trips)
            }
            _ => (node.bodies().into_iter().map(|body| self.most_accesses(body, port, within)))
                .chain(node.access().map(|access| u64::from(access.array == port)))
                .fold(0, u64::saturating_add),
        };
        nodes.iter().map(of_node).fold(0, u64::saturating_add)
    }

    fn order(&self, parameter: &Parameter, rate: u32) -> Result<StreamUse, Disorder> {
        self.order_at(parameter, rate, &self.greatest_sizes())
    }

    pub(super) fn order_at(
        &self,
        parameter: &Parameter,
        rate: u32,
        given: &[(ValueId, i64)],
    ) -> Result<StreamUse, Disorder> {
        let members: Vec<ValueId> = parameter.ports().collect();
        StreamQuery { members: &members, rate, given, may_be_cropped: self.has_sizes }
            .check(&self.function)
    }

    fn out_of_order(
        &self,
        parameter: &Parameter,
        Disorder { origin, cause }: Disorder,
    ) -> Unsupported {
        let name = &parameter.name;
        let cause = format!(
            "{name} cannot be a stream, which takes each cell once, in row-major order: {cause}; \
             `--port {name}=memory` or `=axi` gives it addresses"
        );
        self.refusal(origin, cause)
    }

    fn make_stream(
        &mut self,
        parameter: &mut Parameter,
        rate: u32,
        connection: Connection,
        notes: &mut Vec<String>,
    ) -> Result<(), Unsupported> {
        let usage =
            self.order(parameter, rate).map_err(|found| self.out_of_order(parameter, found))?;
        // An array that is seen through a view is flat, but its declaration still has the lines.
        let frame = parameter.shape.clone().filter(|declared| declared.len() > usage.extents.len());
        let lines = frame.as_ref().unwrap_or(&usage.extents);
        if let Some(cause) = self.obstacle(parameter, rate.into(), connection, lines) {
            let cause = format!("{} cannot be this stream: {cause}", parameter.name);
            return Err(self.refusal(self.function.origin, cause));
        } else if connection.target == TargetName::Bambu {
            notes.extend(
                (rate > 1).then(|| format!("for Bambu, a beat of {} is one cell", parameter.name)),
            );
            parameter.is_volatile = true;
            return Ok(());
        }
        let extents = self.extents(parameter, rate, &usage)?;
        let constants =
            |sizes: &[i64]| sizes.iter().map(|&size| size.into()).collect::<Vec<Expr>>();
        let layout = |port| {
            self.layouts.get(&port).cloned().unwrap_or_else(|| constants(&self.arrays[&port].shape))
        };
        let shape = parameter.ports().next().map(layout).unwrap_or_default();
        let line = match &frame {
            Some(declared) => line_cells(declared).into(),
            None => product(&extents[extents.len() - line_rank(lines)..]),
        };
        let line = connection.is_video.then_some(line);
        parameter.stream = Some(Stream { rate: rate.into(), line, shape, extents, usage });
        Ok(())
    }

    /// Why a stream that is in order, and carries an array of `extents`, cannot be had.
    fn obstacle(
        &self,
        parameter: &Parameter,
        rate: i64,
        connection: Connection,
        extents: &[i64],
    ) -> Option<String> {
        let (whole, cells) = match connection.is_video || !self.limits.is_empty() {
            true => ("a line", line_cells(extents)),
            false => ("it", extents.iter().product()),
        };
        if connection.language == Language::Llvm {
            Some("LLVM IR has no streams; ask for C++".to_owned())
        } else if connection.target == TargetName::Bambu {
            (connection.is_video || parameter.is_staged())
                .then(|| "Bambu's carry plain numbers, with no marks".to_owned())
        } else if cells % rate != 0 {
            Some(format!("{whole} has {cells} cells, which is no multiple of the rate {rate}"))
        } else {
            (rate * parameter.cell_bits() > MAX_BEAT_BITS)
                .then(|| format!("a beat of {rate} cells would have over {MAX_BEAT_BITS} bits"))
        }
    }
}

pub fn product(factors: &[Expr]) -> Expr {
    factors.iter().fold(1.into(), |all, factor| Expr::binary(Operator::Mul, all, factor.clone()))
}

/// How many of the last dimensions make a line.
fn line_rank(extents: &[i64]) -> usize {
    match *extents {
        [_, .., _, ..=MAX_COMPONENTS] => 2,
        _ => extents.len().min(1),
    }
}

pub(super) fn line_cells(extents: &[i64]) -> i64 {
    extents[extents.len() - line_rank(extents)..].iter().product()
}
