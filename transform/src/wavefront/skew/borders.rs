//! The code around a grid that its points can take over.
//!
//! What reads a finished table, as one cell or as an integer sum or extreme over a box, can read each value as it
//! is made. What sets the cells around the grid from their subscripts can be worked out where they are needed.
//! A temporary table with no other use then needs no memory.

use std::slice::from_ref;

use nestfuse_program::{
    Access, Carried, Condition, Expr, IntegerOp, Kind, Loop, Node, Opcode, Operation, Origin,
    Ranges, Temporaries, Touch, Type, ValueId, defined_values, free_values, range_of, remove_dead,
    tally, walk,
};

use super::{
    grid::{Grid, MAX_CONSTANT, Miss, levels},
    table::Table,
};
use crate::{
    Rewriter, Subject,
    sites::is_plain,
    wavefront::{
        Place,
        code::{between, substitute},
    },
};

/// The cells of some points before the nest runs. It is in terms of the grid's counters.
pub struct Border {
    pub conditions: Vec<Condition>,
    pub nodes: Vec<Node>,
    pub value: ValueId,
    /// The iteration of the loops around its store in which it sets a point's cell.
    counters: Vec<(ValueId, Expr)>,
}

/// One number that is gathered from the points.
pub struct Reader {
    /// What joins two parts of it; `None` if it is the cell of one point.
    pub operator: Option<IntegerOp>,
    /// An array with no dimensions, which stands for the part that is at hand.
    pub partial: ValueId,
    /// The points at which `nodes` run. There are no nodes for a sum that the body itself makes.
    pub conditions: Vec<Condition>,
    pub nodes: Vec<Node>,
    /// The sibling that it replaces, if it is not the grid.
    pub position: Option<usize>,
    pub initial: Option<ValueId>,
    pub result: ValueId,
}

/// The conditions on the grid's counters under which `cell` is the table's, with nodes that define the
/// counters of `loops` there. Each of those must walk one dimension.
fn meet(cell: &Access, loops: &[&Loop], table: &Table, origin: Origin) -> Option<Meeting> {
    let mut meeting = Meeting { conditions: Vec::new(), counters: Vec::new(), origin };
    for (theirs, ours) in cell.subscripts.iter().zip(&table.cell.subscripts) {
        let gap =
            Some(ours.clone() - theirs.clone()).filter(|gap| gap.is_affine_within(MAX_CONSTANT))?;
        let moving = loops.iter().filter(|affine| theirs.mentions(|value| value == affine.counter));
        match moving.collect::<Vec<_>>()[..] {
            [] => meeting.conditions.push(Condition { expr: gap, equality: true }),
            [affine] if affine.step == 1 && meeting.counter(affine.counter).is_none() => {
                let sign = theirs.factor_of(affine.counter).filter(|factor| factor.abs() == 1)?;
                meeting.counters.push((affine.counter, gap * sign + affine.counter));
            }
            _ => return None,
        }
    }
    let ranges = loops.iter().flat_map(|affine| range_of(affine)).map(|condition| {
        Condition::at_least_zero(condition.expr.substitute(&|value| meeting.counter(value)))
    });
    meeting.conditions.extend(ranges.collect::<Vec<_>>());
    let is_modest = |own: &Condition| own.expr.is_affine_within(MAX_CONSTANT);
    (meeting.counters.len() == loops.len() && meeting.conditions.iter().all(is_modest))
        .then_some(meeting)
}

struct Meeting {
    conditions: Vec<Condition>,
    counters: Vec<(ValueId, Expr)>,
    origin: Origin,
}

impl Meeting {
    fn counter(&self, value: ValueId) -> Option<Expr> {
        self.counters.iter().find(|(counter, _)| *counter == value).map(|(_, expr)| expr.clone())
    }

    /// `nodes`, to run at the point.
    fn moved(&self, mut nodes: Vec<Node>) -> Vec<Node> {
        substitute(&mut nodes, &|value| self.counter(value));
        let counters =
            self.counters.iter().map(|(own, expr)| Node::apply(self.origin, *own, expr.clone()));
        counters.chain(nodes).collect()
    }
}

/// Turns a value that all of `levels` carry into loads and stores of a new array in `body`, if it is a sum or
/// an extreme of integers. Those are the same in any order.
fn gather(
    origin: Origin,
    levels: &[(&Loop, &[Node])],
    outermost: Carried,
    body: &mut Vec<Node>,
    rewriter: &mut Rewriter,
) -> Option<Reader> {
    use IntegerOp::{AddI, MaxSI, MaxUI, MinSI, MinUI};
    let mut uses = Vec::new();
    for (affine, nodes) in levels {
        uses.extend(affine.carried.iter().flat_map(|own| [own.initial, own.next]));
        walk(nodes, &mut |node| node.for_each_use(&mut |value| uses.push(value)));
    }
    let is_used_once = |value: ValueId| uses.iter().filter(|&&used| used == value).count() == 1;
    let innermost = levels[1..].iter().try_fold(outermost, |outer, (affine, _)| {
        let is_inner = |own: &&Carried| own.initial == outer.argument && own.result == outer.next;
        let inner = affine.carried.iter().find(is_inner).copied();
        inner.filter(|_| is_used_once(outer.argument) && is_used_once(outer.next))
    })?;
    let Carried { argument, next, .. } = innermost;
    let position = body.iter().position(|node| node.results()[..] == [&next])?;
    let Operation { opcode, operands, .. } = body[position].as_operation()?;
    let &Opcode::Integer(operator @ (AddI | MaxSI | MaxUI | MinSI | MinUI)) = opcode else {
        return None;
    };
    let element @ Type::Integer(2..) = rewriter.values[next].clone() else { return None };
    if !operands.contains(&argument) || !is_used_once(argument) || !is_used_once(next) {
        return None;
    }
    // With the loop's origin it is a new operation, which has none of the old one's flags.
    body[position].origin = origin;
    let partial = rewriter.values.fresh(Type::array(&[], element));
    rewriter.values.name_after(partial, outermost.result, "");
    body.insert(position + 1, Node::store(origin, next, Access::scalar(partial)));
    body.insert(position, Node::load(origin, argument, Access::scalar(partial)));
    Some(Reader {
        operator: Some(operator),
        partial,
        conditions: Vec::new(),
        nodes: Vec::new(),
        position: None,
        initial: Some(outermost.initial),
        result: outermost.result,
    })
}

/// Adds the stores to `table` in `nodes`, within `loops` and after the pure nodes `before`. `None` if one of
/// them does not set a box of cells.
fn collect_borders<'a>(
    nodes: &'a [Node],
    (loops, before): (&[&'a Loop], &[Node]),
    table: &Table,
    borders: &mut Vec<Border>,
) -> Option<()> {
    let mut before = before.to_vec();
    for node in nodes {
        match &node.kind {
            Kind::For(affine) => {
                let loops = [loops, &[affine]].concat();
                collect_borders(&affine.body, (&loops, &before), table, borders)?;
            }
            Kind::Store { value, access } if access.array == table.cell.array => {
                let meeting = meet(access, loops, table, node.origin)?;
                let mut nodes = meeting.moved(before.clone());
                remove_dead(&mut nodes, &[*value]);
                let Meeting { conditions, counters, .. } = meeting;
                borders.push(Border { conditions, nodes, value: *value, counters });
            }
            _ if node.is_pure() && !loops.is_empty() => before.push(node.clone()),
            _ => {}
        }
    }
    Some(())
}

impl Border {
    /// Whether it has the last word on each cell that it shares with `earlier`, as it has in the text. In a
    /// loop around both, that is so if they set such a cell in one iteration.
    fn prevails_over(&self, earlier: &Self) -> bool {
        let conditions = [&self.conditions[..], &earlier.conditions].concat();
        let known = Ranges::default().given(&conditions);
        let is_in_step = |(counter, ours): &(ValueId, Expr)| {
            let theirs = earlier.counters.iter().find(|own| own.0 == *counter);
            theirs.is_none_or(|(_, theirs)| {
                known.constant(&(ours.clone() - theirs.clone())) == Some(0)
            })
        };
        self.nodes.is_empty() && self.value == earlier.value
            || conditions.iter().any(|condition| known.refutes(condition))
            || self.counters.iter().all(is_in_step)
    }
}

/// The values from outside that `nodes` need, with those of `conditions`.
fn needs(conditions: &[Condition], nodes: &[Node]) -> Vec<ValueId> {
    free_values(&[Node::branch(Origin::default(), conditions.to_vec(), nodes.to_vec(), Vec::new())])
}

impl Grid {
    /// Takes over the `iter_args` of its own loops.
    pub(super) fn take_sums(
        &mut self,
        origin: Origin,
        levels: &[(&Loop, &[Node])],
        rewriter: &mut Rewriter,
    ) -> Result<(), Miss> {
        const CARRIED: Miss = "it carries a value that is no sum, minimum or maximum of integers";
        let carried = &levels[0].0.carried;
        if levels.iter().any(|(affine, _)| affine.carried.len() != carried.len()) {
            return Err(CARRIED);
        }
        for &own in carried {
            self.readers
                .push(gather(origin, levels, own, &mut self.body, rewriter).ok_or(CARRIED)?);
        }
        Ok(())
    }

    pub(super) fn absorb_neighbours(
        &mut self,
        rewriter: &mut Rewriter,
        subject: &Subject,
        place: Place,
    ) {
        if self.has_planes() || self.is_rolling || self.tables.iter().any(Table::is_flat) {
            return;
        }
        let mut siblings = place.siblings.to_vec();
        substitute(&mut siblings, &|value| rewriter.indices.get(value).cloned());
        let before = [&siblings[..place.position], &self.prelude].concat();
        let mut temporaries = Temporaries::outermost(subject.function(), &rewriter.values).0;
        if !place.counters.is_empty() {
            temporaries.append(&mut Temporaries::of(place.siblings, &[], &rewriter.values).0);
        }
        for position in 0..self.tables.len() {
            let table = &self.tables[position];
            let array = table.cell.array;
            let readers = self.readers_of(table, &siblings, place.position, rewriter);
            let count = |nodes: &[Node]| tally(nodes).get(&array).copied().unwrap_or(0);
            let taken = readers.iter().filter_map(|reader| reader.position).chain([place.position]);
            let seen = count(&siblings[..place.position])
                + taken.map(|taken| count(from_ref(&siblings[taken]))).sum::<usize>();
            let is_private =
                temporaries.get(&array) == Some(&seen) && table.cell.subscripts.len() == 2;
            let borders = self.borders_of(table, &before).filter(|borders| {
                is_private && !table.keeps_old && borders.len() == count(&before)
            });
            self.readers.extend(
                readers.into_iter().filter(|own| own.operator.is_some() || borders.is_some()),
            );
            self.tables[position].borders = borders;
        }
    }

    fn borders_of(&self, table: &Table, before: &[Node]) -> Option<Vec<Border>> {
        let mut borders = Vec::new();
        collect_borders(before, (&[], &[]), table, &mut borders)?;
        let inner = before.iter().flat_map(Node::bodies).flat_map(|body| defined_values(body));
        let hidden: Vec<ValueId> =
            inner.chain(before.iter().flat_map(Node::arguments).copied()).collect();
        let is_in_reach = |border: &Border| {
            let given = border.nodes.is_empty().then_some(border.value);
            let mut used = needs(&border.conditions, &border.nodes).into_iter().chain(given);
            used.all(|value| !hidden.contains(&value))
        };
        let is_ordered = |(position, border): (usize, &Border)| {
            borders[..position].iter().all(|earlier| border.prevails_over(earlier))
        };
        (borders.iter().all(is_in_reach) && borders.iter().enumerate().all(is_ordered))
            .then_some(borders)
    }

    /// Those after the grid, up to the first sibling that may change the table.
    fn readers_of(
        &self,
        table: &Table,
        siblings: &[Node],
        position: usize,
        rewriter: &mut Rewriter,
    ) -> Vec<Reader> {
        let later = defined_values(&siblings[position..]);
        let mut readers = Vec::new();
        for (position, node) in siblings.iter().enumerate().skip(position + 1) {
            let touches = rewriter.memory.touches(from_ref(node));
            let writes = |touch: &Touch| rewriter.meets(touch, table.cell.array) && touch.writes;
            if !touches.is_ok_and(|touches| !touches.iter().any(writes)) {
                break;
            }
            let is_early = |reader: &Reader| {
                let own = [self.rows.counter, self.columns.counter];
                needs(&reader.conditions, &reader.nodes)
                    .iter()
                    .all(|value| own.contains(value) || !later.contains(value))
            };
            let reader = reader(node, table, rewriter).filter(is_early);
            let reader = reader.filter(|reader| self.covers(reader, table, rewriter));
            readers.extend(reader.map(|reader| Reader { position: Some(position), ..reader }));
        }
        readers
    }

    /// Whether each cell that `reader` reads is that of a point of the grid, or of its top or left border.
    fn covers(&self, reader: &Reader, table: &Table, rewriter: &Rewriter) -> bool {
        let [top, _, left, _] = self.halo();
        let (rows, columns) = (&self.rows, &self.columns);
        let known = Ranges::default().counting(rows.counter).counting(columns.counter);
        let known = known.given(&reader.conditions);
        let known = known.given(&rewriter.within_bounds(&table.cell).unwrap_or_default());
        known.implies(&between(&rows.counter.into(), rows.first - top, rows.last.clone()))
            && known.implies(&between(
                &columns.counter.into(),
                columns.first - left,
                columns.last.clone(),
            ))
    }
}

/// `node` as a reader of `table`, if it is a load of it, or a nest that only gathers one of its cells at each point.
fn reader(node: &Node, table: &Table, rewriter: &mut Rewriter) -> Option<Reader> {
    let origin = node.origin;
    let (mut nodes, loops, reader) = if let Kind::Load { result, .. } = node.kind {
        let partial = rewriter.values.fresh(Type::array(&[], rewriter.values[result].clone()));
        rewriter.values.name_after(partial, result, "");
        let (conditions, nodes, position, initial) = Default::default();
        let reader =
            Reader { operator: None, partial, conditions, nodes, position, initial, result };
        (
            vec![node.clone(), Node::store(origin, result, Access::scalar(partial))],
            Vec::new(),
            reader,
        )
    } else {
        let levels = levels(node).filter(|_| is_plain(node, rewriter))?;
        let mut nodes: Vec<Node> = levels.iter().flat_map(|(_, nodes)| *nodes).cloned().collect();
        let only = levels
            .iter()
            .all(|(affine, _)| affine.carried.len() == 1)
            .then(|| levels[0].0.carried[0])?;
        let reader = gather(origin, &levels, only, &mut nodes, rewriter)?;
        (nodes, levels.iter().map(|(affine, _)| *affine).collect(), reader)
    };
    let is_own = |node: &Node| node.access().is_some_and(|cell| cell.array == reader.partial);
    let mut others = nodes.iter_mut().filter(|node| !node.is_pure() && !is_own(node));
    let (Some(Node { kind: Kind::Load { access, .. }, .. }), None) = (others.next(), others.next())
    else {
        return None;
    };
    let meeting =
        meet(access, &loops, table, origin).filter(|_| access.array == table.cell.array)?;
    access.clone_from(&table.cell);
    Some(Reader { nodes: meeting.moved(nodes), conditions: meeting.conditions, ..reader })
}
