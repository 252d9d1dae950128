//! The FPGA that a design is for.

use crate::Resources;

/// Prefixes of UltraScale, UltraScale+ and Versal parts.
const FAST_FAMILIES: [&str; 9] =
    ["xcku", "xcvu", "xczu", "xcau", "xcu", "xck2", "xcvc", "xcvm", "xcve"];

/// LUTs, flip-flops, DSPs and 18-kbit blocks. Any other part is taken to have the first one's proportions.
const CAPACITIES: [(&str, [u32; 4]); 8] = [
    ("xc7z020", [53_200, 106_400, 220, 280]),
    ("xc7z045", [218_600, 437_200, 900, 1090]),
    ("xc7a35t", [20_800, 41_600, 90, 100]),
    ("xc7a100t", [63_400, 126_800, 240, 270]),
    ("xczu7ev", [230_400, 460_800, 1728, 624]),
    ("xczu9eg", [274_080, 548_160, 2520, 1824]),
    ("xcvu9p", [1_182_240, 2_364_480, 6840, 4320]),
    ("xcu280", [1_303_680, 2_607_360, 9024, 4032]),
];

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
    pub(crate) fn capacity(&self) -> Resources {
        let known = CAPACITIES.iter().find(|(name, _)| self.part.starts_with(name));
        let [logic, ff, dsp, bram] = known.unwrap_or(&CAPACITIES[0]).1.map(f64::from);
        Resources { logic, ff, dsp, bram }
    }

    /// Its delays over an xc7z020's. Vitis gives a float adder 4 stages on the newer families, not 5.
    pub(crate) fn slowness(&self) -> f64 {
        if FAST_FAMILIES.iter().any(|family| self.part.starts_with(family)) { 0.75 } else { 1.0 }
    }
}
