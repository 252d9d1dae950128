//! Arrays whose banks are arrays: their declarations, their cells, and how software deals cells to them.

use nestfuse_program::Access;

use super::{body::Printer, dimensions};
use crate::design::{Banks, Parameter};

impl Banks {
    /// Such as `A_bank0[6][8]`.
    pub fn declarators(&self) -> impl Iterator<Item = String> {
        self.names.iter().map(|name| format!("{name}{}", dimensions(&self.shape)))
    }

    /// The subscripts, the bank's first, of cell `nf_at` of an array of these `extents`.
    fn subscripts(&self, extents: &[i64]) -> String {
        let (mut bank, mut within) = (Vec::new(), String::new());
        for (dimension, (extent, count)) in extents.iter().zip(&self.counts).enumerate() {
            let [stride, weight]: [i64; 2] =
                [extents, &self.counts[..]].map(|sizes| sizes[dimension + 1..].iter().product());
            let subscript = format!("nf_at / {stride} % {extent}");
            bank.extend((*count > 1).then(|| format!("{subscript} % {count} * {weight}")));
            within += &format!("[{subscript} / {count}]");
        }
        format!("[{}]{within}", bank.join(" + "))
    }
}

impl Parameter {
    /// What software passes for its banks, if it has any.
    pub fn software_banks(&self) -> Option<String> {
        let each = |bank: usize| format!("nf_banks_{}[{bank}]", self.name);
        Some((0..self.banks.as_ref()?.names.len()).map(each).collect::<Vec<_>>().join(", "))
    }

    /// The statements that deal `array` to the banks before a call, and those that gather it after one.
    pub fn through_banks(&self, array: &str) -> [Vec<String>; 2] {
        let (Some(banks), Some(extents)) = (&self.banks, &self.shape) else {
            return Default::default();
        };
        let (name, of_type) = (format!("nf_banks_{}", self.name), self.type_name());
        let each = format!("for (long nf_at = 0; nf_at < {}; nf_at++)", self.cells());
        let banked = format!("{name}{}", banks.subscripts(extents));
        let dealing = vec![
            format!("static {of_type} {name}[{}]{};", banks.names.len(), dimensions(&banks.shape)),
            format!("{each} {banked} = ((const {of_type} *){array})[nf_at];"),
        ];
        let gathering = format!("{each} (({of_type} *){array})[nf_at] = {banked};");
        [dealing, Vec::from_iter(banks.is_written.then_some(gathering))]
    }
}

impl Printer<'_> {
    pub fn banked_cell(&mut self, access: &Access) -> Option<String> {
        let (banks, fixed) = (self.design.banks.get(&access.array)?, &self.design.fixed_banks);
        let subscripts = self.subscripts(&fixed.within_bank(access, &banks.counts));
        Some(format!("{}{subscripts}", banks.names[fixed.bank(access, &banks.counts)]))
    }
}
