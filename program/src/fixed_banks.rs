//! The banks of a cyclic partition among which no access chooses at run time, so that each can be an array.
//!
//! A counter that starts at `f` and takes steps of `s` is always `f` modulo `s`, and such facts carry through
//! sums and constant factors. An access stays in one of `n` banks if its subscript is known modulo `n`.
//! Only powers of two count, so that the place within a bank takes a shift and no divider.

use rustc_hash::FxHashMap;

use crate::{
    Access, Atom, Expr, Kind, Literal, Node, Opcode, Operation, Partition, ValueId, Values, walk,
};

/// Of one dimension.
const MAX_FIXED_BANKS: i64 = 16;

/// A number is `value` modulo `modulus`, which is a power of two.
#[derive(Clone, Copy)]
struct Residue {
    value: i64,
    modulus: i64,
}

#[derive(Clone, Default)]
pub struct FixedBanks {
    residues: FxHashMap<ValueId, Residue>,
    /// For each dimension of an array, the modulus in which all its subscripts are known. An array that is
    /// used in any other way has none.
    moduli: FxHashMap<ValueId, Vec<i64>>,
}

/// The greatest power of two that divides `number`, as far as it is of use.
fn alignment(number: i64) -> i64 {
    1 << (number | MAX_FIXED_BANKS).trailing_zeros()
}

impl FixedBanks {
    pub fn of(nodes: &[Node]) -> Self {
        let mut banks = Self::default();
        walk(nodes, &mut |node| banks.record(node));
        banks
    }

    fn record(&mut self, node: &Node) {
        match &node.kind {
            Kind::Load { access, .. } | Kind::Store { access, .. } => {
                let own: Vec<i64> =
                    access.subscripts.iter().map(|own| self.residue(own).modulus).collect();
                let all = self.moduli.entry(access.array).or_insert_with(|| own.clone());
                return all.iter_mut().zip(own).for_each(|(all, own)| *all = own.min(*all));
            }
            Kind::For(affine) if affine.lower.len() == 1 => {
                let Residue { value, modulus } = self.residue(&affine.lower[0]);
                let modulus = modulus.min(alignment(affine.step));
                self.residues.insert(affine.counter, Residue { value, modulus });
            }
            Kind::Index { result, exprs, .. } if exprs.len() == 1 => {
                self.residues.insert(*result, self.residue(&exprs[0]));
            }
            Kind::Operation(Operation { opcode, results, .. }) => match *opcode {
                Opcode::Constant(Literal::Integer(value)) => {
                    self.residues.insert(results[0], Residue { value, modulus: MAX_FIXED_BANKS });
                }
                Opcode::Dealloc => return,
                _ => {}
            },
            _ => {}
        }
        self.moduli.extend(node.operands().into_iter().map(|&operand| (operand, Vec::new())));
    }

    fn residue(&self, expr: &Expr) -> Residue {
        let constant = Residue { value: expr.constant, modulus: MAX_FIXED_BANKS };
        expr.terms().iter().fold(constant, |sum, (atom, factor)| {
            let known = match atom {
                Atom::Value(value) => self.residues.get(value).copied(),
                Atom::Binary(..) => None,
            };
            let Residue { value, modulus } = known.unwrap_or(Residue { value: 0, modulus: 1 });
            Residue {
                value: sum.value.wrapping_add(value.wrapping_mul(*factor)),
                modulus: sum.modulus.min(modulus * alignment(*factor)),
            }
        })
    }

    /// The most banks that each dimension of `array` could have, with two cells or more to a bank.
    pub fn most(&self, array: ValueId, values: &Values) -> Vec<i64> {
        let shape = values[array].as_memref().map_or(&[][..], |memref| &memref.shape);
        let moduli = self.moduli.get(&array).map_or(&[][..], Vec::as_slice);
        let most = |(dimension, extent): (usize, &Option<i64>)| {
            let room = 1 << (extent.unwrap_or(1) / 2).max(1).ilog2();
            moduli.get(dimension).map_or(1, |&modulus| modulus.min(room))
        };
        shape.iter().enumerate().map(most).collect()
    }

    /// As many of the banks that are asked of each dimension of `array` as it can have.
    pub fn granted(&self, array: ValueId, values: &Values) -> Vec<i64> {
        let asked = &values.build(array).partitions;
        let granted = |(dimension, most): (usize, i64)| match asked.get(dimension) {
            Some(&Partition::Cyclic(banks)) => most.min(alignment(banks)),
            _ => 1,
        };
        self.most(array, values).into_iter().enumerate().map(granted).collect()
    }

    /// Which of these `banks`, counted in row-major order, holds the cell of `access`.
    pub fn bank(&self, access: &Access, banks: &[i64]) -> usize {
        let inward = |outer: i64, (subscript, &count): (&Expr, &i64)| {
            outer * count + self.residue(subscript).value.rem_euclid(count)
        };
        access.subscripts.iter().zip(banks).fold(0, inward) as usize
    }

    /// The subscripts of that cell within its bank. Neighbours share the part that varies.
    pub fn within_bank(&self, access: &Access, banks: &[i64]) -> Vec<Expr> {
        let divided = |(subscript, &count): (&Expr, &i64)| {
            if count == 1 {
                return subscript.clone();
            }
            let varying = subscript.clone() - subscript.constant;
            let left_over = self.residue(&varying).value.rem_euclid(count);
            varying.floor_div(count) + (left_over + subscript.constant).div_euclid(count)
        };
        access.subscripts.iter().zip(banks).map(divided).collect()
    }
}
