//! Where each array is declared, who is passed it, and what it is between two tasks.
//!
//! Tasks may run side by side if each array that two of them touch is one of these. A FIFO, whose order is
//! checked. A buffer that one fills before the other starts. A port that one reads before the other writes it.
//! Or a table that none writes.

use std::collections::BTreeMap;

use nestfuse_program::{Disorder, Kind, Node, Partition, ValueId, fifo_order, walk};

use super::{Fifos, Form, Procedure, Tasks};
use crate::design::{HlsDesign, Role, Unsupported};

type Result<T> = std::result::Result<T, Unsupported>;

/// What Vitis gives a FIFO whose depth is not stated.
const DEFAULT_DEPTH: u64 = 2;

#[derive(Clone, Copy, Default, PartialEq)]
struct Touch {
    reads: bool,
    writes: bool,
}

const ONLY_READS: Touch = Touch { reads: true, writes: false };

type Touches = BTreeMap<ValueId, Touch>;

struct Sharing<'a> {
    design: &'a HlsDesign,
    tasks: Tasks,
    /// Of each procedure, with those of its callees.
    touches: Vec<Touches>,
    /// The procedure that declares each local array.
    owners: BTreeMap<ValueId, usize>,
}

pub fn settle(design: &HlsDesign, procedures: Vec<Procedure>) -> Result<Tasks> {
    let own: Vec<Touches> = procedures.iter().map(|procedure| touches(&procedure.nodes)).collect();
    let tasks = Tasks { procedures, ..Tasks::default() };
    let mut sharing = Sharing { design, tasks, touches: own.clone(), owners: BTreeMap::new() };
    sharing.add_callees();
    sharing.find_owners(&own);
    sharing.check_beats(&own)?;
    for at in 0..own.len() {
        if sharing.tasks.procedures[at].form != Form::Sequence {
            sharing.region(at)?;
        }
    }
    Ok(sharing.declare())
}

fn touches(nodes: &[Node]) -> Touches {
    let mut touches = Touches::new();
    walk(nodes, &mut |node| {
        let is_store = matches!(node.kind, Kind::Store { .. });
        if let Some(touch) = node.access().map(|access| touches.entry(access.array).or_default()) {
            *touch = Touch { reads: touch.reads || !is_store, writes: touch.writes || is_store };
        }
    });
    touches
}

impl Sharing<'_> {
    fn add_callees(&mut self) {
        for (at, procedure) in self.tasks.procedures.iter().enumerate().rev() {
            let Some(caller) = procedure.caller else { continue };
            for (array, touch) in self.touches[at].clone() {
                let all = self.touches[caller].entry(array).or_default();
                *all =
                    Touch { reads: all.reads || touch.reads, writes: all.writes || touch.writes };
            }
        }
    }

    /// The procedures that `caller` calls, and that touch `array`, in order.
    fn users(&self, caller: usize, array: ValueId) -> Vec<usize> {
        let is_user = |&at: &usize| {
            self.tasks.procedures[at].caller == Some(caller)
                && self.touches[at].contains_key(&array)
        };
        (0..self.touches.len()).filter(is_user).collect()
    }

    /// An array goes as far in as its uses allow, but into no loop that it was allocated outside of.
    fn find_owners(&mut self, own: &[Touches]) {
        let arrays = self.touches.first().into_iter().flat_map(Touches::keys).copied();
        let locals: Vec<ValueId> =
            arrays.filter(|array| self.design.arrays[array].role == Role::Local).collect();
        for array in locals {
            let nesting = self.design.nestings.get(&array).copied().unwrap_or(usize::MAX);
            let mut owner = 0;
            while let [only] = self.users(owner, array)[..]
                && !own[owner].contains_key(&array)
                && self.tasks.procedures[only].nesting <= nesting
            {
                owner = only;
            }
            self.owners.insert(array, owner);
        }
    }

    /// A beat that is being filled or emptied is a variable of one function, which must so be called once.
    fn check_beats(&self, own: &[Touches]) -> Result<()> {
        for parameter in
            self.design.signature.parameters.iter().filter(|own| own.beat_bits().is_some())
        {
            let is_user = |at: &usize| parameter.ports().any(|port| own[*at].contains_key(&port));
            let users = (0..own.len()).filter(is_user).map(|at| &self.tasks.procedures[at]);
            if let Some((_, user)) =
                users.enumerate().find(|(earlier, user)| earlier + user.nesting > 0)
            {
                let cause =
                    format!("the beats of {} must all pass in one run of one task", parameter.name);
                return Err(self.design.refusal(user.origin, cause));
            }
        }
        Ok(())
    }

    fn refuse(&self, task: usize, array: ValueId, cause: &str) -> Result<()> {
        let name = &self.design.arrays[&array].name;
        let cause = format!("this task cannot run beside the others: {name} {cause}");
        Err(self.design.refusal(self.tasks.procedures[task].origin, cause))
    }

    fn region(&mut self, region: usize) -> Result<()> {
        for (array, touch) in self.touches[region].clone() {
            let (users, described) = (self.users(region, array), &self.design.arrays[&array]);
            let is_wire = described.is_port() && described.shape.is_empty();
            let is_table =
                !touch.writes && (is_wire || matches!(described.role, Role::Global { .. }));
            match users[..] {
                [] | [_] => {}
                _ if is_table => {}
                [first, second] => self.pass(region, array, [first, second])?,
                [_, _, third, ..] => self.refuse(third, array, "is used by two before it")?,
            }
        }
        self.check_joined_ports(region)
    }

    fn pass(&mut self, region: usize, array: ValueId, [first, second]: [usize; 2]) -> Result<()> {
        let [earlier, later] = [first, second].map(|task| self.touches[task][&array]);
        let channel = self.design.function.values.channels.get(&array);
        if self.design.arrays[&array].is_port() {
            if earlier != ONLY_READS || later.reads {
                return self.refuse(second, array, "is a port that an earlier one uses too");
            }
        } else if self.owners.get(&array) != Some(&region) {
            return self.refuse(
                second,
                array,
                "passes between two, and is not allocated with them",
            );
        } else if !earlier.writes || later != ONLY_READS {
            return self.refuse(
                second,
                array,
                "must be written by one, and only read by a later one",
            );
        } else if let Some(channel) = channel.filter(|channel| !channel.is_ping_pong) {
            if earlier.reads {
                return self.refuse(first, array, "is a FIFO, which its writer cannot read");
            }
            let depth = channel.depth.unwrap_or(DEFAULT_DEPTH);
            let fifos = Fifos { lanes: self.lanes(array, channel.lanes), depth };
            self.check_order(array, &fifos)?;
            self.tasks.fifos.insert(array, fifos);
            return Ok(());
        } else {
            self.tasks.ping_pongs.insert(array);
        }
        let name = self.tasks.procedures[first].name.clone();
        self.tasks.procedures[second].after.insert(name);
        Ok(())
    }

    /// The first `whole` dimensions have a FIFO for each subscript.
    fn lanes(&self, array: ValueId, whole: usize) -> Vec<(usize, Partition, i64)> {
        let build = self.design.function.values.build(array);
        let lane = |(dimension, &extent): (usize, &i64)| match dimension < whole {
            true => (dimension, Partition::Cyclic(extent), extent),
            false => (dimension, build.partition(dimension, extent), extent),
        };
        let lanes = self.design.arrays[&array].shape.iter().enumerate().map(lane);
        lanes.filter(|(_, partition, _)| partition.banks() > 1).collect()
    }

    fn check_order(&self, array: ValueId, Fifos { lanes, .. }: &Fifos) -> Result<()> {
        let described = &self.design.arrays[&array];
        let fifo_of = |cell: i64| {
            lanes.iter().fold(0, |fifo, &(dimension, partition, extent)| {
                let subscript =
                    cell / described.shape[dimension + 1..].iter().product::<i64>() % extent;
                fifo * partition.banks() + partition.bank_of(subscript, extent)
            }) as usize
        };
        fifo_order(&self.design.function, array, &[], &fifo_of).map_err(
            |Disorder { origin, cause }| {
                self.design.refusal(origin, format!("{} cannot be a FIFO: {cause}", described.name))
            },
        )
    }

    /// Ports that may overlap, and the members of one struct, are one port to the tool.
    fn check_joined_ports(&self, region: usize) -> Result<()> {
        let structs = self.design.signature.parameters.iter().map(|own| own.ports().collect());
        for group in self.design.buses().into_iter().chain(structs) {
            let mut users = group.iter().flat_map(|&port| {
                self.users(region, port).into_iter().map(move |task| (task, port))
            });
            if let Some((task, port)) = users.next()
                && let Some((other, _)) = users.find(|&(other, own)| other != task && own != port)
            {
                return self.refuse(
                    other,
                    port,
                    "is in another task, and shares its port with an array of this one",
                );
            }
        }
        Ok(())
    }

    fn declare(mut self) -> Tasks {
        for (at, procedure) in self.tasks.procedures.iter_mut().enumerate() {
            // An owner comes before all that it calls.
            let is_passed = |array: &ValueId| match self.owners.get(array) {
                Some(&owner) => owner < at,
                None => self.design.arrays[array].is_port(),
            };
            let passed = self.touches[at].iter().filter(|(array, _)| is_passed(array));
            procedure.arrays = passed.map(|(&array, touch)| (array, touch.writes)).collect();
            let owned = self.owners.iter().filter(|&(_, &owner)| owner == at);
            let allocations =
                owned.map(|(&array, _)| Node::alloca(self.design.arrays[&array].origin, array));
            let body = match (procedure.form, procedure.nodes.last_mut()) {
                (Form::RegionInLoop, Some(Node { kind: Kind::For(affine), .. })) => {
                    &mut affine.body
                }
                _ => &mut procedure.nodes,
            };
            body.splice(0..0, allocations);
        }
        self.tasks
    }
}
