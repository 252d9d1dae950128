//! How a design's arrays arrive: the choice for the whole design, and each argument's own.

use strum::{Display, EnumString, VariantNames};

/// The most cells that one beat of a stream may hold.
pub const MAX_RATE: u32 = 64;

/// The protocol of the array ports that have none of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Interface {
    /// Each array is a memory of its own.
    #[default]
    Memory,
    /// Each array is an address in one memory.
    Axi,
    /// Each array is a stream, but for small tables, which are registers of the control bus.
    Stream,
}

/// The protocol of one array port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Protocol {
    /// A memory of its own, outside the design.
    Memory,
    /// An address in the one memory that all such ports share.
    Axi,
    /// Each cell is read once, or written once, in row-major order, `rate` of them in a beat.
    #[strum(to_string = "stream")]
    Stream { rate: u32 },
    /// A memory within the design, which the control bus fills before a run and reads after it.
    Lite,
}

impl Protocol {
    /// The cells of a beat, if it is a stream.
    pub fn rate(self) -> Option<u32> {
        if let Self::Stream { rate } = self { Some(rate) } else { None }
    }
}

/// What a C `interface` pragma says of an `m_axi` port. What is `None` is left to the tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BusPort {
    /// Ports of one bundle share their channels.
    pub bundle: Option<String>,
    /// The cycles that the memory is expected to take over a request.
    pub latency: Option<u32>,
    /// The bits to which bursts may be widened.
    pub width: Option<u32>,
}
