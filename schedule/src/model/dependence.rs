//! Exact dependences: the pairs of instances that touch one cell, in the order in which they ran.
//!
//! A schedule that keeps every such pair with a write in order gives each load the same value and
//! each cell the same last value, so its results are the input's, bit for bit.

use nestfuse_isl::{self as isl, IslError, Map};
use nestfuse_program::{Memory, Origin, Overlap};

use super::{Nest, Reference, Statement, Zone};
use crate::StatementId;

/// With none set, both instances only read: that is input reuse, which orders nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DependenceKinds {
    pub flow: bool,
    pub anti: bool,
    pub output: bool,
}

#[derive(Clone)]
pub struct Dependence {
    /// The statements, each by its place in its own nest.
    pub source: StatementId,
    pub target: StatementId,
    pub kinds: DependenceKinds,
    /// The operations at its two ends, for the first of its kinds.
    pub accesses: [Origin; 2],
    /// The references at its two ends, each by its place in its statement.
    pub references: [usize; 2],
    /// Subscripts tell which cells the two name.
    pub exact: bool,
    pub relation: Map,
    /// Bit `k` is set if the `k`th of the loops that the two share carries it.
    pub carriers: u32,
    /// A cover of the relation that the search can query without isl.
    pub zones: Vec<Zone>,
}

impl DependenceKinds {
    fn between(source: &Reference, target: &Reference) -> Self {
        Self {
            flow: source.write.and(target.read).is_some(),
            anti: source.read.and(target.write).is_some(),
            output: source.write.and(target.write).is_some(),
        }
    }

    fn accesses(self, source: &Reference, target: &Reference) -> [Origin; 2] {
        let ends = if self.flow {
            [source.write, target.read]
        } else if self.anti {
            [source.read, target.write]
        } else {
            [source.write, target.write]
        };
        ends.map(Option::unwrap_or_default)
    }

    pub fn orders(self) -> bool {
        self.flow || self.anti || self.output
    }
}

/// The flow, anti and output dependences from `earlier` to `later`, which may be the same nest.
pub fn dependences(
    earlier: &Nest,
    later: &Nest,
    memory: &Memory,
) -> Result<Vec<Dependence>, IslError> {
    collect(earlier, later, memory, true)
}

/// Input reuse between different statements: one relation for each array that both read.
pub fn reuses(earlier: &Nest, later: &Nest, memory: &Memory) -> Result<Vec<Dependence>, IslError> {
    collect(earlier, later, memory, false)
}

fn collect(
    earlier: &Nest,
    later: &Nest,
    memory: &Memory,
    ordering: bool,
) -> Result<Vec<Dependence>, IslError> {
    isl::renew();
    let mut found = Vec::new();
    for (source, from) in earlier.statements.iter().enumerate() {
        for (target, to) in later.statements.iter().enumerate() {
            let in_order = !std::ptr::eq(earlier, later) || source < target;
            let mut reused = Vec::new();
            for (one, first) in from.references.iter().enumerate() {
                for (other, second) in to.references.iter().enumerate() {
                    let kinds = DependenceKinds::between(first, second);
                    let overlap = memory.overlap(&first.place, &second.place);
                    if kinds.orders() != ordering || overlap == Overlap::Never {
                        continue;
                    }
                    if !ordering {
                        if !in_order
                            || overlap != Overlap::BySubscripts
                            || reused.contains(&&first.place)
                        {
                            continue;
                        }
                        reused.push(&first.place);
                    }
                    let meetings = meetings((from, one), (to, other), overlap);
                    if let Some((relation, carriers)) = in_time(meetings, from, to, in_order)? {
                        let pieces = relation.pieces()?;
                        let zones = pieces
                            .iter()
                            .filter_map(|rows| Zone::around(from.depth() + to.depth(), rows));
                        found.push(Dependence {
                            source: source.into(),
                            target: target.into(),
                            kinds,
                            accesses: kinds.accesses(first, second),
                            references: [one, other],
                            exact: overlap != Overlap::Anywhere
                                && first.cell.is_some()
                                && second.cell.is_some(),
                            relation,
                            carriers,
                            zones: zones.collect(),
                        });
                    }
                }
            }
        }
    }
    Ok(found)
}

/// The pairs of instances at which two references may touch the same cell.
fn meetings(from: (&Statement, usize), to: (&Statement, usize), overlap: Overlap) -> Map {
    let access = |(statement, at): (&Statement, usize)| {
        let cell = statement.references[at].cell.as_ref()?;
        match overlap {
            Overlap::BySubscripts => Some(
                statement.accesses[at].get_or_init(|| statement.function(&cell.subscripts)).clone(),
            ),
            Overlap::ByAddress => {
                Some(statement.function(std::slice::from_ref(cell.address.as_ref()?)))
            }
            Overlap::Anywhere | Overlap::Never => None,
        }
    };
    match access(from).zip(access(to)) {
        Some((first, second)) => first.then(second.reverse()),
        None => from.0.domain.clone().pairs_with(to.0.domain.clone()),
    }
}

/// Keeps the pairs whose first member ran first, and tells which shared loops carry some.
fn in_time(
    mut pairs: Map,
    from: &Statement,
    to: &Statement,
    in_order: bool,
) -> Result<Option<(Map, u32)>, IslError> {
    let counters = from.counters.iter().zip(&to.counters);
    let shared = counters.take_while(|(one, other)| one.value == other.value).count();
    let mut pieces = Vec::new();
    let mut carriers = 0;
    for level in 0..shared {
        let carried = pairs.clone().rising_at(level);
        if !carried.is_empty()? {
            carriers |= 1 << level;
            pieces.push(carried);
        }
        pairs = pairs.equal_at(level);
    }
    if in_order && !pairs.is_empty()? {
        pieces.push(pairs);
    }
    Ok(pieces.into_iter().reduce(Map::union).map(|relation| (relation, carriers)))
}
