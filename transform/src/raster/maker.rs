//! Makes new values, and the code that runs once, before the raster.

use nestfuse_program::{
    Access, Condition, Expr, Extreme, IntegerOp, IntegerPredicate, Kind, Literal, Node, Opcode,
    Operation, Origin, Type, ValueId, Values,
};
use rustc_hash::FxHashMap;

use super::nests::element_of;

pub struct Maker {
    pub values: Values,
    /// What nothing uses of it is dropped in the end.
    pub prelude: Vec<Node>,
    pub origin: Origin,
    first_new: ValueId,
    constants: FxHashMap<(Type, i64), ValueId>,
    loads: FxHashMap<Access, ValueId>,
}

impl Maker {
    pub fn new(values: Values, origin: Origin) -> Self {
        let (prelude, constants, loads) = Default::default();
        Self { first_new: values.end(), values, prelude, origin, constants, loads }
    }

    pub fn is_from_source(&self, value: ValueId) -> bool {
        value < self.first_new
    }

    pub fn constant(&mut self, of_type: Type, bits: i64) -> ValueId {
        *self.constants.entry((of_type, bits)).or_insert_with_key(|(of_type, _)| {
            let result = self.values.fresh(of_type.clone());
            let opcode = Opcode::Constant(Literal::from_bits(bits, of_type));
            let kind = Kind::Operation(Operation::new(opcode, Vec::new(), vec![result]));
            self.prelude.push(Node { origin: self.origin, kind });
            result
        })
    }

    /// What stands for `value` where nothing reads it.
    pub fn filler(&mut self, value: ValueId) -> ValueId {
        self.constant(self.values[value].clone(), 0)
    }

    /// A value that is like a cell of `array`, and is named after it.
    pub fn cell_of(&mut self, array: ValueId, suffix: &str) -> ValueId {
        let value = self.values.fresh(element_of(array, &self.values));
        self.values.name_after(value, array, suffix);
        value
    }

    /// What a cell holds before the raster starts.
    pub fn preloaded(&mut self, origin: Origin, access: Access) -> ValueId {
        if let Some(&known) = self.loads.get(&access) {
            return known;
        }
        let result = self.cell_of(access.array, "_cell");
        self.prelude.push(Node::load(origin, result, access.clone()));
        self.loads.insert(access, result);
        result
    }

    /// Moves a node with no operands out of its nest.
    pub fn hoist(&mut self, node: &Node) {
        self.prelude.extend((!self.prelude.contains(node)).then(|| node.clone()));
    }

    /// The greatest of some expressions of symbols.
    pub fn greatest(&mut self, mut exprs: Vec<Expr>) -> Expr {
        exprs.sort_by(|one, other| other.cmp(one));
        exprs.dedup_by(|later, earlier| later.terms() == earlier.terms());
        if let [only] = &exprs[..] {
            return only.clone();
        }
        let result = self.values.fresh(Type::Index);
        let kind = Kind::Index { result, extreme: Extreme::Greatest, exprs };
        self.prelude.push(Node { origin: self.origin, kind });
        result.into()
    }

    fn operate(
        &mut self,
        nodes: &mut Vec<Node>,
        opcode: Opcode,
        operands: Vec<ValueId>,
        of_type: Type,
    ) -> ValueId {
        let result = self.values.fresh(of_type);
        let kind = Kind::Operation(Operation::new(opcode, operands, vec![result]));
        nodes.push(Node { origin: self.origin, kind });
        result
    }

    pub fn index(&mut self, nodes: &mut Vec<Node>, expr: Expr) -> ValueId {
        if let Some(number) = expr.as_constant() {
            return self.constant(Type::Index, number);
        }
        let result = self.values.fresh(Type::Index);
        nodes.push(Node::apply(self.origin, result, expr));
        result
    }

    /// Whether all of `conditions` hold.
    pub fn truth(&mut self, nodes: &mut Vec<Node>, conditions: &[Condition]) -> ValueId {
        let mut all = None;
        for Condition { expr, equality } in conditions {
            let is_upper = expr.terms().iter().all(|(_, factor)| *factor < 0);
            let (left, predicate) = match (is_upper, equality) {
                (true, false) => (-expr.clone(), IntegerPredicate::Sle),
                (false, false) => (expr.clone(), IntegerPredicate::Sge),
                (true, true) => (-expr.clone(), IntegerPredicate::Eq),
                (false, true) => (expr.clone(), IntegerPredicate::Eq),
            };
            let right = self.constant(Type::Index, -left.constant);
            let left = left.clone() - left.constant;
            let operands = vec![left.as_value().unwrap_or_else(|| self.index(nodes, left)), right];
            let own =
                self.operate(nodes, Opcode::CompareIntegers(predicate), operands, Type::Integer(1));
            all = Some(all.map_or(own, |all| {
                let both = Opcode::Integer(IntegerOp::AndI);
                self.operate(nodes, both, vec![all, own], Type::Integer(1))
            }));
        }
        all.unwrap_or_else(|| self.constant(Type::Integer(1), -1))
    }

    pub fn select(
        &mut self,
        nodes: &mut Vec<Node>,
        truth: ValueId,
        sides: [ValueId; 2],
    ) -> ValueId {
        let of_type = self.values[sides[0]].clone();
        self.operate(nodes, Opcode::Select, vec![truth, sides[0], sides[1]], of_type)
    }
}
