//! Which variables and local arrays are declared unsigned. It changes no bit, and only saves casts.
//!
//! MLIR's integers have no sign; its operations have. Values that flow into each other form a class, which
//! is unsigned if something reads it so, and nothing reads it as signed.

use nestfuse_program::{
    Cast, IntegerOp, IntegerPredicate, Kind, Node, Opcode, Operation, Type, ValueId,
};
use rustc_hash::FxHashSet;

use crate::design::{Content, HlsDesign, Signature};

struct Signs {
    /// A forest, with a tree for each class.
    parents: Vec<u32>,
    constants: FxHashSet<ValueId>,
    /// Values, and whether they are read as unsigned.
    readings: Vec<(ValueId, bool)>,
}

pub fn unsigned_values(design: &HlsDesign, signature: &Signature) -> FxHashSet<ValueId> {
    let values = &design.function.values;
    let mut signs = Signs {
        parents: (0..values.end().0).collect(),
        constants: FxHashSet::default(),
        readings: Vec::new(),
    };
    for field in signature.all().flat_map(|parameter| &parameter.fields) {
        if let (Content::Port(port), Some(_)) = (field.content, &field.element.spelling) {
            signs.readings.push((port, field.element.is_unsigned()));
        }
    }
    design.function.walk(&mut |node| signs.node(node, design));
    let readings = std::mem::take(&mut signs.readings);
    let classes: FxHashSet<(u32, bool)> =
        readings.into_iter().map(|(value, is_unsigned)| (signs.root(value), is_unsigned)).collect();
    let is_unsigned = |&value: &ValueId| {
        let element = values[value].as_memref().map_or(&values[value], |array| &array.element);
        let root = signs.root(value);
        // An integer passes through a FIFO of Bambu's with its top bit flipped.
        let is_forced = design.runs_freely() && design.tasks.fifos.contains_key(&value);
        matches!(element, Type::Integer(2..))
            && (is_forced || classes.contains(&(root, true)) && !classes.contains(&(root, false)))
    };
    (0..values.end().0).map(ValueId).filter(is_unsigned).collect()
}

impl Signs {
    fn root(&mut self, ValueId(mut value): ValueId) -> u32 {
        while self.parents[value as usize] != value {
            let grandparent = self.parents[self.parents[value as usize] as usize];
            self.parents[value as usize] = grandparent;
            value = grandparent;
        }
        value
    }

    /// One constant serves many unrelated values, so it joins none.
    fn join(&mut self, first: ValueId, others: &[ValueId]) {
        for &other in others {
            if !self.constants.contains(&other) {
                let (kept, joined) = (self.root(first), self.root(other));
                self.parents[joined as usize] = kept;
            }
        }
    }

    fn node(&mut self, node: &Node, design: &HlsDesign) {
        match &node.kind {
            Kind::Load { result: value, access } | Kind::Store { value, access } => {
                self.join(access.array, &[*value]);
            }
            Kind::For(affine) => affine.carried.iter().for_each(|carried| {
                self.join(carried.argument, &[carried.initial, carried.next, carried.result]);
            }),
            Kind::If(branch) => branch.merges.iter().for_each(|merge| {
                self.join(merge.result, &[merge.then, merge.otherwise]);
            }),
            Kind::Operation(operation) if !operation.results.is_empty() => {
                self.operation(operation, design);
            }
            _ => {}
        }
    }

    fn operation(
        &mut self,
        Operation { opcode, operands, results, .. }: &Operation,
        design: &HlsDesign,
    ) {
        use {IntegerOp::*, IntegerPredicate::*};
        match opcode {
            Opcode::Constant(_) => _ = self.constants.insert(results[0]),
            Opcode::Select => self.join(results[0], &operands[1..]),
            Opcode::Integer(ShlI | ShrSI | ShrUI) => self.join(results[0], &operands[..1]),
            Opcode::Integer(_) => self.join(results[0], operands),
            _ => {}
        }
        let (read, is_unsigned) = match opcode {
            Opcode::Integer(_) if design.never_overflows.contains(&results[0]) => (results, false),
            Opcode::Integer(DivUI | RemUI | CeilDivUI | ShrUI | MinUI | MaxUI) => (results, true),
            Opcode::Integer(
                DivSI | RemSI | CeilDivSI | FloorDivSI | ShrSI | MinSI | MaxSI | AbsI,
            ) => (results, false),
            Opcode::CompareIntegers(Ult | Ule | Ugt | Uge)
            | Opcode::Cast(Cast::ExtUI | Cast::IndexUnsigned | Cast::UIToFP) => (operands, true),
            Opcode::CompareIntegers(Slt | Sle | Sgt | Sge)
            | Opcode::Cast(Cast::ExtSI | Cast::Index | Cast::SIToFP) => (operands, false),
            _ => return,
        };
        self.readings.extend(read.iter().map(|&value| (value, is_unsigned)));
    }
}
