//! What a band saves once the loops over a constant table are unrolled whole.
//!
//! Each product then has a constant factor. One of two signed digits or fewer is shifts and an adder, and equal
//! products of one operand are made once. So a small layer with its weights built in can be several times as wide as
//! its DSPs would let it be. The shares are those to expect of cells that are drawn at random from the table.

use std::collections::BTreeMap;

use nestfuse_program::{IntegerOp, Kind, Literal, Node, Opcode, ValueId, Values};
use nestfuse_target::{Resources, signed_digits};
use nestfuse_transform::{Axis, Band};

use super::{factors::MOST_COPIES, tariff::Part};

/// About those of the adder of a sum, which a product's own DSP would have held; and of one of two shifts.
const SUM_LUTS: f64 = 39.0;
const SHIFTED_LUTS: f64 = 24.0;

pub struct Folding {
    /// A bit for each axis along which the table moves, and for each along which the product does.
    pub table: u32,
    pub product: u32,
    /// What it adds to each copy of the product: LUTs, and less than no DSPs.
    pub change: Resources,
}

/// The iterations of the `axes` that have a bit in `mask`.
pub fn points(axes: &[Axis], mask: u32) -> f64 {
    let chosen = axes.iter().zip(0..).filter(|(_, bit)| mask >> bit & 1 == 1);
    chosen.map(|(axis, _)| axis.trips as f64).product()
}

impl Folding {
    /// Those of a band's step. `masks` give the axes along which each of its nodes differs, and `parts` their costs.
    pub fn all(band: &Band, masks: &[u32], parts: &[Part], values: &Values) -> Vec<Self> {
        let code = &band.code[1];
        let maker = |value: ValueId| code.iter().position(|node| node.results().contains(&&value));
        let is_product = |at: &usize| code[*at].opcode() == Some(&Opcode::Integer(IntegerOp::MulI));
        let products = || (0..code.len()).filter(is_product);
        let of_product = |at: usize| {
            let [&one, &other] = code[at].operands()[..] else { return None };
            let (cells, [weight, operand]) = [[one, other], [other, one]]
                .into_iter()
                .find_map(|pair| Some((table_of(pair[0], code, values)?, pair)))?;
            let [table, operand] =
                [weight, operand].map(|own| maker(own).map_or(0, |at| masks[at]));
            let mut axes = band.axes.iter().zip(0..);
            let can_be_whole = axes.all(|(axis, bit)| axis.is_constant() || table >> bit & 1 == 0);
            let part = parts.iter().find(|part| part.is_stepped && part.axes == masks[at])?;
            let dsps =
                part.own.dsp / products().filter(|&own| masks[own] == masks[at]).count() as f64;
            let change = change(cells, points(&band.axes, table & !operand), dsps);
            let is_worthwhile = table != 0 && change.dsp < -0.1 * dsps;
            (can_be_whole && is_worthwhile && points(&band.axes, table) <= MOST_COPIES as f64)
                .then_some(Self { table, product: masks[at], change })
        };
        products().filter_map(of_product).collect()
    }

    pub fn has_axis(&self, axis: usize) -> bool {
        self.table >> axis & 1 == 1
    }

    /// Whether it comes about if each axis has that `factor`.
    pub fn holds(&self, axes: &[Axis], factor: impl Fn(usize) -> f64) -> bool {
        (0..axes.len()).all(|at| !self.has_axis(at) || factor(at) >= axes[at].trips as f64)
    }
}

/// The cells of the table that `value` is loaded from, through any casts.
fn table_of<'v>(value: ValueId, code: &[Node], values: &'v Values) -> Option<&'v [Literal]> {
    let node = code.iter().find(|node| node.results().contains(&&value))?;
    match (&node.kind, node.opcode()) {
        (Kind::Load { access, .. }, _) => values.tables.get(&access.array).map(|cells| &cells[..]),
        (_, Some(Opcode::Cast(_))) => table_of(*node.operands()[0], code, values),
        _ => None,
    }
}

/// For a product that takes so many `dsps`, if each of its operands meets so many of the `cells`.
fn change(cells: &[Literal], meetings: f64, dsps: f64) -> Resources {
    let sample = &cells[..cells.len().min(MOST_COPIES as usize)];
    let mut shares: BTreeMap<i64, f64> = BTreeMap::new();
    sample
        .iter()
        .for_each(|cell| *shares.entry(cell.bits()).or_default() += 1.0 / sample.len() as f64);
    let mut change = Resources { dsp: -dsps, ..Resources::default() };
    for (factor, share) in shares.into_iter().filter(|&(factor, _)| factor != 0) {
        let missed = (1.0 - share).max(0.0);
        let (made, alone) =
            ((1.0 - missed.powf(meetings)) / meetings, share * missed.powf(meetings - 1.0));
        let [logic, dsp] = match signed_digits(factor) {
            1 => [SUM_LUTS * share, 0.0],
            2 => [SUM_LUTS * share + SHIFTED_LUTS * made, 0.0],
            _ => [SUM_LUTS * (share - alone), dsps * made],
        };
        change = change + Resources { logic, dsp, ..Resources::default() };
    }
    change
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_factor_of_three_digits_keeps_a_dsp_and_equal_ones_share_it() {
        let cells = [0, 8, 7, 11].map(Literal::Integer);
        assert_eq!(change(&cells, 1.0, 1.0).dsp, -0.75);
        assert!((change(&cells, 100.0, 1.0).dsp + 0.99).abs() < 1e-6);
    }
}
