//! How one run reads a program's arithmetic, where that is not to the letter.

use nestfuse_program::{Flags, FloatOp, Regrouping, Type};
use rustc_hash::FxHashSet;

use super::{Print, Rule};
use crate::arithmetic::{Operator, Primitive};

#[derive(Clone, Default)]
pub struct Reading {
    pub regrouping: Option<Regrouping>,
    /// The flags that all of the first program's sums, or products, of a type have. One of the second
    /// program's that has none is read with them, since it is defined wherever it would be with them.
    pub assumed: Vec<(Chain, Flags)>,
    pub promises: Promises,
}

/// Whether it is a product, and its type.
pub type Chain = (bool, Type);

/// What becomes of `nsw` and `nuw`. A program without one may stand in for the same with it. So the second
/// program runs first, and the first then keeps only the promises that the second has too.
#[derive(Clone, Default)]
pub enum Promises {
    #[default]
    Kept,
    Noted(FxHashSet<Print>),
    KeptIfAmong(FxHashSet<Print>),
}

impl Promises {
    pub fn noted() -> Self {
        Self::Noted(FxHashSet::default())
    }
}

/// The operator and the chain of a float sum, difference or product.
fn link(primitive: &Primitive) -> Option<(FloatOp, Chain)> {
    use FloatOp::{AddF, MulF, SubF};
    let Operator::Float(operator @ (AddF | SubF | MulF)) = primitive.operator else { return None };
    Some((operator, (operator == MulF, primitive.to.clone())))
}

impl Reading {
    /// For the program that has the operations `first`, and for its rewrite. `None` if that allows nothing.
    pub fn regrouping(regrouping: Regrouping, first: &[Primitive]) -> Option<[Self; 2]> {
        let links: Vec<(Chain, &Flags)> =
            first.iter().filter_map(|own| Some((link(own)?.1, &own.flags))).collect();
        let is_uniform = |(chain, flags): &&(Chain, &Flags)| {
            links.iter().all(|(other, theirs)| other != chain || theirs == flags)
        };
        let assumed =
            links.iter().filter(is_uniform).map(|(chain, flags)| (chain.clone(), (*flags).clone()));
        let before = Self { regrouping: Some(regrouping), ..Self::default() };
        let after = Self { assumed: assumed.collect(), ..before.clone() };
        links.iter().any(|(_, flags)| regrouping.covers(flags)).then_some([before, after])
    }

    pub fn rule(&self, primitive: &Primitive) -> Rule {
        let regrouped = || {
            let (operator, chain) = link(primitive)?;
            let mut read = primitive.clone();
            if let Some((_, flags)) = self.assumed.iter().find(|(own, _)| *own == chain)
                && read.flags == Flags::default()
            {
                read.flags = flags.clone();
            }
            self.regrouping?.covers(&read.flags).then(|| Rule::regrouping(&read, operator))
        };
        regrouped().unwrap_or_else(|| Rule::new(primitive))
    }
}
