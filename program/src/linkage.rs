//! What lies around a module's functions: who else can name its symbols, and which arrays may overlap.

use std::collections::BTreeSet;

/// What a module says of its symbols, beyond the bodies of its functions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Linkage {
    /// The symbols that are named by anything but a `func.call` or a `memref.get_global` in a `func.func`.
    pub referenced: BTreeSet<String>,
    /// The globals that are private, and defined here.
    pub internal: BTreeSet<String>,
    /// The globals that are never written.
    pub constant: BTreeSet<String>,
}

/// What is taken to hold of arguments that have no mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Assumption {
    /// Any may overlap, even where every call is in view.
    Overlapping,
    /// Those that a caller out of view passes may overlap.
    #[default]
    Nothing,
    /// The same, but those of a public function are ports, unless the module's own use of it says otherwise.
    /// Those with the protocol `axi` share one memory.
    Ports,
    /// As for `Ports`, but an argument with no protocol of its own is in that shared memory too.
    Bus,
    /// None overlaps, unless a call in view says otherwise.
    Separate,
}
