//! The FPGA that a design is for.

/// Prefixes of UltraScale, UltraScale+ and Versal parts.
const FAST_FAMILIES: [&str; 9] =
    ["xcku", "xcvu", "xczu", "xcau", "xcu", "xck2", "xcvc", "xcvm", "xcve"];

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub part: String,
    /// The clock period in ns.
    pub clock: f64,
}

impl Default for Device {
    fn default() -> Self {
        Self { part: "xc7z020".to_owned(), clock: 10.0 }
    }
}

impl Device {
    /// Its delays over an xc7z020's. Vitis gives a float adder 4 stages on the newer families, not 5.
    pub(crate) fn slowness(&self) -> f64 {
        if FAST_FAMILIES.iter().any(|family| self.part.starts_with(family)) { 0.75 } else { 1.0 }
    }
}
