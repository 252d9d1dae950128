//! A function: its blocks, and the table of its values.

use std::collections::BTreeMap;

use crate::{Block, Node, Origin, Regrouping, Type, ValueId, Values};

/// The options that a function was optimised under, by name. It is empty until then.
pub type Record = BTreeMap<&'static str, String>;

/// A function with a body.
#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub origin: Origin,
    pub public: bool,
    /// The user keeps it out of every rewrite.
    pub keep: bool,
    /// The tasks of its body run side by side.
    pub dataflow: bool,
    pub record: Record,
    /// The leave under which its float sums or products were regrouped, if any were.
    pub regrouped: Option<Regrouping>,
    pub results: Vec<Type>,
    /// The entry block comes first.
    pub blocks: Vec<Block>,
    pub values: Values,
}

impl Function {
    pub fn arguments(&self) -> &[ValueId] {
        &self.blocks[0].arguments
    }

    /// Visits every node, parents first.
    pub fn walk<'tree>(&'tree self, visit: &mut impl FnMut(&'tree Node)) {
        self.blocks.iter().for_each(|block| crate::walk(&block.nodes, visit));
    }
}
