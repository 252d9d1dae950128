//! Loads and stores of streams and FIFOs. Each is a statement of its own, so they keep their order.
//!
//! The design has been checked to access them in order, so a subscript only chooses a FIFO, or a cell of a beat.

use nestfuse_program::{Access, Atom, Expr, Node, Operator, Partition, Type, ValueId};

use super::{
    beats::Software,
    body::{Held, Printer},
    term::Term,
};
use crate::design::{Parameter, Stream, storage_bits};

/// An access to a stream whose beats are packed.
struct Slot {
    beat: String,
    low_bit: String,
    /// What goes before the statement that moves the beat; `None` if this access never does.
    moving: Option<String>,
}

impl Software for Printer<'_> {
    fn size(&mut self, size: &Expr) -> String {
        self.expr(size).tight()
    }

    fn check(&self, _: &str, _: &str) -> Option<String> {
        None
    }
}

impl<'a> Printer<'a> {
    pub fn is_transfer(&self, Access { array, .. }: &Access) -> bool {
        self.design.tasks.fifos.contains_key(array) || self.design.protocol(*array).rate().is_some()
    }

    /// Declares the variable for the beats of `parameter`, if they are packed.
    pub fn open_stream(&mut self, parameter: &Parameter) {
        let (Some(stream), Some(of_type)) = (&parameter.stream, parameter.beat_type()) else {
            return;
        };
        let beat = self.names.fresh(&format!("{}_beat", parameter.name));
        self.line(format!("{of_type} {beat};"));
        if stream.line.is_some() && !stream.usage.is_written {
            self.line(format!("{beat}.await_frame({});", parameter.name));
        }
        self.beats.insert(parameter.name.clone(), beat);
    }

    fn stream_of(&self, port: ValueId) -> Option<(&'a Parameter, &'a Stream)> {
        let parameter = self.signature.parameter_of(port)?;
        Some((parameter, parameter.stream.as_ref()?))
    }

    pub fn receive_cell(&mut self, node: &Node, result: ValueId, access: &Access) {
        self.settle_subscripts(access);
        let element = self.places[&access.array].element.clone();
        let is_port = self.design.arrays[&access.array].is_port();
        let term = match self.slot(result, access) {
            Some(Slot { beat, low_bit, moving }) => {
                let name = &self.places[&access.array].base;
                let statement = moving.map(|guard| format!("{guard}{beat}.read({name});"));
                statement.into_iter().for_each(|statement| self.line(statement));
                self.used.contains(&result).then(|| element.unpacked(&beat, &low_bit))
            }
            None => {
                let cell = match (self.queue(access), self.flipped_bit(access.array)) {
                    (Some(queue), Some(bit)) => {
                        format!("{}({queue}.read() ^ {bit})", element.name())
                    }
                    (Some(queue), None) => format!("{queue}.read()"),
                    (None, _) => self.cell(access),
                };
                if !self.used.contains(&result) {
                    return self.line(format!("(void){cell};"));
                }
                Some(element.read(&cell, is_port))
            }
        };
        if let Some(term) = term {
            let name = self.source_name(result).unwrap_or_else(|| self.described(node));
            let term = self.constant_variable(result, &name, &term);
            self.named.insert(result, Held { term, reads: Default::default() });
        }
    }

    pub fn send_cell(&mut self, value: ValueId, access: &Access) {
        self.settle_subscripts(access);
        let (term, element) = (self.take(value), self.places[&access.array].element.clone());
        if let Some(Slot { beat, low_bit, moving }) = self.slot(value, access) {
            self.line(element.packing(&beat, &low_bit, &term));
            if let Some((guard, (parameter, stream))) = moving.zip(self.stream_of(access.array)) {
                let sending = stream.sending(&beat, &parameter.name, self);
                self.line(guard + &sending);
            }
        } else if let Some(queue) = self.queue(access) {
            let item = match self.flipped_bit(access.array) {
                Some(bit) => format!("{} ^ {bit}", element.value(&term).tight()),
                None => element.value(&term).text,
            };
            self.line(format!("{queue}.write({item});"));
        } else {
            let cell = self.cell(access);
            self.line(format!("{cell} = {};", element.value(&term).text));
        }
    }

    /// Bambu drops the repeated sign bits of a small number that is written to a FIFO, and puts zeros in their
    /// place. So an integer passes with its top bit flipped, which leaves no such bits.
    fn flipped_bit(&self, array: ValueId) -> Option<String> {
        let element = &self.design.arrays[&array].element;
        let is_flipped = self.design.runs_freely()
            && self.design.tasks.fifos.contains_key(&array)
            && matches!(element, Type::Integer(2..));
        is_flipped.then(|| format!("{:#x}u", 1_u64 << (storage_bits(element) - 1)))
    }

    /// A subscript is printed any number of times, so none of its values may wait for one use.
    fn settle_subscripts(&mut self, Access { subscripts, .. }: &Access) {
        let is_used = |value| subscripts.iter().any(|expr| expr.mentions(|used| used == value));
        let used = self.waiting.extract_if(.., |waiting| is_used(waiting.value));
        used.collect::<Vec<_>>().into_iter().for_each(|waiting| self.settle(waiting));
    }

    /// The `hls::stream` of plain numbers that has the cell; `None` for Bambu's streams, which are arrays.
    fn queue(&mut self, Access { array, subscripts }: &Access) -> Option<String> {
        let Some(fifos) = self.design.tasks.fifos.get(array) else {
            return self.stream_of(*array).map(|(parameter, _)| parameter.name.clone());
        };
        let lane = |&(dimension, partition, extent): &(usize, Partition, i64)| match partition {
            Partition::Cyclic(banks) if banks >= extent => subscripts[dimension].clone(),
            Partition::Cyclic(banks) => self.remainder(&subscripts[dimension], banks),
            Partition::Block(_) => subscripts[dimension].clone().floor_div(partition.depth(extent)),
        };
        let lanes: Vec<Expr> = fifos.lanes.iter().map(lane).collect();
        let lanes = self.subscripts(&lanes);
        Some(format!("{}{lanes}", self.places[array].base))
    }

    /// `value` is the one that is loaded or stored.
    fn slot(&mut self, value: ValueId, Access { array, subscripts }: &Access) -> Option<Slot> {
        let (parameter, stream) = self.stream_of(*array)?;
        let beat = self.beats.get(&parameter.name)?.clone();
        let member = parameter.ports().position(|port| port == *array)?;
        let counted = subscripts.iter().zip(&stream.usage.extents);
        let count = counted
            .fold(Expr::default(), |sum, (subscript, &extent)| sum * extent + subscript.clone());
        let lane = match stream.usage.lanes.get(&(member, value)) {
            Some(&Some(lane)) => lane.into(),
            _ => self.remainder(&count, stream.rate),
        };
        let low_bit = self
            .expr(&(lane.clone() * parameter.cell_bits() + parameter.member_offset(member)))
            .text;
        let pivot = if stream.usage.is_written { stream.rate - 1 } else { 0 };
        let moving = match lane.as_constant() {
            _ if member != stream.usage.pivot => None,
            Some(lane) => (lane == pivot).then(String::new),
            None => {
                let pivot = Term::number(pivot.into(), None, &Type::Index);
                Some(format!("if ({}) ", self.expr(&lane).binary("==", &pivot).text))
            }
        };
        Some(Slot { beat, low_bit, moving })
    }

    /// `expr` modulo `divisor`, without the terms that only ever move by multiples of that.
    fn remainder(&self, expr: &Expr, divisor: i64) -> Expr {
        let reduced = |(atom, factor): &(Atom, i64)| {
            let own = self.enclosing.iter().find(|affine| *atom == Atom::Value(affine.counter));
            match own.map(|affine| (&affine.lower[..], affine.step)) {
                _ if factor % divisor == 0 => Expr::default(),
                Some(([first], step)) if factor.wrapping_mul(step) % divisor == 0 => {
                    self.remainder(&(first.clone() * *factor), divisor)
                }
                _ => Expr::from(atom.clone()) * *factor,
            }
        };
        let mut rest = expr
            .terms()
            .iter()
            .map(reduced)
            .fold(Expr::from(expr.constant), |sum, term| sum + term);
        rest.constant = rest.constant.rem_euclid(divisor);
        match self.design.ranges.of_expr(&rest) {
            (0.., greatest) if greatest < divisor.into() => rest,
            _ => Expr::binary(Operator::Mod, rest, divisor.into()),
        }
    }
}
