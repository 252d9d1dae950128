//! Which loops are left once a tool has obeyed `nestfuse.unroll`.
//!
//! A loop goes if it has a copy for each iteration, and so has every loop within it. The copies of a loop
//! that holds one which stays run in turn, so it counts as staying too.

use crate::{Loop, Node};

impl Loop {
    /// Whether the tool is asked for a copy of the body for each iteration.
    pub fn is_unrolled(&self) -> bool {
        let copies = self.directives.unroll.map(u64::from);
        copies.is_some() && self.constant_range().is_some_and(|(_, trips)| copies >= Some(trips))
    }

    /// The copies of the body in one iteration of what the tool makes of a loop with none left in it.
    pub fn copies(&self) -> u32 {
        let has_inner = self.body.iter().any(Node::is_or_holds_remaining_loop);
        self.directives.unroll.filter(|_| !has_inner).unwrap_or(1)
    }
}

impl Node {
    pub fn stays_a_loop(&self) -> bool {
        self.is_loop()
            && (!self.as_loop().is_some_and(Loop::is_unrolled) || self.holds_remaining_loop())
    }

    pub fn holds_remaining_loop(&self) -> bool {
        self.bodies().into_iter().flatten().any(Self::is_or_holds_remaining_loop)
    }

    pub fn is_or_holds_remaining_loop(&self) -> bool {
        self.is_loop() && !self.as_loop().is_some_and(Loop::is_unrolled)
            || self.holds_remaining_loop()
    }
}
